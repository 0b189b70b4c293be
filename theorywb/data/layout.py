"""The options that say how a data file is written, which every reader of such files takes."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import TypeAlias, TypedDict

from theorywb.base.errors import InputError, whole_number

# A user's further codes for a gap: text with commas between them, one number, or a list. "none" says there are none.
GapCodes: TypeAlias = str | float | Iterable[str | float] | None

_MOST_SKIPPED = 10**9  # any limit beyond the number of lines that a file may have would do


class FileKeywords(TypedDict, total=False):
    """FileKeywords say how the file in `data` or `eigenvalues` is written. They are the fields of a `FileLayout`.

    Attributes
    ----------
    delimiter : str
        What separates the columns of a file: a character, "tab" or "space". By default it is read from the file.
    decimal : str
        The decimal mark of a file, "." or ",".
    skip_rows : int
        The number of lines before the header of a file.
    header : bool
        False says that the first row of a file is data.
    encoding : str
        The encoding of a text file that is not Unicode, such as "cp1252".
    missing : str, number or list
        Further codes for a gap in a file, such as -999. "none" says that there are no such codes.
    """

    delimiter: str | None
    decimal: str | None
    skip_rows: int | None
    header: bool | None
    encoding: str | None
    missing: GapCodes


@dataclass(frozen=True)
class FileLayout:
    """A FileLayout is what the user has said of how a file is written. None leaves a matter to the reader.

    Its fields are the `FileKeywords`, which are described above, once they are checked.
    """

    delimiter: str | None = None
    decimal: str | None = None
    skip_rows: int | None = None
    header: bool | None = None
    encoding: str | None = None
    missing: GapCodes = None

    def __post_init__(self) -> None:
        for name in ("delimiter", "decimal", "encoding"):
            given = getattr(self, name)
            if not isinstance(given, str | None):
                raise InputError(f"The {name} must be given as text, not as {given!r:.40}.")
        if self.skip_rows is not None:
            count = whole_number(self.skip_rows, "The number of rows to skip", 0, _MOST_SKIPPED)
            object.__setattr__(self, "skip_rows", count)  # the way to set a field of a frozen dataclass


LAYOUT_KEYWORDS = tuple(field.name for field in fields(FileLayout))

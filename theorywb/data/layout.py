"""The options of every reader of data files."""

from dataclasses import dataclass, fields
from typing import Any

from theorywb.base.errors import InputError, whole_number


@dataclass(frozen=True)
class Layout:
    """How a file is written, as far as the user has said."""

    delimiter: str | None = None
    decimal: str | None = None
    skip_rows: int | None = None
    header: bool | None = None
    encoding: str | None = None
    missing: Any = None

    def __post_init__(self) -> None:
        for name in ("delimiter", "decimal", "encoding"):
            if not isinstance(getattr(self, name), str | None):
                raise InputError(f"The {name} must be given as text, not as {getattr(self, name)!r:.40}.")
        if self.skip_rows is not None:
            object.__setattr__(self, "skip_rows", whole_number(self.skip_rows, "The number of rows to skip", 0, 10**9))


LAYOUT_KEYWORDS = tuple(field.name for field in fields(Layout))

"""Writing files whole or not at all."""

import csv
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from theorywb.errors import InputError

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def check_writable(path: str | Path) -> Path:
    """The path with its links resolved. Cheap, so that a command can refuse before it does any work."""
    target = Path(os.path.realpath(path))
    if not os.path.isdir(target.parent):
        raise InputError(f"Cannot write {path}: there is no folder {Path(path).parent}.")
    if os.path.exists(target) and not target.is_file():
        raise InputError(f"Cannot write {path}: it is not a regular file.")
    if not all(os.access(part, os.W_OK) for part in (target.parent, target) if os.path.exists(part)):
        raise InputError(f"Cannot write {path}: permission denied.")
    return target


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """A scratch path to write to, which takes the place of `path` only if the block completes."""
    target = check_writable(path)
    try:
        with TemporaryDirectory(dir=target.parent, prefix=".theorywb-") as folder:
            scratch = Path(folder, target.name)
            yield scratch
            os.replace(scratch, target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def write_text(path: str | Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_csv(path: str | Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with replacing(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([_inert(cell) for cell in row] for row in [header, *rows])


def _inert(cell: object) -> object:
    """The cell, quoted if a spreadsheet would run it as a formula."""
    if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) and not _NUMBER.fullmatch(cell):
        return "'" + cell
    return cell

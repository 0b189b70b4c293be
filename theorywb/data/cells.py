"""Numbers and gaps as they are written in files."""

import re

from theorywb.data.dates import is_date

MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "missing", ".", "?", "-", "–", "—"})
UNDECODED = "\ufffd"  # what stands in the text for bytes that are not valid in its encoding
_SPACES = " '’\u00a0\u202f"


def _pattern(decimal: str, group: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group}{_SPACES}]\d{{3}})+)"
    return re.compile(rf"[-+−]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eEdD][-+−]?\d+)?", re.ASCII)


PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_CLEANING = {
    mark: str.maketrans({mark: ".", group: None, "−": "-", "d": "e", "D": "e"} | dict.fromkeys(_SPACES))
    for mark, group in (".,", ",.")
}


class StoredNumber(str):
    """The text of a cell that a binary file stores as a number. Its decimal mark is a point, whatever others have."""


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def looks_numeric(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in PATTERNS.values())


def number(cell: str, decimal: str) -> float | None:
    """None if the cell is no number with that decimal mark. Thousands may be grouped."""
    if isinstance(cell, StoredNumber):
        return float(cell)
    return float(cell.translate(_CLEANING[decimal])) if PATTERNS[decimal].fullmatch(cell) else None


def plain(cell: str, decimal: str) -> str:
    """A number with a decimal point, and without the marks between its thousands."""
    if isinstance(cell, StoredNumber):
        return str(cell)
    return cell.translate(_CLEANING[decimal])


def is_value(cell: str) -> bool:
    return looks_numeric(cell) or is_date(cell)

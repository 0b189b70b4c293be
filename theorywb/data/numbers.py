"""Numbers as they are written in files, with a decimal point or a decimal comma."""

import re

MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "missing", ".", "?", "-", "–", "—"})
_SPACES = " '’\u00a0\u202f"


def _pattern(decimal: str, group: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group}{_SPACES}]\d{{3}})+)"
    return re.compile(rf"[-+−]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eEdD][-+−]?\d+)?", re.ASCII)


PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_CLEANING = {
    mark: str.maketrans({mark: ".", group: None, "−": "-", "d": "e", "D": "e"} | dict.fromkeys(_SPACES))
    for mark, group in (".,", ",.")
}


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def looks_numeric(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in PATTERNS.values())


def number(cell: str, decimal: str) -> float | None:
    """None if the cell is no number with that decimal mark. Thousands may be grouped."""
    return float(cell.translate(_CLEANING[decimal])) if PATTERNS[decimal].fullmatch(cell) else None

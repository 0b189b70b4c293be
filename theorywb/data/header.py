"""Telling the header from the titles above it, the units below it, and the first row of data."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from theorywb.data.cells import is_missing, is_value
from theorywb.data.delimited import fault, without_remark
from theorywb.data.ledger import Ledger

MOST_ABOVE = 2000  # lines before the data
_MOST_TITLES = 10  # that look like rows of data
_STRAY_VALUE = re.compile(r"(^|[\s<>~≈])[-+]?\d+(?![\d^/])")  # as in "about 3" or "<5", and not in "m2" or "1/s"
_FAILED_NUMBER = re.compile(r"[-+−]?(inf|infinity|∞)|#[A-Z/0]+[!?]", re.IGNORECASE)  # such as #DIV/0!


class Candidate(NamedTuple):
    """A line near the top of a file. A comment's `cells` are without its mark."""

    line: int
    cells: list[str]
    is_comment: bool = False


@dataclass(frozen=True)
class Pattern:
    """What the rows of data are like: how many cells they have, and which of those hold numbers or dates."""

    width: int
    numeric: tuple[int, ...]

    @staticmethod
    def of(rows: Sequence[list[str]]) -> Pattern:
        rows = [row for row in rows if any(map(is_value, row))] or rows
        width = Counter(map(len, rows)).most_common(1)[0][0]
        columns = [[row[j] for row in rows if len(row) == width] for j in range(width)]
        while len(columns) > 1 and not any(columns[-1]):
            columns.pop()
        present = ([cell for cell in column if not is_missing(cell)] for column in columns)
        return Pattern(len(columns), tuple(j for j, c in enumerate(present) if 2 * sum(map(is_value, c)) > len(c)))

    def is_row(self, candidate: Candidate) -> bool:
        own = [candidate.cells[j] for j in self.numeric if j < len(candidate.cells)]
        is_whole = not candidate.is_comment and 0 < len(own) == len(self.numeric)
        return is_whole and all(is_value(without_remark(cell)) or is_missing(cell) for cell in own)

    def resembles_row(self, candidate: Candidate) -> bool:
        """Whether a line is a row of data, even if it has text such as "<0.5" or "ND" in a column of numbers."""
        cells = candidate.cells
        if candidate.is_comment or len(cells) < self.width or any(cells[self.width :]):
            return False
        own = [cells[j] for j in self.numeric]
        numbers = [cell for cell in own if is_value(cell.lstrip("<>~≈≤≥= ")) or _FAILED_NUMBER.fullmatch(cell)]
        if own and own[0] not in numbers and all(cell.isdigit() for cell in numbers):
            return False  # a title such as "Survey,1997", or a header such as "dose,1,2"
        return 0 < len(own) <= 2 * len(numbers)

    def are_units(self, candidate: Candidate) -> bool:
        own = [candidate.cells[j] for j in self.numeric if j < len(candidate.cells)]
        is_blank = all(map(is_missing, own)) and self.is_row(candidate)
        return not is_blank and not any(_STRAY_VALUE.search(cell) or cell.startswith("#") for cell in own)


class Header(NamedTuple):
    """The names, or None if the file has none; and the number of the last line that is no row of data."""

    names: list[str] | None
    line: int
    end: int


def find_header(
    top: list[Candidate], pattern: Pattern, wanted: Sequence[str], has_header: bool | None, ledger: Ledger
) -> Header:
    """The header is the last line above the data with a `wanted` name, or else the fullest of those just above them.

    The titles and the units are entered in the ledger.
    """
    first_whole = next((i for i, line in enumerate(top) if pattern.is_row(line)), len(top) - 1)
    first = _first_row(top, first_whole, pattern)
    if has_header is False:
        place = None
    elif has_header:
        place = next((i for i, line in enumerate(top) if not line.is_comment), 0)
    else:
        place = _named(top, pattern, wanted, ledger.name)
        if place is None and _numerals(top[first_whole], pattern, wanted, ledger.name):
            place = first_whole
        elif place is None:
            place = _fullest(top[:first], pattern, wanted)
            if place is not None and any(map(_may_be_a_measurement, top[place].cells)):
                ledger.report(
                    [top[place].line], "taken for the header, and skipped", "If it is data, give --no-header."
                )

    if place is None:
        titles = [line.line for line in top[:first] if not line.is_comment]
        ledger.report(titles, "skipped as text above the first row")
        return Header(None, 0, top[first].line - 1)

    ledger.use([top[place].line])
    for line in top[:place]:
        if pattern.is_row(line) or pattern.resembles_row(line):
            ledger.report([line.line], "skipped, despite the numbers, as text above the header")
        elif not line.is_comment:
            ledger.report([line.line], "skipped as text above the header")
    end = top[place].line
    for line in top[place + 1 : place + 4]:
        if not line.is_comment and (pattern.is_row(line) or not pattern.are_units(line)):
            break
        if not line.is_comment:
            ledger.report([line.line], "skipped as a row of units, without a number")
            end = line.line
    return Header(top[place].cells, top[place].line, end)


def _may_be_a_measurement(cell: str) -> bool:
    return cell[:1].isdigit() or bool(_STRAY_VALUE.search(cell))


def _first_row(top: list[Candidate], first_whole: int, pattern: Pattern) -> int:
    """Where the data begin: at the first row that is all numbers, or at the imperfect rows just above it."""
    first = first_whole
    for i in reversed(range(first_whole)):
        if pattern.resembles_row(top[i]):
            first = i
        elif not top[i].is_comment:
            break
    return first


def bare(column: str) -> str:
    """A name as it is compared, if there is no exact match."""
    return " ".join(column.split()).lstrip("#% ").casefold()


def _named(top: list[Candidate], pattern: Pattern, wanted: Sequence[str], name: str) -> int | None:
    keys = {*map(bare, wanted)} - {str(j + 1) for j in range(pattern.width)}

    def is_data(line: Candidate) -> bool:
        """A header such as "site,Na" could pass for a row with a gap, but it has no number."""
        return pattern.is_row(line) and any(map(is_value, line.cells))

    places = [i for i, line in enumerate(top) if keys & {*map(bare, line.cells)} and not is_data(line)]
    if not places:
        return None
    end = next((i for i in range(places[0], len(top)) if is_data(top[i])), len(top))
    above = [i for i in places if i < end]
    place = max(above, key=lambda i: (not top[i].is_comment and len(top[i].cells) >= pattern.width - 1, i))
    rows = [line.line for line in top[:place] if pattern.is_row(line)]
    if len(rows) > _MOST_TITLES:
        raise fault(name, f"there are rows above the header in line {top[place].line}. Give --skip-rows.", rows[0])
    return place


def _numerals(line: Candidate, pattern: Pattern, wanted: Sequence[str], name: str) -> bool:
    """Whether the first line that looks like a row is a header, with names such as 2019."""
    if not wanted or not {*map(bare, wanted)} <= {*map(bare, line.cells)}:
        return False
    names = [cell for cell in line.cells if cell]
    if not _are_places(wanted, pattern) or names == [
        str(j) for j in range(len(names))
    ]:  # the latter is pandas' default
        return True
    if all(cell.isdigit() for cell in names) and len(set(names)) == len(names):
        raise fault(name, "this line could be the header (--skip-rows 0) or a row (--no-header). Say which.", line.line)
    return False


def _are_places(wanted: Sequence[str], pattern: Pattern) -> bool:
    return bool(wanted) and all(word.isdigit() and 0 < int(word) <= pattern.width for word in wanted)


def _fullest(above: list[Candidate], pattern: Pattern, wanted: Sequence[str]) -> int | None:
    """Of the last few lines, that which names the most columns. A comment or a title must name them all."""

    def named(i: int) -> int:
        return sum(map(bool, above[i].cells))

    near = range(max(len(above) - 3, 0), len(above))
    fitting = [i for i in near if 0 < named(i) <= pattern.width and len(above[i].cells) >= pattern.width - 1]
    plain = [i for i in range(len(above)) if not above[i].is_comment]
    if _are_places(wanted, pattern):  # then no line need be a header
        return next((i for i in plain[::-1] if {*wanted} <= {*above[i].cells}), None)
    fitting = [i for i in fitting if i in plain or named(i) == pattern.width]
    best = max(fitting, key=lambda i: (named(i), i in plain, i), default=None)
    return plain[-1] if best is None and plain else best

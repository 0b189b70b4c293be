"""From a file to a table of text, with a name for each column and a line number for each row."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import pandas as pd

from theorywb.data import source
from theorywb.data.cells import is_missing, is_value, looks_numeric
from theorywb.data.dates import is_date
from theorywb.data.delimited import COMMENT, Line, Row, cells_of, delimiter_of, fault, rows_of, without_remark
from theorywb.data.header import MOST_ABOVE, Candidate, Header, Pattern, find_header
from theorywb.data.layout import Layout
from theorywb.errors import InputError, notify

_SUMMARY = re.compile(r"(grand )?(total|sum|mean|average|median|summe|gesamt|mittelwert|moyenne)s?:?", re.IGNORECASE)
Item = TypeVar("Item")
_FOOT = 6  # rows among which a summary is looked for
_FLAGS = "If the file was misread, give --delimiter, --decimal or --skip-rows."


@dataclass(frozen=True)
class Sheet:
    """`cells` has the line numbers as its index, and a column for each name of the header.

    The delimiter of a binary table is None. `encoding` is one that was guessed and could be wrong, or None.
    """

    name: str
    delimiter: str | None
    header: list[str]
    cells: pd.DataFrame
    encoding: str | None = None

    def error(self, problem: str, line: int | None = None) -> InputError:
        return fault(self.name, problem, line)


def read_sheet(file: str | Path, wanted: Sequence[str], layout: Layout, most_rows: int | None = None) -> Sheet:
    """The `wanted` names help to find the header. Without one, the columns are called 1, 2 and so on."""
    name, content, guessed = source.name_of(file), source.content_of(file), None
    has_header = layout.header if layout.header is not None or layout.skip_rows is None else _after_skipping(wanted)
    if binary := source.binary_rows(content, name):
        delimiter, rows = None, [Row(*row) for row in enumerate(binary[0], 1) if any(row[1])]
        rows = _some([row for row in rows if row.line > (layout.skip_rows or 0)], name, most_rows)
        pattern, top = _pattern([row.cells for row in rows]), [Candidate(*row) for row in rows[:MOST_ABOVE]]
        header = find_header(top, pattern, wanted, has_header if binary[1] is None else binary[1], name)
        names, rows = header.names, [row for row in rows if row.line > header.end]
    else:
        text, encoding = source.text_of(content, name, layout.encoding, wanted)
        guessed = None if layout.encoding or encoding.startswith(("utf", "ascii")) else encoding
        lines = [(n, line) for n, line in enumerate(text.splitlines(), 1) if re.search(r'[^\s,;|"]', line)]
        lines = [(number, line) for number, line in lines if number > (layout.skip_rows or 0)]
        delimiter, names, rows = _delimited(lines, wanted, layout.delimiter, has_header, name, most_rows)
    return Sheet(name, delimiter, *_squared(names, rows, delimiter, name), guessed)


def too_many_rows(name: str, rows: int, most: int) -> InputError:
    return InputError(f"{name} has {rows} rows, and the limit is {most}. Use a random subset of them.")


def _after_skipping(wanted: Sequence[str]) -> bool | None:
    """--skip-rows counts the lines before the header, if there is one."""
    return True if any(wanted) else None


def _some(rows: list[Item], name: str, most_rows: int | None) -> list[Item]:
    if most_rows and len(rows) > 3 * most_rows + 100:
        raise too_many_rows(name, len(rows) - 1, most_rows)
    if not rows:
        raise fault(name, "there must be at least one row of data.")
    return rows


def _pattern(rows: Sequence[list[str]]) -> Pattern:
    return Pattern.of(rows[len(rows) // 2 :][:200])


def _delimited(
    lines: list[Line], wanted: Sequence[str], given: str | None, has_header: bool | None, name: str, most: int | None
) -> tuple[str, list[str] | None, list[Row]]:
    """The delimiter, the names and the rows."""
    body = _some([line for _, line in lines if not COMMENT.match(line)], name, most)
    if not any(re.search(r"\d", line) for line in body):
        raise fault(name, "there must be at least one row of data, and there is no number.")
    delimiter = delimiter_of(given, body)
    middle = [cells_of(without_remark(line), delimiter) for line in body[len(body) // 2 :][:200]]
    pattern = Pattern.of(middle)
    top = [_candidate(*line, delimiter, pattern, wanted, given is None) for line in lines[:MOST_ABOVE]]
    header = find_header(top, pattern, wanted, has_header, name)
    below = _without_comments([line for line in lines if line[0] > header.end], delimiter, pattern, name)
    if not below:
        raise fault(name, "there must be at least one row of data below the header.")
    if given is None and _is_one_column(header, below, delimiter, wanted, name):
        return "\t", header.names and [" ".join(header.names)], rows_of(below, "\t", 1, name)
    names, rows = header.names, rows_of(below, delimiter, len(header.names or middle[0]), name)
    is_quoted = all(
        line.lstrip().startswith('"') for number, line in lines if number == header.line or (number, line) in below[:20]
    )
    if names and _has_row_names(names, rows, is_quoted):
        notify(f"{name}: the header is one name short, so the first column is taken to be R's row names.")
        names = ["", *names]
    return delimiter, names, rows


def _candidate(
    number: int, line: str, delimiter: str, pattern: Pattern, wanted: Sequence[str], may_differ: bool
) -> Candidate:
    """A line as a header would be read: with another delimiter if only that fits, and with a # or % of a name."""
    own = cells_of(without_remark(line), delimiter)
    if mark := COMMENT.match(line):
        line = '"' * ('"' in mark[0]) + line[mark.end() :].lstrip("#%")
        stripped = cells_of(line, delimiter)
        is_name = len(own) == pattern.width and not any(map(is_value, own))
        if is_name and (own[0] in wanted or re.match(r"%\w", own[0]) or sum(map(bool, stripped)) < sum(map(bool, own))):
            return Candidate(number, own)
        own = stripped
    if may_differ and len(own) < pattern.width and not any(map(is_value, own)):
        others = (cells_of(line, other) for other in ",;\t| ")
        own = next((cells for cells in others if len(cells) == pattern.width and len(own) == 1), own)
    elif may_differ and delimiter == " " and len(listed := cells_of(line, ",")) == pattern.width > 1:
        own = own if any(map(is_value, own)) else listed
    return Candidate(number, own, bool(mark))


def _without_comments(lines: list[Line], delimiter: str, pattern: Pattern, name: str) -> list[Line]:
    marked = ((number, cells_of(line, delimiter)) for number, line in lines if COMMENT.match(line))
    if hidden := [number for number, cells in marked if len(cells) == pattern.width and any(map(looks_numeric, cells))]:
        notify(
            f"{name}: {len(hidden)} lines, from line {hidden[0]}, look like rows but start with #, % or //, and were "
            "skipped as comments. If they are data, remove that mark."
        )
    return [(number, line) for number, line in lines if not COMMENT.match(line)]


def _is_one_column(header: Header, lines: list[Line], delimiter: str, wanted: Sequence[str], name: str) -> bool:
    """Whether each line is one value, so that what was taken for a delimiter belongs to it or to its name."""
    if not all(is_value(line.strip()) or is_missing(line.strip()) for _, line in lines):
        return False
    rows = [Row(number, cells_of(line, delimiter)) for number, line in lines]
    is_split = any(len(row.cells) > 1 and not is_date(line.strip()) for row, (_, line) in zip(rows, lines, strict=True))
    if header.names and len(header.names) > 1 and (delimiter != " " or is_split):
        return False
    if is_split and header.names is None and {*wanted} - {"1"}:
        return False
    if is_split and (header.names is None or _has_row_names(header.names, rows, False)):
        flag = "space" if delimiter == " " else delimiter
        readings = f"one number (--delimiter tab) or two cells (--delimiter {flag})"
        raise fault(name, f"{lines[0][1].strip()!r} could be {readings}. Say which.", lines[0][0])
    return True


def _has_row_names(names: list[str], rows: list[Row], is_quoted: bool) -> bool:
    """As R writes them: in a first column that the header leaves out, and either quoted or the rows' numbers."""
    rows = [row for row in rows if len(row.cells) > 1 and row.cells != names]
    if not rows or Counter(len(row.cells) for row in rows).most_common(1)[0][0] <= len(names):
        return False
    labels = [row.cells[0] for row in rows]
    is_named = (is_quoted and len(set(labels)) == len(rows)) or labels == [str(i + 1) for i in range(len(rows))]
    return is_named and any(any(row.cells[len(names) :]) for row in rows)


def _squared(
    names: list[str] | None, rows: list[Row], delimiter: str | None, name: str
) -> tuple[list[str], pd.DataFrame]:
    """Without repeated headers and notes at the foot, and with every row as wide as the header."""
    if not (rows := [row for row in rows if row.cells != names or all(map(is_value, row.cells))]):
        raise fault(name, "there must be at least one row of data below the header.")
    pattern = _pattern([row.cells for row in rows])
    names = names or [str(j + 1) for j in range(pattern.width)]
    while len(rows) > 1 and len(names) > 1 and _is_note(rows[-1].cells, delimiter, pattern):
        notify(f"{name}: line {rows.pop().line} is a note, and was skipped.")
    for line, cells in rows[-_FOOT:]:
        label = next(filter(None, cells), "")
        if _SUMMARY.fullmatch(label) and sum(label in others for _, others in rows) == 1:
            raise fault(name, f"the row {label!r} looks like a summary, not a case. Remove it.", line)
    width = max((i + 1 for i, column in enumerate(names) if column), default=0)
    for line, cells in rows:
        if len(cells) < width or any(cells[len(names) :]):
            shown = "white space" if delimiter == " " else repr(delimiter)
            problem = f"split at {shown}, it has {len(cells)} cells, and the header ({', '.join(names)}) has {width}."
            raise fault(name, f"{problem} {_FLAGS}", line)
    table = pd.DataFrame([cells[:width] for _, cells in rows], index=[line for line, _ in rows], dtype=object)
    return names[:width], table


def _is_note(cells: list[str], delimiter: str | None, pattern: Pattern) -> bool:
    """Words alone on a line. Among empty cells they are a row with gaps, unless they stand in a column of numbers."""
    if is_value(cells[0]):
        return False
    if delimiter == " ":
        return len(cells) != pattern.width and 2 * sum(map(is_value, cells)) < len(cells)
    return (
        not any(cells[1:])
        and len(cells[0]) > 4
        and not is_missing(cells[0])
        and (len(cells) == 1 or 0 in pattern.numeric)
    )

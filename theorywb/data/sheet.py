"""From a file to a table of text, with a name for each column and a line number for each row."""

from __future__ import annotations

import re
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from theorywb.base.errors import InputError, notify
from theorywb.data import binary, comments, source
from theorywb.data.cells import UNDECODED, is_missing, is_value
from theorywb.data.dates import is_date
from theorywb.data.delimited import (
    COMMENT,
    Line,
    Row,
    cells_of,
    delimiter_of,
    fault,
    rows_of,
    with_cells_joined,
    without_extra_remark,
    without_remark,
)
from theorywb.data.header import MOST_ABOVE, Candidate, Header, Pattern, bare, find_header
from theorywb.data.layout import Layout
from theorywb.data.ledger import Ledger

_SUMMARY = re.compile(r"(grand )?(total|sum|mean|average|median|summe|gesamt|mittelwert|moyenne)s?:?", re.IGNORECASE)
_FOOT = 6  # rows among which a summary is looked for
_FLAGS = "If the file was misread, give --delimiter, --decimal or --skip-rows."
_NOT_UNICODE = "The file is not in UTF-8. Name its encoding, as in --encoding cp1252 for Western Windows."


@dataclass(frozen=True)
class Sheet:
    """`cells` has the line numbers as its index, and a column for each name of the header.

    The delimiter of a binary table is None. `has_undecoded` says that some of the text was not valid UTF-8.
    `marks_na_as_text` says that the file tells the text NA from a gap, as R does with quotation marks.
    """

    name: str
    delimiter: str | None
    header: list[str]
    cells: pd.DataFrame
    has_undecoded: bool = False
    marks_na_as_text: bool = False

    def error(self, problem: str, line: int | None = None) -> InputError:
        """The refusal of this file. If it shows text that could not be decoded, it says what to do about that."""
        if self.has_undecoded and (UNDECODED in problem or not problem.isascii()):
            problem = f"{problem} {_NOT_UNICODE}"
        return fault(self.name, problem, line)


def read_sheet(
    file: str | Path, wanted: Sequence[str], layout: Layout, most_rows: int | None = None, label: str | None = None
) -> Sheet:
    """Read a file as a table of text. Each line that has content becomes the header or a row, or a notice names it.

    The `wanted` names help to find the header. Without one, the columns are called 1, 2 and so on. `label` names a
    column that holds text, even where that looks like a number or a comment.
    """
    limit = source.RowLimit(source.name_of(file), most_rows, layout.skip_rows or 0)
    with source.opened(file) as content:
        table = binary.read_table(content, limit)
        if table is not None:
            return _sheet_of_table(table, limit.name, wanted, layout)
        lines = source.lines_of(content, layout.encoding, limit)

    has_undecoded = not layout.encoding and any(UNDECODED in line for _, line in lines)
    ledger = Ledger(limit.name, (number for number, _ in lines))
    try:
        delimiter, names, rows = _delimited(lines, wanted, layout, label, ledger)
        header, cells = _squared(names, rows, delimiter, ledger)
    except InputError as error:
        if has_undecoded:
            raise InputError(f"{error} {_NOT_UNICODE}") from None
        raise
    comments.remove_remarks(cells, header, wanted, label, ledger)
    ledger.close()
    quotes_na = any('"NA"' in line for _, line in lines)
    return Sheet(limit.name, delimiter, header, cells, has_undecoded, quotes_na)


def _sheet_of_table(table: binary.BinaryTable, name: str, wanted: Sequence[str], layout: Layout) -> Sheet:
    if not table.rows:
        raise fault(name, "there must be at least one row of data.")
    ledger = Ledger(name, (row.line for row in table.rows))
    pattern = _pattern([row.cells for row in table.rows])
    top = [Candidate(*row) for row in table.rows[:MOST_ABOVE]]
    has_header = _has_header(layout, wanted) if table.has_header is None else table.has_header
    header = find_header(top, pattern, wanted, has_header, ledger)
    names, cells = _squared(header.names, [row for row in table.rows if row.line > header.end], None, ledger)
    ledger.close()
    return Sheet(name, None, names, cells, marks_na_as_text=table.has_header is not None)


def _has_header(layout: Layout, wanted: Sequence[str]) -> bool | None:
    """What the options say, or None. --skip-rows counts the lines before the header, if there is one."""
    if layout.header is not None:
        return bool(layout.header)
    return True if layout.skip_rows is not None and any(wanted) else None


def _pattern(rows: Sequence[list[str]]) -> Pattern:
    return Pattern.of(rows[len(rows) // 2 :][:200])


def _dialect(body: list[str], given: str | None) -> tuple[str, list[list[str]]]:
    """The delimiter of these lines, and the cells of some from their middle."""
    delimiter = delimiter_of(given, body)
    sample = body[len(body) // 2 :][:200]
    if delimiter == " ":
        return delimiter, [cells_of(without_remark(line), delimiter) for line in sample]
    width = statistics.mode(len(cells_of(line, delimiter)) for line in sample) if sample else 0
    rows = (cells_of(without_extra_remark(line, delimiter, width), delimiter) for line in sample)
    return delimiter, [[*cells[:-1], without_remark(cells[-1])] for cells in rows]


def _delimited(
    lines: list[Line], wanted: Sequence[str], layout: Layout, label: str | None, ledger: Ledger
) -> tuple[str, list[str] | None, list[Row]]:
    """The delimiter, the names and the rows."""
    name = ledger.name
    given = layout.delimiter
    body = [line for _, line in lines if not COMMENT.match(line)]
    delimiter, middle = _dialect(body, given)
    if not any(is_value(cell) for cells in middle for cell in cells):  # every row may start with a label such as #1
        body = [line for _, line in lines if not COMMENT.match(line) or comments.may_be_a_row(line)]
        delimiter, middle = _dialect(body, given)
    if not any(re.search(r"\d", line) for line in body):
        raise fault(name, "there must be at least one row of data, and there is no number.")
    pattern = Pattern.of(middle)

    lines = with_cells_joined(lines, delimiter, ledger)
    commented = comments.comment_lines(lines, delimiter, pattern, label, ledger)
    top = [
        _candidate(number, line, number in commented, delimiter, pattern, wanted, given is None)
        for number, line in lines[:MOST_ABOVE]
    ]
    header = find_header(top, pattern, wanted, _has_header(layout, wanted), ledger)
    remarks = [(number, line) for number, line in lines if number in commented and number != header.line]
    comments.report_comments(remarks, delimiter, pattern, ledger)

    below = [(number, line) for number, line in lines if number > header.end and number not in commented]
    if not below:
        raise fault(name, "there must be at least one row of data below the header.")
    if given is None and _is_one_column(header, below, delimiter, wanted, name):
        return "\t", header.names and [" ".join(header.names)], rows_of(below, "\t", 1, ledger)
    names = header.names
    rows = rows_of(below, delimiter, len(names or middle[0]), ledger)
    is_quoted = all(
        line.lstrip().startswith('"') for number, line in lines if number == header.line or (number, line) in below[:20]
    )
    if names and _has_row_names(names, rows, is_quoted):
        notify(f"{name}: the header is one name short, so the first column is taken to be R's row names.")
        names = ["", *names]
    return delimiter, names, rows


def _candidate(
    number: int, line: str, is_marked: bool, delimiter: str, pattern: Pattern, wanted: Sequence[str], may_differ: bool
) -> Candidate:
    """A line as a header would be read: with another delimiter if only that fits, and with a # or % of a name."""
    own = cells_of(without_extra_remark(line, delimiter, pattern.width), delimiter)
    mark = COMMENT.match(line) if is_marked else None
    if mark:
        line = '"' * ('"' in mark[0]) + line[mark.end() :].lstrip("#%")
        stripped = cells_of(line, delimiter)
        is_name = len(own) == pattern.width and not any(map(is_value, own))
        is_mark_alone = sum(map(bool, stripped)) < sum(map(bool, own))
        if is_name and (is_mark_alone or _is_part_of_name(mark[0], own[0], wanted)):
            return Candidate(number, own)
        own = stripped
    if may_differ and len(own) < pattern.width and not any(map(is_value, own)):
        others = (cells_of(line, other) for other in ",;\t| ")
        own = next((cells for cells in others if len(cells) == pattern.width and len(own) == 1), own)
    elif may_differ and delimiter == " " and len(listed := cells_of(line, ",")) == pattern.width > 1:
        own = own if any(map(is_value, own)) else listed
    return Candidate(number, own, bool(mark))


def _is_part_of_name(mark: str, name: str, wanted: Sequence[str]) -> bool:
    """Whether the mark that starts a header belongs to the first name, as in "% cover" and "# of cells"."""
    if name in wanted or '"' in mark or re.match(r"%\w|# of ", name):
        return True
    return name.startswith("% ") and bare(name) not in map(bare, wanted)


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
    names: list[str] | None, rows: list[Row], delimiter: str | None, ledger: Ledger
) -> tuple[list[str], pd.DataFrame]:
    """Without repeated headers and notes at the foot, and with every row as wide as the header."""
    name = ledger.name
    repeats = {row.line for row in rows if row.cells == names and not all(map(is_value, row.cells))}
    ledger.report(repeats, "skipped as a repeat of the header")
    rows = [row for row in rows if row.line not in repeats]
    if not rows:
        raise fault(name, "there must be at least one row of data below the header.")
    pattern = _pattern([row.cells for row in rows])
    names = names or [str(j + 1) for j in range(pattern.width)]
    while len(rows) > 1 and len(names) > 1 and _is_note(rows[-1].cells, delimiter, pattern):
        ledger.report([rows.pop().line], "skipped as a note below the table")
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
    if not width:
        raise fault(name, f"no column has a name. {_FLAGS}")
    ledger.use(row.line for row in rows)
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

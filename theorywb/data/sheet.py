"""From a delimited text file to a header and rows of text, each with its line number."""

from __future__ import annotations

import csv
import lzma
import re
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from charset_normalizer import from_bytes
from xopen import xopen

from theorywb.data.numbers import is_missing, looks_numeric
from theorywb.errors import InputError, notify

MAX_BYTES = 400_000_000
_NAMED_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_COMMENT = re.compile(r'\s*"?(#(?!N/A|[A-Z/0]+[!?])|%|//|```)')  # but not a spreadsheet's #DIV/0!
_SUMMARY = re.compile(r"(grand )?(total|sum|mean|average|median|summe|gesamt|mittelwert|moyenne)s?:?", re.IGNORECASE)
_FOOT = 6  # rows among which a summary is looked for
_FLAGS = "If the file was misread, give --delimiter, --decimal or --skip-rows."

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Sheet:
    """Every row has a cell for each name of the header."""

    name: str
    delimiter: str
    header: list[str]
    rows: list[Row]

    def error(self, problem: str, line: int | None = None) -> InputError:
        return _error(self.name, problem, line)


def read_sheet(
    file: str | Path, wanted: Sequence[str], delimiter: str | None, skip_rows: int | None, most_rows: int | None
) -> Sheet:
    """The header is the last line above the numbers that has a `wanted` name, or else the last line above them."""
    name = Path(file).name
    lines = [(number, line) for number, line in enumerate(_text(file).splitlines(), 1) if re.search(r'[^\s,;|"]', line)]
    lines = [(number, line) for number, line in lines if number > (skip_rows or 0)]
    body = [line for _, line in lines if not _COMMENT.match(line)]
    if most_rows and len(body) > 3 * most_rows + 100:
        raise too_many_rows(name, len(body) - 1, most_rows)
    if len(lines) < 2 or not body:
        raise _error(name, "there must be a header and at least one row of data.")
    is_sniffed, delimiter = delimiter is None, _delimiter(delimiter, body)

    first = next((i for i, (_, line) in enumerate(lines) if _is_data(line, delimiter)), len(lines) - 1)
    above = [_cells(_COMMENT.sub("", line, count=1), delimiter) for _, line in lines[:first]]
    named = [i for i, cells in enumerate(above) if {cell.casefold() for cell in cells} & {w.casefold() for w in wanted}]
    plain = [i for i in range(first) if not _COMMENT.match(lines[i][1])]
    ranked = [
        [0] * (skip_rows is not None and 0 in plain),
        [i for i in named if i in plain],
        named,
        plain,
        range(first),
    ]
    place = next((places[-1] for places in ranked if places), None)
    if place is None and {cell.casefold() for cell in _cells(lines[0][1], delimiter)} & {w.casefold() for w in wanted}:
        place, above = 0, [_cells(lines[0][1], delimiter)]  # the names are numbers
    if place is None:
        problem = "there is no header: the first line must name the columns. If a later one does, give --skip-rows."
        raise _error(name, problem, lines[0][0])
    below = lines[place + 1 :]
    marked = ((number, _cells(line, delimiter)) for number, line in below if _COMMENT.match(line))
    if hidden := [n for n, cells in marked if len(cells) == len(above[place]) and any(map(looks_numeric, cells))]:
        notify(
            f"{name}: {len(hidden)} lines, from line {hidden[0]}, look like rows but start with #, % or //, and were "
            "skipped as comments. If they are data, remove that mark."
        )
    below = [(number, line) for number, line in below if not _COMMENT.match(line)]
    sheet = Sheet(name, delimiter, above[place], _rows(below, delimiter, name))
    if is_sniffed and _is_one_column(sheet, [line for _, line in below]):
        sheet = Sheet(name, "\t", [" ".join(sheet.header)], _rows(below, "\t", name))
    return _squared(sheet)


def too_many_rows(name: str, rows: int, most: int) -> InputError:
    return InputError(f"{name} has {rows} rows, and the limit is {most}. Use a random subset of them.")


def _error(name: str, problem: str, line: int | None = None) -> InputError:
    return InputError(f"{name}{f', line {line}' if line else ''}: {problem}")


def _text(file: str | Path) -> str:
    try:
        with xopen(file, "rb", threads=0) as stream:
            content = stream.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"Cannot read {file}: {getattr(error, 'strerror', None) or error}.") from error
    if len(content) > MAX_BYTES:
        raise InputError(f"{file} is larger than the limit of {MAX_BYTES // 10**6} MB.")
    text = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if text is None or "\0" in str(text):
        raise InputError(f"{file} is not a text file. Save a workbook as CSV.")
    return str(text)


def _delimiter(given: str | None, lines: list[str]) -> str:
    """A space stands for any run of white space."""
    if given is not None:
        given = _NAMED_DELIMITERS.get(given, given)
        if len(given) != 1 or given in '"\r\n':
            raise InputError(f'The delimiter must be one character, "tab" or "space", not {given!r}.')
        return given
    sniffer = csv.Sniffer()
    sniffer.preferred = ["\t", ";", "|", ","]  # a comma that comes with one of the others is a decimal mark
    numeric = [line for line in lines[len(lines) // 2 :][:60] if re.search(r"\d", line)]
    try:
        return sniffer.sniff("\n".join(re.sub(r'"[^"]*"', "0", line) for line in numeric), "\t;|,").delimiter
    except csv.Error:
        return " "


def _cells(line: str, delimiter: str) -> list[str]:
    line = line.replace("\t", " ").strip() if delimiter == " " else line
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]


def _is_data(line: str, delimiter: str) -> bool:
    """Whether a line is a row of data. A title may hold a number, but its other words or cells outnumber that."""
    cells = _cells(line, delimiter)
    numbers = sum(map(looks_numeric, cells))
    return not _COMMENT.match(line) and numbers > 0 and (delimiter != " " or 2 * numbers >= len(cells))


def _is_one_column(sheet: Sheet, lines: list[str]) -> bool:
    """Whether each line is one number, so that what was taken for a delimiter belongs to it or to its name."""
    has_one_name = len(sheet.header) == 1 or (sheet.delimiter == " " and all(len(row) == 1 for _, row in sheet.rows))
    if not has_one_name or not all(looks_numeric(cell) or is_missing(cell) for cell in map(str.strip, lines)):
        return False
    if _has_row_names(sheet):
        flag = "space" if sheet.delimiter == " " else sheet.delimiter
        readings = f"one number (--delimiter tab) or a row's name and a number (--delimiter {flag})"
        raise sheet.error(f"{lines[0].strip()!r} could be {readings}. Say which.", sheet.rows[0][0])
    return True


def _has_row_names(sheet: Sheet) -> bool:
    """As R writes them: the rows' numbers, in a first column that the header leaves out."""
    widths = Counter(len(cells) for _, cells in sheet.rows)
    is_wider = bool(widths) and widths.most_common(1)[0][0] == len(sheet.header) + 1
    return is_wider and all(cells[0] == str(i) for i, (_, cells) in enumerate(sheet.rows, 1))


def _rows(lines: list[tuple[int, str]], delimiter: str, name: str) -> list[Row]:
    texts = (line.replace("\t", " ").strip() + "\n" if delimiter == " " else line + "\n" for _, line in lines)
    reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True)
    rows, start = [], 0
    try:
        for cells in reader:
            if reader.line_num - start > 20 or (reader.line_num == len(lines) > start + 1 and cells[-1].endswith("\n")):
                raise csv.Error("a quotation mark is never closed")
            if reader.line_num > start + 1 and _are_rows(lines[start : reader.line_num], delimiter, len(cells)):
                raise csv.Error("a stray quotation mark joins this row to the next")
            rows.append((lines[start][0], [cell.strip() for cell in cells]))
            start = reader.line_num
    except csv.Error as error:
        raise _error(name, f"{error}.", lines[start][0]) from error
    return rows


def _are_rows(lines: list[tuple[int, str]], delimiter: str, width: int) -> bool:
    """Whether the lines of one quoted cell begin and end as whole rows would, but for their quotation marks."""
    ends = [_cells(line.replace('"', "?"), delimiter) for _, line in (lines[0], lines[-1])]
    return all(len(cells) == width and any(map(looks_numeric, cells)) for cells in ends)


def _squared(sheet: Sheet) -> Sheet:
    """Without repeated headers and notes at the foot, and with every row as wide as the header."""
    header, rows = sheet.header, [row for row in sheet.rows if row[1] != sheet.header]
    while rows and len(header) > 1 and _is_note(rows[-1][1], sheet.delimiter, len(header)):
        notify(f"{sheet.name}: line {rows.pop()[0]} is a note, and was skipped.")
    if not rows:
        raise sheet.error("there are no rows of data below the header.")
    for line, cells in rows[-_FOOT:]:
        label = next(filter(None, cells), "")
        if _SUMMARY.fullmatch(label) and sum(label in others for _, others in rows) == 1:
            raise sheet.error(f"the row {label!r} looks like a summary, not a case. Remove it.", line)
    if _has_row_names(replace(sheet, rows=rows)):
        header = ["", *header]
    width = max((i + 1 for i, name in enumerate(header) if name), default=0)
    for line, cells in rows:
        if len(cells) < width or any(cells[len(header) :]):
            shown = "white space" if sheet.delimiter == " " else repr(sheet.delimiter)
            problem = f"split at {shown}, it has {len(cells)} cells, and the header ({', '.join(header)}) has {width}."
            raise sheet.error(f"{problem} {_FLAGS}", line)
    return Sheet(sheet.name, sheet.delimiter, header[:width], [(line, cells[:width]) for line, cells in rows])


def _is_note(cells: list[str], delimiter: str, width: int) -> bool:
    if delimiter == " ":
        return len(cells) != width and not looks_numeric(cells[0]) and 2 * sum(map(looks_numeric, cells)) < len(cells)
    return not any(cells[1:]) and not looks_numeric(cells[0]) and len(cells[0]) > 4

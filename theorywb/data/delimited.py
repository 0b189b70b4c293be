"""Splitting delimited text into rows of cells, each with its line number."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import pandas as pd

from theorywb.base.errors import InputError
from theorywb.data.cells import is_value
from theorywb.data.ledger import Ledger

COMMENT = re.compile(r'\s*"?(#(?!N/A|[A-Z/0]+[!?])|%|//|```)')  # but not a spreadsheet's #DIV/0!
# A comment after a number or a quoted cell. A per cent sign that touches its number, as in "70% ethanol", starts none.
_REMARK = re.compile(
    r"""(?<=[\d."])
    ( \ +(\#|//) (?![\d/]|N/A|[A-Z/0]+[!?])
    | \s*([,;]\s*)? (\#|//|(?<=[\s,;])%) \ +(?=[^\W\d])
    ) [^\t"]*$""",
    re.VERBOSE,
)
_DATE_AND_TIME = re.compile(r"(?<=\d{4}-\d\d-\d\d) (?=\d\d:\d\d)")
_NAMED_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_END = "\x01"  # a last cell on every line, which shows how wide a row was before pandas padded it
_LONGEST_CELL = 20  # lines
_IN_A_CELL = "read as part of a quoted cell that starts above"
WITHOUT_REMARK = "read without the comment at the end"

Line = tuple[int, str]


class Row(NamedTuple):
    line: int
    cells: list[str]


def fault(name: str, problem: str, line: int | None = None) -> InputError:
    return InputError(f"{name}{f', line {line}' if line else ''}: {problem}")


def delimiter_of(given: str | None, lines: Sequence[str]) -> str:
    """A space stands for any run of white space."""
    if given is not None:
        given = _NAMED_DELIMITERS.get(given, given)
        if len(given) != 1 or given in '"\r\n':
            raise InputError(f'The delimiter must be one character, "tab" or "space", not {given!r}.')
        return given
    sniffer = csv.Sniffer()
    sniffer.preferred = ["\t", ";", "|", ","]  # a comma that comes with one of the others is a decimal mark
    whole_rows = [line for line in lines[len(lines) // 2 :][:60] if re.search(r"\d", line) and not _is_open(line)]
    sample = [re.sub(r'"[^"]*"', "0", line) for line in whole_rows or lines[-60:]]
    # What looks like a comment may be part of a label, as in "Line 1 #A,5", so whole lines are tried first.
    for tried in (sample, map(without_remark, sample)):
        with suppress(csv.Error):
            return sniffer.sniff("\n".join(tried), "\t;|,").delimiter
    return " "


def without_remark(line: str) -> str:
    """Without a comment after its last number."""
    return _REMARK.sub("", line)


def without_extra_remark(line: str, delimiter: str, width: int) -> str:
    """The line without a comment at its end, if that cannot be part of the last of its `width` cells."""
    shorter = without_remark(line)
    if shorter == line or len(cells_of(shorter, delimiter)) < width:
        return line
    has_too_many_cells = any(cells_of(line, delimiter)[width:])
    return shorter if has_too_many_cells or shorter.endswith('"') else line


def cells_of(line: str, delimiter: str) -> list[str]:
    """Of one line by itself, such as a title, whose quotation marks need not match."""
    line = line.replace("\t", " ").strip() if delimiter == " " else line
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
    except csv.Error:  # a cell of enormous length
        return [line]


def with_cells_joined(lines: Sequence[Line], delimiter: str, ledger: Ledger) -> list[Line]:
    """The lines, where those that a quoted cell spans have become one."""
    if not any(_is_open(line) for _, line in lines):
        return list(lines)
    joined = []
    start = 0
    while start < len(lines):
        spanned = _lines_of_row(lines[start : start + _LONGEST_CELL], delimiter)
        joined.append((spanned[0][0], "\n".join(line for _, line in spanned)))
        ledger.report((number for number, _ in spanned[1:]), _IN_A_CELL)
        start += len(spanned)
    return joined


def _is_open(line: str) -> bool:
    return line.count('"') % 2 == 1


def _lines_of_row(lines: Sequence[Line], delimiter: str) -> Sequence[Line]:
    """The first line, with those that follow it if it opens a quoted cell that one of them closes properly."""
    if not _is_open(lines[0][1]) or COMMENT.match(lines[0][1]):
        return lines[:1]
    reader = csv.reader((line for _, line in lines), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        cells = next(reader)
    except csv.Error:
        return lines[:1]
    spanned = lines[: reader.line_num]
    return lines[:1] if _are_rows(spanned, delimiter, len(cells)) else spanned


def rows_of(lines: Sequence[Line], delimiter: str, width: int, ledger: Ledger) -> list[Row]:
    """For a header of this width. A quoted cell may span lines."""
    name = ledger.name
    texts = []
    for number, line in lines:
        shorter = without_extra_remark(line, delimiter, width)
        if shorter != line:
            ledger.report([number], WITHOUT_REMARK)
        texts.append(f"{_prepared(shorter, delimiter, width)}{delimiter}{_END}")
    most = sum(sorted(text.count(delimiter) + 1 for text in texts)[-(2 if any('"' in t for t in texts) else 1) :])
    if most * len(texts) > 10**8:
        raise fault(name, f"split at {delimiter!r}, some line has {most:,} cells, which is too many.")
    stream = io.StringIO("\n".join(texts))
    try:
        table = pd.read_csv(
            stream,
            sep=delimiter,
            names=range(most),
            index_col=False,
            dtype=object,
            na_filter=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError:
        first = next((number for number, line in lines if line.count('"') % 2), None)
        raise fault(name, "a quotation mark is never closed.", first) from None
    rows, start = [], 0
    for padded in table.to_numpy().tolist():
        cells = padded[: padded.index(_END)] if _END in padded else padded
        spanned = lines[start : start + 1 + "".join(cells).count(_END)]
        if len(spanned) > 1 and (len(spanned) > _LONGEST_CELL or _are_rows(spanned, delimiter, len(cells))):
            raise fault(name, "a stray quotation mark joins this row to the next.", spanned[0][0])
        rows.append(Row(spanned[0][0], [cell.replace(delimiter + _END, "").strip() for cell in cells]))
        ledger.report((number for number, _ in spanned[1:]), _IN_A_CELL)
        start += len(spanned)
    return rows


def _prepared(line: str, delimiter: str, width: int) -> str:
    line = line.replace(_END, " ")
    if delimiter != " ":
        return line
    line = line.replace("\t", " ").strip()
    return _DATE_AND_TIME.sub("T", line) if ":" in line and len(cells_of(line, " ")) > width else line


def _are_rows(lines: Sequence[Line], delimiter: str, width: int) -> bool:
    """Whether the lines of one quoted cell begin and end as whole rows would, but for their quotation marks."""
    ends = [cells_of(line.replace('"', "?"), delimiter) for _, line in (lines[0], lines[-1])]
    return all(len(cells) == width and any(map(is_value, cells)) for cells in ends)

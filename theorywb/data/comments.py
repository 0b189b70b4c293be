"""Telling comments from the labels that contain their marks, such as "#1" and "70 % ethanol"."""

from __future__ import annotations

import re
from collections.abc import Sequence

import pandas as pd

from theorywb.data.cells import is_missing, is_value
from theorywb.data.delimited import COMMENT, WITHOUT_REMARK, Line, cells_of, without_remark
from theorywb.data.header import MOST_ABOVE, Candidate, Pattern, bare
from theorywb.data.ledger import Ledger

_MARK_OF_A_LABEL = re.compile(r'\s*("[#%]|[#%]\w)')
_MARK_OF_A_REMARK = re.compile(r"(#|//) ")


def may_be_a_row(line: str) -> bool:
    """Whether a line that starts like a comment could start with a label instead."""
    return bool(_MARK_OF_A_LABEL.match(line))


def comment_lines(lines: list[Line], delimiter: str, pattern: Pattern, label: str | None, ledger: Ledger) -> set[int]:
    """The numbers of the lines that start with the mark of a comment, except where the mark belongs to a label."""
    marked = {number: line for number, line in lines if COMMENT.match(line)}
    if 0 in pattern.numeric:
        return set(marked)

    def first_cell_of_row(number: int, line: str) -> str | None:
        cells = cells_of(line, delimiter)
        is_row = len(cells) >= pattern.width and pattern.is_row(Candidate(number, cells)) and any(map(is_value, cells))
        return cells[0] if is_row else None

    doubtful = {number: first_cell_of_row(number, line) for number, line in marked.items() if may_be_a_row(line)}
    if not any(doubtful.values()):
        return set(marked)
    unmarked = {first_cell_of_row(number, line) for number, line in lines if number not in marked} - {None}
    starts_with_classes = label is not None and _is_first_column(label, lines, delimiter)

    comments = set(marked)
    for number, cell in doubtful.items():
        if cell is None:
            continue
        if marked[number].lstrip().startswith('"') or not unmarked:
            comments.remove(number)
            continue
        # A row that was commented out would be like the others without its mark. "#1" and a new class are not.
        without_mark = cell.lstrip("#%")
        if without_mark not in unmarked and (without_mark.isdigit() or starts_with_classes):
            comments.remove(number)
            ledger.report([number], "read as data whose label starts with # or %", "For a comment, add a space to it.")
    return comments


def _is_first_column(name: str, lines: list[Line], delimiter: str) -> bool:
    return name == "1" or any(bare(cells_of(line, delimiter)[0]) == bare(name) for _, line in lines[:MOST_ABOVE])


def report_comments(lines: list[Line], delimiter: str, pattern: Pattern, ledger: Ledger) -> None:
    """Enter the comments in the ledger, with advice for those that look like rows."""
    for number, line in lines:
        cells = cells_of(line.lstrip().lstrip("#%/"), delimiter)
        if len(cells) >= pattern.width and pattern.is_row(Candidate(number, cells)):
            advice = "If that is data, remove the mark, or put a label that starts with it in quotation marks."
            ledger.report([number], "skipped as a comment, despite the numbers, for starting with #, % or //", advice)
        else:
            ledger.report([number], "skipped as a comment")


def remove_remarks(
    cells: pd.DataFrame, header: list[str], wanted: Sequence[str], label: str | None, ledger: Ledger
) -> None:
    """Cut off the comments that follow the numbers of the last column, unless that is a column of text."""
    last = len(header) - 1
    remarked = {
        line: number
        for line, cell in cells[last].items()
        if (number := without_remark(cell)) != cell and is_value(number)
    }
    if not remarked:
        return

    present = [cell for cell in cells[last] if not is_missing(cell)]
    name = bare(header[last])
    is_mostly_numbers = 2 * sum(map(is_value, present)) > len(present)
    are_plainly_remarks = all(_MARK_OF_A_REMARK.search(cells.at[line, last]) for line in remarked)
    if label is not None and name == bare(label):
        holds_numbers = is_mostly_numbers and are_plainly_remarks
    else:
        is_read_as_numbers = last == 0 or name in map(bare, wanted)
        holds_numbers = is_mostly_numbers or are_plainly_remarks or is_read_as_numbers

    if holds_numbers:
        cells.loc[list(remarked), last] = list(remarked.values())
        ledger.report(remarked, WITHOUT_REMARK)

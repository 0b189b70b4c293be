"""Reading the columns that a command needs: the data of a fit, the points of a prediction, or a list of numbers.

Each of the three readers gets a `Sheet` of text, finds its columns by name or by their content, and converts only
those. They differ in what a gap means. `read_data` and `read_list` drop its row with a notice, and `read_points`
refuses it, because predictions must keep the order of the rows.

A *gap* is a cell without a value, such as an empty one or NA. A `Sheet` is the file's table with its cells still as
text, and a `FileLayout` holds the user's options for the file, such as its delimiter.
"""

from __future__ import annotations

import csv
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import TypeAlias, Unpack

import numpy as np
import pandas as pd

from theorywb.base.errors import InputError, notify
from theorywb.data import values
from theorywb.data.cells import UNDECODED, are_mostly, is_missing, looks_numeric, plain_number_text
from theorywb.data.dates import Kind, from_days
from theorywb.data.header import loose_name
from theorywb.data.layout import FileKeywords, FileLayout
from theorywb.data.ledger import named_lines
from theorywb.data.sheet import Sheet, read_sheet
from theorywb.data.source import too_many_rows

# Columns as a user names them: a list, a single name or number, or text with commas between the names.
ColumnNames: TypeAlias = str | int | Sequence[str | int] | None

# The test for a last row that is the sum of the others.
_ROUNDING_OF_A_TOTAL = 5e-4  # the relative error of a total that is written with four significant digits
_FEWEST_ROWS_WITH_A_TOTAL = 6  # tuned: among fewer rows, the last is too often the sum of the others by chance
_NEARLY_DOUBLING = 0.1  # tuned: how far a row of a doubling series may be from the sum of those above it

_EIGENVALUE_NAMES = ("eigenvalue", "lambda", "λ")  # a column whose name starts so is the default for `read_list`


@dataclass(frozen=True)
class Data:
    """A Data holds the complete rows of the columns that `read_data` read.

    Attributes
    ----------
    X
        The inputs, with one row for each observation. Dates and durations are in days.
    y
        The response, as numbers or as labels. It is empty if no response was asked for.
    inputs
        The name of each column of X.
    response
        The name of the response, or "" if there is none.
    beside
        The further column that was asked for, such as the noise variances or the weights, or None.
    kinds
        For each input, whether it is a number, a date or a duration.
    has_header
        Whether the file names its columns. If it does not, their numbers stand for their names.
    """

    X: np.ndarray
    y: np.ndarray
    inputs: tuple[str, ...]
    response: str
    beside: np.ndarray | None = None
    kinds: tuple[Kind, ...] = ()
    has_header: bool = True


@dataclass(frozen=True)
class _ChosenColumns:
    """A _ChosenColumns has the positions in a sheet of the `inputs`, and of the `response` and the column `beside` it.

    Each of the last two is None if it was not asked for.
    """

    inputs: list[int]
    response: int | None
    beside: int | None


def read_data(
    file: str | Path,
    response: str | None,
    inputs: ColumnNames = None,
    *,
    most_rows: int | None = None,
    labels: bool = False,
    beside: str | None = None,
    input_count: int | None = None,
    **options: Unpack[FileKeywords],
) -> Data:
    """Return the inputs and the response in a file. A row is dropped only if it has a gap in a column in use.

    The inputs default to every other numeric column. With `labels`, the response is kept as text. `beside` names one
    more column of numbers, such as that of the noise variances. More than `most_rows` complete rows are refused.
    If the caller knows the `input_count`, and the file has just so many columns, they need not be chosen by name.
    """
    layout = FileLayout(**options)
    input_names = split_list(inputs)
    wanted = [response, *input_names] if response else input_names  # they show which line is the header
    sheet = read_sheet(file, wanted, layout, most_rows, label=response if labels else None)
    if isinstance(inputs, str) and inputs in sheet.header:
        input_names = [inputs]  # one name with a comma in it
    if len(sheet.header) == input_count and all(sheet.header) and beside is None:
        input_names = _names_of_all_columns(sheet, input_names)
    chosen = _choose_columns(sheet, input_names, response, beside)

    numeric_columns = chosen.inputs + _present(chosen.beside, None if labels else chosen.response)
    table = values.read_numbers(sheet, numeric_columns, layout)
    _refuse_totals(sheet, table)
    is_complete = ~np.isnan(table).any(axis=1)
    if chosen.response is None:
        y = np.empty(0)
    elif labels:
        y = values.read_labels(sheet, chosen.response, layout)
        is_complete &= y != ""
    else:
        y = table[:, -1]
    _check_complete_rows(sheet, is_complete, most_rows)
    return _data_of_rows(sheet, chosen, table[is_complete], y[is_complete] if len(y) else y, layout)


def _names_of_all_columns(sheet: Sheet, input_names: list[str]) -> list[str]:
    """Return the names under which to read a sheet whose every column is an input.

    They are the caller's, if there are any. But in a file without a header, only a column's number can name it.
    """
    if sheet.has_no_header and len(sheet.cells) == 1 and not any(map(looks_numeric, sheet.cells.iloc[0])):
        raise sheet.error("there must be at least one row of data, but the file has only a header.")
    cannot_be_found = sheet.has_no_header and not set(input_names) <= set(sheet.header)
    return list(sheet.header) if not input_names or cannot_be_found else input_names


def _present(*positions: int | None) -> list[int]:
    return [position for position in positions if position is not None]


def _choose_columns(sheet: Sheet, input_names: list[str], response: str | None, beside: str | None) -> _ChosenColumns:
    """Return the positions of the named columns, with the default inputs if none is named."""
    response_position = None if response is None else _position(sheet, response)
    beside_position = None if beside is None else _position(sheet, beside)
    taken = _present(beside_position, response_position)
    inputs = [_position(sheet, name) for name in input_names] or _default_inputs(sheet, taken)
    if len(set(inputs + taken)) < len(inputs + taken):
        raise InputError("The same column is given for two purposes, such as an input and the response.")
    return _ChosenColumns(inputs, response_position, beside_position)


def _data_of_rows(sheet: Sheet, chosen: _ChosenColumns, table: np.ndarray, y: np.ndarray, layout: FileLayout) -> Data:
    """Return the Data of the complete rows. The table starts with the inputs, and the column `beside` follows them.

    A name with bytes that could not be decoded is refused, since results and saved models would carry it.
    """
    input_names = tuple(sheet.header[j] for j in chosen.inputs)
    response_name = "" if chosen.response is None else sheet.header[chosen.response]
    for name in (*input_names, response_name):
        if sheet.has_undecoded and UNDECODED in name:
            raise sheet.error(f"the name of the column {name} cannot be read.")
    input_count = len(chosen.inputs)
    beside = None if chosen.beside is None else table[:, input_count]
    kinds = values.column_kinds(sheet, chosen.inputs, layout)
    return Data(table[:, :input_count], y, input_names, response_name, beside, kinds, not sheet.has_no_header)


def read_points(file: str | Path, names: Sequence[str], **options: Unpack[FileKeywords]) -> pd.DataFrame:
    """Return the points at which to predict, from the columns that have the names of the model's inputs."""
    layout = FileLayout(**options)
    sheet = read_sheet(file, names, layout)
    if len(names) == 1 and len(sheet.header) == 1 and sheet.has_no_header:  # a bare list of values
        sheet = replace(sheet, header=list(names))
    columns = [_position(sheet, name) for name in names]
    table = values.read_numbers(sheet, columns, layout)

    lines = sheet.cells.index
    gaps = np.argwhere(np.isnan(table))
    if len(gaps):
        row, column = gaps[0]
        raise sheet.error(f"{names[column]} is missing, so nothing can be predicted there.", lines[row])
    for line, next_line in pairwise(lines):
        if next_line > line + 1:
            notify(
                f"{sheet.name}: line {line + 1} does not start a row of data, so the predictions do not match the "
                "file line for line."
            )
            break
    return typed_frame(table, names, values.column_kinds(sheet, columns, layout))


def typed_frame(points: np.ndarray, names: Sequence[str], kinds: Sequence[Kind]) -> pd.DataFrame:
    """Return the points as a data frame, in which a column of dates or durations has that type and not days."""
    columns = zip(names, points.T, kinds, strict=True)
    return pd.DataFrame({name: from_days(column, kind) for name, column, kind in columns})


def read_list(file: str | Path, column: ColumnNames, most: int, **options: Unpack[FileKeywords]) -> list[str]:
    """Return the numbers of one column, or of a file's only row, such as a list of eigenvalues.

    They stay text, so that they keep all their digits. More than `most` rows are refused.
    """
    layout = FileLayout(**options)
    name = _single_name(column)
    sheet = read_sheet(file, [name] if name else [], layout, most)
    columns = [_position(sheet, name)] if name else _default_list_columns(sheet)
    is_complete = ~np.isnan(values.read_numbers(sheet, columns, layout)).any(axis=1)
    _check_complete_rows(sheet, is_complete, most)
    decimal = values.decimal_mark(sheet, columns, layout.decimal)
    return [plain_number_text(cell, decimal) for cell in sheet.cells[columns][is_complete].to_numpy().ravel()]


def _single_name(column: ColumnNames) -> str | None:
    """Return the name of the one column that the user gave, or None if there is none. A list of several is refused."""
    names = split_list(column)
    if len(names) == 1:
        return names[0]
    if isinstance(column, str):  # one name with a comma in it
        return column
    if names:
        raise InputError(f"The numbers must come from one column, but several were named: {', '.join(names)}.")
    return None


def _default_list_columns(sheet: Sheet) -> list[int]:
    """Return where a list stands if no column is named.

    That is the column named for eigenvalues, or the only numeric column, or all the numbers of a file's only row.
    """
    numeric = _numeric_columns(sheet, taken=[])
    # An empty column of eigenvalues must be refused as empty. Otherwise the column of indices would be read instead.
    empty = [j for j in range(len(sheet.header)) if all(map(is_missing, sheet.cells[j]))]
    for j in numeric + empty:
        if loose_name(sheet.header[j]).startswith(_EIGENVALUE_NAMES):
            return [j]
    is_one_row_without_header = len(sheet.cells) == 1 and sheet.has_no_header
    if len(numeric) == 1 or (numeric and is_one_row_without_header):
        return numeric
    raise sheet.error(f"say with --inputs which column holds the numbers: {', '.join(sheet.header)}.")


def split_list(entries: ColumnNames) -> list[str]:
    """Return a user's list as a list of text. Given as text, it has commas between its entries, and is quoted as CSV.

    >>> split_list('"X, m", depth')
    ['X, m', 'depth']
    """
    if entries is None:
        return []
    if not isinstance(entries, str):
        return [str(entry) for entry in entries] if isinstance(entries, Iterable) else [str(entries)]
    try:
        rows = list(csv.reader([entries], skipinitialspace=True))
    except csv.Error:
        raise InputError(f"Cannot read {entries!r:.80} as a list with commas between its entries.") from None
    return [entry.strip() for entry in rows[0]]


def _check_complete_rows(sheet: Sheet, is_complete: np.ndarray, most_rows: int | None) -> None:
    """Refuse a sheet with no complete row or with too many, and name the incomplete rows in a notice."""
    if not is_complete.any():
        raise sheet.error("no row has a value in every column that is used.")
    dropped = sheet.cells.index[~is_complete].tolist()
    if dropped:
        notify(
            f"{sheet.name}: {len(dropped)} of {len(is_complete)} rows have a missing value in a column that is used, "
            f"and were dropped: {named_lines(dropped)}."
        )
    if most_rows and is_complete.sum() > most_rows:
        raise too_many_rows(sheet.name, str(is_complete.sum()), most_rows)


def _refuse_totals(sheet: Sheet, table: np.ndarray) -> None:
    """Refuse a table whose last row is the sum of the others, which a fit would take for a huge outlier."""
    sums = np.nansum(table[:-1], axis=0)
    if len(table) < _FEWEST_ROWS_WITH_A_TOTAL or np.count_nonzero(sums) <= 1:  # in one column, it could be chance
        return
    is_sum = np.allclose(table[-1], sums, rtol=_ROUNDING_OF_A_TOTAL, atol=0)
    # In a series that doubles, every row is about the sum of those above it.
    is_doubling = np.allclose(table[-2], np.nansum(table[:-2], axis=0), rtol=_NEARLY_DOUBLING, atol=0)
    if is_sum and not is_doubling:
        raise sheet.error(
            "this row is the sum of the rows above it, so it looks like a summary. Remove it, or if it is an "
            "observation, move it higher up in the file.",
            sheet.cells.index[-1],
        )


def _position(sheet: Sheet, name: str) -> int:
    """Return the position of the column that has this name.

    The exact name is tried first, then the name in any case, and then its loose form, without a leading # or %.
    """
    for form in (str, str.casefold, loose_name):
        matches = [j for j, column in enumerate(sheet.header) if column and form(column) == form(name.strip())]
        if len(matches) > 1:
            raise sheet.error(f"{len(matches)} columns are called {name}. Rename them.")
        if matches:
            return matches[0]
    if sheet.has_no_header:
        hint = "The file has no header, so its columns are named by their numbers."
    else:
        hint = "If the file was misread, give --delimiter, --encoding or --skip-rows."
    raise sheet.error(f"there is no column {name!r}. The columns are: {', '.join(filter(None, sheet.header))}. {hint}")


def _free_columns(sheet: Sheet, taken: list[int]) -> list[int]:
    """Return the positions of the columns that have a name and are not taken for another purpose."""
    return [j for j, name in enumerate(sheet.header) if name and j not in taken]


def _numeric_columns(sheet: Sheet, taken: list[int]) -> list[int]:
    """Return the free columns that are mostly numbers, so that one stray word is an error and not a lost input."""
    numeric = []
    for j in _free_columns(sheet, taken):
        # Undecoded bytes, such as a space between thousands, must not hide a column either. They are refused later.
        cells = [cell.replace(UNDECODED, "") for cell in sheet.cells[j].iloc[: values.SAMPLE_ROWS]]
        if are_mostly(looks_numeric, cells):
            numeric.append(j)
    return numeric


def _default_inputs(sheet: Sheet, taken: list[int]) -> list[int]:
    """Return the inputs for a user who named none, and list them in a notice.

    They are the free columns of numbers. Dates are used only if there are no such columns, since beside numbers a date
    is more often a label than an input.
    """
    free = _free_columns(sheet, taken)
    chosen = _numeric_columns(sheet, taken) or [j for j in free if values.holds_dates(sheet.cells[j])]
    if not chosen:
        raise sheet.error(
            f"no column has numbers or dates to use as an input. The columns are: {', '.join(sheet.header)}."
        )
    names = [sheet.header[j] for j in chosen]
    left_out = ", ".join(sheet.header[j] for j in free if j not in chosen)
    remark = f" These columns are not numeric, and were left out: {left_out}." if left_out else ""
    notify(f"The inputs are {', '.join(names)}. To choose other columns, give --inputs.{remark}")
    return [_position(sheet, name) for name in names]  # looking the names up refuses two columns that share one

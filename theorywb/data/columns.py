"""Choosing a sheet's columns and rows: the data of a fit, the points of a prediction, or a list of numbers."""

from __future__ import annotations

import csv
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from theorywb.base.errors import InputError, notify
from theorywb.data import values
from theorywb.data.cells import UNDECODED, is_missing, looks_numeric, plain
from theorywb.data.dates import Kind, from_days
from theorywb.data.header import bare
from theorywb.data.labels import read_labels
from theorywb.data.layout import Layout
from theorywb.data.ledger import named_lines
from theorywb.data.sheet import Sheet, read_sheet
from theorywb.data.source import too_many_rows

_ROUNDING_OF_A_TOTAL = 5e-4  # of a total that is written with four significant digits
_NEARLY_DOUBLING = 0.1  # how far a row of a doubling series may be from the sum of those above; tuned, not derived


@dataclass(frozen=True)
class Data:
    """X has a column for each of the `inputs`. Without a response, y is empty.

    `kinds` says of each input whether it is a number, a date or a duration. X holds the last two as days.
    """

    X: np.ndarray
    y: np.ndarray
    inputs: tuple[str, ...]
    response: str
    beside: np.ndarray | None = None
    kinds: tuple[Kind, ...] = ()


def typed_frame(points: np.ndarray, names: Sequence[str], kinds: Sequence[Kind]) -> pd.DataFrame:
    """The points as a data frame in which a column of dates or durations has that type."""
    columns = zip(names, points.T, kinds, strict=True)
    return pd.DataFrame({name: from_days(column, kind) for name, column, kind in columns})


def read_data(
    file: str | Path,
    response: str | None,
    inputs: str | int | Sequence[str | int] | None = None,
    *,
    most_rows: int | None = None,
    labels: bool = False,
    beside: str | None = None,
    **options: Any,
) -> Data:
    """The inputs default to every other numeric column. A row is dropped only if a column in use is missing.

    With `labels`, the response is kept as text. `beside` names one more column, such as that of the noise variances.
    The options are those of a Layout.
    """
    layout, names = Layout(**options), listed(inputs)
    wanted = [response, *names] if response else names
    sheet = read_sheet(file, wanted, layout, most_rows, label=response if labels else None)
    if isinstance(inputs, str) and inputs in sheet.header:
        names = [inputs]  # one name with a comma in it
    target, extra = ([] if name is None else [_position(sheet, name)] for name in (response, beside))
    chosen = [_position(sheet, name) for name in names] or _default_inputs(sheet, extra + target)
    if len({*chosen, *extra, *target}) < len(chosen + extra + target):
        raise InputError("A column is named for two purposes, such as an input and the response.")
    table = values.numbers(sheet, chosen + extra + target * (not labels), layout)
    if _ends_in_totals(table):
        raise sheet.error(
            "this row is the sum of those above it, as a summary is. Remove it, or if it is data, move it up.",
            sheet.cells.index[-1],
        )
    words = read_labels(sheet, target[0], layout) if labels else None
    complete = _complete_rows(sheet, ~np.isnan(table).any(axis=1) & (words != ""), most_rows)
    table = table[complete]
    y = words[complete] if words is not None else table[:, -1] if target else np.empty(0)
    headers = tuple(sheet.header[j] for j in chosen), sheet.header[target[0]] if target else ""
    for name in (*headers[0], headers[1]):
        if sheet.has_undecoded and UNDECODED in name:
            raise sheet.error(f"the name of the column {name} cannot be read.")
    further = table[:, len(chosen)] if extra else None
    return Data(table[:, : len(chosen)], y, *headers, further, values.kinds(sheet, chosen, layout))


def read_points(file: str | Path, names: Sequence[str], **options: Any) -> pd.DataFrame:
    """The points at which to predict, by the columns' names. None may be missing: predictions keep the rows' order."""
    sheet = read_sheet(file, names, layout := Layout(**options))
    if len(names) == 1 and sheet.header == ["1"]:  # a bare list of values
        sheet = replace(sheet, header=[*names])
    chosen = [_position(sheet, name) for name in names]
    table = values.numbers(sheet, chosen, layout)
    lines = sheet.cells.index
    for row, column in np.argwhere(np.isnan(table))[:1]:
        raise sheet.error(f"{names[column]} is missing, so nothing can be predicted there.", lines[row])
    if gaps := [line + 1 for line, following in pairwise(lines) if following > line + 1]:
        notify(f"{sheet.name}: line {gaps[0]} starts no row, so the predictions do not match the file line for line.")
    return typed_frame(table, names, values.kinds(sheet, chosen, layout))


def read_list(file: str | Path, column: str | int | Sequence[str | int] | None, most: int, **options: Any) -> list[str]:
    """The numbers of one column, or of a file's only row, as text with all their digits."""
    layout = Layout(**options)
    names = listed(column)
    if len(names) == 1:  # otherwise it is one name with a comma in it
        column = names[0]
    elif names and not isinstance(column, str):
        raise InputError(f"The numbers are read from one column, not from {', '.join(names)}.")
    column = str(column) if column else None
    sheet = read_sheet(file, [column] if column else [], layout, most)
    found = [_position(sheet, column)] if column else _numeric_columns(sheet, [])
    if not column:
        empty = [j for j in range(len(sheet.header)) if all(map(is_missing, sheet.cells[j]))]
        named = [j for j in found + empty if bare(sheet.header[j]).startswith(("eigenvalue", "lambda", "λ"))]
        is_one_row = bool(found) and len(sheet.cells) == 1 and sheet.header[0] == "1"
        if named:
            found = named[:1]
        elif len(found) != 1 and not is_one_row:
            raise sheet.error(f"say with --inputs which column holds the numbers: {', '.join(sheet.header)}.")
    is_present = _complete_rows(sheet, ~np.isnan(values.numbers(sheet, found, layout)).any(axis=1), most)
    mark = values.decimal_mark(sheet, found, layout.decimal)
    return [plain(cell, mark) for cell in sheet.cells[found][is_present].to_numpy().ravel()]


def listed(names: str | int | Sequence[Any] | None) -> list[str]:
    """The entries of a list, which as text has commas between them. One with a comma is quoted, as in a CSV file.

    >>> listed('"X, m", depth')
    ['X, m', 'depth']
    """
    if names is None:
        return []
    if not isinstance(names, str):
        return [str(name) for name in names] if isinstance(names, Iterable) else [str(names)]
    try:
        rows = list(csv.reader([names], skipinitialspace=True))
    except csv.Error:
        raise InputError(f"Cannot read {names!r:.80} as a list with commas between its entries.") from None
    return [name.strip() for name in rows[0]]


def _complete_rows(sheet: Sheet, complete: np.ndarray, most_rows: int | None) -> np.ndarray:
    """Checks the number of the `complete` rows, and names the others in a notice."""
    if not complete.any():
        raise sheet.error("no row has a value in every column in use.")
    dropped = sheet.cells.index[~complete].tolist()
    if dropped:
        notify(
            f"{sheet.name}: {len(dropped)} of {len(complete)} rows lack a value in a column in use, and were dropped: "
            f"{named_lines(dropped)}."
        )
    if most_rows and complete.sum() > most_rows:
        raise too_many_rows(sheet.name, str(complete.sum()), most_rows)
    return complete


def _ends_in_totals(table: np.ndarray) -> bool:
    """Whether the last row sums the others. In one column or a few rows, that could be chance."""
    sums = np.nansum(table[:-1], axis=0)
    if len(table) <= 5 or np.count_nonzero(sums) <= 1:
        return False
    is_sum = np.allclose(table[-1], sums, rtol=_ROUNDING_OF_A_TOTAL, atol=0)
    # In a series that doubles, every row is about the sum of those above it.
    is_doubling = np.allclose(table[-2], np.nansum(table[:-2], axis=0), rtol=_NEARLY_DOUBLING, atol=0)
    return is_sum and not is_doubling


def _position(sheet: Sheet, name: str) -> int:
    """By the exact name, or else by the one that differs only in case or in a leading # or %."""
    for same in (str, str.casefold, bare):
        found = [j for j, column in enumerate(sheet.header) if column and same(column) == same(name.strip())]
        if len(found) > 1:
            raise sheet.error(f"{len(found)} columns are called {name}. Rename them.")
        if found:
            return found[0]
    hint = " If that is a misreading, give --delimiter, --encoding or --skip-rows."
    hint = " There is no header, so they go by number." if sheet.header[:1] == ["1"] else hint
    raise sheet.error(f"there is no column {name!r}. The columns are: {', '.join(filter(None, sheet.header))}.{hint}")


def _numeric_columns(sheet: Sheet, taken: list[int]) -> list[int]:
    """The named columns that are mostly numbers, so that one stray word is an error and not a lost input."""

    def is_numeric(j: int) -> bool:
        decoded = (cell.replace(UNDECODED, "") for cell in sheet.cells[j].iloc[: values.SAMPLE])
        cells = [cell for cell in decoded if not is_missing(cell)]
        return 2 * sum(map(looks_numeric, cells)) > len(cells)

    return [j for j, name in enumerate(sheet.header) if name and j not in taken and is_numeric(j)]


def _default_inputs(sheet: Sheet, taken: list[int]) -> list[int]:
    """Beside columns of numbers, a date is more often a label than an input."""
    others = [j for j, name in enumerate(sheet.header) if name and j not in taken]
    chosen = _numeric_columns(sheet, taken) or [j for j in others if values.holds_dates(sheet.cells[j])]
    if not chosen:
        raise sheet.error(
            f"no column has numbers or dates to use as an input. The columns are: {', '.join(sheet.header)}."
        )
    left_out = ", ".join(sheet.header[j] for j in others if j not in chosen)
    remark = f" Not numeric, and left out: {left_out}." if left_out else ""
    notify(f"The inputs are {', '.join(sheet.header[j] for j in chosen)}; --inputs picks others.{remark}")
    return [_position(sheet, sheet.header[j]) for j in chosen]

"""From the text of a sheet's columns to numbers: the decimal mark, dates, and the codes for a gap."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd

from theorywb.base.errors import InputError
from theorywb.data.cells import PATTERNS, StoredNumber, is_missing, looks_numeric, number
from theorywb.data.dates import Kind, days, is_ambiguous, is_date, kind_of, order_of
from theorywb.data.layout import Layout
from theorywb.data.sheet import Sheet

SAMPLE = 2000  # rows that decide which columns are numeric, and how their numbers are written
_CODE = re.compile(r"-9{2,}(\.9+|\.0)|9{3,}(\.9+|\.0)|-32768\.0|-?1e\+(20|30)")  # as Python writes the double


def numbers(sheet: Sheet, columns: list[int], layout: Layout) -> np.ndarray:
    """With nan for what is missing."""
    decimal = decimal_mark(sheet, columns, layout.decimal)
    return np.column_stack([_column(sheet, j, decimal, layout.missing) for j in columns])


def gaps(cells: pd.Series, missing: Any, decimal: str = ".") -> pd.Series:
    """Which cells are one of the user's codes, as text or as a number."""
    codes = gap_codes(missing) or []
    values = {
        number(code, mark) for code in codes for mark in ("." if looks_numeric(code) and "." in code else decimal)
    }
    return (
        cells.map(lambda cell: cell in codes or (number(cell, decimal) in values - {None})) if codes else cells != cells
    )


def holds_dates(cells: pd.Series) -> bool:
    present = [cell for cell in cells.iloc[:SAMPLE] if not is_missing(cell)]
    return 2 * sum(map(is_date, present)) > len(present)


def kinds(sheet: Sheet, columns: list[int], layout: Layout) -> tuple[Kind, ...]:
    """For each of these columns, whether `numbers` reads it as numbers, as dates or as times of day."""
    without_gaps = (sheet.cells[j][~gaps(sheet.cells[j], layout.missing)] for j in columns)
    return tuple(kind_of(cells) if holds_dates(cells) else "number" for cells in without_gaps)


def gap_codes(missing: Any) -> list[str] | None:
    """The user's codes for a gap, or None if the user has said that there are none."""
    if isinstance(missing, str):
        return None if missing.strip().lower() == "none" else [code.strip() for code in re.split("[,;]", missing)]
    return [] if missing is None else [str(code) for code in np.ravel(missing)] or None


def _column(sheet: Sheet, j: int, decimal: str, missing: Any) -> np.ndarray:
    cells = sheet.cells[j].mask(gaps(sheet.cells[j], missing, decimal), "")
    is_dated = holds_dates(cells)
    values = days(cells) if is_dated else cells.map(lambda cell: number(cell, decimal)).astype(float)
    for line, cell in cells[~np.isfinite(values) & ~cells.map(is_missing)].iloc[:1].items():
        raise sheet.error(f"{cell!r} in the column {sheet.header[j]} {_why_unread(cell, cells, decimal)}", line)
    if gap_codes(missing) is not None and not is_dated and (line := _line_of_a_code(values.dropna())):
        raise sheet.error(
            f"{cells[line]} in the column {sheet.header[j]} stands far from the other values, and may mark a gap. Give "
            f"--missing={values[line]:.15g} if it does, and --missing none if it is a value.",
            line,
        )
    return values.to_numpy()


def _why_unread(cell: str, column: pd.Series, decimal: str) -> str:
    """The end of a sentence that says why a cell has no value, and what to do about it."""
    if is_ambiguous(cell) and order_of(column) is None:
        return "could begin with the day or with the month. Write it as an ISO date such as 2021-03-31."
    hint = "" if re.search(r"\d", cell) else " If it marks a gap, give it with --missing."
    if holds_dates(column) or re.match(r"\d+([-./])\w+\1\d+", cell):
        return f"cannot be read as a date. Write it as an ISO date such as 2021-03-31.{hint}"
    if looks_numeric(cell):
        return f"is not a finite number with the decimal mark {decimal!r}; see --decimal."
    return f"is not a finite number.{hint}"


def _line_of_a_code(values: pd.Series) -> int | None:
    """The first with a code such as −999 that is far from the other values, or is negative where none of them is."""
    is_code = values.isin([value for value in values.unique().tolist() if _CODE.fullmatch(repr(value))])
    if len(rest := values[~is_code]) < 2:
        return None
    low, high, codes = rest.min(), rest.max(), values[is_code]
    is_far = np.where(codes < 0, (low - codes > high - low) | (low >= 0), codes - high > 3 * (high - low))
    return next(iter(codes.index[is_far]), None)


def _is_doubtful_text(cell: str) -> bool:
    """Whether a cell of a binary table is text whose value depends on the decimal mark."""
    return not isinstance(cell, StoredNumber) and number(cell, ".") != number(cell, ",")


def decimal_mark(sheet: Sheet, columns: list[int], given: str | None) -> str:
    """The mark that some number needs. If all could be read either way, as 1,234 can, the user must say."""
    if given is not None and given not in PATTERNS:
        raise InputError(f"The decimal mark is . or , and not {given!r}.")
    if given:
        return given
    if sheet.delimiter is None and not any(map(_is_doubtful_text, sheet.cells[columns].to_numpy().flat)):
        return "."
    doubtful: tuple[int, str] | None = None
    hundreds = {j for j in columns if sheet.cells[j].iloc[:SAMPLE].str.fullmatch(r"\d{3}").any()}
    for among in (columns, range(len(sheet.header))):
        for line, j, cell in ((row[0], j, row[j + 1]) for row in sheet.cells.itertuples(name=None) for j in among):
            if isinstance(cell, StoredNumber):
                continue
            point, comma = number(cell, "."), number(cell, ",")
            if (point is None) != (comma is None):
                return "." if comma is None else ","
            if point != comma and among is columns and ("," in cell or sheet.delimiter == ";" or j in hundreds):
                doubtful = doubtful or (line, cell)
        if doubtful is None:
            return "."
    assert doubtful
    line, cell = doubtful
    readings = f"{number(cell, '.'):g} (--decimal .) or {number(cell, ','):g} (--decimal ,)"
    raise sheet.error(f"{cell!r} could be {readings}. Say which.", line)

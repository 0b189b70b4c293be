"""The cells of .xlsx, Parquet and .npy files, as text. The size of each is checked before its cells are read."""

from __future__ import annotations

import io
import math
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from theorywb.base.errors import InputError, LimitError, notify
from theorywb.data.cells import StoredNumber
from theorywb.data.delimited import Row
from theorywb.data.ledger import named_lines
from theorywb.data.source import MAX_BYTES, Content, RowLimit, damage_reported, too_large

_MOST_CELLS = MAX_BYTES // 8  # as many doubles as fit in the largest file


@dataclass(frozen=True)
class BinaryTable:
    """The rows that have any content, all of one width. `has_header` is None if the format does not say."""

    rows: list[Row]
    has_header: bool | None


def read_table(content: Content, limit: RowLimit) -> BinaryTable | None:
    """The table in a binary file, or None for a file of text."""
    with damage_reported(f"Cannot read {content.name} as a table"):
        if content.start.startswith(b"PK\x03\x04"):
            return _workbook(content, limit)
        if content.start.startswith(b"PAR1") and b"\0" in content.start:  # text may start with a column called PAR1
            return _parquet(content, limit)
        if content.start.startswith(b"\x93NUMPY"):
            return _array(content, limit)
    return None


def _check_size(limit: RowLimit, rows: int, columns: int, size_in_bytes: int) -> None:
    limit.check(rows, rows - limit.skipped, is_total=True)
    if size_in_bytes > MAX_BYTES:
        raise too_large(limit.name, MAX_BYTES)
    if max(rows, 1) * columns > _MOST_CELLS:
        raise LimitError(
            f"{limit.name} spans {rows:,} rows and {columns:,} columns. The limit is {_MOST_CELLS:,} cells."
        )


def _array(content: Content, limit: RowLimit) -> BinaryTable:
    start = io.BytesIO(content.start)
    if np.lib.format.read_magic(start) == (1, 0):
        shape, _, dtype = np.lib.format.read_array_header_1_0(start)
    else:
        shape, _, dtype = np.lib.format.read_array_header_2_0(start)
    if len(shape) not in (1, 2) or dtype.hasobject:
        raise InputError(f"{content.name} must hold a vector or a matrix of numbers, not {dtype} of the shape {shape}.")
    _check_size(limit, shape[0], math.prod(shape[1:]), math.prod(shape) * dtype.itemsize)
    array = np.load(content.seekable(), allow_pickle=False)
    native = array.astype(array.dtype.newbyteorder("="))
    return _table_of_frame(pd.DataFrame(native), bool(dtype.names), limit)


def _parquet(content: Content, limit: RowLimit) -> BinaryTable:
    try:
        from pyarrow import parquet
    except ImportError:
        raise InputError(f'{content.name} needs pyarrow. Install it with pip install "theorywb[parquet]".') from None

    file = parquet.ParquetFile(content.seekable())
    index = file.metadata
    unpacked_bytes = sum(index.row_group(group).total_byte_size for group in range(index.num_row_groups))
    _check_size(limit, index.num_rows, index.num_columns, unpacked_bytes)
    frame = file.read(use_threads=False).to_pandas(use_threads=False)
    return _table_of_frame(frame.reset_index() if any(frame.index.names) else frame, True, limit)


def _table_of_frame(frame: pd.DataFrame, has_header: bool, limit: RowLimit) -> BinaryTable:
    """A row in which every value is missing is kept, so that it is counted among those that are dropped."""
    texts = [[_text(cell) for cell in row] for row in frame.astype(object).to_numpy()]
    if has_header:
        texts.insert(0, [str(name) for name in frame.columns])
    return BinaryTable([Row(line, cells) for line, cells in enumerate(texts, 1) if line > limit.skipped], has_header)


def _workbook(content: Content, limit: RowLimit) -> BinaryTable:
    import openpyxl

    stream = content.seekable()
    with zipfile.ZipFile(stream) as archive:
        if "[Content_Types].xml" not in archive.namelist():
            raise InputError(f"{content.name} is a zip archive, but no .xlsx workbook. Unpack it, or save it as one.")
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise too_large(f"{content.name}, unpacked,", MAX_BYTES)

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # it remarks on styles and extensions that it leaves out
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
        filled = [sheet for sheet in book.worksheets if next(_filled_rows(sheet, limit, {}), None)]
        valueless: dict[int, list[int]] = {}
        rows = [row for row in _filled_rows(filled[0], limit, valueless) if row.line > limit.skipped] if filled else []
        if valueless:
            as_typed = openpyxl.load_workbook(stream, read_only=True, keep_links=False)
            _report_uncomputed(as_typed[filled[0].title], valueless, content.name)
    if len(filled) > 1:
        notify(f"{content.name} has {len(filled)} sheets; only the first, {filled[0].title}, is read.")
    width = max((len(row.cells) for row in rows), default=0)
    return BinaryTable([Row(line, cells + [""] * (width - len(cells))) for line, cells in rows], None)


def _report_uncomputed(sheet: Any, valueless: dict[int, list[int]], name: str) -> None:
    """Name the lines with formulas that have no stored result, as in a workbook that a script wrote."""
    sheet.reset_dimensions()
    lines = [
        line
        for line, stored in enumerate(sheet.iter_rows(max_row=max(valueless)), 1)
        if any(stored[column].data_type == "f" for column in valueless.get(line, ()))
    ]
    if lines:
        notify(
            f"{name}: the formulas in {named_lines(lines)} have no stored results, and were read as empty cells. "
            "To compute them, open the workbook in a spreadsheet program and save it."
        )


def _filled_rows(sheet: Any, limit: RowLimit, valueless: dict[int, list[int]]) -> Iterator[Row]:
    """The rows of a worksheet that have any content, each as far as its last filled cell.

    `valueless` receives, by line, the columns of the cells that are stored without a value. Such a cell holds either
    just a format, or a formula that was never computed.
    """
    from openpyxl.cell.read_only import EMPTY_CELL

    sheet.reset_dimensions()  # the size that a sheet states may be wrong, or may be set by one far cell
    count = 0
    width = 0
    for line, stored in enumerate(sheet.iter_rows(), 1):
        for column, cell in enumerate(stored):
            if cell is not EMPTY_CELL and cell.value is None and cell.data_type == "n" and line > limit.skipped:
                valueless.setdefault(line, []).append(column)
        cells = [_text_of_worksheet_cell(cell) for cell in stored]
        while cells and not cells[-1]:
            cells.pop()
        if cells and line > limit.skipped:
            count += 1
            width = max(width, len(cells))
        limit.check(line, count)
        if cells:
            _check_size(limit, count, width, 0)
            yield Row(line, cells)


def _text_of_worksheet_cell(cell: Any) -> str:
    if cell.value is None:
        return ""
    if cell.data_type == "e":  # a formula that failed leaves a gap
        return "#N/A"
    if isinstance(cell.value, float) and cell.value.is_integer() and abs(cell.value) < 2**53:
        return _text(int(cell.value))
    return _text(cell.value)


def _text(cell: Any) -> str:
    """A double is written so that it reads back as itself, and a duration is written in days."""
    if pd.isna(cell) is True:
        return ""
    if isinstance(cell, timedelta):
        return StoredNumber(cell / timedelta(days=1))
    if isinstance(cell, Decimal | float | int | np.floating) and not isinstance(cell, bool):
        return StoredNumber(cell)
    return str(cell).strip()

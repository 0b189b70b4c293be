"""Arrays and data frames from a caller, as doubles."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from theorywb.base.errors import InputError, notify
from theorywb.data.dates import Kind, days, in_days, is_date, kind_of

_DATES = ("datetime64", "datetime", "date")
_DURATIONS = ("timedelta64", "timedelta")


def doubles(given: Any, what: str) -> np.ndarray:
    """A copy, with nan for what is masked. Dates are days since 1970, and durations are days."""
    try:
        if isinstance(given, pd.DataFrame) and given.shape[1]:
            return np.column_stack([doubles(column, what) for _, column in given.items()])
        array = np.ma.asarray(given)
        mask = np.ma.getmaskarray(array)
        return np.where(mask, np.nan, _converted(array.data))
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{what} must be real numbers: {str(error).rstrip('.')}.") from None


def kinds(given: Any) -> tuple[Kind, ...]:
    """For each column of what `doubles` takes, whether it holds numbers, dates or durations.

    >>> kinds(pd.DataFrame({"day": pd.to_datetime(["2021-03-04"]), "dose": [0.5]})), kinds(["4 Mar 2021"])
    (('date', 'number'), ('date',))
    """
    if isinstance(given, pd.DataFrame):
        return tuple(kinds(column)[0] for _, column in given.items())
    array = np.ma.asarray(given).data
    columns = array.T if array.ndim == 2 else [array.ravel()]
    return tuple(_kind(column) for column in columns)


def _kind(column: np.ndarray) -> Kind:
    inferred = pd.api.types.infer_dtype(column)
    if inferred in (*_DATES, "period"):
        return "date"
    if inferred in _DURATIONS:
        return "duration"
    if _is_text_of_dates(column):
        return kind_of(pd.Series(column, dtype=object).dropna())
    return "number"


def _is_text_of_dates(array: np.ndarray) -> bool:
    if array.dtype.kind not in "OU":
        return False
    present = array[~pd.isna(array)]
    return present.size > 0 and all(isinstance(entry, str) and is_date(entry) for entry in present)


def _days_of_text(array: np.ndarray) -> np.ndarray:
    cells = pd.Series(array.ravel(), dtype=object).fillna("")
    values = days(cells)
    unread = cells[values.isna() & (cells != "")]
    if len(unread):
        raise ValueError(
            f"{str(unread.iloc[0])!r} is no valid date, or could be read in two ways; write it as 2021-03-31"
        )
    return values.to_numpy().reshape(array.shape)


def _converted(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind == "c":
        raise TypeError("these are complex")
    if array.dtype.kind in "mM":
        return in_days(array)
    if array.dtype.kind not in "OU":
        return array.astype(float)
    if array.ndim == 2 and array.shape[1] > 1:
        return np.column_stack([*map(_converted, array.T)])
    if _is_text_of_dates(array):
        return _days_of_text(array)
    if array.dtype.kind == "U":
        return array.astype(float)
    kind = pd.api.types.infer_dtype(array.ravel())
    if kind == "period":
        return in_days(pd.PeriodIndex(array.ravel()).to_timestamp().to_numpy()).reshape(array.shape)
    if kind in _DATES:
        return in_days(pd.to_datetime(array.ravel(), utc=True).tz_localize(None).to_numpy()).reshape(array.shape)
    if kind in _DURATIONS:
        return in_days(pd.to_timedelta(array.ravel()).to_numpy()).reshape(array.shape)
    if any(isinstance(entry, np.datetime64 | np.timedelta64) for entry in array.flat):
        raise TypeError("dates are mixed with other values")
    return np.where(pd.isna(array), np.nan, array).astype(float)


def unmasked(*arrays: Any) -> list[Any]:
    """Arrays of one length without the rows that are masked in any of them. Anything else stays as it is."""
    masks = [a.mask.reshape(len(a), -1).any(axis=1) for a in arrays if np.ma.is_masked(a) and np.ndim(a)]
    if not masks or any(np.ndim(a) and len(a) != len(masks[0]) for a in arrays):
        return [*arrays]
    kept = ~np.any(masks, axis=0)
    notify(f"{(~kept).sum()} of {len(kept)} rows have a masked value, and were dropped.")
    return [a if not np.ndim(a) else a[kept] if hasattr(a, "shape") else np.asarray(a)[kept] for a in arrays]

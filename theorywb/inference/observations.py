"""Arrays and data frames from a caller, checked."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from theorywb.errors import InputError

MAX_ROWS = 10_000


def numbers(given: Any, what: str) -> np.ndarray:
    """A copy as finite doubles."""
    try:
        if np.asarray(given).dtype.kind in "cmM":
            raise TypeError("complex numbers, dates and durations must be converted first")
        array: np.ndarray = np.ma.filled(np.ma.array(given, dtype=float, copy=True), np.nan)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{what} must be real numbers: {error}.") from None
    array = np.asarray(array, order="C")
    if not np.isfinite(array).all():
        rows = np.unique(np.nonzero(~np.isfinite(np.atleast_1d(array)))[0])
        raise InputError(f"{what}: NaN or infinity in {len(rows)} of the rows, first at index {rows[0]}. Drop them.")
    if array.size and abs(array).max() > 1e100:
        raise InputError(f"{what} reach {abs(array).max():.3g}; the limit is 1e100. Change the units.")
    return array


def training_inputs(X: Any) -> tuple[np.ndarray, tuple[str, ...]]:
    """The points, of shape (n, d), and the names of their columns."""
    points = numbers(X, "The inputs")
    if points.ndim not in (1, 2) or not points.size:
        raise InputError(f"The inputs must have the shape (n,) or (n, d) and not be empty; theirs is {points.shape}.")
    if len(points) > MAX_ROWS:
        raise InputError(f"There are {len(points):,} rows; exact inference is limited to {MAX_ROWS:,}. Take a sample.")
    points = points.reshape(len(points), -1)
    dim = points.shape[1]
    plain = [name_of(X, "x")] if dim == 1 else [f"x{i + 1}" for i in range(dim)]
    names = tuple(map(str, getattr(X, "columns", plain)))
    if len(set(names)) < dim:
        raise InputError(f"The inputs need different names, but have {', '.join(names)}.")
    return points, names


def responses(y: Any, rows: int) -> np.ndarray:
    targets = numbers(y, "The responses")
    if targets.shape not in ((rows,), (rows, 1)):
        raise InputError(f"{rows} rows of inputs need as many responses, not the shape {targets.shape}.")
    return targets.ravel()


def name_of(column: Any, default: str) -> str:
    name = getattr(column, "name", None)
    return default if name is None else str(name)


def new_inputs(X: Any, names: Sequence[str]) -> np.ndarray:
    """Points of shape (m, d). A data frame is matched by name, unless the model's inputs came without names."""
    dim = len(names)
    if hasattr(X, "columns"):
        columns = {str(column): column for column in X.columns}
        if all(name in columns for name in names):
            X = X[[columns[name] for name in names]]
        elif list(names) not in (["x"], [f"x{i + 1}" for i in range(dim)]):
            raise InputError(f"The new points need the columns {', '.join(names)}, but have {', '.join(columns)}.")
    points = numbers(X, "The new points")
    if points.ndim < 2 and (dim == 1 or points.size == dim):
        points = points.reshape(-1, dim)
    if points.ndim != 2 or points.shape[1] != dim:
        raise InputError(f"The new points must have the shape (m, {dim}), for {', '.join(names)}, not {points.shape}.")
    return points

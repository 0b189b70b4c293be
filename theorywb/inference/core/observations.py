"""Arrays and data frames from a caller, checked."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from theorywb.base.errors import InputError
from theorywb.data.arrays import doubles, kinds
from theorywb.data.dates import Kind
from theorywb.formulas import formula
from theorywb.inference.core.input_kinds import check_kind

MAX_ROWS = 10_000


def numbers(given: Any, what: str) -> np.ndarray:
    """A copy as finite doubles."""
    array = np.asarray(doubles(given, what), order="C")
    if not np.isfinite(array).all():
        rows = np.unique(np.nonzero(~np.isfinite(np.atleast_1d(array)))[0])
        raise InputError(f"{what}: NaN or infinity in {len(rows)} of the rows, first at index {rows[0]}. Drop them.")
    if array.size and abs(array).max() > 1e100:
        raise InputError(f"{what} reach {abs(array).max():.3g}; the limit is 1e100. Change the units.")
    return array


class Columns(NamedTuple):
    """The names of a model's inputs, whether they came with the data or were made up, and what each one holds."""

    names: tuple[str, ...]
    are_given: bool
    kinds: tuple[Kind | None, ...]


def training_inputs(X: Any) -> tuple[np.ndarray, Columns]:
    """The points, of shape (n, d), and their columns."""
    points = numbers(X, "The inputs")
    if points.ndim not in (1, 2) or not points.size:
        raise InputError(f"The inputs must have the shape (n,) or (n, d) and not be empty; theirs is {points.shape}.")
    if len(points) > MAX_ROWS:
        raise InputError(f"There are {len(points):,} rows; exact inference is limited to {MAX_ROWS:,}. Take a sample.")
    points = points.reshape(len(points), -1)
    labels = getattr(X, "columns", None if getattr(X, "name", None) is None else [X.name])
    names = plain_names(points.shape[1]) if labels is None else tuple(map(str, labels))
    if len(set(names)) < points.shape[1]:
        raise InputError(f"The inputs need different names, but have {', '.join(names)}.")
    return points, Columns(names, labels is not None, kinds(X))


def plain_names(dim: int) -> tuple[str, ...]:
    return ("x",) if dim == 1 else tuple(f"x{i + 1}" for i in range(dim))


def responses(y: Any, rows: int) -> np.ndarray:
    targets = numbers(y, "The responses")
    if targets.shape not in ((rows,), (rows, 1)):
        raise InputError(f"{rows} rows of inputs need as many responses, not the shape {targets.shape}.")
    return targets.ravel()


def noise_variances(given: Any, rows: int) -> Any:
    """None, one number, or an array with a number for each row if they differ."""
    if given is None:
        return None
    if np.ndim(given):
        found = numbers(given, "The noise variances")
        if found.shape not in ((rows,), (rows, 1)):
            raise InputError(f"{rows} rows need one noise variance, or as many, not the shape {found.shape}.")
    else:
        found = np.array(float(formula.constant(given, "The noise variance")))
    if not ((found >= 0) & (found < np.inf)).all():
        raise InputError(f"The noise variance must be finite and not negative, not {found.min():g}.")
    return found.ravel() if np.ptp(found) else float(found.max())


def name_of(column: Any, default: str) -> str:
    name = getattr(column, "name", None)
    return default if name is None else str(name)


def new_inputs(X: Any, columns: Columns, fitted: np.ndarray) -> np.ndarray:
    """Points of shape (m, d), of the same kinds as the `fitted` ones.

    Labelled columns are matched by name, unless the model's came without names.
    """
    names, dim = columns.names, len(columns.names)
    labelled = _by_label(X, columns)
    if labelled is None:
        points = numbers(X, "The new points")
        new_kinds = kinds(X) if points.ndim == 2 else kinds(X) * dim
    else:
        points = np.column_stack([numbers(column, "The new points") for column in labelled])
        new_kinds = tuple(kind for column in labelled for kind in kinds(column))
    if points.ndim < 2 and (dim == 1 or points.size == dim):
        points = points.reshape(-1, dim)
    if points.ndim != 2 or points.shape[1] != dim:
        raise InputError(f"The new points must have the shape (m, {dim}), for {', '.join(names)}, not {points.shape}.")
    for i, name in enumerate(names):
        check_kind(name, columns.kinds[i], fitted[:, i], new_kinds[i], points[:, i])
    return points


def _by_label(X: Any, columns: Columns) -> list[Any] | None:
    """The model's columns of a data frame, a row of one, a mapping or a structured array; None for anything else."""
    labels = {str(label): label for label in _labels(X, columns.names)}
    if all(name in labels for name in columns.names):
        return [X[labels[name]] for name in columns.names]
    misplaced = any(
        label in columns.names and label != name for label, name in zip(labels, columns.names, strict=False)
    )
    if labels and (columns.are_given or misplaced or isinstance(X, Mapping)):
        raise InputError(f"The new points need the columns {', '.join(columns.names)}, but have {', '.join(labels)}.")
    return None


def _labels(X: Any, names: Sequence[str]) -> Sequence[Any]:
    if isinstance(X, pd.Series):  # one row, labelled by its index; or the one input's values, under the labels of rows
        is_row = names[0] in list(X.index) if len(names) == 1 else not X.index.equals(pd.RangeIndex(len(X)))
        return list(X.index) if is_row or (len(names) > 1 and set(names) <= set(map(str, X.index))) else []
    if isinstance(X, Mapping):
        return list(X)
    return list(X.dtype.names or ()) if isinstance(X, np.ndarray) else list(getattr(X, "columns", ()))

"""Further points in the space of a problem's inputs: test inputs, a design, or the places at which an error is wanted.

They come as a file, a data frame or an array. Their columns are matched to the problem's inputs by name where both have
names, since a file of test rows need not list its columns in the order of the training file.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from theorywb.base.errors import InputError, notify
from theorywb.data.layout import FileKeywords
from theorywb.formulas.space import default_input_names
from theorywb.model.aliases import DataLike
from theorywb.model.inputs import Inputs
from theorywb.model.inputs.validity import CHECK_POINTS, check_matrix
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.keywords import ProblemKeywords, selected
from theorywb.model.reading import MAX_ROWS, column_names


@dataclass(frozen=True, eq=False)
class GivenPoints:
    """GivenPoints are the user's `points`, with a row for each, or as a flat array if there is one input.

    `origin` is " of FILE" if they came from a file, and otherwise empty. `labels` are the true function's values at the
    points, or None. `column_names` has the name of each coordinate, or is empty if the columns had no names.
    """

    points: np.ndarray
    origin: str = ""
    labels: np.ndarray | None = None
    column_names: tuple[str, ...] = ()


class _Columns(NamedTuple):
    """_Columns are a `table` of inputs as it was read, with its `names` if it has any, and its `labels` or None."""

    table: np.ndarray
    names: tuple[str, ...] = ()
    labels: ArrayLike | None = None


def read_points(
    given: DataLike,
    inputs: Inputs,
    what: str,
    options: ProblemKeywords | None = None,
    label_column: str | None = None,
    earlier_names: tuple[str, ...] = (),
) -> GivenPoints:
    """Return points that have the dimension of the `inputs`. `what` names them in messages, as "the design" does.

    The `options` say how a file is written, and which of its columns to read. `earlier_names` are the columns of other
    points of the same question. Columns that have the same names are put into the same order.
    """
    from theorywb.data import arrays, source

    if isinstance(given, str | Path):
        origin = f" of {source.name_of(given)}"
        table, names, labels = _read_file(given, inputs, options or {}, label_column)
        what = source.name_of(given)
    else:
        origin = ""
        table, names, labels = _read_table(given, inputs, what, label_column)

    for order in (inputs.column_names, earlier_names, default_input_names(inputs.dim)):
        if names and sorted(names) == sorted(order):
            table = table[:, [names.index(name) for name in order]]
            names = order
            break
    points = _with_dimension(table, inputs.dim, what)
    values = None if labels is None else arrays.doubles(labels, f"The labels of {what}")
    return GivenPoints(points, origin, values, names)


def _read_file(file: str | Path, inputs: Inputs, options: ProblemKeywords, label_column: str | None) -> _Columns:
    """Return the inputs and the labels in a file."""
    from theorywb.data import columns

    wanted = inputs.column_names or options.get("inputs")
    layout = selected(FileKeywords, options)
    data = columns.read_data(
        file, None, wanted, most_rows=MAX_ROWS, beside=label_column, input_count=inputs.dim, **layout
    )
    return _Columns(data.X, data.inputs if data.has_header else (), data.beside)


def _read_table(given: DataLike, inputs: Inputs, what: str, label_column: str | None) -> _Columns:
    """Return the inputs and the labels in an array, a data frame, or one row of a data frame."""
    import pandas as pd

    from theorywb.data import arrays

    if isinstance(given, pd.Series) and inputs.dim > 1:
        given = given.to_frame().T
    if not column_names(given):
        (rows,) = arrays.unmasked(given)
        return _Columns(arrays.doubles(rows, f"The points of {what}"))

    frame = cast(pd.DataFrame, given)
    for name in (*inputs.column_names, *([label_column] if label_column else [])):
        if name not in frame.columns:
            raise InputError(f"There is no column {name!r} in {what}. The columns are: {', '.join(frame.columns)}.")
    names = inputs.column_names or tuple(name for name in frame.columns if name != label_column)
    labels = frame[label_column] if label_column else None
    return _Columns(arrays.doubles(frame[list(names)], f"The points of {what}"), names, labels)


def _with_dimension(table: np.ndarray, dim: int, what: str) -> np.ndarray:
    """Return a table of numbers as points of so many coordinates, or say why it is not that.

    With several inputs, a flat list of that many numbers is one point.
    """
    if not table.size:
        raise InputError(f"There are no points in {what}.")
    if table.ndim > 2 or not np.isfinite(table).all():
        raise InputError(
            f"The points of {what} must be finite numbers, with a row for each point and a column for each input "
            "variable."
        )
    if table.ndim < 2:
        table = table.reshape(1, dim) if dim > 1 and table.size == dim else table.reshape(-1, 1)
    if table.shape[1] != dim:
        raise InputError(
            f"The points of {what} have the dimension {table.shape[1]}, but the inputs of the problem have the "
            f"dimension {dim}."
        )
    if len(table) > MAX_ROWS:
        raise InputError(f"There may be at most {MAX_ROWS} points in {what}, and there are {len(table)}.")
    return table[:, 0] if dim == 1 else table


def check_covariance_with(kernel: Kernel, inputs: Inputs, points: np.ndarray, what: str) -> None:
    """Raise InputError unless the kernel is a covariance on the inputs and these points together.

    Of many points, only some are tested: evenly chosen ones, and those that are extreme in any coordinate.
    """
    stride = 1 + len(points) // CHECK_POINTS
    extremes = np.unique([points.argmin(axis=0), points.argmax(axis=0)])[:CHECK_POINTS]
    together = np.concatenate([inputs.sample(CHECK_POINTS // 2), points[::stride], points[extremes]])
    offsets = together - float(inputs.origin)
    try:
        with np.errstate(all="ignore"):
            check_matrix(kernel, kernel.shifted(inputs.origin).gram(offsets), together)
    except InputError as error:
        raise InputError(f"The kernel must be a covariance at {what} too. {error}") from None


def notify_if_outside(inputs: Inputs, points: np.ndarray, what: str) -> None:
    """Give a notice if some of the points lie outside the support of the inputs. They are used all the same."""
    outside = np.count_nonzero(~inputs.supports(points))
    if outside:
        where = f"outside the support of {inputs.text}"
        if len(points) == 1:
            notify(f"In {what}, the only point lies {where}. It is used as it is.")
        else:
            verb = "lies" if outside == 1 else "lie"
            notify(f"In {what}, {outside} of the {len(points)} points {verb} {where}. All are used as they are.")

"""A factor of the large terms of a kernel, such as a trend, in which each column is accurate to its own size."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import sympy as sp
from flint import arb_mat, ctx
from scipy import linalg

from theorywb.base.linear_algebra import pivoted_cholesky_in_balls
from theorywb.formulas.evaluate import as_balls, balls
from theorywb.formulas.space import Space
from theorywb.formulas.symbols import DISTANCE, DOT, X_NORM, Y_NORM, subexpressions
from theorywb.model.kernels.kernel import Kernel

EPS = float(np.finfo(float).eps)
_BITS = 768  # a pivot is resolved down to 1e-200 of K(x, x), and is taken for 0 below that
_SPARE_BITS = 100
_MOST_OPERATIONS = 1.5e7  # on single balls, by a factor in Arb
_MOST_QR_WORK = 1e10  # rows × columns²


@dataclass(frozen=True)
class Trend:
    """Terms whose matrix is FᵀF, for F = `factor`, to a `relative` error in each eigenvalue. F's rows descend."""

    factor: np.ndarray
    relative: float = EPS


def factored(kernel: Kernel, points: np.ndarray, negligible: float) -> Trend | None:
    """Up to a `negligible` variance on each row. None if that is too much work, or the kernel is no covariance."""
    assert kernel.expr is not None
    constant, rest = kernel.expr.as_independent(*kernel.space.symbols, as_Add=True)
    slope = rest / kernel.space.dot
    if slope.is_number and min(constant, slope) >= 0:
        weighted = [(constant, np.ones(len(points))), (slope, points)]
        return _of_features(np.column_stack([float(weight) ** 0.5 * part for weight, part in weighted if weight]))
    with ctx.workprec(_BITS):
        return _cholesky(_columns(kernel.expr, kernel.space, points), most_pivots(kernel, len(points)), negligible)


def most_pivots(kernel: Kernel, rows: int) -> int:
    """How many columns of a factor in Arb are within the budget."""
    ranks = np.arange(1, rows + 1)
    each = len(subexpressions(kernel.expr)) + kernel.space.dim / 4 + ranks
    return int(np.sum(rows * ranks * each <= _MOST_OPERATIONS))


def _of_features(features: np.ndarray) -> Trend | None:
    """For the inner product of features, by Stewart's QLP decomposition.

    A feature that others explain down to its own last digits, as with one-hot columns, adds nothing to the rank.
    """
    if len(features) * min(features.shape) ** 2 > _MOST_QR_WORK:
        return None
    basis, upper, order = linalg.qr(features, mode="economic", pivoting=True)
    sizes = linalg.norm(features, axis=0)[order]
    noise = 4 * EPS * features.size**0.25 * np.maximum(sizes, np.finfo(float).tiny)
    clearness = (abs(upper) / noise).max(axis=1)
    count = np.flatnonzero(clearness > 1)[-1] + 1
    graded = linalg.qr(upper[:count].T, mode="economic")[1]
    return Trend(graded @ basis[:, :count].T, min(1.0, 2 / clearness[:count].min()))


def _columns(expr: sp.Expr, space: Space, points: np.ndarray) -> Callable[[int | None], np.ndarray]:
    """A function that gives a column of the kernel's matrix in balls, or for None its diagonal."""
    rows = as_balls(points).reshape(len(points), -1)
    is_isotropic = expr.has(DOT, DISTANCE, X_NORM, Y_NORM)
    matrix, squares = (arb_mat(rows.tolist()), (rows * rows).sum(axis=1)) if is_isotropic else (None, rows[:, 0])

    def column(j: int | None) -> np.ndarray:
        other = slice(None) if j is None else slice(j, j + 1)
        values = {}
        for i, (x, y) in enumerate(space.pairs):
            values[x], values[y] = rows[:, i], rows[other, i]
        if is_isotropic:
            values[DOT] = squares if j is None else _product(matrix, rows[j])
        if expr.has(DISTANCE):  # sums of products of doubles are exact at this precision
            values[DISTANCE] = np.sqrt(squares + squares[other] - 2 * values[DOT])
        if expr.has(X_NORM, Y_NORM):
            values[X_NORM], values[Y_NORM] = np.sqrt(squares), np.sqrt(squares[other])
        return np.broadcast_to(balls(expr, values), len(rows))

    return column


def _product(matrix: arb_mat, vector: np.ndarray) -> np.ndarray:
    return np.array((matrix * arb_mat(len(vector), 1, vector.tolist())).entries())


def _cholesky(column: Callable[[int | None], np.ndarray], most: int, negligible: float) -> Trend | None:
    """None if more than `most` columns are needed, or if the matrix is not positive semidefinite."""
    diagonal = column(None)
    floors = np.maximum(abs(diagonal.astype(float)) * 2.0 ** (_SPARE_BITS - _BITS), negligible)
    factor = pivoted_cholesky_in_balls(diagonal, column, as_balls(floors), most)
    if not factor.is_exhausted or not (factor.leftover.astype(float) >= -floors).all():
        return None
    return Trend(np.array(factor.columns).astype(float).reshape(-1, len(diagonal)))

"""Terms of a kernel that dwarf the rest, such as x·y on inputs far from 0. They are called its trend.

In doubles, the sum K = T + R of a trend T and a rest R loses the digits of R. Even T alone loses its smaller
eigenvalues: near 1e7, those of 1 + x·y in two dimensions are about 1e14, 0.1 and 1e-16. So the two are never added.
`split_trend` writes T(x, y) = Σ ψ_k(x) ψ_k(y) on weighted points, in raised precision, and rounds each feature ψ_k to
doubles separately, which keeps it accurate to its own size. A solver factorises R in its usual way, puts the features
of T before those of R, and gets the eigenvalues from their Gram matrix with `graded_eigh`.
Samples, boxes and the solver for any inputs all do so. The solver on the line raises the precision of the whole kernel.

The eigenvalues differ too much in size for an ordinary eigensolver. So `graded_eigh` finds them a band at a time,
from the inverse of the Gram matrix plus a *shift*. Each band reaches up to BAND times its shift.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress

import numpy as np
import sympy as sp
from flint import arb, arb_mat, ctx
from scipy import linalg

from theorywb.base.linear_algebra import BAND, CHOLESKY_NOISE, EPS, pivoted_cholesky_in_balls
from theorywb.formulas.evaluate import as_balls, balls
from theorywb.formulas.symbols import DISTANCE, DOT, X_NORM, Y_NORM, subexpressions
from theorywb.model.kernels.kernel import Kernel

# A term that is this many times another is split off, since their sum would lose five digits.
DOMINANCE = 1e5
# The methods for stationary kernels cannot split a term off, but are far more accurate than those that can. From this
# ratio on, rounding leaves them only three or four digits of the rest, so they give way.
OVERWHELMING = 1e10
TRIAL_POINTS = 64  # random inputs, which are enough to show ratios as large as these

# A pivot is resolved down to 2^(100 − 768), about 1e-200, of K(x, x). The spare bits absorb the rounding.
_BITS = 768
_SPARE_BITS = 100
# Budgets, which are tuned to keep the work to seconds.
_MOST_OPERATIONS = 1.5e7  # on single balls, by one factor
_MOST_QR_WORK = 1e10  # points × features², for a factor in doubles
_MOST_SPLITS = 4  # thresholds between large and small terms that are tried


@dataclass(frozen=True)
class TrendValues:
    """TrendValues are the `features` ψ_k at some points, a row for each k, and T(x, x) − Σ ψ_k(x)² as `left_out`."""

    features: np.ndarray
    left_out: np.ndarray


@dataclass(frozen=True)
class Trend:
    """A Trend is a kernel T in terms of features, which descend in size and are far from parallel.

    `factor` has the entries √w_i ψ_k(x_i) at the weighted points on which it was found, a row for each k. `at` gives
    the features at any other points. `relative` is the share by which their own errors may move an eigenvalue.
    """

    factor: np.ndarray
    at: Callable[[np.ndarray], TrendValues]
    relative: float = EPS

    @cached_property
    def _condition(self) -> float:
        """The condition number of the features' Gram matrix, once each has been scaled to length 1."""
        units = self.factor / linalg.norm(self.factor, axis=1)[:, None]
        return float(np.linalg.cond(units @ units.T))

    @property
    def largest_relative_error(self) -> float:
        """The relative error that the factor and `graded_eigh` may leave in any eigenvalue."""
        return self.relative + BAND * CHOLESKY_NOISE + CHOLESKY_NOISE * self._condition

    def errors(self, values: np.ndarray, shift: float | np.ndarray) -> np.ndarray:
        """Return those errors for eigenvalues found with one shift, or one each. Those below it lose fewer digits."""
        magnification = self._condition + np.minimum(1 + abs(values) / shift, BAND)
        return abs(values) * (self.relative + CHOLESKY_NOISE * magnification)


@dataclass(frozen=True)
class SplitKernel:
    """A SplitKernel is a kernel as the sum of a `trend` and a `rest`, which is positive on its diagonal."""

    trend: Trend
    rest: Kernel


def split_trend(
    kernel: Kernel,
    points: np.ndarray,
    weights: np.ndarray,
    dominance: float = DOMINANCE,
    is_short: Callable[[Kernel], bool] | None = None,
) -> Iterator[SplitKernel]:
    """Yield the ways to split off terms that are `dominance` times another on the weighted points, the best first.

    A covariance may be a sum of terms that are not covariances, so a caller that finds a rest to be indefinite should
    try the next. Large terms of infinite rank, such as a kernel of a very long length, are split off only if
    `is_short` says that a few features will describe them.
    """
    for large, rest in _large_and_small(kernel, points, weights, dominance):
        variances = rest(points, points) * weights
        if not (variances.min() >= 0 and 0 < variances.max() < np.inf):
            continue
        if not large.structure.has_finite_rank and not (is_short and is_short(large)):
            continue
        trend = factorised(large, points, weights, negligible=EPS * variances.mean())
        if trend and len(trend.factor):
            yield SplitKernel(trend, rest)


def has_trend(kernel: Kernel, points: np.ndarray, dominance: float) -> bool:
    """Return whether terms of finite rank are `dominance` times another at the points, without factorising them."""
    splits = _large_and_small(kernel, points, np.ones(len(points)), dominance)
    return any(large.structure.has_finite_rank for large, _ in splits)


def _large_and_small(
    kernel: Kernel, points: np.ndarray, weights: np.ndarray, dominance: float
) -> Iterator[tuple[Kernel, Kernel]]:
    """Yield the kernel as large terms and small ones, in the order of most digits saved.

    Each term of infinite rank sets a threshold, `dominance` times its own size, above which terms are large.
    """
    terms = [replace(kernel, expr=term) for term in kernel.structure.terms_exposing_finite_rank]
    if len(terms) <= 1:
        return
    sizes = _sizes(terms, points, weights)
    is_finite = np.array([term.structure.has_finite_rank for term in terms])
    thresholds = dominance * np.sort(sizes[~is_finite & (sizes > 0)])
    choices = [*dict.fromkeys(tuple(sizes > threshold) for threshold in thresholds)][-_MOST_SPLITS:]
    choices = [is_large for is_large in choices if any(is_large)]
    # The large terms may be a covariance only with smaller ones, as when (x + 1e7)(y + 1e7) is multiplied out.
    with_all_finite = [tuple(is_finite | is_large) for is_large in choices]
    expressions = [term.expr for term in terms]
    for is_large in dict.fromkeys(choices + with_all_finite):
        large = sp.Add(*compress(expressions, is_large))
        small = sp.Add(*compress(expressions, np.logical_not(is_large)))
        yield replace(kernel, expr=large), replace(kernel, expr=small)


def _sizes(terms: list[Kernel], points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the size of each term on the diagonal or, if that is larger, at random pairs of the points."""
    partners = np.random.default_rng(0).permutation(len(points))
    pair_weights = np.sqrt(weights * weights[partners])
    on_diagonal = [abs(term(points, points)) @ weights for term in terms]
    at_pairs = [abs(term(points, points[partners])) @ pair_weights for term in terms]
    return np.fmax(on_diagonal, at_pairs)


def factorised(kernel: Kernel, points: np.ndarray, weights: np.ndarray, negligible: float = 0.0) -> Trend | None:
    """Return the whole of a kernel as a Trend, which leaves out at most `negligible` of each w_i K(x_i, x_i).

    Return None if that is too much work, or if the kernel is no covariance.
    """
    assert kernel.expr is not None
    constant, varying = kernel.expr.as_independent(*kernel.space.symbols, as_Add=True)
    slope = varying / kernel.space.dot
    if slope.is_number and min(constant, slope) >= 0:
        return _linear_trend(partial(_linear_features, float(constant), float(slope)), points, np.sqrt(weights))
    with ctx.workprec(_BITS):
        return _trend_in_balls(kernel, points, np.sqrt(weights), negligible)


def most_pivots(kernel: Kernel, count: int) -> int:
    """Return how many features of a kernel can be found in balls on `count` points, within the budget."""
    ranks = np.arange(1, count + 1)
    operations_an_entry = len(subexpressions(kernel.expr)) + kernel.space.dim / 4 + ranks
    return int(np.sum(count * ranks * operations_an_entry <= _MOST_OPERATIONS))


def _linear_features(constant: float, slope: float, points: np.ndarray) -> np.ndarray:
    """Return the plain features of the kernel constant + slope·x·y, a row for each point."""
    parts = [(constant, np.ones(len(points))), (slope, points)]
    return np.column_stack([coefficient**0.5 * part for coefficient, part in parts if coefficient])


def _linear_trend(plain: Callable[[np.ndarray], np.ndarray], points: np.ndarray, roots: np.ndarray) -> Trend | None:
    """Rotate features that are known in doubles, by Stewart's QLP decomposition: a pivoted QR and then a second QR.

    This is quick in any dimension. A feature that the others explain down to its own last digits, as with one-hot
    columns, adds nothing to the rank. `roots` are the square roots of the weights.
    """
    features = plain(points) * roots[:, None]
    if len(features) * min(features.shape) ** 2 > _MOST_QR_WORK:
        return None
    basis, upper, order = linalg.qr(features, mode="economic", pivoting=True)

    # A row of the triangle counts if some entry stands above the rounding of its column, which grows with the matrix.
    sizes = linalg.norm(features, axis=0)[order]
    noise = 4 * EPS * features.size**0.25 * np.maximum(sizes, np.finfo(float).tiny)
    signal_to_noise = (abs(upper) / noise).max(axis=1)
    rank = np.flatnonzero(signal_to_noise > 1)[-1] + 1
    rotation, graded = linalg.qr(upper[:rank].T)

    def at(x: np.ndarray) -> TrendValues:
        rotated = rotation.T @ plain(x)[:, order].T
        return TrendValues(rotated[:rank], (rotated[rank:] ** 2).sum(axis=0))

    return Trend(graded[:rank] @ basis[:, :rank].T, at, min(1.0, 2 / signal_to_noise[:rank].min()))


def _trend_in_balls(kernel: Kernel, points: np.ndarray, roots: np.ndarray, negligible: float) -> Trend | None:
    """Find the features by pivoted Cholesky at flint's precision. `roots` are the square roots of the weights."""
    matrix = _BallMatrix(kernel, points)
    is_weighted = bool((roots != 1).any())
    scales = as_balls(roots) if is_weighted else np.full(len(roots), arb(1))

    def column(j: int) -> np.ndarray:
        entries = matrix.column(points[j])
        return entries * scales * scales[j] if is_weighted else entries

    diagonal = matrix.diagonal() * scales * scales if is_weighted else matrix.diagonal()
    floors = np.maximum(abs(diagonal.astype(float)) * 2.0 ** (_SPARE_BITS - _BITS), negligible)
    cholesky = pivoted_cholesky_in_balls(diagonal, column, as_balls(floors), most_pivots(kernel, len(points)))
    if not cholesky.is_exhausted or not (cholesky.leftover.astype(float) >= -floors).all():
        return None
    factor = np.array(cholesky.columns).reshape(-1, len(points))
    triangle = np.tril(factor[:, cholesky.pivots].T / scales[cholesky.pivots, None])
    return Trend(factor.astype(float), partial(_extended, kernel, points[cholesky.pivots], triangle))


def _extended(kernel: Kernel, pivots: np.ndarray, triangle: np.ndarray, x: np.ndarray) -> TrendValues:
    """Return the features L⁻¹T(Z, x), given the points Z of the `pivots` and the `triangle` L with LLᵀ = T(Z, Z)."""
    with ctx.workprec(_BITS):
        matrix = _BallMatrix(kernel, x)
        against_pivots = arb_mat([matrix.column(pivot).tolist() for pivot in pivots])
        solved = arb_mat(triangle.tolist()).solve(against_pivots, algorithm="approx")
        features = np.fromiter(solved.entries(), dtype=object).reshape(len(pivots), len(x))
        left_out = matrix.diagonal() - (features * features).sum(axis=0)
    return TrendValues(features.astype(float), left_out.astype(float))


class _BallMatrix:
    """A _BallMatrix evaluates a kernel's formula at flint's precision, with some points as its first argument."""

    def __init__(self, kernel: Kernel, points: np.ndarray) -> None:
        assert kernel.expr is not None
        self._expr = kernel.expr
        self._pairs = kernel.space.pairs
        self._rows = as_balls(points).reshape(len(points), -1)
        self._needs_products = self._expr.has(DOT, DISTANCE, X_NORM, Y_NORM)

    @cached_property
    def _matrix(self) -> arb_mat:
        return arb_mat(self._rows.tolist())

    @cached_property
    def _squares(self) -> np.ndarray:
        """|x|² at each point."""
        return (self._rows * self._rows).sum(axis=1)

    def diagonal(self) -> np.ndarray:
        """Return K(x, x) at each of the points."""
        if not self._needs_products:
            return self._evaluated(self._rows, {})
        return self._evaluated(self._rows, self._isotropic(self._squares, self._squares))

    def column(self, point: np.ndarray) -> np.ndarray:
        """Return K(x, point) at each of the points x."""
        y = as_balls(point).reshape(1, -1)
        if not self._needs_products:
            return self._evaluated(y, {})
        dots = np.fromiter((self._matrix * arb_mat(y.T.tolist())).entries(), dtype=object)
        return self._evaluated(y, self._isotropic(dots, (y * y).sum(axis=1)))

    def _isotropic(self, dots: np.ndarray, y_squares: np.ndarray) -> dict[sp.Symbol, np.ndarray]:
        """Return the inner product, and the distance and the norms if the formula has them, given x·y and |y|²."""
        values = {DOT: dots}
        if self._expr.has(DISTANCE):  # sums of products of doubles are exact at this precision, so nothing cancels
            values[DISTANCE] = np.sqrt(self._squares + y_squares - 2 * dots)
        if self._expr.has(X_NORM, Y_NORM):
            values[X_NORM] = np.sqrt(self._squares)
            values[Y_NORM] = np.sqrt(y_squares)
        return values

    def _evaluated(self, others: np.ndarray, values: dict[sp.Symbol, np.ndarray]) -> np.ndarray:
        """Return the formula with y at the `others`, given the `values` of its isotropic symbols."""
        for axis, (x, y) in enumerate(self._pairs):
            values[x] = self._rows[:, axis]
            values[y] = others[:, axis]
        return np.broadcast_to(balls(self._expr, values), len(self._rows))

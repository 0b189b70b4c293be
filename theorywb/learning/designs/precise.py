"""The posterior of a design in arithmetic with hundreds of digits, for a kernel matrix that is singular in doubles.

That happens with little or no ridge ρ, if the kernel is smooth or has a finite rank. Cholesky's method with pivoting
writes K_X = FFᵀ, where F has a column for each of r pivots, and its rows at the pivots form a triangle P. A test input
has the features φ = P⁻¹k(x), from the kernel at the pivots alone, and then

    a = F(FᵀF + ρI)⁻¹φ,    v = K(x, x) − φᵀφ + ρφᵀ(FᵀF + ρI)⁻¹φ.

FᵀF is invertible even if K_X is not, so for ρ = 0 this is the exact limit of a vanishing ridge. The work grows with r,
and only in proportion to the number of points. The simulation's precise engine serves only interpolation on the line,
and solves afresh for each set of test inputs.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np
import sympy as sp
from flint import arb, arb_mat, ctx

from theorywb.base.linear_algebra import EPS, BallCholesky, pivoted_cholesky_in_balls
from theorywb.formulas.symbols import BESSEL_FUNCTIONS, X, subexpressions
from theorywb.learning.designs.learner import DesignLearner, values_in_balls
from theorywb.learning.designs.posterior import ErrorParts, PosteriorOfDesign, Rounded, squared
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.kernels.rank import entries

# The precisions that are tried, in bits. The last resolves any variance that a double can hold.
_PRECISIONS = (256, 640, 1408)
_GUARD_BITS = 96  # a variance within so many bits of the precision is taken for rounding; tuned
_SPARE_BITS = 64  # above those, for the last pivot, since the variances at the test inputs are smaller still; tuned

_MOST_PIVOTS = 128  # a choice: the posterior at one test input then takes milliseconds
_MOST_SECONDS = 2.0  # a choice: what one factorisation may cost, by the formula below

# With a ridge, pivots are taken until the variance that is left at all the points together is this share of it. The
# features then err by about the root of that share.
_LEFT_BESIDE_RIDGE = 1e-24

# The points are doubles, so three that are meant to lie on a line, or two that are a period apart, miss that by a
# rounding. This leaves a standard deviation below the first share of the prior's. It counts as 0 if it is also below
# the second share of the last pivot's, since a smooth kernel's pivots do not fall so suddenly. Both are tuned.
_ROUNDING_OF_POINTS = 1e-13
_SUDDEN_FALL = 1e-7

# What arithmetic costs at the lowest precision: a part of a formula, a Bessel function, and a product within matrices.
# They are tuned, and grow about as the root of the number of bits.
_SECONDS_PER_PART = 4e-7
_SECONDS_PER_BESSEL_FUNCTION = 8e-5
_SECONDS_PER_PRODUCT = 4e-8
_PARTS_OF_HANDLING = 8  # for turning a kernel value into the entry of a matrix and back


class PrecisePosterior(PosteriorOfDesign):
    """A PrecisePosterior has one size. `attempt` makes it from the `factor` of the points with these `numbers`."""

    def __init__(self, learner: DesignLearner, size: int, numbers: np.ndarray, factor: BallCholesky) -> None:
        self.learner = learner
        self.sizes = [size]
        self.rank = len(factor.pivots)
        self._bits = ctx.prec
        self._numbers = numbers
        self._points = learner.points[numbers]
        self._pivots = self._points[factor.pivots]
        self._columns = np.array(factor.columns, dtype=object)  # which is Fᵀ
        self._triangle = self._columns[:, factor.pivots].T

        # A variance that is this share of the prior's cannot be told from 0.
        self._resolution = 2.0 ** max(_GUARD_BITS - self._bits, np.finfo(float).minexp)
        if not learner.ridge and (learner.is_on_sphere or not factor.is_exhausted):
            self._resolution = _ROUNDING_OF_POINTS**2

    @staticmethod
    def attempt(learner: DesignLearner, size: int) -> PrecisePosterior | None:
        """Return the posterior after `size` points; None if the kernel has no formula, or it would take too long."""
        kernel = learner.kernel
        numbers = learner.useful_points(size)
        if kernel.expr is None or not len(numbers) or (learner.teacher and learner.teacher.expr is None):
            return None
        points = learner.points[numbers]
        distinct = len(np.unique(points, axis=0))
        may_have_low_rank = learner.ridge > 0 or kernel.structure.has_finite_rank
        for bits in _PRECISIONS:
            most = _affordable_pivots(kernel, len(points), bits)
            if distinct > most and not may_have_low_rank:
                return None
            with ctx.workprec(bits):
                factor = _factorise(kernel, points, learner.ridge, most)
                if factor is None:
                    return None
                if _has_enough_bits(factor) or bits == _PRECISIONS[-1]:
                    return PrecisePosterior(learner, size, numbers, factor)
        return None

    @property
    def seconds_to_make(self) -> float:
        """Roughly what the factorisation has cost."""
        return len(self._points) * _seconds_per_row(self.learner.kernel, self.rank, self._bits)

    def seconds_per_input(self, names: Sequence[str]) -> float:
        seconds = _seconds_per_row(self.learner.kernel, self.rank, self._bits)
        if self._needs_bias(names) and self.learner.teacher:
            seconds += _seconds_per_row(self.learner.teacher, len(self._points), self._bits)
        return seconds

    def restricted_to(self, sizes: Sequence[int]) -> PrecisePosterior:
        return self

    def information_gain(self) -> Rounded:
        with ctx.workprec(self._bits):
            gain = np.array([float((self._precision / self.learner.ridge).det().log() / 2)])
        return Rounded(gain, (EPS + _LEFT_BESIDE_RIDGE) * gain)

    # The matrices that all test inputs share. Each is first asked for at the right precision.

    @cached_property
    def _precision(self) -> arb_mat:
        """FᵀF + ρI."""
        transposed = _matrix(self._columns)
        return transposed * transposed.transpose() + _identity(self.rank) * self.learner.ridge

    @cached_property
    def _covariance(self) -> arb_mat:
        """(FᵀF + ρI)⁻¹."""
        return self._precision.solve(_identity(self.rank), algorithm="approx")

    @cached_property
    def _whitener(self) -> arb_mat:
        """P⁻¹."""
        return _matrix(self._triangle).solve(_identity(self.rank), algorithm="approx")

    @cached_property
    def _coefficients(self) -> arb_mat:
        """The row θ(X)ᵀF(FᵀF + ρI)⁻¹, whose product with φ is the posterior mean."""
        values = self._true_values(self._points, self.learner.values_at_points[self._numbers])
        return (self._covariance * (_matrix(self._columns) * _matrix(values[:, None]))).transpose()

    @cached_property
    def _teacher_in_features(self) -> arb_mat:
        """FᵀT_X F."""
        assert self.learner.teacher
        transposed = _matrix(self._columns)
        return transposed * _gram(self.learner.teacher, self._points, self._points) * transposed.transpose()

    # The parts of the error

    def _parts(self, x: np.ndarray, labels: np.ndarray | None, needs_bias: bool, needs_weights: bool) -> ErrorParts:
        learner = self.learner
        has_rounded_truth = needs_bias and not learner.teacher and self._formula_of_truth is None
        with ctx.workprec(self._bits):
            features = self._whitener * _gram(learner.kernel, self._pivots, x)
            prior = _kernel_values(learner.kernel, x, x)
            variance = self._resolved(prior - _column_dots(features, features), prior.astype(float))
            squared_weights = None
            if learner.ridge or needs_weights or has_rounded_truth:
                solved = self._covariance * features
                in_span = _column_dots(features, solved)
                variance = Rounded(variance.values + (in_span * learner.ridge).astype(float), variance.roundings)
                a2 = (in_span - _column_dots(solved, solved) * learner.ridge).astype(float)
                squared_weights = Rounded(a2, self._relative_error * a2)
            variance = Rounded(variance.values, variance.roundings + self._relative_error * variance.values)

            squared_bias = None
            if needs_bias and learner.teacher:
                squared_bias = self._bias_under_teacher(learner.teacher, x, self._covariance * features)
            elif needs_bias:
                squared_bias = self._bias_of_function(x, labels, features, squared_weights)
        return ErrorParts(variance, squared_bias, squared_weights)

    @property
    def _relative_error(self) -> float:
        """The relative error from rounding to doubles, and from the variance that the pivots leave beside a ridge."""
        return 4 * EPS + (np.sqrt(_LEFT_BESIDE_RIDGE) if self.learner.ridge else 0)

    def _resolved(self, variances: np.ndarray, priors: np.ndarray) -> Rounded:
        """Return variances as doubles, with 0 for those that cannot be told from it."""
        values = variances.astype(float)
        roundings = self._resolution * abs(priors)
        return Rounded(np.where(values > roundings, values, 0.0), roundings)

    def _bias_of_function(
        self, x: np.ndarray, labels: np.ndarray | None, features: arb_mat, squared_weights: Rounded | None
    ) -> Rounded:
        """Return b². True values that are only doubles have a rounding, which the weights a may magnify greatly."""
        in_doubles = self.learner.true_values(x) if labels is None else labels
        bias = (self._true_values(x, in_doubles) - entries(self._coefficients * features)[0]).astype(float)
        size = abs(in_doubles) + abs(self.learner.values_at_points[self._numbers]).max()
        roundings = np.sqrt(self._resolution) * size + self._relative_error * abs(bias)
        if self._formula_of_truth is None:
            assert squared_weights is not None
            roundings += self.learner.rounding_of_truth * (1 + np.sqrt(squared_weights.values)) + EPS * size
        return squared(bias, roundings)

    def _bias_under_teacher(self, teacher: Kernel, x: np.ndarray, solved: arb_mat) -> Rounded:
        """Return T(x, x) − 2aᵀt(x) + aᵀT_X a, where a is F times a column of `solved`."""
        prior = _kernel_values(teacher, x, x)
        across = _matrix(self._columns) * _gram(teacher, self._points, x)
        pulled = self._teacher_in_features * solved - across * 2
        values, roundings = self._resolved(prior + _column_dots(solved, pulled), prior.astype(float))
        return Rounded(values, roundings + self._relative_error * values)

    @cached_property
    def _formula_of_truth(self) -> sp.Expr | None:
        """The true function of points that are measured from the origin, if it has a formula."""
        truth = self.learner.truth
        if truth is None or truth.expr is None:
            return None
        return truth.expr.xreplace({X: X + sp.Rational(self.learner.origin)}) if self.learner.origin else truth.expr

    def _true_values(self, x: np.ndarray, in_doubles: np.ndarray) -> np.ndarray:
        """Return the true function as balls: from its formula if it has one, and otherwise from its doubles."""
        if self._formula_of_truth is None:
            return np.array([arb(value) for value in in_doubles], dtype=object)
        return values_in_balls(self._formula_of_truth, self.learner.kernel.space, x, x)


def _factorise(kernel: Kernel, points: np.ndarray, ridge: float, most: int) -> BallCholesky | None:
    """Return the pivoted factor at flint's precision; None if it needs more than `most` pivots, or is undefined."""
    diagonal = _kernel_values(kernel, points, points)
    if not all(value > 0 for value in diagonal):
        return None
    total_deviation = float(diagonal.sum().sqrt())

    def is_enough(roots: list[float], left_root: float) -> bool:
        if not roots:
            return False
        if ridge:
            return left_root**2 < _LEFT_BESIDE_RIDGE * ridge
        return left_root < min(_ROUNDING_OF_POINTS * total_deviation, _SUDDEN_FALL * roots[-1])

    def column(pivot: int) -> np.ndarray:
        return _kernel_values(kernel, points, points[pivot : pivot + 1])

    floors = diagonal * arb(2) ** (_GUARD_BITS - ctx.prec)
    factor = pivoted_cholesky_in_balls(diagonal, column, floors, most + 1, is_enough)
    is_defined = all(value.is_finite() for value in factor.leftover)
    return factor if is_defined and 0 < len(factor.pivots) <= most else None


def _has_enough_bits(factor: BallCholesky) -> bool:
    """Say whether the last pivot lies well above the rounding, and no further one can lie below that."""
    first = factor.columns[0][factor.pivots[0]]
    last = factor.columns[-1][factor.pivots[-1]]
    # A smooth kernel's pivots fall gradually, so one that is lost would follow one that is nearly lost.
    return bool((last / first) ** 2 > arb(2) ** (_GUARD_BITS + _SPARE_BITS - ctx.prec))


def _affordable_pivots(kernel: Kernel, count: int, bits: int) -> int:
    """Return the most pivots that the factor of `count` points may have."""
    ranks = range(1, _MOST_PIVOTS + 1)
    return sum(count * _seconds_per_row(kernel, rank, bits) <= _MOST_SECONDS for rank in ranks)


def _seconds_per_row(kernel: Kernel, rank: int, bits: int) -> float:
    """Return roughly what it costs to find `rank` features of one point."""
    per_value = _seconds_per_value(kernel)
    return (rank * per_value + rank**2 * _SECONDS_PER_PRODUCT) * (bits / _PRECISIONS[0]) ** 0.5


@lru_cache(maxsize=8)
def _seconds_per_value(kernel: Kernel) -> float:
    parts = subexpressions(_in_coordinates(kernel))
    bessel_functions = sum(isinstance(part, BESSEL_FUNCTIONS) for part in parts)
    return _SECONDS_PER_PART * (len(parts) + _PARTS_OF_HANDLING) + _SECONDS_PER_BESSEL_FUNCTION * bessel_functions


@lru_cache(maxsize=8)
def _in_coordinates(kernel: Kernel) -> sp.Expr:
    assert kernel.expr is not None
    return kernel.space.in_coordinates(kernel.expr)


def _kernel_values(kernel: Kernel, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return values_in_balls(_in_coordinates(kernel), kernel.space, x, y)


def _gram(kernel: Kernel, x: np.ndarray, y: np.ndarray) -> arb_mat:
    return _matrix(_kernel_values(kernel, x[:, None], y[None]))


def _matrix(array: np.ndarray) -> arb_mat:
    return arb_mat(array.tolist())


def _identity(size: int) -> arb_mat:
    return _matrix(np.eye(size, dtype=int))


def _column_dots(first: arb_mat, second: arb_mat) -> np.ndarray:
    """Return the inner product of each column of one matrix with the same column of another."""
    of_first = entries(first)
    of_second = of_first if second is first else entries(second)
    return (of_first * of_second).sum(axis=0)

"""A summand that is any positive formula in λ, as users write in `sum(...)`.

The standard summands know their slopes and ranges in closed form. Here they are found numerically, by evaluating the
formula in ball arithmetic with enough bits to survive cancellation.

The *knee* is λ = 1/z. Below it the formula is about a power of λ. Here z need not be n/noise_variance: whoever makes
the summand chooses it to suit the formula.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import mpmath as mp
import numpy as np
import sympy as sp
from flint import acb, arb, ctx

from theorywb.base.errors import NoAnswerError
from theorywb.formulas.evaluate import as_balls, balls
from theorywb.spectra.core.summand import Summand

# The symbol that stands for the eigenvalue in the formula of a summand.
LAMBDA_K = sp.Dummy("lambda_k", positive=True)

# The least precision of an evaluation. It leaves a double's digits after the difference that gives the elasticity.
_BITS = 160

# A formula such as zλ − log(1 + zλ) cancels below the knee. We allow for the loss of four powers of zλ, which is
# 4/log 2 < 6 bits for each unit of −log zλ. The units are capped, to limit the cost.
_BITS_PER_UNIT_BELOW_KNEE = 6.0
_MOST_UNITS_BELOW_KNEE = 3000

# The elasticity is a central difference with this step in log λ, whose error is about the square of the step.
_DIFFERENCE_STEP = 2.0**-40

# The limit at λ = 0 is taken at zλ = 2 to this power, which is far below every double.
_LOG2_OF_NEARLY_ZERO = -1500

# The range of g over an interval is sampled at so many points, evenly spaced in log λ. They start no lower than the
# knee divided by _GRID_REACH, since further down g is a plain power. Both are tuned: more points only cost time.
_GRID_POINTS = 24
_GRID_REACH = 10**4

# An interval whose ends have a smaller ratio than this needs no grid.
_NARROW_RATIO = 1.01

# The two sides of a break are sampled at this relative distance, which exceeds the rounding of its place.
_BESIDE_BREAK = 1e-12


@dataclass(frozen=True)
class FormulaSummand(Summand):
    """A FormulaSummand is a summand given by a formula. Its range is taken on a grid, so its sums are estimates.

    Attributes
    ----------
    expr
        The formula, in the symbol LAMBDA_K. It must be positive between 0 and `top`.
    power_at_zero
        The power of λ that the formula is proportional to near 0.
    top
        A number above every eigenvalue.
    break_depths
        The values of t = −log λ at which the formula jumps, bends or has a narrow peak.
    """

    expr: sp.Expr = sp.S.One
    power_at_zero: float = 1.0
    top: mp.mpf = field(default_factory=lambda: mp.inf)
    break_depths: tuple[float, ...] = ()

    is_standard = False
    pole = 2  # the true singularities are unknown, so errors are estimated as for D″, with a double pole at −1/z

    @property
    def order(self) -> float:
        return self.power_at_zero

    @property
    def breaks(self) -> tuple[float, ...]:
        return self.break_depths

    def _evaluate(self, values: np.ndarray) -> np.ndarray:
        """Return g at an array of balls. A value beyond `top` counts as `top`.

        Such a value arises only where a tail takes over gradually from the head, and has next to no weight there.
        """
        depths = [-float(value.mid().log()) for value in values.flat if value.mid() > 0]
        units_below_knee = np.clip(max(depths, default=0) - self.log_z, 0, _MOST_UNITS_BELOW_KNEE)
        with ctx.workprec(max(ctx.prec, _BITS) + int(_BITS_PER_UNIT_BELOW_KNEE * units_below_knee)):
            capped = np.array([value.min(self._top_ball) for value in values.flat], dtype=object).reshape(values.shape)
            return np.broadcast_to(balls(self.expr, {LAMBDA_K: capped}), values.shape)

    @cached_property
    def _top_ball(self) -> arb:
        return arb(self.top)

    def _ball_logarithms(self, t: np.ndarray, step: float = 0.0) -> np.ndarray:
        """Return log g at λ = exp(step − t), in balls."""
        with ctx.workprec(_BITS):
            points = np.asarray(np.exp(as_balls(-np.atleast_1d(t)) + arb(step)), dtype=object)
            return np.log(self._evaluate(np.frompyfunc(arb.mid, 1, 1)(points)))

    def logarithm(self, t: np.ndarray | float) -> np.ndarray:
        return self._ball_logarithms(np.asarray(t)).astype(float).reshape(np.shape(t))

    def elasticity(self, t: np.ndarray) -> np.ndarray:
        """Return d log g/d log λ, by a central difference."""
        with ctx.workprec(_BITS):
            change = self._ball_logarithms(t, _DIFFERENCE_STEP) - self._ball_logarithms(t, -_DIFFERENCE_STEP)
        return (change / (2 * _DIFFERENCE_STEP)).astype(float).reshape(np.shape(t))

    def __call__(self, values: np.ndarray, power: int = 0) -> np.ndarray:
        """Return g(λ)/λ^power. At λ = 0, where the formula may read 0/0, a tiny λ stands in for the limit."""
        nearly_zero = arb(2) ** _LOG2_OF_NEARLY_ZERO / arb(self.z)
        in_doubles = values.dtype == float
        points = as_balls(values) if in_doubles else values
        is_zero = np.array([not point.mid() > 0 for point in points.flat]).reshape(points.shape)
        points = np.where(is_zero, nearly_zero, points)
        ratios = self._evaluate(points) / points**power
        return ratios.astype(float) if in_doubles else ratios

    def between(self, low: np.ndarray, high: np.ndarray, power: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Return the least and the greatest value of g(λ)/λ^power among sample points of each interval."""
        least = []
        greatest = []
        for start, stop in zip(low, high, strict=True):
            values = self(self._sample_points(start, stop), power)
            least.append(min(values, key=arb.mid))
            greatest.append(max(values, key=arb.mid))
        return np.array(least), np.array(greatest)

    def _sample_points(self, low: arb, high: arb) -> np.ndarray:
        """Return the ends of an interval, both sides of each break in it and, unless it is narrow, a grid across it."""
        points = [low, high]
        for place in self._break_eigenvalues:
            if low < place < high:
                points += [place * arb(1 - _BESIDE_BREAK), place * arb(1 + _BESIDE_BREAK)]
        if not high < low * _NARROW_RATIO:
            start = low.max(high.min(1 / arb(self.z)) / _GRID_REACH)
            if start > 0:
                points += [(start * (high / start) ** (j / _GRID_POINTS)).mid() for j in range(_GRID_POINTS)]
        return np.array(points, dtype=object)

    @cached_property
    def _break_eigenvalues(self) -> list[arb]:
        return [arb(-t).exp() for t in self.breaks]

    def peak(self, power: int) -> arb:
        raise NoAnswerError("The largest value that a term of this sum can take is not known.")

    def steepest(self, top: arb) -> arb:
        raise NoAnswerError("The largest slope of the terms of this sum is not known.")

    def mellin(self, s: acb) -> acb:
        raise NoAnswerError("The method for this spectrum needs the Mellin transform of the terms, which is not known.")

"""A summand that is any positive formula in λ."""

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

LAMBDA_K = sp.Dummy("lambda_k", positive=True)
_BITS, _CANCELLED = 160, 4  # the powers of zλ that a formula may lose to cancellation near 0
_GRID = 24  # points at which the range of g between two eigenvalues is looked for


@dataclass(frozen=True)
class FormulaSummand(Summand):
    """`expr` in EACH is positive up to `top`, which is above every eigenvalue, and is like λ^`power` near 0.

    Its range over an interval is taken on a grid, so its sums are estimates.
    """

    expr: sp.Expr = sp.S.One
    power: float = 1.0
    top: mp.mpf = field(default_factory=lambda: mp.inf)
    kinks: tuple[float, ...] = ()

    is_standard, pole = False, 2

    @property
    def order(self) -> float:
        return self.power

    @property
    def breaks(self) -> tuple[float, ...]:
        return self.kinks

    def _at(self, values: np.ndarray) -> np.ndarray:
        """In balls. A value beyond `top` only arises far out in a window, and counts as `top`."""
        depths = [-float(value.mid().log()) for value in values.flat if value.mid() > 0]
        lost = np.clip(max(depths, default=0) - self.log_z, 0, 3000)
        with ctx.workprec(max(ctx.prec, _BITS) + int(1.5 * _CANCELLED * lost)):
            capped = np.array([value.min(self._top) for value in values.flat], dtype=object).reshape(values.shape)
            return np.broadcast_to(balls(self.expr, {LAMBDA_K: capped}), values.shape)

    @cached_property
    def _top(self) -> arb:
        return arb(self.top)

    def _logarithms(self, t: np.ndarray, step: float = 0.0) -> np.ndarray:
        with ctx.workprec(_BITS):
            points = np.asarray(np.exp(as_balls(-np.atleast_1d(t)) + arb(step)), dtype=object)
            return np.log(self._at(np.frompyfunc(arb.mid, 1, 1)(points)))

    def logarithm(self, t: np.ndarray | float) -> np.ndarray:
        return self._logarithms(np.asarray(t)).astype(float).reshape(np.shape(t))

    def elasticity(self, t: np.ndarray) -> np.ndarray:
        with ctx.workprec(_BITS):
            change = self._logarithms(t, 2.0**-40) - self._logarithms(t, -(2.0**-40))
        return (change * 2**39).astype(float).reshape(np.shape(t))

    def __call__(self, values: np.ndarray, power: int = 0) -> np.ndarray:
        """At 0 it has its limit."""
        tiny = arb(2) ** -1500 / arb(self.z)
        points = as_balls(values) if values.dtype == float else values
        is_zero = np.array([not point.mid() > 0 for point in points.flat]).reshape(points.shape)
        points = np.where(is_zero, tiny, points)
        found = self._at(points) / points**power
        return found.astype(float) if values.dtype == float else found

    def between(self, low: np.ndarray, high: np.ndarray, power: int = 0) -> tuple[np.ndarray, np.ndarray]:
        ranges = [self._range(a, b, power) for a, b in zip(low, high, strict=True)]
        return np.array([least for least, _ in ranges]), np.array([most for _, most in ranges])

    def _range(self, low: arb, high: arb, power: int) -> tuple[arb, arb]:
        points = [low, high, *(at * arb(1 + side) for at in self._marks if low < at < high for side in (-1e-12, 1e-12))]
        if not high < low * 1.01:
            start = low.max(high.min(1 / arb(self.z)) / 10**4)
            points += [(start * (high / start) ** (j / _GRID)).mid() for j in range(_GRID)] if start > 0 else []
        values = self(np.array(points, dtype=object), power)
        return min(values, key=arb.mid), max(values, key=arb.mid)

    @cached_property
    def _marks(self) -> list[arb]:
        return [arb(-t).exp() for t in self.breaks]

    def peak(self, power: int) -> arb:
        raise NoAnswerError("The largest value of this summand is not known.")

    def mellin(self, s: acb) -> acb:
        raise NoAnswerError("The Mellin transform of this summand is not known.")

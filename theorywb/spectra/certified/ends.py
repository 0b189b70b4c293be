"""Proved bounds on an integral out to infinity, or up to a point at which the integrand blows up.

A quadrature rule covers only a bounded part of the support, on which the formulas are analytic. What it leaves out must
be bounded in another way. Both kinds of end become one by a change of variable: u is the distance from a fixed point,
or one over the distance from the singular point. It then remains to bound ∫g(u) du from some U to ∞.

For that, g is bounded by a power of u. If the *elasticity* u g′(u)/g(u) is at most p for all u ≥ U, then integrating it
gives |g(u)| ≤ |g(U)| (u/U)^p. For p < −1 the integral is so at most |g(U)| U/(−p − 1). Under a normal or an exponential
density p tends to −∞ with U, and the bound is close to the truth.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import sympy as sp
from flint import arb

from theorywb.algebra.exact import factor
from theorywb.algebra.switches import CHOICES
from theorywb.formulas.enclosure import Interval, NotRealError, enclose, is_continuous, slope
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import X

_U = sp.Dummy("u", positive=True)
_T = sp.Dummy("t", positive=True)  # stands for 1/u, in which a ratio of polynomials does not read ∞/∞

# An interval for each of the further real symbols of a formula.
Box = Mapping[sp.Symbol, Interval]


class _PowerBound(NamedTuple):
    """A _PowerBound says that |g(u)| ≤ `size` · (u/U)^`power` for all u ≥ U. Both numbers are exact."""

    size: arb
    power: arb


class EndIntegral:
    """An EndIntegral bounds the integral of |formula| dx towards one end, for any values in the `box` of its symbols.

    The end is reached by going from a `point` in a `direction`, 1 or −1. Its methods work at flint's precision.
    """

    def __init__(self, integrand: sp.Expr, box: Box) -> None:
        """Keep the integrand in u, with its exponentials joined, since one may grow while another falls faster."""
        self._integrand = sp.powsimp(sp.expand_log(_with_sech(integrand)), combine="exp")
        self._box = box

    @staticmethod
    def to_infinity(formula: sp.Expr, origin: sp.Expr, direction: int, box: Box) -> EndIntegral:
        """Return the integral over x = origin + direction·u. Its bound `from_u(U)` covers the distances from U on."""
        return EndIntegral(formula.xreplace({X: origin + direction * _U}), box)

    @staticmethod
    def to_point(formula: sp.Expr, point: sp.Expr, direction: int, box: Box) -> EndIntegral:
        """Return the integral over x = point + direction/u. Its bound `from_u(U)` covers the distances up to 1/U."""
        return EndIntegral(formula.xreplace({X: point + direction / _U}) / _U**2, box)

    def from_u(self, start: sp.Expr) -> arb:
        """Return an upper bound on the integral over u ≥ `start` > 0, which is infinite if none is found."""
        try:
            bound = self._power_bound(self._integrand, start)
        except NotRealError:
            return arb.pos_inf()
        if bound is not None and bound.size.is_zero():
            return arb(0)
        if bound is None or not bound.power < -1:
            return arb.pos_inf()
        return (bound.size * balls(start) / (-bound.power - 1)).upper()

    def _power_bound(self, expr: sp.Expr, start: sp.Expr) -> _PowerBound | None:
        """Return a bound on a formula for u ≥ `start`, built up from bounds on its terms or on its factors."""
        if not expr.has(_U) or not (expr.is_Add or expr.is_Mul):
            return self._bound_of_one_function(expr, start)
        attempts = [self._power_bound(argument, start) for argument in expr.args]
        parts = [attempt for attempt in attempts if attempt is not None]
        if len(parts) < len(attempts):
            return None
        sizes, powers = zip(*parts, strict=True)
        if expr.is_Add:
            return _PowerBound(sum(sizes, arb(0)).upper(), max(powers))
        return _PowerBound(math.prod(sizes, start=arb(1)).upper(), sum(powers, arb(0)).upper())

    def _bound_of_one_function(self, expr: sp.Expr, start: sp.Expr) -> _PowerBound | None:
        """Return the bound from the elasticity if that shows a decay, and otherwise the supremum if it is finite."""
        on_ray = {**self._box, _U: Interval.between(start, sp.oo)}
        supremum = enclose(expr, on_ray).size
        bounded = _PowerBound(supremum, arb(0)) if supremum.is_finite() else None
        if not expr.has(_U) or expr.has(*CHOICES, sp.floor) or not is_continuous(expr, on_ray):
            return bounded

        # Just beyond a zero of the formula the elasticity tends to +∞, so a finite bound also shows that it has none.
        power = enclose(_elasticity(expr), {**self._box, _T: Interval.between(sp.S.Zero, 1 / start)}).high
        at_start = enclose(expr, {**self._box, _U: Interval.between(start, start)}).size
        if not (power.is_finite() and at_start.is_finite()) or (bounded and power > 0):
            return bounded
        return _PowerBound(at_start, power)


@lru_cache(maxsize=256)
def _elasticity(expr: sp.Expr) -> sp.Expr:
    """Return u g′(u)/g(u) for a formula g, written in t = 1/u."""
    # SymPy does not cancel an exponential whose exponent is a sum, so that is never divided by itself.
    slope_of_log = slope(expr.args[0], _U) if isinstance(expr, sp.exp) else slope(expr, _U) / expr
    return factor((_U * slope_of_log).xreplace({_U: 1 / _T}))


def _with_sech(expr: sp.Expr) -> sp.Expr:
    """Write negative powers of cosh as powers of sech, whose elasticity has tanh in place of sinh/cosh."""
    return expr.replace(
        lambda part: part.is_Pow and isinstance(part.base, sp.cosh) and part.exp.is_negative,
        lambda part: sp.sech(part.base.args[0]) ** -part.exp,
    )

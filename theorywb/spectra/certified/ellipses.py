"""Proved bounds on an analytic formula in the Bernstein ellipses of an interval.

The *Bernstein ellipse* with the parameter ρ > 1 has its foci at the ends of the interval, and its semi-axes add up to ρ
times half the interval's length. If a function is analytic and at most M in size throughout the filled ellipse, its
j-th Chebyshev coefficient is at most 2Mρ^−j (Trefethen, *Approximation Theory and Approximation Practice*, Theorem
8.1). The same proof serves for a function with values in a Banach space. Every error bound in this package starts here.

The formulas are real on the real axis, so by Schwarz's reflection principle only the upper half of an ellipse has to be
examined. It is covered by rectangles, on which the formula is evaluated in complex ball arithmetic.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
import sympy as sp
from flint import acb, arb, ctx

from theorywb.base.errors import NoProofError
from theorywb.formulas.complex_balls import AnalyticFormula
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import X, Y, subexpressions

# The exact ends of an interval.
Ends = tuple[sp.Expr, sp.Expr]

# The parameters of the ellipses that are tried, in this order. They are tuned: more would save a few nodes.
RHOS = (1.05, 1.1, 1.2, 1.35, 1.5, 1.7, 2.0, 2.4, 3.0, 4.0, 6.0, 10.0, 20.0, 50.0, 2.0**8, 2.0**12, 2.0**20, 2.0**40)

# The upper half of an ellipse is first covered by a grid of so many columns and rows. A rectangle on which the formula
# is not proved analytic is cut into quarters, at most so many times. More rectangles give sharper bounds, slowly.
_COLUMNS = 10
_ROWS = 2
_MOST_CUTS = 4

# The range of each further real variable is first cut into so many equal parts.
_REAL_PARTS = 3

# The geometry of an ellipse is worked out in doubles. It is enlarged by this factor, which is far above their rounding.
_ENLARGED = 1 + 1e-9

# The bounds need only a few digits. This precision leaves room for a formula that cancels.
_BITS = 96

# Stands for x − y. It has no assumptions, so SymPy only rewrites it in ways that hold for all complex values.
_LAG = sp.Dummy("lag")


class EllipseBound(NamedTuple):
    """An EllipseBound says that a formula is analytic, and at most `size` in absolute value, in the ellipse `rho`."""

    rho: arb
    size: arb

    def truncation_error(self, degree: int) -> arb:
        """Return a bound on the error of the formula's Chebyshev series up to a degree: Σ 2Mρ^−j over the higher j."""
        return 2 * self.size * self.rho**-degree / (self.rho - 1)

    def degree_for(self, tolerance: arb) -> float:
        """Return about the least degree at which the `truncation_error` is within a tolerance."""
        if self.size.is_zero():
            return 0.0
        return float((self.truncation_error(0) / tolerance).log() / self.rho.log())


class _Cell(NamedTuple):
    """A _Cell is a rectangle in the complex plane, with a part of the range of each real variable.

    The rectangle is measured from the centre of the interval, in units of half its length. Each part of a range is
    given by two numbers between 0 and 1.
    """

    real: tuple[float, float]
    imaginary: tuple[float, float]
    shares: tuple[tuple[float, float], ...]

    def halves(self) -> Iterator[_Cell]:
        """Yield the cells that result from halving every side."""
        sides = [_cut(*side, parts=2) for side in (self.real, self.imaginary, *self.shares)]
        for real, imaginary, *shares in product(*sides):
            yield _Cell(real, imaginary, tuple(shares))


class Ellipses:
    """Ellipses bounds one formula in the Bernstein ellipses of the interval `ends`, and remembers the bounds.

    In the formula, X is a point w of the ellipse, and Y is its complex conjugate. The symbols in `real_ranges` take all
    values in their ranges. If Y is among them, it is real too. NoProofError is raised if the formula has a function
    that is not analytic, or depends on a symbol whose range is unbounded.
    """

    def __init__(self, expr: sp.Expr, ends: Ends, real_ranges: Mapping[sp.Symbol, Ends] | None = None) -> None:
        self._ends = ends
        self._real_ranges = {symbol: span for symbol, span in (real_ranges or {}).items() if expr.has(symbol)}
        if not all(end.is_finite for span in self._real_ranges.values() for end in span):
            raise NoProofError("The kernel varies with an input whose range is unbounded, beside the other inputs.")
        self._has_conjugate = Y not in self._real_ranges
        if self._has_conjugate:
            self._formula = AnalyticFormula(_with_lag(expr), (X, Y, _LAG))
        else:
            self._formula = AnalyticFormula(expr, (X,))
        self._bounds: dict[float, EllipseBound | None] = {}

    def bound(self, rho: float) -> EllipseBound | None:
        """Return a bound in the ellipse with this parameter, or None unless the formula is proved analytic in it."""
        if rho not in self._bounds:
            with ctx.workprec(bits_to_resolve(self._ends) + _BITS):
                size = self._largest_size(rho)
            self._bounds[rho] = None if size is None else EllipseBound(arb(rho), size)
        return self._bounds[rho]

    def best(self, cost: Callable[[EllipseBound], float], least_rho: float = 1.0) -> EllipseBound | None:
        """Return the bound with the least cost, among the ellipses from `least_rho` up. None if there is no bound.

        A larger ellipse gives faster convergence but a larger size, so the search ends when the cost rises again.
        """
        best = None
        for rho in RHOS:
            if rho < least_rho:
                continue
            bound = self.bound(rho)
            if bound is None or (best is not None and not cost(bound) < cost(best)):
                break
            best = bound
        return best

    def _largest_size(self, rho: float) -> arb | None:
        """Return an exact upper bound on the formula's absolute value in the upper half of an ellipse, or None."""
        width = (rho + 1 / rho) / 2 * _ENLARGED  # the two semi-axes
        height = (rho - 1 / rho) / 2 * _ENLARGED
        lower, upper = map(balls, self._ends)
        centre = (lower + upper) / 2
        half_length = (upper - lower) / 2

        shares = [_cut(0, 1, _REAL_PARTS)] * len(self._real_ranges)
        grid = product(_cut(-width, width, _COLUMNS), _cut(0, height, _ROWS), product(*shares))
        pending = [(_Cell(*sides), 0) for sides in grid]
        real_parts: dict[tuple[tuple[float, float], ...], dict[sp.Expr, acb]] = {}
        largest = arb(0)
        while pending:
            cell, cuts = pending.pop()
            nearest_real = max(cell.real[0], -cell.real[1], 0)
            if math.hypot(nearest_real / width, cell.imaginary[0] / height) > 1:
                continue  # even the point of the rectangle that is nearest to the centre lies outside the ellipse
            if cell.shares not in real_parts:
                real_parts[cell.shares] = self._formula.real_parts(self._real_values(cell))

            point = acb(centre + half_length * _spanning(*cell.real), half_length * _spanning(*cell.imaginary))
            value = self._formula.at(self._complex_values(point), real_parts[cell.shares])
            if value is not None:
                largest = max(largest, value.abs_upper())
            elif cuts < _MOST_CUTS:
                pending += [(half, cuts + 1) for half in cell.halves()]
            else:
                return None
        return largest

    def _real_values(self, cell: _Cell) -> dict[sp.Symbol, arb]:
        """Return a ball for each real variable, which holds the cell's part of its range."""
        values = {}
        for (symbol, span), share in zip(self._real_ranges.items(), cell.shares, strict=True):
            lower, upper = map(balls, span)
            values[symbol] = lower + (upper - lower) * _spanning(*share)
        return values

    def _complex_values(self, point: acb) -> dict[sp.Symbol, acb]:
        """Return the balls of the complex variables, for a rectangle of points w."""
        if not self._has_conjugate:
            return {X: point}
        return {X: point, Y: acb(point.real, -point.imag), _LAG: acb(0, 2 * point.imag)}


def bits_to_resolve(ends: Ends) -> int:
    """Return about how many leading bits the two ends of a bounded interval share. Their difference loses those."""
    lower, upper = ends
    ratio = abs(balls(upper)) / balls(upper - lower)
    return int(float((1 + ratio).mid().log()) / math.log(2)) if ratio.is_finite() else 0


def _with_lag(expr: sp.Expr) -> sp.Expr:
    """Return the formula with each sum cx − cy + rest written as c·lag + rest.

    Ball arithmetic does not know that the real parts of w and its conjugate cancel in x − y, and would overestimate.
    """
    rewritten = {}
    for part in subexpressions(expr):
        if part.is_Add and part.has(X) and part.has(Y):
            slope = part.coeff(X)
            rest = part - slope * X + slope * Y
            if not slope.has(X, Y) and not rest.has(X, Y):
                rewritten[part] = slope * _LAG + rest
    return expr.xreplace(rewritten)


def _cut(start: float, stop: float, parts: int) -> list[tuple[float, float]]:
    """Return the ends of equal parts of an interval. Neighbours share an end, so rounding leaves no gap."""
    return list(pairwise(np.linspace(start, stop, parts + 1).tolist()))


def _spanning(low: float, high: float) -> arb:
    """Return a ball that holds two doubles and all that lies between them."""
    return arb(low).union(arb(high))

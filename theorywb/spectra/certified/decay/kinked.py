"""Bounds on the number of eigenvalues above λ, for a kernel with a kink on its diagonal and a bounded density.

Let G be a symmetric kernel that follows a smooth formula g for y ≤ x. If v vanishes at both ends, then by parts

    ∫∫G v′(x) v′(y) = ∫a v² + ∫∫G₁ v(x) v(y),

where the *jump* a(x) is g_y − g_x at y = x, and G₁ is the symmetric kernel that follows g_xy. Start with G = K and
repeat this. The *order* p of the kink is the number of the first step whose jump a is not 0. Take one step more, with
the jump b and the remaining kernel S. For h = v^(p+1), with v and its first p derivatives vanishing at the ends,

    ∫∫K h(x) h(y) = ∫a v′² + ∫b v² + ∫∫S v(x) v(y) ≤ ∫a v′² + A∫v²,    where A = max(0, sup b + ‖S‖).

The operator's quadratic form at a function φ is this with h = fφ. Cut the support into parts with the lengths ℓ_i, on
which f ≤ f_i and a ≤ a_i. On each part, impose p + 1 linear conditions on φ, which make v and its first p derivatives
vanish at the ends of the part. Impose ⌊ω_i ℓ_i/π⌋ more, which make v orthogonal to the sines of frequencies up to ω_i.
Then ‖v′‖ ≥ ω_i‖v‖ there. The norms of successive derivatives are log-convex, so each further one gains a factor ω_i
too. The quadratic form is thus at most λ∫φ²f, provided that f_i (a_i + A/ω_i²) ≤ λω_i^(2p) on every part.

By Bernoulli's inequality, ω_i = (f_i a_i/λ)^(1/2p) + √(A/(8p·a_i)) will do. By Courant's principle, the number of
eigenvalues above λ is at most the number of conditions, which is at most c + Wλ^(−1/2p) with

    c = Σ (p + 1 + ℓ_i √(A/(8p·a_i))/π),    W = Σ ℓ_i (f_i a_i)^(1/2p)/π.

As the parts shrink, W tends to the constant of the true asymptotic count, while c grows. So several bounds are given.
"""

from __future__ import annotations

from itertools import pairwise

import sympy as sp
from flint import acb, arb

from theorywb.algebra.exact import factor, is_zero
from theorywb.algebra.separation import is_long
from theorywb.base.errors import NoProofError
from theorywb.formulas.complex_balls import AnalyticFormula
from theorywb.formulas.enclosure import Interval, enclose, slope
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import X, Y
from theorywb.model.problem import Problem
from theorywb.spectra.certified.decay.bounds import PowerDecay, decimal_text, rounded_up
from theorywb.spectra.certified.decay.formulas import LAG, factor_of, in_lag, support_of
from theorywb.spectra.certified.kinked.segments import IntervalPair
from theorywb.spectra.certified.pieces import beside_diagonal, branch_on, shape_formula

# The numbers in this module only decide how sharp the bounds are. Any others would give valid bounds too.

_HIGHEST_ORDER = 6  # that of the Matérn kernel with ν = 11/2

# A function of one input is enclosed on so many equal cells. The parts are runs of these, in each of the given numbers.
_CELLS = 256
_NUMBERS_OF_PARTS = (1, 2, 4, 8, 16, 64, 256)

# A bound with more parts is kept only if it lowers W to this share or less.
_WORTHWHILE_SHARE = 0.999

# The triangle y ≤ x is covered by so many strips along the diagonal. Unless the kernel is stationary, each strip is cut
# into the second number of cells.
_STRIPS = 64
_CELLS_IN_A_STRIP = 6

# Each a_i is raised to at least this share of the largest, since c has it in a denominator.
_LEAST_SHARE_OF_JUMP = 2.0**-10


class KinkedKernel:
    """A KinkedKernel bounds the eigenvalues of a problem with one bounded input.

    It raises NoProofError unless the kernel follows one analytic formula for y ≤ x, with a kink at y = x.
    """

    def __init__(self, problem: Problem) -> None:
        self._density = problem.density
        self._ends = support_of(self._density)
        self._length = self._ends[1] - self._ends[0]
        below = branch_on(beside_diagonal(problem.kernel.expr, 1), self._ends)
        self._below = in_lag(IntervalPair(self._ends, self._ends).branch(below))
        self._require_analytic()

        self._order, self._jump, after_kink = _first_jump(self._below)
        largest_next_jump = max(self._suprema(_jump_of(after_kink)))
        self._remainder = rounded_up((largest_next_jump + self._norm_of(_mixed_slope(after_kink))).max(arb(0)))

    def bounds(self) -> list[PowerDecay]:
        """Return bounds with ever more parts, as long as those lower W."""
        density_factor = factor_of(self._density)
        shapes = self._suprema(shape_formula(self._density).xreplace({X: Y}))
        densities = [(shape * density_factor).max(arb(0)).upper() for shape in shapes]
        jumps = self._suprema(self._jump)
        variances = self._suprema(self._below.xreplace({LAG: sp.S.Zero}))
        products = (density * abs(variance) for density, variance in zip(densities, variances, strict=True))
        trace = rounded_up(sum(products, arb(0)) * balls(self._length) / _CELLS)

        bounds: list[PowerDecay] = []
        for parts in _NUMBERS_OF_PARTS:
            offset, weight = self._constants(densities, jumps, parts)
            if not bounds or weight <= _WORTHWHILE_SHARE * bounds[-1].weight:
                reason = self._reason(parts, offset, weight)
                bounds.append(PowerDecay(offset, weight, sp.Rational(1, 2 * self._order), trace, reason))
        return bounds

    def _constants(self, densities: list[arb], jumps: list[arb], parts: int) -> tuple[sp.Rational, sp.Rational]:
        """Return c and W for so many equal parts, from the suprema of f and of a on the cells."""
        p = self._order
        length_over_pi = balls(self._length) / parts / arb.pi()
        least_jump = (max(jumps) * _LEAST_SHARE_OF_JUMP).upper()
        if not least_jump > 0:
            raise NoProofError("The kernel is not positive semidefinite, because its kink has the wrong sign.")

        offset = arb(0)
        weight = arb(0)
        for start, stop in pairwise(range(0, _CELLS + 1, _CELLS // parts)):
            density = max(densities[start:stop])
            jump = max(least_jump, *jumps[start:stop])
            if density.is_zero():
                continue  # h vanishes on this part, and so does v without any condition
            offset += p + 1 + length_over_pi * (balls(self._remainder) / (8 * p * jump)).sqrt()
            weight += length_over_pi * (density * jump).root(2 * p)
        return rounded_up(offset), rounded_up(weight)

    def _reason(self, parts: int, offset: sp.Rational, weight: sp.Rational) -> str:
        where = "the whole support" if parts == 1 else f"each of {parts} equal parts of the support"
        return (
            f"The kernel was verified to be analytic on each side of its diagonal, with a kink of order "
            f"p = {self._order}, which means that ∂ₓᵖ∂ᵧᵖK is a(x)δ(x − y) plus a continuous kernel. Integration by "
            f"parts, Wirtinger's inequality and Courant's principle, with the suprema of a and of the density on "
            f"{where}, show that at most c + Wλ^(−1/{2 * self._order}) eigenvalues exceed λ, where "
            f"c = {decimal_text(offset)} and W = {decimal_text(weight)}."
        )

    def _suprema(self, formula: sp.Expr) -> list[arb]:
        """Return an exact upper bound on a formula in Y on each cell, or raise NoProofError if one is infinite."""
        if formula.has(Y):
            suprema = [enclose(formula, {Y: cell}).high for cell in _cells(*self._ends, _CELLS)]
        else:
            suprema = [enclose(formula, {}).high] * _CELLS
        if not all(supremum.is_finite() for supremum in suprema):
            raise NoProofError("For a kernel with a kink, the bound on the eigenvalues needs a bounded density.")
        return suprema

    def _strips(self, formula: sp.Expr) -> list[list[dict[sp.Symbol, Interval]]]:
        """Return boxes for Y and LAG that cover the triangle y ≤ x, as a list for each strip along the diagonal."""
        lower, upper = self._ends
        strips = []
        for place, lag in enumerate(_cells(sp.S.Zero, self._length, _STRIPS)):
            largest_y = upper - self._length * sp.Rational(place, _STRIPS)
            cells = _cells(lower, largest_y, _CELLS_IN_A_STRIP if formula.has(Y) else 1)
            strips.append([{LAG: lag, Y: cell} for cell in cells])
        return strips

    def _require_analytic(self) -> None:
        """Raise NoProofError unless the formula for y ≤ x is analytic at every point of that closed triangle."""
        formula = AnalyticFormula(self._below, (Y, LAG))
        real_parts = formula.real_parts({})
        for strip in self._strips(self._below):
            for box in strip:
                values = {symbol: acb(low.union(high)) for symbol, (low, high) in box.items()}
                if formula.at(values, real_parts) is None:
                    raise NoProofError("The kernel cannot be shown to be analytic on each side of its diagonal.")

    def _norm_of(self, formula: sp.Expr) -> arb:
        """Bound the norm in L²(dx) of the symmetric kernel that follows a formula for y ≤ x, by Young's inequality."""
        largest_by_strip = (max(enclose(formula, box).size for box in strip) for strip in self._strips(formula))
        return 2 * sum(largest_by_strip, arb(0)) * balls(self._length) / _STRIPS


def _cells(lower: sp.Expr, upper: sp.Expr, count: int) -> list[Interval]:
    """Return intervals that hold the equal cells of a range. None reaches beyond the range by more than rounding."""
    start = balls(lower)
    length = balls(upper - lower)
    points = [start + length * place / count for place in range(count + 1)]
    return [Interval.around(ends) for ends in pairwise(points)]


def _first_jump(below: sp.Expr) -> tuple[int, sp.Expr, sp.Expr]:
    """Return the order p of the kink, its jump a as a formula in Y, and the formula of ∂ₓᵖ∂ᵧᵖK for y ≤ x."""
    for order in range(1, _HIGHEST_ORDER + 1):
        jump = _jump_of(below)
        below = _mixed_slope(below)
        if not is_zero(jump):
            return order, jump, below
    raise NoProofError(f"The kernel has no kink of an order up to {_HIGHEST_ORDER}.")


def _jump_of(below: sp.Expr) -> sp.Expr:
    """Return g_y − g_x at y = x. In the variables Y and LAG, ∂ₓ is ∂_LAG, and ∂ᵧ is ∂_Y − ∂_LAG."""
    jump = (slope(below, Y) - 2 * slope(below, LAG)).xreplace({LAG: sp.S.Zero})
    if jump.has(sp.nan, sp.zoo):
        raise NoProofError("The kernel's derivatives cannot be evaluated on its diagonal.")
    return factor(jump)


def _mixed_slope(below: sp.Expr) -> sp.Expr:
    """Return g_xy, in the variables Y and LAG."""
    if is_long(below):
        raise NoProofError("The kernel's derivatives are too long to be examined for a proof.")
    in_x = slope(below, LAG)
    mixed = slope(in_x, Y) - slope(in_x, LAG)
    return min(mixed, factor(mixed), key=sp.count_ops)

"""The parts of the support between the breaks of the formulas, and the kernel's branch on each pair of them.

A *segment* is an interval on which the density follows one formula without abs, sign, min or max. For x in one segment
and y ≤ x in the same or an earlier one, the kernel must follow one such formula too. A choice is made only where the
sign of its switch is proved. The formulas then hold except on a set of measure zero, which the operator does not see.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise, product

import sympy as sp
from flint import ctx

from theorywb.algebra.switches import CHOICES, resolved, sign_at, switches
from theorywb.base.errors import InputError, NoProofError
from theorywb.formulas.enclosure import BITS, Interval, NotRealError, enclose, is_continuous, slope
from theorywb.formulas.symbols import X, Y
from theorywb.model.densities.density import Density
from theorywb.spectra.certified.ellipses import Ends, bits_to_resolve
from theorywb.spectra.certified.pieces import beside_diagonal, branch_on, break_points, shape_formula

# The work grows with the square of the number of subintervals, and each segment needs at least one.
MOST_SUBINTERVALS = 24

# The sign of a switch is read from enclosures on a grid with so many parts along each side. Finer grids only cost time.
_GRIDS = (1, 12)

_UNBOUNDED = (
    "The kernel has a kink at x = y, and such a kernel can be certified only on a bounded interval. Restrict the "
    "inputs with --domain."
)
_ROUGH_DIAGONAL = (
    "The kernel has a fractional power, a logarithm or a Bessel function of |x − y|, or divides by that distance. A "
    "proof needs a kernel that is analytic on each side of x = y, as a Matérn kernel is for ν = 1/2, 3/2, 5/2 and "
    "so on."
)
_KINK_OFF_DIAGONAL = (
    "The kernel may have a kink away from the diagonal x = y, as one with compact support has if the inputs can be "
    "further apart than its range. A proof needs one analytic formula on each side of the diagonal."
)


@dataclass(frozen=True)
class Segment:
    """A Segment is an interval with the exact `ends`, on which the density's shape is the formula `shape`."""

    ends: Ends
    shape: sp.Expr


class SegmentedProblem:
    """A SegmentedProblem holds the `segments` on which the density is not 0, ascending, and the kernel's branches.

    It raises NoProofError if the formulas show that the problem is outside the class.
    """

    def __init__(self, kernel: sp.Expr, density: Density) -> None:
        shape = shape_formula(density)
        below = beside_diagonal(kernel, 1)
        _refuse_rough_diagonal(below)
        self.segments = _segments([below, swapped(below)], shape, (density.lower, density.upper))
        self._branches = {}
        for place, later in enumerate(self.segments):
            for earlier in self.segments[: place + 1]:
                self._branches[later, earlier] = IntervalPair(later.ends, earlier.ends).branch(below)

    def branch(self, of_x: Segment, of_y: Segment) -> sp.Expr:
        """Return the kernel's formula for Y ≤ X, where X is in one segment and Y in the same or an earlier one."""
        return self._branches[of_x, of_y]


def swapped(formula: sp.Expr) -> sp.Expr:
    """Return a formula with X and Y exchanged."""
    return formula.xreplace({X: Y, Y: X})


def _refuse_rough_diagonal(branch: sp.Expr) -> None:
    """Raise NoProofError if a root, a logarithm or the like has an argument that vanishes on the diagonal.

    This only gives an early and clear refusal. That a branch is analytic is proved later, on complex ellipses.
    """
    for switch in switches(branch, [X, Y]) - _switches_of_choices(branch):
        if switch.xreplace({Y: X}) == 0 and not _has_choice(switch):
            raise NoProofError(_ROUGH_DIAGONAL)


def _switches_of_choices(formula: sp.Expr) -> set[sp.Expr]:
    return {switch for choice in formula.atoms(*CHOICES) for switch in switches(choice, [X, Y])}


def _has_choice(formula: sp.Expr) -> bool:
    return any(choice.has(X, Y) for choice in formula.atoms(*CHOICES, sp.floor))


def _segments(kernels: list[sp.Expr], shape: sp.Expr, support: Ends) -> list[Segment]:
    """Cut the support at the breaks of the density's shape and of the kernel, and drop the parts without mass."""
    segments = []
    for ends in pairwise(break_points([shape, *kernels], support)):
        branch = branch_on(shape, ends)
        if branch == 0:
            continue
        if not all(end.is_finite for end in ends):
            raise NoProofError(_UNBOUNDED)
        if _has_choice(branch):
            raise NoProofError(
                "The density may have a kink or a jump whose place is not known exactly, somewhere between "
                f"x = {float(ends[0]):.4g} and x = {float(ends[1]):.4g}."
            )
        segments.append(Segment(ends, branch))
    if len(segments) > MOST_SUBINTERVALS:
        raise NoProofError(
            f"The density and the kernel have {len(segments)} smooth pieces. For a kernel with a kink at x = y, a "
            f"proof can handle at most {MOST_SUBINTERVALS}."
        )
    return segments


@dataclass(frozen=True)
class IntervalPair:
    """An IntervalPair is the region with X in one interval and Y ≤ X in another, or a triangle if they are equal."""

    of_x: Ends
    of_y: Ends

    @property
    def is_triangle(self) -> bool:
        return self.of_x == self.of_y

    def branch(self, kernel: sp.Expr) -> sp.Expr:
        """Return the formula without choices that the kernel follows in the region, or raise NoProofError.

        For abs, min and max it is enough that a switch never takes the opposite sign. The function sign needs more.
        """
        with ctx.workprec(BITS + bits_to_resolve(self.of_x) + bits_to_resolve(self.of_y)):
            branch = resolved(kernel, self._strict_sign)
            if not branch.has(sp.sign):
                branch = resolved(branch, self._weak_sign)
        _refuse_rough_diagonal(branch)
        if _has_choice(branch):
            raise NoProofError(_KINK_OFF_DIAGONAL)
        return branch

    def _strict_sign(self, switch: sp.Expr) -> int:
        """Return the sign that a switch is proved to have throughout the inside of the region, or else 0."""
        if not switch.has(Y):
            return _sign_inside(switch, self.of_x)
        if not switch.has(X):
            return _sign_inside(swapped(switch), self.of_y)
        return self._sign_if_linear(switch)

    def _sign_if_linear(self, switch: sp.Expr) -> int:
        """Return the sign of ax + by + c inside the region, where it is a mean of its exact values at the corners."""
        expanded = sp.expand_mul(switch)
        a = expanded.coeff(X)
        b = expanded.coeff(Y)
        c = sp.expand_mul(expanded - a * X - b * Y)
        if not (a.is_number and b.is_number and c.is_number):
            return 0
        corners = list(product(self.of_x, self.of_y))
        if self.is_triangle:
            corners.remove(self.of_x)  # this corner has the least x and the greatest y
        values = [sp.expand(a * x + b * y + c) for x, y in corners]
        signs = {sign_at({}, value) for value in values if value != 0}
        return signs.pop() if len(signs) == 1 else 0

    def _weak_sign(self, switch: sp.Expr) -> int:
        """Return a sign s for which s·switch ≥ 0 is proved in the region, or else 0.

        A continuous switch that vanishes on the diagonal, such as g(x) − g(y), is the integral of its slope in x from
        the diagonal on. So it has the sign of that slope, if the slope keeps one on the whole triangle.
        """
        if _has_choice(switch):
            return 0
        sign = self._direct_sign(switch)
        if sign or sp.expand(switch.xreplace({Y: X})) != 0:
            return sign
        span = (self.of_y[0], self.of_x[1])
        with suppress(InputError):  # which says that a function has no enclosure
            if is_continuous(switch, dict.fromkeys((X, Y), Interval.between(*span))):
                return IntervalPair(span, span)._direct_sign(slope(switch, X))
        return 0

    def _direct_sign(self, formula: sp.Expr) -> int:
        """Return a sign s for which s·formula ≥ 0 wherever the formula is defined in the region, or else 0."""
        sign = self._strict_sign(formula)
        for parts in _GRIDS:
            with suppress(NotRealError, InputError):
                sign = sign or self._sign_on_grid(formula, parts)
        return sign

    def _sign_on_grid(self, formula: sp.Expr, parts: int) -> int:
        """Return the weak sign that enclosures prove on all the cells of a grid that covers the region, or else 0."""
        columns = _equal_parts(self.of_x, parts)
        rows = _equal_parts(self.of_y, parts)
        ranges = []
        for place, column in enumerate(columns):
            for row in rows[: place + 1] if self.is_triangle else rows:
                ranges.append(enclose(formula, {X: column, Y: row}))
        if all(values.low >= 0 for values in ranges):
            return 1
        return -1 if all(values.high <= 0 for values in ranges) else 0


def _sign_inside(switch: sp.Expr, ends: Ends) -> int:
    """Return the sign that a formula in X is proved to have strictly between two ends, or else 0."""
    if switch.is_number:
        return sign_at({}, switch)
    sign = branch_on(sp.sign(switch, evaluate=False), ends)
    return int(sign) if sign.is_Integer else 0


def _equal_parts(ends: Ends, parts: int) -> list[Interval]:
    lower, upper = ends
    cuts = [lower + (upper - lower) * sp.Rational(j, parts) for j in range(parts + 1)]
    return [Interval.between(*part) for part in pairwise(cuts)]

"""Where in the plane a kernel K(x, y) can have a kink: the set on which one of its switches is 0.

That set is made of fixed values of one input, the diagonal y = x, and other curves y = g(x). The decay of the
eigenvalues depends on the kernel's roughness across each of them, so a derived rate needs to know that none is missing.

Each switch is split into smooth branches, and each branch into factors. The zeros of a factor are known if it depends
on one input, on x − y or on x + y, if it is a polynomial that can be solved for y, or if it is g(x) − g(y) for a
monotone g. Any other factor that may be 0 marks the set as incomplete. `algebra.switches` defines switch and branch.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise

import sympy as sp
from flint import ctx

from theorywb.algebra.exact import factor, is_zero
from theorywb.algebra.switches import branches, has_unlisted_branches, real_roots, resolved, sign_at, switches
from theorywb.base.errors import InputError
from theorywb.formulas.enclosure import BITS, Interval, NotRealError, enclose, slope
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import Values, X, Y
from theorywb.intervals.survey import breaks_of, inner_point
from theorywb.intervals.zeros import zero_factors, zeros

_LONGEST_RATIONALISED = 40  # operations in a sum whose terms are squared to remove roots. It is tuned to save time.

# Points are compared at this many digits. That is fewer than `zeros` finds, so two forms of one point compare as equal.
_POINT_DIGITS = 35

# A switch counts as 0 on a curve if it is far smaller there than a small step away. Both numbers are tuned: the step is
# much longer than the error in the curve's place, and so short that a switch which is not 0 hardly changes over it.
_RELATIVE_STEP = 2.0**-60
_FAR_SMALLER = 1e-6


@dataclass
class SwitchSet:
    """A SwitchSet says where the switches of a kernel are 0 on the square from `lower` to `upper`.

    `points` are fixed values of either input, and `curves` are the formulas g(x) of curves y = g(x) other than the
    diagonal. `on_diagonal` says that a branch of some switch is 0 for y = x, and `is_complete` that the switches are 0
    nowhere else.
    """

    lower: sp.Expr
    upper: sp.Expr
    points: set[sp.Expr] = field(default_factory=set)
    curves: set[sp.Expr] = field(default_factory=set)
    on_diagonal: bool = False
    is_complete: bool = True

    @staticmethod
    def from_formula(expr: sp.Expr, lower: sp.Expr, upper: sp.Expr) -> SwitchSet:
        """Return the set for a symmetric formula without parameters.

        >>> kinks = SwitchSet.from_formula(abs(sp.sin(sp.pi * (X - Y))) + sp.sign(X * Y - X / 2), sp.S(0), sp.S(3) / 2)
        >>> sorted(kinks.curves, key=str), sorted(kinks.points), kinks.on_diagonal
        ([x + 1, x - 1], [0, 1/2], True)
        """
        switch_set = SwitchSet(lower, upper)
        with ctx.workprec(BITS):
            for switch in sp.ordered(switches(expr, (X, Y))):
                switch_set._add_switch(switch)
        return switch_set

    def places_along(self, curve: sp.Expr, expr: sp.Expr, cuts: tuple[sp.Expr, ...] = ()) -> list[sp.Expr]:
        """Return one x on each stretch of a curve that lies inside the square.

        A stretch ends where x or y reaches an end of the square or one of the `cuts`, and where the curve or the
        formula `expr` along it has a break. So the formula keeps one form along each, and one point can stand for it.
        """
        levels = [level for level in (self.lower, self.upper, *cuts) if level.is_finite]
        ends = set(levels)
        for level in levels:
            ends.update(zeros(curve - level, X, self.lower, self.upper).points)
        ends.update(breaks_along(curve, expr, self.lower, self.upper))
        places = (inner_point(*piece) for piece in pieces(ends, self.lower, self.upper))
        return [x for x in places if balls(self.lower) < balls(curve, {X: balls(x)}) < balls(self.upper)]

    def _add_switch(self, switch: sp.Expr) -> None:
        """Record where one switch is 0. A curve of one of its branches counts only if the switch is 0 on part of it."""
        self.is_complete &= not has_unlisted_branches(switch)
        candidates = set()
        for branch in sp.ordered(branches(switch)):
            for part in _simplest_factors(branch):
                candidates.update(self._curves_of_factor(part))
        for curve in candidates:
            if sp.expand(curve - X) == 0:
                self.on_diagonal = True
            elif any(_vanishes_on_curve(switch, curve, x) for x in self.places_along(curve, switch)):
                self.curves.add(curve)

    def _curves_of_factor(self, part: sp.Expr) -> list[sp.Expr]:
        """Return the curves on which a factor is 0. A factor in one input has none, and its points are recorded."""
        if not (part.has(X) and part.has(Y)):
            self.points.update(self._zeros(part.xreplace({Y: X}), self.lower, self.upper))
            return []
        slope_in_x = slope(part, X)
        slope_in_y = slope(part, Y)
        profile = part.xreplace({Y: sp.S.Zero})  # a function of x − y or x + y alone is known from the line y = 0
        if is_zero(slope_in_x + slope_in_y):  # it is profile(x − y)
            return [X - lag for lag in self._zeros(profile, self.lower - self.upper, self.upper - self.lower)]
        if is_zero(slope_in_x - slope_in_y):  # it is profile(x + y)
            return [total - X for total in self._zeros(profile, 2 * self.lower, 2 * self.upper)]
        return self._curves_other_than_lines(part, slope_in_x)

    def _curves_other_than_lines(self, part: sp.Expr, slope_in_x: sp.Expr) -> list[sp.Expr]:
        """Return the curves of a factor that is no function of x ± y, or mark the set as incomplete."""
        if part.is_positive or self._excludes_zero(part):
            return []
        roots = real_roots(part, Y)
        if roots and len(roots) == sp.degree(part, Y):  # a polynomial has no more roots than its degree
            return roots
        if not slope_in_x.has(Y) and is_zero(part.xreplace({Y: X})):
            # It is g(x) − g(y), which is 0 off the diagonal too unless g is monotone.
            self.is_complete &= self._keeps_its_sign(slope_in_x)
            return [X]
        self.is_complete = False
        return []

    def _zeros(self, expr: sp.Expr, lower: sp.Expr, upper: sp.Expr) -> frozenset[sp.Expr]:
        """Return the zeros of a formula in X, and mark the set as incomplete if some stretch was left undecided."""
        search = zeros(expr, X, lower, upper)
        self.is_complete &= not search.undecided
        return search.points

    def _excludes_zero(self, part: sp.Expr) -> bool:
        """Return whether an enclosure over the whole square proves that a factor is never 0."""
        try:
            return not enclose(part, dict.fromkeys((X, Y), Interval.between(self.lower, self.upper))).has_zero
        except (NotRealError, InputError):
            return False

    def _keeps_its_sign(self, expr: sp.Expr) -> bool:
        """Return whether a formula in X has the same strict sign on every piece between its zeros and its breaks."""
        changes = self._zeros(expr, self.lower, self.upper) | breaks_of(expr, X, self.lower, self.upper).points
        values = [balls(expr, {X: balls(inner_point(*piece))}) for piece in pieces(changes, self.lower, self.upper)]
        return all(value > 0 for value in values) or all(value < 0 for value in values)


def breaks_along(curve: sp.Expr, expr: sp.Expr, lower: sp.Expr, upper: sp.Expr) -> set[sp.Expr]:
    """Return each x at which the curve y = g(x) has a break, or crosses the zeros of a switch of the formula."""
    breaks: set[sp.Expr] = set()
    for switch in switches(expr, (X, Y)):
        for branch in branches_beside(curve, switch, lower, upper, {}):
            along_curve = branch.xreplace({Y: curve})
            if not is_zero(along_curve):
                breaks.update(zeros(along_curve, X, lower, upper).points)
    return breaks | breaks_of(curve, X, lower, upper).points


def branches_beside(curve: sp.Expr, switch: sp.Expr, lower: sp.Expr, upper: sp.Expr, values: Values) -> set[sp.Expr]:
    """Return branches of a switch that include all those which it takes beside a curve, at the parameters' `values`.

    If there are too many to list them all, the curve is cut at the breaks of the switch itself. Each stretch then has
    one branch on either side, which the signs at a point just beside it pick out.
    """
    if not has_unlisted_branches(switch):
        return branches(switch)
    taken = set()
    with ctx.workprec(BITS):
        parameters = {name: balls(value) for name, value in values.items()}
        for stretch in pieces(breaks_along(curve, switch.xreplace(values), lower, upper), lower, upper):
            x = balls(inner_point(*stretch))
            y = balls(curve, {X: x})
            step = (abs(x) + 1) * _RELATIVE_STEP
            for beside in (y - step, y + step):
                taken.add(resolved(switch, partial(sign_at, {**parameters, X: x, Y: beside})))
    return {branch for branch in taken if not branch.has(sp.nan, sp.zoo)}


def pieces(points: set[sp.Expr] | frozenset[sp.Expr], lower: sp.Expr, upper: sp.Expr) -> list[tuple[sp.Expr, sp.Expr]]:
    """Return the ends of the pieces into which the points cut an interval, from left to right.

    Points outside it are ignored, and several forms of one point make one cut.
    """
    by_value = {}
    for point in sp.ordered(points):
        value = point.evalf(_POINT_DIGITS)
        if lower.evalf(_POINT_DIGITS) < value < upper.evalf(_POINT_DIGITS):
            by_value[value] = point
    return list(pairwise([lower, *(by_value[value] for value in sorted(by_value)), upper]))


def _vanishes_on_curve(switch: sp.Expr, curve: sp.Expr, x: sp.Expr) -> bool:
    """Return whether a switch is 0 at this point of a curve, but not just beside it, so that it switches there.

    The curve may be known only to many digits, so the two sizes are compared. Where balls cannot tell, it is kept.
    """
    x_ball = balls(x)
    y_ball = balls(curve, {X: x_ball})
    step = (abs(x_ball) + 1) * _RELATIVE_STEP
    on_curve, beside = (abs(balls(switch, {X: x_ball, Y: y_ball + offset})) for offset in (0, step))
    return not on_curve > beside * _FAR_SMALLER and not beside.is_zero()


def _simplest_factors(part: sp.Expr) -> Iterator[sp.Expr]:
    """Yield formulas that do not come apart further, one of which is 0 wherever this one is."""
    if not part.has(X, Y):
        return
    simpler = zero_factors(part, X if part.has(X) else Y)
    if simpler is None and part.has(X) and part.has(Y):
        simpler = [factor(part)] if part.is_polynomial(X, Y) else _without_roots(part)
    if simpler is None or simpler == [part]:
        yield part
        return
    for formula in simpler:
        yield from _simplest_factors(formula)


def _without_roots(part: sp.Expr) -> list[sp.Expr] | None:
    """Return a polynomial that is 0 wherever a sum a + b is: the numerator of a² − b². None if that is not rational.

    It is also 0 where a = b. Those false curves are dropped when the switch itself is tested on them.
    """
    if part.is_Add and len(part.args) == 2 and sp.count_ops(part) <= _LONGEST_RATIONALISED:
        squares = part.args[0] ** 2 - part.args[1] ** 2
        if squares.is_rational_function(X, Y):
            return [sp.expand(squares.as_numer_denom()[0])]
    return None

"""The set on which a switch of two inputs is 0: fixed values of one input, the diagonal, and other curves y = g(x)."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import sympy as sp
from flint import ctx

from theorywb.algebra.exact import factor, is_zero
from theorywb.algebra.switches import branches, real_roots, switches
from theorywb.base.errors import InputError
from theorywb.formulas.enclosure import BITS, Interval, NotRealError, enclose, slope
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import X, Y
from theorywb.intervals.survey import breaks_of, inner_point
from theorywb.intervals.zeros import zero_factors, zeros

_LONGEST_RATIONALISED = 40  # operations


@dataclass
class SwitchSet:
    """Where the switches of a kernel are 0 on a square. `is_complete` says that they are 0 nowhere else."""

    lower: sp.Expr
    upper: sp.Expr
    points: set[sp.Expr] = field(default_factory=set)
    curves: set[sp.Expr] = field(default_factory=set)
    on_diagonal: bool = False
    is_complete: bool = True

    @staticmethod
    def of(expr: sp.Expr, lower: sp.Expr, upper: sp.Expr) -> SwitchSet:
        """For a symmetric formula without parameters.

        >>> found = SwitchSet.of(abs(sp.sin(sp.pi * (X - Y))) + sp.sign(X * Y - X / 2), sp.S.Zero, sp.S(3) / 2)
        >>> sorted(found.curves, key=str), sorted(found.points), found.on_diagonal
        ([x + 1, x - 1], [0, 1/2], True)
        """
        found = SwitchSet(lower, upper)
        with ctx.workprec(BITS):
            for switch in sp.ordered(switches(expr, (X, Y))):
                smooth = sp.ordered(branches(switch))
                for curve in {g for branch in smooth for part in _factors(branch) for g in found._read(part)}:
                    if sp.expand(curve - X) == 0:
                        found.on_diagonal = True
                    elif any(_vanishes(switch, curve, x) for x in found.places_along(curve, switch)):
                        found.curves.add(curve)
        return found

    def places_along(self, curve: sp.Expr, expr: sp.Expr, cuts: tuple[sp.Expr, ...] = ()) -> list[sp.Expr]:
        """An x on each stretch of the curve inside the square, between the breaks of a formula and the `cuts`."""
        lower, upper = self.lower, self.upper
        levels = [level for level in (lower, upper, *cuts) if level.is_finite]
        points = {*levels, *(x for level in levels for x in zeros(curve - level, X, lower, upper).points)}
        for switch in switches(expr, (X, Y)) | switches(curve, [X]):
            along = (branch.xreplace({Y: curve}) for branch in branches(switch))
            points.update(x for part in along if not is_zero(part) for x in zeros(part, X, lower, upper).points)
        middles = (inner_point(*piece) for piece in pieces(points, lower, upper))
        return [x for x in middles if balls(lower) < balls(curve, {X: balls(x)}) < balls(upper)]

    def _read(self, part: sp.Expr) -> list[sp.Expr]:
        """The curves of a factor that does not come apart. Any fixed points are recorded."""
        lower, upper = self.lower, self.upper
        if not (part.has(X) and part.has(Y)):
            self.points.update(self._zeros(part.xreplace({Y: X}), lower, upper))
            return []
        along_x, along_y, section = slope(part, X), slope(part, Y), part.xreplace({Y: sp.S.Zero})
        if is_zero(along_x + along_y):
            return [X - lag for lag in self._zeros(section, lower - upper, upper - lower)]
        if is_zero(along_x - along_y):
            return [total - X for total in self._zeros(section, 2 * lower, 2 * upper)]
        if part.is_positive or self._excludes_zero(part):
            return []
        if (roots := real_roots(part, Y)) and len(roots) == sp.degree(part, Y):
            return roots
        if not along_x.has(Y) and is_zero(part.xreplace({Y: X})):  # g(x) − g(y)
            self.is_complete &= self._keeps_its_sign(along_x)
            return [X]
        self.is_complete = False
        return []

    def _zeros(self, expr: sp.Expr, lower: sp.Expr, upper: sp.Expr) -> frozenset[sp.Expr]:
        found = zeros(expr, X, lower, upper)
        self.is_complete &= not found.open
        return found.points

    def _excludes_zero(self, part: sp.Expr) -> bool:
        try:
            return not enclose(part, dict.fromkeys((X, Y), Interval.between(self.lower, self.upper))).has_zero
        except (NotRealError, InputError):
            return False

    def _keeps_its_sign(self, expr: sp.Expr) -> bool:
        changes = self._zeros(expr, self.lower, self.upper) | breaks_of(expr, X, self.lower, self.upper).points
        values = [balls(expr, {X: balls(inner_point(*piece))}) for piece in pieces(changes, self.lower, self.upper)]
        return all(value > 0 for value in values) or all(value < 0 for value in values)


def pieces(points: set[sp.Expr] | frozenset[sp.Expr], lower: sp.Expr, upper: sp.Expr) -> list[tuple[sp.Expr, sp.Expr]]:
    """The interval, cut at those of the points that lie inside it."""
    inside = {
        value: point for point in sp.ordered(points) if lower.evalf(35) < (value := point.evalf(35)) < upper.evalf(35)
    }
    return list(pairwise([lower, *(inside[value] for value in sorted(inside)), upper]))


def _vanishes(switch: sp.Expr, curve: sp.Expr, x: sp.Expr) -> bool:
    """Whether the switch is really 0 at a point of a curve that one of its branches suggests."""
    at = balls(x)
    y, step = balls(curve, {X: at}), (abs(at) + 1) * 2.0**-60
    on, beside = (abs(balls(switch, {X: at, Y: y + offset})) for offset in (0, step))
    return not on > beside * 1e-6 and not beside.is_zero()


def _factors(part: sp.Expr) -> Iterator[sp.Expr]:
    """Formulas that do not come apart further, and that between them are 0 wherever this one is."""
    if not part.has(X, Y):
        return
    simpler = zero_factors(part, X if part.has(X) else Y)
    if simpler is None and part.has(X) and part.has(Y):
        simpler = [factor(part)] if part.is_polynomial(X, Y) else _without_roots(part)
    if simpler is None or simpler == [part]:
        yield part
    else:
        yield from (inner for other in simpler for inner in _factors(other))


def _without_roots(part: sp.Expr) -> list[sp.Expr] | None:
    """a + b is 0 only where a² − b² is, which may be a rational function."""
    if part.is_Add and len(part.args) == 2 and sp.count_ops(part) <= _LONGEST_RATIONALISED:
        squares = part.args[0] ** 2 - part.args[1] ** 2
        if squares.is_rational_function(X, Y):
            return [sp.expand(squares.as_numer_denom()[0])]
    return None

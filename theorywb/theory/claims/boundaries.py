"""The boundaries of assumptions that tie several parameters together, and the lines that run along them.

Under a ≤ b a claim may become harder along the line a = b, although it becomes easier if either parameter moves alone.
So the search for a counterexample, and the climb towards a best constant, both slide along such boundaries. One
parameter, the *leader*, is moved as usual. Each *follower* is taken along with an end of its own range.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import sympy as sp

from theorywb.algebra.conditions import Condition, ParameterBound
from theorywb.algebra.regions import ParameterRegion
from theorywb.formulas.exponents import substituted
from theorywb.formulas.symbols import Values
from theorywb.writing.printers import plain

# A follower stays this far inside a boundary that is itself excluded, or this share of its own size or of its range if
# that is less. It is tuned: a failure that lies only nearer to the boundary is missed.
_GAP_TO_OPEN_BOUNDARY = sp.Rational(1, 10**6)


class Boundary(NamedTuple):
    """A Boundary is the `bound` that a `condition` puts on a `follower`, as a formula in the other parameters."""

    condition: Condition
    follower: sp.Symbol
    bound: ParameterBound

    def end_at(self, values: Values) -> sp.Expr:
        """Return the follower's value on the boundary, while the other parameters have these values."""
        return substituted(self.bound.end, values)

    def nearest_value(self, values: Values, assumed: ParameterRegion) -> sp.Expr:
        """Return the follower's value on the boundary, or just inside it if the assumption is strict."""
        end = self.end_at(values)
        if self.bound.is_closed or not end.is_real:
            return end
        lower, upper = assumed.bounds_on(self.follower, values)
        sizes = [size for size in (sp.S.One, abs(end), upper.end - lower.end) if size.is_positive]
        gap = _GAP_TO_OPEN_BOUNDARY * min(sizes)
        return end + gap if self.bound.is_lower else end - gap


def boundaries_moved_by(leader: sp.Symbol, assumed: ParameterRegion) -> Iterator[Boundary]:
    """Yield the bounds on other parameters that change with this one."""
    for condition in assumed.conditions:
        if not condition.formula.has(leader):
            continue
        for follower in sp.ordered(condition.formula.free_symbols - {leader}):
            bound = condition.bound_on(follower)
            if bound is not None:
                yield Boundary(condition, follower, bound)


@dataclass(frozen=True)
class ParameterPath:
    """A ParameterPath is what the parameters follow as a `leader` moves, and followers stay on their `boundaries`.

    Each boundary depends on the leader or on an earlier follower. Without boundaries, the leader moves alone.
    """

    leader: sp.Symbol
    assumed: ParameterRegion
    boundaries: tuple[Boundary, ...] = ()

    @property
    def followers(self) -> list[sp.Symbol]:
        return [boundary.follower for boundary in self.boundaries]

    @property
    def formulas(self) -> Values:
        """Each follower as a formula in the leader and in the parameters that stay in place."""
        formulas: dict[sp.Symbol, sp.Expr] = {}
        for boundary in self.boundaries:
            formulas[boundary.follower] = boundary.end_at(formulas)
        return formulas

    @property
    def region(self) -> ParameterRegion:
        """The conditions that the leader must meet on this line. Under 1 < a < b, the line a = b has only b > 1."""
        followed = [boundary.condition for boundary in self.boundaries]
        others = [condition for condition in self.assumed.conditions if condition not in followed]
        signs = [Condition(follower, ">") for follower in self.followers if follower.is_positive]
        return ParameterRegion((*others, *signs)).at(self.formulas)

    @property
    def text(self) -> str:
        """The end of a phrase that names the line, such as " along the boundary a = b". It is empty without one."""
        equations = [f"{follower} = {plain(formula)}" for follower, formula in self.formulas.items()]
        return f" along the boundary {', '.join(equations)}" if equations else ""

    def along(self, formulas: Sequence[sp.Expr]) -> list[sp.Expr]:
        """Write formulas without the followers. One that has a pole on the boundary, as 1/(b − a) has, is kept."""
        rewritten = [substituted(formula, self.formulas) for formula in formulas]
        return [old if new.has(sp.nan, sp.zoo) else new for old, new in zip(formulas, rewritten, strict=True)]

    def values_at(self, point: sp.Expr, base: Values) -> Values:
        """Return the values at which the leader is at a point. Parameters that do not follow it stay as in `base`."""
        values = {symbol: value for symbol, value in base.items() if symbol not in self.followers}
        values[self.leader] = point
        for boundary in self.boundaries:
            values[boundary.follower] = boundary.nearest_value(values, self.assumed)
        return {symbol: values[symbol] for symbol in base}

    def extensions(self) -> Iterator[ParameterPath]:
        """Yield the lines on which one more parameter follows, as c does when a = b is extended to a = b = c."""
        followed = [boundary.condition for boundary in self.boundaries]
        in_use = {self.leader}.union(*(condition.formula.free_symbols for condition in followed))
        for moving in (self.leader, *self.followers):
            for boundary in boundaries_moved_by(moving, self.assumed):
                if boundary.follower not in in_use:
                    yield ParameterPath(self.leader, self.assumed, (*self.boundaries, boundary))


def lines_along_boundaries(symbols: Sequence[sp.Symbol], assumed: ParameterRegion) -> Iterator[ParameterPath]:
    """Yield each line along the boundaries once, led by the earliest possible symbol. The simplest come first."""
    lines = [ParameterPath(symbol, assumed) for symbol in symbols]
    while lines:
        longer: dict[tuple[frozenset[sp.Symbol], frozenset[Condition]], ParameterPath] = {}
        for line in lines:
            for extension in line.extensions():
                moving = frozenset([extension.leader, *extension.followers])
                followed = frozenset(boundary.condition for boundary in extension.boundaries)
                if moving <= set(symbols):
                    longer.setdefault((moving, followed), extension)
        lines = list(longer.values())
        yield from lines

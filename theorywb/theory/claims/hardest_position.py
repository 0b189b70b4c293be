"""Climbing from a counterexample to the nearby position at which an inequality demands most of its constant.

The search for a counterexample stops at the first one that it meets, which is seldom the worst. This module improves on
it locally, along one variable or parameter at a time. It first tries the limits at the ends of that symbol's range.
Otherwise it steps uphill until the demand falls again, and lets a `MarginGrid` locate the maximum between the steps.

Nothing here has to cover a whole range. Any higher maximum is left to the next search (see `best_constant`). The
*demand* is the needed value of the constant, signed so that larger is harder (see `needed_values`).
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import mpmath as mp
import sympy as sp

from theorywb.base.errors import NoAnswerError
from theorywb.base.estimate import Estimate
from theorywb.formulas.symbols import INDEX, N, Values
from theorywb.theory.claims.boundaries import boundaries_moved_by
from theorywb.theory.claims.comparison import Comparer
from theorywb.theory.claims.leading_terms import ERRORS_APART
from theorywb.theory.claims.margin_grid import MarginGrid
from theorywb.theory.claims.margins import SHARP_TIE, InequalityMargin, Margins
from theorywb.theory.claims.needed_values import Demands, Need, Position, allowance
from theorywb.theory.claims.parameters import ParameterSearch, usual_values
from theorywb.theory.claims.records import Witness
from theorywb.theory.claims.search_range import SearchRange, point_text
from theorywb.theory.claims.statement import VARIABLES
from theorywb.theory.claims.unknown_constant import OpenInequality
from theorywb.theory.claims.valid_ranges import is_exponent, problem_formulas
from theorywb.theory.claims.verdicts import UnsearchableError
from theorywb.theory.quantities.catalogue import QUANTITIES

# A maximum is located until the demand is known to this share of itself: where the spectrum is exact, and where it is
# not. Each is a tenth of the room that the best constant is first given, so that one climb is usually enough.
_EXACT_TOLERANCE = 1e-10
_NUMERIC_TOLERANCE = 1e-7

# The numbers below are tuned. They affect only how many searches are needed, and how long those take.
_DECADE = math.log(10)
_STEPS = (0.1, 0.3, 0.6, 1, 1.5, 2, 3, 4, 6, 9, 12, 16, 20, 25, 30, 40, 60, 100)  # from the start, in decades
_USUAL_REACH = 1.7  # the decades from its usual value by which an exponent or a parameter of the spectrum may move
_FURTHEST_REACH = 6.5  # the same for a parameter of the spectrum, while that stays simple enough to solve
_STEPS_BACK = (0.5, 1)  # from the last point, in decades, to have points for an extrapolation
_STEPS_ALONG_BOUNDARY = (0, -1, 1, -2, 2, -4, 4, -8, 8, -12, 12)  # the coordinates of the points, in decades
_FIRST_POINTS = 3  # of a variable, among which a climb starts; the very first is often a pole
_NARROWEST = 1e-7  # the width at which a real range is bisected no further
_BUDGET = 150  # the points that bisection may add in one climb
_MOST_TURNS = 6  # that each of several symbols gets

# An extrapolation may add at most this share to the demand. It is tuned: a demand that grows without bound, but as
# slowly as a logarithm, must not be taken to converge.
_LARGEST_EXTRAPOLATION = 0.02

_DEMAND = "demand"  # the name of the only margin on a grid here, which falls as the demand rises


@dataclass
class Climber:
    """A Climber finds the positions at which an `inequality` demands most of its constant."""

    inequality: OpenInequality

    @cached_property
    def needs(self) -> Demands:
        return Demands(self.inequality)

    @cached_property
    def _general(self) -> Comparer:
        return Comparer(self.inequality.statement, self.inequality.instances, {})

    @cached_property
    def _usual(self) -> Values:
        """The first value of each variable, and the usual value of each parameter."""
        instances = self.inequality.instances
        first_values = {INDEX: sp.Integer(instances.first_index), N: self.inequality.sample_sizes.low}
        values = {variable: first_values.get(variable, sp.S.One) for variable in self._general.variables}
        values |= usual_values(self._general.in_logdet, instances)
        del values[self.inequality.unknown]
        return values

    @cached_property
    def _search(self) -> ParameterSearch:
        """A search that is never run. It knows the range of each parameter, and which values are costly."""
        claim = self._general.in_logdet
        return ParameterSearch(claim, self.inequality.instances, self._usual, {}, examine=lambda values, afresh: {})

    @cached_property
    def is_exact(self) -> bool:
        """Whether the demand can be had to any precision."""
        return self.needs.comparer(self.inequality.statement, self._usual).is_exact

    def range_of(self, symbol: sp.Symbol, values: Values) -> SearchRange:
        """Return the range of a variable or a parameter, while the others have these values."""
        if symbol == INDEX:
            return self.needs.comparer(self.inequality.statement, values).index_range()
        if symbol == N:
            return self.inequality.sample_sizes
        return self._search.range_of(symbol, values)

    def _is_exponent(self, symbol: sp.Symbol) -> bool:
        formulas = [*self._general.in_logdet.ordered_sides, *problem_formulas(self.inequality.instances)]
        return is_exponent(symbol, formulas)

    def is_cheap_to_move(self, symbol: sp.Symbol) -> bool:
        """Say whether a symbol may take any value, since it neither is an exponent nor changes the spectrum."""
        is_costly = self._is_exponent(symbol) or symbol in self.inequality.instances.problem_parameters
        return symbol in VARIABLES or not is_costly

    def is_within_reach(self, symbol: sp.Symbol, point: sp.Expr, last: Values) -> bool:
        """Say whether a symbol may step to a point in a reasonable time, from the `last` values that were tried."""
        if self.is_cheap_to_move(symbol):
            return True

        search_range = self.range_of(symbol, last)
        usual = self._usual[symbol]
        centre = search_range.coordinate(usual) if usual in search_range else 0.0
        decades = abs(search_range.coordinate(point) - centre) / _DECADE
        decades_at_last = abs(search_range.coordinate(last[symbol]) - centre) / _DECADE
        if decades <= max(_USUAL_REACH, decades_at_last):
            return True
        return not self._is_exponent(symbol) and decades <= _FURTHEST_REACH and self._search.is_affordable(last)

    # Where a climb starts

    def first_need(self) -> Need | None:
        """Return the highest need at the first few values of the variables, or None if none can be computed."""
        needs = []
        for offset in range(_FIRST_POINTS):
            values = dict(self._usual)
            for variable in self._general.variables:
                search_range = self.range_of(variable, self._usual)
                if not search_range.listed and values[variable] + offset in search_range:
                    values[variable] += offset
            needs.append(self.needs.at(Position(values, {})))
        return max((need for need in needs if need is not None), key=self.height, default=None)

    def position_of(self, witness: Witness) -> Position:
        """Return the position of a counterexample."""
        by_name = {**witness.at, **witness.parameters}
        values = {symbol: by_name.get(symbol.name, usual) for symbol, usual in self._usual.items()}
        if isinstance(witness.left, Estimate):
            return Position(values, {})

        # The witness has leading terms for its sides, so one symbol tends to an end of its range.
        at_ends = [symbol for symbol in values if values[symbol].is_infinite]
        if not at_ends:
            at_ends = [symbol for symbol in values if values[symbol] not in self.range_of(symbol, self._usual)]
        limits = {symbol: values[symbol] for symbol in at_ends[:1]}
        return Position(values | {symbol: self._usual[symbol] for symbol in limits}, limits)

    # The climb

    def height(self, need: Need) -> mp.mpf:
        """Return the number by which needs are compared: the least that the demand can be, so that noise never wins.

        Two kinds of error are too wide for that: the gap between the bounds on a quantity such as mse, and the standard
        error of rows of data. The constant must do for all that they allow, so then it is the most that they do.
        """
        if self._has_only_bounds or need.demand.error_kind == "standard_error":
            return need.demand.value + allowance(need.demand)
        return need.demand.value - need.demand.error

    @cached_property
    def _has_only_bounds(self) -> bool:
        names = {part.func.__name__ for part in self.inequality.statement.ingredients}
        return any(QUANTITIES[name].between for name in names & QUANTITIES.keys())

    @property
    def tolerance(self) -> float:
        return _EXACT_TOLERANCE if self.is_exact else _NUMERIC_TOLERANCE

    def is_higher(self, need: Need, other: Need) -> bool:
        """Say whether one need is above another by more than the tolerance."""
        lower = self.height(other)
        if mp.isinf(lower):
            return bool(self.height(need) > lower)
        return bool(self.height(need) > lower + self.tolerance * abs(lower))

    def climb(self, start: Need) -> Need:
        """Return the highest need that is reached from a start, computed once more with all care.

        Raises NoAnswerError if the demand keeps rising towards an end of a range, and its limit cannot be found.
        """
        best = start
        last_ascents: dict[sp.Symbol, _Ascent] = {}
        unsettled = list(self._usual)
        for _ in range(_MOST_TURNS * len(self._usual)):
            if not unsettled or best.is_impossible:
                break
            symbol = unsettled.pop(0)
            last_ascents[symbol] = _Ascent(self, best, symbol)
            higher = last_ascents[symbol].highest_need()
            if self.is_higher(higher, best):  # then the other symbols may have a new maximum
                unsettled += [other for other in self._usual if other != symbol and other not in unsettled]
            best = higher

        unconfirmed = replace(best, demand=replace(best.demand, error_kind="estimate"))
        best = Demands(self.inequality, final=True).at(best.position) or unconfirmed
        if best.is_impossible:
            return best
        for ascent in last_ascents.values():
            best = ascent.extrapolated(best)
        return best


@dataclass
class _Ascent:
    """An _Ascent moves one `symbol` of the position of a `start`, to raise the demand.

    If an end of the symbol's range is higher, it becomes the start.
    """

    climber: Climber
    start: Need
    symbol: sp.Symbol
    # The need in the limit at each end towards which the demand kept rising, or None if that limit is not known.
    _limits: dict[sp.Expr, Need | None] = field(default_factory=dict)
    _needs: dict[sp.Expr, Need] = field(default_factory=dict)  # by the value of the symbol

    def highest_need(self) -> Need:
        """Return the highest need that is found, which is the start if no other is higher."""
        if self.symbol in self.start.position.limits:
            return self.start
        if self._range.listed:
            return self._highest([self._need_at(point) for point in self._range.listed])

        self.start = self._highest([self._need_at_end(end) for end in (self._range.low, self._range.high)])
        if self.symbol in self.start.position.limits or mp.isinf(self.start.demand.value):
            return self.start
        here = self.start.position.values[self.symbol]
        if here not in self._range:  # at an end of a real range, from which only the next search can lead inwards
            return self._highest(self._needs_along_boundary())

        self._grid.add(here)
        rising_ends = [end for end in (self._range.low, self._range.high) if self._step_towards(end)]
        with suppress(UnsearchableError):  # if the budget ends, the best point so far will do
            self._grid.refine(is_strict=False)
        self._limits = {end: self._need_at_end(end, may_bisect=True) for end in rising_ends}
        return self._highest([*self._limits.values(), max(self._needs.values(), key=self.climber.height)])

    def _highest(self, needs: list[Need | None]) -> Need:
        """Return the highest of the start and some other needs. Of two that are about equal, the earlier is kept."""
        best = self.start
        for need in needs:
            if need is not None and self.climber.is_higher(need, best):
                best = need
        return best

    @cached_property
    def _range(self) -> SearchRange:
        """The range of the symbol. A tied parameter counts with its finite limit, unless the problem depends on it."""
        position = self.start.position
        values = dict(position.values)
        for other in self._tied - self.climber.inequality.instances.problem_parameters:
            if other in position.limits and position.limits[other].is_finite:
                values[other] = position.limits[other]
        return self.climber.range_of(self.symbol, values)

    @cached_property
    def _tied(self) -> set[sp.Symbol]:
        """The parameters that share an assumption with the symbol, so that their ranges depend on it."""
        conditions = self.climber.inequality.instances.assumed.conditions
        shared = sp.Tuple(*(condition.formula for condition in conditions if condition.formula.has(self.symbol)))
        return (shared.free_symbols & self.start.position.values.keys()) - {self.symbol}

    def _is_attained(self, end: sp.Expr) -> bool:
        """Say whether the claim is about an end of the range itself, and not only about the values near it."""
        return end in self._range.closed_ends or (self._range.is_whole and end.is_finite)

    def _need_at(self, point: sp.Expr) -> Need | None:
        """Return the need at a value of the symbol, or None if there is none or it cannot be computed."""
        if point == self.start.position.values[self.symbol]:
            return self.start
        moved = self.start.position.moved(self.symbol, point)
        positions = filter(self._are_limits_possible, [moved, *self._along_boundary(moved)])
        needs = [need for need in map(self.climber.needs.at, positions) if need is not None]
        return max(needs, key=self.climber.height, default=None)

    def _needs_along_boundary(self) -> list[Need | None]:
        """List the needs at a few values of a symbol that a tied parameter holds at an end, and may follow."""
        if not self._tied or not all(map(self.climber.is_cheap_to_move, (self.symbol, *self._tied))):
            return []
        points = [self._range.point_near(decades * _DECADE, _DECADE / 10) for decades in _STEPS_ALONG_BOUNDARY]
        return [self._need_at(point) for point in points]

    def _along_boundary(self, moved: Position) -> Iterator[Position]:
        """Yield the position with each tied parameter that was on a boundary taken along with it (see `boundaries`)."""
        for boundary in boundaries_moved_by(self.symbol, self.climber.inequality.instances.assumed):
            other = boundary.follower
            if other not in self._tied or not self.climber.is_cheap_to_move(other):
                continue
            place = moved.limits.get(other, moved.values[other])
            if place != boundary.end_at(self.start.position.values):
                continue
            after = self.climber.range_of(other, moved.values)
            end = after.low if boundary.bound.is_lower else after.high  # another bound may have become the tighter
            if end == place or end.is_infinite or end in after.inexact_ends or after.low >= after.high:
                continue
            if other in moved.limits:
                yield moved.in_limit(other, end)
            elif end in after.closed_ends:
                yield moved.moved(other, end)

    def _are_limits_possible(self, position: Position) -> bool:
        """Say whether each limit of a position is still at an end of its range, now that the symbol has moved."""
        for other in self._movable_limits:
            search_range = self.climber.range_of(other, position.values)
            if position.limits[other] not in (search_range.low, search_range.high):
                return False
        return True

    @property
    def _movable_limits(self) -> list[sp.Symbol]:
        """The symbols that tend to an end that may depend on this symbol, as that of a does in uniform(a, b).

        An assumption can move even an end at 0 or ∞. Under a + b ≥ 1, a can tend to 0 only while b ≥ 1.
        """
        limits = self.start.position.limits
        return [other for other, end in limits.items() if other in self._tied or (end.is_finite and end != 0)]

    def _need_at_end(self, end: sp.Expr, may_bisect: bool = False) -> Need | None:
        """Return the need at an end of the range, or in the limit towards it."""
        position = self.start.position
        if self._is_attained(end):
            return self._need_at(end)
        if end in self._range.inexact_ends or (self._movable_limits and self.symbol not in VARIABLES):
            return None
        return self.climber.needs.at(position.in_limit(self.symbol, end), may_bisect)

    # The grid

    @cached_property
    def _scale(self) -> mp.mpf:
        """The size of the demand at the start, in whose units the grid measures it."""
        return abs(self.start.demand.value) or mp.mpf(1)

    @cached_property
    def _grid(self) -> MarginGrid:
        return MarginGrid(
            self._range,
            self._examine,
            may_hide_failure=lambda lower, upper: False,  # only the maximum is sought
            resolution=_NARROWEST,
            narrowest=_NARROWEST,
            budget=_BUDGET,
            largest_change=self.climber.tolerance,
        )

    def _examine(self, point: sp.Expr) -> Margins | None:
        """Compute the need at a value of the symbol, and return it as a margin, whose minimum the grid will follow."""
        need = self._need_at(point)
        if need is None:
            return None
        self._needs[point] = need
        # An error above SHARP_TIE is seldom noise. It changes smoothly, and should not stop the bisection.
        noise = min(float(need.demand.error / self._scale), SHARP_TIE)
        return {_DEMAND: InequalityMargin(-float(self.climber.height(need) / self._scale), noise)}

    def _point_towards(self, end: sp.Expr, origin: sp.Expr, decades: float) -> sp.Expr:
        """Return a point so many decades from an origin towards an end. A whole number moves by at least 1."""
        direction = 1 if end == self._range.high else -1
        coordinate = self._range.coordinate(origin) + direction * decades * _DECADE
        point = self._range.point_near(coordinate, tolerance=min(decades, 1) * _DECADE / 10)
        if not self._range.is_whole:
            return point
        if point == origin:
            point += direction
        return min(max(point, self._range.low), self._range.high)

    def _step_towards(self, end: sp.Expr) -> bool:
        """Step towards an end while the demand rises. Say whether it rises all the way, as far as can be seen."""
        here = self.start.position.values[self.symbol]
        last = here
        for decades in _STEPS:
            point = self._point_towards(end, here, decades)
            if point == last:
                continue
            is_within_reach = self.climber.is_within_reach(self.symbol, point, self._needs[last].position.values)
            if not is_within_reach or self._is_too_rough(point, last) or not self._grid.add(point):
                break
            if self.climber.is_higher(self._needs[last], self._needs[point]):
                return False
            if not self.climber.is_higher(self._needs[point], self._needs[last]):
                return last != here and not self._is_attained(end)  # it has levelled off, or never moved
            last = point
        return not self._is_attained(end)

    def _is_too_rough(self, point: sp.Expr, last: sp.Expr) -> bool:
        """Say whether the error at a point has grown so wide that it alone would make the demand seem to fall."""
        need = self._need_at(point)
        if need is None:
            return False
        before = self._needs[last]
        may_be_higher = need.demand.value + need.demand.error > before.demand.value + before.demand.error
        return may_be_higher and self.climber.is_higher(before, need)

    # Beyond the grid

    def extrapolated(self, need: Need) -> Need:
        """Raise the need at the top of a climb by what the demand still rises beyond the last point of the grid.

        Raises NoAnswerError if that rise is too large to be extrapolated, or leads to a maximum that is out of reach.
        """
        for end, limit in self._limits.items():
            last = self._grid.points[-1 if end == self._range.high else 0]
            at_last = self._needs[last]
            is_top = not self.climber.is_higher(self._highest(list(self._needs.values())), at_last)
            if not is_top or len(self._needs) == 1:
                continue
            if limit is not None and not self.climber.is_higher(at_last, limit):
                continue  # the leading terms have accounted for the rest of the way

            rise = self._remaining_rise(end, last)
            if limit is not None and not rise:
                continue  # the last point is the top of a flat maximum
            if limit is not None or rise > _LARGEST_EXTRAPOLATION * max(abs(at_last.demand.value), self._scale):
                raise NoAnswerError(self._unknown_rise_text(end, last))
            # A safe constant is several errors away, so this error allows for the rise to be twice as large.
            demand = need.demand + Estimate(rise, rise / ERRORS_APART, "estimate")
            need = Need(need.position.in_limit(self.symbol, end), demand)
        return need

    def _unknown_rise_text(self, end: sp.Expr, last: sp.Expr) -> str:
        """Explain that the demand is still rising at the last point of the grid."""
        inequality = self.climber.inequality
        needed = mp.nstr(self._needs[last].demand.value * inequality.direction, 6)
        if self._limits[end] is None:
            outlook = "The limit is not known, so there may be no constant that will do."
        else:
            outlook = "It becomes easier again in the limit, but the hardest place is beyond what can be computed."
        return (
            f"The claim needs {inequality.unknown} = {needed} at {self.symbol} = {point_text(last)}, and is still "
            f"becoming harder there as {self.symbol} → {point_text(end)}. {outlook}"
        )

    def _remaining_rise(self, end: sp.Expr, last: sp.Expr) -> mp.mpf:
        """Return by how much the demand is forecast to rise from the `last` point of the grid to an end."""
        other_end = self._range.low if end == self._range.high else self._range.high
        steps_back = [self._point_towards(other_end, last, decades) for decades in _STEPS_BACK]
        outward = [point for point in dict.fromkeys([*reversed(steps_back), last]) if self._grid.add(point)]
        forecast = self._grid.forecast(_DEMAND, outward)
        return (forecast.last - forecast.limit) * self._scale

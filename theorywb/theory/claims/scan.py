"""Searching the whole range of one variable for a counterexample, with the parameters at fixed values.

A scan has four stages:

1. It lays a coarse grid, outwards from the start of the range and as far as the spectrum can be evaluated. It adds the
   special points of the claim's formulas, such as steps and narrow peaks.
2. It judges each end of the range that cannot be reached, by the leading terms or by extrapolating the margin.
3. It bisects each interval of the grid in which a failure could still hide.
4. It makes sure that sides which overlap within their errors do not conceal a failure.

A counterexample ends the scan at once. A part of the range that cannot be searched is only noted, as an *obstacle*,
since a counterexample elsewhere would say more. The margin is the logarithm of the ratio of the sides (see `margins`).
Two sides *tie* if they overlap within their errors. A claim *is a formula* if closed forms leave nothing in it to
compute from the spectrum, and it is *exact* if its sides can be had to any precision.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import sympy as sp

from theorywb.base.errors import NoAnswerError
from theorywb.base.estimate import working_precision
from theorywb.formulas.symbols import INDEX, N, Values
from theorywb.theory.claims.between_points import BetweenPoints
from theorywb.theory.claims.comparison import (
    TOO_WIDE,
    Comparer,
    PointComparison,
    PoleError,
    TiedSidesError,
    WideErrorsError,
)
from theorywb.theory.claims.eigenvalue_list import FIRST_BLOCK, EigenvalueList
from theorywb.theory.claims.ends import ClaimAtEnd
from theorywb.theory.claims.margin_grid import MarginGrid
from theorywb.theory.claims.margins import AT_FIRST, AT_LAST, AT_MINIMUM, SHARP_TIE, Margins, name_at_listed
from theorywb.theory.claims.search_range import SearchRange, point_text
from theorywb.theory.claims.search_record import ReasonAtEnd, SearchRecord
from theorywb.theory.claims.special_points import special_points
from theorywb.theory.claims.statement import VARIABLES
from theorywb.theory.claims.verdicts import UnsearchableError
from theorywb.theory.language import Eigenvalue, Total
from theorywb.theory.quantities.catalogue import QUANTITIES

# The grids and budgets below are tuned: more points miss fewer failures, and take longer.

# The first points, at which the claim must be decided. They are multiples of the start of the range; or for listed
# eigenvalues, offsets from the first index; and for a real variable also some points towards 0.
_FIRST_MULTIPLES = (1, 2, 3, 5, 10, 30, 100)
_FIRST_INDEX_OFFSETS = (0, 1, 2, 4)
_FIRST_POINTS_BELOW_ONE = (sp.Rational(1, 10), sp.Rational(1, 100))

# The powers of ten that follow. The grid ends at the first one that the spectrum cannot reach.
_DECADES = (3, 4, 6, 8, 10, 12)
_FAR_DECADES = (16, 20, 30, 60)  # these follow where a closed form makes them cheap
_LAST_QUICK_DECADE = 8  # a scan that is not thorough stops here, unless the claim is a formula

# These powers of ten are tried only where a failure is suspected beyond the grid: the first list if they are cheap.
_CHEAP_WITNESS_DECADES = (13, 16, 20, 30, 60, 120, 250)
_WITNESS_DECADES = (16, 20, 30)
_LARGEST_WITNESS_DECADE = 300  # a failure that the laws predict is evaluated up to here, near the largest double

# An interval that monotonicity does not cover is cut to this width in the logarithm of the variable: four points in a
# decade. The logarithm of D or of D′ has a curvature of at most 1/4 on that scale, so it strays from a straight line
# by 1%.
_RESOLUTION = 0.58
_NARROWEST = 1e-7  # the relative width at which a real variable is bisected no further

# The points that bisection may add: where each is a formula or a listed eigenvalue, where it needs D, and where it
# needs a direct sum over the eigenvalues.
_BUDGET_OF_QUICK_POINTS = 7000
_BUDGET_OF_LOGDETS = 1500
_BUDGET_OF_DIRECT_SUMS = 250

_EVERY_INDEX = 400  # a formula for the eigenvalues is tested at every k up to here, and further out on the usual grid
_LISTED = 800  # eigenvalues without a formula are listed this far, or further if the margin still falls
_TINY_SUM = 1e-100  # a sum that has fallen this far, as a geometric one does, takes minutes at the next power of ten
_TIES_RESOLVED = 3  # where further digits are costly, only so many first points and the special points get them
_LASTING_TIE = 10  # sides that tie while the variable grows by this factor are staying together, and not crossing

_MARGIN = "margin"  # the name of the only margin on the grid of a scan


class _Outward(NamedTuple):
    """An _Outward lists the `points` of the coarse grid that lead towards one end of the range, in that order.

    `stopped_by` is the reason why the next point could not be evaluated, or None if none failed.
    """

    points: list[sp.Expr]
    stopped_by: UnsearchableError | None = None


@dataclass
class Scan:
    """A Scan searches one `search_range` for a failure of the claim that a `comparer` holds.

    Any other variables have the values in `fixed`. What is tried is noted in the `record`. A scan that is not
    `is_thorough` takes a coarser and shorter grid, since it is one of many in the search over a parameter.
    """

    comparer: Comparer
    search_range: SearchRange
    fixed: Values
    record: SearchRecord
    is_thorough: bool = True
    _comparisons: dict[sp.Expr, PointComparison] = field(default_factory=dict)
    _obstacles: list[UnsearchableError] = field(default_factory=list)

    def run(self) -> Margins:
        """Search the range, and return the margins at its ends and at its lowest minimum, or at each listed point.

        Raises Refuted at a counterexample, and otherwise the first obstacle if there was one.
        """
        margins = self._scan_list() if self.search_range.listed else self._scan_range()
        if self._obstacles:
            raise self._obstacles[0]
        return margins

    def _scan_list(self) -> Margins:
        """Judge the claim at each value that the user listed, and return the margin at each."""
        for point in self.search_range.listed:
            self._examine(point)
        self._check_ties(sorted(self._comparisons), is_endless=False)
        return {name_at_listed(point): comparison.margin for point, comparison in self._comparisons.items()}

    def _scan_range(self) -> Margins:
        """Go through the four stages of a scan, and return the margins that sum it up."""
        self.search_range = self.comparer.without_initial_pole(self.search_range, self.fixed)
        is_endless = self.search_range.high.is_infinite

        upwards = self._step_through_eigenvalues() if self._lists_eigenvalues else self._step_upwards()
        downwards = _Outward([]) if self.search_range.is_whole else self._step_towards_zero()
        for point in self._special_points:
            self._grid.add(point)

        in_the_limit: Margins = {}
        if is_endless and upwards.points:
            in_the_limit = self._judge_end(sp.oo, upwards)
        if downwards.points:
            self._judge_end(self.search_range.low, downwards)
        if self._obstacles:
            return in_the_limit

        self._grid.refine(self.comparer.stated.is_strict)
        self._check_ties(self._grid.points, is_endless)
        return {} if self._is_identity else {**in_the_limit, **self._margins_on_grid()}

    def _margins_on_grid(self) -> Margins:
        """Return the margins at those ends of the range that were evaluated, and at the lowest minimum inside it."""
        margins = {}
        for name, end in ((AT_FIRST, self.search_range.low), (AT_LAST, self.search_range.high)):
            if end in self._comparisons:
                margins[name] = self._comparisons[end].margin
        lowest = self._grid.lowest_minimum(_MARGIN)
        if lowest is not None:
            margins[AT_MINIMUM] = lowest
        return margins

    def _note_obstacle(self, reason: str) -> None:
        self._obstacles.append(UnsearchableError(reason))

    # What kind of claim it is, and what its points cost

    @property
    def _symbol(self) -> sp.Symbol:
        return self.search_range.symbol

    @property
    def _is_identity(self) -> bool:
        return self.comparer.stated.is_identity

    @property
    def _lists_eigenvalues(self) -> bool:
        """Whether the scan is over k, and the eigenvalues have no formula and must be computed as a list."""
        return self._symbol == INDEX and any(isinstance(part, Eigenvalue) for part in self.comparer.ingredients)

    @property
    def _has_direct_sum(self) -> bool:
        """Whether the claim needs a sum that does not follow from D. It takes seconds at a very large n."""
        costly = [name for name, quantity in QUANTITIES.items() if quantity.needs_direct_sum]
        return any(isinstance(part, Total) or part.func.__name__ in costly for part in self.comparer.ingredients)

    @property
    def _is_cheap_far_out(self) -> bool:
        return self.comparer.is_exact and not self._has_direct_sum

    @cached_property
    def _others(self) -> Values:
        """The values of all the symbols but the one that is scanned."""
        values = {**self.comparer.values, **self.fixed}
        return {symbol: value for symbol, value in values.items() if symbol != self._symbol}

    @cached_property
    def _special_points(self) -> list[sp.Expr]:
        """The points at and around the steps, kinks and peaks of the claim's formulas."""
        formulas = list(self.comparer.in_logdet.ordered_sides)
        if self._symbol == INDEX:  # a formula for the eigenvalues can have features of its own
            formulas += self.comparer.in_closed_form.ordered_sides
        return special_points(formulas, self.search_range, self._others)

    @cached_property
    def _grid(self) -> MarginGrid:
        """The grid of this scan, whose budget depends on what a point costs."""
        if self.comparer.is_formula or self._lists_eigenvalues:
            budget = _BUDGET_OF_QUICK_POINTS
        elif self._has_direct_sum:
            budget = _BUDGET_OF_DIRECT_SUMS
        else:
            budget = _BUDGET_OF_LOGDETS
        resolution = _RESOLUTION if self.is_thorough else 2 * _RESOLUTION
        return MarginGrid(self.search_range, self._examine, self._may_hide_failure, resolution, _NARROWEST, budget)

    # One point

    def _compare(self, point: sp.Expr) -> PointComparison:
        """Compare the sides at a point, once only, and note it in the record. Raises as `Comparer.compare` does."""
        if point not in self._comparisons:
            variables = {**self.fixed, self._symbol: point}
            self._comparisons[point] = self.comparer.compare(variables, self._resolves_ties_at(point))
            self.record.tried.append({**self.comparer.values, **variables})
        return self._comparisons[point]

    def _resolves_ties_at(self, point: sp.Expr) -> bool:
        """Say whether sides that agree closely at this point are worth evaluating again to more digits."""
        # An identity ties at every point, a formula would get a thousand more digits, and a direct sum is slow.
        if self._is_identity or self.comparer.is_formula or self._has_direct_sum:
            return len(self._comparisons) < _TIES_RESOLVED or point in self._special_points
        # A comparer works `afresh` on the problem solved at these very parameters, so it gives the final word on them.
        return self.is_thorough or self.comparer.afresh

    def _examine(self, point: sp.Expr) -> Margins | None:
        """Return the margin at a point at which the claim must be decided, or note an obstacle and return None."""
        try:
            margin = self._compare(point).margin
        except UnsearchableError as obstacle:
            self._obstacles.append(obstacle)
            return None
        return {} if self._is_identity else {_MARGIN: margin}

    # Stage 1: the coarse grid

    def _add_required(self, points: Iterable[sp.Expr]) -> list[sp.Expr]:
        """Add those points that are in the range to the grid, and return the ones that were no obstacle."""
        added = []
        for point in points:
            if point in self.search_range and self._grid.add(point):
                added.append(point)
        return added

    def _add_while_possible(self, points: list[sp.Expr]) -> _Outward:
        """Add ever more extreme points to the grid, up to the first that cannot be evaluated.

        That is usually no obstacle: the spectrum has reached its limits, and the leading terms judge the rest.
        """
        for j, point in enumerate(points):
            try:
                comparison = self._compare(point)
            except UnsearchableError as error:
                if isinstance(error, PoleError) and not self.comparer.stated.ingredients:
                    self._obstacles.append(error)  # the user's own formula has no value there
                return _Outward(points[:j], error)
            self._grid.add(point)
            values = comparison.ingredient_values.values()
            if self._has_direct_sum and any(0 < abs(estimate.value) < _TINY_SUM for estimate in values):
                return _Outward(points[: j + 1])
        return _Outward(points)

    def _step_upwards(self) -> _Outward:
        """Lay the coarse grid from the start of the range towards its upper end."""
        start = max(self.search_range.low, sp.S.One)
        near = [start * multiple for multiple in _FIRST_MULTIPLES]
        if self.search_range.is_whole:
            near.insert(0, self.search_range.low)  # k may start at 0
        far = [sp.Integer(10) ** decade for decade in self._decades() if 10**decade > 2 * near[-1]]

        if self.search_range.high.is_finite:  # no leading term can stand in for any part of a finite range
            return _Outward(self._add_required(dict.fromkeys([*near, *far, self.search_range.high])))
        reached = self._add_required(dict.fromkeys(near))
        further = self._add_while_possible(far)
        return _Outward(reached + further.points, further.stopped_by)

    def _decades(self) -> list[int]:
        """List the powers of ten on the coarse grid, which goes the further the cheaper its points are."""
        decades = list(_DECADES)
        if self._is_cheap_far_out:
            decades += _FAR_DECADES
        if self.is_thorough or self.comparer.is_formula:
            return decades
        return [decade for decade in decades if decade <= _LAST_QUICK_DECADE]

    def _step_towards_zero(self) -> _Outward:
        """Lay the coarse grid of a real variable, whose range always starts at 0, from 1 towards that end."""
        reached = self._add_required(_FIRST_POINTS_BELOW_ONE)
        further = self._add_while_possible([sp.Rational(1, 10**decade) for decade in _DECADES])
        return _Outward(reached + further.points)

    def _step_through_eigenvalues(self) -> _Outward:
        """Test ever longer lists of eigenvalues, so that a failure at a small k saves the cost of the long ones.

        Each round adds the last k of the list to the grid, and bisection then covers every k before it.
        """
        instances = self.comparer.instances
        digits = self.comparer.digits[0]
        eigenvalues = instances.eigenvalues(self.comparer.instance.question.subject.source, digits)
        reached = self._add_required(self.search_range.low + offset for offset in _FIRST_INDEX_OFFSETS)
        if self.search_range.high.is_finite:  # the rank is finite, so stage 3 can bisect up to the last k
            self._grid.add(self.search_range.high)
            return _Outward(reached)

        count = FIRST_BLOCK // 4
        while not self._obstacles:
            last = sp.Integer(instances.first_index + min(count, len(eigenvalues)) - 1)
            if last <= reached[-1] or not self._add_while_possible([last]).points:
                break  # the list has stopped growing, or its last eigenvalue is too rough to compare
            reached.append(last)
            self._grid.refine(is_strict=False)  # strictness is judged once, on the finished grid

            if count >= len(eigenvalues):
                if not self._needs_longer_list(eigenvalues, count, reached):
                    break
                with working_precision(digits), suppress(NoAnswerError):
                    eigenvalues.extend()
            count = _next_count(count)
        return _Outward(reached)

    def _needs_longer_list(self, eigenvalues: EigenvalueList, count: int, reached: list[sp.Expr]) -> bool:
        """Say whether to compute more eigenvalues, once a round that asked for `count` has used up the list."""
        may_follow_margin = self.is_thorough or count < _EVERY_INDEX
        if may_follow_margin and self._is_heading_for_failure(reached):
            return True  # a counterexample may lie just ahead, which is worth any cost

        # An identity needs more digits than an inequality, and the solver has them only for the first eigenvalues.
        is_rough_identity = self._is_identity and not self.comparer.is_exact
        usual_length = _LISTED if self.is_thorough and not is_rough_identity else 2 * FIRST_BLOCK
        return count < usual_length and eigenvalues.is_cheap_to_extend

    # Stage 2: the ends that cannot be reached

    def _is_heading_for_failure(self, outward: list[sp.Expr]) -> bool:
        return self._grid.forecast(_MARGIN, outward).is_failing

    def _judge_end(self, end: sp.Expr, outward: _Outward) -> Margins:
        """Judge the claim from the last point of the grid to an end of the range. Return its margin in the limit."""
        limit = ClaimAtEnd(self.comparer, self._symbol, end, self.fixed)
        if limit.is_contradicted:
            # A failing point is a better witness than two leading terms, and it also refutes where a fit cannot.
            decades = _CHEAP_WITNESS_DECADES if self._is_cheap_far_out else _WITNESS_DECADES
            self._seek_witness(outward.points[-1], end, decades)
            limit.refute_if_contradicted()
            self._note_obstacle(
                f"A rate that was fitted to the computed eigenvalues contradicts the claim as {self._symbol} → "
                f"{point_text(end)}, but a fit is an extrapolation and cannot refute it."
            )
        if self._is_identity or self._obstacles:
            return {}

        self.record.add_end(self._symbol, end, self._accept_end(limit, outward))
        if end != sp.oo or self._obstacles:
            return {}
        self._check_way_to_infinity(limit, outward.points)
        return limit.margins

    def _accept_end(self, limit: ClaimAtEnd, outward: _Outward) -> ReasonAtEnd:
        """Say why an inequality stays true beyond the grid, given that the leading terms are not against it.

        If that reason is not good enough, an obstacle is noted too.
        """
        last = outward.points[-1]
        # If only the logarithms of the sides have equal leading terms, their ratio may still tend to anything.
        if limit.outcome is None or limit.outcome.is_tie_of_logarithms:
            self._check_extrapolation(limit, outward.points)
            return ReasonAtEnd.EXTRAPOLATION

        if limit.outcome.sign == 0:
            # A list of eigenvalues cannot reach the powers of ten at which a witness is sought.
            if self._is_heading_for_failure(outward.points) and not self._lists_eigenvalues:
                self._seek_witness(last, limit.end, _WITNESS_DECADES)  # a later term may turn against the claim
            return ReasonAtEnd.EQUAL_LEADING_TERMS

        # The sides are far apart in the limit. If they overlapped early on, they may be crossing there.
        if isinstance(outward.stopped_by, WideErrorsError) and last < 10**_LAST_QUICK_DECADE:
            self._obstacles.append(outward.stopped_by)
        return ReasonAtEnd.LEADING_TERMS

    def _check_extrapolation(self, limit: ClaimAtEnd, outward: list[sp.Expr]) -> None:
        """Note an obstacle unless the margin's forecast may stand in for leading terms that do not decide this end.

        It may not if the margin heads below 0, or if nothing at all is known as n, z or k → ∞.
        """
        symbol = self._symbol
        if limit.outcome is None and limit.end == sp.oo and symbol in VARIABLES:
            advice = " To check a finite range instead, give it as in --n 1..1e6." if symbol == N else ""
            self._note_obstacle(
                f"The behaviour of the two sides as {symbol} → ∞ is not known, so the search cannot cover the whole "
                f"range.{advice}"
            )
        if self._is_heading_for_failure(outward):
            where = f"{symbol} = {point_text(outward[-1])}"
            self._note_obstacle(
                f"The claim may fail beyond {where}, the last point that was tried: the gap between its two sides is "
                "still shrinking there."
            )

    def _seek_witness(self, last: sp.Expr, end: sp.Expr, decades: tuple[int, ...]) -> None:
        """Try some very large or very small powers of ten beyond the `last` point. Raises Refuted if one fails."""
        if end == sp.oo:
            self._add_while_possible([sp.Integer(10) ** decade for decade in decades if 10**decade > last])
        else:
            self._add_while_possible([sp.Rational(1, 10**decade) for decade in decades])

    def _check_way_to_infinity(self, limit: ClaimAtEnd, outward: list[sp.Expr]) -> None:
        """Look for a failure that the laws predict between the last point and ∞.

        A prediction is no counterexample. Unless the claim really fails at that point, it is only an obstacle.
        """
        last = outward[-1]
        values = {**self._others, self._symbol: last}
        at_last = {}
        for ingredient in self.comparer.in_logdet.ingredients:
            estimate = self.comparer.evaluate_part(ingredient, values, self._comparisons[last])
            if estimate is None:
                return  # its law cannot be calibrated
            at_last[ingredient] = estimate

        # If the leading terms are equal, the margin is expected to fall towards 0, and the laws can exclude nothing.
        has_unequal_terms = limit.outcome is not None and limit.outcome.sign != 0
        is_margin_falling = has_unequal_terms and self._is_heading_for_failure(outward)
        exponent = limit.predicted_failure(last, at_last, is_margin_falling)
        if exponent is None:
            return
        decade = math.ceil(exponent)
        if decade <= _LARGEST_WITNESS_DECADE:
            self._add_while_possible([sp.Integer(10) ** decade])
        where = f"{self._symbol} = 1e{decade}"
        self._note_obstacle(
            f"The asymptotic formulas for the two sides leave open a failure near {where}, where the claim cannot be "
            "tested numerically."
        )

    # Stage 3: the intervals between the points

    def _may_hide_failure(self, lower: sp.Expr, upper: sp.Expr) -> bool:
        """Say whether the interval between two neighbouring points must be bisected, whatever their margins are."""
        if self._obstacles:
            return False  # the claim is undecided already, so it is not worth the cost
        if self.search_range.is_whole and upper - lower < 2:
            return False
        if self._is_identity:
            return self._tests_every_index(lower)

        is_suspect = (
            self._tests_every_index(lower)
            or self._is_coarse(lower, upper)
            or self._between_points.may_have_feature(lower, upper)
        )
        return is_suspect and not self._between_points.is_true_throughout(lower, upper)

    def _tests_every_index(self, lower: sp.Expr) -> bool:
        """Say whether each k after this one is to be tested, since eigenvalues need not be a smooth function of k."""
        if self._symbol != INDEX:
            return False
        if self._lists_eigenvalues and (self.is_thorough or not self._is_identity):
            return True
        count = _EVERY_INDEX if self.is_thorough else FIRST_BLOCK
        return bool(lower < self.comparer.instances.first_index + count)

    def _is_coarse(self, lower: sp.Expr, upper: sp.Expr) -> bool:
        """Say whether an interval is too wide to show the margin's shape. Between two ties there is none to see."""
        are_ties = self._comparisons[lower].margin.is_tie and self._comparisons[upper].margin.is_tie
        return not are_ties and self._grid.is_wide(lower, upper)

    @cached_property
    def _between_points(self) -> BetweenPoints:
        return BetweenPoints(self.comparer, self._symbol, self._others, self._comparisons)

    # Stage 4: sides that overlap

    def _check_ties(self, points: list[sp.Expr], is_endless: bool) -> None:
        """Note an obstacle wherever sides that overlap within their errors could conceal a failure of an inequality.

        Sides that overlap coarsely are accepted only where they stay together, as they do if the margin tends to 0. A
        short run of such ties may be a crossing. A strict inequality needs sides that differ at every point.
        """
        if self._is_identity:
            return
        if self.comparer.stated.is_strict:
            self._require_distinct_sides(points)
            return
        for run in self._runs_of_ties(points):
            coarse = [point for point in run if self._comparisons[point].margin.error > SHARP_TIE]
            is_long = run[-1] >= _LASTING_TIE * max(run[0], 1)
            lasts_to_the_end = is_endless and run[-1] == points[-1]
            if coarse and not is_long and not lasts_to_the_end:
                where = f"{self._symbol} = {point_text(coarse[0])}"
                self._obstacles.append(WideErrorsError(f"{TOO_WIDE} at {where}."))

    def _require_distinct_sides(self, points: list[sp.Expr]) -> None:
        """Note an obstacle at the first point at which neither more digits nor algebra can tell the sides apart."""
        for point in points:
            variables = {**self.fixed, self._symbol: point}
            if self._comparisons[point].margin.is_tie and not self.comparer.are_sides_distinct(variables):
                self._obstacles.append(TiedSidesError({**self.comparer.values, **variables}))
                return

    def _runs_of_ties(self, points: list[sp.Expr]) -> list[list[sp.Expr]]:
        """Group into lists the consecutive points at which the sides tie."""
        runs = groupby(points, key=lambda point: self._comparisons[point].margin.is_tie)
        return [list(run) for is_tie, run in runs if is_tie]


def _next_count(count: int) -> int:
    """Return the number of eigenvalues to test next: 12, 24, 50, 100, … They double, and land on the ends of blocks."""
    if FIRST_BLOCK // 4 < count < FIRST_BLOCK:
        return FIRST_BLOCK
    return 2 * count

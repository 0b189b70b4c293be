"""An adaptive grid on which the margin of an inequality is followed over the range of one symbol.

The margin is the logarithm of the ratio of the two sides, and is positive where the inequality is true (see `margins`).
If the inequality fails anywhere, it fails at a minimum of the margin or towards an end of the range. So the grid does
two things. It bisects the intervals beside each local minimum until the bottom is known. And it extrapolates the margin
beyond its outermost points, by fitting

    margin(u) = limit + A·exp(−κu),

where u is the logarithmic coordinate of the `SearchRange`. In the symbol itself, that is a limit plus a decaying power.
All widths and slopes in this module are measured in u.

A point may have several margins, each under a name, and each is followed by itself. A value of n has just one. A value
of a parameter has those that sum up a whole scan of n, such as the margins at the first n and in the limit.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import sympy as sp

from theorywb.theory.claims.margins import InequalityMargin, Margins
from theorywb.theory.claims.search_range import SearchRange, point_text
from theorywb.theory.claims.verdicts import UnsearchableError

# A minimum is followed until the margin changes across each neighbouring interval by less than both of these: a share
# of the margin itself, and an absolute amount. A smooth minimum then lies within a quarter of that change of the best
# point, and so cannot reach 0. Both are tuned: smaller values cost more points.
_SHARE_OF_MARGIN = 0.1
_LARGEST_CHANGE = 0.01

# Where the margin is smallest at an end of the range, there may be no bottom to find. The last interval is then cut
# only this much finer than the resolution. It is tuned.
_END_SUBDIVISIONS = 8

# Beyond this coordinate, which is about 1e5 or 1e-5, the resolution is relaxed in proportion to the coordinate. It is
# tuned, and keeps a range that reaches 1e60 to a modest number of points.
_FULLY_RESOLVED_UP_TO = 12

# The range in which the rate κ of the extrapolation is sought. A slower decay cannot be told from a straight line, and
# after a faster one nothing is left to fall.
_SLOWEST_DECAY = 1e-9
_STEEPEST_DECAY = 50.0

# If each step outwards divides the error of the extrapolated limit by g + 1, the last limit errs by its difference from
# the one before, over g. This is that gain g. For a margin that is a power series in 1/x, the fit errs by the
# order 1/x², so g is 9 for steps of half a decade. It is taken to be smaller.
_GAIN_OF_A_STEP = 5
# That error is at most this share of the margin at the first point of the fit. It is tuned: a larger share lets larger
# failures pass, and a smaller one leaves true claims undecided if their margin tends to 0.
_EXTRAPOLATION_ERROR = 0.05
# The error of the limit also has this share of the margin, for the accuracy with which κ is solved for.
_ROUNDING = 1e-9

# A margin that falls below the first of these, between points where it is above the second, may touch 0. They are
# tuned: bisection never lands on such a zero, and only sees the margin shrink.
_TOUCHING = 1e-8
_APART = 1e-4

# Two neighbouring points of the grid, in ascending order.
_Neighbours = tuple[sp.Expr, sp.Expr]


class MarginForecast(NamedTuple):
    """A MarginForecast is a margin's extrapolated `limit` at an end of a range, its `error`, and the `last` value."""

    limit: float
    error: float
    last: float

    @property
    def is_safe(self) -> bool:
        """Whether the margin keeps at least half of its last value, so that there is no need to follow it further."""
        return self.limit >= self.last / 2

    @property
    def is_failing(self) -> bool:
        """Whether the margin heads below 0 by more than extrapolation can err."""
        return self.limit < -self.error


# The forecast of a margin that is not seen to fall. Its numbers only make it safe and not failing.
_NOT_FALLING = MarginForecast(limit=1.0, error=0.0, last=1.0)


@dataclass
class MarginGrid:
    """A MarginGrid holds the `margins` at ever more points of a `search_range`, and chooses where to add the next.

    `examine(point)` returns the margins at a point, or None if the claim cannot be judged there. It raises Refuted at a
    counterexample, which ends the search. `may_hide_failure(lower, upper)` says whether the interval between two points
    must be bisected, however the margins at its ends behave.

    `resolution` is the width above which an interval `is_wide`. A real interval below the width `narrowest` is never
    bisected, and each call of `refine` may add up to `budget` points. A minimum is followed until the margin changes by
    less than `largest_change` across the intervals beside it.
    """

    search_range: SearchRange
    examine: Callable[[sp.Expr], Margins | None]
    may_hide_failure: Callable[[sp.Expr, sp.Expr], bool]
    resolution: float
    narrowest: float
    budget: int
    largest_change: float = _LARGEST_CHANGE
    margins: dict[sp.Expr, Margins] = field(default_factory=dict)
    _coordinates: dict[sp.Expr, float] = field(default_factory=dict)
    _indivisible: set[_Neighbours] = field(default_factory=set)  # these have no midpoint that can be examined
    _already_asked: set[_Neighbours] = field(default_factory=set)  # these need no further call of `may_hide_failure`

    def add(self, point: sp.Expr) -> bool:
        """Examine a point unless it is on the grid already, and say whether it is on the grid afterwards."""
        if point in self.margins:
            return True
        margins = self.examine(point)
        if margins is None:
            return False
        self.margins[point] = margins
        self._coordinates[point] = self.search_range.coordinate(point)
        return True

    @property
    def points(self) -> list[sp.Expr]:
        """The points in ascending order. Their coordinates are compared first, since doubles compare much faster."""
        return sorted(self.margins, key=lambda point: (self._coordinates[point], point))

    def _width(self, one: sp.Expr, other: sp.Expr) -> float:
        return abs(self._coordinates[other] - self._coordinates[one])

    def is_wide(self, lower: sp.Expr, upper: sp.Expr) -> bool:
        """Say whether an interval is wider than the resolution, which is relaxed far out on the range."""
        distance = min(abs(self._coordinates[lower]), abs(self._coordinates[upper]))
        relaxation = max(1.0, distance / _FULLY_RESOLVED_UP_TO)
        return self._width(lower, upper) > self.resolution * relaxation

    # Bisection

    def refine(self, is_strict: bool) -> None:
        """Bisect the intervals that could hide a failure, and those beside a minimum of a margin, until none is left.

        Raises UnsearchableError if the budget ends first, or if the inequality `is_strict` and its margin may touch 0.
        """
        symbol = self.search_range.symbol
        added = 0
        while intervals := self._intervals_to_bisect():
            for lower, upper in intervals:
                if added >= self.budget:
                    raise UnsearchableError(
                        f"The search reached its limit after {len(self.margins)} values of {symbol}, and could not "
                        f"rule out a counterexample between {symbol} = {point_text(lower)} and {point_text(upper)}."
                    )
                middle = self.search_range.midpoint(lower, upper)
                if middle is not None:
                    added += 1
                if middle is None or not self.add(middle):
                    self._indivisible.add((lower, upper))

        touching = self._touching_point() if is_strict else None
        if touching is not None:
            raise UnsearchableError(
                f"The two sides may be equal near {symbol} = {point_text(touching)}, so the strict inequality cannot "
                "be confirmed."
            )

    def _intervals_to_bisect(self) -> list[_Neighbours]:
        """List the intervals for the next round of bisection, in ascending order."""
        points = self.points
        beside_minima = set()
        for name in self._names:
            beside_minima.update(self._intervals_beside_minima(name, points))

        chosen = []
        for interval in pairwise(points):
            is_too_narrow = not self.search_range.is_whole and self._width(*interval) < self.narrowest
            if interval in self._indivisible or is_too_narrow:
                continue
            is_new = interval not in self._already_asked
            if interval in beside_minima or (is_new and self.may_hide_failure(*interval)):
                chosen.append(interval)
            self._already_asked.add(interval)
        return chosen

    @property
    def _names(self) -> set[str]:
        """The names of all the margins. A point need not have each of them."""
        return set().union(*self.margins.values())

    def _local_minima(self, name: str, points: Sequence[sp.Expr]) -> list[tuple[sp.Expr, list[sp.Expr]]]:
        """List each point at which a margin is no larger than at its one or two neighbours, with those neighbours."""
        minima = []
        for j, point in enumerate(points):
            if name not in self.margins[point]:
                continue
            adjacent = [*points[max(j - 1, 0) : j], *points[j + 1 : j + 2]]
            neighbours = [other for other in adjacent if name in self.margins[other]]
            value = self.margins[point][name].value
            if neighbours and all(value <= self.margins[other][name].value for other in neighbours):
                minima.append((point, neighbours))
        return minima

    def _steepest_slope(self, name: str, minimum: sp.Expr, neighbours: Sequence[sp.Expr]) -> float:
        """Return the steepest rise of a margin from a minimum to its neighbours, beyond what their errors explain.

        It measures how far the margin may still fall between the points.
        """
        here = self.margins[minimum][name]
        slopes = [0.0]
        for neighbour in neighbours:
            there = self.margins[neighbour][name]
            rise = there.value - here.value - there.error - here.error
            width = self._width(minimum, neighbour)
            if math.isfinite(rise) and width:
                slopes.append(rise / width)
        return max(slopes)

    def _intervals_beside_minima(self, name: str, points: Sequence[sp.Expr]) -> list[_Neighbours]:
        """List the intervals beside the local minima of a margin in which it may still fall by a significant amount."""
        intervals = []
        for minimum, neighbours in self._local_minima(name, points):
            is_outermost = len(neighbours) == 1
            if is_outermost and minimum not in (self.search_range.low, self.search_range.high):
                continue  # the range goes on, and `forecast` judges what lies beyond

            margin = self.margins[minimum][name]
            tolerance = min(_SHARE_OF_MARGIN * abs(margin.value), self.largest_change) + margin.error
            steepest = self._steepest_slope(name, minimum, neighbours)
            for neighbour in neighbours:
                width = self._width(minimum, neighbour)
                is_fine_enough = is_outermost and width < self.resolution / _END_SUBDIVISIONS
                if steepest * width > tolerance and not is_fine_enough:
                    intervals.append((min(minimum, neighbour), max(minimum, neighbour)))
        return intervals

    def _touching_point(self) -> sp.Expr | None:
        """Find a point inside a real range at which a margin comes so near 0 that a strict inequality may fail.

        A margin that only tends to 0 towards an end does not count. Among whole numbers the minimum itself has been
        evaluated, so nothing is left in doubt.
        """
        if self.search_range.is_whole:
            return None
        for name in sorted(self._names):
            values = {point: self.margins[point][name].value for point in self.points if name in self.margins[point]}
            apart = [point for point, value in values.items() if value > _APART]
            for point, value in values.items():
                if value < _TOUCHING and apart and apart[0] < point < apart[-1]:
                    return point
        return None

    def lowest_minimum(self, name: str) -> InequalityMargin | None:
        """Return the smallest margin at a local minimum inside the range, or None if there is no clear one.

        Its error allows for the true minimum to lie between the points: a parabola falls below its best point by at
        most a quarter of its rise across the wider interval.
        """
        candidates = []
        for minimum, neighbours in self._local_minima(name, self.points):
            steepest = self._steepest_slope(name, minimum, neighbours)
            is_beside_tie = any(self.margins[neighbour][name].is_tie for neighbour in neighbours)
            if len(neighbours) == 2 and steepest > 0 and not is_beside_tie:
                margin = self.margins[minimum][name]
                widest = max(self._width(minimum, neighbour) for neighbour in neighbours)
                unseen_fall = min(steepest * widest / 4, abs(margin.value) / 4)
                candidates.append(InequalityMargin(margin.value, margin.error + unseen_fall))
        return min(candidates, default=None)

    # Extrapolation

    def forecast(self, name: str, outward: Sequence[sp.Expr]) -> MarginForecast:
        """Extrapolate a margin beyond the last of some points of the grid that lead `outward` to an end of the range.

        The last three points give the limit, which is −∞ if the fall does not slow. A fourth gives a second limit, and
        so an estimate of the error.
        """
        points = [point for point in outward[-4:] if name in self.margins[point]]
        if len(points) < 2 or points[-1] != outward[-1]:
            return _NOT_FALLING
        before = self.margins[points[-2]][name]
        last = self.margins[points[-1]][name]
        last_fall = before.value - last.value
        is_falling = last_fall > before.error + last.error
        if not is_falling or last.is_tie or math.isinf(last_fall):
            return _NOT_FALLING
        if len(points) < 3:  # two points cannot show that the fall slows
            return MarginForecast(-math.inf, 0.0, last.value)

        limit = self._fitted_limit(name, points[-3:])
        error_of_fit = _EXTRAPOLATION_ERROR * self.margins[points[-3]][name].value
        if len(points) == 4:
            earlier_limit = self._fitted_limit(name, points[:3])
            if math.isfinite(earlier_limit):
                error_of_fit = min(error_of_fit, abs(limit - earlier_limit) / _GAIN_OF_A_STEP)
        error_of_margins = 2 * (before.error + last.error)
        return MarginForecast(limit, error_of_fit + error_of_margins + _ROUNDING * before.value, last.value)

    def _fitted_limit(self, name: str, points: Sequence[sp.Expr]) -> float:
        """Return the limit of the curve limit + A·exp(−κu) that passes through a margin at three points."""
        first, second, third = (self.margins[point][name].value for point in points)
        first_width = self._width(points[0], points[1])
        last_width = self._width(points[1], points[2])
        return third - _remaining_fall(first - second, second - third, first_width, last_width)


def _remaining_fall(first_fall: float, last_fall: float, first_width: float, last_width: float) -> float:
    """Return how much further A·exp(−κu) falls, if it fell by these amounts across two adjacent intervals.

    With the widths w₁ and w₂, the ratio of the two falls is (exp(κw₁) − 1)/(1 − exp(−κw₂)), which determines κ. Further
    steps of w₂ then fall by a geometric series with the ratio exp(−κw₂). The result is ∞ if no κ > 0 fits.
    """
    from scipy.optimize import brentq

    def mismatch(rate: float) -> float:
        """Return the logarithm of the ratio of the falls at this κ, less the observed one. It rises with κ."""
        log_first = rate * first_width + math.log(-math.expm1(-rate * first_width))
        log_last = math.log(-math.expm1(-rate * last_width))
        return log_first - log_last - math.log(first_fall / last_fall)

    fell_twice = 0 < first_fall < math.inf and last_fall > 0
    if not fell_twice or mismatch(_SLOWEST_DECAY) >= 0:
        return math.inf
    if mismatch(_STEEPEST_DECAY) <= 0:
        return 0.0
    rate = brentq(mismatch, _SLOWEST_DECAY, _STEEPEST_DECAY)
    ratio = math.exp(-rate * last_width)
    return last_fall * ratio / (1 - ratio)

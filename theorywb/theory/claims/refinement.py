"""Following the margin of an inequality along one axis: into each of its minima, and towards the ends of the axis.

The margin is the logarithm of the ratio of the two sides. It is positive where the inequality is true.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import mpmath as mp
import sympy as sp

from theorywb.base.errors import NoAnswerError
from theorywb.theory.claims.axis import Axis

# A minimum is followed until the margin changes across each neighbouring gap by less than both of these: a share of the
# margin itself, and an absolute amount. A smooth minimum then lies within a quarter of that change of the best point.
_SHARE_OF_MARGIN = 0.1
_LARGEST_CHANGE = 0.01
_END_SUBDIVISIONS = 8  # where the margin is smallest at an end of the range, the last gap is cut this much finer
_STEEPEST_DECAY = 50.0  # the largest rate, per unit of the coordinate, at which a margin is modelled as levelling off
# An extrapolated limit errs by its difference from the one a step earlier, over the gain of a step. That gain is
# about 9 for a margin that is a power series, and is taken to be smaller. The error is at most a share of the margin.
_GAIN_OF_A_STEP = 5
_EXTRAPOLATION_ERROR = 0.05
# A margin that falls below the first of these, between places where it is above the second, may touch 0.
_TOUCHING = 1e-8
_APART = 1e-4
_ROUNDING = 1e-9  # the relative accuracy with which the decay of a margin is solved for


class Margin(NamedTuple):
    """The margin at one place, and its absolute error."""

    value: float
    error: float = 0.0

    @property
    def is_tie(self) -> bool:
        return abs(self.value) <= self.error


Margins = Mapping[str, Margin]  # a search over a parameter follows several at once, each under its name


class Outlook(NamedTuple):
    """The extrapolated `limit` of a margin towards an end of an axis, its `error`, and the `last` known value."""

    limit: float
    error: float
    last: float

    @property
    def is_safe(self) -> bool:
        """Whether the margin rises, or levels off well above 0."""
        return self.limit >= self.last / 2

    @property
    def is_failing(self) -> bool:
        """Whether the margin heads below 0 by more than extrapolation can err."""
        return self.limit < -self.error


_NOT_FALLING = Outlook(1.0, 0.0, 1.0)


class UnsearchableError(NoAnswerError):
    """A part of a claim's range cannot be searched. The message says which, and why."""


@dataclass
class Refinement:
    """The margins at ever more places of an axis.

    `examine` gives the margins at a place, or None if it has none. `needs_look` says whether the gap between two places
    could hide a failure, however the margins at its ends behave. No gap is cut below the width `narrowest`, and at most
    `budget` places are added.
    """

    axis: Axis
    examine: Callable[[sp.Expr], Margins | None]
    needs_look: Callable[[sp.Expr, sp.Expr], bool]
    resolution: float
    narrowest: float
    budget: int
    margins: dict[sp.Expr, Margins] = field(default_factory=dict)
    _coordinates: dict[sp.Expr, float] = field(default_factory=dict)
    _closed_gaps: set[tuple[sp.Expr, sp.Expr]] = field(default_factory=set)
    _looked_at: set[tuple[sp.Expr, sp.Expr]] = field(default_factory=set)

    def add(self, place: sp.Expr) -> bool:
        """Examine a place, unless that was done before, and say whether it has margins."""
        if place not in self.margins and (margins := self.examine(place)) is not None:
            self.margins[place] = margins
            self._coordinates[place] = self.axis.coordinate(place)
        return place in self.margins

    @property
    def places(self) -> list[sp.Expr]:
        return sorted(self.margins, key=lambda place: (self._coordinates[place], place))

    def width(self, first: sp.Expr, second: sp.Expr) -> float:
        return abs(self._coordinates[second] - self._coordinates[first])

    def is_wide(self, first: sp.Expr, second: sp.Expr) -> bool:
        """Say whether a gap is wider than the resolution, which is relaxed beyond about 1e5 and below 1e-5."""
        distance = min(abs(self._coordinates[first]), abs(self._coordinates[second]))
        return self.width(first, second) > self.resolution * max(1.0, distance / 12)

    def refine(self, is_strict: bool) -> None:
        """Halve the gaps that could hide a failure, and those beside a minimum of a margin, until none is left.

        Raises UnsearchableError if the budget ends first, or if the margin of a strict inequality may touch 0.
        """
        added = 0
        while gaps := self._gaps_to_halve():
            for first, second in gaps:
                if added >= self.budget:
                    raise UnsearchableError(
                        f"The search ended after {len(self.margins)} values of {self.axis.symbol}, with the stretch "
                        f"from {short_text(first)} to {short_text(second)} still open."
                    )
                middle = self.axis.between(first, second)
                added += middle is not None
                if middle is None or not self.add(middle):
                    self._closed_gaps.add((first, second))
        if is_strict and (place := self._touching_point()) is not None:
            raise UnsearchableError(f"The two sides may be equal near {self.axis.symbol} = {short_text(place)}.")

    def _gaps_to_halve(self) -> list[tuple[sp.Expr, sp.Expr]]:
        places = self.places
        beside_minima = {gap for name in self._names for gap in self._gaps_beside_minima(name, places)}
        gaps = []
        for gap in pairwise(places):
            is_too_narrow = not self.axis.is_whole and self.width(*gap) < self.narrowest
            if gap in self._closed_gaps or is_too_narrow:
                continue
            if gap in beside_minima or (gap not in self._looked_at and self.needs_look(*gap)):
                gaps.append(gap)
            self._looked_at.add(gap)
        return gaps

    @property
    def _names(self) -> set[str]:
        return {name for margins in self.margins.values() for name in margins}

    def _minima(self, name: str, places: Sequence[sp.Expr]) -> list[tuple[sp.Expr, list[sp.Expr]]]:
        """List each place at which a margin is no larger than at the neighbouring places, with those neighbours."""
        minima = []
        for j, place in enumerate(places):
            if name in self.margins[place]:
                beside = [*places[max(j - 1, 0) : j], *places[j + 1 : j + 2]]
                neighbours = [other for other in beside if name in self.margins[other]]
                value = self.margins[place][name].value
                if neighbours and all(value <= self.margins[other][name].value for other in neighbours):
                    minima.append((place, neighbours))
        return minima

    def _steepest_slope(self, name: str, place: sp.Expr, neighbours: Sequence[sp.Expr]) -> float:
        """The steepest rise of a margin from a minimum to its neighbours, beyond what their errors explain."""
        here = self.margins[place][name]
        slopes = [0.0]
        for other in neighbours:
            there = self.margins[other][name]
            rise = there.value - here.value - there.error - here.error
            if math.isfinite(rise) and self.width(place, other):
                slopes.append(rise / self.width(place, other))
        return max(slopes)

    def _gaps_beside_minima(self, name: str, places: Sequence[sp.Expr]) -> list[tuple[sp.Expr, sp.Expr]]:
        gaps = []
        for place, neighbours in self._minima(name, places):
            here = self.margins[place][name]
            tolerance = min(_SHARE_OF_MARGIN * abs(here.value), _LARGEST_CHANGE) + here.error
            steepest = self._steepest_slope(name, place, neighbours)
            is_at_end = len(neighbours) == 1
            if is_at_end and place not in (self.axis.low, self.axis.high):
                continue  # the range goes on, and `outlook` judges what lies beyond
            for other in neighbours:
                width = self.width(place, other)
                is_fine_enough = is_at_end and width < self.resolution / _END_SUBDIVISIONS
                if steepest * width > tolerance and not is_fine_enough:
                    gaps.append((min(place, other), max(place, other)))
        return gaps

    def lowest_dip(self, name: str) -> Margin | None:
        """The smallest margin at a minimum inside the range, with an error that allows for the gaps beside it."""
        dips = []
        for place, neighbours in self._minima(name, self.places):
            here = self.margins[place][name]
            steepest = self._steepest_slope(name, place, neighbours)
            if len(neighbours) == 2 and steepest > 0 and not any(self.margins[p][name].is_tie for p in neighbours):
                widest = max(self.width(place, other) for other in neighbours)
                dips.append(Margin(here.value, here.error + min(steepest * widest / 4, abs(here.value) / 4)))
        return min(dips, default=None)

    def outlook(self, name: str, march: Sequence[sp.Expr]) -> Outlook:
        """Extrapolate a margin beyond the last of some places that march towards an end of the axis.

        A constant plus a decaying exponential is fitted to the last three places. The limit is that constant, or
        −∞ if the fall does not slow.
        """
        places = [place for place in march[-4:] if name in self.margins[place]]
        if len(places) < 2 or places[-1] != march[-1]:
            return _NOT_FALLING
        before, last = (self.margins[place][name] for place in places[-2:])
        last_fall = before.value - last.value
        if not last_fall > before.error + last.error or last.is_tie or math.isinf(last_fall):
            return _NOT_FALLING
        if len(places) < 3:
            return Outlook(-math.inf, 0.0, last.value)
        limit = self._extrapolated(name, places[-3:])
        error = _EXTRAPOLATION_ERROR * self.margins[places[-3]][name].value
        if len(places) == 4 and math.isfinite(earlier := self._extrapolated(name, places[:3])):
            error = min(error, abs(limit - earlier) / _GAIN_OF_A_STEP)
        return Outlook(limit, error + 2 * (before.error + last.error) + _ROUNDING * before.value, last.value)

    def _extrapolated(self, name: str, places: Sequence[sp.Expr]) -> float:
        first, second, third = (self.margins[place][name].value for place in places)
        widths = [self.width(*gap) for gap in pairwise(places)]
        return third - _remaining_fall(first - second, second - third, *widths)

    def _touching_point(self) -> sp.Expr | None:
        """Find a place inside a real axis at which a margin comes so near 0 that a strict inequality may fail."""
        for name in sorted(self._names):
            values = {place: self.margins[place][name].value for place in self.places if name in self.margins[place]}
            apart = [place for place, value in values.items() if value > _APART]
            for place, value in values.items():
                if value < _TOUCHING and apart and apart[0] < place < apart[-1] and not self.axis.is_whole:
                    return place
        return None


def _remaining_fall(first_fall: float, last_fall: float, first_width: float, last_width: float) -> float:
    """How much further A·exp(−κu) falls, if it fell by these amounts across two adjacent gaps of these widths."""
    from scipy.optimize import brentq

    def mismatch(rate: float) -> float:
        first = rate * first_width + math.log(-math.expm1(-rate * first_width))
        last = math.log(-math.expm1(-rate * last_width))
        return first - last - math.log(first_fall / last_fall)

    slowest = 1e-9
    if not (0 < first_fall < math.inf and last_fall > 0) or mismatch(slowest) >= 0:
        return math.inf
    if mismatch(_STEEPEST_DECAY) <= 0:
        return 0.0
    decay = math.exp(-brentq(mismatch, slowest, _STEEPEST_DECAY) * last_width)
    return last_fall * decay / (1 - decay)


def short_text(number: sp.Expr) -> str:
    """Write a place with six significant digits, or with up to 15 if it is a decimal that has them."""
    if number.is_infinite:
        return "∞" if number > 0 else "−∞"
    digits = 15 if number.is_Rational and 10**15 % number.q == 0 else 6
    return mp.nstr(mp.mpf(number.evalf(15)), digits, min_fixed=-5, max_fixed=7).replace(".0e", "e").removesuffix(".0")

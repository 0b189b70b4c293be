"""The largest error of a design over a bounded support in several dimensions.

As in `largest`, the error is evaluated at candidates that fill the support, and the best of those are then improved. A
peak can be missed, and the error of the result allows for that by the differences between the highest peaks found.

If a search for each size would be too costly, neighbouring sizes share one. Let m_n be the largest error e_n(x) that
has been seen at the size n. The search then maximises F(x) = max_n e_n(x)/m_n, since m_n max F is an upper limit for
every size at once. Each point that it tries also raises the m_n, so a further pass gives a closer limit.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from theorywb.learning.designs.effort import Allowance, DesignEffort, MeasuredErrors
from theorywb.learning.designs.largest import neighbouring_sizes
from theorywb.learning.designs.posterior import PosteriorOfDesign
from theorywb.model.inputs import Inputs
from theorywb.model.inputs.climbing import RandomClimb, Summits, steepest_ascent

ErrorFunction = Callable[[np.ndarray], np.ndarray]

_SAFETY = 3  # the error is this many times what the last steps of a search gained; tuned

# All of these are tuned.
_FOR_CANDIDATES = Allowance(inputs=2500, least_seconds=0.03, most_seconds=0.5)
_FOR_CLIMBS = Allowance(inputs=4000, least_seconds=0.06, most_seconds=0.6)
_FEWEST_CANDIDATES = 256
_MOST_CANDIDATES = 16_384
_MOST_DIM_WITH_CORNERS = 10  # up to which every corner of a box is a candidate
_MOST_DIM_FOR_RANDOM_MOVES = 7  # beyond which they are too slow by themselves, so the best starts follow the gradient
_LATER_POINTS = 64  # of the design, which are candidates too, since a greedy design puts them on the highest peaks
_SHORT_CLIMB = RandomClimb(rounds=5, kept=1, moves=3, shrinking=0.75)
_LONG_CLIMB = RandomClimb(rounds=16, kept=1, moves=6, shrinking=0.72)
_FEWEST_LONG_CLIMBS = 8
_MOST_LONG_CLIMBS = 64
_SHORT_PER_LONG = 6  # climbs
_FIRST_STEP = 0.25  # of a climb, as a share of the distance between the points of the design
_LAST_STEP = 0.02  # the same for the last climb of the highest summits
# A missed peak may rise above the highest summit by this multiple of that summit's lead over the one of this rank.
_SAFETY_FOR_UNSEEN = 3
_RIVALS = 4
_AIM_IN_SPACE = 1e-3  # a search with a larger relative error is repeated, if it is cheap
_FOR_A_SECOND_SEARCH = 3  # the factor on its work
_LEAST_ERROR_IN_SPACE = 1e-5  # relative

# Many sizes. All of these are tuned, and the times are those of the formulas for the cost.
_SECONDS_FOR_FULL_SEARCHES = 2.0  # at all the sizes together
_SECONDS_FOR_SHORT_SEARCHES = 3.0
_SHORT_SEARCH = 0.4  # its share of the usual work
_SHARING_RATIO = 2  # of the largest size in a group to the smallest
_FEWEST_TO_SHARE = 6  # sizes, since a shared search costs about as much as five short ones
_PASSES_IF_CHEAP = 2
_CLIMB_OF_LEADERS = RandomClimb(rounds=6, kept=1, moves=2, shrinking=0.75)
_STEP_OF_LEADERS = 0.1  # as a share of the distance between the points of the design
_MOST_LATER_POINTS = 1024  # beyond the group's first size, which are starts
_SAFETY_FOR_SHARING = 2  # the factor on what the last pass gained, since it cannot have climbed every size's peak


def largest_in_space(posterior: PosteriorOfDesign, inputs: Inputs, effort: DesignEffort) -> MeasuredErrors:
    """Return the largest error over the support of some inputs, by size. A tolerance may ask for a longer search."""
    sizes = np.array(posterior.sizes)
    seconds_per_input = effort.seconds_per_input * (sizes / max(sizes[-1], 1)) ** 2
    seconds = np.maximum(_FOR_CLIMBS.inputs * seconds_per_input, _FOR_CLIMBS.least_seconds)
    search = _SpaceSearch(posterior, inputs, effort, 1)
    if seconds.sum() <= _SECONDS_FOR_FULL_SEARCHES:
        measured = search.separately(range(len(sizes)))
        is_rough = measured.errors > _AIM_IN_SPACE * measured.values + measured.roundings
        if _is_cheap(effort):
            _search_again(replace(search, factor=_FOR_A_SECOND_SEARCH), measured, is_rough)
    else:
        measured = _at_many_sizes(search, _SHORT_SEARCH * seconds)
        _search_again(search, measured, effort.are_beyond_tolerance(measured))

    factor = effort.most_inputs(_FOR_CLIMBS) // max(effort.usual_inputs(_FOR_CLIMBS), 1)
    _search_again(replace(search, factor=factor // 2), measured, effort.are_beyond_tolerance(measured))
    return measured


def _at_many_sizes(search: _SpaceSearch, seconds: np.ndarray) -> MeasuredErrors:
    """Give each size a short search, which takes so many `seconds`, while that is affordable. The rest share one."""
    short = replace(search, effort=replace(search.effort, share=_SHORT_SEARCH))
    is_affordable = seconds.cumsum() <= _SECONDS_FOR_SHORT_SEARCHES
    if not is_affordable.all():  # the shared searches then need their time as well
        is_affordable = seconds.cumsum() <= _SECONDS_FOR_SHORT_SEARCHES / 3
    parts = []
    for rows in neighbouring_sizes(search.posterior.sizes, _SHARING_RATIO):
        is_separate = is_affordable[rows[-1]] or len(rows) < _FEWEST_TO_SHARE
        parts.append(short.separately(rows) if is_separate else search.together(rows))
    values, errors, roundings = np.concatenate([part[:3] for part in parts], axis=1)
    return MeasuredErrors(values, errors, roundings)


def _is_cheap(effort: DesignEffort) -> bool:
    """Say whether a test input costs so little that the climbs get more of them than their usual number."""
    return effort.usual_inputs(_FOR_CLIMBS) > _FOR_CLIMBS.inputs


def _search_again(search: _SpaceSearch, measured: MeasuredErrors, is_wanted: np.ndarray) -> None:
    """Search separately at the sizes that are wanted, and write the results into `measured`."""
    if not is_wanted.any():
        return
    again = search.separately(np.flatnonzero(is_wanted).tolist())
    # The earlier value is the error at some point, so the largest error is at least that.
    measured.values[is_wanted] = np.maximum(measured.values[is_wanted], again.values)
    measured.errors[is_wanted] = again.errors
    measured.roundings[is_wanted] = again.roundings


@dataclass(frozen=True)
class _SpaceSearch:
    """A _SpaceSearch has a `factor` on the usual numbers of candidates and of climbs. A *row* is a size's number."""

    posterior: PosteriorOfDesign
    inputs: Inputs
    effort: DesignEffort
    factor: int

    @cached_property
    def _corners(self) -> np.ndarray:
        """The corners of the box round the inputs, moved to the support, unless they are too many."""
        if self.inputs.dim > _MOST_DIM_WITH_CORNERS:
            return np.empty((0, self.inputs.dim))
        return self.inputs.into_support(np.array(list(product(*np.array(self.inputs.ranges, dtype=float)))))

    @cached_property
    def _candidates(self) -> np.ndarray:
        count = int(np.clip(self.effort.usual_inputs(_FOR_CANDIDATES), _FEWEST_CANDIDATES, _MOST_CANDIDATES))
        return np.unique(np.concatenate([self._corners, self.inputs.filling_points(self.factor * count)]), axis=0)

    def separately(self, rows: Sequence[int]) -> MeasuredErrors:
        """Return the results of a search for each of some sizes."""
        return MeasuredErrors(*np.transpose([self._at_size(self.posterior.sizes[row]) for row in rows]))

    def _at_size(self, size: int) -> tuple[float, float, float]:
        """Return the largest error at one size, with the error of the search and the rounding."""
        posterior = self.posterior.restricted_to([size])

        def error_at(x: np.ndarray) -> np.ndarray:
            return posterior.errors_on_prior(x)[-1]

        starts = self._starts(size, _LATER_POINTS)
        summits = self._summits(posterior, error_at, starts, error_at(starts))
        rounding = posterior.errors_at(["mse"], summits.points).roundings[0, -1].max()
        return summits.values.max(), _error_of_search(summits, self._corners), rounding

    def together(self, rows: range) -> MeasuredErrors:
        """Return the results of one search for some neighbouring sizes."""
        sizes = self.posterior.sizes[rows.start : rows.stop]
        posterior = self.posterior.restricted_to(sizes)
        starts = self._starts(sizes[0], min(sizes[-1] - sizes[0] + _LATER_POINTS, _MOST_LATER_POINTS))
        start_values = posterior.errors_on_prior(starts)[-len(sizes) :]
        record = _LargestSoFar(posterior, start_values.max(axis=1), starts[start_values.argmax(axis=1)])

        # The design's later points would crowd out the candidates, so the first pass starts without them. It finds
        # the peaks that the design has passed over, which are often the highest.
        count = len(self._candidates)
        self._summits(posterior, record.ratio_at, starts[:count].copy(), record.ratios(start_values[:, :count]))
        self._improve_leaders(posterior, record)
        for _ in range(_PASSES_IF_CHEAP if _is_cheap(self._effort_for(posterior)) else 1):
            excess = self._excess_in_a_pass(posterior, record, starts, start_values)
            if excess <= _AIM_IN_SPACE:
                break
        roundings = posterior.errors_at(["mse"], record.leaders).roundings[0, -len(sizes) :]
        return MeasuredErrors(record.values, (1 + excess) * record.units - record.values, roundings.max(axis=1))

    def _improve_leaders(self, posterior: PosteriorOfDesign, record: _LargestSoFar) -> None:
        """Give each size's best point a short climb. In a greedy design they all lie on different peaks."""
        leaders = record.leaders
        record.begin_pass()
        step = _STEP_OF_LEADERS * self._spacing(posterior)
        _CLIMB_OF_LEADERS.run(record.ratio_at, self.inputs, leaders[:, None], np.ones((len(leaders), 1)), step)

    def _excess_in_a_pass(
        self, posterior: PosteriorOfDesign, record: _LargestSoFar, starts: np.ndarray, start_values: np.ndarray
    ) -> float:
        """Search for the largest F, and return by how much it may exceed 1."""
        # The best points so far climb again, since a peak moves a little from one size to the next.
        leaders = record.leaders
        record.begin_pass()
        ratios = np.append(record.ratios(start_values), np.ones(len(leaders)))
        summits = self._summits(posterior, record.ratio_at, np.vstack([starts, leaders]), ratios)
        excess = _SAFETY_FOR_SHARING * record.gain + _error_of_search(summits, self._corners)
        if len(leaders) <= self._climbs(posterior):
            return excess
        # Not every size's peak was climbed. The rivals of each are the peaks of the next sizes, so its lead over them
        # is about the fall of the error from one peak to the next.
        fall_per_peak = np.ptp(np.log(record.units)) / len(leaders)
        return excess + _SAFETY_FOR_UNSEEN * _RIVALS * fall_per_peak

    def _spacing(self, posterior: PosteriorOfDesign) -> np.ndarray:
        """Return about the distance between the design's points along each axis."""
        return np.ptp(self._candidates, axis=0) / max(posterior.sizes[-1], 1) ** (1 / self.inputs.dim)

    def _starts(self, size: int, later: int) -> np.ndarray:
        """Return the candidates, and so many of the design's points after the first `size`."""
        later_points = self.posterior.learner.points[size : size + later]
        return np.concatenate([self._candidates, self.inputs.into_support(later_points)])

    def _effort_for(self, posterior: PosteriorOfDesign) -> DesignEffort:
        return replace(self.effort, seconds_per_input=posterior.seconds_per_input(["mse"]), size=posterior.sizes[-1])

    def _climbs(self, posterior: PosteriorOfDesign) -> int:
        """Return the number of long climbs that fit into the allowance, each with the short ones that precede it."""
        inputs_per_climb = _LONG_CLIMB.inputs_per_party + _SHORT_PER_LONG * _SHORT_CLIMB.inputs_per_party
        affordable = self._effort_for(posterior).usual_inputs(_FOR_CLIMBS) // inputs_per_climb
        return self.factor * int(np.clip(affordable, _FEWEST_LONG_CLIMBS, _MOST_LONG_CLIMBS))

    def _summits(
        self, posterior: PosteriorOfDesign, function: ErrorFunction, starts: np.ndarray, values: np.ndarray
    ) -> Summits:
        """Return the highest summits of a function, from the best of some starts with known `values`."""
        climbs = self._climbs(posterior)
        if self.inputs.dim > _MOST_DIM_FOR_RANDOM_MOVES:
            best = values.argsort()[-climbs:]
            starts[best], values[best] = steepest_ascent(function, self.inputs, starts[best], values[best])
        return _climb(function, self.inputs, starts, values, self._spacing(posterior), climbs)


class _LargestSoFar:
    """A _LargestSoFar has the largest `values` of the error seen at a posterior's last sizes, and their `points`.

    The `units` are those values at the start of a pass, which are the m_n of the module's formula.
    """

    def __init__(self, posterior: PosteriorOfDesign, values: np.ndarray, points: np.ndarray) -> None:
        self._posterior = posterior
        self.values = values
        self.points = points
        self.begin_pass()

    def begin_pass(self) -> None:
        self.units = np.maximum(self.values, np.finfo(float).tiny)

    @property
    def leaders(self) -> np.ndarray:
        """The distinct points at which the largest values were seen. At the start of a pass, F is 1 at each."""
        return np.unique(self.points, axis=0)

    @property
    def gain(self) -> float:
        """The largest share by which this pass has raised any of the values."""
        return float(np.max(self.values / self.units - 1, initial=0))

    def ratios(self, errors: np.ndarray) -> np.ndarray:
        """Return F for some errors by size and point."""
        return (errors / self.units[:, None]).max(axis=0)

    def ratio_at(self, x: np.ndarray) -> np.ndarray:
        """Return F at some points, and remember any that is the best so far for a size."""
        errors = self._posterior.errors_on_prior(x)[-len(self.values) :]
        largest = errors.max(axis=1, initial=0)
        is_better = largest > self.values
        if is_better.any():
            self.values[is_better] = largest[is_better]
            self.points[is_better] = x[errors[is_better].argmax(axis=1)]
        return self.ratios(errors)


def _climb(
    function: ErrorFunction, inputs: Inputs, starts: np.ndarray, values: np.ndarray, spacing: np.ndarray, climbs: int
) -> Summits:
    """Return the highest summits, from stages in which ever fewer of the best points climb for ever longer."""
    summits = Summits(starts, values, np.zeros(len(values)))
    for climb, parties, step in (
        (_SHORT_CLIMB, _SHORT_PER_LONG * climbs, _FIRST_STEP),
        (_LONG_CLIMB, climbs, _FIRST_STEP),
        (_LONG_CLIMB, _RIVALS, _LAST_STEP),
    ):
        best = summits.values.argsort()[-parties:]
        summits = climb.run(function, inputs, summits.points[best, None], summits.values[best, None], step * spacing)
    return summits


def _error_of_search(summits: Summits, corners: np.ndarray) -> float:
    """Return how far the highest peak may lie above the highest summit.

    A climb may have stopped short of its peak, and a peak may have been missed. The differences between the summits
    show by how much the peaks differ, and they vanish if the highest was reached from several starts. No corner is
    missed, so a summit at one says nothing about that.
    """
    largest = summits.values.max()
    lowest = summits.values.min()
    is_corner = (summits.points[:, None] == corners).all(axis=-1).any(axis=-1)
    highest_elsewhere = summits.values[~is_corner].max(initial=lowest)
    unseen = max(highest_elsewhere + _SAFETY_FOR_UNSEEN * (highest_elsewhere - lowest) - largest, 0)
    unfinished = (summits.values + _SAFETY * summits.late_gains).max() - largest
    return unseen + unfinished + _LEAST_ERROR_IN_SPACE * largest

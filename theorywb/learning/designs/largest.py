"""The largest error of a design over a bounded support, with its boundary.

The error has a peak in nearly every gap between the points of the design, and often its highest on the boundary. So it
is first evaluated at *candidates* that fill the support, and the best of those are then improved separately. On the
line there are candidates in every gap. In several dimensions a peak can be missed, and the error of the result allows
for that by the differences between the highest peaks that were found.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise, product

import numpy as np
import sympy as sp

from theorywb.learning.designs.effort import Allowance, DesignEffort, MeasuredErrors
from theorywb.learning.designs.line_average import LineFeatures
from theorywb.learning.designs.posterior import PosteriorOfDesign
from theorywb.model.densities.density import Density
from theorywb.model.inputs import Inputs
from theorywb.model.inputs.climbing import RandomClimb, Summits, steepest_ascent

ErrorFunction = Callable[[np.ndarray], np.ndarray]

_ROWS_AT_A_TIME = 8192  # which limits the memory for many rows and many sizes
_SAFETY = 3  # the error is this many times what the last steps of a search gained; tuned

# The search on the line. All of these are tuned.
_ON_THE_LINE = Allowance(inputs=2000, least_seconds=0.002, most_seconds=0.5)  # for the candidates
_MOST_IN_A_GAP = 15  # candidates between two knots
_EVEN_CANDIDATES = 257  # at most, which are spread evenly over each interval of the support as well
_BRACKETS = 6  # of the best candidates, and as many of the best local maxima, around which the search closes in
_STEPS = 6  # into which a bracket is divided in each round. The two beside the best point are the next bracket.
_ROUNDS = 12
_BESIDE_A_JUMP = 8  # spacings of doubles
_LEAST_ERROR = 1e-9  # relative

# The search in several dimensions. All of these are tuned.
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


def largest_over_rows(posterior: PosteriorOfDesign, rows: np.ndarray) -> MeasuredErrors:
    """Return the largest error at any row, by size."""
    blocks = np.array_split(rows - posterior.learner.origin, 1 + len(rows) // _ROWS_AT_A_TIME)
    values, roundings = np.max([np.max(posterior.errors_at(["mse"], x), axis=-1)[:, 0] for x in blocks], axis=0)
    return MeasuredErrors(values, np.zeros(len(values)), roundings)


def _error_after(posterior: PosteriorOfDesign) -> ErrorFunction:
    """Return the error at the posterior's last size, as a function of the test inputs."""
    return lambda x: posterior.errors_at(["mse"], x).values[0, -1]


# On the line


def largest_on_the_line(
    posterior: PosteriorOfDesign, density: Density, features: LineFeatures, effort: DesignEffort
) -> MeasuredErrors:
    """Return the largest error over the support of a density, by size."""
    learner = posterior.learner
    knots = np.union1d(features.knots(learner.points[: posterior.sizes[-1]]), features.places)
    count = effort.usual_inputs(_ON_THE_LINE)
    pieces = _continuous_pieces(density, features, learner.origin)
    intervals = [_candidates_between(*ends, knots, features.places, count // len(pieces)) for ends in pieces]
    candidates = np.concatenate(intervals)
    # The bracket of a candidate reaches to its neighbours, but not across a gap in the support or a jump.
    lows = np.concatenate([np.append(x[0], x[:-1]) for x in intervals])
    highs = np.concatenate([np.append(x[1:], x[-1]) for x in intervals])

    (values_by_size,), (roundings_by_size,) = posterior.errors_at(["mse"], candidates)
    results = []
    for size, values, roundings in zip(posterior.sizes, values_by_size, roundings_by_size, strict=True):
        chosen = _promising(values)
        largest, error = _close_in(_error_after(posterior.ending_at(size)), lows[chosen], highs[chosen])
        results.append((max(largest, values.max()), error, roundings[chosen].max()))
    return MeasuredErrors(*np.transpose(results))


def _continuous_pieces(density: Density, features: LineFeatures, origin: float) -> list[tuple[float, float]]:
    """Return the intervals of the support. They stop just short of the kernel's jumps, whose values do not count."""
    pieces = []
    for ends in density.support:
        start, stop = (float(end - sp.Rational(origin)) for end in ends)
        if not features.has_jumps:
            pieces.append((start, stop))
            continue
        margin = _BESIDE_A_JUMP * np.spacing(abs(origin) + abs(start) + abs(stop))
        inner = features.places[(start < features.places) & (features.places < stop)]
        pieces += [(low + margin, high - margin) for low, high in pairwise([start, *inner, stop])]
    return pieces


def _candidates_between(start: float, stop: float, knots: np.ndarray, places: np.ndarray, count: int) -> np.ndarray:
    """Return about `count` ascending points of an interval, with its ends and at least the middle of every gap."""
    edges = np.concatenate([[start], knots[(start < knots) & (knots < stop)], [stop]])
    in_each_gap = int(np.clip(count // len(edges), 1, _MOST_IN_A_GAP)) | 1  # an odd number has the middle
    shares = np.arange(1, in_each_gap + 1) / (in_each_gap + 1)
    in_gaps = edges[:-1, None] + np.diff(edges)[:, None] * shares
    even = np.linspace(start, stop, int(np.clip(count // 4, 2, _EVEN_CANDIDATES)))
    return np.unique(np.concatenate([in_gaps.ravel(), even, places[(start < places) & (places < stop)]]))


def _promising(values: np.ndarray) -> np.ndarray:
    """Return the numbers of the largest values, and of the largest among those that exceed both neighbours."""
    padded = np.pad(values, 1, constant_values=-np.inf)
    peaks = np.flatnonzero((values >= padded[:-2]) & (values >= padded[2:]))
    return np.union1d(values.argsort()[-_BRACKETS:], peaks[values[peaks].argsort()[-_BRACKETS:]])


def _close_in(function: ErrorFunction, lows: np.ndarray, highs: np.ndarray) -> tuple[float, float]:
    """Return the largest value in some brackets, with its error. A bracket is dropped once it cannot hold it."""
    for _ in range(_ROUNDS):
        x = np.linspace(lows, highs, _STEPS + 1, axis=1)
        values = function(x.ravel()).reshape(x.shape)
        brackets = np.arange(len(x))
        best = values.argmax(axis=1)
        before = np.maximum(best - 1, 0)
        after = np.minimum(best + 1, _STEPS)

        # A concave peak rises above its best point by less than that lies above the lower of its neighbours.
        tops = values[brackets, best]
        ceilings = 2 * tops - np.minimum(values[brackets, before], values[brackets, after])
        largest = tops.max()
        error = ceilings.max() - largest
        if error <= _LEAST_ERROR * largest:
            break
        is_open = ceilings >= largest
        lows = x[brackets, before][is_open]
        highs = x[brackets, after][is_open]
    return largest, max(error, _LEAST_ERROR * largest)


# In several dimensions


def largest_in_space(posterior: PosteriorOfDesign, inputs: Inputs, effort: DesignEffort) -> MeasuredErrors:
    """Return the largest error over the support of some inputs, by size. A tolerance may ask for a longer search."""
    measured = _search(posterior, inputs, effort, 1)
    is_cheap = effort.usual_inputs(_FOR_CLIMBS) > _FOR_CLIMBS.inputs
    if is_cheap and (measured.errors > _AIM_IN_SPACE * measured.values + measured.roundings).any():
        measured = _search(posterior, inputs, effort, _FOR_A_SECOND_SEARCH)
    if effort.misses_tolerance(measured):
        factor = effort.most_inputs(_FOR_CLIMBS) // effort.usual_inputs(_FOR_CLIMBS)
        measured = _search(posterior, inputs, effort, factor // 2)
    return measured


def _search(posterior: PosteriorOfDesign, inputs: Inputs, effort: DesignEffort, factor: int) -> MeasuredErrors:
    """Search with this factor on the usual numbers of candidates and of climbs."""
    count = factor * int(np.clip(effort.usual_inputs(_FOR_CANDIDATES), _FEWEST_CANDIDATES, _MOST_CANDIDATES))
    corners = _corners(inputs)
    candidates = np.unique(np.concatenate([corners, inputs.filling_points(count)]), axis=0)
    (values,), (roundings,) = posterior.errors_at(["mse"], candidates)

    results = []
    for row, size in enumerate(posterior.sizes):
        alone = posterior.ending_at(size)
        function = _error_after(alone)
        later = inputs.into_support(posterior.learner.points[size : size + _LATER_POINTS])
        starts = np.concatenate([candidates, later])
        start_values = np.append(values[row], function(later))

        climbs = factor * _affordable_climbs(alone)
        spacing = np.ptp(candidates, axis=0) / max(size, 1) ** (1 / inputs.dim)  # about that of the design's points
        if inputs.dim > _MOST_DIM_FOR_RANDOM_MOVES:
            best = start_values.argsort()[-climbs:]
            starts[best], start_values[best] = steepest_ascent(function, inputs, starts[best], start_values[best])
        summits = _climb(function, inputs, starts, start_values, spacing, climbs)
        rounding = roundings[row, values[row].argsort()[-climbs:]].max()
        results.append((summits.values.max(), _error_of_search(summits, corners), rounding))
    return MeasuredErrors(*np.transpose(results))


def _corners(inputs: Inputs) -> np.ndarray:
    """Return the corners of the box round the inputs, moved to the support, unless they are too many."""
    if inputs.dim > _MOST_DIM_WITH_CORNERS:
        return np.empty((0, inputs.dim))
    return inputs.into_support(np.array(list(product(*np.array(inputs.ranges, dtype=float)))))


def _affordable_climbs(posterior: PosteriorOfDesign) -> int:
    """Return the number of long climbs that fit into the allowance, each with the short ones that it is chosen from."""
    effort = DesignEffort(posterior.seconds_per_input(["mse"]), posterior.sizes[-1], None)
    inputs_per_climb = _LONG_CLIMB.inputs_per_party + _SHORT_PER_LONG * _SHORT_CLIMB.inputs_per_party
    return int(np.clip(effort.usual_inputs(_FOR_CLIMBS) // inputs_per_climb, _FEWEST_LONG_CLIMBS, _MOST_LONG_CLIMBS))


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

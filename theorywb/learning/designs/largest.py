"""The largest error of a design over a bounded support, with its boundary.

The error has a peak in nearly every gap between the points of the design, and often its highest on the boundary. So it
is first evaluated at *candidates* that fill the support, and the best of those are then improved separately. On the
line there are candidates in every gap, and neighbouring sizes of a nested design are searched together, since one
evaluation gives the error at them all. This module has the line and rows of data, and `largest_in_space` has the rest.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import sympy as sp

from theorywb.learning.designs.effort import NUMBERS_AT_A_TIME, Allowance, DesignEffort, MeasuredErrors, blocks_of
from theorywb.learning.designs.line_average import LineFeatures
from theorywb.learning.designs.posterior import PosteriorOfDesign
from theorywb.model.densities.density import Density

# The search on the line. All of these are tuned.
_ON_THE_LINE = Allowance(inputs=2000, least_seconds=0.002, most_seconds=0.5)  # for the candidates
_FOR_CLOSING_IN = Allowance(inputs=3000, least_seconds=0.1, most_seconds=0.3)  # for each group of sizes
_SHARING_RATIO = 1.5  # of the largest size in a group to the smallest
_MOST_IN_A_GAP = 15  # candidates between two knots
_EVEN_CANDIDATES = 257  # at most, which are spread evenly over each interval of the support as well
_BRACKETS = 6  # of the best candidates, and as many of the best local maxima, around which the search closes in
_FEWEST_ROUNDS = 2  # each of which halves a bracket, before one may be dropped
_ROUNDS = 32
_MOST_STRETCH = 8  # of a chord, in its own lengths. Over a much shorter gap than its neighbour's, a slope is rounding.
_BESIDE_A_JUMP = 8  # spacings of doubles
_LEAST_ERROR = 1e-9  # relative
_AIM_IF_COSTLY = 1e-5  # relative


def largest_over_rows(posterior: PosteriorOfDesign, rows: np.ndarray) -> MeasuredErrors:
    """Return the largest error at any row, by size."""
    x = rows - posterior.learner.origin
    blocks = blocks_of(len(x), NUMBERS_AT_A_TIME // len(posterior.sizes))
    values, roundings = np.max(
        [np.max(posterior.errors_at(["mse"], x[part]), axis=-1)[:, 0] for part in blocks], axis=0
    )
    return MeasuredErrors(values, np.zeros(len(values)), roundings)


def neighbouring_sizes(sizes: Sequence[int], ratio: float) -> list[range]:
    """Return the numbers of some ascending sizes in groups, in each of which they differ by less than a `ratio`."""
    groups = []
    stop = len(sizes)
    while stop:
        start = min(bisect_right(sizes, sizes[stop - 1] / ratio), stop - 1)
        groups.append(range(start, stop))
        stop = start
    return groups[::-1]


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
    brackets = _brackets([len(x) for x in intervals])

    results = []
    for rows in neighbouring_sizes(posterior.sizes, _SHARING_RATIO):
        group = posterior.restricted_to(posterior.sizes[rows.start : rows.stop])
        values = group.errors_on_prior(candidates)[-len(rows) :]
        chosen = [_promising(at_size) for at_size in values]
        owners = np.repeat(np.arange(len(rows)), [len(own) for own in chosen])
        triples = brackets[np.concatenate(chosen)]

        own_effort = replace(effort, seconds_per_input=group.seconds_per_input(["mse"]))
        largest, errors = _close_in(group, owners, candidates[triples], values[owners[:, None], triples], own_effort)
        centres, columns = np.unique(triples[:, 1], return_inverse=True)
        at_centres = group.errors_at(["mse"], candidates[centres]).roundings[0, -len(rows) :]
        roundings = np.zeros(len(rows))
        np.maximum.at(roundings, owners, at_centres[owners, columns])
        results.append((largest, errors, roundings))
    return MeasuredErrors(*np.concatenate(results, axis=1))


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


def _brackets(counts: Sequence[int]) -> np.ndarray:
    """Return the numbers of three neighbours around each candidate, given how many candidates each interval has.

    A bracket does not reach across a gap in the support or a jump, so that of an interval's end lies beside it.
    """
    brackets = []
    for start, stop in pairwise([0, *np.cumsum(counts)]):
        centres = np.arange(start, stop).clip(start + 1, stop - 2)
        brackets.append(np.clip(centres[:, None] + [-1, 0, 1], start, stop - 1))
    return np.concatenate(brackets)


def _promising(values: np.ndarray) -> np.ndarray:
    """Return the numbers of the largest values, and of the largest among those that exceed both neighbours."""
    padded = np.pad(values, 1, constant_values=-np.inf)
    peaks = np.flatnonzero((values >= padded[:-2]) & (values >= padded[2:]))
    return np.union1d(values.argsort()[-_BRACKETS:], peaks[values[peaks].argsort()[-_BRACKETS:]])


def _close_in(
    posterior: PosteriorOfDesign, owners: np.ndarray, x: np.ndarray, values: np.ndarray, effort: DesignEffort
) -> tuple[np.ndarray, np.ndarray]:
    """Return the largest value in some brackets for each of the posterior's last sizes, with its error.

    Each bracket has a row of three points `x` and their `values`, and the number of its size among those in `owners`.
    It is dropped once it cannot hold the largest value. Beyond its allowance the search aims at fewer digits.
    """
    largest = np.zeros(owners.max() + 1)
    ceilings_of_dropped = np.zeros(len(largest))
    spent = 0
    for step in range(_ROUNDS):
        # Sizes that have a peak in common ask for the same points, and these are evaluated once.
        middles = (x[:, :-1] + x[:, 1:]) / 2
        distinct, numbers = np.unique(middles, return_inverse=True)
        at_distinct = posterior.errors_on_prior(distinct)[-len(largest) :]
        spent += len(distinct)
        x = np.insert(x, [1, 2], middles, axis=1)
        values = np.insert(values, [1, 2], at_distinct[owners[:, None], numbers.reshape(middles.shape)], axis=1)

        # The next bracket has the best point and its neighbours, or the three last points if the best is an end.
        kept = np.clip(values.argmax(axis=1), 1, 3)[:, None] + [-1, 0, 1]
        x = np.take_along_axis(x, kept, axis=1)
        values = np.take_along_axis(values, kept, axis=1)
        np.maximum.at(largest, owners, values.max(axis=1))
        ceilings = _ceilings(x, values)
        excess = ceilings - largest[owners]
        if step + 1 < _FEWEST_ROUNDS:
            continue

        aim = _LEAST_ERROR if spent < effort.usual_inputs(_FOR_CLOSING_IN) else _AIM_IF_COSTLY
        aim = np.clip(effort.tolerance or aim, _LEAST_ERROR, aim)
        is_open = (excess > aim * largest[owners]) & (step + 1 < _ROUNDS)
        np.maximum.at(ceilings_of_dropped, owners[~is_open], ceilings[~is_open])
        if not is_open.any():
            break
        owners = owners[is_open]
        x = x[is_open]
        values = values[is_open]
    return largest, np.maximum(ceilings_of_dropped - largest, _LEAST_ERROR * largest)


def _ceilings(x: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return how high the error may be between three ascending points, for each row of them.

    A concave peak lies below each of the two chords where that is continued beyond the middle point. If the best point
    is an end, a peak beside it may be narrower than that shows, so the whole rise towards it is allowed once more.
    """
    gaps = np.maximum(np.diff(x), np.finfo(float).tiny)
    rises = values[:, 1:2] - values[:, ::2]
    stretches = np.clip(gaps[:, ::-1] / gaps, 1, _MOST_STRETCH)
    tops = values.max(axis=1)
    return np.maximum(values[:, 1] + (rises * stretches).max(axis=1), 2 * tops - values.min(axis=1))

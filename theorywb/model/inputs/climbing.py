"""A random search for the largest value of a function on the support of some inputs, such as a posterior variance.

In each round, the best points so far are each moved at random a number of times, by a step that shrinks from round to
round. A move that leaves the support is brought back to it, so the search also finds a maximum on the boundary. Several
*parties* can search at once, each of which keeps its own best points, so that they may climb different peaks.

In many dimensions a random move seldom gains much. `steepest_ascent` then brings the points near their peaks first.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from theorywb.model.inputs.base import Inputs

# The steepest ascent. Lengths are in units of the diameter of the support, and all of these are tuned.
_ASCENT_ROUNDS = 8
_DIFFERENCE_STEP = 1e-5  # over which the gradient is measured
_TRIED_LENGTHS = 4.0 ** np.arange(-4, 3)  # the longest carries nearly every coordinate to an end of a box


class Summits(NamedTuple):
    """Summits are the best point of each party, its value, and what the second half of the rounds added to that."""

    points: np.ndarray
    values: np.ndarray
    late_gains: np.ndarray


@dataclass(frozen=True)
class RandomClimb:
    """A RandomClimb has so many `rounds`. In each, a party's `kept` best points each make so many `moves`.

    The step is multiplied by `shrinking` after each round.
    """

    rounds: int
    kept: int
    moves: int
    shrinking: float

    @property
    def inputs_per_party(self) -> int:
        """The number of points at which the function is evaluated for one party."""
        return self.rounds * self.kept * self.moves

    def run(
        self,
        function: Callable[[np.ndarray], np.ndarray],
        inputs: Inputs,
        points: np.ndarray,
        values: np.ndarray,
        step: np.ndarray,
    ) -> Summits:
        """Climb from some `points` with known `values`, both of which have a first axis for the parties.

        `step` is the standard deviation of the first moves along each coordinate. The random numbers are fixed.
        """
        generator = np.random.default_rng(0)
        parties = np.arange(len(values))
        largest_so_far = [values.max(axis=1)]
        for _ in range(self.rounds):
            best = parties[:, None], values.argsort(axis=1)[:, -self.kept :]
            starts = np.repeat(points[best], self.moves, axis=1)
            trials = starts + step * generator.standard_normal(starts.shape)
            trials, trial_values = _evaluated_in_support(function, inputs, trials)
            points = np.concatenate([points[best], trials], axis=1)
            values = np.concatenate([values[best], trial_values], axis=1)
            step = self.shrinking * step
            largest_so_far.append(values.max(axis=1))
        late_gains = largest_so_far[-1] - largest_so_far[len(largest_so_far) // 2]
        return Summits(points[parties, values.argmax(axis=1)], largest_so_far[-1], late_gains)


def steepest_ascent(
    function: Callable[[np.ndarray], np.ndarray], inputs: Inputs, points: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return points of a bounded support in several dimensions, each moved up its gradient, and their new values."""
    lows, highs = np.array(inputs.ranges, dtype=float).T
    diameter = np.linalg.norm(highs - lows)
    climbers = np.arange(len(points))
    for _ in range(_ASCENT_ROUNDS):
        # Each coordinate is moved towards the middle, so that it stays in its range.
        inwards = np.where(points < (lows + highs) / 2, 1.0, -1.0)
        steps = _DIFFERENCE_STEP * diameter * np.eye(inputs.dim)
        beside = np.array([function(point + sign * steps) for point, sign in zip(points, inwards, strict=True)])
        gradients = np.nan_to_num(inwards * (beside - values[:, None]))
        directions = gradients / np.maximum(np.linalg.norm(gradients, axis=1, keepdims=True), np.finfo(float).tiny)

        trials = points[:, None] + diameter * _TRIED_LENGTHS[:, None] * directions[:, None]
        trials, trial_values = _evaluated_in_support(function, inputs, trials)
        best = climbers, trial_values.argmax(axis=1)
        has_gained = trial_values[best] > values
        if not has_gained.any():
            break
        points = np.where(has_gained[:, None], trials[best], points)
        values = np.where(has_gained, trial_values[best], values)
    return points, values


def _evaluated_in_support(
    function: Callable[[np.ndarray], np.ndarray], inputs: Inputs, trials: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the trials moved to the support, and their values. One that falls into a gap has the value −∞."""
    flat = trials.reshape(-1, *trials.shape[2:])
    moved = inputs.into_support(flat)
    is_inside = np.ones(len(flat), dtype=bool)
    if len(moved) < len(flat):
        is_inside = inputs.contains(np.clip(flat, *np.array(inputs.ranges, dtype=float).T))
    values = np.full(len(flat), -np.inf)
    values[is_inside] = function(moved)
    flat[is_inside] = moved
    return flat.reshape(trials.shape), values.reshape(trials.shape[:2])

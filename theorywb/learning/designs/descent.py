"""Moving all the points of a design downhill at once, by the limited-memory BFGS method with projections.

SciPy's version knows only boxes. Here each trial is projected onto the support, and the gradient is replaced by the
part of it that the support lets the points follow. So one method serves intervals with gaps, boxes, balls and spheres.
It minimises the logarithm of the mean variance, which may fall by many orders of magnitude for a smooth kernel.
"""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass

import numpy as np

from theorywb.learning.designs.kernel_slopes import KernelSlopes
from theorywb.learning.designs.objective import MeanVarianceObjective

_MEMORY = 20  # earlier steps that stand for the curvature; Nocedal and Wright, section 7.2, advise 3 to 20

# These are tuned.
_FIRST_STEP = 0.2  # of the spacing of the points: the longest move of a step that knows no curvature
_SHRINKING = 0.25  # of a step that does not lower the value
_TRIALS = 6  # of one step
_LEAST_GAIN = 1e-6  # the search ends when so many of the latest steps together gain less than this share
_LATEST_STEPS = 5


@dataclass(frozen=True)
class _Position:
    """A _Position is a design, with log J and its projected gradient in the units of the support."""

    rows: np.ndarray
    height: float
    gradient: np.ndarray


class ProjectedDescent:
    """A ProjectedDescent lowers an `objective` from any start, with at most so many `evaluations` of it each time."""

    def __init__(self, objective: MeanVarianceObjective, slopes: KernelSlopes, evaluations: int) -> None:
        self._objective = objective
        self._slopes = slopes
        self._support = slopes.support
        self._evaluations = evaluations
        self._evaluations_left = evaluations

    def improved(self, points: np.ndarray) -> np.ndarray:
        """Return the best design that is found from these points."""
        self._evaluations_left = self._evaluations
        here = self._position_at(points.reshape(len(points), -1))
        history: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_MEMORY)
        heights = [here.height]
        while self._evaluations_left > 0 and here.gradient.any():
            there = self._lower_along(here, _direction(here.gradient, history))
            if there is None and not history:
                break
            if there is None:
                history.clear()  # the curvature has misled, so try the gradient alone
                continue

            step = (there.rows - here.rows) / self._support.units
            change = there.gradient - here.gradient
            if np.vdot(step, change) > 0:
                history.append((step, change))
            here = there
            heights.append(here.height)
            if len(heights) > _LATEST_STEPS and heights[-1 - _LATEST_STEPS] - here.height < _LEAST_GAIN:
                break
        return self._support.as_inputs(here.rows)

    def _lower_along(self, here: _Position, direction: np.ndarray) -> _Position | None:
        """Return the first of some ever shorter steps that lowers the value; None if none does."""
        for trial in range(min(_TRIALS, self._evaluations_left)):
            steps = _SHRINKING**trial * direction * self._support.units
            there = self._position_at(self._support.moved(here.rows, steps))
            if there.height < here.height:
                return there
        return None

    def _position_at(self, rows: np.ndarray) -> _Position:
        self._evaluations_left -= 1
        value, gradient = self._objective.value_and_gradient(rows, self._slopes)
        units = self._support.units
        steepest = abs(gradient * units).max()
        if not (0 < value < np.inf and 0 < steepest < np.inf):  # there is no way on, or nothing is left but rounding
            height = np.log(max(value, np.finfo(float).tiny))
            return _Position(rows, height, np.zeros(rows.shape))

        # Each point takes a very short step downhill. What the projection leaves of it is the projected gradient.
        scaled = gradient * units / value
        lengths = np.maximum(abs(scaled).max(axis=1, keepdims=True), np.finfo(float).tiny)
        reach = (self._support.small_steps(rows) / units).max()
        arrived = self._support.moved(rows, -scaled / lengths * reach * units)
        return _Position(rows, np.log(value), (rows - arrived) / (reach * units) * lengths)


def _direction(gradient: np.ndarray, history: deque[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Return the quasi-Newton step, from earlier steps and the changes of the gradient along them.

    This is the two-loop recursion (Nocedal and Wright, algorithm 7.4).
    """
    if not history:
        count, dim = gradient.shape
        return -gradient * (_FIRST_STEP / count ** (1 / dim) / abs(gradient).max())

    direction = -gradient
    shares = []
    for step, change in reversed(history):
        shares.append(np.vdot(step, direction) / np.vdot(step, change))
        direction -= shares[-1] * change
    last_step, last_change = history[-1]
    direction *= np.vdot(last_step, last_change) / np.vdot(last_change, last_change)
    for (step, change), share in zip(history, reversed(shares), strict=True):
        direction += (share - np.vdot(change, direction) / np.vdot(step, change)) * step

    direction[gradient == 0] = 0  # a coordinate that presses against the boundary stays there
    return direction

"""The support of continuous inputs, as the region within which a search moves the points of a design."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from theorywb.model.inputs import Inputs

_SPREAD_SAMPLE = 1000  # random inputs, whose quartiles give the unit of each coordinate

# A difference quotient takes a step of this many units, which is near the cube root of the rounding of doubles. Far
# from 0 the step is at least so many times the spacing of doubles, and then keeps about four digits.
_SMALL_STEP = 1e-6
_LEAST_SPACINGS = 1e4

_HALVINGS = 6  # of a move that ends in a gap, before the point is left where it was


@dataclass(frozen=True)
class MovableSupport:
    """A MovableSupport keeps points within the support of `inputs`. Every point is a row, even in one dimension."""

    inputs: Inputs

    @cached_property
    def units(self) -> np.ndarray:
        """A typical length along each coordinate. On a curved support they are all the same."""
        sample = self.inputs.sample(_SPREAD_SAMPLE).reshape(_SPREAD_SAMPLE, -1)
        spreads = np.ptp(np.quantile(sample, [0.25, 0.75], axis=0), axis=0)
        is_round = (
            self.inputs.is_bounded and not self.inputs.independent_densities and self.inputs.joint_formula is None
        )
        return np.full(len(spreads), spreads.mean()) if is_round else spreads

    def small_steps(self, points: np.ndarray) -> np.ndarray:
        """Return the step of a difference quotient along each coordinate."""
        return np.maximum(_SMALL_STEP * self.units, _LEAST_SPACINGS * np.spacing(abs(points).max(axis=0)))

    def as_inputs(self, points: np.ndarray) -> np.ndarray:
        """Return rows in the form that a kernel takes, which is a flat array in one dimension."""
        return points[:, 0] if self.inputs.dim == 1 else points

    def moved(self, points: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Return the points of the support that are nearest to `points + steps`.

        A joint formula may have gaps whose nearest edge is not known. A step that ends in one is shortened.
        """
        nearest = self.inputs.into_support(self.as_inputs(points + steps))
        if len(nearest) == len(points):
            return nearest.reshape(points.shape)

        ends = np.clip(points + steps, *np.array(self.inputs.ranges, dtype=float).T)
        for _ in range(_HALVINGS):
            ends = np.where(self.inputs.contains(ends)[:, None], ends, (points + ends) / 2)
        return np.where(self.inputs.contains(ends)[:, None], ends, points)

"""Cells for features that no few boxes isolate, such as a thin oblique strip, or any feature under a joint density.

The survey of the problem has cut the inputs into thousands of small boxes. A cell here is a set of those that matter
about equally for their probability.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from theorywb.intervals.charts import Chart
from theorywb.intervals.cubature import REPETITIONS, Cubature, Rule
from theorywb.model.inputs import Inputs
from theorywb.model.inputs.space_survey import SpaceSurvey
from theorywb.simulation.cells.base import BELOW_ONE, THINNEST, Cells, Resolution, allotted

_SMALL_CELLS = 2**19  # on which a joint density is taken as constant
_CLASS_RATIO = 4  # between the importances, for their probability, of the boxes in one cell and the next
_STRETCHES = 64  # of equal importance, so that the boxes of a cell lie near one another
_CHECK_POINTS, _CHECK_NUMBERS = 8000, 200_000  # in each repetition of a check


@dataclass(frozen=True, eq=False)
class BoxSets(Cells):
    """Cell i has the boxes from `starts[i]` up to `starts[i + 1]`, whose probabilities are `box_masses`."""

    chart: Chart
    corners: np.ndarray
    sides: np.ndarray
    box_masses: np.ndarray
    starts: np.ndarray

    @cached_property
    def _positions(self) -> np.ndarray:
        """Where each box ends, if cell i is laid out from i to i + 1 in proportion to probability."""
        parts = np.split(self.box_masses, self.starts[1:-1])
        return np.concatenate([i + part.cumsum() / part.sum() for i, part in enumerate(parts)])

    def points(self, cells: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        # The first random number picks a box, and what is left of it is the place along the first axis.
        position = cells + uniform[..., 0]
        boxes = self._positions.searchsorted(position, side="right")
        boxes = boxes.clip(self.starts[cells], self.starts[cells + 1] - 1)
        length = self.box_masses[boxes] / self.masses[cells]
        inside = uniform[..., : self.chart.dim].copy()
        inside[..., 0] = np.clip(1 - (self._positions[boxes] - position) / length, 0, BELOW_ONE)
        return self.chart(self.corners[boxes] + self.sides[boxes] * inside)


def box_sets(inputs: Inputs, cubature: Cubature, resolution: Resolution) -> BoxSets:
    if inputs.joint_formula is not None:
        corners, sides, masses = cubature.small_cells(_SMALL_CELLS)
        importances = np.full(len(masses), 1 / len(masses))
    else:
        corners, ends = cubature.partition.boxes
        sides = ends - corners
        masses = cubature.partition.volumes
        importances = cubature.chances
    masses = masses / masses.sum()

    held = np.flatnonzero(masses > THINNEST**3)
    classes = np.floor(np.log(importances[held] / masses[held]) / np.log(_CLASS_RATIO)).clip(min=-1)
    order = held[np.argsort(classes, kind="stable")]
    stretches = np.floor(_STRETCHES * importances[order].cumsum())
    starts = np.flatnonzero((np.diff(np.sort(classes), prepend=-2) > 0) | (np.diff(stretches, prepend=-1) > 0))

    owners = allotted(np.add.reduceat(importances[order], starts), 4 * resolution.count)
    return BoxSets(
        masses=np.add.reduceat(masses[order], starts),
        owners=owners,
        chart=cubature.chart,
        corners=corners[order],
        sides=sides[order],
        box_masses=masses[order],
        starts=np.append(starts, len(order)),
    )


def rules_of_cells(cells: Cells, inputs: Inputs, survey: SpaceSurvey) -> list[Rule]:
    """Independent sets of test inputs from the cells, as rules that integrate against the surveyed density."""
    rounds = max(1, min(_CHECK_POINTS, _CHECK_NUMBERS // inputs.width) // len(cells.owners))
    uniform = np.random.default_rng(2).random((REPETITIONS, rounds, len(cells.owners), inputs.width))
    points = cells.points(cells.owners, uniform).reshape(REPETITIONS, -1, inputs.dim)
    weights = np.tile(cells.weights, rounds) / rounds * survey.cubature.integral(survey.density).value
    return [(repetition, weights) for repetition in points]

"""Cells for features that no few boxes isolate, such as a thin oblique strip, or any feature under a joint density.

The adaptive cubature that surveyed the problem has already cut the inputs into thousands of small boxes, finest at the
features. They are too many to have a test input each, so a cell here is a set of them. The *importance* of a box is the
chance that the cubature draws a point from it. A cell holds boxes with about the same ratio of importance to
probability, so the boxes along a thin strip form cells of their own.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from theorywb.intervals.charts import Chart
from theorywb.intervals.cubature import REPETITIONS, Cubature, Rule
from theorywb.model.inputs import Inputs
from theorywb.model.inputs.space_survey import SpaceSurvey
from theorywb.simulation.cells.base import BELOW_ONE, THINNEST, Cells, Resolution, allocate_test_inputs

# These are tuned. Finer settings follow the features better, and cost more memory or more test inputs.
_SMALL_BOXES = 2**19  # on each of which a joint density is taken to be constant
_CLASS_RATIO = 4  # the factor by which importance over probability grows from one class of boxes to the next
_STRETCHES = 64  # of equal importance, into which the boxes are also divided, so that those of a cell lie close

# A box of less probability is left out. This is far below `THINNEST`, since a box may be that thin along several axes.
_LEAST_BOX_MASS = THINNEST**3

# The size of each repetition of a check, in points and in random numbers. These are tuned, to limit its time.
_CHECK_POINTS = 8000
_CHECK_NUMBERS = 200_000


@dataclass(frozen=True, eq=False)
class BoxSets(Cells):
    """BoxSets are cells that each consist of many boxes. Cell i has those from `starts[i]` up to `starts[i + 1]`.

    Box j has the lower corner `corners[j]`, the side lengths `sides[j]` and the probability `box_masses[j]`. The
    `chart` maps its points to inputs.
    """

    chart: Chart
    corners: np.ndarray
    sides: np.ndarray
    box_masses: np.ndarray
    starts: np.ndarray

    @cached_property
    def _box_ends(self) -> np.ndarray:
        """Where each box ends, if the boxes of cell i are laid out from i to i + 1 in proportion to probability."""
        masses_by_cell = np.split(self.box_masses, self.starts[1:-1])
        return np.concatenate([i + masses.cumsum() / masses.sum() for i, masses in enumerate(masses_by_cell)])

    def points(self, cells: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        """Pick a box of each cell with the first random number, and draw a uniform point of that box."""
        position = cells + uniform[..., 0]
        boxes = self._box_ends.searchsorted(position, side="right")
        boxes = boxes.clip(self.starts[cells], self.starts[cells + 1] - 1)  # rounding must not leave the cell

        # The position within the box's own stretch is uniform again, so it serves as the first coordinate.
        share_of_cell = self.box_masses[boxes] / self.masses[cells]
        within_box = uniform[..., : self.chart.dim].copy()
        within_box[..., 0] = np.clip(1 - (self._box_ends[boxes] - position) / share_of_cell, 0, BELOW_ONE)
        return self.chart(self.corners[boxes] + self.sides[boxes] * within_box)


def group_surveyed_boxes(inputs: Inputs, cubature: Cubature, resolution: Resolution) -> BoxSets:
    """Return cells made of the cubature's boxes, with test inputs in proportion to their importance."""
    if inputs.joint_formula is not None:
        # The density varies within a box, so a histogram with much smaller boxes stands for it. Each lies round one of
        # the cubature's random points, and has that point's weight as its mass. Being one draw each, they are equally
        # important.
        corners, sides, masses = cubature.small_cells(_SMALL_BOXES)
        importances = np.full(len(masses), 1 / len(masses))
    else:
        corners, upper_corners = cubature.partition.boxes
        sides = upper_corners - corners
        masses = cubature.partition.volumes
        importances = cubature.chances
    masses = masses / masses.sum()

    order, starts = _group_by_importance(masses, importances)
    return BoxSets(
        masses=np.add.reduceat(masses[order], starts),
        test_cells=allocate_test_inputs(np.add.reduceat(importances[order], starts), resolution),
        chart=cubature.chart,
        corners=corners[order],
        sides=sides[order],
        box_masses=masses[order],
        starts=np.append(starts, len(order)),
    )


def _group_by_importance(masses: np.ndarray, importances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the numbers of the boxes in the order of their cells, and the place in that order where each cell starts.

    Boxes of next to no probability are left out. All that are less important than probable form the lowest class.
    """
    kept = np.flatnonzero(masses > _LEAST_BOX_MASS)
    classes = np.floor(np.log(importances[kept] / masses[kept]) / np.log(_CLASS_RATIO)).clip(min=-1)
    order = kept[np.argsort(classes, kind="stable")]
    stretches = np.floor(_STRETCHES * importances[order].cumsum())

    # What is prepended lies below every value, so that the first box starts a cell.
    starts_class = np.diff(np.sort(classes), prepend=-2) > 0
    starts_stretch = np.diff(stretches, prepend=-1) > 0
    return order, np.flatnonzero(starts_class | starts_stretch)


def rules_of_cells(cells: Cells, inputs: Inputs, survey: SpaceSurvey) -> list[Rule]:
    """Return independent sets of test inputs from the cells as quadrature rules, for the survey to judge.

    The survey's density need not be normalised, so the weights of a rule add up to its integral.
    """
    test_count = len(cells.test_cells)
    rounds = max(1, min(_CHECK_POINTS, _CHECK_NUMBERS // inputs.width) // test_count)
    uniform = np.random.default_rng(2).random((REPETITIONS, rounds, test_count, inputs.width))
    points = cells.points(cells.test_cells, uniform).reshape(REPETITIONS, -1, inputs.dim)
    weights = np.tile(cells.test_weights, rounds) / rounds * survey.cubature.integral(survey.density).value
    return [(repetition, weights) for repetition in points]

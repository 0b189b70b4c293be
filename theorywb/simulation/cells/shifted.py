"""Cells for test inputs that are distributed differently from the training inputs.

Each kind of inputs then has cells of its own. Those of the test inputs give the average of the error, and those of the
training inputs describe the rare data sets. On the line each kind also takes cuts from the other. The error is large
where training inputs are scarce, so the test inputs must not miss such a place. And the error at a few test inputs
depends on the few training inputs next to them, so those must be told apart.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from theorywb.model.densities.density import Density
from theorywb.model.inputs import Line, Sample
from theorywb.model.shift import ProblemUnderTest
from theorywb.model.truth import Truth
from theorywb.simulation.cells.base import BELOW_ONE, TEST_INPUTS_PER_CELL, Resolution
from theorywb.simulation.cells.intervals import probability_below
from theorywb.simulation.cells.rows import Clusters, cluster_rows, farthest_first_clusters

# The test inputs are cut wherever the training density has changed by this factor. Both numbers are tuned.
_TRAINING_STRATA = 4
_TRAINING_DENSITY_RATIO = 8

_QUANTILES = 256  # tuned: so many equally probable points stand for a test density

# The training inputs are cut at these distances on both sides of a group of test inputs, measured in expected inputs.
# A stretch of twice the last distance is never empty. Test inputs that form more groups average over many stretches.
_CUT_DISTANCES = np.array([0.5, 1, 2, 3, 4, 6, 8, 11, 16, 24, 48, 96])
_INPUTS_PER_GROUP = 16
_MOST_GROUPS = 12


@dataclass(frozen=True, eq=False)
class Ranks:
    """Ranks say where the test inputs lie among training inputs on the line.

    A share `masses[i]` of the test inputs lies where the training inputs' distribution function is `probabilities[i]`.
    That is 0 or 1 beyond the ends of their support.
    """

    probabilities: np.ndarray
    masses: np.ndarray

    @staticmethod
    def of(test: ProblemUnderTest) -> Ranks:
        """Return the ranks of some equally probable test inputs."""
        if isinstance(test.inputs, Sample):
            order = test.inputs.points.argsort()
            cumulative = test.inputs.shares[order].cumsum()
            points = test.inputs.points[order[cumulative.searchsorted(_middles(_QUANTILES))]]
        else:
            points = test.density.quantile(_middles(_QUANTILES))
        distinct, counts = np.unique(points, return_counts=True)
        return Ranks(probability_below(test.training.density, distinct), counts / _QUANTILES)

    def grouped(self, width: float) -> Ranks:
        """Return the ranks with all those in one stretch of this width joined at their mean."""
        _, group = np.unique(np.floor(self.probabilities / width), return_inverse=True)
        masses = np.bincount(group, self.masses)
        return Ranks(np.bincount(group, self.masses * self.probabilities) / masses, masses)

    def cuts(self, density: Density, n: int) -> np.ndarray:
        """Return the points at which to cut the training `density`, for data sets of n inputs.

        They lie at growing distances from each group of test inputs. If there are many groups, there are no cuts.
        """
        centres = self.grouped(_INPUTS_PER_GROUP / n).probabilities
        if len(centres) > _MOST_GROUPS:
            return np.zeros(0)
        probabilities = (centres[:, None] + np.concatenate([-_CUT_DISTANCES, _CUT_DISTANCES]) / n).ravel()
        return density.quantile(probabilities[(probabilities > 0) & (probabilities < BELOW_ONE)])


def stretches_of_test_inputs(test: ProblemUnderTest) -> tuple[np.ndarray, np.ndarray]:
    """Return the starts and the stops of ascending stretches that hold every test input that can be drawn.

    They are probabilities under the training inputs on the line. Each of a few rows is a stretch of its own.
    """
    rows = test.inputs.finite_points
    points = test.inputs.ascending_points() if rows is None else np.unique(rows)
    assert points is not None, "the test inputs are on the line too"
    if rows is not None and len(points) <= _QUANTILES:
        places = probability_below(test.training.density, points)
        return places, places
    ends = probability_below(test.training.density, points[[0, -1]])
    return ends[:1], ends[1:]


def _middles(count: int) -> np.ndarray:
    return (np.arange(count) + 0.5) / count


def cuts_for_test_inputs(test: ProblemUnderTest, resolution: Resolution) -> np.ndarray:
    """Return the points of the line at which the training inputs end, or have become much scarcer."""
    inputs = test.training.inputs
    if not isinstance(inputs, Line):
        assert inputs.finite_points is not None
        return np.array([inputs.finite_points.min(), inputs.finite_points.max()])
    edges = inputs.strata(_TRAINING_STRATA, resolution.rarest, _TRAINING_DENSITY_RATIO)
    ends = [float(end) for interval in inputs.density.support for end in interval if end.is_finite]
    return np.concatenate([inputs.density.quantile(edges[1:-1]), ends])


def cells_of_test_rows(test: ProblemUnderTest, truth: Truth | None, resolution: Resolution, in_pairs: bool) -> Clusters:
    """Return a cell for each of a few test rows, and otherwise cells of similar rows. On the line they ascend.

    Only `in_pairs` is the number of test inputs sure to be even, as a coarser quadrature rule needs it.
    """
    assert isinstance(test.inputs, Sample)
    rows, row_of_point = np.unique(test.inputs.points, axis=0, return_inverse=True)
    masses = np.bincount(row_of_point.ravel(), test.inputs.shares)
    if len(rows) <= TEST_INPUTS_PER_CELL * resolution.count:
        # If both points of each pair are one row, the coarser rule is as exact as the finer one.
        return single_rows(rows, masses, copies=2 if in_pairs else 1)
    if test.inputs.dim > 1:
        return cluster_rows(test.inputs, test.kernel, truth, resolution)
    return _runs_of_rows(rows, masses, resolution.count)


def single_rows(rows: np.ndarray, masses: np.ndarray, copies: int = 1) -> Clusters:
    """Return cells that hold one row each, and so many `copies` of it as test inputs."""
    numbers = np.arange(len(rows))
    return Clusters(masses, np.repeat(numbers, copies), rows, np.append(numbers, len(rows)), masses.cumsum() - masses)


def _runs_of_rows(rows: np.ndarray, masses: np.ndarray, count: int) -> Clusters:
    """Return runs of ascending rows of one input. No run is much more probable, or much longer, than the others.

    The first row is a run of its own, so that it can be repeated to make the number of test inputs even.
    """
    mass_before = masses.cumsum() - masses
    by_mass = np.floor(mass_before * count)
    by_place = farthest_first_clusters((rows - rows.mean())[:, None], count)
    changes = 1 + np.flatnonzero((np.diff(by_mass) != 0) | (np.diff(by_place) != 0))
    starts = np.union1d([0, 1, len(rows)], changes)

    test_cells = np.arange(len(starts) - 1)
    if len(test_cells) % 2 == 1:
        test_cells = np.append(0, test_cells)
    return Clusters(np.add.reduceat(masses, starts[:-1]), test_cells, rows, starts, mass_before)

"""Cells for inputs that are the rows of a data set.

Cells are the strata from which test inputs are drawn, and θ is the true function, if there is one.

The rows are clustered by their traits: the coordinates, √K(x, x) and |θ(x)|, each standardised. The clustering always
starts the next cluster at the row that is farthest from all the others' centres. So an unusual row, or a small group of
them, gets a cell to itself, and the test inputs cannot miss it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from theorywb.model.inputs import Sample
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.truth import Truth
from theorywb.simulation.cells.base import Cells, Resolution, allocate_test_inputs, finite_or_zero

# The limits on the number of clusters. They are tuned: too few leave unusual rows among the usual ones, and each one
# costs a test input in every data set.
_FEWEST_CLUSTERS = 48
_MOST_CLUSTERS = 256

# Once n reaches the number of distinct rows, most rows are drawn, and the error sits on the few that are not. Each row
# then needs a cell of its own. This limit is tuned, since the search for rare events factorises a matrix on the cells.
_MOST_SINGLE_ROWS = 1500


@dataclass(frozen=True, eq=False)
class Clusters(Cells):
    """Clusters are cells of rows. Cell i is `rows[starts[i]:starts[i + 1]]`.

    `mass_before[j]` is the total probability of the rows that come before row j.
    """

    rows: np.ndarray
    starts: np.ndarray
    mass_before: np.ndarray

    def points(self, cells: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        """Pick a row of each cell by inverting the distribution function of the rows."""
        first_row = self.starts[cells]
        last_row = self.starts[cells + 1] - 1
        probability = self.mass_before[first_row] + uniform[..., 0] * self.masses[cells]
        picked = self.mass_before.searchsorted(probability, side="right") - 1
        return self.rows[picked.clip(first_row, last_row)]  # rounding must not carry it into the next cell


def cluster_rows(inputs: Sample, kernel: Kernel, truth: Truth | None, resolution: Resolution) -> Clusters:
    """Return clusters of the rows, with more test inputs in those where K(x, x) or θ² is large."""
    distinct, distinct_of_row = np.unique(inputs.points, axis=0, return_inverse=True)
    distinct_of_row = distinct_of_row.ravel()
    probabilities = np.bincount(distinct_of_row, inputs.shares)
    magnitudes = [kernel(distinct, distinct)]
    if truth:
        magnitudes.append(finite_or_zero(truth(distinct)) ** 2)

    traits = _standardised(np.column_stack([distinct, *np.sqrt(np.abs(magnitudes))]), probabilities)
    cluster_of_distinct = farthest_first_clusters(traits, _number_of_clusters(len(distinct), resolution))

    relative_magnitude = 1 + sum(values / (np.average(values, weights=probabilities) or 1) for values in magnitudes)
    importances = np.bincount(cluster_of_distinct, probabilities * relative_magnitude)
    importances[np.bincount(cluster_of_distinct) <= 1] = 0  # one test input is exact on a cell of equal rows

    cluster_of_row = cluster_of_distinct[distinct_of_row]
    by_cluster = cluster_of_row.argsort(kind="stable")
    return Clusters(
        masses=np.bincount(cluster_of_row, inputs.shares),
        test_cells=allocate_test_inputs(importances, resolution),
        rows=inputs.points[by_cluster],
        starts=np.append(0, np.bincount(cluster_of_row).cumsum()),
        mass_before=np.append(0, inputs.shares[by_cluster].cumsum()[:-1]),
    )


def _standardised(columns: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Return the columns with mean 0 and variance 1, so that each counts alike in a distance. Constant ones go."""
    centred = columns - np.average(columns, axis=0, weights=probabilities)
    deviations = np.sqrt(np.average(centred**2, axis=0, weights=probabilities))
    varies = deviations > 0
    return centred[:, varies] / deviations[varies]


def _number_of_clusters(distinct_rows: int, resolution: Resolution) -> int:
    """Return the most clusters to form: one for each distinct row, if a data set holds most of those.

    Otherwise they are about half as many as the test inputs, which leaves the other half for the important clusters.
    """
    if distinct_rows <= min(resolution.n, _MOST_SINGLE_ROWS):
        return distinct_rows
    return int(np.clip(2 * resolution.count, _FEWEST_CLUSTERS, _MOST_CLUSTERS))


def farthest_first_clusters(traits: np.ndarray, most: int) -> np.ndarray:
    """Return the cluster of each row, by Gonzalez's rule: the row farthest from every centre becomes the next centre.

    The first centre is the row nearest the mean. In the end each cluster is numbered next to the one from which its
    centre came, so that neighbours stay together. The search for rare events needs that, since it empties runs of
    successive cells, and so does the coarser quadrature rule, which pairs successive test inputs.
    """
    squared_lengths = np.einsum("ij,ij->i", traits, traits)

    def squared_distances_to(centre: int) -> np.ndarray:
        distances = np.maximum(squared_lengths - 2 * (traits @ traits[centre]) + squared_lengths[centre], 0)
        distances[centre] = 0  # whatever the rounding
        return distances

    cluster_of_row = np.zeros(len(traits), dtype=int)  # numbered in the order of their creation
    final_order = [0]
    to_nearest_centre = squared_distances_to(int(squared_lengths.argmin()))
    while len(final_order) < most:
        centre = int(to_nearest_centre.argmax())
        if not to_nearest_centre[centre] > 0:
            break
        new_cluster = len(final_order)
        final_order.insert(final_order.index(cluster_of_row[centre]) + 1, new_cluster)
        to_new_centre = squared_distances_to(centre)
        cluster_of_row[to_new_centre < to_nearest_centre] = new_cluster
        to_nearest_centre = np.minimum(to_nearest_centre, to_new_centre)
    return np.argsort(final_order)[cluster_of_row]

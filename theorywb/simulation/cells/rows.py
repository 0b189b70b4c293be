"""Cells of the user's own rows: clusters, of which an unusual row or a small group of them gets one to itself."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from theorywb.model.inputs import Sample
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.truth import Truth
from theorywb.simulation.cells.base import Cells, Resolution, allotted, finite

_CLUSTERS = (48, 256)
_MOST_SINGLE = 1500  # distinct rows that may each be a cell, which they need to be once most of them are drawn


@dataclass(frozen=True, eq=False)
class Clusters(Cells):
    """Cell i is rows[starts[i]:starts[i + 1]]. `before` is the probability of the rows before each."""

    rows: np.ndarray
    starts: np.ndarray
    before: np.ndarray

    def points(self, cells: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        first, last = self.starts[cells], self.starts[cells + 1] - 1
        found = self.before.searchsorted(self.before[first] + uniform[..., 0] * self.masses[cells], side="right") - 1
        return self.rows[found.clip(first, last)]


def clusters(inputs: Sample, kernel: Kernel, truth: Truth | None, resolution: Resolution) -> Clusters:
    """By the standardised inputs, K(x, x) and θ. A cell of equal rows needs only one test input."""
    distinct, kinds = np.unique(inputs.points, axis=0, return_inverse=True)
    magnitudes = [kernel(distinct, distinct), *([finite(truth(distinct)) ** 2] if truth else [])]
    repeats = np.bincount(kinds.ravel(), inputs.shares)
    traits = np.column_stack([distinct, *np.sqrt(np.abs(magnitudes))])
    traits -= np.average(traits, axis=0, weights=repeats)
    scales = np.sqrt(np.average(traits**2, axis=0, weights=repeats))
    most = int(np.clip(2 * resolution.count, *_CLUSTERS))
    if len(distinct) <= min(resolution.n, _MOST_SINGLE):
        most = len(distinct)
    labels = _farthest_first(traits[:, scales > 0] / scales[scales > 0], most)

    relative = 1 + sum(size / (np.average(size, weights=repeats) or 1) for size in magnitudes)
    importances = np.bincount(labels, repeats * relative) * (np.bincount(labels) > 1)
    by_row = labels[kinds.ravel()]
    order, starts = by_row.argsort(kind="stable"), np.append(0, np.bincount(by_row).cumsum())
    before, owners = np.append(0, inputs.shares[order].cumsum()[:-1]), allotted(importances, 4 * resolution.count)
    return Clusters(np.bincount(by_row, inputs.shares), owners, inputs.points[order], starts, before)


def _farthest_first(traits: np.ndarray, most: int) -> np.ndarray:
    """The cluster of each row, by Gonzalez's rule: the row farthest from every centre becomes the next.

    Each cluster is numbered next to the one from which its centre came.
    """
    labels, order = np.zeros(len(traits), dtype=int), [0]
    lengths = np.einsum("ij,ij->i", traits, traits)

    def distances(centre: int) -> np.ndarray:
        return np.maximum(lengths - 2 * (traits @ traits[centre]) + lengths[centre], 0)

    nearest = distances(first := int(lengths.argmin()))
    nearest[first] = 0
    while len(order) < most and nearest[centre := int(nearest.argmax())] > 0:
        order.insert(order.index(labels[centre]) + 1, len(order))
        new = distances(centre)
        new[centre] = 0
        labels[new < nearest] = len(order) - 1
        nearest = np.minimum(nearest, new)
    return np.argsort(order)[labels]

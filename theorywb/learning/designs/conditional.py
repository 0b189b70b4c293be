"""Conditional quantiles of a density that is a formula in all its coordinates, which is Rosenblatt's transformation.

The first coordinate of a point is a quantile of its marginal density. Each later one is a quantile of its density given
the earlier ones. Each axis is cut into cells, on which that density is taken to be constant, and the later coordinates
are integrated out by a quasi-random rule. The points are a design whatever their accuracy, so they carry no error.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy  # it loads its parts on first use

from theorywb.formulas.evaluate import floats
from theorywb.formulas.space import Space
from theorywb.learning.designs.effort import blocks_of
from theorywb.model.inputs import Inputs

# These sizes are tuned. They give the quantiles about four digits in two dimensions, and two or three in more.
_SAMPLE = 2**15  # random inputs, which show where the mass lies
_CELLS_IN_THE_PLANE = 1024  # along each axis
_CELLS_IN_SPACE = 128
_EVALUATIONS = 2**23  # of the formula for one coordinate of all the points, which decides the size of the rule
_SMALLEST_RULE = 16
_BLOCK = 2**18  # evaluations at a time


@dataclass(frozen=True)
class ConditionalQuantiles:
    """ConditionalQuantiles map the unit cube onto `inputs` that have a `joint_formula`."""

    inputs: Inputs

    def __call__(self, places: np.ndarray) -> np.ndarray:
        points = np.empty(places.shape)
        for axis, edges in enumerate(self._edges):
            # The points of a grid share their earlier coordinates, and so their conditional densities.
            conditions, condition_of_point = np.unique(points[:, :axis], axis=0, return_inverse=True)
            for index, masses in enumerate(self._cell_masses(conditions)):
                members = condition_of_point == index
                points[members, axis] = _quantiles(edges, masses, places[members, axis])

        # A cell may straddle the edge of the support.
        is_outside = ~self.inputs.contains(points)
        if is_outside.any():
            _, nearest = scipy.spatial.KDTree(self._sample).query(points[is_outside])
            points[is_outside] = self._sample[nearest]
        return points

    @cached_property
    def _sample(self) -> np.ndarray:
        return self.inputs.into_support(self.inputs.sample(_SAMPLE))

    @cached_property
    def _edges(self) -> list[np.ndarray]:
        """The edges of the cells on each axis. Half are evenly spaced, and half follow the marginal distribution."""
        half = (_CELLS_IN_THE_PLANE if self.inputs.dim == 2 else _CELLS_IN_SPACE) // 2
        edges = []
        for values, (lower, upper) in zip(self._sample.T, np.array(self.inputs.ranges, dtype=float), strict=True):
            margin = values.std()  # since a conditional density may reach further than the sample
            even = np.linspace(max(values.min() - margin, lower), min(values.max() + margin, upper), half + 1)
            edges.append(np.union1d(even, np.quantile(values, (np.arange(half) + 0.5) / half)))
        return edges

    def _cell_masses(self, conditions: np.ndarray) -> np.ndarray:
        """Return the masses of the next axis's cells, up to a factor, for each row of values of the earlier axes."""
        axis = conditions.shape[1]
        edges = self._edges[axis]
        middles = (edges[:-1] + edges[1:]) / 2
        later, weights = self._rule_after(axis, _EVALUATIONS // (len(conditions) * len(middles)))
        symbols = [x for x, _ in Space(self.inputs.dim).pairs]

        masses = np.empty((len(conditions), len(middles)))
        for block in blocks_of(len(conditions), _BLOCK // (len(middles) * len(weights))):
            # The three axes of these arrays are the condition, the cell, and the node of the rule.
            earlier = [values[:, None, None] for values in conditions[block].T]
            values = dict(zip(symbols, [*earlier, middles[None, :, None], *later], strict=True))
            density = np.nan_to_num(floats(self.inputs.joint_formula, values), posinf=0)
            masses[block] = density @ weights
        return masses * np.diff(edges)

    def _rule_after(self, axis: int, affordable: int) -> tuple[list[np.ndarray], np.ndarray]:
        """Return a rule for integrals over all the later axes: the nodes' values on each axis, and their weights.

        Every cell of an axis is equally likely to get a node, so a node's weight is the product of its cells' widths.
        """
        later_edges = self._edges[axis + 1 :]
        if not later_edges:
            return [], np.ones(1)
        doublings = max(affordable, _SMALLEST_RULE).bit_length() - 1
        places = scipy.stats.qmc.Sobol(len(later_edges), seed=0).random_base2(doublings)
        nodes = []
        weights = np.ones(len(places))
        for edges, column in zip(later_edges, places.T, strict=True):
            widths = np.diff(edges)
            cells, within = np.divmod(column * len(widths), 1)
            indices = cells.astype(int)
            nodes.append(edges[indices] + within * widths[indices])
            weights *= widths[indices] / widths.mean()
        return nodes, weights


def _quantiles(edges: np.ndarray, masses: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Return quantiles of the density that has these masses between the edges, or is uniform if it has no mass."""
    cumulative = np.concatenate([[0], np.cumsum(masses if masses.any() else np.diff(edges))])
    return np.interp(probabilities * cumulative[-1], cumulative, edges)

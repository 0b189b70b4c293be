"""Maps from the unit cube onto the inputs, which carry the uniform distribution into that of the inputs.

A grid and Sobol points are made in the cube, and then mapped. `Inputs.draw` is such a map too, but it serves random
numbers, and for several kinds of inputs it would tear a grid apart. The maps here keep neighbours together, and their
cube has only as many dimensions as the support.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy  # it loads its parts on first use

from theorywb.intervals.charts import Latitudes
from theorywb.learning.designs.conditional import ConditionalQuantiles
from theorywb.learning.designs.rows import rows_at_quantiles
from theorywb.learning.designs.rules import sobol_in_cube
from theorywb.model.inputs import Ball, Inputs

# Any number will do. It keeps a design's scrambling apart from that of a rule which measures the design's error.
_STREAM_OF_DESIGNS = 7

# Each latitude of a sphere costs a slow quantile of a beta distribution. Beyond this dimension they spread Sobol points
# no better than `draw` does. It is tuned.
_MOST_LATITUDES = 8

# Conditional quantiles cost an integral for every Sobol point, except in the last coordinate. So beyond two dimensions
# the points are taken from this many random inputs, which is over ten times the size of the largest design.
_STAND_IN_ROWS = 2**17


@dataclass(frozen=True)
class MapFromCube:
    """A MapFromCube takes points of the unit cube in `dim` dimensions, a row for each, `to_inputs`."""

    dim: int
    to_inputs: Callable[[np.ndarray], np.ndarray]

    def sobol_points(self, count: int, seed: int) -> np.ndarray:
        """Return the images of the first points of a scrambled Sobol sequence, which depends on the seed alone."""
        scrambling = np.random.default_rng([seed, _STREAM_OF_DESIGNS])
        return self.to_inputs(sobol_in_cube(count, self.dim, scrambling))


def map_for_grid(inputs: Inputs) -> MapFromCube:
    """Return the map under which a grid of the cube is the natural grid of inputs that are not rows of data."""
    if inputs.is_unit_sphere:
        return MapFromCube(inputs.dim - 1, _onto_sphere)
    if isinstance(inputs, Ball):
        return MapFromCube(inputs.dim, partial(_into_ball, radius=float(inputs.radius)))
    if inputs.joint_formula is not None:
        return MapFromCube(inputs.dim, ConditionalQuantiles(inputs))
    return MapFromCube(inputs.width, inputs.draw)


def map_for_sobol(inputs: Inputs) -> MapFromCube:
    """Return the map for Sobol points. It is that of the grid wherever that is affordable for any points."""
    if inputs.finite_points is not None:
        return MapFromCube(1, rows_at_quantiles(*inputs.rule_of_rows()))
    if inputs.joint_formula is not None and inputs.dim > 2:
        rows = inputs.into_support(inputs.sample(_STAND_IN_ROWS))
        return MapFromCube(1, rows_at_quantiles(rows, np.ones(len(rows))))
    if inputs.is_unit_sphere and inputs.dim > _MOST_LATITUDES:
        return MapFromCube(inputs.width, inputs.draw)
    return map_for_grid(inputs)


def _onto_sphere(places: np.ndarray) -> np.ndarray:
    """Return points of the unit sphere. The last coordinate of a place is its longitude, and the others latitudes.

    The latitudes are quantiles, so equal cells of the cube get equal areas.
    """
    dim = places.shape[1] + 1
    # The chart puts these points on the meridian of longitude 0, where the last coordinate is 0.
    middle = np.full((len(places), 1), 0.5)
    on_meridian = Latitudes(dim)(np.hstack([places[:, :-1], middle, middle]))
    radius_of_circle = on_meridian[:, -1]
    longitude = 2 * np.pi * places[:, -1]
    on_circle = radius_of_circle[:, None] * np.column_stack([np.cos(longitude), np.sin(longitude)])
    return np.hstack([on_circle, on_meridian[:, :-2]])


def _into_ball(places: np.ndarray, radius: float) -> np.ndarray:
    """Return points of a ball. The centre of the cube goes to its centre, and equal cells get equal volumes.

    A place gives a standard normal vector z. That keeps its direction, and gets the distance from the centre which has
    the same quantile as |z|. Polar coordinates would instead put all the points of a grid on a few spokes.
    """
    dim = places.shape[1]
    scores = scipy.special.ndtri(places)
    lengths = np.linalg.norm(scores, axis=1, keepdims=True)
    distances = radius * scipy.special.chdtr(dim, lengths**2) ** (1 / dim)
    return scores * distances / np.where(lengths > 0, lengths, 1)

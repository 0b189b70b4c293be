"""The candidates: finitely many points of the support, among which the greedy and the optimal design search."""

from __future__ import annotations

import numpy as np
import scipy  # it loads scipy.stats on first use

from theorywb.formulas.evaluate import floats
from theorywb.intervals.quadrature import grid
from theorywb.learning.designs.cube import map_for_sobol
from theorywb.model.inputs import CorrelatedNormal, Inputs
from theorywb.model.inputs.proposal import coordinates

# These are tuned, by the largest variance that a greedy design leaves.
_LATTICE_SHARE = 0.7  # of the candidates, which a lattice may take up
_CORNER_SHARE = 0.25  # which are random corners, if the box has too many to take all
MANY_DIMENSIONS = 5  # from which the lattice is too coarse to cover the boundary
_BOUNDARY_SHARE = 0.6  # of the other candidates, which are then pushed towards it
_ENLARGEMENTS = (1.3, 2.4)  # the least and the greatest factor by which they are

# On an unbounded support, half the candidates are moved this many times as far from the median. A good design follows
# about the square root of the density, which is twice as wide for an exponential tail, and less for a normal one.
_WIDENING = 2

# A density counts as typical, and is not told from a larger one, at this quantile of its values at random inputs.
# Without such a cap, a pole would attract the whole design.
_TYPICAL_QUANTILE = 0.9
_TYPICAL_SAMPLE = 2000


def candidates_in(inputs: Inputs, count: int) -> np.ndarray:
    """Return up to `count` distinct points that cover the support, with its boundary. They do not depend on a seed.

    The first few are already spread widely, so that a search may break a tie in favour of the earlier candidate.
    """
    if inputs.is_discrete:
        return inputs.filling_points(count)
    if inputs.is_unit_sphere:
        return map_for_sobol(inputs).sobol_points(count, seed=0)

    if inputs.is_bounded:
        lattice = inputs.into_support(_lattice(inputs, count))
        parts = [lattice]
        if inputs.dim >= MANY_DIMENSIONS:
            parts.append(_towards_boundary(inputs, int(_BOUNDARY_SHARE * (count - len(lattice)))))
        filling = inputs.filling_points(count - sum(map(len, parts)))
        parts.append(np.random.default_rng(0).permutation(filling))
        parts.append(inputs.sample(count))  # to make up for points that have fallen into gaps, or on top of each other
    else:
        typical = map_for_sobol(inputs).sobol_points(count, seed=0)
        median = np.median(typical, axis=0, keepdims=True)
        widened = median + _WIDENING * (typical[count // 2 :] - median)
        parts = [median, typical[: count // 2], widened]
    return distinct(inputs.into_support(np.concatenate(parts)))[:count]


def distinct(points: np.ndarray) -> np.ndarray:
    """Return the points in their order, without repeats."""
    _, first_places = np.unique(points, axis=0, return_index=True)
    return points[np.sort(first_places)]


def _lattice(inputs: Inputs, count: int) -> np.ndarray:
    """Return the corners of the box round the inputs, and then what repeated halving of its sides adds to them.

    The largest variance is often at a corner or in the middle of an edge, where no scattered point would fall.
    """
    lows, highs = np.array(inputs.ranges, dtype=float).T
    levels = []
    side = 2
    while side**inputs.dim <= _LATTICE_SHARE * count:
        level = grid([np.linspace(0, 1, side)] * inputs.dim)
        levels.append(level if side == 2 else np.random.default_rng(0).permutation(level))
        side = 2 * side - 1
    if not levels:
        levels.append(np.random.default_rng(0).integers(2, size=(int(_CORNER_SHARE * count), inputs.dim)))
    points = lows + (highs - lows) * distinct(np.concatenate(levels))
    return points[:, 0] if inputs.dim == 1 else points


def _towards_boundary(inputs: Inputs, count: int) -> np.ndarray:
    """Return points on the faces and edges of the support, which in many dimensions get most of a greedy design.

    They are spread over boxes that are larger than the support, and then moved back into it.
    """
    lows, highs = np.array(inputs.ranges, dtype=float).T
    centred = scipy.stats.qmc.Halton(inputs.dim, seed=1).random(count) - 0.5
    enlargements = np.random.default_rng(0).uniform(*_ENLARGEMENTS, size=(count, 1))
    return inputs.into_support((lows + highs) / 2 + (highs - lows) * enlargements * centred)


def tail_weights(inputs: Inputs, points: np.ndarray) -> np.ndarray:
    """Return weights that are 1 where the density is typical or larger, and fall as its square root in the tails.

    Suppose that a design has the density ρ. Where the variance is proportional to 1/ρ, its mean under f is least for
    ρ ∝ √f, and that design makes the variance times √f the same everywhere.
    """
    typical = np.quantile(_log_density(inputs, inputs.sample(_TYPICAL_SAMPLE)), _TYPICAL_QUANTILE)
    return np.exp(np.minimum(_log_density(inputs, points) - typical, 0) / 2)


def _log_density(inputs: Inputs, points: np.ndarray) -> np.ndarray:
    """Return the logarithm of the density, up to a constant. Of independent inputs, only unbounded ones count."""
    if isinstance(inputs, CorrelatedNormal):
        offsets = points - np.array(inputs.mean, dtype=float).ravel()
        root = np.linalg.cholesky(np.array(inputs.covariance, dtype=float))
        scores = scipy.linalg.solve_triangular(root, offsets.T, lower=True)
        return -(scores**2).sum(axis=0) / 2

    factors = [np.ones(len(points))]
    if inputs.joint_formula is not None:
        factors.append(floats(inputs.joint_formula, coordinates(points)))
    for density, values in zip(inputs.independent_densities, points.reshape(len(points), -1).T, strict=False):
        if not (density.lower.is_finite and density.upper.is_finite):
            factors.append(density(values))
    return np.log(np.maximum(np.nan_to_num(factors), np.finfo(float).tiny)).sum(axis=0)

"""Where to cut each axis of independent inputs: between the modes of its density, and across its tails.

At large n the error sits where inputs are sparse. The *sparsity* of an interval is the logarithm of its length over its
probability, which is −log of its mean density. An axis gets two kinds of cut.

- A cut at the bottom of each *valley* of the density separates two modes, of which a data set may miss one.
- A cut wherever the density has fallen by another fixed factor divides the tails into *slabs*.

A point is made from one uniform random number for each axis, so a cut is given as a probability. A *magnitude* is a
function whose large values the test inputs must not miss, such as K(x, x) or the true function's squared distance from
its median. The *depth* of the slabs is the tail probability at which they end.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from theorywb.intervals.cover import NODES
from theorywb.intervals.quadrature import gauss
from theorywb.model.densities.density import Density
from theorywb.model.inputs import Independent, Line
from theorywb.simulation.cells.base import THINNEST, Resolution
from theorywb.simulation.cells.magnitudes import Magnitude

# A region that holds an input in fewer than this share of the data sets needs no cuts, unless a magnitude is large
# there. It is tuned: a smaller share costs more cells.
RARELY_DRAWN = 0.01

# These are tuned too. Finer settings make more cells, and each cell costs a test input in every data set.
_SLAB_RATIO = 16  # the factor by which the density falls from one slab to the next
_VALLEY_RATIO = 4  # the factor by which the density must be higher on both sides of a valley
_SLABS_PER_CELL = 4  # the most slabs of all the axes together, for each cell that was asked for
_MOST_SLABS = 240  # and their limit in any case
_THINNING = 1.5  # if there are too many slabs, their ratio is raised to this power
_COARSE_STRATA = 8  # the equal strata from which the sparsity of an axis is refined,
_STRATUM_RATIO = 4  # until the density varies by less than this factor within each

_TAIL_POINTS = 64  # at which a magnitude is tried in the tails; a rough size is enough
_NEGLIGIBLE_SHARE = 1e-4  # tuned: a tail that holds less of a mean needs no further slabs
_HARDLY_LARGER = 2  # tuned: nor does one whose values are at most so many times the largest usual one
_NEVER_DRAWN = 1e-16  # the spacing of uniform random doubles, which reach no tail of a smaller probability
_MOST_AXES = 8  # along which such tails are integrated; the others are taken to be like these, to save time


class AxisCut(NamedTuple):
    """An AxisCut divides the unit cube where the random number `axis` has the value `probability`."""

    axis: int
    probability: float


def axis_cuts(
    inputs: Independent, magnitudes: list[Magnitude], resolution: Resolution
) -> tuple[list[AxisCut], list[AxisCut]]:
    """Return the cuts at valleys, and those between slabs. The slabs go as deep into the tails as a magnitude needs."""
    usual_depth = max(RARELY_DRAWN / resolution.n, THINNEST)
    depth = min((_tail_depth(inputs, magnitude, usual_depth) for magnitude in magnitudes), default=usual_depth)
    most_slabs = _MOST_SLABS if depth < usual_depth else min(_MOST_SLABS, _SLABS_PER_CELL * resolution.count)

    valley_cuts = []
    slab_cuts = []
    for density, axes in inputs.groups.items():
        valleys, slab_edges = _cuts_of_density(density, depth, most_slabs / inputs.dim)
        valley_cuts += [AxisCut(axis, probability) for probability in valleys for axis in axes]
        slab_cuts += [AxisCut(axis, probability) for probability in slab_edges for axis in axes]
    return valley_cuts, slab_cuts


def _cuts_of_density(density: Density, depth: float, most_slabs: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the probabilities at a density's valleys, and at the edges of its slabs, in tails down to `depth`."""
    edges = Line(density).strata(_COARSE_STRATA, depth, ratio=_STRATUM_RATIO)
    sparsity = np.log(np.diff(density.quantile(edges)) / np.diff(edges) + 1e-300)
    median = np.quantile(sparsity, 0.5, weights=np.diff(edges), method="inverted_cdf")

    # The whole part of a stratum's level numbers its slab. Slab 0 has all that is as dense as the median.
    levels = np.maximum(sparsity - median, 0) / np.log(_SLAB_RATIO)
    while True:
        slab_edges = edges[1:-1][np.diff(np.floor(levels)) != 0]
        if len(slab_edges) <= most_slabs:
            return edges[_valley_bottoms(sparsity)], slab_edges
        levels /= _THINNING


def _valley_bottoms(sparsity: np.ndarray) -> list[int]:
    """Return the sparsest stratum of each run of strata that has much denser ones on both sides."""
    densest_to_left = np.minimum.accumulate(sparsity)
    densest_to_right = np.minimum.accumulate(sparsity[::-1])[::-1]
    rim = np.maximum(densest_to_left, densest_to_right)
    in_valleys = np.flatnonzero(sparsity > rim + np.log(_VALLEY_RATIO))
    valleys = np.split(in_valleys, np.flatnonzero(np.diff(in_valleys) > 1) + 1)
    return [valley[sparsity[valley].argmax()] for valley in valleys if len(valley)]


def _tail_depth(inputs: Independent, magnitude: Magnitude, depth: float) -> float:
    """Return a tail probability, at most `depth`, beyond which the magnitude has no real share of its mean.

    Each of some random points has one coordinate moved out to that probability, half of them into each tail. The depth
    is enough once the largest value there is negligible for its probability, or hardly above the usual values.
    """
    uniform = np.random.default_rng(0).random((_TAIL_POINTS, inputs.dim))
    usual_values = magnitude(inputs.draw(uniform))
    rows = np.arange(_TAIL_POINTS)
    moved_axes = np.resize(magnitude.axes, _TAIL_POINTS)
    while depth > THINNEST:
        uniform[rows, moved_axes] = np.where(rows < _TAIL_POINTS // 2, depth, 1 - depth)
        largest = magnitude(inputs.draw(uniform)).max()
        is_negligible = depth * largest <= _NEGLIGIBLE_SHARE * usual_values.mean()
        if is_negligible or largest <= _HARDLY_LARGER * usual_values.max():
            break
        depth = max(depth / _SLAB_RATIO, THINNEST)
    return depth


def mean_in_undrawn_tails(inputs: Independent, magnitude: Magnitude) -> float:
    """Return roughly the part of a magnitude's mean that lies in tails which random numbers never reach.

    Each coordinate's tails are integrated on the Gauss nodes of its density, with the others held at one random point.
    No cut can help there, so `boxes` refuses the simulation if this part is large.
    """
    axes = magnitude.axes[:: 1 + len(magnitude.axes) // _MOST_AXES]
    nodes, rule = gauss(NODES)
    total = 0.0
    for axis in axes:
        density = inputs.densities[axis]
        cover = density.cover
        weights = (cover.values * cover.mesh.jacobian(nodes) * rule).ravel() * density.factor.value
        tail_probability = np.minimum(weights.cumsum(), weights[::-1].cumsum()[::-1])
        is_undrawn = (tail_probability < _NEVER_DRAWN) & (weights > 0)
        if is_undrawn.any():
            points = np.repeat(inputs.sample(1), is_undrawn.sum(), axis=0)
            points[:, axis] = cover.mesh.points(nodes).ravel()[is_undrawn]
            total += magnitude(points) @ weights[is_undrawn]
    return total * len(magnitude.axes) / len(axes)

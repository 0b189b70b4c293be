"""Where to cut each axis of independent inputs: between the modes of the density, and across its tails."""

from __future__ import annotations

import numpy as np

from theorywb.intervals.cover import NODES
from theorywb.intervals.quadrature import gauss
from theorywb.model.densities.density import Density
from theorywb.model.inputs import Independent, Line
from theorywb.simulation.cells.base import THINNEST, Resolution
from theorywb.simulation.cells.magnitudes import Magnitude

_POINTS = 64
_MOST_SLABS = 240
_LEVEL = 16  # the factor by which the density falls from one slab to the next
_VALLEY = 4  # the factor by which it must be higher on both sides of a valley
_NEGLIGIBLE = 1e-4  # a share of a mean
_UNDRAWN = 1e-16  # the probability of a tail that uniform random numbers do not reach
_MOST_AXES = 8  # along which such tails are looked into

Cuts = list[tuple[int, float]]  # an axis, and a probability along it


def axis_cuts(inputs: Independent, wholes: list[Magnitude], resolution: Resolution) -> tuple[Cuts, Cuts]:
    """At the bottom of each valley, and where the density passes from one level to another."""
    rarest = max(0.01 / resolution.n, THINNEST)
    depth = min((_depth(inputs, magnitude, rarest) for magnitude in wholes), default=rarest)
    most = _MOST_SLABS if depth < rarest else min(_MOST_SLABS, 4 * resolution.count)
    found = [_cuts(density, depth, most / inputs.dim) for density in inputs.groups]
    valleys, slabs = (
        [
            (i, edge)
            for places, own in zip(inputs.groups.values(), found, strict=True)
            for edge in own[k]
            for i in places
        ]
        for k in (0, 1)
    )
    return valleys, slabs


def _cuts(density: Density, depth: float, most: float) -> tuple[np.ndarray, np.ndarray]:
    edges = Line(density).strata(8, depth, ratio=4)
    sparsity = np.log(np.diff(density.quantile(edges)) / np.diff(edges) + 1e-300)
    usual = np.quantile(sparsity, 0.5, weights=np.diff(edges), method="inverted_cdf")
    levels = np.maximum(sparsity - usual, 0) / np.log(_LEVEL)
    while len(slabs := edges[1:-1][np.diff(np.floor(levels)) != 0]) > most:
        levels /= 1.5
    return edges[_valleys(sparsity)], slabs


def _valleys(sparsity: np.ndarray) -> list[int]:
    """The sparsest cell of each run that has denser ones on both sides."""
    rims = np.maximum(np.minimum.accumulate(sparsity), np.minimum.accumulate(sparsity[::-1])[::-1])
    deep = np.flatnonzero(sparsity > rims + np.log(_VALLEY))
    return [run[sparsity[run].argmax()] for run in np.split(deep, np.flatnonzero(np.diff(deep) > 1) + 1) if len(run)]


def _depth(inputs: Independent, magnitude: Magnitude, depth: float) -> float:
    """That probability, or a smaller one: the magnitude has no share of its mean in a coordinate's tails beyond it."""
    uniform = np.random.default_rng(0).random((_POINTS, inputs.dim))
    usual, rows = magnitude(inputs.draw(uniform)), np.arange(_POINTS)
    while depth > THINNEST:
        uniform[rows, np.resize(magnitude.axes, _POINTS)] = np.where(rows < _POINTS // 2, depth, 1 - depth)
        top = magnitude(inputs.draw(uniform)).max()
        if depth * top <= _NEGLIGIBLE * usual.mean() or top <= 2 * usual.max():
            break
        depth = max(depth / _LEVEL, THINNEST)
    return depth


def faint_mean(inputs: Independent, magnitude: Magnitude) -> float:
    """Roughly the part of the magnitude's mean that lies in tails which are never drawn."""
    axes, total, (nodes, rule) = magnitude.axes[:: 1 + len(magnitude.axes) // _MOST_AXES], 0.0, gauss(NODES)
    for axis in axes:
        found = inputs.densities[axis].cover
        weights = (found.values * found.mesh.jacobian(nodes) * rule).ravel() * inputs.densities[axis].factor.value
        is_faint = (np.minimum(weights.cumsum(), weights[::-1].cumsum()[::-1]) < _UNDRAWN) & (weights > 0)
        if is_faint.any():
            points = np.repeat(inputs.sample(1), is_faint.sum(), axis=0)
            points[:, axis] = found.mesh.points(nodes).ravel()[is_faint]
            total += magnitude(points) @ weights[is_faint]
    return total * len(magnitude.axes) / len(axes)

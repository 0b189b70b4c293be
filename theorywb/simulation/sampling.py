"""Drawing the inputs, and the test inputs over which errors are averaged."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from theorywb.model.problem import Problem

_THINNEST = 1e-14


@dataclass(frozen=True)
class Sampler:
    """Points are measured from the problem's `origin`, as `kernel.shifted(origin)` takes them."""

    problem: Problem

    @cached_property
    def origin(self) -> float:
        return float(self.problem.origin)

    def points(self, probability: np.ndarray) -> np.ndarray:
        return self.problem.density.quantile(probability) - self.origin

    def strata(self, count: int, rarest: float, ratio: float) -> np.ndarray:
        """The edges, in probability, of an even number of cells: `count` equal ones, halved where the density varies.

        At large n much of the error sits where inputs are rare, in tails and between modes, and equal cells would
        hardly ever put a point there. So a cell is halved until the density varies by less than `ratio` across it, or
        its probability is below `rarest`. The ratio is relaxed if that takes too many cells.
        """
        edges = np.linspace(0, 1, count + 1)
        while len(edges) < 4 * count + 300:
            steps = np.diff(self.points(np.linspace(edges[:-1], edges[1:], 5)), axis=0)
            uneven = np.ptp(np.log(abs(steps) + 1e-300), axis=0) > np.log(ratio)
            halved = np.flatnonzero(uneven & (np.diff(edges) > max(rarest, _THINNEST)))
            if not len(halved):
                return edges if len(edges) % 2 else np.insert(edges, 1, edges[1] / 2)
            edges = np.insert(edges, halved + 1, (edges[halved] + edges[halved + 1]) / 2)
        return self.strata(count, rarest, ratio * ratio)

    def within(self, edges: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        """A random point of each cell. With the cells' widths as weights, they give an unbiased average."""
        return self.points(edges[:-1] + np.diff(edges) * uniform)


def uniforms(key: tuple[int, ...], rows: range, width: int) -> np.ndarray:
    """Some rows of the endless table of random numbers that the key names: how work is split changes nothing."""
    return np.random.Generator(np.random.PCG64(key).advance(rows.start * width)).random((len(rows), width))


def nested_rules(weights: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """The weights, and beside them those of cells twice as wide, each of which keeps one of its two points."""
    pairs = weights.reshape(-1, 2)
    first = uniform * pairs.sum(axis=1) < pairs[:, 0]
    coarse = (np.stack([first, ~first], axis=-1) * pairs.sum(axis=1)[:, None]).reshape(len(uniform), -1)
    return np.stack([np.broadcast_to(weights, coarse.shape), coarse], axis=-1)

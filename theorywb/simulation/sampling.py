"""Drawing the inputs, and the test inputs over which errors are averaged."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from theorywb.model.problem import Problem

_THINNEST = 1e-15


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
        """The edges, in probability, of an even number of cells: `count` equal ones, those at the ends cut further.

        Most of the error at large n sits where the inputs are rare, so there the cells shrink by `ratio` each, down to
        the probability `rarest`. An end at which the density does not fade needs none of that.
        """
        tail = ratio ** -np.arange(1, np.log(1 / max(rarest, _THINNEST)) / np.log(ratio) + 1)
        tail = tail[np.diff(tail, prepend=1) > -1 / count]
        low, high = (tail if self._fades(end) else tail[:0] for end in (0, 1))
        edges = np.unique(np.concatenate([np.linspace(0, 1, count + 1), low, 1 - high]))
        return edges if len(edges) % 2 else np.insert(edges, 1, edges[1] / 2)

    def _fades(self, end: int) -> bool:
        near, far = np.ptp(self.points(abs(end - np.array([[1e-6, 2e-6], [0.05, 0.1]]))), axis=1) / [1e-6, 0.05]
        return bool(near > 3 * far)

    def within(self, edges: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        """A random point of each cell. With the cells' widths as weights, they give an unbiased average."""
        return self.points(edges[:-1] + np.diff(edges) * uniform)


def uniforms(key: tuple[int, ...], rows: range, width: int) -> np.ndarray:
    """Some rows of the endless table of random numbers that the key names, so that how work is split changes nothing."""
    return np.random.Generator(np.random.PCG64(key).advance(rows.start * width)).random((len(rows), width))


def nested_rules(weights: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """The weights, and beside them those of cells twice as wide, each of which keeps one of its two points."""
    pairs = weights.reshape(-1, 2)
    first = uniform * pairs.sum(axis=1) < pairs[:, 0]
    coarse = (np.stack([first, ~first], axis=-1) * pairs.sum(axis=1)[:, None]).reshape(len(uniform), -1)
    return np.stack([np.broadcast_to(weights, coarse.shape), coarse], axis=-1)

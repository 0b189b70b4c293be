"""Drawing the inputs, and the test inputs over which errors are averaged."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from theorywb.model.problem import Problem
from theorywb.model.space_problem import SpaceProblem

_THINNEST = 1e-14


@dataclass(frozen=True)
class Sampler:
    """Points are measured from the problem's `origin`, as `kernel.shifted(origin)` takes them."""

    problem: Problem
    width: ClassVar[int] = 1  # uniform random numbers to a point

    def drawn(self, uniform: np.ndarray) -> np.ndarray:
        """Points, from `width` random numbers for each along the last axis."""
        return self.points(uniform)

    def spread(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Points that reach everywhere; and others, with their weights, to average over."""
        edges = self.strata(1500, rarest=1e-13, ratio=1.05)
        # The second set avoids the cells' middles, which could hide a kernel's period.
        trial = self.within(edges, np.arange(1, len(edges)) * 0.6180339887 % 1)
        return self.points(np.clip(edges, 1e-13, 1 - 1e-13)), trial, np.diff(edges)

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


@dataclass(frozen=True)
class SpaceSampler:
    """A Sampler beyond the line, where test inputs are drawn as the others are."""

    problem: SpaceProblem
    origin: ClassVar[float] = 0.0

    @property
    def width(self) -> int:
        return self.problem.density.width

    def drawn(self, uniform: np.ndarray) -> np.ndarray:
        return self.problem.density.draw(uniform.reshape(len(uniform), -1, self.width))

    def spread(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        points = self.problem.sample(5000)
        return points[:2000], points[2000:], np.full(3000, 1 / 3000)

    def strata(self, count: int, rarest: float, ratio: float) -> np.ndarray:
        return np.linspace(0, 1, 4 * count + 1)

    def within(self, edges: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        return self.drawn(uniform)


AnySampler = Sampler | SpaceSampler


def uniforms(key: tuple[int, ...], rows: range, width: int) -> np.ndarray:
    """Some rows of the endless table of random numbers that the key names: how work is split changes nothing."""
    return np.random.Generator(np.random.PCG64(key).advance(rows.start * width)).random((len(rows), width))


def nested_rules(weights: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """The weights, and beside them those of cells twice as wide, each of which keeps one of its two points."""
    pairs = weights.reshape(-1, 2)
    first = uniform * pairs.sum(axis=1) < pairs[:, 0]
    coarse = (np.stack([first, ~first], axis=-1) * pairs.sum(axis=1)[:, None]).reshape(len(uniform), -1)
    return np.stack([np.broadcast_to(weights, coarse.shape), coarse], axis=-1)

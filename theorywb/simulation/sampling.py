"""Drawing the inputs, and the test inputs over which errors are averaged."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from theorywb.model.kernels.kernel import Kernel
from theorywb.model.problem import Problem
from theorywb.simulation.cells import Cells


@dataclass(frozen=True)
class Sampler:
    """A problem's inputs, measured from its `origin` so that their differences keep their digits."""

    problem: Problem

    @cached_property
    def origin(self) -> float:
        return float(self.problem.origin)

    @property
    def kernel(self) -> Kernel:
        """The kernel of the points that this gives."""
        return self.problem.kernel.shifted(self.problem.origin)

    @property
    def width(self) -> int:
        return self.problem.inputs.width

    def drawn(self, uniform: np.ndarray) -> np.ndarray:
        """A row of points from each row of random numbers, which has `width` of them for each point."""
        return self.problem.inputs.draw(uniform.reshape(len(uniform), -1, self.width)) - self.origin

    def within(self, cells: Cells, which: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        """As `drawn`, with each point from the cell that `which` names."""
        return cells.points(which, uniform.reshape(len(uniform), -1, self.width)) - self.origin

    def representatives(self, cells: Cells, which: np.ndarray, key: int = 0) -> np.ndarray:
        """A point from each cell that `which` names, the same on every call."""
        return self.within(cells, which, uniforms((key,), range(1), len(which) * self.width))[0]


def uniforms(key: tuple[int, ...], rows: range, width: int) -> np.ndarray:
    """Some rows of the endless table of random numbers that the key names: how work is split changes nothing."""
    return np.random.Generator(np.random.PCG64(key).advance(rows.start * width)).random((len(rows), width))


def nested_rules(weights: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """The weights, and beside them those of cells twice as wide, each of which keeps one of its two points."""
    pairs = weights.reshape(-1, 2)
    first = uniform * pairs.sum(axis=1) < pairs[:, 0]
    coarse = (np.stack([first, ~first], axis=-1) * pairs.sum(axis=1)[:, None]).reshape(len(uniform), -1)
    return np.stack([np.broadcast_to(weights, coarse.shape), coarse], axis=-1)

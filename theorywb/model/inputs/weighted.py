"""Points with weights, such as a quadrature rule or the cells of a mesh."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from theorywb.base.estimate import Estimate
from theorywb.intervals.cubature import Rule
from theorywb.model.inputs.base import variances
from theorywb.model.inputs.sample import Sample
from theorywb.model.kernels.kernel import Kernel


@dataclass(frozen=True, eq=False)
class WeightedPoints(Sample):
    """They are the measure itself, and no sample of another. The weights are positive."""

    weights: np.ndarray

    @property
    def exact_rule(self) -> Rule:
        return self.points, self.weights

    @property
    def mass(self) -> float:
        return float(self.weights.sum())

    @property
    def is_probability(self) -> bool:
        return abs(self.mass - 1) < 1e-12

    @property
    def shares(self) -> np.ndarray:
        return self.weights / self.mass

    @cached_property
    def _cumulative(self) -> np.ndarray:
        return self.shares.cumsum()[:-1]

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        return self.points[self._cumulative.searchsorted(uniform[..., 0], side="right")]

    def trace(self, kernel: Kernel) -> Estimate:
        return Estimate(value := float(variances(kernel, self.points) @ self.weights), 1e-14 * abs(value))

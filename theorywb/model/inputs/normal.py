"""Normal inputs that are correlated."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy  # it loads scipy.special on first use
import sympy as sp

from theorywb.base.errors import InputError
from theorywb.intervals.charts import NormalScores
from theorywb.intervals.cubature import Rule
from theorywb.intervals.quadrature import grid
from theorywb.model.densities.density import Density
from theorywb.model.inputs.base import Inputs
from theorywb.model.inputs.windows import Windows


@dataclass(frozen=True)
class CorrelatedNormal(Inputs):
    mean: sp.ImmutableMatrix
    covariance: sp.ImmutableMatrix
    has_chords = True
    has_gauss_rule = True

    def __post_init__(self) -> None:
        if self.covariance.shape != (self.dim, self.dim):
            raise InputError(f"A mean of {self.dim} entries needs a covariance of {self.dim} rows and columns.")
        matrix = np.array(self.covariance, dtype=float)
        if not np.allclose(matrix, matrix.T, rtol=1e-12, atol=0):
            raise InputError("The covariance of a normal density must be symmetric.")
        scales = np.sqrt(abs(matrix.diagonal()))
        if not scales.all() or np.linalg.eigvalsh(matrix / np.outer(scales, scales))[0] < 1e-14:
            raise InputError("The covariance of a normal density must be positive definite.")

    @property
    def dim(self) -> int:
        return len(self.mean)

    @property
    def text(self) -> str:
        return f"a correlated normal density in {self.dim} dimensions"

    @cached_property
    def _root(self) -> np.ndarray:
        return np.linalg.cholesky(np.array(self.covariance, dtype=float))

    @property
    def chart(self) -> NormalScores:
        return NormalScores(self.dim, np.array(self.mean, dtype=float).ravel(), self._root)

    def gauss_rule(self, order: int) -> Rule:
        """Return the Gauss–Hermite rule in each of the independent scores from which the inputs are made."""
        scores, weights = scipy.special.roots_hermitenorm(order)
        chart = self.chart
        points = chart.mean + grid([scores] * self.dim) @ chart.root.T
        return points, grid([weights / weights.sum()] * self.dim).prod(axis=1)

    def windows(self, depth: float) -> Windows:
        standard = Windows.product([Windows.of_density(Density.read("normal(0, 1)"), depth)] * self.dim)
        return standard.mapped(np.array(self.mean, dtype=float).ravel(), self._root)

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        standard = scipy.special.ndtri(np.maximum(uniform, 2.0**-54))
        return np.array(self.mean, dtype=float).ravel() + standard @ self._root.T

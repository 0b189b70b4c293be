"""Inputs that are uniform in a ball."""

from dataclasses import dataclass

import numpy as np
import sympy as sp

from theorywb.intervals.charts import Latitudes
from theorywb.model.inputs.base import Inputs
from theorywb.model.inputs.sphere import Sphere
from theorywb.model.inputs.windows import SCALES, Windows


@dataclass(frozen=True)
class Ball(Inputs):
    dim: int
    radius: sp.Expr

    @property
    def text(self) -> str:
        return f"the ball of radius {self.radius} in {self.dim} dimensions"

    @property
    def width(self) -> int:
        return self.dim + 1

    @property
    def ranges(self) -> list[tuple[sp.Expr, sp.Expr]]:
        return [(-self.radius, self.radius)] * self.dim

    @property
    def chart(self) -> Latitudes:
        return Latitudes(self.dim, is_ball=True, radius=float(self.radius))

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        return float(self.radius) * uniform[..., :1] ** (1 / self.dim) * Sphere(self.dim).draw(uniform[..., 1:])

    def evenly(self) -> Inputs:
        return self

    def windows(self, depth: float) -> Windows:
        """Balls that lie inside this one."""
        radius = float(self.radius)
        return Windows.alike(self.dim * np.log(SCALES), 2 * radius * SCALES, self.dim, radius)

    def into_support(self, x: np.ndarray) -> np.ndarray:
        return x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True) / float(self.radius), 1)

    def contains(self, x: np.ndarray) -> np.ndarray:
        return np.linalg.norm(x, axis=-1) <= float(self.radius)

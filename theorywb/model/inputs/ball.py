"""Inputs that are uniform in a ball."""

from dataclasses import dataclass

import numpy as np
import scipy  # it loads scipy.special on first use
import sympy as sp

from theorywb.intervals.charts import Latitudes
from theorywb.intervals.cubature import Rule
from theorywb.model.inputs.base import Inputs
from theorywb.model.inputs.sphere import Sphere, rule_of_directions
from theorywb.model.inputs.windows import SCALES, Windows


@dataclass(frozen=True)
class Ball(Inputs):
    dim: int
    radius: sp.Expr
    has_chords = True
    has_gauss_rule = True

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

    def gauss_rule(self, order: int) -> Rule:
        radii, by_radius = scipy.special.roots_jacobi(
            2 * order // 3 if self.dim == 2 else 3 * order // 4, 0, self.dim - 1
        )
        directions, weights = rule_of_directions(self.dim, order)
        points = np.multiply.outer(float(self.radius) * (1 + radii) / 2, directions)
        return points.reshape(-1, self.dim), np.outer(by_radius / by_radius.sum(), weights).ravel()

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

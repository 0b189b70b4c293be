"""Inputs that are uniform on a sphere."""

from dataclasses import dataclass, replace

import numpy as np
import scipy  # it loads its parts on first use
import sympy as sp

from theorywb.intervals.charts import Latitudes
from theorywb.intervals.cubature import Rule
from theorywb.intervals.quadrature import gauss, grid
from theorywb.model.inputs.base import Inputs
from theorywb.model.inputs.windows import SCALES, Windows
from theorywb.model.kernels.kernel import Kernel


@dataclass(frozen=True)
class Sphere(Inputs):
    """The unit sphere of R^dim."""

    dim: int
    is_unit_sphere = True
    has_chords = True
    has_gauss_rule = True
    is_drawn_by_chart = True

    @property
    def text(self) -> str:
        return f"the sphere in {self.dim} dimensions"

    @property
    def ranges(self) -> list[tuple[sp.Expr, sp.Expr]]:
        return [(-sp.S.One, sp.S.One)] * self.dim

    @property
    def chart(self) -> Latitudes:
        return Latitudes(self.dim)

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        normal = scipy.special.ndtri(np.clip(uniform, 1e-17, 1 - 1e-16))
        return normal / np.linalg.norm(normal, axis=-1, keepdims=True)

    def points_to_plot(self) -> np.ndarray | None:
        return self.sample(600) if self.dim == 2 else None

    def gauss_rule(self, order: int) -> Rule:
        return rule_of_directions(self.dim, 2 * order)

    def evenly(self) -> Inputs:
        return self

    def is_homogeneous_for(self, kernel: Kernel) -> bool:
        return kernel.expr is not None and not kernel.expr.has(*(x for pair in kernel.space.pairs for x in pair))

    def windows(self, depth: float) -> Windows:
        """The cap of the points within a distance of the input."""
        half = (self.dim - 1) / 2
        with np.errstate(divide="ignore"):
            chances = np.log(scipy.special.betainc(half, half, SCALES**2))
        return replace(Windows.alike(chances, 2 * SCALES, self.dim, 1.0), on_sphere=True)

    def across(self, count: int) -> np.ndarray:
        return self.draw(scipy.stats.qmc.Halton(self.dim, seed=0).random(count))

    def into_support(self, x: np.ndarray) -> np.ndarray:
        return x / np.linalg.norm(x, axis=-1, keepdims=True)

    def _squared_norm(self, coordinates: list[sp.Symbol]) -> sp.Expr:
        return sp.S.One


def rule_of_directions(dim: int, order: int) -> Rule:
    """Return a rule on the circle or the sphere: equal steps round the axis, and Gauss's rule in the height."""
    turns = np.linspace(0, 2 * np.pi, 2 * order - 1, endpoint=False)
    heights, by_height = gauss(order) if dim == 3 else (np.array([0.5]), np.ones(1))
    turn, height = grid([turns, 2 * heights - 1]).T
    ring, weights = np.sqrt(1 - height**2), grid([np.ones(len(turns)), by_height]).prod(axis=1)
    return np.column_stack([ring * np.cos(turn), ring * np.sin(turn), height])[:, :dim], weights / weights.sum()

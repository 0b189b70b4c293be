"""Inputs that are uniform on a sphere."""

from dataclasses import dataclass, replace

import numpy as np
import scipy  # it loads its parts on first use
import sympy as sp

from theorywb.intervals.charts import Latitudes
from theorywb.model.inputs.base import Inputs
from theorywb.model.inputs.windows import SCALES, Windows
from theorywb.model.kernels.kernel import Kernel


@dataclass(frozen=True)
class Sphere(Inputs):
    """The unit sphere of R^dim."""

    dim: int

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

"""Inputs that are uniform on the unit sphere of R^d. For d = 2 that is the circle.

Every input is like every other under a rotation. So a kernel of x·y and |x − y| alone has a constant variance, and its
eigenfunctions are the spherical harmonics, which `spectra.sphere` uses.

`base.Inputs` says what each method is for. The docstrings here say how it is done for this kind of inputs.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy  # it loads its parts on first use
import sympy as sp

from theorywb.intervals.charts import Latitudes
from theorywb.intervals.cubature import Rule
from theorywb.intervals.quadrature import gauss, grid
from theorywb.model.inputs.base import GREATEST_PROBABILITY, LEAST_PROBABILITY, Inputs
from theorywb.model.inputs.windows import SCALES, Windows
from theorywb.model.kernels.kernel import Kernel

_PLOT_POINTS = 600  # random ones, which are enough to look like a whole circle


@dataclass(frozen=True)
class Sphere(Inputs):
    """A Sphere is the uniform distribution on the points of R^dim with |x| = 1."""

    dim: int
    is_unit_sphere = True
    has_chords = True  # the great circle between two inputs stays on the sphere
    has_gauss_rule = True  # which is asked for only in two and three dimensions
    is_drawn_by_chart = True

    @property
    def text(self) -> str:
        return f"the sphere in {self.dim} dimensions"

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        """Return the directions of standard normal vectors, which are uniform."""
        normal = scipy.special.ndtri(np.clip(uniform, LEAST_PROBABILITY, GREATEST_PROBABILITY))
        return self.into_support(normal)

    @property
    def ranges(self) -> list[tuple[sp.Expr, sp.Expr]]:
        return [(-sp.S.One, sp.S.One)] * self.dim

    @property
    def chart(self) -> Latitudes:
        return Latitudes(self.dim)

    def into_support(self, x: np.ndarray) -> np.ndarray:
        return x / np.linalg.norm(x, axis=-1, keepdims=True)

    def uniform_on_support(self) -> Inputs:
        return self

    def is_homogeneous_for(self, kernel: Kernel) -> bool:
        """Say whether the kernel's formula names no single coordinate, so that every rotation leaves it unchanged.

        No place is then better than another to observe, which the rate of the largest information gain uses.
        """
        coordinates = [symbol for pair in kernel.space.pairs for symbol in pair]
        return kernel.expr is not None and not kernel.expr.has(*coordinates)

    def windows(self, depth: float) -> Windows:
        """Return the caps of the points within a distance 2t of an input, for each t ≤ 1 of the SCALES.

        For a random y, |x − y|²/4 has the beta distribution with both parameters (d − 1)/2, which gives their mass.
        The density has no tails to follow, so the `depth` is not needed.
        """
        parameter = (self.dim - 1) / 2
        with np.errstate(divide="ignore"):
            log_probabilities = np.log(scipy.special.betainc(parameter, parameter, SCALES**2))
        return replace(Windows.alike(log_probabilities, 2 * SCALES, self.dim, radius=1.0), on_sphere=True)

    def points_to_plot(self) -> np.ndarray | None:
        return self.sample(_PLOT_POINTS) if self.dim == 2 else None

    def filling_points(self, count: int) -> np.ndarray:
        """Return evenly spread points, among which to search for a worst place, as for the largest posterior variance.

        Quasi-random inputs will do, since the density is uniform and the sphere has no boundary.
        """
        return self.draw(scipy.stats.qmc.Halton(self.dim, seed=0).random(count))

    def gauss_rule(self, order: int) -> Rule:
        """Return a rule of twice the order, which is affordable since the sphere has one dimension fewer than a box."""
        return rule_of_directions(self.dim, 2 * order)

    def _squared_norm(self, coordinates: list[sp.Symbol]) -> sp.Expr:
        """Return |x|² = 1, by which K(x, x) is seen to be constant for a kernel of x·y."""
        return sp.S.One


def rule_of_directions(dim: int, order: int) -> Rule:
    """Return a quadrature rule on the circle (`dim` 2) or the sphere (`dim` 3), with weights that add up to 1.

    It has 2·order − 1 equal steps in the longitude. On the sphere the height is uniform on [−1, 1], and gets Gauss's
    rule. The circle is the equator. Those steps integrate the frequencies up to 2·order − 2 exactly, which is about the
    degree that Gauss's rule reaches.
    """
    longitudes = np.linspace(0, 2 * np.pi, 2 * order - 1, endpoint=False)
    if dim == 3:
        nodes, height_weights = gauss(order)  # on [0, 1]
    else:
        nodes = np.array([0.5])
        height_weights = np.ones(1)
    longitude, height = grid([longitudes, 2 * nodes - 1]).T
    radius = np.sqrt(1 - height**2)
    points = np.column_stack([radius * np.cos(longitude), radius * np.sin(longitude), height])
    weights = grid([np.ones(len(longitudes)), height_weights]).prod(axis=1)
    return points[:, :dim], weights / weights.sum()

"""Inputs that are uniform in a ball round the origin.

In d dimensions such a point is a uniform direction times a distance r from the centre, with P(r ≤ t·radius) = t^d.

`base.Inputs` says what each method is for. The docstrings here say how it is done for this kind of inputs.
"""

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
    """A Ball is the uniform distribution on the points of R^dim with |x| ≤ `radius`, which is an exact number."""

    dim: int
    radius: sp.Expr
    has_chords = True  # the segment between two inputs stays in the ball
    has_gauss_rule = True

    @property
    def text(self) -> str:
        return f"the ball of radius {self.radius} in {self.dim} dimensions"

    @property
    def width(self) -> int:
        """One random number gives the distance from the centre, and `dim` more give the direction."""
        return self.dim + 1

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        distances = float(self.radius) * uniform[..., :1] ** (1 / self.dim)
        return distances * Sphere(self.dim).draw(uniform[..., 1:])

    @property
    def ranges(self) -> list[tuple[sp.Expr, sp.Expr]]:
        return [(-self.radius, self.radius)] * self.dim

    @property
    def chart(self) -> Latitudes:
        return Latitudes(self.dim, is_ball=True, radius=float(self.radius))

    def contains(self, x: np.ndarray) -> np.ndarray:
        return np.linalg.norm(x, axis=-1) <= float(self.radius)

    def into_support(self, x: np.ndarray) -> np.ndarray:
        """Return the points, with each that lies outside moved along its radius to the surface."""
        return x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True) / float(self.radius), 1)

    def uniform_on_support(self) -> Inputs:
        return self

    def windows(self, depth: float) -> Windows:
        """Return neighbourhoods of known probability, whose observations bound the posterior variance at an input.

        For each scale s ≤ 1 of the SCALES, every input lies in some ball of s times the radius that fits inside this
        one, and so has the probability s^d. The density has no tails to follow, so the `depth` is not needed.
        """
        radius = float(self.radius)
        log_probabilities = self.dim * np.log(SCALES)
        diameters = 2 * radius * SCALES
        return Windows.alike(log_probabilities, diameters, self.dim, radius)

    def gauss_rule(self, order: int) -> Rule:
        """Return the product of a rule of directions and the Gauss–Jacobi rule for the weight r^(d − 1).

        The radius is half a diameter, so it gets fewer nodes than the `order`. The two shares are tuned.
        """
        count = 2 * order // 3 if self.dim == 2 else 3 * order // 4
        nodes, radial_weights = scipy.special.roots_jacobi(count, 0, self.dim - 1)  # on [−1, 1]
        distances = float(self.radius) * (1 + nodes) / 2
        directions, direction_weights = rule_of_directions(self.dim, order)
        points = np.multiply.outer(distances, directions).reshape(-1, self.dim)
        return points, np.outer(radial_weights / radial_weights.sum(), direction_weights).ravel()

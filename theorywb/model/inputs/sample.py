"""The user's own rows as a distribution of inputs.

Rows can mean two things. A `Sample` stands for a larger population, so its eigenvalues are estimates with a sampling
error, and they say nothing of very large n. `WeightedPoints` are the distribution itself, as the nodes of a quadrature
rule or the cells of a mesh are, so their eigenvalues are exact.

`base.Inputs` says what each method is for. The docstrings here say how it is done for this kind of inputs.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import sympy as sp

from theorywb.base.estimate import Estimate
from theorywb.formulas.symbols import Values
from theorywb.intervals.cubature import Rule
from theorywb.model.inputs.base import Inputs, variances
from theorywb.model.inputs.validity import CHECK_POINTS, check_matrix
from theorywb.model.inputs.variance import LargestVariance
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.truth import Truth

# A sample represents its population up to the n at which its D′ may fall short of the population's by this share.
SAMPLE_BIAS = 0.1

# The allowances for rounding, as relative errors: in a mean over rows, in a weighted sum, and in a mass of 1.
_ROUNDING_OF_A_MEAN = 1e-15
_ROUNDING_OF_A_SUM = 1e-14
_UNIT_MASS = 1e-12

# A picture has this many points along a line, or at most about this many rows in a plane.
_PLOT_POINTS = 300
_MOST_PLOTTED_ROWS = 2000


@dataclass(frozen=True, eq=False)
class Sample(Inputs):
    """A Sample is a set of `points` that are equally likely: a row for each, or with one input a flat array.

    `labels` has the true function's value at each row, or is None. `column_names` is empty for unnamed columns.
    """

    points: np.ndarray
    text: str
    labels: np.ndarray | None = field(default=None, kw_only=True)
    column_names: tuple[str, ...] = field(default=(), kw_only=True)

    @property
    def dim(self) -> int:
        return 1 if self.points.ndim == 1 else self.points.shape[1]

    @property
    def width(self) -> int:
        """One random number picks a row."""
        return 1

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        return self.points[(uniform[..., 0] * len(self.points)).astype(int)]

    @property
    def ranges(self) -> None:
        return None

    @property
    def finite_points(self) -> np.ndarray:
        return self.points

    @property
    def shares(self) -> np.ndarray:
        """The probability of each row."""
        return np.full(len(self.points), 1 / len(self.points))

    def points_to_plot(self) -> np.ndarray | None:
        """Return a grid over the range of one input, or evenly chosen rows of two."""
        if self.dim == 1:
            return np.linspace(self.points.min(), self.points.max(), _PLOT_POINTS)
        if self.dim == 2:
            stride = 1 + len(self.points) // _MOST_PLOTTED_ROWS
            return self.points[::stride]
        return None

    def filling_points(self, count: int) -> np.ndarray:
        """Return the places to search for a worst input: at most `count` distinct rows, in a random order."""
        return np.random.default_rng(0).permutation(np.unique(self.points, axis=0))[:count]

    def check(self, kernel: Kernel) -> None:
        """Check the kernel's matrix alone. On finitely many points a kernel may jump at x = y."""
        points = self.sample(CHECK_POINTS)
        check_matrix(kernel, kernel.gram(points), points)

    def trace(self, kernel: Kernel) -> Estimate:
        """Return the mean of K(x, x) over the rows themselves, whose only error is rounding."""
        if self.constant_variance(kernel) is not None:
            return super().trace(kernel)  # which reads the constant from the formula, with a proved error
        values = variances(kernel, self.points)
        return Estimate(float(values.mean()), float(_ROUNDING_OF_A_MEAN * abs(values).mean()))

    def largest_variance(self, kernel: Kernel, values: Values) -> LargestVariance | None:
        """Return the largest K(x, x) of the rows; None if the kernel has parameters, since it is found in numbers."""
        return None if values else LargestVariance.among(variances(kernel, self.points))

    def check_square_integrable(self, truth: Truth) -> None:
        """Accept every function, since a mean over finitely many rows is finite."""


@dataclass(frozen=True, eq=False)
class WeightedPoints(Sample):
    """WeightedPoints are rows with positive `weights`, which are the measure itself and no sample of another."""

    weights: np.ndarray

    @property
    def exact_rule(self) -> Rule:
        return self.points, self.weights

    @property
    def mass(self) -> float:
        return float(self.weights.sum())

    @property
    def is_probability(self) -> bool:
        return abs(self.mass - 1) < _UNIT_MASS

    @property
    def shares(self) -> np.ndarray:
        return self.weights / self.mass

    @cached_property
    def _boundaries(self) -> np.ndarray:
        """The random numbers at which `draw` passes from one row to the next."""
        return self.shares.cumsum()[:-1]

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        return self.points[self._boundaries.searchsorted(uniform[..., 0], side="right")]

    def trace(self, kernel: Kernel) -> Estimate:
        """Return Σ w_i K(x_i, x_i)."""
        value = float(variances(kernel, self.points) @ self.weights)
        return Estimate(value, _ROUNDING_OF_A_SUM * abs(value))


@dataclass(frozen=True, eq=False)
class SinglePoint(WeightedPoints):
    """A SinglePoint is one test input, with exact `coordinates`.

    A coordinate may have parameters. Until those have values, its entry in `points` is not a number.
    """

    coordinates: tuple[sp.Expr, ...]

    @staticmethod
    def at(coordinates: Sequence[sp.Expr], text: str) -> SinglePoint:
        """Return the point that has these coordinates."""
        numbers = np.array([np.nan if coordinate.free_symbols else float(coordinate) for coordinate in coordinates])
        points = numbers if len(numbers) == 1 else numbers[None]
        return SinglePoint(points, text, np.ones(1), tuple(coordinates))

    @property
    def parameters(self) -> frozenset[sp.Symbol]:
        return frozenset(sp.Tuple(*self.coordinates).free_symbols)

    def substituted(self, values: Values) -> SinglePoint:
        return SinglePoint.at([coordinate.xreplace(values) for coordinate in self.coordinates], self.text)

"""The user's own rows as a distribution of inputs."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from theorywb.base.estimate import Estimate
from theorywb.formulas.symbols import Values
from theorywb.model.inputs.base import Inputs, variances
from theorywb.model.inputs.validity import check_matrix
from theorywb.model.inputs.variance import LargestVariance
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.truth import Truth

SAMPLE_BIAS = 0.1  # the share of D′ by which a sample that speaks for its population may fall short of it


@dataclass(frozen=True, eq=False)
class Sample(Inputs):
    """Each row is as likely as another. With one input, `points` is flat. The rows may have `labels`."""

    points: np.ndarray
    text: str
    labels: np.ndarray | None = field(default=None, kw_only=True)

    @property
    def dim(self) -> int:
        return 1 if self.points.ndim == 1 else self.points.shape[1]

    @property
    def width(self) -> int:
        return 1

    @property
    def ranges(self) -> None:
        return None

    @property
    def finite_points(self) -> np.ndarray:
        return self.points

    def points_to_plot(self) -> np.ndarray | None:
        if self.dim == 1:
            return np.linspace(self.points.min(), self.points.max(), 300)
        return self.points[:: 1 + len(self.points) // 2000] if self.dim == 2 else None

    @property
    def shares(self) -> np.ndarray:
        """The probability of each row."""
        return np.full(len(self.points), 1 / len(self.points))

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        return self.points[(uniform[..., 0] * len(self.points)).astype(int)]

    def across(self, count: int) -> np.ndarray:
        """The distinct rows, or so many of them."""
        return np.random.default_rng(0).permutation(np.unique(self.points, axis=0))[:count]

    def check(self, kernel: Kernel) -> None:
        """On finitely many points a kernel may jump at x = y."""
        check_matrix(kernel, kernel.gram(points := self.sample(120)), points)

    def trace(self, kernel: Kernel) -> Estimate:
        if self.constant_variance(kernel) is not None:
            return super().trace(kernel)
        values = variances(kernel, self.points)
        return Estimate(float(values.mean()), float(1e-15 * abs(values).mean()))

    def largest_variance(self, kernel: Kernel, values: Values) -> LargestVariance | None:
        return None if values else LargestVariance.among(variances(kernel, self.points))

    def check_square_integrable(self, truth: Truth) -> None:
        """A mean over finitely many rows is finite."""

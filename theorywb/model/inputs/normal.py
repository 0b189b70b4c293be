"""Normal inputs that are correlated.

Such a point is x = m + Lz, where m is the mean, LLᵀ is the covariance, and the *scores* z are independent standard
normal variables. Points, quadrature rules and windows are all made for z, and then carried over by that map.

`base.Inputs` says what each method is for. The docstrings here say how it is done for this kind of inputs.
"""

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

# These two are margins above the rounding of doubles.
_ASYMMETRY = 1e-12  # the relative difference that is allowed between mirrored entries of the covariance
_LEAST_EIGENVALUE = 1e-14  # of the correlation matrix

_LEAST_UNIFORM = 2.0**-54  # half the spacing of random doubles. It stands for 0, whose score is infinite.


@dataclass(frozen=True)
class CorrelatedNormal(Inputs):
    """A CorrelatedNormal is the normal distribution with a `mean`, as a column, and a `covariance`, both exact."""

    mean: sp.ImmutableMatrix
    covariance: sp.ImmutableMatrix
    has_chords = True  # the segment between two inputs cannot leave the support, which is the whole space
    has_gauss_rule = True

    def __post_init__(self) -> None:
        """Refuse a covariance that is not a symmetric, positive definite matrix of the right size."""
        if self.covariance.shape != (self.dim, self.dim):
            raise InputError(f"A mean of {self.dim} entries needs a covariance of {self.dim} rows and columns.")
        matrix = np.array(self.covariance, dtype=float)
        if not np.allclose(matrix, matrix.T, rtol=_ASYMMETRY, atol=0):
            raise InputError("The covariance of a normal density must be symmetric.")
        # The correlations are tested, so that the units of the inputs do not matter.
        sds = np.sqrt(abs(matrix.diagonal()))
        if not sds.all() or np.linalg.eigvalsh(matrix / np.outer(sds, sds))[0] < _LEAST_EIGENVALUE:
            raise InputError("The covariance of a normal density must be positive definite.")

    @property
    def dim(self) -> int:
        return len(self.mean)

    @property
    def text(self) -> str:
        return f"a correlated normal density in {self.dim} dimensions"

    @property
    def _centre(self) -> np.ndarray:
        """The mean m in doubles."""
        return np.array(self.mean, dtype=float).ravel()

    @cached_property
    def _root(self) -> np.ndarray:
        """The Cholesky factor L of the covariance."""
        return np.linalg.cholesky(np.array(self.covariance, dtype=float))

    def _from_scores(self, scores: np.ndarray) -> np.ndarray:
        return self._centre + scores @ self._root.T

    @property
    def normal_moments(self) -> tuple[sp.Matrix, sp.Matrix]:
        return sp.Matrix(self.mean), sp.Matrix(self.covariance)

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        return self._from_scores(scipy.special.ndtri(np.maximum(uniform, _LEAST_UNIFORM)))

    @property
    def chart(self) -> NormalScores:
        return NormalScores(self.dim, self._centre, self._root)

    def gauss_rule(self, order: int) -> Rule:
        """Return the product of the Gauss–Hermite rules of the scores."""
        nodes, weights = scipy.special.roots_hermitenorm(order)
        points = self._from_scores(grid([nodes] * self.dim))
        return points, grid([weights / weights.sum()] * self.dim).prod(axis=1)

    def windows(self, depth: float) -> Windows:
        """Return the neighbourhoods that bound the posterior variance, which are the images of boxes in the scores."""
        of_one_score = Windows.of_density(Density.read("normal(0, 1)"), depth)
        return Windows.product([of_one_score] * self.dim).mapped(self._centre, self._root)

"""A Gaussian process observed with Gaussian noise: its evidence and its posterior.

The formulas are eqs. 2.25, 2.26, 2.30 and 5.9 of Rasmussen and Williams, Gaussian Processes for Machine Learning.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack, solve_triangular

from theorywb.errors import NoAnswerError
from theorywb.inference.gram import Gram, Pairs, check_variances, cholesky, covariances_with

NOISE = "noise_variance"


@dataclass(frozen=True, eq=False)
class GaussianEvidence:
    """log p(y) = −½ yᵀC⁻¹y − ½ log det C − (n/2) log 2π, with C = K + σ²I, or K + σ² diag(1/weights).

    Its argument holds the kernel's parameters and then, unless `noise` fixes it, σ².
    """

    gram: Gram
    residuals: np.ndarray
    noise: float | None
    jitter: float = 0.0
    strict: bool = False  # whether K itself must be semidefinite, which costs a second factorisation
    weights: np.ndarray | None = None

    def __call__(self, values: np.ndarray) -> float:
        solved = self._solved(values)
        return -np.inf if solved is None else log_density(*solved)

    def with_gradient(self, values: np.ndarray) -> tuple[float, np.ndarray]:
        """∂/∂θ = ½ tr[(ααᵀ − C⁻¹) ∂C/∂θ], where α = C⁻¹y."""
        solved = self._solved(values)
        if solved is None:
            return -np.inf, np.zeros(len(values))
        factor, white = solved
        height, alpha = log_density(factor, white), blas.dtrsv(factor, white)
        inverse, _ = lapack.dpotri(factor, overwrite_c=True)
        slopes = blas.dsyr(-1.0, alpha, a=inverse, overwrite_a=True).T
        theta, noise = self._split(values)
        gradient = self.gram.contracted(theta, slopes)
        if self.noise is None:
            gradient = np.append(gradient, np.sum(self._variances(noise) * slopes.diagonal()) / 2)
        return height, -gradient

    def best_scale(self, values: np.ndarray) -> float:
        """yᵀC⁻¹y / n, which is exact if the noise scales along with the kernel."""
        solved = self._solved(values) if self.noise is None else None
        return 1.0 if solved is None else float(np.clip(np.mean(solved[1] ** 2), 1e-12, 1e12))

    def rounding(self, values: np.ndarray) -> float:
        """An estimate of the error in the log-likelihood if each entry of C is off by a rounding of its own."""
        solved = self._solved(values)
        if solved is None:
            return np.inf
        factor, white = solved
        size = Pairs(self.gram.family, self.gram.points, self.gram.points).values(self._split(values)[0]).max()
        return float(
            np.finfo(float).eps * size * (np.sum(blas.dtrsv(factor, white) ** 2) + sum(factor.diagonal() ** -2))
        )

    def posterior(self, values: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The latent function's mean k*ᵀC⁻¹y and variance k** − k*ᵀC⁻¹k* at the points."""
        solved = self._solved(values)
        if solved is None:
            raise NoAnswerError("The covariance matrix of the model's data is not positive definite.")
        factor, white = solved
        mean, variance = np.empty((2, len(points)))
        for first in range(0, len(points), 500):
            rows = slice(first, first + 500)
            cross, prior = covariances_with(self.gram, self._split(values)[0], points[rows])
            shares = solve_triangular(factor, cross.T, trans="T", check_finite=False)
            mean[rows], variance[rows] = white @ shares, prior - np.einsum("ij,ij->j", shares, shares)
            check_variances(self.gram, points[rows], variance[rows], prior)
        return mean, np.maximum(variance, 0)

    def _split(self, values: np.ndarray) -> tuple[np.ndarray, float]:
        return (values[:-1], values[-1]) if self.noise is None else (values, self.noise)

    def _variances(self, noise: float) -> Any:
        """Of the noise: one number, or one for each row."""
        return noise if self.weights is None else noise / self.weights

    def _solved(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """U with UᵀU = C, and U⁻ᵀy."""
        theta, noise = self._split(values)
        if (theta > self.gram.family.ceilings).any() or (self.strict and not self.gram.is_semidefinite(theta)):
            return None
        factor = cholesky(self.gram.lower(theta), self._variances(noise) + self.jitter)
        return None if factor is None else (factor, blas.dtrsv(factor, self.residuals, trans=1))


def log_density(factor: np.ndarray, white: np.ndarray) -> float:
    return float(-blas.ddot(white, white) / 2 - np.log(factor.diagonal()).sum() - len(white) * np.log(2 * np.pi) / 2)

"""A Gaussian process observed with Gaussian noise: its evidence and its posterior.

The formulas are eqs. 2.25, 2.26, 2.30 and 5.9 of Rasmussen and Williams, Gaussian Processes for Machine Learning.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.linalg import blas, lapack

from theorywb.base.errors import NoAnswerError
from theorywb.inference.core.gram import Conditional, Gram, cholesky, remembered
from theorywb.inference.core.trust_region import Expansion

NOISE = "noise_variance"


@dataclass(frozen=True, eq=False)
class GaussianEvidence:
    """log p(y) = −½ yᵀC⁻¹y − ½ log det C − (n/2) log 2π, with C = K + diag(σ²), or K + diag(σ²/weights).

    Its argument holds the kernel's parameters and then σ², unless `noise` fixes that: for all rows, or for each.
    """

    gram: Gram
    residuals: np.ndarray
    noise: Any
    jitter: float = 0.0
    weights: np.ndarray | None = None
    is_iterative = False

    def __call__(self, values: np.ndarray) -> float:
        solved = self._solved(values)
        return -np.inf if solved is None else log_density(*solved)

    def expansion(self, values: np.ndarray) -> Expansion:
        """With α = C⁻¹y, the gradient is ½ tr[(ααᵀ − C⁻¹) Cᵢ] and the average information is ½ αᵀCᵢC⁻¹Cⱼα."""
        (factor, white), (theta, noise) = self._factorised(values), self._split(values)
        alpha = blas.dtrsv(factor, white)
        weights = blas.dsyr(-1.0, alpha, a=lapack.dpotri(factor)[0], overwrite_a=True).T
        traces, products = self.gram.derivatives(theta, weights, alpha)
        if self.noise is None:
            traces = np.append(traces, np.sum(self._variances(noise) * weights.diagonal()) / 2)
            products = np.vstack([products, self._variances(noise) * alpha])
        whitened = blas.dtrsm(1.0, factor, products.T, trans_a=1)
        return Expansion(log_density(factor, white), -traces, whitened.T @ whitened / 2)

    def best_scale(self, values: np.ndarray) -> float:
        """yᵀC⁻¹y / n, which is exact if the noise scales along with the kernel."""
        solved = self._solved(values) if self.noise is None else None
        return 1.0 if solved is None else float(np.clip(np.mean(solved[1] ** 2), 1e-12, 1e12))

    def on_rows(self, rows: np.ndarray) -> Self:
        noise = self.noise[rows] if np.ndim(self.noise) else self.noise
        return replace(self, gram=self.gram.on_rows(rows), residuals=self.residuals[rows], noise=noise)

    def rounding(self, values: np.ndarray) -> float:
        """An estimate of the error in the log-likelihood if each entry of C is off by a rounding of its own."""
        if (solved := self._solved(values)) is None:
            return np.inf
        size, (factor, white) = self.gram.diagonal(self._split(values)[0]).max(), solved
        sensitivity = np.sum(blas.dtrsv(factor, white) ** 2) + np.sum(factor.diagonal() ** -2)
        return float(np.finfo(float).eps * size * sensitivity)

    def has_negative_variance(self, values: np.ndarray) -> bool:
        """Whether some row, given those before it, varies by less than its noise. No covariance allows that."""
        theta, noise = self._split(values)
        latent = self._factorised(values)[0].diagonal() ** 2 - self._variances(noise)
        return bool((latent < -1e-9 * (abs(self.gram.diagonal(theta)).sum() + self._variances(noise))).any())

    def posterior(self, values: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, Conditional]:
        """The latent function's mean k*ᵀC⁻¹y at the points, and its spread."""
        factor, white = self._factorised(values)
        conditional = Conditional.given(self.gram, self._split(values)[0], factor, points)
        return white @ conditional.shares, conditional

    def _split(self, values: np.ndarray) -> tuple[np.ndarray, Any]:
        return (values[:-1], values[-1]) if self.noise is None else (values, self.noise)

    def _variances(self, noise: Any) -> Any:
        """Of the noise: one number, or one for each row."""
        return noise if self.weights is None else noise / self.weights

    def _factorised(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if (solved := self._solved(values)) is None:
            raise NoAnswerError("The covariance matrix of the model's data is not positive definite.")
        return solved

    @remembered
    def _solved(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """U with UᵀU = C, and U⁻ᵀy."""
        theta, noise = self._split(values)
        factor = cholesky(self.gram.lower(theta), self._variances(noise) + self.jitter)
        return None if factor is None else (factor, blas.dtrsv(factor, self.residuals, trans=1))


def log_density(factor: np.ndarray, white: np.ndarray) -> float:
    return float(-blas.ddot(white, white) / 2 - np.log(factor.diagonal()).sum() - len(white) * np.log(2 * np.pi) / 2)

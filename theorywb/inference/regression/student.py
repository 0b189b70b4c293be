"""A Gaussian process observed with Student-t noise, by a variational bound on its evidence.

Noise with ν degrees of freedom and the scale σ is N(0, σ²/λ) with λ ~ Gamma(ν/2, rate ν/2). Among posteriors in which
f and the λ's are independent, the best has each λᵢ ~ Gamma with the shape (ν+1)/2 and some mean wᵢ, the row's weight,
and f as under Gaussian noise of the variances σ²/wᵢ. These are positive, so no outlier makes a matrix indefinite.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas, lapack
from scipy.special import poch

from theorywb.inference.core.gram import Conditional, cholesky, remembered
from theorywb.inference.core.trust_region import Expansion
from theorywb.inference.regression.gaussian import GaussianEvidence, log_density

_MOST_CYCLES = 100
_LEVEL = 1e-8  # a gain in the bound at which the weights have settled


class _State(NamedTuple):
    height: float
    logs: np.ndarray  # of the weights
    following: np.ndarray  # the same after one update


@dataclass(frozen=True, eq=False, kw_only=True)
class StudentEvidence(GaussianEvidence):
    """log p(y) ≥ log N(y; 0, K + σ² diag(1/w)) + Σ [c + (ν/2)(log wᵢ − wᵢ + 1)], for any weights w.

    Here c = log Γ((ν+1)/2) − log Γ(ν/2) − ½ log((ν+1)/2) − (ν/2) log(1 + 1/ν) + ½. Unless `weights` holds them, the
    weights maximise the bound, so its gradient by the parameters is that of the first term.
    """

    degrees_of_freedom: float
    is_iterative = True

    def __call__(self, values: np.ndarray) -> float:
        gaussian, rest = self._terms(values)
        return gaussian(values) + rest

    def expansion(self, values: np.ndarray) -> Expansion:
        return self._terms(values)[0].expansion(values)._replace(height=self(values))

    def best_scale(self, values: np.ndarray) -> float:
        return self._weighted(np.exp(self._climbed(values, cycles=1))).best_scale(values)

    def rounding(self, values: np.ndarray) -> float:
        return self._terms(values)[0].rounding(values)

    def posterior(self, values: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, Conditional]:
        return self._terms(values)[0].posterior(values, points)

    def held(self, values: np.ndarray) -> StudentEvidence:
        """With the weights fixed at the best ones for these parameters."""
        return replace(self, weights=self._terms(values)[0].weights)

    @remembered
    def _terms(self, values: np.ndarray) -> tuple[GaussianEvidence, float]:
        """The bound's first term, as a function of the parameters, and the sum that follows it."""
        weights = np.exp(self._climbed(values, _MOST_CYCLES)) if self.weights is None else self.weights
        return self._weighted(weights), self._rest(np.log(weights))

    def _weighted(self, weights: np.ndarray) -> GaussianEvidence:
        return GaussianEvidence(self.gram, self.residuals, self.noise, self.jitter, weights)

    def _rest(self, logs: np.ndarray) -> float:
        half = self.degrees_of_freedom / 2
        constant = np.log(poch(half, 0.5) / np.sqrt(half + 0.5)) - half * np.log1p(0.5 / half) + 0.5
        return float(len(logs) * constant + half * np.sum(logs - np.expm1(logs)))

    def _climbed(self, values: np.ndarray, cycles: int) -> np.ndarray:
        """log w, by the update wᵢ = (ν+1) / (ν + E[(yᵢ − fᵢ)²]/σ²), which never lowers the bound.

        It starts with f at its prior, which trusts no row: from equal weights, a flexible f would pass through the
        outliers and stay there. Every two updates are extrapolated (SQUAREM), and the leap is kept if it is a gain.
        """
        theta, noise = self._split(values)
        matrix, nu = self.gram.lower(theta), self.degrees_of_freedom

        def updated(squares: np.ndarray) -> np.ndarray:
            return -np.log1p((np.maximum(squares, 0) / noise - 1) / (nu + 1))

        def state(logs: np.ndarray) -> _State:
            variances: Any = noise * np.exp(-logs)
            factor = cholesky(matrix.copy(), variances + self.jitter)
            if factor is None:
                return _State(-np.inf, logs, logs)
            white = blas.dtrsv(factor, self.residuals, trans=1)
            height, alpha = log_density(factor, white) + self._rest(logs), blas.dtrsv(factor, white)
            precisions = lapack.dpotri(factor, overwrite_c=True)[0].diagonal()
            return _State(height, logs, updated((variances * alpha) ** 2 + variances * (1 - variances * precisions)))

        with np.errstate(all="ignore"):
            now = state(updated(self.residuals**2 + matrix.diagonal()))
            for _ in range(cycles):
                then = state(now.following)
                if not then.height > now.height + _LEVEL:
                    return then.logs if np.isfinite(now.height) else np.zeros(len(matrix))
                step = then.logs - now.logs
                bend = then.following - then.logs - step
                length = np.clip(np.sqrt((step @ step) / (bend @ bend)), 1, 30)
                leap = state(np.minimum(now.logs + 2 * length * step + length**2 * bend, np.log1p(1 / nu)))
                now = leap if leap.height > then.height else then
        return now.logs


def tamed(targets: np.ndarray, degrees_of_freedom: float) -> np.ndarray:
    """The responses, drawn in to within 5(ν+1) median absolute deviations of their median, if that is not 0.

    They give the sample mean and the scales of the search, which one wild value would otherwise set.
    """
    centre = np.median(targets)
    reach = 5 * (degrees_of_freedom + 1) * float(np.median(abs(targets - centre)))
    return np.clip(targets, centre - reach, centre + reach) if reach else targets

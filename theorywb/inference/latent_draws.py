"""Draws from a classifier's posterior, and the predictions that follow from them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import helmert, solve_triangular

from theorywb.errors import NoAnswerError
from theorywb.inference import links
from theorywb.inference.gram import Gram, check_variances, cholesky, covariances_with

JITTER = 1e-8  # of the mean prior variance; the stored latent values depend on it
_BATCHES = 20
_NORMALS = 16  # mirrored pairs of new latent values for each draw


@dataclass(frozen=True, eq=False)
class Draws:
    """The kernel's parameters, of shape (draws, p), and the latent contrasts, of shape (draws, n, classes − 1)."""

    values: np.ndarray
    latent: np.ndarray

    def predict(self, gram: Gram, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities of the classes, and their standard errors by batch means."""
        found, error = np.empty((2, len(points), self.latent.shape[2] + 1))
        for first in range(0, len(points), 2000):
            rows = slice(first, first + 2000)
            batches = self._batches(gram, points[rows])
            found[rows], error[rows] = batches.mean(axis=0), batches.std(axis=0, ddof=1) / np.sqrt(len(batches))
        return found, error

    def _batches(self, gram: Gram, points: np.ndarray) -> np.ndarray:
        count, _, width = self.latent.shape
        totals = np.zeros((min(_BATCHES, count), len(points), width + 1))
        rng, basis = np.random.default_rng(0), contrasts(width + 1)
        for i, (values, latent) in enumerate(zip(self.values, self.latent, strict=True)):
            if i == 0 or not np.array_equal(values, self.values[i - 1]):
                if (root := prior_root(gram, values)) is None:
                    raise NoAnswerError("The covariance matrix of the model's data is not positive definite.")
                cross, prior = covariances_with(gram, values, points)
                shares = solve_triangular(root, cross.T, lower=True, check_finite=False)
                variance = prior - np.einsum("ij,ij->j", shares, shares)
                check_variances(gram, points, variance, prior)
                sd = np.sqrt(np.maximum(variance, 0))
            mean = shares.T @ solve_triangular(root, latent, lower=True, check_finite=False) @ basis
            if width == 1:
                p = links.averaged_sigmoid(mean[:, 0], sd)
            else:
                z = basis.T @ rng.standard_normal((width, _NORMALS))
                p = links.probabilities(mean[..., None] + sd[:, None, None] * np.hstack([z, -z])).mean(axis=2)
            totals[i * len(totals) // count] += p
        return totals / totals.sum(axis=2, keepdims=True)


def contrasts(classes: int) -> np.ndarray:
    """Orthonormal rows that span what the labels can tell of the latent columns: the softmax ignores their sum."""
    return np.eye(1) if classes == 2 else helmert(classes)


def prior_root(gram: Gram, values: np.ndarray) -> np.ndarray | None:
    """The lower Cholesky factor of K with its jitter, or None if K is no covariance."""
    if (values > gram.family.ceilings).any():
        return None
    with np.errstate(all="ignore"):
        lower = gram.lower(values)
        factor = cholesky(lower, JITTER * (lower.diagonal().mean() or 1.0))
    return None if factor is None else np.tril(factor.T)

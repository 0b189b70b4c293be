"""Draws from the joint posterior of a classifier's parameters and latent values, and the predictions from them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas

from theorywb.base.errors import NoAnswerError
from theorywb.inference.classification import links
from theorywb.inference.core.gram import Conditional, Gram, cholesky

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
        count, _, width = self.latent.shape
        totals = np.zeros((min(_BATCHES, count), len(points), width + 1))
        for first in range(0, len(points), 2000):
            rows, rng = slice(first, first + 2000), np.random.default_rng(0)
            for i in range(count):
                mean, new = self.conditional(gram, points[rows], i)
                p = links.predictive(mean, new.variance, rng.standard_normal((width, _NORMALS)))
                totals[i * len(totals) // count, rows] += p.mean(axis=2)
        batches = totals / totals.sum(axis=2, keepdims=True)
        return batches.mean(axis=0), np.sqrt(batches.var(axis=0, ddof=1) / len(batches) + count**-2.0)

    def conditional(self, gram: Gram, points: np.ndarray, draw: int) -> tuple[np.ndarray, Conditional]:
        """The mean of the latent contrasts at the points, and the spread about it."""
        if (factor := prior_factor(gram, self.values[draw])) is None:
            raise NoAnswerError("The covariance matrix of the model's data is not positive definite.")
        new = Conditional.given(gram, self.values[draw], factor, points)
        return (new.shares.T @ blas.dtrsm(1.0, factor, self.latent[draw], trans_a=1))[..., None], new


def prior_factor(gram: Gram, values: np.ndarray) -> np.ndarray | None:
    """The upper Cholesky factor of K with its jitter, or None if K is no covariance."""
    with np.errstate(all="ignore"):
        lower = gram.lower(values)
        return cholesky(lower, JITTER * (lower.diagonal().mean() or 1.0))

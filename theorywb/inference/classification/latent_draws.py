"""Predictions from draws of the joint posterior of a classifier's parameters and latent values.

A Bayesian fit keeps the draws that `latent_mcmc` made, and saves them with the model. Given one draw, the latent
function at a new point is normal, as in a regression without noise. The probability of a class is the average of the
link over that normal and over the draws.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas

from theorywb.base.errors import NoAnswerError
from theorywb.inference.classification import links
from theorywb.inference.core.gram import ConditionalProcess, Gram, cholesky

# The share of the mean prior variance that is added to the diagonal of K, so that it has a Cholesky factor. The latent
# values in saved models were drawn with it, so it must not change.
_JITTER = 1e-8

# These are tuned, not derived.
_BATCHES = 20  # of successive draws; fewer give a noisy standard error, and more are too short to be independent
_NORMALS_PER_DRAW = 16  # each is used with both signs; they are cheap beside the factorisation that a draw needs
_POINTS_AT_ONCE = 2000  # which limits memory, at the price of repeating the factorisations


@dataclass(frozen=True, eq=False)
class JointDraws:
    """JointDraws are draws of the kernel's parameters and of the latent values at the data, chain after chain."""

    values: np.ndarray  # the parameters, of shape (draws, parameters)
    latent: np.ndarray  # the contrasts of the latent values (see `links`), of shape (draws, n, classes − 1)

    def predict(self, gram: Gram, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the probabilities of the classes at the points, and their standard errors by batch means."""
        draws, _, contrasts = self.latent.shape
        batches = min(_BATCHES, draws)
        totals = np.zeros((batches, len(points), contrasts + 1))
        for first in range(0, len(points), _POINTS_AT_ONCE):
            chunk = slice(first, first + _POINTS_AT_ONCE)
            rng = np.random.default_rng(0)  # every point gets the same normals, so none depends on the others
            for draw in range(draws):
                mean, conditional = self.conditional(gram, points[chunk], draw)
                normals = rng.standard_normal((contrasts, _NORMALS_PER_DRAW))
                p = links.predictive_probabilities(mean, conditional.variance, normals)
                totals[draw * batches // draws, chunk] += p.mean(axis=2)
        batch_means = totals / totals.sum(axis=2, keepdims=True)
        # The draws say nothing of a part of the posterior that is too small to hold one of them, hence 1/draws.
        errors = np.sqrt(batch_means.var(axis=0, ddof=1) / batches + draws**-2.0)
        return batch_means.mean(axis=0), errors

    def conditional(self, gram: Gram, points: np.ndarray, draw: int) -> tuple[np.ndarray, ConditionalProcess]:
        """Return the mean k*ᵀK⁻¹f of the contrasts at the points given one draw, and the process about that mean.

        The mean has the shape (points, contrasts, 1).
        """
        theta = self.values[draw]
        factor = prior_factor(gram, theta)
        if factor is None:
            raise NoAnswerError("The covariance matrix of the model's data is not positive definite.")
        conditional = ConditionalProcess.given(gram, theta, factor, points)
        whitened_latent = blas.dtrsm(1.0, factor, self.latent[draw], trans_a=1)
        return (conditional.whitened_cross.T @ whitened_latent)[..., None], conditional


def prior_factor(gram: Gram, theta: np.ndarray) -> np.ndarray | None:
    """Return the upper Cholesky factor of K with its jitter, or None if K is no covariance."""
    with np.errstate(all="ignore"):
        lower = gram.lower(theta)
        return cholesky(lower, _JITTER * (lower.diagonal().mean() or 1.0))

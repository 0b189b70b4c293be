"""From latent values to the probabilities of classes: the sigmoid of one column, or the softmax of several.

The second axis of latent values is their columns. A third, where there is one, runs over draws or chains.
"""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
from scipy.linalg import helmert

_SURE = 70  # a difference of logits beyond which exp is slow, or underflows in single precision


@cache
def contrasts(columns: int) -> np.ndarray:
    """Orthonormal rows that span what the labels can tell of the latent columns: the softmax ignores their sum."""
    return np.eye(1) if columns == 1 else helmert(columns)


def from_contrasts(latent: np.ndarray) -> np.ndarray:
    """The latent columns of these draws of the contrasts."""
    return latent if latent.shape[1] == 1 else contrasts(latent.shape[1] + 1).T.astype(latent.dtype) @ latent


def to_contrasts(f: np.ndarray) -> np.ndarray:
    return f if f.shape[1] == 1 else contrasts(f.shape[1]).astype(f.dtype) @ f


def probabilities(f: np.ndarray) -> np.ndarray:
    """Of the same shape as f. The sigmoid gives that of the second class."""
    if f.shape[1] == 1:
        return 1 / (1 + np.exp(np.clip(-f, -_SURE, _SURE)))
    odds = np.exp(np.maximum(f - f.max(axis=1, keepdims=True), -_SURE))
    return odds / odds.sum(axis=1, keepdims=True)


def log_likelihood(f: np.ndarray, targets: np.ndarray) -> Any:
    """log p(y | f), where `targets` has a 1 in the column of each row's class."""
    top = np.maximum(f[:, 0], 0) if f.shape[1] == 1 else f.max(axis=1)
    rest = np.exp(np.maximum(-abs(f) if f.shape[1] == 1 else f - top[:, None], -_SURE)).sum(axis=1) + (f.shape[1] == 1)
    return np.tensordot(targets, f) - (top + np.log(rest)).sum(axis=0)


def curvature_times(p: np.ndarray, v: np.ndarray) -> np.ndarray:
    """(diag(p) − ppᵀ) v, row by row."""
    return p * (v - (p * v).sum(axis=1, keepdims=True))


def curvatures(p: np.ndarray) -> np.ndarray:
    """For each row, diag(p) − ppᵀ between the contrasts, averaged over the draws."""
    basis, turned = contrasts(p.shape[1]), to_contrasts(p)
    return basis * p.mean(axis=2)[:, None] @ basis.T - turned @ turned.transpose(0, 2, 1) / p.shape[2]


def predictive(mean: np.ndarray, variance: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """The probability of every class for each draw of the contrasts' mean, at these normals and at their negatives."""
    mean, sd, normals = (part.astype(np.float32) for part in (mean, np.sqrt(variance), normals))
    centre, spread = from_contrasts(mean), sd[:, None, None] * from_contrasts(normals[None])
    if mean.shape[1] == 1:  # the sigmoid is the softmax of 0 and f
        centre = np.concatenate([0 * centre, centre], axis=1)
        spread = np.concatenate([0 * spread, spread], axis=1)
    return (probabilities(centre + spread) + probabilities(centre - spread)) / 2

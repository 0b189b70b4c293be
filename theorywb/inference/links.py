"""From latent values to the probabilities of classes: the sigmoid of one column, or the softmax of several."""

from __future__ import annotations

from functools import cache

import numpy as np
from scipy.special import expit, ndtr, ndtri

_SCRAMBLES, _POINTS = 8, 256


def probabilities(f: np.ndarray) -> np.ndarray:
    """Of the same shape as f, whose second axis is its columns. The sigmoid gives that of the second class."""
    if f.shape[1] == 1:
        return expit(f)
    odds = np.exp(f - f.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def log_likelihood(f: np.ndarray, targets: np.ndarray) -> float:
    """log p(y | f), where `targets` has a 1 in the column of each row's class."""
    totals = np.logaddexp(0, f) if f.shape[1] == 1 else np.logaddexp.reduce(f, axis=1)
    return float(np.vdot(targets, f) - totals.sum())


def curvature_times(p: np.ndarray, v: np.ndarray) -> np.ndarray:
    """(diag(p) − ppᵀ) v, row by row."""
    return p * (v - (p * v).sum(axis=1, keepdims=True))


def averaged(mean: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The probability of every class, averaged over normal latent values, and its standard error."""
    if mean.shape[1] == 1:
        found = averaged_sigmoid(mean[:, 0], np.sqrt(np.maximum(covariance[:, 0, 0], 0)))
        return found, np.zeros(found.shape)
    centring = np.eye(mean.shape[1]) - 1 / mean.shape[1]  # what the classes share has no effect
    variances, axes = np.linalg.eigh(centring @ covariance @ centring)
    root = axes * np.sqrt(np.maximum(variances, 0))[:, None] @ axes.transpose(0, 2, 1)
    means = np.array([probabilities(mean[..., None] + root @ z).mean(axis=2) for z in _normals(mean.shape[1])])
    return means.mean(axis=0), means.std(axis=0, ddof=1) / np.sqrt(_SCRAMBLES)


def averaged_sigmoid(mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """P(f < t) and P(f > t) for a normal f and a logistic t, by the trapezium rule over the narrower of the two."""
    t = np.arange(-60, 61) * 0.6
    narrow, signed = sd < 1, np.column_stack([-mean, mean])[..., None]
    found = np.empty((len(mean), 2))
    found[narrow] = expit(signed[narrow] + sd[narrow, None, None] * t) @ np.exp(-(t**2) / 2)
    found[~narrow] = ndtr((signed[~narrow] - t) / sd[~narrow, None, None]) @ (expit(t) * expit(-t))
    return found / found.sum(axis=1, keepdims=True)


@cache
def _normals(dim: int) -> list[np.ndarray]:
    """Independently scrambled Sobol points, the same on every call, and their mirror images."""
    from scipy.stats import qmc

    halves = (ndtri(qmc.Sobol(dim, seed=seed).random(_POINTS).T + 2.0**-32) for seed in range(_SCRAMBLES))
    return [np.hstack([half, -half]) for half in halves]

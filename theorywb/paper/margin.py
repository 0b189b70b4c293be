"""The support-vector machine of the paper's section 10, and its learning curve beside the GP classifier's.

θ(x) = Σ w_k √λ_k φ_k(x), where w maximises the stability κ = min_i y_i θ(x_i) under Σ w_k² = 1. There is no bias.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls
from scipy.special import ndtri

from theorywb.base.errors import Doubt, NoAnswerError
from theorywb.base.estimate import Estimate
from theorywb.inference.classification.classify import classify
from theorywb.spectra.public import Spectrum

LENGTH = 0.5
KERNEL, DENSITY = f"se({LENGTH}, variance=1)", "normal(0, 1)"
GP_KERNEL = f"se({LENGTH}, variance=100)"
_TEST_POINTS = 2000
_COARSENING = 10  # the classifier's probability is smooth, so it is interpolated between every tenth test point


@dataclass(frozen=True)
class Margin:
    """The unit vector of `weights`, its `stability`, and the `multipliers` α ≥ 0 with w = Σ α_i y_i ψ(x_i)."""

    weights: np.ndarray
    stability: float
    multipliers: np.ndarray


def features(spectrum: Spectrum, x: np.ndarray, modes: int) -> np.ndarray:
    """ψ_k(x) = √λ_k φ_k(x), with a row for each point."""
    eigenvalues = np.asarray(spectrum.eigenvalues(modes), dtype=float)
    return np.asarray(spectrum.eigenfunctions(x, modes)) * np.sqrt(eigenvalues)


def maximal_stability(psi: np.ndarray, y: np.ndarray) -> Margin:
    """The unit w that maximises min_i y_i w·ψ_i, for the rows ψ_i and labels y_i = ±1.

    It points to the nearest point of the convex hull of the y_i ψ_i, and κ is that point's distance from the origin.
    Nonnegative least squares finds it (Lawson and Hanson's least distance programming). Any w gives a lower bound on κ
    and any point of the hull an upper one: the answer is returned only if they agree to six digits.

    >>> round(maximal_stability(np.array([[3.0, 0.0], [0.0, 4.0]]), np.array([1, -1])).stability, 12)
    2.4
    """
    signed = y[:, None] * psi
    scale = abs(signed).max() or 1.0
    system = np.vstack([signed.T / scale, np.ones(len(y))])
    shares = nnls(system, np.eye(len(system))[-1])[0]
    shares /= shares.sum()
    distance = np.linalg.norm(shares @ signed)
    # The nearest point is a sum that nearly cancels, so the direction is taken from the support vectors afresh.
    support = signed[shares > 0]
    w = np.linalg.lstsq(support, np.ones(len(support)), rcond=None)[0]
    least, norm = (signed @ w).min(), np.linalg.norm(w)
    if least <= 0 or least < (1 - 1e-6) * distance * norm:
        raise NoAnswerError(f"No weights on {psi.shape[1]} modes separate the labels by more than rounding.")
    return Margin(w / norm, float(least / norm), shares / distance)


def kernel_margin(gram: np.ndarray, y: np.ndarray) -> Margin:
    """The hard margin from the Gram matrix alone, whose solution is θ(x) = Σ α_i y_i K(x, x_i)."""
    values, vectors = np.linalg.eigh(gram)
    return maximal_stability(vectors * np.sqrt(values.clip(0)), y)


def covariance(x: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The matrix of `KERNEL`."""
    return np.exp(-((x[:, None] - other) ** 2) / (2 * LENGTH**2))


def rule(x: np.ndarray) -> np.ndarray:
    """The noise-free labels of the example: the sign of sin(2x + 1)."""
    return np.where(np.sin(2 * x + 1) > 0, 1, -1)


def examples_of_rule(count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Inputs from `DENSITY` and their labels, drawn again until both classes occur."""
    if count < 2:
        raise ValueError("Both classes cannot occur among fewer than two examples.")
    while True:
        x = rng.standard_normal(count)
        if np.ptp(rule(x)):
            return x, rule(x)


def _chance_of_plus(x: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Return the GP classifier's probability of the label +1 at the new inputs."""
    with warnings.catch_warnings():
        # A small data set often has a class with one member. The learning curve is meant to average over those too.
        if min(np.sum(y > 0), np.sum(y < 0)) == 1:
            warnings.simplefilter("ignore", Doubt)
        classifier = classify(x, y, GP_KERNEL)
    return classifier.predict(new).probabilities[:, 1]


def learning_curves(sizes: Sequence[int], replicates: int, seed: int = 0) -> dict[str, Estimate]:
    """The probability of a wrong label, with its standard error, for the `margin`, the `gp` and their `difference`.

    Both learn from the same data sets. Each is tested at one random point in each of many cells of equal probability,
    which is unbiased and adds little to the scatter.
    """
    rng, errors = np.random.default_rng(seed), np.empty((2, len(sizes), replicates))
    for size, replicate in np.ndindex(len(sizes), replicates):
        x, y = examples_of_rule(sizes[size], rng)
        new = ndtri((np.arange(_TEST_POINTS) + rng.uniform(size=_TEST_POINTS)) / _TEST_POINTS)
        theta = covariance(new, x) @ (kernel_margin(covariance(x, x), y).multipliers * y)
        chance = _chance_of_plus(x, y, new[::_COARSENING])
        answers = np.sign(theta), np.sign(np.interp(new, new[::_COARSENING], chance) - 0.5)
        errors[:, size, replicate] = [np.mean(answer != rule(new)) for answer in answers]
    return {
        name: Estimate(each.mean(axis=1), each.std(axis=1, ddof=1) / np.sqrt(replicates), "standard_error")
        for name, each in {"margin": errors[0], "gp": errors[1], "difference": errors[0] - errors[1]}.items()
    }

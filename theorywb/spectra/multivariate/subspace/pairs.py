"""Estimates of η = tr K² − tr A² for Nyström's approximation A, as the mean of K² − A² over pairs of inputs.

Write E = K − A for what the landmarks leave, and τ = tr E. While τ says how much the eigenvalues of A fall short of
those of K in all, η says whether the large or the small ones do. `minorant.py` brackets a sum from the two.

We have η = 2 tr AE + tr E². A *trend* is a part of the kernel of finite rank that dwarfs the rest. Its huge eigenvalues
would swamp the first term, and η would say nothing about the small ones. So those modes are left out of A here. How
much E can move them is measured instead, by their coupling ‖EQ‖, where the columns of Q are their eigenfunctions. The
norms are Frobenius norms.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from theorywb.base.estimate import Estimate
from theorywb.intervals.cubature import Rule
from theorywb.spectra.core.safety import SAFETY
from theorywb.spectra.multivariate.subspace.features import LandmarkFeatures
from theorywb.spectra.multivariate.subspace.rules import Quadratures

# Numbers of points, which are tuned for time: the kernel is evaluated on their square.
_RANDOM_POINTS = 1024  # on each side of the pairs
_MOST_EXACT_POINTS = 3000  # up to so many weighted points, all their pairs are taken
_SEEDS = (101, 102)  # apart from those of the rules and of the landmarks, so that the pairs are independent of both

_NEGLIGIBLE = 1e-10  # η is not measured if it must be below this share of (tr A)²
_ROUNDING = 1e-14  # of a sum over all pairs, as a share of (tr A)²
# Random points should see at least this share of τ. What they lack of it is taken to lie on rare inputs. It is tuned.
_LEAST_SEEN = 0.7


@dataclass(frozen=True, eq=False)
class TrendModes:
    """TrendModes divide the eigenvectors of the features' mean products into the `large` and the `small`, as columns.

    The large are scaled to give orthonormal functions, and the small have length 1.
    """

    large: np.ndarray
    small: np.ndarray


@dataclass(frozen=True)
class PairEstimates:
    """PairEstimates are η, as `left_squared`, and an upper estimate of the `coupling` of a trend's modes, if any."""

    left_squared: Estimate
    coupling: float


def estimate_from_pairs(
    features: LandmarkFeatures,
    quadratures: Quadratures,
    exact_rule: Rule | None,
    matrix: np.ndarray,
    most_tau: float,
    trend_modes: TrendModes | None = None,
) -> PairEstimates:
    """Estimate η, given a `matrix` with the eigenvalues of A and the most that τ may be.

    `exact_rule` holds the inputs if they are finitely many weighted points, and is None otherwise. In any case
    0 ≤ η ≤ τ(2‖A‖ + τ) and ‖EQ‖ ≤ τ. That range is returned if it is negligible or if the pairs do no better.
    """
    most_eta = most_tau * (2 * np.linalg.norm(matrix) + most_tau)
    whole_range = Estimate(most_eta / 2, most_eta / 2)
    if most_eta < _NEGLIGIBLE * np.trace(matrix) ** 2 or not len(features.landmarks):
        return PairEstimates(whole_range, most_tau)
    if exact_rule is not None and len(exact_rule[0]) <= _MOST_EXACT_POINTS:
        terms, coupling = _terms_and_coupling(features, exact_rule, exact_rule, trend_modes)
        return PairEstimates(Estimate(terms.sum(), _ROUNDING * np.trace(matrix) ** 2), coupling)

    first, second = (quadratures.random(_RANDOM_POINTS, seed) for seed in _SEEDS)
    terms, coupling = _terms_and_coupling(features, first, second, trend_modes)
    # Pairs that share a point are correlated, so the variance comes from the sums of the rows and of the columns.
    error = SAFETY * np.sqrt(_RANDOM_POINTS * (terms.sum(axis=0).var() + terms.sum(axis=1).var()))
    seen = min(features.left_out(x) @ weights for x, weights in (first, second))
    unseen_share = max(_LEAST_SEEN - seen / most_tau, 0)
    error += most_eta * unseen_share
    left_squared = Estimate(terms.sum(), error) if error < most_eta / 2 else whole_range
    return PairEstimates(left_squared, min(most_tau, SAFETY * coupling + most_tau * unseen_share))


def _terms_and_coupling(
    features: LandmarkFeatures, first: Rule, second: Rule, trend_modes: TrendModes | None
) -> tuple[np.ndarray, float]:
    """Return the weighted terms of η at each pair of a point of the first rule and one of the second, and ‖EQ‖.

    A term is K² − A². With a trend it is E(2A + E), where A has only the small modes. Without one, ‖EQ‖ is 0.
    """
    x, x_weights = first
    y, y_weights = second
    at_x = features(x)
    at_y = features(y)
    gram = features.kernel.gram(x, y)
    if trend_modes is None:
        return (gram**2 - (at_x.T @ at_y) ** 2) * x_weights[:, None] * y_weights, 0.0

    unexplained = gram - at_x[features.trend_rank :].T @ at_y[features.trend_rank :]
    small_part = (at_x.T @ trend_modes.small) @ (trend_modes.small.T @ at_y)
    images = (unexplained * y_weights) @ (at_y.T @ trend_modes.large)
    coupling = float(np.sqrt(x_weights @ (images**2).sum(axis=1)))
    return unexplained * (2 * small_part + unexplained) * x_weights[:, None] * y_weights, coupling

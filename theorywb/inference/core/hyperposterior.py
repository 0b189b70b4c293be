"""The modes of the parameters' posterior, and a mixture that covers them all and proposes moves between them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import logsumexp, softmax

from theorywb.base.errors import InputError
from theorywb.inference.core import search
from theorywb.inference.core.priors import Priors
from theorywb.inference.core.search_space import Region
from theorywb.inference.core.trust_region import Expansion, Modified, Peak, climb

_FREEDOM = 5  # of each Student-t in the mixture
_LEAST_SHARE = 0.03  # of the proposals, for any mode and for the prior
_NEGLIGIBLE = 1e-5  # a share of the posterior, by Laplace's approximation
_STEP = 1e-4  # of the central differences of a log prior


@dataclass(frozen=True, eq=False)
class Posterior(Modified):
    """The evidence times the priors, as a density of the logarithms of the parameters."""

    priors: Priors
    maxima: np.ndarray

    def log_prior(self, logs: np.ndarray) -> Any:
        return np.where(logs > np.log(self.maxima), -np.inf, self.priors.log_densities(logs)).sum(axis=-1)

    def at_logs(self, logs: np.ndarray) -> np.ndarray:
        """For each row."""
        total = self.log_prior(logs)
        for i in np.flatnonzero(np.isfinite(total)):
            total[i] += self.evidence(np.exp(logs[i]))
        return np.where(np.isnan(total), -np.inf, total)

    def __call__(self, values: np.ndarray) -> float:
        prior = float(self.log_prior(np.log(values)))
        return prior + self.evidence(values) if np.isfinite(prior) else -np.inf

    def expansion(self, values: np.ndarray) -> Expansion:
        height, gradient, information = self.evidence.expansion(values)
        logs = np.log(values)
        steps = _STEP * np.eye(len(logs))
        totals = self.priors.log_densities(np.vstack([logs, logs - steps, logs + steps])).sum(axis=1)
        at = totals[0]
        below, above = totals[1:].reshape(2, -1)
        bend = np.maximum((2 * at - below - above) / _STEP**2, 0)
        return Expansion(height + at, gradient + (above - below) / (2 * _STEP), information + np.diag(bend))


@dataclass(frozen=True, eq=False)
class Mixture:
    """Multivariate Student-t densities of the parameters' logarithms: one for each mode, and last the prior's."""

    weights: np.ndarray
    centres: np.ndarray
    roots: np.ndarray  # the Cholesky factors of the scale matrices

    @staticmethod
    def of(shares: np.ndarray, centres: np.ndarray, covariances: np.ndarray) -> Mixture:
        weights = np.maximum(shares / shares.sum(), _LEAST_SHARE)
        steadied = covariances * (1 + 1e-9 * np.eye(centres.shape[1]))
        return Mixture(weights / weights.sum(), centres, np.linalg.cholesky(steadied))

    def draw(self, count: int, rng: Any) -> np.ndarray:
        picks = rng.choice(len(self.weights), count, p=self.weights)
        offsets = rng.standard_normal((count, self.centres.shape[1]))
        offsets /= np.sqrt(rng.chisquare(_FREEDOM, (count, 1)) / _FREEDOM)
        return self.centres[picks] + np.einsum("kij,kj->ki", self.roots[picks], offsets)

    def log_density(self, logs: np.ndarray) -> np.ndarray:
        """Up to a constant, for each row."""
        return logsumexp(self._log_terms(logs), axis=0)

    def proposal(self, logs: np.ndarray, rng: Any) -> tuple[np.ndarray, np.ndarray]:
        """For each row an independent draw, and the logarithm of its Hastings ratio."""
        drawn = self.draw(len(logs), rng)
        before, after = self.log_density(np.vstack([logs, drawn])).reshape(2, -1)
        return drawn, before - after

    def refitted(self, logs: np.ndarray) -> Mixture:
        """After one step of EM on a chain's draws. The old fit counts as a few draws, and the prior's term stays."""
        shares, old = softmax(self._log_terms(logs), axis=0), 20 * logs.shape[1]
        counts, centres = shares.sum(axis=1), self.centres.copy()
        covariances = self.roots @ self.roots.transpose(0, 2, 1)
        for k in range(len(counts) - 1):
            centres[k] = (shares[k] @ logs + old * centres[k]) / (counts[k] + old)
            gaps = logs - centres[k]
            covariances[k] = (gaps.T * shares[k] @ gaps + old * covariances[k]) / (counts[k] + old)
        return Mixture.of(counts, centres, covariances)

    def _log_terms(self, logs: np.ndarray) -> np.ndarray:
        white = np.linalg.solve(self.roots, logs.T - self.centres[..., None])
        levels = np.log(self.weights) - np.log(np.einsum("kii->ki", self.roots)).sum(axis=1)
        return levels[:, None] - (_FREEDOM + logs.shape[1]) / 2 * np.log1p((white**2).sum(axis=1) / _FREEDOM)


def mixture_of_modes(posterior: Posterior, region: Region, maxima: Sequence[Peak], rng: np.random.Generator) -> Mixture:
    """The posterior is climbed from every maximum of the likelihood, and from origins of its own."""
    offset = np.log(region.centres)[:, None]
    best = region.values(maxima[0].u)
    low, median, high = posterior.priors.log_quantiles(best, 0.16, 0.5, 0.84).T
    if (low >= high).any():
        raise InputError("The likelihood cannot be evaluated where the priors put their mass. Check their scales.")
    support = posterior.priors.log_support(best) - offset + [2 * _STEP, -2 * _STEP]
    limits = np.minimum(support, region.ceilings[:, None] - 1e-9)
    likely = np.column_stack([low, high]) - offset
    likely = np.column_stack([np.minimum(likely, region.likely)[:, 0], np.maximum(likely, region.likely)[:, 1]])
    region = replace(region, limits=limits, likely=np.clip(likely, limits[:, :1], limits[:, 1:]))
    origins = [peak.u for peak in maxima] + [median - offset[:, 0]]
    origins += search.origins(posterior, region, np.full(len(median), np.nan), rng)
    spread, modes = np.diag((high - low) ** 2 / 4), list[Peak]()
    for peak in sorted((climb(posterior, region, region.clipped(u), 100, 1e-4) for u in origins), key=lambda p: -p[0]):
        if np.isfinite(peak.height) and all(mode.distance_to(peak) > 0.5 for mode in modes):
            modes.append(peak._replace(information=peak.information + np.linalg.inv(spread) / 4))
    if not modes:
        raise InputError("The likelihood cannot be evaluated where the priors put their mass. Check their scales.")
    shares = softmax([mode.height - np.linalg.slogdet(mode.information)[1] / 2 for mode in modes])
    kept = [modes[k] for k in np.flatnonzero(shares > _NEGLIGIBLE)]
    centres = np.array([*(mode.u + offset[:, 0] for mode in kept), median])
    covariances = np.array([*(np.linalg.inv(mode.information) for mode in kept), spread])
    return Mixture.of(np.append(shares[shares > _NEGLIGIBLE], 0), centres, covariances)


def starting_points(posterior: Posterior, mixture: Mixture, count: int, rng: np.random.Generator) -> np.ndarray:
    """Different points that are close to a sample of the posterior, by importance resampling."""
    logs = mixture.draw(25 * count, rng)
    scores = posterior.at_logs(logs) - mixture.log_density(logs) + rng.gumbel(size=len(logs))
    if np.isfinite(scores).sum() < count:
        raise InputError("The likelihood cannot be evaluated where the priors put their mass. Check their scales.")
    return logs[np.argsort(-scores)[:count]]

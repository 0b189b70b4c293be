"""MCMC over a classifier's latent values and its kernel's parameters together.

Hamiltonian steps move the whitened latent values ν. Metropolis steps move the parameters with ν held, which carries the
latent values along: by a random walk, or by an independent proposal that reaches every mode.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from theorywb.base.errors import InputError, notify
from theorywb.inference.classification import links
from theorywb.inference.classification.hamiltonian import Sites, Whitening
from theorywb.inference.classification.laplace import ClassEvidence
from theorywb.inference.classification.latent_draws import Draws, prior_factor
from theorywb.inference.core import mcmc as bayes
from theorywb.inference.core.hyperposterior import Mixture, Posterior

_CHAINS = 4
_WARM_UP = (40, 60, 100, 200)  # sweeps of each chain between one tuning and the next
_FIRST_SWEEPS, _MOST_SWEEPS = 500, 4000
_MOST_WORK = 400_000  # sweeps times rows, past which a run with free parameters is not doubled
_WATCHED = 4  # rows whose latent values are diagnosed


@dataclass
class Chain:
    logs: np.ndarray
    whitening: Whitening
    level: float  # the log prior of the parameters, and the whitening's log normaliser
    nu: np.ndarray

    def log_density(self) -> float:
        """Of the parameters given ν, up to a constant."""
        return self.level + float(self.whitening.sites.log_ratio(self.whitening.latent(self.nu))[0])


class Sampler:
    def __init__(self, evidence: ClassEvidence, posterior: Posterior, mixture: Mixture | None, rng: Any) -> None:
        self.evidence, self.posterior, self.mixture, self.rng = evidence, posterior, mixture, rng
        self.step, self.stride = 0.3, 1.0  # of the Hamiltonian and the random-walk moves
        best = np.empty(0) if mixture is None else mixture.centres[0]
        mode = evidence.mode(np.exp(best))
        assert mode is not None
        self.sites = Sites.matched(evidence.targets, links.to_contrasts(mode.f[..., None]), isotropic=True)
        starts = [best] * _CHAINS if mixture is None else [*mixture.centres[:-1]] * _CHAINS
        chains = (self._chain(logs, rng.standard_normal(self.sites.pull.shape)) for logs in starts)
        self.chains = [chain for chain in chains if chain][:_CHAINS]
        if not self.chains:
            raise InputError("The likelihood cannot be evaluated where the priors put their mass. Check their scales.")

    def run(self, sweeps: int, tuning: bool) -> tuple[np.ndarray, np.ndarray]:
        """The logarithms of the parameters and the latent contrasts, by sweep and by chain."""
        logs = np.empty((sweeps, _CHAINS, len(self.chains[0].logs)))
        latent = np.empty((sweeps, _CHAINS, *self.sites.pull.shape[:2]))
        for t, c in np.ndindex(sweeps, _CHAINS):
            rate, chain = tuning * 0.3 / np.sqrt(1 + t), self.chains[c]
            leaps = min(int(np.ceil(1.5 / self.step)), 20)
            chain.nu, accepted = chain.whitening.advanced(chain.nu, self.step, leaps, self.rng)
            self.step = min(self.step * np.exp(rate * (accepted - 0.75)), 1.0)
            if self.mixture:
                self.chains[c] = self._moved(chain, self.mixture, walks=t % 2 == 0)
                self.stride *= np.exp(rate * (t % 2 == 0) * ((self.chains[c] is not chain) - 0.3))
            logs[t, c], latent[t, c] = self.chains[c].logs, self.chains[c].whitening.latent(chain.nu)[..., 0]
        return logs, latent

    def tune(self, logs: np.ndarray, latent: np.ndarray) -> None:
        """Fit the sites and the proposals to a stretch of warm-up, and leave the chains where they are."""
        self.sites = Sites.matched(self.evidence.targets, np.concatenate(latent).transpose(1, 2, 0), isotropic=True)
        self.mixture = self.mixture and self.mixture.refitted(np.concatenate(logs))
        for c, chain in enumerate(self.chains):
            tuned = self._chain(chain.logs, chain.nu)
            assert tuned is not None
            self.chains[c], tuned.nu = tuned, tuned.whitening.whitened(chain.whitening.weights(chain.nu))

    def _chain(self, logs: np.ndarray, nu: np.ndarray) -> Chain | None:
        prior = float(self.posterior.log_prior(logs))
        if prior == -np.inf or (factor := prior_factor(self.evidence.gram, np.exp(logs))) is None:
            return None
        try:
            whitening = Whitening(np.triu(factor).T, self.sites)
        except np.linalg.LinAlgError:
            return None
        return Chain(logs, whitening, prior + whitening.log_normaliser, nu)

    def _moved(self, chain: Chain, mixture: Mixture, walks: bool) -> Chain:
        """After a Metropolis–Hastings step of the parameters."""
        if walks:
            root = mixture.roots[self.rng.choice(len(mixture.roots), p=mixture.weights)]
            logs, log_odds = chain.logs + self.stride * root @ self.rng.standard_normal(len(root)), 0.0
        else:
            (logs,), (log_odds,) = mixture.proposal(chain.logs[None], self.rng)
        proposed = self._chain(logs, chain.nu)
        if proposed and proposed.log_density() - chain.log_density() + log_odds > -self.rng.standard_exponential():
            return proposed
        return chain


def sample(
    evidence: ClassEvidence, posterior: Posterior, mixture: Mixture | None, rng: np.random.Generator
) -> tuple[Draws, dict[str, Any]]:
    """Draws and their diagnostics. The run is doubled until those pass or its limit is reached."""
    sampler, n = Sampler(evidence, posterior, mixture, rng), len(evidence.codes)
    for sweeps in _WARM_UP if mixture else _WARM_UP[:2]:
        sampler.tune(*(part[sweeps // 4 :] for part in sampler.run(sweeps, tuning=True)))
    sampler.run(_WARM_UP[0], tuning=True)
    rows = np.unique(np.linspace(0, n - 1, _WATCHED).astype(int))
    names = [*evidence.gram.family.names, *(f"latent[{row + 1}]" for row in rows), "log p(y | latent)"]
    thinning = _CHAINS * _FIRST_SWEEPS // (2000 if sampler.sites.pull.size <= 100 else 400)
    traces, thinned, total = [], [], 0
    while True:
        for _ in range(max(total // _FIRST_SWEEPS, 1)):
            logs, latent = sampler.run(_FIRST_SWEEPS, tuning=False)
            f = links.from_contrasts(np.concatenate(latent).transpose(1, 2, 0))
            fits = links.log_likelihood(f, evidence.targets).reshape(-1, _CHAINS, 1)
            traces.append(np.concatenate([logs, latent[:, :, rows, 0], fits], axis=2))
            thinned.append((logs[::thinning], latent[::thinning].copy()))
            total += _FIRST_SWEEPS
        found = bayes.diagnose(np.concatenate(traces), names)
        if found["converged"] or total >= _MOST_SWEEPS or (mixture and total * n > _MOST_WORK):
            break
    if not found["converged"]:
        notify(bayes.unconverged(found))
    # One chain after another, so that a batch of draws is a stretch of one chain.
    logs, latent = (
        np.concatenate(np.concatenate(p)[:: len(thinned)].swapaxes(0, 1)) for p in zip(*thinned, strict=True)
    )
    return Draws(np.exp(logs), latent), {"sampler": "hmc", "chains": _CHAINS, "steps": total, **found}

"""MCMC over a classifier's latent values and its kernel's parameters together.

Each row's likelihood has a Gaussian stand-in exp(hᵀf − ½τ|f|²), taken from the Laplace approximation and then from the
warm-up. The chain moves in coordinates ν that would be standard normal, whatever the parameters, if the stand-ins were
exact. Hamiltonian steps move ν, and Metropolis steps move the parameters with ν held, which carries the latent values
along. The stand-ins affect only how fast the chain mixes: its target is the exact posterior.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from theorywb.errors import InputError, notify
from theorywb.inference import bayes, links
from theorywb.inference.laplace_classes import ClassEvidence
from theorywb.inference.latent_draws import Draws, contrasts, prior_root

_CHAINS = 4
_WARM_UP = (40, 60, 100, 200)  # sweeps of each chain between one tuning and the next
_FIRST_SWEEPS, _MOST_SWEEPS = 500, 4000
_MOST_WORK = 400_000  # sweeps times rows, past which a run with free parameters is not doubled
_WATCHED = 4  # rows whose latent values are diagnosed
_FREEDOM = 6  # of the Student-t that proposes parameters independently of the current ones


class Frame(NamedTuple):
    """At given parameters, f = Lz and z = U⁻¹(ν + shift), where K = LLᵀ and UᵀU = I + LᵀτL."""

    logs: np.ndarray
    root: np.ndarray
    factor: np.ndarray
    shift: np.ndarray
    level: float  # the parameters' log prior, and the log Jacobian of z by ν

    def latent(self, nu: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        z = blas.dtrsm(1.0, self.factor, nu + self.shift)
        return z, self.root @ z


@dataclass
class Chain:
    frame: Frame
    nu: np.ndarray


class Sampler:
    def __init__(self, evidence: ClassEvidence, optimum: np.ndarray, priors: bayes.Priors, seed: int) -> None:
        self.evidence, self.priors, self.rng = evidence, priors, np.random.default_rng(seed)
        self.basis = contrasts(evidence.count)
        self.step, self.stride = 0.3, 1.0  # of the Hamiltonian and the random-walk moves
        self.centre, self.shape = self._start(np.log(optimum)), 0.4 * np.eye(len(optimum))
        mode = evidence.mode(np.exp(self.centre))
        assert mode is not None
        self._match(mode.f[None] @ self.basis.T)
        self.chains = [self._chain() for _ in range(_CHAINS)]

    def run(self, sweeps: int, tuning: bool) -> tuple[np.ndarray, np.ndarray]:
        """The logarithms of the parameters and the latent contrasts, by sweep and by chain."""
        logs = np.empty((sweeps, _CHAINS, len(self.centre)))
        latent = np.empty((sweeps, _CHAINS, *self.pull.shape))
        for t in range(sweeps):
            rate = tuning * 0.3 / np.sqrt(1 + t)
            for c, chain in enumerate(self.chains):
                self.step = min(self.step * np.exp(rate * (self._glide(chain) - 0.75)), 1.0)
                if len(self.centre):
                    walks = tuning or t % 2 == 0
                    self.stride *= np.exp(rate * (self._jump(chain, walks) - 0.3))
                logs[t, c], latent[t, c] = chain.frame.logs, chain.frame.latent(chain.nu)[1]
        return logs, latent

    def tune(self, logs: np.ndarray, latent: np.ndarray) -> None:
        """Fit the stand-ins and the proposals to a stretch of warm-up, and leave the chains where they are."""
        self._match(latent.reshape(-1, *self.pull.shape))
        if size := len(self.centre):
            flat = logs.reshape(-1, size)
            self.centre = flat.mean(axis=0)
            spread = np.atleast_2d(np.cov(flat.T))
            self.shape = np.linalg.cholesky(0.8 * spread + 0.2 * np.diag(spread.diagonal()) + 1e-8 * np.eye(size))
        for chain in self.chains:
            z, frame = chain.frame.latent(chain.nu)[0], self._frame(chain.frame.logs)
            assert frame is not None
            chain.frame, chain.nu = frame, frame.factor @ z - frame.shift

    def _start(self, optimum: np.ndarray) -> np.ndarray:
        """The optimum alone will not do: it may lie on a plateau, or where the prior is 0."""
        if not len(optimum):
            return optimum
        low, high = np.log([d.ppf([0.05, 0.95]) for d in self.priors.distributions]).T
        trials = np.array([optimum, np.clip(optimum, low, high), *self.rng.uniform(low, high, (8, len(low)))])
        usable = [logs for logs in trials if prior_root(self.evidence.gram, np.exp(logs)) is not None]
        scores = [self.priors.log_density(logs) + self.evidence(np.exp(logs)) for logs in usable]
        if not np.isfinite(scores).any():
            raise InputError("The likelihood cannot be evaluated where the priors put their mass. Check their scales.")
        return usable[int(np.argmax(scores))]

    def _chain(self) -> Chain:
        frame = self._frame(self.centre + self.shape @ self.rng.standard_normal(len(self.centre)))
        frame = frame or self._frame(self.centre)
        assert frame is not None
        return Chain(frame, self.rng.standard_normal(self.pull.shape))

    def _match(self, latent: np.ndarray) -> None:
        """τ is the mean curvature of a row's log-likelihood over these draws, and h gives it their mean slope."""
        p = np.array([links.probabilities(f @ self.basis) for f in latent])
        self.precision = (p * (1 - p)).mean(axis=0).sum(axis=1, keepdims=True) / len(self.basis)
        self.pull = (self.evidence.targets - p.mean(axis=0)) @ self.basis.T + self.precision * latent.mean(axis=0)

    def _frame(self, logs: np.ndarray) -> Frame | None:
        level = float(self.priors.log_density(logs))
        if (
            level == -np.inf
            or (abs(logs) > 600).any()
            or (root := prior_root(self.evidence.gram, np.exp(logs))) is None
        ):
            return None
        product = lapack.dlauum(np.sqrt(self.precision) * root, lower=True)[0]
        product.flat[:: len(root) + 1] += 1
        factor, failed = lapack.dpotrf(product.T, overwrite_a=True)
        if failed:
            return None
        shift = blas.dtrsm(1.0, factor, root.T @ self.pull, trans_a=1)
        return Frame(logs, root, factor, shift, level - len(self.basis) * np.log(factor.diagonal()).sum())

    def _height(self, frame: Frame, nu: np.ndarray) -> float:
        z, f = frame.latent(nu)
        return frame.level + links.log_likelihood(f @ self.basis, self.evidence.targets) - float(np.vdot(z, z)) / 2

    def _glide(self, chain: Chain) -> bool:
        """Hamiltonian Monte Carlo, with the standard normal part of the motion solved exactly."""
        frame, nu = chain.frame, chain.nu

        def force(nu: np.ndarray) -> np.ndarray:
            z, f = frame.latent(nu)
            slope = (self.evidence.targets - links.probabilities(f @ self.basis)) @ self.basis.T
            return nu + blas.dtrsm(1.0, frame.factor, frame.root.T @ slope - z, trans_a=1)

        step, speed = self.step * self.rng.uniform(0.5, 1.2), self.rng.standard_normal(nu.shape)
        before = self._height(frame, nu) - np.vdot(speed, speed) / 2
        cos, sin = np.cos(step / 2), np.sin(step / 2)
        for _ in range(min(int(np.ceil(1.5 / self.step)), 20)):
            nu, speed = cos * nu + sin * speed, cos * speed - sin * nu
            speed += step * force(nu)
            nu, speed = cos * nu + sin * speed, cos * speed - sin * nu
        if accepted := self._accepts(self._height(frame, nu) - np.vdot(speed, speed) / 2 - before):
            chain.nu = nu
        return accepted

    def _jump(self, chain: Chain, walks: bool) -> bool:
        """A random-walk proposal of the parameters, or an independent one."""
        offset, odds = self.rng.standard_normal(len(self.centre)), 0.0
        if walks:
            logs = chain.frame.logs + self.stride * self.shape @ offset
        else:
            offset /= np.sqrt(self.rng.chisquare(_FREEDOM) / _FREEDOM)
            logs, back = self.centre + self.shape @ offset, np.linalg.solve(self.shape, chain.frame.logs - self.centre)
            odds = (_FREEDOM + len(logs)) / 2 * np.log((_FREEDOM + offset @ offset) / (_FREEDOM + back @ back))
        frame = self._frame(logs)
        if frame and self._accepts(self._height(frame, chain.nu) - self._height(chain.frame, chain.nu) + odds):
            chain.frame = frame
            return True
        return False

    def _accepts(self, log_odds: float) -> bool:
        return bool(-self.rng.standard_exponential() < log_odds)


def sample(
    evidence: ClassEvidence, optimum: np.ndarray, priors: bayes.Priors, seed: int
) -> tuple[Draws, dict[str, Any]]:
    """Draws and their diagnostics. The run is doubled until those pass or its limit is reached."""
    sampler, n = Sampler(evidence, optimum, priors, seed), len(evidence.codes)
    for sweeps in _WARM_UP if len(optimum) else _WARM_UP[:2]:
        sampler.tune(*(part[sweeps // 4 :] for part in sampler.run(sweeps, tuning=True)))
    sampler.run(_WARM_UP[0], tuning=True)
    rows = np.unique(np.linspace(0, n - 1, _WATCHED).astype(int))
    names = [*evidence.gram.family.names, *(f"latent[{row + 1}]" for row in rows), "log p(y | latent)"]
    kept = 2000 if sampler.pull.size <= 100 else 400
    thinning = _CHAINS * _FIRST_SWEEPS // kept
    traces, thinned, total = [], [], 0
    while True:
        for _ in range(max(total // _FIRST_SWEEPS, 1)):
            logs, latent = sampler.run(_FIRST_SWEEPS, tuning=False)
            fits = [[[links.log_likelihood(f @ sampler.basis, evidence.targets)] for f in sweep] for sweep in latent]
            traces.append(np.concatenate([logs, latent[:, :, rows, 0], fits], axis=2))
            thinned.append((logs[::thinning], latent[::thinning].copy()))
            total += _FIRST_SWEEPS
        found = bayes.diagnose(np.concatenate(traces), names)
        if found["converged"] or total >= _MOST_SWEEPS or (len(optimum) and total * n > _MOST_WORK):
            break
    if not found["converged"]:
        notify(bayes.unconverged(found))
    # One chain after another, so that a batch of draws is a stretch of one chain.
    logs, latent = (
        np.concatenate(np.concatenate(p)[:: len(thinned)].swapaxes(0, 1)) for p in zip(*thinned, strict=True)
    )
    return Draws(np.exp(logs), latent), {"sampler": "hmc", "chains": _CHAINS, "steps": total, **found}

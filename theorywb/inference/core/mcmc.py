"""Integrating out a regression's parameters with emcee, and whether chains can be trusted."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import emcee
import numpy as np

from theorywb.base.errors import notify
from theorywb.inference.core.hyperposterior import Mixture, Posterior, starting_points

_DRAWS = 1000
_WARM_UP = (60, 120)  # steps between one fit of the proposals and the next
_FIRST_STEPS, _MOST_STEPS = 300, 4800
_R_HAT, _EFFECTIVE = 1.05, 400
_TIMES = 50  # autocorrelation times in a chain, below which emcee's manual does not trust their estimate


def sample(posterior: Posterior, mixture: Mixture, rng: np.random.Generator) -> tuple[np.ndarray, dict[str, Any]]:
    """Draws of the parameters, a row for each, and their diagnostics. The run is doubled until those pass.

    The ensemble's own moves explore a mode. Independent proposals from the mixture carry walkers between modes, so that
    each holds its share of them.
    """
    names = list(posterior.priors.texts)
    walkers = max(16, 4 * len(names))
    state = emcee.State(
        starting_points(posterior, mixture, walkers, rng),
        random_state=np.random.RandomState(rng.integers(2**32)).get_state(),
    )

    def new_sampler(mixture: Mixture) -> emcee.EnsembleSampler:
        moves = [(emcee.moves.MHMove(mixture.proposal), 0.6), (emcee.moves.DEMove(), 0.3)]
        moves.append((emcee.moves.StretchMove(), 0.1))
        return emcee.EnsembleSampler(walkers, len(names), posterior.at_logs, moves=moves, vectorize=True)

    def run(sampler: emcee.EnsembleSampler, steps: int) -> np.ndarray:
        nonlocal state
        with np.errstate(invalid="ignore"):
            state = sampler.run_mcmc(state, steps, skip_initial_state_check=True)
        return sampler.get_chain()

    for steps in _WARM_UP:
        mixture = mixture.refitted(np.concatenate(run(new_sampler(mixture), steps)[steps // 4 :]))
    sampler = new_sampler(mixture)
    while True:
        chain = run(sampler, sampler.iteration or _FIRST_STEPS)
        found = diagnose(chain, names)
        if found["converged"] or len(chain) >= _MOST_STEPS:
            break
    if not found["converged"]:
        notify(unconverged(found))
    flat = np.concatenate(chain)
    draws = np.exp(flat[np.sort(rng.choice(len(flat), _DRAWS, replace=False))])
    facts = {"walkers": walkers, "steps": len(chain), "acceptance": float(sampler.acceptance_fraction.mean())}
    return draws, {"sampler": "emcee", "modes": len(mixture.weights) - 1, **facts, **found}


def diagnose(chain: np.ndarray, names: list[str]) -> dict[str, Any]:
    """Split R-hat, autocorrelation times and effective sample sizes, for the shape (steps, chains, names)."""
    half = len(chain) // 2
    halves = np.concatenate([chain[:half], chain[half : 2 * half]], axis=1)
    within = np.maximum(halves.var(axis=0, ddof=1).mean(axis=0), 1e-300)
    r_hat = np.sqrt((half - 1) / half + halves.mean(axis=0).var(axis=0, ddof=1) / within)
    with np.errstate(all="ignore"):
        times = np.maximum(np.nan_to_num(emcee.autocorr.integrated_time(chain, tol=0), nan=len(chain)), 1)
    effective = chain.shape[0] * chain.shape[1] / times
    return {
        "r_hat": dict(zip(names, np.minimum(r_hat, 1e6).round(4).tolist(), strict=True)),
        "effective_samples": dict(zip(names, effective.astype(int).tolist(), strict=True)),
        "autocorrelation_time": dict(zip(names, times.round(2).tolist(), strict=True)),
        "converged": bool(r_hat.max() < _R_HAT and effective.min() > _EFFECTIVE and len(chain) > _TIMES * times.max()),
    }


def unconverged(diagnostics: Mapping[str, Any]) -> str:
    r_hat, effective = max(diagnostics["r_hat"].values()), min(diagnostics["effective_samples"].values())
    return (
        f"The chains have not converged: the worst R-hat is {r_hat:.3g} (it must be below {_R_HAT}), with {effective} "
        f"effective samples (over {_EFFECTIVE} are wanted) and an autocorrelation time of "
        f"{max(diagnostics['autocorrelation_time'].values()):.0f} steps (a chain must be {_TIMES} times as long). "
        "Tighter priors or a simpler kernel may help."
    )

"""Integrating out hyperparameters: their priors, sampling by emcee, and whether the chains can be trusted."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import emcee
import numpy as np
from scipy import stats

from theorywb.errors import InputError, notify, suggestion
from theorywb.model import formula

DEFAULT_SPREAD = 2  # the sd of the logarithm, in a default prior
_DRAWS = 1000
_FIRST_STEPS, _MOST_STEPS = 600, 4800
_R_HAT, _EFFECTIVE = 1.05, 400

# Each with the names of its arguments and SciPy's distribution.
_PRIORS: dict[str, tuple[tuple[str, ...], Callable[..., Any]]] = {
    "lognormal": (("median", "sd_of_log"), lambda median, sd: stats.lognorm(sd, scale=median)),
    "loguniform": (("a", "b"), stats.loguniform),
    "uniform": (("a", "b"), lambda a, b: stats.uniform(a, b - a)),
    "gamma": (("shape", "rate"), lambda shape, rate: stats.gamma(shape, scale=1 / rate)),
    "invgamma": (("shape", "scale"), lambda shape, scale: stats.invgamma(shape, scale=scale)),
    "exponential": (("rate",), lambda rate: stats.expon(scale=1 / rate)),
    "halfnormal": (("sd",), lambda sd: stats.halfnorm(scale=sd)),
    "halfcauchy": (("scale",), lambda scale: stats.halfcauchy(scale=scale)),
}


@dataclass(frozen=True)
class Posterior:
    """`draws` has a row for each draw and a column for each parameter."""

    draws: np.ndarray
    priors: dict[str, str]
    diagnostics: dict[str, Any]


@dataclass(frozen=True)
class Priors:
    """Independent priors on positive parameters, as text and as SciPy's frozen distributions."""

    texts: dict[str, str]
    distributions: list[Any]

    @staticmethod
    def read(centres: Mapping[str, float], given: Mapping[str, str] | None) -> Priors:
        """Log-normal about the centres, unless given. A prior for `length` serves `length[1]`, `length[2]`… too."""
        given = dict(given or {})
        known = {*centres, *(name.partition("[")[0] for name in centres)}
        for name in given.keys() - known:
            raise InputError(f"A prior was given for {name}, which is not being fitted. {suggestion(name, known)}")
        texts = {
            name: given.get(name, given.get(name.partition("[")[0], f"lognormal({centre:.3g}, {DEFAULT_SPREAD})"))
            for name, centre in centres.items()
        }
        return Priors(texts, [_distribution(name, text) for name, text in texts.items()])

    def log_density(self, logs: np.ndarray) -> np.ndarray:
        """Of the logarithms of the parameters, which lie along the last axis."""
        with np.errstate(all="ignore"):
            parts = [d.logpdf(np.exp(logs[..., j])) + logs[..., j] for j, d in enumerate(self.distributions)]
        return np.nan_to_num(np.sum(parts, axis=0), nan=-np.inf, neginf=-np.inf)


def sample(
    log_likelihood: Callable[[np.ndarray], float],
    start: Mapping[str, float],
    centres: Mapping[str, float],
    prior: Mapping[str, str] | None,
    seed: int,
) -> Posterior:
    """Sample the logarithms of the parameters, doubling the run until the diagnostics pass or its limit is reached."""
    if not start:
        raise InputError("There is no free parameter to integrate out.")
    priors = Priors.read({name: centres[name] for name in start}, prior)

    def log_posterior(logs: np.ndarray) -> np.ndarray:
        total = priors.log_density(logs)
        for i in np.flatnonzero(np.isfinite(total) & (abs(logs).max(axis=1) < 600)):
            total[i] += log_likelihood(np.exp(logs[i]))
        return np.where(np.isnan(total) | (abs(logs).max(axis=1) >= 600), -np.inf, total)

    rng, size = np.random.default_rng(seed), len(start)
    walkers = max(16, 4 * size)
    moves = [(emcee.moves.DEMove(), 0.7), (emcee.moves.StretchMove(), 0.3)]
    sampler = emcee.EnsembleSampler(walkers, size, log_posterior, moves=moves, vectorize=True)
    state = emcee.State(
        _first_positions(log_posterior, np.log(list(start.values())), priors, walkers, rng),
        random_state=np.random.RandomState(rng.integers(2**32)).get_state(),
    )
    steps = _FIRST_STEPS
    while True:
        with np.errstate(invalid="ignore"):
            state = sampler.run_mcmc(state, steps - sampler.iteration, skip_initial_state_check=True)
        chain = sampler.get_chain(discard=steps // 4)
        found = diagnose(chain, list(start))
        if found["converged"] or steps >= _MOST_STEPS:
            break
        steps *= 2
    if not found["converged"]:
        notify(unconverged(found))
    flat = chain.reshape(-1, size)
    draws = np.exp(flat[np.sort(rng.choice(len(flat), _DRAWS, replace=False))])
    run = {"walkers": walkers, "steps": steps, "acceptance": float(sampler.acceptance_fraction.mean())}
    return Posterior(draws, priors.texts, {"sampler": "emcee", **run, **found})


def diagnose(chain: np.ndarray, names: list[str]) -> dict[str, Any]:
    """Split R-hat and the effective sample size of each column of a chain of shape (steps, chains, columns)."""
    half = len(chain) // 2
    halves = np.concatenate([chain[:half], chain[half : 2 * half]], axis=1)
    within = np.maximum(halves.var(axis=0, ddof=1).mean(axis=0), 1e-300)
    r_hat = np.sqrt((half - 1) / half + halves.mean(axis=0).var(axis=0, ddof=1) / within)
    with np.errstate(all="ignore"):
        times = np.nan_to_num(emcee.autocorr.integrated_time(chain, tol=0), nan=len(chain))
    effective = chain.shape[0] * chain.shape[1] / np.maximum(times, 1)
    return {
        "r_hat": dict(zip(names, np.minimum(r_hat, 1e6).round(4).tolist(), strict=True)),
        "effective_samples": dict(zip(names, effective.astype(int).tolist(), strict=True)),
        "converged": bool(r_hat.max() < _R_HAT and effective.min() > _EFFECTIVE),
    }


def unconverged(diagnostics: Mapping[str, Any]) -> str:
    r_hat, effective = max(diagnostics["r_hat"].values()), min(diagnostics["effective_samples"].values())
    return (
        f"The chains have not converged: the worst R-hat is {r_hat:.3g} (it must be below {_R_HAT}), with {effective} "
        f"effective samples (over {_EFFECTIVE} are wanted). Tighter priors or a simpler kernel may help."
    )


def _first_positions(
    log_posterior: Callable[[np.ndarray], np.ndarray], optimum: np.ndarray, priors: Priors, count: int, rng: Any
) -> np.ndarray:
    """The most probable of some points near the likelihood's optimum, from the prior, and between the two.

    The optimum alone will not do: it may lie on a plateau, or where the prior is 0.
    """
    drawn = np.log(np.maximum([d.rvs(10 * count, random_state=rng) for d in priors.distributions], 1e-300)).T
    near = optimum + 0.03 * rng.standard_normal((2 * count, len(optimum)))
    mixed = np.where(rng.random(drawn.shape) < 0.5, drawn, optimum + 0.03 * rng.standard_normal(drawn.shape))
    points = np.concatenate([near, drawn, mixed])
    scores = log_posterior(points)
    if np.isfinite(scores).sum() < count:
        raise InputError("The likelihood cannot be evaluated where the priors put their mass. Check their scales.")
    best = points[scores.argsort()[::-1][:count]]
    # A walker that starts far below the others would stay stuck there, so it starts beside the best one.
    behind = np.sort(scores)[::-1][:count] < scores.max() - 5 - len(optimum)
    best[behind] = best[0] + 1e-3 * rng.standard_normal((int(behind.sum()), len(optimum)))
    return best


def _distribution(name: str, text: str) -> Any:
    tree = formula.parse(str(text))
    if not (isinstance(tree, ast.Call) and isinstance(tree.func, ast.Name) and tree.func.id.lower() in _PRIORS):
        choices = ", ".join(f"{kind}({', '.join(arguments)})" for kind, (arguments, _) in _PRIORS.items())
        raise InputError(f"Cannot read the prior {text!r} of {name}. The choices are: {choices}.")
    kind = tree.func.id.lower()
    parameters, make = _PRIORS[kind]
    arguments = formula.bind(tree, kind, parameters)
    if missing := [parameter for parameter in parameters if parameter not in arguments]:
        raise InputError(f"The prior {kind}({', '.join(parameters)}) of {name} lacks its {' and '.join(missing)}.")
    values = [
        float(formula.constant(formula.build(arguments[p], formula.Scope()), f"The {p} of the prior of {name}"))
        for p in parameters
    ]
    if (
        min(values) < 0
        or (min(values) == 0 and kind != "uniform")
        or (parameters == ("a", "b") and values[0] >= values[1])
    ):
        raise InputError(f"The prior {text} of {name} needs positive arguments{', in order' * ('a' in parameters)}.")
    return make(*values)

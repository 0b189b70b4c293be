"""The cumulative log loss of the Bayes classifier in the sigmoid model, P(y = 1 | x) = 1/(1 + exp(−θ(x))).

Its excess over that of the true θ* is R_n = E log[p(y | θ*)/p(y)]. The labels cannot be integrated out as Gaussian
noise can, so they are drawn too, and the marginal likelihood p(y) is found by importance sampling.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from joblib import Parallel, delayed
from scipy import linalg
from scipy.special import expit, log_expit, logsumexp

from theorywb.base.errors import InputError, NoAnswerError
from theorywb.base.estimate import Estimate
from theorywb.model.truth import Truth
from theorywb.output.curves import Curves, Row
from theorywb.simulation.design import Designer
from theorywb.simulation.experiment import one_thread
from theorywb.simulation.sampling import Sampler

LARGEST = 2000
_SATURATED = 6.0  # a larger |θ| hardly changes the labels
_DRAWS = 400
_FEWEST_EFFECTIVE = 20


def curves(designer: Designer, counts: Sequence[int], replicates: int | None, pool: Parallel, title: str) -> Curves:
    """The data sets are never tilted, so the errors are widened by what rare inputs may add."""
    sampler, names, truth, seed = designer.sampler, designer.names, designer.truth, designer.seed
    for name in set(names) - {"risk", "truth_risk"}:
        raise InputError(f"In the sigmoid model only risk and truth_risk are simulated, not {name}.")
    if max(counts) > LARGEST:
        raise InputError(f"In the sigmoid model the largest n that works is {LARGEST}. The bounds hold at any n.")
    draws = replicates or int(np.clip(3e7 // max(counts) ** 2, 8, 400))
    columns = {}
    for name in names:
        function = truth if name == "truth_risk" else None
        losses = pool(delayed(_log_losses)(sampler, counts, function, (seed, i)) for i in range(draws))
        columns[name] = _pooled(np.array(list(losses)))
    with one_thread():
        sizes = abs(np.transpose([column.value for column in columns.values()]))
        unseen = designer.rare_events(counts, draws, sizes, _SATURATED).unseen()
    for name, least in zip(names, unseen.T, strict=True):
        columns[name] = replace(columns[name], error=np.maximum(columns[name].error, least))
    rows = [Row(n, {name: column[i] for name, column in columns.items()}) for i, n in enumerate(counts)]
    return Curves(rows, "dense", dict.fromkeys(names, "value"), title=f"{title} ({draws} data sets)")


def _log_losses(sampler: Sampler, counts: Sequence[int], truth: Truth | None, key: tuple[int, int]) -> np.ndarray:
    """For one data set, and each n: the excess loss, and the bias that importance sampling is expected to leave."""
    rng = np.random.default_rng(key)
    x = sampler.drawn(rng.random((1, max(counts) * sampler.width)))[0]
    values, vectors = linalg.eigh(sampler.kernel.gram(x))
    features = (vectors * np.sqrt(abs(values)))[:, values > 1e-9]
    latent = truth(x + sampler.origin) if truth else features @ rng.standard_normal(features.shape[1])
    signs = np.where(rng.random(len(x)) < expit(latent), 1.0, -1.0)
    found = [_log_marginal(features[:n] * signs[:n, None], rng) for n in counts]
    known = np.cumsum(log_expit(signs * latent))[np.array(counts) - 1]
    return np.column_stack([known - [e.value for e in found], [e.error for e in found]])


def _log_marginal(rows: np.ndarray, rng: np.random.Generator) -> Estimate:
    """log E Π σ(row·w) over a standard normal w, with the Laplace approximation as the proposal."""
    w = np.zeros(rows.shape[1])

    def log_joint(points: np.ndarray) -> np.ndarray:
        return log_expit(points @ rows.T).sum(axis=-1) - (points**2).sum(axis=-1) / 2

    for _ in range(100):
        p = expit(rows @ w)
        factor = linalg.cholesky(np.eye(len(w)) + (rows.T * (p * (1 - p))) @ rows)
        step = linalg.cho_solve((factor, False), rows.T @ (1 - p) - w)
        while log_joint(w + step) < log_joint(w) - 1e-12:
            step /= 2
        w += step
        if abs(step).max(initial=0) < 1e-6:
            break
    normal = rng.standard_normal((_DRAWS, len(w)))
    draws = w + linalg.solve_triangular(factor, normal.T).T
    logs = log_joint(draws) + (normal**2).sum(axis=1) / 2 - np.log(factor.diagonal()).sum()
    effective = np.exp(2 * logsumexp(logs) - logsumexp(2 * logs))
    return Estimate(logsumexp(logs) - np.log(_DRAWS), (1 / effective - 1 / _DRAWS) / 2)


def _pooled(losses: np.ndarray) -> Estimate:
    """The mean over data sets, with its standard error and four times the expected bias."""
    values, biases = losses[..., 0], losses[..., 1].mean(axis=0)
    if biases.max() > 1 / (2 * _FEWEST_EFFECTIVE):
        raise NoAnswerError("The posterior is too far from normal for importance sampling. Use a smaller n.")
    spread = values.std(axis=0, ddof=1) / np.sqrt(len(values))
    return Estimate(values.mean(axis=0), np.hypot(spread, 4 * biases), "standard_error")

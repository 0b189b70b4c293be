"""The cumulative log loss of the Bayes classifier in the sigmoid model, P(y = 1 | x) = σ(θ(x)) = 1/(1 + exp(−θ(x))).

Its excess over the loss of the true function θ is the risk R_n = E log[p(y | θ)/p(y)], where p(y) is the marginal
likelihood of the first n labels. Labels cannot be integrated out as Gaussian noise can, so each data set draws them
too. For `risk` it also draws θ from the prior, and for `truth_risk` θ is the user's function.

On a data set's inputs a function from the prior is Φw, with ΦΦᵀ = K_X and standard normal weights w. With labels
y = ±1, that makes p(y) = E Π σ(y_i·φ_iᵀw), which is found by importance sampling from the Laplace approximation.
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
from theorywb.simulation.quantities import SimulatedQuantity, labels_of
from theorywb.simulation.sampling import Sampler
from theorywb.simulation.workers import one_thread

_LARGEST_N = 2000  # tuned: each data set takes an eigendecomposition of its whole matrix

# By default the data sets are as many as have so many entries in their matrices, within limits. These are tuned.
_DEFAULT_MATRIX_ENTRIES = 3e7
_FEWEST_DEFAULT_REPLICATES = 8
_MOST_DEFAULT_REPLICATES = 400

_SATURATED = 6.0  # σ(6) = 0.998, so a larger |θ| hardly changes the labels
_LEAST_EIGENVALUE = 1e-9  # of K_X; a direction with less variance changes no probability, and is dropped

# Newton's method need only come near the mode, since the importance weights correct for any proposal.
_MOST_NEWTON_STEPS = 100
_STEP_TOLERANCE = 1e-6
_ROUNDING = 1e-12  # by which a step may lower the log density

# These are tuned. More draws would lower the bias of the importance sampling, and take longer.
_DRAWS = 400
_FEWEST_EFFECTIVE_DRAWS = 20  # on average; with fewer, the estimate of that bias cannot be trusted
_BIAS_SAFETY = 4  # times the estimated bias, which joins the standard error in quadrature


def simulate_sigmoid_model(
    designer: Designer, counts: Sequence[int], replicates: int | None, pool: Parallel, title: str
) -> Curves:
    """Return the risks at each of the counts. `replicates` is the number of data sets, or None for the default."""
    quantities = designer.quantities
    check_quantities(quantities)
    _check_counts(counts)
    if replicates is None:
        affordable = _DEFAULT_MATRIX_ENTRIES // max(counts) ** 2
        replicates = int(np.clip(affordable, _FEWEST_DEFAULT_REPLICATES, _MOST_DEFAULT_REPLICATES))

    columns = {}
    for quantity in quantities:
        truth = designer.truth if quantity.needs_truth else None
        tasks = (
            delayed(_excess_losses)(designer.sampler, counts, truth, (designer.seed, i)) for i in range(replicates)
        )
        columns[quantity.name] = _mean_over_data_sets(np.array(list(pool(tasks))))
    columns = _widen_for_rare_events(columns, designer, counts, replicates)

    rows = [Row(n, {name: column[i] for name, column in columns.items()}) for i, n in enumerate(counts)]
    title = f"{title} ({replicates} data sets)"
    return Curves(rows, "dense", dict.fromkeys(columns, "value"), title=title, _labels=labels_of(quantities))


def check_quantities(quantities: Sequence[SimulatedQuantity]) -> None:
    """Refuse a quantity that the sigmoid model does not offer."""
    for quantity in quantities:
        if not quantity.in_sigmoid_model:
            raise InputError(
                f"With the logistic likelihood, only risk and truth_risk can be simulated, not {quantity.name}."
            )


def _check_counts(counts: Sequence[int]) -> None:
    if max(counts) > _LARGEST_N:
        raise InputError(
            f"With the logistic likelihood, the largest n that works in a simulation is {_LARGEST_N}. The bounds hold "
            "at any n."
        )


def _widen_for_rare_events(
    columns: dict[str, Estimate], designer: Designer, counts: Sequence[int], replicates: int
) -> dict[str, Estimate]:
    """Return the results with no error below what rare inputs may add, as judged by a Gaussian regression.

    The data sets are never drawn again by importance sampling, as they are for regression.
    """
    scales = abs(np.transpose([column.value for column in columns.values()]))
    with one_thread():
        unseen = designer.rare_events(counts, replicates, scales, largest_truth=_SATURATED).unseen_errors()
    return {
        name: replace(column, error=np.maximum(column.error, least_errors))
        for (name, column), least_errors in zip(columns.items(), unseen.T, strict=True)
    }


def _excess_losses(sampler: Sampler, counts: Sequence[int], truth: Truth | None, key: tuple[int, int]) -> np.ndarray:
    """Draw the data set that the key names. Return a row for each n, with log[p(y | θ)/p(y)] and its expected bias."""
    rng = np.random.default_rng(key)
    x = sampler.draw(rng.random((1, max(counts) * sampler.width)))[0]
    eigenvalues, eigenvectors = linalg.eigh(sampler.kernel.gram(x))
    features = (eigenvectors * np.sqrt(abs(eigenvalues)))[:, eigenvalues > _LEAST_EIGENVALUE]
    theta = truth(x + sampler.origin) if truth else features @ rng.standard_normal(features.shape[1])
    labels = np.where(rng.random(len(x)) < expit(theta), 1.0, -1.0)

    log_likelihoods = np.cumsum(log_expit(labels * theta))
    rows = []
    for n in counts:
        log_marginal, bias = _log_marginal_likelihood(features[:n] * labels[:n, None], rng)
        rows.append([log_likelihoods[n - 1] - log_marginal, bias])
    return np.array(rows)


def _log_marginal_likelihood(signed_features: np.ndarray, rng: np.random.Generator) -> tuple[float, float]:
    """Return an estimate of log p(y) from the rows y_i·φ_i, and by how much it is expected to be too low.

    The mean of M importance weights is unbiased for p(y), so its logarithm falls short by about half its relative
    variance. That is (1/M_eff − 1/M)/2, where M_eff = (Σ weights)²/Σ weights² is the effective number of draws.
    """
    mode, factor = _laplace_approximation(signed_features)
    normals = rng.standard_normal((_DRAWS, len(mode)))
    draws = mode + linalg.solve_triangular(factor, normals.T).T
    # The proposal's density is det(factor)·exp(−|normals|²/2), up to the constant that the prior has too.
    log_weights = _log_joint(draws, signed_features) + (normals**2).sum(axis=1) / 2 - np.log(factor.diagonal()).sum()

    effective_draws = np.exp(2 * logsumexp(log_weights) - logsumexp(2 * log_weights))
    return logsumexp(log_weights) - np.log(_DRAWS), (1 / effective_draws - 1 / _DRAWS) / 2


def _laplace_approximation(signed_features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the posterior mode of the weights, and the upper Cholesky factor of the posterior's precision there.

    This is Newton's method, with each step halved until it does not lower the density.
    """
    w = np.zeros(signed_features.shape[1])
    for _ in range(_MOST_NEWTON_STEPS):
        p = expit(signed_features @ w)
        precision = np.eye(len(w)) + (signed_features.T * (p * (1 - p))) @ signed_features
        gradient = signed_features.T @ (1 - p) - w
        factor = linalg.cholesky(precision)
        step = linalg.cho_solve((factor, False), gradient)
        while _log_joint(w + step, signed_features) < _log_joint(w, signed_features) - _ROUNDING:
            step /= 2
        w += step
        if abs(step).max(initial=0) < _STEP_TOLERANCE:
            break
    return w, factor


def _log_joint(w: np.ndarray, signed_features: np.ndarray) -> np.ndarray:
    """Return log p(y | w) − |w|²/2 for each row of weights. The prior's constant cancels against the proposal's."""
    return log_expit(w @ signed_features.T).sum(axis=-1) - (w**2).sum(axis=-1) / 2


def _mean_over_data_sets(results: np.ndarray) -> Estimate:
    """Return the mean of the `_excess_losses` at each n, with an error that allows for both scatter and bias."""
    losses = results[..., 0]
    biases = results[..., 1].mean(axis=0)
    if biases.max() > 1 / (2 * _FEWEST_EFFECTIVE_DRAWS):  # a bias is about 1/(2·M_eff)
        raise NoAnswerError(
            "The posterior is too far from a normal distribution for the simulation's importance sampling to be "
            "reliable. Use a smaller n."
        )
    standard_errors = losses.std(axis=0, ddof=1) / np.sqrt(len(losses))
    return Estimate(losses.mean(axis=0), np.hypot(standard_errors, _BIAS_SAFETY * biases), "standard_error")

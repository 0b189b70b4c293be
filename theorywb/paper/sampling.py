"""The paper's definitions, simulated to the letter.

`simulate` samples the inputs and integrates out all else. Here the true function, the noise and the Gibbs algorithm's
draw are sampled too, so the two share no formula and can be compared.
"""

from dataclasses import dataclass

import numpy as np

from theorywb.base.estimate import Estimate
from theorywb.model.problem import Problem


@dataclass(frozen=True)
class Sampled:
    """Sampled holds the quantities of `simulate` that have these names, at one n, each with its standard error."""

    risk: Estimate
    mse: Estimate
    gibbs_squared: Estimate
    gibbs_hellinger: Estimate


def sample_everything(problem: Problem, n: int, s: float, replicates: int) -> Sampled:
    """Estimate the risk and the errors after n samples with noise variance s, by playing the whole game many times.

    Each replicate has n inputs to learn from and one to test on. The first axis of every array is the replicate.
    The problem must be on the line, and its Gram matrices must be nonsingular.
    """
    random = np.random.default_rng(0)

    # Draw the inputs, the true function at them from the prior, and the noisy targets y.
    inputs = problem.density.quantile(random.random((replicates, n + 1)))
    gram = problem.kernel(inputs[:, :, None], inputs[:, None, :])
    truth = (np.linalg.cholesky(gram) @ random.standard_normal((replicates, n + 1, 1)))[..., 0]
    noise = np.sqrt(s) * random.standard_normal((replicates, n))
    y = truth[:, :n] + noise

    # The posterior at the test input has the mean kᵀC⁻¹y (eq. 3) and the variance K(x, x) − kᵀC⁻¹k, with C = K + sI.
    k = gram[:, :n, n]
    covariance = gram[:, :n, :n] + s * np.eye(n)
    solved_y, solved_k = np.moveaxis(np.linalg.solve(covariance, np.stack([y, k], axis=-1)), -1, 0)
    posterior_mean = (k * solved_y).sum(axis=1)
    posterior_variance = gram[:, n, n] - (k * solved_k).sum(axis=1)

    # The Bayes algorithm predicts the posterior mean, and the Gibbs algorithm one draw from the posterior.
    bayes_error = posterior_mean - truth[:, n]
    gibbs_error = bayes_error + np.sqrt(posterior_variance) * random.standard_normal(replicates)

    # The risk is the mean logarithm of the targets' true density over their predictive density (eq. 5).
    log_determinant = np.linalg.slogdet(covariance / s)[1]
    log_ratio = (log_determinant + (y * solved_y - noise**2 / s).sum(axis=1)) / 2

    return Sampled(
        risk=_mean(log_ratio),
        mse=_mean(bayes_error**2),
        gibbs_squared=_mean(gibbs_error**2 / (2 * s)),
        gibbs_hellinger=_mean(-np.expm1(-(gibbs_error**2) / (8 * s))),
    )


def _mean(values: np.ndarray) -> Estimate:
    """Return the mean of independent values, with its standard error."""
    return Estimate(values.mean(), values.std(ddof=1) / np.sqrt(len(values)), "standard_error")

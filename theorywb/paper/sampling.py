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
    """The quantities of `simulate`, at one n."""

    risk: Estimate
    mse: Estimate
    gibbs_squared: Estimate
    gibbs_hellinger: Estimate


def sample_everything(problem: Problem, n: int, s: float, replicates: int) -> Sampled:
    """Each replicate has n inputs to learn from and one to test on. The Gram matrices must be nonsingular."""
    random = np.random.default_rng(0)
    x = problem.density.quantile(random.random((replicates, n + 1)))
    K = problem.kernel(x[:, :, None], x[:, None, :])
    truth = (np.linalg.cholesky(K) @ random.standard_normal((replicates, n + 1, 1)))[..., 0]
    noise = np.sqrt(s) * random.standard_normal((replicates, n))
    y, k, C = truth[:, :n] + noise, K[:, :n, n], K[:, :n, :n] + s * np.eye(n)
    weighted_y, weighted_k = np.moveaxis(np.linalg.solve(C, np.stack([y, k], axis=-1)), -1, 0)
    miss = (k * weighted_y).sum(axis=1) - truth[:, n]  # eq. 3
    gibbs_miss = miss + np.sqrt(K[:, n, n] - (k * weighted_k).sum(axis=1)) * random.standard_normal(replicates)
    log_ratio = (np.linalg.slogdet(C / s)[1] + (y * weighted_y - noise**2 / s).sum(axis=1)) / 2  # eq. 5

    def mean(values: np.ndarray) -> Estimate:
        return Estimate(values.mean(), values.std(ddof=1) / np.sqrt(replicates), "standard_error")

    return Sampled(
        mean(log_ratio), mean(miss**2), mean(gibbs_miss**2 / (2 * s)), mean(-np.expm1(-(gibbs_miss**2) / (8 * s)))
    )

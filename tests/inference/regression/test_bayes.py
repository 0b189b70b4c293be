import numpy as np
import pytest
from awkward import fits
from scipy import stats

import theorywb as tw
from theorywb.inference.core import mcmc
from theorywb.inference.core.priors import Priors


@pytest.mark.slow
def test_a_conjugate_posterior_is_recovered():
    """With the kernel 0 the noise variance has an inverse gamma posterior, and the length keeps its prior."""
    y, prior = np.random.default_rng(0).normal(size=12), {"noise_variance": "invgamma(3, 2)", "length": "uniform(1, 3)"}
    model = tw.fit(np.arange(12), y, "se(variance=1e-30)", mean="zero", bayes=True, prior=prior)
    assert model.diagnostics["converged"]
    assert model.diagnostics["steps"] > 50 * max(model.diagnostics["autocorrelation_time"].values())
    for draws, truth in zip(model._draws.T, [stats.uniform(1, 2), stats.invgamma(9, scale=2 + y @ y / 2)], strict=True):
        assert abs(draws.mean() - truth.mean()) < 4 * truth.std() / np.sqrt(300)
        assert draws.std() == pytest.approx(truth.std(), rel=0.15)


@pytest.mark.slow
def test_two_modes_are_sampled_in_proportion():
    rng = np.random.default_rng(3)
    x = rng.uniform(0, 10, 40)
    y = 2 * np.sin(x / 2) + 0.245 * np.sin(4 * x) + 0.1 * rng.standard_normal(40)
    prior = {"length": "lognormal(2.75, 2)", "variance": "lognormal(1.7, 2)", "noise_variance": "lognormal(0.17, 2)"}
    model = tw.fit(x, y, bayes=True, prior=prior)
    found, short = model.predict([11]), np.mean(model._draws[:, 0] < 1.2)
    assert model.diagnostics["modes"] > 1 and 0.1 < short < 0.9
    assert abs(found.mean[0] - fits.quadrature(x, y, 11, [2.75, 1.7, 0.17])) < 4 * found.mean_error[0]
    assert model.covariance([11])[0, 0] == pytest.approx(found.sd_latent[0] ** 2)
    assert model.sample([11], 4000).std() == pytest.approx(found.sd_latent[0], rel=0.1)


def test_a_chain_of_few_autocorrelation_times_has_not_converged():
    noise = np.random.default_rng(0).normal(size=(440, 200, 1))
    found = mcmc.diagnose(np.lib.stride_tricks.sliding_window_view(noise, 12, axis=0).mean(axis=-1), ["a"])
    assert found["r_hat"]["a"] < 1.05 and found["effective_samples"]["a"] > 400 and not found["converged"]


def test_chains_that_disagree_are_flagged():
    chain = np.random.default_rng(0).normal(size=(400, 4, 2))
    chain[:, 0, 1] += 3
    found = mcmc.diagnose(chain, ["mixed", "stuck"])
    assert found["r_hat"]["mixed"] < 1.02 < 1.3 < found["r_hat"]["stuck"]
    assert not found["converged"]


@pytest.mark.parametrize(
    ("prior", "cause"),
    [
        ({"lenght": "gamma(1, 1)"}, "Did you mean length"),
        ({"length": "normal(0, 1)"}, "lognormal"),
        ({"length": "lognormal(1)"}, "sd_of_log"),
        ({"length": "lognormal(-1, 1)"}, "positive"),
    ],
)
def test_a_bad_prior(prior, cause):
    with pytest.raises(tw.InputError, match=cause):
        Priors.read({"length": 1.0}, prior)

"""Fits to clustered, irregular, repeated and labelled data."""

import warnings

import numpy as np
import pandas as pd
import pytest
from awkward import fits
from scipy.linalg import lapack
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as sk

import theorywb as tw
from theorywb.inference.core.parametric_kernel import ParametricKernel

pytestmark = pytest.mark.filterwarnings("ignore::theorywb.base.errors.Notice")


def wave(n, seed=0, sd=0.3):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 6, n)
    return x, np.sin(x) + sd * rng.standard_normal(n)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("judge", "arguments"),
    [
        *((fits.maximum, (seed, 100)) for seed in range(14)),
        *((fits.bayesian_mean, (seed,)) for seed in (2, 7)),
        *((fits.class_probabilities, (seed, 40)) for seed in range(4, 8)),
    ],
)
def test_a_draw_of_the_generator(judge, arguments):
    what, score = judge(*arguments)
    assert score <= 1, what


def test_bursts_of_readings_a_day_apart():
    rng = np.random.default_rng(0)
    x = 1.7e9 + 86400 * np.repeat(np.arange(4), 15) + rng.uniform(0, 60, 60)
    model = tw.fit(x, np.sin(x / 5) + 0.1 * rng.standard_normal(60))
    assert 5 < model.parameters["length"] < 20 and model.noise_variance < 0.03


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_a_period_shorter_than_the_mean_gap(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 100, 60)
    model = tw.fit(x, np.exp(np.sin(2 * np.pi * x / 0.7)) + 0.2 * rng.standard_normal(60), "periodic")
    assert model.parameters["period"] == pytest.approx(0.7, rel=1e-3)


@pytest.mark.parametrize(
    ("text", "name", "most"),
    [
        ("a*exp(-(r/l)^p)", "p", 2),
        ("a*exp(-b*abs(x - y)^(2*h))", "h", 1),
        ("a*(1 + (r^2/l)^q)^(-b)", "q", 1),
        ("fbm", "hurst", 1),
        ("matern(nu=nu)", "nu", 50),
        ("a*(r/l)^v*besselk(v, r/l)", "v", 50),
        ("a*abs(x*y)^p", "p", 999),
    ],
)
def test_the_greatest_exponents(text, name, most):
    family = ParametricKernel.read(text, 1)
    assert family.greatest_values[family.names.index(name)] == most


def test_a_power_ends_at_the_gaussian_kernel():
    x, y = wave(30, sd=0.05)
    model = tw.fit(x, y, "a*exp(-(r/l)^p)")
    assert model.parameters["p"] == 2 and model.log_likelihood == pytest.approx(tw.fit(x, y).log_likelihood, abs=1e-6)


@pytest.mark.slow
def test_a_curved_boundary_of_validity_is_followed():
    """(1 + b r) exp(−r/l) is a covariance up to b = 1/l, where it is Matérn's with ν = 3/2."""
    x, y = wave(30, sd=0.05)
    model = tw.fit(x, y, "a*(1 + b*r)*exp(-r/l)")
    assert model.parameters["b"] * model.parameters["l"] == pytest.approx(1, abs=0.01)
    assert model.log_likelihood > tw.fit(x, y, "matern(3/2)").log_likelihood - 0.01


@pytest.mark.slow
def test_the_smoothness_of_matern_is_fitted():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, (80, 1))
    y = np.linalg.cholesky(sk.Matern(1, nu=1.2)(x) + 1e-4 * np.eye(80)) @ rng.standard_normal(80)
    model = tw.fit(x, y, "matern(nu=nu)", noise_variance=1e-4, mean="zero")
    nu, length, variance = model.parameters.values()
    theirs = GaussianProcessRegressor(variance * sk.Matern(length, nu=nu), alpha=1e-4, optimizer=None).fit(x, y)
    assert 0.8 < nu < 2 and model.log_likelihood == pytest.approx(theirs.log_marginal_likelihood_value_)
    assert model.log_likelihood > tw.fit(x, y, "matern(3/2)", noise_variance=1e-4, mean="zero").log_likelihood


@pytest.mark.parametrize(("copied", "replicates"), [(1, 0), (20, 0), (20, 2)])
def test_copies_of_a_row_count_once(copied, replicates):
    x, y = wave(20)
    x[:replicates] = x[20 - replicates :]
    with pytest.warns(tw.Notice, match=f"{copied} of the {20 + copied} rows repeat"):
        model = tw.fit(np.append(x, x[:copied]), np.append(y, y[:copied]))
    assert model.to_json() == tw.fit(x, y).to_json()


@pytest.mark.parametrize("rounded", [np.round, lambda y: y.round(1), lambda y: np.maximum(y, 0)])
def test_replicates_that_agree_by_rounding_or_at_a_limit_all_count(rounded):
    x = np.repeat(np.arange(6), 8)
    y = rounded(np.sin(x) + 0.3 * np.random.default_rng(0).standard_normal(48))
    assert tw.fit(x, y, "se(1, variance=1)").n == 48


def test_cross_validation_does_not_predict_a_row_from_its_copy():
    x, y = wave(20)
    doubled, plain = (tw.compare(np.tile(x, k), np.tile(y, k), "se(1, variance=1)", folds=4) for k in (2, 1))
    assert doubled.to_json() == plain.to_json()


def test_labels_are_matched_or_refused(tmp_path):
    frame = pd.DataFrame({"x1": [0.0, 1, 2], "x2": [5.0, 1, 0]})
    named, unnamed = (tw.fit(X, [1, 2, 4], "se(1, variance=1)", noise_variance=0.1) for X in (frame, frame.to_numpy()))
    named.save(tmp_path / "model.json")
    expected, turned = named.predict([0, 5]).mean, frame[["x2", "x1"]].assign(note="text")
    for row in (turned.iloc[0], turned[:1], {"x2": 5, "x1": 0}, turned[:1].to_records()):
        assert named.predict(row).mean == expected
    other = frame.set_axis(["a", "b"], axis=1)
    assert unnamed.predict(other).mean[0] == pytest.approx(expected[0])
    for model, X in [
        (named, other),
        (tw.load(tmp_path / "model.json"), other.iloc[0]),
        (unnamed, turned[["x2", "note"]]),
    ]:
        with pytest.raises(tw.InputError, match="need the columns x1, x2"):
            model.predict(X)


def test_few_rows_get_a_pointer_to_bayes():
    with pytest.warns(tw.Notice, match="6 rows.*--bayes"):
        tw.fit(*wave(6))
    with warnings.catch_warnings(action="error"):
        tw.fit(*wave(40))


def test_a_variance_for_each_row_and_the_joint_posterior_agree_with_scikit_learn():
    (x, y), new = wave(25), np.array([1, 1.3, 7])
    noise = np.random.default_rng(1).uniform(0.01, 0.3, 25)
    model = tw.fit(x, y, noise_variance=noise)
    theirs = GaussianProcessRegressor(sk.ConstantKernel() * sk.RBF(), alpha=noise).fit(x[:, None], y - y.mean())
    mean, covariance = theirs.predict(new[:, None], return_cov=True)
    assert model.log_likelihood == pytest.approx(theirs.log_marginal_likelihood_value_)
    assert model.covariance(new) == pytest.approx(covariance, rel=1e-3)
    draws = model.sample(new, 40_000, seed=1)
    assert draws.mean(axis=0) == pytest.approx(mean + y.mean(), abs=0.01)
    assert np.cov(draws.T) == pytest.approx(covariance, rel=0.05, abs=2e-3)
    assert (model.sample(new, 3, seed=0) == model.sample(new, 3, seed=0)).all()


def test_a_fit_with_nothing_to_search_factorises_once(monkeypatch):
    sizes, factorise = [], lapack.dpotrf
    monkeypatch.setattr(lapack, "dpotrf", lambda a, **options: sizes.append(len(a)) or factorise(a, **options))
    tw.fit(*wave(700), "se(1, variance=1)", noise_variance=0.1).predict([1, 2])
    assert sizes.count(700) == 1


def test_one_row_that_makes_a_fixed_kernel_indefinite_is_found():
    x = np.append(np.linspace(1, 2, 700), -1e-3)
    with pytest.raises(tw.InputError, match="not positive semidefinite"):
        tw.fit(x, x, "min(x, y)", noise_variance=1)

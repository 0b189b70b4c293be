import os
from pathlib import Path

import numpy as np
import pytest
from scipy.interpolate import RBFInterpolator, make_smoothing_spline
from scipy.optimize import minimize_scalar
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import theorywb as tw
from theorywb.base.estimate import stack
from theorywb.inference.regression import baselines, comparison

SMOOTHERS = (baselines.smoothing_spline, baselines.local_linear, baselines.polynomial)


def wave(n=40, d=1, seed=0):
    random = np.random.default_rng(seed)
    X = random.uniform(0, 8, (n, d))
    return X, np.sin(X[:, 0]) + X[:, -1] / 4 + random.normal(0, 0.1, n)


def test_the_spline_is_scipys():
    x = np.linspace(0, 8, 40)
    y, at = np.sin(x) + np.random.default_rng(0).normal(0, 0.2, 40), np.linspace(0, 8, 17)
    ours = baselines.smoothing_spline(x[:, None], y, at[:, None])
    np.testing.assert_allclose(ours, make_smoothing_spline(x, y)(at), atol=2e-3)


def test_with_two_inputs_it_is_the_thin_plate_spline_of_least_gcv():
    X, y = wave(60, 2)
    Z = (X - X.mean(0)) / X.std(0)

    def hat(log_penalty):
        return RBFInterpolator(Z, np.eye(60), smoothing=np.exp(log_penalty))(Z)

    def gcv(log_penalty):
        H = hat(log_penalty)
        return np.sum((y - H @ y) ** 2) / (60 - H.trace()) ** 2

    best = minimize_scalar(gcv, bounds=(-8, 3)).x
    np.testing.assert_allclose(baselines.smoothing_spline(X, y, X), hat(best) @ y, atol=2e-3)


def test_local_planes_are_weighted_least_squares():
    (X, y), h = wave(30, 2), np.array([1.0, 2.0])
    left_out = baselines._local_planes(X, y, None, h)
    for i in range(5):
        weights = np.exp(-(((X - X[i]) / h) ** 2).sum(1) / 2) * (np.arange(30) != i)
        assert left_out[i] == pytest.approx(LinearRegression().fit(X, y, weights).predict(X[[i]])[0], abs=1e-6)


@pytest.mark.parametrize("smoother", SMOOTHERS)
@pytest.mark.parametrize("d", [1, 2, 4])
def test_a_smoother_reproduces_a_plane_from_repeated_inputs_and_a_constant_one(smoother, d):
    X = np.column_stack([np.repeat(wave(40, d)[0], 2, axis=0), np.ones(80)])
    at = (X[::8] + X[4::8]) / 2
    np.testing.assert_allclose(smoother(X, 3 + X.sum(1), at), 3 + at.sum(1), atol=1e-5)


def test_the_degree_is_found():
    X, _ = wave(60)
    y = np.polynomial.Chebyshev.basis(6, [0, 8])(X[:, 0])
    noisy = y + np.random.default_rng(1).normal(0, 0.01, 60)
    assert abs(baselines.polynomial(X, noisy, X, None) - y).max() < 0.02


@pytest.mark.slow
@pytest.mark.parametrize("d", [1, 2])
def test_units_do_not_matter(d):
    X, y = wave(30, d)
    plain, scaled = tw.compare(X, y, folds=3), tw.compare(X * [1e-4, 1e5][:d] + 7, y * 1e-5 + 0.7, folds=3)
    for name, error in plain.rmse.items():
        assert scaled.rmse[name].value == pytest.approx(error.value * 1e-5, rel=1e-3)


def test_leave_one_out_agrees_with_scikit_learn():
    X, y = wave(15)
    found = tw.compare(X, y, "se(length=1.5, variance=1)", noise_variance=0.01, folds="loo")
    gp = tw.GaussianProcessRegressor("se(length=1.5, variance=1)", noise_variance=0.01)
    for name, model in ("gp", gp), ("polynomial", make_pipeline(PolynomialFeatures(3), LinearRegression())):
        errors = y - cross_val_predict(model, X, y, cv=LeaveOneOut())
        assert found.rmse[name].value == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert found.difference["polynomial"].value == pytest.approx(float(found.rmse["polynomial"] - found.rmse["gp"]))


def test_standard_errors_match_the_scatter_of_repeats():
    random = np.random.default_rng(0)
    first = random.normal(size=(1000, 300))
    second = first + random.normal(0, 0.3, first.shape)
    for found in [comparison._rmse(e) for e in first], list(map(comparison._rmse, second, first)):
        found = stack(found)
        assert found.error.mean() == pytest.approx(found.value.std(), rel=0.08)


@pytest.mark.slow
def test_the_command(cli, tmp_path):
    np.savetxt(tmp_path / "d.csv", np.column_stack(wave(24, 2)), delimiter=",", header="a,b,t", comments="")
    outputs = ["--json", "--plot", tmp_path / "c.svg", "--csv", tmp_path / "c.csv"]
    run = cli("compare", tmp_path / "d.csv", "--response", "t", "--folds", 2, "--degree", 5, *outputs)
    assert run.status == 0 and (run.json["n"], run.json["folds"]) == (24, 2)
    assert run.json["difference"]["local_linear"]["error_kind"] == "standard_error"
    assert run.json["rmse"]["polynomial"] is None and "21 terms" in run.json["unavailable"]["polynomial"]
    assert (tmp_path / "c.csv").read_text().startswith("method,rmse,rmse_error,difference,difference_error\ngp,")
    assert "<svg" in (tmp_path / "c.svg").read_text()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"folds": 1}, "folds"),
        ({"folds": 2.5}, "folds"),
        ({"degree": 99}, "degree"),
        ({"seed": -1}, "seed"),
        ({"y": np.ones(3)}, "3"),
        ({"X": [1, 2, 3], "y": [1, 3, 2]}, "at least 6"),
    ],
)
def test_bad_input_is_named(change, cause):
    with pytest.raises(tw.InputError, match=cause):
        tw.compare(**dict(zip("Xy", wave(), strict=True)) | change)


@pytest.mark.slow
def test_the_smoothers_reach_the_reference_errors_on_the_fossil_data():
    file = Path(os.environ.get("THEORYWB_DATA", ""), "fossil.txt.gz")
    if not file.is_file():
        pytest.skip("needs fossil.txt.gz in the folder that THEORYWB_DATA names")
    age, y = np.loadtxt(file, skiprows=1).T
    X = age[:, None] / 30  # units in which SciPy's search for the penalty goes astray
    # The error of local linear regression moves by 1.5% with the grid on which its bandwidth is sought.
    for smoother, value, within in zip(SMOOTHERS, (2.66, 2.84, 4.23), (0.01, 0.05, 0.01), strict=True):
        errors = [y[held] - smoother(X[rest], y[rest], X[held]) for rest, held in LeaveOneOut().split(X)]
        assert np.sqrt(np.mean(np.square(errors))) * 1e5 == pytest.approx(value, abs=within)
    gaps = tw.compare(age, y).difference
    assert abs(gaps["smoothing_spline"].value) < 2 * gaps["smoothing_spline"].error
    assert gaps["polynomial"].value > 4 * gaps["polynomial"].error

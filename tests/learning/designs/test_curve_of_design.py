"""`curve` with a design: its numbers against a few lines of NumPy, and all that the user sees of them."""

import pickle
import threading

import numpy as np
import pandas as pd
import pytest

import theorywb as tw
from theorywb.spectra.subject import Subject

LINE = {"kernel": "se(0.2)", "density": "uniform(0, 1)", "noise_variance": 0.01}
NODES, WEIGHTS = np.polynomial.legendre.leggauss(200)
NODES = (NODES + 1) / 2
WEIGHTS = WEIGHTS / 2
ROWS = np.random.default_rng(0).random((40, 2))


def se(x, y, length=0.2):
    differences = np.reshape(x, (len(x), 1, -1)) - np.reshape(y, (1, len(y), -1))
    return np.exp(-(differences**2).sum(axis=-1) / (2 * length**2))


def smoother(x, points, ridge, length=0.2):
    return np.linalg.solve(se(points, points, length) + ridge * np.eye(len(points)), se(points, x, length)).T


def variance(x, points, noise, length=0.2):
    return 1 - (smoother(x, points, noise, length) * se(x, points, length)).sum(axis=1)


def error_on_sine(x, points, noise, ridge):
    weights = smoother(x, points, ridge)
    return (weights @ np.sin(6 * points) - np.sin(6 * x)) ** 2 + noise * (weights**2).sum(axis=1)


def gain(points, noise):
    return np.linalg.slogdet(np.eye(len(points)) + se(points, points) / noise)[1] / 2


def covers(estimate, truth):
    return np.all(abs(estimate.value - truth) <= estimate.error + 1e-12 * abs(truth))


@pytest.mark.parametrize("design", ["grid", "sobol", "greedy", "optimal", [0.9, 0.1, 0.5, 0.4, 0.7, 0.2]], ids=str)
@pytest.mark.parametrize("noise", ["0.01", "0.1/n"])
def test_the_rows_are_those_of_the_points_that_are_returned(design, noise):
    result = tw.curve(**LINE | {"noise_variance": noise}, design=design, n=[6, 2, 6])
    assert [row.n for row in result.rows] == [6, 2, 6]
    for row in result.rows:
        points = result.design(row.n)
        s = 0.01 if noise == "0.01" else 0.1 / row.n
        assert points.shape == (row.n,)
        assert covers(row.quantities["mse"], WEIGHTS @ variance(NODES, points, s))
        assert covers(row.quantities["risk"], gain(points, s))
        largest = variance(np.linspace(0, 1, 4001), points, s).max()
        assert float(row.quantities["mse_max"]) == pytest.approx(largest, rel=1e-4)
        assert row.source == "design"


def test_the_json_covers_the_truth_and_has_the_bounds_for_random_inputs_as_null():
    result = tw.curve(**LINE, design="grid", n=10)
    document = result.to_json()
    quantities = document["rows"][0]["quantities"]
    risk = {key: float(quantities["risk"][key]) for key in ("value", "error", "low", "high")}
    truth = gain(result.design(), 0.01)
    assert abs(risk["value"] - truth) <= risk["error"] + 1e-13
    assert risk["low"] <= risk["value"] <= risk["high"]
    assert quantities["mse_max"]["source"] == "design" and document["design"] == "grid"
    for bound in ("mse_lower", "mse_upper", "risk_lower", "information"):
        assert quantities[bound] is None
        assert "random" in document["reasons"][bound]
        assert bound in result.details()
    assert "No value" not in repr(result)
    assert {"mse_max", "mse_max_low", "mse_max_high", "source"} <= set(result.to_frame().columns)
    assert "information gain" in result.to_latex() and "information gain" in result._repr_html_()


def test_no_spectrum_is_solved_unless_a_quantity_needs_it(monkeypatch):
    monkeypatch.setattr(Subject, "source", property(lambda subject: pytest.fail("The spectrum was asked for.")))
    result = tw.curve(**LINE, design="greedy", n=5, define={"scaled": "n*mse", "ratio": "mse/mse_lower"})
    assert result["scaled"].value == pytest.approx(5 * result["mse"].value)
    assert result.rows[0].quantities["ratio"] is None and "mse_lower" in result.reasons["ratio"]
    assert tw.samples(**LINE, design="grid", mse=0.01).to_json()["design"] == "grid"


def test_the_quantities_for_any_inputs_hold_for_a_design():
    names = "mse,risk,gain_upper,mse_lower_noise_free,mse_lc"
    problem = {"kernel": "wiener", "density": "uniform(0, 1)", "noise_variance": 0.01}
    result = tw.curve(**problem, design="grid", n=8, quantities=names, define={"trace": "sum(lambda_k)"})
    assert result["risk"] < result["gain_upper"] and result["mse_lower_noise_free"] < result["mse"]
    assert result["trace"].value == pytest.approx(0.5)
    assert "mse_lc" in repr(result) and result.rows[0].quantities["mse_lc"] is None


def test_test_inputs_change_the_error_and_not_the_information_gain():
    result = tw.curve(**LINE, design="grid", n=5, test_density="uniform(0.8, 1.2)")
    assert covers(result["mse"], WEIGHTS @ variance(0.8 + 0.4 * NODES, result.design(), 0.01))
    assert covers(result["risk"], gain(result.design(), 0.01))
    assert "not on the test inputs" in repr(result)


@pytest.mark.parametrize("design", ["grid", "greedy"])
def test_the_best_ridge_is_that_of_the_design(design):
    result = tw.curve(**LINE, design=design, n=8, truth="sin(6*x)", ridge="best", quantities="truth_mse,ridge")
    points = result.design()
    least = min(WEIGHTS @ error_on_sine(NODES, points, 0.01, ridge) for ridge in np.geomspace(1e-6, 10, 150))
    assert result["truth_mse"].value == pytest.approx(least, rel=2e-3)
    used = float(result["ridge"].value[0])
    assert covers(result["truth_mse"], WEIGHTS @ error_on_sine(NODES, points, 0.01, used))
    assert result.error_at([0.3]).value == pytest.approx(error_on_sine(np.array([0.3]), points, 0.01, used))


def test_a_definition_in_z_has_no_value_where_the_best_ridge_is_zero():
    problem = {"kernel": "wiener", "density": "uniform(0, 1)", "noise_variance": 0, "truth": "x", "ridge": "best"}
    result = tw.curve(**problem, design="grid", n=5, define={"mine": "logdet(z)"})
    assert result["ridge"].value == 0 and "best ridge is 0" in result.reasons["mine"]


def test_without_noise_the_information_gain_has_a_reason():
    result = tw.curve("wiener", "uniform(0, 1)", noise_variance=0, design=[0.5, 1], n=2)
    assert result["mse"].value == pytest.approx(1 / 12)
    assert "noise" in result.reasons["risk"] and "No value for risk" in repr(result)


@pytest.mark.parametrize(
    ("keywords", "sizes"),
    [
        ({"design": np.linspace(0, 1, 13)}, [1, 2, 5, 10, 13]),
        ({"design": "grid", "dim": 6, "kernel": "se(1)"}, [1, 64, 729]),
    ],
)
def test_the_default_sizes_suit_the_design(keywords, sizes):
    assert tw.curve(**LINE | keywords, quantities="risk").n.tolist() == sizes


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"design": "grid", "dim": 2, "n": 10}, "9.*16"),
        ({"design": "sobol", "n": 2.5}, "whole number"),
        ({"design": [0.1, 0.2], "n": 3}, "2"),
        ({"design": "greedy", "n": 1e30}, "limited to"),
        ({"design": [], "n": 1}, "no points"),
        ({"design": "grid", "n": 4, "coefficients": "1/(k + 1)"}, "coefficients"),
        ({"design": "grid", "n": 4, "define": {"mse_max": "1"}}, "another name"),
        ({"n": 4, "quantities": "mse_max"}, "--design"),
    ],
)
def test_a_request_that_no_design_can_meet_is_refused(keywords, message):
    with pytest.raises(tw.InputError, match=message):
        tw.curve(**LINE, **keywords)


def test_other_functions_name_those_that_take_a_design():
    with pytest.raises(TypeError, match="curve and samples"):
        tw.bounds(**LINE, n=4, design="grid")


def test_the_points_are_a_copy_and_depend_on_the_seed_alone():
    result = tw.curve(**LINE, design="sobol", n=4, seed=3)
    result.design()[:] = 0
    assert np.array_equal(result.design(), tw.curve(**LINE, design="sobol", n=9, seed=3, jobs=2).design(4))
    assert not np.array_equal(result.design(), tw.curve(**LINE, design="sobol", n=4).design())
    assert np.array_equal(result.design(7)[:4], result.design())


@pytest.mark.parametrize(
    "inputs",
    [
        {"density": ["uniform(0, 1)", "normal(0, 1)"]},
        {"density": "normal([0, 0], covariance=[[1, 0.6], [0.6, 2]])"},
        {"density": "x1 + x2", "domain": (0, 1)},
        {"density": "ball", "dim": 2},
        {"density": "sphere", "dim": 2},
        {"data": ROWS},
        {"data": ROWS, "weights": np.arange(1, 41) / 820},
        {"density": "uniform(0, 1)", "dim": 2, "test_density": "point([0.5, 1])"},
    ],
    ids=lambda inputs: str(list(inputs.values()))[:30],
)
def test_the_error_at_points_is_the_posterior_variance_on_every_kind_of_inputs(inputs):
    result = tw.curve("se(0.7)", **inputs, noise_variance=0.05, design="sobol", n=6, quantities="risk")
    x = np.array([[0.6, 0.8], [1, 0]])
    assert result.design().shape == (6, 2)
    assert covers(result.error_at(x, 5), variance(x, result.design(5), 0.05, length=0.7))


def test_the_error_at_points_takes_numbers_lists_and_frames():
    result = tw.curve(**LINE, dim=2, design="grid", n=4, quantities="risk")
    one = result.error_at([0.2, 0.7])
    assert np.ndim(one.value) == 0
    assert result.error_at(pd.DataFrame({"x2": [0.7], "x1": [0.2]})).value == pytest.approx([one.value])
    with pytest.warns(tw.Notice, match="outside the support"):
        assert float(result.error_at([9, 9])) == pytest.approx(1)
    for bad in ([], [1, 2, 3], [np.nan, 0]):
        with pytest.raises(tw.InputError):
            result.error_at(bad)


def test_the_error_at_points_is_refused_where_the_problem_does_not_hold():
    result = tw.curve("wiener", "uniform(0, 1)", noise_variance=1, design="grid", n=2)
    with pytest.raises(tw.InputError, match="covariance"):
        result.error_at(-1)


@pytest.fixture(scope="module")
def on_random_inputs():
    return tw.curve("wiener", "uniform(0, 1)", noise_variance=1, n=[1, 1e14], quantities="mse_lower")


def test_the_error_at_points_for_one_random_input(on_random_inputs):
    x = np.array([0.3, 1])
    exact = [each - WEIGHTS @ (np.minimum(each, NODES) ** 2 / (NODES + 1)) for each in x]
    simulated = on_random_inputs.error_at(x, 1)
    assert np.all(abs(simulated.value - exact) <= 4 * simulated.error + 1e-5)
    assert np.all(simulated.error < 0.02 * simulated.value)


def test_random_inputs_have_no_design_and_a_limit_on_the_simulation(on_random_inputs):
    with pytest.raises(tw.InputError, match="random"):
        on_random_inputs.design()
    with pytest.raises(tw.InputError, match="test_density"):
        on_random_inputs.error_at(0.5, 1e14)


@pytest.mark.parametrize("design", [None, "greedy"])
def test_a_result_with_a_lambda_can_be_pickled(design):
    result = tw.curve(**LINE, truth=lambda x: x, n=3, design=design, quantities="mse_lower")
    copy = pickle.loads(pickle.dumps(result))
    assert copy == result and repr(copy) == repr(result)
    if design:
        assert float(copy.error_at(0.4)) == float(result.error_at(0.4))


def test_a_result_keeps_its_numbers_if_its_problem_cannot_be_pickled():
    lock = threading.Lock()
    result = tw.curve(**LINE, truth=lambda x: x + lock.locked(), n=3, design="grid")
    copy = pickle.loads(pickle.dumps(result))
    assert copy.to_json() == result.to_json()
    with pytest.raises(tw.NoAnswerError, match="pickled"):
        copy.error_at(0.4)

"""Simulated curves against exact values, published ones, and a Monte Carlo that integrates nothing out."""

import numpy as np
import pytest
from scipy import integrate, stats

from theorywb.base.errors import InputError, NoAnswerError
from theorywb.learning.simulate import simulate
from theorywb.output import labels
from theorywb.simulation.quantities import QUANTITIES, SimulatedQuantity

WIENER = ("min(x, y)", "uniform(0, 1)")
GAUSSIAN = ("exp(-(x-y)^2)", "normal(0, sqrt(1/2))")


def agrees(found, value, error=0.0):
    return abs(found.value - value) < 4 * np.hypot(found.error, error)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("problem", "noise", "n", "replicates", "expected"),
    [
        (WIENER, 1, 1, 20000, {"risk": (np.log(2) - 1 / 2, 0), "mse": (14 / 9 - 5 / 3 * np.log(2), 0)}),
        (WIENER, 0.1, 10, 20000, {"risk": (4.078, 0.001), "mse": (0.06542, 0.00005)}),
        (WIENER, 0.1, 10, 1000, {"gibbs_printed": (0.2657, 0.0002)}),
        (WIENER, 0.01, 100, 1500, {"risk": (43.674, 0.004), "mse": (0.006647, 0.000005)}),
        (GAUSSIAN, 0.1, 50, 4000, {"risk": (10.214, 0.003), "mse": (0.01798, 0.00003)}),
    ],
)
def test_reference_values(problem, noise, n, replicates, expected):
    curves = simulate(*problem, n=n, noise_variance=noise, quantities=list(expected), replicates=replicates)
    for name, (value, error) in expected.items():
        assert agrees(curves[name][0], value, error), name
        assert curves[name][0].error < 0.005 * value


def test_risk_of_a_fixed_function():
    names, exact = ["truth_risk", "truth_loss"], 3.5 * np.log(2) - 2
    curves = simulate(*WIENER, n=1, noise_variance=1, truth="2*x", quantities=names, replicates=40000)
    for name in names:
        assert agrees(curves[name][0], exact), name
        assert curves[name][0].error < 0.005 * exact


def test_risk_is_the_sum_of_the_losses():
    curves = simulate("ou(1)", "normal(0, 1)", n=range(1, 7), noise_variance=0.2, truth=np.sin, replicates=4000)
    for prefix in ("", "truth_"):
        loss, risk = curves[prefix + "loss"], curves[prefix + "risk"]
        assert (abs(loss.value.cumsum() - risk.value) < 4 * (loss.error.cumsum() + risk.error)).all()


@pytest.mark.parametrize("prefix", ["", "truth_"])
def test_against_drawing_the_noise_and_the_functions_too(prefix):
    rng, count, n, s = np.random.default_rng(1), 60000, 3, 0.3
    x = rng.random((count, n + 1))
    K = np.minimum(x[:, :, None], x[:, None, :])
    theta = np.cos(3 * x) if prefix else (np.linalg.cholesky(K) @ rng.normal(size=(count, n + 1, 1)))[:, :, 0]
    y = theta[:, :n] + np.sqrt(s) * rng.normal(size=(count, n))
    a = np.linalg.solve(K[:, :n, :n] + s * np.eye(n), K[:, :n, n:])[:, :, 0]
    mean, v = (a * y).sum(axis=1), K[:, n, n] - (a * K[:, :n, n]).sum(axis=1)
    gibbs = (mean + np.sqrt(v) * rng.normal(size=count) - theta[:, n]) ** 2
    new = theta[:, n] + np.sqrt(s) * rng.normal(size=count)
    drawn = {
        "mse": (mean - theta[:, n]) ** 2,
        "gibbs_squared": gibbs / (2 * s),
        "gibbs_hellinger": 1 - np.exp(-gibbs / (8 * s)),
        "loss": stats.norm.logpdf(new, theta[:, n], np.sqrt(s)) - stats.norm.logpdf(new, mean, np.sqrt(s + v)),
    }
    curves = simulate(*WIENER, n=[n, n + 1], noise_variance=s, truth="cos(3*x)", replicates=5000)
    for name, values in drawn.items():
        assert agrees(curves[prefix + name][int(name == "loss")], values.mean(), stats.sem(values)), name


@pytest.mark.slow
def test_fredholm_determinant_of_a_kernel_of_rank_one():
    """With K = xy and one input t, the posterior covariance has the single eigenvalue s/(3(s + t²))."""
    exact = integrate.quad(lambda t: 1 - (1 + 1 / (3 * (0.5 + t * t))) ** -0.5, 0, 1)[0]
    curves = simulate("x*y", "uniform(0, 1)", n=1, noise_variance=0.5, quantities="gibbs_printed", replicates=1000)
    assert agrees(curves["gibbs_printed"][0], exact)


def test_wiener_at_large_n():
    """The risk tends to √z/2 − (log 2)/2 and the error to 1/(2√z), with corrections of relative order 1/√(ns)."""
    n, s = 300_000, 1
    curves = simulate(*WIENER, n=n, noise_variance=s, quantities="risk,mse", replicates=4)
    assert curves.method == "markov"
    assert curves["risk"].value[0] == pytest.approx(np.sqrt(n / s) / 2 - np.log(2) / 2, rel=1e-3)
    assert curves["mse"].value[0] == pytest.approx(np.sqrt(s / n) / 2, rel=3e-3)


@pytest.mark.slow
def test_gaussian_at_large_n():
    """Both lie on their proper side of the bounds from the known eigenvalues, and close to them."""
    n, golden = 100_000, (1 + np.sqrt(5)) / 2
    eigenvalues = golden ** -(2.0 * np.arange(100) + 1)
    curves = simulate(*GAUSSIAN, n=n, noise_variance=1, quantities="risk,mse", replicates=6)
    assert curves.method == "low-rank"
    assert 0.98 < curves["risk"].value[0] / (np.log1p(n * eigenvalues).sum() / 2) < 1
    assert 1 < curves["mse"].value[0] / (eigenvalues / (1 + n * eigenvalues)).sum() < 1.2


@pytest.mark.slow
def test_the_rare_inputs_between_two_modes_are_not_missed():
    """Two modes far apart are two separate problems, each with half of the samples."""
    options = {"noise_variance": 0.01, "quantities": "mse", "replicates": 12}
    both = simulate(GAUSSIAN[0], "(normal(-15, 1) + normal(15, 1))/2", n=40000, **options)["mse"][0]
    one = simulate(GAUSSIAN[0], "normal(0, 1)", n=20000, **options | {"replicates": 40})["mse"][0]
    assert agrees(both, one.value, one.error)


def test_standard_errors_match_the_scatter_between_seeds():
    runs = [simulate(*WIENER, n=5, noise_variance=0.1, replicates=200, seed=seed) for seed in range(30)]
    for name in runs[0].kinds:
        ratio = np.std([run[name].value for run in runs], ddof=1) / np.mean([run[name].error for run in runs])
        assert 0.6 < ratio < 1.4, name


@pytest.mark.slow
def test_seed_gives_the_same_bits_on_any_number_of_workers():
    calls = []
    options = {"n": [3, 200], "noise_variance": 0.1, "replicates": 600, "seed": 7, "truth": lambda x: x * x}
    alone = simulate(*WIENER, **options, progress=lambda what, done, total: calls.append((done, total)))
    shared = simulate(*WIENER, **options, jobs=2)
    assert all((alone[name].value == shared[name].value).all() for name in alone.kinds)
    assert calls[-1][0] == calls[-1][1] == len(calls) > 1


def test_rows_keep_the_order_asked_for_and_small_n_gets_more_data_sets():
    curves = simulate(*WIENER, n=[2, 30000, 2], noise_variance=1, quantities="risk")
    assert curves.n.tolist() == [2, 30000, 2]
    assert (curves["risk"].error < 0.01 * curves["risk"].value).all()


def test_inputs_far_from_zero():
    near, far = (
        simulate("matern(3/2, 1)", f"uniform({a}, {a} + 1)", n=300, noise_variance=0.01, replicates=3)
        for a in (0, 10**8)
    )
    assert far["risk"].value == pytest.approx(near["risk"].value, rel=1e-6)


def test_overwhelming_noise_loses_no_digits():
    curves = simulate("ou(1)", "uniform(0, 1)", n=5, noise_variance=1e20, replicates=3)
    assert curves["risk"].value[0] == pytest.approx(2.5e-20, rel=1e-12, abs=0)


@pytest.mark.parametrize("n", [1, 1000, 100_000])
def test_where_the_inputs_do_not_matter_the_error_is_that_of_rounding(n):
    curves = simulate("1", "uniform(0, 1)", n=n, noise_variance=0.1, quantities="risk,mse", replicates=2)
    for name, exact in {"risk": np.log1p(10 * n) / 2, "mse": 1 / (1 + 10 * n)}.items():
        assert agrees(curves[name][0], exact)
        assert curves[name][0].error < 1e-4 * exact


def test_parameters_of_the_true_function():
    options = {"n": 4, "noise_variance": 0.1, "replicates": 5}
    named = simulate("ou(b)", "uniform(0, 1)", truth="a*x + b", set={"a": -2, "b": 3}, **options)
    plain = simulate("ou(3)", "uniform(0, 1)", truth=lambda x: 3 - 2 * x, **options)
    assert named["truth_mse"].value == pytest.approx(plain["truth_mse"].value)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"n": 0}, "positive"),
        ({"n": "1e100"}, "largest n that works is 20000000"),
        ({"noise_variance": -1}, "positive"),
        ({"replicates": 1}, "replicates"),
        ({"seed": -1}, "seed"),
        ({"jobs": 0}, "jobs"),
        ({"normalize": False}, "no-normalize"),
        ({"quantities": "rsk"}, "Did you mean risk"),
        ({"quantities": []}, "must list"),
        ({"quantities": "truth_mse"}, "needs a true function"),
        ({"truth": "x*y"}, "true function"),
        ({"truth": "a*x"}, "Unknown name a"),
        ({"truth": "1/x"}, "infinite"),
        ({"truth": "sqrt(x - 1/2)"}, "not real"),
        ({"truth": "x", "set": {"c": 1}}, "not a parameter"),
    ],
)
def test_bad_input(options, cause):
    with pytest.raises(InputError, match=cause):
        simulate(*WIENER, **{"n": 3, "noise_variance": 1, "replicates": 20} | options)


@pytest.mark.slow
def test_a_rough_kernel_without_structure_stops_at_the_dense_limit():
    with pytest.raises(InputError, match="largest n that works is 10000"):
        simulate("fbm(0.3)", "uniform(0, 1)", n=1e6, noise_variance=0.1)


@pytest.mark.parametrize("noise", [1e-17, 1e-30])
def test_noise_lost_in_rounding_is_no_answer(noise):
    with pytest.raises(NoAnswerError, match="rounding"):
        simulate(*GAUSSIAN, n=200, noise_variance=noise, replicates=3)


def test_tiny_noise_is_fine_where_it_does_not_matter():
    """Without noise, a gap of length g holds the error g²/6, and the last one g²/2; E g² = 2/((n + 1)(n + 2))."""
    curves = simulate(*WIENER, n=10, noise_variance=1e-18, quantities="mse", replicates=3000)
    assert agrees(curves["mse"][0], (10 / 6 + 1 / 2) * 2 / (11 * 12))


def test_command(cli, tmp_path):
    arguments = ["simulate", WIENER[0], "--density", WIENER[1], "--noise-variance", 0.1, "--n", "10,20"]
    run = cli(*arguments, "--replicates", 500, "--truth", "x", "--json", "--csv", tmp_path / "curve.csv")
    quantities = run.json["rows"][0]["quantities"]
    assert run.status == 0 and len(quantities) == 12 and "gibbs_printed" not in quantities
    assert (quantities["risk"]["error_kind"], quantities["risk"]["kind"]) == ("standard_error", "value")
    assert float(quantities["risk"]["value"]) == pytest.approx(4.078, abs=4 * float(quantities["risk"]["error"]))
    assert len((tmp_path / "curve.csv").read_text().splitlines()) == 3
    assert cli(*arguments, "--no-normalize").status == 2


def test_one_record_adds_a_quantity(monkeypatch):
    """Without data the Wiener process has v = x, so the mean of √v is 2/3. No word of the name gives its panel."""
    record = SimulatedQuantity(
        name="width",
        topic=labels.MSE,
        at_test_input=lambda at: np.sqrt(at.v),
        predicts_nth_sample=True,
    )
    monkeypatch.setitem(QUANTITIES, "width", record)
    curves = simulate(*WIENER, n=1, noise_variance=1, replicates=200)
    assert agrees(curves["width"][0], 2 / 3)
    assert "Mean squared error" in curves.plot().axes[0].get_ylabel()

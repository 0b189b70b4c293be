"""The true learning curve, against exact values and against simulations that share no code with it."""

import json
from math import log

import mpmath as mp
import numpy as np
import pytest
from scipy.integrate import quad

import theorywb as tw

UNIT = "uniform(0, 1)"


def value_at(result, name, row=0):
    return result.rows[row].quantities[name]


def assert_covers(estimate, truth, truth_error=0.0, width=None):
    assert abs(estimate.value - truth) <= estimate.error + 3 * truth_error
    if width:
        assert estimate.error <= width * truth


def squared_exponential(length):
    return lambda x, y: np.exp(-((x[..., :, None, :] - y[..., None, :, :]) ** 2).sum(-1) / (2 * length**2))


def plain_simulation(kernel, draw, n, ridge, noise, replicates, teacher=None, truth=None):
    """Return the mean squared error of ridge regression and its standard error, by the textbook's formulas."""
    rng = np.random.default_rng(5)
    x, t = draw(rng, (replicates, n)), draw(rng, (replicates, 40))
    a = np.linalg.solve(kernel(x, x) + ridge * np.eye(n), kernel(x, t))
    if truth:
        bias = (truth(t) - np.einsum("bij,bi->bj", a, truth(x))) ** 2
    else:
        prior = teacher or kernel
        bias = np.einsum("bii->bi", prior(t, t)) + (a * (prior(x, x) @ a - 2 * prior(x, t))).sum(axis=1)
    errors = (bias + noise * (a**2).sum(axis=1)).mean(axis=1)
    return errors.mean(), errors.std() / np.sqrt(replicates)


def on_the_unit_interval(rng, shape):
    return rng.random((*shape, 1))


def test_one_sample_of_the_wiener_process():
    result = tw.curve("min(x, y)", UNIT, n=1, noise_variance=1)
    explained = quad(lambda x: (x**2 - 2 * x**3 / 3) / (x + 1), 0, 1)[0]
    assert_covers(value_at(result, "mse"), 1 / 2 - explained, width=0.02)
    assert_covers(value_at(result, "risk"), log(2) - 1 / 2, width=0.02)


def test_the_wiener_process_without_noise_at_every_kind_of_n():
    """A gap g between inputs leaves g²/6, and the last one g²/2. Each has the mean square 2/((n + 1)(n + 2))."""
    counts = [1, 2.5, 30, 1000, 10**6, 10**30]
    result = tw.curve("wiener", UNIT, n=counts, noise_variance=0, quantities="mse", effort=0.3)
    assert [row.source for row in result.rows] == [
        "simulation",
        "interpolation",
        *["simulation"] * 2,
        *["extrapolation"] * 2,
    ]
    for row, (n, width) in enumerate(zip(counts, [0.02, 0.05, 0.02, 0.02, 0.2, 0.6], strict=True)):
        assert_covers(value_at(result, "mse", row), (n + 3) / (3 * (n + 1) * (n + 2)), width=width)


def test_far_beyond_any_simulation_the_bounds_give_the_curve():
    result = tw.curve("wiener", UNIT, n=[1e14, 1e30], noise_variance=0.1)
    for row, n in enumerate([1e14, 1e30]):
        estimate = value_at(result, "mse", row)
        assert (result.rows[row].source, estimate.error_kind) == ("bounds", "bound")
        assert (
            estimate.value == pytest.approx(np.sqrt(0.1 / n) / 2, rel=1e-6) and estimate.error < 1e-3 * estimate.value
        )


def test_with_little_noise_the_error_is_twenty_times_the_approximation():
    result = tw.curve("se(0.1)", UNIT, n=30, noise_variance=1e-4, quantities="mse, mse_lc")
    truth = plain_simulation(squared_exponential(0.1), on_the_unit_interval, 30, 1e-4, 1e-4, 10_000)
    assert_covers(value_at(result, "mse"), *truth, width=0.025)
    assert value_at(result, "mse").value > 15 * value_at(result, "mse_lc").value


@pytest.mark.parametrize("n", [50, 10**4, 10**9, 10**20])
def test_a_linear_model_under_normal_inputs(n):
    """The error is E s/(s + χ²) with n degrees of freedom, which at large n is s/(n + s − 2) to the order 1/n²."""
    result = tw.curve("x*y", "normal(0, 1)", n=n, noise_variance=0.5, quantities="mse")
    assert_covers(value_at(result, "mse"), 0.5 / (n + 0.5 - 2), truth_error=0.5 / n**3, width=0.02)


@pytest.mark.parametrize("seed", range(6))
def test_random_learners_agree_with_a_plain_simulation_and_keep_within_their_bounds(seed):
    rng = np.random.default_rng(seed)
    dim = 1 + seed % 2
    length, noise, n = round(rng.uniform(0.3, 1), 2), round(10 ** rng.uniform(-2, 0), 3), int(rng.integers(3, 25))
    learner = [{}, {"ridge": 0.3}, {"teacher": "se(0.2)"}][seed % 3]
    result = tw.curve(f"se({length})", "normal(0, 1)", dim=dim, n=n, noise_variance=noise, seed=seed, **learner)
    truth = plain_simulation(
        squared_exponential(length),
        lambda rng, shape: rng.normal(size=(*shape, dim)),
        n,
        learner.get("ridge", noise),
        noise,
        replicates=3000,
        teacher=squared_exponential(0.2) if "teacher" in learner else None,
    )
    assert_covers(value_at(result, "truth_mse" if "teacher" in learner else "mse"), *truth, width=0.06)
    if "ridge" in learner:
        assert value_at(result, "risk") is None and "ridge equals the noise variance" in result.reasons["risk"]
    else:
        for lower, name, upper in [("mse_lower", "mse", "mse_upper"), ("risk_lower", "risk", "information")]:
            assert value_at(result, lower).value <= value_at(result, name).value <= value_at(result, upper).value


def test_a_true_function_has_a_bias_and_a_variance():
    result = tw.curve("se(0.3)", UNIT, n=12, noise_variance=0.05, ridge=0.01, truth="abs(x - 0.4)")
    problem = (squared_exponential(0.3), on_the_unit_interval, 12, 0.01)
    for name, noise in [("truth_mse", 0.05), ("truth_bias", 0)]:
        truth = plain_simulation(*problem, noise, 10_000, truth=lambda x: abs(x[..., 0] - 0.4))
        assert_covers(value_at(result, name), *truth, width=0.025)
    (panel,) = result.plot().axes
    assert len(panel.get_legend().get_texts()) == 3
    parts = value_at(result, "truth_bias").value + value_at(result, "truth_variance").value
    assert parts == pytest.approx(value_at(result, "truth_mse").value, rel=0.01)


def test_rows_of_data_are_drawn_with_replacement():
    """Rows that are uncorrelated each leave s/(s + m), where m is how often the row was drawn."""
    from scipy.stats import binom

    result = tw.curve("se(0.01)", data=np.arange(20.0), n=[10, 60], noise_variance=0.1)
    for row, n in enumerate([10, 60]):
        times = np.arange(n + 1)
        assert_covers(value_at(result, "mse", row), binom.pmf(times, n, 1 / 20) @ (0.1 / (0.1 + times)), width=0.06)
    assert "drawn from these rows" in repr(result)


def test_labels_are_held_out_until_the_rows_run_out():
    x = np.linspace(0, 1, 30)
    result = tw.curve("se(0.01)", data=100 * x, truth=x, ridge=0.1, noise_variance=0, n=[10, 30])
    assert_covers(value_at(result, "truth_mse"), np.mean(x**2), width=0.06)  # no row says anything of another
    assert value_at(result, "truth_mse", 1) is None and "at most 29 of the rows" in result.reasons["truth_mse"]
    assert result.rows[0].sources["truth_variance"] == "exact"


def test_without_a_ridge_the_variance_is_simulated_or_infinite():
    """Linear interpolation between two noisy labels leaves 2/3 of their variance, and not the predicted whole."""
    learner = {"noise_variance": 1, "ridge": 0, "truth": "1", "n": 200, "quantities": "truth_variance", "effort": 0.1}
    assert value_at(tw.curve("wiener", UNIT, **learner), "truth_variance").value == pytest.approx(2 / 3, rel=0.01)
    for kernel, dim in [("matern(3/2, 0.3)", 1), ("se(1)", 1), ("matern(5/2, 0.3)", 2)]:
        result = tw.curve(kernel, UNIT, dim=dim, **learner)
        assert value_at(result, "truth_variance") is None and "infinite" in result.reasons["truth_variance"]
    with pytest.raises(tw.NoAnswerError, match="infinite"):
        tw.samples("matern(3/2, 0.3)", UNIT, noise_variance=1, ridge=0, truth="x", mse=2)


def test_a_finite_rank_is_learnt_exactly_without_noise_unless_a_feature_can_be_missed():
    polynomial = tw.curve("(1 + x*y)^2", UNIT, n=[3, 1e20], noise_variance=0)
    assert polynomial["mse"].value.tolist() == [0, 0] and polynomial.rows[0].source == "exact"
    step = tw.curve("heaviside(x - 0.9)*heaviside(y - 0.9)", UNIT, n=5, noise_variance=0, quantities="mse")
    assert_covers(value_at(step, "mse"), 0.1 * 0.9**5, width=0.05)


@pytest.mark.slow
def test_a_smooth_kernel_without_noise_is_solved_in_high_precision():
    """With a tiny ridge in place of none, the error here would come out twice as large."""
    result = tw.curve("se(0.3)", UNIT, n=10, noise_variance=0, quantities="mse")
    with_tiny_ridge = tw.curve("se(0.3)", UNIT, n=10, noise_variance=1e-12, quantities="mse")
    estimate = value_at(result, "mse")
    assert result.rows[0].source == "simulation" and estimate.error < 0.3 * estimate.value
    assert estimate.value + estimate.error < 0.7 * value_at(with_tiny_ridge, "mse").value


@pytest.mark.slow
@pytest.mark.parametrize("kernel, density", [("matern(3/2, 0.5)", UNIT), ("se(1)", "normal(0, 1)")])
def test_a_short_budget_extrapolates_to_what_a_long_one_simulates(kernel, density):
    question = {"dim": 2, "n": 1500, "noise_variance": 0.01}
    short = tw.curve(kernel, density, effort=0.01, **question)
    long = tw.curve(kernel, density, **question)
    assert (short.rows[0].source, long.rows[0].source) == ("extrapolation", "simulation")
    for name in ("mse", "risk"):
        assert_covers(value_at(short, name), value_at(long, name).value, value_at(long, name).error / 3, width=0.6)


def test_many_values_of_n_give_a_falling_curve_that_is_mostly_interpolated():
    result = tw.curve("wiener", UNIT, n=range(1, 301), noise_variance=0, quantities="mse", effort=0.2)
    n = result.n
    errors = result["mse"]
    assert sum(row.source == "interpolation" for row in result.rows) > 250
    assert (np.diff(errors.value) < 0).all()
    assert (abs(errors.value - (n + 3) / (3 * (n + 1) * (n + 2))) <= errors.error).all()
    assert (errors.error < 0.03 * errors.value).all()


def test_the_default_range_spans_several_decades_and_fits_a_screen(cli, tmp_path):
    table = tmp_path / "curve.csv"
    run = cli("curve", "matern(3/2, 0.3)", "--density", UNIT, "--noise-variance", 0.01, "--csv", table)
    lines = run.stdout.splitlines()
    assert len(lines) <= 30 and max(map(len, lines)) <= 100 and "mean squared error" in lines[1]
    rows = np.genfromtxt(table, delimiter=",", names=True, dtype=None, encoding="utf-8")
    assert rows["n"][0] == 1 and rows["mse"][-1] < 1e-3 * rows["mse"][0] and rows["source"][0] == "simulation"


def test_the_json_has_each_range_and_source_and_the_latex_a_row_for_each_n():
    result = tw.curve("ou(1)", UNIT, n=[10, 1e12], noise_variance=0.1, define={"twice": "2*mse_lower"})
    rows = json.loads(json.dumps(result.to_json()))["rows"]
    assert [row["source"] for row in rows] == ["simulation", "bounds"]
    assert list(rows[0]["quantities"]) == [
        "mse",
        "mse_lower",
        "mse_upper",
        "risk",
        "risk_lower",
        "information",
        "twice",
    ]
    for row in rows:
        error = row["quantities"]["mse"]
        assert mp.mpf(error["low"]) <= mp.mpf(error["value"]) <= mp.mpf(error["high"])
    tight = tw.curve("se(0.1)", UNIT, n=1, noise_variance=1e-4).to_json()["rows"][0]["quantities"]  # they are equal
    assert mp.mpf(tight["mse"]["value"]) <= mp.mpf(tight["mse_upper"]["value"])
    latex = result.to_latex()
    assert "10^{12}" in latex and "mse" not in latex
    assert "simulation" in result._repr_html_() and "simulation" in result.details()


@pytest.mark.slow
def test_the_numbers_depend_on_the_seed_and_not_on_the_workers():
    for dim in (1, 2):
        question = {"dim": dim, "n": [20, 400], "noise_variance": 0.01, "effort": 0.2}
        one = tw.curve("se(0.3)", UNIT, **question).to_json()
        assert tw.curve("se(0.3)", UNIT, jobs=2, **question).to_json() == one
        assert tw.curve("se(0.3)", UNIT, seed=1, **question).to_json() != one


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"kernel": None, "density": None, "eigenvalues": [1, 0.5]}, "Eigenvalues alone"),
        ({"normalize": False}, "probability density"),
        ({"likelihood": "logistic", "noise_variance": None}, "logistic"),
        ({"coefficients": [1, 0.5]}, "--truth"),
        ({"n": 0.5}, "starts at n = 1"),
        ({"tolerance": 2}, "relative error"),
        ({"effort": 0}, "effort"),
        ({"jobs": 0}, "jobs"),
        ({"quantities": "truth_mse"}, "needs a true function"),
    ],
)
def test_what_has_no_true_curve_is_refused(arguments, message):
    with pytest.raises(tw.InputError, match=message):
        tw.curve(**{"kernel": "ou(1)", "density": UNIT, "noise_variance": 0.1, **arguments})


def test_samples_are_counted_on_the_true_curve():
    """Without noise the Wiener kernel's error (n + 3)/(3(n + 1)(n + 2)) first falls below 1/1000 at n = 334."""
    needed = tw.samples("wiener", UNIT, noise_variance=0, mse=1e-3)
    least, most = needed.estimate_range
    assert needed.at_least <= least <= 334 <= most <= 1.05 * least and least <= needed.estimate <= most
    assert needed.to_json()["estimate_range"] == [str(least), str(most)] and repr(needed).startswith("About 3")


def test_samples_for_eigenvalues_are_labelled_as_an_approximation():
    needed = tw.samples(eigenvalues=[1], noise_variance=1, mse=0.01)  # ε = 1/(1 + n/(1 + ε)) at n = 99.99
    assert (needed.estimate, needed.estimate_range, needed.source) == (100, None, "approximation")
    assert "comes from the approximation" in repr(needed)


@pytest.mark.slow
def test_a_curve_is_simulated_where_the_spectrum_is_hard():
    """Far out under this density the nodes of Widom's law underflow. One input explains little of the trace."""
    result = tw.curve("fbm(0.25)", "laplace(0, 0.5)", dim=3, n=[1, 100], noise_variance=1e-6, effort=0.1)
    assert [row.source for row in result.rows] == ["simulation"] * 2
    assert 0 < value_at(result, "mse", 1).value < value_at(result, "mse").value


def test_the_error_on_a_few_rows_dies_out_exponentially_without_noise():
    """Uncorrelated rows leave their whole variance until they are drawn."""
    rows = {"data": np.arange(20.0), "noise_variance": 0, "effort": 0.1}
    result = tw.curve("se(0.01)", n=[100, 10**5], **rows)
    for row, n in enumerate([100, 10**5]):
        assert_covers(value_at(result, "mse", row), 0.95**n)
        assert value_at(result, "mse_lower", row).value == 0
    least, most = tw.samples("se(0.01)", mse=0.95**99.5, **rows).estimate_range
    assert least <= 100 <= most <= 120


@pytest.mark.slow
def test_a_geometric_spectrum_without_noise_is_not_summed_for_ever():
    result = tw.curve("se(1)", "normal(0, 1)", n=1e6, noise_variance=0, effort=0.1)
    assert result.rows[0].source == "extrapolation" and value_at(result, "mse").error < 1e-3
    assert " to " in repr(result) and "$ to $" in result.to_latex()


def test_a_target_below_the_noise_of_the_labels_is_refused():
    rng = np.random.default_rng(0)
    x = rng.random(60)
    with pytest.raises(tw.NoAnswerError, match="does not fall to the target"):
        tw.samples(
            "se(0.3)", data=x, truth=x + rng.normal(0, 0.1, 60), ridge=0.01, noise_variance=0, mse=0.006, effort=0.1
        )


def test_a_figure_leaves_a_gap_where_the_mean_is_infinite():
    result = tw.curve("dot", "normal(0, 1)", dim=5, n=[2, 5, 20, 30], noise_variance=0.1, ridge=0, effort=0.05)
    assert_covers(
        value_at(result, "mse", 2), 0.1 * 5 / (20 - 5 - 1), width=0.06
    )  # the mean of an inverse Wishart matrix
    heights = result.plot().axes[0].lines[0].get_ydata()
    assert np.isnan(heights).tolist() == [False, True, False, False]


def test_simulate_withholds_a_mean_that_is_infinite():
    learner = {"noise_variance": 0.1, "ridge": 0, "truth": "x", "replicates": 200}
    smooth = tw.simulate("matern(3/2, 0.3)", UNIT, n=[1, 5], quantities="truth_mse,truth_bias", **learner)
    after_one, after_five = (row.quantities for row in smooth.rows)
    assert after_one["truth_mse"].value > after_one["truth_bias"].value
    assert after_five["truth_mse"] is None
    assert after_five["truth_bias"] > 0
    assert "infinite" in smooth.reasons["truth_mse"]

    # Least squares in d = 5 normal dimensions has the variance s·d/(n − d − 1).
    linear = tw.simulate("dot", "normal(0, 1)", dim=5, n=[5, 16], **learner | {"truth": "x1"})
    assert linear.rows[0].quantities["truth_variance"] is None
    assert linear.rows[1].quantities["truth_variance"] == 0.1 * 5 / 10


def test_an_answer_beyond_what_the_rows_support_gives_a_notice():
    rows = tw.spectrum("ou(0.5)", data=np.random.default_rng(0).random((60, 2)))
    with pytest.warns(tw.Notice, match="state the density of the inputs"):
        tw.curve(rows, n=500, noise_variance=0.1, quantities="mse", effort=0.05)
    with pytest.warns(tw.Notice, match="state the density of the inputs"):
        tw.samples(rows, mse=0.05, noise_variance=0.1, effort=0.05)


@pytest.mark.slow
@pytest.mark.parametrize(("noise_variance", "target"), [(0, 0.8), (0, 0.1), (0.1, 0.95)])
def test_no_sample_size_learns_a_harmonic_that_the_kernel_lacks(noise_variance, target):
    # The kernel has no eigenfunction of degree 3, and this harmonic has the mean square 1, so the error stays above 1.
    learner = {"truth": "x1*x2*x3*sqrt(960)", "noise_variance": noise_variance}
    with pytest.raises(tw.NoAnswerError, match="outside the span"):
        tw.samples("ntk(1)", "sphere", dim=8, mse=target, **learner)

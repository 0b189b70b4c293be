"""Simulations in which rare inputs, or rare data sets, decide the answer, against sums and integrals."""

import numpy as np
import pytest
import sympy as sp
from scipy import stats

import theorywb as tw
from theorywb.formulas.symbols import X, Y
from theorywb.intervals.signs import sign_below_diagonal
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.kernels.markov import state_space
from theorywb.model.problem import Problem
from theorywb.simulation import simulate_problem

BUMP = "exp(-(({} - 0.3137)/1e-6)^2)"
BUMP_SQUARED = 1e-6 * np.sqrt(np.pi / 2)  # its integral


def rows(ones, zeros):
    return np.r_[np.ones(ones), np.zeros(zeros)]


def over_counts(n, p, function):
    """The mean of a function of the number of inputs in a group of probability p."""
    return stats.binom.pmf(np.arange(n + 1), n, p) @ function(np.arange(n + 1))


def assert_finds(exact, precision, *problem, quantity="mse", **options):
    found = tw.simulate(*problem, quantities=quantity, **options)[quantity][-1]
    assert abs(found.value - exact) < 3.5 * found.error
    assert found.error < precision * exact


@pytest.mark.parametrize(("replicates", "precision"), [(4, 1), (8, 0.7), (1000, 0.05)])
def test_rows_that_a_data_set_very_seldom_lacks(replicates, precision):
    exact = over_counts(1000, 0.01, lambda k: 0.01 * 1e-4 / (1e-4 + k))
    assert_finds(exact, precision, "x*y", data=rows(10, 990), n=[30, 1000], noise_variance=1e-4, replicates=replicates)


def test_a_rare_column_among_others():
    data = np.column_stack([np.random.default_rng(0).normal(size=(3000, 2)), rows(30, 2970)])
    exact = over_counts(1000, 0.01, lambda k: 0.01 * 1e-4 / (1e-4 + k))
    assert_finds(exact, 0.2, "x3*y3", data=data, n=1000, noise_variance=1e-4, replicates=100)


def test_a_row_that_a_data_set_very_seldom_has():
    exact = over_counts(20, 1e-4, lambda k: np.log1p(k / 1e-4) / 2)
    options = {"data": rows(1, 9999), "n": 20, "noise_variance": 1e-4, "replicates": 100}
    assert_finds(exact, 0.6, "x*y", quantity="risk", **options)


def test_the_sigmoid_model_owns_up_to_a_row_that_it_never_drew():
    """One label costs log 2, less its entropy given θ."""
    entropy = stats.norm(scale=5).expect(lambda t: stats.bernoulli(1 / (1 + np.exp(-t))).entropy(), lb=-30, ub=30)
    options = {"data": rows(1, 9999), "n": 20, "likelihood": "logistic", "replicates": 20}
    assert_finds(20e-4 * (np.log(2) - entropy), 3, "25*x*y", quantity="risk", **options)


@pytest.mark.slow
@pytest.mark.parametrize("dim", [1, 2])
def test_a_far_mode_that_a_data_set_very_seldom_lacks(dim):
    """The kernel gives each mode of the last input a constant of its own."""
    s, kernel = 1e-6, f"(1 + sign(x{dim} - 5)*sign(y{dim} - 5))/2"
    exact = over_counts(100, 0.1, lambda k: 0.1 * s / (s + k) + 0.9 * s / (s + 100 - k))
    density = "0.9*normal(0, 0.5) + 0.1*normal(30, 1)"
    assert_finds(exact, 0.2, kernel, density, dim=dim, n=100, noise_variance=s, replicates=100)


def test_a_mode_fainter_than_rounding_with_a_huge_variance():
    """Half of the trace lies on the mode. The kernel has rank one, so an input halves the variance everywhere."""
    height = "(1 + 1e10*(1 + sign({} - 50))/2)"
    kernel, density = f"{height.format('x')}*{height.format('y')}", "normal(0, 1) + 1e-20*normal(100, 1)"
    found = tw.simulate(kernel, density, n=1, noise_variance=1, quantities="mse", replicates=20)
    assert found["mse"].value[0] == pytest.approx(1, rel=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(("freedom", "dim"), [(2.1, 1), (3, 1), (3, 2)])
def test_a_variance_with_a_heavy_tail(freedom, dim):
    """After one input t, the kernel xy leaves x²/(1 + t²)."""
    exact = freedom / (freedom - 2) * stats.t(freedom).expect(lambda t: 1 / (1 + t * t))
    assert_finds(exact, 0.06, "x1*y1", stats.t(freedom), dim=dim, n=1, noise_variance=1, replicates=200)


@pytest.mark.slow
def test_a_tail_that_random_numbers_cannot_reach_is_refused():
    with pytest.raises(tw.NoAnswerError, match="so rare"):
        tw.simulate("x1*y1", stats.t(2.1), dim=2, n=1, noise_variance=1, replicates=10)


def test_designs_that_are_nearly_singular_widen_the_error():
    """The mean of s/(s + t²) over a standard normal t tends to √(πs/2)."""
    assert_finds(np.sqrt(np.pi * 1e-10 / 2), 100, "x*y", "normal(0, 1)", n=1, noise_variance=1e-10, replicates=300)


def test_a_narrow_spike_of_the_variance():
    kernel = f"{BUMP.format('x')}*{BUMP.format('y')}"
    assert_finds(BUMP_SQUARED, 0.03, kernel, "uniform(0, 1)", n=50, noise_variance=1, replicates=50)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("density", "dim", "truth", "square"),
    [
        ("uniform(0, 1)", 1, BUMP.format("x"), BUMP_SQUARED),
        ("uniform(0, 1)", 2, "exp(-((x1 - 0.3137)^2 + (x2 - 0.77)^2)/1e-6)", 1e-6 * np.pi / 2),
        ("sphere", 3, "exp(-1e5*(1 - x2))", 1 / 4e5),
    ],
)
def test_a_narrow_spike_of_the_true_function(density, dim, truth, square):
    """A constant kernel predicts Σy/(n + 1), and the spike's mean is negligible beside its mean square."""
    options = {"dim": dim, "truth": f"1e4*{truth}", "n": 50, "noise_variance": 1, "replicates": 500}
    square *= 1e8
    assert_finds(square + 50 * (square + 1) / 51**2, 0.06, "1", density, quantity="truth_mse", **options)
    risk = (np.log(51) + (50 * square - 1) * 50 / 51) / 2
    assert_finds(risk, 0.4, "1", density, quantity="truth_risk", **options)


@pytest.mark.slow
def test_tilted_data_sets_are_the_same_on_any_number_of_workers():
    options = {"data": rows(10, 990), "n": 1000, "noise_variance": 1e-4, "replicates": 1200, "quantities": "mse"}
    alone, shared = (tw.simulate("x*y", **options, jobs=jobs)["mse"][0] for jobs in (1, 2))
    assert (alone.value, alone.error) == (shared.value, shared.error)
    assert alone.value > 4e-7


@pytest.mark.parametrize(
    ("switch", "sign"),
    [
        (X**3 - Y**3, -1),
        (1 - Y + X, 1),
        (1 - 2 * (Y - X), 0),
        (Y / (1 + Y) - X / (1 + X), 1),
        (sp.log(X) - sp.log(Y), -1),
        (1 / (X - sp.Rational(1, 3)) - 1 / (Y - sp.Rational(1, 3)), 0),
        (sp.sign(X - sp.Rational(1, 3)) - sp.sign(Y - sp.Rational(1, 3)) + Y - X, 0),
    ],
)
def test_the_sign_of_a_switch_is_proved(switch, sign):
    assert sign_below_diagonal(switch, sp.S.Zero, sp.S.One) == sign


def test_a_fold_between_the_points_rules_out_the_markov_engine():
    warp = "({0} + 1e-4*" + BUMP.replace("{}", "{0}") + ")"
    kernel = Kernel.read(f"exp(-abs({warp.format('x')} - {warp.format('y')}))")
    assert state_space(kernel, np.linspace(0, 1, 40)) is None


@pytest.mark.slow
def test_the_low_rank_engine_has_a_feature_for_a_narrow_bump():
    problem = Problem.read(f"1 + 1e6*{BUMP.format('x')}*{BUMP.format('y')}", "uniform(0, 1)")
    options = {"n": 60, "noise_variance": 0.1, "replicates": 40, "quantities": "mse,risk"}
    dense, low_rank = (simulate_problem(problem, **options, engine=engine) for engine in ("dense", "low-rank"))
    assert dense["mse"].value[0] == pytest.approx(1e6 * BUMP_SQUARED, rel=0.05)
    for name in ("mse", "risk"):
        assert low_rank[name].value == pytest.approx(dense[name].value, rel=1e-5)

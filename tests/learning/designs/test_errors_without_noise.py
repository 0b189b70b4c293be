"""The errors of a design whose kernel matrix is singular or nearly so, against closed forms and mpmath."""

import mpmath as mp
import numpy as np
import pytest

from theorywb.base.errors import MissingError
from theorywb.learning.designs.errors import DesignErrors
from theorywb.learning.designs.learner import DesignLearner
from theorywb.learning.designs.posterior import PosteriorInDoubles
from theorywb.learning.designs.precise import PrecisePosterior
from theorywb.model.inputs import Sample, Sphere
from theorywb.model.problem import Problem
from theorywb.model.targets import StatedTarget
from theorywb.model.truth import read_truth

UNIFORM = "uniform(0, 1)"


def grid(n):
    return (np.arange(n) + 0.5) / n


def errors_of(kernel, points, noise=0, ridge=0, density=UNIFORM, dim=None, **target):
    problem = Problem.read(kernel, density, dim=dim)
    return DesignErrors(problem, None, points, noise, ridge, StatedTarget(**target).read(problem, None))


def assert_covers(estimate, truth, accuracy):
    assert abs(estimate.value - truth) <= estimate.error <= accuracy * abs(truth)


@pytest.mark.parametrize("n", [1, 10, 500])
def test_the_best_design_for_the_wiener_kernel(n):
    values, _ = errors_of("wiener", 3 * np.arange(1, n + 1) / (3 * n + 1)).values(["mse", "mse_max"], [n])
    assert_covers(values[n, "mse"], 1 / (6 * n + 2), 2e-8)
    assert_covers(values[n, "mse_max"], 1 / (3 * n + 1), 1e-8)


def test_repeated_points_and_a_point_without_variance_change_nothing():
    values, _ = errors_of("wiener", np.array([0, 0.5, 0.5, 0, 1, 0.5])).values(["mse"], range(1, 7))
    for n, truth in enumerate([1 / 2, 1 / 6, 1 / 6, 1 / 6, 1 / 12, 1 / 12], 1):
        assert_covers(values[n, "mse"], truth, 2e-8)


def test_noisy_labels_at_a_repeated_point_are_averaged_without_a_ridge():
    """The prediction is x times the mean label at 1, and the bridge leaves the variance x(1 − x)."""
    values, _ = errors_of("wiener", np.ones(4), noise=0.3).values(["mse"], [1, 4])
    for n in (1, 4):
        assert_covers(values[n, "mse"], 1 / 6 + 0.3 / (3 * n), 2e-8)


@pytest.mark.parametrize("ridge", [0, 1e-30])
def test_an_analytic_kernel_far_below_the_rounding_of_doubles(ridge):
    """For this kernel the integral of k(x)k(x)ᵀ is a difference of error functions."""
    points = grid(20)
    with mp.workdps(90):
        exact = [mp.mpf(point) for point in points]
        gram = mp.matrix([[mp.exp(-2 * (a - b) ** 2) for a in exact] for b in exact])
        inverse = (gram + mp.mpf(ridge) * mp.eye(20)) ** -1
        mean = 1 - mp.fsum(
            inverse[i, j] * mp.exp(-((a - b) ** 2)) * mp.sqrt(mp.pi) / 4 * (mp.erf(2 - a - b) + mp.erf(a + b))
            for i, a in enumerate(exact)
            for j, b in enumerate(exact)
        )
        at_end = mp.matrix([mp.exp(-2 * a**2) for a in exact])
        largest = 1 - (at_end.T * inverse * at_end)[0]
        gain = mp.log(mp.det(mp.eye(20) + gram / ridge)) / 2 if ridge else None

    errors = errors_of("se(0.5)", points, ridge, ridge, teacher="se(0.5)")
    values, _ = errors.values(["mse", "mse_max", "risk", "truth_mse"], [20])
    assert_covers(values[20, "mse"], float(mean), 2e-8)
    assert_covers(values[20, "truth_mse"], float(mean), 2e-8)
    assert_covers(values[20, "mse_max"], float(largest), 1e-8)
    assert_covers(errors.at(np.zeros(1), 20)[0], float(largest), 1e-8)
    if ridge:
        assert_covers(values[20, "risk"], float(gain), 1e-12)


def test_past_a_finite_rank_the_learner_fits_by_least_squares():
    points = np.random.default_rng(0).random(300)
    nodes, weights = np.polynomial.legendre.leggauss(30)
    x = (1 + nodes) / 2
    label_weights = np.vander(x, 3) @ np.linalg.pinv(np.vander(points, 3))
    bias = (np.sin(4 * x) - label_weights @ np.sin(4 * points)) ** 2 @ weights / 2
    variance = 0.1 * (label_weights**2).sum(axis=1) @ weights / 2

    values, _ = errors_of("(1 + x*y)^2", points, noise=0.1, truth="sin(4*x)").values(["mse", "truth_bias"], [300])
    assert_covers(values[300, "truth_bias"], bias, 2e-8)
    assert_covers(values[300, "mse"], variance, 2e-8)

    values, _ = errors_of("(1 + x*y)^2", points).values(["mse"], [2, 3, 300])
    assert values[2, "mse"].value > 1e-3
    for n in (3, 300):
        assert values[n, "mse"].value == 0
        assert values[n, "mse"].error < 1e-20


def test_points_that_lie_on_a_line_up_to_rounding_do_not_span_the_plane():
    """Only the slope across the line x2 = 0.3 x1 stays unknown."""
    points = np.column_stack([grid(7), 0.3 * grid(7)])
    errors = errors_of("dot", points, dim=2)
    assert_covers(errors.at(np.array([[0.0, 1.0]]), 7)[0], 1 / 1.09, 1e-10)


def test_a_polynomial_kernel_is_learnt_exactly_on_the_sphere():
    values, _ = errors_of("(1 + dot)^2", Sphere(3).sample(12), density=Sphere(3)).values(["mse"], [8, 9, 12])
    assert values[8, "mse"].value > 1e-3
    assert values[9, "mse"].value + values[9, "mse"].error < 1e-20
    assert values[12, "mse"].value + values[12, "mse"].error < 1e-20


def test_a_design_of_all_the_rows_leaves_no_error():
    rows = np.random.default_rng(1).random(200)
    values, _ = errors_of("exp(-r)", rows, density=Sample(rows, "rows")).values(["mse", "mse_max"], [200])
    for estimate in values.values():
        assert estimate.value == 0
        assert estimate.error < 1e-12
    assert len(values) == 2


def test_rounding_is_never_given_as_a_value():
    errors = errors_of("se(0.2)", grid(300), truth="abs(x - 0.5)")
    values, reasons = errors.values(["mse", "truth_mse"], [300])
    assert values[300, "mse"].value == 0
    assert 0 < values[300, "mse"].error < 1e-11
    assert (300, "truth_mse") not in values
    assert "rounding" in reasons["truth_mse"]
    with pytest.raises(MissingError, match="rounding"):
        errors.at(np.array([0.3]), 300)


@pytest.mark.parametrize(
    ("kernel", "n", "ridge"),
    [("se(0.3)", 9, 0), ("se(0.2)", 40, 1e-11), ("matern(5/2, 0.5)", 30, 0), ("1000*x*y + exp(-r)", 30, 1e-6)],
)
def test_the_estimate_of_rounding_covers_the_difference_from_higher_precision(kernel, n, ridge):
    generator = np.random.default_rng(2)
    points = grid(n) + generator.uniform(-0.4, 0.4, n) / n
    x = generator.random(30)
    names = ["mse", "truth_bias", "truth_variance"]
    for target in ({"truth": read_truth("abs(x - 0.3)")}, {"teacher": Problem.read("se(0.1)", UNIFORM).kernel}):
        learner = DesignLearner(Problem.read(kernel, UNIFORM).kernel, points, 0.0, 3 * ridge, ridge, **target)
        in_doubles = PosteriorInDoubles(learner, [n]).errors_at(names, x)
        precise = PrecisePosterior.attempt(learner, n).errors_at(names, x)
        assert (abs(in_doubles.values - precise.values) <= in_doubles.roundings).all()

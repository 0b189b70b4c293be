"""The upper bounds under test inputs lie above an independent simulation, fall with n, and say what is proved."""

from typing import NamedTuple

import numpy as np
import pytest
import sympy as sp

import theorywb as tw
from theorywb.base.estimate import working_precision
from theorywb.theory.question import Question
from theorywb.theory.shift_upper import bounds, local

UNIT = "uniform(0, 1)"
UPPER_BOUNDS = ["mse_upper", "mse_upper_projection", "mse_upper_leave_one_out", "mse_upper_local"]
COVARIANCE = np.array([[1, 0.5], [0.5, 1]])
ROWS = np.random.default_rng(1).random((12, 2))
WEIGHTS = np.arange(1, 13) / 78


def distances(x, y):
    return np.linalg.norm(x[:, None] - y[None], axis=-1)


def matern(x, y):
    scaled = np.sqrt(3) * distances(x, y) / 0.3
    return (1 + scaled) * np.exp(-scaled)


def gaussian(x, y):
    return np.exp(-(distances(x, y) ** 2) / 2)


def wiener(x, y):
    return np.minimum(x, y.T)


KERNELS = {"matern(3/2, 0.3)": matern, "se(1)": gaussian, "wiener": wiener}


def uniform(low, high, dim=1):
    return lambda rng, count: rng.uniform(low, high, (count, dim))


def normal(mean, sd, dim=1):
    return lambda rng, count: rng.normal(mean, sd, (count, dim))


def among(rows, weights=None):
    return lambda rng, count: rng.choice(np.reshape(rows, (len(rows), -1)), count, p=weights)


def sphere(rng, count, dim=3):
    directions = rng.normal(size=(count, dim))
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


def disc(radius):
    return lambda rng, count: radius * np.sqrt(rng.random((count, 1))) * sphere(rng, count, 2)


def correlated(rng, count):
    return rng.multivariate_normal([0, 0], COVARIANCE, count)


def tilted_square(rng, count):
    """Draw from the density proportional to 1 + x1·x2 on the unit square, by rejection."""
    points = rng.random((4 * count + 40, 2))
    return points[2 * rng.random(len(points)) < 1 + points.prod(axis=1)][:count]


class ShiftedProblem(NamedTuple):
    kernel: str
    arguments: dict
    draw_training: object
    draw_test: object


def on_the_unit_interval(draw_test, **arguments):
    return ShiftedProblem("matern(3/2, 0.3)", {"density": UNIT, **arguments}, uniform(0, 1), draw_test)


PROBLEMS = {
    "a point": on_the_unit_interval(among([0.9]), test_density="point(0.9)"),
    "a point outside": on_the_unit_interval(among([1.1]), test_density="point(1.1)"),
    "test rows": on_the_unit_interval(among([0, 0.4, 1.05]), test_data=[0, 0.4, 1.05]),
    "half outside": on_the_unit_interval(uniform(0.5, 1.5), test_density="uniform(0.5, 1.5)"),
    "heavier tails": ShiftedProblem(
        "se(1)", {"density": "normal(0, 1)", "test_density": "normal(0.5, 1.3)"}, normal(0, 1), normal(0.5, 1.3)
    ),
    "an unbounded variance": ShiftedProblem(
        "wiener",
        {"density": "exponential(1)", "test_density": "uniform(0, 2)"},
        lambda rng, count: rng.exponential(size=(count, 1)),
        uniform(0, 2),
    ),
    "independent inputs": ShiftedProblem(
        "se(1)", {"density": UNIT, "dim": 2, "test_density": "point([0.9, 0.1])"}, uniform(0, 1, 2), among([[0.9, 0.1]])
    ),
    "correlated normal": ShiftedProblem(
        "se(1)",
        {"density": "normal([0, 0], covariance=[[1, 0.5], [0.5, 1]])", "test_density": "normal(0, 0.6)"},
        correlated,
        normal(0, 0.6, 2),
    ),
    "a joint formula": ShiftedProblem(
        "se(1)",
        {"density": "1 + x1*x2", "domain": [(0, 1), (0, 1)], "test_density": "uniform(0, 0.8)"},
        tilted_square,
        uniform(0, 0.8, 2),
    ),
    "a larger ball": ShiftedProblem(
        "se(1)", {"density": "ball(1)", "dim": 2, "test_density": "ball(1.1)"}, disc(1), disc(1.1)
    ),
    "a point inside the sphere": ShiftedProblem(
        "se(1)", {"density": "sphere", "dim": 3, "test_density": "point([0, 0, 0.5])"}, sphere, among([[0, 0, 0.5]])
    ),
    "some of the rows": ShiftedProblem("se(1)", {"data": ROWS, "test_data": ROWS[:8]}, among(ROWS), among(ROWS[:8])),
    "weighted rows": ShiftedProblem(
        "se(1)", {"data": ROWS, "weights": WEIGHTS, "test_data": ROWS[:8]}, among(ROWS, WEIGHTS), among(ROWS[:8])
    ),
}


def simulated_error(problem, n, noise, replicates=60):
    """Return the mean posterior variance at the test inputs, and its standard error."""
    rng = np.random.default_rng(0)
    kernel = KERNELS[problem.kernel]
    means = []
    for _ in range(replicates):
        x = problem.draw_training(rng, n)
        test = problem.draw_test(rng, 40)
        cross = kernel(x, test)
        explained = cross * np.linalg.solve(kernel(x, x) + (noise + 1e-10) * np.eye(n), cross)
        means.append(np.mean(kernel(test, test).diagonal() - explained.sum(axis=0)))
    return np.mean(means), np.std(means) / np.sqrt(replicates)


def upper_end(estimate):
    return np.array(estimate.value + estimate.error, dtype=float)


@pytest.mark.parametrize("name", PROBLEMS)
def test_each_bound_lies_above_a_simulation_and_falls(name):
    problem = PROBLEMS[name]
    counts = [1, 8, 120]
    noise = 0.5  # with much noise the bounds are tight, so that a wrong one would show
    curves = tw.bounds(problem.kernel, **problem.arguments, n=counts, noise_variance=noise, quantities=UPPER_BOUNDS)
    errors, standard_errors = np.transpose([simulated_error(problem, n, noise) for n in counts])

    assert "mse_upper" not in curves.reasons
    for bound in set(UPPER_BOUNDS) - curves.reasons.keys():
        assert (upper_end(curves[bound]) >= errors - 4 * standard_errors).all(), bound
        assert (upper_end(curves[bound]) >= upper_end(curves["mse_upper"]) * (1 - 1e-9)).all(), bound
    assert (np.diff(curves["mse_upper"].value) < 0).all()
    assert curves["mse_upper"].value[-1] < 6 * errors[-1]


WITH_A_RATIO = [name for name in PROBLEMS if "point" not in name and name not in ("test rows", "independent inputs")]
WITH_POINTS = ["a point", "a point outside", "test rows", "independent inputs", "a point inside the sphere"]


@pytest.mark.parametrize(
    ("name", "bound"),
    [*((name, bounds.by_ratio) for name in WITH_A_RATIO), *((name, local.at_points) for name in WITH_POINTS)],
)
def test_the_bounds_that_are_seldom_the_least_hold_too(name, bound):
    problem = PROBLEMS[name]
    question = Question.read(problem.kernel, **{"density": None, **problem.arguments}, noise_variance=2)
    with working_precision(4):
        value = bound(question.curve(4).point(sp.Integer(150)))
    error, standard_error = simulated_error(problem, 150, 2, replicates=30)
    assert error - 4 * standard_error < upper_end(value) < 1.01


@pytest.mark.parametrize("name", ["a point", "half outside", "heavier tails"])
def test_there_is_a_bound_without_noise(name):
    problem = PROBLEMS[name]
    curves = tw.bounds(problem.kernel, **problem.arguments, n=[3, 60], noise_variance=0, quantities="mse_upper")
    errors, standard_errors = np.transpose([simulated_error(problem, n, 0) for n in (3, 60)])
    bound = curves["mse_upper"].value
    assert (bound >= errors - 4 * standard_errors).all()
    assert bound[1] < 0.6 * bound[0]


def test_the_projection_bound_matches_the_closed_form_for_the_wiener_kernel():
    # At x = 1, v_z is tanh(√z)/√z, and the prior variance and its supremum are 1.
    n = np.array([2, 10, 1000])
    root = np.sqrt((n - 1) / 1.25)
    variance = np.tanh(root) / root
    curves = tw.bounds("wiener", UNIT, test_density="point(1)", n=n, noise_variance=0.25, quantities=UPPER_BOUNDS)
    assert curves["mse_upper_projection"].value == pytest.approx(variance - (1 - variance) / (n - 1), rel=1e-5)
    assert (curves["mse_upper_projection"].value < curves["mse_upper_leave_one_out"].value).all()


def test_the_local_bound_meets_the_lower_bound():
    names = ["mse_lower", "mse_upper_local"]
    curves = tw.bounds("wiener", UNIT, test_density="point(0.9)", n=[1e3, 1e8], noise_variance=0.1, quantities=names)
    early, late = curves["mse_upper_local"].value / curves["mse_lower"].value
    assert 1 < late < 1.05 < early


@pytest.mark.parametrize("name", ["a point", "half outside", "heavier tails", "an unbounded variance"])
def test_the_bound_never_rises_up_to_a_huge_n(name):
    problem = PROBLEMS[name]
    exponents = np.random.default_rng(2).uniform(0, 1, 14) ** 3 * 290
    counts = sorted({int(10**exponent) for exponent in exponents})
    curves = tw.bounds(problem.kernel, **problem.arguments, n=counts, noise_variance=0.01, quantities="mse_upper")
    bound = curves["mse_upper"]
    assert ((bound.value - bound.error)[1:] <= (bound.value + bound.error)[:-1]).all()
    assert bound.value[-1] < (0.5 if name == "half outside" else 1e-20)


@pytest.mark.parametrize(("test_density", "draw"), [("point(0.9)", among([0.9])), ("uniform(0.5, 1)", uniform(0.5, 1))])
def test_a_certified_bound_is_proved_and_useful(test_density, draw):
    setting = {"test_density": test_density, "n": 200, "noise_variance": 0.1, "quantities": "mse_upper"}
    certified = tw.bounds("wiener", UNIT, certify=True, **setting)["mse_upper"]
    usual = tw.bounds("wiener", UNIT, **setting)["mse_upper"]
    error, _ = simulated_error(ShiftedProblem("wiener", {}, uniform(0, 1), draw), 200, 0.1)
    assert certified.error_kind == "bound"
    assert error < usual.value[0] <= certified.value[0] < 0.2


def test_a_bound_that_rests_on_an_estimate_is_not_certified():
    with pytest.raises(tw.NoAnswerError, match="cannot be certified"):
        setting = {"n": 200, "noise_variance": 0.1, "quantities": "mse_upper_projection"}
        tw.bounds("ou(1)", UNIT, test_density="beta(2, 3)", certify=True, **setting)

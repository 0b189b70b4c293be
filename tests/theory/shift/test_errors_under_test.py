"""The mean posterior variance T(z) under test inputs, against closed forms and dense solves in NumPy."""

import math

import mpmath as mp
import numpy as np
import pytest

from theorywb.base.estimate import working_precision
from theorywb.theory.question import Question

pytestmark = pytest.mark.filterwarnings("ignore::theorywb.Notice")


@pytest.fixture(autouse=True)
def precision():
    with working_precision(None):
        yield


def errors_of(kernel, density=None, **options):
    return Question.read(kernel, density, noise_variance=1, **options).curve(10).test_errors


def assert_covers(estimate, truth, tolerance, known_to=1e-12):
    assert abs(estimate.value - truth) <= estimate.error + known_to * abs(truth)
    assert estimate.error <= tolerance * abs(truth)


def squared_exponential(length):
    return lambda x, y: np.exp(-((x[:, None] - y) ** 2).sum(axis=-1) / (2 * length**2))


def dense_variance(kernel, training, test, z):
    """Return T(z) and T′(z) for two quadrature rules, as the posterior variance with the noise variances 1/(zw)."""
    x, w = training
    t, g = test
    root = np.sqrt(w)
    cross = root[:, None] * kernel(x, t)
    solved = np.linalg.solve(np.eye(len(x)) + z * root[:, None] * kernel(x, x) * root, cross)
    return (kernel(t, t).diagonal() - z * (cross * solved).sum(axis=0)) @ g, -(solved**2).sum(axis=0) @ g


def uniform_rule(low, high, count):
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return (low + (high - low) * (nodes[:, None] + 1) / 2), weights / 2


def normal_rule(mean, deviation, count):
    scores = np.linspace(-8, 8, count)
    weights = np.exp(-(scores**2) / 2)
    return mean + deviation * scores[:, None], weights / weights.sum()


def plane_rule(first, second):
    points = np.stack(np.meshgrid(first[0].ravel(), second[0].ravel(), indexing="ij"), axis=-1).reshape(-1, 2)
    return points, np.outer(first[1], second[1]).ravel()


def circle_rule(count=60):
    angles = 2 * np.pi * np.arange(count) / count
    return np.column_stack([np.cos(angles), np.sin(angles)]), np.full(count, 1 / count)


def disc_rule():
    radii, weights = uniform_rule(0, 1, 16)
    directions, shares = circle_rule(40)
    return (radii[:, None] * directions).reshape(-1, 2), np.outer(2 * radii.ravel() * weights, shares).ravel()


def rows_rule(rows):
    return np.reshape(rows, (len(rows), -1)), np.full(len(rows), 1 / len(rows))


def wiener_variance(x, z):
    """Return v_z(x) for Brownian motion on [0, 1], which is a Green's function. Beyond 1 it grows as x − 1."""
    root = mp.sqrt(z)
    inside = min(x, 1)
    return mp.sinh(root * inside) * mp.cosh(root * (1 - inside)) / (root * mp.cosh(root)) + (x - inside)


SQUARE = plane_rule(uniform_rule(0, 1, 20), uniform_rule(0, 1, 20))
SCORES = plane_rule(normal_rule(0, 1, 41), normal_rule(0, 1, 41))
ROWS = np.random.default_rng(0).normal(size=(60, 2))
WEIGHTS = np.random.default_rng(1).dirichlet(np.ones(60))
TRAINING_INPUTS = {
    "independent": ({"density": "uniform(0, 1)", "dim": 2}, SQUARE),
    "correlated": (
        {"density": "normal([0, 0], covariance=[[0.25, 0.15], [0.15, 0.25]])"},
        (SCORES[0] @ np.linalg.cholesky([[0.25, 0.15], [0.15, 0.25]]).T, SCORES[1]),
    ),
    "joint": ({"density": "x1 + x2", "domain": [(0, 1), (0, 1)]}, (SQUARE[0], SQUARE[1] * SQUARE[0].sum(axis=1))),
    "ball": ({"density": "ball", "dim": 2}, disc_rule()),
    "sphere": ({"density": "sphere", "dim": 2}, circle_rule()),
    "weighted rows": ({"data": ROWS, "weights": WEIGHTS}, (ROWS, WEIGHTS)),
}
TEST_INPUTS = {
    "density": ({"test_density": "uniform(0.5, 1.5)"}, (SQUARE[0] + 0.5, SQUARE[1])),
    "rows": ({"test_data": ROWS[:9] + 0.3}, rows_rule(ROWS[:9] + 0.3)),
    "point": ({"test_density": "point([0, 1])"}, rows_rule([[0.0, 1.0]])),
}


@pytest.mark.parametrize("test", TEST_INPUTS)
@pytest.mark.parametrize("training", TRAINING_INPUTS)
def test_every_kind_of_inputs_agrees_with_a_dense_solve(training, test):
    options, training_rule = TRAINING_INPUTS[training]
    test_options, test_rule = TEST_INPUTS[test]
    errors = errors_of("se(0.8)", **options, **test_options)
    for derivative, truth in enumerate(dense_variance(squared_exponential(0.8), training_rule, test_rule, 1000)):
        assert_covers(errors.variance(mp.mpf(1000), derivative), truth, 1e-4, known_to=1e-8)


def test_a_shifted_normal_density_and_a_callable_kernel_agree_with_a_dense_solve():
    truth, _ = dense_variance(squared_exponential(0.5), normal_rule(0, 1, 200), normal_rule(1.5, 0.5, 100), 1000)
    for kernel in ("se(0.5)", lambda x, y: np.exp(-2 * (x - y) ** 2)):
        errors = errors_of(kernel, "normal(0, 1)", test_density="normal(1.5, 0.5)")
        assert_covers(errors.variance(mp.mpf(1000)), truth, 1e-7, known_to=1e-10)


@pytest.mark.parametrize("x", [0.013, 0.5, 1, 1.7])
def test_brownian_motion_at_a_point_for_every_z(x):
    errors = errors_of("wiener", "uniform(0, 1)", test_density=f"point({x})")
    for z, tolerance in [(1, 1e-9), (400, 1e-9), (1e7, 1e-6), (1e13, 1e-2), (1e30, 1e-2)]:
        assert_covers(errors.variance(mp.mpf(z)), wiener_variance(mp.mpf(x), z), tolerance)


@pytest.mark.parametrize("high", [0.9, 1.5])
def test_brownian_motion_under_a_density_for_every_z(high):
    errors = errors_of("wiener", "uniform(0, 1)", test_density=f"uniform(0.5, {high})")
    for z, tolerance in [(1e3, 1e-6), (1e6, 1e-3), (1e12, 5e-3), (1e30, 5e-2)]:
        edges = [0.5, high] if high < 1 else [0.5, 1 - min(0.2, 30 / mp.sqrt(z)), 1, high]
        truth = mp.quad(lambda x, z=z: wiener_variance(x, z), edges) / (high - 0.5)
        assert_covers(errors.variance(mp.mpf(z)), truth, tolerance)


def test_a_weight_of_twice_the_mass_acts_as_twice_the_precision():
    errors = errors_of("wiener", "2", domain=(0, 1), normalize=False, test_density="point(0.4)")
    assert_covers(errors.variance(mp.mpf(50)), wiener_variance(mp.mpf("0.4"), 100), 1e-8)


def test_the_brownian_sheet_agrees_with_the_double_series_over_its_modes():
    """Under a density the problem is solved as a product, and at test rows by landmarks."""
    frequencies = np.pi * (np.arange(1500) + 0.5)
    eigenvalues = np.outer(frequencies, frequencies) ** -2.0
    learnt = 300 * eigenvalues**2 / (1 + 300 * eigenvalues)
    problem = {"kernel": "min(x1, y1)*min(x2, y2)", "density": "uniform(0, 1)", "dim": 2}

    weights = 1 + np.sin(frequencies) / frequencies  # the mean of φ² under uniform(1/2, 1)
    estimate = errors_of(**problem, test_density="uniform(0.5, 1)").variance(mp.mpf(300))
    assert_covers(estimate, 0.75**2 - weights @ learnt @ weights, 1e-6, known_to=1e-8)

    axis = uniform_rule(0.5, 1, 6)
    weights = np.mean(2 * np.sin(axis[0] * frequencies) ** 2, axis=0)
    estimate = errors_of(**problem, test_data=plane_rule(axis, axis)[0]).variance(mp.mpf(300))
    assert_covers(estimate, 0.75**2 - weights @ learnt @ weights, 0.03)


def matern(x, y, length=0.5):
    scaled = np.sqrt(3 * ((x[:, None] - y) ** 2).sum(axis=-1)) / length
    return (1 + scaled) * np.exp(-scaled)


def graded_rule(centre, low, high, density=np.ones_like, width=0.2, count=36):
    """Return Legendre's rule in asinh((x − centre)/width), for a density between two ends."""
    t, weights = uniform_rule(*np.arcsinh((np.array([low, high]) - centre) / width), count)
    x = centre + width * np.sinh(t)
    weights = weights * (np.cosh(t) * density(x)).ravel()
    return x, weights / weights.sum()


def correlated_rule():
    axis = graded_rule(0, -6, 6, lambda x: np.exp(-(x**2) / 2), width=0.2, count=48)
    scores, weights = plane_rule(axis, axis)
    return scores @ np.linalg.cholesky([[0.25, 0.15], [0.15, 0.25]]).T, weights


ROUGH_PROBLEMS = {
    "point": (
        {"density": "uniform(0, 1)", "dim": 2, "test_density": "point(0.5, 0.8)"},
        lambda: (plane_rule(graded_rule(0.5, 0, 1), graded_rule(0.8, 0, 1)), rows_rule([[0.5, 0.8]])),
    ),
    "smaller square": (
        {"density": "uniform(0, 1)", "dim": 2, "test_density": "uniform(0.2, 0.5)"},
        lambda: (plane_rule(*[graded_rule(0.35, 0, 1)] * 2), plane_rule(*[uniform_rule(0.2, 0.5, 10)] * 2)),
    ),
    "correlated": (
        {**TRAINING_INPUTS["correlated"][0], "test_density": "point(0, 0)"},
        lambda: (correlated_rule(), rows_rule([[0.0, 0.0]])),
    ),
}


@pytest.mark.parametrize("name", ROUGH_PROBLEMS)
def test_a_rough_kernel_in_the_plane_has_three_digits(name):
    options, rules = ROUGH_PROBLEMS[name]
    errors = errors_of("matern(3/2, 0.5)", **options)
    for derivative, truth in enumerate(dense_variance(matern, *rules(), 1000)):
        assert_covers(errors.variance(mp.mpf(1000), derivative), truth, 1e-3, known_to=3e-5)


def test_heavy_tails_do_not_take_the_nodes_that_a_test_point_needs():
    # The inputs beyond ±12 tell nothing about the test point, and only lower the mass of the others.
    axis = graded_rule(0, -12, 12, lambda x: 1 / (1 + x**2), width=0.3)
    points, weights = plane_rule(axis, axis)
    mass = (2 * np.arctan(12) / np.pi) ** 2
    truth, _ = dense_variance(matern, (points, mass * weights), rows_rule([[0.0, 0.0]]), 100)
    errors = errors_of("matern(3/2, 0.5)", "cauchy(0, 1)", dim=2, test_density="point(0, 0)")
    assert_covers(errors.variance(mp.mpf(100)), truth, 1e-2, known_to=2e-4)


@pytest.mark.parametrize(("dim", "length"), [(2, 0.005), (4, 0.05)])
def test_a_length_scale_below_the_spacing_of_the_landmarks_is_covered(dim, length):
    """At the centre of a ball that is many length scales wide, the error is that of the Wiener filter."""
    z = 1e5
    half_dim = dim / 2
    density = math.gamma(half_dim + 1) / np.pi**half_dim
    factor = math.gamma(1.5 + half_dim) / math.gamma(1.5)

    def unlearnt_at(frequency):
        shape = factor / (1 + frequency**2) ** (1.5 + half_dim)
        eigenvalue = density * (4 * np.pi * length**2 / 3) ** half_dim * shape
        return 2 * shape * frequency ** (dim - 1) / math.gamma(half_dim) / (1 + z * eigenvalue)

    errors = errors_of(f"matern(3/2, {length})", "ball", dim=dim, test_density=f"point({[0] * dim})")
    assert_covers(errors.variance(mp.mpf(z)), mp.quad(unlearnt_at, [0, 1, 10, mp.inf]), 1.5)


def test_only_test_inputs_outside_the_support_leave_an_irreducible_error():
    with_a_gap = {"kernel": "wiener", "density": "uniform(0, 0.3) + uniform(0.7, 1)", "domain": (0, 1)}
    assert errors_of(**with_a_gap, test_density="uniform(0, 0.2)").irreducible_error.value == 0
    # Across the gap the function is a Brownian bridge, whose mean variance is a sixth of the gap's length.
    assert_covers(errors_of(**with_a_gap, test_density="uniform(0.3, 0.7)").irreducible_error, 0.4 / 6, 1e-3)


def test_rows_have_a_standard_error_of_the_size_of_their_scatter():
    random = np.random.default_rng(2)
    test_rows = np.linspace(0, 2, 15)
    samples = random.normal(size=(80, 150))
    values = [dense_variance(squared_exponential(1), rows_rule(rows), rows_rule(test_rows), 50)[0] for rows in samples]
    estimate = errors_of("se(1)", data=samples[0], test_data=test_rows).variance(mp.mpf(50))
    assert estimate.error_kind == "standard_error"
    assert float(estimate.value) == pytest.approx(values[0], rel=1e-10)
    assert 0.4 < estimate.error / np.std(values) < 2.5


@pytest.mark.parametrize("seed", range(4))
def test_the_error_falls_and_z_times_the_error_rises(seed):
    random = np.random.default_rng(seed)
    kernel = ["se(0.4)", "matern(5/2, 0.6)", "1 + x*y", "rq(1, 0.5)"][seed]
    errors = errors_of(kernel, "beta(2, 3)", test_density=f"normal({random.uniform(0, 1):.2f}, 0.3)")
    previous = errors.variance(mp.mpf(0))
    for z in mp.mpf(10) ** np.arange(0, 24, 3):
        current = errors.variance(z)
        assert current <= previous
        assert z == 1 or current * 1000 >= previous
        previous = current

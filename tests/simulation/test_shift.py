"""Simulations whose test inputs differ from their training inputs, against plain NumPy and closed forms."""

import numpy as np
import pandas as pd
import pytest
from joblib import Parallel

import theorywb as tw
from theorywb.base.errors import InputError, LimitError
from theorywb.model.reading import read_problem
from theorywb.model.shift import ABOUT_TRAINING_INPUTS
from theorywb.model.shift_reading import read_test_problem
from theorywb.model.targets import StatedTarget
from theorywb.simulation import simulate_problem
from theorywb.simulation.adaptive.gap_tilts import GapTilts
from theorywb.simulation.adaptive.local_tilts import LocalTilts
from theorywb.simulation.adaptive.simulator import Learner, Simulator
from theorywb.simulation.cells.shifted import Ranks
from theorywb.simulation.pointwise import errors_at_points
from theorywb.simulation.quantities import QUANTITIES

pytestmark = pytest.mark.filterwarnings("ignore::theorywb.base.errors.Notice")

ERRORS = ["mse", "truth_bias", "truth_variance"]
NOISE = 0.05


def se(x, y, length=0.5):
    """The kernel's matrix for each data set, from points whose coordinates lie along the last axis."""
    return np.exp(-((x[:, :, None] - y[:, None]) ** 2).sum(axis=-1) / (2 * length**2))


def wave(x):
    return np.sin(2 * x[..., 0])


def errors_by_numpy(x, t, noise=NOISE, ridge=NOISE):
    """Return the error on the prior, the squared bias on `wave` and the variance, by data set and test input."""
    across = se(x, t)
    a = np.linalg.solve(se(x, x) + ridge * np.eye(x.shape[1]), across)
    variance = noise * (a**2).sum(axis=1)
    on_the_prior = 1 - 2 * (a * across).sum(axis=1) + (a * (se(x, x) @ a)).sum(axis=1) + variance
    return np.array([on_the_prior, (wave(t) - (wave(x)[:, :, None] * a).sum(axis=1)) ** 2, variance])


def assert_agrees(estimate, values):
    """The values of independent data sets have the estimate's mean, within 4 standard errors."""
    scatter = values.std() / np.sqrt(len(values))
    assert abs(estimate.value - values.mean()) < 4 * np.hypot(estimate.error, scatter)
    assert estimate.error < 0.1 * values.mean()


def measured(kernel, density, test_density, n, noise, names=("mse",), truth=None, seconds=0.3):
    """Return the finished adaptive measurement at one n."""
    problem = read_problem(kernel, density, None)
    test = read_test_problem(problem, None, {"test_density": test_density})
    learner = Learner(noise, noise, tuple(QUANTITIES[name] for name in names))
    simulator = Simulator(problem, StatedTarget(truth).read(problem, None), lambda _: learner, n, 0.01, 0, test=test)
    measurement = simulator.plan([n], most_seconds=3)
    measurement.start(seconds, Parallel(1))
    measurement.finish(Parallel(1))
    return measurement


# Each kind of inputs, as the keywords that state it and as a function that draws it in NumPy.


def uniform(low, high, dim):
    return lambda rng, shape: rng.uniform(low, high, (*shape, dim))


def normal(mean, covariance):
    return lambda rng, shape: rng.multivariate_normal(mean, covariance, shape)


def rows(points, weights=None):
    return lambda rng, shape: rng.choice(np.reshape(points, (len(points), -1)), shape, p=weights)


def circle(rng, shape):
    angles = rng.uniform(0, 2 * np.pi, shape)
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1)


def disc(rng, shape):
    return circle(rng, shape) * np.sqrt(rng.random((*shape, 1)))


def ramp(rng, shape):
    """Draw from the density x1 + x2 on the unit square, which is a mixture of 2·x1 and 2·x2."""
    is_ramp = rng.integers(2, size=(*shape, 1)) == np.arange(2)
    return rng.random((*shape, 2)) ** np.where(is_ramp, 0.5, 1)


FEW = np.array([1.7, -0.2, 0.4, 0.4])
MANY = np.random.default_rng(0).exponential(size=3000)
IN_PLANE = np.random.default_rng(1).normal(size=(900, 2))
WEIGHTS = np.array([0.1, 0.2, 0.3, 0.4])
CORRELATED = [[1, 0.6], [0.6, 1]]
UNIT = {"density": "uniform(0, 1)"}
SQUARE = {**UNIT, "dim": 2}

PAIRS = {
    "two densities": (
        {"density": "normal(0, 1)", "test_density": "uniform(1, 4)"},
        normal([0], [[1]]),
        uniform(1, 4, 1),
    ),
    "a point outside": ({**UNIT, "test_density": "point(1.3)"}, uniform(0, 1, 1), rows([1.3])),
    "a few rows": ({**UNIT, "test_data": FEW}, uniform(0, 1, 1), rows(FEW)),
    "many rows": ({**UNIT, "test_data": MANY}, uniform(0, 1, 1), rows(MANY)),
    "trained on weighted rows": (
        {"data": FEW, "weights": WEIGHTS, "test_density": "uniform(0, 2)"},
        rows(FEW, WEIGHTS),
        uniform(0, 2, 1),
    ),
    "many rows in a plane": ({**SQUARE, "test_data": IN_PLANE}, uniform(0, 1, 2), rows(IN_PLANE)),
    "correlated": (
        {**SQUARE, "test_density": f"normal([0, 1], covariance={CORRELATED})"},
        uniform(0, 1, 2),
        normal([0, 1], CORRELATED),
    ),
    "joint formula": (
        {"data": IN_PLANE, "test_density": "x1 + x2", "test_domain": [(0, 1), (0, 1)]},
        rows(IN_PLANE),
        ramp,
    ),
    "ball and sphere": ({"density": "ball(1)", "dim": 2, "test_density": "sphere"}, disc, circle),
    "sphere and point": ({"density": "sphere", "dim": 2, "test_density": "point([0, 0.5])"}, circle, rows([[0, 0.5]])),
}


@pytest.mark.parametrize("name", PAIRS)
def test_every_kind_of_inputs_agrees_with_numpy(name):
    keywords, draw, draw_tests = PAIRS[name]
    rng = np.random.default_rng(0)
    expected = errors_by_numpy(draw(rng, (4000, 12)), draw_tests(rng, (4000, 8))).mean(axis=2)
    truth = "sin(2*x1)" if draw(rng, (1,)).size > 1 else "sin(2*x)"
    curves = tw.simulate(
        "se(0.5)", n=12, noise_variance=NOISE, truth=truth, quantities=ERRORS, replicates=1000, **keywords
    )
    for quantity, values in zip(ERRORS, expected, strict=True):
        assert_agrees(curves[quantity][0], values)


@pytest.mark.parametrize(
    "kernel, engine", [("matern(3/2, 0.5) + x*y", "markov"), ("se(0.5)", "low-rank"), ("(1 + x*y)^2", "low-rank")]
)
@pytest.mark.parametrize("stated", [{"test_density": "normal(2, 1)"}, {"test_data": 5 * MANY}, {"test_data": FEW}])
def test_the_fast_engines_hold_at_the_test_inputs(kernel, engine, stated):
    problem = read_problem(kernel, "uniform(0, 1)", None)
    test = read_test_problem(problem, None, stated)
    names = [*ERRORS, "gibbs_printed"]
    arguments = {"n": 60, "noise_variance": NOISE, "truth": "sin(2*x)", "quantities": names, "replicates": 3}
    fast, dense = (simulate_problem(problem, test=test, engine=name, **arguments) for name in (engine, "dense"))
    for name in names:
        assert fast[name].value == pytest.approx(dense[name].value, rel=1e-4)


def test_features_of_the_training_inputs_give_the_variance_under_a_test_density_that_is_too_wide_for_any():
    problem = read_problem("se(0.5)", "normal(0, 1)", None)
    test = read_test_problem(problem, None, {"test_density": "cauchy(0, 1)"})
    arguments = {"test": test, "n": 200, "noise_variance": NOISE, "quantities": "mse", "replicates": 3}
    fast, dense = (simulate_problem(problem, engine=name, **arguments)["mse"] for name in ("low-rank", "dense"))
    assert fast.value == pytest.approx(dense.value, rel=1e-6)


def test_a_state_space_form_that_holds_only_on_the_training_inputs_is_not_used():
    problem = read_problem("exp(-abs(abs(x) - abs(y)))", "uniform(0, 1)", None)
    mirrored, plain = (
        simulate_problem(problem, test=test, n=100, noise_variance=NOISE, quantities="mse", replicates=20)["mse"]
        for test in (read_test_problem(problem, None, {"test_density": f"point({x})"}) for x in (-0.5, 0.5))
    )
    assert mirrored.value == pytest.approx(plain.value, rel=1e-8)


def test_a_teacher_is_tested_where_its_floor_has_other_steps():
    """The learner predicts 0 so far from its inputs, so its error is the teacher's variance there."""
    teacher = "floor(x + 1)*floor(y + 1)"
    curves = tw.simulate("se(0.1)", **UNIT, test_density="point(2.5)", teacher=teacher, n=5, noise_variance=1)
    assert abs(curves["truth_mse"][0].value - 9) < 4 * curves["truth_mse"][0].error < 0.9


def test_the_losses_at_a_point_follow_from_its_variance_and_the_risks_are_withheld():
    """Under a constant kernel, v = s/(s + n) in every data set."""
    names = ["loss", "gibbs_printed", "risk"]
    curves = tw.simulate("1", **UNIT, test_density="point(a)", set={"a": 7}, n=3, noise_variance=1, quantities=names)
    assert curves["loss"][0].value == pytest.approx(np.log(1 + 1 / 3) / 2)
    assert curves["gibbs_printed"][0].value == pytest.approx(1 - (1 + 1 / 4) ** -0.5)
    assert curves["gibbs_printed"][0].error < 1e-9
    assert curves.reasons == {"risk": ABOUT_TRAINING_INPUTS} and "tested on point(a)" in curves.title

    logistic = tw.simulate("ou(1)", **UNIT, test_density="point(2)", n=3, likelihood="logistic")
    assert logistic.reasons == {"risk": ABOUT_TRAINING_INPUTS} and logistic.rows[0].quantities == {"risk": None}


def test_labelled_rows_are_all_used_for_training_and_measured_on_the_test_rows():
    training, test = (pd.DataFrame({"x": x, "y": wave(x[:, None])}) for x in (MANY[:20], MANY[20:500]))
    arguments = {"data": training, "truth_column": "y", "test_data": test, "noise_variance": NOISE, "replicates": 5}
    curves = tw.simulate("se(0.5)", n=20, **arguments)
    _, bias, variance = errors_by_numpy(MANY[None, :20, None], MANY[None, 20:500, None]).mean(axis=(1, 2))
    assert curves["truth_mse"][0].value == pytest.approx(bias + variance, rel=1e-9)
    with pytest.raises(LimitError, match="at most 20"):
        tw.simulate("se(0.5)", n=21, **arguments)
    with pytest.raises(InputError, match="only at the rows of the data"):
        tw.simulate("se(0.5)", n=5, data=training, truth_column="y", test_density="point(1)", noise_variance=1)


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("kernel, point", [("min(x, y)", "point(0)"), ("min(x, y) - x*y", "point(1)")])
def test_the_error_is_zero_where_the_prior_variance_is(kernel, point, noise):
    plain = tw.simulate(kernel, **UNIT, test_density=point, n=50, noise_variance=noise, quantities="mse", replicates=50)
    adaptive = measured(kernel, "uniform(0, 1)", point, 50, noise, seconds=0.05).results
    assert plain["mse"].value == 0 and adaptive.value == 0 and adaptive.error == 0


@pytest.mark.parametrize(
    "test_density, n, noise, expected",
    [
        # Without noise, v = ab/(a + b) for the distances a and b to the nearest inputs, and v = a beyond the last.
        ("point(0.3)", 10**4, 0, 1 / (3 * (10**4 + 1))),
        ("point(1)", 10**8, 0, 1 / (10**8 + 1)),
        # Of dense noisy inputs, v = √(s/n)/2 between them and twice that at their end, from where it grows as x − 1.
        ("uniform(0.4, 0.401)", 10**9, 0.1, 0.5e-5),
        ("uniform(1, 1.00002)", 10**9, 0.1, 2e-5),
    ],
)
def test_brownian_motion_has_its_known_error_at_a_large_n(test_density, n, noise, expected):
    result = measured("min(x, y)", "uniform(0, 1)", test_density, n, noise).results[0][0]
    assert abs(result.value - expected) < result.error < 0.2 * expected


def test_a_sliver_of_the_test_inputs_beyond_the_support_is_not_missed():
    """The share p of the test inputs lies about 1 beyond the data, where Brownian motion has gained that variance."""
    n = 1000
    p = 1e-4 / (1 + 1e-4)
    keywords = {"test_density": "Piecewise((1, x < 1), (0, x < 1.5), (1e-4, True))", "test_domain": (0, 2.5)}
    curves = tw.simulate("min(x, y)", **UNIT, **keywords, n=n, noise_variance=0, quantities="mse", replicates=30)
    expected = (1 - p) * (n + 3) / (3 * (n + 1) * (n + 2)) + p * (1 + 1 / (n + 1))
    assert abs(curves["mse"][0].value - expected) < 4 * curves["mse"][0].error < 0.15 * expected


def test_the_rare_data_sets_that_reach_a_far_tail_are_counted():
    """About one data set in 10^5 has an input near 5. It is then alone there, which gives N = s·k²/(1 + s)²."""
    n = 20
    width = 0.2**2 / 2  # k² is a normal curve of this variance
    expected = n * NOISE / (1 + NOISE) ** 2 * np.sqrt(width / (1 + width)) * np.exp(-(5**2) / (2 * (1 + width)))

    adaptive = measured("se(0.2)", "normal(0, 1)", "point(5)", n, NOISE, ["truth_variance"], "x").results[0][0]
    assert abs(adaptive.value - expected) < adaptive.error < 0.5 * expected

    keywords = {"n": n, "noise_variance": NOISE, "truth": "x", "quantities": "truth_variance", "replicates": 2000}
    plain = tw.simulate("se(0.2)", "normal(0, 1)", test_density="point(5)", **keywords)["truth_variance"][0]
    assert abs(plain.value - expected) < 4 * plain.error < expected


@pytest.mark.parametrize("place", [0, 1e-6, 0.37, 1])
def test_weights_undo_the_local_tilts(place):
    """An interval of the probability p has np inputs on average, and none with the probability (1 − p)^n."""
    rng = np.random.default_rng(0)
    n = 25
    count = 20_000
    density = read_problem("ou(1)", "normal(0, 1)", None).density
    local = LocalTilts.around(Ranks(np.array([place]), np.ones(1)), density, np.ones(n, dtype=int))
    tilts = GapTilts.first_guess(n, np.ones(n + 1, dtype=bool), narrows=True, local=local)
    gaps = tilts.tilt(rng.exponential(size=(count, n + 1)), rng.random(count), rng.random(count))
    gaps /= gaps.sum(axis=1, keepdims=True)
    weights = 1 / (tilts.factors(gaps) @ tilts.shares)

    p = min(place + 0.2, 1) - max(place - 0.2, 0)
    inside = (abs(gaps.cumsum(axis=1)[:, :-1] - place) < 0.2).sum(axis=1)
    for values, expected in [(weights * inside, n * p), (weights * (inside == 0), (1 - p) ** n)]:
        assert abs(values.mean() - expected) < 4 * values.std() / np.sqrt(count) < 0.2 * expected


@pytest.mark.parametrize("dim", [1, 2])
@pytest.mark.parametrize("has_truth", [False, True])
def test_the_errors_at_points_agree_with_numpy_in_the_given_order(dim, has_truth):
    points = np.array([[1.4, 0.5], [0.2, 0.1], [0.7, 0.9], [0.2, 0.1], [-0.3, 0.5]])[:, :dim]
    ridge = 0.2
    x = np.random.default_rng(0).random((4000, 10, dim))
    on_the_prior, bias, variance = errors_by_numpy(x, np.broadcast_to(points, (len(x), *points.shape)), ridge=ridge)

    problem = read_problem("se(0.5)", "uniform(0, 1)", None, dim=dim)
    truth = "sin(2*x)" if dim == 1 else "sin(2*x1)"
    target = StatedTarget(truth if has_truth else None).read(problem, None)
    errors = errors_at_points(problem, points.squeeze(), 10, NOISE, ridge, target, seed=0, seconds=0.2)
    for estimate, values in zip(errors, (bias + variance if has_truth else on_the_prior).T, strict=True):
        assert_agrees(estimate, values)


def test_the_errors_at_points_are_refused_for_too_many_inputs():
    with pytest.raises(LimitError, match="smaller n"):
        errors_at_points(read_problem("ou(1)", "ball(1)", None, dim=2), np.zeros((1, 2)), 10**6, 1, 1, None, 0)

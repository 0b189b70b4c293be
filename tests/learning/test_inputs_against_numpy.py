"""Test densities and designs on every kind of inputs, against a few lines of NumPy that share no code with them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest

import theorywb as tw

NOISE = 0.05
LENGTH = 0.6
KERNEL = f"matern(3/2, {LENGTH})"


def gram(x, y):
    distances = np.sqrt(3) * np.linalg.norm(x[:, None] - y[None], axis=-1) / LENGTH
    return (1 + distances) * np.exp(-distances)


def true_function(x):
    return np.sin(3 * x[:, 0])


def errors_at(tests, inputs):
    """The posterior variance, and the squared error on the true function, at each test input."""
    weights = np.linalg.solve(gram(inputs, inputs) + NOISE * np.eye(len(inputs)), gram(inputs, tests))
    variance = 1 - np.sum(weights * gram(inputs, tests), axis=0)
    bias = true_function(inputs) @ weights - true_function(tests)
    return np.array([variance, bias**2 + NOISE * np.sum(weights**2, axis=0)])


def on_sphere(rng, count, dim):
    x = rng.normal(size=(count, dim))
    return x / np.linalg.norm(x, axis=1, keepdims=True)


def in_ball(rng, count, dim):
    return on_sphere(rng, count, dim) * rng.random((count, 1)) ** (1 / dim)


def with_density_of_the_sum(rng, count):
    """The density x1 + x2 on the unit square is an equal mixture of 2·x1 and 2·x2."""
    x = rng.random((count, 2))
    chosen = (np.arange(count), rng.integers(2, size=count))
    x[chosen] = np.sqrt(x[chosen])
    return x


ROWS = np.random.default_rng(1).normal(size=(60, 2)) * [1, 0.5]
WEIGHTS = np.random.default_rng(2).dirichlet(np.full(60, 3.0))
TEST_ROWS = np.random.default_rng(3).normal(0.5, 0.7, size=(25, 2))
COVARIANCE = [[1, 0.6], [0.6, 1]]


class Kind(NamedTuple):
    """A distribution as keywords of the library, and as a function that draws so many rows from it."""

    keywords: dict
    draw: Callable


TRAINING = {
    "interval": Kind({"density": "beta(2, 2)"}, lambda rng, m: rng.beta(2, 2, (m, 1))),
    "line": Kind({"density": "normal(0, 1)"}, lambda rng, m: rng.normal(size=(m, 1))),
    "square": Kind({"density": "uniform(0, 1)", "dim": 2}, lambda rng, m: rng.random((m, 2))),
    "correlated": Kind(
        {"density": f"normal([0, 0], covariance={COVARIANCE})"},
        lambda rng, m: rng.multivariate_normal([0, 0], COVARIANCE, m),
    ),
    "joint": Kind({"density": "x1 + x2", "domain": (0, 1)}, with_density_of_the_sum),
    "ball": Kind({"density": "ball", "dim": 2}, lambda rng, m: in_ball(rng, m, 2)),
    "sphere": Kind({"density": "sphere", "dim": 3}, lambda rng, m: on_sphere(rng, m, 3)),
    "rows": Kind({"data": ROWS}, lambda rng, m: rng.choice(ROWS, m)),
    "weighted": Kind({"data": ROWS, "weights": WEIGHTS}, lambda rng, m: rng.choice(ROWS, m, p=WEIGHTS)),
}

# Each kind of training inputs meets another kind of test inputs. Several of those reach outside the training support.
TESTED = {
    "interval": Kind({"test_density": "uniform(0.5, 1.5)"}, lambda rng, m: rng.uniform(0.5, 1.5, (m, 1))),
    "line": Kind({"test_density": "point(1.5)"}, lambda rng, m: np.full((m, 1), 1.5)),
    "square": Kind({"test_density": "beta(4, 2)"}, lambda rng, m: rng.beta(4, 2, (m, 2))),
    "correlated": Kind({"test_density": "ball"}, lambda rng, m: in_ball(rng, m, 2)),
    "joint": Kind({"test_data": TEST_ROWS}, lambda rng, m: rng.choice(TEST_ROWS, m)),
    "ball": Kind({"test_density": "sphere"}, lambda rng, m: on_sphere(rng, m, 2)),
    "sphere": Kind({"test_density": "point([0, 0.6, 0.8])"}, lambda rng, m: np.tile([0, 0.6, 0.8], (m, 1))),
    "rows": Kind({"test_density": "normal(0.5, 0.5)"}, lambda rng, m: rng.normal(0.5, 0.5, (m, 2))),
    "weighted": Kind({"test_data": ROWS[:10]}, lambda rng, m: rng.choice(ROWS[:10], m)),
}


def question(kind, is_shifted):
    keywords = {"kernel": KERNEL, "noise_variance": NOISE, **TRAINING[kind].keywords}
    return keywords | TESTED[kind].keywords if is_shifted else keywords


def truth_formula(kind):
    return "sin(3*x)" if kind in ("interval", "line") else "sin(3*x1)"


def mean_and_standard_error(values):
    return values.mean(axis=-1), values.std(axis=-1) / np.sqrt(values.shape[-1])


@pytest.mark.parametrize("kind", TRAINING)
def test_random_inputs_under_other_test_inputs(kind):
    n = 20
    rng = np.random.default_rng(0)
    data_sets = [errors_at(TESTED[kind].draw(rng, 30), TRAINING[kind].draw(rng, n)).mean(axis=1) for _ in range(2000)]
    means, standard_errors = mean_and_standard_error(np.transpose(data_sets))

    asked = question(kind, is_shifted=True) | {"n": n}
    names = ["mse", "truth_mse"]
    true_curve = tw.curve(**asked, truth=truth_formula(kind), quantities=[*names, "mse_lower", "mse_upper", "risk"])
    simulated = tw.simulate(**asked, truth=truth_formula(kind), quantities=names, replicates=500)
    for name, mean, standard_error in zip(names, means, standard_errors, strict=True):
        assert abs(true_curve[name][0].value - mean) <= true_curve[name][0].error + 4 * standard_error
        assert true_curve[name][0].error <= 0.1 * mean
        assert abs(simulated[name][0].value - mean) <= 4 * np.hypot(simulated[name][0].error, standard_error)

    # The bounds hold, and neither is the trivial one: 0 from below, or the prior variance 1 from above.
    assert 0.1 * means[0] < true_curve["mse_lower"][0].value <= means[0] + 4 * standard_errors[0]
    assert means[0] - 4 * standard_errors[0] <= true_curve["mse_upper"][0].value <= 1
    assert true_curve.rows[0].quantities["risk"] is None
    assert "training inputs" in true_curve.reasons["risk"]


@pytest.mark.parametrize("design", ["grid", "sobol", "greedy", "optimal", "given"])
@pytest.mark.parametrize("kind", TRAINING)
def test_a_design(kind, design):
    if design == "grid" and kind in ("rows", "weighted"):
        with pytest.raises(tw.InputError, match="grid"):
            tw.curve(**question(kind, is_shifted=False), design=design, n=9)
        return

    n = 9
    rng = np.random.default_rng(0)
    is_shifted = design in ("sobol", "given")
    stated = TRAINING[kind].draw(rng, n + 3) if design == "given" else design
    result = tw.curve(**question(kind, is_shifted), design=stated, n=n, truth=truth_formula(kind))
    inputs = result.design(n).reshape(n, -1)
    if design == "given":
        assert inputs.tolist() == stated[:n].tolist()

    tests = (TESTED if is_shifted else TRAINING)[kind].draw(rng, 40_000)
    errors = errors_at(tests, inputs)
    for name, mean, standard_error in zip(["mse", "truth_mse"], *mean_and_standard_error(errors), strict=True):
        assert abs(result[name][0].value - mean) <= result[name][0].error + 4 * standard_error + 1e-12
        assert result[name][0].error <= 0.01 * mean

    gain = np.linalg.slogdet(np.eye(n) + gram(inputs, inputs) / NOISE)[1] / 2
    assert result["risk"][0].value == pytest.approx(gain, rel=1e-10)
    assert result.error_at(tests[:5], n).value == pytest.approx(errors[1, :5], rel=1e-8)

    largest = result.rows[0].quantities["mse_max"]
    if largest is None:
        assert (kind, is_shifted) in {("line", False), ("correlated", False), ("rows", True)}  # the unbounded supports
    else:
        assert errors[0].max() <= largest.value + largest.error + 1e-12
        assert largest.value <= 1.5 * errors[0].max()  # random test inputs come near the worst place

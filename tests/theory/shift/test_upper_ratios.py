"""The tables of the ratio of two densities, and the classes of given points, against closed forms and SciPy."""

import numpy as np
import pytest
from scipy import stats

from theorywb.model.inputs.windows import NO_CLASS
from theorywb.theory.question import Question
from theorywb.theory.shift_upper.density_ratio import ratio_table

UNIT = "uniform(0, 1)"
CORRELATED = "normal([0, 0], covariance=[[1, 0.5], [0.5, 1]])"


def problem_under_test(density, test_density=None, **options):
    return Question.read("se(1)", density, test_density=test_density, noise_variance=1, **options).test


def table_of(density, test_density=None, **options):
    test = problem_under_test(density, test_density, **options)
    return ratio_table(test.inputs, test.training.inputs)


@pytest.mark.parametrize(
    ("density", "test_density", "options", "supremum", "is_proved"),
    [
        (UNIT, "beta(2, 2)", {}, 1.5, True),
        (UNIT, "beta(2, 2)", {"dim": 6}, 1.5**6, True),
        ("beta(2, 2)", "beta(3, 3)", {}, 1.25, True),
        ("laplace(0, 1)", "laplace(1, 1)", {}, np.e, True),
        ("normal(0, 1)", "normal(1.5, 0.5)", {}, 2 * np.exp(1.5), True),
        (UNIT, "normal(0.3141, 1e-7)", {}, 1e7 / np.sqrt(2 * np.pi), True),
        (CORRELATED, "normal(0, 0.5)", {}, 4 * np.sqrt(0.75), False),
        ("ball(2)", "ball(1)", {"dim": 3}, 8, True),
        ("ball(1)", "uniform(0, 0.5)", {"dim": 2}, 4 * np.pi, True),
        ("normal(0, 1)", "uniform(0, 1)", {"dim": 2}, 2 * np.pi * np.e, True),
        (UNIT, "1 + x1*x2", {"dim": 2}, 1.6, False),
    ],
)
def test_the_supremum_of_a_bounded_ratio(density, test_density, options, supremum, is_proved):
    table = table_of(density, test_density, **options)
    largest = np.exp(table.log_ratios[np.argmax(table.masses_beyond < 1e-30)])
    assert supremum <= largest < 1.02 * supremum
    assert table.is_proved == is_proved


@pytest.mark.parametrize(
    ("density", "test_density", "f", "g", "dim"),
    [
        ("beta(2, 2)", UNIT, stats.beta(2, 2), stats.uniform(), 1),
        ("beta(2, 2)", UNIT, stats.beta(2, 2), stats.uniform(), 3),
        ("normal(0, 1)", "normal(1, 2)", stats.norm(), stats.norm(1, 2), 2),
        ("normal(0, 1)", "laplace(0, 1)", stats.norm(), stats.laplace(), 1),
        ("exponential(1)", "exponential(1/2)", stats.expon(), stats.expon(scale=2), 1),
        (UNIT, "uniform(0.5, 1.5)", stats.uniform(), stats.uniform(0.5), 2),
    ],
)
def test_the_table_lies_above_the_distribution_of_an_unbounded_ratio(density, test_density, f, g, dim):
    table = table_of(density, test_density, dim=dim)
    x = g.rvs((20_000, dim), random_state=0)
    log_ratios = np.sort((g.logpdf(x) - f.logpdf(x)).sum(axis=1))
    shares = 1 - log_ratios.searchsorted(table.log_ratios, side="right") / len(x)
    assert (table.masses_beyond >= shares - 4 * np.sqrt(shares * (1 - shares) / len(x))).all()
    assert (table.masses_beyond <= 2 * shares + 0.1).all()


def test_rows_that_are_not_among_the_training_rows_have_an_infinite_ratio():
    table = table_of(None, data=[0, 1, 1, 2, 3], test_data=[1, 2, 2, 7])
    assert np.exp(table.log_ratios) == pytest.approx([(1 / 4) / (2 / 5), (2 / 4) / (1 / 5), np.inf])
    assert table.masses == pytest.approx([1 / 4, 2 / 4, 1 / 4])


@pytest.mark.parametrize(
    ("density", "test_density", "options"),
    [
        (UNIT, "point(0.5)", {}),
        ("ball(1)", "sphere", {"dim": 3}),
        ("ball(1)", UNIT, {"dim": 2}),
        ("max(0, x1 - x2)", UNIT, {"domain": [(0, 1), (0, 1)]}),
        (UNIT, lambda x: 1 + x, {"test_domain": (0, 1)}),
    ],
)
def test_no_ratio_is_claimed_without_a_proof(density, test_density, options):
    assert table_of(density, test_density, **options) is None


@pytest.mark.parametrize(
    ("density", "options", "inside", "outside"),
    [
        (UNIT, {}, [0, 0.3, 1], [-1e-9, 1.1]),
        ("max(0, abs(x) - 1)", {"domain": (-2, 2)}, [-2, 1.5], [0.0]),
        ("beta(2, 2)", {"dim": 2}, [[0.5, 0.5], [1e-3, 0.9]], [[0.5, 1.1]]),
        ("ball(2)", {"dim": 2}, [[0, 0], [2, 0]], [[1.5, 1.5]]),
        ("sphere", {"dim": 2}, [[0.6, 0.8]], [[0.6, 0.7], [0.6, 0.9]]),
    ],
)
def test_only_points_of_the_support_have_a_class(density, options, inside, outside):
    inputs = Question.read("se(1)", density, noise_variance=1, **options).subject.problem.inputs
    windows = inputs.windows(64)
    assert (windows.classes_at(np.array(inside, dtype=float)) < NO_CLASS).all()
    assert (windows.classes_at(np.array(outside, dtype=float)) == NO_CLASS).all()


def test_no_window_of_a_point_is_said_to_be_likelier_than_it_is():
    windows = Question.read("se(1)", CORRELATED, noise_variance=1).subject.problem.inputs.windows(64)
    points = np.random.default_rng(0).normal(size=(50, 2)) * 3
    density = stats.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]])
    size = 30  # so narrow that the density is constant on the window, which lies in a box with these sides
    most = density.logpdf(points) + np.log(windows.sides[size]).sum()
    chances = windows.chances[windows.classes_at(points), size]
    assert (chances <= most).all()
    assert np.median(most - chances) < 5

"""Curves with many sizes, which share their work, and the accuracy of a grid's points."""

from fractions import Fraction

import numpy as np
import pytest
from design_cases import make_design, problem_on
from scipy import linalg, stats

from theorywb.intervals.quadrature import grid
from theorywb.learning.designs.errors import DesignErrors
from theorywb.learning.designs.learner import DesignLearner
from theorywb.learning.designs.posterior import PosteriorInDoubles
from theorywb.model.problem import Problem


def largest_variances(kernel, points, ridge, x):
    """Return the largest posterior variance among x, after each number of points."""
    factor = np.linalg.cholesky(kernel.gram(points) + ridge * np.eye(len(points)))
    whitened = linalg.solve_triangular(factor, kernel.gram(points, x), lower=True)
    return (kernel(x, x) - np.cumsum(whitened**2, axis=0)).max(axis=1)


@pytest.mark.parametrize(
    ("kernel", "dim", "design", "noise", "widest"),
    [
        ("matern(3/2, 0.3)", 1, "greedy", 0.01, 2e-5),
        ("wiener", 1, "sobol", 0, 2e-5),
        ("ou(0.3)", 2, "greedy", 0, 0.1),
        ("se(0.2)", 2, "sobol", 0.01, 0.01),
    ],
)
def test_the_largest_error_is_covered_at_every_size(kernel, dim, design, noise, widest):
    problem = Problem.read(kernel, density="uniform(0, 1)", dim=dim)
    points = make_design(problem, design, noise).points(300)
    sizes = range(1, 301)
    found, _ = DesignErrors(problem, None, points, noise, noise, None).values(["mse_max"], sizes)
    values = np.array([found[size, "mse_max"].value for size in sizes])
    errors = np.array([found[size, "mse_max"].error for size in sizes])

    x = np.linspace(0, 1, 20_001) if dim == 1 else grid([np.linspace(0, 1, 250)] * 2)
    on_fine_grid = largest_variances(problem.kernel, points, noise, x)
    assert (on_fine_grid <= values + errors).all()
    assert (values <= on_fine_grid * (1 + (1e-4 if dim == 1 else 1e-2))).all()
    assert (errors <= widest * values).all()


def test_a_tolerance_is_met_at_sizes_that_would_share_a_search():
    problem = problem_on("square")
    points = make_design(problem, "greedy").points(40)
    found, _ = DesignErrors(problem, None, points, 0.01, 0.01, None, tolerance=1e-3).values(["mse_max"], range(1, 41))
    assert len(found) == 40
    assert all(estimate.error <= 1e-3 * estimate.value for estimate in found.values())


def test_sums_point_by_point_agree_with_sums_size_by_size():
    problem = problem_on("square")
    generator = np.random.default_rng(0)
    points = generator.random((200, 2))
    x = generator.random((50, 2))
    learner = DesignLearner(problem.kernel, points, 0.0, 0.01, 0.1, labels=np.sin(points.sum(axis=1)))
    arguments = (["mse", "truth_bias", "truth_variance"], x, np.sin(x.sum(axis=1)))
    at_all = PosteriorInDoubles(learner, range(201)).errors_at(*arguments)
    at_three = PosteriorInDoubles(learner, [0, 70, 200]).errors_at(*arguments)

    assert (abs(at_all.values[:, [0, 70, 200]] - at_three.values) <= 2 * at_three.roundings).all()
    # The points are in another order, so the random probes give another estimate of the same rounding.
    assert at_all.roundings[:, [0, 70, 200]] == pytest.approx(at_three.roundings, rel=2, abs=0)


@pytest.mark.parametrize("count", [2, 7, 10, 1000])
def test_a_uniform_grid_is_correctly_rounded(count):
    points = make_design(Problem.read("se(1)", density="uniform(0, 1)"), "grid").points(count)
    assert points.tolist() == [float(Fraction(2 * i + 1, 2 * count)) for i in range(count)]


@pytest.mark.parametrize(
    ("density", "domain", "distribution"),
    [
        ("normal(1, 2)", None, stats.norm(1, 2)),
        ("normal(0, 1)", (-1, 2), stats.truncnorm(-1, 2)),
        ("beta(2, 3)", None, stats.beta(2, 3)),
        ("beta(1/2, 1/2)", None, stats.beta(0.5, 0.5)),
        ("beta(1/20, 2)", None, stats.beta(0.05, 2)),
        ("exponential(1)", None, stats.expon()),
        ("exp(-abs(x))/2", ("-inf", "inf"), stats.laplace()),
        ("1/(pi*(1 + x^2))", ("-inf", "inf"), stats.cauchy()),
        ("3*x^2", (0, 1), stats.powerlaw(3)),
    ],
)
def test_a_grid_has_the_quantiles_of_scipy(density, domain, distribution):
    points = make_design(Problem.read("se(1)", density=density, domain=domain), "grid").points(501)
    assert points == pytest.approx(distribution.ppf((np.arange(501) + 0.5) / 501), rel=1e-11, abs=1e-14)

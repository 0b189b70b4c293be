"""The search for an optimal design."""

from itertools import combinations_with_replacement

import numpy as np
import pytest
from design_cases import KINDS_OF_INPUTS, inputs_of, lie_in_support, make_design, posterior_variance, problem_on

from theorywb.learning.designs.exchange import PointExchange
from theorywb.learning.designs.kernel_slopes import KernelSlopes
from theorywb.learning.designs.objective import MeanVarianceObjective
from theorywb.learning.designs.support import MovableSupport
from theorywb.model.inputs import Sample
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.problem import Problem
from theorywb.model.shift_reading import read_test_problem


def under(problem, test_density):
    return read_test_problem(problem, None, {"test_density": test_density})


@pytest.mark.parametrize(("n", "width"), [(1, 1), (10, 1), (10, 10**6), (25, 1)])
def test_it_finds_the_best_points_for_the_wiener_process(n, width):
    design = make_design(Problem.read("wiener", f"uniform(0, {width})"), "optimal", ridge=0)
    points = np.sort(design.points(n)) / width
    assert points == pytest.approx(3 * np.arange(1, n + 1) / (3 * n + 1), abs=1e-3)
    error = (np.diff(points, prepend=0) ** 2).sum() / 6 + (1 - points[-1]) ** 2 / 2
    assert error == pytest.approx(1 / (6 * n + 2), rel=1e-5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", KINDS_OF_INPUTS)
def test_it_beats_the_other_designs(kind):
    problem = problem_on(kind)
    sample = make_design(problem, "sobol", seed=99).points(8192)
    errors = {}
    for name in ("grid", "sobol", "greedy", "optimal"):
        points = make_design(problem, name).points(9)
        errors[name] = posterior_variance(problem.kernel, points, sample, 0.01).mean()
    assert lie_in_support(problem.inputs, points)
    assert errors["optimal"] < min(errors["sobol"], errors["greedy"])
    # On the circle the grid is the best design.
    assert errors["optimal"] < errors["grid"] * (1.001 if kind == "circle" else 1)


def test_four_points_on_a_sphere_form_a_tetrahedron():
    points = make_design(problem_on("sphere", "se(1)"), "optimal").points(4)
    assert (points @ points.T)[np.triu_indices(4, 1)] == pytest.approx(-1 / 3, abs=0.03)


def test_for_one_test_point_it_observes_there_or_as_near_as_it_can():
    problem = problem_on("gap", "ou(1)")
    assert make_design(problem, "optimal", 0.1, under(problem, "point(0.9)")).points(4) == pytest.approx(0.9)
    in_the_gap = under(problem, "point(0)")
    assert np.sort(make_design(problem, "optimal", 0.1, in_the_gap).points(4)) == pytest.approx([-0.5, -0.5, 0.5, 0.5])


def test_a_python_function_is_evaluated_only_in_the_support_and_gives_the_same_design():
    def kernel(x, y):
        assert min(x.min(), y.min()) >= 0 and max(x.max(), y.max()) <= 1
        return np.exp(-((x - y) ** 2) / 0.5)

    formula = problem_on("interval", "se(0.5)")
    function = Problem(Kernel.read(kernel), formula.inputs)
    points = [np.sort(make_design(problem, "optimal", 0.001).points(4)) for problem in (formula, function)]
    assert points[0] == pytest.approx(points[1], abs=2e-3)


def test_it_does_not_depend_on_earlier_sizes():
    design = make_design(problem_on("square"), "optimal")
    design.points(3)
    assert np.array_equal(design.points(5), make_design(problem_on("square"), "optimal").points(5))


@pytest.mark.parametrize("kernel", ["(1 + x*y)^2", "1", "se(2)"])
def test_without_noise_it_leaves_no_error_beyond_the_rank(kernel):
    problem = Problem.read(kernel, "uniform(0, 1)")
    points = make_design(problem, "optimal", ridge=0).points(12)
    assert posterior_variance(problem.kernel, points, np.linspace(0, 1, 50), 1e-12).max() < 1e-9


@pytest.mark.parametrize("seed", range(3))
def test_on_a_few_rows_it_finds_the_best_choice(seed):
    rows = np.random.default_rng(seed).normal(size=(10, 2))
    kernel = Kernel.read("se(1) + dot/4", dim=2)
    choices = combinations_with_replacement(range(10), 3)
    best = min(posterior_variance(kernel, rows[list(choice)], rows, 0.2).mean() for choice in choices)
    points = make_design(Problem(kernel, Sample(rows, "rows")), "optimal", 0.2).points(3)
    assert posterior_variance(kernel, points, rows, 0.2).mean() == pytest.approx(best)


def test_the_exchanges_end_where_no_single_one_helps():
    random = np.random.default_rng(0)
    candidates = random.random((25, 2))
    nodes = random.random((40, 2))
    weights = random.dirichlet(np.ones(40))
    kernel = Kernel.read("ou(0.5)", dim=2)
    exchange = PointExchange(kernel, 0.05, candidates, (nodes, weights), 6)
    exchange.fill(np.zeros(6, dtype=int))
    assert not all(exchange.sweep() for _ in range(20))

    error = posterior_variance(kernel, exchange.points, nodes, 0.05) @ weights
    for slot in range(6):
        for candidate in candidates:
            changed = exchange.points
            changed[slot] = candidate
            assert posterior_variance(kernel, changed, nodes, 0.05) @ weights > error * (1 - 1e-5)


@pytest.mark.parametrize(
    ("kind", "kernel"),
    [
        ("interval", "wiener"),
        ("interval", "x*y*ou(0.3)"),
        ("interval", "matern(0.8, 0.3)"),
        ("square", "ou(0.5)"),
        ("square", "matern(3/2, [0.3, 0.8])"),
        ("square", "min(x1, y1)*min(x2, y2)"),
        ("square", "(1 + dot)^3 + se(0.4)"),
        ("square", "ntk(1)"),
        ("square", "ntk(3)"),
        ("square", lambda x, y: np.exp(-abs(x - y).sum(axis=-1))),
    ],
)
def test_the_gradient_agrees_with_differences(kind, kernel):
    inputs = inputs_of(kind)
    kernel = Kernel.read(kernel, dim=inputs.dim)
    support = MovableSupport(inputs)
    points, nodes = np.split(inputs.sample(65), [5])
    rows = points.reshape(5, -1)
    objective = MeanVarianceObjective(kernel, 0.02, lambda _: (nodes, np.full(60, 1 / 60)))
    value, gradient = objective.value_and_gradient(rows, KernelSlopes(kernel, support))

    def error_at(moved):
        return posterior_variance(kernel, support.as_inputs(moved), nodes, 0.02).mean()

    step = 1e-5 * np.random.default_rng(0).normal(size=rows.shape)
    assert value == pytest.approx(error_at(rows))
    assert np.vdot(gradient, step) == pytest.approx((error_at(rows + step) - error_at(rows - step)) / 2, rel=2e-3)

"""The points of the grid, Sobol, greedy and given designs."""

import numpy as np
import pytest
from design_cases import KINDS_OF_INPUTS, inputs_of, lie_in_support, make_design, posterior_variance, problem_on
from scipy import stats

from theorywb.base.errors import InputError, LimitError
from theorywb.base.greedy_search import GreedySearch
from theorywb.model.inputs import Sample, WeightedPoints
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.problem import Problem


def quantile_levels(side):
    return (np.arange(side) + 0.5) / side


def on_rows(rows, kernel="se(1)"):
    return Problem(Kernel.read(kernel, dim=rows.dim), rows)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["grid", "sobol", "greedy"])
@pytest.mark.parametrize("kind", KINDS_OF_INPUTS)
def test_the_points_lie_in_the_support_and_do_not_depend_on_earlier_sizes(kind, name):
    problem = problem_on(kind)
    design = make_design(problem, name)
    few = design.points(9)
    many = design.points(49)
    assert many.shape == ((49,) if problem.inputs.dim == 1 else (49, problem.inputs.dim))
    assert lie_in_support(problem.inputs, many)
    assert np.array_equal(many, make_design(problem, name).points(49))
    assert design.is_nested == np.array_equal(few, many[:9]) == (name != "grid")


@pytest.mark.parametrize("name", ["grid", "sobol"])
@pytest.mark.parametrize("kind", KINDS_OF_INPUTS)
def test_a_grid_and_sobol_points_follow_the_distribution(kind, name):
    inputs = inputs_of(kind)
    points = make_design(problem_on(kind), name).points(4096).reshape(4096, -1)
    sample = inputs.sample(100_000).reshape(100_000, -1)
    frequencies = np.random.default_rng(0).normal(size=(inputs.dim, 8))
    # Random points would miss each of these means by about 0.01.
    assert np.cos(points @ frequencies + 1).mean(axis=0) == pytest.approx(
        np.cos(sample @ frequencies + 1).mean(axis=0), abs=0.008
    )


def test_a_grid_has_the_quantiles_of_each_coordinate():
    points = make_design(problem_on("half-plane"), "grid").points(9)
    expected = [[first, stats.expon.ppf(second)] for first in quantile_levels(3) for second in quantile_levels(3)]
    assert points == pytest.approx(np.array(expected), abs=1e-5)


def test_a_grid_of_a_joint_formula_has_its_conditional_quantiles():
    first, second = make_design(problem_on("joint"), "grid").points(25).T
    assert (first**2 + first) / 2 == pytest.approx(np.repeat(quantile_levels(5), 5), abs=1e-4)
    assert (first * second + second**2 / 2) / (first + 0.5) == pytest.approx(np.tile(quantile_levels(5), 5), abs=1e-4)


def test_a_normal_density_has_the_same_grid_as_a_formula():
    formula = Problem.read("se(1)", "exp(-(x1^2 + (x2 - x1)^2 + (x3 - x2)^2)/2)", dim=3)
    named = Problem.read("se(1)", "normal([0, 0, 0], covariance=[[1, 1, 1], [1, 2, 2], [1, 2, 3]])")
    assert make_design(formula, "grid").points(27) == pytest.approx(make_design(named, "grid").points(27), abs=0.02)
    sobol = make_design(formula, "sobol").points(1024)
    assert np.cov(sobol.T) == pytest.approx(np.array([[1, 1, 1], [1, 2, 2], [1, 2, 3]]), rel=0.06)


def test_a_grid_on_a_circle_is_evenly_spaced():
    points = make_design(problem_on("circle"), "grid").points(7)
    assert np.linalg.norm(points - np.roll(points, 1, axis=0), axis=1) == pytest.approx(2 * np.sin(np.pi / 7))


def test_a_grid_on_one_column_has_the_quantiles_of_its_rows():
    values = inputs_of("column").points
    weights = inputs_of("weighted").weights
    points = make_design(on_rows(WeightedPoints(values, "rows", weights)), "grid").points(7)
    assert np.array_equal(points, np.quantile(values, quantile_levels(7), weights=weights, method="inverted_cdf"))
    assert np.array_equal(make_design(problem_on("column"), "grid").points(300), np.sort(values))


def test_a_size_that_a_design_cannot_have_is_refused():
    square = problem_on("square")
    assert list(make_design(square, "grid").sizes_up_to(30)) == [1, 4, 9, 16, 25]
    with pytest.raises(InputError, match="The nearest sizes are 9 and 16"):
        make_design(square, "grid").check_size(10)
    with pytest.raises(InputError, match="at least one"):
        make_design(square, "sobol").check_size(0)
    for name in ("grid", "sobol", "greedy", "optimal"):
        design = make_design(square, name)
        assert design.sizes_up_to(10**9)[-1] == design.largest_n
        with pytest.raises(LimitError, match=f"limited to {design.largest_n:,} points"):
            design.points(design.largest_n + 1)
    with pytest.raises(InputError, match="sobol, greedy or optimal"):
        make_design(Problem.read("se(1)", "uniform(0, 1)", dim=20), "grid")


def test_a_given_design_has_its_first_rows():
    design = make_design(problem_on("interval"), np.array([0.7, 0.2, 0.4]))
    assert design.points(2).tolist() == [0.7, 0.2]
    assert list(design.sizes_up_to(10)) == [1, 2, 3]
    with pytest.raises(InputError, match="has only 3 points"):
        design.check_size(4)


def test_the_seed_scrambles_the_sobol_points():
    first, second = (make_design(problem_on("square"), "sobol", seed=seed).points(16) for seed in (0, 1))
    assert not np.allclose(first, second)
    assert len(np.unique(np.floor(4 * second), axis=0)) == 16


@pytest.mark.parametrize("may_repeat", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_the_greedy_search_follows_the_plain_rule(seed, may_repeat):
    random = np.random.default_rng(seed)
    features = random.normal(size=(600, 20 + 100 * seed))
    covariance = features @ features.T
    weights = random.uniform(0.5, 1, 600)
    noise = 10.0 ** (2 - seed)
    search = GreedySearch(
        lambda rows, columns: covariance[np.ix_(rows, columns)], covariance.diagonal(), noise, 150, weights, may_repeat
    )
    chosen = search.first(150)

    for index in chosen:
        assert index == (covariance.diagonal() * weights).argmax()
        covariance = covariance - np.outer(covariance[index], covariance[index]) / (covariance[index, index] + noise)
        if not may_repeat:
            weights[index] = 0


@pytest.mark.parametrize("kind", ["interval", "gap", "square", "triangle", "ball", "sphere", "rows", "weighted"])
def test_each_greedy_point_has_the_largest_variance(kind):
    problem = problem_on(kind)
    points = make_design(problem, "greedy").points(200)
    others = problem.inputs.sample(1500)
    for count in (1, 7, 60, 199):
        variances = posterior_variance(problem.kernel, points[:count], np.concatenate([others, points[[count]]]), 0.01)
        assert variances[-1] >= 0.97 * variances.max()


def test_greedy_points_halve_the_gaps_of_the_wiener_process():
    points = make_design(Problem.read("wiener", "uniform(0, 1)"), "greedy", ridge=0).points(256)
    assert np.sort(points) == pytest.approx(np.arange(1, 257) / 256)


def test_greedy_points_repeat_where_that_is_best():
    points = make_design(Problem.read("1 + x*y", "uniform(-1, 1)"), "greedy", ridge=1).points(40)
    assert np.array_equal(np.sort(points), np.repeat([-1, 1], 20))


def test_without_noise_greedy_points_go_on_beyond_the_rank():
    design = make_design(Problem.read("(1 + x*y)^2", "uniform(-1, 1)"), "greedy", ridge=0)
    assert np.sort(design.points(9)) == pytest.approx(np.linspace(-1, 1, 9))
    few_rows = make_design(on_rows(Sample(np.arange(3.0), "rows")), "greedy", ridge=0)
    assert np.array_equal(np.sort(few_rows.points(6)), [0, 0, 1, 1, 2, 2])


def test_a_ridge_that_depends_on_n_gives_each_size_its_own_greedy_design():
    problem = problem_on("interval", "se(0.5)")
    design = make_design(problem, "greedy", ridge=lambda n: n / 100)
    assert not design.is_nested
    for n in (30, 5):
        assert np.array_equal(design.points(n), make_design(problem, "greedy", ridge=n / 100).points(n))


@pytest.mark.parametrize("kind", ["normal", "half-plane", "correlated"])
def test_on_an_unbounded_support_greedy_points_beat_random_ones(kind):
    problem = problem_on(kind, "se(1)")
    design = make_design(problem, "greedy", ridge=0.1)
    sample = problem.inputs.sample(4000)
    assert "unbounded" in design.notes[0]
    for n in (10, 100):
        greedy = posterior_variance(problem.kernel, design.points(n), sample, 0.1).mean()
        random = [posterior_variance(problem.kernel, x, sample, 0.1).mean() for x in np.split(sample[: 8 * n], 8)]
        assert greedy < np.mean(random)


def test_greedy_points_find_the_outliers_among_many_rows():
    rows = np.random.default_rng(0).normal(size=(30_000, 2))
    rows[:5] = 20 * np.arange(1, 6)[:, None]
    points = make_design(on_rows(Sample(rows, "rows"), "se(3)"), "greedy").points(20)
    assert (points[:, 0] >= 20).sum() == 5

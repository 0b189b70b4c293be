"""The reference simulators of benchmarks/true_curves/ must be right, and their driver must count a miss as a miss."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import integrate, stats

import theorywb as tw

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
sys.path.insert(0, str(BENCHMARKS))

import curve_coverage  # noqa: E402
from true_curves import averaging, dense, designs, features, inputs, kernels, markov, references  # noqa: E402
from true_curves.problem import DataSet, Problem, kink  # noqa: E402

UNIFORM = inputs.uniform(0, 1)
NORMAL = inputs.normal(0, 1)

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="each problem is asked in a forked process")


def assert_mean_is(exact, problem, n, replicates, monkeypatch):
    # With no time to spend, each of the two stages draws the least number of data sets, so the seed fixes the result.
    monkeypatch.setattr(averaging, "LEAST_REPLICATES", replicates)
    mean = averaging.average(designs.choose(problem, n), np.random.default_rng(0), seconds=0)["mse"]
    assert abs(mean.value - exact) < 4 * mean.standard_error
    assert mean.standard_error < 0.02 * exact


@pytest.mark.parametrize("ridge", [0.1, 1e-6])
@pytest.mark.parametrize(
    "kernel",
    [
        kernels.wiener(),
        kernels.bridge(),
        kernels.integrated_wiener(),
        *(kernels.matern(nu, 0.3) for nu in (0.5, 1.5, 2.5, 3.5)),
        kernels.matern(1.5, 0.3).times(2) + kernels.wiener(),
    ],
    ids=lambda kernel: kernel.text,
)
def test_the_banded_system_agrees_with_a_cholesky_factor(kernel, ridge):
    rng = np.random.default_rng(0)
    problem = Problem(kernel, UNIFORM, ridge, (), truth=kink(0.3, 1))
    tests = inputs.Rule(rng.random((50, 1)), np.full(50, 1 / 50))
    data = DataSet(np.sort(rng.random(200))[:, None], rng.integers(1, 4, 200).astype(float), tests)
    assert markov.errors(problem, ridge, data) == pytest.approx(dense.errors(problem, ridge, data), rel=1e-3, abs=0)


@pytest.mark.parametrize("target", [{"truth": kink(0.3, 1)}, {"teacher": kernels.matern(1.5, 0.5)}])
def test_features_agree_with_a_cholesky_factor(target):
    rng = np.random.default_rng(0)
    problem = Problem(kernels.se(0.5), NORMAL, 1e-3, (), **target)
    grid = NORMAL.grid(problem.breaks)
    counts = rng.multinomial(300, grid.weights / grid.weights.sum())
    seen = counts > 0
    expected = dense.errors(problem, 1e-3, DataSet(grid.points[seen], counts[seen], grid))
    assert features.GridLearner(problem, 300, grid).errors(counts) == pytest.approx(expected, rel=1e-3, abs=0)


@pytest.mark.parametrize(("n", "replicates"), [(9, 500), (5000, 10)])
def test_wiener_without_noise(n, replicates, monkeypatch):
    # A gap g between inputs adds g²/6, the last one adds g²/2, and each has E g² = 2/((n + 1)(n + 2)).
    exact = (n / 3 + 1) / ((n + 1) * (n + 2))
    assert_mean_is(exact, Problem(kernels.wiener(), UNIFORM, 0, ()), n, replicates, monkeypatch)


def test_sketches_of_the_tails_leave_the_mean_unbiased(monkeypatch):
    # Under exponential inputs the gap below the k largest is exponential of the rate k, and most error is in the tail.
    # With g that gap, ∫ t(g − t)/g e^−t dt over it and the whole tail beyond the largest input give this sum.
    n = 1000

    def within_gap(k):
        return integrate.quad(lambda g: k * np.exp(-k * g) * (1 + np.exp(-g) + 2 * np.expm1(-g) / g), 0, 40 / k)[0]

    exact = (1 + sum((k + 1) * within_gap(k) for k in range(1, n + 1))) / (n + 1)
    assert_mean_is(exact, Problem(kernels.wiener(), inputs.exponential(1), 0, ()), n, 300, monkeypatch)


@pytest.mark.parametrize("dim", [1, 3])
def test_one_observation_of_normal_inputs(dim, monkeypatch):
    # The error is 1 − E K(x, y)²/(1 + s), and x − y has the variance 2 in each coordinate.
    exact = 1 - (1 + 4 / 1.5**2) ** (-dim / 2) / 1.1
    where = NORMAL if dim == 1 else inputs.Product(NORMAL, dim)
    assert_mean_is(exact, Problem(kernels.se(1.5), where, 0.1, ()), 1, 500, monkeypatch)


def test_rows_that_are_rarely_unseen(monkeypatch):
    # The rows are so far apart that each is learnt from its own binomial count. An unseen row dominates the mean.
    counts = np.arange(301)
    exact = stats.binom.pmf(counts, 300, 1 / 20) @ (1e-7 / (1e-7 + counts))
    rows = inputs.Rows(100.0 * np.arange(20)[:, None])
    assert_mean_is(exact, Problem(kernels.se(1.0), rows, 1e-7, ()), 300, 300, monkeypatch)


def test_the_references_do_not_import_theorywb():
    program = "import sys, true_curves.references, true_curves.held_out; sys.exit('theorywb' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], cwd=BENCHMARKS).returncode == 0


@pytest.mark.parametrize("set_name", references.SETS)
def test_every_problem_has_its_references(set_name):
    asked = {(name, n) for name, problem in references.problems(set_name).items() for n in problem.n}
    assert {(reference.problem, reference.n) for reference in references.read(set_name)} == asked


def planted_curve(factor):
    """Return a stand-in for `curve` that gives the first problem's references times a factor, with errors of 1%."""

    def curve(n, **_):
        rows = {size: SimpleNamespace(n=size, quantities={}, source="simulation") for size in n}
        for truth in references.read("tuning"):
            if truth.problem == "tuning-000":
                rows[truth.n].quantities[truth.quantity] = tw.Estimate(factor * truth.value, 0.01 * truth.value)
        return SimpleNamespace(rows=rows.values(), reasons={})

    return curve


@needs_fork
@pytest.mark.parametrize(("factor", "status", "misses"), [(1.005, 0, 0), (2, 1, 10)])
def test_the_driver_counts_misses(factor, status, misses, tmp_path, capsys):
    arguments = ["tuning", "tuning-000", "--answers", str(tmp_path / "answers.toml")]
    assert curve_coverage.main(arguments, planted_curve(factor)) == status
    assert capsys.readouterr().out.count("MISS") == misses
    # A second run takes the answers from the file, whatever `curve` would now say.
    assert curve_coverage.main(arguments, planted_curve(1)) == status


@needs_fork
def test_a_refusal_is_not_counted_as_covered(capsys):
    def refuse(**_):
        raise tw.NoAnswerError("It is too hard.")

    assert curve_coverage.main(["tuning", "tuning-000"], refuse) == 1
    assert "refused: 10 values of tuning-000\n    It is too hard." in capsys.readouterr().out

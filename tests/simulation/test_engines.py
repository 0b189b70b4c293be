"""The engines against each other and against exact arithmetic, on the same inputs."""

import mpmath as mp
import numpy as np
import pytest

from theorywb.base.errors import InputError
from theorywb.model.densities.density import Density
from theorywb.model.inputs import Line
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.kernels.markov import state_space
from theorywb.model.problem import Problem
from theorywb.simulation import simulate_problem
from theorywb.simulation.engines import markov
from theorywb.simulation.engines.base import Batch
from theorywb.simulation.quantities import QUANTITIES

UNIFORM, NORMAL = "uniform(0, 1)", "normal(0, 1)"
UNIT = np.linspace(0, 1, 40)


def assert_same(kernel, density, engines, tolerance, n=(1, 2, 37, 90), noise=0.01, quantities=tuple(QUANTITIES)):
    problem = Problem.read(kernel, density)
    options = {"n": n, "noise_variance": noise, "quantities": quantities, "truth": "1 + sin(3*x)", "replicates": 2}
    first, *others = (simulate_problem(problem, **options, engine=engine) for engine in engines)
    for other, engine in zip(others, engines[1:], strict=True):
        assert other.method == engine
        for name in quantities:
            np.testing.assert_allclose(other[name].value, first[name].value, rtol=tolerance, err_msg=name)


@pytest.mark.parametrize(
    ("kernel", "order"),
    [
        ("wiener", 1),
        ("(x + y - sqrt((x - y)^2))/2", 1),
        ("bridge", 1),
        ("min(x, y)*(1 - max(x, y))", 1),
        ("2^(-abs(x^3 - y^3))", 1),
        ("exp(-2000*r)", 1),
        ("(1 + r)/exp(r)", 2),
        ("max(0, 1 - r)", 2),
        ("exp(-r)*cos(5*(x - y))", 2),
        ("min(x, y)^2*(3*max(x, y) - min(x, y))/6", 2),
        ("matern(7/2, 1)", 4),
        ("ou(1) + ou(2) + 1", 3),
        ("max(0, 1 - 2*r)", None),
        ("se(1)", None),
        ("fbm(0.7)", None),
        ("matern(1.2, 1)", None),
        ("1/(1 + r)", None),
        (np.minimum, None),
    ],
)
def test_structure_is_read_from_any_spelling(kernel, order):
    form = state_space(Kernel.read(kernel), UNIT)
    assert (form and form.order) == order


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "density"),
    [
        ("wiener", "exponential(1)"),
        ("bridge", "beta(1/2, 1/2)"),
        ("ou(1)", "cauchy(0, 1)"),
        ("fbm(1/2)", NORMAL),
        ("matern(3/2, 0.01)", NORMAL),
        ("exp(-r)*cos(5*(x - y))", NORMAL),
        ("sinh(30*min(x, y))*sinh(30*(1 - max(x, y)))/sinh(30)", UNIFORM),
        ("sqrt(min(x, y)/max(x, y))", "uniform(1, 2)"),
        ("1 + x*y + wiener*ou(1) + matern(3/2, 2)", UNIFORM),
    ],
)
def test_markov_agrees_with_dense(kernel, density):
    assert_same(kernel, density, ["dense", "markov"], 1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "density"),
    [
        ("exp(-(x-y)^2)", NORMAL),
        ("rq(1, 1)", "exponential(1)"),
        ("periodic(1, 1)", UNIFORM),
        ("exp(x*y/4)", NORMAL),
        (lambda x, y: np.sinc(x - y), UNIFORM),
    ],
)
def test_low_rank_agrees_with_dense(kernel, density):
    assert_same(kernel, density, ["dense", "low-rank"], 4e-6)


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["matern(7/2, 1)", "(1 + x*y)^2"])
def test_all_three_agree(kernel):
    assert_same(kernel, UNIFORM, ["dense", "markov", "low-rank"], 4e-6)


@pytest.mark.slow
def test_markov_keeps_its_digits_on_crowded_inputs_with_little_noise():
    quantities = ["risk", "mse", "truth_risk", "truth_mse"]
    assert_same("matern(7/2, 1)", UNIFORM, ["low-rank", "markov"], 5e-6, n=[50_000], noise=1e-5, quantities=quantities)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "density"),
    [("bridge", UNIFORM), ("ou(1)", "cauchy(0, 1)"), ("matern(7/2, 1)", UNIFORM), ("wiener + matern(3/2, 1)", UNIFORM)],
)
def test_filters_agree_with_dense_on_a_curve_of_risks(kernel, density):
    options = {"n": range(1, 61), "noise_variance": 1e-4, "quantities": "risk", "replicates": 8}
    dense, filtered = (
        simulate_problem(Problem.read(kernel, density), **options, engine=e) for e in ("dense", "markov")
    )
    np.testing.assert_allclose(filtered["risk"].value, dense["risk"].value, rtol=1e-9)


@pytest.mark.slow
def test_long_data_sets_are_joined_from_stretches(monkeypatch):
    monkeypatch.setattr(markov, "_STRETCH", 46)
    assert_same("matern(3/2, 1)", UNIFORM, ["dense", "markov"], 1e-9, n=[60])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_random_sums_and_products(seed):
    rng = np.random.default_rng(seed)
    a, b, c = rng.choice(["wiener", "bridge", "ou(0.3)", "matern(3/2, 0.7)", "cos(2*(x - y))", "(1 + x*y)"], 3)
    noise = 10 ** rng.uniform(-3, 1)
    assert_same(f"{a}*{b} + {c}", "beta(2, 3)", ["dense", "markov"], 1e-7, n=rng.integers(1, 80, 2), noise=noise)


def test_coincident_inputs_against_exact_arithmetic():
    x, probes, noise = np.repeat([0.25, 0.25 + 1e-13, 0.5, 0.75], 3), np.array([0.25, 0.25, 0.6]), 1e-6
    engine = markov.MarkovEngine(noise, state_space(Kernel.read("(1 + r)*exp(-r)"), UNIT))
    (found,) = engine.posteriors(Batch(x[None], probes[None], np.empty((1, 3, 0))), [len(x)])

    def gram(rows, columns):
        return mp.matrix([[(1 + abs(mp.mpf(a) - b)) * mp.exp(-abs(mp.mpf(a) - b)) for b in columns] for a in rows])

    with mp.workdps(40):
        matrix, crossed = gram(x, x) + noise * mp.eye(len(x)), gram(x, probes)
        explained = crossed.T * matrix**-1 * crossed
        assert found.logdet[0] == pytest.approx(float(mp.log(mp.det(matrix / noise))), rel=1e-9)
        assert found.variance[0] == pytest.approx([float(1 - explained[i, i]) for i in range(3)], rel=1e-8)


@pytest.mark.parametrize("engine", ["dense", "markov"])
@pytest.mark.parametrize("noise", [1e-3, 10])
@pytest.mark.parametrize("options", [{"replicates": 2}, {"replicates": 100, "quantities": "risk"}])
def test_an_indefinite_kernel_that_slipped_through_is_refused(engine, noise, options):
    unchecked = Problem(Kernel.read("(1 + 3*r)*exp(-r)"), Line(Density.read(UNIFORM)))
    with pytest.raises(InputError, match="not positive semidefinite"):
        simulate_problem(unchecked, n=300, noise_variance=noise, **options, engine=engine)

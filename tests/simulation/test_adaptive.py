"""The devices with which the true curve is simulated, each against a truth of its own."""

from dataclasses import replace

import mpmath as mp
import numpy as np
import pytest
import sympy as sp
from joblib import Parallel

from theorywb.formulas.symbols import X
from theorywb.model.reading import read_problem
from theorywb.simulation.adaptive.gap_tilts import GapTilts
from theorywb.simulation.adaptive.lumping import ordered_experiment
from theorywb.simulation.adaptive.ordered import OrderedMeasurement
from theorywb.simulation.adaptive.simulator import Learner, Simulator
from theorywb.simulation.design import Designer
from theorywb.simulation.engines.base import Batch
from theorywb.simulation.engines.precise import PreciseEngine
from theorywb.simulation.experiment import EngineRidge
from theorywb.simulation.quantities import QUANTITIES
from theorywb.simulation.sampling import Sampler

ON_THE_PRIOR = (QUANTITIES["mse"], QUANTITIES["risk"])


@pytest.mark.parametrize("seed", range(3))
def test_weights_undo_any_mixture_of_tilts(seed):
    """A gap between n uniform inputs has the distribution Beta(1, n), whose moments are known."""
    rng = np.random.default_rng(seed)
    n, count = int(rng.integers(3, 40)), 40_000
    tilts = GapTilts.first_guess(n, np.ones(n + 1, dtype=bool), narrows=True)
    tilts = replace(tilts, shares=(tilts.shares + rng.dirichlet(np.ones(len(tilts.shares)))) / 2)
    gaps = tilts.tilt(rng.exponential(size=(count, n + 1)), rng.random(count), rng.random(count))
    gaps /= gaps.sum(axis=1, keepdims=True)
    weights = 1 / (tilts.factors(gaps) @ tilts.shares)
    for power in (0, 4, -0.4):
        values = weights * (gaps**power).mean(axis=1)
        assert abs(values.mean() - float(n * mp.beta(1 + power, n))) < 4 * values.std() / np.sqrt(count)


@pytest.mark.parametrize("engine_name", ["dense", "markov"])
def test_an_input_with_a_multiplicity_counts_as_that_many_copies(engine_name):
    designer = Designer(
        Sampler(read_problem("matern(3/2, 0.4)", "uniform(0, 1)", None)), EngineRidge(0.1), ON_THE_PRIOR, None, 0, 9
    )
    engine = designer.experiment([9], None, engine_name).engine
    inputs, copies, tests = np.array([0.7, 0.1, 0.4]), np.array([2, 6, 1]), np.array([[0.0, 0.3, 0.9]])
    repeated = np.repeat(inputs, copies)[None]
    no_rules = np.empty((1, 3, 0))
    (plain,) = engine.posteriors(Batch(repeated, tests, no_rules, np.sin(5 * repeated)), [9])
    (lumped,) = engine.posteriors(Batch(inputs[None], tests, no_rules, np.sin(5 * inputs[None]), 1.0 * copies), [3])
    assert lumped.logdet == pytest.approx(plain.logdet) and lumped.variance == pytest.approx(plain.variance)
    assert lumped.truth.mean == pytest.approx(plain.truth.mean)
    assert lumped.truth.noise_part == pytest.approx(plain.truth.noise_part)


@pytest.mark.parametrize(
    "kernel, density", [("ou(1)", "uniform(0, 1)"), ("se(0.5)", "normal(0, 1)"), ("periodic(0.5, 1)", "beta(2, 5)")]
)
def test_lumps_change_a_result_by_less_than_its_error(kernel, density):
    n = 2000
    simulator = Simulator(
        read_problem(kernel, density, None), None, lambda _: Learner(0.1, 0.1, ON_THE_PRIOR), n, 0.02, 0
    )
    lumped = simulator.plan([n], most_seconds=10)
    single = OrderedMeasurement(
        lumped.designer, ordered_experiment(lumped.designer, np.ones(n, dtype=int)), np.zeros(2)
    )
    for measurement in (lumped, single):
        measurement.start(0.8, Parallel(1))
    assert lumped.experiment.work.sizes[-1] < n / 2
    assert (lumped.results.error < 0.03 * lumped.results.value).all()
    assert lumped.results == single.results  # within their errors


def test_the_precise_engine_resolves_a_matrix_that_is_singular_in_doubles():
    inputs, test = np.linspace(0.2, 0.5, 12), 0.9
    engine = PreciseEngine(1e-12, read_problem("exp(-(x - y)^2)", "uniform(0, 1)", None).kernel, truth=sp.sin(9 * X))
    (posterior,) = engine.posteriors(Batch(inputs[None], np.array([[test]]), np.empty((1, 1, 0))), [12])
    with mp.workdps(120):
        matrix = mp.matrix([[mp.exp(-((mp.mpf(x) - y) ** 2)) for x in inputs] for y in inputs])
        column = mp.matrix([mp.exp(-((mp.mpf(x) - test) ** 2)) for x in inputs])
        truth = float(1 - (column.T * mp.lu_solve(matrix, column))[0])
        mean = float((column.T * mp.lu_solve(matrix, mp.matrix([mp.sin(9 * mp.mpf(x)) for x in inputs])))[0])
    assert posterior.truth.mean[0, 0] == pytest.approx(mean, rel=1e-12)
    assert truth < 1e-11 and posterior.variance[0, 0] == pytest.approx(truth, rel=1e-9, abs=0)

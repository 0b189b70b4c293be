"""The error of the learner at each of some given points, averaged over random training inputs.

The points are test rows that are kept apart: an experiment gives a result for each, in place of their average. They
share their data sets, so neighbouring results err alike. Everything else is as in `simulate`, with the same engines and
the same allowances for rounding and for rare data sets. Only a data set on the line that is too large for that has its
inputs merged into lumps (see `adaptive.lumping`).
"""

from __future__ import annotations

from contextlib import suppress

import numpy as np
from joblib import Parallel

from theorywb.base.errors import LimitError
from theorywb.base.estimate import Estimate
from theorywb.model.inputs import WeightedPoints
from theorywb.model.problem import Problem
from theorywb.model.shift import ProblemUnderTest
from theorywb.model.targets import Teacher
from theorywb.model.truth import Truth
from theorywb.output.curves import count_text
from theorywb.simulation.adaptive.costs import seconds_per_data_set
from theorywb.simulation.adaptive.lumping import choose_lumps, lumping_errors, ordered_experiment
from theorywb.simulation.adaptive.simulator import LARGEST_N
from theorywb.simulation.design import Designer
from theorywb.simulation.engines.base import Breakdown
from theorywb.simulation.experiment import EngineRidge, Experiment
from theorywb.simulation.plans import ExperimentPlan, final_results
from theorywb.simulation.quantities import MSE_WITH_ANY_RIDGE, QUANTITIES, SimulatedQuantity
from theorywb.simulation.run import check_range
from theorywb.simulation.sampling import Sampler
from theorywb.simulation.workers import one_thread

# The error at one point is skewed, so fewer data sets would give no usable standard error. The most are as in
# `simulate`. An n is refused if the fewest take longer than the last number, by the engines' formulas for their cost.
_FEWEST_REPLICATES = 20
_MOST_REPLICATES = 20_000
_MOST_SECONDS = 120.0

_LEVERAGE = 0.15  # of the lumps; tuned, so that their error is usually below the standard error


def errors_at_points(
    problem: Problem,
    points: np.ndarray,
    n: int,
    noise: float,
    ridge: float,
    target: Truth | Teacher | None,
    seed: int,
    seconds: float = 2.0,
) -> Estimate:
    """Return the squared error of the learner at each of the points, averaged over data sets of n random inputs.

    The error is that on the `target`, or without one the average over the prior. It comes with standard errors, from
    as many data sets as take about so many `seconds`. The kernel must be valid at the points.

    It raises LimitError if n is too large, and NoAnswerError if rounding would decide a result.
    """
    check_range("noise variance", noise)
    check_range("ridge", ridge)
    distinct, position = np.unique(points, axis=0, return_inverse=True)
    sampler = Sampler(problem, _tested_at(problem, distinct))
    designer = Designer(
        sampler,
        EngineRidge.for_setting(problem, noise, ridge, sampler.excess_of_test_variance),
        [_squared_error(noise, ridge, target)],
        sampler.reaching_test_inputs(target),
        seed,
        n,
        integrates_teacher=True,
        keeps_points_apart=True,
    )

    experiment = _lumped_experiment(designer, n, seconds)
    if experiment is None:
        results = _from_plain_data_sets(designer, n, seconds)
    else:
        results = _from_lumped_data_sets(designer, experiment, seconds)
    return results[0][position.ravel()]


def _tested_at(problem: Problem, points: np.ndarray) -> ProblemUnderTest:
    rows = WeightedPoints(points, "the given points", np.full(len(points), 1 / len(points)))
    return ProblemUnderTest(problem.kernel_reaching(rows), rows, training=problem)


def _squared_error(noise: float, ridge: float, target: Truth | Teacher | None) -> SimulatedQuantity:
    if target is not None:
        return QUANTITIES["truth_mse"]
    return QUANTITIES["mse"] if noise == ridge else MSE_WITH_ANY_RIDGE


def _replicates(experiment: Experiment, seconds: float) -> int:
    """Return the number of data sets that take about this long. Raises LimitError if even the fewest take too long."""
    seconds_each = seconds_per_data_set(experiment)
    if _FEWEST_REPLICATES * seconds_each > max(seconds, _MOST_SECONDS):
        raise LimitError(
            f"Simulating the error at given points for n = {count_text(experiment.data_sets.n)} random inputs would "
            "take too long. Use a smaller n, or fewer points."
        )
    return int(np.clip(seconds / seconds_each, _FEWEST_REPLICATES, _MOST_REPLICATES))


def _from_plain_data_sets(designer: Designer, n: int, seconds: float) -> Estimate:
    experiment = designer.experiment([n], None, None)
    replicates = _replicates(experiment, seconds)
    plan = ExperimentPlan(designer, experiment, replicates)
    return final_results(plan, experiment.run(range(replicates)), Parallel(1))


def _lumped_experiment(designer: Designer, n: int, seconds: float) -> Experiment | None:
    """Return an experiment with lumps, or None if there can be none or plain data sets are quick enough."""
    if not designer.sampler.problem.inputs.is_line or isinstance(designer.truth, Teacher) or n > LARGEST_N:
        return None
    with suppress(LimitError):
        if _FEWEST_REPLICATES * seconds_per_data_set(designer.experiment([n], None, None)) <= seconds:
            return None
    with suppress(LimitError, Breakdown), one_thread():
        lumps = choose_lumps(designer, n, _LEVERAGE, max(seconds, _MOST_SECONDS) / _FEWEST_REPLICATES)
        if lumps is not None and len(lumps) < n:
            return ordered_experiment(designer, lumps)
    return None


def _from_lumped_data_sets(designer: Designer, experiment: Experiment, seconds: float) -> Estimate:
    """Return the means, with errors that also allow for the lumps.

    These data sets are quasi-random, and they are treated as independent, which tends to overstate the error.
    """
    tally = experiment.run(range(_replicates(experiment, seconds)))
    with one_thread():
        from_lumps = lumping_errors(designer, experiment) * abs(tally.mean)
        rare = designer.rare_events([experiment.data_sets.n], tally.count, abs(tally.mean))
    errors = np.max([experiment.errors(tally), rare.unseen_errors(), experiment.heavy_tail_errors(tally)], axis=0)
    return Estimate(tally.mean, np.hypot(errors, from_lumps), "standard_error")

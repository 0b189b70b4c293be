"""The error of the learner at each of some given points, averaged over random training inputs.

The points are test rows that are kept apart: an experiment gives a result for each, in place of their average. They
share their data sets, so neighbouring results err alike. Everything else is as for the true learning curve (see
`adaptive`), with the same engines, and the same allowances for lumps, for rounding and for rare data sets.
"""

from __future__ import annotations

import numpy as np
from joblib import Parallel

from theorywb.base.errors import LimitError, NoAnswerError
from theorywb.base.estimate import Estimate
from theorywb.model.inputs import WeightedPoints
from theorywb.model.problem import Problem
from theorywb.model.shift import ProblemUnderTest
from theorywb.model.targets import Teacher
from theorywb.model.truth import Truth
from theorywb.output.curves import count_text
from theorywb.simulation.adaptive.budget import allocate
from theorywb.simulation.adaptive.measurement import FEWEST_STANDARD_ERRORS, Measurement
from theorywb.simulation.adaptive.simulator import Learner, Simulator
from theorywb.simulation.quantities import MSE_WITH_ANY_RIDGE, QUANTITIES, SimulatedQuantity

# If the fewest data sets take longer than was asked, these times are allowed in turn, and then n is refused. They are
# choices, in the seconds of the engines' formulas, which overstate the time about threefold.
_LONGER_SECONDS = (15.0, 120.0)

# The relative errors at which the lumps and the number of data sets aim, at the worst of the points. Both are tuned.
# The first is wide, because the measured error of the lumps scatters much from one point to the next.
_TOLERANCE_OF_LUMPS = 0.1
_TOLERANCE = 0.01

_SHARE_FOR_START = 0.5  # of the time; tuned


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
    distinct, position = np.unique(points, axis=0, return_inverse=True)
    rows = WeightedPoints(distinct, "the given points", np.full(len(distinct), 1 / len(distinct)))
    test = ProblemUnderTest(problem.kernel_reaching(rows), rows, training=problem)
    learner = Learner(noise, ridge, (_squared_error(noise, ridge, target),))
    simulator = Simulator(
        problem, target, lambda _: learner, n, _TOLERANCE_OF_LUMPS, seed, test=test, keeps_points_apart=True
    )

    pool = Parallel(1)
    measurement, spent = _started_measurement(simulator, n, seconds, pool)
    (replicates,) = allocate([measurement], [_TOLERANCE], seconds - spent)
    if replicates > measurement.replicates:
        measurement.extend(replicates, pool)
    measurement.finish(pool)

    # A measurement gives errors that cover the truth, which are at least so many standard errors.
    results = measurement.results[0][position.ravel()]
    return Estimate(np.maximum(results.value, 0), results.error / FEWEST_STANDARD_ERRORS, "standard_error")


def _squared_error(noise: float, ridge: float, target: Truth | Teacher | None) -> SimulatedQuantity:
    if target is not None:
        return QUANTITIES["truth_mse"]
    return QUANTITIES["mse"] if noise == ridge else MSE_WITH_ANY_RIDGE


def _started_measurement(simulator: Simulator, n: int, seconds: float, pool: Parallel) -> tuple[Measurement, float]:
    """Return the quickest measurement that works, with its first data sets measured, and the seconds that those cost.

    More time may buy a larger n, or the high precision that a result without noise can need.
    """
    refusal: LimitError | NoAnswerError = LimitError(
        f"Simulating the error at given points for n = {count_text(n)} random inputs would take too long. Use a "
        "smaller n, or fewer points."
    )
    for most_seconds in (seconds, *(longer for longer in _LONGER_SECONDS if longer > seconds)):
        measurement = simulator.plan([n], most_seconds)
        if measurement is None:
            continue
        try:
            return measurement, measurement.start(_SHARE_FOR_START * seconds, pool)
        except NoAnswerError as from_rounding:
            refusal = from_rounding
    raise refusal

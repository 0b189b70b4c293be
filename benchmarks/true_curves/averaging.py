"""The mean of each quantity over random data sets, with its standard error."""

import time
from typing import NamedTuple

import numpy as np

from true_curves.designs import Design, Draw, Replicate

LEAST_REPLICATES = 8
MOST_REPLICATES = 200_000
REPLICATES_PER_CONTROL = 30  # with fewer, fitting the control variates would bias the mean noticeably
PRECISE = 0.003  # the relative standard error at which no more time is spent
SKETCH_SHARE = 0.3  # of the time


class Mean(NamedTuple):
    value: float
    standard_error: float
    replicates: int
    largest_share: float  # of the variance, due to one data set; near 1, the standard error is itself in doubt


def _replicates(draw: Draw, rng: np.random.Generator, seconds: float, least: int) -> list[Replicate]:
    end = time.process_time() + seconds
    replicates = [draw(rng) for _ in range(least)]
    while time.process_time() < end and len(replicates) < MOST_REPLICATES:
        replicates.append(draw(rng))
    return replicates


def _controls(replicates: list[Replicate]) -> np.ndarray:
    """Return columns whose means are 0: the weights less 1, and the weighted controls if they can be fitted."""
    weights = np.array([[replicate.weight] for replicate in replicates])
    controls = np.array([replicate.controls for replicate in replicates])
    if len(replicates) < REPLICATES_PER_CONTROL * controls.shape[1]:
        return weights - 1
    return np.hstack([weights - 1, weights * controls])


def _means(replicates: list[Replicate]) -> dict[str, Mean]:
    """Return the intercepts of the regressions on the controls, with the jackknife's standard errors."""
    count = len(replicates)
    design = np.hstack([np.ones((count, 1)), _controls(replicates)])
    solver = np.linalg.pinv(design, rcond=np.sqrt(np.finfo(float).eps))
    leverages = np.einsum("ij,ji->i", design, solver)
    means = {}
    for name in replicates[0].values:
        values = np.array([replicate.weight * replicate.values[name] for replicate in replicates])
        coefficients = solver @ values
        influences = solver[0] * (values - design @ coefficients) / np.maximum(1 - leverages, 1 / count)
        variance = influences @ influences
        largest_share = np.max(influences**2) / variance if variance else 0.0
        means[name] = Mean(coefficients[0], np.sqrt(variance * (count - 1) / count), count, largest_share)
    return means


def _sum(main: Mean, sketch: Mean) -> Mean:
    dominant = max(main, sketch, key=lambda mean: mean.standard_error)
    error = np.hypot(main.standard_error, sketch.standard_error)
    return Mean(main.value + sketch.value, error, main.replicates, dominant.largest_share)


def average(design: Design, rng: np.random.Generator, seconds: float) -> dict[str, Mean]:
    """Average for a quarter of these processor seconds, and then for the rest unless all means are precise."""
    main = []
    sketches = []
    sketch_share = SKETCH_SHARE if design.sketch else 0
    for stage in (seconds / 4, 3 * seconds / 4):
        main += _replicates(design.draw, rng, stage * (1 - sketch_share), LEAST_REPLICATES)
        means = _means(main)
        if design.sketch:
            sketches += _replicates(design.sketch, rng, stage * sketch_share, LEAST_REPLICATES)
            means = {name: _sum(means[name], mean) for name, mean in _means(sketches).items()}
        if all(mean.standard_error <= PRECISE * mean.value for mean in means.values()):
            break
    return means

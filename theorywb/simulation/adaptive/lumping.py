"""Merging neighbouring inputs on the line, so that a data set of any size costs no more than a small one.

Where inputs are so dense that the posterior cannot tell neighbours apart, b of them in a row say no more than b
observations at the middle one. We call such a run a *lump*. Its *leverage* is b·v/s, for the posterior variance v there
and the noise variance s, and is the part of one degree of freedom that it decides. Lumping is a midpoint rule, so it
errs by about the square of the leverage. Lumps are therefore halved until their leverages are small. That leaves a few
lumps for each degree of freedom, and single inputs wherever the error depends on chance, as in the tails of a density.

Test inputs may cover only a part of the line. Under a Gauss–Markov kernel the inputs next to them screen off the
others, so a lump may then grow in proportion to its distance from them, whatever its leverage is.

The error that remains is measured, by comparing the same data sets with every lump halved once more.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from theorywb.simulation.adaptive.costs import seconds_per_data_set
from theorywb.simulation.adaptive.ordered_data_sets import GROUPS, OrderedDataSets, gap_shapes
from theorywb.simulation.cells.shifted import stretches_of_test_inputs
from theorywb.simulation.design import Designer
from theorywb.simulation.engines.base import Batch, Breakdown
from theorywb.simulation.experiment import Experiment

# A lump holds at most this share of the inputs that lie between it and the nearer end of the line. It is tuned: a
# smooth kernel extrapolates beyond the last input from those before it, and so needs their exact places.
_GROWTH = 0.3

_FEWEST_LUMPED = 150  # tuned: a smaller data set is cheap enough as it is
_LEAST_SAVING = 1.5  # tuned: lumps that divide the number of points by less than this do not repay their error

# The variance is probed at these places in each lump, which avoid its middle and any simple fraction of it.
_PROBED_PLACES = np.array([0.146, 0.764])

# The k-th of n sorted inputs lies at a random quantile. A lump must suit every place within so many standard
# deviations.
_WANDERING = 3.0

# A lump that is screened off holds at most this share of the inputs between it and the test inputs, times the leverage
# that is allowed. Those inputs are counted from beyond so many standard deviations of the test inputs' rank, and beyond
# a few more inputs, within which `local_tilts` act. All three are tuned.
_GROWTH_PER_LEVERAGE = 0.3
_WANDERING_OF_TEST_INPUTS = 5.0
_UNSCREENED_INPUTS = 40

# There is a test input for every so many points, or as many as a plain simulation has if that is more. Both are tuned.
_POINTS_PER_TEST_INPUT = 4
_TEST_INPUTS_PER_ROOT = 4

# Halving the lumps removes three quarters of the error of a midpoint rule, and half of it at a jump. So the error is
# about twice the change at most, and the change itself is taken so many standard errors above its mean.
_ERROR_PER_CHANGE = 2
_STANDARD_ERRORS_OF_CHANGE = 2


def ordered_experiment(designer: Designer, lumps: np.ndarray) -> Experiment:
    """Return the experiment on sorted data sets that have these lumps. It counts each lump as one input."""
    n = int(lumps.sum())
    cells = designer.test_cells(n, _cell_count(lumps))
    data_sets = OrderedDataSets(designer.sampler, n, designer.seed, cells, designer.truth, lumps=lumps)
    return designer.experiment_on(data_sets, [len(lumps)])


def _cell_count(lumps: np.ndarray) -> int:
    return int(max(len(lumps) / _POINTS_PER_TEST_INPUT, _TEST_INPUTS_PER_ROOT * np.sqrt(len(lumps))))


def choose_lumps(designer: Designer, n: int, most_leverage: float, most_seconds: float) -> np.ndarray | None:
    """Return lumps of n inputs with at most this leverage, or None if a data set would cost over `most_seconds`.

    The lumps are single inputs if longer ones would save little. It raises Breakdown if rounding swamps the variances.
    """
    if n < _FEWEST_LUMPED:
        return np.ones(n, dtype=int)
    lumps = _graded_lumps(n)
    first = ordered_experiment(designer, lumps)
    masses = designer.training_cells(n, _cell_count(lumps)).masses
    test = designer.sampler.test
    stretches = stretches_of_test_inputs(test) if test and designer.has_markov_kernel else None
    while len(lumps) * _LEAST_SAVING < n:
        experiment = _with_lumps(designer, first, lumps)
        if seconds_per_data_set(experiment) > most_seconds or len(lumps) > experiment.engine.largest_n() / 2:
            return None
        by_leverage, by_cells = _loads(experiment, lumps, masses, most_leverage)
        if stretches is not None:
            by_leverage[lumps <= _GROWTH_PER_LEVERAGE * most_leverage * _screening_inputs(lumps, *stretches)] = 0
        is_too_long = (lumps > 1) & (np.maximum(by_leverage, by_cells) > 1)
        if not is_too_long.any():
            return lumps
        lumps = _halved(lumps, is_too_long)
    return np.ones(n, dtype=int)


def _screening_inputs(lumps: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Return how many inputs surely lie between each lump and the nearest of some stretches of test inputs."""
    n = lumps.sum()

    def margins(probabilities: np.ndarray) -> np.ndarray:
        return _WANDERING_OF_TEST_INPUTS * np.sqrt(n * probabilities * (1 - probabilities)) + _UNSCREENED_INPUTS

    last_inputs = lumps.cumsum()
    first_inputs = last_inputs - lumps
    # Each lump is compared with the last stretch that starts before its end, and with the one after that.
    following = (n * starts).searchsorted(last_inputs)
    to_the_left = first_inputs - np.append(-np.inf, n * stops + margins(stops))[following]
    to_the_right = np.append(n * starts - margins(starts), np.inf)[following] - last_inputs
    return np.minimum(to_the_left, to_the_right)


def _graded_lumps(n: int) -> np.ndarray:
    """Return the longest lumps that `_GROWTH` allows, which grow geometrically from both ends to the middle."""
    left: list[int] = []
    covered = 0
    while covered < n // 2:
        left.append(min(max(1, int(_GROWTH * covered)), n // 2 - covered))
        covered += left[-1]
    lumps = np.array(left + left[::-1])
    lumps[len(left)] += n % 2
    return lumps


def _halved(lumps: np.ndarray, is_halved: np.ndarray) -> np.ndarray:
    """Return the lumps with two in place of each marked one, which must hold at least two inputs."""
    first_parts = np.where(is_halved, lumps // 2, lumps)
    parts = np.column_stack([first_parts, lumps - first_parts]).ravel()
    return parts[parts > 0]


def _with_lumps(designer: Designer, experiment: Experiment, lumps: np.ndarray) -> Experiment:
    """Return an experiment with other lumps but the same test inputs."""
    assert isinstance(experiment.data_sets, OrderedDataSets)
    return designer.experiment_on(replace(experiment.data_sets, lumps=lumps), [len(lumps)])


def _loads(experiment: Experiment, lumps: np.ndarray, masses: np.ndarray, most_leverage: float) -> np.ndarray:
    """Return the length of each lump divided by the longest that is allowed wherever it may lie.

    The first row is by its leverage, and the second by the true function.

    The variances come from the data set in which every gap has its mean length. They are probed within each lump, and
    at the middle of each cell of the training inputs, which have these `masses`. The cells lead to the narrow features
    of the formulas. With a true function a lump must also be no longer than those cells, so that it cannot step over a
    feature of that.
    """
    data_sets = experiment.data_sets
    assert isinstance(data_sets, OrderedDataSets)
    n = data_sets.n
    sampler = data_sets.sampler
    middles = gap_shapes(lumps).cumsum()[:-1] / (n + 1)
    in_lumps = (middles[:, None] + (_PROBED_PLACES - 0.5) * lumps[:, None] / (n + 1)).ravel()
    in_cells = masses.cumsum() - masses / 2
    probes = np.sort(np.concatenate([in_lumps, in_cells]))

    no_rules = np.empty((1, len(probes), 0))
    batch = Batch(sampler.draw(middles[None]), sampler.draw(probes[None]), no_rules, None, lumps.astype(float))
    with np.errstate(all="ignore"):
        (posterior,) = experiment.engine.posteriors(batch, [len(lumps)])
    load_per_input = posterior.variance[0] / (experiment.ridge.value * most_leverage)
    if not np.isfinite(load_per_input).all():
        raise Breakdown
    by_cells = np.zeros(len(probes))
    if data_sets.truth is not None:
        by_cells = 1 / (n * masses[masses.cumsum()[:-1].searchsorted(probes)])
    loads = np.pad([load_per_input, by_cells], ((0, 0), (0, 1)))

    reach = lumps / (2 * n) + _WANDERING * np.sqrt(middles * (1 - middles) / n)
    firsts = probes.searchsorted(middles - reach)
    ends = probes.searchsorted(middles + reach)
    largest = np.maximum.reduceat(loads, np.column_stack([firsts, ends]).ravel(), axis=1)[:, ::2]
    return lumps * largest


def lumping_errors(designer: Designer, experiment: Experiment) -> np.ndarray:
    """Return the relative error that its lumps leave in each quantity of an experiment on sorted data sets.

    A few data sets are drawn with every lump halved. They are measured as they are, and with the halves joined again at
    their centre of mass. Since both measurements share all their random numbers, their difference hardly scatters.
    """
    data_sets = experiment.data_sets
    assert isinstance(data_sets, OrderedDataSets)
    lumps = data_sets.lumps
    if len(lumps) == data_sets.n:
        return np.zeros(len(experiment.quantities))
    halves = _halved(lumps, lumps > 1)
    finer = _with_lumps(designer, experiment, halves)
    assert isinstance(finer.data_sets, OrderedDataSets)
    first_halves = np.append(0, halves.cumsum()).searchsorted(lumps.cumsum() - lumps)

    fine_values = []
    coarse_values = []
    for numbers in finer.batches(range(GROUPS)):
        gaps, places = finer.data_sets.draw_gaps(numbers)
        of_halves = gaps.cumsum(axis=1)[:, :-1]
        of_lumps = np.add.reduceat(of_halves * halves, first_halves, axis=1) / lumps
        fine_values.append(finer.measure(finer.data_sets.at_probabilities(numbers, finer.work, of_halves, places))[0])
        coarse_values.append(
            experiment.measure(data_sets.at_probabilities(numbers, experiment.work, of_lumps, places))[0]
        )
    (fine,) = np.concatenate(fine_values, axis=-1)
    (coarse,) = np.concatenate(coarse_values, axis=-1)

    changes = coarse - fine
    change = abs(changes.mean(axis=1)) + _STANDARD_ERRORS_OF_CHANGE * changes.std(axis=1, ddof=1) / np.sqrt(GROUPS)
    sizes = abs(fine.mean(axis=1))
    return _ERROR_PER_CHANGE * np.divide(change, sizes, out=np.zeros_like(change), where=sizes > 0)

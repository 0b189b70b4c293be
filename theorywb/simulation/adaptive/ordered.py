"""Measuring on the line, on sorted data sets with lumps, quasi-random numbers and importance sampling.

A pilot run first shows which gaps matter, and the mixture of tilts is fitted to it. Its values are then dropped, since
they would depend on that fit. The modules `lumping`, `ordered_data_sets` and `gap_tilts` explain the three devices.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed

from theorywb.base.estimate import Estimate
from theorywb.base.isolation import default_float_errors
from theorywb.simulation.adaptive.costs import seconds_per_data_set
from theorywb.simulation.adaptive.gap_tilts import GapTilts, best_controls
from theorywb.simulation.adaptive.local_tilts import LocalTilts
from theorywb.simulation.adaptive.measurement import HARMLESS_ROUNDING, Measurement, covering_errors
from theorywb.simulation.adaptive.ordered_data_sets import GROUPS, OrderedDataSets, gap_shapes
from theorywb.simulation.design import Designer
from theorywb.simulation.engines.precise import PreciseEngine
from theorywb.simulation.experiment import Experiment, Tally
from theorywb.simulation.rare.heavy_tails import largest_values
from theorywb.simulation.workers import one_thread

FEWEST_REPLICATES = 4 * GROUPS  # tuned: the means of shorter groups are too skewed for Student's distribution

# The first run and its pilot each take half of the time for a start, within these limits. A pilot that is smaller than
# the least is left out. All three are tuned.
_MOST_FIRST_REPLICATES = 64 * GROUPS
_LARGEST_PILOT = 4000
_SMALLEST_PILOT = 150

_MOST_NUDGED = 20 * GROUPS  # tuned: the data sets on which rounding is measured

# The tuned cost of drawing a data set and weighting it, in seconds.
_SECONDS_PER_DATA_SET = 4e-6
_SECONDS_PER_GAP = 2e-7

_ERROR_OF_QUANTILES = 1e-5  # relative; a hundred times that of the table from which inputs are drawn


class _Measured(NamedTuple):
    """_Measured data sets lie along the last axis of `values` and `biases`, which have a row for each quantity.

    `factors` has a row for each data set. In a pilot run it holds the factors of all the families of tilts, and
    otherwise only that of their mixture, which is 1 over the data set's weight.
    """

    values: np.ndarray
    biases: np.ndarray
    factors: np.ndarray

    @staticmethod
    def joined(parts: list[_Measured]) -> _Measured:
        values, biases, factors = zip(*parts, strict=True)
        return _Measured(np.concatenate(values, axis=1), np.concatenate(biases, axis=1), np.concatenate(factors))


def _measure(experiment: Experiment, numbers: range) -> _Measured:
    """Draw and measure the data sets with these numbers. This is what a worker does."""
    data_sets = experiment.data_sets
    assert isinstance(data_sets, OrderedDataSets) and data_sets.gap_tilts
    with one_thread(), default_float_errors():
        gaps, places = data_sets.draw_gaps(numbers)
        factors = data_sets.gap_tilts.factors(gaps)
        if not data_sets.is_pilot:
            factors = factors @ data_sets.gap_tilts.shares
        probabilities = gaps.cumsum(axis=1)[:, :-1]

        parts = []
        for batch in experiment.batches(numbers):
            rows = slice(batch.start - numbers.start, batch.stop - numbers.start)
            drawn = data_sets.at_probabilities(batch, experiment.work, probabilities[rows], places[rows])
            (values,), (biases,) = experiment.measure(drawn)
            parts.append(_Measured(values, biases, factors[rows]))
        return _Measured.joined(parts)


class OrderedMeasurement(Measurement):
    """An OrderedMeasurement runs an `experiment` on sorted data sets of one size, which the `designer` laid out.

    `lumping_errors` are the relative errors that their lumps leave in the quantities.
    """

    def __init__(self, designer: Designer, experiment: Experiment, lumping_errors: np.ndarray) -> None:
        assert isinstance(experiment.data_sets, OrderedDataSets)
        data_sets = experiment.data_sets
        # Two inputs that almost coincide do harm if their labels can differ by more than the ridge allows for.
        narrows = experiment.ridge.noise_over_ridge > 1 or data_sets.truth is not None
        local = None
        if designer.ranks:
            local = LocalTilts.around(designer.ranks, designer.sampler.problem.density, data_sets.lumps)
        tilts = GapTilts.first_guess(data_sets.n, gap_shapes(data_sets.lumps) == 1, narrows, local)
        self._data_sets = replace(data_sets, gap_tilts=tilts)

        self.designer = designer
        self.experiment = replace(experiment, data_sets=self._data_sets)
        self.counts = [data_sets.n]
        self.lumping_errors = lumping_errors
        self._parts: list[_Measured] = []
        self._relative_change: np.ndarray | None = None  # under a nudge, if rounding may matter

    @cached_property
    def seconds_each(self) -> float:
        assert self._data_sets.gap_tilts
        gaps_and_local_tilts = len(self._data_sets.lumps) + self._data_sets.gap_tilts.local_count
        for_gaps = _SECONDS_PER_DATA_SET + _SECONDS_PER_GAP * gaps_and_local_tilts
        return seconds_per_data_set(self.experiment) + for_gaps

    @property
    def fewest_replicates(self) -> int:
        return FEWEST_REPLICATES

    def start(self, seconds: float, pool: Parallel) -> float:
        tilts = self._data_sets.gap_tilts
        assert tilts is not None
        affordable = int(seconds / 2 / self.seconds_each)
        pilot_size = min(affordable, _LARGEST_PILOT) if affordable >= _SMALLEST_PILOT else 0
        if pilot_size:
            pilot = replace(self.experiment, data_sets=replace(self._data_sets, is_pilot=True))
            values, _, factors = _Measured.joined(_run(pilot, pilot_size, 0, pool))
            tilts = tilts.fitted(factors, values)

        self.experiment = replace(self.experiment, data_sets=replace(self._data_sets, gap_tilts=tilts))
        if isinstance(self.experiment.engine, PreciseEngine):
            self._relative_change = np.zeros((1, len(self.experiment.quantities)))
        elif self.experiment.predicted_rounding > HARMLESS_ROUNDING:
            self._relative_change = self.measure_rounding(int(np.clip(affordable // 2, GROUPS, _MOST_NUDGED)))
        self.extend(int(np.clip(affordable, FEWEST_REPLICATES, _MOST_FIRST_REPLICATES)), pool)
        return (pilot_size + self.replicates) * self.seconds_each

    def check_rounding(self) -> None:
        if self.experiment.predicted_rounding > HARMLESS_ROUNDING and not isinstance(
            self.experiment.engine, PreciseEngine
        ):
            self.experiment.errors(self.experiment.run(range(GROUPS)), self.measure_rounding(GROUPS))

    def measure_rounding(self, replicates: int) -> np.ndarray:
        """Return the relative change that a nudge makes in the weighted means of some data sets.

        Rounding is worst in the same rare data sets that cause most of the error, so it takes the tilts to see both.
        """
        data_sets = self.experiment.data_sets
        assert isinstance(data_sets, OrderedDataSets) and data_sets.gap_tilts
        sums = []
        for numbers in self.experiment.batches(range(replicates)):
            gaps, _ = data_sets.draw_gaps(numbers)
            weights = 1 / (data_sets.gap_tilts.factors(gaps) @ data_sets.gap_tilts.shares)
            values, changes = self.experiment.changes_under_nudge(data_sets.draw(numbers, self.experiment.work))
            sums.append([abs(values) @ weights, changes @ weights])
        total, total_change = np.sum(sums, axis=0)
        return np.divide(total_change, total, out=np.zeros_like(total), where=total > 0)

    def extend(self, replicates: int, pool: Parallel) -> None:
        # A Sobol sequence is most even after a power of 2, so each group's length keeps two binary digits at most.
        length = replicates // GROUPS
        dropped_digits = max(0, length.bit_length() - 2)
        replicates = GROUPS * (length >> dropped_digits << dropped_digits)
        if replicates > self.replicates:
            self._parts += _run(self.experiment, replicates, self.replicates, pool)
            self.replicates = replicates
            self.results = self._results()

    def _results(self) -> Estimate:
        """Return the weighted means, with errors from the scatter of the groups and from every approximation."""
        values, biases, factors = _Measured.joined(self._parts)
        weights = 1 / factors
        controls = best_controls(values, weights)[:, None]
        weighted = (controls + weights * (values - controls))[None]

        group_means = weighted.reshape(1, len(values), -1, GROUPS).mean(axis=2)
        of_groups = Tally.from_values(group_means, (weights * biases)[None])
        of_data_sets = replace(of_groups, count=self.replicates, largest=largest_values((weights * values)[None]))
        standard_errors = np.maximum(
            self.experiment.errors(of_groups, self._relative_change), self.experiment.heavy_tail_errors(of_data_sets)
        )
        systematic = (self.lumping_errors + _ERROR_OF_QUANTILES) * abs(of_groups.mean)
        return Estimate(of_groups.mean, covering_errors(standard_errors, GROUPS) + systematic)

    def finish(self, pool: Parallel) -> None:
        """Allow for an input in a narrow feature of a formula, which no tilt of the gaps makes more common."""
        with one_thread():
            rare = self.designer.rare_events(self.counts, self.replicates, abs(self.results.value))
        data_sets = self.experiment.data_sets
        assert isinstance(data_sets, OrderedDataSets) and data_sets.gap_tilts
        gains = data_sets.gap_tilts.gains_at(rare.cells.masses.cumsum() - rare.cells.masses / 2)
        unseen = covering_errors(rare.of_rare_cells(gains).unseen_errors(), self.replicates)
        self.results = Estimate(self.results.value, np.maximum(self.results.error, unseen))


def _run(experiment: Experiment, replicates: int, done: int, pool: Parallel) -> list[_Measured]:
    """Measure the data sets from the number `done` up to `replicates` on the workers."""
    return list(pool(delayed(_measure)(experiment, numbers) for numbers in experiment.tasks(replicates, done)))

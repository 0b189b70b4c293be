"""Planning the measurements of one problem: which kind suits each number of samples, and whether it is affordable."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from theorywb.base.errors import LimitError, NoAnswerError
from theorywb.model.problem import Problem
from theorywb.model.shift import ProblemUnderTest
from theorywb.model.targets import Labels, Teacher
from theorywb.model.truth import Truth
from theorywb.simulation.adaptive.independent import IndependentMeasurement
from theorywb.simulation.adaptive.lumping import choose_lumps, lumping_errors, ordered_experiment
from theorywb.simulation.adaptive.measurement import Measurement
from theorywb.simulation.adaptive.ordered import FEWEST_REPLICATES, OrderedMeasurement
from theorywb.simulation.design import Designer
from theorywb.simulation.engines.base import Breakdown
from theorywb.simulation.engines.dense import LARGEST_DENSE_N
from theorywb.simulation.experiment import EngineRidge
from theorywb.simulation.quantities import SimulatedQuantity
from theorywb.simulation.run import check_range, groups_of_similar_counts
from theorywb.simulation.sampling import Sampler
from theorywb.simulation.workers import one_thread

# Beyond this n the outermost inputs lie in tails that are too thin for the cells of the test inputs.
LARGEST_N = 10**10

# The leverages of the lumps that are tried in turn, until their error is below this share of the tolerance. All tuned.
_LEVERAGES = (0.3, 0.15, 0.075, 0.0375)
_SHARE_FOR_LUMPING = 0.4

# Rounding may leave this relative standard error, since even a rough anchor says more than the bounds. It is a choice.
_WORST_ROUNDING = 0.1

# Without noise, doubles fall short if a nudge changes a result by this share. The error that it adds is 15 times
# larger.
_NOTABLE_CHANGE = 0.004

_SHARING_RATIO = 2.6  # tuned: off the line, numbers of samples within this factor of each other share their data sets


@dataclass(frozen=True)
class Learner:
    """A Learner is the `noise` variance and the `ridge` at some n, with the `quantities` that have a meaning there."""

    noise: float
    ridge: float
    quantities: tuple[SimulatedQuantity, ...]


@dataclass(frozen=True)
class Simulator:
    """A Simulator plans measurements of a `problem` that aim at a relative error of `tolerance`.

    `target` is what is learnt, or None for a function from the prior, and `learner_at` gives the learner for each n.
    No n will be above `largest_n`. The errors are averaged over the inputs of `test`, or over those of the problem if
    that is None. A cumulative risk cannot be asked for with a `test`. If it `keeps_points_apart`, the test inputs are
    distinct rows, and a result has a column for the learner's one quantity at each of them.
    """

    problem: Problem
    target: Truth | Teacher | Labels | None
    learner_at: Callable[[int], Learner]
    largest_n: int
    tolerance: float
    seed: int
    test: ProblemUnderTest | None = field(default=None, kw_only=True)
    keeps_points_apart: bool = field(default=False, kw_only=True)
    _designers: dict[Learner, Designer] = field(default_factory=dict)

    @property
    def sorts_inputs(self) -> bool:
        """Whether the data sets are drawn in sorted order, as they are on the line."""
        return self.problem.inputs.is_line

    def groups(self, counts: Sequence[int]) -> list[list[int]]:
        """Return the counts in ascending groups, each of which one measurement can serve."""
        by_learner: dict[Learner, list[int]] = {}
        for count in counts:
            by_learner.setdefault(self.learner_at(count), []).append(count)
        ratio = 1 if self.sorts_inputs else _SHARING_RATIO
        return sorted(group for alike in by_learner.values() for group in groups_of_similar_counts(alike, ratio))

    def plan(self, counts: Sequence[int], most_seconds: float) -> Measurement | None:
        """Return a measurement for one of the `groups`, or None if its fewest data sets take over `most_seconds`.

        It is None too if no engine can take so many inputs, or if their variances are lost in rounding.
        """
        if counts[-1] > LARGEST_N or not self.learner_at(counts[-1]).quantities:
            return None
        designer = self._designer(self.learner_at(counts[-1]))
        measurement: Measurement | None
        try:
            if isinstance(self.target, Labels):
                measurement = IndependentMeasurement(designer, designer.held_out_experiment(counts, self.target))
            elif self.sorts_inputs:
                with one_thread():
                    measurement = self._plan_on_the_line(designer, counts[-1], most_seconds / FEWEST_REPLICATES)
            else:
                measurement = IndependentMeasurement(designer, designer.experiment(counts, None, None))
        except (LimitError, Breakdown):
            return None
        return measurement if measurement and measurement.least_seconds <= most_seconds else None

    def _designer(self, learner: Learner) -> Designer:
        """Return the designer for a learner. It is kept, with the cells and the engines that it has found."""
        if learner not in self._designers:
            check_range("noise variance", learner.noise)
            check_range("ridge", learner.ridge)
            sampler = Sampler(self.problem, self.test)
            ridge = EngineRidge.for_setting(self.problem, learner.noise, learner.ridge, sampler.excess_of_test_variance)
            ridge = replace(ridge, worst_rounding=_WORST_ROUNDING)
            truth = None if isinstance(self.target, Labels) else sampler.reaching_test_inputs(self.target)
            self._designers[learner] = Designer(
                sampler,
                ridge,
                learner.quantities,
                truth,
                self.seed,
                self.largest_n,
                integrates_teacher=True,
                keeps_points_apart=self.keeps_points_apart,
            )
        return self._designers[learner]

    def _plan_on_the_line(self, designer: Designer, n: int, seconds_each: float) -> Measurement | None:
        """Return the measurement with the longest lumps that are accurate enough, or else the finest affordable ones.

        A teacher's function may be rough at every scale, so its inputs are never lumped.
        """
        if isinstance(self.target, Teacher):
            if n > LARGEST_DENSE_N:
                return None
            experiment = ordered_experiment(designer, np.ones(n, dtype=int))
            return OrderedMeasurement(designer, experiment, lumping_errors(designer, experiment))

        best = None
        for leverage in _LEVERAGES:
            lumps = choose_lumps(designer, n, leverage, seconds_each)
            if lumps is None:
                break
            experiment = ordered_experiment(designer, lumps)
            measurement = OrderedMeasurement(designer, experiment, np.zeros(0))
            if measurement.seconds_each > seconds_each:
                break
            best = measurement
            best.lumping_errors = lumping_errors(designer, experiment)
            if best.lumping_errors.max() <= _SHARE_FOR_LUMPING * self.tolerance:
                break
        return best and self._with_enough_digits(best, seconds_each)

    def _with_enough_digits(self, measurement: OrderedMeasurement, seconds_each: float) -> OrderedMeasurement:
        """Return the measurement in high precision, if it has no noise, doubles fall short, and that is affordable."""
        experiment = measurement.designer.in_high_precision(measurement.experiment)
        if experiment is None:
            return measurement
        precise = OrderedMeasurement(measurement.designer, experiment, measurement.lumping_errors)
        if precise.seconds_each > seconds_each:
            return measurement
        with suppress(NoAnswerError):
            if measurement.measure_rounding(FEWEST_REPLICATES).max() <= _NOTABLE_CHANGE:
                return measurement
        return precise

"""The interface of a simulation that can be continued, and the errors that it reports."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from joblib import Parallel
from scipy.special import stdtrit

from theorywb.base.estimate import Estimate
from theorywb.simulation.adaptive.costs import seconds_per_data_set
from theorywb.simulation.experiment import Experiment

# An error is a multiple of the standard error, which comes from Student's distribution and is passed by chance with
# this probability on each side. Errors of learning are skewed, so the multiple is never less than the second number.
_CHANCE_ON_EACH_SIDE = 5e-4
_FEWEST_STANDARD_ERRORS = 3.5

# A mean of skewed values is too low just when its standard error is too small. By Johnson's correction of Student's t,
# a multiple t of the error must grow by γ(2t² + 1)/(6√R), for R values of the skewness γ. A lognormal value has a γ of
# about 3 times its relative scatter. At t = 3.5 the error then grows by this many times the relative standard error.
_GROWTH_FROM_SKEWNESS = 3.6

# A smaller predicted error from rounding never reaches the size at which a result is refused. It is tuned.
HARMLESS_ROUNDING = 1e-5


class Measurement(ABC):
    """A Measurement simulates the quantities of an `experiment` at the `counts`, on ever more data sets.

    It is first told to `start`, then perhaps to `extend` a few times, and last to `finish`. After each of these steps,
    `results` has a row for each count and a column for each quantity, with errors that are meant to cover the truth.
    `replicates` is the number of data sets so far. Any step raises NoAnswerError if rounding would decide a result.
    """

    experiment: Experiment
    counts: Sequence[int]
    results: Estimate
    replicates: int = 0

    @cached_property
    def seconds_each(self) -> float:
        """Roughly what one data set costs."""
        return seconds_per_data_set(self.experiment)

    @property
    @abstractmethod
    def fewest_replicates(self) -> int:
        """The fewest data sets whose scatter gives a usable error."""

    @abstractmethod
    def start(self, seconds: float, pool: Parallel) -> float:
        """Measure the first data sets, in about this time if the fewest allow it. Return the seconds that it cost."""

    @abstractmethod
    def extend(self, replicates: int, pool: Parallel) -> None:
        """Go on until there are about this many data sets in all, and not more."""

    @abstractmethod
    def finish(self, pool: Parallel) -> None:
        """Allow in the errors for whatever the scatter of the data sets does not show."""

    def check_rounding(self) -> None:
        """Raise NoAnswerError if a few data sets show that rounding would decide a result. It is quick to ask first."""
        if self.experiment.predicted_rounding > HARMLESS_ROUNDING:
            count = max(len(self.experiment.nudged_numbers), 2)  # a standard error takes two
            self.experiment.errors(self.experiment.run(range(count)))

    def _with_skewness(self, standard_errors: np.ndarray, means: np.ndarray) -> np.ndarray:
        """Return the errors, widened for skewness if the test inputs have a distribution of their own.

        Their error may then depend on a few training inputs, so that even a large data set does not average it out.
        """
        if self.experiment.data_sets.sampler.test is None:
            return standard_errors
        relative = np.divide(standard_errors, abs(means), out=np.zeros_like(means), where=means != 0)
        return standard_errors * (1 + _GROWTH_FROM_SKEWNESS * np.minimum(relative, 1))

    @property
    def least_seconds(self) -> float:
        return self.fewest_replicates * self.seconds_each

    @property
    def relative_error(self) -> float:
        """The largest relative error of any result, apart from those that are as good as 0."""
        sizes = abs(self.results.value)
        counts = sizes > self.experiment.ridge.negligible_error
        return float(np.max(self.results.error[counts] / sizes[counts], initial=0))


def covering_errors(standard_errors: np.ndarray, independent_values: int) -> np.ndarray:
    """Return errors that cover the truth, from standard errors that were estimated from so many independent values."""
    multiple = stdtrit(independent_values - 1, 1 - _CHANCE_ON_EACH_SIDE)
    return max(multiple, _FEWEST_STANDARD_ERRORS) * standard_errors

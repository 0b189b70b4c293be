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
FEWEST_STANDARD_ERRORS = 3.5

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
    return max(multiple, FEWEST_STANDARD_ERRORS) * standard_errors

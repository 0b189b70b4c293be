"""Measuring on independent data sets, which works for any inputs. It is what `simulate` does, but in steps."""

from __future__ import annotations

import numpy as np
from joblib import Parallel, delayed

from theorywb.base.estimate import Estimate
from theorywb.simulation.adaptive.measurement import Measurement, covering_errors
from theorywb.simulation.design import Designer
from theorywb.simulation.experiment import Experiment, Tally
from theorywb.simulation.plans import ExperimentPlan, final_results

# Large data sets average over their many inputs, so a few of them are nearly normal. Small ones are skewed, and it
# takes more to see their scatter: so many that they hold `_FEWEST_INPUTS` together. These numbers are tuned.
_FEWEST_REPLICATES = 10
_FEWEST_INPUTS = 10_000
_MOST_FIRST_REPLICATES = 1000
_FEWEST_WITH_TEST_INPUTS = 20  # the error at those may depend on only a few of the training inputs


class IndependentMeasurement(Measurement):
    """An IndependentMeasurement runs an `experiment` that the `designer` laid out. Its counts share their data sets."""

    def __init__(self, designer: Designer, experiment: Experiment) -> None:
        self.designer = designer
        self.experiment = experiment
        self.counts = experiment.counts
        self._tallies: list[Tally] = []

    @property
    def fewest_replicates(self) -> int:
        fewest = _FEWEST_WITH_TEST_INPUTS if self.designer.sampler.test else _FEWEST_REPLICATES
        return int(np.clip(_FEWEST_INPUTS / self.counts[-1], fewest, _MOST_FIRST_REPLICATES))

    def start(self, seconds: float, pool: Parallel) -> float:
        affordable = min(int(seconds / self.seconds_each), _MOST_FIRST_REPLICATES)
        self.extend(max(self.fewest_replicates, affordable), pool)
        return self.replicates * self.seconds_each

    def extend(self, replicates: int, pool: Parallel) -> None:
        tasks = self.experiment.tasks(replicates, done=self.replicates)
        self._tallies += pool(delayed(self.experiment.run)(numbers) for numbers in tasks)
        tally = Tally.pooled(self._tallies)
        self.replicates = tally.count
        self.results = Estimate(tally.mean, covering_errors(self.experiment.errors(tally), tally.count))

    def finish(self, pool: Parallel) -> None:
        plan = ExperimentPlan(self.designer, self.experiment, self.replicates)
        results = final_results(plan, Tally.pooled(self._tallies), pool)
        self.results = Estimate(results.value, covering_errors(results.error, self.replicates))

"""Deciding at which n to simulate, and for how long. An n that was simulated is an *anchor*.

The *reach* is the largest n whose fewest data sets fit a share of the budget, and are not decided by rounding. Each
wanted n within the reach becomes an anchor, unless there are so many that their neighbours will do. If some lie beyond
it, a few more anchors lead up to the reach, so that the curve's trend there is known.

All seconds here come from the engines' formulas for their cost. They overstate the time on a recent processor about
threefold.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import exp, log, sqrt

from joblib import Parallel

from theorywb.base.errors import LimitError, NoAnswerError
from theorywb.base.estimate import Estimate
from theorywb.learning.true_curve.extrapolation import ANCHORS_OF_THE_RULE, LEAST_STEP, PART_OF_REACH
from theorywb.output.results import Progress
from theorywb.simulation.adaptive.budget import allocate
from theorywb.simulation.adaptive.measurement import Measurement
from theorywb.simulation.adaptive.simulator import LARGEST_N, Simulator

# All the numbers here are tuned. They decide the time and the width of the errors, but not whether the errors hold.

# Anchors are at least this factor apart, and at most so many.
_LEAST_RATIO = 1.2
_MOST_ANCHORS = 20

# The fewest data sets of one measurement may take this share of the budget. On the line many may cost about the same,
# and all of them together may take the second share.
_SHARE_OF_ONE = 0.25
_SHARE_OF_ALL_ON_THE_LINE = 1.0
_LEAST_SECONDS_OF_ONE = 0.1  # however small the budget is, so that the smallest n can be simulated
_REACH_PRECISION = 1.4  # the reach is found to within this factor

# Extrapolation magnifies the errors of the anchors that lead up to the reach, so they aim at a part of the tolerance.
_LEADING_TOLERANCE = 0.5

# The share of the budget for starting the measurements, and that of the rest for each later round. Each round learns
# from the errors that the one before it left.
_SHARE_FOR_STARTS = 0.35
_SHARES_OF_ROUNDS = (0.4, 1.0)

_STEPS = 100  # in which progress is reported


@dataclass
class Anchors:
    """Anchors are the simulated values of a curve. `values` has them by the name of a quantity, and then by n.

    `obstacle` says why some n was not simulated, if that was not for lack of time.
    """

    simulator: Simulator
    pool: Parallel
    progress: Progress | None = None
    values: dict[str, dict[int, Estimate]] = field(default_factory=dict)
    obstacle: str | None = None

    def measure(self, wanted: Sequence[int], seconds: float, tolerance: float) -> None:
        """Add the anchors from which the curve follows at the `wanted` n, within a budget and aiming at a tolerance."""
        counts = spread_out(sorted(set(wanted)))
        if not counts:
            return
        share = _SHARE_OF_ONE
        if self.simulator.sorts_inputs:
            share = min(share, _SHARE_OF_ALL_ON_THE_LINE / len(counts))
        planner = _Planner(self, most_seconds=max(share * seconds, _LEAST_SECONDS_OF_ONE))

        reach = planner.reach(counts[-1])
        leading = _leading_anchors(reach, counts) if reach < counts[-1] else []
        counts = sorted({*leading, *(count for count in counts if count <= reach)})
        groups = self.simulator.groups(counts)

        spent = 0.0
        measurements = []
        for group in groups:
            self._report(spent / seconds)
            measurement = planner.plan(group)
            if measurement:
                with self.noting_obstacle():
                    spent += measurement.start(_SHARE_FOR_STARTS * seconds / len(groups), self.pool)
                    measurements.append(measurement)

        is_leading = [not set(leading).isdisjoint(measurement.counts) for measurement in measurements]
        tolerances = [tolerance * (_LEADING_TOLERANCE if leads else 1) for leads in is_leading]
        self._refine(measurements, tolerances, spent, seconds)

    def _refine(self, measurements: list[Measurement], tolerances: list[float], spent: float, seconds: float) -> None:
        """Spend the rest of the budget on the measurements that need it, and keep their results."""
        for share in _SHARES_OF_ROUNDS:
            totals = allocate(measurements, tolerances, share * (seconds - spent))
            for measurement, total in zip(measurements, totals, strict=True):
                before = measurement.replicates
                if total > before:
                    self._report(spent / seconds)
                    with self.noting_obstacle():
                        measurement.extend(total, self.pool)
                    spent += (measurement.replicates - before) * measurement.seconds_each

        for measurement in measurements:
            with self.noting_obstacle():
                measurement.finish(self.pool)
                self._keep(measurement)

    def _keep(self, measurement: Measurement) -> None:
        """Store the results of a measurement. They replace any earlier ones at the same n."""
        for count, row in zip(measurement.counts, measurement.results, strict=True):
            for quantity, estimate in zip(measurement.experiment.quantities, row, strict=True):
                self.values.setdefault(quantity.name, {})[count] = estimate

    def _report(self, fraction_done: float) -> None:
        if self.progress:
            self.progress("Simulating", min(int(_STEPS * fraction_done), _STEPS), _STEPS)

    @contextmanager
    def noting_obstacle(self) -> Iterator[None]:
        """End a block in which a simulation is refused, and keep the reason. The curve then has one anchor fewer."""
        try:
            yield
        except (NoAnswerError, LimitError) as refusal:
            self.obstacle = str(refusal)


@dataclass
class _Planner:
    """A _Planner plans measurements whose fewest data sets take at most `most_seconds`, and each of them only once."""

    anchors: Anchors
    most_seconds: float
    _plans: dict[tuple[int, ...], Measurement | None] = field(default_factory=dict)

    def plan(self, counts: Sequence[int]) -> Measurement | None:
        """Return the measurement for a group of counts, or None if it is too dear or would be decided by rounding."""
        key = tuple(counts)
        if key not in self._plans:
            self._plans[key] = None
            with self.anchors.noting_obstacle():
                measurement = self.anchors.simulator.plan(counts, self.most_seconds)
                if measurement:
                    measurement.check_rounding()
                self._plans[key] = measurement
        return self._plans[key]

    def reach(self, largest: int) -> int:
        """Return `largest` if it can be simulated, and otherwise about the largest n that can, by bisection."""
        too_large = min(largest, LARGEST_N)
        if self.plan([too_large]):
            return too_large
        reached = 1
        while too_large > max(_REACH_PRECISION * reached, reached + 1):
            middle = max(round(sqrt(reached * too_large)), reached + 1)
            if self.plan([middle]):
                reached = middle
            else:
                too_large = middle
        return reached


def spread_out(counts: Sequence[int]) -> list[int]:
    """Return as many of some ascending counts as can be anchors, spread evenly in log n, and with both ends."""
    ratio = _LEAST_RATIO
    while True:
        kept = list(counts[-1:])
        for count in counts[-2::-1]:
            if log(kept[-1]) - log(count) >= log(ratio) or count == counts[0]:
                kept.append(count)
        if sum(count <= LARGEST_N for count in kept) <= _MOST_ANCHORS:
            return kept[::-1]
        ratio *= sqrt(_LEAST_RATIO)


def _leading_anchors(reach: int, counts: Sequence[int]) -> list[int]:
    """Return the anchors that lead up to the reach. A wanted count stands in for any that it is close to."""
    step = max(LEAST_STEP, PART_OF_REACH * log(reach))
    leading = set()
    for steps_back in range(ANCHORS_OF_THE_RULE):
        ideal = log(reach) - steps_back * step
        is_close = [count for count in counts if count <= reach and abs(log(count) - ideal) < log(_REACH_PRECISION)]
        leading.add(max(is_close) if is_close else max(1, round(exp(ideal))))
    return sorted(leading)

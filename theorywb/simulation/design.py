"""Laying out the experiments for one question: their cells, their test inputs and their engines."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from theorywb.model.targets import Teacher
from theorywb.model.truth import Truth
from theorywb.simulation.cells import Cells, Resolution, stratify
from theorywb.simulation.cells.base import finite_or_zero
from theorywb.simulation.engines.base import Workload
from theorywb.simulation.engines.choose import Engines
from theorywb.simulation.experiment import Experiment, one_thread
from theorywb.simulation.quantities import Ridge, inputs_seen, needs_probes
from theorywb.simulation.rare.effects import Sketch
from theorywb.simulation.rare.events import RareEvents
from theorywb.simulation.sampling import Sampler

_FEWEST_CELLS, _FEWEST_FOR_DETERMINANTS, _MOST_CELLS = 16, 96, 2048
_SKETCHED_CELLS = 32  # on the line, before they are refined
_LARGEST_N = 10**15  # beyond every engine, and within the range of doubles


@dataclass(frozen=True)
class Designer:
    """For the quantities `names`, on data sets of up to `largest` inputs."""

    sampler: Sampler
    noise: float
    names: Sequence[str]
    truth: Truth | Teacher | None
    seed: int
    largest: int
    ridge: Ridge = field(default_factory=Ridge)
    _known: dict[Resolution, Cells] = field(default_factory=dict)

    def experiment(self, counts: list[int], replicates: int | None, engine: str | None) -> Experiment:
        """With the cheapest engine for the ascending counts, unless one is named."""
        cells = self._cells(self._resolution(counts[-1])) if self._has_probes else self._coarse_cells(counts[-1])
        sizes = sorted({inputs_seen(name, count) for name in self.names for count in counts})
        rules = 2 * ("gibbs_printed" in self.names)
        work = Workload(sizes, len(cells.test_cells) * self._has_probes, rules, self.truth is not None)
        chosen = self._engines.cheapest(work, counts[-1], replicates, engine)
        return Experiment(
            self.sampler, chosen, work, cells, counts, self.names, self.noise, self.truth, self.seed, ridge=self.ridge
        )

    def rare_events(
        self, counts: Sequence[int], replicates: int, sizes: np.ndarray, largest_truth: float = np.inf
    ) -> RareEvents:
        """What so many data sets may miss of quantities that have about these `sizes`, by n and quantity."""

        def true_values(points: np.ndarray) -> np.ndarray:
            x = points + self.sampler.origin
            if isinstance(self.truth, Teacher):
                return finite_or_zero(np.sqrt(abs(self.truth.kernel(x, x))))
            values = self.truth(x) if self.truth else np.zeros(len(points))
            return finite_or_zero(values).clip(-largest_truth, largest_truth)

        sketch = Sketch(self.sampler, self._coarse_cells(max(counts)), true_values, self.noise, self.names)
        return RareEvents.of(sketch, counts, replicates, sizes)

    @cached_property
    def _engines(self) -> Engines:
        return Engines(self.sampler, self._coarse_cells(self.largest), self.noise)

    @property
    def _has_probes(self) -> bool:
        return any(map(needs_probes, self.names))

    def _resolution(self, n: int) -> Resolution:
        n, fewest = min(n, _LARGEST_N), _FEWEST_FOR_DETERMINANTS if "gibbs_printed" in self.names else _FEWEST_CELLS
        rarest = 1e-3 * min(1, self.noise / self.sampler.problem.trace.value) / n
        return Resolution(n, int(np.clip(4 * np.sqrt(n), fewest, _MOST_CELLS)), rarest, self._has_probes)

    def _coarse_cells(self, n: int) -> Cells:
        """Few enough for a matrix on them. Only the line ever has more."""
        resolution = self._resolution(n)
        if self.sampler.problem.inputs.is_line:
            resolution = replace(resolution, count=min(resolution.count, _SKETCHED_CELLS))
        return self._cells(resolution)

    def _cells(self, resolution: Resolution) -> Cells:
        if resolution not in self._known:
            with np.errstate(all="ignore"), one_thread():
                fixed = None if isinstance(self.truth, Teacher) else self.truth
                self._known[resolution] = stratify(self.sampler.problem, fixed, resolution)
        return self._known[resolution]

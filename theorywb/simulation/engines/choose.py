"""Picking the cheapest engine that can do a problem."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from theorywb.base.errors import InputError, LimitError, suggestion
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.kernels.markov import StateSpace, state_space
from theorywb.output.curves import count_text
from theorywb.simulation.cells import Cells
from theorywb.simulation.engines.base import Engine, Workload
from theorywb.simulation.engines.dense import Dense
from theorywb.simulation.engines.low_rank import Features, LowRank
from theorywb.simulation.engines.markov import Markov
from theorywb.simulation.sampling import Sampler

_NAMES = (Dense.name, Markov.name, LowRank.name)
_MOST_COORDINATES = 30_000_000
_FEW = 40  # inputs, for which no structure repays the search for it
_MOST_CHECKED = 100  # cells, at whose points a state-space form is checked for rounding
_POINTS_A_CELL, _MOST_POINTS = 4, 1500  # among which pivots are chosen
_SEARCH_SECONDS = 0.3  # what looking for low rank may cost


@dataclass(frozen=True)
class Engines:
    """The engines of a problem. Each kind of structure is looked for once, and only if it might be used.

    The `cells` lead the search to narrow features and rare inputs.
    """

    sampler: Sampler
    cells: Cells
    noise: float

    def cheapest(self, work: Workload, n: int, replicates: int | None, only: str | None) -> Engine:
        """Refuses an n that none can do."""
        if only is not None and only not in _NAMES:
            raise InputError(f"Unknown engine {only}. {suggestion(only, _NAMES)}")
        if n * (dim := self._kernel.space.dim) > _MOST_COORDINATES and dim > 1:
            raise LimitError(
                f"Cannot simulate n = {count_text(n)}: no engine holds over {_MOST_COORDINATES // dim} such inputs."
            )
        engines: list[Engine] = []
        for engine in self._candidates(n, only):
            if only in (None, engine.name):
                engines.append(engine)
                quick = replicates and n <= engine.largest() and replicates * engine.seconds(work) < _SEARCH_SECONDS
                if quick and engine.name == Markov.name:
                    break
        if able := [engine for engine in engines if n <= engine.largest()]:
            return min(able, key=lambda engine: engine.seconds(work))
        raise self._refusal(engines, n)

    def _refusal(self, engines: list[Engine], n: int) -> InputError:
        if not engines:
            return InputError(f"The formula {self._kernel.text} shows no Gauss–Markov structure.")
        best = max(engines, key=lambda engine: engine.largest())
        why = (
            "The kernel is neither Gauss–Markov nor, at this noise and under this density, of low enough rank"
            if best.name == Dense.name
            else f"That is beyond the memory or the precision of the {best.name} engine"
        )
        return LimitError(
            f"Cannot simulate n = {count_text(n)}. {why}: the largest n that works is {best.largest()}. "
            "The bounds hold at any n."
        )

    def _candidates(self, n: int, only: str | None) -> Iterator[Engine]:
        yield Dense(self._kernel, self.noise)
        if n <= _FEW and only is None:
            return
        if self._form:
            yield Markov(self._form, self.noise)
        if only or not self._form or self._form.order > 1:
            yield LowRank(self._features, self.noise).trimmed(min(n, 10**15))

    @cached_property
    def _kernel(self) -> Kernel:
        return self.sampler.kernel

    @cached_property
    def _form(self) -> StateSpace | None:
        if (points := self.sampler.problem.inputs.ascending_points()) is None:
            return None
        everywhere = np.arange(len(self.cells.masses))
        some = self.sampler.representatives(self.cells, everywhere[:: 1 + len(everywhere) // _MOST_CHECKED])
        ends = self.sampler.within(self.cells, everywhere[[0, -1]], np.array([[0.0, 1.0]]))[0]
        return state_space(self._kernel, np.unique(np.concatenate([points - self.sampler.origin, some, ends])))

    @cached_property
    def _features(self) -> Features:
        """The remainder is averaged half over the inputs' own spread of points, and half over points of each cell."""
        sampler, masses = self.sampler, self.cells.masses
        each = max(1, min(_POINTS_A_CELL, _MOST_POINTS // len(masses)))
        which = np.repeat(np.arange(len(masses)), each)
        with np.errstate(all="ignore"):
            everywhere, trial, weights = sampler.problem.inputs.probes()
            return Features.build(
                self._kernel,
                np.concatenate([everywhere - sampler.origin, sampler.representatives(self.cells, which, key=1)]),
                np.concatenate([trial - sampler.origin, sampler.representatives(self.cells, which, key=2)]),
                np.concatenate([weights, masses[which] / each]) / 2,
            )

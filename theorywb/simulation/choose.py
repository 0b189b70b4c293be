"""Picking the cheapest engine that can do a problem."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from theorywb.curves import count_text
from theorywb.errors import InputError, suggestion
from theorywb.model.kernel import Kernel
from theorywb.simulation.dense import Dense
from theorywb.simulation.engine import Engine, Workload
from theorywb.simulation.sampling import Sampler


@dataclass(frozen=True)
class Engines:
    sampler: Sampler
    noise: float

    def cheapest(self, work: Workload, only: str | None = None) -> Engine:
        return Dense(self.sampler.problem.kernel.shifted(self.sampler.problem.origin), self.noise)

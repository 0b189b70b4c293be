"""Labelled rows: each data set is some of them, and its error is measured on others."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from theorywb.base.errors import LimitError
from theorywb.model.targets import Labels
from theorywb.simulation.design import Designer
from theorywb.simulation.engines.base import Batch, Workload
from theorywb.simulation.engines.dense import LARGEST, Dense
from theorywb.simulation.experiment import Experiment
from theorywb.simulation.quantities import Gauge, inputs_seen
from theorywb.simulation.sampling import uniforms

_MOST_TESTED = 300  # rows, of those that a data set leaves


@dataclass(frozen=True)
class HeldOut(Experiment):
    """Rows are drawn without replacement, so the standard error is that over splits of these rows."""

    labels: np.ndarray | None = None

    @staticmethod
    def of(designer: Designer, labels: Labels, counts: Sequence[int]) -> HeldOut:
        if counts[-1] > (most := min(len(labels.values) - 1, LARGEST)):
            raise LimitError(f"A held-out error needs a row to test on, and here takes n up to {most}.")
        sizes = sorted({inputs_seen(name, count) for name in designer.names for count in counts})
        work = Workload(sizes, min(_MOST_TESTED, len(labels.values) - counts[-1]), 0, True)
        engine = Dense(designer.sampler.kernel, designer.noise)
        cells: Any = None  # rows are drawn as they are
        common = designer.names, designer.noise, None, designer.seed
        return HeldOut(
            designer.sampler, engine, work, cells, counts, *common, ridge=designer.ridge, labels=labels.values
        )

    def _draw(self, rows: range) -> tuple[Batch, Gauge, None]:
        assert self.labels is not None
        order = uniforms((self.seed, self.counts[-1], 0), rows, len(self.labels)).argsort(axis=1)
        seen, tested = order[:, : self.work.sizes[-1]], order[:, -self.work.probes :]
        points = self.sampler.problem.inputs.points - self.sampler.origin  # type: ignore[attr-defined]
        batch = Batch(points[seen], points[tested], np.empty((*tested.shape, 0)), self.labels[seen])
        weights = np.full(self.work.probes, 1 / self.work.probes)
        return batch, Gauge(self.noise, weights, self.labels[tested], self.ridge.noise_share), None

"""Many data sets of one size: drawing them in batches, measuring each, and pooling the results."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
from scipy.special import ndtri
from threadpoolctl import ThreadpoolController

from theorywb.base.errors import InputError, NoAnswerError
from theorywb.base.isolation import default_float_errors
from theorywb.model.kernels.kernel import factor_of
from theorywb.model.targets import Teacher
from theorywb.model.truth import Truth
from theorywb.simulation.cells import Cells
from theorywb.simulation.engines.base import BATCH_NUMBERS, Batch, Breakdown, Engine, Workload
from theorywb.simulation.quantities import Gauge, Ridge, before_any_input, inputs_seen
from theorywb.simulation.rare.heavy_tails import beyond_largest, largest
from theorywb.simulation.rare.tilting import Tilts
from theorywb.simulation.sampling import Sampler, nested_rules, uniforms

_TASK_SECONDS = 0.2
_MOST_TASKS = 2000
_EPSILON = np.finfo(float).eps
_NUDGE = 1e-11
_LIMIT_NUDGE = 2.0  # of a ridge that stands for 0, so that the change also shows what that ridge does
_WORST_ROUNDING = 0.02


@dataclass(frozen=True)
class Tally:
    """For each n and quantity: the mean of `count` data sets, its sum of squared deviations, and the mean bias.

    `largest` has the few largest values along a further axis.
    """

    count: int
    mean: np.ndarray
    deviation: np.ndarray
    bias: np.ndarray
    largest: np.ndarray

    @staticmethod
    def pooled(parts: Iterable[Tally]) -> Tally:
        parts = list(parts)
        count = sum(part.count for part in parts)
        mean, bias = np.sum([part.count / count * np.array([part.mean, part.bias]) for part in parts], axis=0)
        deviation = np.sum([part.deviation + part.count * (part.mean - mean) ** 2 for part in parts], axis=0)
        return Tally(count, mean, deviation, bias, largest(np.concatenate([part.largest for part in parts], axis=-1)))

    @property
    def standard_error(self) -> np.ndarray:
        return np.sqrt(self.deviation / (self.count - 1) / self.count)


@dataclass(frozen=True)
class Experiment:
    """The quantities `names` at each of `counts`, all from the leading inputs of the same data sets.

    With `tilts`, a data set of weight w counts as guess + w·(value − guess). Since E w = 1 that is unbiased, whatever
    the `guess` for each n and quantity; a good one keeps the scatter of the weights out of the error.
    """

    sampler: Sampler
    engine: Engine
    work: Workload
    cells: Cells
    counts: Sequence[int]
    names: Sequence[str]
    noise: float
    truth: Truth | Teacher | None
    seed: int
    tilts: Tilts | None = None
    guess: Any = 0.0
    ridge: Ridge = field(default_factory=Ridge)

    @property
    def seconds(self) -> float:
        """Roughly what a data set costs."""
        points = (self.work.sizes[-1] + self.work.probes) * isinstance(self.truth, Teacher)
        return self.engine.seconds(self.work) + 1e-4 * bool(points) + 3e-8 * points**2 + 3e-11 * points**3

    @property
    def _batch_size(self) -> int:
        coordinates = (self.counts[-1] + self.work.probes) * self.sampler.problem.kernel.space.dim
        return max(1, int(BATCH_NUMBERS / max(self.engine.footprint(self.work), coordinates)))

    def tasks(self, replicates: int) -> list[range]:
        """The data sets, in runs that are each worth sending to a worker."""
        size = max(_TASK_SECONDS / self.seconds, replicates / _MOST_TASKS)
        return _runs(range(replicates), self._batch_size * max(1, int(size / self._batch_size)))

    def run(self, rows: range) -> Tally:
        with one_thread(), default_float_errors():
            return Tally.pooled(self._tally(part) for part in _runs(rows, self._batch_size))

    def errors(self, tally: Tally) -> np.ndarray:
        """The standard errors, with what approximation and rounding may add to them.

        Rounding leaves a relative error of the order of n ε K(x, x)/s. Unless a thousand times that is still small
        beside the standard error, it is measured: a nudge too slight to change the exact answer changes every rounding.
        """
        errors, size = np.hypot(tally.standard_error, tally.bias), abs(tally.mean)
        expected = _EPSILON * (100 + self.work.sizes[-1] * self.sampler.problem.trace.value / self.noise)
        if expected < 1e-7 and (1000 * expected * size <= errors).all():
            return errors
        batch, gauge, _ = self._draw(range(min(self._batch_size, 16)))
        nudge = _LIMIT_NUDGE if self.ridge.is_limit else _NUDGE
        nudged = replace(self, engine=replace(self.engine, noise=self.noise * (1 + nudge)))
        moved = replace(batch, inputs=batch.inputs * (1 - _NUDGE), probes=batch.probes * (1 - _NUDGE))
        with one_thread():
            same = replace(gauge, noise_share=gauge.noise_share / (1 + nudge))
            change = abs(self._measure(batch, gauge)[0] - nudged._measure(moved, same)[0]).mean(axis=-1)
        if not (4 * change <= _WORST_ROUNDING * size + self.ridge.floor).all():
            raise self._beyond_doubles()
        return np.hypot(errors, 4 * change + min(expected, 1e-7) * size)

    def beyond_largest(self, tally: Tally) -> np.ndarray:
        """What data sets with larger values than any that was drawn may add."""
        ceilings = [before_any_input(name, self.sampler.problem.trace.value, self.noise) for name in self.names]
        return beyond_largest(tally.largest, tally.count, np.array(ceilings))

    def _draw(self, rows: range) -> tuple[Batch, Gauge, np.ndarray | None]:
        """Data sets, how to measure them, and if they are tilted, the cell of each input."""
        n, width, key = self.counts[-1], self.sampler.width, (self.seed, self.counts[-1])
        if self.tilts is None:
            which, inputs = None, self.sampler.drawn(uniforms((*key, 0), rows, n * width))
        else:
            which = self.tilts.drawn(uniforms((*key, 3), rows, n + 1))
            inputs = self.sampler.within(self.tilts.cells, which, uniforms((*key, 4), rows, n * width))
        inputs, m = inputs[:, : self.work.sizes[-1]], self.work.probes
        stream, weights = 5 if self.tilts else 1, self.cells.test_weights[:m]
        probes = self.sampler.within(self.cells, self.cells.test_cells[:m], uniforms((*key, stream), rows, m * width))
        rules = np.empty((len(rows), m, 0))
        if self.work.rules:
            rules = nested_rules(weights, uniforms((*key, 2), rows, m // 2))
        if isinstance(self.truth, Teacher):
            normal = ndtri(uniforms((*key, 6), rows, inputs.shape[1] + m).clip(1e-300))
            points = np.concatenate([probes, inputs], axis=1) + self.sampler.origin
            factors = (factor_of(self.truth.kernel.gram(x)) for x in points)
            drawn = np.array([L @ own[: L.shape[1]] for L, own in zip(factors, normal, strict=True)])
            tested, seen = drawn[:, :m], drawn[:, m:]
        else:
            seen, tested = self._true(inputs), self._true(probes)  # type: ignore[assignment]
        return Batch(inputs, probes, rules, seen), Gauge(self.noise, weights, tested, self.ridge.noise_share), which

    def _true(self, points: np.ndarray) -> np.ndarray | None:
        if self.truth is None or isinstance(self.truth, Teacher):
            return None
        x = points + self.sampler.origin
        values = np.concatenate([self.truth(part) for part in np.array_split(x, 1 + x.size // 2**18, axis=1)], axis=1)
        if not np.isfinite(values).all():
            raise InputError(
                f"The {self.truth.what} is not real and finite at x = {x[~np.isfinite(values)][0].round(6)}."
            )
        return values

    def _tally(self, rows: range) -> Tally:
        batch, gauge, which = self._draw(rows)
        values, biases = self._measure(batch, gauge)
        if self.tilts is not None and which is not None:
            by_size = {size: self.tilts.weights(which[:, :size]) for size in self.work.sizes}
            weights = np.array([[by_size[inputs_seen(name, n)] for name in self.names] for n in self.counts])
            values, biases = self.guess[..., None] + weights * (values - self.guess[..., None]), weights * biases
        count = values.shape[-1]
        return Tally(count, values.mean(axis=-1), count * values.var(axis=-1), biases.mean(axis=-1), largest(values))

    def _measure(self, batch: Batch, gauge: Gauge) -> np.ndarray:
        """Values and biases, by n, quantity and data set."""
        found = np.empty((2, len(self.counts), len(self.names), len(batch.inputs)))
        wanted: dict[int, list[tuple[int, int]]] = {size: [] for size in self.work.sizes}
        for i, j in np.ndindex(found.shape[1:3]):
            wanted[inputs_seen(self.names[j], self.counts[i])].append((i, j))
        try:
            with np.errstate(all="ignore"):
                for size, posterior in zip(wanted, self.engine.posteriors(batch, self.work.sizes), strict=True):
                    for i, j in wanted[size]:
                        found[:, i, j] = gauge(self.names[j], posterior)
        except Breakdown:
            raise self._diagnosis(batch) from None
        if not (abs(found) < 1e150).all():
            raise self._diagnosis(batch)
        return found

    def _diagnosis(self, batch: Batch) -> Exception:
        """Whether a failure is the fault of the kernel or of the arithmetic."""
        kernel = self.sampler.kernel
        samples = [x[:1500] for x in np.concatenate([batch.probes, batch.inputs], axis=1)]
        for x in samples:
            matrix = kernel.gram(x)
            if not np.isfinite(matrix).all():
                return InputError(f"The kernel {kernel.text} is not real and finite on some of the inputs drawn.")
            eigenvalues = np.linalg.eigvalsh(matrix)
            if eigenvalues[0] < -1e-11 * eigenvalues[-1]:
                return InputError(
                    f"The kernel {kernel.text} is not positive semidefinite on its domain: its matrix on {len(x)} of "
                    f"the inputs drawn has the eigenvalue {eigenvalues[0]:.3g}."
                )
        return self._beyond_doubles()

    def _beyond_doubles(self) -> NoAnswerError:
        if self.ridge.is_limit:
            return NoAnswerError(
                f"At n = {self.counts[-1]} and without a ridge, rounding would decide the result: the kernel's matrix "
                "is singular in double precision. Use a ridge, or some noise, or fewer samples."
            )
        return NoAnswerError(
            f"At n = {self.counts[-1]}, a noise variance of {self.noise:g} is lost in the rounding of the kernel's "
            "matrix, so a simulation in double precision cannot be trusted. Use more noise or fewer samples."
        )


def _runs(rows: range, size: int) -> list[range]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def one_thread() -> Any:
    """A context for linear algebra on one thread, since the number of threads would show in the last bits."""
    return _threads().limit(limits=1)


@cache
def _threads() -> ThreadpoolController:
    return ThreadpoolController()

"""Gauss–Markov kernels, in time linear in n."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from theorywb.model.kernels.markov import StateSpace
from theorywb.simulation.engines.base import BATCH_NUMBERS, Batch, Posterior, Workload, checked
from theorywb.simulation.engines.segments import Segments, coupled, inner, join, points, sweep, times

LARGEST = 20_000_000
# N = s ∂v/∂s and tr KG = −s ∂logdet/∂s. Giving s this imaginary part yields both, free of any cancellation.
_STEP = 1e-20
_STRETCH = 2**17  # inputs taken at a time, over the state's size: few enough to stay in the processor's cache
_WIDE = 100  # observations in a step of the filters, from which they beat joining


@dataclass(frozen=True)
class Markov:
    form: StateSpace
    noise: float
    name: ClassVar[str] = "markov"

    def largest(self) -> int:
        return LARGEST

    def seconds(self, work: Workload) -> float:
        d, m, n = self.form.order, work.probes, work.sizes[-1]
        if not (m or work.truth) and _wide(BATCH_NUMBERS // self.footprint(work), work.sizes):
            return n * (3e-7 + 1.5e-8 * len(work.sizes) + 4e-7 * d**2 + 4e-9 * d**3 * len(work.sizes))
        joins = sum((size + m) * (1 + work.rules) + 2 * m * (2 + np.log2(1 + size / max(m, 1))) for size in work.sizes)
        return joins * (1.2e-7 + 6e-8 * d**2 + 1e-8 * d**3) * (1 + 0.8 * work.truth)

    def footprint(self, work: Workload) -> float:
        return 10 * self.form.order**2 * (work.sizes[-1] + 2 * work.probes + 1)

    def posteriors(self, batch: Batch, sizes: Sequence[int]) -> Iterator[Posterior]:
        if _wide(len(batch.inputs), sizes) and not batch.probes.size and batch.targets is None:
            yield from (Posterior(logdet, batch.probes, None) for logdet in self._filtered(batch.inputs, sizes))
        else:
            yield from (self._posterior(batch, size) for size in sizes)

    def _filtered(self, inputs: np.ndarray, sizes: Sequence[int]) -> np.ndarray:
        """log det(I + K/s) by size and data set, from Kalman filters that all step along the sorted inputs together.

        The filter of a size passes over the inputs that were drawn later. A step does less arithmetic than a join, but
        is a turn of a Python loop.
        """
        form, s, limits = self.form, self.noise, np.array(sizes)[:, None]
        drawn, x = inputs.argsort(axis=1).T, np.sort(inputs, axis=1).T.copy()[:, None]
        transitions = np.moveaxis(form.transition(x, np.concatenate([x[:1], x[:-1]])), 2, 0)
        sources, readers = (np.moveaxis(part(x), 1, 0) for part in (form.source, form.reader))
        logdet, least = np.zeros((2, len(sizes), len(inputs)))
        explained = np.zeros((form.order, form.order, *logdet.shape))
        for A, g, h, position in zip(transitions, sources, readers, drawn, strict=True):
            explained = times(times(A, explained), A.swapaxes(0, 1))
            c = g - times(h[None], explained)[0]
            variance, seen = times(h[None], c[:, None])[0, 0], position < limits
            explained += c[:, None] * (c * (seen / (s + variance)))
            logdet += np.log1p(variance * seen / s)
            np.minimum(least, variance, out=least)
        checked(least.T, (sources * readers).sum(axis=(1, 2)).T + 1e-6 * s)
        return logdet

    def _posterior(self, batch: Batch, size: int) -> Posterior:
        count, m = batch.probes.shape
        x, observed, targets = _lined_up(batch, size)
        precision = (1 - 1j * _STEP if len(targets) else 1) / self.noise
        whole, before, after = self._sweep(x, observed, precision, targets, ~observed)
        g, h = (part(batch.probes.ravel())[:, None] for part in (self.form.source, self.form.reader))
        # Given the inputs to its left, a probe's covariance with those to its right is U c.
        S, J = before.explained, after.information
        c = g - times(S, h)
        solved, _ = coupled(S, J, np.concatenate([c, before.forward - times(S, after.backward)], axis=1))
        variance = (inner(h, c) - inner(c, times(J, solved[:, :1]))).reshape(count, m)
        logdet = whole.logdet[0, 0]
        found = Posterior(
            logdet=logdet.real,
            variance=checked(variance.real, inner(h, g).reshape(count, m)),
            fredholm=self._fredholm(x, observed, batch.rules) - logdet.real[:, None],
        )
        if not len(targets):
            return found
        mean = inner(h, before.forward) + inner(c, after.backward - times(J, solved[:, 1:]))
        return replace(
            found,
            fit=whole.fit[0, 0].real,
            freedom=-logdet.imag / _STEP,
            mean=mean.real.reshape(count, m),
            scatter=variance.imag / _STEP,
        )

    def _fredholm(self, x: np.ndarray, observed: np.ndarray, rules: np.ndarray) -> np.ndarray:
        """log det(I + K/s) when each probe too is observed, with the noise variance s over its weight."""
        found = np.empty((len(x), rules.shape[2]))
        for k in range(rules.shape[2]):
            weights = np.ones(x.shape)
            weights[~observed] = rules[:, :, k].ravel()
            whole, _, _ = self._sweep(x, weights, 1 / self.noise, np.empty((0, *x.shape)), np.zeros_like(observed))
            found[:, k] = whole.logdet[0, 0]
        return found

    def _sweep(
        self, x: np.ndarray, weights: np.ndarray, precision: Any, targets: np.ndarray, wanted: np.ndarray
    ) -> tuple[Segments, Segments, Segments]:
        """Each data set as one run; and at each wanted point, the runs up to and including it, and those after it."""
        form, stretches, length = self.form, [], _STRETCH // self.form.order
        for start in range(0, x.shape[1], length):
            part = np.s_[..., start : start + length]
            here = x[part]
            previous = np.concatenate([x[:, max(start - 1, 0), None], here[:, :-1]], axis=1)
            A = form.transition(here, previous)
            runs = points(A, form.source(here), form.reader(here), weights[part] * precision, targets[part])
            places = np.flatnonzero(wanted[part])
            whole, before, after = sweep(runs, places)
            stretches.append((whole, join(before, runs.take(places)), after, places // here.shape[1]))
        if len(stretches) == 1:
            return stretches[0][:3]

        wholes, befores, afters, rows = zip(*stretches, strict=True)
        runs = Segments(*(np.stack(fields, axis=-1) for fields in zip(*wholes, strict=True)))
        whole, earlier, later = sweep(runs, np.arange(runs.logdet.size))
        before, after = (
            Segments(*(np.concatenate(f, axis=-1) for f in zip(*s, strict=True))) for s in (befores, afters)
        )
        home = np.concatenate([row * len(rows) + i for i, row in enumerate(rows)])
        order = np.argsort(home, kind="stable")
        return whole, join(earlier.take(home), before).take(order), join(after, later.take(home)).take(order)


def _wide(count: float, sizes: Sequence[int]) -> bool:
    """Whether filters on so many data sets would have enough to do in a step, and not too much to pass over."""
    return count * sum(sizes) >= _WIDE * sizes[-1] > 0 and 10 * sum(sizes) >= len(sizes) * sizes[-1]


def _lined_up(batch: Batch, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The inputs and probes in order; which of them are inputs; and the targets, in one row or none."""
    inputs, probes = batch.inputs[:, :size], batch.probes
    x = np.concatenate([inputs, probes], axis=1)
    x.sort(axis=1)
    observed = np.ones(x.shape, dtype=bool)
    for flags, line, own in zip(observed, x, probes, strict=True) if probes.size else ():
        # Probes that coincide take successive places.
        flags[line.searchsorted(own) + np.arange(len(own)) - own.searchsorted(own)] = False
    targets = np.zeros((int(batch.targets is not None), *x.shape))
    if batch.targets is not None:
        targets[0][observed] = np.take_along_axis(batch.targets, inputs.argsort(axis=1), axis=1).ravel()
    return x, observed, targets

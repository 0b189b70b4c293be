"""Smooth kernels, in time linear in n: K(x, y) = φ(x)ᵀφ(y) + R(x, y), with a remainder R that is measured.

The features φ are the columns of a pivoted Cholesky factor, so R is a covariance. With δ = tr R_X/s, leaving it out
lowers log det(I + K_X/s) by at most δ, and a posterior variance v by at most 2δv + 2R(x, x).
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.linalg import blas

from theorywb.model.kernels.kernel import Kernel
from theorywb.simulation.engines.base import (
    Batch,
    Posterior,
    Workload,
    checked,
    factorise,
    logdet,
    solve_lower,
    squares,
)

MOST_FEATURES = 600
LARGEST = 30_000_000
AIM = 1e-6  # for δ
TOLERATED = 2.5e-4
_ROUNDING = 4e-15
_ENTRIES = 2**17  # of the kernel, evaluated at a time


@dataclass(frozen=True)
class Features:
    """φ(x) = L⁻¹K(Z, x), for pivots Z with K_Z = LLᵀ. `remainders[r]` is E R(x, x) if only r of them are used."""

    kernel: Kernel
    pivots: np.ndarray
    factor: np.ndarray
    remainders: np.ndarray

    @staticmethod
    def build(kernel: Kernel, candidates: np.ndarray, trial: np.ndarray, weights: np.ndarray) -> Features:
        """Pivots from among the candidates; the remainder is averaged over other points, `trial`, with the weights."""
        points, choices = np.concatenate([candidates, trial]), len(candidates)
        left = kernel(points, points).copy()
        scale = np.maximum(left[:choices], left[choices:] @ weights)
        columns = np.empty((MOST_FEATURES, len(points)))
        chosen: list[int] = []
        remainders = [left[choices:] @ weights]
        for k in range(MOST_FEATURES):
            best = int(np.argmax(left[:choices] / scale))
            if not left[best] > _ROUNDING * scale[best]:
                break
            column = kernel.gram(points, points[best : best + 1])[:, 0] - columns[:k, best] @ columns[:k]
            columns[k] = column / np.sqrt(left[best])
            left -= columns[k] ** 2
            chosen.append(best)
            remainders.append(abs(left[choices:]) @ weights)
        return Features(kernel, points[chosen], np.tril(columns[: len(chosen), chosen].T), np.array(remainders))

    def leading(self, rank: int) -> Features:
        return Features(self.kernel, self.pivots[:rank], self.factor[:rank, :rank].copy(), self.remainders[: rank + 1])

    def __call__(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """φ at the points of each data set, and R(x, x)."""
        flat, rank = x.reshape(-1, *x.shape[2:]), len(self.pivots)
        values = self.kernel.gram(self.pivots, flat).T
        if values.size:
            values = blas.dtrsm(1.0, self.factor.T, values, side=1, overwrite_b=True)
        values = np.ascontiguousarray(values).reshape(*x.shape[:2], rank)
        prior = self.kernel(x, x)
        return values, checked(prior - squares(values), prior + self.remainders[0])


@dataclass(frozen=True)
class LowRank:
    features: Features
    noise: float
    name: ClassVar[str] = "low-rank"

    def trimmed(self, n: int) -> LowRank:
        """With no more features than n inputs need."""
        delta = self._delta(n)
        return replace(self, features=self.features.leading(int(np.argmax(delta <= max(AIM, np.nanmin(delta))))))

    def _delta(self, n: int) -> np.ndarray:
        """δ for each rank; while the data are too few to outweigh the noise, the remainder's share of the trace."""
        remainders = self.features.remainders
        return remainders * max(n / self.noise, 1 / remainders[0])

    def largest(self) -> int:
        least = np.nanmin(self.features.remainders)
        if least > TOLERATED * self.features.remainders[0]:
            return 0
        return int(float(f"{min(LARGEST, TOLERATED * self.noise / max(least, 1e-200)):.1g}"))

    def seconds(self, work: Workload) -> float:
        r, m = len(self.features.pivots), work.probes
        each = (
            5e-6 + (1e-8 + 5e-11 * r) * r * r * (1 + work.rules + work.truth) + 1e-10 * m * r * r * (1 + 2 * work.truth)
        )
        return (work.sizes[-1] + m) * (5e-8 + 1.2e-8 * r + 1e-10 * r * r) + 2 * len(work.sizes) * each

    def footprint(self, work: Workload) -> float:
        r = len(self.features.pivots)
        return 4 * r * (work.sizes[-1] + work.probes + r)

    def posteriors(self, batch: Batch, sizes: Sequence[int]) -> Iterator[Posterior]:
        s, count, rank = self.noise, len(batch.inputs), len(self.features.pivots)
        probed, unexplained = self.features(batch.probes)
        gram, moments = np.zeros((count, rank, rank)), np.zeros((count, 1, rank))
        missed, energy = np.zeros(count), np.zeros(count)
        step, done = max(1, _ENTRIES // (count * rank)), 0
        for size in sizes:
            for start in range(done, size, step):
                part = slice(start, min(start + step, size))
                values, remainder = self.features(batch.inputs[:, part])
                gram += values.mT @ values
                missed += abs(remainder).sum(axis=1)
                if batch.targets is not None:
                    moments += batch.targets[:, None, part] @ values
                    energy += (batch.targets[:, part] ** 2).sum(axis=1)
            done = size

            # The weights' posterior covariance is s(ΦᵀΦ + sI)⁻¹.
            factors = gram.copy()
            total = np.log1p(factorise(factors, s) / s).sum(axis=1)
            whitened = solve_lower(factors, probed)
            joint = [logdet(gram + probed.mT * w[:, None] @ probed, s) - total for w in np.moveaxis(batch.rules, -1, 0)]
            found = Posterior(
                logdet=total,
                variance=unexplained + s * squares(whitened),
                fredholm=np.transpose(joint),
                truncation=4 * np.maximum(missed / s, self._delta(size)[-1]),
            )
            if batch.targets is not None:
                inverses = solve_lower(factors, np.broadcast_to(np.eye(rank), gram.shape)).mT
                surprises, weights = solve_lower(factors, moments), whitened @ inverses
                found = replace(
                    found,
                    fit=(energy - squares(surprises)[:, 0]) / s,
                    freedom=(inverses @ gram * inverses).sum(axis=(1, 2)),
                    mean=(whitened @ surprises.mT)[:, :, 0],
                    scatter=s * (weights @ gram * weights).sum(axis=2),
                )
            yield found

"""An operator A ≤ K of finite rank, and what the traces of K − A and K² − A² say of the eigenvalues and sums of K.

Each eigenvalue λ_k of K is at least the a_k of A. So Σ g(λ_k) − Σ g(a_k) = ∫ g′ dμ, where the density of μ is the
number of intervals [a_k, λ_k] that hold a point. Its mass is τ = tr K − tr A, and its mean is η/2τ with
η = tr K² − tr A².
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import mpmath as mp
import numpy as np
from flint import arb

from theorywb.base.estimate import Estimate
from theorywb.spectra.core.head import BallHead, DoubleHead, Head, Window, merge_overlapping
from theorywb.spectra.core.safety import SAFETY
from theorywb.spectra.core.summand import Summand
from theorywb.spectra.core.tail import Request, Tail


@dataclass(frozen=True, eq=False)
class Minorant:
    """Descending `values` with their `counts`, each off by up to `noise`; τ as `left`, and η as `left_squared`.

    `functions(x, count)` are the first orthonormal eigenfunctions. `rivals` are the values by other quadratures: by
    independent random ones if `is_random`, of which `values` has the average matrix.

    The first `apart` values are those of a trend, and dwarf the others. What K adds to them is then in their
    `further_errors`, and not in τ and η.
    """

    values: np.ndarray
    counts: np.ndarray
    noise: float
    left: Estimate
    left_squared: Estimate
    functions: Callable[[np.ndarray, int], np.ndarray]
    rivals: tuple[np.ndarray, ...] = ()
    is_random: bool = False
    apart: int = 0
    further_errors: np.ndarray | float = 0.0

    @cached_property
    def positions(self) -> np.ndarray:
        """How many eigenvalues there are up to the last copy of each."""
        return np.cumsum(self.counts.astype(float))

    def leading(self, count: int) -> np.ndarray:
        """For each of the first eigenvalues, its index among the `values`."""
        return np.searchsorted(self.positions, np.arange(1, min(count, self.positions[-1]) + 1))

    def quadrature_error(self, value: np.ndarray, rivals: np.ndarray) -> np.ndarray:
        """A random rule biases a sum, and spreads a repeated eigenvalue, less than each of its parts does."""
        if not len(rivals):
            return 0 * value
        gaps = rivals - value
        return 2 * np.sqrt((gaps**2).mean(axis=0) / len(gaps)) if self.is_random else SAFETY * abs(gaps).max(axis=0)

    def shortfalls(self, coarser: Minorant | None) -> np.ndarray:
        """λ_k − a_k: at most what τ and η allow, and less if a coarser minorant is nearly the same."""
        squared = max(self.left_squared.value, 0) + self.left_squared.error
        found = np.minimum(squared / (np.sqrt(self.values**2 + squared) + self.values), _most(self.left))
        if coarser:
            before = np.append(coarser.values, -np.inf)[np.searchsorted(coarser.positions, self.positions)]
            shares = abs(self.values - before) / self.values
            # A mode that both lack moves every later one up a place, so a change counts for its neighbours too.
            padded = np.pad(shares, 2, mode="edge")
            found = np.minimum(
                found, SAFETY * self.values * np.max([padded[k : k + len(shares)] for k in range(5)], axis=0)
            )
        return found


class Solver(ABC):
    """Ever larger minorants, of which each takes about five times the work of the one before."""

    levels = 3

    def __init__(self) -> None:
        self._known: dict[int, Minorant] = {}

    @abstractmethod
    def _solve(self, level: int) -> Minorant: ...

    def minorant(self, level: int) -> Minorant:
        if level not in self._known:
            self._known[level] = self._solve(level)
        return self._known[level]

    def is_whole(self, level: int) -> bool:
        """Whether the minorant is known to be the kernel itself, but for rounding."""
        return False

    def shortfalls(self, level: int) -> np.ndarray:
        return self.minorant(level).shortfalls(self.minorant(level - 1) if level else None)

    def errors(self, level: int) -> np.ndarray:
        own = self.minorant(level)
        return (
            self.shortfalls(level)
            + own.noise
            + own.further_errors
            + own.quadrature_error(own.values, np.array(own.rivals))
        )

    def resolved(self, level: int) -> int:
        """How many of the first values are known to a digit or so."""
        return int(np.append(self.errors(level) > self.minorant(level).values / 2, True).argmax())

    def listed(self, level: int, request: Request) -> BallHead:
        own, count = (
            self.minorant(level),
            min(self.resolved(level), 200 * request.count if request.distinct else request.count),
        )
        balls = map(arb, own.values[:count], self.errors(level))
        levels = list(zip(balls, map(int, own.counts), strict=False))
        return BallHead(
            [*merge_overlapping(levels)] if request.distinct else levels,
            "standard_error" if own.is_random else "estimate",
        )


@dataclass(frozen=True, eq=False)
class MinorantHead(Head):
    minorant: Minorant

    def total(self, summand: Summand, window: Window | None = None) -> Estimate:
        own = self.minorant
        value = DoubleHead(np.sqrt(own.values), 0 * own.values, own.counts.astype(float)).total(summand)
        rivals = np.array([summand(np.maximum(rival, 0)).sum() for rival in own.rivals])
        error = self._rounding(summand) + float(own.quadrature_error(np.array(float(value.value)), rivals))
        return value + Estimate(mp.mpf(0), mp.mpf(error), "standard_error" if own.is_random else "estimate")

    def _rounding(self, summand: Summand) -> float:
        """An error in an eigenvalue of A is made up for in τ, so only the bend of g counts."""
        own = self.minorant
        slopes = summand.with_slope(np.append(own.values, 1e-300))[1]
        further = np.sum(own.further_errors * abs(slopes[:-1]))
        return own.noise * (own.counts.astype(float) @ abs(slopes[:-1] - slopes[-1])) + further


@dataclass(frozen=True, eq=False)
class WholeSpectrum(MinorantHead):
    """A minorant that has the kernel's own rank. No eigenvalue lies beyond it, so a sum has no tail at any z."""

    def _rounding(self, summand: Summand) -> float:
        """The change in the sum if every eigenvalue is off by the noise, and by all the trace that is left."""
        own = self.minorant
        noise = own.noise + own.further_errors
        doubt = noise + _most(own.left)
        terms = summand(own.values)
        if_larger = abs(summand(own.values + doubt) - terms)
        if_smaller = abs(summand(np.maximum(own.values - noise, 0)) - terms)
        return float(own.counts.astype(float) @ np.maximum(if_larger, if_smaller))


@dataclass(frozen=True, eq=False)
class TwoMoments(Tail):
    """The least and the most that ∫ g′ dμ can be."""

    minorant: Minorant
    shortfalls: np.ndarray

    def total(self, summand: Summand, request: Request, scale: arb) -> Estimate:
        own = self.minorant
        masses = max(own.left.value - own.left.error, 0), _most(own.left)
        moments = max(own.left_squared.value - own.left_squared.error, 0) / 2, _most(own.left_squared) / 2
        top = own.values[own.apart] + self.shortfalls[own.apart] + own.noise
        ranges = [mass * _range_of_mean(summand, min(m / mass, top), top) for mass in masses for m in moments if mass]
        low, high = min([r[0] for r in ranges] + [0] * (not masses[0])), max([r[1] for r in ranges], default=0)
        if summand.is_standard and summand.order == 1 and summand.pole <= 1:
            high = max(low, min(high, self._most_beside_resolved(summand, masses[1], moments[0])))
        return Estimate(mp.mpf(low + high) / 2, mp.mpf(high - low) / 2)

    def _most_beside_resolved(self, summand: Summand, mass: float, moment: float) -> float:
        """For a convex, falling g′. The resolved eigenvalues hold only so much of η, and the rest lies below them."""
        own = self.minorant
        values = own.values[own.apart :]
        short = (self.shortfalls + own.noise)[own.apart :]
        held = np.append(0, np.cumsum(own.counts[own.apart :].astype(float) * short * (values + short / 2))[:-1])
        ceilings = np.maximum.accumulate((values + short)[::-1])[::-1]
        slopes = summand.with_slope(np.append(ceilings, 1e-300))[1]
        gains = np.minimum(np.maximum(moment - held, 0) / ceilings, mass) * (slopes[-1] - slopes[:-1])
        return float(mass * slopes[-1] - gains.max())


def _most(amount: Estimate) -> float:
    return float(max(amount.value, 0) + amount.error)


def _range_of_mean(summand: Summand, mean: float, top: float) -> np.ndarray:
    """Of g′ under any distribution on [0, top] with this mean. The extremes lie on two points."""
    mean = max(mean, 1e-300)
    least = min(mean, 1 / max(float(summand.z), 1e-100)) / 1000
    below, above = np.append(1e-300, np.geomspace(least, mean, 80))[:, None], np.geomspace(mean, top, 80)
    share = np.clip((mean - below) / np.maximum(above - below, 1e-300), 0, 1)
    chords = (1 - share) * summand.with_slope(below)[1] + share * summand.with_slope(above)[1]
    return np.array([chords.min(), chords.max()])

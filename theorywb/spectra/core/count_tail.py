"""A tail that follows a law for the number N of eigenvalues above λ."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import mpmath as mp
import numpy as np
import scipy  # it loads its subpackages, which are slow to import, on first use
from flint import arb

from theorywb.base.estimate import Estimate
from theorywb.intervals.quadrature import composite
from theorywb.spectra.core.counting import REACH, SmoothedCounts
from theorywb.spectra.core.head import DoubleHead
from theorywb.spectra.core.safety import SAFETY, disagreement
from theorywb.spectra.core.summand import RationalSummand, Summand
from theorywb.spectra.core.tail import Leftover, Request, Tail

_NODES = 12
_PANEL, _PAST_THE_KNEE = 1.5, 42  # in t = −log λ; that far beyond log z, a summand is a power of λ to 18 digits
_LONG_PANEL, _LAST_T = 6.0, 700  # further panels let the law's lower terms die out, while its counts stay doubles
_UNEXPLAINED = 30  # a law that misses the trace by this many times its own error has missed some eigenvalues


class Coordinate(Protocol):
    """An increasing function u of t = −log λ, in which the counts were smoothed and the law is written."""

    @property
    def lowest(self) -> float:
        """The least u at which it may be used."""

    def at(self, t: np.ndarray) -> np.ndarray: ...

    def depth(self, u: np.ndarray) -> np.ndarray:
        """The t at u."""

    def pace(self, u: np.ndarray) -> np.ndarray:
        """du/dt."""

    def ripple(self, summand: Summand, centre: float, width: float) -> float:
        """What the steps of N, which a law smooths over, can add to the sum, in units of one term."""


class Depth:
    """The coordinate u = t."""

    lowest = -np.inf

    def at(self, t: np.ndarray) -> np.ndarray:
        return t

    depth = at

    def pace(self, u: np.ndarray) -> np.ndarray:
        return np.ones_like(u)

    def ripple(self, summand: Summand, centre: float, width: float) -> float:
        """By Poisson's formula, for steps of the length that they have where the summand bends."""
        step = width / 1.25 * np.exp(min(0, (centre - summand.log_z) / 50))
        return 8 * np.exp(-2 * np.pi**2 / step) * (1 + 2 * np.pi / step) ** 2


@dataclass(frozen=True, eq=False)
class CountTail(Tail):
    """∫ g dN, which takes over from the head under a Gaussian window at the last centre of the staircase.

    `laws` give N less a constant: the best law, and then the rivals that the head cannot rule out. The error is their
    disagreement times `caution`, the `miss` of the best in eigenvalues, and a relative `slack` that they all share.
    If a `leftover` of the `head` is given, the error also grows by what the law misses of it. A `derived` law is right
    in the end, so it can miss only a few eigenvalues; another may be off by a factor. N rises by `step`
    at each eigenvalue. `hidden` is the trace of further eigenvalues that the law is known to leave out.
    """

    laws: Sequence[Callable[[np.ndarray], np.ndarray]]
    staircase: SmoothedCounts
    head: DoubleHead
    leftover: Leftover | None
    name: str | None
    miss: float = 0.0
    slack: float = 2e-13
    caution: float = 1.0
    derived: bool = False
    step: float = 1.0
    hidden: float = 0.0
    coordinate: Coordinate = Depth()

    @property
    def _window(self) -> tuple[float, float]:
        return float(self.staircase.centres[-1]), float(self.staircase.widths[-1])

    @cached_property
    def _edge(self) -> float:
        """The t at the window's centre."""
        return float(self.coordinate.depth(np.array(self._window[0])))

    def window(self, t: np.ndarray) -> np.ndarray:
        centre, width = self._window
        return scipy.special.ndtr((centre - self.coordinate.at(t)) / width)

    def total(self, summand: Summand, request: Request | None = None, scale: arb | None = None) -> Estimate:
        (best, *rivals), unit = self._integrals(summand)
        if not np.isfinite([best, *rivals]).all():
            return Estimate(mp.mpf(0), mp.inf)
        edge, knee = (mp.exp(float(summand.logarithm(t))) for t in (self._edge, max(self._edge, summand.log_z)))
        missed, share, unexplained = self._trace_mismatch
        relative = self.slack + summand.rounding(self._edge) + SAFETY * share * (not self.derived)
        error = unit * (disagreement(best, rivals, self.caution) + relative * abs(best))
        error += SAFETY * (self.miss + missed * self.derived) * edge
        ripple = self.coordinate.ripple(summand, *self._window)
        error += self.step * (ripple * knee if summand.is_standard else ripple**0.5 * knee + self._at_breaks(summand))
        if not summand.is_standard:
            error += SAFETY * unit * abs(self._integrals(summand, _NODES + 5)[0][0] - best)
        if hidden := max(self.hidden, unexplained):
            error += 2 * Leftover(arb(0), arb(hidden), arb(self.head.roots[-1]) ** 2).total(summand).error
        return Estimate(unit * best, error)

    def _at_breaks(self, summand: Summand) -> mp.mpf:
        """What the steps of N add where g jumps or bends. A count strays from its law by less than a root of itself."""
        found = mp.mpf(0)
        for t in summand.breaks:
            sides = np.array([t - 1e-9, t + 1e-9])
            share = 1 - self.window(sides[:1])[0]
            counts = self.laws[0](self.coordinate.at(np.maximum(t, self._edge) + np.array([0, 0.01])))
            density, sizes = 100 * abs(counts[1] - counts[0]), [mp.exp(log) for log in summand.logarithm(sides)]
            slopes = summand.elasticity(sides) * sizes
            stray = (1 + density) ** (1 / 3 if isinstance(self.coordinate, Depth) else 1 / 2)
            found += share * stray * (abs(sizes[1] - sizes[0]) + stray * abs(slopes[1] - slopes[0]) / max(density, 1))
        return found

    def _integrals(self, summand: Summand, nodes: int = _NODES) -> tuple[list[float], mp.mpf]:
        """∫ g (1 − window) dN for each law, and their unit. It is taken by parts, so that N is never differentiated."""
        (centre, width), (t, u, dt) = self._window, self._rule(summand, nodes)
        log_unit = float(summand.logarithm(max(self._edge, summand.log_z)))
        x = np.minimum((u - centre) / width, 40)
        opening = np.exp(-(x**2) / 2) / (width * np.sqrt(2 * np.pi)) * self.coordinate.pace(u)
        with np.errstate(all="ignore"):
            weights = (
                np.exp(summand.logarithm(t) - log_unit) * (summand.elasticity(t) * scipy.special.ndtr(x) - opening) * dt
            )
            return [_continued_sum((law(u) * weights).sum(axis=1)) for law in self.laws], mp.exp(log_unit)

    def _rule(self, summand: Summand, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Nodes in t and in u, and weights in t, a row to a panel: across the window, and then to well beyond log z."""
        (centre, width), coordinate = self._window, self.coordinate
        log_z, breaks = summand.log_z, np.array(summand.breaks)
        near = np.unique(np.maximum(centre + width * np.arange(-REACH, REACH + 1), coordinate.lowest))
        near = np.union1d(near, coordinate.at(breaks).clip(near[0], near[-1]))
        u, du = composite(near, count)
        start = float(coordinate.depth(near[-1]))
        edges = np.arange(start, max(log_z, start) + _PAST_THE_KNEE, _PANEL)
        edges = np.union1d(edges, breaks.clip(start, edges[-1]))
        further = edges[-1] + _LONG_PANEL * np.arange(1, 11)
        t, dt = composite(np.append(edges, further) if further[-1] < _LAST_T else edges, count)
        parts = ((coordinate.depth(u), t), (u, coordinate.at(t)), (du / coordinate.pace(u), dt))
        nodes, places, weights = (np.concatenate(part).reshape(-1, count) for part in parts)
        return nodes, places, weights

    @cached_property
    def _trace_mismatch(self) -> tuple[float, float, mp.mpf]:
        """What the law misses of the trace: in eigenvalues, as a share, and itself if that is inexplicable."""
        if self.leftover is None:
            return 0.0, 0.0, 0.0
        trace = RationalSummand(mp.mpf(0), 1, 1)
        (best, *rivals), unit = self._integrals(trace)
        shared = self.head.total(
            trace, lambda t: scipy.special.ndtr((self.coordinate.at(t) - self._window[0]) / self._window[1])
        )
        miss = float(self.leftover.missed_by(unit * best - shared.value) / unit)
        if not (0 < abs(miss) < np.inf and best > 0):
            return 0.0, 0.0, 0.0
        explained = miss <= _UNEXPLAINED * (max(abs(rival - best) for rival in rivals) + self.miss)
        return abs(miss), abs(miss) / best, 0.0 if explained else unit * miss


def _continued_sum(pieces: np.ndarray) -> float:
    """The sum of the pieces and of the geometric series that the last two begin; infinite if that diverges."""
    ratio = pieces[-1] / pieces[-2] if pieces[-2] and abs(pieces[-1]) > 1e-30 * abs(pieces).max() else 0.0
    return float(pieces.sum() + pieces[-1] * ratio / (1 - ratio)) if 0 <= ratio < 1 else np.inf


def from_last_count(laws: Sequence[Callable[[np.ndarray], np.ndarray]], staircase: SmoothedCounts) -> list[Callable]:
    """The laws less the staircase's last count, which keeps the integrals from cancelling."""
    return [lambda u, law=law: law(u) - staircase.counts[-1] for law in laws]

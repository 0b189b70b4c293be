"""What the part R of K/m that the modes leave out adds to a sum. Unlike a leftover, it raises every eigenvalue."""

from __future__ import annotations

import mpmath as mp
import numpy as np
from flint import arb

from theorywb.base.estimate import Estimate
from theorywb.spectra.core.summand import Summand
from theorywb.spectra.core.tail import Request, Tail
from theorywb.spectra.sample.modes import EPS, Modes


class Remainder(Tail):
    """`diagonal` is that of mR, and `shift` the most that R adds to one eigenvalue."""

    def __init__(self, modes: Modes, diagonal: np.ndarray) -> None:
        self._modes, self.diagonal, self._trace = modes, diagonal, float(diagonal.mean())
        self.shift = min(self._trace, 2 * modes.leftover_norm)
        if modes.truncated:
            share, rank = 100 * self._trace / (self._trace + modes.eigenvalues.sum()), len(modes.eigenvalues)
            self.name = f"bracketed by the trace, {share:.2g}% of which lies beyond a factor of rank {rank}"

    def total(self, summand: Summand, request: Request, scale: arb) -> Estimate:
        if not self._trace:
            return Estimate(0, 0, "bound")
        is_concave = summand.order == 1 and summand.pole <= 1
        likely, (low, high) = self._likely(summand), self._concave(summand) if is_concave else self._steep(summand)
        return Estimate(mp.mpf(likely), mp.mpf(max(high - likely, likely - low)))

    def influences(self, summand: Summand) -> np.ndarray | float:
        """Each row's share of the likely gain."""
        return self.diagonal * likely / self._trace if (likely := self._likely(summand)) else 0.0

    def _likely(self, summand: Summand) -> float:
        """The gain of the modes' lifts, and of equal eigenvalues that make up the rest of R's trace."""
        if not self._modes.truncated:
            return 0.0
        values, lifts, t = self._modes.eigenvalues, self._modes.lifts, self._trace
        size = max((self._modes.leftover_norm**2 - np.sum(lifts**2)) / t, t / len(self.diagonal))
        lifted, plain, (further,) = (summand.with_slope(at)[0] for at in (values + lifts, values, np.array([size])))
        return (lifted - plain).sum() + further * (t - np.sum(lifts)) / size

    def _concave(self, summand: Summand) -> tuple[float, float]:
        """R raises the eigenvalues by its trace t in all, so a concave g gains at least t g′(λ₀ + t).

        It gains at most m g(t/m), by Rotfel'd's and Jensen's inequalities. While zR is small there is a narrower
        bracket: with G = tr R g′(K/m − R)/g′(0), the gain is at most G g′(0), and at least G g(c)/c for c = ‖R‖²/G.
        The lifts and ‖R‖², which come from a random block, are allowed to be out by a factor of 2.
        """
        modes, t, m = self._modes, self._trace, len(self.diagonal)
        terms, slopes = summand.with_slope(np.array([modes.eigenvalues[0] + t, t / m, 1e-300]))
        low, high = t * slopes[0], m * terms[1]
        if not modes.truncated:
            return low, high
        lost = np.sum(modes.lifts * (1 - summand.with_slope(modes.eigenvalues)[1] / slopes[2]))
        least, most = max(t - 2 * lost, EPS * t), t - lost / 2
        size = 2 * modes.leftover_norm**2 / least
        return max(low, least * summand.with_slope(np.array([size]))[0][0] / size), min(high, most * slopes[2])

    def _steep(self, summand: Summand) -> tuple[float, float]:
        """Another g changes by R's trace times one of its slopes. One of the order λ² gains no more than Σλ² does."""
        modes, top = self._modes, self._modes.eigenvalues[0] + self._trace
        slopes = summand.with_slope(np.geomspace(min(top, 1 / float(summand.z + 1 / top)) / 1e3, top, 2000))[1] * 1.01
        low, high = self._trace * min(slopes.min(), 0), self._trace * slopes.max()
        if modes.truncated and summand.is_standard and summand.order == 2:
            high = min(high, 2 * (2 * np.sum(modes.eigenvalues * modes.lifts) + modes.leftover_norm**2))
        return low, high

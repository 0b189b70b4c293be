"""The resolved modes of a sample, whose errors come from the rows' influences.

By the delta method, more weight on row i moves λ_k at the rate λ_k(φ_k(x_i)² − 1). The eigenvalues' errors are
correlated, so that of a sum is taken from the sum's own influences. What the solver leaves open is added to each.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import mpmath as mp
import numpy as np

from theorywb.base.estimate import Estimate
from theorywb.base.linear_algebra import EPS
from theorywb.spectra.core.head import Head, Window
from theorywb.spectra.core.source import Measure, Stage
from theorywb.spectra.core.summand import Summand
from theorywb.spectra.core.tail import Request
from theorywb.spectra.sample.modes import Modes
from theorywb.spectra.sample.remainder import Remainder


def standard_error(influences: np.ndarray) -> Any:
    return influences.std(axis=0, ddof=1) / len(influences) ** 0.5


@dataclass(frozen=True, eq=False)
class SampledHead(Head):
    modes: Modes
    remainder: Remainder

    @cached_property
    def squares(self) -> np.ndarray:
        """φ_k(x_i)², a column for each mode."""
        return self.modes.functions**2

    @cached_property
    def resolved(self) -> int:
        """How many eigenvalues stand above what the solver leaves out."""
        return max(1, int(np.sum(self.modes.eigenvalues > self.remainder.shift)))

    def levels(self, count: int, distinct: bool) -> tuple[Estimate, Sequence[int]]:
        """A level is equal to within rounding: an overlap of sampling errors does not show a multiplicity."""
        values, errors = self.modes.eigenvalues[: self.resolved], self.modes.errors[: self.resolved - 1]
        apart = -np.diff(values) > (2 * errors if distinct else -1)
        starts = np.array([0, *(np.flatnonzero(apart) + 1), self.resolved])[: count + 1]
        return self._eigenvalues(starts[-1])[starts[:-1]], np.diff(starts).tolist()

    def _eigenvalues(self, count: int) -> Estimate:
        """Their errors include the bias by which sampling pushes neighbours apart.

        Sampling couples modes j and k with the variance v = λ_jλ_k E[φ_j²φ_k²]/m, which pushes them apart by v/gap, or
        by about √v if they are close. That is doubled, since the sum of the pushes is half of the distance by which
        the copies of a repeated eigenvalue are spread (the semicircle's Hilbert transform).
        """
        every, squares, rounding = self.modes.eigenvalues, self.squares[:, :count], self.modes.errors[:count]
        coupling = squares.T @ self.squares / len(squares) ** 2 * np.outer(every[:count], every)
        gaps = every[:count, None] - every
        pushes = np.sign(gaps) * coupling / np.hypot(np.sqrt(gaps**2 + coupling), rounding[:, None])
        sampling = np.hypot(every[:count] * standard_error(squares), 2 * pushes.sum(axis=1))
        lifted = np.sort(every + self.modes.lifts)[::-1][:count]
        return Estimate(lifted, sampling + rounding + self.remainder.shift, "standard_error")

    def total(self, summand: Summand, window: Window | None) -> Estimate:
        values = self.modes.eigenvalues
        terms, slopes = summand.with_slope(values)
        influences = self.squares @ (slopes * values) + self.remainder.influences(summand)
        solver = self.modes.errors @ abs(slopes) + 8 * EPS * terms.sum()
        return Estimate(mp.mpf(terms.sum()), mp.mpf(standard_error(influences) + solver), "standard_error")


class SampledCoefficients(Measure, Head):
    """The coefficients of a function's values on the rows, for sums of θ_k²/(1 + zλ_k)^j with j = 1 or 2.

    The `target` has a column for each of several functions, whose sums are added.
    """

    def __init__(self, modes: Modes, remainder: Remainder, target: np.ndarray) -> None:
        self._modes, self._shift, self._power = (
            modes,
            remainder.shift + modes.rounding,
            float(np.sum(target**2)) / len(target),
        )
        self._coefficients = modes.functions.T @ target / len(target)
        self._outside = target - modes.functions @ self._coefficients

    def stages(self, request: Request) -> Iterator[Stage]:
        yield Stage(self)

    def total(self, summand: Summand, window: Window | None) -> Estimate:
        z, j, modes = float(summand.z), summand.pole, self._modes
        shrink = 1 / (1 + z * modes.eigenvalues[:, None])
        once, twice = (self._outside + modes.functions @ (self._coefficients * shrink**k) for k in (1, 2))
        value = np.sum(self._outside**2) / len(once) + np.sum(self._coefficients**2 * shrink**j)
        influences, moved = (once**2 if j == 1 else once * (2 * twice - once)).sum(axis=1), z * self._shift
        solver = min(value * moved * (j + moved * (j - 1)), self._power)
        solver += (8 * EPS + 2 * modes.relative) * (self._power * value) ** 0.5
        return Estimate(mp.mpf(value), mp.mpf(standard_error(influences) + solver), "standard_error")

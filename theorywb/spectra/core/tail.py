"""What is known of the eigenvalues beyond a head, and the simplest such knowledge: their sum."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

import mpmath as mp
import numpy as np
from flint import arb

from theorywb.base.estimate import Estimate
from theorywb.spectra.core.head import Window, from_ball
from theorywb.spectra.core.safety import SAFETY, disagreement  # noqa: F401
from theorywb.spectra.core.summand import Summand


@dataclass(frozen=True)
class Request:
    """The sum of `summand`, or else the first `count` eigenvalues (or `distinct` ones), to so many digits.

    `reach` is the largest log z of the sums that are wanted along with this one.
    """

    digits: int
    summand: Summand | None = None
    reach: float = 0.0
    count: int = 0
    distinct: bool = False


class Tail(ABC):
    """`name` says which law continues the head, if one does. A `window` passes from the head to it smoothly."""

    name: str | None = None
    window: Window | None = None

    @abstractmethod
    def total(self, summand: Summand, request: Request, scale: arb) -> Estimate:
        """The tail's part of the sum, of which the head's part is `scale`. Its error is infinite if it has none."""


@dataclass(frozen=True, eq=False)
class Leftover(Tail):
    """Eigenvalues up to `ceiling` whose sum lies between `least` and `most`: the trace that the head leaves.

    Σ g(λ) = Σ λ · g(λ)/λ, so the range of g(λ)/λ brackets the sum. With `power` 0, their total weight is known.
    """

    least: arb
    most: arb
    ceiling: arb
    power: int = 1

    @staticmethod
    def from_sum(amount: arb, ceiling: arb, power: int = 1) -> Leftover:
        """From the sum as a ball, which rounding may have pushed below 0."""
        least, most = amount.mid() - amount.rad(), amount.mid().max(0) + amount.rad()
        return Leftover(least.nonnegative_part(), most, ceiling, power)

    def total(self, summand: Summand, request: Request | None = None, scale: arb | None = None) -> Estimate:
        ceiling = self.ceiling.min(self.most) if self.power else self.ceiling
        (low,), (high,) = summand.between(np.array([arb(0)]), np.array([ceiling]), self.power)
        return from_ball((low * self.least).union(high * self.most))

    def missed_by(self, trace: mp.mpf) -> mp.mpf:
        """How far above a law's `trace` the sum lies, or if negative how far below it; 0 if they agree."""
        least, most = (from_ball(end).value for end in (self.least, self.most))
        return max(least - trace, 0) + min(most - trace, 0)

    def share_missed_by(self, trace: Estimate) -> float:
        """By what share of itself a law's trace misses the sum, beyond its own error."""
        return float(max(abs(self.missed_by(trace.value)) - trace.error, 0) / abs(trace.value)) if trace.value else 0.0

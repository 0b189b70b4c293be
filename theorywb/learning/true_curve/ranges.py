"""A value with the range in which the truth lies, and a simulated value with the theory's prediction beside it."""

from __future__ import annotations

from dataclasses import dataclass

import mpmath as mp

from theorywb.base.aliases import Real
from theorywb.base.estimate import Estimate
from theorywb.learning.true_curve.guide import Prediction


@dataclass(frozen=True)
class Range:
    """A Range is the best `value` of a quantity that is not negative, whose truth lies from `low` to `high`.

    Unlike an Estimate it may be lopsided, as when a value is known only within a factor.
    """

    value: mp.mpf
    low: mp.mpf
    high: mp.mpf

    @staticmethod
    def between(value: Real, low: Real, high: Real) -> Range:
        """Return the range with these numbers, of which any that is negative becomes 0."""
        return Range(*(max(mp.mpf(number), mp.mpf(0)) for number in (value, low, high)))

    @staticmethod
    def around(value: Real, error: Real) -> Range:
        return Range.between(value, value - error, value + error)

    @property
    def error(self) -> mp.mpf:
        """The distance from the value to the further end."""
        return max(self.value - self.low, self.high - self.value)

    def __add__(self, other: Range) -> Range:
        return Range(self.value + other.value, self.low + other.low, self.high + other.high)

    def within(self, proved: Range) -> Range:
        """Return the part of this range that lies in a proved one. If there is none, it was wrong, and gives way."""
        if self.high < proved.low or proved.high < self.low:
            return Range(min(max(self.value, proved.low), proved.high), proved.low, proved.high)
        low = max(self.low, proved.low)
        high = min(self.high, proved.high)
        return Range(min(max(self.value, low), high), low, high)


@dataclass(frozen=True)
class Anchor:
    """An Anchor is the simulated `estimate` of a quantity after n samples, with its `prediction` if there is one."""

    n: int
    estimate: Estimate
    prediction: Prediction | None

    @property
    def range(self) -> Range:
        return Range.around(self.estimate.value, self.estimate.error)

"""The margin of an inequality, which says how far it is from failing.

For the claim a ≤ b between two positive sides, the *margin* is log(b/a). It is positive where the claim is true, and
negative where it is false. Unlike b − a it does not depend on the size of the sides, so margins at n = 1 and at
n = 1e12 can be compared, and a search can look for the smallest. The sides *tie* if the margin is 0 within its error.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Mapping
from typing import NamedTuple

import mpmath as mp

# A tie whose error is below this counts as equality, even at an isolated point. It is tuned: a larger value would
# accept larger failures unseen, and a smaller one asks the numerical solvers for digits that they may not have.
SHARP_TIE = 1e-6


class InequalityMargin(NamedTuple):
    """An InequalityMargin is the `value` of the margin at one point, with its absolute `error`."""

    value: float
    error: float = 0.0

    @property
    def is_tie(self) -> bool:
        return abs(self.value) <= self.error


# Several margins, each under a name. A scan of a variable sums itself up in a few margins, and the search over a
# parameter then follows each of them as a function of that parameter. A name only pairs up the margins that belong
# together. An identity has no margins.
Margins = Mapping[str, InequalityMargin]

AT_FIRST = "first"  # at the first value of the variable, or the only margin of a claim without a variable
AT_LAST = "last"  # at the last value of a finite range
AT_MINIMUM = "dip"  # at the lowest local minimum inside the range
IN_THE_LIMIT = "limit"  # the limit of the margin, if the two sides have the same order
POWER_IN_THE_LIMIT = "power in the limit"  # the power with which the ratio of the sides grows, if they do not


def name_at_listed(point: object) -> str:
    """Return the name of the margin at one of the values of n that the user listed."""
    return f"at {point}"


def relative_margin(difference: mp.mpf, allowance: mp.mpf, one_side: mp.mpf, other_side: mp.mpf) -> InequalityMargin:
    """Return the margin between two sides, from their difference, which is positive if the inequality is true.

    The sides tie if the difference is within the `allowance` for error. That is decided here in full precision. The
    result is in doubles, and is adjusted so that rounding can change neither its sign nor whether it `is_tie`.
    """
    smaller, larger = sorted((abs(mp.mpf(one_side)), abs(mp.mpf(other_side))))
    if not larger:
        return InequalityMargin(0.0, float(allowance))
    if abs(difference) <= allowance:
        error = float(allowance / larger)
        relative_difference = float(difference / larger)
        return InequalityMargin(max(-error, min(relative_difference, error)), error)

    if one_side * other_side > 0:
        size = mp.log1p(abs(difference) / smaller)  # log(larger/smaller), without cancellation
    elif smaller:
        size = mp.inf  # sides of opposite signs are as far apart as can be
    else:
        size = mp.asinh(abs(difference))  # one side is 0, so there is no ratio

    nonzero_size = max(float(size), sys.float_info.min)
    value = math.copysign(nonzero_size, float(mp.sign(difference)))
    # A small margin has the relative error of the difference. A large one is a logarithm, whose absolute error is that.
    error = float(min(size, 1) * allowance / abs(difference))
    return InequalityMargin(value, min(error, abs(value) / 2))

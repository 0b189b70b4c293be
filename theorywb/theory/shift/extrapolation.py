"""The continuation of T beyond the last z at which it can be computed, which is called the anchor.

T is a sum of terms m/(1 + zλ) with m, λ ≥ 0. So T falls and zT rises, which says that the exponent α = −zT′/T lies
between 0 and 1. Beyond the anchor, T is taken to be a *guide* times a power of z, with the power that it has at the
anchor. The guide is either 1, or D′, which is often known at every z and has the same logarithmic factors as T.

The power may drift by a multiple of what it has changed over the decades before the anchor, and the more so the further
z is. The error is therefore an estimate.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import mpmath as mp

from theorywb.base.estimate import Estimate
from theorywb.spectra.core.safety import SAFETY, disagreement

# The decades of z between the anchor and each of the two earlier values from which the drift is read.
DECADES_BACK = 2
# After this many decades, the allowance for the drift of the mean exponent has doubled. It is tuned.
_DOUBLING_DECADES = 12
# Far from the training inputs T can be flat at the anchor, and begin to fall only later. So an exponent below the first
# number may rise on average by the second for each decade. They are tuned on the squared exponential kernel.
_NEARLY_FLAT = 0.25
_LATE_RISE = 0.04
# T counts as levelling off if its exponent is below the first number, and its last fall is less than the second number
# times the fall before. What it has still to fall is then trusted to within the third number times itself.
# All three are tuned.
_LEVELLING_EXPONENT = 0.02
_SLOWING = 0.7
_DOUBT_OF_FALL = 0.3

# A positive function of z, or its derivative if the second argument is 1.
Guide = Callable[[mp.mpf, int], Estimate]


def no_guide(z: mp.mpf, derivative: int) -> Estimate:
    """Return the constant 1 or its derivative, with which T is continued as a plain power of z."""
    return Estimate(mp.mpf(0 if derivative else 1), mp.mpf(0))


@dataclass(frozen=True)
class PowerContinuation:
    """A PowerContinuation starts from T and T′ at the anchor `z`, which are its `value` and its `slope`.

    `earlier` has T at one and at two times DECADES_BACK decades before. `lasting` is a limit on the part of T that is
    due to test inputs outside the training support. That part may not fall at all, however small it is at the anchor.
    `has_settled` says that T is known to approach its limit as a power of z, so that no later fall is hidden.
    """

    z: mp.mpf
    value: Estimate
    slope: Estimate
    earlier: tuple[Estimate, Estimate]
    lasting: mp.mpf
    has_settled: bool

    def at(self, z: mp.mpf, derivative: int, guide: Guide = no_guide) -> Estimate:
        """Return T or T′ at a z beyond the anchor."""
        ratio = z / self.z
        decades = mp.log10(ratio)
        at_anchor = _exponent(self.z, self.value, self.slope)
        power = at_anchor - _exponent(self.z, guide(self.z, 0), guide(self.z, 1))
        drift = self._drift(power, guide) * (1 + decades / _DOUBLING_DECADES)
        late_rise = _LATE_RISE * decades if at_anchor.value < _NEARLY_FLAT and not self.has_settled else 0

        # The share of its value at the anchor that T keeps lies between 1/ratio and 1.
        of_guide = guide(z, 0) / guide(self.z, 0)
        share = _clipped(of_guide.value * ratio**-power.value, 1 / ratio)
        least_share = _clipped(
            (of_guide.value - of_guide.error) * ratio ** -(power.value + drift + late_rise), 1 / ratio
        )
        greatest_share = _clipped((of_guide.value + of_guide.error) * ratio ** -(power.value - drift), 1 / ratio)

        largest_at_anchor = self.value.value + self.value.error
        value = self.value.value * share
        low = (self.value.value - self.value.error) * least_share
        high = largest_at_anchor * greatest_share
        if not derivative:
            high = min(high + self.lasting, largest_at_anchor)
            return Estimate(value, max(high - value, value - low))

        # The exponent at z itself may have drifted twice as far as its mean since the anchor.
        exponent = _exponent(z, guide(z, 0), guide(z, 1)) + power.value + Estimate(0, 2 * drift)
        slope = _clipped(exponent.value, 0) * value / z
        steepest = _clipped(exponent.value + exponent.error + 2 * late_rise, 0) * high / z
        flattest = _clipped(exponent.value - exponent.error, 0) * low / z
        return Estimate(-slope, max(steepest - slope, slope - flattest))

    def towards_a_limit(self, z: mp.mpf, derivative: int) -> Estimate | None:
        """Return T or T′ as a positive limit plus a power of z, or None unless T has settled and is levelling off."""
        last_fall = self.earlier[0] - self.value
        fall_before = self.earlier[1] - self.earlier[0]
        is_flat = _exponent(self.z, self.value, self.slope).value < _LEVELLING_EXPONENT
        if not (self.has_settled and is_flat and last_fall > 0 and last_fall < _SLOWING * fall_before):
            return None
        slowing = last_fall.value / fall_before.value
        power = -mp.log10(slowing) / DECADES_BACK
        # The distance to the limit follows from the slope, and also from the sum of a geometric series of falls.
        distance = -self.slope.value * self.z / power
        error = disagreement(distance, [last_fall.value * slowing / (1 - slowing)]) + _DOUBT_OF_FALL * abs(distance)
        ratio = z / self.z
        if not derivative:
            return self.value - Estimate(distance, error) * (1 - ratio**-power)
        slope = self.slope.value * ratio ** -(power + 1)
        # The power itself is uncertain by about the share of the distance that the two ways disagree on.
        doubt = power * (error / abs(distance) - _DOUBT_OF_FALL) if distance else 0
        steepest = (abs(self.slope.value) + self.slope.error) * ratio ** -(max(power - doubt, 0) + 1)
        return Estimate(slope, steepest - abs(slope) + _DOUBT_OF_FALL * abs(slope))

    def _drift(self, power: Estimate, guide: Guide) -> mp.mpf:
        """Return how far the mean power of T over its guide may be, just beyond the anchor, from that at the anchor."""
        step = mp.mpf(10) ** DECADES_BACK
        last, middle, first = (
            value.value / guide(self.z / step**back, 0).value for back, value in enumerate([self.value, *self.earlier])
        )
        recent = mp.log(middle / last, step)
        before = mp.log(first / middle, step)
        return SAFETY * max(abs(power.value - recent), abs(recent - before)) + power.error


def _exponent(z: mp.mpf, value: Estimate, slope: Estimate) -> Estimate:
    """Return the α for which a function with this value and slope falls like z^−α."""
    return -slope * z / value


def _clipped(number: mp.mpf, least: mp.mpf | int) -> mp.mpf:
    """Return the nearest number to a given one that lies between `least` and 1."""
    return min(max(number, least), mp.mpf(1))

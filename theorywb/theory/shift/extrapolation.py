"""The continuation of T beyond the last z at which it can be computed, which is called the anchor.

T is a sum of terms m/(1 + zλ) with m, λ ≥ 0. So T falls and zT rises, which says that the exponent α = −zT′/T lies
between 0 and 1. Beyond the anchor we keep the exponent that T has there. It is allowed to drift by a multiple of what it
has changed over the decades before, and the more the further z is. The error is therefore an estimate.
"""

from __future__ import annotations

from dataclasses import dataclass

import mpmath as mp

from theorywb.base.estimate import Estimate
from theorywb.spectra.core.safety import SAFETY

# The decades of z between the anchor and each of the two earlier values from which the drift is read.
DECADES_BACK = 2
# After this many decades, the allowance for the drift of the mean exponent has doubled. It is tuned.
_DOUBLING_DECADES = 12
# Far from the training inputs T can be flat at the anchor, and begin to fall only later. So an exponent below the first
# number may rise on average by the second for each decade. They are tuned on the squared exponential kernel.
_NEARLY_FLAT = 0.25
_LATE_RISE = 0.02


@dataclass(frozen=True)
class PowerContinuation:
    """A PowerContinuation starts from T and T′ at the anchor `z`, which are its `value` and its `slope`.

    `earlier` has T at one and at two times DECADES_BACK decades before. `lasting` is a limit on the part of T that comes
    from test inputs outside the training support. That part may not fall at all, however small it is at the anchor.
    `has_settled` says that T is known to approach its limit as a power of z, so that no later fall is hidden.
    """

    z: mp.mpf
    value: Estimate
    slope: Estimate
    earlier: tuple[Estimate, Estimate]
    lasting: mp.mpf
    has_settled: bool

    def at(self, z: mp.mpf, derivative: int) -> Estimate:
        """Return T or T′ at a z beyond the anchor."""
        exponent, drift = self._exponent_and_drift()
        ratio = z / self.z
        drift *= 1 + mp.log10(ratio) / _DOUBLING_DECADES
        least_exponent = max(exponent - drift, 0)
        late_rise = _LATE_RISE * mp.log10(ratio) if exponent < _NEARLY_FLAT and not self.has_settled else 0
        greatest_exponent = min(exponent + drift + late_rise, 1)

        largest_at_anchor = self.value.value + self.value.error
        value = self.value.value * ratio**-exponent
        low = max(self.value.value - self.value.error, 0) * ratio**-greatest_exponent
        high = largest_at_anchor * ratio**-least_exponent
        if derivative:
            steepest = min(exponent + 2 * (drift + late_rise), 1) * high / z
            flattest = max(exponent - 2 * drift, 0) * low / z
            slope = exponent * value / z
            return Estimate(-slope, max(steepest - slope, slope - flattest))
        high = min(high + self.lasting, largest_at_anchor)
        return Estimate(value, max(high - value, value - low))

    def _exponent_and_drift(self) -> tuple[mp.mpf, mp.mpf]:
        """Return the exponent at the anchor, and how far its mean beyond the anchor may be from it."""
        at_anchor = -self.z * self.slope.value / self.value.value
        span = DECADES_BACK * mp.log(10)
        recent = mp.log(self.earlier[0].value / self.value.value) / span
        before = mp.log(self.earlier[1].value / self.earlier[0].value) / span
        from_errors = (self.z * self.slope.error + abs(at_anchor) * self.value.error) / self.value.value
        drift = SAFETY * max(abs(at_anchor - recent), abs(recent - before)) + from_errors
        return min(max(at_anchor, 0), 1), drift

"""D(z) and its derivatives as sums over eigenvalues λ = exp(−t), in logarithms so that nothing overflows."""

from __future__ import annotations

from dataclasses import dataclass

import mpmath as mp
import numpy as np

from theorywb.estimate import Estimate


@dataclass(frozen=True)
class Summand:
    """What one eigenvalue adds to D, D′ or −D″ at z = exp(log_z), with the derivatives in units of exp(−unit)."""

    log_z: float
    derivative: int
    unit: float

    @staticmethod
    def at(z: mp.mpf, derivative: int, top: float) -> Summand:
        """`top` is the t of the largest eigenvalue."""
        log_z = float(mp.log(z)) if z else -1e5
        return Summand(log_z, derivative, max(log_z, top))

    def __call__(self, t: np.ndarray) -> np.ndarray:
        logarithm = np.logaddexp(0, self.log_z - t)
        return np.exp(self.derivative * (self.unit - t - logarithm)) if self.derivative else logarithm

    def sensitivity(self, t: np.ndarray) -> np.ndarray:
        """The change of the summand for a relative change of the eigenvalue."""
        damping = np.exp(-np.logaddexp(0, self.log_z - t))
        return self.derivative * self(t) * damping if self.derivative else np.exp(-np.logaddexp(0, t - self.log_z))

    def bracket(self, t: float, least: float, most: float) -> Estimate:
        """The sum over unknown eigenvalues up to exp(−t), whose total is from exp(−least) to exp(−most)."""
        with np.errstate(over="ignore"):
            if self.derivative == 2:
                low, high = 0.0, np.exp(2 * self.unit - most - max(t, most, self.log_z + np.log(4) * (t < self.log_z)))
            else:
                low = float(self(np.array(max(t, most)))) * np.exp(max(t, most) - least)
                high = np.exp((self.unit if self.derivative else self.log_z) - most)
        return Estimate((low + high) / 2, abs(high - low) / 2)

    def unscaled(self, total: Estimate) -> Estimate:
        """A sum of summands as D, D′ or D″ itself, with the rounding of the logarithms added to its error."""
        scale = (-mp.exp(-self.unit)) ** self.derivative * (-1 if self.derivative else 1)
        rounding = 4e-16 * (4 + abs(self.unit) + abs(self.log_z) * (self.log_z > -1e5)) * abs(total.value)
        return Estimate(scale * total.value, abs(scale) * (total.error + rounding))

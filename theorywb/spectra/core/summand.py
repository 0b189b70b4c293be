"""The functions g whose sums Σ g(λ_k) the theory needs."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import mpmath as mp
import numpy as np
from flint import acb, arb

_least, _greatest = np.frompyfunc(arb.min, 2, 1), np.frompyfunc(arb.max, 2, 1)


@dataclass(frozen=True)
class Summand(ABC):
    """A positive function g(λ) that changes its behaviour near λ = 1/z, and is of the size λ^`order` at 0.

    `logarithm` and `elasticity` take t = −log λ in doubles, so that nothing overflows. A call takes an array of
    eigenvalues, as balls or as doubles. Both g and g(λ)/λ must have a single `peak`. One that `is_standard` is a
    logarithm or a rational function. Another may have `breaks`, which are the t of its kinks.
    """

    z: mp.mpf

    is_standard: ClassVar[bool] = True

    @property
    def breaks(self) -> tuple[float, ...]:
        return ()

    @property
    @abstractmethod
    def order(self) -> float: ...

    @property
    @abstractmethod
    def pole(self) -> int:
        """The order of its pole at λ = −1/z, or 0 for a logarithm."""

    @abstractmethod
    def logarithm(self, t: np.ndarray | float) -> np.ndarray:
        """log g."""

    @abstractmethod
    def elasticity(self, t: np.ndarray) -> np.ndarray:
        """λg′/g, the relative change of g for a relative change of λ."""

    @abstractmethod
    def __call__(self, values: np.ndarray, power: int = 0) -> np.ndarray:
        """g(λ)/λ^power in the arithmetic of the values, for a power of 0 or 1."""

    @abstractmethod
    def peak(self, power: int) -> arb:
        """The λ at which g(λ)/λ^power is largest, which may be 0 or infinite."""

    @abstractmethod
    def mellin(self, s: acb) -> acb:
        """∫ g(λ) λ^(−s−1) dλ at z = 1."""

    @cached_property
    def log_z(self) -> float:
        return float(mp.log(self.z))

    def with_slope(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """g and g′ in plain doubles, at positive eigenvalues."""
        return self(values), self(values, 1) * self.elasticity(-np.log(values))

    def _z_for(self, values: np.ndarray) -> float | arb:
        return float(self.z) if values.dtype == float else arb(self.z)

    def between(self, low: np.ndarray, high: np.ndarray, power: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """The least and the most that g(λ)/λ^power can be, for each λ between these ends."""
        left, right, peak = self(low, power), self(high, power), self.peak(power)
        if not peak.is_finite():
            return left, right
        return _least(left, right), self(_greatest(low, _least(high, peak)), power)

    def rounding(self, t: float) -> float:
        """The relative error of a sum in doubles that is ruled by the eigenvalues near exp(−t)."""
        return 4e-16 * (4 + abs(max(self.log_z, t)) + (abs(self.log_z) if self.z else 0))


@dataclass(frozen=True)
class LogSummand(Summand):
    """log(1 + zλ), whose sum is D(z)."""

    order, pole = 1, 0

    def logarithm(self, t: np.ndarray | float) -> np.ndarray:
        u = self.log_z - np.asarray(t)
        return np.where(u < -40, u, np.log(np.logaddexp(0, np.maximum(u, -40))))

    def elasticity(self, t: np.ndarray) -> np.ndarray:
        return np.exp(-np.logaddexp(0, t - self.log_z) - self.logarithm(t))

    def __call__(self, values: np.ndarray, power: int = 0) -> np.ndarray:
        z = self._z_for(values)
        if not power:
            return np.log1p(values * z)
        is_zero = values == 0
        return np.where(is_zero, z, np.log1p(values * z) / np.where(is_zero, 1, values))

    def peak(self, power: int) -> arb:
        return arb(0) if power else arb.pos_inf()

    def mellin(self, s: acb) -> acb:
        return arb.pi() / (s * s.sin_pi())


@dataclass(frozen=True)
class RationalSummand(Summand):
    """λ^p/(1 + zλ)^q with p ≤ q. The sum for p = q = 1 is D′(z), and that for p = q = 2 is −D″(z)."""

    p: int
    q: int

    @property
    def order(self) -> int:
        return self.p

    @property
    def pole(self) -> int:
        return self.q

    def logarithm(self, t: np.ndarray | float) -> np.ndarray:
        return -self.p * np.logaddexp(t, self.log_z) - (self.q - self.p) * np.logaddexp(0, self.log_z - t)

    def elasticity(self, t: np.ndarray) -> np.ndarray:
        below, above = (np.exp(-np.logaddexp(0, sign * (self.log_z - t))) for sign in (1, -1))
        return self.p * below - (self.q - self.p) * above

    def __call__(self, values: np.ndarray, power: int = 0) -> np.ndarray:
        damping, p = 1 / (values * self._z_for(values) + 1), self.p - power
        rising = math.prod([values * damping] * p, start=damping**0)  # Arb's power fails on a ball around 0
        return rising * damping ** (self.q - p) if self.q > p else rising

    def peak(self, power: int) -> arb:
        p = self.p - power
        return p / (arb(self.z) * (self.q - p)) if self.z and p < self.q else arb.pos_inf()

    def mellin(self, s: acb) -> acb:
        """Euler's integral B(p − s, q − p + s), by the reflection formula."""
        return (1 - s).rising(self.p - 1) * s.rising(self.q - self.p) * arb.pi() / s.sin_pi() / arb.fac_ui(self.q - 1)


def logdet_summand(z: mp.mpf, derivative: int) -> Summand:
    """What each eigenvalue adds to D, or but for the factor (−1)^(j−1) (j − 1)!, to its j-th derivative."""
    return RationalSummand(z, derivative, derivative) if derivative else LogSummand(z)

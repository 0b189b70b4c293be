"""The predicted error of kernel ridge regression, after Canatar, Bordelon and Pehlevan.

The learner acts as if it saw each mode with the precision z, where n = Σl_k + ρz and l_k = zλ_k/(1 + zλ_k).
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import mpmath as mp
import numpy as np
import scipy  # it loads scipy.optimize on first use

from theorywb.base.errors import MissingError, NoAnswerError
from theorywb.base.estimate import Estimate
from theorywb.base.roots import increasing_root
from theorywb.model.targets import Target
from theorywb.spectra.core import refiner
from theorywb.spectra.core.refiner import Refiner
from theorywb.spectra.core.source import Source
from theorywb.spectra.core.summand import RationalSummand
from theorywb.spectra.given.weighted import PriorMeasure, measure_of

_FULLY_LEARNT = 10**8  # zλ, at which a mode's bias is below rounding
_FLAT = 1e-6  # the precision of log z at a minimum


def effective_z(sums: Refiner, n: mp.mpf, ridge: mp.mpf, digits: int) -> Estimate:
    """The z with z(ρ + D′(z)) = n. Without a ridge, n must be below the rank."""

    def equation(z: mp.mpf) -> tuple[Estimate, mp.mpf]:
        slope = sums.logdet(z, 1)
        return (slope + ridge) * z, ridge + slope.value + z * sums.logdet(z, 2).value

    low = n / (ridge + 2 * sums.logdet(mp.mpf(0), 1).value)
    high, factor = 4 * low, mp.mpf(4)
    if ridge > 1e-12 * n / low:
        return increasing_root(equation, n, low, n / ridge, digits)
    while (reached := equation(high)[0].value) < n:
        low, high, factor = high, high * factor, min(factor**2, max(4, (n / reached) ** 20), high)
        factor = max(factor, 4)
    return increasing_root(equation, n, low, high, digits)


@dataclass(frozen=True)
class RidgeRegression:
    """For one spectrum and one target, which without a `target` is a draw from the prior.

    Its methods take n, the noise variance s and the ridge, and run inside `working_precision`.
    """

    source: Source
    sums: Refiner
    target: Target | None
    digits: int
    _known: dict[tuple[mp.mpf, ...], Estimate] = field(default_factory=dict)

    @cached_property
    def _weighted(self) -> Refiner:
        try:
            return Refiner(
                measure_of(self.source, self.target) if self.target else PriorMeasure(self.source), self.digits + 2
            )
        except NoAnswerError as error:
            raise MissingError(str(error)) from None

    def resolvent(self, z: mp.mpf, power: int) -> Estimate:
        """Σ θ_k²/(1 + zλ_k)^power."""
        if (z, power) not in self._known:
            self._known[z, power] = self._weighted.total(RationalSummand(z, 0, power))
        return self._known[z, power]

    def _interpolates(self, n: mp.mpf, ridge: mp.mpf) -> bool:
        """Whether there is no ridge, and every mode is learnt."""
        return not ridge and n >= (self.source.rank or mp.inf)

    @cached_property
    def _largest_z(self) -> mp.mpf:
        """For a finite rank."""
        rank, levels = self.source.rank or 0, 16
        while sum((found := refiner.levels(self.source, levels, 4))[1]) < rank and len(found[0]) == levels:
            levels *= 4
        return _FULLY_LEARNT / mp.mpf(found[0].value[-1])

    def _state(self, n: mp.mpf, ridge: mp.mpf) -> tuple[mp.mpf, Estimate, Estimate]:
        """z; Σl_k²; and n/(n − Σl_k²), with the error that z leaves in whatever it multiplies."""
        if self._interpolates(n, ridge):
            if n == self.source.rank:
                raise MissingError("Without a ridge it is infinite where n is the rank, unless it is 0.")
            squares = Estimate(mp.mpf(self.source.rank), 0, "bound")
            return self._largest_z, squares, n / (n - squares)
        if (n, ridge, 0) not in self._known:
            self._known[n, ridge, 0] = effective_z(self.sums, n, ridge, self.digits)
        z = self._known[n, ridge, 0]
        squares = -self.sums.logdet(z.value, 2) * z.value**2
        gain = n / (n - squares)
        return z.value, squares, gain + Estimate(0, 2 * gain.value**2 * z.error / z.value, z.error_kind)

    def bias(self, n: mp.mpf, ridge: mp.mpf) -> Estimate:
        """nΣ(1 − l_k)²θ_k²/(n − Σl_k²)."""
        z, _, gain = self._state(n, ridge)
        found = self.resolvent(z, 2)
        if self._interpolates(n, ridge):  # what is left of the modes themselves is no bias
            found += Estimate(0, self.resolvent(mp.mpf(0), 2).value / _FULLY_LEARNT**2, "bound")
        return found * gain

    def variance(self, n: mp.mpf, s: mp.mpf, ridge: mp.mpf) -> Estimate:
        """sΣl_k²/(n − Σl_k²)."""
        if not s:
            return Estimate(mp.mpf(0), mp.mpf(0), "bound")
        _, squares, gain = self._state(n, ridge)
        return squares * gain * (s / n)

    def mse(self, n: mp.mpf, s: mp.mpf, ridge: mp.mpf) -> Estimate:
        return self.bias(n, ridge) + self.variance(n, s, ridge)

    def best_ridge(self, n: mp.mpf, s: mp.mpf) -> Estimate:
        """A scan of z, over which the error may have several minima, and then Brent's method."""

        def ridge(log_z: float) -> mp.mpf:
            return n / mp.exp(log_z) - self.sums.logdet(mp.exp(log_z), 1).value

        def error(log_z: float) -> float:
            z = mp.exp(log_z)
            squares = -self.sums.logdet(z, 2).value * z**2
            return float(mp.log((n * self.resolvent(z, 2).value + s * squares) / (n - squares) + mp.mpf("1e-1000")))

        start = int(-mp.log(self.sums.logdet(mp.mpf(0), 1).value)) - 12
        last = float(mp.log(self._largest_z)) if self.source.rank else np.inf
        grid, errors = list[float](), list[float]()
        while ridge(log_z := start + len(grid) * 1.0) > 0 and log_z < last and len(grid) < 1500:
            grid, errors = [*grid, log_z], [*errors, error(log_z)]
            if s * -self.sums.logdet(mp.exp(log_z), 2).value * mp.exp(2 * log_z) / n > mp.exp(min(errors)):
                break  # the variance alone is more than the least error, and it only grows
        else:
            end = log_z if ridge(log_z) > 0 else float(mp.log(effective_z(self.sums, n, mp.mpf(0), self.digits).value))
            grid, errors = [*grid, end], [*errors, error(end)]
            if errors[-1] <= min(*errors, error(end - 1e-3)):
                return Estimate(mp.mpf(0), mp.mpf(0))
        best = int(np.argmin(errors))
        ends = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
        found = scipy.optimize.minimize_scalar(error, bounds=ends, method="bounded", options={"xatol": _FLAT}).x
        known = self.resolvent(mp.exp(found), 2)
        doubt = 10 * _FLAT + (0 if known.error_kind == "standard_error" else min(3 * 10 ** (-known.digits / 2), 1))
        return Estimate(ridge(found), abs(ridge(found - doubt) - ridge(found)))

"""The mean squared error from a spectrum: its upper bounds and approximations."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import mpmath as mp
import numpy as np

from theorywb.base.errors import MissingError
from theorywb.base.estimate import Estimate
from theorywb.base.roots import increasing_root
from theorywb.formulas.evaluate import as_mpf
from theorywb.model.problem import Problem
from theorywb.spectra.core.refiner import Refiner
from theorywb.spectra.core.safety import disagreement
from theorywb.spectra.core.source import Source
from theorywb.theory.curves.gain import Gain
from theorywb.theory.curves.local import LocalBounds
from theorywb.theory.curves.ridge import effective_z


@dataclass(frozen=True)
class Learner:
    """A spectrum with a noise variance s. Its methods take n, and run inside `working_precision`.

    `limited_by_doubles` collects the results that fall short of the digits only because a step works in doubles.
    """

    spectrum: Source
    s: mp.mpf
    digits: int
    sums: Refiner
    limited_by_doubles: list[Estimate] = field(default_factory=list)

    def D(self, z: mp.mpf, derivative: int) -> Estimate:
        return self.sums.logdet(z, derivative)

    @property
    def trace(self) -> Estimate:
        return self.D(mp.mpf(0), 1)

    @cached_property
    def _largest(self) -> mp.mpf | None:
        """sup K(x, x), or None if that is infinite."""
        largest = self.spectrum.largest_variance or self._problem.largest_variance
        return as_mpf(largest.value) if largest else None

    @property
    def _problem(self) -> Problem:
        if self.spectrum.problem is None:
            raise MissingError("It needs K(x, x), and only the eigenvalues were given.")
        return self.spectrum.problem.at_sample_values

    @property
    def _kind_of_largest(self) -> Estimate:
        """0, which turns a result into an estimate if sup K(x, x) was not proved."""
        largest = self.spectrum.largest_variance
        return Estimate(0, 0, "estimate" if largest and not largest.is_proved else "bound")

    def mse_upper_leave_one_out(self, n: mp.mpf) -> Estimate:
        """(1 + sup K(x, x)/s) D′((n + 1)/s)."""
        if self._largest is None:
            raise MissingError("It needs a bounded K(x, x).")
        return self.D((n + 1) / self.s, 1) * (1 + self._largest / self.s) + self._kind_of_largest

    def mse_upper_projection(self, n: mp.mpf) -> Estimate:
        """Σλ − nΣλ²/((n − 1)λ + s + c_k), with c_k = ∫K(x, x) φ_k² f.

        Beyond the modes whose c_k is computed, sup K(x, x) stands for it, or ∞. A larger c_k keeps it a bound.
        """
        if n < 1:
            raise MissingError("It needs n ≥ 1.")
        if self._largest is None:
            total = self.trace
        elif n == 1:
            total = self.trace + self.D(mp.mpf(0), 2) / (self.s + self._largest)
        else:
            slope = self.D((n - 1) / (self.s + self._largest), 1)
            total = slope - (self.trace - slope) / (n - 1)
        total += self._kind_of_largest
        if not self._modes:
            return total

        def terms(eigenvalues: np.ndarray, c: object) -> np.ndarray:
            """Each mode's λ − nλ²/((n − 1)λ + s + c), without cancellation."""
            return eigenvalues * (c + self.s - eigenvalues) / (eigenvalues * (n - 1) + self.s + c)

        def corrected(eigenvalues: np.ndarray, variances: np.ndarray) -> Estimate:
            counted = eigenvalues if self._largest is None else terms(eigenvalues, self._largest)
            own = terms(eigenvalues, variances).sum()
            if self.spectrum.rank == len(eigenvalues):  # the sum needs no tail, but rests on the same eigenvalues
                return Estimate(own, 1e-13 * own) + Estimate(0, 0, total.error_kind)
            return total + Estimate(own - counted.sum(), 1e-13 * counted.sum())

        fine, coarse = (corrected(*modes) for modes in self._modes)
        found = fine + Estimate(0, disagreement(fine.value, [coarse.value]))
        if found.digits < self.digits <= total.digits:
            self.limited_by_doubles.append(found)
        return found

    @cached_property
    def _modes(self) -> list[tuple[np.ndarray, np.ndarray]]:
        largest = self.spectrum.largest_variance
        if largest and largest.is_constant:
            return []
        promote = np.frompyfunc(mp.mpf, 1, 1)
        return [(promote(values), promote(variances)) for values, variances in self.spectrum.mode_variances()]

    @cached_property
    def _local(self) -> LocalBounds:
        return LocalBounds(self._problem, self.s)

    def mse_upper_local(self, n: mp.mpf) -> Estimate:
        return self._local.mse_upper(n, self.D)

    def rests_on_quadrature(self, n: mp.mpf) -> bool:
        """Whether `mse_upper` is the local bound, with an ingredient that was not proved."""
        try:
            return not self._local.is_proved(n) and self.mse_upper_local(n).value == self.mse_upper(n).value
        except MissingError:
            return False

    def risk_lower(self, n: mp.mpf) -> Estimate:
        return self._local.risk_lower(n, self.D)

    @cached_property
    def _gain(self) -> Gain:
        return Gain(self._problem, float(self.s))

    def gain_lower(self, n: mp.mpf) -> Estimate:
        return self._in_doubles(self._gain.lower(n))

    def gain_upper(self, n: mp.mpf) -> Estimate:
        return self._in_doubles(self._gain.upper(n))

    def _in_doubles(self, found: Estimate) -> Estimate:
        self.limited_by_doubles.extend([found] * (found.digits < self.digits))
        return found

    def mse_upper(self, n: mp.mpf) -> Estimate:
        """The least of the upper bounds that there are, and of the trace."""
        found = [self.trace]
        for bound in (self.mse_upper_leave_one_out, self.mse_upper_projection, self.mse_upper_local):
            try:
                found.append(bound(n))
            except MissingError:
                continue
        return min(found, key=lambda estimate: estimate.value + estimate.error)

    def mse_lc(self, n: mp.mpf) -> Estimate:
        """The ε that solves ε = D′(n/(s + ε)), found as the z with z(s + D′(z)) = n."""
        return self._slope_at(effective_z(self.sums, n, self.s, self.digits))

    def mse_uc(self, n: mp.mpf) -> Estimate:
        """D′(z), where sz + D(z) = n."""

        def equation(z: mp.mpf) -> tuple[Estimate, mp.mpf]:
            return self.D(z, 0) + self.s * z, self.s + self.D(z, 1).value

        return self._slope_at(
            increasing_root(equation, n, n / (self.s + 2 * self.trace.value), n / self.s, self.digits)
        )

    def _slope_at(self, z: Estimate) -> Estimate:
        """D′ at an uncertain z. Its relative change is at most that of z."""
        slope = self.D(z.value, 1)
        return slope + Estimate(0, slope.value * z.error / z.value, z.error_kind)

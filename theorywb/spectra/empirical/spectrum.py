"""The spectrum of a sample, with the errors that it has as an estimate of its population's."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import mpmath as mp
import numpy as np
import sympy as sp

from theorywb.errors import InputError, NoAnswerError
from theorywb.estimate import Estimate
from theorywb.model.variance import LargestVariance
from theorywb.spectra.base import RawSpectrum
from theorywb.spectra.empirical.modes import EPS, Entries, decompose

_BIAS = 0.1  # the share of D′ by which a sample that speaks for its population may fall short


class EmpiricalSpectrum(RawSpectrum):
    """The eigenvalues of K/m. Each error is the sampling error plus all that the solver leaves open.

    Sampling errors are by the delta method: more weight on row i moves λ_k at the rate λ_k(φ_k(x_i)² − 1).
    """

    method = "numeric"

    def __init__(self, entries: Entries, diagonal: np.ndarray, points: np.ndarray | None, eps: float = EPS) -> None:
        self._m, self._diagonal, self._points = len(diagonal), diagonal, points
        self._modes = decompose(entries, diagonal, eps)
        self._values, self._squares = self._modes.eigenvalues, self._modes.functions**2
        self._rank = self._finite_rank(entries)
        self._leftover = self._modes.leftover * (self._rank is None)
        self._missing = float(self._leftover.mean())  # the trace of R, the part of K/m that the modes leave out
        self._shift = min(self._missing, 2 * self._modes.leftover_norm)  # the most that R adds to one eigenvalue
        self.largest_variance = LargestVariance(sp.Rational(diagonal.max()), bool(np.ptp(diagonal) == 0))
        if self._modes.truncated:
            share = 100 * self._missing / diagonal.mean()
            self.tail = (
                f"bracketed by the trace, {share:.2g}% of which lies beyond a factor of rank {len(self._values)}"
            )

    def _finite_rank(self, entries: Entries) -> int | None:
        """The number of modes, if it is small beside that of distinct rows and they end in a cliff.

        A geometric decay that merely sinks below the rounding is no cliff: its last term times its ratio is noise.
        """
        values = self._values
        if self._modes.truncated or values[-1] ** 2 < 100 * self._modes.rounding * values[0]:
            return None
        marks = np.linspace(0, self._m - 1, 8).astype(int)
        signatures = entries(np.arange(self._m), marks) if self._points is None else self._points
        return len(values) if 2 * len(values) <= len(np.unique(signatures, axis=0)) else None

    @property
    def rank(self) -> int | None:
        return self._rank

    @property
    def text(self) -> str:
        return super().text or f"a Gram matrix of {self._m:,} rows"

    def compute_eigenvalues(self, count: int, digits: int) -> Estimate:
        """Those that stand above what the solver leaves out.

        Row sampling couples modes j and k with the variance v = λ_jλ_k E[φ_j²φ_k²]/m, which pushes them apart by
        v/gap, or by about √v if they are close. That bias is counted too, doubled, since the sum of the pushes is half
        of the distance by which the copies of a repeated eigenvalue are spread (the semicircle's Hilbert transform).
        """
        count = min(count, self._resolved)
        values = self._values[:count]
        coupling = self._squares[:, :count].T @ self._squares / self._m**2 * np.outer(values, self._values)
        gaps = values[:, None] - self._values
        pushes = np.sign(gaps) * coupling / np.hypot(np.sqrt(gaps**2 + coupling), self._modes.rounding)
        sampling = np.hypot(values * self._standard_error(self._squares[:, :count]), 2 * pushes.sum(axis=1))
        lifted = np.sort(self._values + self._modes.lifts)[::-1][:count]
        return Estimate(lifted, sampling + self._modes.rounding + self._shift, "standard_error")

    def compute_levels(self, count: int, digits: int) -> tuple[Estimate, list[int]]:
        """Those of these rows, equal to within rounding: an overlap of sampling errors does not show a multiplicity."""
        apart = -np.diff(self._values[: self._resolved]) > 2 * self._modes.rounding
        starts = np.array([0, *(np.flatnonzero(apart) + 1), self._resolved])[: count + 1]
        return self.compute_eigenvalues(starts[-1], digits)[starts[:-1]], np.diff(starts).tolist()

    @cached_property
    def _resolved(self) -> int:
        return max(1, int(np.sum(self._values > self._shift)))

    def _standard_error(self, influences: np.ndarray) -> Any:
        return influences.std(axis=0, ddof=1) / self._m**0.5

    def compute_logdet(self, z: mp.mpf, derivative: int, digits: int) -> Estimate:
        if z * self._values[0] > 1e100:
            raise NoAnswerError(f"{self._m:,} rows cannot tell what happens at n/s = {mp.nstr(z, 3)}.")
        at, values = float(z), self._values
        terms, slopes = _terms(values, at, derivative)
        influences = self._squares @ (slopes * values)
        low, guess, high = self._left_out(at, derivative)
        if guess:
            influences += self._leftover * guess / self._missing
        value = terms.sum() + guess
        solver = max(high - guess, guess - low) + self._modes.rounding * slopes.sum() + 8 * EPS * value
        sign = -1 if derivative == 2 else 1
        return Estimate(sign * mp.mpf(value), mp.mpf(self._standard_error(influences) + solver), "standard_error")

    def _left_out(self, z: float, derivative: int) -> tuple[float, float, float]:
        """The least, the likely and the most that R adds to Σ g(λ_k), from its trace t.

        R raises every eigenvalue, by t in all. A concave g gains at least t g′(λ₀ + t), and at most m g(t/m) by
        Rotfel'd's and Jensen's inequalities. The likely gain is that of the modes' lifts, and of equal eigenvalues
        that make up the rest of R's trace. Rounding noise counts in the bracket alone.
        """
        t = self._missing
        if not t:
            return 0.0, 0.0, 0.0
        lifts, norm = self._modes.lifts, self._modes.leftover_norm
        top, size = self._values[0] + t, max((norm**2 - np.sum(lifts**2)) / t, t / self._m)
        terms, slopes = _terms(np.array([top, size, t / self._m]), z, derivative)
        guess = 0.0
        if self._modes.truncated:
            lifted, plain = (_terms(self._values + by, z, derivative)[0] for by in (lifts, 0))
            guess = (lifted - plain).sum() + terms[1] * (t - np.sum(lifts)) / size
        if derivative == 2:  # not concave; its slope peaks at zλ = 1/2, and it gains no more than Σλ² does
            high = t * (2 * top if 27 * z * top < 4 else 8 / (27 * z))
            squares = 2 * np.sum(self._values * lifts) + norm**2
            return 0.0, guess, min(high, 2 * squares) if self._modes.truncated else high
        low, high = t * slopes[0], self._m * terms[2]
        if self._modes.truncated:
            least, most = self._first_order(z, derivative)
            low, high = max(low, least), min(high, most)
        return low, guess, high

    def _first_order(self, z: float, derivative: int) -> tuple[float, float]:
        """A bracket of R's gain in D or D′ that is narrow while zR is small.

        With G = tr R g′(K/m − R)/g′(0), the gain is at most G g′(0), and by Jensen's inequality at least G g(c)/c for
        c = ‖R‖²/G. The lifts and ‖R‖², which come from a random block, are allowed to be out by a factor of 2.
        """
        lost = np.sum(self._modes.lifts * (1 - (1 + z * self._values) ** -(derivative + 1.0)))
        least, most = max(self._missing - 2 * lost, EPS * self._missing), self._missing - lost / 2
        size = 2 * self._modes.leftover_norm**2 / least
        terms, slopes = _terms(np.array([size, 0]), z, derivative)
        return least * terms[0] / size, most * slopes[1]

    def supported_n(self, noise_variance: float) -> float:
        """The largest n up to which the sample's D′(n/s) is short of the population's by at most 10%, on average.

        The rows' leverages h_i sum to the sample's zD′(z). By Jensen's inequality the population's lies between the
        expectations of Σ h_i and of the leave-one-out sum Σ h_i/(1 − h_i). This is the n at which they part by 10%,
        so the effective dimension is then at most m/10. If they never do, as with a low rank, it is infinite.
        """
        return np.inf if self._supported_z is None else int(mp.mpf(self._supported_z) * noise_variance)

    @cached_property
    def _supported_z(self) -> float | None:
        def speaks(z: float) -> bool:
            leverages = self._squares @ (z * self._values / (1 + z * self._values)) / self._m
            leverages += (1 - leverages) * z * self._leftover / (self._m + z * self._leftover)
            return bool(leverages.max() < 1 and leverages.sum() >= (1 - _BIAS) * np.sum(leverages / (1 - leverages)))

        z = _BIAS * self._m / self._diagonal.max()  # no leverage is above z K(x, x)/m
        while speaks(4 * z):
            z *= 4
            if z * self._values[0] > 1e30:
                return None
        for step in 2.0 ** (0.5 ** np.arange(10)):
            z *= step if speaks(z * step) else 1
        return z

    def mode_variances(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The sampling error of a bound comes with D′, unless the rank is finite and the modes alone make it up.

        Then the second copy is moved by a third of a standard error, as their difference is counted three times.
        """
        values, squares = self._values[: self._resolved], self._squares[:, : self._resolved]
        variances = self._diagonal @ squares / self._m
        if self._rank is None:
            return [(values, variances)] * 2
        moved = variances + self._standard_error(self._diagonal[:, None] * squares) / 3
        return [(values, variances), (values * (1 + self._standard_error(squares) / 3), moved)]

    def resolvent(self, truth: Callable[[np.ndarray], np.ndarray]) -> Callable[[mp.mpf, int], Estimate]:
        if self._points is None:
            raise NoAnswerError("It needs the inputs, and only a Gram matrix was given.")
        target, functions = np.asarray(truth(self._points), dtype=float), self._modes.functions
        if target.shape != (self._m,) or not np.isfinite(target).all():
            raise InputError("The true function must have one finite value on each row.")
        weights, power = target @ functions / self._m, float(np.mean(target**2))
        outside = target - functions @ weights

        def total(z: mp.mpf, j: int) -> Estimate:
            shrink = 1 / (1 + float(z) * self._values)
            once, twice = (outside + functions @ (weights * shrink**k) for k in (1, 2))
            value = np.mean(outside**2) + weights**2 @ shrink**j
            influences = once**2 if j == 1 else once * (2 * twice - once)
            moved = float(z) * (self._shift + self._modes.rounding)
            solver = min(value * moved * (j + moved * (j - 1)), power) + 8 * EPS * (power * value) ** 0.5
            return Estimate(mp.mpf(value), mp.mpf(self._standard_error(influences) + solver), "standard_error")

        return total


def _terms(values: np.ndarray, z: float, derivative: int) -> tuple[np.ndarray, np.ndarray]:
    """Each eigenvalue's term g(λ) in D, D′ or −D″, and g′(λ)."""
    shrink = 1 / (1 + z * values)
    if derivative == 0:
        return np.log1p(z * values), z * shrink
    if derivative == 1:
        return values * shrink, shrink**2
    return (values * shrink) ** 2, 2 * values * shrink**3

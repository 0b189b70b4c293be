"""The Spectrum: what every way of getting the eigenvalues has in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Literal

import mpmath as mp
import numpy as np
import sympy as sp

from theorywb.errors import InputError, NoAnswerError
from theorywb.estimate import Estimate, EstimatedArray, aimed_digits, working_precision
from theorywb.model import formula
from theorywb.model.problem import Problem
from theorywb.model.reading import AnyProblem
from theorywb.model.variance import LargestVariance

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_EIGENVALUES = 100_000


class Spectrum(ABC):
    """The whole spectrum λ₀ ≥ λ₁ ≥ … of a kernel under a density. Get one from `spectrum`.

    A subclass supplies the methods that start with `compute_`. They are for the package's own use: they take checked
    arguments, run inside `working_precision(digits)`, and give no notice of a shortfall.
    """

    method: Literal["exact", "numeric"]
    problem: AnyProblem | None = None
    growth_notes: tuple[str, ...] = ("Derived from the determinant in closed form.",)  # on `logdet_expansion`
    sample_values: Mapping[sp.Symbol, sp.Expr] = {}  # stand-ins, in the numbers, for symbols of `logdet_expansion`
    tail: str | None = None  # the law that continued the resolved eigenvalues, once a sum has needed one

    @property
    def rank(self) -> int | None:
        """The number of positive eigenvalues, or None if it is not known to be finite."""
        return None

    @property
    def text(self) -> str:
        """The problem, in the user's words."""
        return self.problem.text if self.problem else ""

    @abstractmethod
    def compute_eigenvalues(self, count: int, digits: int) -> Estimate:
        """An array of the `count` largest, or of all if the rank is smaller."""

    @abstractmethod
    def compute_logdet(self, z: mp.mpf, derivative: int, digits: int) -> Estimate:
        """D(z), D′(z) or D″(z) for z ≥ 0, in mpmath numbers."""

    def compute_eigenfunctions(self, x: np.ndarray, count: int) -> Estimate:
        """Shape (len(x), count) in doubles, normalised, each with a sign that does not depend on x."""
        raise NoAnswerError(f"No eigenfunctions are computed for {self.text}.")

    def compute_levels(self, count: int, digits: int) -> tuple[Estimate, list[int]]:
        """The `count` largest distinct eigenvalues and their multiplicities. Overlapping ones count as one."""
        size = count + 1
        while True:
            found = self.compute_eigenvalues(size, digits)
            apart = found.value[:-1] - found.value[1:] > found.error[:-1] + found.error[1:]
            starts = [0, *(np.flatnonzero(apart) + 1).tolist(), len(found)]
            if len(starts) > count + 1 or len(found) < size or size >= MAX_EIGENVALUES:
                break
            size = min(2 * size, MAX_EIGENVALUES)
        groups = [found[start:stop] for start, stop in pairwise(starts[: count + 1])]
        levels = [Estimate(g.value[0], max(g.error) + g.value[0] - g.value[-1], g.error_kind) for g in groups]
        return Estimate.stack(levels), [len(group) for group in groups]

    def supported_n(self, noise_variance: float) -> float | None:
        """For the spectrum of a sample, the largest n at which it speaks for the population; otherwise None."""
        return None

    @cached_property
    def largest_variance(self) -> LargestVariance | None:
        return self.problem.largest_variance if self.problem else None

    def mode_variances(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Leading λ_k with ∫K(x, x) φ_k² f, in doubles, by two computations whose difference is their error."""
        return self._solver.mode_variances() if isinstance(self.problem, Problem) else []

    def resolvent(self, truth: Any) -> Callable[[mp.mpf, int], Estimate]:
        """(z, j) ↦ Σ θ_k²/(1 + zλ_k)^j for the function θ; its part outside the span counts with λ = 0."""
        if self.problem is None:
            raise NoAnswerError("It needs eigenfunctions, and only the eigenvalues were given.")
        if not isinstance(self.problem, Problem):
            raise NoAnswerError("It needs the coefficients of the true function, which are computed only on the line.")
        from theorywb.spectra.numeric.resolvent import Resolvent

        return Resolvent(self.problem, truth)

    def logdet_expansion(self) -> sp.Expr | None:
        """The terms of D for large Z that do not vanish, as far as a closed form gives them; None without one."""
        return None

    def logdet_near(self, z: mp.mpf, derivative: int, digits: int) -> Estimate:
        """`compute_logdet` at a z that was itself rounded."""
        found = self.compute_logdet(z, derivative, digits)
        return found + Estimate(0, 8 * mp.eps * abs(found.value), "bound")

    def eigenvalues(self, count: int, digits: int | None = None) -> Estimate:
        """The `count` largest eigenvalues, repeated by multiplicity and stopping at a finite rank."""
        with working_precision(digits):
            return self.compute_eigenvalues(_counted(count), aimed_digits(digits)).delivered(digits, "eigenvalues")

    def levels(self, count: int, digits: int | None = None) -> list[tuple[Estimate, int]]:
        """The `count` largest distinct eigenvalues, each with its multiplicity."""
        with working_precision(digits):
            values, multiplicities = self.compute_levels(_counted(count), aimed_digits(digits))
            return list(zip(values.delivered(digits, "levels"), map(int, multiplicities), strict=True))

    def logdet(self, z: Any, digits: int | None = None, derivative: int = 0) -> Estimate:
        """D(z) = log det(I + zK) = Σ log(1 + zλ_k), or its first or second derivative."""
        exact = formula.constant(z, "z")
        if exact < 0:
            raise InputError(f"z must not be negative, and is {z}.")
        if derivative not in (0, 1, 2):
            raise InputError(f"derivative must be 0, 1 or 2, not {derivative!r}.")
        with working_precision(digits):
            return self.logdet_near(as_mpf(exact), derivative, aimed_digits(digits)).delivered(digits, "logdet")

    def eigenfunctions(self, x: Any, count: int) -> EstimatedArray:
        """φ_0 … φ_(count−1) at the points x: an array of shape (len(x), count), with `.error` beside it.

        They have ∫φ²f = 1. Each is positive where, from the left, it first reaches a tenth of its largest size over
        the central 99% of the inputs. Beyond the line x has a row for each point, and a fixed sample sets the signs.
        """
        try:
            points = np.atleast_1d(np.asarray(x, dtype=float))
        except (TypeError, ValueError):
            points = np.array([np.nan])
        if isinstance(self.problem, Problem):
            gauge = self.problem.density.quantile(np.linspace(0.005, 0.995, 397))
        else:
            gauge = self.problem.sample(64) if self.problem else points[:0]
        if points.shape[1:] != gauge.shape[1:] or not np.isfinite(points).all():
            raise InputError(
                f"x must be finite numbers, in an array of shape {('m', *gauge.shape[1:])}.".replace("'", "")
            )
        with working_precision(None):
            found = self._reaching(points).compute_eigenfunctions(np.concatenate([gauge, points]), _counted(count))
        gauged = found.value[: len(gauge)]
        first = (abs(gauged) >= abs(gauged).max(axis=0) / 10).argmax(axis=0)
        signs = np.where(gauged[first, np.arange(len(first))] < 0, -1, 1)
        return EstimatedArray(Estimate(found.value[len(gauge) :] * signs, found.error[len(gauge) :], found.error_kind))

    def _reaching(self, x: np.ndarray) -> Spectrum:
        """A closed form holds on the support. Beyond it the integral equation defines φ, which is the solver's job."""
        if self.method == "exact" and isinstance(self.problem, Problem) and not self.problem.density.contains(x).all():
            return self._solver
        return self

    @cached_property
    def _solver(self) -> Spectrum:
        from theorywb.spectra.numeric import NumericSpectrum

        assert isinstance(self.problem, Problem)
        return NumericSpectrum(self.problem)

    def plot(self, top: int = 30) -> Figure:
        """The leading eigenvalues, and the first eigenfunctions if there are any."""
        from theorywb.spectra.listing import Listing

        return Listing.of(self, top).plot()

    def _repr_html_(self) -> str | None:
        from theorywb.spectra.listing import Listing

        return Listing.of(self, 10)._repr_html_()

    def __repr__(self) -> str:
        return f"<Spectrum of {self.text} ({self.method})>"


def as_mpf(number: sp.Expr) -> mp.mpf:
    """An exact number at mpmath's current precision."""
    return mp.mpf(number.evalf(mp.mp.dps + 5))


def _counted(count: int) -> int:
    if not isinstance(count, int | np.integer) or not 1 <= count <= MAX_EIGENVALUES:
        raise InputError(
            f"The number of eigenvalues must be a whole number from 1 to {MAX_EIGENVALUES}, not {count!r}."
        )
    return int(count)

"""The Spectrum that users hold. It checks what they ask, and says when an answer falls short."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from theorywb.errors import InputError, whole_number
from theorywb.estimate import Estimate, EstimatedArray, aimed_digits, delivered, working_precision
from theorywb.model import formula
from theorywb.model.reading import Posed
from theorywb.spectra.base import MAX_EIGENVALUES, RawSpectrum, as_mpf

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Spectrum(Posed):
    """The whole spectrum λ₀ ≥ λ₁ ≥ … of a kernel under a density. Get one from `spectrum`.

    It computes on demand and keeps what it has computed, so pass it to `bounds`, `rate` and `samples`.
    """

    def __init__(self, _raw: RawSpectrum, /) -> None:
        self._raw, self._problem = _raw, _raw.problem

    @property
    def method(self) -> Literal["exact", "numeric"]:
        """Whether the numbers come from a closed form or from a solver."""
        return self._raw.method

    @property
    def rank(self) -> int | None:
        """The number of positive eigenvalues, or None if it is not known to be finite."""
        return self._raw.rank

    @property
    def tail(self) -> str | None:
        """The law that continued the resolved eigenvalues, in words, once a sum has needed one."""
        return self._raw.tail

    def eigenvalues(self, count: int, digits: int | None = None) -> Estimate:
        """The `count` largest eigenvalues, repeated by multiplicity and stopping at a finite rank."""
        with working_precision(digits):
            found = self._raw.compute_eigenvalues(_counted(count), aimed_digits(digits))
            return delivered(found, digits, "eigenvalues")

    def levels(self, count: int, digits: int | None = None) -> list[tuple[Estimate, int]]:
        """The `count` largest distinct eigenvalues, each with its multiplicity."""
        with working_precision(digits):
            values, multiplicities = self._raw.compute_levels(_counted(count), aimed_digits(digits))
            return list(zip(delivered(values, digits, "levels"), map(int, multiplicities), strict=True))

    def logdet(self, z: Any, digits: int | None = None, derivative: int = 0) -> Estimate:
        """D(z) = log det(I + zK) = Σ log(1 + zλ_k), or its first or second derivative."""
        exact = formula.constant(z, "z")
        if exact < 0:
            raise InputError(f"z must not be negative, and is {z}.")
        if derivative not in (0, 1, 2):
            raise InputError(f"derivative must be 0, 1 or 2, not {derivative!r}.")
        with working_precision(digits):
            return delivered(self._raw.logdet_near(as_mpf(exact), derivative, aimed_digits(digits)), digits, "logdet")

    def eigenfunctions(self, x: Any, count: int) -> EstimatedArray:
        """φ_0 … φ_(count−1) at the points x: an array of shape (len(x), count), with `.error` beside it.

        They have ∫φ²f = 1. Each is positive where, from the left, it first reaches a tenth of its largest size over
        the central 99% of the inputs. Beyond the line x has a row for each point, and a fixed sample sets the signs.
        """
        try:
            points = np.atleast_1d(np.asarray(x, dtype=float))
        except (TypeError, ValueError):
            points = np.array([np.nan])
        if points.shape[1:] != (shape := self._raw.gauge.shape[1:]) or not np.isfinite(points).all():
            raise InputError(f"x must be finite numbers, in an array of shape {('m', *shape)}.".replace("'", ""))
        with working_precision(None):
            return EstimatedArray(self._raw.signed_eigenfunctions(points, _counted(count)))

    def supported_n(self, noise_variance: Any) -> float | None:
        """For a sample of inputs, the largest n at which it speaks for their population; for a density, None."""
        return self._raw.supported_n(float(formula.constant(noise_variance, "the noise variance", positive=True)))

    def plot(self, top: int = 30) -> Figure:
        """The leading eigenvalues, and the first eigenfunctions if there are any."""
        from theorywb.spectra.listing import Listing

        return Listing.of(self, top).plot()

    def _repr_html_(self) -> str | None:
        from theorywb.spectra.listing import Listing

        return Listing.of(self, 10)._repr_html_()

    def __repr__(self) -> str:
        return f"<Spectrum of {self._raw.text} ({self.method})>"


def _counted(count: int) -> int:
    return whole_number(count, "The number of eigenvalues", 1, MAX_EIGENVALUES)

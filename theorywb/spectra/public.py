"""The Spectrum that users hold. It checks what they ask, and says when an answer falls short."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal

import mpmath as mp
import numpy as np

from theorywb.base.delivery import EstimatedArray, delivered
from theorywb.base.errors import InputError, NoAnswerError, read_seed, whole_number
from theorywb.base.estimate import DEFAULT_DIGITS, Estimate, aimed_digits, working_precision
from theorywb.base.isolation import isolated_members
from theorywb.formulas import formula
from theorywb.formulas.evaluate import as_mpf
from theorywb.model.reading import Posed
from theorywb.spectra.core.refiner import Refiner, eigenvalues
from theorywb.spectra.core.source import Source
from theorywb.spectra.listing import Listing, by_degree, read_count, top_eigenvalues, top_levels
from theorywb.spectra.shares import modes_holding
from theorywb.spectra.subject import Subject

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_PATH_POINTS = 5000


@isolated_members
class Spectrum(Posed):
    """The whole spectrum λ₀ ≥ λ₁ ≥ … of a kernel under a density. Get one from `spectrum`.

    It computes on demand and keeps what it has computed, so pass it to `bounds`, `rate` and `samples`.
    """

    def __init__(self, _subject: Subject, /) -> None:
        self._subject, self._problem = _subject, _subject.source.problem

    @property
    def _source(self) -> Source:
        return self._subject.source

    @property
    def method(self) -> Literal["exact", "numeric"]:
        """Whether the numbers come from a closed form or from a solver."""
        return self._source.method

    @property
    def rank(self) -> int | None:
        """The number of positive eigenvalues, or None if it is not known to be finite."""
        return self._source.rank

    @property
    def tail(self) -> str | None:
        """The law, in words, that continues the resolved eigenvalues in D(z) at z = 1e12/λ₀; None if it needs none."""
        with working_precision(None), suppress(NoAnswerError):
            refiner, top = Refiner(self._source, DEFAULT_DIGITS), eigenvalues(self._source, 1, 4).value[0]
            refiner.logdet(mp.mpf(10) ** 12 / top, 0)
            return refiner.tail
        return None

    def eigenvalues(self, count: int, digits: int | None = None) -> Estimate:
        """The `count` largest eigenvalues, repeated by multiplicity and stopping at a finite rank."""
        return top_eigenvalues(self._subject, count, digits)

    def levels(self, count: int, digits: int | None = None) -> list[tuple[Estimate, int]]:
        """The `count` largest distinct eigenvalues, each with its multiplicity."""
        return top_levels(self._subject, count, digits)

    def degrees(self, count: int, digits: int | None = None) -> list[tuple[Estimate, int]]:
        """On the sphere, the eigenvalue and the multiplicity of each degree from 0, zeros included."""
        return by_degree(self._subject, count, digits)

    @property
    def trace(self) -> Estimate:
        """The sum of the eigenvalues, which is the mean of K(x, x)."""
        with working_precision(None):
            found = Refiner(self._source, DEFAULT_DIGITS).logdet(mp.mpf(0), 1)
        return Estimate(
            float(found.value), float(found.error + abs(found.value - float(found.value))), found.error_kind
        )

    def modes(self, share: Any) -> int:
        """The fewest eigenvalues that hold this share of the trace.

        Beyond the eigenvalues that can be listed, the count comes from the tail. If errors leave it open, a notice
        gives its range.

        >>> from theorywb import spectrum
        >>> spectrum("min(x, y)", "uniform(0, 1)").modes(0.99)
        21
        """
        return modes_holding(self._source, share).best

    def sample_paths(self, x: Any, count: int = 1, seed: int = 0, modes: int | None = None) -> np.ndarray:
        """Draws Σ √λ_k ξ_k φ_k(x) with normal ξ, a column each. Without `modes` the sum has every term."""
        points, rng = self._points(x), np.random.default_rng(read_seed(seed))
        count = whole_number(count, "The number of paths", 1, 10**8 // len(points))
        if modes is not None:
            functions = np.asarray(self.eigenfunctions(points, modes))
            variances = np.asarray(top_eigenvalues(self._subject, functions.shape[1], 3).value, dtype=float)
        elif self._problem is None or len(points) > _MOST_PATH_POINTS:
            raise InputError(
                f"Paths with every mode need a kernel, and up to {_MOST_PATH_POINTS:,} points. Give modes=."
            )
        else:
            variances, functions = (part[..., ::-1] for part in np.linalg.eigh(self._problem.kernel.gram(points)))
        return functions * np.sqrt(np.maximum(variances, 0)) @ rng.standard_normal((len(variances), count))

    def logdet(self, z: Any, digits: int | None = None, derivative: int = 0) -> Estimate:
        """D(z) = log det(I + zK) = Σ log(1 + zλ_k), or its first or second derivative."""
        exact = formula.constant(z, "z")
        if exact < 0:
            raise InputError(f"z must not be negative, and is {z}.")
        if derivative not in (0, 1, 2):
            raise InputError(f"derivative must be 0, 1 or 2, not {derivative!r}.")
        with working_precision(digits):
            return delivered(
                Refiner(self._source, aimed_digits(digits)).logdet(as_mpf(exact), derivative), digits, "logdet"
            )

    def eigenfunctions(self, x: Any, count: int) -> EstimatedArray:
        """φ_0 … φ_(count−1) at the points x: an array of shape (len(x), count), with `.error` beside it.

        They have ∫φ²f = 1. Each is positive where, from the left, it first reaches a tenth of its largest size over
        the central 99% of the inputs. Beyond the line x has a row for each point, and a fixed sample sets the signs.
        """
        with working_precision(None):
            return EstimatedArray(self._source.signed_eigenfunctions(self._points(x), read_count(count)))

    def _points(self, x: Any) -> np.ndarray:
        try:
            points = np.atleast_1d(np.asarray(x, dtype=float))
        except (TypeError, ValueError):
            points = np.array([np.nan])
        shape = self._problem.inputs.sample(1).shape[1:] if self._problem else ()
        points = points[:, 0] if not shape and points.shape[1:] == (1,) else points
        if points.shape[1:] != shape or not np.isfinite(points).all():
            raise InputError(f"x must be finite numbers, in an array of shape {('m', *shape)}.".replace("'", ""))
        return points

    def supported_n(self, noise_variance: Any) -> float | None:
        """For a sample of inputs, the largest n at which it speaks for their population; for a density, None."""
        return self._source.supported_n(float(formula.constant(noise_variance, "the noise variance", positive=True)))

    def plot(self, top: int = 30, *, ax: Any = None, label: str | None = None) -> Figure:
        """The leading eigenvalues, and the first eigenfunctions if there are any.

        `ax` is an axes of your own for the first panel, and `label` names its curves.
        """
        from theorywb.output import plotting

        return plotting.first_panel_on(ax, label, Listing.compute(self._subject, top).plot)

    def _repr_html_(self) -> str | None:
        return Listing.compute(self._subject, 10)._repr_html_()

    def __repr__(self) -> str:
        return f"<Spectrum of {self._source.text} ({self.method})>"

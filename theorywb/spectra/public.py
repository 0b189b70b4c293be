"""The `Spectrum` that users hold.

It does little mathematics of its own. Each method checks its arguments, sets the working precision, and puts the
question to the problem's `Source`. The answer is `delivered`: it comes in doubles if they can hold it, and with a
notice if it has fewer digits than were asked for.
"""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Literal

import mpmath as mp
import numpy as np
from numpy.typing import ArrayLike

from theorywb.base.delivery import EstimatedArray, delivered
from theorywb.base.errors import InputError, NoAnswerError, read_seed, whole_number
from theorywb.base.estimate import DEFAULT_DIGITS, Estimate, aimed_digits, working_precision
from theorywb.base.isolation import isolated_members
from theorywb.formulas import formula
from theorywb.formulas.evaluate import as_mpf
from theorywb.model.aliases import NumberLike
from theorywb.model.reading import Posed
from theorywb.spectra.core.refiner import Refiner, eigenvalues
from theorywb.spectra.core.source import Source
from theorywb.spectra.listing import Listing, by_degree, read_count, top_eigenvalues, top_levels
from theorywb.spectra.shares import modes_holding
from theorywb.spectra.subject import Subject

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Limits on `sample_paths`. Paths with every mode need the eigenvectors of the Gram matrix, at a cost that is cubic in
# the number of points. The values of all the paths take 8 bytes each.
_MOST_PATH_POINTS = 5000
_MOST_PATH_VALUES = 10**8

# The digits of the eigenvalues that scale a random path. More could not be seen in a draw.
_PATH_DIGITS = 3

# The number of eigenvalues that `print` and a notebook show.
_SHOWN_EIGENVALUES = 10


@isolated_members
class Spectrum(Posed):
    """A Spectrum is the whole spectrum λ₀ ≥ λ₁ ≥ … of a kernel under a density. Get one from `spectrum`.

    It computes on demand and keeps what it has computed, so pass it to `bounds`, `rate` and `samples`.
    """

    def __init__(self, _subject: Subject, /) -> None:
        self._subject = _subject
        self._problem = _subject.source.problem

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
        """The law, in words, that continues the resolved eigenvalues in D(z) at z = 1e12/λ₀.

        It is None if that sum needs no law, or cannot be computed.
        """
        with working_precision(None), suppress(NoAnswerError):
            refiner = Refiner(self._source, DEFAULT_DIGITS)
            largest = eigenvalues(self._source, count=1, digits=4).value[0]
            refiner.logdet(mp.mpf(10) ** 12 / largest, 0)  # the refiner notes which tail this sum used
            return refiner.tail
        return None

    def eigenvalues(self, count: int, digits: int | None = None) -> Estimate:
        """Return the largest eigenvalues, each repeated as often as its multiplicity.

        Parameters
        ----------
        count : int
            How many to return. A spectrum of lower rank gives fewer.
        digits : int, optional
            The number of correct digits to aim at.

        Returns
        -------
        Estimate
            An array of the eigenvalues in descending order, with their errors.
        """
        return top_eigenvalues(self._subject, count, digits)

    def levels(self, count: int, digits: int | None = None) -> list[tuple[Estimate, int]]:
        """Return the largest distinct eigenvalues with their multiplicities.

        Parameters
        ----------
        count : int
            How many distinct eigenvalues to return.
        digits : int, optional
            The number of correct digits to aim at.

        Returns
        -------
        list of (Estimate, int)
            Each eigenvalue and its multiplicity, in descending order.
        """
        return top_levels(self._subject, count, digits)

    def degrees(self, count: int, digits: int | None = None) -> list[tuple[Estimate, int]]:
        """Return the eigenvalues on a sphere in the order of the degrees of their spherical harmonics.

        Parameters
        ----------
        count : int
            How many degrees to return, from the degree 0.
        digits : int, optional
            The number of correct digits to aim at.

        Returns
        -------
        list of (Estimate, int)
            For each degree, its eigenvalue and the number of its harmonics. Eigenvalues that are 0 are included.
        """
        return by_degree(self._subject, count, digits)

    @property
    def trace(self) -> Estimate:
        """The sum of the eigenvalues, which is the mean of K(x, x)."""
        with working_precision(None):
            trace = Refiner(self._source, DEFAULT_DIGITS).logdet(mp.mpf(0), 1)  # D′(0) = Σ λ_k
        value = float(trace.value)
        rounding = abs(trace.value - value)
        return Estimate(value, float(trace.error + rounding), trace.error_kind)

    def modes(self, share: NumberLike) -> int:
        """Return the fewest eigenvalues that together hold a share of the trace.

        Beyond the eigenvalues that can be listed, the count comes from the tail. If errors leave it open, a notice
        gives its range.

        Parameters
        ----------
        share : number
            The share, between 0 and 1. It may be 1 only if the rank is finite.

        Returns
        -------
        int
            The number of eigenvalues, counted with their multiplicities.

        Examples
        --------
        >>> from theorywb import spectrum
        >>> spectrum("min(x, y)", "uniform(0, 1)").modes(0.99)
        21
        """
        return modes_holding(self._source, share).best

    def sample_paths(self, x: ArrayLike, count: int = 1, seed: int = 0, modes: int | None = None) -> np.ndarray:
        """Return draws of the Gaussian process, Σ √λ_k ξ_k φ_k(x) with independent standard normal ξ_k.

        Parameters
        ----------
        x : array
            The points. With several inputs it has a row for each point.
        count : int
            The number of paths.
        seed : int
            The seed of the random numbers.
        modes : int, optional
            The number of terms of the sum to keep. By default it has every term.

        Returns
        -------
        ndarray
            An array of the shape (len(x), count), with a path in each column.
        """
        points = self._read_points(x)
        rng = np.random.default_rng(read_seed(seed))
        count = whole_number(count, "The number of paths", 1, _MOST_PATH_VALUES // len(points))
        variances, functions = self._modes_of_paths(points, modes)
        scaled_functions = functions * np.sqrt(np.maximum(variances, 0))
        return scaled_functions @ rng.standard_normal((len(variances), count))

    def _modes_of_paths(self, points: np.ndarray, modes: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Return the variances of the independent terms of a path, descending, and their functions at the points.

        The sum of all the modes has the Gram matrix for its covariance, so the eigenvectors of that can stand for them.
        """
        if modes is not None:
            functions = np.asarray(self.eigenfunctions(points, modes))
            variances = top_eigenvalues(self._subject, functions.shape[1], _PATH_DIGITS).value
            return np.asarray(variances, dtype=float), functions
        if self._problem is None or len(points) > _MOST_PATH_POINTS:
            raise InputError(
                f"Paths with every mode need a kernel, and up to {_MOST_PATH_POINTS:,} points. Give modes=."
            )
        ascending, vectors = np.linalg.eigh(self._problem.kernel.gram(points))
        return ascending[::-1], vectors[:, ::-1]

    def logdet(self, z: NumberLike, digits: int | None = None, derivative: int = 0) -> Estimate:
        """Return D(z) = log det(I + zK) = Σ log(1 + zλ_k), or one of its derivatives.

        Parameters
        ----------
        z : number
            The argument, which must not be negative. In a learning curve it is n over the noise variance.
        digits : int, optional
            The number of correct digits to aim at.
        derivative : {0, 1, 2}
            The order of the derivative in z.

        Returns
        -------
        Estimate
            The sum over the whole spectrum, with its error.
        """
        exact_z = formula.constant(z, "z")
        if exact_z < 0:
            raise InputError(f"z must not be negative, and is {z}.")
        if derivative not in (0, 1, 2):
            raise InputError(f"derivative must be 0, 1 or 2, not {derivative!r}.")
        with working_precision(digits):
            refiner = Refiner(self._source, aimed_digits(digits))
            return delivered(refiner.logdet(as_mpf(exact_z), derivative), digits, "logdet")

    def eigenfunctions(self, x: ArrayLike, count: int) -> EstimatedArray:
        """Return the eigenfunctions φ_0, …, φ_(count−1) at some points.

        They have ∫φ²f = 1. Each is positive where, from the left, it first reaches a tenth of its largest size over
        the central 99% of the inputs. With several inputs, a fixed sample sets the signs.

        Parameters
        ----------
        x : array
            The points. With several inputs it has a row for each point.
        count : int
            The number of eigenfunctions.

        Returns
        -------
        EstimatedArray
            An array of the shape (len(x), count), whose attribute `error` holds the errors.
        """
        with working_precision(None):
            return EstimatedArray(self._source.signed_eigenfunctions(self._read_points(x), read_count(count)))

    def _read_points(self, x: ArrayLike) -> np.ndarray:
        """Return a user's points as doubles, shaped like a sample of the inputs, or refuse them."""
        try:
            points = np.atleast_1d(np.asarray(x, dtype=float))
        except (TypeError, ValueError):
            points = np.array([np.nan])  # which is refused below
        point_shape = self._problem.inputs.sample(1).shape[1:] if self._problem else ()
        if not point_shape and points.shape[1:] == (1,):  # on the line, a column is accepted too
            points = points[:, 0]
        if points.shape[1:] != point_shape or not np.isfinite(points).all():
            shape_text = str(("m", *point_shape)).replace("'", "")
            raise InputError(f"x must be finite numbers, in an array of shape {shape_text}.")
        return points

    def supported_n(self, noise_variance: NumberLike) -> float | None:
        """Return the largest n at which a sample of inputs represents its population well.

        Parameters
        ----------
        noise_variance : number
            The variance of the noise on each observation.

        Returns
        -------
        float or None
            That n, or None if the inputs are a density and not a sample.
        """
        variance = formula.constant(noise_variance, "the noise variance", positive=True)
        return self._source.supported_n(float(variance))

    def plot(self, top: int = 30, *, ax: Axes | None = None, label: str | None = None) -> Figure:
        """Draw the leading eigenvalues and, with one or two inputs, the first eigenfunctions.

        Parameters
        ----------
        top : int
            The number of eigenvalues.
        ax : matplotlib Axes, optional
            An axes of your own for the first panel.
        label : str, optional
            The name of the curves on that panel.

        Returns
        -------
        matplotlib Figure
            The new figure, or that of `ax`.
        """
        from theorywb.output import plotting

        return plotting.first_panel_on(ax, label, Listing.compute(self._subject, top).plot)

    def _repr_html_(self) -> str | None:
        """Return a table of the leading eigenvalues. This is the hook by which a notebook shows an object."""
        return Listing.compute(self._subject, _SHOWN_EIGENVALUES)._repr_html_()

    def __str__(self) -> str:
        """Return the same table as text, for `print`. If the eigenvalues cannot be computed, it says why."""
        try:
            return repr(Listing.compute(self._subject, _SHOWN_EIGENVALUES))
        except (InputError, NoAnswerError) as error:
            return f"{self!r}\n{error}"

    def __repr__(self) -> str:
        """Return one line, which computes nothing, since debuggers and error messages use it."""
        return f"<Spectrum of {self._source.text} ({self.method})>"

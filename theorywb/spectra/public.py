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
from theorywb.base.errors import InputError, NoAnswerError, notify, read_seed, whole_number
from theorywb.base.estimate import DEFAULT_DIGITS, Estimate, aimed_digits, in_doubles, working_precision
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
    """The eigenvalues λ₀ ≥ λ₁ ≥ … and eigenfunctions of a kernel under a density, as returned by `spectrum`.

    A Spectrum represents all the eigenvalues, even if there are infinitely many. It computes them when they are needed,
    and keeps the results. To avoid solving a problem twice, pass its Spectrum in place of the kernel and the density to
    functions such as `bounds`, `curve`, `rate` and `samples`. Printing a Spectrum lists its ten largest eigenvalues.

    Examples
    --------
    >>> import theorywb as tw
    >>> spectrum = tw.spectrum("min(x, y)", "uniform(0, 1)")
    >>> spectrum.eigenvalues(2).value.round(6).tolist()
    [0.405285, 0.045032]
    >>> tw.bounds(spectrum, n=10, noise_variance=0.1)["information"].value.round(4).tolist()
    [4.6534]
    """

    def __init__(self, _subject: Subject, /) -> None:
        self._subject = _subject
        self._problem = _subject.source.problem
        # This refuses at once a problem of a kind that has no proof.
        self._proof = _subject.source.method_of_proof if _subject.needs_proof else None
        for hypothesis in self.hypotheses:
            notify(hypothesis)

    @property
    def _source(self) -> Source:
        return self._subject.source

    def _refiner(self, digits: int) -> Refiner:
        return Refiner(self._source, digits, self._subject.needs_proof)

    @property
    def method(self) -> Literal["exact", "numeric"]:
        """How the spectrum is found, which is "exact" for a closed form and "numeric" for a numerical solver."""
        return self._source.method

    @property
    def proof(self) -> str | None:
        """The theorems by which the errors are proved, in words, if `certify=True` was given. Otherwise None."""
        return self._proof

    @property
    def hypotheses(self) -> tuple[str, ...]:
        """Sentences that state what the `proof` assumes without having established it. Usually there are none."""
        return self._source.hypotheses if self._subject.needs_proof else ()

    @property
    def rank(self) -> int | None:
        """The number of positive eigenvalues, or None if that number is infinite or is not known."""
        return self._source.rank

    @property
    def tail(self) -> str | None:
        """A description of how the tail of the spectrum is estimated, or None.

        A solver computes finitely many eigenvalues, and a sum over the spectrum also needs the remaining ones, which
        are called the tail. This text says how the tail was obtained, for example from Widom's law or by a fit to the
        computed eigenvalues. It refers to the log-determinant D(z) at z = 1e12/λ₀. It is None if that sum needs no
        asymptotic formula for the tail, or cannot be computed.
        """
        with working_precision(None), suppress(NoAnswerError):
            refiner = self._refiner(DEFAULT_DIGITS)
            largest = eigenvalues(self._source, count=1, digits=4).value[0]
            refiner.logdet(mp.mpf(10) ** 12 / largest, 0)  # the refiner notes which tail this sum used
            return refiner.tail
        return None

    def eigenvalues(self, count: int, digits: int | None = None) -> Estimate:
        """Return the largest eigenvalues, each repeated as often as its multiplicity.

        Parameters
        ----------
        count : int
            The number of eigenvalues. If the rank of the kernel is lower, only the positive eigenvalues are returned.
        digits : int, optional
            The number of correct significant digits to aim at. The default is 10. If fewer are reached, the error shows
            it and a `Notice` is given. Values that need more digits than a float holds are returned as mpmath numbers.

        Returns
        -------
        Estimate
            Its `value` is an array of the eigenvalues in descending order, and its `error` is an array of their errors.

        Raises
        ------
        NoAnswerError
            If the solver cannot compute so many eigenvalues accurately.

        Examples
        --------
        >>> import theorywb as tw
        >>> spectrum = tw.spectrum("min(x, y)", "uniform(0, 1)")
        >>> eigenvalues = spectrum.eigenvalues(3)
        >>> eigenvalues.value.round(6).tolist()
        [0.405285, 0.045032, 0.016211]
        >>> bool(eigenvalues.error.max() < 1e-10)
        True
        """
        return top_eigenvalues(self._subject, count, digits)

    def levels(self, count: int, digits: int | None = None) -> list[tuple[Estimate, int]]:
        """Return the largest distinct eigenvalues, each with its multiplicity.

        This is useful in several dimensions, where symmetry makes many eigenvalues equal.

        Parameters
        ----------
        count : int
            The number of distinct eigenvalues.
        digits : int, optional
            The number of correct significant digits to aim at. The default is 10. If fewer are reached, the error shows
            it and a `Notice` is given. Values that need more digits than a float holds are returned as mpmath numbers.

        Returns
        -------
        list of (Estimate, int)
            A pair of an eigenvalue and its multiplicity for each distinct eigenvalue, in descending order.

        Examples
        --------
        >>> import theorywb as tw
        >>> spectrum = tw.spectrum("se(1)", "normal(0, 1)", dim=2)
        >>> [(round(float(eigenvalue), 4), multiplicity) for eigenvalue, multiplicity in spectrum.levels(3)]
        [(0.382, 1), (0.1459, 2), (0.0557, 3)]
        """
        return top_levels(self._subject, count, digits)

    def degrees(self, count: int, digits: int | None = None) -> list[tuple[Estimate, int]]:
        """Return the eigenvalues on a sphere, in the order of the degrees of their spherical harmonics.

        The eigenfunctions of a rotation-invariant kernel on a sphere are the spherical harmonics, and all the harmonics
        of one degree share an eigenvalue. The eigenvalues need not decrease with the degree.

        Parameters
        ----------
        count : int
            The number of degrees, up to 1,024. The degrees 0, …, `count - 1` are returned.
        digits : int, optional
            The number of correct significant digits to aim at. The default is 10. If fewer are reached, the error shows
            it and a `Notice` is given. Values that need more digits than a float holds are returned as mpmath numbers.

        Returns
        -------
        list of (Estimate, int)
            For each degree, its eigenvalue and the number of its spherical harmonics. Eigenvalues that are 0 are
            included.

        Raises
        ------
        InputError
            If the inputs are not on a sphere, or the kernel is not rotation-invariant.

        Examples
        --------
        >>> import theorywb as tw
        >>> spectrum = tw.spectrum("(1 + dot)^2", "sphere", dim=3)
        >>> [(round(float(eigenvalue), 4), harmonics) for eigenvalue, harmonics in spectrum.degrees(4)]
        [(1.3333, 1), (0.6667, 3), (0.1333, 5), (0.0, 7)]
        """
        return by_degree(self._subject, count, digits)

    @property
    def trace(self) -> Estimate:
        """The sum of all the eigenvalues, as an `Estimate`. It equals the mean of K(x, x) over the inputs."""
        with working_precision(None):
            trace = self._refiner(DEFAULT_DIGITS).logdet(mp.mpf(0), 1)  # D′(0) = Σ λ_k
        return in_doubles(trace)

    def modes(self, share: NumberLike) -> int:
        """Return the smallest number of eigenvalues whose sum is at least a given share of the trace.

        This is the number of terms of the Karhunen–Loève expansion that explain that share of the prior variance. If
        more eigenvalues are needed than can be listed, the number is estimated from the tail of the spectrum. If
        numerical errors leave the number uncertain, a `Notice` gives its range.

        Parameters
        ----------
        share : float
            The share of the trace, between 0 and 1. It may be 1 only if the rank is finite.

        Returns
        -------
        int
            The number of eigenvalues, counted with their multiplicities.

        Examples
        --------
        >>> import theorywb as tw
        >>> spectrum = tw.spectrum("min(x, y)", "uniform(0, 1)")
        >>> spectrum.modes(0.99)
        21
        """
        return modes_holding(self._source, share, self._subject.needs_proof).best

    def sample_paths(self, x: ArrayLike, count: int = 1, seed: int = 0, modes: int | None = None) -> np.ndarray:
        """Return random functions from the Gaussian process with this kernel, evaluated at some points.

        Each sample path is the Karhunen–Loève expansion Σ √λ_k ξ_k φ_k(x), where the ξ_k are independent standard
        normal variables.

        Parameters
        ----------
        x : array_like of shape (m,) or (m, d)
            The m points at which to evaluate the paths. In d > 1 dimensions, each row is a point.
        count : int, default 1
            The number of paths.
        seed : int, default 0
            The seed of the random numbers.
        modes : int, optional
            The number of leading terms of the expansion to keep. By default all the terms are kept, by drawing from the
            kernel's matrix at the points. There may then be at most 5,000 points.

        Returns
        -------
        numpy.ndarray of shape (m, count)
            The values of the paths, with one path in each column.

        Examples
        --------
        >>> import theorywb as tw
        >>> spectrum = tw.spectrum("min(x, y)", "uniform(0, 1)")
        >>> spectrum.sample_paths([0.25, 0.5, 0.75], count=2).shape
        (3, 2)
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
                f"Sample paths with all the eigenfunctions need a kernel, and at most {_MOST_PATH_POINTS:,} points. "
                "Give modes= to keep only that many eigenfunctions."
            )
        ascending, vectors = np.linalg.eigh(self._problem.kernel.gram(points))
        return ascending[::-1], vectors[:, ::-1]

    def logdet(self, z: NumberLike, digits: int | None = None, derivative: int = 0) -> Estimate:
        """Return the log-determinant D(z) = Σ log(1 + zλ_k), or one of its derivatives.

        The sum runs over all the eigenvalues. With z = n/s, for n samples and the noise variance s, D(z)/2 is an upper
        bound on the cumulative risk, D′(z) is a lower bound on the mean squared error, and zD′(z) is the effective
        dimension.

        Parameters
        ----------
        z : number or str
            The argument, which must not be negative.
        digits : int, optional
            The number of correct significant digits to aim at. The default is 10. If fewer are reached, the error shows
            it and a `Notice` is given. Values that need more digits than a float holds are returned as mpmath numbers.
        derivative : {0, 1, 2}, default 0
            The order of the derivative with respect to z.

        Returns
        -------
        Estimate
            The value of the sum, with its error.

        Raises
        ------
        NoAnswerError
            If z is so large that the sum depends on eigenvalues that cannot be computed or estimated reliably.

        Examples
        --------
        For Brownian motion on [0, 1], D(z) = log cosh √z.

        >>> import theorywb as tw
        >>> spectrum = tw.spectrum("min(x, y)", "uniform(0, 1)")
        >>> round(float(spectrum.logdet(100)), 6)
        9.306853
        >>> round(float(spectrum.logdet(100, derivative=1)), 6)
        0.05
        """
        exact_z = formula.constant(z, "z")
        if exact_z < 0:
            raise InputError(f"z must not be negative, but is {z}.")
        if derivative not in (0, 1, 2):
            raise InputError(f"derivative must be 0, 1 or 2, not {derivative!r}.")
        with working_precision(digits):
            refiner = self._refiner(aimed_digits(digits))
            return delivered(refiner.logdet(as_mpf(exact_z), derivative), digits, "logdet")

    def eigenfunctions(self, x: ArrayLike, count: int) -> EstimatedArray:
        """Return the values of the leading eigenfunctions at some points.

        Each eigenfunction φ is normalised so that ∫φ(x)² f(x) dx = 1, where f is the density of the inputs. The sign of
        an eigenfunction is arbitrary, so it is fixed by a convention. In one dimension, φ is positive at the leftmost
        point where `|φ|` reaches a tenth of its maximum over the central 99% of the inputs. In several dimensions, the
        sign is chosen from the values at a fixed sample of inputs.

        Parameters
        ----------
        x : array_like of shape (m,) or (m, d)
            The m points at which to evaluate the eigenfunctions. In d > 1 dimensions, each row is a point.
        count : int
            The number of eigenfunctions.

        Returns
        -------
        numpy.ndarray of shape (m, count)
            The values, with the eigenfunction φ_k in column k. The array has an additional attribute `error`, which
            holds the error of each value.

        Raises
        ------
        NoAnswerError
            If the spectrum was given only by eigenvalues or a Gram matrix, or if the solver cannot compute so many
            eigenfunctions accurately.

        Examples
        --------
        For Brownian motion on [0, 1], φ_k(x) = √2 sin((k + 1/2)πx).

        >>> import theorywb as tw
        >>> spectrum = tw.spectrum("min(x, y)", "uniform(0, 1)")
        >>> spectrum.eigenfunctions([0.5, 1], count=2).round(4).tolist()
        [[1.0, 1.0], [1.4142, -1.4142]]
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
        """Return the largest sample size n for which the rows of a data set represent their population well.

        A spectrum that is computed from rows of data lacks the small eigenvalues of the population from which the rows
        came. Those eigenvalues matter more as n grows, so beyond the returned n the predicted error is too low for new
        inputs.

        Parameters
        ----------
        noise_variance : number or str
            The variance of the noise in each observation, which must be positive.

        Returns
        -------
        float or None
            The largest such n. It is infinite if the rows represent their population at every n, as they may for a
            kernel of low rank. It is None if the inputs are not a sample, as when they are given by a density.

        Examples
        --------
        >>> import theorywb as tw
        >>> import numpy as np
        >>> rows = np.random.default_rng(0).uniform(size=200)
        >>> tw.spectrum("ou(1)", data=rows).supported_n(noise_variance=0.1)
        78
        """
        variance = formula.constant(noise_variance, "the noise variance", positive=True)
        return self._source.supported_n(float(variance))

    def plot(self, top: int = 30, *, ax: Axes | None = None, label: str | None = None) -> Figure:
        """Draw the largest eigenvalues and, in one or two dimensions, the first eigenfunctions.

        Parameters
        ----------
        top : int, default 30
            The number of eigenvalues to draw.
        ax : matplotlib.axes.Axes, optional
            Existing axes on which to draw the eigenvalues. By default, a new figure is made.
        label : str, optional
            The name of these eigenvalues in the legend.

        Returns
        -------
        matplotlib.figure.Figure
            The new figure, or the figure that contains `ax`.

        Examples
        --------
        >>> import theorywb as tw
        >>> spectrum = tw.spectrum("min(x, y)", "uniform(0, 1)")
        >>> figure = spectrum.plot(top=10)
        >>> figure.axes[0].get_yscale()
        'log'
        >>> figure.savefig("spectrum.pdf")  # doctest: +SKIP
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

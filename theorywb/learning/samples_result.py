"""What `samples` returns: an estimate of the number of samples with its range, between two proved counts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import mpmath as mp
import numpy as np
import sympy as sp

from theorywb.base.aliases import JsonObject
from theorywb.base.errors import InputError
from theorywb.formulas import formula
from theorywb.formulas.evaluate import as_mpf
from theorywb.learning.curve import OVERVIEW_SECONDS_ON_THE_LINE, curve_of
from theorywb.learning.pointwise import NO_DESIGN, PointwiseErrors
from theorywb.learning.true_curve.evaluation import Effort, Source
from theorywb.model.aliases import NumberLike
from theorywb.output.blocks import Block, Paragraph
from theorywb.output.curves import Curves, extrapolation_note, support_text
from theorywb.output.latex import Numeral
from theorywb.output.numerals import SUMMARY_DIGITS, Direction, rounded_text
from theorywb.output.results import Result, Table
from theorywb.theory.bounds import curves_of
from theorywb.theory.question import Question

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# The figure runs from n = 1 to ten times the largest count, in so many equal steps of log n, with so many digits.
_FIGURE_STEPS = 24
_FIGURE_DIGITS = 3

_LONGEST_WHOLE_COUNT = 10**9  # a summary gives a larger count with an exponent

_BASES: dict[str, str] = {
    "simulation": "a simulation of the learning curve",
    "interpolation": "a simulation of the learning curve",
    "extrapolation": "an extrapolation of the learning curve from simulations at smaller n",
    "bounds": "close lower and upper bounds on the learning curve",
    "exact": "the exact learning curve",
}


@dataclass(frozen=True, repr=False)
class Samples(Result):
    """The number of samples that brings the mean squared error down to a target, as returned by `samples`.

    Attributes
    ----------
    estimate : int
        The sample size at which the true learning curve reaches the target. If that curve is not available, as for
        given eigenvalues, this is the size at which an approximation reaches the target. The approximation is `mse_lc`,
        or `truth_mse_predicted` for a true function.
    estimate_range : tuple of (int, int or None), or None
        The smallest and the largest sample size that are consistent with the error of the learning curve. The largest
        is None if it is not known. The whole range is None if the estimate comes from an approximation, whose error is
        not known.
    source : str
        How the learning curve was found near the estimate: "simulation", "interpolation", "extrapolation", "bounds",
        "design" or "exact", as in the rows of `curve`, or else "approximation".
    at_least : int or None
        A lower bound: fewer samples cannot reach the target. The bound is proved given the spectrum, and allows for the
        spectrum's numerical error. For rows of data it is only estimated. It is None for a given true function, for a
        ridge that differs from the noise variance, and for a design.
    at_most : int or None
        An upper bound: this many samples reach the target. The bound is proved or estimated in the same way as
        `at_least`, and is None in the same cases. It is also None if no upper bound on the error reaches the target.
    notes : tuple of str
        Sentences that state the assumptions behind the numbers, and the reason why any of them is missing.
    supported_n : float or None
        For rows of data, the largest n at which the rows represent their population well. A number of samples beyond it
        is extrapolated, and `at_most` is None if it would lie beyond it. For other inputs, `supported_n` is None.
    proof : str or None
        If `certify=True` was given, the theorems by which the spectrum's errors are proved. Otherwise it is None.
    hypotheses : tuple of str
        Sentences that state what that proof assumes without having established it. Usually there are none.

    Examples
    --------
    >>> import theorywb as tw
    >>> needed = tw.samples("min(x, y)", "uniform(0, 1)", mse=0.05, noise_variance=1)
    >>> needed.at_least, needed.estimate, needed.at_most
    (100, 105, 142)
    >>> needed.source
    'simulation'
    """

    at_least: int | None
    estimate: int
    at_most: int | None
    estimate_range: tuple[int, int | None] | None
    source: Source | Literal["approximation"]
    notes: tuple[str, ...]
    supported_n: float | None
    proof: str | None
    hypotheses: tuple[str, ...]
    _question: Question
    _mse: NumberLike  # the target, as the user gave it
    _quantities: tuple[str, str, str]  # the names of the lower bound, the approximation and the upper bound
    _seed: int
    _pointwise: PointwiseErrors | None = field(default=None, compare=False)  # it holds the design, if there is one

    @property
    def extrapolated(self) -> bool:
        """Whether the estimate exceeds `supported_n`, up to which rows of data represent their population well."""
        return self._is_extrapolated(self.estimate)

    def _is_extrapolated(self, count: int | None) -> bool:
        return self.supported_n is not None and (count or 0) > self.supported_n

    @property
    def _method(self) -> str:
        return self._question.subject.source.method

    def design(self, n: NumberLike | None = None) -> np.ndarray:
        """Return the training inputs of the design, if `samples` was called with the argument `design`.

        Parameters
        ----------
        n : int, optional
            The number of points, which may be any size that the design can have. The default is the `estimate`.

        Returns
        -------
        numpy.ndarray
            A new array with a row for each point. With one input variable it is a flat array of n numbers.

        Raises
        ------
        InputError
            If the training inputs are random, or the design cannot have n points.

        Examples
        --------
        >>> import theorywb as tw
        >>> needed = tw.samples("min(x, y)", "uniform(0, 1)", mse=0.05, noise_variance=0, design="grid")
        >>> needed.design().round(3).tolist()
        [0.125, 0.375, 0.625, 0.875]
        """
        if self._pointwise is None:
            raise InputError(NO_DESIGN)
        if n is None and self.estimate == 0:
            return self._pointwise.design(1)[:0]
        return self._pointwise.design(self.estimate if n is None else n)

    def _write_design(self, path: str | Path) -> None:
        """Write the points that reach the target as CSV, as --save-design does."""
        assert self._pointwise is not None
        self._pointwise.write_design(self.design(), path)

    def to_json(self) -> JsonObject:
        """Return the result as a dict, in the form that the command `samples` prints with `--json`.

        Returns
        -------
        dict
            The attributes of the result, and the `method` by which the spectrum was found. The numbers of samples are
            decimal strings, since they may be too large for double precision. For a design there are also the keys
            `design`, which is its kind, and `reached`, which is its error at the estimate.

        Examples
        --------
        >>> import theorywb as tw
        >>> needed = tw.samples(eigenvalues=[1, 0.5], mse=0.01, noise_variance=0.1)
        >>> document = needed.to_json()
        >>> document["estimate"], document["source"]
        ('22', 'approximation')
        """
        document: JsonObject = {
            "method": self._method,
            "at_least": _text(self.at_least),
            "estimate": _text(self.estimate),
            "at_most": _text(self.at_most),
            "estimate_range": self.estimate_range and [_text(end) for end in self.estimate_range],
            "source": self.source,
            "extrapolated": self.extrapolated,
            "supported_n": support_text(self.supported_n),
            "notes": list(self.notes),
        }
        if self.proof:
            document |= {"proof": self.proof, "hypotheses": list(self.hypotheses)}
        return document

    def _blocks(self, width: int) -> Sequence[Block]:
        """Return the answer as a sentence, and under it what it rests on and what is proved."""
        amount = "One sample brings" if self.estimate == 1 else f"About {_short(self.estimate)} samples bring"
        answer = f"{amount} the mean squared error down to {self._mse}."
        if self.estimate == 0:
            answer = f"The mean squared error is within {self._mse} before any sample."
        lines = [f"The problem: {self._question.title}.", self._sentence_on_estimate()]

        basis = "From the bounds" if self.supported_n is None else "From the bounds, as estimated from the rows"
        if self.proof:
            basis = "Proved"
        limits = []
        if self.at_least is not None:
            limits.append(f"at least {_short(self.at_least, 'down')}")
        if self.at_most is not None:
            limits.append(f"at most {_short(self.at_most, 'up')}")
        if limits:
            lines.append(f"{basis}: {', and '.join(limits)}.")
        if self.supported_n is not None:
            lines.append(extrapolation_note(self.supported_n, self.estimate))
        return [Paragraph(answer, "bold"), *map(Paragraph, [*lines, *self.hypotheses])]

    def _sentence_on_estimate(self) -> str:
        """Say how far the estimate can be trusted."""
        if self.estimate_range is None:
            return (
                f"This number comes from the approximation {self._quantities[1]}, and may be far too low. "
                f"{self.notes[0]}"
            )
        least, most = self.estimate_range
        if most is None:
            extent = f"at least {_short(least, 'down')}, and may be far larger"
        else:
            extent = _short(least) if least == most else f"from {_short(least, 'down')} to {_short(most, 'up')}"
        return f"The number is estimated to be {extent}, from {_BASES[self.source]}."

    def _detail_blocks(self, width: int) -> Sequence[Block]:
        if self.estimate_range is None:  # the table and its notes already say that the estimate is an approximation
            return [self._table()]
        return [self._table(), Paragraph(self._sentence_on_estimate())]

    def _table(self) -> Table:
        """Return a row for each count, with all its digits and what it is based on."""

        def row(name: str, count: int | None, basis: str) -> list[str | None]:
            if count is None:
                return [name, None, "not available"]
            return [name, _text(count), f"{basis} (extrapolated)" if self._is_extrapolated(count) else basis]

        lower, approximation, upper = self._quantities
        bound = "proved given the spectrum" if self.supported_n is None else "a bound estimated from the rows"
        if self._question.test and self.supported_n is None:
            bound = "a bound whose numerical error is estimated"
        notes = self.notes
        if self.proof:
            bound = "proved"
            notes += (self.proof,)
        rows = [
            row("at_least", self.at_least, f"{bound}, by {lower}"),
            row("estimate", self.estimate, _BASES.get(self.source, f"an approximation, by {approximation}")),
            row("at_most", self.at_most, f"{bound}, by {upper}"),
        ]
        title = f"Samples for a mean squared error of {self._mse}: {self._question.title}"
        return Table(["count", "n", "basis"], rows, title, notes)

    def _latex(self) -> str:
        """Return a table in words, for a paper."""
        rows = [["Estimate" if self.estimate_range else "Approximation", Numeral(_short(self.estimate))]]
        least, most = self.estimate_range or (None, None)
        ends: list[tuple[str, int | None, Direction]] = [
            ("Lower end of its range", least, "down"),
            ("Upper end of its range", most, "up"),
            ("Lower bound", self.at_least, "down"),
            ("Upper bound", self.at_most, "up"),
        ]
        rows += [[words, Numeral(_short(count, direction))] for words, count, direction in ends if count is not None]
        return Table(["", "Samples"], rows, self._table().title, self.hypotheses).latex_for_a_paper()

    def plot(self, *, ax: Axes | None = None, label: str | None = None) -> Figure:
        """Draw the mean squared error and its bounds against n, and mark where they reach the target.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Existing axes on which to draw. By default, a new figure is made.
        label : str, optional
            The name of these curves in the legend.

        Returns
        -------
        matplotlib.figure.Figure
            The new figure, or the figure that contains `ax`.

        Examples
        --------
        >>> import theorywb as tw
        >>> needed = tw.samples(eigenvalues=[1, 0.5], mse=0.01, noise_variance=0.1)
        >>> figure = needed.plot()
        >>> len(figure.axes)
        1
        >>> figure.savefig("samples.pdf")  # doctest: +SKIP
        """
        from theorywb.output import plotting

        figure = self._curves_to_draw().plot(ax=ax, label=label)
        panel = ax or figure.axes[0]
        x_axis, y_axis = plotting.log_axes(panel)
        target = as_mpf(formula.constant(self._mse, "The target"))
        counts = [count for count in (self.at_least, self.estimate, self.at_most) if count]
        with plotting.panels(ax=panel):
            panel.axhline(y_axis.at([target])[0], color="grey", linewidth=0.8)
            panel.plot(x_axis.at(counts), y_axis.at([target] * len(counts)), "ko")
        return figure

    def _curves_to_draw(self) -> Curves:
        """Return the curve behind the estimate, and the bounds if there are any."""
        last = 10 * max(self.at_most or 0, self.estimate, 10)
        grid = sorted({int(mp.mpf(last) ** (step / _FIGURE_STEPS)) for step in range(_FIGURE_STEPS + 1)})
        counts = [sp.Integer(n) for n in grid]
        lower, approximation, upper = self._quantities
        if self.source == "approximation":
            names = [approximation] if self.at_least is None else [upper, approximation, lower]
            return curves_of(self._question, counts, names, _FIGURE_DIGITS)
        names = ["truth_mse"] if self._question.target else ["mse", "mse_lower", "mse_upper"]
        return curve_of(self._question, counts, Effort(seed=self._seed), names, seconds=OVERVIEW_SECONDS_ON_THE_LINE)


def _text(count: int | None) -> str | None:
    return None if count is None else str(count)


def _short(count: int, direction: Direction = "nearest") -> str:
    """Return a count in full, or a long one to a few digits, rounded in a direction."""
    return str(count) if count < _LONGEST_WHOLE_COUNT else rounded_text(mp.mpf(count), SUMMARY_DIGITS, direction)

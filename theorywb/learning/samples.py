"""The public `samples`: how many samples it takes to bring the mean squared error down to a target.

The answer is three counts, one from each of a lower bound on the error, an approximation and an upper bound. `counts`
solves for them where the learner is Bayesian and the noise constant, and `crossings` searches for them otherwise.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Unpack

import mpmath as mp
import sympy as sp

from theorywb.base.aliases import JsonObject
from theorywb.base.isolation import isolated
from theorywb.formulas import formula
from theorywb.formulas.evaluate import as_mpf
from theorywb.learning.counts import bayes_counts
from theorywb.learning.crossings import counts_by_search
from theorywb.model.aliases import AssignmentsLike, KernelLike, NumberLike, NumbersLike, TruthLike
from theorywb.model.arguments import ProblemLike, takes_a_problem
from theorywb.model.keywords import (
    CurveAndMethodKeywords,
    DensityLike,
    question_keywords,
)
from theorywb.model.reading import require_probability
from theorywb.output.curves import extrapolation_note, support_text
from theorywb.output.results import Result, Table
from theorywb.theory.bounds import curves_of
from theorywb.theory.question import Question

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# The figure runs from n = 1 to ten times the largest count, in so many equal steps of log n, with so many digits.
_FIGURE_STEPS = 24
_FIGURE_DIGITS = 3


@dataclass(frozen=True, repr=False)
class Samples(Result):
    """Samples are the numbers of samples that bring the mean squared error down to a target.

    Attributes
    ----------
    at_least : int or None
        Fewer samples cannot reach the target. This is proved, given the spectrum, and rounded outwards by its error.
        It is None for a true function.
    estimate : int
        Where `mse_lc` reaches the target, or for a true function `truth_mse_predicted`.
    at_most : int or None
        So many samples do reach it, which is proved in the same way. It is None for a true function, and if no upper
        bound gets there.
    notes : tuple of str
        What the counts rest on, and why one is missing.
    supported_n : int or None
        For rows of data, the n up to which they represent their population. Beyond it `at_most` is None, and the other
        counts are `extrapolated`. For other inputs it is None.
    """

    at_least: int | None
    estimate: int
    at_most: int | None
    notes: tuple[str, ...]
    _question: Question
    _mse: NumberLike  # the target, as the user gave it
    supported_n: float | None
    _quantities: tuple[str, str, str]  # the name of the quantity behind each count

    @property
    def extrapolated(self) -> bool:
        """Whether the estimate lies beyond `supported_n`."""
        return self._is_extrapolated(self.estimate)

    def _is_extrapolated(self, count: int | None) -> bool:
        return self.supported_n is not None and (count or 0) > self.supported_n

    def to_json(self) -> JsonObject:
        """Return the result as JSON. The counts are decimal strings, since they may be too large for a double."""
        return {
            "method": self._question.subject.source.method,
            "at_least": _text(self.at_least),
            "estimate": _text(self.estimate),
            "at_most": _text(self.at_most),
            "extrapolated": self.extrapolated,
            "supported_n": support_text(self.supported_n),
            "notes": list(self.notes),
        }

    def _table(self) -> Table:
        """Return a row for each count, with what it is based on."""

        def row(name: str, count: int | None, basis: str) -> list[str | None]:
            return [name, _text(count), f"{basis} (extrapolated)" if self._is_extrapolated(count) else basis]

        lower, approximation, upper = self._quantities
        bound = "proved given the spectrum" if self.supported_n is None else "a bound estimated from the rows"
        rows = [
            row("at_least", self.at_least, f"{bound}, by {lower}"),
            row("estimate", self.estimate, f"an approximation, by {approximation}"),
            row("at_most", self.at_most, f"{bound}, by {upper}"),
        ]
        title = f"Samples for a mean squared error of {self._mse}: {self._question.title}"
        return Table(["count", "n", "basis"], rows, title, self.notes)

    def plot(self, *, ax: Axes | None = None, label: str | None = None) -> Figure:
        """Draw the curves of the error, and mark where they cross the target.

        Parameters
        ----------
        ax : matplotlib Axes
            Axes of your own to draw on.
        label : str
            The name of these curves in the legend.

        Returns
        -------
        matplotlib Figure
        """
        from theorywb.output import plotting

        last = 10 * max(self.at_most or 0, self.estimate, 10)
        grid = sorted({int(mp.mpf(last) ** (step / _FIGURE_STEPS)) for step in range(_FIGURE_STEPS + 1)})
        lower, approximation, upper = self._quantities
        names = [approximation] if self._question.target else [upper, approximation, lower]
        curves = curves_of(self._question, [sp.Integer(n) for n in grid], names, _FIGURE_DIGITS)
        figure = curves.plot(ax=ax, label=label)

        panel = ax or figure.axes[0]
        x_axis, y_axis = plotting.log_axes(panel)
        target = as_mpf(formula.constant(self._mse, "The target"))
        counts = [count for count in (self.at_least, self.estimate, self.at_most) if count]
        panel.axhline(y_axis.at([target])[0], color="grey", linewidth=0.8)
        panel.plot(x_axis.at(counts), y_axis.at([target] * len(counts)), "ko")
        return figure


def _text(count: int | None) -> str | None:
    return None if count is None else str(count)


@isolated
@takes_a_problem
def samples(
    kernel: ProblemLike | None = None,
    density: DensityLike | None = None,
    *,
    mse: NumberLike,
    noise_variance: NumberLike | None = None,
    ridge: NumberLike | None = None,
    truth: TruthLike | None = None,
    teacher: KernelLike | None = None,
    coefficients: NumbersLike | None = None,
    set: AssignmentsLike | None = None,
    **options: Unpack[CurveAndMethodKeywords],
) -> Samples:
    """Return the number of samples at which the mean squared error falls to `mse`.

    The error is the Bayes error, averaged over the prior. With a true function, it is the one predicted for that.

    Parameters
    ----------
    mse : number
        The target for the error.
    kernel, density, noise_variance, ridge, truth, teacher, coefficients, set
        These are as in `bounds`.

    Returns
    -------
    Samples
        The counts `at_least`, `estimate` and `at_most`.

    Examples
    --------
    >>> needed = samples("min(x, y)", "uniform(0, 1)", mse=1e-3, noise_variance=0.1)
    >>> needed.at_least, needed.estimate
    (25000, 25250)
    """
    target = formula.constant(mse, "The target error", positive=True)
    # Samples cannot be drawn from a weight whose mass is not 1. The option that allows one is refused at once, before
    # the work of reading the problem, and the problem itself is checked afterwards.
    require_probability(None, "samples", options.get("normalize", True))
    question = Question.read(kernel, density, **question_keywords(locals()))
    require_probability(question.subject.source.problem, "samples")

    if question.setting.is_plain and not question.target:
        counts = bayes_counts(question, target)
    else:
        counts = counts_by_search(question, target)
    notes = counts.notes
    if counts.supported_n is not None:
        notes += (extrapolation_note(counts.supported_n, counts.estimate),)
    return Samples(
        counts.at_least, counts.estimate, counts.at_most, notes, question, mse, counts.supported_n, counts.quantities
    )

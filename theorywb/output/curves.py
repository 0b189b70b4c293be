"""Quantities against the number of observations n, which is what `bounds` and `simulate` return.

A `Curves` has one `Row` for each n, and each row has an Estimate of each quantity. A quantity that cannot be computed
at some n is None there, and a reason is kept, so that one failure does not cost the user the other answers.

When the inputs are the rows of a data set, the theory treats them as a sample from a population. The sample represents
that population only up to some n, which is `supported_n`. Every form of the result marks larger n as extrapolated.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import TYPE_CHECKING

import mpmath as mp
import numpy as np

from theorywb.base.advice import unknown_quantity
from theorywb.base.aliases import JsonObject
from theorywb.base.decimals import ROUND_TRIP_DIGITS, number_text
from theorywb.base.errors import InputError, NoAnswerError, notify, suggestion
from theorywb.base.estimate import DEFAULT_DIGITS, Estimate, stack
from theorywb.output import latex as tex
from theorywb.output.blocks import Block, Paragraph
from theorywb.output.curve_columns import CHIEF_QUANTITIES, ShownCount, ShownQuantity, in_reading_order
from theorywb.output.curve_latex import curve_tables
from theorywb.output.curve_summary import CurveLayout, brief_notes_on_gaps, notes_on_error_kinds, notes_on_gaps
from theorywb.output.labels import Kind as Kind
from theorywb.output.labels import QuantityLabel, own_label
from theorywb.output.numerals import SUMMARY_DIGITS, note_on_errors, short_text
from theorywb.output.results import Result, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


SIGNS = {"upper": "≤", "lower": "≥", "value": "=", "approximation": "≈"}  # as in "what is described ≤ the formula"


# A value for a sample is far more accurate for the sample's own rows than for its population. So JSON gives this many
# digits beyond those that the sampling error leaves, in place of the usual two. The number is a choice, and not a
# guarantee.
_EXTRA_DIGITS_OF_A_SAMPLE = 5

_LONGEST_PLAIN_COUNT = 8  # characters; a longer n is easier to read with an exponent
_DIGITS_OF_A_LONG_COUNT = 12  # enough to tell apart the n that a user is likely to list

_MOST_QUANTITIES_IN_A_PAPER = 6  # of those that the user did not name; with more, only the chief ones are typeset

_APPROXIMATION_NOTE = "≈ marks an approximation, which can be far from the true value."
_FORMAL_NOTE = "A value marked formal is not a bound, because its theorem needs a density that integrates to 1."


@dataclass(frozen=True)
class Row:
    """The quantities at one sample size. `bounds` and `simulate` return one Row for each n, in `Curves.rows`.

    Attributes
    ----------
    n : int or decimal.Decimal
        The sample size. For `bounds` it need not be a whole number.
    quantities : mapping of str to Estimate or None
        The value of each quantity, by its name. The value is None if the quantity could not be computed at this n, and
        `Curves.reasons` then says why.

    Examples
    --------
    >>> import theorywb as tw
    >>> result = tw.bounds("min(x, y)", "uniform(0, 1)", n=[10, 100], noise_variance=0.1, quantities="mse_lower")
    >>> row = result.rows[1]
    >>> print(row.n, f"{row.quantities['mse_lower']:.4f}")
    100 0.0158
    """

    n: int | Decimal
    quantities: Mapping[str, Estimate | None]

    def _range(self, name: str) -> tuple[mp.mpf, mp.mpf] | None:
        """Return the ends of a range that says more than the quantity's own symmetric error, or None."""
        return None


@dataclass(frozen=True, repr=False)
class Curves(Result):
    """Quantities of a learning curve at several sample sizes n, as `bounds` and `simulate` return them.

    Index the result with the name of a quantity, as in `result["mse_lower"]`, to get its values at every n as an
    `Estimate` of an array. Indexing raises `InputError` for an unknown name, and `NoAnswerError` if the quantity could
    not be computed at some n. In that case the remaining values are available in `rows`.

    Attributes
    ----------
    rows : sequence of Row
        The values of the quantities, with one Row for each n.
    method : str
        The method by which the numbers were computed, such as "exact" if the eigenvalues have a closed form.
    kinds : mapping of str to str
        What each quantity is, by its name: an "upper" bound, a "lower" bound, an "approximation", or a "value" that is
        computed or measured directly. The kind "formal" marks the formula of a bound that was evaluated for an
        unnormalised density, for which it is not proved to be a bound.
    reasons : mapping of str to str
        For each quantity that could not be computed at some n, the reason.
    title : str
        A description of the problem, followed by the method in parentheses.
    digits : int
        The number of significant digits that the computation aimed at.
    tail : str or None
        A description of how the eigenvalues beyond the accurately computed ones were extrapolated, or None if no
        extrapolation was needed.
    supported_n : float or None
        If the inputs are a sample of data, the largest n up to which the sample represents its population well. Results
        at larger n are marked as extrapolated. For any other inputs it is None.
    proof : str or None
        If `certify=True` was given, the theorems by which the errors are proved, in words. Otherwise it is None.
    hypotheses : tuple of str
        Sentences that state what that proof assumes without having established it. Usually there are none.

    Examples
    --------
    >>> import theorywb as tw
    >>> result = tw.bounds("min(x, y)", "uniform(0, 1)", n=[10, 100], noise_variance=0.1, quantities="mse_lower")
    >>> result.n
    array([ 10., 100.])
    >>> result["mse_lower"].value.round(4)
    array([0.05  , 0.0158])
    >>> result.kinds
    {'mse_lower': 'lower'}
    """

    rows: Sequence[Row]
    method: str
    kinds: Mapping[str, Kind]
    reasons: Mapping[str, str] = field(default_factory=dict)
    title: str = ""
    digits: int = DEFAULT_DIGITS
    tail: str | None = None
    supported_n: float | None = None
    proof: str | None = field(default=None, kw_only=True)
    hypotheses: tuple[str, ...] = field(default=(), kw_only=True)
    _labels: Mapping[str, QuantityLabel] = field(default_factory=dict)  # for each quantity that is not the user's own
    _shown_digits: int = SUMMARY_DIGITS  # in the summary and in LaTeX; those that the user asked for, if any
    _are_named: bool = False  # whether the user chose the quantities, so that no summary may leave one out
    _advice: str = ""  # a sentence with which the summary closes
    _not_carried_over: tuple[str, ...] = ()  # the quantities that test inputs rule out, which the summary only counts

    @property
    def n(self) -> np.ndarray:
        """The sample size of each row, as a NumPy array of floats."""
        return np.array([float(row.n) for row in self.rows])

    def __getitem__(self, name: str) -> Estimate:
        if name not in self.kinds:
            raise InputError(f"There is no quantity {name!r} here. {suggestion(name, self.kinds)}")
        column = []
        for row in self.rows:
            estimate = row.quantities[name]
            if estimate is None:
                raise NoAnswerError(f"{name}: {self.reasons[name]}")
            column.append(estimate)
        return stack(column)

    def _label(self, name: str) -> QuantityLabel:
        return self._labels.get(name) or own_label(name)

    def _is_extrapolated(self, n: int | Decimal) -> bool:
        return self.supported_n is not None and n > self.supported_n

    def to_json(self) -> JsonObject:
        """Return the result as a dictionary, with the content that the command line prints with `--json`.

        Returns
        -------
        dict
            A dictionary with the keys "method", "rows", "reasons", "tail" and "supported_n", which correspond to the
            attributes of the same names. A certified result also has "proof" and "hypotheses". Numbers are decimal
            strings, so that they can have more digits than a float.

        Examples
        --------
        >>> import theorywb as tw
        >>> result = tw.bounds("min(x, y)", "uniform(0, 1)", n=[10, 100], noise_variance=0.1, quantities="mse_lower")
        >>> row = result.to_json()["rows"][0]
        >>> row["n"], list(row["quantities"]["mse_lower"])
        ('10', ['value', 'error', 'error_kind', 'kind'])
        """
        document: JsonObject = {
            "method": self.method,
            "rows": [self._row_json(row) for row in self.rows],
            "reasons": dict(self.reasons),
            "tail": self.tail,
            "supported_n": support_text(self.supported_n),
        }
        if self.proof:
            document |= {"proof": self.proof, "hypotheses": list(self.hypotheses)}
        return document

    def _row_json(self, row: Row) -> JsonObject:
        """Return one row as JSON. Only the rows for a sample of inputs say whether they are extrapolated."""
        quantities = {name: self._quantity_json(name, estimate) for name, estimate in row.quantities.items()}
        document: JsonObject = {"n": f"{Decimal(row.n):f}", "quantities": quantities}
        if self.supported_n is not None:
            document["extrapolated"] = self._is_extrapolated(row.n)
        return document

    def _quantity_json(self, name: str, estimate: Estimate | None) -> JsonObject | None:
        """Return one value as JSON, with the kind of its quantity, or None if it is missing."""
        if estimate is None:
            return None
        document = estimate.to_json() | {"kind": self.kinds[name]}
        if self.supported_n is not None and estimate.error_kind == "standard_error":
            digits = int(min(estimate.digits + _EXTRA_DIGITS_OF_A_SAMPLE, ROUND_TRIP_DIGITS))
            document["value"] = number_text(mp.mpf(estimate.value), digits, max_fixed=digits + 1)
        return document

    def _chief_names(self) -> Sequence[str]:
        """Return the quantities to show where there is no room for all, with the most important first.

        A subclass overrides this to choose the columns of its table for a paper, and of its summary at many n.
        """
        return CHIEF_QUANTITIES

    def _required_names(self) -> list[str]:
        """Return the quantities that the user named or defined, which are always shown."""
        return [name for name in self.kinds if self._are_named or name not in self._labels]

    def _layout(self) -> CurveLayout:
        """Return the quantities that have a value at some n, in the order in which a reader meets them."""
        quantities = []
        for name, kind in self.kinds.items():
            values = [row.quantities[name] for row in self.rows]
            if any(values):
                quantities.append(ShownQuantity(name, self._label(name), kind, values))
        texts = _short_count_texts([row.n for row in self.rows], self._shown_digits)
        counts = [ShownCount(text, self._is_extrapolated(row.n)) for text, row in zip(texts, self.rows, strict=True)]
        return CurveLayout(counts, in_reading_order(quantities), self._shown_digits)

    def _blocks(self, width: int) -> Sequence[Block]:
        """Return the quantities in the layout that suits the number of n, and below them how to read the numbers."""
        layout = self._layout()
        available = [quantity.name for quantity in layout.quantities]
        gaps = brief_notes_on_gaps(self.reasons, available, self._not_carried_over if available else ())
        if not available:
            return [Paragraph(self.title, "bold"), *map(Paragraph, gaps)]

        notes = []
        table = layout.by_quantity(width)
        if table is None:
            chief = [name for name in self._chief_names() if name in available]
            table, layout = layout.by_count(width, chief, self._required_names())
            notes += layout.legend()
            left_out = len(available) - len(layout.quantities)
            if left_out:
                notes.append(
                    f"Not all the quantities fit. To see the other {left_out}, use --verbose, --csv or --quantities."
                )
        notes += [*gaps, *self._notes_on_numbers(layout.quantities), *self.hypotheses, *self._notes_on_support()]
        if self._advice:
            notes.append(self._advice)
        return [replace(table, title=self.title, notes=notes)]

    def _notes_on_numbers(self, quantities: Sequence[ShownQuantity]) -> list[str]:
        """Return the sentences that say what the errors of these quantities are, and what their marks mean."""
        with_errors = [value for each in quantities if not each.is_approximate for value in each.values if value]
        kinds = {quantity.kind for quantity in quantities}
        notes = [note_on_errors(with_errors, self._shown_digits)] if with_errors else []
        if "approximation" in kinds:
            notes.append(_APPROXIMATION_NOTE)
        if "formal" in kinds:
            notes.append(_FORMAL_NOTE)
        return notes

    def _notes_on_support(self) -> list[str]:
        if self.supported_n is None:
            return []
        return [extrapolation_note(self.supported_n, max(row.n for row in self.rows))]

    def _detail_blocks(self, width: int) -> Sequence[Block]:
        return [self._table()]

    def _table(self) -> Table:
        """Return a line for each quantity at each n, with all its digits and its error, and every note."""
        lines: list[list[object]] = []
        headings = {}
        for row in self.rows:
            headings[len(lines)] = f"n = {count_text(row.n)}" + (
                " (extrapolated)" if self._is_extrapolated(row.n) else ""
            )
            lines += [[name, self.kinds[name], estimate] for name, estimate in row.quantities.items()]

        layout = self._layout()
        notes = [*layout.legend(), *notes_on_error_kinds(layout.quantities)]
        if any(quantity.is_approximate for quantity in layout.quantities):
            notes.append(
                "The ± of an approximation or of a formal value is only the error of evaluating its formula. It does "
                "not say how far that formula is from the true value."
            )
        notes += notes_on_gaps(self.reasons, [quantity.name for quantity in layout.quantities])
        if self.tail:
            notes.append(f"The tail of the spectrum is {self.tail}.")
        if self.proof:
            notes.append(self.proof)
        notes += self._notes_on_support()
        return Table(["quantity", "kind", "value"], lines, self.title, notes, self.digits, headings=headings)

    def _latex(self) -> str:
        """Return a table with a row for each n, of the quantities that the user chose, or else of the chief ones."""
        layout = self._layout()
        if not layout.quantities:
            return tex.breakable(" ".join(notes_on_gaps(self.reasons, shown=())))
        wanted = [*self._required_names(), *self._chief_names()]
        chosen = [quantity for quantity in layout.quantities if quantity.name in wanted]
        if not chosen or len(layout.quantities) <= _MOST_QUANTITIES_IN_A_PAPER:
            chosen = list(layout.quantities)

        notes = [*self._notes_for_a_paper(chosen), *self.hypotheses]
        if any(quantity.kind == "formal" for quantity in chosen):
            notes.append(_FORMAL_NOTE)
        if self.supported_n is not None and any(count.is_extrapolated for count in layout.counts):
            notes.append(f"* Extrapolated. {support_sentence(self.supported_n)}")
        problem = self.title.removesuffix(f" ({self.method})")
        tables = curve_tables(layout.counts, chosen, self._shown_digits, problem, list(filter(None, notes)))
        if len(chosen) < len(layout.quantities):
            return (
                tex.comment("These are the main quantities. To typeset others, name them with --quantities.")
                + "\n"
                + tables
            )
        return tables

    def _notes_for_a_paper(self, quantities: Sequence[ShownQuantity]) -> list[str]:
        """Say what the ± mean. The headings name the approximations, and a number without a ± needs no comment."""
        with_errors = [value for each in quantities if not each.is_approximate for value in each.values if value]
        return [note_on_errors(with_errors, self._shown_digits, only_if_shown=True)]

    def _sheet(self) -> Table:
        """Return the table for CSV and data frames, with a line for each n and a column for each quantity."""
        lines = [[row.n, *(row.quantities[name] for name in self.kinds)] for row in self.rows]
        if self.supported_n is None:
            return Table(["n", *self.kinds], lines)
        marked = [[*line, self._is_extrapolated(row.n)] for line, row in zip(lines, self.rows, strict=True)]
        return Table(["n", *self.kinds, "extrapolated"], marked)

    def plot(self, *others: Curves, ax: Axes | None = None, label: str | None = None) -> Figure:
        """Plot every quantity against n. Simulated values are points with error bars, and other values are lines.

        Parameters
        ----------
        *others : Curves
            Further results to draw in the same figure, such as a simulation to compare with these bounds.
        ax : matplotlib.axes.Axes, optional
            The axes in which to draw all the curves. By default a new figure is made, with a separate panel for each
            group of related quantities.
        label : str, optional
            The name of this result in the legend. By default the legend tells results apart by how their problems
            differ.

        Returns
        -------
        matplotlib.figure.Figure
            The new figure, or the figure that contains `ax`.

        Raises
        ------
        NoAnswerError
            If no quantity has a value to draw.

        Examples
        --------
        >>> import theorywb as tw
        >>> result = tw.bounds("min(x, y)", "uniform(0, 1)", n=[10, 100], noise_variance=0.1, quantities="mse_lower")
        >>> figure = result.plot()
        >>> figure.axes[0].get_xlabel()
        'Number of samples $n$'
        """
        from theorywb.output.curve_figure import plot_curves

        return plot_curves((self, *others), ax, label)


def count_text(n: int | Decimal) -> str:
    """Return a number of observations in full while that is short, and otherwise in a form such as 1e+30."""
    in_full = f"{Decimal(n):f}"
    if len(in_full) <= _LONGEST_PLAIN_COUNT:
        return in_full
    return mp.nstr(mp.mpf(in_full), _DIGITS_OF_A_LONG_COUNT, min_fixed=0, max_fixed=0).replace(".0e", "e")


def _short_count_texts(counts: Sequence[int | Decimal], fewest_digits: int) -> list[str]:
    """Return the numbers of observations for a summary. Long ones are rounded, but so that they stay distinct."""
    in_full = [count_text(n) for n in counts]
    for digits in range(fewest_digits, _DIGITS_OF_A_LONG_COUNT):
        rounded = [
            text if len(text) <= _LONGEST_PLAIN_COUNT else short_text(Estimate(mp.mpf(text), 0), digits)
            for text in in_full
        ]
        if len(set(rounded)) == len(set(in_full)):
            return rounded
    return in_full


def support_text(supported_n: float | None) -> str | None:
    """Return `supported_n` for JSON: as text, or None if there is no limit, since JSON has no infinity."""
    return None if supported_n in (None, np.inf) else str(supported_n)


def support_sentence(supported_n: float) -> str:
    """Return the sentence that says up to which n a sample of rows represents its population."""
    if supported_n == 0:
        return "These rows are not known to represent their population well at any n."
    if supported_n == np.inf:
        return "These rows represent their population well at every n."
    return f"These rows represent their population well up to n = {supported_n}."


def notify_if_extrapolated(supported_n: float | None, largest_n: int | Decimal) -> None:
    """Give a notice if an answer is for more samples than rows of data can stand for.

    The printed result says so too, but a script that reads only its attributes would not see that.
    """
    if supported_n is not None and largest_n > supported_n:
        notify(
            "This answer is for inputs that are drawn again and again from the same rows. New inputs may have a larger "
            "error, and need more samples. To plan for those, state the density of the inputs in place of the rows."
        )


def extrapolation_note(supported_n: float, largest_n: int | Decimal) -> str:
    """Return the note that says how far a sample represents its population, and warns if `largest_n` is beyond that."""
    note = support_sentence(supported_n)
    if largest_n > supported_n:
        where = "Beyond that" if supported_n else "So"
        note += (
            f" {where} the numbers are extrapolated, and the predicted error is too low for new inputs. The bounds "
            "still hold for inputs that are resampled from these rows, but the approximations may be far too low even "
            "for resampled inputs."
        )
    return note


def read_names(given: object, known: Collection[str], has_truth: bool) -> list[str]:
    """Return the names of the quantities that a user asked for, in a list or in text with commas.

    Each must be `known`. One that starts with truth_ is refused unless the problem has a true function.
    """
    entries = given.split(",") if isinstance(given, str) else given
    names = [str(entry).strip() for entry in entries] if isinstance(entries, Iterable) else []
    if not names:
        raise InputError(f"quantities must list one or more of {', '.join(known)}, and cannot be {given!r}.")
    for name in names:
        if name not in known:
            raise InputError(unknown_quantity(name, known))
        if name.startswith("truth_") and not has_truth:
            raise InputError(f'{name} needs a true function, as in --truth "sin(x)".')
    return names

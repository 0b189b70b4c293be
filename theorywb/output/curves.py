"""Quantities against the number of observations n, which is what `bounds` and `simulate` return.

A `Curves` has one `Row` for each n, and each row has an Estimate of each quantity. A quantity that cannot be computed
at some n is None there, and a reason is kept, so that one failure does not cost the user the other answers.

When the inputs are the rows of a data set, the theory treats them as a sample from a population. The sample represents
that population only up to some n, which is `supported_n`. Every form of the result marks larger n as extrapolated.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import TYPE_CHECKING, Literal

import mpmath as mp
import numpy as np

from theorywb.base.aliases import JsonObject
from theorywb.base.decimals import ROUND_TRIP_DIGITS, number_text
from theorywb.base.errors import InputError, NoAnswerError, suggestion
from theorywb.base.estimate import DEFAULT_DIGITS, Estimate, stack
from theorywb.output.labels import QuantityLabel, own_label
from theorywb.output.results import Result, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


# How a quantity relates to what it describes: as an upper or a lower bound, as an approximation, or as its value. A
# "formal" quantity is only the value of a formula whose theorem needs a probability density, under a weight whose
# mass is not 1.
Kind = Literal["upper", "lower", "approximation", "value", "formal"]
SIGNS = {"upper": "≤", "lower": "≥", "value": "=", "approximation": "≈"}  # as in "what is described ≤ the formula"


# A value for a sample is far more accurate for the sample's own rows than for its population. So JSON gives this many
# digits beyond those that the sampling error leaves, in place of the usual two. The number is a choice, and not a
# guarantee.
_EXTRA_DIGITS_OF_A_SAMPLE = 5

_LONGEST_PLAIN_COUNT = 8  # characters; a longer n is easier to read with an exponent
_DIGITS_OF_A_LONG_COUNT = 12  # enough to tell apart the n that a user is likely to list


@dataclass(frozen=True)
class Row:
    """A Row holds the quantities at one number of observations.

    Attributes
    ----------
    n : int or Decimal
        The number of observations. The theory does not need it to be whole.
    quantities : mapping of str to Estimate or None
        Each quantity by its name, with None for one that could not be computed at this n.
    """

    n: int | Decimal
    quantities: Mapping[str, Estimate | None]


@dataclass(frozen=True, repr=False)
class Curves(Result):
    """A Curves gives quantities against n. `curves["mse"]` is one quantity at every n, as an Estimate of an array.

    Attributes
    ----------
    rows : sequence of Row
        One row for each n.
    method : str
        How the numbers were computed.
    kinds : mapping of str to str
        For each quantity, whether it is an "upper" or a "lower" bound, an "approximation", a "value", or "formal".
    reasons : mapping of str to str
        For each quantity that is missing at some n, the reason.
    title : str
        The problem, followed by the method in parentheses.
    digits : int
        The number of significant digits that were aimed at.
    tail : str or None
        How the solver continued the spectrum beyond the eigenvalues that it resolved, or None if it did not need to.
    supported_n : float or None
        For a sample of inputs, the largest n at which it represents its population. None for any other inputs.
    """

    rows: Sequence[Row]
    method: str
    kinds: Mapping[str, Kind]
    reasons: Mapping[str, str] = field(default_factory=dict)
    title: str = ""
    digits: int = DEFAULT_DIGITS
    tail: str | None = None
    supported_n: float | None = None
    _labels: Mapping[str, QuantityLabel] = field(default_factory=dict)  # for each quantity that is not the user's own

    @property
    def n(self) -> np.ndarray:
        """The number of observations in each row, as an array of doubles."""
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
        """Return what the command prints with `--json`.

        Returns
        -------
        dict
            The keys are `method`, `rows`, `reasons`, `tail` and `supported_n`. Numbers are decimal strings.
        """
        return {
            "method": self.method,
            "rows": [self._row_json(row) for row in self.rows],
            "reasons": dict(self.reasons),
            "tail": self.tail,
            "supported_n": support_text(self.supported_n),
        }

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

    def _table(self) -> Table:
        """Return a table with a line for each quantity at each n, which stays narrow however many quantities it has."""
        lines = []
        for row in self.rows:
            heading = count_text(row.n) + (" (extrapolated)" if self._is_extrapolated(row.n) else "")
            for position, (name, estimate) in enumerate(row.quantities.items()):
                lines.append([heading if position == 0 else "", name, self.kinds[name], estimate])

        notes = [f"{name}: {reason}" for name, reason in self.reasons.items()]
        if self.tail:
            notes.append(f"The tail of the spectrum is {self.tail}.")
        if self.supported_n is not None:
            notes.append(extrapolation_note(self.supported_n, max(row.n for row in self.rows)))
        return Table(["n", "quantity", "kind", "value"], lines, self.title, notes, self.digits)

    def _sheet(self) -> Table:
        """Return the table for CSV and data frames, with a line for each n and a column for each quantity."""
        lines = [[row.n, *(row.quantities[name] for name in self.kinds)] for row in self.rows]
        if self.supported_n is None:
            return Table(["n", *self.kinds], lines)
        marked = [[*line, self._is_extrapolated(row.n)] for line, row in zip(lines, self.rows, strict=True)]
        return Table(["n", *self.kinds, "extrapolated"], marked)

    def plot(self, *others: Curves, ax: Axes | None = None, label: str | None = None) -> Figure:
        """Draw every quantity against n: simulations as points with error bars, and the rest as lines.

        Parameters
        ----------
        *others : Curves
            Further results to draw in the same figure, such as a simulation beside these bounds.
        ax : matplotlib.axes.Axes, optional
            Your own axes, which then take all the curves. By default, a new figure has a panel for each group of them.
        label : str, optional
            The name of these curves in the legend.

        Returns
        -------
        matplotlib.figure.Figure
            The new figure, or that of `ax`.
        """
        from theorywb.output.curve_figure import plot_curves

        return plot_curves((self, *others), ax, label)


def count_text(n: int | Decimal) -> str:
    """Return a number of observations in full while that is short, and otherwise in a form such as 1e+30."""
    in_full = f"{Decimal(n):f}"
    if len(in_full) <= _LONGEST_PLAIN_COUNT:
        return in_full
    return mp.nstr(mp.mpf(in_full), _DIGITS_OF_A_LONG_COUNT, min_fixed=0, max_fixed=0).replace(".0e", "e")


def support_text(supported_n: float | None) -> str | None:
    """Return `supported_n` for JSON: as text, or None if there is no limit, since JSON has no infinity."""
    return None if supported_n in (None, np.inf) else str(supported_n)


def extrapolation_note(supported_n: float, largest_n: int | Decimal) -> str:
    """Return the note that says how far a sample represents its population, and warns if `largest_n` is beyond that."""
    reach = f"up to n = {supported_n}" if supported_n < np.inf else "at every n"
    note = f"The sample speaks for its population {reach}."
    if largest_n > supported_n:
        note += (
            " Beyond that the numbers are extrapolated, and too hopeful for new inputs. The bounds still hold for "
            "inputs drawn again from these rows; the approximations may be far too low even for those."
        )
    return note


def read_names(given: object, known: Collection[str], has_truth: bool) -> list[str]:
    """Return the names of the quantities that a user asked for, in a list or in text with commas.

    Each must be `known`. One that starts with truth_ is refused unless the problem has a true function.
    """
    entries = given.split(",") if isinstance(given, str) else given
    names = [str(entry).strip() for entry in entries] if isinstance(entries, Iterable) else []
    if not names:
        raise InputError(f"quantities must list some of {', '.join(known)}; it is {given!r}.")
    for name in names:
        if name not in known:
            raise InputError(f"There is no quantity {name!r} here. {suggestion(name, known)}")
        if name.startswith("truth_") and not has_truth:
            raise InputError(f'{name} needs a true function, as in --truth "sin(x)".')
    return names

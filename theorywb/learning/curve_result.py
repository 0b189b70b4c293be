"""What `curve` returns: a `Curves` whose rows also say how their true values were found."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING

import mpmath as mp
import numpy as np

from theorywb.base.aliases import JsonObject
from theorywb.base.decimals import number_text
from theorywb.base.errors import NoAnswerError
from theorywb.base.estimate import DEFAULT_DIGITS, Estimate
from theorywb.learning.pointwise import PointwiseErrors
from theorywb.learning.true_curve.evaluation import BOUNDS, ON_THE_TRUTH, Source, TrueValue
from theorywb.learning.true_curve.guide import full_error
from theorywb.model.aliases import DataLike, NumberLike
from theorywb.model.shift import ABOUT_TRAINING_INPUTS
from theorywb.output.blocks import Block, Paragraph
from theorywb.output.curve_columns import ShownQuantity, in_running_text
from theorywb.output.curve_summary import CurveLayout, notes_on_gaps
from theorywb.output.curves import Curves, Row, count_text, support_sentence
from theorywb.output.latex import Numeral
from theorywb.output.numerals import SUMMARY_DIGITS, rounded_text, short_text
from theorywb.output.tables import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# The quantities of a table for a paper. With a true function, those of that function take their place.
_CHIEF_NAMES = ("mse", "mse_lower", "mse_upper", "risk")

# The headings of the true values in the summary.
_HEADINGS = {
    "truth_mse": "mean squared error",
    "truth_bias": "squared bias",
    "truth_variance": "variance",
    "mse": "mean squared error",
    "mse_max": "largest error",
    "risk": "cumulative risk",
}
_HEADING_BESIDE_A_TRUTH = "average over the prior"  # of mse, if truth_mse is there too

# A row's source is that of its value which is furthest from a direct measurement. An exact 0 says nothing of the row.
_ORDER_OF_SOURCES: tuple[Source, ...] = ("extrapolation", "interpolation", "simulation", "bounds", "design", "exact")

_MEANINGS: dict[Source, str] = {
    "simulation": "The value was simulated at this n.",
    "interpolation": "The value is interpolated between simulations at neighbouring n.",
    "extrapolation": "The value is extrapolated from simulations at smaller n, guided by the theory's prediction.",
    "bounds": "The value is the theory's prediction, and its range runs from the lower bound to the upper bound.",
    "design": "The value is computed for the points of the design, without a simulation.",
    "exact": "The value is exactly 0.",
}

# An error above this share of its value is shown as a range, since the truth is then more likely on one side.
_LOPSIDED = 0.3
_DIGITS_OF_A_RANGE = 2
_DIGITS_OF_BOUNDS = 3

# An error is said to miss the tolerance if it is this many times as large. A smaller excess is a matter of chance.
_NOTABLE_MISS = 1.25


@dataclass(frozen=True)
class _SummaryColumn:
    """A _SummaryColumn shows the quantities with these `names` under a `heading`, with a cell for each n."""

    heading: str
    names: tuple[str, ...]
    cells: Sequence[object]


@dataclass(frozen=True)
class CurveRow(Row):
    """The quantities of a learning curve at one sample size, as found in the `rows` of the result of `curve`.

    Attributes
    ----------
    n : int or Decimal
        The sample size.
    quantities : mapping of str to Estimate or None
        The value of each quantity, by its name. A quantity that has no value at this n is None.

    Examples
    --------
    >>> import theorywb as tw
    >>> result = tw.curve("min(x, y)", "uniform(0, 1)", n=[1, 10], noise_variance=1)
    >>> row = result.rows[1]
    >>> row.n, round(float(row.quantities["mse"]), 2), row.source
    (10, 0.17, 'simulation')
    """

    _true_values: Mapping[str, TrueValue]

    def _range(self, name: str) -> tuple[mp.mpf, mp.mpf] | None:
        true_value = self._true_values.get(name)
        return (true_value.range.low, true_value.range.high) if true_value else None

    @property
    def sources(self) -> dict[str, Source]:
        """How each true value of this row was found, as a dict from the name of the quantity to its source.

        The source is "simulation" for a value that was simulated at this n, "interpolation" for one between simulations
        at neighbouring n, and "extrapolation" for one that continues simulations at smaller n. It is "bounds" if the
        value is the theory's prediction and its range runs between the bounds, and "exact" if the value is exactly 0.
        It is "design" for every value that is computed for the points of a design.
        """
        return {name: true_value.source for name, true_value in self._true_values.items()}

    @property
    def source(self) -> Source | None:
        """The least direct of the `sources` of this row, or None if the row has no true value.

        It is the first of "extrapolation", "interpolation", "simulation", "bounds", "design" and "exact" that applies
        to any true value of the row.
        """
        return min(self.sources.values(), key=_ORDER_OF_SOURCES.index, default=None)


@dataclass(frozen=True, repr=False)
class LearningCurve(Curves):
    """The true learning curve and its bounds at several sample sizes, as returned by `curve`.

    Indexing by the name of a quantity, as in `result["mse"]`, gives an `Estimate` whose `value` and `error` are arrays
    over `result.n`. The error of a true value, such as `mse` or `risk`, is meant to cover the exact value. For a
    simulated value it is already several standard errors, so do not multiply it again.

    The methods `error_at` and `plot_error` show how the error depends on the input. If the training inputs are those of
    a design, the method `design` returns them.

    Attributes
    ----------
    rows : sequence of CurveRow
        One row for each n, with its quantities and their `source`.
    method : str
        How the spectrum was found: "exact" for a closed form, or "numeric" for a numerical solver.
    kinds : mapping of str to str
        What each quantity is: a "value", an "upper" or a "lower" bound, or an "approximation".
    reasons : mapping of str to str
        For each quantity that has no value at some n, the reason.
    title : str
        A description of the problem, followed by the method in parentheses.
    digits : int
        The number of significant digits that were aimed at in the bounds.
    tail : str or None
        How the eigenvalues beyond the computed ones were estimated, or None if no asymptotic formula was needed.
    supported_n : float or None
        For rows of data, the largest n at which the rows represent their population well. It is None for a density, and
        for labelled rows, whose error is measured on held-out rows.
    tolerance : float
        The relative error that was aimed at in the true values.

    Examples
    --------
    >>> import theorywb as tw
    >>> result = tw.curve("min(x, y)", "uniform(0, 1)", n=[1, 10], noise_variance=1)
    >>> result.n.tolist()
    [1.0, 10.0]
    >>> result["mse"].value.round(2).tolist()
    [0.4, 0.17]
    >>> result.kinds["mse"], result.kinds["mse_lower"]
    ('value', 'lower')
    """

    rows: Sequence[CurveRow]
    tolerance: float = 0.0
    _obstacle: str | None = None  # why some n was not simulated, if that was not for lack of time
    _can_work_harder: bool = True  # whether it comes from a command that has --tolerance and --effort
    _pointwise: PointwiseErrors | None = field(default=None, compare=False)

    def to_json(self) -> JsonObject:
        """Return the result as a dict, in the form that the command `curve` prints with `--json`.

        Returns
        -------
        dict
            The keys are those of the result of `bounds`, and `tolerance`. Each row and each true value has a `source`.
            A true value also has `low` and `high`, the ends of the range that is meant to contain the exact value.
            The curve of a design also has the keys `design`, which is its kind, and `notes`.

        Examples
        --------
        >>> import theorywb as tw
        >>> result = tw.curve("min(x, y)", "uniform(0, 1)", n=[1, 10], noise_variance=1)
        >>> result.to_json()["rows"][0]["quantities"]["mse"]["source"]
        'simulation'
        """
        return super().to_json() | {"tolerance": str(self.tolerance)}

    def plot(self, *others: Curves, ax: Axes | None = None, label: str | None = None) -> Figure:
        """Draw the true values against n, each with a band for its error, together with their bounds.

        If the curve is for a given true function, the averages over the prior are drawn only if you named them in
        `quantities`.

        Parameters
        ----------
        *others : Curves
            Further results to draw in the same figure, such as the learning curve of another kernel.
        ax : matplotlib.axes.Axes, optional
            Existing axes on which to draw all the curves. By default, a new figure is made, with a panel for each group
            of related quantities.
        label : str, optional
            The name of these curves in the legend.

        Returns
        -------
        matplotlib.figure.Figure
            The new figure, or the figure that contains `ax`.

        Examples
        --------
        >>> import theorywb as tw
        >>> result = tw.curve("min(x, y)", "uniform(0, 1)", n=[1, 10], noise_variance=1)
        >>> figure = result.plot()
        >>> figure.axes[0].get_xscale()
        'log'
        >>> figure.savefig("curve.pdf")  # doctest: +SKIP
        """
        first, *rest = (_for_a_figure(result) for result in (self, *others))
        return Curves.plot(first, *rest, ax=ax, label=label)

    def design(self, n: NumberLike | None = None) -> np.ndarray:
        """Return the training inputs of the design, if the curve was computed with the argument `design`.

        Parameters
        ----------
        n : int, optional
            The number of points, which may be any size that the design can have. The default is the largest n of the
            curve.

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
        >>> result = tw.curve("min(x, y)", "uniform(0, 1)", design="grid", n=[2, 4], noise_variance=0.1)
        >>> result.design().round(3).tolist()
        [0.125, 0.375, 0.625, 0.875]
        >>> result.design(5).round(3).tolist()
        [0.1, 0.3, 0.5, 0.7, 0.9]
        """
        return self._at_single_inputs().design(self._or_largest(n))

    def error_at(self, x: DataLike | NumberLike, n: NumberLike | None = None) -> Estimate:
        """Return the expected squared error of the prediction at given inputs, after n samples.

        This is the function whose average over the test inputs is `mse`, or `truth_mse` if there is a true function.
        For a design and the Bayesian learner it is the posterior variance. For random training inputs it is also
        averaged over those, by a simulation.

        Parameters
        ----------
        x : number, array_like, pandas.DataFrame or pathlib.Path
            The inputs, with a row for each. With one input variable they may be a flat list, and with several a flat
            list is one point. They may lie outside the support of the training inputs.
        n : int, optional
            The number of samples, which need not be one of the curve's. The default is the largest n of the curve.

        Returns
        -------
        Estimate
            The error at each input. It is a scalar if `x` is a single point that is not in a list of points.

        Raises
        ------
        InputError
            If the points are not valid inputs of the kernel, or the design cannot have n points. Also if the training
            inputs are random and n is too large to simulate; `test_density="point(…)"` gives the error at one point at
            any n.

        Examples
        --------
        Brownian motion that is observed without noise at 1/4 and 3/4 has the posterior variance 1/8 between them.

        >>> import theorywb as tw
        >>> result = tw.curve("min(x, y)", "uniform(0, 1)", design="grid", n=2, noise_variance=0)
        >>> result.error_at([0.5, 1], 2).value.round(6).tolist()
        [0.125, 0.25]
        """
        pointwise = self._at_single_inputs()
        return pointwise.at(x, pointwise.checked_size(self._or_largest(n)))

    def plot_error(self, n: NumberLike | None = None, ax: Axes | None = None, label: str | None = None) -> Figure:
        """Draw the error of `error_at` against the input, for one or two input variables.

        The picture covers the training and the test inputs, and shows the points of a design. A simulated error has a
        band of two standard errors on each side. With two input variables the error is shown in colours.

        Parameters
        ----------
        n : int, optional
            The number of samples, which need not be one of the curve's. The default is the largest n of the curve.
        ax : matplotlib.axes.Axes, optional
            Existing axes on which to draw. By default, a new figure is made.
        label : str, optional
            The name of the line in the legend, if there is one input variable.

        Returns
        -------
        matplotlib.figure.Figure
            The new figure, or the figure that contains `ax`.

        Raises
        ------
        InputError
            If there are more than two input variables, if the design cannot have n points, or if the training inputs
            are random and n is too large to simulate.

        Examples
        --------
        >>> import theorywb as tw
        >>> result = tw.curve("se(0.2)", "uniform(0, 1)", design="greedy", n=6, noise_variance=0.01)
        >>> figure = result.plot_error()
        >>> figure.axes[0].get_xlabel()
        'Input $x$'
        >>> figure.savefig("error.pdf")  # doctest: +SKIP
        """
        pointwise = self._at_single_inputs()
        pointwise.require_a_picture()
        return pointwise.plot(pointwise.checked_size(self._or_largest(n)), ax, label)

    def _at_single_inputs(self) -> PointwiseErrors:
        if self._pointwise is None:
            raise NoAnswerError(
                "This copy of the result has lost its problem, since a function in it could not be pickled. Call curve "
                "again."
            )
        return self._pointwise

    def _or_largest(self, n: NumberLike | None) -> NumberLike:
        return str(max(row.n for row in self.rows)) if n is None else n

    def _write_design(self, path: str | Path) -> None:
        """Write the points for the largest n as CSV, as --save-design does."""
        self._at_single_inputs().write_design(self.design(), path)

    def _is_chief(self, name: str) -> bool:
        """Say whether a quantity is of the user's own question. Beside a true function, those of the prior are not."""
        is_of_the_prior = name in self._labels and name not in ON_THE_TRUTH
        return self._are_named or "truth_mse" not in self.kinds or not is_of_the_prior

    def _row_json(self, row: Row) -> JsonObject:
        assert isinstance(row, CurveRow)
        document = super()._row_json(row)
        document["source"] = row.source
        for name, true_value in row._true_values.items():
            document["quantities"][name] |= self._true_value_json(name, true_value, document["quantities"])
        return document

    def _true_value_json(self, name: str, true_value: TrueValue, quantities: JsonObject) -> JsonObject:
        """Return the keys by which a true value differs from the other `quantities` of its row."""
        low, high = _ends_as_text(true_value, self._digits_of_ends())
        value = _value_between_bounds(name, true_value, quantities)
        return {"value": value, "low": low, "high": high, "source": true_value.source}

    def _digits_of_ends(self) -> int:
        """Return the digits of the ends of a range in JSON and CSV."""
        return DEFAULT_DIGITS

    def _sheet(self) -> Table:
        """Return the table of a `Curves`, followed by the ends of each true value's range, and by the source."""
        sheet = super()._sheet()
        names = [name for name in self.kinds if name in _HEADINGS and name in self._labels]
        digits = self._digits_of_ends()
        lines = []
        for line, row in zip(sheet.rows, self.rows, strict=True):
            ends: list[Decimal | None] = []
            for name in names:
                true_value = row._true_values.get(name)
                ends += map(Decimal, _ends_as_text(true_value, digits)) if true_value else [None, None]
            lines.append([*line, *ends, row.source])
        of_ends = [f"{name}_{end}" for name in names for end in ("low", "high")]
        return replace(sheet, header=[*sheet.header, *of_ends, "source"], rows=lines)

    def _layout(self) -> CurveLayout:
        """Return the layout of a `Curves`, in which a true value with a very wide error gives way to its range."""
        layout = super()._layout()
        quantities = []
        for quantity in layout.quantities:
            ranges = {}
            for position, row in enumerate(self.rows):
                true_value = row._true_values.get(quantity.name)
                if true_value and true_value.range.error > _LOPSIDED * true_value.range.value:
                    ranges[position] = _range_text(true_value, _DIGITS_OF_A_RANGE)
            quantities.append(replace(quantity, ranges=ranges))
        return replace(layout, quantities=quantities)

    def _notes_for_a_paper(self, quantities: Sequence[ShownQuantity]) -> list[str]:
        """Say what the errors of the true values are, and from which n on they are extrapolated."""
        bounds = [quantity for quantity in quantities if quantity.name not in _HEADINGS]
        notes = [f"In the bounds, {note}" for note in super()._notes_for_a_paper(bounds) if note]
        if len(bounds) < len(quantities):
            notes.insert(0, "The ± or the range of a true value is an estimated limit on its error.")
        extrapolated = [row.n for row in self.rows if row.source == "extrapolation"]
        if extrapolated:
            notes.append(
                f"From n = {count_text(min(extrapolated))} on, the values are extrapolated, and not simulated."
            )
        return notes

    def _chief_names(self) -> Sequence[str]:
        return ON_THE_TRUTH if "truth_mse" in self.kinds else _CHIEF_NAMES

    def _blocks(self, width: int) -> Sequence[Block]:
        """Return a row for each n, with the user's error first and the source last, and notes on how to read them."""
        quantities = self._layout().quantities
        gaps = notes_on_gaps(self._reasons_in_summary(), [quantity.name for quantity in quantities])
        title = self.title.removesuffix(f" ({self.method})")
        if not quantities:
            return [Paragraph(title, "bold"), *map(Paragraph, gaps)]

        # The columns are in the order of their importance, so a narrow screen loses the last that it may.
        columns = self._summary_columns(quantities)
        required = {*self._required_names(), quantities[0].name}
        for column in columns[::-1]:
            if self._summary_table(columns).fits(width):
                break
            if required.isdisjoint(column.names):
                columns.remove(column)

        shown = [name for column in columns for name in column.names]
        others = [each for each in quantities if each.name in shown and each.is_approximate]
        notes = [*self._notes_on_errors(shown), *self._notes_on_numbers(others), *gaps, *self._notes_on_support()]
        left_out = [quantity.name for quantity in quantities if quantity.name not in shown]
        if left_out:
            notes.append(f"For {', '.join(left_out)}, add --verbose.")
        return [replace(self._summary_table(columns), title=title, notes=notes)]

    def _reasons_in_summary(self) -> Mapping[str, str]:
        """Return the reasons to show. If test inputs leave no risk, its bounds need no mention of their own."""
        has_no_risk = self.reasons.get("risk") == ABOUT_TRAINING_INPUTS and not self._are_named
        implied = BOUNDS["risk"] if has_no_risk else ()
        return {name: reason for name, reason in self.reasons.items() if self._is_chief(name) and name not in implied}

    def _shows_sources(self) -> bool:
        """Say whether the summary has a column for the source of each row."""
        return True

    def _summary_columns(self, quantities: Sequence[ShownQuantity]) -> list[_SummaryColumn]:
        """Return a column for each quantity, except that the two bounds on a true value may share one."""
        columns: list[_SummaryColumn] = []
        for quantity in quantities:
            if any(quantity.name in column.names for column in columns):
                continue
            pair = self._pair_of_bounds(quantity.name)
            if pair:
                ranges = [_bounds_cell(*(row.quantities[bound] for bound in pair)) for row in self.rows]
                columns.append(_SummaryColumn(_heading_of_bounds(quantity, quantities), pair, ranges))
            else:
                columns.append(_SummaryColumn(self._heading(quantity, quantities), (quantity.name,), quantity.cells))
        return columns

    def _pair_of_bounds(self, name: str) -> tuple[str, str] | None:
        """Return the two bounds that share a column, if this is one of them. With --digits each has its own column."""
        if self._shown_digits != SUMMARY_DIGITS:
            return None
        for true_name, pair in BOUNDS.items():
            if name in pair and {true_name, *pair} <= self.kinds.keys():
                return pair
        return None

    def _heading(self, quantity: ShownQuantity, shown: Sequence[ShownQuantity]) -> str:
        """Return the heading of one of the `shown` quantities: its words above its name, or a user's name alone."""
        name = quantity.name
        if name not in self._labels:
            return name
        if name == "mse" and any(other.name == "truth_mse" for other in shown):
            words = _HEADING_BESIDE_A_TRUTH
        elif name in _HEADINGS:
            words = _HEADINGS[name]
        elif quantity.kind == "value":
            words = in_running_text(quantity.topic.heading)
        else:
            words = quantity.words
        return f"{words}\n({name})"

    def _summary_table(self, columns: Sequence[_SummaryColumn]) -> Table:
        counts = [count_text(row.n) + ("*" if self._is_extrapolated(row.n) else "") for row in self.rows]
        if self._shows_sources():
            columns = [*columns, _SummaryColumn("source", (), [row.source for row in self.rows])]
        lines = list(zip(map(Numeral, counts), *(column.cells for column in columns), strict=True))
        header = ["n", *(column.heading for column in columns)]
        return Table(header, lines, digits=self._shown_digits, is_brief=True)

    def _notes_on_support(self) -> list[str]:
        """Say that the curve of rows of data is that of inputs drawn from them, and how far it holds for new inputs."""
        if self.supported_n is None:
            return []
        note = "The curve is for inputs that are drawn from these rows."
        if not any(self._is_extrapolated(row.n) for row in self.rows):
            return [f"{note} At these n, the rows represent their population well."]
        warning = "At an n that is marked *, the error on new inputs is larger than shown."
        return [f"{note} {support_sentence(self.supported_n)} {warning}"]

    def _notes_on_errors(self, shown_names: Sequence[str]) -> list[str]:
        """Say what the errors of the true values mean, and what to do if some are wider than was aimed at."""
        shown = [value for row in self.rows for name, value in row._true_values.items() if name in shown_names]
        if not shown:
            return []
        meaning = "The ± or range of a true value shows its uncertainty, which is estimated and not proved."
        if not self._can_work_harder or all(self._is_near_the_aim(value) for value in shown):
            return [meaning]
        advice = (
            "Add --verbose to see what limits the simulation."
            if self._obstacle
            else "To simulate more, add --effort 10."
        )
        return [meaning, f"Some ranges are wider than the tolerance of {100 * self.tolerance:g}%. {advice}"]

    def _is_near_the_aim(self, value: TrueValue) -> bool:
        return value.range.error <= _NOTABLE_MISS * self.tolerance * value.range.value

    def _table(self) -> Table:
        """Return a line for each quantity at each n, where a true value also has its range and its source."""
        table = super()._table()
        lines = iter(table.rows)
        extended = []
        for row in self.rows:
            for name in row.quantities:
                true_value = row._true_values.get(name)
                line = next(lines)
                if true_value:  # its usual form would round a wide error's value to one or two digits
                    value = Numeral(short_text(true_value.estimate, self.digits))
                    extended.append([*line[:-1], value, _range_text(true_value), true_value.source])
                else:
                    extended.append([*line, "", ""])
        sources = {source for row in self.rows for source in row.sources.values()}
        notes = [f"{source}: {meaning}" for source, meaning in _MEANINGS.items() if source in sources]
        if self._obstacle:
            notes.append(f"Some values of n could not be simulated. {self._obstacle}")
        return replace(table, header=[*table.header, "range", "source"], rows=extended, notes=[*notes, *table.notes])


def _value_between_bounds(name: str, true_value: TrueValue, quantities: JsonObject) -> str:
    """Return a true value as text for JSON, so that rounding does not carry it past a bound among the `quantities`."""
    text = number_text(true_value.range.value, DEFAULT_DIGITS, max_fixed=DEFAULT_DIGITS + 1)
    for bound, nearer in zip(BOUNDS.get(name, ()), (max, min), strict=False):
        if quantities.get(bound):
            text = nearer(text, quantities[bound]["value"], key=mp.mpf)
    return text


def _for_a_figure(result: Curves) -> Curves:
    """Return a true curve cut down to its chief quantities, and any other result as it is."""
    if not isinstance(result, LearningCurve):
        return result
    kinds = {name: kind for name, kind in result.kinds.items() if result._is_chief(name)}
    if all(row.sources.get("truth_variance") == "exact" for row in result.rows) and "truth_mse" in kinds:
        # Without noise the variance is 0, which a logarithmic axis cannot show, and the bias is the whole error.
        kinds = {name: kind for name, kind in kinds.items() if name not in ("truth_bias", "truth_variance")}
    return replace(result, kinds=kinds)


def _heading_of_bounds(bound: ShownQuantity, shown: Sequence[ShownQuantity]) -> str:
    """Return the heading of a pair of bounds, which names what they bound unless that is `shown` beside them."""
    if any(other.kind == "value" and other.topic == bound.topic for other in shown):
        return "its bounds"
    return f"bounds on the {in_running_text(bound.topic.heading)}"


def _bounds_cell(lower: Estimate | None, upper: Estimate | None) -> str | None:
    """Return two bounds as one range, which is rounded outwards and includes their errors."""
    low = lower and rounded_text(max(lower.value - full_error(lower), mp.mpf(0)), _DIGITS_OF_BOUNDS, "down")
    high = upper and rounded_text(upper.value + full_error(upper), _DIGITS_OF_BOUNDS, "up")
    if low and high:
        return f"{low} to {high}"
    if high:
        return f"at most {high}"
    return f"at least {low}" if low else None


def _range_text(true_value: TrueValue, digits: int = SUMMARY_DIGITS) -> Numeral:
    return Numeral(" to ".join(_ends_as_text(true_value, digits)))


def _ends_as_text(true_value: TrueValue, digits: int) -> tuple[str, str]:
    """Return the ends of a true value's range, rounded outwards."""
    return rounded_text(true_value.range.low, digits, "down"), rounded_text(true_value.range.high, digits, "up")

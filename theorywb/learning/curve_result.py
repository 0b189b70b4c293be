"""What `curve` returns: a `Curves` whose rows also say how their true values were found."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from theorywb.base.aliases import JsonObject
from theorywb.learning.true_curve.evaluation import Source, TrueValue
from theorywb.output.blocks import Block, Paragraph
from theorywb.output.curve_summary import notes_on_gaps
from theorywb.output.curves import Curves, Row
from theorywb.output.latex import Numeral
from theorywb.output.numerals import SUMMARY_DIGITS, rounded_text
from theorywb.output.tables import Table

# The quantities in the order in which a narrow table keeps them.
_CHIEF_NAMES = ("truth_mse", "truth_bias", "truth_variance", "mse", "mse_lower", "mse_upper", "risk")
_RISK_BOUNDS = ("information", "risk_lower")

# A row's source is that of its value which is furthest from a direct measurement. An exact 0 says nothing of the row.
_ORDER_OF_SOURCES: tuple[Source, ...] = ("extrapolation", "interpolation", "simulation", "bounds", "exact")
_SOURCE_WIDTH = 16  # the columns that the longest of those takes on a terminal, with the gap before it

_MEANINGS: dict[Source, str] = {
    "simulation": "It was simulated at this n.",
    "interpolation": "It lies between simulations at neighbouring n.",
    "extrapolation": "It continues the simulations at smaller n, along the theory's prediction.",
    "bounds": "Its range is that between the bounds, and its value is the theory's prediction.",
    "exact": "It is exactly 0.",
}

# An error above this share of its value is shown as a range, since the truth is then more likely on one side.
_LOPSIDED = 0.3
_DIGITS_OF_A_RANGE = 2
_DIGITS_OF_ENDS = 6  # in JSON

# An error is said to miss the tolerance if it is this many times as large. A smaller excess is a matter of chance.
_NOTABLE_MISS = 1.25


@dataclass(frozen=True)
class CurveRow(Row):
    """A CurveRow holds the quantities at one number of observations, and says how the true ones were found.

    Attributes
    ----------
    n : int or Decimal
        The number of observations.
    quantities : mapping of str to Estimate or None
        Each quantity by its name, with None for one that has no value at this n.
    """

    _true_values: Mapping[str, TrueValue]

    @property
    def sources(self) -> dict[str, Source]:
        """How each true value was found: by "simulation", "interpolation", "extrapolation" or "bounds", or "exact"."""
        return {name: true_value.source for name, true_value in self._true_values.items()}

    @property
    def source(self) -> Source | None:
        """That of the `sources` which is furthest from a direct measurement, or None if the row has no true value."""
        return min(self.sources.values(), key=_ORDER_OF_SOURCES.index, default=None)


@dataclass(frozen=True, repr=False)
class LearningCurve(Curves):
    """A LearningCurve gives the true errors and their bounds against n. It has all that a `Curves` has.

    The truth lies within a true value's `error` of its `value`. That error already is several standard errors.

    Attributes
    ----------
    rows : sequence of CurveRow
        One row for each n, with its `source`.
    tolerance : float
        The relative error that was aimed at.
    """

    rows: Sequence[CurveRow]
    tolerance: float = 0.0
    _can_work_harder: bool = True  # whether it comes from a command that has --tolerance and --effort

    def to_json(self) -> JsonObject:
        """Return what the command prints with `--json`.

        Returns
        -------
        dict
            The keys are those of `bounds`, and `tolerance`. Each row has a `source`. So has each true value, which also
            has the ends `low` and `high` of the range that holds the truth.
        """
        return super().to_json() | {"tolerance": str(self.tolerance)}

    def _row_json(self, row: Row) -> JsonObject:
        assert isinstance(row, CurveRow)
        document = super()._row_json(row) | {"source": row.source}
        for name, true_value in row._true_values.items():
            low, high = _ends_as_text(true_value, _DIGITS_OF_ENDS)
            document["quantities"][name] |= {"low": low, "high": high, "source": true_value.source}
        return document

    def _sheet(self) -> Table:
        sheet = super()._sheet()
        lines = [[*line, row.source] for line, row in zip(sheet.rows, self.rows, strict=True)]
        return replace(sheet, header=[*sheet.header, "source"], rows=lines)

    def _chief_names(self) -> Sequence[str]:
        return _CHIEF_NAMES + (() if "truth_mse" in self.kinds else _RISK_BOUNDS)

    def _blocks(self, width: int) -> Sequence[Block]:
        """Return a row for each n, with the user's error first and the source last, and notes on how to read them."""
        layout = self._layout()
        available = [quantity.name for quantity in layout.quantities]
        gaps = notes_on_gaps(self.reasons, available)
        title = self.title.removesuffix(f" ({self.method})")
        if not available:
            return [Paragraph(title, "bold"), *map(Paragraph, gaps)]

        chief = [name for name in self._chief_names() if name in available]
        table, layout = layout.by_count(width - _SOURCE_WIDTH, chief, self._required_names())
        lines = []
        for line, row in zip(table.rows, self.rows, strict=True):
            cells = [_summary_cell(row, name, cell) for name, cell in zip(table.header, line, strict=True)]
            lines.append([*cells, row.source])

        notes = [*layout.legend(), *self._notes_on_errors(table.header), *gaps, *self._notes_on_support()]
        if any(quantity.is_approximate for quantity in layout.quantities):
            notes += self._notes_on_numbers([each for each in layout.quantities if each.is_approximate])
        left_out = [name for name in available if name not in table.header]
        if left_out:
            notes.append(f"For {', '.join(left_out)}, add --verbose.")
        return [replace(table, header=[*table.header, "source"], rows=lines, title=title, notes=notes)]

    def _notes_on_errors(self, shown_names: Sequence[str]) -> list[str]:
        """Say what the errors of the true values mean, and what to do if some are wider than was aimed at."""
        shown = [value for row in self.rows for name, value in row._true_values.items() if name in shown_names]
        if not shown:
            return []
        if not self._can_work_harder:
            return ["The truth lies within each ± or range."]
        aim = f"{100 * self.tolerance:g}%"
        if all(value.range.error <= _NOTABLE_MISS * self.tolerance * value.range.value for value in shown):
            return [f"The truth lies within each ±. The aim was {aim}; --tolerance changes it."]
        return [f"The truth lies within each ± or range. Some miss the aim of {aim}; --effort 10 would narrow them."]

    def _table(self) -> Table:
        """Return a line for each quantity at each n, where a true value also has its range and its source."""
        table = super()._table()
        lines = iter(table.rows)
        extended = []
        for row in self.rows:
            for name in row.quantities:
                true_value = row._true_values.get(name)
                extended.append(
                    [*next(lines), *([_range_text(true_value), true_value.source] if true_value else ["", ""])]
                )
        sources = {source for row in self.rows for source in row.sources.values()}
        notes = [f"{source}: {meaning}" for source, meaning in _MEANINGS.items() if source in sources]
        return replace(table, header=[*table.header, "range", "source"], rows=extended, notes=[*notes, *table.notes])


def _summary_cell(row: CurveRow, name: str, cell: object) -> object:
    """Return a cell of the summary, in which a true value with a very wide error gives way to its range."""
    true_value = row._true_values.get(name)
    if true_value and true_value.range.error > _LOPSIDED * true_value.range.value:
        return _range_text(true_value, _DIGITS_OF_A_RANGE)
    return cell


def _range_text(true_value: TrueValue, digits: int = SUMMARY_DIGITS) -> Numeral:
    return Numeral(" to ".join(_ends_as_text(true_value, digits)))


def _ends_as_text(true_value: TrueValue, digits: int) -> tuple[str, str]:
    """Return the ends of a true value's range, rounded outwards."""
    return rounded_text(true_value.range.low, digits, "down"), rounded_text(true_value.range.high, digits, "up")

"""Setting each simulated quantity beside the bounds on it and the approximations to it.

The theory and the simulation each return many quantities. A reader wants to see together those that describe the same
thing, such as the simulated mean squared error with its lower and upper bounds. That thing is their *estimand*, which
the record of each quantity names. The page has a picture and a table for each estimand.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import TYPE_CHECKING

from theorywb.base.estimate import Estimate
from theorywb.output.curves import Curves, count_text
from theorywb.theory.quantities.catalogue import QUANTITIES, SIMULATED_IN_REPORTS

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def kind_in_words(kind: str) -> str:
    """Return the kind of a quantity as the page words it."""
    return f"{kind} bound" if kind in ("upper", "lower") else kind


@dataclass(frozen=True)
class ComparedColumn:
    """A ComparedColumn is the quantity called `name` in the result `curves`.

    `kind` says in words what it is, such as "simulated" or "upper bound".
    """

    curves: Curves
    name: str
    kind: str

    def at(self, n: int | Decimal) -> Estimate | None:
        """Return the value at this n, or None if the result lacks that n or could not compute the quantity there."""
        return next((row.quantities[self.name] for row in self.curves.rows if row.n == n), None)

    def has_values(self) -> bool:
        return any(row.quantities[self.name] is not None for row in self.curves.rows)

    def alone(self) -> Curves:
        """Return the result cut down to this one quantity, and without a title, for drawing."""
        return replace(self.curves, kinds={self.name: self.curves.kinds[self.name]}, title="")


@dataclass(frozen=True)
class EstimandComparison:
    """An EstimandComparison has the `columns` that describe one estimand, under its `heading` on the page."""

    heading: str
    columns: Sequence[ComparedColumn]

    @property
    def rows(self) -> list[tuple[str, list[Estimate | None]]]:
        """The rows of the table: each n that any column has, as text, with the value of every column there."""
        counts: set[int | Decimal] = set()
        for column in self.columns:
            counts.update(row.n for row in column.curves.rows)
        return [(count_text(n), [column.at(n) for column in self.columns]) for n in sorted(counts)]

    @property
    def reasons(self) -> dict[str, str]:
        """Why values are missing, by the name of each column that lacks some."""
        return {
            column.name: column.curves.reasons[column.name]
            for column in self.columns
            if column.name in column.curves.reasons
        }

    def plot(self) -> Figure | None:
        """Return a picture of the columns against n, or None if there is no number to draw."""
        drawn = [column for column in self.columns if column.has_values()]
        if not drawn:
            return None
        first, *others = (column.alone() for column in drawn)
        return first.plot(*others)


def comparisons(bounds: Curves | None, simulation: Curves | None) -> list[EstimandComparison]:
    """Return the quantities of both results, grouped by estimand. Either result may be None, if it could not be had.

    A simulated quantity has the name of its estimand. A quantity without a record forms a group of its own.
    """
    # The groups that can be simulated come first, whether or not the simulation succeeded.
    groups: dict[str, list[ComparedColumn]] = {estimand.name: [] for estimand in SIMULATED_IN_REPORTS}
    if simulation is not None:
        for name in simulation.kinds:
            groups.setdefault(name, []).append(ComparedColumn(simulation, name, "simulated"))
    if bounds is not None:
        for name, kind in bounds.kinds.items():
            estimand_name = QUANTITIES[name].estimand.name if name in QUANTITIES else name
            groups.setdefault(estimand_name, []).append(ComparedColumn(bounds, name, kind_in_words(kind)))
    return [EstimandComparison(_heading(name), columns) for name, columns in groups.items() if columns]


def _heading(estimand_name: str) -> str:
    """Return the heading that the catalogue gives to an estimand, or else its name in words."""
    headings = {quantity.estimand.name: quantity.estimand.topic.heading for quantity in QUANTITIES.values()}
    return headings.get(estimand_name, estimand_name.replace("_", " ").capitalize())

"""Each simulated quantity beside the bounds on it and the approximations to it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from theorywb.base.estimate import Estimate
from theorywb.output.curves import Curves, count_text
from theorywb.theory.quantities.catalogue import QUANTITIES, SIMULATED_IN_REPORTS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

KINDS = {"upper": "upper bound", "lower": "lower bound"}  # the other kinds read well as they are


@dataclass(frozen=True)
class Column:
    curves: Curves
    name: str
    kind: str

    def at(self, n: object) -> Estimate | None:
        return next((row.quantities[self.name] for row in self.curves.rows if row.n == n), None)


@dataclass(frozen=True)
class Comparison:
    heading: str
    columns: Sequence[Column]

    @property
    def rows(self) -> list[tuple[str, list[Estimate | None]]]:
        sizes = sorted({row.n for column in self.columns for row in column.curves.rows})
        return [(count_text(n), [column.at(n) for column in self.columns]) for n in sizes]

    @property
    def reasons(self) -> dict[str, str]:
        return {c.name: c.curves.reasons[c.name] for c in self.columns if c.name in c.curves.reasons}

    def plot(self) -> Figure | None:
        """None if there is no number to draw."""
        drawn = [c for c in self.columns if any(row.quantities[c.name] for row in c.curves.rows)]
        if not drawn:
            return None
        first, *others = (replace(c.curves, kinds={c.name: c.curves.kinds[c.name]}, title="") for c in drawn)
        figure = first.plot(*others)
        figure.set_size_inches(8.8, 3.2)
        panel = figure.axes[0]
        handles, labels = panel.get_legend_handles_labels()
        marked = {c.name: f"{c.name} ({c.kind})" for c in drawn}
        labels = [marked.get(label, label) for label in labels]
        panel.legend().remove()
        panel.set_title("")
        figure.legend(handles, labels, loc="center left", bbox_to_anchor=(0.64, 0.55), frameon=False, fontsize=9)
        figure.set_layout_engine("constrained", rect=(0, 0, 0.64, 1))
        return figure


def comparisons(bounds: Curves | None, simulation: Curves | None) -> list[Comparison]:
    """Group the bounds with what their records say that they bound. A quantity without a record stands alone."""
    headings = {quantity.estimand.name: quantity.estimand.heading for quantity in QUANTITIES.values()}
    groups: dict[str, list[Column]] = {estimand.name: [] for estimand in SIMULATED_IN_REPORTS}
    if simulation:
        for name in simulation.kinds:
            groups.setdefault(name, []).append(Column(simulation, name, "simulated"))
    if bounds:
        for name, kind in bounds.kinds.items():
            target = QUANTITIES[name].estimand.name if name in QUANTITIES else name
            groups.setdefault(target, []).append(Column(bounds, name, KINDS.get(kind, kind)))
    return [
        Comparison(headings.get(target, target.replace("_", " ").capitalize()), columns)
        for target, columns in groups.items()
        if columns
    ]

"""Drawing quantities against n on logarithmic axes, which is what `Curves.plot` does.

A *curve* here is one quantity of one result. A figure may hold the curves of several results, such as bounds beside a
simulation, or one bound for several problems. Quantities of a like size and meaning share a panel. The legend names
only what tells the curves apart: the problem if there are several problems, and the quantity if there are several
quantities.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING, get_args

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.typing import ColorType

from theorywb.base.aliases import Real
from theorywb.base.errors import NoAnswerError
from theorywb.base.estimate import Estimate, stack
from theorywb.output import plotting
from theorywb.output.labels import Panel

if TYPE_CHECKING:
    from theorywb.output.curves import Curves

_PANEL_ORDER: tuple[Panel, ...] = get_args(Panel)
_LINE_STYLES = {"upper": "--", "lower": ":", "approximation": "-."}  # by the kind of quantity; any other is solid
_STANDARD_ERRORS_IN_A_BAR = 2  # on each side of the value, which covers about 95 %
_MOST_MARKED_POINTS = 5  # a line through so few points marks them, since it is only a guide between them


@dataclass(frozen=True)
class PlottedCurve:
    """A PlottedCurve is one quantity of one result, ready to be drawn.

    Attributes
    ----------
    name, kind
        The name of the quantity, and whether it is an upper bound, an approximation and so on.
    owner
        What the legend calls its result: the problem, or the user's label. None if there is nothing to tell apart.
    panel_title
        The title of the panel on which it belongs.
    counts, values
        The n at which it has a value, in increasing order, and those values.
    is_of_sample
        Whether it is the theory for a sample of inputs, which has standard errors although it is not simulated.
    """

    name: str
    kind: str
    owner: str | None
    panel_title: str
    counts: Sequence[int | Decimal]
    values: Sequence[Estimate]
    is_of_sample: bool


@dataclass(frozen=True)
class CurveFigure:
    """A CurveFigure says what a figure of curves shows.

    Attributes
    ----------
    curves
        The curves, in the order in which they are drawn.
    title, panel_titles
        The title of the figure, and those of its panels from left to right.
    is_one_problem
        Whether all the results are for the same problem.
    extrapolated
        The first and the last n of the range in which a sample does not represent its population, or None.
    """

    curves: Sequence[PlottedCurve]
    title: str
    panel_titles: Sequence[str]
    is_one_problem: bool
    extrapolated: tuple[float | Decimal, int | Decimal] | None

    @property
    def is_one_quantity(self) -> bool:
        """Whether all the curves show the same quantity, where truth_mse_predicted counts as truth_mse."""
        return len({curve.name.removesuffix("_predicted") for curve in self.curves}) == 1

    def draw(self) -> Figure:
        """Return a new figure with a panel for each group of quantities."""
        with plotting.panels(len(self.panel_titles)) as (figure, axes):
            for panel, title in zip(axes, self.panel_titles, strict=True):
                self._draw_panel(panel, [curve for curve in self.curves if curve.panel_title == title])
                panel.set_title(title)
            figure.suptitle(plotting.literal(self.title), wrap=True, fontsize="medium")
        return figure

    def draw_on(self, ax: Axes, is_labelled: bool) -> Figure:
        """Draw all the curves on the user's own axes, without titles, and return their figure.

        `is_labelled` says that the user gave a label. It may displace the quantity's name from the legend, and the name
        then goes on the vertical axis.
        """
        with plotting.panels(ax=ax) as (figure, _):
            self._draw_panel(ax, self.curves)
            if is_labelled and self.is_one_quantity and not ax.get_ylabel():
                ax.set_ylabel(plotting.literal(self.curves[0].name))
        return figure

    def _draw_panel(self, panel: Axes, curves: Sequence[PlottedCurve]) -> None:
        """Draw these curves on one panel, with its legend and the shaded range of extrapolation."""
        counts: list[int | Decimal] = []
        values: list[Real] = []
        for curve in curves:
            counts.extend(curve.counts)
            values.extend(estimate.value for estimate in curve.values)
        x, y = plotting.log_axes(panel, counts, values)

        # The curves of one quantity for one problem, such as its theory and its simulation, share a colour.
        shares_colour = self.is_one_quantity and self.is_one_problem
        colour = None
        for curve in curves:
            colour = _draw_curve(panel, x, y, curve, self._legend_text(curve), colour if shares_colour else None)

        panel.set_xlabel(panel.get_xlabel() or "$n$")
        if self.extrapolated is not None:
            panel.axvspan(*x.at(self.extrapolated), color="0.93", label="extrapolated")
        panel.legend()

    def _legend_text(self, curve: PlottedCurve) -> str:
        """Return a curve's entry in the legend: its owner, its name, or both."""
        if not curve.owner:
            return plotting.literal(curve.name)
        if self.is_one_quantity:
            return plotting.literal(str(curve.owner))
        return plotting.literal(f"{curve.owner}: {curve.name}")


def _draw_curve(
    panel: Axes, x: plotting.LogAxis, y: plotting.LogAxis, curve: PlottedCurve, label: str, colour: ColorType | None
) -> ColorType:
    """Draw a simulation as points with error bars, and anything else as a line.

    A `colour` of None takes the panel's next one. The colour that was used is returned.
    """
    estimates = stack(curve.values)
    across = x.at(curve.counts)
    heights = y.at(estimates.value)
    if estimates.error_kind == "standard_error" and not curve.is_of_sample:
        half_width = _STANDARD_ERRORS_IN_A_BAR * estimates.error
        ends = np.array([y.at(estimates.value - half_width), y.at(estimates.value + half_width)])
        lengths = np.nan_to_num(abs(ends - heights))  # on an axis of exponents, an end below 0 has no place
        points = panel.errorbar(across, heights, lengths, fmt="o", color=colour, label=f"{label} (simulated)")
        return points[0].get_color()

    style = _LINE_STYLES.get(curve.kind, "-")
    marker = "." if len(across) <= _MOST_MARKED_POINTS else ""
    (line,) = panel.plot(across, heights, style, marker=marker, color=colour, label=label)
    return line.get_color()


def plot_curves(results: Sequence[Curves], ax: Axes | None, label: str | None) -> Figure:
    """Draw some results in one figure. The `label` names the first of them in the legend."""
    problem_count = len({_problem_text(result) for result in results})
    curves = []
    for result in results:
        is_named_by_label = problem_count == 1 or (result is results[0] and label)
        curves += _plotted_curves(result, owner=label if is_named_by_label else _problem_text(result))
    if not curves:
        raise NoAnswerError(f"There is nothing to draw. {' '.join(results[0].reasons.values())}")

    figure = CurveFigure(
        curves,
        title=_figure_title(results[0], problem_count, len(results)),
        panel_titles=sorted({curve.panel_title for curve in curves}, key=_PANEL_ORDER.index),
        is_one_problem=problem_count == 1,
        extrapolated=_extrapolated_range(results[0]),
    )
    return figure.draw() if ax is None else figure.draw_on(ax, is_labelled=bool(label))


def _problem_text(result: Curves) -> str:
    """The title without the method, which is the same for the bounds and the simulation of one problem."""
    return result.title.rpartition(" (")[0] or result.title


def _figure_title(result: Curves, problem_count: int, result_count: int) -> str:
    """Return a title that is true of all the results in a figure, whose problems or methods may differ."""
    if problem_count > 1:
        return f"{problem_count} problems compared"
    return _problem_text(result) if result_count > 1 else result.title


def _plotted_curves(result: Curves, owner: str | None) -> list[PlottedCurve]:
    """Return a curve for each quantity that has a value at some n. The legend will call this result `owner`."""
    curves = []
    for name, kind in result.kinds.items():
        counts = []
        values = []
        for row in sorted(result.rows, key=lambda row: row.n):
            estimate = row.quantities[name]
            if estimate is not None:
                counts.append(row.n)
                values.append(estimate)
        if counts:
            panel = result._label(name).topic.panel
            curves.append(PlottedCurve(name, kind, owner, panel, counts, values, result.supported_n is not None))
    return curves


def _extrapolated_range(result: Curves) -> tuple[float | Decimal, int | Decimal] | None:
    """Return the ends of that part of the range of n which is extrapolated, or None if no part is."""
    counts = [row.n for row in result.rows]
    if result.supported_n is None or max(counts) <= result.supported_n:
        return None
    return max(result.supported_n, min(counts)), max(counts)

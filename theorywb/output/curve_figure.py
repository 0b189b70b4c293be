"""Drawing quantities against n on logarithmic axes, which is what `Curves.plot` does.

A *curve* here is one quantity of one result. A figure may hold the curves of several results, such as bounds beside a
simulation, or one bound for several problems. Quantities of a like size and meaning share a panel, and the mean squared
error comes first. `curve_artists` decides how a curve looks, and `curve_names` what it is called.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Protocol, get_args
from weakref import WeakKeyDictionary

import matplotlib as mpl
import mpmath as mp
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.typing import ColorType

from theorywb.base.aliases import Real
from theorywb.base.errors import NoAnswerError
from theorywb.base.estimate import Estimate
from theorywb.output import labels, plotting
from theorywb.output.curve_artists import Placing, PlottedCurve, draw_curve
from theorywb.output.curve_names import CurveName, axis_label, legend_texts, shared_text
from theorywb.output.labels import Panel, QuantityLabel

_PANEL_ORDER: tuple[Panel, ...] = tuple(dict.fromkeys([labels.MSE.panel, *get_args(Panel)]))
_EXTRAPOLATED = "extrapolated beyond the data"
_NARROWEST_FOR_TWO_PANELS = 4.5  # inches, if the user has set a size for figures

# A panel with more curves would be crowded, so those for a true function move to a panel of their own.
_MOST_CURVES_TOGETHER = 9
_TOPICS_OF_TRUTH = {topic for name, topic in vars(labels).items() if name.startswith("TRUTH_")}

# The second, third and fourth bound of one kind on one topic are mixed with black or white, to this extent.
_SHADES = (("black", 0.55), ("white", 0.4), ("black", 0.9))

# The name of each line that we have drawn. A later call on the same axes may have to say more about the earlier lines.
_names_of_lines: WeakKeyDictionary[Line2D, CurveName] = WeakKeyDictionary()


class _DrawnRow(Protocol):
    """A _DrawnRow is what a figure needs of a `Row`."""

    @property
    def n(self) -> int | Decimal: ...

    @property
    def quantities(self) -> Mapping[str, Estimate | None]: ...

    def _range(self, name: str) -> tuple[mp.mpf, mp.mpf] | None: ...


class _DrawnCurves(Protocol):
    """_DrawnCurves are what a figure needs of a `Curves`, whose own module imports this one."""

    @property
    def rows(self) -> Sequence[_DrawnRow]: ...

    @property
    def kinds(self) -> Mapping[str, str]: ...

    @property
    def reasons(self) -> Mapping[str, str]: ...

    @property
    def title(self) -> str: ...

    @property
    def supported_n(self) -> float | None: ...

    def _label(self, name: str) -> QuantityLabel: ...


def plot_curves(results: Sequence[_DrawnCurves], ax: Axes | None, label: str | None) -> Figure:
    """Draw some results in one figure, or all on the user's `ax`. The `label` names the first one's problem."""
    problems = [_problem_text(result) for result in results]
    curves = []
    for result, problem in zip(results, problems, strict=True):
        curves += _plotted_curves(result, str(label) if label and problem == problems[0] else None)
    if not curves:
        raise NoAnswerError(f"There is nothing to draw. {' '.join(results[0].reasons.values())}")
    extrapolated = _extrapolated_range(results[0])

    if ax is not None:
        with plotting.panels(ax=ax) as (figure, _):
            _draw_panel(ax, curves, extrapolated)
        return figure

    groups = _groups(curves)
    is_narrow = mpl.rcParams["figure.figsize"][0] < _NARROWEST_FOR_TWO_PANELS
    columns = 1 if is_narrow else min(len(groups), 2)
    with plotting.panels(columns, math.ceil(len(groups) / columns)) as (figure, axes):
        if len(axes) > len(groups):  # the first panel, which has the most curves, takes the spare place below it
            axes[0].set_subplotspec(axes[0].get_gridspec()[:2, 0])
            axes[columns].remove()
        for panel, group in zip(figure.axes, groups, strict=True):
            _draw_panel(panel, group, extrapolated)
        plotting.tag_panels(figure.axes)
        plotting.set_title(figure, shared_text(problems))
    return figure


def _groups(curves: Sequence[PlottedCurve]) -> list[list[PlottedCurve]]:
    """Return the curves of each panel."""
    groups = []
    for panel in _PANEL_ORDER:
        group = [curve for curve in curves if curve.name.topic.panel == panel]
        if len(group) > _MOST_CURVES_TOGETHER:
            groups.append([curve for curve in group if curve.name.topic not in _TOPICS_OF_TRUTH])
            groups.append([curve for curve in group if curve.name.topic in _TOPICS_OF_TRUTH])
        else:
            groups.append(group)
    return [group for group in groups if group]


def _draw_panel(panel: Axes, curves: Sequence[PlottedCurve], extrapolated: Sequence[float | Decimal] | None) -> None:
    """Draw these curves on one panel, with its labels, its legend and the shaded range of extrapolation."""
    earlier_lines = _our_lines(panel)
    x, y = _set_up_axes(panel, curves)
    for curve in _by_topic(curves):
        line = draw_curve(panel, x, y, curve, _colour_of_relatives(panel, curve.name))
        _names_of_lines[line] = curve.name
    _name_lines(panel, earlier_lines)

    panel.set_xlabel(panel.get_xlabel() or "Number of samples $n$")
    if extrapolated is not None:
        is_explained = any(patch.get_label() == _EXTRAPOLATED for patch in panel.patches)
        panel.axvspan(*x(extrapolated), color="0.93", zorder=0, label=None if is_explained else _EXTRAPOLATED)
    panel.legend()


def _by_topic(curves: Sequence[PlottedCurve]) -> list[PlottedCurve]:
    """Return the curves in their order, except that those of one problem and one topic are brought together."""
    families = [(curve.name.problem, curve.name.topic) for curve in curves]
    return sorted(curves, key=lambda curve: families.index((curve.name.problem, curve.name.topic)))


def _set_up_axes(panel: Axes, curves: Sequence[PlottedCurve]) -> tuple[Placing, Placing]:
    """Make both axes logarithmic, unless that would hide a user's negative quantity or leave nothing to see."""
    counts = [count for curve in curves for count in curve.counts]
    values = [estimate.value for curve in curves for estimate in curve.values]
    users_values = [estimate.value for curve in curves if curve.name.is_users_quantity for estimate in curve.values]
    is_linear = max(values) <= 0 or min(users_values, default=0) < 0
    if is_linear and panel.get_yscale() == "linear":
        x, _ = plotting.log_axes(panel, counts)
        return x.at, _as_doubles

    x, y = plotting.log_axes(panel, counts, values)

    def place_positive(numbers: Iterable[Real | Decimal]) -> np.ndarray:
        return y.at(number if number > 0 else math.nan for number in numbers)

    return x.at, place_positive


def _as_doubles(numbers: Iterable[Real | Decimal]) -> np.ndarray:
    return np.array([float(number) for number in numbers])


def _our_lines(panel: Axes) -> list[Line2D]:
    return [line for line in panel.lines if line in _names_of_lines]


def _colour_of_relatives(panel: Axes, name: CurveName) -> ColorType | None:
    """Return the colour of the panel's curves of the same problem and topic, a shade of it, or None for a new one."""
    if name.is_users_quantity:
        return None
    relatives = {}
    for line in _our_lines(panel):
        other = _names_of_lines[line]
        if (other.problem, other.topic) == (name.problem, name.topic):
            relatives[other] = line.get_color()

    family = [other for other in relatives if other.users_label == name.users_label]
    # The same quantity under another label is a rival, even if the words for its problem are the same.
    if not family and not any(other.quantity == name.quantity for other in relatives):
        family = list(relatives)
    if not family:
        return None

    colour = relatives[family[0]]
    lookalikes = sum(other.kind == name.kind for other in family)
    if name.kind == "value" or not lookalikes:
        return colour
    admixture, share = _SHADES[(lookalikes - 1) % len(_SHADES)]
    red, green, blue = (1 - share) * np.array(to_rgb(colour)) + share * np.array(to_rgb(admixture))
    return red, green, blue


def _name_lines(panel: Axes, earlier_lines: Sequence[Line2D]) -> None:
    """Name all our lines on a panel, and its vertical axis. What the user has renamed since an earlier call stays."""
    earlier_names = [_names_of_lines[line] for line in earlier_lines]
    earlier_texts = dict(zip(earlier_lines, legend_texts(earlier_names), strict=True)) if earlier_lines else {}
    lines = _our_lines(panel)
    names = [_names_of_lines[line] for line in lines]
    for line, text in zip(lines, legend_texts(names), strict=True):
        if line not in earlier_texts or line.get_label() == earlier_texts[line]:
            line.set_label(text)

    # The label may have been broken into lines since we wrote it.
    is_our_label = "".join(panel.get_ylabel().split()) in ("", "".join(axis_label(earlier_names).split()))
    if is_our_label:
        panel.set_ylabel(axis_label(names))


def _problem_text(result: _DrawnCurves) -> str:
    """Return the title without the method, which leaves the same text for the bounds and the simulation."""
    return re.sub(r" \([^()]*\)$", "", result.title)


def _plotted_curves(result: _DrawnCurves, users_label: str | None) -> list[PlottedCurve]:
    """Return a curve for each quantity that has a finite value at some n."""
    curves = []
    for quantity, kind in result.kinds.items():
        counts = []
        values = []
        ranges = []
        breaks = set()
        for row in sorted(result.rows, key=lambda row: row.n):
            estimate = row.quantities[quantity]
            if estimate is not None and mp.isfinite(estimate.value):
                counts.append(row.n)
                values.append(estimate)
                ranges.append(row._range(quantity))
            else:
                breaks.add(len(counts))
        if counts:
            name = CurveName(result._label(quantity), kind, _problem_text(result), users_label)
            # The theory for a sample of inputs has standard errors too, although it is not simulated.
            has_standard_errors = any(estimate.error_kind == "standard_error" for estimate in values)
            is_simulated = has_standard_errors and result.supported_n is None
            curves.append(PlottedCurve(name, counts, values, is_simulated, ranges, sorted(breaks - {0, len(counts)})))
    return curves


def _extrapolated_range(result: _DrawnCurves) -> tuple[float | Decimal, int | Decimal] | None:
    """Return the ends of that part of the range of n which is extrapolated, or None if no part is."""
    counts = [row.n for row in result.rows]
    if result.supported_n is None or max(counts) <= result.supported_n:
        return None
    return max(result.supported_n, min(counts)), max(counts)

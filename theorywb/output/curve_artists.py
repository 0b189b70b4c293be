"""How one curve of a quantity against n looks on a panel.

| What the reader sees | What it means |
|---|---|
| The colour | The problem and the topic, so that a bound has the colour of the value that it bounds |
| A thick solid line | A value, within a band if its error is large enough to see |
| A thin line | An upper bound if it is dashed, a lower bound if dotted, and an approximation if it has both |
| Filled points with bars | A simulation |
| The shade, and the shape of a marker | Nothing, but they tell apart curves that would look alike |
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import TypeAlias

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.lines import Line2D
from matplotlib.typing import ColorType

from theorywb.base.aliases import Real
from theorywb.base.estimate import Estimate
from theorywb.output import plotting
from theorywb.output.curve_names import CurveName

# A function that gives the coordinates of numbers along one axis of a panel.
Placing: TypeAlias = Callable[[Iterable[Real | Decimal]], np.ndarray]

_LINE_STYLES = {"upper": "--", "lower": ":", "approximation": "-."}  # by the kind of quantity; any other is solid
_STANDARD_ERRORS_IN_A_BAR = 2  # on each side of the value, which covers about 95 %

# These are chosen by eye.
_WIDTH_OF_VALUE = 1.5  # of its line, as a multiple of the usual width
_WIDTH_OF_BOUND = 0.8
_LEAST_VISIBLE_ERROR = 1e-4  # relative to the value
_OPACITY_OF_BAND = 0.25
_MOST_MARKED_POINTS = 5  # a line through so few points marks them, since it is only a guide between them
_MARKER_SPACING = 0.15  # along a longer line, as a share of the panel's diagonal
_MARKER_STAGGER = 0.04  # between the markers of different lines, which may coincide

# A band or a bar that has no end on a logarithmic axis is drawn so many decades long, which is out of the panel.
_DECADES_OF_NO_END = 150


@dataclass(frozen=True)
class PlottedCurve:
    """A PlottedCurve is one quantity of one result, ready to be drawn.

    `counts` are the n at which it has a finite value, in increasing order, and `values` are those values. `ranges`
    has the ends of each value's error where that is not symmetric, and otherwise None. The line is broken before each
    position in `breaks`, since the quantity has no value at some n there, as where it is infinite.
    """

    name: CurveName
    counts: Sequence[int | Decimal]
    values: Sequence[Estimate]
    is_simulated: bool
    ranges: Sequence[tuple[Real, Real] | None]
    breaks: Sequence[int]


def draw_curve(panel: Axes, x: Placing, y: Placing, curve: PlottedCurve, colour: ColorType | None) -> Line2D:
    """Draw a curve and return the line that stands for it in a legend. A `colour` of None takes the next one."""
    across = x(curve.counts)
    heights = y(estimate.value for estimate in curve.values)
    if curve.is_simulated:
        return _draw_points(panel, across, heights, _error_ends(panel, y, curve, heights), colour)

    # A value whose range reaches down to 0 is not known even roughly, so only its band is drawn.
    known = np.where([ends is not None and not ends[0] for ends in curve.ranges], np.nan, heights)
    breaks = np.array(curve.breaks, dtype=int)
    line = _draw_line(
        panel, np.insert(across, breaks, np.nan), np.insert(known, breaks, np.nan), curve.name.kind, colour
    )
    has_visible_error = any(estimate.error > _LEAST_VISIBLE_ERROR * abs(estimate.value) for estimate in curve.values)
    if curve.name.kind == "value" and has_visible_error:
        ends = _error_ends(panel, y, curve, heights)
        panel.update_datalim([(place, 1) for place in across], updatey=False)  # a band may go on where its line ends
        for stretch in np.split(np.arange(len(across)), breaks):
            _draw_band(panel, across[stretch], ends[:, stretch], line.get_color())
    return line


def _draw_line(panel: Axes, across: np.ndarray, heights: np.ndarray, kind: str, colour: ColorType | None) -> Line2D:
    """Draw a line in the style of its kind, with open markers if the panel already has a line in that style."""
    style = _LINE_STYLES.get(kind, "-")
    lookalikes = sum(line.get_linestyle() == style for line in panel.lines)
    width = mpl.rcParams["lines.linewidth"] * (_WIDTH_OF_VALUE if kind == "value" else _WIDTH_OF_BOUND)
    (line,) = panel.plot(across, heights, linestyle=style, linewidth=width, color=colour)
    if kind == "value":
        line.set_zorder(line.get_zorder() + 0.1)

    has_few_points = np.isfinite(heights).sum() <= _MOST_MARKED_POINTS
    if lookalikes:
        marker = plotting.MARKERS[(lookalikes - 1) % len(plotting.MARKERS)]
        line.set(marker=marker, markerfacecolor="none", markeredgewidth=0.7)
        if not has_few_points and np.isfinite(heights).all():
            line.set_markevery((lookalikes * _MARKER_STAGGER % _MARKER_SPACING, _MARKER_SPACING))
    elif has_few_points or not np.isfinite(heights).all():  # a point between two breaks has no line
        line.set_marker(".")
    return line


def _draw_points(
    panel: Axes, across: np.ndarray, heights: np.ndarray, ends: np.ndarray, colour: ColorType | None
) -> Line2D:
    """Draw filled points with error bars, in a shape that the panel's other points do not have."""
    lookalikes = sum(line.get_linestyle() == "None" for line in panel.lines)
    marker = plotting.MARKERS[lookalikes % len(plotting.MARKERS)]
    (points,) = panel.plot(across, heights, linestyle="none", marker=marker, color=colour, zorder=3)
    points.set(markeredgecolor="black", markeredgewidth=0.4)
    bars = [[(place, low), (place, high)] for place, low, high in zip(across, *ends, strict=True)]
    width = mpl.rcParams["lines.linewidth"] * _WIDTH_OF_BOUND
    panel.add_collection(LineCollection(bars, colors=points.get_color(), linewidths=width), autolim=False)
    return points


def _draw_band(panel: Axes, across: np.ndarray, ends: np.ndarray, colour: ColorType) -> None:
    """Shade what lies between the ends of the errors. At a single n the band would have no width, so it is a bar."""
    is_shown = np.isfinite(ends).all(axis=0)
    lower_edge, upper_edge = (np.column_stack([across, edge])[is_shown] for edge in ends)
    outline = np.concatenate([lower_edge, upper_edge[::-1]])
    width = 0 if len(lower_edge) > 1 else 2 * mpl.rcParams["lines.markersize"]
    panel.add_collection(PolyCollection([outline], color=colour, alpha=_OPACITY_OF_BAND, lw=width), autolim=False)


def _error_ends(panel: Axes, y: Placing, curve: PlottedCurve, heights: np.ndarray) -> np.ndarray:
    """Return the coordinates of the lower and of the upper ends of the errors as two rows, and make the axis hold them.

    An end that is infinite, or that is not positive on a logarithmic axis, is put far outside the panel.
    """
    lows = []
    highs = []
    for estimate, own_range in zip(curve.values, curve.ranges, strict=True):
        reach = estimate.error * (_STANDARD_ERRORS_IN_A_BAR if estimate.error_kind == "standard_error" else 1)
        low, high = own_range or (estimate.value - reach, estimate.value + reach)
        lows.append(low)
        highs.append(high)
    ends = np.array([y(lows), y(highs)])
    has_place = np.isfinite(ends)
    panel.update_datalim([(1, end) for end in ends[has_place]], updatex=False)

    direction = np.array([[-1], [1]])
    if panel.get_yscale() == "log":
        far_ends = heights * 10.0 ** (direction * _DECADES_OF_NO_END)
    else:
        far_ends = heights + direction * _DECADES_OF_NO_END * (1 + abs(heights))
    return np.where(has_place, ends, far_ends)

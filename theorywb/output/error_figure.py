"""Drawing the error against the input: as a curve for one input variable, and as a map in colours for two.

This module only draws. `learning.pointwise` computes the errors, at the points that `learning.canvas` chooses.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.typing import ColorType

from theorywb.base.estimate import Estimate
from theorywb.output import plotting

# The scale is logarithmic if the largest error is more than this many times the median, since a linear one would then
# show most of the errors as 0. It reaches this factor below the lower quartile, because without noise the error falls
# to 0 at each point of a design. These numbers, and all the following ones, are chosen by eye.
_WIDEST_LINEAR_RANGE = 30
_DEPTH_BELOW_QUARTILE = 30

_STANDARD_ERRORS_IN_A_BAND = 2  # on each side of the value, which covers about 95 %
_LEAST_VISIBLE_ERROR = 1e-3  # as a share of the largest value
_OPACITY_OF_BAND = 0.25
_OPACITY_OF_RANGE = 0.12
_COLOURS_OF_RANGES = ("0.3", plotting.COLOURS[4])
_COLOUR_MAP = "viridis"
_HEIGHT_OF_MAP = 2.9  # in inches
_AREA_OF_DOT = 12  # in square points, of a dot that shows the error by its colour
_WIDTH_OF_EDGE = 0.15  # of the mark of a point of the design, as a share of its size
_MOST_FULL_SIZE_MARKS = 60  # the marks of a larger design shrink, so that they cover no more of the panel

_DESIGN = "points of the design"


@dataclass(frozen=True)
class ErrorLayer:
    """An ErrorLayer has the `errors` at some `points`, which are drawn as separate dots unless they have a `grid`.

    A `grid` has the ascending coordinates along each axis, and the boolean array `is_shown` says which of its nodes
    are the `points`. A `label` names dots in the legend.
    """

    points: np.ndarray
    errors: Estimate
    grid: tuple[np.ndarray, ...] = ()
    is_shown: np.ndarray | None = None
    label: str | None = None

    def on_grid(self, numbers: np.ndarray) -> np.ndarray:
        """Return a number for each of the points as an array over the grid, which is nan at the other nodes."""
        assert self.is_shown is not None
        nodes = np.full(self.is_shown.shape, np.nan)
        nodes[self.is_shown] = numbers
        return nodes


@dataclass(frozen=True)
class ErrorPicture:
    """An ErrorPicture is all that a figure of the error shows.

    `design` has the training inputs, or is None if they are random. `input_names` are the user's names of the input
    variables, if they have any. For one input, `ranges` are intervals to shade, by their names in the legend. For two,
    `is_round` asks for the same scale on both axes. `label` names the line of one input in the legend.
    """

    title: str
    error_name: str
    layers: Sequence[ErrorLayer]
    design: np.ndarray | None
    input_names: Sequence[str]
    ranges: Mapping[str, tuple[float, float]]
    is_round: bool
    label: str | None = None


def plot_errors(picture: ErrorPicture, ax: Axes | None) -> Figure:
    """Draw the errors in a new figure, or on the user's `ax`, and return the figure."""
    is_map = picture.layers[0].points.ndim == 2
    height = _HEIGHT_OF_MAP if is_map else plotting.PANEL_HEIGHT
    with plotting.panels(height=height, ax=ax) as (figure, (panel,)):
        if is_map:
            _draw_map(figure, panel, picture)
        else:
            _draw_curve(panel, picture)
        if panel.get_legend_handles_labels()[0]:
            if ax is None:
                plotting.shared_legend(figure, panel)
            else:
                panel.legend()
        if ax is None:
            plotting.set_title(figure, picture.title)
    return figure


def _logarithmic_range(picture: ErrorPicture) -> tuple[float, float] | None:
    """Return the ends of a logarithmic scale for the errors, or None if a linear scale shows them well."""
    values = np.concatenate([layer.errors.value for layer in picture.layers])
    positive = values[values > 0]
    if not len(positive) or positive.max() <= _WIDEST_LINEAR_RANGE * np.median(positive):
        return None
    lowest = max(positive.min(), np.quantile(positive, 0.25) / _DEPTH_BELOW_QUARTILE)
    return float(lowest), float(positive.max())


def _size_of_marks(design: np.ndarray) -> float:
    return mpl.rcParams["lines.markersize"] * min(1, np.sqrt(_MOST_FULL_SIZE_MARKS / len(design)))


def _axis_labels(picture: ErrorPicture, usual: Sequence[str]) -> Sequence[str]:
    return [plotting.literal(name) for name in picture.input_names] or usual


# One input variable


def _draw_curve(panel: Axes, picture: ErrorPicture) -> None:
    """Draw the error as a line, with the points of the design on the horizontal axis."""
    is_first = not panel.has_data()  # the user's own axes may hold the errors of other designs, which set the scale
    colour: ColorType = "black"
    for layer in picture.layers:
        if layer.grid:
            colour = _draw_line_with_band(panel, layer, picture.label)
        elif layer.label:
            panel.plot(layer.points, layer.errors.value, "s", color=plotting.COLOURS[1], label=layer.label)
        else:
            (dots,) = panel.plot(layer.points, layer.errors.value, ".")
            colour = dots.get_color()

    _, earlier_labels = panel.get_legend_handles_labels()
    for (name, ends), shade in zip(picture.ranges.items(), _COLOURS_OF_RANGES, strict=False):
        if name not in earlier_labels:
            panel.axvspan(*ends, color=shade, alpha=_OPACITY_OF_RANGE, linewidth=0, zorder=0, label=name)
    if picture.design is not None:
        (marks,) = panel.plot(picture.design, np.zeros(len(picture.design)), "o", transform=panel.get_xaxis_transform())
        marks.set(color=colour, markersize=_size_of_marks(picture.design), clip_on=False, zorder=3)
        marks.set(markeredgewidth=0, in_layout=False, label=None if _DESIGN in earlier_labels else _DESIGN)

    _set_vertical_scale(panel, picture, is_first)
    (input_label,) = _axis_labels(picture, ["Input $x$"])
    panel.set_xlabel(panel.get_xlabel() or input_label)
    panel.set_ylabel(panel.get_ylabel() or picture.error_name)


def _draw_line_with_band(panel: Axes, layer: ErrorLayer, label: str | None) -> ColorType:
    """Draw the errors as a line, within a band if their own uncertainty is large enough to see. Return its colour."""
    (inputs,) = layer.grid
    values = layer.on_grid(layer.errors.value)
    (line,) = panel.plot(inputs, values, label=label and plotting.literal(label))
    reach = layer.on_grid(layer.errors.error)
    if layer.errors.error_kind == "standard_error":
        reach *= _STANDARD_ERRORS_IN_A_BAND
    if np.nanmax(reach) > _LEAST_VISIBLE_ERROR * np.nanmax(values):
        lows = np.maximum(values - reach, 0)
        panel.fill_between(inputs, lows, values + reach, color=line.get_color(), alpha=_OPACITY_OF_BAND, linewidth=0)
    return line.get_color()


def _set_vertical_scale(panel: Axes, picture: ErrorPicture, is_first: bool) -> None:
    """Start a linear axis at 0, or make the axis logarithmic if the errors differ too much for that."""
    ends = _logarithmic_range(picture)
    if ends and is_first:
        panel.set_yscale("log")
        margin = (ends[1] / ends[0]) ** mpl.rcParams["axes.ymargin"]
        panel.set_ylim(ends[0] / margin, ends[1] * margin, auto=None)
    elif panel.get_yscale() == "linear":
        panel.autoscale_view()
        panel.set_ylim(bottom=0, auto=None)


# Two input variables


def _draw_map(figure: Figure, panel: Axes, picture: ErrorPicture) -> None:
    """Draw the error in colours, with a colour bar, and the points of the design as white dots."""
    ends = _logarithmic_range(picture)
    values = np.concatenate([layer.errors.value for layer in picture.layers])
    scale = LogNorm(*ends, clip=True) if ends else Normalize(0, values.max() or 1)
    colours = ScalarMappable(scale, _COLOUR_MAP)
    for layer in picture.layers:
        shown = np.maximum(layer.errors.value, ends[0] if ends else 0)
        x1, x2 = layer.points.T
        if layer.grid:
            panel.pcolormesh(*layer.grid, layer.on_grid(shown).T, norm=scale, cmap=_COLOUR_MAP, rasterized=True)
        elif layer.label:
            dots = panel.scatter(x1, x2, _AREA_OF_DOT, c=shown, marker="s", norm=scale, cmap=_COLOUR_MAP)
            dots.set(edgecolor=plotting.COLOURS[1], linewidth=0.5, label=layer.label, zorder=2)
        else:
            panel.scatter(x1, x2, _AREA_OF_DOT, c=shown, norm=scale, cmap=_COLOUR_MAP, lw=0, rasterized=True)

    if picture.design is not None:
        size = _size_of_marks(picture.design)
        (marks,) = panel.plot(*picture.design.T, "o", markersize=size, label=_DESIGN, clip_on=False, zorder=3)
        marks.set(
            markerfacecolor="white", markeredgecolor="black", markeredgewidth=size * _WIDTH_OF_EDGE, in_layout=False
        )
    if picture.is_round:
        panel.set_aspect("equal", adjustable="datalim")
    first_label, second_label = _axis_labels(picture, ["$x_1$", "$x_2$"])
    panel.set(xlabel=first_label, ylabel=second_label)
    panel.grid(False)
    figure.colorbar(colours, ax=panel, label=picture.error_name)

"""A figure of `reproduce`: its entry in the index, what its function returns, and the record of its numbers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from theorywb.base.estimate import Estimate
from theorywb.output.results import Table
from theorywb.paper.examples import Examples

# An error bar reaches so many standard errors to each side, and so covers about 95%.
_STANDARD_ERRORS_IN_A_BAR = 2


@dataclass(frozen=True)
class Drawing:
    """A Drawing is a finished figure, and the `numbers` that it shows, which go into its CSV file."""

    figure: Figure
    numbers: Table


@dataclass(frozen=True)
class Skipped:
    """Skipped is returned in place of a Drawing when something is missing. Files from an earlier run are kept."""

    reason: str


@dataclass(frozen=True)
class Plate:
    """A Plate is one figure of the reproduction, as the index lists it, with the function that will `draw` it.

    `name` is the stem of its files. The caption is fixed text, so that it stays true of a figure that is skipped.
    A plate that is `apart` needs no data and nothing that the claims compute, so a second process draws it meanwhile.
    """

    name: str
    draw: Callable[[Examples], Drawing | Skipped]
    title: str
    caption: str
    apart: bool = False


class CurveRecorder:
    """A CurveRecorder draws curves and records their points, so that the CSV file holds just what the figure shows.

    `abscissa` is the heading of the column for the horizontal axis. A panel goes by its `label` in matplotlib's sense,
    which the picture does not show.
    """

    def __init__(self, abscissa: str) -> None:
        self._header = ["panel", "series", abscissa, "value", "error", "error_kind"]
        self._rows: list[list[object]] = []

    def draw(
        self, panel: Axes, name: str, x: ArrayLike, y: Estimate | ArrayLike, style: str = "-", **line_options: Any
    ) -> None:
        """Record a curve and draw it, with error bars if it is simulated. The options go to matplotlib."""
        self.record(panel, name, x, y)
        x = np.asarray(x, dtype=float)
        values = np.asarray(y, dtype=float)
        if isinstance(y, Estimate) and y.error_kind == "standard_error":
            bars = _STANDARD_ERRORS_IN_A_BAR * np.asarray(y.error, dtype=float)
            panel.errorbar(x, values, bars, fmt=style, elinewidth=0.9, **line_options)
        else:
            panel.plot(x, values, style, **line_options)

    def record(self, panel: Axes, name: str, x: ArrayLike, y: Estimate | ArrayLike) -> None:
        """Add a row for each point of a curve, under the panel's label and the curve's `name`."""
        for place, cells in zip(np.asarray(x, dtype=float), _value_cells(y), strict=True):
            self._rows.append([panel.get_label(), name, f"{place:.10g}", *cells])

    def with_figure(self, figure: Figure) -> Drawing:
        """Return the figure together with all that was recorded."""
        return Drawing(figure, Table(self._header, self._rows))


def _value_cells(y: Estimate | ArrayLike) -> list[list[object]]:
    """Return the value, the error and the kind of error of each point. Plain numbers have no error."""
    values = np.asarray(y, dtype=float)
    if not isinstance(y, Estimate):
        return [[f"{value:.10g}", None, None] for value in values]
    in_doubles = Estimate(values, np.asarray(y.error, dtype=float), y.error_kind)
    return [[entry["value"], entry["error"], y.error_kind] for entry in in_doubles.to_json()]


class _MarkerStyle(TypedDict):
    """A _MarkerStyle holds keywords of matplotlib's lines."""

    markerfacecolor: str
    markeredgewidth: float
    markersize: float


# Open markers, through which a curve or another marker stays visible.
RINGS: _MarkerStyle = {"markerfacecolor": "none", "markeredgewidth": 0.9, "markersize": 5}

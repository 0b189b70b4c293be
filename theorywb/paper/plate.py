"""A figure of `reproduce`: its entry in the index, and what its function returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from theorywb.base.estimate import Estimate
from theorywb.output.results import Table
from theorywb.paper.examples import Examples


@dataclass(frozen=True)
class Drawing:
    figure: Figure
    numbers: Table


@dataclass(frozen=True)
class Skipped:
    """Returned in place of a Drawing when something it needs is missing. Files from an earlier run are kept."""

    reason: str


@dataclass(frozen=True)
class Plate:
    """`name` is the stem of its files. The caption is fixed text, so that it stays true of a figure that is skipped.

    One that is `apart` needs no data and nothing that the claims compute, so a second process draws it meanwhile.
    """

    name: str
    draw: Callable[[Examples], Drawing | Skipped]
    title: str
    caption: str
    apart: bool = False


class Series:
    """Draws curves and records them, so that the CSV file holds just what the figure shows: one row a point."""

    def __init__(self, abscissa: str) -> None:
        self._header = ["panel", "series", abscissa, "value", "error", "error_kind"]
        self._rows: list[list[Any]] = []

    def draw(self, panel: Any, name: str, x: Any, y: Any, style: str = "-", **options: Any) -> None:
        """Record and draw. A simulated Estimate gets bars of two standard errors."""
        self.record(panel, name, x, y)
        x, value = np.asarray(x, dtype=float), np.asarray(y, dtype=float)
        if isinstance(y, Estimate) and y.error_kind == "standard_error":
            panel.errorbar(x, value, 2 * np.asarray(y.error, dtype=float), fmt=style, elinewidth=0.9, **options)
        else:
            panel.plot(x, value, style, **options)

    def record(self, panel: Any, name: str, x: Any, y: Any) -> None:
        """Record under the panel's title and `name`."""
        x, value = np.asarray(x, dtype=float), np.asarray(y, dtype=float)
        if isinstance(y, Estimate):
            error = np.asarray(y.error, dtype=float)
            rest = [
                [part["value"], part["error"], y.error_kind] for part in Estimate(value, error, y.error_kind).to_json()
            ]
        else:
            rest = [[f"{v:.10g}", None, None] for v in value]
        self._rows += [[panel.get_title(), name, f"{at:.10g}", *cells] for at, cells in zip(x, rest, strict=True)]

    def of(self, figure: Figure) -> Drawing:
        return Drawing(figure, Table(self._header, self._rows))


RINGS: Mapping[str, Any] = {"markerfacecolor": "none", "markeredgewidth": 0.9, "markersize": 5}

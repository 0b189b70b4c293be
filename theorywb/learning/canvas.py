"""The points at which a figure shows the error: they cover the training inputs, the test inputs and the design.

With one input variable they lie along one line, which also crosses any gap between those. With two, a density gets a
grid over its support, while the circle and rows of data get dots. An unbounded support is cut off at far quantiles.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from theorywb.intervals.quadrature import grid
from theorywb.model.inputs import Inputs

# The numbers of points along a line, along a side of a map and round the circle, and the most rows that get a dot. A
# simulation has to visit each point for every data set, so it gets a coarser picture. All are chosen by eye.
_FINE = {"line": 1000, "side": 120, "circle": 720, "rows": 3000}
_COARSE = {"line": 160, "side": 36, "circle": 240, "rows": 1000}

_STEPS_IN_A_GAP = 4  # between neighbouring points of a design, so that the line shows the error rise between them
_HIDDEN_SHARE = 0.002  # of the inputs, at each unbounded end of a coordinate of a map
_QUANTILE_SAMPLE = 8000  # the random inputs from which those quantiles are taken

_TEST_ROWS = "test inputs"


@dataclass(frozen=True)
class CanvasPart:
    """A CanvasPart has `points` at which to show the error. Its other fields are those of an `ErrorLayer`."""

    points: np.ndarray
    grid: tuple[np.ndarray, ...] = ()
    is_shown: np.ndarray | None = None
    label: str | None = None


def canvas_parts(
    training: Inputs, test: Inputs | None, design: np.ndarray | None, has_error: Callable[[np.ndarray], np.ndarray]
) -> list[CanvasPart]:
    """Return the parts of a picture of one or two input variables.

    On a line, `has_error` is asked at which of the points outside both supports the error is defined.
    """
    counts = _COARSE if design is None else _FINE
    densities = [inputs for inputs in (training, test) if inputs and inputs.finite_points is None]
    if training.dim == 1:
        parts = [_line([training, test] if test else [training], design, counts["line"], has_error)]
    else:
        parts = [_circle(counts["circle"]) if each.is_unit_sphere else _map(each, design, counts) for each in densities]
        parts.sort(key=lambda part: not part.grid)  # so that no map hides the circle
        if training.finite_points is not None:
            parts.append(CanvasPart(_some_rows(training.finite_points, counts["rows"])))
    if test and test.finite_points is not None:
        parts.append(CanvasPart(_some_rows(test.finite_points, counts["rows"]), label=_TEST_ROWS))
    return [part for part in parts if len(part.points)]


def parts_of_rows(training: Inputs, test: Inputs | None) -> list[CanvasPart]:
    """Return a dot for each row of the training and the test data, for a true function that is known only there."""
    parts = []
    for inputs, label in ((training, None), (test, _TEST_ROWS)):
        if inputs and inputs.finite_points is not None:
            parts.append(CanvasPart(_some_rows(inputs.finite_points, _FINE["rows"]), label=label))
    return parts


def shown_range(inputs: Inputs) -> tuple[float, float]:
    """Return the interval over which a picture shows inputs of one variable."""
    points = inputs.points_to_plot()
    if points is None:
        points = inputs.sample(_QUANTILE_SAMPLE)
    return float(points.min()), float(points.max())


def _line(
    all_inputs: list[Inputs], design: np.ndarray | None, count: int, has_error: Callable[[np.ndarray], np.ndarray]
) -> CanvasPart:
    """Return ascending points from the least to the greatest of all the inputs, which resolve the range of each."""
    ranges = [shown_range(inputs) for inputs in all_inputs]
    pieces = [np.linspace(low, high, count // len(ranges)) for low, high in ranges]
    pieces += [_some_rows(inputs.finite_points, count) for inputs in all_inputs if inputs.finite_points is not None]
    if design is not None:
        ascending = np.unique(design)
        pieces += [ascending, np.linspace(ascending[:-1], ascending[1:], _STEPS_IN_A_GAP, endpoint=False).ravel()]
    covered = np.concatenate(pieces)
    if (covered.min(), covered.max()) not in ranges:
        pieces.append(np.linspace(covered.min(), covered.max(), count // len(ranges)))

    nodes = np.unique(np.concatenate(pieces))
    is_shown = np.zeros(len(nodes), dtype=bool)
    for inputs in all_inputs:
        rows = inputs.finite_points
        is_shown |= inputs.supports(nodes) if rows is None else np.isin(nodes, rows)
    if not is_shown.all():
        is_shown[~is_shown] = has_error(nodes[~is_shown])
    return CanvasPart(nodes[is_shown], (nodes,), is_shown)


def _map(inputs: Inputs, design: np.ndarray | None, counts: dict[str, int]) -> CanvasPart:
    """Return the centres of those cells of a grid that lie in the support. An unbounded side takes in the design."""
    lows, highs = np.quantile(inputs.sample(_QUANTILE_SAMPLE), [_HIDDEN_SHARE, 1 - _HIDDEN_SHARE], axis=0)
    if design is not None:
        lows = np.minimum(lows, design.min(axis=0))
        highs = np.maximum(highs, design.max(axis=0))
    ends = np.array(inputs.ranges, dtype=float).T
    lows, highs = np.where(np.isfinite(ends), ends, [lows, highs])

    side = counts["side"]
    shares = (np.arange(side) + 0.5) / side
    axes = tuple(low + (high - low) * shares for low, high in zip(lows, highs, strict=True))
    nodes = grid(list(axes))
    is_shown = inputs.contains(nodes) & inputs.supports(nodes)
    return CanvasPart(nodes[is_shown], axes, is_shown.reshape(side, side))


def _circle(count: int) -> CanvasPart:
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return CanvasPart(np.column_stack([np.cos(angles), np.sin(angles)]))


def _some_rows(rows: np.ndarray, most: int) -> np.ndarray:
    """Return all the rows, or evenly chosen ones if there are more than `most`."""
    return rows[:: 1 + (len(rows) - 1) // most]

"""The picture of a classifier."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.colors import to_rgb

from theorywb.inference.core.input_kinds import label_axis, on_an_axis
from theorywb.inference.core.model import Model
from theorywb.output.plotting import COLOURS, Picture, literal, panels

_MARKERS = "os^D"


def picture(model: Model, classes: np.ndarray, marked: np.ndarray) -> Picture:
    """The axes reach the `marked` points as well as the data."""
    points, codes = model._evidence.gram.points, model._evidence.codes
    reach = np.concatenate([points, marked])
    margin = 0.04 * np.where(np.ptp(reach, axis=0) > 0, np.ptp(reach, axis=0), 1)
    ends = np.column_stack([reach.min(axis=0) - margin, reach.max(axis=0) + margin])
    colours = [COLOURS[c % len(COLOURS)] for c in range(len(classes))]
    with panels(width=6.4, height=4.4) as (figure, (ax,)):
        draw = _curves if len(model.inputs) == 1 else _regions
        places = draw(ax, model, ends, colours)
        dots = [
            ax.scatter(
                *places[codes == c].T, s=12, c=colour, marker=_MARKERS[c // len(COLOURS)], edgecolors="w", lw=0.3
            )
            for c, colour in enumerate(colours)
        ]
        names = [literal(str(label)) for label in classes]
        figure.legend(dots, names, title=literal(model.response), loc="outside right upper")
    return figure


def _curves(ax: Any, model: Model, ends: np.ndarray, colours: list[str]) -> np.ndarray:
    """Draws each class's probability, and says where the data go: a row for each class, under the curves."""
    grid = np.linspace(ends[0, 0], ends[0, 1], 300)
    kind = model.input_kinds[0]
    for curve, colour in zip(model._predict(grid[:, None]).probabilities.T, colours, strict=True):
        ax.plot(on_an_axis(grid, kind), curve, color=colour)
    ax.set(ylabel="probability", yticks=np.linspace(0, 1, 6))
    label_axis(ax.xaxis, model.inputs[0], kind)
    return np.column_stack([on_an_axis(model._evidence.gram.points, kind), -0.04 - 0.025 * model._evidence.codes])


def _regions(ax: Any, model: Model, ends: np.ndarray, colours: list[str]) -> np.ndarray:
    """Draws the classes' colours, mixed by probability, with the borders between them, and says where the data go."""
    points, steps = model._evidence.gram.points, 60 if model._sampled is None else 30
    pair = _most_telling(model)
    x, y = (np.linspace(low, high, steps) for low, high in ends[pair])
    grid = np.tile(np.median(points, axis=0), (steps, steps, 1))
    grid[..., pair] = np.stack(np.meshgrid(x, y), axis=-1)
    p = model._predict(grid.reshape(steps**2, -1)).probabilities.reshape(steps, steps, -1)
    x = on_an_axis(x, model.input_kinds[pair[0]])
    y = on_an_axis(y, model.input_kinds[pair[1]])
    ax.pcolormesh(x, y, 0.6 + 0.4 * p @ [to_rgb(colour) for colour in colours], shading="gouraud", rasterized=True)
    for c in range(len(colours)):
        lead = p[..., c] - np.delete(p, c, axis=2).max(axis=2)
        if lead.min() < 0 < lead.max():
            ax.contour(x, y, lead, [0], colors="0.25", linewidths=0.7)
    for axis, i in zip((ax.xaxis, ax.yaxis), pair, strict=True):
        label_axis(axis, model.inputs[i], model.input_kinds[i])
    if len(model.inputs) > 2:
        ax.set_title("The other inputs are at their medians; the dots are all the data")
    return np.column_stack([on_an_axis(points[:, i], model.input_kinds[i]) for i in pair])


def _most_telling(model: Model) -> np.ndarray:
    """The two inputs that change the probabilities most when each is replaced by its median."""
    points, dim = model._evidence.gram.points, len(model.inputs)
    if dim == 2:
        return np.arange(2)
    few = points[np.unique(np.linspace(0, len(points) - 1, 60).astype(int))]
    trials = np.where(np.eye(dim + 1, dim, dtype=bool)[:, None], np.median(points, axis=0), few)
    p = model._predict(trials.reshape(-1, dim)).probabilities.reshape(dim + 1, -1)
    return np.sort(np.argsort(-abs(p[:-1] - p[-1]).sum(axis=1), kind="stable")[:2])

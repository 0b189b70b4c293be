"""The picture of a spectrum: its eigenvalues and, with one or two inputs, its first eigenfunctions.

This module is apart from `listing`, its only user, so that matplotlib is imported only when something is drawn.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import mpmath as mp
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

from theorywb.base.aliases import Real
from theorywb.base.errors import NoAnswerError
from theorywb.base.estimate import working_precision
from theorywb.output import plotting
from theorywb.spectra.subject import Subject

# matplotlib draws doubles, which end near 1e-308. Smaller eigenvalues are left out, as are zeros.
_SMALLEST_DRAWN = "1e-300"

# These are chosen by eye.
_MAPS_IN_A_ROW = 2
_HEIGHT_OF_MAP = 1.7  # in inches
_WIDTH_OF_EIGENVALUES = 1.5  # beside the maps, as a multiple of the width of one
_EMPTIEST_GRID = 0.1  # points that fill a smaller share of the grid of their coordinates are drawn as dots


class _ModesOnGrid(NamedTuple):
    """_ModesOnGrid are eigenfunctions to draw. `values` has a column for each, and a row for each of the `points`."""

    points: np.ndarray
    values: np.ndarray


def draw_spectrum(subject: Subject, eigenvalues: Sequence[Real], index_label: str, mode_count: int) -> Figure:
    """Return a figure of the eigenvalues against their index, and of the first eigenfunctions if they can be drawn.

    Eigenfunctions of one input share a panel. Those of two inputs get a panel each.
    """
    modes = _modes_to_draw(subject, mode_count)
    if modes is not None and modes.points.ndim == 2:
        return _figure_with_maps(subject, eigenvalues, index_label, modes)

    with plotting.panels(1 if modes is None else 2) as (figure, axes):
        _draw_eigenvalues(axes[0], eigenvalues, index_label)
        if modes is not None:
            _draw_curves(axes[1], modes)
        plotting.tag_panels(axes)
        plotting.set_title(figure, subject.text)
    return figure


def _figure_with_maps(subject: Subject, eigenvalues: Sequence[Real], index_label: str, modes: _ModesOnGrid) -> Figure:
    """Return a figure with the eigenvalues in its left column, and beside them a map of each eigenfunction."""
    count = modes.values.shape[1]
    columns = min(count, _MAPS_IN_A_ROW)
    rows = math.ceil(count / columns)
    with plotting.panels(1 + columns, rows, height=max(_HEIGHT_OF_MAP, plotting.PANEL_HEIGHT / rows)) as (figure, axes):
        places = axes.reshape(rows, -1)
        maps = list(places[:, 1:].flat)
        for spare in (*places[1:, 0], *maps[count:]):
            spare.remove()
        grid = maps[0].get_gridspec()
        grid.set_width_ratios([_WIDTH_OF_EIGENVALUES] + [1] * columns)
        figure.axes[0].set_subplotspec(grid[:, 0])  # our own first panel, even if the user's takes its place

        _draw_eigenvalues(axes[0], eigenvalues, index_label)
        _draw_maps(figure, maps[:count], modes)
        plotting.tag_panels([axes[0], *maps[:count]], ["", *(f"$k = {k}$" for k in range(count))])
        plotting.set_title(figure, subject.text)
    return figure


def _modes_to_draw(subject: Subject, count: int) -> _ModesOnGrid | None:
    """Return the first eigenfunctions on a grid, or None if the inputs have no grid or the solver cannot give them."""
    points = subject.problem.inputs.points_to_plot() if subject.problem else None
    if points is None:
        return None
    with working_precision(None), suppress(NoAnswerError):  # the default digits are plenty for a picture
        return _ModesOnGrid(points, subject.source.signed_eigenfunctions(points, count).value)
    return None


def _draw_eigenvalues(ax: Axes, eigenvalues: Sequence[Real], index_label: str) -> None:
    """Draw the eigenvalues as dots on a logarithmic scale, with ticks at whole indices only."""
    dots = [(k, value) for k, value in enumerate(eigenvalues) if value > mp.mpf(_SMALLEST_DRAWN)]
    marker = plotting.MARKERS[len(ax.lines) % len(plotting.MARKERS)]  # the user's own axes may hold other spectra
    ax.semilogy(*np.array(dots, dtype=float).T, marker)
    ax.set(xlabel=index_label, ylabel=r"Eigenvalue $\lambda_k$")
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)


def _draw_curves(ax: Axes, modes: _ModesOnGrid) -> None:
    """Draw eigenfunctions of one input as curves on one panel."""
    for k, mode in enumerate(modes.values.T):
        ax.plot(modes.points, mode, linestyle=plotting.DASHES[k % len(plotting.DASHES)], label=f"$k = {k}$")
    ax.set(xlabel="$x$", ylabel=r"Eigenfunction $\varphi_k(x)$")
    ax.legend()


def _draw_maps(figure: Figure, axes: Sequence[Axes], modes: _ModesOnGrid) -> None:
    """Draw each eigenfunction of two inputs on a panel of its own, in one scale of colours with white at 0."""
    scale = CenteredNorm(halfrange=np.nanmax(abs(modes.values)))
    colours = ScalarMappable(scale, "RdBu_r")
    x1, columns = np.unique(modes.points[:, 0], return_inverse=True)
    x2, rows = np.unique(modes.points[:, 1], return_inverse=True)
    is_grid = len(modes.points) > _EMPTIEST_GRID * len(x1) * len(x2) and min(len(x1), len(x2)) > 1 / _EMPTIEST_GRID

    for ax, mode in zip(axes, modes.values.T, strict=True):
        if is_grid:
            cells = np.full((len(x2), len(x1)), np.nan)
            cells[rows, columns] = mode
            ax.pcolormesh(x1, x2, cells, norm=scale, cmap=colours.cmap, rasterized=True)
        else:
            ax.scatter(x1[columns], x2[rows], c=colours.to_rgba(mode), s=10, edgecolors="0.6", lw=0.1, rasterized=True)
        ax.set(xlabel="$x_1$", ylabel="$x_2$")
        ax.grid(False)
    figure.colorbar(colours, ax=axes, label=r"Eigenfunction $\varphi_k(x)$")

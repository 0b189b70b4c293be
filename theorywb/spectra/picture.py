"""The picture of a spectrum: its eigenvalues and, with one or two inputs, its first eigenfunctions.

This module is apart from `listing`, its only user, so that matplotlib is imported only when something is drawn.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import mpmath as mp
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from theorywb.base.aliases import Real
from theorywb.base.errors import NoAnswerError
from theorywb.base.estimate import working_precision
from theorywb.output import plotting
from theorywb.spectra.subject import Subject

# matplotlib draws doubles, which end near 1e-308. Smaller eigenvalues are left out, as are zeros.
_SMALLEST_DRAWN = "1e-300"

# The side of the square panel for an eigenfunction of two inputs, in inches.
_MAP_SIZE = 3.0


class _ModesOnGrid(NamedTuple):
    """_ModesOnGrid are eigenfunctions to draw. `values` has a column for each, and a row for each of the `points`."""

    points: np.ndarray
    values: np.ndarray


def draw_spectrum(subject: Subject, eigenvalues: Sequence[Real], index_label: str, mode_count: int) -> Figure:
    """Return a figure of the eigenvalues against their index, and of the first eigenfunctions if they can be drawn.

    Eigenfunctions of one input share a panel. Those of two inputs get a panel each.
    """
    modes = _modes_to_draw(subject, mode_count)
    if modes is None:
        layout = plotting.panels(1)
    elif modes.points.ndim == 2:
        layout = plotting.panels(1 + modes.values.shape[1], width=_MAP_SIZE, height=_MAP_SIZE)
    else:
        layout = plotting.panels(2)

    with layout as (figure, axes):
        _draw_eigenvalues(axes[0], eigenvalues, index_label)
        if modes is not None:
            if modes.points.ndim == 2:
                _draw_maps(axes[1:], modes)
            else:
                _draw_curves(axes[1], modes)
        figure.suptitle(plotting.literal(subject.text), wrap=True, fontsize="medium")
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
    ax.semilogy(*np.array(dots, dtype=float).T, "o")
    ax.set(xlabel=index_label, ylabel=r"eigenvalue $\lambda_k$")
    ax.locator_params(axis="x", integer=True)


def _draw_curves(ax: Axes, modes: _ModesOnGrid) -> None:
    """Draw eigenfunctions of one input as curves on one panel."""
    for k, mode in enumerate(modes.values.T):
        ax.plot(modes.points, mode, label=f"$k = {k}$")
    ax.set(xlabel="$x$", ylabel=r"eigenfunction $\varphi_k(x)$")
    ax.legend()


def _draw_maps(axes: np.ndarray, modes: _ModesOnGrid) -> None:
    """Draw each eigenfunction of two inputs in colours on a panel of its own, with white at 0."""
    for k, (ax, mode) in enumerate(zip(axes, modes.values.T, strict=True)):
        top = abs(mode).max()
        ax.scatter(
            *modes.points.T, c=mode, s=22, marker="s", cmap="RdBu_r", vmin=-top, vmax=top, linewidths=0, rasterized=True
        )
        ax.set(title=rf"$\varphi_{k}$, up to $\pm${top:.2g}", xlabel="$x_1$", ylabel="$x_2$" if k == 0 else None)
        ax.grid(False)

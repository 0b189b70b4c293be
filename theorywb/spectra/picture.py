"""The picture of a spectrum: its eigenvalues and, with one or two inputs, its first eigenfunctions."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import mpmath as mp
import numpy as np
from matplotlib.figure import Figure

from theorywb.base.errors import NoAnswerError
from theorywb.base.estimate import working_precision
from theorywb.output import plotting
from theorywb.spectra.subject import Subject


def picture(subject: Subject, values: Sequence[Any], label: str, count: int) -> Figure:
    x, modes = subject.problem.inputs.points_to_plot() if subject.problem else None, None
    with working_precision(None), suppress(NoAnswerError):
        modes = None if x is None else subject.source.signed_eigenfunctions(x, count).value
    is_plane = modes is not None and x is not None and x.ndim == 2
    panels = 1 + (0 if modes is None else modes.shape[1] if is_plane else 1)
    with plotting.panels(panels, width=3.0, height=3.0) if is_plane else plotting.panels(panels) as (figure, axes):
        positive = [(k, value) for k, value in enumerate(values) if value > mp.mpf("1e-300")]
        axes[0].semilogy(*np.array(positive, dtype=float).T, "o")
        axes[0].set(xlabel=label, ylabel=r"eigenvalue $\lambda_k$")
        axes[0].xaxis.get_major_locator().set_params(integer=True)
        if modes is not None and x is not None:
            (_maps if is_plane else _curves)(axes[1:], x, modes)
        figure.suptitle(plotting.literal(subject.text), wrap=True, fontsize="medium")
    return figure


def _curves(axes: np.ndarray, x: np.ndarray, modes: np.ndarray) -> None:
    for k, mode in enumerate(modes.T):
        axes[0].plot(x, mode, label=f"$k = {k}$")
    axes[0].set(xlabel="$x$", ylabel=r"eigenfunction $\varphi_k(x)$")
    axes[0].legend()


def _maps(axes: np.ndarray, x: np.ndarray, modes: np.ndarray) -> None:
    for k, (ax, mode) in enumerate(zip(axes, modes.T, strict=True)):
        top = abs(mode).max()
        ax.scatter(*x.T, c=mode, s=22, marker="s", cmap="RdBu_r", vmin=-top, vmax=top, linewidths=0, rasterized=True)
        ax.set(title=rf"$\varphi_{k}$, up to $\pm${top:.2g}", xlabel="$x_1$", ylabel="$x_2$" if not k else None)
        ax.grid(False)

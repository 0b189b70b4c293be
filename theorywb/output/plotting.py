"""The look of every figure, and saving one."""

from __future__ import annotations

import io
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

import matplotlib as mpl
import mpmath as mp
import numpy as np
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FuncFormatter, MaxNLocator

from theorywb.base.errors import InputError, NoAnswerError
from theorywb.base.files import replacing
from theorywb.base.isolation import isolated
from theorywb.base.text import printable
from theorywb.output import latex as tex

logging.getLogger("fontTools").setLevel(logging.ERROR)  # it remarks on the dates inside the fonts that a PDF embeds

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
_STYLE: Any = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "font.size": 9.5,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "pdf.fonttype": 42,
    "svg.hashsalt": "theorywb",
}
_NOTEBOOK_SIZE = [6.0, 4.0]  # which Jupyter sets, and not the user
_MOST_DECADES = 100  # either side of 1; the margins and ticks of a longer logarithmic axis can overflow a double
_LARGEST = 1e290
_OUT_OF_RANGE = "The numbers are too large or too small to plot. Change the units, or leave out --plot."
_UNDATED: dict[str, dict[str, None]] = {"png": {}, "pdf": {"CreationDate": None}, "svg": {"Date": None}}
_first_panel: ContextVar[Any] = ContextVar("first_panel", default=None)  # the user's own axes


class Picture(Figure):
    """A matplotlib figure that shows in a notebook without pyplot."""

    def _repr_png_(self) -> bytes:
        return render(self, "png", dpi=110)

    def show(self, warn: bool = True) -> None:
        """Through pyplot, in a window or in the notebook."""
        from matplotlib import pyplot

        if self.canvas.manager is None:
            canvas = pyplot.figure(figsize=tuple(self.get_size_inches())).canvas
            canvas.figure = self
            self.set_canvas(canvas)
        pyplot.show()


def _style() -> Any:
    """Ours, but for the settings that the user has changed. A font size of theirs also decides titles and legends."""
    theirs = {key for key in _STYLE if mpl.rcParams[key] != mpl.rcParamsDefault[key]}
    theirs |= {"axes.titlesize", "legend.fontsize"} if "font.size" in theirs else set()
    return {key: value for key, value in _STYLE.items() if key not in theirs}


@contextmanager
def panels(
    columns: int = 1, rows: int = 1, width: float = 4.4, height: float = 3.4, ax: Any = None
) -> Iterator[tuple[Picture, Any]]:
    """A figure and the flat array of its axes, each `width` by `height` inches; draw inside the block.

    Given the user's own `ax`, that is the only panel.
    """
    if ax is not None:
        yield ax.figure, np.array([ax], dtype=object)
        return
    size = mpl.rcParams["figure.figsize"]
    is_usual = list(size) in (mpl.rcParamsDefault["figure.figsize"], _NOTEBOOK_SIZE)
    with mpl.rc_context(_style()):
        figure = Picture(figsize=(width * columns, height * rows) if is_usual else size, layout="constrained")
        axes = figure.subplots(rows, columns, squeeze=False).ravel()
        axes[0] = _first_panel.get() or axes[0]
        yield figure, axes
    for panel in figure.axes:
        _check_range(panel)


def first_panel_on(ax: Any, label: str | None, draw: Callable[[], Any]) -> Any:
    """The figure of `draw`; or that of `ax`, with the first panel on it. `label` names what is drawn."""
    before, token = [*ax.lines] if ax else [], _first_panel.set(ax)
    try:
        figure = draw()
    finally:
        _first_panel.reset(token)
    panel = ax or figure.axes[0]
    for j, line in enumerate(line for line in panel.lines if label and line not in before):
        own = line.get_label()
        line.set_label(literal(str(label)) + f": {own}" * (own[0] != "_") if not j or own[0] != "_" else own)
    if label and panel.get_legend_handles_labels()[0]:
        panel.legend()
    return panel.figure


def _check_range(panel: Any) -> None:
    """Refuse lines whose place on a logarithmic axis of n has overflowed or underflowed."""
    if panel.get_xscale() == "log" and panel.get_xlabel() == "$n$":
        counts = np.concatenate([[1.0], *(np.asarray(line.get_xdata(), dtype=float) for line in panel.lines)])
        if (counts > _LARGEST).any() or any(len(x := line.get_xdata()) > 2 and not np.any(x) for line in panel.lines):
            raise NoAnswerError(_OUT_OF_RANGE)


@dataclass(frozen=True)
class LogAxis:
    """A logarithmic axis. If its numbers are too large or too small for doubles, it is a linear one `in_exponents`."""

    in_exponents: bool

    def at(self, numbers: Iterable[Any]) -> np.ndarray:
        """The coordinates at which to draw these numbers."""
        return _exponents(numbers) if self.in_exponents else np.array([float(number) for number in numbers])


def log_axes(panel: Any, x: Sequence[Any] = (), y: Sequence[Any] = ()) -> tuple[LogAxis, LogAxis]:
    """A panel's two logarithmic axes. Given numbers of any size, it first sets the axes up to hold them."""
    for axis, set_scale, numbers in ((panel.xaxis, panel.set_xscale, x), (panel.yaxis, panel.set_yscale, y)):
        if (abs(_exponents(numbers)) > _MOST_DECADES).any():
            axis.set_major_locator(MaxNLocator(6, integer=True))
            axis.set_major_formatter(FuncFormatter(lambda exponent, _: f"$10^{{{exponent:.10g}}}$"))
        elif numbers:
            set_scale("log")
    return LogAxis(panel.get_xscale() != "log"), LogAxis(panel.get_yscale() != "log")


def _exponents(numbers: Iterable[Any]) -> np.ndarray:
    exact = (mp.mpf(f"{number:e}" if isinstance(number, Decimal) else number) for number in numbers)
    return np.array([float(mp.log10(number)) if number > 0 else np.nan for number in exact])


def literal(text: str) -> str:
    """A user's text as a label that matplotlib shows as it is, and never reads as mathematics or as LaTeX."""
    if mpl.rcParams["text.usetex"]:
        return tex.escaped(text)
    shown = printable(text).replace("\t", " ").replace("$", r"\$")
    if shown.startswith("_"):
        return " " + shown  # a legend leaves out a label that starts with an underscore
    return shown


@isolated
def render(figure: Figure, kind: str, dpi: int = 160) -> bytes:
    """The figure as the bytes of a file, the same on every run."""
    buffer = io.BytesIO()
    try:
        with mpl.rc_context(_style()):
            figure.savefig(buffer, format=kind, dpi=dpi, metadata=_UNDATED[kind])
    except OverflowError:
        raise NoAnswerError(_OUT_OF_RANGE) from None
    return buffer.getvalue()


def picture_kind(path: str | Path) -> str:
    kind = Path(path).suffix.lower().lstrip(".")
    if kind not in _UNDATED:
        raise InputError(f"Cannot tell what picture {path} should be: end its name in .png, .pdf or .svg.")
    return kind


def save(figure: Figure, path: str | Path) -> None:
    content = render(figure, picture_kind(path))
    with replacing(path) as scratch:
        scratch.write_bytes(content)

"""The style of every figure, its axes, and saving it.

A *panel* is one pair of axes in a figure. Drawing code opens a figure with `panels` and draws inside the block.
Figures are made without pyplot, so they open no window and leave no global state behind. Our style yields to any
setting of matplotlib that the user has changed, and a saved figure has the same bytes on every run.
"""

from __future__ import annotations

import io
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeVar

import matplotlib as mpl
import mpmath as mp
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FuncFormatter, MaxNLocator

from theorywb.base.aliases import Real
from theorywb.base.errors import InputError, NoAnswerError
from theorywb.base.files import replacing
from theorywb.base.isolation import isolated
from theorywb.base.text import printable
from theorywb.output import latex as tex

logging.getLogger("fontTools").setLevel(logging.ERROR)  # it remarks on the dates inside the fonts that a PDF embeds

DrawnFigure = TypeVar("DrawnFigure", bound=Figure)

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")

# Our settings of matplotlib, which has a type of its own for each key and each value. The sizes are a matter of taste.
_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "font.size": 9.5,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "pdf.fonttype": 42,  # TrueType, since many journals reject the default Type 3 fonts
    "svg.hashsalt": "theorywb",  # without a salt, the ids in an SVG file are random
}
_NOTEBOOK_SIZE = [6.0, 4.0]  # the size of figures that Jupyter sets, and that is therefore no choice of the user's

# The formats of pictures, each with the metadata that leaves the date out of the file.
_METADATA: dict[str, dict[str, None]] = {"png": {}, "pdf": {"CreationDate": None}, "svg": {"Date": None}}

# A logarithmic axis may reach this many decades either side of 1. The margins and ticks of a much longer one overflow
# a double, so the exponents are then drawn on a linear axis.
_MOST_DECADES = 100
_MOST_TICK_INTERVALS = 6  # on such an axis, whose labels are long
_LARGEST_N = 1e290  # a little below the largest double, to leave room for the margin of the axis
_OUT_OF_RANGE = "The numbers are too large or too small to plot. Change the units, or leave out --plot."

# The user's own axes, which take the place of the first panel while `first_panel_on` draws.
_first_panel: ContextVar[Axes | None] = ContextVar("first_panel", default=None)


class Picture(Figure):
    """A Picture is a matplotlib figure that shows in a notebook without pyplot."""

    def _repr_png_(self) -> bytes:
        """Return the image that a notebook shows. This is a hook that IPython calls."""
        return render(self, "png", dpi=110)

    def show(self, warn: bool = True) -> None:
        """Show the figure through pyplot, in a window or in the notebook."""
        from matplotlib import pyplot

        if self.canvas.manager is None:  # pyplot shows only its own figures, so take over the canvas of a new one
            canvas = pyplot.figure(figsize=tuple(self.get_size_inches())).canvas
            canvas.figure = self
            self.set_canvas(canvas)
        pyplot.show()


def _our_style() -> AbstractContextManager[None]:
    """Return a context with our style, except for the settings that the user has changed."""
    users_keys = {key for key in _STYLE if mpl.rcParams[key] != mpl.rcParamsDefault[key]}
    if "font.size" in users_keys:  # by default, matplotlib scales titles and legends with it
        users_keys |= {"axes.titlesize", "legend.fontsize"}
    return mpl.rc_context({key: value for key, value in _STYLE.items() if key not in users_keys})


def _figure_of(panel: Axes) -> Any:
    """Return the figure that holds a panel. Its type is left open, since a user's panel is not in a Picture."""
    return panel.figure


@contextmanager
def panels(
    columns: int = 1, rows: int = 1, width: float = 4.4, height: float = 3.4, ax: Axes | None = None
) -> Iterator[tuple[Picture, np.ndarray]]:
    """Yield a new figure and the flat array of its panels. Our style applies to what is drawn inside the block.

    Each panel is `width` by `height` inches, unless the user has set a size for figures. Given the user's own `ax`,
    that is the only panel, and no style is applied. Within `first_panel_on`, the user's axes replace just the first.
    """
    if ax is not None:
        yield _figure_of(ax), np.array([ax], dtype=object)
        return

    size = mpl.rcParams["figure.figsize"]
    if list(size) in (mpl.rcParamsDefault["figure.figsize"], _NOTEBOOK_SIZE):
        size = (width * columns, height * rows)
    with _our_style():
        figure = Picture(figsize=size, layout="constrained")
        axes = figure.subplots(rows, columns, squeeze=False).ravel()
        axes[0] = _first_panel.get() or axes[0]
        yield figure, axes
    for panel in figure.axes:
        _check_range_of_n(panel)


def first_panel_on(ax: Axes | None, label: str | None, draw: Callable[[], DrawnFigure]) -> DrawnFigure:
    """Give a drawing function the keywords `ax` and `label` that every public `plot` has, and return the figure.

    `draw` makes its figure with `panels`. If `ax` is given, what it draws on its first panel goes to `ax`, and the
    figure of `ax` is returned. `label` names the new lines, so that several results can share a panel.
    """
    earlier_lines = list(ax.lines) if ax else []
    token = _first_panel.set(ax)
    try:
        figure = draw()
    finally:
        _first_panel.reset(token)

    panel = ax or figure.axes[0]
    if label:
        _label_lines([line for line in panel.lines if line not in earlier_lines], literal(str(label)))
        legend_entries, _ = panel.get_legend_handles_labels()
        if legend_entries:
            panel.legend()
    return _figure_of(panel)


def _label_lines(lines: Sequence[Line2D], label: str) -> None:
    """Put the label before the name of each line that has a name. If the first line has none, it gets the label."""
    for position, line in enumerate(lines):
        name = str(line.get_label())
        if not name.startswith("_"):  # matplotlib gives an unnamed line a name such as _child0
            line.set_label(f"{label}: {name}")
        elif position == 0:
            line.set_label(label)


def _check_range_of_n(panel: Axes) -> None:
    """Refuse a panel with a logarithmic axis of n if the n of some line has overflowed, or has underflowed to 0.

    A figure that draws doubles without a `LogAxis`, as that of the rates does, would otherwise fail or be empty.
    """
    if panel.get_xscale() != "log" or panel.get_xlabel() != "$n$":
        return
    for line in panel.lines:
        counts = np.asarray(line.get_xdata(), dtype=float)
        has_overflowed = (counts > _LARGEST_N).any()
        has_underflowed = len(counts) > 2 and not counts.any()  # a line of two points is a guide, and not a curve
        if has_overflowed or has_underflowed:
            raise NoAnswerError(_OUT_OF_RANGE)


@dataclass(frozen=True)
class LogAxis:
    """A LogAxis places numbers of any size on an axis that looks logarithmic.

    If `in_exponents` is true, the numbers are too large or too small for matplotlib's logarithmic scale. The axis is
    then a linear one of log₁₀ x, whose ticks are labelled as powers of 10.
    """

    in_exponents: bool

    def at(self, numbers: Iterable[Real | Decimal]) -> np.ndarray:
        """Return the coordinates at which to draw these numbers."""
        if self.in_exponents:
            return _exponents(numbers)
        return np.array([float(number) for number in numbers])


def log_axes(
    panel: Axes, x: Sequence[Real | Decimal] = (), y: Sequence[Real | Decimal] = ()
) -> tuple[LogAxis, LogAxis]:
    """Return the horizontal and the vertical LogAxis of a panel.

    The first call gives all the numbers `x` and `y` that will be drawn, and sets the axes up to hold them. A later call
    without numbers returns the axes as they were set up.
    """
    for axis, set_scale, numbers in ((panel.xaxis, panel.set_xscale, x), (panel.yaxis, panel.set_yscale, y)):
        if (abs(_exponents(numbers)) > _MOST_DECADES).any():
            axis.set_major_locator(MaxNLocator(_MOST_TICK_INTERVALS, integer=True))
            axis.set_major_formatter(FuncFormatter(lambda exponent, _: f"$10^{{{exponent:.10g}}}$"))
        elif numbers:
            set_scale("log")
    return LogAxis(panel.get_xscale() != "log"), LogAxis(panel.get_yscale() != "log")


def _exponents(numbers: Iterable[Real | Decimal]) -> np.ndarray:
    """Return log₁₀ of each number, even beyond the range of doubles, and nan for one that is not positive."""
    in_mpmath = (mp.mpf(f"{number:e}" if isinstance(number, Decimal) else number) for number in numbers)
    return np.array([float(mp.log10(number)) if number > 0 else np.nan for number in in_mpmath])


def literal(text: str) -> str:
    """Return a user's text as a label that matplotlib shows as it is, and never reads as mathematics or as LaTeX."""
    if mpl.rcParams["text.usetex"]:
        return tex.escaped(text)
    shown = printable(text).replace("\t", " ").replace("$", r"\$")
    if shown.startswith("_"):
        return " " + shown  # a legend leaves out a label that starts with an underscore
    return shown


@isolated
def render(figure: Figure, kind: str, dpi: int = 160) -> bytes:
    """Return the figure as the bytes of a file of this kind: "png", "pdf" or "svg"."""
    buffer = io.BytesIO()
    try:
        with _our_style():
            figure.savefig(buffer, format=kind, dpi=dpi, metadata=_METADATA[kind])
    except OverflowError:
        raise NoAnswerError(_OUT_OF_RANGE) from None
    return buffer.getvalue()


def picture_kind(path: str | Path) -> str:
    """Return the kind of picture that a file's suffix asks for, or refuse a suffix that we cannot write."""
    kind = Path(path).suffix.lower().lstrip(".")
    if kind not in _METADATA:
        raise InputError(f"Cannot tell what picture {path} should be: end its name in .png, .pdf or .svg.")
    return kind


def save(figure: Figure, path: str | Path) -> None:
    """Write the figure to a file, whole or not at all, in the format that its suffix names."""
    content = render(figure, picture_kind(path))
    with replacing(path) as scratch:
        scratch.write_bytes(content)

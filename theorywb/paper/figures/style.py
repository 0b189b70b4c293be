"""What the figures share: the names of their colours, and the look of a quantity's curve."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from theorywb.output import plotting
from theorywb.output.curves import Curves
from theorywb.paper.plate import CurveRecorder

BLUE, RED, GREEN, PINK, *_, BLACK, GREY = plotting.COLOURS


class CurveStyle(NamedTuple):
    """A CurveStyle says how one `quantity` is drawn: its `line` in matplotlib's notation, its colour and its label."""

    quantity: str
    line: str
    colour: str
    label: str


# The mean squared error lies between two proved bounds. The other two curves are Sollich's approximations to it, which
# treat n as continuous. Despite their names, neither is offered as a bound.
MSE_UPPER = CurveStyle("mse_upper", "--", RED, "upper bound")
MSE_UC = CurveStyle("mse_uc", "-.", PINK, "Sollich's upper approximation")
MSE_LC = CurveStyle("mse_lc", "-", BLUE, "Sollich's lower approximation")
MSE_LOWER = CurveStyle("mse_lower", ":", GREEN, "lower bound")


def tag_with_labels(axes: Sequence[Axes]) -> None:
    """Tag panels that have the same axes with their labels, which also name them in the CSV file."""
    plotting.tag_panels(axes, [str(panel.get_label()) for panel in axes])


def draw_curves(
    recorder: CurveRecorder, panel: Axes, n: ArrayLike, curves: Curves, styles: Iterable[CurveStyle]
) -> None:
    """Draw the quantity of each style against n."""
    for style in styles:
        recorder.draw(
            panel, style.quantity, n, curves[style.quantity], style.line, color=style.colour, label=style.label
        )

"""The figure that compares random inputs, which the paper assumes, with inputs that are chosen."""

from matplotlib.axes import Axes

from theorywb.learning.curve import curve
from theorywb.output import plotting
from theorywb.paper.examples import NOISE, Example, Examples
from theorywb.paper.figures.style import BLACK, BLUE, GREEN, RED, tag_with_labels
from theorywb.paper.plate import CurveRecorder, Drawing, Plate

# The designs differ most while n is small, and the search for an optimal one is slow beyond these sizes.
_SIZES = [1, 2, 3, 5, 7, 10, 15, 20, 30, 50]

# The line and the colour of each design. None stands for random inputs.
_LOOK_OF_DESIGN = {None: ("-", BLACK), "grid": ("--", BLUE), "greedy": ("-.", RED), "optimal": (":", GREEN)}


def _draw_designs(examples: Examples) -> Drawing:
    """Draw the mean squared error of each design against n, with a panel for each of the paper's examples."""
    recorder = CurveRecorder("n")
    with plotting.panels(2) as (figure, axes):
        for panel, example in zip(axes, examples.both, strict=True):
            _draw_one_example(recorder, panel, example)
        axes[0].legend()
        tag_with_labels(axes)
    return recorder.with_figure(figure)


def _draw_one_example(recorder: CurveRecorder, panel: Axes, example: Example) -> None:
    panel.set(label=f"{example.name} example", xscale="log", yscale="log")
    panel.set(xlabel="Number of samples $n$", ylabel="Mean squared error")
    for design, (line, colour) in _LOOK_OF_DESIGN.items():
        errors = curve(example.exact, n=_SIZES, noise_variance=NOISE, design=design, quantities="mse")["mse"]
        name = design or "random"
        recorder.draw(panel, name, _SIZES, errors, line, color=colour, label=name)


PLATES = (
    Plate(
        "designs",
        _draw_designs,
        "Random inputs, compared with inputs that are chosen",
        "CAPTION",
    ),
)

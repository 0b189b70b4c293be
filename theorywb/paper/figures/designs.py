"""The figure that compares random inputs, which the paper assumes, with inputs that are chosen."""

from matplotlib.axes import Axes

from theorywb.learning.curve import curve
from theorywb.output import plotting
from theorywb.paper.examples import NOISE, Example, Examples
from theorywb.paper.figures.style import BLACK, BLUE, GREEN, RED, tag_with_labels
from theorywb.paper.plate import CurveRecorder, Drawing, Plate

# The designs differ most while n is small, and the search for an optimal one is slow beyond these sizes.
_SIZES = [1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 100]

# The line and the colour of each design. None stands for random inputs.
_LOOK_OF_DESIGN = {None: ("-", BLACK), "grid": ("--", BLUE), "greedy": ("-.", RED), "optimal": (":", GREEN)}


def _draw_designs(examples: Examples) -> Drawing:
    """Draw the mean squared error of each design against n, with a panel for each of the paper's examples."""
    recorder = CurveRecorder("n")
    with plotting.panels(2) as (figure, axes):
        for panel, example in zip(axes, examples.both, strict=True):
            _draw_one_example(recorder, panel, example)
        axes[0].legend()
        tag_with_labels(list(axes))
    return recorder.with_figure(figure)


def _draw_one_example(recorder: CurveRecorder, panel: Axes, example: Example) -> None:
    panel.set(label=f"{example.name} example", xscale="log", yscale="log")
    panel.set(xlabel="Number of samples $n$", ylabel="Mean squared error", ylim=(4e-3, 1))
    for design, (line, colour) in _LOOK_OF_DESIGN.items():
        errors = curve(example.exact, n=_SIZES, noise_variance=NOISE, design=design, quantities="mse")["mse"]
        name = design or "random"
        recorder.draw(panel, name, _SIZES, errors, line, color=colour, label=name)


PLATES = (
    Plate(
        "designs",
        _draw_designs,
        "Random inputs, compared with inputs that are chosen",
        "The paper assumes that the inputs are drawn at random. The figure compares the resulting mean squared error "
        "with that of three designs, at a noise variance of 0.1: a grid of quantiles, greedy inputs that each lie "
        "where the posterior variance is largest, and the optimal inputs that a search finds. Every design beats "
        "random inputs. In the Wiener example (a) the advantage fades as n grows, because the noise then limits the "
        "error, and not the gaps between the inputs. In the Gaussian example (b) the greedy and the optimal design "
        "keep their advantage, because they put more inputs into the tails than the density does. The support is "
        "unbounded there, so the greedy design gives less weight to the far tails.",
    ),
)

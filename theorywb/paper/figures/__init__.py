"""The figures that `reproduce` draws, in the order of its index.

Each module is one topic. It has a function for each figure, and ends in a list `PLATES` that gives their captions. To
add a figure, write its function and list it there. Start with `spectra`, whose figures are the simplest. `style` has
what they share. Sizes and limits of axes were chosen by eye, and `plotting.panels` places the legends.
"""

from dataclasses import replace

from theorywb.paper.figures import designs, dimensions, learning, outlook, priors, regression, spectra
from theorywb.paper.plate import Plate


def _drawn_apart(plates: tuple[Plate, ...]) -> list[Plate]:
    """Mark figures that need no data and nothing that the claims compute, so that a second process draws them."""
    return [replace(plate, apart=True) for plate in plates]


PLATES = (
    *spectra.PLATES,
    *learning.PLATES,
    *_drawn_apart(designs.PLATES),
    *_drawn_apart(dimensions.PLATES),
    *_drawn_apart(priors.PLATES),
    *regression.PLATES,
    *_drawn_apart(outlook.PLATES),
)

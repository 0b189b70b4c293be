"""Checks of a finished figure that go by its saved pixels, and share no code with the placing of legends."""

import io

import numpy as np
from matplotlib.image import imread


def _pixels(figure):
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=figure.dpi)
    file.seek(0)
    return imread(file)[::-1, :, :3]


def assert_legends_are_clear(figure):
    """Check that each legend is within the figure, and that the paper is white where it stood once it is hidden."""
    _pixels(figure)
    legends = [*figure.legends, *(panel.get_legend() for panel in figure.axes if panel.get_legend())]
    boxes = [legend.get_window_extent().frozen() for legend in legends]

    engine = figure.get_layout_engine()
    figure.set_layout_engine("none")
    for legend in legends:
        legend.set_visible(False)
    without_legends = _pixels(figure)
    for legend in legends:
        legend.set_visible(True)
    if engine is not None:
        figure.set_layout_engine(engine)

    height, width, _ = without_legends.shape
    for box in boxes:
        left, bottom, right, top = np.round(box.extents).astype(int)
        assert left >= 0 and bottom >= 0 and right <= width and top <= height, "A legend is cut off."
        assert (without_legends[bottom:top, left:right] == 1).all(), "A legend covers something."


def assert_within_figure(figure):
    """Check that nothing reaches the edge of the picture."""
    pixels = _pixels(figure)
    assert (pixels[[0, -1]] == 1).all() and (pixels[:, [0, -1]] == 1).all()


def titles_of(figure):
    titles = [panel.get_title(side) for panel in figure.axes for side in ("left", "center", "right")]
    return [title for title in (figure.get_suptitle(), *titles) if title]

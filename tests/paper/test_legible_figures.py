"""Each figure of the paper could be printed as it is."""

import pytest
from legibility import assert_legends_are_clear, assert_within_figure, titles_of

from theorywb.paper.examples import Examples
from theorywb.paper.figures import PLATES


@pytest.mark.slow
def test_every_figure_has_clear_legends_labelled_axes_and_at_most_one_title():
    """One test, because the figures share their simulations. Those of the fossils need data, and are left out."""
    examples = Examples()
    for plate in PLATES:
        if plate.name.startswith("fossil-"):
            continue
        figure = plate.draw(examples).figure
        assert_legends_are_clear(figure)
        assert_within_figure(figure)
        assert len(titles_of(figure)) <= 1 and figure.get_figwidth() <= 7, plate.name
        panels = [panel for panel in figure.axes if panel.get_label() != "<colorbar>"]
        assert all(panel.get_xlabel() and panel.get_ylabel() for panel in panels), plate.name

"""The last step of drawing: fitting the titles, the labels and the legends to the room that the panels leave."""

from __future__ import annotations

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine, TightLayoutEngine

from theorywb.output.legends import LegendKeeper
from theorywb.output.wrapping import wrap

_WIDEST_TITLE = 0.96  # as a share of the figure's width, which leaves a margin for the metrics of other formats
_LONGEST_LABEL = 1.1  # of an axis, as a share of its length; the rest overhangs into the margins
_LARGEST_SHARE_OF_LEGEND = 0.6  # of its height, that a panel gives up to a legend below it


def arrange_figure(figure: Figure, may_grow: bool) -> None:
    """Wrap the texts of one of our figures, and place its legends.

    If the figure `may_grow`, it becomes taller by its title and by any legends below its panels, which keep their size.
    """
    title_height = 0.0
    for text in figure.texts:
        wrap(text, _WIDEST_TITLE * figure.bbox.width)
        if text.get_text():
            title_height += text.get_window_extent().height / figure.dpi
    legend_height = sum(legend.get_window_extent().height for legend in figure.legends) / figure.dpi
    if may_grow:
        figure.set_figheight(figure.get_figheight() + title_height + legend_height)

    keepers = _keepers_of(figure.axes)
    _lay_out(figure)
    has_changed = [_wrap_labels(panel) for panel in figure.axes]
    if any(has_changed):
        _lay_out(figure)

    heights_by_row: dict[int, float] = {}
    for keeper in keepers:
        place = keeper.panel.get_subplotspec()
        row = place.rowspan.stop if place else 0
        heights_by_row[row] = max(keeper.place(), heights_by_row.get(row, 0))
    if may_grow:
        figure.set_figheight(figure.get_figheight() + sum(heights_by_row.values()))
    else:
        _grow_if_crowded(figure, keepers)


def arrange_panel(panel: Axes, has_new_legend: bool, has_new_label: bool) -> None:
    """Place the legend and wrap the vertical label that we gave to a user's panel."""
    figure = panel.figure.figure  # the whole figure, if the panel is in a subfigure
    keepers = _keepers_of([panel]) if has_new_legend else []
    if not keepers and not has_new_label:
        return
    _lay_out(figure)
    for keeper in keepers:
        if keeper.place():
            _grow_if_crowded(figure, keepers)
            if not _lay_out(figure):
                keeper.shorten_panel()
    if has_new_label:
        wrap(panel.yaxis.label, _LONGEST_LABEL * panel.bbox.height)


def _grow_if_crowded(figure: Figure, keepers: Sequence[LegendKeeper]) -> None:
    """Make a figure of the user's own size taller, as a last resort, if a legend would crowd out its panel."""
    crowding = max((keeper.share_of_panel() for keeper in keepers), default=0) / _LARGEST_SHARE_OF_LEGEND
    if crowding > 1:
        figure.set_figheight(figure.get_figheight() * crowding)


def _keepers_of(panels: Sequence[Axes]) -> list[LegendKeeper]:
    """Hand the legend of each panel that has one to its keeper, and return those keepers."""
    keepers = []
    for panel in panels:
        legend = panel.get_legend()
        if legend is not None and legend.get_texts():
            keeper = LegendKeeper.of(panel)
            keeper.adopt(legend)
            keepers.append(keeper)
    return keepers


def _wrap_labels(panel: Axes) -> bool:
    """Wrap the title of a panel and the labels of its axes, and return whether any of them changed."""
    lengths = {panel.title: panel.bbox.width, panel.xaxis.label: panel.bbox.width, panel.yaxis.label: panel.bbox.height}
    before = [text.get_text() for text in lengths]
    for text, length in lengths.items():
        wrap(text, _LONGEST_LABEL * length)
    return before != [text.get_text() for text in lengths]


def _lay_out(figure: Figure) -> bool:
    """Give the panels the positions in which they will be drawn. Return whether the figure has an automatic layout."""
    engine = figure.get_layout_engine()
    is_automatic = isinstance(engine, ConstrainedLayoutEngine | TightLayoutEngine)
    if engine is not None and is_automatic:
        engine.execute(figure)
    for panel in figure.axes:
        panel.apply_aspect()
    return is_automatic

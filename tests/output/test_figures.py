"""Figures that can go into a paper: their legends, words, titles, sizes and fonts."""

import io
import pickle
import re
from dataclasses import replace

import matplotlib as mpl
import numpy as np
import pytest
from legibility import assert_legends_are_clear, assert_within_figure, titles_of
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.text import Text

import theorywb as tw
from theorywb.output import labels, plotting
from theorywb.output.curves import Curves, Row

UNIT = "uniform(0, 1)"
SETTING = {"n": [1, 3, 10, 30, 100, 300], "noise_variance": 0.1}


@pytest.fixture(scope="module")
def theory():
    return tw.bounds("wiener", UNIT, digits=3, **SETTING)


@pytest.fixture(scope="module")
def simulation():
    return tw.simulate("wiener", UNIT, replicates=4, **SETTING)


def one_bound(kernel="wiener", quantity="mse_lower"):
    return tw.bounds(kernel, UNIT, quantities=quantity, **SETTING)


def legend_of(panel):
    return [text.get_text() for text in panel.get_legend().get_texts()]


def saved(figure, kind):
    file = io.BytesIO()
    figure.savefig(file, format=kind)
    return file.getvalue()


GRID = np.linspace(0, 1, 9)
OBSTACLES = {
    "a line with no vertex near the legend": lambda panel: panel.plot([0, 1, 0, 1], [1, 0.9, 0.05, 0]),
    "points": lambda panel: panel.scatter(*np.random.default_rng(0).random((2, 300))),
    "error bars": lambda panel: panel.errorbar(GRID, 0 * GRID, 1),
    "a band": lambda panel: panel.fill_between(GRID, 0, 1, alpha=0.1),
    "bars": lambda panel: panel.bar(GRID, 1, 0.1),
    "a text": lambda panel: panel.text(0.8, 0.93, "a remark", transform=panel.transAxes),
    "an image": lambda panel: panel.imshow(np.eye(3), aspect="auto"),
    "vertical lines": lambda panel: [panel.axvline(x) for x in GRID],
}


@pytest.mark.parametrize("obstacle", OBSTACLES)
@pytest.mark.parametrize("owner", ["ours", None, "constrained", "tight"])
def test_a_legend_covers_nothing(obstacle, owner):
    ax = None if owner == "ours" else Figure(figsize=(4, 3), layout=owner).subplots()
    with plotting.panels(ax=ax) as (figure, (panel,)):
        OBSTACLES[obstacle](panel)
        panel.plot([0.5], [0.5], label="the first entry")
        panel.plot([0.5], [0.5], label="the second entry")
        panel.legend()
    assert_legends_are_clear(figure)


def test_the_check_of_legends_sees_an_overlap():
    panel = Figure().subplots()
    panel.fill_between(GRID, 0, 1, alpha=0.1, label="a band")
    panel.legend(loc="center")
    with pytest.raises(AssertionError, match="covers"):
        assert_legends_are_clear(panel.figure)


def test_a_legend_gives_way_to_later_data_unless_the_user_placed_it():
    figure = one_bound().plot()
    (panel,) = figure.axes
    panel.plot([1, 300], [0.15, 0.15])
    assert_legends_are_clear(figure)

    legend = panel.legend(loc="center")
    figure.draw_without_rendering()
    assert legend.get_window_extent().contains(*panel.transAxes.transform((0.5, 0.5)))


def test_limits_that_the_user_fixed_are_kept(theory):
    panel = Figure(figsize=(7, 5)).subplots()
    panel.set(yscale="log", ylim=(1e-2, 10))
    theory.plot(ax=panel)
    assert_legends_are_clear(panel.figure)
    assert panel.get_ylim() == (1e-2, 10) and panel.figure.get_size_inches().tolist() == [7, 5]


@pytest.mark.parametrize("layout", [None, "constrained"])
def test_repeated_calls_on_a_small_panel_leave_the_legend_clear(theory, simulation, layout):
    panel = Figure(figsize=(3.4, 2.5), layout=layout).subplots()
    for result in (one_bound("ou(1)"), simulation, theory):
        result.plot(ax=panel)
        assert_legends_are_clear(panel.figure)
    assert len(legend_of(panel)) == len(panel.lines)


def test_a_legend_below_the_panel_survives_the_users_own_layout(theory):
    panel = Figure().subplots()
    theory.plot(ax=panel).tight_layout()
    assert_legends_are_clear(panel.figure)


def test_a_legend_finds_room_below_a_panel_that_is_in_no_grid(theory):
    panel = Figure().add_axes((0.15, 0.15, 0.8, 0.8))
    panel.set(yscale="log", ylim=(1e-2, 10))
    assert_legends_are_clear(theory.plot(ax=panel))


def test_bounds_beside_a_simulation_are_fit_for_a_page(theory, simulation):
    figure = theory.plot(simulation)
    assert_legends_are_clear(figure)
    assert_within_figure(figure)
    assert titles_of(figure) == ["wiener under uniform(0, 1), noise variance 0.1"]
    assert figure.get_figwidth() <= 7
    texts = [text for text in figure.findobj(Text) if text.get_text()]
    assert min(text.get_fontsize() for text in texts) >= 7
    assert not any("_" in re.sub(r"\$.*?\$", "", text.get_text()) for text in texts)

    for panel in figure.axes:
        assert panel.get_xlabel() and panel.get_ylabel()
        looks_in_grey = {(line.get_linestyle(), line.get_marker()) for line in panel.lines}
        assert len(looks_in_grey) == len(panel.lines)
    colours = {line.get_label(): line.get_color() for line in figure.axes[1].lines}
    assert colours["$R(n)$, simulated"] == colours["$R(n)$, lower bound"] != colours["$d_e(n)$"]


def test_later_calls_say_what_tells_the_curves_apart():
    panel = Figure().subplots()
    one_bound().plot(ax=panel)
    assert (legend_of(panel), panel.get_ylabel()) == (["lower bound"], r"Mean squared error $\varepsilon(n)$")
    one_bound("ou(1)").plot(ax=panel)
    assert legend_of(panel) == ["wiener", "ou(1)"] and panel.get_ylabel().endswith("lower bound")

    panel.lines[0].set_label("mine")
    one_bound("ou(1)", "information").plot(ax=panel)
    assert legend_of(panel) == ["mine", r"ou(1): $\varepsilon(n)$, lower bound", "ou(1): $R(n)$, information bound"]
    assert "Cumulative risk" in panel.get_ylabel()


def test_a_negative_quantity_of_the_users_is_shown_under_its_name():
    curves = tw.bounds("wiener", UNIT, quantities="mse_lower", define={"my_gap": "mse_lower - 1"}, **SETTING)
    panel = curves.plot().axes[1]
    assert (legend_of(panel), panel.get_yscale()) == (["my_gap"], "linear")
    assert panel.lines[0].get_ydata() == pytest.approx(curves["my_gap"].value)


@pytest.mark.parametrize("problem", ["exp(-(x-y)^2)*$" * 20, "a long problem, " * 20 + "in words"])
def test_a_long_problem_is_shown_whole(problem):
    figure = replace(one_bound(), title=f"{problem} (numeric)").plot(label="_" + problem)
    assert_within_figure(figure)
    assert_legends_are_clear(figure)
    assert "".join(figure.get_suptitle().split()) == problem.replace(" ", "").replace("$", r"\$")


def true_curve(relative_error):
    """A risk and an error that falls as 1/√n, with a lower bound on the error."""
    rows = []
    for n in (10**power for power in range(0, 31, 3)):
        value = n**-0.5
        quantities = {
            "risk": tw.Estimate(1 / value, 0.0, "estimate"),
            "mse": tw.Estimate(value, relative_error * value, "estimate"),
            "mse_lower": tw.Estimate(value / 4, 0.0, "bound"),
        }
        rows.append(Row(n, quantities))
    names = {
        "risk": labels.QuantityLabel(labels.RISK, "true value"),
        "mse": labels.QuantityLabel(labels.MSE, "true value"),
        "mse_lower": labels.QuantityLabel(labels.MSE, "lower bound"),
    }
    return Curves(rows, "by hand", {"risk": "value", "mse": "value", "mse_lower": "lower"}, _labels=names)


def test_a_value_is_a_thick_line_within_the_band_of_its_error():
    errors, risks = true_curve(0.5).plot().axes
    value, bound = errors.lines
    assert legend_of(errors) == ["true value", "lower bound"] and value.get_linewidth() > 1.5 * bound.get_linewidth()
    n, edge = errors.collections[0].get_paths()[0].vertices.T
    assert set(np.round(edge * np.sqrt(n), 9)) == {0.5, 1.5}
    assert not risks.collections


def test_an_error_beyond_the_value_runs_out_of_the_panel_without_stretching_it():
    errors = true_curve(2.0).plot().axes[0]
    bottom, top = errors.get_ylim()
    assert errors.collections[0].get_paths()[0].vertices[:, 1].min() < bottom
    assert bottom > 1e-18 and top > 3


@pytest.mark.parametrize("inputs", [1, 3])
def test_the_figures_of_models_are_legible(inputs):
    X = np.random.default_rng(0).random((30, inputs))
    y = np.sin(3 * X).sum(axis=1) + np.random.default_rng(1).normal(0, 0.1, len(X))
    classifier = tw.classify(X, np.where(y > np.median(y), "_high", "$low$"), "se(1, variance=4)")
    panel = Figure().subplots()
    for figure in (tw.fit(X, y, "se(1)").plot(), classifier.plot(), classifier.plot(ax=panel)):
        assert_legends_are_clear(figure)
        assert_within_figure(figure)
        assert len(titles_of(figure)) <= 1
    assert [text.strip() for text in legend_of(panel)] == [r"\$low\$", "_high"]


@pytest.mark.parametrize("dim", [1, 2])
def test_a_spectrum_has_one_title_and_leaves_the_users_axes_in_place(dim):
    spectrum = tw.spectrum("se(1)", "normal(0, 1)", dim=dim)
    figure = spectrum.plot(6)
    assert_within_figure(figure)
    assert len(titles_of(figure)) == 1 and figure.get_figwidth() <= 7

    panel = Figure().subplots(2, 2)[1, 1]
    before = panel.get_position().bounds
    spectrum.plot(6, ax=panel)
    assert panel.get_position().bounds == before and not panel.texts and not titles_of(panel.figure)


def test_the_users_own_saving_embeds_truetype_fonts_and_changes_no_setting():
    settings = dict(mpl.rcParams)
    pdf = saved(one_bound().plot(), "pdf")
    assert b"/Type3" not in pdf and b"/CIDFontType2" in pdf
    assert dict(mpl.rcParams) == settings


def test_a_file_of_several_pages_encodes_its_text_for_the_fonts_that_it_embeds():
    file = io.BytesIO()
    with mpl.rc_context({"pdf.compression": 0}), PdfPages(file) as pages:
        pages.savefig(one_bound().plot())
    # With the default Type 3 fonts a character is one byte. For TrueType it would be two, of which the first is 0.
    assert b"/Type3" in file.getvalue() and b"\x00e\x00r" not in file.getvalue()


@pytest.mark.parametrize("kind", ["pdf", "svg", "png"])
def test_a_saved_figure_has_the_same_bytes_at_any_date(kind, monkeypatch):
    first = saved(one_bound().plot(), kind)
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "0")
    assert saved(one_bound().plot(), kind) == first


def test_a_figure_can_be_pickled():
    assert_legends_are_clear(pickle.loads(pickle.dumps(one_bound().plot())))

"""The picture of the error against the input shows the right numbers, over all the inputs, with the design on it."""

import numpy as np
import pandas as pd
import pytest
from legibility import assert_legends_are_clear, assert_within_figure
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure

import theorywb as tw

pytestmark = pytest.mark.filterwarnings("ignore::theorywb.Notice")

ROWS = pd.DataFrame(np.random.default_rng(0).random((30, 2)), columns=["dose", "$age$"])


def curve_of(kernel="se(0.5)", **keywords):
    return tw.curve(kernel, **{"noise_variance": 0.01, "design": "sobol", "n": 5, "quantities": "risk"} | keywords)


def marks_of_design(panel):
    (marks,) = [line for line in panel.lines if line.get_label() == "points of the design"]
    return marks


def test_the_line_is_the_posterior_variance_over_the_training_and_the_test_inputs():
    result = curve_of("wiener", density="uniform(0, 1)", noise_variance=0, design=[0.5], n=1, test_domain=(2, 3))
    figure = result.plot_error()
    x, error = figure.axes[0].lines[0].get_data()
    assert x[0] < 0.01 and x[-1] > 2.99 and 0.5 in x
    assert error == pytest.approx(np.where(x < 0.5, x * (1 - 2 * x), x - 0.5), abs=1e-9)
    assert marks_of_design(figure.axes[0]).get_xdata() == [0.5]
    assert_legends_are_clear(figure)
    assert_within_figure(figure)


def test_the_map_has_the_error_of_each_cell_and_a_colour_bar():
    result = curve_of(density=["uniform(0, 1)", "uniform(2, 4)"])
    figure = result.plot_error(3)
    panel, colour_bar = figure.axes
    (mesh,) = panel.collections
    corners = np.asarray(mesh.get_coordinates())
    centre = (corners[7, 90] + corners[8, 91]) / 2
    assert mesh.get_array()[7, 90] == pytest.approx(float(result.error_at(centre, 3)))
    assert np.array_equal(marks_of_design(panel).get_xydata(), result.design(3))
    assert "error" in colour_bar.get_ylabel()
    assert_within_figure(figure)


@pytest.mark.parametrize(
    ("inputs", "covered_share"),
    [
        ({"density": "ball", "dim": 2}, np.pi / 4),
        ({"density": "normal([0, 0], covariance=[[1, 0.6], [0.6, 2]])", "test_data": ROWS.to_numpy()}, 1),
        ({"density": "sphere", "dim": 2}, None),
        ({"data": ROWS}, None),
    ],
    ids=["ball", "normal", "circle", "rows"],
)
def test_only_the_support_is_coloured(inputs, covered_share):
    panel = curve_of(**inputs).plot_error().axes[0]
    meshes = [each for each in panel.collections if isinstance(each, QuadMesh)]
    shares = [1 - np.ma.getmaskarray(mesh.get_array()).mean() for mesh in meshes]
    assert shares == pytest.approx([covered_share] if covered_share else [], abs=0.01)
    assert panel.collections and len(marks_of_design(panel).get_xdata()) == 5


def test_a_simulated_error_has_a_band_and_no_design():
    result = tw.curve("wiener", "uniform(0, 1)", noise_variance=0.1, n=3, quantities="mse_lower")
    panel = Figure().subplots()
    assert result.plot_error(ax=panel) is panel.figure
    assert len(panel.lines) == len(panel.collections) == 1


def test_two_designs_on_the_same_axes_have_a_colour_each():
    panel = Figure().subplots()
    for design in ("grid", "greedy"):
        curve_of(density="uniform(0, 1)", design=design).plot_error(ax=panel)
    first_line, first_marks, second_line, second_marks = (line.get_color() for line in panel.lines)
    assert first_line == first_marks != second_line == second_marks
    assert panel.get_ylim()[1] > max(line.get_ydata().max() for line in panel.lines)


def test_more_than_two_dimensions_are_refused():
    with pytest.raises(tw.InputError, match="one or two input variables.*error_at"):
        curve_of(density="uniform(0, 1)", dim=3).plot_error()


def test_the_curves_of_two_designs_share_a_figure():
    grid, greedy = (curve_of(density="uniform(0, 1)", design=kind, quantities="mse") for kind in ("grid", "greedy"))
    labels = [text.get_text() for text in grid.plot(greedy).axes[0].get_legend().get_texts()]
    assert labels == ["inputs on a grid", "greedy inputs"]

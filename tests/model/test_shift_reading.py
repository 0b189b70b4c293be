"""Reading test inputs, and the points of a design."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import sympy as sp

import theorywb as tw
from theorywb.base.errors import InputError, Notice
from theorywb.theory.question import Question

UNIT = "uniform(0, 1)"


def read(kernel="se(0.5)", density=UNIT, **options):
    return Question.read(kernel, density, noise_variance=1, **options)


@pytest.mark.parametrize(
    ("test_density", "mean"),
    [
        ("point(0.9)", 0.9),
        ("Point(0)", 0),
        ("point([1/4])", 0.25),
        ("beta(2, 3)", 0.4),
        ("gamma(2, 1)", 2),
        (scipy.stats.beta(2, 3), 0.4),
        ("0.5*uniform(0, 1) + 0.5*uniform(2, 3)", 1.5),
        ("exp(-x)*(x > 0)", 1),
    ],
)
def test_the_prior_error_of_the_wiener_process_is_the_mean_test_input(test_density, mean):
    assert read("wiener", test_density=test_density).test.trace.value == pytest.approx(mean)


def test_a_formula_takes_the_domain_of_the_training_inputs_unless_it_has_its_own():
    assert read("wiener", "x", domain=(0, 2), test_density="2 - x").test.trace.value == pytest.approx(2 / 3)
    assert read("wiener", test_density="x", test_domain=(0, 3)).test.trace.value == pytest.approx(2)
    assert read("wiener", test_domain=(1, 2)).test.trace.value == pytest.approx(1.5)
    with pytest.warns(Notice, match="range of the training inputs"):
        assert read("wiener", test_density="2*x").test.trace.value == pytest.approx(2 / 3)


def test_a_named_density_is_not_cut_off_by_the_domain():
    with pytest.warns(Notice, match="--test-domain"):
        question = read("wiener", "1", domain=(0, 1), test_density="uniform(0, 4)")
    assert question.test.trace.value == pytest.approx(2)


def test_the_test_density_may_use_the_names_and_the_parameters_of_the_kernel():
    question = read("c*min(s, t)", variables="s,t", test_density="s^2", test_domain=(0, "c"), set={"c": 2})
    assert question.test.trace.value == pytest.approx(2 * 1.5)

    symbolic = read("se(l)", test_density="normal(m, l)", symbolic=True)
    assert sorted(symbol.name for symbol in symbolic.sample_values) == ["l", "m"]
    assert read(test_density="point(a)", set={"a": "1/3"}).test.inputs.coordinates == (sp.Rational(1, 3),)


def test_a_floor_in_the_kernel_holds_beyond_the_training_inputs():
    kernel = "exp(-abs(floor(3*x) - floor(3*y)))"
    assert read(kernel, test_density="uniform(0, 2)").test.kernel(0.1, 1.9) == pytest.approx(np.exp(-5))
    with pytest.warns(Notice, match="outside the support"):
        assert read(kernel, design=[0.1, 2]).design.problem.kernel(0.1, 2) == pytest.approx(np.exp(-6))


@pytest.mark.parametrize(
    ("dim", "test_density"),
    [
        (1, "point([0.5, 1])"),
        (1, "x1*x2"),
        (1, [UNIT, UNIT]),
        (2, "point(0.5)"),
        (2, "x1*x3"),
        (2, "normal([0, 0, 0], 1)"),
        (2, scipy.stats.multivariate_normal([0, 0, 0])),
        (3, f"[{UNIT}, {UNIT}]"),
    ],
)
def test_a_test_density_of_another_dimension_is_refused(dim, test_density):
    with pytest.raises(InputError, match=f"but the training inputs have the dimension {dim}"):
        read(dim=dim, test_density=test_density)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "wiener", "test_density": "normal(0, 1)"}, "not positive semidefinite"),
        ({"kernel": "wiener", "design": [0.5, -1]}, "covariance at the points of the design"),
        ({"kernel": "linear", "test_density": "cauchy(0, 1)"}, "infinite.*--test-domain"),
        ({"truth": "log(x)", "test_density": "normal(0, 1)"}, "not real and finite at the test input"),
        ({"teacher": "wiener", "test_density": "normal(0, 1)"}, "The teacher kernel"),
        ({"test_density": "point(a)"}, "Unknown name a"),
        ({"test_density": "0.9"}, r"write point\(0.9\)"),
        ({"test_density": [0.2, 0.9], "dim": 2}, r"write point\(0.2, 0.9\)"),
        ({"test_density": "0.5*point(0) + 0.5*point(1)"}, "For several points, give --test-data"),
        ({"test_density": "point()"}, "Write a point as"),
        ({"test_density": UNIT, "test_data": [0.5]}, "not both"),
        ({"test_data": [0.5, np.nan]}, "finite numbers"),
        ({"design": []}, "no points in the design"),
        ({"design": [[0.1, 0.2]]}, "have the dimension 2"),
        ({"design": "gird"}, "Did you mean grid"),
        ({"kernel": None, "density": None, "eigenvalues": "2^-k", "test_density": UNIT}, "need a kernel"),
        ({"density": None, "data": [0, 1, 2], "truth": [1, 0, 1], "test_density": UNIT}, "only at the rows"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(InputError, match=message):
        read(**options)


@pytest.mark.parametrize(
    ("density", "dim", "points"),
    [
        (UNIT, 1, [0, 1, 1.01]),
        ("uniform(0, 1) + uniform(2, 3)", 1, [0.5, 2.5, 1.5]),
        ("ball", 2, [[0, 0], [0, 1], [0.9, 0.9]]),
        ("sphere", 3, [[0, 0, 1], [0.57735027] * 3, [0, 0, 0.5]]),
    ],
)
def test_a_notice_counts_the_points_outside_the_support(density, dim, points):
    with pytest.warns(Notice, match="1 of the 3 points lies outside"):
        assert read(density=density, dim=dim, design=points).design.points.tolist() == points


@pytest.mark.parametrize("as_frames", [False, True])
def test_the_columns_of_test_rows_are_matched_by_name(tmp_path, as_frames):
    training = pd.DataFrame({"a": [0, 1, 2], "b": [3, 5, 4], "y": [1, 0, 1]})
    test = pd.DataFrame({"y": [7, 8], "id": [1, 2], "b": [0.5, 0.25], "a": [2, 3]})
    if not as_frames:
        training.to_csv(tmp_path / "training.csv", index=False)
        test.to_csv(tmp_path / "test.csv", index=False)
        training, test = tmp_path / "training.csv", tmp_path / "test.csv"
    inputs = read(density=None, data=training, truth_column="y", test_data=test).test.inputs
    assert inputs.points.tolist() == [[2, 0.5], [3, 0.25]]
    assert inputs.labels.tolist() == [7, 8]


def test_columns_that_are_named_for_the_coordinates_may_come_in_any_order(tmp_path):
    (tmp_path / "points.csv").write_text("x2;x1\n0,1;0,2\n")
    question = read(dim=2, design=tmp_path / "points.csv", delimiter=";")
    assert question.design.points.tolist() == [[0.2, 0.1]]


def test_a_file_without_a_header_is_read_in_the_order_of_the_training_columns(tmp_path):
    (tmp_path / "points.csv").write_text("0.1,0.2\n0.3,0.5\n")
    training = pd.DataFrame({"a": [0, 1, 2], "b": [3, 5, 4]})
    question = read(density=None, data=training, test_data=tmp_path / "points.csv")
    assert question.test.inputs.points.tolist() == [[0.1, 0.2], [0.3, 0.5]]


@pytest.mark.parametrize("text", ["", "x1,x2\n"])
def test_an_empty_file_is_refused_as_empty(tmp_path, text):
    (tmp_path / "points.csv").write_text(text)
    with pytest.raises(InputError, match="at least one row of data"):
        read(dim=2, design=tmp_path / "points.csv")


def test_every_table_of_a_question_is_matched_by_name():
    """One observation with the noise variance 1 halves the variance at its own place, and the swapped place is far."""
    design = pd.DataFrame({"a": [0.1], "b": [0.9]})
    swapped = design[["b", "a"]]
    result = tw.curve("se(0.1)", UNIT, dim=2, noise_variance=1, design=design, test_data=swapped)
    assert result["mse"].value == pytest.approx([0.5])
    assert result.error_at(swapped).value == pytest.approx([0.5])
    assert result.error_at(swapped.iloc[0]).value == pytest.approx(0.5)


def test_a_fitted_model_keeps_the_names_of_its_inputs():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"temperature": rng.uniform(0, 3, 20), "pressure": rng.uniform(2, 5, 20)})
    model = tw.fit(rows, np.sin(rows.temperature) + rng.normal(0, 0.1, 20))
    test = pd.DataFrame({"y": [0, 0], "pressure": [3, 4], "temperature": [1, 2]})
    error = tw.curve(model, design=rows, test_data=test, n=20)["mse"].value
    assert error == pytest.approx([np.mean(model.predict(test[["temperature", "pressure"]]).sd_latent ** 2)])

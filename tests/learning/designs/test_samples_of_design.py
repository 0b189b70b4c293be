"""`samples` with a design finds the first size at which the design's curve reaches the target."""

import pickle

import numpy as np
import pytest

import theorywb as tw
from theorywb.learning.designs.study import DesignStudy

WIENER = {"kernel": "wiener", "density": "uniform(0, 1)", "noise_variance": 0}
MATERN = {"kernel": "matern(3/2, 0.3)", "density": "uniform(0, 1)", "noise_variance": 0.01}


def error_of_wiener_grid(n):
    """A gap h between two observations adds h²/6, and the last half of a gap has no observation at its end."""
    return ((n - 1) / 6 + 1 / 24 + 1 / 8) / n**2


@pytest.mark.parametrize("target", [0.3, 0.011, 0.00107])
def test_a_grid_for_brownian_motion(target):
    needed = tw.samples(**WIENER, design="grid", mse=target)
    assert needed.estimate == next(n for n in range(1, 500) if error_of_wiener_grid(n) <= target)
    assert needed.estimate_range == (needed.estimate, needed.estimate)
    assert needed.design() == pytest.approx((np.arange(needed.estimate) + 0.5) / needed.estimate)
    assert float(needed.to_json()["reached"]["value"]) == pytest.approx(error_of_wiener_grid(needed.estimate))


def test_an_optimal_design_takes_few_searches(monkeypatch):
    tried = []
    values = DesignStudy.values

    def recording(study, names, sizes, **options):
        tried.extend(sizes)
        return values(study, names, sizes, **options)

    monkeypatch.setattr(DesignStudy, "values", recording)
    assert tw.samples(**WIENER, design="optimal", mse=1 / 71).estimate == 12  # the error is 1/(6n + 2)
    assert len(tried) <= 7


@pytest.mark.parametrize(
    "keywords",
    [
        {"design": "sobol"},
        {"design": "greedy", "test_density": "beta(2, 5)"},
        {"design": "sobol", "truth": "sin(9*x)"},
        {"design": "grid", "test_density": "point(0.5)"},
        {"design": "grid", "dim": 2},
    ],
    ids=str,
)
def test_the_size_is_the_first_at_which_the_curve_reaches_the_target(keywords):
    sizes = [m * m for m in range(1, 7)] if "dim" in keywords else list(range(1, 41))
    name = "truth_mse" if "truth" in keywords else "mse"
    errors = tw.curve(**MATERN, **keywords, n=sizes, quantities=name)[name].value
    for position in np.random.default_rng(0).integers(1, len(sizes), 2):
        target = errors[position] * 1.002
        assert tw.samples(**MATERN, **keywords, mse=target).estimate == sizes[np.argmax(errors <= target)]


@pytest.mark.parametrize("keywords", [{"mse": 1.5}, {"mse": 0.34, "truth": "x"}])
def test_no_point_is_needed_if_the_prior_reaches_the_target(keywords):
    needed = tw.samples(**MATERN, design="greedy", **keywords)
    assert needed.estimate == 0 and needed.design().shape == (0,)
    assert "before any point" in repr(needed)


def test_rows_that_do_not_reach_the_target_say_what_they_reach():
    with pytest.raises(tw.NoAnswerError, match=r"all its 2 points the error is 0\.08333"):
        tw.samples(**WIENER, design=[0.5, 1], mse=0.01)


def test_labelled_rows_run_out_before_the_design_takes_them_all():
    rows = np.linspace(0, 1, 12)
    labelled = {
        "kernel": "se(0.3)",
        "data": rows,
        "truth": np.sin(5 * rows),
        "noise_variance": 0.01,
        "design": np.random.default_rng(0).permutation(rows),
    }
    errors = tw.curve(**labelled, n=range(1, 12))["truth_mse"].value
    assert tw.samples(**labelled, mse=0.02).estimate == 1 + np.argmax(errors <= 0.02)
    with pytest.raises(tw.NoAnswerError, match="With 11 points.*every row"):
        tw.samples(**labelled, mse=1e-6)


def test_every_form_of_the_result_speaks_of_the_design():
    needed = tw.samples(**WIENER, design="grid", mse=0.011)
    assert repr(needed).startswith("A grid of 16 points")
    assert needed.at_least is needed.at_most is None and "random" in needed.notes[-1]
    assert needed.source == "design"
    assert "grid" in needed.details() and "grid" in needed.to_latex() and "grid" in needed.to_frame().to_string()
    assert "grid" in needed.plot().get_suptitle()
    assert pickle.loads(pickle.dumps(needed)).design(3) == pytest.approx([1 / 6, 1 / 2, 5 / 6])


def test_a_design_is_not_certified_and_random_inputs_have_no_points():
    with pytest.raises(tw.NoAnswerError, match="cannot be certified"):
        tw.samples(**MATERN, design="grid", mse=0.01, certify=True)
    with pytest.raises(tw.InputError, match="random"):
        tw.samples(eigenvalues=[1, 0.5], mse=0.01, noise_variance=0.1).design()

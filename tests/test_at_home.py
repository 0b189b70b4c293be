"""Work in a notebook: the user's own axes, data frames, scikit-learn's kernels and fitted models."""

import copy
import inspect
import io
import time

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.gaussian_process import kernels as sk

import theorywb as tw
from theorywb.cli import waiting

UNIT = "uniform(0, 1)"
SETTING = {"n": [1, 10, 100], "noise_variance": 0.1, "quantities": "mse_lower"}


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_kernels_share_the_users_axes():
    curves, spectra = (figure := Figure()).subplots(1, 2)
    for kernel in ("wiener", "ou(1)"):
        s = tw.spectrum(kernel, UNIT)
        assert tw.bounds(s, **SETTING).plot(ax=curves, label=kernel) is figure is s.plot(ax=spectra, label=kernel)
    assert legend(curves) == legend(spectra) == ["wiener", "ou(1)"] and len(figure.axes) == 2
    assert not figure.get_suptitle()


def test_an_overlay_names_each_problem_and_obeys_the_users_style():
    first, second = (tw.bounds(kernel, UNIT, **SETTING) for kernel in ("wiener", "ou(1)"))
    with mpl.rc_context({"figure.figsize": (3.25, 2.5), "font.size": 7}):
        figure = first.plot(second)
    assert [label.split()[0] for label in legend(figure.axes[0])] == ["wiener", "ou(1)"]
    assert "wiener" not in figure.get_suptitle() and figure.get_size_inches().tolist() == [3.25, 2.5]
    assert figure.axes[0].xaxis.label.get_fontsize() == 7


def test_frames_and_copies_keep_the_errors():
    curves = tw.bounds("wiener", UNIT, **SETTING)
    frame = curves.to_frame()
    assert list(frame) == ["n", "mse_lower", "mse_lower_error"] and frame["n"].tolist() == SETTING["n"]
    assert frame["mse_lower"].tolist() == curves["mse_lower"].value.tolist()
    modes = tw.spectrum("wiener", UNIT).eigenfunctions([0.5], 2)
    assert all((twin.error == modes.error).all() for twin in (modes.copy(), copy.copy(modes), copy.deepcopy(modes)))


def test_counts_are_rounded_with_a_notice():
    with pytest.warns(tw.Notice, match="rounded"):
        found = tw.simulate("wiener", UNIT, n=np.geomspace(1, 4, 6), noise_variance=1, replicates=4)
    assert found.n.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    "kernel",
    [
        2.0 * sk.Matern(0.3, nu=1.5) + sk.RBF(),
        sk.RationalQuadratic(0.7, 2.0) * sk.RBF([1.0, 2.0]),
        sk.DotProduct(0.5) ** 2 + sk.Matern([0.4, 0.9], nu=np.inf),
    ],
)
def test_a_kernel_of_scikit_learn_has_its_own_matrix(kernel):
    rows = np.random.default_rng(0).random((30, 2))
    truth = np.linalg.eigvalsh(kernel(rows) / 30)[::-1][:5]
    assert tw.spectrum(kernel, data=rows).eigenvalues(5).value == pytest.approx(truth, rel=1e-9)


def test_a_white_kernel_is_the_noise():
    with pytest.warns(tw.Notice, match="WhiteKernel"):
        found = tw.rate(sk.Matern(0.5, nu=0.5) + sk.WhiteKernel(0.25), UNIT)
    assert found["mse_lower"].leading == tw.rate("ou(1/2)", UNIT, noise_variance=0.25)["mse_lower"].leading


def test_a_fitted_model_stands_for_its_problem():
    rng = np.random.default_rng(0)
    X = rng.random((40, 2))
    model = tw.fit(X, np.sin(4 * X.sum(axis=1)) + rng.normal(0, 0.2, 40), "se")
    assert tw.bounds(model, n=20)["mse_lc"].value == pytest.approx(model.learning_curve(20)["mse_lc"].value)
    stated = {"density": UNIT, "dim": 2, "noise_variance": model.noise_variance}
    assert (
        tw.bounds(model, UNIT, n=9, quantities="mse_lc")["mse_lc"]
        == tw.bounds(model.kernel, n=9, quantities="mse_lc", **stated)["mse_lc"]
    )
    assert model.plot(ax=(ax := Figure().subplots())) is ax.figure and ax.has_data()


def test_help_shows_the_keywords_of_a_problem():
    for function in (tw.spectrum, tw.bounds, tw.rate, tw.derive, tw.simulate, tw.samples, tw.report, tw.check):
        assert {"domain", "dim", "data", "encoding"} <= inspect.signature(function).parameters.keys()


def test_a_long_command_counts_its_seconds_on_a_terminal(monkeypatch):
    terminal = type("Terminal", (io.StringIO,), {"isatty": lambda _: True})()
    monkeypatch.setattr("sys.stderr", terminal)
    monkeypatch.setattr(waiting, "_QUIET_SECONDS", 0.0)
    with waiting.counting_seconds():
        for _ in range(3000):
            time.sleep(0.01 * (not terminal.getvalue()))
    assert terminal.getvalue().startswith("\rWorking") and terminal.getvalue().endswith(" \r")


def test_a_density_or_a_true_function_written_for_one_point_is_applied_to_each():
    spectrum = tw.spectrum("x*y", lambda x: np.sum(2 * x), domain=(0, 1))
    assert float(spectrum.eigenvalues(1)[0]) == pytest.approx(1 / 2, rel=1e-9)

    setting = {"n": 10, "noise_variance": 1, "quantities": "truth_bias_predicted"}
    by_function, by_formula = (
        tw.bounds("wiener", "uniform(0, 1)", truth=truth, **setting)["truth_bias_predicted"].value[0]
        for truth in (lambda x: np.linalg.norm(x) ** 2, "x^2")
    )
    assert by_function == pytest.approx(by_formula, rel=1e-6)

"""The lower bounds, the approximations and the ridge predictions that `bounds` gives under test inputs."""

import warnings

import mpmath as mp
import numpy as np
import pytest
import scipy

import theorywb as tw
from theorywb.base.estimate import working_precision
from theorywb.theory.question import Question

pytestmark = pytest.mark.filterwarnings("ignore::theorywb.Notice")

PREDICTED = ["truth_bias_predicted", "truth_variance_predicted"]
AT_THE_END = {"kernel": "wiener", "density": "uniform(0, 1)", "test_density": "point(1)"}


def values(curves, *names):
    return [float(curves.rows[0].quantities[name].value) for name in names]


def exponential_kernel(x, y, length=0.5):
    return np.exp(-abs(x[:, None] - y) / length)


def test_brownian_motion_at_its_end_has_the_closed_forms():
    def at_the_end(z):
        return np.tanh(np.sqrt(z)) / np.sqrt(z)

    lower_z = scipy.optimize.brentq(lambda z: z + z * at_the_end(z) / 2 - 400, 1, 400)
    upper_z = scipy.optimize.brentq(lambda z: z + np.log(np.cosh(np.sqrt(z))) - 400, 1, 400)
    expected = [at_the_end(400), at_the_end(lower_z), at_the_end(upper_z), 3 * at_the_end(800) / 8]
    names = ["mse_lower", "mse_lc", "mse_uc", "gibbs_squared_lower"]
    curves = tw.bounds(**AT_THE_END, n=400, noise_variance=1, quantities=names)
    assert values(curves, *names) == pytest.approx(expected, rel=1e-9)
    assert all(curves[name].error_kind == "estimate" for name in names)


def test_the_lower_bounds_lie_below_a_simulation():
    random = np.random.default_rng(0)
    test_points = np.linspace(0.5, 1.5, 41)[1::2]
    means = []
    for x in random.random((300, 12)):
        cross = exponential_kernel(x, test_points)
        means.append(1 - (cross * np.linalg.solve(exponential_kernel(x, x) + 0.01 * np.eye(12), cross)).sum(0).mean())
    names = ["mse_lower", "mse_lower_noise_free", "gibbs_squared_lower"]
    curves = tw.bounds("ou(0.5)", "uniform(0, 1)", test_data=test_points, n=12, noise_variance=0.01, quantities=names)
    lower, noise_free, gibbs = values(curves, *names)
    assert 0.7 * np.mean(means) < lower < np.mean(means)
    assert gibbs < np.mean(means) / 0.01
    # Without noise the value at 1 is known, and predicts the others beyond it.
    assert noise_free == pytest.approx(np.mean(1 - np.exp(-4 * (test_points - 1).clip(0))), rel=1e-4)


def test_without_noise_the_eigenvalues_under_the_test_inputs_bound_the_error():
    name = "mse_lower_noise_free"
    curves = tw.bounds("wiener", "uniform(0, 3)", test_density="uniform(0, 1)", n=3, noise_variance=0, quantities=name)
    assert values(curves, name) == pytest.approx([0.5 - ((np.pi * (np.arange(3) + 0.5)) ** -2).sum()], rel=1e-8)


def test_the_predicted_bias_and_variance_are_near_a_simulation():
    random = np.random.default_rng(1)
    test_points = scipy.stats.beta(2, 5).ppf((np.arange(100) + 0.5) / 100)
    biases = []
    variances = []
    for x in random.random((200, 100)):
        smoother = np.linalg.solve(exponential_kernel(x, x) + 2 * np.eye(100), exponential_kernel(x, test_points)).T
        biases.append(np.mean((smoother @ np.sin(6 * x) - np.sin(6 * test_points)) ** 2))
        variances.append(0.3 * np.mean((smoother**2).sum(axis=1)))
    setting = {"n": 100, "noise_variance": 0.3, "ridge": 2, "truth": "sin(6*x)", "quantities": PREDICTED}
    curves = tw.bounds("ou(0.5)", "uniform(0, 1)", test_density="beta(2, 5)", **setting)
    assert values(curves, *PREDICTED) == pytest.approx([np.mean(biases), np.mean(variances)], rel=0.1)


def dense_prediction(kernel, covariance, training, test_points, n, noise, ridge):
    """Return the predicted bias and variance for a rule and test rows. `covariance` is E θ(x)θ(y)."""
    x, w = training
    eigenvalues = np.linalg.eigvalsh(np.sqrt(w)[:, None] * kernel(x, x) * np.sqrt(w))
    z = scipy.optimize.brentq(lambda z: (z * eigenvalues / (1 + z * eigenvalues)).sum() + ridge * z - n, 0, n / ridge)
    squares = ((z * eigenvalues / (1 + z * eigenvalues)) ** 2).sum()

    def smoother_and_biases(t):
        smoother = np.linalg.solve(kernel(x, x) + np.diag(1 / (z * w)), kernel(x, t)).T
        of_smoother = ((smoother @ covariance(x, x) - 2 * covariance(t, x)) * smoother).sum(axis=1)
        return smoother, covariance(t, t).diagonal() + of_smoother

    smoother, biases = smoother_and_biases(test_points)
    sensitivity = np.mean(smoother**2 @ (1 / w)) / (n - squares)
    return [biases.mean() + sensitivity * smoother_and_biases(x)[1] @ w, sensitivity * noise]


def smooth_kernel(length):
    return lambda x, y: np.exp(-((x[:, None] - y) ** 2).sum(axis=-1) / (2 * length**2))


def sine(x):
    return np.sin(3 * x.reshape(len(x), -1)[:, 0])


def sine_covariance(x, y):
    return np.outer(sine(x), sine(y))


@pytest.mark.parametrize("dim", [1, 2])
@pytest.mark.parametrize("kind", ["function", "teacher"])
def test_the_prediction_agrees_with_a_dense_solve(dim, kind):
    nodes, weights = np.polynomial.legendre.leggauss(20)
    x = np.stack(np.meshgrid(*[(nodes + 1) / 2] * dim), axis=-1).reshape(-1, dim)
    w = np.prod(np.meshgrid(*[weights / 2] * dim), axis=0).ravel()
    test_points = np.random.default_rng(2).uniform(0.4, 1.2, (7, dim))
    target = {"truth": sine if dim == 1 else "sin(3*x1)"} if kind == "function" else {"teacher": "se(0.4)"}
    covariance = sine_covariance if kind == "function" else smooth_kernel(0.4)

    setting = {"n": 40, "noise_variance": 0.2, "ridge": 0.05, "quantities": PREDICTED}
    curves = tw.bounds("se(0.6)", "uniform(0, 1)", dim=dim, test_data=test_points, **target, **setting)
    expected = dense_prediction(smooth_kernel(0.6), covariance, (x, w), test_points, 40, 0.2, 0.05)
    assert values(curves, *PREDICTED) == pytest.approx(expected, rel=1e-5)


def test_labels_of_the_test_rows_are_the_true_function(tmp_path):
    random = np.random.default_rng(3)
    rows = {"training": random.normal(size=(80, 2)), "test": random.normal(1, 0.5, size=(30, 2))}
    for name, points in rows.items():
        np.savetxt(tmp_path / f"{name}.csv", np.c_[points, sine(points)], delimiter=",", header="a,b,t", comments="")
    files = {"data": tmp_path / "training.csv", "test_data": tmp_path / "test.csv", "truth_column": "t"}
    curves = tw.bounds("se(0.6)", **files, n=20, noise_variance=0.2, ridge=0.05, quantities=PREDICTED)
    training = (rows["training"], np.full(80, 1 / 80))
    expected = dense_prediction(smooth_kernel(0.6), sine_covariance, training, rows["test"], 20, 0.2, 0.05)
    assert values(curves, *PREDICTED) == pytest.approx(expected, rel=1e-6)


def test_the_best_ridge_is_the_best_under_the_test_inputs():
    problem = {"kernel": "se(0.3)", "density": "uniform(0, 1)", "truth": "x^4", "n": 50, "noise_variance": 0.1}
    names = ["ridge", "truth_mse_predicted"]
    under_test = {**problem, "test_density": "uniform(0, 0.3)", "quantities": names}
    best, least_error = values(tw.bounds(**under_test, ridge="best"), *names)
    (best_under_training,) = values(tw.bounds(**problem, ridge="best", quantities="ridge"), "ridge")
    assert best > 2 * best_under_training
    for ridge in (0.9 * best, 1.1 * best, best_under_training):
        assert values(tw.bounds(**under_test, ridge=ridge), names[1])[0] > least_error


def test_coefficients_give_the_variance_but_no_bias():
    curves = tw.bounds(**AT_THE_END, n=40, noise_variance=1, coefficients="1/(k + 1)^2", quantities=PREDICTED)
    assert list(curves.reasons) == ["truth_bias_predicted"]
    assert "--truth" in curves.reasons["truth_bias_predicted"]


def test_a_proof_is_refused_with_the_reason():
    with pytest.raises(tw.NoAnswerError, match=r"mse_lower cannot be certified.*eigenfunctions"):
        tw.bounds(**AT_THE_END, n=400, noise_variance=1, certify=True)


@pytest.mark.parametrize("ridge", [0.1, 0.5])
def test_the_prediction_for_a_draw_from_the_prior_agrees_with_the_sums_over_the_modes(ridge):
    """The modes of Brownian motion all have the square 2 at its end."""
    n = 50
    noise = 0.1
    eigenvalues = (np.pi * (np.arange(200_000) + 0.5)) ** -2.0
    z = scipy.optimize.brentq(lambda z: np.sqrt(z) * np.tanh(np.sqrt(z)) / 2 + ridge * z - n, 1, n / ridge)
    learnt = z * eigenvalues / (1 + z * eigenvalues)
    unlearnt = 0.5 - eigenvalues @ (learnt * (2 - learnt))
    expected = 2 * unlearnt + (unlearnt + noise) * 2 * (learnt @ learnt) / (n - learnt @ learnt)
    with working_precision(None):
        curve = Question.read(**AT_THE_END, noise_variance=noise, ridge=ridge).curve(10)
        predicted = curve.regression.mse(mp.mpf(n), mp.mpf(noise), mp.mpf(ridge))
    assert float(predicted.value) == pytest.approx(expected, rel=1e-8)


def test_few_digits_get_a_notice_only_if_more_were_asked_for():
    problem = {"kernel": "matern(3/2, 0.3)", "density": "uniform(0, 1)", "test_density": "point(0.9)"}
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        curves = tw.bounds(**problem, n=1e12, noise_variance=0.1)
    assert 1 <= curves["gibbs_squared_lower"].digits < 6
    with pytest.warns(tw.Notice, match="of the 6 digits"):
        tw.bounds(**problem, n=1e12, noise_variance=0.1, digits=6)


def test_digits_beyond_double_precision_get_a_notice():
    with pytest.warns(tw.Notice, match="double precision"):
        curves = tw.bounds(**AT_THE_END, n=400, noise_variance=1, digits=30, quantities="mse_lower")
    assert values(curves, "mse_lower") == pytest.approx([np.tanh(20) / 20], rel=1e-11)


def test_the_summary_has_one_note_for_the_quantities_that_do_not_carry_over():
    curves = tw.bounds(**AT_THE_END, n=400, noise_variance=1)
    summary = " ".join(str(curves).split())
    assert summary.index("mse_lower") < summary.index("other quantities do not carry over")
    assert "information" not in summary
    assert "training inputs alone" in curves.reasons["information"]

import mpmath as mp
import numpy as np
import pytest
import scipy.stats
from estimates import solved
from scipy import special

import theorywb as tw
from theorywb.model.problem import Problem
from theorywb.paper.quadrature_study import nystrom_eigenvalues, uniform_panel_eigenvalues

UNIT = "uniform(0, 1)"
WIENER = 1 / (np.pi * (np.arange(100) + 0.5)) ** 2


def assert_covers(found, truth, tolerance, known_to=0.0):
    """The error covers the truth, which is itself known to a relative accuracy, and is within a relative tolerance."""
    assert np.all(abs(found.value - truth) <= found.error + known_to * abs(truth))
    assert np.all(found.error <= tolerance * abs(truth))


def test_a_kink_converges_spectrally_where_nystrom_is_second_order():
    problem = Problem.read("min(x, y)", UNIT)
    plain = [abs(nystrom_eigenvalues(problem, nodes)[5] / WIENER[5] - 1) for nodes in (50, 100)]
    panels = [abs(uniform_panel_eigenvalues(problem, 2, nodes)[5] / WIENER[5] - 1) for nodes in (6, 12, 18)]
    assert plain[0] / plain[1] == pytest.approx(4, rel=0.1)
    assert panels[0] > 1e4 * panels[1] > 1e8 * panels[2]


def test_a_hundred_eigenvalues_of_a_kinked_kernel():
    assert_covers(solved("min(x, y)", UNIT).eigenvalues(100), WIENER, 1e-10)


@pytest.mark.slow
def test_eigenvalues_far_below_rounding():
    found = solved("exp(-(x-y)^2)", "exp(-x^2)").eigenvalues(100, digits=12)
    with mp.workdps(30):
        assert_covers(found, np.array([float(mp.phi ** -(2 * k + 1)) for k in range(100)]), 1e-12)


@pytest.mark.slow
def test_eigenvalues_that_underflow_come_as_mpf():
    found = solved("periodic(1, 1e4)", UNIT).eigenvalues(81)[-1]
    assert_covers(found, mp.besseli(40, mp.mpf("1e-8")) * mp.exp(-mp.mpf("1e-8")), 1e-10, known_to=1e-14)
    assert found.value < mp.mpf("1e-350")


def test_a_fractional_kink():
    found = solved("fbm(hurst=0.25)", UNIT).eigenvalues(20)[[0, 19]]
    assert_covers(found, np.array([0.44371136, 0.0013110411]), 1e-9, known_to=1e-7)


@pytest.mark.parametrize("tent", ["max(0, 1 - 2*r)", lambda x, y: np.maximum(0, 1 - 2 * abs(x - y))])
@pytest.mark.slow
def test_kinks_off_the_diagonal_change_the_constant(tent):
    spectrum = solved(tent, UNIT)
    assert_covers(spectrum.eigenvalues(20)[19], 0.001044587440249897, 1e-10)
    assert_covers(spectrum.logdet(10**30), (1 + np.sqrt(3)) / np.sqrt(2) * 1e15, 1e-6, known_to=1e-13)
    assert spectrum.tail.startswith("fitted")


@pytest.mark.slow
def test_a_finite_rank_stays_finite():
    spectrum = solved("(1 + x*y)^2", "normal(0, 1)")
    assert spectrum.rank == 3
    assert_covers(spectrum.eigenvalues(10), np.array([2 + np.sqrt(2), 2, 2 - np.sqrt(2)]), 1e-12)
    assert tw.bounds(spectrum, n=1e30, noise_variance=1)["effective_dimension"].value == pytest.approx(3, abs=1e-11)


def test_a_faint_smooth_term_is_not_taken_for_a_finite_rank():
    assert solved("1 + 1e-40*se(1)", UNIT).rank is None


def test_a_callable_says_how_far_it_can_go():
    spectrum = solved(lambda x, y: (1 + x * y) ** 2, scipy.stats.norm())
    assert_covers(spectrum.logdet(1000), np.log((1 + 4e3 + 2e6) * 2001), 1e-10)
    with pytest.raises(tw.NoAnswerError, match=r"only for n/noise_variance up to about 1e1\d"):
        spectrum.logdet(10**30)
    hidden = spectrum.eigenvalues(5)[3:]
    assert (hidden.value == 0).all() and (hidden.error < 1e-11).all()


@pytest.mark.slow
def test_a_crossover_beyond_the_resolved_modes_follows_the_rougher_kernel():
    found = solved("1e-7*ou(1) + matern(3/2, 0.3)", UNIT).logdet(10**60)
    assert_covers(found, np.sqrt(2e-7) * 1e30, 1e-3)


@pytest.mark.slow
def test_heavy_tails_get_a_wider_error_and_say_that_the_law_is_fitted(cli):
    run = cli("bounds", "ou(1)", "--density", "cauchy(0, 1)", "--noise-variance", 1, "--n", "1e20", "--json")
    found = run.json["rows"][0]["quantities"]["effective_dimension"]
    # Widom's count of modes, with the whole spectral density 2/(1 + ω²), is off by a bounded number.
    with mp.workdps(25):
        scale = 2e20 / mp.pi
        edges = [0, *(10**j for j in range(-1, 30))]
        count = mp.quad(lambda x: scale / (1 + x**2) / mp.sqrt(1 + scale / (1 + x**2)), edges)
    assert abs(float(found["value"]) - count) < float(found["error"]) < 0.02 * count
    assert run.json["tail"].startswith("fitted")
    assert "digits aimed at" in run.stderr


def test_a_defect_that_sampling_misses_is_found_in_the_pivots():
    with pytest.raises(tw.InputError, match="not positive semidefinite"):
        solved("se(1) - 1e-14*cos(20*(x - y))", UNIT).eigenvalues(20)


@pytest.mark.parametrize("method", ["numeric", "exact"])
def test_eigenfunctions_of_a_kinked_kernel_anywhere(method):
    x = np.array([0, 1e-9, 0.1, 0.5, 0.77, 1, 1.5])
    found = tw.spectrum("min(x, y)", UNIT, method=method).eigenfunctions(x, 12)
    truth = np.sqrt(2) * np.sin(np.pi * (np.arange(12) + 0.5) * np.minimum(x, 1)[:, None])
    assert found.shape == (7, 12)
    assert (abs(found - truth) <= found.error + 1e-14).all()
    assert found.error.max() < 1e-8


@pytest.mark.parametrize("method", ["numeric", "exact"])
def test_eigenfunctions_on_the_whole_line(method):
    x, k = np.array([-9, -2.5, 0, 0.3, 4, 12])[:, None], np.arange(8)
    c = np.sqrt(5) / 2
    hermite = special.eval_hermite(k, np.sqrt(2 * c) * x) * np.sqrt(np.sqrt(2 * c) / (2.0**k * special.factorial(k)))
    truth = (-1) ** k * hermite * np.exp(-(c - 0.5) * x**2)
    found = tw.spectrum("exp(-(x-y)^2)", "exp(-x^2)", method=method).eigenfunctions(x[:, 0], 8)
    assert (abs(found - truth) <= found.error + 1e-14).all()
    assert found.error.max() < 1e-8


def test_repeated_eigenvalues_get_orthonormal_eigenfunctions():
    nodes, weights = np.polynomial.legendre.leggauss(60)
    found = solved("periodic(2, 1)", "uniform(-1, 1)").eigenfunctions(nodes, 6)
    np.testing.assert_allclose(found.T @ (found * weights[:, None] / 2), np.eye(6), atol=1e-10)
    assert found.error.max() < 1e-8


def test_eigenfunctions_of_a_fractional_kernel_under_a_singular_density_solve_the_equation():
    spectrum = solved("fbm(0.3)", "beta(0.5, 1)")
    nodes, weights = np.polynomial.legendre.leggauss(200)
    u, weights = special.betainc(4, 4, (nodes + 1) / 2), weights * 70 * ((1 - nodes**2) / 4) ** 3
    y = np.concatenate([0.6 * u, 0.6 + 0.4 * u]) ** 2  # √y is uniform; the kink is at 0.36
    kernel = (0.36**0.6 + y**0.6 - abs(0.36 - y) ** 0.6) / 2
    applied = (np.concatenate([0.6 * weights, 0.4 * weights]) * kernel) @ spectrum.eigenfunctions(y, 3)
    at_point = spectrum.eigenfunctions([0.36], 3)
    assert (abs(applied / spectrum.eigenvalues(3).value - at_point[0]) <= at_point.error[0] + 1e-10).all()
    assert at_point.error.max() < 1e-7


def test_white_noise_in_a_callable_is_refused_and_a_rough_kernel_is_not():
    with pytest.raises(tw.InputError, match="white noise"):
        tw.spectrum(lambda x, y: np.exp(-((x - y) ** 2)) + 0.01 * (x == y), "normal(0, 1)")
    assert tw.spectrum(lambda x, y: np.exp(-(abs(x - y) ** 0.02)), "normal(0, 1)").method == "numeric"


@pytest.mark.slow
def test_endless_oscillation_is_neither_called_invalid_nor_given_false_eigenvalues():
    """The rank is 2, and the eigenvalues are (1 ± |E exp(2i/x)|)/2. Near 0 no panel resolves it."""
    size = float(abs(mp.expint(2, -2j)))
    found = tw.spectrum("cos(1/x - 1/y)", "uniform(0, 1)", method="numeric").eigenvalues(3)
    assert (abs(found.value - [(1 + size) / 2, (1 - size) / 2, 0]) <= found.error).all()
    assert found[0].error < 0.01

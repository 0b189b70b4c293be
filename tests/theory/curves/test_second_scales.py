"""`settles_at` is right or null where the spectrum has a second scale."""

import numpy as np
import pytest

import theorywb as tw

UNIT = "uniform(0, 1)"
N = tw.symbols("n")


def information(*problem, **options):
    return tw.rate(*problem, **options, noise_variance=1, quantities="information")


def assert_settles_at_the_last_miss(rate, log_values, widths):
    """Compare with ½Σlog(1 + nλ), as an integral over eigenvalues that stand for `widths` indices each."""
    n = np.geomspace(rate.settles_at / 2, rate.settles_at * 1e8, 40)
    direct = np.array([np.logaddexp(0, np.log(one) + log_values) @ widths / 2 for one in n])
    misses = abs(direct / (float(rate.leading.subs(N, 1)) * n ** float(rate.leading.as_coeff_exponent(N)[1])) - 1)
    assert misses[0] > 0.1 and misses[n > rate.settles_at].max() < 0.102


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "factor"),
    [
        ("k^-2 + 1e-40*exp(-k/3e20)", lambda k: 1 + 1e-40 * k**2 * np.exp(-k / 3e20)),
        ("k^-2*(1 + 5*(k > 1e9)*(k < 2e9))", lambda k: 1 + 5 * (k > 1e9) * (k < 2e9)),
    ],
)
def test_a_late_feature_of_given_eigenvalues(formula, factor):
    k = np.exp(np.arange(0, 90, 0.002))
    rate = information(eigenvalues=formula, first_index=1)["information"]
    assert_settles_at_the_last_miss(rate, np.log(factor(k) / k**2), 0.002 * k)


@pytest.mark.slow
def test_a_faint_narrow_term_of_a_closed_form():
    """On the unit interval, the k-th eigenvalue is close to the spectral density at πk."""
    k = np.exp(np.arange(0, 60, 0.002))
    squares = (np.pi * k) ** 2
    density = 2 / (1 + squares) + 1e-3 * 4 * (3**0.5 * 1e4) ** 3 / (3e8 + squares) ** 2
    rate = information("ou(1) + 1e-3*matern(3/2, 1e-4)", UNIT)["information"]
    assert_settles_at_the_last_miss(rate, np.log(density), 0.002 * k)


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["matern(3/2, 1) + 1e-6*se(0.001)", "matern(3/2, 1)*(1 + 1e-6*se(0.001))"])
def test_a_term_that_is_too_narrow_for_the_solver(kernel):
    rates = information(kernel, UNIT)
    assert rates["information"].settles_at is None and "second scale" in rates.notes[-1]


def test_a_second_term_that_is_resolved_leaves_an_answer():
    spectrum = tw.spectrum("ou(1) + se(1)", UNIT)
    rate = information(spectrum)["information"]
    n = [rate.settles_at / 2, rate.settles_at]
    values = tw.bounds(spectrum, n=n, noise_variance=1, quantities="information", digits=4)["information"].value
    before, after = abs(values / [float(rate.leading.subs(N, one)) for one in n] - 1)
    assert before > 0.1 > after

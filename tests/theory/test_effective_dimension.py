"""The effective dimension is Σ λ/(λ + ρ/n) for every ridge ρ, whatever the noise is."""

import numpy as np
import pytest
import sympy as sp

import theorywb as tw

NAME = "effective_dimension"
WIENER = ("wiener", "uniform(0, 1)")
N = tw.symbols("n")


def of_wiener(n, ridge):
    """Σ 1/(1 + π²(k + ½)²/z) at z = n/ρ, by the partial fractions of tanh."""
    root = np.sqrt(n / ridge)
    return root * np.tanh(root) / 2


@pytest.mark.parametrize("noise", [0, 0.5, "1/n"])
@pytest.mark.parametrize(("ridge", "value"), [(0.01, 0.01), ("1/sqrt(n)", 0.1), ("n/50", 2)])
def test_it_is_the_direct_sum(noise, ridge, value):
    eigenvalues = np.array([3, 1, 1, 0.01, 1e-4])
    curves = tw.bounds(eigenvalues=list(eigenvalues), n=100, noise_variance=noise, ridge=ridge)
    assert curves[NAME].value[0] == pytest.approx(np.sum(eigenvalues / (eigenvalues + value / 100)), rel=1e-12)


@pytest.mark.parametrize("method", ["exact", "numeric"])
def test_a_definition_agrees_with_it_through_z(method):
    define = {"direct": "sum(z*lambda_k/(1 + z*lambda_k))", "share": f"{NAME}/n"}
    curves = tw.bounds(*WIENER, n=50, noise_variance=0, ridge=0.3, quantities=NAME, define=define, method=method)
    for name, factor in ((NAME, 1), ("direct", 1), ("share", 50)):
        assert curves[name].value[0] * factor == pytest.approx(of_wiener(50, 0.3), rel=1e-9)


@pytest.mark.filterwarnings("error::theorywb.Notice")
def test_it_takes_the_best_ridge_with_its_error():
    curves = tw.bounds(*WIENER, n=200, noise_variance=0.1, ridge="best", truth="x^2", quantities=[NAME, "ridge"])
    ridge = curves["ridge"]
    expected = of_wiener(200, ridge.value[0])
    assert curves[NAME].value[0] == pytest.approx(expected, rel=1e-9)
    assert curves[NAME].error[0] >= 0.9 * (expected - of_wiener(200, ridge.value[0] + ridge.error[0]))


@pytest.mark.filterwarnings("ignore::theorywb.Notice")
def test_z_is_n_over_the_best_ridge():
    define = {"direct": "sum(z*lambda_k/(1 + z*lambda_k))"}
    curves = tw.bounds(*WIENER, n=200, noise_variance=0.1, ridge="best", truth="x^2", quantities=NAME, define=define)
    assert curves["direct"].value[0] == pytest.approx(curves[NAME].value[0], rel=1e-9)


def test_without_a_ridge_it_is_the_rank_or_is_said_to_be_infinite():
    cubic = ("polynomial(3, 1)", "uniform(0, 1)")
    assert tw.bounds(*cubic, n=10, noise_variance=0, quantities=NAME)[NAME].value[0] == 4
    assert tw.rate(*cubic, noise_variance=1, ridge=0, quantity=NAME)[NAME].leading == 4
    assert "infinite" in tw.bounds(*WIENER, n=10, noise_variance=1, ridge=0, quantities=NAME).reasons[NAME]
    assert "infinite" in " ".join(tw.rate(*WIENER, noise_variance=0, quantity=NAME).notes)


@pytest.mark.parametrize(
    ("ridge", "expected"),
    [(4, sp.sqrt(N) / 4), ("1/n", N / 2), ("n/4", sp.tanh(2)), ("n^2", 1 / (2 * N))],
)
def test_its_rate_follows_the_ridge(ridge, expected):
    leading = tw.rate(*WIENER, noise_variance=0, ridge=ridge, quantity=NAME)[NAME].leading
    assert float((leading / expected).subs(N, 7)) == pytest.approx(1, rel=1e-9)


@pytest.mark.parametrize(("noise", "coefficients"), [(1, "k^-1.5"), (0, "k^-0.7")])
def test_its_rate_with_the_best_ridge_is_that_of_its_values(noise, coefficients):
    question = {"eigenvalues": "k^-2", "first_index": 1, "coefficients": coefficients, "ridge": "best"}
    leading = tw.rate(**question, noise_variance=noise, quantity=NAME)[NAME].leading
    value = tw.bounds(**question, noise_variance=noise, n=1e9, quantities=NAME)[NAME].value[0]
    assert value == pytest.approx(float(leading.subs(N, 10**9)), rel=0.01)


def test_claims_see_the_ridge_and_not_the_noise():
    claims = [
        f"{NAME} == sum(z*lambda_k/(1 + z*lambda_k))",
        f"{NAME} ~ sqrt(n/rho)/2",
        f"{NAME} == sum(lambda_k/(lambda_k + noise_variance/n))",
    ]
    verdicts = tw.check(*WIENER, noise_variance=1, ridge="rho", claim=claims)
    assert [judgement.verdict for judgement in verdicts.claims] == ["proved", "proved", "refuted"]

import mpmath as mp
import numpy as np
import pytest

import theorywb as tw


def sums(eigenvalues, n, s):
    """The quantities as the paper writes them: sums over the eigenvalues."""

    def risk(z):
        return mp.fsum(mp.log1p(z * e) + z * e / (1 + z * e) for e in eigenvalues) / 2

    z = n / s
    return {
        "information": mp.fsum(mp.log1p(z * e) for e in eigenvalues) / 2,
        "risk_upper": risk(z),
        "risk_upper_printed": risk(z / 2),
        "gibbs_hellinger_upper": risk(z) / n,
        "gibbs_squared_lower": mp.fsum(e * (1 + z * e) / (1 + 2 * z * e) ** 2 for e in eigenvalues) / (2 * s),
        "effective_dimension": mp.fsum(z * e / (1 + z * e) for e in eigenvalues),
        "mse_lower": mp.fsum(e / (1 + z * e) for e in eigenvalues),
    }


@pytest.mark.parametrize("n", ["1e-6", "7", "1e100"])
def test_the_gaussian_example_to_fifty_digits(cli, n):
    problem = ["exp(-(x-y)^2)", "--density", "exp(-x^2)", "--no-normalize"]
    run = cli("bounds", *problem, "--noise-variance", "0.3", "--n", n, "--digits", 50, "--json")
    found = run.json["rows"][0]["quantities"]
    assert run.status == 0
    with mp.workdps(80):
        eigenvalues = [mp.sqrt(mp.pi) / mp.phi ** (2 * k + 1) for k in range(500)]
        for name, truth in sums(eigenvalues, mp.mpf(n), mp.mpf("0.3")).items():
            assert abs(mp.mpf(found[name]["value"]) - truth) <= mp.mpf(found[name]["error"]) <= truth * 1e-50
    assert found["risk_upper"]["kind"] == "upper"
    assert found["gibbs_squared_lower"]["kind"] == "formal"


@pytest.mark.parametrize("method", ["exact", "numeric"])
def test_the_wiener_example_is_equation_19(method):
    n = np.array([1, 1e3, 1e12, 1e100])
    found = tw.bounds("min(x, y)", "uniform(0, 1)", n=n, noise_variance=0.5, method=method)["risk_upper_printed"]
    w = np.sqrt(n)
    truth = (np.logaddexp(w, -w) - np.log(2)) / 2 + w * np.tanh(w) / 4
    assert (abs(found.value - truth) <= found.error + 4e-16 * truth).all()
    assert found.digits > 10


def test_precision_is_left_as_it_was_found():
    before = mp.mp.prec
    tw.bounds("min(x, y)", "uniform(0, 1)", n=10, noise_variance=1, digits=80)
    assert mp.mp.prec == before

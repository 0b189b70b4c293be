"""Sums over the eigenvalues that diverge get no rate and no value."""

import pytest

from theorywb.theory.large_n import LargeN
from theorywb.theory.own.convergence import converges
from theorywb.theory.question import Question

WIENER = {"kernel": "wiener", "density": "uniform(0, 1)"}
GEOMETRIC = {"eigenvalues": "2^-k/4"}
WITH_LOGARITHM = {"eigenvalues": "1/(k*log(k + 1)^2)^2", "first_index": 1}
ANY_POWER = {"eigenvalues": "k^-a", "first_index": 1}


def asked(problem):
    return LargeN(Question.read(**{"kernel": None, "density": None, **problem}, noise_variance=1, symbolic=True))


@pytest.mark.parametrize(
    ("problem", "terms", "expected"),
    [
        (WIENER, "1", False),
        (WIENER, "log(2 + n*lambda_k)", False),
        (WIENER, "lambda_k + 1e-400", False),
        (WIENER, "lambda_k^0.4", False),
        (WIENER, "sqrt(lambda_k)", False),
        (WIENER, "sqrt(lambda_k)/log(1/lambda_k)", False),
        (WIENER, "sqrt(lambda_k)/log(1/lambda_k)^2", True),
        (WIENER, "lambda_k^0.6", True),
        (WIENER, "1 - exp(-n*lambda_k)", True),
        (WIENER, "min(lambda_k, 1/n)", True),
        (WIENER, "lambda_k > 1/n", True),
        (WIENER, "lambda_k/sum(lambda_k)", True),
        (WIENER, "lambda_k^p", None),
        (WIENER, "lambda_k^(1/n)", None),
        (WIENER, "lambda_k/((c - 1)^2 + lambda_k)", None),
        (GEOMETRIC, "lambda_k^p", True),
        (GEOMETRIC, "1/log(lambda_k)", False),
        (GEOMETRIC, "1/log(lambda_k)^2", True),
        (WITH_LOGARITHM, "sqrt(lambda_k)", True),
        (ANY_POWER, "sqrt(lambda_k)", None),
        (ANY_POWER, "lambda_k^(2/a)", True),
        ({"eigenvalues": [1, 2]}, "1", True),
    ],
)
def test_convergence_is_that_of_the_integral_test(problem, terms, expected):
    spectrum = asked(problem)
    total = spectrum.question.language.read(f"sum({terms})", "The sum")
    assert converges(total, spectrum) is expected


def test_a_sum_that_cancels_is_still_listed():
    language = asked({**WIENER, "define": {"q": "sum(1) - sum(1)"}}).question.language
    assert {total.args[0] for total in language.sums_in("q + 0*sum(2)")} == {1, 2}

"""Sums over the eigenvalues that diverge get no rate and no value, and no law is claimed where it fails."""

import numpy as np
import pytest
import sympy as sp

import theorywb as tw
from theorywb.theory.question import Question
from theorywb.theory.rates.large_n import LargeN
from theorywb.theory.rates.user_formulas import LawFinder
from theorywb.theory.user_formulas.convergence import converges

N = tw.symbols("n")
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


@pytest.mark.parametrize("formula", ["sum(log(2 + n*lambda_k))", "n*sum(1)", "sum(lambda_k^0.4)", "sum(1) - sum(1)"])
def test_a_divergent_sum_has_no_rate(formula):
    rates = tw.rate(**WIENER, noise_variance=1, define={"q": formula}, quantities="q")
    assert not rates and "diverges" in rates.notes[-1]


@pytest.mark.parametrize("formula", ["sum(log(2 + n*lambda_k))", "sum(lambda_k^0.4)", "sum(lambda_k + 1e-400)"])
def test_a_divergent_sum_has_no_value(formula):
    with pytest.raises(tw.InputError, match="diverges"):
        tw.bounds(**WIENER, n=10, noise_variance=1, define={"q": formula}, quantities="q")


def law_of(problem, formula, **values):
    spectrum = asked(problem)
    expr = spectrum.question.language.read(formula, "The formula")
    at = {tw.symbols(name): sp.S(value) for name, value in values.items()}
    law = LawFinder(spectrum, at=at).law_of(expr)
    return law and law.formula(N)


PINNED = {"kernel": "min(x, y) - c*x*y", "density": "uniform(0, 1)"}
SQUARES = {"eigenvalues": "k^-2", "first_index": 1}


@pytest.mark.parametrize(
    ("problem", "formula"),
    [
        (PINNED, "information - sqrt(n)/2"),  # it has a logarithm at c = 1
        (WIENER, "information/((a - 1)*n + 1)"),
        ({"eigenvalues": "q^k/(k + 1)^2"}, "information"),  # a power of n at q = 1
        ({"eigenvalues": "k^-a/log(k + 1)^2", "first_index": 1}, "information/n^(1/a)"),  # a may be 1
        (WIENER, "sum(min(lambda_k, 1/n) + (n > 1e30)*lambda_k)"),  # it scales at every moderate n
        (WIENER, "sum((n*lambda_k)^1.5/(1 - n*lambda_k)^2)"),  # a pole passes the eigenvalues
        (SQUARES, "log(abs(information - pi*sqrt(n)/2))"),
        (SQUARES, "(information - pi*sqrt(n)/2)/(effective_dimension - pi*sqrt(n)/2)"),
        (SQUARES, "information > pi*sqrt(n)/2"),
    ],
)
def test_no_law_is_claimed_that_a_parameter_or_a_remainder_could_break(problem, formula):
    assert law_of(problem, formula) is None


def test_a_law_that_survives_the_end_of_a_range_is_kept():
    assert law_of(PINNED, "1/information") == 2 / sp.sqrt(N)


def test_a_geometric_decay_leaves_a_ripple_in_the_effective_dimension():
    problem = {"kernel": "se(1)", "density": "normal(0, 1)"}
    assert law_of(problem, "effective_dimension - log(n)/log((3 + sqrt(5))/2)") == 0  # only of a lower order than log n


@pytest.mark.parametrize(
    ("terms", "function"),
    [
        ("1 - exp(-n*lambda_k)", lambda t: -np.expm1(-t)),
        ("n*max(0, min(lambda_k, 2/n) - 1/n)", lambda t: np.clip(t - 1, 0, 1)),
        ("exp(-(n*lambda_k - 50)^2)*n*lambda_k", lambda t: np.exp(-((t - 50) ** 2)) * t),
    ],
)
def test_the_law_of_a_sum_is_that_of_a_direct_one(terms, function):
    n = 10**8
    direct = function(n / (np.pi * (np.arange(2_000_000) + 0.5)) ** 2).sum()
    assert float(law_of(WIENER, f"sum({terms})").subs(N, n)) == pytest.approx(direct, rel=2e-3)

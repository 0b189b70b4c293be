"""Identities between algebraic numbers, and between roots of formulas with parameters."""

import random

import pytest
import sympy as sp

import theorywb as tw
from theorywb.algebra.radicals import is_zero_with_roots
from theorywb.formulas.formula import Scope, expression

TINY = sp.Rational(1, 10**200)  # below the precision of the first, quick rejection


def read(text):
    return expression(text, Scope(signed=frozenset("c")))


IDENTITIES = [
    ("sqrt(3 + 2*sqrt(2))", "1 + sqrt(2)"),
    ("sqrt(2/(3 + sqrt(5)))*sqrt(pi)", "sqrt(pi)/(2*cos(pi/5))"),
    ("sqrt(pi*(3 + sqrt(5))/2)", "sqrt(pi)*(1 + sqrt(5))/2"),
    ("sqrt(10 + 2*sqrt(6) + 2*sqrt(10) + 2*sqrt(15))", "sqrt(2) + sqrt(3) + sqrt(5)"),
    ("sqrt(5) + sqrt(22 + 2*sqrt(5))", "sqrt(11 + 2*sqrt(29)) + sqrt(16 - 2*sqrt(29) + 2*sqrt(55 - 10*sqrt(29)))"),
    ("(2^(1/3) - 1)^(1/3)", "(1/9)^(1/3) - (2/9)^(1/3) + (4/9)^(1/3)"),
    ("(sqrt(5) + 2)^(1/3) - (sqrt(5) - 2)^(1/3)", "1"),
    ("((3 + 2*5^(1/4))/(3 - 2*5^(1/4)))^(1/4)", "(5^(1/4) + 1)/(5^(1/4) - 1)"),
    ("cos(pi/7) - cos(2*pi/7) + cos(3*pi/7)", "1/2"),
    ("tan(3*pi/11) + 4*sin(2*pi/11)", "sqrt(11)"),
    ("log(b)*sqrt(3 + 2*sqrt(2))/(b + sqrt(6 + 2*sqrt(5)))", "log(b)*(1 + sqrt(2))/(b + 1 + sqrt(5))"),
    ("exp(sqrt(3 + 2*sqrt(2))) + (1 + sqrt(7 + 4*sqrt(3)))^b", "exp(1 + sqrt(2)) + (3 + sqrt(3))^b"),
    ("sqrt(a^2 + 2*a*b)", "sqrt(a)*sqrt(a + 2*b)"),
    ("sqrt(2/(1 + 4*b + sqrt(1 + 8*b)))", "2/(1 + sqrt(1 + 8*b))"),
    ("sqrt(2*(a + b + sqrt(a^2 + 2*a*b)))", "sqrt(a) + sqrt(a + 2*b)"),
    ("sqrt(2 + c^2 + 2*sqrt(1 + c^2))", "1 + sqrt(1 + c^2)"),
]


@pytest.mark.parametrize(("left", "right"), IDENTITIES)
def test_an_identity_is_proved_and_a_near_miss_is_not(left, right):
    assert is_zero_with_roots(read(left) - read(right))
    assert not is_zero_with_roots(read(left) - read(right) * (1 + TINY))


@pytest.mark.parametrize(
    "text",
    [
        "sqrt(b^2 - 2*b + 1) - (b - 1)",  # these three are 0 for large values of the parameter, but not for all
        "sqrt(b + 1 - 2*sqrt(b)) - (sqrt(b) - 1)",
        "sqrt(c^4 + c^2) - c*sqrt(c^2 + 1)",
        "sqrt(b + 42) - 7",  # it is 0 at the sample
        "(sqrt(3 + 2*sqrt(2)) - 1 - sqrt(2))/(sqrt(5 + 2*sqrt(6)) - sqrt(2) - sqrt(3))",
        "sqrt(3 + 2*sqrt(2)) - 1 - sqrt(2) + (sqrt(2) - 1)^900",
        "sqrt(1 + 1e-200 + 2e-100*sqrt(2) + 1e-200) - 1 - 1e-100*sqrt(2) + 1e-300*sqrt(3)",
    ],
)
def test_a_formula_that_is_not_always_zero_is_not_proved(text):
    assert not is_zero_with_roots(read(text))


def test_conjugates_that_are_closer_than_the_first_precision_are_told_apart():
    root = sp.sqrt(sp.expand((1 + TINY * sp.sqrt(2)) ** 2))
    assert is_zero_with_roots(root - 1 - TINY * sp.sqrt(2))
    assert not is_zero_with_roots(root - 1 + TINY * sp.sqrt(2))


def test_the_root_of_a_random_power_is_its_absolute_value():
    generator = random.Random(0)
    for _ in range(40):
        radicands = generator.sample([1, 2, 3, 5, 6, 7, 2 + sp.sqrt(2)], 3)
        number = sp.Add(*(generator.choice([-3, -1, 1, 2, 5]) * sp.sqrt(radicand) for radicand in radicands))
        size = number if float(number) > 0 else -number
        degree = generator.choice([2, 2, 3])
        root = sp.expand(size**degree) ** sp.Rational(1, degree)
        assert is_zero_with_roots(root - size), number
        assert not is_zero_with_roots(root - size + TINY * sp.sqrt(radicands[0])), number


@pytest.mark.parametrize(
    ("claim", "verdict"),
    [
        ("lambda_k == sqrt(pi)*((1 + sqrt(5))/2)^(-2*k - 1)", "proved"),
        ("lambda_k == sqrt(pi)/(2*cos(pi/5))^(2*k + 1)", "proved"),
        ("lambda_k == sqrt(pi*(3 - sqrt(5))/2)*((3 - sqrt(5))/2)^k", "proved"),
        ("lambda_k == sqrt(pi)*((sqrt(5) - 1)/2)^(2*k + 1)", "proved"),
        ("lambda_k == sqrt(pi)*((sqrt(5 + 1e-120) - 1)/2)^(2*k + 1)", "refuted"),
        ("lambda_k < sqrt(pi)*((sqrt(5) - 1)/2)^(2*k + 1)", "refuted"),
        ("1/(1 + n*lambda_k) == 1/(1 + n*sqrt(pi)*((sqrt(5) - 1)/2)^(2*k + 1))", "proved"),
        ("lambda_k + 2^(-k) == sqrt(pi)*((sqrt(5) - 1)/2)^(2*k + 1) + 2^(-k)*(1 + k*(k - 1)*(k - 2))", "refuted"),
        ("sum(lambda_k^2) == pi/sqrt(5)", "proved"),
        ("log(lambda_k) == log(pi)/2 - (2*k + 1)*log((1 + sqrt(5))/2)", "proved"),
    ],
)
def test_the_eigenvalues_of_the_gaussian_example(claim, verdict):
    (judgement,) = tw.check("exp(-(x - y)^2)", "exp(-x^2)", normalize=False, claim=claim).claims
    assert judgement.verdict == verdict


@pytest.mark.parametrize(
    ("density", "claim"),
    [
        ("normal(0, 1)", "lambda_k == 2/(1 + sqrt(1 + 8*b))*((sqrt(1 + 8*b) - 1)/(sqrt(1 + 8*b) + 1))^k"),
        (
            "normal(0, 1/(2*sqrt(a)))",
            "lambda_k == sqrt(2*a/(a + b + sqrt(a^2 + 2*a*b)))*(b/(a + b + sqrt(a^2 + 2*a*b)))^k",
        ),
    ],
)
def test_the_gaussian_eigenvalues_for_all_values_of_the_parameters(density, claim):
    (judgement,) = tw.check("exp(-b*(x - y)^2)", density, claim=claim).claims
    assert judgement.verdict == "proved"

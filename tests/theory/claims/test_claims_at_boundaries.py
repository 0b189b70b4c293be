"""Claims that fail only along a boundary between parameters, at a tie, or where their sides are not real."""

import pytest
import sympy as sp

import theorywb as tw
from theorywb.formulas.symbols import Z
from theorywb.theory.claims.interval_proofs import IntervalProver
from theorywb.theory.claims.search_range import SearchRange

WIENER = {"kernel": "min(x, y)", "density": "uniform(0, 1)"}
CUBES = {"eigenvalues": "k^-3", "first_index": 1}
POWER_LAW = {"eigenvalues": "k^-a", "first_index": 1}


def judged(claim, problem=WIENER, **options):
    return tw.check(claim=claim, **problem, **options).claims[0]


@pytest.mark.parametrize(
    ("claim", "problem", "assume"),
    [
        ("information*a/(1 + b) <= 0.4902*sqrt(n)", {**WIENER, "noise_variance": 1}, "a < b"),
        ("2^(a - b - 1/a)*b/(1 + b) <= 0.99", WIENER, "a <= b"),
        ("sum(lambda_k)*a/(1 + b) <= 0.99 + 20/(a^3*(a - 1))", POWER_LAW, "a < b"),
        ("sum(lambda_k)/(1 + b) <= 0.499", {**WIENER, "kernel": "a*min(x, y)"}, "a < b"),
        ("a*b/(1 + c)^2 <= 0.9999", WIENER, "a < b and b < c"),
        ("(a - 1)/(b - 1) <= 0.001 + 1000*(b - 1) + 0.99*(b - a)/(b - 1)", WIENER, "1 < a < b"),
    ],
)
def test_a_failure_along_a_boundary_is_found(claim, problem, assume):
    judgement = judged(claim, problem, assume=assume)
    assert judgement.verdict == "refuted"
    values = judgement.witness.parameters
    assert values["a"] < values["b"] or (assume == "a <= b" and values["a"] == values["b"])


@pytest.mark.parametrize(
    ("claim", "problem", "assume"),
    [
        ("information*a/(1 + b) <= sqrt(n)/2", {**WIENER, "noise_variance": 1}, "a < b"),
        ("tanh(a) < tanh(b) + 1/(1 + b)", WIENER, "a < b"),
        ("erf(a*b) <= erf(1/4)", WIENER, "a + b <= 1"),
        ("erf(a*b) <= erf(1/2)", WIENER, "a^2 + b^2 < 1"),
        ("sum(lambda_k)*(a - 1)/b <= 1", POWER_LAW, "a < b"),
    ],
)
def test_a_claim_that_is_true_up_to_a_boundary_passes(claim, problem, assume):
    judgement = judged(claim, problem, assume=assume)
    assert judgement, judgement.evidence


@pytest.mark.parametrize(
    ("claim", "problem", "at"),
    [
        ("lambda_k < k^-2", CUBES, 1),
        ("lambda_k < k^-2", {**POWER_LAW, "assume": "a > 2"}, 1),
        ("lambda_k < 1/27 + (k - 3)^2", CUBES, 3),
        ("lambda_k < 1/3 + (k - 1)^2", {"eigenvalues": ["1/9", 1, "1/3"]}, 1),
        ("lambda_k < 9/8 + k", {"eigenvalues": "k^2/2^k", "first_index": 0}, 0),
    ],
)
def test_a_strict_inequality_is_refuted_where_an_eigenvalue_equals_its_bound(claim, problem, at):
    judgement = judged(claim, problem)
    assert judgement.verdict == "refuted"
    assert judgement.witness.at == {"k": at}


def test_equal_sides_refute_a_strict_inequality_at_a_large_n():
    assert judged("min(n, 5000) < 5000").verdict == "refuted"


def test_a_tie_that_algebra_cannot_settle_leaves_a_strict_inequality_undecided():
    judgement = judged("sum(lambda_k)*lambda_k < pi^2/6", {"eigenvalues": "k^-2", "first_index": 1})
    assert judgement.verdict == "undecided"
    assert "k = 1" in judgement.evidence


def test_sides_that_only_come_very_close_satisfy_a_strict_inequality():
    assert judged("tanh(sqrt(n)) < 1")


@pytest.mark.parametrize(
    ("part", "not_real", "real"),
    [
        ("sqrt(2 - c)", {"assume": "c > 2"}, {"assume": "c <= 2"}),
        ("log(2 - c)", {"assume": "c <= 2"}, {"assume": "c < 2"}),
        ("asin(c)", {}, {"assume": "c <= 1"}),
        ("log(5 - n)", {}, {"n": "1..4"}),
        ("1/(n - 5)", {}, {"n": "6..inf"}),
        ("sqrt(1 - information)", {"noise_variance": 1}, {"noise_variance": 1, "n": "1..2"}),
    ],
)
def test_a_claim_is_proved_only_where_its_sides_are_real(part, not_real, real):
    for claim in (f"{part} + 1 >= {part}", f"{part} == {part}"):
        assert judged(claim, **not_real).verdict == "undecided"
        assert judged(claim, **real).verdict == "proved"


def test_an_asymptotic_claim_is_proved_only_if_its_sides_are_real_in_the_limit():
    assert judged("sqrt(5 - n) ~ sqrt(5 - n)").verdict == "undecided"
    assert judged("sqrt(2 - c)*n ~ sqrt(2 - c)*n", assume="c > 2").verdict == "undecided"
    assert judged("sqrt(n - 5) ~ sqrt(n)").verdict == "proved"


@pytest.mark.parametrize(
    ("formula", "is_continuous"),
    [(Z ** (1 / sp.log(1 + 1 / Z)) - 1, False), (Z - sp.log(1 + Z), True)],
)
def test_the_proof_near_zero_uses_the_value_there_only_if_it_is_the_limit(formula, is_continuous):
    # The power tends to 1/e, although SymPy makes it 0^0 = 1 at z = 0.
    values_at_zero = []

    def noted(value):
        values_at_zero.append(value)
        return value

    prover = IntervalProver(formula, Z, is_strict=False, written_out=noted)
    assert prover.proves(SearchRange(Z, sp.S.Zero, sp.S.One)) == is_continuous
    assert bool(values_at_zero) == is_continuous


def test_a_claim_is_tried_where_the_kernel_follows_another_formula():
    # Beyond T = 12 the kernel is constant on a part of the support, and the constant of the rate is 6/√T.
    problem = {"kernel": "min(x, y, 12)", "density": "uniform(0, T)", "noise_variance": 1}
    (judgement,) = tw.check(**problem, claim="information ~ sqrt(T*n)/2").claims
    assert judgement.verdict == "refuted"
    assert judgement.witness.parameters["T"] > 12

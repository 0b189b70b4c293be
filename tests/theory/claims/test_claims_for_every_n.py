"""Proofs for every n and every k, and upper orders, from proved eigenvalues and a bound on all the later ones."""

import random

import numpy as np
import pytest
import sympy as sp
from flint import ctx

import theorywb as tw
from theorywb.formulas.symbols import N
from theorywb.theory.claims import relations
from theorywb.theory.claims.interval_proofs import IntervalProver
from theorywb.theory.claims.rays import is_positive_on_ray
from theorywb.theory.claims.search_range import SearchRange

UNIFORM = "uniform(0, 1)"
BETA = "beta(2, 2)"
UNIT_NOISE = {"noise_variance": 1}


def judged(kernel, density, claim, **options):
    return tw.check(kernel, density, claim=claim, **options).claims[0]


class _NoProofFoundError(Exception):
    pass


@pytest.fixture
def is_proved(monkeypatch):
    """Return a function that says whether an inequality is proved, without the search that follows a failure."""

    def give_up(search):
        raise _NoProofFoundError

    monkeypatch.setattr(relations.ParameterSearch, "run", give_up)

    def attempt(*arguments, **options):
        try:
            return judged(*arguments, **options).verdict == "proved"
        except _NoProofFoundError:
            return False

    return attempt


@pytest.mark.parametrize(
    ("kernel", "density", "claim", "options"),
    [
        ("se(0.1)", UNIFORM, "information <= 1.07811*sqrt(n)", UNIT_NOISE),
        ("se(0.3)", UNIFORM, "information <= 0.3*log(n)^2", {**UNIT_NOISE, "n": "1e4..inf"}),
        ("se(0.3)", UNIFORM, "information <= sqrt(n/noise_variance)", {}),
        ("se(0.3)", UNIFORM, "logdet(z) <= z", {}),
        ("se(0.3)", UNIFORM, "logdet(z) <= 3*z*sqrt(sum(lambda_k^2))", {}),
        ("se(0.3)", UNIFORM, "logdet(z) <= 3*z*sum(tanh(lambda_k))", {}),
        ("se(0.3)", UNIFORM, "effective_dimension <= 2*information", {}),
        ("se(0.3)", UNIFORM, "mse_lower <= 2*log(1 + z)/z", {}),
        ("se(0.3)", UNIFORM, "information >= log(n)", {**UNIT_NOISE, "n": "100..inf"}),
        ("se(0.3)", UNIFORM, "information >= 0.1*log(n)^2", {**UNIT_NOISE, "n": "2..1e9"}),
        ("se(0.3)", UNIFORM, "1/(2*n) <= mse <= 4*log(2 + n)/n", UNIT_NOISE),
        ("se(0.3)", UNIFORM, "risk < 2*log(1 + n)^2", UNIT_NOISE),
        ("se(0.3)", UNIFORM, "sum(lambda_k^2) <= 0.5", {}),
        ("se(0.3)", UNIFORM, "log(lambda_k) <= 2 - k", {"first_index": 1}),
        ("rq(1, 0.3)", "beta(2, 3)", "risk_upper <= 3*log(n + 1)^2", {"noise_variance": 0.1, "n": [10, 100]}),
        ("rq(1, 0.3)", UNIFORM, "sum(lambda_k/(1 + z*lambda_k)^2) <= 2/sqrt(z)", {}),
        ("se(0.5)", UNIFORM, "information <= 2*sqrt(n)", {**UNIT_NOISE, "dim": 2}),
        ("se(1)", "laplace(0, 1)", "information <= 2*sqrt(n)", UNIT_NOISE),
        ("se(1)", "normal(0, 1)", "information <= 2*log(n + 1)^2", UNIT_NOISE),
        ("matern(3/2, 0.3)", UNIFORM, "information <= 3.8*n^(1/4)", UNIT_NOISE),
        ("matern(3/2, 1)", BETA, "information <= 2*n^(1/4)", UNIT_NOISE),
        ("matern(3/2, 1)", BETA, "lambda_k <= 3/(k + 1)^4", {}),
        (None, None, "effective_dimension <= 1.6*sqrt(z)", {"eigenvalues": "k^-2", "first_index": 1}),
    ],
)
def test_a_true_inequality_is_proved(is_proved, kernel, density, claim, options):
    assert is_proved(kernel, density, claim, **options)


def test_the_evidence_names_the_theorems_and_their_constants():
    evidence = judged("se(0.3)", UNIFORM, "information <= 1.55*log(n)^2", n="2..inf", **UNIT_NOISE).evidence
    for words in ("ρ = ", "B = ", "from n = ", "Lidskii", "for every n ≥ 2."):
        assert words in evidence
    assert evidence.count("positive semidefinite because") == 1


@pytest.mark.parametrize("claim", ["lambda_k <= 1e6*exp(-k/2)", "information == O(log(n)^2)"])
def test_a_proof_from_the_bound_alone_states_its_hypothesis(claim):
    evidence = judged("se(0.3)", UNIFORM, claim).evidence
    assert "positive semidefinite" in evidence
    assert "Lidskii" not in evidence


NEARLY_DEFINITE = "exp(-r^2) - 1e-30*cos(40*r)"


@pytest.mark.parametrize(
    ("kernel", "claim"),
    [
        (NEARLY_DEFINITE, "risk <= information"),
        (lambda x, y: np.exp(-((x - y) ** 2)), "information >= -1/n"),
    ],
)
def test_a_proof_that_needs_no_eigenvalue_states_its_hypothesis(kernel, claim):
    judgement = judged(kernel, UNIFORM, claim, **UNIT_NOISE)
    assert judgement.verdict == "proved"
    assert "assumes that the kernel is positive semidefinite" in judgement.evidence


def test_a_proof_by_signs_says_that_it_leaves_out_eigenvalues_of_zero():
    assert "over the positive eigenvalues" in judged(lambda x, y: 1 + x * y, UNIFORM, "lambda_k > 0").evidence


def eigenvalues_by_gauss_rule(profile, density):
    x, weights = np.polynomial.legendre.leggauss(300)
    x = (x + 1) / 2
    roots = np.sqrt(density(x) * weights / 2)
    return np.linalg.eigvalsh(roots[:, None] * profile(abs(x[:, None] - x)) * roots)[::-1].clip(0)


def random_problem(seed):
    """Return a kernel, a density, and their eigenvalues from a calculation that shares no code with theorywb."""
    rng = random.Random(seed)
    length = round(rng.uniform(0.15, 0.8), 2)
    kernel, profile = [
        (f"se({length})", lambda r: np.exp(-(r**2) / (2 * length**2))),
        (f"1/(1 + (r/{length})^2)", lambda r: 1 / (1 + (r / length) ** 2)),
    ][seed % 2]
    density, in_numpy = rng.choice([(UNIFORM, np.ones_like), (BETA, lambda x: 6 * x * (1 - x))])
    return kernel, density, eigenvalues_by_gauss_rule(profile, in_numpy)


@pytest.mark.parametrize("seed", range(4))
def test_the_best_constant_divides_the_proved_claims_from_the_others(is_proved, seed):
    kernel, density, eigenvalues = random_problem(seed)
    n = np.arange(1, 3000)
    k = np.arange(12)
    products = np.outer(n, eigenvalues)
    largest_ratios = {
        "information <= {}*sqrt(n)": max(np.log1p(products).sum(axis=1) / 2 / np.sqrt(n)),
        "effective_dimension <= {}*n^(1/3)": max((products / (1 + products)).sum(axis=1) / n ** (1 / 3)),
        "lambda_k <= {}/(k + 1)^3": max(eigenvalues[k] * (k + 1) ** 3),
    }
    for claim, best in largest_ratios.items():
        assert not is_proved(kernel, density, claim.format(f"{best * (1 - 1e-8):.12f}"), **UNIT_NOISE), claim
        assert is_proved(kernel, density, claim.format(f"{best * (1 + 1e-3):.12f}"), **UNIT_NOISE), claim


@pytest.mark.parametrize("seed", range(2))
def test_a_claim_that_fails_at_one_place_or_only_far_out_is_not_proved(is_proved, seed):
    kernel, density, _ = random_problem(seed)
    rng = random.Random(seed)
    at = rng.randrange(2, 10) * 10 ** rng.choice([1, 3, 6]) + 7
    index = rng.choice([5, 17, 90, 1234])
    far = f"1e{rng.randrange(35, 200)}"
    assert is_proved(kernel, density, "information <= 9*log(1 + n)^2", **UNIT_NOISE)
    assert is_proved(kernel, density, "lambda_k <= 9/(k + 1)^2")
    for claim in (
        f"information <= 9*log(1 + n)^2*min(1, abs(n - {at}))",
        f"information <= 9*log(1 + n)^2*(1 - exp(-(n - {at})^2))",
        f"logdet(z) <= 18*log(1 + z)^2*min(1, 1e9*abs(z - {at}.5)) + min(z, 1e-3)",
        f"lambda_k < 9*min(1, abs(k - {index}))/(k + 1)^2",
        f"information <= 9*log(1 + n)^2/(1 + n/{far})",
        "information <= 1000*log(1 + n)",
        f"information >= n/{far}",
        f"mse >= 1/({far}*sqrt(n))",
        f"effective_dimension <= 1000 - 1/{far}",
    ):
        assert not is_proved(kernel, density, claim, **UNIT_NOISE), claim


@pytest.mark.parametrize(
    ("kernel", "density", "claim", "options"),
    [
        # The true constant is 3.7246, which the claim's ratio approaches only beyond n = 1e12.
        ("matern(3/2, 0.3)", UNIFORM, "information <= 3.724*n^(1/4) + 1000", UNIT_NOISE),
        ("matern(3/2, 1)", BETA, "lambda_k <= 0.1/(k + 1)^4 + 2*exp(-k/100)", {}),
        ("se(0.3)", UNIFORM, "logdet(z) <= 0.999999*z", {}),  # false only near 0
        ("se(0.3)", UNIFORM, "information <= 1.52*log(n/noise_variance + 1)^2", {}),
        ("se(0.3)", UNIFORM, "risk >= information", UNIT_NOISE),
        ("se(0.3)", UNIFORM, "mse <= mse_lower", UNIT_NOISE),
        ("se(0.3)", UNIFORM, "mse >= mse_lower", {"noise_variance": 1, "ridge": 2}),
        ("se(0.3)", UNIFORM, "information >= 1", {"noise_variance": "n^2/1e9"}),  # z falls as n rises
        ("se(l)", UNIFORM, "information <= sqrt(n)", UNIT_NOISE),
    ],
)
def test_a_false_inequality_is_not_proved(is_proved, kernel, density, claim, options):
    assert not is_proved(kernel, density, claim, **options)


@pytest.mark.parametrize(
    ("kernel", "density", "claim", "options"),
    [
        ("rq(1, 0.3)", UNIFORM, "information == O(log(n)^2)", {}),
        ("rq(1, 0.3)", UNIFORM, "mse == O(log(n)/n)", {}),
        ("rq(1, 0.3)", UNIFORM, "lambda_k == O(exp(-0.7*k))", {}),
        ("se(0.3)", UNIFORM, "risk == o(log(n)^2)", {}),
        ("se(0.3)", UNIFORM, "lambda_k == O(exp(-100*k))", {}),
        ("rq(1, 0.5)", UNIFORM, "information == O(log(n)^3)", {"dim": 2}),
        ("rq(1, 1)", "normal(0, 1)", "information == O(log(n)^(5/2))", {}),
        ("matern(3/2, 0.3)", BETA, "effective_dimension == O(n^(1/4))", {}),
        ("matern(3/2, 0.3)", BETA, "lambda_k == O(k^-4)", {}),
    ],
)
def test_an_upper_order_is_proved(kernel, density, claim, options):
    assert judged(kernel, density, claim, **options).verdict == "proved"


@pytest.mark.parametrize(
    ("kernel", "density", "claim"),
    [
        ("rq(1, 0.3)", UNIFORM, "information == o(log(n)^2)"),
        ("rq(1, 0.3)", UNIFORM, "lambda_k == O(exp(-3*k))"),
        ("se(0.3)", UNIFORM, "information == O(log(n)^1.9)"),
        ("se(0.3)", UNIFORM, "lambda_k == O(exp(-k^2))"),
        ("se(0.3)", UNIFORM, "1/mse_lower == O(sqrt(n))"),
        ("se(0.3)", UNIFORM, "logdet(1 + 1/n) == o(1)"),
        ("se(0.3)", UNIFORM, "information == O((noise_variance - 1)^2*sqrt(n) + 1)"),
        ("se(0.3)", UNIFORM, "logdet(z) == O(z*cos(pi*z)^2 + 1)"),
        ("min(x, y)", UNIFORM, "logdet(z) == O(z*cos(pi*z)^2 + 1)"),
        ("min(x, y)", UNIFORM, "logdet(z) == O(z*tan(pi/2 - pi*z - 1)^2 + 1)"),  # which SymPy writes with cot
        ("min(x, y)", UNIFORM, "z*((-1)^(2*z) - 1) == O(1)"),
        ("ou(1)", BETA, "information == o(sqrt(n))"),
    ],
)
def test_a_false_order_is_not_proved(kernel, density, claim):
    assert judged(kernel, density, claim).verdict != "proved"


def test_a_formula_that_is_proved_positive_on_a_ray_is_positive_at_its_points():
    rng = random.Random(5)
    blocks = [N, sp.sqrt(N + 3), sp.log(1 + 50 * N), sp.log(N) - 4, sp.exp(-N / 90), 2 ** (-sp.sqrt(N)), sp.atan(N)]

    def random_term():
        first, second = rng.sample(blocks, 2)
        return rng.choice([-9, -1, 1, 5]) * (first + rng.randrange(3)) ** rng.choice([-1, 1, 2]) * second

    proved = 0
    with ctx.workprec(200):
        for _ in range(120):
            formula = random_term() + random_term() + random_term()
            start = sp.Integer(rng.choice([1, 2, 100, 10**4]))
            if is_positive_on_ray(formula, N, start):
                proved += 1
                for multiple in (1, 2, 10, 55, 10**3, 10**5):
                    assert formula.evalf(30, subs={N: start * multiple}) > 0, (formula, start)
    assert proved >= 15


def test_a_growth_that_is_still_negative_proves_nothing():
    prover = IntervalProver(sp.log(sp.log(sp.log(N))), N, is_strict=True)
    assert not prover.proves(SearchRange(N, sp.Integer(3), is_whole=True))
    assert prover.proves(SearchRange(N, sp.Integer(16), is_whole=True))

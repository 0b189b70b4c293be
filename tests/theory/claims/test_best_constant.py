"""`check` with `find`, against constants that are computed here without theorywb.

Brownian motion on [0, 1] has D(z) = log cosh √z and λ_k = 1/(π(k + 1/2))². Other kernels are discretised by Gauss's
rule, which is exact to rounding for the squared exponential.
"""

import csv
import json
import math

import numpy as np
import pytest
import sympy as sp
from click.testing import CliRunner
from scipy.optimize import brentq, minimize_scalar

import theorywb as tw
from theorywb.cli.problem_commands import check_command

UNIFORM = "uniform(0, 1)"
WHOLE = np.arange(1, 20_001)

# The relative accuracy of the reference values below, which are computed in double precision.
KNOWN_TO = 1e-11


def logdet(z):
    return np.logaddexp(np.sqrt(z), -np.sqrt(z)) - math.log(2)


def eigenvalues_of_se(length):
    nodes, weights = np.polynomial.legendre.leggauss(100)
    gram = np.exp(-(np.subtract.outer(nodes, nodes) ** 2) / (8 * length**2))
    return np.linalg.eigvalsh(gram * np.sqrt(np.outer(weights, weights)) / 2)[::-1].clip(0)


def information_of_se(length, n):
    return np.log1p(np.multiply.outer(n, eigenvalues_of_se(length))).sum(axis=-1) / 2


def maximum(function, low, high):
    """Return the largest value of a function that has one maximum between two positive numbers."""
    bounds = (math.log(low), math.log(high))
    return -minimize_scalar(lambda u: -function(math.exp(u)), bounds=bounds, options={"xatol": 1e-9}).fun


def find(claim, kernel="min(x, y)", noise_variance=1, **options):
    return tw.check(kernel, UNIFORM, noise_variance=noise_variance, claim=claim, find="C", **options).claims[0]


def assert_covers(judgement, truth, widest=2e-3):
    assert judgement.passed
    assert abs(judgement.constant.value - truth) <= judgement.constant.error + KNOWN_TO * abs(truth)
    assert judgement.constant.error <= widest * abs(truth)


@pytest.mark.parametrize(
    ("claim", "truth", "place"),
    [
        ("information <= C*sqrt(n)", 1 / 2, "n → ∞"),
        ("information < C*sqrt(n)", 1 / 2, "n → ∞"),
        ("information >= C*sqrt(n)", logdet(1) / 2, "n = 1"),
        ("information <= sqrt(n)/2 + C", logdet(1) / 2 - 1 / 2, "n = 1"),
        ("information >= sqrt(n)/2 - C", math.log(2) / 2, "n → ∞"),
        ("information <= n^C", 1 / 2, "n → ∞"),
        ("information <= sqrt(C*n)", 1 / 4, "n → ∞"),
        ("mse_lower <= 1/(C*sqrt(n))", 2, "n → ∞"),
        ("information <= C*(sqrt(n) - log(n))", logdet(9) / 2 / (3 - math.log(9)), "n = 9"),
        ("logdet(C*n) >= sqrt(n)", math.acosh(math.e) ** 2, "n = 1"),
        ("logdet(z) <= C*z", 1 / 2, "z → 0"),
        ("lambda_k <= C/k^2", 1 / math.pi**2, "k → ∞"),
        ("sum(lambda_k^2) <= C", 1 / 6, ""),
        ("sqrt(n)/C <= information <= C*sqrt(n)", 2 / logdet(1), "n = 1"),
        # At k = 0 these have a pole and a zero, which solving for C would cancel.
        ("lambda_k >= C/k^2", 4 / (9 * math.pi**2), "k = 1"),
        ("k*lambda_k <= C*k", 4 / (9 * math.pi**2), "k = 1"),
        # No climb leads to this narrow peak, so the search has to supply it.
        ("information <= C*sqrt(n) - 40*exp(-(n - 5000)^2)", (logdet(5000) / 2 + 40) / 5000**0.5, "n = 5000"),
    ],
)
def test_proved_constants_of_brownian_motion(claim, truth, place):
    judgement = find(claim)
    assert_covers(judgement, truth, widest=1e-8)
    assert (judgement.verdict, judgement.constant.error_kind) == ("proved", "bound")
    assert str(judgement.attained_at) == place


def test_a_maximum_inside_a_real_range():
    assert_covers(find("logdet(z) <= C*z^(3/4)"), maximum(lambda z: logdet(z) / z**0.75, 0.1, 100), widest=1e-8)


@pytest.mark.parametrize(("n", "values"), [("10,100,1000", [10, 100, 1000]), ("3..700", range(3, 701))])
def test_lists_and_ranges_of_n(n, values):
    values = np.array(values)
    ratios = logdet(values) / 2 / values**0.55
    judgement = find("information <= C*n^0.55", n=n)
    assert_covers(judgement, ratios.max())
    assert judgement.attained_at.at == {"n": values[ratios.argmax()]}


def test_the_highest_of_many_maxima():
    n = WHOLE[:100]
    judgement = find("information <= (C + sin(n))*sqrt(n)", n="1..100")
    assert_covers(judgement, (logdet(n) / 2 / np.sqrt(n) - np.sin(n)).max())


def test_a_constant_that_appears_twice():
    needed = [brentq(lambda c, n=n: c * n**0.6 + c**3 - logdet(n) / 2, 0, 1, xtol=1e-14) for n in WHOLE[:200]]
    assert_covers(find("information <= C*n^0.6 + C^3"), max(needed))


def test_a_constant_in_a_definition():
    judgement = find("information <= mine", define={"mine": "sqrt(n)/2 + C"})
    assert_covers(judgement, logdet(1) / 2 - 1 / 2)


@pytest.mark.parametrize("seed", range(5))
def test_random_bounds_for_the_squared_exponential(seed):
    generator = np.random.default_rng(seed)
    length = round(generator.uniform(0.1, 0.6), 2)
    power = round(generator.uniform(0.3, 0.8), 2)
    ratios = information_of_se(length, WHOLE) / WHOLE**power
    judgement = find(f"information <= C*n^{power}", f"se({length})")
    assert_covers(judgement, ratios.max())
    assert judgement.attained_at.at == {"n": WHOLE[ratios.argmax()]}


def test_the_greatest_exponent_of_numerical_eigenvalues():
    rates = -np.log(eigenvalues_of_se(0.3)[1:9]) / np.arange(1, 9)
    judgement = find("lambda_k <= exp(-C*k)", "se(0.3)")
    assert_covers(judgement, rates.min())
    assert judgement.attained_at.at == {"k": 1 + rates.argmin()}


def test_a_maximum_beyond_the_points_of_the_search():
    # For the eigenvalues 2^-k, the ratio is largest near n = 1e43.
    def ratio(n):
        return np.log1p(n * 0.5 ** np.arange(400)).sum() / 2 / n**0.02

    verdicts = tw.check(eigenvalues="2^-k", noise_variance=1, claim="information <= C*n^0.02", find="C")
    assert_covers(verdicts.claims[0], maximum(ratio, 1e20, 1e70))


def test_the_constant_serves_for_every_noise_variance():
    judgement = find("information <= C*(n/s)^(3/4)", noise_variance="s")
    assert_covers(judgement, maximum(lambda z: logdet(z) / 2 / z**0.75, 0.1, 100))

    in_the_limit = find("information <= C*n/s", noise_variance="s")
    assert_covers(in_the_limit, 1 / 4)
    assert in_the_limit.attained_at.parameters == {"s": sp.oo}


def test_the_constant_serves_for_every_length_scale():
    def ratio(length):  # Σ λ_k² is the integral of K² over the square
        return (length - length**2 / 2 * (1 - math.exp(-2 / length))) / math.sqrt(length)

    assert_covers(find("sum(lambda_k^2) <= C*sqrt(l)", "ou(l)"), maximum(ratio, 0.1, 10))


def test_a_limit_without_leading_terms_is_extrapolated():
    # As l → 0 all the eigenvalues become small, and the information tends to n/2.
    judgement = find("information <= C*n", "se(l)", n=1)
    assert_covers(judgement, 1 / 2, widest=0.02)
    assert judgement.constant.error_kind == "estimate"
    assert judgement.attained_at.limits == ("l",)


def test_a_constant_that_keeps_growing_does_not_hold():
    judgement = find("information <= C*log(1 + n)^2", "se(l)")
    assert not judgement.passed
    assert judgement.constant is None


@pytest.mark.parametrize(
    ("claim", "options", "place"),
    [
        ("information <= C*log(n)", {"n": "2..inf"}, "as n → ∞"),
        ("information <= C*sqrt(n)*log(n)", {}, "at n = 1"),
        ("information <= log(1 + C*n)", {}, "as n → ∞"),
        ("mse_lower >= C/n^(1/4)", {}, "as n → ∞"),
        ("lambda_k <= exp(-C*k)", {}, "as k → ∞"),
        ("information <= C*sqrt(n)", {"noise_variance": "s"}, "s → 0"),
        ("information <= C*sqrt(n)", {"kernel": "ou(l)"}, "l → 0"),
    ],
)
def test_no_constant_will_do(claim, options, place):
    judgement = find(claim, **options)
    assert (judgement.verdict, judgement.constant, judgement.attained_at) == ("refuted", None, None)
    assert place in judgement.evidence


def test_a_claim_that_every_constant_satisfies_has_no_best_one():
    judgement = find("information <= n + sqrt(C)")
    assert judgement.passed
    assert judgement.constant is None


def test_a_false_link_without_the_constant_refutes_a_chain():
    judgement = find("C*sqrt(n) <= information <= 3")
    assert (judgement.verdict, judgement.constant) == ("refuted", None)


@pytest.mark.parametrize(
    ("claim", "options", "message"),
    [
        ("sum(lambda_k) == C", {}, "is an identity"),
        ("information ~ C*sqrt(n)", {}, "is asymptotic"),
        ("information <= sqrt(n)", {}, "no claim depends on it"),
        ("information <= C*sqrt(n)", {"kernel": "ou(C)"}, "parameter of the problem"),
        ("information <= C*sqrt(n)", {"noise_variance": "C"}, "parameter of the problem"),
        ("information <= C*sqrt(n)", {"set": {"C": 2}}, "gives it a value"),
        ("information <= C*exp(-C)*n", {}, "monotone in C"),
        ("information <= C*log(n/5)", {}, "monotone in C"),
        ("information <= n/(C - 1)", {}, "monotone in C"),
        ("information <= floor(C)*n", {}, "monotone in C"),
        ("C*sqrt(n) <= information <= C*n", {}, "monotone in C"),
    ],
)
def test_claims_that_have_no_best_constant_are_refused(claim, options, message):
    with pytest.raises(tw.InputError, match=message):
        find(claim, **options)


@pytest.mark.parametrize(
    ("name", "message"), [("n", "has a meaning"), ("pi", "has a meaning"), ("C,D", "one constant")]
)
def test_names_that_cannot_be_constants_are_refused(name, message):
    with pytest.raises(tw.InputError, match=message):
        tw.check("min(x, y)", UNIFORM, claim="logdet(z) <= C*z", find=name)


def test_a_manuscript_judges_the_claims_without_the_constant_as_usual(tmp_path):
    manuscript = tmp_path / "claims.toml"
    manuscript.write_text(
        'kernel = "min(x, y)"\ndensity = "uniform(0, 1)"\nfind = "C"\n'
        '[[check]]\nclaim = "sum(lambda_k) == 1/2"\n'
        '[[check]]\nclaim = "logdet(z) <= C*z"\n'
        '[[check]]\nclaim = "lambda_k <= A"\nfind = "A"\n'
    )
    verdicts = tw.check(manuscript)
    plain, with_c, with_a = verdicts.claims
    assert (plain.verdict, plain.constant, plain.attained_at) == ("proved", None, None)
    assert_covers(with_c, 1 / 2)
    assert_covers(with_a, 4 / math.pi**2)
    assert "A = 0.4052847" in str(verdicts)


def test_the_command_gives_the_constant_in_every_form(tmp_path):
    arguments = ["min(x, y)", "--density", UNIFORM, "--claim", "logdet(z) <= C*z", "--find", "C"]
    assert CliRunner().invoke(check_command, arguments).stdout.startswith("C = 0.5")

    table = tmp_path / "claims.csv"
    output = CliRunner().invoke(check_command, [*arguments, "--json", "--csv", str(table)]).stdout
    (entry,) = json.loads(output)["claims"]
    assert (float(entry["constant"]["value"]), entry["constant"]["error_kind"]) == (0.5, "bound")
    assert entry["attained_at"] == {"z": "0", "parameters": {}, "limits": ["z"]}
    (row,) = csv.DictReader(table.read_text(encoding="utf-8-sig").splitlines())
    assert (float(row["constant"]), row["attained_at"]) == (0.5, "z → 0")


def test_rows_of_data_give_the_constant_of_their_population():
    rows = np.random.default_rng(0).uniform(size=(300, 1))
    verdicts = tw.check("se(0.3)", data=rows, noise_variance=1, n="1..20", claim="information <= C*sqrt(n)", find="C")
    n = WHOLE[:20]
    assert_covers(verdicts.claims[0], (information_of_se(0.3, n) / np.sqrt(n)).max(), widest=0.05)


@pytest.mark.parametrize(
    ("left", "assume", "truth"),
    [
        ("information/(a + b)", "a + b >= 1", 1 / 2),  # a and b cannot both tend to 0
        ("information*a/(1 + b)", "a <= b", 1 / 2),  # the claim becomes harder only along the line a = b
    ],
)
def test_the_hardest_position_respects_an_assumption_on_two_parameters(left, assume, truth):
    assert_covers(find(f"{left} <= C*sqrt(n)", assume=assume), truth)


def test_the_evidence_for_a_chain_has_the_proof_of_each_link():
    judgement = find("0.1 <= information <= C*sqrt(n)")
    assert judgement.verdict == "proved"
    assert "Another link of the chain" in judgement.evidence

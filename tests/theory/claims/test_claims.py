"""A user's own sums and claims."""

import json
from collections import Counter

import mpmath as mp
import numpy as np
import pytest
import sympy as sp

import theorywb as tw
from theorywb.spectra import choose

UNIT = "uniform(0, 1)"
WIENER = ("wiener", UNIT)


def verdict(claim, *problem, **options):
    return tw.check(*(problem or WIENER), claim=claim, **{"noise_variance": 1, **options}).claims[0]


def test_own_sums_agree_with_direct_ones():
    define = {"kinked": "sum(min(lambda_k, 1/n))", "smooth": "sum(1 - exp(-n*lambda_k))", "ratio": "kinked/smooth"}
    found = tw.bounds(*WIENER, n=100, noise_variance=1, digits=30, quantities="information", define=define)
    with mp.workdps(45):
        kinked = mp.mpf(3) / 100 + mp.zeta(2, mp.mpf(7) / 2) / mp.pi**2
        smooth = mp.nsum(lambda k: -mp.expm1(-100 / (mp.pi * (k + 0.5)) ** 2), [0, mp.inf], method="euler-maclaurin")
        for name, truth in {"kinked": kinked, "smooth": smooth, "ratio": kinked / smooth}.items():
            assert abs(found[name].value[0] - truth) <= found[name].error[0] + 1e-42 < 1e-29 * truth


def test_the_closed_form_and_the_rate_of_a_sum():
    n, s, T = tw.symbols("n noise_variance T")
    define = {"squares": "sum(lambda_k^2)", "mine": "sum(lambda_k/(1 + z*lambda_k)^2)"}
    derived = tw.derive("wiener", "uniform(0, T)", define=define).quantities
    assert derived["squares"] == T**2 / 6
    values = 2 / (np.pi * (np.arange(10**6) + 0.5)) ** 2
    assert float(derived["mine"].subs({n: 5, s: 1, T: 2})) == pytest.approx(sum(values / (1 + 5 * values) ** 2), 1e-5)
    rates = tw.rate(*WIENER, noise_variance=1, quantity="information", define={"mine": "sum(1 - exp(-n*lambda_k))"})
    assert sp.simplify(rates["mine"].leading - sp.sqrt(n / sp.pi)) == 0


def test_a_sum_of_logarithms_alone_has_a_closed_form():
    derived = tw.derive(*WIENER, define={"mine": "sum(log(1 + 4*lambda_k))"}).quantities
    assert derived["mine"] == sp.log(sp.cosh(2))


def test_the_logarithm_of_a_square_is_not_split_into_negative_factors():
    define = {"mine": "sum(log((1 - lambda_k)^2))"}
    curves = tw.bounds(eigenvalues=[3, 0.25], n=1, noise_variance=1, quantities="mine", define=define)
    assert curves["mine"].value[0] == pytest.approx(np.log(2**2 * 0.75**2))


def test_the_logarithm_of_a_symbolic_power_has_a_rate():
    rates = tw.rate(*WIENER, noise_variance=1, quantity="mine", define={"mine": "sum(log((1 + lambda_k)^n))"})
    # The determinant of the Wiener kernel is cosh √z.
    assert float(rates["mine"].leading / tw.symbols("n")) == pytest.approx(np.log(np.cosh(1)))


@pytest.mark.parametrize("name", ["lambda_k", "λ_k"])
def test_an_eigenvalue_cannot_be_redefined(name):
    with pytest.raises(tw.InputError, match="cannot be the name of a quantity"):
        tw.bounds(eigenvalues=[0.5, 0.25], n=3, noise_variance=1, define={name: "3"})


def test_terms_that_cancel_give_no_rate():
    rates = tw.rate("se(1)", "normal(0, 1)", noise_variance=1, define={"mine": "sum(lambda_k/(1 + z*lambda_k)^2)"})
    assert rates["mine"].leading is None


@pytest.mark.parametrize(
    ("claim", "options", "expected"),
    [
        ("information <= sqrt(n)/2", {}, "proved"),
        ("information <= sqrt(n/s)/2", {"noise_variance": "s"}, "proved"),
        ("information <= sqrt(n)/2", {"noise_variance": "s"}, "refuted"),
        ("sqrt(n)/2 - 1 <= information <= sqrt(n)/2", {}, "proved"),
        ("logdet(z) <= sqrt(z)", {}, "proved"),
        ("lambda_k <= 1/(pi*k)^2", {}, "proved"),
        ("lambda_k == 1/(pi*(k - 1/2))^2", {"first_index": 1}, "proved"),
        ("information < information", {}, "refuted"),
        ("information <= 10", {"n": "1..400"}, "proved"),
        ("information <= 10", {"n": "1..430"}, "refuted"),
        ("information <= 1e300*log(n + 1)", {}, "refuted"),
        ("information - sqrt(n)/2 == O(1)", {}, "proved"),
        ("information == o(sqrt(n))", {}, "refuted"),
        ("information == Theta(1 - sqrt(n))", {}, "refuted"),
        ("mse_lower_noise_free <= 1/(pi^2*n)", {"noise_variance": 0, "n": "1,1e20"}, "holds"),
        ("mse ~ 1/(2*sqrt(n))", {}, "proved"),
        ("information <= n", {"ridge": 2}, "undecided"),
        ("sum(min(lambda_k, 1/n)) <= 2*mse_lower", {"n": "3,100"}, "proved"),
        ("truth_mse_predicted == Theta(n^(-1/2))", {"truth": "x"}, "holds"),
    ],
)
def test_verdicts(claim, options, expected):
    assert verdict(claim, **options).verdict == expected


def test_a_witness_has_the_place_both_sides_and_the_right_formula():
    witness = verdict("information <= sqrt(n)/2 - exp(-(n - 5000)^2)").witness
    assert abs(witness.at["n"] - 5000) <= 1 and witness.left > witness.right
    assert verdict("sum(lambda_k^2) == 1/6 + 1e-60").witness.instead == sp.Rational(1, 6)
    with pytest.raises(AssertionError, match=r"refuted, at k = 0: left side 0\.405"):
        assert tw.check(*WIENER, claim=["sum(lambda_k) == 1/2", "lambda_k == 1/(pi*(k + 1))^2"])


def test_an_expected_rate_is_judged_at_every_value_of_a_parameter():
    assert not tw.rate(*WIENER, noise_variance=1, expect="1 - sqrt(n)")
    assert not tw.rate("fbm(h)", UNIT, noise_variance=1, expect="n^(1/(2*h + 1)) + sqrt(n)")
    assert tw.rate("fbm(h)", UNIT, noise_variance=1, expect="n^(1/(2*h + 1)) + n^(1/4)")


@pytest.mark.parametrize(
    ("claim", "message"),
    [
        ("information", "needs one of"),
        ("information <= C*sqrt(n)", "Unknown name C"),
        ("information <= 1 + O(n)", "must stand alone"),
        ("sum(sqrt(lambda_k)) <= 9", "diverges"),
        ("__import__('os') == 1", "Cannot read|Unknown"),
    ],
)
def test_bad_claims(claim, message):
    with pytest.raises(tw.InputError, match=message):
        verdict(claim)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_of_claims_solves_each_problem_once(cli, tmp_path, monkeypatch, encoding):
    solved, read = [], choose.read_problem
    monkeypatch.setattr(choose, "read_problem", lambda *a, **k: solved.append(a) or read(*a, **k))
    lines = ['kernel = "wiener"', f'density = "{UNIT}"', "noise-variance = 0.1", "set = { c = 0.5 }"]
    lines += ["[[check]]", 'name = "Lemma 1"', 'claim = "sum(lambda_k) == c"']
    lines += ["[[check]]", 'claim = "information ≤ √n"']
    lines += ["[[check]]", 'eigenvalues = "2^-k"', 'claim = "sum(lambda_k) == 2"']
    (file := tmp_path / "claims.toml").write_text("\n".join(lines), encoding=encoding, newline="\r\n")
    run = cli("check", str(file), "--json")
    claims = json.loads(run.stdout)["claims"]
    assert (run.status, len(solved), claims[0]["name"]) == (1, 1, "Lemma 1")
    assert [one["verdict"] for one in claims] == ["proved", "refuted", "holds"]


def test_estimates_compare_within_their_errors_and_keep_their_digits():
    a, b = values = tw.spectrum(*WIENER).eigenvalues(2, digits=40)
    assert a / b == 9 and (a / b).digits > 39 and a * 0.1 == a / 10 and (a**0.5) ** 2 == a
    assert a / b != 9 + sp.Rational(1, 10**35) and a > b and a >= a and not a != a and not a < a  # noqa: SIM202
    assert values / values[::-1] == [9, 1 / 9] and (values == a).tolist() == [True, False] and values != a
    assert f"{a:.25g}" == "0.4052847345693510857755179" and len({a, b}) == 2
    assert tw.Estimate(1.0, 0.1, "standard_error") == 1.3 != tw.Estimate(1.0, 0.1)


# A problem, and true claims on it as a left side, a relation and a right side.
TRUE = {
    ("wiener", "uniform(0, T)"): [
        ("lambda_k", "==", "T/(pi*(k + 1/2))^2"),
        ("logdet(z)", "==", "log(cosh(sqrt(z*T)))"),
        ("mse_lower", "==", "sqrt(T*s/n)*tanh(sqrt(n*T/s))/2"),
        ("information", "<=", "sqrt(n*T/s)/2"),
        ("mse_lower", "~", "sqrt(T*s/n)/2"),
    ],
    ("bridge", UNIT): [
        ("lambda_k", "==", "1/(pi*(k + 1))^2"),
        ("information", "==", "log(sinh(sqrt(n/s))/sqrt(n/s))/2"),
        ("sum(lambda_k^2)", "==", "1/90"),
        ("mse_lower", "<=", "sqrt(s/n)/2"),
    ],
    ("ou(T)", UNIT): [("mse_lower", "~", "sqrt(s/(2*T*n))"), ("lambda_k", "~", "2/(T*pi^2*k^2)")],
    ("se(1)", "normal(0, 1)"): [("lambda_k", "==", "((sqrt(5) - 1)/2)^(2*k + 1)")],
}


def planted(relation, right, rng):
    """A right side that makes the claim false. Each inequality is sharp at large n, and loses by these changes."""
    variable = next((v for v in "knz" if v in right.replace("sinh", "").replace("tanh", "")), None)
    size, place = rng.integers(2, 9), rng.integers(20, 10**5)
    changes = [f"({right})*{size - 1}/{size}", f"-({right})", f"({right})*(1 - {size}e-30)"]
    if variable:
        changes.append(f"({right})*({variable} + 2)^(-1/{size}0)")
    if variable and relation != "~":
        changes.append(f"({right})*(1 - exp(-({variable} - {place})^2)/2)")
        changes.append(f"({right})*where(abs({variable} - {place}) < {size}, 1/2, 1)")
    if variable == "k" and relation == "==":
        changes.append(right.replace("k", "(k + 1)"))
    if parameter := next((p for p in ("T", "s/", "/s") if p in right), "").strip("/"):
        changes.append(f"({right})*where({parameter} > {place}/100, 1/2, 1)")
        changes.append(f"({right})*where(abs({parameter} - {size}) < 1/100, 1/2, 1)")
    return rng.choice(changes)


@pytest.mark.slow
def test_planted_errors_are_refuted():
    rng, verdicts = np.random.default_rng(0), Counter()
    for problem, claims in TRUE.items():
        assert tw.check(*problem, claim=[" ".join(claim) for claim in claims], noise_variance="s")
        false = [f"{left} {sign} {planted(sign, right, rng)}" for left, sign, right in claims for _ in range(25)]
        found = tw.check(*problem, claim=false, noise_variance="s").claims
        verdicts.update(one.verdict for one in found)
    assert verdicts == {"refuted": 300}


def test_a_proved_chain_states_the_hypothesis_of_a_later_link():
    kernel = "exp(-r^2) - 1e-30*cos(40*r)"
    claim = "-1 <= -1/n <= information <= 2*sqrt(n)"
    judgement = tw.check(kernel, "uniform(0, 1)", claim=claim, noise_variance=1).claims[0]
    assert judgement.verdict == "proved"
    assert "assumes that the kernel is positive semidefinite" in judgement.evidence


def test_a_proof_does_not_round_the_end_of_its_range():
    judgement = tw.check("min(x, y)", "uniform(0, 1)", claim="n <= 1234567", n="1..1234567").claims[0]
    assert judgement.evidence.endswith("from 1 to 1234567.")

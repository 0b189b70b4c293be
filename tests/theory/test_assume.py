"""The argument `assume` of check, rate and derive. The truths are known results for power laws and for min(x, y)."""

import json
import math

import pytest
import sympy as sp
from click.testing import CliRunner

import theorywb as tw
from theorywb.cli import main

POWER_LAW = {"eigenvalues": "k^-b", "first_index": 1}
SOURCE_AND_CAPACITY = {**POWER_LAW, "coefficients": "k^-a", "ridge": "best", "noise_variance": 1}
WIENER = {"kernel": "min(x, y)", "density": "uniform(0, 1)"}
WIENER_UP_TO_T = {"kernel": "min(x, y)", "density": "uniform(0, T)"}
MINIMAX = "truth_mse_predicted == Theta(n^(-(2*a - 1)/(2*a)))"
SATURATED = "truth_mse_predicted == Theta(n^(-2*b/(2*b + 1)))"
a, b, n = tw.symbols("a b n")


def judged(problem, claim, assume):
    (judgement,) = tw.check(**problem, claim=claim, assume=assume).claims
    return judgement


def information_rate(assume, **problem):
    return tw.rate(**(problem or POWER_LAW), noise_variance=1, quantity="information", assume=assume)


# Each claim is true under the first assumption. Under the second it is false just where the last entry is true.
@pytest.mark.parametrize(
    ("problem", "claim", "enough", "too_weak", "is_counterexample"),
    [
        (POWER_LAW, "lambda_k <= k^-2", "b >= 2", "b > 1.999", lambda b: 1.999 < b < 2),
        ({"eigenvalues": "q^k"}, "lambda_k <= 2^-k", "q <= 1/2", "q < 0.50001", lambda q: 0.5 < q < 0.50001),
        (POWER_LAW, "information == O(sqrt(n))", "b >= 2", "b > 1.9999", lambda b, **_: 1.9999 < b < 2),
        (POWER_LAW, "information == o(sqrt(n))", "b > 2", "b >= 2", lambda b, **_: b == 2),
        (POWER_LAW, "information == O(n^(1/a))", "1 < a <= b", "1 < a < b + 0.001", lambda a, b, **_: 0 < a - b < 1e-3),
        (
            SOURCE_AND_CAPACITY,
            MINIMAX,
            "1 < 2*a < 2*b + 1, b > 1",
            "1 < 2*a <= 2*b + 1",
            lambda a, b: a - b == sp.S.Half,
        ),
        (SOURCE_AND_CAPACITY, SATURATED, "a > b + 1/2, b > 1", "a > b + 0.49", lambda a, b: 0.49 < a - b <= 0.5),
        (WIENER_UP_TO_T, "sum(lambda_k) < 1", "T < 2", "T <= 2", lambda T: T == 2),
        (WIENER_UP_TO_T, "sum(lambda_k) <= c", "T <= 2*c <= 6", "T <= 2.001*c <= 6", lambda T, c: 2 < T / c <= 2.0011),
        (WIENER_UP_TO_T, "T + c < 6", "T < c <= 3", "T <= c <= 3", lambda T, c: T == c == 3),
        (
            WIENER,
            "information >= 0.216*sqrt(n/noise_variance)",  # log(cosh(1))/2 is 0.21689
            "noise_variance <= 1",
            "noise_variance < 1.02",
            lambda noise_variance: 1.01 < noise_variance < 1.02,
        ),
        (
            {**WIENER, "noise_variance": 1},
            "information <= C*sqrt(n)",
            "C >= 1/2",
            "C > 0.499",
            lambda C: 0.499 < C < 0.5,
        ),
    ],
)
def test_a_lemma_is_proved_under_its_hypothesis_and_refuted_just_outside(
    problem, claim, enough, too_weak, is_counterexample
):
    assert judged(problem, claim, enough).verdict == "proved"
    refuted = judged(problem, claim, too_weak)
    assert refuted.verdict == "refuted"
    assert is_counterexample(**refuted.witness.parameters)


def test_the_capacity_bound_needs_its_exponent():
    # The effective dimension tends to z^(1/b) times (π/b)/sin(π/b), which is π/2 at b = 2 and grows as b falls.
    problem = {**POWER_LAW, "noise_variance": 1}
    claim = "effective_dimension <= 1.6*z^(1/b)"
    holding = judged(problem, claim, "2 <= b <= 3")
    assert holding.verdict == "holds"
    assert "b from 2 to 3" in holding.evidence
    assert holding.evidence.endswith("It was assumed that 2 ≤ b ≤ 3.")

    exponent = float(judged(problem, claim, "b > 1.95").witness.parameters["b"])
    assert exponent > 1.95
    assert (math.pi / exponent) / math.sin(math.pi / exponent) > 1.6


def test_an_excluded_value_is_no_counterexample():
    claim = "sum(lambda_k)*(T - 2)^2 > 0"
    assert judged(WIENER_UP_TO_T, claim, None).verdict == "refuted"
    assert judged(WIENER_UP_TO_T, claim, "T != 2").verdict != "refuted"


@pytest.mark.parametrize(
    ("assume", "stated"),
    [
        ("b ≥ 2 and b \\leq 3", ["b ≥ 2", "b ≤ 3"]),
        (["b > 1.5", "$b \\ne 2$"], ["b > 1.5", "b ≠ 2"]),
        ("b ∈ (1, 3]", ["1 < b ≤ 3"]),
        ("2 <= b < inf", ["2 ≤ b"]),
        ("abs(b - 3) < 1", ["|b - 3| < 1"]),
        ("b < 1.001", ["b < 1.001"]),
        ("b = 2", ["b = 2"]),
    ],
)
def test_a_result_states_the_assumptions_however_they_were_spelled(assume, stated):
    assert information_rate(assume).to_json()["assumptions"] == stated


@pytest.mark.parametrize("assume", ["b == 2", "2*b = 4", "b >= 2, b <= 2"])
def test_an_equation_gives_a_value(assume):
    assert information_rate(assume)["information"].leading == sp.pi * sp.sqrt(n) / 2


@pytest.mark.parametrize(
    ("assume", "message"),
    [
        ("b > 2, b < 1", "contradict each other"),
        ("b == 2, b > 3", "contradict each other"),
        ("b < 0", "parameter is positive"),
        ("b <= 1", "No valid problem .* infinite"),
        ("bb > 2", "not a parameter. Did you mean b"),
        ("information > 2", "not a parameter"),
        ("n >= 10", "--n 100..inf"),
        ("z > 1", "--n"),
        ("k > 1", "--first-index"),
        ("noise_variance < 1/2", "conflicts with --noise-variance 1"),
        ("b is large", "not a condition"),
        ("b", "not a condition"),
        ("b ~ 2", "not a condition"),
        ("b > 3 or b < 2", "each of its cases"),
        ("sin(b) > 0", "simple bounds"),
        (2, "must be a string"),
    ],
)
def test_a_bad_assumption_is_refused_with_its_cause(assume, message):
    with pytest.raises(tw.InputError, match=message):
        information_rate(assume)


def test_assumptions_that_the_rest_of_the_question_rules_out_are_refused():
    with pytest.raises(tw.InputError, match="conflicts with --set b=2"):
        tw.rate(**POWER_LAW, noise_variance=1, set={"b": 2}, assume="b > 3")
    with pytest.raises(tw.InputError, match="square-integrable"):
        tw.rate(**SOURCE_AND_CAPACITY, assume="a < 1/2")
    with pytest.raises(tw.InputError, match="remove one of them"):
        tw.rate(**SOURCE_AND_CAPACITY, assume="a == b")
    with pytest.raises(tw.InputError, match="No valid problem .* not positive semidefinite"):
        tw.derive("min(x, y) - c*x*y", "uniform(0, 1)", assume="c > 1")


def error_rate(assume):
    return tw.rate(**SOURCE_AND_CAPACITY, quantity="truth_mse_predicted", assume=assume)["truth_mse_predicted"].leading


@pytest.mark.parametrize(("assume", "power"), [("1/2 < a < b", 1 / (2 * a) - 1), ("a > b + 1", -2 * b / (2 * b + 1))])
def test_the_assumptions_pick_the_case_of_a_rate(assume, power):
    leading = error_rate(assume)
    assert not leading.has(sp.Piecewise)
    _, order = leading.as_independent(n)
    assert sp.cancel(order.as_base_exp()[1] - power) == 0


def test_a_rate_keeps_the_conditions_that_the_assumptions_leave_open():
    assert len(error_rate("a > b").args) == 3
    (case,) = error_rate("a < b - 2").args
    assert case.cond == (a > sp.S.Half)


def test_the_slower_term_of_the_eigenvalues_is_the_assumed_one():
    for assume, slower in (("a < b", a), ("a > b", b)):
        rates = information_rate(assume, eigenvalues="k^-a + k^-b", first_index=1)
        assert rates["information"].leading == sp.pi * n ** (1 / slower) / (2 * sp.sin(sp.pi / slower))


def test_the_rougher_kernel_is_the_assumed_one_and_no_rate_covers_both_cases():
    problem = {"kernel": "fbm(H) + ou(2)", "density": "uniform(0, 1)"}
    assert information_rate("H > 1/2", **problem)["information"].leading == sp.sqrt(n) / 2
    assert information_rate("H > 0.499", **problem).assumptions == ("H > 0.499", "H > 1/2")


def test_an_exception_is_stated_only_if_the_assumptions_allow_it():
    problem = {"eigenvalues": "q^k/k^2", "first_index": 1}
    assert "need not hold" in str(information_rate("q <= 1", **problem))
    rates = information_rate("q < 1", **problem)
    assert "need not hold" not in str(rates)
    assert "Assume that q < 1." in str(rates)
    assert "Assume that $q < 1$." in rates.to_latex()


def test_a_proposition_adds_only_the_conditions_that_the_assumptions_do_not_imply():
    bridge = ("min(x, y) - c*x*y", "uniform(0, 1)")
    narrow = tw.derive(*bridge, assume="0 < c < 1/2")
    assert narrow.assumptions == ("0 < c < 1/2",)
    assert "boundary case" not in narrow.to_markdown()
    assert "Assume that $0 < c <" in narrow.to_latex()
    assert tw.derive(*bridge, assume="c < 2").assumptions == ("c < 2", "c > 0", "c ≤ 1")
    assert tw.derive(**POWER_LAW, assume="b >= 2").assumptions == ("b ≥ 2",)
    assert r"Assume that $\sigma^{2} \le 1$" in tw.derive(**WIENER, assume="noise_variance <= 1").to_latex()
    assert "the λ_k are summable" in tw.derive(**POWER_LAW, assume="b < 2").assumptions


@pytest.mark.parametrize("assume", ["T^2 > 4", "1/T < 1/2"])
def test_a_proposition_keeps_a_sign_that_its_printed_assumptions_do_not_imply(assume):
    assert "T > 0" in tw.derive(**WIENER_UP_TO_T, assume=assume).assumptions  # T = −3 satisfies both


def test_a_sign_that_follows_from_a_decimal_is_not_repeated():
    assert tw.derive(**WIENER_UP_TO_T, assume="T > 1.5").assumptions == ("T > 1.5",)


@pytest.mark.parametrize(
    ("kernel", "density", "too_wide", "narrow_enough", "case"),
    [
        ("min(x, y, c)", "uniform(0, 150)", "c > 100", "100 < c < 150", "c < 150"),
        ("min(x, y, 12)", "uniform(0, T)", "T > 10", "10 < T < 12", "T < 12"),
        ("min(x, y, 0.001)", "uniform(0, T)", "T < 0.02", "0.001 < T < 0.02", "T > 1/1000"),
    ],
)
def test_a_rate_states_its_case_if_that_changes_towards_an_unbounded_end(
    kernel, density, too_wide, narrow_enough, case
):
    assert information_rate(narrow_enough, kernel=kernel, density=density).assumptions == (narrow_enough,)
    assert information_rate(too_wide, kernel=kernel, density=density).assumptions == (too_wide, case)


@pytest.mark.parametrize(("assume", "has_exception"), [("1 <= a <= 2", True), ("a >= 1", True), ("1 <= a < 2", False)])
def test_the_smooth_kernel_among_the_assumed_ones_is_an_exception(assume, has_exception):
    problem = {"kernel": "exp(-r^a)", "density": "uniform(0, 1)"}
    notes = information_rate(assume, **problem).notes
    assert ("The rates need not hold where a - 2 = 0." in notes) == has_exception
    assert ("a - 2 ≠ 0" in tw.derive(**problem, assume=assume).assumptions) == has_exception


def test_an_assumed_end_at_the_pole_of_a_gamma_function_is_an_exception():
    # On a sphere the constant has the factor 1/Γ(−a/2), and the kernel is smooth at a = 2.
    notes = information_rate("1 <= a <= 2", kernel="exp(-r^a)", density="sphere", dim=3).notes
    assert "The rates need not hold where a - 2 = 0." in notes


def test_a_proposition_excludes_an_assumed_end_at_which_the_leading_term_vanishes():
    problem = {"eigenvalues": "(c - 1)*k^-2 + k^-3", "first_index": 1}
    assert "c - 1 ≠ 0" in tw.derive(**problem, assume="c >= 1").assumptions
    assert "c - 1 ≠ 0" not in tw.derive(**problem, assume="c > 1").assumptions


def test_an_impossible_bound_on_an_absolute_value_gets_no_counterexample():
    with pytest.raises(tw.InputError, match="cannot hold"):
        judged(WIENER, "c < 2", "abs(c - 1) < c - 2")


def test_the_assumptions_pick_the_case_of_a_derivation():
    # The one eigenvalue is the integral of |x − c| over [0, 1].
    c = tw.symbols("c", signed=True)
    z = tw.symbols("z")
    for assume, eigenvalue in (("c > 1", c - sp.S.Half), ("0 < c < 1", c**2 - c + sp.S.Half)):
        derivation = tw.derive("sqrt(abs(x - c)*abs(y - c))", "uniform(0, 1)", assume=assume)
        assert sp.expand(derivation.determinant - 1 - z * eigenvalue) == 0


def test_a_result_says_that_a_positive_parameter_is_not_0():
    with pytest.warns(tw.Notice, match="does not cover T ≤ 0"):
        assert judged(WIENER_UP_TO_T, "sum(lambda_k) > 0", "T >= 0").evidence.endswith("T ≥ 0 and T > 0.")


MANUSCRIPT = """
assume = "{}"
[[check]]
eigenvalues = "k^-b"
first_index = 1
assume = ["b <= 3"]
claim = "k^-3 <= lambda_k <= k^-2"
[[check]]
kernel = "min(x, y)"
density = "uniform(0, 1)"
claim = "sum(lambda_k) == 1/2"
"""


def test_a_table_of_a_manuscript_inherits_the_assumptions_on_its_own_parameters(tmp_path):
    file = tmp_path / "paper.toml"
    file.write_text(MANUSCRIPT.format("b >= 2"))
    with_b, without_b = tw.check(file).claims
    assert with_b.verdict == "proved"
    assert with_b.evidence.endswith("b ≥ 2 and b ≤ 3.")
    assert "assumed" not in without_b.evidence

    file.write_text(MANUSCRIPT.format("beta >= 2"))
    with pytest.raises(tw.InputError, match="applies to no claim"):
        tw.check(file)


@pytest.mark.parametrize(
    "command", [["rate", "--noise-variance", "1"], ["derive"], ["check", "--claim", "lambda_k <= k^-2"]]
)
def test_each_command_takes_the_option_more_than_once(command):
    problem = ["--eigenvalues", "k^-b", "--first-index", "1", "--assume", "b >= 2", "--assume", "b < 5"]
    result = CliRunner().invoke(main, [*command, *problem, "--json"])
    assert result.exit_code == 0
    printed = json.dumps(json.loads(result.stdout), ensure_ascii=False)
    assert "b ≥ 2" in printed
    assert "b < 5" in printed

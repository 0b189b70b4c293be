"""The search for counterexamples, and the soundness of proofs."""

from collections import Counter, defaultdict

import narrow_claims
import numpy as np
import pytest
import sympy as sp

import theorywb as tw
from theorywb.theory.claims.margin_grid import MarginGrid
from theorywb.theory.claims.margins import InequalityMargin
from theorywb.theory.claims.search_range import SearchRange

UNIT = "uniform(0, 1)"
WIENER = ("wiener", UNIT)
POWER_LAW = {"eigenvalues": "k^-a", "first_index": 1}
TWINS_OF_A_FAMILY = 300 // len(narrow_claims.FAMILIES)


def judged(claim, *problem, **options):
    return tw.check(*problem, claim=claim, **options).claims[0]


@pytest.mark.slow
@pytest.mark.parametrize("family", narrow_claims.FAMILIES, ids=lambda family: family.__name__)
def test_claims_that_fail_in_a_narrow_range_are_refuted_and_their_twins_pass(family):
    rng = np.random.default_rng([0, narrow_claims.FAMILIES.index(family)])
    by_problem = defaultdict(list)
    for _ in range(TWINS_OF_A_FAMILY):
        twins = family(rng)
        by_problem[twins.problem, twins.options] += [twins.false, twins.true]

    of_false, of_true = Counter(), Counter()
    for (problem, options), claims in by_problem.items():
        judgements = tw.check(*problem, claim=claims, **dict(options)).claims
        of_false.update(judgement.verdict for judgement in judgements[::2])
        of_true.update(judgement.verdict for judgement in judgements[1::2])
    assert of_false == {"refuted": TWINS_OF_A_FAMILY}
    assert of_true["holds"] + of_true["proved"] == TWINS_OF_A_FAMILY


def test_a_failure_between_the_first_indices_is_found():
    eigenvalues = narrow_claims.nystrom(0.05)[:30]
    failing = np.flatnonzero(eigenvalues > 420 / np.arange(1, 31) ** 4)
    assert failing.tolist() == list(range(10, 17))
    assert judged("lambda_k <= 420/(k + 1)^4", "se(0.05)", UNIT).witness.at["k"] in failing.tolist()


def test_a_failure_between_the_first_sample_sizes_is_found():
    witness = judged("information <= 1.075*sqrt(n)", "se(0.1)", UNIT, noise_variance=1).witness
    n = int(witness.at["n"])
    truth = narrow_claims.of_spectrum("information", narrow_claims.nystrom(0.1), n)
    assert float(witness.left) == pytest.approx(truth, rel=1e-9) and truth > 1.075 * np.sqrt(n)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("claim", "problem", "options", "parameter", "low", "high"),
    [
        ("effective_dimension <= 8", ("se(0.3)", UNIT), {"n": "1..1000"}, "noise_variance", 0, 0.01),
        ("information == O(n^0.95)", (), {**POWER_LAW, "noise_variance": 1}, "a", 1, 1 / 0.95),
        ("information == O(n^0.99999)", (), {**POWER_LAW, "noise_variance": 1}, "a", 1, 1 / 0.99999),
        ("effective_dimension <= 100*z^(1/a)", (), POWER_LAW, "a", 1, 1.011),
        ("information == O(n^0.99)", ("fbm(h)", UNIT), {"noise_variance": 1}, "h", 0, 1 / 198),
        ("information - sqrt(n)/2 == O(1)", ("min(x, y) - c*x*y", UNIT), {"noise_variance": 1}, "c", 1, 1),
        ("information ~ log(n)", ("1 + (a - 1)^2*x*y", UNIT), {"noise_variance": 1}, "a", 1, 1),
        ("sum(lambda_k^2) <= 0.9999", ("ou(l)", UNIT), {}, "l", 6000, np.inf),
        ("information <= 3*sqrt(n)", ("se(l)", UNIT), {"noise_variance": 1}, "l", 0, 0.03),
        ("information <= 1e40", WIENER, {"n": 5}, "noise_variance", 0, 1e-79),
        ("mse_lower <= 0.5 - 1e-40", WIENER, {"n": 5}, "noise_variance", 1e39, np.inf),
    ],
)
def test_a_failure_towards_an_end_of_a_parameter_is_found(claim, problem, options, parameter, low, high):
    judgement = judged(claim, *problem, **options)
    assert judgement.verdict == "refuted"
    assert low <= float(judgement.witness.parameters[parameter]) <= high


@pytest.mark.slow
@pytest.mark.parametrize(
    ("claim", "problem", "options", "reason"),
    [
        # This is false for a length below 1e-7, which the solver cannot reach.
        ("information <= 1000*sqrt(n)", ("se(l)", UNIT), {"noise_variance": 1}, "still shrinking at l = "),
        # This is true up to n = 1e12 and in the limit, but false near n = 1e5000.
        ("information <= 2e5*n^0.0002", ("se(0.3)", UNIT), {"noise_variance": 1}, "leave open a failure"),
        # The solver does not go as far as this range.
        ("information >= 1", ("se(0.3)", UNIT), {"noise_variance": 1e-290, "n": "1e19..1e20"}, "cannot be evaluated"),
        ("sqrt((n - 10)*(n - 12)) >= 0", WIENER, {}, "no finite real value at n = 11"),
        ("1/(n - 555)^2 >= 0", WIENER, {}, "no finite real value at n = 555"),
    ],
)
def test_what_cannot_be_searched_is_undecided(claim, problem, options, reason):
    judgement = judged(claim, *problem, **options)
    assert judgement.verdict == "undecided" and reason in judgement.evidence


@pytest.mark.slow
@pytest.mark.parametrize(
    ("claim", "problem", "options"),
    [
        ("mse_lower <= mse_lc", WIENER, {"noise_variance": 1}),
        ("mse_lower <= mse_lc", ("se(0.3)", UNIT), {}),
        ("mse_lower <= mse_upper", ("se(0.3)", UNIT), {"noise_variance": 1}),
        ("lambda_k <= 2/(pi*k)^2", ("ou(1)", UNIT), {}),
        ("lambda_k/(1 + n*lambda_k) <= mse_lower", WIENER, {"noise_variance": 1}),
        ("information == O(n)", (), {**POWER_LAW, "noise_variance": 1}),
        ("sum(lambda_k^2) <= sqrt(pi)*l", ("se(l)", UNIT), {}),
    ],
)
def test_a_true_claim_whose_margin_tends_to_zero_holds(claim, problem, options):
    assert judged(claim, *problem, **options).verdict == "holds"


@pytest.mark.parametrize(
    ("claim", "options", "n"),
    [
        ("(sin(n) + 0.999)^n >= 0", {"n": "12..1000"}, 55),
        ("information <= sqrt(n)/2 - exp(-1e6*(information - 20)^2)", {"noise_variance": 1}, 1656),
        ("atan(1/(n - 700.5)) >= -1.1", {"n": "1..1e4"}, 700),
        ("1 + (n/1000)^200 >= 2.001*(n/1000)^100", {}, 1000),
    ],
)
def test_the_only_counterexample_is_found(claim, options, n):
    assert judged(claim, *WIENER, **options).witness.at["n"] == n


def test_a_failure_in_the_seventeenth_digit_is_not_proved():
    claim = "information <= 2.88531590073166340959452293194 + 1000*log(n/37)^2"
    assert judged(claim, "matern(3/2, 1)", UNIT, noise_variance=1, n="1..50").witness.at["n"] == 37


def test_a_weight_is_not_rounded_to_a_probability():
    options = {"domain": (0, 1), "normalize": False}
    assert judged("sum(lambda_k) == 1", "ou(1)", "1 + 1e-14", **options).verdict == "refuted"


def test_a_proof_at_one_noise_variance_is_no_proof_for_all():
    """At the noise variance s the left side is (1 + 1/s) times a number between 0 and 1/2."""
    assert judged("mse_upper_leave_one_out <= 2", *WIENER, n=3).verdict == "refuted"


@pytest.mark.parametrize(
    "claim", ["sum(1) == sum(1)", "sum(lambda_k^0.4)^2 >= 0", "sum(sqrt(lambda_k)) - sum(sqrt(lambda_k)) == 0"]
)
def test_nothing_is_proved_of_a_sum_that_diverges(claim):
    with pytest.raises(tw.InputError, match="diverges"):
        judged(claim, *WIENER)


@pytest.mark.parametrize(
    ("claim", "verdict"),
    [
        ("log(mse_lower) == Theta(log(1/n))", "proved"),
        ("log(mse_lower) == O(log(1/n))", "proved"),
        ("log(mse_lower) == Omega(log(1/n))", "proved"),
        ("log(mse_lower) == o(-n)", "proved"),
        ("-information == Theta(-sqrt(n))", "proved"),
        ("log(mse_lower) == Theta(log(n))", "refuted"),
        ("-information == O(log(1/n))", "refuted"),
    ],
)
def test_orders_with_negative_sides(claim, verdict):
    assert judged(claim, *WIENER, noise_variance=1).verdict == verdict


@pytest.mark.slow
def test_a_fitted_rate_refutes_nothing():
    """The faint term makes the true order √n, but the eigenvalues to which a law is fitted do not show it."""
    claims = ["information == Theta(sqrt(n))", "information == Omega(n^0.4)", "information >= 0.01*n^0.251"]
    spectrum = {"eigenvalues": "k^-4 + 1e-300*k^-2", "first_index": 1, "method": "numeric"}
    for judgement in tw.check(claim=claims, noise_variance=1, **spectrum).claims:
        assert judgement.verdict == "undecided" and "fitted" in judgement.evidence


def test_a_rate_is_not_proved_unless_it_says_so():
    proved = tw.rate(*WIENER, noise_variance=1)["information"]
    checked = tw.rate("se(1)", UNIT, noise_variance=1)["information"]
    assert proved.is_proved and not checked.is_proved
    assert not type(proved)(proved.leading, None, "derived", "upper").is_proved


@pytest.mark.parametrize("limit", [0.3, -0.3])
def test_the_limit_of_a_margin_is_extrapolated_from_uneven_steps(limit):
    def examine(point):
        return {"margin": InequalityMargin(limit + 4 * float(point) ** -0.25)}

    grid = MarginGrid(SearchRange(sp.Symbol("a", positive=True), sp.S.Zero), examine, None, 1, 1, 0)
    outward = [sp.Integer(point) for point in (1, 7, 200)]
    assert all(map(grid.add, outward))
    forecast = grid.forecast("margin", outward)
    assert forecast.limit == pytest.approx(limit) and forecast.is_failing == (limit < 0)


@pytest.mark.parametrize("claim", ["n/(1 + n^(-5*a)) - n + 1 ~ 1", "exp(n*(a - 7919/10007)) ~ 1"])
def test_a_series_at_sample_values_proves_nothing_for_other_values(claim):
    assert judged(claim, "a*min(x, y)", UNIT).verdict == "refuted"


def test_constants_that_cancel_within_their_errors_refute_nothing():
    """The leading constant is ∫√f/2 = √2/3, which the solver's law has only by quadrature."""
    claim = "information - sqrt(2*n)/3 == o(sqrt(n))"
    assert judged(claim, "wiener", lambda x: 2 * x, domain=(0, 1), noise_variance=1).verdict == "undecided"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("claim", "problem", "options"),
    [
        # The trace is 1/2 - sin(2w)/(4w), which is 0.61 at w = 2.25.
        ("sum(lambda_k) <= 0.52", ("sin(w*x)*sin(w*y)", UNIT), {}),
        # The trace is (a + b)/2, and the right side tends to 0 as the interval shrinks.
        ("sum(lambda_k) <= 1e5*(b - a)", ("wiener", "uniform(a, b)"), {}),
        # The largest eigenvalue tends to 1 as the length grows.
        ("lambda_k <= 0.99999", ("se(l)", UNIT), {}),
        # The order is n^(1/a).
        ("information == Omega(n^0.005)", (), {**POWER_LAW, "noise_variance": 1}),
        # The left side is tanh(√n) times the right one.
        ("mse_lower >= 1/(2*sqrt(n))", WIENER, {"noise_variance": 1, "n": "10000..inf"}),
    ],
)
def test_a_failure_that_a_coarse_search_would_miss_is_found(claim, problem, options):
    assert judged(claim, *problem, **options).verdict == "refuted"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("claim", "problem", "options", "reason"),
    [
        # This fails from k = 10,001, although the logarithms of its sides have the same leading term.
        ("lambda_k <= 100*2^-k", (), {"eigenvalues": "sqrt(k)*2^-k", "first_index": 1}, "still shrinking"),
        (
            "sum(lambda_k) < pi^2/6",
            (),
            {"eigenvalues": "k^-2", "first_index": 1},
            "equal to within their numerical errors",
        ),
        # The left side is (1 + sin²(w)/w²)/2.
        ("sum(lambda_k^2) > 1/2", ("cos(w*(x - y))", UNIT), {}, "may be equal near w = 3.14"),
        # This fails only from k = 19,000 to 23,000, since k³λ_k peaks at 12^12/e^12 = 5.478e7.
        ("lambda_k <= 5.456e7/k^3", (), {"eigenvalues": "exp(-k^(1/4))", "first_index": 1}, "leave open a failure"),
        # These fail from a = 1000 and from ν = 500, which are past the limits of the formula language.
        ("information == Omega(n^0.001)", (), {**POWER_LAW, "noise_variance": 1}, "limited to 1000"),
        ("information == Omega(n^0.001)", ("matern(nu, 1)", UNIT), {"noise_variance": 1}, "nu = "),
    ],
)
def test_a_false_claim_whose_counterexample_is_out_of_reach_is_undecided(claim, problem, options, reason):
    judgement = judged(claim, *problem, **options)
    assert judgement.verdict == "undecided" and reason in judgement.evidence


@pytest.mark.slow
def test_the_error_without_noise_of_a_geometric_spectrum_is_not_refuted_by_rounding():
    spectrum = {"eigenvalues": "2^-k", "first_index": 1, "noise_variance": 0}
    assert judged("mse_lower_noise_free == 2^-n", **spectrum).verdict == "holds"


def test_coefficients_without_a_finite_norm_are_outside_the_valid_range():
    setting = {"eigenvalues": "k^-2", "first_index": 1, "coefficients": "k^-b", "ridge": 1, "noise_variance": 0}
    assert judged("truth_bias_predicted == Omega(n^-2)", **setting).verdict == "holds"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "claim", "verdict"),
    [
        # Under beta(a, 1) the traces are a/(a + 1) and a/((a + 1)(a + 2)). The second is 0.171573 at a = √2.
        ("wiener", "sum(lambda_k) <= 0.99", "refuted"),
        ("bridge", "sum(lambda_k) <= 0.1712", "refuted"),
        ("bridge", "sum(lambda_k) <= 0.1716", "holds"),
        ("wiener", "sum(lambda_k^2) == a^2/((a + 1)*(a + 2))", "holds"),
    ],
)
def test_sums_of_powers_under_a_bessel_determinant_of_symbolic_order(kernel, claim, verdict):
    assert judged(claim, kernel, "beta(a, 1)").verdict == verdict


def test_a_stretched_exponential_is_below_every_power():
    assert judged("lambda_k == O(k^-3)", eigenvalues="exp(-k^(1/4))", first_index=1).verdict == "proved"

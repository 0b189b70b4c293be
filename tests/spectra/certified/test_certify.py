"""What users see of the proofs: when they are the default, what `certify` insists on, and what it refuses."""

import pickle

import mpmath as mp
import numpy as np
import pytest
from estimates import solved

import theorywb as tw

UNIT = "uniform(0, 1)"


def nystrom(kernel, nodes, digits):
    """Return the eigenvalues of a kernel on [0, 1] by Nyström's method in mpmath, descending."""
    with mp.workdps(digits):
        points, weights = mp.gauss_quadrature(nodes, "legendre")
        points = [(point + 1) / 2 for point in points]
        roots = [mp.sqrt(weight / 2) for weight in weights]
        pairs = list(zip(points, roots, strict=True))
        matrix = mp.matrix([[a * b * kernel(x, y) for y, b in pairs] for x, a in pairs])
        return sorted(mp.eigsy(matrix, eigvals_only=True), reverse=True)


@pytest.fixture(scope="module")
def se_eigenvalues():
    """Those of se(0.5) on the unit interval, to far more digits than any test asks for."""
    return nystrom(lambda x, y: mp.exp(-2 * (x - y) ** 2), 50, 110)


def assert_proved(estimate, truth, digits):
    assert estimate.error_kind == "bound"
    assert estimate.digits >= digits
    with mp.workdps(110):
        assert abs(mp.mpf(estimate.value) - truth) <= estimate.error


@pytest.mark.parametrize("digits", [None, 14, 50])
def test_an_analytic_kernel_is_proved_by_default_to_any_digits(se_eigenvalues, digits):
    eigenvalues = tw.spectrum("se(0.5)", UNIT).eigenvalues(15, digits)
    for estimate, truth in zip(eigenvalues, se_eigenvalues, strict=False):
        assert_proved(estimate, truth, digits or 12)


@pytest.mark.parametrize("certify", [False, True])
@pytest.mark.parametrize(
    ("formula", "term"),
    [
        ("logdet(n)", lambda value: mp.log1p(10**4 * value)),
        ("sum(lambda_k/(1 + n*lambda_k)^3)", lambda value: value / (1 + 10**4 * value) ** 3),
        ("sum(lambda_k^2/(1 + n^2*lambda_k^2))", lambda value: value**2 / (1 + 10**8 * value**2)),
        ("sum(min(lambda_k, 1/n))", lambda value: min(value, mp.mpf(10) ** -4)),
    ],
)
def test_a_sum_of_the_users_own_inherits_the_proof(se_eigenvalues, formula, term, certify):
    setting = {"n": 10**4, "noise_variance": 1, "quantities": "information", "digits": 20}
    result = tw.bounds("se(0.5)", UNIT, define={"mine": formula}, certify=certify, **setting)
    with mp.workdps(110):
        assert_proved(result["mine"][0], mp.fsum(map(term, se_eigenvalues)), 20)


@pytest.mark.parametrize("certify", [False, True])
def test_a_product_inherits_the_proof(se_eigenvalues, certify):
    spectrum = tw.spectrum("3*se(0.5)", UNIT, dim=2, certify=certify)
    with mp.workdps(110):
        products = sorted((3 * a * b for a in se_eigenvalues for b in se_eigenvalues), reverse=True)
        logdet = mp.fsum(mp.log1p(10**6 * value) for value in products)
    for estimate, truth in zip(spectrum.eigenvalues(30, 25), products, strict=False):
        assert_proved(estimate, truth, 25)
    assert_proved(spectrum.logdet(10**6), logdet, 10)
    assert [multiplicity for _, multiplicity in spectrum.levels(4)] == [1, 2, 1, 2]


def test_the_roots_behind_the_approximations_are_proved_on_request(se_eigenvalues):
    result = tw.bounds("se(0.5)", UNIT, n=30, noise_variance="1/100", certify=True)
    assert {value.error_kind for value in result.rows[0].quantities.values() if value} == {"bound"}
    with mp.workdps(60):
        noise = mp.mpf(1) / 100

        def excess(error):
            return mp.fsum(value / (1 + 30 * value / (noise + error)) for value in se_eigenvalues) - error

        assert_proved(result["mse_lc"][0], mp.findroot(excess, 0.002), 9)


def test_certified_counts_rest_on_the_bounds(se_eigenvalues):
    needed = tw.samples("se(0.5)", UNIT, mse=0.01, noise_variance=0.1, certify=True)
    at_least = needed.at_least
    errors = [mp.fsum(value / (1 + 10 * n * value) for value in se_eigenvalues) for n in (at_least - 1, at_least)]
    assert errors[0] > 0.01 >= errors[1]
    assert at_least <= needed.estimate <= needed.at_most
    assert "Lidskii" in needed.to_json()["proof"]


def test_a_share_of_the_trace_is_counted_from_proved_eigenvalues(se_eigenvalues):
    truth = int(np.searchsorted(np.cumsum(np.array(se_eigenvalues, dtype=float)), 0.999999)) + 1
    assert tw.spectrum("se(0.5)", UNIT, certify=True).modes(0.999999) == truth


def test_a_slow_proof_is_made_only_on_request():
    by_default = tw.spectrum("se(1)", "exponential(1)").eigenvalues(5)
    certified = tw.spectrum("se(1)", "exponential(1)", certify=True).eigenvalues(5)
    assert (by_default.error_kind, certified.error_kind) == ("estimate", "bound")
    assert by_default == certified


@pytest.mark.parametrize(
    ("kernel", "density", "options"),
    [
        ("se(1)", "1 + 1/sqrt(x)", {"domain": (0, 1)}),
        ("se(1)", "-log(x)", {"domain": (0, 1)}),
        ("se(1)", "abs(sin(5*x))", {"domain": (0, 1)}),
        ("se(1)", "floor(3*x) + 1", {"domain": (0, 1)}),
        ("se(1)", "lognormal(1, 0.3)", {}),
        ("se(1)", "0.3*normal(-2, 0.5) + 0.7*normal(1, 1)", {}),
        ("se(1)", "uniform(0, 1) + 1e-6*normal(0.5, 1e-7)", {}),
        ("se(1)*abs(x)*abs(y)", "uniform(-1, 2)", {}),
        ("sin(3*r)/r", "beta(1/2, 0.3)", {}),
        ("asin(2*x*y/sqrt((1 + 2*x^2)*(1 + 2*y^2)))", "uniform(-1, 2)", {}),
        ("rq(2, 2)", ["uniform(0, 1)", "beta(2, 3)"], {}),
    ],
)
def test_the_proofs_agree_with_the_solver_that_shares_no_code_with_them(kernel, density, options):
    certified = tw.spectrum(kernel, density, certify=True, **options).eigenvalues(5, 7)
    estimated = solved(kernel, density, **options).eigenvalues(5, 7)
    assert (certified.error_kind, estimated.error_kind) == ("bound", "estimate")
    assert certified.digits >= 7
    assert certified == estimated


@pytest.mark.parametrize(
    ("kernel", "density", "options", "obstacle"),
    [
        ("se(1)", "cauchy(0, 1)", {}, "tail of the density"),
        ("rq(1, 1)", "normal(1e17, 1)", {}, "too close together"),
        ("fbm(0.3)", UNIT, {}, "analytic"),
        ("matern(1.2, 0.3)", UNIT, {}, "analytic"),
        ("matern(3/2, 1)", "normal(0, 1)", {}, "bounded"),
        ("matern(3/2, 1)", UNIT, {"dim": 2}, "several dimensions"),
        ("rq(1, 1)", UNIT, {"dim": 4}, "at most 3 dimensions"),
        ("se(1)", "ball", {"dim": 2}, "inputs of another kind"),
        ("se(1e-4)", UNIT, {}, "short a scale"),
        ("abs(x - y)^-0.5", UNIT, {}, "infinite on its diagonal"),
        (lambda x, y: np.exp(-((x - y) ** 2)), UNIT, {}, "kernel is a Python function"),
        ("se(1)", lambda x: 1 + x, {"domain": (0, 1)}, "density is a Python function"),
        ("se(1)", None, {"data": np.linspace(0, 1, 30)}, "inputs of another kind"),
    ],
)
def test_a_problem_without_a_proof_is_refused_with_its_obstacle(kernel, density, options, obstacle):
    with pytest.raises(tw.NoAnswerError, match=obstacle):
        tw.spectrum(kernel, density, certify=True, **options).eigenvalues(3)


def test_a_true_function_cannot_be_certified():
    with pytest.raises(tw.NoAnswerError, match="true function"):
        tw.bounds("se(1)", UNIT, n=10, noise_variance=1, truth="sin(x)", certify=True)


def test_a_quantity_without_a_proof_is_refused_if_it_was_named():
    with pytest.raises(tw.NoAnswerError, match="gain_upper cannot be certified"):
        tw.bounds("se(1)", UNIT, n=10, noise_variance=1, quantities="gain_upper", certify=True)


# Γ(x + y) is the integral of t^x t^y against a positive weight, but no rule reads that from this formula.
UNRECOGNISED = "gamma(x + y)"


def test_definiteness_that_was_not_established_is_stated():
    assert tw.spectrum(UNRECOGNISED, "uniform(1, 2)").eigenvalues(3).error_kind == "estimate"
    with pytest.warns(tw.Notice, match="assumes that the kernel is positive semidefinite"):
        spectrum = tw.spectrum(UNRECOGNISED, "uniform(1, 2)", certify=True)
    assert spectrum.eigenvalues(3).error_kind == "bound"
    result = tw.bounds(spectrum, n=10, noise_variance=1, quantities="information")
    assert result.to_json()["hypotheses"] == list(spectrum.hypotheses) != []
    assert "assumes that the kernel" in " ".join(str(result).split())


def test_definiteness_that_was_established_is_explained():
    spectrum = tw.spectrum("se(1) + rq(1, 2)", UNIT, certify=True)
    assert spectrum.hypotheses == ()
    assert "positive semidefinite because" in spectrum.proof


def test_a_kernel_that_is_indefinite_far_below_rounding_gets_no_proof():
    spectrum = tw.spectrum("1 + x*y - 1e-25*x^2*y^2", UNIT, method="numeric", certify=True)
    with pytest.raises(tw.NoAnswerError, match="not positive semidefinite"):
        spectrum.logdet("1e30")


def test_a_copy_of_a_certified_spectrum_still_insists():
    spectrum = pickle.loads(pickle.dumps(tw.spectrum("se(1)", "exponential(1)", certify=True)))
    assert spectrum.eigenvalues(2).error_kind == "bound"


def test_an_answer_does_not_depend_on_earlier_questions():
    fresh = tw.spectrum("rq(1, 1)", UNIT).logdet(100)
    used = tw.spectrum("rq(1, 1)", UNIT)
    used.eigenvalues(30, 30)
    used.logdet("1e20")
    assert (used.logdet(100).value, used.logdet(100).error) == (fresh.value, fresh.error)


@pytest.mark.parametrize(
    "arguments",
    [["spectrum"], ["bounds", "--n", 10, "--noise-variance", 1], ["samples", "--mse", 0.2, "--noise-variance", 1]],
)
def test_the_commands_certify_or_exit_with_1(cli, arguments):
    command, *options = arguments
    proved = cli(command, "se(1)", "--density", "exponential(1)", *options, "--certify", "--json")
    assert proved.status == 0
    assert "Bernstein ellipse" in proved.json["proof"]
    assert '"error_kind": "estimate"' not in proved.stdout
    refused = cli(command, "se(1)", "--density", "cauchy(0, 1)", *options, "--certify")
    assert refused.status == 1
    assert "too heavy" in refused.stderr


def test_the_projection_bound_is_not_swapped_for_a_looser_one():
    setting = {"n": 10, "noise_variance": 0.1}
    usual = tw.bounds("exp(x*y)", UNIT, **setting)
    certified = tw.bounds("exp(x*y)", UNIT, certify=True, **setting)
    assert "mse_upper_projection" in certified.reasons
    assert certified["mse_upper"].error_kind == "bound"
    assert usual["mse_upper_projection"] < 0.15 < certified["mse_upper"] < usual["mse_upper_local"]


@pytest.mark.parametrize("quantity", ["mse_upper_projection", "mse_upper"])
def test_a_claim_is_not_proved_for_a_looser_bound_than_it_names(quantity):
    (judgement,) = tw.check("exp(x*y)", UNIT, claim=f"{quantity} >= 0.15", n=10, noise_variance=0.1).claims
    assert judgement.verdict == "refuted"


def test_a_prediction_whose_error_is_linearised_proves_no_claim():
    setting = {"n": 10, "noise_variance": 0.1, "teacher": "2*se(0.5)", "ridge": "best"}
    (judgement,) = tw.check("se(0.5)", UNIT, claim="truth_variance_predicted <= 0.15", **setting).claims
    assert judgement.verdict == "holds"


# Its rank is infinite, but the solver finds the rank 1, since the second eigenvalue is only 1e-600/12.
NEARLY_CONSTANT = "se(1e300)"


def test_a_rank_that_was_found_numerically_proves_nothing():
    roots = {"mine": "sum(lambda_k^(1/1000))"}  # the second eigenvalue adds 0.25
    summed = tw.bounds(NEARLY_CONSTANT, UNIT, n=3, noise_variance=1, quantities="information", define=roots)
    assert summed["mine"].error_kind == "estimate"
    noise_free = tw.bounds(NEARLY_CONSTANT, UNIT, n=3, noise_variance=0, quantities="mse_lower_noise_free")
    assert noise_free["mse_lower_noise_free"].error_kind == "estimate"
    with pytest.raises(tw.NoAnswerError, match="only found numerically"):
        tw.spectrum(NEARLY_CONSTANT, UNIT, certify=True).modes(1)


@pytest.mark.parametrize("dim", [1, 2])
def test_a_certified_list_does_not_end_at_a_rank_that_was_found_numerically(dim):
    with pytest.raises(tw.NoAnswerError, match="only the 1 largest"):
        tw.spectrum(NEARLY_CONSTANT, UNIT, dim=dim, certify=True).eigenvalues(3)


def test_a_certified_list_ends_at_a_rank_that_the_formula_shows():
    eigenvalues = tw.spectrum("(1 + x*y)^3", UNIT, method="numeric", certify=True).eigenvalues(6)
    assert (len(eigenvalues), eigenvalues.error_kind) == (4, "bound")


def test_faint_white_noise_is_not_added_to_proved_eigenvalues():
    with pytest.raises(tw.NoAnswerError, match="not analytic where its two inputs meet"):
        tw.spectrum("rq(1, 20) + 1e-18*(1 - sign(r))", UNIT, dim=2, certify=True).eigenvalues(1, 25)


def test_a_target_just_below_the_prior_variance_needs_a_sample():
    assert tw.samples("se(0.5)", UNIT, mse="1 - 1e-25", noise_variance=1, certify=True).at_most == 1


def test_a_product_is_left_to_the_solver_if_a_proof_that_nobody_asked_for_fails():
    indefinite = "exp(-(x1 - y1)^2)*(exp(x2*y2) - (x2*y2)^8/20160)"  # one coefficient of the series is negative
    with pytest.raises(tw.InputError, match="negative pivot"):
        tw.spectrum(indefinite, UNIT, dim=2).eigenvalues(1)

"""Proved errors for kernels with a kink on the diagonal, against closed forms and against the numerical solver."""

import random
from functools import cache

import mpmath as mp
import pytest

import theorywb as tw
from theorywb.base.errors import NoProofError
from theorywb.base.estimate import working_precision
from theorywb.spectra.certified.kinked import KinkedMethod
from theorywb.spectra.core import refiner
from theorywb.spectra.core.refiner import Refiner
from theorywb.spectra.core.summand import RationalSummand, logdet_summand
from theorywb.spectra.core.tail import Request

UNIFORM = "uniform(0, 1)"
EXACT_DIGITS = 30


@pytest.fixture(autouse=True)
def precision():
    with working_precision(EXACT_DIGITS):
        yield


@cache
def source(kernel, density, method="numeric", **options):
    return tw.spectrum(kernel, density, method=method, **options)._source


def proved_eigenvalues(numeric, count, digits):
    eigenvalues = refiner.eigenvalues(numeric, count, digits, needs_proof=True)
    assert eigenvalues.error_kind == "bound"
    return eigenvalues


def assert_encloses(proved, truth):
    assert abs(proved.value - truth.value) <= proved.error + truth.error, (proved, truth)


def assert_encloses_each(proved, truths):
    for eigenvalue, truth in zip(proved, truths, strict=True):
        assert_encloses(eigenvalue, truth)


def width(estimate):
    return 2 * estimate.error / abs(estimate.value)


@pytest.mark.parametrize("kernel", ["ou(0.3)", "matern(5/2, 0.3)", "matern(7/2, 1)"])
def test_matern_kernels_have_narrow_enclosures_round_their_closed_forms(kernel):
    numeric = source(kernel, UNIFORM)
    exact = source(kernel, UNIFORM, "exact")
    eigenvalues = proved_eigenvalues(numeric, 20, 10)
    assert_encloses_each(eigenvalues, refiner.eigenvalues(exact, 20, EXACT_DIGITS))
    assert max(map(width, eigenvalues)) < 1e-9

    for z, widest in ((100, 1e-4), (10_000, 0.1)):
        request = Request(10, logdet_summand(mp.mpf(z), 0), needs_proof=True)
        logdet = next(numeric.certifier.stages(request)).total(request)
        assert_encloses(logdet, Refiner(exact, EXACT_DIGITS).logdet(mp.mpf(z), 0))
        assert width(logdet) < widest


def test_the_twentieth_eigenvalue_under_a_linear_density():
    eigenvalue = proved_eigenvalues(source("matern(3/2, 0.3)", "beta(2, 1)"), 20, 10)[19]
    assert width(eigenvalue) < 1e-9
    assert eigenvalue.value == pytest.approx(5.11969176579e-5, rel=1e-11, abs=0)


def test_the_wiener_kernel_has_fifty_proved_digits():
    with working_precision(60):
        for k, eigenvalue in enumerate(proved_eigenvalues(source("wiener", UNIFORM), 5, 48)):
            assert abs(eigenvalue.value - 1 / (mp.pi * (k + 0.5)) ** 2) <= eigenvalue.error
            assert eigenvalue.digits > 50


@pytest.mark.parametrize("derivative", [0, 1, 2])
def test_sums_at_zero_are_sharp(derivative):
    truth = [0, mp.mpf(1) / 6, -mp.mpf(1) / 90][derivative]  # from the eigenvalues 1/(πk)²
    total = Refiner(source("bridge", UNIFORM), 14, needs_proof=True).logdet(mp.mpf(0), derivative)
    assert abs(total.value - truth) <= total.error < 1e-16


def random_problem(rng):
    """Return a kernel, a density and options for which there is a closed form."""
    length = rng.choice(["0.05", "0.2", "0.7", "3"])
    power = rng.choice(["-0.8", "-1/2", "0.3", "2"])
    unit = {"domain": (0, 1)}
    return rng.choice(
        [
            (f"ou({length})", "uniform(1000, 1001)", {}),
            (f"matern(3/2, {length})", "uniform(-1, 0.5)", {}),
            ("wiener", f"x^({power})", {"domain": (0, 3), "normalize": False}),
            ("bridge", f"(1 - x)^({power})", unit),
            (f"ou({length})", "exp(-3*x)", unit),
            (f"ou({length})", "x", unit),
        ]
    )


@pytest.mark.parametrize("seed", range(10))
def test_even_a_crude_solve_encloses_the_truth(seed):
    """With few basis functions and few decades, each term of the error is large enough to matter."""
    rng = random.Random(seed)
    kernel, density, options = random_problem(rng)
    exact = source(kernel, density, "exact", **options)
    head = source(kernel, density, **options).certifier.method._head(rng.randint(8, 30), rng.randint(3, 9))

    eigenvalues, _ = head.levels(6, distinct=False)
    assert len(eigenvalues)
    assert_encloses_each(eigenvalues, refiner.eigenvalues(exact, len(eigenvalues), 15))
    sums = Refiner(exact, 15)
    for z in (mp.mpf(0), mp.mpf(3), mp.mpf(200), mp.mpf(10) ** 5):
        logdet, slope, curvature = (sums.logdet(z, derivative) for derivative in range(3))
        assert_encloses(head.total(logdet_summand(z, 0)), logdet)
        assert_encloses(head.total(logdet_summand(z, 1)), slope)
        assert_encloses(head.total(logdet_summand(z, 2)), -curvature)
        assert_encloses(head.total(RationalSummand(z, 1, 2)), slope + curvature * z)


def determinant_under_steps(steps, z):
    """Return det(I + zT) for the Wiener kernel, under a density with these heights on the fifths of [0, 1].

    It is u′(1) for the solution of u″ = z f u with u(0) = 0 and u′(0) = 1.
    """
    value = mp.mpf(0)
    slope = mp.mpf(1)
    for height in steps:
        rate = mp.sqrt(z * height)
        cosh = mp.cosh(rate / 5)
        sinh_over_rate = mp.sinh(rate / 5) / rate if height else mp.mpf(1) / 5
        value, slope = cosh * value + sinh_over_rate * slope, z * height * sinh_over_rate * value + cosh * slope
    return mp.re(slope)


@pytest.mark.parametrize("seed", range(3))
def test_densities_with_jumps_and_gaps(seed):
    rng = random.Random(seed)
    steps = [rng.randint(1, 9) for _ in range(5)]
    steps[rng.randint(0, 4)] = 0
    density = " + ".join(f"{height}/5*uniform({j}/5, {j + 1}/5)" for j, height in enumerate(steps) if height)
    numeric = source("wiener", density, normalize=False, domain=(0, 1))

    for k, eigenvalue in enumerate(proved_eigenvalues(numeric, 10, 6)):
        above, below = (determinant_under_steps(steps, -1 / (eigenvalue.value + s * eigenvalue.error)) for s in (1, -1))
        assert (-1) ** k * above > 0 > (-1) ** k * below
    z = mp.mpf(10) ** rng.uniform(0, 2)
    logdet = Refiner(numeric, 2, needs_proof=True).logdet(z, 0)
    assert abs(logdet.value - mp.log(determinant_under_steps(steps, z))) <= logdet.error


@pytest.mark.parametrize(("power", "density", "changed_density"), [("3", "x^2", "1"), ("1/2", "1", "x")])
def test_a_monotone_change_of_variable_gives_the_wiener_kernel(power, density, changed_density):
    eigenvalues = proved_eigenvalues(source(f"min(x^({power}), y^({power}))", density, domain=(0, 1)), 8, 8)
    exact = source("wiener", changed_density, "exact", domain=(0, 1))
    assert_encloses_each(eigenvalues, refiner.eigenvalues(exact, 8, EXACT_DIGITS))


@pytest.mark.parametrize(
    ("kernel", "density", "domain"),
    [
        ("ou(1)*rq(1, 0.5)", "normal(0, 1)", (0, 1)),
        ("exp(-abs(x - y))*exp(x*y)", "beta(2, 5)", None),
        ("ou(0.3)", "beta(1/2, 1/2)", None),
        ("matern(3/2, 0.5)", "beta(1.3, 0.7)", None),
        ("wiener + se(1)", "1 - abs(2*x - 1)", (0, 1)),
        ("min(x, y)^2*(3*max(x, y) - min(x, y))/6", "laplace(0.3, 1)", (0, 1)),
        ("min(sin(x), sin(y))", "1 + 1/sqrt(x)", (0, 1)),
        ("max(0, 1 - r/2)^4*(1 + 2*r)", "uniform(0, 2)", None),
        ("ou(1)", "uniform(0, 1)/2 + uniform(2, 3)/2", None),
        ("fbm(1/2)", "uniform(-1, 2)", None),
    ],
)
def test_proofs_agree_with_the_numerical_solver(kernel, density, domain):
    numeric = source(kernel, density, domain=domain)
    eigenvalues = proved_eigenvalues(numeric, 8, 8)
    estimated = refiner.eigenvalues(numeric, 8, 8)
    assert estimated.error_kind == "estimate"
    assert eigenvalues.digits >= 8
    assert_encloses_each(eigenvalues, estimated)

    logdet = Refiner(numeric, 3, needs_proof=True).logdet(mp.mpf(20), 0)
    assert logdet.error_kind == "bound"
    assert_encloses(logdet, Refiner(numeric, 6).logdet(mp.mpf(20), 0))


@pytest.mark.parametrize(
    ("kernel", "density", "domain", "obstacle"),
    [
        ("ou(1)", "normal(0, 1)", None, "bounded interval"),
        ("fbm(0.3)", UNIFORM, None, "fractional power"),
        ("matern(2, 0.3)", UNIFORM, None, "Bessel function"),
        ("max(0, 1 - 2*r)", UNIFORM, None, "away from the diagonal"),
        ("min(sin(x), sin(y))", "uniform(0, 1.6)", None, "away from the diagonal"),
        ("ou(1)", lambda x: 1 + x, (0, 1), "Python function"),
        ("ou(1)", "-log(x)", (0, 1), "analytic near x = 0"),
        ("ou(0.001)", UNIFORM, None, "too many basis functions"),
    ],
)
def test_a_refusal_names_the_obstacle(kernel, density, domain, obstacle):
    with pytest.raises(NoProofError, match=obstacle):
        proved_eigenvalues(source(kernel, density, domain=domain), 5, 10)


def test_nothing_is_done_unless_a_proof_is_needed():
    method = KinkedMethod(problem=None)  # any use of the problem would fail
    assert not method.is_quick
    assert list(method.stages(Request(50, count=5))) == []


def test_an_answer_does_not_depend_on_earlier_requests():
    fresh, used = (tw.spectrum("ou(2)", "beta(2, 1)", method="numeric")._source for _ in range(2))
    proved_eigenvalues(used, 3, 15)
    first, second = (proved_eigenvalues(numeric, 3, 4) for numeric in (fresh, used))
    assert list(first.value) == list(second.value)
    assert list(first.error) == list(second.error)

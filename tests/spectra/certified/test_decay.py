"""The bounds on all the eigenvalues, against closed forms and against Nyström's method in plain doubles."""

import math
import random

import mpmath as mp
import numpy as np
import pytest
import sympy as sp
from flint import arb

import theorywb as tw
from theorywb.base.errors import NoProofError
from theorywb.base.estimate import working_precision
from theorywb.spectra.certified.decay.bounds import rounded_down, rounded_up
from theorywb.spectra.certified.decay.choose import Decay
from theorywb.spectra.core.refiner import Refiner

UNIFORM = "uniform(0, 1)"


def decay(kernel, density, **options):
    """Return what is proved from the kernel's formula alone, without a closed form."""
    return Decay(tw.spectrum(kernel, density, method="numeric", **options)._source)


def assert_above_eigenvalues(bounds, eigenvalues):
    assert bounds
    for bound in bounds:
        for k in range(bound.first_index, len(eigenvalues), 3):
            assert float(bound.eigenvalue(sp.Integer(k)).evalf()) >= eigenvalues[k], (bound.reason, k)


def assert_above_sums(bounds, logdet, sizes):
    """Check the bounds on D, on its increments, and on S_1 to S_3, given the j-th derivative logdet(z, j)."""
    assert bounds
    previous = sp.S.Zero
    for z in map(sp.Rational, sizes):
        D = [float(logdet(z, j)) for j in range(4)]
        increment = D[0] - (float(logdet(previous, 0)) if previous else 0)
        for bound in bounds:
            assert (bound.logdet(z) - bound.logdet(previous)).evalf() >= increment, (bound.reason, z)
            for j in (1, 2, 3):
                assert bound.dimension(z, j).evalf() >= z**j * abs(D[j]) / math.factorial(j - 1), (bound.reason, z, j)
        previous = z


def closed_forms():
    rng = random.Random(28)

    def length():
        return round(10 ** rng.uniform(-1, 0.5), 2)

    return [
        ("min(x, y)", UNIFORM),
        ("min(x, y) - x*y", UNIFORM),
        ("min(x, y)", "beta(2, 1)"),
        ("min(x, y)^2*(3*max(x, y) - min(x, y))/6", "uniform(0, 2)"),
        (f"ou({length()})", "uniform(-1, 2)"),
        (f"7*matern(3/2, {length()})", UNIFORM),
        (f"matern(5/2, {length()})", UNIFORM),
        (f"se({length()})", "normal(1, 2)"),
        (f"periodic(1, {length()})", UNIFORM),
        ("(1 + x*y)^4", "beta(2, 3)"),
    ]


@pytest.mark.parametrize(("kernel", "density"), closed_forms())
def test_the_bounds_lie_above_a_closed_form(kernel, density):
    exact = tw.spectrum(kernel, density, method="exact")
    bounds = decay(kernel, density).bounds + Decay(exact._source).bounds[:1]
    assert_above_eigenvalues(bounds, exact.eigenvalues(min(30, exact._source.rank or 30)).value)
    with working_precision(8):
        sums = Refiner(exact._source, 8)
        assert_above_sums(bounds, lambda z, j: sums.logdet(mp.mpf(z.p) / z.q, j).value, ["1/100", 10, 10**4, 10**8])


def nystrom(kernel, density, nodes):
    """Return the eigenvalues on [0, 1] by a Gauss rule."""
    x, weights = np.polynomial.legendre.leggauss(nodes)
    x = (x + 1) / 2
    roots = np.sqrt(density(x) * weights / 2)
    return np.linalg.eigvalsh(roots[:, None] * kernel(x[:, None], x) * roots)[::-1]


@pytest.mark.parametrize(
    ("kernel", "density", "options", "in_numpy", "density_in_numpy"),
    [
        ("se(0.1)", "beta(2, 2)", {}, lambda x, y: np.exp(-50 * (x - y) ** 2), lambda x: 6 * x * (1 - x)),
        ("1/(1 + 100*r^2)", UNIFORM, {}, lambda x, y: 1 / (1 + 100 * (x - y) ** 2), np.ones_like),
        (
            "1/(1.1 - x*y)",
            "1000*(1 + x)",
            {"domain": (0, 1), "normalize": False},
            lambda x, y: 1 / (1.1 - x * y),
            lambda x: 1000 * (1 + x),
        ),
        (
            "exp(2*x + 2*y - 3*r)",
            "x^3",
            {"domain": (0, 1)},
            lambda x, y: np.exp(2 * x + 2 * y - 3 * abs(x - y)),
            lambda x: 4 * x**3,
        ),
        (
            "(1 + 2*r)*exp(-2*r) + 100*se(0.05)",
            UNIFORM,
            {},
            lambda x, y: (1 + 2 * abs(x - y)) * np.exp(-2 * abs(x - y)) + 100 * np.exp(-200 * (x - y) ** 2),
            np.ones_like,
        ),
    ],
)
def test_the_bounds_lie_above_computed_eigenvalues(kernel, density, options, in_numpy, density_in_numpy):
    eigenvalues = nystrom(in_numpy, density_in_numpy, 600)[:60]
    resolved = eigenvalues[eigenvalues > 1e-12 * eigenvalues[0]]
    assert_above_eigenvalues(decay(kernel, density, **options).bounds, resolved)


@pytest.mark.parametrize("kernel", ["ou(1)", "exp(x*y/4)"])
def test_a_mixture_of_uniform_densities_counts_as_bounded(kernel):
    mixture = "uniform(0, 1)/2 + uniform(2, 3)/2"
    eigenvalues = tw.spectrum(kernel, mixture, domain=(0, 3)).eigenvalues(40 if kernel == "ou(1)" else 8)
    assert_above_eigenvalues(decay(kernel, mixture).bounds, eigenvalues.value)


def test_a_kink_in_a_monotone_function_of_the_inputs():
    # In the variable x³ − 1, this is the Wiener kernel under the uniform density on [0, 7].
    bounds = decay("min(x^3, y^3) - 1", "3*x^2/7", domain=(1, 2)).bounds
    assert_above_eigenvalues(bounds, [7 / (math.pi * (k + 0.5)) ** 2 for k in range(200)])


def test_a_mixture_of_light_tails():
    mixture = "normal(0, 1)/2 + normal(0, 2)/2"
    assert_above_eigenvalues(decay("se(1)", mixture).bounds, tw.spectrum("se(1)", mixture).eigenvalues(15).value)


def test_the_evidence_states_its_ellipse_in_full():
    assert any("ρ = 1048576 " in bound.reason for bound in decay("1 + x*y", UNIFORM).bounds)


def test_the_bounds_lie_above_the_eigenvalues_on_a_square():
    on_line = nystrom(lambda x, y: np.exp(-2 * (x - y) ** 2), np.ones_like, 40)[:9]
    products = np.sort(np.outer(on_line, on_line).ravel())[::-1]
    assert_above_eigenvalues(decay("se(0.5)", UNIFORM, dim=2).bounds, products[:45])


@pytest.mark.parametrize(
    ("formula", "eigenvalue"), [("3*(2*k - 1)^-2", lambda k: 3 / (2 * k - 1) ** 2), ("5/3^k", lambda k: 5 / 3**k)]
)
def test_the_bounds_lie_above_given_eigenvalues(formula, eigenvalue):
    bounds = Decay(tw.spectrum(eigenvalues=formula, first_index=1)._source).bounds
    assert_above_eigenvalues(bounds, [eigenvalue(k) for k in range(1, 40)])


def test_the_constant_for_a_kink_approaches_the_true_one():
    # For exp(−r) under the density 2x, the count is asymptotic to ∫√(2·2x) dx/(π√λ).
    true_weight = 4 / (3 * math.pi)
    weights = [float(bound.weight) for bound in decay("ou(1)", "beta(2, 1)").bounds]
    assert true_weight < min(weights) < 1.005 * true_weight


@pytest.mark.parametrize(
    ("kernel", "density"),
    [
        ("fbm(0.3)", UNIFORM),
        ("exp(-r^1.5)", UNIFORM),
        ("matern(1.2, 1)", UNIFORM),
        ("max(0, 1 - 2*r)", UNIFORM),
        ("ou(1)", "beta(1/2, 1)"),
        ("ou(1)", "normal(0, 1)"),
        ("se(1)", "cauchy(0, 1)"),
        ("rq(1, 1)", "normal(1e17, 1)"),
        ("min(sin(x), sin(y))", "uniform(0, 1.6)"),
        ("exp(x*y/4)", "normal(0, 1)"),
        ("exp(-(sqrt(x) - sqrt(y))^2)", UNIFORM),
    ],
)
def test_there_is_no_bound_outside_the_theorems(kernel, density):
    assert decay(kernel, density).bounds == []


def test_only_an_entire_kernel_has_every_rate():
    assert decay("se(0.3)*cos(r)", UNIFORM).bound_up_to_a_factor(sp.Integer(50))
    for kernel, density in [("rq(1, 1)", UNIFORM), ("ou(1)", UNIFORM), ("se(1)", "normal(0, 1)")]:
        assert decay(kernel, density).bound_up_to_a_factor(sp.Integer(50)) is None


def test_constants_are_rounded_outwards():
    rng = random.Random(1)
    for _ in range(200):
        number = rng.choice([-1, 1]) * 10 ** rng.uniform(-100, 100)
        exact = sp.Rational(number)
        assert exact - abs(exact) / 9000 < rounded_down(arb(number)) <= exact
        assert exact <= rounded_up(arb(number)) < exact + abs(exact) / 9000
    with pytest.raises(NoProofError):
        rounded_up(arb.pos_inf())

"""Products of problems on the line, against sums over their eigenvalues."""

from functools import cache
from math import comb

import mpmath as mp
import numpy as np
import pytest
import sympy as sp
from flint import acb, arb, ctx
from truths import HALF_LINE, INTERVAL, WHOLE_LINE, ou_logdet_by_filtering

import theorywb as tw
from theorywb.base.errors import NoClosedFormError
from theorywb.base.estimate import working_precision
from theorywb.formulas.formula import Scope
from theorywb.formulas.symbols import Z
from theorywb.model.densities.density import Density
from theorywb.model.inputs import Independent
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.problem import Problem
from theorywb.spectra.core.refiner import levels
from theorywb.spectra.product.factoring import factor_by_coordinate
from theorywb.spectra.product.fitting import KnownDecay, continued
from theorywb.spectra.subject import Subject

BOX, NORMAL = "uniform(0, 1)", "normal(0, 1)"
WIENER = 1 / (np.pi * (np.arange(400_000) + 0.5)) ** 2


@cache
def product(kernel, density, dim, method="auto"):
    inputs = Independent((Density.read(density, None, True, Scope()),) * dim)
    problem = Problem(Kernel.read(kernel, dim=dim), inputs)
    return factor_by_coordinate(problem) and tw.Spectrum(Subject.from_problem(problem, method))


def gaussian(length):
    """The top and the ratio under normal(0, 1), from Rasmussen and Williams (2006), section 4.3.1."""
    a, b = mp.mpf(1) / 4, 1 / (2 * mp.mpf(length) ** 2)
    total = a + b + mp.sqrt(a**2 + 2 * a * b)
    return mp.sqrt(2 * a / total), b / total


def term(value, z, derivative):
    return mp.log1p(z * value) if derivative == 0 else -((-value / (1 + z * value)) ** derivative)


def assert_covers(found, truth, tolerance, slack=0.0):
    assert abs(found.value - truth) <= found.error + slack * abs(truth)
    assert found.error <= tolerance * abs(truth)


@pytest.mark.parametrize("kernel", ["exp(-r)", "1 + dot", "min(x1, y1) + min(x2, y2)", "ou(length=[1, 2])", "dot^2"])
def test_other_kernels_are_declined(kernel):
    assert product(kernel, BOX, 2) is None


@pytest.mark.parametrize(
    ("kernel", "top"),
    [
        ("3*min(x1, y1)*min(x2, y2)", 48 / np.pi**4),
        ("min(x2, y2)", 4 / np.pi**2),
        ("(x1*y1 - min(x1, y1))*(x2*y2 - min(x2, y2))", 1 / np.pi**4),
        ("x1*y1 + x1*y1*x2*y2", (4 + 13**0.5) / 18),
    ],
)
def test_spellings(kernel, top):
    assert product(kernel, BOX, 2).eigenvalues(1).value[0] == pytest.approx(top, rel=1e-12)


@pytest.mark.parametrize(("dim", "z"), [(3, 0), (3, "1e-9"), (3, 100), (3, "1e30"), (100, "1e13"), (100, "1e60")])
def test_equal_lengths_against_level_sums(dim, z):
    with mp.workdps(50):
        top, q = gaussian(1)
        for j in range(3):
            truth = sum(comb(k + dim - 1, k) * term(top**dim * q**k, mp.mpf(z), j) for k in range(600))
            assert_covers(product("se(length=1)", NORMAL, dim).logdet(z, 25, j), truth, 1e-25)


def test_multiplicities_are_counted():
    with working_precision(None):
        _, repeats = levels(product("se(length=1)", NORMAL, 1000)._source, 70, 10)
    assert repeats == [comb(k + 999, k) for k in range(70)]
    assert repeats[-1] > 1e100


def test_unequal_lengths_against_brute_force():
    first, second = (float(top) * float(q) ** np.arange(120) for top, q in map(gaussian, (1, 2)))
    values = np.sort(2 * np.outer(first, second).ravel())[::-1]
    found = product("se(length=[1, 2], variance=2)", NORMAL, 2)
    assert found.eigenvalues(200).value == pytest.approx(values[:200], rel=1e-12, abs=0)
    for z in 10 ** np.random.default_rng(0).uniform(-5, 25, 8):
        assert_covers(found.logdet(z), np.log1p(z * values).sum(), 1e-10, 1e-13)


@pytest.mark.slow
@pytest.mark.parametrize(("method", "tolerance"), [("exact", 1e-10), ("numeric", 1e-6)])
@pytest.mark.parametrize("z", [1, 1e4, 1e8])
def test_sheet_against_log_cosh(z, method, tolerance):
    root = np.sqrt(z * WIENER)
    terms = np.where(root > 30, root - np.log(2), np.log1p(2 * np.sinh(np.minimum(root, 30) / 2) ** 2))
    rest = z / (2 * np.pi**2 * len(root)) - z**2 / (36 * np.pi**4 * len(root) ** 3)
    assert_covers(product("wiener", BOX, 2, method).logdet(z), terms.sum() + rest, tolerance, 1e-11)


@pytest.mark.slow
def test_sheet_at_huge_z_is_the_residue_of_its_zeta_function():
    with mp.workdps(30):
        z = mp.mpf(10) ** 40

        def regular(s):
            zeta = mp.zeta(2 * s, 0.5) * (s - 0.5) / mp.pi ** (2 * s)
            return mp.pi * z**s / (s * mp.sinpi(s)) * zeta**3

        truth = mp.diff(regular, 0.5, 2, singular=True) / 2
        assert_covers(product("wiener", BOX, 3).logdet("1e40", 14), truth, 1e-14)


def test_finite_rank_times_a_kink():
    found = product("min(x1, y1)*(1 + x2*y2)", BOX, 2)
    roots = np.sqrt([(4 + 13**0.5) / 6, (4 - 13**0.5) / 6])
    assert_covers(found.logdet(900), np.log(np.cosh(30 * roots)).sum(), 1e-10, 1e-14)
    assert float(found._source.growth().formula / sp.sqrt(Z)) == pytest.approx(roots.sum())


def normal(x):
    return np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi)


@pytest.mark.slow
def test_a_kink_times_a_gaussian_under_normal_inputs():
    """The second factor has the eigenvalues 1/2, 1/4, 1/8…, and each contributes the first factor's D."""
    truth = sum(ou_logdet_by_filtering(normal, WHOLE_LINE, 1e12 / 2**j) for j in range(1, 55))
    assert_covers(product("exp(-abs(x1-y1) - (x2-y2)^2)", NORMAL, 2).logdet(1e12), truth, 3e-6)


@pytest.mark.parametrize(
    ("density", "function", "support", "length", "tolerance"),
    [
        (NORMAL, normal, WHOLE_LINE, 5, 1e-5),
        ("beta(2, 2)", lambda x: 6 * x * (1 - x), INTERVAL, 1, 2e-6),
        ("gamma(3, 1)", lambda x: x**2 * np.exp(-x) / 2, HALF_LINE, 1, 1e-6),
    ],
)
def test_a_factor_whose_corrections_are_no_series_in_whole_powers(density, function, support, length, tolerance):
    """Only five digits are asked for, so that the shortest head serves."""
    estimate = product(f"exp(-abs(x1-y1)/{length})", density, 2).logdet(1e12, 5)
    assert_covers(estimate, ou_logdet_by_filtering(function, support, 1e12, length), tolerance)


def test_rates():
    assert product("wiener", BOX, 3)._source.growth().formula == sp.sqrt(Z) * sp.log(Z) ** 2 / (8 * sp.pi**2)
    constant = product("se(length=[1, 2])", NORMAL, 2)._source.growth().formula / sp.log(Z) ** 3
    assert float(constant) == pytest.approx(float(1 / (6 * mp.log(gaussian(1)[1]) * mp.log(gaussian(2)[1]))))


def test_eigenfunctions_rebuild_the_kernel():
    found, x = product("se(length=[2, 3])", NORMAL, 2), np.random.default_rng(1).normal(size=(5, 2))
    with working_precision(None):
        modes = found._source.eigenfunctions(x, 150).value
    assert (modes * found.eigenvalues(150).value) @ modes.T == pytest.approx(
        found._source.problem.kernel.gram(x), abs=1e-9
    )


def test_exact_needs_a_closed_form_for_each_factor():
    with pytest.raises(NoClosedFormError):
        product("exp(dot)", BOX, 2, "exact")


@pytest.mark.parametrize("count", [32, 128, 256])
@pytest.mark.parametrize("logarithm", [lambda k: -k * np.log(k + 1) - 0.4 * k, lambda k: -3 * np.sqrt(k + 1)])
def test_a_power_law_that_imitates_a_faster_decay_still_has_the_right_zeta_function(logarithm, count):
    head = [arb(value) for value in logarithm(np.arange(count))]
    best, *_ = continued(head, KnownDecay(), digits=12)
    for s in (1, 2 + 3j):
        truth = np.exp(s * logarithm(np.arange(5000))).sum()
        with ctx.workprec(200):
            assert complex(best(np.array([acb(s)]))[0]) == pytest.approx(truth, rel=1e-5)

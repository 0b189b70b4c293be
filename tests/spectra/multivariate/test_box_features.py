"""Steps, bumps, far modes, heavy tails and large inputs in several dimensions, against truths known by construction."""

import mpmath as mp
import numpy as np
import pytest
import sympy as sp
from scipy.stats import norm

import theorywb as tw
from theorywb.base.errors import InputError
from theorywb.formulas.symbols import Z
from theorywb.model.densities.density import Density
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.problem import Problem
from theorywb.spectra.multivariate.axis import DensityAxis
from theorywb.spectra.multivariate.box.discrete import BoxOperator

pytestmark = pytest.mark.filterwarnings("ignore::theorywb.base.errors.Shortfall", "ignore:The density integrates")
UNIT, NORMAL, HEAVY = "uniform(0, 1)", "normal(0, 1)", "(1 + x^2)^(-2)"


def both(function):
    """g(x) g(y), from g with @ for the name of the point."""
    return "*".join(f"({function.replace('@', name)})" for name in "xy")


def first_level(kernel, density, dim=2):
    return BoxOperator(Problem.read(kernel, density, dim=dim)).modes(0, None)


def assert_covers(values, errors, truth, tolerance):
    values, errors = (np.asarray(part[: len(truth)], dtype=float) for part in (values, errors))
    assert (abs(values - truth) <= errors + 1e-14 * truth).all()
    assert (errors <= tolerance * truth).all()


def test_a_change_point_of_finite_rank():
    found = tw.spectrum(f"1 + {both('(1 + sign(@1 - 0.1))/2')} + x2*y2/100", NORMAL, dim=2).eigenvalues(5)
    p = norm.sf(0.1)
    assert len(found) == 3
    assert_covers(found.value, found.error, np.append(np.linalg.eigvalsh([[1, p], [p, p]])[::-1], 0.01), 1e-12)


def test_a_linear_kernel_far_from_the_origin_keeps_its_rank_and_its_digits():
    spectrum = tw.spectrum("pi*(1 + dot)", "normal(1e9, 10)", dim=2)
    with mp.workdps(80):
        m = mp.mpf(10) ** 9
        moments = mp.matrix([[1, m, m], [m, m * m + 100, m * m], [m, m * m, m * m + 100]])
        truth = np.array([float(mp.pi * value) for value in mp.eigsy(moments, eigvals_only=True)][::-1])
    found = spectrum.eigenvalues(3)
    assert spectrum.rank == 3
    assert_covers(found.value, found.error, truth, 1e-12)


def test_dependent_functions_do_not_add_to_the_rank():
    assert tw.spectrum("cos(x1 - y1) + sin(x1 + 1)*sin(y1 + 1) + x2*y2", UNIT, dim=2).rank == 3
    assert tw.spectrum(f"1 + dot + {both('sqrt(1 + @1^2 + @2^2)')}", "normal(1e6, 1)", dim=2).rank == 4


def test_heavy_tails_are_answered_if_the_trace_is_finite():
    found = tw.spectrum("1 + dot", HEAVY, dim=5).eigenvalues(6)
    assert_covers(found.value, found.error, np.ones(6), 1e-12)
    with pytest.raises(InputError, match="infinite"):
        tw.spectrum(f"se(1) + {both('@2^2*(1 + sign(@1 - 5))')}", HEAVY, dim=3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "second", "density", "tolerance"),
    [
        (f"se(1)*(1 + {both('1 + sign(@ - 0.1)')})", "se(2)", NORMAL, 1e-4),
        (f"se(1) + {both('tanh(1000*(@ - 0.37))')}", "se(1)", UNIT, 1e-6),
        (f"se(1) + 1e3*{both('exp(-1e8*(@ - 0.37)^2)')}", "se(1)", UNIT, 1e-4),
        (f"se(1)*{both('@^(-0.4)')}", "se(1)", UNIT, 1e-3),
        ("se(2)", "se(2)", "0.9*normal(0, 1) + 0.1*normal(300, 0.1)", 1e-5),
        ("se(2)", "se(2)", "uniform(0, 1) + uniform(2, 3.3)", 1e-9),
        ("se(9) + x*y", "se(9)", HEAVY, 0.2),
    ],
)
def test_features_of_a_kernel_of_infinite_rank(first, second, density, tolerance):
    """The box solves a product without knowing it, so the line gives the truth."""
    lines = [tw.spectrum(factor, density).eigenvalues(4, digits=8).value for factor in (first, second)]
    factors = (Kernel.read(factor) for factor in (first, second))
    pairs = Kernel.read("r", dim=2).space.pairs
    expr = sp.Mul(
        *(k.expr.xreplace(dict(zip(k.space.pairs[0], p, strict=True))) for k, p in zip(factors, pairs, strict=True))
    )
    modes = first_level(expr, density)
    assert_covers(modes.values, modes.errors, np.sort(np.outer(*lines).ravel())[::-1][:4], tolerance)


@pytest.mark.slow
def test_a_small_round_bump_is_found():
    """The bump is orthogonal to 1 up to its mass, which gives a matrix of two rows."""
    modes = first_level(f"1 + 1e6*{both('exp(-1e4*sqrt((@1 - 0.3)^2 + (@2 - 0.6)^2))')}", UNIT)
    mean, square = 1e3 * 2 * np.pi / 1e8, 1e6 * 2 * np.pi / 4e8
    assert_covers(modes.values, modes.errors, np.linalg.eigvalsh([[1, mean], [mean, square]])[::-1], 0.2)


@pytest.mark.slow
def test_a_narrow_oblique_ridge_shows_in_the_error():
    modes = first_level(f"1 + 10*{both('exp(-1e8*(@1 + @2 - 0.77)^2)')}", UNIT)
    second = 10 * 0.77 * np.sqrt(np.pi / 2e8)
    assert abs(modes.values[1] - second) <= modes.errors[1] < 0.01


@pytest.mark.slow
def test_a_fast_wave_shows_in_the_error():
    modes = first_level("1 + cos(900*(x1 - y1))/100", UNIT)
    assert abs(modes.values[1] - 0.005) <= modes.errors[1]


@pytest.mark.slow
def test_a_trend_on_timestamps_leaves_the_rest_its_digits():
    """So far out, x·y is a huge constant and a slope across the diagonal."""
    far = first_level("dot + se(100)", "uniform(1.7e9, 1.7e9 + 100)")
    near = first_level("1e7 + (x1 - x2)*(y1 - y2)/2 + se(100)", "uniform(0, 100)")
    assert far.values[1:5] == pytest.approx(near.values[1:5], rel=1e-5)
    assert (far.errors[:5] < 1e-7 * far.values[:5]).all()


@pytest.mark.slow
def test_widoms_constant_counts_only_the_part_of_the_box_with_the_kink():
    source = tw.spectrum(f"ou(1/2)*{both('(1 + sign(0.3 - @1))/2')}", UNIT, dim=2)._source
    whole = (4 * np.pi) ** (2 / 3) / (2 * np.sqrt(3))
    assert float(source.growth().formula.subs(Z, 1)) == pytest.approx(0.3 * whole, rel=1e-10)


@pytest.mark.slow
def test_a_narrow_faint_term_shows_in_the_error_of_a_sum():
    """Its eigenvalues are below 1e-13, so at z = 1e6 it adds z times its trace."""
    plain, found = (tw.spectrum(k, UNIT, dim=2).logdet(10**6) for k in ("ou(1)", "ou(1) + 1e-6*se(1e-4)"))
    assert abs(found.value - plain.value - 1) <= found.error + plain.error < 5


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        ("matern(3/2, [1, 2]) + cos(pi*x1 - pi*y1)", True),
        ("exp(min(x1, y1) - max(x1, y1)) + exp(2*dot - x1^2 - x2^2 - y1^2 - y2^2)", True),
        (f"se(1) + {both('exp(-1e12*(@1 - 0.3)^2)')}", False),
        ("se(1) + 1e-18*cos(x1 - y1 + x2 - y2)", False),
    ],
)
def test_stationarity_is_read_from_the_formula(kernel, expected):
    assert Kernel.read(kernel, dim=2).structure.is_stationary_and_even == expected


@pytest.mark.slow
def test_symmetry_is_read_from_the_formula():
    assert DensityAxis(Density.read("normal(-1, 1) + normal(4, 1)")).is_symmetric
    assert not DensityAxis(Density.read("normal(0, 1) + 1e-6*normal(0.77, 1e-7)")).is_symmetric


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "density", "truth"),
    [
        (both("(@1 - 2)*(@2 - 3)"), UNIT, 36),
        (f"se(1) + {both('@1*(1 - @2) + @2*(1 - @1)')}", UNIT, 2),
        (f"se(1) + {both('exp(-1e8*((@1 - 0.3)^2 + (@2 - 0.4)^2))')}", NORMAL, 2),
    ],
)
def test_the_largest_variance_is_proved_and_tight(kernel, density, truth):
    found = Problem.read(kernel, density, dim=2).largest_variance
    assert found.is_proved and truth <= found.value <= 1.01 * truth


@pytest.mark.parametrize(
    ("kernel", "density", "second"),
    [
        (both("sign(@1 - 0.5 - 0.01*@2)"), UNIT, 0.99),
        (both("sign(@1 - 0.5 + 0.002*@2^2)"), UNIT, 1 - 0.004 / 3),
    ],
)
def test_an_oblique_step_near_the_centre_is_not_taken_for_an_exact_half(kernel, density, second):
    modes = first_level(f"1 + {kernel}", density)
    assert abs(modes.values[1] - second) <= modes.errors[1] < 0.3


@pytest.mark.slow
def test_a_mirrored_kink_leaves_no_derived_rate_unless_it_lies_outside():
    kernel = "exp(-r) + 0.8*exp(-sqrt((x1 + y1)^2 + (x2 + y2)^2))"
    inside, outside = (tw.rate(kernel, f"uniform({a}, {a + 2})", dim=2, noise_variance=1) for a in (-1, 1))
    assert (inside["information"].basis, outside["information"].basis) == ("none", "derived")

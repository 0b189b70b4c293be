"""Enclosures, zeros and surveys, and the awkward problems on the line that rest on them."""

import mpmath as mp
import numpy as np
import pytest
import scipy.special
import scipy.stats
import sympy as sp
from flint import arb, ctx

import theorywb as tw
from theorywb.formulas import formula
from theorywb.formulas.enclosure import BITS, Interval, enclose, slope
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import N, ScaledBesselK, X, Y
from theorywb.intervals.curves import SwitchSet
from theorywb.intervals.survey import breaks_of, supremum, survey
from theorywb.intervals.zeros import zeros
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.kernels.regularity import KernelSurvey

UNIT = "uniform(0, 1)"
ANDERSON_DARLING = "(min(x, y) - x*y)/sqrt(x*(1 - x)*y*(1 - y))"


def read(text):
    return formula.expression(text, formula.Scope({"x": X, "y": Y}))


def assert_covers(found, truth, tolerance):
    assert np.all(abs(found.value - truth) <= found.error + 1e-15 * abs(truth))
    assert np.all(found.error <= tolerance * abs(truth))


@pytest.mark.parametrize(
    "expr",
    [
        *map(read, ["exp(-x^2)/(1 + x^2)", "abs(x)^0.3*sign(x) - x^3", "min(x, sin(5*x), 1/2)*max(x, -x^2)"]),
        *map(read, ["tanh(9*x) + erfc(x) - sech(x)*cosh(x/2)", "atan(x)*asinh(x) + acos(cos(x)/2)", "sinc(x)*2^x"]),
        ScaledBesselK(sp.Rational(4, 5), abs(X)),
    ],
    ids=str,
)
def test_an_enclosure_holds_the_values_and_the_slope_is_the_derivative(expr):
    rng = np.random.default_rng(0)
    with ctx.workprec(BITS):
        for centre, width in zip(rng.normal(0, 2, 25), 10 ** rng.uniform(-6, 1, 25), strict=True):
            found = enclose(expr, {X: Interval(arb(centre - width), arb(centre + width))})
            assert found.size.is_finite()
            for x in centre + width * rng.uniform(-1, 1, 6):
                assert found.low <= balls(expr, {X: arb(x)}).mid() <= found.high
            x, step = arb(centre), arb(2) ** -60
            quotient = (balls(expr, {X: x + step}) - balls(expr, {X: x - step})) / (2 * step)
            assert abs(quotient - balls(slope(expr, X), {X: x})) < 1e-20


def test_every_zero_is_found_however_close_they_lie():
    rng = np.random.default_rng(1)
    for _ in range(5):
        centre, gap = (sp.Rational(f"{10**e:.5g}") for e in rng.uniform((-3, -12), (2, -4)))
        found = zeros(sp.cosh(X - centre) - sp.cosh(gap), X, -sp.oo, sp.oo)
        assert sorted(map(float, found.points)) == pytest.approx([float(centre - gap), float(centre + gap)], rel=1e-15)
        assert not found.undecided
    assert zeros(sp.sin(X), X, -sp.oo, sp.oo).undecided


@pytest.mark.parametrize(
    ("expr", "lower", "upper", "roots"),
    [
        (X - sp.floor(X) - sp.S.Half, 0, 3, [0.5, 1.5, 2.5]),
        (sp.atan(1 / X) - sp.pi / 4, -1, 2, [1]),
        (sp.exp(-1 / X) - sp.Rational(1, 10), 0, 1, [1 / np.log(10)]),
        (sp.sqrt(X) + X - 1, -1, 1, [(3 - np.sqrt(5)) / 2]),
        (sp.asin(X) - sp.S.Half, -2, 2, [np.sin(0.5)]),
    ],
    ids=str,
)
def test_a_zero_is_found_beside_a_jump_or_a_point_without_a_value(expr, lower, upper, roots):
    search = zeros(expr, X, sp.S(lower), sp.S(upper))
    assert not search.undecided
    for root in roots:
        assert min(abs(float(point) - root) for point in search.points) < 1e-15


def test_no_zero_is_lost_among_too_many_branches():
    distances = sum(abs(X - j) for j in range(7))  # it is |7x − 21| outside [0, 6]
    search = zeros(distances - 100, X, sp.S(-100), sp.S(100))
    assert search.points == {sp.Rational(-79, 7), sp.Rational(121, 7)}
    assert not SwitchSet.from_formula(abs(distances - Y), sp.S(-100), sp.S(100)).is_complete


def seven_distances(t):
    """Return Σ|t − j| for j from 0 to 6, which has 128 branches, and is |7t − 21| outside [0, 6]."""
    return sum(abs(t - j) for j in range(7))


@pytest.mark.parametrize(
    "switch",
    [
        (seven_distances(X) - 100) * (X - Y),
        seven_distances(X) - 100 + sp.Max(Y, 0),
        seven_distances(X) - 100 + sum(sp.Max(Y - j, 0) for j in range(7)),
        seven_distances(X) - 100 + sp.Max(X - Y, 0),
    ],
)
def test_no_fixed_break_is_lost_among_too_many_branches(switch):
    breaks = breaks_of(abs(switch), X, sp.S(-100), sp.S(100))
    assert {sp.Rational(-79, 7), sp.Rational(121, 7)} <= breaks.points
    assert not breaks.undecided


def test_a_break_among_branches_that_cannot_be_listed_is_not_ruled_out():
    switch = X - 20 + seven_distances(X - Y) - seven_distances(X + Y) + 14 * Y  # it is x − 20 near the point (20, 0)
    breaks = breaks_of(abs(switch), X, sp.S(-100), sp.S(100))
    assert 20 in breaks.points or breaks.undecided


def test_a_curve_is_cut_at_a_break_among_too_many_branches():
    expr = sp.sign(seven_distances(X + Y) - 100)  # on y = x + 1 it switches at x = 57/7
    places = SwitchSet(sp.S(6), sp.S(12)).places_along(X + 1, expr)
    assert {bool(x > sp.Rational(57, 7)) for x in places} == {False, True}


@pytest.mark.parametrize("level", [sp.S(100), 100 * sp.Symbol("a", positive=True)])
def test_a_kink_that_begins_among_too_many_branches_is_found(level):
    # exp(−c|r|) has the transform 2c/ω² at large ω. On the diagonal c is max(14x − 21 − level, 0).
    excess = seven_distances(X + Y) - level
    kernel = Kernel(sp.exp(-abs(X - Y) * excess * (1 + sp.sign(excess)) / 2))
    values = dict.fromkeys(level.free_symbols, sp.S.One)
    (term,) = KernelSurvey(kernel, [(sp.S(6), sp.S(12))], values).local_terms()
    assert term.power == 2
    for a in (sp.S.One, sp.Rational(6, 5)):
        moved = dict.fromkeys(values, a)
        for x in range(7, 12):
            assert term.coefficient.subs({**moved, X: x}) == 2 * max(14 * x - 21 - level.subs(moved), 0)


@pytest.mark.parametrize(
    ("text", "place", "width"),
    [
        ("x + 1e-18*exp(-1e12*(x - 0.3137)^2)", 0.3137, 1e-6),
        ("1/(1 + 1e14*(sin(x) - 1/2)^2)", np.pi / 6, 1e-7),
        ("tanh(1e9*(x^3 - 1/8))", 0.5, 1e-9),
        ("exp(-x) + x^999*exp(-1e8*x)", 9.99e-6, 4e-7),
        ("exp(-1e8*((x - 0.7)^2 + (y - 0.1)^2))", 0.7, 1e-4),
    ],
)
def test_a_survey_finds_a_feature_however_faint(text, place, width):
    found = survey(read(text), X, sp.S.Zero, sp.S.One)
    assert found.is_complete
    assert any(abs(float(p.place) - place) < 1e-12 and width / 4 < p.width < 4 * width for p in found.peaks)


@pytest.mark.parametrize(
    ("text", "ends", "truth"),
    [
        ("(1 + 300*exp(-1e10*(x - 0.3137)^2))^2", (0, 1), 301**2),
        ("x^2*exp(-x^2)", (-sp.oo, sp.oo), np.exp(-1)),
        ("x^2/(1 + x^2)", (-sp.oo, sp.oo), 1),
        ("(1 - sign(x - 1/2))*x", (0, 1), 1),
        ("exp(x)*cos(x)", (0, 4), np.exp(np.pi / 4) / np.sqrt(2)),
        ("log(1 + x^2)", (0, sp.oo), np.inf),
        ("1/sqrt(x)", (0, 1), np.inf),
    ],
)
def test_a_supremum_is_proved(text, ends, truth):
    assert list(map(float, supremum(read(text), X, *map(sp.S, ends)))) == pytest.approx([truth, truth], rel=1e-14)


@pytest.mark.parametrize(
    ("text", "curves", "is_complete"),
    [
        ("abs(sinh(x) - sinh(y))", [], True),
        ("abs(log(x/y))", [], True),
        ("acos((1 + x*y)/sqrt((1 + x^2)*(1 + y^2)))", [], True),
        ("abs(cos(x + y))", [sp.pi / 2 - X], True),
        ("abs(sin(2*x) - sin(2*y))", [], False),
    ],
)
def test_where_a_kernel_switches(text, curves, is_complete):
    found = SwitchSet.from_formula(read(text), sp.S.Half, sp.S(2))
    assert (list(found.curves), found.is_complete) == (curves, is_complete)


@pytest.mark.slow
def test_far_modes_of_a_density_count():
    def moment(j):
        far = mp.quad(lambda x: x**j * mp.exp(-((x * x - 900) ** 2)), mp.linspace(29.8, 30.2, 9))
        return mp.gamma((j + 1) / 2) + 2 * far

    found = tw.spectrum("1 + x*y", "exp(-x^2) + exp(-(x^2 - 900)^2)").eigenvalues(1)
    assert_covers(found, float(moment(2) / moment(0)), 1e-11)


@pytest.mark.slow
def test_a_spike_of_the_variance_is_in_its_supremum():
    spike = "(1 + 300*exp(-1e10*({0} - 0.3137)^2))"
    found = tw.bounds(f"{spike.format('x')}*{spike.format('y')}", UNIT, n=9, noise_variance=10)
    trace = 1 + (600 + 90_000 / np.sqrt(2)) * np.sqrt(np.pi) * 1e-5
    assert found["mse_upper_leave_one_out"].value == pytest.approx((1 + 301**2 / 10) * trace / (1 + trace), rel=1e-11)


@pytest.mark.slow
def test_a_supremum_that_was_only_sampled_is_an_estimate():
    found = tw.samples(lambda x, y: np.minimum(x, y), UNIT, mse=0.1, noise_variance=1)
    assert "no upper bound on K(x, x) could be proved" in " ".join(found.notes)


@pytest.mark.slow
def test_a_rough_window_sets_the_rate():
    kernel = "matern(3/2, 0.3) + 1e-4*max(0, min(min(x, y), 0.99) - 0.9)"
    found = tw.rate(kernel, UNIT, noise_variance=1)["information"]
    assert found.basis == "derived" and float(found.leading / sp.sqrt(N)) == pytest.approx(0.09 * 0.01 / 2, rel=1e-10)


@pytest.mark.slow
def test_a_faint_narrow_term_is_not_left_out():
    """It has a million eigenvalues near 2.5e-24, and at this z each adds about 3 to D."""
    with pytest.raises(tw.NoAnswerError, match="only for n/noise_variance up to about"):
        tw.spectrum("se(1) + 1e-18*se(1e-6)", UNIT).logdet("1e25")


@pytest.mark.parametrize(
    ("kernel", "density", "options"),
    [(ANDERSON_DARLING, UNIT, {}), ("bridge", "1/(x*(1 - x))", {"domain": (0, 1), "normalize": False})],
)
def test_anderson_and_darling(kernel, density, options):
    k = np.arange(1, 6)
    assert_covers(tw.spectrum(kernel, density, **options).eigenvalues(5), 1 / (k * (k + 1)), 1e-10)


@pytest.mark.parametrize("method", ["exact", "numeric"])
def test_the_weight_1_on_the_whole_line(method):
    """By Mehler's formula."""
    found = tw.spectrum("exp(-x^2 - y^2 - (x - y)^2)", "1", normalize=False, method=method).eigenvalues(4)
    assert_covers(found, np.sqrt(np.pi) * (2 + np.sqrt(3)) ** -(np.arange(4) + 0.5), 1e-10)
    with pytest.raises(tw.InputError, match="not integrable"):
        tw.spectrum("se(1)", "1", normalize=False)


@pytest.mark.parametrize(
    ("density", "first", "second"),
    [
        ("exponential(1) + gamma(1000, 10)", (1 + 100) / 2, (2 + 10010) / 2),
        ("beta(0.001, 3)", 1 / 3001, 1.001 / 3001 / 4.001),
        (scipy.stats.chi2(1), 1, 3),
        (scipy.stats.weibull_min(0.5), 2, 24),
    ],
)
def test_densities_with_known_moments(density, first, second):
    found = tw.spectrum("1 + x*y", density, method="numeric").eigenvalues(2)
    assert_covers(found, np.linalg.eigvalsh([[1, first], [first, second]])[::-1], 1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("power", [0.2, 2 / 3])
def test_a_kernel_that_is_infinite_on_its_diagonal(power):
    """Under the weight (1 − x²)^((α − 1)/2) the eigenfunctions of |x − y|^−α are Gegenbauer's polynomials."""
    exponent = sp.nsimplify(power)
    found = tw.spectrum(f"r^-({exponent})", f"(1 - x^2)^(({exponent} - 1)/2)", domain=(-1, 1), normalize=False)
    k = np.arange(4)
    truth = np.pi * scipy.special.poch(power, k) / (scipy.special.factorial(k) * np.cos(np.pi * power / 2))
    assert_covers(found.eigenvalues(4), truth, 1e-4)
    for refused in (tw.bounds, tw.simulate):
        with pytest.raises(tw.InputError):
            refused(found, n=10, noise_variance=1)


def test_a_singular_kernel_is_refused_where_it_must_be():
    with pytest.raises(tw.InputError, match="infinite on its diagonal x = y, so its trace"):
        tw.rate("r^-0.5", UNIT, noise_variance=1)
    with pytest.raises(tw.InputError, match="only if p is below 1"):
        tw.spectrum("1/r", UNIT)


@pytest.mark.slow
def test_a_kernel_that_is_singular_at_the_upper_end_equals_its_mirror_image():
    upper, lower = (tw.spectrum(f"({x})^(-0.4)*exp(-r^2)", "uniform(0, 1)") for x in ("(1 - x)*(1 - y)", "x*y"))
    assert upper.eigenvalues(2).value == pytest.approx(lower.eigenvalues(2).value, rel=1e-9)


@pytest.mark.slow
def test_the_rounding_of_nodes_beside_a_singular_point_is_in_the_error():
    # In the variable (1 − x)^(1/10) this is the Wiener process.
    found = tw.spectrum("(1 - max(x, y))^(1/10)", "beta(1, 1/10)").eigenvalues(2)
    assert (abs(found.value - (np.pi * np.array([0.5, 1.5])) ** -2.0) <= found.error).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    "kernel, case", [("exp(-r^p) + exp(-r)", "p < 1"), ("min(x, y, c)", "c < 1"), ("(x - m)*(y - m)*exp(-r)", "m < 1")]
)
def test_a_symbolic_rate_that_holds_for_some_values_only_states_them(kernel, case):
    assert case in tw.rate(kernel, "uniform(0, 1)", noise_variance=1).assumptions


@pytest.mark.slow
def test_a_symbolic_power_that_leads_for_some_values_only_is_refused_on_the_sphere():
    with pytest.raises(tw.NoAnswerError, match="depends on p"):
        tw.rate("exp(-r^p) + exp(-r)", "sphere", dim=3, noise_variance=1)


def test_a_symbolic_domain_ends_with_the_support():
    rate = tw.rate("min(x, y)", "uniform(0, 1)", domain=(0, "T"), noise_variance=1)["information"].leading
    values = dict.fromkeys(rate.free_symbols, 4)
    assert float(rate.xreplace(values)) == pytest.approx(1)  # √n/2


@pytest.mark.slow
@pytest.mark.parametrize("periods, integral", [(3, 1), (2.5, (1.2**0.5 + 0.8**0.5) / 2)])
def test_the_rate_of_a_periodic_kernel_is_that_of_the_folded_density(periods, integral):
    found = tw.rate("exp(-abs(sin(pi*(x - y))))", f"uniform(0, {periods})", noise_variance=1)["information"]
    at_one = float(found.leading.xreplace(dict.fromkeys(found.leading.free_symbols, 1)))
    assert found.basis == "derived" and at_one == pytest.approx(integral * (np.pi / 2) ** 0.5)


def test_a_supremum_is_found_although_far_boxes_stay_undecided():
    """K(x, x) = cosh(x²/4) exp(−2x²) is 1 at 0, and its enclosures far out are infinite."""
    found = tw.bounds("cosh(x*y/4)*exp(-x^2 - y^2)", "normal(0, 1)", n=100, noise_variance=1)
    after = tw.bounds("cosh(x*y/4)*exp(-x^2 - y^2)", "normal(0, 1)", n=101, noise_variance=1)
    assert found["mse_upper_leave_one_out"].value == pytest.approx(2 * after["mse_lower"].value, rel=1e-6)

"""The constants of other languages, atan2, digamma, lognormal, and SciPy's transformed distributions."""

import mpmath as mp
import numpy as np
import pytest
import sympy as sp
from flint import arb
from scipy import special, stats

import theorywb as tw
from theorywb.formulas import formula
from theorywb.formulas.enclosure import Interval, enclose, slope
from theorywb.formulas.evaluate import balls, floats
from theorywb.formulas.symbols import X, Y, formula_text
from theorywb.model.densities.density import Density
from theorywb.writing.printers import latex, plain

UNIT = "uniform(0, 1)"
NORMAL = stats.Normal()
slow = pytest.mark.slow


def read(text):
    return formula.expression(text, formula.Scope({"x": X, "y": Y}))


@pytest.mark.parametrize(
    ("texts", "value"),
    [
        (["Pi", "PI", "M_PI", "π", "𝜋", r"\pi", "np.pi", "math.tau/2", "Pi (3 - 2)"], np.pi),
        (["E^2", "E**2", "math.e^2", "sp.E^2", "Exp[2]"], np.exp(2)),
        (["EulerGamma", "np.euler_gamma", "-digamma(1)", "-scipy.special.psi(1)", "-PolyGamma[1]"], np.euler_gamma),
        (["GoldenRatio"], (1 + 5**0.5) / 2),
        (["exp(-Inf)", "1/oo", "1/Infinity"], 0),
        (["digamma(1e9)"], special.digamma(1e9)),
    ],
)
def test_a_constant_is_no_parameter(texts, value):
    assert [float(formula.constant(text, text)) for text in texts] == pytest.approx([value] * len(texts), rel=1e-14)


def test_elsewhere_or_with_a_value_e_is_a_parameter():
    assert {symbol.name for symbol in read(r"E*x + \Pi").free_symbols} == {"E", "Pi", "x"}
    assert formula.expression("E^2 + Pi", formula.Scope(values={"E": sp.S(3), "Pi": sp.S(4)})) == 13


@slow
def test_pi_and_e_are_not_fitted():
    x = np.linspace(0, 3, 12)
    model = tw.fit(x, np.sin(x), "a E^(-Sin[Pi (x - y)/6]^2)", noise_variance=0.01)
    same = tw.fit(x, np.sin(x), "a*exp(-sin(pi*(x - y)/6)^2)", noise_variance=0.01)
    assert model.parameters == same.parameters


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("x", "y"),
        ("abs(x)", "y"),
        ("x", "abs(y)"),
        ("x", "2"),
        ("2", "y"),
        ("-2", "y"),
        ("0", "y"),
        ("x", "-1"),
        ("sqrt(1 - x^2)", "x"),
        ("x", "sqrt(1 - x^2)"),
        ("2*sqrt(2 + x)", "y"),
    ],
)
def test_atan2_is_numpys_in_every_quadrant_and_on_the_axes(a, b):
    values = [-1, -0.3, -1e-12, 0, 1e-12, 0.7, 1]
    points = dict(zip((X, Y), np.meshgrid(values, values), strict=True))
    truth = np.arctan2(floats(read(a), points), floats(read(b), points))
    np.testing.assert_allclose(floats(read(f"atan2({a}, {b})"), points), truth, atol=1e-15)
    np.testing.assert_allclose(floats(read(sp.atan2(X, Y)), points), np.arctan2(*points.values()), atol=1e-15)


def test_the_jump_of_atan2_is_found():
    # The angle of (-1, x) is ±(π - atan|x|), and the rank-one kernel's eigenvalue is its mean square.
    kernel = "(1 + atan2(x, -1))*(1 + atan2(y, -1))"
    truth = mp.quad(lambda x: (1 + mp.atan2(x, -1)) ** 2, [-1, 0, 2]) / 3
    assert tw.spectrum(kernel, "uniform(-1, 2)").eigenvalues(1).value[0] == pytest.approx(float(truth), rel=1e-10)


@pytest.mark.parametrize("order", range(3))
def test_polygamma_in_every_arithmetic(order):
    expr = read(f"polygamma({order}, x)")
    assert expr == read(sp.polygamma(order, X)) == read(formula_text(expr)) == read(plain(expr))
    assert r"\psi" in latex(expr**2)

    for low in np.random.default_rng(order).uniform(-3, 9, 12):
        truth = float(mp.psi(order, low))
        assert floats(expr, {X: low}) == pytest.approx(truth, rel=1e-11)
        assert float(balls(expr, {X: arb(low)})) == pytest.approx(truth, rel=1e-11)
        assert float(expr.xreplace({X: sp.Rational(low)})) == pytest.approx(truth, rel=1e-11)
        assert floats(slope(expr, X), {X: low}) == pytest.approx(float(mp.psi(order + 1, low)), rel=1e-11)

        enclosure = enclose(expr, {X: Interval(arb(low), arb(low + 0.5))})
        for inside in low + np.array([0.01, 0.25, 0.49]):
            assert enclosure.low <= float(mp.psi(order, inside)) <= enclosure.high


def test_digamma_in_eigenvalues():
    # Σ ψ′(k)/k² over k ≥ 1 is 7π⁴/360.
    trace = tw.spectrum(eigenvalues="trigamma(k + 1)/(k + 1)^2").trace
    assert trace.value == pytest.approx(7 * np.pi**4 / 360, rel=1e-10)


@pytest.mark.parametrize("term", ["digamma(1 + x/a)*digamma(1 + y/a)", "atan2(x - 1, a - 2)*atan2(y - 1, a - 2)"])
def test_a_fit_reaches_the_maximum(term):
    x = np.linspace(0.1, 4, 15)
    y = special.digamma(1 + x / 0.7) if "digamma" in term else np.arctan2(x - 1, 0.7)
    options = {"noise_variance": 1e-3, "mean": "zero"}
    model = tw.fit(x, y, term, **options)
    for factor in (0.99, 1.01):
        nearby = tw.fit(x, y, term, set={"a": factor * model.parameters["a"]}, **options)
        assert nearby.log_likelihood < model.log_likelihood


@pytest.mark.filterwarnings("ignore::theorywb.Notice")
@pytest.mark.parametrize(
    ("density", "mean_square"),
    [
        ("lognormal(3, 0.5)", 9 * np.exp(0.5)),
        (stats.lognorm(0.5, scale=3), 9 * np.exp(0.5)),
        ("lognormal(1, 0.5) + normal(0, 1)", (np.exp(0.5) + 1) / 2),
        ("beta(0.5, 0.5) + normal(0, 1)", (3 / 8 + 1) / 2),
        (stats.truncate(NORMAL, 0, 1), stats.truncnorm(0, 1).moment(2)),
        (stats.truncate(NORMAL, 10, 11), stats.truncnorm(10, 11).moment(2)),
        (stats.Uniform(a=0, b=1) / 3, 1 / 27),
        (stats.order_statistic(stats.Uniform(a=0, b=1), r=2, n=5), 1 / 7),
        (NORMAL**2, 3),
    ],
    ids=lambda given: given if isinstance(given, str) else type(given).__name__,
)
def test_the_mean_square_of_the_inputs(density, mean_square):
    assert tw.spectrum("x*y", density).eigenvalues(1).value[0] == pytest.approx(mean_square, rel=1e-9)


@pytest.mark.parametrize(
    "variable",
    [
        1 - 2 * stats.exp(NORMAL),
        stats.log(stats.Uniform(a=0, b=2)),
        stats.abs(stats.Normal(mu=1, sigma=2)),
        stats.abs(stats.Uniform(a=-1, b=2)),
        stats.abs(stats.Uniform(a=-3, b=-2)),
        stats.truncate(0.5 * NORMAL + 1, lb=0.8),
        stats.Mixture([stats.exp(NORMAL), 0.5 * NORMAL - 1], weights=[0.3, 0.7]),
    ],
    ids=str,
)
def test_the_formula_of_a_transformed_variable_is_scipys_density(variable):
    density = Density.read(variable)
    x = variable.icdf(np.array([0.01, 0.2, 0.45, 0.8, 0.99]))
    assert density.shape.expr is not None
    assert [float(density.lower), float(density.upper)] == pytest.approx(variable.support())
    np.testing.assert_allclose(density(x), variable.pdf(x), rtol=1e-12)


def test_a_scale_that_scipy_rounded_gives_no_bound():
    assert tw.spectrum("x*y", stats.Uniform(a=0, b=1) / 3).eigenvalues(1).error_kind == "estimate"


@pytest.mark.parametrize(("are_densities", "truth"), [(False, sp.Rational(23, 3)), (True, sp.Rational(41, 6))])
def test_the_bound_under_a_histogram_holds(are_densities, truth):
    histogram = stats.rv_histogram(([1, 2, 3], [0, 1, 3, 4]), density=are_densities)
    found = tw.spectrum("x*y", histogram).eigenvalues(1, digits=30)[0]
    with mp.workdps(60):
        assert found.error_kind == "bound"
        assert abs(mp.mpf(truth.p) / truth.q - found.value) <= found.error < 1e-29


def test_a_value_from_set_makes_e_a_parameter():
    assert tw.spectrum("E^2*x*y", UNIT, set={"E": 3}).eigenvalues(1).value[0] == pytest.approx(3)
    assert tw.spectrum(eigenvalues="E^-k", set={"E": 2}).trace.value == pytest.approx(2)

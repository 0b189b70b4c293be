"""The rates under test inputs, against closed forms and against posterior variances computed here in NumPy."""

import json

import numpy as np
import pytest
import scipy.linalg
import scipy.special
import scipy.stats
import sympy as sp

import theorywb as tw
from theorywb.formulas.symbols import N

pytestmark = pytest.mark.filterwarnings("ignore:.*(outside the support|was normalised)")

UNIFORM = "uniform(0, 1)"
NORMAL = "normal(0, 1)"
CORRELATED = "normal([0, 0], covariance=[[1, 0.5], [0.5, 1]])"
SQUARE = [(0, 1), (0, 1)]


def rates(kernel, density, test, noise_variance=1, **options):
    options["test_density" if isinstance(test, str) else "test_data"] = test
    return tw.rate(kernel, density, noise_variance=noise_variance, **options)


def leading(kernel, density, test, quantity="mse_lower", **options):
    return rates(kernel, density, test, quantity=quantity, **options)[quantity].leading


def at(formula, n, **values):
    """Evaluate a leading term. A constant that is not known is 1."""
    values = {"n": n, "C_test": 1, **values}
    return float(formula.xreplace({symbol: sp.S(values[symbol.name]) for symbol in formula.free_symbols}))


# Independent truths


def markov_variances(x, f, z, is_wiener):
    """Return the posterior variance on a grid and the grid's weights, by Kalman filters from the left and the right.

    The process is Brownian motion from 0, or else has the kernel exp(−r).
    """
    steps = np.diff(x)
    weights = np.append(steps, 0) / 2 + np.append(0, steps) / 2
    precisions = z * f(x) * weights
    squared_gains = np.ones_like(steps) if is_wiener else np.exp(-2 * steps)
    innovations = steps if is_wiener else -np.expm1(-2 * steps)
    from_left = [x[0] + 1e-300 if is_wiener else 1.0]
    for gain, innovation, precision in zip(squared_gains, innovations, precisions, strict=False):
        from_left.append(gain / (1 / from_left[-1] + precision) + innovation)
    from_right = [precisions[-1]]
    for gain, innovation, precision in zip(squared_gains[::-1], innovations[::-1], precisions[-2::-1], strict=True):
        from_right.append(precision + gain * from_right[-1] / (1 + innovation * from_right[-1]))
    return 1 / (1 / np.array(from_left) + np.array(from_right[::-1])), weights


def markov_error(x, f, g, z, is_wiener):
    variances, weights = markov_variances(x, f, z, is_wiener)
    return (variances * weights) @ g(x)


def dense_variances(kernel, nodes, precisions, points):
    """Return the posterior variance at some points, after observations with these precisions at the nodes."""
    roots = np.sqrt(precisions)
    matrix = roots[:, None] * kernel(nodes[:, None], nodes[None]) * roots + np.eye(len(nodes))
    sections = roots[:, None] * kernel(nodes[:, None], points[None])
    explained = scipy.linalg.solve_triangular(np.linalg.cholesky(matrix), sections, lower=True)
    return kernel(points, points) - (explained**2).sum(axis=0)


def midpoints(count, lower=0.0, upper=1.0):
    return lower + (upper - lower) * (np.arange(count) + 0.5) / count


def matern_3_2(r):
    return (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r)


def matern_on_line(x, y):
    return matern_3_2(abs(x - y))


GRADED = np.concatenate([[0], np.geomspace(1e-6, 1, 100_000)])


# A kink on the line


def test_the_integral_of_the_local_formula():
    result = rates("wiener", "beta(2, 1)", UNIFORM, noise_variance="s")
    for name in ("mse_lower", "mse_lc", "mse_uc", "mse"):
        assert at(result[name].leading, 50, s=4) == pytest.approx((4 / (2 * 50)) ** 0.5)
    assert result.tends_to_zero is True
    assert (result["mse"].basis, result["mse"].is_proved) == ("derived", False)
    # With V = 1/√(2z), this is (V(2z) + zV′(2z))/2s.
    assert at(result["gibbs_squared_lower"].leading, 50, s=4) == pytest.approx(0.75 / (4 * 12.5) ** 0.5 / 8)


@pytest.mark.parametrize(
    ("kernel", "density", "dim"),
    [("matern(5/2, 0.3)", "beta(2, 2)", 1), ("fbm(0.3)", "beta(2, 1)", 1), ("matern(3/2, [1, 2])", "beta(2, 1)", 2)],
)
def test_the_training_density_in_other_words_has_the_training_rate(kernel, density, dim):
    same = "x*(1 - x)" if density == "beta(2, 2)" else "x"
    expected = tw.rate(kernel, density, dim=dim, noise_variance=1, quantity="mse_lower")["mse_lower"].leading
    found = leading(kernel, density, same, dim=dim, test_domain=(0, 1))
    assert at(found, 100) == pytest.approx(at(expected, 100))


@pytest.mark.parametrize(("place", "expected"), [("1/2", "1/(2*sqrt(n))"), ("1", "1/sqrt(n)"), ("0", "0")])
def test_brownian_motion_at_a_point(place, expected):
    """The posterior variance is sinh(√z x) cosh(√z (1 − x))/(√z cosh √z)."""
    assert str(leading("wiener", UNIFORM, f"point({place})")) == expected


@pytest.mark.parametrize("seed", range(3))
def test_random_beta_densities_against_a_kalman_filter(seed):
    rng = np.random.default_rng(seed)
    a, b, c, d = (rng.uniform([1, 1, 2, 2], [2, 2, 4, 4])).round(1)
    x = np.linspace(0, 1, 30001)
    truth = markov_error(x, scipy.stats.beta(a, b).pdf, scipy.stats.beta(c, d).pdf, 1e6, is_wiener=False)
    assert at(leading("ou(1)", f"beta({a}, {b})", f"beta({c}, {d})"), 1e6) == pytest.approx(truth, rel=2e-3)


def test_a_density_whose_integral_is_a_special_function():
    x = midpoints(2000)
    f, g = (np.exp(-b / x) / np.exp(-b / x).mean() for b in (0.1, 0.2))
    found = leading("wiener", "exp(-0.1/x)", "exp(-0.2/x)", domain=(0, 1), test_domain=(0, 1))
    assert at(found, 1) == pytest.approx(np.mean(g / f**0.5) / 2, rel=1e-5)


def test_an_end_and_a_jump_for_a_smoother_kernel():
    nodes = midpoints(1000)
    f = np.where(nodes < 0.5, 0.2, 1.8)
    truth = dense_variances(matern_on_line, nodes, 1e9 * f / 1000, np.array([0, 0.25, 0.5, 1]))
    for place, variance in zip(("0", "1/4", "1/2", "1"), truth, strict=True):
        found = leading("matern(3/2, 1)", "0.2 + 1.6*heaviside(x - 1/2)", f"point({place})", domain=(0, 1))
        assert at(found, 1e9) == pytest.approx(variance, rel=0.02)


@pytest.mark.parametrize(
    "kernel", ["1 + min(x, y)^2*(3*max(x, y) - min(x, y))/6", "1 + (abs(x - y)^3 - x^3 - y^3)/12 + x*y*(x + y)/4"]
)
def test_a_pinned_derivative_leaves_only_the_order(kernel):
    assert str(leading(kernel, UNIFORM, "point(0)")) == "C_test/n**(3/4)"
    assert str(leading(kernel, UNIFORM, "point(1)")) == "sqrt(2)/n**(3/4)"


def test_a_point_at_a_zero_of_the_training_density():
    variances, _ = markov_variances(GRADED, lambda x: 3 * x**2, 1e12, is_wiener=False)
    assert at(leading("ou(1)", "beta(3, 1)", "point(0)"), 1e12) == pytest.approx(variances[0], rel=3e-3)

    nodes = midpoints(1000)
    low, high = (dense_variances(matern_on_line, nodes, z * nodes / 500, np.zeros(1))[0] for z in (1e7, 1e9))
    order = leading("matern(3/2, 1)", "beta(2, 1)", "point(0)")
    assert at(order, 1e9) / at(order, 1e7) == pytest.approx(high / low, rel=0.05)


@pytest.mark.parametrize("kernel", ["wiener", "ou(1)"])
def test_a_divergent_integral_at_a_pinned_and_at_a_free_end(kernel):
    truth = markov_error(GRADED, lambda x: 11 * x**10, np.ones_like, 1e36, is_wiener=kernel == "wiener")
    assert at(leading(kernel, "beta(11, 1)", UNIFORM), 1e36) == pytest.approx(truth, rel=5e-3)


def test_a_zero_inside_the_support():
    x = np.concatenate([-GRADED[:0:-1], GRADED])
    truth = markov_error(x, lambda x: 5.5 * x**10, lambda x: (x > 0) * 1.0, 1e36, is_wiener=False)
    assert at(leading("ou(1)", "5.5*x^10", UNIFORM, domain=(-1, 1)), 1e36) == pytest.approx(truth, rel=5e-3)


def test_a_logarithmic_divergence():
    """The next term is a constant beside log z, so the slope against log z is compared."""
    low, high = (z**0.5 * markov_error(GRADED, lambda x: 3 * x**2, np.ones_like, z, is_wiener=True) for z in (1e4, 1e6))
    found = leading("wiener", "beta(3, 1)", UNIFORM)
    assert 1e3 * at(found, 1e6) - 1e2 * at(found, 1e4) == pytest.approx(high - low, rel=0.02)


@pytest.mark.parametrize(
    ("training", "test", "f", "g", "reach", "sizes"),
    [
        (NORMAL, "normal(0, 2)", scipy.stats.norm(), scipy.stats.norm(0, 2), 37.5, (1e130, 1e270)),
        ("laplace(0, 1)", "laplace(0, 4)", scipy.stats.laplace(), scipy.stats.laplace(0, 4), 120, (1e12, 1e20)),
    ],
)
def test_the_order_under_heavier_tails(training, test, f, g, reach, sizes):
    x = np.linspace(-reach, reach, 40001)
    result = rates("ou(1)", training, test)
    low, high = (markov_error(x, f.pdf, g.pdf, z, False) / at(result["mse_lower"].leading, z) for z in sizes)
    assert high == pytest.approx(low, rel=0.06)
    assert result["mse"].leading is None


@pytest.mark.parametrize(("alpha", "gamma", "is_constant_known"), [(4, 2, False), (3, 1.5, False), (4, 3, True)])
def test_power_tails_of_both_densities(alpha, gamma, is_constant_known):
    """Far out f changes slowly, so the variance of exp(−r) is that of a stationary filter, 1/√(1 + 2zf)."""
    x = np.geomspace(1, 1e150, 20001)

    def truth(z):
        variances = (1 + 2 * z * (alpha - 1) * x**-alpha) ** -0.5
        return np.trapezoid((gamma - 1) * x ** (1 - gamma) * variances, np.log(x))

    found = leading("ou(1)", f"x^(-{alpha})", f"x^(-{gamma})", domain=(1, np.inf), test_domain=(1, np.inf))
    low, high = (truth(z) / at(found, z) for z in (1e100, 1e200))
    assert high == pytest.approx(1 if is_constant_known else low, rel=0.01)


def test_light_tails_on_the_border_of_divergence():
    x = np.linspace(-37, 37, 20001)
    variances = (1 + 2e250 * scipy.stats.norm.pdf(x)) ** -0.5
    truth = np.trapezoid(scipy.stats.norm(0, 2**0.5).pdf(x) * variances, x)
    assert at(leading("ou(1)", NORMAL, "normal(0, sqrt(2))"), 1e250) == pytest.approx(truth, rel=0.01)


@pytest.mark.parametrize(
    ("kernel", "density", "test", "dim"),
    [
        ("x^2*y^2*ou(1) + matern(3/2, 1)", "beta(6.5, 1)", UNIFORM, 1),
        ("se(1) + exp(-x^2 - y^2)*ou(1)", NORMAL, "normal(0, 3)", 1),
        ("se(1) + exp(-x1^2 - x2^2 - y1^2 - y2^2)*ou(1)", NORMAL, "normal(0, 3)", 2),
    ],
)
def test_a_smoother_part_may_decide_the_rate(kernel, density, test, dim):
    """The kink's integral converges, but the smooth term alone has a larger error, and a sum has at least that."""
    result = rates(kernel, density, test, dim=dim)
    assert result["mse_lower"].leading is None
    assert result.tends_to_zero is True


def test_a_power_tail_beyond_a_light_one():
    x = np.linspace(-40, 40, 40001)
    truth = markov_error(x, scipy.stats.norm.pdf, scipy.stats.cauchy.pdf, 1e200, False) + 2 * scipy.stats.cauchy.sf(40)
    assert at(leading("ou(1)", NORMAL, "cauchy(0, 1)"), 1e200) == pytest.approx(truth, rel=0.02)


@pytest.mark.parametrize("count", [3, 41])
def test_rows_count_each_end_for_what_it_is(count):
    """The rows 0 and 1 have the constants 0 and 1, and each of the others 1/2."""
    assert at(leading("wiener", UNIFORM, np.linspace(0, 1, count)), 1) == pytest.approx(1 / 2)
    assert at(leading("ou(2)", UNIFORM, np.linspace(0, 1, count)), 1) == pytest.approx((count + 2) / (2 * count))


@pytest.mark.parametrize(("density", "exponent", "place"), [(UNIFORM, 1, "1"), ("beta(2, 1)", 2, "0")])
def test_the_true_error_at_an_end_against_simulation(density, exponent, place):
    """The inputs are filtered in their order, towards the test input. Their distribution function is x^exponent."""
    n = 20_000
    inputs = np.random.default_rng(0).random((n, 50)) ** (1 / exponent)
    distances = np.sort(abs(inputs - float(place)), axis=0)[::-1]
    variance = np.ones(50)
    for step in -np.diff(distances, axis=0, append=0):
        variance = 1 - np.exp(-2 * step) * (1 - variance / (1 + variance))
    found = leading("ou(1)", density, f"point({place})", quantity="mse")
    assert at(found, n) == pytest.approx(variance.mean(), rel=0.05)


def test_densities_that_are_python_functions():
    def by_functions(f, **options):
        return tw.rate("wiener", f, domain=(0, 1), test_density=UNIFORM, noise_variance=1, **options)["mse_lower"]

    rate = by_functions(lambda x: 2 * x)
    assert at(rate.leading, 2) == pytest.approx(1 / 2, rel=rate.relative_error)
    assert by_functions(lambda x: 4 * x**3).leading is None  # the integral diverges
    assert by_functions(lambda x: 2.0 * (x < 0.5)).leading is None


def test_a_periodic_kernel_sees_beyond_the_support():
    kernel = "exp(-abs(sin(pi*(x - y))))"
    assert leading(kernel, "beta(2, 2)", "point(13/4)") == leading(kernel, "beta(2, 2)", "point(1/4)")
    # On the circle, the ends of the support are a jump from 2 to 0, and c is 2π.
    assert at(leading(kernel, "beta(2, 1)", "point(0)"), 1) == pytest.approx(np.pi**0.5)


@pytest.mark.parametrize(("upper", "place"), [(1, 0), (0.5, 1)])
def test_a_periodic_spline_kernel_joins_the_ends(upper, place):
    def spline(x, y):
        return 1 + ((x - y) ** 2 - abs(x - y) + 1 / 6) / 2

    truth = dense_variances(spline, midpoints(1000, 0, upper), np.full(1000, 1e4 / 1000), np.array([place]))[0]
    found = leading("1 + ((x - y)^2 - abs(x - y) + 1/6)/2", f"uniform(0, {upper})", f"point({place})")
    assert at(found, 1e4) == pytest.approx(truth, rel=0.02)


def test_an_end_that_repeats_the_other_does_not_get_the_rate_of_a_free_end():
    assert leading("1 + min(x, y) - x*y", UNIFORM, "point(0)") is None
    assert rates("1 + min(x, y) - x*y", "uniform(0, 1/2)", "point(1)").tends_to_zero is None
    assert np.isnan(at(leading("1 - a*r", UNIFORM, "point(0)"), 1, a=2))


def test_a_kernel_that_mirrors_its_inputs_gets_no_limit():
    result = rates("exp(-abs(x^2 - y^2))", UNIFORM, "uniform(-1, 0)")
    assert result["mse_lower"].leading is None
    assert result.tends_to_zero is None


# A positive limit


@pytest.mark.parametrize(
    ("kernel", "density", "test", "expected"),
    [
        ("wiener", UNIFORM, "uniform(0, 2)", 1 / 4),
        ("wiener", "uniform(1/2, 1)", "point(1/4)", 1 / 8),
        ("wiener", UNIFORM, np.linspace(0, 2, 21), 5.5 / 21),
        ("ou(1)", UNIFORM, "point(-1)", 1 - np.exp(-2)),
        ("matern(3/2, 1)", UNIFORM, "point(2)", 1 - matern_3_2(1) ** 2 - 3 * np.exp(-2 * 3**0.5)),
    ],
)
def test_the_limit_of_a_markov_kernel(kernel, density, test, expected):
    result = rates(kernel, density, test)
    assert at(result["mse"].leading, 1) == pytest.approx(expected)
    assert result.to_json()["tends_to_zero"] is False
    assert "does not tend to 0" in str(result).splitlines()[1]


def test_the_limit_in_a_gap_and_for_a_product():
    in_gap = leading("ou(1)", "heaviside(abs(x) - 1/2)", "point(0)", domain=(-1, 1))
    assert at(in_gap, 1) == pytest.approx(np.tanh(1 / 2))
    assert leading("wiener", UNIFORM, "point(2, 3)", dim=2) == 6 - 1


def test_an_extrapolated_limit_is_within_its_error():
    def fractional(x, y):
        return (x**0.6 + y**0.6 - abs(x - y) ** 0.6) / 2

    nodes = (1 - np.cos(np.pi * midpoints(1200))) / 2
    truth = dense_variances(fractional, nodes, np.full(1200, 1e12), np.array([2.0]))[0]
    rate = rates("fbm(0.3)", UNIFORM, "point(2)")["mse_lower"]
    assert rate.relative_error < 0.01
    assert float(rate.leading) == pytest.approx(truth, rel=rate.relative_error)


def test_an_extrapolated_limit_if_the_density_vanishes_at_the_edge():
    """The limit depends only on the support, but here it is approached far more slowly."""
    nodes = (1 - np.cos(np.pi * midpoints(600))) / 2
    truth = dense_variances(lambda x, y: np.exp(-(abs(x - y) ** 1.5)), nodes, np.full(600, 1e11), np.array([1.3]))[0]
    rate = rates("exp(-r^1.5)", "beta(4, 4)", "point(1.3)")["mse_lower"]
    assert float(rate.leading) == pytest.approx(truth, rel=rate.relative_error)


@pytest.mark.parametrize(
    ("density", "test", "options", "tends_to_zero"),
    [
        ("beta(2, 1)", np.array([[0, 0.5], [2, 2]]), {}, False),
        ("heaviside(abs(x1) - 1/2)", "point(0, 0)", {"domain": [(-1, 1), (-1, 1)]}, False),
        ("heaviside(1/2 - x)", UNIFORM, {"domain": (0, 1)}, False),
        (UNIFORM, "heaviside(1 - x)", {"test_domain": (0, 2)}, True),
    ],
)
def test_whether_the_error_tends_to_zero_in_the_plane(density, test, options, tends_to_zero):
    assert rates("ou(l)", density, test, dim=2, **options).tends_to_zero is tends_to_zero


def test_a_limit_in_the_plane():
    axis = (1 - np.cos(np.linspace(0, np.pi, 30))) / 2
    nodes = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    point = np.array([[1.5, 0.5]])
    truth = dense_variances(lambda x, y: np.exp(-np.linalg.norm(x - y, axis=-1)), nodes, np.full(900, 1e9), point)[0]
    rate = rates("ou(1)", UNIFORM, point, dim=2)["mse_lower"]
    assert float(rate.leading) == pytest.approx(truth, rel=rate.relative_error)


def test_the_limit_is_reported_without_noise():
    assert rates("wiener", UNIFORM, "point(2)", noise_variance=0).tends_to_zero is False


# Parameters


def test_a_symbolic_point_has_a_rate_inside_and_a_limit_outside():
    result = rates("wiener", UNIFORM, "point(a)")
    found = result["mse_lower"].leading
    assert at(found, 100, a=0.3) == pytest.approx(0.05)
    assert at(found, 100, a=3) == 2
    assert np.isnan(at(found, 100, a=1))  # the end has another constant
    assert result.tends_to_zero is None
    assert "does not tend to 0 if a > 1" in str(result)
    assert str(leading("wiener", UNIFORM, "point(a)", assume="0 < a < 1")) == "1/(2*sqrt(n))"


@pytest.mark.parametrize(
    ("kernel", "density", "test", "values"),
    [
        ("wiener", "beta(a, 1)", UNIFORM, ["2", "5"]),
        ("ou(1)", NORMAL, "normal(0, a)", ["1/2", "3"]),
        ("ou(a)", UNIFORM, "uniform(0, 2*a)", ["1/4", "2"]),
        ("matern(a, 1)", "beta(2, 1)", UNIFORM, ["1/2", "2"]),
        ("fbm(a)", "beta(3, 1)", UNIFORM, ["1/4", "3/4"]),
        ("1 + x*y", UNIFORM, "beta(a, 1)", ["1/3", "4"]),
    ],
)
def test_each_case_agrees_with_the_problem_at_a_value(kernel, density, test, values):
    general = leading(kernel, density, test)
    for value in values:
        special = leading(kernel, density, test, set={"a": value})
        assert at(general, 100, a=sp.Rational(value)) == pytest.approx(at(special, 100))


def test_a_symbolic_point_in_the_plane():
    result = rates("ou(1)", UNIFORM, "point(a, b)", dim=2)
    assert "does not tend to 0 if a > 1, or if a < 0" in str(result)
    assert at(result["mse"].leading, 1, a=0.5, b=0.5) == pytest.approx(local_constant(1))


def test_the_values_at_which_the_kink_vanishes_are_named():
    assert "need not hold where a - 2 = 0" in " ".join(rates("exp(-r^a)", UNIFORM, "point(1/2)").notes)


# Several dimensions


def local_constant(f):
    """Return (2π)^−2 ∫1/(f + |ω|³/2π) dω, the variance of exp(−r) in the plane at z = 1, by quadrature."""
    radii = np.geomspace(1e-4, 1e9, 20000)
    return np.trapezoid(radii**2 / (1 + radii**3 / (2 * np.pi)), np.log(radii)) / (2 * np.pi) * f ** (-1 / 3)


def test_the_inside_and_a_face_of_a_square():
    nodes = np.stack(np.meshgrid(midpoints(40), midpoints(40)), axis=-1).reshape(-1, 2)
    points = np.array([[0.5, 0.5], [1, 0.5]])

    def kernel(x, y):
        return matern_3_2(np.linalg.norm((x - y) / [1, 2], axis=-1))

    truth = dense_variances(kernel, nodes, np.full(1600, 1e5 / 1600), points)
    for point, variance in zip(points, truth, strict=True):
        found = leading("matern(3/2, [1, 2])", UNIFORM, point[None], dim=2)
        assert at(found, 1e5) == pytest.approx(variance, rel=0.05)


def normal_density(x, correlation=0.0):
    return scipy.stats.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]]).pdf(x)


@pytest.mark.parametrize(
    ("density", "test", "f", "from_uniform", "options"),
    [
        ("beta(2, 1)", UNIFORM, lambda x: 4 * x.prod(axis=1), lambda u: u, {}),
        ("ball", "uniform(0, 1/2)", lambda x: np.full(len(x), 1 / np.pi), lambda u: u / 2, {}),
        (CORRELATED, "normal(1, 1/2)", lambda x: normal_density(x, 0.5), scipy.stats.norm(1, 0.5).ppf, {}),
        (CORRELATED, UNIFORM, lambda x: normal_density(x, 0.5), lambda u: u, {}),
        ("1 + x1*x2", "beta(2, 1)", lambda x: (1 + x.prod(axis=1)) / 1.25, np.sqrt, {"domain": SQUARE}),
    ],
)
def test_the_mean_of_the_local_formula_in_the_plane(density, test, f, from_uniform, options):
    points = from_uniform(scipy.stats.qmc.Sobol(2, seed=0).random(2**16))
    found = leading("ou(1)", density, test, dim=2, **options)
    assert at(found, 1) == pytest.approx(local_constant(f(points)).mean(), rel=2e-3)


def test_rows_in_the_plane():
    rows = np.random.default_rng(0).normal(size=(50, 2))
    assert at(leading("ou(1)", NORMAL, rows, dim=2), 1) == pytest.approx(local_constant(normal_density(rows)).mean())


def test_the_brownian_sheet_at_a_corner():
    """The eigenvalues of each factor are 1/(π(k + ½))², and its squared eigenfunctions at 1 are 2."""
    eigenvalues = 1 / (np.pi * (np.arange(10**6) + 0.5)) ** 2

    def scaled_variance(z):
        roots = np.sqrt(z * eigenvalues)
        return z**0.5 * (2 * eigenvalues * np.tanh(roots) / roots).sum()

    found = leading("wiener", UNIFORM, "point(1, 1)", dim=2)
    assert 1e3 * at(found, 1e6) - 1e2 * at(found, 1e4) == pytest.approx(
        scaled_variance(1e6) - scaled_variance(1e4), rel=1e-3
    )


def test_the_slowest_factor_of_a_product_gives_the_order():
    """The truth is that on the face x1 = 1, where the first factor has the variance tanh(√z)/√z.

    The test density changes only the constant.
    """
    nodes = midpoints(400)
    eigenvalues = np.linalg.eigvalsh(matern_on_line(nodes[:, None], nodes[None]) / 400).clip(1e-30)
    found = leading("min(x1, y1)*(1 + sqrt(3)*abs(x2 - y2))*exp(-sqrt(3)*abs(x2 - y2))", UNIFORM, "beta(2, 2)", dim=2)
    low, high = ((eigenvalues * np.tanh((z * eigenvalues) ** 0.5) / (z * eigenvalues) ** 0.5).sum() for z in (1e7, 1e9))
    assert at(found, 1e9) / at(found, 1e7) == pytest.approx(high / low, rel=0.02)


def test_every_point_of_the_sphere_has_the_training_rate():
    expected = tw.rate("ou(1)", "sphere", dim=3, noise_variance=1, quantity="mse")["mse"].leading
    assert leading("ou(1)", "sphere", "point(0.6, 0, 0.8)", quantity="mse", dim=3) == expected
    assert rates("ou(l)", "sphere", "ball", dim=3).tends_to_zero is False


# Finite rank


def in_ball(rng, count):
    directions = on_sphere(rng, count)
    return directions * rng.random((count, 1)) ** 0.5


def on_sphere(rng, count):
    normal = rng.normal(size=(count, 2))
    return normal / np.linalg.norm(normal, axis=1, keepdims=True)


ROWS = np.random.default_rng(1).random((30, 2))
DRAWS = {
    UNIFORM: lambda rng, count: rng.random((count, 2)),
    "ball": in_ball,
    "sphere": on_sphere,
    CORRELATED: lambda rng, count: rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], count),
    "point(1, 2)": lambda rng, count: np.array([[1.0, 2.0]]),
    "rows": lambda rng, count: ROWS,
}


@pytest.mark.parametrize(
    ("density", "test"),
    [(UNIFORM, "ball"), ("ball", "sphere"), ("sphere", UNIFORM), (CORRELATED, "point(1, 2)"), ("ball", "rows")],
)
def test_a_quadratic_kernel_against_linear_regression(density, test):
    def moments(name):
        x, y = DRAWS[name](np.random.default_rng(0), 400_000).T
        features = np.array([x**0, 2**0.5 * x, 2**0.5 * y, x**2, y**2, 2**0.5 * x * y])
        return features @ features.T / len(x)

    truth = np.trace(moments(test) @ np.linalg.inv(np.eye(6) + 1e9 * moments(density)))
    result = rates("polynomial(2, 1)", density, ROWS if test == "rows" else test, dim=2)
    assert at(result["mse"].leading, 1e9) == pytest.approx(truth, rel=0.03)
    assert result.tends_to_zero is (density != "sphere")


def test_many_features_with_irrational_moments():
    def moments(x):
        angles = np.outer([1, 3, 2**0.5], x)
        features = np.concatenate([np.cos(angles), np.sin(angles)])
        return features @ features.T / len(x)

    truth = np.trace(np.linalg.solve(moments(midpoints(10**5, 0, 5)), moments(np.array([7.0]))))
    found = leading("cos(x - y) + cos(3*(x - y)) + cos(sqrt(2)*(x - y))", "uniform(0, 5)", "point(7)")
    assert at(found, 1) == pytest.approx(truth, rel=1e-5)


def test_weighted_training_rows_that_do_not_span_the_features():
    """At a training row the error is 1/(z · weight), and elsewhere it has a limit."""
    options = {"data": np.array([0.0, 1.0]), "weights": [0.25, 0.75]}
    assert at(leading("polynomial(2, 1)", None, "point(0)", **options), 1) == pytest.approx(4)
    gram = np.array([[1, 1], [1, 4]])
    limit = 25 - np.array([1, 9]) @ np.linalg.solve(gram, [1, 9])
    assert at(leading("polynomial(2, 1)", None, "point(2)", **options), 1) == pytest.approx(limit)


# Analytic kernels


def hermite_error(z, test_sd):
    """Return the error of se(1) under normal(0, 1), as a sum over its Hermite eigenfunctions."""
    a, b = 1 / 4, 1 / 2
    c = (a**2 + 2 * a * b) ** 0.5
    x = np.linspace(-25, 25, 20001)
    weights = np.exp(scipy.stats.norm(0, test_sd).logpdf(x) + 2 * a * x**2) * (x[1] - x[0])
    previous, current = 0 * x, (c / a) ** 0.25 * np.exp(-c * x**2)
    total = 0.0
    for k in range(260):
        eigenvalue = (2 * a / (a + b + c)) ** 0.5 * (b / (a + b + c)) ** k
        total += weights @ current**2 / (1 / eigenvalue + z)
        previous, current = current, (2 * c**0.5 * x * current - k**0.5 * previous) / (k + 1) ** 0.5
    return total


def test_the_squared_exponential_under_another_normal():
    assert at(leading("se(1)", NORMAL, "normal(0, 1/2)"), 1e60) == pytest.approx(hermite_error(1e60, 0.5), rel=0.01)
    order = leading("se(1)", NORMAL, "normal(0, 2)")
    low, high = (hermite_error(z, 2) / at(order, z) for z in (1e20, 1e60))
    assert high == pytest.approx(low, rel=0.03)


def test_an_analytic_kernel_extrapolates():
    result = rates("se(1)", UNIFORM, "point(2)")
    assert not result
    assert result.tends_to_zero is True


def test_a_comparable_density_has_the_order_of_the_training_rate():
    training = tw.rate("se(1)", UNIFORM, noise_variance=1, quantity="mse_lower")["mse_lower"].leading
    ratio = leading("se(1)", UNIFORM, "(2 + 2*x)/3", test_domain=(0, 1)) / training
    assert not ratio.has(N)


# The result, and claims


def test_quantities_that_do_not_carry_over_are_null_with_one_note():
    result = rates("wiener", UNIFORM, "point(1)", define={"mine": "2*information", "ratio": "n*mse_lower/logdet(n)"})
    entries = json.loads(json.dumps(result.to_json()))["rates"]
    assert entries["information"]["leading"] is None
    assert entries["mine"]["leading"] is None
    assert entries["ratio"]["leading"] == "1"
    assert str(result).count("No rate for information") == 1


def test_the_expected_rate_is_that_of_the_error():
    assert rates("wiener", "beta(4, 1)", UNIFORM, expect="n^(-2/5)").expectation.holds
    failed = rates("wiener", UNIFORM, "uniform(0, 2)", expect="1/sqrt(n)")
    assert (failed.expectation.quantity, bool(failed)) == ("mse_lower", False)


def test_a_noise_that_depends_on_n():
    assert str(leading("wiener", UNIFORM, "point(1)", noise_variance="1/n")) == "1/n"


def test_the_figure_shows_the_error_beside_its_leading_term():
    computed, derived = rates("wiener", UNIFORM, "point(1)").plot().axes[0].lines
    assert computed.get_ydata()[-1] == pytest.approx(derived.get_ydata()[-1], rel=0.01)


@pytest.mark.parametrize(
    ("kernel", "test", "claim", "verdict"),
    [
        ("wiener", "point(1)", "mse_lower ~ 1/sqrt(n)", "holds"),
        ("wiener", "point(1)", "mse_lower ~ 1/(2*sqrt(n))", "refuted"),
        ("wiener", "uniform(0, 2)", "mse_lower == O(1/sqrt(n))", "refuted"),
        ("wiener", "point(a)", "mse_lower == O(1/sqrt(n))", "refuted"),
        ("se(1)", "point(3)", "mse_lower == O(log(n)/n)", "undecided"),
        ("1 + x*y", "point(1)", "mse_lower ~ 4/n", "proved"),
    ],
)
def test_claims_about_large_n(kernel, test, claim, verdict):
    result = tw.check(kernel, UNIFORM, test_density=test, noise_variance=1, claim=claim)
    assert result.to_json()["claims"][0]["verdict"] == verdict

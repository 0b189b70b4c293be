import mpmath as mp
import numpy as np
import pytest
import sympy as sp

from theorywb.formulas.symbols import X
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.kernels.local import is_smooth, local_symbol

HALF = sp.Rational(1, 2)


def terms(text, at=HALF, depth=0):
    """The powers and the coefficients at x = at, as floats."""
    found = local_symbol(Kernel.read(text), at, depth)
    return [(float(term.power), float(term.coefficient.subs(X, at))) for term in found]


def matern_tail(nu, length, count):
    """The binomial series of Rasmussen and Williams's eq. 4.15, in angular frequency."""
    rate = 2 * nu / length**2
    scale = 2 * mp.sqrt(mp.pi) * mp.gamma(nu + 0.5) / mp.gamma(nu) * rate**nu
    return [(2 * nu + 1 + 2 * j, float(scale * mp.binomial(-nu - 0.5, j) * rate**j)) for j in range(count)]


@pytest.mark.parametrize(
    "text",
    ["min(x, y)", "(x + y - abs(x - y))/2", "x + y - max(y, x)", "(x + y - sqrt(x^2 - 2*x*y + y^2))/2",
     "(x + y - (x - y)*sign(x - y))/2", "bridge", "fbm(1/2) + se(1)"],
)  # fmt: skip
def test_every_spelling_of_the_wiener_kink(text):
    assert terms(text, depth=4) == [(2, 1)]


@pytest.mark.slow
def test_matern_kernels_match_their_spectral_density():
    rng = np.random.default_rng(0)
    for nu in [0.5, 1, 2, 2.5, 7.5, *rng.integers(5, 500, 4) / 100]:
        length = rng.integers(5, 300) / 100
        found = terms(f"matern({nu}, {length})", depth=4)
        np.testing.assert_allclose(found, matern_tail(nu, length, 3), rtol=1e-12)


@pytest.mark.parametrize("nu", [1, 1.5, 0.7])
def test_matern_kernels_spelled_with_besselk(nu):
    text = f"2^(1 - {nu})/gamma({nu}) * (sqrt(2*{nu})*r)^{nu} * besselk({nu}, sqrt(2*{nu})*r)"
    np.testing.assert_allclose(terms(text, depth=2), matern_tail(nu, 1, 2), rtol=1e-12)


def test_parameters_stay_symbolic():
    kernel = Kernel.read("matern(nu=v, length=l)")
    (term,) = local_symbol(kernel, 0)
    values = {symbol: {"v": 3.3, "l": 0.4}[symbol.name] for symbol in kernel.parameters}
    found = [float(part.subs(values)) for part in (term.power, term.coefficient)]
    np.testing.assert_allclose(found, matern_tail(3.3, 0.4, 1)[0], rtol=1e-12)


def test_a_stretched_exponential_matches_its_fourier_transform():
    omega = 40
    turn = mp.expjpi(0.5)  # along the imaginary axis the integral does not oscillate
    truth = 2 * mp.quad(lambda t: turn * mp.exp(-((turn * t) ** 0.7) - omega * t), [0, 0.1, 1, 5]).real
    found = sum(c / omega**p for p, c in terms("exp(-r^0.7)", depth=5))
    assert found == pytest.approx(float(truth), rel=1e-8)


@pytest.mark.parametrize(
    ("text", "coefficient"),
    [
        ("min(x^2, y^2)", lambda x: 2 * abs(x)),
        ("exp(-x^2 - y^2 - 3*r)", lambda x: 6 * np.exp(-2 * x**2)),
        ("exp(-abs(tanh(x) - tanh(y)))", lambda x: 2 / np.cosh(x) ** 2),
        ("pi - acos((1 + x*y)/sqrt((1 + x^2)*(1 + y^2)))", lambda x: 2 / (1 + x**2)),
        ("max(x, 0)*max(y, 0)*exp(-r)", lambda x: 2 * max(x, 0) ** 2),
    ],
)
def test_a_coefficient_that_varies_holds_on_both_sides_of_zero(text, coefficient):
    (term,) = local_symbol(Kernel.read(text), HALF)
    assert term.power == 2
    for x in (-1.3, 0.2, 2.1):
        assert float(term.coefficient.subs(X, x)) == pytest.approx(coefficient(x))


def test_a_point_where_the_coefficient_vanishes_does_not_hide_the_kink():
    assert local_symbol(Kernel.read("x*y*exp(-r)"), 0)[0].coefficient == 2 * X**2


@pytest.mark.parametrize(
    "text", ["se(l)", "rq", "periodic", "sinc(r)", "sin(r)/r", "cos(r)", "besselj(0, r)", "(1 + x*y)^2",
             "abs(x*y)", "exp(-(max(x, y) - min(x, y))^2)"],
)  # fmt: skip
def test_smooth_kernels_have_no_terms(text):
    assert is_smooth(Kernel.read(text), HALF)
    assert local_symbol(Kernel.read(text), HALF) == []


@pytest.mark.parametrize("text", ["matern(20.5, 100)", "matern(9.1, 1)", "se(1) + 1e-60*wiener"])
def test_a_faint_kink_is_not_smooth(text):
    assert not is_smooth(Kernel.read(text), HALF)


def test_what_cannot_be_told_is_none():
    assert local_symbol(Kernel.read(np.minimum), HALF) is None
    squared = Kernel.read("matern(1, 1)^2")  # r⁴ log² r gives log ω/ω⁵
    assert local_symbol(squared, HALF)[0].power == 3
    assert local_symbol(squared, HALF, depth=2) is None

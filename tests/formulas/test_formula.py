import mpmath as mp
import numpy as np
import pytest
import sympy as sp
from scipy import special

import theorywb as tw
from theorywb.formulas import formula
from theorywb.formulas.evaluate import floats
from theorywb.formulas.symbols import ScaledBesselK, X, Y, formula_text
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.problem import Problem

POINTS = np.array([0.13, 0.4, 0.4, 0.95]), np.array([0.7, 0.1, 0.4, 0.3])


def matern(nu, t):
    t = np.sqrt(2 * nu) * np.maximum(t, 1e-30)
    return 2 ** (1 - nu) / special.gamma(nu) * t**nu * special.kv(nu, t)


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        ("√2.25*x*y + √(x*y) + √x*√y", lambda x, y: 1.5 * x * y + 2 * np.sqrt(x * y)),
        ("MIN(x, y) − x·y", lambda x, y: np.minimum(x, y) - x * y),
        ("exp(-2*(x-y)^2) + Exp(-(x-y)²)", lambda x, y: np.exp(-2 * (x - y) ** 2) + np.exp(-((x - y) ** 2))),
        ("-x^2 + 2^-y", lambda x, y: -(x**2) + 2**-y),
        ("sinc(4*(x-y))", lambda x, y: np.sinc(4 * (x - y) / np.pi)),
        ("sin(4*r)/(4*r)", lambda x, y: np.sinc(4 * (x - y) / np.pi)),
        ("r*besselk(1, r)", lambda x, y: matern(1, abs(x - y) / np.sqrt(2))),
        ("erf(dot) + gamma(1 + r)", lambda x, y: special.erf(x * y) + special.gamma(1 + abs(x - y))),
        ("constant(variance=3) + linear * bridge", lambda x, y: 3 + x * y * (np.minimum(x, y) - x * y)),
        ("polynomial(3, 0.5)", lambda x, y: (0.5 + x * y) ** 3),
        ("se(length=[2], variance=5)", lambda x, y: 5 * np.exp(-((x - y) ** 2) / 8)),
        ("matern(nu=7/2, length=0.3)", lambda x, y: matern(3.5, abs(x - y) / 0.3)),
        ("matern(1.3, 0.3)", lambda x, y: matern(1.3, abs(x - y) / 0.3)),
        ("rq(alpha=0.7, length=2)", lambda x, y: (1 + (x - y) ** 2 / 5.6) ** -0.7),
        ("periodic(2, 3)", lambda x, y: np.exp(-2 * np.sin(np.pi * (x - y) / 2) ** 2 / 9)),
        ("fbm(0.25)", lambda x, y: (x**0.5 + y**0.5 - abs(x - y) ** 0.5) / 2),
    ],
)
def test_a_kernel_means_what_it_says(text, truth):
    np.testing.assert_allclose(Kernel.read(text)(*POINTS), truth(*POINTS), rtol=1e-13)


def test_numbers_are_exact():
    assert formula.constant("0.1 + 1e30", "") == sp.Rational(1, 10) + 10**30
    assert formula.constants([0.1, 1e30, np.int64(3)], "") == [sp.Rational(1, 10), 10**30, 3]
    assert formula.constants("-1, 2*pi, max(1, 2)", "") == [-1, 2 * sp.pi, 2]


def test_each_named_kernel_owns_what_it_leaves_out():
    def names(text):
        return {parameter.name for parameter in Kernel.read(text).parameters}

    assert names("se + ou(length=1)") == {"length"}
    assert names("se(length=l) + ou(length=l)") == {"l"}
    assert names("se + se*periodic(period=1) + rq") == {"length_1", "length_2", "length_3", "length_4", "alpha"}
    left, right = (sp.Symbol(f"length_{i}", positive=True) for i in (1, 2))
    assert Kernel.read("ou + se").expr == sp.exp(-abs(X - Y) / left) + sp.exp(-((X - Y) ** 2) / (2 * right**2))


def test_names_that_python_or_sympy_have_taken_are_parameters():
    expr = Kernel.read("lambda*gamma + E*I*S + beta*gamma(N)").expr
    assert {symbol.name for symbol in sp.sympify(formula_text(expr)).free_symbols} == set("EISN") | {
        "lambda",
        "gamma",
        "beta",
    }


def test_a_location_may_be_negative_and_a_scale_may_not():
    problem = Problem.read("se(l)", "normal(m, 1)", values={"l": 2, "m": -3})
    assert problem.density.quantile(0.5) == pytest.approx(-3)
    with pytest.raises(tw.InputError, match="l must be positive"):
        Problem.read("se(l)", "normal(0, 1)", values={"l": -2})
    with pytest.raises(tw.InputError, match="Did you mean length"):
        Problem.read("se", "normal(0, 1)", values={"lenght": 2})


def test_sympy_expressions_are_matched_by_name():
    x, y, b = sp.symbols("x y b")
    problem = Problem.read(sp.exp(-b * (x - y) ** 2) * 0.1, sp.exp(-(x**2)), values={"b": 2})
    assert problem.kernel.expr == sp.exp(-2 * (X - Y) ** 2) / 10


def test_random_text_is_an_expression_or_a_clear_error():
    rng = np.random.default_rng(0)
    pieces = (
        "x y r 0 1 2 9 .5 1e9 ( ) ( ) + - * / ^ , = [ ] exp( log( sqrt( min( se( gamma( matern( inf pi a lambda . ; :"
    )
    outcomes = set()
    for _ in range(3000):
        try:
            outcomes.add(isinstance(Kernel.read("".join(rng.choice(pieces.split(), rng.integers(1, 9)))).expr, sp.Expr))
        except tw.InputError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


@pytest.mark.parametrize("dim", [2, 12])
def test_kernels_of_several_inputs(dim):
    x = np.random.default_rng(dim).random((5, dim))
    lengths = np.arange(1, dim + 1)
    r, scaled = (np.linalg.norm((x[:, None] - x) / scale, axis=-1) for scale in (1, lengths))
    for text, truth in [
        (f"matern(1.3, {lengths.tolist()}) + x1*y1", matern(1.3, scaled) + np.outer(x[:, 0], x[:, 0])),
        ("ou(2)*(1 + dot) + 3", np.exp(-r / 2) * (1 + x @ x.T) + 3),
        ("wiener", np.minimum(x[:, None], x).prod(axis=-1)),
        (lambda a, b: (a * b).sum(axis=1), x @ x.T),
    ]:
        np.testing.assert_allclose(Kernel.read(text, dim=dim).gram(x), truth, rtol=1e-12)
    with pytest.raises(tw.InputError, match="x is reserved"):
        Kernel.read("x*y", dim=dim)


@pytest.mark.parametrize("terms", [70, 200])
def test_a_flat_chain_is_not_nested(terms):
    signs = [-1 if k % 3 == 0 else 1 for k in range(2, terms + 1)]
    total = "1" + "".join(f"{'+' if sign > 0 else '-'}2*{k}" for k, sign in enumerate(signs, 2))
    product = "1" + "".join(f"{'*' if sign > 0 else '/'}{k}" for k, sign in enumerate(signs, 2))
    assert formula.constant(total, "sum") == 1 + sum(2 * k * sign for k, sign in enumerate(signs, 2))
    assert formula.constant(product, "product") == sp.prod(sp.S(k) ** sign for k, sign in enumerate(signs, 2))


@pytest.mark.parametrize("nu", [0.005, 0.03, 0.099, 0.1])
@pytest.mark.parametrize("t", [1e-149, 1e-151, 1e-310])
def test_a_very_rough_matern_shape_is_right_at_tiny_distances(nu, t):
    with mp.workdps(30):
        truth = float(mp.mpf(t) ** nu * mp.besselk(nu, t))
    assert floats(ScaledBesselK(sp.Rational(nu), X), {X: t}) == pytest.approx(truth, rel=1e-12)


def test_a_constant_kernel_that_overflows_is_refused_in_several_dimensions():
    with pytest.raises(tw.InputError, match="not real and finite"):
        tw.spectrum("exp(1000)", "uniform(0, 1)", dim=2)

"""Formulas as papers, NumPy and SymPy write them."""

import ast
import re

import numpy as np
import pytest
import sympy as sp
from scipy import special, stats
from scipy.optimize import brentq

import theorywb as tw
from theorywb.formulas import formula, syntax
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.problem import Problem

UNIT = "uniform(0, 1)"
POINTS = np.array([0.13, 0.4, 0.4, 0.95]), np.array([0.7, 0.1, 0.4, 0.3])
VALUES = {"sigma": 1.5, "sigma_f": 1.5, "σ": 1.5, "l": 0.7, "alpha": 2, "α": 2, "p": 1.3, "H": 0.3, "c": 1, "gamma": 3}


def read(text, dim=1):
    values = {name: VALUES[name] for name in syntax.free_names(syntax.parse(text)) if name in VALUES}
    return Problem.read(text, UNIT, values=values, dim=dim).kernel


# The styles are those of scikit-learn's, GPyTorch's and Stan's manuals, of Rasmussen and Williams, and of Wikipedia.
@pytest.mark.parametrize(
    ("text", "plain"),
    [
        (r"k(x_i, x_j) = \exp\left(- \frac{d(x_i, x_j)^2}{2l^2} \right)", "se(l)"),
        (r"k(x_i, x_j) = \left(1 + \frac{d(x_i, x_j)^2 }{ 2\alpha  l^2}\right)^{-\alpha}", "rq(alpha, l)"),
        (r"k(x_i, x_j) = \text{exp}\left(-\frac{ 2\sin^2(\pi d(x_i, x_j)/p) }{ l^ 2} \right)", "periodic(p, l)"),
        (r"k(x_i, x_j) = \sigma ^ 2 + x_i \cdot x_j", "sigma^2 + x*y"),
        ("1**2 * RBF(length_scale=0.5)", "se(0.5)"),
        ("Matern(length_scale=1, nu=1.5) + RationalQuadratic(0.5, 2)", "matern(3/2, 1) + rq(2, 0.5)"),
        ("ExpSineSquared(length_scale=1, periodicity=2)", "periodic(2, 1)"),
        (r"$k(\mathbf{x}, \mathbf{x}') = \sigma_f^2 \exp(-\|\mathbf{x} - \mathbf{x}'\|^2 / (2\ell^2))$", "1.5^2*se(l)"),
        (r"(\mathbf{x}^\top \mathbf{x}' + c)^2", "(1 + x*y)^2"),
        ("exp(−r²/(2ℓ²))", "se(l)"),
        ("(1 + √3 r/ℓ) exp(−√3 r/ℓ)", "matern(3/2, l)"),
        ("(1 + r²/(2α ℓ²))^(−α)", "rq(2, l)"),
        ("(1 − r)_+^3 (3r + 1)", "max(1 - r, 0)^3*(3*r + 1)"),
        ("σ² e^{-|t - t'|/l}", "1.5^2*ou(l)"),
        ("s ∧ t − st", "bridge"),
        (r"\tfrac{1}{2}(|t|^{2H} + |s|^{2H} - |t-s|^{2H})", "fbm(H)"),
        (r"K(s,t) = \min\{s, t\}", "wiener"),
        ("(⟨x, y⟩ + c)^3 + <x, y>", "(1 + x*y)^3 + x*y"),
        ("np.exp(-gamma * np.linalg.norm(x - y)**2) + np.minimum(x, y)", "exp(-3*r^2) + min(x, y)"),
        ("np.sinc(x - y) + x.T @ y", "sinc(pi*(x - y)) + x*y"),
        ("Exp[-Abs[x - y]] + exp(-(x-y).^2./2)", "ou(1) + se(1)"),
        ("k(τ) = exp(-|τ|) cos(2π τ)", "exp(-r)*cos(2*pi*r)"),
        ("Piecewise((x*(1 - y), x < y), (y*(1 - x), True))", "bridge"),
        ("x if x <= y else y", "wiener"),
        ("where(r < 0.5, sqrt(1 - 2r)^4, 0)", "max(1 - 2*r, 0)^2"),
        ("1 + (0.2 < x <= 0.4)((y > 0.2) & (y <= 0.4))", "1 + (x > 0.2 and x <= 0.4)*(y > 0.2)*(1 - (y > 0.4))"),
    ],
)
def test_a_printed_kernel_means_what_it_says(text, plain):
    np.testing.assert_allclose(read(text)(*POINTS), read(plain)(*POINTS), rtol=1e-13)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("exp(-r^2/2l^2)", "exp(-r^2/(2*l^2)) or exp(-r^2/2*l^2)"),
        ("1/2x", "1/(2*x) or 1/2*x"),
        ("|x|^2H", "|x|^(2*H) or |x|^2*H"),
        ("e^-a r", "e^(-a*r) or e^-a*r"),
        ("1 + √3r", "1 + √(3*r) or 1 + √3*r"),
        ("a(x + y)", "write a*(x + y); for a function"),
        ("cos x cos y", "cos(x)"),
        (r"r^\nu K_\nu(r)", "besselk(nu"),
        ("x[0]*y[0]", "x1, x2"),
        ("exp(-|x - y)", "character 6 ('|x - y)'): this | is never closed"),
        ("x + * y", "character 5"),
        ("1 000", "operator is missing"),
        ("__import__('os')", "' is not part"),
    ],
)
def test_a_refusal_gives_the_place_or_the_formula_to_type(text, advice):
    with pytest.raises(tw.InputError, match=re.escape(advice)):
        Kernel.read(text)


def test_vectors_in_several_dimensions():
    x = np.random.default_rng(0).random((4, 3))
    r, norms = np.linalg.norm(x[:, None] - x, axis=-1), np.linalg.norm(x, axis=1)
    for text, truth in [
        ("exp(-||s - t||/2) + <s, t>", np.exp(-r / 2) + x @ x.T),
        ("exp(-(x - y)^T (x - y)) + norm(x) |y|", np.exp(-(r**2)) + np.outer(norms, norms)),
        ("exp(-np.sum((x - y)**2)) + prod(min(x, y))", np.exp(-(r**2)) + np.minimum(x[:, None], x).prod(axis=-1)),
    ]:
        np.testing.assert_allclose(read(text, 3).gram(x), truth, rtol=1e-12)


@pytest.mark.parametrize(
    ("problem", "top"),
    [
        ({"kernel": "where(x < y, x, y)", "density": UNIT, "method": "exact"}, 4 / np.pi**2),
        ({"kernel": "floor(3x) floor(3y)", "domain": (0, 1)}, 5 / 3),
        ({"kernel": "mod(x, 1) mod(y, 1)", "domain": (0, 3)}, 1 / 3),
        ({"kernel": "x y", "density": "1 + floor(2x)", "domain": (0, 1)}, 5 / 12),
        ({"kernel": "normal_quantile(x) normal_quantile(y)", "density": UNIT}, 1),
        ({"kernel": "(x > 0)(y > 0)", "data": [0, 0, 1, 2]}, 1 / 2),
        ({"kernel": "x y", "density": "where(x > 0 and x < 1, -log(x), 0)"}, 1 / 9),
        (
            {"kernel": "airyai(x) airyai(y)", "density": "1", "domain": (0, "inf"), "normalize": False},
            special.airy(0)[1] ** 2,
        ),
        (
            {"kernel": "min(s, t)", "density": "2t", "domain": (0, 1)},
            8 / 9 / brentq(lambda z: special.jv(-2 / 3, z), 1, 2) ** 2,
        ),
        (
            {
                "kernel": sp.Piecewise((sp.Symbol("x"), sp.Symbol("x") < sp.Symbol("y")), (sp.Symbol("y"), True)),
                "density": UNIT,
            },
            4 / np.pi**2,
        ),
        ({"eigenvalues": "where(k < 3, 1, 8)*2^(-floor(k/2))"}, 4),
        ({"kernel": "x y", "density": stats.Normal(mu=1, sigma=2)}, 5),
        (
            {
                "kernel": "x y",
                "density": stats.Mixture([stats.Normal(mu=300, sigma=1), stats.Uniform(a=0, b=3)], weights=[0.5, 0.5]),
            },
            45002,
        ),
        ({"kernel": "x y", "density": stats.make_distribution(stats.gamma)(a=2)}, 6),
        ({"kernel": "x y", "density": stats.rv_histogram(([1, 3], [0, 1, 2]), density=False)}, 11 / 6),
        ({"kernel": "cos(x) cos(y)", "density": stats.vonmises(2)}, (1 + special.iv(2, 2) / special.iv(0, 2)) / 2),
        ({"kernel": "x y", "density": type(stats.expon)(a=0, name="norm")()}, 2),
        ({"kernel": "x1 y1 + x2 y2", "density": "[normal(1, 2), normal(0, 3)]"}, 9),
        ({"kernel": "x1 y1 x2 y2", "density": [UNIT, stats.expon()]}, 2 / 3),
    ],
    ids=lambda given: str(given)[:50],
)
def test_the_largest_eigenvalue(problem, top):
    assert tw.spectrum(**problem).eigenvalues(1).value[0] == pytest.approx(top, rel=1e-9)


def test_inputs_with_other_names_are_said_or_asked_for():
    with pytest.warns(tw.Notice, match="taken to be s and t"):
        assert tw.fit([0, 1, 3], [1, 2, 0], "exp(-|s - t|)", noise_variance=1).kernel == "exp(-abs(x - y))"
    with pytest.raises(tw.InputError, match="--variables a,b or --variables s,t"):
        tw.rate("a*b*min(s, t)", UNIT, noise_variance=1)
    assert tw.rate("a*b*min(s, t)", UNIT, variables="s,t", noise_variance=1)["information"].basis == "derived"
    with pytest.warns(tw.Notice, match="has no input"):
        Problem.read("a*exp(-b)", UNIT, symbolic=True)


def test_a_rectangle_is_a_square_with_two_lengths():
    rectangle = tw.spectrum("rq(1, 2)", domain=[(0, 1), (5, 8)]).eigenvalues(3)
    assert rectangle.value == pytest.approx(tw.spectrum("rq(1, [2, 2/3])", UNIT, dim=2).eigenvalues(3).value, rel=1e-9)


def random_formula(rng, depth=4):
    if not depth or rng.random() < 0.2:
        return str(rng.choice(["x", "y", "a", "2", "0.5", "3.", ".25", "1e-1", "1_0"]))
    shape = rng.choice(["{}+{}", "{} - {}", "{}*{}", "{}/{}", "{}**{}", "-{}", "({})", "exp({})", "min({}, {})", "+{}"])
    return shape.format(random_formula(rng, depth - 1), random_formula(rng, depth - 1))


def test_what_python_can_parse_has_pythons_tree():
    rng = np.random.default_rng(0)
    for text in (random_formula(rng) for _ in range(1000)):
        trees = syntax.parse(text), ast.parse(text, mode="eval").body
        for node in (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant)):
            node.value = float(node.value)
        assert ast.dump(trees[0]) == ast.dump(trees[1]).replace(", ctx=Load()", ""), text


def test_random_notation_is_a_formula_that_reads_back_or_a_clear_error():
    rng, outcomes = np.random.default_rng(1), set()
    pieces = (
        r"x y x' a e 2 .5 ( ) ( ) [ ] { } | | + - * / ^ ² √ < <= > & % @ , = _+ ^T \frac sin where( norm( dot( if else"
    )
    for _ in range(4000):
        text = str(rng.choice(["", " "])).join(rng.choice(pieces.split(), rng.integers(1, 8)))
        try:
            expr = Kernel.read(text).expr
        except tw.InputError:
            outcomes.add("refused")
            continue
        written = re.sub(r"Decimal\('(.*?)'\)", r"\1", ast.unparse(formula.parse(text)))
        outcomes.add(Kernel.read(written).expr == expr)
    assert outcomes == {True, "refused"}

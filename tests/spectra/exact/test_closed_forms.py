import mpmath as mp
import numpy as np
import pytest
import sympy as sp
from flint import acb, arb, ctx

import theorywb as tw
from theorywb.base.errors import NoClosedFormError
from theorywb.derivation.derive import derive
from theorywb.formulas.evaluate import as_mpf
from theorywb.formulas.symbols import INDEX, X, Z
from theorywb.model.problem import Problem
from theorywb.spectra.exact import closed_form
from theorywb.spectra.exact.greens.explicit import ExplicitDeterminant
from theorywb.spectra.exact.roots import DeterminantZeros

PERIODIC = "(x-y)^2 - abs(x-y) + 1/6"  # Σ cos 2πk(x − y)/(πk)², so every eigenvalue is double
CASES = [
    ("(x + y - sqrt(x^2 - 2*x*y + y^2))/2", "uniform(0.3, 2.1)"),
    ("min(exp(x - y), exp(y - x)) + 2*x*y", "uniform(-1, 0.7)"),
    ("exp(-abs(x-y))*cos(3*(x-y))", "uniform(0, 2)"),
    ("ou(length=0.4) + wiener", "uniform(0, 1.5)"),
    ("matern(nu=5/2, length=0.7)", "uniform(100, 101)"),
    ("1 + x*y + min(x,y)^2*(3*max(x,y) - min(x,y))/6", "uniform(0, 1)"),
    (PERIODIC, "uniform(0, 1)"),
    ("3*2^(-(x-y)^2)", "normal(-4, 0.6)"),
    ("exp(x*y/3)", "exp(-x^2 + x)"),
]


@pytest.mark.slow
@pytest.mark.parametrize(("kernel", "density"), CASES)
def test_closed_forms_agree_with_the_solver(kernel, density):
    exact, numeric = (tw.spectrum(kernel, density, method=method) for method in ("exact", "numeric"))
    np.testing.assert_allclose(exact.eigenvalues(8).value, numeric.eigenvalues(8).value, rtol=1e-8)
    for z, order in [(0, 1), (0, 2), (30, 0), (30, 2)]:
        ours, theirs = (s.logdet(z, derivative=order) for s in (exact, numeric))
        assert abs(ours.value - theirs.value) <= ours.error + 3 * theirs.error + 1e-12 * abs(ours.value)
    if kernel != PERIODIC:
        x = exact._source.problem.density.quantile([0.1, 0.4, 0.8])
        np.testing.assert_allclose(exact.eigenfunctions(x, 3).value, numeric.eigenfunctions(x, 3).value, atol=1e-6)


def test_a_double_eigenvalue_has_two_orthonormal_eigenfunctions():
    spectrum = tw.spectrum(PERIODIC, "uniform(0, 1)", method="exact")
    np.testing.assert_allclose(spectrum.eigenvalues(4).value, 0.5 / (np.pi * np.array([1, 1, 2, 2])) ** 2, rtol=1e-13)
    values = spectrum.eigenfunctions(np.arange(16) / 16, 4).value
    np.testing.assert_allclose(values.T @ values / 16, np.eye(4), atol=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_no_zero_is_missed_or_doubled(seed):
    random = np.random.default_rng(seed)
    places = np.cumsum(10.0 ** random.uniform(-9, 2, 12)) + 1
    orders = random.choice([1, 1, 2, 3], 12).tolist()

    def function(t):
        return np.prod([(1 - t / acb(place)) ** order for place, order in zip(places, orders, strict=True)])

    with ctx.workprec(100):
        found = DeterminantZeros(function, arb(0.5), 60).first(sum(orders))
    assert [order for _, order in found] == orders
    assert all(ball.contains(arb(place)) for (ball, _), place in zip(found, places, strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("z", ["1e-7", "3", "1e101"])
@pytest.mark.parametrize("order", [0, 1, 2])
def test_errors_cover_the_truth_at_fifty_digits(z, order):
    found = tw.spectrum("min(x, y) - x*y", "uniform(0, 1)", method="exact").logdet(z, digits=50, derivative=order)
    with mp.workdps(200):
        root = sp.sqrt(Z)
        formula = (root + sp.log((1 - sp.exp(-2 * root)) / (2 * root))).diff(Z, order)
        truth = as_mpf(formula.xreplace({Z: sp.Float(z, 300)}))
        assert abs(found.value - truth) <= found.error <= 1e-50 * abs(truth)


def test_the_gaussian_determinant_is_the_sum_over_its_eigenvalues():
    found = tw.spectrum("exp(-(x-y)^2)", "exp(-x^2)", normalize=False).logdet("1e100", digits=50)
    with mp.workdps(90):
        truth = mp.fsum(mp.log1p(10**100 * mp.sqrt(mp.pi) / mp.phi ** (2 * k + 1)) for k in range(500))
        assert abs(found.value - truth) <= found.error <= 1e-50 * truth


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "density"),
    [
        ("ou(length=0.3)", "uniform(1, 3)"),
        ("min(x,y)^2*(3*max(x,y) - min(x,y))", "uniform(0, 2)"),
        ("matern(nu=3/2, length=0.6)", "uniform(0, 2)"),
        ("matern(nu=5/2, length=0.9)", "uniform(-1, 2)"),
        ("se(length=0.4)", "normal(1, 2)"),
    ],
)
def test_the_expansion_leaves_only_what_vanishes(kernel, density):
    value = tw.spectrum(kernel, density, method="exact").logdet("1e70", digits=50).value
    with mp.workdps(60):
        assert abs(as_mpf(closed_form(Problem.read(kernel, density)).expansion.subs(Z, 10**70)) - value) < 1e-8


@pytest.mark.parametrize("kernel", ["max(0, 1 - 2*abs(x-y))", "se(length=1)", "fbm(hurst=0.3)", "x*y*min(x, y)"])
def test_other_kernels_are_declined(kernel):
    with pytest.raises(NoClosedFormError):
        tw.spectrum(kernel, "uniform(0, 1)", method="exact")


@pytest.mark.slow
def test_a_constant_mode_is_counted_and_normalised():
    found = derive("cosh(min(x, y))*cosh(2 - max(x, y))/sinh(2)", "uniform(0, 2)")  # 1 − d²/dx², with free ends
    for k in range(3):
        assert float(found.eigenvalues.subs(INDEX, k)) == pytest.approx(0.5 / (1 + (k * np.pi / 2) ** 2))
        assert float(found.eigenfunctions.subs({INDEX: k, X: 0})) ** 2 == pytest.approx(2 if k else 1)


@pytest.mark.slow
def test_a_wrong_formula_fails_its_check(monkeypatch):
    monkeypatch.setattr(ExplicitDeterminant, "determinant", lambda self: sp.cosh(sp.sqrt(2 * Z)))
    with pytest.raises(tw.NoAnswerError, match="fails its check"):
        derive("min(x, y)", "uniform(0, 1)")


@pytest.mark.slow
def test_json_formulas_read_back(cli):
    found = cli("derive", "gamma*(min(x,y) - a)*(b - max(x,y))", "--density", "uniform(a, b)", "--json").json
    values = {sp.Symbol(name): value for name, value in {"gamma": 3, "a": -1, "b": 1, "k": 2}.items()}
    assert sp.sympify(found["eigenvalues"]).subs(values) == 3 * (2 / (3 * sp.pi)) ** 2
    assert "proof" in [check["name"] for check in found["checks"]]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["c", "w", "omega", "A", "t"])
def test_no_symbol_of_a_derivation_looks_like_a_parameter(name):
    for kernel, density in [(f"exp(-{name}*(x - y)^2)", "normal(0, 1)"), (f"{name}*min(x, y)", "uniform(0, 1)")]:
        steps = tw.derive(kernel, density).steps
        symbols = {symbol for step in steps for equation in step.equations for symbol in equation.atoms(sp.Symbol)}
        assert [symbol for symbol in symbols if symbol.name == name] == [sp.Symbol(name, positive=True)]

import shutil
import subprocess

import mpmath as mp
import numpy as np
import pytest
import sympy as sp
from flint import acb, arb, ctx

import theorywb as tw
from theorywb.base.errors import NoClosedFormError
from theorywb.formulas.complex_balls import complex_ball
from theorywb.formulas.evaluate import as_mpf
from theorywb.formulas.symbols import Z
from theorywb.model.problem import Problem
from theorywb.spectra.exact.bessel.closed_form import BesselForm

CASES = [
    ("0.4 + 3*(x + y - abs(x - y))/2", "beta(0.6, 1)", None),
    ("min(x, y)*(2 - max(x, y))", "(2 - x)^1.3", (0, 2)),
    ("min(x, y)", "x^2 - 6*x + 9", (0.5, 2)),
    ("min(x, y) - x*y", "3 - 2*x", (0, 1)),
    ("min(x, y)", "x^(-4.5)", (1, "inf")),
    ("min(exp(x - y), exp(y - x))^2", "1.5 - x", (-1, 1.5)),
    ("1.7*ou(length=0.8)", "3^(-x)", (-0.5, 2)),
    ("sinh(min(x, y))*exp(-max(x, y))", "exponential(1.3)", None),
    ("ou(length=1.4)", "laplace(-2, 0.6)", None),
    ("min(x, y)", "1 - abs(x - 1)", (0, 2)),
]


@pytest.mark.slow
@pytest.mark.parametrize(("kernel", "density", "domain"), CASES)
def test_closed_forms_agree_with_the_solver_and_with_their_expansion(kernel, density, domain):
    exact, numeric = (
        tw.spectrum(kernel, density, domain=domain, normalize=False, method=method) for method in ("exact", "numeric")
    )
    assert isinstance(exact._source.form, BesselForm)
    trace = exact.logdet(0, derivative=1), exact._source.problem.trace
    for ours, theirs in [(exact.eigenvalues(4), numeric.eigenvalues(4)), trace]:
        assert np.all(abs(ours.value - theirs.value) <= ours.error + 3 * theirs.error + 1e-13 * abs(ours.value))
    x = exact._source.problem.density.quantile([0.1, 0.4, 0.8])
    ours, theirs = exact._source.eigenfunctions(x, 1).value, numeric.eigenfunctions(x, 1).value
    np.testing.assert_allclose(ours * np.sign(ours[0]), theirs, atol=1e-6)
    value = exact.logdet("1e101", digits=70).value
    with mp.workdps(80):
        assert abs(as_mpf(exact._source.form.expansion.subs(Z, 10**101)) - value) < 1e-12


@pytest.mark.parametrize("z", ["1e-7", "41", "1e101"])
def test_errors_cover_the_truth_at_forty_digits(z):
    found = tw.spectrum("1 - max(x, y)", "beta(1, 2.5)", method="exact").logdet(z, digits=40)
    with mp.workdps(120):
        truth = mp.log(mp.hyp0f1(mp.mpf(2) / 7, mp.mpf(z) * 10 / 49))
        assert abs(found.value - truth) <= found.error <= 1e-40 * truth


@pytest.mark.parametrize("kind", [sp.besseli, sp.besselk])
def test_a_wide_argument_gives_a_tight_ball_that_holds_its_ends(kind):
    formula = kind(sp.Rational(2, 7), Z)
    with ctx.workprec(600):
        whole = complex_ball(formula, {Z: acb(0, arb(120, 2.0**-40))})
        assert whole.rel_accuracy_bits() > 30
        assert all(whole.contains(complex_ball(formula, {Z: acb(0, 120 + sign * 2.0**-40)})) for sign in (1, -1))


def test_an_eigenfunction_reaches_a_singular_end():
    """Under the density e^(−x), the Wiener eigenfunctions are J₀(j e^(−x/2))/J₁(j); under a power they start at 0."""
    zero = mp.besseljzero(0, 1)
    found = tw.spectrum("wiener", "exponential(1)", method="exact").eigenfunctions([0, 1, 900], 1).value[:, 0]
    truth = [float(mp.j0(zero * mp.exp(-x / 2)) / mp.j1(zero)) for x in (0, 1, 900)]
    np.testing.assert_allclose(found, truth, atol=1e-14)
    shifted = tw.spectrum("min(x, y) - 0.3", "sqrt(x - 0.3)", domain=(0.3, 1), normalize=False, method="exact")
    assert abs(shifted.eigenfunctions([0.3], 1).value[0, 0]) < 1e-14


def test_high_modes_are_found_where_the_bessel_series_cancel():
    exact, numeric = (
        tw.spectrum("ou(length=1.6)", "exp(-0.9*x)", domain=(0, 0.3), normalize=False, method=method).eigenvalues(7)
        for method in ("exact", "numeric")
    )
    np.testing.assert_allclose(exact.value, numeric.value, rtol=1e-9)


@pytest.mark.parametrize(
    ("kernel", "density"),
    [
        ("min(x, y)", "beta(2, 2)"),
        ("min(x, y)", "gamma(2, 1)"),
        ("ou(length=1)", "beta(3, 1)"),
        ("ou(length=1)", "normal(0, 1)"),
        ("min(x, y) + x*y + 1", "beta(2, 1)"),
        ("matern(nu=3/2, length=1)", "exponential(1)"),
    ],
)
def test_other_problems_are_declined(kernel, density):
    with pytest.raises(NoClosedFormError):
        BesselForm.recognise(Problem.read(kernel, density))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "density", "domain"), [("s*min(x, y)", "x^p", (0, "T")), ("exp(-a*abs(x-y))", "exponential(b)", None)]
)
def test_symbolic_derivations_read_back_and_compile(kernel, density, domain, tmp_path):
    found = tw.derive(kernel, density, domain=domain)
    formula = sp.sympify(found.to_json()["determinant"])
    values = {symbol.name: sp.Rational(7 + i, 5) for i, symbol in enumerate(sorted(formula.free_symbols, key=str))}
    written = sp.log(formula.xreplace({sp.Symbol(name): value for name, value in values.items()}))
    z = float(values.pop("z"))
    solved = tw.spectrum(kernel, density, domain=domain, set=values, method="numeric").logdet(z)
    assert float(written) == pytest.approx(float(solved.value), rel=1e-8)
    if shutil.which("pdflatex"):
        (tmp_path / "page.tex").write_text(found.to_latex(standalone=True), encoding="utf-8")
        done = subprocess.run(["pdflatex", "-halt-on-error", "page.tex"], cwd=tmp_path, capture_output=True, input=b"")
        assert done.returncode == 0, done.stdout[-600:]

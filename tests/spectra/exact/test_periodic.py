import shutil
import subprocess

import mpmath as mp
import numpy as np
import pytest
import sympy as sp

import theorywb as tw
from theorywb.base.errors import NoClosedFormError
from theorywb.formulas.evaluate import as_mpf
from theorywb.formulas.symbols import INDEX, X, Z
from theorywb.model.problem import Problem
from theorywb.spectra.exact import closed_form
from theorywb.spectra.exact.periodic.closed_form import PeriodicForm

CASES = [
    ("periodic(0.7, 0.9) + cos(2*pi*r/1.4)/5", "uniform(-0.3, 1.1)"),
    ("3^(cos(x)*cos(y) + sin(x)*sin(y))*cos(3*(x - y))", "uniform(1, 1 + 2*pi)"),
    ("(1 + 3*sin(pi*abs(x - y))^2)^-2 + 2*cos(6*pi*(y - x))", "uniform(4, 5)"),
    ("1/((3 - cos(x - y))*(5 + cos(x - y))) + exp(cos((x - y)/2)^2)", "uniform(-pi, pi)"),
    ("1/(2.5 - cos(r))^3 + 1/(2.5 + cos(r))^3", "uniform(0, 2*pi)"),
    ("2 - (1 - cos(x - y))^0.65", "uniform(0, 2*pi)"),
    ("1 - sin(pi*r/3) + exp(-cos(2*pi*r/3))/9", "uniform(0, 3)"),
]


@pytest.mark.slow
@pytest.mark.parametrize(("kernel", "density"), CASES)
def test_closed_forms_agree_with_the_solver(kernel, density):
    exact, numeric = (tw.spectrum(kernel, density, method=method) for method in ("exact", "numeric"))
    assert isinstance(exact._source.form, PeriodicForm)
    pairs = [(exact.eigenvalues(9), numeric.eigenvalues(9))]
    pairs += [(exact.logdet(7, derivative=order), numeric.logdet(7, derivative=order)) for order in range(3)]
    for ours, theirs in pairs:
        assert np.all(abs(ours.value - theirs.value) <= ours.error + theirs.error)


def test_eigenfunctions_follow_their_eigenvalues_when_those_do_not_fall_with_the_frequency():
    spectrum = tw.spectrum("exp(cos(x - y))*cos(4*(x - y))", "3", domain=(0, "2*pi"), normalize=False, method="exact")
    x = 2 * np.pi * np.arange(64) / 64
    phi, weight = spectrum.eigenfunctions(x, 10).value, 6 * np.pi / 64
    np.testing.assert_allclose(phi.T @ phi * weight, np.eye(10), atol=1e-12)
    image = spectrum._source.problem.kernel.gram(x) @ phi * weight
    np.testing.assert_allclose(image, phi * spectrum.eigenvalues(10).value, atol=1e-11)


@pytest.mark.slow
@pytest.mark.parametrize("z", ["1e-7", "1e101"])
@pytest.mark.parametrize("order", [0, 1, 2])
def test_errors_cover_the_truth(z, order):
    """The eigenvalues of 2/π − |sin(θ/2)| are 1/(2π(k² − 1/4)), whose product is a quotient of sines."""
    with mp.workdps(150):
        root = sp.sqrt(Z / (2 * sp.pi) - sp.Rational(1, 4))
        product = sp.log((sp.sinh(sp.pi * root) / (2 * root)) ** 2).diff(Z, order) if z == "1e-7" else None
        formula = product or (2 * sp.pi * root - 2 * sp.log(4 * root)).diff(Z, order)
        slow = as_mpf(sp.re(formula.xreplace({Z: sp.Float(z, 200)}).evalf(180)))
        w, values = mp.mpf(z), [mp.besseli(k, 2) for k in range(130)]
        terms = [(mp.log1p(w * v), v / (1 + w * v), -((v / (1 + w * v)) ** 2))[order] for v in values]
        fast = 2 * mp.fsum(terms) - terms[0]
    for kernel, truth, kind in [("2/pi - abs(sin(r/2))", slow, "estimate"), ("exp(2*cos(r))", fast, "bound")]:
        found = tw.spectrum(kernel, "uniform(0, 2*pi)", method="exact").logdet(z, digits=25, derivative=order)
        with mp.workdps(150):
            assert abs(found.value - truth) <= found.error <= 1e-25 * abs(truth)
        assert found.error_kind == kind


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "z", "tolerance"),
    [
        ("1/(1.001 - cos(r)) + cos(2*r)", "1e101", 1e-9),
        ("1 - abs(sin(r/2))^0.7", "1e60", 1e-9),
        ("(2 - cos(r))^-2 + exp(cos(r))", "1e300", 0.05),
    ],
)
def test_the_expansion_matches_the_sum(kernel, z, tolerance):
    value = tw.spectrum(kernel, "uniform(0, 2*pi)", method="exact").logdet(z).value
    expansion = closed_form(Problem.read(kernel, "uniform(0, 2*pi)")).expansion
    assert float(expansion.subs(Z, sp.Rational(z))) == pytest.approx(float(value), rel=tolerance)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "density"),
    [
        ("periodic(1, 1)", "uniform(0, 1.5)"),
        ("periodic(2, 1)", "uniform(0, 1)"),
        ("periodic(1, 1)", "beta(2, 2)"),
        ("periodic(1, 1)*se(length=1)", "uniform(0, 1)"),
        ("exp(cos(x)*cos(y))", "uniform(0, 2*pi)"),
        ("exp(cos(r) + cos(2*r))", "uniform(0, 2*pi)"),
        ("exp(-abs(sin(r/2)))", "uniform(0, 2*pi)"),
    ],
)
def test_other_problems_are_declined(kernel, density):
    with pytest.raises(NoClosedFormError):
        PeriodicForm.recognise(Problem.read(kernel, density))


@pytest.mark.slow
def test_the_formulas_are_eigenpairs_and_read_back():
    found = tw.derive("c + periodic(p, l)", "uniform(0, 2*p)")
    values = {"c": 2, "p": 3, "l": sp.Rational(4, 5)}
    spectrum = tw.spectrum("c + periodic(p, l)", "uniform(0, 2*p)", set=values, method="exact")
    written = found.to_json()
    for k in range(4):
        at = values | {INDEX.name: k, X.name: 0.4}
        value, height = (float(sp.sympify(written[name]).subs(at)) for name in ("eigenvalues", "eigenfunctions"))
        assert value == pytest.approx(spectrum.eigenvalues(4).value[k])
        assert abs(height) == pytest.approx(abs(spectrum.eigenfunctions([0.4], 4)[0, k]))
    assert all(sp.sympify(text).has(sp.Sum) for text in written["quantities"].values())
    assert sp.sympify(written["determinant"]).has(sp.Product)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(tmp_path):
    found = tw.derive("1 - abs(sin(r/2))^a + exp(b*cos(r))*cos(r) + 1/(1 + c - cos(r))^2", "uniform(0, 2*pi)")
    (tmp_path / "page.tex").write_text(found.to_latex(standalone=True), encoding="utf-8")
    done = subprocess.run(["pdflatex", "-halt-on-error", "page.tex"], cwd=tmp_path, capture_output=True, input=b"")
    assert done.returncode == 0, done.stdout[-600:]

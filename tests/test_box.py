from functools import cache

import numpy as np
import pytest
import sympy as sp

import theorywb as tw
from theorywb.errors import NoAnswerError
from theorywb.model.density import Density
from theorywb.model.inputs import Independent
from theorywb.model.kernel import Kernel
from theorywb.model.space_problem import SpaceProblem
from theorywb.model.symbols import Z
from theorywb.spectra.box import box_spectrum

pytestmark = pytest.mark.filterwarnings("ignore::theorywb.errors.Shortfall")
EXPONENTIAL = "matern(nu=1/2, length=1/2)"


@cache
def solved(kernel, density="uniform(0, 1)", dim=2):
    return box_spectrum(SpaceProblem(Kernel.read(kernel, dim=dim), Independent(Density.read(density), dim)))


@pytest.mark.parametrize(
    ("kernel", "factor", "density", "tolerance"),
    [
        ("exp(-abs(x1-y1) - abs(x2-y2))", "exp(-r)", "uniform(0, 2)", 1e-9),
        ("exp(-r^2)", "exp(-r^2)", "normal(0, 1)", 1e-8),
        ("exp(dot)", "exp(x*y)", "beta(2, 3)", 1e-7),
    ],
)
def test_a_product_has_the_products_of_its_factors_eigenvalues(kernel, factor, density, tolerance):
    line = tw.spectrum(factor, density).eigenvalues(8).value
    truth = np.sort(np.outer(line, line).ravel())[::-1][:8]
    found = solved(kernel, density).eigenvalues(8, digits=7)
    assert (abs(found.value - truth) <= found.error + 1e-12 * truth).all()
    assert (found.error < tolerance * truth).all()


def test_matern_agrees_with_a_random_gram_matrix():
    x = np.random.default_rng(1).random((1200, 2))
    sampled = np.linalg.eigvalsh(np.exp(-2 * np.linalg.norm(x[:, None] - x, axis=-1)) / len(x))[::-1]
    assert solved(EXPONENTIAL).eigenvalues(6).value == pytest.approx(sampled[:6], rel=0.1)


def test_the_tail_holds_the_rest_of_the_trace():
    total = solved(EXPONENTIAL).logdet("1e-30", derivative=1)
    assert abs(total.value - 1) <= total.error < 1e-4


def test_the_sum_tends_to_the_derived_rate():
    truth = (4 * sp.pi * Z) ** sp.Rational(2, 3) / (2 * sp.sqrt(3))
    assert sp.simplify(solved(EXPONENTIAL).logdet_expansion() / truth) == 1
    assert solved(EXPONENTIAL).logdet("1e45").value == pytest.approx(float(truth.subs(Z, 10**45)), rel=1e-10)


def test_a_polynomial_keeps_its_rank():
    spectrum = solved("(1 + dot)^2", "normal(0, 1)", 3)
    assert spectrum.rank == len(spectrum.eigenvalues(30)) == 10
    assert spectrum.logdet("1e40", derivative=1).value == pytest.approx(1e-39, rel=1e-9, abs=0)


def test_a_smooth_kernel_says_how_far_it_reaches():
    with pytest.raises(NoAnswerError, match=r"n/noise_variance up to about 1e\+1\d"):
        solved("1/(1 + r^2)").logdet("1e30")


def test_four_dimensions_are_refused():
    with pytest.raises(NoAnswerError, match="--data"):
        solved(EXPONENTIAL, dim=4)

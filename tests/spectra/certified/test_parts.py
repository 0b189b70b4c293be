"""The parts of a proof, each against an independent calculation, and at the places where it must refuse."""

import random

import mpmath as mp
import numpy as np
import pytest
import sympy as sp
from flint import acb, arb, arb_mat, ctx

from theorywb.base.errors import NoProofError
from theorywb.formulas.complex_balls import AnalyticFormula
from theorywb.formulas.symbols import X, Y
from theorywb.spectra.certified.ellipses import Ellipses
from theorywb.spectra.certified.ends import EndIntegral
from theorywb.spectra.certified.gauss import gauss_rule
from theorywb.spectra.certified.matrices import enclosed_eigenvalues, right_singular_vectors
from theorywb.spectra.certified.pieces import across_diagonal, branch_on, split_end_powers
from theorywb.spectra.core.summand import LogSummand, RationalSummand

HALF = sp.Rational(1, 2)
UNIT = (sp.S.Zero, sp.S.One)


@pytest.mark.parametrize(
    ("formula", "on_a_cut", "beside_it"),
    [
        (sp.sqrt(X), -1, -1 + 1j),
        (sp.log(X), -1, 1),
        (X ** sp.Rational(-3, 2), -2, 2),
        (sp.atan(X), 2j, 1 + 2j),
        (sp.asinh(X), -2j, 0.5j),
        (sp.asin(X), 2, 0.5),
        (sp.acos(X), -2, -2 + 1j),
        (sp.atanh(X), 2, 0),
        (sp.acosh(X), 0.5, 2),
        (sp.besselk(1, X), -1, 1),
        (sp.besselj(sp.Rational(1, 3), X), -1, 1),
        (sp.sin(1 / X), 0, 1),
        (sp.sech(X), 1.57j, 1j),
    ],
)
def test_a_formula_has_no_value_on_a_cut_or_a_pole(formula, on_a_cut, beside_it):
    analytic = AnalyticFormula(formula, [X])

    def at(point):
        ball = acb(arb(complex(point).real, 0.01), arb(complex(point).imag, 0.01))
        return analytic.at({X: ball}, analytic.real_parts({}))

    assert at(on_a_cut) is None
    assert at(beside_it).contains(acb(complex(formula.subs(X, beside_it))))


@pytest.mark.parametrize("formula", [sp.Abs(X), sp.sign(X), sp.floor(X), sp.Max(X, 0)])
def test_a_function_that_is_not_analytic_is_refused(formula):
    with pytest.raises(NoProofError, match="not analytic"):
        AnalyticFormula(formula, [X])


@pytest.mark.parametrize("rho", [1.2, 2.0, 4.0])
def test_the_bound_in_an_ellipse_is_above_the_values_on_its_boundary(rho):
    kernel = sp.exp(-20 * (X - Y) ** 2 + X * Y) * sp.cos(3 * X - 3 * Y)
    circle = rho * np.exp(1j * np.linspace(0, 2 * np.pi, 2001))
    w = 0.5 + (circle + 1 / circle) / 4
    largest = abs(np.exp(-20 * (w - w.conj()) ** 2 + abs(w) ** 2) * np.cos(3 * (w - w.conj()))).max()
    assert largest <= Ellipses(kernel, UNIT).bound(rho).size < 1e3 * largest


def test_an_ellipse_that_holds_a_pole_has_no_bound():
    # The pole at x = −1/8 lies on the ellipse with ρ = 2.
    ellipses = Ellipses(1 / (X + sp.Rational(1, 8)), UNIT)
    assert ellipses.bound(1.7) is not None
    assert ellipses.bound(2.0) is None
    assert ellipses.bound(50.0) is None  # the pole is far inside, and the values on the boundary are small


@pytest.mark.parametrize(
    ("alpha", "beta"), [(0, 0), (-HALF, 0), (sp.Rational(-99, 100), sp.Rational(7, 3)), (40, HALF)]
)
def test_a_gauss_rule_is_exact_up_to_its_degree_and_no_further(alpha, beta):
    count = 12
    nodes, weights = gauss_rule(count, sp.S(alpha), sp.S(beta), 200)
    with ctx.workprec(200), mp.workprec(300):
        for degree in range(2 * count + 1):
            truth = mp.beta(*(mp.mpf(sp.N(value, 100)) for value in (sp.S(alpha) + degree + 1, sp.S(beta) + 1)))
            difference = (weights * nodes**degree).sum() / arb(truth) - 1
            assert (abs(difference) < 1e-50) == (degree < 2 * count)


@pytest.mark.parametrize(
    ("formula", "truth"),
    [
        (sp.exp(-(X**2) / 2), lambda: mp.sqrt(mp.pi / 2) * mp.erfc(6 / mp.sqrt(2))),
        (X**3 * sp.exp(-X), lambda: mp.gammainc(4, 6)),
        (sp.exp(X**2 / 4) * sp.exp(-(X**2) / 2), lambda: mp.sqrt(mp.pi) * mp.erfc(3)),
        (1 / (1 + X**2), lambda: mp.acot(6)),
        (sp.exp(-(sp.log(X) ** 2)) / X, lambda: mp.sqrt(mp.pi) / 2 * mp.erfc(mp.log(6))),
        (sp.exp(-X - 3), lambda: mp.exp(-9)),
        (sp.cosh(X) ** -2, lambda: 1 - mp.tanh(6)),
        (sp.sin(X) ** 2 * sp.exp(-X), lambda: mp.quad(lambda x: mp.sin(x) ** 2 * mp.exp(-x), mp.linspace(6, 60, 40))),
    ],
)
def test_the_bound_on_a_tail_is_a_little_above_the_truth(formula, truth):
    bound = EndIntegral.to_infinity(formula, sp.S.Zero, 1, {}).from_u(sp.Integer(6))
    assert truth() <= float(bound) <= 4 * truth()


@pytest.mark.parametrize("formula", [1 / X, 1 / (X * sp.log(X)), sp.exp(-X) + 1 / X, sp.exp(-X) / (X - 100) ** 2])
def test_a_divergent_tail_has_no_bound(formula):
    assert not EndIntegral.to_infinity(formula, sp.S.Zero, 1, {}).from_u(sp.Integer(6)).is_finite()


def test_a_distant_peak_is_not_missed_in_a_tail():
    formula = sp.exp(-(X**2)) + sp.exp(-((X - 1000) ** 2))
    assert EndIntegral.to_infinity(formula, sp.S.Zero, 1, {}).from_u(sp.Integer(6)) > np.sqrt(np.pi)


def test_the_bound_beside_a_singular_point():
    bound = EndIntegral.to_point(-sp.log(1 - X), sp.S.One, -1, {}).from_u(sp.Integer(1000))
    truth = (1 + np.log(1000)) / 1000
    assert truth <= bound <= 1.1 * truth


def test_a_choice_is_made_only_where_its_sign_is_proved():
    assert branch_on(sp.Abs(X**2 - 2), (sp.S.Zero, sp.sqrt(2))) == 2 - X**2
    assert branch_on(sp.Abs(X**2 - 2), (sp.S.Zero, sp.Rational(3, 2))).has(sp.Abs)
    dip = sp.Abs(1 - 2 * sp.exp(-(10**12) * (X - HALF) ** 2))  # negative only within 1e-6 of 1/2
    assert branch_on(dip, UNIT).has(sp.Abs)
    assert not branch_on(dip, (sp.S.Zero, sp.Rational(1, 3))).has(sp.Abs)


def test_only_an_even_function_of_the_distance_is_smooth_across_the_diagonal():
    r = sp.Abs(X - Y)
    assert across_diagonal(sp.sin(3 * r) / r) == 3 * sp.sinc(3 * X - 3 * Y)
    assert across_diagonal(sp.cos(r) + r**21 / 10**100) is None


@pytest.mark.parametrize(
    "density", [sp.sqrt(X * (1 - X)), (X - X**3) ** sp.Rational(-1, 3), (1 - X) ** sp.pi / X**HALF]
)
def test_the_powers_at_the_ends_multiply_back_to_the_density(density):
    left, right, rest = split_end_powers(density, UNIT)
    assert all(0 < rest.subs(X, end) < sp.oo for end in UNIT)
    point = sp.Rational(2, 7)
    assert float((X**left * (1 - X) ** right * rest / density).subs(X, point)) == pytest.approx(1, abs=1e-14)


@pytest.mark.parametrize("seed", range(6))
def test_graded_and_clustered_eigenvalues_are_enclosed_to_many_digits(seed):
    rng = random.Random(seed)
    size = 8
    with ctx.workprec(900):
        roots = [
            arb(10) ** -(5 * (j // 2)) * (1 + arb(10) ** -rng.choice([1, 9, 20, 200]) * (j % 2)) for j in range(size)
        ]
        # Cayley's transform of a skew matrix is orthogonal. Its entries are graded like those of a Cholesky factor.
        skew = arb_mat(size, size)
        for i in range(size):
            for j in range(i):
                skew[i, j] = rng.uniform(-1, 1) * roots[i] / roots[j]
                skew[j, i] = -skew[i, j]
        identity = arb_mat(size, size, 1)
        factor = arb_mat(np.diag(roots).tolist()) * (identity - skew).solve(identity + skew)
        vectors = right_singular_vectors(np.array(factor.tolist(), dtype=float))
        enclosed = enclosed_eigenvalues(factor.transpose() * factor, vectors, 60)
        truths = sorted((root * root for root in roots), key=arb.mid, reverse=True)
        for ball, truth in zip(enclosed, truths, strict=True):
            assert ball.overlaps(truth)
            assert ball.rel_accuracy_bits() > 190


def test_useless_eigenvectors_give_no_proof():
    with pytest.raises(NoProofError):
        enclosed_eigenvalues(arb_mat([[2, 0], [0, 1]]), arb_mat([[1, 1], [0, 0]]), 10)


@pytest.mark.parametrize("z", [0, 0.01, 1000])
@pytest.mark.parametrize("powers", [None, (1, 1), (1, 2), (1, 4), (2, 2), (2, 5), (3, 3)])
def test_no_slope_of_a_summand_exceeds_its_bound(z, powers):
    summand = RationalSummand(mp.mpf(z), *powers) if powers else LogSummand(mp.mpf(z))
    grid = np.geomspace(1e-9, 3, 400)
    slopes = abs(np.diff(summand(grid)) / np.diff(grid))
    assert slopes.max() <= float(summand.steepest(arb(3))) * (1 + 1e-6)

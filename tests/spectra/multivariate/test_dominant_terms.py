"""Kernels in which terms of finite rank dwarf the rest, on every kind of inputs in several dimensions.

The truth shares nothing with the solvers. On weighted points it is the whole matrix in mpmath. Under a density the
trend is an update of low rank to the rest, which `Updated` solves with the trend's coefficients in 150 digits.
"""

from functools import reduce
from itertools import product
from math import comb, factorial, prod

import mpmath as mp
import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.spatial.distance import cdist

import theorywb as tw
from theorywb.spectra.core.summand import logdet_summand
from theorywb.spectra.core.tail import Request

pytestmark = pytest.mark.filterwarnings("ignore::theorywb.base.errors.Shortfall")


def assert_covers(found, truth, tolerance):
    value, error = np.asarray(found.value, dtype=float), np.asarray(found.error, dtype=float)
    errors = 4 if found.error_kind == "standard_error" else 1
    assert np.all(abs(value - truth) <= errors * error + 1e-14 * truth), (value / truth - 1, error / truth)
    assert np.all(error <= tolerance * truth), error / truth


def assert_right(spectrum, truth, count, tolerance):
    assert_covers(spectrum.eigenvalues(count), truth[:count], tolerance)
    bounds = tw.bounds(spectrum, n=10, noise_variance=0.1)
    assert_covers(bounds["mse_lower"], np.sum(truth / (1 + 100 * truth)), tolerance)
    assert_covers(spectrum.logdet(1000), np.log1p(1000 * truth).sum(), tolerance)


def se(x, y, length):
    return mp.exp(-sum((a - b) ** 2 for a, b in zip(x, y, strict=True)) / (2 * mp.mpf(length) ** 2))


def ou(x, y):
    return mp.exp(-mp.norm([a - b for a, b in zip(x, y, strict=True)]))


def weighted_matrix(kernel, rows, weights):
    points = [[mp.mpf(value) for value in row] for row in rows.tolist()]
    roots = [mp.sqrt(weight) for weight in weights.tolist()]
    pairs = list(zip(points, roots, strict=True))
    return mp.matrix([[a * kernel(x, y) * b for y, b in pairs] for x, a in pairs])


def mesh(dim, offset, width):
    random = np.random.default_rng(dim)
    weights = random.random(24)
    return offset + width * random.random((24, dim)), weights / weights.sum()


@pytest.mark.parametrize(
    ("text", "kernel", "dim", "offset", "width", "count"),
    [
        ("1 + dot + se(0.5)", lambda x, y: 1 + mp.fdot(x, y) + se(x, y, 0.5), 2, 1e7, 1, 10),
        ("1 + dot + se(0.5)", lambda x, y: 1 + mp.fdot(x, y) + se(x, y, 0.5), 1, 1e7, 1, 5),
        ("1 + dot + se(0.5)", lambda x, y: 1 + mp.fdot(x, y) + se(x, y, 0.5), 6, -1e4, 1, 24),
        ("dot + se(100)", lambda x, y: mp.fdot(x, y) + se(x, y, 100), 3, 1.7e9, 1e3, 10),
        ("polynomial(3, 1) + ou(1)", lambda x, y: (1 + mp.fdot(x, y)) ** 3 + ou(x, y), 2, 1e7, 1, 20),
        ("polynomial(3, 1) + ou(1)", lambda x, y: (1 + mp.fdot(x, y)) ** 3 + ou(x, y), 3, 30, 1, 20),
        ("1e30 + 1e-3*ou(1)", lambda x, y: 10**30 + ou(x, y) / 1000, 4, 0, 1, 20),
        ("(1 + dot)*(1 + 1e-12*ou(1))", lambda x, y: (1 + mp.fdot(x, y)) * (1 + ou(x, y) / 10**12), 2, 1e6, 1, 20),
        ("x*y + 1e7*(x + y) + 1e14 + ou(1)", lambda x, y: (x[0] + 1e7) * (y[0] + 1e7) + ou(x, y), 1, 0, 1, 20),
        ("1 + dot", lambda x, y: 1 + mp.fdot(x, y), 2, 1e7, 1, 3),
        ("polynomial(2, 1)", lambda x, y: (1 + mp.fdot(x, y)) ** 2, 2, 1e7, 1, 6),
    ],
)
def test_weighted_points(text, kernel, dim, offset, width, count):
    rows, weights = mesh(dim, offset, width)
    with mp.workdps(150):
        truth = mp.eigsy(weighted_matrix(kernel, rows, weights), eigvals_only=True)
    truth = np.array([max(float(value), 0) for value in truth])[::-1]
    assert_right(tw.spectrum(text, data=rows, weights=weights), truth, count, 1e-5)


def test_eigenfunctions_beside_a_trend_are_orthonormal():
    rows, weights = mesh(2, 1e7, 1)
    functions = tw.spectrum("polynomial(2, 1) + ou(1)", data=rows, weights=weights).eigenfunctions(rows, 10).value
    assert functions.T * weights @ functions == pytest.approx(np.eye(10), abs=1e-8)


def test_a_true_function_beside_a_trend():
    rows, weights = mesh(2, 1e7, 1)
    with mp.workdps(150):
        values, vectors = mp.eigsy(weighted_matrix(lambda x, y: 1 + mp.fdot(x, y) + ou(x, y), rows, weights))
    values, vectors = np.array(values.tolist(), dtype=float).ravel(), np.array(vectors.tolist(), dtype=float)
    squares = (np.sqrt(weights) * np.sin(3 * (rows[:, 0] - 1e7)) @ vectors) ** 2
    q = brentq(lambda q: np.sum(values / (values + q)) + 0.1 / q - 10, 1e-6, 10, xtol=1e-15)
    truth = 10 * np.sum((q / (values + q)) ** 2 * squares) / (10 - np.sum((values / (values + q)) ** 2))

    spectrum = tw.spectrum("1 + dot + ou(1)", data=rows, weights=weights)
    found = tw.bounds(spectrum, n=10, noise_variance=0.1, truth="sin(3*(x1 - 1e7))")
    assert_covers(found["truth_bias_predicted"], truth, 1e-4)


def monomials(dim, degree):
    return [powers for powers in product(range(degree + 1), repeat=dim) if sum(powers) <= degree]


def gaussian_modes(t, weights):
    """The eigenvalues of se(0.5) on a rule, and the matrix that takes values at the nodes to coefficients."""
    roots = np.sqrt(weights / weights.sum())
    values, vectors = np.linalg.eigh(np.exp(-2 * ((t[:, None] - t) ** 2).sum(axis=2)) * roots * roots[:, None])
    return values, vectors.T * roots


def rest_and_monomials(inputs, dim, basis):
    """The eigenvalues of se(0.5), and the coefficients of each monomial in x − centre, as columns."""
    if inputs == "disc":
        radii, by_radius = np.polynomial.legendre.leggauss(14)
        points = np.outer((1 + radii) / 2, np.exp(2j * np.pi * np.arange(45) / 45)).ravel()
        t = np.c_[points.real, points.imag]
        values, transform = gaussian_modes(t, np.repeat(by_radius * (1 + radii), 45))
        return values, np.transpose([transform @ (t**powers).prod(axis=1) for powers in basis])
    rule = np.polynomial.legendre.leggauss if inputs == "box" else np.polynomial.hermite_e.hermegauss
    nodes, weights = rule({1: 40, 2: 30, 3: 16, 4: 10, 6: 6}[dim])
    t = nodes / (2 if inputs == "box" else 4)
    values, transform = gaussian_modes(t[:, None], weights)
    columns = [reduce(np.kron, [transform @ t**power for power in powers]) for powers in basis]
    return reduce(np.kron, [values] * dim), np.transpose(columns)


class Updated:
    """The operator S + UBBᵀUᵀ of se(0.5) + size·(1 + x·y)^degree, where S is diagonal and U holds the monomials.

    U and S are well conditioned, so doubles serve for them. All the grading is in B.
    """

    def __init__(self, inputs, dim, centre, degree, size):
        basis = monomials(dim, degree)
        self.values, self.monomials = rest_and_monomials(inputs, dim, basis)
        self.mixing = mp.matrix(len(basis))
        for (i, inner), (j, outer) in product(enumerate(basis), repeat=2):
            count = factorial(degree) // prod(map(factorial, [*outer, degree - sum(outer)]))
            shift = prod(comb(p, q) * mp.mpf(centre) ** max(p - q, 0) for p, q in zip(outer, inner, strict=True))
            self.mixing[i, j] = mp.sqrt(size * count) * shift

    def form(self, diagonal):
        inner = mp.matrix((self.monomials.T * diagonal @ self.monomials).tolist())
        return self.mixing.T * (inner + inner.T) * self.mixing / 2

    def logdet_and_slope(self, z):
        """By the matrix determinant lemma."""
        shrunk = 1 / (1 + z * self.values)
        update = mp.eye(self.mixing.rows) + z * self.form(shrunk)
        ratio = update**-1 * self.form(shrunk**2)
        slope = self.values @ shrunk + sum(ratio[k, k] for k in range(ratio.rows))
        return float(np.log1p(z * self.values).sum() + mp.log(mp.det(update))), float(slope)

    def count_above(self, level):
        """By Sylvester's law of inertia."""
        update = mp.eigsy(self.form(1 / (level - self.values)), eigvals_only=True)
        return np.sum(self.values > level) + sum(value > 1 for value in update)


def slow(*case):
    return pytest.param(*case, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("inputs", "dim", "centre", "degree", "size", "tolerance"),
    [
        ("box", 1, 1e7 + 0.5, 1, 1, 1e-6),
        ("box", 2, 1e7 + 0.5, 1, 1, 1e-6),
        ("box", 2, 100.5, 3, 1, 1e-6),
        ("box", 2, 0.5, 0, 10**20, 1e-6),
        ("normal", 2, -1e5, 2, 1, 1e-5),
        ("disc", 2, 0, 2, 10**15, 1e-6),
        ("disc", 2, 0, 0, 10**20, 1e-6),
        slow("box", 3, 1e7 + 0.5, 2, 1, 1e-4),
        slow("box", 4, 1e7 + 0.5, 1, 1, 0.02),
        slow("box", 4, 1e4 + 0.5, 2, 1, 0.02),
        slow("normal", 4, 1e7, 1, 1, 0.05),
        slow("box", 6, 1e7 + 0.5, 1, 1, 0.2),
    ],
)
def test_densities(inputs, dim, centre, degree, size, tolerance):
    density = {"box": f"uniform({centre - 0.5}, {centre + 0.5})", "normal": f"normal({centre}, 0.25)", "disc": "ball"}
    spectrum = tw.spectrum(f"{size}*(1 + dot)^{degree} + se(0.5)", density[inputs], dim=dim)
    eigenvalues = spectrum.eigenvalues(8)
    errors = eigenvalues.error + 1e-10 * eigenvalues.value + 1e-14  # the truth has the rounding of S
    errors *= 4 if eigenvalues.error_kind == "standard_error" else 1
    with mp.workdps(150):
        truth = Updated(inputs, dim, centre, degree, size)
        logdet, slope = truth.logdet_and_slope(100)
        for k, (value, error) in enumerate(zip(eigenvalues.value, errors, strict=True)):
            assert truth.count_above(value + error) <= k < truth.count_above(value - error)
    assert np.all(eigenvalues.error < tolerance * eigenvalues.value), eigenvalues.error / eigenvalues.value
    assert_covers(spectrum.logdet(100), logdet, tolerance)
    assert_covers(tw.bounds(spectrum, n=10, noise_variance=0.1)["mse_lower"], slope, tolerance)


@pytest.mark.parametrize(("count", "dim"), [(700, 2), slow(3200, 4)])
def test_the_bracket_beside_a_trend_holds_where_the_landmarks_leave_much_out(count, dim):
    """A constant c multiplies det(I + zR) by 1 + zc·uᵀ(I + zR)⁻¹u, where u holds the roots of the weights."""
    rows = np.random.default_rng(0).random((count, dim))
    shifted = np.eye(count) + 30 * np.exp(-cdist(rows, rows)) / count
    truth = np.linalg.slogdet(shifted)[1] + np.log1p(30e20 * np.linalg.solve(shifted, np.ones(count)).mean())

    source = tw.spectrum("1e20 + ou(1)", data=rows, weights=np.full(count, 1 / count))._source
    request = Request(6, logdet_summand(mp.mpf(30), 0))
    found = next(source.stages(request)).total(request)
    left = source.solver.minorant(0).left.value
    assert abs(found.value - truth) <= found.error < 0.25 * 30 * left

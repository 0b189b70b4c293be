"""The determinant and the eigenfunctions of a Green's-function kernel, in ball arithmetic."""

from itertools import combinations

import numpy as np
import sympy as sp
from flint import acb, acb_mat, acb_poly, arb, ctx

from theorywb.spectra.exact.complex_balls import complex_ball
from theorywb.spectra.exact.greens.system import GreensSystem, primitives

Function = list[tuple[acb, int, acb]]  # the (c, p, μ) of Σ c xᵖ e^(μx)


class BallSystem:
    """A GreensSystem without parameters, at the precision that flint has when it is built."""

    def __init__(self, system: GreensSystem) -> None:
        self.length, self.density = complex_ball(system.length), complex_ball(system.density)
        self._modes = [(power, complex_ball(rate)) for power, rate in system.modes]
        self._extra = [(power, complex_ball(rate)) for power, rate in system.extra_modes]
        self._even = [
            (complex_ball(p), complex_ball(n))
            for p, n in zip(system.denominator[::2], system.numerator[::2], strict=True)
        ]
        # Transposed, so that each solution of the differential equation has a row.
        self._matrix = _matrix(system.coefficients)
        self._transpose = self._matrix.transpose()
        self._images = [_matrix(part.T) for part in system.extra_images] if system.extra_modes else []

    def determinant(self, z: acb) -> acb:
        _, whole, volterra = self._rows(z)
        return _determinant(whole) / _determinant(volterra)

    def eigenspace(self, eigenvalue: arb, dimension: int) -> list[Function]:
        """An orthonormal basis, by one step of inverse iteration from real combinations of the modes.

        The shift is 2^−100 off the eigenvalue, which keeps the exponents distinct even where they meet at it.
        """
        roots, whole, _ = self._rows(acb(-(1 + arb(2) ** -100) / eigenvalue.mid()))
        solutions = [(0, s) for s in roots] + self._extra
        weights = np.random.default_rng(0).normal(size=(len(solutions), dimension, 2)) @ [1, 1j]
        sizes = [abs(self._inner([(acb(1), *mode)], [(acb(1), mode[0], mode[1].conjugate())])) for mode in self._modes]
        starts = acb_mat([[acb(w) / size.sqrt() for w in row] for row, size in zip(weights, sizes, strict=True)])
        solved = whole.transpose().solve(starts, nonstop=True)
        basis: list[Function] = []
        for j in range(dimension):
            half = [(solved[i, j], *solution) for i, solution in enumerate(solutions)]
            function = half + [(c.conjugate(), power, rate.conjugate()) for c, power, rate in half]
            for earlier in basis:
                overlap = self._inner(function, earlier)
                function = [(c - overlap * e[0], *mode) for (c, *mode), e in zip(function, earlier, strict=True)]  # type: ignore[misc]
            norm = self._inner(function, function).real.sqrt()
            basis.append([(c / norm, power, rate) for c, power, rate in function])
        return basis

    def _inner(self, first: Function, second: Function) -> acb:
        total = acb(0)
        for c, p, mu in first:
            for d, q, nu in second:
                n = p + q + 1
                total += c * d * self.length**n / n * ((mu + nu) * self.length).hypgeom_1f1(n, n + 1)
        return total * self.density

    def _rows(self, z: acb) -> tuple[list[acb], acb_mat, acb_mat]:
        """The exponents, and the coordinates of (I + zK)φ and (I + zV)φ, the exponentials φ being divided by z."""
        squares = _roots([p + z * n for p, n in self._even])
        halves = [u.sqrt() if u.real.mid() > 0 else (-u).sqrt() * acb(0, 1) for u in squares]
        roots = halves + [-s for s in halves]
        start = acb_mat([primitives(self._modes, s, acb(0), acb.exp) for s in roots]) * z
        growths = [(s * self.length).exp() * z for s in roots]
        end = acb_mat(
            [
                [growth * entry for entry in primitives(self._modes, s, self.length, acb.exp)]
                for s, growth in zip(roots, growths, strict=True)
            ]
        )
        inward = start * self._transpose
        whole, volterra = end * self._matrix - inward, start * self._matrix - inward
        if self._images:
            identity, under_kernel, under_volterra = self._images
            whole = acb_mat(whole.tolist() + (identity + under_kernel * z).tolist())
            volterra = acb_mat(volterra.tolist() + (identity + under_volterra * z).tolist())
        return roots, whole, volterra


def function_values(function: Function, length: acb, points: list[arb]) -> tuple[np.ndarray, np.ndarray]:
    """Values and errors at points of [0, L]: in doubles, unless the terms cancel too much for that."""
    x = np.array(points, dtype=float) / float(length.real)
    total, error = np.zeros(len(x)), np.zeros(len(x))
    with np.errstate(all="ignore"):
        for c, power, rate in function:
            peak = int(rate.real.mid() > 0)
            exponent = complex(rate * length)
            term = complex(c * length**power * (rate * length * peak).exp()) * x**power * np.exp(exponent * (x - peak))
            total += term.real
            error += abs(term) * (8 + len(function) + 3 * abs(exponent)) * np.finfo(float).eps
    if not error.max() < 1e-11 * abs(total).max():
        exact = [sum((c * t**p * (rate * t).exp() for c, p, rate in function), acb(0)).real for t in points]
        total = np.array(exact, dtype=float)
        error = np.array([float(value.rad()) for value in exact])
    return total, error + np.spacing(abs(total).max())


def _matrix(numbers: sp.Matrix) -> acb_mat:
    return acb_mat([[complex_ball(entry) for entry in row] for row in numbers.tolist()])


def _determinant(matrix: acb_mat) -> acb:
    """With each row scaled to size 1 first, since they differ by factors like e^(sL), which would mislead pivoting."""
    rows, scale = [], arb(1)
    for row in matrix.tolist():
        size = max(entry.abs_upper() for entry in row)
        rows.append([entry / size for entry in row])
        scale *= size
    return acb_mat(rows).det() * scale


def _roots(coefficients: list[acb]) -> list[acb]:
    """Disjoint balls around the roots of a monic polynomial; indeterminate ones if this precision finds none."""
    degree = len(coefficients) - 1
    if degree == 1:
        return [-coefficients[0]]
    polynomial = acb_poly(coefficients)
    centre = (-coefficients[-2] / degree).mid()
    radius = polynomial(acb_poly([centre, 1])).root_bound()
    rounded = acb_poly([c.mid() for c in polynomial(acb_poly([centre, radius])).coeffs()])
    failed = [acb(arb.nan(), arb.nan())] * degree
    try:
        guesses = rounded.roots(tol=arb(2) ** -ctx.prec, maxprec=4 * ctx.prec)
    except ValueError:
        return failed
    slope, found = polynomial.derivative(), []
    for guess in ((centre + radius * root).mid() for root in guesses):
        reach = abs(degree * polynomial(guess) / slope(guess)).upper()  # a root lies this near any point
        found.append(guess + acb(arb(0, reach), arb(0, reach)))
    return failed if any(a.overlaps(b) for a, b in combinations(found, 2)) else found

"""Polynomials on [0, 1] that approximate an analytic formula, with a proved bound on the largest error.

Suppose that a function is analytic and at most M in size in the Bernstein ellipse ρ. Its interpolant of the degree d in
the Chebyshev points then errs by at most 4Mρ^−d/(ρ − 1), which is twice the error of its Chebyshev series. The
interpolant of any function is at most Λ = 1 + (2/π) log(d + 1) times as large as that function (Trefethen,
*Approximation Theory and Approximation Practice*, Theorems 8.2 and 15.2). For two variables, write I and J for the
interpolation in each. Then f − IJf = (f − If) + I(f − Jf), so the error is at most the first one plus Λ times the second.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import sympy as sp
from flint import arb, arb_mat, ctx, fmpz_poly

from theorywb.base.errors import NoProofError
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import X, Y
from theorywb.spectra.certified.ellipses import EllipseBound

# Rounding errors are kept so many bits below the error of interpolation. They are added to it in any case.
_GUARD_BITS = 64


class Approximation(NamedTuple):
    """An Approximation is the `degree` in one variable, and the `bound` on the formula as a function of it."""

    degree: int
    bound: EllipseBound

    @property
    def error(self) -> arb:
        """A bound on the error of interpolating in this variable alone."""
        return 2 * self.bound.truncation_error(self.degree)


@dataclass(frozen=True)
class Interpolant:
    """An Interpolant is the polynomial Σ c_ab T_a(2X − 1) T_b(2Y − 1), which is within `error` of a formula.

    The T_a are Chebyshev's polynomials. The `coefficients` c_ab are exact, and are one column for a formula in X alone.
    """

    coefficients: arb_mat
    error: arb

    @staticmethod
    def from_balls(coefficients: arb_mat, error: arb) -> Interpolant:
        """Round the coefficients to their midpoints. Since |T_a| ≤ 1, that adds at most their radii to the error."""
        radii = sum((entry.rad() for entry in coefficients.entries()), arb(0))
        if not radii.is_finite():
            raise NoProofError("The kernel or the density could not be evaluated at a point of the support.")
        return Interpolant(coefficients.mid(), (error + radii).upper())

    @property
    def size(self) -> arb:
        """An upper bound on the polynomial's absolute value."""
        return sum(map(abs, self.coefficients.entries()), arb(0)).upper()

    def times(self, factor: arb) -> Interpolant:
        """Return an interpolant of the formula times any number in a ball."""
        return Interpolant.from_balls(self.coefficients * factor, self.error * abs(factor))

    def in_powers(self) -> arb_mat:
        """Return balls for the coefficient of X^a Y^b, in the row a and the column b, at flint's precision."""
        in_x = chebyshev_in_powers(self.coefficients.nrows() - 1)
        in_y = chebyshev_in_powers(self.coefficients.ncols() - 1)
        return in_x * self.coefficients * in_y.transpose()


def interpolant(formula: sp.Expr, in_x: Approximation, in_y: Approximation | None, bits: int) -> Interpolant:
    """Return the interpolant of a formula in X and Y, or in X alone if `in_y` is None.

    The bound in each variable must hold for all values of the other in [0, 1]. The formula is evaluated with `bits`
    more bits than the error calls for, which allows for terms that cancel.
    """
    error = in_x.error
    if in_y:
        lebesgue_constant = 1 + 2 * arb(in_x.degree + 1).log() / arb.pi()
        error += lebesgue_constant * in_y.error

    with ctx.workprec(bits_between(in_x.bound.size, error) + bits + _GUARD_BITS):
        xs, from_values_in_x = _chebyshev_transform(in_x.degree, ctx.prec)
        ys, from_values_in_y = _chebyshev_transform(in_y.degree if in_y else 0, ctx.prec)
        values = np.broadcast_to(balls(formula, {X: xs[:, None], Y: ys[None, :]}), (len(xs), len(ys)))
        coefficients = from_values_in_x * arb_mat(values.tolist()) * from_values_in_y.transpose()
        return Interpolant.from_balls(coefficients, error)


def bits_between(larger: arb, smaller: arb) -> int:
    """Return about log₂ of the ratio of two sizes, but at least 0. It serves only to choose a precision."""
    ratio = larger.upper() / smaller.upper()
    if not ratio.is_finite() or not ratio > 1:
        return 0
    return math.ceil(float(ratio.log()) / math.log(2))


@lru_cache(maxsize=64)
def _chebyshev_transform(degree: int, bits: int) -> tuple[np.ndarray, arb_mat]:
    """Return the points (1 + cos(πj/d))/2, and the matrix that takes the values there to Chebyshev coefficients.

    Its entries are (2/d) cos(πjk/d), halved in the first and last row and in the first and last column.
    """
    if degree == 0:
        return np.array([arb(0)]), arb_mat([[1]])
    with ctx.workprec(bits):
        cosines = np.array([(arb(j) / degree).cos_pi() for j in range(2 * degree)])
        indices = np.arange(degree + 1)
        transform = cosines[np.outer(indices, indices) % (2 * degree)] * (arb(2) / degree)
        transform[[0, -1], :] /= 2
        transform[:, [0, -1]] /= 2
        return (1 + cosines[: degree + 1]) / 2, arb_mat(transform.tolist())


@lru_cache(maxsize=64)
def chebyshev_in_powers(degree: int) -> arb_mat:
    """Return the exact matrix whose column a holds the coefficients of T_a(2t − 1), in ascending powers of t."""
    rows = []
    for a in range(degree + 1):
        shifted = fmpz_poly.chebyshev_t(a)(fmpz_poly([-1, 2]))
        rows.append(shifted.coeffs() + [0] * (degree - a))
    return arb_mat(rows).transpose()

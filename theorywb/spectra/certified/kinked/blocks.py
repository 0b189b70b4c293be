"""The part of the operator that acts within one subinterval, for a kernel and a density that are polynomials.

In the local coordinate the density is w(t) = t^α p(t). The kernel is L(t, s) for s ≤ t, and L(s, t) for s ≥ t, where L
has the degree d in each variable. The basis is the first n > d orthonormal polynomials φ_i of w. Split the operator as

    (Tφ)(t) = ∫₀¹ L(s, t) φ(s) w(s) ds + (Uφ)(t),    (Uφ)(t) = ∫₀ᵗ [L(t, s) − L(s, t)] φ(s) w(s) ds.

The first term is a polynomial of the degree d, so it lies in the span of the basis. Only Uφ, which is t^(α + 1) times a
polynomial, reaches outside it. Every inner product is therefore a combination of the moments ∫t^(β + k) p(t) dt, for
β = α, 2α + 1 or 3α + 2. In powers of t these combinations cancel heavily, which a high precision makes up for.

A matrix of polynomials has one in each row, with its coefficients in ascending order. All work is in ball arithmetic.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import sympy as sp
from flint import arb, arb_mat, arb_poly, ctx

from theorywb.base.errors import NoProofError
from theorywb.formulas.evaluate import balls
from theorywb.spectra.certified.kinked.interpolation import Interpolant, bits_between, chebyshev_in_powers

# The coefficients of the n-th orthonormal polynomial reach about 6^n, so the product of two cancels about 5.2n bits.
# The recurrence that finds them loses more in ball arithmetic, so it runs at a multiple of the precision. If the balls
# still come out too wide, the precision is doubled, at most so many times.
_BITS_PER_POLYNOMIAL = 6
_GUARD_BITS = 64
_PRECISION_OF_RECURRENCE = 3
_MOST_DOUBLINGS = 3


@dataclass(frozen=True)
class DiagonalBlock:
    """A DiagonalBlock describes T within a subinterval, where P projects on the basis, and Q = I − P.

    Attributes
    ----------
    projected
        The matrix of PTP.
    residuals
        The matrix of PTQTP, whose entries are the inner products of the QTφ_i.
    missed_square
        The squared Hilbert–Schmidt norm of QTQ.
    chebyshev_moments
        The integrals ∫φ_i(t) T_b(2t − 1) w(t) dt, for each b up to d. They couple the subinterval to the others.
    mass, trace
        The integrals of w(t), and of L(t, t) w(t).
    variance_integral
        The integral of L(t, t) t^α.
    """

    projected: arb_mat
    residuals: arb_mat
    missed_square: arb
    chebyshev_moments: arb_mat
    mass: arb
    trace: arb
    variance_integral: arb


def diagonal_block(kernel: Interpolant, weight: Interpolant, exponent: sp.Expr, count: int, aim: arb) -> DiagonalBlock:
    """Return the block for `count` polynomials, with rounding errors that change its norms by less than `aim`.

    The polynomial p is the interpolant `weight` plus its error, so it is at least the formula that it interpolates.
    """
    bits = _BITS_PER_POLYNOMIAL * count + 2 * bits_between(kernel.size * weight.size, aim) + _GUARD_BITS
    for doubling in range(_MOST_DOUBLINGS + 1):
        with ctx.workprec(bits << doubling):
            block = _block(kernel, _PowerWeight(weight, exponent), count)
            if block.missed_square.rad() < aim * aim:
                return block
    raise NoProofError("Rounding errors grew too large in the projection of the kernel on polynomials.")


class _PowerWeight:
    """A _PowerWeight is w(t) = t^α p(t) on [0, 1]. Its members are balls at flint's precision when they are used."""

    def __init__(self, interpolant: Interpolant, exponent: sp.Expr) -> None:
        self._interpolant = interpolant
        self._exponent = exponent
        self.length = interpolant.coefficients.nrows()  # the number of coefficients of p

    @property
    def alpha(self) -> arb:
        return balls(self._exponent)

    @property
    def coefficients(self) -> list[arb]:
        """The coefficients of p."""
        constant, *others = self._interpolant.in_powers().entries()
        return [constant + self._interpolant.error, *others]

    def moments(self, power: arb, count: int) -> list[arb]:
        """Return ∫t^(power + k) p(t) dt for each k below `count`."""
        of_powers = _integrals_of_powers(power, count + self.length - 1)
        return (_hankel(of_powers, count, self.length) * arb_mat(self.length, 1, self.coefficients)).entries()

    def inner_products(self, power: arb, rows: int, columns: int) -> arb_mat:
        """Return the matrix of ∫t^(power + j + k) p(t) dt."""
        return _hankel(self.moments(power, rows + columns - 1), rows, columns)


def _block(kernel: Interpolant, weight: _PowerWeight, count: int) -> DiagonalBlock:
    """Return the block at flint's precision."""
    alpha = weight.alpha
    in_powers = kernel.in_powers()
    length = in_powers.nrows()
    polynomials = _orthonormal_polynomials(weight, count)
    basis = _rows(polynomials, count)

    power_moments = basis * weight.inner_products(alpha, count, length)  # ∫φ_i(t) t^b w(t) dt
    from_polynomial_term = power_moments * in_powers.transpose() * power_moments.transpose()

    images = _volterra_images(polynomials, in_powers, weight)  # the Uφ_j, divided by t^(α + 1)
    width = images.ncols()
    from_volterra_term = basis * weight.inner_products(2 * alpha + 1, count, width) * images.transpose()
    projected = from_polynomial_term + from_volterra_term

    # By Pythagoras, ⟨QTφ_i, QTφ_j⟩ = ⟨Uφ_i, Uφ_j⟩ − Σ_k ⟨φ_k, Uφ_i⟩ ⟨φ_k, Uφ_j⟩.
    of_images = images * weight.inner_products(3 * alpha + 2, width, width) * images.transpose()
    residuals = of_images - from_volterra_term.transpose() * from_volterra_term

    # ‖T‖² = ‖PTP‖² + 2‖QTP‖² + ‖QTQ‖², in the Hilbert–Schmidt norm.
    missed_square = _squared_norm_of_operator(in_powers, weight) - squared_norm(projected) - 2 * residuals.trace()

    unweighted = _hankel(_integrals_of_powers(alpha, 2 * length - 1), length, length)
    return DiagonalBlock(
        projected=projected,
        residuals=residuals,
        missed_square=missed_square,
        chebyshev_moments=power_moments * chebyshev_in_powers(length - 1),
        mass=weight.moments(alpha, 1)[0],
        trace=(in_powers * weight.inner_products(alpha, length, length)).trace(),
        variance_integral=(in_powers * unweighted).trace(),
    )


def _orthonormal_polynomials(weight: _PowerWeight, count: int) -> list[arb_poly]:
    """Return balls round the orthonormal polynomials of a weight, from its moments, by Chebyshev's algorithm.

    The monic ones obey π_(k+1) = (t − a)π_k − bπ_(k−1), and so do their mixed moments σ_k(l) = ∫π_k(t) t^l w(t) dt.
    Orthogonality gives b = σ_k(k)/σ_(k−1)(k − 1), a = σ_k(k + 1)/σ_k(k) − σ_(k−1)(k)/σ_(k−1)(k − 1) and ‖π_k‖² = σ_k(k).
    Each list of mixed moments is held as the coefficients of a polynomial, of which those up to 2·count − k are valid.
    """
    with ctx.workprec(_PRECISION_OF_RECURRENCE * ctx.prec):
        monic = arb_poly([1])
        mixed = arb_poly(weight.moments(weight.alpha, 2 * count + 1))
        previous_monic = arb_poly([])
        previous_mixed = arb_poly([])
        polynomials = []
        for k in range(count):
            polynomials.append(monic * mixed[k].rsqrt())
            a = mixed[k + 1] / mixed[k]
            b = arb(0)
            if k:
                a -= previous_mixed[k] / previous_mixed[k - 1]
                b = mixed[k] / previous_mixed[k - 1]
            next_monic = monic.left_shift(1) - monic * a - previous_monic * b
            next_mixed = mixed.right_shift(1) - mixed * a - previous_mixed * b
            previous_monic, monic = monic, next_monic
            previous_mixed, mixed = mixed, next_mixed
    return [polynomial * 1 for polynomial in polynomials]  # which rounds them to flint's precision


def _volterra_images(polynomials: list[arb_poly], kernel: arb_mat, weight: _PowerWeight) -> arb_mat:
    """Return the matrix of the polynomials (Uφ)(t)/t^(α + 1), given the coefficients of L.

    The term t^a s^b of L(t, s) − L(s, t) takes the term s^j of φ(s)p(s) to t^(α + 1 + j + a + b)/(α + j + b + 1).
    """
    length = kernel.nrows()
    p = arb_poly(weight.coefficients)
    terms = len(polynomials) + weight.length - 1
    weighted = _rows([polynomial * p for polynomial in polynomials], terms)

    by_total_degree = _sheared(kernel.transpose() - kernel)  # its row is b, and its column a + b
    divisions = _hankel(_integrals_of_powers(weight.alpha, terms + length - 1), terms, length)
    return weighted * _sheared(divisions * by_total_degree)


def _squared_norm_of_operator(kernel: arb_mat, weight: _PowerWeight) -> arb:
    """Return ‖T‖² = 2∫∫L(t, s)² w(s) w(t) over s < t, given the coefficients of L.

    There t^a s^b has the integral Σ_j p_j m_(a + b + j)/(α + b + j + 1), where m_k = ∫t^(2α + 1 + k) p(t) dt.
    """
    # With t = s^length, no two terms of L² coincide, so the square is that of a polynomial in one variable.
    length = 2 * kernel.nrows() - 1
    padding = [arb(0)] * (length - kernel.ncols())
    in_one_variable = arb_poly([entry for row in kernel.tolist() for entry in row + padding])
    square = np.reshape(_padded(in_one_variable * in_one_variable, length**2), (length, length))

    of_powers = _integrals_of_powers(weight.alpha, length + weight.length - 1)
    inner = np.array(_hankel(of_powers, length, weight.length).tolist()) * np.array(weight.coefficients)
    moments = weight.inner_products(2 * weight.alpha + 1, weight.length, 2 * length - 1)
    integrals = np.array((arb_mat(inner.tolist()) * moments).tolist())  # its row is b, and its column a + b
    return 2 * sum((square[:, b] @ integrals[b, b : b + length] for b in range(length)), arb(0))


def squared_norm(matrix: arb_mat) -> arb:
    """Return the sum of the squares of a matrix's entries."""
    entries = matrix.entries()
    return (arb_mat(1, len(entries), entries) * arb_mat(len(entries), 1, entries))[0, 0]


def _integrals_of_powers(power: arb, count: int) -> list[arb]:
    """Return the integrals of t^(power + k) over [0, 1], for each k below `count`."""
    return [1 / (power + (k + 1)) for k in range(count)]


def _hankel(entries: list[arb], rows: int, columns: int) -> arb_mat:
    """Return the matrix with the entry number j + k in the row j and the column k."""
    return arb_mat([entries[j : j + columns] for j in range(rows)])


def _sheared(matrix: arb_mat) -> arb_mat:
    """Return the wider matrix in which the row j is moved j places to the right."""
    zeros = [arb(0)] * (matrix.nrows() - 1)
    return arb_mat([zeros[:j] + row + zeros[j:] for j, row in enumerate(matrix.tolist())])


def _padded(polynomial: arb_poly, length: int) -> list[arb]:
    coefficients = polynomial.coeffs()
    return coefficients + [arb(0)] * (length - len(coefficients))


def _rows(polynomials: list[arb_poly], length: int) -> arb_mat:
    return arb_mat([_padded(polynomial, length) for polynomial in polynomials])

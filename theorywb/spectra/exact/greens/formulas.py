"""Formulas for a Green's-function kernel of any order: its exponents, its matrices and its boundary conditions.

The symbols are those of `system`. Below the diagonal the kernel is e(x)ᵀC e(y), with a vector e of *monomials*
xᵖe^(μx). It differs from its formula above by the *jump* g(x − y). V is the convolution with g, whose Laplace transform
is N/P. The *exponents* s are the roots of P + zN. Both polynomials are even, so the exponents come in m pairs ±s, where
2m is the order of the differential equation. *Extra monomials* come from terms of finite rank, which do not show in the
jump.
"""

from __future__ import annotations

import math

import sympy as sp

from theorywb.algebra.exact import count_terms, determinant_ratio, factor, reduced_echelon
from theorywb.formulas.symbols import X, Y, Z
from theorywb.spectra.exact.exponentials import ExpMonomial, collected, monomial_at, primitive, separate
from theorywb.spectra.exact.greens.system import GreensSystem, S

# The size of the exponents, where all are fixed multiples of one number. In an eigenfunction it is the frequency.
W = sp.Dummy("w", positive=True)

# The roots of a P + ZN with more terms than this are not written in radicals, which would be too long to help a reader.
_MOST_TERMS_FOR_RADICALS = 100


def polynomial_at(coefficients: list[sp.Expr], point: sp.Expr) -> sp.Expr:
    """Return the polynomial with these coefficients, from the constant up, each of them factored."""
    return sp.Add(*(factor(coefficient) * point**i for i, coefficient in enumerate(coefficients)))


def mirrored(branch: sp.Expr) -> sp.Expr:
    """Exchange x and y, which turns a kernel's formula for one side of the diagonal into that for the other."""
    return branch.xreplace({X: Y, Y: X})


def exponents_in_radicals(system: GreensSystem) -> list[sp.Expr] | None:
    """Return one exponent of each pair ±s as a formula in Z, or None if there is no short one.

    P + ZN is a monic polynomial of the degree m in u = s². It is solved if it is (u − centre)ᵐ plus a constant, as for
    Matérn kernels and splines, or if it is a quadratic.
    """
    m = system.order // 2
    in_square = [p + Z * n for p, n in zip(system.denominator[::2], system.numerator[::2], strict=True)]
    if sum(map(count_terms, in_square)) > _MOST_TERMS_FOR_RADICALS:
        return None
    centre = -system.denominator[-3] / m  # the mean of the roots of P, as a polynomial in u
    about_centre = _shifted_coefficients(in_square, centre)
    if set(about_centre) == {0, m}:
        # The equation is (u − centre)ᵐ = −constant. The sign (−1)ᵐ makes the number under the root positive.
        radicand = factor((-1) ** m * about_centre[0])
        rotations = [-sp.exp(sp.I * sp.pi * sp.Rational(2 * j + 1, m)) for j in range(m)]
        return [sp.sqrt(centre + rotation * sp.root(radicand, m)) for rotation in rotations]
    if m == 2:
        constant, linear, _ = in_square
        half_gap = sp.sqrt(sp.expand(linear**2 / 4 - constant))
        return [sp.sqrt(-linear / 2 + sign * half_gap) for sign in (1, -1)]
    return None


def _shifted_coefficients(coefficients: list[sp.Expr], centre: sp.Expr) -> dict[int, sp.Expr]:
    """Return a polynomial's nonzero coefficient of each power of u − centre, by the binomial theorem."""
    terms = []
    for j, coefficient in enumerate(coefficients):
        for i in range(j + 1):
            terms.append((i, coefficient * sp.binomial(j, i) * centre ** (j - i)))
    return collected(terms)


def matrices(system: GreensSystem, exponents: list[sp.Expr]) -> tuple[sp.ImmutableMatrix, sp.ImmutableMatrix]:
    """Return the matrices of I + ZK and of I + ZV, whose determinants have the ratio det(I + ZK).

    `exponents` holds one s of each pair ±s. Their columns have the factor Z in both matrices, so it is left out.
    """
    from_start, from_end, volterra = (column.applyfunc(_by_poles) for column in system.exponential_images([S]))
    extra = system.extra_images

    def assemble(general_column: sp.Matrix, extra_images: sp.Matrix) -> sp.ImmutableMatrix:
        columns = [general_column.xreplace({S: sign * s}) for s in exponents for sign in (1, -1)]
        return sp.Matrix.hstack(*columns, extra.identity + Z * extra_images).as_immutable()

    kernel_matrix = assemble(from_start + from_end * sp.exp(S * system.length), extra.under_kernel)
    return kernel_matrix, assemble(volterra, extra.under_volterra)


def _by_poles(entry: sp.Expr) -> sp.Expr:
    """Return an entry of a matrix as a sum with one term for each fraction in S, which is its shortest form to show."""
    terms = []
    for term in sp.Add.make_args(_expanded_around_poles(entry)):
        coefficient, pole = term.as_independent(S, as_Add=False)
        terms.append((pole, coefficient))
    return sp.Add(*(factor(coefficient) * pole for pole, coefficient in collected(terms).items()))


def _expanded_around_poles(entry: sp.Expr) -> sp.Expr:
    """Multiply a formula out, but not its denominators in S, which are hidden behind symbols meanwhile."""
    poles = [power for power in sp.ordered(entry.atoms(sp.Pow)) if power.base.has(S) and power.exp.is_negative]
    placeholders = {pole: sp.Symbol(f"pole {j}") for j, pole in enumerate(poles)}
    expanded = sp.expand(entry.xreplace(placeholders))
    return expanded.xreplace({placeholder: pole for pole, placeholder in placeholders.items()})


def boundary_conditions(system: GreensSystem) -> sp.Matrix:
    """Return the boundary conditions of a system without extra monomials, one to a row.

    A row holds the weights of φ, φ′, … at the lower end, and then those at the upper end. Their weighted sum is 0.

    Differentiate φ + zKφ = 0 i times, and put x at an end. That leaves the *local term*
    φ⁽ⁱ⁾ + zΣ g⁽ⁱ⁻¹⁻ʲ⁾(0)φ⁽ʲ⁾, summed over j < i, plus a combination of the 2m integrals ∫eφ. There are 4m such
    equations for i < 2m, and eliminating the integrals leaves 2m conditions on the local terms.
    """
    order = system.order
    weights_of_integrals = sp.Matrix.vstack(
        _wronskian(system, sp.S.Zero) * system.coefficients.T,
        _wronskian(system, system.length) * system.coefficients,
    )
    # The highest derivatives are eliminated first, so that each condition is solved for one of them.
    elimination_order = [end * order + i for i in reversed(range(order)) for end in (1, 0)]
    equations = weights_of_integrals.row_join(sp.eye(2 * order)[:, elimination_order])
    # The first 2m rows solve for the integrals, which are the first 2m columns. The other rows are free of them.
    without_integrals = reduced_echelon(equations, first_row=order, first_column=order)
    # Put the conditions on the lowest derivatives first, and the columns back into their natural order.
    on_local_terms = without_integrals[::-1, [elimination_order.index(j) for j in range(2 * order)]]

    def weight_in_local_term(i: int, j: int) -> sp.Expr:
        return Z * system.derivative_jumps[i - 1 - j] if j < i else int(i == j)

    local_terms = sp.Matrix(order, order, weight_in_local_term)
    return (on_local_terms * sp.diag(local_terms, local_terms)).applyfunc(factor)


def lower_terms(system: GreensSystem) -> sp.Expr | None:
    """Return the term in log Z and the constant of D(Z) for large Z, or None if this method does not give them.

    It needs a system without extra monomials in which N is a constant, so that all 2m exponents grow with Z. The
    columns of the m exponents with a positive real part are then dominated by the upper end, and the others by the
    lower end.

    A column of either matrix is a series in 1/s whose coefficients are derivatives of the monomials at an end. The
    leading term of a determinant is therefore that of the lowest derivatives, times Vandermonde determinants in the
    1/s: one for each end in the matrix of I + ZK, and a single one in that of I + ZV. Their ratio leaves the product of
    s_i + s_j over the exponents on the right, and |s_i + s_j| = 2|s|cos(π(i − j)/2m).
    """
    if system.extra_monomials or any(jump != 0 for jump in system.derivative_jumps[:-1]):
        return None
    m = system.order // 2
    c = system.coefficients
    at_start = _wronskian(system, sp.S.Zero)
    at_end = _wronskian(system, system.length)
    lowest_derivatives = sp.Matrix.vstack(at_start[:m, :] * c.T, at_end[:m, :] * c)
    ratio = determinant_ratio(lowest_derivatives, at_start * (c - c.T))
    if ratio == 0:  # the first m derivatives at the two ends are dependent, so higher ones would be needed
        return None
    cosines = sp.Mul(*(2 * sp.cos(sp.pi * (i - j) / system.order) for i in range(m) for j in range(m)))
    size_of_jump = factor((-1) ** m * system.derivative_jumps[-1])  # |s|²ᵐ is Z times this
    return m * sp.log(Z) / 2 + sp.log(abs(ratio) * size_of_jump ** sp.Rational(m, 2) / cosines)


def _wronskian(system: GreensSystem, x: sp.Expr) -> sp.Matrix:
    """Return the matrix whose row i holds the i-th derivatives of the monomials at x, for i < 2m."""
    return sp.Matrix([[_derivative_at(monomial, i, x) for monomial in system.monomials] for i in range(system.order)])


def _derivative_at(monomial: ExpMonomial, order: int, x: sp.Expr) -> sp.Expr:
    """Return a derivative of xᵖe^(μx) by Leibniz's rule, in whose term j the power takes j of the derivatives."""
    power, rate = monomial
    terms = []
    for j in range(min(order, power) + 1):
        weight = math.comb(order, j) * math.perm(power, j) * rate ** (order - j)
        terms.append(weight * monomial_at((power - j, rate), x))
    return sp.Add(*terms)


def integral_over_y(integrand: sp.Expr, start: sp.Expr, end: sp.Expr) -> sp.Expr:
    """Return the integral over Y, from `start` to `end`, of an exponential polynomial in X and Y.

    It gives Kφ on either side of the diagonal, when the eigenpairs are substituted into the integral equation.
    """
    terms = []
    for (x_monomial, y_monomial), coefficient in separate(integrand).items():
        for part, weight in primitive(y_monomial):
            terms.append(
                coefficient * weight * monomial_at(x_monomial, X) * (monomial_at(part, end) - monomial_at(part, start))
            )
    return sp.Add(*terms)

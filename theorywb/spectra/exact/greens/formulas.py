"""Formulas for a Green's-function kernel: its boundary conditions, and its determinant written out."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import product

import sympy as sp

from theorywb.algebra.exact import coefficients, count_terms, determinant_ratio, factor, reduced_echelon
from theorywb.formulas.symbols import INDEX, X, Y, Z
from theorywb.spectra.exact.exponentials import collected, primitive, separate, value
from theorywb.spectra.exact.greens.system import GreensSystem, S

W = sp.Dummy("w", positive=True)
MAX_EXPLICIT_MODES = 5
_LONGEST_SYMBOL = 100  # terms of P + ZN; the radicals of a longer one are too long to help a reader


def polynomial_at(coefficients: list[sp.Expr], at: sp.Expr) -> sp.Expr:
    return sp.Add(*(factor(c) * at**i for i, c in enumerate(coefficients)))


@dataclass(frozen=True)
class ExplicitDeterminant:
    """det(I + zK) = Σ c(w) e^(εwL), where every exponent s is a fixed multiple of one number w.

    `terms` maps ε to c, which is rational in W. `w` is W in terms of Z, and `z` is Z in terms of W.
    """

    terms: dict[sp.Expr, sp.Expr]
    length: sp.Expr
    w: sp.Expr
    z: sp.Expr

    @staticmethod
    def of(system: GreensSystem) -> ExplicitDeterminant | None:
        p, n = system.denominator, system.numerator
        if len(system.modes) > MAX_EXPLICIT_MODES:
            return None
        if system.order == 2:
            directions, w = [sp.S.One, -sp.S.One], sp.sqrt(factor(-p[0] - Z * n[0]))
        elif system.order == 4 and p[0] == p[2] == n[2] == 0:
            directions, w = [1 + sp.I, 1 - sp.I, -1 + sp.I, -1 - sp.I], sp.root(factor(Z * n[0] / 4), 4)
        else:
            return None
        z = sp.expand(-polynomial_at(p, directions[0] * W) / n[0])
        start, end, volterra = system.exponential_images([direction * W for direction in directions])
        identity, under_kernel, under_volterra = system.extra_images
        # The determinant is linear in each column, so each column gives either its part at 0 or its part at L.
        choices = list(product((0, 1), repeat=system.order))
        matrices = [
            sp.Matrix.hstack(*((start, end)[side][:, j] for j, side in enumerate(choice)), identity + z * under_kernel)
            for choice in choices
        ]
        scale = volterra.row_join(identity + z * under_volterra)
        sums: dict[sp.Expr, sp.Expr] = {}
        for choice, matrix in zip(choices, matrices, strict=True):
            exponent = sp.Add(*(d for d, side in zip(directions, choice, strict=True) if side))
            sums[exponent] = sums.get(exponent, 0) + determinant_ratio(matrix, scale)
        terms = {exponent: factor(total) for exponent, total in sums.items()}
        return ExplicitDeterminant({exponent: c for exponent, c in terms.items() if c != 0}, system.length, w, z)

    def waves(self) -> dict[sp.Expr, sp.Expr]:
        """The coefficient of each product of a hyperbolic and a circular function of WL."""
        angle = W * self.length
        sums: dict[sp.Expr, sp.Expr] = {}
        for exponent, c in self.terms.items():
            real, imaginary = (part * angle for part in exponent.as_real_imag())
            for hyperbolic in (sp.cosh(real), sp.sinh(real)):
                for circular in (sp.cos(imaginary), sp.I * sp.sin(imaginary)):
                    weight, wave = (hyperbolic * circular).as_independent(W, as_Add=False)
                    sums[wave] = sums.get(wave, 0) + weight * c
        tidied = {wave: factor(total) for wave, total in sums.items()}
        return {wave: c for wave, c in tidied.items() if c != 0}

    def determinant(self) -> sp.Expr:
        waves = self.waves().items()
        return sp.Add(*(factor(c.xreplace({W: self.w})) * wave.xreplace({W: self.w}) for wave, c in waves))

    def frequencies(self) -> sp.Expr | None:
        """The zeros W = iω as a formula for ω in INDEX, if the determinant is a single wave times a power of W."""
        (wave, c), *others = self.waves().items()
        constant, power = c.as_coeff_exponent(W)
        if others or constant.has(W) or set(self.terms) != {1, -1}:
            return None
        first = {(sp.cosh, 0): sp.S.Half, (sp.sinh, -1): 1, (sp.sinh, 1): 0}.get((wave.func, power))
        return None if first is None else sp.pi * (INDEX + first) / self.length

    def lower_terms(self) -> sp.Expr:
        """The logarithm of the coefficient of the fastest exponential, for large Z."""
        fastest = self.terms[max(self.terms, key=sp.re)]
        top, bottom, z = (coefficients(part, W) or [] for part in (*fastest.as_numer_denom(), self.z))
        power = sp.Rational(len(top) - len(bottom), len(z) - 1)
        constant = factor(top[-1] / bottom[-1]) / z[-1] ** power
        return power * sp.log(Z) + sp.log(constant)


def exponents_in_radicals(system: GreensSystem) -> list[sp.Expr] | None:
    """One of each pair ±s of roots of P + ZN, if radicals give them."""
    half = system.order // 2
    even = [p + Z * n for p, n in zip(system.denominator[::2], system.numerator[::2], strict=True)]
    if sum(map(count_terms, even)) > _LONGEST_SYMBOL:
        return None
    centre = -system.denominator[-3] / half
    shifted = collected(
        (i, c * sp.binomial(j, i) * centre ** (j - i)) for j, c in enumerate(even) for i in range(j + 1)
    )
    if set(shifted) == {0, half}:
        size = factor((-1) ** half * shifted[0])
        turns = [-sp.exp(sp.I * sp.pi * sp.Rational(2 * j + 1, half)) for j in range(half)]
        return [sp.sqrt(centre + turn * sp.root(size, half)) for turn in turns]
    if half == 2:
        gap = sp.sqrt(sp.expand(even[1] ** 2 / 4 - even[0]))
        return [sp.sqrt(-even[1] / 2 + sign * gap) for sign in (1, -1)]
    return None


def matrices(system: GreensSystem, halves: list[sp.Expr]) -> tuple[sp.ImmutableMatrix, sp.ImmutableMatrix]:
    """The two matrices whose determinants have the ratio det(I + ZK), for the exponents ±s."""
    start, end, volterra = (column.applyfunc(_over_poles) for column in system.exponential_images([S]))
    identity, under_kernel, under_volterra = system.extra_images

    def matrix(column: sp.Matrix, images: sp.Matrix) -> sp.ImmutableMatrix:
        columns = [column.xreplace({S: sign * s}) for s in halves for sign in (1, -1)]
        return sp.Matrix.hstack(*columns, identity + Z * images).as_immutable()

    return matrix(start + end * sp.exp(S * system.length), under_kernel), matrix(volterra, under_volterra)


def local_conditions(system: GreensSystem) -> sp.Matrix:
    """Rows that annihilate (φ, φ′, … at the lower end, then the same at the upper end), when there is no extra mode.

    At either end, a derivative of φ + zKφ = 0 is a local term plus a combination of the moments ∫eφ. Eliminating the
    moments leaves as many conditions as the order of the equation.
    """
    order = system.order
    moments = sp.Matrix.vstack(
        _wronskian(system, sp.S.Zero) * system.coefficients.T,
        _wronskian(system, system.length) * system.coefficients,
    )
    # The highest derivatives come first, so that each condition is solved for one of them.
    columns = [end * order + i for i in reversed(range(order)) for end in (1, 0)]
    joined = moments.row_join(sp.eye(2 * order)[:, columns])
    reduced = reduced_echelon(joined, order, order)
    rows = reduced[::-1, [columns.index(j) for j in range(2 * order)]]
    local = sp.Matrix(order, order, lambda i, j: Z * system.derivative_jumps[i - 1 - j] if j < i else int(i == j))
    return (rows * sp.diag(local, local)).applyfunc(factor)


def lower_terms(system: GreensSystem) -> sp.Expr | None:
    """The log Z and constant terms of D, when all 2m exponents grow with Z and there is no extra mode.

    A column of either matrix is a series in 1/s whose coefficients are derivatives of the modes at an end. The leading
    term of a determinant is then that of the lowest derivatives, times a Vandermonde determinant in the 1/s. None if
    the first m derivatives at the two ends are dependent, so that higher ones would be needed.
    """
    if system.extra_modes or any(kink != 0 for kink in system.derivative_jumps[:-1]):
        return None
    half, matrix = system.order // 2, system.coefficients
    start, end = (_wronskian(system, at) for at in (sp.S.Zero, system.length))
    lowest = sp.Matrix.vstack(start[:half, :] * matrix.T, end[:half, :] * matrix)
    ratio = determinant_ratio(lowest, start * (matrix - matrix.T))
    if ratio == 0:
        return None
    cauchy = sp.Mul(*(2 * sp.cos(sp.pi * (i - j) / system.order) for i in range(half) for j in range(half)))
    size = factor((-1) ** half * system.derivative_jumps[-1])
    return half * sp.log(Z) / 2 + sp.log(abs(ratio) * size ** sp.Rational(half, 2) / cauchy)


def _wronskian(system: GreensSystem, at: sp.Expr) -> sp.Matrix:
    """The derivatives of the modes at a point, a row for each order, by Leibniz's rule."""

    def derivative(i: int, power: int, rate: sp.Expr) -> sp.Expr:
        weights = {j: math.comb(i, j) * math.perm(power, j) * rate ** (i - j) for j in range(min(i, power) + 1)}
        return sp.Add(*(weight * value((power - j, rate), at) for j, weight in weights.items()))

    return sp.Matrix([[derivative(i, *mode) for mode in system.modes] for i in range(system.order)])


def mirrored(branch: sp.Expr) -> sp.Expr:
    return branch.xreplace({X: Y, Y: X})


def _over_poles(entry: sp.Expr) -> sp.Expr:
    """A sum of partial fractions in S, with one term for each."""
    terms = (term.as_independent(S, as_Add=False) for term in sp.Add.make_args(_distributed(entry)))
    return sp.Add(*(factor(c) * pole for pole, c in collected((pole, c) for c, pole in terms).items()))


def _distributed(entry: sp.Expr) -> sp.Expr:
    found = (power for power in sp.ordered(entry.atoms(sp.Pow)) if power.base.has(S) and power.exp.is_negative)
    poles = {power: sp.Symbol(f"pole {j}") for j, power in enumerate(found)}
    return sp.expand(entry.xreplace(poles)).xreplace({name: pole for pole, name in poles.items()})


def integrated(integrand: sp.Expr, start: sp.Expr, end: sp.Expr) -> sp.Expr:
    """The integral over Y of an exponential polynomial in X and Y."""
    return sp.Add(
        *(
            c * weight * value(x, X) * (value(part, end) - value(part, start))
            for (x, y), c in separate(integrand).items()
            for part, weight in primitive(y)
        )
    )

"""The determinant of a simple Green's-function kernel, written out in hyperbolic and circular functions.

This is possible when every exponent s (see `system`) is a fixed multiple of one number w, as it is in two cases.

- The equation has the order 2. Then s² + p₀ + zn₀ = 0, and s = ±w. For the Wiener kernel on [0, 1], w = √z and the
  determinant is cosh w.
- The equation is s⁴ + zn₀ = 0, as for the cubic spline. Then s = (±1 ± i)w.

Here p₀ and n₀ are the constant terms of P and N. We call the multiples s/w the *directions*.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import sympy as sp

from theorywb.algebra.exact import coefficients, determinant_ratio, factor
from theorywb.formulas.symbols import INDEX, Z
from theorywb.spectra.exact.greens.formulas import W, polynomial_at
from theorywb.spectra.exact.greens.system import GreensSystem

# With more monomials, the determinant is left as a ratio of two matrices. It is tuned: the expansion takes up to
# sixteen symbolic determinants of this size, and a larger one would be slow and too long to read.
MAX_EXPLICIT_MONOMIALS = 5

# If the determinant is a constant times wᵖ times one of these functions of wL, its zeros w = iω are at
# ωL = π(k + offset) for k = 0, 1, …. The key is the function and p. Dividing sinh by w removes its zero at 0, and
# multiplying makes that a simple zero in z.
_FREQUENCY_OFFSETS = {(sp.cosh, 0): sp.S.Half, (sp.sinh, -1): 1, (sp.sinh, 1): 0}


@dataclass(frozen=True)
class ExplicitDeterminant:
    """An ExplicitDeterminant is det(I + zK) in the form Σ c(w)e^(εwL), with rational functions c.

    Attributes
    ----------
    terms
        For each number ε, its coefficient c as a formula in the symbol W.
    length
        The length L of the interval.
    w
        W as a formula in Z.
    z
        Z as a formula in W.
    """

    terms: dict[sp.Expr, sp.Expr]
    length: sp.Expr
    w: sp.Expr
    z: sp.Expr

    @staticmethod
    def from_system(system: GreensSystem) -> ExplicitDeterminant | None:
        """Return the determinant in this form, or None if the system is too large or of neither of the two cases."""
        p = system.denominator
        n = system.numerator
        if len(system.monomials) > MAX_EXPLICIT_MONOMIALS:
            return None
        if system.order == 2:
            directions = [sp.S.One, -sp.S.One]
            w = sp.sqrt(factor(-p[0] - Z * n[0]))
        elif system.order == 4 and p[0] == p[2] == n[2] == 0:
            directions = [1 + sp.I, 1 - sp.I, -1 + sp.I, -1 - sp.I]
            w = sp.root(factor(Z * n[0] / 4), 4)  # each direction has the fourth power −4
        else:
            return None
        z = sp.expand(-polynomial_at(p, directions[0] * W) / n[0])
        return ExplicitDeterminant(_exponential_terms(system, directions, z), system.length, w, z)

    def waves(self) -> dict[sp.Expr, sp.Expr]:
        """Return the determinant in real terms, as the coefficient of each *wave*.

        A wave is a hyperbolic function times a circular function of multiples of WL, either of which may be 1. They
        come from e^(a + ib) = (cosh a + sinh a)(cos b + i sin b).
        """
        angle = W * self.length
        sums: dict[sp.Expr, sp.Expr] = {}
        for exponent, coefficient in self.terms.items():
            real, imaginary = (part * angle for part in exponent.as_real_imag())
            for hyperbolic in (sp.cosh(real), sp.sinh(real)):
                for circular in (sp.cos(imaginary), sp.I * sp.sin(imaginary)):
                    constant, wave = (hyperbolic * circular).as_independent(W, as_Add=False)
                    sums[wave] = sums.get(wave, 0) + constant * coefficient
        return _factored_without_zeros(sums)

    def determinant(self) -> sp.Expr:
        """Return det(I + ZK) as a formula in Z."""
        in_z = {W: self.w}
        terms = (factor(coefficient.xreplace(in_z)) * wave.xreplace(in_z) for wave, coefficient in self.waves().items())
        return sp.Add(*terms)

    def frequencies(self) -> sp.Expr | None:
        """Return the ω for which W = iω is a zero of the determinant, as a formula in INDEX.

        None means that they have no formula, because the determinant is more than one wave times a power of W.
        """
        (wave, coefficient), *other_waves = self.waves().items()
        constant, power = coefficient.as_coeff_exponent(W)
        if other_waves or constant.has(W) or set(self.terms) != {1, -1}:
            return None
        offset = _FREQUENCY_OFFSETS.get((wave.func, power))
        if offset is None:
            return None
        return sp.pi * (INDEX + offset) / self.length

    def lower_terms(self) -> sp.Expr:
        """Return the term in log Z and the constant of D(Z) for large Z.

        They are the logarithm of the coefficient c(w) of the fastest exponential. For large w both c and z are constant
        multiples of powers of w, so c is a constant times a power of z.
        """
        fastest = self.terms[max(self.terms, key=sp.re)]
        numerator, denominator, z = (coefficients(part, W) or [] for part in (*fastest.as_numer_denom(), self.z))
        power = sp.Rational(len(numerator) - len(denominator), len(z) - 1)
        constant = factor(numerator[-1] / denominator[-1]) / z[-1] ** power
        return power * sp.log(Z) + sp.log(constant)


def _exponential_terms(system: GreensSystem, directions: list[sp.Expr], z: sp.Expr) -> dict[sp.Expr, sp.Expr]:
    """Return the coefficient c(W) of each exponential e^(εWL) in the determinant, under the key ε.

    The column of an exponent s is the sum of a part from the start and a part from the end, which has the factor
    e^(sL). A determinant is linear in each column, so it is a sum over all the ways to choose one part of each. The
    factor z of these columns is in both matrices, and cancels in the ratio.
    """
    images = system.exponential_images([direction * W for direction in directions])
    extra = system.extra_images
    extra_columns = extra.identity + z * extra.under_kernel
    volterra_matrix = images.volterra.row_join(extra.identity + z * extra.under_volterra)
    sums: dict[sp.Expr, sp.Expr] = {}
    for choice in product((False, True), repeat=system.order):
        columns = []
        exponent = sp.S.Zero
        for j, takes_end in enumerate(choice):
            if takes_end:
                columns.append(images.from_end[:, j])
                exponent += directions[j]
            else:
                columns.append(images.from_start[:, j])
        ratio = determinant_ratio(sp.Matrix.hstack(*columns, extra_columns), volterra_matrix)
        sums[exponent] = sums.get(exponent, 0) + ratio
    return _factored_without_zeros(sums)


def _factored_without_zeros(sums: dict[sp.Expr, sp.Expr]) -> dict[sp.Expr, sp.Expr]:
    factored = {key: factor(total) for key, total in sums.items()}
    return {key: total for key, total in factored.items() if total != 0}

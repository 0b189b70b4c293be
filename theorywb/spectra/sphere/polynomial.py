"""The finite spectrum of a polynomial in t = x·y on the sphere, in closed form.

By Rodrigues' formula for P_k, the power tⁿ has an eigenvalue only at the degrees k = n − 2j, where it is

    λ_k = n! / (2^j j! · d(d + 2)…(d + 2(k + j − 1))).

The eigenvalues of a polynomial are sums of these. SymPy is slow with long sums of fractions, so they are added as
flint's integers, and any parameters or irrational numbers are multiplied in afterwards.

Here the sphere lies in R^d, λ_k is the eigenvalue of its harmonics of the degree k, and P_k is their Gegenbauer
polynomial. The *profile* is the kernel as a function of t.
"""

from __future__ import annotations

from collections import defaultdict
from itertools import accumulate
from math import factorial, lcm
from operator import mul

import sympy as sp
from flint import arb, ctx, fmpq, fmpz

from theorywb.base.errors import InputError
from theorywb.formulas.evaluate import balls
from theorywb.model.problem import Problem
from theorywb.spectra.core.harmonics import multiplicity
from theorywb.spectra.given.finite import FiniteSource
from theorywb.spectra.sphere.degrees import OnSphere
from theorywb.spectra.sphere.profile import AngularProfile


class PolynomialSource(FiniteSource, OnSphere):
    """A PolynomialSource is the exact spectrum of a profile that is a polynomial in x·y.

    It raises InputError if the kernel is 0, or has a negative eigenvalue at the sample values of its parameters.
    """

    problem: Problem

    def __init__(self, problem: Problem, profile: AngularProfile) -> None:
        self._formulas_by_degree = _eigenvalue_formulas(profile.polynomial, profile.dim)
        levels = []
        for degree, formula in enumerate(self._formulas_by_degree):
            value = formula.xreplace(profile.values)
            if value.is_negative:
                raise profile.negative_eigenvalue_error(f"at degree {degree}")
            if not value.is_zero:
                levels.append((formula, multiplicity(degree, profile.dim)))
        if not levels:
            raise InputError(f"The kernel {profile.kernel.text} is 0 on the sphere.")
        super().__init__(levels, "exact", problem)

    def by_degree(self, count: int, digits: int) -> list[arb]:
        """Return the eigenvalues of the first degrees. Beyond the polynomial's own degree they are exactly 0."""
        with ctx.workprec(4 * digits + 64):  # 3.3 bits for each digit would do, without cancellation
            eigenvalues = [balls(formula.xreplace(self.sample_values)) for formula in self._formulas_by_degree[:count]]
        return eigenvalues + [arb(0)] * (count - len(eigenvalues))


def _eigenvalue_formulas(polynomial: sp.Poly, dim: int) -> list[sp.Expr]:
    """Return the eigenvalues of a polynomial as formulas, for each degree up to its own.

    The polynomial is split into some with rational coefficients, each times a *factor* such as 1, a parameter or √2.
    """
    rational_parts: dict[sp.Expr, dict[int, sp.Rational]] = defaultdict(dict)
    for (power,), coefficient in polynomial.terms():
        for factor, rational in coefficient.as_coefficients_dict().items():
            rational_parts[factor][power] = sp.Rational(rational)

    degree = max(polynomial.degree(), 0)  # SymPy gives the zero polynomial the degree −∞
    terms_by_degree: list[list[sp.Expr]] = [[] for _ in range(degree + 1)]
    for factor, coefficients in rational_parts.items():
        for k, eigenvalue in _rational_eigenvalues(coefficients, degree, dim).items():
            terms_by_degree[k].append(factor * eigenvalue)
    return [sp.Add(*terms) for terms in terms_by_degree]


def _rational_eigenvalues(coefficients: dict[int, sp.Rational], degree: int, dim: int) -> dict[int, sp.Rational]:
    """Return the eigenvalues by degree of Σ coefficients[n]·tⁿ, whose powers n are at most `degree`.

    The sums are taken over one common denominator. It has both products of the module's formula at their longest, so
    each term's numerator gets the factors that its own products lack.
    """
    lacking_even = _products_from_each(range(2, degree + 1, 2))  # 2^j j! is 2·4…2j
    lacking_rising = _products_from_each(range(dim, dim + 2 * degree, 2))
    common = lcm(*(int(coefficient.q) for coefficient in coefficients.values()))
    denominator = lacking_even[0] * lacking_rising[0] * common

    numerators: dict[int, fmpz] = defaultdict(fmpz)
    for n, coefficient in coefficients.items():
        whole = fmpz(int(coefficient * common) * factorial(n))
        for j in range(n // 2 + 1):
            k = n - 2 * j
            numerators[k] += whole * lacking_even[j] * lacking_rising[k + j]

    fractions = {k: fmpq(numerator, denominator) for k, numerator in numerators.items()}
    return {k: sp.Rational(int(fraction.p), int(fraction.q)) for k, fraction in fractions.items()}


def _products_from_each(factors: range) -> list[fmpz]:
    """Return the list whose entry j is the product of all the factors but the first j. Its last entry is 1."""
    return list(accumulate(reversed(factors), mul, initial=fmpz(1)))[::-1]

"""The finite spectrum of a polynomial in x·y on the sphere, in closed form."""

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
from theorywb.spectra.sphere.profile import AngularProfile, refuse_negative


def _eigenvalues(polynomial: sp.Poly, dim: int) -> list[sp.Expr]:
    """By degree. The polynomial is split into rational ones, each times a symbol or an irrational number."""
    parts: dict[sp.Expr, dict[int, sp.Rational]] = defaultdict(dict)
    for (power,), coefficient in polynomial.terms():
        for factor, rational in coefficient.as_coefficients_dict().items():
            parts[factor][power] = sp.Rational(rational)
    degree = max(polynomial.degree(), 0)
    found = {factor: _rational_eigenvalues(part, degree, dim) for factor, part in parts.items()}
    return [sp.Add(*(factor * values[k] for factor, values in found.items() if k in values)) for k in range(degree + 1)]


def _rational_eigenvalues(coefficients: dict[int, sp.Rational], degree: int, dim: int) -> dict[int, sp.Rational]:
    """For n = k + 2j, tⁿ has λ_k = n!/(2^j j! · d(d + 2)…(d + 2(k + j − 1))), by Rodrigues' formula.

    The sums are taken over a common denominator, which each of the two products completes from its own end.
    """
    by_j = list(accumulate(range(degree // 2 * 2, 0, -2), mul, initial=fmpz(1)))[::-1]
    rising = list(accumulate(range(dim + 2 * degree - 2, dim - 1, -2), mul, initial=fmpz(1)))[::-1]
    common = lcm(*(int(coefficient.q) for coefficient in coefficients.values()))
    sums: dict[int, fmpz] = defaultdict(fmpz)
    for n, coefficient in coefficients.items():
        whole = fmpz(int(coefficient * common) * factorial(n))
        for j in range(n // 2 + 1):
            sums[n - 2 * j] += whole * by_j[j] * rising[n - j]
    fractions = {k: fmpq(total, by_j[0] * rising[0] * common) for k, total in sums.items()}
    return {k: sp.Rational(int(fraction.p), int(fraction.q)) for k, fraction in fractions.items()}


class PolynomialSource(FiniteSource, OnSphere):
    problem: Problem
    formulas: list[sp.Expr]  # by degree

    def by_degree(self, count: int, digits: int) -> list[arb]:
        with ctx.workprec(4 * digits + 64):
            found = [balls(formula.xreplace(self.sample_values)) for formula in self.formulas[:count]]
        return found + [arb(0)] * (count - len(found))


def polynomial_source(problem: Problem, profile: AngularProfile) -> PolynomialSource:
    levels, formulas = [], _eigenvalues(profile.polynomial, profile.dim)
    for degree, formula in enumerate(formulas):
        if (value := formula.xreplace(profile.values)).is_negative:
            raise refuse_negative(profile, f"at degree {degree}")
        if not value.is_zero:
            levels.append((formula, multiplicity(degree, profile.dim)))
    if not levels:
        raise InputError(f"The kernel {profile.kernel.text} is 0 on the sphere.")
    source = PolynomialSource(levels, "exact", problem)
    source.formulas = formulas
    return source

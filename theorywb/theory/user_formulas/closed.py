"""A user's formula in terms of D(z) = Σ log(1 + zλ_k) and its derivatives, and in closed form where D has one.

Many sums over the eigenvalues follow from D. With u = λ/(1 + zλ), the j-th derivative of D is

    D⁽ʲ⁾(z) = (−1)^(j−1) (j − 1)! Σ u^j.

Partial fractions write any rational function g(λ) with g(0) = 0 in powers of such u, with one z for each of its poles,
and z = 0 for its polynomial part. The logarithm of a product of linear factors sums to values of D itself.
`in_terms_of_logdet` does this rewriting, which needs no spectrum. `in_closed_form` then puts in the formulas that a
particular spectrum has.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from typing import TypeAlias

import mpmath as mp
import sympy as sp
from flint import ctx
from sympy.core.function import AppliedUndef

from theorywb.algebra import exact as algebra
from theorywb.base.errors import NoAnswerError, NoClosedFormError
from theorywb.base.estimate import Estimate, working_precision
from theorywb.formulas.enclosure import BITS
from theorywb.formulas.evaluate import balls
from theorywb.formulas.exponents import substituted
from theorywb.formulas.symbols import INDEX, Z
from theorywb.model.setting import Setting
from theorywb.model.shift import ProblemUnderTest
from theorywb.spectra.core.formula_summand import LAMBDA_K
from theorywb.spectra.core.head import as_ball
from theorywb.spectra.core.refiner import Refiner
from theorywb.spectra.core.source import Source
from theorywb.theory.language import Eigenvalue, Logdet, Total
from theorywb.theory.quantities.catalogue import QUANTITIES

SymbolicLogdet: TypeAlias = Callable[[sp.Expr, int], sp.Expr]  # D(z, j), the j-th derivative of D at z, as a formula

# These limits are tuned so that SymPy's work stays short. Beyond them a sum is still evaluated, but only as a number.
_HIGHEST_DERIVATIVE = 8
_LONGEST_SUMMAND = 240  # operations in the terms of a sum that is split into partial fractions
_LONGEST_FORMULA = 60  # operations in a D whose series is taken, or in a formula for the eigenvalues that is summed

_CONFIRMED_DIGITS = 10  # to which a formula for a sum of powers is checked against the eigenvalues
_ALLOWED_ERRORS = 3  # by which their sum may differ from it; this is a tuned margin, since the error may be an estimate


def in_terms_of_logdet(expr: sp.Expr, setting: Setting, test: ProblemUnderTest | None = None) -> sp.Expr:
    """Rewrite each named quantity and each sum that follows from D as a formula in `Logdet`.

    D belongs to the training inputs. So with `test` inputs of another distribution, no named quantity follows from it.
    """

    def rewritten(call: sp.Expr) -> sp.Expr:
        if call.name == "ridge" and setting.ridge is not None:
            return setting.ridge
        quantity = QUANTITIES[call.name]
        s = quantity.argument_of_formula(setting)
        if quantity.formula is None or s is None or test is not None:
            return call
        return quantity.formula(lambda z, j: Logdet(j, z), call.args[0], s)

    without_quantities = expr.replace(lambda part: isinstance(part, AppliedUndef), rewritten)
    return without_quantities.replace(Total, through_logdet)


def through_logdet(g: sp.Expr) -> sp.Expr:
    """Write Σ g(λ_k) in derivatives of D if it follows from them, and otherwise return Total(g).

    >>> through_logdet(LAMBDA_K / (1 + Z * LAMBDA_K) ** 2)
    z*Logdet(2, z) + Logdet(1, z)
    """
    if sp.count_ops(g) >= _LONGEST_SUMMAND or g.has(Total):
        return Total(g)
    with suppress(NoClosedFormError):
        logarithms, rest = _logarithms_and_rest(g)
        if rest.is_rational_function(LAMBDA_K) and _vanishes_at_zero(g):
            # The values at λ = 0 add up to 0, so each part may be summed without its own.
            return sp.Add(*map(_sum_of_logarithm, logarithms)) + _sum_of_rational(rest)
    return Total(g)


def _logarithms_and_rest(g: sp.Expr) -> tuple[list[sp.Expr], sp.Expr]:
    """Split g into its terms that hold a logarithm of the eigenvalue, and the sum of the others."""
    terms = sp.Add.make_args(sp.expand_mul(g) if g.has(sp.log) else g)
    logarithms = [term for term in terms if term.has(sp.log) and not term.is_rational_function(LAMBDA_K)]
    return logarithms, sp.Add(*(term for term in terms if term not in logarithms))


def _vanishes_at_zero(g: sp.Expr) -> bool:
    at_zero = sp.expand_log(g.xreplace({LAMBDA_K: sp.S.Zero}))
    return not at_zero.has(sp.nan, sp.zoo) and algebra.is_zero(at_zero)


def _sum_of_logarithm(term: sp.Expr) -> sp.Expr:
    """Sum m·log Π(1 + z_i λ)^(p_i), less its value at 0, as m Σ p_i D(z_i). Any other term raises NoClosedFormError."""
    multiplier, logarithm = term.as_independent(LAMBDA_K, as_Add=False)
    if not isinstance(logarithm, sp.log):
        raise NoClosedFormError
    sums = []
    for factor in sp.Mul.make_args(algebra.factor(logarithm.args[0])):
        if factor.has(LAMBDA_K):
            base, power = factor.as_base_exp()
            z = _z_of_factor(base, power)
            if z.is_negative:  # the factor may then be negative, although the product is positive
                raise NoClosedFormError
            sums.append(power * Logdet(0, z))
    return multiplier * sp.Add(*sums)


def _z_of_factor(base: sp.Expr, power: sp.Expr) -> sp.Expr:
    """Return the z for which `base` is a multiple of 1 + zλ.

    It raises NoClosedFormError if there is none, or if the `power` of the factor depends on λ or is a large number.
    """
    coefficients = algebra.coefficients(base, LAMBDA_K) or []
    if len(coefficients) != 2 or coefficients[0] == 0:
        raise NoClosedFormError
    if power.has(LAMBDA_K) or (power.is_number and abs(power) > _HIGHEST_DERIVATIVE):
        raise NoClosedFormError
    constant, slope = coefficients
    return algebra.factor(slope / constant)


def _sum_of_rational(g: sp.Expr) -> sp.Expr:
    """Sum a rational function of λ, less its value at 0, in derivatives of D."""
    multipliers: dict[tuple[int, sp.Expr], sp.Expr] = {}  # of the j-th derivative at z
    for fraction in sp.Add.make_args(algebra.partial_fractions(g, LAMBDA_K)):
        z, by_power = _in_powers_of_u(fraction)
        for j, coefficient in by_power.items():
            multipliers[j, z] = multipliers.get((j, z), 0) + coefficient * (-1) ** (j - 1) / sp.factorial(j - 1)
    return sp.Add(*(algebra.factor(multiplier) * Logdet(j, z) for (j, z), multiplier in multipliers.items()))


def _in_powers_of_u(fraction: sp.Expr) -> tuple[sp.Expr, dict[int, sp.Expr]]:
    """Write a partial fraction as a polynomial in u = λ/(1 + zλ). Return z, and the coefficient of each u^j with j > 0.

    A power of λ is a power of u at z = 0. A pole is expanded by 1/(1 + zλ) = 1 − zu.
    """
    multiplier, shape = fraction.as_independent(LAMBDA_K, as_Add=False)
    if not shape.has(LAMBDA_K):  # a constant, which may be 0
        return sp.S.Zero, {}
    base, power = shape.as_base_exp()
    if base == LAMBDA_K and 0 < power <= _HIGHEST_DERIVATIVE:
        return sp.S.Zero, {int(power): multiplier}
    if not power.is_negative:
        raise NoClosedFormError
    z = _z_of_factor(base, power)
    at_zero = multiplier * base.xreplace({LAMBDA_K: sp.S.Zero}) ** power
    multiplicity = -int(power)
    return z, {j: at_zero * sp.binomial(-power, j) * (-z) ** j for j in range(1, multiplicity + 1)}


def symbolic_logdet(logdet: sp.Expr) -> SymbolicLogdet:
    """Turn a formula for D in the symbol Z into a function that gives any derivative of it at any z."""

    @cache
    def derivative(j: int) -> sp.Expr:
        if not j:
            return logdet
        if logdet.has(sp.Determinant):  # written out, this derivative would be far too long to read
            return sp.Derivative(logdet, (Z, j))
        plain = derivative(j - 1).diff(Z)
        # The derivative of log cosh has sinh/cosh, which is shorter as tanh.
        with_tanh = plain.replace(sp.sinh, lambda t: sp.tanh(t) * sp.cosh(t))
        return min(plain, with_tanh, key=sp.count_ops)

    def D(z: sp.Expr, j: int) -> sp.Expr:
        formula = derivative(int(j))
        if isinstance(formula, sp.Derivative):
            return sp.Subs(formula, Z, z)
        if z == Z:
            # SymPy tidies a formula as it rebuilds it round a new z. Going by way of another symbol ensures that D(Z)
            # is tidied in the same way.
            other = sp.Dummy(positive=True)
            return formula.xreplace({Z: other}).xreplace({other: Z})
        return formula.xreplace({Z: z})

    return D


def in_closed_form(expr: sp.Expr, source: Source, first: int = 0) -> sp.Expr:
    """Write out each eigenvalue and each derivative of D for which the spectrum has a short formula.

    The formula has been through `in_terms_of_logdet`. `first` is the index that the user gives to the largest
    eigenvalue. The other ingredients stay as they are.
    """
    logdet = source.logdet_formula
    # A D with any of these parts counts as too involved to be written out. It is still evaluated as a number. Bi stands
    # for the determinants in Airy functions, which hold both Ai and Bi.
    is_short = logdet is not None and not logdet.has(sp.Sum, sp.Determinant, sp.I, AppliedUndef, sp.airybi)
    D = symbolic_logdet(logdet) if is_short else None

    def written_out(j: sp.Expr, z: sp.Expr) -> sp.Expr:
        if z == 0:
            at_zero = _derivative_at_zero(source, int(j), D)
            return Logdet(j, z) if at_zero is None else at_zero
        return D(z, j) if D and z.is_positive else Logdet(j, z)

    eigenvalue = source.eigenvalue_formula
    # Our evaluators and enclosures know floor, so a ceiling is written with it. A formula with cases is not put in.
    if eigenvalue is not None and not eigenvalue.has(sp.Piecewise, sp.KroneckerDelta):
        with_floors = eigenvalue.replace(sp.ceiling, lambda t: -sp.floor(-t, evaluate=False))
        expr = expr.replace(Eigenvalue, lambda k: with_floors.xreplace({INDEX: k - first}))
    return expr.replace(Logdet, written_out)


def _derivative_at_zero(source: Source, j: int, D: SymbolicLogdet | None) -> sp.Expr | None:
    """Return a formula for D⁽ʲ⁾(0) = (−1)^(j−1) (j − 1)! Σλ^j, or None if none is found.

    A formula from a series is used only if the eigenvalues confirm it, since SymPy's series can be wrong.
    """
    if j == 0:
        return sp.S.Zero
    if j == 1:
        trace = _constant_variance(source)
        if trace is not None:
            return trace
    formula = _from_geometric_eigenvalues(source.eigenvalue_formula, j)
    if formula is None and D is not None:
        formula = _from_taylor_series(D, j)
    return formula if formula is not None and _is_confirmed(formula, source, j) else None


def _constant_variance(source: Source) -> sp.Expr | None:
    """Return K(x, x) if that is a constant and the inputs have the mass 1, since it is then the trace."""
    problem = source.problem
    if problem is None or not problem.inputs.has_exactly_unit_mass:
        return None
    return problem.inputs.constant_variance(problem.kernel)


def _from_geometric_eigenvalues(eigenvalue: sp.Expr | None, j: int) -> sp.Expr | None:
    """Return a derivative of D at 0 by the geometric series, if the eigenvalues have a constant ratio.

    Only a short formula of arithmetic and powers is tried, such as 2^−k/4. Any other gives None, even exp(−k).
    """
    if eigenvalue is None or sp.count_ops(eigenvalue) >= _LONGEST_FORMULA or eigenvalue.has(sp.Piecewise, sp.Function):
        return None
    scale, shape = sp.powdenest(eigenvalue**j).as_independent(INDEX, as_Add=False)
    ratio = algebra.factor(sp.powsimp(shape.xreplace({INDEX: INDEX + 1}) / shape))
    if ratio.has(INDEX):
        return None
    sign_and_factorial = (-1) ** (j - 1) * sp.factorial(j - 1)
    return sign_and_factorial * scale * shape.xreplace({INDEX: sp.S.Zero}) / (1 - ratio)


def _from_taylor_series(D: SymbolicLogdet, j: int) -> sp.Expr | None:
    """Return a derivative of D at 0 from its formula, or None if SymPy cannot be trusted to expand that quickly."""
    logdet = D(Z, 0)
    # K_ν(c√z), and the argument of Ai, may be infinite at z = 0. That cancels only in the determinant as a whole.
    if sp.count_ops(logdet) > _LONGEST_FORMULA or logdet.has(sp.besselk, sp.airyai):
        return None
    if any(power.has(Z) and power.exp.free_symbols for power in logdet.atoms(sp.Pow)):
        return None  # SymPy cannot order the terms of a series with symbolic powers, and drops some
    direct = D(sp.S.Zero, j)
    if not direct.has(sp.nan, sp.zoo):
        return direct
    # A formula such as log cosh √z is smooth in √z, while its derivatives in z are 0/0 at 0.
    root = sp.Dummy(positive=True)
    series = logdet.xreplace({Z: root**2}).series(root, 0, 2 * j + 1).removeO()
    return sp.factorial(j) * algebra.factor(sp.expand(series).coeff(root, 2 * j))


@lru_cache(maxsize=16)
def _is_confirmed(formula: sp.Expr, source: Source, j: int) -> bool:
    """Say whether a formula for a derivative of D at 0 agrees with the eigenvalues, at the sample values."""
    with working_precision(_CONFIRMED_DIGITS), ctx.workprec(BITS):
        try:
            summed = Refiner(source, _CONFIRMED_DIGITS).logdet(mp.mpf(0), j)
        except NoAnswerError:
            return False
        value = balls(substituted(formula, source.sample_values))
        return as_ball(summed + Estimate(0, _ALLOWED_ERRORS * summed.error)).overlaps(value)

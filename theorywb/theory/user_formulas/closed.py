"""A user's formula in terms of D and its derivatives, and in closed form where the spectrum has one."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache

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
from theorywb.model.inputs import Independent, Inputs, Line
from theorywb.model.setting import Setting
from theorywb.spectra.core.formula_summand import LAMBDA_K
from theorywb.spectra.core.head import as_ball
from theorywb.spectra.core.refiner import Refiner
from theorywb.spectra.core.source import Source
from theorywb.theory.language import Eigenvalue, Logdet, Total
from theorywb.theory.quantities.catalogue import QUANTITIES

_HIGHEST = 8  # derivative
_CONFIRMED_DIGITS = 10  # to which a formula for a sum of powers is checked against the eigenvalues
_SHORT = 60  # operations in a formula whose series is taken, or that is summed


def reduced(expr: sp.Expr, setting: Setting) -> sp.Expr:
    """With each quantity and each sum that follows from D as a formula in Logdet."""

    def quantity(part: sp.Expr) -> sp.Expr:
        if part.name == "ridge" and setting.ridge is not None:
            return setting.ridge
        record = QUANTITIES[part.name]
        if record.formula is None or record.why_not(setting.noise, setting.ridge):
            return part
        return record.formula(lambda z, order: Logdet(order, z), part.args[0], setting.noise)

    return expr.replace(lambda part: isinstance(part, AppliedUndef), quantity).replace(Total, through_logdet)


def through_logdet(g: sp.Expr) -> sp.Expr:
    """By partial fractions in u = λ/(1 + zλ), whose powers sum to the derivatives of D. Otherwise Total(g).

    >>> through_logdet(EACH / (1 + Z * EACH) ** 2)
    z*Logdet(2, z) + Logdet(1, z)
    """
    if sp.count_ops(g) < 4 * _SHORT and not g.has(Total):
        with suppress(NoClosedFormError):
            terms = sp.Add.make_args(sp.expand_mul(g) if g.has(sp.log) else g)
            logs = [term for term in terms if term.has(sp.log) and not term.is_rational_function(LAMBDA_K)]
            rational = sp.Add(*(term for term in terms if term not in logs))
            at_zero = sp.expand_log(g.xreplace({LAMBDA_K: sp.S.Zero}))
            if rational.is_rational_function(LAMBDA_K) and not at_zero.has(sp.nan, sp.zoo) and algebra.is_zero(at_zero):
                return sp.Add(*map(_of_logarithm, logs)) + _of_rational(rational)
    return Total(g)


def _of_logarithm(term: sp.Expr) -> sp.Expr:
    weight, logarithm = term.as_independent(LAMBDA_K, as_Add=False)
    if not isinstance(logarithm, sp.log):
        raise NoClosedFormError
    powers = (part.as_base_exp() for part in sp.Mul.make_args(algebra.factor(logarithm.args[0])) if part.has(LAMBDA_K))
    return weight * sp.Add(*(power * Logdet(0, _pole(base, power)) for base, power in powers))


def _pole(linear: sp.Expr, power: sp.Expr) -> sp.Expr:
    """The z of a multiple of 1 + zλ."""
    found = algebra.coefficients(linear, LAMBDA_K) or []
    if len(found) != 2 or found[0] == 0 or power.has(LAMBDA_K) or abs(power) > _HIGHEST:
        raise NoClosedFormError
    return algebra.factor(found[1] / found[0])


def _of_rational(g: sp.Expr) -> sp.Expr:
    """Less its value at 0. With 1/(1 + zλ) = 1 − zu, each fraction is a polynomial in u."""
    weights: dict[tuple[int, sp.Expr], sp.Expr] = {}
    for term in sp.Add.make_args(algebra.partial_fractions(g, LAMBDA_K)):
        weight, shape = term.as_independent(LAMBDA_K, as_Add=False)
        base, power = shape.as_base_exp()
        if shape == 1:
            continue
        if base == LAMBDA_K and 0 < power <= _HIGHEST:
            z, parts = sp.S.Zero, {int(power): weight}
        elif power.is_negative:
            z, weight = _pole(base, power), weight * base.xreplace({LAMBDA_K: sp.S.Zero}) ** power
            parts = {j: weight * sp.binomial(-power, j) * (-z) ** j for j in range(1, 1 - int(power))}
        else:
            raise NoClosedFormError
        for j, part in parts.items():
            weights[j, z] = weights.get((j, z), 0) + part * (-1) ** (j - 1) / sp.factorial(j - 1)
    return sp.Add(*(algebra.factor(weight) * Logdet(j, z) for (j, z), weight in weights.items()))


def symbolic_logdet(logdet: sp.Expr) -> Callable[[sp.Expr, int], sp.Expr]:
    """D(z, j) as a formula, from D as one in Z."""

    @cache
    def derivative(order: int) -> sp.Expr:
        if not order or logdet.has(sp.Determinant):
            return sp.Derivative(logdet, (Z, order)) if order else logdet
        found = derivative(order - 1).diff(Z)
        return min(found, found.replace(sp.sinh, lambda t: sp.tanh(t) * sp.cosh(t)), key=sp.count_ops)

    def D(z: sp.Expr, order: int) -> sp.Expr:
        found, other = derivative(int(order)), sp.Dummy(positive=True)
        if isinstance(found, sp.Derivative):
            return sp.Subs(found, Z, z)
        return found.xreplace({Z: other}).xreplace({other: z}) if z == Z else found.xreplace({Z: z})

    return D


def closed(expr: sp.Expr, source: Source, first: int = 0) -> sp.Expr:
    """For a reduced formula: with each eigenvalue and each derivative of D that is elementary written out."""
    logdet, formula = source.logdet_formula, source.eigenvalue_formula
    is_elementary = logdet is not None and not logdet.has(sp.Sum, sp.Determinant, sp.I, AppliedUndef, sp.airybi)
    D = symbolic_logdet(logdet) if is_elementary else None

    def derivative(order: sp.Expr, z: sp.Expr) -> sp.Expr:
        if z == 0 and order == 1 and (variance := _constant_variance(source)) is not None:
            return variance
        if z == 0:
            found = _at_zero(source, int(order), D)
            return found if found is not None and _is_confirmed(found, source, int(order)) else Logdet(order, z)
        return D(z, order) if D and z.is_positive else Logdet(order, z)

    if formula is not None and not formula.has(sp.Piecewise, sp.KroneckerDelta):
        formula = formula.replace(sp.ceiling, lambda t: -sp.floor(-t, evaluate=False))
        expr = expr.replace(Eigenvalue, lambda k: formula.xreplace({INDEX: k - first}))
    return expr.replace(Logdet, derivative)


@lru_cache(maxsize=16)
def _is_confirmed(formula: sp.Expr, source: Source, order: int) -> bool:
    """Say whether a formula for a derivative of D at 0 agrees with the eigenvalues, at the sample values."""
    if not order:
        return True
    with working_precision(_CONFIRMED_DIGITS), ctx.workprec(BITS):
        try:
            summed = Refiner(source, _CONFIRMED_DIGITS).logdet(mp.mpf(0), order)
        except NoAnswerError:
            return False
        value = balls(substituted(formula, source.sample_values))
        return as_ball(summed + Estimate(0, 3 * summed.error)).overlaps(value)


def _constant_variance(source: Source) -> sp.Expr | None:
    """K(x, x) if that is a constant, which is then the trace."""
    problem = source.problem
    return problem.inputs.constant_variance(problem.kernel) if problem and _has_unit_mass(problem.inputs) else None


def _has_unit_mass(inputs: Inputs) -> bool:
    """Say whether the mass is exactly 1. A weight that quadrature finds to be 1 to twelve digits does not count."""
    if isinstance(inputs, Line):
        return inputs.density.normalize or inputs.density.unit
    if isinstance(inputs, Independent):
        return all(density.normalize or density.unit for density in inputs.densities)
    return bool(inputs.is_probability and inputs.ranges)


def _at_zero(source: Source, order: int, D: Callable[[sp.Expr, int], sp.Expr] | None) -> sp.Expr | None:
    """From Σλ^j: the Taylor series of D, or the sum of a formula for the eigenvalues."""
    formula = source.eigenvalue_formula
    if order == 0:
        return sp.S.Zero
    if formula is not None and sp.count_ops(formula) < _SHORT and not formula.has(sp.Piecewise, sp.Function):
        scale, shape = sp.powdenest(formula**order).as_independent(INDEX, as_Add=False)
        ratio = algebra.factor(sp.powsimp(shape.xreplace({INDEX: INDEX + 1}) / shape))
        if not ratio.has(INDEX):
            return (
                (-1) ** (order - 1) * sp.factorial(order - 1) * scale * shape.xreplace({INDEX: sp.S.Zero}) / (1 - ratio)
            )
    if D is None or sp.count_ops(logdet := D(Z, 0)) > _SHORT or logdet.has(sp.besselk, sp.airyai):
        return None
    if any(part.has(Z) and part.exp.free_symbols for part in logdet.atoms(sp.Pow)):
        return None  # SymPy cannot order the terms of a series with symbolic powers, and drops some
    if not (direct := D(sp.S.Zero, order)).has(sp.nan, sp.zoo):
        return direct
    root = sp.Dummy(positive=True)
    series = logdet.xreplace({Z: root**2}).series(root, 0, 2 * order + 1).removeO()
    return sp.factorial(order) * algebra.factor(sp.expand(series).coeff(root, 2 * order))

"""Sums Σ A·G(wλ_k), where A and w are powers of n: how to recognise one, and the integral that it tends to."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

import mpmath as mp
import sympy as sp
from flint import arb, ctx

from theorywb.algebra.exact import factor, is_zero
from theorywb.algebra.integrals.definite import integrate
from theorywb.algebra.switches import switches
from theorywb.base.errors import NoAnswerError, NoClosedFormError
from theorywb.formulas.enclosure import BITS
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import Values, X, subexpressions
from theorywb.intervals.curves import pieces
from theorywb.intervals.survey import inner_point, survey
from theorywb.intervals.zeros import near, range_of, zeros
from theorywb.spectra.core.formula_summand import LAMBDA_K
from theorywb.spectra.core.head import from_ball

_FARTHEST = 400  # the |log t| up to which G(t) is integrated
_AGREEMENT = 1e-8  # the relative difference up to which quadrature confirms a closed form


class Scaling(NamedTuple):
    """The terms are n^size_power · G(n^scale_power · λ), and `shape` is G as a formula in EACH."""

    size_power: sp.Expr
    scale_power: sp.Expr
    shape: sp.Expr


class Number(NamedTuple):
    """A formula or a float, with its relative error."""

    value: sp.Expr
    error: float = 0.0


def scaling_of(terms: sp.Expr, n: sp.Symbol) -> Scaling | None:
    """Read the scaling from the structure of the formula, so that it holds at every n and λ. None if there is none.

    >>> n = sp.Symbol("n", positive=True)
    >>> scaling_of(sp.Min(EACH, 1 / n**2), n)[:2]
    (-2, 2)
    """
    for form in dict.fromkeys((terms, sp.logcombine(terms))):
        scale_power = sp.Dummy(real=True)
        conditions: list[sp.Expr] = []
        size_power = _degree(form, {n: sp.S.One, LAMBDA_K: -scale_power}, conditions)
        ruling = [condition for condition in conditions if condition.diff(scale_power) != 0]
        solution = sp.S.Zero
        if ruling:
            solution = factor(-ruling[0].xreplace({scale_power: 0}) / ruling[0].diff(scale_power))
        if all(is_zero(condition.xreplace({scale_power: solution})) for condition in conditions):
            return Scaling(factor(size_power.xreplace({scale_power: solution})), solution, form.xreplace({n: sp.S.One}))
    return None


def _degree(expr: sp.Expr, degrees: Values, conditions: list[sp.Expr]) -> sp.Expr:
    """Find the power of c that multiplies a formula when each symbol is multiplied by c to its own degree.

    That is so only if the formulas that this appends to `conditions` are all 0.
    """
    if not expr.args:
        return degrees.get(expr, sp.S.Zero)
    parts = [_degree(part, degrees, conditions) for part in expr.args]
    if expr.is_Mul:
        return sp.Add(*parts)
    if expr.is_Pow and not expr.exp.has(*degrees):
        return sp.expand_mul(parts[0] * expr.exp)
    if isinstance(expr, sp.Add | sp.Min | sp.Max | sp.Abs):
        # A 0 has every degree, as in max(0, λ − 1/n).
        first, *others = (degree for degree, part in zip(parts, expr.args, strict=True) if part != 0)
        conditions.extend(other - first for other in others)
        return first
    if not isinstance(expr, sp.sign):
        conditions.extend(parts)
    return sp.S.Zero


def is_real_and_finite(shape: sp.Expr) -> bool:
    """Say whether G(t) is known to be real and bounded near every t above 0, whatever its parameters."""
    if shape.is_real:
        return True
    if shape.free_symbols - {LAMBDA_K}:
        return False
    expr = shape.xreplace({LAMBDA_K: X})
    if expr.has(sp.tan, sp.cot, sp.sec, sp.csc, sp.gamma):  # their poles are not zeros of a divisor
        return False
    divisors = {part.base for part in subexpressions(expr) if part.is_Pow and not part.exp.is_nonnegative}
    searches = [zeros(part, X, sp.S.Zero, sp.oo) for part in divisors | switches(expr, [X])]
    points = {point for search in searches for point in search.points if point > 0}
    with ctx.workprec(BITS):
        if any(stretch.low > 1e-50 and stretch.high < 1e50 for search in searches for stretch in search.open):
            return False
        beside = [range_of(expr, X, near(point)) for point in points]
        between = [balls(expr, {X: balls(inner_point(*piece))}) for piece in pieces(points, sp.S.Zero, sp.oo)]
        return all(ends and ends.size.is_finite() for ends in beside) and all(value.is_finite() for value in between)


def mellin_integral(shape: sp.Expr, power: sp.Expr, sample_values: Values) -> Number:
    """Give ∫G(t) t^(−power−1) dt, which must converge. Raises NoAnswerError if no one formula serves all parameters."""
    integrand = shape.xreplace({LAMBDA_K: X}) * X ** (-power - 1)
    number = _by_quadrature(integrand.xreplace(sample_values))
    # The rules put the kinks in the order that they have at the sample values, and take the parameters to be generic.
    kinks = switches(shape.xreplace({LAMBDA_K: X}), [X])
    has_moving_kinks = shape.has(sp.Min, sp.Max, sp.Abs, sp.sign) and len(kinks) > 1 and shape.free_symbols - {LAMBDA_K}
    if not has_moving_kinks:
        with suppress(NoClosedFormError, TypeError):
            formula = integrate(integrand, sp.S.Zero, sp.oo, sample_values)
            miss = abs(complex(formula.xreplace(sample_values)) - complex(number.value))
            if miss < _AGREEMENT * abs(number.value):
                return Number(formula)
    if integrand.free_symbols - {X}:
        raise NoAnswerError("The integral of the terms has no formula in the parameters.")
    return number


def _by_quadrature(integrand: sp.Expr) -> Number:
    """Integrate over log t, with cuts at the breaks of the formula and across its narrow peaks."""
    features = survey(integrand, X, sp.S.Zero, sp.oo)
    flanks = [float(peak.place) + side * peak.width for peak in features.peaks for side in (-8, -2, 0, 2, 8)]
    with mp.workdps(20), ctx.workprec(2000):
        marks = sorted({mp.mpf(0), *(mp.log(float(at)) for at in (*features.breaks, *flanks) if float(at) > 0)})

        def function(u: mp.mpf) -> mp.mpf:
            return from_ball(balls(integrand * X, {X: arb(u).exp()})).value

        ends = [marks[0] - _FARTHEST, marks[-1] + _FARTHEST]
        cuts = [ends[0], marks[0] - 40, marks[0] - 5, *marks, marks[-1] + 5, marks[-1] + 40, ends[1]]
        value, error = mp.quad(function, cuts, error=True)
        error += _FARTHEST * sum(abs(function(end)) for end in ends)
    if not error < abs(value):
        raise NoAnswerError("The integral of the terms cannot be told from 0.")
    return Number(sp.Float(value, 15), float(error / abs(value)) + 1e-12)

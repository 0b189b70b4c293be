"""The range in which a parameter makes a valid problem."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction

import sympy as sp

from theorywb.base.errors import NoAnswerError
from theorywb.formulas.symbols import Values, subexpressions
from theorywb.theory.claims.axis import Axis, vanishing_points
from theorywb.theory.claims.instances import Instances

# How far from its usual value a parameter is tried for validity, in the logarithm: by a factor of 1e6, or of 50 for an
# exponent, since a large power takes SymPy too long.
_FARTHEST = 13.8
_FARTHEST_EXPONENT = 3.9
_ROUGH_BRACKET = 0.03  # the width, in the logarithm, of the bracket in which a simple end is sought
_FINE_BRACKET = 1e-4  # the width to which any other end is located
_BESIDE_END = sp.Rational(1, 1000)  # the relative distance on each side of a simple end at which it is confirmed
# Beyond this distance from the usual value, an end that is no simple number is only the limit of double precision.
_FARTHEST_IRREGULAR_END = 5.0


def natural_range(symbol: sp.Symbol) -> Axis:
    """The positive numbers, or all real numbers for a parameter that may be negative."""
    return Axis(symbol, sp.S.Zero if symbol.is_positive else -sp.oo)


def valid_range(symbol: sp.Symbol, usual: Values, instances: Instances) -> Axis:
    """Find the interval round a parameter's usual value in which the problem is valid, with the others unchanged."""
    if symbol not in instances.problem_parameters:
        return natural_range(symbol)
    relevant = tuple(usual.get(other) for other in sp.ordered(instances.problem_parameters))
    return instances.remembered(("range", symbol, relevant), lambda: _searched_range(symbol, usual, instances))


def _searched_range(symbol: sp.Symbol, usual: Values, instances: Instances) -> Axis:
    def is_valid(value: sp.Expr) -> bool:
        try:
            return instances.at({**usual, symbol: value}) is not None
        except NoAnswerError:  # the problem is valid, but too hard
            return True

    if _is_hurst_index(symbol, instances):
        return Axis(symbol, sp.S.Zero, sp.S.One)
    natural = axis = natural_range(symbol)
    reach = _FARTHEST_EXPONENT if is_exponent(symbol, problem_formulas(instances)) else _FARTHEST
    for direction in (-1, 1):
        far = natural.place_near(natural.coordinate(usual[symbol]) + direction * reach, 0.5)
        if is_valid(far):
            continue
        candidates = vanishing_points([*stated_formulas(instances), *support_lengths(instances)], natural, usual)
        end, is_exact = _end_between(natural, usual[symbol], far, is_valid, candidates)
        if end is not None:
            axis = replace(axis, low=end) if direction < 0 else replace(axis, high=end)
            if not is_exact:
                axis = replace(axis, inexact_ends=(*axis.inexact_ends, end))
            if is_valid(end):
                axis = replace(axis, closed_ends=(*axis.closed_ends, end))
    return axis


def _is_hurst_index(symbol: sp.Symbol, instances: Instances) -> bool:
    """Say whether a parameter is the argument of `fbm`, which by definition lies strictly between 0 and 1.

    The formula is still a covariance at 1, but it is then the linear kernel and no fractional Brownian motion.
    """
    problem = instances.general.question.subject.problem
    pattern = rf"\b(?i:fbm)\s*\(\s*(hurst\s*=\s*)?{re.escape(symbol.name)}\s*\)"
    return bool(problem and re.search(pattern, problem.kernel.text))


def _end_between(
    axis: Axis, valid: sp.Expr, invalid: sp.Expr, is_valid: Callable[[sp.Expr], bool], candidates: set[sp.Expr]
) -> tuple[sp.Expr | None, bool]:
    """Locate an end of the valid range by bisection, and say whether it is exact.

    It is exact if it is one of the candidates or a simple fraction, as most ends are.
    """
    start = axis.coordinate(valid)

    def narrowed(valid: sp.Expr, invalid: sp.Expr, width: float) -> tuple[sp.Expr, sp.Expr]:
        while abs(axis.coordinate(valid) - axis.coordinate(invalid)) > width:
            middle = axis.between(*sorted((valid, invalid)))
            assert middle is not None
            if is_valid(middle):
                valid = middle
            else:
                invalid = middle
        return valid, invalid

    valid, invalid = narrowed(valid, invalid, _ROUGH_BRACKET)
    low, high = sorted((valid, invalid))
    simplest = _simplest_fraction(Fraction(low.p, low.q), Fraction(high.p, high.q))
    inside = [candidate for candidate in sp.ordered(candidates) if candidate.is_Rational and low <= candidate <= high]
    for candidate in (*inside, sp.Rational(simplest.numerator, simplest.denominator)):
        step = _BESIDE_END * (abs(candidate) or 1) * sp.sign(invalid - valid)
        if is_valid(candidate - step) and not is_valid(candidate + step):
            return candidate, True
    if abs(axis.coordinate(valid) - start) > _FARTHEST_IRREGULAR_END:
        return None, False
    return narrowed(valid, invalid, _FINE_BRACKET)[0], False


def _simplest_fraction(low: Fraction, high: Fraction) -> Fraction:
    """The fraction from low to high with the smallest denominator, from their continued fractions."""
    if low <= 0 <= high:
        return Fraction(0)
    if math.ceil(low) <= high:
        roundest = (Fraction(round((low + high) / 2, -digits)) for digits in range(12, -1, -1))
        return next(whole for whole in roundest if low <= whole <= high)
    whole = math.floor(low)
    return whole + 1 / _simplest_fraction(1 / (high - whole), 1 / (low - whole))


def stated_formulas(instances: Instances) -> list[sp.Expr]:
    """The formulas in which the parameters of a question stand."""
    question = instances.general.question
    source = question.subject.source
    formulas = [question.setting.noise, question.setting.ridge, getattr(question.target, "given", None)]
    formulas.append(getattr(source, "expr", None))
    if problem := source.problem:
        formulas.append(problem.kernel.expr)
        formulas += [density.shape.expr for density in problem.inputs.independent_densities]
    return [formula for formula in formulas if isinstance(formula, sp.Expr)]


def problem_formulas(instances: Instances) -> list[sp.Expr]:
    """The stated formulas of a question, and the closed forms that follow from them."""
    source = instances.general.question.subject.source
    closed_forms = (source.eigenvalue_formula, source.logdet_formula)
    return [*stated_formulas(instances), *(formula for formula in closed_forms if formula is not None)]


def support_lengths(instances: Instances) -> list[sp.Expr]:
    """The length of the range of each input. It is positive wherever the problem is valid."""
    problem = instances.general.question.subject.problem
    return [high - low for low, high in (problem and problem.inputs.ranges) or () if (high - low).is_finite]


def is_exponent(symbol: sp.Symbol, formulas: list[sp.Expr]) -> bool:
    """Say whether a parameter is an exponent or the order of a special function in any of the formulas."""
    for formula in formulas:
        for part in subexpressions(formula):
            if part.is_Pow and part.exp.has(symbol):
                return True
            is_special = isinstance(part, sp.Function) and not isinstance(part, sp.Min | sp.Max)
            orders = part.args if isinstance(part, sp.gamma) else part.args[:-1]
            if is_special and any(order.has(symbol) for order in orders):
                return True
    return False

"""The range in which a parameter makes a valid problem."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction

import sympy as sp

from theorywb.errors import NoAnswerError
from theorywb.model.inputs import Independent, Line
from theorywb.model.symbols import Values, subexpressions
from theorywb.theory.claims.axis import Axis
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
        end = None if is_valid(far) else _end_between(natural, usual[symbol], far, is_valid)
        if end is not None:
            closed_ends = (*axis.closed_ends, end) if is_valid(end) else axis.closed_ends
            axis = replace(axis, closed_ends=closed_ends, **{"low" if direction < 0 else "high": end})
    return axis


def _is_hurst_index(symbol: sp.Symbol, instances: Instances) -> bool:
    """Say whether a parameter is the argument of `fbm`, which by definition lies strictly between 0 and 1.

    The formula is still a covariance at 1, but it is then the linear kernel and no fractional Brownian motion.
    """
    problem = instances.general.question.subject.problem
    pattern = rf"\b(?i:fbm)\s*\(\s*(hurst\s*=\s*)?{re.escape(symbol.name)}\s*\)"
    return bool(problem and re.search(pattern, problem.kernel.text))


def _end_between(axis: Axis, valid: sp.Expr, invalid: sp.Expr, is_valid: Callable[[sp.Expr], bool]) -> sp.Expr | None:
    """Locate an end of the valid range by bisection. It is exact if it is a simple fraction, as most are."""
    start = axis.coordinate(valid)
    for width in (_ROUGH_BRACKET, _FINE_BRACKET):
        while abs(axis.coordinate(valid) - axis.coordinate(invalid)) > width:
            middle = axis.between(*sorted((valid, invalid)))
            assert middle is not None
            valid, invalid = (middle, invalid) if is_valid(middle) else (valid, middle)
        if width == _ROUGH_BRACKET:
            simplest = _simplest_fraction(*sorted(Fraction(end.p, end.q) for end in (valid, invalid)))
            candidate = sp.Rational(simplest.numerator, simplest.denominator)
            step = _BESIDE_END * (abs(candidate) or 1) * sp.sign(invalid - valid)
            if is_valid(candidate - step) and not is_valid(candidate + step):
                return candidate
            if abs(axis.coordinate(valid) - start) > _FARTHEST_IRREGULAR_END:
                return None
    return valid


def _simplest_fraction(low: Fraction, high: Fraction) -> Fraction:
    """The fraction from low to high with the smallest denominator, from their continued fractions."""
    if low <= 0 <= high:
        return Fraction(0)
    if math.ceil(low) <= high:
        roundest = (Fraction(round((low + high) / 2, -digits)) for digits in range(12, -1, -1))
        return next(whole for whole in roundest if low <= whole <= high)
    whole = math.floor(low)
    return whole + 1 / _simplest_fraction(1 / (high - whole), 1 / (low - whole))


def problem_formulas(instances: Instances) -> list[sp.Expr]:
    """The formulas in which the parameters of a question stand, and the closed forms that follow from them."""
    question = instances.general.question
    source = question.subject.source
    formulas = [question.setting.noise, question.setting.ridge, getattr(question.target, "given", None)]
    formulas += [getattr(source, "expr", None), source.eigenvalue_formula, source.logdet_formula]
    if problem := source.problem:
        formulas.append(problem.kernel.expr)
        if isinstance(problem.inputs, Line):
            formulas.append(problem.density.shape.expr)
        if isinstance(problem.inputs, Independent):
            formulas += [density.shape.expr for density in problem.inputs.densities]
    return [formula for formula in formulas if isinstance(formula, sp.Expr)]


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

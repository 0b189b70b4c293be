"""Comparisons, formulas by cases and floors, written with `sign`, so that every method sees their breaks."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import sympy as sp
from flint import ctx

from theorywb.base.errors import InputError
from theorywb.formulas.enclosure import BITS, Interval, enclose
from theorywb.formulas.symbols import ScaledBesselK

MAX_STEPS = 100
_ANYWHERE: tuple[type, ...] = (
    sp.exp,
    sp.sin,
    sp.cos,
    sp.sinh,
    sp.cosh,
    sp.tanh,
    sp.sech,
    sp.atan,
    sp.asinh,
    sp.erf,
    sp.erfc,
    sp.sinc,
)
_ANYWHERE += (sp.Abs, sp.sign, sp.Min, sp.Max, sp.floor, sp.airyai, sp.airyaiprime, sp.Add, sp.Mul)


def indicator(left: sp.Expr, relation: str, right: sp.Expr) -> sp.Expr:
    """1 where the relation holds and 0 elsewhere, also at equality.

    >>> [indicator(sp.S(1), relation, sp.S(1)) for relation in ("<", "<=", "==", "!=")]
    [0, 1, 1, 0]
    """
    s = sp.sign(left - right)
    opposite = {"<=": ">", ">=": "<", "==": "!="}.get(relation)
    holds = {"<": (s**2 - s) / 2, ">": (s**2 + s) / 2, "!=": s**2}[opposite or relation]
    return 1 - holds if opposite else holds


def where(test: sp.Expr, value: sp.Expr, other: sp.Expr) -> sp.Expr:
    """The value where the indicator is 1, and the other where it is 0. Neither need be defined outside its own case."""
    return test * _guarded(value, test) + (1 - test) * _guarded(other, 1 - test)


def _guarded(expr: sp.Expr, test: sp.Expr) -> sp.Expr:
    """The formula where the indicator is 1. Elsewhere a logarithm, a root or their like gets a harmless argument."""
    if not expr.args or not any(symbol.is_positive is not True for symbol in expr.free_symbols):
        return expr
    *arguments, last = (_guarded(argument, test) for argument in (expr.args[::-1] if expr.is_Pow else expr.args))
    if expr.is_Pow:
        is_safe = last.is_positive or (expr.exp.is_positive and (expr.exp.is_integer or last.is_nonnegative))
    else:
        is_safe = isinstance(expr, (*_ANYWHERE, ScaledBesselK)) or (isinstance(expr, sp.log) and last.is_positive)
    if not is_safe:
        last = test * last + (1 - test) * (2 if isinstance(expr, sp.acosh) else sp.S.Half)
    if isinstance(expr, sp.Min | sp.Max):
        return expr.func(*arguments, last, evaluate=False)
    return last ** arguments[0] if expr.is_Pow else expr.func(*arguments, last)


def without_conditions(given: Any) -> sp.Expr:
    """A SymPy object, with its Piecewise, Heaviside, Mod and relations in the terms of the formula language."""
    if not given.has(sp.Piecewise, sp.Heaviside, sp.Mod, sp.ceiling) and isinstance(given, sp.Expr):
        return given
    if given in (sp.true, sp.false):
        return sp.Integer(bool(given))
    if isinstance(given, sp.Piecewise):
        return by_cases([(without_conditions(value), without_conditions(test)) for value, test in given.args])
    parts = [*map(without_conditions, given.args)]
    if isinstance(given, sp.Rel):
        return indicator(parts[0], given.rel_op, parts[1])
    return _OF_SYMPY.get(given.func, given.func)(*parts)


def by_cases(cases: list[tuple[sp.Expr, sp.Expr]]) -> sp.Expr:
    """The value of the first (value, indicator) that holds, or 0."""
    found = sp.S.Zero
    for value, test in reversed(cases):
        found = where(test, value, found)
    return found


def any_of(*tests: sp.Expr) -> sp.Expr:
    return 1 - sp.Mul(*(1 - test for test in tests))


def heaviside(t: sp.Expr, at_zero: sp.Expr = sp.S.Half) -> sp.Expr:
    return indicator(t, ">", sp.S.Zero) + at_zero * indicator(t, "==", sp.S.Zero)


def mod(t: sp.Expr, period: sp.Expr) -> sp.Expr:
    return t - period * sp.floor(t / period)


def ceiling(t: sp.Expr) -> sp.Expr:
    return -sp.floor(-t)


_OF_SYMPY = {sp.And: sp.Mul, sp.Or: any_of, sp.Not: lambda test: 1 - test, sp.Heaviside: heaviside}
_OF_SYMPY |= {sp.Mod: mod, sp.ceiling: ceiling}


def with_steps(expr: sp.Expr, ranges: Mapping[sp.Symbol, tuple[sp.Expr, sp.Expr]]) -> sp.Expr:
    """With each floor as the sum of the steps that it takes while the inputs stay in these ranges."""

    def steps(t: sp.Expr) -> sp.Expr:
        if t.free_symbols.isdisjoint(ranges):
            return sp.floor(t)
        try:
            with ctx.workprec(BITS):
                low, high = map(float, enclose(t, {x: Interval.between(*ranges[x]) for x in t.free_symbols}))
        except KeyError as error:
            raise InputError(f"Inside floor or mod, the parameter {error} needs a value, as with --set.") from None
        if not high - low <= MAX_STEPS:
            raise InputError(f"floor and mod may take up to {MAX_STEPS} steps. Restrict the inputs with --domain.")
        first = math.floor(low + 1e-12)  # an end of the range has no weight
        return first + sp.Add(*(indicator(t, ">=", sp.S(j)) for j in range(first + 1, math.ceil(high - 1e-12))))

    return expr.replace(sp.floor, steps) if expr.has(sp.floor) else expr

"""The switches of a formula, at whose zeros alone it can stop being smooth, and the branches between them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from itertools import combinations, islice, product
from typing import Any

import sympy as sp
from flint import arb

from theorywb.algebra.exact import TooLargeError, coefficients, factor
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import ScaledBesselK, X, Y, subexpressions

CHOICES = (sp.Abs, sp.sign, sp.Min, sp.Max)  # the functions that choose among smooth formulas
_MOST_BRANCHES = 64


def switches(expression: sp.Expr, variables: Iterable[sp.Symbol]) -> set[sp.Expr]:
    """The parts of an expression at whose zeros alone it can fail to be analytic."""
    found: set[sp.Expr] = set()
    for part in subexpressions(expression):
        if isinstance(part, sp.Min | sp.Max):
            found.update(a - b for a, b in combinations(part.args, 2))
        elif isinstance(part, sp.Abs | sp.sign | sp.log) or (part.is_Pow and not _is_whole(part.exp)):
            found.add(part.args[0])
        elif isinstance(part, sp.besselj | sp.bessely | sp.besseli | sp.besselk | ScaledBesselK):
            found.add(part.args[1])
        elif isinstance(part, sp.asin | sp.acos | sp.acosh | sp.atanh | sp.erfinv):
            found.update((part.args[0] - 1, part.args[0] + 1))
        elif isinstance(part, sp.erfcinv):
            found.update((part.args[0], part.args[0] - 2))
        elif isinstance(part, sp.floor):
            found.add(sp.sin(sp.pi * part.args[0]))
    return {switch for switch in found if switch.has(*variables)}


def branches(expression: sp.Expr) -> set[sp.Expr]:
    """The smooth formulas among which the abs, sign, min and max of an expression choose."""
    if not expression.has(*CHOICES):
        return {expression}
    if isinstance(expression, sp.sign):
        return {sp.S.One, sp.S.NegativeOne}
    if isinstance(expression, sp.Min | sp.Max):
        return {branch for argument in expression.args for branch in branches(argument)}
    if isinstance(expression, sp.Abs):
        return {sign * branch for branch in branches(expression.args[0]) for sign in (1, -1)}
    choices = product(*(sorted(branches(argument), key=sp.default_sort_key) for argument in expression.args))
    built = (expression.func(*arguments) for arguments in islice(choices, _MOST_BRANCHES))
    return {branch for branch in built if not branch.has(sp.nan, sp.zoo)}


def chosen(choice: sp.Expr, side: Callable[[sp.Expr], Any]) -> sp.Expr:
    """The branch that one of the `CHOICES` takes, where `side` gives a formula's sign, or 0 if that is open."""
    if isinstance(choice, sp.Abs | sp.sign):
        sign = side(choice.args[0])
        return sign * (choice.args[0] if isinstance(choice, sp.Abs) else sp.S.One) if sign else choice
    left = list(choice.args)
    for a, b in combinations(choice.args, 2):
        if a in left and b in left and (sign := side(a - b)):
            left.remove(a if (sign == 1) == isinstance(choice, sp.Min) else b)
    return choice.func(*left, evaluate=False) if len(left) > 1 else left[0]


def resolved(expression: sp.Expr, side: Callable[[sp.Expr], Any]) -> sp.Expr:
    """The expression with every choice that depends on the inputs made, from the inside out."""
    if not expression.has(*CHOICES) or not expression.has(X, Y):
        return expression
    arguments = [resolved(argument, side) for argument in expression.args]
    if isinstance(expression, CHOICES):
        choice = expression.func(*arguments, evaluate=False)
        return chosen(choice, side) if isinstance(choice, CHOICES) else choice
    return expression.func(*arguments)


def sign_at(point: Mapping[sp.Symbol, arb], switch: sp.Expr) -> int:
    """At flint's precision; 0 if that leaves it open."""
    value = balls(switch, point)
    return int(value > 0) - int(value < 0)


def real_roots(polynomial: sp.Expr, variable: sp.Symbol, strict: bool = False) -> list[sp.Expr] | None:
    """The real zeros of those factors of a polynomial that have short formulas for them; None for another function.

    A zero that is real only for some values of the parameters is left out. If `strict`, the result is None unless
    the list is complete.

    >>> real_roots((X**2 - 2) * (X**4 + 1) * (2 * X - 1), X)
    [1/2, -sqrt(2), sqrt(2)]
    """
    if not polynomial.is_polynomial(variable):
        return None
    bases = (part.as_base_exp()[0] for part in sp.Mul.make_args(factor(polynomial)))
    roots = [root for base in sp.ordered(bases) if base.has(variable) for root in _roots_of_factor(base, variable)]
    if strict and any(root.is_real is None for root in roots):
        return None
    return [root for root in roots if root.is_real]


def _roots_of_factor(polynomial: sp.Expr, variable: sp.Symbol) -> list[sp.Expr]:
    """The zeros that may be real, if it is linear or quadratic in a power of the variable; otherwise [nan]."""
    try:
        found = coefficients(polynomial, variable) or []
    except TooLargeError:
        return [sp.nan]
    step = math.gcd(*(j for j, c in enumerate(found) if c != 0))
    if not step or len(found := found[::step]) > 3:
        return [sp.nan]
    if len(found) == 2:
        powers = [-found[0] / found[1]]
    else:
        centre = factor(-found[1] / (2 * found[2]))
        powers = [centre + sign * sp.sqrt(factor(centre**2 - found[0] / found[2])) for sign in (-1, 1)]
    return [root for value in powers for root in _real_nth_roots(value, step)]


def _real_nth_roots(value: sp.Expr, n: int) -> list[sp.Expr]:
    if n == 1 or value.is_real is False:
        return [value]
    if n % 2:
        return [sp.sign(value) * sp.root(abs(value), n)]
    return [] if value.is_negative else [-sp.root(value, n), sp.root(value, n)]


def _is_whole(exponent: sp.Expr) -> bool:
    return bool(exponent.is_Integer and exponent >= 0)

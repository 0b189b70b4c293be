"""Exponential polynomials: finite sums of c·xᵖe^(μx), and of products of one such term in x with one in y."""

import math
from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from typing import TypeVar

import sympy as sp

from theorywb.algebra.exact import count_terms, is_zero
from theorywb.algebra.field import TooLargeError
from theorywb.base.errors import NoClosedFormError
from theorywb.formulas.exponents import HeldFraction
from theorywb.formulas.symbols import X, Y

Mode = tuple[int, sp.Expr]  # (p, μ), which stands for xᵖe^(μx)
Terms = dict[tuple[Mode, Mode], sp.Expr]  # the coefficient of each mode in x times a mode in y
Key = TypeVar("Key")

ONE: Mode = (0, sp.S.Zero)
MAX_MODES = 24
MAX_TERMS = 600
_MOST_EXPANDED = 5000  # terms in all the coefficients, which SymPy multiplies out in about a second


def separate(expr: sp.Expr) -> Terms:
    """The terms of a formula in X and Y. Raises NoClosedFormError unless it is an exponential polynomial.

    >>> separate(2 * Y * sp.exp(-X))
    {((0, -1), (1, 0)): 2}
    """
    if not expr.has(X, Y):
        check_product([expr], [sp.S.One])
        return collected([((ONE, ONE), expr.rewrite([sp.sinh, sp.cosh], sp.exp))])
    if expr.is_Symbol:
        linear = (1, sp.S.Zero)
        return {(linear, ONE) if expr == X else (ONE, linear): sp.S.One}
    if expr.is_Add:
        return collected(term for part in expr.args for term in separate(part).items())
    if expr.is_Mul:
        return reduce(_product, map(separate, expr.args))
    if expr.is_Pow and expr.exp.is_Integer and expr.exp > 0:
        if expr.exp > MAX_MODES and expr.base.is_Add:
            raise NoClosedFormError(f"the differential equation has an order above {MAX_MODES}")
        return reduce(_product, [separate(expr.base)] * int(expr.exp))
    if isinstance(expr, sp.sin | sp.cos | sp.sinh | sp.cosh):
        return separate(expr.rewrite(sp.exp, deep=False))
    return _exponential(*expr.as_base_exp())


def _exponential(base: sp.Expr, exponent: sp.Expr) -> Terms:
    """The one term of a constant to a linear power."""
    if not base.has(X, Y) and base.is_positive and count_terms(exponent) <= MAX_TERMS:
        exponent *= sp.log(base)
        in_x, in_y = (sp.expand(exponent.diff(variable)) for variable in (X, Y))
        if not in_x.has(X, Y) and not in_y.has(X, Y):
            return {((0, in_x), (0, in_y)): sp.exp(sp.expand(exponent.xreplace({X: 0, Y: 0})))}
    raise NoClosedFormError("the kernel is not a sum of products of powers and exponentials")


def collected(terms: Iterable[tuple[Key, sp.Expr]]) -> dict[Key, sp.Expr]:
    """Like terms added up, without those that cancel."""
    groups = defaultdict(list)
    for key, coefficient in terms:
        groups[key].append(coefficient)
    sums = {key: sp.expand(sp.Add(*group)) for key, group in groups.items()}
    return {key: total for key, total in sums.items() if not vanishes(total)}


def check_product(first: Iterable[sp.Expr], second: Iterable[sp.Expr]) -> None:
    """Raises TooLargeError if multiplying each of these coefficients by each of those gives too many terms."""
    if sum(map(count_terms, first)) * sum(map(count_terms, second)) > _MOST_EXPANDED:
        raise TooLargeError


def vanishes(expanded: sp.Expr) -> bool:
    """Whether an expanded expression is 0, once it is over one denominator."""
    has_quotient = any(power.exp.is_negative and power.base.is_Add for power in expanded.atoms(sp.Pow))
    if expanded.is_Add and (has_quotient or expanded.has(HeldFraction)):
        return is_zero(expanded)
    return expanded == 0


def times(first: Mode, second: Mode) -> Mode:
    return first[0] + second[0], first[1] + second[1]


def value(mode: Mode, at: sp.Expr) -> sp.Expr:
    return at ** mode[0] * sp.exp(sp.expand(mode[1] * at))


def derivative(mode: Mode) -> list[tuple[Mode, sp.Expr]]:
    power, rate = mode
    return [(mode, rate)] + [((power - 1, rate), sp.Integer(power))] * (power > 0)


def primitive(mode: Mode) -> list[tuple[Mode, sp.Expr]]:
    """The terms of the integral of a mode from 0 to x."""
    power, rate = mode
    if rate == 0:
        return [((power + 1, rate), sp.Rational(1, power + 1))]
    terms = [((power - j, rate), (-1) ** j * math.perm(power, j) / rate ** (j + 1)) for j in range(power + 1)]
    return [*terms, (ONE, -terms[-1][1])]


def integral(mode: Mode, length: sp.Expr) -> sp.Expr:
    """The integral of a mode from 0 to `length`."""
    return sp.Add(*(coefficient * value(part, length) for part, coefficient in primitive(mode)))


def multiplicities(modes: Iterable[Mode]) -> dict[sp.Expr, int]:
    """The roots of the least polynomial in d/dx that annihilates the modes."""
    found: dict[sp.Expr, int] = {}
    for power, rate in modes:
        found[rate] = max(found.get(rate, 0), power + 1)
    return dict(sorted(found.items(), key=lambda item: sp.default_sort_key(item[0])))


def _product(first: Terms, second: Terms) -> Terms:
    check_product(first.values(), second.values())
    if len(first) * len(second) > MAX_TERMS:
        raise NoClosedFormError(f"the kernel has more than {MAX_TERMS} terms when multiplied out")
    return collected(
        ((times(x1, x2), times(y1, y2)), c1 * c2) for (x1, y1), c1 in first.items() for (x2, y2), c2 in second.items()
    )

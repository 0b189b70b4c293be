"""Removing min, max, abs and sign from a formula, on the half of the square where y < x."""

import sympy as sp

from theorywb.algebra.exact import coefficients, factor
from theorywb.algebra.switches import resolved
from theorywb.base.errors import NoClosedFormError
from theorywb.formulas.symbols import X, Y

_U, _V, _LENGTH = sp.symbols("u v length", positive=True, cls=sp.Dummy)


def below_diagonal(expr: sp.Expr, lower: sp.Expr, upper: sp.Expr) -> sp.Expr:
    """The formula for lower < y < x < upper. Raises NoClosedFormError if it changes branch there.

    >>> below_diagonal((X + Y - abs(X - Y)) / 2, sp.S.Zero, sp.S.One)
    y
    """
    # The triangle is the image of u, v > 0, so a polynomial in u and v whose coefficients share a sign has that sign.
    total = 1 + _U + _V
    inside = {X: (lower + upper * (_U + _V)) / total, Y: (lower * (1 + _V) + upper * _U) / total}
    ordered = {upper: lower + _LENGTH} if upper.is_Symbol and not (upper - lower).is_positive else {}

    def sign(value: sp.Expr) -> int:
        if value.is_Add and len(value.args) == 2:
            for first, second in (value.args, value.args[::-1]):
                if first.func == (-second).func == sp.exp:
                    return sign(first.args[0] - (-second).args[0])
        mapped = value.xreplace(inside).xreplace(ordered)
        if mapped.is_rational_function(_U, _V):
            signs = [_shared_sign(_coefficients(part)) for part in mapped.as_numer_denom()]
            if found := signs[0] * signs[1]:
                return found
        if found := _shared_sign([value]):
            return found
        raise NoClosedFormError("the formula has a kink off the diagonal, or may have one")

    return resolved(resolved(expr, sign).replace(_is_root_of_polynomial, _root_of_square), sign)


def _is_root_of_polynomial(part: sp.Expr) -> bool:
    is_root = part.is_Pow and part.exp.is_Rational and part.exp.q == 2
    return bool(is_root and part.has(X, Y) and part.base.is_polynomial(X, Y))


def _root_of_square(part: sp.Expr) -> sp.Expr:
    found = sp.sqrt(factor(part.base))
    return found**part.exp.p if found.has(sp.Abs) else part


def _coefficients(polynomial: sp.Expr) -> list[sp.Expr]:
    return [c for in_v in coefficients(polynomial, _U) or [] for c in coefficients(in_v, _V) or []]


def _shared_sign(numbers: list[sp.Expr]) -> int:
    if all(number.is_nonnegative for number in numbers):
        return 1
    return -1 if all(number.is_nonpositive for number in numbers) else 0

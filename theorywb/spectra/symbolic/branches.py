"""Removing min, max, abs and sign from a formula, on the half of the square where y < x."""

import sympy as sp

from theorywb.errors import NoClosedFormError
from theorywb.model.symbols import X, Y

_U, _V, _LENGTH = (sp.Dummy(positive=True) for _ in range(3))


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
        mapped = value.xreplace(inside).xreplace(ordered)
        if mapped.is_rational_function(_U, _V):
            signs = [_shared_sign(sp.Poly(part, _U, _V).coeffs()) for part in mapped.as_numer_denom()]
            if found := signs[0] * signs[1]:
                return found
        if found := _shared_sign([value]):
            return found
        raise NoClosedFormError("the formula has a kink off the diagonal, or may have one")

    def exceeds(first: sp.Expr, second: sp.Expr) -> bool:
        if first.func == second.func == sp.exp:
            return exceeds(first.args[0], second.args[0])
        return sign(first - second) > 0

    def resolve(part: sp.Expr) -> sp.Expr:
        if not part.has(X, Y) or part.is_Atom:
            return part
        first, *rest = arguments = [resolve(argument) for argument in part.args]
        if isinstance(part, sp.Min | sp.Max):
            for other in rest:
                first = other if exceeds(first, other) == isinstance(part, sp.Min) else first
            return first
        if isinstance(part, sp.Abs):
            return sign(first) * first
        if isinstance(part, sp.sign):
            return sp.Integer(sign(first))
        if part.is_Pow and rest[0].is_Rational and rest[0].q == 2 and first.is_polynomial(X, Y):
            root = sp.sqrt(sp.factor(first))
            if root.has(sp.Abs):
                return root.replace(sp.Abs, lambda inner: resolve(sp.Abs(inner))) ** rest[0].p
        return part.func(*arguments)

    return resolve(expr)


def _shared_sign(numbers: list[sp.Expr]) -> int:
    if all(number.is_nonnegative for number in numbers):
        return 1
    return -1 if all(number.is_nonpositive for number in numbers) else 0

"""The sign that a formula in x and y provably keeps for x < y."""

from __future__ import annotations

from contextlib import suppress
from functools import lru_cache
from itertools import pairwise

import sympy as sp
from flint import ctx

from theorywb.base.errors import InputError
from theorywb.formulas.enclosure import BITS, EVERYTHING, Interval, NotRealError, enclose, is_continuous, slope
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import Digamma, Polygamma, X, Y
from theorywb.intervals.survey import breaks_of, inner_point
from theorywb.intervals.zeros import Zeros, zeros

_WITH_STEPS = (sp.sign, sp.floor)
_WITH_POLES = (sp.tan, sp.cot, sp.sec, sp.csc, sp.coth, sp.csch, sp.gamma, Digamma, Polygamma)


@lru_cache(maxsize=256)
def sign_below_diagonal(expr: sp.Expr, lower: sp.Expr, upper: sp.Expr) -> int:
    """1 if it is never negative for lower ≤ x < y ≤ upper, −1 if it is never positive, and 0 if neither is proved.

    Either it keeps the sign on the whole square, or it has it at y = x and moves further that way as y grows.

    >>> [sign_below_diagonal(sp.sin(X) - sp.sin(Y), sp.S.Zero, sp.S(end)) for end in (1, 2)]
    [-1, 0]
    """
    with ctx.workprec(BITS):
        if signs := _signs(expr, lower, upper):
            return max(signs)
        if not _is_continuous(expr, lower, upper):
            return 0
        return max(_signs(expr.xreplace({Y: X}), lower, upper) & _signs(slope(expr, Y), lower, upper), default=0)


def _signs(expr: sp.Expr, lower: sp.Expr, upper: sp.Expr) -> set[int]:
    """Those that it is proved to keep on the square. Zero has both."""
    values = _range(expr, lower, upper)
    if found := {sign for sign, holds in ((1, values.low >= 0), (-1, values.high <= 0)) if holds}:
        return found
    if len(expr.free_symbols) == 1:
        return _signs_between_zeros(expr.xreplace({Y: X}), lower, upper)
    if not expr.is_Mul:
        return set()
    factors = [_signs(factor, lower, upper) for factor in expr.args]
    return {int(sp.prod(map(max, factors)))} if all(factors) else set()


def _signs_between_zeros(expr: sp.Expr, lower: sp.Expr, upper: sp.Expr) -> set[int]:
    """A formula of one variable changes its sign only at a zero or a break."""
    found = Zeros.joined([zeros(expr, X, lower, upper), breaks_of(expr, X, lower, upper)])
    if found.open:
        return set()
    points = sorted({lower, upper, *found.points}, key=lambda point: point.evalf(50))
    values = [balls(expr, {X: balls(inner_point(a, b))}) for a, b in pairwise(points)]
    return {sign for sign in (1, -1) if all(sign * value >= 0 for value in values)}


def _is_continuous(expr: sp.Expr, lower: sp.Expr, upper: sp.Expr) -> bool:
    """Whether it has neither a step nor a pole inside the range."""
    with suppress(InputError):
        if is_continuous(expr, dict.fromkeys((X, Y), Interval.between(lower, upper))):
            return True
    # What is left to show is that it divides by zero only at the ends of the range.
    if expr.has(*_WITH_STEPS, *_WITH_POLES):
        return False
    divisors = [part.base for part in expr.atoms(sp.Pow) if part.has(Y) and not part.exp.is_positive]
    found = Zeros.joined(zeros(base, Y, lower, upper) for base in divisors if not base.has(X))
    return not any(base.has(X) for base in divisors) and not found.open and found.points <= {lower, upper}


def _range(expr: sp.Expr, lower: sp.Expr, upper: sp.Expr) -> Interval:
    try:
        return enclose(expr, dict.fromkeys((X, Y), Interval.between(lower, upper)))
    except (NotRealError, InputError):
        return EVERYTHING

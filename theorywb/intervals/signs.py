"""The sign that a formula in x and y provably keeps for x < y.

A kernel with an abs, a min or a max, such as exp(−|g(x) − g(y)|), is one smooth formula on that side of the diagonal if
its switch keeps a sign there. Signs are read from enclosures, which are rounded outwards, and from complete lists of
zeros. Wherever those do not settle it, no sign is claimed.
"""

from __future__ import annotations

import math
from contextlib import suppress
from functools import lru_cache

import sympy as sp
from flint import ctx

from theorywb.base.errors import InputError
from theorywb.formulas.enclosure import BITS, EVERYTHING, Interval, NotRealError, enclose, is_continuous, slope
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import Digamma, Polygamma, X, Y
from theorywb.intervals.survey import breaks_of, points_between
from theorywb.intervals.zeros import ZeroSet, zeros

_WITH_STEPS = (sp.sign, sp.floor)
_WITH_POLES = (sp.tan, sp.cot, sp.sec, sp.csc, sp.coth, sp.csch, sp.gamma, Digamma, Polygamma)


@lru_cache(maxsize=256)
def sign_below_diagonal(expr: sp.Expr, lower: sp.Expr, upper: sp.Expr) -> int:
    """Return 1 if a formula f is never negative for lower ≤ x < y ≤ upper, −1 if it is never positive, or else 0.

    Either f keeps the sign on the whole square, or both f(x, x) and ∂f/∂y have it. In the second case f(x, y) is
    f(x, x) plus the integral of ∂f/∂y from x to y, provided that f is continuous. 0 means that neither was proved.
    In this function's name, "below" means that x lies below y.

    >>> [sign_below_diagonal(sp.sin(X) - sp.sin(Y), sp.S.Zero, sp.S(end)) for end in (1, 2)]
    [-1, 0]
    """
    with ctx.workprec(BITS):
        on_square = _proved_signs(expr, lower, upper)
        if on_square:
            return max(on_square)
        if not _is_continuous_inside(expr, lower, upper):
            return 0
        on_diagonal = _proved_signs(expr.xreplace({Y: X}), lower, upper)
        of_slope = _proved_signs(slope(expr, Y), lower, upper)
        return max(on_diagonal & of_slope, default=0)


def _proved_signs(expr: sp.Expr, lower: sp.Expr, upper: sp.Expr) -> set[int]:
    """Return the signs s for which s·f ≥ 0 is proved on the square. The formula 0 has both."""
    signs = _signs_of_enclosure(expr, lower, upper)
    if signs:
        return signs
    if len(expr.free_symbols) == 1:
        return _signs_between_zeros(expr.xreplace({Y: X}), lower, upper)
    if not expr.is_Mul:
        return set()
    signs_of_factors = [_proved_signs(factor, lower, upper) for factor in expr.args]
    if not all(signs_of_factors):
        return set()
    return {math.prod(map(max, signs_of_factors))}


def _signs_of_enclosure(expr: sp.Expr, lower: sp.Expr, upper: sp.Expr) -> set[int]:
    """Return the signs that one enclosure over the whole square proves."""
    try:
        values = enclose(expr, _square(lower, upper))
    except (NotRealError, InputError):
        values = EVERYTHING
    signs = set()
    if values.low >= 0:
        signs.add(1)
    if values.high <= 0:
        signs.add(-1)
    return signs


def _signs_between_zeros(expr: sp.Expr, lower: sp.Expr, upper: sp.Expr) -> set[int]:
    """Return the signs that a formula in X keeps, from one point on each piece between its zeros and its breaks.

    By the intermediate value theorem it cannot change its sign within a piece, if none of those points was missed.
    """
    changes = ZeroSet.joined([zeros(expr, X, lower, upper), breaks_of(expr, X, lower, upper)])
    if changes.undecided:
        return set()
    values = [balls(expr, {X: balls(x)}) for x in points_between(changes.points, lower, upper)]
    return {sign for sign in (1, -1) if all(sign * value >= 0 for value in values)}


def _is_continuous_inside(expr: sp.Expr, lower: sp.Expr, upper: sp.Expr) -> bool:
    """Return whether a formula is shown to have neither a step nor a pole while y is strictly between the ends."""
    with suppress(InputError):
        if is_continuous(expr, _square(lower, upper)):
            return True
    # Enclosures also fail for a division by zero at an end, as in 1/y from 0, which does no harm.
    if expr.has(*_WITH_STEPS, *_WITH_POLES):
        return False
    divisors = [part.base for part in expr.atoms(sp.Pow) if part.has(Y) and not part.exp.is_positive]
    if any(divisor.has(X) for divisor in divisors):
        return False
    poles = ZeroSet.joined(zeros(divisor, Y, lower, upper) for divisor in divisors)
    return not poles.undecided and poles.points <= {lower, upper}


def _square(lower: sp.Expr, upper: sp.Expr) -> dict[sp.Symbol, Interval]:
    """Return the box in which both inputs run from lower to upper."""
    return dict.fromkeys((X, Y), Interval.between(lower, upper))

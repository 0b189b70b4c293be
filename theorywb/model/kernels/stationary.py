"""Rewriting the formula of a kernel in the difference x − y, or in the distance between x and y.

This is the algebra behind `kernel.structure`, which lists the senses in which a kernel may be stationary. The idea is
always to move both inputs together, and to see whether their position cancels. The rewriting that helps it to cancel
is limited to short formulas, since SymPy's general simplification can run for minutes.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import sympy as sp

from theorywb.algebra.exact import count_terms, is_zero
from theorywb.formulas.space import Space
from theorywb.formulas.symbols import DISTANCE, DOT, X_NORM, Y_NORM, X, Y, subexpressions

Metric = tuple[sp.Expr, ...]  # the weights w of the distance r, with r² = Σ w_a (x_a − y_a)² and w_0 = 1

OSCILLATING = (sp.sin, sp.cos, sp.sinc, sp.besselj)  # the functions that oscillate in their last argument

# These limits on the algebra are tuned. Larger ones cost time on kernels that are not stationary, and smaller ones miss
# stationary kernels that are written in an unusual way.
_LONGEST_EXPANDED = 80  # operations in a formula on the line that is expanded whole
_MOST_EXPANDED_TERMS = 200  # terms in a polynomial that is multiplied out inside a formula
_LONGEST_COMPARED = 60  # operations, or distinct parts, in a formula that is searched for an identity


class RadialForm(NamedTuple):
    """A RadialForm is a kernel written as k(r): `profile` is k, a formula in DISTANCE, and `metric` defines r."""

    metric: Metric
    profile: sp.Expr


def cancels_a_shift(expr: sp.Expr, space: Space, *, expand: bool = False) -> bool:
    """Return whether s drops out of K(x + s, y + s): by itself or, with `expand`, once everything is multiplied out."""
    if expr.has(DOT, X_NORM, Y_NORM):
        return False
    shifts = set()
    moves = {}
    for x, y in space.pairs:
        shift = sp.Dummy(real=True)
        shifts.add(shift)
        moves[x] = x + shift
        moves[y] = y + shift
    moved = expr.xreplace(moves)
    if expand:
        moved = sp.expand(moved)
    return shifts.isdisjoint(moved.free_symbols)


def in_differences(expr: sp.Expr, space: Space) -> sp.Expr | None:
    """Return the formula with each x_i standing for x_i − y_i, or None if it needs more than these and DISTANCE."""
    if expr.has(X_NORM, Y_NORM):
        return None
    if expr.has(DOT) and len(subexpressions(expr)) > _LONGEST_COMPARED:  # too slow to write out in coordinates
        return None
    distance = sp.Dummy(nonnegative=True)  # keeps DISTANCE from being written out in coordinates
    in_coordinates = space.in_coordinates(expr.xreplace({DISTANCE: distance}))
    profile = _with_like_terms_cancelled(in_coordinates.xreplace({x: x + y for x, y in space.pairs}))
    if profile.has(*(y for _, y in space.pairs)):
        return None
    return profile.xreplace({distance: DISTANCE})


def is_even(expr: sp.Expr, variable: sp.Symbol) -> bool:
    """Return whether algebra shows that the sign of the variable does not matter."""
    plain = _with_like_terms_cancelled(expr)
    mirrored = _with_like_terms_cancelled(expr.xreplace({variable: -variable}))
    if plain == mirrored:
        return True
    return sp.count_ops(expr) <= _LONGEST_COMPARED and is_zero(plain - mirrored)


@lru_cache(maxsize=4096)
def _with_like_terms_cancelled(expr: sp.Expr) -> sp.Expr:
    """Return the formula with its short polynomials multiplied out, and with min and max of two written by abs.

    Both let a common shift cancel. Since max(a, b) = (a + b + |a − b|)/2, it does so even from max(x, y) − min(x, y).
    """
    if expr.is_Atom:
        return expr
    parts = [_with_like_terms_cancelled(part) for part in expr.args]
    if isinstance(expr, sp.Min | sp.Max):
        if len(parts) > 2:
            return expr.func(*parts, evaluate=False)
        gap = sp.Abs(_with_like_terms_cancelled(parts[0] - parts[1]))
        side = 1 if isinstance(expr, sp.Max) else -1
        return (sum(parts) + side * gap) / 2
    rebuilt = expr if tuple(parts) == expr.args else expr.func(*parts)
    if rebuilt.is_polynomial() and count_terms(rebuilt) <= _MOST_EXPANDED_TERMS:
        return sp.expand(rebuilt)
    return rebuilt


def radial_form(expr: sp.Expr, space: Space) -> RadialForm | None:
    """Return the formula as a function of one distance, or None if it does not show that it is one.

    >>> radial_form(sp.exp(-(X**2) + 2 * X * Y - Y**2), Space())
    RadialForm(metric=(1,), profile=exp(-r**2))
    """
    if expr.free_symbols & space.symbols <= {DISTANCE}:
        return RadialForm((sp.S.One,) * space.dim, expr)
    if space.dim == 1:
        return _radial_form_on_the_line(expr)
    return _radial_form_with_weights(expr, space)


def _radial_form_on_the_line(expr: sp.Expr) -> RadialForm | None:
    """Return K(y + r, y) if y cancels from it. A kernel is symmetric, so it is enough to look at r > 0."""
    lag = sp.Dummy(positive=True)
    moved = expr.xreplace({X: Y + lag})
    if moved.has(Y) and (sp.count_ops(moved) > _LONGEST_EXPANDED or sp.powsimp(sp.expand(moved)).has(Y)):
        return None
    profile = moved.xreplace({Y: sp.S.Zero, lag: DISTANCE})
    if profile.has(sp.nan, sp.zoo):  # y cancels only after expanding, and as written the formula is 0/0 at y = 0
        return None
    return RadialForm((sp.S.One,), profile)


def _radial_form_with_weights(expr: sp.Expr, space: Space) -> RadialForm | None:
    """Return the radial form of a formula in the squares q_a = (x_a − y_a)², such as one with a length for each input.

    There is one if the squares occur only in sums c + Σ w_a q_a, whose weights are all in the same proportions.
    """
    squares = [sp.Dummy(nonnegative=True) for _ in space.pairs]
    names = {}
    for square, (x, y) in zip(squares, space.pairs, strict=True):
        names[(x - y) ** 2] = square
        names[(y - x) ** 2] = square
    in_squares = expr.xreplace(names)
    if in_squares.free_symbols & space.symbols:
        return None

    # Since w_0 = 1, a sum has the value that it takes where q_0 is r² and the other squares are 0.
    along_first_axis = dict.fromkeys(squares, sp.S.Zero) | {squares[0]: DISTANCE**2}
    metrics = set()
    sums_in_distance = {}
    for part in subexpressions(in_squares):
        metric = _metric_of_sum(part, squares)
        if metric is not None:
            metrics.add(metric)
            sums_in_distance[part] = part.xreplace(along_first_axis)
    if len(metrics) != 1:
        return None

    metric = metrics.pop()
    profile = in_squares.xreplace(sums_in_distance)
    if profile.has(*squares) or not all(weight.is_positive for weight in metric):
        return None
    return RadialForm(metric, profile)


def _metric_of_sum(part: sp.Expr, squares: list[sp.Symbol]) -> Metric | None:
    """Return the ratios w_a/w_0 if the part is c + Σ w_a q_a in the `squares` q, and otherwise None."""
    if not (part.is_Add and part.has(squares[0]) and part.is_polynomial(*squares)):
        return None
    weights = [part.diff(square) for square in squares]
    if any(weight.has(*squares) for weight in weights):
        return None
    return tuple(weight / weights[0] for weight in weights)


def waves(expr: sp.Expr, variable: sp.Symbol) -> set[sp.Expr]:
    """Return the sines and cosines in the formula whose arguments hold the variable."""
    return {part for part in subexpressions(expr) if isinstance(part, sp.sin | sp.cos) and part.has(variable)}

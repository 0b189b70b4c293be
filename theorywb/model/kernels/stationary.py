"""Reading a kernel as a function of the distance between its inputs."""

from __future__ import annotations

import sympy as sp

from theorywb.formulas.space import Space
from theorywb.formulas.symbols import DISTANCE, X, Y, subexpressions

Metric = tuple[sp.Expr, ...]  # the w of r² = Σ w_a (x_a − y_a)², with w_0 = 1

_LONGEST_EXPANDED = 80  # operations


def radial_form(expr: sp.Expr, space: Space) -> tuple[Metric, sp.Expr] | None:
    """A metric, and the formula in its DISTANCE alone; None if the formula does not show that there is one.

    >>> radial_form(sp.exp(-(X**2) + 2 * X * Y - Y**2), Space())
    ((1,), exp(-r**2))
    """
    if expr.free_symbols & space.symbols <= {DISTANCE}:
        return (sp.S.One,) * space.dim, expr
    return _on_the_line(expr) if space.dim == 1 else _with_weights(expr, space)


def _on_the_line(expr: sp.Expr) -> tuple[Metric, sp.Expr] | None:
    lag = sp.Dummy(positive=True)
    moved = expr.xreplace({X: Y + lag})
    if moved.has(Y) and (sp.count_ops(moved) > _LONGEST_EXPANDED or sp.powsimp(sp.expand(moved)).has(Y)):
        return None
    profile = moved.xreplace({Y: sp.S.Zero, lag: DISTANCE})
    return None if profile.has(sp.nan, sp.zoo) else ((sp.S.One,), profile)


def _with_weights(expr: sp.Expr, space: Space) -> tuple[Metric, sp.Expr] | None:
    """Every sum in which a squared difference occurs must hold them all, in the same proportions."""
    squares = [sp.Dummy(nonnegative=True) for _ in space.pairs]
    names = {(a - b) ** 2: q for q, (x, y) in zip(squares, space.pairs, strict=True) for a, b in ((x, y), (y, x))}
    if (expr := expr.xreplace(names)).free_symbols & space.symbols:
        return None
    forms, metrics = {}, set()
    for part in subexpressions(expr):
        if part.is_Add and part.has(squares[0]) and part.is_polynomial(*squares):
            weights = [part.diff(square) for square in squares]
            if not any(weight.has(*squares) for weight in weights):
                metrics.add(tuple(weight / weights[0] for weight in weights))
                forms[part] = part.xreplace(dict.fromkeys(squares, sp.S.Zero) | {squares[0]: DISTANCE**2})
    if len(metrics) != 1 or (profile := expr.xreplace(forms)).has(*squares):
        return None
    metric = metrics.pop()
    return (metric, profile) if all(weight.is_positive for weight in metric) else None


def summands(expr: sp.Expr, space: Space) -> list[sp.Expr]:
    """The terms of a kernel, with constant factors multiplied into its brackets."""
    found = []
    for term in sp.Add.make_args(expr):
        constant, rest = term.as_independent(*(term.free_symbols & space.symbols), as_Add=False)
        found += [constant * inner for inner in summands(rest, space)] if rest.is_Add else [term]
    return found


def waves(expr: sp.Expr, variable: sp.Symbol) -> set[sp.Expr]:
    """The sines and cosines of the variable."""
    return {part for part in subexpressions(expr) if isinstance(part, sp.sin | sp.cos) and part.has(variable)}

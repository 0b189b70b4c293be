"""The shape of a density: the function to which it is proportional, with the ends of its support.

A shape's formula is valid only between its ends. To add shapes that have different ends, as a mixture does, each is
first extended by 0 to the whole line, with `switched_off`.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import sympy as sp

from theorywb.formulas.symbols import X
from theorywb.intervals.line_function import LineFunction


class Shape(NamedTuple):
    """A Shape is a formula in X that holds from `lower` to `upper`. Either end may be infinite."""

    expr: sp.Expr
    lower: sp.Expr
    upper: sp.Expr


@dataclass(frozen=True)
class StatedDensity:
    """A StatedDensity is a density as the user gave it, before a domain restricts it and before it is normalised.

    Its `shape` is a formula or a Python function, from `lower` to `upper`. `text` names it in messages. `unit` says
    that it is known to integrate to 1, as named densities and SciPy's distributions do.
    """

    shape: LineFunction
    lower: sp.Expr
    upper: sp.Expr
    text: str
    unit: bool = False

    @staticmethod
    def of_unit_shape(shape: Shape, text: str) -> StatedDensity:
        """Return the density of a shape that is known to integrate to 1."""
        function = LineFunction(shape.expr, what=f"density {text}")
        return StatedDensity(function, shape.lower, shape.upper, text, unit=True)


def switched_off(shape: Shape) -> sp.Expr:
    """Return a formula for the whole line, which is the shape between its ends and 0 beyond them.

    Beyond an end the shape may not be real or finite, and multiplying by 0 would not cure that. So its argument is
    first clamped to the support, and the result is then multiplied by the step (1 + sign(x − end))/2.
    """
    if _is_singular_at_an_end(shape):
        return _switched_off_at_a_singularity(shape)
    expr, lower, upper = shape
    if lower.is_finite:
        expr = expr.xreplace({X: sp.Max(X, lower, evaluate=False)}) * (1 + sp.sign(X - lower)) / 2
    if upper.is_finite:
        expr = expr.xreplace({X: sp.Min(X, upper, evaluate=False)}) * (1 + sp.sign(upper - X)) / 2
    return expr


def _is_singular_at_an_end(shape: Shape) -> bool:
    """Say whether the formula has no value at a finite end, as those of gamma(1/2, 1) and lognormal have none at 0."""
    finite_ends = [end for end in (shape.lower, shape.upper) if end.is_finite]
    for part in shape.expr.atoms(sp.Pow, sp.log):
        if part.has(X) and any(part.xreplace({X: end}).has(sp.zoo, sp.nan) for end in finite_ends):
            return True
    return False


def _switched_off_at_a_singularity(shape: Shape) -> sp.Expr:
    """Return the same as `switched_off`, for a shape that cannot be clamped to an end because it has no value there.

    Beyond the support, the formula is taken at a point inside it, where it is finite, and multiplied by 0.
    """
    expr, lower, upper = shape
    is_inside = sp.S.One
    if lower.is_finite:
        is_inside *= (1 + sp.sign(X - lower)) / 2
        inner_point = lower + 1
    if upper.is_finite:
        is_inside *= (1 + sp.sign(upper - X)) / 2
        inner_point = (lower + upper) / 2 if lower.is_finite else upper - 1
    return is_inside * expr.xreplace({X: X + (1 - is_inside) * (inner_point - X)})

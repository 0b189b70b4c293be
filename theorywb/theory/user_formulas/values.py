"""The value of a user's formula, with its error."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

import mpmath as mp
import sympy as sp
from flint import ctx

from theorywb.base.errors import InputError, NoAnswerError
from theorywb.base.estimate import Estimate, in_mpmath
from theorywb.formulas.evaluate import as_mpf, balls
from theorywb.formulas.exponents import substituted
from theorywb.formulas.symbols import N, Values
from theorywb.spectra.core import refiner
from theorywb.spectra.core.formula_summand import LAMBDA_K
from theorywb.spectra.core.head import as_ball, from_ball
from theorywb.theory.curves.curve import Curve
from theorywb.theory.language import Eigenvalue, Logdet, Total, ingredients, written
from theorywb.theory.quantities.catalogue import QUANTITIES
from theorywb.theory.user_formulas.closed import through_logdet
from theorywb.writing.printers import plain

_MOST_LISTED = 400


class NotRealError(InputError):
    """A formula has no real, finite value at a point."""


def value_at(expr: sp.Expr, count: sp.Expr, curve: Curve) -> Estimate:
    """For a formula in N. It runs inside `working_precision`."""
    return evaluated(expr, curve, point={N: count})


def evaluated(expr: sp.Expr, curve: Curve, first: int = 0, point: Values | None = None) -> Estimate:
    """At a `point` that gives each symbol a value. `first` is the index of the largest eigenvalue."""
    parts = {part: ingredient_value(substituted(part, point or {}), curve, first) for part in ingredients(expr)}
    return combined(expr, parts, point or {}, curve.digits)


def combined(expr: sp.Expr, parts: Mapping[sp.Expr, Estimate], point: Values, digits: int) -> Estimate:
    """Evaluate a formula from the values of its ingredients and symbols. Its error has their weakest kind."""
    with ctx.workprec(4 * digits + 300):
        known = {symbol: balls(value) for symbol, value in point.items()}
        ball = balls(expr, known | {part: as_ball(found) for part, found in parts.items()})
    if not ball.is_finite():
        raise NotRealError(f"{plain(written(expr))[:200]} has no real and finite value, within its errors.")
    return sum((Estimate(0, 0, found.error_kind) for part, found in parts.items() if expr.has(part)), from_ball(ball))


def ingredient_value(part: sp.Expr, curve: Curve, first: int) -> Estimate:
    """Evaluate an eigenvalue, a derivative of D, a sum or a quantity, whose arguments are numbers."""
    if part == 0:
        return Estimate(mp.mpf(0), mp.mpf(0), "bound")
    if inner := ingredients(part.args[-1]):
        return _of_nested(part, inner[0], curve, first)
    if isinstance(part, Total):
        return _of_total(part.args[0], curve)
    if isinstance(part, Logdet):
        order, z = int(part.args[0]), part.args[1]
        if z >= 0:
            return curve.sums.logdet(as_mpf(z), order)
        return curve.total(sp.log(1 + (w := sp.Dummy()) * LAMBDA_K).diff(w, order).xreplace({w: z}))
    if isinstance(part, Eigenvalue):
        if (k := int(part.args[0]) - first) >= _MOST_LISTED:
            raise NoAnswerError(f"Without a formula, only the first {_MOST_LISTED} eigenvalues are looked at.")
        found = refiner.eigenvalues(curve.source, k + 1, curve.digits)
        return in_mpmath(found[k] if k < len(found) else Estimate(0, 0, "bound"))
    quantity = QUANTITIES[part.name]
    if quantity.between:
        low, high = (QUANTITIES[side].value(curve, part.args[0]) for side in quantity.between)
        return (low + high) / 2 + Estimate(0, abs(high.value - low.value) / 2 + low.error + high.error, "bound")
    return quantity.value(curve, part.args[0])


def _of_nested(part: sp.Expr, inner: sp.Expr, curve: Curve, first: int) -> Estimate:
    """With an inner ingredient at its value, and at the end of its error to see what that changes."""
    known = ingredient_value(inner, curve, first)
    places = (mp.mpf(known.value) + side * known.error for side in (0, 1))
    centre, moved = (
        evaluated(part.func(*(a.xreplace({inner: sp.Rational(str(at))}) for a in part.args)), curve, first)
        for at in places
    )
    return centre + Estimate(0, 2 * abs(moved.value - centre.value), "estimate") + Estimate(0, 0, known.error_kind)


def _of_total(g: sp.Expr, curve: Curve) -> Estimate:
    """Through D where it can be. If those terms cancel, or their errors are correlated, a direct sum may be better."""
    found = []
    if not isinstance(formula := through_logdet(g), Total):
        found.append(evaluated(formula, curve))
        if found[0].digits >= curve.digits or len(ingredients(formula)) < 2:
            return found[0]
    with suppress(*[NoAnswerError] * bool(found)):
        found.append(curve.total(g))
    return min(found, key=lambda one: one.error)

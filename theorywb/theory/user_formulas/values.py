"""The value of a user's formula, with its error.

Each ingredient of the formula (see `theory.language`) is evaluated from the spectrum, with its own error. The formula
is then evaluated on those values in ball arithmetic, which carries their errors through it. All of this runs inside
`working_precision`.
"""

from __future__ import annotations

from collections.abc import Mapping

import mpmath as mp
import sympy as sp
from flint import ctx

from theorywb.base.errors import InputError, NoAnswerError
from theorywb.base.estimate import STANDARD_ERRORS, Estimate, in_mpmath
from theorywb.formulas.evaluate import as_mpf, balls
from theorywb.formulas.exponents import substituted
from theorywb.formulas.symbols import Values
from theorywb.spectra.core import refiner
from theorywb.spectra.core.formula_summand import LAMBDA_K
from theorywb.spectra.core.head import as_ball, from_ball
from theorywb.theory.curves.curve import Curve
from theorywb.theory.language import Eigenvalue, Logdet, Total, as_typed, ingredients
from theorywb.theory.quantities.catalogue import QUANTITIES
from theorywb.theory.user_formulas.closed import through_logdet
from theorywb.writing.printers import plain

# An eigenvalue is found by listing all that come before it, so its index is limited. The limit is tuned for time.
_MOST_LISTED = 400
# The balls have 4 bits for each digit, which is more than enough, and these further bits for what a formula cancels.
_GUARD_BITS = 300
_LONGEST_QUOTE = 200  # characters of a formula that a message repeats


class NoRealValueError(InputError):
    """A formula has no real, finite value at a point."""


def formula_value(expr: sp.Expr, curve: Curve, first: int = 0, point: Values | None = None) -> Estimate:
    """Return the value of a formula at a `point`, which gives each of its symbols a value.

    `first` is the index that the user gives to the largest eigenvalue.
    """
    point = point or {}
    parts = {part: ingredient_value(substituted(part, point), curve, first) for part in ingredients(expr)}
    return value_from_ingredients(expr, parts, point, curve.digits)


def value_from_ingredients(expr: sp.Expr, parts: Mapping[sp.Expr, Estimate], point: Values, digits: int) -> Estimate:
    """Evaluate a formula from the values of its ingredients and symbols. Its error has their weakest kind."""
    with ctx.workprec(4 * digits + _GUARD_BITS):
        of_symbols = {symbol: balls(value) for symbol, value in point.items()}
        of_ingredients = {part: as_ball(value) for part, value in parts.items()}
        ball = balls(expr, of_symbols | of_ingredients)
    if not ball.is_finite():
        quoted = plain(as_typed(expr))[:_LONGEST_QUOTE]
        raise NoRealValueError(
            f"{quoted} has no finite real value, or cannot be shown to have one within its numerical errors."
        )
    result = from_ball(ball)
    for part, value in parts.items():
        if expr.has(part):
            result += Estimate(0, 0, value.error_kind)  # which adds no error, but may weaken its kind
    return result


def ingredient_value(part: sp.Expr, curve: Curve, first: int) -> Estimate:
    """Evaluate a sum, a derivative of D, an eigenvalue or a named quantity, once its symbols have values."""
    if part == 0:  # which is what a sum becomes if its terms vanish at those values
        return Estimate(mp.mpf(0), mp.mpf(0), "bound")
    inner = ingredients(part.args[-1])  # the last argument is the terms, the z, the index or the n
    if inner:
        return _nested_value(part, inner[0], curve, first)
    if isinstance(part, Total):
        return _total_value(part.args[0], curve)
    if isinstance(part, Logdet):
        return _logdet_value(int(part.args[0]), part.args[1], curve)
    if isinstance(part, Eigenvalue):
        return _eigenvalue(int(part.args[0]) - first, curve)
    return _quantity_value(part.name, part.args[0], curve)


def _nested_value(part: sp.Expr, inner: sp.Expr, curve: Curve, first: int) -> Estimate:
    """Evaluate an ingredient that has another inside it, as logdet(1/mse_lower) has.

    The inner one is replaced by its value, and once more by the end of its error. Twice the change that this makes is
    taken for the error that it passes on, which is an estimate and no bound.
    """
    inner_value = ingredient_value(inner, curve, first)

    def with_inner_at(number: mp.mpf) -> Estimate:
        arguments = (argument.xreplace({inner: sp.Rational(str(number))}) for argument in part.args)
        return formula_value(part.func(*arguments), curve, first)

    centre = with_inner_at(mp.mpf(inner_value.value))
    moved = with_inner_at(mp.mpf(inner_value.value) + inner_value.error)
    passed_on = Estimate(0, 2 * abs(moved.value - centre.value), "estimate")
    return centre + passed_on + Estimate(0, 0, inner_value.error_kind)


def _total_value(g: sp.Expr, curve: Curve) -> Estimate:
    """Return Σ g(λ_k), from the derivatives of D where it follows from them, since that is quick and often exact.

    If several such terms cancel, or their errors are correlated, a direct sum may be better, so that is tried too.
    """
    in_logdet = through_logdet(g)
    if isinstance(in_logdet, Total):
        return curve.total(g)
    from_logdet = formula_value(in_logdet, curve)
    if from_logdet.digits >= curve.digits or len(ingredients(in_logdet)) < 2:
        return from_logdet
    try:
        direct = curve.total(g)
    except NoAnswerError:
        return from_logdet
    return min(from_logdet, direct, key=lambda estimate: estimate.error)


def _logdet_value(derivative: int, z: sp.Expr, curve: Curve) -> Estimate:
    """Return a derivative of D. The spectrum knows it only for z ≥ 0, so for a negative z its terms are summed."""
    if z >= 0:
        return curve.sums.logdet(as_mpf(z), derivative)
    variable = sp.Dummy()
    terms = sp.log(1 + variable * LAMBDA_K).diff(variable, derivative)
    return curve.total(terms.xreplace({variable: z}))


def _eigenvalue(k: int, curve: Curve) -> Estimate:
    """Return the eigenvalue with k others before it, which is 0 beyond the rank.

    It lists all that come before. A formula for the eigenvalues is not used here: `closed.in_closed_form` puts that in.
    """
    if k >= _MOST_LISTED:
        raise NoAnswerError(
            f"Without a formula for the eigenvalues, only the first {_MOST_LISTED} of them can be used."
        )
    eigenvalues = refiner.eigenvalues(curve.source, k + 1, curve.digits, needs_proof=curve.needs_proof)
    return in_mpmath(eigenvalues[k] if k < len(eigenvalues) else Estimate(0, 0, curve.source.rank_kind))


def _quantity_value(name: str, count: sp.Expr, curve: Curve) -> Estimate:
    """Return a named quantity. One that cannot be computed is the middle of its bounds, and its error spans them.

    The span reaches several errors beyond a bound whose own error is not proved, so it needs no further margin.
    """
    quantity = QUANTITIES[name]
    if not quantity.between:
        return quantity.value(curve, count)
    low, high = (QUANTITIES[side].value(curve, count) for side in quantity.between)
    margin = 1 if low.error_kind == high.error_kind == "bound" else STANDARD_ERRORS
    half_width = abs(high.value - low.value) / 2
    return (low + high) / 2 + Estimate(0, half_width + margin * (low.error + high.error), "bound")

"""The integral ∫(cf)^a dx of Widom's law, by quadrature and as a formula."""

from __future__ import annotations

from contextlib import suppress

import sympy as sp

from theorywb.algebra.exact import factor
from theorywb.algebra.integrals.definite import integrate
from theorywb.algebra.integrals.terms import Partition
from theorywb.base.errors import NoClosedFormError
from theorywb.base.estimate import Estimate
from theorywb.formulas.exponents import power, released
from theorywb.formulas.symbols import Values, X
from theorywb.intervals.cover import DivergentError, cover
from theorywb.intervals.line_function import LineFunction
from theorywb.model.densities.density import Density


def phase_integral(coefficient: sp.Expr, density: Density, exponent: sp.Expr) -> Estimate:
    """∫(cf)^exponent dx."""
    product = density.shape.times(LineFunction(coefficient), "integrand of Widom's law")
    if product.expr is not None:
        root = LineFunction(sp.Pow(sp.Abs(product.expr, evaluate=False), exponent, evaluate=False), what=product.what)
    else:
        root = LineFunction(None, lambda x: abs(product(x)) ** float(exponent), product.what, product.peaks)
    try:
        integral = cover(root, density.lower, density.upper, density.cover.kinks).integral
    except DivergentError as error:
        raise NoClosedFormError(f"The integral in Widom's law diverges near x = {error.where}.") from None
    scale = density.factor.value ** float(exponent)
    return integral * Estimate(scale, scale * density.factor.error / density.factor.value)


def phase_formula(
    coefficient: sp.Expr, density: Density, exponent: sp.Expr, values: Values, number: Estimate
) -> sp.Expr:
    """∫(cf)^exponent dx as a formula, given the `number` that it is at the sample `values` of the parameters.

    It is in closed form if one is found that agrees with that number. Otherwise it is a float, or an unevaluated
    integral if it has parameters.
    """
    digits = max(1, int(min(number.digits, 15)))
    try:
        f = density.expr
        return _closed_form(*_outside_and_inside(coefficient, f, values), density, exponent, values, number)
    except NoClosedFormError:
        if not values:
            return sp.Float(number.value, digits)
    f = density_formula(density, values)
    outside, inside = _outside_and_inside(coefficient, sp.S.One if f is None else f, values)
    front = power(outside, exponent)
    if not (inside.free_symbols - {X} or exponent.free_symbols or density.parameters):
        return sp.Float(number.value / float(front.xreplace(values)), digits) * front
    if f is None:
        raise NoClosedFormError("A density given as a callable cannot be integrated with symbolic parameters.")
    return front * sp.Integral(power(inside, exponent), (X, density.lower, density.upper))


def float_error(formula: sp.Expr, number: Estimate) -> float:
    """Return the relative error of a formula whose floats, if it has any, come from this number."""
    return max(number.error / number.value, 1e-14) if formula.has(sp.Float) else 0.0


def density_formula(density: Density, values: Values) -> sp.Expr | None:
    """f, with its normaliser in closed form if that holds at the `values`; otherwise as an integral or a float."""
    if (shape := density.shape.expr) is None:
        return None
    scale = density.substituted(values).factor.value
    with suppress(NoClosedFormError):
        if _agrees((density.expr / shape).xreplace(values), Estimate(scale, 0.0)):
            return density.expr
    return shape / sp.Integral(shape, (X, density.lower, density.upper)) if density.parameters else shape * scale


def _outside_and_inside(coefficient: sp.Expr, f: sp.Expr, values: Values) -> tuple[sp.Expr, sp.Expr]:
    """cf as a positive constant and a function of X."""
    outside, inside = (sp.factor_terms(coefficient) * f).as_independent(X, as_Add=False)
    return (-outside, -inside) if outside.xreplace(values).is_negative else (outside, inside)


def _closed_form(
    outside: sp.Expr, inside: sp.Expr, density: Density, exponent: sp.Expr, values: Values, number: Estimate
) -> sp.Expr:
    """Raises NoClosedFormError unless a real formula without a hypergeometric series agrees with the number."""
    partition = Partition([inside], density.lower, density.upper, values)
    roots = {piece: _root(partition.on(inside, *piece), exponent, partition, piece) for piece in partition.pieces}
    integral = sp.Add(*(integrate(root, *piece, values) for piece, root in roots.items()))
    total = released(power(outside, exponent) * sp.factor_terms(integral))
    if total.has(sp.I, sp.hyper) or not _agrees(total.xreplace(values), number):
        raise NoClosedFormError("The integral in Widom's law has no closed form.")
    return total


def _root(expr: sp.Expr, exponent: sp.Expr, partition: Partition, piece: tuple[sp.Expr, sp.Expr]) -> sp.Expr:
    """expr^exponent on one piece, as the product of the powers of its factors, each made positive."""
    root = sp.S.One
    for part in sp.Mul.make_args(factor(expr) if expr.is_polynomial(X) else expr):
        base, times = part.as_base_exp()
        changes_sign = times.is_even and (base.is_polynomial(X) or isinstance(base, sp.sin | sp.cos))
        root *= power(abs(base) if changes_sign else partition.sign(base, *piece) * base, times * exponent)
    return root


def _agrees(formula: sp.Expr, number: Estimate) -> bool:
    miss = abs(formula.evalf() - number.value)
    return bool(miss.is_Number and miss <= 1e-9 * number.value + 10 * number.error)

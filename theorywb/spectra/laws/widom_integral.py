"""The integral ∫(cf)^a dx of Widom's law on the line, as a number and as a formula.

Here f is a density, c(x) a coefficient such as the strength of a kernel's kink, and a an exponent, usually below 1. The
number comes from adaptive quadrature, at the sample values of any parameters. A closed form is accepted only if it
agrees with that number, since a symbolic integral of a root can easily take the wrong branch.
"""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

import sympy as sp

from theorywb.algebra.exact import factor
from theorywb.algebra.integrals.definite import integrate
from theorywb.algebra.integrals.terms import SmoothPieces
from theorywb.algebra.region_points import trials_beyond
from theorywb.base.errors import InputError, NoAnswerError, NoClosedFormError
from theorywb.base.estimate import Estimate
from theorywb.formulas.exponents import power, released, substituted
from theorywb.formulas.symbols import Values, X
from theorywb.intervals.cover import DivergentError, cover
from theorywb.intervals.line_function import LineFunction
from theorywb.model.densities.density import Density
from theorywb.spectra.laws.cases import region_with_inputs, sample_case_of_integral

FLOAT_DIGITS = 15  # the most that are written of a constant that was computed in doubles
FLOAT_ROUNDING = 1e-14  # the relative error of a constant that is written with those digits

# A formula agrees with a number if it misses by at most this share of it, plus so many times the number's estimated
# error. Both are tuned to be generous, since a wrong branch misses by far more.
_AGREEMENT = 1e-9
_ERROR_MARGIN = 10

# At other values of the parameters, a symbolic constant must match a quadrature to this share, if the quadrature has so
# many correct digits. These are tuned: the test looks for a formula of the wrong form, which misses by much more.
_SAME_CONSTANT = 1e-3
_DIGITS_TO_COMPARE = 4


class IntegralValue(NamedTuple):
    """An IntegralValue is a `formula`, with the `relative_error` of any floats in it. That is 0 if it is exact."""

    formula: sp.Expr
    relative_error: float


def weight_integral(coefficient: sp.Expr, density: Density, exponent: sp.Expr, values: Values) -> IntegralValue:
    """Return ∫(cf)^exponent dx in the problem's symbols. `values` are the sample values of the parameters."""
    sample_density = density.substituted(values) if density.parameters else density
    number = phase_integral(coefficient.xreplace(values), sample_density, exponent.xreplace(values))
    formula = phase_formula(coefficient, density, exponent, values, number)
    require_in_all_cases(formula, coefficient, density, exponent, values)
    return IntegralValue(formula, float_error(formula, number))


def require_in_all_cases(
    formula: sp.Expr, coefficient: sp.Expr, density: Density, exponent: sp.Expr, values: Values
) -> None:
    """Refuse a formula for ∫(cf)^exponent dx that fails once the parameters move a break past an end of the density."""
    if formula.has(sp.Integral):  # no closed form was chosen, so none can be the wrong one
        return
    case = sample_case_of_integral(coefficient, density, values)
    for name, changed in trials_beyond(region_with_inputs([density]), values, case):
        try:
            number = phase_integral(
                substituted(coefficient, changed), density.substituted(changed), substituted(exponent, changed)
            )
        except (InputError, NoAnswerError):  # there is no such density, or the law does not apply to it
            continue
        if is_contradicted(substituted(formula, changed), number):
            raise NoClosedFormError(f"No single formula gives the integral in Widom's law for every value of {name}.")


def is_contradicted(constant: sp.Expr, number: Estimate) -> bool:
    """Say whether a number is accurate enough to show that a formula without parameters has the wrong form."""
    if number.error and number.digits < _DIGITS_TO_COMPARE:
        return False
    miss = abs(constant.evalf() - number.value)
    return not (miss.is_Number and miss is not sp.nan and miss <= _SAME_CONSTANT * number.value)


def phase_integral(coefficient: sp.Expr, density: Density, exponent: sp.Expr) -> Estimate:
    """Return ∫|cf|^exponent dx by quadrature, without parameters. Raises NoClosedFormError if it diverges."""
    product = density.shape.times(LineFunction(coefficient), "integrand of Widom's law")
    if product.expr is not None:
        root = LineFunction(sp.Pow(sp.Abs(product.expr, evaluate=False), exponent, evaluate=False), what=product.what)
    else:
        root = LineFunction(None, lambda x: abs(product(x)) ** float(exponent), product.what, product.peaks)
    try:
        integral = cover(root, density.lower, density.upper, density.cover.kinks).integral
    except DivergentError as error:
        raise NoClosedFormError(f"The integral in Widom's law diverges near x = {error.where}.") from None

    # The density is its shape times a normalising factor. A power below 1 does not raise that factor's relative error.
    normaliser = density.factor
    scale = normaliser.value ** float(exponent)
    return integral * Estimate(scale, scale * normaliser.error / normaliser.value)


def phase_formula(
    coefficient: sp.Expr, density: Density, exponent: sp.Expr, values: Values, number: Estimate
) -> sp.Expr:
    """Return ∫(cf)^exponent dx as a formula, given the `number` that it is at the sample `values` of the parameters.

    It is in closed form if one is found that agrees with that number. Otherwise it is a float, times any factor that
    holds the parameters. If they cannot be taken out of the integral, that is left unevaluated.
    """
    with suppress(NoClosedFormError):
        return _closed_form(coefficient, density, exponent, values, number)
    if not values:
        return sp.Float(number.value, written_digits(number))

    f = density_formula(density, values)
    constant, varying = _constant_and_varying(coefficient, sp.S.One if f is None else f, values)
    front = power(constant, exponent)
    integral_has_parameters = varying.free_symbols - {X} or exponent.free_symbols or density.parameters
    if not integral_has_parameters:
        return sp.Float(number.value / float(front.xreplace(values)), written_digits(number)) * front
    if f is None:
        raise NoClosedFormError("A density given as a callable cannot be integrated with symbolic parameters.")
    return front * sp.Integral(power(varying, exponent), (X, density.lower, density.upper))


def written_digits(number: Estimate) -> int:
    """Return the number of digits with which an estimate is written as a float: its correct ones, and at least one."""
    return max(1, int(min(number.digits, FLOAT_DIGITS)))


def float_error(formula: sp.Expr, number: Estimate) -> float:
    """Return the relative error of a formula whose floats come from this number. It is 0 if there are no floats."""
    return max(number.error / number.value, FLOAT_ROUNDING) if formula.has(sp.Float) else 0.0


def density_formula(density: Density, values: Values) -> sp.Expr | None:
    """Return the normalised density as a formula in X; None if it is a callable.

    Its normalising factor is in closed form if that agrees with quadrature at the `values`. Otherwise it is a float, or
    an unevaluated integral if the density has parameters.
    """
    shape = density.shape.expr
    if shape is None:
        return None
    normaliser = density.substituted(values).factor.value
    with suppress(NoClosedFormError):
        if _agrees((density.expr / shape).xreplace(values), Estimate(normaliser, 0.0)):
            return density.expr
    if density.parameters:
        return shape / sp.Integral(shape, (X, density.lower, density.upper))
    return shape * normaliser


def _constant_and_varying(coefficient: sp.Expr, f: sp.Expr, values: Values) -> tuple[sp.Expr, sp.Expr]:
    """Split cf into a constant factor that is positive at the `values`, and a function of X."""
    constant, varying = (sp.factor_terms(coefficient) * f).as_independent(X, as_Add=False)
    if constant.xreplace(values).is_negative:
        return -constant, -varying
    return constant, varying


def _closed_form(
    coefficient: sp.Expr, density: Density, exponent: sp.Expr, values: Values, number: Estimate
) -> sp.Expr:
    """Integrate symbolically, on each piece between the breaks of cf.

    Raises NoClosedFormError unless the result is real, has no hypergeometric series, and agrees with the number.
    """
    constant, varying = _constant_and_varying(coefficient, density.expr, values)
    partition = SmoothPieces([varying], density.lower, density.upper, values)
    integrands = {
        piece: _power_by_factors(partition.on(varying, *piece), exponent, partition, piece)
        for piece in partition.pieces
    }
    integral = sp.Add(*(integrate(integrand, *piece, values) for piece, integrand in integrands.items()))
    total = released(power(constant, exponent) * sp.factor_terms(integral))
    if total.has(sp.I, sp.hyper) or not _agrees(total.xreplace(values), number):
        raise NoClosedFormError("No closed form was found for the integral in Widom's law.")
    return total


def _power_by_factors(
    expr: sp.Expr, exponent: sp.Expr, partition: SmoothPieces, piece: tuple[sp.Expr, sp.Expr]
) -> sp.Expr:
    """Return expr^exponent on one piece as a product of powers, the form that the table of integrals knows.

    Each base is made positive first. One under an even power may change its sign within the piece, and is put in abs.
    """
    product = sp.S.One
    for part in sp.Mul.make_args(factor(expr) if expr.is_polynomial(X) else expr):
        base, multiplicity = part.as_base_exp()
        may_change_sign = multiplicity.is_even and (base.is_polynomial(X) or isinstance(base, sp.sin | sp.cos))
        positive_base = abs(base) if may_change_sign else partition.sign(base, *piece) * base
        product *= power(positive_base, multiplicity * exponent)
    return product


def _agrees(formula: sp.Expr, number: Estimate) -> bool:
    miss = abs(formula.evalf() - number.value)
    return bool(miss.is_Number and miss <= _AGREEMENT * number.value + _ERROR_MARGIN * number.error)

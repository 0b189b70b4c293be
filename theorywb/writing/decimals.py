"""Formulas with their numerical constants worked out to a few digits, for a reader who wants to see their size."""

from __future__ import annotations

import sympy as sp

from theorywb.formulas.exponents import released

SHOWN_DIGITS = 4  # of a number in a summary
_GUARD_DIGITS = 10  # further digits with which a constant is evaluated before it is rounded


def with_short_decimals(expr: sp.Expr, digits: int = SHOWN_DIGITS) -> sp.Expr:
    """Return a formula in which no decimal has more than so many digits. Exact numbers stay as they are."""
    return expr.xreplace({decimal: _rounded(decimal, digits) for decimal in expr.atoms(sp.Float)})


def with_decimal_constant(term: sp.Expr, digits: int = SHOWN_DIGITS) -> sp.Expr:
    """Return a product with all its numerical factors gathered into one decimal of so many digits.

    >>> with_decimal_constant(sp.sqrt(10 * sp.Symbol("n", positive=True)) / 2)
    1.581*sqrt(n)
    """
    factors = sp.Mul.make_args(term)
    constant = sp.Mul(*(factor for factor in factors if factor.is_number))
    rest = with_short_decimals(sp.Mul(*(factor for factor in factors if not factor.is_number)), digits)
    decimal = released(constant).evalf(digits + _GUARD_DIGITS)
    if abs(constant) == 1 or not decimal.is_Float:
        return constant * rest
    return _rounded(constant if constant.is_Float else decimal, digits) * rest


def _rounded(decimal: sp.Float, digits: int) -> sp.Float:
    """Round the digits that a decimal shows. One that shows fewer must not gain any from its binary form."""
    return sp.Float(str(decimal), digits)

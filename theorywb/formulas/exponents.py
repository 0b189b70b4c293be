"""Powers whose exponent is a long decimal, as a fitted smoothness is.

SymPy evaluates 12^(p/q) by multiplying out 2^(2p)·3^p. It reads x^(p/q) and exp(p/q) as polynomials of degree p, even
when it only asks for the sign of a sum. Neither ends when p has ten digits. Such an exponent is therefore held in a
constant of its own, which SymPy treats as it does π.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import sympy as sp
from sympy.printing.precedence import PRECEDENCE

from theorywb.formulas.symbols import subexpressions

_LONGEST_DENOMINATOR = 1000  # up to here, SymPy's integers for a power of a short number have a few thousand digits
_HIGHEST_DEGREE = 32  # the p of exp(p/q); SymPy is slow to factor polynomials of a higher degree in several variables
_MOST_DIGITS = 2000  # of those integers; Python refuses to print more than 4,300


class HeldFraction(sp.AtomicExpr):
    """A fraction that is not whole. It evaluates and prints as itself, but SymPy cannot see its numerator.

    A sum or a product of such fractions and rational numbers is one again, so equal exponents are spelled alike.
    """

    is_number = is_real = is_nonzero = is_commutative = True
    is_integer = False
    precedence = PRECEDENCE["Add"]  # so that it is printed in brackets in a product or a power
    value: sp.Rational

    def __new__(cls, value: sp.Rational) -> HeldFraction:
        self = super().__new__(cls)
        self.value = value
        return self

    def __getnewargs__(self) -> tuple[sp.Rational]:
        return (self.value,)

    def _hashable_content(self) -> tuple[sp.Rational]:
        return (self.value,)

    def _eval_evalf(self, prec: int) -> sp.Expr:
        return self.value._eval_evalf(prec)

    def _eval_is_extended_positive(self) -> bool:
        return bool(self.value > 0)

    def _eval_power(self, exponent: sp.Expr) -> sp.Expr | None:
        return held(self.value**exponent) if exponent.is_Integer else None

    def _sympystr(self, printer: Any) -> str:
        return printer._print(self.value)

    _latex = _pretty = _sympystr


def _as_one_fraction(expr: sp.Expr) -> sp.Expr:
    if not (expr.is_Add or expr.is_Mul) or not all(isinstance(a, HeldFraction | sp.Rational) for a in expr.args):
        return expr
    return _held_in_exp(expr.func(*(getattr(argument, "value", argument) for argument in expr.args)))


# SymPy's hook for the sums and products that have an argument of this class. No other formula is affected.
sp.Basic._constructor_postprocessor_mapping[HeldFraction] = {"Add": [_as_one_fraction], "Mul": [_as_one_fraction]}


def held(exponent: sp.Expr, longest: float = _LONGEST_DENOMINATOR) -> sp.Expr:
    """A fraction with a long denominator as a HeldFraction; anything else as it is."""
    return HeldFraction(exponent) if exponent.is_Rational and exponent.q > longest else exponent


def _held_in_exp(exponent: sp.Expr) -> sp.Expr:
    """The same for the argument of an exponential, where a long numerator is enough."""
    is_long = exponent.is_Rational and not exponent.is_Integer and abs(exponent.p) > _HIGHEST_DEGREE
    return HeldFraction(exponent) if is_long else held(exponent)


def released(expr: sp.Expr) -> sp.Expr:
    """The formula with each HeldFraction as a plain fraction, but for those in the exponent of a power."""
    return substituted(expr, {fraction: fraction.value for fraction in expr.atoms(HeldFraction)})


def power(base: sp.Expr, exponent: sp.Expr) -> sp.Expr:
    """base^exponent, with the exponent held if SymPy would build long integers for it.

    >>> round(float(power(sp.Integer(12), sp.Rational("0.4827163159"))), 4)
    3.3185
    """
    if not exponent.is_Rational or exponent.is_Integer:
        return base**exponent
    digits = max((0.3 * max(abs(q.p), q.q).bit_length() for q in base.atoms(sp.Rational)), default=1)
    return base ** held(exponent, min(_LONGEST_DENOMINATOR, max(12, _MOST_DIGITS / digits)))


def substituted(expr: sp.Expr, values: Mapping[sp.Expr, sp.Expr]) -> sp.Expr:
    """`expr.xreplace(values)`, with each power that changes built by `power`."""
    if expr in values:
        return values[expr]
    arguments = tuple(substituted(argument, values) for argument in expr.args)
    if arguments == expr.args:
        return expr
    return power(*arguments) if expr.is_Pow else expr.func(*arguments)


def with_held_exponents(expr: sp.Expr) -> sp.Expr:
    """The formula with the long exponents of its powers held, and those of its constant exponentials."""
    parts = subexpressions(expr)
    changes = {p: power(p.base, p.exp) for p in parts if p.is_Pow and held(p.exp) != p.exp}
    changes |= {e: sp.exp(new) for e in parts if isinstance(e, sp.exp) and (new := _held_in_exp(e.exp)) != e.exp}
    return expr.xreplace(changes) if changes else expr

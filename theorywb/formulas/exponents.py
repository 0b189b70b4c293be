"""Powers whose exponent is a long decimal, as a fitted smoothness is.

SymPy evaluates 12^(p/q) by multiplying out 2^(2p)·3^p. It reads x^(p/q) and exp(p/q) as polynomials of degree p, even
when it only asks for the sign of a sum. Neither ends when p has ten digits. Such an exponent is therefore "held": it is
wrapped in a `HeldFraction`, a constant that SymPy treats as it does π. To "release" it is to unwrap it again.

Code that builds a power from a user's numbers calls `power` in place of `**`, and `substituted` in place of `xreplace`.
"""

from __future__ import annotations

from collections.abc import Mapping

import sympy as sp
from sympy.printing.precedence import PRECEDENCE
from sympy.printing.printer import Printer

from theorywb.formulas.symbols import subexpressions

# An exponent with a larger denominator is always held. Up to here, the integers that SymPy builds for a power of a
# short number have a few thousand digits.
_LONGEST_DENOMINATOR = 1000

# For a power of a long number, the denominator is limited so that those integers have about this many digits at most.
# Python refuses to print more than 4,300.
_MOST_DIGITS = 2000

_ALWAYS_PLAIN = 12  # exponents such as 1/2 and 2/3, up to this denominator, are never held, so that they still simplify
_DIGITS_PER_BIT = 0.3  # about log10(2)

# exp(p/q) is held if p is larger. It is tuned: SymPy is slow to factor polynomials of a higher degree.
_HIGHEST_DEGREE = 32


class HeldFraction(sp.AtomicExpr):
    """A HeldFraction evaluates and prints as its `value`, a fraction that is not whole, but SymPy cannot look inside.

    A sum or a product of such fractions and rational numbers is one again, so equal exponents are spelled alike. The
    methods whose names begin with an underscore are SymPy's hooks for comparing, evaluating and printing.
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

    def _sympystr(self, printer: Printer) -> str:
        return printer._print(self.value)

    _latex = _pretty = _sympystr


def _as_one_fraction(expr: sp.Expr) -> sp.Expr:
    """Return a sum or a product of held and plain fractions as one fraction, and any other formula as it is."""
    if not (expr.is_Add or expr.is_Mul):
        return expr
    if not all(isinstance(argument, HeldFraction | sp.Rational) for argument in expr.args):
        return expr
    fractions = [argument.value if isinstance(argument, HeldFraction) else argument for argument in expr.args]
    return _held_in_exp(expr.func(*fractions))


# SymPy passes each new sum or product that has a HeldFraction among its arguments through these functions. No other
# formula is affected. SymPy calls this hook experimental, and has no public way to do the same.
sp.Basic._constructor_postprocessor_mapping[HeldFraction] = {"Add": [_as_one_fraction], "Mul": [_as_one_fraction]}


def held(exponent: sp.Expr, longest: float = _LONGEST_DENOMINATOR) -> sp.Expr:
    """Return a fraction whose denominator is above `longest` as a HeldFraction, and anything else as it is."""
    if exponent.is_Rational and exponent.q > longest:
        return HeldFraction(exponent)
    return exponent


def _held_in_exp(exponent: sp.Expr) -> sp.Expr:
    """Return the argument of an exponential, held if it is a fraction with a long denominator or a long numerator."""
    if exponent.is_Rational and not exponent.is_Integer and abs(exponent.p) > _HIGHEST_DEGREE:
        return HeldFraction(exponent)
    return held(exponent)


def released(expr: sp.Expr) -> sp.Expr:
    """Return the formula with each HeldFraction as a plain fraction, but for those that `power` must hold again."""
    return substituted(expr, {fraction: fraction.value for fraction in expr.atoms(HeldFraction)})


def power(base: sp.Expr, exponent: sp.Expr) -> sp.Expr:
    """Return base^exponent, with the exponent held if SymPy would build long integers for it.

    For the exponent p/q, those integers have up to q times as many digits as the numbers in the base.

    >>> round(float(power(sp.Integer(12), sp.Rational("0.4827163159"))), 4)
    3.3185
    """
    if not exponent.is_Rational or exponent.is_Integer:
        return base**exponent
    lengths = (max(abs(number.p), number.q).bit_length() for number in base.atoms(sp.Rational))
    digits = max((_DIGITS_PER_BIT * bits for bits in lengths), default=1)
    longest = min(_LONGEST_DENOMINATOR, max(_ALWAYS_PLAIN, _MOST_DIGITS / digits))
    return base ** held(exponent, longest)


def substituted(expr: sp.Expr, values: Mapping[sp.Expr, sp.Expr]) -> sp.Expr:
    """Return `expr.xreplace(values)`, with each power that changes built by `power`."""
    if expr in values:
        return values[expr]
    arguments = tuple(substituted(argument, values) for argument in expr.args)
    if arguments == expr.args:
        return expr
    return power(*arguments) if expr.is_Pow else expr.func(*arguments)


def with_held_exponents(expr: sp.Expr) -> sp.Expr:
    """Return the formula with the long fractions held that are the exponent of a power or the argument of exp."""
    changes = {}
    for part in subexpressions(expr):
        if part.is_Pow and held(part.exp) != part.exp:
            changes[part] = power(part.base, part.exp)
        elif isinstance(part, sp.exp) and _held_in_exp(part.exp) != part.exp:
            changes[part] = sp.exp(_held_in_exp(part.exp))
    return expr.xreplace(changes) if changes else expr

"""Printing sums, products and fractions, in the way that plain text and LaTeX share.

SymPy's printers choose a method by the class of a formula: `_print_Add` prints a sum, `_print_Mul` a product, and so
on. Those methods, and `_print` for a part of the formula, are the hooks that SymPy documents for custom printers.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple

import sympy as sp
from sympy.printing.printer import Printer

from theorywb.formulas.exponents import HeldFraction
from theorywb.formulas.symbols import ScaledBesselK
from theorywb.writing.notation import Between, BigO, Series, SmallO, Theta
from theorywb.writing.ordering import (
    Power,
    is_written_with_minus,
    ordered_factors,
    ordered_terms,
    with_minus_absorbed,
)

# A fraction with a longer numerator or denominator is unreadable, so it is written as a decimal. That has the digits
# which are needed to tell any two doubles apart.
_LONGEST_INTEGER = 10**20
_DIGITS_OF_LONG_FRACTION = 17


class WrittenProduct(NamedTuple):
    """A WrittenProduct is a positive number and the factors that follow it, such as one side of a fraction."""

    number: int | sp.Number
    powers: list[Power]


class ArithmeticPrinter(Printer, ABC):
    """An ArithmeticPrinter decides what stands where in a sum, a product or a fraction.

    A subclass supplies the marks of its format through the four abstract methods. It also inherits from one of SymPy's
    printers, which prints whatever has no method here.
    """

    # In the remainder O(…) or o(…) of an expansion, a negative power makes no fraction, as in O(z^-1).
    _is_in_remainder = False

    _capital_theta = "Θ"

    @abstractmethod
    def _join(self, factors: list[str]) -> str:
        """Write printed factors side by side, as a product."""

    @abstractmethod
    def _brackets(self, text: str) -> str:
        """Put round brackets around a printed formula."""

    @abstractmethod
    def _fraction(self, numerator: WrittenProduct, denominator: WrittenProduct) -> str:
        """Write one product over another."""

    @abstractmethod
    def _power(self, base: sp.Expr, exponent: sp.Expr) -> str:
        """Write a power, which may be a square root or an exponential."""

    def _compact(self, expr: sp.Expr) -> str:
        """Print a formula that has little height to stand in, such as an exponent. LaTeX overrides this."""
        return self._print(expr)

    def _factors_after_fraction(self, above: list[Power], below: list[Power]) -> list[Power]:
        """Return the factors of the numerator that should follow a fraction instead. LaTeX overrides this."""
        return []

    def signed_terms(self, expr: sp.Expr) -> list[str]:
        """Print each term of a sum with its sign, as in ["-a", "+ b", "- c"]."""
        first, *others = ordered_terms(expr)
        printed = [self._with_sign(first)]
        for term in others:
            sign = "-" if is_written_with_minus(term) else "+"
            printed.append(f"{sign} {self._without_sign(term)}")
        return printed

    def _print_Add(self, expr: sp.Expr, order: str | None = None) -> str:
        return " ".join(self.signed_terms(expr))

    _print_Series = _print_Add

    def _print_Mul(self, expr: sp.Expr) -> str:
        return self._with_sign(with_minus_absorbed(expr))

    # Each of these is printed as a product of one factor, so that it can become a fraction or a root.
    _print_Pow = _print_Mul
    _print_Rational = _print_Mul
    _print_exp = _print_Mul

    def _print_Between(self, interval: Between) -> str:
        """Print an interval, which is open only at an infinite end."""
        lower, upper = interval.args
        opening = "(" if lower.is_infinite else "["
        closing = ")" if upper.is_infinite else "]"
        return f"{opening}{self._print(lower)}, {self._print(upper)}{closing}"

    def _print_BigO(self, remainder: BigO) -> str:
        return "O" + self._order_in_brackets(remainder.args[0])

    def _print_SmallO(self, remainder: SmallO) -> str:
        return "o" + self._order_in_brackets(remainder.args[0])

    def _print_Theta(self, order: Theta) -> str:
        return self._capital_theta + self._order_in_brackets(order.args[0])

    def _order_in_brackets(self, order: sp.Expr) -> str:
        """Print the order of a remainder."""
        self._is_in_remainder = True
        text = self._brackets(self._compact(order))
        self._is_in_remainder = False
        return text

    def _print_Tuple(self, indices: sp.Tuple) -> str:
        """Print the indices of a double subscript."""
        return ",".join(self._print(index) for index in indices)

    def _with_sign(self, term: sp.Expr) -> str:
        """Print a term that stands first or alone, and so has a sign only if that is a minus."""
        sign = "-" if is_written_with_minus(term) else ""
        return sign + self._without_sign(term)

    def _without_sign(self, term: sp.Expr) -> str:
        """Print a term without its sign, as a product or, if anything stands in a denominator, as a fraction."""
        numerator, denominator = self._numerator_and_denominator(term)
        if denominator.number == 1 and not denominator.powers:
            return self._product(numerator)
        after = self._factors_after_fraction(numerator.powers, denominator.powers)
        inside = [power for power in numerator.powers if power not in after]
        fraction = self._fraction(WrittenProduct(numerator.number, inside), denominator)
        return self._join([fraction, *(self._factor(*power) for power in after)])

    def _numerator_and_denominator(self, term: sp.Expr) -> tuple[WrittenProduct, WrittenProduct]:
        """Divide a term's factors between the two sides of a fraction. An exponential always stays above."""
        number, powers = ordered_factors(term)
        above = []
        below = []
        for base, exponent in powers:
            if exponent.could_extract_minus_sign() and base is not sp.E and not self._is_in_remainder:
                below.append(Power(base, -exponent))
            else:
                above.append(Power(base, exponent))

        if number.is_Rational and max(abs(number.p), number.q) > _LONGEST_INTEGER:
            number = sp.Float(number, _DIGITS_OF_LONG_FRACTION)
        if number.is_Rational:
            return WrittenProduct(abs(number.p), above), WrittenProduct(number.q, below)
        return WrittenProduct(abs(number), above), WrittenProduct(1, below)

    def _product(self, product: WrittenProduct) -> str:
        """Print a number and its factors side by side. The number 1 is left out, unless it is all that there is."""
        printed = []
        if product.number != 1 or not product.powers:
            # A Python integer is printed directly, since printing SymPy's would lead back to this method.
            printed.append(str(product.number) if isinstance(product.number, int) else self._print(product.number))
        printed += [self._factor(*power) for power in product.powers]
        return self._join(printed)

    def _fraction_with_slash(self, numerator: WrittenProduct, denominator: WrittenProduct) -> str:
        """Write a fraction on one line. A denominator of several factors gets brackets, as in n/(2s)."""
        above = self._product(numerator)
        below = self._product(denominator)
        factors_below = len(denominator.powers)
        if denominator.number != 1:
            factors_below += 1
        if factors_below > 1:
            return f"{above}/({below})"
        return f"{above}/{below}"

    def _factor(self, base: sp.Expr, exponent: sp.Expr = sp.S.One) -> str:
        """Print one factor of a product, in brackets if it is a sum, or a fraction that SymPy holds as one atom."""
        if exponent != 1 or base is sp.E:
            return self._power(base, exponent)
        if base.is_Add or isinstance(base, Series | HeldFraction):
            return self._brackets(self._print(base))
        return self._print(base)

    def _base_of_power(self, base: sp.Expr) -> str:
        """Print the base of a power, in brackets unless an exponent can follow it without ambiguity."""
        is_one_symbol = base.is_Symbol or base.is_NumberSymbol or (base.is_Integer and base > 0)
        ends_in_its_bracket = base.is_Function and not isinstance(base, (sp.exp, sp.factorial, ScaledBesselK))
        if is_one_symbol or ends_in_its_bracket:
            return self._print(base)
        return self._brackets(self._print(base))

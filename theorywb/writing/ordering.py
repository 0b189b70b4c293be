"""Arranging the terms of a sum and the factors of a product as a person would write them.

SymPy keeps terms and factors in an internal order, and takes roots apart: it prints sqrt(2)*sqrt(n)/(2*sqrt(s)) where a
paper has sqrt(n/(2s)). The functions here choose the order, collect the roots and place the minus signs. None of them
changes a formula's value.

A *variable* is a symbol with one of the names that derivations use for one, such as z, k or x, perhaps with a number
after it. Any other symbol counts as a constant.

A derivation's own functions, such as φ(x), are SymPy's `AppliedUndef`. If the name ends in an underscore, the first
argument is a subscript, as in c_k. A `Series` is a sum whose order is fixed, such as an expansion (see `notation`).
"""

from __future__ import annotations

import math
import re
from collections import defaultdict
from enum import IntEnum, auto
from itertools import combinations
from typing import NamedTuple

import sympy as sp
from sympy.core.function import AppliedUndef

from theorywb.formulas.symbols import INDEX
from theorywb.writing.notation import Series

# The names of the variables, in the order in which they stand in a product.
_VARIABLES = list("zωwκjknrtxy")

# The place of a factor that is no variable. It comes before the variables, as the constant does in az.
_NOT_A_VARIABLE = -1

# An operator acts on all that follows it, so it must be the last factor of a product.
OPERATORS = (sp.Sum, sp.Product, sp.Integral, sp.Limit)

# The functions whose name LaTeX sets as a word, and which may do without brackets, as in cos ω.
CIRCULAR_AND_HYPERBOLIC = (sp.sin, sp.cos, sp.tan, sp.sinh, sp.cosh, sp.tanh)
NAMED_FUNCTIONS = (sp.log, *CIRCULAR_AND_HYPERBOLIC)


def _place_among_variables(expr: sp.Expr) -> int:
    """Return the position of a variable in `_VARIABLES`, and `_NOT_A_VARIABLE` for anything else."""
    if expr.is_Symbol:
        stem = expr.name.rstrip("0123456789_")
        if stem in _VARIABLES:
            return _VARIABLES.index(stem)
    return _NOT_A_VARIABLE


def _is_variable(expr: sp.Expr) -> bool:
    return _place_among_variables(expr) != _NOT_A_VARIABLE


def _has_variable(expr: sp.Expr) -> bool:
    return any(_is_variable(symbol) for symbol in expr.free_symbols)


# Signs


def is_written_with_minus(term: sp.Expr) -> bool:
    """Return whether a term is written with a minus sign in front. This is about its form, and not its value.

    A negative number contributes a sign, and so does a factor such as (−a − b), which is written as −(a + b).
    """
    factors = sp.Mul.make_args(term)
    minus_signs = 0
    for factor in factors:
        is_negative_number = factor.is_Number and factor.is_extended_negative
        if is_negative_number or (len(factors) > 1 and _is_negated_sum(factor)):
            minus_signs += 1
    return minus_signs % 2 == 1


def _is_negated_sum(expr: sp.Expr) -> bool:
    """Return whether a formula is a sum all of whose terms have a minus sign."""
    return bool(expr.is_Add) and all(is_written_with_minus(term) for term in expr.args)


def with_minus_absorbed(expr: sp.Expr) -> sp.Expr:
    """Rewrite −(a − b)c as (b − a)c, which needs no sign in front. Any other formula is returned as it is."""
    if not (expr.is_Mul and expr.args[0].is_Number and expr.args[0].is_negative):
        return expr
    for factor in expr.args:
        base, exponent = factor.as_base_exp()
        if _can_absorb_a_minus(base, exponent):
            others = [-other if other.is_Number else other for other in expr.args if other is not factor]
            return sp.Mul(*others, (-base) ** exponent, evaluate=False)
    return expr


def _can_absorb_a_minus(base: sp.Expr, exponent: sp.Expr) -> bool:
    """Return whether a factor is an odd power of a difference, whose terms may change places."""
    if not (base.is_Add and exponent.is_odd):
        return False
    has_both_signs = len({is_written_with_minus(term) for term in base.args}) > 1
    # A denominator with a number in it, such as 1 − q, is easier to recognise as it stands.
    number, _ = base.as_coeff_Add()
    return has_both_signs and bool(exponent > 0 or not number)


# The terms of a sum


class _Prominence(NamedTuple):
    """A _Prominence says how early a term stands in a sum. The fields are compared in turn, and more is earlier."""

    order_of_derivative: int
    has_variable: bool
    is_transcendental: bool  # whether a variable stands in a named function, an exponential or an operator
    degree: float  # the total degree in the variables, or 0 for a transcendental term


def ordered_terms(expr: sp.Expr) -> list[sp.Expr]:
    """Return the terms of a formula in the order in which they are written. A Series keeps its own order.

    The highest derivative comes first, then functions of the variables, then their powers by falling degree, and then
    the constants. There are two exceptions: 1 + zλ starts with its 1, and a sum starts with a positive term if it can.
    """
    if isinstance(expr, Series):
        return list(expr.args)
    terms = expr.as_ordered_terms() if expr.is_Add else [expr]
    terms = sorted(terms, key=_prominence, reverse=True)
    if len(terms) == 2 and terms[1] == 1 and _follows_a_one(terms[0]):
        terms.reverse()
    first = next((term for term in terms if not is_written_with_minus(term)), terms[0])
    others = [term for term in terms if term is not first]
    return [first, *others]


def _follows_a_one(term: sp.Expr) -> bool:
    """Return whether 1 + term reads better than term + 1. It does, except for a power of a variable other than z."""
    _, without_number = term.as_coeff_Mul()
    base, _ = without_number.as_base_exp()
    return _place_among_variables(base) in (_NOT_A_VARIABLE, _VARIABLES.index("z"))


def _prominence(term: sp.Expr) -> _Prominence:
    """Read from a term's factors how early it should stand in a sum."""
    order_of_derivative = 0
    degree = 0.0
    for factor in sp.Mul.make_args(term):
        base, exponent = factor.as_base_exp()
        if isinstance(base, AppliedUndef):
            order_of_derivative = max(order_of_derivative, _order_of_derivative(base.name))
        if _is_variable(base) and exponent.is_Rational:
            degree += float(exponent)
    varying = [factor for factor in sp.Mul.make_args(term) if _has_variable(factor)]
    is_transcendental = any(isinstance(factor, (*NAMED_FUNCTIONS, *OPERATORS, sp.exp)) for factor in varying)
    return _Prominence(order_of_derivative, bool(varying), is_transcendental, 0 if is_transcendental else degree)


def _order_of_derivative(function_name: str) -> int:
    """Read the order of a derivative from a name such as φ′′ or φ^{(4)}."""
    in_brackets = re.findall(r"\((\d+)\)", function_name)
    return function_name.count("′") + sum(map(int, in_brackets))


# The factors of a product


class Power(NamedTuple):
    """A Power is one factor of a product as it is written, base^exponent."""

    base: sp.Expr
    exponent: sp.Expr


class FactorKind(IntEnum):
    """A FactorKind is a class of factors. They stand in a product in the order in which they are listed here."""

    NUMBER = auto()  # such as π or √2
    SYMBOL = auto()  # a whole power of a symbol, or of an index such as k + 1
    COEFFICIENT = auto()  # a subscripted name such as c_k, or the exponential of a constant
    BRACKET = auto()  # a whole power of a sum
    ALGEBRAIC = auto()  # a root, or any other power of something that is no function
    FUNCTION = auto()  # an exponential of a variable, or a function that always has brackets
    NAMED_FUNCTION = auto()  # a function that may do without brackets, after which another factor would be ambiguous
    OPERATOR = auto()


def kind_of_factor(power: Power) -> FactorKind:
    """Return the class of a factor, which decides its place in a product and in a fraction."""
    base, exponent = power
    if _is_shifted_index(power):
        return FactorKind.SYMBOL
    if base is sp.E:
        return FactorKind.FUNCTION if _has_variable(exponent) else FactorKind.COEFFICIENT
    if base.is_Function:
        return _kind_of_function(base)
    if base.is_number:
        return FactorKind.NUMBER
    if isinstance(base, OPERATORS):
        return FactorKind.OPERATOR
    if exponent.is_Integer:
        if base.is_Symbol:
            return FactorKind.SYMBOL
        if base.is_Add:
            return FactorKind.BRACKET
    return FactorKind.ALGEBRAIC


def _kind_of_function(function: sp.Function) -> FactorKind:
    """Return the class of a factor whose base is a function applied to its arguments."""
    if isinstance(function, AppliedUndef) and function.name.endswith("_") and len(function.args) == 1:
        return FactorKind.COEFFICIENT
    if isinstance(function, NAMED_FUNCTIONS):
        return FactorKind.NAMED_FUNCTION
    return FactorKind.FUNCTION


def _is_shifted_index(power: Power) -> bool:
    """Return whether a factor is like (k + 1/2). It stands where k itself would, as in π(k + 1/2)x."""
    return power.base.is_Add and power.exponent == 1 and INDEX in power.base.args


def _place_in_product(power: Power) -> tuple[FactorKind, int, tuple[object, ...]]:
    """Return the key that sorts factors: by their class, then by their variable, and then as SymPy sorts them."""
    if _is_shifted_index(power):
        return FactorKind.SYMBOL, _VARIABLES.index("k"), ()
    return kind_of_factor(power), _place_among_variables(power.base), sp.default_sort_key(power.base)


def ordered_factors(expr: sp.Expr) -> tuple[sp.Expr, list[Power]]:
    """Return the number in front of a product, and its other factors in the order in which they are written.

    Exponentials are joined into one, and factors with the same fractional exponent share one root. The sign of the
    number means nothing, since sums such as (−a − b) lose theirs: ask `is_written_with_minus` for the sign.
    """
    factors = _CollectedFactors()
    for factor in sp.Mul.make_args(expr):
        if expr.is_Mul and _is_negated_sum(factor):
            factors.plain.append(Power(-factor, sp.S.One))
        else:
            factors.add(factor)

    number = factors.number
    powers = factors.plain
    if factors.exponents_of_e:
        powers.append(Power(sp.E, sp.Add(*factors.exponents_of_e)))
    for exponent, members in factors.roots.items():
        if exponent is sp.S.Half and number.is_Rational:
            number, members = _with_root_in_denominator(number, members)
        powers.append(_common_root(members, exponent))
    return number, sorted(_with_difference_of_squares(powers), key=_place_in_product)


class _CollectedFactors:
    """_CollectedFactors sorts the factors of a product into the groups that are each written as one.

    `roots` maps a fractional exponent to the factors under that root. Their own exponents are 1 for the numerator and
    −1 for the denominator. `plain` holds the factors that are written one by one.
    """

    def __init__(self) -> None:
        self.number = sp.S.One
        self.exponents_of_e: list[sp.Expr] = []
        self.roots: dict[sp.Expr, list[Power]] = defaultdict(list)
        self.plain: list[Power] = []

    def add(self, factor: sp.Expr) -> None:
        """Put a factor in its group."""
        # SymPy would take the imaginary unit apart as (−1)^(1/2).
        base, exponent = (factor, sp.S.One) if factor is sp.I else factor.as_base_exp()
        if factor.is_Number:
            self.number *= factor
        elif base is sp.E:
            self.exponents_of_e.append(exponent)
        elif base.is_Integer and base > 0 and exponent.is_Mul and abs(exponent.args[0]) is sp.S.Half:
            # A power such as 2^(k/2) goes under the square root as 2^k.
            signed_half = exponent.args[0]
            self.roots[sp.S.Half].append(Power(base ** (exponent / signed_half), 2 * signed_half))
        elif base.is_nonnegative and not exponent.is_integer and not isinstance(base, NAMED_FUNCTIONS):
            # The rule a^p b^p = (ab)^p holds because the bases are not negative.
            sign = -1 if exponent.could_extract_minus_sign() else 1
            self.roots[sign * exponent].append(Power(base, sign))
        else:
            self.plain.append(Power(base, exponent))


def _with_root_in_denominator(number: sp.Rational, members: list[Power]) -> tuple[sp.Rational, list[Power]]:
    """Undo SymPy's rationalised denominators, so that √2/2 is written as 1/√2.

    It takes and returns the number in front of a square root, and the factors under the root. If the integers above the
    bar of the root multiply to r, and g divides both r and the number's denominator, then √r = g·√((r/g)/g), and the g
    in front cancels.
    """
    radicand = math.prod(int(base) for base, sign in members if base.is_Integer and sign > 0)
    shared = math.gcd(radicand, number.q)
    if shared == 1:
        return number, members
    members = [member for member in members if not (member.base.is_Integer and member.exponent > 0)]
    if radicand > shared:
        members.append(Power(sp.Integer(radicand // shared), 1))
    members.append(Power(sp.Integer(shared), -1))
    return number * shared, members


def _common_root(members: list[Power], exponent: sp.Expr) -> Power:
    """Return factors under one root as one power. If all are in the denominator, the root itself goes there."""
    side = 1 if any(sign > 0 for _, sign in members) else -1
    radicand = sp.Mul(*(base ** (sign * side) for base, sign in members), evaluate=False)
    return Power(radicand, side * exponent)


def _with_difference_of_squares(powers: list[Power]) -> list[Power]:
    """Multiply out the first pair of factors like (a − b)(a + b), which is shorter as a² − b²."""
    binomials = [power for power in powers if power.base.is_Add and len(power.base.args) == 2]
    for first, second in combinations(binomials, 2):
        if first.exponent != second.exponent or not first.exponent.is_Integer:
            continue
        product = sp.expand_mul(first.base * second.base, deep=False)
        if len(sp.Add.make_args(product)) == 2:
            others = [power for power in powers if power is not first and power is not second]
            return [*others, Power(product, first.exponent)]
    return powers

"""A single condition on the parameters, such as 2a − b − 1 > 0, and the bound that it puts on each of them.

`regions` combines such conditions. Both modules rest on `evident_sign`, which reads the sign of a formula from the
signs that its symbols were declared to have.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Literal, NamedTuple, cast

import sympy as sp

from theorywb.algebra.exact import factor
from theorywb.base.errors import NoClosedFormError
from theorywb.formulas.exponents import power, released, substituted
from theorywb.formulas.symbols import Values

Comparison = Literal[">", ">=", "!=", "=="]

# The signs that a formula may have if it stands in each relation to 0.
ALLOWED_SIGNS: dict[Comparison, set[int]] = {">": {1}, ">=": {0, 1}, "!=": {-1, 1}, "==": {0}}

_UNKNOWN = sp.Dummy("unknown", real=True)  # stands for the part of a formula for which a condition is solved


def evident_sign(formula: sp.Expr) -> int | None:
    """Return the sign that a formula is proved to have for all values of its symbols, or None if no rule shows it.

    >>> u = sp.Symbol("u", positive=True)
    >>> evident_sign(1 / (2 + u) - sp.S.Half), evident_sign(sp.sin(sp.pi / (2 + u))), evident_sign(u - 1)
    (-1, 1, None)
    """
    if formula.has(sp.nan, sp.zoo, sp.oo, -sp.oo):
        return None
    if formula.is_Rational:
        return int(sp.sign(formula))
    try:
        factored = factor(released(formula))  # SymPy sees the sign of a product more often than that of a sum
    except NoClosedFormError:  # the formula divides by zero
        return None
    signs = [_sign_of_factor(part) for part in sp.Mul.make_args(factored)]
    known = [sign for sign in signs if sign is not None]
    return math.prod(known) if known == signs else None


def _sign_of_factor(part: sp.Expr) -> int | None:
    """Return the sign of one factor, as SymPy knows it or as it follows from the signs of the factor's arguments."""
    if part.is_zero:
        return 0
    if part.is_positive:
        return 1
    if part.is_negative:
        return -1
    if part.is_Add:
        return _sign_of_sum(part)
    if part.is_Pow and part.exp.is_Integer:
        sign = evident_sign(part.base)
        return sign ** abs(int(part.exp)) if sign else None
    if isinstance(part, sp.log) and evident_sign(part.args[0]) == 1:
        return evident_sign(part.args[0] - 1)
    return 1 if _is_positive_function(part) else None


def _sign_of_sum(total: sp.Add) -> int | None:
    """Return the sign that all the terms of a sum share, or that of the one logarithm into which they can be joined."""
    signs = {evident_sign(term) for term in total.args}
    if len(signs) == 1 and None not in signs:
        return signs.pop()
    argument = sp.S.One
    for term in total.args:
        weight, function = term.as_coeff_Mul()
        if abs(weight) != 1 or not isinstance(function, sp.log) or evident_sign(function.args[0]) != 1:
            return None
        argument *= function.args[0] ** weight
    return evident_sign(argument - 1)


def _is_positive_function(part: sp.Expr) -> bool:
    """Say whether a part is a real power of t or is Γ(t), with t > 0, or else is sin t with 0 < t < π."""
    if not (part.is_Pow or isinstance(part, sp.gamma | sp.sin)) or evident_sign(part.args[0]) != 1:
        return False
    if part.is_Pow:
        return bool(part.exp.is_real) or evident_sign(part.exp) is not None
    return isinstance(part, sp.gamma) or evident_sign(sp.pi - part.args[0]) == 1


class ParameterBound(NamedTuple):
    """A ParameterBound says that a parameter lies above an `end` if it `is_lower`, and otherwise below it.

    The parameter may equal the end only if the bound `is_closed`. The end may be a formula in other parameters.
    """

    end: sp.Expr
    is_lower: bool
    is_closed: bool


class Condition(NamedTuple):
    """A Condition says that a `formula` in the parameters stands in a `relation` to 0."""

    formula: sp.Expr
    relation: Comparison

    @staticmethod
    def between(left: sp.Expr, sign: str, right: sp.Expr) -> Condition:
        """Return the condition that one of <, <=, >, >=, == and != holds between two formulas."""
        if sign in ("<", "<="):
            return Condition(right - left, ">" if sign == "<" else ">=")
        return Condition(left - right, cast(Comparison, sign))

    def at(self, values: Values) -> Condition:
        """Return the condition with these values for some of its parameters."""
        return Condition(substituted(self.formula, values), self.relation)

    @property
    def truth(self) -> bool | None:
        """Whether the condition holds for all values of its symbols or for none. None means that neither is evident."""
        sign = evident_sign(self.formula)
        return None if sign is None else sign in ALLOWED_SIGNS[self.relation]

    def reduced(self, sign_of: Callable[[sp.Expr], int | None] = evident_sign) -> Condition:
        """Return the same condition without the factors of a known sign, so that 1/2 − 1/b > 0 becomes b − 2 > 0."""
        kept = sp.S.One
        for part in sp.Mul.make_args(factor(released(self.formula))):
            sign = sign_of(part)
            kept *= part if sign is None else sign
        return Condition(kept, self.relation)

    def is_monotone_in(self, symbol: sp.Symbol) -> bool:
        """Say whether the formula is A·g + B, where g is the symbol, a positive power of it or its logarithm."""
        return self._as_linear(symbol) is not None

    def _as_linear(self, symbol: sp.Symbol) -> tuple[sp.Expr, sp.Expr, sp.Expr] | None:
        """Return the g, A and B of `is_monotone_in`, or None if the formula does not have that form."""
        candidates = [symbol]
        if symbol.is_positive:
            powers = [part for part in self.formula.atoms(sp.Pow) if part.base == symbol and part.exp.is_number]
            candidates += [sp.log(symbol), *(part for part in sp.ordered(powers) if part.exp > 0)]
        for increasing in candidates:
            linear = self.formula.xreplace({increasing: _UNKNOWN})
            if linear.has(symbol) or not linear.is_polynomial(_UNKNOWN):
                continue
            slope = linear.diff(_UNKNOWN)
            if not slope.has(_UNKNOWN):
                return increasing, slope, linear.xreplace({_UNKNOWN: sp.S.Zero})
        return None

    def bound_on(self, symbol: sp.Symbol) -> ParameterBound | None:
        """Solve an inequality for one parameter. None means that it gives no bound, or that the others decide which.

        >>> a, b = sp.symbols("a b", positive=True)
        >>> Condition(2 * a - b - 1, ">").bound_on(b)
        ParameterBound(end=2*a - 1, is_lower=False, is_closed=False)
        """
        linear = self._as_linear(symbol)
        if linear is None or self.relation not in (">", ">="):
            return None
        increasing, slope, constant = linear
        direction = evident_sign(slope)
        if not direction:
            return None
        end = _where_equal(increasing, -constant / slope)
        return None if end is None else ParameterBound(end, direction > 0, self.relation == ">=")


def _where_equal(increasing: sp.Expr, level: sp.Expr) -> sp.Expr | None:
    """Return the t at which t, log t or a power of t passes a level. None means that it is not known to do so."""
    if increasing.is_Symbol:
        return level
    if isinstance(increasing, sp.log):
        return sp.exp(level)
    sign = evident_sign(level)
    if sign is None:
        return None
    return power(level, 1 / increasing.exp) if sign > 0 else sp.S.Zero  # a power of t > 0 is above any other level

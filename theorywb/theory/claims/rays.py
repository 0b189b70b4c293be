"""Enclosures of a formula in x on a *ray*: for all x from some start up to ∞.

Plain interval arithmetic fails there, since it meets ∞ − ∞ and ∞/∞. Two remedies are used. `sum_on_ray` takes terms
that have been divided by their growth already, and are written in u = 1/x. `is_positive_on_ray` finds the growth of
each part of a formula from the inside out, which suits nested formulas such as √x − (log(1 + 5x) + 1)³.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import NamedTuple

import sympy as sp
from flint import arb

from theorywb.algebra import asymptotics
from theorywb.algebra.exact import factor
from theorywb.algebra.series import NoSeriesError
from theorywb.formulas.enclosure import EVERYTHING, Interval, enclose, is_defined, range_of_operation, slope
from theorywb.formulas.exponents import power
from theorywb.formulas.symbols import INDEX, subexpressions

# The variable that is small at an end of a range: 1/x near ∞, and √x near 0.
U = sp.Dummy("u", positive=True)

_ONE = Interval(arb(1), arb(1))


def is_regular(formula: sp.Expr, box: Mapping[sp.Expr, Interval]) -> bool:
    """Say whether a formula is real and finite in a box that may reach 0 or ∞, without those ends themselves.

    The box may give an interval to a whole part, such as a sum over the eigenvalues. That part is not looked into.
    """
    symbols = {part: part if part.is_Symbol else sp.Dummy(real=True) for part in box}
    ranges = {symbols[part]: values for part, values in box.items()}
    return all(_is_regular_operation(part, ranges) for part in subexpressions(formula.xreplace(symbols)))


def _is_regular_operation(part: sp.Expr, box: Mapping[sp.Expr, Interval]) -> bool:
    """Say whether the outermost operation of a part is real and finite on an interval that reaches 0 or ∞.

    Enclosures cannot exclude 0 there, so a root, a logarithm or a division is also accepted if SymPy knows that its
    argument is positive.
    """
    if part.is_Atom or part.is_Add or part.is_Mul:
        return True
    if (part.is_Pow or isinstance(part, sp.log)) and part.args[0].is_positive:
        return True
    # Each argument becomes a symbol with its enclosure, so that only the outermost operation is judged.
    arguments = {sp.Dummy(real=True): argument for argument in part.args if argument.free_symbols}
    operation = part.xreplace({argument: symbol for symbol, argument in arguments.items()})
    return is_defined(operation, {symbol: enclose(argument, box) for symbol, argument in arguments.items()})


def sum_on_ray(terms: Iterable[sp.Expr], start: sp.Expr) -> Interval:
    """Enclose a sum of terms in u = 1/x for all x from `start` on."""
    return reduce(Interval.plus, (_term_on_ray(term, start) for term in terms))


def _term_on_ray(term: sp.Expr, start: sp.Expr) -> Interval:
    """Enclose a term for u from 0 to 1/start, even if its factors meet as 0·∞ at u = 0, as those of u·log u do.

    Let g be the product of the factors that reach 0 or ∞. If u·g′/g ≥ 0, then |g| rises with u, so g lies between 0 and
    its value at 1/start. The other factors are enclosed directly.
    """
    box = {U: Interval.between(sp.S.Zero, 1 / start)}
    direct = enclose(term, box)
    if direct.size.is_finite():
        return direct

    enclosures = {part: enclose(part, box) for part in sp.Mul.make_args(term)}
    extreme = [part for part, values in enclosures.items() if values.has_zero or not values.size.is_finite()]
    logarithmic_slope = sp.Add(*(factor(U * slope(part, U) / part) for part in extreme))
    is_rising = not term.has(sp.sign, sp.floor) and enclose(logarithmic_slope, box).low >= 0
    if not is_rising:
        return direct if direct.low > 0 else EVERYTHING

    at_start = enclose(sp.Mul(*extreme), {U: Interval.between(1 / start, 1 / start)})
    moderate = [values for part, values in enclosures.items() if part not in extreme]
    return reduce(Interval.times, moderate, Interval.around([arb(0), *at_start]))


def is_positive_on_ray(formula: sp.Expr, variable: sp.Symbol, start: sp.Expr) -> bool:
    """Say whether a formula is proved to be positive from `start` > 0 on, wherever it is real and finite."""
    return bool(_Ray(variable, start).scaled(formula).values.low > 0)


class _Scaled(NamedTuple):
    """_Scaled says that a formula is a positive `growth`, such as √x·log x, times a number among the `values`."""

    growth: sp.Expr
    values: Interval


_UNKNOWN = _Scaled(sp.S.One, EVERYTHING)


@dataclass(frozen=True)
class _Ray:
    """A _Ray is all values of a `variable` from `start` on. Any positive formula is a valid growth on it."""

    variable: sp.Symbol
    start: sp.Expr

    @property
    def _box(self) -> dict[sp.Symbol, Interval]:
        return {self.variable: Interval.between(self.start, sp.oo)}

    def scaled(self, formula: sp.Expr) -> _Scaled:
        """Return the growth of a formula, and an enclosure of the formula over that growth."""
        if formula == self.variable:
            return _Scaled(formula, _ONE)
        if not formula.has(self.variable):
            return _Scaled(sp.S.One, enclose(formula, {}))
        if formula.is_Add:
            return self._sum([self.scaled(term) for term in formula.args])
        if formula.is_Mul:
            growths, values = zip(*map(self.scaled, formula.args), strict=True)
            return _Scaled(sp.Mul(*growths), reduce(Interval.times, values))
        if formula.is_Pow and not formula.exp.has(self.variable):
            growth, of_base = self.scaled(formula.base)
            return _Scaled(power(growth, formula.exp), range_of_operation(formula, [of_base, enclose(formula.exp, {})]))
        if isinstance(formula, sp.log):
            return self._logarithm(formula)
        return self._other_function(formula)

    def _sum(self, terms: list[_Scaled]) -> _Scaled:
        """Return a sum in units of its fastest growth."""
        growth = terms[0].growth
        for term in terms[1:]:
            if _is_growing(term.growth / growth, self.variable):
                growth = term.growth
        shares = (term.values.times(self._range_of(term.growth / growth)) for term in terms)
        return _Scaled(growth, reduce(Interval.plus, shares))

    def _range_of(self, growth: sp.Expr) -> Interval:
        return _term_on_ray(_in_reciprocal(growth, self.variable), self.start)

    def _logarithm(self, formula: sp.log) -> _Scaled:
        """Return log(g·t) as log t plus the logarithms of the factors of the growth g."""
        growth, values = self.scaled(formula.args[0])
        if not values.low > 0:
            return _UNKNOWN
        terms = [_Scaled(sp.S.One, range_of_operation(formula, [values]))]
        for part in sp.Mul.make_args(growth):
            base, exponent = part.as_base_exp()
            if not base.has(self.variable) and base.is_positive:
                terms.append(self.scaled(exponent * sp.log(base)))
            elif not exponent.has(self.variable) and enclose(base, self._box).low > 1:
                terms.append(_Scaled(sp.log(base), enclose(exponent, {})))
            else:
                return _UNKNOWN
        return self._sum(terms)

    def _other_function(self, formula: sp.Expr) -> _Scaled:
        """Return a positive function, such as an exponential, as its own growth unless it stays away from 0 and ∞."""
        arguments = []
        for argument in formula.args:
            growth, values = self.scaled(argument)
            arguments.append(values.times(self._range_of(growth)))
        values = range_of_operation(formula, arguments)
        is_moderate = values.low > 0 and values.high.is_finite()
        if formula.is_positive and not is_moderate:
            return _Scaled(formula, _ONE)
        return _Scaled(sp.S.One, values)


@lru_cache(maxsize=1024)
def _is_growing(ratio: sp.Expr, variable: sp.Symbol) -> bool:
    """Say whether a ratio of growths seems to tend to ∞. A wrong answer only makes an enclosure useless."""
    leading = asymptotics.leading(ratio.xreplace({variable: INDEX}))
    try:
        return leading is not None and leading.direction > 0
    except NoSeriesError:
        return False


@lru_cache(maxsize=1024)
def _in_reciprocal(growth: sp.Expr, variable: sp.Symbol) -> sp.Expr:
    """Write a growth in u = 1/x, with its exponentials joined into one."""
    parts = []
    exponent = sp.S.Zero
    for part in sp.Mul.make_args(growth):
        base, part_exponent = part.as_base_exp()
        if part_exponent.has(variable) and base.is_positive:
            exponent += part_exponent * sp.log(base)
        else:
            parts.append(part)
    in_reciprocal = {variable: 1 / U}
    return sp.Mul(*parts).xreplace(in_reciprocal) * sp.exp(factor(exponent.xreplace(in_reciprocal)))

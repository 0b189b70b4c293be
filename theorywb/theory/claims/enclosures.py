"""Proofs that a formula of one variable is not negative, by interval arithmetic on its whole range."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, reduce

import mpmath as mp
import sympy as sp
from flint import arb, ctx

from theorywb.algebra import asymptotics
from theorywb.algebra.exact import factor, is_zero
from theorywb.base.errors import InputError, NoAnswerError
from theorywb.base.estimate import Estimate
from theorywb.formulas.enclosure import EVERYTHING, Interval, NotRealError, enclose, is_continuous, is_defined, slope
from theorywb.formulas.symbols import INDEX, subexpressions
from theorywb.spectra.core.head import as_ball
from theorywb.theory.claims.axis import Axis
from theorywb.theory.claims.monotonicity import is_monotone
from theorywb.theory.language import ingredients
from theorywb.theory.rates.user_formulas import Law

_BITS = 400
_BOXES, _COSTLY_BOXES = 600, 150  # for a formula, and for one that needs sums over the spectrum
_STARTS = (1, 100, 10**4, 10**8, 10**16, 10**32)  # from which the ray to ∞ is tried
_LONGEST = 150  # operations in a formula that is expanded on that ray
_DERIVATIVES = 4  # that may vanish at 0
_SMALL = sp.Dummy("u", positive=True)


@dataclass
class Prover:
    """Proves that `gap` is not negative, or positive if `is_strict`. `value` gives an ingredient at a place."""

    gap: sp.Expr
    variable: sp.Symbol
    is_strict: bool
    value: Callable[[sp.Expr, sp.Expr], Estimate]
    _values: dict[tuple[sp.Expr, sp.Expr], arb] = field(default_factory=dict)

    def proves(self, span: Axis) -> bool:
        with ctx.workprec(_BITS), suppress(NoAnswerError, InputError, NotRealError):
            if span.listed:
                return all(self._covers(point, point, True) for point in span.listed)
            low = span.low if span.is_whole else self._near_zero()
            high = span.high if span.high.is_finite else self._far_out(span.low)
            if low is not None and high is not None and self._is_real_at_the_ends(span, low, high):
                return self._covers(low, max(low, high), span.is_whole)
        return False

    def _is_real_at_the_ends(self, span: Axis, low: sp.Expr, high: sp.Expr) -> bool:
        """Say whether the gap is real and finite below `low` and above `high`, where boxes do not cover it."""
        stretches = [] if span.is_whole else [(sp.S.Zero, low)]
        stretches += [] if span.high.is_finite else [(high, sp.oo)]
        return all(
            _is_regular(part, {self.variable: Interval.between(*stretch)})
            for stretch in stretches
            for part in subexpressions(self.gap)
        )

    def _is_above(self, found: Interval) -> bool:
        return bool(found.low > 0 if self.is_strict else found.low >= 0)

    def _covers(self, low: sp.Expr, high: sp.Expr, is_whole: bool) -> bool:
        pending = [(low, high)]
        for _ in range(_COSTLY_BOXES if self._parts else _BOXES):
            a, b = pending.pop()
            if not self._is_above(self._range(a, b)):
                middle = sp.Rational(mp.nstr(mp.sqrt(a) * mp.sqrt(b), 2)) if b > 16 * a > 0 else (a + b) / 2
                middle = max(a, sp.floor(middle)) if is_whole else middle
                if a == b and not self.is_strict and a < 1e6 and self._is_zero_at(a):
                    pass
                elif a == b or self._range(middle, middle).high < 0:
                    return False
                else:
                    pending += [(middle + int(is_whole), b), (a, middle)]
            if not pending:
                return True
        return False

    def _is_zero_at(self, place: sp.Expr) -> bool:
        value = self.gap.xreplace({self.variable: place})
        return not value.has(sp.nan, sp.zoo, sp.I) and is_zero(value)

    @cached_property
    def _parts(self) -> list[sp.Expr]:
        return ingredients(self.gap)

    def _range(self, a: sp.Expr, b: sp.Expr) -> Interval:
        """By the mean value theorem too, where that applies and is needed."""
        box = Interval.between(a, b)
        ranges = {self.variable: box, **{part: self._of_part(part, a, b) for part in self._parts}}
        if not is_defined(self.gap, ranges):
            return EVERYTHING
        found = enclose(self.gap, ranges)
        if self._is_above(found) or a == b or self._parts or not is_continuous(self.gap, ranges):
            return found
        rise = enclose(slope(self.gap, self.variable), {self.variable: box})
        start = a if rise.low >= 0 else b if rise.high <= 0 else (a + b) / 2
        low = self._range(start, start).plus(rise.times(Interval.between(a - start, b - start))).low
        return Interval(max(found.low, low), found.high) if found.size.is_finite() else found

    def _of_part(self, part: sp.Expr, a: sp.Expr, b: sp.Expr) -> Interval:
        """Enclose a monotone ingredient between its proved values at the two ends."""
        if a != b and not is_monotone(part, self.variable):
            raise NoAnswerError
        for end in (a, b):
            if (part, end) not in self._values:
                if (found := self.value(part, end)).error_kind != "bound":
                    raise NoAnswerError
                self._values[part, end] = as_ball(found)
        return Interval.around(self._values[part, end] for end in (a, b))

    def _near_zero(self) -> sp.Expr | None:
        """An end up to which it holds, since the first derivative in √z that is not 0 at 0 is positive that far."""
        if self._parts or self.gap.has(sp.sign, sp.floor, sp.Abs, sp.Min, sp.Max) or sp.count_ops(self.gap) > _LONGEST:
            return None
        expr = self.gap.xreplace({self.variable: _SMALL**2})
        for _ in range(_DERIVATIVES + 1):
            for end in (sp.S.One, sp.Rational(1, 10), sp.Rational(1, 1000)):
                if self._is_above(enclose(expr, {_SMALL: Interval.between(sp.S.Zero, end)})):
                    return end**2
            if (start := expr.xreplace({_SMALL: sp.S.Zero})).has(sp.nan, sp.zoo) or not is_zero(start):
                return None
            expr = slope(expr, _SMALL)
        return None

    def _far_out(self, low: sp.Expr) -> sp.Expr | None:
        """A start from which it holds: its terms, over its leading term, add up to something positive on that ray."""
        if self._parts or sp.count_ops(self.gap) > _LONGEST:
            return None
        found = asymptotics.leading(self.gap.xreplace({self.variable: INDEX}))
        scale = Law(asymptotics.Leading(sp.S.One, found.exponent)).formula(self.variable) if found else sp.S.One
        forms = (self.gap, sp.expand_mul(_in_exponentials(self.gap)))
        expansions = [
            [factor(sp.powsimp(term / scale).xreplace({self.variable: 1 / _SMALL})) for term in terms]
            for terms in ([forms[0]], sp.Add.make_args(forms[0]), sp.Add.make_args(forms[1]))
        ]
        for start in (max(low, sp.Integer(start)) for start in _STARTS):
            sums = (reduce(Interval.plus, (_on_ray(term, start) for term in terms)) for terms in expansions)
            if (start > 1 or not scale.has(sp.log)) and any(total.low > 0 for total in sums):
                return start if start > 2 or not scale.has(sp.log) else sp.Integer(100)
        return None


def _is_regular(part: sp.Expr, box: dict[sp.Symbol, Interval]) -> bool:
    """Say whether the outermost operation of a part is real and finite on a stretch that reaches 0 or ∞.

    Enclosures cannot exclude 0 there, so a root, a logarithm or a division is also accepted if SymPy knows that its
    argument is positive.
    """
    if part.is_Atom or part.is_Add or part.is_Mul:
        return True
    if (part.is_Pow or isinstance(part, sp.log)) and part.args[0].is_positive:
        return True
    arguments = {sp.Dummy(real=True): argument for argument in part.args if argument.free_symbols}
    alone = part.xreplace({argument: name for name, argument in arguments.items()})
    return is_defined(alone, {name: enclose(argument, box) for name, argument in arguments.items()})


def _in_exponentials(expr: sp.Expr) -> sp.Expr:
    """With the growing factor of each hyperbolic function apart, and out of its logarithm."""
    expr = expr.replace(sp.tanh, lambda t: 1 - 2 / (sp.exp(2 * t) + 1))
    for function, sign in ((sp.cosh, 1), (sp.sinh, -1)):
        expr = expr.replace(function, lambda t, sign=sign: sp.exp(t) * (1 + sign * sp.exp(-2 * t)) / 2)
    return expr.replace(sp.log, lambda argument: sp.expand_log(sp.log(sp.factor_terms(argument))))


def _on_ray(term: sp.Expr, start: sp.Expr) -> Interval:
    """For u from 0 to 1/start. Factors that meet as 0·∞ lie between 0 and their last value, if their size rises."""
    box = {_SMALL: Interval.between(sp.S.Zero, 1 / start)}
    if (direct := enclose(term, box)).size.is_finite():
        return direct
    ranges = {part: enclose(part, box) for part in sp.Mul.make_args(term)}
    extreme = [part for part, own in ranges.items() if own.has_zero or not own.size.is_finite()]
    rise = sp.Add(*(factor(_SMALL * slope(part, _SMALL) / part) for part in extreme))
    if term.has(sp.sign, sp.floor) or not enclose(rise, box).low >= 0:
        return direct if direct.low > 0 else EVERYTHING
    last = enclose(sp.Mul(*extreme), {_SMALL: Interval.between(1 / start, 1 / start)})
    others = (own for part, own in ranges.items() if part not in extreme)
    return reduce(Interval.times, others, Interval.around([arb(0), *last]))

"""What the leading terms say of an identity or an inequality at an end of a range, where it cannot be evaluated."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import sympy as sp
from flint import arb, ctx

from theorywb.algebra.asymptotics import LOG
from theorywb.algebra.series import NoSeriesError
from theorywb.base.estimate import Estimate
from theorywb.formulas.enclosure import BITS, Interval, NotRealError, enclose
from theorywb.formulas.evaluate import balls
from theorywb.formulas.exponents import substituted
from theorywb.formulas.symbols import INDEX, N, Values, Z
from theorywb.spectra.core.head import as_ball
from theorywb.theory.claims.comparison import Comparer
from theorywb.theory.claims.laws import ERRORS_APART, WIDEST_CONSTANT, LeadingTerms, has_logarithm, sure_constant
from theorywb.theory.claims.refinement import Margin, Margins, short_text
from theorywb.theory.claims.statement import Statement
from theorywb.theory.claims.verdicts import Judgement, Refuted, Witness
from theorywb.theory.rates.user_formulas import Law

# Beyond the last point that was evaluated, the laws are tried at 10^e, where e grows by this factor up to this size.
_EXPONENT_GROWTH = 1.1
_LARGEST_EXPONENT = 10**6
_LARGEST_SURE_EXPONENT = 25  # interval arithmetic evaluates exp only to about 1e30, so it excludes nothing beyond
_LAW_SLACK = 0.02  # the relative amount by which an ingredient may stray from its law out there


@dataclass(frozen=True)
class Tendency:
    """The sign of the gap between the sides near an end: 1 if the claim is true there, −1 if not, 0 if they tie.

    A tie that `is_only_of_logarithms` says little, since the ratio of the sides may still tend to 0 or ∞.
    """

    sign: int
    is_fitted: bool = False
    is_only_of_logarithms: bool = False


@dataclass(frozen=True)
class End:
    """A claim as one `symbol` tends to an `end` of its range, with its other variables at the values in `fixed`."""

    comparer: Comparer
    symbol: sp.Symbol
    end: sp.Expr
    fixed: Values

    @property
    def _variable(self) -> sp.Symbol:
        """The variable that tends to ∞ in the rewritten claim."""
        return self.symbol if self.symbol in (N, Z, INDEX) else N

    @cached_property
    def _approach(self) -> sp.Expr:
        """The symbol as a formula in that variable."""
        if self.end.is_infinite:
            return sp.sign(self.end) * self._variable
        inwards = 1 if self.comparer.values.get(self.symbol, 1) > self.end else -1
        return self.end + inwards / self._variable

    @cached_property
    def _claim(self) -> Statement | None:
        """The claim in that variable, or None if it depends on the symbol in a way that no formula shows."""
        comparer = self.comparer
        question = comparer.instances.general.question
        if self._approach == self.symbol:
            return comparer.stated.mapped(lambda side: substituted(side, self.fixed))
        if self.symbol in comparer.instances.problem_parameters:
            claim = Comparer(comparer.stated, comparer.instances, comparer.values).claim
            if claim.ingredients:
                return None
        elif comparer.claim.has_quantities and self.symbol in question.setting.parameters:
            return None
        else:
            claim = comparer.reduced
        return claim.mapped(lambda side: substituted(side, {**self.fixed, self.symbol: self._approach}))

    @cached_property
    def _terms(self) -> LeadingTerms:
        values = {symbol: value for symbol, value in self.comparer.values.items() if symbol != self.symbol}
        afresh = self.comparer.afresh and self.symbol not in self.comparer.instances.problem_parameters
        return LeadingTerms(self.comparer.instances, self._variable, values, afresh)

    @cached_property
    def _ratio(self) -> Law | None:
        """The law of the side that should be the larger, over the other."""
        if self._claim is None or 0 in self._claim.ordered:
            return None
        smaller, larger = self._claim.ordered
        return self._terms.law(larger / smaller)

    @cached_property
    def _sign_of_sides(self) -> int:
        """1 or −1 if the side that should be the smaller ends with that sign, and 0 if that is not known."""
        assert self._claim
        smaller = self._claim.ordered[0]
        if smaller.is_positive or smaller.is_negative:
            return 1 if smaller.is_positive else -1
        law = self._terms.law(smaller)
        if law is None:
            return 0
        constant = sure_constant(replace(law, error=0.0) if law.is_fitted and not smaller.is_Add else law)
        return int(sp.sign(constant or 0))

    @cached_property
    def tendency(self) -> Tendency | None:
        """Compare the sides by their difference, their ratio or its logarithm. None if no law decides."""
        if self._claim is None:
            return None
        gap = self._terms.law(self._claim.gap)
        constant = sure_constant(gap) if gap and not gap.is_fitted else None
        if constant:
            return Tendency(int(sp.sign(constant)))
        try:
            by_ratio = self._by_ratio() or self._by_logarithms()
        except NoSeriesError:
            by_ratio = None
        if by_ratio or gap is None:
            return by_ratio
        if gap.leading.coefficient == 0:
            return Tendency(0, gap.is_fitted)
        constant = sure_constant(gap)
        return Tendency(int(sp.sign(constant)), gap.is_fitted) if constant else None

    def _by_ratio(self) -> Tendency | None:
        law = self._ratio
        if law is None or not self._sign_of_sides:
            return None
        constant = sure_constant(law)
        if not constant:
            return None
        if constant < 0 or law.leading.direction < 0:
            return Tendency(-self._sign_of_sides, law.is_fitted)
        if law.leading.direction > 0:
            return Tendency(self._sign_of_sides, law.is_fitted)
        if abs(constant - 1) > ERRORS_APART * law.error * max(constant, 1) + 1e-25:
            return Tendency(self._sign_of_sides * int(sp.sign(constant - 1)), law.is_fitted)
        return Tendency(0, law.is_fitted) if law.error < WIDEST_CONSTANT else None

    def _by_logarithms(self) -> Tendency | None:
        """This serves for eigenvalues of which only the logarithm has a law."""
        assert self._claim
        smaller, larger = self._claim.ordered
        if not (has_logarithm(smaller) and has_logarithm(larger)):
            return None
        law = self._terms.law(sp.expand_log(sp.log(larger) - sp.log(smaller), force=True))
        if law is None:
            return None
        constant = sure_constant(law)
        return None if constant is None else Tendency(int(sp.sign(constant)), law.is_fitted, constant == 0)

    @property
    def contradicts(self) -> bool:
        """Whether the leading terms are against the claim. Those of a fit may be wrong, and never refute it."""
        if self.tendency is None:
            return False
        return self.tendency.sign != 0 if self.comparer.stated.relation == "==" else self.tendency.sign < 0

    def refute(self) -> None:
        """Raise Refuted, if derived leading terms contradict the claim. The problem must be valid at these values."""
        if not self.contradicts or self.tendency is None or self.tendency.is_fitted:
            return None
        assert self._claim
        instances = self.comparer.instances
        if self.comparer.uses_general_forms:
            afresh = replace(self, comparer=replace(self.comparer, afresh=True))
            if afresh.tendency is not None:
                return afresh.refute()
        terms = [self._terms.term(side) for side in (self._claim.left, self._claim.right)]
        instead = None
        if self._approach == self.symbol:
            instead = LeadingTerms(instances, self._variable, {}).term(self._claim.left)
        else:
            inverse = self.symbol * sp.sign(self.end) if self.end.is_infinite else 1 / abs(self.symbol - self.end)
            terms = [term and term.xreplace({self._variable: inverse}) for term in terms]
        witness = Witness.of({**self.comparer.values, **self.fixed, self.symbol: self.end}, terms[0], terms[1], instead)
        where = f"for large {self.symbol}" if self.end == sp.oo else f"as {self.symbol} → {short_text(self.end)}"
        basis = "the leading terms of the logarithms of its sides" if None in terms else "the leading terms"
        raise Refuted(Judgement("refuted", f"It fails {where}, by {basis}.", witness))

    @property
    def margins(self) -> Margins:
        """The margin in the limit, for a search over a parameter to follow."""
        return {} if self._ratio is None or self._sign_of_sides != 1 else margins_of_ratio(self._ratio)

    def failure_beyond(self, last: sp.Expr, known: Mapping[sp.Expr, Estimate], is_falling: bool) -> float | None:
        """Look between the last place that was evaluated and ∞ for a failure, and return its power of ten.

        A claim can be true up to 1e12 and in the limit, yet false in between. Each ingredient is taken to lie between
        its law, and its law scaled to match its `known` value at the last place. If the margin still `is_falling`, its
        minimum lies out there, and a place counts unless the laws exclude a failure at it.
        """
        gap = self.comparer.reduced.gap
        point = {**self.comparer.values, **self.fixed}
        exponent = math.log10(max(int(last), 10))
        with ctx.workprec(4 * BITS):
            predictions = {part: self._prediction(part, last, value) for part, value in known.items()}
            if not all(predictions.values()):
                return exponent if is_falling else None
            box = {symbol: Interval.between(value, value) for symbol, value in point.items()}
            while (exponent := exponent * _EXPONENT_GROWTH) < _LARGEST_EXPONENT:
                place = (arb(10) ** arb(exponent)).mid().floor()
                box[self.symbol] = Interval.around([place])
                box |= {part: prediction.at(place) for part, prediction in predictions.items() if prediction}
                try:
                    predicted = enclose(gap, box)
                except NotRealError:
                    return exponent
                may_fail = is_falling and exponent < _LARGEST_SURE_EXPONENT and predicted.low < 0
                if predicted.high < 0 or may_fail:
                    return exponent
        return None

    def _prediction(self, part: sp.Expr, last: sp.Expr, value: Estimate) -> _Prediction | None:
        part = substituted(part, self.fixed)
        for is_logarithm in (False, True):
            if law := self._terms.law(sp.log(part) if is_logarithm else part):
                formula = law.formula(self.symbol)
                if formula.free_symbols <= {self.symbol} and formula != 0:
                    observed = as_ball(value).log() if is_logarithm else as_ball(value)
                    scale = observed / balls(formula, {self.symbol: balls(last)})
                    return _Prediction(
                        formula, self.symbol, scale.union(1) * arb(1, _LAW_SLACK + law.error), is_logarithm
                    )
        return None


@dataclass(frozen=True)
class _Prediction:
    """An ingredient, or its logarithm, lies within `scale` times a formula."""

    formula: sp.Expr
    symbol: sp.Symbol
    scale: arb
    is_logarithm: bool

    def at(self, place: arb) -> Interval:
        law = Interval.around([balls(self.formula, {self.symbol: place})])
        predicted = law.times(Interval.around([self.scale]))
        return enclose(sp.exp(self.symbol), {self.symbol: predicted}) if self.is_logarithm else predicted


def margins_of_ratio(law: Law) -> Margins:
    """For the ratio of a larger to a smaller side: the power with which it grows, or the logarithm of its limit."""
    if law.leading.exponent:
        power = law.leading.exponent.get(LOG, sp.S.Zero)
        is_plain = law.leading.is_power_law and power.is_number and power != 0
        return {"power in the limit": Margin(float(power), 1e-12 + law.error * law.is_fitted)} if is_plain else {}
    constant = sure_constant(law)
    if not constant or constant < 0:
        return {}
    return {"limit": Margin(float(sp.log(constant)), 1e-25 + ERRORS_APART * law.error)}

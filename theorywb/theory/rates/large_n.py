"""The leading term of any quantity of one learning curve."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import sympy as sp

from theorywb.algebra.orders import Order
from theorywb.base.errors import MissingError, NoAnswerError
from theorywb.formulas.symbols import N, Values
from theorywb.model.inputs.variance import LargestVariance
from theorywb.spectra.core.growth import Basis, Growth, Theorem
from theorywb.spectra.exact.special_values import may_be_valid, vanishing_factors, where_zero
from theorywb.theory.growth.search import find_growth
from theorywb.theory.language import as_typed, in_n
from theorywb.theory.quantities.catalogue import QUANTITIES
from theorywb.theory.quantities.formulas import LogdetFormula
from theorywb.theory.quantities.leading_terms import DecayLaw, RidgeLaw
from theorywb.theory.quantities.record import Quantity
from theorywb.theory.question import Question
from theorywb.theory.rates.closing import CLOSING, bounds_close
from theorywb.theory.rates.gain_growth import worst_case_growth
from theorywb.theory.rates.growth import quantity_terms
from theorywb.theory.rates.results import Rate
from theorywb.theory.rates.ridge_laws import RidgeLaws
from theorywb.theory.rates.smoothness import BY_COUNT
from theorywb.theory.rates.user_formulas import Laws
from theorywb.theory.settling.search import Settled, Settling
from theorywb.theory.user_formulas.closed import in_terms_of_logdet
from theorywb.theory.user_formulas.convergence import converges
from theorywb.writing.printers import plain


@dataclass(frozen=True)
class LargeN:
    """`notes` collects the regimes that were found, and `reasons` why a quantity has no rate."""

    question: Question
    method: str = "auto"
    notes: list[str] = field(default_factory=list)
    reasons: dict[str, str] = field(default_factory=dict)
    _known: dict[str, Rate] = field(default_factory=dict)

    @property
    def values(self) -> Values:
        return self.question.sample_values

    @cached_property
    def growth(self) -> Growth:
        return find_growth(self.question.subject.source, self.method)

    @cached_property
    def gain_growth(self) -> Growth:
        try:
            return worst_case_growth(self.question.subject.source, self.question.setting.noise)
        except NoAnswerError as refusal:
            return Growth([], (str(refusal),), "none")

    @cached_property
    def closes(self) -> bool:
        """Whether the local bounds meet the others at large n."""
        problem, is_plain = self.question.subject.source.problem, self.question.setting.is_plain
        return bool(is_plain and problem and self.growth.terms and bounds_close(problem, self._order))

    @property
    def largest_variance(self) -> LargestVariance | None:
        return self.question.subject.source.largest_variance

    @property
    def has_finite_rank(self) -> bool:
        """Whether D grows like log z. The growth must be known."""
        return self._order == Order(logs=sp.S.One)

    @property
    def _order(self) -> Order:
        return self.growth.leading(self.values)[1]

    def rate(self, name: str) -> Rate:
        if name not in self._known:
            try:
                self._known[name] = self._rate(name)
            except MissingError as error:
                self._known[name], self.reasons[name] = self._no_rate(name), str(error)
        return self._known[name]

    def _no_rate(self, name: str) -> Rate:
        return Rate(None, None, "none", self.question.kind_of(name))

    def _rate(self, name: str) -> Rate:
        """Apply the rule that the quantity's record has for this setting. Raises MissingError, with the reason."""
        setting = self.question.setting
        defined = self.question.language.defined
        if name in defined:
            self._require_convergence(name)
            return self._of_formula(name, in_n(defined[name], setting))

        quantity = QUANTITIES[name]
        quantity.require_truth(self.question.target)
        reason = quantity.why_not(setting.noise, setting.ridge)
        if reason:
            raise MissingError(reason)

        if setting.is_plain and (quantity.formula or quantity.limit):
            return self._in_plain_setting(quantity)
        if quantity.law:
            return self._of_law(name, quantity.law)
        if quantity.formula:
            return self._of_formula(name, sp.Function(name, real=True)(N))
        raise MissingError("Its rate is known only for a constant noise variance above 0.")

    def _in_plain_setting(self, quantity: Quantity) -> Rate:
        """Return the rate of the quantity's formula in D, or of the one that has the same leading term."""
        growth = self.gain_growth if quantity.is_worst_case else self.growth
        if not growth.terms:
            return self._no_rate(quantity.name)
        if quantity.formula:
            return self._of_form(quantity, quantity.formula, growth)
        form = quantity.limit(self) if quantity.limit else None
        if form is None:
            return self._no_rate(quantity.name)
        theorem = growth.theorem + CLOSING if form.by_closing else growth.theorem
        theorem = replace(theorem, is_proved=theorem.is_proved and form.is_proved)
        return self._of_form(quantity, form.formula, replace(growth, theorem=theorem))

    def _require_convergence(self, name: str) -> None:
        """Raise MissingError unless every sum in a user's definition is known to converge."""
        language = self.question.language
        for total in sorted(language.sums_in(language.definitions[name]), key=str):
            verdict = converges(in_n(total, self.question.setting), self, trust_fits=True)
            if verdict is False:
                raise MissingError(f"It has no rate, because {plain(as_typed(total))} diverges.")
            if verdict is None:
                raise MissingError(f"It has no rate, because {plain(as_typed(total))} is not known to converge.")

    @cached_property
    def _exceptions(self) -> list[sp.Expr]:
        """Formulas in the parameters at whose zeros the problem may be valid, while D has another leading term."""
        source = self.question.subject.source
        if not source.sample_values or not self.growth.terms:
            return []
        factors = sp.ordered(vanishing_factors(self.growth.leading(self.values)[0]))
        vanishing = [part for part in factors if any(may_be_valid(source, point) for point in where_zero(part) or ())]
        return list(self.growth.exceptions) or vanishing

    @cached_property
    def _settling(self) -> Settling:
        return Settling(self.question.subject, self.question.setting.noise, self.growth)

    def _of_form(self, quantity: Quantity, formula: LogdetFormula, growth: Growth) -> Rate:
        name = quantity.name
        terms = quantity_terms(formula, growth, self.question.setting.noise, self.question.subject.sample_values)
        each = [growth.rounded(coefficient) * order.at(N) for coefficient, order in terms]
        expansion = sp.Add(*each) if growth.complete and quantity.formula else None
        settle = None if quantity.is_worst_case else partial(self._settling.settled, name, each[0])
        return self._supported_by(growth.theorem, name, each[0], growth.basis, growth.printed_error, expansion, settle)

    def _supported_by(
        self,
        theorem: Theorem,
        name: str,
        leading: sp.Expr,
        basis: Basis,
        relative_error: float | None,
        expansion: sp.Expr | None = None,
        settle: Callable[[], Settled] | None = None,
    ) -> Rate:
        """Make the rate of a quantity. It is proved only if it was derived, and from a theorem that is proved."""
        self.notes.extend(f"The rates need not hold where {plain(formula)} = 0." for formula in self._exceptions)
        is_proved = theorem.is_proved and basis == "derived" and not self._exceptions
        kind = self.question.kind_of(name)
        return Rate(leading, expansion, basis, kind, relative_error, theorem.sentence, settle, is_proved=is_proved)

    def _of_formula(self, name: str, expr: sp.Expr) -> Rate:
        if (law := Laws(self).of(expr)) is None:
            raise MissingError("No leading term follows from the laws of its ingredients.")
        if law.leading.coefficient == 0 and in_terms_of_logdet(expr, self.question.setting) != 0:
            raise MissingError("The leading terms of its ingredients cancel, and the next are not known.")
        scale, theorem = (
            Growth([], relative_error=law.error),
            replace(self.growth.theorem + BY_COUNT, is_proved=law.is_proved),
        )
        basis: Basis = "fitted" if law.is_fitted else "derived"
        return self._supported_by(theorem, name, scale.rounded(law.formula(N), N), basis, scale.printed_error)

    @cached_property
    def _ridge_laws(self) -> RidgeLaws:
        return RidgeLaws(self.question, self.growth)

    def _of_law(self, name: str, law: RidgeLaw | DecayLaw) -> Rate:
        if not self.growth.terms:
            return self._no_rate(name)
        cases = self._ridge_laws.cases(law)
        self.notes.extend(words for case in cases for words in case.words if words)
        scale, is_fitted = Growth([], relative_error=max(c.error for c in cases)), any(c.is_fitted for c in cases)
        pieces = [(sp.Add(*(scale.rounded(term, N) for term in case.terms)), case.condition) for case in cases]
        leading = sp.Piecewise(*pieces)  # which is a plain formula if its one case has no condition
        theorem = sum((case.theorem for case in cases), start=self.growth.theorem)
        basis = "fitted" if is_fitted else self.growth.basis
        return self._supported_by(theorem, name, leading, basis, scale.printed_error)

"""The leading term at large n of any quantity of one learning curve.

Every rate starts from the growth of D(z) = Σ log(1 + zλ_k). A quantity then takes one of three routes, which its record
in `quantities.catalogue` and the setting decide. The setting is *plain* if the ridge equals a constant noise variance
s > 0, so that the learner is the Bayesian one and z = n/s.

1. In the plain setting, most quantities are a formula in D, or have the leading term of one. `logdet_terms` expands it.
   The effective dimension takes this route for any constant ridge above 0, since it does not depend on the noise.
2. A quantity of ridge regression has a law for any ridge and noise, which `ridge_laws` applies.
3. A user's own quantity, or a formula in D with a noise that depends on n, goes to `user_formulas`.

Under test inputs of another distribution, D says nothing of the named quantities, and all of them go to `shifted`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import sympy as sp
from sympy.core.function import AppliedUndef

from theorywb.algebra.orders import Order
from theorywb.base.errors import MissingError, NoAnswerError
from theorywb.formulas.symbols import N, Values
from theorywb.model.inputs.variance import LargestVariance
from theorywb.spectra.core.growth import Basis, Growth, Theorem
from theorywb.theory.growth.search import find_growth
from theorywb.theory.language import as_typed, in_n, ingredients
from theorywb.theory.quantities.catalogue import QUANTITIES
from theorywb.theory.quantities.formulas import INFINITE_DIMENSION, LogdetFormula
from theorywb.theory.quantities.leading_terms import DecayLaw, RidgeLaw
from theorywb.theory.quantities.record import Quantity
from theorywb.theory.question import Question
from theorywb.theory.rates.closing import CLOSING, bounds_close
from theorywb.theory.rates.exceptions import exceptions_to
from theorywb.theory.rates.gain_growth import worst_case_growth
from theorywb.theory.rates.logdet_terms import quantity_terms
from theorywb.theory.rates.records import LongRun, Rate, rounding_for
from theorywb.theory.rates.ridge_laws import RidgeAsymptotics
from theorywb.theory.rates.shifted.comparable import is_same_everywhere
from theorywb.theory.rates.shifted.quantities import FROM_VARIANCE, ShiftedRates, why_no_rate
from theorywb.theory.rates.smoothness.law import BY_COUNT
from theorywb.theory.rates.user_formulas import LawFinder
from theorywb.theory.settling.search import Settled, Settling
from theorywb.theory.user_formulas.closed import in_terms_of_logdet
from theorywb.theory.user_formulas.convergence import converges
from theorywb.writing.printers import plain


@dataclass(frozen=True)
class LargeN:
    """A LargeN finds the rates of one question, each at most once, and keeps what it learns on the way.

    It also serves as the `LimitFacts` that the quantities' records consult.

    Attributes
    ----------
    question
        The problem, the setting and the target. Its parameters may be symbolic.
    method
        How the growth of D is found: "exact" derives it, "numeric" fits it, and "auto" fits it if it must.
    notes
        Sentences for the user on the regimes that were found so far. They may repeat.
    reasons
        Why a quantity that was asked for has no rate, by its name. There is no entry if the growth of D is unknown, or
        if the quantity's rule for its limit does not apply: the growth and the record have their own notes on that.
    """

    question: Question
    method: str = "auto"
    notes: list[str] = field(default_factory=list)
    reasons: dict[str, str] = field(default_factory=dict)
    _rates: dict[str, Rate] = field(default_factory=dict)

    def rate(self, name: str) -> Rate:
        """Return the rate of a built-in quantity or of the user's own. If there is none, its `leading` is None."""
        if name not in self._rates:
            try:
                self._rates[name] = self._find_rate(name)
            except MissingError as error:
                self._rates[name] = self._no_rate(name)
                self.reasons[name] = str(error)
        return self._rates[name]

    @property
    def values(self) -> Values:
        """The sample values of the parameters, at which orders with symbolic exponents are compared."""
        return self.question.sample_values

    @cached_property
    def growth(self) -> Growth:
        """The growth of D. It has no terms if no law was found, and no exceptions that the assumptions rule out."""
        growth = find_growth(self.question.subject.source, self.method)
        exceptions = [formula for formula in growth.exceptions if not self.question.assumed.excludes_zero(formula)]
        return replace(growth, exceptions=tuple(exceptions))

    @cached_property
    def gain_growth(self) -> Growth:
        """The growth of twice the worst-case information gain. If no law applies, it has no terms but a note."""
        try:
            return worst_case_growth(self.question.subject.source, self.question.setting.noise)
        except NoAnswerError as refusal:
            return Growth([], notes=(str(refusal),), basis="none")

    @cached_property
    def closes(self) -> bool:
        """Whether the bounds on both sides of the error and the risk are known to have the same leading terms."""
        problem = self.question.subject.source.problem
        if not (self.question.setting.is_plain and problem and self.growth.terms):
            return False
        return bounds_close(problem, self._logdet_order)

    @property
    def largest_variance(self) -> LargestVariance | None:
        return self.question.subject.source.largest_variance

    @property
    def has_finite_rank(self) -> bool:
        """Whether D grows like log z, as it does just for a finite rank. The growth must be known."""
        return self._logdet_order == Order(logs=sp.S.One)

    @property
    def _logdet_order(self) -> Order:
        _, order = self.growth.leading(self.values)
        return order

    def _find_rate(self, name: str) -> Rate:
        """Send a quantity down its route. Raises MissingError, with the reason, if that gives no rate."""
        setting = self.question.setting
        defined = self.question.language.defined
        if name in defined:
            self._require_convergence(name)
            return self._rate_from_ingredients(name, in_n(defined[name], setting))

        quantity = QUANTITIES[name]
        quantity.require_truth(self.question.target)
        reason = quantity.why_not(setting.noise, setting.ridge)
        if reason:
            raise MissingError(reason)
        if self.question.test:
            return self._rate_under_test(quantity)

        if setting.is_plain and (quantity.formula or quantity.limit):
            return self._rate_in_plain_setting(quantity)
        if quantity.for_any_ridge and setting.ridge is not None:
            return self._rate_at_given_ridge(quantity, setting.ridge)
        if quantity.law:
            return self._rate_from_ridge_law(name, quantity.law)
        if quantity.formula:  # it is treated as if the user had typed its name
            return self._rate_from_ingredients(name, sp.Function(name, real=True)(N))
        raise MissingError("The rate is known only if the noise variance is positive and does not depend on n.")

    def _rate_at_given_ridge(self, quantity: Quantity, ridge: sp.Expr) -> Rate:
        """Return the rate of the effective dimension, which is a formula in D at z = n/ρ whatever the noise is."""
        if ridge == 0:
            return self._rate_of_rank(quantity.name)
        if not ridge.has(N):
            return self._rate_in_plain_setting(quantity)
        try:
            return self._rate_from_ingredients(quantity.name, sp.Function(quantity.name, real=True)(N))
        except MissingError:
            # The parameters may decide whether z grows, as for the ridge n^a. The law then states its condition.
            assert quantity.law
            return self._rate_from_ridge_law(quantity.name, quantity.law)

    def _rate_of_rank(self, name: str) -> Rate:
        """Return the rate of the effective dimension without a ridge. It is the rank, which is the C of D ~ C log z."""
        if self.question.subject.source.rank is None:
            raise MissingError(INFINITE_DIMENSION)
        if not (self.growth.terms and self.has_finite_rank):
            return self._no_rate(name)
        rank, _ = self.growth.leading(self.values)
        return self._new_rate(name, rank, self.growth.theorem, self.growth.basis, self.growth.printed_error)

    # Under test inputs

    @cached_property
    def _training(self) -> LargeN:
        """The rates of the same question without its test inputs."""
        return LargeN(replace(self.question, test=None), self.method, self.notes)

    @cached_property
    def shifted(self) -> ShiftedRates | None:
        """The rates under the test inputs; None if there are none, or a symmetry gives them the training error."""
        test = self.question.test
        if test is None or is_same_everywhere(test):
            return None
        return ShiftedRates(self.question, lambda: self.growth)

    @property
    def long_run(self) -> LongRun | None:
        """Whether the error under the test inputs tends to 0; None without test inputs."""
        if self.question.test is None:
            return None
        setting = self.question.setting
        if not setting.is_matched:
            return LongRun(None)
        long_run = self.shifted.long_run if self.shifted else LongRun(True)
        if long_run.tends_to_zero and not setting.is_plain:  # a noise that grows with n may keep the error up
            return LongRun(None)
        return long_run

    def _rate_under_test(self, quantity: Quantity) -> Rate:
        if quantity.name not in FROM_VARIANCE:
            raise MissingError(why_no_rate(quantity))
        if self.shifted is None:
            return self._rate_as_in_training(quantity)
        if self.method == "numeric":
            raise MissingError("Under test inputs a rate is only derived, and never fitted. Use --method auto.")
        rate = self.shifted.rate(quantity)
        self.notes.extend(self.shifted.notes)
        self._note_exceptions()
        return rate

    def _rate_as_in_training(self, quantity: Quantity) -> Rate:
        rate = self._training.rate(quantity.name)
        if rate.leading is None:
            reason = self._training.reasons.get(quantity.name) or " ".join(self._training.growth.notes)
            is_growth_known = bool(self._training.growth.terms) and quantity.name not in self._training.reasons
            raise MissingError("The leading term is not known for this problem." if is_growth_known else reason)
        self.notes.append("By symmetry, the error at every test input is the same as under the training inputs.")
        return rate

    # Route 1: a formula in D

    def _rate_in_plain_setting(self, quantity: Quantity) -> Rate:
        """Return the rate of the quantity's formula in D, or of the one that has the same leading term."""
        growth = self.gain_growth if quantity.is_worst_case else self.growth
        if not growth.terms:
            return self._no_rate(quantity.name)
        if quantity.formula:
            return self._rate_of_logdet_formula(quantity, quantity.formula, growth)

        form = quantity.limit(self) if quantity.limit else None
        if form is None:
            return self._no_rate(quantity.name)
        theorem = growth.theorem + CLOSING if form.by_closing else growth.theorem
        theorem = replace(theorem, is_proved=theorem.is_proved and form.is_proved)
        return self._rate_of_logdet_formula(quantity, form.formula, replace(growth, theorem=theorem))

    def _rate_of_logdet_formula(self, quantity: Quantity, formula: LogdetFormula, growth: Growth) -> Rate:
        """Expand a formula in D at large n.

        The later terms are given only if D has them, and the formula is the quantity itself and not just its limit.
        Where the leading term settles is searched for only on demand, and not for the worst-case gain, which the sums
        over this spectrum do not give.
        """
        orders = quantity_terms(formula, growth, self.question.setting.ridge, self.question.subject.sample_values)
        terms = [growth.rounded(constant) * order.at(N) for constant, order in orders]
        leading = terms[0]
        expansion = sp.Add(*terms) if growth.complete and quantity.formula else None
        settle = None if quantity.is_worst_case else partial(self._settling.settled, quantity.name, leading)
        return self._new_rate(
            quantity.name, leading, growth.theorem, growth.basis, growth.printed_error, expansion, settle
        )

    @cached_property
    def _settling(self) -> Settling:
        return Settling(self.question.subject, self.question.setting.ridge, self.growth)

    # Route 2: a law of ridge regression

    def _rate_from_ridge_law(self, name: str, law: RidgeLaw | DecayLaw) -> Rate:
        """Apply a quantity's law, and note its regimes. Its leading term has cases if the parameters decide those."""
        if not self.growth.terms:
            return self._no_rate(name)
        cases = self._ridge_asymptotics.cases(law)
        for case in cases:
            self.notes.extend(note for note in case.notes if note)

        rounding = rounding_for(max(case.error for case in cases))
        pieces = []
        for case in cases:
            formula = sp.Add(*(rounding.rounded(term, N) for term in case.terms))
            pieces.append((formula, case.condition))
        leading = sp.Piecewise(*pieces)  # which is a plain formula if its one case has no condition

        theorem = sum((case.theorem for case in cases), start=self.growth.theorem)
        basis = "fitted" if any(case.is_fitted for case in cases) else self.growth.basis
        return self._new_rate(name, leading, theorem, basis, rounding.printed_error)

    @cached_property
    def _ridge_asymptotics(self) -> RidgeAsymptotics:
        return RidgeAsymptotics(self.question, self.growth)

    # Route 3: any formula in the users' language

    def _require_convergence(self, name: str) -> None:
        """Raise MissingError unless every sum in a user's definition is known to converge, even one that cancels."""
        language = self.question.language
        for total in sorted(language.sums_in(language.definitions[name]), key=str):
            verdict = converges(in_n(total, self.question.setting), self, trust_fits=True)
            if verdict is False:
                raise MissingError(f"The definition contains {plain(as_typed(total))}, which diverges.")
            if verdict is None:
                raise MissingError(f"The definition contains {plain(as_typed(total))}, which is not known to converge.")

    def _rate_from_ingredients(self, name: str, expr: sp.Expr) -> Rate:
        """Return the rate of a formula from the laws of its ingredients. It is 0 only if the formula is exactly 0."""
        law = LawFinder(self).law_of(expr)
        if law is None:
            self._require_rates_under_test(expr)
            raise MissingError(
                "No leading term could be derived from the asymptotic formulas for the sums and quantities in the "
                "definition."
            )
        if law.leading.coefficient == 0 and in_terms_of_logdet(expr, self.question.setting, self.question.test) != 0:
            raise MissingError(
                "The leading terms of the sums and quantities in the definition cancel, and their next terms are not "
                "known."
            )
        rounding = rounding_for(law.error)
        theorem = replace(self._theorem_behind(expr), is_proved=law.is_proved)
        basis: Basis = "fitted" if law.is_fitted else "derived"
        return self._new_rate(name, rounding.rounded(law.formula(N), N), theorem, basis, rounding.printed_error)

    def _require_rates_under_test(self, expr: sp.Expr) -> None:
        """Raise MissingError if the test inputs leave a named quantity in a formula without a rate."""
        for name in sorted(quantity.name for quantity in expr.atoms(AppliedUndef)):
            if self.question.test and name in self.reasons:
                raise MissingError(f"The definition contains {name}, which has no rate. {self.reasons[name]}")

    def _theorem_behind(self, expr: sp.Expr) -> Theorem:
        """Return the results on which the law of a user's formula rests."""
        if self.shifted is None:
            return self.growth.theorem + BY_COUNT
        of_ingredients = Theorem("The leading term follows from those of the quantities in the definition.")
        if all(isinstance(part, AppliedUndef) for part in ingredients(expr)):
            return of_ingredients
        return of_ingredients + self.growth.theorem + BY_COUNT

    # What the routes share

    def _no_rate(self, name: str) -> Rate:
        return Rate(leading=None, expansion=None, basis="none", kind=self.question.kind_of(name))

    def _new_rate(
        self,
        name: str,
        leading: sp.Expr,
        theorem: Theorem,
        basis: Basis,
        relative_error: float | None,
        expansion: sp.Expr | None = None,
        settle: Callable[[], Settled] | None = None,
    ) -> Rate:
        """Make the Rate of a quantity, and note the values of the parameters at which it may fail.

        It is proved only if there are no such values, and it was derived from a theorem that is proved.
        """
        self._note_exceptions()
        is_proved = theorem.is_proved and basis == "derived" and not self.exceptions
        kind = self.question.kind_of(name)
        return Rate(leading, expansion, basis, kind, relative_error, theorem.sentence, settle, is_proved=is_proved)

    def _note_exceptions(self) -> None:
        self.notes.extend(f"The rates need not hold where {plain(formula)} = 0." for formula in self.exceptions)

    @cached_property
    def exceptions(self) -> list[sp.Expr]:
        """Formulas in the parameters at whose zeros the problem may be valid, while a rate has another leading term."""
        source = self.question.subject.source
        if not source.sample_values:  # so the growth need not be found
            return []
        if self.shifted:
            return self.shifted.exceptions
        return exceptions_to(self.growth, source, self.values, self.question.assumed)

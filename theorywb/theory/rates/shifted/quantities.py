"""The rates of the named quantities under test inputs, from the law of V(z), the mean of the posterior variance.

V takes the place of D′ in the formulas of the quantities that carry over. `mse_lc` and `mse_uc` are V at an argument
whose ratio to n/s tends to 1, so they have the leading term of `mse_lower`.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import sympy as sp

from theorywb.algebra.orders import Order, UndecidedSignError
from theorywb.base.errors import MissingError
from theorywb.formulas.exponents import power
from theorywb.formulas.symbols import N
from theorywb.spectra.core.growth import Growth, Theorem
from theorywb.theory.quantities.formulas import mse_lower
from theorywb.theory.quantities.record import Quantity
from theorywb.theory.question import Question
from theorywb.theory.rates.exceptions import exceptions_to
from theorywb.theory.rates.leading_terms import leading_in, leading_term
from theorywb.theory.rates.records import LongRun, Rate, in_words, rounding_for
from theorywb.theory.rates.shifted.choose import LawInCase, laws_by_case
from theorywb.theory.rates.shifted.law import ErrorLaw
from theorywb.writing.sentences import say

# The quantities whose leading terms follow from that of V.
FROM_VARIANCE = ("mse_lower", "gibbs_squared_lower", "mse_lc", "mse_uc", "mse")

_TRUE_ERROR = Theorem(
    "The true error has the same leading term as its lower bound, because the number of observations that inform the "
    "prediction at each test input grows without bound.",
    is_proved=True,
)
_NO_TRUE_ERROR = (
    "For this problem the true error is not known to have the leading term of mse_lower, which therefore gives only a "
    "lower bound on its rate."
)


def why_no_rate(quantity: Quantity) -> str:
    """Say why a quantity that is not one of FROM_VARIANCE has no rate under test inputs."""
    if quantity.under_test is None:
        return quantity.why_not_under_test
    return "Its leading term is known only if the test inputs are distributed as the training inputs are."


@dataclass(frozen=True)
class ShiftedRates:
    """ShiftedRates give the rates of a `question` that has test inputs. `training_growth` gives the growth of its D."""

    question: Question
    training_growth: Callable[[], Growth]

    @cached_property
    def cases(self) -> list[LawInCase]:
        return laws_by_case(self.question, self.training_growth)

    @property
    def _laws(self) -> list[ErrorLaw]:
        return [case.law for case in self.cases if case.law is not None]

    @property
    def long_run(self) -> LongRun:
        """Whether the error tends to 0, and for which values of the parameters it does not."""
        verdicts = {case.tends_to_zero for case in self.cases}
        stalled = [case.condition for case in self.cases if case.tends_to_zero is False]
        is_for_all_values = len(self.cases) > 1 or not self.cases[0].conditions
        return LongRun(verdicts.pop() if len(verdicts) == 1 and is_for_all_values else None, sp.Or(*stalled))

    @property
    def notes(self) -> list[str]:
        """What was read from the problem, and why any case of the parameters has no rate."""
        notes = [note for law in self._laws for note in law.notes]
        if self._laws:
            for case in self.cases:
                if case.refusal and case.conditions:
                    notes.append(say("There is no rate if {}. {}", in_words(case.condition), str(case.refusal)))
                elif case.refusal:
                    notes.append(str(case.refusal))
        return notes

    @cached_property
    def exceptions(self) -> list[sp.Expr]:
        """Formulas in the kernel's parameters, at whose zeros it may be valid and yet lack the kink of the law."""
        source = self.question.subject.source
        exceptions = []
        for kink in (kink for law in self._laws for kink in law.kinks):
            strength, _ = sp.factor_terms(kink.terms[0].coefficient).as_independent(*kink.space.symbols, as_Add=False)
            of_kink = Growth([(strength, Order(kink.exponent))])
            exceptions += exceptions_to(of_kink, source, self.question.sample_values, self.question.assumed)
        return list(dict.fromkeys(exceptions))

    def rate(self, quantity: Quantity) -> Rate:
        """Return the rate of one of the quantities FROM_VARIANCE, or raise MissingError."""
        self._require_growing_z(quantity)
        is_true_error = quantity.between is not None
        usable = self._laws_with_conditions(is_true_error)
        laws = [law for law, _ in usable]
        terms = [(self._leading_term(quantity, law), condition) for law, condition in usable]
        # SymPy would merge the conditions of equal terms into a normal form, whose length grows exponentially.
        leading = sp.Piecewise(*terms, evaluate=len(terms) == 1)
        theorem = sum((law.theorem for law in laws), start=laws[0].theorem)
        if is_true_error and any(law.order != Order() for law in laws):
            theorem += _TRUE_ERROR
        relative_error = max(rounding_for(law.relative_error).printed_error or 0.0 for law in laws) or None
        is_proved = theorem.is_proved and not self.exceptions and not relative_error
        sentence = replace(theorem, is_proved=is_proved).sentence
        kind = self.question.kind_of(quantity.name)
        return Rate(leading, None, "derived", kind, relative_error, sentence, is_proved=is_proved)

    def _laws_with_conditions(self, is_true_error: bool) -> list[tuple[ErrorLaw, sp.Basic]]:
        """Return each law that serves a quantity, with its condition. Raises MissingError if there is none."""
        if not self._laws:
            raise MissingError(str(self.cases[0].refusal))
        usable = [(case.law, case.condition) for case in self.cases if case.law is not None]
        if is_true_error:
            usable = [(law, condition) for law, condition in usable if law.holds_for_true_error]
        if not usable:
            raise MissingError(_NO_TRUE_ERROR)
        return usable

    def _require_growing_z(self, quantity: Quantity) -> None:
        """Raise MissingError unless the quantity follows from V at z = n/s, and that tends to ∞ like a power of n."""
        setting = self.question.setting
        if setting.is_plain:
            return
        if quantity.formula is not None:
            z = leading_in(N / setting.noise)
            with suppress(UndecidedSignError):
                if z is not None and z.is_power_law and z.direction > 0:
                    return
            raise MissingError(
                "Under test inputs, the rate is known only if n over the noise variance grows like a power of n."
            )
        raise MissingError(
            "Under test inputs, the rate is known only if the noise variance is positive and does not depend on n."
        )

    def _leading_term(self, quantity: Quantity, law: ErrorLaw) -> sp.Expr:
        """Put V in place of D′ in a quantity's formula. To the first order, a factor of log z in V is a constant."""
        if law.constant == 0:
            return sp.S.Zero
        noise = self.question.setting.noise
        exponent = law.order.power

        def derivative_of_power(z: sp.Expr, derivative: int) -> sp.Expr:
            return sp.ff(exponent, derivative - 1) * power(z, exponent) / z ** (derivative - 1)

        # The formula is a multiple of n^exponent, so its value at n = s gives that multiple.
        s = sp.Dummy(positive=True)
        multiple = sp.factor_terms((quantity.formula or mse_lower)(derivative_of_power, s, s)).xreplace({s: noise})
        logarithms = Order(logs=law.order.logs, log_logs=law.order.log_logs)
        if noise.has(N):
            term = leading_term(multiple * law.order.at(N / noise))
        else:
            term = multiple * power(noise, -exponent) * N**exponent * logarithms.at(N)
        return rounding_for(law.relative_error).rounded(law.constant * term, N)

"""The leading term of any quantity of one learning curve."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import sympy as sp

from theorywb.algebra.orders import Order
from theorywb.base.errors import InputError, MissingError, NoAnswerError
from theorywb.formulas.symbols import N, Values
from theorywb.output.curves import Kind
from theorywb.spectra.core.growth import Basis, Growth, Theorem
from theorywb.spectra.exact.special_values import may_be_valid, vanishing_factors, where_zero
from theorywb.theory.curves.curve import KINDS, NOISE_FREE, TRUTH_KINDS, why_not
from theorywb.theory.curves.learning import GAIN_KINDS
from theorywb.theory.curves.quantities import QUANTITIES, Quantity, limiting_forms
from theorywb.theory.growth.search import find_growth
from theorywb.theory.language import TRUE_QUANTITIES, in_n, written
from theorywb.theory.question import Question
from theorywb.theory.rates.closing import CLOSING, bounds_close
from theorywb.theory.rates.gain_growth import worst_case_growth
from theorywb.theory.rates.growth import quantity_terms
from theorywb.theory.rates.results import Rate
from theorywb.theory.rates.ridge_laws import RidgeLaws
from theorywb.theory.rates.smoothness import BY_COUNT
from theorywb.theory.rates.user_formulas import Laws
from theorywb.theory.settling.search import Settled, Settling
from theorywb.theory.user_formulas.closed import reduced
from theorywb.theory.user_formulas.convergence import converges
from theorywb.writing.printers import plain

RATE_KINDS: dict[str, Kind] = {**KINDS, **dict.fromkeys(TRUE_QUANTITIES, "value")}
_LOCAL = ("mse_upper_local", "mse_upper", "risk_lower", *TRUE_QUANTITIES)
_BY_LARGEST_VARIANCE = ("mse_upper_leave_one_out", "mse_upper_projection", "mse_upper")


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
    def _order(self) -> Order:
        return self.growth.leading(self.values)[1]

    def rate(self, name: str) -> Rate:
        if name not in self._known:
            try:
                self._known[name] = self._rate(name)
            except MissingError as error:
                self._known[name], self.reasons[name] = Rate(None, None, "none", self._kind(name)), str(error)
        return self._known[name]

    def _kind(self, name: str) -> Kind:
        return self.question.kind_of(name, RATE_KINDS.get(name, "value"))

    def _rate(self, name: str) -> Rate:
        setting, defined = self.question.setting, self.question.language.defined
        if name in defined:
            self._require_convergence(name)
            return self._of_formula(name, in_n(defined[name], setting))
        if name in TRUTH_KINDS and self.question.target is None:
            raise InputError(f'{name} needs a true function, as in --truth "sin(x)".')
        if reason := why_not(name, setting.is_matched, setting.noise != 0):
            raise MissingError(reason)
        if name in (*TRUTH_KINDS, NOISE_FREE, "ridge") or name == "mse_lc" and not setting.is_plain:
            return self._of_learner(name)
        if not setting.is_plain:
            if name not in QUANTITIES:
                raise MissingError("Its rate is known only for a constant noise variance above 0.")
            return self._of_formula(name, sp.Function(name, real=True)(N))
        if name in GAIN_KINDS:
            return self._of_form(name, QUANTITIES["information"], self.gain_growth, None)
        if name in QUANTITIES or not self.growth.terms:
            return self._of_form(name, QUANTITIES.get(name), self.growth, self._settling)
        closes, largest = name in _LOCAL and self.closes, self.question.subject.source.largest_variance
        form = limiting_forms(largest and largest.value, self._order == Order(logs=sp.S.One), closes)[name]
        theorem = self.growth.theorem + CLOSING if closes else self.growth.theorem
        if not closes and name in _BY_LARGEST_VARIANCE:
            # Where the local bound is not known to close, it may still be the least of the upper bounds.
            is_proved = theorem.is_proved and bool(largest and largest.is_proved) and name != "mse_upper"
            theorem = replace(theorem, is_proved=is_proved)
        return self._of_form(name, form, replace(self.growth, theorem=theorem), self._settling)

    def _require_convergence(self, name: str) -> None:
        """Raise MissingError unless every sum in a user's definition is known to converge."""
        language = self.question.language
        for total in sorted(language.sums_in(language.definitions[name]), key=str):
            verdict = converges(in_n(total, self.question.setting), self, trust_fits=True)
            if verdict is False:
                raise MissingError(f"It has no rate, because {plain(written(total))} diverges.")
            if verdict is None:
                raise MissingError(f"It has no rate, because {plain(written(total))} is not known to converge.")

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

    def _of_form(self, name: str, form: Quantity | None, growth: Growth, settling: Settling | None) -> Rate:
        if not growth.terms or form is None:
            return Rate(None, None, "none", self._kind(name))
        terms = quantity_terms(form, growth, self.question.setting.noise, self.question.subject.sample_values)
        each = [growth.rounded(coefficient) * order.of(N) for coefficient, order in terms]
        expansion = sp.Add(*each) if growth.complete and name in QUANTITIES else None
        settle = partial(settling.of, name, each[0]) if settling else None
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
        kind = self._kind(name)
        return Rate(leading, expansion, basis, kind, relative_error, theorem.sentence, settle, is_proved=is_proved)

    def _of_formula(self, name: str, expr: sp.Expr) -> Rate:
        if (law := Laws(self).of(expr)) is None:
            raise MissingError("No leading term follows from the laws of its ingredients.")
        if law.leading.coefficient == 0 and reduced(expr, self.question.setting) != 0:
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

    def _of_learner(self, name: str) -> Rate:
        if not self.growth.terms:
            return Rate(None, None, "none", self._kind(name))
        cases = self._ridge_laws.cases(name)
        self.notes.extend(words for case in cases for words in case.words if words)
        scale, is_fitted = Growth([], relative_error=max(c.error for c in cases)), any(c.is_fitted for c in cases)
        pieces = [(sp.Add(*(scale.rounded(term, N) for term in case.terms)), case.condition) for case in cases]
        leading = sp.Piecewise(*pieces)  # which is a plain formula if its one case has no condition
        theorem = sum((case.theorem for case in cases), start=self.growth.theorem)
        basis = "fitted" if is_fitted else self.growth.basis
        return self._supported_by(theorem, name, leading, basis, scale.printed_error)

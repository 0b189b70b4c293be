"""Judging a claim about the limit of large n, z or k, from the leading terms of its sides."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import sympy as sp

from theorywb.algebra.asymptotics import LOG
from theorywb.algebra.exact import is_zero, with_related_logs
from theorywb.algebra.orders import compare_orders, highest_order
from theorywb.algebra.series import NoSeriesError
from theorywb.base.errors import NoAnswerError
from theorywb.formulas.exponents import released
from theorywb.formulas.symbols import N, Values, subexpressions
from theorywb.theory.claims.ends import margins_of_ratio
from theorywb.theory.claims.instances import Instances
from theorywb.theory.claims.laws import ERRORS_APART, WIDEST_CONSTANT, LeadingTerms, deciding_formulas, has_logarithm
from theorywb.theory.claims.parameters import SOLVER, ParameterSearch, usual_values
from theorywb.theory.claims.ranges import problem_formulas, support_lengths
from theorywb.theory.claims.refinement import Margins, UnsearchableError
from theorywb.theory.claims.statement import Statement
from theorywb.theory.claims.verdicts import Judgement, Refuted, Witness
from theorywb.theory.rates.user_formulas import Law


class Outcome(NamedTuple):
    """Whether the leading terms agree with a claim, or None if that is not known; and the law that decides it."""

    is_true: bool | None
    law: Law | None = None


def judge_limit(claim: Statement, instances: Instances, is_provable: bool = True) -> Judgement:
    """Judge a claim with ~, Theta, O, o or Omega, for every value of its parameters."""
    try:
        return _Limit(claim, instances, is_provable).judged()
    except Refuted as refuted:
        return refuted.judgement
    except NoAnswerError as error:
        return Judgement("undecided", str(error))


@dataclass
class _Limit:
    claim: Statement
    instances: Instances
    is_provable: bool
    _laws: list[Law] = field(default_factory=list)  # those that confirmed the claim, one for each set of values

    @property
    def _variable(self) -> sp.Symbol:
        return self.claim.variable or N

    def judged(self) -> Judgement:
        """A law for symbolic parameters needs checking only at exceptional values. Any other claim is searched."""
        usual = usual_values(self.claim, self.instances)
        is_true, law = self._general
        reaches = dict.fromkeys(usual, SOLVER)
        derived = deciding_formulas(self.claim, LeadingTerms(self.instances, self._variable, {})) if usual else []
        search = ParameterSearch(self.claim, self.instances, usual, reaches, self._examine, derived=derived)
        is_general = False
        if is_true and law and not self._has_untested_exceptions(usual):
            is_general = True
            self._laws.append(law)
            search.check_exceptional_values()
        else:
            search.run()

        if search.obstacles:
            return Judgement("undecided", search.obstacles[0])
        if usual and not is_general:
            count = len(self._laws)
            return Judgement("holds", f"The leading terms agree with it, at {count} sets of values of the parameters.")
        return self._confirmed()

    def _confirmed(self) -> Judgement:
        is_exact = self.claim.relation != "~" or all(map(_is_one, self._laws))
        are_proved = all(law.is_proved and not law.is_fitted for law in self._laws)
        if any(law.is_fitted for law in self._laws):
            basis = "a fit to the eigenvalues"
        else:
            basis = "closed forms and proved laws" if are_proved else "laws that are checked against the eigenvalues"
        error = max(law.error for law in self._laws)
        within = f", within {error:.1g}" if error and self.claim.relation == "~" else ""
        evidence = f"The leading terms as {self._variable} → ∞ agree with it{within}, by {basis}."
        return Judgement("proved" if are_proved and is_exact and self.is_provable else "holds", evidence)

    @cached_property
    def _general(self) -> Outcome:
        """The outcome with the parameters left as symbols."""
        return _outcome(self.claim, LeadingTerms(self.instances, self._variable, {}))

    def _has_untested_exceptions(self, usual: Values) -> bool:
        """Say whether a coefficient such as a − b can vanish on a whole curve, which no list of trials covers."""
        lengths = {side * length for length in support_lengths(self.instances) for side in (1, -1)}
        for formula in (*self.claim.ordered, *problem_formulas(self.instances)):
            for part in subexpressions(formula):
                joins_parameters = part.is_Add and len(part.free_symbols) > 1 and part.free_symbols <= usual.keys()
                if joins_parameters and not part.is_nonzero and part not in lengths:
                    return True
        return False

    def _examine(self, values: Values, afresh: bool) -> Margins:
        """Judge the claim at one set of values. For an inequality of orders, the margin is the difference of powers."""
        if afresh:
            self.instances.valid_at(values)  # says so if the values are invalid, or past a limit
        terms = LeadingTerms(self.instances, self._variable, values, afresh)
        is_true, law = _outcome(self.claim, terms) if values else self._general
        if is_true is False and values and not afresh and self.instances.general.question.subject.sample_values:
            return self._examine(values, afresh=True)
        if is_true is False and law and law.is_fitted:
            raise UnsearchableError("A rate that was fitted to the eigenvalues is against it, but cannot refute it.")
        if is_true is False:
            self.instances.valid_at(values)
            instead = LeadingTerms(self.instances, self._variable, {}).term(self.claim.left)
            sides = terms.term(self.claim.left), terms.term(self.claim.right)
            witness = Witness.of({self._variable: sp.oo, **values}, *sides, instead)
            raise Refuted(Judgement("refuted", f"The leading terms as {self._variable} → ∞ contradict it.", witness))
        if is_true is None or law is None:
            reasons = " ".join(dict.fromkeys(self.instances.general.reasons.values()))
            raise UnsearchableError(f"The leading terms are not known well enough to say. {reasons}".strip())
        self._laws.append(law)
        is_about_ratio = terms.law(self.claim.left / self.claim.right) is not None
        if self.claim.relation not in ("O", "o", "Omega") or not law.leading.exponent or not is_about_ratio:
            return {}
        larger_over_smaller = law.leading if self.claim.relation == "Omega" else law.leading**sp.S.NegativeOne
        return margins_of_ratio(Law(larger_over_smaller, law.error, is_fitted=law.is_fitted))


def _outcome(claim: Statement, terms: LeadingTerms) -> Outcome:
    """Judge a claim by the ratio of its sides, or failing that by their logarithms."""
    if claim.right == 0:
        return Outcome(False)
    law = terms.law(claim.left / claim.right)
    try:
        return Outcome(_by_ratio(claim.relation, law), law) if law else _by_logarithms(claim, terms)
    except NoSeriesError:  # it depends on the parameters
        return Outcome(None, law)


def _by_ratio(relation: str, law: Law) -> bool | None:
    """Judge a relation from the law of its left side over its right. O and o are about absolute values."""
    direction = law.leading.direction
    constant = released(law.leading.coefficient)
    is_upper_bound = relation in ("O", "o")
    orders = law.leading.exponent
    if law.is_fitted and orders and compare_orders(highest_order(orders), LOG) < 0 and relation != "O":
        return None  # a fit does not settle a power of the logarithm
    if constant == 0:  # the ratio is only known to be of a lower order than its scale
        return None if direction > 0 else is_upper_bound
    if is_upper_bound and (direction < 0 or (direction == 0 and relation == "O")):
        return True  # this stays true if the constant is 0, since the ratio is then smaller still
    if is_upper_bound:
        return False if constant.is_nonzero else None
    return _is_bounded_below(relation, law)


def _is_bounded_below(relation: str, law: Law) -> bool | None:
    """Judge Omega, Theta or ~. Each needs a ratio that stays above a positive constant, and the last two no more."""
    direction = law.leading.direction
    constant = released(law.leading.coefficient)
    if constant.is_negative or direction < 0:
        return False
    if direction > 0 and relation != "Omega":
        return False if constant.is_nonzero else None
    if relation == "~":
        return _tends_to_one(law)
    return True if constant.is_positive else None


def _tends_to_one(law: Law) -> bool | None:
    if _is_one(law):
        return True
    constant = released(law.leading.coefficient)
    if not constant.is_number:
        return None
    miss = abs((constant - 1).evalf(30, maxn=2000))
    has_no_sure_digit = miss.is_Float and miss._prec < 2
    if miss > ERRORS_APART * law.error * max(abs(constant.evalf()), 1) and not has_no_sure_digit:
        return False
    return True if law.error < WIDEST_CONSTANT else None


def _is_one(law: Law) -> bool:
    constant = released(law.leading.coefficient)
    return not law.error and is_zero(with_related_logs(constant) - 1)


def _by_logarithms(claim: Statement, terms: LeadingTerms) -> Outcome:
    """Judge a claim about eigenvalues of which only the logarithm has a law."""
    left, right = (-side if side.could_extract_minus_sign() else side for side in (claim.left, claim.right))
    if not (has_logarithm(left) and has_logarithm(right)):
        return Outcome(None)
    law = terms.law(sp.expand_log(sp.log(left) - sp.log(right), force=True))
    if law is None or law.leading.direction <= 0 or ERRORS_APART * law.error >= 1:
        return Outcome(None)
    constant = law.leading.coefficient
    if constant.is_negative:
        return Outcome(claim.relation in ("O", "o"), law)
    has_one_sign = (left == claim.left) == (right == claim.right)
    return Outcome(claim.relation == "Omega" and has_one_sign, law) if constant.is_positive else Outcome(None)

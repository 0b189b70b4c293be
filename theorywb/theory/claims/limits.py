"""Judging a claim about the limit of large n, z or k, from the leading terms of its sides.

Each such claim is about the ratio r = left/right:

    left ~ right              r tends to 1
    left == Theta(right)      r stays between two positive constants
    left == Omega(right)      r stays above a positive constant
    left == O(right)          |r| stays bounded
    left == o(right)          r tends to 0

So the law of r (see `leading_terms`) decides it. If that law is known for symbolic parameters, it covers them all at
once, but for exceptional values. Otherwise the parameters are searched, with a law at each of their values.

Without a closed form, a law is at best checked numerically. `upper_orders` can still prove O and o from a bound.

The `direction` of a leading term is 1, −1 or 0 as it tends to ∞, to 0 or to a constant. `released` only turns the
fractions that are hidden from SymPy in exponents back into plain ones.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import sympy as sp
from sympy.functions.elementary.trigonometric import TrigonometricFunction

from theorywb.algebra.asymptotics import LOG
from theorywb.algebra.exact import is_zero, with_related_logs
from theorywb.algebra.orders import compare_orders, highest_order
from theorywb.algebra.regions import assumed_region
from theorywb.algebra.series import NoSeriesError
from theorywb.base.errors import NoAnswerError
from theorywb.formulas.exponents import released
from theorywb.formulas.symbols import INDEX, N, Values, Z, subexpressions
from theorywb.theory.claims.comparison import Comparer
from theorywb.theory.claims.ends import margins_of_ratio
from theorywb.theory.claims.instances import Instances
from theorywb.theory.claims.leading_terms import (
    ERRORS_APART,
    WIDEST_CONSTANT,
    LeadingTerms,
    TermsInCell,
    as_decimal,
    deciding_formulas,
    is_lost_to_cancellation,
    log_of_ratio,
)
from theorywb.theory.claims.margins import Margins
from theorywb.theory.claims.parameters import SOLVER_STEPS, ParameterSearch, usual_values
from theorywb.theory.claims.real_sides import RealSides
from theorywb.theory.claims.records import Judgement, Witness
from theorywb.theory.claims.statement import Statement
from theorywb.theory.claims.upper_orders import prove_upper_order
from theorywb.theory.claims.valid_ranges import problem_formulas, support_lengths
from theorywb.theory.claims.verdicts import Refuted, UnsearchableError
from theorywb.theory.rates.user_formulas import FormulaLaw


class LimitOutcome(NamedTuple):
    """A LimitOutcome says whether a claim `is_true` by the leading terms, or None if they do not tell.

    `law` is that of the ratio of the sides, or of its logarithm. It is None if neither was found or needed.
    """

    is_true: bool | None
    law: FormulaLaw | None = None


def judge_limit(claim: Statement, instances: Instances, is_provable: bool = True) -> Judgement:
    """Judge a claim with ~, Theta, O, o or Omega, for every value of its parameters.

    It can be proved only if `is_provable`, which needs each of its sums to be known to converge.
    """
    if _changes_between_whole_numbers(claim):
        return Judgement(
            "undecided",
            "The claim has a periodic function or a step whose behaviour between the whole values of z is not covered "
            "by the leading terms.",
        )

    judgement = _judge_by_laws_or_bounds(claim, instances, is_provable)
    comparer = Comparer(claim, instances, usual_values(claim, instances))
    if judgement.verdict == "proved" and not RealSides(comparer, {}).are_proved():
        return Judgement(
            "undecided",
            "The leading terms satisfy the claim, but its sides could not be shown to be real and finite in the limit. "
            "If they are so only for some values of a parameter, state those with --assume.",
        )
    return judgement


def _judge_by_laws_or_bounds(claim: Statement, instances: Instances, is_provable: bool) -> Judgement:
    # The laws of a closed form are quick and sharp. Those of any other spectrum are slow, and are seldom proved.
    by_laws = None
    if instances.general.question.subject.source.is_exact:
        by_laws = _judge_by_laws(claim, instances, is_provable)
        if by_laws.verdict in ("proved", "refuted"):
            return by_laws
    evidence = prove_upper_order(claim, instances) if is_provable else None
    if evidence:
        return Judgement("proved", evidence)
    return _judge_by_laws(claim, instances, is_provable) if by_laws is None else by_laws


def _changes_between_whole_numbers(claim: Statement) -> bool:
    """Say whether a claim about a real z has a part that simplifies for a whole z: cos(πz), (−1)^z or floor(z).

    Leading terms are found for a whole number in place of the variable, so they would miss what such a part does.
    """
    sides = sp.Tuple(claim.left, claim.right)
    if any(part.exp.has(Z) and part.base.is_negative for part in sides.atoms(sp.Pow)):
        return True
    for part in sides.atoms(TrigonometricFunction, sp.sinc, sp.floor):
        if part.has(Z):
            argument = sp.expand_mul(part.args[0].xreplace({Z: INDEX}))
            period = sp.S.One if isinstance(part, sp.floor) else sp.pi
            if any(term.has(INDEX) and (term / period).is_rational for term in sp.Add.make_args(argument)):
                return True
    return False


def _judge_by_laws(claim: Statement, instances: Instances, is_provable: bool) -> Judgement:
    try:
        return _LimitJudge(claim, instances, is_provable).judge()
    except Refuted as refuted:
        return refuted.judgement
    except NoAnswerError as error:
        return Judgement("undecided", str(error))


@dataclass
class _LimitJudge:
    """A _LimitJudge does the work of `judge_limit`, whose arguments it holds."""

    claim: Statement
    instances: Instances
    is_provable: bool
    # There is one for each set of values at which the claim is true.
    _confirming_laws: list[FormulaLaw] = field(default_factory=list)

    @property
    def _variable(self) -> sp.Symbol:
        return self.claim.variable or N

    @property
    def _general_terms(self) -> LeadingTerms:
        return LeadingTerms(self.instances, self._variable, {})

    @cached_property
    def _general_outcome(self) -> LimitOutcome:
        """The outcome with the parameters left as symbols."""
        return _outcome(self.claim, self._general_terms)

    def judge(self) -> Judgement:
        """Return the judgement, or raise Refuted."""
        usual = usual_values(self.claim, self.instances)
        general_laws = self._laws_that_confirm()
        search = ParameterSearch(
            self.claim,
            self.instances,
            usual,
            step_plans=dict.fromkeys(usual, SOLVER_STEPS),
            examine=self._examine,
            deciding_formulas=deciding_formulas(self.claim, self._general_terms) if usual else [],
        )

        is_true_in_general = False
        if general_laws and not self._has_curve_of_exceptions(usual):
            is_true_in_general = True
            self._confirming_laws += general_laws
            search.check_exceptional_values()
        else:
            search.run()

        if search.obstacles:
            return Judgement("undecided", search.obstacles[0])
        if usual and not is_true_in_general:  # finitely many values prove nothing
            count = len(self._confirming_laws)
            return Judgement(
                "holds",
                f"The leading terms as {self._variable} → ∞ satisfy the claim at each of the {count} sets of "
                "parameter values that were tried.",
            )
        return self._confirmation()

    def _laws_that_confirm(self) -> list[FormulaLaw]:
        """Return a law that confirms the claim in general, or one for each cell of the assumed values, or else none."""
        outcomes = [self._general_outcome]
        if self._general_outcome.is_true is None and self.instances.assumed:
            cells = self.instances.assumed.around(usual_values(self.claim, self.instances)).cells or []
            outcomes = [
                _outcome(self.claim, TermsInCell(self.instances, self._variable, cell.values)) for cell in cells
            ]
        laws = [law for is_true, law in outcomes if is_true and law]
        return laws if len(laws) == len(outcomes) else []

    def _has_curve_of_exceptions(self, usual: Values) -> bool:
        """Say whether a coefficient such as a − b can vanish on a whole curve, which no list of trials covers.

        The length b − a of the inputs' range does not count, since the problem is not valid where that vanishes.
        """
        harmless = set()
        for length in support_lengths(self.instances):
            harmless |= {length, -length}
        for formula in (*self.claim.ordered_sides, *problem_formulas(self.instances)):
            for part in subexpressions(formula):
                joins_parameters = part.is_Add and len(part.free_symbols) > 1 and part.free_symbols <= usual.keys()
                may_vanish = joins_parameters and not part.is_nonzero and part not in harmless
                if may_vanish and not self.instances.assumed.excludes_zero(part):
                    return True
        return False

    def _confirmation(self) -> Judgement:
        """Return the judgement on a claim that the laws confirm for all values of its parameters."""
        evidence = self._evidence()
        if self.claim.relation == "~" and not all(map(_has_constant_one, self._confirming_laws)):
            return Judgement("holds", f"{evidence} Their constants were compared only numerically.")
        if not self._are_laws_proved:
            return Judgement("holds", evidence)  # a law is fitted, or only checked against the eigenvalues
        if not self.is_provable:
            return Judgement("holds", f"{evidence} However, a sum in the claim is not known to converge.")
        return Judgement("proved", evidence)

    @property
    def _are_laws_proved(self) -> bool:
        return all(law.is_proved and not law.is_fitted for law in self._confirming_laws)

    def _evidence(self) -> str:
        """Say that the leading terms satisfy the claim, for ~ to what error, and where those terms come from."""
        if any(law.is_fitted for law in self._confirming_laws):
            basis = "a fit to the computed eigenvalues"
        elif self._are_laws_proved:
            basis = "closed forms and proved asymptotic formulas"
        else:
            basis = "asymptotic formulas that are derived, but that theorywb has not proved"
        error = max(law.error for law in self._confirming_laws)
        within = f", to a relative error of {error:.1g}" if error and self.claim.relation == "~" else ""
        return (
            f"The leading terms of the two sides as {self._variable} → ∞ satisfy the claim{within}. "
            f"These terms follow from {basis}."
        )

    def _examine(self, values: Values, afresh: bool) -> Margins:
        """Judge the claim at one set of values of its parameters, and return its margins if it is true there.

        Raises Refuted if it is false, and UnsearchableError if that cannot be told. With `afresh`, the problem is
        solved again at these values, and its general laws are not used.
        """
        if afresh:
            self.instances.valid_at(values)  # raises if the values are invalid, or past a limit
        terms = LeadingTerms(self.instances, self._variable, values, afresh)
        is_true, law = _outcome(self.claim, terms) if values else self._general_outcome

        if is_true is False:
            if values and not afresh and self.instances.has_symbolic_spectrum:
                return self._examine(values, afresh=True)  # the general law may be wrong at just these values
            if law and law.is_fitted:
                raise UnsearchableError(
                    "A rate that was fitted to the computed eigenvalues contradicts the claim, but a fit is an "
                    "extrapolation and cannot refute it."
                )
            self.instances.valid_at(values)  # invalid values are no counterexample
            raise Refuted(self._refutation(terms))
        if is_true is None or law is None:
            reasons = " ".join(dict.fromkeys(self.instances.general.reasons.values()))
            raise UnsearchableError(
                f"The leading terms of the two sides are not known well enough to decide the claim. {reasons}".strip()
            )

        self._confirming_laws.append(law)
        return self._margins(law, terms)

    def _refutation(self, terms: LeadingTerms) -> Judgement:
        """Return the judgement on a claim that these leading terms contradict. Its witness shows them."""
        general_left = self._general_terms.term(self.claim.left)
        left = terms.term(self.claim.left)
        right = terms.term(self.claim.right)
        witness = Witness.of({self._variable: sp.oo, **terms.values}, left, right, general_left)
        return Judgement(
            "refuted", f"The leading terms of the two sides as {self._variable} → ∞ contradict the claim.", witness
        )

    def _margins(self, law: FormulaLaw, terms: LeadingTerms) -> Margins:
        """Return how far a true claim with O, o or Omega is from failing: the difference of the powers of its sides.

        The search follows that difference, to find values of the parameters at which it vanishes.
        """
        is_law_of_ratio = terms.law(self.claim.left / self.claim.right) is not None  # and not of its logarithm
        if self.claim.relation not in ("O", "o", "Omega") or not law.leading.exponent or not is_law_of_ratio:
            return {}
        larger_over_smaller = law.leading if self.claim.relation == "Omega" else law.leading**sp.S.NegativeOne
        return margins_of_ratio(FormulaLaw(larger_over_smaller, law.error, is_fitted=law.is_fitted))


def _outcome(claim: Statement, terms: LeadingTerms) -> LimitOutcome:
    """Judge a claim by the law of the ratio of its sides, or failing that by the law of the ratio's logarithm."""
    if claim.right == 0:
        return LimitOutcome(False)  # there is no ratio, so none of the definitions is met
    ratio = terms.law(claim.left / claim.right)
    try:
        if ratio is None:
            return _outcome_by_logarithms(claim, terms)
        return LimitOutcome(_is_true_of_ratio(claim.relation, ratio), ratio)
    except NoSeriesError:  # whether the ratio grows depends on the parameters
        return LimitOutcome(None, ratio)


def _is_true_of_ratio(relation: str, ratio: FormulaLaw) -> bool | None:
    """Judge a relation from the law of its left side over its right. None means that the law does not tell."""
    direction = ratio.leading.direction
    is_upper_bound = relation in ("O", "o")

    scales = ratio.leading.exponent
    if ratio.is_fitted and scales:
        is_slower_than_any_power = compare_orders(highest_order(scales), LOG) < 0
        if is_slower_than_any_power and relation != "O":
            return None  # a fit does not settle a power of the logarithm

    if released(ratio.leading.coefficient) == 0:  # the ratio is only known to be of a lower order than the law's
        if direction > 0:
            return None  # below a growing order it may do anything
        return is_upper_bound  # it tends to 0

    if is_upper_bound:
        return _is_true_upper_bound(relation, ratio)
    return _is_true_lower_bound(relation, ratio)


def _is_true_upper_bound(relation: str, ratio: FormulaLaw) -> bool | None:
    """Judge O or o. They are about absolute values, so the sign of the ratio's constant does not matter."""
    # These two stay true if a symbolic constant happens to be 0, since the ratio is then smaller still.
    if ratio.leading.direction < 0:
        return True
    if ratio.leading.direction == 0 and relation == "O":
        return True
    # The ratio is too large, unless its constant is 0.
    return False if released(ratio.leading.coefficient).is_nonzero else None


def _is_true_lower_bound(relation: str, ratio: FormulaLaw) -> bool | None:
    """Judge Omega, Theta or ~. The ratio must stay above a positive constant, and but for Omega stay bounded."""
    direction = ratio.leading.direction
    constant = released(ratio.leading.coefficient)
    if constant.is_negative or direction < 0:  # the sides have opposite signs, or the ratio tends to 0
        return False
    if direction > 0 and relation != "Omega":  # the ratio is unbounded, unless its constant is 0
        return False if constant.is_nonzero else None
    if relation == "~":
        return _tends_to_one(ratio)
    is_positive = constant.is_positive or (assumed_region() and assumed_region().sign_of(constant) == 1)
    return True if is_positive else None


def _tends_to_one(ratio: FormulaLaw) -> bool | None:
    """Say whether a ratio that tends to a constant tends to 1, within its error. None if that cannot be told."""
    if _has_constant_one(ratio):
        return True
    constant = released(ratio.leading.coefficient)
    if not constant.is_number:
        return None  # it depends on the parameters

    distance = abs(as_decimal(constant - 1))
    allowance = ERRORS_APART * ratio.error * max(abs(constant.evalf()), 1)
    if distance > allowance and not is_lost_to_cancellation(distance):
        return False
    return True if ratio.error < WIDEST_CONSTANT else None


def _has_constant_one(law: FormulaLaw) -> bool:
    """Say whether the constant of a law is exact, and algebra shows it to be 1."""
    constant = released(law.leading.coefficient)
    return not law.error and is_zero(with_related_logs(constant) - 1)


def _outcome_by_logarithms(claim: Statement, terms: LeadingTerms) -> LimitOutcome:
    """Judge a claim by log|left/right|, for eigenvalues of which only the logarithm has a law.

    That decides it only if the logarithm tends to −∞ or ∞, so that the ratio tends to 0 or is unbounded.
    """
    left_size = _without_minus_sign(claim.left)
    right_size = _without_minus_sign(claim.right)
    logarithm = log_of_ratio(left_size, right_size)
    law = None if logarithm is None else terms.law(logarithm)
    if law is None or law.leading.direction <= 0 or ERRORS_APART * law.error >= 1:
        return LimitOutcome(None)

    constant = law.leading.coefficient
    if constant.is_negative:  # the ratio tends to 0
        return LimitOutcome(claim.relation in ("O", "o"), law)
    if constant.is_positive:  # the ratio tends to ∞ if the sides have the same sign, and otherwise to −∞
        have_same_sign = (left_size == claim.left) == (right_size == claim.right)
        return LimitOutcome(claim.relation == "Omega" and have_same_sign, law)
    return LimitOutcome(None)


def _without_minus_sign(side: sp.Expr) -> sp.Expr:
    return -side if side.could_extract_minus_sign() else side

"""The leading term of a part of a claim as its variable tends to ∞, and how far that term can be trusted.

A `FormulaLaw` (from `rates.user_formulas`) is a leading term together with the relative error of its constant. It also
says whether it is proved, or only *fitted* to computed eigenvalues. A fitted law can support a claim but never refutes
one, since a faint term of the spectrum may take over beyond the eigenvalues that were computed.

A search needs laws at many values of the parameters. This module gets each in the cheapest way that is sound.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace

import sympy as sp
from flint import ctx
from sympy.core.function import AppliedUndef

from theorywb.algebra.asymptotics import Leading
from theorywb.algebra.series import NoSeriesError
from theorywb.base.errors import InputError, NoAnswerError
from theorywb.formulas.enclosure import BITS
from theorywb.formulas.evaluate import balls
from theorywb.formulas.exponents import released, substituted
from theorywb.formulas.symbols import INDEX, Values
from theorywb.theory.claims.instances import Instances, InvalidValuesError
from theorywb.theory.claims.statement import Statement
from theorywb.theory.rates.user_formulas import FormulaLaw, LawFinder

# The number of errors by which a leading constant must differ from another, or from 0. Its error is an estimate, so
# this is the same as for two estimated sides at one point.
ERRORS_APART = 3

# A constant with a larger relative error confirms no other. It is tuned: a larger value lets wrong constants hold.
WIDEST_CONSTANT = 0.05

# The error that is assumed for a fitted exponent that comes without one. It is tuned.
_UNKNOWN_EXPONENT_ERROR = 1e-3

# A leading constant is evaluated to this many digits. SymPy may work with up to the second number, where terms cancel.
_CONSTANT_DIGITS = 30
_MOST_WORKING_DIGITS = 2000


@dataclass(frozen=True)
class LeadingTerms:
    """LeadingTerms gives the laws of formulas as one `variable` tends to ∞, with the parameters at these `values`.

    Without values, the parameters stay symbolic. With them, a law comes from the general problem if it can. Otherwise,
    or if it is wanted `afresh`, the problem is solved again at these values.
    """

    instances: Instances
    variable: sp.Symbol
    values: Values
    afresh: bool = False

    def term(self, formula: sp.Expr) -> sp.Expr | None:
        """Return the leading term of a formula, to show to the user, or None if it is not known."""
        law = self.law(formula)
        if law is None or law.leading.coefficient == 0:  # with the coefficient 0, a law only bounds the order
            return None
        return law.formula(self.variable)

    def law(self, formula: sp.Expr) -> FormulaLaw | None:
        """Return the law of a formula, or None if it is not known."""
        if self.values and not self.afresh:
            law = self._by_substitution(formula)
            if law is not None:
                return law
        key = ("law", formula, self.variable, frozenset(self.values.items()), self.afresh)
        return self.instances.remembered(key, lambda: self._derive(formula))

    def _by_substitution(self, formula: sp.Expr) -> FormulaLaw | None:
        """Put the values into the law for symbolic parameters, which is much quicker than to derive it again.

        None means that this is not sound here: for instance, the values make the constant or an exponent vanish, and
        another term may then take the lead.
        """
        symbolic = replace(self, values={}).law(formula)
        if symbolic is None or symbolic.is_fitted:  # a fit belongs to the values at which it was made
            return None
        coefficient = substituted(symbolic.leading.coefficient, self.values)
        if symbolic.leading.coefficient != 0 and not _is_nonzero_number(coefficient):
            return None

        exponents = {scale: substituted(power, self.values) for scale, power in symbolic.leading.exponent.items()}
        has_symbolic_scale = any(scale.power.free_symbols for scale in exponents)  # as in exp(−k^a)
        if has_symbolic_scale or not all(map(_is_nonzero_number, exponents.values())):
            return None
        return replace(symbolic, leading=Leading(coefficient, exponents))

    def _derive(self, formula: sp.Expr) -> FormulaLaw | None:
        """Derive the law of a formula at these values, and turn each failure to find one into None."""
        try:
            law = self._from_general_problem(formula) or self._from_new_solution(formula)
        except InvalidValuesError:
            raise
        except InputError:
            if not self.values and not self.instances.general.question.sample_values:
                raise  # there is no parameter to blame, so the claim itself is at fault
            return None  # a sum can diverge at some values of a parameter
        except (NoSeriesError, NoAnswerError):
            return None
        if law is not None and law.is_fitted:
            return self._without_fitting_noise(law)
        return law

    def _from_general_problem(self, formula: sp.Expr) -> FormulaLaw | None:
        """Derive a law from the general closed forms and rates, with the values put in before they are expanded."""
        if self.afresh:
            return None
        return LawFinder(self.instances.general, self.variable, self.instances.first_index, self.values).law_of(formula)

    def _from_new_solution(self, formula: sp.Expr) -> FormulaLaw | None:
        """Derive a law from the problem solved at these values. None also means that this could add nothing new."""
        if not self.values:
            return None
        if not self.afresh and self.instances.at(self.values) is self.instances.general:
            return None
        instance = self.instances.valid_at(self.values)
        return LawFinder(instance, self.variable, self.instances.first_index).law_of(substituted(formula, self.values))

    def _without_fitting_noise(self, law: FormulaLaw) -> FormulaLaw:
        """Drop each fitted exponent that is 0 within its error, so that n^0.4999/√n is not taken to tend to 0.

        The constant means nothing after that, so its relative error becomes at least 1.
        """
        fitted_exponent = self.instances.valid_at(self.values).growth.exponent
        noise = float(fitted_exponent.error) if fitted_exponent else _UNKNOWN_EXPONENT_ERROR
        significant = {}
        for scale, exponent in law.leading.exponent.items():
            is_noise = exponent.is_number and exponent.has(sp.Float) and abs(exponent) <= noise
            if not is_noise:
                significant[scale] = exponent
        if len(significant) == len(law.leading.exponent):
            return law
        return replace(law, leading=Leading(law.leading.coefficient, significant), error=max(law.error, 1.0))


class TermsInCell(LeadingTerms):
    """TermsInCell gives laws that hold on a whole cell of the assumed values (see `algebra.regions`).

    Its `values` are formulas such as b = 2 + u, and parameters without one stay symbolic. So every law must come from
    the general problem.
    """

    def law(self, formula: sp.Expr) -> FormulaLaw | None:
        with suppress(InputError, NoSeriesError, NoAnswerError):
            law = self._from_general_problem(formula)
            if law is not None and not law.is_fitted:
                return law
        return None


def deciding_formulas(claim: Statement, terms: LeadingTerms) -> list[sp.Expr]:
    """List formulas in the parameters at whose zeros a claim's truth in the limit can change.

    These are the leading constants of its sides and of their difference, and the differences of their exponents.
    If a quantity's rate has cases, they also include the boundaries between those, such as that of saturation.
    """
    left = terms.law(claim.left)
    right = terms.law(claim.right)
    difference = terms.law(claim.difference)
    formulas = [law.leading.coefficient for law in (left, right, difference) if law]
    if left and right:
        for scale in {*left.leading.exponent, *right.leading.exponent}:
            formulas.append(left.leading.exponent.get(scale, 0) - right.leading.exponent.get(scale, 0))
    formulas += _boundaries_of_cases(claim, terms.instances)
    return sorted((formula for formula in formulas if formula.free_symbols), key=sp.default_sort_key)


def _boundaries_of_cases(claim: Statement, instances: Instances) -> list[sp.Expr]:
    """List the formulas that are 0 where the rate of a quantity in a claim passes from one case to another."""
    boundaries = []
    for quantity in sp.Tuple(claim.left, claim.right).atoms(AppliedUndef):
        with suppress(InputError, NoAnswerError):
            leading = instances.general.rate(quantity.name).leading
            if isinstance(leading, sp.Piecewise):
                relations = sp.Tuple(*(case.cond for case in leading.args)).atoms(sp.Rel)
                boundaries += [relation.lhs - relation.rhs for relation in relations]
    return boundaries


def log_of_ratio(numerator: sp.Expr, denominator: sp.Expr) -> sp.Expr | None:
    """Return log(numerator/denominator) as a sum of logarithms, or None unless both are known to be positive for k > 0.

    Some eigenvalues, such as those of the Gaussian kernel on an interval, have a law only for their logarithm.
    """
    for side in (numerator, denominator):
        if not side.xreplace({INDEX: sp.Dummy(positive=True)}).is_positive:
            return None
    return sp.expand_log(sp.log(numerator) - sp.log(denominator), force=True)


def _is_nonzero_number(formula: sp.Expr) -> bool:
    """Say whether a formula is a finite number that ball arithmetic can tell from 0."""
    if formula.free_symbols or formula.has(sp.nan, sp.zoo, sp.oo, -sp.oo):
        return False
    with ctx.workprec(4 * BITS), suppress(InputError):
        return bool(abs(balls(formula)) > 0)
    return False


def constant_of_known_sign(law: FormulaLaw) -> sp.Expr | None:
    """Return the coefficient of a law as a decimal, or None if it is not a number or its sign is in doubt.

    A result of 0 means that the formula is only known to be of a lower order than the law's.
    """
    constant = as_decimal(released(law.leading.coefficient))
    if not constant.is_Number or not constant.is_finite:
        return None
    if ERRORS_APART * law.error >= 1 or is_lost_to_cancellation(constant):
        return None
    return constant


def as_decimal(constant: sp.Expr) -> sp.Expr:
    """Evaluate a constant to ample digits, even if its terms nearly cancel."""
    return constant.evalf(_CONSTANT_DIGITS, maxn=_MOST_WORKING_DIGITS)


def is_lost_to_cancellation(decimal: sp.Expr) -> bool:
    """Say whether a result of `as_decimal` has no correct digit, as for a 0 in disguise such as sin²1 + cos²1 − 1.

    SymPy marks such a Float as not comparable.
    """
    return decimal.is_Float and not decimal.is_comparable

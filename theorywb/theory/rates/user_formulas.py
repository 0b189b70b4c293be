"""The leading term of a user's formula, from the laws of its ingredients.

`ingredient_laws` replaces each ingredient by its law and a remainder, and `remainders` finds the leading term of the
result. That algebra holds for generic values of the parameters. It may divide by a formula that is 0 at a special
value, as in 1/((1 − c)√n + 1), whose leading term is another one at c = 1. So this module solves the problem again at
each such value, and gives a law only if one formula serves them all.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field, replace

import sympy as sp

from theorywb.algebra.asymptotics import Leading
from theorywb.algebra.exact import is_zero
from theorywb.algebra.series import NoSeriesError
from theorywb.base.errors import NoAnswerError
from theorywb.formulas.exponents import substituted
from theorywb.formulas.symbols import N, Values
from theorywb.spectra.exact.special_values import may_be_valid, vanishing_factors, where_zero
from theorywb.theory.language import Total, ingredients
from theorywb.theory.rates.ingredient_laws import IngredientLaws, KnownRates
from theorywb.theory.rates.leading_terms import as_formula
from theorywb.theory.rates.remainders import UNDEFINED, RemainderAlgebra
from theorywb.theory.user_formulas.closed import in_closed_form, in_terms_of_logdet
from theorywb.theory.user_formulas.convergence import converges


@dataclass(frozen=True)
class FormulaLaw:
    """A FormulaLaw says that the ratio of a formula to the term `leading` tends to 1.

    If that term has the coefficient 0, the formula is only known to be of a lower order than the rest of the term.
    `error` is the relative error of the coefficient. It `is_proved` if the laws of all its ingredients are, and it
    `is_fitted` if any of them is.
    """

    leading: Leading
    error: float = 0.0
    is_proved: bool = False
    is_fitted: bool = False

    def formula(self, variable: sp.Symbol) -> sp.Expr:
        """Return the leading term as a formula in the variable."""
        return as_formula(self.leading, variable)


@dataclass(frozen=True)
class LawFinder:
    """A LawFinder finds the laws of formulas about one question, as their `variable` tends to ∞.

    That variable is the number of samples n, or the index k of an eigenvalue. `known` has the question, the growth of
    its D and its rates. `first` is the index of the largest eigenvalue. `at` gives values to some parameters, and the
    others stay symbolic.
    """

    known: KnownRates
    variable: sp.Symbol = N
    first: int = 0
    at: Values = field(default_factory=dict)

    def law_of(self, expr: sp.Expr) -> FormulaLaw | None:
        """Return a law that holds at every valid value of the symbolic parameters.

        None means that no such law is found, or that the formula has a sum that is not known to converge. If closed
        forms cover all the ingredients, they are tried first, since they leave no remainders that could cancel.
        """
        question = self.known.question
        in_logdet = in_terms_of_logdet(expr, question.setting, question.test)
        # A fitted decay of the eigenvalues may show that a sum converges, since a law may itself be fitted.
        if not all(converges(total, self.known, self.at, trust_fits=True) for total in in_logdet.atoms(Total)):
            return None
        closed_form = in_closed_form(in_logdet, question.subject.source, self.first)
        forms = [in_logdet] if ingredients(closed_form) else [closed_form, in_logdet]
        for form in forms:
            with suppress(NoAnswerError, NoSeriesError):
                law, divisors = self._generic_law(form)
                if all(self._holds_where_zero(divisor, expr, law) for divisor in sp.ordered(divisors)):
                    return law
        return None

    def _generic_law(self, form: sp.Expr) -> tuple[FormulaLaw, set[sp.Expr]]:
        """Return the law for generic values of the parameters, with the formulas in them that it takes not to be 0."""
        algebra = RemainderAlgebra(self.variable, self.at, self.known.values)
        ingredient_laws = IngredientLaws(self.known, algebra, self.first)
        leading, error = algebra.final_term(ingredient_laws.put_into(form))
        return FormulaLaw(leading, error, ingredient_laws.is_proved, ingredient_laws.is_fitted), algebra.divisors

    def _holds_where_zero(self, divisor: sp.Expr, expr: sp.Expr, law: FormulaLaw) -> bool:
        """Say whether the law of a formula still holds at each valid value of the parameters that makes a divisor 0."""
        if self.known.question.assumed.excludes_zero(divisor):
            return True
        points = where_zero(divisor)
        if points is None:
            return self._is_factor_of_growth(divisor)
        for point in points:
            fixed = {name: substituted(value, point) for name, value in self.at.items()}
            fixed.update(point)
            if not may_be_valid(self.known.question.subject.source, fixed):
                continue
            special = replace(self, at=fixed).law_of(expr)
            if special is None or not _agrees_at(point, law.leading, special.leading):
                return False
        return True

    def _is_factor_of_growth(self, divisor: sp.Expr) -> bool:
        """Say whether a divisor is a factor of D's own constant, as sin(π/a) is for the eigenvalues k^−a.

        Its zeros then need not be found: the law for D already takes it not to be 0.
        """
        if self.known.question.test:  # the divisor may come from a rate that does not rest on D
            return False
        growth = self.known.growth
        if not growth.terms:
            return False
        constant, _ = growth.leading(self.known.values)
        return divisor in vanishing_factors(substituted(constant, self.at))


def _agrees_at(point: Values, general: Leading, special: Leading) -> bool:
    """Say whether the `general` leading term, taken at a point, is true of the `special` one that was found there.

    It is if the two are equal. It is too if the special one is of a lower order and the general coefficient is 0 there,
    since that claims no more than a lower order.
    """
    coefficient = substituted(general.coefficient, point)
    if coefficient.has(*UNDEFINED):
        return False
    exponent = {scale: substituted(power, point) for scale, power in general.exponent.items()}
    special_over_general = Leading(sp.S.One, special.exponent) * Leading(sp.S.One, exponent) ** sp.S.NegativeOne
    direction = special_over_general.direction
    if direction == 0:
        return is_zero(coefficient - special.coefficient)
    return direction < 0 and is_zero(coefficient)

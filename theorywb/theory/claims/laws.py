"""The leading term of a side of a claim, and how far it can be trusted."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace

import sympy as sp
from flint import ctx

from theorywb.algebra.asymptotics import Leading
from theorywb.algebra.series import NoSeriesError
from theorywb.base.errors import InputError, NoAnswerError
from theorywb.formulas.enclosure import BITS
from theorywb.formulas.evaluate import balls
from theorywb.formulas.exponents import released, substituted
from theorywb.formulas.symbols import INDEX, Values
from theorywb.theory.claims.instances import Instances, InvalidValuesError
from theorywb.theory.claims.statement import Statement
from theorywb.theory.rates.user_formulas import Law, Laws

ERRORS_APART = 3  # the number of errors by which a leading constant must differ from another, or from 0
WIDEST_CONSTANT = 0.05  # a constant with a larger relative error confirms no other
_UNKNOWN_EXPONENT_ERROR = 1e-3  # is taken for a fitted exponent that comes without an error


@dataclass(frozen=True)
class LeadingTerms:
    """Gives the laws of formulas as one variable tends to ∞, with the parameters at these `values`.

    A law comes from those for general values of the parameters if it can. Otherwise, or if it is wanted `afresh`, the
    problem is solved again at these values.
    """

    instances: Instances
    variable: sp.Symbol
    values: Values
    afresh: bool = False

    def term(self, expr: sp.Expr) -> sp.Expr | None:
        """The leading term as a formula, or None if it is not known."""
        law = self.law(expr)
        return law.formula(self.variable) if law and law.leading.coefficient != 0 else None

    def law(self, expr: sp.Expr) -> Law | None:
        """Find the law of a formula, or None if it is not known."""
        law = self._from_symbolic(expr) if self.values and not self.afresh else None
        if law is None:
            key = ("law", expr, self.variable, frozenset(self.values.items()), self.afresh)
            law = self.instances.remembered(key, lambda: self._derived(expr))
        return law

    def _from_symbolic(self, expr: sp.Expr) -> Law | None:
        """Put the values into the law for symbolic parameters. That is much quicker than to derive it again."""
        symbolic = replace(self, values={}).law(expr)
        if symbolic is None or symbolic.is_fitted:
            return None
        coefficient = substituted(symbolic.leading.coefficient, self.values)
        if symbolic.leading.coefficient != 0 and not _is_nonzero_number(coefficient):
            return None
        exponents = {scale: substituted(power, self.values) for scale, power in symbolic.leading.exponent.items()}
        has_fixed_scales = not any(scale[0].free_symbols for scale in exponents)
        if not has_fixed_scales or not all(map(_is_nonzero_number, exponents.values())):
            return None
        return replace(symbolic, leading=Leading(coefficient, exponents))

    def _derived(self, expr: sp.Expr) -> Law | None:
        general = self.instances.general
        try:
            law = None if self.afresh else Laws(general, self.variable, self.instances.first, self.values).of(expr)
            if law is None and self.values and (self.afresh or self.instances.at(self.values) is not general):
                instance = self.instances.valid_at(self.values)
                law = Laws(instance, self.variable, self.instances.first).of(substituted(expr, self.values))
        except InvalidValuesError:
            raise
        except InputError:
            if not self.values and not general.question.sample_values:
                raise
            return None  # a sum can diverge at some values of a parameter
        except (NoSeriesError, NoAnswerError):
            return None
        return self._without_fitting_noise(law) if law and law.is_fitted else law

    def _without_fitting_noise(self, law: Law) -> Law:
        """Drop each fitted exponent that is 0 within its error. The constant then means nothing."""
        fitted = self.instances.valid_at(self.values).growth.exponent
        room = float(fitted.error) if fitted else _UNKNOWN_EXPONENT_ERROR
        kept = {
            scale: exponent
            for scale, exponent in law.leading.exponent.items()
            if not (exponent.is_number and exponent.has(sp.Float) and abs(exponent) <= room)
        }
        if len(kept) == len(law.leading.exponent):
            return law
        return replace(law, leading=Leading(law.leading.coefficient, kept), error=max(law.error, 1.0))


def deciding_formulas(claim: Statement, terms: LeadingTerms) -> list[sp.Expr]:
    """List formulas in the parameters at whose zeros a claim's truth in the limit can change.

    These are the leading constants of its sides and of their difference, and the differences of their exponents.
    """
    left, right, gap = (terms.law(part) for part in (claim.left, claim.right, claim.gap))
    formulas = [law.leading.coefficient for law in (left, right, gap) if law]
    if left and right:
        scales = {*left.leading.exponent, *right.leading.exponent}
        formulas += [left.leading.exponent.get(scale, 0) - right.leading.exponent.get(scale, 0) for scale in scales]
    return sorted((formula for formula in formulas if formula.free_symbols), key=sp.default_sort_key)


def has_logarithm(side: sp.Expr) -> bool:
    """Say whether a formula is known to be positive for k > 0, so that its logarithm is real."""
    return bool(side.xreplace({INDEX: sp.Dummy(positive=True)}).is_positive)


def _is_nonzero_number(expr: sp.Expr) -> bool:
    if expr.free_symbols or expr.has(sp.nan, sp.zoo, sp.oo, -sp.oo):
        return False
    with ctx.workprec(4 * BITS), suppress(InputError):
        return bool(abs(balls(expr)) > 0)
    return False


def sure_constant(law: Law) -> sp.Expr | None:
    """The coefficient of a law as a decimal, or None if it is not a number or its sign is in doubt."""
    constant = released(law.leading.coefficient).evalf(30, maxn=2000)
    if not constant.is_Number or not constant.is_finite or ERRORS_APART * law.error >= 1:
        return None
    has_no_sure_digit = constant.is_Float and constant._prec < 2
    return None if has_no_sure_digit else constant

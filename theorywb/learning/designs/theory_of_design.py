"""The quantities of the theory, and the user's own, in a curve for a design.

Most bounds of the theory are averages over random inputs, and say nothing of a design, so they have no value. A few
hold for any n inputs, and so does any sum over the eigenvalues. Only those need the spectrum, which is solved when the
first of them is asked for.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import mpmath as mp
import sympy as sp
from sympy.core.function import AppliedUndef

from theorywb.base.errors import MissingError
from theorywb.base.estimate import Estimate
from theorywb.base.vocabulary import Place
from theorywb.formulas.exponents import substituted
from theorywb.formulas.symbols import N
from theorywb.learning.designs.study import DesignStudy
from theorywb.model.parameters import refuse_unset
from theorywb.theory.curves.curve import Curve
from theorywb.theory.language import in_n, ingredients
from theorywb.theory.quantities.catalogue import QUANTITIES
from theorywb.theory.user_formulas.values import ingredient_value, value_from_ingredients

FOR_RANDOM_INPUTS = "It is about random training inputs, and does not apply to a design."

# The worst-case information gain is the largest of any n inputs. And no n observations, wherever they are made, leave a
# smaller error than the sum of all but the n largest eigenvalues.
_FOR_ANY_INPUTS = ("gain_lower", "gain_upper", "mse_lower_noise_free")

# The errors of the design that a user's formula may name.
_IN_FORMULAS = ("mse", "risk")


class TheoryOfDesign:
    """A TheoryOfDesign evaluates the theory's quantities for a `study`. Use it inside `working_precision`."""

    def __init__(self, study: DesignStudy, digits: int) -> None:
        self.study = study
        self.question = study.question
        self.digits = digits
        self.defined = {
            name: in_n(expr, self.question.setting) for name, expr in self.question.language.defined.items()
        }
        refuse_unset(sp.Tuple(*self.defined.values()).free_symbols - {N}, Place.CURVE, QUANTITIES)

    @property
    def errors_in_definitions(self) -> list[str]:
        """The names of those errors of the design that the user's quantities need."""
        used = {part.name for expr in self.defined.values() for part in expr.atoms(AppliedUndef)}
        return [name for name in _IN_FORMULAS if name in used]

    @cached_property
    def _curve(self) -> Curve:
        """The spectrum under the training inputs alone."""
        return replace(self.question, test=None).curve(self.digits)

    @cached_property
    def _curve_under_test(self) -> Curve:
        return self.question.curve(self.digits) if self.question.test else self._curve

    @property
    def curve_in_use(self) -> Curve | None:
        """The spectrum, if some quantity has needed it."""
        return vars(self).get("_curve") or vars(self).get("_curve_under_test")

    def value(self, name: str, size: int, errors: Mapping[str, Estimate | str]) -> Estimate:
        """Return a quantity at one size, or raise MissingError with the reason why it has no value.

        `errors` has, for each of the `errors_in_definitions`, its value at this size or the reason why it has none.
        """
        if name in self.defined:
            return self._value_of_definition(self.defined[name], size, errors)
        if name in errors:
            error = errors[name]
            if isinstance(error, str):
                raise MissingError(error)
            return error
        if name == "ridge":
            ridge = mp.mpf(self.study.ridge(size))
            return Estimate(ridge, ridge * 2.0**-53, "bound")  # it is the ridge that was used, rounded to a double
        if name not in _FOR_ANY_INPUTS:
            raise MissingError(FOR_RANDOM_INPUTS)
        quantity = QUANTITIES[name]
        curve = self._curve_under_test if quantity.estimand.averages_over_test_inputs else self._curve
        return quantity.value(curve, sp.Integer(size))

    def _value_of_definition(self, expr: sp.Expr, size: int, errors: Mapping[str, Estimate | str]) -> Estimate:
        """Evaluate a user's formula, in which mse, risk and ridge are those of the design."""
        named = sorted(expr.atoms(AppliedUndef), key=str)
        for part in named:
            if part.name not in (*_IN_FORMULAS, *_FOR_ANY_INPUTS, "ridge"):
                raise MissingError(f"It uses {part.name}, which is about random training inputs, and not a design.")
        ridges = {part: sp.Rational(self.study.ridge(size)) for part in named if part.name == "ridge"}
        expr = expr.xreplace(ridges)
        if expr.has(sp.zoo, sp.nan):
            raise MissingError("It divides by the ridge, as z = n/ridge does, and the best ridge is 0.")

        point = {N: sp.Integer(size)}
        parts = {}
        for part in ingredients(expr):
            if isinstance(part, AppliedUndef):
                parts[part] = self.value(part.name, size, errors)
            elif any(inner.name in _IN_FORMULAS for inner in part.atoms(AppliedUndef)):
                raise MissingError("For a design, mse and risk cannot be used inside sum(…) or logdet(…).")
            else:
                parts[part] = ingredient_value(substituted(part, point), self._curve_under_test, first=0)
        return value_from_ingredients(expr, parts, point, self.digits)

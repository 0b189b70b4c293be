"""What a derivation took for granted about a formula, and whether algebra can prove it.

A leading term is derived for generic values of the parameters: 1/(ck + 1) behaves like 1/(ck), unless c is 0. That
is enough to state a rate. A proof for all values needs each such assumption to be proved too.
"""

from __future__ import annotations

from typing import Literal, NamedTuple

import sympy as sp

from theorywb.algebra.exact import factor, is_zero
from theorywb.base.errors import NoClosedFormError
from theorywb.formulas.exponents import released, substituted
from theorywb.formulas.symbols import Values


class Assumption(NamedTuple):
    """An Assumption says that a `formula` was taken to be zero, nonzero, positive, or a number without parameters."""

    formula: sp.Expr
    taken_as: Literal["zero", "nonzero", "positive", "number"]

    def is_proved(self, values: Values) -> bool:
        """Return whether the assumption holds for all values of the symbols, other than those that `values` fixes.

        Only exact algebra and the declared signs of the symbols are used. True is a proof, and False decides nothing.
        """
        formula = released(substituted(self.formula, values))
        if self.taken_as == "number":
            return bool(formula.is_number)
        try:
            if self.taken_as == "zero":
                return is_zero(formula)
            formula = factor(formula)  # SymPy sees the sign of a product more often than that of a sum
        except NoClosedFormError:  # the formula divides by zero at these values
            return False
        return bool(formula.is_positive if self.taken_as == "positive" else formula.is_nonzero)

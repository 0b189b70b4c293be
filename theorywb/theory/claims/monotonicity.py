"""Which ingredients of a claim are monotone in a variable.

An ingredient, such as D(z) = Σ log(1 + zλ_k) or a single eigenvalue, can only be evaluated at points. But if it is
monotone, its values at the two ends of an interval enclose it on the whole interval. Interval arithmetic can then show
that an inequality is true between the points, both in a proof and in a search.
"""

from __future__ import annotations

from functools import lru_cache

import sympy as sp

from theorywb.formulas.enclosure import slope
from theorywb.spectra.core.formula_summand import LAMBDA_K
from theorywb.theory.language import Eigenvalue, Logdet, Total, ingredients
from theorywb.theory.quantities.catalogue import QUANTITIES


@lru_cache(maxsize=1024)
def is_monotone(ingredient: sp.Expr, variable: sp.Symbol, is_plain_setting: bool = False) -> bool:
    """Say whether an ingredient is known to be monotone in a variable. False means only that this is not known.

    A named quantity counts only if `is_plain_setting` (see `Setting.is_plain`), since a noise variance or a ridge that
    changes with n could make it turn.
    """
    if not ingredient.has(variable):
        return True
    argument = ingredient.args[-1]
    if ingredients(argument):  # the slope of one ingredient inside another has no formula
        return False

    if isinstance(ingredient, Total):  # a sum is monotone if its terms all move one way, whatever their eigenvalue
        return _has_slope_of_one_sign(argument.xreplace({LAMBDA_K: sp.Dummy(positive=True)}), variable)
    if not argument.is_nonnegative:
        return False
    if isinstance(ingredient, Eigenvalue | Logdet):  # λ_k falls with k, and each derivative of D is monotone in z ≥ 0
        return _has_slope_of_one_sign(argument, variable)
    return is_plain_setting and QUANTITIES[ingredient.name].is_monotone and argument == variable


def _has_slope_of_one_sign(formula: sp.Expr, variable: sp.Symbol) -> bool:
    """Say whether SymPy can tell that a formula never rises or never falls."""
    if formula.has(sp.sign, sp.floor):  # their steps do not show in the slope
        return False
    derivative = sp.factor_terms(slope(formula, variable))
    return bool(derivative.is_nonnegative or derivative.is_nonpositive)

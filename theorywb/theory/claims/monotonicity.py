"""Enclosing a claim over a stretch of its variable, from the values of its ingredients at the ends of the stretch."""

from __future__ import annotations

from functools import lru_cache

import sympy as sp

from theorywb.formulas.enclosure import slope
from theorywb.spectra.core.formula_summand import LAMBDA_K
from theorywb.theory.language import Eigenvalue, Logdet, Total, ingredients
from theorywb.theory.quantities.catalogue import QUANTITIES


@lru_cache(maxsize=1024)
def is_monotone(part: sp.Expr, variable: sp.Symbol, is_plain_setting: bool = False) -> bool:
    """Say whether an ingredient is known to be monotone in a variable, so that its values at two ends enclose it.

    The eigenvalues fall with k. Every derivative of D is monotone in a positive z, and a sum is if its terms are.
    """
    if not part.has(variable):
        return True
    argument = part.args[-1]
    if ingredients(argument):
        return False
    if isinstance(part, Total):
        argument = argument.xreplace({LAMBDA_K: sp.Dummy(positive=True)})
    elif not argument.is_nonnegative:
        return False
    elif not isinstance(part, Eigenvalue | Logdet):
        return is_plain_setting and QUANTITIES[part.name].is_monotone and argument == variable
    if argument.has(sp.sign, sp.floor):
        return False
    rise = sp.factor_terms(slope(argument, variable))
    return bool(rise.is_nonnegative or rise.is_nonpositive)

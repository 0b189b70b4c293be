"""Which ingredients of a claim are monotone in a variable.

An ingredient, such as D(z) = Σ log(1 + zλ_k) or a single eigenvalue, can only be evaluated at points. But if it is
monotone, its values at the two ends of an interval enclose it on the whole interval. Interval arithmetic can then show
that an inequality is true between the points, both in a proof and in a search.

A claim may in turn be monotone in an ingredient. A bound on that ingredient can then take its place in a proof.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache

import sympy as sp
from sympy.core.function import AppliedUndef

from theorywb.formulas.enclosure import EVERYTHING, Interval, enclose, slope
from theorywb.spectra.core.formula_summand import LAMBDA_K
from theorywb.theory.claims.rays import is_regular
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


@lru_cache(maxsize=256)
def slope_with_ingredients(formula: sp.Expr, variable: sp.Symbol) -> sp.Expr | None:
    """Return the derivative of a formula by the chain rule, or None if an ingredient other than D⁽ʲ⁾(z) varies."""
    varying = [ingredient for ingredient in ingredients(formula) if ingredient.has(variable)]
    if not all(isinstance(ingredient, Logdet) and not ingredients(ingredient.args[1]) for ingredient in varying):
        return None
    symbols = {ingredient: sp.Dummy(real=True) for ingredient in varying}
    in_symbols = formula.xreplace(symbols)
    derivative = slope(in_symbols, variable)
    for ingredient, symbol in symbols.items():
        j, z = ingredient.args
        derivative += slope(in_symbols, symbol) * Logdet(j + 1, z) * slope(z, variable)
    return derivative.xreplace({symbol: ingredient for ingredient, symbol in symbols.items()})


def sign_of(ingredient: sp.Expr) -> int:
    """Return the sign, 1 or −1, that an ingredient has for every spectrum, or 0 if it is not known to have one."""
    if isinstance(ingredient, Logdet) and ingredient.args[1].is_positive:
        j = int(ingredient.args[0])
        return -1 if j and j % 2 == 0 else 1
    return 1 if is_true_error_or_risk(ingredient) or isinstance(ingredient, Eigenvalue) else 0


def is_true_error_or_risk(ingredient: sp.Expr) -> bool:
    """Say whether an ingredient is a quantity of which only a lower and an upper bound can be computed."""
    return isinstance(ingredient, AppliedUndef) and QUANTITIES[ingredient.name].between is not None


def directions(formula: sp.Expr, box: Mapping[sp.Expr, Interval]) -> dict[sp.Expr, int]:
    """Return 1 for each ingredient with which a formula is proved to rise, −1 if it falls, and otherwise 0.

    That holds wherever the symbols and the ingredients lie in the `box`. One that has no interval there may take any
    value that its sign allows.
    """
    listed = ingredients(formula)
    in_symbols, symbols = _with_symbols_for_ingredients(formula)
    ranges = {}
    for symbol in in_symbols.free_symbols:
        ranges[symbol] = box.get(symbol, Interval.between(sp.S.Zero, sp.oo) if symbol.is_nonnegative else EVERYTHING)
    for ingredient, symbol in zip(listed, symbols, strict=True):
        if ingredient in box and not sign_of(ingredient):
            ranges[symbol] = box[ingredient]

    has_steps = any(step.has(*symbols) for step in in_symbols.atoms(sp.sign, sp.floor))
    if has_steps or not is_regular(in_symbols, ranges):
        return dict.fromkeys(listed, 0)
    by_ingredient = {}
    for ingredient, symbol in zip(listed, symbols, strict=True):
        slopes = enclose(slope(in_symbols, symbol), ranges)
        direction = 1 if slopes.low >= 0 else -1 if slopes.high <= 0 else 0
        by_ingredient[ingredient] = direction * (sign_of(ingredient) or 1)
    return by_ingredient


@lru_cache(maxsize=64)
def _with_symbols_for_ingredients(formula: sp.Expr) -> tuple[sp.Expr, list[sp.Dummy]]:
    """Return a formula with a symbol for each ingredient, and those symbols. One of known sign stands for its size."""
    symbols = []
    replacements = {}
    for ingredient in ingredients(formula):
        sign = sign_of(ingredient)
        symbols.append(sp.Dummy(positive=True) if sign else sp.Dummy(real=True))
        replacements[ingredient] = (sign or 1) * symbols[-1]
    return formula.xreplace(replacements), symbols

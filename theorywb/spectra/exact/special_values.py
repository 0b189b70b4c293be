"""The values of the parameters at which a formula that holds for all others may fail.

A symbolic result often divides by a formula such as 1 − c, or takes its logarithm. Where that formula is 0, either the
problem is not valid, or the result needs a second look.
"""

from __future__ import annotations

from collections.abc import Iterator

import sympy as sp

from theorywb.algebra.exact import factor, is_zero
from theorywb.base.errors import InputError, NoAnswerError
from theorywb.formulas.exponents import released, substituted
from theorywb.formulas.symbols import Values, X
from theorywb.intervals.zeros import zeros
from theorywb.spectra.core.source import Source
from theorywb.spectra.given.source import FormulaSource
from theorywb.spectra.laws.parameters import is_valid, other_values


def vanishing_factors(formula: sp.Expr) -> set[sp.Expr]:
    """List the factors of a formula in the parameters that may be 0, as far as SymPy can tell."""
    if not formula.free_symbols or formula.is_nonzero:
        return set()
    if formula.is_Pow or isinstance(formula, sp.Abs):
        return vanishing_factors(formula.args[0])
    if isinstance(formula, sp.exp | sp.gamma):
        return set()
    if isinstance(formula, sp.log):
        return vanishing_factors(formula.args[0] - 1)
    product = formula if formula.is_Mul else factor(released(formula))
    if product.is_Mul or product.is_Pow:
        return set().union(*map(vanishing_factors, sp.Mul.make_args(product)))
    return set() if product.is_nonzero else {product}


def where_zero(formula: sp.Expr) -> list[Values] | None:
    """Solve formula = 0 for one parameter, perhaps in terms of the others. None means that it could not be solved."""
    names = sorted(formula.free_symbols, key=str)
    for name in names:
        slope = formula.diff(name)
        if not slope.has(name) and slope.is_nonzero:
            solution = factor(-formula.xreplace({name: sp.S.Zero}) / slope)
            return [] if name.is_positive and solution.is_nonpositive else [{name: solution}]
    if len(names) != 1:
        return None
    (name,) = names
    found = zeros(formula.xreplace({name: X}), X, sp.S.Zero if name.is_positive else -sp.oo, sp.oo)
    points = [point for point in found.points if point != 0 or not name.is_positive]
    if found.open or not all(is_zero(substituted(formula, {name: point})) for point in points):
        return None
    return [{name: point} for point in points]


def may_be_valid(source: Source, fixed: Values) -> bool:
    """Say whether the problem is valid somewhere once these parameters are fixed, perhaps in terms of the others."""
    if fixed.keys().isdisjoint(source.sample_values):
        return True
    return any(_is_valid_at(source, values) for values in _completions(source.sample_values, fixed))


def _completions(sample_values: Values, fixed: Values) -> Iterator[Values]:
    """Give the free parameters their sample values, and then vary those on which the fixed ones depend."""
    ruling = sp.Tuple(*fixed.values()).free_symbols
    free = {name: sample_values.get(name, sp.S.One) for name in {*sample_values, *ruling} - fixed.keys()}
    varied = [values for name, values in other_values(free) if name in ruling]
    for values in (free, *varied):
        yield {**values, **{name: substituted(value, values) for name, value in fixed.items()}}


def _is_valid_at(source: Source, values: Values) -> bool:
    if any(not value.is_real or (name.is_positive and not value > 0) for name, value in values.items()):
        return False
    if source.problem is not None:
        return is_valid(source.problem.substituted(values))
    assert isinstance(source, FormulaSource)  # no other spectrum without a problem has parameters
    try:
        FormulaSource(substituted(source.expr, values), source.first, source.text, "exact", {})
    except InputError:
        return False
    except NoAnswerError:  # its trace could not be summed, so it may be finite
        return True
    return True

"""The values of the parameters at which a formula that holds for all others may fail.

A symbolic result often divides by a formula such as 1 − c, or takes its logarithm. Where that formula is 0, either the
problem is not valid, or the result needs a second look. A caller finds such places in three steps: `vanishing_factors`
lists the factors that may be 0, `where_zero` solves for the parameters at which one is, and `may_be_valid` says
whether a problem exists there at all.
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
    """List the factors of a formula in the parameters that may be 0, as far as SymPy can tell.

    A power or an absolute value stands for its base, and log g for g − 1. An exponential or a gamma function is not 0.
    """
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
    """Solve formula = 0 for one parameter, perhaps in terms of the others, and return every solution.

    That succeeds if the formula is linear in some parameter, or has only one. None means that it could not be solved,
    and an empty list that there is no solution.
    """
    parameters = sorted(formula.free_symbols, key=str)
    for parameter in parameters:
        slope = formula.diff(parameter)
        if not slope.has(parameter) and slope.is_nonzero:
            solution = factor(-formula.xreplace({parameter: sp.S.Zero}) / slope)
            if parameter.is_positive and solution.is_nonpositive:
                return []
            return [{parameter: solution}]
    if len(parameters) != 1:
        return None
    return _zeros_in_one_parameter(formula, parameters[0])


def _zeros_in_one_parameter(formula: sp.Expr, parameter: sp.Symbol) -> list[Values] | None:
    """Locate the zeros by interval arithmetic. Return None unless all were found, and algebra confirms each."""
    lower = sp.S.Zero if parameter.is_positive else -sp.oo
    located = zeros(formula.xreplace({parameter: X}), X, lower, sp.oo)
    points = [point for point in located.points if point != 0 or not parameter.is_positive]
    if located.undecided or not all(is_zero(substituted(formula, {parameter: point})) for point in points):
        return None
    return [{parameter: point} for point in points]


def may_be_valid(source: Source, fixed: Values) -> bool:
    """Say whether the problem is valid somewhere once these parameters are fixed, perhaps in terms of the others.

    Only a few values of the other parameters are tried, so False is no proof.
    """
    if fixed.keys().isdisjoint(source.sample_values):
        return True
    return any(_is_valid_at(source, values) for values in _completions(source.sample_values, fixed))


def _completions(sample_values: Values, fixed: Values) -> Iterator[Values]:
    """Yield values for all the parameters that agree with the `fixed` ones.

    The free parameters first have their sample values. Then those on which the fixed ones depend are varied.
    """
    depended_on = sp.Tuple(*fixed.values()).free_symbols
    free_names = {*sample_values, *depended_on} - fixed.keys()
    at_samples = {name: sample_values.get(name, sp.S.One) for name in free_names}
    varied = [values for name, values in other_values(at_samples) if name in depended_on]
    for free_values in (at_samples, *varied):
        fixed_values = {name: substituted(value, free_values) for name, value in fixed.items()}
        yield {**free_values, **fixed_values}


def _is_valid_at(source: Source, values: Values) -> bool:
    """Say whether these values are allowed for their parameters, and give a valid problem or list of eigenvalues."""
    for name, value in values.items():
        if not value.is_real or (name.is_positive and not value > 0):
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

"""The values of the parameters at which D has another leading term than its general law gives.

For example, the constant of the kernel exp(−r^a) has the factor sin(πa/2). It vanishes at a = 2, where the kernel is
still valid but is smooth.
"""

from __future__ import annotations

import sympy as sp

from theorywb.algebra.regions import ParameterRegion
from theorywb.formulas.exponents import substituted
from theorywb.formulas.symbols import Values, X
from theorywb.intervals.zeros import zeros
from theorywb.spectra.core.growth import Growth
from theorywb.spectra.core.source import Source
from theorywb.spectra.exact.special_values import may_be_valid, vanishing_factors, where_zero


def exceptions_to(growth: Growth, source: Source, values: Values, assumed: ParameterRegion) -> list[sp.Expr]:
    """List formulas in the parameters at whose zeros the problem may be valid, while D has another leading term.

    They are those that the growth itself names, or else the factors of its constant that can vanish. One that is never
    0 in the `assumed` region is left out. Orders of growth are compared at the sample `values`.
    """
    if not source.sample_values or not growth.terms:
        return []
    named = [formula for formula in growth.exceptions if not assumed.excludes_zero(formula)]
    if named:
        return named
    constant, _ = growth.leading(values)
    vanishing = []
    for part in sp.ordered(vanishing_factors(constant)):
        if part.has(sp.Integral):  # Widom's integral, which is positive wherever the law applies
            continue
        if not assumed.excludes_zero(part) and _may_vanish(part, source, assumed):
            vanishing.append(part)
    return vanishing or _ends_that_cancel(constant, source, assumed)


def _ends_that_cancel(constant: sp.Expr, source: Source, assumed: ParameterRegion) -> list[sp.Expr]:
    """List the formula p − e for each assumed closed end e of a parameter p at which the constant is 0.

    This finds a zero that is the pole of a denominator, as that of 1/Γ(−a/2) at a = 2 is.
    """
    differences = []
    for parameter in sp.ordered(constant.free_symbols & assumed.parameters):
        for bound in assumed.bounds_on(parameter, {}):
            end = {parameter: bound.end}
            if bound.is_closed and substituted(constant, end) == 0 and may_be_valid(source, end):
                differences.append(parameter - bound.end)
    return differences


def _may_vanish(formula: sp.Expr, source: Source, assumed: ParameterRegion) -> bool:
    """Say whether a valid problem may make a formula 0.

    A formula such as sin(πa/2) has too many zeros to solve for. It is then searched within the assumed values.
    """
    points = where_zero(formula)
    if points is None:
        if formula.free_symbols.isdisjoint(assumed.parameters):
            return False
        parameter, *others = formula.free_symbols
        if others:
            return True
        lower, upper = assumed.bounds_on(parameter, {})
        located = zeros(formula.xreplace({parameter: X}), X, lower.end, upper.end)
        points = [{parameter: point} for point in sp.ordered(located.points) if assumed.admits({parameter: point})]
    return any(may_be_valid(source, point) for point in points)

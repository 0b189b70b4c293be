"""The values of the parameters at which D has another leading term than its general law gives.

For example, the constant of the kernel exp(−r^a) has the factor sin(πa/2). It vanishes at a = 2, where the kernel is
still valid but is smooth.
"""

from __future__ import annotations

from collections.abc import Iterator

import sympy as sp

from theorywb.algebra.exact import factor
from theorywb.algebra.regions import ParameterRegion
from theorywb.formulas.exponents import released, substituted
from theorywb.formulas.symbols import Values, X
from theorywb.intervals.zeros import zeros
from theorywb.spectra.core.growth import Growth
from theorywb.spectra.core.source import Source
from theorywb.spectra.exact.special_values import may_be_valid, vanishing_factors, where_zero

# So many zeros of a sine, or poles of a gamma function, are tried on each side of the sample values. This is tuned: the
# valid values of an exponent seldom reach past the first.
_WHOLE_NUMBERS_TRIED = 2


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
        if isinstance(part, sp.sin):  # its zeros are found below
            continue
        if not assumed.excludes_zero(part) and _may_vanish(part, source, assumed):
            vanishing.append(part)
    return list(dict.fromkeys([*vanishing, *_at_whole_numbers(constant, source, values, assumed)]))


def _at_whole_numbers(constant: sp.Expr, source: Source, values: Values, assumed: ParameterRegion) -> Iterator[sp.Expr]:
    """Yield the exceptions at which a factor sin(πt) or Γ(t) makes the constant 0 or infinite, for a whole number t.

    A single one is named by its value, as a − 2 is for the factor 1/Γ(−a/2). Several are named together by sin(πt).
    """
    for function in sp.ordered(constant.atoms(sp.sin, sp.gamma)):
        is_sine = isinstance(function, sp.sin)
        t = released(function.args[0] / sp.pi if is_sine else function.args[0])
        at_sample = substituted(t, values)
        if not t.free_symbols or not at_sample.is_number or (t.is_positive and not is_sine):
            continue
        below = int(sp.floor(at_sample)) if is_sine else min(int(sp.floor(at_sample)), 0)
        nearby = range(below - _WHOLE_NUMBERS_TRIED + 1, below + _WHOLE_NUMBERS_TRIED + 1)
        differences = [_numerator(t - whole) for whole in nearby if is_sine or whole <= 0]
        failing = [difference for difference in differences if _fails_at_zero(constant, difference, source, assumed)]
        yield from failing if len(failing) <= 1 else [sp.sin(sp.pi * t)]


def _numerator(difference: sp.Expr) -> sp.Expr:
    """Return a short formula that is 0 where this one is, such as a − 2 for 1 − a/2."""
    numerator, _ = sp.fraction(factor(difference))
    _, without_number = numerator.as_coeff_Mul()
    return -without_number if without_number.could_extract_minus_sign() else without_number


def _fails_at_zero(constant: sp.Expr, formula: sp.Expr, source: Source, assumed: ParameterRegion) -> bool:
    """Say whether a formula has a valid and assumed zero at which the constant is 0 or infinite.

    A constant of the form 0/0 does not count. That of the Matérn kernel on a sphere has a finite limit at a whole ν.
    """
    if not vanishing_factors(formula) or assumed.excludes_zero(formula):
        return False
    for point in where_zero(formula) or ():
        value = substituted(constant, point)
        is_degenerate = value == 0 or (value.has(sp.zoo) and not value.has(sp.nan))
        if is_degenerate and may_be_valid(source, point):
            return True
    return False


def _may_vanish(formula: sp.Expr, source: Source, assumed: ParameterRegion) -> bool:
    """Say whether a valid problem may make a formula 0.

    A formula such as cos(a) has too many zeros to solve for. It is then searched within the assumed values.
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

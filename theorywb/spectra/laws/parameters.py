"""Trying a problem at other values of its parameters, to see whether a symbolic result holds for all of them.

A law with symbolic parameters is read at one set of sample values. Other values may change which term of the kernel is
the roughest, or move a break past an end of the domain, as c does in min(x, y, c). So each parameter in turn is given a
few other values, and the problem is also tried beyond each of the boundaries that `cases` finds. That is a test and not
a proof. A value counts only if the problem is valid there.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

import sympy as sp

from theorywb.algebra.region_points import trials_beyond, trials_within
from theorywb.algebra.regions import assumed_region
from theorywb.base.errors import InputError, NoClosedFormError
from theorywb.formulas.symbols import Values
from theorywb.intervals.survey import inner_point
from theorywb.model.kernels.local import local_symbol
from theorywb.model.problem import Problem
from theorywb.spectra.laws.cases import region_with_inputs, sample_case, sample_case_of_powers

# A small value, one on either side of 1, and a large one. Their denominator is an arbitrary prime, so that a formula is
# unlikely to take a special form at any of them.
_POSITIVE_VALUES = (sp.Rational(3, 97), sp.Rational(95, 97), sp.Rational(151, 97), sp.Rational(1000, 97))
_NEGATIVE_VALUE = sp.Rational(-151, 97)


def other_values(values: Values) -> Iterator[tuple[sp.Symbol, Values]]:
    """Yield the name of a parameter, and the `values` with that one changed, within the user's assumptions."""
    return trials_within(assumed_region(), values, _single_changes(values))


def other_values_of(problem: Problem) -> Iterator[tuple[sp.Symbol, Values]]:
    """Yield the `other_values` of a problem's parameters, and then values at which its formulas are in another case."""
    values = problem.sample_values
    yield from other_values(values)
    region = region_with_inputs(problem.inputs.independent_densities)
    yield from trials_beyond(region, values, sample_case(problem))


def _single_changes(values: Values) -> Iterator[tuple[sp.Symbol, Values]]:
    """Yield the name of a parameter, and the `values` with that one changed. It is made negative only if it may be."""
    for name in values:
        for value in _POSITIVE_VALUES:
            yield name, {**values, name: value}
        if not name.is_positive:
            yield name, {**values, name: _NEGATIVE_VALUE}


def is_valid(problem: Problem) -> bool:
    """Say whether a problem without parameters is a covariance with a finite trace, on inputs that exist."""
    ranges = problem.inputs.ranges or ()
    formulas = sp.Tuple(problem.kernel.expr or 0, *(sp.Tuple(*ends) for ends in ranges))
    if formulas.has(sp.nan, sp.zoo) or not all(lower < upper for lower, upper in ranges):
        return False
    try:
        problem.check()
    except InputError:
        return False
    return not problem.is_singular  # a kernel that is infinite on its diagonal can pass the check, but has no trace


def require_same_power(problem: Problem) -> None:
    """Raise NoClosedFormError if the parameters of a kernel on the line decide which of its kinks is the sharpest.

    A sum of two Matérn kernels is an example. The powers are compared as formulas in the parameters, so 2ν + 1 is the
    same power at every ν.

    The *power* of a kink is the p of the leading term c/|ω|^p of the kernel's spectral density near a point. That
    density is the `local_symbol`. The sharpest kink has the least p.
    """
    values = problem.sample_values
    if not values:
        return
    point = inner_point(*problem.at_sample_values.density.support[0])
    sample_terms = local_symbol(problem.kernel, point, values=values)
    in_other_cases = trials_beyond(assumed_region(), values, sample_case_of_powers(problem))
    for name, changed in chain(other_values(values), in_other_cases):
        if name not in problem.kernel.parameters:
            continue
        terms = local_symbol(problem.kernel, point, values=changed)
        power_differs = terms and sample_terms and terms[0].power != sample_terms[0].power
        if power_differs and is_valid(problem.substituted(changed)):
            raise NoClosedFormError(
                f"The rate is set by the sharpest kink of the kernel, and which kink is the sharpest depends on {name}."
            )

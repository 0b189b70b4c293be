"""The values of the parameters at which a symbolic law may change its form.

On the interval [0, T], the kernel min(x, y, 12) is the Wiener process only while T < 12. A *boundary* is a formula in
the parameters, here T − 12, whose sign tells such cases apart. It is 0 where a switch of the kernel or of the density
(see `algebra.switches`) meets an end of the support or another break, where the strength of a kink has a zero there, or
where two terms of the kernel are equally rough.

`parameters` tries a law on the far side of each boundary. If it fails there, `theory.rates.one_case` asks for it again
on the near side only.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import combinations, product

import sympy as sp
from sympy.functions.elementary.trigonometric import TrigonometricFunction

from theorywb.algebra.conditions import Condition, evident_sign
from theorywb.algebra.exact import factor
from theorywb.algebra.regions import ParameterRegion, assumed_region
from theorywb.algebra.switches import branches, real_roots, switches
from theorywb.formulas.exponents import released, substituted
from theorywb.formulas.symbols import Values, X, Y
from theorywb.intervals.survey import inner_point
from theorywb.model.densities.density import Density
from theorywb.model.inputs import Line
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.kernels.local import local_symbol
from theorywb.model.problem import Problem


def region_with_inputs(densities: Iterable[Density]) -> ParameterRegion:
    """Return the assumed values at which the ends of each density are in order."""
    lengths = dict.fromkeys(density.upper - density.lower for density in densities)
    in_doubt = [length for length in lengths if length.free_symbols and not length.is_extended_positive]
    return assumed_region().narrowed(Condition(length, ">") for length in in_doubt)


def sample_case(problem: Problem) -> list[Condition]:
    """List the strict conditions that keep the parameters on the same side of every boundary as their sample values."""
    values = problem.sample_values
    if not values:
        return []
    densities = problem.inputs.independent_densities
    if isinstance(problem.inputs, Line) and problem.survey:
        expr = problem.kernel.expr
        strengths = [term.coefficient for term in problem.survey.local_terms() or ()]
        boundaries = [*_at_breaks([expr], strengths, problem.density, values), *_between_powers(problem)]
    else:
        boundaries = [boundary for density in densities for boundary in _at_breaks([], [], density, values)]
    return _with_sample_signs(boundaries, region_with_inputs(densities), values)


def sample_case_of_integral(coefficient: sp.Expr, density: Density, values: Values) -> list[Condition]:
    """List the conditions of `sample_case` for the integral of a power of a coefficient times a density."""
    if not values:
        return []
    boundaries = _at_breaks([coefficient], [coefficient], density, values)
    return _with_sample_signs(boundaries, region_with_inputs([density]), values)


def sample_case_of_powers(problem: Problem) -> list[Condition]:
    """List those conditions of `sample_case` that decide which term of a kernel on the line is the roughest."""
    return _with_sample_signs(_between_powers(problem), assumed_region(), problem.sample_values)


def _at_breaks(
    formulas: Sequence[sp.Expr], strengths: Sequence[sp.Expr], density: Density, values: Values
) -> list[sp.Expr]:
    """Evaluate each of the `_smooth_switches` at the ends of a density and at the breaks between them."""
    smooth_switches = _smooth_switches(formulas, strengths, density)
    places = [end for end in (density.lower, density.upper) if not end.is_infinite]
    for switch in smooth_switches:
        roots = None if switch.has(Y) else real_roots(switch, X)
        places += [root for root in roots or () if _lies_inside(root, density, values)]
    pairs = list(product(dict.fromkeys(places), repeat=2))
    return [substituted(switch, {X: x, Y: y}) for switch in smooth_switches for x, y in pairs]


def _smooth_switches(formulas: Sequence[sp.Expr], strengths: Sequence[sp.Expr], density: Density) -> list[sp.Expr]:
    """List the branches of the switches of some formulas and of a density.

    A polynomial factor of the density or of one of the `strengths` counts as a switch too, since Widom's law takes its
    root.
    """
    shape = sp.S.One if density.shape.expr is None else density.shape.expr
    rough = switches(sp.Tuple(*formulas, shape), [X, Y])
    for strength in (*strengths, shape):
        bases = (part.as_base_exp()[0] for part in sp.Mul.make_args(strength))
        rough |= {base for base in bases if base.has(X) and base.is_polynomial(X)}
    return list(sp.ordered({branch for switch in rough for branch in branches(switch)}))


def _lies_inside(point: sp.Expr, density: Density, values: Values) -> bool:
    lower, place, upper = (substituted(formula, values) for formula in (density.lower, point, density.upper))
    return bool((place - lower).is_extended_positive and (upper - place).is_extended_positive)


def _between_powers(problem: Problem) -> list[sp.Expr]:
    """List the differences between the powers of the kinks of a sum's terms, such as 2ν − 2μ for two Matérn kernels."""
    if problem.kernel.expr is None:
        return []
    terms = [term for term in sp.Add.make_args(problem.kernel.expr) if term.has(X) and term.has(Y)]
    if len(terms) < 2:
        return []
    point = inner_point(*problem.at_sample_values.density.support[0])
    kinks = [local_symbol(Kernel(term), point, values=problem.sample_values) for term in terms]
    return [first[0].power - second[0].power for first, second in combinations(filter(None, kinks), 2)]


def _with_sample_signs(boundaries: Iterable[sp.Expr], region: ParameterRegion, values: Values) -> list[Condition]:
    """Require each factor of the boundaries to keep its sign, unless the region and the other conditions imply that."""
    conditions = []
    for part in sp.ordered({part for boundary in set(boundaries) for part in _factors_of_unknown_sign(boundary)}):
        sign = evident_sign(substituted(part, values))
        if sign and not region.implies(Condition(sign * part, ">=")):
            conditions.append(Condition(sign * part, ">"))
    needed = list(dict.fromkeys(conditions))
    for condition in list(needed):
        others = [other for other in needed if other != condition]
        if region.narrowed(others).implies(condition):
            needed = others
    return needed


def _factors_of_unknown_sign(boundary: sp.Expr) -> list[sp.Expr]:
    """List the factors that may change their sign. One that oscillates has too many cases, and is left out."""
    if not boundary.free_symbols or boundary.has(sp.nan, sp.zoo) or boundary.is_nonzero:
        return []
    bases = (part.as_base_exp()[0] for part in sp.Mul.make_args(factor(released(boundary))))
    return [base for base in bases if evident_sign(base) is None and not base.has(TrigonometricFunction)]

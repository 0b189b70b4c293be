"""The growth of D for a sum of kernels, from that of each term.

D of a sum lies between the largest D of a term and the sum of them all, since log det(I + zK) is monotone and
subadditive. Terms that act on different inputs have eigenfunctions that are orthogonal but for one, so theirs add.
"""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from itertools import combinations
from operator import add

import sympy as sp

from theorywb.algebra.orders import highest_order
from theorywb.base.errors import InputError
from theorywb.formulas.space import Space
from theorywb.formulas.symbols import formula_text
from theorywb.model.inputs import Independent, Line
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.problem import Problem
from theorywb.spectra.core.growth import Growth, Theorem
from theorywb.spectra.geometries import source_of
from theorywb.spectra.laws.levels import choosing_a_law

_MOST_TERMS = 20
_SUM = Theorem(
    "The $D$ of a sum of kernels is at least that of each term, and at most the sum of them.", is_proved=True
)


def sum_growth(problem: Problem) -> Growth | None:
    """None unless the kernel is a sum of covariances that each have a law, and of terms of finite rank."""
    if problem.kernel.expr is None or problem.inputs.ranges is None:
        return None
    space = problem.kernel.space
    structure = problem.kernel.structure
    if not 1 < len(structure.terms) <= _MOST_TERMS:
        return None
    groups: dict[object, list[sp.Expr]] = {}
    for term in structure.infinite_rank_terms:
        own = _coordinates(term, problem)
        groups.setdefault(own if len(own) < space.dim else term, []).append(term)
    found = {}
    for term in (sp.Add(*same) for same in groups.values()):
        if term == problem.kernel.expr or (growth := _of_term(term, problem)) is None:
            return None
        found[term] = growth
    if not found:
        return None
    growth = _joined(found, problem)
    weights = (term.as_independent(*space.symbols, as_Add=False)[0] for term in found)
    if problem.parameters and not all(weight.is_positive for weight in weights):
        # Each term was seen to be a covariance at the sample values, and may not be one at others.
        return replace(growth, theorem=replace(growth.theorem, is_proved=False))
    return growth


def _coordinates(term: sp.Expr, problem: Problem) -> tuple[int, ...]:
    space = problem.kernel.space
    used = space.in_coordinates(term).free_symbols if isinstance(problem.inputs, Independent) else space.symbols
    return tuple(i for i, pair in enumerate(space.pairs) if not used.isdisjoint(pair))


def _of_term(term: sp.Expr, problem: Problem) -> Growth | None:
    space, inputs, own = problem.kernel.space, problem.inputs, _coordinates(term, problem)
    if isinstance(inputs, Independent) and len(own) < space.dim:
        old, space = [s for i in own for s in space.pairs[i]], Space(len(own))
        term = term.xreplace(dict(zip(old, (s for pair in space.pairs for s in pair), strict=True)))
        inputs = Independent(tuple(inputs.densities[i] for i in own)) if own[1:] else Line(inputs.densities[own[0]])
    part = Problem(Kernel(term, text=formula_text(term), space=space), inputs, problem.sample_values)
    try:
        part.at_sample_values.check()
    except InputError:
        return None
    return source_of(part, "auto").growth()


def _joined(found: dict[sp.Expr, Growth], problem: Problem) -> Growth:
    leading = {term: growth.leading(problem.sample_values) for term, growth in found.items()}
    with choosing_a_law():
        top = highest_order(order for _, order in leading.values())
    leaders = [term for term in found if leading[term][1] == top]
    growths, constants = [found[term] for term in leaders], [leading[term][0] for term in leaders]
    total = Growth(
        [(sp.Add(*constants), top)],
        tuple(dict.fromkeys(note for growth in growths for note in growth.notes)),
        relative_error=max(growth.relative_error for growth in growths),
        predictions=tuple({p.constant: p for growth in growths for p in growth.predictions}.values()),
        theorem=reduce(add, (growth.theorem for growth in growths)) + _SUM,
    )
    if all({*_coordinates(a, problem)}.isdisjoint(_coordinates(b, problem)) for a, b in combinations(leaders, 2)):
        return total
    return Growth.between(replace(total, terms=[(sp.Max(*constants), top)]), total, len(leaders))

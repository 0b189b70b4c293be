"""A formula with cases, as a reader expects it: each value followed by a tidy condition, such as "if 1/2 < b < 5/2"."""

from __future__ import annotations

import sympy as sp

from theorywb.writing.notation import Case, Cases
from theorywb.writing.relations import Relation

_SIGNS = {"<": "<", "<=": "≤", ">": ">", ">=": "≥", "==": "=", "!=": "≠"}  # for SymPy's names of the relations
_MIRRORED = {"<": ">", "≤": "≥", ">": "<", "≥": "≤", "=": "=", "≠": "≠"}  # the signs once the sides are exchanged
_WITH_EQUALITY = {"<": "≤", ">": "≥"}


def in_cases(formula: sp.Piecewise) -> Cases:
    """Return the cases of a Piecewise. A condition with "or" becomes a case for each of its alternatives."""
    cases = []
    for value, condition in formula.args:
        cases += [Case(value, *relations) for relations in _alternatives(condition)]
    return Cases(*cases)


def _alternatives(condition: sp.Basic) -> list[list[Relation]]:
    """Return the alternatives of a condition, each as a list of relations that must all hold."""
    if condition is sp.true:
        return [[]]
    alternatives: list[list[Relation]] = []
    for conjunction in sp.ordered(sp.Or.make_args(sp.to_dnf(condition))):
        relations = [_tidied(part) for part in sp.ordered(sp.And.make_args(conjunction))]
        alternatives.append(relations)
    return [_with_ranges(relations) for relations in _with_equalities_merged(alternatives)]


def _tidied(relation: sp.Rel) -> Relation:
    """Return a relation without a positive denominator and with its number on the right: (a − 1)/a < 0 gives a < 1."""
    sign = _SIGNS[relation.rel_op]
    numerator, denominator = sp.fraction(sp.together(relation.lhs - relation.rhs))
    if not denominator.is_positive or len(relation.free_symbols) == 1 and relation.lhs.is_Symbol:
        return Relation(relation.lhs, sign, relation.rhs)

    number, left = sp.expand_mul(numerator).as_coeff_Add()
    right = -number
    if right < 0 or (right == 0 and left.could_extract_minus_sign()):
        return Relation(-left, _MIRRORED[sign], -right)
    return Relation(left, sign, right)


def _with_equalities_merged(alternatives: list[list[Relation]]) -> list[list[Relation]]:
    """Replace the two alternatives b = 1 and b > 1 by the single one b ≥ 1."""
    merged = list(alternatives)
    for relations in alternatives:
        if len(relations) != 1 or relations[0].signs[0] not in _WITH_EQUALITY:
            continue
        (strict,) = relations
        equality = [Relation(strict.lhs, "=", strict.rhs)]
        if equality in merged:
            merged[merged.index(relations)] = [Relation(strict.lhs, _WITH_EQUALITY[strict.signs[0]], strict.rhs)]
            merged.remove(equality)
    return merged


def _with_ranges(relations: list[Relation]) -> list[Relation]:
    """Replace a lower and an upper bound on the same formula by a chain, such as 1 < b < 2."""
    joined = list(relations)
    for lower in relations:
        if lower.signs[0] not in (">", "≥"):
            continue
        uppers = [other for other in joined if other.lhs == lower.lhs and other.signs in (("<",), ("≤",))]
        if uppers:
            joined[joined.index(lower)] = Relation(lower.rhs, _MIRRORED[lower.signs[0]], *uppers[0].args)
            joined.remove(uppers[0])
    return joined

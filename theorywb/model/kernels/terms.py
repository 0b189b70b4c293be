"""Splitting the formula of a kernel into the terms of a sum, and recognising those of finite rank.

This is the algebra behind `kernel.structure`, which says what each way of splitting is for. A kernel has finite rank
if it is a finite sum Σ g_i(x) h_i(y), for then its operator has finitely many eigenvalues that are not 0. Such a term
does not change how fast the eigenvalues of a sum decay, so callers set it aside and examine the rest.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import product

import sympy as sp

from theorywb.algebra.exact import count_terms
from theorywb.algebra.separation import is_long
from theorywb.formulas.space import Space
from theorywb.model.kernels.stationary import OSCILLATING

# A product is left whole if multiplying it out gives more terms than this, or if it has more operations. Both are
# tuned: the callers examine every term, so larger limits cost time, and smaller ones may leave a term hidden.
_MOST_TERMS = 200
_MOST_OPERATIONS = 200


def summands(expr: sp.Expr, space: Space, keep_whole: Callable[[sp.Expr], bool] | None = None) -> list[sp.Expr]:
    """Return the terms of a sum, with factors that hold no input multiplied in: a(K₁ + K₂) gives aK₁ and aK₂.

    An inner sum for which `keep_whole` is true is not opened.
    """
    terms = []
    for term in sp.Add.make_args(expr):
        inputs = term.free_symbols & space.symbols
        constant, rest = term.as_independent(*inputs, as_Add=False)
        if not rest.is_Add or (keep_whole and keep_whole(rest)):
            terms.append(term)
        else:
            terms += [constant * inner for inner in summands(rest, space, keep_whole)]
    return terms


def exposing_finite_rank(expr: sp.Expr, space: Space) -> list[sp.Expr]:
    """Return the terms of a sum, with those products multiplied out that hide a term of finite rank.

    A product of sums hides one if each of its factors has one, unless the whole product has finite rank. Thus
    (1 + xy)(1 + exp(−r)) hides 1 and xy, while (1 + xy) exp(−r) hides none and stays whole.
    """
    if expr.is_Add:
        return [term for part in expr.args for term in exposing_finite_rank(part, space)]
    factors = _repeated_factors(expr)
    if not factors or has_finite_rank(expr, space):
        return [expr]
    terms_by_factor = [exposing_finite_rank(factor, space) for factor in factors]
    if math.prod(map(len, terms_by_factor)) > _MOST_TERMS:
        return [expr]
    if not all(_has_term_of_finite_rank(terms, space) for terms in terms_by_factor):
        return [expr]
    return [sp.Mul(*choice) for choice in product(*terms_by_factor)]


def _has_term_of_finite_rank(terms: list[sp.Expr], space: Space) -> bool:
    return any(has_finite_rank(term, space) for term in terms)


def _repeated_factors(expr: sp.Expr) -> list[sp.Expr]:
    """Return the factors of a product, or the base of a whole power once for each time. Otherwise return none."""
    if expr.is_Mul:
        return list(expr.args)
    if expr.is_Pow and expr.exp.is_Integer and 1 < expr.exp < _MOST_TERMS:
        return [expr.base] * int(expr.exp)
    return []


def exposing_scales(expr: sp.Expr) -> list[sp.Expr]:
    """Return the terms of a sum, with products multiplied into those inner sums that hold an exponential or a wave.

    Each term of such a sum is a kernel with its own length scale or period, which a solver must resolve separately.
    The polynomial of a Matérn kernel holds neither, and stays whole.
    """
    if expr.is_Add:
        return [term for part in expr.args for term in exposing_scales(part)]
    if not expr.is_Mul or count_terms(expr) > _MOST_TERMS:
        return [expr]
    for position, factor in enumerate(expr.args):
        if factor.is_Add and factor.has(sp.exp, *OSCILLATING):
            other_factors = sp.Mul(*expr.args[:position], *expr.args[position + 1 :])
            terms = []
            for part in factor.args:
                terms += exposing_scales(other_factors * part)
            return terms
    return [expr]


def expanded(expr: sp.Expr) -> tuple[sp.Expr, ...]:
    """Return the terms of a formula, which is multiplied out first if it is one short product."""
    if sp.count_ops(expr) < _MOST_OPERATIONS:
        expr = sp.expand_mul(expr, deep=False)
    return sp.Add.make_args(expr)


def has_finite_rank(expr: sp.Expr, space: Space) -> bool:
    """Return whether the formula expands into finitely many products g(x) h(y).

    Sums, products and whole powers keep the rank finite. By their addition theorems, so do exp, sin, cos, sinh and
    cosh of g(x) + h(y). Unlike `algebra.separation`, this never lists the products, so the rank may be of any size.
    A formula that `is_long` is not examined, and gives False.
    """
    xs, ys = zip(*space.pairs, strict=True)

    def is_one_sided(part: sp.Expr) -> bool:
        return not (part.has(*xs) and part.has(*ys))

    def is_finite(part: sp.Expr) -> bool:
        if is_one_sided(part):
            return True
        if isinstance(part, sp.exp | sp.sin | sp.cos | sp.sinh | sp.cosh):
            argument = sp.expand_mul(part.args[0])
            return all(map(is_one_sided, sp.Add.make_args(argument)))
        if part.is_Pow:
            return bool(part.exp.is_Integer and part.exp > 0) and is_finite(part.base)
        return (part.is_Add or part.is_Mul) and all(map(is_finite, part.args))

    return not is_long(expr) and is_finite(space.in_coordinates(expr))

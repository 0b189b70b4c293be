"""Positive semidefiniteness of a finite sum Σ c_ij g_i(x) g_j(y), from that of its matrix c."""

from __future__ import annotations

import sympy as sp

from theorywb.algebra.exact import count_terms, factor
from theorywb.algebra.separation import separated
from theorywb.formulas.symbols import subexpressions
from theorywb.model.kernels.definite.region import Region, added, sign_of, with_values

# These limits are tuned, so that the test takes some hundredths of a second at most.
_MOST_TERMS = 300  # of the formula when it is multiplied out
_MOST_FUNCTIONS = 12  # the size of the matrix

_WAVES = (sp.sin, sp.cos, sp.sinh, sp.cosh)  # an addition theorem turns each of these into two products

Products = dict[tuple[sp.Expr, sp.Expr], sp.Expr]  # the coefficient c of each product g(x) h(y), with g and h in x


def products_of(expr: sp.Expr, region: Region) -> Products | None:
    """Return a formula in the inputs as a short sum of products of real functions, or None if it shows none."""
    groups = dict.fromkeys(region.x_symbols, 0) | dict.fromkeys(region.y_symbols, 1)
    if not expr.free_symbols <= groups.keys():
        return None
    if not _is_short(expr, region) or not region.is_real(expr):
        return None
    by_factors = separated(expr, groups)
    if by_factors is None:
        return None

    products: Products = {}
    for factors, coefficient in by_factors.items():
        functions = dict(factors)
        in_x = _multiplied_out(functions.get(0, sp.S.One))
        in_y = _multiplied_out(region.exchanged(functions.get(1, sp.S.One)))
        for g, g_weight in in_x.items():
            for h, h_weight in in_y.items():
                products[g, h] = products.get((g, h), sp.S.Zero) + coefficient * g_weight * h_weight
    return {pair: coefficient for pair, coefficient in products.items() if sign_of(coefficient) != 0}


def _is_short(expr: sp.Expr, region: Region) -> bool:
    """Return whether the formula, and each of its parts, has few terms when it is multiplied out."""
    parts = subexpressions(expr)
    waves = [part for part in parts if isinstance(part, _WAVES) and region.is_in_both(part)]
    as_two_terms = with_values(expr, {wave: sp.Dummy() + sp.Dummy() for wave in waves})
    return all(count_terms(part) <= _MOST_TERMS for part in (as_two_terms, *parts))


def _multiplied_out(expr: sp.Expr) -> dict[sp.Expr, sp.Expr]:
    """Return the coefficient of each term of a formula that is multiplied out, with its functions left as they are."""
    if expr.is_number:
        return {sp.S.One: expr}
    if expr.is_Pow and isinstance(expr.base, sp.sin) and expr.exp == 2:  # or else 1, sin² and cos² would be dependent
        return {sp.S.One: sp.S.One, sp.cos(expr.base.args[0]) ** 2: sp.S.NegativeOne}
    if expr.is_Add:
        return added(pair for term in expr.args for pair in _multiplied_out(term).items())
    if expr.is_Mul:
        return _product_multiplied_out(*expr.as_two_terms())
    if expr.is_Pow and expr.base.is_Add and expr.exp.is_Integer and expr.exp > 1:
        half = expr.exp // 2
        return _product_multiplied_out(expr.base**half, expr.base ** (expr.exp - half))
    return {expr: sp.S.One}


def _product_multiplied_out(first: sp.Expr, second: sp.Expr) -> dict[sp.Expr, sp.Expr]:
    others = _multiplied_out(second).items()
    return added((f * g, a * b) for f, a in _multiplied_out(first).items() for g, b in others)


def has_semidefinite_matrix(expr: sp.Expr, region: Region, conditionally: bool = False) -> bool:
    """Return whether a formula is Σ c_ij g_i(x) g_j(y) with a matrix c that is proved to be positive semidefinite.

    If `conditionally`, the terms g(x) + g(y) may have any sign, since they vanish against weights that sum to 0.
    """
    products = products_of(expr, region)
    if products is None:
        return False
    if any(sign_of(c - products.get((h, g), sp.S.Zero)) != 0 for (g, h), c in products.items()):
        return False
    functions = sorted({g for g, _ in products}, key=sp.default_sort_key)
    if conditionally:
        functions = [g for g in functions if g != 1]
    if len(functions) > _MOST_FUNCTIONS:
        return False
    return _is_semidefinite([[products.get((g, h), sp.S.Zero) for h in functions] for g in functions])


def _is_semidefinite(matrix: list[list[sp.Expr]]) -> bool:
    """Return whether exact elimination proves a symmetric matrix of constants to be positive semidefinite."""
    while matrix:
        (pivot, *row), *others = matrix
        matrix = [other[1:] for other in others]
        sign = sign_of(pivot)
        if sign == 1:  # pass to the Schur complement
            for i, left in enumerate(row):
                matrix[i] = [factor(entry - left * top / pivot) for entry, top in zip(matrix[i], row, strict=True)]
        elif sign != 0 or any(sign_of(entry) != 0 for entry in row):  # a pivot may be 0 only if its whole row is
            return False
    return True

"""The kernels of infinitely wide ReLU networks in several dimensions, found inside a formula.

Each is a power of |x||y| times a function of the angle between x and y. That function is the covariance of the
network's units or gradients at unit inputs (Cho and Saul 2009; Jacot, Gabriel and Hongler 2018), so it is positive
semidefinite. No general rule sees this in the formula, so the formula's parts are compared with those functions.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

import sympy as sp

from theorywb.formulas.space import Space
from theorywb.formulas.symbols import DISTANCE, X_NORM, replaced, subexpressions
from theorywb.formulas.tangent import DeepTangent
from theorywb.model.kernels.definite.region import split_constant
from theorywb.model.kernels.named import DEEPEST_WRITTEN_OUT, KERNELS, MAX_DEPTH, MAX_ORDER


def with_networks_as_symbols(expr: sp.Expr) -> tuple[sp.Expr, set[sp.Symbol]]:
    """Return the formula with a symbol for each network's function of the angle, and those symbols.

    Each symbol stands for a positive semidefinite kernel that is 1 at x = y.
    """
    symbols: set[sp.Symbol] = set()
    parts = subexpressions(expr)
    for name, argument in _candidates(parts):
        if not _may_have_an_angle(parts):
            break
        constant, function = _function_of_angle(name, argument)
        if function in parts:
            symbol = sp.Symbol(f"{name} {argument}", real=True)
            symbols.add(symbol)
            expr = replaced(expr, {function: symbol / constant})
            parts = subexpressions(expr)
    return expr, symbols


def _may_have_an_angle(parts: set[sp.Expr]) -> bool:
    return X_NORM in parts and DISTANCE in parts and any(isinstance(part, sp.asin) for part in parts)


def _candidates(parts: set[sp.Expr]) -> Iterator[tuple[str, int]]:
    """Yield the networks that a formula with these parts may hold. One that may contain another comes before it."""
    depths = {part.args[0] for part in parts if isinstance(part, DeepTangent)}
    yield from (("ntk", depth) for depth in range(DEEPEST_WRITTEN_OUT + 1, MAX_DEPTH + 1) if depth in depths)
    angle_count = sum(isinstance(part, sp.asin) for part in parts)  # each layer that is written out has its own angle
    yield from (("ntk", depth) for depth in range(min(angle_count, DEEPEST_WRITTEN_OUT), 0, -1))
    yield from (("arc_cosine", order) for order in range(MAX_ORDER, -1, -1))


@cache
def _function_of_angle(name: str, argument: int) -> tuple[sp.Expr, sp.Expr]:
    """Return the constant c and the factor f, where a network's kernel is c·f times a power of |x||y|."""
    space = Space(2)  # the formula is the same in every dimension from 2 on
    constant, rest = split_constant(KERNELS[name](space, sp.Integer(argument)))
    (function,) = (part for part in sp.Mul.make_args(rest) if DISTANCE in subexpressions(part))
    return constant, function

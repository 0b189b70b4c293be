"""Splitting a formula in several inputs into one kernel for each coordinate."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import sympy as sp

from theorywb.algebra import exact as algebra
from theorywb.formulas.space import Space
from theorywb.formulas.symbols import DISTANCE, DOT, X_NORM, Y_NORM, Values, X, Y, formula_text
from theorywb.model.densities.density import Density
from theorywb.model.inputs import Independent, Line
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.kernels.terms import summands
from theorywb.model.problem import Problem

# What each coordinate adds to a quantity that is a sum over the coordinates.
_SHARES = {DISTANCE**2: (X - Y) ** 2, DOT: X * Y, X_NORM**2: X**2, Y_NORM**2: Y**2}
_LARGEST_MULTIPLIED_OUT = 200  # operations


@dataclass(frozen=True)
class FactoredKernel:
    """`scale` times the distinct problems on the line, each with the coordinates that it acts on."""

    scale: sp.Expr
    lines: tuple[tuple[Problem, tuple[int, ...]], ...]


def factor_by_coordinate(problem: Problem) -> FactoredKernel | None:
    if (expr := problem.kernel.expr) is None or not isinstance(inputs := problem.inputs, Independent):
        return None
    if (split := _split(expr, problem.kernel.space)) is None:
        return None
    scale, kernels = split
    places: dict[tuple[sp.Expr, Density], list[int]] = {}
    signs = {pair: _sign(*pair, problem.sample_values) for pair in set(zip(kernels, inputs.densities, strict=True))}
    for i, (kernel, density) in enumerate(zip(kernels, inputs.densities, strict=True)):
        places.setdefault((signs[kernel, density] * kernel, density), []).append(i)
        scale *= signs[kernel, density]
    lines = (
        (Problem(Kernel(k, text=formula_text(k)), Line(density)), tuple(at)) for (k, density), at in places.items()
    )
    return FactoredKernel(scale, tuple(lines))


def _sign(kernel: sp.Expr, density: Density, values: Values) -> int:
    x = density.substituted(values).quantile(np.linspace(0.001, 0.999, 67))
    return -1 if np.nansum(Kernel(kernel.xreplace(values))(x, x)) < 0 else 1


def _split(expr: sp.Expr, space: Space) -> tuple[sp.Expr, list[sp.Expr]] | None:
    """The constant, and the factor of each coordinate in X and Y."""
    coordinate = {symbol: i for i, pair in enumerate(space.pairs) for symbol in pair}
    names = {symbol: name for pair in space.pairs for symbol, name in zip(pair, (X, Y), strict=True)}
    scale, kernels, shared = sp.S.One, [sp.S.One] * space.dim, sp.S.One
    for part in _parts(expr, space):
        inputs = part.free_symbols & space.symbols
        if not inputs:
            scale *= part
        elif _is_on_one_coordinate(part, space):
            kernels[coordinate[inputs.pop()]] *= part.xreplace(names)
        elif isinstance(part, sp.exp) and (term := part.exp.as_independent(*inputs, as_Add=False))[1] in _SHARES:
            shared *= sp.exp(term[0] * _SHARES[term[1]])
        else:
            return None
    joined = {kernel: sp.powsimp(kernel * shared, combine="exp") for kernel in set(kernels)}
    return scale, [joined[kernel] for kernel in kernels]


def _is_on_one_coordinate(expr: sp.Expr, space: Space) -> bool:
    inputs = expr.free_symbols & space.symbols
    return len(inputs) <= 2 and any(inputs.issubset(pair) for pair in space.pairs)


def _parts(expr: sp.Expr, space: Space) -> Iterator[sp.Expr]:
    """Factors of the expression, taken apart until each is on one coordinate or will not come apart."""
    base, exponent = expr.as_base_exp()
    if _is_on_one_coordinate(expr, space):
        yield expr
    elif expr.is_Mul:
        for factor in expr.args:
            yield from _parts(factor, space)
    elif base.free_symbols.isdisjoint(space.symbols):
        terms = summands(exponent, space, keep_whole=lambda bracket: _is_on_one_coordinate(bracket, space))
        yield from (sp.exp(term * sp.log(base)) for term in terms)
    elif exponent != 1 and exponent.free_symbols.isdisjoint(space.symbols):
        inner = list(_parts(base, space))
        is_safe = exponent.is_integer or all(part.is_nonnegative for part in inner)
        yield from ((part**exponent for part in inner) if is_safe else [expr])
    else:
        yield from _parts_of_sum(expr, space)


def _parts_of_sum(expr: sp.Expr, space: Space) -> Iterator[sp.Expr]:
    """A short sum may be a product that was multiplied out."""
    is_short = expr.is_Add and sp.count_ops(expr) < _LARGEST_MULTIPLIED_OUT
    product = algebra.factor(expr) if is_short and not expr.has(DISTANCE, DOT, X_NORM, Y_NORM) else expr
    yield from [expr] if product.is_Add or product == expr else _parts(product, space)

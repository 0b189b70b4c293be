"""Splitting a formula in several inputs into a constant and one kernel for each coordinate.

The formula is taken apart into *parts*, which multiply to it, by the rules for products, exponentials and powers. It
factors if each part is a constant, acts on one coordinate, or is an exponential of a sum over all the coordinates, such
as exp(−r²) = Π exp(−(x_i − y_i)²).
"""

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

# The quantities that are sums over the coordinates, each with the term that one coordinate adds to it.
_TERM_PER_COORDINATE = {DISTANCE**2: (X - Y) ** 2, DOT: X * Y, X_NORM**2: X**2, Y_NORM**2: Y**2}

# A sum of so many operations or more is not searched for factors, which could be slow. The limit is tuned for cost.
_LARGEST_MULTIPLIED_OUT = 200

# The quantiles of an input at which the sign of a factor is read. K(x, x) of a covariance has one sign, so any will do
# at which it is not 0.
_SIGN_QUANTILES = np.linspace(0.001, 0.999, 67)


@dataclass(frozen=True)
class FactoredKernel:
    """A FactoredKernel is a problem in several dimensions, written as a constant times problems on the line.

    Attributes
    ----------
    scale
        The constant.
    lines
        Each distinct problem on the line, with the indices of the coordinates that it acts on.
    """

    scale: sp.Expr
    lines: tuple[tuple[Problem, tuple[int, ...]], ...]


def factor_by_coordinate(problem: Problem) -> FactoredKernel | None:
    """Return a problem as a product, or None unless its inputs are independent and its formula factors over them.

    Coordinates with the same kernel and density share one problem, so that it is solved only once.
    """
    inputs = problem.inputs
    if problem.kernel.expr is None or not isinstance(inputs, Independent):
        return None
    split = _constant_and_kernels(problem.kernel.expr, problem.kernel.space)
    if split is None:
        return None
    scale, kernels = split

    pairs = list(zip(kernels, inputs.densities, strict=True))
    signs = {pair: _sign_of_factor(*pair, problem.sample_values) for pair in set(pairs)}
    coordinates_by_line: dict[tuple[sp.Expr, Density], list[int]] = {}
    for coordinate, (kernel, density) in enumerate(pairs):
        sign = signs[kernel, density]
        scale *= sign
        coordinates_by_line.setdefault((sign * kernel, density), []).append(coordinate)

    lines = []
    for (kernel, density), coordinates in coordinates_by_line.items():
        line = Problem(Kernel(kernel, text=formula_text(kernel)), Line(density))
        lines.append((line, tuple(coordinates)))
    return FactoredKernel(scale, tuple(lines))


def _sign_of_factor(kernel: sp.Expr, density: Density, values: Values) -> int:
    """Return −1 if a factor is the negative of a covariance, and else 1. Algebra fixes a factor only up to its sign."""
    x = density.substituted(values).quantile(_SIGN_QUANTILES)
    variances = Kernel(kernel.xreplace(values))(x, x)
    return -1 if np.nansum(variances) < 0 else 1


def _constant_and_kernels(expr: sp.Expr, space: Space) -> tuple[sp.Expr, list[sp.Expr]] | None:
    """Return the constant and the factor of each coordinate, as a formula in X and Y; None if it does not factor."""
    coordinate_of = {}
    on_the_line = {}
    for coordinate, (x, y) in enumerate(space.pairs):
        coordinate_of.update({x: coordinate, y: coordinate})
        on_the_line.update({x: X, y: Y})

    scale = sp.S.One
    kernels = [sp.S.One] * space.dim
    shared = sp.S.One  # the factor that every coordinate has
    for part in _parts(expr, space):
        inputs = part.free_symbols & space.symbols
        if not inputs:
            scale *= part
        elif _is_on_one_coordinate(part, space):
            kernels[coordinate_of[inputs.pop()]] *= part.xreplace(on_the_line)
        else:
            per_coordinate = _factor_per_coordinate(part, inputs)
            if per_coordinate is None:
                return None
            shared *= per_coordinate
    joined = {kernel: sp.powsimp(kernel * shared, combine="exp") for kernel in set(kernels)}
    return scale, [joined[kernel] for kernel in kernels]


def _factor_per_coordinate(part: sp.Expr, inputs: set[sp.Symbol]) -> sp.Expr | None:
    """Return each coordinate's factor in a part such as exp(c·r²) or exp(c·dot), or None if it has no such form."""
    if not isinstance(part, sp.exp):
        return None
    constant, quantity = part.exp.as_independent(*inputs, as_Add=False)
    if quantity not in _TERM_PER_COORDINATE:
        return None
    return sp.exp(constant * _TERM_PER_COORDINATE[quantity])


def _is_on_one_coordinate(expr: sp.Expr, space: Space) -> bool:
    """Say whether a formula has no inputs but one pair x_i and y_i. That is true of a constant too."""
    inputs = expr.free_symbols & space.symbols
    return len(inputs) <= 2 and any(inputs.issubset(pair) for pair in space.pairs)


def _parts(expr: sp.Expr, space: Space) -> Iterator[sp.Expr]:
    """Yield factors of a formula, taken apart until each is on one coordinate or will not come apart."""
    base, exponent = expr.as_base_exp()
    if _is_on_one_coordinate(expr, space):
        yield expr
    elif expr.is_Mul:
        for factor in expr.args:
            yield from _parts(factor, space)
    elif base.free_symbols.isdisjoint(space.symbols):  # b^(u + v) = b^u · b^v
        for term in summands(exponent, space, keep_whole=lambda bracket: _is_on_one_coordinate(bracket, space)):
            yield sp.exp(term * sp.log(base))
    elif exponent != 1 and exponent.free_symbols.isdisjoint(space.symbols):
        yield from _parts_of_power(expr, space)
    else:
        yield from _parts_of_sum(expr, space)


def _parts_of_power(power: sp.Expr, space: Space) -> list[sp.Expr]:
    """Return the factors of (uv)^p = u^p·v^p, if that holds: p must be whole, or the factors not negative."""
    base, exponent = power.as_base_exp()
    parts_of_base = list(_parts(base, space))
    if exponent.is_integer or all(part.is_nonnegative for part in parts_of_base):
        return [part**exponent for part in parts_of_base]
    return [power]


def _parts_of_sum(expr: sp.Expr, space: Space) -> list[sp.Expr]:
    """Return the factors of a short sum that is a product multiplied out. Any other formula is returned whole."""
    is_short_sum = expr.is_Add and sp.count_ops(expr) < _LARGEST_MULTIPLIED_OUT
    if not is_short_sum or expr.has(DISTANCE, DOT, X_NORM, Y_NORM):
        return [expr]
    product = algebra.factor(expr)
    if product.is_Add or product == expr:
        return [expr]
    return list(_parts(product, space))

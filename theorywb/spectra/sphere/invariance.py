"""The test of whether a kernel on the sphere is unchanged when both of its inputs are rotated.

A formula in the dot product, the distance and the norms plainly is. Any other kernel is evaluated at random pairs of
points, and again at those pairs turned into the plane of the first two coordinates. The values must agree.

Random points decide an identity between analytic functions. But they would miss a step or a narrow bump that is not
invariant, so we also test the argument of each operation that could make one. A kernel that is wrongly found not to be
invariant only goes to the general solver, so doubt is resolved that way.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import sympy as sp
from flint import arb, ctx

from theorywb.formulas.evaluate import Evaluated, as_balls, walk
from theorywb.formulas.symbols import DISTANCE, DOT, X_NORM, Y_NORM, subexpressions
from theorywb.model.kernels.kernel import Kernel

# A whole power above this is negligible on most of its range, and so can make a narrow bump. It is tuned.
STEEP_POWER = 8

# A formula is compared at so many pairs, with so many bits. One generic pair would do for an analytic identity. The
# precision shows a term that breaks the invariance even if it is as small as 1e-290.
_PAIRS = 4
_BITS = 1000

# These functions have no singularities, and make no narrow feature while their argument is below the tuned size.
_ENTIRE = (sp.exp, sp.sin, sp.cos, sp.sinh, sp.cosh)
_MILD_ARGUMENT = 30

# The values of a callable must agree to this share of the largest. It leaves room for rounding in doubles.
_CALLABLE_TOLERANCE = 1e-10

# The values of a formula's symbols at some pairs of inputs. `walk` adds the value of each part that it evaluates.
_SymbolValues = dict[sp.Expr, Evaluated]


def is_invariant(kernel: Kernel) -> bool:
    """Say whether K(Rx, Ry) = K(x, y) on the unit sphere, for every orthogonal matrix R."""
    if kernel.expr is None:
        return _is_invariant_callable(kernel)
    coordinates = (symbol for pair in kernel.space.pairs for symbol in pair)
    if kernel.expr.free_symbols.isdisjoint(coordinates):
        return True
    with ctx.workprec(_BITS), np.errstate(all="ignore"):
        return _is_invariant_formula(kernel.expr, *_random_and_planar_pairs(kernel))


def _is_invariant_formula(expr: sp.Expr, random: _SymbolValues, planar: _SymbolValues) -> bool:
    """Say whether a formula agrees at the two sets of pairs, and has no operation that could hide a difference.

    An argument need agree only up to its sign. On the circle a reflection negates x₁y₂ − x₂y₁, but leaves its absolute
    value unchanged. An argument that does not agree is harmless if it is small and its function is entire: that makes
    no narrow feature, so the comparison of the whole formula would have shown any effect of it.
    """

    def values(part: sp.Expr, pairs: _SymbolValues) -> np.ndarray:
        return np.atleast_1d(walk(part, pairs, in_balls=True))

    if not _may_be_zero(values(expr, random) - values(expr, planar)):
        return False
    for argument, is_of_entire_function in _risky_arguments(expr):
        at_random = values(argument, random)
        at_planar = values(argument, planar)
        if _may_be_zero(at_random * at_random - at_planar * at_planar):
            continue
        is_harmless = is_of_entire_function and all(abs(value) < _MILD_ARGUMENT for value in at_random)
        if not is_harmless:
            return False
    return True


def _may_be_zero(differences: np.ndarray) -> bool:
    """Say whether none of these balls is certainly different from 0."""
    return not any(abs(difference) > 0 for difference in differences)


def _risky_arguments(expr: sp.Expr) -> Iterator[tuple[sp.Expr, bool]]:
    """Yield the argument of each operation that could make a step or a bump, and whether that operation is entire.

    Those are all the functions, and all but the low whole powers. An exponential is met through the expression that
    holds it, so that those of one product count as one: exp(x₁y₁)·exp(x₂y₂) may be invariant though neither factor is.
    """
    for part in subexpressions(sp.Tuple(expr)):  # the Tuple holds a formula that is itself an exponential
        for exponent in _exponents_within(part):
            yield exponent, True
        if isinstance(part, sp.exp) or _is_low_whole_power(part):
            continue
        if part.is_Pow or part.is_Function:
            for argument in part.args:
                yield argument, isinstance(part, _ENTIRE)


def _exponents_within(part: sp.Expr) -> list[sp.Expr]:
    """Return the exponents of the exponentials among a part's arguments, added together if the part is a product."""
    exponents = [argument.args[0] for argument in part.args if isinstance(argument, sp.exp)]
    return [sp.Add(*exponents)] if part.is_Mul else exponents


def _is_low_whole_power(part: sp.Expr) -> bool:
    return bool(part.is_Pow and part.exp.is_Integer and 0 < part.exp <= STEEP_POWER)


def _random_and_planar_pairs(kernel: Kernel) -> tuple[_SymbolValues, _SymbolValues]:
    """Return the inputs' symbols at some random pairs, and at the pairs with the same angles in the first plane."""
    drawn = as_balls(np.random.default_rng(0).normal(size=(2, kernel.space.dim, _PAIRS)))
    x, y = (points / np.sqrt((points * points).sum(axis=0)) for points in drawn)
    dot = (x * y).sum(axis=0)
    invariants = {DOT: dot, DISTANCE: np.sqrt(2 - 2 * dot), X_NORM: arb(1), Y_NORM: arb(1)}

    x_symbols, y_symbols = zip(*kernel.space.pairs, strict=True)
    random = dict(zip(x_symbols + y_symbols, [*x, *y], strict=True))
    planar = dict.fromkeys(x_symbols + y_symbols, arb(0))
    planar[x_symbols[0]] = arb(1)
    planar[y_symbols[0]] = dot
    planar[y_symbols[1]] = np.sqrt(1 - dot * dot)
    return invariants | random, invariants | planar


def values_in_plane(kernel: Kernel, angles: np.ndarray) -> np.ndarray:
    """Return K(x, y) in doubles, for x = (1, 0, …) and y = (cos θ, sin θ, 0, …) at each of these angles θ."""
    x, y = np.zeros((2, len(angles), kernel.space.dim))
    x[:, 0] = 1
    y[:, 0] = np.cos(angles)
    y[:, 1] = np.sin(angles)
    return kernel(x, y)


def _is_invariant_callable(kernel: Kernel) -> bool:
    """Say whether a callable has the same values in random planes as in the first one.

    The angles are graded towards 0, where a narrow kernel has all of its size.
    """
    angles = np.append(np.geomspace(1e-3, 0.3, 20), np.linspace(0.35, 3.1, 60))
    frames, _ = np.linalg.qr(np.random.default_rng(0).normal(size=(len(angles), kernel.space.dim, 2)))
    x = frames[..., 0]
    across = frames[..., 1]
    y = np.cos(angles)[:, None] * x + np.sin(angles)[:, None] * across
    at_random = kernel(x, y)
    difference = abs(at_random - values_in_plane(kernel, angles)).max()
    return bool(difference <= _CALLABLE_TOLERANCE * abs(at_random).max())

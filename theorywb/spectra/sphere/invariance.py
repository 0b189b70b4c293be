"""Whether a kernel that is written in coordinates is unchanged on the sphere when both inputs are rotated."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import sympy as sp
from flint import arb, ctx

from theorywb.formulas.evaluate import as_balls, walk
from theorywb.formulas.symbols import DISTANCE, DOT, X_NORM, Y_NORM, subexpressions
from theorywb.model.kernels.kernel import Kernel

STEEP_POWER = 8  # a higher power is negligible on most of its range
_BITS, _PAIRS = 1000, 4
_MILD = 30  # an entire function of a smaller argument has no narrow feature
_ENTIRE = (sp.exp, sp.sin, sp.cos, sp.sinh, sp.cosh)
_CALLABLE_TOLERANCE = 1e-10


def is_invariant(kernel: Kernel) -> bool:
    """A formula in dot, r and the norms is. One in coordinates is compared at generic pairs, in balls.

    Generic points decide an identity between analytic functions, but not one with a step or a narrow bump in it. So
    the argument of each operation that could make one must itself be invariant, up to its sign.
    """
    if kernel.expr is None:
        return _has_invariant_values(kernel)
    if kernel.expr.free_symbols.isdisjoint(symbol for pair in kernel.space.pairs for symbol in pair):
        return True
    with ctx.workprec(_BITS), np.errstate(all="ignore"):
        turned, plain = _generic_pairs(kernel)

        def agrees(part: sp.Expr, power: int) -> bool:
            a, b = (np.atleast_1d(walk(part, known, in_balls=True)) for known in (turned, plain))
            return not any(abs(gap) > 0 for gap in (a - b if power == 1 else a * a - b * b))

        def is_mild(argument: sp.Expr) -> bool:
            return all(abs(value) < _MILD for value in np.atleast_1d(walk(argument, turned, in_balls=True)))

        return agrees(kernel.expr, 1) and all(
            agrees(argument, 2) or (is_entire and is_mild(argument)) for argument, is_entire in _arguments(kernel.expr)
        )


def _arguments(expr: sp.Expr) -> Iterator[tuple[sp.Expr, bool]]:
    """Those of the functions and of all but low whole powers, and whether the function is entire.

    The exponentials of a product count as one.
    """
    for part in subexpressions(sp.Tuple(expr)):
        exponents = [argument.args[0] for argument in part.args if isinstance(argument, sp.exp)]
        yield from ((exponent, True) for exponent in ([sp.Add(*exponents)] if part.is_Mul else exponents))
        if isinstance(part, sp.exp) or (part.is_Pow and part.exp.is_Integer and 0 < part.exp <= STEEP_POWER):
            continue
        if part.is_Pow or part.is_Function:
            yield from ((argument, isinstance(part, _ENTIRE)) for argument in part.args)


def _generic_pairs(kernel: Kernel) -> tuple[dict[sp.Expr, object], dict[sp.Expr, object]]:
    """The inputs' symbols at some random pairs, and at the pairs with the same angles in the first two coordinates."""
    drawn = as_balls(np.random.default_rng(0).normal(size=(2, kernel.space.dim, _PAIRS)))
    x, y = (points / np.sqrt((points * points).sum(axis=0)) for points in drawn)
    dot = (x * y).sum(axis=0)
    shared = {DOT: dot, DISTANCE: np.sqrt(2 - 2 * dot), X_NORM: arb(1), Y_NORM: arb(1)}
    xs, ys = zip(*kernel.space.pairs, strict=True)
    plain = dict.fromkeys(xs + ys, arb(0)) | {xs[0]: arb(1), ys[0]: dot, ys[1]: np.sqrt(1 - dot * dot)}
    return shared | dict(zip(xs + ys, [*x, *y], strict=True)), shared | plain


def in_plane(kernel: Kernel, angles: np.ndarray) -> np.ndarray:
    """The kernel in doubles, between the first axis and points at these angles from it."""
    x, y = np.zeros((2, len(angles), kernel.space.dim))
    x[:, 0], y[:, 0], y[:, 1] = 1, np.cos(angles), np.sin(angles)
    return kernel(x, y)


def _has_invariant_values(kernel: Kernel) -> bool:
    angles = np.append(np.geomspace(1e-3, 0.3, 20), np.linspace(0.35, 3.1, 60))
    frames = np.linalg.qr(np.random.default_rng(0).normal(size=(len(angles), kernel.space.dim, 2)))[0]
    x, across = frames[..., 0], frames[..., 1]
    turned = kernel(x, np.cos(angles)[:, None] * x + np.sin(angles)[:, None] * across)
    return bool(abs(turned - in_plane(kernel, angles)).max() <= _CALLABLE_TOLERANCE * abs(turned).max())

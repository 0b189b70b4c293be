"""The modes of a kernel that is a formula, whose terms give its rank and show what rounding would hide."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import sympy as sp

from theorywb.base.errors import InputError
from theorywb.base.linear_algebra import Entries
from theorywb.formulas.symbols import DISTANCE, DOT, X_NORM, Y_NORM, ScaledBesselK, subexpressions
from theorywb.model.kernels.kernel import Kernel
from theorywb.spectra.core.trend import factorised, most_pivots, split_trend
from theorywb.spectra.sample import modes
from theorywb.spectra.sample.modes import Modes

_CLEAR = 1e6  # an eigenvalue this far above the rounding needs no more precision
_FUNCTION_COST, _BESSEL_COST = 10, 400
_BESSEL = (ScaledBesselK, sp.besselj, sp.bessely, sp.besseli, sp.besselk)
_BLOCK = 2**18  # entries of the matrix that are evaluated at once


def entries_of(kernel: Kernel, points: np.ndarray) -> Entries:
    if kernel.structure.is_stationary_as_written:
        # Moving a far column by one of its own values is exact, and keeps its differences.
        low, high = points.min(axis=0), points.max(axis=0)
        points = points - np.where(high - low <= np.minimum(abs(low), abs(high)), low, 0)

    def entries(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        found, step, right = np.empty((len(rows), len(columns))), max(1, _BLOCK // len(columns)), points[columns]
        for start in range(0, len(rows), step):
            found[start : start + step] = kernel.gram(points[rows[start : start + step]], right)
        return modes.finite(found)

    return entries


def _cost(kernel: Kernel) -> float:
    """About how many arithmetic operations one entry takes."""
    costs = (
        _BESSEL_COST if isinstance(part, _BESSEL) else _FUNCTION_COST if part.is_Function or part.is_Pow else 2
        for part in subexpressions(kernel.expr)
        if part.free_symbols
    )
    return sum(costs) + 4 * min(kernel.space.dim, 8) + kernel.space.dim / 10


def _in_doubles(kernel: Kernel, points: np.ndarray, diagonal: np.ndarray) -> Modes:
    return modes.decompose(entries_of(kernel, points), diagonal, cost=_cost(kernel))


def formula_modes(kernel: Kernel, points: np.ndarray, diagonal: np.ndarray) -> tuple[Modes, int | None]:
    """The modes, and the rank if the formula's is finite and the rows are enough to show all of it."""
    if kernel.structure.has_finite_rank:
        distinct = len(np.unique(points, axis=0))
        found = _of_finite_rank(kernel, points, diagonal, distinct)
        count = len(found.eigenvalues)
        return found, count if not found.leftover.any() and 2 * count <= distinct else None
    for split in split_trend(kernel, points, np.ones(len(points)), is_short=partial(_has_short_factor, points)):
        rest = split.rest
        with suppress(InputError):  # a covariance may be the sum of terms that are not covariances
            return modes.beside_trend(split.trend, entries_of(rest, points), rest(points, points), _cost(rest)), None
    return _in_doubles(kernel, points, diagonal), None


def _of_finite_rank(kernel: Kernel, points: np.ndarray, diagonal: np.ndarray, distinct: int) -> Modes:
    """In doubles if they resolve as many modes as there can be, and otherwise from an accurate factor."""
    found, most = _in_doubles(kernel, points, diagonal), min(_most_rank(kernel.expr, kernel), distinct)
    is_all = len(found.eigenvalues) == most and not found.truncated
    is_clear = is_all and found.eigenvalues[-1] > _CLEAR * found.rounding
    if not (is_clear or found.truncated) and (trend := factorised(kernel, points, np.ones(len(points)))):
        return modes.of_trend(trend)
    return replace(found, leftover=np.zeros(len(points)), leftover_norm=0.0) if is_all else found


def _most_rank(part: sp.Expr, kernel: Kernel) -> float:
    """How many products g(x) h(y) a part of a formula of finite rank has, at most."""
    xs, ys = zip(*kernel.space.pairs, strict=True)
    if not (part.has(DOT, DISTANCE) or (part.has(*xs, X_NORM) and part.has(*ys, Y_NORM))) or isinstance(part, sp.exp):
        return 1
    if part.is_Add or part.is_Mul:
        return (sum if part.is_Add else math.prod)(_most_rank(argument, kernel) for argument in part.args)
    if part.is_Pow and part.exp.is_Integer and (base := _most_rank(part.base, kernel)) < math.inf:
        return min(math.comb(int(base) + int(part.exp) - 1, int(part.exp)), 10**9)
    return kernel.space.dim if part == DOT else 2 if part.is_Function else math.inf


def _has_short_factor(points: np.ndarray, kernel: Kernel) -> bool:
    """Return whether a trial in doubles suggests that a factor in balls will stay within its budget."""
    most = most_pivots(kernel, len(points)) * 2 // 3  # the digits beyond those of doubles take further columns
    try:
        return len(modes.checked_cholesky(entries_of(kernel, points), abs(kernel(points, points)), most).rows) < most
    except InputError:
        return False

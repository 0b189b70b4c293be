"""Eigenvalues far below 1e-16, each to nearly full relative accuracy.

Pivoted Cholesky in multiple precision gives a factor whose columns shrink steadily. Rounding such a factor to doubles
harms no singular value, and Jacobi's method (LAPACK's dgejsv) finds them all to relative accuracy.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from flint import arb, ctx
from scipy.linalg import lapack

from theorywb.base.linear_algebra import lapack_cholesky, midpoints, pivoted_cholesky_in_balls
from theorywb.spectra.line.arithmetic import as_array

SMALLEST_ROOT = 1e-280


@dataclass(frozen=True)
class GradedFactor:
    """A ≈ L Lᵀ with L in doubles. `root_of_rest`² is the trace of A − L Lᵀ, or what rounding leaves.

    `exhausted` says that the pivots ran down into rounding noise, and `negative` is the worst pivot below that noise.
    """

    columns: np.ndarray
    root_of_rest: float
    exhausted: bool
    negative: float


def graded_factor(
    diagonal: np.ndarray,
    column: Callable[[int], np.ndarray],
    enough: Callable[[list[float], float], bool],
    whole: np.ndarray | None = None,
) -> GradedFactor:
    """Eliminate the largest pivot until `enough(roots of the pivots so far, root of the trace left)`.

    If the `whole` matrix is given, what is then left of it is small enough to be finished in doubles.
    """

    def is_done(roots: list[float], rest: float) -> bool:
        return rest < SMALLEST_ROOT or enough(roots, rest)

    size = len(diagonal)
    noise = max(midpoints(diagonal)) * arb(2) ** (24 - ctx.prec)
    cholesky = pivoted_cholesky_in_balls(diagonal, column, noise, enough=is_done)
    columns = [vector.astype(float) for vector in cholesky.columns]
    rest = float(abs(cholesky.left_trace).sqrt())
    exhausted = cholesky.is_exhausted and len(columns) < size
    lowest = min(cholesky.leftover)
    negative = float(lowest) if lowest < -noise * 2**30 and lowest < -max(cholesky.leftover) else 0.0
    if whole is None or exhausted:
        return GradedFactor(np.array(columns).T, rest, exhausted, negative)
    remainder = as_array(cholesky.remainder(whole)).astype(float)
    finished = lapack_cholesky(remainder, 0).columns[:, : size - len(columns)]
    return GradedFactor(np.column_stack([*columns, finished]), 3e-8 * rest, False, negative)


def singular_pairs(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The singular values, descending, and the left singular vectors."""
    values, vectors, _, scaling, _, info = lapack.dgejsv(columns, joba=0, jobu=0, jobv=3, jobr=0, jobp=0)
    if info:
        raise np.linalg.LinAlgError("Jacobi's method did not converge")
    return values * (scaling[0] / scaling[1]), vectors

"""Eigenvalues far below 1e-16, each to nearly full relative accuracy.

Pivoted Cholesky in multiple precision gives a factor whose columns shrink steadily. Rounding such a factor to doubles
harms no singular value, and Jacobi's method (LAPACK's dgejsv) finds them all to relative accuracy.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from flint import arb, arb_mat, ctx
from scipy.linalg import lapack

from theorywb.spectra.line.arithmetic import as_array, midpoints

_BLOCK = 16
SMALLEST_ROOT = 1e-280


@dataclass(frozen=True)
class Factor:
    """A ≈ L Lᵀ with L in doubles. `root_of_rest`² is the trace of A − L Lᵀ, or what rounding leaves.

    `exhausted` says that the pivots ran down into rounding noise, and `negative` is the worst pivot below that noise.
    """

    columns: np.ndarray
    root_of_rest: float
    exhausted: bool
    negative: float


def pivoted_cholesky(
    diagonal: np.ndarray,
    column: Callable[[int], np.ndarray],
    enough: Callable[[list[float], float], bool],
    whole: np.ndarray | None = None,
) -> Factor:
    """Eliminate the largest pivot until `enough(roots of the pivots so far, root of the trace left)`.

    If the `whole` matrix is given, what is then left of it is small enough to be finished in doubles.
    """
    size = len(diagonal)
    left = midpoints(diagonal)
    noise = max(left) * arb(2) ** (24 - ctx.prec)
    blocks: list[arb_mat] = []
    columns: list[np.ndarray] = []
    roots: list[float] = []
    while True:
        pivot = int(np.argmax(left))
        rest = float(abs(left.sum()).sqrt())
        exhausted = bool(left[pivot] <= noise) and len(roots) < size
        if exhausted or len(roots) == size or rest < SMALLEST_ROOT or enough(roots, rest):
            break
        new = arb_mat(size, 1, column(pivot).tolist())
        for block in blocks:
            new -= block * arb_mat(_BLOCK, 1, [block[pivot, j] for j in range(_BLOCK)])
        root = left[pivot].sqrt()
        entries = (new * (1 / root)).mid().entries()
        if len(roots) % _BLOCK == 0:
            blocks.append(arb_mat(size, _BLOCK))
        for i, entry in enumerate(entries):
            blocks[-1][i, len(roots) % _BLOCK] = entry
        vector = np.array(entries, dtype=object)
        left = midpoints(left - vector * vector)
        columns.append(vector.astype(float))
        roots.append(float(root))
    lowest = min(left)
    negative = float(lowest) if lowest < -noise * 2**30 and lowest < -max(left) else 0.0
    if whole is None or exhausted:
        return Factor(np.array(columns).T, rest, exhausted, negative)
    finished = _finished_in_doubles(whole, blocks)[:, : size - len(columns)]
    return Factor(np.column_stack([*columns, finished]), 3e-8 * rest, False, negative)


def _finished_in_doubles(whole: np.ndarray, blocks: list[arb_mat]) -> np.ndarray:
    """The Cholesky factor of what the blocks of columns leave of the matrix."""
    remainder = arb_mat(whole.tolist())
    for block in blocks:
        remainder -= block * block.transpose()
    lower, order, rank, _ = lapack.dpstrf(as_array(remainder).astype(float), lower=1, tol=0)
    return np.tril(lower)[np.argsort(order), :rank]


def singular_pairs(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The singular values, descending, and the left singular vectors."""
    values, vectors, _, scaling, _, info = lapack.dgejsv(columns, joba=0, jobu=0, jobv=3, jobr=0, jobp=0)
    if info:
        raise np.linalg.LinAlgError("Jacobi's method did not converge")
    return values * (scaling[0] / scaling[1]), vectors

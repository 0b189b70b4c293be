"""The eigenvalues of a kernel's matrix on a weighted rule: all of them, or the leading ones of a large matrix."""

from __future__ import annotations

import numpy as np
from scipy.linalg import eigvalsh, solve_triangular
from scipy.linalg.lapack import dpstrf

from theorywb.base.errors import NoAnswerError
from theorywb.model.kernels.kernel import Kernel

_BLOCK = 256
_CANDIDATES = 100  # for the pivots of one round
_MOST_ROUNDS = 100
_WEAKEST_PIVOT = 1e-2  # as a share of the largest entry that is left, which keeps the factorisation stable
_EXHAUSTED = 1e-15  # the share of the trace at which the factorisation ends


def _finite(kernel: Kernel, values: np.ndarray) -> np.ndarray:
    if not np.isfinite(values).all():
        raise NoAnswerError(f"The kernel {kernel.text} is not finite at every node of the quadrature.")
    return values


def upper_triangle(kernel: Kernel, x: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """A matrix that agrees with the weighted kernel on and above its diagonal."""
    matrix = np.zeros((len(x), len(x)))
    for start in range(0, len(x), _BLOCK):
        rows, end = slice(start, start + _BLOCK), start + _BLOCK
        matrix[rows, :end] = kernel.gram(x[rows], x[:end]) * roots[rows, None] * roots[:end]
    return _finite(kernel, matrix).T


def all_eigenvalues(kernel: Kernel, x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Descending. A node at which the variance is 0 gives the eigenvalue 0, and needs no row."""
    kept = kernel(x, x) != 0
    values = eigvalsh(upper_triangle(kernel, x[kept], np.sqrt(weights[kept])), lower=False, overwrite_a=True)
    return np.sort(np.pad(values, (0, len(kept) - len(values))))[::-1]


def leading_eigenvalues(kernel: Kernel, x: np.ndarray, weights: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """`rank` of them from a Cholesky factor with that many columns, and about how far each is too low.

    That is the gain from the second half of the columns, or the trace that is left if it is smaller.
    """
    factor, left = _cholesky(kernel, x, np.sqrt(weights), rank)
    gram = factor @ factor.T
    values, fewer = (
        np.pad(eigvalsh(gram[:count, :count])[::-1], (0, rank - count)) for count in (len(gram), (len(gram) + 1) // 2)
    )
    return values, np.minimum(abs(values - fewer), abs(left))


def _cholesky(kernel: Kernel, x: np.ndarray, roots: np.ndarray, rank: int) -> tuple[np.ndarray, float]:
    """The transposed factor, and the trace that it leaves. Each round draws pivots by what is left of the diagonal."""
    left = _finite(kernel, kernel(x, x) * roots**2)
    factor, done, trace, random = np.empty((rank, len(x))), 0, left.sum(), np.random.default_rng(0)
    for _ in range(_MOST_ROUNDS):
        if done == rank or left.sum() <= _EXHAUSTED * trace:
            break
        shares = np.where(left > (least := _WEAKEST_PIVOT * left.max()), left, 0)
        drawn = np.union1d(random.choice(len(x), _CANDIDATES, p=shares / shares.sum()), [left.argmax()])
        known = factor[:done, drawn]
        block = kernel.gram(x[drawn]) * roots[drawn, None] * roots[drawn] - known.T @ known
        triangle, order, count, _ = dpstrf(_finite(kernel, block), tol=least, lower=1)
        if not (count := min(count, rank - done)):
            break
        pivots = drawn[order[:count] - 1]
        rows = kernel.gram(x[pivots], x) * roots[pivots, None] * roots - factor[:done, pivots].T @ factor[:done]
        factor[done : done + count] = rows = solve_triangular(
            triangle[:count, :count], _finite(kernel, rows), lower=True
        )
        left -= (rows**2).sum(axis=0)
        done += count
    return factor[:done], float(left.sum())

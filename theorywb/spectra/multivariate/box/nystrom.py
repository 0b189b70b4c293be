"""The eigenvalues of a kernel's matrix on a weighted rule: all of them, or the leading ones of a large matrix."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigvalsh

from theorywb.base.errors import InputError, NoAnswerError
from theorywb.base.linear_algebra import PartialCholesky, graded_eigvalsh, pivoted_cholesky
from theorywb.model.kernels.kernel import Kernel
from theorywb.spectra.core.trend import split_trend

_BLOCK = 256
_EXHAUSTED = 1e-15  # the share of the trace at which the factorisation ends
# The ratio from which a trend is split off. Below it the whole kernel keeps about seven digits of the rest, and its
# eigenvalues are quicker to find.
_DOMINANCE = 1e7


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
    factor = _cholesky(kernel, x, np.sqrt(weights), rank)
    gram = factor.rows @ factor.rows.T
    values, fewer = (
        np.pad(eigvalsh(gram[:count, :count])[::-1], (0, rank - count)) for count in (len(gram), (len(gram) + 1) // 2)
    )
    return values, np.minimum(abs(values - fewer), abs(factor.left_trace))


def _cholesky(kernel: Kernel, x: np.ndarray, roots: np.ndarray, rank: int) -> PartialCholesky:
    """Return a factor of the matrix √w_i K(x_i, x_j) √w_j, given the `roots` of the weights w."""

    def entries(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return _finite(kernel, kernel.gram(x[rows], x[columns]) * roots[rows, None] * roots[columns])

    diagonal = _finite(kernel, kernel(x, x) * roots**2)
    factor = pivoted_cholesky(entries, diagonal, rank, negligible_trace=_EXHAUSTED * diagonal.sum())
    if factor.is_indefinite:
        raise InputError(f"The kernel {kernel.text} is not positive semidefinite in {kernel.space.dim} dimensions.")
    return factor


@dataclass(frozen=True)
class GradedEigenvalues:
    """GradedEigenvalues are the descending `values` of a kernel with a trend, on one rule.

    Each is off by its `rounding`, and too low by about its entry of `deficits`. `rest_trace` is the trace of the kernel
    without its trend, and `left_trace` the part of that which is in none of the values.
    """

    values: np.ndarray
    rounding: np.ndarray
    deficits: np.ndarray
    rest_trace: float
    left_trace: float


def eigenvalues_beside_trend(
    kernel: Kernel, x: np.ndarray, weights: np.ndarray, rank: int | None
) -> GradedEigenvalues | None:
    """Return the eigenvalues of a kernel in which terms of finite rank dwarf the rest, and None for any other.

    The rest has a Cholesky factor of `rank` columns, or of as many as it needs if that is None.
    """
    for split in split_trend(kernel, x, weights, _DOMINANCE):
        with suppress(InputError):  # a covariance may be the sum of terms that are not covariances
            rest = _cholesky(split.rest, x, np.sqrt(weights), rank or len(x))
            trace = float(split.rest(x, x) @ weights)
            factor = np.vstack([split.trend.factor, rest.rows])
            gram = factor @ factor.T
            count = len(split.trend.factor) + (rank or len(x))
            values = _graded_eigenvalues(gram, trace, count)

            left = abs(rest.left_trace)
            deficits = np.full(count, left)
            if len(rest.rows) == rank:
                half = len(gram) - rank // 2
                deficits = np.minimum(abs(values - _graded_eigenvalues(gram[:half, :half], trace, count)), left)
            return GradedEigenvalues(values, split.trend.errors(values, trace), deficits, trace, left)
    return None


def _graded_eigenvalues(gram: np.ndarray, shift: float, count: int) -> np.ndarray:
    """Return the descending eigenvalues of a graded Gram matrix, with zeros after them to make `count`."""
    values = graded_eigvalsh(gram, shift)
    return np.pad(values, (0, count - len(values)))

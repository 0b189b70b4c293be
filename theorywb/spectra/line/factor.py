"""Eigenvalues far below 1e-16 of the largest, each to nearly full relative accuracy.

An eigensolver in doubles leaves an error of about 1e-16 λ₀ on every eigenvalue, and one in multiple precision is very
slow. We take a middle way. Pivoted Cholesky in multiple precision gives A ≈ LLᵀ, where L is *graded*: its columns
shrink steadily. Rounding such a factor to doubles changes each singular value only by a tiny share of itself, and
Jacobi's method (LAPACK's dgejsv) finds them all to that accuracy. Their squares are the eigenvalues of A.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from flint import arb, ctx
from scipy.linalg import lapack

from theorywb.base.linear_algebra import lapack_cholesky, midpoints, pivoted_cholesky_in_balls
from theorywb.spectra.line.arithmetic import as_array

# The factorisation stops when the root of the trace that is left falls below this, since columns must fit in doubles.
_SMALLEST_ROOT = 1e-280

# The last so many bits of the largest diagonal entry are taken for rounding noise. A negative entry counts as real only
# if it exceeds that noise by the second number of bits. Both margins are tuned to be generous.
_NOISY_BITS = 24
_SURELY_NEGATIVE_BITS = 30

# Finishing in doubles leaves about 1e-15 of the trace that it was given. This is the square root of that share.
_ROOT_OF_ROUNDING = 3e-8


@dataclass(frozen=True)
class GradedFactor:
    """A GradedFactor is a matrix L of doubles with A ≈ LLᵀ.

    Attributes
    ----------
    columns
        The matrix L.
    root_of_rest
        The square root of the trace of A − LLᵀ, or of the rounding error if L was finished in doubles.
    exhausted
        Whether the pivots ran down into the rounding noise before L was square. Then either more bits are needed, or A
        has this rank.
    negative
        The lowest diagonal entry of A − LLᵀ if that shows A not to be positive semidefinite, and otherwise 0.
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
    """Return the pivoted Cholesky factor of a matrix of balls, which is given by its `diagonal` and by `column(j)`.

    The work in balls ends as soon as `enough(square roots of the pivots so far, square root of the trace left)`. If the
    `whole` matrix is given, what is then left of it is factored in doubles, which is much faster. Their rounding is
    then relative to that small remainder, and not to the largest eigenvalue.
    """

    def is_done(roots: list[float], root_of_rest: float) -> bool:
        return root_of_rest < _SMALLEST_ROOT or enough(roots, root_of_rest)

    size = len(diagonal)
    noise = max(midpoints(diagonal)) * arb(2) ** (_NOISY_BITS - ctx.prec)
    cholesky = pivoted_cholesky_in_balls(diagonal, column, noise, enough=is_done)
    columns = [vector.astype(float) for vector in cholesky.columns]
    root_of_rest = float(abs(cholesky.left_trace).sqrt())
    exhausted = cholesky.is_exhausted and len(columns) < size

    # What is left of a covariance has no negative diagonal entry. Before we blame the matrix and not the rounding, such
    # an entry must stand far above the noise, and outweigh every positive entry too.
    lowest = min(cholesky.leftover)
    is_surely_negative = lowest < -noise * 2**_SURELY_NEGATIVE_BITS and lowest < -max(cholesky.leftover)
    negative = float(lowest) if is_surely_negative else 0.0
    if whole is None or exhausted:
        return GradedFactor(np.array(columns).T, root_of_rest, exhausted, negative)

    remainder = as_array(cholesky.remainder(whole)).astype(float)
    later_columns = lapack_cholesky(remainder, 0).columns[:, : size - len(columns)]
    return GradedFactor(np.column_stack([*columns, later_columns]), _ROOT_OF_ROUNDING * root_of_rest, False, negative)


def singular_pairs(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the singular values of a graded matrix, descending, and its left singular vectors."""
    # The options ask for relative accuracy under any scaling of the columns, for the left vectors alone, and for no
    # small value to be set to 0 or perturbed.
    values, vectors, _, scaling, _, info = lapack.dgejsv(columns, joba=0, jobu=0, jobv=3, jobr=0, jobp=0)
    if info:
        raise np.linalg.LinAlgError("Jacobi's method did not converge")
    return values * (scaling[0] / scaling[1]), vectors  # LAPACK may have scaled the values to avoid overflow

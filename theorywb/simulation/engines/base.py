"""What an engine is given and what it answers, and the linear algebra that engines share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
from scipy.linalg import blas, lapack

from theorywb.model.kernels.kernel import Kernel

BATCH_NUMBERS = 1e6  # enough to hide Python's overhead, and few enough to stay near the processor
CLEARLY_NEGATIVE = -1e-7  # a variance below this share of the prior's is not rounding


class Breakdown(ArithmeticError):
    """A variance came out negative: either the kernel is indefinite, or the noise is lost in rounding."""


@dataclass(frozen=True)
class Batch:
    """Data sets, one along the first axis of every array; the second axis counts points.

    `probes` are the test inputs, ascending. `rules` has, along a third axis, the weights on them of each quadrature
    rule for which a Fredholm determinant is wanted. `targets` is the true function at the inputs.
    """

    inputs: np.ndarray
    probes: np.ndarray
    rules: np.ndarray
    targets: np.ndarray | None = None


@dataclass(frozen=True)
class Posterior:
    """After the first n inputs X of each data set, with G = (K_X + sI)⁻¹ and a = G k(x) at each probe x."""

    logdet: np.ndarray  # log det(I + K_X/s)
    variance: np.ndarray  # v = K(x, x) − k(x)ᵀa
    fredholm: Any  # log det(I + C/s) of the posterior covariance C, by each rule
    fit: Any = None  # θ*ᵀGθ*; this and the next three need targets
    freedom: Any = None  # tr K_X G
    mean: Any = None  # aᵀθ*(X)
    scatter: Any = None  # N = s aᵀa, the variance that the noise gives the posterior mean
    truncation: Any = 0.0  # the relative error that an approximation of the kernel may have left


@dataclass(frozen=True)
class Workload:
    """The shape of the work on one data set: posteriors at the ascending `sizes`."""

    sizes: Sequence[int]
    probes: int
    rules: int
    truth: bool


class Engine(Protocol):
    """A frozen dataclass that computes posteriors for one kernel and noise variance."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    name: ClassVar[str]

    @property
    def noise(self) -> float: ...

    def largest(self) -> int:
        """The most inputs that it can take, within 2 GB of memory."""

    def seconds(self, work: Workload) -> float:
        """Roughly what a data set costs. It is a formula, not a timing, so that a seed always gives the same run."""

    def footprint(self, work: Workload) -> float:
        """Roughly how many numbers it holds for a data set."""

    def posteriors(self, batch: Batch, sizes: Sequence[int]) -> Iterator[Posterior]:
        """One for each of the ascending sizes, of which the first may be 0. Raises Breakdown."""


def grams(kernel: Kernel, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The matrix K(x_i, y_j) of each data set."""
    return np.moveaxis(kernel.gram(x.swapaxes(0, 1), y.swapaxes(0, 1)), -1, 0)


def factorise(matrices: np.ndarray, noise: float) -> np.ndarray:
    """Overwrite the lower triangle of each K with the Cholesky factor of K + sI, and its upper triangle with zeros.

    Returns the variance of each point given those before it. That is L_tt² − s, but found without subtracting s, which
    may be far larger. The array must be C-contiguous.
    """
    diagonal = np.einsum("bii->bi", matrices)
    prior = diagonal.copy()
    diagonal += noise
    for matrix in matrices if matrices.size else ():
        if lapack.dpotrf(matrix.T, overwrite_a=True)[1]:
            raise Breakdown
    roots = diagonal.copy()
    diagonal[:] = 0
    variances = prior - squares(matrices)
    diagonal[:] = roots
    return checked(variances, prior + 1e-6 * noise)


def solve_lower(factors: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """L⁻¹r for each row r of each data set's matrix."""
    rows = np.array(rows, order="C")
    for factor, matrix in zip(factors, rows, strict=True) if rows.size else ():
        blas.dtrsm(1.0, factor.T, matrix.T, trans_a=1, overwrite_b=True)
    return rows


def squares(matrices: np.ndarray) -> np.ndarray:
    """The squared length of each row."""
    return np.einsum("bij,bij->bi", matrices, matrices)


def checked(variances: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Posterior variances, unless one is clearly negative or not a number."""
    if not (variances >= CLEARLY_NEGATIVE * np.max(prior, axis=-1, keepdims=True, initial=0)).all():
        raise Breakdown
    return variances


def logdet(matrices: np.ndarray, noise: float) -> np.ndarray:
    """log det(I + K/s) of each K."""
    return np.log1p(factorise(np.array(matrices, order="C"), noise) / noise).sum(axis=1)

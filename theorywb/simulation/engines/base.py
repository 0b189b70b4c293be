"""What an engine is given and what it returns, and the linear algebra that the engines share.

These symbols are used throughout the package:

    X, s    the inputs of a data set, and the noise variance that the learner assumes
    K_X     the kernel's matrix on X; G = (K_X + sI)⁻¹
    k(x)    the kernel between X and a test input x; a = G k(x) are the weights of the labels in the posterior mean
    θ       the true function, if there is one
    v, C    the posterior variance at a test input, and the posterior covariance between two

A *rule* is a set of quadrature weights on the test inputs. It turns C into a matrix, whose determinant approximates the
Fredholm determinant of C as an integral operator. Only the quantity `gibbs_printed` needs that.

Small data sets are treated many at a time, to hide Python's overhead. The first axis of an array counts them.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.linalg import blas, lapack

from theorywb.model.kernels.kernel import Kernel

# How many numbers an engine may hold for a batch. It is tuned: enough to hide Python's overhead, and few enough to stay
# near the processor.
BATCH_NUMBERS = 1e6

# A variance below this share of the largest prior variance is not put down to rounding. It is tuned: nearer 0 it would
# refuse kernels that are merely ill-conditioned.
_CLEARLY_NEGATIVE = -1e-7

# The share of the noise variance that is added to that prior variance, so that there is room for rounding even where
# the kernel vanishes.
NOISE_ALLOWANCE = 1e-6


class Breakdown(ArithmeticError):
    """A Breakdown is a variance that came out negative. The kernel is indefinite, or the noise is lost in rounding."""


@dataclass(frozen=True)
class Workload:
    """A Workload is the shape of the work on one data set, from which an engine predicts its cost.

    Attributes
    ----------
    sizes
        A posterior is wanted after each of these numbers of inputs. They ascend, and the first may be 0.
    test_count
        The number of test inputs.
    rule_count
        The number of quadrature rules on them, by each of which a Fredholm determinant is wanted.
    has_truth
        Whether there is a true function.
    has_multiplicities
        Whether an input may stand for several observations.
    """

    sizes: Sequence[int]
    test_count: int
    rule_count: int
    has_truth: bool
    has_multiplicities: bool = False


@dataclass(frozen=True)
class Batch:
    """A Batch is several data sets of one size. The first axis of each array counts them, and the second their points.

    Attributes
    ----------
    inputs
        The training inputs X.
    test_inputs
        The test inputs, which on the line are in ascending order.
    rule_weights
        The weights of the test inputs in each quadrature rule, along a third axis. That axis may be empty.
    true_values
        θ(X), or None without a true function.
    multiplicities
        How many observations each input stands for, which is the same in every data set, or None if each is one. An
        input with the multiplicity w has the noise variance s/w. The low-rank engine does not take them.
    """

    inputs: np.ndarray
    test_inputs: np.ndarray
    rule_weights: np.ndarray
    true_values: np.ndarray | None = None
    multiplicities: np.ndarray | None = None


@dataclass(frozen=True)
class TruthTerms:
    """TruthTerms are those parts of a posterior that the errors on a true function θ need.

    Attributes
    ----------
    fit
        θ(X)ᵀGθ(X), for each data set.
    degrees_of_freedom
        tr K_X G, for each data set.
    mean
        aᵀθ(X) at each test input, which is the posterior mean averaged over the noise.
    noise_part
        N = s aᵀa at each test input, which is the variance that noise of variance s gives the posterior mean.
    label_weights
        A row a for each test input. Only the dense engine has them.
    """

    fit: np.ndarray
    degrees_of_freedom: np.ndarray
    mean: np.ndarray
    noise_part: np.ndarray
    label_weights: np.ndarray | None = None


@dataclass(frozen=True)
class PosteriorSummary:
    """A PosteriorSummary is all that the quantities need of the posterior after the first n inputs of each data set.

    Attributes
    ----------
    logdet
        log det(I + K_X/s).
    variance
        The posterior variance v = K(x, x) − k(x)ᵀa at each test input.
    fredholm
        The Fredholm determinant log det(I + C/s) of the posterior covariance C as an operator on the inputs' density.
        It has a column for each quadrature rule. Without rules it is None or empty.
    truth
        None without a true function.
    truncation
        The relative error that an approximation of the kernel may have left.
    """

    logdet: np.ndarray
    variance: np.ndarray
    fredholm: np.ndarray | None
    truth: TruthTerms | None = None
    truncation: np.ndarray | float = 0.0


@dataclass(frozen=True)
class Engine(ABC):
    """An Engine computes posteriors for one kernel and the noise variance `noise`. Users see its `name`."""

    noise: float
    name: ClassVar[str]

    @abstractmethod
    def largest_n(self) -> int:
        """Return the most inputs that it can take, within 2 GB of memory and its precision."""

    @abstractmethod
    def seconds(self, work: Workload) -> float:
        """Return roughly what one data set costs.

        The cost decides the engine and the default number of data sets. So it is a formula and not a timing, or else a
        seed would not always give the same run. Its coefficients are tuned, and a poor one only wastes time.
        """

    def kernel_values(self, work: Workload) -> float:
        """Return how many values of the kernel's formula one data set takes. A state-space form takes none."""
        return 0

    @abstractmethod
    def footprint(self, work: Workload) -> float:
        """Return roughly how many numbers it holds for one data set, which limits the size of a batch."""

    @abstractmethod
    def posteriors(self, batch: Batch, sizes: Sequence[int]) -> Iterator[PosteriorSummary]:
        """Yield the posterior after each of the ascending numbers of inputs. Raises Breakdown."""


def gram_matrices(kernel: Kernel, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the matrix K(x_i, y_j) of each data set."""
    return np.moveaxis(kernel.gram(x.swapaxes(0, 1), y.swapaxes(0, 1)), -1, 0)


def factorise_in_place(matrices: np.ndarray, noise: float) -> np.ndarray:
    """Overwrite each matrix K with the lower Cholesky factor L of K + sI, and return the conditional variances.

    The *conditional variance* v_t is the posterior variance at point t, given the points before it. It equals
    L_tt² − s, but s may be far larger, so it is found as K_tt − Σ_{j<t} L_tj². The array must be C-contiguous, and only
    its lower triangles are read.
    """
    diagonal = np.einsum("bii->bi", matrices)  # a view, through which the matrices are written
    prior = diagonal.copy()
    diagonal += noise
    if matrices.size:
        for matrix in matrices:
            # LAPACK works in place on the transpose, which has Fortran's order. It zeroes the other triangle.
            _, failed = lapack.dpotrf(matrix.T, overwrite_a=True)
            if failed:
                raise Breakdown

    diagonal_of_factor = diagonal.copy()
    diagonal[:] = 0
    variances = prior - squared_row_norms(matrices)
    diagonal[:] = diagonal_of_factor
    check_variances(variances, prior + NOISE_ALLOWANCE * noise)
    return variances


def logdet_from_variances(conditional_variances: np.ndarray, noise: float) -> np.ndarray:
    """Return log det(I + K/s) = Σ log(1 + v_t/s) for each data set, from its conditional variances v_t."""
    return np.log1p(conditional_variances / noise).sum(axis=1)


def logdet_of_matrices(matrices: np.ndarray, noise: float) -> np.ndarray:
    """Return log det(I + K/s) for each matrix K, which is left as it is."""
    return logdet_from_variances(factorise_in_place(np.array(matrices, order="C"), noise), noise)


def solve_lower(factors: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return L⁻¹r for each row r of each data set's matrix, where L is that data set's lower triangular factor."""
    solutions = np.array(rows, order="C")
    if solutions.size:
        for factor, matrix in zip(factors, solutions, strict=True):
            blas.dtrsm(1.0, factor.T, matrix.T, trans_a=1, overwrite_b=True)
    return solutions


def squared_row_norms(matrices: np.ndarray) -> np.ndarray:
    """Return the sum of the squares in each row of each matrix."""
    return np.einsum("bij,bij->bi", matrices, matrices)


def check_variances(variances: np.ndarray, prior: np.ndarray) -> None:
    """Raise Breakdown if a posterior variance is not a number, or is clearly negative beside its data set's prior."""
    largest_prior = np.max(prior, axis=-1, keepdims=True, initial=0)
    if not (variances >= _CLEARLY_NEGATIVE * largest_prior).all():
        raise Breakdown

"""The engine for any kernel: a Cholesky factor of K_X + sI = LLᵀ, in a time proportional to n³.

The leading block of L is the factor for the leading inputs, and the same holds for L⁻¹k(x), L⁻¹θ(X) and L⁻¹. So one
factorisation at the largest n gives the whole learning curve. Here s is the noise variance, θ the true function, and
k(x) the kernel between the inputs X and a test input x. The posterior variance v and the labels' weights a are given by

    v = K(x, x) − |L⁻¹k(x)|²,    aᵀθ(X) = L⁻¹k(x) · L⁻¹θ(X),    a = L⁻ᵀL⁻¹k(x).

A vector that has been multiplied by L⁻¹ is called *whitened*.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.linalg import lapack

from theorywb.model.kernels.kernel import Kernel
from theorywb.simulation.engines.base import (
    Batch,
    Engine,
    PosteriorSummary,
    TruthTerms,
    Workload,
    check_variances,
    factorise_in_place,
    gram_matrices,
    logdet_from_variances,
    logdet_of_matrices,
    solve_lower,
    squared_row_norms,
)

LARGEST_DENSE_N = 10_000  # the matrix then takes 0.8 GB

# The rows of the matrix that are evaluated at a time. A formula holds an array for each of its parts, so the whole
# matrix at once would take several times its memory. The number is tuned.
_ROWS_AT_A_TIME = 64
_FEWEST_VALUES_AT_A_TIME = 2**15  # for a few test inputs, since each evaluation of a formula has a fixed cost; tuned

# The tuned coefficients of `Engine.seconds`.
_SECONDS_PER_DATA_SET = 8e-6
_SECONDS_PER_KERNEL_VALUE = 1.5e-8
_SECONDS_PER_FLOP = 4e-11
_SECONDS_PER_NUMBER_READ = 1e-9


@dataclass(frozen=True)
class DenseEngine(Engine):
    """A DenseEngine factorises the whole matrix of its `kernel`, and approximates nothing."""

    kernel: Kernel
    name: ClassVar[str] = "dense"

    def largest_n(self) -> int:
        return LARGEST_DENSE_N

    def seconds(self, work: Workload) -> float:
        """Count the values of the kernel, the arithmetic, and the passes over the m whitened rows at each size."""
        n = work.sizes[-1]
        m = work.test_count
        factorising = n**3 / 3
        whitening = m * n * n
        if work.has_truth:  # the factor is also inverted, and a is formed at every size
            flops = 2 * factorising + whitening + m * sum(2 * size**2 for size in work.sizes)
        else:
            flops = factorising + whitening
        return (
            _SECONDS_PER_DATA_SET
            + _SECONDS_PER_KERNEL_VALUE * self.kernel_values(work)
            + _SECONDS_PER_FLOP * flops
            + _SECONDS_PER_NUMBER_READ * m * sum(work.sizes)
        )

    def kernel_values(self, work: Workload) -> float:
        n = work.sizes[-1]
        m = work.test_count
        return n * (min(n, _ROWS_AT_A_TIME + n / 2) + m) + work.rule_count * m * m * len(work.sizes)

    def footprint(self, work: Workload) -> float:
        """Allow for two matrices on all the points. The test inputs count again for each rule's weighted copy of C."""
        return 2 * (work.sizes[-1] + work.test_count * (1 + work.rule_count)) ** 2

    def posteriors(self, batch: Batch, sizes: Sequence[int]) -> Iterator[PosteriorSummary]:
        """Factorise once, and read each posterior from the leading columns."""
        tests = batch.test_inputs
        factors = DenseFactors(self.kernel, batch.inputs, self.noise, batch.multiplicities)
        conditional_variances = factors.conditional_variances
        whitened_for_all = factors.whitened(tests)
        prior_variance = self.kernel(tests, tests)
        prior_covariance = gram_matrices(self.kernel, tests, tests) if batch.rule_weights.size else None
        truth = None
        if batch.true_values is not None:
            true_values = factors.weighted(batch.true_values)
            truth = _WhitenedTruth(factors.lower, true_values, conditional_variances, self.noise)

        for size in sizes:
            whitened = whitened_for_all[:, :, :size]
            variance = prior_variance - squared_row_norms(whitened)
            check_variances(variance, prior_variance)
            fredholm = None
            if prior_covariance is not None:
                fredholm = self._fredholm(prior_covariance - whitened @ whitened.mT, batch.rule_weights)
            yield PosteriorSummary(
                logdet=logdet_from_variances(conditional_variances[:, :size], self.noise),
                variance=variance,
                fredholm=fredholm,
                truth=None if truth is None else truth.terms(whitened),
            )

    def _fredholm(self, covariance: np.ndarray, rule_weights: np.ndarray) -> np.ndarray:
        """Return log det(I + W^½ C W^½/s) for the posterior `covariance` C and the weights W of each quadrature rule.

        That is Nyström's approximation to the Fredholm determinant of C.
        """
        logdets = []
        for roots in np.sqrt(np.moveaxis(rule_weights, -1, 0)):
            logdets.append(logdet_of_matrices(covariance * roots[:, :, None] * roots[:, None, :], self.noise))
        return np.stack(logdets, axis=1)


class DenseFactors:
    """DenseFactors hold the factor L of each data set, by which any number of test inputs can then be whitened.

    `lower` has the factors, and `conditional_variances` the posterior variance at each input given those before it.
    The arguments are as in a `Batch`. Raises Breakdown if a matrix K_X + sI is not positive definite in doubles.
    """

    def __init__(
        self, kernel: Kernel, inputs: np.ndarray, noise: float, multiplicities: np.ndarray | None = None
    ) -> None:
        self.kernel = kernel
        self.inputs = inputs
        # The mean of w observations, multiplied by √w, has the noise of a single one.
        self._roots = None if multiplicities is None else np.sqrt(multiplicities)
        self.lower = lower_triangles(kernel, inputs)
        if self._roots is not None:
            self.lower *= np.outer(self._roots, self._roots)
        self.conditional_variances = factorise_in_place(self.lower, noise)

    def weighted(self, values: np.ndarray) -> np.ndarray:
        """Return values at the inputs, which lie along the last axis, times the root of each input's multiplicity."""
        return values if self._roots is None else values * self._roots

    def whitened(self, tests: np.ndarray, kernel: Kernel | None = None) -> np.ndarray:
        """Return a row L⁻¹k(x) for each test input x of each data set. The k(x) may come from another `kernel`."""
        count, n = self.inputs.shape[:2]
        cross_covariances = np.empty((count, tests.shape[1], n))
        width = max(_ROWS_AT_A_TIME, _FEWEST_VALUES_AT_A_TIME // max(count * tests.shape[1], 1))
        for start in range(0, n, width):
            block = slice(start, start + width)
            cross_covariances[:, :, block] = gram_matrices(kernel or self.kernel, tests, self.inputs[:, block])
        return solve_lower(self.lower, self.weighted(cross_covariances))


def lower_triangles(kernel: Kernel, inputs: np.ndarray) -> np.ndarray:
    """Return the kernel's matrix on each data set's inputs. Only its lower triangle is complete."""
    count, n = inputs.shape[:2]
    matrices = np.zeros((count, n, n))
    for start in range(0, n, _ROWS_AT_A_TIME):
        stop = start + _ROWS_AT_A_TIME
        matrices[:, start:stop, :stop] = gram_matrices(kernel, inputs[:, start:stop], inputs[:, :stop])
    return matrices


class _WhitenedTruth:
    """A _WhitenedTruth holds L⁻¹θ(X) and L⁻¹ for the largest n, from which the `TruthTerms` of every n follow.

    To save memory it inverts the `factors` L in their place, so the caller must have finished with them.
    """

    def __init__(self, factors: np.ndarray, true_values: np.ndarray, variances: np.ndarray, noise: float) -> None:
        self.noise = noise
        self.values = solve_lower(factors, true_values[:, None, :])
        if factors.size:
            for factor in factors:
                lapack.dtrtri(factor.T, overwrite_c=True)
        self.inverses = factors

        # tr K_X G = n − s tr G = Σ_t (1 − s·|row t of L⁻¹|²). With the conditional variance v, the diagonal entry's
        # part of a term is 1 − s/(v + s). It is written as v/(v + s), which does not cancel when s is large.
        off_diagonal = squared_row_norms(self.inverses) - np.einsum("bii->bi", self.inverses) ** 2
        self.freedom_by_input = variances / (variances + noise) - noise * off_diagonal

    def terms(self, whitened: np.ndarray) -> TruthTerms:
        """Return the terms after as many inputs as the rows L⁻¹k(x) of `whitened` are long."""
        size = whitened.shape[2]
        values = self.values[:, :, :size]
        label_weights = whitened @ self.inverses[:, :size, :size]
        return TruthTerms(
            fit=squared_row_norms(values)[:, 0],
            degrees_of_freedom=self.freedom_by_input[:, :size].sum(axis=1),
            mean=(whitened @ values.mT)[:, :, 0],
            noise_part=self.noise * squared_row_norms(label_weights),
            label_weights=label_weights,
        )

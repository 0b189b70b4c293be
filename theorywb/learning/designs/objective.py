"""What an optimal design minimises: the mean posterior variance, with its gradient by the design's points.

Let a rule have the nodes z_q and the weights w_q, and let α_q = (K + ρI)⁻¹k(z_q) be the weights that the posterior mean
at z_q gives to the observations. Then

    J = Σ_q w_q [K(z_q, z_q) − k(z_q)·α_q],
    ∂J/∂x_i = 2 Σ_j M_ij ∇K(x_i, x_j) − 2 Σ_q w_q α_iq ∇K(x_i, z_q),    with M = Σ_q w_q α_q α_qᵀ.

Here ∇ acts on the first input, and ∇K(x_i, x_i) stands for half the gradient of K(x, x).
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import scipy  # it loads scipy.linalg on first use

from theorywb.base.linear_algebra import EPS
from theorywb.intervals.cubature import Rule
from theorywb.learning.designs.effort import blocks_of
from theorywb.learning.designs.kernel_slopes import KernelSlopes
from theorywb.model.kernels.kernel import Kernel

# The ridge is at least this share of the trace of K. It is a margin above the rounding of Cholesky's method.
_LEAST_RIDGE = 8 * EPS
_BLOCK = 2**15  # entries of a kernel matrix that are evaluated together, so that they stay in the processor's cache
_FEWEST_NODES = 256  # in a block, for the sake of the matrix products


@dataclass(frozen=True)
class MeanVarianceObjective:
    """A MeanVarianceObjective is J for a `kernel` and a `ridge`. `rule_at(points)` gives the rule for a design."""

    kernel: Kernel
    ridge: float
    rule_at: Callable[[np.ndarray], Rule]

    def value(self, points: np.ndarray) -> float:
        """Return J. It is infinite if the kernel is not finite at the points."""
        inverse_root = self._inverse_root(points)
        if inverse_root is None:
            return np.inf
        return sum(share for _, _, _, share in self._blocks(points, inverse_root))

    def value_and_gradient(self, rows: np.ndarray, slopes: KernelSlopes) -> tuple[float, np.ndarray]:
        """Return J and its gradient, for points that are rows even in one dimension."""
        points = slopes.support.as_inputs(rows)
        inverse_root = self._inverse_root(points)
        gradient = np.zeros(rows.shape)
        if inverse_root is None:
            return np.inf, gradient

        value = 0.0
        moments = np.zeros((len(rows), len(rows)))  # which is M
        for nodes, weights, whitened, share in self._blocks(points, inverse_root):
            value += share
            alpha = inverse_root.T @ whitened
            weighted = alpha * weights
            moments += weighted @ alpha.T
            gradient -= 2 * slopes.weighted_sums(rows, nodes.reshape(len(nodes), -1), weighted)

        gradient += moments.diagonal()[:, None] * slopes.of_variances(rows)
        np.fill_diagonal(moments, 0)
        gradient += 2 * slopes.weighted_sums(rows, rows, moments)
        return value, gradient

    def _inverse_root(self, points: np.ndarray) -> np.ndarray | None:
        """Return the inverse of the Cholesky factor of K + ρI; None if there is none."""
        matrix = self.kernel.gram(points)
        if not np.isfinite(matrix).all():
            return None
        ridge = max(self.ridge, _LEAST_RIDGE * matrix.trace()) or 1.0  # if K is 0, any ridge gives the same J
        factor, failed = scipy.linalg.lapack.dpotrf(matrix + ridge * np.eye(len(points)), lower=True)
        return None if failed else scipy.linalg.lapack.dtrtri(factor, lower=True)[0]

    def _blocks(
        self, points: np.ndarray, inverse_root: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, float]]:
        """Yield the rule in blocks: the nodes, their weights, their whitened covariances, and their part of J."""
        all_nodes, all_weights = self.rule_at(points)
        prior_variances = self.kernel(all_nodes, all_nodes)
        for block in blocks_of(len(all_nodes), max(_BLOCK // len(points), _FEWEST_NODES)):
            whitened = inverse_root @ self.kernel.gram(points, all_nodes[block])
            variances = prior_variances[block] - np.einsum("iq,iq->q", whitened, whitened)
            yield all_nodes[block], all_weights[block], whitened, float(variances @ all_weights[block])

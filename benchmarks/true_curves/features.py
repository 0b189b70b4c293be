"""The errors of a smooth kernel at any n, from the counts of the inputs at the points of a fine grid.

The grid is a quadrature rule, whose weights serve as probabilities. On it the kernel is ΦΦᵀ for a few hundred features,
so a data set with the counts C needs only the matrix A = I + ΦᵀCΦ/ρ, whatever n is.
"""

import numpy as np
from scipy.linalg import blas, lapack

from true_curves.inputs import Rule
from true_curves.problem import Errors, Problem

Array = np.ndarray

NEGLIGIBLE = 1e-3  # the features leave a trace of at most this times ρ/n, which is about the error in one feature
MOST_FEATURES = 700
TEACHER_DRAWS = 16  # for each data set


def _features(problem: Problem, grid: Rule, remainder: float) -> tuple[Array, float]:
    """Return features that leave at most this much of the trace, and what they leave.

    They come from a pivoted Cholesky factor in extended precision, since n/ρ may be near the reciprocal of a double's.
    """
    points = grid.points.astype(np.longdouble)
    residual = problem.kernel.diagonal(points)
    columns = np.zeros((len(points), MOST_FEATURES), np.longdouble)
    for rank in range(MOST_FEATURES):
        left = float(np.abs(residual) @ grid.weights)
        if left < remainder:
            return columns[:, :rank].astype(float), left
        # The root of the weights keeps the pivots where the inputs are, and yet keeps the multipliers moderate.
        pivot = np.argmax(residual * np.sqrt(grid.weights))
        column = problem.kernel.matrix(points, points[[pivot]])[:, 0] - np.dot(columns[:, :rank], columns[pivot, :rank])
        columns[:, rank] = column / np.sqrt(column[pivot])
        residual = residual - columns[:, rank] ** 2
    raise ArithmeticError(f"{MOST_FEATURES} features do not hold this kernel.")


class GridLearner:
    """The learner of one problem at one n, on a grid."""

    def __init__(self, problem: Problem, n: int, grid: Rule) -> None:
        self.problem = problem
        self.grid = grid
        self.ridge = problem.ridge_at(n)
        features, self.remainder = _features(problem, grid, NEGLIGIBLE * self.ridge / n)
        # Features that are orthogonal under the weights make A nearly diagonal, so its factor loses no digits.
        _, roots, rotation = np.linalg.svd(np.sqrt(grid.weights)[:, None] * features, full_matrices=False)
        self.features = features @ rotation.T
        self.eigenvalues = roots**2
        if problem.teacher:
            variances, modes = np.linalg.eigh(problem.teacher.matrix(grid.points, grid.points))
            self.teacher_factor = modes * np.sqrt(np.maximum(variances, 0))

    def errors(self, counts: Array, rng: np.random.Generator) -> Errors:
        seen = np.flatnonzero(counts)
        scales = np.sqrt(counts[seen] / self.ridge)[:, None]
        design = scales * self.features[seen]
        precision = blas.dsyrk(1.0, design.T, lower=True) + np.eye(len(self.eigenvalues))
        factor, failure = lapack.dpotrf(precision, lower=True)
        if failure:
            raise ArithmeticError("The posterior precision is not positive definite in doubles.")
        log_determinant = 2 * np.log(factor.diagonal()).sum()
        inverse_factor, _ = lapack.dtrtri(factor, lower=True)
        variances = (inverse_factor**2).sum(axis=0)
        variance = self.eigenvalues @ variances + self.remainder
        if not self.problem.has_target:
            return Errors(log_determinant, variance, 0.0, 0.0)

        covariance = inverse_factor.T @ inverse_factor
        gain = self.eigenvalues @ (variances - (covariance**2).sum(axis=0)) / self.ridge
        targets = self._targets(rng)
        coefficients = np.zeros((len(variances), targets.shape[1]))
        # The second pass is a step of iterative refinement, since the bias may be far smaller than the target.
        for _ in range(2):
            misfit = scales * targets[seen] - design @ coefficients
            coefficients += covariance @ (design.T @ misfit - coefficients)
        squared_bias = np.mean(self.grid.weights @ (targets - self.features @ coefficients) ** 2)
        return Errors(log_determinant, variance, gain, squared_bias)

    def _targets(self, rng: np.random.Generator) -> Array:
        """Return the true function on the grid as a column, or several draws from the teacher."""
        if self.problem.teacher:
            return self.teacher_factor @ rng.standard_normal((len(self.grid.weights), TEACHER_DRAWS))
        return self.problem.truth.function(self.grid.points)[:, None]

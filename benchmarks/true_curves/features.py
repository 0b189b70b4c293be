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
ROUNDING = 1e-17  # a residual below this times K(x, x) is taken for 0


def _features(problem: Problem, grid: Rule, remainder: float) -> tuple[Array, float]:
    """Return features that leave at most this much of the trace, and what they leave.

    They come from a pivoted Cholesky factor in extended precision, since n/ρ may be near the reciprocal of a double's.
    """
    points = grid.points.astype(np.longdouble)
    residual = problem.kernel.diagonal(points)
    rounding = ROUNDING * residual
    columns = np.zeros((len(points), MOST_FEATURES), np.longdouble)
    for rank in range(MOST_FEATURES):
        left = float(residual @ grid.weights)
        if left < remainder:
            return columns[:, :rank].astype(float), left
        # The root of the weights keeps the pivots where the inputs are, and yet keeps the multipliers moderate.
        pivot = np.argmax(residual * np.sqrt(grid.weights))
        column = problem.kernel.matrix(points, points[[pivot]])[:, 0] - np.dot(columns[:, :rank], columns[pivot, :rank])
        columns[:, rank] = column / np.sqrt(column[pivot])
        residual = residual - columns[:, rank] ** 2
        residual[residual < rounding] = 0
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
            self.teacher_matrix = problem.teacher.matrix(grid.points, grid.points)
            self.teacher_on_features = self.teacher_matrix @ (grid.weights[:, None] * self.features)

    def errors(self, counts: Array) -> Errors:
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
        # This matrix turns the labels at the points that were seen into the coefficients of the features.
        learner = covariance @ (scales * design).T
        if self.problem.teacher:
            return Errors(log_determinant, variance, gain, self._teacher_bias(learner, seen))
        return Errors(log_determinant, variance, gain, self._truth_bias(learner, seen, covariance))

    def _truth_bias(self, learner: Array, seen: Array, covariance: Array) -> float:
        truth = self.problem.truth.function(self.grid.points)
        coefficients = learner @ truth[seen]
        # One step of iterative refinement, since the bias may be far smaller than the true function.
        coefficients += learner @ (truth[seen] - self.features[seen] @ coefficients) - covariance @ coefficients
        return self.grid.weights @ (truth - self.features @ coefficients) ** 2

    def _teacher_bias(self, learner: Array, seen: Array) -> float:
        """Expand the mean square of the teacher's function less its prediction."""
        everywhere = np.zeros(self.features.shape)
        everywhere[seen] = learner.T
        of_teacher = self.grid.weights @ self.teacher_matrix.diagonal()
        of_product = np.vdot(everywhere, self.teacher_on_features)
        of_prediction = (everywhere * (self.teacher_matrix @ everywhere)).sum(axis=0) @ self.eigenvalues
        return of_teacher - 2 * of_product + of_prediction

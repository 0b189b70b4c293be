"""The errors on one data set by a dense Cholesky factor. It takes any kernel, and n up to a few thousand."""

import numpy as np
from scipy.linalg import blas, lapack

from true_curves.problem import DataSet, Errors, Problem

JITTER = 1e-13  # stands for no ridge, relative to K(x, x); the problems without noise have errors far above it


def errors(problem: Problem, ridge: float, data: DataSet) -> Errors:
    """Return the errors. The c observations at one point count as a single one, with the ridge ρ/c."""
    points = data.points
    tests, weights = data.tests
    covariance = problem.kernel.matrix(points, points)
    ridges = ridge / data.counts if ridge else JITTER * covariance.diagonal()
    covariance.flat[:: len(points) + 1] += ridges
    factor, failure = lapack.dpotrf(covariance.T, lower=True, overwrite_a=True, clean=False)
    if failure:
        raise ArithmeticError("The kernel's matrix is not positive definite in doubles.")
    log_determinant = np.log(factor.diagonal() ** 2 / ridges).sum()

    whitened = blas.dtrsm(1.0, factor, problem.kernel.matrix(tests, points).T, lower=True, overwrite_b=True)
    variance = weights @ (problem.kernel.diagonal(tests) - np.einsum("ij,ij->j", whitened, whitened))
    if not problem.has_target:
        return Errors(log_determinant, variance, 0.0, 0.0)

    a = blas.dtrsm(1.0, factor, whitened, lower=True, trans_a=True, overwrite_b=True)
    gain = (1 / data.counts) @ a**2 @ weights
    return Errors(log_determinant, variance, gain, _squared_bias(problem, data, a))


def _squared_bias(problem: Problem, data: DataSet, a: np.ndarray) -> float:
    tests, weights = data.tests
    if problem.truth:
        return weights @ (problem.truth.function(tests) - problem.truth.function(data.points) @ a) ** 2
    if problem.teacher:
        among_inputs = problem.teacher.matrix(data.points, data.points)
        across = problem.teacher.matrix(data.points, tests)
        return weights @ (problem.teacher.diagonal(tests) + np.einsum("ij,ij->j", a, among_inputs @ a - 2 * across))
    return 0.0

"""The eigenpairs of the operator on one mesh, in doubles or in as many bits as they need."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from flint import ctx
from scipy import linalg

from theorywb.base.errors import InputError, NoAnswerError
from theorywb.formulas.evaluate import as_balls
from theorywb.intervals.mesh import Mesh
from theorywb.intervals.quadrature import gauss, legendre_basis
from theorywb.spectra.line.arithmetic import Balls
from theorywb.spectra.line.factor import GradedFactor, graded_factor, singular_pairs
from theorywb.spectra.line.galerkin import assemble
from theorywb.spectra.line.layout import LineLayout

ROUNDING = 3e-16  # of the largest eigenvalue, on every eigenvalue found in doubles
_MOST_BITS = 2400


@dataclass(frozen=True)
class Goal:
    """The `count` largest eigenvalues, each to `tolerance` times itself or times `level`, whichever is more.

    `vectors` asks for the eigenvectors too, and `sharp` for them to be as accurate at every point as the eigenvalues.
    """

    count: int
    tolerance: float
    level: float = 0.0
    vectors: bool = False
    sharp: bool = False


def deep_level(log_z: float) -> float:
    """The `level` of a goal for sums at z: about 1/z or less, in steps of ten decades so that solutions are shared."""
    return 10.0 ** -(10 * np.ceil(np.clip(log_z / np.log(10), -290, 300) / 10 - 0.1))


@dataclass(frozen=True)
class LineModes:
    """The square roots of the eigenvalues (which would themselves underflow), descending, and unit eigenvectors √W·φ.

    `noise` is the square root of the absolute error that rounding or an early stop leaves on each eigenvalue, and
    `complete` says that the kernel has no further ones. `bits` is the precision that was needed, 0 for doubles.
    """

    mesh: Mesh
    weights: np.ndarray
    roots: np.ndarray
    vectors: np.ndarray
    noise: float
    bits: int = 0
    complete: bool = False

    def roughness(self, count: int) -> np.ndarray:
        """For each panel and each mode, about the relative error that the panel leaves in the eigenvalue.

        That is the product of the last Legendre coefficients of φ and of fφ, or else the square of those of √f·φ.
        """
        panels, nodes = self.weights.shape
        s, plain = gauss(nodes)
        last = (legendre_basis(s, nodes)[:, -2:] * np.sqrt(plain)[:, None]).T
        vectors = self.vectors[:, :count].reshape(panels, nodes, -1)
        density = np.sqrt(self.weights / plain)
        density = np.maximum(density / density.max(axis=1, keepdims=True), 1e-100)[:, :, None]
        both, first, second = (
            np.linalg.norm(last @ v, axis=1) for v in (vectors, vectors * density, vectors / density)
        )
        return np.minimum(both**2, first * second)

    def shares(self, count: int) -> np.ndarray:
        """For each panel and each mode, the part of the mode that lives there."""
        return (self.vectors[:, :count] ** 2).reshape(*self.weights.shape, -1).sum(axis=1)


def in_doubles(layout: LineLayout, mesh: Mesh, weights: np.ndarray, vectors: bool) -> LineModes:
    root = np.sqrt(weights).ravel()
    matrix = assemble(
        layout.kernel, mesh.shifted(layout.problem.origin), weights.shape[1], layout.kinks, layout.doubles
    )
    matrix *= root
    matrix *= root[:, None]
    if not np.isfinite(matrix).all():
        raise NoAnswerError("The kernel overflows, or has no value, at some inputs where the density still matters.")
    found = linalg.eigh(matrix.T, eigvals_only=not vectors, driver="evd", overwrite_a=True, check_finite=False)
    values, basis = found if vectors else (found, np.empty((0, 0)))
    # The most negative eigenvalue of a covariance is rounding alone, and so measures it.
    noise = max(ROUNDING * values[-1], -values[0] if values[0] > -1e-13 * values[-1] else 0)
    return LineModes(mesh, weights, np.sign(values[::-1]) * np.sqrt(abs(values[::-1])), basis[:, ::-1], np.sqrt(noise))


def in_balls(layout: LineLayout, mesh: Mesh, weights: np.ndarray, goal: Goal, bits: int) -> LineModes:
    """Raises the precision until the goal is within it; pivots that vanish at the highest mean a finite rank."""
    rank = 0
    while True:
        with ctx.workprec(bits):
            factor = _factor(layout, mesh, weights, goal, Balls(bits))
        if factor.negative and layout.is_smooth:
            raise InputError(
                f"The kernel {layout.kernel.text} is not positive semidefinite on its domain: a Cholesky factorisation "
                f"in {bits} bits meets the pivot {factor.negative:.3g}."
            )
        if not factor.exhausted or bits >= _MOST_BITS or not layout.is_smooth:
            break
        bits = _MOST_BITS if factor.columns.shape[1] == rank else min(2 * bits, _MOST_BITS)
        rank = factor.columns.shape[1]
    roots, vectors = singular_pairs(factor.columns)
    modes = LineModes(mesh, weights, roots, vectors, factor.root_of_rest, bits)
    if not layout.is_smooth:
        return modes
    vanished = factor.root_of_rest < 1e-150 * roots[-1] and len(roots) < weights.size
    return replace(modes, complete=True, noise=0.0) if vanished else modes


def _factor(layout: LineLayout, mesh: Mesh, weights: np.ndarray, goal: Goal, numbers: Balls) -> GradedFactor:
    root, nodes = as_balls(np.sqrt(weights).ravel()), weights.shape[1]
    mesh = mesh.shifted(layout.problem.origin)
    if not layout.is_smooth:
        matrix = assemble(layout.kernel, mesh, nodes, layout.kinks, numbers) * root * root[:, None]

        def doubles_suffice(roots: list[float], rest: float) -> bool:
            """Whether the pivots fall so slowly that the last one wanted is within a few digits of the present one."""
            done = len(roots)
            return done > goal.count or (done > goal.count / 2 and roots[-1] > roots[done // 2] / 20)

        return graded_factor(matrix.diagonal(), matrix.__getitem__, doubles_suffice, matrix)

    # Doubles serve as nodes: moving a node of an analytic kernel changes each eigenvalue by a relative amount.
    x = as_balls(layout.doubles.points(mesh, gauss(nodes)[0]).ravel())

    def enough(roots: list[float], rest: float) -> bool:
        last = roots[goal.count - 1] if len(roots) >= goal.count else 0.0
        return rest < np.sqrt(goal.tolerance / 30) * max(last, np.sqrt(goal.level)) or len(roots) > goal.count + 100

    def column(j: int) -> np.ndarray:
        return numbers.evaluate(layout.kernel, x, x[j : j + 1]) * (root * root[j])

    return graded_factor(numbers.evaluate(layout.kernel, x, x) * root * root, column, enough)

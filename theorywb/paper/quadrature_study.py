"""Eigenvalues on a grid that is fixed and not refined, to show the order at which each method converges."""

import numpy as np
import sympy as sp

from theorywb.intervals.mesh import Mesh
from theorywb.intervals.quadrature import gauss
from theorywb.model.problem import Problem
from theorywb.spectra.line.arithmetic import Doubles
from theorywb.spectra.line.galerkin import assemble
from theorywb.spectra.line.kinks import Kinks


def uniform_panel_eigenvalues(problem: Problem, panels: int, nodes: int) -> np.ndarray:
    """The eigenvalues on equal panels of a bounded domain, descending."""
    mesh = _whole_domain(problem).split(np.array([panels]))
    return _eigenvalues(problem, mesh, assemble(problem.kernel, mesh, nodes, Kinks(), Doubles()))


def nystrom_eigenvalues(problem: Problem, nodes: int) -> np.ndarray:
    """The eigenvalues by plain Gauss–Nyström quadrature on a bounded domain, descending."""
    mesh = _whole_domain(problem)
    return _eigenvalues(problem, mesh, problem.kernel.gram(mesh.points(gauss(nodes)[0])[0]))


def _whole_domain(problem: Problem) -> Mesh:
    return Mesh.of([(sp.S.Zero, float(problem.density.lower), float(problem.density.upper), False)])


def _eigenvalues(problem: Problem, mesh: Mesh, matrix: np.ndarray) -> np.ndarray:
    root = np.sqrt(problem.density.weights(mesh, len(matrix) // len(mesh))).ravel()
    return np.linalg.eigvalsh(matrix * root * root[:, None])[::-1]

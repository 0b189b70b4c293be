"""Eigenvalues on a grid that is fixed and not refined, to show the order at which each method converges.

The solver always refines its mesh until it has converged. The figure of convergence needs the stages on the way, so
this module calls the solver's parts directly, and sets the plain Nyström method beside them.
"""

import numpy as np
import sympy as sp

from theorywb.intervals.mesh import Mesh, MeshPanel
from theorywb.intervals.quadrature import gauss
from theorywb.model.problem import Problem
from theorywb.spectra.line.arithmetic import Doubles
from theorywb.spectra.line.galerkin import assemble
from theorywb.spectra.line.kinks import Kinks


def uniform_panel_eigenvalues(problem: Problem, panels: int, nodes: int) -> np.ndarray:
    """Return the solver's eigenvalues, descending, on equal panels of a bounded domain with so many nodes on each."""
    mesh = _whole_domain(problem).split(np.array([panels]))
    return _eigenvalues(problem, mesh, assemble(problem.kernel, mesh, nodes, Kinks(), Doubles()))


def nystrom_eigenvalues(problem: Problem, nodes: int) -> np.ndarray:
    """Return the eigenvalues, descending, from the kernel at the nodes of one Gauss rule (Nyström's method)."""
    mesh = _whole_domain(problem)
    unit_nodes, _ = gauss(nodes)
    points = mesh.points(unit_nodes)[0]
    return _eigenvalues(problem, mesh, problem.kernel.gram(points))


def _whole_domain(problem: Problem) -> Mesh:
    """Return the mesh whose one panel is the whole domain."""
    return Mesh.from_panels([MeshPanel(sp.S.Zero, float(problem.density.lower), float(problem.density.upper))])


def _eigenvalues(problem: Problem, mesh: Mesh, matrix: np.ndarray) -> np.ndarray:
    """Return the eigenvalues of W^½ K W^½, descending, for the matrix K on a mesh's nodes and their weights W."""
    nodes_per_panel = len(matrix) // len(mesh)
    root = np.sqrt(problem.density.weights(mesh, nodes_per_panel)).ravel()
    return np.linalg.eigvalsh(matrix * root * root[:, None])[::-1]

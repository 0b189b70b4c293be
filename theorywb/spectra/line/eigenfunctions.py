"""Eigenfunctions at any point, from their values at the nodes."""

import numpy as np

from theorywb.base.estimate import Estimate
from theorywb.intervals.quadrature import gauss
from theorywb.spectra.core.safety import SAFETY
from theorywb.spectra.line.arithmetic import Doubles
from theorywb.spectra.line.discrete import LineModes
from theorywb.spectra.line.galerkin import ENDS
from theorywb.spectra.line.layout import LineLayout
from theorywb.spectra.line.refine import LineSolution

_CHUNK = 2000


def eigenfunctions(layout: LineLayout, solution: LineSolution, x: np.ndarray, count: int) -> Estimate:
    """By interpolation, or by the integral equation itself, whichever the two discretisations agree on better.

    Interpolation is the better where the inputs are dense; the integral also works in gaps, in far tails and outside.
    The solution should hold a few modes more than `count`, so that no repeated eigenvalue is cut in two.
    """
    size = len(solution.roots)
    x = x - float(layout.problem.origin)
    parts: list[np.ndarray] = []
    for chunk in np.array_split(x, len(x) // _CHUNK + 1):
        ways = []
        for way in (_interpolated, _integrated):
            coarse, fine = (way(layout, modes, chunk, size) for modes in (solution.coarse, solution.fine))
            ways.append((fine.value, coarse.value, fine.error))
        parts.append(np.array(ways))
    values, others, floors = np.concatenate(parts, axis=2).swapaxes(0, 1)
    errors = SAFETY * abs(values - others @ _alignment(layout, solution)) + floors
    # A difference can vanish by chance at one point, so none is taken to be below what is usual for its mode.
    usual = np.nanquantile(np.where(np.isfinite(errors), errors, np.nanmax(errors[1])), 0.75, axis=1, keepdims=True)
    errors = np.nan_to_num(errors, nan=np.inf) + np.minimum(usual, [[[np.inf]], [[0.0]]]) + usual.min(axis=0)
    better = errors.argmin(axis=0)[None]
    value, error = (np.take_along_axis(part, better, axis=0)[0, :, :count] for part in (values, errors))
    return Estimate(value, error)


def _alignment(layout: LineLayout, solution: LineSolution) -> np.ndarray:
    """The rotation of the coarse modes onto the fine: signs, and a change of basis within each repeated eigenvalue."""
    fine, roots = solution.fine, solution.roots
    nodes = layout.nodes(fine.mesh, fine.weights.shape[1]).ravel()
    coarse = np.nan_to_num(_interpolated(layout, solution.coarse, nodes, len(roots)).value)
    overlap = (coarse * np.sqrt(fine.weights).reshape(-1, 1)).T @ fine.vectors[:, : len(roots)]
    apart = 1 - (roots[1:] / roots[:-1]) ** 2 > 10 * solution.errors[1:]
    rotation = np.zeros(overlap.shape)
    for group in np.split(np.arange(len(roots)), np.flatnonzero(apart) + 1):
        left, _, right = np.linalg.svd(overlap[np.ix_(group, group)])
        rotation[np.ix_(group, group)] = left @ right
    return rotation


def _interpolated(layout: LineLayout, modes: LineModes, x: np.ndarray, count: int) -> Estimate:
    mesh, nodes = modes.mesh.shifted(layout.problem.origin), modes.weights.shape[1]
    values, errors = np.full((len(x), count), np.nan), np.full((len(x), count), np.inf)
    vectors = modes.vectors[:, :count].reshape(len(mesh), nodes, count)
    for i, (start, stop) in enumerate(mesh.points(ENDS)):
        inside = (x >= start) & (x <= stop)
        if inside.any() and modes.weights[i].all():
            s = mesh[[i]].coordinates(x[None, inside])[0]
            lagrange = Doubles().cardinals(s, nodes) * gauss(nodes)[1] / np.sqrt(modes.weights[i])
            values[inside] = lagrange @ vectors[i]
            errors[inside] = np.outer(abs(lagrange).sum(axis=1), _vector_noise(modes, count))
    return Estimate(values, errors)


def _integrated(layout: LineLayout, modes: LineModes, x: np.ndarray, count: int) -> Estimate:
    nodes = layout.nodes(modes.mesh, modes.weights.shape[1]).ravel()
    rows = layout.kernel.gram(x, nodes) * np.sqrt(modes.weights).ravel()
    eigenvalues = np.maximum(modes.roots[:count] ** 2, 1e-200)
    values = rows @ modes.vectors[:, :count] / eigenvalues
    errors = np.outer(np.linalg.norm(rows, axis=1), 2e-15 / eigenvalues) + abs(values) * _vector_noise(modes, count)
    if not layout.is_smooth:  # the quadrature takes no care of the kink, which matters as far as the mass around x does
        nearest = np.searchsorted(nodes, x).clip(1, len(nodes) - 1)
        bend = abs(
            np.diff(layout.kernel(x[:, None], nodes[(nearest[:, None] + [-2, -1, 0, 1]).clip(0, len(nodes) - 1)]), 2)
        )
        near = np.sqrt(modes.weights.ravel()[nearest])[:, None] * abs(modes.vectors[nearest, :count])
        between = (x > nodes[0]) & (x < nodes[-1]) & (layout.problem.density(x + float(layout.problem.origin)) > 0)
        errors += (between * bend.max(axis=1))[:, None] * near / eigenvalues
    return Estimate(values, errors)


def _vector_noise(modes: LineModes, count: int) -> np.ndarray:
    return 1e-15 + (modes.noise / modes.roots[:count]) ** 2 / np.sqrt(modes.weights.size)

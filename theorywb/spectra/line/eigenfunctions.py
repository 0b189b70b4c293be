"""Eigenfunctions at any point, from their values at the solver's nodes.

There are two ways. One interpolates the values on the point's panel, and is the better where the inputs are dense. The
other applies the integral equation φ(x) = ∫K(x, y) φ(y) f(y) dy / λ, and works in gaps, in far tails and outside the
support too. A solution has two discretisations, with a *coarse* and a *fine* Gauss rule on the same panels. We compute
both ways from both, and take at each point the way on which the two agree better.

An eigenvector holds √W·φ at the nodes, where W are the nodes' weights under the density f. The solver stores each
eigenvalue λ as its *root* √λ, which doubles can hold even where λ underflows. The *noise* of a solve is the root of the
absolute error that rounding, or an early stop, leaves on every eigenvalue. The kernel and the nodes are in x − origin,
where the problem's *origin* is a point near which doubles would otherwise be too coarse.
"""

from collections.abc import Callable

import numpy as np

from theorywb.base.estimate import Estimate
from theorywb.intervals.quadrature import gauss
from theorywb.spectra.core.safety import SAFETY
from theorywb.spectra.line.arithmetic import Doubles
from theorywb.spectra.line.galerkin import ENDS
from theorywb.spectra.line.layout import LineLayout
from theorywb.spectra.line.modes import LineModes
from theorywb.spectra.line.refine import LineSolution

# Points are taken about so many at a time, to limit the size of the kernel's matrix between them and the nodes.
_CHUNK = 2000

# Neighbouring eigenvalues count as one repeated eigenvalue unless they differ by this many times their error.
_DISTINCT = 10

# The rounding error of an entry of a unit eigenvector, and that of the integral's sum as a share of the norm of the
# kernel's row. Each is a tuned allowance of several units in the last place.
_ROUNDING_OF_ENTRY = 1e-15
_ROUNDING_OF_SUM = 2e-15

# The integral equation divides by λ. A smaller λ is raised to this, so that nothing overflows. The error is then huge,
# and interpolation is chosen wherever it is possible.
_SMALLEST_DIVISOR = 1e-200

# One way to evaluate so many of the first eigenfunctions at points in x − origin. Its error leaves out discretisation.
_Evaluator = Callable[[LineLayout, LineModes, np.ndarray, int], Estimate]


def eigenfunctions(layout: LineLayout, solution: LineSolution, x: np.ndarray, count: int) -> Estimate:
    """Return the first `count` eigenfunctions at the points x, a column each.

    The solution should hold a few modes more than `count`, so that no repeated eigenvalue is cut in two.
    """
    x = x - float(layout.problem.origin)
    rotation = _rotation_onto_fine_modes(layout, solution)
    interpolated = _with_discretisation_error(_interpolate, layout, solution, x, rotation)
    integrated = _with_discretisation_error(_integrate, layout, solution, x, rotation)

    # A difference can vanish by chance at one point. So each error is raised by what is usual for its mode under the
    # better way, and that of interpolation also by what is usual for interpolation.
    largest_error = np.nanmax(integrated.error)
    usual_interpolated = _usual_error(interpolated.error, largest_error)
    usual_at_best = np.minimum(usual_interpolated, _usual_error(integrated.error, largest_error))
    interpolated_error = np.nan_to_num(interpolated.error, nan=np.inf) + usual_interpolated + usual_at_best
    integrated_error = np.nan_to_num(integrated.error, nan=np.inf) + usual_at_best

    is_integral_better = integrated_error < interpolated_error
    values = np.where(is_integral_better, np.asarray(integrated.value), np.asarray(interpolated.value))
    errors = np.where(is_integral_better, integrated_error, interpolated_error)
    return Estimate(values[:, :count], errors[:, :count])


def _with_discretisation_error(
    evaluate: _Evaluator, layout: LineLayout, solution: LineSolution, x: np.ndarray, rotation: np.ndarray
) -> Estimate:
    """Return all the fine modes at x by one way, with their difference from the coarse modes added to the error."""
    count = len(solution.roots)
    chunks = np.array_split(x, len(x) // _CHUNK + 1)
    fine = [evaluate(layout, solution.fine, chunk, count) for chunk in chunks]
    coarse_values = np.concatenate([evaluate(layout, solution.coarse, chunk, count).value for chunk in chunks])
    values = np.concatenate([part.value for part in fine])
    errors = np.concatenate([part.error for part in fine])
    return Estimate(values, SAFETY * abs(values - coarse_values @ rotation) + errors)


def _usual_error(errors: np.ndarray, largest: float) -> np.ndarray:
    """Return each mode's upper quartile of the errors over the points. One that is not finite counts as `largest`."""
    return np.nanquantile(np.where(np.isfinite(errors), errors, largest), 0.75, axis=0)


def _rotation_onto_fine_modes(layout: LineLayout, solution: LineSolution) -> np.ndarray:
    """Return the orthogonal matrix that turns the coarse modes into the fine ones, as nearly as one can.

    An eigensolver picks each sign at will, and any basis within a repeated eigenvalue. For each eigenvalue, the best
    rotation is the orthogonal factor of the two bases' inner products.
    """
    fine = solution.fine
    roots = solution.roots
    nodes = layout.nodes(fine.mesh, fine.weights.shape[1]).ravel()
    coarse_at_nodes = np.nan_to_num(_interpolate(layout, solution.coarse, nodes, len(roots)).value)
    inner_products = (coarse_at_nodes * np.sqrt(fine.weights).reshape(-1, 1)).T @ fine.vectors[:, : len(roots)]
    is_distinct = 1 - (roots[1:] / roots[:-1]) ** 2 > _DISTINCT * solution.errors[1:]
    rotation = np.zeros(inner_products.shape)
    for group in np.split(np.arange(len(roots)), np.flatnonzero(is_distinct) + 1):
        left, _, right = np.linalg.svd(inner_products[np.ix_(group, group)])
        rotation[np.ix_(group, group)] = left @ right
    return rotation


def _interpolate(layout: LineLayout, modes: LineModes, x: np.ndarray, count: int) -> Estimate:
    """Return the modes at x by polynomial interpolation on each panel, with the error from rounding.

    A point that lies on no panel, or on one where the density vanishes at a node, gets NaN with an infinite error.
    """
    mesh = modes.mesh.shifted(layout.problem.origin)
    nodes = modes.weights.shape[1]
    _, gauss_weights = gauss(nodes)
    vectors = modes.vectors[:, :count].reshape(len(mesh), nodes, count)
    values = np.full((len(x), count), np.nan)
    errors = np.full((len(x), count), np.inf)
    for i, (start, stop) in enumerate(mesh.points(ENDS)):
        is_inside = (x >= start) & (x <= stop)
        if is_inside.any() and modes.weights[i].all():
            s = mesh[[i]].coordinates(x[None, is_inside])[0]
            # `cardinals` gives the Lagrange polynomials over their Gauss weights, so those are multiplied back in.
            # Dividing by √W then turns the vectors' entries into values of φ.
            interpolation = Doubles().cardinals(s, nodes) * gauss_weights / np.sqrt(modes.weights[i])
            values[is_inside] = interpolation @ vectors[i]
            errors[is_inside] = np.outer(abs(interpolation).sum(axis=1), _rounding_of_entries(modes, count))
    return Estimate(values, errors)


def _integrate(layout: LineLayout, modes: LineModes, x: np.ndarray, count: int) -> Estimate:
    """Return the modes at x by the integral equation, with the errors from rounding and from the kernel's kink."""
    nodes = layout.nodes(modes.mesh, modes.weights.shape[1]).ravel()
    rows = layout.kernel.gram(x, nodes) * np.sqrt(modes.weights).ravel()
    eigenvalues = np.maximum(modes.roots[:count] ** 2, _SMALLEST_DIVISOR)
    values = rows @ modes.vectors[:, :count] / eigenvalues
    from_cancellation = np.outer(np.linalg.norm(rows, axis=1), _ROUNDING_OF_SUM / eigenvalues)
    errors = from_cancellation + abs(values) * _rounding_of_entries(modes, count)
    if not layout.is_smooth:
        errors += _integration_error_at_kink(layout, modes, x, nodes, count) / eigenvalues
    return Estimate(values, errors)


def _integration_error_at_kink(
    layout: LineLayout, modes: LineModes, x: np.ndarray, nodes: np.ndarray, count: int
) -> np.ndarray:
    """Return the error of ∫K(x, y) φ(y) f(y) dy that comes from the kink at y = x, which the Gauss rule ignores.

    It is about the second difference of K(x, ·) over the nodes around x, times the weight and |φ| of the next node. It
    is 0 where there are no inputs.
    """
    following = np.searchsorted(nodes, x).clip(1, len(nodes) - 1)
    around = (following[:, None] + [-2, -1, 0, 1]).clip(0, len(nodes) - 1)
    bend = abs(np.diff(layout.kernel(x[:, None], nodes[around]), 2)).max(axis=1)
    weighted_mode = np.sqrt(modes.weights.ravel()[following])[:, None] * abs(modes.vectors[following, :count])
    has_density = layout.problem.density(x + float(layout.problem.origin)) > 0
    is_among_inputs = (x > nodes[0]) & (x < nodes[-1]) & has_density
    return np.where(is_among_inputs, bend, 0)[:, None] * weighted_mode


def _rounding_of_entries(modes: LineModes, count: int) -> np.ndarray:
    """Return each eigenvector's rounding error in one entry.

    Its eigenvalue has the relative error (noise/root)². We take the unit vector to be wrong by as much in norm, and
    spread that evenly over its entries.
    """
    return _ROUNDING_OF_ENTRY + (modes.noise / modes.roots[:count]) ** 2 / np.sqrt(modes.weights.size)

"""Inputs that an affine change of variables makes independent and alike: a rectangle, or a correlated normal.

If x = shift + matrix·t, then K(x, y) under the distribution of x has the same eigenvalues as the kernel
K(shift + matrix·s, shift + matrix·t) under that of t, and the same eigenfunctions at corresponding points. So the
solvers for independent inputs with one density serve these inputs too.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import mpmath as mp
import numpy as np
import sympy as sp

from theorywb.algebra.exact import is_zero
from theorywb.base.estimate import MAX_DIGITS, Estimate
from theorywb.formulas.evaluate import as_mpf
from theorywb.formulas.symbols import DISTANCE, X
from theorywb.model.densities.density import Density
from theorywb.model.inputs import CorrelatedNormal, Independent
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.kernels.stationary import Metric
from theorywb.model.problem import Problem
from theorywb.spectra.core.growth import Growth
from theorywb.spectra.core.source import Source, Stage
from theorywb.spectra.core.tail import Request
from theorywb.spectra.multivariate.subspace.mixture import radial_parts
from theorywb.spectra.multivariate.subspace.source import WithEigenfunctions

# The principal axes of a covariance are irrational, so they are rounded to many digits. Results are given to far
# fewer, on which that rounding has no effect.
_AXIS_DIGITS = 80
_MOST_DIGITS_IF_ROUNDED = 16
_MOST_DIGITS_IF_EXACT = 2 * MAX_DIGITS  # no limit in effect: it is above any request, even with its guard digits


class AffineSource(WithEigenfunctions):
    """An AffineSource answers for a problem in x = shift + matrix·t by asking the `inner` source, which is in t.

    `is_rounded` says that the matrix is not exact, so that not even a closed form in t is exact in x.
    """

    problem: Problem

    def __init__(
        self, problem: Problem, inner: Source, shift: sp.Matrix, matrix: sp.Matrix, is_rounded: bool = False
    ) -> None:
        self.problem = problem
        self._inner = inner
        self._shift = shift
        self._matrix = matrix
        self._most_digits = _MOST_DIGITS_IF_ROUNDED if is_rounded else _MOST_DIGITS_IF_EXACT
        self.method = "numeric" if is_rounded else inner.method
        self.counts_multiplicities = inner.counts_multiplicities
        self.widest = inner.widest
        self.largest_z = inner.largest_z
        self.advice = inner.advice

    def stages(self, request: Request) -> Iterator[Stage]:
        return self._inner.stages(replace(request, digits=min(request.digits, self._most_digits)))

    def logdet(self, z: mp.mpf, derivative: int, digits: int) -> Estimate | None:
        return self._inner.logdet(z, derivative, digits)

    @property
    def rank(self) -> int | None:
        return self._inner.rank

    def growth(self) -> Growth | None:
        return self._inner.growth()

    def eigenfunctions(self, x: np.ndarray, count: int) -> Estimate:
        """Return the inner source's eigenfunctions at the points t that correspond to x."""
        shift = np.array(self._shift.xreplace(self.sample_values), dtype=float)
        matrix = np.array(self._matrix.xreplace(self.sample_values), dtype=float)
        return self._inner.eigenfunctions(np.linalg.solve(matrix, x.T - shift).T, count)


def standardised(problem: Problem, solve: Callable[[Problem], Source | None]) -> Source | None:
    """Solve a problem on independent inputs by giving every axis the density of the first.

    Return None if the densities differ by more than place and scale, or if `solve` does.
    """
    inputs = problem.inputs
    assert isinstance(inputs, Independent)
    first = inputs.densities[0]
    maps = {density: _map_onto(density, first) for density in inputs.groups}
    if None in maps.values() or not inputs.is_probability:
        return None
    # No map is None here. The `or ()` only tells mypy so.
    shifts, scales = zip(*(maps[density] or () for density in inputs.densities), strict=True)
    shift = sp.Matrix(shifts)
    matrix = sp.diag(*scales)
    kernel = transformed(problem.kernel, shift, matrix)
    inner = solve(Problem(kernel, Independent((first,) * inputs.dim), problem.sample_values))
    return AffineSource(problem, inner, shift, matrix) if inner else None


def decorrelated(problem: Problem, solve: Callable[[Problem], Source]) -> Source:
    """Solve a problem on a correlated normal by making its inputs standard normal.

    Any rotation of those would do. If the kernel is a function of one distance, the rotation is chosen so that the
    distance has no cross terms in the new coordinates. A squared exponential is then a product over them.
    """
    inputs = problem.inputs
    assert isinstance(inputs, CorrelatedNormal)
    kernel = problem.kernel
    parts = radial_parts(kernel) or {}  # for each metric in the kernel, its terms as a formula in that distance
    metric = next(iter(parts)) if len(parts) == 1 else (sp.S.One,) * inputs.dim
    directions, scales = _principal_axes(inputs.covariance, metric)
    matrix = directions * sp.diag(*scales)
    if len(parts) == 1:
        distance = kernel.space.distance(tuple(1 / scale for scale in scales))
        kernel = replace(kernel, expr=parts[metric].xreplace({DISTANCE: distance}))
    else:
        kernel = transformed(kernel, inputs.mean, matrix)
    standard_normal = Independent((Density.read("normal(0, 1)"),) * inputs.dim)
    inner = solve(Problem(kernel, standard_normal, problem.sample_values))
    return AffineSource(problem, inner, inputs.mean, matrix, is_rounded=True)


def _principal_axes(covariance: sp.Matrix, metric: Metric) -> tuple[sp.Matrix, list[sp.Expr]]:
    """Return the principal directions of a covariance as columns, and the standard deviation along each.

    The directions are orthonormal in the distance whose square is Σ metric_a (x_a − y_a)².
    """
    with mp.workdps(_AXIS_DIGITS + 10):
        roots = mp.diag([mp.sqrt(as_mpf(weight)) for weight in metric])
        numeric = mp.matrix(covariance.applyfunc(lambda entry: entry.evalf(mp.mp.dps)).tolist())
        variances, axes = mp.eigsy(roots * numeric * roots)
        scales = [sp.Rational(mp.nstr(mp.sqrt(variance), _AXIS_DIGITS)) for variance in variances]
        directions = sp.Matrix((roots**-1 * axes).tolist())
        return directions.applyfunc(lambda entry: sp.Rational(str(entry.evalf(_AXIS_DIGITS)))), scales


def transformed(kernel: Kernel, shift: sp.Matrix, matrix: sp.Matrix) -> Kernel:
    """Return K(shift + matrix·s, shift + matrix·t) as a kernel of s and t.

    A difference x − y is replaced as a whole, so that the shift never enters it and it can still be recognised.
    """
    if kernel.expr is None:
        offset = np.array(shift, dtype=float).ravel()
        transposed = np.array(matrix, dtype=float).T
        return replace(kernel, function=lambda s, t: kernel(offset + s @ transposed, offset + t @ transposed))
    xs, ys = (sp.Matrix(side) for side in zip(*kernel.space.pairs, strict=True))
    old = [*(xs - ys), *(ys - xs), *xs, *ys]
    new = [*_applied(matrix, xs - ys), *_applied(matrix, ys - xs), *(shift + matrix * xs), *(shift + matrix * ys)]
    return replace(kernel, expr=kernel.space.in_coordinates(kernel.expr).xreplace(dict(zip(old, new, strict=True))))


def _applied(matrix: sp.Matrix, differences: sp.Matrix) -> list[sp.Expr]:
    """Return the matrix times the differences, each of which stays in its bracket with its own coefficient.

    A factor common to a whole row must not be taken out. For entries of many digits that leaves huge integers times a
    tiny fraction, whose powers overflow and underflow in doubles.
    """
    rows = []
    for row in matrix.tolist():
        terms = [sp.factor_terms(entry * difference) for entry, difference in zip(row, differences, strict=True)]
        rows.append(sp.Add(*terms))
    return rows


def _map_onto(density: Density, model: Density) -> tuple[sp.Expr, sp.Expr] | None:
    """Return the a and b with which a + b·t has the density if t has the model's, or None if none are found.

    The only candidate is the map between the two densities' frames, which are their places and scales. It must carry
    the support, the shape and the mass of one to the other.
    """
    if density == model:
        return sp.S.Zero, sp.S.One
    frame = density.frame
    model_frame = model.frame if frame else None
    if not frame or not model_frame:
        return None
    scale = frame[1] / model_frame[1]
    shift = frame[0] - scale * model_frame[0]

    ends = [sp.expand(shift + scale * end) if end.is_finite else end for end in (model.lower, model.upper)]
    assert density.shape.expr is not None
    ratio = sp.powsimp(sp.expand(density.shape.expr.xreplace({X: shift + scale * X}) / model.shape.expr))
    if ends != [density.lower, density.upper] or ratio.has(X):
        return None
    # The shapes are in proportion. The masses agree if both are 1, by normalising or by themselves, or if the change of
    # variables keeps the integral.
    has_same_mass = density.normalize or (density.unit and model.unit) or is_zero(ratio * scale - 1)
    return (shift, scale) if has_same_mass else None

"""Inputs that an affine change of variables makes independent and alike: a rectangle, or a correlated normal."""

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
from theorywb.model.problem import Problem
from theorywb.spectra.core.growth import Growth
from theorywb.spectra.core.source import Source, Stage
from theorywb.spectra.core.tail import Request
from theorywb.spectra.multivariate.subspace.mixture import radial_parts
from theorywb.spectra.multivariate.subspace.source import WithEigenfunctions

_MOST_DIGITS, _WRITTEN_DIGITS = 16, 80  # of results, and of the rounded axes of a covariance from which they come


class AffineSource(WithEigenfunctions):
    """The problem in x = shift + matrix·t, which has the same eigenvalues as another in t."""

    problem: Problem

    def __init__(
        self, problem: Problem, inner: Source, shift: sp.Matrix, matrix: sp.Matrix, is_rounded: bool = False
    ) -> None:
        self.problem, self._inner, self._shift, self._matrix = problem, inner, shift, matrix
        self.method = "numeric" if is_rounded else inner.method
        self.counts_multiplicities, self._most_digits = (
            inner.counts_multiplicities,
            _MOST_DIGITS if is_rounded else MAX_DIGITS * 2,
        )
        self.widest, self.largest_z, self.advice = inner.widest, inner.largest_z, inner.advice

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
        shift, matrix = (
            np.array(part.xreplace(self.sample_values), dtype=float) for part in (self._shift, self._matrix)
        )
        return self._inner.eigenfunctions(np.linalg.solve(matrix, x.T - shift).T, count)


def standardised(problem: Problem, solve: Callable[[Problem], Source | None]) -> Source | None:
    """With the first input's density on every axis."""
    assert isinstance(inputs := problem.inputs, Independent)
    first = inputs.densities[0]
    maps = {density: _map_onto(density, first) for density in inputs.groups}
    if None in maps.values() or not inputs.is_probability:
        return None
    shifts, scales = zip(*(maps[density] or () for density in inputs.densities), strict=True)
    shift, matrix = sp.Matrix(shifts), sp.diag(*scales)
    inner = Problem(moved(problem.kernel, shift, matrix), Independent((first,) * inputs.dim), problem.sample_values)
    return AffineSource(problem, source, shift, matrix) if (source := solve(inner)) else None


def decorrelated(problem: Problem, solve: Callable[[Problem], Source]) -> Source:
    """With standard normal inputs. If the kernel has one metric, they lie along axes that keep it diagonal."""
    assert isinstance(inputs := problem.inputs, CorrelatedNormal)
    parts, space = radial_parts(problem.kernel) or {}, problem.kernel.space
    metric = next(iter(parts)) if len(parts) == 1 else (sp.S.One,) * inputs.dim
    with mp.workdps(_WRITTEN_DIGITS + 10):
        roots = mp.diag([mp.sqrt(as_mpf(weight)) for weight in metric])
        variances, axes = mp.eigsy(
            roots * mp.matrix(inputs.covariance.applyfunc(lambda v: v.evalf(mp.mp.dps)).tolist()) * roots
        )
        scales = [sp.Rational(mp.nstr(mp.sqrt(variance), _WRITTEN_DIGITS)) for variance in variances]
        turned = sp.Matrix((roots**-1 * axes).tolist()).applyfunc(
            lambda entry: sp.Rational(str(entry.evalf(_WRITTEN_DIGITS)))
        )
    matrix, kernel = turned * sp.diag(*scales), problem.kernel
    if len(parts) == 1:
        kernel = replace(
            kernel, expr=parts[metric].xreplace({DISTANCE: space.distance(tuple(1 / scale for scale in scales))})
        )
    else:
        kernel = moved(kernel, inputs.mean, matrix)
    inner = Problem(kernel, Independent((Density.read("normal(0, 1)"),) * inputs.dim), problem.sample_values)
    return AffineSource(problem, solve(inner), inputs.mean, matrix, is_rounded=True)


def moved(kernel: Kernel, shift: sp.Matrix, matrix: sp.Matrix) -> Kernel:
    """K(shift + matrix·s, shift + matrix·t), with the differences of the inputs kept as such."""
    if kernel.expr is None:
        a, b = np.array(shift, dtype=float).ravel(), np.array(matrix, dtype=float).T
        return replace(kernel, function=lambda s, t: kernel(a + s @ b, a + t @ b))
    xs, ys = (sp.Matrix(side) for side in zip(*kernel.space.pairs, strict=True))
    old = [*(xs - ys), *(ys - xs), *xs, *ys]
    new = [*_applied(matrix, xs - ys), *_applied(matrix, ys - xs), *(shift + matrix * xs), *(shift + matrix * ys)]
    return replace(kernel, expr=kernel.space.in_coordinates(kernel.expr).xreplace(dict(zip(old, new, strict=True))))


def _applied(matrix: sp.Matrix, differences: sp.Matrix) -> list[sp.Expr]:
    """The matrix times the differences, each of which stays in its bracket with its own coefficient.

    A factor common to a whole row must not be taken out. For entries of many digits that leaves huge integers times a
    tiny fraction, whose powers overflow and underflow in doubles.
    """
    rows = []
    for row in matrix.tolist():
        terms = [sp.factor_terms(entry * difference) for entry, difference in zip(row, differences, strict=True)]
        rows.append(sp.Add(*terms))
    return rows


def _map_onto(density: Density, model: Density) -> tuple[sp.Expr, sp.Expr] | None:
    """The a and b with which a + b·t has the density if t has the model's."""
    if density == model:
        return sp.S.Zero, sp.S.One
    if not (own := density.frame) or not (other := model.frame):
        return None
    scale = own[1] / other[1]
    shift = own[0] - scale * other[0]
    ends = [sp.expand(shift + scale * end) if end.is_finite else end for end in (model.lower, model.upper)]
    ratio = sp.powsimp(sp.expand(density.shape.expr.xreplace({X: shift + scale * X}) / model.shape.expr))  # type: ignore[union-attr]
    if ends != [density.lower, density.upper] or ratio.has(X):
        return None
    has_same_mass = density.normalize or (density.unit and model.unit) or is_zero(ratio * scale - 1)
    return (shift, scale) if has_same_mass else None

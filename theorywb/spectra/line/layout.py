"""The panels that the solver starts from, and what it knows of the kernel before it has solved anything."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from theorywb.base.errors import InputError, NoClosedFormError
from theorywb.formulas.symbols import X, Y
from theorywb.intervals.cover import cover, is_singular
from theorywb.intervals.line_function import LineFunction
from theorywb.intervals.mesh import Mesh
from theorywb.intervals.quadrature import gauss
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.problem import Problem
from theorywb.spectra.laws.widom import Kink, WidomLaw, leading_kink
from theorywb.spectra.line.arithmetic import Doubles
from theorywb.spectra.line.galerkin import ENDS, crossed_blocks, touching
from theorywb.spectra.line.kinks import Kinks, find_kinks

_DEPTH = 10  # how many powers of ω past the first a kink is expanded
_NARROW = 2e-3  # as a share of the inputs' spread: about the shortest wave that the solver resolves
_BLURRED = 1e-10  # nearer than this share of a point's size, the rounding of a node matters
_BLUR_NODES = 12
_PROBES = np.concatenate([[1e-9], np.linspace(0.02, 0.98, 25), [1 - 1e-9]])


@dataclass(frozen=True)
class LineLayout:
    """A problem made ready to solve. The kernel and its kinks are in the coordinate x − origin; meshes are in x.

    The mesh also resolves `extra`, a function that is not negative, if there is one.
    """

    problem: Problem
    extra: LineFunction | None = None

    @cached_property
    def solved(self) -> dict[tuple, Any]:
        """The modes that have been found in balls, by all that they depend on."""
        return {}

    @cached_property
    def kernel(self) -> Kernel:
        return self.problem.kernel.shifted(self.problem.origin)

    @cached_property
    def kinks(self) -> Kinks:
        problem = self.problem
        found = find_kinks(self.kernel, problem.survey, problem.origin, self._quantiles - float(problem.origin))
        # Crowded quadrature also resolves a peak on the diagonal that is far narrower than a panel.
        return replace(found, fractional=True) if self.narrow_terms else found

    @cached_property
    def doubles(self) -> Doubles:
        """A node that rounds to an end of the support is moved inside, since the formula may read 0/0 there."""
        lower, upper = (
            float(end - self.problem.origin) for end in (self.problem.density.lower, self.problem.density.upper)
        )
        return Doubles(ends=(np.nextafter(lower, upper), np.nextafter(upper, lower)))

    def nodes(self, mesh: Mesh, count: int) -> np.ndarray:
        """Those of the Gauss rule on each panel, in the kernel's coordinate."""
        return self.doubles.points(mesh.shifted(self.problem.origin), gauss(count)[0])

    @cached_property
    def blur(self) -> float:
        """By how much an eigenvalue may move because nodes very near a singular point other than 0 are rounded.

        It is the mean change of K(x, x) and of a few sections K(x, y), between a rounded node and the exact one. A
        callable has no exact nodes, so the change to a point somewhat further out is taken too.
        """
        mesh = self.mesh.shifted(self.problem.origin)
        near = mesh.geometric & (np.minimum(abs(mesh.start), abs(mesh.stop)) < _BLURRED * abs(mesh.base))
        if not near.any():
            return 0.0
        mesh, s, kernel = mesh[near], gauss(_BLUR_NODES)[0], self.kernel
        x, offsets = self.doubles.points(mesh, s), mesh.offsets(s)
        ulp = np.spacing(abs(mesh.base))[:, None]
        further = np.where(abs(offsets) < 100 * ulp, mesh.base[:, None] + np.copysign(1000 * ulp, offsets), x)
        changes = []
        for y in (None, *(self._quantiles[[3, 13, 23]] - float(self.problem.origin))):
            rounded, moved = (kernel(at, at if y is None else y) for at in (x, further))
            if kernel.expr is not None:
                exact = LineFunction(kernel.expr.xreplace({Y: X if y is None else sp.Rational(y)})).on(mesh, s)
                changes.append(abs(exact - rounded))
            changes.append(abs(moved - rounded))
        worst = np.nan_to_num(changes, posinf=0).max(axis=0)
        return 4 * float((worst * self.problem.density.weights(self.mesh[near], _BLUR_NODES)).sum())

    @cached_property
    def _quantiles(self) -> np.ndarray:
        return self.problem.density.quantile(_PROBES)

    @cached_property
    def narrow_terms(self) -> list[tuple[float, float]]:
        """The trace and the relative width of each term of the kernel that is narrow beside the inputs' spread."""
        survey, spread = self.problem.survey, self._quantiles[-2] - self._quantiles[1]
        terms = [(term, width / spread) for term, width in survey.terms_by_width(spread)] if survey else []
        narrow = ((Kernel(term), width) for term, width in terms if width < _NARROW)
        return [(abs(self.problem.inputs.trace(term).value), width) for term, width in narrow]

    def hidden_trace(self, last: float) -> float:
        """That of the narrow terms whose many eigenvalues, each about trace × width, all lie below the `last` found."""
        return sum(trace for trace, width in self.narrow_terms if trace * width < last)

    @cached_property
    def mesh(self) -> Mesh:
        """Panels that resolve K(x, x) f(x), end at every kink of the eigenfunctions, and crowd at singular points."""
        problem, density, origin = self.problem, self.problem.density, self.problem.origin
        inside = {origin + point for point in self.kinks.points if density.lower < origin + point < density.upper}
        if self.extra:
            found = cover(density.shape.times(self.extra, self.extra.what), density.lower, density.upper)
            inside |= found.kinks
        sites = {site for site in (density.lower, density.upper, *density.cover.kinks, *inside) if site.is_finite}
        lower, upper = float(density.lower - origin), float(density.upper - origin)
        echoes = {origin + x for x in self.kinks.echoes({site - origin for site in sites}, lower, upper)}
        singular = density.cover.singular | {site for site in sites if self._is_singular(site)}
        weight = problem.variance
        if self.extra:
            singular |= found.singular
            weight = weight.plus(self.extra, problem.trace.value / (found.integral * density.factor).value)
        shape = density.shape.times(weight, "trace")
        shape = replace(shape, peaks=shape.peaks + problem.survey.peaks) if problem.survey else shape
        return cover(shape, density.lower, density.upper, sites | echoes, singular).mesh

    @cached_property
    def is_crossed(self) -> bool:
        """Whether a curve of kinks other than the diagonal passes through the support."""
        return self.kinks.is_curved or bool(crossed_blocks(self.mesh.shifted(self.problem.origin), self.kinks.lines))

    @cached_property
    def is_smooth(self) -> bool:
        """Whether the formula shows the kernel to be analytic on every pair of panels."""
        survey = self.problem.survey
        return survey is not None and not self.is_crossed and survey.local_terms() == []

    @cached_property
    def kink(self) -> Kink | None:
        """The kink on the diagonal, with its later terms."""
        return leading_kink(self.problem, _DEPTH)

    @cached_property
    def count_constant(self) -> float | None:
        """The A of Widom's N(λ) ~ A λ^(−1/p), if it is finite and known well."""
        if self.kink is None:
            return None
        try:
            constant = WidomLaw.from_kink(self.problem, self.kink).count_constant
        except (InputError, NoClosedFormError):
            return None
        return constant.value if constant.digits > 9 else None

    @property
    def is_unbounded(self) -> bool:
        return bool(self.problem.density.lower.is_infinite or self.problem.density.upper.is_infinite)

    def _is_singular(self, site: sp.Expr) -> bool:
        kernel, density = self.problem.kernel, self.problem.density
        low, y, high = density.quantile([0.1, 0.4137, 0.9])
        if kernel.expr is None:
            section = LineFunction(None, lambda x: kernel(x, y))
        elif not self.kinks.fractional:
            return False
        else:
            section = LineFunction(kernel.expr.xreplace({Y: sp.Rational(y)}))
        sides = [side for side, end in ((1, density.upper), (-1, density.lower)) if site != end]
        return any(is_singular(section, site, side * (high - low)) for side in sides)


def uneven(mesh: Mesh) -> np.ndarray:
    """The panels that are over four times as coarse as a neighbour, which would spoil the quadrature between them."""
    left, pace = touching(mesh), mesh.jacobian(ENDS)
    ratio = pace[left, 1] / pace[left + 1, 0]
    coarse = np.zeros(len(mesh), dtype=bool)
    coarse[left[ratio > 4.5]] = coarse[left[ratio < 1 / 4.5] + 1] = True
    return coarse

"""The largest prior variance, sup K(x, x), over the support of the inputs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import sympy as sp

from theorywb.model import breaks
from theorywb.model.effort import attempt
from theorywb.model.evaluate import floats
from theorywb.model.symbols import X

if TYPE_CHECKING:
    from theorywb.model.problem import Problem


@dataclass(frozen=True)
class LargestVariance:
    """`value` is exact where the supremum is at a point that the formula names, and otherwise rounded up."""

    value: sp.Expr
    is_constant: bool


def largest_variance(problem: Problem) -> LargestVariance | None:
    """None if K(x, x) is unbounded. With symbolic parameters, its place is that for their sample values."""
    general = problem.variance.expr
    if general is not None and not general.has(X):
        return LargestVariance(general, True)
    values = problem.sample_values
    sample = problem.substituted(values)
    found = _search(sample)
    if found is None:
        return None
    least, most = found
    if general is not None:
        density = problem.density
        places = [density.lower, density.upper, *(breaks.real_roots(general.diff(X), X) or []), sp.S.Zero]
        for place in places:
            at = place.xreplace(values)
            if at.is_finite and sample.density.lower <= at <= sample.density.upper:
                exact = general.xreplace({X: place})
                if exact.xreplace(values).is_real and abs(floats(exact.xreplace(values), {}) / most - 1) < 1e-12:
                    simple = most - least < 1e-12 * most and attempt(lambda: sp.simplify(general - exact), 200_000) == 0  # noqa: B023
                    return LargestVariance(exact, simple)
    if values:
        return None
    if most == least:
        return LargestVariance(sp.Rational(most), True)
    return LargestVariance(sp.Rational(most * (1 + 1e-12)), False)


def _search(problem: Problem) -> tuple[float, float] | None:
    """The least and the largest value on a grid over the density's panels, which closes in on the best few."""
    cover = problem.density.cover
    mesh, s = cover.mesh, np.linspace(0, 1, 129)
    # A tail whose density underflows is still in the support; a stretch on which its formula is 0 is not.
    reached = (cover.masses > 0) | (mesh.geometric & (abs(mesh.start) > 0) & _positive_everywhere(problem))
    mesh = mesh[reached]
    x = mesh.points(s)
    values = np.nan_to_num(problem.variance(x), nan=0.0, posinf=np.inf)
    peaks = values.max(axis=1)
    most = float(peaks.max())
    far = mesh.geometric & ((abs(mesh.start) > 1e40) | (abs(mesh.stop) < 1e-100))
    if not np.isfinite(most) or (far.any() and peaks[far].max() > peaks[~far].max() * (1 + 1e-6)):
        return None
    for panel in peaks.argsort()[-4:]:
        grid, row = x[panel], values[panel]
        for _ in range(5):
            best = int(row.argmax())
            grid = np.linspace(grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)], 129)
            row = np.nan_to_num(problem.variance(grid), nan=0.0, posinf=np.inf)
            most = max(most, float(row.max()))
    return (float(values.min()), most) if most < 1e6 * peaks.max() else None


def _positive_everywhere(problem: Problem) -> bool:
    """Whether the density has no switch that could turn it off."""
    shape = problem.density.shape.expr
    return shape is None or not shape.has(sp.sign, sp.Max, sp.Min)

"""The largest prior variance, sup K(x, x), over the support of the inputs."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import sympy as sp

from theorywb.algebra.exact import factor, is_zero
from theorywb.algebra.switches import real_roots
from theorywb.formulas.evaluate import floats
from theorywb.formulas.exponents import substituted
from theorywb.formulas.symbols import Values, X, Y
from theorywb.intervals.line_function import LineFunction
from theorywb.intervals.survey import supremum
from theorywb.model.densities.density import Density
from theorywb.model.kernels.kernel import Kernel

_ROUNDING = 1e-12  # the relative error that is allowed for a variance in doubles
_LOOSEST = 1.5  # a proved bound is used if it is within this factor of a value that is attained


@dataclass(frozen=True)
class LargestVariance:
    """`value` is exact where the supremum is at a point that the formula names, and otherwise rounded up.

    Unless `is_proved`, it is only the largest value that was seen.
    """

    value: sp.Expr
    is_constant: bool
    is_proved: bool = True

    @staticmethod
    def among(variances: np.ndarray) -> LargestVariance:
        return LargestVariance(sp.Rational(variances.max()), bool(np.ptp(variances) == 0))


def prior_variance(kernel: Kernel) -> LineFunction:
    """K(x, x) for a kernel of one input."""
    if kernel.expr is None:
        return LineFunction(None, lambda x: kernel(x, x), "variance K(x, x)")
    diagonal = kernel.expr.xreplace({Y: X})
    if diagonal.has(sp.nan, sp.zoo):  # 0/0 on the diagonal: the value there is a limit
        diagonal = kernel.expr.xreplace({Y: X + sp.Rational(1, 2**400)})
    return LineFunction(diagonal, what="variance K(x, x)")


def largest_variance(kernel: Kernel, density: Density, values: Values) -> LargestVariance | None:
    """None if K(x, x) is unbounded. Symbolic parameters have the sample `values`."""
    general = prior_variance(kernel).expr
    if general is not None and not general.has(X):
        return LargestVariance(general, True)
    values = {name: values[name] for name in kernel.parameters | density.parameters}
    sample, variance = density.substituted(values) if values else density, prior_variance(kernel.substituted(values))
    if general is None:
        return _sampled(variance, sample)
    found = [supremum(variance.expr, X, *piece) for piece in sample.support]
    attained, bound = (float(max(part)) for part in zip(*found, strict=True))
    if not np.isfinite(attained):
        return None
    is_proved = bound <= _LOOSEST * attained
    is_known = bound <= attained * (1 + _ROUNDING) or not is_proved
    if is_known and (exact := _exact_maximum(general, density, values, attained)) is not None:
        return LargestVariance(exact, is_zero(general - exact), is_proved)
    return (
        None
        if values
        else LargestVariance(sp.Rational((bound if is_proved else attained) * (1 + _ROUNDING)), False, is_proved)
    )


def _exact_maximum(variance: sp.Expr, density: Density, values: Values, most: float) -> sp.Expr | None:
    """The largest variance at an end, at a stationary point or at 0, if it has the value `most`.

    At other values of the parameters another of those places may lead, so each is kept unless it provably cannot.
    """
    stationary = real_roots(variance.diff(X), X) or []
    places = [density.lower, density.upper, *stationary, sp.S.Zero]
    leaders = [place for place in places if _attains(variance, density, values, place, most)]
    if not leaders:
        return None
    if values:
        peaks = [place for place in stationary if not substituted(variance.diff(X, 2), {X: place}).is_positive]
        rivals = [place for place in (density.lower, density.upper, *peaks) if place.is_finite and place.is_real]
        leaders = [_within_ends(place, density) for place in (*leaders, *rivals)]
    largest, *others = dict.fromkeys(substituted(variance, {X: place}) for place in leaders)
    for other in others:
        # A variance is never negative, which SymPy cannot know.
        if other != 0 and other.xreplace(values).is_real and not factor(largest - other).is_nonnegative:
            largest = sp.Max(largest, other)
    return largest


def _attains(variance: sp.Expr, density: Density, values: Values, place: sp.Expr, most: float) -> bool:
    """Whether the place is in the support and has the variance `most`, at these values of the parameters."""
    at = place.xreplace(values)
    if not (at.is_finite and density.lower.xreplace(values) <= at <= density.upper.xreplace(values)):
        return False
    exact = substituted(variance, {X: place}).xreplace(values)
    return bool(exact.is_real and abs(floats(exact, {}) - most) < _ROUNDING * most)


def _within_ends(place: sp.Expr, density: Density) -> sp.Expr:
    """The point of the density's range that is nearest to the place."""
    if place in (density.lower, density.upper):
        return place
    return sp.Min(sp.Max(place, density.lower), density.upper)


def _sampled(variance: LineFunction, density: Density) -> LargestVariance | None:
    """For a callable: the largest value on a grid over the density's panels, which closes in on the best few."""
    cover = density.cover
    # A tail whose density underflows is still in the support; a stretch on which its formula is 0 is not.
    has_gaps = len(density.support) > 1
    mesh = cover.mesh[(cover.masses > 0) | (cover.mesh.geometric & (not has_gaps))]
    x = mesh.points(np.linspace(0, 1, 129))
    values = np.nan_to_num(variance(x), nan=0.0, posinf=np.inf)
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
            row = np.nan_to_num(variance(grid), nan=0.0, posinf=np.inf)
            most = max(most, float(row.max()))
    if most >= 1e6 * peaks.max():
        return None
    is_constant = bool(most == values.min())
    return LargestVariance(sp.Rational(most if is_constant else most * (1 + _ROUNDING)), is_constant, is_proved=False)

"""The largest prior variance, sup K(x, x), over the support of the inputs. The upper bounds on the error need it.

For a formula, interval arithmetic gives two numbers: a value that is attained, and a proved bound above it. On the line
the supremum is then made exact, if it lies at an end or at a stationary point that can be solved for. In several inputs
the formula is first taken apart into functions of one input, where it can be. A Python function can only be sampled.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import sympy as sp

from theorywb.algebra.exact import factor, is_zero
from theorywb.algebra.switches import real_roots
from theorywb.formulas.evaluate import floats
from theorywb.formulas.exponents import substituted
from theorywb.formulas.symbols import Values, X, Y
from theorywb.intervals.box_supremum import box_supremum
from theorywb.intervals.line_function import LineFunction
from theorywb.intervals.survey import supremum
from theorywb.model.densities.density import Density
from theorywb.model.kernels.kernel import Kernel

# The relative errors that are allowed for a variance in doubles, on the line and on a box.
_ROUNDING = 1e-12
_ROUNDING_ON_A_BOX = 1e-15

# A proved bound is used if it is within this factor of a value that is attained. A looser one would spoil the bounds
# that rest on it, so the attained value is used instead, and marked as not proved. The factor is tuned.
_LOOSEST = 1.5

_OVERSHOOT = 1e-30  # by how much an enclosure may pass a zero of a function that is nowhere negative
_BESIDE_THE_DIAGONAL = sp.Rational(1, 2**400)  # so near that the limit is reached to far more digits than a double has

# The search for the maximum of a Python function. These are tuned: each zoom narrows the grid 64-fold.
_GRID_POINTS = 129
_ZOOMED_PANELS = 4
_ZOOMS = 5

# A Python function is taken to be unbounded if it still grows, by the given share, on panels this far out or this close
# to a singular point; or if zooming in raises its maximum by the given factor. These are tuned too.
_FAR_OUT = 1e40
_CLOSE_IN = 1e-100
_STILL_GROWS = 1e-6
_POLE = 1e6


@dataclass(frozen=True)
class LargestVariance:
    """A LargestVariance is sup K(x, x). Its `value` is exact if the formula names its place, and otherwise rounded up.

    `is_constant` says that K(x, x) is the same at every x. Unless `is_proved`, it is only the largest value seen.
    """

    value: sp.Expr
    is_constant: bool
    is_proved: bool = True

    @staticmethod
    def among(variances: np.ndarray) -> LargestVariance:
        """Return the largest of the variances at finitely many inputs."""
        return LargestVariance(sp.Rational(variances.max()), is_constant=bool(np.ptp(variances) == 0))


def _from_enclosure(attained: float, bound: float, rounding: float) -> LargestVariance:
    """Return a supremum that lies between two numbers: as the proved `bound`, unless that is too loose to be of use."""
    is_proved = bound <= _LOOSEST * attained
    value = bound if is_proved else attained
    return LargestVariance(sp.Rational(value * (1 + rounding)), is_constant=False, is_proved=is_proved)


# One input


def prior_variance(kernel: Kernel) -> LineFunction:
    """Return K(x, x) for a kernel of one input."""
    if kernel.expr is None:
        return LineFunction(None, lambda x: kernel(x, x), "variance K(x, x)")
    diagonal = kernel.expr.xreplace({Y: X})
    if diagonal.has(sp.nan, sp.zoo):  # it is 0/0 on the diagonal, as sin(r)/r is, so the value there is a limit
        diagonal = kernel.expr.xreplace({Y: X + _BESIDE_THE_DIAGONAL})
    return LineFunction(diagonal, what="variance K(x, x)")


def largest_variance(kernel: Kernel, density: Density, values: Values) -> LargestVariance | None:
    """Return sup K(x, x) over the support of a density; None if that is infinite.

    With parameters, the supremum is found at their sample `values`. It is None unless a formula in them attains it.
    """
    variance = prior_variance(kernel).expr
    if variance is not None and not variance.has(X):
        return LargestVariance(variance, is_constant=True)

    values = {name: values[name] for name in kernel.parameters | density.parameters}
    valued_density = density.substituted(values) if values else density
    valued_variance = prior_variance(kernel.substituted(values))
    if variance is None:
        return _sampled_maximum(valued_variance, valued_density)

    attained, bound = _enclosed_maximum(valued_variance.expr, valued_density)
    if not np.isfinite(attained):
        return None
    # A tight bound shows that the attained value is the supremum. A useless one leaves that value as the best guess.
    is_proved = bound <= _LOOSEST * attained
    if bound <= attained * (1 + _ROUNDING) or not is_proved:
        exact = _exact_maximum(variance, density, values, attained)
        if exact is not None:
            return LargestVariance(exact, is_zero(variance - exact), is_proved)
    return None if values else _from_enclosure(attained, bound, _ROUNDING)


def _enclosed_maximum(variance: sp.Expr, density: Density) -> tuple[float, float]:
    """Return a value that a formula attains on the support of a density, and a proved bound on it there."""
    attained, bounds = zip(*(supremum(variance, X, start, stop) for start, stop in density.support), strict=True)
    return float(max(attained)), float(max(bounds))


def _exact_maximum(variance: sp.Expr, density: Density, values: Values, maximum: float) -> sp.Expr | None:
    """Return the variance at an end, at a stationary point or at 0, if it has the value `maximum` there; else None.

    At other values of the parameters another of those places may lead. So the result is then the Max of them all,
    without those that provably cannot.
    """
    stationary = real_roots(variance.diff(X), X) or []
    candidates = [density.lower, density.upper, *stationary, sp.S.Zero]
    places = [place for place in candidates if _attains(variance, density, values, place, maximum)]
    if not places:
        return None
    if values:
        places += _possible_maxima(variance, density, stationary)
        places = [_within_ends(place, density) for place in places]
    return _symbolic_maximum([substituted(variance, {X: place}) for place in places], values)


def _attains(variance: sp.Expr, density: Density, values: Values, place: sp.Expr, maximum: float) -> bool:
    """Say whether a place lies between the ends and has the variance `maximum`, at these values of the parameters."""
    x = place.xreplace(values)
    if not (x.is_finite and density.lower.xreplace(values) <= x <= density.upper.xreplace(values)):
        return False
    there = substituted(variance, {X: place}).xreplace(values)
    return bool(there.is_real and abs(floats(there, {}) - maximum) < _ROUNDING * maximum)


def _possible_maxima(variance: sp.Expr, density: Density, stationary: list[sp.Expr]) -> list[sp.Expr]:
    """Return the finite ends, and the stationary points that are not known to be minima."""
    peaks = [place for place in stationary if not substituted(variance.diff(X, 2), {X: place}).is_positive]
    return [place for place in (density.lower, density.upper, *peaks) if place.is_finite and place.is_real]


def _within_ends(place: sp.Expr, density: Density) -> sp.Expr:
    """Return the point of the density's range that is nearest to a place."""
    if place in (density.lower, density.upper):
        return place
    return sp.Min(sp.Max(place, density.lower), density.upper)


def _symbolic_maximum(variances: list[sp.Expr], values: Values) -> sp.Expr:
    """Return the Max of some variances, of which the first is the largest at the sample `values`."""
    largest, *others = dict.fromkeys(variances)
    for other in others:
        # A variance is never negative, which SymPy cannot know, so 0 is never the larger.
        if other != 0 and other.xreplace(values).is_real and not factor(largest - other).is_nonnegative:
            largest = sp.Max(largest, other)
    return largest


def _sampled_maximum(variance: LineFunction, density: Density) -> LargestVariance | None:
    """Return the largest value of a Python function that a search finds; None if the function seems to be unbounded.

    The search lays a grid on each of the density's panels, and zooms in on the best few.
    """
    cover = density.cover
    is_searched = cover.masses > 0
    if len(density.support) == 1:
        # A tail whose density underflows is still in the support. With gaps, it could not be told from one of those.
        is_searched = is_searched | cover.mesh.geometric
    mesh = cover.mesh[is_searched]

    x = mesh.points(np.linspace(0, 1, _GRID_POINTS))
    values = _values_or_zero(variance, x)
    peaks = values.max(axis=1)
    largest = float(peaks.max())
    if not np.isfinite(largest):
        return None
    is_extreme = mesh.geometric & ((abs(mesh.start) > _FAR_OUT) | (abs(mesh.stop) < _CLOSE_IN))
    if is_extreme.any() and peaks[is_extreme].max() > peaks[~is_extreme].max() * (1 + _STILL_GROWS):
        return None

    for panel in peaks.argsort()[-_ZOOMED_PANELS:]:
        largest = max(largest, _zoomed_maximum(variance, x[panel], values[panel]))
    if largest >= _POLE * peaks.max():
        return None
    is_constant = bool(largest == values.min())
    value = largest if is_constant else largest * (1 + _ROUNDING)
    return LargestVariance(sp.Rational(value), is_constant, is_proved=False)


def _values_or_zero(variance: LineFunction, x: np.ndarray) -> np.ndarray:
    """Return the function's values, with 0 where it has none. An infinite value stays infinite."""
    return np.nan_to_num(variance(x), nan=0.0, posinf=np.inf)


def _zoomed_maximum(variance: LineFunction, grid: np.ndarray, values: np.ndarray) -> float:
    """Return the largest value on ever finer grids, each between the neighbours of the best point of the last."""
    largest = -np.inf
    for _ in range(_ZOOMS):
        best = int(values.argmax())
        grid = np.linspace(grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)], _GRID_POINTS)
        values = _values_or_zero(variance, grid)
        largest = max(largest, float(values.max()))
    return largest


# Several independent inputs


def largest_on_a_box(variance: sp.Expr, densities: dict[sp.Symbol, Density], values: Values) -> LargestVariance | None:
    """Return the supremum of a formula whose coordinates have these independent `densities`; None if none is found."""
    by_parts = _supremum_by_parts(variance, densities, values)
    if by_parts is not None or values:  # a search of the box needs numbers
        return by_parts
    enclosure = box_supremum(variance, {x: (density.lower, density.upper) for x, density in densities.items()})
    if enclosure is None:
        return None
    attained, bound = enclosure
    return _from_enclosure(attained, bound, _ROUNDING_ON_A_BOX)


def _supremum_by_parts(expr: sp.Expr, densities: dict[sp.Symbol, Density], values: Values) -> LargestVariance | None:
    """Return the supremum of a formula that sums, products and powers build from parts with no coordinate in common.

    Such parts reach their suprema together. So the supremum of a sum is the sum of theirs, and so is that of a product
    or a power if its parts are nowhere negative. For any other formula the result is None.
    """
    used = expr.free_symbols & densities.keys()
    if not used:
        return LargestVariance(expr, is_constant=True)
    if len(used) == 1:
        (x,) = used
        return _largest_along_one_axis(expr.xreplace({x: X}), densities[x], frozenset(values.items()))

    parts = _independent_parts(expr, set(densities))
    if parts is None:
        return None
    by_part = [_supremum_by_parts(part, densities, values) for part in parts]
    suprema = [largest for largest in by_part if largest is not None]
    if len(suprema) < len(parts) or not _rises_with_its_parts(expr, parts, densities, values):
        return None
    return _joined(expr, suprema)


@lru_cache(maxsize=64)
def _largest_along_one_axis(
    expr: sp.Expr, density: Density, values: frozenset[tuple[sp.Symbol, sp.Expr]]
) -> LargestVariance | None:
    """Return the supremum of a formula in X. It is cached, since many coordinates often have the same one."""
    return largest_variance(Kernel(expr), density, dict(values))


def _independent_parts(expr: sp.Expr, coordinates: set[sp.Symbol]) -> list[sp.Expr] | None:
    """Return the base of a positive power, or the terms or factors in groups that share no coordinate; else None."""
    if expr.is_Pow and expr.exp.is_positive and expr.exp.free_symbols.isdisjoint(coordinates):
        return [expr.base] if expr.base.is_nonnegative else None
    if not (expr.is_Add or expr.is_Mul):
        return None

    by_coordinates: dict[frozenset[sp.Symbol], list[sp.Expr]] = {}
    for part in expr.args:
        by_coordinates.setdefault(frozenset(part.free_symbols & coordinates), []).append(part)
    are_disjoint = sum(map(len, by_coordinates)) == len(frozenset().union(*by_coordinates))
    if len(by_coordinates) == 1 or not are_disjoint:
        return None
    return [expr.func(*group) for group in by_coordinates.values()]


def _rises_with_its_parts(
    expr: sp.Expr, parts: list[sp.Expr], densities: dict[sp.Symbol, Density], values: Values
) -> bool:
    """Say whether a formula rises with each part. Beside a negative factor, another's least value would count."""
    return expr.is_Add or all(_is_nowhere_negative(part, densities, values) for part in parts)


def _is_nowhere_negative(part: sp.Expr, densities: dict[sp.Symbol, Density], values: Values) -> bool:
    """Say whether SymPy proves that, or interval arithmetic does for a function of one coordinate."""
    part = part.xreplace(values)
    if part.is_nonnegative:
        return True
    if len(part.free_symbols) != 1:
        return False
    (x,) = part.free_symbols
    lower = densities[x].lower.xreplace(values)
    upper = densities[x].upper.xreplace(values)
    return bool(supremum(-part.xreplace({x: X}), X, lower, upper).bound < _OVERSHOOT)


def _joined(expr: sp.Expr, suprema: list[LargestVariance]) -> LargestVariance:
    """Return the result of a formula's outermost operation on the suprema of its `_independent_parts`."""
    largest = [part.value for part in suprema]
    value = largest[0] ** expr.exp if expr.is_Pow else expr.func(*largest)
    return LargestVariance(value, is_constant=False, is_proved=all(part.is_proved for part in suprema))

"""Where the panels for a function are anchored, and how they are laid out around each anchor.

A *site* is an exact point from which panels spread: an end of the interval, a kink, or a peak that is far from those.
Here a *kink* is any break of the function inside the interval, and a site is *singular* if the function behaves there
like a fractional power or a logarithm of the distance.

A site's *arm* on one side is the row of panels from it to halfway to the next site. That distance is the arm's
*reach*, and may be infinite. Its *scale* is the distance from the site to the function's first feature.

An arm has one linear panel as long as the scale, and then geometric panels that grow out to the reach. At a singular
site, geometric panels that shrink towards the site take the place of the linear one. This is only a first layout, which
`cover` refines, so the numbers here affect the work and what can be seen, and all of them are tuned.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
import sympy as sp

from theorywb.intervals.line_function import LineFunction
from theorywb.intervals.mesh import MeshPanel
from theorywb.intervals.survey import Peak

MOST_PEAKS = 100  # that get panels of their own. Each costs two arms.

_SCALES_APART = 4  # a peak that is within so many of its scales of a site is seen from there, and needs no site itself

# Points are sorted at more digits than those at which they count as equal, which are fewer than `zeros` finds.
_SORTING_DIGITS = 40
_POINT_DIGITS = 35

# The grid on which a callable's highest point is looked for.
_GRID_POINTS = 200_001
_GRID_REACH = 1e12  # towards an infinite end

# The search for a scale.
_SCAN = 10.0 ** np.arange(-70, 70.1, 0.5)  # the distances from a site that are tried
_SCAN_CLEARANCE = 1e3  # the scan starts this many times further out than the values can be trusted
_LARGEST_VALUE = 1e200  # values are clipped to this, so that their products with the distances stay finite
_FLAT_START = 1e-6  # a function whose relative change over the first decade is below this has a limit at the site
_LEVELLED_OFF = 1.05  # its change from that limit has levelled off once half a decade multiplies it by less
_ROUNDING_NOISE = 1e-11  # a smaller relative change may be rounding, and shows no feature

# The edges of geometric panels, as logarithms of the distance from a site in units of its scale. The panels get longer
# where they matter less. The last edges are about 1e111 and 1e-287.
_OUTWARD = np.array([0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 160, 192, 224, 256.0])
_INWARD = -np.array([0, 2, 6, 12, 20, 32, 48, 72, 104, 152, 216, 300, 400, 520, 660.0])
_WIDEST_INNERMOST = 1e-60  # the least ratio of the two ends of the panel next to a singular site

# These keep an arm from ending in a sliver of a panel.
_SHORTEST_REACH = 3  # in scales. An arm with a shorter reach takes the reach for its scale.
_LAST_OUTWARD_RATIO = 1.5  # the least ratio of the ends of the outermost panel
_LAST_INWARD_RATIO = 8  # the same for the innermost


def choose_sites(
    function: LineFunction, lower: sp.Expr, upper: sp.Expr, kinks: set[sp.Expr], peaks: Sequence[Peak]
) -> list[sp.Expr]:
    """Return the sites in ascending order: the ends, the kinks, and the peaks that are too narrow to be seen from them.

    The narrowest peak is placed first, since a wider one nearby can be seen from it, but not the other way round.
    """
    sites = [lower, *kinks, upper]
    candidates = _candidate_sites(function, lower, upper, peaks)
    scales = {}
    for point in candidates:
        room = float(min(point - lower, upper - point))
        scales[point] = min(feature_scale(function, point, side, room) for side in (1, -1))
    for point in sorted(candidates, key=lambda point: (scales[point], abs(float(point)), float(point))):
        if all(abs(float(point - site)) > _SCALES_APART * scales[point] for site in sites):
            sites.append(point)
    if all(site.is_infinite for site in sites):  # panels need a finite anchor
        sites.append(sp.S.Zero)
    return ascending(sites)


def _candidate_sites(function: LineFunction, lower: sp.Expr, upper: sp.Expr, peaks: Sequence[Peak]) -> list[sp.Expr]:
    """Return the points inside the interval at which mass may gather: the peaks, 0, and a callable's highest point."""
    if _is_constant(function):
        return []
    places = [peak.place for peak in peaks[:MOST_PEAKS]]
    candidates = [*distinct([*places, sp.S.Zero])]
    if function.expr is None:
        candidates += _highest_on_grid(function, lower, upper)
    return [point for point in candidates if lower < point < upper]


def _is_constant(function: LineFunction) -> bool:
    return function.expr is not None and not function.expr.free_symbols


def _highest_on_grid(function: LineFunction, lower: sp.Expr, upper: sp.Expr) -> list[sp.Expr]:
    """Return the highest point of a callable on a fine grid, as a list. It is empty if that is an end or a plateau."""
    x = probes(lower, upper, _GRID_REACH, _GRID_POINTS)[1:-1]
    height = np.nan_to_num(abs(function(x)), nan=0.0, posinf=0.0)
    top = int(height.argmax())
    if 0 < top < len(height) - 1 and height[top] > height[top + 1]:
        return [sp.Rational(f"{x[top]:.12g}")]
    return []


def probes(lower: sp.Expr, upper: sp.Expr, far: float, count: int) -> np.ndarray:
    """Return points over an interval: evenly spaced if it is bounded, and otherwise evenly in asinh x, out to ±far."""
    a = float(lower)
    b = float(upper)
    if np.isfinite(b - a):
        return np.linspace(a, b, count)
    first = a if np.isfinite(a) else -far
    last = b if np.isfinite(b) else far
    return np.sinh(np.linspace(np.arcsinh(first), np.arcsinh(last), count))


def feature_scale(function: LineFunction, site: sp.Expr, side: int, reach: float) -> float:
    """Return the distance from a site to the function's first feature, on the right (side = 1) or the left (−1).

    Without a feature it is the reach, or a length of the order of 1 or of the site itself if the reach is infinite.
    """
    first, last = np.searchsorted(_SCAN, [_SCAN_CLEARANCE * function.closest(site), reach / 2])
    distances = _SCAN[first:last]
    if len(distances) < 3 or _is_constant(function):
        return reach if np.isfinite(reach) else 1.0
    values = np.clip(np.nan_to_num(function.near(site, side * distances)), -_LARGEST_VALUE, _LARGEST_VALUE)
    is_feature = _marks_features(distances, values)
    if is_feature.any():
        return float(distances[is_feature.argmax()])
    return reach if np.isfinite(reach) else max(1.0, abs(float(site)))


def _marks_features(distances: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return for each distance r but the last whether the function f has a feature there.

    One kind is a fall in r·|f|, the mass per unit of log r. The other is a levelling off of f's change from its limit
    at the site, which shows a narrow bump or step on top of a broad function.
    """
    mass = abs(values) * distances
    is_feature = (mass[1:] < mass[:-1]) & (mass[:-1] > 0)
    change = abs(values - values[0])
    if change[2] <= _FLAT_START * abs(values[0]):  # two steps of the scan make a decade
        is_feature |= (change[1:] < _LEVELLED_OFF * change[:-1]) & (change[:-1] > _ROUNDING_NOISE * abs(values[0]))
    return is_feature


def arm_panels(site: sp.Expr, scale: float, reach: float, closest: float) -> list[MeshPanel]:
    """Return the panels of an arm to the right of a site, from the site outwards.

    `closest` is 0 for a regular site. For a singular one it is the least distance at which the values can be trusted,
    and the panels come no closer. Towards an infinite reach they stop too, so the caller accounts for both remainders.
    """
    if scale > reach / _SHORTEST_REACH:
        scale = reach
    panels = _geometric_panels(site, _inward_edges(scale, closest)) if closest else [MeshPanel(site, 0.0, scale)]
    outward_edges = [edge for edge in scale * np.exp(_OUTWARD) if edge < reach / _LAST_OUTWARD_RATIO]
    if scale < reach < np.inf:
        outward_edges.append(reach)
    return panels + _geometric_panels(site, outward_edges)


def _inward_edges(scale: float, closest: float) -> list[float]:
    """Return the ascending edges of the panels between a singular site and its scale."""
    descending = [edge for edge in scale * np.exp(_INWARD) if edge > _LAST_INWARD_RATIO * closest] or [scale]
    innermost = max(closest, descending[-1] * _WIDEST_INNERMOST)
    return [innermost, *reversed(descending)]


def _geometric_panels(site: sp.Expr, edges: list[float]) -> list[MeshPanel]:
    return [MeshPanel(site, start, stop, geometric=True) for start, stop in pairwise(edges)]


def mirrored(arm: list[MeshPanel]) -> list[MeshPanel]:
    """Return an arm reflected to the left of its site, with its panels still in order from left to right."""
    return [panel._replace(start=-panel.stop, stop=-panel.start) for panel in reversed(arm)]


def ascending(points: Iterable[sp.Expr]) -> list[sp.Expr]:
    """Return exact points in ascending order, even if they are too close for doubles to tell apart."""
    return sorted(points, key=lambda point: point.evalf(_SORTING_DIGITS))


def distinct(points: Iterable[sp.Expr]) -> set[sp.Expr]:
    """Return the shortest form of each point. Two forms of one point would have a panel of length 0 between them."""
    longest_first = sorted(points, key=lambda point: (-len(str(point)), str(point)))
    by_value = {point.evalf(_POINT_DIGITS): point for point in longest_first}
    return set(by_value.values())

"""Covering an interval with panels on which a function is resolved, wherever its mass lies and at whatever scale."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise

import numpy as np
import sympy as sp
from flint import arb, ctx

from theorywb.base.errors import InputError, NoAnswerError
from theorywb.base.estimate import Estimate
from theorywb.formulas.enclosure import BITS
from theorywb.formulas.evaluate import balls
from theorywb.intervals.edges import edges
from theorywb.intervals.line_function import LineFunction
from theorywb.intervals.mesh import Mesh
from theorywb.intervals.quadrature import gauss, unresolved
from theorywb.intervals.survey import Peak

NODES = 24
_MOST_PANELS = 600
_MOST_PEAKS = 100
_WIDTHS_A_PANEL = 16  # the nodes of a panel that is this many widths long are about a width apart
_FLANK = 40  # in widths, how far from a peak its exponential flank can still matter
_INDISTINCT = 1e-100  # an input this close to a site counts as lying on it
_SLOWEST = 0.009  # a lower power is taken for a logarithm, unless it is the same over two stretches
_FAINTEST = 1e-100  # the share of the integral below which what lies round a peak is left out
_SCAN = 10.0 ** np.arange(-70, 70.1, 0.5)
# The edges of geometric panels, as logarithms of the distance from a site in units of its scale.
_OUTWARD = np.array([0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 160, 192, 224, 256.0])
_INWARD = -np.array([0, 2, 6, 12, 20, 32, 48, 72, 104, 152, 216, 300, 400, 520, 660.0])


class DivergentError(InputError):
    """An integral is infinite; `where` is the point, or the infinity, that makes it so."""

    def __init__(self, what: str, where: object) -> None:
        self.where = f"{where}".replace("oo", "inf")
        super().__init__(f"The {what} is not integrable: its integral diverges near x = {self.where}.")


@dataclass(frozen=True)
class Cover:
    """A mesh, the function's values at its Gauss nodes, the integral, and the sites that the mesh was built around.

    Beside each (site, side) of `powers` the integral grows as that power of the distance, and goes on below the mesh.
    `inner` is that part of the integral, for each panel.
    """

    mesh: Mesh
    values: np.ndarray
    integral: Estimate
    kinks: frozenset[sp.Expr]
    singular: frozenset[sp.Expr]
    powers: Mapping[tuple[sp.Expr, int], float]
    inner: np.ndarray

    @property
    def masses(self) -> np.ndarray:
        """The integral over each panel."""
        nodes, weights = gauss(NODES)
        return (self.values * self.mesh.jacobian(nodes)) @ weights + self.inner


def inner_masses(function: LineFunction, mesh: Mesh, powers: Mapping[tuple[sp.Expr, int], float]) -> np.ndarray:
    """For the nearest panel to each singular site, the integral between the two, if they cannot be told apart."""
    found = np.zeros(len(mesh))
    for (site, side), power in powers.items():
        ends = np.where(mesh.geometric & (mesh.anchor == site), side * (mesh.start if side > 0 else mesh.stop), 0)
        ends = np.where(ends > 0, ends, np.inf)
        if ends[nearest := ends.argmin()] < _INDISTINCT:
            found[nearest] = ends[nearest] * function.near(site, side * ends[[nearest]])[0] / power
    return found


@np.errstate(all="ignore")  # what is not finite is looked for, and refused
def cover(
    function: LineFunction,
    lower: sp.Expr,
    upper: sp.Expr,
    kinks: Iterable[sp.Expr] = (),
    singular: Iterable[sp.Expr] = (),
) -> Cover:
    """Resolve a function between two exact ends. Panels also end at the given `kinks`, and crowd at `singular` ones.

    The survey of a formula says where its breaks and peaks are. If it could not decide that everywhere, it is repeated
    where the mass lies; and if it cannot there either, the values are searched for breaks.
    """
    surveyed, given, singular = function.survey(lower, upper), {*kinks, *singular}, set(singular)
    found = _with_peaks(function, lower, upper, given | surveyed.breaks, singular, surveyed.peaks)
    if surveyed.is_complete or not found.masses.any():
        return found
    start, stop, width = _bulk(found, lower, upper)
    closer = function.survey(sp.Rational(start), sp.Rational(stop))
    points = given | surveyed.breaks | closer.breaks
    if not closer.is_complete:
        apart = {**dict.fromkeys(points, 1e-6 * width), **dict.fromkeys(found.singular, 1e-4 * (stop - start))}
        points |= {p for p in edges(function, start, stop) if all(abs(p - q) > gap for q, gap in apart.items())}
    if points <= found.kinks | {lower, upper} and set(closer.peaks) <= set(surveyed.peaks):
        return found
    return _with_peaks(function, lower, upper, points, singular, surveyed.peaks + closer.peaks)


def _bulk(found: Cover, lower: sp.Expr, upper: sp.Expr) -> tuple[float, float, float]:
    """The range of the panels that matter, but no further than a few widths from most of the mass; and that width."""
    mass = abs(found.masses)
    bulk, whole = (found.mesh[mass > share * mass.sum()].points(np.array([0.0, 1.0])) for share in (1e-3, 1e-17))
    width = np.ptp(bulk)
    start = max(float(lower), whole.min() - width / 16, bulk.min() - 4 * width)
    return start, min(float(upper), whole.max() + width / 16, bulk.max() + 4 * width), width


def _with_peaks(
    function: LineFunction, lower: sp.Expr, upper: sp.Expr, kinks: set, singular: set, peaks: Sequence[Peak]
) -> Cover:
    """A cover, made again with panels graded towards each peak that its nodes would step over."""
    kinks = _distinct(point for point in kinks if lower < point < upper)
    sites = _sites(function, lower, upper, kinks, [peak.place for peak in peaks])
    widths: dict[sp.Expr, float] = {}
    pending = list(peaks)
    while True:
        found = _cover(function, sites, kinks, singular, widths | _on_flanks(sites, peaks, widths))
        if not (missed := [peak for peak in pending if _is_missed(function, peak, found)]):
            return found
        if len(missed) + len(widths) > _MOST_PEAKS:
            raise NoAnswerError(f"The {function.what} has over {_MOST_PEAKS} narrow features, which are too many.")
        for place, width in missed:
            site = min(sites, key=lambda site: abs(float(site - place)))
            site = site if abs(float(site - place)) < width else place
            sites, widths[site] = _ascending({*sites, site}), min(width, widths.get(site, width))
        pending = [peak for peak in pending if peak not in missed]


def _on_flanks(sites: list[sp.Expr], peaks: Sequence[Peak], widths: dict[sp.Expr, float]) -> dict[sp.Expr, float]:
    """The longest first panel at each site on the flank of a peak, so that the flank is resolved beyond the site."""
    found: dict[sp.Expr, float] = {}
    for site in (site for site in sites if site.is_finite):
        for place, width in peaks[:_MOST_PEAKS]:
            if width <= (distance := abs(float(_ball(site) - _ball(place)))) < _FLANK * width:
                found[site] = min(distance + width, found.get(site, np.inf), widths.get(site, np.inf))
    return found


def _is_missed(function: LineFunction, peak: Peak, found: Cover) -> bool:
    """Whether the panels at a peak are too long for their nodes to show it, although the function is not 0 there."""
    mesh = found.mesh
    from_anchor = {anchor: float(_ball(peak.place) - _ball(anchor)) for anchor in set(mesh.anchor)}
    offset = np.array([from_anchor[anchor] for anchor in mesh.anchor])
    near = (mesh.start < offset + peak.width) & (offset - peak.width < mesh.stop)
    lengths = np.where(mesh.geometric, (abs(offset) + peak.width) * abs(mesh.growth), mesh.stop - mesh.start)
    if not (lengths[near] > _WIDTHS_A_PANEL * peak.width).any() or peak.width < function.closest(peak.place):
        return False
    values = np.nan_to_num(function.near(peak.place, peak.width * np.array([-0.5, 0.01, 0.5])))
    return bool(abs(values).max() * peak.width > _FAINTEST * abs(found.integral.value))


@lru_cache(maxsize=1024)
def _ball(point: sp.Expr) -> arb:
    with ctx.workprec(BITS):
        return balls(point)


def _ascending(points: Iterable[sp.Expr]) -> list[sp.Expr]:
    return sorted(points, key=lambda point: point.evalf(40))


def _distinct(points: Iterable[sp.Expr]) -> set[sp.Expr]:
    """One spelling of each point."""
    return set({point.evalf(35): point for point in sorted(points, key=lambda p: (-len(str(p)), str(p)))}.values())


def _cover(function: LineFunction, sites: list[sp.Expr], kinks: set, singular: set, widths: dict) -> Cover:
    lower, upper = sites[0], sites[-1]
    panels: list[tuple[sp.Expr, float, float, bool]] = []
    beyond = Estimate(0.0, 0.0)
    powers: dict[tuple[sp.Expr, int], float] = {}
    for left, right in pairwise(sites):
        reach = float(right - left) / 2
        for site, side, far in ((left, 1, right), (right, -1, left)):
            if site.is_infinite:
                continue
            scale = min(_scale(function, site, side, reach), widths.get(site, np.inf))
            crowd = site in singular or (site in (lower, upper, *kinks) and is_singular(function, site, side * scale))
            if crowd:
                singular = singular | {site}
            arm = list(_arm(scale, reach, function.closest(site) if crowd else 0))
            laid = [(site, a, b, kind) if side > 0 else (site, -b, -a, kind) for a, b, kind in arm]
            if crowd:
                mass, power = _beyond(function, site, side * scale, arm[0][0], 4.0, site)
                beyond, powers = beyond + mass, powers | ({(site, side): power} if mass.value else {})
            if far.is_infinite:
                beyond += _beyond(function, site, side * scale, arm[-1][1], 1 / 4, far)[0]
            panels += laid[::side]
    mesh, values, error = _resolve(function, Mesh.of(panels))
    nodes, weights = gauss(NODES)
    terms = values * mesh.jacobian(nodes) * weights
    integral = Estimate(float(terms.sum()) + beyond.value, beyond.error + error + 5e-16 * float(abs(terms).sum()))
    return Cover(
        mesh, values, integral, frozenset(kinks), frozenset(singular), powers, inner_masses(function, mesh, powers)
    )


def _sites(function: LineFunction, lower: sp.Expr, upper: sp.Expr, kinks: set, peaks: list) -> list[sp.Expr]:
    """The ends, the kinks, and those peaks of the function's values that are too narrow to be seen from them."""
    sites = [lower, *kinks, upper]
    if function.expr is not None and not function.expr.free_symbols:
        landmarks = []
    else:
        landmarks = [
            point
            for point in (*_distinct([*peaks[:_MOST_PEAKS], sp.S.Zero]), *_peak(function, lower, upper))
            if lower < point < upper
        ]
    room = {point: float(min(point - lower, upper - point)) for point in landmarks}
    scales = {point: min(_scale(function, point, side, room[point]) for side in (1, -1)) for point in landmarks}
    for point in sorted(landmarks, key=lambda point: (scales[point], abs(float(point)), float(point))):
        if all(abs(float(point - site)) > 4 * scales[point] for site in sites):
            sites.append(point)
    if all(site.is_infinite for site in sites):
        sites.append(sp.S.Zero)
    return _ascending(sites)


def _peak(function: LineFunction, lower: sp.Expr, upper: sp.Expr) -> list[sp.Expr]:
    """The highest point of a callable on a fine grid, since it has no formula to survey."""
    if function.expr is not None:
        return []
    x = probes(lower, upper, 1e12, 200_001)
    height = np.nan_to_num(abs(function(x[1:-1])), nan=0.0, posinf=0.0)
    top = int(height.argmax())
    return [sp.Rational(f"{x[top + 1]:.12g}")] if 0 < top < len(height) - 1 and height[top] > height[top + 1] else []


def probes(lower: sp.Expr, upper: sp.Expr, far: float, count: int) -> np.ndarray:
    """Points over an interval: evenly spaced if it is bounded, and otherwise ever more sparsely out to ±far."""
    a, b = float(lower), float(upper)
    if np.isfinite(b - a):
        return np.linspace(a, b, count)
    return np.sinh(
        np.linspace(np.arcsinh(a if np.isfinite(a) else -far), np.arcsinh(b if np.isfinite(b) else far), count)
    )


def _scale(function: LineFunction, site: sp.Expr, side: int, reach: float) -> float:
    """How far to one side of a site the function's first feature is: a peak of its mass, or a levelling off."""
    distance = _SCAN[slice(*np.searchsorted(_SCAN, [1e3 * function.closest(site), reach / 2]))]
    if len(distance) < 3 or (function.expr is not None and not function.expr.free_symbols):
        return reach if np.isfinite(reach) else 1.0
    values = np.clip(np.nan_to_num(function.near(site, side * distance)), -1e200, 1e200)
    mass, change = abs(values) * distance, abs(values - values[0])
    features = (mass[1:] < mass[:-1]) & (mass[:-1] > 0)
    if change[2] <= 1e-6 * abs(values[0]):
        features |= (change[1:] < 1.05 * change[:-1]) & (change[:-1] > 1e-11 * abs(values[0]))
    if features.any():
        return float(distance[features.argmax()])
    return reach if np.isfinite(reach) else max(1.0, abs(float(site)))


def is_singular(function: LineFunction, site: sp.Expr, scale: float) -> bool:
    """Whether the function is unlike a polynomial even very close to a site, on the side of the scale's sign."""
    values = function.near(site, scale * 2.0**-20 * gauss(NODES)[0])
    return not np.isfinite(values).all() or bool(unresolved(values) > 1e-9 * abs(values).max())


def _arm(scale: float, reach: float, closest: float) -> Iterator[tuple[float, float, bool]]:
    """The panels on one side of a site, as distances from it. They stop `closest` short of a singular site."""
    scale = reach if scale > reach / 3 else scale
    if closest:
        inner = [d for d in scale * np.exp(_INWARD) if d > 8 * closest] or [scale]
        yield from ((a, b, True) for a, b in pairwise([max(closest, inner[-1] * 1e-60), *inner[::-1]]))
    else:
        yield 0.0, scale, False
    outer = [d for d in scale * np.exp(_OUTWARD) if d < reach / 1.5] + [reach] * bool(scale < reach < np.inf)
    yield from ((a, b, True) for a, b in pairwise(outer))


def _beyond(
    function: LineFunction, site: sp.Expr, scale: float, last: float, inward: float, limit: sp.Expr
) -> tuple[Estimate, float]:
    """The integral between the last panel and a singular point or infinity, and the power by which it goes there."""
    bulk = np.nan_to_num(abs(scale * function.near(site, scale * np.array([0.31, 0.97]))), posinf=0.0).max() or 1.0
    if function.expr is not None:  # in units of the bulk's mass, a faint function does not underflow far out
        function, unit = replace(function, expr=function.expr / sp.Rational(bulk)), 1.0
    else:
        unit = bulk
    offsets = np.copysign(last, scale) * inward ** np.array([0.0, 8.0, 16.0])
    masses = np.nan_to_num(function.near(site, offsets) * abs(offsets) / unit, nan=0.0, posinf=np.inf)
    if abs(masses[0]) < 1e-100:
        return Estimate(0.0, 0.0), np.inf
    power, further = np.nan_to_num(np.diff(np.log(abs(masses))) / (8 * abs(np.log(inward))), posinf=0, neginf=0)
    is_pure = last < _INDISTINCT and abs(further - power) < 1e-6 * power
    if power < _SLOWEST and not is_pure:
        raise DivergentError(function.what, limit)
    mass = float(bulk * masses[0] / power)
    return Estimate(mass, abs(mass) * ((3 * abs(further - power) + 1e-16) / power if is_pure else 1 / 4)), float(power)


def _resolve(function: LineFunction, mesh: Mesh) -> tuple[Mesh, np.ndarray, float]:
    """Halve panels until the function is a polynomial on each. Returns them, its values, and the error left."""
    nodes, weights = gauss(NODES)
    values = function.on(mesh, nodes)
    for remaining in reversed(range(60)):
        if function.expr is None:  # far out, a callable overflows to inf·0 where it has long been 0
            values[np.isnan(values) & (abs(mesh.offsets(nodes)) > 1e20)] = 0
        if not np.isfinite(values).all():
            middle = abs(mesh.points(nodes)[~np.isfinite(values)])
            where = mesh.points(nodes)[~np.isfinite(values)][middle.argmin()]
            if np.isnan(values).any():
                raise InputError(
                    f"The {function.what} has no real value at x = {where:.4g}. Restrict it with --domain."
                )
            raise DivergentError(function.what, f"{where:.4g}")
        terms = values * mesh.jacobian(nodes)
        error = unresolved(terms)
        rough = error > 1e-13 * (abs(terms) @ weights).sum()
        if function.expr is None:  # below this, the rounding of x itself makes a callable's values rough
            rough &= abs(np.diff(mesh.offsets(np.array([0.0, 1.0])))[:, 0]) > 1e-7 * abs(mesh.base)
        if not remaining or not rough.any() or len(mesh) + rough.sum() > _MOST_PANELS:
            break
        mesh, fresh = mesh.split(1 + rough), np.repeat(rough, 1 + rough)
        values = np.repeat(values, 1 + rough, axis=0)
        values[fresh] = function.on(mesh[fresh], nodes)
    total = (abs(terms) @ weights).sum()
    # A pole that the formula did not show draws the halving to itself, and stays unresolved however narrow its panel.
    middles, widths = mesh.points(np.array([0.5]))[:, 0], mesh.jacobian(nodes) @ weights
    worst = error.argmax()
    if error[worst] > 0.02 * total and widths[worst] < 1e-9 * np.median(abs(middles)):
        raise DivergentError(function.what, f"{middles[worst] if abs(middles[worst]) > 10 * widths[worst] else 0:.4g}")
    return mesh, values, float(error[error > 1e-13 * total].sum())

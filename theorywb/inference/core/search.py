"""The search for the global maximum of a marginal likelihood, whatever the likelihood of the observations.

Many points are screened, and the promising ones climbed, on a subset of the rows. The distinct maxima move on through
larger subsets, where the best is also challenged by hops to its neighbours, and are polished on all rows. Everything
happens in the unit-free coordinates of a Region.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import product

import numpy as np

from theorywb.inference.core.location_transforms import as_searched
from theorywb.inference.core.search_space import Region
from theorywb.inference.core.trust_region import Evidence, Peak, climb

_SUBSETS = (200, 600, 2000)
_MANY_ROWS = 1000  # above which a climb is too dear to repeat
_FLAT = 0.01  # a loss in log-likelihood that no data could be said to resist
_SCANNED = 24  # gaps between rows at which a location is tried, in one round of a scan
_ROUGH = 30, 1e-3  # the steps and the tolerance of a climb whose end is only compared with others


def maximise(evidence: Evidence, region: Region, start: Mapping[str, float], seed: int) -> list[Peak]:
    """The maxima that were found, the highest first; none if the evidence was nowhere finite."""
    start = as_searched(region.places, start, region.centres)
    rng, points = np.random.default_rng(seed), evidence.gram.points
    given = np.log([start.get(name, np.nan) for name in region.names]) - np.log(region.centres)
    peaks: list[Peak] = []
    for size in [size for size in _SUBSETS if 2 * size <= len(points)] + [len(points)]:
        is_whole = size == len(points)
        part = evidence if is_whole else evidence.on_rows(subset(points, size, rng))
        peaks = _distinct(peak._replace(height=part(region.values(peak.u))) for peak in peaks)
        if is_first := not peaks:
            peaks = _distinct(_climbed(part, region, origins(part, region, given, rng), _ROUGH))
        effort = (500, 1e-8 if size <= _MANY_ROWS else 1e-4) if is_whole else _ROUGH
        extra = [np.where(np.isnan(given), peaks[0].u if peaks else 0, given)] if is_whole and start else []
        peaks = _polished(part, region, peaks, extra, effort)
        if peaks and size <= _MANY_ROWS:
            peaks = _challenged(part, region, peaks, effort, thorough=is_first)
        elif peaks and region.places:
            peaks = _with_places_refined(part, region, peaks, effort)
    return peaks


def _polished(
    evidence: Evidence, region: Region, peaks: list[Peak], extra: list[np.ndarray], effort: tuple[int, float]
) -> list[Peak]:
    """With the best few climbed further. The dearer a climb, the fewer are made, and the higher they must start."""
    rows = len(evidence.gram.points)
    most, margin = (4, 0.25 * rows + 2 * len(region.names)) if rows <= _MANY_ROWS else (2, 0.01 * rows)
    chosen = [peak.u for peak in peaks[:most] if peak.height >= peaks[0].height - margin]
    waiting = peaks[len(chosen) :]
    if rows > _MANY_ROWS and len(chosen) == 2 and evidence(region.values(np.mean(chosen, axis=0))) > peaks[1].height:
        chosen.pop()  # no valley parts it from the first
    return _distinct(_climbed(evidence, region, extra + chosen, effort) + waiting)[:10]


def _climbed(
    evidence: Evidence, region: Region, starts: Iterable[np.ndarray], effort: tuple[int, float], *known: Peak
) -> list[Peak]:
    found: list[Peak] = []
    for u in starts:
        found.append(climb(evidence, region, u, *effort, [*known, *found]))
    return found


def _challenged(
    evidence: Evidence, region: Region, peaks: list[Peak], effort: tuple[int, float], thorough: bool
) -> list[Peak]:
    """With the maxima near the best one, for as long as one of them is better."""
    for _ in range(10):
        best = peaks[0]
        starts = [best.u + region.finer] * bool(region.finer.any())
        starts += _other_places(evidence, region, best.u)
        if thorough:
            starts += _neighbours(region, best.u) + _louder(evidence, region, best.u)
            starts += _other_periods(evidence, region, best.u)
        hops = _distinct(_climbed(evidence, region, map(region.clipped, starts), _ROUGH, best))
        if not hops or hops[0].height < best.height + _FLAT / 5:
            return _distinct([best, *peaks[1:], *(peak for peak in hops if peak.height < best.height)])
        peaks = _distinct([climb(evidence, region, hops[0].u, *effort), *hops[1:], *peaks])
    return peaks


def origins(evidence: Evidence, region: Region, given: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Where to climb from: high points of a Latin hypercube, and others that owe nothing to their height."""
    p = len(region.names)
    count, climbs = _breadth(evidence, region, is_guided=not np.isnan(given).any())
    cube = (rng.permuted(np.tile(np.arange(count), (p, 1)), axis=1).T + rng.random((count, p))) / count
    trials = region.likely[:, 0] + cube * np.ptp(region.likely, axis=1)
    trials[1] = 0
    for i, period in region.periods.items():
        trials[count // 3 :, i] = np.log(rng.choice(period.suggested()[:12], count - count // 3) / region.centres[i])
    trials[::2] = np.where(np.isnan(given), trials[::2], given)
    trials, heights = _screened(evidence, region, trials)
    finite = np.flatnonzero(np.isfinite(heights))
    shapes = trials[:, ~region.is_amplitude]
    apart: list[int] = []  # the best of each neighbourhood, since the best overall tend to share one basin
    for i in finite[np.argsort(-heights[finite].round(6), kind="stable")]:
        if len(apart) < climbs - 3 and all(abs(shapes[i] - shapes[j]).max(initial=0) > 0.6 for j in apart):
            apart.append(i)
    chosen = list(trials[list(dict.fromkeys([*apart, *finite]))[:climbs]])
    chosen += _other_places(evidence, region, 0 * region.finer) + _other_places(evidence, region, 3 * region.finer)
    return chosen + _other_periods(evidence, region, region.finer * region.is_amplitude)


def _breadth(evidence: Evidence, region: Region, is_guided: bool) -> tuple[int, int]:
    """How many points to screen, and how many of them to climb from."""
    p, rows = len(region.names), len(evidence.gram.points)
    if is_guided or (evidence.is_iterative and rows > 100 and not region.periods):
        return 60, 6
    # Few rows allow many readings, and are quick to try.
    times = 1 if p <= 3 or evidence.is_iterative else int(np.clip(40 * p / rows, 1, 4))
    return times * min(40 + 30 * p, 300), times * min(6 + 2 * p, 20)


def _screened(evidence: Evidence, region: Region, trials: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The trials, each with its covariance scaled to suit the data, and their heights."""
    scaled, heights = [], []
    for u in map(region.clipped, trials):
        scaled.append(region.clipped(u + region.amplitude * np.log(evidence.best_scale(region.values(u)))))
        heights.append(evidence(region.values(scaled[-1])))
    return np.array(scaled), np.array(heights)


def _neighbours(region: Region, u: np.ndarray) -> list[np.ndarray]:
    """Origins near a maximum: finer and coarser models, and a second chance for parameters that have run off."""
    found = [u + times * region.finer for times in (2, -1) if region.finer.any()]
    for i in np.flatnonzero(abs(u - np.clip(u, *region.likely.T)) > 1)[:8]:
        low, high = region.likely[i]
        places = [(low + high) / 2] if high - low < 8 else [low + 2, (low + high) / 2, high - 2]
        found += [np.where(np.arange(len(u)) == i, place, u) for place in places]
    return found + _exchanged(region, u)


def _exchanged(region: Region, u: np.ndarray) -> list[np.ndarray]:
    """For a sum of kernels, an origin at which each term has the lengths and the variance of the next."""
    terms = region.louder[1:].any(axis=0)
    lengths, found = np.flatnonzero(region.finer * ~region.is_amplitude), u.copy()
    if not terms.any() or not len(lengths) or len(lengths) % terms.sum():
        return []
    found[terms], found[lengths] = np.roll(u[terms], 1), np.roll(u[lengths], len(lengths) // terms.sum())
    return [found]


def _other_periods(evidence: Evidence, region: Region, u: np.ndarray) -> list[np.ndarray]:
    """The best few origins that differ from u in a period: one that the data suggest, or a multiple or a fraction."""
    found: list[np.ndarray] = []
    for i, period in region.periods.items():
        logs = np.log(period.rivals(region.values(u)[i]) / region.centres[i])
        trials, heights = _screened(evidence, region, _moved(u, i, logs))
        found += list(trials[np.argsort(-heights.round(6), kind="stable")[:5]])
    return found


def _other_places(evidence: Evidence, region: Region, u: np.ndarray) -> list[np.ndarray]:
    """The best origins that differ from u in a location: for each, the tops of a scan along the data, and one near u.

    A climb alone would not do, since a sharp change point has no gradient until it reaches a row.
    """
    found: list[np.ndarray] = []
    for i, place in region.places.items():
        gaps = place.gaps - np.log(region.centres[i])
        if not len(gaps):
            continue
        stride = -(-len(gaps) // _SCANNED)
        heights = _screened(evidence, region, _moved(u, i, gaps[::stride]))[1].round(6)
        padded = np.pad(heights, 1, constant_values=-np.inf)
        tops = np.flatnonzero((heights > padded[:-2]) & (heights >= padded[2:]))
        highest = tops[np.argsort(-heights[tops], kind="stable")[:2]]
        for gap in {*(highest * stride), _nearest_gap(gaps, u[i])}:
            found.append(_best_gap_near(evidence, region, u, i, gap, stride))
    return found


def _with_places_refined(
    evidence: Evidence, region: Region, peaks: list[Peak], effort: tuple[int, float]
) -> list[Peak]:
    """With each location of the best maximum moved to the best gap nearby, which a subset of the rows cannot tell."""
    u = peaks[0].u
    for i, place in region.places.items():
        gaps = place.gaps - np.log(region.centres[i])
        if len(gaps):
            u = _best_gap_near(evidence, region, u, i, _nearest_gap(gaps, u[i]), reach=len(gaps) // 100)
    if evidence(region.values(u)) < peaks[0].height + _FLAT:
        return peaks
    return _distinct([climb(evidence, region, u, *effort), *peaks])


def _best_gap_near(evidence: Evidence, region: Region, u: np.ndarray, i: int, gap: int, reach: int) -> np.ndarray:
    """u with the location i in the best gap between rows that is within `reach` gaps of this one, by finer scans."""
    gaps = region.places[i].gaps - np.log(region.centres[i])
    while True:
        stride = max(reach // 4, 1)
        tried = np.unique(np.clip(np.arange(gap - reach, gap + reach + 1, stride), 0, len(gaps) - 1))
        trials, heights = _screened(evidence, region, _moved(u, i, gaps[tried]))
        best = heights.round(6).argmax()
        if stride == 1:
            return trials[best]
        gap = tried[best]
        reach = stride


def _nearest_gap(gaps: np.ndarray, coordinate: float) -> int:
    return int(abs(gaps - coordinate).argmin())


def _moved(u: np.ndarray, i: int, coordinates: np.ndarray) -> np.ndarray:
    """A row for each of the coordinates, which takes the place of u's entry i."""
    return np.where(np.arange(len(u)) == i, coordinates[:, None], u)


def _louder(evidence: Evidence, region: Region, u: np.ndarray) -> list[np.ndarray]:
    """Origins with a far larger amplitude, where the evidence turns up again.

    The signal may lie along features that hold very little of the kernel's variance, as the square of a small input
    does in a polynomial kernel. They show only once the kernel is much larger than the signal.
    """
    found = []
    for base, step in product((np.clip(u, *region.likely.T), 0 * u), region.louder):
        line = region.clipped(base + np.outer(np.arange(0, 25, 3), step))
        heights = [*(evidence(region.values(point)) for point in line), -np.inf]
        tops = [i for i in range(1, len(line)) if heights[i - 1] + _FLAT < heights[i] >= heights[i + 1]]
        found += [(heights[i], line[i]) for i in tops]
    return [origin for _, origin in sorted(found, key=lambda pair: -pair[0])[:3]]


def subset(points: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Rows, half of them in two patches at the data's full density, so that short scales show as well as long ones."""
    spread = points.std(axis=0)
    standard = (points - points.mean(axis=0)) / np.where(spread > 0, spread, 1)
    order = rng.permutation(len(points))
    distances = (np.linalg.norm(standard - standard[centre], axis=1) for centre in order[:2])
    # Rounded, so that ties on a grid fall the same way in any units.
    patches = [np.argsort(distance.round(9), kind="stable")[: size // 4] for distance in distances]
    return np.sort(list(dict.fromkeys(np.concatenate([*patches, order])))[:size])


def _distinct(peaks: Iterable[Peak]) -> list[Peak]:
    """From the highest down, without those that repeat a higher one or share its plateau."""
    kept: list[Peak] = []
    for peak in sorted((peak for peak in peaks if np.isfinite(peak.height)), key=lambda peak: -peak.height):
        if not any(other.height - peak.height < _FLAT / 5 or other.distance_to(peak) < 0.3 for other in kept):
            kept.append(peak)
    return kept


def degeneracies(evidence: Evidence, region: Region, peak: Peak) -> list[str]:
    """What the data leave undetermined at a maximum, in words."""
    axes, found, rest = np.eye(len(peak.u)), [], []

    def is_flat(direction: np.ndarray) -> bool:
        moved = peak.u + np.log(10) * direction
        is_possible = (moved <= region.ceilings).all() and direction @ peak.information @ direction < 2
        return bool(is_possible and evidence(region.values(moved)) > peak.height - _FLAT)

    for i, (name, value) in enumerate(zip(region.names, region.as_written(region.values(peak.u)), strict=True)):
        low, high = region.limits[i]
        down = peak.u[i] < low + 1e-3 or is_flat(-axes[i])
        up = peak.u[i] > high - 1e-3 or is_flat(axes[i])
        if down and up:
            found.append(f"{name} has no effect")
        elif up and peak.u[i] > region.ceilings[i] - 1e-3:
            found.append(f"{name} is at its greatest possible value, {value:.3g}")
        elif (down or up) and i in region.places:
            found.append(f"{name} could as well lie to one side of {value:.10g}")
        elif down or up:
            found.append(f"{name} could as well be {'smaller' if down else 'larger'} than {value:.3g}")
        else:
            rest.append(i)
    if len(rest) > 1:
        weakest = np.linalg.eigh(peak.information[np.ix_(rest, rest)])[1][:, 0] @ axes[rest]
        if is_flat(weakest) or is_flat(-weakest):
            names = [name for name, share in zip(region.names, weakest, strict=True) if abs(share) > 0.1]
            found.append(f"only a combination of {' and '.join(names)} is determined")
    return found

"""The search for the global maximum of a marginal likelihood, whatever the likelihood of the observations.

Many points are screened, and the promising ones climbed, on a subset of the rows. The distinct maxima move on through
larger subsets, where the best is also challenged by hops to its neighbours, and are polished on all rows. Everything
happens in the unit-free coordinates of a Region.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import product
from typing import NamedTuple, Protocol

import numpy as np
from scipy.optimize import minimize

from theorywb.inference.scales import Region

_FIRST_SUBSET = 200
_FLAT = 0.01  # a loss in log-likelihood that no data could be said to resist


class Evidence(Protocol):
    """A log marginal likelihood of positive parameters; −inf where it cannot be computed."""

    def __call__(self, values: np.ndarray) -> float: ...

    def with_gradient(self, values: np.ndarray) -> tuple[float, np.ndarray]:
        """Also its derivatives by the logarithms of the parameters."""

    def best_scale(self, values: np.ndarray) -> float:
        """A guess at the factor by which the covariance should be multiplied; 1 if there is none."""


class Peak(NamedTuple):
    height: float
    u: np.ndarray


def maximise(
    evidence_of: Callable[[np.ndarray], Evidence],
    region: Region,
    points: np.ndarray,
    start: Mapping[str, float],
    seed: int,
) -> np.ndarray | None:
    """The best parameters found, or None if the evidence was nowhere finite. `evidence_of` takes indices of rows."""
    rng = np.random.default_rng(seed)
    n, p = len(points), len(region.names)
    sizes = [size for size in (_FIRST_SUBSET, 3 * _FIRST_SUBSET, 10 * _FIRST_SUBSET) if 2 * size <= n] + [n]
    given = np.log([start.get(name, np.nan) for name in region.names]) - np.log(region.centres)
    peaks: list[Peak] = []
    for size in sizes:
        evidence = evidence_of(_subset(points, size, rng))
        if not peaks:
            origins = _origins(evidence, region, given, rng)
            peaks = _distinct([climb(evidence, region, u, steps=30, tolerance=0.02) for u in origins])
        else:
            peaks = _distinct([Peak(evidence(region.values(peak.u)), peak.u) for peak in peaks])
        # The dearer a climb, the fewer are made, and the closer to the best they must start.
        most, margin = (4, 0.25 * size + 2 * p) if size <= 1000 else (2, 0.01 * size)
        chosen = [peak.u for peak in peaks[:most] if peak.height >= peaks[0].height - margin]
        waiting = peaks[len(chosen) :]
        if size == n and start:
            chosen.insert(0, np.where(np.isnan(given), chosen[0] if chosen else 0, given))
        steps, tolerance = (500, 1e-5 if n <= 1000 else 1e-3) if size == n else (30, 0.05)
        climbed: list[Peak] = []
        for u in chosen:
            rival = max((peak.height for peak in climbed), default=-np.inf)
            climbed.append(climb(evidence, region, u, steps, tolerance, rival))
        peaks = _distinct(climbed + waiting)[:10]
        for _ in range(4 if peaks and size <= 1000 else 0):
            origins = _hops(region, peaks[0].u, thorough=size == sizes[0])
            origins += _louder(evidence, region, peaks[0].u) if size == sizes[0] else []
            hops = [climb(evidence, region, u, 25, 0.05, peaks[0].height) for u in origins]
            best = max(hops, key=lambda peak: peak.height, default=peaks[0])
            if best.height < peaks[0].height + 0.1:
                peaks = peaks[:1] + _distinct([peak for peak in peaks[1:] + hops if peak.height < peaks[0].height - 1])
                break
            peaks = _distinct([climb(evidence, region, best.u, steps, tolerance), *peaks])
    return region.values(peaks[0].u) if peaks else None


def climb(
    evidence: Evidence, region: Region, origin: np.ndarray, steps: int, tolerance: float, rival: float = -np.inf
) -> Peak:
    """L-BFGS-B from the origin, until no derivative exceeds the tolerance, or it is too slow to reach its rival."""
    best = Peak(-np.inf, origin)
    first, unit = 0.0, 1.0

    def loss(u: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal best, first, unit
        height, gradient = evidence.with_gradient(region.values(u))
        if not np.isfinite(height) or not np.isfinite(gradient).all():
            return 1.0, np.zeros(len(u))  # worse than the origin, so the line search steps back
        if best.height == -np.inf:
            # The first step is as long as the gradient, and would leap onto a plateau if that were large.
            first, unit = height, max(1.0, float(np.hypot.reduce(gradient)))
        if height > best.height:
            best = Peak(height, u.copy())
        return (first - height) / unit, -gradient / unit

    def stop_if_level(u: np.ndarray) -> None:
        heights.append(best.height)
        if len(heights) > 3 and heights[-1] - heights[-4] < tolerance / 100:
            raise StopIteration
        if len(heights) > 5 and heights[-1] + 10 * (heights[-1] - heights[-6]) < rival:
            raise StopIteration

    heights: list[float] = []
    limits = np.column_stack([np.minimum(region.limits[:, 0], origin), np.maximum(region.limits[:, 1], origin)])
    at_origin = loss(origin)
    if best.height > -np.inf:
        minimize(
            lambda u: at_origin if np.array_equal(u, origin) else loss(u),
            origin,
            jac=True,
            method="L-BFGS-B",
            bounds=limits,
            callback=stop_if_level,
            options={"maxiter": steps, "gtol": tolerance / unit, "ftol": 1e-15, "maxcor": 30, "maxls": 12},
        )
    return best


def degeneracies(evidence: Evidence, region: Region, values: np.ndarray, ridges: bool) -> list[str]:
    """What the data leave undetermined at a maximum, in words. Looking for ridges costs two gradients a parameter."""
    height, u, found = evidence(values), np.log(values / region.centres), []

    def flat(direction: np.ndarray) -> bool:
        return evidence(values * 10.0**direction) > height - _FLAT

    axes = np.eye(len(values))
    rest = []
    for i, name in enumerate(region.names):
        down, up = (
            u[i] < region.limits[i, 0] + 1e-3 or flat(-axes[i]),
            u[i] > region.limits[i, 1] - 1e-3 or flat(axes[i]),
        )
        if down and up:
            found.append(f"{name} has no effect")
        elif down or up:
            found.append(f"{name} could as well be {'smaller' if down else 'larger'} than {values[i]:.3g}")
        else:
            rest.append(i)
    if ridges and len(rest) > 1:
        slopes = [[evidence.with_gradient(values * np.exp(h * axes[i]))[1][rest] for h in (-1e-3, 1e-3)] for i in rest]
        curvature = np.array([before - after for before, after in slopes])
        weakest = np.linalg.eigh(curvature + curvature.T)[1][:, 0] @ axes[rest]
        if flat(weakest) or flat(-weakest):
            names = [name for name, share in zip(region.names, weakest, strict=True) if abs(share) > 0.1]
            found.append(f"only a combination of {' and '.join(names)} is determined")
    return found


def _origins(evidence: Evidence, region: Region, given: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Where to climb from: high points of a Latin hypercube, and others that owe nothing to their height."""
    p = len(region.names)
    count, climbs = min(40 + 30 * p, 300), min(6 + 2 * p, 20)
    if not np.isnan(given).any():  # the caller has said where to look, and this is a second opinion
        count, climbs = 60, 6
    cube = (rng.permuted(np.tile(np.arange(count), (p, 1)), axis=1).T + rng.random((count, p))) / count
    trials = region.likely[:, 0] + cube * np.ptp(region.likely, axis=1)
    trials[1] = 0
    for i, hints in region.hints.items():
        trials[count // 3 :, i] = rng.choice(hints, count - count // 3)
    trials[::2] = np.where(np.isnan(given), trials[::2], given)
    scaled = [u + region.amplitude * np.log(evidence.best_scale(region.values(u))) for u in trials]
    trials = np.clip(scaled, *region.limits.T)
    heights = np.array([evidence(region.values(u)) for u in trials])
    finite = np.flatnonzero(np.isfinite(heights))
    ranked = finite[np.argsort(-heights[finite].round(6), kind="stable")]
    shapes = trials[:, abs(region.amplitude) <= 0.01]
    apart: list[int] = []  # the best of each neighbourhood, since the best overall tend to share one basin
    for i in ranked:
        if len(apart) < climbs - 3 and all(abs(shapes[i] - shapes[j]).max(initial=0) > 0.6 for j in apart):
            apart.append(i)
    return list(trials[list(dict.fromkeys([*apart, *finite]))[:climbs]])


def _hops(region: Region, u: np.ndarray, thorough: bool) -> list[np.ndarray]:
    """Origins near a maximum: finer and coarser models, and a second chance for parameters that have run off."""
    found = [u + times * region.finer for times in ((1, 2, -1) if thorough else (1,)) if region.finer.any()]
    if thorough:
        within = np.clip(u, *region.likely.T)
        strays = np.flatnonzero(abs(u - within) > 1)[:8]
        found += [np.where(np.arange(len(u)) == i, region.likely[i].mean(), u) for i in strays]
    return [np.clip(origin, *region.limits.T) for origin in found]


def _louder(evidence: Evidence, region: Region, u: np.ndarray) -> list[np.ndarray]:
    """Origins with a far larger amplitude, where the evidence turns up again.

    The signal may lie along features that hold very little of the kernel's variance, as the square of a small input
    does in a polynomial kernel. They show only once the kernel is much larger than the signal.
    """
    found = []
    for base, step in product((np.clip(u, *region.likely.T), 0 * u), region.louder):
        line = np.clip(base + np.outer(np.arange(0, 25, 3), step), *region.limits.T)
        heights = [*(evidence(region.values(point)) for point in line), -np.inf]
        tops = [i for i in range(1, len(line)) if heights[i - 1] + _FLAT < heights[i] >= heights[i + 1]]
        found += [Peak(heights[i], line[i]) for i in tops]
    return [peak.u for peak in sorted(found, key=lambda peak: -peak.height)[:3]]


def _subset(points: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Rows, half of them in two patches at the data's full density, so that short scales show as well as long ones."""
    if size == len(points):
        return np.arange(size)
    spread = points.std(axis=0)
    standard = (points - points.mean(axis=0)) / np.where(spread > 0, spread, 1)
    order = rng.permutation(len(points))
    distances = (np.linalg.norm(standard - standard[centre], axis=1) for centre in order[:2])
    # Rounded, so that ties on a grid fall the same way in any units.
    patches = [np.argsort(distance.round(6), kind="stable")[: size // 4] for distance in distances]
    return np.sort(list(dict.fromkeys(np.concatenate([*patches, order])))[:size])


def _distinct(peaks: list[Peak]) -> list[Peak]:
    """From the highest down, without those that repeat a higher one or share its plateau."""
    kept: list[Peak] = []
    for peak in sorted((peak for peak in peaks if np.isfinite(peak.height)), key=lambda peak: -peak.height):
        gaps = [(other.height - peak.height, abs(other.u - peak.u).max()) for other in kept]
        if not any(lower < _FLAT or (lower < 1 and apart < 0.3) for lower, apart in gaps):
            kept.append(peak)
    return kept

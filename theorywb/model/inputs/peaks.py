"""The peaks of a joint density, found by climbing its logarithm from many starting points at once.

In many dimensions the survey may run out of cells before it has located all the mass. Random points then stay near
one peak and know nothing of the others. A climb needs no luck to reach a far peak, since the slope leads it there.

The logarithm is evaluated by `intervals.partition`, which keeps it finite far out where the density itself underflows.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import sympy as sp

from theorywb.intervals.partition import ranges_on

# These are tuned, and keep a search to about a second. Fewer starts or sweeps are quicker, and may miss a peak.
_STARTS = 64
_SWEEPS = 25  # over all the axes
_FARTHEST_START = 1e4  # in units of the spread of the mass that is known
_LENGTHS = np.geomspace(1e-6, 1e4, 21)  # of the steps that are tried, in the same units
_SETTLED = 1e-3  # a gain in the logarithm, over one sweep, after which a climb ends

_STEPS = np.concatenate([[0.0], _LENGTHS, -_LENGTHS])  # staying put, each length forwards, and each backwards


@dataclass(frozen=True, eq=False)
class DensityPeak:
    """A DensityPeak is a local maximum of a density at `centre`, where its logarithm is `log_height`.

    Along each axis the density falls from there about as a normal one does whose standard deviation is in `widths`.
    """

    centre: np.ndarray
    widths: np.ndarray
    log_height: float

    @property
    def log_mass(self) -> float:
        """The logarithm of height·∏√(2π)·width, which is Laplace's approximation without the correlations."""
        return self.log_height + float(np.log(np.sqrt(2 * np.pi) * self.widths).sum())


def peaks_of(density: sp.Expr, domain: np.ndarray, sample: np.ndarray) -> list[DensityPeak]:
    """Return the peaks that the climbs reach, the heaviest first. One that several climbs reach is listed for each.

    The `domain` has the lower and the upper corner of a box. The `sample` shows the mass that is known already.
    """
    log_density = _LogDensity(density, domain, sample.std(axis=0))
    tops = log_density.local_maxima(_starting_points(domain, sample, log_density.spreads))
    heights = log_density.at(tops)
    peaks = [DensityPeak(top, log_density.widths(top), height) for top, height in zip(tops, heights, strict=True)]
    reached = [peak for peak in peaks if np.isfinite(peak.log_height)]
    return sorted(reached, key=lambda peak: -peak.log_mass)


def _starting_points(domain: np.ndarray, sample: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """Return points in random directions from the sample's median, at distances that grow geometrically."""
    random = np.random.default_rng(0)
    distances = np.geomspace(1, _FARTHEST_START, _STARTS)[:, None]
    offsets = distances * spreads * random.standard_normal((_STARTS, sample.shape[1]))
    starts = np.median(sample, axis=0) + offsets

    # A coordinate that falls outside the domain is taken from the sample instead.
    is_inside = (domain[0] < starts) & (starts < domain[1])
    return np.where(is_inside, starts, sample[:_STARTS])


@dataclass(frozen=True, eq=False)
class _LogDensity:
    """A _LogDensity is the logarithm of a `density` on a box, the `domain`. `spreads` are the axes' units of length."""

    density: sp.Expr
    domain: np.ndarray
    spreads: np.ndarray

    def at(self, points: np.ndarray) -> np.ndarray:
        """Return the logarithm at some points. It is −∞ outside the domain, and where the formula is not finite."""
        _, logarithms = ranges_on(np.array([points, points])).enclose_log_size(self.density)
        is_inside = ((self.domain[0] < points) & (points < self.domain[1])).all(axis=-1)
        return np.where(is_inside & (logarithms < np.inf), logarithms, -np.inf)

    def local_maxima(self, starts: np.ndarray) -> np.ndarray:
        """Return the point to which each start climbs, by Hooke and Jeeves's pattern search.

        A sweep takes the best step along each axis in turn, and then the best in the direction of all those together.
        """
        points = starts.copy()
        still_climbing = np.arange(len(points))
        for _ in range(_SWEEPS):
            before = points[still_climbing]
            after = before
            for direction in np.diag(self.spreads):
                after = self._best_along(after, direction)
            after = self._best_along(after, after - before)
            points[still_climbing] = after
            still_climbing = still_climbing[self.at(after) > self.at(before) + _SETTLED]
            if not len(still_climbing):
                break
        return points

    def widths(self, top: np.ndarray) -> np.ndarray:
        """Return the longest step along each axis over which the logarithm falls by less than 1/2 on some side.

        For a normal density that is the standard deviation.
        """
        steps = _STEPS[:, None, None] * np.diag(self.spreads)
        is_high = self.at(top + steps) > self.at(top) - 1 / 2
        forwards, backwards = np.split(is_high[1:], 2)
        high_steps = np.logical_and.accumulate(forwards | backwards).sum(axis=0)
        return self.spreads * _LENGTHS[np.maximum(high_steps - 1, 0)]

    def _best_along(self, points: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Return the highest place that one of the _STEPS reaches from each point. On a tie the point stays."""
        tried = points + _STEPS[:, None, None] * directions
        return tried[self.at(tried).argmax(axis=0), np.arange(len(points))]

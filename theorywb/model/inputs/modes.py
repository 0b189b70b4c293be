"""The modes of a joint density, by climbing its logarithm from many starting points at once.

In many dimensions the survey may run out of cells before it has located all the mass. Random points then stay near
one mode and know nothing of the others. A climb needs no luck to reach a far mode, since the slope leads it there.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import sympy as sp

from theorywb.intervals.partition import ranges_on

# These are tuned, and keep a search to about a second.
_STARTS = 64
_SWEEPS = 25  # over all the axes
_FARTHEST_START = 1e4  # in units of the spread of the mass that is known
_LENGTHS = np.geomspace(1e-6, 1e4, 21)  # of the steps that are tried, in the same units
_SETTLED = 1e-3  # a gain in the logarithm, over one sweep, after which a climb ends

_STEPS = np.concatenate([[0.0], _LENGTHS, -_LENGTHS])


@dataclass(frozen=True, eq=False)
class Mode:
    """A local maximum at `centre`. Along each axis the density falls from it as a normal one with these `widths`."""

    centre: np.ndarray
    widths: np.ndarray
    log_height: float

    @property
    def log_mass(self) -> float:
        """Laplace's approximation, without the correlations."""
        return self.log_height + float(np.log(np.sqrt(2 * np.pi) * self.widths).sum())


def modes_of(density: sp.Expr, domain: np.ndarray, sample: np.ndarray) -> list[Mode]:
    """The modes that the climbs reach, the heaviest first. One that several climbs reach is listed for each.

    The `domain` has the lower and the upper corner of a box. The `sample` shows the mass that is known already.
    """
    landscape = _Landscape(density, domain, sample.std(axis=0))
    random = np.random.default_rng(0)
    distances = np.geomspace(1, _FARTHEST_START, _STARTS)[:, None]
    offsets = distances * landscape.spreads * random.standard_normal((_STARTS, sample.shape[1]))

    # A coordinate that falls outside the domain is taken from the sample instead.
    starts = np.median(sample, axis=0) + offsets
    is_inside = (domain[0] < starts) & (starts < domain[1])
    starts = np.where(is_inside, starts, sample[:_STARTS])

    tops = landscape.climbed(starts)
    heights = landscape.heights(tops)
    modes = [Mode(top, landscape.widths(top), height) for top, height in zip(tops, heights, strict=True)]
    return sorted((mode for mode in modes if np.isfinite(mode.log_height)), key=lambda mode: -mode.log_mass)


@dataclass(frozen=True, eq=False)
class _Landscape:
    """The logarithm of a density on a box. The `spreads` are the units of length along the axes."""

    density: sp.Expr
    domain: np.ndarray
    spreads: np.ndarray

    def heights(self, points: np.ndarray) -> np.ndarray:
        """It is −∞ outside the domain, and where the formula is not finite."""
        _, logarithms = ranges_on(np.array([points, points])).of_log_size(self.density)
        is_inside = ((self.domain[0] < points) & (points < self.domain[1])).all(axis=-1)
        return np.where(is_inside & (logarithms < np.inf), logarithms, -np.inf)

    def climbed(self, starts: np.ndarray) -> np.ndarray:
        """Hooke and Jeeves's search: a step along each axis, and then one in the direction of all those together."""
        points = starts.copy()
        climbing = np.arange(len(points))
        for _ in range(_SWEEPS):
            before = points[climbing]
            after = before
            for direction in np.diag(self.spreads):
                after = self._best_along(after, direction)
            after = self._best_along(after, after - before)
            points[climbing] = after
            climbing = climbing[self.heights(after) > self.heights(before) + _SETTLED]
            if not len(climbing):
                break
        return points

    def widths(self, top: np.ndarray) -> np.ndarray:
        """From the longest step along each axis over which the logarithm falls by less than 1/2."""
        steps = _STEPS[:, None, None] * np.diag(self.spreads)
        is_high = self.heights(top + steps) > self.heights(top) - 1 / 2
        forwards, backwards = np.split(is_high[1:], 2)
        high_steps = np.logical_and.accumulate(forwards | backwards).sum(axis=0)
        return self.spreads * _LENGTHS[np.maximum(high_steps - 1, 0)]

    def _best_along(self, points: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """The highest of the steps from each point, of which the first is to stay."""
        tried = points + _STEPS[:, None, None] * directions
        return tried[self.heights(tried).argmax(axis=0), np.arange(len(points))]

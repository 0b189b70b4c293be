"""Importance sampling of the training inputs next to test inputs that lie in only a few places on the line.

The error at one point depends on the few inputs around it. With little noise, most of its mean comes from the data sets
that have none nearby. In a far tail it is the other way round, and only the data sets that have an input there move the
error at all. A tilt of the gaps (see `gap_tilts`) cannot aim at either, since it knows their order and not their place.

Measure the line by probability, from 0 to 1. A *local tilt* gives an interval of the length p the probability q, and
leaves the inputs independent. It makes a data set with k of its n inputs in the interval

    (q/p)^k · ((1 − q)/(1 − p))^(n − k)

times as probable. To draw from it, move each uniform input by the tilted distribution's quantile function.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from theorywb.model.densities.density import Density
from theorywb.simulation.cells.base import BELOW_ONE
from theorywb.simulation.cells.shifted import Ranks

# All these numbers are tuned. The weights are exact whatever they are, so they decide only the scatter.

# The tilts that thin the inputs out: half the length of the interval in expected inputs, and the share of them kept.
_THINNING = ((0.5, 0), (1, 0), (2, 0), (3, 0), (5, 0), (8, 0), (12, 0), (4, 0.3), (8, 0.3), (16, 0.4), (32, 0.5))

# The tilts that bring one input into a rare interval. Each interval is less probable than the one before by this
# factor, down to a length that a sum of many gaps still resolves. An interval is rare if that shortens it on the line
# itself by less than the last factor, as it does in a tail or between two peaks.
_RARER = 10
_SHORTEST = 1e-11
_SHORTER = 5

_LEAST_TEST_MASS = 1 / 24  # an interval must hold this share of the test inputs; others are served by tilts of the gaps
_LONGEST = 0.9  # of an interval, so that its inputs have somewhere else to go

# The inputs in an interval are counted, so they must not be lumped. Their ranks are random, and this many standard
# deviations are allowed for.
_WANDERING = 4

_LEAST_GAP = 1e-18  # rounding may make two moved inputs equal, and a tilt of the gaps divides by their distance


@dataclass(frozen=True, eq=False)
class LocalTilts:
    """LocalTilts are tilts for data sets of n inputs. Each field but n has an entry for each tilt.

    A tilt gives the interval from `starts` to `stops` the probability `probabilities`. Its `importances` is the share
    of the data sets with a local tilt that it deserves before any fit. These add up to at most 1.
    """

    n: int
    starts: np.ndarray
    stops: np.ndarray
    probabilities: np.ndarray
    importances: np.ndarray

    @staticmethod
    def around(ranks: Ranks, density: Density, lumps: np.ndarray) -> LocalTilts | None:
        """Return tilts for test inputs with these `ranks` under the training `density`; None if they need none."""
        n = int(lumps.sum())
        parts = []
        for half_length, kept in _THINNING:
            starts, stops, masses = _intervals_around(ranks, half_length / n)
            parts.append([starts, stops, kept * (stops - starts), masses])
        half_length = 1 / (_RARER * n)
        while half_length > _SHORTEST:
            starts, stops, masses = _intervals_around(ranks, half_length)
            is_rare = _are_rare(starts, stops, density)
            parts.append([starts, stops, np.full(len(starts), 1 / (n + 1)), np.where(is_rare, masses, 0)])
            half_length /= _RARER

        tilts = np.concatenate(parts, axis=1)
        starts, stops, probabilities, masses = tilts
        is_kept = (masses > 0) & (stops - starts < _LONGEST) & _are_unlumped(starts, stops, lumps)
        if not is_kept.any():
            return None
        starts, stops, probabilities, masses = tilts[:, is_kept]
        return LocalTilts(n, starts, stops, probabilities, masses / max(masses.sum(), len(_THINNING)))

    def tilt(self, gaps: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """Return each row of `gaps`, divided by its sum, under the tilt whose number is `chosen` for it."""
        uniform = (gaps.cumsum(axis=1) / gaps.sum(axis=1, keepdims=True))[:, :-1]
        start = self.starts[chosen, None]
        p = self.stops[chosen, None] - start
        q = self.probabilities[chosen, None]
        density_outside = (1 - q) / (1 - p)

        past_start = uniform - start * density_outside
        inside = past_start.clip(0, q)
        share_of_interval = np.divide(inside, q, out=(past_start > 0).astype(float), where=q > 0)
        moved = (uniform - inside) / density_outside + p * share_of_interval
        return np.maximum(np.diff(moved, axis=1, prepend=0, append=1), _LEAST_GAP)

    def factors(self, gaps: np.ndarray) -> np.ndarray:
        """Return by how much each tilt raises the probability of each row of `gaps`, which add up to 1."""
        ends = np.array([self.starts, self.stops])
        ends[1, self.stops == 1] = np.inf  # rounding may carry the last input past 1
        below = np.array([inputs.searchsorted(ends) for inputs in gaps.cumsum(axis=1)[:, :-1]])
        k = below[:, 1] - below[:, 0]
        p = self.stops - self.starts
        q = self.probabilities
        return np.exp(xlogy(k, q / p) + (self.n - k) * (np.log1p(-q) - np.log1p(-p)))

    def densities(self, places: np.ndarray) -> np.ndarray:
        """Return the density q/p of each tilt at each of some places, or 0 outside its interval."""
        is_inside = (self.starts <= places[:, None]) & (places[:, None] <= self.stops)
        return np.where(is_inside, self.probabilities / (self.stops - self.starts), 0)


def _intervals_around(ranks: Ranks, half_length: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the starts and the stops of intervals that hold many test inputs, and the share that each holds."""
    groups = ranks.grouped(2 * half_length)
    is_large = groups.masses >= _LEAST_TEST_MASS
    centres = groups.probabilities[is_large]
    return np.maximum(centres - half_length, 0), np.minimum(centres + half_length, 1), groups.masses[is_large]


def _are_rare(starts: np.ndarray, stops: np.ndarray, density: Density) -> np.ndarray:
    """Say which intervals are much longer on the line than their probability and their surroundings suggest."""
    margins = (_RARER - 1) / 2 * (stops - starts)
    ends = np.array([starts - margins, starts, stops, stops + margins])
    outer_start, start, stop, outer_stop = density.quantile(ends.clip(1 - BELOW_ONE, BELOW_ONE))
    return _SHORTER * (stop - start) > outer_stop - outer_start


def _are_unlumped(starts: np.ndarray, stops: np.ndarray, lumps: np.ndarray) -> np.ndarray:
    """Say which intervals hold only single inputs in nearly every data set, whether that is tilted or not."""
    n = lumps.sum()
    middles = (starts + stops) / 2
    margins = _WANDERING * np.sqrt(n * middles * (1 - middles)) + _WANDERING
    long_stops = lumps.cumsum()[lumps > 1]
    long_starts = long_stops - lumps[lumps > 1]
    return long_stops.searchsorted(n * starts - margins) == long_starts.searchsorted(n * stops + margins)

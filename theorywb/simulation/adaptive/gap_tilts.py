"""Importance sampling of the gaps between sorted inputs on the line.

Measure the line by probability, from 0 to 1. Then n sorted inputs leave n + 1 *gaps*, which are distributed as
independent exponential numbers divided by their sum. With little noise most of the error comes from the few data sets
that have a very wide gap, or several in a row. With too small a ridge it comes from those that have a very narrow one.

A *window* is k gaps in a row, and its length W has the distribution Beta(k, n + 1 − k). A *tilt* multiplies the
probability of a data set by W^α/E W^α, for one window and one power α. To draw from it, rescale the window's
exponential numbers so that their sum is Gamma(k + α) in place of Gamma(k). Each data set takes one tilt at random, or
none. Its weight is 1 over the mixture's average of those factors, which keeps every mean unbiased whatever the mixture
is.

A *family* is all the tilts of one k and α in one stretch of the line. The shares of the families are fitted to a pilot
run, so that the weighted values scatter as little as possible. Test inputs that lie in only a few places add
`local_tilts` to the mixture, each as a family of its own.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import gammaincinv, poch

from theorywb.simulation.adaptive.local_tilts import LocalTilts

# The pairs (k, α). They are tuned: the error in a gap grows as a power of its length, which is high for a smooth
# kernel.
_WIDENING = ((1, 1.0), (1, 3.0), (2, 3.0), (2, 6.0), (4, 4.0), (4, 8.0), (8, 10.0), (16, 14.0))
_NARROWING = ((1, -0.5), (1, -0.85), (2, -1.5))

_EQUAL_STRETCHES = 8  # tuned; towards both ends the stretches are halved again and again, since the ends matter most

# Before any fit, this share of the data sets is not tilted. A fitted mixture keeps a part of that first one, which
# limits the weights, and the harm that a small pilot run can do. These numbers are tuned.
_UNTILTED_SHARE = 0.4
_KEPT_OF_FIRST_MIXTURE = 0.2
_FITTING_STEPS = 25
_MOST_LOCAL_SHARE = 0.7  # of the tilted data sets, before any fit


@dataclass(frozen=True, eq=False)
class _Windows:
    """_Windows are those of `length` gaps that begin at the ascending `starts`, to be tilted by one `power`.

    Family j of them is `starts[family_edges[j]:family_edges[j + 1]]`.
    """

    length: int
    power: float
    starts: np.ndarray
    family_edges: np.ndarray

    def mean_factors(self, gaps: np.ndarray, n: int) -> np.ndarray:
        """Return the mean of W^α/E W^α over each family, with a row for each row of `gaps` that add up to 1."""
        lengths = sliding_window_view(gaps, self.length, axis=1).sum(axis=2)[:, self.starts]
        mean_power = poch(self.length, self.power) / poch(n + 1, self.power)
        sums = np.add.reduceat(lengths**self.power, self.family_edges[:-1], axis=1)
        return sums / (mean_power * np.diff(self.family_edges))


@dataclass(frozen=True, eq=False)
class GapTilts:
    """GapTilts are a mixture of tilts for data sets of n inputs.

    `shares` has the probability of no tilt, and then that of each family of each of the `windows` in their order.
    Those of the `local` tilts come last, if there are any.
    """

    n: int
    windows: list[_Windows]
    shares: np.ndarray
    local: LocalTilts | None = None

    @staticmethod
    def first_guess(n: int, is_single: np.ndarray, narrows: bool, local: LocalTilts | None = None) -> GapTilts:
        """Return a mixture that favours the ends of the line.

        `is_single` marks the gaps that lie between two successive inputs, as only those can be tilted. If the mixture
        `narrows`, it also draws inputs that almost coincide.
        """
        gap_count = len(is_single)
        halvings = 2 ** np.arange(gap_count.bit_length())
        equal_steps = np.linspace(0, gap_count, _EQUAL_STRETCHES + 1)[:-1]
        all_windows = []
        importances = []
        for length, power in _WIDENING + (_NARROWING if narrows else ()):
            if length >= gap_count:
                continue
            starts = np.flatnonzero(sliding_window_view(is_single, length).all(axis=1))
            if not len(starts):
                continue
            last_start = gap_count - length
            cuts = np.concatenate([equal_steps, halvings, last_start + 1 - halvings, [gap_count]])
            family_edges = np.unique(starts.searchsorted(cuts))
            all_windows.append(_Windows(length, power, starts, family_edges))

            from_nearer_end = np.minimum(starts, last_start - starts)
            importances.append(np.add.reduceat(1 / (1 + from_nearer_end) ** 2 + 1 / gap_count, family_edges[:-1]))
        importance = np.concatenate(importances)
        shares = np.append(_UNTILTED_SHARE, (1 - _UNTILTED_SHARE) * importance / importance.sum())
        if local:
            of_tilted = _MOST_LOCAL_SHARE * local.importances
            shares[1:] *= 1 - of_tilted.sum()
            shares = np.append(shares, (1 - _UNTILTED_SHARE) * of_tilted)
        return GapTilts(n, all_windows, shares, local)

    @property
    def local_count(self) -> int:
        return len(self.local.starts) if self.local else 0

    @cached_property
    def _single_tilts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The start, the length, the power and the cumulative probability of every tilt, beginning with none.

        The local tilts have only their probabilities, which come last.
        """
        starts = np.concatenate([[0], *(windows.starts for windows in self.windows)])
        tilts_of_kind = [1, *(len(windows.starts) for windows in self.windows)]
        lengths = np.repeat([0, *(windows.length for windows in self.windows)], tilts_of_kind)
        powers = np.repeat([0, *(windows.power for windows in self.windows)], tilts_of_kind)
        family_sizes = np.concatenate([[1], *(np.diff(windows.family_edges) for windows in self.windows)])
        family_sizes = np.pad(family_sizes, (0, self.local_count), constant_values=1)
        cumulative = np.repeat(self.shares / family_sizes, family_sizes).cumsum()
        return starts, lengths, powers, cumulative / cumulative[-1]

    def tilt(self, gaps: np.ndarray, for_choice: np.ndarray, for_length: np.ndarray) -> np.ndarray:
        """Tilt each row of `gaps`, which have not been divided by their sum yet. Each takes two uniform numbers."""
        starts, lengths, powers, cumulative = self._single_tilts
        chosen = cumulative.searchsorted(for_choice)
        is_local = chosen >= len(starts)
        if self.local and is_local.any():
            gaps = gaps.copy()
            gaps[is_local] = self.local.tilt(gaps[is_local], chosen[is_local] - len(starts))
            chosen[is_local] = 0

        past_start = np.arange(gaps.shape[1]) - starts[chosen, None]
        is_in_window = (past_start >= 0) & (past_start < lengths[chosen, None])

        is_tilted = chosen > 0
        new_sums = gammaincinv((lengths + powers)[chosen[is_tilted]], for_length[is_tilted])
        factors = np.ones(len(gaps))
        factors[is_tilted] = new_sums / (gaps * is_in_window).sum(axis=1)[is_tilted]
        return np.where(is_in_window, gaps * factors[:, None], gaps)

    def factors(self, gaps: np.ndarray) -> np.ndarray:
        """Return by how much each family raises the probability of each row of `gaps`, in the order of `shares`."""
        columns = [np.ones(len(gaps)), *(windows.mean_factors(gaps, self.n) for windows in self.windows)]
        if self.local:
            columns.append(self.local.factors(gaps))
        return np.column_stack(columns)

    def gains_at(self, places: np.ndarray) -> np.ndarray:
        """Return about how much more often than usual the local tilts bring an input to each of some rare places."""
        if self.local is None:
            return np.ones(len(places))
        return np.maximum(self.local.densities(places) @ self.shares[-self.local_count :], 1)

    def fitted(self, factors: np.ndarray, values: np.ndarray) -> GapTilts:
        """Return the mixture under which some quantities would scatter least, relative to their means.

        The pilot run was drawn from this mixture. It has a row of `factors` for each data set, and a row of `values`
        for each quantity. With q for a mixture's factor, the variance of (value − control)/q is estimated by the mean
        of (value − control)²/(q·q_pilot), less a constant. That is convex in the shares. At its minimum all their
        derivatives are equal, so each step multiplies a share by the root of its derivative's size.
        """
        pilot_weights = 1 / (factors @ self.shares)
        means = np.average(values, axis=1, weights=pilot_weights)
        relative = values[means != 0] / means[means != 0, None]

        shares = self.shares
        for _ in range(_FITTING_STEPS):
            weights = 1 / (factors @ shares)
            deviations = relative - best_controls(relative, weights, pilot_weights / weights)[:, None]
            slopes = ((deviations**2).sum(axis=0) * pilot_weights * weights**2) @ factors
            # The values may not scatter at all. A local tilt has no slope either if its interval was never empty.
            if not slopes[: len(slopes) - self.local_count].all():
                break
            shares = shares * np.sqrt(slopes)
            shares /= shares.sum()
        return replace(self, shares=(1 - _KEPT_OF_FIRST_MIXTURE) * shares + _KEPT_OF_FIRST_MIXTURE * self.shares)


def best_controls(values: np.ndarray, weights: np.ndarray, frequencies: np.ndarray | None = None) -> np.ndarray:
    """Return, for each row of `values`, the c that makes c + weight·(value − c) scatter least.

    The weights have the mean 1, so any c leaves the mean as it is. The best is the slope of weight·value against the
    weight. Each data set counts in that regression with its entry of `frequencies`, or else equally.
    """
    centred = weights - np.average(weights, weights=frequencies)
    covariances = np.average(values * weights * centred, axis=1, weights=frequencies)
    return covariances / np.average(centred**2, weights=frequencies)

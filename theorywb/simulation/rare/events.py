"""The kinds of data set that are too rare to be drawn, and yet move an average by more than its standard error.

With little noise, a group of inputs that is usually seen ten times leaves a huge error in the one data set of 20,000
that lacks it. And one input from a narrow spike of the true function can outweigh all the others.

The inputs are cut into strata, called *cells*. An *event* is of one of two kinds: a group of cells gets no input, or a
rare cell gets one. A *tilt* is a change of the cells' probabilities that makes an event common.

`effects` lists the events, each with its probability p and its effect e on a quantity. Over R data sets, an event that
is never drawn biases the mean by p·e. One that is drawn a few times adds about e·√(p/R) to its scatter, which the
standard error shows unreliably. Together these are the *unseen error*. It is a floor under the reported error, and if
it is large, the data sets are drawn again by importance sampling.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from theorywb.simulation.cells import Cells
from theorywb.simulation.rare.effects import CellEvents, CoarseRegression
from theorywb.simulation.rare.tilting import UNTILTED_SHARE, Tilts

# All the numbers here are tuned. None can bias a value, because the importance weights are exact. They decide how wide
# an error is, and whether the time for a second run is spent.

# What counts as a rare event.
_OFTEN = 10  # times that events must be drawn for the standard error to account for them
_LIKELY = 0.5  # an event that is this probable is not rare, however few the data sets are
_SLIGHT = 1e-7  # a smaller relative change in every quantity is not looked into
_SIMILAR_N = 2  # numbers of inputs within this factor share their effects, which saves regressions

# The events' variances are added as if they were independent. That overstates the scatter, since a cell's having an
# input and its being empty are two sides of one chance. So the scatter is divided by this.
_OVERLAP = 1.5

# When the data sets are drawn again.
_TOLERATED_ERRORS = 2  # an unseen error of up to so many standard errors only widens the error
_LARGEST_SCATTER = 0.5  # relative; a wider scatter of the data sets may come from a rare one that was drawn by luck
_FEWEST_TILTED = 8  # fewer data sets would gain little from tilting

# How they are tilted.
_MOST_EVENTS = 1500  # each adds to the cost of every weight
_SPREAD_SHARE = 0.25  # of the tilted data sets, which are spread more evenly in case an event was underrated
_MORE_INPUTS = 1.5  # that a rare cell expects under its second tilt


class _EventsAtN(NamedTuple):
    """_EventsAtN are the rare `events` of data sets of n inputs, with their `probabilities`.

    The `importances` are the largest relative error that each leaves in any quantity.
    """

    n: int
    events: CellEvents
    probabilities: np.ndarray
    importances: np.ndarray


@dataclass(frozen=True)
class RareEvents:
    """RareEvents are what an experiment of `replicates` data sets may have missed.

    `by_n` has the events for each of its numbers of inputs, which refer to the `cells`. `scales` has the absolute
    values of its results. Like every error here, they have a row for each n and a column for each quantity.
    """

    cells: Cells
    by_n: list[_EventsAtN]
    replicates: int
    scales: np.ndarray

    @staticmethod
    def find(regression: CoarseRegression, counts: Sequence[int], replicates: int, scales: np.ndarray) -> RareEvents:
        """Return the rare events at each of the `counts`. The effects at one n also serve for slightly smaller ones."""
        by_n = {}
        n_of_effects = np.inf
        for n, scales_at_n in sorted(zip(counts, scales, strict=True), key=lambda pair: -pair[0]):
            if n * _SIMILAR_N < n_of_effects:
                n_of_effects = n
                events = regression.events(n)
            by_n[n] = _select_rare(events, n, replicates, scales_at_n)
        return RareEvents(regression.cells, [by_n[n] for n in counts], replicates, scales)

    def unseen_errors(self) -> np.ndarray:
        """Return the errors that the events leave in plain averages."""
        return np.array([_unseen_error(at_n.probabilities, at_n.events.effects, self.replicates) for at_n in self.by_n])

    def of_rare_cells(self, gains: np.ndarray) -> RareEvents:
        """Return only the events in which a rare cell gets an input, for a caller who draws the others anyway.

        That caller draws an input in each cell more often than usual by its factor in `gains`, and weights it less.
        """
        by_n = []
        for at_n in self.by_n:
            kept = np.flatnonzero(~at_n.events.are_empty)
            events = at_n.events.take(kept)
            gain = events.members @ gains
            weighted = events._replace(effects=events.effects / gain[:, None])
            by_n.append(_EventsAtN(at_n.n, weighted, gain * at_n.probabilities[kept], at_n.importances[kept]))
        return replace(self, by_n=by_n)

    def are_doubtful(self, errors: np.ndarray) -> np.ndarray:
        """Return whether each result, whose own error is given, is doubtful enough to draw the data sets again."""
        largest_credible_error = _LARGEST_SCATTER * self.scales / np.sqrt(self.replicates)
        is_doubtful = self.unseen_errors() > _TOLERATED_ERRORS * np.minimum(errors, largest_credible_error)
        return is_doubtful & (self.replicates >= _FEWEST_TILTED)

    def tilts(self) -> Tilts:
        """Return two tilts for each event, which divide its share of the data sets equally.

        A group that matters by being empty gets no input under the first, and about one under the second. A cell that
        matters by having an input gets about one more under the first, and one and a half more under the second. So
        the second also draws the data sets next to the event, with a lone input in the group or several in the cell.
        """
        members = []
        group_probabilities = []
        shares = []
        for at_n, event_shares in zip(self.by_n, self._shares_of_events(), strict=True):
            events = at_n.events.take(np.flatnonzero(event_shares))
            one_input = 1 / (at_n.n + 1)
            one_more_input = (1 - events.masses) / (at_n.n + 1)
            first = np.where(events.are_empty, 0, events.masses + one_more_input)
            second = np.where(
                events.are_empty, np.minimum(events.masses, one_input), events.masses + _MORE_INPUTS * one_more_input
            )
            for probabilities in (first, second):
                members.append(events.members)
                group_probabilities.append(probabilities)
                shares.append(event_shares[event_shares > 0] / 2)
        stacked = sparse.vstack(members, format="csr")
        return Tilts(self.cells, stacked, np.concatenate(group_probabilities), np.concatenate(shares))

    def unseen_errors_when_tilted(self) -> np.ndarray:
        """Return the errors that the events leave under `tilts`, where each is drawn more often and weighs less.

        An event's own two tilts bring it about roughly 2 times in 3. With Poisson numbers of inputs, the chance is
        (1 + e^−1)/2 for an empty group, and 1 − (e^−1 + e^−1.5)/2 for a rare cell.
        """
        errors = []
        for at_n, shares in zip(self.by_n, self._shares_of_events(), strict=True):
            by_own_tilts = (1 - UNTILTED_SHARE) * shares * 2 / 3
            tilted_probabilities = UNTILTED_SHARE * at_n.probabilities + by_own_tilts
            weights = at_n.probabilities / tilted_probabilities
            errors.append(_unseen_error(tilted_probabilities, at_n.events.effects * weights[:, None], self.replicates))
        return np.array(errors)

    def _shares_of_events(self) -> list[np.ndarray]:
        """Return each event's share of the tilted data sets, for each n: mostly by importance, partly by its root."""
        importances = np.concatenate([at_n.importances for at_n in self.by_n])
        importances[np.argsort(-importances, kind="stable")[_MOST_EVENTS:]] = 0
        roots = np.sqrt(importances)
        shares = (1 - _SPREAD_SHARE) * importances / importances.sum() + _SPREAD_SHARE * roots / roots.sum()
        return np.split(shares, np.cumsum([len(at_n.importances) for at_n in self.by_n])[:-1])


def _select_rare(events: CellEvents, n: int, replicates: int, scales: np.ndarray) -> _EventsAtN:
    """Return the events that are rare and matter, the most important first.

    An event leaves the smaller of the errors p·e and e·√(p/R). That is taken relative to the result plus the largest
    such error, since the result itself may be far too small.
    """
    probabilities = events.probabilities(n)
    errors = events.effects * np.minimum(probabilities, np.sqrt(probabilities / replicates))[:, None]
    importances = (errors / np.maximum(scales + errors.max(axis=0, initial=0), 1e-300)).max(axis=1)

    is_rare = probabilities < min(_OFTEN / replicates, _LIKELY)
    candidates = np.flatnonzero(is_rare & (importances > _SLIGHT))
    kept = _without_overlaps(events, candidates[np.argsort(-importances[candidates], kind="stable")])
    return _EventsAtN(n, events.take(kept), probabilities[kept], importances[kept])


def _without_overlaps(events: CellEvents, candidates: np.ndarray) -> np.ndarray:
    """Return the candidates, except for empty groups that share a cell with an earlier one and would count it twice."""
    members = events.members
    is_in_kept_group = np.zeros(members.shape[1], dtype=bool)
    kept = []
    for j in candidates:
        if events.are_empty[j]:
            group = members.indices[members.indptr[j] : members.indptr[j + 1]]
            if is_in_kept_group[group].any():
                continue
            is_in_kept_group[group] = True
        kept.append(j)
    return np.array(kept, dtype=int)


def _unseen_error(probabilities: np.ndarray, effects: np.ndarray, replicates: int) -> np.ndarray:
    """Return the error that the events leave in each quantity, from a row of `effects` for each event.

    Go down the events from the largest effect, and count how often they are drawn together. Those within the first draw
    are a bias. The next ones add to the variance, until they are drawn often enough for the standard error to see them.
    """
    order = np.argsort(-effects, axis=0)
    p = probabilities[order]
    effects = np.take_along_axis(effects, order, axis=0)
    times_drawn = replicates * p.cumsum(axis=0)

    bias = np.where(times_drawn <= 1, p * effects, 0).sum(axis=0)
    is_seldom_drawn = (times_drawn > 1) & (times_drawn <= min(_OFTEN, replicates))
    deviations = np.where(is_seldom_drawn, np.sqrt(p / replicates) * effects, 0)
    scatter = np.hypot.reduce(deviations, axis=0, initial=0) / _OVERLAP
    return np.hypot(bias, scatter)

"""The kinds of data set that are too rare to be drawn, and yet move an average by more than its standard error.

With little noise, a group of inputs that is usually seen ten times leaves a huge error in the one data set of 20,000
that lacks it. And one input from a narrow spike of the true function can outweigh all the others.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from theorywb.simulation.cells import Cells
from theorywb.simulation.rare.effects import Events, Sketch
from theorywb.simulation.rare.tilting import UNTILTED, Tilts

_OFTEN = 10  # times that events must be drawn for the standard error to account for them
_LIKELY = 0.5  # an event that is this probable is not rare, however few the data sets
_TOLERATED = 2  # errors, up to which an error is widened to what is unseen and the data sets are not drawn again
_FEWEST_TILTED = 8  # fewer data sets would gain little from tilting
_OVERLAP = 1.5  # by which the scatter is overstated, since one input both fills a cell and ends its being empty
_LARGEST_SCATTER = 0.5  # relative; a wider scatter of the data sets may come from a rare one that was drawn by luck
_SLIGHT = 1e-7  # a relative change that is not looked into
_SAME_SKETCH = 2  # sizes within this factor share their effects
_CAUTION = 0.25  # the share of the tilted data sets that is spread wider, in case the sketch underrates an event
_MOST_EVENTS = 1500


class _Found(NamedTuple):
    """The rare events of data sets of n inputs, their probabilities, and how much each matters."""

    n: int
    events: Events
    probabilities: np.ndarray
    importances: np.ndarray


@dataclass(frozen=True)
class RareEvents:
    """For each n, in an experiment of `replicates` data sets whose results have these `sizes`, by n and quantity."""

    cells: Cells
    found: list[_Found]
    replicates: int
    sizes: np.ndarray

    @staticmethod
    def of(sketch: Sketch, counts: Sequence[int], replicates: int, sizes: np.ndarray) -> RareEvents:
        found, sketched = {}, np.inf
        for n, size in sorted(zip(counts, sizes, strict=True), key=lambda pair: -pair[0]):
            if n * _SAME_SKETCH < sketched:
                sketched, events = n, sketch.events(n)
            found[n] = _rare(events, n, replicates, size)
        return RareEvents(sketch.cells, [found[n] for n in counts], replicates, sizes)

    def unseen(self) -> np.ndarray:
        """The errors that the events leave in plain averages, by n and quantity."""
        return np.array([_unseen(one.probabilities, one.events.effects, self.replicates) for one in self.found])

    def outweigh(self, errors: np.ndarray) -> np.ndarray:
        """For each n and quantity, whether what is unseen calls for tilted data sets."""
        ceiling = _LARGEST_SCATTER * self.sizes / np.sqrt(self.replicates)
        return (self.unseen() > _TOLERATED * np.minimum(errors, ceiling)) & (self.replicates >= _FEWEST_TILTED)

    def tilts(self) -> Tilts:
        """Two for each event. Cells that matter by being empty get no input or about one; others get one, or more."""
        members, parts = [], []
        for (n, events, _, _), shares in zip(self.found, self._shares(), strict=True):
            (cells, masses, are_empty, _), shares = events.take(np.flatnonzero(shares)), shares[shares > 0]
            step = (1 - masses) / (n + 1)
            members += [cells, cells]
            parts.append((np.where(are_empty, 0, masses + step), shares / 2))
            parts.append((np.where(are_empty, np.minimum(masses, 1 / (n + 1)), masses + 1.5 * step), shares / 2))
        return Tilts(self.cells, sparse.vstack(members, format="csr"), *map(np.concatenate, zip(*parts, strict=True)))

    def unseen_when_tilted(self) -> np.ndarray:
        """As `unseen`. An event is drawn more often, and counts for less. Its own tilts bring it about 2 times in 3."""
        errors = []
        for one, shares in zip(self.found, self._shares(), strict=True):
            drawn = UNTILTED * one.probabilities + (1 - UNTILTED) * shares * 2 / 3
            errors.append(_unseen(drawn, one.events.effects * (one.probabilities / drawn)[:, None], self.replicates))
        return np.array(errors)

    def _shares(self) -> list[np.ndarray]:
        """Of the tilted data sets, for each event: mostly by its importance, and partly by the root of that."""
        importances = np.concatenate([one.importances for one in self.found])
        importances[np.argsort(-importances, kind="stable")[_MOST_EVENTS:]] = 0
        roots = np.sqrt(importances)
        shares = (1 - _CAUTION) * importances / importances.sum() + _CAUTION * roots / roots.sum()
        return np.split(shares, np.cumsum([len(one.importances) for one in self.found])[:-1])


def _rare(events: Events, n: int, replicates: int, sizes: np.ndarray) -> _Found:
    """The events that are rare and matter, the most important first. Of empty groups that overlap, only one is kept."""
    probabilities = events.probabilities(n)
    moved = events.effects * np.minimum(probabilities, np.sqrt(probabilities / replicates))[:, None]
    importances = (moved / np.maximum(sizes + moved.max(axis=0, initial=0), 1e-300)).max(axis=1)
    candidates = np.flatnonzero((probabilities < min(_OFTEN / replicates, _LIKELY)) & (importances > _SLIGHT))
    members, is_taken, kept = events.members, np.zeros(events.members.shape[1], dtype=bool), []
    for j in candidates[np.argsort(-importances[candidates], kind="stable")]:
        emptied = members.indices[members.indptr[j] : members.indptr[j + events.are_empty[j]]]
        if not is_taken[emptied].any():
            is_taken[emptied] = True
            kept.append(j)
    which = np.array(kept, dtype=int)
    return _Found(n, events.take(which), probabilities[which], importances[which])


def _unseen(probabilities: np.ndarray, effects: np.ndarray, replicates: int) -> np.ndarray:
    """For each quantity, the error from its largest effects, as far as they are together drawn less than often.

    Those that are together drawn less than once are a bias, and the others add to the variance.
    """
    order = np.argsort(-effects, axis=0)
    p, effects = probabilities[order], np.take_along_axis(effects, order, axis=0)
    drawn = replicates * p.cumsum(axis=0)
    bias = (p * effects * (drawn <= 1)).sum(axis=0)
    scattered = np.sqrt(p / replicates) * effects * ((drawn > 1) & (drawn <= min(_OFTEN, replicates)))
    return np.hypot(bias, np.hypot.reduce(scattered, axis=0, initial=0) / _OVERLAP)

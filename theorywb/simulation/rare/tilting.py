"""Drawing data sets in which rare events are common, and the weights that keep the averages unbiased.

This is importance sampling from a defensive mixture. Half of the data sets are drawn as usual, so no weight exceeds 2.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import logsumexp, xlogy

from theorywb.simulation.cells import Cells

UNTILTED = 0.5


@dataclass(frozen=True, eq=False)
class Tilts:
    """Under tilt j, an input falls in the cells of row j of `members` with probability `chances[j]`.

    A data set that is tilted at all takes tilt j with probability `shares[j]`.
    """

    cells: Cells
    members: sparse.csr_array
    chances: np.ndarray
    shares: np.ndarray

    @cached_property
    def _ratios(self) -> tuple[np.ndarray, np.ndarray]:
        """By how much each tilt multiplies the probabilities of its own cells, and those of the others."""
        usual = self.members @ self.cells.masses
        return self.chances / usual, (1 - self.chances) / (1 - usual)

    def drawn(self, uniform: np.ndarray) -> np.ndarray:
        """The cell of each input of each data set. The first number of a row picks its tilt."""
        picked = ((1 - UNTILTED) * self.shares.cumsum()).searchsorted(uniform[:, 0], side="right")
        which = np.empty(uniform[:, 1:].shape, dtype=int)
        for j in np.unique(picked):
            totals = self._masses(j).cumsum()
            which[picked == j] = (totals / totals[-1]).searchsorted(uniform[picked == j, 1:], side="right")
        return which

    def _masses(self, j: int) -> np.ndarray:
        """Those of the cells under a tilt; past the last tilt, their own."""
        if j == len(self.shares):
            return self.cells.masses
        inside, outside = self._ratios
        return self.cells.masses * np.where(self.members[[j]].toarray()[0], inside[j], outside[j])

    def weights(self, which: np.ndarray) -> np.ndarray:
        """For each row of cells, its usual probability over that under the whole mixture."""
        (count, n), places = which.shape, len(self.cells.masses)
        counts = np.bincount((which + places * np.arange(count)[:, None]).ravel(), minlength=count * places)
        hits, (inside, outside) = (self.members @ counts.reshape(count, places).T).T, self._ratios
        logs = xlogy(hits, inside) + xlogy(n - hits, outside) + np.log((1 - UNTILTED) * self.shares)
        return np.exp(-logsumexp(np.column_stack([logs, np.full(count, np.log(UNTILTED))]), axis=1))

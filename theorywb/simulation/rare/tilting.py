"""Importance sampling of data sets: drawing those in which rare events are common, with weights that undo the change.

The inputs are cut into strata of known probability, called *cells*.

A *tilt* changes the probability of one group of cells, and rescales that of all the others to make up for it. Within a
cell nothing changes. Each data set picks one tilt or none, and then draws all its inputs independently.

Its weight is its usual probability divided by that under the whole mixture of tilts, which keeps an average unbiased.
Half of the data sets are not tilted, so no weight exceeds 2. That is called a defensive mixture.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import logsumexp, xlogy

from theorywb.simulation.cells import Cells

UNTILTED_SHARE = 0.5  # of the data sets; a smaller one would allow larger weights, and a larger one draw fewer events


@dataclass(frozen=True, eq=False)
class Tilts:
    """Tilts are a mixture of distributions on the `cells`.

    Attributes
    ----------
    members
        Row j has a 1 for each cell in the group of tilt j.
    group_probabilities
        The probability that an input falls in that group under tilt j.
    shares
        The probability that a data set takes tilt j, if it is tilted at all. They add up to 1.
    """

    cells: Cells
    members: sparse.csr_array
    group_probabilities: np.ndarray
    shares: np.ndarray

    @cached_property
    def _likelihood_ratios(self) -> tuple[np.ndarray, np.ndarray]:
        """The factors by which each tilt multiplies the probabilities of the cells inside its group, and outside it."""
        usual = self.members @ self.cells.masses
        return self.group_probabilities / usual, (1 - self.group_probabilities) / (1 - usual)

    def draw_cells(self, uniform: np.ndarray) -> np.ndarray:
        """Return the cell of each input of each data set, from a row of n + 1 random numbers for the data set.

        The first number picks the tilt. If it lies beyond all their shares, the data set is not tilted.
        """
        tilt_of_data_set = ((1 - UNTILTED_SHARE) * self.shares.cumsum()).searchsorted(uniform[:, 0], side="right")
        cell_of_input = np.empty(uniform[:, 1:].shape, dtype=int)
        for tilt in np.unique(tilt_of_data_set):
            takes_tilt = tilt_of_data_set == tilt
            cumulative = self._masses_under(tilt).cumsum()
            cell_of_input[takes_tilt] = (cumulative / cumulative[-1]).searchsorted(
                uniform[takes_tilt, 1:], side="right"
            )
        return cell_of_input

    def _masses_under(self, tilt: int) -> np.ndarray:
        """Return the probabilities of the cells under a tilt. The number after the last tilt stands for none."""
        if tilt == len(self.shares):
            return self.cells.masses
        inside, outside = self._likelihood_ratios
        is_member = self.members[[tilt]].toarray()[0]
        return self.cells.masses * np.where(is_member, inside[tilt], outside[tilt])

    def importance_weights(self, cell_of_input: np.ndarray) -> np.ndarray:
        """Return the weight of each data set, from a row with the cells of its n inputs.

        If k_j inputs lie in group j, tilt j makes the data set inside^k_j · outside^(n − k_j) times as probable. The
        weight is 1 over the mixture's average of those ratios, which is taken in logarithms.
        """
        count, n = cell_of_input.shape
        cell_count = len(self.cells.masses)
        numbered_apart = cell_of_input + cell_count * np.arange(count)[:, None]  # so that one bincount does all rows
        inputs_in_cell = np.bincount(numbered_apart.ravel(), minlength=count * cell_count).reshape(count, cell_count)
        inputs_in_group = (self.members @ inputs_in_cell.T).T

        inside, outside = self._likelihood_ratios
        log_ratios = xlogy(inputs_in_group, inside) + xlogy(n - inputs_in_group, outside)
        log_tilted_terms = log_ratios + np.log((1 - UNTILTED_SHARE) * self.shares)
        log_untilted_term = np.full(count, np.log(UNTILTED_SHARE))
        return np.exp(-logsumexp(np.column_stack([log_tilted_terms, log_untilted_term]), axis=1))

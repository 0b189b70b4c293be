"""What a simulation asks of a partition of the inputs into cells, which are the strata of stratified sampling.

Let cell i have the probability p_i, and let it hold m_i test inputs, each drawn from the density within that cell. With
the weight p_i/m_i on each of them, the weighted sum of any function g is an unbiased estimate of E g(x). That is true
however the cells were chosen, so a poor choice only makes the estimate scatter more.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

# The least probability that a cell may have. Uniform random doubles are 1e-16 apart, so it has a thousand of them.
THINNEST = 1e-13

# The largest probability that is turned into a point, because the quantile of 1 itself may lie absurdly far out.
BELOW_ONE = np.nextafter(1.0, 0.0)

# Off the line, there are this many test inputs for each cell that was asked for. It is tuned: more test inputs cost
# time, and fewer make the average scatter more.
TEST_INPUTS_PER_CELL = 4


@dataclass(frozen=True)
class Resolution:
    """A Resolution says how finely the inputs are to be cut.

    Attributes
    ----------
    n
        The number of inputs in the data sets that the cells are for.
    count
        Roughly how many cells are wanted, before any are added for tails and narrow features.
    rarest
        The probability below which a cell need not be split.
    sums_variances
        Whether some quantity is an average of posterior variances. If none is, the quantities grow only as
        log K(x, x), and a heavy tail of K(x, x) does no harm.
    """

    n: int
    count: int
    rarest: float
    sums_variances: bool = True


@dataclass(frozen=True, eq=False)
class Cells(ABC):
    """Cells are a partition of the inputs, numbered so that neighbours stay together.

    Attributes
    ----------
    masses
        The probability of each cell.
    test_cells
        The cell from which each test input is drawn, in ascending order. Every cell occurs. The length is even, so that
        the test inputs can be paired for a coarser quadrature rule.
    """

    masses: np.ndarray
    test_cells: np.ndarray

    @abstractmethod
    def points(self, cells: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        """Return a point from each of the numbered cells, distributed as the inputs are within that cell.

        Each point is made from the inputs' `width` uniform random numbers, which lie along the last axis of `uniform`.
        """

    @cached_property
    def test_weights(self) -> np.ndarray:
        """The weight p_i/m_i of each test input in an unbiased average."""
        return (self.masses / np.bincount(self.test_cells))[self.test_cells]


def allocate_test_inputs(importances: np.ndarray, resolution: Resolution) -> np.ndarray:
    """Return `test_cells` for cells of these importances: one test input each, and more in proportion to importance.

    At least half of the budget is shared out by importance, even if the many cells then take the total beyond it.
    """
    budget = TEST_INPUTS_PER_CELL * resolution.count
    shared_out = max(budget - len(importances), budget // 2)
    counts = 1 + np.floor(shared_out * importances / (importances.sum() or 1)).astype(int)
    if counts.sum() % 2 == 1:
        counts[importances.argmax()] += 1
    return np.repeat(np.arange(len(counts)), counts)


def finite_or_zero(values: np.ndarray) -> np.ndarray:
    """Return the values, with 0 in place of those that are not finite.

    This is for planning, which a bad value at one point must not stop. If such a point is drawn, it is reported then.
    """
    return np.where(np.isfinite(values), values, 0.0)

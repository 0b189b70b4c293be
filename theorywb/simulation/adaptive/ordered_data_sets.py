"""Data sets on the line that are drawn in sorted order, from the gaps between their inputs.

A *lump* is a run of successive inputs that is replaced by its middle one, which is then observed as often as the run is
long (see `lumping`). Only the middle inputs are drawn, so the cost does not depend on n. Measured by probability, the
distance between two inputs that are a places apart is a Gamma(a) number, divided by the sum of all such numbers.

The error depends most on a few of the random numbers: those that choose a tilt (see `gap_tilts`), the one that places
the test inputs in their cells, and those for the outermost gaps. These come from a Sobol sequence, which fills their
cube evenly. The data sets are dealt in turn to several *groups*. Each group has the same sequence under its own random
digital shift, so the means of the groups are unbiased and independent, and their scatter gives the error.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.special import ndtri

from theorywb.simulation.adaptive.gap_tilts import GapTilts
from theorywb.simulation.cells.base import BELOW_ONE
from theorywb.simulation.data_sets import DrawnBatch, RandomDataSets, Stream
from theorywb.simulation.engines.base import Workload
from theorywb.simulation.sampling import uniform_rows

GROUPS = 20  # tuned: fewer would make the error itself uncertain, and more would shorten each Sobol sequence

_LEADING_NUMBERS = 3  # two for the tilt, and one for the test inputs
_SOBOL_GAPS = 61  # tuned: further gaps gain little from the sequence, and get plain random numbers
_BITS = 30  # of a Sobol point, as in SciPy


@dataclass(frozen=True, kw_only=True, eq=False)
class OrderedDataSets(RandomDataSets):
    """OrderedDataSets are an endless numbered list of data sets on the line, with their inputs in ascending order.

    `lumps` has the number of inputs in each lump, from left to right, and adds up to n. The gaps are drawn under the
    `gap_tilts`, unless that is None. A pilot run sets `is_pilot`, and so gets random numbers of its own.
    """

    lumps: np.ndarray
    gap_tilts: GapTilts | None = None
    is_pilot: bool = False

    def draw(self, numbers: range, work: Workload) -> DrawnBatch:
        """Return the data sets with these numbers."""
        gaps, places = self.draw_gaps(numbers)
        return self.at_probabilities(numbers, work, gaps.cumsum(axis=1)[:, :-1], places)

    def draw_gaps(self, numbers: range) -> tuple[np.ndarray, np.ndarray]:
        """Return a row of gaps that add up to 1 for each data set, and the place of its test inputs in their cells."""
        shapes = gap_shapes(self.lumps)
        uniform = self._quasi_random(numbers, _LEADING_NUMBERS + len(shapes))
        for_choice, for_length, places = uniform[:, :_LEADING_NUMBERS].T

        # The outermost gaps take the first of the remaining columns, which are the most even ones.
        positions = np.arange(len(shapes))
        columns = np.minimum(2 * positions, 2 * positions[::-1] + 1)
        gaps = _gamma_quantiles(shapes, uniform[:, _LEADING_NUMBERS + columns])
        if self.gap_tilts:
            gaps = self.gap_tilts.tilt(gaps, for_choice, for_length)
        return gaps / gaps.sum(axis=1, keepdims=True), places

    def at_probabilities(
        self, numbers: range, work: Workload, probabilities: np.ndarray, places: np.ndarray
    ) -> DrawnBatch:
        """Return the data sets whose lumps lie at these quantiles, and whose test inputs have these `places`."""
        inputs = self.sampler.draw(np.minimum(probabilities, BELOW_ONE))
        drawn = self.completed(numbers, work, inputs, np.repeat(places[:, None], work.test_count, axis=1))
        if not work.has_multiplicities:
            return drawn
        return replace(drawn, batch=replace(drawn.batch, multiplicities=self.lumps.astype(float)))

    def _uniform(self, stream: Stream, numbers: range, width: int) -> np.ndarray:
        return uniform_rows((self.seed, self.n, stream.value, self.is_pilot), numbers, width)

    def _quasi_random(self, numbers: range, width: int) -> np.ndarray:
        """Return a row of uniform numbers for each data set, strictly between 0 and 1. The first ones are Sobol's."""
        sobol_width = min(width, _LEADING_NUMBERS + _SOBOL_GAPS)
        in_sequence, group = np.divmod(np.array(numbers), GROUPS)
        points = _sobol_points(int(in_sequence[-1]).bit_length())[in_sequence, :sobol_width]
        shifts = (self._uniform(Stream.SHIFTS, range(GROUPS), sobol_width) * 2**_BITS).astype(np.uint32)

        uniform = self._uniform(Stream.GAPS, numbers, width)
        uniform[:, :sobol_width] = ((points ^ shifts[group]) + uniform[:, :sobol_width]) / 2**_BITS
        return uniform.clip(1 - BELOW_ONE, BELOW_ONE)


def gap_shapes(lumps: np.ndarray) -> np.ndarray:
    """Return how many places apart the middles of successive lumps are, with an end of the line on either side."""
    with_ends = np.pad(lumps, 1, constant_values=1)
    return (with_ends[:-1] + with_ends[1:]) / 2


def _gamma_quantiles(shapes: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """Turn each column of uniform numbers into Gamma numbers of its shape.

    The shape 1 is exact. A larger one places a lump, which is an approximation in itself, so Wilson and Hilferty's
    quick formula serves: the cube root of a Gamma number is nearly normal.
    """
    gaps = -np.log(uniform)
    is_lumped = shapes > 1
    a = shapes[is_lumped]
    cube_roots = 1 - 1 / (9 * a) + ndtri(uniform[:, is_lumped]) / (3 * np.sqrt(a))
    gaps[:, is_lumped] = a * np.maximum(cube_roots, 0) ** 3
    return gaps


@cache
def _sobol_points(doublings: int) -> np.ndarray:
    """Return the first 2^`doublings` points of one scrambled Sobol sequence, as whole numbers of `_BITS` bits."""
    from scipy.stats import qmc  # slow to import, and needed only here

    points = qmc.Sobol(_LEADING_NUMBERS + _SOBOL_GAPS, bits=_BITS, seed=0).random_base2(doublings)
    return (points * 2**_BITS).astype(np.uint32)

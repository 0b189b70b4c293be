"""Cutting the inputs into cells until no large value of a formula can hide in them.

A *cell* is a box of a chart. Interval arithmetic bounds an integrand on each cell, and that times the cell's volume
bounds its integral there. Where those bounds add up to far more than random points find, the integrand counts as
*hidden*, and the cells with the largest bounds are cut. A narrow feature keeps its bound however small its cell
becomes, so the cuts close in on it whether or not a point has hit it. Afterwards any cell that holds a large share of
an integrand is cut too, so that `cubature` can spread its points evenly.

Bounds span thousands of orders of magnitude, so they are kept as logarithms. They come from `ranges`, which works in
doubles, and so they guide the search but prove nothing. All the numbers below are tuned.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import sympy as sp

from theorywb.formulas.evaluate import walk
from theorywb.formulas.space import Space
from theorywb.intervals.charts import Chart
from theorywb.intervals.ranges import Ranges, cost

# These limits keep a search that fails to about two seconds.
_MOST_CELLS = 100_000
_MOST_SIDES = 600_000  # cells times axes
_MOST_CUTTINGS = 1200  # rounds, summed over the integrands
_MOST_WORK = 200_000_000  # operations on one entry of an array

# An integrand is no longer hidden once its bound is within some factor of its integral. A smaller factor takes more
# cells, and a larger one more points in `cubature`.
_TIGHTEST_FACTOR = 1.5  # it doubles with each axis, since in many dimensions even a broad function varies across a cell
_LOOSEST_FACTOR = 500  # the limit of that doubling
_CELLS_PER_FACTOR = 50  # the factor grows by 1 with so many cells, so that a costly search settles for less
_TRIAL_POINTS = 1024  # from which the integral is estimated for this test
_ROUNDS_PER_TRIAL = 5  # of cutting, between two such tests

# The cells that are cut in one round: a fixed number and a share of all, since arrays make many cuts cheap.
_FEWEST_CUT = 32
_SHARE_CUT = 1 / 30
_FAR_BELOW = 40  # a cell whose log bound is so far below the largest waits until that has come down…
_ALWAYS_CUT = 100  # …unless its log bound is above this, and so absurd too

# The choice of the axis along which a cell is cut.
_AXES_TRIED = 8  # those that have been cut least often
_DEPTH_PENALTY = 0.05  # on the logarithm of a bound, for each earlier cut along the axis, so that cells stay short
_THINNEST = 1e-13  # side that is cut, relative to its ends; doubles hardly resolve a thinner one
_HUGE = 1e4  # the logarithm of a bound beyond which all count as infinite when cuts are compared

# At a pole the enclosure stays infinite however small the cell is.
_MOST_UNBOUNDED = 200  # such cells are cut while there are no more than these…
_ROUNDS_AT_POLES = 60  # …and only in so many rounds
_GUESS_FACTOR = 30.0  # their bound is guessed as this multiple of one value

_STRATA = 4096  # about the number of cells that the integrands get between them, so that points are evenly spread
_MOST_EVEN_ROUNDS = 24  # for each integrand, in which cells are cut for that purpose

LARGEST_LOG = 700  # the exponential of a slightly larger number overflows in doubles


@dataclass(frozen=True)
class Integrand:
    """An Integrand is |function − centre|^power × |density|, where both formulas are in the inputs x1, x2…

    The `density` is that with respect to the chart's volume, so it is 1 for a chart that absorbs the distribution.
    The `power` is 2 where a mean square matters. With a typical value of the function as the `centre`, a narrow bump or
    dip stands out even if it is small beside that value.
    """

    density: sp.Expr
    function: sp.Expr = sp.S.One
    centre: float = 0.0
    power: int = 1

    @cached_property
    def symbols(self) -> set[sp.Symbol]:
        return self.function.free_symbols | self.density.free_symbols

    @cached_property
    def cost(self) -> int:
        """About the time that a bound on one box takes, in operations on one entry of an array."""
        return cost(self.function) + cost(self.density)

    def log_bound(self, ranges: Ranges) -> np.ndarray:
        """Return the logarithm of an upper bound on each box. If one factor is 0 there, the other may be unbounded."""
        with np.errstate(all="ignore"):
            if self.centre:
                low, high = ranges.enclose(self.function)
                log_departure = np.log(np.maximum(high - self.centre, self.centre - low))
            else:
                _, log_departure = ranges.enclose_log_size(self.function)
            _, log_density = ranges.enclose_log_size(self.density)
            vanishes = (log_departure == -np.inf) | (log_density == -np.inf)
            return np.where(vanishes, -np.inf, self.power * log_departure + log_density)


def integrand_values(integrands: Sequence[Integrand], points: np.ndarray) -> np.ndarray:
    """Return the values at some points, with a row for each integrand.

    A value that overflows on the way is computed again in logarithms, as the bound on a box that is just that point. If
    it is still not finite it counts as 0, and is left for the solver to report.
    """
    evaluated = dict(zip(_input_symbols(points.shape[-1]), points.T, strict=True))  # `walk` adds the shared parts
    rows = np.empty((len(integrands), len(points)))
    with np.errstate(all="ignore"):
        for row, integrand in zip(rows, integrands, strict=True):
            departure = abs(walk(integrand.function, evaluated, in_balls=False) - integrand.centre)
            row[:] = departure**integrand.power * abs(walk(integrand.density, evaluated, in_balls=False))
            overflowed = ~np.isfinite(row)
            if overflowed.any():
                point_boxes = np.array([points[overflowed], points[overflowed]])
                row[overflowed] = np.exp(integrand.log_bound(ranges_on(point_boxes)))
    return np.where(np.isfinite(rows), rows, 0.0)


def ranges_on(boxes: np.ndarray) -> Ranges:
    """Return the Ranges for formulas in x1, x2… on boxes of the inputs, whose two corners lie along the first axis."""
    symbols = _input_symbols(boxes.shape[-1])
    return Ranges({symbol: (boxes[0, ..., axis], boxes[1, ..., axis]) for axis, symbol in enumerate(symbols)})


@cache
def _input_symbols(dim: int) -> list[sp.Symbol]:
    return [x for x, _ in Space(dim).pairs]


@dataclass(frozen=True, eq=False)
class Partition:
    """A Partition is a set of cells that tile a `chart`, in an order that keeps neighbours together.

    `boxes` has the shape (2, cells, axes), and `depths` counts the cuts of each cell along each axis. `log_bounds` has
    a row for each cell and a column for each of the `integrands`, with the logarithm of a bound on the integral over
    that cell. Where `is_guessed`, the enclosure was infinite. `work` counts the operations that the cuts have taken.

    The methods name an integrand by its `index` in that list.
    """

    chart: Chart
    integrands: Sequence[Integrand]
    boxes: np.ndarray
    depths: np.ndarray
    log_bounds: np.ndarray
    is_guessed: np.ndarray
    work: int = 0

    @staticmethod
    def for_integrands(chart: Chart, integrands: Sequence[Integrand], start: Partition | None = None) -> Partition:
        """Return cells on which no integrand is hidden, as far as the limits on the work allow.

        The search begins with the cells of `start`, or with the whole chart if that is None.
        """
        boxes = start.boxes if start else chart.whole[:, None]
        depths = start.depths if start else np.zeros((1, chart.dim), dtype=np.int16)
        log_bounds, is_guessed = _log_bounds_or_guesses(chart, integrands, boxes)
        first = Partition(chart, integrands, boxes, depths, log_bounds, is_guessed)
        return first._with_nothing_hidden()._with_even_shares()

    def __len__(self) -> int:
        return len(self.log_bounds)

    @cached_property
    def volumes(self) -> np.ndarray:
        """The volume of each cell in the chart's coordinates, capped so that it stays finite."""
        return np.exp(_log_volumes(self.boxes).clip(max=LARGEST_LOG))

    def shares(self, index: int) -> np.ndarray:
        """Return the part of an integrand's total bound that each cell holds. All are 0 if it vanishes everywhere."""
        log_bounds = self.log_bounds[:, index]
        if log_bounds.max() == -np.inf:
            return np.zeros(len(self))
        relative_bounds = np.exp(log_bounds - log_bounds.max())
        return relative_bounds / relative_bounds.sum()

    def places(self, cells: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        """Return a place of the chart in each of these cells, from a row of uniform random numbers for each."""
        low, high = self.boxes[:, cells]
        return low + (high - low) * uniform

    # The search.

    def _with_nothing_hidden(self) -> Partition:
        """Cut the most doubtful cells of each hidden integrand, round after round, until none is hidden."""
        partition = self
        hidden = list(range(len(self.integrands)))
        cuttings = 0
        for round_number in range(_MOST_CUTTINGS):
            if round_number % _ROUNDS_PER_TRIAL == 0:
                hidden = [index for index in hidden if partition._is_hidden(index, round_number)]
            if not hidden or cuttings > _MOST_CUTTINGS or partition._is_exhausted:
                break
            size_before = len(partition)
            for index in hidden:
                doubtful = partition._most_doubtful_cells(index, round_number)
                partition = partition._with_cells_cut(doubtful, index, partition._axes_of(index))
            if len(partition) == size_before:  # the doubtful cells are all too thin to cut
                break
            cuttings += len(hidden)
        return partition

    def _with_even_shares(self) -> Partition:
        """Cut every cell that holds a large share of some integrand, along any axis, to stratify the random points."""
        partition = self
        largest_share = 2 * len(self.integrands) / _STRATA  # twice an even share, since a cut about halves it
        for index in range(len(self.integrands)):
            for _ in range(_MOST_EVEN_ROUNDS):
                large = np.flatnonzero(partition.shares(index) > largest_share)
                if not len(large) or partition._is_exhausted:
                    break
                partition = partition._with_cells_cut(large, index, list(range(self.chart.dim)))
        return partition

    @property
    def _is_exhausted(self) -> bool:
        """Whether a limit on the cells or on the work has been passed."""
        return len(self) > min(_MOST_CELLS, _MOST_SIDES / self.chart.dim) or self.work > _MOST_WORK

    def _axes_of(self, index: int) -> list[int]:
        """Return the axes of the chart on which an integrand depends."""
        symbols = self.integrands[index].symbols
        inputs = [i for i, symbol in enumerate(_input_symbols(self.chart.dim)) if symbol in symbols]
        return self.chart.axes(inputs)

    def _cells_at_poles(self, index: int, round_number: int) -> np.ndarray:
        """Return the cells with an infinite enclosure, while they are worth cutting, and afterwards none.

        An enclosure that was infinite only because the cell was wide becomes finite. A true pole gets a small cell.
        """
        unbounded = np.flatnonzero(self.is_guessed[:, index])
        is_worthwhile = len(unbounded) <= _MOST_UNBOUNDED and round_number < _ROUNDS_AT_POLES
        return unbounded if is_worthwhile else unbounded[:0]

    def _is_hidden(self, index: int, round_number: int) -> bool:
        """Return whether an integrand's bounds leave room for much more than random points find."""
        if len(self._cells_at_poles(index, round_number)):
            return True
        shares = self.shares(index)
        if not shares.any() or not self.integrands[index].symbols:  # it is 0, or a constant
            return False
        filled_share = self._filled_share(index, shares, seed=round_number)
        factor_for_axes = min(_TIGHTEST_FACTOR * 2.0 ** len(self._axes_of(index)), _LOOSEST_FACTOR)
        allowed_factor = factor_for_axes + len(self) / _CELLS_PER_FACTOR
        return bool(filled_share * allowed_factor < 1)

    def _filled_share(self, index: int, shares: np.ndarray, seed: int) -> float:
        """Estimate an integral divided by the sum of its bounds.

        That is the mean of value/bound at points whose cells are drawn in proportion to the bounds, their `shares`.
        """
        random = np.random.default_rng(seed)
        cells = stratified_sample(shares, _TRIAL_POINTS, random)
        points = self.chart(self.places(cells, random.random((_TRIAL_POINTS, self.chart.dim))))
        (values,) = integrand_values([self.integrands[index]], points)
        with np.errstate(divide="ignore"):
            log_ratios = np.log(values) + _log_volumes(self.boxes[:, cells]) - self.log_bounds[cells, index]
        return np.exp(log_ratios.clip(max=0)).mean()  # a value can exceed a guessed bound

    def _most_doubtful_cells(self, index: int, round_number: int) -> np.ndarray:
        """Return the cells to cut next for an integrand: those with the largest bounds, and those at poles."""
        log_bounds = self.log_bounds[:, index]
        largest = log_bounds.max()
        count = min(len(self), _FEWEST_CUT + int(_SHARE_CUT * len(self)))
        least_by_rank = np.partition(log_bounds, -count)[-count]
        least_wanted = min(least_by_rank, largest - 1)  # any bound within a factor e of the largest is as doubtful
        least_worthwhile = min(largest - _FAR_BELOW, _ALWAYS_CUT)
        is_chosen = (log_bounds >= max(least_wanted, least_worthwhile)) & (log_bounds > -np.inf)
        return np.union1d(np.flatnonzero(is_chosen), self._cells_at_poles(index, round_number))

    # Cutting.

    def _with_cells_cut(self, cells: np.ndarray, index: int, axes: list[int]) -> Partition:
        """Cut each of these cells in two, along that one of the axes where a cut lowers an integrand's bound most."""
        least_cut_first = np.argsort(self.depths[cells][:, axes], axis=1, kind="stable")
        tried_axes = np.array(axes)[least_cut_first[:, :_AXES_TRIED]]
        trial_halves = self._halves(cells, tried_axes)
        trial_bounds = _log_bounds(self.chart, [self.integrands[index]], trial_halves)[..., 0]
        scores = self._scores_of_cuts(cells, tried_axes, trial_bounds)

        rows = np.flatnonzero(scores.min(axis=1) < np.inf)  # the cells that can be cut at all
        best = scores[rows].argmin(axis=1)
        halves = trial_halves[:, rows, best].reshape(2, -1, self.chart.dim)
        trial_work = trial_bounds.size * (self.integrands[index].cost + self.chart.cost)
        return self._with_halves(cells[rows], tried_axes[rows, best], halves, trial_work)

    def _halves(self, cells: np.ndarray, axes: np.ndarray) -> np.ndarray:
        """Return both halves of each cell along each axis in its row of `axes`.

        The shape is (2 corners, cells, axes tried, 2 halves, all axes).
        """
        low, high = self.boxes[:, cells[:, None], axes]
        cuts = self.chart.cuts(low, high)
        halves = np.tile(self.boxes[:, cells, None, None], (1, 1, axes.shape[1], 2, 1))
        rows, columns = np.indices(axes.shape)
        halves[1, rows, columns, 0, axes] = cuts  # the upper corner of the first half
        halves[0, rows, columns, 1, axes] = cuts  # the lower corner of the second
        return halves

    def _scores_of_cuts(self, cells: np.ndarray, axes: np.ndarray, log_bounds_of_halves: np.ndarray) -> np.ndarray:
        """Score the cut of each cell along each axis in its row. The lowest is the best, and ∞ forbids the cut.

        The score is the logarithm of the two halves' bounds together, adjusted in favour of long sides.
        """
        scores = np.logaddexp.reduce(np.fmin(log_bounds_of_halves, _HUGE), axis=-1).clip(min=-_HUGE)
        scores += _DEPTH_PENALTY * self.depths[cells[:, None], axes]
        low, high = self.boxes[:, cells[:, None], axes]
        scores -= self.chart.urgency(low, high)
        scores[high - low <= _THINNEST * np.maximum(abs(low), abs(high))] = np.inf
        return scores

    def _with_halves(self, cells: np.ndarray, cut_axes: np.ndarray, halves: np.ndarray, trial_work: int) -> Partition:
        """Put two halves in the place of each of these ascending cells, and bound every integrand on them."""
        copies = np.ones(len(self), dtype=int)
        copies[cells] = 2
        new = np.flatnonzero(np.repeat(copies, copies) == 2)  # the positions of the halves in the new order

        boxes = np.repeat(self.boxes, copies, axis=1)
        boxes[:, new] = halves
        depths = np.repeat(self.depths, copies, axis=0)
        depths[new, np.repeat(cut_axes, 2)] += 1
        log_bounds = np.repeat(self.log_bounds, copies, axis=0)
        is_guessed = np.repeat(self.is_guessed, copies, axis=0)
        log_bounds[new], is_guessed[new] = _log_bounds_or_guesses(self.chart, self.integrands, halves)

        work = self.work + trial_work + len(new) * sum(integrand.cost for integrand in self.integrands)
        return replace(self, boxes=boxes, depths=depths, log_bounds=log_bounds, is_guessed=is_guessed, work=work)


def stratified_sample(shares: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Return `count` ascending indices, each of which occurs on average in proportion to its share.

    The shares are laid end to end and divided into `count` equal stretches, and one random position is taken from each.
    That is as unbiased as independent draws, and its variance is no larger.
    """
    cumulative = shares.cumsum()
    positions = (np.arange(count) + random.random(count)) / count * cumulative[-1]
    return np.searchsorted(cumulative, positions).clip(max=len(shares) - 1)


def _log_volumes(boxes: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(boxes[1] - boxes[0]).sum(axis=-1)


def _log_bounds(chart: Chart, integrands: Sequence[Integrand], boxes: np.ndarray) -> np.ndarray:
    """Return the logarithms of bounds on the integrals over the boxes, with the integrands along a last axis."""
    ranges = ranges_on(chart.ranges(boxes))
    log_volumes = _log_volumes(boxes)
    with np.errstate(invalid="ignore"):
        return np.stack([integrand.log_bound(ranges) + log_volumes for integrand in integrands], axis=-1)


def _log_bounds_or_guesses(
    chart: Chart, integrands: Sequence[Integrand], boxes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `_log_bounds` with a guess in place of each infinite or undefined one, and which ones are guessed.

    The guess is a multiple of the value at one point inside the box. An infinite bound would draw all the points.
    """
    log_bounds = _log_bounds(chart, integrands, boxes)
    is_guessed = ~(log_bounds < np.inf)
    needs_guess = is_guessed.any(axis=1)
    if needs_guess.any():
        low, high = boxes[:, needs_guess]
        values = integrand_values(integrands, chart(chart.cuts(low, high))).T
        with np.errstate(divide="ignore"):
            guesses = np.log(_GUESS_FACTOR * values) + _log_volumes(boxes[:, needs_guess])[:, None]
        log_bounds[needs_guess] = np.where(is_guessed[needs_guess], guesses, log_bounds[needs_guess])
    return log_bounds, is_guessed

"""Cutting the inputs into cells until no large value of a formula can hide in them.

Interval arithmetic bounds an integrand on each cell. Where those bounds add up to far more than random points find, the
cells with the largest bounds are cut. A narrow feature keeps its bound however small its cell becomes, so the cuts
close in on it whether or not a point has hit it.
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

# These limits are tuned. They keep a search that fails to about two seconds.
_MOST_CELLS, _MOST_SIDES = 100_000, 600_000
_MOST_CUTTINGS = 1200  # rounds, summed over the integrands
_MOST_WORK = 200_000_000  # operations on one entry of an array

# An integrand is found once its bound is within this factor of its integral. The factor doubles with each axis, since
# in many dimensions even a broad function varies much across a cell. It also grows with the cells spent.
_TIGHT, _LOOSEST, _CELLS_PER_FACTOR = 1.5, 500, 50
_TRIAL_POINTS = 1024  # from which that factor is estimated
_ROUNDS_PER_TRIAL = 5
_FEWEST_CUT, _SHARE_CUT = 32, 1 / 30  # of the cells, in one round
_FAR_BELOW, _ALWAYS_CUT = 40, 100  # in the logarithm of a bound
_AXES_TRIED = 8
_DEPTH_PENALTY = 0.05  # on the logarithm of a bound, for each earlier cut along the axis, so that cells stay short
_THINNEST = 1e-13  # side that is cut, relative to its ends

# At a pole the enclosure is infinite. So many such cells are cut, and a bound is guessed for them from one value.
_MOST_UNBOUNDED, _ROUNDS_AT_POLES, _GUESS_FACTOR = 200, 60, 30.0
_HUGE = 1e4  # the logarithm of a bound beyond which all count as infinite when cuts are compared

_STRATA = 4096  # the cells that the integrands have between them at least, so that random points are evenly spread
_MOST_EVEN_ROUNDS = 24


@dataclass(frozen=True)
class Integrand:
    """|function − centre|^power × density, where both formulas are in the inputs x1, x2…"""

    density: sp.Expr
    function: sp.Expr = sp.S.One
    centre: float = 0.0
    power: int = 1

    @cached_property
    def symbols(self) -> set[sp.Symbol]:
        return self.function.free_symbols | self.density.free_symbols

    @cached_property
    def cost(self) -> int:
        return cost(self.function) + cost(self.density)

    def log_bound(self, ranges: Ranges) -> np.ndarray:
        """The logarithm of an upper bound on each box."""
        with np.errstate(all="ignore"):
            if self.centre:
                low, high = ranges.of(self.function)
                departure = np.log(np.maximum(high - self.centre, self.centre - low))
            else:
                departure = ranges.of_log_size(self.function)[1]
            density = ranges.of_log_size(self.density)[1]
            vanishes = (departure == -np.inf) | (density == -np.inf)
            return np.where(vanishes, -np.inf, self.power * departure + density)


def integrand_values(integrands: Sequence[Integrand], points: np.ndarray) -> np.ndarray:
    """A row for each integrand. A value that is not finite counts as 0, and is left for the solver to report."""
    names = _names(points.shape[-1])
    known = dict(zip(names, points.T, strict=True))
    rows = np.empty((len(integrands), len(points)))
    with np.errstate(all="ignore"):
        for row, integrand in zip(rows, integrands, strict=True):
            departure = abs(walk(integrand.function, known, in_balls=False) - integrand.centre)
            row[:] = departure**integrand.power * abs(walk(integrand.density, known, in_balls=False))
            overflowed = ~np.isfinite(row)
            if overflowed.any():
                row[overflowed] = np.exp(integrand.log_bound(ranges_on(np.array([points[overflowed]] * 2))))
    return np.where(np.isfinite(rows), rows, 0.0)


def ranges_on(boxes: np.ndarray) -> Ranges:
    """The ranges of formulas in x1, x2… on boxes of the inputs."""
    names = _names(boxes.shape[-1])
    return Ranges({name: (boxes[0, ..., axis], boxes[1, ..., axis]) for axis, name in enumerate(names)})


@cache
def _names(dim: int) -> list[sp.Symbol]:
    return [x for x, _ in Space(dim).pairs]


@dataclass(frozen=True, eq=False)
class Partition:
    """Cells of a chart, in an order that keeps neighbours together.

    `boxes` has the shape (2, cells, axes), and `depths` counts the cuts of each cell along each axis. `bounds` has a
    row for each cell and a column for each integrand, with the logarithm of a bound on the integral over that cell.
    Where `is_guessed`, the enclosure was infinite.
    """

    chart: Chart
    integrands: Sequence[Integrand]
    boxes: np.ndarray
    depths: np.ndarray
    bounds: np.ndarray
    is_guessed: np.ndarray
    work: int = 0

    @staticmethod
    def of(chart: Chart, integrands: Sequence[Integrand], start: Partition | None = None) -> Partition:
        """Cells on which every integrand is found, as far as the limits on the work allow."""
        boxes = start.boxes if start else chart.whole[:, None]
        depths = start.depths if start else np.zeros((1, chart.dim), dtype=np.int16)
        cells = Partition(chart, integrands, boxes, depths, *_bounds(chart, integrands, boxes))
        return cells._searched()._evened()

    def __len__(self) -> int:
        return len(self.bounds)

    @cached_property
    def volumes(self) -> np.ndarray:
        return np.exp(_log_volumes(self.boxes).clip(max=700))

    def shares(self, index: int) -> np.ndarray:
        """The part of an integrand's bound that each cell holds. All are 0 if it vanishes everywhere."""
        bounds = self.bounds[:, index]
        if bounds.max() == -np.inf:
            return np.zeros(len(self))
        sizes = np.exp(bounds - bounds.max())
        return sizes / sizes.sum()

    def places(self, cells: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        """A place of the chart in each of these cells, from a row of uniform random numbers for each."""
        low, high = self.boxes[:, cells]
        return low + (high - low) * uniform

    def _searched(self) -> Partition:
        cells = self
        hidden = list(range(len(self.integrands)))
        cuttings = 0
        for turn in range(_MOST_CUTTINGS):
            if turn % _ROUNDS_PER_TRIAL == 0:
                hidden = [index for index in hidden if cells._is_hidden(index, turn)]
            if not hidden or cuttings > _MOST_CUTTINGS or cells._is_exhausted:
                break
            size_before = len(cells)
            for index in hidden:
                cells = cells._cut(cells._most_doubtful(index, turn), index, cells._axes_of(index))
            if len(cells) == size_before:
                break
            cuttings += len(hidden)
        return cells

    def _evened(self) -> Partition:
        """With every cell cut that holds a large share of some integrand."""
        cells = self
        largest_share = 2 * len(self.integrands) / _STRATA
        for index in range(len(self.integrands)):
            for _ in range(_MOST_EVEN_ROUNDS):
                large = np.flatnonzero(cells.shares(index) > largest_share)
                if not len(large) or cells._is_exhausted:
                    break
                cells = cells._cut(large, index, list(range(self.chart.dim)))
        return cells

    @property
    def _is_exhausted(self) -> bool:
        return len(self) > min(_MOST_CELLS, _MOST_SIDES / self.chart.dim) or self.work > _MOST_WORK

    def _axes_of(self, index: int) -> list[int]:
        symbols = self.integrands[index].symbols
        return self.chart.axes([axis for axis, name in enumerate(_names(self.chart.dim)) if name in symbols])

    def _poles(self, index: int, turn: int) -> np.ndarray:
        """The cells with an infinite enclosure, while they are few enough to be worth cutting."""
        unbounded = np.flatnonzero(self.is_guessed[:, index])
        is_worthwhile = len(unbounded) <= _MOST_UNBOUNDED and turn < _ROUNDS_AT_POLES
        return unbounded if is_worthwhile else unbounded[:0]

    def _is_hidden(self, index: int, turn: int) -> bool:
        """Whether random points, drawn in proportion to the bounds, find only a small part of them."""
        if len(self._poles(index, turn)):
            return True
        shares = self.shares(index)
        if not shares.any() or not self.integrands[index].symbols:
            return False
        random = np.random.default_rng(turn)
        cells = systematic_sample(shares, _TRIAL_POINTS, random)
        points = self.chart(self.places(cells, random.random((_TRIAL_POINTS, self.chart.dim))))
        (values,) = integrand_values([self.integrands[index]], points)
        with np.errstate(divide="ignore"):
            log_ratios = np.log(values) + _log_volumes(self.boxes[:, cells]) - self.bounds[cells, index]
        found = np.exp(log_ratios.clip(max=0)).mean()
        allowed = min(_TIGHT * 2.0 ** len(self._axes_of(index)), _LOOSEST) + len(self) / _CELLS_PER_FACTOR
        return bool(found * allowed < 1)

    def _most_doubtful(self, index: int, turn: int) -> np.ndarray:
        """The cells with the largest bounds."""
        bounds = self.bounds[:, index]
        count = min(len(self), _FEWEST_CUT + int(_SHARE_CUT * len(self)))
        least = min(np.partition(bounds, -count)[-count], bounds.max() - 1)
        # Far below the largest bound, a cell is left until that bound has come down, unless its own is absurd too.
        chosen = (bounds >= max(least, min(bounds.max() - _FAR_BELOW, _ALWAYS_CUT))) & (bounds > -np.inf)
        return np.union1d(np.flatnonzero(chosen), self._poles(index, turn))

    def _cut(self, cells: np.ndarray, index: int, axes: list[int]) -> Partition:
        """With each of these cells cut in two, along the axis where that lowers an integrand's bound most."""
        order = np.argsort(self.depths[cells][:, axes], axis=1, kind="stable")
        tried = np.array(axes)[order[:, :_AXES_TRIED]]
        options = self._halves(cells, tried)
        bounds = _log_bounds(self.chart, [self.integrands[index]], options)[..., 0]
        scores = np.logaddexp.reduce(np.fmin(bounds, _HUGE), axis=-1).clip(min=-_HUGE)
        scores += _DEPTH_PENALTY * self.depths[cells[:, None], tried]
        low, high = self.boxes[:, cells[:, None], tried]
        scores -= self.chart.urgency(low, high)
        scores[high - low <= _THINNEST * np.maximum(abs(low), abs(high))] = np.inf

        rows = np.flatnonzero(scores.min(axis=1) < np.inf)
        best = scores[rows].argmin(axis=1)
        cells = cells[rows]
        halves = options[:, rows, best].reshape(2, -1, self.chart.dim)

        # The two halves take the place of their cell.
        copies = np.ones(len(self), dtype=int)
        copies[cells] = 2
        new = np.flatnonzero(np.repeat(copies, copies) == 2)
        boxes = np.repeat(self.boxes, copies, axis=1)
        boxes[:, new] = halves
        depths = np.repeat(self.depths, copies, axis=0)
        depths[new, np.repeat(tried[rows, best], 2)] += 1
        all_bounds = np.repeat(self.bounds, copies, axis=0)
        is_guessed = np.repeat(self.is_guessed, copies, axis=0)
        all_bounds[new], is_guessed[new] = _bounds(self.chart, self.integrands, halves)

        work = self.work + bounds.size * (self.integrands[index].cost + self.chart.cost)
        work += len(new) * sum(integrand.cost for integrand in self.integrands)
        return replace(self, boxes=boxes, depths=depths, bounds=all_bounds, is_guessed=is_guessed, work=work)

    def _halves(self, cells: np.ndarray, axes: np.ndarray) -> np.ndarray:
        """Both halves of each cell along each axis in its row, with the shape (2, cells, axes tried, 2, axes)."""
        low, high = self.boxes[:, cells[:, None], axes]
        cuts = self.chart.cuts(low, high)
        halves = np.tile(self.boxes[:, cells, None, None], (1, 1, axes.shape[1], 2, 1))
        rows, columns = np.indices(axes.shape)
        halves[1, rows, columns, 0, axes] = cuts
        halves[0, rows, columns, 1, axes] = cuts
        return halves


def systematic_sample(shares: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Ascending indices, each as often as `count` times its share on average, with one from each equal stretch."""
    totals = shares.cumsum()
    positions = (np.arange(count) + random.random(count)) / count * totals[-1]
    return np.searchsorted(totals, positions).clip(max=len(shares) - 1)


def _log_volumes(boxes: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(boxes[1] - boxes[0]).sum(axis=-1)


def _log_bounds(chart: Chart, integrands: Sequence[Integrand], boxes: np.ndarray) -> np.ndarray:
    """The logarithms of bounds on the integrals over the boxes, with the integrands along a last axis."""
    ranges = ranges_on(chart.ranges(boxes))
    volumes = _log_volumes(boxes)
    with np.errstate(invalid="ignore"):
        return np.stack([integrand.log_bound(ranges) + volumes for integrand in integrands], axis=-1)


def _bounds(chart: Chart, integrands: Sequence[Integrand], boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `_log_bounds`, with a guess in place of each infinite one; and which ones are guessed."""
    bounds = _log_bounds(chart, integrands, boxes)
    is_guessed = ~(bounds < np.inf)
    rows = is_guessed.any(axis=1)
    if rows.any():
        values = integrand_values(integrands, chart(chart.cuts(*boxes[:, rows]))).T
        with np.errstate(divide="ignore"):
            guesses = np.log(_GUESS_FACTOR * values) + _log_volumes(boxes[:, rows])[:, None]
        bounds[rows] = np.where(is_guessed[rows], guesses, bounds[rows])
    return bounds, is_guessed

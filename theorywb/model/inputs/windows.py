"""Windows round the inputs, each with a probability that is bounded from below.

A *window* of an input x is a small set that holds x. The observations that fall in it bound the posterior variance at
x, and the local bounds on a learning curve are built from that. They need to know how likely a window is at least, and
how far apart its points are at most.

Windows come in `SIZES` sizes, from wide to narrow. A window is less likely where the density is low, so the support is
also split into `CLASSES` *classes*, from the most likely inputs to the least. Class j holds the inputs at which the
density is at least exp(−depth·j/CLASSES) times a typical value, and the last class holds all the rest. So the *depth*
says how far into the tails the classes reach. In the code, a *chance* is the logarithm of a bound on a probability.

For a density, the support is cut into *cells*: boxes on which interval arithmetic bounds the density from both sides.
The *spread* of an input is its interquartile range, and is the unit of length along its axis.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import count

import numpy as np
import sympy as sp
from flint import arb, ctx

from theorywb.algebra.switches import resolved, sign_at
from theorywb.formulas.enclosure import BITS, EVERYTHING, Interval, NotRealError, enclose
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import X
from theorywb.intervals.curves import pieces
from theorywb.intervals.survey import inner_point
from theorywb.model.densities.density import Density

# The classes, sizes and cells are tuned. Any choice gives a true bound, and a finer one gives a tighter bound slowly.
CLASSES = 128
SCALES = 2.0 ** -np.append(np.arange(0, 12, 0.5), np.arange(12, 52))  # each size over the widest
SIZES = len(SCALES)  # the narrowest is as small as the spacing of doubles
_WIDEST_SIDE = 4  # the side of the widest window, in spreads
_MOST_CELLS = 700
_WIDEST_ROUND_A_CELL = 64  # a window round a whole cell is tried only if it is at most this many times as wide
_NEARLY_CONSTANT = 0.7  # about log 2: a cell across which the logarithm of the density varies by less is not halved

# Beside a pole the bound on the density is infinite, and those cells would always be halved first. So for their
# ranking the density's logarithm is capped at this much above the typical one.
_MOST_LOG_EXCESS = 5

# A cell is cut at a geometric mean if its far end exceeds this many times its near end plus a spread.
_LONG_CELL = 64

FARTHEST_INPUT = 1e300  # a density is taken as 0 beyond this
_ROUNDING = 1e-6  # the allowance for rounding in the logarithm of every mass and probability
_POSITION_ULPS = 8  # the allowance, in spacings of doubles, for a length that is a difference of two positions

# A Python function is bounded on a cell by its sampled values, widened by these factors. That proves nothing.
_BELOW_SAMPLES = 0.9
_ABOVE_SAMPLES = 1.1

# The class of a point that is not known to lie in the support. It is beyond every class that has windows.
NO_CLASS = CLASSES
_NORM_ULPS = 4  # the allowance, in spacings of doubles, for the norm of a point on a sphere

Box = tuple[Interval, ...]  # an interval for each coordinate
Enclosure = Callable[[Box], Interval]  # gives bounds on the density over a box
Classifier = Callable[[np.ndarray], np.ndarray]  # gives the class of each row of an array of points


@dataclass(frozen=True, eq=False)
class Windows:
    """Windows are the table of lower bounds on the probability of a window, by the class of its input and its size.

    Attributes
    ----------
    chances : array of shape (classes, SIZES)
        Every input of class j or lower lies in a window of size i whose probability is at least exp(chances[j, i]).
    beyond : array of shape (classes,)
        An upper bound on the probability that an input has class j or higher.
    boxes : array of shape (classes, dim, 2)
        The ends of a box that holds the inputs of class j or lower.
    sides : array of shape (SIZES, dim)
        The most by which two points of a window differ in each coordinate.
    reach : array of shape (SIZES,)
        The largest distance between two points of a window, or on the sphere from its input.
    classes_of : callable
        Gives the class of each row of an array of points. Use it through `classes_at`.
    is_proved : bool
        False if the density was sampled or normalised by quadrature, and not enclosed.
    on_sphere : bool
        Whether all the points are known to have the norm 1.
    """

    chances: np.ndarray
    beyond: np.ndarray
    boxes: np.ndarray
    sides: np.ndarray
    reach: np.ndarray
    classes_of: Classifier
    is_proved: bool = True
    on_sphere: bool = False

    @staticmethod
    def alike(chances: np.ndarray, reach: np.ndarray, dim: int, radius: float) -> Windows:
        """Return the windows of inputs within a `radius` of 0 that are all of one class, given a row of `chances`."""
        box = np.tile([-radius, radius], (1, dim, 1))
        sides = np.outer(reach, np.ones(dim))
        classes_of = partial(_classes_in_ball, radius)
        return Windows(chances[None] - _ROUNDING, np.ones(1), box, sides, reach, classes_of)

    @staticmethod
    @lru_cache(maxsize=16)
    def of_density(density: Density, depth: float) -> Windows:
        """Return the windows of one input. The first cells are the pieces between the density's kinks."""
        spread = np.ptp(density.quantile(np.array([0.25, 0.75])))
        factor = density.factor.value  # which normalises the density's shape
        cells = []
        with ctx.workprec(BITS):
            for ends in density.support:
                for start, stop in pieces(density.cover.kinks, *ends):
                    box = (Interval.between(start, stop),)
                    cells.append((box, _enclosure_on_a_piece(density, factor, start, stop)))
            windows = _windows_of_cells(cells, np.array([spread]), depth)
        return replace(windows, is_proved=density.shape.expr is not None)

    @staticmethod
    def of_formula(
        density: sp.Expr, ranges: dict[sp.Symbol, tuple[sp.Expr, sp.Expr]], spreads: np.ndarray, depth: float
    ) -> Windows:
        """Return the windows of a normalised formula in several coordinates, which have these `ranges`."""
        with ctx.workprec(BITS):
            whole = tuple(Interval.between(*ends) for ends in ranges.values())
            return _windows_of_cells([(whole, partial(enclosed_on_box, density, list(ranges)))], spreads, depth)

    @staticmethod
    def product(factors: Sequence[Windows]) -> Windows:
        """Return the windows of independent inputs, which are products of theirs.

        Densities multiply, so the class of a point is the sum of its coordinates' classes, or at most the last.
        """
        beyond = factors[0].beyond
        chances = factors[0].chances
        for other in factors[1:]:
            masses = np.convolve(_class_masses(beyond), _class_masses(other.beyond))
            beyond = np.minimum(_tail_sums(masses)[:CLASSES] * (1 + _ROUNDING), 1)
            chances = _chances_of_product(chances, other)
        sides = np.hstack([factor.sides for factor in factors])
        boxes = np.concatenate([factor.boxes for factor in factors], axis=1)
        is_proved = all(factor.is_proved for factor in factors)
        classes_of = partial(_classes_in_product, factors)
        return Windows(chances, beyond, boxes, sides, np.linalg.norm(sides, axis=1), classes_of, is_proved)

    def classes_at(self, points: np.ndarray) -> np.ndarray:
        """Return the class of each of some points, or NO_CLASS for one outside the support."""
        rows = points.reshape(len(points), -1)
        classes = self.classes_of(rows)
        if self.on_sphere:
            classes[np.linalg.norm(rows, axis=1) < 1 - _NORM_ULPS * np.spacing(1.0)] = NO_CLASS
        return classes

    def mapped(self, shift: np.ndarray, matrix: np.ndarray) -> Windows:
        """Return the windows of the inputs shift + matrix·x. Only the lengths change, not the probabilities."""
        largest_coordinates = abs(self.boxes).max(axis=-1).clip(max=FARTHEST_INPUT / abs(matrix).sum())
        radii = largest_coordinates @ abs(matrix).T
        return replace(
            self,
            boxes=shift[:, None] + radii[..., None] * [-1, 1],
            sides=self.sides @ abs(matrix).T,
            reach=self.reach * np.linalg.norm(matrix, 2),
            classes_of=partial(_classes_before_map, self.classes_of, shift, matrix),
        )


def _class_masses(beyond: np.ndarray) -> np.ndarray:
    """Return the probability of each class, in the distribution that attains the bounds `beyond`."""
    return -np.diff(beyond, append=0)


def _tail_sums(masses: np.ndarray) -> np.ndarray:
    """Return the sum of each mass and all those after it."""
    return masses[::-1].cumsum()[::-1]


def _chances_of_product(chances: np.ndarray, other: Windows) -> np.ndarray:
    """Return the chances with one more independent input: the least over the ways in which two classes can add up."""
    combined = np.full((CLASSES, SIZES), np.inf)
    for j in np.flatnonzero(_class_masses(other.beyond)):
        combined[j:] = np.minimum(combined[j:], other.chances[j] + chances[: CLASSES - j])
    combined[-1] = other.chances[-1] + chances[-1]  # the last class holds every pair
    return combined


# The classes of given points


def _classes_in_ball(radius: float, points: np.ndarray) -> np.ndarray:
    """Return the one class of a ball round 0 for each point that it holds."""
    return np.where(np.linalg.norm(points, axis=1) <= radius + _NORM_ULPS * np.spacing(radius), 0, NO_CLASS)


def _classes_in_cells(boxes: np.ndarray, classes: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return for each point the best of the `classes` of those cells, with these `boxes`, that hold it."""
    best = np.full(len(points), NO_CLASS)
    for box, own_class in zip(boxes, classes, strict=True):
        is_inside = ((box[:, 0] <= points) & (points <= box[:, 1])).all(axis=1)
        best[is_inside] = np.minimum(best[is_inside], own_class)
    return best


def _classes_in_product(factors: Sequence[Windows], points: np.ndarray) -> np.ndarray:
    """Return the classes of points with independent coordinates, one for each of the `factors`.

    The chances of a product count only those classes of a factor that have a probability. So each coordinate first
    moves on to the next of those.
    """
    by_coordinate = []
    for factor, coordinate in zip(factors, points.T, strict=True):
        counted = np.append(np.flatnonzero(_class_masses(factor.beyond)), NO_CLASS)
        by_coordinate.append(counted[counted.searchsorted(factor.classes_of(coordinate[:, None]))])
    is_outside = np.max(by_coordinate, axis=0) == NO_CLASS
    return np.where(is_outside, NO_CLASS, np.minimum(np.sum(by_coordinate, axis=0), CLASSES - 1))


def _classes_before_map(
    classes_of: Classifier, shift: np.ndarray, matrix: np.ndarray, points: np.ndarray
) -> np.ndarray:
    """Return the class of the x for which shift + matrix·x is each point."""
    return classes_of(np.linalg.solve(matrix, (points - shift).T).T)


# Bounds on a density


def _enclosure_on_a_piece(density: Density, factor: float, start: sp.Expr, stop: sp.Expr) -> Enclosure:
    """Return the function that bounds a density on parts of a piece between two kinks.

    A formula is first reduced to the branch that holds on the piece, so that a jump at its end does not loosen that.
    """
    inside = {X: balls(inner_point(start, stop))}
    if density.shape.expr is None:
        return partial(_sampled, density)
    branch = resolved(density.shape.expr, partial(sign_at, inside))
    return partial(enclosed_on_box, branch * factor, [X])


def enclosed_on_box(density: sp.Expr, coordinates: Sequence[sp.Symbol], box: Box) -> Interval:
    """Return proved bounds on a formula over a box. They are infinite if it cannot be shown to be real there."""
    try:
        return enclose(density, dict(zip(coordinates, box, strict=True)))
    except NotRealError:
        return EVERYTHING


def _sampled(density: Density, box: Box) -> Interval:
    """Return a guess at bounds on a Python function over a box, from its values at some points.

    Nine are evenly spaced. The others are the middles of the density's quadrature panels, which crowd where it changes.
    """
    low, high = map(float, box[0])
    evenly_spaced = low + (high - low) * np.linspace(1e-9, 1 - 1e-9, 9)
    middles = density.cover.mesh.points(np.array([0.5])).ravel()
    x = np.append(evenly_spaced, middles[(low < middles) & (middles < high)])
    values = np.nan_to_num(density(x))
    return Interval(arb(values.min() * _BELOW_SAMPLES), arb(values.max() * _ABOVE_SAMPLES))


def _log_typical_density(spreads: np.ndarray) -> float:
    """Return the sum over the axes of log(1/(4·spread)), which is half the mean density between the quartiles."""
    return float(-np.log(4 * spreads).sum())


def log_of_bound(bound: arb) -> float:
    """Return the logarithm of a bound on the density as a double. It is −∞ unless the bound is surely positive."""
    if not bound > 0:
        return -np.inf
    if not bound.is_finite():
        return np.inf
    return max(float(bound.log().mid()), -FARTHEST_INPUT)


# Cells


@dataclass(frozen=True, eq=False)
class _DensityCell:
    """A _DensityCell is a `box` on which the density's logarithm lies between `log_least` and `log_most`.

    The `enclosure` gave those bounds, and is kept for the cell's halves.
    """

    box: Box
    enclosure: Enclosure
    log_least: float
    log_most: float

    @staticmethod
    def enclosing(box: Box, enclosure: Enclosure) -> _DensityCell:
        least, most = enclosure(box)
        return _DensityCell(box, enclosure, log_of_bound(least), log_of_bound(most))

    @property
    def widths(self) -> np.ndarray:
        """The lengths of the sides, kept above 0 so that they have logarithms."""
        return np.array([float(high - low) for low, high in self.box]).clip(min=1e-320)

    @property
    def log_volume(self) -> float:
        return np.log(self.widths).sum()

    @property
    def log_mass(self) -> float:
        """The logarithm of an upper bound on the cell's probability."""
        return self.log_most + self.log_volume

    def class_at(self, spreads: np.ndarray, depth: float) -> int:
        """Return the class of the cell's inputs, from the least density that they may have."""
        shortfall = _log_typical_density(spreads) - self.log_least
        return int(np.clip(np.ceil(shortfall / depth * CLASSES), 0, CLASSES - 1))

    def is_final(self, spreads: np.ndarray, depth: float) -> bool:
        """Say whether halving would gain nothing: the density is nearly constant or high, or the mass is negligible.

        A variation of depth/CLASSES in the logarithm is the width of one class, so a smaller one is not worth
        resolving.
        """
        log_variation = min(self.log_most, _log_typical_density(spreads)) - self.log_least
        return log_variation < max(_NEARLY_CONSTANT, depth / CLASSES) or self.log_mass < -depth

    def halves(self, spreads: np.ndarray) -> list[_DensityCell]:
        """Return the two parts of the cell, cut across the side that is longest in units of the spreads."""
        axis = int(np.argmax(self.widths / spreads))
        low, high = self.box[axis]
        cut = place_to_cut(low, high, arb(spreads[axis])).mid()
        boxes = [(*self.box[:axis], side, *self.box[axis + 1 :]) for side in (Interval(low, cut), Interval(cut, high))]
        return [_DensityCell.enclosing(box, self.enclosure) for box in boxes]


def place_to_cut(low: arb, high: arb, spread: arb) -> arb:
    """Return the middle of an interval. If it spans many orders of magnitude, return 0 or the middle of those."""
    near, far = sorted([abs(low), abs(high)])
    if not far > _LONG_CELL * (near + spread):
        return (low + high) / 2
    if low < 0 < high:
        return arb(0)
    return ((near + spread) * far).sqrt() * (low + high).sgn()


def _refined_cells(first: Iterable[tuple[Box, Enclosure]], spreads: np.ndarray, depth: float) -> list[_DensityCell]:
    """Return the cells after halving them, the heaviest first, until all are final or there are _MOST_CELLS.

    Those on which the density is 0 are left out.
    """
    limit = arb(FARTHEST_INPUT)
    new_cells = []
    for box, enclosure in first:
        finite_box = tuple(side.within(-limit, limit) for side in box)
        new_cells.append(_DensityCell.enclosing(finite_box, enclosure))

    final: list[_DensityCell] = []
    pending: list[tuple[float, int, _DensityCell]] = []  # a heap, in which the serial number breaks ties
    serial = count()
    while True:
        for cell in new_cells:
            if not cell.log_most > -np.inf:
                continue
            if cell.is_final(spreads, depth):
                final.append(cell)
            else:
                log_weight = min(cell.log_most, _log_typical_density(spreads) + _MOST_LOG_EXCESS) + cell.log_volume
                heapq.heappush(pending, (-log_weight, next(serial), cell))
        if not pending or len(final) + len(pending) >= _MOST_CELLS:
            return final + [cell for _, _, cell in pending]
        _, _, heaviest = heapq.heappop(pending)
        new_cells = heaviest.halves(spreads)


def _windows_of_cells(first: Iterable[tuple[Box, Enclosure]], spreads: np.ndarray, depth: float) -> Windows:
    """Return the windows of a density, from boxes that cover its support, each with a function that bounds it there."""
    cells = _refined_cells(first, spreads, depth)
    sides = np.outer(SCALES, _WIDEST_SIDE * spreads)

    # For each class: the worst chances among its cells, a bound on their mass, and the corners of a box round them.
    chances = np.full((CLASSES, SIZES), np.inf)
    masses = np.zeros(CLASSES)
    lows = np.full((CLASSES, len(spreads)), np.inf)
    highs = np.full((CLASSES, len(spreads)), -np.inf)
    classes = np.array([cell.class_at(spreads, depth) for cell in cells])
    cell_boxes = np.array([cell.box for cell in cells], dtype=float)
    for cell, j, box, cell_chances in zip(cells, classes, cell_boxes, _chances_of_cells(cells, sides), strict=True):
        low, high = box.T
        chances[j] = np.minimum(chances[j], cell_chances)
        masses[j] += np.exp(np.clip(cell.log_mass + _ROUNDING, -700, 0))  # rounded up where it would underflow
        lows[j] = np.minimum(lows[j], low)
        highs[j] = np.maximum(highs[j], high)

    # The chances and the box of a class also have to hold for all the classes before it. Until the first class that has
    # a cell, they are a statement about no input, and the clipping makes the chances finite.
    chances = np.minimum.accumulate(chances).clip(-FARTHEST_INPUT, 0) - _ROUNDING
    boxes = np.stack([np.minimum.accumulate(lows), np.maximum.accumulate(highs)], axis=-1)
    beyond = np.minimum(_tail_sums(masses), 1)
    first_class = np.argmax(masses > 0)
    beyond[: first_class + 1] = 1  # every input has at least the first class that occurs
    classes_of = partial(_classes_in_cells, cell_boxes, classes)
    return Windows(chances, beyond, boxes, sides, np.linalg.norm(sides, axis=1), classes_of)


def _chances_of_cells(cells: Sequence[_DensityCell], sides: np.ndarray) -> np.ndarray:
    """Return, for each cell and each size, the logarithm of a lower bound on the probability of its inputs' windows.

    It is the better of two windows. One lies inside the cell. The other holds the whole cell and extends from it
    towards the peak, and so gathers mass from the cells that it overlaps.
    """
    log_least = np.array([cell.log_least for cell in cells])
    widths = np.array([cell.widths for cell in cells])
    chances = log_least[:, None] + np.log(np.minimum(sides, widths[:, None])).sum(axis=-1)

    low, high = np.moveaxis(np.array([cell.box for cell in cells], dtype=float), -1, 0)
    is_below_peak = high <= high[log_least.argmax()]
    rounding = _POSITION_ULPS * np.spacing(np.maximum(abs(low), abs(high)))
    least_densities = np.exp(log_least.clip(max=300))  # rounded down where a sum of them could overflow
    for i, side in enumerate(sides):
        fits = (side >= widths + rounding).all(axis=1)
        is_comparable = (side <= _WIDEST_ROUND_A_CELL * widths).any(axis=1)
        surrounded = np.flatnonzero(fits & is_comparable)
        start = np.where(is_below_peak[surrounded], low[surrounded], high[surrounded] - side)[:, None]
        overlaps = (np.minimum(start + side, high) - np.maximum(start, low) - rounding).clip(min=0).prod(axis=-1)
        with np.errstate(divide="ignore"):
            chances[surrounded, i] = np.maximum(chances[surrounded, i], np.log(overlaps @ least_densities))

    # A narrower window also serves as a wider one.
    return np.maximum.accumulate(chances[:, ::-1], axis=1)[:, ::-1]

"""Windows round the inputs, each with a probability that is bounded from below.

The support is split into classes by the density, from the most likely inputs to the least. Windows come in `SIZES`
sizes, from wide to narrow.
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

CLASSES = 128
SCALES = 2.0 ** -np.append(np.arange(0, 12, 0.5), np.arange(12, 52))  # of the windows
SIZES = len(SCALES)

_MOST_CELLS = 700
_WIDEST = 64  # window round a whole cell, in widths of the cell
_FARTHEST = 1e300  # a density is taken as 0 beyond
_ROUNDING = 1e-6  # allowed for in the logarithm of every mass and probability

Box = tuple[Interval, ...]


@dataclass(frozen=True, eq=False)
class Windows:
    """Every input of class j or lower lies in a window of size i whose probability is at least exp(`chances[j, i]`).

    `beyond[j]` bounds the probability of class j or higher, and the inputs up to class j lie in `boxes[j]`, of shape
    (dim, 2). Two points of a window differ by at most `sides[i]` in each coordinate, and by
    `reach[i]` in distance. Unless `is_proved`, the density was sampled and not enclosed.
    """

    chances: np.ndarray
    beyond: np.ndarray
    boxes: np.ndarray
    sides: np.ndarray
    reach: np.ndarray
    is_proved: bool = True
    on_sphere: bool = False

    @staticmethod
    def alike(chances: np.ndarray, reach: np.ndarray, dim: int, radius: float) -> Windows:
        """For inputs within a radius of 0, which all have the same windows."""
        box = np.tile([-radius, radius], (1, dim, 1))
        return Windows(chances[None] - _ROUNDING, np.ones(1), box, np.outer(reach, np.ones(dim)), reach)

    @staticmethod
    @lru_cache(maxsize=16)
    def of_density(density: Density, depth: float) -> Windows:
        """The last class holds the inputs at which the density is below about exp(−depth) of a typical value."""
        spread, cells = np.ptp(density.quantile(np.array([0.25, 0.75]))), []
        scale, shape = density.factor.value, density.shape.expr
        with ctx.workprec(BITS):
            for start, stop in (piece for ends in density.support for piece in pieces(density.cover.kinks, *ends)):
                inside = {X: balls(inner_point(start, stop))}
                branch = shape and resolved(shape, partial(sign_at, inside))
                values = partial(_sampled, density) if shape is None else partial(_enclosed, branch * scale, [X])
                cells.append(((Interval.between(start, stop),), values))
            return replace(Windows.of_cells(cells, np.array([spread]), depth), is_proved=shape is not None)

    @staticmethod
    def of_formula(density: sp.Expr, box: dict[sp.Symbol, tuple], spreads: np.ndarray, depth: float) -> Windows:
        with ctx.workprec(BITS):
            whole = tuple(Interval.between(*ends) for ends in box.values())
            return Windows.of_cells([(whole, partial(_enclosed, density, list(box)))], spreads, depth)

    @staticmethod
    def of_cells(cells: Iterable[tuple[Box, Callable[[Box], Interval]]], spreads: np.ndarray, depth: float) -> Windows:
        """From boxes, each with a function that encloses the density."""
        found = _refined(cells, spreads, depth)
        sides = np.outer(SCALES, 4 * spreads)
        chances, masses = np.full((CLASSES, SIZES), np.inf), np.zeros(CLASSES)
        boxes = np.tile([np.inf, -np.inf], (CLASSES, len(spreads), 1))
        for cell, own in zip(found, _chances(found, sides), strict=True):
            j, ends = cell.class_at(spreads, depth), np.array(cell.box, dtype=float)
            chances[j] = np.minimum(chances[j], own)
            masses[j] += np.exp(np.clip(cell.mass + _ROUNDING, -700, 0))
            boxes[j] = np.stack([np.minimum(boxes[j, :, 0], ends[:, 0]), np.maximum(boxes[j, :, 1], ends[:, 1])], 1)
        boxes = np.stack([np.minimum.accumulate(boxes[..., 0]), np.maximum.accumulate(boxes[..., 1])], axis=-1)
        beyond = np.minimum(masses[::-1].cumsum()[::-1], 1)
        beyond[: np.argmax(masses > 0) + 1] = 1
        chances = np.minimum.accumulate(chances).clip(-_FARTHEST, 0) - _ROUNDING
        return Windows(chances, beyond, boxes, sides, np.linalg.norm(sides, axis=1))

    @staticmethod
    def product(factors: Sequence[Windows]) -> Windows:
        """For independent inputs. Their classes add, up to the last."""
        beyond, chances = factors[0].beyond, factors[0].chances
        for other in factors[1:]:
            masses = np.convolve(-np.diff(beyond, append=0), -np.diff(other.beyond, append=0))
            beyond = np.minimum(masses[::-1].cumsum()[::-1][:CLASSES] * (1 + _ROUNDING), 1)
            sums = np.full((CLASSES, SIZES), np.inf)
            for j in np.flatnonzero(np.diff(other.beyond, append=0)):
                sums[j:] = np.minimum(sums[j:], other.chances[j] + chances[: CLASSES - j])
            sums[-1] = other.chances[-1] + chances[-1]
            chances = sums
        sides, boxes = np.hstack([f.sides for f in factors]), np.concatenate([f.boxes for f in factors], axis=1)
        is_proved = all(factor.is_proved for factor in factors)
        return Windows(chances, beyond, boxes, sides, np.linalg.norm(sides, axis=1), is_proved)

    def mapped(self, shift: np.ndarray, matrix: np.ndarray) -> Windows:
        """For the inputs shift + matrix·x."""
        radii = abs(self.boxes).max(axis=-1).clip(max=_FARTHEST / abs(matrix).sum()) @ abs(matrix).T
        boxes = shift[:, None] + radii[..., None] * [-1, 1]
        return replace(
            self, boxes=boxes, sides=self.sides @ abs(matrix).T, reach=self.reach * np.linalg.norm(matrix, 2)
        )


@dataclass(frozen=True, eq=False)
class _Cell:
    """`least` is the logarithm of a lower bound on the density, and `most` that of an upper bound."""

    box: Box
    values: Callable[[Box], Interval]
    least: float
    most: float

    @staticmethod
    def of(box: Box, values: Callable[[Box], Interval]) -> _Cell:
        return _Cell(box, values, *map(_log, values(box)))

    @property
    def widths(self) -> np.ndarray:
        return np.array([float(high - low) for low, high in self.box]).clip(min=1e-320)

    @property
    def mass(self) -> float:
        """The logarithm of an upper bound."""
        return self.most + np.log(self.widths).sum()

    def class_at(self, spreads: np.ndarray, depth: float) -> int:
        return int(np.clip(np.ceil((_typical(spreads) - self.least) / depth * CLASSES), 0, CLASSES - 1))

    def is_final(self, spreads: np.ndarray, depth: float) -> bool:
        """Whether the density is nearly constant or at least typical on it, or its mass is of no account."""
        return min(self.most, _typical(spreads)) - self.least < max(0.7, depth / CLASSES) or self.mass < -depth

    def halves(self, spreads: np.ndarray) -> list[_Cell]:
        """A cell that spans many orders of magnitude is cut at their middle."""
        axis = int(np.argmax(self.widths / spreads))
        (low, high), scale = self.box[axis], arb(spreads[axis])
        near, far = sorted([abs(low), abs(high)])
        middle = (low + high) / 2
        if far > 64 * (near + scale):
            middle = arb(0) if low < 0 < high else ((near + scale) * far).sqrt() * (low + high).sgn()
        parts = Interval(low, middle.mid()), Interval(middle.mid(), high)
        return [_Cell.of((*self.box[:axis], part, *self.box[axis + 1 :]), self.values) for part in parts]


def _refined(cells: Iterable[tuple[Box, Callable[[Box], Interval]]], spreads: np.ndarray, depth: float) -> list[_Cell]:
    """Cells are halved, the heaviest first. Those on which the density is 0 are left out."""
    limit, order = arb(_FARTHEST), count()
    final: list[_Cell] = []
    pending: list[tuple[float, int, _Cell]] = []
    new = [_Cell.of(tuple(side.within(-limit, limit) for side in box), values) for box, values in cells]
    while True:
        for cell in (cell for cell in new if cell.most > -np.inf):
            if cell.is_final(spreads, depth):
                final.append(cell)
            else:
                weight = min(cell.most, _typical(spreads) + 5) + np.log(cell.widths).sum()
                heapq.heappush(pending, (-weight, next(order), cell))
        if not pending or len(final) + len(pending) >= _MOST_CELLS:
            return final + [cell for *_, cell in pending]
        new = heapq.heappop(pending)[2].halves(spreads)


def _chances(cells: Sequence[_Cell], sides: np.ndarray) -> np.ndarray:
    """For each cell and size, that of a window inside the cell, or of one that holds it and points to the mode."""
    least, widths = np.array([cell.least for cell in cells]), np.array([cell.widths for cell in cells])
    low, high = np.moveaxis(np.array([cell.box for cell in cells], dtype=float), -1, 0)
    found = least[:, None] + np.log(np.minimum(sides, widths[:, None])).sum(axis=-1)
    rises, ulps = high <= high[least.argmax()], 8 * np.spacing(np.maximum(abs(low), abs(high)))
    for i, side in enumerate(sides):
        held = np.flatnonzero((side >= widths + ulps).all(axis=1) & (side <= _WIDEST * widths).any(axis=1))
        start = np.where(rises[held], low[held], high[held] - side)[:, None]
        overlaps = (np.minimum(start + side, high) - np.maximum(start, low) - ulps).clip(min=0).prod(axis=-1)
        with np.errstate(divide="ignore"):
            found[held, i] = np.maximum(found[held, i], np.log(overlaps @ np.exp(least.clip(max=300))))
    return np.maximum.accumulate(found[:, ::-1], axis=1)[:, ::-1]


def _typical(spreads: np.ndarray) -> float:
    """The logarithm of half the mean density between the quartiles."""
    return float(-np.log(4 * spreads).sum())


def _log(value: arb) -> float:
    return -np.inf if not value > 0 else max(float(value.log().mid()), -1e300) if value.is_finite() else np.inf


def _enclosed(density: sp.Expr, coordinates: Sequence[sp.Symbol], box: Box) -> Interval:
    try:
        return enclose(density, dict(zip(coordinates, box, strict=True)))
    except NotRealError:
        return EVERYTHING


def _sampled(density: Density, box: Box) -> Interval:
    low, high = map(float, box[0])
    nodes = density.cover.mesh.points(np.array([0.5])).ravel()
    x = np.append(low + (high - low) * np.linspace(1e-9, 1 - 1e-9, 9), nodes[(low < nodes) & (nodes < high)])
    values = np.nan_to_num(density(x))
    return Interval(arb(values.min() * 0.9), arb(values.max() * 1.1))

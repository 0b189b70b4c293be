"""Where the rule of each axis is cut: at the breaks and the narrow peaks that a survey finds in the formulas.

A Gauss rule converges quickly only where its integrand is smooth and has no narrow part. A feature at a fixed value of
one coordinate can be cut at, and is found by a survey of the kernel in that coordinate. A feature of a function of
several coordinates, such as a disc or a slanting step, is looked for on slices, which are lines along the axis with the
other coordinates fixed. A round feature is cut at on the slice through its centre. An oblique one cannot be cut at, so
it is recorded, and widens the errors.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
import sympy as sp

from theorywb.formulas.enclosure import slope
from theorywb.formulas.symbols import DISTANCE, DOT, X_NORM, Y_NORM, subexpressions
from theorywb.intervals.survey import Peak, survey
from theorywb.intervals.zeros import zeros
from theorywb.model.inputs.features import symbols_of
from theorywb.model.kernels.kernel import Kernel
from theorywb.spectra.multivariate.axis import NARROW, DensityAxis

# The quantiles at which the other coordinates are fixed. The outer slices meet a feature that only clips a corner. The
# inner one is off the middle, where a symmetric formula might hide a feature.
_OUTER_SLICES = (1e-3, 1 - 1e-3)
_INNER_SLICE = 0.4137
_MOST_CENTRES = 8  # of round features that get a slice, which limits the work
_STRIP = 4  # a peak's integral is taken to be at most its height times this many widths
_SLIVER = 1 / 200  # a stretch below this share of the span may hold no node; it is tuned


@dataclass(frozen=True)
class Cuts:
    """Cuts are the `places` at which each axis is cut. `breaks` has the kernel's breaks on each, the ends included.

    A step or a ridge that is oblique to the axes cannot be cut at; the rule then `is_crossed`. The nodes may all miss
    a narrow one, which holds at most about the part `unseen` of the trace.
    """

    places: tuple[frozenset[sp.Expr], ...]
    breaks: tuple[frozenset[sp.Expr], ...]
    is_crossed: bool = False
    unseen: float = 0.0


def find_cuts(kernel: Kernel, axis: DensityAxis) -> Cuts:
    """Return the cuts that the density and the kernel need. All coordinates have the density of one `axis`.

    A kernel that is a Python function has no formula, so it adds none.
    """
    dim = kernel.space.dim
    if kernel.expr is None:
        return Cuts((axis.cuts,) * dim, (frozenset(),) * dim)
    joint_parts = _joint_parts(kernel.expr, kernel)
    searches = [_AxisSearch(kernel, axis, x) for x, _ in kernel.space.pairs]
    for search, part in product(searches, joint_parts):
        search.add_joint_part(part)
    return Cuts(
        places=tuple(axis.cuts | axis.cuts_at(search.breaks, search.peaks) for search in searches),
        breaks=tuple(_breaks_with_ends(kernel.expr, x, axis) for x, _ in kernel.space.pairs),
        is_crossed=any(search.is_crossed for search in searches),
        unseen=max(search.unseen for search in searches),
    )


@dataclass(frozen=True)
class _Slice:
    """A _Slice fixes the `others` of the coordinates. It `is_central` if it passes through a round feature's centre."""

    others: dict[sp.Symbol, sp.Expr]
    is_central: bool


class _AxisSearch:
    """An _AxisSearch gathers the `breaks` and `peaks` at which to cut the coordinate x.

    `is_crossed` and `unseen` are as in Cuts, for the slices along this coordinate.
    """

    def __init__(self, kernel: Kernel, axis: DensityAxis, x: sp.Symbol) -> None:
        self._kernel = kernel
        self._axis = axis
        self._x = x
        self.breaks, self.peaks = _features(kernel.expr, x, axis)
        self.is_crossed = False
        self.unseen = 0.0

    def add_joint_part(self, part: sp.Expr) -> None:
        """Survey a function of several coordinates on each of its slices."""
        turns = _turning_points(part, self._x, self._axis)
        for line in self._slices(part):
            breaks, peaks = _features(part.xreplace(line.others), self._x, self._axis)
            new_breaks = breaks - self.breaks
            known_places = {*turns, *(peak.place for peak in self.peaks)}
            oblique = _oblique_strips(new_breaks - turns, peaks, known_places, self._axis)
            if not line.is_central:  # the breaks of a central slice become cuts, so they leave no slivers
                oblique += _slivers(new_breaks, self.breaks | turns, self._axis)
            if oblique or new_breaks - turns:
                self.is_crossed = True
            self.unseen = max(self.unseen, self._trace_in_strips(line, oblique))
            if line.is_central:
                self.breaks = self.breaks | breaks
                self.peaks = self.peaks | {peak for peak in peaks if peak.place in turns}

    def _slices(self, part: sp.Expr) -> Iterator[_Slice]:
        """Yield the slices through the centres of round features, then an inner one, and then the outermost."""
        others = [other for other, _ in self._kernel.space.pairs if other != self._x and part.has(other)]
        quantiles = self._axis.density.quantile([_INNER_SLICE, *_OUTER_SLICES])
        inner, *outer = (sp.Rational(f"{value:.15g}") for value in quantiles)
        centres = list(product(*(sorted(_turning_points(part, other, self._axis), key=float) for other in others)))
        for values in (*centres[:_MOST_CENTRES], (inner,) * len(others), *product(outer, repeat=len(others))):
            yield _Slice(dict(zip(others, values, strict=True)), is_central=values in centres)

    def _trace_in_strips(self, line: _Slice, strips: list[Peak]) -> float:
        """Return a rough upper estimate of the integral of K(x, x) f along a slice, over some narrow strips."""
        density = self._axis.density
        middle = density.quantile(_INNER_SLICE)
        total = 0.0
        for place, width in strips:
            along = np.clip(float(place) + width * np.linspace(-1, 1, 5), *self._axis.ends)
            columns = [
                along if x == self._x else float(line.others.get(x, middle)) for x, _ in self._kernel.space.pairs
            ]
            points = np.column_stack(np.broadcast_arrays(*columns))
            heights = np.nan_to_num(self._kernel(points, points) * density(along), posinf=0)
            total += _STRIP * width * heights.max()
        return total


def _breaks_with_ends(expr: sp.Expr, x: sp.Symbol, axis: DensityAxis) -> frozenset[sp.Expr]:
    """Return the breaks of a formula in one coordinate, also those at the ends of the axis, which may be poles."""
    return survey(expr, x, axis.lower, axis.upper).breaks if x in symbols_of(expr) else frozenset()


def _features(expr: sp.Expr, x: sp.Symbol, axis: DensityAxis) -> tuple[frozenset[sp.Expr], set[Peak]]:
    """Return the breaks and the narrow peaks of a formula in one coordinate."""
    return axis.features(expr, x) if x in symbols_of(expr) else (frozenset(), set())


def _joint_parts(expr: sp.Expr, kernel: Kernel) -> list[sp.Expr]:
    """Return the outermost functions of several coordinates of x, and not of y, in K(x, y) and in K(x, x)."""
    space = kernel.space
    on_diagonal = {DISTANCE: sp.S.Zero, DOT: X_NORM**2, Y_NORM: X_NORM} | {y: x for x, y in space.pairs}
    parts = subexpressions(expr) | subexpressions(expr.xreplace(on_diagonal))
    symbols_of_x = {X_NORM, *(x for x, _ in space.pairs)}
    parts_of_x = {space.in_coordinates(part) for part in parts if symbols_of(part) <= symbols_of_x}
    joint = [part for part in parts_of_x if _may_have_joint_feature(part)]
    return list(sp.ordered(part for part in joint if not _is_inside_another(part, joint)))


def _may_have_joint_feature(part: sp.Expr) -> bool:
    """Return whether a part has several coordinates, and may have a feature that none of its own parts has.

    Sums and products make no new features. A nan arises where x = y was put into 0/0, and cannot be surveyed.
    """
    if len(part.free_symbols) <= 1:
        return False
    return not (part.is_Add or part.is_Mul or part.is_polynomial() or part.has(sp.nan))


def _is_inside_another(part: sp.Expr, parts: list[sp.Expr]) -> bool:
    return any(other != part and other.has(part) for other in parts)


def _turning_points(part: sp.Expr, x: sp.Symbol, axis: DensityAxis) -> frozenset[sp.Expr]:
    """Return where a sum inside the part turns along x, whatever the other coordinates are.

    These are the centres of discs and of round bumps, as (x − a)² + (y − b)² turns at x = a.
    """
    points: frozenset[sp.Expr] = frozenset()
    for inner in subexpressions(part):
        if inner.is_Add:
            derivative = slope(inner, x)
            if derivative.free_symbols == {x}:
                points = points.union(zeros(derivative, x, axis.lower, axis.upper).points)
    return points


def _oblique_strips(breaks: Iterable[sp.Expr], peaks: set[Peak], known: set[sp.Expr], axis: DensityAxis) -> list[Peak]:
    """Return the narrow features of a slice that are at none of the known places. Two close breaks make one."""
    slabs = [Peak((a + b) / 2, float(b - a) / 2) for a, b in pairwise(sorted(breaks, key=float))]
    narrow_slabs = [slab for slab in slabs if slab.width < NARROW * axis.span / 2]  # a width is half a length
    return [peak for peak in peaks if peak.place not in known] + narrow_slabs


def _slivers(breaks: Iterable[sp.Expr], cuts: frozenset[sp.Expr], axis: DensityAxis) -> list[Peak]:
    """Return the stretches between a slice's breaks and a cut or an end that are too thin to hold a node."""
    finite_ends = [end for end in (axis.lower, axis.upper) if end.is_finite]
    slivers = []
    for place, edge in product(breaks, [*cuts, *finite_ends]):
        length = abs(float(place - edge))
        if 0 < length < _SLIVER * axis.span:
            slivers.append(Peak((place + edge) / 2, length / 2))
    return slivers

"""Where the rule of each axis is cut: at the breaks and the narrow peaks that a survey finds in the formulas."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
import sympy as sp

from theorywb.formulas.enclosure import slope
from theorywb.formulas.symbols import DISTANCE, DOT, X_NORM, Y_NORM, subexpressions
from theorywb.intervals.survey import Peak, Survey, survey
from theorywb.intervals.zeros import zeros
from theorywb.model.inputs.features import symbols_of
from theorywb.model.kernels.kernel import Kernel
from theorywb.spectra.multivariate.axis import NARROW, Axis

_STRIP = 4  # the widths of a peak over which it counts
_SLICES = (1e-3, 1 - 1e-3)  # the quantiles of the other coordinates on the outermost slices
_INNER_SLICE = 0.4137
_MOST_CENTRES = 8
_SLIVER = 1 / 200  # of the span


@dataclass(frozen=True)
class Cuts:
    """The `places` on each axis, and the `breaks` of the kernel among them and at its ends.

    A step or a ridge that is oblique to the axes cannot be cut at; the rule then `is_crossed`. The nodes may all miss
    a narrow one, which holds at most about the part `unseen` of the trace.
    """

    places: tuple[frozenset[sp.Expr], ...]
    breaks: tuple[frozenset[sp.Expr], ...]
    is_crossed: bool = False
    unseen: float = 0.0

    @staticmethod
    def of(kernel: Kernel, axis: Axis) -> Cuts:
        coordinates = [x for x, _ in kernel.space.pairs]
        if kernel.expr is None:
            return Cuts((axis.cuts,) * len(coordinates), (frozenset(),) * len(coordinates))
        expr, places, is_crossed, unseen = kernel.expr, [], False, 0.0
        joint = _joint_parts(expr, kernel)
        for x in coordinates:
            breaks, peaks = _features(expr, x, axis)
            for part in joint:
                turns = _turning_points(part, x, axis)
                for others, is_central in _slices(part, x, coordinates, axis):
                    more, narrow = _features(part.xreplace(others), x, axis)
                    oblique = _oblique(more - breaks - turns, narrow, {*turns, *(p.place for p in peaks)}, axis)
                    oblique += [] if is_central else _slivers(more - breaks, breaks | turns, axis)
                    is_crossed |= bool(oblique or more - breaks - turns)
                    unseen = max(unseen, _held(kernel, axis, x, others, oblique))
                    if is_central:
                        breaks, peaks = breaks | more, peaks | {p for p in narrow if p.place in turns}
            places.append(axis.cuts | axis.cuts_at(breaks, peaks))
        own = tuple(_surveyed(expr, x, axis).breaks for x in coordinates)
        return Cuts(tuple(places), own, is_crossed, unseen)


def _surveyed(expr: sp.Expr, x: sp.Symbol, axis: Axis) -> Survey:
    return survey(expr, x, axis.lower, axis.upper) if x in symbols_of(expr) else Survey()


def _features(expr: sp.Expr, x: sp.Symbol, axis: Axis) -> tuple[frozenset[sp.Expr], set[Peak]]:
    """The breaks and the narrow peaks along one coordinate."""
    return axis.features(expr, x) if x in symbols_of(expr) else (frozenset(), set())


def _joint_parts(expr: sp.Expr, kernel: Kernel) -> list[sp.Expr]:
    """The functions of several coordinates of x in the kernel and in K(x, x), other than sums and products."""
    pairs, inner = kernel.space.pairs, {DISTANCE: sp.S.Zero, DOT: X_NORM**2, Y_NORM: X_NORM}
    parts = subexpressions(expr) | subexpressions(expr.xreplace(inner | {y: x for x, y in pairs}))
    own = (kernel.space.in_coordinates(p) for p in parts if symbols_of(p) <= {X_NORM, *(x for x, _ in pairs)})
    joint = {part for part in own if len(part.free_symbols) > 1}
    return _outermost([p for p in joint if not (p.is_Add or p.is_Mul or p.is_polynomial() or p.has(sp.nan))])


def _outermost(found: list[sp.Expr]) -> list[sp.Expr]:
    return list(sp.ordered(part for part in found if not any(other != part and other.has(part) for other in found)))


def _turning_points(part: sp.Expr, x: sp.Symbol, axis: Axis) -> frozenset[sp.Expr]:
    """Where a sum inside it turns along x, whatever the other coordinates: the centres of discs and of round bumps."""
    slopes = (slope(inner, x) for inner in subexpressions(part) if inner.is_Add)
    found = (zeros(own, x, axis.lower, axis.upper) for own in slopes if own.free_symbols == {x})
    return frozenset().union(*(each.points for each in found))


def _slices(part: sp.Expr, x: sp.Symbol, coordinates: list[sp.Symbol], axis: Axis) -> Iterator[tuple[dict, bool]]:
    """Values of the other coordinates, and whether they are those of a centre."""
    others = [other for other in coordinates if other != x and part.has(other)]
    inner, *outer = (sp.Rational(f"{value:.15g}") for value in axis.density.quantile([_INNER_SLICE, *_SLICES]))
    centres = list(product(*(sorted(_turning_points(part, other, axis), key=float) for other in others)))
    for values in (*centres[:_MOST_CENTRES], (inner,) * len(others), *product(outer, repeat=len(others))):
        yield dict(zip(others, values, strict=True)), values in centres


def _oblique(breaks: Iterable[sp.Expr], peaks: set[Peak], known: set[sp.Expr], axis: Axis) -> list[Peak]:
    """The narrow features of a slice that are at none of the known places. Two breaks close together make one."""
    slabs = [Peak((a + b) / 2, float(b - a) / 2) for a, b in pairwise(sorted(breaks, key=float))]
    return [peak for peak in peaks if peak.place not in known] + [s for s in slabs if s.width < NARROW * axis.span / 2]


def _slivers(breaks: Iterable[sp.Expr], cuts: frozenset[sp.Expr], axis: Axis) -> list[Peak]:
    """The stretches between a slice's breaks and a cut or an end that are too thin to hold a node."""
    pairs = product(breaks, [*cuts, *(end for end in (axis.lower, axis.upper) if end.is_finite)])
    return [Peak((a + b) / 2, width / 2) for a, b in pairs if 0 < (width := abs(float(a - b))) < _SLIVER * axis.span]


def _held(kernel: Kernel, axis: Axis, x: sp.Symbol, others: dict, peaks: list[Peak]) -> float:
    """The integral of K(x, x) f along a slice, over the strips round its peaks."""
    total, middle = 0.0, axis.density.quantile(_INNER_SLICE)
    for place, width in peaks:
        along = np.clip(float(place) + width * np.linspace(-1, 1, 5), *axis.ends)
        columns = (along if name == x else float(others.get(name, middle)) for name, _ in kernel.space.pairs)
        points = np.column_stack(np.broadcast_arrays(*columns))
        total += _STRIP * width * np.nan_to_num(kernel(points, points) * axis.density(along), posinf=0).max()
    return total

"""The supremum of a formula of several variables on a box, by branch and bound."""

from __future__ import annotations

import heapq
import math
from collections.abc import Mapping
from itertools import count, pairwise

import sympy as sp
from flint import arb, ctx

from theorywb.base.errors import InputError
from theorywb.formulas.enclosure import BITS, Interval, NotRealError, enclose
from theorywb.formulas.symbols import subexpressions
from theorywb.intervals.survey import survey

_MOST_WORK = 40_000  # the operations of the formula, times the boxes on which it is enclosed
_TIGHT = 1e-3  # the search ends when the bound is this close to a value
_FAR = arb(10) ** 30  # stands for an infinite end, where a value is taken

Box = tuple[Interval, ...]


def box_supremum(expr: sp.Expr, ranges: Mapping[sp.Symbol, tuple[sp.Expr, sp.Expr]]) -> tuple[float, float] | None:
    """A value that the formula attains, and a bound on all its values; None if no finite bound is found.

    The box with the highest enclosure is halved along each variable in turn, first at the peaks along that variable.
    """
    names = sorted(expr.free_symbols & set(ranges), key=str)
    with ctx.workprec(BITS):
        whole, order = tuple(Interval.between(*ranges[x]) for x in names), count()
        peaks = [[arb(float(peak.place)) for peak in survey(expr, x, *ranges[x]).peaks] for x in names]
        heap = [(-_top(expr, names, whole), next(order), 0, whole)]
        attained = max(_value(expr, names, [*at]) for at in (*zip(*whole, strict=True), map(_middle, whole, peaks)))
        for _ in range(_MOST_WORK // (4 * len(subexpressions(expr)))):
            if -heap[0][0] <= attained * (1 + _TIGHT):
                break
            _, _, depth, box = heapq.heappop(heap)
            axis, centre = depth % len(names), [*map(_middle, box, peaks)]
            attained = max(attained, _value(expr, names, centre))
            for ends in pairwise([box[axis].low, centre[axis], box[axis].high]):
                half = (*box[:axis], Interval(*ends), *box[axis + 1 :])
                heapq.heappush(heap, (-_top(expr, names, half), next(order), depth + 1, half))
    return (attained, max(attained, -heap[0][0])) if math.isfinite(heap[0][0]) and attained > 0 else None


def _middle(side: Interval, peaks: list[arb]) -> arb:
    """A peak inside, or else the middle; towards an infinite end, a point that moves out ever faster."""
    if inside := [peak for peak in peaks if side.low < peak < side.high]:
        return inside[len(inside) // 2]
    if side.size.is_finite():
        return ((side.low + side.high) / 2).mid()
    if side.low < 0 < side.high:
        return arb(0)
    return (4 * side.low + 1 if side.low.is_finite() else 4 * side.high - 1).mid()


def _top(expr: sp.Expr, names: list[sp.Symbol], box: Box) -> float:
    try:
        return math.nextafter(float(enclose(expr, dict(zip(names, box, strict=True))).high), math.inf)
    except NotRealError:
        return -math.inf
    except InputError:
        return math.inf


def _value(expr: sp.Expr, names: list[sp.Symbol], point: list[arb]) -> float:
    """The formula at a point, or less."""
    finite = (x if x.is_finite() else (_FAR * x.sgn()).mid() for x in point)
    value = -_top(-expr, names, tuple(Interval(x, x) for x in finite))
    return value if math.isfinite(value) else -math.inf

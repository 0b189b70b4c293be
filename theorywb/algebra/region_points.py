"""Points at which to try a region of the parameters: unremarkable ones inside it, and extreme ones at its edges.

A *share* is a number between 0 and 1 that says how far along its range a coordinate of a cell lies (see `regions`).
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, product

import sympy as sp

from theorywb.algebra.conditions import Condition
from theorywb.algebra.regions import ParameterRegion
from theorywb.formulas.symbols import Values

# The shares of points inside a region, from the most ordinary. They are arbitrary, but the later ones must come near
# the ends, since the problem may be valid only there, as k^−b is under the assumption b < 1.01.
_INNER_SHARES = tuple(map(sp.Rational, ("0.57", "0.27", "0.83", "0.06", "0.96", "0.997", "0.003", "0.99998")))

# An inner point is rounded to the first of these denominators that keeps it inside. They are arbitrary primes, so that
# a formula is unlikely to take a special form there.
_DENOMINATORS = (97, 997, 99991)

# The shares of the points at the edges. They are tuned: a more extreme length scale takes the solver too long.
_EDGE_SHARES = (sp.Rational(1, 2), sp.Rational(1, 50), sp.Rational(49, 50))

# A formula for a whole region is tested this share of the way from each end to the sample value, and at so many further
# points. Both are tuned: a change of case that lies nearer to an end is missed.
_GAP_TO_END = sp.Rational(1, 10**6)
_MOST_EDGE_TRIALS = 12

# Towards 0 or an infinite end, such a formula is tested at these multiples of the sample value's size. They are tuned:
# a change of case that lies further out is missed.
_FACTORS_TO_FAR_END = (3, 30, 1000)

# These only limit the work: the cells that are visited, and the combinations of shares that are listed for each.
_MOST_CELLS = 100
_MOST_COMBINATIONS = 100


def inner_points(region: ParameterRegion, also: Iterable[sp.Symbol] = ()) -> Iterator[Values]:
    """Yield unremarkable points that lie on no boundary, with values for the region's parameters and those `also`."""
    cells = [cell for cell in islice(region.each_cell(also), _MOST_CELLS) if len(cell.coordinates) == len(cell.values)]
    if not cells:
        return
    for shares in islice(_combinations(_INNER_SHARES, len(cells[0].values)), _MOST_COMBINATIONS):
        for cell in cells:
            point = _rounded_inside(region, cell.point_at(shares))
            if point is not None:
                yield point


def _combinations(shares: Sequence[sp.Rational], count: int) -> Iterator[list[sp.Rational]]:
    """Yield each choice of so many shares, and use a share only once all choices of earlier ones are exhausted."""
    if count == 0:
        yield []
    for last in range(len(shares)):
        for positions in product(range(last + 1), repeat=count):
            if last in positions:
                yield [shares[position] for position in positions]


def _rounded_inside(region: ParameterRegion, point: Values) -> Values | None:
    """Return a point of short and unequal fractions that is near this one and inside the region, or None if none is."""
    if not all(value.is_real for value in point.values()):
        return None
    for denominator in _DENOMINATORS:
        rounded: dict[sp.Symbol, sp.Expr] = {}
        for symbol, value in point.items():
            numerator = sp.floor(value * denominator)
            while numerator % denominator == 0 or numerator / denominator in rounded.values():
                numerator += 1
            rounded[symbol] = numerator / denominator
        if _has_declared_signs(rounded) and region.has_inside(rounded):
            return rounded
    return point if _has_declared_signs(point) and region.has_inside(point) else None


def _has_declared_signs(point: Values) -> bool:
    """Say whether every value is real, and positive if its parameter is. A cell may reach beyond that."""
    return all(value.is_positive if symbol.is_positive else value.is_real for symbol, value in point.items())


def completed(region: ParameterRegion, fixed: Values, preferred: Values) -> Values | None:
    """Give values to the region's parameters that are not `fixed`, so that the point lies inside. None if that fails.

    Parameters keep their `preferred` values, unless a condition that bears on them forbids it.
    """
    rest = region.at(fixed)
    point = dict(fixed)
    for symbol in sorted(rest.parameters, key=str):
        if symbol in point:
            continue
        group = rest.around([symbol])
        wished = {other: preferred[other] for other in group.parameters if other in preferred}
        is_granted = wished.keys() == group.parameters and group.has_inside(wished)
        point |= wished if is_granted else next(inner_points(group), {})
    return point if region.parameters <= point.keys() and region.has_inside(point) else None


def corners(region: ParameterRegion) -> list[Values]:
    """List the corners that belong to a region, at which every parameter is at a closed end."""
    points = [cell.values for cell in islice(region.each_cell(), _MOST_CELLS) if not cell.coordinates]
    return [point for point in points if _has_declared_signs(point) and region.admits(point)]


def edge_points(region: ParameterRegion, most: int) -> list[Values]:
    """List at most so many points of a region that lie on or near its boundary, spread evenly over its cells.

    Moving one parameter at a time does not reach these if a condition ties the parameters together, as a ≤ b does.
    """
    points = []
    for cell in islice(region.each_cell(), _MOST_CELLS):
        for shares in islice(_combinations(_EDGE_SHARES, len(cell.coordinates)), _MOST_COMBINATIONS):
            point = cell.point_at(shares)
            if cell.coordinates and _has_declared_signs(point) and region.admits(point):
                points.append(point)
    stride = max(1, math.ceil(len(points) / most))
    return points[::stride]


def trials_within(
    region: ParameterRegion, values: Values, changes: Iterable[tuple[sp.Symbol, Values]]
) -> Iterator[tuple[sp.Symbol, Values]]:
    """Yield those `changes` of the sample `values` that a region admits, and then points at the region's own edges.

    Each comes with the name of a parameter that was changed. They test whether one formula serves the whole region.
    """
    region = region.around(values)
    yield from ((name, changed) for name, changed in changes if region.admits(changed))
    for point in _points_at_ends(region, values):
        changed = {name: point.get(name, value) for name, value in values.items()}
        if region.admits(changed):
            yield from ((name, changed) for name in values if changed[name] != values[name])


def trials_beyond(
    region: ParameterRegion, values: Values, case: Iterable[Condition]
) -> Iterator[tuple[sp.Symbol, Values]]:
    """Yield points of a region that break one strict condition of the `case` in which the sample `values` lie.

    They lie inside the part of the region that is beyond the condition, and at the edges of that part. Each comes with
    the name of a parameter of the condition.
    """
    for condition in case:
        name = min(condition.formula.free_symbols, key=str)
        beyond = region.narrowed([Condition(-condition.formula, ">")]).around([name])
        inside = completed(beyond, {}, values)
        if inside is None:
            continue
        start = {symbol: inside.get(symbol, value) for symbol, value in values.items()}
        edges = [changed for _, changed in trials_within(beyond, start, [])]
        distinct = {tuple(point.values()): point for point in (start, *edges)}
        yield from ((name, point) for point in distinct.values() if region.admits(point))


def _points_at_ends(region: ParameterRegion, values: Values) -> list[Values]:
    """List values of single parameters at and towards their ends, and then points at the edges of the whole region."""
    points: list[Values] = []
    for name in sorted(region.parameters & values.keys(), key=str):
        for bound in region.bounds_on(name, values):
            if name.is_positive and bound.end == 0:
                points += [{name: values[name] / factor} for factor in _FACTORS_TO_FAR_END]
            elif bound.end.is_infinite:
                step = sp.sign(bound.end) * max(abs(values[name]), 1)
                points += [{name: values[name] + factor * step} for factor in _FACTORS_TO_FAR_END]
            else:
                points.append({name: bound.end + _GAP_TO_END * (values[name] - bound.end)})
                points.append({name: bound.end})
    if len(region.parameters) > 1:
        points += [*corners(region), *edge_points(region, _MOST_EDGE_TRIALS)]
    return points

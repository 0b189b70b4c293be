"""The values of the parameters that meet some conditions, and what algebra can prove about all of them.

SymPy can be told that a symbol is positive, but not that b ≥ 2. So the region b ≥ 2 is cut into two *cells*: b = 2, and
b = 2 + u for a new positive symbol u. On a cell, SymPy can tell that 1/2 − 1/b is 0 or that it is positive. A parameter
between two ends is written (low + u·high)/(1 + u). With several parameters, the ends of one are formulas in the others,
as in Fourier–Motzkin elimination, and there is a case for each choice of the bounds that are the tightest.

The cells always cover the region, so what is true on every cell is true on the region. For linear conditions they cover
nothing else. A condition that cannot be solved for a parameter is left out, which only makes the cells larger.

Orders of growth are compared deep inside many algorithms. The user's assumptions reach those as the working precision
does: `assuming` sets a region for a block of code, and `assumed_region` returns it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, product
from typing import NamedTuple

import sympy as sp

from theorywb.algebra.conditions import ALLOWED_SIGNS, Condition, ParameterBound, evident_sign
from theorywb.algebra.exact import factor
from theorywb.formulas.exponents import substituted
from theorywb.formulas.symbols import Values

# No proof is tried on a region with more cells. It only limits the work: five closed intervals make 243 cells.
_MOST_CELLS = 250


class CellCoordinate(NamedTuple):
    """A CellCoordinate is the `symbol` u that moves one parameter through a cell, between two ends if `is_bounded`."""

    symbol: sp.Symbol
    is_bounded: bool

    def value_at(self, share: sp.Rational) -> sp.Rational:
        """Return the u at this share of the way between two ends. With one end, return a short decimal of that size."""
        odds = share / (1 - share)
        return odds if self.is_bounded else sp.Rational(f"{float(odds):.2g}")


class RegionCell(NamedTuple):
    """A RegionCell gives the `values` of the parameters as formulas in its `coordinates`. A corner has none."""

    values: Values
    coordinates: tuple[CellCoordinate, ...]

    def point_at(self, shares: Sequence[sp.Rational]) -> Values:
        """Return the point at a share between 0 and 1 of each coordinate's range."""
        pairs = zip(self.coordinates, shares, strict=True)
        position = {coordinate.symbol: coordinate.value_at(share) for coordinate, share in pairs}
        return {symbol: substituted(value, position) for symbol, value in self.values.items()}


@dataclass(frozen=True)
class ParameterRegion:
    """A ParameterRegion is the set of values of the parameters that meet all the `conditions`.

    A parameter that was declared to be positive stays so. Without conditions, the region holds all values.

    >>> b = sp.Symbol("b", positive=True)
    >>> region = ParameterRegion((Condition(b - 2, ">="),))
    >>> region.implies(Condition(sp.S.Half - 1 / b, ">=")), region.implies(Condition(sp.S.Half - 1 / b, ">"))
    (True, False)
    """

    conditions: tuple[Condition, ...] = ()
    _cells_by_conditions: dict[tuple[Condition, ...], list[RegionCell] | None] = field(
        default_factory=dict, compare=False, repr=False
    )

    def __bool__(self) -> bool:
        return bool(self.conditions)

    @cached_property
    def parameters(self) -> frozenset[sp.Symbol]:
        return frozenset().union(*(condition.formula.free_symbols for condition in self.conditions))

    def narrowed(self, conditions: Iterable[Condition]) -> ParameterRegion:
        """Return the part of the region that meets these conditions too."""
        return ParameterRegion((*self.conditions, *conditions))

    def at(self, values: Values) -> ParameterRegion:
        """Return the region of the other parameters, once some have these values."""
        return ParameterRegion(tuple(condition.at(values) for condition in self.conditions))

    def around(self, symbols: Iterable[sp.Symbol]) -> ParameterRegion:
        """Return the region of just those conditions that bear on the symbols, directly or through other parameters."""
        linked = set(symbols)
        while True:
            kept = [condition for condition in self.conditions if condition.formula.free_symbols & linked]
            region = ParameterRegion(tuple(kept), self._cells_by_conditions)
            if region.parameters <= linked:
                return region
            linked |= region.parameters

    # Single points

    def admits(self, values: Values) -> bool:
        """Say whether these values meet every condition. If some parameters lack one, any that are possible will do."""
        rest = self.around(values).at(values)
        if rest.parameters:
            return not rest.is_empty
        return all(condition.truth for condition in rest.conditions)

    def has_inside(self, values: Values) -> bool:
        """Say whether a value for each parameter meets every condition, and lies on no boundary."""
        return self.admits(values) and all(evident_sign(condition.at(values).formula) for condition in self.conditions)

    def bounds_on(self, symbol: sp.Symbol, others: Values) -> tuple[ParameterBound, ParameterBound]:
        """Return the lower and the upper bound on a parameter, as numbers, while the others have these values.

        A condition is left out if it has a further parameter without a value. An end may be infinite.
        """
        fixed = {other: value for other, value in others.items() if other != symbol}
        conditions = [
            condition for condition in self.at(fixed).conditions if condition.formula.free_symbols == {symbol}
        ]
        lowers, uppers = _bounds_by_side(symbol, conditions)
        # Of equal ends the first is taken, and the open ones come first.
        lower = max(lowers, key=lambda bound: bound.end, default=ParameterBound(-sp.oo, True, False))
        upper = min(uppers, key=lambda bound: bound.end, default=ParameterBound(sp.oo, False, False))
        return lower, upper

    # Cells

    def each_cell(self, also: Iterable[sp.Symbol] = ()) -> Iterator[RegionCell]:
        """Yield the cells, with values for the region's parameters and for those in `also`."""
        return _cells(self.conditions, sorted({*self.parameters, *also}, key=str))

    @property
    def cells(self) -> list[RegionCell] | None:
        """All the cells, or None if there are too many."""
        if self.conditions not in self._cells_by_conditions:
            cells = list(islice(self.each_cell(), _MOST_CELLS + 1))
            self._cells_by_conditions[self.conditions] = cells if len(cells) <= _MOST_CELLS else None
        return self._cells_by_conditions[self.conditions]

    @property
    def is_empty(self) -> bool:
        """Whether it is proved that no values meet the conditions."""
        return next(self.each_cell(), None) is None

    # Proofs

    def possible_signs(self, formula: sp.Expr) -> set[int]:
        """Return a set that is proved to hold every sign that the formula takes in the region."""
        region = self.around(formula.free_symbols)
        possible = {-1, 0, 1}
        signs = [evident_sign(substituted(formula, cell.values)) for cell in region.cells or ()]
        if signs and None not in signs:
            possible &= set(signs)
        # The cells may have left a condition out, and the formula may be a multiple of just that one.
        for condition in region.conditions:
            multiple = evident_sign(formula / condition.formula) if len(possible) > 1 else None
            if multiple:
                possible &= {multiple * sign for sign in ALLOWED_SIGNS[condition.relation]}
        return possible

    def sign_of(self, formula: sp.Expr) -> int | None:
        """Return the one sign that a formula is proved to have throughout the region, or None."""
        signs = self.possible_signs(formula)
        return signs.pop() if len(signs) == 1 else None

    def implies(self, condition: Condition) -> bool:
        """Say whether a condition is proved to hold throughout the region."""
        return self.possible_signs(condition.formula) <= ALLOWED_SIGNS[condition.relation]

    def excludes_zero(self, formula: sp.Expr) -> bool:
        """Say whether the conditions bear on a formula, and prove that it is never 0."""
        return bool(formula.free_symbols & self.parameters) and self.implies(Condition(formula, "!="))

    def decided(self, case: sp.Basic) -> sp.Basic:
        """Return what is left to ask of a case, which is SymPy's relations joined by And and Or, within the region.

        That is true if the region lies inside the case, and false if the two do not meet.
        """
        if isinstance(case, sp.Rel):
            condition = Condition.between(case.lhs, case.rel_op, case.rhs)
            signs = self.possible_signs(condition.formula)
            if signs <= ALLOWED_SIGNS[condition.relation]:
                return sp.true
            return case if signs & ALLOWED_SIGNS[condition.relation] else sp.false
        if not isinstance(case, sp.And | sp.Or):
            return case
        rest = case.func(*map(self.decided, case.args))
        relations = [part for part in sp.ordered(sp.And.make_args(rest)) if isinstance(part, sp.Rel)]
        required = [Condition.between(part.lhs, part.rel_op, part.rhs) for part in relations]
        return sp.false if self.narrowed(required).is_empty else rest


def _cells(conditions: Sequence[Condition], symbols: Sequence[sp.Symbol]) -> Iterator[RegionCell]:
    """Yield cells that cover the values of the symbols that meet the conditions, by eliminating one symbol."""
    if any(condition.truth is False for condition in conditions):
        return
    if not symbols:
        yield RegionCell({}, ())
        return
    undecided = list(dict.fromkeys(condition.reduced() for condition in conditions if condition.truth is None))
    symbol = min(symbols, key=lambda candidate: _cost_of_eliminating(candidate, undecided))
    others = [other for other in symbols if other != symbol]
    about_others = [condition for condition in undecided if not condition.formula.has(symbol)]

    lowers, uppers = _bounds_by_side(symbol, undecided)
    unbounded: list[ParameterBound | None] = [None]
    for lower, upper in product(lowers or unbounded, uppers or unbounded):
        in_this_case = [*_is_tightest(lower, lowers), *_is_tightest(upper, uppers), *_leaves_room(lower, upper)]
        for base in _cells([*about_others, *in_this_case], others):
            for cell in _cells_above(base, symbol, lower, upper):
                if all(condition.at(cell.values).truth is not False for condition in undecided):
                    yield cell


def _cost_of_eliminating(symbol: sp.Symbol, conditions: Sequence[Condition]) -> tuple[int, int, int]:
    """Count what eliminating a symbol first would cost: the conditions lost, the roots taken, and the cases made."""
    lost = [condition for condition in conditions if condition.formula.has(symbol) and not condition.bound_on(symbol)]
    lowers, uppers = _bounds_by_side(symbol, conditions)
    roots = [bound for bound in (*lowers, *uppers) if not bound.end.is_rational_function()]
    return len(lost), len(roots), len(lowers) * len(uppers)


def _bounds_by_side(
    symbol: sp.Symbol, conditions: Sequence[Condition]
) -> tuple[list[ParameterBound], list[ParameterBound]]:
    """List the lower and the upper bounds that the conditions and its own sign put on a symbol, the open ones first."""
    bounds = [bound for bound in (condition.bound_on(symbol) for condition in conditions) if bound]
    if symbol.is_positive:
        bounds.append(ParameterBound(sp.S.Zero, is_lower=True, is_closed=False))
    ordered = sorted(dict.fromkeys(bounds), key=lambda bound: bound.is_closed)
    return [bound for bound in ordered if bound.is_lower], [bound for bound in ordered if not bound.is_lower]


def _is_tightest(chosen: ParameterBound | None, bounds: Sequence[ParameterBound]) -> list[Condition]:
    """Return the conditions under which a bound is the tightest on its side. Of equal ends, the first counts."""
    if chosen is None:
        return []
    inwards = 1 if chosen.is_lower else -1
    position = bounds.index(chosen)
    beyond_earlier = [Condition(inwards * (chosen.end - bound.end), ">") for bound in bounds[:position]]
    beyond_later = [Condition(inwards * (chosen.end - bound.end), ">=") for bound in bounds[position + 1 :]]
    return beyond_earlier + beyond_later


def _leaves_room(lower: ParameterBound | None, upper: ParameterBound | None) -> list[Condition]:
    """Return the condition under which some value lies between two bounds. There is none if either is missing."""
    if lower is None or upper is None:
        return []
    return [Condition(upper.end - lower.end, ">=" if lower.is_closed and upper.is_closed else ">")]


def _cells_above(
    base: RegionCell, symbol: sp.Symbol, lower: ParameterBound | None, upper: ParameterBound | None
) -> Iterator[RegionCell]:
    """Extend a cell of the other parameters by a symbol: strictly between its bounds, and then at each closed end."""
    u = sp.Symbol(f"excess of {symbol.name}", positive=True)  # no parameter has a space in its name
    if lower and upper:
        inside = (lower.end + u * upper.end) / (1 + u)
    elif lower:
        inside = lower.end + u
    elif upper:
        inside = upper.end - u
    else:
        u = symbol
        inside = symbol
    closed_ends = [bound.end for bound in (lower, upper) if bound and bound.is_closed]

    # Where the two ends meet, all three values are the same.
    for value in dict.fromkeys(factor(substituted(formula, base.values)) for formula in (inside, *closed_ends)):
        new_coordinates = (CellCoordinate(u, is_bounded=bool(lower and upper)),) if value.has(u) else ()
        yield RegionCell({**base.values, symbol: value}, base.coordinates + new_coordinates)


_ASSUMED: ContextVar[ParameterRegion | None] = ContextVar("assumed region", default=None)


def assumed_region() -> ParameterRegion:
    """Return the region that `assuming` has set. Outside such a block it has no conditions."""
    return _ASSUMED.get() or ParameterRegion()


@contextmanager
def assuming(region: ParameterRegion) -> Iterator[None]:
    """Run a block in which results need to hold only within a region.

    Whatever the block derives must not be kept for a question that has other assumptions.
    """
    token = _ASSUMED.set(region)
    try:
        yield
    finally:
        _ASSUMED.reset(token)

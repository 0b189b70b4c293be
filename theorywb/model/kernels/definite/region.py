"""The box in which the inputs of a kernel lie, and the signs that formulas provably keep there.

Every answer here is a proof if it is True, and proves nothing if it is False. Signs come from interval arithmetic at
flint's current precision, and a tie is settled only by exact algebra.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TypeVar

import sympy as sp

from theorywb.algebra.exact import factor, is_zero_thoroughly
from theorywb.formulas.enclosure import EVERYTHING, Interval, NotRealError, enclose
from theorywb.formulas.evaluate import balls
from theorywb.formulas.exponents import power
from theorywb.formulas.space import Space
from theorywb.formulas.symbols import DISTANCE, DOT, X_NORM, Y_NORM, ScaledBesselK, subexpressions

Range = tuple[sp.Expr, sp.Expr]  # the exact ends of one coordinate, which may be infinite
_Key = TypeVar("_Key")

_REAL_FROM_ZERO = (sp.log, sp.loggamma, sp.besselj, sp.bessely, sp.besseli, sp.besselk, ScaledBesselK)
_REAL_UP_TO_ONE = (sp.asin, sp.acos, sp.atanh, sp.erfinv)


def sign_of(number: sp.Expr) -> int | None:
    """Return the proved sign of a constant, which is 1, 0 or −1. None means that it is unknown, or is not real."""
    if number.is_Rational:
        return (number.p > 0) - (number.p < 0)
    if not number.is_number:
        return None
    ball = balls(number)
    if not ball.is_finite():
        return None
    if ball > 0:
        return 1
    if ball < 0:
        return -1
    return 0 if is_zero_thoroughly(number) else None


def is_positive(number: sp.Expr) -> bool:
    """Return whether a formula is proved to be a positive constant."""
    return sign_of(number) == 1


def is_at_least(number: sp.Expr, bound: sp.Expr | int) -> bool:
    """Return whether a formula is proved to be a constant that is at least the bound."""
    return sign_of(number - bound) in (0, 1)


def rebuilt(expr: sp.Expr, arguments: Sequence[sp.Expr]) -> sp.Expr:
    """Return the outermost operation of a formula, applied to other arguments, without SymPy's slow evaluations."""
    if tuple(arguments) == expr.args:
        return expr
    if isinstance(expr, sp.Min | sp.Max):
        try:
            return expr.func(*arguments, evaluate=all(argument.is_Number for argument in arguments))
        except ValueError:  # SymPy refuses an argument that has no real value
            return sp.nan
    return power(*arguments) if expr.is_Pow else expr.func(*arguments)


def with_values(expr: sp.Expr, values: Mapping[sp.Expr, sp.Expr]) -> sp.Expr:
    """Return the formula with all these parts replaced at once."""
    if expr in values:
        return values[expr]
    return rebuilt(expr, [with_values(argument, values) for argument in expr.args])


def added(pairs: Iterable[tuple[_Key, sp.Expr]]) -> dict[_Key, sp.Expr]:
    """Return the sum of the coefficients that are paired with each key."""
    total: dict[_Key, sp.Expr] = {}
    for key, coefficient in pairs:
        total[key] = total.get(key, sp.S.Zero) + coefficient
    return total


def split_constant(expr: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """Return the product of the constant factors of a formula, and the product of the others."""
    factors = sp.Mul.make_args(expr)
    constant = sp.Mul(*(part for part in factors if part.is_number))
    return constant, sp.Mul(*(part for part in factors if not part.is_number))


def weighted_terms(expr: sp.Expr) -> dict[sp.Expr, sp.Expr]:
    """Write a formula as Σ c·f with constants c, and return the c of each f. A constant term has f = 1."""
    constant, rest = split_constant(expr)
    if not rest.is_Add:
        return {rest: constant}
    pairs = (pair for term in rest.args for pair in weighted_terms(term).items())
    return added((function, constant * weight) for function, weight in pairs)


def summands(expr: sp.Expr) -> list[sp.Expr]:
    """Return the terms of a formula, with every constant factor of a sum multiplied in."""
    return [weight * function for function, weight in weighted_terms(expr).items()]


def multiple_of(expr: sp.Expr, unit: sp.Expr) -> sp.Expr | None:
    """Return the constant c if the formula is written as c·unit, and otherwise None."""
    weights = weighted_terms(expr)
    return weights[unit] if weights.keys() == {unit} else None


class Region:
    """A Region is a box that holds both inputs of a kernel. `ranges` gives the ends of each coordinate."""

    def __init__(self, space: Space, ranges: Sequence[Range]) -> None:
        self.space = space
        self.ranges = {pair: (sp.S(low), sp.S(high)) for pair, (low, high) in zip(space.pairs, ranges, strict=True)}
        self._x_to_y = {**dict(space.pairs), X_NORM: Y_NORM}
        self._y_to_x = {y: x for x, y in self._x_to_y.items()}
        self._exchange = self._x_to_y | self._y_to_x
        self.x_symbols = self._x_to_y.keys()
        self.y_symbols = self._y_to_x.keys()

    def with_origin(self) -> Region:
        """Return the least box that holds this one and the origin."""
        return Region(self.space, [(sp.Min(low, 0), sp.Max(high, 0)) for low, high in self.ranges.values()])

    def is_in_x(self, expr: sp.Expr) -> bool:
        """Return whether a formula depends on the first input alone, or is constant."""
        return expr.free_symbols <= self.x_symbols

    def is_in_y(self, expr: sp.Expr) -> bool:
        """Return whether a formula depends on the second input alone, or is constant."""
        return expr.free_symbols <= self.y_symbols

    def is_in_both(self, expr: sp.Expr) -> bool:
        """Return whether a formula depends on both inputs."""
        return not self.is_in_x(expr) and not self.is_in_y(expr)

    def exchanged(self, expr: sp.Expr) -> sp.Expr:
        """Return the formula with the two inputs exchanged."""
        return with_values(expr, self._exchange)

    def on_diagonal(self, expr: sp.Expr) -> sp.Expr:
        """Return the formula at y = x."""
        return with_values(expr, {**self._y_to_x, DISTANCE: sp.S.Zero, DOT: X_NORM**2})

    @cached_property
    def _intervals(self) -> dict[sp.Symbol, Interval]:
        """An interval for each coordinate, and for the norms."""
        intervals = {}
        for (x, y), ends in self.ranges.items():
            intervals[x] = intervals[y] = Interval.between(*ends)
        if self.space.dim > 1:
            intervals[X_NORM] = intervals[Y_NORM] = enclose(self.space.in_coordinates(X_NORM), intervals)
        return intervals

    def _enclosure(self, expr: sp.Expr, known: Mapping[sp.Symbol, Interval]) -> Interval:
        """Return an interval that holds the formula. A symbol with no `known` interval is limited only by its sign."""
        if expr.has(sp.nan, sp.zoo):
            return EVERYTHING
        half_line = Interval.between(sp.S.Zero, sp.oo)
        box = {
            symbol: known.get(symbol, half_line if symbol.is_nonnegative else EVERYTHING)
            for symbol in expr.free_symbols
        }
        with suppress(NotRealError):
            return enclose(expr, box)
        return EVERYTHING

    def is_nonnegative(self, expr: sp.Expr) -> bool:
        """Return whether a formula is proved to be at least 0 wherever in the box it has a value."""
        if expr.is_number:
            return is_at_least(expr, 0)
        if expr.has(sp.nan, sp.zoo):
            return False
        return any(values.low >= 0 for values in self._enclosures(expr))

    def _enclosures(self, expr: sp.Expr) -> Iterator[Interval]:
        """Yield several intervals that each hold the formula, from the cheapest to the dearest."""
        yield self._enclosure(expr, self._intervals)
        factored = factor(expr)
        yield self._enclosure(factored, self._intervals)

        # An end such as 1/10 is rounded outwards, which would hide that x − 1/10 ≥ 0. So measure x from each end.
        symbols = expr.free_symbols
        ranges = {symbol: ends for pair, ends in self.ranges.items() for symbol in pair if symbol in symbols}
        for side in (0, 1):
            origins = {symbol: ends[side] for symbol, ends in ranges.items() if ends[side].is_finite}
            moved = with_values(factored, {symbol: symbol + origin for symbol, origin in origins.items()})
            offsets = {
                symbol: Interval.between(ranges[symbol][0] - origin, ranges[symbol][1] - origin)
                for symbol, origin in origins.items()
            }
            yield self._enclosure(moved, self._intervals | offsets)

    def is_real(self, expr: sp.Expr) -> bool:
        """Return whether every part of a formula is proved to be real in the box, apart from its poles."""
        return all(self.is_real_operation(part) for part in subexpressions(expr))

    def is_real_operation(self, part: sp.Expr) -> bool:
        """Return whether the arguments of the outermost operation provably stay in its real domain."""
        if part is sp.I:  # SymPy writes the root of a negative constant with it
            return False
        if part.is_Pow:
            return bool(part.exp.is_Integer) or self.is_nonnegative(part.base)
        if isinstance(part, _REAL_FROM_ZERO):
            return self.is_nonnegative(part.args[-1])
        if isinstance(part, _REAL_UP_TO_ONE):
            return self.is_nonnegative(1 - part.args[0] ** 2)
        if isinstance(part, sp.acosh):
            return self.is_nonnegative(part.args[0] - 1)
        if isinstance(part, sp.erfcinv):
            return self.is_nonnegative(1 - (1 - part.args[0]) ** 2)
        return True

    def has_real_features(self, expr: sp.Expr) -> bool:
        """Return whether every part of a formula that depends on one input alone is proved to be real in the box."""
        return all(self.is_in_both(part) or self.is_real_operation(part) for part in subexpressions(expr))

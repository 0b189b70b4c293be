"""The range of one variable or parameter of a claim, and the places in it at which a formula has a feature."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import mpmath as mp
import sympy as sp
from flint import ctx

from theorywb.base.errors import InputError, NoAnswerError
from theorywb.formulas.enclosure import BITS, Interval, NotRealError, enclose, slope
from theorywb.formulas.exponents import substituted
from theorywb.formulas.symbols import Values, X, subexpressions
from theorywb.intervals.survey import survey
from theorywb.intervals.zeros import zeros
from theorywb.theory.language import Logdet, ingredients

_WORKING_DIGITS = 60  # for places that agree in many digits, or lie very near an end
_BESIDE = sp.Rational(1, 10**6)  # the relative distance from a step at which each of its sides is tried
_INPUT = sp.Dummy("input", real=True)  # takes the place of the x of a kernel, while X stands for the symbol of an axis
_PERIODIC = (sp.sin, sp.cos, sp.tan, sp.cot, sp.sec, sp.csc, sp.sinc, sp.besselj, sp.bessely)


@dataclass(frozen=True)
class Axis:
    """The values of one symbol: the whole numbers from `low` to `high`, or the real numbers between them.

    If some are `listed`, it takes only those. A real axis has its ends only if they are among the `closed_ends`.
    Its `inexact_ends` were located only to a few digits.
    """

    symbol: sp.Symbol
    low: sp.Expr
    high: sp.Expr = sp.oo
    is_whole: bool = False
    listed: tuple[sp.Expr, ...] = ()
    closed_ends: tuple[sp.Expr, ...] = ()
    inexact_ends: tuple[sp.Expr, ...] = ()

    def __contains__(self, place: sp.Expr) -> bool:
        if self.is_whole:
            return bool(self.low <= place <= self.high)
        return bool(self.low < place < self.high)

    def coordinate(self, place: sp.Expr) -> float:
        """Measure a place on a logarithmic scale, on which the ends of a real axis are infinitely far away."""
        if self.is_whole:
            return _log(place + 1 if self.low == 0 else place)
        if self.low.is_infinite and self.high.is_infinite:
            return math.asinh(place)
        from_low = _log(place - self.low) if self.low.is_finite else 0.0
        from_high = _log(self.high - place) if self.high.is_finite else 0.0
        return from_low - from_high

    def place_near(self, coordinate: float, tolerance: float) -> sp.Expr:
        """Find a place whose coordinate is within the tolerance, and which has few digits.

        A short decimal makes a readable witness, and SymPy is very slow with long ones in exponents.
        """
        with mp.workdps(_WORKING_DIGITS):
            origin, offset = self._origin_and_offset(mp.mpf(coordinate))
            for digits in range(1, _WORKING_DIGITS // 2):
                place = origin + sp.Rational(mp.nstr(offset, digits))
                place = sp.floor(place) if self.is_whole else place
                if place in self and abs(self.coordinate(place) - coordinate) <= tolerance:
                    break
        return place

    def _origin_and_offset(self, coordinate: mp.mpf) -> tuple[sp.Expr, mp.mpf]:
        """Invert `coordinate`. The place is given by its distance from the nearer end, so that it never reaches it."""
        if self.is_whole:
            return sp.S.Zero, mp.exp(coordinate) - int(self.low == 0)
        if self.low.is_infinite and self.high.is_infinite:
            return sp.S.Zero, mp.sinh(coordinate)
        if self.high.is_infinite:
            return self.low, mp.exp(coordinate)
        if self.low.is_infinite:
            return self.high, -mp.exp(-coordinate)
        distance = mp.mpf((self.high - self.low).evalf(_WORKING_DIGITS)) / (1 + mp.exp(abs(coordinate)))
        return (self.low, distance) if coordinate < 0 else (self.high, -distance)

    def between(self, first: sp.Expr, second: sp.Expr) -> sp.Expr | None:
        """Choose a place near the middle of two ascending ones, or None if they are neighbouring whole numbers."""
        if self.is_whole and second - first < 2:
            return None
        start = self.coordinate(first)
        stop = self.coordinate(second)
        middle = self.place_near((start + stop) / 2, (stop - start) / 8)
        if first < middle < second:
            return middle
        return (first + second) // 2 if self.is_whole else (first + second) / 2

    def around(self, marks: Iterable[sp.Expr]) -> list[sp.Expr]:
        """List the places of this axis at, beside and between some marks, in ascending order."""
        rational = sorted({mark if mark.is_Rational else sp.Rational(str(mark.evalf(15))) for mark in marks})
        if self.is_whole:
            places = {sp.floor(mark) + step for mark in rational for step in (-1, 0, 1)}
        else:
            places = {*rational, *((first + second) / 2 for first, second in pairwise(rational))}
        return sorted(place for place in places if place in self)

    @property
    def text(self) -> str:
        if self.listed:
            return f"each {self.symbol} of the list"
        if self.high == sp.oo:
            return f"every {self.symbol} {'≥' if self.is_whole else '>'} {self.low}"
        return f"every {self.symbol} from {self.low} to {mp.nstr(self.high.evalf(15), 6).removesuffix('.0')}"


def _log(number: sp.Expr) -> float:
    """The logarithm of a positive number that may be beyond the range of doubles."""
    if number.is_Rational:
        return math.log(number.p) - math.log(number.q)
    return float(sp.log(number))


def special_points(formulas: Iterable[sp.Expr], axis: Axis, others: Values) -> list[sp.Expr]:
    """List the places at which a narrow failure could hide between the points of a grid.

    These are the steps, kinks and narrow peaks of the formulas, and the zeros and turning points of their sums. They
    are located by interval arithmetic, with the other symbols at the given values.
    """
    marks: set[sp.Expr] = set()
    lower = sp.S.Zero if axis.low >= 0 else -sp.oo
    for formula in _along(formulas, axis.symbol, others):
        try:
            found = survey(formula, X, lower, sp.oo)
            for total in _sums_of(formula):
                marks |= zeros(total, X, lower, sp.oo).points
                marks |= zeros(slope(total, X), X, lower, sp.oo).points
        except InputError as error:
            raise NoAnswerError(f"Its formulas cannot be searched along {axis.symbol}: {error}") from None
        marks |= found.breaks
        if formula.has(sp.sign) and not axis.is_whole:
            marks |= {place * (1 + side * _BESIDE) for place in found.breaks for side in (-1, 1)}
        for peak in found.peaks:
            marks.add(peak.place)
            if peak.width < abs(peak.place) / 4:
                marks |= {peak.place + side * sp.Rational(f"{peak.width:.1g}") for side in (-1, 1)}
    return axis.around(marks)


def vanishing_points(formulas: Iterable[sp.Expr], axis: Axis, others: Values) -> set[sp.Expr]:
    """Find the exact values of a parameter at which a sum of parameters in the formulas, such as 1 − c, is 0.

    A result that was derived for general values of the parameter can fail just there.
    """
    points: set[sp.Expr] = set()
    for formula in _along(formulas, axis.symbol, others):
        for total in _sums_of(formula):
            points |= zeros(total, X, axis.low, axis.high).points
    return {point for point in points if point in axis}


def _along(formulas: Iterable[sp.Expr], symbol: sp.Symbol, others: Values) -> Iterator[sp.Expr]:
    """Write each formula as one in X. What the spectrum supplies becomes an unknown, but its argument is kept."""
    values = {X: _INPUT, **others, symbol: X}
    for formula in dict.fromkeys(formulas):
        parts = ingredients(formula)
        unknowns = {part: sp.Symbol(f"ingredient {j}", positive=True) for j, part in enumerate(parts)}
        if formula.has(symbol):
            yield substituted(formula.xreplace(unknowns), values)
        yield from _along((part.args[-1] for part in parts if isinstance(part, Logdet)), symbol, others)


def _sums_of(formula: sp.Expr) -> Iterator[sp.Expr]:
    """For each sum in the formula, yield the sum of those terms that depend on X alone, if there are several."""
    for part in sp.ordered(subexpressions(formula)):
        if part.is_Add:
            own_terms = sp.Add(*(term for term in part.args if term.free_symbols <= {X}))
            if own_terms.is_Add and own_terms.has(X) and not own_terms.has(*_PERIODIC, sp.floor, sp.sign):
                yield own_terms


@dataclass(frozen=True)
class Oscillations:
    """The operations of a formula that repeat along one symbol, such as sin(n), floor(n/2) and (−1)^n.

    They have too many features to list, so a search asks about each stretch between two of its points.
    """

    symbol: sp.Symbol
    operations: tuple[sp.Expr, ...]

    @staticmethod
    def of(formula: sp.Expr, symbol: sp.Symbol, others: Values) -> Oscillations:
        operations = []
        for along in _along([formula], symbol, others):
            for part in subexpressions(along):
                alternates = part.is_Pow and part.exp.has(X) and not part.base.xreplace({X: symbol}).is_nonnegative
                if alternates or (isinstance(part, (*_PERIODIC, sp.floor)) and part.has(X)):
                    operations.append(part)
        return Oscillations(symbol, tuple(operations))

    def are_resolved(self, first: sp.Expr, second: sp.Expr) -> bool:
        """Say whether, between two places, no sine turns by over a radian, no floor steps and no sign alternates."""
        with ctx.workprec(BITS):
            box = {X: Interval.between(first, second)}
            try:
                return all(self._is_resolved(operation, box) for operation in self.operations)
            except (KeyError, NotRealError):  # the argument depends on the spectrum, or is not real
                return False

    @staticmethod
    def _is_resolved(operation: sp.Expr, box: dict[sp.Symbol, Interval]) -> bool:
        if operation.is_Pow:
            return bool(enclose(operation.base, box).low >= 0)
        if isinstance(operation, sp.floor):
            steps = enclose(operation, box)
            return bool(steps.low == steps.high)
        phase = enclose(operation.args[-1], box)
        return bool(phase.high - phase.low < 1)

"""The values that one variable or parameter of a claim can take, and how a search picks points among them.

A claim is searched over many powers of ten, so distances are measured on a logarithmic scale. The *coordinate* u of a
point x depends on the kind of range:

    whole numbers                  u = log x, or log(1 + x) if they start at 0
    the interval (low, high)       u = log(x − low) − log(high − x), without the term of an infinite end
    the whole real line            u = asinh x

Both ends of a real range are thus infinitely far away, and equal steps in u approach a finite end geometrically.
Points are exact SymPy numbers, so that a counterexample can be reported and reproduced exactly.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import mpmath as mp
import sympy as sp

# The digits with which a coordinate is turned back into a point. Doubles would not do for points that agree in many
# digits, or that lie very near an end. A point gets at most half of these digits.
_WORKING_DIGITS = 60


@dataclass(frozen=True)
class SearchRange:
    """A SearchRange is the set of values of one `symbol` that a claim is about.

    If it `is_whole`, these are the whole numbers from `low` to `high`, both included. Otherwise they are the real
    numbers strictly between the two. If some values are `listed`, as by `--n 10,100`, the claim is about those alone.

    Two fields describe the ends of a parameter's range. At the `closed_ends` the problem is still valid, so the claim
    must be tried there too, although `in` leaves them out. The `inexact_ends` were located only to a few digits.
    """

    symbol: sp.Symbol
    low: sp.Expr
    high: sp.Expr = sp.oo
    is_whole: bool = False
    listed: tuple[sp.Expr, ...] = ()
    closed_ends: tuple[sp.Expr, ...] = ()
    inexact_ends: tuple[sp.Expr, ...] = ()

    def __contains__(self, point: sp.Expr) -> bool:
        if self.is_whole:
            return bool(self.low <= point <= self.high)
        return bool(self.low < point < self.high)

    def coordinate(self, point: sp.Expr) -> float:
        """Return the position of a point on the logarithmic scale that the module's docstring defines."""
        if self.is_whole:
            return _log(point + 1 if self.low == 0 else point)
        if self.low.is_infinite and self.high.is_infinite:
            return math.asinh(point)
        from_low = _log(point - self.low) if self.low.is_finite else 0.0
        from_high = _log(self.high - point) if self.high.is_finite else 0.0
        return from_low - from_high

    def point_near(self, coordinate: float, tolerance: float) -> sp.Expr:
        """Return a point with few digits whose coordinate is within the tolerance of the given one.

        A short decimal makes a readable counterexample, and SymPy is very slow with long ones in exponents. If no point
        is that near, as may happen among whole numbers, the result is the last and longest one that was tried.
        """
        with mp.workdps(_WORKING_DIGITS):
            origin, offset = self._origin_and_offset(mp.mpf(coordinate))
            for digits in range(1, _WORKING_DIGITS // 2):
                point = origin + sp.Rational(mp.nstr(offset, digits))
                if self.is_whole:
                    point = sp.floor(point)
                if point in self and abs(self.coordinate(point) - coordinate) <= tolerance:
                    break
        return point

    def _origin_and_offset(self, coordinate: mp.mpf) -> tuple[sp.Expr, mp.mpf]:
        """Return the point that has this coordinate, as an exact origin and an offset from it.

        On a real range the origin is the nearer finite end. Only the offset is rounded afterwards, so a point such as
        1 − 1e-20 never lands on the end.
        """
        if self.is_whole:
            shift = 1 if self.low == 0 else 0
            return sp.S.Zero, mp.exp(coordinate) - shift
        if self.low.is_infinite and self.high.is_infinite:
            return sp.S.Zero, mp.sinh(coordinate)
        if self.high.is_infinite:
            return self.low, mp.exp(coordinate)
        if self.low.is_infinite:
            return self.high, -mp.exp(-coordinate)

        length = mp.mpf((self.high - self.low).evalf(_WORKING_DIGITS))
        to_nearer_end = length / (1 + mp.exp(abs(coordinate)))
        if coordinate < 0:
            return self.low, to_nearer_end
        return self.high, -to_nearer_end

    def midpoint(self, lower: sp.Expr, upper: sp.Expr) -> sp.Expr | None:
        """Return a point near the logarithmic middle of two others, or None if they are neighbouring whole numbers."""
        if self.is_whole and upper - lower < 2:
            return None
        start = self.coordinate(lower)
        stop = self.coordinate(upper)
        # Any point of the central quarter will do, which leaves room to choose a short decimal.
        middle = self.point_near((start + stop) / 2, tolerance=(stop - start) / 8)
        if lower < middle < upper:
            return middle

        # The points are so close that rounding, of the coordinates or to a whole number, has spoilt the middle.
        if self.is_whole:
            return (lower + upper) // 2
        return (lower + upper) / 2

    def points_around(self, features: Iterable[sp.Expr]) -> list[sp.Expr]:
        """List in ascending order the points at which to try a claim whose formulas have features at these numbers.

        Among whole numbers they are the three nearest each feature. On a real range they are the features themselves,
        rounded if irrational, and the middles between them, since a claim may fail only between two of its zeros.
        """
        centres = sorted({_as_rational(feature) for feature in features})
        points: set[sp.Expr] = set()
        if self.is_whole:
            for centre in centres:
                points.update(sp.floor(centre) + step for step in (-1, 0, 1))
        else:
            points.update(centres)
            points.update((lower + upper) / 2 for lower, upper in pairwise(centres))
        return sorted(point for point in points if point in self)

    @property
    def text(self) -> str:
        """The range in words, such as "every n ≥ 1", to complete the sentence that reports a proof."""
        if self.listed:
            return f"each listed value of {self.symbol}"
        if self.high == sp.oo:
            sign = "≥" if self.is_whole else ">"
            return f"every {self.symbol} {sign} {self.low}"
        high = mp.nstr(self.high.evalf(15), 6).removesuffix(".0")
        return f"every {self.symbol} from {self.low} to {high if sp.Rational(high) == self.high else self.high}"


def _log(number: sp.Expr) -> float:
    """Return the logarithm of a positive number that may be beyond the range of doubles."""
    if number.is_Rational:
        return math.log(number.p) - math.log(number.q)
    return float(sp.log(number))


def _as_rational(number: sp.Expr) -> sp.Rational:
    """Return a rational number as it is, and any other rounded to 15 digits."""
    return number if number.is_Rational else sp.Rational(str(number.evalf(15)))


def point_text(point: sp.Expr) -> str:
    """Write a point for a message: in full if it is a decimal with up to 15 digits, and otherwise with six digits."""
    if point.is_infinite:
        return "∞" if point > 0 else "−∞"
    is_short_decimal = point.is_Rational and 10**15 % point.q == 0
    digits = 15 if is_short_decimal else 6
    text = mp.nstr(mp.mpf(point.evalf(15)), digits, min_fixed=-5, max_fixed=7)
    return text.replace(".0e", "e").removesuffix(".0")

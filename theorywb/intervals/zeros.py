"""All the zeros of a formula of one variable on an interval: exactly where it has a form for them, or by bisection."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

import sympy as sp
from flint import arb, ctx

from theorywb.algebra.switches import CHOICES, branches, real_roots
from theorywb.base.errors import InputError
from theorywb.base.roots import last_true
from theorywb.formulas.enclosure import BITS, EVERYTHING, Interval, NotRealError, enclose, slope
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import subexpressions

FARTHEST = 10**100  # an infinite end is searched this far
MOST_ZEROS = 300
_NEAREST = arb(10) ** -100  # a zero closer to 0 than this is taken for 0
_MOST_WORK = 15_000  # the operations of the formula and its slope, times the boxes on which it is enclosed
_LONGEST_FACTORED = 100  # operations
_UNDERFLOW = arb(2) ** -(10**6)  # a formula that is smaller than this on a box is not searched there
_ROOT_BITS = 150
_NARROWEST = 2.0**-60  # the relative width of a box that is taken for a multiple zero
_WIDEST_ZERO = 1e-3  # a wider one is so far out that it may hold many periods of a sine, and is left open
# These are 0 only where their argument is.
_ODD = (sp.Abs, sp.sign, sp.tanh, sp.sinh, sp.atan, sp.asin, sp.asinh, sp.atanh, sp.erf)


@dataclass(frozen=True)
class Zeros:
    """Every zero is one of the `points`, or lies in one of the `open` stretches, which could not be decided."""

    points: frozenset[sp.Expr] = frozenset()
    open: tuple[Interval, ...] = ()

    @staticmethod
    def joined(parts: Iterable[Zeros]) -> Zeros:
        parts = list(parts)
        return Zeros(frozenset().union(*(part.points for part in parts)), sum((part.open for part in parts), ()))


@lru_cache(maxsize=4096)
def zeros(expr: sp.Expr, variable: sp.Symbol, lower: sp.Expr, upper: sp.Expr) -> Zeros:
    """Those from lower to upper, ends included. A stretch on which the formula is 0 throughout counts by its ends.

    >>> x = sp.Symbol("x", real=True)
    >>> sorted(zeros((sp.exp(x) - sp.exp(sp.Rational(1, 3))) * sp.sin(x), x, sp.S(-1), sp.S(4)).points)
    [0, 1/3, pi]
    """
    if not expr.has(variable):
        return Zeros()
    with ctx.workprec(BITS):
        if (parts := zero_factors(expr, variable)) is not None:
            return Zeros.joined(zeros(part, variable, lower, upper) for part in parts)
        if expr.has(*CHOICES) and expr not in (smooth := branches(expr)):
            found = Zeros.joined(zeros(branch, variable, lower, upper) for branch in sp.ordered(smooth))
            return Zeros(frozenset(p for p in found.points if _may_vanish(expr, variable, p)), found.open)
        if (exact := _exact(expr, variable, lower, upper)) is not None:
            return Zeros(frozenset(point for point in exact if is_between(lower, point, upper)))
        return _isolated(expr, variable, Interval.between(lower, upper))


def is_between(lower: sp.Expr, point: sp.Expr, upper: sp.Expr) -> bool:
    """Whether lower ≤ point ≤ upper, as far as balls can tell."""
    with ctx.workprec(BITS):
        return not (balls(point) < balls(lower) or balls(point) > balls(upper))


def zero_factors(expr: sp.Expr, variable: sp.Symbol) -> list[sp.Expr] | None:
    """Simpler formulas that have the same zeros between them, if the outermost operation shows any."""
    if expr.is_Mul or isinstance(expr, _ODD):
        return list(expr.args)
    if expr.is_Pow:
        return [] if expr.exp.is_negative or not expr.base.has(variable) else [expr.base]
    if isinstance(expr, sp.exp | sp.cosh | sp.sech | sp.gamma | sp.erfc):
        return []
    if isinstance(expr, sp.log):
        return [expr.args[0] - 1]
    return _factors_of_sum(expr, variable) if expr.is_Add and not expr.is_polynomial(variable) else None


def _factors_of_sum(expr: sp.Expr, variable: sp.Symbol) -> list[sp.Expr] | None:
    if sp.count_ops(expr) > _LONGEST_FACTORED:
        return None
    if expr.is_rational_function(variable):
        return [expr.as_numer_denom()[0]]
    terms = [set(sp.Mul.make_args(term)) for term in expr.args]
    common = {factor for factor in set.intersection(*terms) if factor.has(variable)}
    return [*sp.ordered(common), sp.Add(*(sp.Mul(*(term - common)) for term in terms))] if common else None


def _exact(expr: sp.Expr, variable: sp.Symbol, lower: sp.Expr, upper: sp.Expr) -> list[sp.Expr] | None:
    """The zeros of a polynomial that has formulas for them, or those of a sine or a cosine of a linear function."""
    if not isinstance(expr, sp.sin | sp.cos):
        return real_roots(expr, variable, strict=True)
    rate, phase = slope(expr.args[0], variable), expr.args[0].xreplace({variable: sp.S.Zero})
    if rate.has(variable) or lower.is_infinite or upper.is_infinite:
        return None
    phase -= sp.pi / 2 if isinstance(expr, sp.cos) else 0
    first, last = sorted(float((rate * end + phase) / sp.pi) for end in (lower, upper))
    if not last - first <= MOST_ZEROS:
        return None
    return [(j * sp.pi - phase) / rate for j in range(math.floor(first), math.ceil(last) + 1)]


def near(point: sp.Expr) -> Interval:
    """An interval round a point that holds the zero for which the point stands."""
    ball = balls(point)
    return Interval.around([ball + arb(0, (abs(ball) * 2 ** (10 - _ROOT_BITS) + _NEAREST**2).upper())])


def _may_vanish(expr: sp.Expr, variable: sp.Symbol, point: sp.Expr) -> bool:
    return (values := range_of(expr, variable, near(point))) is not None and values.has_zero


def range_of(expr: sp.Expr, variable: sp.Symbol, box: Interval) -> Interval | None:
    """An enclosure; None where the formula is not real, and everything if it has a function that cannot be enclosed."""
    try:
        return enclose(expr, {variable: box})
    except NotRealError:
        return None
    except InputError:
        return EVERYTHING


def _isolated(expr: sp.Expr, variable: sp.Symbol, whole: Interval) -> Zeros:
    """Halves boxes, the widest first, until the formula keeps one sign on each, or is monotone there."""
    derivative, given_up = slope(expr, variable), []
    points: set[sp.Expr] = set()
    boxes = deque([Interval(max(whole.low, arb(-FARTHEST)), min(whole.high, arb(FARTHEST)))])
    for _ in range(_MOST_WORK // len(subexpressions(sp.Tuple(expr, derivative)))):
        if not boxes or len(points) > MOST_ZEROS:
            break
        box = boxes.popleft()
        if (values := range_of(expr, variable, box)) is None or not values.has_zero:
            continue
        slopes = range_of(derivative, variable, box) or EVERYTHING
        if values.size.is_finite() and (slopes.low >= 0 or slopes.high <= 0):
            points.update(_crossing(expr, variable, box))
        elif values.size < _UNDERFLOW or _WIDEST_ZERO < box.high - box.low < _NARROWEST * box.size:
            given_up.append(box)
        elif box.size < 2 * _NEAREST or box.high - box.low < _NARROWEST * box.size:
            points.add(_simplest(box))
        elif _may_reach_zero(expr, variable, box, slopes):
            middle = _middle(box)
            boxes += [Interval(box.low, middle), Interval(middle, box.high)]
    return Zeros(_distinct(points), (*given_up, *boxes))


def _may_reach_zero(expr: sp.Expr, variable: sp.Symbol, box: Interval, slopes: Interval) -> bool:
    """By the mean value theorem, whose enclosure narrows with the square of the box."""
    centre = ((box.low + box.high) / 2).mid()
    value, steps = range_of(expr, variable, Interval(centre, centre)), Interval.around(end - centre for end in box)
    return value is None or value.plus(slopes.times(steps)).has_zero


def _middle(box: Interval) -> arb:
    """0, if that is inside; the geometric middle of a box that spans many octaves; or else the middle."""
    if box.low < 0 < box.high:
        return arb(0)
    least = max(min(abs(box.low), abs(box.high)), _NEAREST.mid())
    if box.size > 16 * least:
        return ((least * box.size).sqrt() * (1 if box.high > 0 else -1)).mid()
    return ((box.low + box.high) / 2).mid()


def _crossing(expr: sp.Expr, variable: sp.Symbol, box: Interval) -> list[sp.Expr]:
    """The zero of a formula that is monotone on the box, if it has one there."""

    def sign(x: arb) -> int:
        value = balls(expr, {variable: x})
        return 1 if value > 0 else -1 if value < 0 else 0

    left, right = map(sign, box)
    if left == right:
        return []
    if not left or not right:
        return [
            _simplest(Interval(end, end))
            for end, side in zip(box, (left, right), strict=True)
            if not side and abs(end) < FARTHEST
        ]
    while box.high - box.low > min(abs(box.low), abs(box.high)) and box.size > 2 * _NEAREST:
        if not (side := sign(middle := _middle(box))):
            return [_simplest(Interval(middle, middle))]
        box = Interval(middle, box.high) if side == left else Interval(box.low, middle)

    def at(step: int) -> arb:
        return (box.low + (box.high - box.low) * step / 2**_ROOT_BITS).mid()

    step = last_true(lambda step: sign(at(step)) == left, 0, 2**_ROOT_BITS)
    return [_simplest(Interval(at(step), at(step + 1)))]


def _simplest(box: Interval) -> sp.Expr:
    """A short fraction, or such a multiple of π, in or right beside a narrow box; or else its middle."""
    if box.size < 2 * _NEAREST:
        return sp.S.Zero
    centre, width = ((box.low + box.high) / 2).mid(), box.high - box.low + box.size * 2.0**-_ROOT_BITS
    longest = min(10**18, max(1, int(float((1 / width).sqrt().min(1e30)) / 1000)))
    for unit, size in ((sp.S.One, arb(1)), (sp.pi, arb.pi())):
        fraction = _fraction((centre / size).mid()).limit_denominator(longest)
        if abs(size * fraction.numerator / fraction.denominator - centre) < 2 * width:
            return sp.Rational(fraction) * unit
    return sp.Rational(_fraction(centre))


def _fraction(exact: arb) -> Fraction:
    mantissa, exponent = map(int, exact.man_exp())
    return mantissa * Fraction(2) ** exponent


def _distinct(points: Iterable[sp.Expr]) -> frozenset[sp.Expr]:
    """One of each cluster of boxes round a multiple zero: that with the shortest form."""
    kept: dict[sp.Expr, arb] = {}
    for point in sorted(points, key=lambda point: (len(str(point)), float(point))):
        ball = balls(point)
        if all(abs(ball - other) > 1e3 * _NARROWEST * abs(ball) for other in kept.values()):
            kept[point] = ball
    return frozenset(kept)

"""The range of a formula over a box, by interval arithmetic whose ends are rounded outwards in Arb.

A ball cannot hold [1, 1e40] without reaching below 0, nor [0, ∞] at all, so an interval keeps its two ends.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, reduce
from typing import NamedTuple

import sympy as sp
from flint import arb

from theorywb.formulas.evaluate import ball_function, balls
from theorywb.formulas.symbols import Digamma, Polygamma, ScaledBesselK
from theorywb.formulas.tangent import DeepTangent

BITS = 192  # the precision at which surveys enclose
_INFINITY, _ZERO, _ONE = arb.pos_inf(), arb(0), arb(1)
_UNKNOWN = sp.Function("unknown")  # a derivative that has no formula
_HUGE = arb(2) ** 100  # Arb does not evaluate exp and its like beyond about here


class NotRealError(ArithmeticError):
    """The formula is real nowhere in the box."""


class Interval(NamedTuple):
    """Two exact ends, which may be infinite."""

    low: arb
    high: arb

    @staticmethod
    def around(ends: Iterable[arb]) -> Interval:
        """The least interval that holds these balls."""
        lows, highs = zip(*map(_ends, ends), strict=True)
        return Interval(min(lows), max(highs))

    @staticmethod
    def between(lower: sp.Expr, upper: sp.Expr) -> Interval:
        return Interval.around(map(balls, (lower, upper)))

    @property
    def has_zero(self) -> bool:
        return bool(self.low <= 0 <= self.high)

    @property
    def size(self) -> arb:
        """The largest absolute value."""
        return max(self.high, -self.low)

    def plus(self, other: Interval) -> Interval:
        return Interval(_ends(self.low + other.low)[0], _ends(self.high + other.high)[1])

    def times(self, other: Interval) -> Interval:
        return Interval.around(_ZERO if a.is_zero() or b.is_zero() else a * b for a in self for b in other)

    def within(self, low: arb, high: arb) -> Interval:
        """The part on which a function with that domain is real."""
        if self.high < low or self.low > high:
            raise NotRealError
        return Interval(max(self.low, low), min(self.high, high))


EVERYTHING = Interval(-_INFINITY, _INFINITY)
PartTest = Callable[[sp.Expr, Mapping[sp.Expr, Interval]], bool]  # of a part of a formula, given the ranges of all

# Functions that are real and finite on the whole line, although their range there, or Arb's ball, may be unbounded.
_DEFINED_EVERYWHERE = (sp.exp, sp.sinh, sp.cosh, sp.asinh, sp.erfi, sp.Abs, sp.Min, sp.Max, sp.floor)


def _ends(ball: arb) -> tuple[arb, arb]:
    if ball.is_finite():
        return ball.lower(), ball.upper()
    return (ball, ball) if ball == _INFINITY or ball == -_INFINITY else (-_INFINITY, _INFINITY)


def enclose(expr: sp.Expr, box: Mapping[sp.Symbol, Interval]) -> Interval:
    """An interval that holds every real value of the formula in the box, at flint's precision.

    Points at which a part of the formula is not real, or has a pole, are left out. `is_defined` excludes them.

    >>> x = sp.Symbol("x", real=True)
    >>> [float(end) for end in enclose(1 / (1 + x**2), {x: EVERYTHING})]
    [0.0, 1.0]
    """
    return _ranges(expr, box)[expr]


def _ranges(expr: sp.Expr, box: Mapping[sp.Symbol, Interval]) -> dict[sp.Expr, Interval]:
    """The range of the formula, and those of all its parts."""
    known: dict[sp.Expr, Interval] = dict(box)

    def visit(part: sp.Expr) -> Interval:
        if part not in known:
            known[part] = Interval.around([balls(part)]) if part.is_Atom else applied(part, [*map(visit, part.args)])
        return known[part]

    visit(expr)
    return known


def is_defined(expr: sp.Expr, box: Mapping[sp.Symbol, Interval]) -> bool:
    """Whether every part of the formula is proved to be real and finite at every finite point of the box.

    >>> x = sp.Symbol("x", real=True)
    >>> [is_defined(sp.sqrt(x - 1), {x: Interval(arb(low), arb(2))}) for low in (0, 1)]
    [False, True]
    """
    return _holds_for_parts(expr, box, _is_in_domain)


def is_continuous(expr: sp.Expr, box: Mapping[sp.Symbol, Interval]) -> bool:
    """Whether the formula is proved to be defined and without a jump in the box, as the mean value theorem needs.

    A finite range does not show that: atan(1/x) is bounded and falls on both sides of 0, where it jumps upwards.

    >>> x = sp.Symbol("x", real=True)
    >>> [is_continuous(sp.atan(1 / x), {x: Interval(arb(low), arb(2))}) for low in (-1, 1)]
    [False, True]
    """
    return _holds_for_parts(expr, box, _is_without_jump)


def _holds_for_parts(expr: sp.Expr, box: Mapping[sp.Symbol, Interval], test: PartTest) -> bool:
    try:
        ranges = _ranges(expr, box)
    except NotRealError:
        return False
    return all(test(part, ranges) for part in ranges if part not in box)


def _is_in_domain(part: sp.Expr, ranges: Mapping[sp.Expr, Interval]) -> bool:
    """Whether the outermost operation of this part is real and finite on the ranges of its arguments."""
    if part.is_Atom:
        return bool(ranges[part].size.is_finite())
    if part.is_Add or part.is_Mul or isinstance(part, _DEFINED_EVERYWHERE):
        return True
    first = ranges[part.args[0]]
    last = ranges[part.args[-1]]
    if part.is_Pow:
        if last.low == last.high and last.low.is_integer():
            return bool(last.low >= 0) or not first.has_zero
        return bool(first.low > 0 or (first.low >= 0 and last.low > 0))
    if isinstance(part, sp.log | sp.gamma | Digamma | ScaledBesselK) and last.low > 0:
        return True
    if isinstance(part, sp.acosh):
        return bool(last.low >= 1)
    if isinstance(part, sp.asin | sp.acos):
        return bool(last.size <= 1)
    if isinstance(part, ScaledBesselK):
        return bool(last.low >= 0 and first.low > 0)
    # Any other function is unbounded at the ends of its domain, or is enclosed by Arb, which fails outside it.
    return bool(ranges[part].size.is_finite())


def _is_without_jump(part: sp.Expr, ranges: Mapping[sp.Expr, Interval]) -> bool:
    if isinstance(part, sp.sign | sp.floor):
        return bool(ranges[part].low == ranges[part].high)
    return _is_in_domain(part, ranges)


def applied(part: sp.Expr, arguments: list[Interval]) -> Interval:
    if part.is_Add or part.is_Mul:
        return reduce(Interval.plus if part.is_Add else Interval.times, arguments)
    if part.is_Pow:
        return _whole_power(arguments[0], int(part.exp)) if part.exp.is_Integer else _power(*arguments)
    if isinstance(part, sp.Min | sp.Max):
        return Interval(*map(min if isinstance(part, sp.Min) else max, zip(*arguments, strict=True)))
    if isinstance(part, _UNKNOWN):
        return EVERYTHING
    if part.func in _RANGES:
        return _RANGES[part.func](*arguments)
    return _by_balls(part.func, *arguments)


def _absolute(t: Interval) -> Interval:
    return Interval(max(t.low, -t.high, _ZERO), t.size)


def _reciprocal(t: Interval) -> Interval:
    if t.low < 0 < t.high or t.size.is_zero():
        return EVERYTHING
    pole = _INFINITY if t.high > 0 else -_INFINITY
    return Interval.around(pole if end.is_zero() else 1 / end for end in t)


def _whole_power(t: Interval, n: int) -> Interval:
    ends = t if n % 2 else _absolute(t)
    raised = Interval.around(end ** abs(n) if end.is_finite() else end for end in ends)
    return raised if n > 0 else _reciprocal(raised)


def _power(base: Interval, exponent: Interval) -> Interval:
    """A negative base has a real power only where the exponent is whole, and that power may have either sign."""
    ends: list[arb] = []
    if base.high >= 0:
        ends += _exp(_log(base).times(exponent))
    wholes = _whole_numbers(exponent) if base.low < 0 else None
    if wholes:
        negative_part = base.within(-_INFINITY, _ZERO)
        sizes = _exp(_log(_absolute(negative_part)).times(wholes))
        is_single = wholes.low == wholes.high and wholes.low.is_finite()
        is_even = is_single and (wholes.low / 2).is_integer()
        is_odd = is_single and ((wholes.low - 1) / 2).is_integer()
        if not is_odd:
            ends += sizes
        if not is_even:
            ends += [-size for size in sizes]
    if not ends:
        raise NotRealError
    return Interval.around(ends)


def _whole_numbers(t: Interval) -> Interval | None:
    """An interval that holds the whole numbers in t, or None if there are none."""
    least = _ends(t.low.ceil())[0] if t.low.is_finite() else t.low
    most = _ends(t.high.floor())[1] if t.high.is_finite() else t.high
    return Interval(least, most) if least <= most else None


def _monotone(function: Callable[[arb], arb], domain: Interval, limits: tuple[arb, arb]) -> Callable[..., Interval]:
    """The range of a monotone function, which has these `limits` at the ends of its domain."""

    def at(end: arb) -> Iterable[arb]:
        side = int(end > domain.low) if end in domain else int(end > 0)
        if end in domain:
            return [limits[side]]
        value = function(end)
        if value.is_finite():
            return [value]
        if abs(end) >= _HUGE:
            return [function(_HUGE if side else -_HUGE), limits[side]]
        return limits  # Arb could not evaluate it

    least, most = Interval.around(limits)
    return lambda t: Interval.around(value for end in t.within(*domain) for value in at(end)).within(least, most)


def _by_balls(function: type, *arguments: Interval) -> Interval:
    if not all(end.is_finite() for argument in arguments for end in argument):
        return EVERYTHING
    return Interval.around([ball_function(function)(*(low.union(high) for low, high in arguments))])


def _bounded(function: type) -> Callable[..., Interval]:
    return lambda t: _by_balls(function, t).within(-_ONE, _ONE)


def _gamma(t: Interval) -> Interval:
    rising = _monotone(arb.gamma, Interval(arb(2), _INFINITY), (_ONE, _INFINITY))
    return rising(t) if t.low >= 2 else _by_balls(sp.gamma, t)


def _digamma(t: Interval) -> Interval:
    """ψ rises from −∞ to ∞ on the positive numbers. Its poles are at 0 and the negative whole numbers."""
    rising = _monotone(arb.digamma, _POSITIVE, (-_INFINITY, _INFINITY))
    return rising(t) if t.low >= 0 else _by_balls(Digamma, t)


def _polygamma(order: Interval, t: Interval) -> Interval:
    """On the positive numbers, each derivative of ψ runs monotonically from its pole at 0 to the limit 0."""
    if t.low < 0:
        return _by_balls(Polygamma, order, t)
    at_pole = _INFINITY if int(float(order.low)) % 2 else -_INFINITY
    return _monotone(lambda end: ball_function(Polygamma)(order.low, end), _POSITIVE, (at_pole, _ZERO))(t)


def _scaled_bessel(nu: Interval, t: Interval) -> Interval:
    """t^ν K_ν(t) falls from its value at 0."""
    order, function = nu.low.union(nu.high), ball_function(ScaledBesselK)
    at_zero = function(order, _ZERO) if order > 0 else _INFINITY
    return _monotone(lambda end: function(order, end), _POSITIVE, (at_zero, _ZERO))(t)


_POSITIVE, _UNIT, _QUARTER_TURN = Interval(_ZERO, _INFINITY), Interval(-_ONE, _ONE), arb(1.5707963267948966, 1e-15)
_exp, _log = _monotone(arb.exp, EVERYTHING, _POSITIVE), _monotone(arb.log, _POSITIVE, EVERYTHING)
_cosh = _monotone(arb.cosh, _POSITIVE, (_ONE, _INFINITY))
_RANGES: dict[type, Callable[..., Interval]] = {
    sp.exp: _exp,
    sp.log: _log,
    sp.Abs: _absolute,
    sp.sign: lambda t: Interval(t.low.sgn(), t.high.sgn()),
    sp.floor: lambda t: Interval(*(end.floor() if end.is_finite() else end for end in t)),
    sp.erfcinv: _monotone(arb.erfcinv, Interval(_ZERO, arb(2)), (_INFINITY, -_INFINITY)),
    sp.erfinv: _monotone(arb.erfinv, _UNIT, EVERYTHING),
    sp.cosh: lambda t: _cosh(_absolute(t)),
    sp.sech: lambda t: _reciprocal(_cosh(_absolute(t))),
    sp.gamma: _gamma,
    Digamma: _digamma,
    Polygamma: _polygamma,
    ScaledBesselK: _scaled_bessel,
    sp.sinh: _monotone(arb.sinh, EVERYTHING, EVERYTHING),
    sp.asinh: _monotone(arb.asinh, EVERYTHING, EVERYTHING),
    sp.tanh: _monotone(arb.tanh, EVERYTHING, _UNIT),
    sp.erf: _monotone(arb.erf, EVERYTHING, _UNIT),
    sp.erfc: _monotone(arb.erfc, EVERYTHING, (arb(2), _ZERO)),
    sp.atan: _monotone(arb.atan, EVERYTHING, (-_QUARTER_TURN, _QUARTER_TURN)),
    sp.asin: _monotone(arb.asin, _UNIT, (-_QUARTER_TURN, _QUARTER_TURN)),
    sp.acos: _monotone(arb.acos, _UNIT, (2 * _QUARTER_TURN, _ZERO)),
    sp.atanh: _monotone(arb.atanh, _UNIT, EVERYTHING),
    sp.acosh: _monotone(arb.acosh, Interval(_ONE, _INFINITY), _POSITIVE),
    **{function: _bounded(function) for function in (sp.sin, sp.cos, sp.sinc)},
}


@lru_cache(maxsize=4096)
def slope(expr: sp.Expr, variable: sp.Symbol) -> sp.Expr:
    """The derivative between the formula's breaks: that of sign is 0, and those of abs, min and max use sign."""
    if not expr.has(variable) or isinstance(expr, sp.sign | sp.floor):
        return sp.S.Zero
    if expr == variable:
        return sp.S.One
    slopes = [slope(argument, variable) for argument in expr.args]
    if expr.is_Add:
        return sp.Add(*slopes)
    if isinstance(expr, sp.Min | sp.Max):
        rest = expr.func(*expr.args[1:], evaluate=False) if len(expr.args) > 2 else expr.args[1]
        side, other = sp.sign(expr.args[0] - rest, evaluate=False), slope(rest, variable)
        return (slopes[0] + other + (1 if isinstance(expr, sp.Max) else -1) * side * (slopes[0] - other)) / 2
    return sp.Add(*(_partial(expr, j) * inner for j, inner in enumerate(slopes) if inner != 0))


def _partial(expr: sp.Expr, j: int) -> sp.Expr:
    """The derivative of the outermost operation in its argument number j."""
    if expr.is_Mul:
        return sp.Mul(*expr.args[:j], *expr.args[j + 1 :])
    if expr.is_Pow:
        return expr * sp.log(expr.base) if j else expr.exp * expr.base ** (expr.exp - 1)
    if isinstance(expr, (_UNKNOWN, DeepTangent)) or j < len(expr.args) - 1:  # the order of a Bessel function
        return _UNKNOWN(*expr.args)
    return sp.sign(expr.args[0], evaluate=False) if isinstance(expr, sp.Abs) else expr.fdiff(j + 1)

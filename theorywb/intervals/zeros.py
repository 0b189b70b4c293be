"""All the zeros of a formula of one variable on an interval: exactly where it has a form for them, or by bisection.

The formula is first taken apart into factors and smooth branches. Polynomials, sines and cosines have formulas for
their zeros. For anything else the interval is halved into *boxes*, and each box is settled by enclosures:

- If the enclosure of the formula excludes 0, the box has no zero. Enclosures are rounded outwards, so that is a proof.
- If the formula is continuous on the box and the enclosure of its slope keeps one sign, it is monotone. It then has a
  zero only if its signs at the two ends differ, and bisection locates that.
- A box that stays undecided until it is extremely narrow is reported as one point. That is how a multiple zero looks,
  and so does a jump across 0.

So the search errs on one side. A reported point may not be a zero, and a stretch that could not be settled is reported
as undecided. A point that bisection found is a fraction that stands for the zero, and `near` gives a box around it.

The `size` of a box or an enclosure is its largest absolute value, not its width.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

import sympy as sp
from flint import arb, ctx

from theorywb.algebra.switches import CHOICES, branches, has_unlisted_branches, real_roots, sign_at
from theorywb.base.errors import InputError
from theorywb.base.roots import last_true
from theorywb.formulas.enclosure import BITS, EVERYTHING, Interval, NotRealError, enclose, is_continuous, slope
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import subexpressions

# The range of magnitudes that is searched. It is a convention, chosen to lie far beyond the scales of real problems.
FARTHEST = 10**100  # an infinite end is searched this far
_FARTHEST_SIGN = arb(2) ** 40  # up to here Arb still knows the sign of exp(x²) at the working precision
_NEAREST = arb(10) ** -100  # a zero closer to 0 than this is taken for 0

# These limits on the work are tuned. Beyond the first two, the rest of the interval is left undecided.
MOST_ZEROS = 300
_MOST_WORK = 15_000  # the operations of the formula and its slope, times the boxes on which it is enclosed
_LONGEST_FACTORED = 100  # operations in a sum that is searched for a common factor
_UNDERFLOW = arb(2) ** -(10**6)  # a formula that is smaller than this on a box is not searched there

# A simple zero is located to this many bits, which leaves some of the working precision for cancellation.
_ROOT_BITS = 150
_SPARE_BITS = 10  # of those, which `near` gives up so that its box also covers the rounding to a short fraction

# The treatment of a multiple zero, where bisection never finds the formula monotone. These are tuned.
_NARROWEST = 2.0**-60  # the relative width of a box that is taken for a multiple zero; a double cannot resolve it
_WIDEST_ZERO = 1e-3  # a wider one is so far out that it may hold many periods of a sine, and is left undecided
_CLUSTER_WIDTHS = 1e3  # points that are within so many narrowest boxes of each other stand for the same zero

_WIDE_RATIO = 16  # a box whose ends differ by a larger factor is cut at their geometric mean. This is tuned.

# Fractions with denominators up to q lie about 1/q² apart. So with q = 1/(margin·√width), one falls into a box of that
# width by chance only about once in margin² times.
_DENOMINATOR_MARGIN = 1000
_LARGEST_DENOMINATOR = 10**18  # a longer fraction would be no easier to read than the middle of the box

_ZERO_WITH_ARGUMENT = (sp.Abs, sp.sign, sp.tanh, sp.sinh, sp.atan, sp.asin, sp.asinh, sp.atanh, sp.erf)
_NEVER_ZERO = (sp.exp, sp.cosh, sp.sech, sp.gamma, sp.erfc)


@dataclass(frozen=True)
class ZeroSet:
    """A ZeroSet is the result of a search: every zero is one of the `points`, or lies in an `undecided` stretch."""

    points: frozenset[sp.Expr] = frozenset()
    undecided: tuple[Interval, ...] = ()

    @staticmethod
    def joined(parts: Iterable[ZeroSet]) -> ZeroSet:
        """Return the union of several results, which holds the zeros of the product of their formulas."""
        parts = list(parts)
        points = frozenset().union(*(part.points for part in parts))
        undecided = tuple(stretch for part in parts for stretch in part.undecided)
        return ZeroSet(points, undecided)


@lru_cache(maxsize=4096)
def zeros(expr: sp.Expr, variable: sp.Symbol, lower: sp.Expr, upper: sp.Expr) -> ZeroSet:
    """Return the zeros from lower to upper, ends included.

    A stretch on which the formula is 0 throughout counts by its ends, and a constant has no zeros.

    >>> x = sp.Symbol("x", real=True)
    >>> sorted(zeros((sp.exp(x) - sp.exp(sp.Rational(1, 3))) * sp.sin(x), x, sp.S(-1), sp.S(4)).points)
    [0, 1/3, pi]
    """
    if not expr.has(variable):
        return ZeroSet()
    with ctx.workprec(BITS):
        factors = zero_factors(expr, variable)
        if factors is not None:
            return ZeroSet.joined(zeros(factor, variable, lower, upper) for factor in factors)
        if expr.has(*CHOICES) and not has_unlisted_branches(expr):
            smooth = branches(expr)
            if expr not in smooth:  # otherwise the recursion would not end
                return _zeros_of_branches(expr, smooth, variable, lower, upper)
        exact = _exact_zeros(expr, variable, lower, upper)
        if exact is not None:
            return ZeroSet(frozenset(point for point in exact if is_between(lower, point, upper)))
        return _zeros_by_bisection(expr, variable, Interval.between(lower, upper))


def is_between(lower: sp.Expr, point: sp.Expr, upper: sp.Expr) -> bool:
    """Return whether lower ≤ point ≤ upper. It is False only if balls prove otherwise, so an end is never lost."""
    with ctx.workprec(BITS):
        return not (balls(point) < balls(lower) or balls(point) > balls(upper))


def near(point: sp.Expr) -> Interval:
    """Return an interval around a point, as wide as the error with which bisection locates a simple zero."""
    ball = balls(point)
    radius = abs(ball) * 2 ** (_SPARE_BITS - _ROOT_BITS) + _NEAREST**2
    return Interval.around([ball + arb(0, radius.upper())])


def range_of(expr: sp.Expr, variable: sp.Symbol, box: Interval) -> Interval | None:
    """Return an enclosure of the formula's real values on a box, or None if it has none there.

    A function that cannot be enclosed gives the whole line, which is true and decides nothing.
    """
    try:
        return enclose(expr, {variable: box})
    except NotRealError:
        return None
    except InputError:
        return EVERYTHING


# Zeros that the structure of the formula shows.


def zero_factors(expr: sp.Expr, variable: sp.Symbol) -> list[sp.Expr] | None:
    """Return simpler formulas, one of which is 0 wherever this one is, by looking at its outermost operation.

    An empty list means that it is never 0, and None that the operation shows nothing.
    """
    if expr.is_Mul or isinstance(expr, _ZERO_WITH_ARGUMENT):
        return list(expr.args)
    if expr.is_Pow:
        return [] if expr.exp.is_negative or not expr.base.has(variable) else [expr.base]
    if isinstance(expr, _NEVER_ZERO):
        return []
    if isinstance(expr, sp.log):
        return [expr.args[0] - 1]
    if expr.is_Add and not expr.is_polynomial(variable):
        return _factors_of_sum(expr, variable)
    return None


def _factors_of_sum(expr: sp.Expr, variable: sp.Symbol) -> list[sp.Expr] | None:
    """Return the numerator of a rational function, or the factors that all the terms share and the sum that is left."""
    if sp.count_ops(expr) > _LONGEST_FACTORED:
        return None
    if expr.is_rational_function(variable):
        return [expr.as_numer_denom()[0]]
    factors_of_terms = [set(sp.Mul.make_args(term)) for term in expr.args]
    common = {factor for factor in set.intersection(*factors_of_terms) if factor.has(variable)}
    if not common:
        return None
    rest = sp.Add(*(sp.Mul(*(factors - common)) for factors in factors_of_terms))
    return [*sp.ordered(common), rest]


def _zeros_of_branches(
    expr: sp.Expr, smooth: set[sp.Expr], variable: sp.Symbol, lower: sp.Expr, upper: sp.Expr
) -> ZeroSet:
    """Return the zeros of a formula's `smooth` branches, without those at which its own enclosure excludes 0."""
    candidates = ZeroSet.joined(zeros(branch, variable, lower, upper) for branch in sp.ordered(smooth))
    points = []
    for point in candidates.points:
        values = range_of(expr, variable, near(point))
        if values is not None and values.has_zero:
            points.append(point)
    return ZeroSet(frozenset(points), candidates.undecided)


def _exact_zeros(expr: sp.Expr, variable: sp.Symbol, lower: sp.Expr, upper: sp.Expr) -> list[sp.Expr] | None:
    """Return formulas for the zeros of a polynomial, or of a sine or a cosine of a linear function; otherwise None.

    The list may reach beyond the ends. For a sine it is rounded outwards, since the ends are computed in doubles.
    """
    if not isinstance(expr, sp.sin | sp.cos):
        return real_roots(expr, variable, strict=True)
    rate = slope(expr.args[0], variable)
    phase = expr.args[0].xreplace({variable: sp.S.Zero})
    if rate.has(variable) or lower.is_infinite or upper.is_infinite:
        return None
    if isinstance(expr, sp.cos):
        phase -= sp.pi / 2
    first, last = sorted(float((rate * end + phase) / sp.pi) for end in (lower, upper))
    if not last - first <= MOST_ZEROS:
        return None
    return [(j * sp.pi - phase) / rate for j in range(math.floor(first), math.ceil(last) + 1)]


# Bisection.


def _zeros_by_bisection(expr: sp.Expr, variable: sp.Symbol, whole: Interval) -> ZeroSet:
    """Halve boxes until the formula keeps one sign on each, or is monotone there.

    The search is breadth first, so that one hard spot cannot use up the work. The boxes that are left are undecided.
    """
    derivative = slope(expr, variable)
    searched = Interval(max(whole.low, arb(-FARTHEST)), min(whole.high, arb(FARTHEST)))
    is_continuous_throughout = _is_continuous_on(expr, variable, searched)

    def slopes_on(box: Interval) -> Interval:
        """Enclose the difference quotients. The derivative bounds them only if there is no jump, pole or gap."""
        if is_continuous_throughout or _is_continuous_on(expr, variable, box):
            return range_of(derivative, variable, box) or EVERYTHING
        return EVERYTHING

    points: set[sp.Expr] = set()
    given_up = []
    boxes = deque([searched])
    for _ in range(_MOST_WORK // len(subexpressions(sp.Tuple(expr, derivative)))):
        if not boxes or len(points) > MOST_ZEROS:
            break
        box = boxes.popleft()
        values = range_of(expr, variable, box)
        if values is None or not values.has_zero:
            continue
        slopes = slopes_on(box)
        if _is_monotone(values, slopes):
            points.update(_zeros_of_monotone(expr, variable, box))
        elif _is_hopeless(box, values):
            given_up.append(box)
        elif _is_one_point(box):
            points.add(_simplest_point_in(box))
        elif _may_reach_zero(expr, variable, box, slopes):
            middle = _cutting_point(box)
            boxes += [Interval(box.low, middle), Interval(middle, box.high)]
    return ZeroSet(_one_per_cluster(points), (*given_up, *boxes))


def _is_continuous_on(expr: sp.Expr, variable: sp.Symbol, box: Interval) -> bool:
    """Return whether the formula is proved to be real, finite and without a jump throughout a box."""
    try:
        return is_continuous(expr, {variable: box})
    except InputError:  # it has a function that cannot be enclosed
        return False


def _is_monotone(values: Interval, slopes: Interval) -> bool:
    """Return whether the slope keeps one sign, and the values are bounded so that their signs can be read."""
    return bool(values.size.is_finite() and (slopes.low >= 0 or slopes.high <= 0))


def _is_hopeless(box: Interval, values: Interval) -> bool:
    """Return whether halving cannot settle a box, because the formula underflows or the box is too far out."""
    return bool(values.size < _UNDERFLOW or _WIDEST_ZERO < box.high - box.low < _NARROWEST * box.size)


def _is_one_point(box: Interval) -> bool:
    """Return whether a box is so narrow, or so close to 0, that it counts as a single point."""
    return bool(box.size < 2 * _NEAREST or box.high - box.low < _NARROWEST * box.size)


def _may_reach_zero(expr: sp.Expr, variable: sp.Symbol, box: Interval, slopes: Interval) -> bool:
    """Return whether 0 lies in f(c) + f′(box)·(box − c), for the centre c.

    By the mean value theorem that holds every value of f. Its excess width shrinks with the square of the box's width,
    so it settles boxes beside a near miss much sooner than the plain enclosure does.
    """
    centre = ((box.low + box.high) / 2).mid()
    at_centre = range_of(expr, variable, Interval(centre, centre))
    steps = Interval.around(end - centre for end in box)
    return at_centre is None or at_centre.plus(slopes.times(steps)).has_zero


def _cutting_point(box: Interval) -> arb:
    """Return where to cut a box: at 0 if that is inside, at the geometric mean if it is wide, or else in the middle.

    The geometric mean reaches any magnitude from 1e−100 to 1e100 in a few cuts. The point is exact, so the halves meet.
    """
    if box.low < 0 < box.high:
        return arb(0)
    nearer_end = max(min(abs(box.low), abs(box.high)), _NEAREST.mid())
    if box.size > _WIDE_RATIO * nearer_end:
        sign = 1 if box.high > 0 else -1
        return ((nearer_end * box.size).sqrt() * sign).mid()
    return ((box.low + box.high) / 2).mid()


def _zeros_of_monotone(expr: sp.Expr, variable: sp.Symbol, box: Interval) -> list[sp.Expr]:
    """Return the zero of a formula that is monotone on the box, as a list, which is empty if the ends have one sign.

    An end whose sign cannot be told is itself the zero, unless it only stands for infinity.
    """
    left_sign, right_sign = (sign_at({variable: end}, expr) for end in box)
    if left_sign == right_sign:
        return []
    if left_sign and right_sign:
        return [_sign_change(expr, variable, box, left_sign)]
    end = box.high if left_sign else box.low
    if abs(end) < FARTHEST:
        return [_simplest_point_in(Interval(end, end))]
    # Arb cannot tell the sign of exp(x) − 2 so far out, so look for a change of sign nearer in.
    nearer = Interval(max(box.low, -_FARTHEST_SIGN), min(box.high, _FARTHEST_SIGN))
    if nearer.low < nearer.high and sign_at({variable: nearer.low}, expr) * sign_at({variable: nearer.high}, expr) < 0:
        return _zeros_of_monotone(expr, variable, nearer)
    return []


def _sign_change(expr: sp.Expr, variable: sp.Symbol, box: Interval, left_sign: int) -> sp.Expr:
    """Locate the point at which a formula loses the sign that it has at the left end of the box.

    The box is first narrowed to one octave. Bisection into equal steps then gives `_ROOT_BITS` of relative accuracy.
    """
    while box.high - box.low > min(abs(box.low), abs(box.high)) and box.size > 2 * _NEAREST:
        middle = _cutting_point(box)
        sign = sign_at({variable: middle}, expr)
        if not sign:
            return _simplest_point_in(Interval(middle, middle))
        box = Interval(middle, box.high) if sign == left_sign else Interval(box.low, middle)

    def point_at(step: int) -> arb:
        return (box.low + (box.high - box.low) * step / 2**_ROOT_BITS).mid()

    last_step = last_true(lambda step: sign_at({variable: point_at(step)}, expr) == left_sign, 0, 2**_ROOT_BITS)
    return _simplest_point_in(Interval(point_at(last_step), point_at(last_step + 1)))


def _simplest_point_in(box: Interval) -> sp.Expr:
    """Return a short fraction, or such a multiple of π, in or right beside a narrow box; or else its middle.

    A zero at 1/3 or π/2 then gets its exact form, which coincides with the same point from another formula.
    """
    if box.size < 2 * _NEAREST:
        return sp.S.Zero
    centre = ((box.low + box.high) / 2).mid()
    width = box.high - box.low + box.size * 2.0**-_ROOT_BITS
    chance_denominator = float((1 / width).sqrt().min(1e30))  # the cap only keeps the double finite
    largest_denominator = min(_LARGEST_DENOMINATOR, max(1, int(chance_denominator / _DENOMINATOR_MARGIN)))
    for unit, unit_ball in ((sp.S.One, arb(1)), (sp.pi, arb.pi())):
        fraction = _as_fraction((centre / unit_ball).mid()).limit_denominator(largest_denominator)
        if abs(unit_ball * fraction.numerator / fraction.denominator - centre) < 2 * width:
            return sp.Rational(fraction) * unit
    return sp.Rational(_as_fraction(centre))


def _as_fraction(exact: arb) -> Fraction:
    """Return a ball with the radius 0 as a fraction, without rounding."""
    mantissa, exponent = map(int, exact.man_exp())
    return mantissa * Fraction(2) ** exponent


def _one_per_cluster(points: Iterable[sp.Expr]) -> frozenset[sp.Expr]:
    """Keep the point with the shortest form of each cluster, since several narrow boxes surround a multiple zero."""
    kept: dict[sp.Expr, arb] = {}
    for point in sorted(points, key=lambda point: (len(str(point)), float(point))):
        ball = balls(point)
        if all(abs(ball - other) > _CLUSTER_WIDTHS * _NARROWEST * abs(ball) for other in kept.values()):
            kept[point] = ball
    return frozenset(kept)

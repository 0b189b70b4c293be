"""The breaks, the peaks and the supremum of a formula along one variable.

A narrow feature cannot hide between samples from a survey, however faint it is, because each operation of the formula
is examined by itself. A function changes quickly only where its argument does, and has a peak only where that argument
passes 0 or turns; those points are zeros of formulas, which `zeros` isolates. Other variables are left alone, so a
kernel can be surveyed along each of its inputs.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import sympy as sp
from flint import arb, ctx

from theorywb.algebra.switches import CHOICES, branches, switches
from theorywb.base.roots import last_true
from theorywb.formulas.enclosure import BITS, EVERYTHING, Interval, slope
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import subexpressions
from theorywb.intervals.zeros import FARTHEST, Zeros, near, range_of, zeros

_STEEP_POWER = 8  # a product with a higher power has a peak that is narrower than its distance from 0
_OCTAVES = 330  # a width is looked for between 2^−330 and 2^330, which is about 1e±100
_SHARE = sp.Rational(4137, 10007)
_PERIODIC = (sp.sin, sp.cos, sp.tan, sp.cot, sp.sec, sp.csc)


class Peak(NamedTuple):
    """Some operation of the formula changes by its own size within `width` of `place`: a bump, a dip or a step."""

    place: sp.Expr
    width: float


@dataclass(frozen=True)
class Survey:
    """At its `breaks` the formula may not be analytic. If `is_complete`, nothing was left undecided."""

    breaks: frozenset[sp.Expr] = frozenset()
    peaks: tuple[Peak, ...] = ()
    is_complete: bool = True


@lru_cache(maxsize=256)
def survey(expr: sp.Expr, variable: sp.Symbol, lower: sp.Expr, upper: sp.Expr) -> Survey:
    """Of the parts that depend on this variable alone, from lower to upper, ends included.

    >>> x = sp.Symbol("x", real=True)
    >>> found = survey(abs(x - 1) + sp.exp(-((x**2 - 900) ** 2)), x, sp.S.Zero, sp.oo)
    >>> set(found.breaks), [peak for peak in found.peaks if peak.place > 1]
    ({1}, [Peak(place=30, width=0.015625)])
    """
    breaks, is_complete = breaks_of(expr, variable, lower, upper), True
    widths: dict[sp.Expr, float] = {}
    with ctx.workprec(BITS):
        for exponent, marks in dict.fromkeys(_exponents(expr, variable)):
            found = Zeros.joined(zeros(mark, variable, lower, upper) for mark in marks)
            is_complete &= not found.open
            for place in found.points:
                if width := _width(exponent, variable, place):
                    widths[place] = min(width, widths.get(place, width))
    peaks = tuple(Peak(place, widths[place]) for place in sorted(widths, key=float))
    return Survey(breaks.points, peaks, is_complete and not breaks.open)


def inner_point(lower: sp.Expr, upper: sp.Expr) -> sp.Expr:
    """A point between two others that no formula singles out."""
    if lower.is_finite and upper.is_finite:
        return lower + (upper - lower) * _SHARE
    return lower + _SHARE if lower.is_finite else upper - _SHARE if upper.is_finite else _SHARE


def breaks_of(expr: sp.Expr, variable: sp.Symbol, lower: sp.Expr, upper: sp.Expr) -> Zeros:
    """The zeros of its switches; and where a switch has other variables, of its branches' factors that have none."""
    own = set()
    for switch in switches(expr, [variable]):
        if switch.free_symbols == {variable}:
            own.add(switch)
        else:
            factors = (factor for branch in branches(switch) for factor in sp.Mul.make_args(branch))
            own.update(factor for factor in factors if factor.free_symbols == {variable})
    return Zeros.joined(zeros(switch, variable, lower, upper) for switch in sp.ordered(own))


def _exponents(expr: sp.Expr, variable: sp.Symbol) -> Iterator[tuple[sp.Expr, tuple[sp.Expr, ...]]]:
    """For each operation, a formula that changes by 1 across its features, and those whose zeros mark them."""
    for part in sp.ordered(subexpressions(expr)):
        if not part.has(variable) or isinstance(part, (sp.Symbol, sp.Add, *CHOICES)):
            continue
        if part.is_Mul or part.is_Pow:
            yield from _product_exponent([f for f in sp.Mul.make_args(part) if f.free_symbols == {variable}], variable)
            if _is_mixed_power(part, variable) and (base := _own(part.base, variable)).has(variable):
                yield from _product_exponent([base**part.exp], variable)
        elif (inner := _own(part.args[-1], variable)).has(variable):
            turns = slope(inner, variable)
            if isinstance(part, sp.log):
                yield sp.log(sp.Abs(inner, evaluate=False), evaluate=False), (turns,)
            else:
                yield inner, (turns,) if isinstance(part, _PERIODIC) else (inner, turns)


def _own(argument: sp.Expr, variable: sp.Symbol) -> sp.Expr:
    """The terms of an argument that are in this variable alone, up to a common factor."""
    factor, rest = argument.as_independent(variable, as_Add=False)
    terms = (term for term in sp.Add.make_args(rest) if term.free_symbols <= {variable})
    return sp.S.Zero if factor.free_symbols else factor * sp.Add(*terms)


def _is_mixed_power(part: sp.Expr, variable: sp.Symbol) -> bool:
    """Whether it is a constant power of a formula that has other variables too."""
    return bool(part.is_Pow and not part.exp.free_symbols and part.base.free_symbols - {variable})


def _product_exponent(factors: list[sp.Expr], variable: sp.Symbol) -> Iterator[tuple[sp.Expr, tuple[sp.Expr, ...]]]:
    """The logarithm of a power, or of a product that may have a peak which none of its factors has."""
    logarithms, slopes, is_steep = [], [], sum(isinstance(factor, sp.exp) for factor in factors) > 1
    for base, power in (factor.as_base_exp() for factor in factors):
        size = sp.log(sp.Abs(base, evaluate=False), evaluate=False) if base.has(variable) else sp.log(base)
        logarithms.append(power * size)
        slopes.append(slope(power, variable) * size + power * slope(base, variable) / base)
        is_steep |= bool(power.is_number and abs(power) > _STEEP_POWER)
    if len(factors) == 1 and factors[0].is_Pow:
        base, power = factors[0].args
        yield logarithms[0], (slope(base, variable),) if power.is_number else (power, slopes[0])
    elif is_steep:
        yield sp.Add(*logarithms), (sp.Add(*slopes),)


def _width(exponent: sp.Expr, variable: sp.Symbol, place: sp.Expr) -> float | None:
    """The largest power of 2 within which the exponent changes by 1 at most; None where it has no value."""
    centre = balls(place)
    if not (value := balls(exponent, {variable: centre})).is_finite():
        return None

    def is_flat(octave: int) -> bool:
        sides = (balls(exponent, {variable: centre + sign * arb(2) ** octave}) for sign in (1, -1))
        return not any(abs(side - value) > 1 for side in sides)

    # From the middle outwards, since far away an exponent may come back to its value.
    steep = next((octave for octave in range(-_OCTAVES, _OCTAVES, 10) if not is_flat(octave)), None)
    return None if steep in (None, -_OCTAVES) else 2.0 ** last_true(is_flat, steep - 10, steep)


class Supremum(NamedTuple):
    """The supremum is at least `attained` and at most `bound`, which is infinite if nothing could be proved."""

    attained: arb
    bound: arb


@lru_cache(maxsize=256)
def supremum(expr: sp.Expr, variable: sp.Symbol, lower: sp.Expr, upper: sp.Expr) -> Supremum:
    """Between its breaks and the zeros of its slope a formula is monotone, so only those and the ends are enclosed.

    A formula that still rises at ±FARTHEST, or right beside a point where it has no value, is taken to be unbounded.
    """
    with ctx.workprec(BITS):
        searches = breaks_of(expr, variable, lower, upper), zeros(slope(expr, variable), variable, lower, upper)
        turns, whole = Zeros.joined(searches), Interval.between(lower, upper)
        peaks = [peak.place for peak in survey(expr, variable, lower, upper).peaks]
        ends = [end if end.is_finite else sp.sign(end) * FARTHEST for end in (lower, upper)]
        boxes = [*(near(point).within(*whole) for point in (*turns.points, *ends, *peaks)), *turns.open]
        tops = [(values.high, box) for box in boxes if (values := range_of(expr, variable, box))]
        tops.sort(key=lambda pair: pair[0], reverse=True)
        everywhere, attained = (range_of(expr, variable, whole) or EVERYTHING).high, arb.neg_inf()
        for top, box in tops:
            if top > attained or box.size > FARTHEST // 2:
                attained = max(attained, *(_value(expr, variable, end, whole, top, everywhere) for end in box))
        return Supremum(attained, max(attained, min(tops[0][0], everywhere)) if tops else everywhere)


def _value(expr: sp.Expr, variable: sp.Symbol, x: arb, whole: Interval, top: arb, everywhere: arb) -> arb:
    """The formula at a point, or less. `top` bounds it near there, and `everywhere` on the whole interval.

    Where neither says otherwise, it is infinite if the formula rises towards a point that is far out or beside a pole.
    """
    with ctx.workprec(8 * BITS):
        here, is_far = balls(expr, {variable: x}), abs(x) > FARTHEST // 2
        if not everywhere.is_finite() and (is_far or not top.is_finite()):
            step = abs(x) * 2.0**-60 + 1e-100
            back = [x / 1e50] if is_far else [at for at in (x - step, x + step) if whole.low <= at <= whole.high]
            before = [value.mid() for at in back if (value := balls(expr, {variable: at})).is_finite()]
            if before and not here <= max(before) + 1e-6 * abs(max(before)):
                return arb.pos_inf() if here.is_finite() else max(before)
        return here.lower() if here.is_finite() else arb.neg_inf()

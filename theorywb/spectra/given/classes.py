"""The oscillating parts of a formula in k: its period, its residue classes, and the growth of D that they give."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import sympy as sp
from flint import arb, ctx

from theorywb.algebra.asymptotics import LOG, LOG_LOG, LOG_LOG_LOG, Leading, leading
from theorywb.algebra.series import NoSeriesError
from theorywb.base.errors import InputError
from theorywb.formulas.enclosure import BITS, EVERYTHING, Interval, slope
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import INDEX, Values, Z, subexpressions
from theorywb.intervals.zeros import range_of
from theorywb.spectra.core.growth import Growth
from theorywb.spectra.given.growth import leading_logdet

_PERIODIC = (sp.sin, sp.cos, sp.tan, sp.cot, sp.sec, sp.csc)
_WAVES = (*_PERIODIC, sp.sinc, sp.besselj, sp.bessely)
_LONGEST_PERIOD, _LONGEST_FLOOR = 1000, 100
_SLOW, _SETTLED = 0.25, 40  # a phase is slow if it moves by at most so much a step, after so many steps
_ZERO_BITS = 1000  # a constant that cannot be told from 0 at this precision is 0
_WHY = "Derived from the decay of the formula in k."


def with_cosines(expr: sp.Expr) -> sp.Expr:
    """With (−a)^j as aʲ cos(πj), which is real between the whole numbers too, and with floors in terms of cosines."""
    return expr.replace(sp.floor, _floor_of_index).replace(
        lambda part: part.is_Pow and part.base.is_negative and part.exp.has(INDEX) and part.exp.is_integer,
        lambda part: (-part.base) ** part.exp * sp.cos(sp.pi * part.exp, evaluate=False),
    )


def _floor_of_index(t: sp.Expr) -> sp.Expr:
    """For t = pk/q + c it is t less a remainder that has the period q."""
    rate = t.diff(INDEX)
    if not t.has(INDEX):
        return sp.floor(t)
    if not rate.is_Rational or rate.q > _LONGEST_FLOOR or t.free_symbols != {INDEX}:
        raise InputError(
            f"In a formula in k, floor and mod take k times a fraction with a denominator up to {_LONGEST_FLOOR}."
        )
    remainders = (sp.frac(t.xreplace({INDEX: j})) for j in range(rate.q))
    elsewhere = (
        sp.sign(sp.sin(sp.pi * (INDEX - j) / rate.q, evaluate=False) ** 2, evaluate=False) for j in range(rate.q)
    )
    return t - sp.Add(*(left * (1 - other) for left, other in zip(remainders, elsewhere, strict=True)))


def residue_classes(expr: sp.Expr) -> list[sp.Expr]:
    """The formula for each remainder of k by its period, with the periodic parts as the constants that they are there.

    >>> residue_classes((1 + sp.cos(sp.pi * INDEX / 2)) / INDEX**2)
    [2/k**2, k**(-2), 0, k**(-2)]
    """
    periods = {part: own for part in subexpressions(expr) if (own := _period(part))}
    if not periods or (period := math.lcm(*periods.values())) > _LONGEST_PERIOD:
        return [expr]

    def at(part: sp.Expr, remainder: int) -> sp.Expr:
        if part in periods:
            return part.xreplace({INDEX: sp.Integer(remainder)})
        if not part.has(*periods):
            return part
        return _without_zero(part.func(*(at(argument, remainder) for argument in part.args)))

    classes = [at(expr, remainder) for remainder in range(period)]
    return classes[: next(p for p in sp.divisors(period) if classes[p:] == classes[:-p])]


def _period(part: sp.Expr) -> int | None:
    """A period of a sine or its like whose phase is π times a polynomial in k with rational coefficients."""
    if part.is_Pow and part.base == -1:
        turns = part.exp
    elif isinstance(part, _PERIODIC):
        turns = part.args[0] / sp.pi
    else:
        return None
    if not turns.has(INDEX) or not turns.is_polynomial(INDEX):
        return None
    rates = sp.Poly(turns, INDEX).all_coeffs()[:-1]
    return math.lcm(*((rate / 2).q for rate in rates)) if all(rate.is_Rational for rate in rates) else None


def _without_zero(part: sp.Expr) -> sp.Expr:
    """SymPy leaves some sums of cosines that are 0 as they stand."""
    if part.is_Add and part.is_number:
        with ctx.workprec(_ZERO_BITS):
            return sp.S.Zero if (value := balls(part)).is_finite() and value.contains(0) else part
    return part


def waves(expr: sp.Expr, first: int) -> set[sp.Expr]:
    """The parts that go on oscillating, too often for a sum over k to be like an integral."""
    parts = [part for part in subexpressions(expr) if part.args and part.args[-1].has(INDEX)]
    signs = {part for part in parts if part.is_Pow and part.base.is_negative}
    return signs | {part for part in parts if isinstance(part, _WAVES) and not _is_slow(part.args[-1], first)}


def _is_slow(phase: sp.Expr, first: int) -> bool:
    with ctx.workprec(BITS):
        rates = range_of(slope(phase, INDEX), INDEX, Interval(arb(first + _SETTLED), arb.pos_inf()))
    found = leading(phase)
    is_logarithmic = found and (found.direction <= 0 or (found.is_power_law and LOG not in found.exponent))
    return bool(is_logarithmic and rates and rates.size < _SLOW)


def diverges(expr: sp.Expr) -> bool:
    """Whether the leading term of a formula without waves shows that its sum is infinite."""
    if expr == 0 or (found := leading(expr)) is None:
        return False
    return has_finite_sum(found) is False


def has_finite_sum(term: Leading) -> bool | None:
    """Apply Bertrand's test to the leading term of a series in k. None means that the parameters decide."""
    if term.coefficient == 0:
        return True
    over_the_edge = term * Leading(sp.S.One, dict.fromkeys((LOG, LOG_LOG, LOG_LOG_LOG), sp.S.One))
    try:
        return over_the_edge.direction < 0
    except NoSeriesError:
        return None


def class_growth(classes: Sequence[sp.Expr], period: int, values: Values) -> Growth | None:
    """From those of the classes that have infinitely many eigenvalues. Each holds one in `period` of the indices."""
    terms: Counter[sp.Expr] = Counter()
    exceptions: list[sp.Expr] = []
    for expr, repeats in Counter(classes).items():
        if (steady := _steady_part(expr)) is None or (logdet := leading_logdet(steady)) is None:
            return None
        exceptions += _exceptions(steady) if values else []
        if period == 1:
            return replace(Growth.of(logdet, _WHY), exceptions=tuple(exceptions))
        constant, shape = logdet.as_independent(Z, as_Add=False)
        terms[shape] += constant * repeats / period
    if len(terms) > 1 and values:  # which class leads may depend on the parameters
        return None
    growth = Growth.of(sp.Add(*(constant * shape for shape, constant in terms.items())))
    note = f"{_WHY} Its period of {period} splits it into classes."
    return Growth([growth.leading(values)], (note,), theorem=growth.theorem, exceptions=tuple(exceptions))


def _exceptions(expr: sp.Expr) -> list[sp.Expr]:
    """List formulas in the parameters at whose zeros the leading term changes its form, and the sum may be finite.

    For q^k/k² that is log q, and for k^−a/log²k it is a − 1.
    """
    decay = leading(expr)
    assert decay and decay.fastest
    sums = (leading(part) for part in subexpressions(expr) if part.is_Add and part.has(INDEX))
    candidates = [term.coefficient for term in sums if term]

    # On the edge, the fastest factor has gone, or is the 1/k that only just diverges.
    on_the_edge = dict(decay.exponent)
    gap = on_the_edge.pop(decay.fastest)
    if decay.fastest == LOG:
        on_the_edge[LOG] = sp.S.NegativeOne
        gap = -gap - 1
    if has_finite_sum(Leading(sp.S.One, on_the_edge)) is not False:
        candidates.append(gap)
    return [formula for formula in candidates if formula.free_symbols and not formula.is_nonzero]


def _steady_part(expr: sp.Expr) -> sp.Expr | None:
    """A formula without waves that has the same leading term of D, if the waves can be shown not to matter."""
    found = [part for part in subexpressions(expr) if isinstance(part, _WAVES) and _is_unbounded(part.args[-1])]
    if not found:
        return expr
    if not all(isinstance(part, sp.sin | sp.cos) for part in found):
        return None
    names = {part: sp.Dummy(real=True) for part in found}
    steady, factor = expr.xreplace(names).as_independent(*names.values(), as_Add=False)
    if (decay := leading(steady)) and not decay.is_power_law and not factor.free_symbols - set(names.values()):
        with ctx.workprec(BITS):  # a factor between two positive constants does not show in so fast a decay
            sizes = range_of(factor.xreplace({name: part for part, name in names.items()}), INDEX, EVERYTHING)
        return steady if sizes and sizes.low > 0 and sizes.high.is_finite() else None
    return _dominant_part(expr.xreplace(names), list(names.values()))


def _dominant_part(expr: sp.Expr, names: list[sp.Symbol]) -> sp.Expr | None:
    """The constant term of a polynomial in bounded quantities, if its other coefficients fall faster."""
    if not expr.is_polynomial(*names):
        return None
    others = sp.Poly(expr, *names, domain=sp.EXRAW).as_dict()
    if (steady := others.pop((0,) * len(names), None)) is None:
        return None
    ratios = [leading(other / steady) for other in others.values()]
    return steady if all(ratio and _falls(ratio) for ratio in ratios) else None


def _falls(found: Leading) -> bool:
    return found.fastest is not None and bool(found.exponent[found.fastest].is_negative)


def _is_unbounded(phase: sp.Expr) -> bool:
    return phase.has(INDEX) and ((found := leading(phase)) is None or bool(found.exponent) and not _falls(found))

"""Bounds on K(x, x) + K(y, y) − 2K(x, y), the variance of θ(x) − θ(y), for inputs that are close to each other.

It is at most twice the largest change of K(x, ·) between x and y. That change is enclosed operation by operation: by
the width of the operation's range, or by its slope times the change of its argument.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
import sympy as sp
from flint import arb, ctx

from theorywb.base.errors import InputError
from theorywb.formulas.enclosure import EVERYTHING, Interval, NotRealError, enclose, range_of_operation, slope
from theorywb.formulas.symbols import DISTANCE, DOT, X_NORM, Y_NORM
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.kernels.stationary import Metric
from theorywb.model.kernels.structure import KernelStructure

_BITS = 128
_T = sp.Dummy("t", real=True)
_ZERO, _INFINITY = arb(0), arb.pos_inf()
_MARGIN = 1 + 1e-9  # for the rounding of the doubles that describe a window


class _Part(NamedTuple):
    """The range of a part of the formula over all close pairs, and the most that it changes from (x, x) to (x, y)."""

    range: Interval
    change: arb


@dataclass(frozen=True)
class Modulus:
    """For a kernel on inputs that lie on the unit sphere or do not. A kernel without a formula has no finite bound."""

    kernel: Kernel
    on_sphere: bool = False

    @cached_property
    def _terms(self) -> tuple[list[tuple[Metric, sp.Expr]], sp.Expr]:
        """The radial terms, and the sum of the others."""
        terms = sp.Add.make_args(self.kernel.expr)
        forms = {term: KernelStructure(term, self.kernel.space).radial_form for term in terms}
        radial = {term: form for term, form in forms.items() if form and not form[1].has(sp.sign, sp.floor)}
        return list(radial.values()), sp.Add(*(term for term in terms if term not in radial))

    @property
    def is_the_same_everywhere(self) -> bool:
        return self.kernel.expr is None or self._terms[1] == 0

    def within(self, box: np.ndarray, sides: np.ndarray, reach: float) -> float:
        """For x and y in the box, that differ by at most `sides` in each coordinate and by `reach` in distance."""
        if self.kernel.expr is None:
            return np.inf
        sides, reach, (radial, rest) = sides * _MARGIN, reach * _MARGIN, self._terms
        with ctx.workprec(_BITS):
            try:
                total = _change(rest, self._inputs(box, sides, reach)) if rest != 0 else _ZERO
                for metric, profile in radial:
                    weights = np.array(metric, dtype=float)
                    total += _radial_change(profile, min(np.sqrt(weights @ sides**2), reach * np.sqrt(weights.max())))
            except (NotRealError, InputError):
                return np.inf
            return float((2 * total).upper()) * _MARGIN if total.is_finite() else np.inf

    def _inputs(self, box: np.ndarray, sides: np.ndarray, reach: float) -> dict[sp.Expr, _Part]:
        known: dict[sp.Expr, _Part] = {}
        far = arb(reach)
        for (x, y), ends, side in zip(self.kernel.space.pairs, intervals(box), map(arb, sides), strict=True):
            lag = _Part(Interval(-side, side), side)
            known |= {x: _Part(ends, _ZERO), y: _Part(ends, side), x - y: lag, y - x: lag}
        known[DISTANCE] = _Part(Interval(_ZERO, far), far)
        if self.on_sphere:
            one, drop = _Part(Interval(arb(1), arb(1)), _ZERO), (far.min(arb(2)) ** 2 / 2).upper()
            return known | {X_NORM: one, Y_NORM: one, DOT: _Part(Interval((1 - drop).lower(), arb(1)), drop)}
        coordinates = {x: known[x].range for x, _ in self.kernel.space.pairs}
        square = enclose(sp.Add(*(x**2 for x in coordinates)), coordinates)
        norm = enclose(sp.sqrt(_T), {_T: square})
        dot = _Part(Interval(-square.high, square.high), _times(norm.high, far))
        return known | {X_NORM: _Part(norm, _ZERO), Y_NORM: _Part(norm, far), DOT: dot}


def intervals(box: np.ndarray) -> list[Interval]:
    """Those of a box of doubles, one double wider on either side unless that end is 0."""
    wider = np.where(box == 0, 0, np.nextafter(box, [-np.inf, np.inf]))
    return [Interval(arb(low), arb(high)) for low, high in wider]


def _radial_change(profile: sp.Expr, reach: float) -> arb:
    near = Interval(_ZERO, arb(reach))
    by_slope = _times(enclose(slope(profile, DISTANCE), {DISTANCE: near}).size, near.high)
    return min(by_slope, _change(profile, {DISTANCE: _Part(near, near.high)}))


def _change(expr: sp.Expr, inputs: Mapping[sp.Expr, _Part]) -> arb:
    known = dict(inputs)

    def visit(part: sp.Expr) -> _Part:
        if part not in known:
            if part.is_number:
                known[part] = _Part(enclose(part, {}), _ZERO)
            elif quotient := _as_sinc(part):
                known[part] = visit(quotient)
            else:
                arguments = [visit(argument) for argument in part.args]
                whole = range_of_operation(part, [argument.range for argument in arguments])
                width = (whole.high - whole.low).upper() if whole.size.is_finite() else _INFINITY
                known[part] = _Part(whole, min(width, _by_slope(part, arguments)))
        return known[part]

    return visit(expr).change


def _as_sinc(part: sp.Expr) -> sp.Expr | None:
    """A product with sin(t)/t in it, in a form that has no pole."""
    for wave in (factor for factor in part.args if part.is_Mul and isinstance(factor, sp.sin)):
        if sp.count_ops(rest := part / wave * wave.args[0]) < sp.count_ops(part / wave) or rest.is_number:
            return rest * sp.sinc(wave.args[0])
    return None


def _by_slope(part: sp.Expr, arguments: list[_Part]) -> arb:
    changes, sizes = [argument.change for argument in arguments], [argument.range.size for argument in arguments]
    if all(change.is_zero() for change in changes):
        return _ZERO
    if part.is_Add or part.is_Mul:
        others = [[] if part.is_Add else sizes[:j] + sizes[j + 1 :] for j in range(len(sizes))]
        return _upper(sum(reduce(_times, own, change) for own, change in zip(others, changes, strict=True)))
    if isinstance(part, sp.Abs | sp.Min | sp.Max):
        return max(changes)
    j = 0 if part.is_Pow else len(arguments) - 1
    if isinstance(part, sp.sign | sp.floor) or not all(other.is_number for other in part.args[:j] + part.args[j + 1 :]):
        return _INFINITY
    function = part.func(*part.args[:j], _T, *part.args[j + 1 :])
    steepest = arb(0.5) if isinstance(part, sp.sinc) else _slope_size(function, arguments[j].range)
    return min(_times(steepest, changes[j]), _by_root(part, changes[j]))


def _slope_size(function: sp.Expr, values: Interval) -> arb:
    try:
        return enclose(slope(function, _T), {_T: values}).size
    except (NotRealError, InputError):
        return EVERYTHING.size


def _by_root(part: sp.Expr, change: arb) -> arb:
    """For the functions whose slope is infinite at an end of their domain."""
    if not change.is_finite():
        return _INFINITY
    if part.is_Pow and part.exp.is_positive and part.exp < 1:
        return enclose(_T**part.exp, {_T: Interval(change, change)}).high
    return _upper(3 * change.sqrt()) if isinstance(part, sp.acos | sp.asin) else _INFINITY


def _times(a: arb, b: arb) -> arb:
    return _ZERO if a.is_zero() or b.is_zero() else _upper(a * b)


def _upper(value: arb) -> arb:
    return value.upper() if value.is_finite() else _INFINITY

"""Proved bounds on K(x, x) + K(y, y) − 2K(x, y) for inputs x and y that are close to each other.

That is the variance of θ(x) − θ(y) for a Gaussian process θ with the kernel K, so it says how well one observation
predicts its neighbours. It is the sum of K(x, x) − K(x, y) and K(y, y) − K(y, x). So it is at most twice the largest
"change" of the formula, which is how far its value moves when its second input goes from x to y.

The change is bounded operation by operation. Each part of the formula gets a range, by interval arithmetic, and a bound
on its change: the width of that range or, if less, its steepest slope times the change of its argument. A term that
depends only on the distance is bounded as a function of that one variable, which is tighter.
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
from theorywb.formulas.enclosure import Interval, NotRealError, enclose, range_of_operation, slope
from theorywb.formulas.symbols import DISTANCE, DOT, X_NORM, Y_NORM
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.kernels.stationary import RadialForm
from theorywb.model.kernels.structure import KernelStructure

_BITS = 128  # tuned: ample for a bound that ends as a double
_MARGIN = 1 + 1e-9  # a factor that covers, many times over, the rounding of the doubles that come in and go out

_SINC_SLOPE = 0.5  # |sinc′(t)| = |∫ s sin(st) ds| over [0, 1], which is at most 1/2
_ARC_CONSTANT = 3  # |acos a − acos b| ≤ (π/√2) √|a − b|, and π/√2 is below 3. The same holds for asin.

# These are exact balls.
_ZERO = arb(0)
_ONE = arb(1)
_INFINITY = arb.pos_inf()
_T = sp.Dummy("t", real=True)  # the argument of a function that is examined by itself


class _Variation(NamedTuple):
    """The _Variation of a part of the formula is its `range` over all close pairs, and a bound on its `change`."""

    range: Interval
    change: arb


@dataclass(frozen=True)
class Modulus:
    """A Modulus bounds the variance of θ(x) − θ(y) under a `kernel`, as a modulus of continuity in mean square does.

    `on_sphere` says that all inputs have the norm 1, which gives tighter bounds for a kernel of the inner product.
    """

    kernel: Kernel
    on_sphere: bool = False

    @cached_property
    def _radial_terms_and_rest(self) -> tuple[list[RadialForm], sp.Expr]:
        """The terms that are continuous functions of a distance, and the sum of the others."""
        radial = []
        others = []
        for term in sp.Add.make_args(self.kernel.expr):
            form = KernelStructure(term, self.kernel.space).radial_form
            if form is None or form.profile.has(sp.sign, sp.floor):  # a slope would not show a jump
                others.append(term)
            else:
                radial.append(form)
        return radial, sp.Add(*others)

    @property
    def is_the_same_everywhere(self) -> bool:
        """Whether the bound does not depend on the box in which the inputs lie."""
        if self.kernel.expr is None:
            return True
        _, rest = self._radial_terms_and_rest
        return rest == 0

    def within(self, box: np.ndarray, sides: np.ndarray, reach: float) -> float:
        """Return a bound for all x and y in the box with |x_i − y_i| ≤ sides[i] and |x − y| ≤ reach.

        `box` has the two ends of each coordinate in a row. The bound is ∞ if no finite one is found, as for a kernel
        without a formula.
        """
        if self.kernel.expr is None:
            return np.inf
        sides = sides * _MARGIN
        reach = reach * _MARGIN
        radial, rest = self._radial_terms_and_rest
        with ctx.workprec(_BITS):
            try:
                change = _ZERO if rest == 0 else _change(rest, self._input_variations(box, sides, reach))
                for metric, profile in radial:
                    weights = np.array(metric, dtype=float)
                    weighted_reach = min(np.sqrt(weights @ sides**2), reach * np.sqrt(weights.max()))
                    change += _radial_change(profile, weighted_reach)
            except (NotRealError, InputError):
                return np.inf
            return float((2 * change).upper()) * _MARGIN if change.is_finite() else np.inf

    def _input_variations(self, box: np.ndarray, sides: np.ndarray, reach: float) -> dict[sp.Expr, _Variation]:
        """Return the variations from which all others follow: of the inputs' symbols, and of each x_i − y_i."""
        variations = {}
        coordinates = {}
        for (x, y), ends, side in zip(self.kernel.space.pairs, intervals(box), map(arb, sides), strict=True):
            coordinates[x] = ends
            variations[x] = _Variation(ends, _ZERO)  # the first input stays where it is
            variations[y] = _Variation(ends, side)
            variations[x - y] = variations[y - x] = _Variation(Interval(-side, side), side)
        distance = arb(reach)
        variations[DISTANCE] = _Variation(Interval(_ZERO, distance), distance)
        if self.on_sphere:
            return variations | _products_on_sphere(distance)
        return variations | _products_in_box(coordinates, distance)


def _products_on_sphere(distance: arb) -> dict[sp.Expr, _Variation]:
    """Return the variations of |x|, |y| and x·y for unit vectors up to a distance r apart. There x·y = 1 − r²/2."""
    unit_norm = _Variation(Interval(_ONE, _ONE), _ZERO)
    diameter = arb(2)
    drop = (distance.min(diameter) ** 2 / 2).upper()
    dot = _Variation(Interval((1 - drop).lower(), _ONE), drop)
    return {X_NORM: unit_norm, Y_NORM: unit_norm, DOT: dot}


def _products_in_box(coordinates: dict[sp.Symbol, Interval], distance: arb) -> dict[sp.Expr, _Variation]:
    """Return the variations of |x|, |y| and x·y in a box. By Cauchy–Schwarz, x·y changes by at most |x| |x − y|."""
    squared_norm = enclose(sp.Add(*(x**2 for x in coordinates)), coordinates)
    norm = enclose(sp.sqrt(_T), {_T: squared_norm})
    dot = _Variation(Interval(-squared_norm.high, squared_norm.high), _upper_product(norm.high, distance))
    return {X_NORM: _Variation(norm, _ZERO), Y_NORM: _Variation(norm, distance), DOT: dot}


def intervals(box: np.ndarray) -> list[Interval]:
    """Return the rows of a box of doubles as intervals. Each end but 0 moves outwards by one double, for rounding."""
    wider = np.where(box == 0, 0, np.nextafter(box, [-np.inf, np.inf]))
    return [Interval(arb(low), arb(high)) for low, high in wider]


def _radial_change(profile: sp.Expr, reach: float) -> arb:
    """Return a bound on |k(r) − k(0)| for r up to `reach`.

    The slope of the whole profile shows when its terms cancel at r = 0. The bound by parts works where that slope is
    infinite. The smaller of the two is taken.
    """
    distances = Interval(_ZERO, arb(reach))
    steepest = enclose(slope(profile, DISTANCE), {DISTANCE: distances}).size
    by_slope = _upper_product(steepest, distances.high)
    by_parts = _change(profile, {DISTANCE: _Variation(distances, distances.high)})
    return min(by_slope, by_parts)


def _change(expr: sp.Expr, inputs: Mapping[sp.Expr, _Variation]) -> arb:
    """Return a bound on the change of a formula, working outwards from the variations of its inputs."""
    known = dict(inputs)

    def variation(part: sp.Expr) -> _Variation:
        if part in known:
            return known[part]
        if part.is_number:
            known[part] = _Variation(enclose(part, {}), _ZERO)
            return known[part]
        without_pole = _with_sinc(part)
        if without_pole is None:
            known[part] = _variation_of_operation(part, list(map(variation, part.args)))
        else:
            known[part] = variation(without_pole)
        return known[part]

    return variation(expr).change


def _with_sinc(part: sp.Expr) -> sp.Expr | None:
    """Return a product that holds sin(t)/t with sinc(t) in its place, or None if the part is no such product.

    Taken by itself, the factor 1/t would have an infinite range.
    """
    if not part.is_Mul:
        return None
    for factor in part.args:
        if isinstance(factor, sp.sin):
            t = factor.args[0]
            other_factors = part / factor
            times_t = other_factors * t
            if sp.count_ops(times_t) < sp.count_ops(other_factors) or times_t.is_number:  # so t has cancelled a 1/t
                return times_t * sp.sinc(t)
    return None


def _variation_of_operation(part: sp.Expr, arguments: list[_Variation]) -> _Variation:
    """Return the variation of the outermost operation of a part, from the variations of its arguments."""
    values = range_of_operation(part, [argument.range for argument in arguments])
    width = (values.high - values.low).upper() if values.size.is_finite() else _INFINITY
    return _Variation(values, min(width, _change_from_arguments(part, arguments)))


def _change_from_arguments(part: sp.Expr, arguments: list[_Variation]) -> arb:
    """Return a bound on the change of an operation that shrinks with the changes of its arguments, or else ∞."""
    changes = [argument.change for argument in arguments]
    if all(change.is_zero() for change in changes):
        return _ZERO
    if part.is_Add:
        return _upper(sum(changes))
    if part.is_Mul:
        return _change_of_product(arguments)
    if isinstance(part, sp.Abs | sp.Min | sp.Max):
        return max(changes)
    if isinstance(part, sp.sign | sp.floor):
        return _INFINITY
    return _change_of_function(part, arguments)


def _change_of_product(factors: list[_Variation]) -> arb:
    """Return the product rule's bound: the sum of each factor's change times the sizes of all the others."""
    sizes = [factor.range.size for factor in factors]
    terms = []
    for j, factor in enumerate(factors):
        terms.append(reduce(_upper_product, sizes[:j] + sizes[j + 1 :], factor.change))
    return _upper(sum(terms))


def _change_of_function(part: sp.Expr, arguments: list[_Variation]) -> arb:
    """Return the mean value theorem's bound for a power or a function, if just its base or last argument varies."""
    j = 0 if part.is_Pow else len(arguments) - 1
    before = part.args[:j]
    after = part.args[j + 1 :]
    if not all(other.is_number for other in before + after):
        return _INFINITY
    if isinstance(part, sp.sinc):  # the formula of its slope has a pole at 0
        steepest = arb(_SINC_SLOPE)
    else:
        steepest = _steepest_slope(part.func(*before, _T, *after), arguments[j].range)
    change = arguments[j].change
    return min(_upper_product(steepest, change), _change_by_holder(part, change))


def _steepest_slope(function: sp.Expr, values: Interval) -> arb:
    """Return a bound on the size of the slope of a formula in _T over these values, or ∞ if none is found."""
    try:
        return enclose(slope(function, _T), {_T: values}).size
    except (NotRealError, InputError):
        return _INFINITY


def _change_by_holder(part: sp.Expr, change: arb) -> arb:
    """Return a bound for a root, asin or acos, whose slope is infinite at an end of its domain. Otherwise return ∞.

    These are Hölder continuous: |a^p − b^p| ≤ |a − b|^p for 0 < p < 1, and the other two change like a square root.
    """
    if not change.is_finite():
        return _INFINITY
    if part.is_Pow and part.exp.is_positive and part.exp < 1:
        return enclose(_T**part.exp, {_T: Interval(change, change)}).high
    if isinstance(part, sp.acos | sp.asin):
        return _upper(_ARC_CONSTANT * change.sqrt())
    return _INFINITY


def _upper_product(a: arb, b: arb) -> arb:
    """Return an upper bound on the product of two numbers that are not negative, where 0 · ∞ counts as 0."""
    return _ZERO if a.is_zero() or b.is_zero() else _upper(a * b)


def _upper(value: arb) -> arb:
    """Return the upper end of a ball. An undefined ball may be anything, so it gives ∞."""
    return value.upper() if value.is_finite() else _INFINITY

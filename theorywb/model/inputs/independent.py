"""Several inputs that are independent, each with a density on the line."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
import sympy as sp

from theorywb.algebra.separation import separated
from theorywb.base.errors import NoAnswerError
from theorywb.base.estimate import Estimate
from theorywb.formulas.symbols import DOT, X_NORM, Values, X, subexpressions
from theorywb.intervals.box_supremum import box_supremum
from theorywb.intervals.charts import Quantiles
from theorywb.intervals.survey import supremum
from theorywb.model.densities.density import Density
from theorywb.model.inputs.base import Inputs
from theorywb.model.inputs.line import Line
from theorywb.model.inputs.variance import LargestVariance, largest_variance
from theorywb.model.inputs.windows import Windows
from theorywb.model.kernels.kernel import Kernel

_MOST_SEPARATED, _MOST_INTEGRALS = 130, 24  # coordinates, and distinct functions of one
_ROUNDING = 1e-15
_BELOW_ONE = 1 - sp.Rational(1, 2**51)
_NOUGHT = 1e-30  # by how much an enclosure may overshoot a zero
_CANCELLED = 1e-6  # the relative error of a sum of integrals that have cancelled too far to be of use
_LOOSEST = 1.5  # a proved bound is used if it is within this factor of a value that is attained


@dataclass(frozen=True)
class Independent(Inputs):
    densities: tuple[Density, ...]
    has_chords = True
    is_drawn_by_chart = True

    @property
    def independent_densities(self) -> tuple[Density, ...]:
        return self.densities

    @property
    def dim(self) -> int:
        return len(self.densities)

    @cached_property
    def groups(self) -> dict[Density, list[int]]:
        """Each distinct density, with the coordinates that have it."""
        found: dict[Density, list[int]] = {}
        for i, density in enumerate(self.densities):
            found.setdefault(density, []).append(i)
        return found

    @property
    def density(self) -> Density:
        """For the methods that need the same on every coordinate."""
        (only,) = self.groups
        return only

    @property
    def text(self) -> str:
        if len(self.groups) == 1:
            return f"{self.density.text} in {self.dim} dimensions"
        return f"[{', '.join(density.text for density in self.densities)}]"

    @property
    def parameters(self) -> frozenset[sp.Symbol]:
        return frozenset().union(*(density.parameters for density in self.groups))

    def substituted(self, values: Values) -> Independent:
        changed = {density: density.substituted(values) for density in self.groups}
        return Independent(tuple(changed[density] for density in self.densities))

    @property
    def is_probability(self) -> bool:
        return all(density.is_probability for density in self.groups)

    @property
    def ranges(self) -> list[tuple[sp.Expr, sp.Expr]]:
        return [(density.lower, density.upper) for density in self.densities]

    @property
    def mass(self) -> float:
        return math.prod(mass.value for mass in self._masses(range(self.dim)))

    @property
    def chart(self) -> Quantiles:
        return Quantiles(self.dim, self.draw)

    def announce(self) -> None:
        for density in self.groups:
            density.announce()

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        if len(self.groups) == 1:
            return self.density.quantile(uniform)
        return np.stack([density.quantile(uniform[..., i]) for i, density in enumerate(self.densities)], axis=-1)

    def check(self, kernel: Kernel) -> None:
        for density in self.groups:
            density.check()
        super().check(evaluable(kernel))

    def trace(self, kernel: Kernel) -> Estimate:
        """From integrals on the line, if K(x, x) is a sum of products over the coordinates; otherwise from draws.

        Raises InputError if one of those integrals, or else that along the first or the last axis, is infinite.
        """
        if (diagonal := self.diagonal(kernel)) is None:
            return super().trace(evaluable(kernel))
        if self.constant_variance(kernel) is not None:
            return math.prod(self._masses(range(self.dim)), start=super().trace(kernel))
        coordinates = [x for x, _ in kernel.space.pairs]
        if (found := self._integral(diagonal, coordinates)) is not None:
            return found
        middle = {x: sp.Rational(d.quantile(0.6).item()) for x, d in zip(coordinates, self.densities, strict=True)}
        for i in dict.fromkeys([0, 1, self.dim - 1, *(places[0] for places in self.groups.values())]):
            with suppress(NoAnswerError):  # too rough to integrate, but not too large
                Line(self.densities[i]).trace(Kernel(diagonal.xreplace(middle | {coordinates[i]: X})))
        return super().trace(evaluable(kernel))

    def evenly(self) -> Independent | None:
        each = {density: line.density for density in self.groups if (line := Line(density).evenly())}
        return (
            Independent(tuple(each[density] for density in self.densities)) if len(each) == len(self.groups) else None
        )

    def windows(self, depth: float) -> Windows:
        each = {density: Windows.of_density(density, depth) for density in self.groups}
        return Windows.product([each[density] for density in self.densities])

    def into_support(self, x: np.ndarray) -> np.ndarray:
        return np.stack([Line(density).into_support(x[:, i]) for i, density in enumerate(self.densities)], axis=-1)

    def _masses(self, places: Iterable[int]) -> list[Estimate]:
        """Those of these coordinates' densities, unless all are 1."""
        return [] if self.is_probability else [self.densities[i].shape_mass * self.densities[i].factor for i in places]

    def _integral(self, diagonal: sp.Expr, coordinates: list[sp.Symbol]) -> Estimate | None:
        """None if the formula is no sum of products of a few functions, or if one of them is too rough to integrate."""
        if len(coordinates) > _MOST_SEPARATED:
            return None
        products = separated(diagonal, {x: i for i, x in enumerate(coordinates)}) or {}
        sections = {g: (g.xreplace({coordinates[i]: X}), self.densities[i]) for factors in products for i, g in factors}
        if not 0 < len(distinct := dict.fromkeys(sections.values())) <= _MOST_INTEGRALS:
            return None
        if not all(0 < abs(float(coefficient)) < np.inf for coefficient in products.values()):
            return None  # a narrow bump that was multiplied out, whose factors are beyond the range of doubles
        try:
            means = {(g, density): Line(density).trace(Kernel(g)) for g, density in distinct}
        except NoAnswerError:
            return None
        total = Estimate(0.0, 0.0, "bound")
        for factors, coefficient in products.items():
            own = [means[sections[g]] for _, g in sorted(factors)]
            others = self._masses(set(range(self.dim)) - {i for i, _ in factors})
            total += math.prod(own + others, start=Estimate(c := float(coefficient), abs(c) * _ROUNDING))
        return total if total.error < _CANCELLED * total.value else None

    def largest_variance(self, kernel: Kernel, values: Values) -> LargestVariance | None:
        if (constant := super().largest_variance(kernel, values)) or (diagonal := self.diagonal(kernel)) is None:
            return constant
        coordinates = {x: density for (x, _), density in zip(kernel.space.pairs, self.densities, strict=True)}
        found = self._part_by_part(diagonal, coordinates, values)
        if found or values:
            return found
        if (bounds := box_supremum(diagonal, dict(zip(coordinates, self.ranges, strict=True)))) is None:
            return None
        attained, bound = bounds
        is_proved = bound <= _LOOSEST * attained
        return LargestVariance(sp.Rational((bound if is_proved else attained) * (1 + _ROUNDING)), False, is_proved)

    def _part_by_part(
        self, expr: sp.Expr, coordinates: dict[sp.Symbol, Density], values: Values
    ) -> LargestVariance | None:
        """The supremum of a formula that sums, products and powers build from parts with no coordinate in common."""
        if not (among := expr.free_symbols & {*coordinates}):
            return LargestVariance(expr, True)
        if len(among) == 1:
            return _on_the_line(expr.xreplace({(x := among.pop()): X}), coordinates[x], frozenset(values.items()))
        if (split := _rising_in_parts(expr, {*coordinates})) is None:
            return None
        parts, join = split
        suprema = [found for part in parts if (found := self._part_by_part(part, coordinates, values))]
        # Under a negative factor, the least value of another would count.
        is_rising = expr.is_Add or all(self._is_positive(part, coordinates, values) for part in parts)
        if len(suprema) < len(parts) or not is_rising:
            return None
        return LargestVariance(join(*(s.value for s in suprema)), False, all(s.is_proved for s in suprema))

    def _is_positive(self, part: sp.Expr, coordinates: dict[sp.Symbol, Density], values: Values) -> bool:
        """Whether it is proved to be nowhere negative."""
        if (part := part.xreplace(values)).is_nonnegative:
            return True
        if len(part.free_symbols) != 1:
            return False
        density = coordinates[next(iter(part.free_symbols))]
        ends = (end.xreplace(values) for end in (density.lower, density.upper))
        return bool(supremum(-part.xreplace(dict.fromkeys(part.free_symbols, X)), X, *ends).bound < _NOUGHT)


def product_inputs(densities: tuple[Density, ...]) -> Line | Independent:
    """Return the inputs whose coordinates are independent and have these densities."""
    return Independent(densities) if len(densities) > 1 else Line(densities[0])


def evaluable(kernel: Kernel) -> Kernel:
    """The kernel in a form whose inverse sines and cosines keep their values where rounding touches ±1.

    One of x·y is written in the coordinates, so that raised precision can settle it. One of the norms is drawn in.
    """
    if kernel.expr is None or not kernel.expr.has(sp.acos, sp.asin):
        return kernel
    if kernel.expr.has(DOT):
        return replace(kernel, expr=kernel.space.in_coordinates(kernel.expr))
    angles = [part for part in subexpressions(kernel.expr) if isinstance(part, sp.asin) and part.has(X_NORM)]
    drawn = {angle: sp.asin(angle.args[0] * _BELOW_ONE) for angle in angles if len(angle.atoms(sp.asin)) == 1}
    return replace(kernel, expr=kernel.expr.xreplace(drawn))


@lru_cache(maxsize=64)
def _on_the_line(section: sp.Expr, density: Density, values: frozenset) -> LargestVariance | None:
    return largest_variance(Kernel(section), density, dict(values))


def _rising_in_parts(expr: sp.Expr, coordinates: set[sp.Symbol]) -> tuple[list[sp.Expr], Callable] | None:
    """Parts with no coordinate in common, and the operation that joins them, which rises in each if they are ≥ 0."""
    if expr.is_Pow and expr.exp.is_positive and expr.exp.free_symbols.isdisjoint(coordinates):
        return ([expr.base], lambda base: base**expr.exp) if expr.base.is_nonnegative else None
    if not (expr.is_Add or expr.is_Mul):
        return None
    parts: dict[frozenset, list[sp.Expr]] = {}
    for part in expr.args:
        parts.setdefault(frozenset(part.free_symbols & coordinates), []).append(part)
    is_disjoint = len(parts) > 1 and sum(map(len, parts)) == len(frozenset().union(*parts))
    return ([expr.func(*same) for same in parts.values()], expr.func) if is_disjoint else None

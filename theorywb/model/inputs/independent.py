"""Several inputs that are independent, each with a density on the line.

Independence reduces most questions to the line. The mean of a product of functions of one coordinate each is the
product of their means, so the trace is found by quadrature if K(x, x) is a sum of such products.

`base.Inputs` says what each method is for. The docstrings here say how it is done for this kind of inputs.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import sympy as sp

from theorywb.algebra.separation import Products, separated
from theorywb.base.errors import NoAnswerError
from theorywb.base.estimate import Estimate
from theorywb.formulas.symbols import DOT, X_NORM, Values, X, subexpressions
from theorywb.intervals.charts import Quantiles
from theorywb.model.densities.density import Density
from theorywb.model.inputs.base import Inputs
from theorywb.model.inputs.line import Line
from theorywb.model.inputs.variance import LargestVariance, largest_on_a_box
from theorywb.model.inputs.windows import Windows
from theorywb.model.kernels.kernel import Kernel

# K(x, x) is integrated on the line only with at most so many coordinates, and so many distinct functions of one. Both
# are tuned: beyond them a survey or random draws are quicker.
_MOST_SEPARATED = 130
_MOST_INTEGRALS = 24

_ROUNDING = 1e-15  # the relative error of a coefficient in doubles
_CANCELLED = 1e-6  # the relative error of a sum of integrals that have cancelled too far to be of use
_TYPICAL_PROBABILITY = 0.6  # of an ordinary input. The median is avoided, since it is often 0, where terms vanish.
_BELOW_ONE = 1 - sp.Rational(1, 2**51)  # a few roundings below 1


@dataclass(frozen=True)
class Independent(Inputs):
    """Independent inputs have one of the `densities` for each coordinate. There are at least two."""

    densities: tuple[Density, ...]
    has_chords = True  # the densities show where the segment between two inputs leaves the support
    is_drawn_by_chart = True

    @property
    def dim(self) -> int:
        return len(self.densities)

    @property
    def independent_densities(self) -> tuple[Density, ...]:
        return self.densities

    @cached_property
    def groups(self) -> dict[Density, list[int]]:
        """Each distinct density, with the coordinates that have it. Work is done once for each group."""
        groups: dict[Density, list[int]] = {}
        for i, density in enumerate(self.densities):
            groups.setdefault(density, []).append(i)
        return groups

    @property
    def density(self) -> Density:
        """The density of every coordinate, for the methods that need them all to be the same."""
        (only,) = self.groups
        return only

    @property
    def text(self) -> str:
        """One density and the dimension if all are the same, and otherwise their list."""
        if len(self.groups) == 1:
            return f"{self.density.text} in {self.dim} dimensions"
        return f"[{', '.join(density.text for density in self.densities)}]"

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        """Return points whose coordinates are the quantiles of their own random numbers."""
        if len(self.groups) == 1:
            return self.density.quantile(uniform)
        return np.stack([density.quantile(uniform[..., i]) for i, density in enumerate(self.densities)], axis=-1)

    @property
    def chart(self) -> Quantiles:
        return Quantiles(self.dim, self.draw)

    # Parameters and mass

    @property
    def parameters(self) -> frozenset[sp.Symbol]:
        return frozenset().union(*(density.parameters for density in self.groups))

    def substituted(self, values: Values) -> Independent:
        valued = {density: density.substituted(values) for density in self.groups}
        return Independent(tuple(valued[density] for density in self.densities))

    @property
    def is_probability(self) -> bool:
        return all(density.is_probability for density in self.groups)

    @property
    def mass(self) -> float:
        return math.prod(mass.value for mass in self._masses(range(self.dim)))

    def _masses(self, axes: Iterable[int]) -> list[Estimate]:
        """Return the masses of the densities on these axes, as factors of a product. If all are 1 there are none."""
        if self.is_probability:
            return []
        return [self.densities[i].shape_mass * self.densities[i].factor for i in axes]

    def announce(self) -> None:
        for density in self.groups:
            density.announce()

    # The support

    @property
    def ranges(self) -> list[tuple[sp.Expr, sp.Expr]]:
        return [(density.lower, density.upper) for density in self.densities]

    def into_support(self, x: np.ndarray) -> np.ndarray:
        return np.stack([Line(density).into_support(x[:, i]) for i, density in enumerate(self.densities)], axis=-1)

    def uniform_on_support(self) -> Independent | None:
        """Return inputs that are uniform on the support of each coordinate; None if one of those is unbounded."""
        uniform = {}
        for density in self.groups:
            line = Line(density).uniform_on_support()
            if line is None:
                return None
            uniform[density] = line.density
        return Independent(tuple(uniform[density] for density in self.densities))

    def windows(self, depth: float) -> Windows:
        """Return the neighbourhoods that bound the posterior variance, which are products of those on the line."""
        on_the_line = {density: Windows.of_density(density, depth) for density in self.groups}
        return Windows.product([on_the_line[density] for density in self.densities])

    # A kernel on these inputs

    def check(self, kernel: Kernel) -> None:
        """Raise InputError unless each density is valid and the kernel is a covariance under them."""
        for density in self.groups:
            density.check()
        super().check(evaluable(kernel))

    def largest_variance(self, kernel: Kernel, values: Values) -> LargestVariance | None:
        """Return sup K(x, x) from its formula; None if there is none, or no supremum is found."""
        constant = super().largest_variance(kernel, values)
        if constant is not None:
            return constant
        diagonal = self.diagonal(kernel)
        if diagonal is None:
            return None
        densities = {x: density for (x, _), density in zip(kernel.space.pairs, self.densities, strict=True)}
        return largest_on_a_box(diagonal, densities, values)

    def trace(self, kernel: Kernel) -> Estimate:
        """Return the mean of K(x, x): from integrals on the line if it is a sum of products, or else as for any inputs.

        It raises InputError if one of those integrals is infinite.
        """
        diagonal = self.diagonal(kernel)
        if diagonal is None:
            return super().trace(evaluable(kernel))
        if self.constant_variance(kernel) is not None:
            return math.prod(self._masses(range(self.dim)), start=super().trace(kernel))

        coordinates = [x for x, _ in kernel.space.pairs]
        from_the_line = self._separable_integral(diagonal, coordinates)
        if from_the_line is not None:
            return from_the_line
        self._refuse_divergence_along_axes(diagonal, coordinates)
        return super().trace(evaluable(kernel))

    def _refuse_divergence_along_axes(self, diagonal: sp.Expr, coordinates: list[sp.Symbol]) -> None:
        """Raise InputError if K(x, x) has an infinite mean along an axis through a typical point.

        Random draws would not show that. The first two axes are tried, the last, and one for each distinct density.
        """
        typical = {}
        for x, density in zip(coordinates, self.densities, strict=True):
            typical[x] = sp.Rational(density.quantile(_TYPICAL_PROBABILITY).item())
        first_of_each_group = [axes[0] for axes in self.groups.values()]
        for i in dict.fromkeys([0, 1, self.dim - 1, *first_of_each_group]):
            along_the_axis = diagonal.xreplace(typical | {coordinates[i]: X})
            with suppress(NoAnswerError):  # it is too rough to integrate, but not too large
                Line(self.densities[i]).trace(Kernel(along_the_axis))

    def _separable_integral(self, diagonal: sp.Expr, coordinates: list[sp.Symbol]) -> Estimate | None:
        """Return the integral of a formula Σ c·∏ g_i(x_i) against the densities, as Σ c·∏ ∫g_i f_i.

        It is None if the formula is no such sum of a few functions, if one of those is too rough to integrate, or if
        the terms cancel.
        """
        if len(coordinates) > _MOST_SEPARATED:
            return None
        products = separated(diagonal, {x: i for i, x in enumerate(coordinates)}) or {}
        integrals = self._integrals_of_factors(products, coordinates)
        if integrals is None:
            return None

        total = Estimate(0.0, 0.0, "bound")
        for factors, exact_coefficient in products.items():
            present = [integrals[function] for _, function in sorted(factors)]
            absent = self._masses(set(range(self.dim)) - {i for i, _ in factors})
            coefficient = float(exact_coefficient)
            total += math.prod(present + absent, start=Estimate(coefficient, abs(coefficient) * _ROUNDING))
        return total if total.error < _CANCELLED * total.value else None

    def _integrals_of_factors(self, products: Products, coordinates: list[sp.Symbol]) -> dict[sp.Expr, Estimate] | None:
        """Return ∫g f for each function g of one coordinate in the products; None if those cannot all be had."""
        # The same function under the same density is integrated once, on however many coordinates it stands.
        on_the_line = {}
        for factors in products:
            for i, function in factors:
                on_the_line[function] = function.xreplace({coordinates[i]: X}), self.densities[i]
        distinct = dict.fromkeys(on_the_line.values())
        if not 0 < len(distinct) <= _MOST_INTEGRALS:
            return None
        if not all(0 < abs(float(coefficient)) < np.inf for coefficient in products.values()):
            return None  # a narrow bump that was multiplied out, whose factors are beyond the range of doubles

        try:
            integrals = {(in_x, density): Line(density).trace(Kernel(in_x)) for in_x, density in distinct}
        except NoAnswerError:
            return None
        return {function: integrals[pair] for function, pair in on_the_line.items()}


def product_inputs(densities: tuple[Density, ...]) -> Line | Independent:
    """Return the inputs whose coordinates are independent and have these densities."""
    return Independent(densities) if len(densities) > 1 else Line(densities[0])


def evaluable(kernel: Kernel) -> Kernel:
    """Return the kernel in a form whose inverse sines and cosines stay real where rounding takes their argument past 1.

    That happens on the diagonal of an arc-cosine kernel, in acos(x·y/(|x||y|)). A kernel of x·y is written out in the
    coordinates, so that a higher precision can settle such a value. In one of the norms alone, the argument of each
    inverse sine is shrunk by a few roundings.
    """
    if kernel.expr is None or not kernel.expr.has(sp.acos, sp.asin):
        return kernel
    if kernel.expr.has(DOT):
        return replace(kernel, expr=kernel.space.in_coordinates(kernel.expr))
    angles = [part for part in subexpressions(kernel.expr) if isinstance(part, sp.asin) and part.has(X_NORM)]
    innermost = [angle for angle in angles if len(angle.atoms(sp.asin)) == 1]
    shrunk = {angle: sp.asin(angle.args[0] * _BELOW_ONE) for angle in innermost}
    return replace(kernel, expr=kernel.expr.xreplace(shrunk))

"""Inputs with a density on the line."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import sympy as sp

from theorywb.base.errors import InputError, NoAnswerError
from theorywb.base.estimate import Estimate
from theorywb.formulas.symbols import Values, X
from theorywb.intervals.cover import DivergentError
from theorywb.intervals.line_function import LineFunction
from theorywb.model.densities.density import Density
from theorywb.model.densities.shape import Shape, switched_off
from theorywb.model.inputs.base import Inputs
from theorywb.model.inputs.validity import check_covariance
from theorywb.model.inputs.variance import LargestVariance, largest_variance, prior_variance
from theorywb.model.inputs.windows import Windows
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.truth import Truth

_THINNEST = 1e-14  # the probability of a cell that is not halved again


@dataclass(frozen=True)
class Line(Inputs):
    density: Density
    dim = 1
    is_line = True

    @property
    def independent_densities(self) -> tuple[Density]:
        return (self.density,)

    @property
    def parameters(self) -> frozenset[sp.Symbol]:
        return self.density.parameters

    def substituted(self, values: Values) -> Self:
        return replace(self, density=self.density.substituted(values))

    @property
    def is_probability(self) -> bool:
        return self.density.is_probability

    def announce(self) -> None:
        self.density.announce()

    @property
    def ranges(self) -> list[tuple[sp.Expr, sp.Expr]]:
        return [(self.density.lower, self.density.upper)]

    @property
    def text(self) -> str:
        return self.density.text

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        return self.density.quantile(uniform[..., 0])

    @cached_property
    def origin(self) -> sp.Expr:
        low, middle, high = self.density.quantile([0.1, 0.5, 0.9])
        if abs(middle) <= 8 * (high - low):
            return sp.S.Zero
        mesh = self.density.cover.mesh
        return mesh.anchor[abs(mesh.base - middle).argmin()]

    def landmarks(self) -> np.ndarray:
        return self.density.quantile(np.linspace(0.005, 0.995, 397))

    def points_to_plot(self) -> np.ndarray:
        return np.linspace(*self.density.extent, 400)

    def check(self, kernel: Kernel) -> None:
        self.density.check()
        check_covariance(kernel, self.density, self.origin)

    def trace(self, kernel: Kernel) -> Estimate:
        variance = prior_variance(kernel)
        if variance.expr is not None and not variance.expr.has(X):
            return self.density.shape_mass * self.density.factor * float(variance.expr)
        try:
            return self.density.integral(variance)
        except DivergentError as error:
            raise InputError(
                f"The trace ∫K(x, x) f(x) dx is infinite (it diverges near x = {error.where}), and so is every bound. "
                "Use a density with lighter tails, or restrict it with --domain."
            ) from None

    def largest_variance(self, kernel: Kernel, values: Values) -> LargestVariance | None:
        return largest_variance(kernel, self.density, values)

    def check_square_integrable(self, truth: Truth) -> None:
        assert isinstance(truth, LineFunction)
        try:
            with suppress(NoAnswerError):  # too rough to integrate, but not too large
                self.density.integral(truth.times(truth, truth.what))
        except DivergentError as error:
            raise InputError(
                f"The square of the {truth.what} has an infinite integral under the density (it diverges near "
                f"x = {error.where}), so its errors are infinite too."
            ) from None

    def evenly(self) -> Line | None:
        support = [(self.density.lower, self.density.upper)] if self.parameters else self.density.support
        if (support[-1][1] - support[0][0]).is_infinite:
            return None
        shape = sp.Add(*(switched_off(Shape(sp.S.One, *ends)) for ends in support)) if support[1:] else sp.S.One
        return Line(Density(LineFunction(shape), support[0][0], support[-1][1], text="the uniform density"))

    def windows(self, depth: float) -> Windows:
        return Windows.of_density(self.density, depth)

    def into_support(self, x: np.ndarray) -> np.ndarray:
        moved = np.array([x.clip(float(start), float(stop)) for start, stop in self.density.support])
        return moved[abs(moved - x).argmin(axis=0), np.arange(len(x))]

    def strata(self, count: int, rarest: float, ratio: float) -> np.ndarray:
        """The edges, in probability, of an even number of cells: `count` equal ones, halved where the density varies.

        At large n much of the error sits where inputs are rare, in tails and between modes, and equal cells would
        hardly ever put a point there. So a cell is halved until the density varies by less than `ratio` across it, or
        its probability is below `rarest`. The ratio is relaxed if that takes too many cells.
        """
        edges = np.linspace(0, 1, count + 1)
        while len(edges) < 4 * count + 300:
            steps = np.diff(self.density.quantile(np.linspace(edges[:-1], edges[1:], 5)), axis=0)
            uneven = np.ptp(np.log(abs(steps) + 1e-300), axis=0) > np.log(ratio)
            halved = np.flatnonzero(uneven & (np.diff(edges) > max(rarest, _THINNEST)))
            if not len(halved):
                return edges if len(edges) % 2 else np.insert(edges, 1, edges[1] / 2)
            edges = np.insert(edges, halved + 1, (edges[halved] + edges[halved + 1]) / 2)
        return self.strata(count, rarest, ratio * ratio)

    def within(self, edges: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        """A point of each cell."""
        return self.density.quantile(edges[:-1] + np.diff(edges) * uniform[..., 0])

    def spread(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        edges = self.strata(1500, rarest=1e-13, ratio=1.05)
        # The second set avoids the cells' middles, which could hide a kernel's period.
        trial = self.within(edges, np.arange(1, len(edges))[:, None] * 0.6180339887 % 1)
        return self.density.quantile(np.clip(edges, 1e-13, 1 - 1e-13)), trial, np.diff(edges)

    def ascending(self) -> np.ndarray:
        return np.unique(self.density.quantile(np.clip(self.strata(160, rarest=0, ratio=4), 1e-17, 1 - 1e-16)))

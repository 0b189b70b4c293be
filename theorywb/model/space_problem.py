"""A kernel under inputs that are not a density on the line: on a box, in all of space, on a sphere, or a sample."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import sympy as sp
from flint import arb

from theorywb.errors import InputError
from theorywb.estimate import Estimate
from theorywb.model.evaluate import balls
from theorywb.model.inputs import Independent, Inputs, Sample, Sphere
from theorywb.model.kernel import Kernel
from theorywb.model.problem import Operator, Problem
from theorywb.model.symbols import DISTANCE, DOT, X_NORM, Y_NORM, X
from theorywb.model.validity import check_matrix, check_no_nugget
from theorywb.model.variance import LargestVariance


@dataclass(frozen=True)
class SpaceProblem(Operator):
    kernel: Kernel
    density: Inputs
    origin: ClassVar[sp.Expr] = sp.S.Zero

    def substituted(self, values: Mapping[sp.Symbol, sp.Expr]) -> SpaceProblem:
        return SpaceProblem(self.kernel.substituted(values), self.density.substituted(values)) if values else self

    def sample(self, count: int) -> np.ndarray:
        """Points that are the same on every call."""
        return self.density.draw(np.random.default_rng(0).random((count, self.density.width)))

    def check(self) -> None:
        if isinstance(self.density, Independent):
            self.density.line.check()
        check_matrix(self.kernel, self.kernel.gram(points := self.sample(120)), points)
        if not isinstance(self.density, Sample):
            check_no_nugget(self.kernel, points)
        if not self.trace.value > 0:
            raise InputError(f"The kernel {self.kernel.text} is zero on its inputs.")

    @cached_property
    def diagonal(self) -> sp.Expr | None:
        """K(x, x) in the coordinates of x; None for a callable, or if the formula reads 0/0 there."""
        expr, space = self.kernel.expr, self.kernel.space
        if expr is None:
            return None
        square = sp.S.One if isinstance(self.density, Sphere) else sp.Dummy(positive=True)
        same = {DISTANCE: sp.S.Zero, DOT: square, X_NORM: sp.sqrt(square), Y_NORM: sp.sqrt(square)}
        found = expr.xreplace(same | {y: x for x, y in space.pairs})
        if found.has(sp.nan, sp.zoo):
            return None
        return found.xreplace({square: sp.Add(*(x**2 for x, _ in space.pairs))}) if square.is_Dummy else found

    @cached_property
    def _is_level(self) -> bool:
        return self.diagonal is not None and self.diagonal.free_symbols.isdisjoint(self.kernel.space.symbols)

    @cached_property
    def trace(self) -> Estimate:
        """The mean of K(x, x): exact if that is constant or the inputs are a sample, and otherwise by Monte Carlo."""
        if self._is_level:
            return Estimate(value := float(self.diagonal), abs(value) * 2e-16, "bound")  # type: ignore[arg-type]
        if isinstance(self.density, Independent):
            self._refuse_infinite_trace(self.density)
        exact = isinstance(self.density, Sample)
        points = self.density.points if isinstance(self.density, Sample) else self.sample(4000)
        values = self.kernel(points, points)
        if not np.isfinite(values).all():
            raise InputError(f"The kernel {self.kernel.text} is not real and finite on its inputs.")
        error = 1e-15 * abs(values).mean() if exact else values.std() / np.sqrt(len(values))
        return Estimate(float(values.mean()), float(error), "bound" if exact else "standard_error")

    def _refuse_infinite_trace(self, density: Independent) -> None:
        """Along the first and the last axis; a heavy tail shows there."""
        if self.diagonal is None:
            return
        coordinates, middle = [x for x, _ in self.kernel.space.pairs], sp.Rational(density.line.quantile(0.6).item())
        for axis in (coordinates[0], coordinates[-1]):
            section = self.diagonal.xreplace(dict.fromkeys(coordinates, middle) | {axis: X})
            Problem(Kernel(section, text=self.kernel.text), density.line).trace  # noqa: B018  (raises if it is infinite)

    @cached_property
    def largest_variance(self) -> LargestVariance | None:
        """sup K(x, x), or a number above it; None if none is known."""
        if self._is_level:
            return LargestVariance(self.diagonal, True)
        if isinstance(self.density, Sample) and not self.parameters:
            values = self.kernel(self.density.points, self.density.points)
            return LargestVariance(sp.Rational(values.max()), bool(np.ptp(values) == 0))
        if self.diagonal is None or not isinstance(self.density, Independent):
            return None
        line, coordinates = self.density.line, {x for x, _ in self.kernel.space.pairs}
        parts: dict[frozenset, sp.Expr] = {}
        for factor in sp.Mul.make_args(self.diagonal):
            among = frozenset(factor.free_symbols & coordinates)
            parts[among] = parts.get(among, sp.S.One) * factor
        if all(len(among) <= 1 for among in parts):
            sections = [part.xreplace(dict.fromkeys(among, X)) for among, part in parts.items()]
            found = {part: Problem(Kernel(part), line).largest_variance for part in set(sections)}
            if all(found.values()):
                return LargestVariance(sp.Mul(*(found[part].value for part in sections)), False)  # type: ignore[union-attr]
        if self.parameters or line.lower.is_infinite or line.upper.is_infinite:
            return None
        enclosure = balls(self.diagonal, dict.fromkeys(coordinates, arb.union(balls(line.lower), balls(line.upper))))
        return (
            LargestVariance(sp.Rational(float(enclosure.upper()) * (1 + 1e-15)), False)
            if enclosure.is_finite()
            else None
        )

"""What the laws need of the inputs: the tails along each axis, and the integral of a power of the density."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import sympy as sp

from theorywb.algebra.orders import Order
from theorywb.algebra.switches import CHOICES
from theorywb.formulas.symbols import Values
from theorywb.intervals.line_function import LineFunction
from theorywb.intervals.quadrature import composite, grid
from theorywb.model.densities.density import Density
from theorywb.model.inputs import Ball, CorrelatedNormal, Independent, Inputs, Joint, Line
from theorywb.spectra.laws.levels import Factor, Level, NoLawError, Number, unit_ball
from theorywb.spectra.laws.tails import Axis

_MOST_NODES = 500_000


def interval(length: sp.Expr) -> Density:
    """The uniform density on [0, length]."""
    return Density(LineFunction(1 / length), sp.S.Zero, length, unit=True, text=f"uniform(0, {length})")


@dataclass(frozen=True)
class Region:
    """Independent inputs, with an axis for each. In a subclass the axes span a box that holds the support."""

    axes: Sequence[Axis]

    def factors(self) -> list[Factor]:
        counts = Counter(map(id, self.axes))
        return [replace(axis.factor, repeats=counts[key]) for key, axis in {id(a): a for a in self.axes}.items()]

    def boxes(self) -> tuple[Sequence[Axis], Sequence[Axis]]:
        """A box inside the support, and one around it."""
        return self.axes, self.axes


@dataclass(frozen=True)
class _InABall(Region):
    ball: Ball

    def factors(self) -> list[Factor]:
        volume = unit_ball(self.ball.dim) * self.ball.radius**self.ball.dim
        return [Factor(Level(volume), lambda exponent: (volume ** (1 - exponent), 0.0))]

    def boxes(self) -> tuple[Sequence[Axis], Sequence[Axis]]:
        return [Axis(interval(2 * self.ball.radius / sp.sqrt(self.ball.dim)), {})] * self.ball.dim, self.axes


@dataclass(frozen=True)
class _Weighted(Region):
    joint: Joint

    def factors(self) -> list[Factor]:
        return [Factor(Level(sp.nan), self._integral)]

    def boxes(self) -> tuple[Sequence[Axis], Sequence[Axis]]:
        if self.joint.ratio.has(*CHOICES):
            raise NoLawError("The joint density may be 0 on a part of its domain.")
        return self.axes, self.axes

    def _integral(self, exponent: sp.Expr) -> Number:
        """By Gauss rules of three sizes."""
        if (most := int(_MOST_NODES ** (1 / self.joint.dim))) < 6 or not exponent.is_number:
            raise NoLawError("The power of this joint density cannot be integrated.")
        found = []
        for count in (most, most * 5 // 6, most * 2 // 3):
            panels = -(-count // 12)
            rules = [
                composite(np.linspace(float(a), float(b), panels + 1), count // panels) for a, b in self.joint.ranges
            ]
            points, weights = (grid(list(part)) for part in zip(*rules, strict=True))
            f = self.joint.ratios(points) * np.prod(
                [d(points[:, i]) for i, d in enumerate(self.joint.base.densities)], 0
            )
            found.append(weights.prod(axis=1) @ (f / (weights.prod(axis=1) @ f)) ** float(exponent))
        return sp.Float(found[0], 15), 10 * float(np.ptp(found) / found[0]) + 1e-12


def tail_levels(inputs: Inputs, values: Values) -> list[Level] | None:
    """That of each input whose support is unbounded; None if they cannot be read."""
    if all(end.is_finite for ends in inputs.ranges or () for end in ends):
        return []
    if isinstance(inputs, CorrelatedNormal):
        return [Level(sp.S.One, Order(logs=sp.S.Half))] * inputs.dim
    try:
        return [axis.level for axis in region.axes if axis.tails] if (region := region_of(inputs, values)) else None
    except NoLawError:
        return None


def region_of(inputs: Inputs, values: Values, envelope: sp.Expr = sp.S.One) -> Region | None:
    """None for inputs that these laws do not cover."""
    if isinstance(inputs, Line):
        return Region((Axis(inputs.density, values, 1, envelope),))
    if isinstance(inputs, Ball):
        return _InABall([Axis(interval(2 * inputs.radius), values)] * inputs.dim, inputs)
    base = inputs.base if isinstance(inputs, Joint) else inputs
    if not isinstance(base, Independent):
        return None
    distinct = {density: Axis(density, values) for density in base.groups}
    axes = [distinct[density] for density in base.densities]
    if isinstance(inputs, Joint):
        return None if any(axis.hull.is_infinite for axis in axes) else _Weighted(axes, inputs)
    return Region(axes)

"""The functions of several inputs whose large values a simulation must not miss, with bounds on them over a box."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import sympy as sp
from flint import arb

from theorywb.algebra.switches import switches
from theorywb.base.errors import InputError
from theorywb.formulas.enclosure import Interval, NotRealError, enclose
from theorywb.formulas.evaluate import floats
from theorywb.formulas.space import Space
from theorywb.formulas.symbols import subexpressions
from theorywb.model.inputs import Inputs
from theorywb.model.inputs.features import functions_of_one_input
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.problem import Problem
from theorywb.model.truth import Truth
from theorywb.simulation.cells.base import finite

_MOST_PARTS = 8
_LARGEST = 1e75  # stands for a bound that is infinite
_ROUNDING = 1e-9  # a relative departure that is not taken for one


@dataclass(frozen=True)
class Magnitude:
    """|g − centre|^power: K(x, x) itself, or the squared departure of another function g from its median.

    `expr` is g in the `coordinates`, if it has a formula. It `is_whole` if g is K(x, x) or θ, and not a part of one.
    """

    function: Callable[[np.ndarray], np.ndarray]
    expr: sp.Expr | None
    coordinates: list[sp.Symbol]
    centre: float
    power: int
    is_whole: bool

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self._of(finite(self.function(points)))

    def _of(self, values: np.ndarray) -> np.ndarray:
        departures = np.minimum(abs(values - self.centre), _LARGEST)
        return np.where(departures > _ROUNDING * abs(self.centre), departures, 0) ** self.power

    @cached_property
    def axes(self) -> list[int]:
        """The coordinates on which it depends."""
        used = set(self.coordinates) if self.expr is None else self.expr.free_symbols
        return [axis for axis, symbol in enumerate(self.coordinates) if symbol in used]

    @cached_property
    def operations(self) -> int:
        return 1 if self.expr is None else len(subexpressions(self.expr))

    def bound(self, ranges: np.ndarray | None) -> float | None:
        """A number above it while each coordinate is in its range; None without a formula or ranges."""
        if self.expr is None or ranges is None:
            return None
        box = {self.coordinates[axis]: Interval(*map(arb, ranges[:, axis].tolist())) for axis in self.axes}
        try:
            return float(self._of(np.array([float(end) for end in enclose(self.expr, box)])).max())
        except (NotRealError, InputError):
            return None


def magnitudes(problem: Problem, truth: Truth | None, with_variance: bool) -> list[Magnitude]:
    """K(x, x) and θ; and their terms and the kernel's functions of one input, since a small bump may be all the error.

    Constant ones are left out.
    """
    kernel, sample = problem.kernel, problem.inputs.sample(64)
    coordinates = [x for x, _ in kernel.space.pairs]

    def made(expr: sp.Expr | None, power: int, whole: Callable[[np.ndarray], np.ndarray] | None) -> Magnitude:
        function = whole or partial(_evaluated, expr, coordinates)
        centre = float(np.median(finite(function(sample)))) if power == 2 else 0.0
        return Magnitude(function, expr, coordinates, centre, power, bool(whole))

    diagonal = problem.inputs.diagonal(kernel)
    found = [made(diagonal, 1, (lambda x: kernel(x, x)) if with_variance or diagonal is None else None)]
    found += [made(truth.expr, 2, truth)] if truth else []
    found += [made(part, 2, None) for part in _parts(kernel, [whole.expr for whole in found])]
    return [magnitude for magnitude in found if magnitude.axes]


def _parts(kernel: Kernel, wholes: list[sp.Expr | None]) -> list[sp.Expr]:
    """The terms of these formulas and the kernel's functions of one input, except for polynomials."""
    parts = [term for whole in wholes if whole is not None and whole.is_Add for term in whole.args]
    parts += map(kernel.space.in_coordinates, functions_of_one_input(kernel))
    return [part for part in dict.fromkeys(parts) if not part.is_polynomial()][:_MOST_PARTS]


def is_bounded(truth: Truth, inputs: Inputs) -> bool:
    """Whether the formula of a true function provably is; on the line, only if it cannot fail to be real either."""
    if truth.expr is None or inputs.ranges is None:
        return False
    if inputs.is_line and switches(truth.expr, truth.expr.free_symbols):
        return False
    coordinates = (x for x, _ in Space(inputs.dim).pairs)
    box = {x: Interval.between(*ends) for x, ends in zip(coordinates, inputs.ranges, strict=True)}
    try:
        return bool(enclose(truth.expr, box).size.is_finite())
    except (NotRealError, InputError):
        return False


def _evaluated(expr: sp.Expr, coordinates: list[sp.Symbol], points: np.ndarray) -> np.ndarray:
    columns = points[..., None] if len(coordinates) == 1 else points
    return floats(expr, {symbol: columns[..., axis] for axis, symbol in enumerate(coordinates)})

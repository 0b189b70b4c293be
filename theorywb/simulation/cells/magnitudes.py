"""The functions of several inputs whose large values a simulation must not miss, with bounds on them over a box.

A learner's error at x can be as large as K(x, x), or as the squared distance of the true function θ(x) from its usual
value. Such a function is called a *magnitude* here. Random points can miss a narrow peak of one, but interval
arithmetic on its formula cannot. So `boxes` splits a box whose bound is far above the values that points show.
"""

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
from theorywb.formulas.space import X_NORM, Space
from theorywb.formulas.symbols import subexpressions
from theorywb.model.inputs import Inputs
from theorywb.model.inputs.features import functions_of_one_input
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.problem import Problem
from theorywb.model.truth import Truth
from theorywb.simulation.cells.base import finite_or_zero

_MOST_PARTS = 8  # of the formulas, that become magnitudes themselves; tuned, since each takes its own round of splits
_MEDIAN_POINTS = 64  # from which a function's usual value is taken; it need only be rough
_LARGEST = 1e75  # stands for an infinite bound; its fourth power is still a double
_ROUNDING = 1e-9  # tuned: a smaller relative distance from the usual value is put down to rounding


@dataclass(frozen=True)
class Magnitude:
    """A Magnitude is |g − centre|^power: K(x, x) itself, or the squared distance of another function from its median.

    Attributes
    ----------
    function
        The function g, of an array of points.
    expr, coordinates
        The formula of g, or None for a Python function; and the symbols of all the inputs.
    centre, power
        These are 0 and 1 for K(x, x), and the median of g and 2 for any other function.
    is_whole
        Whether the mean of this magnitude enters a result, so that the test inputs must show it. Otherwise g is only a
        part of a formula, or a K(x, x) whose mean no quantity needs, and merely guides the cuts.
    """

    function: Callable[[np.ndarray], np.ndarray]
    expr: sp.Expr | None
    coordinates: list[sp.Symbol]
    centre: float
    power: int
    is_whole: bool

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self._from_values(finite_or_zero(self.function(points)))

    def _from_values(self, values: np.ndarray) -> np.ndarray:
        """Return the magnitude where g has these values."""
        distances = np.minimum(abs(values - self.centre), _LARGEST)
        return np.where(distances > _ROUNDING * abs(self.centre), distances, 0) ** self.power

    @cached_property
    def axes(self) -> list[int]:
        """The coordinates on which it depends. A Python function may depend on all."""
        used = set(self.coordinates) if self.expr is None else self.expr.free_symbols
        return [axis for axis, symbol in enumerate(self.coordinates) if symbol in used]

    @cached_property
    def operations(self) -> int:
        """The size of its formula, which measures the cost of one bound."""
        return 1 if self.expr is None else len(subexpressions(self.expr))

    def upper_bound(self, ranges: np.ndarray | None) -> float | None:
        """Return a bound on it while coordinate j lies between `ranges[0, j]` and `ranges[1, j]`.

        The result is None without a formula or ranges, or if the formula cannot be enclosed there.
        """
        if self.expr is None or ranges is None:
            return None
        box = {self.coordinates[axis]: Interval(*map(arb, ranges[:, axis].tolist())) for axis in self.axes}
        try:
            ends = np.array([float(end) for end in enclose(self.expr, box)])
        except (NotRealError, InputError):
            return None
        return float(self._from_values(ends).max())


def find_magnitudes(problem: Problem, truth: Truth | None, sums_variances: bool) -> list[Magnitude]:
    """Return the magnitudes of K(x, x), of θ and of their parts, leaving out those that are constant.

    The parts count because a small bump on a large, easily learnt function may be all of the error. `sums_variances`
    says whether some quantity averages posterior variances, so that the mean of K(x, x) enters a result.
    """
    kernel = problem.kernel
    sample = problem.inputs.sample(_MEDIAN_POINTS)
    coordinates = [x for x, _ in kernel.space.pairs]

    def about_median(function: Callable[[np.ndarray], np.ndarray], expr: sp.Expr | None, is_whole: bool) -> Magnitude:
        median = float(np.median(finite_or_zero(function(sample))))
        return Magnitude(function, expr, coordinates, median, power=2, is_whole=is_whole)

    diagonal = problem.inputs.diagonal(kernel)
    is_whole = sums_variances or diagonal is None
    variance = partial(_prior_variance, kernel) if is_whole else partial(_evaluate, diagonal, coordinates)
    magnitudes = [Magnitude(variance, diagonal, coordinates, centre=0.0, power=1, is_whole=is_whole)]
    if truth:
        magnitudes.append(about_median(truth, truth.expr, is_whole=True))
    for part in _parts(problem, [magnitude.expr for magnitude in magnitudes]):
        magnitudes.append(about_median(partial(_evaluate, part, coordinates), part, is_whole=False))
    return [magnitude for magnitude in magnitudes if magnitude.axes]


def _parts(problem: Problem, formulas: list[sp.Expr | None]) -> list[sp.Expr]:
    """Return the terms of the formulas, and the kernel's functions of one input, as g in g(x) g(y).

    Polynomials are left out, since they have no narrow features. On the unit sphere |x| is the constant 1.
    """
    parts: list[sp.Expr] = []
    for formula in formulas:
        if formula is not None and formula.is_Add:
            parts += formula.args
    constants = {X_NORM: sp.S.One} if problem.inputs.is_unit_sphere else {}
    for function in functions_of_one_input(problem.kernel):
        parts.append(problem.kernel.space.in_coordinates(function.xreplace(constants)))
    return [part for part in dict.fromkeys(parts) if not part.is_polynomial()][:_MOST_PARTS]


def _prior_variance(kernel: Kernel, points: np.ndarray) -> np.ndarray:
    return kernel(points, points)


def _evaluate(expr: sp.Expr, coordinates: list[sp.Symbol], points: np.ndarray) -> np.ndarray:
    """Return a formula's values at points, whose last axis has the coordinates unless there is only one."""
    columns = points[..., None] if len(coordinates) == 1 else points
    return floats(expr, {symbol: columns[..., axis] for axis, symbol in enumerate(coordinates)})


def is_provably_bounded(truth: Truth, inputs: Inputs) -> bool:
    """Return whether interval arithmetic bounds a true function on all the inputs, which makes it square-integrable.

    On the line the formula must also be analytic everywhere. The check that this test spares would otherwise be needed
    to find where it is not real.
    """
    if truth.expr is None or inputs.ranges is None:
        return False
    if inputs.is_line and switches(truth.expr, truth.expr.free_symbols):
        return False
    coordinates = [x for x, _ in Space(inputs.dim).pairs]
    box = {x: Interval.between(*ends) for x, ends in zip(coordinates, inputs.ranges, strict=True)}
    try:
        return bool(enclose(truth.expr, box).size.is_finite())
    except (NotRealError, InputError):
        return False

"""What a posterior needs to know of a design: its points, the kernel, the ridge, the noise and the true function.

All points are measured from an origin, so that their differences keep their digits if the inputs lie far from 0.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy as sp
from flint import arb, ctx

from theorywb.base.linear_algebra import EPS, midpoints
from theorywb.formulas.evaluate import as_balls, balls
from theorywb.formulas.space import Space
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.truth import Truth, finite_values

# The rounding of a kernel's formula is measured at so many points and pairs of neighbours, against so many bits. The
# largest error that is seen is multiplied by the margin. A Python function is taken to err by a few roundings.
_MEASURED_POINTS = 6
_MEASURING_BITS = 128
_MARGIN = 3
_ROUNDINGS_OF_A_FUNCTION = 8


@dataclass(frozen=True, eq=False)
class DesignLearner:
    """A DesignLearner is ridge regression with a `kernel` and a `ridge` at the `points`, whose labels have `noise`.

    The points, the kernel and the `teacher`'s kernel are measured from the `origin`, and the `truth` is not. `labels`
    are the true values at the points, if there is no function that gives them. At most one of those three is given.
    `is_on_sphere` says that the inputs are meant to lie on the unit sphere, which doubles miss by a rounding.
    """

    kernel: Kernel
    points: np.ndarray
    origin: float
    noise: float
    ridge: float
    is_on_sphere: bool = False
    truth: Truth | None = None
    teacher: Kernel | None = None
    labels: np.ndarray | None = None

    def true_values(self, x: np.ndarray) -> np.ndarray:
        """Return the true function at points that are measured from the origin."""
        assert self.truth is not None
        return self.truth(x + self.origin)

    @cached_property
    def values_at_points(self) -> np.ndarray:
        """The true function at the points. Raises InputError unless it is finite there."""
        if self.truth is None:
            assert self.labels is not None
            return self.labels
        return finite_values(self.truth, self.points + self.origin, "the design's point")

    def useful_points(self, size: int) -> np.ndarray:
        """Return the ascending numbers of those among the first `size` points that change the posterior.

        A point at which K(x, x) = 0 never does. Without noise and a ridge, neither does a repeated observation.
        """
        points = self.points[:size]
        numbers = np.arange(size)
        if size and not self.noise and not self.ridge:
            observations = np.column_stack([points] if self.labels is None else [points, self.labels[:size]])
            _, first_occurrences = np.unique(observations, axis=0, return_index=True)
            numbers = np.sort(first_occurrences)
        return numbers[self.kernel(points[numbers], points[numbers]) != 0]

    @cached_property
    def rounding_of_kernel(self) -> float:
        """The error of a kernel value K(x, y) in doubles, relative to the root of K(x, x) K(y, y)."""
        kernels = [self.kernel] if self.teacher is None else [self.kernel, self.teacher]
        return max(_measured_rounding(kernel, self.points) for kernel in kernels)

    @cached_property
    def rounding_of_truth(self) -> float:
        """The error of a true value in doubles. Far from 0, most of it comes from the rounding of the input."""
        values = self.values_at_points
        if not len(values):
            return 0.0
        rounding = _ROUNDINGS_OF_A_FUNCTION * EPS * float(abs(values).max())
        if self.truth is None:
            return rounding
        changes = abs(self.truth(np.nextafter(self.points + self.origin, 0)) - values)
        # The median passes over a point that lies on a jump.
        return rounding + _MARGIN * float(np.quantile(np.nan_to_num(changes), 0.5, method="lower"))


def values_in_balls(expr: sp.Expr, space: Space, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return a formula in the coordinates of x and y at flint's precision, for arrays of points that broadcast.

    The points are doubles. Where the formula reads 0/0, as sin(r)/r does at r = 0, its limit is taken.
    """
    if space.dim == 1:
        x = x[..., None]
        y = y[..., None]
    shape = np.broadcast_shapes(x.shape, y.shape)

    def evaluated(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        coordinates = {}
        for axis, (x_symbol, y_symbol) in enumerate(space.pairs):
            coordinates[x_symbol] = first[..., axis]
            coordinates[y_symbol] = second[..., axis]
        return np.asarray(midpoints(balls(expr, coordinates)), dtype=object)

    values = np.broadcast_to(evaluated(as_balls(x), as_balls(y)), shape[:-1]).copy()
    is_undefined = ~np.frompyfunc(arb.is_finite, 1, 1)(values).astype(bool)
    if is_undefined.any():
        step = arb(2) ** -ctx.prec
        with ctx.workprec(4 * ctx.prec):  # which leaves room for the cancellation over so short a step
            moved = as_balls(np.broadcast_to(x, shape)[is_undefined])
            moved[:, 0] += step
            values[is_undefined] = evaluated(moved, as_balls(np.broadcast_to(y, shape)[is_undefined]))
    return values


def _measured_rounding(kernel: Kernel, points: np.ndarray) -> float:
    """Return the relative error of a kernel in doubles, at a few points paired with themselves and a neighbour."""
    if kernel.expr is None or not len(points):
        return _ROUNDINGS_OF_A_FUNCTION * EPS
    chosen = points[:: 1 + len(points) // _MEASURED_POINTS]
    distances = np.linalg.norm((chosen[:, None] - points).reshape(len(chosen), len(points), -1), axis=-1)
    neighbours = points[np.where(distances > 0, distances, np.inf).argmin(axis=1)]
    x = np.concatenate([chosen, chosen])
    y = np.concatenate([chosen, neighbours])
    with ctx.workprec(_MEASURING_BITS):
        exact = values_in_balls(kernel.space.in_coordinates(kernel.expr), kernel.space, x, y).astype(float)
    with np.errstate(all="ignore"):
        errors = abs(kernel(x, y) - exact) / np.sqrt(kernel(x, x)) / np.sqrt(kernel(y, y))
    return _MARGIN * float(errors[np.isfinite(errors)].max(initial=0))

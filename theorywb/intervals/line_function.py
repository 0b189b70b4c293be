"""A function of one variable, given as a formula or as a Python callable, behind one interface.

Densities, true functions and K(x, x) all take this form when they are integrated. A formula can be surveyed, and can be
evaluated at an exact point plus a tiny offset, so the distance to a singularity is never lost. A callable can only be
sampled at doubles.

The exact point is called an *anchor*. `mesh` defines the panels that are laid out from anchors, and their local
coordinates.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from theorywb.formulas.evaluate import as_balls, balls, call_vectorised, floats, settled
from theorywb.formulas.exponents import substituted
from theorywb.formulas.symbols import Values, X
from theorywb.intervals.mesh import Mesh
from theorywb.intervals.survey import Peak, Survey, survey
from theorywb.intervals.zeros import is_between

_SMALLEST_OFFSET = 1e-290  # a little above the range in which doubles underflow
_RESOLUTION_OF_DOUBLES = 4e-16  # about two spacings of doubles, relative to their size


@dataclass(frozen=True)
class LineFunction:
    """A LineFunction is the formula `expr` in X, or, if that is None, the vectorised callable `function`.

    `what` names it in messages, and `peaks` are features that a mesh for it should resolve beyond those of its formula.
    """

    expr: sp.Expr | None
    function: Callable[..., ArrayLike] | None = None
    what: str = "function"
    peaks: tuple[Peak, ...] = ()

    def __call__(self, x: ArrayLike) -> np.ndarray:
        """Return the values at these points, computed in doubles."""
        if self.function:
            return call_vectorised(self.function, self.what, x)
        return floats(self.expr, {X: x})

    def near(self, anchor: sp.Expr, offsets: np.ndarray) -> np.ndarray:
        """Return the values at anchor + offsets.

        A formula is evaluated in balls, at a precision that rises until the doubles are right. So the offset is not
        rounded away, and nothing underflows on the way.
        """
        if self.expr is None:
            return self(float(anchor) + offsets)
        if not self.expr.has(X):
            return np.full(offsets.shape, float(self.expr))
        exact_offsets = as_balls(offsets.ravel())
        return settled(self.expr, lambda: {X: exact_offsets + balls(anchor)}).reshape(offsets.shape)

    def on(self, mesh: Mesh, s: np.ndarray) -> np.ndarray:
        """Return the values at the local coordinates s of each panel, as accurately as `near` does, a row for each."""
        offsets = mesh.offsets(s)
        values = np.empty(offsets.shape)
        for anchor in set(mesh.anchor):
            has_this_anchor = np.array([other == anchor for other in mesh.anchor])
            values[has_this_anchor] = self.near(anchor, offsets[has_this_anchor])
        return values

    def substituted(self, values: Values) -> LineFunction:
        """Return the function with these values in place of its parameters. A callable has none."""
        return self if self.expr is None else replace(self, expr=substituted(self.expr, values))

    def closest(self, anchor: sp.Expr) -> float:
        """Return the least distance from the anchor at which the values can be trusted.

        A callable gets anchor + offset as a double, so it cannot come closer than the spacing of doubles there.
        """
        if self.expr is not None:
            return _SMALLEST_OFFSET
        return max(_SMALLEST_OFFSET, _RESOLUTION_OF_DOUBLES * abs(float(anchor)))

    def times(self, other: LineFunction, what: str) -> LineFunction:
        """Return the product, which is called `what` in messages.

        If either factor is a callable, so is the product. It then keeps the peaks of both, since it cannot be surveyed.
        """
        if self.expr is not None and other.expr is not None:
            return LineFunction(self.expr * other.expr, what=what, peaks=self.peaks + other.peaks)

        def product(x: np.ndarray) -> np.ndarray:
            values = self(x)
            is_nonzero = values != 0  # where a density is 0, the other factor may be infinite or undefined
            values[is_nonzero] *= other(x[is_nonzero])
            return values

        return LineFunction(None, product, what, self._all_peaks + other._all_peaks)

    def plus(self, other: LineFunction, factor: float) -> LineFunction:
        """Return self + factor·other, under this function's name. It is a formula only if both are."""
        if self.expr is not None and other.expr is not None:
            total = self.expr + sp.Rational(factor) * other.expr
            return LineFunction(total, what=self.what, peaks=self.peaks + other.peaks)
        return LineFunction(None, lambda x: self(x) + factor * other(x), self.what, self._all_peaks + other._all_peaks)

    @property
    def _all_peaks(self) -> tuple[Peak, ...]:
        """The peaks on the whole line, which a callable that is made from this function has to be told."""
        return self.survey(-sp.oo, sp.oo).peaks

    def survey(self, lower: sp.Expr, upper: sp.Expr) -> Survey:
        """Return the breaks and peaks between two ends. The given `peaks` come after those of the formula.

        A callable has only the given ones, and its survey is never complete.
        """
        of_formula = Survey(is_complete=False) if self.expr is None else survey(self.expr, X, lower, upper)
        given_peaks = tuple(peak for peak in self.peaks if is_between(lower, peak.place, upper))
        return replace(of_formula, peaks=of_formula.peaks + given_peaks)

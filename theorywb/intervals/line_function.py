"""A function of one variable, evaluated on a mesh without losing the distance to a singular point."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy as sp

from theorywb.formulas.evaluate import as_balls, balls, call_vectorised, floats, settled
from theorywb.formulas.exponents import substituted
from theorywb.formulas.symbols import Values, X
from theorywb.intervals.mesh import Mesh
from theorywb.intervals.survey import Peak, Survey, survey
from theorywb.intervals.zeros import is_between


@dataclass(frozen=True)
class LineFunction:
    """An expression in X, or (with `expr` None) a callable.

    `what` names it in messages, and `peaks` are features that a mesh for it should resolve beyond those of its formula.
    """

    expr: sp.Expr | None
    function: Callable[..., Any] | None = None
    what: str = "function"
    peaks: tuple[Peak, ...] = ()

    def __call__(self, x: Any) -> np.ndarray:
        return call_vectorised(self.function, self.what, x) if self.function else floats(self.expr, {X: x})

    def near(self, anchor: sp.Expr, offsets: np.ndarray) -> np.ndarray:
        """The values at anchor + offsets. For a formula the sum is exact, and nothing underflows on the way."""
        if self.expr is None:
            return self(float(anchor) + offsets)
        if not self.expr.has(X):
            return np.full(offsets.shape, float(self.expr))
        exact = as_balls(offsets.ravel())
        return settled(self.expr, lambda: {X: exact + balls(anchor)}).reshape(offsets.shape)

    def on(self, mesh: Mesh, s: np.ndarray) -> np.ndarray:
        """The values at the points s of each panel."""
        offsets = mesh.offsets(s)
        values = np.empty(offsets.shape)
        for anchor in set(mesh.anchor):
            rows = np.array([a == anchor for a in mesh.anchor])
            values[rows] = self.near(anchor, offsets[rows])
        return values

    def substituted(self, values: Values) -> LineFunction:
        return self if self.expr is None else replace(self, expr=substituted(self.expr, values))

    def closest(self, anchor: sp.Expr) -> float:
        """The least distance from the anchor at which the values can be trusted."""
        return max(1e-290, 0 if self.expr is not None else 4e-16 * abs(float(anchor)))

    def times(self, other: LineFunction, what: str) -> LineFunction:
        if self.expr is not None and other.expr is not None:
            return LineFunction(self.expr * other.expr, what=what, peaks=self.peaks + other.peaks)

        def product(x: np.ndarray) -> np.ndarray:
            first = self(x)
            first[first != 0] *= other(x[first != 0])
            return first

        return LineFunction(None, product, what, self._all_peaks + other._all_peaks)

    def plus(self, other: LineFunction, factor: float) -> LineFunction:
        if self.expr is not None and other.expr is not None:
            return LineFunction(self.expr + sp.Rational(factor) * other.expr, what=self.what, peaks=self.peaks)
        return LineFunction(None, lambda x: self(x) + factor * other(x), self.what, self._all_peaks + other._all_peaks)

    @property
    def _all_peaks(self) -> tuple[Peak, ...]:
        return self.survey(-sp.oo, sp.oo).peaks

    def survey(self, lower: sp.Expr, upper: sp.Expr) -> Survey:
        """Its breaks and peaks. Those of a callable are not known, except for the peaks that it was given."""
        found = Survey(is_complete=False) if self.expr is None else survey(self.expr, X, lower, upper)
        return replace(found, peaks=found.peaks + tuple(p for p in self.peaks if is_between(lower, p.place, upper)))

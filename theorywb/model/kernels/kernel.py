"""A kernel, on the line or on several inputs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from theorywb.base.errors import InputError
from theorywb.base.linear_algebra import lapack_cholesky
from theorywb.formulas import formula
from theorywb.formulas.evaluate import call_vectorised, floats
from theorywb.formulas.space import Space
from theorywb.formulas.symbols import X, Y, subexpressions
from theorywb.model.kernels import named as named_kernels
from theorywb.model.kernels.structure import KernelStructure


@dataclass(frozen=True)
class Kernel:
    """K(x, y): an expression in the symbols of its space, or (with `expr` None) a callable that works in doubles only.

    On the line a point is a number. Beyond it, the coordinates of points lie along the last axis of an array.
    """

    expr: sp.Expr | None
    function: Callable[..., Any] | None = field(default=None, repr=False)
    text: str = ""
    space: Space = Space()

    @staticmethod
    def read(given: Any, scope: formula.Scope | None = None, dim: int = 1) -> Kernel:
        """From text, a SymPy expression or a vectorised callable. The scope holds the values of parameters."""
        space = Space(dim)
        scope = replace(scope or formula.Scope(), variables=space.variables, calls=named_kernels.calls(space))
        if isinstance(given, str):
            expr = formula.build(named_kernels.complete(formula.parse(given)), scope)
        elif callable(given) and not isinstance(given, sp.Expr):
            return Kernel(None, given, getattr(given, "__name__", "a callable"), space)
        else:
            expr = formula.expression(given, scope)
        if not subexpressions(expr).isdisjoint((sp.oo, -sp.oo)):
            raise InputError(f"The kernel {given} is infinite.")
        return Kernel(expr, None, str(given).strip(), space)

    @cached_property
    def structure(self) -> KernelStructure:
        """What the formula shows: its terms, whether its rank is finite, and whether it is stationary."""
        return KernelStructure(self.expr, self.space)

    @cached_property
    def _symbols(self) -> set[sp.Symbol]:
        return set() if self.expr is None else {part for part in subexpressions(self.expr) if part.is_Symbol}

    @property
    def parameters(self) -> frozenset[sp.Symbol]:
        return frozenset(self._symbols - self.space.symbols)

    def __call__(self, x: Any, y: Any) -> np.ndarray:
        """K in doubles; x and y broadcast."""
        if self.expr is None:
            assert self.function
            return call_vectorised(self.function, "kernel", x, y, dim=self.space.dim)
        x, y = np.asarray(x, dtype=float), np.asarray(y, dtype=float)
        values = floats(self.expr, self.space.values(self._symbols, x, y))
        shape = np.broadcast_shapes(x.shape, y.shape)[: -1 if self.space.dim > 1 else None]
        return values if values.shape == shape else np.broadcast_to(values, shape).copy()

    def gram(self, x: np.ndarray, y: np.ndarray | None = None) -> np.ndarray:
        """The matrix K(x_i, y_j), with y = x by default."""
        return self(x[:, None], (x if y is None else y)[None, :])

    def substituted(self, values: Mapping[sp.Symbol, sp.Expr]) -> Kernel:
        return self if self.expr is None else replace(self, expr=self.expr.xreplace(values))

    def shifted(self, origin: sp.Expr) -> Kernel:
        """K(origin + x, origin + y) on the line. In a formula the origin cancels exactly from x − y."""
        if origin == 0:
            return self
        if function := self.function:
            shift = float(origin)
            return replace(self, function=lambda x, y: function(x + shift, y + shift))
        return self.substituted({X: X + origin, Y: Y + origin})


def factor_of(gram: np.ndarray) -> np.ndarray:
    """L with LLᵀ = gram, with as few columns as its rank in doubles."""
    return lapack_cholesky(gram, 1e-15 * gram.diagonal().max()).columns

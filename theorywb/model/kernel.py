"""A kernel on the line."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import sympy as sp

from theorywb.errors import InputError
from theorywb.model import formula, named_kernels
from theorywb.model.evaluate import floats
from theorywb.model.line_function import call_vectorised
from theorywb.model.symbols import X, Y

_VARIABLES = {"x": X, "y": Y, "x1": X, "y1": Y, "r": sp.Abs(X - Y), "dot": X * Y}


@dataclass(frozen=True)
class Kernel:
    """K(x, y): an expression in X and Y, or (with `expr` None) a callable that works in doubles only."""

    expr: sp.Expr | None
    function: Callable[..., Any] | None = field(default=None, repr=False)
    text: str = ""

    @staticmethod
    def read(given: Any, scope: formula.Scope | None = None) -> Kernel:
        """From text, a SymPy expression or a vectorised callable. The scope holds the values of parameters."""
        calls = dict.fromkeys(named_kernels.KERNELS, named_kernels.build_call)
        scope = replace(scope or formula.Scope(), variables=_VARIABLES, calls=calls)
        if isinstance(given, str):
            expr = formula.build(named_kernels.complete(formula.parse(given)), scope)
        elif callable(given) and not isinstance(given, sp.Expr):
            return Kernel(None, given, getattr(given, "__name__", "a callable"))
        else:
            expr = formula.expression(given, scope)
        if expr.has(sp.oo, -sp.oo):
            raise InputError(f"The kernel {given} is infinite.")
        return Kernel(expr, text=str(given).strip())

    @property
    def parameters(self) -> frozenset[sp.Symbol]:
        return frozenset() if self.expr is None else frozenset(self.expr.free_symbols - {X, Y})

    def __call__(self, x: Any, y: Any) -> np.ndarray:
        """K in doubles; x and y broadcast."""
        if self.function:
            return call_vectorised(self.function, "kernel", x, y)
        return floats(self.expr, {X: x, Y: y})

    def gram(self, x: np.ndarray, y: np.ndarray | None = None) -> np.ndarray:
        """The matrix K(x_i, y_j), with y = x by default."""
        return self(x[:, None], (x if y is None else y)[None, :])

    def substituted(self, values: Mapping[sp.Symbol, sp.Expr]) -> Kernel:
        return self if self.expr is None else replace(self, expr=self.expr.xreplace(values))

    def shifted(self, origin: sp.Expr) -> Kernel:
        """K(origin + x, origin + y). In a formula the origin cancels exactly from x − y."""
        if origin == 0:
            return self
        if function := self.function:
            shift = float(origin)
            return replace(self, function=lambda x, y: function(x + shift, y + shift))
        return self.substituted({X: X + origin, Y: Y + origin})

"""The class Kernel, which holds a covariance function K(x, y) on the line or on several inputs.

A kernel is usually a formula, from which closed forms, rates and the rest are read. It may also be a Python function,
which can only be evaluated in doubles.
"""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from theorywb.base.errors import InputError
from theorywb.base.linear_algebra import lapack_cholesky
from theorywb.formulas import formula, syntax
from theorywb.formulas.evaluate import call_vectorised, floats
from theorywb.formulas.space import Space
from theorywb.formulas.symbols import X, Y, subexpressions
from theorywb.model.aliases import VectorisedFunction
from theorywb.model.kernels import named_calls
from theorywb.model.kernels.structure import KernelStructure

_ROUNDING = 1e-15  # a pivot below this share of the largest variance is rounding: it is a few ulps of a double


@dataclass(frozen=True)
class Kernel:
    """A Kernel is a covariance function K(x, y) of two points of a `space`.

    `expr` is its formula, in the symbols of the space and in any parameters. If that is None, the kernel is the Python
    `function`. `text` is what the user wrote, for messages.

    On the line a point is a number. In several dimensions its coordinates lie along the last axis of an array.
    """

    expr: sp.Expr | None
    function: VectorisedFunction | None = field(default=None, repr=False)
    text: str = ""
    space: Space = Space()

    @staticmethod
    def read(given: object, scope: formula.Scope | None = None, dim: int = 1) -> Kernel:
        """Return the kernel on R^dim that is given as text, as a number, as a SymPy expression or as a function.

        The scope holds the values and the signs of parameters. Whether K is a covariance is not checked here, since
        that depends on the inputs.
        """
        space = Space(dim)
        scope = replace(scope or formula.Scope(), variables=space.variables, calls=named_calls.calls(space))
        if isinstance(given, str):
            tree = named_calls.complete(syntax.parse(given))
            if isinstance(tree, ast.Name):  # a named kernel has become a call by now
                scope.refuse_lone_word(given)
            expr = formula.build(tree, scope)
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
        """The symbols in the formula. SymPy's `free_symbols` would be slow on one that repeats its parts."""
        if self.expr is None:
            return set()
        return {part for part in subexpressions(self.expr) if part.is_Symbol}

    @property
    def parameters(self) -> frozenset[sp.Symbol]:
        """The symbols in the formula that are not inputs."""
        return frozenset(self._symbols - self.space.symbols)

    def __call__(self, x: ArrayLike, y: ArrayLike) -> np.ndarray:
        """Return K(x, y) in doubles, for arrays of points that broadcast."""
        if self.expr is None:
            assert self.function
            return call_vectorised(self.function, "kernel", x, y, dim=self.space.dim)
        x = np.asarray(x, dtype=float)
        y = np.asarray(y, dtype=float)
        values = floats(self.expr, self.space.values(self._symbols, x, y))
        shape = np.broadcast_shapes(x.shape, y.shape)
        if self.space.dim > 1:
            shape = shape[:-1]
        if values.shape == shape:
            return values
        return np.broadcast_to(values, shape).copy()  # the formula does not depend on both inputs

    def gram(self, x: np.ndarray, y: np.ndarray | None = None) -> np.ndarray:
        """Return the matrix K(x_i, y_j) for two lists of points. Without y, both lists are x."""
        if y is None:
            y = x
        return self(x[:, None], y[None, :])

    def substituted(self, values: Mapping[sp.Symbol, sp.Expr]) -> Kernel:
        """Return the kernel with these values in place of its symbols. A Python function has none."""
        if self.expr is None:
            return self
        return replace(self, expr=self.expr.xreplace(values))

    def shifted(self, origin: sp.Expr) -> Kernel:
        """Return K(origin + x, origin + y), on the line. In a formula the origin cancels exactly from x − y."""
        if origin == 0:
            return self
        function = self.function
        if function:
            shift = float(origin)
            return replace(self, function=lambda x, y: function(x + shift, y + shift))
        return self.substituted({X: X + origin, Y: Y + origin})


def factor_of(gram: np.ndarray) -> np.ndarray:
    """Return L with LLᵀ = gram up to rounding. It has only as many columns as the matrix has rank in doubles.

    With standard normal numbers u, Lu is a draw of the Gaussian process. That is how a teacher's functions are made.
    """
    return lapack_cholesky(gram, _ROUNDING * gram.diagonal().max()).columns

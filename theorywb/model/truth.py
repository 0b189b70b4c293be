"""The fixed true function θ*, for learning curves that are not averaged over the prior."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp

from theorywb.base.errors import InputError
from theorywb.formulas import formula, vectors
from theorywb.formulas.evaluate import call_vectorised, floats
from theorywb.formulas.space import Space
from theorywb.intervals.line_function import LineFunction


@dataclass(frozen=True)
class SpaceFunction:
    """A function of points whose coordinates lie along the last axis."""

    expr: sp.Expr | None
    function: Callable[..., Any] | None
    what: str
    space: Space

    def __call__(self, x: np.ndarray) -> np.ndarray:
        if self.expr is None:
            assert self.function
            return call_vectorised(self.function, self.what, x, dim=self.space.dim)
        return floats(self.expr, self.space.values([first for first, _ in self.space.pairs], x, x))


Truth = LineFunction | SpaceFunction


def read_truth(given: Any, values: Mapping[str, Any] | None = None, dim: int = 1) -> Truth:
    """From text, a number, a SymPy expression or a vectorised callable; `values` are those of its parameters.

    >>> read_truth("a*x^2", {"a": -3})([1, 2]).tolist()
    [-3.0, -12.0]
    """
    space = Space(dim)

    def made(expr: sp.Expr | None, name: str) -> Truth:
        parts = expr, given if expr is None else None, f"true function {name}"
        return LineFunction(*parts) if dim == 1 else SpaceFunction(*parts, space)

    if isinstance(given, LineFunction | SpaceFunction):
        return given
    if callable(given) and not isinstance(given, sp.Expr):
        return made(None, getattr(given, "__name__", "given as a callable"))
    exact = formula.assigned(values)
    variables = {name: symbol for name, symbol in space.variables.items() if name.startswith("x")}
    try:
        expr = formula.expression(given, formula.Scope(variables, exact, frozenset(exact), vectors.calls(space)))
    except InputError as error:
        raise InputError(f"The true function: {error}") from None
    if unknown := sorted(symbol.name for symbol in expr.free_symbols - space.symbols):
        raise InputError(
            f"Unknown name {', '.join(unknown)} in the true function: a parameter needs a value here, as in "
            f"--set {unknown[0]}=1."
        )
    if expr.has(sp.oo, -sp.oo):
        raise InputError(f"The true function {given} is infinite.")
    return made(space.in_coordinates(expr), str(given).strip())

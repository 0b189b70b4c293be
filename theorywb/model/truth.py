"""The fixed true function θ*, for learning curves that are not averaged over the prior.

A `Truth` is a formula or a Python function of the inputs. Both of its classes can be called on an array of points, and
have `expr`, which is None for a Python function, and `what`, which names the function in messages.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import sympy as sp

from theorywb.base.aliases import FormulaLike
from theorywb.base.errors import InputError
from theorywb.base.vocabulary import Place
from theorywb.formulas import formula, vectors
from theorywb.formulas.evaluate import call_vectorised, floats
from theorywb.formulas.space import Space
from theorywb.intervals.line_function import LineFunction
from theorywb.model.aliases import AssignmentsLike, VectorisedFunction
from theorywb.model.parameters import refuse_unset


@dataclass(frozen=True)
class SpaceFunction:
    """A SpaceFunction is a function of several inputs: `expr` in the coordinates of the `space`, or else `function`."""

    expr: sp.Expr | None
    function: VectorisedFunction | None
    what: str
    space: Space

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Return the values at points whose coordinates lie along the last axis."""
        if self.expr is None:
            assert self.function
            return call_vectorised(self.function, self.what, x, dim=self.space.dim)
        coordinates = [first for first, _ in self.space.pairs]
        values = self.space.values(coordinates, x, x)  # it takes a pair of inputs, but the second is not used
        return floats(self.expr, values)


Truth = LineFunction | SpaceFunction


def read_truth(given: FormulaLike | VectorisedFunction, values: AssignmentsLike | None = None, dim: int = 1) -> Truth:
    """Return the true function of `dim` inputs that a user gave. `values` are those of its parameters.

    >>> read_truth("a*x^2", {"a": -3})([1, 2]).tolist()
    [-3.0, -12.0]
    """
    space = Space(dim)
    if isinstance(given, LineFunction | SpaceFunction):
        return given
    if callable(given) and not isinstance(given, sp.Expr):
        return _truth(None, given, getattr(given, "__name__", "given as a callable"), space)
    return _truth(_read_formula(given, values, space), None, str(given).strip(), space)


def finite_values(truth: Truth, points: np.ndarray, place: str = "") -> np.ndarray:
    """Return a true function at some points, or raise InputError if a value is not finite.

    `place` says in the message what the points are, as "the test input" does.
    """
    with np.errstate(all="ignore"):
        values = truth(points)
    is_finite = np.isfinite(values)
    if not is_finite.all():
        where = f"{place} x = {points[~is_finite][0].round(6)}".lstrip()
        raise InputError(f"The {truth.what} is not real and finite at {where}.")
    return values


def _truth(expr: sp.Expr | None, function: VectorisedFunction | None, name: str, space: Space) -> Truth:
    """Return a formula or a function in the class that suits the number of inputs."""
    what = f"true function {name}"
    if space.dim == 1:
        return LineFunction(expr, function, what)
    return SpaceFunction(expr, function, what, space)


def _read_formula(given: FormulaLike, values: AssignmentsLike | None, space: Space) -> sp.Expr:
    """Return a formula in the coordinates of x. Each of its parameters needs a value, which may have either sign."""
    exact = formula.assigned(values)
    variables = {name: symbol for name, symbol in space.variables.items() if name.startswith("x")}
    scope = formula.Scope(variables, exact, signed=frozenset(exact), calls=vectors.calls(space), place=Place.TRUTH)
    scope.refuse_lone_word(given)
    try:
        expr = formula.expression(given, scope)
        refuse_unset(expr.free_symbols - space.symbols, Place.TRUTH)
    except InputError as error:
        raise InputError(f"The true function: {error}") from None
    if expr.has(sp.oo, -sp.oo):
        raise InputError(f"The true function {given} is infinite.")
    return space.in_coordinates(expr)

"""The fixed true function θ*, for learning curves that are not averaged over the prior."""

from collections.abc import Mapping
from typing import Any

import sympy as sp

from theorywb.errors import InputError
from theorywb.model import formula
from theorywb.model.density import Density
from theorywb.model.kernel import Kernel
from theorywb.model.line_function import LineFunction
from theorywb.model.symbols import X

_VARIABLES = {"x": X, "x1": X}


def read_truth(given: Any, values: Mapping[str, Any] | None = None) -> LineFunction:
    """From text, a number, a SymPy expression or a vectorised callable; `values` are those of its parameters.

    >>> read_truth("a*x^2", {"a": -3})([1, 2]).tolist()
    [-3.0, -12.0]
    """
    if isinstance(given, LineFunction):
        return given
    if callable(given) and not isinstance(given, sp.Expr):
        return LineFunction(None, given, f"true function {getattr(given, '__name__', 'given as a callable')}")
    exact = {str(name): formula.constant(value, f"The value of {name}") for name, value in (values or {}).items()}
    expr = _expression(given, formula.Scope(_VARIABLES, exact, signed=frozenset(exact)))
    if unknown := sorted(symbol.name for symbol in expr.free_symbols - {X}):
        raise InputError(
            f"Unknown name {', '.join(unknown)} in the true function: a parameter needs a value here, as in "
            f"--set {unknown[0]}=1."
        )
    if expr.has(sp.oo, -sp.oo):
        raise InputError(f"The true function {given} is infinite.")
    return LineFunction(expr, what=f"true function {str(given).strip()}")


def problem_values(
    values: Mapping[str, Any] | None, truth: Any, kernel: Any, density: Any, domain: Any
) -> Mapping[str, Any] | None:
    """`values` without the parameters that only the true function has, which `Problem.read` would refuse."""
    if not values or not isinstance(truth, str | sp.Expr) or kernel is None or density is None:
        return values
    own = {symbol.name for symbol in _expression(truth, formula.Scope(_VARIABLES)).free_symbols - {X}}
    scope = formula.Scope(signed=frozenset(map(str, values)))
    shared = Kernel.read(kernel, scope).parameters | Density.read(density, domain, scope=scope).parameters
    own -= {symbol.name for symbol in shared}
    return {name: value for name, value in values.items() if str(name) not in own}


def _expression(given: Any, scope: formula.Scope) -> sp.Expr:
    try:
        return formula.expression(given, scope)
    except InputError as error:
        raise InputError(f"The true function: {error}") from None

"""What the user's assumptions mean for the parts of a question that lie outside its problem.

The problem takes sample values that satisfy the assumptions when it is read. This module does the same for the
parameters of the noise, the ridge, the true function and the claims, and finds the names that may be assumed.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

import sympy as sp

from theorywb.algebra import asymptotics
from theorywb.algebra.conditions import Condition
from theorywb.algebra.region_points import completed
from theorywb.base.errors import InputError
from theorywb.formulas import formula
from theorywb.formulas.functions import FUNCTIONS
from theorywb.formulas.symbols import Values
from theorywb.model.aliases import NumbersLike
from theorywb.model.assumptions import Assumptions
from theorywb.model.targets import Coefficients, StatedTarget, names_in
from theorywb.theory.language import Language

_WORDS_OF_CLAIMS = ("lambda_k", "λ_k", "sum", "logdet", "O", "o", "Theta", "Omega", "k")


def with_finite_norm(
    assumptions: Assumptions, coefficients: NumbersLike | None, values: Mapping[str, sp.Expr]
) -> Assumptions:
    """Add to the assumptions that Σθ_k² must be finite, if the coefficients fall like a symbolic power of k.

    The sample values then leave room for it, as they must if a < b − 2 is assumed of θ_k = k^−a and λ_k = k^−b.
    """
    if not assumptions.conditions or coefficients is None:
        return assumptions
    target = StatedTarget(coefficients=coefficients).read(None, values, symbolic=True)
    assert isinstance(target, Coefficients)
    squares = asymptotics.leading(target.given**2) if isinstance(target.given, sp.Expr) else None
    if squares is None or not squares.is_power_law:
        return assumptions
    power = squares.exponent.get(asymptotics.LOG, sp.S.Zero)
    if not power.free_symbols:
        return assumptions
    return replace(assumptions, needed=(Condition(-power - 1, ">"),))


def refuse_infinite_norm(assumptions: Assumptions, parameters: Collection[sp.Symbol]) -> None:
    """Raise InputError if the assumptions rule out the condition that `with_finite_norm` added."""
    if assumptions.region_for(parameters).narrowed(assumptions.needed).is_empty:
        raise InputError(
            f"No valid problem satisfies {assumptions.text}: the squares of the coefficients then have an infinite "
            "sum, so they do not define a square-integrable function."
        )


def free_names(beside: object, language: Language) -> set[str]:
    """Return the names that can be parameters in the user's own quantities, and in the formulas `beside` a question."""
    names = names_in(beside) | names_in(list(language.definitions.values()))
    taken = {*language.scope.variables, *language.scope.values, *language.defined, *_WORDS_OF_CLAIMS}
    return names - taken - {*FUNCTIONS, *formula.CONSTANTS}


def assumed_values(
    assumptions: Assumptions, of_problem: Values, others: Collection[sp.Symbol], usual: sp.Expr
) -> Values:
    """Return a value for each parameter that the assumptions restrict, which keeps those that the problem has chosen.

    The `others` are the further parameters of the question. They have the `usual` value if the assumptions allow it.
    """
    region = assumptions.sampling_region([*others, *of_problem])
    values = completed(region, of_problem, dict.fromkeys(region.parameters, usual))
    if values is None:
        raise InputError(f"No values of the parameters were found that satisfy {assumptions.text}.")
    return values

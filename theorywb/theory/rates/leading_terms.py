"""The leading term of a formula in n or in z, written out as a formula again."""

from __future__ import annotations

import sympy as sp

from theorywb.algebra import asymptotics
from theorywb.algebra.asymptotics import Leading
from theorywb.algebra.exact import factor
from theorywb.base.errors import MissingError
from theorywb.formulas.exponents import released
from theorywb.formulas.symbols import INDEX, N
from theorywb.theory.rates.user_formulas import Law

NO_LAW = "No leading term follows from the laws of the eigenvalues and of the true function in this regime."


def leading_in(expr: sp.Expr, variable: sp.Symbol = N) -> Leading | None:
    return asymptotics.leading(sp.S(expr).xreplace({variable: INDEX}))


def written_out(term: Leading, variable: sp.Symbol = N) -> sp.Expr:
    exponents = {scale: factor(released(power)) for scale, power in term.exponent.items()}
    return Law(Leading(term.coefficient, exponents)).formula(variable)


def leading_term(expr: sp.Expr, variable: sp.Symbol = N) -> sp.Expr:
    """Raises MissingError if no rule gives it."""
    term = leading_in(expr, variable)
    if term is None:
        raise MissingError(NO_LAW)
    return written_out(term, variable)

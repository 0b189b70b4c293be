"""A law for Σθ_k²/(1 + zλ_k)^j at large z."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import sympy as sp

from theorywb.formulas.symbols import Symbol, Z
from theorywb.spectra.core.growth import Theorem
from theorywb.theory.rates.leading_terms import leading_term

SATURATED = Symbol("C_saturated", positive=True)  # Σθ_k²/λ_k^j, where it is finite but not known
BY_COUNT = Theorem("A sum over the eigenvalues tends to the integral against the law for their count.", is_proved=True)
BY_FIT = Theorem("No theorem: a power of z is fitted to the sum over the true function's coefficients.")


@dataclass(frozen=True)
class Smoothness:
    """The sum tends to `formula`, which is z^−exponent up to logarithms, where the parameters meet the `condition`.

    `error` is the relative error of its constant, which is infinite if only the order is known. `words` name the
    regime.
    """

    formula: sp.Expr
    exponent: sp.Expr
    words: str
    theorem: Theorem
    condition: sp.Basic = sp.true
    error: float = 0.0
    is_fitted: bool = False


def power_words(exponent: sp.Expr) -> str:
    return f"The squared coefficients of the eigenvalues below λ add up to the order λ^γ, with γ = {exponent}."


def added(laws: Sequence[Smoothness]) -> Smoothness:
    """Give the law of the sum of several such sums, none of which has parameters."""
    lowest = min(law.exponent for law in laws)
    slowest = [law for law in laws if law.exponent - lowest == 0]
    formula = leading_term(sp.Add(*(law.formula for law in slowest)), Z)
    theorem = sum((law.theorem for law in laws), start=slowest[0].theorem)
    error = max(law.error for law in slowest)
    is_fitted = any(law.is_fitted for law in laws)
    return replace(slowest[0], formula=formula, theorem=theorem, error=error, is_fitted=is_fitted)

"""Proofs of an identity or an inequality over its whole range.

Three methods are tried, from the cheapest: algebra that makes the sides equal, the signs of the factors of their
difference, and interval arithmetic. The last handles one variable only, so the parameters must first be scaled away.
A formula that still needs the spectrum then goes to `spectral_proofs`. Before that, a claim about the true error or the
true risk is tried with a bound in their place.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import sympy as sp

from theorywb.algebra.exact import factor
from theorywb.formulas.exponents import released
from theorywb.formulas.symbols import INDEX, N, Z
from theorywb.theory.claims.comparison import Comparer
from theorywb.theory.claims.identities import has_equal_sides
from theorywb.theory.claims.interval_proofs import IntervalProver
from theorywb.theory.claims.search_range import SearchRange
from theorywb.theory.claims.spectral_proofs import BY_INTERVALS, SpectralProver, hypothesis_of
from theorywb.theory.claims.true_values import with_bounds_for_true_values
from theorywb.theory.language import Eigenvalue, ingredients

# The most parameters that are scaled away. Each has three possible powers, so three make 27 trials.
_MOST_RESCALED = 3


def find_proof(comparer: Comparer, variable_range: SearchRange | None) -> str | None:
    """Try to prove a claim for all values of its parameters, and of its variable in a range (None if it has none).

    Returns the evidence, or None if no proof was found. Its last sentence is left open, for the range to be added.
    """
    claim = comparer.in_closed_form
    first_index = comparer.instances.first_index
    if not claim.is_strict and has_equal_sides(claim, first_index):
        return "Symbolic algebra shows that the two sides are equal"
    if claim.is_identity:
        return None  # the other methods show only a sign

    # SymPy knows of k only that it is at least 0, so the shift tells it where k starts.
    factored = released(factor(claim.difference.xreplace({INDEX: INDEX + first_index})))
    has_right_sign = factored.is_positive if claim.is_strict else factored.is_nonnegative
    if has_right_sign:
        # The rank may be finite without that being known, as it is for a Python function.
        scope = ", with k running over the positive eigenvalues" if factored.has(Eigenvalue) else ""
        return (
            f"The difference of the two sides was factorised{scope}, and the signs of its factors prove the inequality"
        )

    if variable_range is None:  # the claim is the same at every n, so one n will do
        variable_range = SearchRange(N, sp.S.One, listed=(sp.S.One,))
    stronger = with_bounds_for_true_values(comparer, variable_range)
    if stronger is not None:
        evidence = find_proof(replace(comparer, stated=stronger.claim), variable_range)
        if evidence:
            # The bounds rest on the hypothesis, even if the rest is only algebra.
            hypothesis = hypothesis_of(comparer.instances, comparer.averages_over_test_inputs)
            sentences = (
                [stronger.reason, evidence] if hypothesis in evidence else [stronger.reason, hypothesis, evidence]
            )
            return " ".join(sentences)
    return _proof_by_intervals(comparer, variable_range)


def evidence_for_chain(proofs: Iterable[str]) -> str:
    """Join the proofs of the links of a chain such as a <= b <= c. Each may have theorems and hypotheses of its own."""
    return " Another link of the chain has its own proof. ".join(dict.fromkeys(proofs))


def _proof_by_intervals(comparer: Comparer, variable_range: SearchRange) -> str | None:
    """Return the evidence if interval arithmetic proves an inequality, once its parameters have been scaled away."""
    claim = comparer.in_closed_form
    variable = variable_range.symbol
    question = comparer.instances.general.question
    hidden_parameters = question.sample_values if claim.has_quantities else question.subject.sample_values
    if comparer.ingredients and hidden_parameters:
        return None  # the ingredients depend on a parameter, but can be evaluated at only one value of it

    scaled = without_parameters(claim.difference, variable)
    if scaled is None:
        return None
    if scaled.rescaling_parameters:  # n/s takes every positive value, whatever the range of n is
        variable_range = SearchRange(variable, sp.S.Zero)

    # Interval arithmetic overestimates with each operation, so the shorter form is the more likely to succeed.
    shortest = min(scaled.formula, sp.expand_mul(scaled.formula), key=sp.count_ops)
    if ingredients(shortest):
        return SpectralProver(comparer, shortest, variable_range, variable / scaled.scale).evidence()
    return BY_INTERVALS if IntervalProver(shortest, variable, claim.is_strict).proves(variable_range) else None


class ParameterFree(NamedTuple):
    """A ParameterFree is a `formula` in one variable that takes the same signs as another one with parameters.

    The `rescaling_parameters` are those that were absorbed into the variable. The rest were only factors. The old
    variable is the new one times `scale`.
    """

    formula: sp.Expr
    rescaling_parameters: list[sp.Symbol]
    scale: sp.Expr = sp.S.One


def without_parameters(formula: sp.Expr, variable: sp.Symbol) -> ParameterFree | None:
    """Remove the parameters of a formula, if each is only a factor or rescales the variable. Otherwise return None.

    For example, T·(√(n/s) − log(1 + n/s)) becomes √n − log(1 + n) when n·s is put for n and the factor T is dropped.
    Each parameter is tried with the powers 0, 1 and −1 in that substitution.
    """
    parameters = sorted(formula.free_symbols - {variable}, key=str)
    if not parameters:
        return ParameterFree(formula, [])
    are_scales = all(symbol.is_positive and symbol not in (N, Z) for symbol in parameters)
    if len(parameters) > _MOST_RESCALED or not are_scales:
        return None

    allowed_powers = (0,) if variable == INDEX else (0, 1, -1)  # an index must stay a whole number
    for powers in product(allowed_powers, repeat=len(parameters)):
        scale = sp.Mul(*map(sp.Pow, parameters, powers))
        rest = _without_constant_factor(formula.xreplace({variable: variable * scale}), variable)
        if rest is not None:
            rescaling = [symbol for symbol, power in zip(parameters, powers, strict=True) if power]
            return ParameterFree(rest, rescaling, scale)
    return None


def _without_constant_factor(formula: sp.Expr, variable: sp.Symbol) -> sp.Expr | None:
    """Divide a formula by the size of its constant factor. None if that has no known sign, or leaves a parameter."""
    constant, rest = sp.factor_terms(formula).as_independent(variable, as_Add=False)
    has_known_sign = constant.is_positive or constant.is_negative
    if has_known_sign and rest.free_symbols <= {variable}:
        return rest * sp.sign(constant)
    return None

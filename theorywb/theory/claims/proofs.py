"""Proofs of an identity or an inequality over its whole range, by algebra or by interval arithmetic."""

from __future__ import annotations

from itertools import product

import sympy as sp

from theorywb.algebra.exact import factor
from theorywb.base.estimate import Estimate, working_precision
from theorywb.formulas.exponents import released
from theorywb.formulas.symbols import INDEX, N, Z
from theorywb.theory.claims.axis import Axis
from theorywb.theory.claims.comparison import Comparer
from theorywb.theory.claims.enclosures import Prover
from theorywb.theory.claims.identities import has_equal_sides

_DIGITS = 20  # of the sums over the spectrum in a proof by interval arithmetic
_MOST_RESCALED = 3  # parameters for which all combinations of powers are tried


def proof(comparer: Comparer, axis: Axis | None) -> str | None:
    """Try to prove a claim for every value of its parameters, and of its variable on the axis. Returns the method."""
    claim = comparer.claim
    first = comparer.instances.first
    if not claim.is_strict and has_equal_sides(claim, first):
        return "Algebra makes the two sides equal"
    if claim.relation == "==":
        return None
    factored = released(factor(claim.gap.xreplace({INDEX: INDEX + first})))
    if factored.is_positive if claim.is_strict else factored.is_nonnegative:
        return "The signs of the factors of the difference prove it"
    if _is_enclosed(comparer, axis or Axis(N, sp.S.One, listed=(sp.S.One,))):
        return "Interval arithmetic on the whole range proves it"
    return None


def _is_enclosed(comparer: Comparer, axis: Axis) -> bool:
    question = comparer.instances.general.question
    hidden_parameters = question.sample_values if comparer.claim.has_quantities else question.subject.sample_values
    if comparer.parts and hidden_parameters:
        return False  # the ingredients depend on a parameter, but can be evaluated at only one value of it

    def value(part: sp.Expr, place: sp.Expr) -> Estimate:
        with working_precision(_DIGITS):
            return comparer.value_of(part, {axis.symbol: place}, _DIGITS)

    simplified = without_parameters(comparer.claim.gap, axis.symbol)
    if simplified is None:
        return False
    gap, rescaling = simplified
    shortest = min(gap, sp.expand_mul(gap), key=sp.count_ops)
    prover = Prover(shortest, axis.symbol, comparer.claim.is_strict, value)
    return prover.proves(Axis(axis.symbol, sp.S.Zero) if rescaling else axis)


def without_parameters(gap: sp.Expr, variable: sp.Symbol) -> tuple[sp.Expr, list[sp.Symbol]] | None:
    """Remove the parameters of a formula, if each is only a factor or rescales the variable, as s does in n/s.

    Returns a formula in the variable alone that has the same sign, and the parameters that rescale the variable.
    """
    parameters = sorted(gap.free_symbols - {variable}, key=str)
    if not parameters:
        return gap, []
    if len(parameters) > _MOST_RESCALED or not all(
        symbol.is_positive and symbol not in (N, Z) for symbol in parameters
    ):
        return None
    for powers in product((0,) if variable == INDEX else (0, 1, -1), repeat=len(parameters)):
        scaled = gap.xreplace({variable: variable * sp.Mul(*map(sp.Pow, parameters, powers))})
        size, rest = sp.factor_terms(scaled).as_independent(variable, as_Add=False)
        if (size.is_positive or size.is_negative) and rest.free_symbols <= {variable}:
            return rest * sp.sign(size), [symbol for symbol, power in zip(parameters, powers, strict=True) if power]
    return None

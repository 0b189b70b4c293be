"""Proofs by algebra that two formulas are equal."""

from __future__ import annotations

import sympy as sp

from theorywb.algebra.exact import is_zero, with_related_logs
from theorywb.formulas.exponents import released, substituted
from theorywb.formulas.symbols import INDEX
from theorywb.theory.claims.statement import Statement

_HIGHEST_POWER = 8  # to which the argument of a logarithm is raised when logarithms are joined


def has_equal_sides(claim: Statement, first: int) -> bool:
    """Say whether algebra makes the sides equal for all values of their symbols. k counts from `first`."""
    gap = claim.gap.xreplace({INDEX: INDEX + first})
    return vanishes(gap) or _is_one_geometric_sequence(claim)


def vanishes(gap: sp.Expr) -> bool:
    """Say whether algebra shows that a formula is 0, perhaps after its logarithms are joined into one."""
    gap = with_related_logs(released(gap))
    if is_zero(gap):
        return True
    logarithms = []
    rest = sp.S.Zero
    for term in sp.Add.make_args(sp.expand_mul(gap)):
        weight, part = term.as_coeff_Mul()
        if isinstance(part, sp.log) and weight.is_Rational:
            logarithms.append((weight, part.args[0]))
        else:
            rest += term
    scale = sp.ilcm(1, 1, *(weight.q for weight, _ in logarithms))
    if not logarithms or any(abs(weight * scale) > _HIGHEST_POWER for weight, _ in logarithms):
        return False
    # From exp(t) = 1 it follows that t = 0 only if t is real, so each logarithm needs a positive argument.
    if not all(argument.is_positive for _, argument in logarithms) or rest.has(sp.I):
        return False
    product = sp.Mul(*(argument ** (weight * scale) for weight, argument in logarithms))
    return is_zero(sp.exp(rest * scale) * product - 1)


def _is_one_geometric_sequence(claim: Statement) -> bool:
    """Two geometric sequences in k are equal if their first two terms are."""
    if INDEX not in claim.symbols:
        return False
    factors = (factor for side in claim.ordered for factor in sp.Mul.make_args(released(side)))
    if not all(map(_is_geometric, factors)):
        return False
    return all(vanishes(substituted(claim.gap, {INDEX: sp.Integer(k)})) for k in (0, 1))


def _is_geometric(factor: sp.Expr) -> bool:
    """Say whether a factor is a constant, or a positive constant to a power that is linear in k."""
    if not factor.has(INDEX):
        return True
    base, power = factor.as_base_exp()
    is_linear = power.is_polynomial(INDEX) and not power.diff(INDEX).has(INDEX)
    return bool(is_linear and base.is_positive and not base.has(INDEX))

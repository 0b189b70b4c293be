"""Proofs by algebra that two formulas are equal.

SymPy's `simplify` can run for minutes, so only a few targeted rules are tried. True is a proof, and False means only
that none of the rules applies.
"""

from __future__ import annotations

import sympy as sp

from theorywb.algebra.exact import is_zero, with_related_logs
from theorywb.formulas.exponents import released, substituted
from theorywb.formulas.symbols import INDEX
from theorywb.theory.claims.statement import Statement

# The highest power to which the argument of a logarithm is raised when logarithms are joined. It is tuned: higher
# powers would prove more identities, but can take very long to expand.
_HIGHEST_POWER = 8


def has_equal_sides(claim: Statement, first_index: int) -> bool:
    """Say whether algebra makes the two sides equal for all values of their symbols, with k from `first_index` on."""
    # SymPy knows of k only that it is at least 0, so the shift tells it where k starts.
    difference = claim.difference.xreplace({INDEX: INDEX + first_index})
    return vanishes(difference) or _are_equal_geometric_sequences(claim)


def vanishes(formula: sp.Expr) -> bool:
    """Say whether algebra shows that a formula is 0, perhaps after its logarithms are joined into one."""
    formula = with_related_logs(released(formula))
    return is_zero(formula) or _vanishes_with_logarithms_joined(formula)


def _vanishes_with_logarithms_joined(formula: sp.Expr) -> bool:
    """Say whether r + Σ w_j·log(a_j), with rational weights w_j, is 0 because its exponential is 1.

    With m the common denominator of the weights, the test is exp(m·r)·Π a_j^(m·w_j) = 1, which has no logarithm and
    only whole powers.
    """
    logarithms, rest = _split_off_logarithms(formula)
    if not logarithms:
        return False
    denominator = sp.ilcm(1, 1, *(weight.q for weight, _ in logarithms))  # ilcm needs two arguments or more
    if any(abs(weight * denominator) > _HIGHEST_POWER for weight, _ in logarithms):
        return False
    # From exp(t) = 1 it follows that t = 0 only if t is real, so each logarithm needs a positive argument.
    if not all(argument.is_positive for _, argument in logarithms) or rest.has(sp.I):
        return False
    product = sp.Mul(*(argument ** (weight * denominator) for weight, argument in logarithms))
    return is_zero(sp.exp(rest * denominator) * product - 1)


def _split_off_logarithms(formula: sp.Expr) -> tuple[list[tuple[sp.Rational, sp.Expr]], sp.Expr]:
    """Write a formula as r + Σ w_j·log(a_j) with rational w_j, and return the pairs (w_j, a_j) and the rest r."""
    logarithms = []
    rest = sp.S.Zero
    for term in sp.Add.make_args(sp.expand_mul(formula)):
        weight, function = term.as_coeff_Mul()
        if isinstance(function, sp.log) and weight.is_Rational:
            logarithms.append((weight, function.args[0]))
        else:
            rest += term
    return logarithms, rest


def _are_equal_geometric_sequences(claim: Statement) -> bool:
    """Say whether both sides have the form A·B^k and agree at k = 0 and k = 1, so that they agree at every k.

    This settles eigenvalues like those of the Gaussian kernel, whose ratio B can be written in many ways.
    """
    if INDEX not in claim.symbols:
        return False
    for side in claim.ordered_sides:
        if not all(_is_geometric(factor) for factor in sp.Mul.make_args(released(side))):
            return False
    return all(vanishes(substituted(claim.difference, {INDEX: sp.Integer(k)})) for k in (0, 1))


def _is_geometric(factor: sp.Expr) -> bool:
    """Say whether a factor is a constant, or a positive constant to a power that is linear in k."""
    if not factor.has(INDEX):
        return True
    base, power = factor.as_base_exp()
    is_linear = power.is_polynomial(INDEX) and not power.diff(INDEX).has(INDEX)
    return bool(is_linear and base.is_positive and not base.has(INDEX))

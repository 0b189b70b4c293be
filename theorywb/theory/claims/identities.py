"""Proofs by algebra that two formulas are equal.

SymPy's `simplify` can run for minutes, so only a few targeted rules are tried. True is a proof, and False means only
that none of the rules applies.
"""

from __future__ import annotations

import math

import sympy as sp

from theorywb.algebra.exact import is_zero_thoroughly, with_related_logs
from theorywb.formulas.exponents import released, substituted
from theorywb.formulas.symbols import INDEX
from theorywb.theory.claims.statement import Statement

# The highest power to which the argument of a logarithm is raised when logarithms are joined. It is tuned: higher
# powers would prove more identities, but can take very long to expand.
_HIGHEST_POWER = 8

# The most values of k at which a sequence is tested. It is tuned, since the formulas grow with k.
_LONGEST_RECURRENCE = 12


def has_equal_sides(claim: Statement, first_index: int) -> bool:
    """Say whether algebra makes the two sides equal for all values of their symbols, with k from `first_index` on."""
    # SymPy knows of k only that it is at least 0, so the shift tells it where k starts.
    difference = claim.difference.xreplace({INDEX: INDEX + first_index})
    return vanishes(difference) or _vanishes_by_recurrence(claim.difference)


def vanishes(formula: sp.Expr) -> bool:
    """Say whether algebra shows that a formula is 0, perhaps after its logarithms are joined into one."""
    formula = with_related_logs(released(formula))
    return is_zero_thoroughly(formula) or _vanishes_with_logarithms_joined(formula)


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
    return is_zero_thoroughly(sp.exp(rest * denominator) * product - 1)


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


def _vanishes_by_recurrence(difference: sp.Expr) -> bool:
    """Say whether a formula in k is 0 because its numerator obeys a linear recurrence, and starts with enough zeros.

    A sum of m geometric sequences obeys a recurrence of the order m. So it is 0 at every k if it is at k = 0, …, m − 1.
    This settles eigenvalues like those of the Gaussian kernel, whose ratio can be written in many ways.
    """
    if not difference.has(INDEX):
        return False
    sequence = sp.expand_log(released(difference))
    if _order_of_recurrence(sequence) > _LONGEST_RECURRENCE:
        sequence, _ = sequence.as_numer_denom()
    order = _order_of_recurrence(sequence)
    if order > _LONGEST_RECURRENCE:
        return False
    return all(vanishes(substituted(sequence, {INDEX: sp.Integer(k)})) for k in range(int(order)))


def _order_of_recurrence(sequence: sp.Expr) -> float:
    """Return the order of a linear recurrence with constant coefficients that a sequence obeys, or else infinity.

    The order is the dimension of a space of sequences that holds this one, and that a shift of k maps into itself.
    """
    if _is_geometric(sequence):
        return 1
    if sequence == INDEX:
        return 2
    if sequence.is_Add:
        orders = [_order_of_recurrence(term) for term in sequence.args]
        # The polynomials of degree below m form such a space, and a polynomial's order is above its degree.
        return max(orders) if sequence.is_polynomial(INDEX) else sum(orders)
    if sequence.is_Mul:
        return math.prod(map(_order_of_recurrence, sequence.args))
    if sequence.is_Pow and sequence.exp.is_Integer and sequence.exp > 0:
        order = _order_of_recurrence(sequence.base)
        if max(order, sequence.exp) <= _LONGEST_RECURRENCE:  # count the monomials in a basis of the base's space
            return math.comb(int(order) + int(sequence.exp) - 1, int(sequence.exp))
    return math.inf


def _is_geometric(factor: sp.Expr) -> bool:
    """Say whether a factor is a constant, or a constant to a power that is linear in k.

    That constant must be positive, unless the power is a whole number from 0 up at every k.
    """
    if not factor.has(INDEX):
        return True
    base, power = factor.as_base_exp()
    is_linear = power.is_polynomial(INDEX) and not power.diff(INDEX).has(INDEX)
    allows_any_base = power.is_integer and power.is_nonnegative
    return bool(is_linear and not base.has(INDEX) and (allows_any_base or base.is_positive))

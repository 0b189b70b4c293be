"""The error far out on the line, where the test density g has so heavy a tail that the mean of Widom's law diverges.

The kernel must be stationary, and tend to 0 with the distance. The observations then reach out to the X at which zf(X)
is about 1. Within X the local formula holds, and beyond it the error is the prior variance. So the order of the error
is that of the test inputs' mass near X and beyond.

A light tail of f is x^r exp(−b x^m), so X ~ (log z/b)^(1/m). It falls by a factor e over the distance h = X^(1 − m).
"""

from __future__ import annotations

import sympy as sp

from theorywb.algebra.asymptotics import LOG, Leading
from theorywb.algebra.exact import factor, is_zero
from theorywb.algebra.orders import Order
from theorywb.formulas.exponents import power, released
from theorywb.spectra.core.growth import Theorem
from theorywb.theory.rates.shifted.law import UNKNOWN_FACTOR, ErrorLaw, ParameterCase, UnknownOrderError
from theorywb.theory.rates.shifted.local import LOCAL_LAW, LocalVariance
from theorywb.theory.rates.shifted.pieces import PieceEnd

_BY_REACH = Theorem(
    "The local form of Widom's law holds only as far out as the training density is above about $1/n$. The error is "
    "ruled by the test inputs up to that distance and just beyond it, where the posterior variance is still that of "
    "the prior."
)
SLOWER_IN_THE_TAILS = (
    "The test density has such heavy tails, compared with those of the training density, that the error falls more "
    "slowly than it does under the training inputs."
)


def tail_law(end: PieceEnd, local: LocalVariance, variance: sp.Expr | None, case: ParameterCase) -> ErrorLaw:
    """Return the law of the error in one tail, or raise UnknownOrderError.

    `variance` is K(x, x) if the kernel is stationary and tends to 0 with the distance, and is otherwise None.
    """
    f = end.leading(end.piece.f)
    g = end.leading(end.piece.g)
    term = None
    if variance is not None and f is not None and g is not None:
        if f.exponent.keys() == {LOG}:
            term = _under_a_power_tail(f, g, local, case)
        else:
            term = _under_a_light_tail(f, g, local, variance, case)
    if term is None:
        raise UnknownOrderError(f"{SLOWER_IN_THE_TAILS} It tends to 0, but its order is not known.")
    constant, order = term
    tidied = Order(*map(factor, order))
    return ErrorLaw(constant, tidied, LOCAL_LAW + _BY_REACH, holds_for_true_error=False, notes=(SLOWER_IN_THE_TAILS,))


def _local_formula(f: Leading, g: Leading, local: LocalVariance) -> Leading:
    """Return the leading term of g times the local formula for the variance, at z = 1."""
    return Leading(local.unit * power(local.strength, local.a), {}) * g * f ** (local.a - 1)


def _power_of_x(term: Leading) -> sp.Expr:
    return released(term.exponent.get(LOG, sp.S.Zero))


def _under_a_power_tail(
    f: Leading, g: Leading, local: LocalVariance, case: ParameterCase
) -> tuple[sp.Expr, Order] | None:
    """Return the constant and the order if f falls like x^−α, so that X is of the order z^(1/α)."""
    if g.exponent.keys() != {LOG}:
        return None
    alpha = -_power_of_x(f)
    integrand = _local_formula(f, g, local)
    if case.sign(_power_of_x(integrand) + 1) == 0:  # the integral of 1/x up to X
        return integrand.coefficient / alpha, Order(local.a - 1, sp.S.One)
    return UNKNOWN_FACTOR, Order((_power_of_x(g) + 1) / alpha)


def _under_a_light_tail(
    f: Leading, g: Leading, local: LocalVariance, variance: sp.Expr, case: ParameterCase
) -> tuple[sp.Expr, Order] | None:
    """Return the constant and the order if g falls like a power of x, or like f^β times one; otherwise None."""
    scales = [scale for scale in {*f.exponent, *g.exponent} if scale != LOG]
    if not scales or not all(scale == Order(scale.power) and scale.power.is_number for scale in scales):
        return None
    fastest = max(scales, key=lambda scale: scale.power)
    if fastest not in f.exponent:
        return None
    m = fastest.power
    b = -f.exponent[fastest]
    beta = g.exponent.get(fastest, sp.S.Zero) / f.exponent[fastest]
    if not all(is_zero(g.exponent.get(scale, sp.S.Zero) - beta * f.exponent.get(scale, 0)) for scale in scales):
        return None

    if beta == 0:  # the prior variance times the mass of g beyond X
        exponent = _power_of_x(g) + 1
        return -variance * g.coefficient * power(b, -exponent / m) / exponent, Order(logs=exponent / m)

    if case.sign(beta + local.a - 1) == 0:  # the integral of a power of x up to X
        integrand = _local_formula(f, g, local)
        exponent = _power_of_x(integrand) + 1
        if case.sign(exponent) <= 0:
            return None
        return integrand.coefficient * power(b, -exponent / m) / exponent, Order(local.a - 1, exponent / m)

    # The mass g(X)h counts. If h is short, the variance there is only h^(p − 1), and X is where zf(X) h^p = 1.
    of_width = 1 - m if m <= 1 else (1 - m) * (1 - beta) / local.a
    return UNKNOWN_FACTOR, Order(-beta, (_power_of_x(g) - beta * _power_of_x(f) + of_width) / m)

"""Where the roots of a frequency equation lie, and what that says about the eigenvalues at large k.

The equations have the form a cos ωT + b sin ωT + c = 0. Here a, b and c are formulas in ω, and T is the length L of the
interval, or half of it where even and odd eigenfunctions are taken apart. A location is stated only if algebra proves
it for every root, and for all parameters in their range.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import sympy as sp

from theorywb.algebra.exact import factor
from theorywb.derivation.proofs.derived_spectrum import OMEGA
from theorywb.formulas.symbols import INDEX, Values, Z
from theorywb.writing.notation import BigO, Series
from theorywb.writing.sentences import Sentence, say


class WaveCoefficients(NamedTuple):
    """WaveCoefficients are the a, b and c of the equation a cos ωT + b sin ωT + c = 0. Each may depend on ω."""

    cosine: sp.Expr
    sine: sp.Expr
    constant: sp.Expr


@dataclass(frozen=True)
class RootLocation:
    """A RootLocation says that the j-th positive root has ωT/π between start + j and start + j + width, from j = 0.

    A `width` of 0 means that the roots are known exactly. The `reason` is a clause for the proof, and is None then.
    """

    start: sp.Expr
    width: sp.Expr
    reason: Sentence | None = None


def locate_roots(coefficients: WaveCoefficients, reach: sp.Expr, interior: Values) -> RootLocation | None:
    """Locate the roots of a cos ωT + b sin ωT + c = 0, where T is the `reach`. None means that no rule applies.

    `interior` is that of the ParameterRange, and lets signs be proved within the range.
    """
    a, b, c = coefficients
    if c == 0 and a == 0:
        return RootLocation(sp.S.One, sp.S.Zero)  # sin ωT = 0
    if c == 0 and b == 0:
        return RootLocation(sp.S.Half, sp.S.Zero)  # cos ωT = 0
    if c == 0:
        return _locate_by_tangent(factor(-a / b), reach, interior)
    if b == 0:
        return _locate_by_cosine(factor(-c / a), reach)
    return None


def _locate_by_tangent(tangent: sp.Expr, reach: sp.Expr, interior: Values) -> RootLocation | None:
    """Locate the roots of tan ωT = R(ω), where R is the `tangent`, if that is a rational function of one sign.

    The roots are where the phase ωT − arctan R is a multiple of π. Its slope is T − R′/(1 + R²), and if that is
    positive, it passes each multiple once. The sign of R then says on which side of the multiple ωT lies, within π/2.
    """
    if not tangent.is_rational_function(OMEGA):
        return None
    if not _is_positive(reach * (1 + tangent**2) - tangent.diff(OMEGA), interior):
        return None
    phase = reach * OMEGA - sp.atan(tangent)
    reason = say("{} increases strictly, and the roots are where it is a multiple of $π$", phase)
    if _is_positive(tangent, interior):
        # If R(0) = 0, the phase passes the multiple 0 at ω = 0, which is not a positive root.
        start = sp.S.One if tangent.xreplace({OMEGA: 0}) == 0 else sp.S.Zero
        return RootLocation(start, sp.S.Half, reason)
    if _is_positive(-tangent, interior):
        return RootLocation(sp.S.Half, sp.S.Half, reason)
    return None


def _locate_by_cosine(right_side: sp.Expr, reach: sp.Expr) -> RootLocation | None:
    """Locate the roots of cos ωT = `right_side`, if that is ±1/cosh ωT, as it is for the vibrations of a beam.

    There is one root in each half-period of the cosine. With the plus sign, that of the first is at ω = 0.
    """
    hyperbolic_secant = 1 / sp.cosh(reach * OMEGA)
    if right_side not in (hyperbolic_secant, -hyperbolic_secant):
        return None
    reason = say("{} is steeper than {} wherever the two are equal", sp.cos(reach * OMEGA), right_side)
    start = sp.S.One if right_side.is_positive else sp.S.Zero
    return RootLocation(start, sp.S.One, reason)


def _is_positive(formula: sp.Expr, interior: Values) -> bool:
    """Say whether SymPy can tell that a formula is positive within the range, either factored or multiplied out."""
    factored = factor(formula.xreplace(interior))
    if factored.is_positive:
        return True
    numerator, denominator = factored.as_numer_denom()
    return bool(sp.Mul(sp.expand(numerator), sp.expand(denominator)).is_positive)


def index_shift(expansion: sp.Expr) -> sp.Expr:
    """Return the δ of eigenvalues that fall like (k + δ)^−p, from the expansion of D at large z.

    For such eigenvalues the expansion has the term (½ − δ) log z, whatever p is. The Brownian bridge, for example, has
    δ = 1 and D = log(sinh √z/√z) = √z − ½ log z + ….
    """
    in_separate_logs = sp.expand_log(expansion, force=True).expand(log=False)
    return sp.S.Half - in_separate_logs.coeff(sp.log(Z))


def second_order_decay(coefficients: WaveCoefficients, length: sp.Expr, eigenvalue: sp.Expr, shift: sp.Expr) -> Series:
    """Return two terms of λ_k at large k, for a differential equation of second order.

    The frequency equation is tan ωL = R(ω) with R = −a/b, which is odd and rational. So either R or −1/R falls like
    εL/ω, and that is the angle by which ωL misses π(k + δ), where δ is the `shift`. Hence

        ω_k = u + ε/u + O(u⁻³),  with u = π(k + δ)/L.

    The `eigenvalue` is λ = 1/(pω² + q), which gives λ_k = 1/(pu²) − (2εp + q)/(p²u⁴) + O(k⁻⁶).
    """
    inverse_omega = sp.Dummy(positive=True)
    tangent = factor((-coefficients.cosine / coefficients.sine).xreplace({OMEGA: 1 / inverse_omega}))
    angle = tangent if tangent.xreplace({inverse_omega: 0}) == 0 else factor(-1 / tangent)
    epsilon = factor(angle / inverse_omega).xreplace({inverse_omega: 0}) / length

    quadratic = factor(1 / eigenvalue)
    p = factor(quadratic.diff(OMEGA, 2) / 2)
    q = quadratic.xreplace({OMEGA: 0})
    u = sp.pi * (INDEX + shift) / length

    terms = [1 / (p * u**2)]
    second_term = factor(-(2 * epsilon * p + q) / p**2) / u**4
    if second_term != 0:
        terms.append(second_term)
    return Series(*terms, BigO(INDEX**-6))

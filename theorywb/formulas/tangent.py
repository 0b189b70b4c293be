"""The neural tangent kernel of a ReLU network, as a function of the angle θ between two unit inputs.

Each hidden layer updates the kernel Θ and the angle (Jacot, Gabriel and Hongler 2018):

    Θ ← Θ κ₀(θ) + κ₁(θ),    cos θ ← κ₁(θ),

starting from Θ = cos θ. Here κ₀ = 1 − θ/π and κ₁ = (sin θ + (π − θ) cos θ)/π are the arc-cosine kernels. The recursion
is written once, in `tangent_profile`, and is run on formulas, on doubles, on balls and on power series.
"""

from __future__ import annotations

from types import ModuleType, SimpleNamespace
from typing import TypeVar

import mpmath as mp
import sympy as sp
from flint import arb, arb_series, ctx

_Angle = TypeVar("_Angle", bound=sp.Expr)  # a formula, or anything else with its arithmetic: an array, ball or series

# The working precision is raised by these many bits. They are generous guesses, and more would only cost time.
_GUARD_BITS_PER_LAYER = 4  # in balls, whose radii grow with each layer
_GUARD_BITS = 100  # in mpmath

_GUARD_TERMS = 3  # of a series: taking the root of one that starts at t² uses up a term, and the rest is a margin


def tangent_profile(layers: int, angle: _Angle, maths: ModuleType | SimpleNamespace) -> _Angle:
    """Return Θ after this many hidden layers, divided by layers + 1 so that it is 1 at the angle 0.

    `maths` supplies sin, cos, asin, sqrt and pi for the angle's arithmetic, as SymPy, NumPy and mpmath do.
    """
    tangent = maths.cos(angle)
    for _ in range(layers):
        # The gap is (1 − κ₁)/2, which is sin²(θ/2) for the next angle. This form keeps its digits at small angles.
        gap = maths.sin(angle / 2) ** 2 - (maths.sin(angle) - angle * maths.cos(angle)) / (2 * maths.pi)
        tangent = tangent * (1 - angle / maths.pi) + 1 - 2 * gap
        angle = 2 * maths.asin(maths.sqrt(gap))
    return tangent / (layers + 1)


def tangent_ball(layers: arb, angle: arb) -> arb:
    """Return a ball that holds `tangent_profile` for every angle in a ball.

    Each layer would widen a ball far beyond the truth. So the profile is evaluated at the midpoint, and the radius is
    added afterwards, times 1 + layers, which bounds the slope.
    """
    depth = int(float(layers))
    middle = abs(angle.mid())
    if not angle.is_finite():
        return angle
    # At an angle of about 2^−b, the gap loses b bits by cancellation.
    _, exponent = middle.man_exp()
    lost_bits = max(-(int(exponent) + int(middle.bits())), 0)
    with ctx.workprec(ctx.prec + _GUARD_BITS_PER_LAYER * depth + lost_bits):
        maths = SimpleNamespace(sin=arb.sin, cos=arb.cos, asin=arb.asin, sqrt=arb.sqrt, pi=arb.pi())
        value = tangent_profile(depth, middle, maths)
    return value + arb(0, angle.rad() * (1 + depth))


def tangent_series(layers: int, angle: list[arb]) -> list[arb]:
    """Return the Taylor coefficients of `tangent_profile` in some variable t, from as many of those of the angle.

    The angle must either be positive at t = 0, or rise from 0 in proportion to t.
    """
    maths = SimpleNamespace(sin=arb_series.sin, cos=arb_series.cos, asin=arb_series.asin, sqrt=_root, pi=arb.pi())
    usual_length = ctx.cap  # flint cuts every series off at this many terms
    ctx.cap = len(angle) + _GUARD_TERMS
    try:
        return tangent_profile(layers, arb_series(angle), maths).coeffs()[: len(angle)]
    finally:
        ctx.cap = usual_length


def _root(series: arb_series) -> arb_series:
    """Return the square root of a series that starts with a positive constant, or else with a term in t²."""
    coefficients = series.coeffs()
    if coefficients[0] > 0:
        return series.sqrt()
    root_over_t = arb_series(coefficients[2:]).sqrt()
    return arb_series([0, *root_over_t.coeffs()])


class DeepTangent(sp.Function):
    """DeepTangent(layers, angle) is `tangent_profile` as one node. Written out, it grows fourfold with each layer.

    Its methods are SymPy's hooks for a new function.
    """

    @classmethod
    def eval(cls, layers: sp.Expr, angle: sp.Expr) -> sp.Expr | None:
        return sp.S.One if angle == 0 else None

    def _eval_is_extended_real(self) -> bool:
        return True

    def _eval_evalf(self, prec: int) -> sp.Expr | None:
        """Return the value to `prec` bits, or None if the angle is not a number."""
        if not self.is_number:
            return None
        layers, angle = self.args
        with mp.workprec(prec + _GUARD_BITS):
            value = tangent_profile(int(layers), mp.mpmathify(angle.evalf(mp.mp.dps)), mp)
            return sp.Float(value, precision=prec)

"""The tangent kernel of a ReLU network as a function of the angle, in any arithmetic."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import mpmath as mp
import sympy as sp
from flint import arb, arb_series, ctx


def tangent_profile(layers: int, angle: Any, maths: Any) -> Any:
    """Θ ← Θ κ₀ + κ₁ at each layer (Jacot, Gabriel and Hongler 2018), with the arc-cosine κ; over layers + 1.

    `maths` has sin, cos, asin, sqrt and pi, as SymPy, NumPy and mpmath do.
    """
    tangent = maths.cos(angle)
    for _ in range(layers):
        # (1 − κ₁)/2, in a form that keeps its digits at small angles.
        gap = maths.sin(angle / 2) ** 2 - (maths.sin(angle) - angle * maths.cos(angle)) / (2 * maths.pi)
        tangent = tangent * (1 - angle / maths.pi) + 1 - 2 * gap
        angle = 2 * maths.asin(maths.sqrt(gap))
    return tangent / (layers + 1)


def tangent_ball(layers: arb, angle: arb) -> arb:
    """At the midpoint, since each layer would widen the ball. The slope is below 1 + layers."""
    depth, middle = int(float(layers)), abs(angle.mid())
    if not angle.is_finite():
        return angle
    lost = max(-sum(map(int, (middle.man_exp()[1], middle.bits()))), 0)  # the bits that cancel at a small angle
    with ctx.workprec(ctx.prec + 4 * depth + lost):
        maths = SimpleNamespace(sin=arb.sin, cos=arb.cos, asin=arb.asin, sqrt=arb.sqrt, pi=arb.pi())
        value = tangent_profile(depth, middle, maths)
    return value + arb(0, angle.rad() * (1 + depth))


def tangent_series(layers: int, angle: list[arb]) -> list[arb]:
    """As many Taylor coefficients, from those of an angle that rises from 0 or starts elsewhere."""

    def root(gap: arb_series) -> arb_series:
        terms = gap.coeffs()
        return gap.sqrt() if terms[0] > 0 else arb_series([0, *arb_series(terms[2:]).sqrt().coeffs()])

    maths = SimpleNamespace(sin=arb_series.sin, cos=arb_series.cos, asin=arb_series.asin, sqrt=root, pi=arb.pi())
    before, ctx.cap = ctx.cap, len(angle) + 3
    try:
        return tangent_profile(layers, arb_series(angle), maths).coeffs()[: len(angle)]
    finally:
        ctx.cap = before


class DeepTangent(sp.Function):
    """`tangent_profile(layers, angle)` as one node. Written out, it grows fourfold with each layer."""

    @classmethod
    def eval(cls, layers: sp.Expr, angle: sp.Expr) -> sp.Expr | None:
        return sp.S.One if angle == 0 else None

    def _eval_is_extended_real(self) -> bool:
        return True

    def _eval_evalf(self, prec: int) -> sp.Expr | None:
        if not self.is_number:
            return None
        with mp.workprec(prec + 100):
            return sp.Float(tangent_profile(int(self.args[0]), self.args[1]._to_mpmath(mp.mp.prec), mp), precision=prec)

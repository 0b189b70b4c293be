"""Where the roots of a frequency equation a cos ωT + b sin ωT + c = 0 lie, as far as algebra proves it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import sympy as sp

from theorywb.algebra.exact import factor
from theorywb.derivation.proofs.derived_spectrum import OMEGA
from theorywb.formulas.symbols import INDEX, Values
from theorywb.writing.notation import BigO, Series
from theorywb.writing.sentences import Sentence, say


@dataclass(frozen=True)
class Location:
    """The j-th positive root has ωT/π between start + j and start + j + width, or equal to start + j."""

    start: sp.Expr
    width: sp.Expr
    reason: Sentence | None = None


def located(form: Sequence[sp.Expr], reach: sp.Expr, inside: Values) -> Location | None:
    a, b, c = form

    def is_positive(formula: sp.Expr) -> bool:
        valued = factor(formula.xreplace(inside))
        parts = (sp.expand(part) for part in valued.as_numer_denom())
        return bool(valued.is_positive or sp.Mul(*parts).is_positive)

    if c == 0 and 0 in (a, b):
        return Location(sp.S.One if a == 0 else sp.S.Half, sp.S.Zero)
    if c == 0 and (ratio := factor(-a / b)).is_rational_function(OMEGA):
        if not is_positive(reach * (1 + ratio**2) - ratio.diff(OMEGA)):
            return None
        words = say(
            "{} increases strictly, and the roots are where it is a multiple of $π$", reach * OMEGA - sp.atan(ratio)
        )
        if is_positive(ratio):
            return Location(sp.S.One if ratio.xreplace({OMEGA: 0}) == 0 else sp.S.Zero, sp.S.Half, words)
        return Location(sp.S.Half, sp.S.Half, words) if is_positive(-ratio) else None
    if b == 0 and (level := factor(-c / a)) in (1 / sp.cosh(reach * OMEGA), -1 / sp.cosh(reach * OMEGA)):
        words = say("{} is steeper than {} wherever the two are equal", sp.cos(reach * OMEGA), level)
        return Location(sp.S.One if level.is_positive else sp.S.Zero, sp.S.One, words)
    return None


def shift_of(expansion: sp.Expr, z: sp.Symbol) -> sp.Expr:
    """The δ of eigenvalues like (k + δ)^−p, whose D has the term (½ − δ) log z."""
    return sp.S.Half - sp.expand_log(expansion, force=True).expand(log=False).coeff(sp.log(z))


def second_order_decay(form: tuple[sp.Expr, ...], length: sp.Expr, eigenvalue: sp.Expr, shift: sp.Expr) -> Series:
    """For tan ωL = R(ω), which is odd: ω = u + ε/u + O(u⁻³) with u = π(k + δ)/L."""
    small = sp.Dummy(positive=True)
    ratio = factor((-form[0] / form[1]).xreplace({OMEGA: 1 / small}))
    angle = ratio if ratio.xreplace({small: 0}) == 0 else factor(-1 / ratio)
    drift = factor(angle / small).xreplace({small: 0}) / length
    inverse, wave = factor(1 / eigenvalue), sp.pi * (INDEX + shift) / length
    scale, offset = factor(inverse.diff(OMEGA, 2) / 2), inverse.xreplace({OMEGA: 0})
    second = factor(-(2 * drift * scale + offset) / scale**2) / wave**4
    return Series(1 / (scale * wave**2), *[second] * (second != 0), BigO(INDEX**-6))

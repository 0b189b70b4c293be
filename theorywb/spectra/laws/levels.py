"""Level sets of a density or a spectral density, and the count of eigenvalues by the volume of phase space."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import sympy as sp

from theorywb.base.errors import NoClosedFormError
from theorywb.formulas.exponents import released
from theorywb.spectra.core.growth import Growth, Order, Theorem

Number = tuple[sp.Expr, float]  # a formula, and the relative error of the floats in it

PHASE_SPACE = Theorem(
    "Widom's phase-space law, $D(z) ~ (2π)^{-d} ∬log(1 + z f(x) S(ω)) dx dω$, holds for a stationary kernel whose "
    "spectral density $S$ and density $f$ vary slowly where $fS$ is about $1/z$.",
    is_proved=False,
)


class NoLawError(NoClosedFormError):
    """The kernel is stationary, but a hypothesis of every law fails or cannot be checked."""


class Level(NamedTuple):
    """A function is above e^(−t) on a volume of about size · t^logs · e^(power·t), at large t."""

    size: sp.Expr
    logs: sp.Expr = sp.S.Zero
    power: sp.Expr = sp.S.Zero


def sign(difference: sp.Expr) -> int:
    """That of a difference of exponents. It must not depend on the parameters."""
    difference = sp.factor(released(sp.S(difference)))
    if difference != 0 and not (difference.is_positive or difference.is_negative):
        raise NoLawError(f"Which law applies depends on {', '.join(sorted(map(str, difference.free_symbols)))}.")
    return int(sp.sign(difference))


def compared(a: Level, b: Level) -> int:
    return sign(a.power - b.power) or sign(a.logs - b.logs)


def widest(levels: Iterable[Level], join: Callable[..., sp.Expr]) -> Level:
    """The one of the highest order, with the sizes of several such joined."""

    def wider(a: Level, b: Level) -> Level:
        return [a._replace(size=join(a.size, b.size)), a, b][compared(a, b)]

    return reduce(wider, levels)


@dataclass(frozen=True)
class Factor:
    """A factor g of f(x) S(ω), taken so many times. `integral` gives ∫g^a for an a above the power of its level."""

    level: Level
    integral: Callable[[sp.Expr], Number]
    repeats: int = 1


def phase_space_law(factors: Sequence[Factor], dim: int) -> Growth:
    """D from the volume on which the product of the factors is above 1/z.

    ∫g^s has a pole at the power of its level, and these integrals multiply. The rightmost pole gives the leading term.
    """
    a = widest((factor.level for factor in factors), sp.Add).power
    if sign(1 - a) <= 0:
        raise NoLawError("The weight of the inputs has infinite mass.")
    strength, order, error = (2 * sp.pi) ** -dim, sp.S.Zero, 0.0
    for factor in factors:
        size, logs, power = factor.level
        if sign(a - power):
            value, own = factor.integral(a)
            strength, error = strength * value**factor.repeats, error + own * factor.repeats
        else:
            strength *= (size * sp.gamma(logs + 1) * (a or 1)) ** factor.repeats
            order += (logs + int(a != 0)) * factor.repeats
    if a == 0:
        term = strength / sp.gamma(order + 2), Order(logs=order + 1)
    else:
        term = strength * sp.pi / (a * sp.sin(sp.pi * a) * sp.gamma(order)), Order(a, order - 1)
    return Growth([term], relative_error=error, theorem=PHASE_SPACE)


def unit_ball(dim: int) -> sp.Expr:
    """Its volume."""
    return sp.pi ** sp.Rational(dim, 2) / sp.gamma(sp.Rational(dim, 2) + 1)


def volume_factor(metric: Sequence[sp.Expr]) -> sp.Expr:
    """The measure in the metric of a unit of volume."""
    return math.prod(map(sp.sqrt, metric))

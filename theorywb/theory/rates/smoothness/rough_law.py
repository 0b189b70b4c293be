"""The law that one rough part of a target gives Σθ_k²/(1 + zλ_k)^j, on any inputs."""

from __future__ import annotations

from dataclasses import dataclass

import sympy as sp

from theorywb.formulas.exponents import power as raised
from theorywb.formulas.symbols import Symbol, Z
from theorywb.spectra.core.growth import Theorem
from theorywb.theory.rates.smoothness.law import Smoothness, power_words

_LOCAL = Theorem(
    "A target with the local spectral density $t(x)/|ω|^q$ is learnt frequency by frequency, as in Widom's law, if "
    "it is rough enough for the ends of the support to count for less."
)
UNKNOWN = Symbol("C_rough", positive=True)


@dataclass(frozen=True)
class Roughness:
    """The sum falls no faster than this law.

    If it `is_leading`, nothing else in the target is as hard to learn. If it `is_the_slowest`, the formula shows no
    rougher part, so the law stands where a fit fails.
    """

    law: Smoothness
    is_leading: bool
    is_the_slowest: bool = False


def over_frequencies(exponent: sp.Expr, kink_power: sp.Expr, power: int) -> sp.Expr:
    """Give ∫ω^(−1−pγ)/(1 + zω^−p)^j dω over the positive ω, at large z. It needs γ ≤ j."""
    if exponent == power:
        return sp.log(Z) / (kink_power * Z**power)
    return sp.gamma(exponent) * sp.gamma(power - exponent) / (kink_power * raised(Z, exponent))


def local_law(constant: sp.Expr, shape: sp.Expr, exponent: sp.Expr, cause: str, error: float = 0.0) -> Smoothness:
    return Smoothness(constant * shape, exponent, f"{power_words(exponent)} {cause}", _LOCAL, error=error)


def teacher_words(kink_power: sp.Expr) -> str:
    return f"The roughest term of the teacher has a spectral density of the order |ω|^-{kink_power}."

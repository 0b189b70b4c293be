"""Level sets of a density or a spectral density, and the count of eigenvalues by the volume of phase space."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import sympy as sp

from theorywb.algebra.orders import Order, UndecidedSignError, certain_sign, compare_orders
from theorywb.base.errors import NoClosedFormError
from theorywb.spectra.core.growth import Growth, Theorem, logdet_per_count

Number = tuple[sp.Expr, float]  # a formula, and the relative error of the floats in it

PHASE_SPACE = Theorem(
    "Widom's phase-space law, $D(z) ~ (2π)^{-d} ∬log(1 + z f(x) S(ω)) dx dω$, holds for a stationary kernel whose "
    "spectral density $S$ and density $f$ vary slowly where $fS$ is about $1/z$.",
    is_proved=False,
)


class NoLawError(NoClosedFormError):
    """The kernel is stationary, but a hypothesis of every law fails or cannot be checked."""


class Level(NamedTuple):
    """A function is above 1/z on a volume of about size · order(z), at large z."""

    size: sp.Expr
    order: Order = Order()

    @property
    def power(self) -> sp.Expr:
        return self.order.power

    @property
    def logs(self) -> sp.Expr:
        return self.order.logs


@contextmanager
def choosing_a_law() -> Iterator[None]:
    """Turn a comparison that depends on the parameters into a refusal that names them."""
    try:
        yield
    except UndecidedSignError as error:
        raise NoLawError(f"Which law applies depends on {', '.join(error.names)}.") from None


def sign(difference: sp.Expr) -> int:
    """That of a difference of exponents. It must not depend on the parameters."""
    with choosing_a_law():
        return certain_sign(difference)


def compared(a: Level, b: Level) -> int:
    with choosing_a_law():
        return compare_orders(a.order, b.order)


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
    widest_levels, integral, error = [], sp.S.One, 0.0
    for factor in factors:
        if sign(a - factor.level.power):
            value, own = factor.integral(a)
            integral, error = integral * value**factor.repeats, error + own * factor.repeats
        else:
            widest_levels += [factor.level] * factor.repeats
    return Growth([widom_term(a, widest_levels, integral, dim)], relative_error=error, theorem=PHASE_SPACE)


def widom_term(a: sp.Expr, levels: Sequence[Level], integral: sp.Expr, dim: int) -> tuple[sp.Expr, Order]:
    """Return the leading term of D, from the levels that have the highest power a, and the other factors' ∫g^a."""
    strength = (2 * sp.pi) ** -dim * integral
    for level in levels:
        strength *= level.size * sp.gamma(level.logs + 1)
    logs = sp.Add(*(level.logs for level in levels))
    if a == 0:
        return strength / sp.gamma(logs + 2), Order(logs=logs + 1)
    ties = len(levels) - 1
    return strength * a**ties * logdet_per_count(a) / sp.gamma(logs + ties + 1), Order(a, logs + ties)


def kink_level(strength: sp.Expr, exponent: sp.Expr, dim: int) -> Level:
    """Return the level of the spectral density c/|ω|^p, given the `exponent` d/p and the `strength` c^(d/p)."""
    return Level(unit_ball(dim) * strength, Order(exponent))


def unit_ball(dim: int) -> sp.Expr:
    """Its volume."""
    return sp.pi ** sp.Rational(dim, 2) / sp.gamma(sp.Rational(dim, 2) + 1)


def volume_factor(metric: Sequence[sp.Expr]) -> sp.Expr:
    """The measure in the metric of a unit of volume."""
    return math.prod(map(sp.sqrt, metric))

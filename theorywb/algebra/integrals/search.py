"""One definite integral, and the search for a rule that gives it.

A rule gives a formula, or reduces its integral to others. Changes of variable nest only a few deep, so the search ends
soon whether or not it succeeds.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import sympy as sp

from theorywb.algebra.exact import TooLargeError, coefficients
from theorywb.algebra.integrals.terms import Terms, terms
from theorywb.base.errors import NoClosedFormError
from theorywb.formulas.exponents import substituted
from theorywb.formulas.symbols import X

DEEPEST = 4  # changes of variable in a row: the moments of a logistic density take three
HIGHEST_POWER = 100  # in a recurrence that lowers it
_MOST_TERMS = 200  # of the formula for one integral; a longer one is of no use to a reader, and slows every later step


class NoIntegralError(NoClosedFormError):
    def __init__(self, message: str = "an integral against the density has no closed form") -> None:
        super().__init__(message)


@dataclass(frozen=True)
class Integral:
    """∫ factor·exp(exponent) dx from a to b, reached after `depth` changes of variable. `rules` are tried in order."""

    factor: sp.Expr
    exponent: sp.Expr
    a: sp.Expr
    b: sp.Expr
    depth: int
    rules: tuple[Callable[[Integral], sp.Expr | None], ...]

    @property
    def function(self) -> sp.Expr:
        return self.factor * sp.exp(self.exponent)

    @cached_property
    def p(self) -> sp.Expr:
        """The power of x in the factor."""
        return sp.S(self.factor.as_powers_dict().get(X, 0))

    @property
    def is_whole(self) -> bool:
        return bool(self.p.is_Integer and 0 <= self.p <= HIGHEST_POWER)

    @cached_property
    def others(self) -> dict[sp.Expr, sp.Expr]:
        """The other bases in the factor, with their powers."""
        return {base: sp.S(q) for base, q in self.factor.as_powers_dict().items() if base not in (1, X)}

    @property
    def other(self) -> tuple[sp.Expr, sp.Expr]:
        """The other base and its power if there is just one, and otherwise 1 and 0."""
        return next(iter(self.others.items())) if len(self.others) == 1 else (sp.S.One, sp.S.Zero)

    def with_factor(self, new: sp.Expr) -> sp.Expr:
        return evaluated(replace(self, factor=new))

    def with_terms(self, integrand: Terms) -> sp.Expr:
        """The integral of a sum of other terms between the same ends."""
        parts = (c * evaluated(replace(self, factor=g, exponent=u)) for (g, u), c in integrand.items() if c != 0)
        return sp.Add(*parts)

    def becomes(self, function: sp.Expr, a: sp.Expr, b: sp.Expr) -> sp.Expr:
        """The integral of another function, to which a change of variable leads."""
        if self.depth >= DEEPEST:
            raise NoIntegralError
        return replace(self, a=a, b=b, depth=self.depth + 1).with_terms(terms(function))

    def increase(self, primitive: sp.Expr, zero_at_origin: bool = False) -> sp.Expr:
        """From a to b, of a primitive that counts as 0 at an infinite end."""
        low, high = (
            sp.S.Zero if end.is_infinite or (zero_at_origin and end == 0) else substituted(primitive, {X: end})
            for end in (self.a, self.b)
        )
        return high - low


@lru_cache(maxsize=1024)
def evaluated(integral: Integral) -> sp.Expr:
    """The first finite formula that a rule gives. Raises NoIntegralError if there is none."""
    if any(sp.S(q).has(X) for q in integral.factor.as_powers_dict().values()):  # as in xˣ
        raise NoIntegralError
    for rule in integral.rules:
        with suppress(NoIntegralError):
            found = rule(integral)
            if found is None or found.has(sp.oo, -sp.oo, sp.nan, sp.zoo, sp.AccumBounds, sp.Derivative):
                continue
            if len(sp.Add.make_args(found)) > _MOST_TERMS:
                raise TooLargeError
            return found
    raise NoIntegralError


def as_binomial(base: sp.Expr) -> tuple[sp.Expr, sp.Expr, sp.Expr]:
    """The c, d and m of c + dxᵐ; all 0 for another function."""
    if (found := coefficients(base, X)) is not None:
        c, rest = found[0], sp.Add(*(a * X**j for j, a in enumerate(found) if j))
    else:
        c, rest = base.as_independent(X, as_Add=True)
    d, m = rest.as_coeff_exponent(X)
    return (sp.S.Zero,) * 3 if d.has(X) or c == 0 else (c, d, m)

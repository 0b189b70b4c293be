"""The two kinds of bound on the decay of eigenvalues, and the formulas that follow from each.

The eigenvalues are counted from k = 0. The derivatives of D(z) = Σ log(1 + zλ_k) are bounded through the sums

    S_j(z) = Σ (zλ_k/(1 + zλ_k))^j = z^j |D⁽ʲ⁾(z)|/(j − 1)!,

of which S_1 = zD′ is the effective dimension.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import mpmath as mp
import sympy as sp
from flint import arb, ctx

from theorywb.base.errors import NoProofError
from theorywb.formulas.enclosure import BITS
from theorywb.formulas.evaluate import balls

# The significant digits of a constant. It is a matter of taste: the constants are quoted in the evidence for a claim.
_DIGITS = 5

# No constant may have more than about 240 digits before or after the point. Exact arithmetic with longer ones is slow,
# and a bound with such a constant would take over only beyond every eigenvalue that can be computed.
_MOST_BITS = 800


def rounded_up(ball: arb, digits: int = _DIGITS) -> sp.Rational:
    """Return a short decimal, as an exact fraction, that is at least every number in a ball.

    It raises NoProofError if the ball is not finite, or is of an extreme size.

    >>> rounded_up(arb.pi()), rounded_down(arb.pi(), digits=2)
    (3927/1250, 31/10)
    """
    if not ball.is_finite():
        raise NoProofError("A constant in the bound on the eigenvalues is not finite.")
    mantissa, exponent = map(int, ball.upper().man_exp())
    bits = mantissa.bit_length() + exponent
    if abs(bits) > _MOST_BITS:
        raise NoProofError("A constant in the bound on the eigenvalues is too large or too small to work with.")
    if not mantissa:
        return sp.S.Zero
    decade = math.floor(math.log10(abs(mantissa)) + exponent * math.log10(2))  # an error here only changes the digits
    last_place = sp.Integer(10) ** (decade + 1 - digits)
    return sp.ceiling(mantissa * sp.Integer(2) ** exponent / last_place) * last_place


def rounded_down(ball: arb, digits: int = _DIGITS) -> sp.Rational:
    """Return a short decimal, as an exact fraction, that is at most every number in a ball."""
    return -rounded_up(-ball, digits)


def decimal_text(constant: sp.Rational) -> str:
    """Write a result of `rounded_up` or `rounded_down` in full."""
    with mp.workdps(30):
        text = mp.nstr(mp.mpf(constant.p) / constant.q, 12, min_fixed=-5, max_fixed=7)
    return text.replace(".0e", "e").replace("e+", "e").removesuffix(".0")


class DecayBound(ABC):
    """A DecayBound is a proved upper bound on all the eigenvalues of one spectrum.

    Its `reason` says to a referee, in full sentences, which theorem gives it and with which constants.
    """

    reason: str

    @property
    def first_index(self) -> int:
        """The least k for which `eigenvalue` is a bound."""
        return 0

    @abstractmethod
    def eigenvalue(self, k: sp.Expr) -> sp.Expr:
        """Return a formula that is at least λ_k, for a whole number k from `first_index` on."""

    @abstractmethod
    def logdet(self, z: sp.Expr) -> sp.Expr:
        """Return a formula U with U(0) = 0 and U′ ≥ D′ for z > 0. So D ≤ U, and D(z) − D(z₀) ≤ U(z) − U(z₀) too."""

    @abstractmethod
    def dimension(self, z: sp.Expr, j: int) -> sp.Expr:
        """Return a formula that is at least S_j(z), for z ≥ 0 and j ≥ 1."""

    @property
    @abstractmethod
    def eigenvalue_text(self) -> str:
        """The sentence that states the bound on each eigenvalue, to follow the `reason`."""

    @property
    @abstractmethod
    def logdet_text(self) -> str:
        """The sentences that state the bounds on D and its derivatives, to follow the `reason`."""


_HIGHER_DERIVATIVES = "Each higher derivative satisfies |D⁽ʲ⁾(z)| ≤ (j − 1)! z^(1−j) D′(z)."


@dataclass(frozen=True)
class ExponentialDecay(DecayBound):
    """ExponentialDecay says that for every whole m ≥ 0, the eigenvalues after the first P·m^d sum to at most Be^(−am).

    B is the `size`, a is the `rate`, P is the number of `parts`, and d is the `power`.

    At m = 0 this says that the trace is at most B. So with v = log(1 + Bz), each of the first P·m^d terms of
    D′ = Σ λ_k/(1 + zλ_k) is at most B/(1 + Bz) = v′. For m = ⌈v/a⌉ the other terms sum to at most Be^(−v) = v′. Hence

        D′(z) ≤ (P (v/a + 1)^d + 1) v′(z).
    """

    size: sp.Rational
    rate: sp.Rational
    parts: sp.Rational
    power: sp.Rational
    reason: str

    @property
    def _is_geometric(self) -> bool:
        return bool(self.parts == 1 and self.power == 1)

    def eigenvalue(self, k: sp.Expr) -> sp.Expr:
        """Return the bound for the largest m with P·m^d ≤ k. That m is above (k/P)^(1/d) − 1, and is k if P = d = 1."""
        m = k if self._is_geometric else (k / self.parts) ** (1 / self.power) - 1
        return self.size * sp.exp(-self.rate * m)

    def logdet(self, z: sp.Expr) -> sp.Expr:
        """Return the integral from 0 of the bound on D′."""
        v = sp.log(1 + self.size * z)
        return v + self.parts * self.rate * ((v / self.rate + 1) ** (self.power + 1) - 1) / (self.power + 1)

    def dimension(self, z: sp.Expr, j: int) -> sp.Expr:
        """Return the bound on zD′, in which zv′ ≤ 1. It serves for every j, since S_j ≤ S_1."""
        v = sp.log(1 + self.size * z)
        return self.parts * (v / self.rate + 1) ** self.power + 1

    @property
    def eigenvalue_text(self) -> str:
        exponent = "−ak" if self._is_geometric else "a − a(k/P)^(1/d)"
        return f"So λ_k ≤ B exp({exponent}), if k counts from 0."

    @property
    def logdet_text(self) -> str:
        if self._is_geometric:
            bounds = "D′(z) ≤ (v/a + 2) dv/dz, and so D(z) ≤ 2v + v²/(2a)"
        else:
            bounds = "D′(z) ≤ (P(v/a + 1)^d + 1) dv/dz, and so D(z) ≤ v + Pa((v/a + 1)^(d+1) − 1)/(d + 1)"
        return f"With v = log(1 + Bz), the choice m = ⌈v/a⌉ gives {bounds}. {_HIGHER_DERIVATIVES}"


@dataclass(frozen=True)
class PowerDecay(DecayBound):
    """PowerDecay says that at most N(λ) = c + Wλ^(−α) eigenvalues exceed λ, and that none exceeds Λ.

    c is the `offset`, W is the `weight`, α is the `exponent`, between 0 and 1, and Λ is the `ceiling`.

    For a function g that rises from g(0) = 0, the sum Σ g(λ_k) is the integral of the count against g′. It is therefore
    at most c·g(Λ) + W∫λ^(−α) g′(λ) dλ, and for the terms of D and of S_j that is one of Euler's beta integrals.
    """

    offset: sp.Rational
    weight: sp.Rational
    exponent: sp.Rational
    ceiling: sp.Rational
    reason: str

    @property
    def first_index(self) -> int:
        return int(sp.ceiling(self.offset))

    def eigenvalue(self, k: sp.Expr) -> sp.Expr:
        """Return the λ at which N(λ) = k + 1. At least so many eigenvalues exceed any number below λ_k."""
        return (self.weight / (k + 1 - self.offset)) ** (1 / self.exponent)

    @property
    def _leading_constant(self) -> sp.Rational:
        """An upper bound on Wπ/sin(πα)."""
        with ctx.workprec(BITS):
            return rounded_up(balls(self.weight) * arb.pi() / balls(self.exponent).sin_pi())

    def logdet(self, z: sp.Expr) -> sp.Expr:
        """Return the integral from 0 of the bound D′(z) ≤ cΛ/(1 + Λz) + Wz^(α−1) πα/sin(πα)."""
        return self.offset * sp.log(1 + self.ceiling * z) + self._leading_constant * z**self.exponent

    def dimension(self, z: sp.Expr, j: int) -> sp.Expr:
        """Return c + Wz^α Γ(1 + α) Γ(j − α)/Γ(j), in which each step from j to j + 1 brings a factor 1 − α/j."""
        later_factors = sp.Mul(*(1 - self.exponent / i for i in range(1, j)))
        return self.offset + self._leading_constant * self.exponent * later_factors * z**self.exponent

    @property
    def eigenvalue_text(self) -> str:
        return f"So λ_k ≤ (W/(k + 1 − c))^({1 / self.exponent}) for k ≥ c, if k counts from 0."

    @property
    def logdet_text(self) -> str:
        return (
            f"No eigenvalue exceeds Λ = {decimal_text(self.ceiling)}. Integrating the count gives D′(z) ≤ dU/dz, and "
            f"so D(z) ≤ U, for U = c log(1 + Λz) + {decimal_text(self._leading_constant)} z^({self.exponent}). The "
            "higher derivatives are bounded in the same way."
        )

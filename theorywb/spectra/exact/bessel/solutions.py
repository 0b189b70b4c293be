"""The solution of ψ″ = (a² + zcf)ψ that starts from one end of the interval as a factor of the kernel does.

The reductions to Bessel's and Airy's equations are those of DLMF §10.13 and §9.2, at imaginary argument.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import sympy as sp

from theorywb.algebra import exact as algebra
from theorywb.algebra.exact import is_zero
from theorywb.base.errors import NoClosedFormError
from theorywb.formulas.exponents import held
from theorywb.formulas.symbols import X, Z
from theorywb.spectra.exact.bessel.structure import DensityPiece, KernelFactors, at_point

Terms = list[tuple[sp.Expr, sp.Expr]]  # each a coefficient, and the product of special functions that it multiplies
Jet = tuple[Terms, Terms]  # a function and its derivative


def sum_of_terms(terms: Iterable[tuple[sp.Expr, sp.Expr]]) -> sp.Expr:
    """The sum, with one coefficient for each product."""
    sums: dict[sp.Expr, sp.Expr] = {}
    for coefficient, special in terms:
        sums[special] = sums.get(special, 0) + coefficient
    return sp.Add(*(sp.powsimp(sp.factor_terms(c), combine="exp") * special for special, c in sums.items()))


def times(first: Terms, second: Terms, factor: sp.Expr) -> Terms:
    return [(factor * c * d, f * g) for c, f in first for d, g in second]


def wronskian(first: Jet, second: Jet) -> Terms:
    return times(first[0], second[1], sp.S.One) + times(first[1], second[0], -sp.S.One)


def jet_at(jet: Jet, point: sp.Expr) -> Jet:
    function, slope = ([(at_point(c, point), at_point(special, point)) for c, special in terms] for terms in jet)
    return function, slope


def elementary(function: sp.Expr) -> Jet:
    return [(function, sp.S.One)], [(function.diff(X), sp.S.One)]


@dataclass(frozen=True)
class EndSolution:
    """From the lower end if `inward` is 1, where it agrees with u; from the upper end and with v if it is −1.

    If it `oscillates`, Z stands for −z, and the Bessel functions are J and Y.
    """

    kernel: KernelFactors
    piece: DensityPiece
    inward: int
    oscillates: bool = False

    def __post_init__(self) -> None:
        if self.piece.root is not None and self.kernel.a != 0 and self.piece.exponent != 1:
            raise NoClosedFormError("a kernel with exponential factors needs a linear or an exponential density")
        if self.end.is_infinite and not is_zero(self.factor.diff(X) - self.inward * self.kernel.a * self.factor):
            raise NoClosedFormError("the kernel's factor grows towards the infinite end")

    @property
    def end(self) -> sp.Expr:
        return self.piece.lower if self.inward == 1 else self.piece.upper

    @property
    def factor(self) -> sp.Expr:
        return self.kernel.u if self.inward == 1 else self.kernel.v

    @property
    def is_airy(self) -> bool:
        linear = self.piece.root is not None and self.piece.exponent == 1
        return linear and (self.kernel.a != 0 or not self.piece.is_singular(self.end))

    @cached_property
    def argument(self) -> sp.Expr:
        """That of the Bessel functions, ∫√(zcf)."""
        return sp.sqrt(Z) * sp.sqrt(self.kernel.c) * self.piece.phase

    @property
    def order(self) -> sp.Expr:
        law = self.piece
        return held(2 * law.direction * self.kernel.a / law.exponent if law.root is None else 1 / (law.exponent + 2))

    @cached_property
    def _growth(self) -> sp.Expr:
        """The derivative of the logarithm of the argument."""
        law = self.piece
        return law.exponent / 2 if law.root is None else (law.exponent + 2) / (X - law.root) / 2

    @cached_property
    def basis(self) -> tuple[Jet, Jet, sp.Expr]:
        """Two solutions and their Wronskian. One grows with z and the other decays, so their products do not cancel."""
        law = self.piece
        if self.is_airy:
            rate = sp.cbrt(Z) * sp.cbrt(self.kernel.c * law.scale) * (-1 if self.oscillates else 1)
            t, slope = rate * law.distance + self.kernel.a**2 / rate**2, law.side * rate
            ai = [(sp.S.One, sp.airyai(t))], [(slope, sp.airyaiprime(t))]
            return ai, ([(sp.S.One, sp.airybi(t))], [(slope, sp.airybiprime(t))]), slope / sp.pi
        w, nu = self.argument, self.order
        if law.root is None:
            front, drift, constant = sp.S.One, -nu * self._growth, -self._growth
        else:
            front, drift, constant = sp.sqrt(law.distance), sp.S.Zero, -law.side / (2 * nu)
        first, second = (
            ([(front, kind(nu, w))], [(drift, kind(nu, w)), (sign * front * self._growth * w, kind(nu - 1, w))])
            for kind, sign in (
                ((sp.besselj, 1), (sp.bessely, 1)) if self.oscillates else ((sp.besseli, 1), (sp.besselk, -1))
            )
        )
        return first, second, constant * (-2 / sp.pi if self.oscillates else 1)

    @cached_property
    def singular_parts(self) -> list[tuple[sp.Expr, sp.Expr]]:
        """At a singular end, the e and μ of ψ = Σ e(x)·₀F₁(; 1 + μ; w²/4), the largest at large z first."""
        if self.end.is_infinite:
            return [(self.factor, self.order * (1 if self.piece.root is None else -1))]
        start, slope = at_point(self.factor, self.end), at_point(self.factor.diff(X), self.end)
        parts = [(start, -self.order), (slope * (X - self.end), self.order)]
        return [(e, algebra.factor(mu)) for e, mu in parts if not is_zero(e)]

    @cached_property
    def jet(self) -> Jet:
        if self.piece.is_singular(self.end) and not self.is_airy:
            w, (kind, sign) = self.argument, (sp.besselj, -1) if self.oscillates else (sp.besseli, 1)
            function, slope = [], []
            for e, mu in self.singular_parts:
                front, bessel = sp.gamma(algebra.factor(1 + mu)) * (w / 2) ** -mu, kind(mu, w)
                function.append((e * front, bessel))
                if self.end.is_finite and e.has(X):  # by the recurrence that lowers the order, one term is left
                    slope.append((e * front * self._growth * w, kind(algebra.factor(mu - 1), w)))
                else:
                    raised = kind(algebra.factor(mu + 1), w)
                    slope += [(e.diff(X) * front, bessel), (sign * e * front * self._growth * w, raised)]
            return function, slope
        first, second, constant = self.basis
        weights = [jet_at((wronskian(elementary(self.factor), y), []), self.end)[0] for y in (second, first)]
        function, slope = (
            times(weights[0], first[i], 1 / constant) + times(weights[1], second[i], -1 / constant) for i in (0, 1)
        )
        return function, slope

    @property
    def amplitude(self) -> tuple[sp.Expr, sp.Expr]:
        """The m and p of ψ ~ ½ m zᵖ (zcf)^(−1/4) exp ∫√(zcf), for large z."""
        law, quarter = self.piece, sp.Rational(1, 4)
        fourth_root = (self.kernel.c * law.density) ** quarter
        if law.is_singular(self.end):
            (e, mu), w = self.singular_parts[0], self.argument.xreplace({Z: 1})
            constant = (
                fourth_root * e * sp.gamma(algebra.factor(1 + mu)) * (w / 2) ** (-mu - sp.S.Half) / sp.sqrt(sp.pi)
            )
            return at_point(constant, sp.S.Zero if law.root is None else law.root + law.side), -mu / 2
        if is_zero(at_point(self.factor, self.end)):
            return at_point(self.inward * self.factor.diff(X) / fourth_root, self.end), -quarter
        return at_point(self.factor * fourth_root, self.end), quarter

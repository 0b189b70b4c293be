"""The zeta function ζ(s) = Σ λ_k^s of one factor, from its leading eigenvalues and laws that continue them.

The leading eigenvalues are the *head*. After it, the even and the odd k each get a law of their own, since the two
differ in a symmetric or a periodic problem. A law is geometric, or a power law with corrections that fade with k.
`fitting` chooses the laws, and this module sums them.

A law gives its part of ζ in two pieces: a few *atoms*, which are weighted terms w·λ^s like those of the head, and a
*remainder* in closed form. Everything works at flint's current precision, on object arrays of complex balls s.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import comb, isqrt

import numpy as np
from flint import acb, acb_mat, acb_poly, arb, arb_poly, ctx

from theorywb.spectra.core.summation import gregory_coefficients

# The series for a power law's integral is cut where its terms are negligible at this s, or else at so many terms. Both
# are tuned. The terms grow with |s|, but the Mellin transform gives a large |s| little weight.
_TYPICAL_S = 4
_MOST_SERIES_TERMS = 150

# Further bits for the cancellation in a polynomial of high degree.
_SPARE_BITS = 128

# A term weight·λ^s of a zeta function, as log λ and the weight.
Atom = tuple[arb, arb]


@dataclass(frozen=True)
class GeometricLaw:
    """A GeometricLaw is the eigenvalues with log λ_j = start + j·step, for j = 0, 1, 2, …"""

    start: arb
    step: arb
    abscissa = 0.0  # its ζ converges to the right of this

    def logarithm(self, j: int) -> arb:
        return self.start + j * self.step

    def atoms(self) -> list[Atom]:
        """Return no terms, since the closed form has them all."""
        return []

    def remainder(self, s: np.ndarray) -> np.ndarray:
        """Return the geometric series Σ λ_j^s."""
        return np.exp(s * self.start) / (1 - np.exp(s * self.step))


@dataclass(frozen=True)
class CorrectedPowerLaw:
    """A CorrectedPowerLaw is the eigenvalues with log λ_j = power·log v + Σ series[m]·v^(m/root), for j = 0, 1, 2, …

    Here v = origin/(origin + j), which falls from 1 in proportion to the reciprocal of the index in the whole spectrum.
    By Gregory's formula, the sum of λ_j^s is its integral over j plus a combination of its differences at j = 0.

    Attributes
    ----------
    origin
        The place of the first eigenvalue in the whole spectrum, counted in steps of j.
    power
        The p of the leading behaviour λ_k ∝ k^−p.
    series
        The coefficients of the corrections, after series[0], which sets the constant of the leading behaviour.
    differences
        The number of differences that are used. Each gains about a digit, so this also stands for the digits to which
        the integral is needed.
    root
        It is 1 if the corrections are whole powers of 1/k. A larger one follows fractional powers or logarithms.
    """

    origin: arb
    power: arb
    series: tuple[arb, ...]
    differences: int = 0
    root: int = 1

    @property
    def abscissa(self) -> float:
        """The number to the right of which Σ λ_j^s converges."""
        return 1 / float(self.power) if self.power > 0 else np.inf

    def logarithm(self, j: int) -> arb:
        v = self.origin / (self.origin + j)
        return self.power * v.log() + arb_poly(list(self.series))(v.root(self.root))

    def atoms(self) -> list[Atom]:
        """Return Gregory's correction as weights on the first terms, by Δᵐf(0) = Σ (−1)^(m−j) C(m, j) f(j)."""
        gregory = gregory_coefficients(self.differences)
        atoms = []
        for j in range(self.differences):
            weight = sum(gregory[m] * ((-1) ** (m - j) * comb(m, j)) for m in range(j, len(gregory)))
            atoms.append((self.logarithm(j), arb(weight)))
        return atoms

    def remainder(self, s: np.ndarray) -> np.ndarray:
        """Return the integral of λ_j^s over j from 0 to infinity.

        Write λ^s = exp(s·series[0]) · v^(power·s) · Σ a_n(s) v^(n/root). Since dj = −origin·dv/v², the integral is
        origin · exp(s·series[0]) · Σ a_n(s)/(power·s + n/root − 1).
        """
        numerator, denominator = self._sum_as_fraction
        with ctx.workprec(ctx.prec + _SPARE_BITS):
            total = np.array([numerator(point).mid() / denominator(point).mid() for point in s])
        return total * np.exp(s * self.series[0]) * self.origin

    @cached_property
    def _sum_as_fraction(self) -> tuple[acb_poly, acb_poly]:
        """Σ a_n(s)/(power·s + n/root − 1) as a ratio of two polynomials, which flint evaluates quickly."""
        with ctx.workprec(4 * self.differences + 2 * _SPARE_BITS):  # 4 bits for each digit, where 3.3 would do
            numerator = arb_poly([])
            denominator = arb_poly([1])
            for n, coefficient in enumerate(self._series_coefficients()):
                divisor = arb_poly([arb(n) / self.root - 1, self.power.mid()])
                numerator = numerator * divisor + coefficient * denominator
                denominator = denominator * divisor
            return _without_radii(numerator), _without_radii(denominator)

    def _series_coefficients(self) -> list[arb_poly]:
        """Return the coefficients a_n(s) of wⁿ in exp(s·Σ series[m]·wᵐ) over m ≥ 1, each as a polynomial in s.

        They obey n·a_n = s·Σ m·series[m]·a_(n−m). The list ends once all those that this would use are negligible.
        """
        order = len(self.series)
        negligible = arb(10) ** -(self.differences + 4)
        s = arb_poly([0, 1])
        coefficients = [arb_poly([1])]
        sizes = [arb(1)]
        for n in range(1, _MOST_SERIES_TERMS):
            if all(size < negligible for size in sizes[-order:]):
                break
            terms = (coefficients[n - m] * (self.series[m] * m / n) for m in range(1, min(n + 1, order)))
            coefficients.append(sum(terms, arb_poly([])) * s)
            sizes.append(abs(coefficients[-1](arb(_TYPICAL_S))))
        return coefficients


# A law for every other eigenvalue of a factor after its head, or for all those of a geometric factor.
FactorLaw = GeometricLaw | CorrectedPowerLaw


def _without_radii(polynomial: arb_poly) -> acb_poly:
    """Return the midpoints as a complex polynomial. A law's error is judged from other fits, and not from radii."""
    return acb_poly([coefficient.mid() for coefficient in polynomial.coeffs()])


@dataclass(frozen=True, eq=False)
class Zeta:
    """A Zeta is a whole spectrum, which can be called to give its zeta function.

    `head` has the logarithms of the leading eigenvalues, and the `laws` between them give all the others.
    """

    head: Sequence[arb]
    laws: Sequence[FactorLaw] = ()

    @property
    def abscissa(self) -> float:
        """The number to the right of which ζ converges. For a finite rank it is taken to be 0."""
        return max((law.abscissa for law in self.laws), default=0.0)

    def _atoms(self) -> list[Atom]:
        """Return all the terms that are added one by one: those of the head, and then those of the laws."""
        atoms = [(log_value, arb(1)) for log_value in self.head]
        for law in self.laws:
            atoms += law.atoms()
        return atoms

    def __call__(self, s: np.ndarray) -> np.ndarray:
        """Return ζ at each of these complex balls."""
        terms = [np.exp(s * log_value) * weight for log_value, weight in self._atoms()]
        remainders = [law.remainder(s) for law in self.laws]
        return np.sum(terms + remainders, axis=0)

    def on_progression(self, s: np.ndarray) -> np.ndarray:
        """Return ζ at equally spaced s, with far fewer exponentials than a call would need.

        The points are cut into blocks, so that each is the start a of its block plus an offset b. As λ^(a + b) is
        λ^a·λ^b, the sums over the atoms are the entries of one product of matrices.
        """
        atoms = self._atoms()
        if not atoms:
            return self(s)
        block = isqrt(len(s)) + 1
        offsets = s[:block] - s[0]
        at_starts = acb_mat([[(a * log_value).exp() * weight for log_value, weight in atoms] for a in s[::block]])
        at_offsets = acb_mat([[(b * log_value).exp() for b in offsets] for log_value, _ in atoms])
        total = np.array((at_starts * at_offsets).entries()[: len(s)])
        for law in self.laws:
            total = total + law.remainder(s)
        return total

    def at(self, s: arb) -> arb:
        """Return ζ at one real point, without a radius."""
        return self(np.array([acb(s)]))[0].real.mid()

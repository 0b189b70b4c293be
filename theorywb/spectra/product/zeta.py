"""ζ(s) = Σ λ_k^s of one factor, from its leading eigenvalues and a law that continues them.

Everything works at flint's current precision, on object arrays of complex balls s.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import comb, isqrt

import numpy as np
from flint import acb, acb_mat, acb_poly, arb, arb_poly, ctx

from theorywb.spectra.core.summation import gregory_coefficients
from theorywb.spectra.core.tail_fit import Observations, Trial, best_and_rivals, least_squares, ranked

_ORDERS = (1, 2, 3, 4, 5, 6, 8, 11, 14, 18, 24, 30)
_FIT_BITS = 900  # the normal equations square a condition number that is large already
_MOST_SERIES_TERMS = 150
_SPARE_BITS = 128  # for the cancellation in a polynomial of high degree
_SHORTEST_HEAD = 8


@dataclass(frozen=True)
class GeometricLaw:
    """log λ = start + j·step for j = 0, 1, 2…"""

    start: arb
    step: arb
    abscissa = 0.0  # ζ converges to the right of it

    def logarithm(self, j: int) -> arb:
        return self.start + j * self.step

    def atoms(self) -> list[tuple[arb, arb]]:
        return []

    def rest(self, s: np.ndarray) -> np.ndarray:
        return np.exp(s * self.start) / (1 - np.exp(s * self.step))


@dataclass(frozen=True)
class PowerLaw:
    """log λ = power·log v + Σ series[m]·vᵐ, with v = origin/(origin + j) for j = 0, 1, 2…

    By Gregory's formula, the sum over j is an integral and a weighted sum of the first `differences` terms.
    """

    origin: arb
    power: arb
    series: tuple[arb, ...]
    differences: int

    @property
    def abscissa(self) -> float:
        return 1 / float(self.power) if self.power > 0 else np.inf

    def logarithm(self, j: int) -> arb:
        v = self.origin / (self.origin + j)
        return self.power * v.log() + arb_poly(list(self.series))(v)

    def atoms(self) -> list[tuple[arb, arb]]:
        gregory = gregory_coefficients(self.differences)
        weights = (
            sum(g * ((-1) ** (m - j) * comb(m, j)) for m, g in enumerate(gregory) if m >= j)
            for j in range(self.differences)
        )
        return [(self.logarithm(j), arb(weight)) for j, weight in enumerate(weights)]

    def rest(self, s: np.ndarray) -> np.ndarray:
        """∫λ^s dj."""
        top, bottom = self._fraction
        with ctx.workprec(ctx.prec + _SPARE_BITS):
            total = np.array([top(point).mid() / bottom(point).mid() for point in s])
        return total * np.exp(s * self.series[0]) * self.origin

    @cached_property
    def _fraction(self) -> tuple[acb_poly, acb_poly]:
        """That integral term by term in v, as one fraction. The coefficient of each power of v is a polynomial in s."""
        with ctx.workprec(4 * self.differences + 2 * _SPARE_BITS):
            order, small = len(self.series), arb(10) ** -(self.differences + 4)
            terms, sizes = [arb_poly([1])], [arb(1)]
            while len(terms) < _MOST_SERIES_TERMS and not all(size < small for size in sizes[-order:]):
                n = len(terms)
                parts = (terms[n - m] * (self.series[m] * m / n) for m in range(1, min(n + 1, order)))
                terms.append(sum(parts, arb_poly([])) * arb_poly([0, 1]))
                sizes.append(abs(terms[-1](arb(4))))
            top, bottom = arb_poly([]), arb_poly([1])
            for n, term in enumerate(terms):
                pole = arb_poly([n - 1, self.power.mid()])
                top, bottom = top * pole + term * bottom, bottom * pole
            return _middles(top), _middles(bottom)


Law = GeometricLaw | PowerLaw


def _middles(polynomial: arb_poly) -> acb_poly:
    return acb_poly([coefficient.mid() for coefficient in polynomial.coeffs()])


@dataclass(frozen=True, eq=False)
class Zeta:
    """A whole spectrum: the logarithms of its leading eigenvalues, and laws that between them give all the others."""

    head: Sequence[arb]
    laws: Sequence[Law] = ()

    @property
    def abscissa(self) -> float:
        return max((law.abscissa for law in self.laws), default=0.0)

    def _atoms(self) -> list[tuple[arb, arb]]:
        return [(t, arb(1)) for t in self.head] + [atom for law in self.laws for atom in law.atoms()]

    def __call__(self, s: np.ndarray) -> np.ndarray:
        terms = [np.exp(s * t) * weight for t, weight in self._atoms()]
        return np.sum(terms + [law.rest(s) for law in self.laws], axis=0)

    def on_progression(self, s: np.ndarray) -> np.ndarray:
        """At equally spaced s. As λ^(a + b) = λ^a λ^b, the sum over the eigenvalues is a product of two matrices."""
        if not (atoms := self._atoms()):
            return self(s)
        block = isqrt(len(s)) + 1
        left = acb_mat([[(start * t).exp() * weight for t, weight in atoms] for start in s[::block]])
        right = acb_mat([[(step * t).exp() for step in s[:block] - s[0]] for t, _ in atoms])
        return sum((law.rest(s) for law in self.laws), np.array((left * right).entries()[: len(s)]))

    def at(self, s: arb) -> arb:
        return self(np.array([acb(s)]))[0].real.mid()


@dataclass(frozen=True, eq=False)
class _LogEigenvalues(Observations[arb | None, list[Law]]):
    """_LogEigenvalues are the logarithms of a factor's leading eigenvalues, to which laws are fitted.

    A basis is given by the exponent p of λ_k ∝ k^−p, or by None if that is to be fitted. A fit is a pair of laws, for
    the even and the odd steps after the head, as the two differ in a symmetric or a periodic problem.
    """

    head: Sequence[arb]

    def fit(self, basis: arb | None, order: int, early: bool = False) -> list[Law]:
        """Return the laws fitted to the last half of the head or, if `early`, to the quarter before that."""
        end = len(self.head) // 2 if early else len(self.head)
        return [_fit(self.head, end, parity, basis, order) for parity in (0, 1)]

    def miss(self, trial: Trial[arb | None, list[Law]]) -> float:
        """Return how far the early laws lie from those fitted to the held-out half, in log λ beyond the head.

        It is given as a share of how far log λ falls there, out to about forty times the length of the head.
        """
        count = len(self.head)
        steps = (0, count // 2, 20 * count)
        gaps = []
        for law, early_law in zip(trial.law, trial.early_law, strict=True):
            gaps += [abs(float(law.logarithm(j) - early_law.logarithm(j))) for j in steps]
        fall = min(abs(float(law.logarithm(steps[-1]) - law.logarithm(0))) for law in trial.law)
        return max(gaps) / fall


def continued(head: Sequence[arb], power: arb | None, digits: int) -> tuple[Zeta, Zeta] | None:
    """Return the spectrum continued by the best law, and by its rival that is fitted to earlier eigenvalues.

    The trials are the power laws of each order and, unless the exponent `power` is known, the geometric law. Return
    None if the head is too short, or if no law has a finite trace.
    """
    count = len(head)
    if count < _SHORTEST_HEAD:
        return None
    orders = [order for order in _ORDERS if order < count // 8]
    if not power:
        orders = [0, *orders[:7]]
    observations = _LogEigenvalues(head)
    with ctx.workprec(_FIT_BITS):
        summable = []
        for order in orders:
            trial = Trial(observations, power, order)
            if all(_is_summable(law, count) for law in trial.law + trial.early_law):
                summable.append(trial)
        trials = ranked(summable, handicap=1)
    if not trials:
        return None
    best, rival = best_and_rivals(trials, more_terms=0)
    differences = min(digits + 6, count // 4 + 3)
    return Zeta(head, _summed(best, differences)), Zeta(head, _summed(rival, differences - 3))


def _is_summable(law: Law, count: int) -> bool:
    return law.abscissa < 0.999 and law.logarithm(count) < law.logarithm(0)


def _summed(laws: list[Law], differences: int) -> list[Law]:
    return [replace(law, differences=differences) if isinstance(law, PowerLaw) else law for law in laws]


def _fit(head: Sequence[arb], end: int, parity: int, power: arb | None, order: int) -> Law:
    """By least squares on every other k from end/2 to end, for those from len(head) + parity. Order 0 is geometric."""
    first = len(head) + parity
    origin = arb(first + 1) / 2
    rows, targets = [], []
    for k in range(end // 2 + (first - end // 2) % 2, end, 2):
        v = arb(first + 1) / (k + 1)
        row = [v**m for m in range(order)] + ([] if power else [v.log()])
        rows.append(row if order else [arb(1), arb(k - first) / 2])
        targets.append(head[k] - power * v.log() if power else head[k])
    solution = least_squares(np.array(rows), np.array(targets))
    if not order:
        return GeometricLaw(*solution)
    return PowerLaw(origin, power or solution[-1], tuple(solution[:order]), 0)

"""ζ(s) = Σ λ_k^s of one factor, from its leading eigenvalues and a law that continues them.

Everything works at flint's current precision, on object arrays of complex balls s.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, product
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

# The corrections to Widom's law are a series in whole powers of 1/k, or else in powers of k^(−1/_ROOT), with at most so
# many terms. Both are tuned: a finer or a longer series magnifies the rounding of the eigenvalues, and halves follow a
# logarithm far less well.
_ROOT = 4
_MOST_CORRECTIONS = 8

# The most that the coefficients of such a series in a root may add up to, in absolute value. It is tuned: with far
# larger ones, which cancel each other, _MOST_SERIES_TERMS are too few for the exponential of the series.
_LARGEST_CORRECTIONS = 1

# Widom's constant is kept unless fitting it predicts the held-out eigenvalues this many times better. It is tuned: a
# fitted constant can predict them somewhat better even where Widom's is right, and then extrapolates far worse.
_PREFERENCE_FOR_WIDOM = 10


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
    """log λ = power·log v + Σ series[m]·v^(m/root), with v = origin/(origin + j) for j = 0, 1, 2…

    By Gregory's formula, the sum over j is an integral and a weighted sum of the first `differences` terms.
    """

    origin: arb
    power: arb
    series: tuple[arb, ...]
    differences: int = 0
    root: int = 1

    @property
    def abscissa(self) -> float:
        return 1 / float(self.power) if self.power > 0 else np.inf

    def logarithm(self, j: int) -> arb:
        v = self.origin / (self.origin + j)
        return self.power * v.log() + arb_poly(list(self.series))(v.root(self.root))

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
                pole = arb_poly([arb(n) / self.root - 1, self.power.mid()])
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


@dataclass(frozen=True)
class LeadingTerm:
    """A LeadingTerm is what the kernel tells of λ_k ~ (constant/k)^power. A field is None if it has to be fitted."""

    power: arb | None = None
    constant: arb | None = None


@dataclass(frozen=True)
class _Basis:
    """A _Basis is the `known` part of the leading term, and the powers v^(m/root) for m = lowest, lowest + 1, …"""

    known: LeadingTerm
    root: int = 1
    lowest: int = 0


_LawTrial = Trial[_Basis, list[Law]]


@dataclass(frozen=True, eq=False)
class _LogEigenvalues(Observations[_Basis, list[Law]]):
    """_LogEigenvalues are the logarithms of a factor's leading eigenvalues, to which laws are fitted.

    A fit is a pair of laws, for the even and the odd steps after the head, as the two differ in a symmetric or a
    periodic problem.
    """

    head: Sequence[arb]

    @property
    def orders(self) -> list[int]:
        """The orders with fewer terms than an early fit has eigenvalues, which are an eighth of the head."""
        return [order for order in _ORDERS if order < len(self.head) // 8]

    def fit(self, basis: _Basis, order: int, early: bool = False) -> list[Law]:
        """Return the laws fitted to the last half of the head or, if `early`, to the quarter before that."""
        end = len(self.head) // 2 if early else len(self.head)
        return [_fit(self.head, end, parity, basis, order) for parity in (0, 1)]

    def miss(self, trial: _LawTrial) -> float:
        """Return the early laws' largest error in log λ over the last half of the head, where their j is negative."""
        count = len(self.head)
        errors = []
        for k in range(count // 2, count):
            steps, parity = divmod(k - count, 2)
            errors.append(abs(float(trial.early_law[parity].logarithm(steps) - self.head[k])))
        return max(errors)


def continued(head: Sequence[arb], leading: LeadingTerm, digits: int) -> list[Zeta] | None:
    """Return the spectrum continued by the best law, and then by each of its rivals.

    Return None if the head is too short, or if no law has a finite trace.
    """
    count = len(head)
    if count < _SHORTEST_HEAD:
        return None
    with ctx.workprec(_FIT_BITS):
        laws = _best_law_and_rivals(_LogEigenvalues(head), leading)
    if not laws:
        return None
    best, *rivals = laws
    # The rivals take fewer differences in Gregory's formula, so that they show its error too.
    differences = min(digits + 6, count // 4 + 3)
    return [Zeta(head, _summed(best, differences)), *(Zeta(head, _summed(law, differences - 3)) for law in rivals)]


def _best_law_and_rivals(observations: _LogEigenvalues, leading: LeadingTerm) -> list[list[Law]]:
    """Return the best pair of laws followed by its rivals, or nothing if no law has a finite trace.

    Widom's constant makes a law right in the limit, so it is used unless the eigenvalues contradict it. What remains in
    doubt is how slowly the corrections fade. The same series with one slower term is therefore a rival.
    """
    count = len(observations.head)
    for fitted in ranked(_trials_with_fitted_constant(observations, leading.power)):
        if _are_summable([fitted.law, fitted.early_law], count):
            break
    else:
        return []
    for derived in ranked(_trials_with_known_constant(observations, leading)):
        if derived.miss > _PREFERENCE_FOR_WIDOM * fitted.miss:
            break
        slower_basis = replace(derived.basis, lowest=derived.basis.lowest - 1)
        laws = [*best_and_rivals([derived], more_terms=0), observations.fit(slower_basis, derived.order + 1)]
        if _are_summable(laws, count):
            return laws
    if leading.constant is not None:
        # In a solver's eigenvalues, rounding can make the early and the late fit agree by chance.
        laws = best_and_rivals([fitted], more_terms=1)
        if _are_summable(laws, count):
            return laws
    return best_and_rivals([fitted], more_terms=0)


def _trials_with_fitted_constant(observations: _LogEigenvalues, power: arb | None) -> list[_LawTrial]:
    """Return the series in 1/k of each order and, unless the exponent `power` is known, the geometric law."""
    orders = observations.orders
    if power is None:
        orders = [0, *orders[:7]]
    return [Trial(observations, _Basis(LeadingTerm(power)), order) for order in orders]


def _trials_with_known_constant(observations: _LogEigenvalues, leading: LeadingTerm) -> list[_LawTrial]:
    """Return the trials of corrections to Widom's law, or none if its constant is not known.

    Regular ends give a series in 1/k. A density that vanishes at an end, or that has tails, adds fractional powers of k
    or logarithms, and a series in a root of 1/k follows both. The heavier the tails, the lower is its first power.
    """
    if leading.constant is None:
        return []
    bases = [_Basis(leading, root=1, lowest=1)]
    bases += [_Basis(leading, _ROOT, lowest) for lowest in range(_ROOT, 0, -1)]
    orders = [order for order in observations.orders if order <= _MOST_CORRECTIONS]
    return [Trial(observations, basis, order) for basis, order in product(bases, orders)]


def _are_summable(pairs: list[list[Law]], count: int) -> bool:
    """Return whether all these laws fall over `count` steps, and have a finite trace and a tame enough series."""
    for law in chain.from_iterable(pairs):
        if not (law.abscissa < 0.999 and law.logarithm(count) < law.logarithm(0)):
            return False
        if isinstance(law, PowerLaw) and law.root > 1 and sum(map(abs, law.series[1:])) > _LARGEST_CORRECTIONS:
            return False
    return True


def _summed(laws: list[Law], differences: int) -> list[Law]:
    return [replace(law, differences=differences) if isinstance(law, PowerLaw) else law for law in laws]


def _fit(head: Sequence[arb], end: int, parity: int, basis: _Basis, order: int) -> Law:
    """Return the law for every other k from len(head) + parity, fitted to the k of that parity from end/2 to `end`.

    The order 0 gives a geometric law. Any other is the number of terms of a power law's series that are fitted.
    """
    first = len(head) + parity
    indices = range(end // 2 + (first - end // 2) % 2, end, 2)
    targets = np.array([head[k] for k in indices])
    if not order:
        design = np.array([[arb(1), arb(k - first) / 2] for k in indices])
        return GeometricLaw(*least_squares(design, targets))

    origin = arb(first + 1) / 2
    v = np.array([arb(first + 1) / (k + 1) for k in indices])
    columns = [v ** (arb(basis.lowest + m) / basis.root) for m in range(order)]
    power = basis.known.power
    if power is None:
        *series, fitted_power = least_squares(np.column_stack([*columns, np.log(v)]), targets)
        return PowerLaw(origin, fitted_power, tuple(series))

    # As v = (first + 1)/(k + 1), the leading term (constant/k)^power gives the series its term of degree 0.
    constant = basis.known.constant
    level = arb(0) if constant is None else power * (constant / (first + 1)).log()
    corrections = least_squares(np.column_stack(columns), targets - np.log(v) * power - level)
    series = [*[arb(0)] * basis.lowest, *corrections]
    series[0] += level
    return PowerLaw(origin, power, tuple(series), root=basis.root)

"""Choosing the laws that continue a factor's leading eigenvalues, by the procedure of `core.tail_fit`.

A law is fitted to log λ_k over the last half of the head. It is geometric, or it is a power law with corrections,

    log λ_k = power·log v + Σ series[m]·v^(m/root),   where v is proportional to 1/(k + 1).

For a kernel with a kink, Widom's law λ_k ~ (constant/k)^power supplies the power, and may supply series[0] through its
constant. Whatever it does not supply is fitted. Each candidate is fitted again to the quarter before that half, and is
ranked by how well it then predicts the half that was held out. Its *order* is its number of fitted terms.

The result is a `Zeta`, the function ζ(s) = Σ λ_k^s of the head and its laws. A law's sum converges for s above its
*abscissa*, which is 1/power. It is taken by *Gregory's formula*: an integral, corrected by finite differences of the
first terms.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, product

import numpy as np
from flint import arb, ctx

from theorywb.spectra.core.tail_fit import Observations, Trial, best_and_rivals, least_squares, ranked
from theorywb.spectra.product.zeta import CorrectedPowerLaw, FactorLaw, GeometricLaw, Zeta

# The numbers of terms that a power law is tried with, and the most if its exponent must be fitted too. They are tuned.
# The order 0 stands for the geometric law.
_ORDERS = (1, 2, 3, 4, 5, 6, 8, 11, 14, 18, 24, 30)
_HIGHEST_ORDER_WITH_FITTED_POWER = 8
_GEOMETRIC_ORDER = 0

# An early fit sees one parity in a quarter of the head, so it has one point for each eight eigenvalues.
_EIGENVALUES_PER_POINT = 8

# The precision of a fit. The normal equations square a condition number that is large already.
_FIT_BITS = 900

# A law has a finite trace if its abscissa is below 1. One that is nearer to 1 than this is not trusted. It is tuned.
_LARGEST_ABSCISSA = 0.999

# The corrections to Widom's law are a series in whole powers of 1/k, or else in powers of k^(−1/_ROOT), with at most so
# many terms. Both are tuned: a finer or a longer series magnifies the rounding of the eigenvalues, and halves follow a
# logarithm far less well.
_ROOT = 4
_MOST_CORRECTIONS = 8

# The most that the corrections of a power law may add up to, in absolute value. `zeta` takes at most 150 terms of the
# exponential of s times their series, which at s = 4 is enough for a sum of 10. Far larger ones arise when a power law
# imitates a faster decay, and their sum would be nonsense. The limit for a series in a root is lower, and is tuned.
_LARGEST_CORRECTIONS = 10
_LARGEST_CORRECTIONS_IN_A_ROOT = 1

# Widom's constant is kept unless fitting it predicts the held-out eigenvalues this many times better. It is tuned: a
# fitted constant can predict them somewhat better even where Widom's is right, and then extrapolates far worse.
_PREFERENCE_FOR_WIDOM = 10


@dataclass(frozen=True)
class KnownDecay:
    """A KnownDecay is what the kernel tells of λ_k ~ (constant/k)^power. A field is None if it has to be fitted."""

    power: arb | None = None
    constant: arb | None = None


@dataclass(frozen=True)
class _CorrectionBasis:
    """A _CorrectionBasis is the `known` part of the decay, and the powers v^(m/root) for m = lowest, lowest + 1, …"""

    known: KnownDecay
    root: int = 1
    lowest: int = 0


# The laws for the even and for the odd steps after the head, which differ in a symmetric or a periodic problem.
_LawPair = list[FactorLaw]
_LawTrial = Trial[_CorrectionBasis, _LawPair]


@dataclass(frozen=True, eq=False)
class _LogEigenvalues(Observations[_CorrectionBasis, _LawPair]):
    """_LogEigenvalues are the logarithms of a factor's leading eigenvalues, to which pairs of laws are fitted."""

    head: Sequence[arb]

    @property
    def orders(self) -> list[int]:
        """The orders that this head can test, which are those with fewer terms than an early fit has points."""
        return [order for order in _ORDERS if order < len(self.head) // _EIGENVALUES_PER_POINT]

    def fit(self, basis: _CorrectionBasis, order: int, early: bool = False) -> _LawPair:
        """Return the laws fitted to the last half of the head or, if `early`, to the quarter before that."""
        end = len(self.head) // 2 if early else len(self.head)
        laws: _LawPair = []
        for first in (len(self.head), len(self.head) + 1):
            indices = [k for k in range(end // 2, end) if k % 2 == first % 2]
            if order == _GEOMETRIC_ORDER:
                laws.append(self._fit_geometric_law(indices, first))
            else:
                laws.append(self._fit_power_law(indices, first, basis, order))
        return laws

    def _fit_geometric_law(self, indices: list[int], first: int) -> GeometricLaw:
        """Return the law for the eigenvalues first, first + 2, …, by least squares on those with these indices."""
        design = np.array([[arb(1), arb(k - first) / 2] for k in indices])
        start, step = least_squares(design, np.array([self.head[k] for k in indices]))
        return GeometricLaw(start, step)

    def _fit_power_law(self, indices: list[int], first: int, basis: _CorrectionBasis, order: int) -> CorrectedPowerLaw:
        """Return the law for the eigenvalues first, first + 2, …, with `order` terms fitted to those of the indices."""
        targets = np.array([self.head[k] for k in indices])
        origin = arb(first + 1) / 2  # the law's step j has k = first + 2j, so v = origin/(origin + j)
        v = np.array([arb(first + 1) / (k + 1) for k in indices])
        columns = [v ** (arb(basis.lowest + m) / basis.root) for m in range(order)]
        power = basis.known.power
        if power is None:
            *series, fitted_power = least_squares(np.column_stack([*columns, np.log(v)]), targets)
            return CorrectedPowerLaw(origin, fitted_power, tuple(series))

        # As v = (first + 1)/(k + 1), the leading term (constant/k)^power gives the series its term of degree 0.
        constant = basis.known.constant
        leading_log = arb(0) if constant is None else power * (constant / (first + 1)).log()
        corrections = least_squares(np.column_stack(columns), targets - np.log(v) * power - leading_log)
        series = [arb(0)] * basis.lowest + list(corrections)
        series[0] += leading_log
        return CorrectedPowerLaw(origin, power, tuple(series), root=basis.root)

    def miss(self, trial: _LawTrial) -> float:
        """Return the early laws' largest error in log λ over the last half of the head.

        A law counts its steps from the end of the head, so these eigenvalues lie at negative steps.
        """
        count = len(self.head)
        errors = []
        for k in range(count // 2, count):
            steps, parity = divmod(k - count, 2)
            errors.append(abs(float(trial.early_law[parity].logarithm(steps) - self.head[k])))
        return max(errors)


def continued(head: Sequence[arb], known: KnownDecay, digits: int) -> list[Zeta] | None:
    """Return the spectrum continued by the best law, and then by each of its rivals.

    `head` has the logarithms of the eigenvalues. Return None if it is too short, or if no law has a finite trace.
    """
    count = len(head)
    if count < _EIGENVALUES_PER_POINT:
        return None
    with ctx.workprec(_FIT_BITS):
        laws = _best_law_and_rivals(_LogEigenvalues(head), known)
    if not laws:
        return None
    best, *rivals = laws

    # Each difference in Gregory's formula gains about a digit, while they span only a small part of the index. The
    # rivals take fewer, so that they show the error of that formula too. These numbers are tuned.
    differences = min(digits + 6, count // 4 + 3)
    by_rivals = [Zeta(head, _with_differences(rival, differences - 3)) for rival in rivals]
    return [Zeta(head, _with_differences(best, differences)), *by_rivals]


def _best_law_and_rivals(observations: _LogEigenvalues, known: KnownDecay) -> list[_LawPair]:
    """Return the best pair of laws followed by its rivals, or nothing if no law has a finite trace.

    Widom's constant makes a law right in the limit, so it is used unless the eigenvalues contradict it.
    """
    fitted = _best_trial_with_fitted_constant(observations, known.power)
    if fitted is None:
        return []
    if known.constant is not None:
        laws = _laws_with_known_constant(observations, known, worst_miss=_PREFERENCE_FOR_WIDOM * fitted.miss)
        if laws:
            return laws
        # In a solver's eigenvalues, rounding can make the early and the late fit agree by chance. So a fit with one
        # more term is a rival too.
        laws = best_and_rivals([fitted], more_terms=1)
        if _are_summable(laws, len(observations.head)):
            return laws
    return best_and_rivals([fitted], more_terms=0)


def _best_trial_with_fitted_constant(observations: _LogEigenvalues, power: arb | None) -> _LawTrial | None:
    """Return the best of the series in 1/k and, unless the `power` is known, the geometric law.

    Only a law that can be summed is taken. Return None if there is none.
    """
    orders = observations.orders
    if power is None:
        orders = [_GEOMETRIC_ORDER, *(order for order in orders if order <= _HIGHEST_ORDER_WITH_FITTED_POWER)]
    basis = _CorrectionBasis(KnownDecay(power))
    for trial in ranked(Trial(observations, basis, order) for order in orders):
        if _are_summable([trial.law, trial.early_law], len(observations.head)):
            return trial
    return None


def _laws_with_known_constant(observations: _LogEigenvalues, known: KnownDecay, worst_miss: float) -> list[_LawPair]:
    """Return the best corrections to Widom's law and their rivals, or nothing if they miss by more than is allowed.

    Regular ends give a series in 1/k. A density that vanishes at an end, or that has tails, adds fractional powers of k
    or logarithms, and a series in a root of 1/k follows both. The heavier the tails, the lower is its first power. How
    slowly the corrections fade remains in doubt, so the same series with one slower term is a rival.
    """
    bases = [_CorrectionBasis(known, root=1, lowest=1)]
    bases += [_CorrectionBasis(known, _ROOT, lowest) for lowest in range(_ROOT, 0, -1)]
    orders = [order for order in observations.orders if order <= _MOST_CORRECTIONS]
    for trial in ranked(Trial(observations, basis, order) for basis, order in product(bases, orders)):
        if trial.miss > worst_miss:
            break
        slower_basis = replace(trial.basis, lowest=trial.basis.lowest - 1)
        laws = [*best_and_rivals([trial], more_terms=0), observations.fit(slower_basis, trial.order + 1)]
        if _are_summable(laws, len(observations.head)):
            return laws
    return []


def _are_summable(pairs: list[_LawPair], steps: int) -> bool:
    """Say whether all these laws fall over so many steps, and have a finite trace and a small enough series."""
    for law in chain.from_iterable(pairs):
        if not (law.abscissa < _LARGEST_ABSCISSA and law.logarithm(steps) < law.logarithm(0)):
            return False
        if isinstance(law, CorrectedPowerLaw) and not _has_small_corrections(law):
            return False
    return True


def _has_small_corrections(law: CorrectedPowerLaw) -> bool:
    """Say whether a law's series is small enough for `zeta` to expand its exponential."""
    limit = _LARGEST_CORRECTIONS if law.root == 1 else _LARGEST_CORRECTIONS_IN_A_ROOT
    return bool(sum(map(abs, law.series[1:])) <= limit)


def _with_differences(laws: _LawPair, differences: int) -> _LawPair:
    """Return the laws, with the power laws among them set to use so many differences in Gregory's formula."""
    return [replace(law, differences=differences) if isinstance(law, CorrectedPowerLaw) else law for law in laws]

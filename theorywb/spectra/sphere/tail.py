"""The eigenvalues beyond a table: the power laws of the poles, with their coefficients fitted to its last degrees."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from flint import arb, ctx

from theorywb.base.estimate import Estimate
from theorywb.formulas.evaluate import balls
from theorywb.spectra.core.formula_tail import EigenvalueSequence, FormulaTail
from theorywb.spectra.core.head import from_ball
from theorywb.spectra.core.safety import error_of_fitted_formula
from theorywb.spectra.core.source import Stage
from theorywb.spectra.core.tail import Leftover
from theorywb.spectra.core.tail_fit import Observations, Trial, best_and_rivals, least_squares, ranked
from theorywb.spectra.sphere.funk_hecke import DegreeTable, multiplicity, real_multiplicity
from theorywb.spectra.sphere.poles import SingularTerm
from theorywb.spectra.sphere.profile import AngularProfile

_MOST_DIGITS = 18
_ENOUGH = 2e-11  # a table twice as long costs eight times as much
_BITS = 400

# The numbers of terms that a law is tried with. They are tuned: more terms fit better in the end, but need a longer
# table and magnify its errors.
_ORDERS = (10, 14)


class DegreeLaw:
    """λ_k = Σ c_p Γ(k − p/2)/Γ(k + p/2 + d − 1) for one parity, made to pass through some degrees' eigenvalues."""

    def __init__(self, profile: AngularProfile, terms: list[SingularTerm], points: Sequence[tuple[arb, arb]]) -> None:
        self.dim, count = profile.dim, len(points)
        shapes = {
            (round(term.size + 2 * j, 9), logs): balls(term.power.xreplace(profile.values)) / 2 + j
            for term in terms
            for j in range(count)
            for logs in range(term.logs + 1 - term.even)
        }
        self._shapes = [(shapes[key], key[1]) for key in sorted(shapes, key=lambda key: (key[0], -key[1]))[:count]]
        rows = np.array([self._basis(k) for k, _ in points])
        design = rows / rows[0] / (rows[:, :1] / rows[0, 0])
        target = np.array([value.mid() / (row[0] / rows[0, 0]) for (_, value), row in zip(points, rows, strict=True)])
        self.coefficients = np.array([c.mid() for c in least_squares(design, target) / rows[0]])
        self._known: dict[Any, tuple[arb, arb]] = {}

    def _basis(self, k: arb) -> np.ndarray:
        found: list[arb] = []
        for nu, logs in self._shapes:
            low, high = k - nu.mid(), k + nu.mid() + (self.dim - 1)
            below = next((i for i in range(len(found)) if not logs and self._follows(i, nu)), None)
            if below is not None:
                found.append(found[below] / (low * (high - 1)))
            else:
                ratio = (low.lgamma() - high.lgamma()).exp()
                found.append(ratio * (low.digamma() + high.digamma()) ** logs if logs else ratio)
        return np.array(found)

    def _follows(self, index: int, nu: arb) -> bool:
        return not self._shapes[index][1] and self._shapes[index][0].overlaps(nu - 1)

    def at(self, k: arb) -> tuple[arb, arb]:
        """The eigenvalue and the multiplicity at a real degree. Sums at different z meet the same degrees again."""
        k = k.mid()
        if (key := k.man_exp()) not in self._known:
            with ctx.workprec(_BITS // 2 + 2 * int(float(k.log()))):
                size = real_multiplicity(k, self.dim)
                self._known[key] = abs(self._basis(k) @ self.coefficients).mid(), size.mid()
        return self._known[key]

    def strand(self, first: int) -> EigenvalueSequence:
        """The degrees first, first + 2…"""

        def formula(halves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return tuple(np.array([self.at(2 * j + first % 2) for j in halves]).T)

        # Below this degree λ and its multiplicity change too much in a step to pass for smooth functions.
        smooth = max(first, 8 * self.dim + 16 * int(float(self._shapes[0][0])))
        return EigenvalueSequence(formula, first // 2, smooth_from=smooth // 2)


@dataclass(frozen=True, eq=False)
class _DegreesOfOneParity(Observations[list[SingularTerm], DegreeLaw]):
    """_DegreesOfOneParity are the eigenvalues of the even or the odd degrees of a table, to which laws are fitted.

    A basis is given by the singular terms at the poles. The eigenvalues have many digits, so a fit takes only as many
    degrees as it has terms, and passes through them.
    """

    profile: AngularProfile
    table: DegreeTable
    parity: int

    def fit(self, basis: list[SingularTerm], order: int, early: bool = False) -> DegreeLaw:
        """Return the law through the last degrees. An early one leaves out the last eighth, and has two terms fewer."""
        if early:
            return DegreeLaw(self.profile, basis, self._points(self.table.degree * 7 // 8, order - 2))
        return DegreeLaw(self.profile, basis, self._points(self.table.degree, order))

    def miss(self, trial: Trial[list[SingularTerm], DegreeLaw]) -> float:
        """Return the relative error of the early law at the last degree, which is the furthest from those it fits."""
        ((degree, eigenvalue),) = self._points(self.table.degree, 1)
        return float(abs(trial.early_law.at(degree)[0] / eigenvalue - 1))

    def _points(self, last: int, count: int) -> list[tuple[arb, arb]]:
        """Return so many degrees up to `last` with their eigenvalues, spread over up to two fifths of that range."""
        last -= (last - self.parity) % 2
        degrees = (last - 2 * j * max(1, last // (5 * count)) for j in range(count))
        return [(arb(k), self.table.eigenvalues[k]) for k in degrees]


def _best_and_rival(
    profile: AngularProfile, table: DegreeTable, parity: int, terms: list[SingularTerm]
) -> list[DegreeLaw]:
    """Return the law for the degrees of one parity, and its rival that is fitted to earlier degrees."""
    degrees = _DegreesOfOneParity(profile, table, parity)
    trials = [Trial(degrees, terms, order) for order in _ORDERS]
    return best_and_rivals(ranked(trials) or trials, more_terms=0)


def sum_of_amplitudes(laws: dict[int, list[DegreeLaw]], parities: list[int], power: arb) -> Estimate:
    """Σ c^power over these parities, where λ_k ~ c k^−s by the fits."""
    with ctx.workprec(_BITS):
        best, rival = (sum(laws[p][j].coefficients[0] ** power for p in parities) for j in (0, 1))
        return from_ball(best + arb(0, abs(arb(best - rival)).upper()), "estimate")


class PowerLaws:
    """Two fits for each parity that has a singular term, and the `stage` in which they continue the table."""

    def __init__(
        self, profile: AngularProfile, terms: tuple[list[SingularTerm], list[SingularTerm]], table: DegreeTable
    ) -> None:
        self._table, first = table, table.degree + 1
        power = min(acting[0].size for acting in terms if acting) + profile.dim - 1
        with ctx.workprec(_BITS):
            self.laws = {
                parity: _best_and_rival(profile, table, parity, acting) for parity, acting in enumerate(terms) if acting
            }
            strands = [[law.strand(first + (first - parity) % 2) for law in laws] for parity, laws in self.laws.items()]
            name = f"derived, by the kernel's singularity: λ falls as degree^−{power:g}, with fitted coefficients"
            tail = FormulaTail(strands, name, aim=partial(min, _MOST_DIGITS), others=self._without_a_law())
            self._tail = tail.checked_against(Leftover.from_sum(table.leftover(first), table.ceiling(first)))
        self.stage = Stage(table.head_below(first), self._tail, _ENOUGH, bits=192)

    def _without_a_law(self) -> Leftover | None:
        """A generous bracket for a parity that has no law, and so falls faster than the other."""
        for parity in {0, 1} - self.laws.keys():
            if self._table.eigenvalues[self._last_degree(parity)] > 0:
                trace = self._trace_without_a_law(parity)
                return Leftover(arb(0), trace, trace / multiplicity(self._table.degree + 1, self._table.dim))
        return None

    def _last_degree(self, parity: int) -> int:
        return self._table.degree - (self._table.degree - parity) % 2

    def _trace_without_a_law(self, parity: int) -> arb:
        k = self._last_degree(parity)
        return (abs(self._table.eigenvalues[k]) * multiplicity(k, self._table.dim) * k).upper()

    def eigenvalue(self, degree: int) -> arb:
        if degree % 2 not in self.laws:
            return arb(0, (self._trace_without_a_law(degree % 2) / multiplicity(degree, self._table.dim)).upper())
        best, rival = (law.at(arb(degree))[0] for law in self.laws[degree % 2])
        error = error_of_fitted_formula(best, [rival], self._tail.mismatch) + 1e-40 * best
        return best + arb(0, error.upper())

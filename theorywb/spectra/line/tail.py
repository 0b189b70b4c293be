"""A solution on the line as a head, with the trace that it leaves and the law that continues it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from flint import arb

from theorywb.spectra.core.count_tail import CountTail, from_last_count
from theorywb.spectra.core.counting import Candidate, CountFamily, CountLaw, SmoothedCounts, candidates, staircases
from theorywb.spectra.core.head import DoubleHead
from theorywb.spectra.core.safety import SAFETY
from theorywb.spectra.core.tail import Leftover
from theorywb.spectra.laws.widom import Kink
from theorywb.spectra.line import laws
from theorywb.spectra.line.layout import LineLayout
from theorywb.spectra.line.refine import LineSolution

_HEAVY = 5.0  # the caution for a leading term that is fitted to modes reaching into a density's far tail
_WORST_MISS = 0.7  # eigenvalues; a law that predicts the resolved ones no better than this is not used
_RIVAL_MISS = 8  # a law of another family is a rival if it misses by less than this many times the best


@dataclass(frozen=True)
class Resolved:
    layout: LineLayout
    solution: LineSolution

    @cached_property
    def head(self) -> DoubleHead:
        """The eigenvalues that are known to three digits or so."""
        count = None if self._sums_to_the_end else max(self.solution.count_within(1e-3), 1)
        return DoubleHead(self.solution.roots[:count], self.solution.errors[:count])

    @property
    def _sums_to_the_end(self) -> bool:
        """Whether the discrete eigenvalues are all there is, apart from a residue that the factorisation measured."""
        return bool(self.solution.fine.bits) and self.layout.is_smooth

    @cached_property
    def leftover(self) -> Leftover:
        """In raised precision the discrete eigenvalues after the head give it, and in doubles the trace does."""
        solution, fine, count = self.solution, self.solution.fine, len(self.head)
        ceiling = arb(self.head.roots[-1]) ** 2
        if self._sums_to_the_end or (fine.bits and count < solution.goal.count):
            rest = sum(arb(root) ** 2 for root in (*fine.roots[count:], fine.noise)) + solution.dropped * (
                not fine.complete
            )
            factor = np.exp(0.5 if self._sums_to_the_end else 1)
            return Leftover(rest / factor, rest * factor + self._hidden, ceiling)
        values, trace = self.head.roots**2, self.layout.problem.trace
        error = trace.error + 4e-15 * trace.value + SAFETY * values @ solution.scatter[:count] + solution.dropped
        return Leftover.from_sum(arb(trace.value - values.sum(), error + np.sqrt(count) * fine.noise**2), ceiling)

    @property
    def _hidden(self) -> float:
        return self.layout.hidden_trace(self.head.roots[-1] ** 2)

    @cached_property
    def law(self) -> CountTail | None:
        """None if there are too few eigenvalues, or if no law predicts them."""
        t = self.head.t[: self.solution.count_within(3e-5)]
        stairs = list(staircases(t, self.solution.scatter))
        if not stairs or self.solution.fine.complete:
            return None
        kink = self.layout.kink
        if kink is None or (self.layout.count_constant is None and self.layout.is_unbounded):
            return self._best(candidates(stairs, self._free_families(t)))
        return self._by_widom(t, stairs, kink)

    def _free_families(self, t: np.ndarray) -> list[CountFamily]:
        """Those that do not take their constant from the kernel, the likeliest first."""
        layout = self.layout
        families = laws.free_power_laws(t, layout.is_unbounded)
        families += laws.kinked_laws(t, layout, derived=False) if layout.kink else []
        if not layout.is_smooth and layout.kernel.expr is not None:
            return families
        is_steep = t[-1] - t[len(t) // 2] > 12
        return laws.smooth_laws(t) + families if is_steep else families + laws.smooth_laws(t)

    def _by_widom(self, t: np.ndarray, stairs: list[SmoothedCounts], kink: Kink) -> CountTail | None:
        """With Widom's exponent, and with his constant too where the eigenvalues agree with it."""
        layout, constant = self.layout, self.layout.count_constant
        ratio = (constant or np.inf) * np.exp(t[-1] / float(kink.power)) / len(t)  # of his count to the true one
        free = laws.kinked_laws(t, layout, derived=False)
        if constant is None or layout.is_crossed:
            return self._best(candidates(stairs, free)) if ratio > 1 / 4 else None
        if ratio < 0.85:
            return self._crossover(t, stairs, kink)
        if ratio > 1.5:
            return None
        derived, fitted = candidates(stairs, laws.kinked_laws(t, layout, derived=True)), candidates(stairs, free[:1])
        return self._best(derived if derived[0].miss < 100 * fitted[0].miss + 1e-7 else fitted)

    def _crossover(self, t: np.ndarray, stairs: list[SmoothedCounts], kink: Kink) -> CountTail | None:
        """The kernel's roughest term is not yet the largest among the resolved eigenvalues."""
        count = laws.phase_space_count(kink, self.solution.fine, t[-1])
        if abs(count(t[-1]) / len(t) - 1) > 0.15:
            return None
        first, *others = laws.crossover_laws(count)
        best = min((s.judged(first, order) for s in stairs for order in (1, 2, 3)), key=lambda c: c.miss)
        return self._tail(best, [best.staircase.fit(family, best.order) for family in others], slack=2e-5)

    def _best(self, ranked: list[Candidate]) -> CountTail | None:
        """The first, whose rivals are itself with a term more and the best of each family that does nearly as well."""
        best, rivals = ranked[0], {id(ranked[0].early.family): ranked[0].law(more=1)}
        for other in ranked[1:]:
            if other.miss < _RIVAL_MISS * best.miss and id(other.early.family) not in rivals:
                rivals[id(other.early.family)] = other.law()
        return self._tail(best, list(rivals.values()))

    def _tail(self, best: Candidate, rivals: list[CountLaw], slack: float = 2e-13) -> CountTail | None:
        if best.miss > _WORST_MISS:
            return None
        family, counts = best.early.family, from_last_count([best.law(), best.early, *rivals], best.staircase)
        caution = _HEAVY if self.layout.is_unbounded and not family.derived else 1
        tail = CountTail(counts, best.staircase, self.head, self.leftover, family.name, best.miss, slack, caution)
        return replace(tail, derived=family.derived, hidden=self._hidden)

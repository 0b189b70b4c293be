"""The sum over all eigenvalues: those that are resolved, and a tail that is bracketed by the trace or follows a law."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from theorywb.estimate import Estimate
from theorywb.spectra.numeric import laws
from theorywb.spectra.numeric.counting import Candidate, Law, Staircase, candidates, staircases, window_rule
from theorywb.spectra.numeric.layout import Layout
from theorywb.spectra.numeric.refine import Solution
from theorywb.spectra.numeric.sums import Summand

_SAFETY = 3.0
_HEAVY = 5.0  # a further factor for a leading term that is fitted to modes reaching into a density's far tail
_WORST_MISS = 0.7  # eigenvalues; a law that predicts the resolved ones no better than this is not used


@dataclass(frozen=True)
class Fit:
    """The best law, the `rivals` that the resolved eigenvalues cannot rule out, and where it takes over from them.

    `miss` is by how many eigenvalues it failed its test, and `slack` a relative error that all the laws share.
    """

    law: Law
    rivals: list[Law]
    staircase: Staircase
    miss: float
    slack: float = 2e-13


@dataclass(frozen=True)
class Whole:
    """A solution, continued to infinitely many eigenvalues."""

    layout: Layout
    solution: Solution

    @cached_property
    def t(self) -> np.ndarray:
        """−log λ of the eigenvalues that are known to three digits or so."""
        rough = np.flatnonzero(self.solution.errors > 1e-3)
        known = self.solution.roots[: max(rough[0], 1) if len(rough) and not self._sums_to_the_end else None]
        return -2 * np.log(known)

    @property
    def _sums_to_the_end(self) -> bool:
        """Whether the discrete eigenvalues are all there is, apart from a residue that the factorisation measured."""
        return bool(self.solution.fine.bits) and self.layout.is_smooth

    @cached_property
    def rest(self) -> tuple[float, float]:
        """−log of the least and of the most that the other eigenvalues can add up to."""
        solution, fine = self.solution, self.solution.fine
        with np.errstate(divide="ignore"):
            if self._sums_to_the_end:
                roots = [*fine.roots[len(self.t) :], fine.noise, 0.0 if fine.complete else np.sqrt(solution.dropped)]
                middle = -np.logaddexp.reduce(2 * np.log(roots))
                return middle + 0.5, middle - 0.5
            if fine.bits and len(self.t) < solution.goal.count:
                # The modes went down to the goal's level, and the discrete ones below it are nearly all that is left.
                middle = -np.log(np.sum(fine.roots[len(self.t) :] ** 2) + solution.dropped + fine.noise**2)
                return middle + 1, middle - 1
            values, trace = np.exp(-self.t), self.layout.problem.trace
            doubt = trace.error + 4e-15 * trace.value + 3 * values @ solution.scatter[: len(values)] + solution.dropped
            doubt += np.sqrt(len(values)) * fine.noise**2
            least, most = -np.log(np.maximum(trace.value - values.sum() + np.array([-doubt, doubt]), [0, doubt]))
            return float(least), float(most)

    @property
    def _unbounded(self) -> bool:
        return bool(self.layout.problem.density.lower.is_infinite or self.layout.problem.density.upper.is_infinite)

    @property
    def reach(self) -> float:
        """The log z up to which the trace alone brackets the tail well enough."""
        return self.rest[1] + np.log(len(self.t) / 20)

    def total(self, summand: Summand, aim: float) -> tuple[Estimate, str | None]:
        """The sum over the whole spectrum, and the law of its tail; None if the trace brackets that well enough."""
        head = self._head(summand, np.ones(len(self.t)))
        least, most = self.rest
        bracketed = head + summand.bracket(self.t[-1], least, most) if np.isfinite(most) else head
        if bracketed.error > aim * bracketed.value and self.fit:
            continued = self._continued(summand, self.fit)
            if continued.error < bracketed.error:
                return continued, self.fit.law.family.name
        return bracketed, None

    def _head(self, summand: Summand, window: np.ndarray) -> Estimate:
        errors = np.minimum(self.solution.errors[: len(self.t)], 10)
        return Estimate(float(summand(self.t) @ window), float(summand.sensitivity(self.t) * errors @ window))

    def _continued(self, summand: Summand, fit: Fit) -> Estimate:
        centre, width = fit.staircase.centres[-1], fit.staircase.widths[-1]
        head = self._head(summand, ndtr((centre - self.t) / width))
        tail, spread = self._tail(summand, fit)
        # The steps of N, which the law smooths over, still show in the sum if they are long.
        step = width / 1.25 * float(np.exp(min(0, (centre - summand.log_z) / 50)))
        ripple = (
            8
            * np.exp(-2 * np.pi**2 / step)
            * (1 + 2 * np.pi / step) ** 2
            * summand(np.array(max(centre, summand.log_z)))
        )
        spread *= _HEAVY if self._unbounded and not fit.law.family.derived else 1
        error = _SAFETY * (spread + fit.miss * summand(np.array(centre))) + fit.slack * abs(tail) + ripple
        missed, share, unexplained = self._trace_mismatch
        # A derived law is right in the end, so it can miss only a few eigenvalues; another may be off by a factor.
        error += _SAFETY * (missed * summand(np.array(centre)) if fit.law.family.derived else share * abs(tail))
        hidden = 2 * summand.bracket(self.t[-1], np.inf, unexplained).error if np.isfinite(unexplained) else 0
        return head + Estimate(tail, float(error + hidden))

    def _tail(self, summand: Summand, fit: Fit) -> tuple[float, float]:
        """∫ summand · window dN by the best law, and how far its rivals stray from that."""
        centre, width = fit.staircase.centres[-1], fit.staircase.widths[-1]
        t, weights = window_rule(centre, width, summand.log_z)
        # By parts, so that N is never differentiated: the weight of N(t) is −d/dt of summand · window.
        u = (t - centre) / width
        weight = summand.sensitivity(t) * ndtr(u) - summand(t) * np.exp(-(u**2) / 2) / (width * np.sqrt(2 * np.pi))
        weight *= weights

        def integral(law: Law) -> float:
            with np.errstate(all="ignore"):
                pieces = ((law(t) - fit.staircase.counts[-1]) * weight).sum(axis=1)
                ratio = pieces[-1] / pieces[-2] if pieces[-2] else 0.0  # what follows is a geometric series
            return float(pieces.sum() + pieces[-1] * ratio / (1 - ratio)) if 0 <= ratio < 1 else np.inf

        best = integral(fit.law)
        if not np.isfinite(best):
            return 0.0, np.inf
        return best, max(abs(integral(rival) - best) for rival in fit.rivals)

    @cached_property
    def _trace_mismatch(self) -> tuple[float, float, float]:
        """How far the law misses the trace that is left: in eigenvalues, as a share, and as −log if inexplicably."""
        assert self.fit
        centre, width = self.fit.staircase.centres[-1], self.fit.staircase.widths[-1]
        summand = Summand(-1e5, 1, centre)
        tail, spread = self._tail(summand, self.fit)
        overlap = (
            np.exp(np.minimum(centre - self.t, 600)) @ ndtr((self.t - centre) / width)
            if centre - self.t[0] < 600
            else np.nan
        )
        least, most = np.exp(np.minimum(centre - np.array(self.rest), 600)) + overlap
        miss = max(least - tail, tail - most, 0.0)
        if not miss > 0 or not tail > 0:
            return 0.0, 0.0, np.inf
        unexplained = miss > 30 * (spread + self.fit.miss) and tail < least
        return miss, miss / tail, centre - np.log(miss) if unexplained else np.inf

    @cached_property
    def fit(self) -> Fit | None:
        """The law of the tail, or None if there are too few eigenvalues, or if none predicts them."""
        noisy = np.flatnonzero(self.solution.errors[: len(self.t)] > 3e-5)
        t = self.t[: noisy[0] if len(noisy) else None]
        stairs = list(staircases(t, self.solution.scatter))
        if not stairs or self.solution.fine.complete:
            return None
        unbounded = self._unbounded
        widom = self.layout.widom
        if widom is None or (widom.constant is None and unbounded):
            families = laws.power_laws(t, None, False, unbounded)
            families += laws.power_laws(t, widom, False, unbounded) if widom else []
            if self.layout.is_smooth or self.layout.kernel.expr is None:
                smooth = laws.smooth_laws(t)
                families = smooth + families if t[-1] - t[len(t) // 2] > 12 else families + smooth
            return _chosen(candidates(stairs, families))
        if widom.constant is None or self.layout.is_crossed:
            reached = (widom.constant or np.inf) * np.exp(t[-1] / widom.power) > len(t) / 4
            return _chosen(candidates(stairs, laws.power_laws(t, widom, False, unbounded))) if reached else None
        ratio = widom.constant * np.exp(t[-1] / widom.power) / len(t)
        if ratio < 0.85:
            return self._crossover(t, stairs, widom)
        if ratio > 1.5:
            return None
        derived = candidates(stairs, laws.power_laws(t, widom, True, unbounded))
        free = candidates(stairs, laws.power_laws(t, widom, False, unbounded)[:1])
        return _chosen(derived if derived[0].miss < 100 * free[0].miss + 1e-7 else free)

    def _crossover(self, t: np.ndarray, stairs: list[Staircase], widom: laws.Widom) -> Fit | None:
        """The kernel's roughest term is not yet the largest among the resolved eigenvalues."""
        count = widom.phase_space(self.solution.fine, t[-1])
        if abs(count(t[-1]) / len(t) - 1) > 0.15:
            return None
        families = laws.crossover_laws(t, count)
        best = min((s.judged(families[0], order) for s in stairs for order in (1, 2, 3)), key=lambda c: c.miss)
        rivals = [best.early, *(best.staircase.fit(family, best.order) for family in families[1:])]
        return Fit(best.law(), rivals, best.staircase, best.miss, slack=2e-5) if best.miss < _WORST_MISS else None


def _chosen(ranked: list[Candidate]) -> Fit | None:
    best = ranked[0]
    if best.miss > _WORST_MISS:
        return None
    rivals = [best.early, best.law(more=1)]
    seen = {id(best.early.family)}
    for other in ranked[1:]:
        if other.miss < 8 * best.miss and id(other.early.family) not in seen:
            seen.add(id(other.early.family))
            rivals.append(other.law())
    return Fit(best.law(), rivals, best.staircase, best.miss)

"""The eigenvalues beyond those resolved: Widom's count, with boundary and lower terms fitted to the smoothed count."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import mpmath as mp
import numpy as np
from flint import arb
from scipy.special import ndtr

from theorywb.base.estimate import Estimate
from theorywb.spectra.core.count_tail import CountTail, from_last_count
from theorywb.spectra.core.counting import Candidate, CountFamily, SmoothedCounts
from theorywb.spectra.core.head import DoubleHead, from_ball
from theorywb.spectra.core.source import Stage
from theorywb.spectra.core.summand import LogSummand, RationalSummand, Summand
from theorywb.spectra.core.tail import Leftover, Request, Tail
from theorywb.spectra.multivariate.box.modes import Modes
from theorywb.spectra.multivariate.box.weyl import PhaseSpace

_CAUTION = 8 / 3  # the count on a box is ragged, and rival fits share that
_SECOND_LAW_CAUTION = 3
_WIDTHS = (0.3, 0.45, 0.6, 0.8, 1.1, 1.6, 2.4)  # of the Gaussian that smooths the count, in the radius s
_TOLERANCES = (1e-5, 1e-3, 3e-2, 0.3)  # the relative errors up to which eigenvalues are used
_WORST_MISS = 0.03  # as a share of the count; a law that predicts it no better is not used
SLACK = 0.02  # by how much the constant of the eigenvalues may differ from Widom's, beyond its error


@dataclass(frozen=True)
class Fit:
    """A law for the number of eigenvalues above λ: Widom's count, and lower terms fitted to the resolved ones."""

    phase: PhaseSpace
    modes: Modes
    candidate: Candidate

    @staticmethod
    def best(phase: PhaseSpace, modes: Modes, trace: Estimate) -> Fit | None:
        """None if too few eigenvalues are resolved, or if they or the trace contradict the law."""
        fits = (Fit(phase, modes, candidate) for candidate in _candidates(phase, modes))
        agreeing = (fit for fit in fits if fit._agrees_with_widom() and fit._agrees_with(trace))
        return min(agreeing, key=Fit.relative_error, default=None)

    @cached_property
    def stage(self) -> Stage:
        """Its rivals have more terms, or were fitted to the early counts, or to eigenvalues raised by their errors."""
        best, phase, stairs = self.candidate, self.phase, self.candidate.staircase
        moved = replace(stairs, counts=_counts(phase, _raised(self.modes), stairs)).fit(best.early.family, best.order)
        laws = from_last_count([best.law(), best.early, best.law(more=1), best.law(more=2), moved], stairs)
        seen = _radii(phase, self.modes.values) < stairs.centres[-1] + 9 * stairs.widths[-1]
        head = DoubleHead(np.sqrt(self.modes.values[seen]), self.modes.errors[seen] / self.modes.values[seen])
        name = "derived, by Widom's law, with fitted boundary terms"
        slack = 1e-11 + phase.constant.error / phase.constant.value
        return Stage(
            head, CountTail(laws, stairs, head, None, name, _CAUTION * best.miss, slack, _CAUTION, coordinate=phase)
        )

    @cached_property
    def measured(self) -> Estimate:
        """The leading constant as the eigenvalues alone give it, in units of the derived one."""
        best, staircase = self.candidate, self.candidate.staircase
        free = CountFamily("free", lambda s, theta: [self.phase.count(s), *best.early.family.terms(s, theta)])
        order = min(best.order, 3) + 1
        value, *others = (float(staircase.fit(free, order + more).coefficients[0]) for more in (0, -1, 1))
        return Estimate(value, 2 * max(abs(value - other) for other in others) + best.miss / staircase.counts[-1])

    def _agrees_with_widom(self) -> bool:
        return bool(abs(self.measured.value - 1) < min(self.measured.error + SLACK, 0.2))

    def _agrees_with(self, trace: Estimate) -> bool:
        miss = self._total(RationalSummand(mp.mpf(0), 1, 1)) - trace
        return bool(abs(miss.value) <= miss.error < mp.inf)

    @property
    def beyond_window(self) -> float:
        """A log z at which sums depend on the eigenvalues a little beyond the resolved ones."""
        return float(self.phase.depth(3 * self.candidate.staircase.centres[-1]))

    def relative_error(self) -> float:
        """That of D there."""
        total = self._total(LogSummand(mp.exp(self.beyond_window)))
        return total.error / abs(total.value)

    def _total(self, summand: Summand) -> Estimate:
        return self.stage.total(Request(10, summand))


class WithFineTerms(Tail):
    """A law, and terms of the kernel with this `trace` whose eigenvalues it may or may not have counted."""

    def __init__(self, law: Tail, trace: float) -> None:
        self.name, self.window = law.name, law.window
        self._law, self._fine = law, Leftover(arb(0), arb(trace), arb(trace))

    def total(self, summand: Summand, request: Request, scale: arb) -> Estimate:
        most = self._fine.total(summand)
        return self._law.total(summand, request, scale) + Estimate(mp.mpf(0), abs(most.value) + most.error)


class WithSecondLaw(Tail):
    """A law on a box with a part that lacks its kink. The count there follows a later power, which the fit lacks.

    So the relative error a little beyond the window is taken to fall only as the ratio of the two counts does.
    """

    def __init__(self, law: Tail, fit: Fit, next_power: float) -> None:
        self.name, self.window, self._law = law.name, law.window, law
        self._start, self._share = fit.beyond_window, _SECOND_LAW_CAUTION * float(fit.relative_error())
        self._fall = fit.phase.dim * (1 / fit.phase.power - 1 / next_power)

    def total(self, summand: Summand, request: Request, scale: arb) -> Estimate:
        found, further = self._law.total(summand, request, scale), summand.log_z - self._start
        share = self._share * np.exp(min(further, -self._fall * further))
        return replace(found, error=max(found.error, share * abs(found.value + from_ball(scale).value)))


def _candidates(phase: PhaseSpace, modes: Modes) -> Iterator[Candidate]:
    """For each number of eigenvalues that may be used, the three laws that predict the late counts best."""
    family = _family(phase)
    for count in sorted({count for count in map(modes.resolved, _TOLERANCES) if count >= 25}):
        top = float(_radii(phase, modes.values)[count - 1])
        stairs = [_staircase(phase, modes, top - 4 * width, width) for width in _WIDTHS if top > 10 * width]
        tried = [staircase.judged(family, order) for staircase in stairs for order in range(1, 7)]
        tried.sort(key=lambda c: c.handicapped_miss(1.5) / c.staircase.counts[-1])
        yield from (c for c in tried[:3] if c.miss < _WORST_MISS * c.staircase.counts[-1])


def _radii(phase: PhaseSpace, eigenvalues: np.ndarray) -> np.ndarray:
    return phase.at(-np.log(np.maximum(eigenvalues, 1e-300)))


def _family(phase: PhaseSpace) -> CountFamily:
    """After Widom's count come the faces, s^(d−1), and then the edges, corners and later terms of the kernel."""
    slower = {round(j * gap, 9) for gap in phase.gaps for j in (1, 2, 3)}
    drops = sorted({*range(1, 9), *(drop for drop in slower if abs(drop - round(drop)) > 0.05 or drop < 0.5)})

    def terms(s: np.ndarray, _: float) -> list[np.ndarray]:
        s = np.maximum(s, 0)
        return [s ** (phase.dim - 1) * (s**2 + phase.shift + 0.25) ** ((1 - drop) / 2) for drop in drops]

    return CountFamily("Widom's law", terms, phase.count)


def _raised(modes: Modes) -> np.ndarray:
    return modes.values + np.minimum(modes.errors, modes.values)


def _counts(phase: PhaseSpace, eigenvalues: np.ndarray, staircase: SmoothedCounts) -> np.ndarray:
    radii = _radii(phase, eigenvalues)
    radii = radii[radii < staircase.centres[-1] + 9 * staircase.widths[-1]]
    return ndtr((staircase.centres[:, None] - radii) / staircase.widths[:, None]).sum(axis=1)


def _staircase(phase: PhaseSpace, modes: Modes, last: float, width: float) -> SmoothedCounts:
    centres = np.linspace(max(0.3 * last, 3 * width), last, 40)
    blank = SmoothedCounts(centres, np.full(40, width), np.zeros(40), np.ones(40), centres**phase.dim)
    counts = _counts(phase, modes.values, blank)
    noise = abs(_counts(phase, _raised(modes), blank) - counts).max() + 1e-10 * counts[-1] + 1e-12
    return replace(blank, counts=counts, noise=np.full(40, noise))

"""The eigenvalues beyond those resolved: Widom's count, with boundary and lower terms fitted to the smoothed count."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from theorywb.estimate import Estimate
from theorywb.model.quadrature import composite
from theorywb.spectra.box.discrete import Modes
from theorywb.spectra.box.weyl import PhaseSpace
from theorywb.spectra.numeric.counting import Candidate, Family, Law, Staircase
from theorywb.spectra.numeric.sums import Summand

_SAFETY = 8.0
_WIDTHS = (0.3, 0.45, 0.6, 0.8, 1.1, 1.6, 2.4)  # of the Gaussian that smooths the count, in the radius s
_TOLERANCES = (1e-5, 1e-3, 3e-2, 0.3)  # the relative errors up to which eigenvalues are used
_WORST_MISS = 0.03  # as a share of the count; a law that predicts it no better is not used
_FAR = 1e60  # the radius beyond which the leading term is all that counts


@dataclass(frozen=True)
class Tail:
    """The fit that predicted the late counts best from the early ones. It takes over under a Gaussian window."""

    phase: PhaseSpace
    modes: Modes
    trace: Estimate
    best: Candidate

    @staticmethod
    def fitted(phase: PhaseSpace, modes: Modes, trace: Estimate) -> Tail | None:
        """None if too few eigenvalues are resolved, or if they or the trace contradict the law."""
        family, tails = _family(phase), []
        for count in sorted({count for count in map(modes.resolved, _TOLERANCES) if count >= 25}):
            top = float(phase.radius(modes.values[count - 1]))
            stairs = [_staircase(phase, modes, top - 4 * width, width) for width in _WIDTHS if top > 10 * width]
            tried = [staircase.judged(family, order) for staircase in stairs for order in range(1, 7)]
            tried = sorted(tried, key=lambda c: c.miss * 1.5**c.order / c.staircase.counts[-1])[:3]
            tails += [Tail(phase, modes, trace, c) for c in tried if c.miss < _WORST_MISS * c.staircase.counts[-1]]
        return min((tail for tail in tails if tail._is_borne_out), key=lambda tail: tail._doubt, default=None)

    @property
    def _window(self) -> tuple[float, float]:
        return self.best.staircase.centres[-1], self.best.staircase.widths[-1]

    @cached_property
    def _laws(self) -> list[Law]:
        """The best law, and then the rivals that the eigenvalues cannot rule out."""
        best = self.best
        moved = replace(best.staircase, counts=_counts(self.phase, _raised(self.modes), best.staircase))
        return [best.law(), best.early, best.law(more=1), best.law(more=2), moved.fit(best.early.family, best.order)]

    @cached_property
    def measured(self) -> Estimate:
        """The leading constant as the eigenvalues alone give it, in units of the derived one."""
        terms, staircase = self.best.early.family.terms, self.best.staircase
        free = Family("free", lambda s, theta: [self.phase.count(s), *terms(s, theta)])
        order = min(self.best.order, 3) + 1
        value, *others = (float(staircase.fit(free, order + more).coefficients[0]) for more in (0, -1, 1))
        return Estimate(value, 2 * max(abs(value - other) for other in others) + self.best.miss / staircase.counts[-1])

    @cached_property
    def _is_borne_out(self) -> bool:
        summand = Summand(-1e5, 1, 0.0)
        miss = self.total(summand) - self.trace
        agrees = abs(self.measured.value - 1) < min(self.measured.error + 0.02, 0.2)
        return bool(agrees and abs(miss.value) <= miss.error)

    @cached_property
    def _doubt(self) -> float:
        """The relative error of D a little beyond the window."""
        total = self.total(Summand(float(self.phase.depth(np.array(3 * self._window[0]))), 0, 0.0))
        return total.error / abs(total.value)

    def total(self, summand: Summand) -> Estimate:
        """The sum over the whole spectrum."""
        (centre, width), phase, modes = self._window, self.phase, self.modes
        window = ndtr((centre - phase.radius(modes.values)) / width)
        seen = window > 1e-18
        t, errors = -np.log(modes.values[seen]), np.minimum(modes.errors[seen] / modes.values[seen], 10)
        head = Estimate(float(summand(t) @ window[seen]), float(summand.sensitivity(t) * errors @ window[seen]))
        tail, *rivals = self._integrals(summand)
        edge = float(summand(phase.depth(np.array(centre))))
        # The steps of the count show in the sum if the summand bends within one: it has poles at an angle π/p.
        bend = np.sqrt(max(np.exp(min(2 * (summand.log_z - phase.depth(np.array(centre))) / phase.power, 200)), 1))
        turn = np.sin(np.pi / phase.power) * centre * bend * min(3.0, 2 / width)
        ripple = phase.power * (centre * bend) ** (phase.dim / 2) * np.exp(-turn) * (1 + turn) ** summand.derivative
        ripple *= summand(np.array(max(summand.log_z, phase.depth(np.array(centre)))))
        error = _SAFETY * (max(abs(rival - tail) for rival in rivals) + self.best.miss * edge) + ripple
        return head + Estimate(tail, float(error + abs(tail) * (1e-11 + phase.constant.error / phase.constant.value)))

    def _integrals(self, summand: Summand) -> list[float]:
        """∫ summand · window dN for each law, by parts so that N is never differentiated."""
        (centre, width), phase = self._window, self.phase
        near = np.unique(np.maximum(centre + width * np.arange(-8, 9), 1e-3 * width))
        bend = (summand.log_z + 45 - phase.depth(near[-1])) / phase.power
        logs = np.arange(0, max(bend, 0) + 1, min(0.5, 2 / phase.power))
        logs = np.concatenate([logs, logs[-1] + np.arange(1, 31)])
        (s, weights), (v, steps) = composite(near, 10), composite(logs, 10)
        log_s = np.concatenate([np.log(s), np.log(near[-1]) + v])
        weights, s = np.concatenate([weights / s, steps]), np.exp(np.minimum(log_s, np.log(_FAR)))
        beyond = log_s - np.log(s)
        t, u = phase.depth(s) + phase.power * beyond, (s - centre) / width
        slope = summand.sensitivity(t) * ndtr(u) * phase.power * s**2 / (s**2 + phase.shift)
        slope -= summand(t) * np.exp(-(u**2) / 2) * s / (width * np.sqrt(2 * np.pi))
        weights *= slope * np.exp(phase.dim * beyond)
        lead, base = phase.count(s), self.best.staircase.counts[-1]
        # Past the last node the integrand falls as a power of s.
        rate = phase.power * max(summand.derivative, 1) - phase.dim
        rest = lead[-1] * weights[-1] / steps[-1] * np.exp(-rate * (logs[-1] - v[-1])) / rate
        terms = np.array(self.best.early.family.terms(s, 0.0))
        lower = (law.coefficients @ terms[: len(law.coefficients)] for law in self._laws)
        return [float((lead + part - base) @ weights + rest) for part in lower]


def _family(phase: PhaseSpace) -> Family:
    """After Widom's count come the faces, s^(d−1), and then the edges, corners and later terms of the kernel."""
    slower = {round(j * gap, 9) for gap in phase.gaps for j in (1, 2, 3)}
    drops = sorted({*range(1, 9), *(drop for drop in slower if abs(drop - round(drop)) > 0.05 or drop < 0.5)})

    def terms(s: np.ndarray, _: float) -> list[np.ndarray]:
        s = np.maximum(s, 0)
        return [s ** (phase.dim - 1) * (s**2 + phase.shift + 0.25) ** ((1 - drop) / 2) for drop in drops]

    return Family("Widom's law", terms, phase.count)


def _raised(modes: Modes) -> np.ndarray:
    return modes.values + np.minimum(modes.errors, modes.values)


def _counts(phase: PhaseSpace, eigenvalues: np.ndarray, staircase: Staircase) -> np.ndarray:
    radii = phase.radius(eigenvalues)
    radii = radii[radii < staircase.centres[-1] + 9 * staircase.widths[-1]]
    return ndtr((staircase.centres[:, None] - radii) / staircase.widths[:, None]).sum(axis=1)


def _staircase(phase: PhaseSpace, modes: Modes, last: float, width: float) -> Staircase:
    centres = np.linspace(max(0.3 * last, 3 * width), last, 40)
    blank = Staircase(centres, np.full(40, width), np.zeros(40), np.ones(40), centres**phase.dim)
    counts = _counts(phase, modes.values, blank)
    noise = abs(_counts(phase, _raised(modes), blank) - counts).max() + 1e-10 * counts[-1] + 1e-12
    return replace(blank, counts=counts, noise=np.full(40, noise))

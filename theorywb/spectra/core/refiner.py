"""Taking the stages of a spectrum in turn, until an answer has the digits that were asked for."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import mpmath as mp
import numpy as np

from theorywb.base.errors import NoAnswerError, notify
from theorywb.base.estimate import Estimate, stack
from theorywb.base.roots import last_true
from theorywb.spectra.core.head import NO_HEAD
from theorywb.spectra.core.source import Measure, Source, Stage
from theorywb.spectra.core.summand import Summand, logdet_summand
from theorywb.spectra.core.tail import Leftover, Request

MAX_EIGENVALUES = 100_000


@dataclass(frozen=True)
class _Answer:
    found: Estimate
    stage: Stage

    @property
    def relative_error(self) -> mp.mpf:
        return self.found.error / abs(self.found.value) if self.found.value else mp.inf if self.found.error else 0


class Refiner:
    """The sums of one calculation, to so many digits. Its methods run inside `working_precision`.

    It tries first the stage that gave its last answer, so make a new one for each question that a user asks: answers
    then depend on that question alone. `tail` names the last law that one of its sums needed.
    """

    def __init__(self, measure: Measure, digits: int) -> None:
        self.measure, self.digits = measure, digits
        self.tail: str | None = None
        self._aim = mp.mpf(10) ** -digits
        self._reach = -np.inf
        self._last: Stage | None = None
        self._logdets: dict[tuple[mp.mpf, int], Estimate] = {}

    def logdet(self, z: mp.mpf, derivative: int) -> Estimate:
        """D(z) or a derivative, for z ≥ 0, with an error that allows for z having been rounded."""
        if not z and not derivative:
            return Estimate(mp.mpf(0), mp.mpf(0), "bound")
        if (z, derivative) not in self._logdets:
            found = self.measure.logdet(z, derivative, self.digits)
            if found is None:
                found = self.total(logdet_summand(z, derivative))
                if derivative > 1:
                    found *= (-1) ** (derivative - 1) * math.factorial(derivative - 1)
            # A relative change of z changes the j-th derivative by at most max(j, 1) times as much.
            from_rounding_z = 8 * max(derivative, 1) * mp.eps * abs(found.value)
            self._logdets[z, derivative] = found + Estimate(0, from_rounding_z, "bound")
        return self._logdets[z, derivative]

    def total(self, summand: Summand) -> Estimate:
        """Σ g(λ_k) over the whole spectrum."""
        if summand.z > self.measure.largest_z:
            advice = self.measure.advice
            raise NoAnswerError(
                f"Here n/noise_variance may be up to {self.measure.largest_z:.0e}, and no larger.{advice}"
            )
        self._reach = max(self._reach, summand.log_z)
        answers = self._climb(Request(self.digits, summand, self._reach))
        # The bracket of a summand that vanishes faster than λ starts at 0, so it is wide even when it is of use.
        widest = max(self.measure.widest, 1.0) if summand.order > 1 else self.measure.widest
        best = min(answers, key=lambda answer: answer.relative_error, default=None)
        if best is None or not (mp.isfinite(best.found.error) and best.relative_error <= widest):
            raise self._refusal(summand, [answer.stage for answer in answers])
        self._last = best.stage
        self.tail = (best.stage.tail and best.stage.tail.name) or self.tail
        return best.found

    def _climb(self, request: Request) -> list[_Answer]:
        """The stages' answers, up to one that is good enough. A law that contradicts its bracket gives none."""
        answers: dict[object, _Answer] = {}
        if self._last:
            answers[self._last.head, self._last.tail] = first = _Answer(self._last.total(request), self._last)
            if first.relative_error <= self._aim:
                return [first]
        brackets: dict[object, Estimate] = {}
        for stage in self.measure.stages(request):
            answer = answers.get(key := (stage.head, stage.tail)) or _Answer(stage.total(request), stage)
            if isinstance(stage.tail, Leftover):
                brackets[stage.head] = answer.found
            if _overlap(answer.found, brackets.get(stage.head, answer.found)):
                answers[key] = answer
            else:
                answers.pop(key, None)
            if any(known.relative_error <= max(self._aim, stage.enough) for known in answers.values()):
                break
        return list(answers.values())

    def _refusal(self, summand: Summand, stages: Sequence[Stage]) -> NoAnswerError:
        brackets = [stage for stage in stages if isinstance(stage.tail, Leftover)]

        def is_bracketed(decade: int) -> bool:
            requests = [Request(self.digits, logdet_summand(mp.mpf(10) ** decade, j)) for j in (0, 1)]
            errors = (max(_Answer(s.total(request), s).relative_error for request in requests) for s in brackets)
            return min(errors) <= min(self.measure.widest, 0.25)

        z = mp.nstr(summand.z, 3)
        message = f"No law that can be trusted continues the eigenvalues as far as n/noise_variance = {z}."
        if brackets and summand.z:
            decade = last_true(is_bracketed, -400, int(mp.ceil(mp.log10(summand.z))))
            message += f" The trace that is left brackets them for n/noise_variance only up to about 1e{decade}."
        return NoAnswerError(message + self.measure.advice)


def _overlap(a: Estimate, b: Estimate) -> bool:
    return bool(abs(a.value - b.value) <= a.error + b.error)


def eigenvalues(source: Source, count: int, digits: int, or_fewer: bool = False) -> Estimate:
    """The `count` largest, repeated by multiplicity. There are fewer if the rank is smaller, or if that is allowed."""
    values, multiplicities = _leading(source, Request(digits, count=count), or_fewer)
    sizes = [min(size, count) for size in multiplicities]
    return values[np.repeat(np.arange(len(sizes)), sizes)[:count]]


def levels(source: Source, count: int, digits: int) -> tuple[Estimate, Sequence[int]]:
    """The `count` largest distinct eigenvalues and their multiplicities. Those that overlap count as one."""
    if source.counts_multiplicities:
        return _leading(source, Request(digits, count=count, distinct=True))
    size = count + 1
    while True:
        found = eigenvalues(source, size, digits)
        apart = found.value[:-1] - found.value[1:] > found.error[:-1] + found.error[1:]
        starts = [0, *(np.flatnonzero(apart) + 1).tolist(), len(found)]
        if len(starts) > count + 1 or len(found) < size or size >= MAX_EIGENVALUES:
            break
        size = min(2 * size, MAX_EIGENVALUES)
    groups = [found[start:stop] for start, stop in pairwise(starts[: count + 1])]
    return stack([_hull(group) for group in groups]), [len(group) for group in groups]


def _hull(group: Estimate) -> Estimate:
    """The first of some descending eigenvalues, with an error that reaches all of them."""
    spread = group.value[0] - group.value[-1]  # taken first, or a small error would be lost in rounding
    return Estimate(group.value[0], max(group.error), group.error_kind) + Estimate(0, spread, "bound")


def _leading(source: Source, request: Request, or_fewer: bool = False) -> tuple[Estimate, Sequence[int]]:
    """From the first stage that has them to the digits asked for, or else the last of those that have the most."""
    (values, sizes), stage = NO_HEAD.levels(0, False), None
    for finer in source.stages(request):
        found, multiplicities = finer.head.levels(request.count, request.distinct)
        if finer.final or _held(multiplicities, request) >= _held(sizes, request):
            values, sizes, stage = found, multiplicities, finer
            if (stage.final or _held(sizes, request) == request.count) and values.digits >= request.digits:
                break
    missing = request.count - _held(sizes, request)
    if not missing or or_fewer or (stage and stage.final):
        return values, sizes
    if missing == request.count and not (stage and stage.floor):
        raise NoAnswerError(f"The solver resolves no eigenvalue of this problem to a single digit.{source.advice}")
    if stage is None or not stage.floor:
        raise NoAnswerError(
            f"The solver resolves {_held(sizes, request)} {'distinct ' * request.distinct}eigenvalues of this problem, "
            f"and {request.count} were asked for. Sums over the spectrum do not need them all.{source.advice}"
        )
    notify(
        f"Only {len(values)} eigenvalues stand above the rounding of doubles; the others are between 0 and "
        f"{stage.floor:.1g}.{source.advice}"
    )
    padded = Estimate(np.pad(values.value, (0, missing)), np.append(values.error, [stage.floor] * missing))
    return padded, [*sizes, *[1] * missing]


def _held(multiplicities: Iterable[int], request: Request) -> int:
    return min(request.count, sum(1 if request.distinct else size for size in multiplicities))

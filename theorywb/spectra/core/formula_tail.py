"""A tail whose eigenvalues and multiplicities are formulas in their index, given or fitted."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import mpmath as mp
import numpy as np
from flint import arb, ctx

from theorywb.base.errors import NoAnswerError
from theorywb.base.estimate import Estimate
from theorywb.base.roots import last_true
from theorywb.spectra.core.head import from_ball
from theorywb.spectra.core.safety import SAFETY, SAME_FORMULA_CAUTION, disagreement
from theorywb.spectra.core.summand import RationalSummand, Summand
from theorywb.spectra.core.summation import RoughTermsError, Terms, explicit_terms, smooth_sum
from theorywb.spectra.core.tail import Leftover, Request, Tail

_MOST_EXPLICIT = 6000
_MOST_KNEES = 40
_LAST_CROSSING = 10**40  # the largest index at which a kink of the summand is looked for


def ball_indices(whole_numbers: Iterable[int]) -> np.ndarray:
    return np.array([arb(k) for k in whole_numbers], dtype=object)


@dataclass(frozen=True, eq=False)
class EigenvalueSequence:
    """λ(k) for k = start, start + 1…, where `formula` gives the eigenvalues and multiplicities at real k, in balls.

    It changes quickly only near its `kinks`, and a part that is negligible stays so beyond `reach`. If `smooth_from` is
    given, the terms are known to change slowly from there on.
    """

    formula: Callable[[np.ndarray], tuple[np.ndarray, Any]]
    start: int = 0
    kinks: Sequence[int] = ()
    smooth_from: int | None = None
    reach: int = 0

    def at(self, whole_numbers: Iterable[int]) -> np.ndarray:
        return self.formula(ball_indices(whole_numbers))[0]

    def total(self, summand: Summand, digits: int, scale: arb) -> arb:
        """Term by term near each end and kink, and between those by the Euler–Maclaurin formula.

        Where zλ passes 1 within a few steps the sum is unlike its integral. Such a knee is treated as another kink.
        """

        def terms(k: np.ndarray) -> np.ndarray:
            values, multiplicities = self.formula(k)
            return summand(values) * multiplicities

        if self.smooth_from is not None:
            start = self.smooth_from
            total = _added(terms, self.start, start)
            for stop in self._crossings(summand, start):
                total += _between(terms, start, stop, digits, scale + total)
                start = stop
            return total + smooth_sum(terms, start, None, digits, scale + total)
        total, start = arb(0), self.start
        stops = [*self.kinks, *self._crossings(summand, max([start, *self.kinks]))]
        for _ in range(len(stops) + 2 * _MOST_KNEES):
            try:
                if not stops:
                    return total + self._to_infinity(terms, start, arb(summand.z), digits, scale + total)
                total += _between(terms, start, stops[0], digits, scale + total)
                start = stops.pop(0)
            except RoughTermsError as rough:
                stops.insert(0, rough.place)
        raise NoAnswerError("The terms of the sum change abruptly in too many places.")

    def _crossings(self, summand: Summand, start: int) -> list[int]:
        """The indices beyond `start` at which the eigenvalues first fall below each kink of the summand.

        A quadrature cannot be left to find these, since it does not see a kink that lies near the end of a panel.
        """

        def is_above(level: arb, k: int) -> bool:
            return bool(self.at([k])[0].mid() > level)

        crossings = set()
        for depth in summand.breaks:
            above = partial(is_above, arb(-depth).exp().mid())
            end = 2 * start + 2
            while end < _LAST_CROSSING and above(end):
                end *= 16
            if above(start) and not above(end):
                crossings.add(last_true(above, start, end) + 1)
        return sorted(crossings)

    def _to_infinity(self, terms: Terms, start: int, z: arb, digits: int, scale: arb) -> arb:
        smooth = start + (self._steep_terms(z, start, digits) or explicit_terms(digits))
        total = _added(terms, start, smooth)
        if smooth < 2 * start:
            total += _away_from(terms, start, 1, range(smooth - start, start), digits, scale + total)
            smooth = 2 * start
        return total + smooth_sum(terms, smooth, None, digits, scale + total, self.reach, finds_rough=True)

    def _steep_terms(self, z: arb, start: int, digits: int) -> int | None:
        """How many terms it takes to become negligible, if they fall too steeply to pass for a smooth function."""
        negligible = arb(10) ** -(digits + 3) * self.at([start + 1])[0].min(1 / z if z > 0 else arb(1))
        size = explicit_terms(digits)
        while size <= _MOST_EXPLICIT + 40 * digits:
            value, following = self.at([start + size, start + size + 1])
            if not value > negligible:
                return size if value > following * (1 + 1 / (digits + 10)) else None
            size += size // 2
        return None


def _between(terms: Terms, start: int, stop: int, digits: int, scale: arb) -> arb:
    """The sum from one kink to before the next, each half from its own end."""
    margin, half = explicit_terms(digits), (stop - start) // 2
    if half <= 3 * margin:
        return _added(terms, start, stop)
    total = _added(terms, start, start + margin) + _added(terms, stop - margin, stop)
    total += _away_from(terms, start, 1, range(margin, half), digits, scale + total)
    return total + _away_from(terms, stop - 1, -1, range(margin, stop - start - half), digits, scale + total)


def _away_from(terms: Terms, kink: int, side: int, distances: range, digits: int, scale: arb) -> arb:
    """The sum at these distances from a kink. Its panels grow with the distance, so they miss no flank of a peak."""

    def moved(distance: np.ndarray) -> np.ndarray:
        return terms(distance * side + kink)

    if distances.stop - distances.start <= 2 * explicit_terms(digits):
        return _added(moved, distances.start, distances.stop)
    try:
        return smooth_sum(moved, distances.start, distances.stop - 1, digits, scale, finds_rough=True)
    except RoughTermsError as rough:
        raise RoughTermsError(kink + side * rough.place) from None


def _added(terms: Terms, start: int, stop: int) -> arb:
    return terms(ball_indices(range(start, stop))).sum() if stop > start else arb(0)


@dataclass(frozen=True, eq=False)
class FormulaTail(Tail):
    """Each of `strands` is a list: the best formula, and then any rivals that the head cannot rule out.

    `mismatch` is the share of their trace by which the formulas miss that which the head leaves. `aim` gives the
    digits of a sum from those asked for. `others` are further eigenvalues, for which there is no formula.
    """

    strands: Sequence[Sequence[EigenvalueSequence]]
    name: str | None = None
    mismatch: float = 0.0
    aim: Callable[[int], int] = int
    others: Leftover | None = None

    def total(self, summand: Summand, request: Request, scale: arb) -> Estimate:
        digits, total = self.aim(request.digits), arb(0)
        for versions in self.strands:
            best, *rivals = (strand.total(summand, digits, scale) for strand in versions)
            error = disagreement(best.mid(), (rival.mid() for rival in rivals), SAME_FORMULA_CAUTION)
            total += best + arb(0, (error + SAFETY * SAME_FORMULA_CAUTION * self.mismatch * abs(best)).upper())
        found = from_ball(total, "estimate")
        return found + self.others.total(summand) if self.others else found

    def checked_against(self, leftover: Leftover) -> FormulaTail:
        """With the `mismatch` of their trace against what the head leaves, to the most digits that they aim at."""
        trace = self.total(RationalSummand(mp.mpf(0), 1, 1), Request(ctx.dps), arb(0))
        return replace(self, mismatch=leftover.share_missed_by(trace))

"""The values of a formula at evenly spaced k: where they change quickly, and bounds on them over a range of k."""

from __future__ import annotations

import heapq
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count, pairwise

import numpy as np
import sympy as sp
from flint import arb, ctx

from theorywb.algebra.switches import CHOICES, chosen
from theorywb.formulas.enclosure import BITS, EVERYTHING, Interval, slope
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import INDEX, subexpressions
from theorywb.intervals.survey import breaks_of, survey
from theorywb.intervals.zeros import FARTHEST, Zeros, range_of, zeros
from theorywb.spectra.core.formula_tail import EigenvalueSequence, ball_indices

SHORT = 64  # a range of so many terms is evaluated whole
_SAMPLES = 8
_ROUNDING = 1e-9  # a place that is this close to a term is taken to be at it
_MOST_COUNTED = 200_000  # terms that are evaluated one by one for a rank
_FIRST_OCTAVE, _LAST_OCTAVE = 4, 1000  # of the indices along which the speed of the decay is followed
_ABRUPT = 0.03  # the change, from one octave to the next, in the logarithm of the ratio of two steps
_DEEPEST = 1e4  # the log(1/λ) beyond which no n that a double can hold is affected
_BESSEL = (sp.besselj, sp.bessely, sp.besseli, sp.besselk)
_NO_SLOPE = (sp.gamma, *_BESSEL)  # their slopes cannot be enclosed usefully


@dataclass(frozen=True, eq=False)
class Terms:
    """Term j is the formula at k = first + j·step. It `is_regular` unless it goes on oscillating."""

    expr: sp.Expr
    first: int
    step: int = 1
    is_regular: bool = True

    def k(self, j: int) -> int:
        return self.first + j * self.step

    def at(self, places: Iterable[int]) -> np.ndarray:
        return self._formula(ball_indices(places))[0]

    def _formula(self, j: np.ndarray) -> tuple[np.ndarray, int]:
        return np.broadcast_to(balls(self.expr, {INDEX: j * self.step + self.first}), j.shape), 1

    @cached_property
    def _surveyed(self) -> sp.Expr:
        """With symbols for Bessel functions whose order varies, which have no formula for their slope."""
        varying = (part for part in self.expr.atoms(*_BESSEL) if part.args[0].has(INDEX))
        return self.expr.xreplace({part: sp.Dummy(real=True) for part in varying})

    @cached_property
    def _turns(self) -> Zeros:
        """The zeros of the slope, between which and the breaks the formula is monotone."""
        if not self.is_regular or any(part.has(INDEX) for part in self.expr.atoms(*_NO_SLOPE)):
            return Zeros(open=(EVERYTHING,))
        return zeros(slope(self.expr, INDEX), INDEX, sp.S(self.first), sp.oo)

    @cached_property
    def marks(self) -> list[int]:
        """The first term at or after each break, peak, zero and turning point, and the second after a break."""
        if not self.is_regular:
            return []
        found = survey(self._surveyed, INDEX, sp.S(self.first), sp.oo)
        is_open = bool(self._turns.open)
        roots = zeros(self.expr, INDEX, sp.S(self.first), sp.oo) if is_open and self._surveyed == self.expr else Zeros()
        places = {*found.breaks, *(peak.place for peak in found.peaks), *self._turns.points, *roots.points}
        return sorted({*map(self._index, places), *(self._index(place) + 1 for place in found.breaks)} - {0})

    def _index(self, place: sp.Expr) -> int:
        with ctx.workprec(BITS + _whole(abs(balls(place))).bit_length()):
            return max(0, _whole((balls(place) - self.first) / self.step - _ROUNDING))

    @property
    def end(self) -> int:
        """How far the terms are searched."""
        return max([FARTHEST, *(4 * mark for mark in self.marks)])

    @property
    def strand(self) -> EigenvalueSequence:
        """A sum of unlike terms may hide a faint one that takes over late, so it is followed to the end."""
        mixes = (part for part in subexpressions(self.expr) if isinstance(part, sp.Add | sp.Max | sp.Min))
        is_mixed = any(not part.is_polynomial(INDEX) for part in mixes)
        return EigenvalueSequence(self._formula, kinks=self.marks, reach=self.end * is_mixed)

    def irregular_stretches(self) -> Iterator[tuple[float, float]]:
        """Yield the ranges of log(1/λ) around each mark, and where the decay changes its speed abruptly.

        Along indices that double, log(1/λ) rises by steps that are equal for a power, and in a fixed ratio for an
        exponential. A faint term that takes over, or that ends, shows as a change in that ratio.
        """
        if not self.is_regular or not (self.marks or self.strand.reach):
            return
        places = [2**octave for octave in range(_FIRST_OCTAVE, _LAST_OCTAVE)]
        depths = self._depths(places)
        with np.errstate(all="ignore"):
            changes = abs(np.diff(np.log(np.diff(depths)), 2))
        windows = [depths[start : start + 4] for start in np.flatnonzero(~(changes < _ABRUPT))]
        windows += [self._depths([mark // 2, mark - 1, mark, mark + 1, 2 * mark]) for mark in self.marks]
        for window in windows:
            if (known := window[window < _DEEPEST]).size:
                yield float(known.min()), float(known.max())

    def _depths(self, places: Iterable[int]) -> np.ndarray:
        """Give log(1/λ) at these terms. It is infinite where λ is 0."""
        return np.array([-float(value.log().mid()) if value > 0 else np.inf for value in self.at(places)])

    def enclosure(self, start: int, stop: int | None) -> Interval:
        """Holds the terms from `start` to before `stop`, or to infinity."""
        last = arb.pos_inf() if stop is None else arb(self.k(stop - 1))
        return range_of(self.expr, INDEX, Interval(arb(self.k(start)), last)) or EVERYTHING

    def bounds(self, start: int, stop: int) -> Interval:
        """The range of the terms from `start` to before `stop`, which have no mark between them.

        Where the slope's zeros are undecided and the enclosure is wide, samples stand in for it, but only if they are
        monotone and the range is shorter than its distance from every mark, so that no feature fits between them.
        """
        if not any(box.low < self.k(stop - 1) and box.high > self.k(start) for box in self._turns.open):
            ends = self.at([start, stop - 1])
            if all(value.is_zero() or value.rel_accuracy_bits() > ctx.prec // 2 for value in ends):
                return Interval.around(ends)
        enclosed = self.enclosure(start, stop)
        if not self.is_regular or stop - start > self._clearance(start, stop):
            return enclosed
        values = self.at(start + (stop - 1 - start) * i // _SAMPLES for i in range(_SAMPLES + 1))
        known = [value.mid() for value in values if value.rel_accuracy_bits() > 20] or [arb(0)]
        return Interval.around(known) if sorted(known) in (known, known[::-1]) else enclosed

    def _clearance(self, start: int, stop: int) -> int:
        before = [0, *self.marks][bisect_right(self.marks, start)]
        return min([start - before, *(mark - stop for mark in self.marks[bisect_left(self.marks, stop) :][:1])])

    @cached_property
    def _last_break(self) -> int | None:
        """The first term after every break. None if they are not all known."""
        found = breaks_of(self._surveyed, INDEX, sp.S(self.first), sp.oo)
        is_hidden = any(choice.free_symbols - {INDEX} for choice in self._surveyed.atoms(*CHOICES))
        return None if found.open or is_hidden else 1 + max(map(self._index, found.points), default=0)

    @cached_property
    def eventual(self) -> sp.Expr:
        """The formula after its last break."""
        if not self.expr.has(*CHOICES) or (after := self._last_break) is None:
            return self.expr

        def side(gap: sp.Expr) -> int:
            with ctx.workprec(BITS + after.bit_length()):
                value = balls(gap, {INDEX: arb(self.k(after)) + arb.pi() / 7})
            return (value > 0) - (value < 0)

        return self.expr.replace(lambda part: isinstance(part, CHOICES), lambda part: chosen(part, side))

    @cached_property
    def stop(self) -> int | None:
        """An index from which all terms are 0, if there is one."""
        if self.eventual == 0:
            return self._last_break
        if self.is_regular or not self.expr.has(*CHOICES):
            return None
        sizes = (2**power for power in range(_MOST_COUNTED.bit_length()))
        return next((size for size in sizes if self.enclosure(size, None).size.is_zero()), None)

    def count_positive(self) -> int | None:
        """How many terms are positive, if that is finite and known. Between two marks either all are, or none."""
        if self.stop is None or (not self.is_regular and self.stop > _MOST_COUNTED):
            return None
        total = 0
        for start, stop in pairwise([0, *(mark for mark in self.marks if mark < self.stop), self.stop]):
            if not self.is_regular or stop - start <= SHORT:
                total += sum(value > 0 for value in self.at(range(start, stop)))
            else:
                first, last, *inner = (value > 0 for value in self.at([start, stop - 1, start + 2, stop - 3]))
                total += first + last + any(inner) * (stop - start - 2)
        return total


def _whole(ball: arb) -> int:
    """The midpoint, rounded up."""
    mantissa, exponent = map(int, ball.mid().man_exp())
    return mantissa << exponent if exponent >= 0 else -(-mantissa >> -exponent)


def _middle(start: int, stop: int) -> int:
    """Where to cut a range: in the middle of its logarithms, if it spans many octaves."""
    low = max(start, SHORT // 2)
    return 1 << (low.bit_length() + stop.bit_length()) // 2 - 1 if stop > 16 * low else (start + stop) // 2


def best_first(parts: Sequence[Terms], sign: int, budget: int) -> Iterator[tuple[arb, Terms, range]]:
    """Branch and bound for the largest terms, or with the `sign` −1 for the least.

    Each step yields a bound on sign × all the terms that no earlier step gave, and some of those terms, or none. It
    ends with the bound −∞ once all are given, and before that if it has taken `budget` steps.
    """
    heap: list[tuple[arb, int, Terms, int, int]] = []
    order = count(0, -1)  # of equal bounds the latest comes first, so that a flat stretch is not cut all over

    def add(terms: Terms, cuts: list[int]) -> None:
        for start, stop in reversed(list(pairwise(cuts))):
            low, high = terms.bounds(start, stop)
            heapq.heappush(heap, (-high if sign > 0 else low, next(order), terms, start, stop))

    for terms in parts:
        stop = terms.stop or terms.end
        add(terms, [0, *(mark for mark in terms.marks if mark < stop), stop])
    for _ in range(budget):
        if not heap:
            yield arb.neg_inf(), parts[0], range(0)
            return
        key, _, terms, start, stop = heapq.heappop(heap)
        yield -key, terms, range(start, stop) if stop - start <= SHORT else range(0)
        if stop - start > SHORT:
            add(terms, [start, _middle(start, stop), stop])

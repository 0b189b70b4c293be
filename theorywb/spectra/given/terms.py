"""The values of a formula at evenly spaced k: where they change quickly, and bounds on them over a range of k.

A formula may hide a bump at k = 10⁹ that no sample of its values would show. So it is treated as a function of a real
k, and its breaks, peaks, zeros and turning points are located by interval arithmetic. The terms at these places are
called *marks*. Between two marks the terms are smooth and, if all the turning points were found, monotone. That lets
the Euler–Maclaurin formula sum them, and lets `branch_and_bound` find the largest and the least.

Two kinds of index occur. The formula's own is k, and j = 0, 1, 2, … (a *place*) counts the terms of one residue class.
"""

from __future__ import annotations

import heapq
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np
import sympy as sp
from flint import arb, ctx

from theorywb.algebra.switches import CHOICES, chosen
from theorywb.formulas.enclosure import BITS, EVERYTHING, Interval, slope
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import INDEX, subexpressions
from theorywb.intervals.survey import breaks_of, survey
from theorywb.intervals.zeros import FARTHEST, ZeroSet, range_of, zeros
from theorywb.spectra.core.formula_tail import EigenvalueSequence, ball_indices

# A range of up to so many terms is evaluated term by term, which is then about as cheap as bounding it. This is tuned.
SHORT_RANGE = 64

# Where a range cannot be enclosed well, it is sampled in so many equal steps. Samples with at most so many correct bits
# are ignored. Both are tuned.
_SAMPLE_STEPS = 8
_LEAST_SAMPLE_BITS = 20

# A feature that lies at most this far beyond a term, in steps, is taken to be at it: its place may have been rounded.
_PLACE_TOLERANCE = 1e-9

# The rank of an oscillating formula is counted term by term. This limit on their number keeps that quick.
_MOST_COUNTED = 200_000

# The speed of the decay is followed at j = 2⁴, 2⁵, …, up to about the largest double. See `irregular_stretches`.
_OCTAVES = range(4, 1000)
# A change of speed above this is reported. It is tuned: a smaller value would report more stretches, which costs time.
_ABRUPT_CHANGE = 0.03
# An eigenvalue with log(1/λ) beyond this affects no n that a double can hold, for which log n < 710.
_DEEPEST = 1e4

_BESSEL = (sp.besselj, sp.bessely, sp.besseli, sp.besselk)
_WITHOUT_USEFUL_SLOPE = (sp.gamma, *_BESSEL)  # the enclosures of their derivatives are too wide to locate any zero


@dataclass(frozen=True, eq=False)
class FormulaTerms:
    """A FormulaTerms is the sequence whose term j is `expr` at k = first + j·step.

    It `is_regular` unless it goes on oscillating, as sin k does. A sequence that oscillates has no marks, since it
    would have infinitely many. Values and bounds are balls at flint's current precision.
    """

    expr: sp.Expr
    first: int
    step: int = 1
    is_regular: bool = True

    def k(self, j: int) -> int:
        """Return the formula's own index at the place j."""
        return self.first + j * self.step

    def at(self, places: Iterable[int]) -> np.ndarray:
        """Return the terms at these places, as a read-only array of balls."""
        return self.at_real_places(ball_indices(places))

    def at_real_places(self, j: np.ndarray) -> np.ndarray:
        """Return the formula at an array of balls j, which need not be whole numbers."""
        return np.broadcast_to(balls(self.expr, {INDEX: j * self.step + self.first}), j.shape)

    def is_undefined_at(self, j: int) -> bool:
        """Say whether a term has no finite value even at a much higher precision, and no finite enclosure either.

        A tower of exponentials may be beyond the range of a ball, and still have an enclosure.
        """
        with ctx.workprec(8 * ctx.prec):
            return not self.at([j])[0].is_finite() and not self.enclosure(j, j + 1).size.is_finite()

    @cached_property
    def _surveyed_expr(self) -> sp.Expr:
        """The formula with a symbol for each Bessel function whose order varies, since those have no slope in k."""
        varying = (part for part in self.expr.atoms(*_BESSEL) if part.args[0].has(INDEX))
        return self.expr.xreplace({part: sp.Dummy(real=True) for part in varying})

    @cached_property
    def _turning_points(self) -> ZeroSet:
        """The zeros of the slope in k. Its `undecided` intervals are those in which there may be further ones."""
        if not self.is_regular or any(part.has(INDEX) for part in self.expr.atoms(*_WITHOUT_USEFUL_SLOPE)):
            return ZeroSet(undecided=(EVERYTHING,))
        return zeros(slope(self.expr, INDEX), INDEX, sp.S(self.first), sp.oo)

    @cached_property
    def marks(self) -> list[int]:
        """The places j > 0 of the first term at or after each break, peak and turning point, in ascending order.

        The term after that is a mark too at a break, where the formula may have a value of its own.
        """
        if not self.is_regular:
            return []
        features = survey(self._surveyed_expr, INDEX, sp.S(self.first), sp.oo)
        points = {*features.breaks, *(peak.place for peak in features.peaks), *self._turning_points.points}
        # A formula that is not negative is 0 only at breaks and turning points. If some of those were missed, its zeros
        # are sought directly.
        if self._turning_points.undecided and self._surveyed_expr == self.expr:
            points.update(zeros(self.expr, INDEX, sp.S(self.first), sp.oo).points)

        marks = {self._first_place_from(point) for point in points}
        marks.update(self._first_place_from(point) + 1 for point in features.breaks)
        return sorted(marks - {0})

    @property
    def beside_marks(self) -> list[int]:
        """The place of each mark, with those on either side of it."""
        return [mark + side for mark in self.marks for side in (-1, 0, 1)]

    def _first_place_from(self, k: sp.Expr) -> int:
        """Return the place of the first term that lies at or after a real k."""
        with ctx.workprec(BITS + _ceiling(abs(balls(k))).bit_length()):
            return max(0, _ceiling((balls(k) - self.first) / self.step - _PLACE_TOLERANCE))

    @property
    def search_limit(self) -> int:
        """The place up to which the terms are searched and enclosed: far out, and well beyond every mark."""
        return max([FARTHEST, *(4 * mark for mark in self.marks)])

    @property
    def sequence(self) -> EigenvalueSequence:
        """The terms in the form that the Euler–Maclaurin formula sums, each with the multiplicity 1.

        A sum such as 2^−k + 10⁻²⁰ exp(−k/10²⁰) may hide a faint part that takes over late. It is therefore followed to
        the `search_limit`, however negligible its terms have become. A polynomial hides nothing of the kind.
        """
        sums = (part for part in subexpressions(self.expr) if isinstance(part, sp.Add | sp.Max | sp.Min))
        may_hide_a_part = any(not part.is_polynomial(INDEX) for part in sums)
        reach = self.search_limit if may_hide_a_part else 0
        return EigenvalueSequence(self._with_multiplicity, marks=self.marks, reach=reach)

    def _with_multiplicity(self, j: np.ndarray) -> tuple[np.ndarray, int]:
        return self.at_real_places(j), 1

    def irregular_stretches(self) -> Iterator[tuple[float, float]]:
        """Yield the ranges of log(1/λ) around each mark, and where the decay changes its speed abruptly.

        Along indices that double, log(1/λ) rises by steps that are equal for a power, and in a fixed ratio for an
        exponential. Either way the logarithms of the steps have the second difference 0. A faint term that takes over,
        or that ends, shows as a second difference that is not small.
        """
        if not self.is_regular or not (self.marks or self.sequence.reach):
            return
        depths = self._depths(2**octave for octave in _OCTAVES)
        with np.errstate(all="ignore"):
            changes = abs(np.diff(np.log(np.diff(depths)), 2))
        is_abrupt = ~(changes < _ABRUPT_CHANGE)  # a NaN, from terms that rise or vanish, counts as abrupt

        windows = [depths[start : start + 4] for start in np.flatnonzero(is_abrupt)]  # each change rests on four depths
        windows += [self._depths([mark // 2, mark - 1, mark, mark + 1, 2 * mark]) for mark in self.marks]
        for window in windows:
            relevant = window[window < _DEEPEST]
            if relevant.size:
                yield float(relevant.min()), float(relevant.max())

    def _depths(self, places: Iterable[int]) -> np.ndarray:
        """Return log(1/λ) at these places. It is infinite where λ is 0."""
        return np.array([-float(value.log().mid()) if value > 0 else np.inf for value in self.at(places)])

    def enclosure(self, start: int, stop: int | None) -> Interval:
        """Return an interval that provably holds the terms from `start` to before `stop`, or if None to infinity."""
        last = arb.pos_inf() if stop is None else arb(self.k(stop - 1))
        return range_of(self.expr, INDEX, Interval(arb(self.k(start)), last)) or EVERYTHING

    def bounds(self, start: int, stop: int) -> Interval:
        """Return the range of the terms from `start` to before `stop`, which must have no mark between them.

        This is usually much narrower than the `enclosure`, because terms that are monotone lie between the first and
        the last. Where that is not proved, samples are trusted if they are monotone and the range is shorter than its
        distance from every mark, so that no feature fits between them.
        """
        if self._is_proved_monotone(start, stop):
            ends = self.at([start, stop - 1])
            if all(value.is_zero() or value.rel_accuracy_bits() > ctx.prec // 2 for value in ends):
                return Interval.around(ends)
        enclosure = self.enclosure(start, stop)
        if not self.is_regular or stop - start > self._distance_from_marks(start, stop):
            return enclosure
        return self._range_of_monotone_samples(start, stop) or enclosure

    def _is_proved_monotone(self, start: int, stop: int) -> bool:
        """Say whether a range between marks avoids every interval in which a turning point may have been missed."""
        return not any(
            gap.low < self.k(stop - 1) and gap.high > self.k(start) for gap in self._turning_points.undecided
        )

    def _range_of_monotone_samples(self, start: int, stop: int) -> Interval | None:
        """Return the range of some evenly spaced terms, or None if they neither rise nor fall throughout."""
        values = self.at(start + (stop - 1 - start) * i // _SAMPLE_STEPS for i in range(_SAMPLE_STEPS + 1))
        samples = [value.mid() for value in values if value.rel_accuracy_bits() > _LEAST_SAMPLE_BITS] or [arb(0)]
        is_monotone = sorted(samples) in (samples, samples[::-1])
        return Interval.around(samples) if is_monotone else None

    def _distance_from_marks(self, start: int, stop: int) -> int:
        """Return the distance from a range to the nearest mark on either side. The place 0 counts as a mark."""
        previous_mark = [0, *self.marks][bisect_right(self.marks, start)]
        later_marks = self.marks[bisect_left(self.marks, stop) :]
        if not later_marks:
            return start - previous_mark
        return min(start - previous_mark, later_marks[0] - stop)

    @cached_property
    def _place_after_breaks(self) -> int | None:
        """The place of a term that lies beyond every break. None means that the breaks are not all known."""
        breaks = breaks_of(self._surveyed_expr, INDEX, sp.S(self.first), sp.oo)
        depends_on_bessel = any(choice.free_symbols - {INDEX} for choice in self._surveyed_expr.atoms(*CHOICES))
        if breaks.undecided or depends_on_bessel:
            return None
        return 1 + max(map(self._first_place_from, breaks.points), default=0)

    @cached_property
    def after_last_break(self) -> sp.Expr:
        """The formula with each min, max, abs and sign decided as it is at large k; as it stands if that is unknown."""
        if not self.expr.has(*CHOICES) or self._place_after_breaks is None:
            return self.expr
        place = self._place_after_breaks

        def final_sign(switch: sp.Expr) -> int:
            with ctx.workprec(BITS + place.bit_length()):
                generic_k = arb(self.k(place)) + arb.pi() / 7  # no formula is likely to single out this point
                value = balls(switch, {INDEX: generic_k})
            return int(value > 0) - int(value < 0)

        return self.expr.replace(lambda part: isinstance(part, CHOICES), lambda part: chosen(part, final_sign))

    @cached_property
    def stop(self) -> int | None:
        """A place from which all the terms are 0. None means that none is known."""
        if self.after_last_break == 0:
            return self._place_after_breaks
        if self.is_regular or not self.expr.has(*CHOICES):
            return None
        # The breaks of an oscillating formula may be too many to list, but an enclosure can still prove that it ends.
        for octave in range(_MOST_COUNTED.bit_length()):
            if self.enclosure(2**octave, None).size.is_zero():
                return 2**octave
        return None

    def count_positive(self) -> int | None:
        """Return the number of positive terms, or None if it is infinite, unknown or too costly to count."""
        if self.stop is None or (not self.is_regular and self.stop > _MOST_COUNTED):
            return None
        return sum(self._count_positive_between(start, stop) for start, stop in pairwise(self.cuts_before(self.stop)))

    def _count_positive_between(self, start: int, stop: int) -> int:
        """Count the positive terms from one mark to before the next."""
        if not self.is_regular or stop - start <= SHORT_RANGE:
            return sum(value > 0 for value in self.at(range(start, stop)))
        # A zero is a mark, so the terms other than the first and the last are either all positive or all 0.
        # Two inner terms, one near each end, show which.
        first, last, *inner = (value > 0 for value in self.at([start, stop - 1, start + 2, stop - 3]))
        inner_count = stop - start - 2 if any(inner) else 0
        return int(first) + int(last) + inner_count

    def cuts_before(self, stop: int) -> list[int]:
        """Return 0, the marks before `stop`, and `stop`: the ends of the stretches that have no mark inside."""
        return [0, *(mark for mark in self.marks if mark < stop), stop]


def _ceiling(ball: arb) -> int:
    """Return the midpoint of a ball rounded up, exactly, however large it is."""
    mantissa, exponent = map(int, ball.mid().man_exp())
    if exponent >= 0:
        return mantissa << exponent
    return -(-mantissa >> -exponent)


class SearchStep(NamedTuple):
    """A SearchStep is one step of `branch_and_bound`.

    `bound` is at least sign × λ for every term that no earlier step has given. This step gives the `terms` at these
    `places`, for the caller to evaluate. There are none if the step only cuts a long range in two.
    """

    bound: arb
    terms: FormulaTerms
    places: range


class _PendingRange(NamedTuple):
    """A _PendingRange holds the `terms` from `start` to before `stop`, and sorts by the first two fields.

    A heap gives its least entry first, so the bound is stored negated. Of equal bounds the latest range comes first, so
    that a flat stretch is followed down to single terms and not cut all over.
    """

    negated_bound: arb
    negated_serial: int
    terms: FormulaTerms
    start: int
    stop: int


def branch_and_bound(classes: Sequence[FormulaTerms], sign: int, budget: int) -> Iterator[SearchStep]:
    """Search the residue classes for their largest terms if `sign` is 1, and for their least if it is −1.

    Each step takes the range with the highest bound on sign × λ. A short range is handed to the caller, and a long one
    is cut in two. The caller stops once the bound shows that nothing better remains. The search ends with the bound −∞
    when all terms have been given, and without it after `budget` steps.
    """
    pending: list[_PendingRange] = []
    negated_serials = count(0, -1)

    def add_ranges(terms: FormulaTerms, cuts: list[int]) -> None:
        for start, stop in reversed(list(pairwise(cuts))):
            low, high = terms.bounds(start, stop)
            negated_bound = -high if sign > 0 else low
            heapq.heappush(pending, _PendingRange(negated_bound, next(negated_serials), terms, start, stop))

    for terms in classes:
        add_ranges(terms, terms.cuts_before(terms.stop or terms.search_limit))
    for _ in range(budget):
        if not pending:
            yield SearchStep(arb.neg_inf(), classes[0], range(0))
            return
        negated_bound, _, terms, start, stop = heapq.heappop(pending)
        if stop - start <= SHORT_RANGE:
            yield SearchStep(-negated_bound, terms, range(start, stop))
        else:
            yield SearchStep(-negated_bound, terms, range(0))
            add_ranges(terms, [start, _place_to_cut(start, stop), stop])


def _place_to_cut(start: int, stop: int) -> int:
    """Return the middle of a range, or a power of 2 near its geometric middle if it spans more than four octaves."""
    low = max(start, SHORT_RANGE // 2)
    if stop > 16 * low:
        middle_octave = (low.bit_length() + stop.bit_length()) // 2 - 1
        return 2**middle_octave
    return (start + stop) // 2

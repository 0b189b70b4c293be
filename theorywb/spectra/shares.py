"""How many modes hold a given share of the trace.

The largest eigenvalues are added up if they are enough. Otherwise the count comes from sums over the whole spectrum.
Let R(m) be the sum of all but the m largest eigenvalues, and F(τ) = Σ min(λ_k, τ). Then R(m) is the maximum over τ of
F(τ) − mτ. So m modes leave at most ε of the trace exactly if

    m ≥ max over τ of (F(τ) − ε)/τ.

The maximum is at the eigenvalue τ = λ_m, and since it is flat, τ need not be found accurately.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import accumulate
from typing import Any

import mpmath as mp
import scipy  # it loads scipy.optimize on first use
import sympy as sp

from theorywb.base.errors import InputError, NoAnswerError, notify
from theorywb.base.estimate import DEFAULT_DIGITS, Estimate, working_precision
from theorywb.formulas import formula
from theorywb.formulas.evaluate import as_mpf
from theorywb.spectra.core import refiner as refiner
from theorywb.spectra.core.formula_summand import LAMBDA_K, FormulaSummand
from theorywb.spectra.core.refiner import Refiner
from theorywb.spectra.core.safety import SAFETY, disagreement
from theorywb.spectra.core.source import Source

_SHORT_LISTS = (16, 128, 1024)  # numbers of eigenvalues that are tried before the tail
_LONG_LISTS = (8192, refiner.MAX_EIGENVALUES)  # and after it, if it leaves the count open
_LISTS_OF_LEVELS = (32, 256)  # numbers of distinct eigenvalues, where each comes with its multiplicity
_SOLVED_DIGITS = 6  # of the eigenvalues that a solver lists
_MOST_DIGITS = 100
_TIE = 1e-6  # a fractional count that is this close to a whole number, errors included, is that number
_WIDEST = 2  # the largest ratio of the most to the fewest modes at which a count from the tail is an answer
_WIDEST_SHARP_SUM = 0.1  # a relative error of the sums at which the range would be about that wide
_WIDEST_SMOOTH_SUM = 1e-3  # recovering F from D′ magnifies the errors that vary with z, so they must be small
_DEEPEST = 2000  # the largest −log τ that is tried, relative to the trace
_LONGEST_WALK = 40  # steps of 1 in log τ, within which a maximum must be enclosed
_DEPTH_TOLERANCE = 1e-6  # of log τ at the maximum
_REACH = 4  # values of D′ on each side, from which F is recovered
_STRAY_POWER = 0.3  # a count m strays from a smooth law by up to m to this power. It is tuned, not derived.
_TOO_LITTLE_KNOWN = "No law continues them closely enough to count the modes that hold the rest."

Range = tuple[mp.mpf, mp.mpf, mp.mpf]  # a fractional count, and the least and the most that it can be


@dataclass(frozen=True)
class ModeCount:
    """The fewest modes that hold a share of the trace, with the range that the errors of the eigenvalues allow.

    `most` is None if that range has no known end. `is_from_tail` says that the modes were not listed one by one.
    """

    best: int
    fewest: int
    most: int | None
    is_from_tail: bool = False

    @staticmethod
    def of(best: mp.mpf, fewest: mp.mpf, most: mp.mpf, is_from_tail: bool = False) -> ModeCount:
        """From fractional counts, in which a part of the last mode counts as that part of 1."""
        if most - fewest < _TIE:
            best = most = fewest
        return ModeCount(_whole(best), _whole(fewest), None if mp.isinf(most) else _whole(most), is_from_tail)

    @property
    def is_certain(self) -> bool:
        return self.fewest == self.most

    @property
    def uncertainty(self) -> str:
        """A sentence that gives the range."""
        if self.is_from_tail:
            cause = "The count comes from the law that continues the resolved eigenvalues. Within its errors"
        else:
            cause = "Within the errors of the eigenvalues"
        return f"{cause}, from {self.fewest} to {self.most or 'more'} modes hold that share."


def _whole(count: mp.mpf) -> int:
    return max(1, int(mp.ceil(count)))


def modes_holding(source: Source, share: Any) -> ModeCount:
    """The fewest modes that hold this share of the trace. A notice gives the range, if errors leave the count open."""
    wanted = formula.constant(share, "The share", positive=True)
    if wanted > 1 or (wanted == 1 and not source.rank):
        raise InputError(f"The share of the trace must be below 1, not {share}.")
    if wanted == 1 and source.rank:
        return ModeCount(source.rank, source.rank, source.rank)

    cancelled_digits = int(-mp.log10(as_mpf(1 - wanted)))
    digits = min(DEFAULT_DIGITS + cancelled_digits, _MOST_DIGITS) if source.is_exact else DEFAULT_DIGITS
    with working_precision(digits):
        trace = Refiner(source, digits).logdet(mp.mpf(0), 1)
        count = _Search(source, digits, trace * as_mpf(wanted), trace * as_mpf(1 - wanted)).count()
    if not count.is_certain:
        notify(count.uncertainty)
    return count


class _Search:
    """The ways to count the modes, the cheapest first. The modes must hold the `goal`, and leave the `remainder`."""

    def __init__(self, source: Source, digits: int, goal: Estimate, remainder: Estimate) -> None:
        self.source = source
        self.digits = digits if source.is_exact else _SOLVED_DIGITS
        self.sums = Refiner(source, DEFAULT_DIGITS)
        self.goal = goal
        self.remainder = remainder
        self.listed_modes = 0
        self.listed_sum = mp.mpf(0)
        self.lumpiness = mp.mpf(0)  # see `_lumpiness`
        self.reason = ""  # why the tail gave no count
        self.is_exhausted = False  # whether a longer list is impossible, or of no use
        self.open_ended: ModeCount | None = None  # a count from a list that ends within the range of its errors

    def count(self) -> ModeCount:
        for values, multiplicities in self._short_lists():
            if (listed := self._from_list(values, multiplicities)) is not None:
                return listed

        # Some tails, such as that of a product of spectra, can sum only smooth functions of λ.
        from_tail = self._from_tail(_sharp_range) or self._from_tail(partial(_smooth_range, self.lumpiness))
        if from_tail is not None and (from_tail.is_certain or from_tail.fewest > refiner.MAX_EIGENVALUES):
            return from_tail

        lengths = _LONG_LISTS if from_tail is None else [min((from_tail.most or 0) + 1, refiner.MAX_EIGENVALUES)]
        for values, multiplicities in self._lists(lengths):
            if (listed := self._from_list(values, multiplicities)) is not None:
                return listed

        count = from_tail or self.open_ended
        if count is None:
            held = mp.nstr(self.listed_sum / (self.goal + self.remainder).value, 6)
            raise NoAnswerError(
                f"The {self.listed_modes:,} eigenvalues that are resolved hold only {held} of the trace. {self.reason}"
            )
        return count

    def _from_tail(self, method: Callable[[Refiner, Estimate, float], Range]) -> ModeCount | None:
        """The count from sums over the whole spectrum, if this method gives a narrow range. Otherwise it notes why."""
        if self.source.is_sample:
            self.reason = "No law continues the eigenvalues of a sample."
            return None
        try:
            best, fewest, most = method(self.sums, self.remainder, _starting_depth(self.sums, self.remainder.value))
        except NoAnswerError as error:
            self.reason = str(error)
            return None
        if not 0 < most <= _WIDEST * fewest:
            self.reason = _TOO_LITTLE_KNOWN
            return None
        return ModeCount.of(best, fewest, most, is_from_tail=True)

    def _short_lists(self) -> Iterator[tuple[Estimate, Sequence[int]]]:
        yield from self._lists(_SHORT_LISTS)
        if self.source.counts_multiplicities and not self.is_exhausted:
            with suppress(NoAnswerError):  # fewer levels are resolved than were asked for
                yield from (refiner.levels(self.source, count, self.digits) for count in _LISTS_OF_LEVELS)

    def _lists(self, counts: Sequence[int]) -> Iterator[tuple[Estimate, Sequence[int]]]:
        for count in counts:
            if self.is_exhausted:
                return
            try:
                values = refiner.eigenvalues(self.source, count, self.digits, or_fewer=True)
            except NoAnswerError:  # as when the solver cannot supply that many for one factor of a product
                self.is_exhausted = True
                return
            self.is_exhausted = len(values) < count
            yield values, [1] * len(values)

    def _from_list(self, values: Estimate, multiplicities: Sequence[int]) -> ModeCount | None:
        """The count, if these eigenvalues hold the share whatever their errors are."""
        sizes = [int(size) for size in multiplicities]
        centres = [mp.mpf(value) for value in values.value]
        errors = [mp.mpf(error) for error in values.error]
        if sum(sizes) > self.listed_modes:
            self.listed_modes = sum(sizes)
            self.listed_sum = mp.fdot(centres, sizes)
        if self.source.counts_multiplicities and len(sizes) in _LISTS_OF_LEVELS:
            self.lumpiness = _lumpiness(centres, sizes)

        def modes_needed(side: int) -> mp.mpf:
            """With every error taken in the direction that needs more modes (1) or fewer (−1)."""
            missing = self.goal.value + side * self.goal.error
            taken = 0
            for centre, error, size in zip(centres, errors, sizes, strict=True):
                value = max(centre - side * error, 0)
                if value * size >= missing:
                    return taken + missing / value
                missing -= value * size
                taken += size
            return mp.mpf(taken) if taken == self.source.rank else mp.inf

        fewest = modes_needed(-1)
        if mp.isinf(fewest):
            return None
        if mp.fdot(errors, sizes) + self.goal.error >= self.remainder.value:
            self.is_exhausted = True  # the errors hide the remainder, however long the list is
        best = modes_needed(0)
        if mp.isinf(best):
            return None
        count = ModeCount.of(best, fewest, modes_needed(1))
        if count.most is None:
            self.open_ended = count
            return None
        return count


def _lumpiness(levels: Sequence[mp.mpf], multiplicities: Sequence[int]) -> mp.mpf:
    """By what share a count can differ from its smooth version, at the last of these levels or beyond them.

    Across one level, the sum of the remaining eigenvalues falls along a chord of its smooth version. The chord strays
    by about an eighth of the multiplicity times the step in log λ. Twice that is allowed for.
    """
    counts = list(accumulate(multiplicities))
    last_quarter = range(3 * len(levels) // 4, len(levels))
    return max(multiplicities[j] * mp.log(levels[j - 1] / levels[j]) / (4 * counts[j]) for j in last_quarter)


def _starting_depth(sums: Refiner, remainder: mp.mpf) -> float:
    """A depth −log τ near the maximum: that at which D′(1/τ), a smooth version of F(τ), falls to the remainder."""
    trace = sums.logdet(mp.mpf(0), 1).value
    first = depth = -float(mp.log(trace))
    step = 1.0
    excess = float(mp.log(trace / remainder))
    while excess > 0.5:
        depth += step
        if depth > first + _DEEPEST:
            raise NoAnswerError("The others fall so slowly that the number of modes is beyond all use.")
        previous = excess
        excess = float(mp.log(sums.logdet(mp.exp(depth), 1).value / remainder))
        # The secant's step, but at most twice the last one, so as not to run far past the end of a tail's law.
        secant_step = step * excess / (previous - excess) if previous > excess else math.inf
        step = max(0.5, min(secant_step, 2 * step))
    return depth


def _checked_accuracy(sums: Refiner, depth: float, widest: float) -> float:
    """The relative error of D′ at this depth. If it is too wide to count with, the search is refused at once."""
    slope = sums.logdet(mp.exp(depth), 1)
    if slope.error > widest * slope.value:
        raise NoAnswerError(_TOO_LITTLE_KNOWN)
    return float(slope.error / slope.value)


def _sharp_range(sums: Refiner, remainder: Estimate, start: float) -> Range:
    """The fewest modes that leave at most the remainder, by the formula at the top of this module."""
    tolerance = max(_checked_accuracy(sums, start, _WIDEST_SHARP_SUM) / 2, _DEPTH_TOLERANCE)
    count_at = cache(partial(_sharp_count, sums, remainder))
    depth = _argmax(lambda at: count_at(at).value, start, tolerance)
    best = count_at(depth)
    # Where the maximum is a corner, as at a repeated eigenvalue, it may be missed by this much.
    missed = max(abs(count_at(depth + side * 3 * tolerance).value - best.value) for side in (-1, 1))

    def upper_end(at: float) -> mp.mpf:
        return count_at(at).value + count_at(at).error

    # A large error moves the maximum, since it grows with the depth.
    upper_depth = _argmax(upper_end, depth, tolerance) if best.error > 1e-4 * abs(best.value) else depth
    return best.value, best.value - best.error, max(upper_end(upper_depth), upper_end(depth)) + missed


def _argmax(function: Callable[[float], mp.mpf], start: float, tolerance: float = _DEPTH_TOLERANCE) -> float:
    """Where a function with one peak is largest. The search walks uphill from the start, and then closes in."""
    step = 1.0 if function(start + 1) > function(start) else -1.0
    depth = start
    while function(depth + step) > function(depth):
        depth += step
        if abs(depth - start) > _LONGEST_WALK:
            raise NoAnswerError(_TOO_LITTLE_KNOWN)

    unit = abs(function(depth)) or 1
    found = scipy.optimize.minimize_scalar(
        lambda shift: -float(function(depth + shift) / unit),
        bounds=(-1, 1),
        method="bounded",
        options={"xatol": tolerance},
    )
    return depth + float(found.x)


def _sharp_count(sums: Refiner, remainder: Estimate, depth: float) -> Estimate:
    """(F(τ) − ε)/τ at τ = exp(−depth)."""
    exact_level = formula.constant(mp.exp(-depth), "The level")
    level = as_mpf(exact_level)
    trace = sums.logdet(mp.mpf(0), 1).value
    capped = FormulaSummand(1 / level, sp.Min(LAMBDA_K, exact_level, evaluate=False), top=2 * trace, kinks=(depth,))
    total = sums.total(capped)
    at_the_kink = Estimate(0, abs(total.value) * 10.0**-DEFAULT_DIGITS)  # where a quadrature can understate its error
    return (total + at_the_kink - remainder) / level


def _smooth_range(lumpiness: mp.mpf, sums: Refiner, remainder: Estimate, start: float) -> Range:
    """The same count from values of D′ alone. It takes the eigenvalues to be smoothly distributed near τ.

    `lumpiness` is the relative error that repeated eigenvalues can then cause.
    """
    _checked_accuracy(sums, start, _WIDEST_SMOOTH_SUM)

    def count_at(reach: int, depth: float) -> mp.mpf:
        return _capped_sum_from_slopes(sums, reach, depth) - remainder.value * mp.exp(depth)

    depth = _argmax(partial(count_at, _REACH), start)
    best = count_at(_REACH, depth)

    z = mp.exp(round(depth))
    from_the_sums = SAFETY * z * (sums.logdet(z, 1).error + remainder.error)
    from_the_powers = disagreement(best, [count_at(_REACH - 1, depth)])
    from_the_steps = lumpiness * abs(best) + abs(best) ** _STRAY_POWER
    error = from_the_sums + from_the_powers + from_the_steps
    return best, best - error, best + error


def _capped_sum_from_slopes(sums: Refiner, reach: int, depth: float) -> mp.mpf:
    """F(τ)/τ at τ = exp(−depth), from zD′(z) at the whole numbers log z within this reach of the depth.

    Eigenvalues that fall like k^(−1/s) give zD′(z) = c·z^s, and F(τ)/τ = c·τ^(−s)·sin(πs)/(πs(1 − s)). So zD′(z) is
    interpolated by a sum of powers z^s, with s at Chebyshev's points from 0 to 1, and each power gets that factor.
    """
    centre = round(depth)
    offsets = range(-reach, reach + 1)
    values = [mp.exp(centre + j) * sums.logdet(mp.exp(centre + j), 1).value for j in offsets]

    with mp.extradps(30):  # the powers are nearly dependent
        powers = [(1 + mp.sinpi(mp.mpf(j) / (2 * reach))) / 2 for j in offsets]
        basis = mp.matrix([[mp.exp(s * j) for s in powers] for j in offsets])
        coefficients = mp.lu_solve(basis, mp.matrix(values))
        factors = [mp.sincpi(s) + mp.sincpi(1 - s) for s in powers]
        terms = [factor * mp.exp(s * (depth - centre)) for factor, s in zip(factors, powers, strict=True)]
        return mp.fdot(coefficients, terms)

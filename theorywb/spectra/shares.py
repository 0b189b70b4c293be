"""Counting the modes that hold a given share of the trace.

The largest eigenvalues are added up if they are enough. But a rough kernel may need billions of modes, and then the
count comes from sums over the whole spectrum.

Let R(m) be the sum of all but the m largest eigenvalues, and let F(τ) = Σ min(λ_k, τ) be the sum of the eigenvalues
capped at τ. Then R(m) is the maximum over τ of F(τ) − mτ. So m modes leave at most the *remainder* ε exactly if

    m ≥ max over τ of (F(τ) − ε)/τ.

The maximum is at the eigenvalue τ = λ_m, and since it is flat, τ need not be found accurately. We search for it in the
*depth* −log τ. Most tails can sum F directly, which is the *sharp* method. Some, such as that of a product of spectra,
can sum only smooth functions of λ. There the *smooth* method recovers F from the *slope* D′(z) = Σ λ_k/(1 + zλ_k),
which is a smoothed version of F(1/z).

Counts are fractional until the end: if a part of the last mode is enough, that mode counts as that part of 1.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import accumulate
from typing import NamedTuple

import mpmath as mp
import scipy  # it loads scipy.optimize on first use
import sympy as sp

from theorywb.base.errors import InputError, NoAnswerError, NoProofError, notify
from theorywb.base.estimate import DEFAULT_DIGITS, Estimate, working_precision
from theorywb.formulas import formula
from theorywb.formulas.evaluate import as_mpf
from theorywb.model.aliases import NumberLike
from theorywb.spectra.core import refiner
from theorywb.spectra.core.formula_summand import LAMBDA_K, FormulaSummand
from theorywb.spectra.core.refiner import Refiner
from theorywb.spectra.core.safety import SAFETY, disagreement
from theorywb.spectra.core.source import Source

# The lengths of the lists of eigenvalues that are tried before the tail, and after it if it gives no count. They grow
# steeply, so that the lists that are too short cost little beside the one that is long enough.
_SHORT_LISTS = (16, 128, 1024)
_LONG_LISTS = (8192, refiner.MAX_EIGENVALUES)

# The lengths of lists of distinct eigenvalues, which reach much further if the multiplicities are large.
_LISTS_OF_LEVELS = (32, 256)

# The digits of the listed eigenvalues: those asked of a numerical solver, and the most asked of a closed form. Both
# limit the cost.
_SOLVED_DIGITS = 6
_MOST_DIGITS = 100

# If the whole range of a fractional count is narrower than this, its lower end is taken. So a share that some modes
# hold exactly does not get one mode more through rounding.
_TIE = 1e-6

# A count from the tail is an answer only if the most modes are at most this many times the fewest.
_WIDEST_RANGE = 2

# The largest relative errors of D′ with which each method from the tail is tried. They are tuned. At the first, the
# range would be about as wide as is allowed. The second is smaller, since recovering F from D′ magnifies those errors
# that vary with z.
_WIDEST_SHARP_SUM = 0.1
_WIDEST_SMOOTH_SUM = 1e-3

# Limits on the search for the maximum: the greatest depth below the trace, and the number of steps of 1 in the depth
# within which the maximum must be enclosed. They only make a hopeless search end.
_DEEPEST = 2000
_LONGEST_WALK = 40

# The depth of the maximum is sought to this accuracy at best.
_DEPTH_TOLERANCE = 1e-6

# The search starts where log(D′/ε) is below this, which it approaches in steps of at least the second number. Both are
# tuned, and affect only the cost.
_NEAR_ENOUGH = 0.5
_SHORTEST_STEP = 0.5

# Above this relative error of a count, the upper end of its range gets a search of its own. It is tuned.
_ERROR_THAT_MOVES_THE_MAXIMUM = 1e-4

# The maximum is taken to lie within so many tolerances of where the search ends. It is a margin, and is tuned.
_TOLERANCES_MISSED = 3

# F is recovered from so many values of D′ on each side. It is tuned: more would magnify their errors further.
_REACH = 4

# A count m strays from a smooth law by up to m to this power. It is tuned, not derived.
_STRAY_POWER = 0.3

_TOO_LITTLE_KNOWN = (
    "The remaining eigenvalues are not known accurately enough to count how many are needed for the rest of the share."
)

# The leading eigenvalues in descending order, and their multiplicities.
_Listed = tuple[Estimate, Sequence[int]]


class _FractionalCount(NamedTuple):
    """A _FractionalCount is a number of modes before rounding, with the range that errors allow. `most` may be ∞."""

    best: mp.mpf
    fewest: mp.mpf
    most: mp.mpf


# A way to count from the tail, given the sums over the spectrum, the remainder ε and a depth to start from.
_TailMethod = Callable[[Refiner, Estimate, float], _FractionalCount]


@dataclass(frozen=True)
class ModeCount:
    """A ModeCount is the least number of modes that hold a share of the trace.

    Attributes
    ----------
    best
        The count by the computed eigenvalues.
    fewest, most
        The range that their errors allow. `most` is None if that range has no known end.
    is_from_tail
        Whether the count comes from sums over the spectrum, and not from modes that were listed one by one.
    """

    best: int
    fewest: int
    most: int | None
    is_from_tail: bool = False

    @staticmethod
    def rounded_up(count: _FractionalCount, is_from_tail: bool = False) -> ModeCount:
        """Return a fractional count and its range in whole modes."""
        best, fewest, most = count
        if most - fewest < _TIE:
            best = fewest
            most = fewest
        whole_most = None if mp.isinf(most) else _whole_modes(most)
        return ModeCount(_whole_modes(best), _whole_modes(fewest), whole_most, is_from_tail)

    @property
    def is_certain(self) -> bool:
        return self.fewest == self.most

    @property
    def uncertainty(self) -> str:
        """The sentence that gives the user the range, and its cause."""
        if self.is_from_tail:
            cause = (
                "The count is based on an asymptotic formula for the eigenvalues beyond the computed ones. Given the "
                "error of that formula"
            )
        else:
            cause = "Given the errors of the eigenvalues"
        return (
            f"{cause}, the number of eigenvalues that hold this share is between {self.fewest} and "
            f"{self.most or 'an unknown upper limit'}."
        )


def _whole_modes(count: mp.mpf) -> int:
    """Return a fractional count rounded up, and at least 1, since any positive share needs a mode."""
    return max(1, int(mp.ceil(count)))


def modes_holding(source: Source, share: NumberLike, needs_proof: bool = False) -> ModeCount:
    """Return the fewest modes that hold this share of the trace. If errors leave it open, a notice gives the range."""
    wanted = formula.constant(share, "The share", positive=True)
    if wanted == 1 and source.rank:
        if needs_proof and source.rank_kind != "bound":
            raise NoProofError(
                "The whole trace is held by as many modes as the rank, which was only found numerically."
            )
        return ModeCount(source.rank, source.rank, source.rank)
    if wanted > 1 or wanted == 1:
        raise InputError(f"The share of the trace must be below 1, not {share}.")

    # The remainder is the trace less the listed eigenvalues, so a share near 1 loses digits. A closed form has more.
    cancelled_digits = int(-mp.log10(as_mpf(1 - wanted)))
    digits = min(DEFAULT_DIGITS + cancelled_digits, _MOST_DIGITS) if source.is_exact else DEFAULT_DIGITS
    with working_precision(digits):
        trace = Refiner(source, digits, needs_proof).logdet(mp.mpf(0), 1)
        goal = trace * as_mpf(wanted)
        remainder = trace * as_mpf(1 - wanted)
        count = _ModeCounter(source, digits, goal, remainder, needs_proof).count()
    if not count.is_certain:
        notify(count.uncertainty)
    return count


class _ModeCounter:
    """A _ModeCounter tries the ways to count modes, the cheapest first, and remembers what each attempt has shown.

    Attributes
    ----------
    digits
        The digits that are asked of listed eigenvalues.
    needs_proof
        Whether the count must come from a list of eigenvalues with proved errors.
    sums
        The Refiner that takes the sums over the whole spectrum.
    goal, remainder
        The part of the trace that the modes must hold, and the part ε that they may leave.
    listed_modes, listed_sum
        The number of eigenvalues in the longest list so far, and their sum. A refusal reports them.
    lumpiness
        The relative error that repeated eigenvalues may cause in a smooth count; see `_lumpiness`.
    tail_refusal
        Why the tail gave no count, for the user. It is empty until the tail has failed.
    is_exhausted
        Whether a longer list is impossible, or would be of no use.
    open_ended
        A count from a list that ends within the range of its errors, kept as a last resort. None if there is none.
    """

    def __init__(self, source: Source, digits: int, goal: Estimate, remainder: Estimate, needs_proof: bool) -> None:
        self.source = source
        self.needs_proof = needs_proof
        self.digits = digits if source.is_exact else _SOLVED_DIGITS
        self.sums = Refiner(source, DEFAULT_DIGITS)
        self.goal = goal
        self.remainder = remainder
        self.listed_modes = 0
        self.listed_sum = mp.mpf(0)
        self.lumpiness = mp.mpf(0)
        self.tail_refusal = ""
        self.is_exhausted = False
        self.open_ended: ModeCount | None = None

    def count(self) -> ModeCount:
        """Return the count from short lists, or else from the tail, which a long list may then make exact."""
        from_list = self._first_count_from(self._short_lists())
        if from_list is not None:
            return from_list

        from_tail = self._from_tail(_sharp_range) or self._from_tail(partial(_smooth_range, self.lumpiness))
        if from_tail is None:
            lengths: Sequence[int] = _LONG_LISTS
        elif from_tail.is_certain or from_tail.fewest > refiner.MAX_EIGENVALUES:
            return from_tail  # no list could improve on it
        else:
            assert from_tail.most is not None  # `_from_tail` accepts only a narrow range
            lengths = [min(from_tail.most + 1, refiner.MAX_EIGENVALUES)]  # one list, which just passes that range

        count = self._first_count_from(self._lists(lengths)) or from_tail or self.open_ended
        if count is None:
            held = mp.nstr(self.listed_sum / (self.goal + self.remainder).value, 6)
            raise NoAnswerError(
                f"The {self.listed_modes:,} eigenvalues that can be computed accurately hold only {held} of the trace. "
                f"{self.tail_refusal}"
            )
        return count

    def _from_tail(self, method: _TailMethod) -> ModeCount | None:
        """Return the count from sums over the spectrum if this method gives a narrow range. Otherwise note why not."""
        if self.source.is_sample:
            self.tail_refusal = "For rows of data, no asymptotic formula is available for the remaining eigenvalues."
            return None
        if self.needs_proof:
            self.tail_refusal = "A count that relies on an asymptotic formula for the others cannot be certified."
            return None
        try:
            start = _starting_depth(self.sums, self.remainder.value)
            count = method(self.sums, self.remainder, start)
        except NoAnswerError as error:
            self.tail_refusal = str(error)
            return None
        if not 0 < count.most <= _WIDEST_RANGE * count.fewest:
            self.tail_refusal = _TOO_LITTLE_KNOWN
            return None
        return ModeCount.rounded_up(count, is_from_tail=True)

    def _short_lists(self) -> Iterator[_Listed]:
        """Yield the lists that are cheaper than the tail: first of eigenvalues, and then of levels if there are any."""
        yield from self._lists(_SHORT_LISTS)
        if self.source.counts_multiplicities and not self.is_exhausted:
            with suppress(NoAnswerError):  # fewer levels are resolved than were asked for
                for length in _LISTS_OF_LEVELS:
                    yield refiner.levels(self.source, length, self.digits, self.needs_proof)

    def _lists(self, lengths: Sequence[int]) -> Iterator[_Listed]:
        """Yield lists of eigenvalues of these lengths, for as long as a longer one can be had and is of use."""
        for length in lengths:
            if self.is_exhausted:
                return
            try:
                values = refiner.eigenvalues(
                    self.source, length, self.digits, or_fewer=True, needs_proof=self.needs_proof
                )
            except NoAnswerError:  # as when the solver cannot supply that many for one factor of a product
                self.is_exhausted = True
                return
            self.is_exhausted = len(values) < length
            yield values, [1] * len(values)

    def _first_count_from(self, lists: Iterator[_Listed]) -> ModeCount | None:
        """Return the count from the first list that is long enough, without computing later ones; None if none is."""
        for values, multiplicities in lists:
            count = self._from_list(values, multiplicities)
            if count is not None:
                return count
        return None

    def _from_list(self, values: Estimate, multiplicities: Sequence[int]) -> ModeCount | None:
        """Return the count if these eigenvalues hold the share whatever their errors are, and otherwise None."""
        sizes = [int(size) for size in multiplicities]
        centres = [mp.mpf(value) for value in values.value]
        errors = [mp.mpf(error) for error in values.error]
        self._note_list(centres, sizes)

        fewest = self._modes_needed(centres, errors, sizes, side=-1)
        if mp.isinf(fewest):
            return None
        if mp.fdot(errors, sizes) + self.goal.error >= self.remainder.value:
            self.is_exhausted = True  # the errors hide the remainder, however long the list is
        best = self._modes_needed(centres, errors, sizes, side=0)
        if mp.isinf(best):
            return None
        most = self._modes_needed(centres, errors, sizes, side=1)
        count = ModeCount.rounded_up(_FractionalCount(best, fewest, most))
        if count.most is None:
            self.open_ended = count
            return None
        return count

    def _note_list(self, centres: list[mp.mpf], sizes: list[int]) -> None:
        """Keep what later steps need from a list, in case it turns out to be too short."""
        if sum(sizes) > self.listed_modes:
            self.listed_modes = sum(sizes)
            self.listed_sum = mp.fdot(centres, sizes)
        # Only levels show the multiplicities. Their lists are told from those of eigenvalues by their lengths.
        is_list_of_levels = self.source.counts_multiplicities and len(sizes) in _LISTS_OF_LEVELS
        if is_list_of_levels:
            self.lumpiness = _lumpiness(centres, sizes)

    def _modes_needed(self, centres: list[mp.mpf], errors: list[mp.mpf], sizes: list[int], side: int) -> mp.mpf:
        """Return the fractional number of listed modes that add up to the goal, or infinity if they fall short.

        Every error is taken in the direction that needs more modes if `side` is 1, and fewer if it is −1. With 0 the
        errors are ignored.
        """
        missing = self.goal.value + side * self.goal.error
        taken = 0
        for centre, error, size in zip(centres, errors, sizes, strict=True):
            value = max(centre - side * error, 0)
            if value * size >= missing:
                return taken + missing / value
            missing -= value * size
            taken += size
        # All the modes of a finite rank hold the whole trace, whatever the errors suggest.
        return mp.mpf(taken) if taken == self.source.rank else mp.inf


def _lumpiness(levels: Sequence[mp.mpf], multiplicities: Sequence[int]) -> mp.mpf:
    """Return the relative error that repeated eigenvalues can cause in a smooth count, at the last levels or beyond.

    Across one level, the sum of the remaining eigenvalues falls along a chord of its smooth version. The chord strays
    by about an eighth of the multiplicity times the step in log λ. Twice that is allowed for.
    """
    counts = list(accumulate(multiplicities))
    last_quarter = range(3 * len(levels) // 4, len(levels))
    return max(multiplicities[j] * mp.log(levels[j - 1] / levels[j]) / (4 * counts[j]) for j in last_quarter)


def _starting_depth(sums: Refiner, remainder: mp.mpf) -> float:
    """Return a depth near the maximum: that at which D′(1/τ), a smooth version of F(τ), falls to the remainder."""
    trace = sums.logdet(mp.mpf(0), 1).value
    first_depth = -float(mp.log(trace))
    depth = first_depth
    step = 1.0
    excess = float(mp.log(trace / remainder))
    while excess > _NEAR_ENOUGH:
        depth += step
        if depth > first_depth + _DEEPEST:
            raise NoAnswerError(
                "The remaining eigenvalues decay so slowly that the number needed is too large to compute."
            )
        previous = excess
        excess = float(mp.log(sums.logdet(mp.exp(depth), 1).value / remainder))
        # The secant's step, but at most twice the last one, so as not to run far past the end of a tail's law.
        secant_step = step * excess / (previous - excess) if previous > excess else math.inf
        step = max(_SHORTEST_STEP, min(secant_step, 2 * step))
    return depth


def _checked_accuracy(sums: Refiner, depth: float, widest: float) -> float:
    """Return the relative error of D′ at this depth. If it is above `widest`, refuse before a search is wasted."""
    slope = sums.logdet(mp.exp(depth), 1)
    if slope.error > widest * slope.value:
        raise NoAnswerError(_TOO_LITTLE_KNOWN)
    return float(slope.error / slope.value)


def _sharp_range(sums: Refiner, remainder: Estimate, start: float) -> _FractionalCount:
    """Return the maximum of (F(τ) − ε)/τ with its range, where F is summed directly, without smoothing."""
    # A small shift in the depth changes the count by at most about that share of itself. So the depth need not be
    # found much more accurately than the sums are known.
    tolerance = max(_checked_accuracy(sums, start, _WIDEST_SHARP_SUM) / 2, _DEPTH_TOLERANCE)
    count_at = cache(partial(_sharp_count, sums, remainder))
    depth = _argmax(lambda at: count_at(at).value, start, tolerance)
    best = count_at(depth)
    # Where the maximum is a corner, as at a repeated eigenvalue, it may be missed by this much.
    shift = _TOLERANCES_MISSED * tolerance
    missed = max(abs(count_at(depth + side * shift).value - best.value) for side in (-1, 1))

    def upper_end(at: float) -> mp.mpf:
        return count_at(at).value + count_at(at).error

    # A large error moves the maximum, since it grows with the depth.
    upper_depth = depth
    if best.error > _ERROR_THAT_MOVES_THE_MAXIMUM * abs(best.value):
        upper_depth = _argmax(upper_end, depth, tolerance)
    most = max(upper_end(upper_depth), upper_end(depth)) + missed
    return _FractionalCount(best.value, best.value - best.error, most)


def _argmax(function: Callable[[float], mp.mpf], start: float, tolerance: float = _DEPTH_TOLERANCE) -> float:
    """Return where a function with one peak is largest. The search walks uphill from the start, and then closes in."""
    step = 1.0 if function(start + 1) > function(start) else -1.0
    depth = start
    while function(depth + step) > function(depth):
        depth += step
        if abs(depth - start) > _LONGEST_WALK:
            raise NoAnswerError(_TOO_LITTLE_KNOWN)

    unit = abs(function(depth)) or 1  # the values themselves may be too large for SciPy's doubles
    optimum = scipy.optimize.minimize_scalar(
        lambda shift: -float(function(depth + shift) / unit),
        bounds=(-1, 1),
        method="bounded",
        options={"xatol": tolerance},
    )
    return depth + float(optimum.x)


def _sharp_count(sums: Refiner, remainder: Estimate, depth: float) -> Estimate:
    """Return (F(τ) − ε)/τ at τ = exp(−depth). At any depth, this is a lower bound on the number of modes."""
    exact_cap = formula.constant(mp.exp(-depth), "The level")  # τ as SymPy's number, to go into a formula
    cap = as_mpf(exact_cap)
    trace = sums.logdet(mp.mpf(0), 1).value
    capped = FormulaSummand(
        z=1 / cap,  # a summand changes its behaviour at λ = 1/z
        expr=sp.Min(LAMBDA_K, exact_cap, evaluate=False),
        top=2 * trace,  # any number above all the eigenvalues
        break_depths=(depth,),  # the −log λ at which it bends, where a quadrature must be cut
    )
    total = sums.total(capped)
    at_the_kink = Estimate(0, abs(total.value) * 10.0**-DEFAULT_DIGITS)  # where a quadrature can understate its error
    return (total + at_the_kink - remainder) / cap


def _smooth_range(lumpiness: mp.mpf, sums: Refiner, remainder: Estimate, start: float) -> _FractionalCount:
    """Return the maximum of (F(τ) − ε)/τ with its range, from values of D′ alone.

    This takes the eigenvalues to be smoothly distributed near τ. `lumpiness` is the relative error that repeated
    eigenvalues can then cause.
    """
    _checked_accuracy(sums, start, _WIDEST_SMOOTH_SUM)

    def count_at(reach: int, depth: float) -> mp.mpf:
        return _capped_sum_from_slopes(sums, reach, depth) - remainder.value * mp.exp(depth)

    depth = _argmax(partial(count_at, _REACH), start)
    best = count_at(_REACH, depth)

    z = mp.exp(round(depth))
    from_the_sums = SAFETY * z * (sums.logdet(z, 1).error + remainder.error)
    from_the_powers = disagreement(best, [count_at(_REACH - 1, depth)])
    # The true count is a staircase. It strays from the smooth one at repeated eigenvalues, and also at irregular ones.
    from_the_steps = lumpiness * abs(best) + abs(best) ** _STRAY_POWER
    error = from_the_sums + from_the_powers + from_the_steps
    return _FractionalCount(best, best - error, best + error)


def _capped_sum_from_slopes(sums: Refiner, reach: int, depth: float) -> mp.mpf:
    """Return F(τ)/τ at τ = exp(−depth), from zD′(z) at the whole numbers log z within this reach of the depth.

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
        # This is sin(πs)/(πs(1 − s)), in a form that holds at s = 0 and s = 1 too.
        factors = [mp.sincpi(s) + mp.sincpi(1 - s) for s in powers]
        terms = [factor * mp.exp(s * (depth - centre)) for factor, s in zip(factors, powers, strict=True)]
        return mp.fdot(coefficients, terms)

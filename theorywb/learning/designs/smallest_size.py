"""The smallest size of a design whose error is at most a target.

Each size costs a solve, so few are tried. The search climbs until the target is reached, and then closes in on the
crossing. Both steps guess from a straight line through the nearest two errors on logarithmic axes, since errors fall
about as a power of n.

The error need not fall at every step: a grid of m points does not contain that of m − 1, and a further point may make
the prediction of one true function worse. So unless the error is known to fall, all the small sizes are tried, and so
are the sizes just below the crossing. A dip between larger sizes that were not tried would be missed.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from theorywb.base.errors import NoAnswerError
from theorywb.base.estimate import STANDARD_ERRORS, Estimate
from theorywb.learning.designs.study import DesignStudy
from theorywb.output.numerals import short_text

# If the error may rise, every size up to the first of these is tried, and the search goes on below a crossing until so
# many sizes in a row miss the target. Beyond the third number, where a solve takes seconds, it does so only if the
# error has been seen to rise. All are choices, which weigh the cost of a solve against a missed dip.
_SMALL_SIZES = 32
_MISSES_IN_A_ROW = 4
_LARGEST_QUICK_SIZE = 1000

_ROUGH_SHARE = 1 / 8  # of the usual work, with which a larger size is measured first; a choice

# A guess that keeps landing on one side of the crossing gains little, so after this many the interval is halved.
_GUESSES_ON_ONE_SIDE = 3

# While climbing, the next size is this multiple of the guess, so that it is likely to pass the target, but at most the
# second multiple of the last size. Both are choices.
_OVERSHOOT = 1.05
_LARGEST_STEP = 4

# The sizes that are tried at once between two ends, if they share a factorisation. It is a choice.
_SIZES_IN_A_BATCH = 24

# Which number of an error is compared with the target: its value, or an end of its range.
Reading = Callable[[Estimate], float]


@dataclass(frozen=True)
class DesignSize:
    """A DesignSize is the smallest `size` whose error reaches a target. It is 0 if no point is needed.

    The uncertainty of the errors allows any size from `least` to `most`, which is None if no size surely reaches the
    target. `errors` has the error at each size that was tried. If it `is_smallest`, no smaller size can reach the
    target, since all were tried or the error is known to fall.
    """

    size: int
    least: int
    most: int | None
    errors: dict[int, Estimate]
    is_smallest: bool


def smallest_size(study: DesignStudy, target: float, target_text: str) -> DesignSize:
    """Return the smallest size that reaches the target, or raise NoAnswerError with the error that is reached."""
    search = _SizeSearch(study, target)
    before_any_point = study.error_without_points()
    if before_any_point is not None and before_any_point.value <= target:
        return DesignSize(0, 0, 0, {0: before_any_point}, is_smallest=True)

    size = search.first_reaching(lambda error: float(error.value))
    if size is None:
        raise NoAnswerError(search.why_not_reached(target_text))
    if search.errors[size].error > target:
        raise NoAnswerError(
            f"The target {target_text} is too small to be resolved. With {size} points the error is "
            f"{search.errors[size].text(2)}, and its uncertainty exceeds the target."
        )
    least = search.first_reaching(lambda error: float(error.value - error.error))
    most = search.first_reaching(lambda error: float(error.value + error.error))

    size = min(tried for tried, error in search.errors.items() if error.value <= target)
    are_all_tried = all(smaller in search.errors for smaller in search.sizes if smaller < size)
    return DesignSize(size, min(least or size, size), most, search.errors, search.is_falling or are_all_tried)


class _SizeSearch:
    """A _SizeSearch looks among the possible `sizes` of a design for the `target`, and keeps the `errors` it finds."""

    def __init__(self, study: DesignStudy, target: float) -> None:
        self.study = study
        self.target = target
        self.sizes = list(study.design.sizes_up_to(study.design.largest_n))
        self.errors: dict[int, Estimate] = {}  # in the order in which the sizes were tried
        self._obstacle: str | None = None  # why the `sizes` end early, if an error could not be computed

        # A further observation cannot raise the error of the Bayesian learner, on average over the prior.
        question = study.question
        self.is_falling = study.shares_a_factor and question.setting.is_matched and not question.target

        # Each size of these costs a search of its own, and their errors fall unless that search fails.
        self._is_costly = study.stated.kind == "optimal" or question.setting.ridge is None

    def _measure(self, sizes: Sequence[int]) -> None:
        """Compute the errors of some ascending sizes. One that has no error ends the `sizes` that can be tried."""
        name = self.study.error_name
        # The error of a large design is costly, and a rough value usually shows on which side of the target it lies.
        is_large = sizes[-1] > _LARGEST_QUICK_SIZE
        values, reasons = self.study.values([name], sizes, share=_ROUGH_SHARE if is_large else 1.0)
        undecided = [size for (size, _), error in values.items() if self._is_near_target(error)]
        if is_large and undecided:
            values |= self.study.values([name], undecided)[0]
        for size in sizes:
            if (size, name) in values:
                self.errors[size] = values[size, name]
            elif not self.errors or size < max(self.errors):
                raise NoAnswerError(f"The error of the design at n = {size} cannot be computed. {reasons[name]}")
            else:
                self.sizes = self.sizes[: bisect_left(self.sizes, size)]
                self._obstacle = reasons[name]
                return

    def _is_near_target(self, error: Estimate) -> bool:
        """Say whether a value from random rules, which more work would improve, may be on either side of the target."""
        return error.error_kind == "standard_error" and abs(error.value - self.target) <= STANDARD_ERRORS * error.error

    def first_reaching(self, reading: Reading) -> int | None:
        """Return the smallest size that is found to reach the target, or None if the largest does not."""
        while True:
            reaching = [size for size, error in self.errors.items() if reading(error) <= self.target]
            first = min(reaching, default=None)
            untried = self._sizes_above(reading) if first is None else self._sizes_below(first, reading)
            if not untried:
                return first
            self._measure(untried)

    def _sizes_above(self, reading: Reading) -> list[int]:
        """Return the next sizes to try while none has reached the target. There are none after the largest."""
        tried = sorted(self.errors)
        last = tried[-1] if tried else 0
        larger = self.sizes[bisect_left(self.sizes, last + 1) :]
        if not larger:
            return []
        if not tried or (larger[0] <= _SMALL_SIZES and not self._is_costly):
            is_free = self.study.shares_a_factor
            return [size for size in larger if size <= _SMALL_SIZES] if is_free else larger[:1]

        # Two sizes that are far apart give a steadier slope than two neighbours.
        earlier = max((size for size in tried if 2 * size <= last), default=tried[0])
        guess = min(_OVERSHOOT * self._crossing(earlier, last, reading), _LARGEST_STEP * last)
        reached = larger[: bisect_left(larger, guess) + 1]
        if self.study.shares_a_factor:
            return _spread(reached, _SIZES_IN_A_BATCH)
        return [reached[len(reached) // 2] if self._obstacle else reached[-1]]

    def _sizes_below(self, first: int, reading: Reading) -> list[int]:
        """Return the next sizes to try below the `first` that has reached the target, or none if it is the answer."""
        position = bisect_left(self.sizes, first)
        missed = max((size for size in self.errors if size < first), default=0)
        between = self.sizes[bisect_left(self.sizes, missed + 1) : position]
        if not between:
            just_below = self.sizes[max(position - self._look_back(first), 0) : position]
            return [size for size in just_below if size not in self.errors]
        if self.study.shares_a_factor:
            return _spread(between, _SIZES_IN_A_BATCH)

        guess = self._crossing(missed, first, reading)
        latest = list(self.errors)[-_GUESSES_ON_ONE_SIDE:]
        if guess > first or max(latest) <= missed or min(latest) >= first:
            return [between[len(between) // 2]]
        return [between[min(bisect_left(between, guess), len(between) - 1)]]

    def _look_back(self, size: int) -> int:
        """Return how many of the sizes just below a crossing must miss the target, for it to count as the first."""
        if self.is_falling or self._is_costly:
            return 0
        if self.study.shares_a_factor:
            return _SIZES_IN_A_BATCH
        ascending = [self.errors[tried] for tried in sorted(self.errors)]
        has_risen = any(later > earlier for earlier, later in pairwise(ascending))
        return _MISSES_IN_A_ROW if has_risen or size <= _LARGEST_QUICK_SIZE else 0

    def _crossing(self, smaller: int, larger: int, reading: Reading) -> float:
        """Return the n at which a power law through two sizes meets the target, or infinity if there is none."""
        higher = reading(self.errors[smaller])
        lower = reading(self.errors[larger])
        if not higher > lower > 0:
            return math.inf
        steps = math.log(higher / self.target) / math.log(higher / lower)
        return smaller * math.exp(min(steps * math.log(larger / smaller), math.log(self.sizes[-1])))

    def why_not_reached(self, target_text: str) -> str:
        """Say what the largest design reaches, and a smaller one if that does better."""
        largest = self.sizes[-1]
        stated = self.study.stated
        if stated.points is not None and largest == len(stated.points):
            which = f"With all its {largest} points" if largest > 1 else "With its one point"
        else:
            which = f"With {largest} points, which is the largest size that can be computed,"
        message = (
            f"The design does not bring the mean squared error down to {target_text}. {which} the error is "
            f"{short_text(self.errors[largest])}."
        )
        best = min(self.errors, key=lambda size: self.errors[size].value)
        if self.errors[best] < self.errors[largest]:
            message += f" The least error that was found is {short_text(self.errors[best])}, at n = {best}."
        if self._obstacle:
            message += f" The error of a larger design has no value. {self._obstacle}"
        return message


def _spread(sizes: Sequence[int], most: int) -> list[int]:
    """Return at most so many of the sizes, evenly chosen, with the last among them."""
    stride = math.ceil(len(sizes) / most)
    return sorted(sizes[::-stride])

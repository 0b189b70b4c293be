"""How many test inputs the error of a design may be evaluated at, and the result of doing so.

Costs come from formulas and never from a clock, so the same question always gets the same answer.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from theorywb.base.estimate import ErrorKind
from theorywb.model.kernels.kernel import Kernel
from theorywb.simulation.adaptive.costs import seconds_per_value

# A task's limit on time holds for designs up to this size, and grows beyond it as this power of the size. The cost of
# a test input grows as the square, so a larger design gets somewhat fewer of them. Both are choices.
_USUAL_SIZE = 2000
_GROWTH = 1.5

# Sizes that share no factorisation have their whole allowances if together they cost at most so many designs of the
# usual size, where a small one counts as the second number. Otherwise all get less, down to the third. All are tuned.
_USUAL_DESIGNS = 2.5
_COST_OF_A_SMALL_DESIGN = 0.15
_LEAST_SHARE = 0.25

NUMBERS_AT_A_TIME = 2**20  # values of the errors that are held at once

_FOR_A_TOLERANCE = 16  # a choice: the factor by which the work may grow while the user's tolerance is not met

# The simulation's formula for the cost of a kernel value overstates it by about this factor, and leaves out this much
# for each coordinate. Both are tuned.
_OVERSTATEMENT = 1.5
_SECONDS_PER_COORDINATE = 8e-10


def seconds_per_kernel_value(kernel: Kernel) -> float:
    """Return roughly what one value of a kernel costs in doubles."""
    return seconds_per_value(kernel) / _OVERSTATEMENT + _SECONDS_PER_COORDINATE * kernel.space.dim


def blocks_of(count: int, length: int) -> list[slice]:
    """Divide so many items into consecutive blocks of a `length`, which is taken to be at least 1."""
    length = max(1, length)
    return [slice(start, start + length) for start in range(0, count, length)]


class Allowance(NamedTuple):
    """An Allowance gives a task so many test `inputs`, or more if that takes under `least_seconds`.

    It gives fewer if they would take over `most_seconds`.
    """

    inputs: int
    least_seconds: float
    most_seconds: float


@dataclass(frozen=True)
class DesignEffort:
    """A DesignEffort has the cost of one test input for a design of some `size`, and a relative `tolerance`.

    A task gets the `share` of its allowance, unless the tolerance needs more.
    """

    seconds_per_input: float
    size: int
    tolerance: float | None
    share: float = 1.0

    def usual_inputs(self, allowance: Allowance) -> int:
        """Return the number of test inputs that a task may use to reach its own aim."""
        most_seconds = allowance.most_seconds * max(1, self.size / _USUAL_SIZE) ** _GROWTH
        seconds = np.clip(allowance.inputs * self.seconds_per_input, allowance.least_seconds, most_seconds)
        return round(self.share * seconds / self.seconds_per_input)

    def most_inputs(self, allowance: Allowance) -> int:
        """Return the number that it may use to reach the tolerance."""
        return self.usual_inputs(allowance) * (1 if self.tolerance is None else round(_FOR_A_TOLERANCE / self.share))

    def misses_tolerance(self, measured: MeasuredErrors) -> bool:
        """Say whether the user has asked for a smaller error than this, and more test inputs could give it."""
        return bool(self.are_beyond_tolerance(measured).any())

    def are_beyond_tolerance(self, measured: MeasuredErrors) -> np.ndarray:
        """Say for each value whether its error exceeds both the user's tolerance and its own rounding."""
        if self.tolerance is None:
            return np.zeros(measured.errors.shape, dtype=bool)
        return measured.errors > np.maximum(self.tolerance * measured.values, measured.roundings)


def share_of_each(sizes: Sequence[int]) -> float:
    """Return the share of its allowances that each of some designs gets, if one curve needs them all."""
    costs = np.maximum(np.square(sizes) / max([_USUAL_SIZE, *sizes]) ** 2, _COST_OF_A_SMALL_DESIGN)
    return max(_USUAL_DESIGNS / max(float(costs.sum()), _USUAL_DESIGNS), _LEAST_SHARE)


class MeasuredErrors(NamedTuple):
    """MeasuredErrors are `values`, with their `errors` from a quadrature or a search, and their `roundings`."""

    values: np.ndarray
    errors: np.ndarray
    roundings: np.ndarray
    kind: ErrorKind = "estimate"

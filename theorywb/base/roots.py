"""The two searches along a line: for the root of an increasing function, and for where a condition stops holding."""

from collections.abc import Callable
from typing import Any

import mpmath as mp

from theorywb.base.errors import NoAnswerError
from theorywb.base.estimate import Estimate

_MOST_STEPS = 400


def increasing_root(
    equation: Callable[[mp.mpf], tuple[Estimate, mp.mpf | None]], target: mp.mpf, low: mp.mpf, high: mp.mpf, digits: int
) -> Estimate:
    """The x in [low, high] at which a positive increasing function equals the target, starting from `high`.

    `equation(x)` gives the function and its derivative, or None to use a secant. Newton's method is applied to the
    logarithms of both, in which a power law is a straight line; a step that leaves the bracket is replaced by halving
    it. The root's error follows from the function's, and is an estimate at best.
    """
    x, close, before = high, 0, None
    for _ in range(_MOST_STEPS):
        found, slope = equation(x)
        if slope is None:
            power = mp.log(found.value / before[1]) / mp.log(x / before[0]) if before and x != before[0] else 1
            slope, before = power * found.value / x, (x, found.value)
        miss = found.value - target
        close += abs(miss) <= found.error  # two more steps centre the root within a wide error
        if close > 2 or abs(miss) <= abs(slope) * x * mp.mpf(10) ** -(digits + 1) or high - low < 4 * mp.eps * x:
            error = min(1.1 * (abs(miss) + found.error) / abs(slope), high) if slope else high
            return Estimate(x, 4 * mp.eps * x) + Estimate(0, error, found.error_kind)
        low, high = (low, x) if miss > 0 else (x, high)
        x *= (target / found.value) ** (found.value / (x * slope)) if slope > 0 and found.value > 0 else 0
        if not low < x < high:
            x = mp.sqrt(low * high)
    raise NoAnswerError("An implicit equation of the theory did not converge.")


def last_true(holds: Callable[[Any], bool], low: int, high: int) -> int:
    """By bisection, the last whole number at which a condition holds, given that it does at `low` and not at `high`."""
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low

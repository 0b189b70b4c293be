"""Solving the implicit equations of the theory, with the errors of their terms carried into the root."""

from collections.abc import Callable

import mpmath as mp

from theorywb.errors import NoAnswerError
from theorywb.estimate import Estimate

_MOST_STEPS = 200


def increasing_root(
    equation: Callable[[mp.mpf], tuple[Estimate, mp.mpf]], target: mp.mpf, low: mp.mpf, high: mp.mpf, digits: int
) -> Estimate:
    """The x in [low, high] at which a positive increasing function equals the target, starting from `high`.

    `equation(x)` gives the function and its derivative. Newton's method is applied to the logarithms of both, in which
    a power law is a straight line; a step that leaves the bracket is replaced by halving it.
    """
    x, close = high, 0
    for _ in range(_MOST_STEPS):
        found, slope = equation(x)
        miss = found.value - target
        close += abs(miss) <= found.error  # two more steps centre the root within a wide error
        if close > 2 or abs(miss) <= abs(slope) * x * mp.mpf(10) ** -(digits + 1) or high - low < 4 * mp.eps * x:
            return Estimate(x, min(1.1 * (abs(miss) + found.error) / abs(slope), high) + 4 * mp.eps * x)
        low, high = (low, x) if miss > 0 else (x, high)
        x *= (target / found.value) ** (found.value / (x * slope)) if slope > 0 and found.value > 0 else 0
        if not low <= x <= high:
            x = mp.sqrt(low * high)
    raise NoAnswerError("An implicit equation of the theory did not converge.")

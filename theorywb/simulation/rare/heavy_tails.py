"""What an average misses if its largest terms follow a power law, whatever makes them large.

With about as many inputs as a linear model has weights, and little noise, the error comes from designs that are nearly
singular. No group of cells describes those, but the data sets that were drawn show the law of their errors.
"""

import numpy as np

KEPT = 21  # the largest values of a quantity
_FEWEST = 6  # from which a tail is estimated
_HEAVY = 1.25  # the index below which the standard error understates what is missed


def largest(values: np.ndarray) -> np.ndarray:
    """Along the last axis, in ascending order."""
    return np.sort(values, axis=-1)[..., -KEPT:]


def beyond_largest(top: np.ndarray, count: int, ceilings: np.ndarray) -> np.ndarray:
    """The part of a mean that lies between the `largest` of `count` values and the ceiling that none can pass.

    With P(value > t) = (t/M)^−a/count above the largest value M, it is the integral of that up to the ceiling. The
    index a is Hill's estimate less its standard error. For a tail that is not heavy the result is 0.
    """
    top = top[..., -min(KEPT, count // 3 + 1) :]
    if (used := top.shape[-1] - 1) < _FEWEST:
        return np.zeros(top.shape[:-1])
    with np.errstate(all="ignore"):
        index = 1 / np.log(top[..., 1:] / top[..., :1]).mean(axis=-1)
        power, reach = 1 - index * (1 - used**-0.5), np.log(np.maximum(ceilings / top[..., -1], 1))
        missed = top[..., -1] / count * np.expm1(power * reach) / power
    return np.where((top[..., 0] > 0) & (index < _HEAVY) & np.isfinite(missed), missed, 0)

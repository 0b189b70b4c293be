"""What an average misses if its largest terms follow a power law, whatever makes them large.

With about as many inputs as a linear model has weights, and little noise, the error comes from designs that are nearly
singular. No group of cells describes those, but the data sets that were drawn show the law of their errors.

Suppose that P(value > t) falls as t^−a. Hill's estimate of the *tail index* a, from the k + 1 largest values
t_0 ≤ … ≤ t_k, is 1/mean(log(t_i/t_0)) over i ≥ 1. Its relative standard error is 1/√k.
"""

import numpy as np

# These are tuned. The estimate uses at most 20 values above its threshold, and at most a third of all the values, since
# smaller ones are not in the tail. From fewer than 6 it would be too uncertain to act on.
_KEPT = 21
_FEWEST_ABOVE_THRESHOLD = 6

# Tuned: below this index the standard error understates what is missed. With a higher limit, light tails would more
# often be taken for heavy ones by chance.
_HEAVY_INDEX = 1.25


def largest_values(values: np.ndarray) -> np.ndarray:
    """Return the few largest values along the last axis, in ascending order. They are all that the estimate needs."""
    return np.sort(values, axis=-1)[..., -_KEPT:]


def mean_beyond_largest(largest: np.ndarray, count: int, ceilings: np.ndarray) -> np.ndarray:
    """Return the part of each mean that lies between the `largest` of `count` values and a ceiling that none can pass.

    Above the largest value M, take P(value > t) = (t/M)^−a/count. Its integral up to the ceiling C is

        (M/count)·((C/M)^(1 − a) − 1)/(1 − a).

    The ceiling keeps that finite for a ≤ 1, and is the quantity's value before any input is seen. For caution, a is
    Hill's estimate less its standard error. The result is a floor under the mean's error, and is never added to the
    mean. It is 0 for a tail that is not heavy.
    """
    tail = largest[..., -min(_KEPT, count // 3 + 1) :]
    k = tail.shape[-1] - 1
    if k < _FEWEST_ABOVE_THRESHOLD:
        return np.zeros(tail.shape[:-1])

    maximum = tail[..., -1]
    with np.errstate(all="ignore"):
        index = 1 / np.log(tail[..., 1:] / tail[..., :1]).mean(axis=-1)
        power = 1 - index * (1 - k**-0.5)
        log_range = np.log(np.maximum(ceilings / maximum, 1))
        missed = maximum / count * np.expm1(power * log_range) / power
    is_heavy = (tail[..., 0] > 0) & (index < _HEAVY_INDEX)
    return np.where(is_heavy & np.isfinite(missed), missed, 0)

"""The variance T(z) of the smooth data set, as an ingredient of an upper bound.

T falls with z, so its value at any smaller z may take its place in an upper bound. That helps at a very large z, where
T is extrapolated with a wide error, or cannot be had at all. Without it, a bound could get worse as n grows.
"""

from __future__ import annotations

import mpmath as mp

from theorywb.base.errors import MissingError
from theorywb.base.estimate import Estimate
from theorywb.theory.curves.curve import Curve
from theorywb.theory.curves.local import edges_of_phases

_ACCURATE = 0.01  # a value with a smaller relative error than this is used as it is. It is tuned for time.


def smooth_variance(curve: Curve, z: mp.mpf) -> Estimate:
    """Return T(z), the mean posterior variance under the test inputs if the precision of the data is z·f."""
    assert curve.test_errors is not None
    return curve.test_errors.variance(z)


def smooth_variance_or_more(curve: Curve, z: mp.mpf) -> Estimate:
    """Return T(z), or T at a smaller z from a fixed list if that has a lower upper end. Raises MissingError if none."""
    assert curve.test is not None
    unit = 1 / mp.mpf(curve.test.training.at_sample_values.trace.value)
    smaller = [unit * multiple for multiple in edges_of_phases(z / unit)[1:-1]]

    values = []
    failures = []
    for candidate in [z, *reversed(smaller)]:
        try:
            value = smooth_variance(curve, candidate)
        except MissingError as failure:
            failures.append(failure)
            continue
        values.append(value)
        is_too_high = value.value - value.error >= least(values).value + least(values).error
        if is_too_high or value.error <= _ACCURATE * value.value:
            break  # T is still higher at every smaller z
    if not values:
        raise failures[0]
    return least(values)


def least(bounds: list[Estimate]) -> Estimate:
    """Return the upper bound that is lowest when its error is added."""
    return min(bounds, key=lambda bound: bound.value + bound.error)

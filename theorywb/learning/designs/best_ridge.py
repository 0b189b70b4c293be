"""The ridge with which one design has the least error on a true function.

The best ridge for random inputs comes from the spectrum, and need not suit a design. So the design's own error is
minimised: on a ladder of ridges that spans the eigenvalues of its kernel matrix, and then between the neighbours of the
best rung. The error may have several local minima, which is why the whole ladder is tried.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np
import scipy  # it loads scipy.optimize on first use

from theorywb.base.estimate import Estimate

# The ends of the ladder, as powers of 10 times the trace of the kernel matrix. A smaller ridge is lost in the rounding
# of that matrix, and a larger one changes no prediction by more than a ten-thousandth of its size without a ridge.
_LOWEST_POWER = -14
_HIGHEST_POWER = 4

# The decades between rungs, and the accuracy of the best ridge in decades. A ridge damps each eigenvalue over about two
# decades, so the error cannot change faster than that. Both are choices.
_DECADES_BETWEEN_RUNGS = 1.5
_ACCURACY_IN_DECADES = 0.01


def least_error_ridge(error_with: Callable[[float], Estimate], noise: float, trace: float) -> float:
    """Return the ridge at which `error_with` is least, for a kernel matrix with this trace.

    Each error counts with its own uncertainty added, so that no ridge wins by its rounding errors. Without noise, the
    ridge 0 is tried too.
    """
    if not trace:  # the learner predicts 0 with any ridge
        return noise

    @cache
    def error_at_power(power: float) -> float:
        error = error_with(trace * 10.0**power)
        return float(error.value + error.error)

    ladder = np.arange(_LOWEST_POWER, _HIGHEST_POWER + _DECADES_BETWEEN_RUNGS / 2, _DECADES_BETWEEN_RUNGS)
    rung = int(np.argmin([error_at_power(power) for power in ladder]))
    neighbours = (ladder[max(rung - 1, 0)], ladder[min(rung + 1, len(ladder) - 1)])
    refined = scipy.optimize.minimize_scalar(
        error_at_power, bounds=neighbours, method="bounded", options={"xatol": _ACCURACY_IN_DECADES}
    )
    best_power = min(ladder[rung], refined.x, key=error_at_power)

    if not noise:
        interpolating = error_with(0.0)
        if interpolating.value + interpolating.error <= error_at_power(best_power):
            return 0.0
    return float(trace * 10.0**best_power)

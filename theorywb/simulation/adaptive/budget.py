"""Sharing a budget of work among measurements, so that the sum of their squared errors is least.

After R data sets that cost c each, let a measurement have an error of e times its tolerance. It will have e√(R/R′)
after R′. By Lagrange's condition the best R′ is in proportion to e√(R/c), which is Neyman's allocation. No measurement
gets more than it needs to reach the tolerance, so an easy problem leaves most of the budget unspent.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.optimize import brentq

from theorywb.simulation.adaptive.measurement import Measurement

_AIM = 0.8  # of the tolerance; tuned, since an error is itself uncertain, and aiming at the tolerance would often miss
_HOPELESS = 0.2  # tuned: a larger relative error earns no larger share, since more work would hardly mend it
_MOST_REPLICATES = 4_000_000  # the values of sorted data sets are all kept, and so many take about 0.3 GB


def allocate(measurements: Sequence[Measurement], tolerances: Sequence[float], seconds: float) -> list[int]:
    """Return how many data sets each measurement should have in all, if so many more `seconds` may be spent."""
    done = np.array([measurement.replicates for measurement in measurements])
    costs = np.array([measurement.seconds_each for measurement in measurements])
    errors = np.array([min(measurement.relative_error, _HOPELESS) for measurement in measurements]) / tolerances
    needed = np.where(errors > 1, np.minimum(done * (errors / _AIM) ** 2, _MOST_REPLICATES), 0)
    needed = np.maximum(needed, done)
    merits = errors * np.sqrt(done / costs)

    def replicates_at(scale: float) -> np.ndarray:
        return np.clip(scale * merits, done, needed)

    def overspending(scale: float) -> float:
        return float((replicates_at(scale) - done) @ costs - seconds)

    if seconds <= 0:
        return done.tolist()
    if (needed - done) @ costs <= seconds:
        return needed.astype(int).tolist()
    scale_for_all = 2 * np.max(needed[merits > 0] / merits[merits > 0])
    return replicates_at(brentq(overspending, 0, scale_for_all)).astype(int).tolist()

"""The eigenvalues of the discretisation at one effort, with their errors and their checks against tr K and tr K²."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import maximum_filter1d

from theorywb.base.estimate import Estimate
from theorywb.spectra.core.safety import SAFETY

ROUNDING = 4e-15  # of an eigenvalue, as a share of the trace: a tuned allowance of about 20 eps
_MOST_PASSED_ON = 100  # an eigenvalue takes on at most this many times a neighbour's change; it is tuned


@dataclass(frozen=True)
class BoxModes:
    """BoxModes are descending eigenvalues, as `values`, with their absolute `errors`. No error is below `noise`.

    `trace` is the sum of all the operator's eigenvalues, the unresolved too. But it leaves out the first `apart`, which
    come from a trend and are so large that the others would be lost in a sum with them.
    """

    values: np.ndarray
    errors: np.ndarray
    trace: Estimate
    apart: int = 0

    @staticmethod
    def from_changes(values: np.ndarray, change: np.ndarray, trace: Estimate) -> BoxModes:
        """Return modes whose errors come from how much each eigenvalue still changes between orders.

        Neighbours may swap places between orders, so each takes the largest relative change among them. One that is
        far smaller cannot swap, so it passes on no more than a multiple of its own change.
        """
        noise = ROUNDING * trace.value
        sizes = np.maximum(abs(values), noise)
        change = np.where(change > noise, change, 0)
        by_relative_change = sizes * maximum_filter1d(change / sizes, 3)
        shared_change = np.minimum(by_relative_change, _MOST_PASSED_ON * maximum_filter1d(change, 3))
        order = np.argsort(-values, kind="stable")
        return BoxModes(np.maximum(values[order], 0), SAFETY * shared_change[order] + 2 * noise, trace)

    @property
    def noise(self) -> float:
        return ROUNDING * self.trace.value

    def resolved(self, tolerance: float) -> int:
        """Return how many eigenvalues come before the first whose relative error is above the tolerance."""
        return int(np.append(self.errors > tolerance * self.values, True).argmax())

    def left_by(self, count: int) -> Estimate:
        """Return the sum of the eigenvalues after the first `count`. Any of those that `trace` leaves out are added."""
        start, stop = sorted((self.apart, count))
        between = Estimate(self.values[start:stop].sum(), self.errors[start:stop].sum())
        return self.trace - between if count >= self.apart else self.trace + between

    def widened(self, norm: float) -> BoxModes:
        """Return the modes with errors that allow for a missed part of the operator, which has at most this norm."""
        return replace(self, errors=self.errors + norm) if norm > 0 else self

    def missed_square(self, squares: Estimate) -> float:
        """Return how much of tr K², given as `squares`, may belong to large eigenvalues that were missed.

        That is 0 if the resolved eigenvalues, with small ones that make up the trace, can account for tr K².
        Otherwise it is all that the resolved ones leave.
        """
        count = self.resolved(0.5)  # the later ones lie below a ceiling, so Σλ² ≤ ceiling · Σλ for them
        values = self.values[:count]
        left = self.left_by(count)
        ceiling = (self.values + self.errors)[max(count - 1, 0)]
        most_explained = ((values + self.errors[:count]) ** 2).sum() + ceiling * (left.value + left.error)
        if squares.value - squares.error > most_explained:
            return squares.value + squares.error - values @ values
        return 0.0

"""The eigenvalues of one level of discretisation, with their errors and their checks against tr K and tr K²."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import maximum_filter1d

from theorywb.base.estimate import Estimate
from theorywb.spectra.core.safety import SAFETY

ROUNDING = 4e-15  # of an eigenvalue, as a share of the trace


@dataclass(frozen=True)
class Modes:
    """Descending eigenvalues with their absolute errors, none of which is below `noise`.

    The first `apart` are so large that the `trace` is given without them.
    """

    values: np.ndarray
    errors: np.ndarray
    trace: Estimate
    apart: int = 0

    @staticmethod
    def of(values: np.ndarray, change: np.ndarray, trace: Estimate) -> Modes:
        """From how much each still changes between orders."""
        noise = ROUNDING * trace.value
        sizes = np.maximum(abs(values), noise)
        # Neighbours may swap places between orders, so each takes the largest relative change among them.
        # One that is far smaller cannot swap, so it passes on no more than a multiple of its own change.
        change = np.where(change > noise, change, 0)
        shared = np.minimum(sizes * maximum_filter1d(change / sizes, 3), 100 * maximum_filter1d(change, 3))
        order = np.argsort(-values, kind="stable")
        return Modes(np.maximum(values[order], 0), SAFETY * shared[order] + 2 * noise, trace)

    @property
    def noise(self) -> float:
        return ROUNDING * self.trace.value

    def resolved(self, tolerance: float) -> int:
        """How many of the first have at most that relative error."""
        return int(np.append(self.errors > tolerance * self.values, True).argmax())

    def left_by(self, count: int) -> Estimate:
        """The sum of the eigenvalues after the first `count`."""
        start, stop = sorted((self.apart, count))
        between = Estimate(self.values[start:stop].sum(), self.errors[start:stop].sum())
        return self.trace - between if count >= self.apart else self.trace + between

    def widened(self, amount: float) -> Modes:
        """For a part of the operator with up to that norm, which the discretisation may have missed."""
        return replace(self, errors=self.errors + amount) if amount > 0 else self

    def missed_square(self, squares: Estimate) -> float:
        """tr K² less the resolved squares, if eigenvalues below the resolved ones cannot make that up; otherwise 0."""
        count = self.resolved(0.5)
        values, errors, left = self.values[:count], self.errors[:count], self.left_by(count)
        ceiling = (self.values + self.errors)[max(count - 1, 0)]
        most = ((values + errors) ** 2).sum() + ceiling * (left.value + left.error)
        return squares.value + squares.error - values @ values if squares.value - squares.error > most else 0.0

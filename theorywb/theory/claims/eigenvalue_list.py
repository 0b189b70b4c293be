"""The eigenvalues of a spectrum without a formula, listed in ever longer blocks as a search asks for them."""

from __future__ import annotations

from dataclasses import dataclass, field

import mpmath as mp
import numpy as np

from theorywb.base.errors import NoAnswerError
from theorywb.base.estimate import Estimate, in_mpmath
from theorywb.spectra.core import refiner
from theorywb.spectra.core.source import Source

FIRST_BLOCK = 50  # each further block doubles the list
# The longest lists. The solver stops at 800, and a closed form takes a few seconds for 6,400 roots.
_MOST_NUMERIC = 800
_MOST_EXACT = 6400
# Relative to the largest eigenvalue. Below the first, one more block can take ten seconds or more, and below the
# second it takes the solver minutes.
_COSTLY_BELOW = 1e-8
_SMALLEST = 1e-45


@dataclass
class EigenvalueList:
    """Its methods run inside `working_precision`, and its indices count from 0."""

    source: Source
    digits: int
    _values: Estimate = field(default_factory=lambda: Estimate(np.empty(0), np.empty(0)))
    _asked: int = 0

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, index: int) -> Estimate:
        if self.source.rank and index >= self.source.rank:
            return Estimate(mp.mpf(0), mp.mpf(0), "bound")
        while index >= len(self):
            if index >= self._most or not self.extend():
                raise NoAnswerError(f"only the first {len(self) or self._most} eigenvalues are resolved")
        return in_mpmath(self._values[index])

    @property
    def _most(self) -> int:
        if not self.source.is_exact:
            return _MOST_NUMERIC
        return max(_MOST_EXACT, min(self.source.rank or 0, refiner.MAX_EIGENVALUES))

    def _has_fallen_below(self, ratio: float) -> bool:
        return bool(len(self) and self._values.value[-1] < ratio * self._values.value[0])

    @property
    def is_cheap_to_extend(self) -> bool:
        """Given eigenvalues, and exact ones of several inputs, come from formulas and need no roots or meshes."""
        problem = self.source.problem
        is_from_formula = self.source.is_exact and (problem is None or problem.inputs.dim > 1)
        return is_from_formula or not self._has_fallen_below(_COSTLY_BELOW)

    def extend(self) -> bool:
        """Add the next block, and say whether that made the list longer."""
        is_beyond_solver = not self.source.is_exact and self._has_fallen_below(_SMALLEST)
        if len(self) < self._asked or self._asked >= self._most or is_beyond_solver:
            return False
        self._asked = min(max(FIRST_BLOCK, 2 * self._asked), self._most)
        longer = refiner.eigenvalues(self.source, self._asked, self.digits, or_fewer=True)
        if len(longer) <= len(self):
            return False
        self._values = longer
        return True

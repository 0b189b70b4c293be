"""The eigenvalues of a spectrum that has no formula for them, computed in ever longer blocks as a search needs them.

A claim about lambda_k is tested one k at a time, but a solver finds the first m eigenvalues together. Most false claims
fail at a small k. So the list starts short and doubles, and the long and costly lists are made only when needed.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import mpmath as mp
import numpy as np

from theorywb.base.errors import NoAnswerError, NoProofError
from theorywb.base.estimate import Estimate, in_mpmath
from theorywb.spectra.core import refiner
from theorywb.spectra.core.source import Source

FIRST_BLOCK = 50  # the length of the first list, which is tuned to be cheap for every solver

# The longest lists. The numerical solver stops at 800, and a closed form takes a few seconds for 6,400 roots.
_MOST_NUMERIC = 800
_MOST_EXACT = 6400

# Sizes of the last eigenvalue, relative to the largest. Below the first, one more block can take ten seconds or more,
# and below the second it takes the numerical solver minutes.
_COSTLY_BELOW = 1e-8
_SMALLEST = 1e-45


@dataclass
class EigenvalueList:
    """An EigenvalueList holds the largest eigenvalues of a `source` to so many `digits`, and grows on demand.

    Its indices count from 0, whatever the user's first index is. Its methods must run inside `working_precision`.
    If it `needs_proof`, the errors are proved. A proof knows how far it has to go, so it gets just that many.
    """

    source: Source
    digits: int
    needs_proof: bool = False
    _values: Estimate = field(default_factory=lambda: Estimate(np.empty(0), np.empty(0)))
    _requested: int = 0  # the length that was last asked of the solver, which may have resolved fewer

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, index: int) -> Estimate:
        """Return an eigenvalue, which is exactly 0 beyond a finite rank. Raises NoAnswerError if it is out of reach."""
        if self.source.rank and index >= self.source.rank:
            return Estimate(mp.mpf(0), mp.mpf(0), "bound")
        if self.needs_proof:
            return self._proved(index)
        while index >= len(self):
            if index >= self._greatest_length or not self.extend():
                raise NoAnswerError(
                    f"Only the first {len(self) or self._greatest_length} eigenvalues can be computed accurately."
                )
        return in_mpmath(self._values[index])

    def _proved(self, index: int) -> Estimate:
        """Return an eigenvalue with a proved error. One that is out of reach lies between 0 and the last listed."""
        wanted = min(index + 1, self._greatest_length)
        if wanted > self._requested and len(self) == self._requested:
            self._requested = wanted
            longer = refiner.eigenvalues(self.source, wanted, self.digits, or_fewer=True, needs_proof=True)
            self._values = max(self._values, longer, key=len)
        if index < len(self):
            return in_mpmath(self._values[index])
        if not len(self):
            raise NoProofError("No eigenvalue has a proved error.")
        last = in_mpmath(self._values[len(self) - 1])
        half = mp.ldexp(mp.fadd(last.value, last.error, rounding="c"), -1)
        return Estimate(half, half, last.error_kind)

    @property
    def _greatest_length(self) -> int:
        """The most eigenvalues that may be asked for. An exact spectrum of finite rank may be listed to its end."""
        if not self.source.is_exact:
            return _MOST_NUMERIC
        whole_spectrum = min(self.source.rank or 0, refiner.MAX_EIGENVALUES)
        return max(_MOST_EXACT, whole_spectrum)

    def _has_fallen_below(self, ratio: float) -> bool:
        """Say whether the last eigenvalue in the list is less than this ratio times the first."""
        return bool(len(self) and self._values.value[-1] < ratio * self._values.value[0])

    @property
    def is_cheap_to_extend(self) -> bool:
        """Whether the next block is cheap enough to compute without a particular reason to suspect a failure in it."""
        # Given eigenvalues, and exact ones of several inputs, come from formulas and need no roots or meshes.
        problem = self.source.problem
        is_from_formula = self.source.is_exact and (problem is None or problem.inputs.dim > 1)
        return is_from_formula or not self._has_fallen_below(_COSTLY_BELOW)

    def extend(self) -> bool:
        """Try to double the list, and say whether it has become longer."""
        last_block_fell_short = len(self) < self._requested
        is_beyond_solver = not self.source.is_exact and self._has_fallen_below(_SMALLEST)
        if last_block_fell_short or self._requested >= self._greatest_length or is_beyond_solver:
            return False

        self._requested = min(max(FIRST_BLOCK, 2 * self._requested), self._greatest_length)
        longer = refiner.eigenvalues(self.source, self._requested, self.digits, or_fewer=True)
        if len(longer) <= len(self):
            return False
        self._values = longer
        return True

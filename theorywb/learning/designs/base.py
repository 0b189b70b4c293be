"""What every design supplies: its points for each number n of observations, and the n that it can have."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from theorywb.base.errors import InputError, LimitError
from theorywb.simulation.engines.dense import LARGEST_DENSE_N

# The errors of a design need the Cholesky factor of its kernel matrix, which comes from the dense engine.
MOST_DESIGN_POINTS = LARGEST_DENSE_N


class Design(ABC):
    """A Design is a rule that gives n training inputs, for each n that it can have.

    If it `is_nested`, the points for a smaller n are the first of those for a larger one, so that one Cholesky factor
    serves a whole curve. `notes` are sentences for the user, which say where the design departs from its plain rule.
    """

    is_nested: bool = False
    largest_n: int = MOST_DESIGN_POINTS
    notes: tuple[str, ...] = ()

    _name = "A design"  # as the subject of a message
    _advice_beyond_limit = ""

    def __init__(self) -> None:
        self._points_by_size: dict[int, np.ndarray] = {}

    def points(self, n: int) -> np.ndarray:
        """Return the n points: a flat array in one dimension, and otherwise a row for each. They are read-only.

        They depend on n, the seed and the problem alone, and not on which other sizes were asked for.
        """
        if n not in self._points_by_size:
            self.check_size(n)
            points = self._make_points(int(n)).copy()
            points.flags.writeable = False
            self._points_by_size[n] = points
        return self._points_by_size[n]

    @abstractmethod
    def _make_points(self, n: int) -> np.ndarray:
        """Return the points for a size that has been checked."""

    def check_size(self, n: int) -> None:
        """Raise InputError unless the design can have n points. It is a LimitError if n is only too costly."""
        if n < 1 or n != int(n):
            raise InputError(f"A design needs a whole number of points, and at least one, but n is {n}.")
        if n > self.largest_n:
            limit = f"{self._name} is limited to {self.largest_n:,} points, but n is {int(n):,}."
            raise LimitError(f"{limit} {self._advice_beyond_limit}".strip())

    def sizes_up_to(self, most: int) -> Sequence[int]:
        """Return every n that the design can have, up to `most`, in ascending order."""
        return range(1, min(most, self.largest_n) + 1)

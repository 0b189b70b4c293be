"""The true function of a design when it is known only as the labels of some rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

NO_ROW = -1  # stands for the row number of a point that is not a row of the data


def row_numbers(rows: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the number of the row that each point is, or NO_ROW.

    Equal rows may have different labels. So a repeated point takes them in turn, and starts again when none is left.
    """
    numbers_by_place = defaultdict(list)
    for number, place in enumerate(_places(rows)):
        numbers_by_place[place].append(number)

    visits: dict[tuple[float, ...], int] = defaultdict(int)
    numbers = []
    for place in _places(points):
        equal_rows = numbers_by_place.get(place, [NO_ROW])
        numbers.append(equal_rows[visits[place] % len(equal_rows)])
        visits[place] += 1
    return np.array(numbers, dtype=int)


def sizes_from_which_used(numbers: np.ndarray, row_count: int) -> np.ndarray:
    """Return the least size of the design that holds each row, given the rows of its points. It is ∞ if none does."""
    sizes = np.full(row_count, np.inf)
    is_row = numbers != NO_ROW
    np.minimum.at(sizes, numbers[is_row], np.flatnonzero(is_row) + 1)
    return sizes


def _places(points: np.ndarray) -> Iterator[tuple[float, ...]]:
    return map(tuple, np.column_stack([points]).tolist())

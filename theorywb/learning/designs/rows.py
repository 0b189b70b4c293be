"""Evenly spread choices among rows of data, which stand in for a grid and for Sobol points.

Both sort the rows along one column, cut them into groups of equal weight, and treat each group in the same way with
another column. With one column, both give plain quantiles of the rows.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

# Halving the groups this many times separates the points of the largest design.
_HALVINGS = 14


def rows_at_quantiles(rows: np.ndarray, weights: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Return a map from [0, 1] onto the rows, which gives each its weight, and takes an interval to neighbouring rows.

    The rows are put in the order of a k-d tree: each group is halved along the column in which it is widest.
    """
    table = rows.reshape(len(rows), -1)
    shares = weights / weights.sum()
    order = np.arange(len(rows))
    for halvings in range(_HALVINGS if table.shape[1] > 1 else 1):
        middles = shares[order].cumsum() - shares[order] / 2
        _, starts, groups = np.unique(np.floor(middles * 2**halvings), return_index=True, return_inverse=True)
        in_order = table[order]
        widths = np.maximum.reduceat(in_order, starts) - np.minimum.reduceat(in_order, starts)
        along_widest = table[order, widths.argmax(axis=1)[groups]]
        order = order[np.lexsort((along_widest, groups))]
    boundaries = shares[order].cumsum()[:-1]
    return lambda places: rows[order[boundaries.searchsorted(places[:, 0], side="right")]]


def grid_of_rows(rows: np.ndarray, weights: np.ndarray, side: int) -> np.ndarray:
    """Return side^d rows, by cutting the rows into `side` groups along each of their d columns in turn.

    From each of the last groups it takes the row that is nearest to the group's medians. A row that straddles a cut is
    shared between the groups, so no group is empty, however few the rows are.
    """
    table = rows.reshape(len(rows), -1)
    groups = [(np.arange(len(rows)), weights / weights.sum())]
    for column in table.T:
        groups = [part for members, shares in groups for part in _equal_parts(column, members, shares, side)]

    spreads = table.std(axis=0)
    units = np.where(spreads > 0, spreads, 1)
    chosen = []
    for members, shares in groups:
        medians = np.quantile(table[members], 0.5, axis=0, weights=shares, method="inverted_cdf")
        distances = np.linalg.norm((table[members] - medians) / units, axis=1)
        chosen.append(members[distances.argmin()])
    return rows[chosen]


def _equal_parts(
    column: np.ndarray, members: np.ndarray, shares: np.ndarray, count: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Cut a group into parts of equal weight along a column. A part is its rows' indices, and their shares."""
    order = np.argsort(column[members], kind="stable")
    edges = np.concatenate([[0], shares[order].cumsum()]) * count / shares.sum()  # part i runs from i to i + 1
    parts = []
    for part in range(count):
        first = edges.searchsorted(part, side="right") - 1
        stop = edges.searchsorted(part + 1)
        overlaps = np.diff(edges[first : stop + 1].clip(part, part + 1))
        parts.append((members[order[first:stop]], overlaps))
    return parts

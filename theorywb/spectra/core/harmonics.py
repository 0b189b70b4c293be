"""Spherical harmonics in any dimension, as products of Gegenbauer polynomials in one coordinate after another."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cache
from itertools import islice

import numpy as np


@cache
def multiplicity(degree: int, dim: int) -> int:
    """The number of independent spherical harmonics of a degree, on the unit sphere of R^dim."""
    return math.comb(degree + dim - 1, dim - 1) - (math.comb(degree + dim - 3, dim - 1) if degree > 1 else 0)


def harmonics(x: np.ndarray, degree: int, most: int) -> np.ndarray:
    """The first of one degree, a column each, in the directions of the rows of x. Their mean square is 1.

    >>> harmonics(np.array([[0.6, 0.8]]), 1, 5) ** 2 / 2
    array([[0.36, 0.64]])
    """
    lengths = np.linalg.norm(x, axis=1, keepdims=True)
    return np.column_stack([*islice(_solid(x / np.where(lengths > 0, lengths, 1), int(degree)), most)])


def _solid(x: np.ndarray, degree: int) -> Iterator[np.ndarray]:
    """As homogeneous polynomials: one of a degree m in the later coordinates, times one of the rest in the first."""
    pending = [(0, degree, np.ones(len(x)))]
    squares, dim = np.cumsum(x[:, ::-1] ** 2, axis=1)[:, ::-1], x.shape[1]
    while pending:
        axis, left, factor = pending.pop()
        if not left or axis == dim - 1:
            yield factor * x[:, axis] ** left
            continue
        for later in reversed(range(min(left, 1) + 1 if axis == dim - 2 else left + 1)):
            own = gegenbauer(x[:, axis], squares[:, axis], dim - axis, later, left - later + 1)[-1]
            pending.append((axis + 1, later, factor * own))


def gegenbauer(t: np.ndarray, squares: np.ndarray | float, dim: int, later: int, count: int) -> np.ndarray:
    """The homogeneous polynomials in a coordinate t and the squared length that make harmonics of those of a degree.

    On the sphere of R^dim they are orthonormal under the weight (1 − t²)^later.
    """
    order = later + dim / 2 - 1
    found, beside = np.zeros((count + 1, len(t))), 0.0
    found[0] = math.prod((dim + 2 * j) / (dim - 1 + 2 * j) for j in range(later)) ** 0.5
    for n in range(1, count):
        step = (0.5 / (1 + order) if n == 1 else n * (n + 2 * order - 1) / (4 * (n + order) * (n + order - 1))) ** 0.5
        found[n], beside = (t * found[n - 1] - beside * squares * found[n - 2]) / step, step
    return found[:count]

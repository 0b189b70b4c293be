"""Spherical harmonics in any dimension, which are the eigenfunctions of kernels that rotations leave unchanged.

A harmonic of the degree k is a homogeneous polynomial of that degree whose Laplacian vanishes. A basis is built one
coordinate at a time. Each harmonic in (x₁, …, x_d) is a harmonic of some degree m ≤ k in the later coordinates
(x₂, …, x_d), times a Gegenbauer polynomial of the degree k − m in x₁.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cache
from itertools import islice

import numpy as np


@cache
def multiplicity(degree: int, dim: int) -> int:
    """Return the number of independent spherical harmonics of a degree, on the unit sphere of R^dim.

    It is the number of homogeneous polynomials of that degree, less the number of those of two degrees lower.
    """
    polynomials = math.comb(degree + dim - 1, dim - 1)
    if degree < 2:
        return polynomials
    return polynomials - math.comb(degree + dim - 3, dim - 1)


def harmonics(x: np.ndarray, degree: int, most: int) -> np.ndarray:
    """Return up to `most` orthonormal harmonics of one degree, a column each, in the directions of the rows of x.

    Each has the mean square 1 on the sphere.

    >>> harmonics(np.array([[0.6, 0.8]]), 1, 5) ** 2 / 2
    array([[0.36, 0.64]])
    """
    lengths = np.linalg.norm(x, axis=1, keepdims=True)
    directions = x / np.where(lengths > 0, lengths, 1)
    return np.column_stack([*islice(_solid_harmonics(directions, int(degree)), most)])


def _solid_harmonics(x: np.ndarray, degree: int) -> Iterator[np.ndarray]:
    """Yield the harmonics of a degree one by one, as homogeneous polynomials evaluated at the rows of x.

    The search is depth first. It keeps a stack of its own, since the dimension may exceed Python's limit on recursion.
    """
    dim = x.shape[1]
    squares_from_axis = np.cumsum(x[:, ::-1] ** 2, axis=1)[:, ::-1]
    # Each entry holds the next axis, the degree that is left to share out, and the product of the factors so far.
    unfinished = [(0, degree, np.ones(len(x)))]
    while unfinished:
        axis, degree_left, product = unfinished.pop()
        if not degree_left or axis == dim - 1:
            yield product * x[:, axis] ** degree_left
            continue
        # The only harmonics of the last coordinate alone are 1 and the coordinate itself.
        highest_later = 1 if axis == dim - 2 else degree_left
        for later in reversed(range(highest_later + 1)):
            factor = gegenbauer(x[:, axis], squares_from_axis[:, axis], dim - axis, later, degree_left - later + 1)[-1]
            unfinished.append((axis + 1, later, product * factor))


def gegenbauer(t: np.ndarray, squares: np.ndarray | float, dim: int, later: int, count: int) -> np.ndarray:
    """Return the Gegenbauer polynomials of the degrees 0 to count − 1 in a coordinate t, a row each.

    They are those that turn a harmonic of the degree `later` in the other coordinates into one on R^dim. So on the unit
    sphere they are orthonormal under the weight (1 − t²)^later. Off the sphere they are made homogeneous by means of
    `squares`, the squared length of the whole vector. They come from the three-term recurrence
    b_n p_n = t p_(n−1) − b_(n−1) · squares · p_(n−2).
    """
    order = later + dim / 2 - 1
    polynomials = np.zeros((count + 1, len(t)))  # the spare last row stays 0, and serves as p_(−1)
    polynomials[0] = math.prod((dim + 2 * j) / (dim - 1 + 2 * j) for j in range(later)) ** 0.5
    previous_b = 0.0
    for n in range(1, count):
        b = _recurrence_coefficient(n, order)
        polynomials[n] = (t * polynomials[n - 1] - previous_b * squares * polynomials[n - 2]) / b
        previous_b = b
    return polynomials[:count]


def _recurrence_coefficient(n: int, order: float) -> float:
    """Return the b_n of the orthonormal Gegenbauer polynomials. For n = 1 the general formula is 0/0 on the circle."""
    if n == 1:
        return (0.5 / (1 + order)) ** 0.5
    return (n * (n + 2 * order - 1) / (4 * (n + order) * (n + order - 1))) ** 0.5

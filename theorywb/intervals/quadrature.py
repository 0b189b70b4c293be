"""Gauss–Legendre rules on [0, 1], and the orthonormal Legendre polynomials that go with them.

A rule of n nodes integrates polynomials up to the degree 2n − 1 exactly. So its values of a function also give the
first n Legendre coefficients of the polynomial that interpolates them, and the last of those show whether the function
is resolved. The cached arrays are shared between callers, who must not change them.
"""

from functools import cache

import numpy as np
from flint import arb, ctx
from numpy.polynomial import legendre

_BITS_FOR_DOUBLES = 96  # well above the 53 of a double, so that a node near 0 keeps those after the cancellation 1 − t
_LAST_COEFFICIENTS = 3  # that measure what is unresolved. One would not do, since by symmetry every other one can be 0.


@cache
def ball_gauss(count: int, bits: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the ascending nodes and the weights of the rule on [0, 1], as balls that Arb proves to hold them."""
    with ctx.workprec(bits):
        on_symmetric_interval = [arb.legendre_p_root(count, j, weight=True) for j in range(count)]  # these descend
        nodes = np.array([(1 - t) / 2 for t, _ in on_symmetric_interval])
        weights = np.array([weight / 2 for _, weight in on_symmetric_interval])
        return nodes, weights


@cache
def gauss(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes and the weights on [0, 1] as doubles that are right to the last bit, unlike SciPy's."""
    nodes, weights = ball_gauss(count, _BITS_FOR_DOUBLES)
    return nodes.astype(float), weights.astype(float)


def composite(edges: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes and the weights, as flat arrays, of a rule with `count` nodes between each pair of edges."""
    nodes, weights = gauss(count)
    widths = np.diff(edges)[:, None]
    return (edges[:-1, None] + widths * nodes).ravel(), (widths * weights).ravel()


def grid(nodes: list[np.ndarray]) -> np.ndarray:
    """Return the points of the tensor grid with these nodes on each axis, a row each. The last axis varies fastest."""
    return np.stack(np.meshgrid(*nodes, indexing="ij"), axis=-1).reshape(-1, len(nodes))


def legendre_basis(s: np.ndarray, count: int) -> np.ndarray:
    """Return the orthonormal polynomials √(2j + 1) P_j(2s − 1) of [0, 1] for j < count, along a new last axis."""
    return legendre.legvander(2 * s - 1, count - 1) * np.sqrt(2 * np.arange(count) + 1)


@cache
def to_coefficients(count: int) -> np.ndarray:
    """Return the matrix M for which `values @ M` are the Legendre coefficients of values at the Gauss nodes.

    Coefficient j is the integral of the function against polynomial j, taken by the rule.
    """
    nodes, weights = gauss(count)
    return weights[:, None] * legendre_basis(nodes, count)


def unresolved(values: np.ndarray) -> np.ndarray:
    """Return the size of the last Legendre coefficients of values at the Gauss nodes, which lie along the last axis.

    It estimates how far the function is from its interpolating polynomial, if the coefficients go on falling.
    """
    last_coefficients = values @ to_coefficients(values.shape[-1])[:, -_LAST_COEFFICIENTS:]
    return abs(last_coefficients).max(axis=-1)

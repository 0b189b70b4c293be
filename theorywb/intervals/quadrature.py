"""Gauss–Legendre rules on [0, 1] and the polynomials that go with them."""

from functools import cache

import numpy as np
from flint import arb, ctx
from numpy.polynomial import legendre


@cache
def ball_gauss(count: int, bits: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes, ascending, and weights, as balls."""
    with ctx.workprec(bits):
        roots = [arb.legendre_p_root(count, j, weight=True) for j in range(count)]
        return np.array([(1 - t) / 2 for t, _ in roots]), np.array([w / 2 for _, w in roots])


@cache
def gauss(count: int) -> tuple[np.ndarray, np.ndarray]:
    """In doubles, each right to the last bit (SciPy's end weights are not)."""
    nodes, weights = ball_gauss(count, 96)
    return nodes.astype(float), weights.astype(float)


def composite(edges: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The nodes and weights of a Gauss rule on each panel."""
    nodes, weights = gauss(count)
    widths = np.diff(edges)[:, None]
    return (edges[:-1, None] + widths * nodes).ravel(), (widths * weights).ravel()


def grid(nodes: list[np.ndarray]) -> np.ndarray:
    """The points of a tensor grid, a row each."""
    return np.stack(np.meshgrid(*nodes, indexing="ij"), axis=-1).reshape(-1, len(nodes))


def legendre_basis(s: np.ndarray, count: int) -> np.ndarray:
    """The first orthonormal polynomials of [0, 1] at s, along a new last axis."""
    return legendre.legvander(2 * s - 1, count - 1) * np.sqrt(2 * np.arange(count) + 1)


@cache
def to_coefficients(count: int) -> np.ndarray:
    """The matrix M for which `values @ M` are the Legendre coefficients of values at the Gauss nodes."""
    nodes, weights = gauss(count)
    return weights[:, None] * legendre_basis(nodes, count)


def unresolved(values: np.ndarray) -> np.ndarray:
    """The size of the last Legendre coefficients of values at the Gauss nodes, which lie along the last axis."""
    return abs(values @ to_coefficients(values.shape[-1])[:, -3:]).max(axis=-1)

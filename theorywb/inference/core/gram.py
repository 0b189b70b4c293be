"""A family's kernel matrix on given points, and its derivatives, and the kernel at new points given those."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import Any, TypeVar

import numpy as np
import sympy as sp
from scipy.linalg import blas, lapack

from theorywb.base.errors import InputError
from theorywb.formulas.evaluate import floats, walk
from theorywb.inference.core.parametric_kernel import Family

_BLOCK_ENTRIES = 30_000  # small enough that a formula's intermediate arrays stay in the processor's cache
_MOST_KEPT = 40_000_000  # entries of parameter-free arrays
_STEP = 1e-5

Owner = TypeVar("Owner")
Returned = TypeVar("Returned")


class Pairs:
    """The kernel at pairs of points that broadcast. What does not depend on the parameters is computed once."""

    def __init__(self, family: Family, x: np.ndarray, y: np.ndarray) -> None:
        self.family, self.x, self.y = family, x, y
        self.shape = np.broadcast_shapes(x.shape, y.shape)[:-1]
        known: dict[sp.Expr, Any] = dict(family.inputs(x, y))
        with np.errstate(all="ignore"):
            self.features = {part: walk(part, known, in_balls=False) for part in family.features}
        self.base = {part: value for part, value in known.items() if part.is_Symbol} | self.features

    def values(self, theta: np.ndarray) -> np.ndarray:
        """K, with the limit where the formula reads 0/0, and NaN where it has no value."""
        with np.errstate(all="ignore"):
            found = self._spread(walk(self.family.expr, self._known(theta), in_balls=False))
            if np.isfinite(found.sum()) or self.family.kernel.expr is None:
                return found
        found, failed = found.copy(), ~np.isfinite(found)
        rows = np.stack([self._spread(feature)[failed] for feature in (0.0, *self.features.values())], axis=1)
        _, first, spread = np.unique(rows, axis=0, return_index=True, return_inverse=True)
        # Balls are slow. During a search they are for the pairs that coincide, not for parameters that overflow.
        if not len(theta) or len(first) <= 2 * max(self.shape):
            x, y = (p[failed][first] for p in np.broadcast_arrays(self.x, self.y))
            # One pair is enough to show that the parameters are outside their valid range.
            if len(theta) and len(first) > 1 and np.isnan(self._in_balls(x[-1:], y[-1:], theta)).all():
                return found
            found[failed] = self._in_balls(x, y, theta)[spread.ravel()]
        return found

    def _in_balls(self, x: np.ndarray, y: np.ndarray, theta: np.ndarray) -> np.ndarray:
        return floats(self.family.expr, self.family.inputs(x, y) | dict(zip(self.family.symbols, theta, strict=True)))

    def slopes(self, theta: np.ndarray) -> Iterator[np.ndarray]:
        """∂K/∂θ for each parameter."""
        known = self._known(theta)
        for i, expr in enumerate(self.family.slopes):
            slope = self._spread(np.nan)
            with suppress(InputError):  # the derivative has left the formula language, as that of gamma does
                slope = self._spread(walk(expr, known, in_balls=False))
            if not np.isfinite(slope.sum()):
                slope, failed = slope.copy(), ~np.isfinite(slope)
                slope[failed] = self._difference(theta, i, failed) / theta[i]
            yield slope

    def _difference(self, theta: np.ndarray, index: int, where: np.ndarray) -> np.ndarray:
        """∂K/∂log θ by central differences, for pairs where the derivative reads 0/0, as at the distance 0."""
        pairs = Pairs(self.family, *(p[where] for p in np.broadcast_arrays(self.x, self.y)))
        factor = np.exp(_STEP * (np.arange(len(theta)) == index))
        return (pairs.values(theta * factor) - pairs.values(theta / factor)) / (2 * _STEP)

    def _known(self, theta: np.ndarray) -> dict[sp.Expr, Any]:
        return self.base | dict(zip(self.family.symbols, theta, strict=True))

    def _spread(self, values: Any) -> np.ndarray:
        return values if np.shape(values) == self.shape else np.broadcast_to(values, self.shape)


class Gram:
    """K(x_i, x_j; θ), worked through in blocks of rows of the lower triangle."""

    def __init__(self, family: Family, points: np.ndarray) -> None:
        self.family, self.points = family, points
        n = len(points)
        height = max(8, _BLOCK_ENTRIES // n)
        self._rows = [slice(top, min(top + height, n)) for top in range(0, n, height)]
        self._keeps = (len(family.features) + 1) * n * n / 2 < _MOST_KEPT

    def lower(self, theta: np.ndarray) -> np.ndarray:
        """A new matrix whose lower triangle is K's; the rest is not to be read."""
        matrix = np.zeros((len(self.points),) * 2)
        for rows, pairs in self._blocks():
            matrix[rows, : rows.stop] = pairs.values(theta)
        return matrix

    def diagonal(self, theta: np.ndarray) -> np.ndarray:
        return Pairs(self.family, self.points, self.points).values(theta)

    def on_rows(self, rows: np.ndarray) -> Gram:
        return Gram(self.family, self.points[rows])

    def derivatives(self, theta: np.ndarray, weights: np.ndarray, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """With Kᵢ = ∂K/∂log θᵢ: ½ tr(W Kᵢ) for the lower triangle of a symmetric W, and Kᵢ times the vectors."""
        traces, products = np.zeros(len(theta)), np.zeros((len(theta), *vectors.shape))
        with np.errstate(all="ignore"):
            for rows, pairs in self._blocks():
                block = weights[rows, : rows.stop].copy()
                block[:, rows] *= self._triangle[: len(block), : len(block)]
                for i, slope in enumerate(pairs.slopes(theta)):
                    traces[i] += theta[i] * np.vdot(block, slope)
                    products[i, rows] += theta[i] * (slope @ vectors[: rows.stop])
                    products[i, : rows.start] += theta[i] * (slope[:, : rows.start].T @ vectors[rows])
        return traces, products

    def is_semidefinite(self, theta: np.ndarray) -> bool:
        """Whether K has no eigenvalue further below 0 than rounding explains."""
        matrix = self.lower(theta)
        return cholesky(matrix, 1e-9 * abs(matrix.diagonal()).sum() + np.finfo(float).tiny) is not None

    def is_finite(self, theta: np.ndarray) -> bool:
        """Whether K has a finite real value at every pair of points."""
        return all(np.isfinite(pairs.values(theta)).all() for _, pairs in self._blocks())

    def check(self, theta: np.ndarray) -> None:
        """Refuses a kernel that is not finite or not symmetric on the points."""
        text = self.family.source
        for rows, pairs in self._blocks():
            values, mirrored = pairs.values(theta), Pairs(self.family, pairs.y, pairs.x).values(theta)
            for i, j in np.argwhere(~np.isfinite(values + mirrored))[:1]:
                at = " and ".join(str(self.points[row].squeeze().tolist()) for row in (rows.start + i, j))
                raise InputError(f"The kernel {text} has no finite real value at the inputs {at}.")
            if abs(values - mirrored).max() > 1e-9 * abs(values).max():
                raise InputError(f"The kernel {text} is not symmetric: K(x, y) differs from K(y, x) on the data.")

    @cached_property
    def _triangle(self) -> np.ndarray:
        return np.tri(self._rows[0].stop) - np.eye(self._rows[0].stop) / 2

    @cached_property
    def _kept(self) -> list[tuple[slice, Pairs]]:
        return list(self._fresh())

    def _fresh(self) -> Iterator[tuple[slice, Pairs]]:
        for rows in self._rows:
            yield rows, Pairs(self.family, self.points[rows, None], self.points[None, : rows.stop])

    def _blocks(self) -> Iterator[tuple[slice, Pairs]]:
        return iter(self._kept) if self._keeps else self._fresh()


def cholesky(lower: np.ndarray, shift: Any) -> np.ndarray | None:
    """The upper factor of K + shift·I in the place of K's lower triangle, or None if rounding leaves none to trust."""
    lower.flat[:: len(lower) + 1] += shift
    diagonal = lower.diagonal().copy()
    factor, failed = lapack.dpotrf(lower.T, lower=False, overwrite_a=True, clean=False)
    pivots = factor.diagonal()
    return None if failed or not np.all((pivots**2 > 1e-14 * diagonal) & np.isfinite(pivots)) else factor


def remembered(method: Callable[[Owner, np.ndarray], Returned]) -> Callable[[Owner, np.ndarray], Returned]:
    """A method of the parameters that keeps its last result, since a factorisation serves several calls in a row."""

    @wraps(method)
    def call(owner: Owner, values: np.ndarray) -> Returned:
        kept, key = vars(owner).setdefault(f"_last{method.__name__}", {}), values.tobytes()
        if key not in kept:
            kept.clear()
            kept[key] = method(owner, values)
        return kept[key]

    return call


@dataclass(frozen=True, eq=False)
class Conditional:
    """The process at new points, given values whose covariance is UᵀU. `shares` is U⁻ᵀk*, a column for each point."""

    new: Gram
    theta: np.ndarray
    shares: np.ndarray
    variance: np.ndarray

    @staticmethod
    def given(gram: Gram, theta: np.ndarray, factor: np.ndarray, points: np.ndarray) -> Conditional:
        new, cross = Gram(gram.family, points), Pairs(gram.family, points[:, None], gram.points[None]).values(theta)
        prior, shares = new.diagonal(theta), blas.dtrsm(1.0, factor, cross.T, trans_a=1)
        variance = prior - np.einsum("ij,ij->j", shares, shares)
        for row in np.flatnonzero(~np.isfinite(variance) | (variance < -1e-4 * abs(prior)))[:1]:
            fault = "is not positive semidefinite" if np.isfinite(variance[row]) else "has no finite real value"
            at = points[row].squeeze().tolist()
            raise InputError(f"The kernel {gram.family.source} {fault} at the new point {at}.")
        return Conditional(new, theta, shares, np.maximum(variance, 0))

    def covariance(self) -> np.ndarray:
        """K** − k*ᵀ(UᵀU)⁻¹k*."""
        found = symmetric(self.new.lower(self.theta)) - self.shares.T @ self.shares
        np.fill_diagonal(found, self.variance)
        return found


def symmetric(lower: np.ndarray) -> np.ndarray:
    return np.where(np.tri(len(lower), dtype=bool), lower, lower.T)

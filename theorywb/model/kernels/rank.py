"""What the formula of a kernel says about its rank."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import sympy as sp
from flint import arb, arb_mat, ctx, fmpq, fmpq_mat

from theorywb.algebra.exact import TooLargeError, rational_terms
from theorywb.algebra.separation import Factors, is_long, separated
from theorywb.base.errors import InputError
from theorywb.base.linear_algebra import midpoints, pivoted_cholesky_in_balls
from theorywb.formulas.evaluate import as_balls, balls
from theorywb.model.kernels.kernel import Kernel

_MOST_MONOMIALS = 1000
_MOST_FEATURES = 130  # the factorisations take their cube in operations on balls
_BITS = (512, 2048)
_NEGATIVE = 1e-9  # the share of the trace from which a negative part is not put down to rounded coefficients


@dataclass(frozen=True, eq=False)
class Features:
    """K(x, y) = Σ C_ij g_i(x) g_j(y). Each g is a product of `functions` of x, numbered by their coordinate."""

    kernel: Kernel
    functions: list[Factors]
    coefficients: dict[tuple[int, int], sp.Expr]

    @staticmethod
    def of(kernel: Kernel, by_coordinate: bool) -> Features | None:
        """If not `by_coordinate`, each g is one function of all of x. None if the formula shows no short sum."""
        if kernel.expr is None or is_long(kernel.expr) or (dim := kernel.space.dim) > _MOST_FEATURES:
            return None
        pairs = kernel.space.pairs
        groups = {s: side * dim + i * by_coordinate for i, pair in enumerate(pairs) for side, s in enumerate(pair)}
        if not (products := separated(kernel.space.in_coordinates(kernel.expr), groups)):
            return None
        places: dict[Factors, int] = {}
        coefficients, renamed = {}, {y: x for x, y in pairs}
        for factors, coefficient in products.items():
            left = frozenset(factor for factor in factors if factor[0] < dim)
            right = frozenset((group - dim, g.xreplace(renamed)) for group, g in factors - left)
            coefficients[places.setdefault(left, len(places)), places.setdefault(right, len(places))] = coefficient
        return Features(kernel, list(places), coefficients) if len(places) <= _MOST_FEATURES else None

    def ranked(self, moments: Callable[[], np.ndarray]) -> tuple[int, np.ndarray]:
        """The precision that decides the rank, and `factor` at it. `moments` is called at each precision that is tried.

        A rank below the number of functions is accepted only at the highest.
        """
        for bits in _BITS:
            with ctx.workprec(bits):
                factor = self.factor(moments())
            if factor.shape[1] == len(self.functions):
                break
        return bits, factor

    def factor(self, moments: np.ndarray) -> np.ndarray:
        """G with a column for each eigenvalue, such that GGᵀ = LᵀCL, where LLᵀ holds the `moments` ∫g_i g_j f."""
        sizes = np.array([entry.sqrt().mid() if entry > 0 else arb(1) for entry in moments.diagonal()])
        ones = np.full(len(sizes), arb(1))
        root = _cholesky(moments / sizes / sizes[:, None], ones)[0] * sizes[:, None]
        weighted, bulk = np.full(root.shape, arb(0)), np.full(root.shape[1], arb(0))
        for (i, j), coefficient in self.coefficients.items():
            weighted[i] += (row := root[j] * balls(coefficient))
            bulk += abs(row) * abs(root[i])
        operator = entries(arb_mat(root.T.tolist()) * arb_mat(weighted.tolist()))
        factor, left = _cholesky((operator + operator.T) / 2, bulk)
        if min(left) < -_NEGATIVE * abs(operator.diagonal()).sum():
            text, dim = self.kernel.text, self.kernel.space.dim
            raise InputError(f"The kernel {text} is not positive semidefinite in {dim} dimensions.")
        return factor


def entries(matrix: arb_mat) -> np.ndarray:
    """The midpoints, as an array."""
    return np.array(matrix.mid().tolist())


def _cholesky(matrix: np.ndarray, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pivoted factor, and the diagonal that it leaves. A pivot that lost half the bits of its scale is 0."""
    floors = midpoints(scales * arb(2) ** -(ctx.prec // 2))
    cholesky = pivoted_cholesky_in_balls(matrix.diagonal(), lambda j: matrix[:, j], floors)
    factor = np.full((len(matrix), len(cholesky.columns)), arb(0))
    for k, column in enumerate(cholesky.columns):
        factor[:, k] = column
        factor[cholesky.pivots[:k], k] = arb(0)  # only rounding is left in the rows of earlier pivots
    return factor, cholesky.leftover


def rank_on(kernel: Kernel, points: np.ndarray) -> int | None:
    """The rank of a formula that shows it to be finite, from its functions at the points in raised precision."""
    if (features := Features.of(kernel, by_coordinate=False)) is None:
        return polynomial_rank(kernel)

    def moments() -> np.ndarray:
        at = {x: as_balls(column) for (x, _), column in zip(kernel.space.pairs, points.T, strict=True)}
        rows = (balls(sp.Mul(*(g for _, g in factors)), at) for factors in features.functions)
        values = arb_mat([np.broadcast_to(row, len(points)).tolist() for row in rows]).mid()
        return entries(values * values.transpose())

    return features.ranked(moments)[1].shape[1]


def polynomial_rank(kernel: Kernel) -> int | None:
    """The rank of the coefficients of a polynomial with rational ones, in exact arithmetic; None for other kernels."""
    xs, ys = zip(*kernel.space.pairs, strict=True)
    if kernel.expr is None or not (expr := kernel.space.in_coordinates(kernel.expr)).is_polynomial(*xs, *ys):
        return None
    try:
        found = rational_terms(expr, [*xs, *ys])
    except TooLargeError:
        return None
    if found is None:
        return None
    terms = found.items()
    places = {monomial: k for k, monomial in enumerate({powers[: len(xs)] for powers, _ in terms})}
    if len(places) > _MOST_MONOMIALS:
        return None
    matrix = fmpq_mat(len(places), len(places))
    for powers, coefficient in terms:
        matrix[places[powers[: len(xs)]], places[powers[len(xs) :]]] = fmpq(int(coefficient.p), int(coefficient.q))
    return int(matrix.rank())

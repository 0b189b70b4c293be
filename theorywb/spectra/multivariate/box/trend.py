"""A term of finite rank that dwarfs the rest of a kernel, as a linear one does on inputs far from 0.

In the sum the rest would be lost to rounding. So the trend is factorised in raised precision, and its largest
directions are eliminated from the matrix by a Schur complement.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import mpmath as mp
import numpy as np
import sympy as sp
from flint import arb, ctx
from scipy.linalg import eigvalsh, solve_triangular

from theorywb.base.linear_algebra import pivoted_cholesky_in_balls
from theorywb.formulas.evaluate import as_balls, balls
from theorywb.model.kernels.kernel import Kernel
from theorywb.spectra.multivariate.box.nystrom import upper_triangle

GAP = 1e6  # between the eigenvalues that are eliminated and the others, which then have the relative error 1/GAP²
_DOMINANCE = 1e7  # the ratio of the traces from which that is worth its cost
_MOST_COLUMNS = 20
_BITS = 600
_EXHAUSTED = 1e-16  # of the rest's trace: the factorisation ends there


@dataclass(frozen=True)
class Trend:
    trend: Kernel
    rest: Kernel

    @staticmethod
    def of(kernel: Kernel, x: np.ndarray, weights: np.ndarray) -> Trend | None:
        """None unless the formula is a sum whose terms of finite rank dominate its trace on the rule."""
        terms = kernel.structure.terms
        finite = kernel.structure.finite_rank_terms
        if not 0 < len(finite) < len(terms):
            return None
        trend, rest = (replace(kernel, expr=sp.Add(*part)) for part in (finite, kernel.structure.infinite_rank_terms))
        return Trend(trend, rest) if trend(x, x) @ weights > _DOMINANCE * (rest(x, x) @ weights) > 0 else None

    def eigenvalues(self, x: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """Those above the last wide gap and those below it, descending; None if the trend shows no such gap."""
        roots, trace = np.sqrt(weights), float(self.rest(x, x) @ weights)
        factor = self._factor(x, roots, trace)
        sizes = (factor**2).sum(axis=0)
        below = trace + np.cumsum(np.append(sizes, 0)[::-1])[::-1][1:]
        if not (gaps := np.flatnonzero(sizes > GAP * below)).size:
            return None
        large, small = np.split(factor, [count := gaps[-1] + 1], axis=1)
        matrix = upper_triangle(self.rest, x, roots)
        matrix = np.triu(matrix) + np.triu(matrix, 1).T + small @ small.T
        basis, triangle = np.linalg.qr(large)
        inner = basis.T @ (coupling := matrix @ basis)
        outer = coupling - basis @ inner
        pulled = solve_triangular(triangle, outer.T)
        matrix -= np.hstack([basis, outer, pulled.T]) @ np.vstack([coupling.T, basis.T, pulled])
        with mp.workprec(_BITS):
            exact = mp.matrix(triangle)
            top = mp.eigsy(exact * exact.T + mp.matrix((inner + inner.T) / 2), eigvals_only=True)
        return np.array(sorted(map(float, top), reverse=True)), eigvalsh(matrix, overwrite_a=True)[::-1][:-count]

    def _factor(self, x: np.ndarray, roots: np.ndarray, trace: float) -> np.ndarray:
        """Its pivoted Cholesky factor on the rule, in doubles; with no columns if that would take too many."""
        space = self.trend.space
        expr = space.in_coordinates(self.trend.expr)
        with ctx.workprec(_BITS):
            points, scales = as_balls(x), as_balls(roots)

            def against(others: np.ndarray) -> np.ndarray:
                values = {
                    s: p[..., i]
                    for i, pair in enumerate(space.pairs)
                    for s, p in zip(pair, (points, others), strict=True)
                }
                return balls(expr, values) * scales

            def column(j: int) -> np.ndarray:
                return against(points[[j]]) * scales[j]

            floor = arb(trace) * _EXHAUSTED / len(x)
            factor = pivoted_cholesky_in_balls(against(points) * scales, column, floor, _MOST_COLUMNS)
            if not abs(factor.leftover).sum() <= arb(trace) * _EXHAUSTED:
                return np.empty((len(x), 0))
        return np.array(factor.columns).astype(float).T

"""Galerkin's method for a stationary kernel, in products of the density's orthonormal polynomials."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigvalsh

from theorywb.formulas.symbols import DISTANCE
from theorywb.intervals.quadrature import grid
from theorywb.model.kernels.kernel import Kernel
from theorywb.spectra.multivariate.axis import Axis
from theorywb.spectra.multivariate.cost import affordable
from theorywb.spectra.multivariate.differences import breaks_in_differences

_HIGHEST_ORDER = 150
_PANEL_NODES, _MOST_VALUES = range(16, 7, -1), 16_000_000
_MOST_BREAKS = 8  # of the kernel, at which the rule for a difference is cut


class Solution(NamedTuple):
    """Descending eigenvalues; the relative error of the rules' mass; and tr K², integrated without the polynomials."""

    values: np.ndarray
    miss: float
    squares: float


@dataclass(frozen=True)
class Galerkin:
    kernel: Kernel
    axis: Axis

    @property
    def dim(self) -> int:
        return self.kernel.space.dim

    def _profile(self, u: np.ndarray) -> np.ndarray:
        """K at the difference u. A callable is asked only about points of the support."""
        origin = np.full(self.dim, self.axis.ends[0] if self.kernel.expr is None else 0.0)
        return self.kernel(origin + u, origin)

    @cached_property
    def is_stationary(self) -> bool:
        """Whether K depends only on |x_1 − y_1|, …, |x_d − y_d|. A callable is judged on pairs at all distances."""
        if self.kernel.expr is not None:
            return self.kernel.structure.is_stationary_and_even
        random = np.random.default_rng(0)
        x, y = self.axis.density.quantile(random.random((2, 4000, self.dim)))
        y = x + (y - x) * np.minimum(1, 10 ** random.uniform(-3, 1, (len(x), 1)))
        values = self.kernel(x, y)
        return bool(abs(values - self._profile(abs(x - y))).max() <= 1e-12 * abs(values).max())

    @cached_property
    def _lengths(self) -> np.ndarray:
        """Along each axis, the distance over which K falls by the same amount."""
        u = self.axis.scale * np.geomspace(1e-9, 1, 400)
        falls = self._profile(np.zeros((1, self.dim))) - self._profile(u[:, None, None] * np.eye(self.dim))
        level = max(falls.max(axis=0).min() / 2, 1e-6 * falls.max())
        return u[np.where((falls > level).any(axis=0), (falls > level).argmax(axis=0), -1)]

    def orders(self, size: int) -> np.ndarray:
        """The semi-axes of an ellipsoid of about `size` degrees, longer where the kernel's length is shorter."""
        shares = np.maximum(self._lengths.min() / self._lengths, 0.02)
        orders = np.minimum(6 + np.arange(1, 2000)[:, None] * shares, _HIGHEST_ORDER).astype(int)
        volumes = (orders + 0.5).prod(axis=1) * np.pi / (2 * self.dim)
        return orders[volumes <= size][-1]

    def _rules(self, orders: np.ndarray, count: int) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        """For the difference along an axis of each order, with `count` nodes a panel."""
        shortest = self._lengths.min() * 10 ** (-0.75 * count / self.dim)
        breaks = breaks_in_differences(self.kernel, self.axis.ends[1] - self.axis.ends[0])[:_MOST_BREAKS]
        return {order: self.axis.differences(order, shortest, count, breaks) for order in set(orders.tolist())}

    def panel_nodes(self, orders: np.ndarray) -> int:
        """The most that the budget for evaluating the kernel allows."""
        for count in _PANEL_NODES:
            rules = self._rules(orders, count)
            if np.prod([len(rules[order][0]) for order in orders]) <= _MOST_VALUES * affordable(self.kernel):
                break
        return count

    def solve(self, orders: np.ndarray, count: int) -> Solution:
        """A_ij = ∫ k(u) Π_a C_(i_a j_a)(u_a) du over u ≥ 0, one axis at a time and one block for each parity."""
        rules, tables, miss = self._rules(orders, count), {}, 0.0
        for order, (u, weights) in rules.items():
            table, missed = self.axis.correlations(order, u, count)
            tables[order], miss = table * weights[:, None, None], max(miss, missed)
        nodes = [rules[order][0] for order in orders]
        others = grid(nodes[1:])
        values = np.array([self._profile(np.column_stack([np.full(len(others), u), others])) for u in nodes[0]])
        # The axis of the lowest order is contracted first, which keeps the arrays small.
        values, orders = values.reshape([len(u) for u in nodes]).transpose(orders.argsort()), np.sort(orders)
        # The constant polynomial gives the density of a difference, whose integral is known.
        mass = self.axis.measure[1].sum()
        densities = [tables[order][:, 0, 0] * mass for order in orders]
        miss = max(miss, *(abs(density.sum() / mass**2 - 1) / 4 for density in densities))
        squares = reduce(lambda block, density: np.tensordot(block, density, (0, 0)), densities, values**2)
        return Solution(self._eigenvalues(values, [tables[order] for order in orders]), miss, float(squares))

    def _eigenvalues(self, values: np.ndarray, tables: list[np.ndarray]) -> np.ndarray:
        stride, found, orders = 2 if self.axis.is_symmetric else 1, [], [table.shape[1] for table in tables]
        # Under an isotropic kernel, blocks that differ by a permutation of the axes have the same eigenvalues.
        is_isotropic = self.kernel.expr is not None and self.kernel.expr.free_symbols == {DISTANCE}
        parities = Counter(tuple(sorted(p) if is_isotropic else p) for p in product(range(stride), repeat=self.dim))
        for parity, copies in parities.items():
            block, degrees = values, [np.arange(first, n, stride) for first, n in zip(parity, orders, strict=True)]
            for table, degree in zip(tables, degrees, strict=True):
                block = np.tensordot(block, table[:, degree[:, None], degree], (0, 0))
            radii = reduce(np.add.outer, [(degree / n) ** 2 for degree, n in zip(degrees, orders, strict=True)])
            matrix = block[tuple(side for kept in np.nonzero(radii < 1) for side in (kept[:, None], kept))]
            found += [eigvalsh(matrix, overwrite_a=True)] * copies
        return np.sort(np.concatenate(found))[::-1]

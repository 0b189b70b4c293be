"""Galerkin's method for a mixture of Gaussians under independent inputs, in any dimension.

The basis is products of polynomials on the axes, of which those with the largest diagonal entries are kept. Symmetric
densities split the matrix into blocks by the parity of each factor, and blocks that differ by a permutation of like
axes are solved once.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, combinations, islice, product

import numpy as np
from scipy.linalg import eigh, eigvalsh

from theorywb.base.estimate import Estimate
from theorywb.model.inputs import Independent
from theorywb.model.problem import Problem
from theorywb.spectra.multivariate.axis import HEAVY, Axis
from theorywb.spectra.multivariate.subspace.minorant import Minorant, Solver
from theorywb.spectra.multivariate.subspace.mixture import Mixture, radial_parts
from theorywb.spectra.multivariate.subspace.rules import Quadratures

MAX_DIM = 300
_BLOCK, _BLOCKS = (
    (130, 400, 1000, 2400),
    (100, 400, 1200, 2400),
)  # the size of the largest block, and their number, by level
_NODES = 20  # on each panel of the rule for x − y
_ROUNDING = 5e-14  # of an eigenvalue, as a share of the trace


@dataclass(frozen=True, eq=False)
class Group:
    """Axes with one density and one length. For each parity: the polynomial basis, and each Gaussian's matrix."""

    axis: Axis
    places: list[int]
    bases: list[np.ndarray]
    tables: list[np.ndarray]  # of shape (n, n, Gaussians)
    squares: np.ndarray  # the mean of the product of two Gaussians

    @cached_property
    def diagonals(self) -> list[np.ndarray]:
        return [np.einsum("iij->ij", table) for table in self.tables]


@dataclass(frozen=True, eq=False)
class Block:
    """`odd` of each group's first axes have odd factors. `indices` has a row for each basis function."""

    odd: tuple[int, ...]
    parities: list[tuple[Group, int]]
    indices: np.ndarray


class TensorSolver(Solver):
    levels = 4

    def __init__(self, problem: Problem, axes: list[Axis], mixture: Mixture) -> None:
        super().__init__()
        self._problem, self._axes, self._mixture = problem, axes, mixture

    @staticmethod
    def of(problem: Problem) -> TensorSolver | None:
        inputs = problem.inputs
        if not isinstance(inputs, Independent) or inputs.dim > MAX_DIM or not (parts := radial_parts(problem.kernel)):
            return None
        distinct = {density: Axis(density) for density in inputs.groups}
        if any(axis.has_narrow_modes or np.ptp(axis.ends) > HEAVY * axis.scale for axis in distinct.values()):
            return None
        axes = [distinct[density] for density in inputs.densities]
        spreads, widths = np.array([(axis.scale / 2, np.ptp(axis.ends)) for axis in axes]).T
        return TensorSolver(problem, axes, mixture) if (mixture := Mixture.of(parts, spreads, widths)) else None

    @cached_property
    def _correlations(self) -> dict[int, tuple[np.ndarray, np.ndarray, float]]:
        """For each distinct axis: the nodes u, the table of Axis.correlations times their weights, and its miss."""
        order, found = {2: 90, 3: 40}.get(len(self._axes), 26), {}
        for axis in {id(axis): axis for axis in self._axes}.values():
            sharpest = max(self._mixture.rates[:, a].max() for a, own in enumerate(self._axes) if own is axis)
            u, weights = axis.differences(order, min(0.02 / np.sqrt(sharpest), axis.scale / 100), _NODES, [])
            table, miss = axis.correlations(order, u, _NODES)
            mass = axis.measure[1].sum()
            found[id(axis)] = u, table * weights[:, None, None], miss + abs(table[:, 0, 0] @ weights / mass - 1)
        return found

    @cached_property
    def _groups(self) -> list[Group]:
        """The basis of an axis is the eigenfunctions of the kernel averaged over the other axes."""
        places: dict[tuple[int, bytes], list[int]] = {}
        for a, axis in enumerate(self._axes):
            places.setdefault((id(axis), self._mixture.rates[:, a].tobytes()), []).append(a)
        gaussians, tables = {}, {}
        for key, (first, *_) in places.items():
            u, table, _ = self._correlations[key[0]]
            gaussians[key] = np.exp(-np.outer(u**2, self._mixture.rates[:, first]))
            tables[key] = np.tensordot(table, gaussians[key], (0, 0))
        found = []
        for key, own in places.items():
            others = math.prod(tables[k][0, 0] ** (len(places[k]) - (k == key)) for k in places)
            axis, marginal = self._axes[own[0]], tables[key] @ (self._mixture.weights * others)
            stride = 2 if axis.is_symmetric else 1
            bases = [
                np.eye(len(marginal))[:, p::stride] @ eigh(marginal[p::stride, p::stride])[1][:, ::-1]
                for p in range(stride)
            ]
            turned = [
                np.ascontiguousarray(np.einsum("ia,ikj,kb->abj", b, tables[key], b, optimize=True)) for b in bases
            ]
            density = self._correlations[key[0]][1][:, 0, 0] * axis.measure[1].sum()
            found.append(Group(axis, own, bases, turned, gaussians[key].T * density @ gaussians[key]))
        return found

    def _blocks(self, level: int) -> list[Block]:
        """With every basis function whose diagonal entry is above one threshold."""
        groups, weights = self._groups, self._mixture.weights
        options = [
            np.array(
                [
                    g.diagonals[0][0] ** (len(g.places) - k) * g.diagonals[-1][0] ** k
                    for k in range(len(g.places) * (len(g.tables) - 1) + 1)
                ]
            )
            for g in groups
        ]
        kinds, beyond = _largest(options, weights, _BLOCKS[level], 0)
        size = int(_BLOCK[level] * min(7 / min(len(kinds), 100), 2) ** 0.5)
        found: list[Block] = []
        for odd in kinds:
            parities = [(g, int(i < k)) for g, k in zip(groups, odd, strict=True) for i in range(len(g.places))]
            indices, cut = _largest([g.diagonals[p] for g, p in parities], weights, size, beyond)
            beyond = beyond if found else max(cut, beyond)
            found += [Block(tuple(odd), parities, indices)] if len(indices) else []
        return found

    def _matrix(self, block: Block) -> np.ndarray:
        count, weights = len(block.indices), self._mixture.weights
        matrix, step = np.zeros((count, count)), max(4, 3_000_000 // count**2)
        for chunk in (slice(first, first + step) for first in range(0, len(weights), step)):
            tables = [group.tables[parity][..., chunk] for group, parity in block.parities]
            matrix += np.einsum("abj,abj->ab", *_halves([tables[0] * weights[chunk], *tables[1:]], block.indices))
        return matrix

    def _solve(self, level: int) -> Minorant:
        blocks, trace = self._blocks(level), self._problem.trace
        spectra = [eigvalsh(self._matrix(block))[::-1] for block in blocks]
        values, owners = np.concatenate(spectra), np.repeat(np.arange(len(blocks)), [*map(len, spectra)])
        copies = [
            math.prod(math.comb(len(g.places), k) for g, k in zip(self._groups, b.odd, strict=True)) for b in blocks
        ]
        relative = _ROUNDING + sum(self._correlations[id(axis)][2] for axis in self._axes)
        noise = self._mixture.miss * float(self._problem.inputs.mass) + relative * values.max()
        kept = np.argsort(-values, kind="stable")[: np.sum(values > noise)]
        values, counts = values[kept], np.array(copies, dtype=object)[owners[kept]]
        weights, sizes = self._mixture.weights, counts.astype(float)
        squares = weights @ math.prod(g.squares ** len(g.places) for g in self._groups) @ weights
        left = Estimate(trace.value - sizes @ values, trace.error + 10 * relative * trace.value)
        left_squared = Estimate(squares - sizes @ values**2, 2 * noise * trace.value)
        return Minorant(
            values, counts, noise, left, left_squared, partial(self._functions, level, blocks, owners[kept], values)
        )

    def _functions(
        self, level: int, blocks: list[Block], owners: np.ndarray, values: np.ndarray, x: np.ndarray, count: int
    ) -> np.ndarray:
        """Beyond the support a polynomial means nothing, so there φ = Kφ/λ by quadrature."""
        ends = np.array([axis.ends for axis in self._axes])
        if (outside := ((x < ends[:, 0]) | (x > ends[:, 1])).any(axis=1)).any():
            nodes, weights = Quadratures(self._problem).at(min(level, 1))[0]
            found = self._functions(level, blocks, owners, values, np.vstack([x.clip(*ends.T), nodes]), count)
            scales = values[self.minorant(level).leading(count)]
            found[: len(x)][outside] = self._problem.kernel.gram(x[outside], nodes) * weights @ found[len(x) :] / scales
            return found[: len(x)]
        wanted = owners[self.minorant(level).leading(count)]
        polynomials = {a: g.axis.polynomials(len(g.bases[0]), x[:, a]) for g in self._groups for a in g.places}
        found = np.empty((len(x), len(wanted)))
        for owner in np.unique(wanted):
            block, columns = blocks[owner], np.flatnonzero(wanted == owner)
            vectors, orders = eigh(self._matrix(block))[1][:, ::-1], list(islice(self._orders(block), len(columns)))
            for copy, order in enumerate(orders):
                basis = np.ones((len(x), len(block.indices)))
                for a, (group, parity), index in zip(order, block.parities, block.indices.T, strict=True):
                    basis *= (polynomials[a] @ group.bases[parity])[:, index]
                own = columns[copy :: len(orders)]
                found[:, own] = basis @ vectors[:, : len(own)]
        return found

    def _orders(self, block: Block) -> Iterator[list[int]]:
        """For each copy of a block, the axes that stand in its places."""
        choices = [islice(combinations(g.places, k), 10_000) for g, k in zip(self._groups, block.odd, strict=True)]
        for odd in product(*choices):
            yield [
                a
                for g, own in zip(self._groups, odd, strict=True)
                for a in chain(own, (b for b in g.places if b not in own))
            ]


def _largest(options: Sequence[np.ndarray], weights: np.ndarray, size: int, least: float) -> tuple[np.ndarray, float]:
    """The choices of a row from each array for which Σ weights · Π rows is largest, and the level at which they end.

    Each array's first row is taken to be its best, so a beam of that size finds them. Ties at the end are left out.
    """
    rests = np.cumprod([np.ones(len(weights)), *(rows[0] for rows in options[:0:-1])], axis=0)[::-1]
    chosen, products = np.empty((1, 0), dtype=int), weights[None]
    for rows, rest in zip(options, rests, strict=True):
        scores = (products * rest @ rows.T).ravel()
        best = np.argsort(-scores, kind="stable")[: size + 1]
        least = max(least, scores[best[-1]] * (1 + 1e-9)) if len(best) > size else least
        before, own = np.divmod(best[scores[best] > least], len(rows))
        chosen, products = np.column_stack([chosen[before], own]), products[before] * rows[own]
    return chosen, least


def _halves(tables: list[np.ndarray], indices: np.ndarray) -> list[np.ndarray]:
    """Π_a tables_a[i_a, k_a] for every pair of rows i and k, over each half of the axes. Equal rows are done once."""
    found, middle = [], len(tables) // 2
    for part in (slice(middle), slice(middle, None)):
        if len(tables[part]) == 1:
            table, rows = tables[part][0], indices[:, part].ravel()
        else:
            distinct, rows = np.unique(indices[:, part], axis=0, return_inverse=True)
            table, rows = np.multiply(*_halves(tables[part], distinct)), rows.ravel()
        found.append(table.reshape(-1, table.shape[2]).take(rows[:, None] * len(table) + rows, axis=0))
    return found

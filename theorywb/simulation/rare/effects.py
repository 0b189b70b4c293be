"""Roughly how much each quantity changes if some cells get no input, or if a rare cell gets one.

The sketch is a regression on one point of each cell, observed as often as a data set has inputs there on average. It
only guides the draws and sets a floor under the errors: no value comes from it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from theorywb.simulation.cells import Cells
from theorywb.simulation.cells.base import finite_or_zero
from theorywb.simulation.quantities import at_test_inputs
from theorywb.simulation.sampling import Sampler

MOST_EXPECTED = 45  # inputs in cells that may yet be empty: e^−45 is below what doubles resolve
_POINTS = 64  # for the cells that are never empty, in proportion to their probabilities
_LENGTHS = (1, 2, 3, 4, 5, 6, 8, 12, 16, 24, 32, 48, 64)  # of the runs of cells that are emptied
_CORRELATIONS = (0.9, 0.3, 1e-3)  # with a point, of the others that are emptied with it
_MOST_NEIGHBOURHOODS = 60
_TRIED = 16  # pairs of points from which a cell is judged
_MOST_TRIED, _MOST_NUMBERS = 256, 300_000  # points of a cell, which an oblique step may only graze; and of all
_SWEEPS = 6
_LEAST_NOISES = (1e-13, 1e-10, 1e-7)  # relative to K(x, x); the first is taken that leaves the matrix definite
_LARGEST_MASS = 0.95


class Events(NamedTuple):
    """The cells in row j of `members`, of probability masses[j], change the quantities by effects[j].

    They do so by having no input if `are_empty[j]`, and otherwise by having one.
    """

    members: sparse.csr_array
    masses: np.ndarray
    are_empty: np.ndarray
    effects: np.ndarray

    def take(self, which: np.ndarray) -> Events:
        return Events(*(part[which] for part in self))

    def probabilities(self, n: int) -> np.ndarray:
        log_empty = n * np.log1p(-self.masses)
        return np.where(self.are_empty, np.exp(log_empty), -np.expm1(log_empty))


@dataclass(frozen=True)
class Sketch:
    sampler: Sampler
    cells: Cells
    truth: Callable[[np.ndarray], np.ndarray]
    noise: float
    names: Sequence[str]

    def events(self, n: int) -> Events:
        """Those for data sets of about n inputs."""
        masses = self.cells.masses
        is_sparse = (n * masses < MOST_EXPECTED) & (masses < _LARGEST_MASS) & self._is_like_a_point
        if not is_sparse.any():
            return Events(
                self._members(np.zeros((0, 1), dtype=int)), masses[:0], is_sparse[:0], np.zeros((0, len(self.names)))
            )
        repeats = np.where(is_sparse, 1, np.ceil(_POINTS * masses)).astype(int)
        owners = np.repeat(np.arange(len(masses)), repeats)
        with np.errstate(all="ignore"):
            points = self._typical(owners)
            weights = np.maximum(masses / repeats, 1e-200)[owners]
            fit = _Fit(finite_or_zero(self.sampler.kernel.gram(points)), self.truth(points), weights, n, self.noise)
            alone = np.flatnonzero(is_sparse[owners])
            found = [(alone[:, None], False, [fit.with_one_more(name)[alone] for name in self.names])]
            for groups in _groups(
                fit.gram, np.where(is_sparse[owners], weights, 1), min(_LARGEST_MASS, MOST_EXPECTED / n)
            ):
                found.append((groups, True, fit.without(groups, self.names)))
        members = sparse.vstack([self._members(owners[groups]) for groups, _, _ in found], format="csr")
        are_empty = np.concatenate([np.full(len(groups), is_empty) for groups, is_empty, _ in found])
        effects = np.concatenate([np.transpose(effects) for _, _, effects in found])
        return Events(members, members @ masses, are_empty, abs(finite_or_zero(effects)))

    def _typical(self, owners: np.ndarray) -> np.ndarray:
        """A point of each of these cells at which K(x, x) + θ² is about its mean there, and not below it."""
        count = int(np.clip(_MOST_NUMBERS / (len(owners) * self.sampler.problem.inputs.width), _TRIED, _MOST_TRIED))
        tried = self.sampler.representatives(self.cells, np.repeat(owners, count))
        sizes = np.zeros((len(owners), count))
        for part in (finite_or_zero(self.sampler.kernel(tried, tried)), self.truth(tried) ** 2):
            part = part.reshape(sizes.shape)
            sizes += part / np.maximum(part.mean(axis=1, keepdims=True), 1e-300)
        excess = sizes - sizes.mean(axis=1, keepdims=True)
        return tried[count * np.arange(len(owners)) + np.where(excess < 0, np.inf, excess).argmin(axis=1)]

    @cached_property
    def _is_like_a_point(self) -> np.ndarray:
        """Whether one point can stand for each cell: it is small, or two of its points are usually correlated."""
        is_small, kernel = self.cells.masses < 2 / _POINTS, self.sampler.kernel
        if len(large := np.flatnonzero(~is_small)):
            x, y = (self.sampler.representatives(self.cells, np.repeat(large, _TRIED), key) for key in (1, 2))
            are_correlated = abs(kernel(x, y)) >= _CORRELATIONS[1] * np.sqrt(abs(kernel(x, x))) * np.sqrt(
                abs(kernel(y, y))
            )
            is_small[large] = are_correlated.reshape(-1, _TRIED).mean(axis=1) > 1 / 4
        return is_small

    def _members(self, groups: np.ndarray) -> sparse.csr_array:
        """A row for each group, with 1 for its cells."""
        count, length = groups.shape
        entries = np.ones(groups.size), groups.ravel(), length * np.arange(count + 1)
        return sparse.csr_array(entries, shape=(count, len(self.cells.masses)))


def _groups(gram: np.ndarray, masses: np.ndarray, most: float) -> list[np.ndarray]:
    """Rows of points whose masses add up to less than `most`, in an array for each length.

    They are runs of successive points, and for each point, those that are correlated with it.
    """
    found: dict[int, list[np.ndarray]] = defaultdict(list)
    for length in _LENGTHS:
        runs = np.arange(0, len(masses) - length + 1, max(1, length // 4))[:, None] + np.arange(length)
        found[length] += list(runs[masses[runs].sum(axis=1) < most])
    deviations = np.sqrt(abs(gram.diagonal()))
    are_near = np.concatenate([abs(gram) > least * np.outer(deviations, deviations) for least in _CORRELATIONS])
    are_near = are_near[(are_near @ masses < most) & (are_near.sum(axis=1) > 1)]
    for is_near in list({row.tobytes(): row for row in are_near}.values())[::-1][:_MOST_NEIGHBOURHOODS]:
        found[int(is_near.sum())].append(np.flatnonzero(is_near))
    return [np.array(groups) for groups in found.values() if groups]


class _Fit:
    """The posterior at points of which each is observed n·weight times.

    A fraction of an observation has the noise s + v and not s, where v is the posterior variance there, as in Sollich's
    approximation. Otherwise a small s would let a cell that is hardly ever drawn be known all the same.
    """

    def __init__(self, gram: np.ndarray, truth: np.ndarray, weights: np.ndarray, n: int, noise: float) -> None:
        self.gram, self.weights, self.n, self.s = gram, weights, n, noise
        self.prior, self.v = np.maximum(gram.diagonal(), 0), np.zeros(len(gram))
        for _ in range(_SWEEPS):
            before = noise + self.v
            self.roots, self.factor = self._factorised(before / (n * weights))
            self.whitened = linalg.solve_triangular(
                self.factor, self.roots[:, None] * gram, lower=True, check_finite=False
            )
            self.v = np.maximum(self.prior - (self.whitened**2).sum(axis=0), 0)
            if (noise + self.v < 2 * before).all():
                break
        self.inverse = linalg.cho_solve((self.factor, True), np.eye(len(gram)), check_finite=False)
        self.surprises = self.inverse @ (self.roots * truth)
        self.b = self.surprises / self.roots

    def _factorised(self, noises: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The roots r of the precisions, and the Cholesky factor of I + rKr."""
        for least in (*_LEAST_NOISES, len(noises)):
            roots = 1 / np.sqrt(np.clip(noises, least * self.prior, 1e300))
            factor, failed = linalg.lapack.dpotrf(np.eye(len(roots)) + roots[:, None] * self.gram * roots, lower=True)
            if not failed:
                break
        return roots, factor

    @cached_property
    def _covariance(self) -> np.ndarray:
        bound = np.outer(*[np.sqrt(self.v)] * 2)
        return (self.gram - self.whitened.T @ self.whitened).clip(-bound, bound)

    def _loss(self, name: str, v: np.ndarray, b: np.ndarray, scatter: np.ndarray | float = 0.0) -> np.ndarray:
        """At each point. The printed Gibbs error is linearised in v."""
        if name == "gibbs_printed":
            return v / (2 * self.s) * np.exp(-self.weights @ np.log1p(self.v / self.s) / 2)
        return at_test_inputs(name, v, b**2, scatter, self.s)

    def with_one_more(self, name: str) -> np.ndarray:
        """The effect of an input at each point, beyond that of the usual input whose place it takes."""
        v, b, s = self.v, self.b, self.s
        if name.endswith("risk"):
            change = np.log1p(v / s) / 2 + (name == "truth_risk") * (b**2 - v) / (2 * (v + s))
        else:
            gains = self._covariance / (v + s)[:, None]
            after = self._loss(name, np.maximum(v - gains * self._covariance, 0), b - gains * b[:, None], s * gains**2)
            change = (after - self._loss(name, v, b)) @ self.weights
        change = finite_or_zero(change)
        return change - np.quantile(change, 0.5, weights=self.weights, method="inverted_cdf")

    def without(self, groups: np.ndarray, names: Sequence[str]) -> list[np.ndarray]:
        """The effects of observing no point of a group, by the formulas of leave-out cross-validation.

        Its inputs go elsewhere. So a change counts only beyond what losing as many inputs anywhere would bring.
        """
        blocks = self.inverse[groups[:, :, None], groups[:, None, :]]
        spread = np.linalg.inv(blocks + 1e-16 * np.eye(groups.shape[1]))
        weights, roots, surprises = self.weights[groups], self.roots[groups], self.surprises[groups]
        residuals = (spread @ surprises[:, :, None])[:, :, 0]
        kept = 1 - weights.sum(axis=1)
        v_usual, b_usual = self.v[groups] / kept[:, None], self.b[groups] / kept[:, None]
        v = np.minimum((np.einsum("bii->bi", spread) - 1) / roots**2, self.prior[groups])
        v, b = np.maximum(v, v_usual), np.maximum(abs(residuals / roots), abs(b_usual))
        information = np.log1p((weights * (v - v_usual) / self.s).sum(axis=1) * self.n) / 2

        def effect(name: str) -> np.ndarray:
            if name.endswith("risk"):
                return information + (name == "truth_risk") * (residuals * surprises).sum(axis=1) / 2
            return ((self._loss(name, v, b) - self._loss(name, v_usual, b_usual)) * weights).sum(axis=1)

        return [effect(name) for name in names]

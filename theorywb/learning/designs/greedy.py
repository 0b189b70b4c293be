"""The greedy design, which puts each next point where the posterior variance is largest.

The search is that of `base.greedy_search`, among the fixed points of `candidates`. It depends on the support, the
kernel and the ridge, and not on the test inputs or on a seed.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from theorywb.base.errors import InputError
from theorywb.base.greedy_search import STRICT_CHOICES, GreedySearch
from theorywb.learning.designs.base import Design
from theorywb.learning.designs.candidates import MANY_DIMENSIONS, candidates_in, distinct, tail_weights
from theorywb.learning.designs.effort import seconds_per_kernel_value
from theorywb.model.inputs.independent import evaluable
from theorywb.model.problem import Problem

# The search takes n²·candidates multiplications, and 8n·candidates bytes, which is 480 MB at the limit.
_CANDIDATES = 12_000
MOST_GREEDY_POINTS = 5000

# It also takes n·candidates values of the kernel. If each costs more than so many seconds, as a Bessel function or a
# deep neural tangent kernel does, those would take most of the time, and there are fewer candidates. Both are tuned.
_COSTLY_VALUE = 5e-8
_CANDIDATES_IF_COSTLY = MOST_GREEDY_POINTS

# After the strict choices, a point's variance may be this share below the largest at any candidate. It is tuned: the
# errors of the design hardly change, and with less the search is several times slower for a smooth kernel with noise.
_SLACK = 2e-3

# A ridge that is the same at all these n is taken to be constant.
_PROBED_SIZES = (1, 2, 3, 10, 31, 100, 317, 1000, MOST_GREEDY_POINTS)


class GreedyDesign(Design):
    """A GreedyDesign has the first n choices of the greedy search, for the ridge `ridge_at(n)`.

    It is nested unless that ridge depends on n. Once no variance is left but rounding, as happens without noise beyond
    the rank of a kernel, each further point is the candidate that is farthest from the earlier ones.
    """

    largest_n = MOST_GREEDY_POINTS
    _name = "A greedy design"
    _advice_beyond_limit = "A grid or a Sobol design may be larger."

    def __init__(self, problem: Problem, ridge_at: Callable[[int], float]) -> None:
        super().__init__()
        self._inputs = problem.inputs
        self._kernel = evaluable(problem.kernel)
        self._ridge_at = ridge_at
        self._latest: tuple[float, np.ndarray, GreedySearch] | None = None  # only one is kept, since each is large
        self.is_nested = _is_constant(ridge_at)
        is_costly = seconds_per_kernel_value(self._kernel) > _COSTLY_VALUE
        self._count = _CANDIDATES_IF_COSTLY if is_costly else _CANDIDATES

        if not self._inputs.is_bounded:
            self.notes = (
                "The support is unbounded, so the largest posterior variance lies where inputs hardly ever fall. The "
                "greedy design therefore weights the variance by the square root of the density in the tails.",
            )
        elif self._inputs.is_discrete and len(self._all_candidates) > self._count:
            self.notes = (
                f"After its first {STRICT_CHOICES} points, the greedy design chooses among {self._count:,} "
                "of the rows, which include those with the largest posterior variance at that stage.",
            )
        elif not self._inputs.is_discrete and self._inputs.dim >= MANY_DIMENSIONS:
            self.notes = (
                f"The greedy design chooses among {self._count:,} points that cover the support. In this many "
                "dimensions, the posterior variance may be somewhat larger between them.",
            )

    @cached_property
    def _all_candidates(self) -> np.ndarray:
        """The points that may be observed. Those at a pole of the kernel, on the boundary, are left out."""
        rows = self._inputs.finite_points
        points = candidates_in(self._inputs, self._count if rows is None else len(rows))
        return points[np.isfinite(self._kernel(points, points))]

    def _make_points(self, n: int) -> np.ndarray:
        ridge = self._ridge_at(1 if self.is_nested else n)
        if self._latest is None or self._latest[0] != ridge:
            candidates = self._candidates_for(ridge)
            self._latest = (ridge, candidates, self._search_among(candidates, ridge, MOST_GREEDY_POINTS))
        _, candidates, search = self._latest

        chosen = search.first(n)
        if len(chosen) < n:
            chosen = _continued_by_distance(candidates, self._weights(candidates), chosen, n)
        return candidates[chosen]

    def _candidates_for(self, ridge: float) -> np.ndarray:
        """Return the candidates of the search. Too many rows are thinned, in a way that keeps the outlying ones."""
        everyone = self._all_candidates
        if len(everyone) <= self._count:
            return everyone
        search = self._search_among(everyone, ridge, STRICT_CHOICES)
        chosen = search.first(STRICT_CHOICES)
        least_known = np.argsort(-search.variances, kind="stable")[: self._count // 3]
        kept = distinct(np.concatenate([chosen, least_known, np.arange(self._count)]))  # the rows are in a random order
        return everyone[kept[: self._count]]

    def _search_among(self, candidates: np.ndarray, ridge: float, most: int) -> GreedySearch:
        # If `entries` held the design, that cycle would keep the search's memory from being freed.
        kernel = self._kernel

        def entries(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
            return kernel.gram(candidates[rows], candidates[columns])

        prior_variances = kernel(candidates, candidates)
        slack = _SLACK if ridge > 0 else 0
        return GreedySearch(entries, prior_variances, ridge, most, self._weights(candidates), slack=slack)

    def _weights(self, candidates: np.ndarray) -> np.ndarray:
        return np.ones(len(candidates)) if self._inputs.is_bounded else tail_weights(self._inputs, candidates)


def _is_constant(ridge_at: Callable[[int], float]) -> bool:
    try:
        return len({ridge_at(n) for n in _PROBED_SIZES}) == 1
    except InputError:  # a formula in n need not be a valid ridge at sizes that the user has not asked for
        return False


def _continued_by_distance(candidates: np.ndarray, weights: np.ndarray, chosen: np.ndarray, n: int) -> np.ndarray:
    """Continue a list of candidates' indices to the length n, each time by the largest weighted distance from it.

    If every candidate has been taken, as can happen with few rows of data, the list starts again.
    """
    rows = candidates.reshape(len(candidates), -1)
    centred = rows - np.median(rows, axis=0)
    squared_norms = np.einsum("ij,ij->i", centred, centred)
    squared_distances = np.full(len(candidates), np.finfo(float).max)
    indices = chosen.tolist()
    for step in range(n):
        if step == len(indices):
            scores = squared_distances * weights**2
            if scores.max() <= 0:
                break
            indices.append(int(scores.argmax()))
        latest = indices[step]
        from_latest = squared_norms + squared_norms[latest] - 2 * (centred @ centred[latest])
        squared_distances = np.minimum(squared_distances, from_latest)
        squared_distances[latest] = 0
    return np.resize(indices, n)

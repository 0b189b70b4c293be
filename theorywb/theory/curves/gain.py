"""The worst-case information gain γ_n: the largest ½ log det(I + K_X/s) over n inputs, which may repeat.

A design gives a lower bound. For an upper one, D_μ(z) = log det(I + zK) is concave in the measure μ of the inputs, so
γ_n ≤ ½[D_μ(z) + z(sup ṽ − ∫ṽ dμ)] for every μ, where ṽ is the posterior variance after the observations nμ.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import mpmath as mp
import numpy as np
import scipy  # it loads its parts on first use
import sympy as sp

from theorywb.base.errors import MissingError
from theorywb.base.estimate import Estimate
from theorywb.base.linear_algebra import lapack_cholesky
from theorywb.model.inputs.base import variances
from theorywb.model.inputs.independent import evaluable
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.problem import Problem

MOST_DISTINCT = 6000  # points of a design
_CANDIDATES = 2400
_WORK = 6e10  # multiplications, over all updates of the measure
_MOST_UPDATES, _CLOSE = 300, 2e-3  # costly updates end when the bound is within this share of D
_CHEAP = 1e7  # multiplications in an update
_LARGEST_RATIO = 1e12  # of n·K(x, x) to the noise variance, up to which doubles resolve ṽ
_BLOCK = 500  # rows of a kernel matrix that are evaluated at a time


@dataclass(frozen=True)
class Gain:
    """For a problem and a noise variance s. Only the support of its inputs counts."""

    problem: Problem
    s: float
    _known: dict[int, np.ndarray] = field(default_factory=dict)

    def lower(self, count: mp.mpf) -> Estimate:
        """The best of a greedy design, the best measure rounded in two ways, and n points spread out."""
        n = self._checked(count)
        designs = [self._completed(np.floor(n * self._measure(n)), n)]
        designs += [self._completed(0 * designs[0], n)] if n <= len(self._points) else []
        designs += [np.diff(np.round(n * np.cumsum(self._measure(n))), prepend=0)]
        found = [self._logdet(self._points[counts > 0], counts[counts > 0]) for counts in designs]
        if n > len(self._points) and self._needs_more_points(n) and self.problem.inputs.ranges is not None:
            points = self._spread(min(n, MOST_DISTINCT))[: min(n, MOST_DISTINCT)]
            found.append(self._logdet(points, n // len(points) + (np.arange(len(points)) < n % len(points))))
        return max(found, key=float) / 2

    def upper(self, count: mp.mpf) -> Estimate:
        """The least of the tangent bound, that of n further observations, and that of n independent ones."""
        n = self._checked(count)
        found = [Estimate(plain := n * np.log1p(self._largest / self.s), 1e-15 * plain)]
        if all(end.is_finite for ends in self.problem.inputs.ranges or () for end in ends):
            counts = n * self._measure(n)
            kept = counts > 1e-7 * counts.max()
            posterior = _Posterior(self._kernel, self._points[kept], counts[kept] / self.s)
            logdet, largest = self._logdet(posterior.points, counts[kept]), self._supremum(posterior)
            mean = counts[kept] @ posterior.variance(posterior.points)
            further = n * np.log1p(largest.value / self.s), n * largest.error / (self.s + largest.value)
            found += [logdet + (largest * n - mean) / self.s, logdet + Estimate(*further)]
        return min(found, key=lambda bound: bound.value + bound.error) / 2

    def _checked(self, count: mp.mpf) -> int:
        if count != mp.floor(count):
            raise MissingError("It needs a whole n.")
        if not count * self._largest < _LARGEST_RATIO * self.s:
            raise MissingError(f"It needs n·K(x, x) to be below {_LARGEST_RATIO:.0e} times the noise variance.")
        return int(count)

    @cached_property
    def _largest(self) -> float:
        if largest := self.problem.largest_variance:
            return float(largest.value)
        if any(end is sp.oo or end is -sp.oo for ends in self.problem.inputs.ranges or () for end in ends):
            raise MissingError("It is infinite, unless K(x, x) is bounded on the support.")
        return float(variances(self._kernel, self._points).max()) * 1.1

    @cached_property
    def _kernel(self) -> Kernel:
        return evaluable(self.problem.kernel)

    def _spread(self, count: int) -> np.ndarray:
        return self.problem.inputs.across(count)

    @cached_property
    def _points(self) -> np.ndarray:
        return self._spread(_CANDIDATES // (1 + (self.problem.inputs.dim == 1)))

    @cached_property
    def _gram(self) -> np.ndarray:
        return _gram(self._kernel, self._points, self._points)

    @cached_property
    def _pivoted(self) -> tuple[np.ndarray, np.ndarray]:
        """Features of the candidates, a row each, and the variance that each column takes up at most."""
        cholesky = lapack_cholesky(self._gram, 1e-14 * self._largest)
        return cholesky.columns, cholesky.triangle.diagonal() ** 2

    def _features(self, n: int) -> np.ndarray:
        """Those that n observations can show, in units of the noise."""
        features, pivots = self._pivoted
        return features[:, : max(1, np.count_nonzero(pivots * n > 1e-2 * self.s))] / np.sqrt(self.s)

    def _needs_more_points(self, n: int) -> bool:
        """Whether a typical candidate keeps a variance, given the others, that its share of n observations shows."""
        pivots = self._pivoted[1]
        return len(pivots) > len(self._points) / 2 and np.median(pivots) * n > self.s * len(self._points)

    def _measure(self, n: int) -> np.ndarray:
        """By the updates μ ← μṽ^p, normalised, with a power p that grows while D does. The best of them is kept."""
        if n in self._known:
            return self._known[n]
        features = self._features(n)
        measure, power, before, least = np.full(len(features), 1 / len(features)), 1.0, -np.inf, np.inf
        cost = 2 * features.size * features.shape[1]
        for _ in range(int(np.clip(_WORK / cost, 4, _MOST_UPDATES))):
            whitened, logdet = _whitened(features, n * measure)
            variance = np.einsum("ij,ij->j", whitened, whitened)
            if (bound := logdet + n * (variance.max() - variance @ measure)) < least:
                least, self._known[n] = bound, measure
            if bound < logdet * (1 + _CLOSE * min(1, cost / _CHEAP)):
                break
            power, before = min(1.3 * power, 8) if logdet > before else max(power / 3, 1), logdet
            measure = measure * (variance / variance.max()) ** power
            measure = np.maximum(measure / measure.sum(), 1e-30)
        return self._known[n]

    def _completed(self, counts: np.ndarray, n: int) -> np.ndarray:
        """With the points added that have, in turn, the largest posterior variance. They are Cholesky's pivots."""
        whitened, _ = _whitened(self._features(n), counts)
        order = lapack_cholesky(whitened.T @ whitened + np.eye(len(counts)), 0).pivots
        return counts + np.bincount(order[: n - int(counts.sum())], minlength=len(counts))

    def _logdet(self, points: np.ndarray, counts: np.ndarray) -> Estimate:
        found = 2 * np.log(_Posterior(self._kernel, points, counts / self.s).root.diagonal()).sum()
        return Estimate(found, 1e-15 * (counts.sum() * self._largest / self.s * np.sqrt(len(points)) + 10 * found))

    def _supremum(self, posterior: _Posterior) -> Estimate:
        """Of ṽ, by a search that closes in on the largest values. Its last steps' gain is taken for the error."""
        inputs, rng = self.problem.inputs, np.random.default_rng(0)
        points = np.concatenate([self._points, self._spread(3 * len(self._points))]) if inputs.ranges else None
        points = inputs.across(10**9) if points is None else points
        values = posterior.variance(points)
        step, history = np.ptp(points, axis=0) / len(self._points) ** (1 / inputs.dim), [values.max()]
        for _ in range(12 if inputs.ranges else 0):
            best = values.argsort()[-24:]
            starts = np.repeat(points[best], 12, axis=0)
            trials = inputs.into_support(starts + step * rng.standard_normal(starts.shape))
            points, values = np.concatenate([points[best], trials]), np.append(values[best], posterior.variance(trials))
            step, history = 0.6 * step, [*history, values.max()]
        return Estimate(history[-1], 3 * (history[-1] - history[len(history) // 2]) + 1e-14 * self._largest)


@dataclass(frozen=True, eq=False)
class _Posterior:
    """After observations at the points, with these precisions."""

    kernel: Kernel
    points: np.ndarray
    precisions: np.ndarray

    @cached_property
    def root(self) -> np.ndarray:
        matrix, roots = _gram(self.kernel, self.points, self.points), np.sqrt(self.precisions)
        matrix *= roots
        matrix *= roots[:, None]
        matrix[np.diag_indices_from(matrix)] += 1
        return scipy.linalg.cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)

    def variance(self, x: np.ndarray) -> np.ndarray:
        found = variances(self.kernel, x)
        for start in range(0, len(x), 4 * _BLOCK):
            cross = _gram(self.kernel, x[start : start + 4 * _BLOCK], self.points) * np.sqrt(self.precisions)
            whitened = scipy.linalg.solve_triangular(self.root, cross.T, lower=True, check_finite=False)
            found[start : start + 4 * _BLOCK] -= np.einsum("ij,ij->j", whitened, whitened)
        return found


def _gram(kernel: Kernel, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    found = np.empty((len(x), len(y)))
    for start in range(0, len(x), _BLOCK):
        found[start : start + _BLOCK] = kernel.gram(x[start : start + _BLOCK], y)
    return found


def _whitened(features: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, float]:
    """W, such that WᵀW is the posterior covariance after so many observations at each point; and the log det."""
    weighted = features * np.sqrt(counts)[:, None]
    root = scipy.linalg.cholesky(weighted.T @ weighted + np.eye(features.shape[1]), lower=True, check_finite=False)
    whitened = scipy.linalg.solve_triangular(root, features.T, lower=True, check_finite=False)
    return whitened, 2 * np.log(root.diagonal()).sum()

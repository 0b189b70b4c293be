"""The worst-case information gain γ_n: the largest ½ log det(I + K_X/s) over n inputs X, which may repeat.

A design is a choice of such inputs, and any design gives a lower bound. For an upper bound, let μ be a probability
measure on the support, z = n/s, and D_μ(z) = log det(I + zK) for the kernel's operator under μ. That is concave in μ,
so it lies below its tangent at any μ:

    γ_n ≤ ½[D_μ(z) + z(sup ṽ − ∫ṽ dμ)],

where ṽ(x) is the posterior variance after observing the points of μ, each nμ times. This tangent bound is tight at the
best μ. We look for that μ among the measures on a fixed set of candidate points that fill the support, and round it to
get good designs too. The supremum of ṽ is found by a search, so the upper bound is not proved. All work is in doubles.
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
from theorywb.base.greedy_search import GreedySearch
from theorywb.base.linear_algebra import lapack_cholesky
from theorywb.model.inputs.base import variances
from theorywb.model.inputs.climbing import RandomClimb
from theorywb.model.inputs.independent import evaluable
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.problem import Problem

# These sizes are tuned for time and memory. Larger ones narrow the bracket, and the bounds hold for any.
_MOST_DISTINCT = 6000  # points of a design
_CANDIDATES = 2400  # points that a measure may use; on the line there are half as many
_BLOCK = 500  # rows of a kernel matrix that are evaluated at a time
_VARIANCE_BLOCK = 2000  # points whose posterior variance is computed at a time

# ṽ can be as small as s/n, and is the difference of numbers of the size K(x, x). So doubles leave it about four digits
# at this ratio of n·K(x, x) to s.
_LARGEST_RATIO = 1e12
# The rounding errors that are allowed for, relative to a result and to sup K(x, x). They are margins over the 1e-16 of
# doubles, and are not derived.
_ROUNDING = 1e-15
_ROUNDING_OF_VARIANCE = 1e-14
# If sup K(x, x) is not known on a bounded support, it is taken to be this many times its largest value at a candidate.
_VARIANCE_MARGIN = 1.1

# The updates of the measure. All of these are tuned; any measure gives valid bounds, and a better one tighter bounds.
_TOTAL_WORK = 6e10  # multiplications that all the updates may take
_FEWEST_UPDATES = 4  # however costly they are
_MOST_UPDATES = 300  # however cheap they are
_CLOSE_ENOUGH = 2e-3  # the updates end when the tangent bound is within this share of D_μ
_CHEAP_UPDATE = 1e7  # multiplications in an update, below which that share shrinks in proportion
_POWER_GROWTH = 1.3  # the power of ṽ in an update grows by this factor after a success,
_POWER_CUT = 3  # is divided by this after a failure,
_LARGEST_POWER = 8  # and stays between 1 and this
_LEAST_WEIGHT = 1e-30  # keeps a candidate's weight from underflowing to 0, from which it could not come back
_VISIBLE_VARIANCE = 1e-2  # a feature is left out if n times its variance is below this share of the noise variance
_NEGLIGIBLE_WEIGHT = 1e-7  # a candidate with less than this share of the largest weight is left out of the upper bound

# The random search for sup ṽ, which is tuned too.
_SEARCH = RandomClimb(rounds=12, kept=24, moves=12, shrinking=0.6)
_SEARCH_SAFETY = 3  # the error is this many times what the second half of the rounds gained
_ALL_ROWS = 10**9  # as a number of points, this asks a sample for all of its rows


@dataclass(frozen=True)
class WorstCaseGain:
    """A WorstCaseGain brackets γ_n for a problem and a noise variance `s`. Only the support of the inputs counts."""

    problem: Problem
    s: float
    _measures: dict[int, np.ndarray] = field(default_factory=dict)

    def lower(self, count: mp.mpf) -> Estimate:
        """Return the largest gain among a few designs of n = `count` inputs."""
        n = self._checked_count(count)
        logdets = []
        for repeats in self._designs_on_candidates(n):
            is_used = repeats > 0
            logdets.append(self._logdet(self._candidates[is_used], repeats[is_used]))
        if n > len(self._candidates) and self._needs_more_points(n) and not self.problem.inputs.is_discrete:
            logdets.append(self._logdet(*self._even_design(n)))
        return max(logdets, key=float) / 2

    def upper(self, count: mp.mpf) -> Estimate:
        """Return the least of three upper bounds on γ_n, with n = `count`.

        The first is the gain of n independent observations at the largest prior variance, (n/2) log(1 + sup K(x, x)/s).
        The other two need a bounded support.
        """
        n = self._checked_count(count)
        independent = n * np.log1p(self._largest_variance / self.s)
        bounds = [Estimate(independent, _ROUNDING * independent)]
        if self.problem.inputs.is_bounded:
            bounds += self._bounds_from_measure(n)
        return min(bounds, key=lambda bound: bound.value + bound.error) / 2

    def _bounds_from_measure(self, n: int) -> list[Estimate]:
        """Return two upper bounds on 2γ_n from the best measure μ.

        One is the tangent bound. The other is D_μ + n log(1 + sup ṽ/s): a design gains no more than the observations
        nμ do, with n independent ones at the largest remaining variance after them.
        """
        repeats = n * self._best_measure(n)
        is_kept = repeats > _NEGLIGIBLE_WEIGHT * repeats.max()
        points = self._candidates[is_kept]
        repeats = repeats[is_kept]
        posterior = _DesignPosterior(self._kernel, points, repeats / self.s)
        logdet = self._logdet(points, repeats)
        largest = self._largest_posterior_variance(posterior)

        n_times_mean = repeats @ posterior.variance(points)
        tangent = logdet + (largest * n - n_times_mean) / self.s
        further = Estimate(n * np.log1p(largest.value / self.s), n * largest.error / (self.s + largest.value))
        return [tangent, logdet + further]

    def _checked_count(self, count: mp.mpf) -> int:
        """Return n as an integer. Raises MissingError unless it is whole, and small enough for doubles."""
        if count != mp.floor(count):
            raise MissingError("The worst-case information gain is defined only if n is a whole number.")
        if not count * self._largest_variance < _LARGEST_RATIO * self.s:
            raise MissingError(
                f"The calculation is done in double precision, so it needs n·K(x, x) to be below {_LARGEST_RATIO:.0e} "
                "times the noise variance."
            )
        return int(count)

    @property
    def _ends_of_support(self) -> list[sp.Expr]:
        """Both ends of the range of each input. Rows of data have none."""
        return [end for ends in self.problem.inputs.ranges or () for end in ends]

    @cached_property
    def _largest_variance(self) -> float:
        """The supremum of K(x, x) on the support."""
        largest = self.problem.largest_variance
        if largest:
            return float(largest.value)
        if any(end is sp.oo or end is -sp.oo for end in self._ends_of_support):
            raise MissingError(
                "The worst-case information gain is infinite unless the prior variance K(x, x) is bounded on the "
                "support of the inputs, and no bound on it was found."
            )
        return float(variances(self._kernel, self._candidates).max()) * _VARIANCE_MARGIN

    @cached_property
    def _kernel(self) -> Kernel:
        return evaluable(self.problem.kernel)

    @cached_property
    def _candidates(self) -> np.ndarray:
        inputs = self.problem.inputs
        return inputs.filling_points(_CANDIDATES // 2 if inputs.dim == 1 else _CANDIDATES)

    @cached_property
    def _factorisation(self) -> tuple[np.ndarray, np.ndarray]:
        """The pivoted Cholesky factor of the candidates' kernel matrix, and its pivots.

        A row of the factor holds the features of one candidate. A pivot is the largest variance that is left at any
        candidate before its column is taken, so the pivots fall.
        """
        matrix = _kernel_matrix(self._kernel, self._candidates, self._candidates)
        cholesky = lapack_cholesky(matrix, _ROUNDING_OF_VARIANCE * self._largest_variance)
        return cholesky.columns, cholesky.triangle.diagonal() ** 2

    def _features(self, n: int) -> np.ndarray:
        """Return the candidates' features that n observations can reveal, in units of the noise's deviation."""
        features, pivots = self._factorisation
        visible = np.count_nonzero(pivots * n > _VISIBLE_VARIANCE * self.s)
        return features[:, : max(1, visible)] / np.sqrt(self.s)

    def _needs_more_points(self, n: int) -> bool:
        """Say whether the candidates are too far apart for n observations.

        They are if a typical one keeps a variance, given the others, that its share of the observations would reveal.
        With fewer pivots than half the candidates, a typical one has no variance left at all.
        """
        _, pivots = self._factorisation
        candidates = len(self._candidates)
        return len(pivots) > candidates / 2 and np.median(pivots) * n > self.s * candidates

    def _best_measure(self, n: int) -> np.ndarray:
        """Return the weights of the candidates for n observations. The lower and the upper bound share them."""
        if n not in self._measures:
            self._measures[n] = _optimised_measure(self._features(n), n)
        return self._measures[n]

    def _designs_on_candidates(self, n: int) -> list[np.ndarray]:
        """Return a few designs of n inputs, each as the number of times that it observes each candidate."""
        measure = self._best_measure(n)
        rounded_down = self._completed_greedily(np.floor(n * measure), n)
        designs = [rounded_down]
        if n <= len(self._candidates):
            designs.append(self._completed_greedily(np.zeros(len(measure)), n))
        rounded_cumulatively = np.diff(np.round(n * np.cumsum(measure)), prepend=0)
        return [*designs, rounded_cumulatively]

    def _completed_greedily(self, repeats: np.ndarray, n: int) -> np.ndarray:
        """Fill a design up to n inputs, by adding in turn the candidate with the largest posterior variance.

        A candidate is added at most once, so the design must not lack more inputs than there are candidates.
        """
        root, _ = _posterior_root(self._features(n), repeats)
        covariance = root.T @ root
        missing = n - int(repeats.sum())

        def entries(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
            return covariance[rows].take(columns, axis=1)

        search = GreedySearch(entries, covariance.diagonal(), noise=1.0, most=missing, may_repeat=False)
        return repeats + np.bincount(search.first(missing), minlength=len(repeats))

    def _even_design(self, n: int) -> tuple[np.ndarray, np.ndarray]:
        """Return points that fill the support, with their shares of n observations, which differ by at most 1."""
        distinct = min(n, _MOST_DISTINCT)
        points = self.problem.inputs.filling_points(distinct)[:distinct]
        each, left_over = divmod(n, len(points))
        repeats = np.full(len(points), each)
        repeats[:left_over] += 1
        return points, repeats

    def _logdet(self, points: np.ndarray, repeats: np.ndarray) -> Estimate:
        """Return log det(I + K_X/s) for the design that observes each point so many times."""
        cholesky = _DesignPosterior(self._kernel, points, repeats / self.s).cholesky
        logdet = 2 * np.log(cholesky.diagonal()).sum()
        # The rounding of the factorisation grows with the trace of the matrix, and that of the sum with its value.
        # The factors √(number of points) and 10 are margins, and are not derived.
        largest_trace = repeats.sum() * self._largest_variance / self.s
        return Estimate(logdet, _ROUNDING * (largest_trace * np.sqrt(len(points)) + 10 * logdet))

    def _largest_posterior_variance(self, posterior: _DesignPosterior) -> Estimate:
        """Return sup ṽ: over all the rows of a sample, or by a random search that closes in on the largest values."""
        inputs = self.problem.inputs
        rounding = _ROUNDING_OF_VARIANCE * self._largest_variance
        if not inputs.ranges:
            return Estimate(posterior.variance(inputs.filling_points(_ALL_ROWS)).max(), rounding)

        # ṽ is small where the design observes, so the search also starts from a finer set of points between those.
        points = np.concatenate([self._candidates, inputs.filling_points(3 * len(self._candidates))])
        values = posterior.variance(points)
        step = np.ptp(points, axis=0) / len(self._candidates) ** (1 / inputs.dim)  # the spacing of the candidates
        summit = _SEARCH.run(posterior.variance, inputs, points[None], values[None], step)
        return Estimate(summit.values[0], _SEARCH_SAFETY * summit.late_gains[0] + rounding)


def _optimised_measure(features: np.ndarray, n: int) -> np.ndarray:
    """Return weights on the candidates that make the tangent bound small for n observations.

    The update μ ← μṽ^p, normalised, moves weight to where the posterior variance is large. The power p grows for as
    long as D_μ does. The bound need not fall at every update, so the measure with the least bound is kept.
    """
    work_of_update = 2 * features.size * features.shape[1]
    updates = int(np.clip(_TOTAL_WORK / work_of_update, _FEWEST_UPDATES, _MOST_UPDATES))
    tolerance = _CLOSE_ENOUGH * min(1, work_of_update / _CHEAP_UPDATE)

    measure = np.full(len(features), 1 / len(features))
    best_measure = measure
    least_bound = np.inf
    previous_logdet = -np.inf
    power = 1.0
    for _ in range(updates):
        root, logdet = _posterior_root(features, n * measure)
        variance = np.einsum("ij,ij->j", root, root)  # which is ṽ/s
        bound = logdet + n * (variance.max() - variance @ measure)
        if bound < least_bound:
            least_bound = bound
            best_measure = measure
        if bound < logdet * (1 + tolerance):
            break
        power = min(_POWER_GROWTH * power, _LARGEST_POWER) if logdet > previous_logdet else max(power / _POWER_CUT, 1)
        previous_logdet = logdet
        measure = measure * (variance / variance.max()) ** power
        measure = np.maximum(measure / measure.sum(), _LEAST_WEIGHT)
    return best_measure


def _posterior_root(features: np.ndarray, repeats: np.ndarray) -> tuple[np.ndarray, float]:
    """Condition on so many observations of each candidate, with noise of variance 1, by working with the features.

    It returns a matrix W such that WᵀW is the posterior covariance of the candidates, and log det(I + K_X).
    """
    weighted = features * np.sqrt(repeats)[:, None]
    precision = weighted.T @ weighted + np.eye(features.shape[1])
    cholesky = scipy.linalg.cholesky(precision, lower=True, check_finite=False)
    root = scipy.linalg.solve_triangular(cholesky, features.T, lower=True, check_finite=False)
    return root, 2 * np.log(cholesky.diagonal()).sum()


@dataclass(frozen=True, eq=False)
class _DesignPosterior:
    """The posterior after one observation at each of the `points`. Its precision is its number of repeats over s."""

    kernel: Kernel
    points: np.ndarray
    precisions: np.ndarray

    @cached_property
    def cholesky(self) -> np.ndarray:
        """The lower Cholesky factor of I + √P K √P, where P is the diagonal matrix of the precisions."""
        matrix = _kernel_matrix(self.kernel, self.points, self.points)
        roots = np.sqrt(self.precisions)
        matrix *= roots
        matrix *= roots[:, None]
        matrix[np.diag_indices_from(matrix)] += 1
        # The transpose is in Fortran's order, so LAPACK factors it without a copy.
        return scipy.linalg.cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)

    def variance(self, x: np.ndarray) -> np.ndarray:
        """Return the posterior variance ṽ at the points x."""
        remaining = variances(self.kernel, x)
        for start in range(0, len(x), _VARIANCE_BLOCK):
            block = slice(start, start + _VARIANCE_BLOCK)
            cross = _kernel_matrix(self.kernel, x[block], self.points) * np.sqrt(self.precisions)
            whitened = scipy.linalg.solve_triangular(self.cholesky, cross.T, lower=True, check_finite=False)
            remaining[block] -= np.einsum("ij,ij->j", whitened, whitened)
        return remaining


def _kernel_matrix(kernel: Kernel, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the matrix of K(x_i, y_j). It is filled in blocks, which keeps the formula's temporary arrays small."""
    matrix = np.empty((len(x), len(y)))
    for start in range(0, len(x), _BLOCK):
        matrix[start : start + _BLOCK] = kernel.gram(x[start : start + _BLOCK], y)
    return matrix

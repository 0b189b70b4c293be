"""Roughly how much each quantity changes if some cells get no input, or if a rare cell gets one.

The effects come from a *coarse regression*: a Gaussian-process regression on one point of each cell, which is observed
as often as a data set has inputs in that cell on average. Adding an observation to it, or leaving some out, are cheap
updates. It only guides the draws and sets a floor under the errors, so no reported value comes from it.

Cells are the strata of the inputs (see `cells`). As in `quantities`, s is the noise variance, θ the true function, v
the posterior variance and b the bias of the posterior mean. C is the posterior covariance, and G = (K_X + sI)⁻¹ for the
kernel's matrix K_X on the inputs.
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
from theorywb.simulation.quantities import LocalPosterior, SimulatedQuantity
from theorywb.simulation.sampling import Sampler

# Cells that expect more inputs than this are never empty: the probability e^−45 is below what doubles resolve.
_MOST_EXPECTED = 45

# The other numbers are tuned. Larger budgets would find a few more events, and take longer in every simulation.
_LARGEST_MASS = 0.95  # of a group that is emptied, so that its inputs have somewhere else to go
_POINTS = 64  # a cell that is never empty gets this many points times its probability, rounded up

# The groups that are emptied: runs of successive points with these lengths, and the neighbourhoods in which the
# correlation with one point exceeds each of these thresholds.
_RUN_LENGTHS = (1, 2, 3, 4, 5, 6, 8, 12, 16, 24, 32, 48, 64)
_CORRELATIONS = (0.9, 0.3, 1e-3)
_MOST_NEIGHBOURHOODS = 60

# One point can stand for a large cell if over this share of some random pairs of its points have this correlation.
_PAIRS = 16
_CORRELATED_SHARE = 1 / 4
_CORRELATED = 0.3

# The points from which a cell's typical one is picked. It takes many to hit an oblique step that only grazes the cell.
_FEWEST_TRIED = 16
_MOST_TRIED = 256
_MOST_RANDOM_NUMBERS = 300_000  # for all the cells together
_COMPARED_TEST_INPUTS = 16  # with which each of those points is compared

_MOST_ITERATIONS = 6  # for the posterior variances, which need only be right within a factor of about 2
_LEAST_NOISES = (1e-13, 1e-10, 1e-7)  # relative to K(x, x); the first is taken that leaves the matrix definite


class CellEvents(NamedTuple):
    """CellEvents are things that can happen to a data set. Each field has a row for each event."""

    members: sparse.csr_array  # 1 for each cell in the event's group
    masses: np.ndarray  # the probability that one input falls in the group
    are_empty: np.ndarray  # whether the event is that the group has no input; otherwise it is that it has some
    effects: np.ndarray  # the absolute change in each quantity

    def take(self, which: np.ndarray) -> CellEvents:
        return CellEvents(*(field[which] for field in self))

    def probabilities(self, n: int) -> np.ndarray:
        """Return the probability of each event in a data set of n inputs: (1 − mass)^n, or 1 minus that."""
        log_empty = n * np.log1p(-self.masses)
        return np.where(self.are_empty, np.exp(log_empty), -np.expm1(log_empty))


class CoarseTestInputs(NamedTuple):
    """CoarseTestInputs are `points` with `weights`, which stand for test inputs that have a distribution of their own.

    If they `are_kept_apart`, an event has an effect at each of them, in place of one on their average.
    """

    points: np.ndarray
    weights: np.ndarray
    are_kept_apart: bool


@dataclass(frozen=True)
class CoarseRegression:
    """A CoarseRegression predicts the effects of events in the `cells` on the `quantities`.

    `truth` gives finite values of the true function at points of the `sampler`, or zeros if there is none. The errors
    are averaged over the `tests`, or over the cells' own points if that is None.
    """

    sampler: Sampler
    cells: Cells
    truth: Callable[[np.ndarray], np.ndarray]
    noise: float
    quantities: Sequence[SimulatedQuantity]
    tests: CoarseTestInputs | None = None

    def events(self, n: int) -> CellEvents:
        """Return the events for data sets of about n inputs. They concern the *sparse* cells, which may be empty."""
        masses = self.cells.masses
        is_sparse = (n * masses < _MOST_EXPECTED) & (masses < _LARGEST_MASS) & self._is_like_a_point
        if not is_sparse.any():
            no_members = self._membership(np.zeros((0, 1), dtype=int))
            column_count = len(self.tests.points if self.tests and self.tests.are_kept_apart else self.quantities)
            return CellEvents(no_members, masses[:0], is_sparse[:0], np.zeros((0, column_count)))

        points_in_cell = np.where(is_sparse, 1, np.ceil(_POINTS * masses)).astype(int)
        cell_of_point = np.repeat(np.arange(len(masses)), points_in_cell)
        with np.errstate(all="ignore"):
            points = self._typical_points(cell_of_point)
            weights = np.maximum(masses / points_in_cell, 1e-200)[cell_of_point]
            gram = finite_or_zero(self.sampler.kernel.gram(points))
            posterior = _AveragePosterior(gram, self.truth(points), weights, n, self.noise)
            judge = posterior if self.tests is None else self._at_tests(posterior, points, self.tests)
            return self._events_of(posterior, judge, cell_of_point, is_sparse[cell_of_point])

    def _at_tests(self, posterior: _AveragePosterior, points: np.ndarray, tests: CoarseTestInputs) -> _PosteriorAtTests:
        kernel = self.sampler.kernel
        across = finite_or_zero(kernel.gram(points, tests.points))
        prior = finite_or_zero(kernel(tests.points, tests.points))
        return _PosteriorAtTests(posterior, tests, across, prior, self.truth(tests.points))

    def _events_of(
        self,
        posterior: _AveragePosterior,
        judge: _AveragePosterior | _PosteriorAtTests,
        cell_of_point: np.ndarray,
        is_sparse: np.ndarray,
    ) -> CellEvents:
        """Return the events that a sparse point gets an input, followed by those that a group of them gets none.

        The `judge` is the posterior at the points where the errors are measured, which gives the effects.
        """
        singles = np.flatnonzero(is_sparse)
        members = [self._membership(cell_of_point[singles[:, None]])]
        effects = [np.column_stack([judge.effect_of_one_more(quantity)[singles] for quantity in self.quantities])]

        masses = np.where(is_sparse, posterior.weights, 1)  # a mass of 1 keeps any other point out of the groups
        for groups in _groups_to_empty(posterior.gram, masses, min(_LARGEST_MASS, _MOST_EXPECTED / posterior.n)):
            members.append(self._membership(cell_of_point[groups]))
            effects.append(np.column_stack(judge.effects_of_leaving_out(groups, self.quantities)))

        all_members = sparse.vstack(members, format="csr")
        return CellEvents(
            members=all_members,
            masses=all_members @ self.cells.masses,
            are_empty=np.arange(all_members.shape[0]) >= len(singles),
            effects=abs(finite_or_zero(np.concatenate(effects))),
        )

    def _typical_points(self, cells: np.ndarray) -> np.ndarray:
        """Return a point of each of these cells at which K(x, x) and θ² are together about their means there.

        Each of the two is taken relative to its mean. The point whose sum is the least that is not below average wins,
        since a point below average might miss the very feature that makes the cell matter. Test inputs of another
        distribution add a third such function, which is how much an input at the point would tell about them.
        """
        tries = int(np.clip(_MOST_RANDOM_NUMBERS / (len(cells) * self.sampler.width), _FEWEST_TRIED, _MOST_TRIED))
        tried = self.sampler.fixed_points(self.cells, np.repeat(cells, tries))
        relative_size = np.zeros((len(cells), tries))
        functions = [finite_or_zero(self.sampler.kernel(tried, tried)), self.truth(tried) ** 2]
        if self.tests:
            functions.append(self._closeness_to_tests(tried, self.tests))
        for values in functions:
            by_cell = values.reshape(relative_size.shape)
            relative_size += by_cell / np.maximum(by_cell.mean(axis=1, keepdims=True), 1e-300)
        excess = relative_size - relative_size.mean(axis=1, keepdims=True)
        best_try = np.where(excess < 0, np.inf, excess).argmin(axis=1)
        return tried[tries * np.arange(len(cells)) + best_try]

    def _closeness_to_tests(self, points: np.ndarray, tests: CoarseTestInputs) -> np.ndarray:
        """Return about the mean of K(x, t)² over the test inputs t, at each of the points x."""
        levels = (np.arange(_COMPARED_TEST_INPUTS) + 0.5) / _COMPARED_TEST_INPUTS
        compared = tests.points[np.unique(tests.weights.cumsum().searchsorted(levels))]
        return finite_or_zero((self.sampler.kernel.gram(points, compared) ** 2).mean(axis=1))

    @cached_property
    def _is_like_a_point(self) -> np.ndarray:
        """Whether one point can stand for each cell: the cell is small, or its points are often correlated."""
        is_like_a_point = self.cells.masses < 2 / _POINTS  # it would get at most two points anyway
        large = np.flatnonzero(~is_like_a_point)
        if len(large):
            kernel = self.sampler.kernel
            x = self.sampler.fixed_points(self.cells, np.repeat(large, _PAIRS), key=1)
            y = self.sampler.fixed_points(self.cells, np.repeat(large, _PAIRS), key=2)
            least_covariance = _CORRELATED * np.sqrt(abs(kernel(x, x))) * np.sqrt(abs(kernel(y, y)))
            are_correlated = abs(kernel(x, y)) >= least_covariance
            is_like_a_point[large] = are_correlated.reshape(-1, _PAIRS).mean(axis=1) > _CORRELATED_SHARE
        return is_like_a_point

    def _membership(self, groups: np.ndarray) -> sparse.csr_array:
        """Turn rows that list cells into rows that have a 1 for each of those cells."""
        count, length = groups.shape
        row_starts = length * np.arange(count + 1)
        shape = (count, len(self.cells.masses))
        return sparse.csr_array((np.ones(groups.size), groups.ravel(), row_starts), shape=shape)


def _groups_to_empty(gram: np.ndarray, masses: np.ndarray, most_mass: float) -> list[np.ndarray]:
    """Return groups of points whose masses add up to less than `most_mass`, as an array of rows for each length.

    Emptying one point changes little if its neighbours are observed. So the groups are runs of successive points, which
    are neighbours because the cells are, and the neighbourhoods that the kernel itself defines.
    """
    by_length: dict[int, list[np.ndarray]] = defaultdict(list)
    for length in _RUN_LENGTHS:
        starts = np.arange(0, len(masses) - length + 1, max(1, length // 4))  # long runs need not start everywhere
        runs = starts[:, None] + np.arange(length)
        by_length[length] += list(runs[masses[runs].sum(axis=1) < most_mass])
    for neighbourhood in _neighbourhoods(gram, masses, most_mass):
        by_length[len(neighbourhood)].append(neighbourhood)
    return [np.array(groups) for groups in by_length.values() if groups]


def _neighbourhoods(gram: np.ndarray, masses: np.ndarray, most_mass: float) -> list[np.ndarray]:
    """Return distinct sets of the points that are correlated with one point, those of the lowest threshold first."""
    deviations = np.sqrt(abs(gram.diagonal()))
    are_near = np.concatenate([abs(gram) > least * np.outer(deviations, deviations) for least in _CORRELATIONS])
    are_near = are_near[(are_near @ masses < most_mass) & (are_near.sum(axis=1) > 1)]
    distinct = list({row.tobytes(): row for row in are_near}.values())
    return [np.flatnonzero(row) for row in distinct[::-1][:_MOST_NEIGHBOURHOODS]]


class _AveragePosterior:
    """An _AveragePosterior is the posterior at points of which each is observed n·weight times.

    That gives a point the precision r² = n·weight/(s + v). The noise is s + v and not s, as in Sollich's approximation.
    Otherwise a small s would let a cell that is hardly ever drawn be known all the same. Since v depends on r, the two
    are found by iteration. With R = diag(r) and the points' matrix K, which is `gram`, the attributes are

        inverse = (I + RKR)⁻¹,    scaled_bias = inverse·Rθ = Rb,    K − whitenedᵀ·whitened = the posterior covariance.
    """

    def __init__(self, gram: np.ndarray, truth: np.ndarray, weights: np.ndarray, n: int, noise: float) -> None:
        self.gram = gram
        self.weights = weights
        self.n = n
        self.s = noise
        self.prior = np.maximum(gram.diagonal(), 0)
        self.v = np.zeros(len(gram))
        for _ in range(_MOST_ITERATIONS):
            effective_noise = noise + self.v
            self.r, self.factor = self._factorise(effective_noise / (n * weights))
            self.whitened = self.whiten(gram)
            self.v = np.maximum(self.prior - (self.whitened**2).sum(axis=0), 0)
            if (noise + self.v < 2 * effective_noise).all():
                break
        self.inverse = linalg.cho_solve((self.factor, True), np.eye(len(gram)), check_finite=False)
        self.scaled_bias = self.inverse @ (self.r * truth)
        self.b = self.scaled_bias / self.r

    def whiten(self, covariances: np.ndarray) -> np.ndarray:
        """Return L⁻¹Rk for each column k of covariances with the points, where LLᵀ = I + RKR."""
        return linalg.solve_triangular(self.factor, self.r[:, None] * covariances, lower=True, check_finite=False)

    def predictive(self, groups: np.ndarray) -> np.ndarray:
        """Return the inverse of each group's block of `inverse`. A block may be singular in doubles."""
        blocks = self.inverse[groups[:, :, None], groups[:, None, :]]
        return np.linalg.inv(blocks + 1e-16 * np.eye(groups.shape[1]))

    def _factorise(self, noises: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return r = 1/√noises and the Cholesky factor of I + RKR, with the noises raised as far as rounding requires.

        The last resort is K(x, x) times the number of points, which makes the matrix diagonally dominant.
        """
        for least in (*_LEAST_NOISES, len(noises)):
            r = 1 / np.sqrt(np.clip(noises, least * self.prior, 1e300))
            factor, failed = linalg.lapack.dpotrf(np.eye(len(r)) + r[:, None] * self.gram * r, lower=True)
            if not failed:
                break
        return r, factor

    @cached_property
    def _covariance(self) -> np.ndarray:
        """The posterior covariance, held within the Cauchy–Schwarz inequality in spite of rounding."""
        deviations = np.sqrt(self.v)
        bound = np.outer(deviations, deviations)
        return (self.gram - self.whitened.T @ self.whitened).clip(-bound, bound)

    def _error_at_points(
        self, quantity: SimulatedQuantity, v: np.ndarray, b: np.ndarray, noise_part: np.ndarray | float = 0.0
    ) -> np.ndarray:
        """Return what a quantity averages over the test input, at points that have this variance and bias.

        The quantity `gibbs_printed` is no such average, so it is linearised. It is 1 − exp(−L/2) with
        L = log det(I + C/s), and a change δv moves L by about the mean of δv/s. In the slope exp(−L/2)/2, the mean of
        log(1 + v/s) under this posterior stands for L.
        """
        if quantity.at_test_input is None:
            return v / (2 * self.s) * np.exp(-self.weights @ np.log1p(self.v / self.s) / 2)
        return quantity.at_test_input(LocalPosterior(v, b**2, noise_part, self.s))

    def effect_of_one_more(self, quantity: SimulatedQuantity) -> np.ndarray:
        """Return the effect of an input at each point, beyond that of the median input whose place it takes.

        A cumulative risk grows by the loss of predicting that input. That is the Kullback–Leibler divergence
        ½log(1 + v/s) + (b² − v)/(2(v + s)) between the label's distribution N(θ, s) and the prediction N(θ − b, v + s).
        If θ is drawn from the prior, b² averages to v and the second term vanishes.

        Any other quantity changes by the update of a Kalman filter: with the gain k = C(x, x′)/(v(x) + s), an input at
        x takes k·C(x, x′) from the variance at x′ and k·b(x) from the bias, and its noise adds s·k².
        """
        v = self.v
        b = self.b
        s = self.s
        if quantity.is_cumulative:
            change = np.log1p(v / s) / 2
            if quantity.needs_truth:
                change = change + (b**2 - v) / (2 * (v + s))
        else:
            gains = self._covariance / (v + s)[:, None]  # a row for each new input, and a column for each test input
            v_after = np.maximum(v - gains * self._covariance, 0)
            after = self._error_at_points(quantity, v_after, b - gains * b[:, None], s * gains**2)
            change = (after - self._error_at_points(quantity, v, b)) @ self.weights
        change = finite_or_zero(change)
        return change - np.quantile(change, 0.5, weights=self.weights, method="inverted_cdf")

    def effects_of_leaving_out(self, groups: np.ndarray, quantities: Sequence[SimulatedQuantity]) -> list[np.ndarray]:
        """Return, for each quantity, the effect of observing no point of each row of `groups`.

        These are the formulas of leave-out cross-validation. The inverse of a group's block of `inverse` is I + RCR,
        where C is the posterior covariance of the group without its own observations. That matrix times the group's
        `scaled_bias` is Rb, for the bias b without them. Only the change at the group's own points is counted.

        The group's inputs go elsewhere. So a change counts only beyond what losing as many inputs anywhere would bring,
        which is taken to divide v and b by the share of the inputs that is kept.
        """
        weights = self.weights[groups]
        r = self.r[groups]
        scaled_bias = self.scaled_bias[groups]
        predictive = self.predictive(groups)
        scaled_residuals = (predictive @ scaled_bias[:, :, None])[:, :, 0]

        kept_share = 1 - weights.sum(axis=1)[:, None]
        v_baseline = self.v[groups] / kept_share
        b_baseline = self.b[groups] / kept_share
        v = np.minimum((np.einsum("bii->bi", predictive) - 1) / r**2, self.prior[groups])
        v = np.maximum(v, v_baseline)
        b = np.maximum(abs(scaled_residuals / r), abs(b_baseline))

        # These are what the group's observations add to ½log det(I + K_X/s), roughly, and to ½θᵀGθ. The first takes
        # the group for one point: m observations of a value with the variance u add ½log(1 + m·u/s). Here m is n times
        # the group's mass, and u is its mean variance above the baseline.
        information = np.log1p((weights * (v - v_baseline) / self.s).sum(axis=1) * self.n) / 2
        misfit = (scaled_residuals * scaled_bias).sum(axis=1) / 2

        effects = []
        for quantity in quantities:
            if quantity.is_cumulative:
                effects.append(information + misfit if quantity.needs_truth else information)
            else:
                baseline = self._error_at_points(quantity, v_baseline, b_baseline)
                effects.append(((self._error_at_points(quantity, v, b) - baseline) * weights).sum(axis=1))
        return effects


class _PosteriorAtTests:
    """A _PosteriorAtTests is an average `posterior` at test inputs that are not among its points.

    It is made from the kernel `across` from those points to the `tests`, and from the `prior` variance and the `truth`
    at the tests. Its methods are those of `_AveragePosterior`, for the quantities that are averages at a test input.
    """

    def __init__(
        self,
        posterior: _AveragePosterior,
        tests: CoarseTestInputs,
        across: np.ndarray,
        prior: np.ndarray,
        truth: np.ndarray,
    ) -> None:
        self.posterior = posterior
        self.tests = tests
        self.prior = np.maximum(prior, 0)
        whitened = posterior.whiten(across)
        self.v = np.maximum(self.prior - (whitened**2).sum(axis=0), 0)
        self.b = truth - (posterior.r * posterior.scaled_bias) @ across

        # These are C between the points and the tests, and RC, which is found without cancellation.
        bound = np.sqrt(np.outer(posterior.v, self.v))
        self.covariance = (across - posterior.whitened.T @ whitened).clip(-bound, bound)
        self.scaled_covariance = posterior.inverse @ (posterior.r[:, None] * across)

    def _error(
        self, quantity: SimulatedQuantity, v: np.ndarray, b: np.ndarray, noise_part: np.ndarray | float = 0.0
    ) -> np.ndarray:
        """Return a quantity from its terms at the tests, along the last axis. `gibbs_printed` is linearised."""
        s = self.posterior.s
        if quantity.at_test_input is None:
            errors = v / (2 * s) * np.exp(-self.tests.weights @ np.log1p(self.v / s) / 2)
        else:
            errors = quantity.at_test_input(LocalPosterior(v, b**2, noise_part, s))
        return errors if self.tests.are_kept_apart else errors @ self.tests.weights

    def effect_of_one_more(self, quantity: SimulatedQuantity) -> np.ndarray:
        """Return the effect of an input at each point, by the update of a Kalman filter."""
        posterior = self.posterior
        gains = self.covariance / (posterior.v + posterior.s)[:, None]
        v_after = np.maximum(self.v - gains * self.covariance, 0)
        after = self._error(quantity, v_after, self.b - gains * posterior.b[:, None], posterior.s * gains**2)
        change = finite_or_zero(after - self._error(quantity, self.v, self.b))
        return change - np.quantile(change, 0.5, axis=0, weights=posterior.weights, method="inverted_cdf")

    def effects_of_leaving_out(self, groups: np.ndarray, quantities: Sequence[SimulatedQuantity]) -> list[np.ndarray]:
        """Return, for each quantity, the effect of observing no point of each row of `groups`.

        Let P be the group's `predictive` matrix, and c its part of RC for a test input. Without the group, the variance
        there grows by cᵀPc, and the bias by cᵀP times the group's `scaled_bias`.
        """
        posterior = self.posterior
        c = self.scaled_covariance[groups]
        pulled = posterior.predictive(groups) @ c
        v = self.v + np.einsum("gij,gij->gj", c, pulled)
        b = self.b + np.einsum("gi,gij->gj", posterior.scaled_bias[groups], pulled)

        kept_share = 1 - posterior.weights[groups].sum(axis=1)[:, None]
        v_baseline = np.minimum(self.v / kept_share, self.prior)
        b_baseline = abs(self.b) / kept_share
        v = np.clip(v, v_baseline, self.prior)
        b = np.maximum(abs(b), b_baseline)
        return [self._error(quantity, v, b) - self._error(quantity, v_baseline, b_baseline) for quantity in quantities]

"""The errors under test inputs for any inputs in any dimension, through Nyström's approximation of the kernel.

The kernel is A + R, where A is what the values at some *landmarks* in the training support explain. A has finite rank,
so its T follows from its modes, and is below that of the kernel. For a smooth kernel the *leftover* R is negligible.

For a rough kernel R is far from negligible, but it is local. The *cell* of a landmark is the set of inputs that are
nearest to it. Let ℓ be the integral of R(x, x) over a cell under the training inputs. The eigenvalues of R in that cell
are of the order of ℓ, and so the share of R that is not yet learnt there is taken to be (1 + cℓ)^−γ. Here γ is the
exponent with which D′ falls at this z, and c is chosen so that the same model gives the known D′(z) under the training
inputs. That is exact at z = 0, and at large z it has the right power of the training density. In between it is a model,
whose error is estimated from fewer landmarks and from the size of what it changes.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle

import mpmath as mp
import numpy as np
import scipy  # it loads its parts on first use

from theorywb.base.estimate import Estimate
from theorywb.base.linear_algebra import lapack_cholesky, pivoted_cholesky
from theorywb.intervals.cubature import Rule
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.shift import ProblemUnderTest
from theorywb.model.targets import Teacher
from theorywb.spectra.core.refiner import Refiner
from theorywb.spectra.core.safety import disagreement
from theorywb.spectra.multivariate.subspace.features import LandmarkFeatures
from theorywb.theory.shift.modes import (
    DiscreteModes,
    Fit,
    ModeWeights,
    ShiftModel,
    ShiftStage,
    function_fit,
    teacher_fit,
)
from theorywb.theory.shift.rules import KnownTarget, RivalRules, gram, values_of

# For each stage, the most landmarks and the effort of the rules. Its rivals have these shares of the landmarks.
# All the sizes here are tuned, for accuracy against time.
_EFFORTS = ((300, 1), (700, 2))
_RIVAL_SHARES = (0.5, 0.42, 0.35)
# The relative error that does not justify the next stage. It is larger in the dimensions that have only random rules.
_ENOUGH = 1e-5
_ENOUGH_AT_RANDOM = 5e-3
_MOST_GAUSS_DIM = 3
# The landmarks are chosen among this many random training inputs for each, and as many points near the test inputs.
_CANDIDATES_EACH = 2
# Those points are test inputs that are moved towards a random training input, by a random share of the way that lies
# between these powers of 10. So landmarks surround a single test point on all scales.
_SHARE_DECADES = (-1.5, -0.3)
# On unbounded inputs, further candidates come from the quadrature rules, with chances that are this power of the
# weights. So they reach into the tails, where a smooth kernel has most of its error at large z.
_TAIL_POWER = 0.2
_LEAST_PIVOT = 1e-13  # of the largest variance; a smaller pivot would magnify the rounding of the features
_LEAST_PIVOT_OF_RIVAL = 1e-11  # the same for the rivals, if the landmarks are few because they explain all the kernel

# The leftover is taken as it is, with its whole size as the error, if it is below this share of T.
_NEGLIGIBLE_LEFTOVER = 1e-6
# The error of the model, as a share of what it changes in the leftover or of what it leaves, whichever is less.
_MODEL_ERROR = 0.25
# Where only a small share h is not learnt, the model may be off by the factor h^−a. The power a is this number times
# the dimension, up to the second number. These three were tuned on products of kernels, whose T is known accurately.
_DOUBT_PER_DIMENSION = 0.04
_MOST_DOUBT = 0.3
# The cells count as wider than the length scale by this power of the leftover's share of the trace. It is tuned.
_WIDE_CELLS_POWER = 4
_LEAST_EXPONENT = 0.1  # for γ, which is near 0 while nothing has been learnt
_LOG_RATES = (-60.0, 400.0)  # the range of log c, which keeps cℓ within that of doubles
_USUAL_SPREAD = 3  # the factor by which R(x, x) may exceed its mean within a cell that training inputs fill evenly
_FEWEST_IN_A_CELL = 3  # with fewer points of the training rule, the ℓ of a cell is known only to be small

_SLOPE_STEP = 1e-3  # the relative step of a difference quotient
_TINY = 1e-100  # a divisor that stands for 0


@dataclass(frozen=True, eq=False)
class _Leftover:
    """A _Leftover describes R, by an entry for each cell.

    `training` is ℓ, and `test` is the integral of R(x, x) over the test inputs of the cell that lie in the training
    support. `typical` is what that would be if R(x, x) had its mean under the training inputs throughout the cell.
    `unseen` is the largest ℓ that the training rule could have missed, or 0 if it has enough points in the cell.
    `outside` is the integral of R(x, x) over all the other test inputs.
    """

    training: np.ndarray
    test: np.ndarray
    typical: np.ndarray
    unseen: np.ndarray
    outside: float

    @property
    def total(self) -> float:
        return float(self.test.sum()) + self.outside

    def unlearnt(self, shares: np.ndarray) -> float:
        """Return what is not learnt at the test inputs, for such shares of each cell.

        The place of a test input within its cell matters at first, and is forgotten as the cell is learnt.
        """
        return float((self.test * shares + self.typical * (1 - shares)) @ shares) + self.outside

    def changed(self, shares: np.ndarray) -> float:
        """Return the sum of the sizes of the two terms by which `unlearnt` differs from its value at z = 0."""
        return float((self.test + self.typical * shares) @ (1 - shares))

    def doubtful(self, shares: np.ndarray, rate: float, exponent: float) -> float:
        """Return the error from test inputs that lie where the training inputs are rare, of which a cell says little.

        A cell without training points may be learnt after all. And where R(x, x) is far above its mean in a cell, the
        test input is far from that cell's training inputs, so the excess may not be learnt with them. Where it is
        far below, that mean is not typical of the test inputs.
        """
        in_empty_cells = self.test @ (1 - (1 + rate * self.unseen) ** -exponent)
        excess = (self.test - _USUAL_SPREAD * self.typical).clip(0)
        shortfall = (self.typical - _USUAL_SPREAD * self.test).clip(0)
        return float(in_empty_cells + (excess + shortfall * shares) @ (1 - shares))


@dataclass(frozen=True, eq=False)
class _LandmarkModel(ShiftModel):
    """A _LandmarkModel has the weights of A under the test inputs and under the training inputs, and the leftover.

    `sums` give D′, and `dim` is the dimension of the inputs.
    """

    under_test: ModeWeights
    under_training: ModeWeights
    leftover: _Leftover
    sums: Refiner
    dim: int

    @property
    def largest_z(self) -> float:
        return self.under_test.largest_z

    def rounding(self, quantity: Callable[[ShiftModel], Estimate]) -> float:
        return self.under_test.rounding(quantity)

    def bias(self, z: float) -> Estimate:
        return self.under_test.bias(z)

    def variance(self, z: float, derivative: int) -> Estimate:
        of_landmarks = self.under_test.variance(z, derivative)
        total = self.leftover.total
        if total <= _NEGLIGIBLE_LEFTOVER * self.under_test.variance(z, 0).value:
            # No part of T falls faster than 1/z, and none at all by more than its size times the largest eigenvalue.
            rate = 1 / (z + 1 / self.under_test.eigenvalues.max())
            return of_landmarks + (Estimate(0.0, total * rate) if derivative else Estimate(total, total))
        return of_landmarks + self._of_leftover(z, derivative)

    def _of_leftover(self, z: float, derivative: int) -> Estimate:
        """Return what the leftover adds to T or to T′. It raises NoAnswerError if D′ cannot be had at this z."""
        slope = _in_doubles(self.sums.logdet(mp.mpf(z), 1))
        bend = _in_doubles(self.sums.logdet(mp.mpf(z), 2))
        exponent = float(np.clip(-z * bend.value / slope.value, _LEAST_EXPONENT, 1))
        under_training = slope - self.under_training.variance(z, 0)

        def under_test(unlearnt_under_training: float) -> float:
            return self.leftover.unlearnt(self._shares(self._rate(unlearnt_under_training, exponent), exponent))

        rate = self._rate(under_training.value, exponent)
        shares = self._shares(rate, exponent)
        value = self.leftover.unlearnt(shares)
        inside = value - self.leftover.outside
        doubt = self._doubt(inside)
        model_error = max(_MODEL_ERROR * min(self.leftover.changed(shares), inside), doubt * inside)
        from_cells = self.leftover.doubtful(shares, rate, exponent) + self._error_of_wide_cells(z, inside, slope.value)
        if not derivative:
            ends = (under_test(under_training.value + side * under_training.error) for side in (-1, 1))
            return Estimate(value, max(abs(end - value) for end in ends) + model_error + from_cells)

        # The leftover under the test inputs follows that under the training inputs, whose derivative is known.
        anchor = min(max(under_training.value, 0.0), float(self.leftover.training.sum()))
        step = _SLOPE_STEP * anchor
        response = (under_test(anchor) - under_test(anchor - step)) / step if step else 0.0
        change = (bend - self.under_training.variance(z, 1)) * response
        unseen_change = from_cells / z if z else 0.0
        return Estimate(change.value, change.error + (2 * _MODEL_ERROR + doubt) * abs(change.value) + unseen_change)

    def _error_of_wide_cells(self, z: float, unlearnt: float, under_training: float) -> float:
        """Return the error if the cells are wider than the kernel's length scale, so that their sizes play no part.

        `unlearnt` is what the model leaves of R inside the support, and `under_training` is D′(z). The rival model
        learns the same share of the prior variance everywhere. It counts as far as the landmarks explain nothing of the
        training inputs, which is the sign of such cells.
        """
        left_over = float(self.leftover.training.sum())
        trace = left_over + float(self.under_training.masses.sum())
        prior_error = float(self.leftover.test.sum() + self.under_test.masses.sum())
        error = disagreement(self.under_test.variance(z, 0).value + unlearnt, [prior_error * under_training / trace])
        return (left_over / trace) ** _WIDE_CELLS_POWER * error

    def _doubt(self, unlearnt: float) -> float:
        """Return the relative error of the model, if so much of the leftover inside the support is not learnt."""
        before = float(self.leftover.test.sum())
        if not 0 < unlearnt < before:
            return 0.0
        return (before / unlearnt) ** min(_DOUBT_PER_DIMENSION * self.dim, _MOST_DOUBT) - 1

    def _shares(self, rate: float, exponent: float) -> np.ndarray:
        """Return the share (1 + cℓ)^−γ of each cell that is not learnt, for the rate c and the exponent γ."""
        return (1 + rate * self.leftover.training) ** -exponent

    def _rate(self, unlearnt: float, exponent: float) -> float:
        """Return the c for which so much of the leftover is not learnt under the training inputs."""
        cells = self.leftover.training
        if not cells.any():
            return 0.0

        def excess(log_rate: float) -> float:
            return float(cells @ self._shares(np.exp(log_rate) / cells.sum(), exponent)) - unlearnt

        low, high = _LOG_RATES
        if excess(low) <= 0:
            return 0.0
        log_rate = high if excess(high) >= 0 else scipy.optimize.brentq(excess, low, high)
        return float(np.exp(log_rate) / cells.sum())


def _in_doubles(estimate: Estimate) -> Estimate:
    """Return a sum over the spectrum in doubles."""
    return Estimate(float(estimate.value), float(estimate.error))


class LandmarkShift:
    """A LandmarkShift makes the stages of any problem, for a target if there is one. `sums` are over its spectrum."""

    def __init__(self, test: ProblemUnderTest, target: KnownTarget | None, sums: Refiner) -> None:
        self._test = test
        self._target = target
        self._sums = sums
        self._training_rules = RivalRules(test.training, target)
        self._test_rules = RivalRules(test, target)

    @property
    def stages(self) -> list[Callable[[], ShiftStage]]:
        """A function that computes each stage, from the coarsest to the finest."""
        return [partial(self._stage, *effort) for effort in _EFFORTS]

    def _stage(self, count: int, effort: int) -> ShiftStage:
        """Return a stage whose rivals have other rules and fewer landmarks."""
        training_rules = self._training_rules.at(effort)
        test_rules = self._test_rules.at(effort)
        features = self._features(self._test.kernel, count)
        best = self._model(features, self._teacher_features(count), training_rules[0], test_rules[0])

        # Rows of data have no rival rule, and then stand in for one.
        rival_training_rules = cycle(training_rules[1:] or training_rules)
        rival_test_rules = cycle(test_rules[1:] or test_rules)
        rivals = []
        for share in _RIVAL_SHARES:
            fewer = int(share * count)
            is_reduced = len(features.landmarks) > fewer
            reduced = self._features(self._test.kernel, fewer) if is_reduced else _without_least_pivots(features)
            teacher = self._teacher_features(fewer)
            rivals.append(self._model(reduced, teacher, next(rival_training_rules), next(rival_test_rules)))
        return ShiftStage(best, rivals, _ENOUGH if self._test.inputs.dim <= _MOST_GAUSS_DIM else _ENOUGH_AT_RANDOM)

    def _teacher_features(self, count: int) -> LandmarkFeatures | None:
        """Return the features of the teacher's kernel, or None if the target is no teacher."""
        if not isinstance(self._target, Teacher):
            return None
        return self._features(self._target.problem.kernel_reaching(self._test.inputs), count)

    def _features(self, kernel: Kernel, count: int) -> LandmarkFeatures:
        """Return the features of at most so many landmarks, which a pivoted Cholesky factorisation chooses."""
        ordinary = self._candidates(_CANDIDATES_EACH * count)
        in_tails, tail_weights = self._candidates_in_tails(count)
        candidates = np.concatenate([ordinary, in_tails])
        roots = np.sqrt(np.append(np.ones(len(ordinary)), tail_weights))
        variances = kernel(candidates, candidates)

        def entries(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
            return kernel.gram(candidates[rows], candidates[columns]) * roots[rows, None] * roots[columns]

        # Elimination with row exchanges picks one candidate for each row of the factor, which together determine it.
        factor = pivoted_cholesky(entries, variances * roots**2, count).rows
        places, _, _ = scipy.linalg.lu(factor.T, p_indices=True, check_finite=False)
        chosen = candidates[places < len(factor)]
        cholesky = lapack_cholesky(gram(kernel, chosen, chosen), _LEAST_PIVOT * kernel(ordinary, ordinary).max())
        return LandmarkFeatures(kernel, chosen[cholesky.pivots], np.asfortranarray(cholesky.triangle.T))

    def _candidates(self, count: int) -> np.ndarray:
        """Return points of the training support: so many random ones, and up to as many near the test inputs."""
        training = self._test.training.inputs
        random_points = training.sample(count)
        test_points = self._test.inputs.sample(count)
        rows = training.finite_points
        if rows is not None:
            distinct = _as_columns(np.unique(test_points, axis=0))
            neighbours = min(len(rows), count // len(distinct))
            _, nearest = scipy.spatial.KDTree(_as_columns(rows)).query(distinct, k=neighbours)
            return np.unique(np.concatenate([random_points, rows[np.ravel(nearest)]]), axis=0)
        random = np.random.default_rng(1)
        shares = 10 ** random.uniform(*_SHARE_DECADES, size=(count, 1))
        near_test = test_points + shares * (random.permutation(random_points) - test_points)
        candidates = np.concatenate([random_points, training.into_support(near_test)])
        return candidates[np.isfinite(candidates).all(axis=1)]

    def _candidates_in_tails(self, count: int) -> Rule:
        """Return up to so many points of each kind of inputs, with their weights relative to an ordinary candidate."""
        training = self._test.training.inputs
        if training.is_bounded:
            return training.sample(1)[:0], np.empty(0)
        random = np.random.default_rng(2)
        points = []
        relative_weights = []
        for rules in (self._training_rules, self._test_rules):
            nodes, weights = rules.at(1)[0]
            chances = weights**_TAIL_POWER / (weights**_TAIL_POWER).sum()
            drawn = np.unique(random.choice(len(nodes), count, p=chances))
            drawn = drawn[training.supports(nodes[drawn])]
            points.append(nodes[drawn])
            relative_weights.append(np.minimum(weights[drawn] / weights.sum() / chances[drawn], 1))
        return np.concatenate(points), np.concatenate(relative_weights)

    def _model(
        self, features: LandmarkFeatures, teacher: LandmarkFeatures | None, training_rule: Rule, test_rule: Rule
    ) -> _LandmarkModel:
        """Return the model of one set of landmarks, with one rule for each kind of inputs."""
        at_training = features(training_rule[0])
        at_test = features(test_rule[0])
        leftover = self._leftover(features, training_rule, test_rule, at_training, at_test)

        at_training *= np.sqrt(training_rule[1])
        at_test *= np.sqrt(test_rule[1])
        modes = DiscreteModes.of_matrix(at_training @ at_training.T)
        # The product of the features with the k-th vector is √λ_k φ_k, so no mass needs a division.
        masses = (modes.vectors * ((at_test @ at_test.T) @ modes.vectors)).sum(axis=0).clip(0)
        fit = self._fit(modes, teacher, training_rule, test_rule, at_training, at_test)
        fits = () if fit is None else ((modes.eigenvalues, fit),)
        under_test = ModeWeights(modes.eigenvalues, masses, 0.0, modes.noise, fits)
        under_training = replace(under_test, masses=modes.eigenvalues)
        return _LandmarkModel(under_test, under_training, leftover, self._sums, self._test.inputs.dim)

    def _leftover(
        self,
        features: LandmarkFeatures,
        training_rule: Rule,
        test_rule: Rule,
        at_training: np.ndarray,
        at_test: np.ndarray,
    ) -> _Leftover:
        """Return the leftover of the features, whose values at the points of the two rules are given."""
        count = len(features.landmarks)
        training_cells, training_left = _cells_and_variances(features, training_rule[0], at_training)
        test_cells, test_left = _cells_and_variances(features, test_rule[0], at_test)
        training = np.bincount(training_cells, training_left * training_rule[1], count)
        training_mass = np.bincount(training_cells, training_rule[1], count)

        inside_weights = test_rule[1] * self._test.training.inputs.supports(test_rule[0])
        test = np.bincount(test_cells, test_left * inside_weights, count)
        test_mass = np.bincount(test_cells, inside_weights, count)
        is_seen = np.bincount(training_cells, minlength=count) >= _FEWEST_IN_A_CELL
        typical = np.where(is_seen, test_mass * training / np.maximum(training_mass, _TINY), test)
        missed_mass = _FEWEST_IN_A_CELL * training_rule[1].mean()
        unseen = np.where(is_seen, 0, missed_mass * test / np.maximum(test_mass, _TINY))
        return _Leftover(training, test, typical, unseen, float(test_left @ (test_rule[1] - inside_weights)))

    def _fit(
        self,
        modes: DiscreteModes,
        teacher: LandmarkFeatures | None,
        training_rule: Rule,
        test_rule: Rule,
        at_training: np.ndarray,
        at_test: np.ndarray,
    ) -> Fit | None:
        """Return the target's fit. The features at each rule's points are multiplied by the roots of its weights.

        The sections are divided by √λ_k here and the coefficients are multiplied by it, which leaves the fit as it is.
        """
        if self._target is None:
            return None
        points, weights = training_rule
        test_points, test_weights = test_rule
        sections = at_test.T @ modes.vectors
        if not isinstance(self._target, Teacher):
            at_points, at_test_points = values_of(self._target, self._test, points, test_points)
            coefficients = at_training @ (np.sqrt(weights) * at_points) @ modes.vectors
            return function_fit(sections, coefficients, np.sqrt(test_weights) * at_test_points)

        assert teacher
        of_teacher = teacher(points) * np.sqrt(weights) @ at_training.T @ modes.vectors
        cross = (teacher(test_points) * np.sqrt(test_weights)).T @ of_teacher
        mean_square = float(teacher.kernel(test_points, test_points) @ test_weights)
        return teacher_fit(sections, of_teacher.T @ of_teacher, cross, mean_square)


def _without_least_pivots(features: LandmarkFeatures) -> LandmarkFeatures:
    """Return the features without the last landmarks, which add next to nothing to those before them."""
    pivots = features.factor.diagonal() ** 2
    count = np.count_nonzero(pivots > _LEAST_PIVOT_OF_RIVAL * pivots[0])
    factor = np.asfortranarray(features.factor[:count, :count])
    return LandmarkFeatures(features.kernel, features.landmarks[:count], factor)


def _cells_and_variances(
    features: LandmarkFeatures, points: np.ndarray, at_points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the cell of each point and the leftover variance R(x, x) there, given the features at the points."""
    landmarks = _as_columns(features.landmarks)
    centre = landmarks.mean(axis=0)
    scale = landmarks.std(axis=0) + _TINY
    landmarks = (landmarks - centre) / scale
    nearness = (_as_columns(points) - centre) / scale @ landmarks.T - (landmarks**2).sum(axis=1) / 2
    variances = features.kernel(points, points) - np.einsum("kx,kx->x", at_points, at_points)
    return nearness.argmax(axis=1), variances.clip(0)


def _as_columns(points: np.ndarray) -> np.ndarray:
    """Return points with a column for each coordinate, even if there is only one."""
    return points.reshape(len(points), -1)

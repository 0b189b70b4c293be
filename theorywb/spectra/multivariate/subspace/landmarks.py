"""Any kernel under any inputs, by Nyström's approximation k(x, Z) K(Z, Z)⁻¹ k(Z, y) on landmarks Z, which lies below K.

Its eigenvalues are those of the covariance of its features, which a quadrature rule gives.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import mpmath as mp
import numpy as np
import sympy as sp
from scipy.linalg import blas, block_diag, eigh, eigvalsh

from theorywb.base.errors import InputError, NoAnswerError
from theorywb.base.estimate import Estimate
from theorywb.base.linear_algebra import EPS, descending_eigh, graded_eigh, graded_eigvalsh, lapack_cholesky
from theorywb.intervals.cubature import Rule
from theorywb.model.inputs.independent import evaluable
from theorywb.model.inputs.space_survey import Formula
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.kernels.rank import rank_on
from theorywb.model.problem import Problem
from theorywb.model.targets import Labels, Teacher
from theorywb.model.truth import Truth
from theorywb.spectra.core.head import Head, Window
from theorywb.spectra.core.safety import SAFETY
from theorywb.spectra.core.source import Measure, Stage
from theorywb.spectra.core.summand import Summand
from theorywb.spectra.core.tail import Request
from theorywb.spectra.core.trend import DOMINANCE, SplitKernel, Trend, factorised, has_trend, split_trend
from theorywb.spectra.multivariate.cost import affordable
from theorywb.spectra.multivariate.subspace.minorant import Minorant, Solver
from theorywb.spectra.multivariate.subspace.rules import Quadratures

_LANDMARKS, _MESH_LANDMARKS = (150, 500, 1200), (300, 1000, 2500)
_CANDIDATES = 2500
_PAIRS, _ALL_PAIRS = 1024, 3000  # points on each side, over which η is averaged; and of a mesh, to take all
_CHECK_POINTS, _CHECK_ERRORS = 384, 6  # on each side, for tr K²; and the standard errors by which it may be off
_ROUNDING = 1e-13  # of the trace
_FACTOR_ROUNDING = 1e-11  # of the trace, which the ill-conditioned factor U may move between A and K − A
_TREND_POINTS = 20_000  # of a mesh, on which a trend is factorised
_GRADED = 1e-10  # the ratio of pivots below which a kernel of finite rank is a trend as a whole
_RANK_POINTS = 1000  # on which the rank of a formula is found
_SUPPORT_POINTS = 2048  # that fill the support up to its boundary, where the landmarks leave most


@dataclass(frozen=True, eq=False)
class Features:
    """U⁻ᵀk(Z, x), where UᵀU = K(Z, Z). A column for each point."""

    kernel: Kernel
    landmarks: np.ndarray
    factor: np.ndarray
    trend: Trend | None = None  # its features come first, and `kernel` is then the rest
    shift: float = 0.0  # for `graded_eigh`, if there is a trend

    @property
    def trend_rank(self) -> int:
        return len(self.trend.factor) if self.trend else 0

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.vstack([self.trend.at(x).features, self.of_landmarks(x)]) if self.trend else self.of_landmarks(x)

    def graded_eigenpairs(self, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the descending eigenvalues and the vectors of the features' mean products, beside a trend."""
        values, vectors = graded_eigh(moments, self.shift)
        order = np.argsort(-values, kind="stable")
        return values[order], vectors[:, order]

    def of_landmarks(self, x: np.ndarray) -> np.ndarray:
        if not len(self.landmarks):
            return np.empty((0, len(x)))
        values = np.vstack([self.kernel.gram(x[k : k + 128], self.landmarks) for k in range(0, len(x), 128)])
        if not np.isfinite(values).all():
            raise NoAnswerError(f"The kernel {self.kernel.text} is not finite at every node of the quadrature.")
        return blas.dtrsm(1.0, self.factor, values.T, trans_a=1, overwrite_b=True)

    def left_out(self, x: np.ndarray) -> np.ndarray:
        """K(x, x) − A(x, x): the variance at each point that the landmarks do not explain."""
        return self.kernel(x, x) - (self.of_landmarks(x) ** 2).sum(axis=0)

    def trend_left_out(self, rules: list[Rule]) -> float:
        """Return the most of the trend's trace that its features leave out on any of the rules."""
        assert self.trend
        return max(float(abs(self.trend.at(points).left_out) @ weights) for points, weights in rules)

    def moments(self, rule: Rule, truth: Truth | None = None) -> np.ndarray:
        """The mean products of the features and, if there is one, the true function after them."""
        total = 0.0
        for part in (slice(k, k + 4096) for k in range(0, len(rule[1]), 4096)):
            columns = self(rule[0][part])
            columns = np.vstack([columns, truth(rule[0][part])]) if truth else columns
            columns *= np.sqrt(rule[1][part])
            total += columns @ columns.T
        return np.asarray(total)


class LandmarkSolver(Solver):
    """Its rules resolve the problem, and also the `target` if there is one."""

    def __init__(self, problem: Problem, target: Formula | None = None) -> None:
        super().__init__()
        self._target = target
        self.problem, self._whole = problem, evaluable(problem.kernel)
        self._features: dict[int, Features] = {}
        self.levels = 3 if affordable(self._whole) > 0.5 or problem.inputs.exact_rule is not None else 2

    @cached_property
    def quadratures(self) -> Quadratures:
        return Quadratures(self.problem, self._target)

    @cached_property
    def rank(self) -> int | None:
        """The rank of the kernel's operator; None unless its formula shows that to be finite."""
        kernel = self.problem.kernel
        inputs = self.problem.inputs
        if not kernel.structure.has_finite_rank:
            return None
        if inputs.finite_points is not None:
            return rank_on(kernel, inputs.finite_points)
        points = inputs.sample(_RANK_POINTS)
        survey = inputs.survey(inputs.variance_formula(kernel), self._target)
        if survey and survey.is_resolved:
            on_features, _ = survey.cubature.rule(_RANK_POINTS, seed=0)
            points = np.concatenate([points, on_features])
        return rank_on(kernel, points)

    @cached_property
    def _split(self) -> SplitKernel | None:
        """The kernel as a trend and a rest; None if doubles can hold it in one sum, or if it cannot be split."""
        kernel = self._whole
        if kernel.structure.has_finite_rank:
            trend = factorised(kernel, *self._trend_rule) if self._loses_rank_in_doubles() else None
            return SplitKernel(trend, replace(kernel, expr=sp.S.Zero)) if trend else None
        if not has_trend(kernel, self.problem.inputs.sample(64), DOMINANCE):
            return None
        return next(
            (split for split in split_trend(kernel, *self._trend_rule) if self._is_covariance(split.rest)), None
        )

    @cached_property
    def _trend_rule(self) -> Rule:
        points, weights = self._candidates(0)
        rows = np.random.default_rng(0).permutation(np.flatnonzero(weights))[:_TREND_POINTS]
        return points[rows], weights[rows] * (weights.sum() / weights[rows].sum())

    def _is_covariance(self, kernel: Kernel) -> bool:
        values = eigvalsh(kernel.gram(self._trend_rule[0][:300]))
        return bool(values[0] > -1e-9 * values[-1])

    def _loses_rank_in_doubles(self) -> bool:
        if self.rank is None or self.rank > _LANDMARKS[0]:
            return False
        pivots = self._pivoted(self._whole, 0).factor.diagonal() ** 2
        return len(pivots) < self.rank or pivots.min() < _GRADED * pivots.max()

    @property
    def _kernel(self) -> Kernel:
        return self._split.rest if self._split else self._whole

    def _candidates(self, level: int) -> Rule:
        quadratures = self.quadratures
        return quadratures.random(2048, 100) if quadratures.is_random else quadratures.at(level)[-1]

    def features(self, level: int) -> Features:
        if level not in self._features:
            self._features[level] = (
                self._beside_trend(self._split, level) if self._split else self._pivoted(self._whole, level)
            )
        return self._features[level]

    def _beside_trend(self, split: SplitKernel, level: int) -> Features:
        points, weights = self._trend_rule
        if split.rest.expr == 0:
            least = float((split.trend.factor**2).sum(axis=1).min())
            return Features(split.rest, points[:0], np.empty((0, 0)), split.trend, least)
        trace = float(split.rest(points, points) @ weights)
        return replace(self._pivoted(split.rest, level), trend=split.trend, shift=trace)

    def _pivoted(self, kernel: Kernel, level: int) -> Features:
        """Pivoting picks the landmarks among a mesh's points, a Gauss rule's, or random ones of their own."""
        quadratures = self.quadratures
        most = (_MESH_LANDMARKS if self.problem.inputs.exact_rule is not None else _LANDMARKS)[level]
        points, weights = self._candidates(level)
        is_even = quadratures.is_random and not quadratures.is_uneven
        rows = np.random.default_rng(0).permutation(np.flatnonzero(weights))[
            : most if is_even else min(5 * most, _CANDIDATES)
        ]
        points, roots = points[rows], np.ones(len(rows)) if is_even else np.sqrt(weights[rows])
        matrix = kernel.gram(points) * np.outer(roots, roots)
        cholesky = lapack_cholesky(matrix, _ROUNDING / 10 * matrix.diagonal().max())
        if not (chosen := cholesky.pivots[:most]).size:
            raise NoAnswerError(f"The kernel {kernel.text} is 0 at every point that was drawn.")
        factor = cholesky.columns[chosen, :most].T / roots[chosen]
        return Features(kernel, points[chosen], np.asfortranarray(factor))

    def is_whole(self, level: int) -> bool:
        """So it is if it has as many eigenvalues as the kernel, and the survey left no feature of that in doubt."""
        if self.rank is None or self.quadratures.unseen_trace:
            return False
        return len(self.minorant(level).values) == self.rank

    def _solve(self, level: int) -> Minorant:
        features = self.features(level)
        rules = self.quadratures.at(level)
        is_random = self.quadratures.is_random
        matrices = np.array([features.moments(rule) for rule in rules])
        of_rest = matrices[:, features.trend_rank :, features.trend_rank :]
        diagonals = [self._kernel(points, points) for points, _ in rules]
        traces = np.array([diagonal @ weights for diagonal, (_, weights) in zip(diagonals, rules, strict=True)])
        lefts = traces - np.einsum("rii->r", of_rest)
        matrix, trace, left = (_best(part, is_random) for part in (matrices, traces, lefts))
        if left < -1e-7 * trace:
            raise InputError(f"The kernel {self._kernel.text} is not positive semidefinite on its inputs.")
        values, vectors = features.graded_eigenpairs(matrix) if features.trend else descending_eigh(matrix)
        # The survey would have put points on any further term of a kernel of finite rank.
        is_spanned = self._kernel.structure.has_finite_rank and left <= _FACTOR_ROUNDING * trace
        unseen = 0.0 if is_spanned else self._between_points(features, rules, diagonals)
        noise = _ROUNDING * trace + self.quadratures.unseen_trace + self._missed_trace(float(trace), traces)
        noise += self._missed_square(of_rest, float(abs(lefts).max()))
        kept = values > _ROUNDING * trace
        if not kept.any():
            raise NoAnswerError(f"The kernel {self._kernel.text} is 0 at every node of the quadrature.")
        others = matrices[not is_random :]
        if features.trend:
            rivals = tuple(graded_eigvalsh(own, features.shift)[kept] for own in others)
            noise += features.trend_left_out(rules)
        else:
            rivals = tuple(eigvalsh(own)[::-1][kept] for own in others)
        doubt = _doubt(left, lefts, is_random) + 10 * noise + _FACTOR_ROUNDING * trace + unseen
        functions = partial(_functions, features, vectors[:, kept] / np.sqrt(values[kept]))
        counts = np.ones(kept.sum(), dtype=int)
        most_left = max(left, 0) + doubt
        if not features.trend:
            left_squared = self._left_squared(features, matrix, most_left)[0]
            return Minorant(
                values[kept], counts, noise, Estimate(left, doubt), left_squared, functions, rivals, is_random
            )

        values, vectors = values[kept], vectors[:, kept]
        apart = min(int(np.sum(values > 2 * trace)), len(values) - 1)
        directions = vectors[:, :apart] / np.sqrt(values[:apart]), vectors[:, apart:]
        left_squared, coupling = self._left_squared(features, np.diag(values[apart:]), most_left, directions)
        lift = min(most_left, apart**0.5 * coupling)
        errors = features.trend.errors(values, features.shift) + self._node_rounding(rules[0]) * values
        errors[:apart] += lift
        return Minorant(
            values,
            counts,
            noise,
            Estimate(left - lift / 2, doubt + lift / 2),
            left_squared + Estimate(0, 2 * coupling**2),
            functions,
            rivals,
            is_random,
            apart,
            errors,
        )

    def _node_rounding(self, rule: Rule) -> float:
        """Return the relative error of eigenvalues from rounding a rule's nodes, which matters far from 0."""
        if self.problem.inputs.exact_rule is not None:
            return 0.0
        points, weights = rule
        centre = np.average(points, axis=0, weights=weights)
        spread = np.average(abs(points - centre), axis=0, weights=weights)
        return 4 * EPS * float(np.max(abs(centre) / spread))

    def _between_points(self, features: Features, rules: list[Rule], diagonals: list[np.ndarray]) -> float:
        """The trace that a part of the inputs may hold although no random point lies in it."""
        if not self.quadratures.is_random:
            return 0.0
        if self.quadratures.is_uneven:
            terms = [diagonal * weights for diagonal, (_, weights) in zip(diagonals, rules, strict=True)]
            return float(max(map(np.max, terms)) / len(rules))
        largest = float(max(map(np.max, diagonals)))
        if self.quadratures.is_smooth_and_bounded:
            # No feature can hide, so such a part holds no more than the landmarks leave anywhere else.
            left_out = features.left_out(self.problem.inputs.filling_points(_SUPPORT_POINTS))
            largest = min(largest, SAFETY * float(abs(left_out).max()))
        return largest * self.problem.inputs.mass / len(rules) / len(rules[0][1])

    def _missed_square(self, matrices: np.ndarray, left: float) -> float:
        """The largest eigenvalue that the rules may lack, if tr K² from pairs of random inputs is more than they allow.

        Only an excess counts, since random pairs fall short of tr K² wherever it rests on rare inputs.
        """
        inputs = self.problem.inputs
        if inputs.exact_rule is not None:
            return 0.0
        first, second = np.split(inputs.sample(2 * _CHECK_POINTS), 2)
        squares = (inputs.mass * self._kernel.gram(first, second)) ** 2
        standard_error = np.sqrt((squares.mean(axis=0).var() + squares.mean(axis=1).var()) / _CHECK_POINTS)
        norms = np.linalg.norm(matrices, axis=(1, 2))
        most = (norms.max() + SAFETY * np.ptp(norms) + left) ** 2 * (1 + _FACTOR_ROUNDING)
        return float(np.sqrt(np.fmax(squares.mean() - _CHECK_ERRORS * standard_error - most, 0)))

    def _missed_trace(self, trace: float, traces: np.ndarray) -> float:
        """By how much the rules miss a trace that is known from the formula, beyond their own scatter."""
        if self._kernel.expr == 0:
            return 0.0
        known = replace(self.problem, kernel=self._kernel).trace if self._split else self.problem.trace
        if known.error_kind == "standard_error":
            return 0.0
        return max(abs(trace - known.value) - known.error - SAFETY * abs(traces - trace).max(), 0)

    def _left_squared(
        self,
        features: Features,
        matrix: np.ndarray,
        left: float,
        directions: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> tuple[Estimate, float]:
        """η as the mean of K² − A² over pairs of points, unless τ alone makes it small; and the trend's coupling."""
        if (most := left * (2 * np.linalg.norm(matrix) + left)) < 1e-10 * np.trace(matrix) ** 2 or not len(
            features.landmarks
        ):
            return Estimate(most / 2, most / 2), left
        exact_rule = self.problem.inputs.exact_rule
        if exact_rule is not None and len(exact_rule[0]) <= _ALL_PAIRS:
            gains, coupling = self._gains(features, exact_rule, exact_rule, directions)
            return Estimate(gains.sum(), 1e-14 * np.trace(matrix) ** 2), coupling
        rules = [self.quadratures.random(_PAIRS, seed) for seed in (101, 102)]
        gains, coupling = self._gains(features, rules[0], rules[1], directions)
        error = SAFETY * np.sqrt(_PAIRS * (gains.sum(axis=0).var() + gains.sum(axis=1).var()))
        # What the features leave may lie on rare points, which these would not show.
        seen = min(features.left_out(x) @ weights for x, weights in rules)
        unseen_share = max(0.7 - seen / left, 0)
        error += most * unseen_share
        coupling = min(left, SAFETY * coupling + left * unseen_share)
        return Estimate(gains.sum(), error) if error < most / 2 else Estimate(most / 2, most / 2), coupling

    def _gains(
        self, features: Features, first: Rule, second: Rule, directions: tuple[np.ndarray, np.ndarray] | None
    ) -> tuple[np.ndarray, float]:
        (x, by_x), (y, by_y) = first, second
        at_x, at_y = features(x), features(y)
        if directions is None:
            return (self._kernel.gram(x, y) ** 2 - (at_x.T @ at_y) ** 2) * by_x[:, None] * by_y, 0.0
        large, small = directions
        unexplained = self._kernel.gram(x, y) - at_x[features.trend_rank :].T @ at_y[features.trend_rank :]
        minorant = (at_x.T @ small) @ (small.T @ at_y)
        images = (unexplained * by_y) @ (at_y.T @ large)
        coupling = float(np.sqrt(by_x @ (images**2).sum(axis=1)))
        return unexplained * (2 * minorant + unexplained) * by_x[:, None] * by_y, coupling


def _best(results: np.ndarray, is_random: bool) -> np.ndarray:
    return results.mean(axis=0) if is_random else results[0]


def _doubt(best: np.ndarray, results: np.ndarray, is_random: bool) -> float:
    return SAFETY * float(results.std(ddof=1) / np.sqrt(len(results)) if is_random else abs(results - best).max())


def _functions(features: Features, vectors: np.ndarray, x: np.ndarray, count: int) -> np.ndarray:
    return features(x).T @ vectors[:, :count]


class LandmarkCoefficients(Measure):
    """A true function in the eigenfunctions of two minorants, of which the smaller shows the larger one's error."""

    def __init__(self, solver: LandmarkSolver, truth: Truth | Teacher | Labels) -> None:
        if isinstance(truth, Labels):
            raise InputError("Labels go with rows that are a sample, and not with weights.")
        inputs = solver.problem.inputs
        if isinstance(truth, Teacher):
            target = inputs.variance_formula(truth.kernel)
        else:
            inputs.check_square_integrable(truth)
            target = None if truth.expr is None else Formula(truth.expr, 2)
        self._solver = LandmarkSolver(solver.problem, target)
        self._truth = truth
        self._expansions: dict[int, list[tuple[np.ndarray, np.ndarray]]] = {}

    def stages(self, request: Request) -> Iterator[Stage]:
        for level in range(1, 2 if isinstance(self._truth, Teacher) else self._solver.levels):
            quadratures = self._solver.quadratures
            coarser = self._expanded(level - 1)[0]
            expansion = _Expansion(
                self._expanded(level),
                coarser,
                quadratures.is_random,
                quadratures.unseen_target,
                self._solver.is_whole(level),
                self._solver.features(level),
            )
            yield Stage(expansion, enough=1e-2 if quadratures.is_random else 1e-5)

    def _expanded(self, level: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """Eigenvalues and squared coefficients, with what is left at λ = 0: by the best rule, then by its rivals."""
        if level not in self._expansions:
            rules = self._solver.quadratures.at(level)
            is_random = self._solver.quadratures.is_random
            moments = np.array([self._moments(self._solver.features(level), rule, is_random) for rule in rules])
            if not np.isfinite(moments).all():
                raise InputError(f"The {self._truth.what} is not real and finite on all the inputs.")
            if is_random:
                # The rivals are the averages of each quarter of the rules.
                quarters = moments.reshape(4, -1, *moments.shape[1:]).mean(axis=1)
                moments = np.concatenate([quarters.mean(axis=0, keepdims=True), quarters])
            self._expansions[level] = [_expansion(own, self._solver.features(level)) for own in moments]
        return self._expansions[level]

    def _moments(self, features: Features, rule: Rule, is_random: bool) -> np.ndarray:
        """Two matrices: the features' mean products, with the mean square of θ in the corner; and for a teacher T's."""
        if not isinstance(self._truth, Teacher):
            own = features.moments(rule, self._truth)
            return np.array([own, 0 * own])
        (points, weights), kernel = rule, self._truth.kernel
        weighted, diagonal = features(points) * weights, kernel(points, points)
        blocks = (slice(k, k + 512) for k in range(0, len(points), 512))
        products = sum(weighted[:, rows] @ (kernel.gram(points[rows], points) @ weighted.T) for rows in blocks)
        if is_random:  # a point is no independent partner of itself
            products = (products - weighted * diagonal @ weighted.T) / (1 - weights @ weights / weights.sum() ** 2)
        return np.array([block_diag(features.moments(rule), diagonal @ weights), block_diag(products, 0)])


def _expansion(moments: np.ndarray, features: Features) -> tuple[np.ndarray, np.ndarray]:
    (own, products) = moments
    values, vectors = features.graded_eigenpairs(own[:-1, :-1]) if features.trend else eigh(own[:-1, :-1])
    kept = values > _ROUNDING * (features.shift or values.sum())
    drawn = np.einsum("ik,ik->k", vectors, products[:-1, :-1] @ vectors).clip(0)
    squares = ((own[-1, :-1] @ vectors) ** 2 + drawn)[kept] / values[kept]
    return np.append(values[kept], 0), np.append(squares, max(own[-1, -1] - squares.sum(), 0))


@dataclass(frozen=True, eq=False)
class _Expansion(Head):
    """Expansions by the best rule and its rivals, and in a `coarser` minorant.

    Features that the survey could not resolve may add up to `unseen` to the function's mean square. If the minorant
    `is_whole`, the part of the function that it does not span truly has λ = 0.
    """

    own: list[tuple[np.ndarray, np.ndarray]]
    coarser: tuple[np.ndarray, np.ndarray]
    is_random: bool
    unseen: float
    is_whole: bool
    features: Features

    def total(self, summand: Summand, window: Window | None) -> Estimate:
        value, *rivals, coarser = (float(summand(values) @ squares) for values, squares in (*self.own, self.coarser))
        values, squares = self.own[0]
        gaps = np.array(rivals) - value
        change = abs(value - coarser)
        if self.is_random:
            error = 2 * max(np.sqrt(np.mean(gaps**2) / (len(gaps) - 1)), change)
        else:
            error = SAFETY * abs(gaps).max(initial=change)
        if not self.is_whole:
            error = max(error, self._from_the_rest(summand, change))

        # A part of the function that no rule has seen adds its own square, and its product with what was seen.
        unseen = self.unseen * float(abs(summand(values)).max())
        error += unseen + 2 * np.sqrt(unseen * abs(value))
        error += _ROUNDING * (squares.sum() + float(summand.z) * (self.features.shift or values.sum()) * value)
        if self.features.trend:
            error += 2 * self.features.trend.largest_relative_error * np.sqrt(squares.sum() * abs(value))
        return Estimate(mp.mpf(value), mp.mpf(error), "standard_error" if self.is_random else "estimate")

    def _from_the_rest(self, summand: Summand, change: float) -> float:
        """The error from counting with λ = 0 what the landmarks do not span, which is most of a narrow feature.

        The rest lies on smaller eigenvalues than the part that this minorant gained over the coarser one. So it
        changes the sum by less for its size, and by no more than it would at the coarser one's last eigenvalues.
        """
        rest = self.own[0][1][-1]
        coarser_values, coarser_squares = self.coarser
        edge = SAFETY * np.quantile(coarser_values[:-1], 0.1)
        at_the_edge = rest * float(np.ptp(summand(np.array([0.0, edge]))))
        gained = coarser_squares[-1] - rest
        return min(at_the_edge, change * rest / gained) if gained > 0 else at_the_edge

"""Any kernel under any inputs, by Nyström's approximation k(x, Z) K(Z, Z)⁻¹ k(Z, y) on landmarks Z, which lies below K.

Its eigenvalues are those of the covariance of its features, which a quadrature rule gives.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import mpmath as mp
import numpy as np
from scipy.linalg import blas, block_diag, eigh, eigvalsh

from theorywb.base.errors import InputError, NoAnswerError
from theorywb.base.estimate import Estimate
from theorywb.base.linear_algebra import lapack_cholesky
from theorywb.intervals.cubature import Rule
from theorywb.model.inputs import WeightedPoints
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
from theorywb.spectra.multivariate.cost import affordable
from theorywb.spectra.multivariate.subspace.minorant import Minorant, Solver
from theorywb.spectra.multivariate.subspace.rules import Quadratures

_LANDMARKS, _MESH_LANDMARKS = (150, 500, 1200), (300, 1000, 2500)
_CANDIDATES = 2500
_PAIRS, _ALL_PAIRS = 1024, 3000  # points on each side, over which η is averaged; and of a mesh, to take all
_CHECK_POINTS, _CHECK_ERRORS = 384, 6  # on each side, for tr K²; and the standard errors by which it may be off
_ROUNDING = 1e-13  # of the trace
_FACTOR_ROUNDING = 1e-11  # of the trace, which the ill-conditioned factor U may move between A and K − A
_RANK_POINTS = 1000  # on which the rank of a formula is found
_SUPPORT_POINTS = 2048  # that fill the support up to its boundary, where the landmarks leave most


@dataclass(frozen=True, eq=False)
class Features:
    """U⁻ᵀk(Z, x), where UᵀU = K(Z, Z). A column for each point."""

    kernel: Kernel
    landmarks: np.ndarray
    factor: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        values = np.vstack([self.kernel.gram(x[k : k + 128], self.landmarks) for k in range(0, len(x), 128)])
        if not np.isfinite(values).all():
            raise NoAnswerError(f"The kernel {self.kernel.text} is not finite at every node of the quadrature.")
        return blas.dtrsm(1.0, self.factor, values.T, trans_a=1, overwrite_b=True)

    def left_out(self, x: np.ndarray) -> np.ndarray:
        """K(x, x) − A(x, x): the variance at each point that the landmarks do not explain."""
        return self.kernel(x, x) - (self(x) ** 2).sum(axis=0)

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
        self.problem, self._kernel = problem, evaluable(problem.kernel)
        self._features: dict[int, Features] = {}
        self.levels = 3 if affordable(self._kernel) > 0.5 or isinstance(problem.inputs, WeightedPoints) else 2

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
        if isinstance(inputs, WeightedPoints):
            return rank_on(kernel, inputs.points)
        points = inputs.sample(_RANK_POINTS)
        survey = inputs.survey(inputs.variance_formula(kernel), self._target)
        if survey and survey.is_resolved:
            on_features, _ = survey.cubature.rule(_RANK_POINTS, seed=0)
            points = np.concatenate([points, on_features])
        return rank_on(kernel, points)

    def features(self, level: int) -> Features:
        """Pivoting picks the landmarks among a mesh's points, a Gauss rule's, or random ones of their own."""
        if level not in self._features:
            quadratures = self.quadratures
            most = (_MESH_LANDMARKS if isinstance(self.problem.inputs, WeightedPoints) else _LANDMARKS)[level]
            points, weights = quadratures.random(2048, 100) if quadratures.is_random else quadratures.at(level)[-1]
            is_even = quadratures.is_random and not quadratures.is_uneven
            rows = np.random.default_rng(0).permutation(np.flatnonzero(weights))[
                : most if is_even else min(5 * most, _CANDIDATES)
            ]
            points, roots = points[rows], np.ones(len(rows)) if is_even else np.sqrt(weights[rows])
            matrix = self._kernel.gram(points) * np.outer(roots, roots)
            cholesky = lapack_cholesky(matrix, _ROUNDING / 10 * matrix.diagonal().max())
            if not (chosen := cholesky.pivots[:most]).size:
                raise NoAnswerError(f"The kernel {self._kernel.text} is 0 at every point that was drawn.")
            factor = cholesky.columns[chosen, :most].T / roots[chosen]
            self._features[level] = Features(self._kernel, points[chosen], np.asfortranarray(factor))
        return self._features[level]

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
        diagonals = [self._kernel(points, points) for points, _ in rules]
        traces = np.array([diagonal @ weights for diagonal, (_, weights) in zip(diagonals, rules, strict=True)])
        lefts = traces - np.einsum("rii->r", matrices)
        matrix, trace, left = (_best(part, is_random) for part in (matrices, traces, lefts))
        if left < -1e-7 * trace:
            raise InputError(f"The kernel {self._kernel.text} is not positive semidefinite on its inputs.")
        values, vectors = (part[..., ::-1] for part in eigh(matrix))
        # The survey would have put points on any further term of a kernel of finite rank.
        is_spanned = self._kernel.structure.has_finite_rank and left < _FACTOR_ROUNDING * trace
        unseen = 0.0 if is_spanned else self._between_points(features, rules, diagonals)
        noise = _ROUNDING * trace + self.quadratures.unseen_trace + self._missed_trace(float(trace), traces)
        noise += self._missed_square(matrices, float(abs(lefts).max()))
        kept = values > _ROUNDING * trace
        if not kept.any():
            raise NoAnswerError(f"The kernel {self._kernel.text} is 0 at every node of the quadrature.")
        rivals = tuple(eigvalsh(own)[::-1][kept] for own in matrices[not is_random :])
        doubt = _doubt(left, lefts, is_random) + 10 * noise + _FACTOR_ROUNDING * trace + unseen
        functions = partial(_functions, features, vectors[:, kept] / np.sqrt(values[kept]))
        left_squared = self._left_squared(features, matrix, max(left, 0) + doubt)
        counts = np.ones(kept.sum(), dtype=int)
        return Minorant(values[kept], counts, noise, Estimate(left, doubt), left_squared, functions, rivals, is_random)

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
            left_out = features.left_out(self.problem.inputs.across(_SUPPORT_POINTS))
            largest = min(largest, SAFETY * float(abs(left_out).max()))
        return largest * self.problem.inputs.mass / len(rules) / len(rules[0][1])

    def _missed_square(self, matrices: np.ndarray, left: float) -> float:
        """The largest eigenvalue that the rules may lack, if tr K² from pairs of random inputs is more than they allow.

        Only an excess counts, since random pairs fall short of tr K² wherever it rests on rare inputs.
        """
        inputs = self.problem.inputs
        if isinstance(inputs, WeightedPoints):
            return 0.0
        first, second = np.split(inputs.sample(2 * _CHECK_POINTS), 2)
        squares = (inputs.mass * self._kernel.gram(first, second)) ** 2
        standard_error = np.sqrt((squares.mean(axis=0).var() + squares.mean(axis=1).var()) / _CHECK_POINTS)
        norms = np.linalg.norm(matrices, axis=(1, 2))
        most = (norms.max() + SAFETY * np.ptp(norms) + left) ** 2 * (1 + _FACTOR_ROUNDING)
        return float(np.sqrt(np.fmax(squares.mean() - _CHECK_ERRORS * standard_error - most, 0)))

    def _missed_trace(self, trace: float, traces: np.ndarray) -> float:
        """By how much the rules miss a trace that is known from the formula, beyond their own scatter."""
        if (known := self.problem.trace).error_kind == "standard_error":
            return 0.0
        return max(abs(trace - known.value) - known.error - SAFETY * abs(traces - trace).max(), 0)

    def _left_squared(self, features: Features, matrix: np.ndarray, left: float) -> Estimate:
        """η as the mean of K² − A² over pairs of points, unless τ alone makes it small."""
        if (most := left * (2 * np.linalg.norm(matrix) + left)) < 1e-10 * np.trace(matrix) ** 2:
            return Estimate(most / 2, most / 2)
        if isinstance(inputs := self.problem.inputs, WeightedPoints) and len(inputs.points) <= _ALL_PAIRS:
            return Estimate(
                self._gains(features, *[(inputs.points, inputs.weights)] * 2).sum(), 1e-14 * np.trace(matrix) ** 2
            )
        rules = [self.quadratures.random(_PAIRS, seed) for seed in (101, 102)]
        gains = self._gains(features, *rules)
        error = SAFETY * np.sqrt(_PAIRS * (gains.sum(axis=0).var() + gains.sum(axis=1).var()))
        # What the features leave may lie on rare points, which these would not show.
        seen = min(features.left_out(x) @ weights for x, weights in rules)
        error += most * max(0.7 - seen / left, 0)
        return Estimate(gains.sum(), error) if error < most / 2 else Estimate(most / 2, most / 2)

    def _gains(self, features: Features, first: Rule, second: Rule) -> np.ndarray:
        (x, by_x), (y, by_y) = first, second
        return (self._kernel.gram(x, y) ** 2 - (features(x).T @ features(y)) ** 2) * by_x[:, None] * by_y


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
            self._expansions[level] = [*map(_expansion, moments)]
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


def _expansion(moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    (own, products) = moments
    values, vectors = eigh(own[:-1, :-1])
    kept = values > _ROUNDING * values.sum()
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
        error += _ROUNDING * (squares.sum() + float(summand.z) * values.sum() * value)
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

"""The errors under test inputs if the training inputs are rows of data, few enough to solve for all their modes.

The rows with their weights W are the measure f, so the operator is the matrix √W·K·√W, with no error but rounding.
Only the integral over a test density needs rivals. Rows without weights are also a sample of a population, and the
standard error from that is found by solving for halves of them.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial

import mpmath as mp
import numpy as np

from theorywb.base.estimate import Estimate
from theorywb.intervals.cubature import Rule
from theorywb.model.shift import ProblemUnderTest
from theorywb.model.targets import Labels, Teacher
from theorywb.theory.shift.modes import (
    LARGEST_Z,
    DiscreteModes,
    Fit,
    ModeWeights,
    ShiftModel,
    ShiftStage,
    function_fit,
    teacher_fit,
)
from theorywb.theory.shift.rules import KnownTarget, RivalRules, gram, values_of

# The most rows for which all the modes are found. It is tuned for time, which grows as the cube of their number.
MOST_ROWS = 2500

# The relative error of each stage that does not justify the next, which has a finer rule. They are tuned.
_ENOUGH = (1e-5, 1e-3, 0.0)

# The sampling error comes from so many pairs of disjoint subsets, each with at most so many rows, and from at most so
# many test points. They are tuned for time, and give the standard error to about a quarter of itself.
_PAIRS = 8
_ROWS_IN_A_SUBSET = 400
_TEST_POINTS_FOR_SUBSETS = 600

_ALL = slice(None)


class RowsShift:
    """A RowsShift makes the stages of a problem whose training inputs are rows, for a target if there is one."""

    def __init__(self, test: ProblemUnderTest, target: KnownTarget | None) -> None:
        self._test = test
        self._solver = RuleSolver(test, target, test.training.inputs.rule_of_rows())
        self._test_rules = RivalRules(test, target, breaks=test.training.inputs.finite_points)

    @property
    def stages(self) -> list[Callable[[], ShiftStage]]:
        """A function that computes each stage. Test rows need only one."""
        efforts = 1 if self._test.inputs.is_discrete else len(_ENOUGH)
        return [partial(self._stage, effort) for effort in range(efforts)]

    def _stage(self, effort: int) -> ShiftStage:
        best, *rivals = (self._solver.solve(rule) for rule in self._test_rules.at(effort))
        return ShiftStage(best, rivals, _ENOUGH[effort])


class SamplingError:
    """A SamplingError is the standard error that a result has because the training rows are a sample of a population.

    The results for two disjoint subsets of m rows are independent, so half their squared difference estimates the
    variance for m rows. That for all the N rows is m/N times as large.
    """

    def __init__(self, test: ProblemUnderTest, target: KnownTarget | None) -> None:
        rows, _ = test.training.inputs.rule_of_rows()
        count = len(rows)
        size = min(count // 2, _ROWS_IN_A_SUBSET)
        self._share = size / count
        random = np.random.default_rng(0)

        points, weights = RivalRules(test, target).at(0)[-1]
        chosen: slice | np.ndarray = _ALL
        if len(points) > _TEST_POINTS_FOR_SUBSETS:
            chosen = random.choice(len(points), _TEST_POINTS_FOR_SUBSETS, p=weights / weights.sum())
            weights = np.full(_TEST_POINTS_FOR_SUBSETS, 1 / _TEST_POINTS_FOR_SUBSETS)

        self._pairs = []
        for _ in range(_PAIRS if size else 0):
            subsets = random.permutation(count)[: 2 * size].reshape(2, size)
            solvers = [RuleSolver(test, target, (rows[subset], np.full(size, 1 / size)), subset) for subset in subsets]
            self._pairs.append([solver.solve((points[chosen], weights), chosen) for solver in solvers])

    def added_to(self, result: Estimate, z: mp.mpf, quantity: Callable[[ShiftModel, float], Estimate]) -> Estimate:
        """Return a result with the same relative standard error as the quantity has on the subsets at this z."""
        if not self._pairs:
            return result
        reached = float(min(z, LARGEST_Z, *(model.largest_z for pair in self._pairs for model in pair)))
        values = np.array([[quantity(model, reached).value for model in pair] for pair in self._pairs])
        if not values.any():
            return result
        deviation = np.sqrt(self._share * np.mean(np.diff(values / abs(values).mean()) ** 2) / 2)
        return result + Estimate(0, abs(result.value) * float(deviation), "standard_error")


class RuleSolver:
    """A RuleSolver has all the modes of the training inputs that are the points of a `rule`, with its weights.

    If the true function is given by labels, those points are the training rows at the `indices`.
    """

    def __init__(
        self, test: ProblemUnderTest, target: KnownTarget | None, rule: Rule, indices: slice | np.ndarray = _ALL
    ) -> None:
        self._test = test
        self._target = Labels(target.values[indices]) if isinstance(target, Labels) else target
        self._rows, weights = rule
        self._roots = np.sqrt(weights)

    @cached_property
    def modes(self) -> DiscreteModes:
        return DiscreteModes.of_matrix(
            gram(self._test.kernel, self._rows, self._rows) * np.outer(self._roots, self._roots)
        )

    @cached_property
    def _projection(self) -> np.ndarray:
        """The matrix that turns the values of a function at the rows into its coefficients."""
        return self._roots[:, None] * self.modes.vectors

    def solve(self, rule: Rule, test_indices: slice | np.ndarray = _ALL) -> ModeWeights:
        """Return the weights of a rule of the test inputs. If those are rows, it has the rows at the `test_indices`."""
        points, weights = rule
        kernel = self._test.kernel
        sections = np.sqrt(weights)[:, None] * gram(kernel, points, self._rows) @ self._projection
        prior_error = float(kernel(points, points) @ weights)
        return self.modes.weights((sections**2).sum(axis=0), prior_error, self._fit(rule, sections, test_indices))

    def _fit(self, rule: Rule, sections: np.ndarray, test_indices: slice | np.ndarray) -> Fit | None:
        if self._target is None:
            return None
        points, weights = rule
        test_roots = np.sqrt(weights)
        if isinstance(self._target, Teacher):
            teacher = self._target.problem.kernel_reaching(self._test.inputs)
            covariance = self._projection.T @ gram(teacher, self._rows, self._rows) @ self._projection
            cross = test_roots[:, None] * gram(teacher, points, self._rows) @ self._projection
            return teacher_fit(sections, covariance, cross, float(teacher(points, points) @ weights))
        at_rows, at_points = values_of(self._target, self._test, self._rows, points)
        if isinstance(self._target, Labels):
            at_points = at_points[test_indices]
        return function_fit(sections, at_rows @ self._projection, test_roots * at_points)

"""The errors of a fixed design: their mean, their maximum, their values at given points, and the information gain.

Nothing here is random but the noise and the function, and the formulas integrate both out. `posterior` gives the error
at any test input, `line_average` and `averages` give its mean, and `largest` searches for its maximum.

Each quantity is first computed in doubles, with an estimate of its rounding. If that is too large, `precise` computes
it again, provided that the design is small or the kernel has a low rank. An error that rounding still hides is given
as 0 with an upper limit for its error if that limit is negligible, and is otherwise missing.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import sympy as sp

from theorywb.base.errors import InputError, LimitError, MissingError
from theorywb.base.estimate import Estimate
from theorywb.learning.designs.averages import mean_of_random_rules, sum_over_rows
from theorywb.learning.designs.effort import DesignEffort, MeasuredErrors
from theorywb.learning.designs.labelled import NO_ROW, row_numbers, sizes_from_which_used
from theorywb.learning.designs.largest import largest_on_the_line, largest_over_rows
from theorywb.learning.designs.largest_in_space import largest_in_space
from theorywb.learning.designs.learner import DesignLearner
from theorywb.learning.designs.line_average import LineAverage, LineFeatures
from theorywb.learning.designs.posterior import PosteriorOfDesign
from theorywb.learning.designs.precision import LOST_IN_ROUNDING, Measure, PrecisionLadder
from theorywb.learning.designs.rules import RandomRules, random_rules
from theorywb.model.inputs.independent import evaluable
from theorywb.model.inputs.space_survey import Formula
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.problem import Problem
from theorywb.model.setting import NEEDS_NOISE
from theorywb.model.shift import ProblemUnderTest
from theorywb.model.targets import Labels, Teacher
from theorywb.model.truth import Truth
from theorywb.simulation.engines.dense import LARGEST_DENSE_N

TRUTH_NAMES = ("truth_mse", "truth_bias", "truth_variance")
DESIGN_QUANTITIES = ("mse", "mse_max", "risk", *TRUTH_NAMES)

_NEEDS_TRUTH = "It needs a true function."
_NEEDS_BOUNDED_SUPPORT = (
    "The largest error is sought only over a bounded support. Far from every point of a design, the error returns to "
    "the prior variance. Give a bounded --test-density or --test-domain to find the largest error there."
)
_NOT_ROWS = (
    "The labels give the true function only at the rows of the data, and point {number} of the design is not one of "
    "those rows. Choose the design among the rows, or give the true function as a formula."
)
_NO_ROWS_LEFT = (
    "The design takes every row of the data, so none is left on which to measure the error. Give --test-data."
)
_NO_TEST_LABELS = "The test inputs have no labels, so the true function is unknown there."


class DesignErrors:
    """DesignErrors are the errors of ridge regression at the first n of some `points`, for any n.

    They are averaged under the inputs of `test`, or of the `problem` if that is None. The labels have noise of the
    variance `noise`, and come from the `target` or else from a function of the prior. With a relative `tolerance`, more
    work is spent on an error that would otherwise exceed it. Without one, the `share` of the usual work is spent.
    """

    def __init__(
        self,
        problem: Problem,
        test: ProblemUnderTest | None,
        points: np.ndarray,
        noise: float,
        ridge: float,
        target: Truth | Teacher | Labels | None,
        tolerance: float | None = None,
        share: float = 1.0,
    ) -> None:
        self._problem = problem
        self._test = test
        self._tested = test or problem
        self._inputs = self._tested.inputs
        self._points = np.asarray(points, dtype=float)
        self._noise = float(noise)
        self._ridge = float(ridge)
        self._target = target
        self._tolerance = tolerance
        # On the line the work is that of resolving each gap between the points, and less would leave no digits.
        self._share = 1.0 if self._inputs.is_line else share

    def values(
        self, names: Sequence[str], sizes: Sequence[int]
    ) -> tuple[dict[tuple[int, str], Estimate], dict[str, str]]:
        """Return the quantities by (n, name), and the reason for each name that is missing at any n."""
        ascending = self._checked(sizes)
        values = {}
        reasons = {}
        # The quantities that are measured in the same way, at the same sizes, share that work.
        groups: dict[tuple[str, int], list[str]] = {}
        for name in dict.fromkeys(names):
            limit, reason = self._limit(name)
            count = sum(size <= limit for size in ascending)
            if count < len(ascending):
                reasons[name] = reason
            if name == "truth_variance" and not self._noise:
                values.update({(size, name): Estimate(0.0, 0.0) for size in ascending[:count]})
            elif count:
                groups.setdefault((self._way_to_measure(name), count), []).append(name)

        ladder = PrecisionLadder(self._tolerance)
        for (way, count), group in groups.items():
            values.update(self._measure_group(ladder, way, group, ascending[:count]))
            for name in group:
                lost = [size for size in ascending[:count] if (size, name) not in values]
                if lost:
                    reasons[name] = LOST_IN_ROUNDING.format(n=lost[0])
        return values, reasons

    def at(self, x: np.ndarray, size: int) -> Estimate:
        """Return the error at each point x: on the true function if there is one, and otherwise on the prior.

        Raises MissingError if the true function is unknown there, or if rounding hides the error.
        """
        self._checked([size])
        name = "mse" if self._target is None else "truth_mse"
        x = np.asarray(x, dtype=float)
        labels = self._labels_at(x, size) if isinstance(self._target, Labels) else None

        def measure(posterior: PosteriorOfDesign, names: Sequence[str]) -> MeasuredErrors:
            values, roundings = posterior.errors_at(names, x - posterior.learner.origin, labels)
            if not np.isfinite(values).all():
                where = x[~np.isfinite(values[0, 0])][0].round(6)
                raise InputError(f"The kernel or the true function is not real and finite at x = {where}.")
            return MeasuredErrors(values, np.zeros(values.shape), roundings)

        values = PrecisionLadder(self._tolerance).settle(self._learner, measure, [name], [size], len(x))
        if not values:
            raise MissingError(LOST_IN_ROUNDING.format(n=size))
        return values[size, name]

    def _checked(self, sizes: Sequence[int]) -> list[int]:
        """Return the distinct sizes in ascending order. Raises InputError for one that cannot be had."""
        ascending = sorted({int(size) for size in sizes})
        for size in ascending:
            if not 0 <= size <= len(self._points):
                raise InputError(f"The design has {len(self._points)} points, so it has no error at n = {size}.")
            if size > LARGEST_DENSE_N:
                raise LimitError(f"The errors of a design can be computed for at most {LARGEST_DENSE_N} points.")
        return ascending

    def _limit(self, name: str) -> tuple[float, str]:
        """Return the largest size at which a quantity has a meaning, and the reason why it has none beyond that.

        The size is −1 if the quantity has no meaning at any size.
        """
        if name not in DESIGN_QUANTITIES:
            return -1, f"It is not computed for a design, which has {', '.join(DESIGN_QUANTITIES)}."
        if name == "risk" and not self._noise:
            return -1, NEEDS_NOISE
        if name == "mse_max" and not self._inputs.is_bounded:
            return -1, _NEEDS_BOUNDED_SUPPORT
        if name in TRUTH_NAMES and self._target is None:
            return -1, _NEEDS_TRUTH
        if name in TRUTH_NAMES and isinstance(self._target, Labels):
            return self._limit_of_labels()
        return np.inf, ""

    # The learner

    @cached_property
    def _kernels(self) -> list[Kernel]:
        """The learner's kernel and any teacher's, with their floors as steps over all the inputs."""
        kernels = [self._tested.kernel]
        if isinstance(self._target, Teacher):
            kernels.append(self._target.problem.kernel_reaching(self._inputs))
        return kernels

    @cached_property
    def _learner(self) -> DesignLearner:
        target = self._target
        origin = float(self._tested.origin)
        if len(self._points) and not np.array_equal(self._points - origin + origin, self._points):
            origin = 0.0  # the design lies elsewhere, and would lose digits

        is_on_sphere = self._inputs.is_unit_sphere or self._problem.inputs.is_unit_sphere

        def prepared(kernel: Kernel) -> Kernel:
            if kernel.space.dim == 1:
                return kernel.shifted(sp.Rational(origin))
            return kernel if is_on_sphere else evaluable(kernel)  # on the sphere, x·y is already kept within ±1

        # Steps stand for a floor only within a range, which a point of the design or of `at` may leave.
        training = self._test.training if self._test else self._problem
        kernel = prepared(training.unstepped or self._kernels[0])
        learner = DesignLearner(kernel, self._points - origin, origin, self._noise, self._ridge, is_on_sphere)
        if isinstance(target, Teacher):
            return replace(learner, teacher=prepared(target.problem.unstepped or target.kernel))
        if isinstance(target, Labels):
            return replace(learner, labels=np.where(self._row_numbers == NO_ROW, 0.0, target.values[self._row_numbers]))
        return replace(learner, truth=target)

    # Measuring

    def _way_to_measure(self, name: str) -> str:
        """Return a key that is the same for all the quantities that one pass over the test inputs can give."""
        if name in ("risk", "mse_max"):
            return name
        return "on labels" if name in TRUTH_NAMES and isinstance(self._target, Labels) else "mean"

    def _measure_group(
        self, ladder: PrecisionLadder, way: str, names: list[str], sizes: list[int]
    ) -> dict[tuple[int, str], Estimate]:
        """Return those values of some quantities that rounding does not hide."""
        if way == "risk":
            # The information gain does not depend on the learner's ridge.
            matched = self._learner if self._ridge == self._noise else replace(self._learner, ridge=self._noise)
            return ladder.settle(matched, _information_gain, names, sizes, 0)
        measures: dict[str, Measure] = {"mean": self._mean, "on labels": self._mean_on_labels, "mse_max": self._largest}
        rows = self._inputs.finite_points
        return ladder.settle(self._learner, measures[way], names, sizes, None if rows is None else len(rows))

    def _effort(self, posterior: PosteriorOfDesign, names: Sequence[str]) -> DesignEffort:
        return DesignEffort(posterior.seconds_per_input(names), posterior.sizes[-1], self._tolerance, self._share)

    def _mean(self, posterior: PosteriorOfDesign, names: Sequence[str]) -> MeasuredErrors:
        inputs = self._inputs
        if inputs.is_discrete:
            return sum_over_rows(posterior, names, inputs.rule_of_rows())
        effort = self._effort(posterior, names)
        if inputs.is_line:
            return LineAverage(posterior, names, self._tested.density, self._features, effort).measure()
        return mean_of_random_rules(posterior, names, inputs, self._random_rules, effort)

    def _largest(self, posterior: PosteriorOfDesign, names: Sequence[str]) -> MeasuredErrors:
        inputs = self._inputs
        effort = self._effort(posterior, ["mse"])
        if inputs.finite_points is not None:
            largest = largest_over_rows(posterior, inputs.finite_points)
        elif inputs.is_line:
            largest = largest_on_the_line(posterior, self._tested.density, self._features, effort)
        else:
            largest = largest_in_space(posterior, inputs, effort)
        return MeasuredErrors(largest.values[None], largest.errors[None], largest.roundings[None])

    @cached_property
    def _features(self) -> LineFeatures:
        """Where the error on the line is not smooth. A kink may come from a point of the design outside the support."""
        assert self._inputs.ranges
        ((lower, upper),) = self._inputs.ranges
        if (self._points < float(lower)).any():
            lower = sp.Integer(math.floor(self._points.min()))
        if (self._points > float(upper)).any():
            upper = sp.Integer(math.ceil(self._points.max()))
        return LineFeatures.read((lower, upper), self._kernels, self._learner.truth, self._learner.origin)

    @cached_property
    def _random_rules(self) -> RandomRules:
        formulas = [self._inputs.variance_formula(kernel) for kernel in self._kernels]
        truth = self._learner.truth
        if truth is not None and truth.expr is not None:
            formulas.append(Formula(truth.expr, power=2))
        return random_rules(self._inputs, *formulas)

    # Labelled rows

    @property
    def _rows(self) -> np.ndarray:
        rows = self._problem.inputs.finite_points
        assert rows is not None, "only rows have labels"
        return rows

    @cached_property
    def _row_numbers(self) -> np.ndarray:
        """The row of the data that each point of the design is."""
        return row_numbers(self._rows, self._points)

    @cached_property
    def _used_from(self) -> np.ndarray:
        return sizes_from_which_used(self._row_numbers, len(self._rows))

    @property
    def _leading_rows(self) -> int:
        """The number of points of the design before the first that is no row of the data."""
        return int(np.append(self._row_numbers, NO_ROW).argmin())

    def _limit_of_labels(self) -> tuple[float, str]:
        if self._test and self._inputs.labels is None:
            return -1, _NO_TEST_LABELS
        if self._test is None and self._used_from.max() <= self._leading_rows:
            return self._used_from.max() - 1, _NO_ROWS_LEFT
        return self._leading_rows, _NOT_ROWS.format(number=self._leading_rows + 1)

    def _mean_on_labels(self, posterior: PosteriorOfDesign, names: Sequence[str]) -> MeasuredErrors:
        """Return the means over the labelled test rows, or without those over the rows that the design leaves out."""
        assert isinstance(self._target, Labels)
        rule = self._inputs.rule_of_rows()
        if self._test:
            return sum_over_rows(posterior, names, rule, self._inputs.labels)
        return sum_over_rows(posterior, names, rule, self._target.values, self._used_from)

    def _labels_at(self, x: np.ndarray, size: int) -> np.ndarray:
        """Return the labels of some test rows or rows of the data. Raises MissingError if any label is unknown."""
        assert isinstance(self._target, Labels)
        if size > self._leading_rows:
            raise MissingError(_NOT_ROWS.format(number=self._leading_rows + 1))
        rows = self._rows
        labels = self._target.values
        if self._test and self._inputs.labels is not None:
            rows = np.concatenate([self._inputs.rule_of_rows()[0], rows])
            labels = np.concatenate([self._inputs.labels, labels])
        numbers = row_numbers(rows, x)
        if (numbers == NO_ROW).any():
            raise MissingError(
                "The labels give the true function only at the rows of the data, so its error at "
                f"x = {x[numbers == NO_ROW][0].round(6)} is unknown."
            )
        return labels[numbers]


def _information_gain(posterior: PosteriorOfDesign, names: Sequence[str]) -> MeasuredErrors:
    values, roundings = posterior.information_gain()
    return MeasuredErrors(values[None], np.zeros((1, len(values))), roundings[None])

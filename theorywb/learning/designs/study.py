"""A question with a design at each size: the points, the ridge and the errors.

`choose` makes the points and `errors` computes the errors of one list of points. This module joins the two, and decides
which sizes can share a factorisation. They can if the design is nested, and the noise and the ridge are the same.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import sympy as sp

from theorywb.base.errors import InputError, MissingError
from theorywb.base.estimate import Estimate
from theorywb.learning.designs.best_ridge import least_error_ridge
from theorywb.learning.designs.choose import design_of
from theorywb.learning.designs.effort import share_of_each
from theorywb.learning.designs.errors import DesignErrors
from theorywb.model.targets import Coefficients
from theorywb.output.results import Progress
from theorywb.theory.question import Question

_GREEDY_UNDER_TEST = (
    "The greedy points are chosen without regard to the test inputs. The optimal design takes those into account."
)
_POINTS_FOR_THE_BAYESIAN_LEARNER = (
    "The points are chosen for the Bayesian learner, and the best ridge is then found for those points."
)


class DesignStudy:
    """A DesignStudy answers a `question` about its `design`. Its errors aim at the relative error `tolerance`."""

    def __init__(self, question: Question, seed: int, tolerance: float | None = None) -> None:
        assert question.design is not None
        if isinstance(question.target, Coefficients):
            raise InputError(
                "The error of a design cannot be computed from coefficients, because the true function must be "
                "evaluated at each of its points. Give the function with --truth or --teacher."
            )
        self.question = question
        self.stated = question.design
        self.tolerance = tolerance
        self.design = design_of(self.stated, question.test, self._ridge_for_choosing, seed)
        self._target = question.target
        self._best_ridges: dict[int, float] = {}

    @property
    def error_name(self) -> str:
        """The name of the user's error, which is that on the true function if there is one."""
        return "truth_mse" if self.question.target else "mse"

    @property
    def notes(self) -> tuple[str, ...]:
        """The sentences that a reader should know about how the points were chosen."""
        notes = tuple(self.design.notes)
        if self.question.setting.ridge is None and self.stated.kind in ("greedy", "optimal"):
            notes += (_POINTS_FOR_THE_BAYESIAN_LEARNER,)
        if self.stated.kind == "greedy" and self.question.test:
            notes += (_GREEDY_UNDER_TEST,)
        return notes

    def checked_size(self, count: sp.Expr) -> int:
        """Return a user's n as a size of the design. Raises InputError if the design or the setting cannot have it."""
        if not count.is_Integer:
            raise InputError(f"A design has a whole number of points, so n cannot be {float(count):.12g}.")
        self.design.check_size(int(count))
        self.question.setting.at(count)
        return int(count)

    def points(self, size: int) -> np.ndarray:
        """Return a copy of the points of the design of this size."""
        return np.array(self.design.points(size), dtype=float)

    # The noise and the ridge

    def _noise(self, size: int) -> float:
        noise, _ = self.question.setting.at(sp.Integer(size))
        return float(noise)

    def _ridge_for_choosing(self, size: int) -> float:
        """Return the ridge for which points are chosen. The best one depends on them, so the noise stands in for it."""
        _, ridge = self.question.setting.for_the_prior().at(sp.Integer(size))
        return float(ridge)  # type: ignore[arg-type]  # for the prior it is never None

    def ridge(self, size: int) -> float:
        """Return the user's ridge, or for "best" the one with which this very design has the least error."""
        if self.question.setting.ridge is not None:
            return self._ridge_for_choosing(size)
        if size not in self._best_ridges:
            self._best_ridges[size] = self._best_ridge(size)
        return self._best_ridges[size]

    def _best_ridge(self, size: int) -> float:
        points = self.design.points(size)
        noise = self._noise(size)

        def error_with(ridge: float) -> Estimate:
            errors = self._errors(points, noise, ridge, tolerance=None)
            values, reasons = errors.values(["truth_mse"], [size])
            if (size, "truth_mse") not in values:
                raise MissingError(reasons["truth_mse"])
            return values[size, "truth_mse"]

        trace = float(np.sum(self.stated.problem.kernel(points, points)))
        return least_error_ridge(error_with, noise, trace)

    # The errors

    def _errors(
        self, points: np.ndarray, noise: float, ridge: float, tolerance: float | None, share: float = 1.0
    ) -> DesignErrors:
        problem = self.stated.problem
        return DesignErrors(problem, self.question.test, points, noise, ridge, self._target, tolerance, share)

    def values(
        self, names: Sequence[str], sizes: Sequence[int], progress: Progress | None = None, share: float = 1.0
    ) -> tuple[dict[tuple[int, str], Estimate], dict[str, str]]:
        """Return the value of each named quantity by its size and its name, and the reason for each that is missing.

        A `share` below 1 spends that much of the usual work, and gives larger errors.
        """
        values: dict[tuple[int, str], Estimate] = {}
        reasons: dict[str, str] = {}
        groups = self._sharing_a_factor(sizes) if names else []
        share *= share_of_each([max(group) for group in groups])
        for done, group in enumerate(groups):
            largest = max(group)
            if progress:
                progress(f"Computing the errors of {largest} points", done, len(groups))
            try:
                ridge = self.ridge(largest)
            except MissingError as refusal:
                reasons |= dict.fromkeys(names, str(refusal))
                continue
            errors = self._errors(self.design.points(largest), self._noise(largest), ridge, self.tolerance, share)
            values_of_group, reasons_of_group = errors.values(list(names), group)
            values |= values_of_group
            reasons |= reasons_of_group
        return values, reasons

    @property
    def shares_a_factor(self) -> bool:
        """Whether the factorisation for one size serves all smaller sizes too."""
        setting = self.question.setting
        is_constant = setting.ridge is not None and not sp.Tuple(setting.noise, setting.ridge).free_symbols
        return self.design.is_nested and is_constant

    def _sharing_a_factor(self, sizes: Sequence[int]) -> list[list[int]]:
        """Return the sizes in ascending groups, each of which needs one factorisation."""
        ascending = sorted(set(sizes))
        return [ascending] if self.shares_a_factor else [[size] for size in ascending]

    def error_without_points(self) -> Estimate | None:
        """Return the user's error before any observation, or None if it is not known."""
        no_points = self.stated.problem.inputs.sample(1)[:0]
        errors = self._errors(no_points, 1.0, 1.0, self.tolerance)  # any noise will do
        values, _ = errors.values([self.error_name], [0])
        return values.get((0, self.error_name))

    def error_at(self, x: np.ndarray, size: int) -> Estimate:
        """Return the user's error at each of some points."""
        return self._errors(self.design.points(size), self._noise(size), self.ridge(size), self.tolerance).at(x, size)

"""The error as a function of the input, which a learning curve keeps for its methods `error_at` and `plot_error`.

For a design it is computed from the posterior of the design's points. For random training inputs it is simulated.
"""

from __future__ import annotations

import pickle
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
import sympy as sp
from joblib import wrap_non_picklable_objects

from theorywb.base.errors import InputError, LimitError
from theorywb.base.estimate import Estimate, working_precision
from theorywb.base.files import write_csv
from theorywb.formulas import formula
from theorywb.formulas.space import default_input_names
from theorywb.learning.canvas import canvas_parts, parts_of_rows, shown_range
from theorywb.learning.designs.study import DesignStudy
from theorywb.learning.true_curve.evaluation import GUIDE_DIGITS
from theorywb.learning.true_curve.ridgeless import infinite_mean
from theorywb.model.aliases import DataLike, NumberLike
from theorywb.model.inputs import Ball
from theorywb.model.points import check_covariance_with, notify_if_outside, read_points
from theorywb.model.problem import Problem
from theorywb.model.targets import Coefficients, Labels, Teacher
from theorywb.model.truth import finite_values
from theorywb.theory.question import Question

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

NO_DESIGN = 'The training inputs are random, so there are no points to give. Ask for a design, as in design="greedy".'

_THE_POINTS = "the argument x"
_BEYOND_SIMULATION = (
    "For random inputs, the error at given points can only be simulated. To get the error at one point at any n, make "
    'that point the test input, as in --test-density "point(0.5)" (in Python, test_density="point(0.5)").'
)


@dataclass(frozen=True, eq=False)
class PointwiseErrors:
    """PointwiseErrors answer a `question` at single inputs. The `seed` and the `tolerance` are those of its curve."""

    question: Question
    seed: int
    tolerance: float | None = None

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle the question by value, so that a result can be pickled even if its kernel or its truth is a lambda.

        If that fails too, the copy gets None in place of this object, and keeps all its numbers.
        """
        try:
            arguments = wrap_non_picklable_objects((self.question, self.seed, self.tolerance), keep_wrapper=False)
            return _unpickled, (pickle.dumps(arguments),)
        except (pickle.PicklingError, TypeError, AttributeError):
            return type(None), ()

    @property
    def _problem(self) -> Problem:
        assert self.question.subject.problem is not None
        return self.question.subject.problem

    # The design

    @cached_property
    def study(self) -> DesignStudy:
        """The study of the question's design. Random inputs have none, and raise InputError."""
        if self.question.design is None:
            raise InputError(NO_DESIGN)
        return DesignStudy(self.question, self.seed, self.tolerance)

    def design(self, n: NumberLike) -> np.ndarray:
        """Return a copy of the points of the design, for a user's n."""
        return self.study.points(self.study.checked_size(_read_count(n)))

    def write_design(self, points: np.ndarray, path: str | Path) -> None:
        """Write points as CSV under the names of the inputs. Seventeen digits identify each number exactly."""
        inputs = self._problem.inputs
        rows = ([f"{coordinate:.17g}" for coordinate in point] for point in points.reshape(-1, inputs.dim))
        write_csv(path, self.question.column_names or default_input_names(inputs.dim), rows)

    # What can be asked

    def checked_size(self, n: NumberLike) -> int:
        """Return a user's n as a whole number, or raise the reason why the error at a point is not known there."""
        count = _read_count(n)
        if self.question.design:
            return self.study.checked_size(count)
        if isinstance(self.question.target, Labels):
            raise InputError(
                "For random inputs, the error on labels is measured only as a mean over held-out rows. For the error "
                "at each row, give a design, or give the true function as a formula."
            )
        if not count.is_Integer:
            raise InputError(
                f"The error at given points is simulated, so n must be whole, and not {float(count):.12g}."
            )
        return int(count)

    def require_a_picture(self) -> None:
        """Raise InputError if the inputs have too many dimensions for a picture of the error."""
        dim = self._problem.inputs.dim
        if dim > 2:
            raise InputError(
                f"The error can be drawn against one or two input variables, and this problem has {dim}. In Python, "
                "result.error_at(x, n) gives the error at any points, such as those along a line."
            )

    # The errors

    def at(self, x: DataLike | NumberLike, size: int) -> Estimate:
        """Return the error at a user's points. One point that is not in a list of points gives a scalar."""
        inputs = self._problem.inputs
        table = cast(DataLike, x)  # a number is an array to NumPy
        points = read_points(table, inputs, _THE_POINTS, earlier_names=self.question.column_names).points
        self._check(points)
        test = self.question.test
        if not (test and not test.inputs.is_discrete and test.inputs.supports(points).all()):
            notify_if_outside(inputs, points, _THE_POINTS)

        errors = self._errors(points, size)
        is_one_point = not isinstance(table, str | Path) and np.ndim(table) == points.ndim - 1
        return errors[0] if is_one_point else errors

    def _check(self, points: np.ndarray) -> None:
        """Raise InputError unless the kernel, and the true function or its kernel, hold at these points."""
        check_covariance_with(self._problem.kernel_at_any_points, self._problem.inputs, points, "the given points")
        target = self.question.target
        if isinstance(target, Teacher):
            teacher = target.problem
            try:
                check_covariance_with(teacher.kernel_at_any_points, teacher.inputs, points, "these points")
            except InputError as error:
                raise InputError(f"The teacher kernel: {error}") from None
        elif callable(target):
            finite_values(target, points)

    def _errors(self, points: np.ndarray, size: int) -> Estimate:
        if self.question.design:
            return self.study.error_at(points, size)
        from theorywb.simulation.pointwise import errors_at_points

        target = self.question.target
        assert not isinstance(target, Coefficients | Labels)
        noise, ridge = self._noise_and_ridge(sp.Integer(size))
        refusal = infinite_mean(self._problem, self.question.subject.source.rank, size) if noise and not ridge else None
        if refusal:
            raise refusal
        try:
            return errors_at_points(self._problem, points, size, noise, ridge, target, self.seed)
        except LimitError as limit:
            raise LimitError(f"{limit} {_BEYOND_SIMULATION}") from None

    def _noise_and_ridge(self, count: sp.Expr) -> tuple[float, float]:
        """Return those of the learner on random inputs, whose best ridge comes from the theory."""
        noise, ridge = self.question.setting.at(count)
        if ridge is not None:
            return float(noise), float(ridge)
        with working_precision(None):
            return float(noise), float(self.question.curve(GUIDE_DIGITS).ridge(count).value)

    # The picture

    def plot(self, size: int, ax: Axes | None, label: str | None = None) -> Figure:
        """Draw the error over the training and the test inputs, with the points of the design if there is one."""
        from theorywb.output.error_figure import ErrorLayer, ErrorPicture, plot_errors

        training = self._problem.inputs
        test = self.question.test.inputs if self.question.test else None
        design = self.study.points(size) if self.question.design else None
        if isinstance(self.question.target, Labels):
            parts = parts_of_rows(training, test)
        else:
            parts = canvas_parts(training, test, design, self._has_error)
        errors = self._errors(np.concatenate([part.points for part in parts]), size)

        layers = []
        start = 0
        for part in parts:
            stop = start + len(part.points)
            layers.append(ErrorLayer(part.points, errors[start:stop], part.grid, part.is_shown, part.label))
            start = stop

        ranges = {}
        if test and training.dim == 1:
            ranges["range of the training inputs"] = shown_range(training)
            if not test.is_discrete:
                ranges["range of the test inputs"] = shown_range(test)
        picture = ErrorPicture(
            title=f"{self.question.title}, n = {size}",
            error_name="Expected squared error",
            layers=layers,
            design=design,
            input_names=self.question.column_names,
            ranges=ranges,
            is_round=any(isinstance(each, Ball) or each.is_unit_sphere for each in (training, test) if each),
            label=label,
        )
        return plot_errors(picture, ax)

    def _has_error(self, points: np.ndarray) -> np.ndarray:
        """Say of each point whether the error is defined there. The points are judged together."""
        try:
            self._check(points)
        except InputError:
            return np.zeros(len(points), dtype=bool)
        return np.ones(len(points), dtype=bool)


def _unpickled(arguments: bytes) -> PointwiseErrors:
    return PointwiseErrors(*pickle.loads(arguments))


def _read_count(n: NumberLike) -> sp.Expr:
    return formula.constant(n, "n", positive=True)

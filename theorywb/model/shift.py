"""Test inputs that are distributed differently from the training inputs, which is known as covariate shift.

The learner is still trained on the inputs of its problem, with the density f. Only the average of its error is taken
under another distribution g, which may be a density, rows of data, or a single point. The kernel under g is itself a
`Problem`, so that everything that can be asked of inputs can be asked of the test inputs too.
`shift_reading` makes one from the user's options.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import sympy as sp

from theorywb.base.errors import InputError
from theorywb.formulas.symbols import Values
from theorywb.model.inputs.validity import CHECK_POINTS
from theorywb.model.points import check_covariance_with, notify_if_outside
from theorywb.model.problem import Problem
from theorywb.model.targets import Labels, Target, Teacher
from theorywb.model.truth import finite_values

# The reason that the theory and the simulation both give for a quantity which is no average over test inputs.
ABOUT_TRAINING_INPUTS = "It is about the training inputs alone, so it does not carry over to other test inputs."


@dataclass(frozen=True)
class ProblemUnderTest(Problem):
    """A ProblemUnderTest is the kernel of a `training` problem, with the test inputs as its `inputs`.

    Its `kernel` can be evaluated at the training inputs too, so use it for any covariance between the two. Its `trace`
    is the error before any observation, and may be 0. Its `sample_values` extend those of the training problem.
    """

    training: Problem = field(kw_only=True)

    @property
    def what(self) -> str:
        """The test inputs in words, for a title."""
        return f"tested on {self.inputs.text}"

    @property
    def parameters(self) -> frozenset[sp.Symbol]:
        return self.training.parameters | self.inputs.parameters

    def substituted(self, values: Values) -> ProblemUnderTest:
        if not values:
            return self
        kernel = self.kernel.substituted(values)
        return ProblemUnderTest(kernel, self.inputs.substituted(values), training=self.training.substituted(values))

    @cached_property
    def at_sample_values(self) -> ProblemUnderTest:
        return self.substituted(self.sample_values)

    def check(self) -> None:
        """Raise InputError unless the kernel is a covariance on both kinds of inputs, with a finite prior error."""
        try:
            self.inputs.check(self.kernel)
            self.trace  # noqa: B018  (raises if it is infinite)
        except InputError as error:
            with_its_option = str(error).replace("--domain", "--test-domain")
            raise InputError(f"The test inputs {self.inputs.text} are not valid. {with_its_option}") from None
        check_covariance_with(self.kernel, self.training.inputs, self._some_points, "the test inputs")

    @property
    def _some_points(self) -> np.ndarray:
        rows = self.inputs.finite_points
        return self.inputs.sample(CHECK_POINTS) if rows is None else rows

    def announce(self) -> None:
        """Give a notice if the test inputs are points outside the support of the training inputs."""
        if self.inputs.finite_points is not None:
            notify_if_outside(self.training.inputs, self.inputs.finite_points, "the test inputs")

    def check_target(self, target: Target | None) -> None:
        """Raise InputError unless the true function is known at the test inputs, and has a finite mean square there."""
        if isinstance(target, Labels) and self.inputs.labels is None:
            raise InputError(
                "The labels give the true function only at the rows of the data, so its error at other test inputs is "
                "unknown. Name a column of labels that both the data and the test data have, with --truth-column (in "
                "Python, truth_column=), or give the true function as a formula."
            )
        test = self.at_sample_values
        if isinstance(target, Teacher):
            teacher = target.problem
            try:
                ProblemUnderTest(teacher.kernel_reaching(test.inputs), test.inputs, training=teacher).check()
            except InputError as error:
                raise InputError(f"The teacher kernel: {error}") from None
        elif callable(target):
            finite_values(target, test._some_points, "the test input")
            test.inputs.check_square_integrable(target)

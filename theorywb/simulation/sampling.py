"""The random numbers of a simulation, and how they become inputs.

The same seed must give the same bits on any number of workers. So no generator is passed from one data set to the next.
Each use of random numbers has an endless table of them, in which data set i reads row i, wherever it is computed.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from theorywb.model.inputs import Inputs
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.problem import Problem
from theorywb.model.shift import ProblemUnderTest
from theorywb.model.targets import Teacher
from theorywb.model.truth import Truth
from theorywb.simulation.cells import Cells


def uniform_rows(key: tuple[int, ...], rows: range, width: int) -> np.ndarray:
    """Return some rows of the table of uniform random numbers that the key names, which has `width` columns."""
    at_first_row = np.random.PCG64(key).advance(rows.start * width)
    return np.random.Generator(at_first_row).random((len(rows), width))


@dataclass(frozen=True)
class Sampler:
    """A Sampler turns uniform random numbers into inputs of a `problem`.

    Its points are measured from the problem's `origin`, so that their differences keep their digits even if the inputs
    lie far from 0. They go with `kernel`, which is shifted to match. Any other function needs the origin added back.

    `test` has the test inputs, or is None if they are distributed as the training inputs are. They are measured from
    the same origin, and the sampler `of_tests` draws them. That one differs only in that it `draws_tests`.
    """

    problem: Problem
    test: ProblemUnderTest | None = None
    draws_tests: bool = False

    @cached_property
    def of_tests(self) -> Sampler:
        """The sampler that draws the test inputs."""
        return replace(self, draws_tests=True)

    @property
    def inputs(self) -> Inputs:
        """The inputs that it draws."""
        return self.tested.inputs if self.draws_tests else self.problem.inputs

    @property
    def tested(self) -> Problem:
        """The problem under whose inputs the errors are averaged."""
        return self.test or self.problem

    @property
    def excess_of_test_variance(self) -> float:
        """The factor by which the mean of K(x, x) is larger at the test inputs than at the training inputs, or 1."""
        return max(1.0, float(self.tested.trace.value / self.problem.trace.value))

    @cached_property
    def origin(self) -> float:
        return float(self.problem.origin)

    @property
    def kernel(self) -> Kernel:
        return self.tested.kernel.shifted(self.problem.origin)

    @property
    def width(self) -> int:
        """The number of random numbers from which one point is made."""
        return self.inputs.width

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        """Return a row of points from each row of random numbers, which has `width` of them for each point."""
        return self.inputs.draw(uniform.reshape(len(uniform), -1, self.width)) - self.origin

    def draw_in_cells(self, cells: Cells, which: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        """Return points as `draw` does, but each from the cell whose number `which` gives."""
        return cells.points(which, uniform.reshape(len(uniform), -1, self.width)) - self.origin

    def fixed_points(self, cells: Cells, which: np.ndarray, key: int = 0) -> np.ndarray:
        """Return a random point from each cell in `which`, for planning. They depend on the key, and not on a seed."""
        return self.draw_in_cells(cells, which, uniform_rows((key,), range(1), len(which) * self.width))[0]

    def reaching_test_inputs(self, truth: Truth | Teacher | None) -> Truth | Teacher | None:
        """Return the true function in a form that holds at the test inputs too. Only a teacher's kernel may not."""
        if self.test is None or not isinstance(truth, Teacher):
            return truth
        kernel = truth.problem.kernel_reaching(self.test.inputs)
        return replace(truth, problem=replace(truth.problem, kernel=kernel))

"""Drawing data sets: their training inputs, their test inputs, and the true function's values at both.

There are two sources. `RandomDataSets` draws independent inputs from the problem's distribution, and stratified test
inputs. `HeldOutRows` splits labelled rows at random into a training set and a test set. If the user gives labelled
rows for testing, it takes the test set from those instead.

A *cell* is a stratum of the inputs (see `cells`). *Tilts* change the cells' probabilities, for importance sampling. A
*rule* is a set of quadrature weights on the test inputs, by which an engine approximates a Fredholm determinant.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np
from scipy.special import ndtri

from theorywb.model.kernels.kernel import factor_of
from theorywb.model.targets import Teacher
from theorywb.model.truth import Truth, finite_values
from theorywb.simulation.cells import Cells
from theorywb.simulation.engines.base import Batch, Workload, gram_matrices
from theorywb.simulation.rare.tilting import Tilts
from theorywb.simulation.sampling import Sampler, uniform_rows

# The coordinates at which a true function is evaluated at a time, since its formula holds an array for each of its
# parts. The number is tuned, to limit the memory.
_COORDINATES_AT_A_TIME = 2**18


class Stream(IntEnum):
    """A Stream is one use of random numbers. Each has its own table, so that none depends on what another takes."""

    INPUTS = 0
    TEST_INPUTS = 1
    COARSE_RULE = 2
    TILTED_CELLS = 3
    TILTED_INPUTS = 4
    TILTED_TEST_INPUTS = 5
    TEACHER = 6
    GAPS = 7
    SHIFTS = 8


@dataclass(frozen=True)
class TeacherCovariances:
    """TeacherCovariances are a teacher's kernel T on each data set: at the test inputs, across, and on the inputs."""

    at_tests: np.ndarray
    across: np.ndarray
    on_inputs: np.ndarray

    def squared_bias(self, label_weights: np.ndarray) -> np.ndarray:
        """Return E(θ(x) − aᵀθ(X))² = T(x, x) − 2aᵀt(x) + aᵀT_X a, for weights a on the leading inputs."""
        size = label_weights.shape[2]
        pulled = label_weights @ self.on_inputs[:, :size, :size] - 2 * self.across[:, :, :size]
        return self.at_tests + np.einsum("bij,bij->bi", label_weights, pulled)


@dataclass(frozen=True)
class DrawnBatch:
    """A DrawnBatch is a `batch` for an engine, with what else is needed to measure its posteriors.

    Attributes
    ----------
    test_weights
        The weights of the test inputs in an average, which are the same in every data set.
    true_at_tests
        The true function at the test inputs, or None if there is none.
    cell_of_input
        The cell of each training input, from which importance weights follow. None unless the data sets are tilted.
    teacher
        The covariances of a teacher whose function is integrated out, or None.
    """

    batch: Batch
    test_weights: np.ndarray
    true_at_tests: np.ndarray | None
    cell_of_input: np.ndarray | None = None
    teacher: TeacherCovariances | None = None


@dataclass(frozen=True)
class RandomDataSets:
    """RandomDataSets are an endless numbered list of data sets, each with n independent inputs from the `sampler`.

    The test inputs come from the `cells`. `truth` is a fixed function, or a teacher from whose process each data set
    draws its own, or None. The inputs are drawn from `tilts`, unless that is None. The random numbers depend on `seed`
    and on n, so that experiments of different sizes are independent. If `integrates_teacher`, a teacher's function is
    not drawn but averaged over exactly, which takes the dense engine.
    """

    sampler: Sampler
    n: int
    seed: int
    cells: Cells
    truth: Truth | Teacher | None
    tilts: Tilts | None = None
    integrates_teacher: bool = False

    def draw(self, numbers: range, work: Workload) -> DrawnBatch:
        """Return the data sets with these numbers, with as many inputs and test inputs as the work needs."""
        m = work.test_count  # all the cells' test inputs, or 0 if no quantity needs any
        inputs, cell_of_input = self._draw_inputs(numbers)
        inputs = inputs[:, : work.sizes[-1]]

        stream = Stream.TILTED_TEST_INPUTS if self.tilts else Stream.TEST_INPUTS
        uniform = self._uniform(stream, numbers, m * self.sampler.of_tests.width)
        return replace(self.completed(numbers, work, inputs, uniform), cell_of_input=cell_of_input)

    def completed(self, numbers: range, work: Workload, inputs: np.ndarray, uniform: np.ndarray) -> DrawnBatch:
        """Return the data sets that have these `inputs`, with test inputs that are made from the `uniform` numbers."""
        m = work.test_count
        tests = self.sampler.of_tests.draw_in_cells(self.cells, self.cells.test_cells[:m], uniform)
        test_weights = self.cells.test_weights[:m]
        if work.rule_count:
            rule_weights = _fine_and_coarse_rules(test_weights, self._uniform(Stream.COARSE_RULE, numbers, m // 2))
        else:
            rule_weights = np.empty((len(numbers), m, 0))

        true_at_inputs = None
        true_at_tests = None
        if work.has_truth:
            true_at_inputs, true_at_tests = self._true_values(numbers, inputs, tests)
        batch = Batch(inputs, tests, rule_weights, true_at_inputs)
        return DrawnBatch(batch, test_weights, true_at_tests, teacher=self._teacher_covariances(inputs, tests))

    def _true_values(self, numbers: range, inputs: np.ndarray, tests: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the true function at the inputs and at the test inputs.

        They are 0 if no function is drawn, since the engines give the noise's part of the error only beside one.
        """
        if self.truth is None or (isinstance(self.truth, Teacher) and self.integrates_teacher):
            return np.zeros(inputs.shape[:2]), np.zeros(tests.shape[:2])
        if isinstance(self.truth, Teacher):
            values = self._draw_functions(self.truth, numbers, np.concatenate([tests, inputs], axis=1))
            return values[:, tests.shape[1] :], values[:, : tests.shape[1]]
        return self._evaluate(self.truth, inputs), self._evaluate(self.truth, tests)

    def _teacher_covariances(self, inputs: np.ndarray, tests: np.ndarray) -> TeacherCovariances | None:
        if not (isinstance(self.truth, Teacher) and self.integrates_teacher):
            return None
        kernel = self.truth.kernel
        x = inputs + self.sampler.origin
        t = tests + self.sampler.origin
        across, on_inputs = (np.ascontiguousarray(gram_matrices(kernel, rows, x)) for rows in (t, x))
        return TeacherCovariances(kernel(t, t), across, on_inputs)

    def _uniform(self, stream: Stream, numbers: range, width: int) -> np.ndarray:
        return uniform_rows((self.seed, self.n, stream.value), numbers, width)

    def _draw_inputs(self, numbers: range) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the n inputs of each data set, and their cells if they are tilted."""
        width = self.n * self.sampler.width
        if self.tilts is None:
            return self.sampler.draw(self._uniform(Stream.INPUTS, numbers, width)), None
        # One number picks the data set's tilt, and the other n pick the cells.
        cell_of_input = self.tilts.draw_cells(self._uniform(Stream.TILTED_CELLS, numbers, self.n + 1))
        uniform = self._uniform(Stream.TILTED_INPUTS, numbers, width)
        return self.sampler.draw_in_cells(self.tilts.cells, cell_of_input, uniform), cell_of_input

    def _draw_functions(self, teacher: Teacher, numbers: range, points: np.ndarray) -> np.ndarray:
        """Return a draw from the teacher's process at each data set's points: Lz, with LLᵀ its matrix and z normal."""
        uniform = self._uniform(Stream.TEACHER, numbers, points.shape[1])
        normals = ndtri(uniform.clip(1e-300))  # a uniform number may be exactly 0
        values = []
        for x, z in zip(points + self.sampler.origin, normals, strict=True):
            L = factor_of(teacher.kernel.gram(x))
            values.append(L @ z[: L.shape[1]])
        return np.array(values)

    def _evaluate(self, truth: Truth, points: np.ndarray) -> np.ndarray:
        """Return a true function at the points of each data set. Raises InputError if a value is not finite."""
        x = points + self.sampler.origin
        parts = np.array_split(x, 1 + x.size // _COORDINATES_AT_A_TIME, axis=1)
        return np.concatenate([finite_values(truth, part) for part in parts], axis=1)


def _fine_and_coarse_rules(weights: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """Return the weights of two quadrature rules on each data set's test inputs, along a last axis.

    The first rule has the `weights` themselves. The second keeps one point of each neighbouring pair, picked in
    proportion to its weight, and gives it the weight of both. A determinant is not linear in the weights, so a rule
    leaves a bias in it, and the difference between the two rules shows how large that is.
    """
    pairs = weights.reshape(-1, 2)
    pair_weights = pairs.sum(axis=1)
    keeps_first = uniform * pair_weights < pairs[:, 0]
    is_kept = np.stack([keeps_first, ~keeps_first], axis=-1)
    coarse = np.where(is_kept, pair_weights[:, None], 0.0).reshape(len(uniform), -1)
    return np.stack([np.broadcast_to(weights, coarse.shape), coarse], axis=-1)


@dataclass(frozen=True)
class HeldOutRows:
    """HeldOutRows are an endless numbered list of random splits of the sampler's rows, which have these `labels`.

    Rows are drawn without replacement, so a standard error is that over splits of these very rows. The random numbers
    depend on `seed` and on the largest number n of training rows. If the sampler has test rows, the error is measured
    on those, and no training row is held out.
    """

    sampler: Sampler
    n: int
    seed: int
    labels: np.ndarray

    def draw(self, numbers: range, work: Workload) -> DrawnBatch:
        """Return the splits with these numbers. Each shuffles the rows, trains on the first and tests on the last."""
        rows = self.sampler.problem.inputs.finite_points
        assert rows is not None, "only rows have labels"
        points = rows - self.sampler.origin
        shuffled = uniform_rows((self.seed, self.n, Stream.INPUTS.value), numbers, len(self.labels)).argsort(axis=1)
        training = shuffled[:, : work.sizes[-1]]
        if self.sampler.test:
            tests, test_labels = self._draw_test_rows(numbers, work.test_count)
        else:
            held_out = shuffled[:, -work.test_count :]
            tests = points[held_out]
            test_labels = self.labels[held_out]

        no_rules = np.empty((*test_labels.shape, 0))
        batch = Batch(points[training], tests, no_rules, self.labels[training])
        return DrawnBatch(batch, np.full(work.test_count, 1 / work.test_count), test_labels)

    def _draw_test_rows(self, numbers: range, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return so many test rows for each split, and their labels: one from each of `count` equal parts of the list.

        If the list has just that many rows, each split has them all.
        """
        inputs = self.sampler.tested.inputs
        assert inputs.finite_points is not None and inputs.labels is not None, "`check_target` has refused any others"
        row_count = len(inputs.labels)
        uniform = uniform_rows((self.seed, self.n, Stream.TEST_INPUTS.value), numbers, count)
        chosen = (np.arange(count) * row_count + (uniform * row_count).astype(int)) // count
        return inputs.finite_points[chosen] - self.sampler.origin, inputs.labels[chosen]

"""Laying out the experiments for one question: their cells, their test inputs and their engines.

A *cell* is a stratum of the inputs, with a known probability. An error is averaged over x at random *test inputs*, of
which each cell has at least one. An *engine* is a way to compute the posteriors. One quantity is no average, but needs
the *Fredholm determinant* log det(I + C/s) of the posterior covariance C as an integral operator. For that the test
inputs serve as the nodes of *quadrature rules*.

Cells are used at two resolutions. The test inputs come from *fine* cells, whose number grows as √n. The searches for an
engine and for rare events need a matrix on the cells, so they use *coarse* ones. The two differ only on the line, since
other inputs never have too many cells for a matrix.

If the test inputs have a distribution of their own, the fine cells are theirs, and both kinds of inputs have coarse
ones (see `cells.shifted`).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from theorywb.base.errors import LimitError
from theorywb.formulas.symbols import X
from theorywb.model.inputs import Sample
from theorywb.model.shift import ProblemUnderTest
from theorywb.model.targets import Labels, Teacher
from theorywb.model.truth import Truth
from theorywb.simulation.cells import Cells, Resolution, stratify
from theorywb.simulation.cells.base import finite_or_zero
from theorywb.simulation.cells.shifted import (
    Ranks,
    cells_of_test_rows,
    cuts_for_test_inputs,
    single_rows,
)
from theorywb.simulation.data_sets import HeldOutRows, RandomDataSets
from theorywb.simulation.engines.base import Workload
from theorywb.simulation.engines.choose import BEYOND_EVERY_ENGINE, EngineChooser
from theorywb.simulation.engines.dense import LARGEST_DENSE_N, DenseEngine
from theorywb.simulation.engines.precise import PreciseEngine
from theorywb.simulation.experiment import EngineRidge, Experiment
from theorywb.simulation.quantities import SimulatedQuantity
from theorywb.simulation.rare.effects import CoarseRegression, CoarseTestInputs
from theorywb.simulation.rare.events import RareEvents
from theorywb.simulation.sampling import Sampler
from theorywb.simulation.workers import one_thread

# The number of cells is 4√n, within limits. All these numbers are tuned: more cells cost time in every data set, and
# fewer add the scatter of the test inputs to the standard error.
_CELLS_PER_ROOT_N = 4
_FEWEST_CELLS = 16
_FEWEST_CELLS_FOR_FREDHOLM = 96  # a determinant is not an average, so too few points would bias it
_MOST_CELLS = 2048  # reached at n = 262,144
_COARSE_CELLS = 32  # on the line, before they are refined
_MOST_TEST_ROWS = 300  # of the labelled rows that a data set leaves out
_MOST_GIVEN_TEST_ROWS = 2000  # of the labelled rows that the user gives for testing; each data set takes so many

# The mean squared error is hardly ever below s/n, and a cell of probability p adds about p·E K(x, x) to it at most. So
# cells are not split once they can hold only this tuned share of the error, or expect only this many inputs.
_NEGLIGIBLE_SHARE = 1e-3

# Test inputs of another distribution may lie in any tail of the training inputs, and then only the inputs in that tail
# move the error at all. So the tails are followed almost as far as random numbers reach.
_RAREST_NEAR_TEST_INPUTS = 1e-12


@dataclass(frozen=True)
class Designer:
    """A Designer lays out experiments that measure the `quantities` with one `ridge`, at any n up to `largest_n`.

    `truth` is a fixed true function, or a teacher from whose process each data set draws its own, or None. The
    experiments share the cells and the searches for engines, which are slow. If `integrates_teacher`, the teacher's
    function is averaged over exactly, and not drawn. If it `keeps_points_apart`, the test inputs are distinct rows, and
    its one quantity is measured at each of them.
    """

    sampler: Sampler
    ridge: EngineRidge
    quantities: Sequence[SimulatedQuantity]
    truth: Truth | Teacher | None
    seed: int
    largest_n: int
    integrates_teacher: bool = False
    keeps_points_apart: bool = False
    _training_cells: dict[tuple[Resolution, bool], Cells] = field(default_factory=dict)
    _test_cells: dict[Resolution, Cells] = field(default_factory=dict)

    def experiment(self, counts: Sequence[int], replicates: int | None, engine_name: str | None) -> Experiment:
        """Return an experiment on random inputs at the ascending counts, with the cheapest engine or the named one."""
        n = counts[-1]
        cells = self._cells_of_tests(self._resolution(n)) if self._needs_test_inputs else self._coarse_cells(n)
        return self.experiment_on(
            RandomDataSets(self.sampler, n, self.seed, cells, self.truth), counts, replicates, engine_name
        )

    def experiment_on(
        self,
        data_sets: RandomDataSets,
        counts: Sequence[int],
        replicates: int | None = None,
        engine_name: str | None = None,
    ) -> Experiment:
        """Return an experiment on these data sets. If the last count is below their n, they have multiplicities."""
        if self.integrates_teacher and isinstance(self.truth, Teacher):
            data_sets = replace(data_sets, integrates_teacher=True)
            engine_name = DenseEngine.name
        work = Workload(
            sizes=self._sizes(counts),
            test_count=len(data_sets.cells.test_cells) if self._needs_test_inputs else 0,
            rule_count=2 if self._needs_fredholm else 0,  # a fine rule, and a coarse one that shows its error
            has_truth=self.truth is not None or any(quantity.needs_noise_part for quantity in self.quantities),
            has_multiplicities=counts[-1] < data_sets.n,
        )
        engine = self._engine_chooser.cheapest(work, counts[-1], replicates, engine_name)
        return Experiment(
            data_sets, engine, work, counts, self.quantities, self.ridge, keeps_points_apart=self.keeps_points_apart
        )

    def in_high_precision(self, experiment: Experiment) -> Experiment | None:
        """Return the experiment with the precise engine, or None unless it interpolates formulas on the line."""
        problem = self.sampler.problem
        kernel = self.sampler.kernel
        is_noise_free = self.ridge.stands_for_zero and not self.ridge.noise_over_ridge
        if not is_noise_free or not problem.inputs.is_line or kernel.expr is None or experiment.work.has_multiplicities:
            return None
        truth = None
        if self.truth is not None:
            if isinstance(self.truth, Teacher) or self.truth.expr is None:
                return None
            truth = self.truth.expr.xreplace({X: X + problem.origin})
        engine = PreciseEngine(self.ridge.value, kernel, truth)
        return replace(experiment, engine=engine) if experiment.counts[-1] <= engine.largest_n() else None

    def test_cells(self, n: int, count: int) -> Cells:
        """Return about `count` cells for the test inputs of data sets of n inputs, and more for tails and features."""
        return self._cells_of_tests(self._resolution_with(n, count))

    def training_cells(self, n: int, count: int) -> Cells:
        """Return cells as `test_cells` does, but of the training inputs."""
        return self._cells(self._resolution_with(n, count))

    @cached_property
    def ranks(self) -> Ranks | None:
        """Where the test inputs lie among training inputs on the line; None off the line, or if the two are alike."""
        test = self.sampler.test
        return Ranks.of(test) if test and self.sampler.problem.inputs.is_line else None

    @property
    def has_markov_kernel(self) -> bool:
        """Whether the kernel has a state-space form, through which alone distant inputs affect a test input."""
        return self._engine_chooser.state_space is not None

    def held_out_experiment(self, counts: Sequence[int], labels: Labels) -> Experiment:
        """Return an experiment that trains on some of the labelled rows, and tests on others."""
        n = counts[-1]
        row_count = len(labels.values)
        if self.sampler.test:
            test_labels = self.sampler.test.inputs.labels
            assert test_labels is not None, "`check_target` has refused test inputs without labels"
            test_count = min(_MOST_GIVEN_TEST_ROWS, len(test_labels))
            most = min(row_count, LARGEST_DENSE_N)
            why = "With labels, the training rows are drawn without replacement."
        else:
            test_count = min(_MOST_TEST_ROWS, row_count - n)
            most = min(row_count - 1, LARGEST_DENSE_N)
            why = (
                "With labels, the error is measured on held-out rows, so at least one row must be left out of training."
            )
        if n > most:
            raise LimitError(f"{why} Here n can be at most {most}.")
        work = Workload(self._sizes(counts), test_count, rule_count=0, has_truth=True)
        engine = DenseEngine(self.ridge.value, self.sampler.kernel)
        data_sets = HeldOutRows(self.sampler, n, self.seed, labels.values)
        return Experiment(data_sets, engine, work, counts, self.quantities, self.ridge)

    def rare_events(
        self, counts: Sequence[int], replicates: int, scales: np.ndarray, largest_truth: float = np.inf
    ) -> RareEvents:
        """Return what so many data sets may miss of results whose absolute values, by n and quantity, are `scales`.

        A true function counts only up to ±`largest_truth`. The sigmoid model sets that, since its labels saturate.
        """
        truth = partial(self._rough_truth, largest_truth=largest_truth)
        cells = self._coarse_cells(max(counts))
        tests = self._coarse_test_inputs(max(counts))
        regression = CoarseRegression(self.sampler, cells, truth, self.ridge.value, self.quantities, tests)
        return RareEvents.find(regression, counts, replicates, scales)

    def _coarse_test_inputs(self, n: int) -> CoarseTestInputs | None:
        """Return the points that stand for the test inputs in the search for rare events, if they need their own."""
        cells = self._coarse_cells_of_tests(n)
        if cells is None:
            return None
        points = self.sampler.of_tests.fixed_points(cells, cells.test_cells)
        return CoarseTestInputs(points, cells.test_weights, self.keeps_points_apart)

    def _rough_truth(self, points: np.ndarray, largest_truth: float) -> np.ndarray:
        """Return finite true values for the search for rare events. A teacher's standard deviation stands for its θ."""
        x = points + self.sampler.origin
        if isinstance(self.truth, Teacher):
            return finite_or_zero(np.sqrt(abs(self.truth.kernel(x, x))))
        if self.truth is None:
            return np.zeros(len(points))
        return finite_or_zero(self.truth(x)).clip(-largest_truth, largest_truth)

    def _sizes(self, counts: Sequence[int]) -> list[int]:
        """Return the ascending numbers of inputs after which some quantity needs the posterior: n, or n − 1."""
        sizes: set[int] = set()
        for quantity in self.quantities:
            sizes.update(quantity.inputs_seen(n) for n in counts)
        return sorted(sizes)

    @cached_property
    def _engine_chooser(self) -> EngineChooser:
        n = self.largest_n
        return EngineChooser(self.sampler, self._coarse_cells(n), self.ridge.value, self._coarse_cells_of_tests(n))

    @property
    def _needs_test_inputs(self) -> bool:
        """Whether any quantity looks at new inputs. A cumulative risk needs only the training inputs."""
        return not all(quantity.is_cumulative for quantity in self.quantities)

    @property
    def _needs_fredholm(self) -> bool:
        return any(quantity.needs_fredholm for quantity in self.quantities)

    def _resolution(self, n: int) -> Resolution:
        """Return the resolution of the fine cells for data sets of n inputs."""
        n = min(n, BEYOND_EVERY_ENGINE)  # a huge n is refused later, and must not overflow here
        fewest = _FEWEST_CELLS_FOR_FREDHOLM if self._needs_fredholm else _FEWEST_CELLS
        count = int(np.clip(_CELLS_PER_ROOT_N * np.sqrt(n), fewest, _MOST_CELLS))
        rarest = _NEGLIGIBLE_SHARE * min(1, self.ridge.value / self.sampler.problem.trace.value) / n
        return Resolution(n, count, rarest, sums_variances=self._needs_test_inputs)

    def _resolution_with(self, n: int, count: int) -> Resolution:
        return replace(self._resolution(n), count=int(np.clip(count, _FEWEST_CELLS, _MOST_CELLS)))

    def _coarse_cells(self, n: int) -> Cells:
        """Return cells for data sets of n inputs that are few enough for a matrix on them."""
        resolution = self._resolution(n)
        if self.sampler.problem.inputs.is_line:
            resolution = replace(resolution, count=min(resolution.count, _COARSE_CELLS))
        if self.sampler.test:
            resolution = replace(resolution, rarest=min(resolution.rarest, _RAREST_NEAR_TEST_INPUTS))
        return self._cells(resolution, follows_tests=self.ranks is not None)

    def _coarse_cells_of_tests(self, n: int) -> Cells | None:
        """Return a few cells of the test inputs, or None if those are distributed as the training inputs are."""
        return self.test_cells(n, _COARSE_CELLS) if self.sampler.test else None

    def _cells(self, resolution: Resolution, follows_tests: bool = False) -> Cells:
        """Return the cells of the training inputs, which are made once. They may be finer near the test inputs."""
        key = (resolution, follows_tests)
        if key not in self._training_cells:
            problem = self.sampler.problem
            with np.errstate(all="ignore"), one_thread():
                cuts = self.ranks.cuts(problem.density, resolution.n) if follows_tests and self.ranks else None
                self._training_cells[key] = stratify(problem, self._fixed_truth, resolution, cuts)
        return self._training_cells[key]

    def _cells_of_tests(self, resolution: Resolution) -> Cells:
        """Return the cells of the test inputs at a resolution, which are made once."""
        if self.sampler.test is None:
            return self._cells(resolution)
        if resolution not in self._test_cells:
            with np.errstate(all="ignore"), one_thread():
                self._test_cells[resolution] = self._stratify_tests(self.sampler.test, resolution)
        return self._test_cells[resolution]

    def _stratify_tests(self, test: ProblemUnderTest, resolution: Resolution) -> Cells:
        if not isinstance(test.inputs, Sample):
            cuts = cuts_for_test_inputs(test, resolution) if test.inputs.is_line else None
            return stratify(test, self._fixed_truth, resolution, cuts)
        if self.keeps_points_apart:
            return single_rows(test.inputs.points, test.inputs.shares)
        return cells_of_test_rows(test, self._fixed_truth, resolution, in_pairs=self._needs_fredholm)

    @property
    def _fixed_truth(self) -> Truth | None:
        """The true function that guides the cells. A teacher has no fixed one."""
        return None if isinstance(self.truth, Teacher) else self.truth

"""An experiment: many data sets of one size, measured in batches, and their pooled results with errors.

The *engine* computes each data set's posterior, with the variance v, the bias b and the noise's part N that
`quantities` defines. Data sets are *tilted* if they are drawn by importance sampling (see `rare.tilting`).

A result has a row for each n and a column for each quantity. Its error is the standard error over the data sets, with
two systematic errors added in quadrature: the *bias* that an engine or a quadrature rule reports, and rounding.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from theorywb.base.errors import InputError, NoAnswerError
from theorywb.base.isolation import default_float_errors
from theorywb.model.problem import Problem
from theorywb.model.targets import Teacher
from theorywb.simulation.data_sets import DrawnBatch, HeldOutRows, RandomDataSets
from theorywb.simulation.engines.base import BATCH_NUMBERS, Batch, Breakdown, Engine, PosteriorSummary, Workload
from theorywb.simulation.quantities import LocalPosterior, SimulatedQuantity
from theorywb.simulation.rare.heavy_tails import largest_values, mean_beyond_largest
from theorywb.simulation.rare.tilting import Tilts
from theorywb.simulation.workers import one_thread

# A task is what is sent to a worker. These are tuned: shorter or more numerous tasks spend their time in transit.
_TASK_SECONDS = 0.2
_MOST_TASKS = 2000

# A ridge of 0 is simulated as this share of E K(x, x). It is tuned: a smaller one is lost in rounding, and a larger one
# changes the errors. Past a finite rank the true error is 0, and that ridge may leave up to the second number times it.
_TINY_RIDGE = 1e-12
_ERROR_PER_TINY_RIDGE = 1e5

# How rounding is measured; see `Experiment.errors`. These are tuned.
_SMALL_ROUNDING = 1e-7  # a larger predicted relative error is always measured
_PREDICTION_MARGIN = 1000  # and so is one that comes within this factor of the other errors
_NUDGE = 1e-11  # relative: far too slight to change the exact answer, but enough to change every rounding
_TINY_RIDGE_NUDGE = 2.0  # triples a ridge that stands for 0, so that the change also shows what that ridge does
_NUDGED_DATA_SETS = 16  # at most; they are measured twice
_ROUNDING_SAFETY = 4  # times the mean change, which is taken as the error
_WORST_ROUNDING = 0.02  # by default, a result with a larger relative error from rounding is refused

# A mean of skewed values is too low just when its standard error is too small. By Johnson's correction of Student's t,
# a multiple t of the error must grow by γ(2t² + 1)/(6√R), for R values of the skewness γ. A lognormal value has a γ of
# about 3 times its relative scatter. At t = 3.5 the error then grows by this many times the relative standard error.
_GROWTH_FROM_SKEWNESS = 3.6

_LARGEST_VALUE = 1e150  # its square is still a double, as a variance needs
_MOST_DIAGNOSED_POINTS = 1500  # on which the kernel's eigenvalues are computed after a failure; tuned, for speed
_NEGATIVE_EIGENVALUE = -1e-11  # relative to the largest; tuned, to lie well beyond rounding on that many points


@dataclass(frozen=True)
class EngineRidge:
    """An EngineRidge is the ridge ρ in (K + ρI)⁻¹y, which the engines take for the noise variance.

    Attributes
    ----------
    value
        The ridge ρ.
    noise_over_ridge
        The true noise variance divided by ρ. The engines' N is for noise of variance ρ, so it is multiplied by this.
    stands_for_zero
        The user's ridge is 0, and `value` is a tiny one, since the engines divide by it.
    negligible_error
        An absolute error that is as good as none, because that tiny ridge itself may leave it.
    worst_rounding
        The largest relative error that rounding, or that tiny ridge, may leave in a result before it is refused.
    """

    value: float
    noise_over_ridge: float = 1.0
    stands_for_zero: bool = False
    negligible_error: float = 0.0
    worst_rounding: float = _WORST_ROUNDING

    @staticmethod
    def for_setting(problem: Problem, noise: float, ridge: float, excess_of_test_variance: float = 1.0) -> EngineRidge:
        """Return what the engines are to use for the user's noise variance and ridge.

        The last argument is that of a `Sampler`. A tiny ridge leaves a larger error where the prior variance is larger.
        """
        if ridge:
            return EngineRidge(ridge, noise / ridge)
        tiny = _TINY_RIDGE * float(problem.trace.value)
        can_learn_exactly = problem.kernel.structure.has_finite_rank or problem.inputs.is_discrete
        negligible_error = _ERROR_PER_TINY_RIDGE * tiny * excess_of_test_variance if can_learn_exactly else 0.0
        return EngineRidge(tiny, noise / tiny, stands_for_zero=True, negligible_error=negligible_error)


@dataclass(frozen=True)
class Tally:
    """A Tally sums up the values of `count` data sets, for each n and quantity.

    Attributes
    ----------
    mean, squared_deviations
        The mean of the values, and the sum of their squared distances from it.
    bias
        The mean of their estimated systematic errors.
    largest
        The few largest values, along a further axis, from which a heavy tail is recognised.
    """

    count: int
    mean: np.ndarray
    squared_deviations: np.ndarray
    bias: np.ndarray
    largest: np.ndarray

    @staticmethod
    def from_values(values: np.ndarray, biases: np.ndarray) -> Tally:
        """Return the tally of data sets that lie along the last axis."""
        count = values.shape[-1]
        return Tally(
            count, values.mean(axis=-1), count * values.var(axis=-1), biases.mean(axis=-1), largest_values(values)
        )

    @staticmethod
    def pooled(parts: Iterable[Tally]) -> Tally:
        """Return the tally of all the parts' data sets. The deviations within and between the parts add up."""
        parts = list(parts)
        count = sum(part.count for part in parts)
        mean, bias = np.sum([part.count / count * np.array([part.mean, part.bias]) for part in parts], axis=0)
        deviations = [part.squared_deviations + part.count * (part.mean - mean) ** 2 for part in parts]
        largest = largest_values(np.concatenate([part.largest for part in parts], axis=-1))
        return Tally(count, mean, np.sum(deviations, axis=0), bias, largest)

    @property
    def standard_error(self) -> np.ndarray:
        return np.sqrt(self.squared_deviations / (self.count - 1) / self.count)


@dataclass(frozen=True)
class Experiment:
    """An Experiment measures the `quantities` at each of the ascending `counts`, on the same `data_sets`.

    A smaller n uses the leading inputs of each data set. The `engine` computes the posteriors that `work` describes.

    `control` is None unless the data sets are tilted. A data set with the importance weight w then counts as
    control + w·(value − control). That makes w a control variate: since E w = 1, the mean is unbiased whatever the
    control is, and one near the mean keeps the scatter of the weights out of the error.

    If it `keeps_points_apart`, it has one quantity, which is not averaged over the test inputs. A result then has a
    column for each test input.
    """

    data_sets: RandomDataSets | HeldOutRows
    engine: Engine
    work: Workload
    counts: Sequence[int]
    quantities: Sequence[SimulatedQuantity]
    ridge: EngineRidge
    control: np.ndarray | None = None
    keeps_points_apart: bool = False

    def tilted(self, tilts: Tilts, control: np.ndarray) -> Experiment:
        """Return the same experiment on fresh data sets, which are drawn by importance sampling."""
        assert isinstance(self.data_sets, RandomDataSets), "held-out rows are never tilted"
        return replace(self, data_sets=replace(self.data_sets, tilts=tilts), control=control)

    @property
    def _problem(self) -> Problem:
        return self.data_sets.sampler.problem

    # Dividing the work

    @property
    def seconds(self) -> float:
        """Roughly what one data set costs. As in `Engine.seconds`, this is a formula with tuned coefficients."""
        seconds = self.engine.seconds(self.work)
        points = self.work.sizes[-1] + self.work.test_count
        if isinstance(self.data_sets, RandomDataSets) and isinstance(self.data_sets.truth, Teacher):
            if self.data_sets.integrates_teacher:
                return seconds + 2.5e-8 * points * self.work.sizes[-1]  # for the teacher's matrices
            return seconds + 1e-4 + 3e-8 * points**2 + 3e-11 * points**3  # for the teacher's matrix and its factor
        return seconds

    @property
    def _batch_size(self) -> int:
        """The number of data sets that the engine is given at once."""
        coordinates = (self.counts[-1] + self.work.test_count) * self._problem.kernel.space.dim
        return max(1, int(BATCH_NUMBERS / max(self.engine.footprint(self.work), coordinates)))

    def tasks(self, replicates: int, done: int = 0) -> list[range]:
        """Divide the numbers of the data sets into whole batches that are together worth sending to a worker.

        The first `done` data sets are left out, since they have been measured already.
        The division does not depend on the workers, so neither does the rounding when the results are pooled.
        """
        data_sets_per_task = max(_TASK_SECONDS / self.seconds, replicates / _MOST_TASKS)
        batches_per_task = max(1, int(data_sets_per_task / self._batch_size))
        return _chunks(range(done, replicates), self._batch_size * batches_per_task)

    # Measuring

    def run(self, numbers: range) -> Tally:
        """Draw and measure the data sets with these numbers. This is what a worker does."""
        with one_thread(), default_float_errors():
            return Tally.pooled(self._tally_batch(part) for part in self.batches(numbers))

    def batches(self, numbers: range) -> list[range]:
        """Divide the numbers of some data sets into those that the engine is given at once."""
        return _chunks(numbers, self._batch_size)

    def _tally_batch(self, numbers: range) -> Tally:
        """Draw and measure one batch. Tilted data sets are weighted, so that their plain mean is unbiased."""
        drawn = self.data_sets.draw(numbers, self.work)
        values, biases = self.measure(drawn)
        if self.control is not None:
            weights = self._importance_weights(drawn)
            control = self.control[..., None]
            values = control + weights * (values - control)
            biases = weights * biases
        return Tally.from_values(values, biases)

    def _importance_weights(self, drawn: DrawnBatch) -> np.ndarray:
        """Return the weights of tilted data sets by n, quantity and data set. Each counts only the inputs seen."""
        assert isinstance(self.data_sets, RandomDataSets)
        tilts = self.data_sets.tilts
        assert tilts is not None and drawn.cell_of_input is not None
        by_size = {size: tilts.importance_weights(drawn.cell_of_input[:, :size]) for size in self.work.sizes}
        return np.array([[by_size[quantity.inputs_seen(n)] for quantity in self.quantities] for n in self.counts])

    def measure(self, drawn: DrawnBatch) -> tuple[np.ndarray, np.ndarray]:
        """Return the values and their biases, by n, quantity and data set."""
        batch = drawn.batch
        column_count = self.work.test_count if self.keeps_points_apart else len(self.quantities)
        values = np.empty((len(self.counts), column_count, len(batch.inputs)))
        biases = np.empty_like(values)
        entries_by_size: dict[int, list[tuple[int, int]]] = {size: [] for size in self.work.sizes}
        for i, n in enumerate(self.counts):
            for j, quantity in enumerate(self.quantities):
                entries_by_size[quantity.inputs_seen(n)].append((i, j))

        try:
            with np.errstate(all="ignore"):
                posteriors = self.engine.posteriors(batch, self.work.sizes)
                for size, posterior in zip(self.work.sizes, posteriors, strict=True):
                    b2 = _squared_bias(posterior, drawn)
                    for i, j in entries_by_size[size]:
                        entry = np.s_[i, :] if self.keeps_points_apart else np.s_[i, j]
                        values[entry], biases[entry] = self._measure_quantity(self.quantities[j], posterior, b2, drawn)
        except Breakdown:
            raise self._diagnose(batch) from None
        if not ((abs(values) < _LARGEST_VALUE) & (abs(biases) < _LARGEST_VALUE)).all():
            raise self._diagnose(batch)
        return values, biases

    def _measure_quantity(
        self, quantity: SimulatedQuantity, posterior: PosteriorSummary, b2: np.ndarray | float, drawn: DrawnBatch
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return one quantity on each data set, and its bias from the quadrature rule or from the engine."""
        if quantity.from_fredholm is not None:
            assert posterior.fredholm is not None
            by_fine_rule, by_coarse_rule = quantity.from_fredholm(posterior.fredholm.T)
            return by_fine_rule, by_coarse_rule - by_fine_rule
        if quantity.cumulative is not None:
            value = quantity.cumulative(posterior)
        else:
            assert quantity.at_test_input is not None
            at_tests = quantity.at_test_input(self._local_posterior(quantity, posterior, b2))
            value = at_tests.T if self.keeps_points_apart else at_tests @ drawn.test_weights
        return value, abs(value) * posterior.truncation

    def _local_posterior(
        self, quantity: SimulatedQuantity, posterior: PosteriorSummary, b2: np.ndarray | float
    ) -> LocalPosterior:
        """Return what a quantity needs at the test inputs. A variance that rounding made negative becomes 0."""
        v = np.maximum(posterior.variance, 0)
        if not (quantity.needs_truth or quantity.needs_noise_part):
            return LocalPosterior(v, b2=0.0, N=0.0, s=self.ridge.value)
        assert posterior.truth is not None
        N_of_ridge = np.maximum(posterior.truth.noise_part, 0)
        return LocalPosterior(v, b2, self.ridge.noise_over_ridge * N_of_ridge, self.ridge.value, N_of_ridge)

    # Errors

    @property
    def predicted_rounding(self) -> float:
        """The order of the relative error that rounding leaves, which is ε·(100 + n·E K(x, x)/ρ) at the precision ε.

        The first term allows for the formulas, and the second is the condition number.
        """
        condition = self.data_sets.n * self._problem.trace.value / self.ridge.value
        return float(np.finfo(float).eps * (100 + condition))

    def errors(self, tally: Tally, relative_change: np.ndarray | None = None) -> np.ndarray:
        """Return the standard errors, with the bias and rounding added. Raises NoAnswerError if rounding is large.

        Unless the `predicted_rounding` is negligible, rounding is measured by a nudge. A caller who has done that on
        more data sets gives the `relative_change` that it made.
        """
        errors = np.hypot(self._sampling_errors(tally), tally.bias)
        scales = abs(tally.mean)
        predicted = self.predicted_rounding
        if predicted < _SMALL_ROUNDING and (_PREDICTION_MARGIN * predicted * scales <= errors).all():
            return errors

        change = self._change_under_nudge() if relative_change is None else relative_change * scales
        measured = _ROUNDING_SAFETY * change
        if not (measured <= self.ridge.worst_rounding * scales + self.ridge.negligible_error).all():
            raise self._beyond_doubles()
        return np.hypot(errors, measured + min(predicted, _SMALL_ROUNDING) * scales)

    def _sampling_errors(self, tally: Tally) -> np.ndarray:
        """Return the standard errors, widened for skewness if the test inputs have a distribution of their own.

        Their error may then depend on a few training inputs, so that even a large data set does not average it out.
        """
        errors = tally.standard_error
        if self.data_sets.sampler.test is None:
            return errors
        relative = np.divide(errors, abs(tally.mean), out=np.zeros_like(errors), where=tally.mean != 0)
        return errors * (1 + _GROWTH_FROM_SKEWNESS * np.minimum(relative, 1))

    @property
    def nudged_numbers(self) -> range:
        """The numbers of the data sets on which rounding is measured."""
        return range(min(self._batch_size, _NUDGED_DATA_SETS))

    def _change_under_nudge(self) -> np.ndarray:
        """Return the mean absolute change in a few data sets' values if their inputs and the ridge are nudged.

        The exact values hardly move, while every rounding error is a new one. So the change is about their size.
        """
        drawn = self.data_sets.draw(self.nudged_numbers, self.work)
        _, changes = self.changes_under_nudge(drawn)
        return changes.mean(axis=-1)

    def changes_under_nudge(self, drawn: DrawnBatch) -> tuple[np.ndarray, np.ndarray]:
        """Return the values of some data sets, and by how much a nudge changes each, by n, quantity and data set."""
        batch = drawn.batch
        moved = replace(batch, inputs=batch.inputs * (1 - _NUDGE))
        # A point that the user chose may lie just where the kernel jumps or vanishes, so it stays there. But a test row
        # must go on coinciding with a training row.
        if self._problem.inputs.is_discrete or not self.data_sets.sampler.tested.inputs.is_discrete:
            moved = replace(moved, test_inputs=batch.test_inputs * (1 - _NUDGE))

        # Only the engine's ridge changes. The ratio falls by the same factor, so the true noise stays as it is.
        factor = 1 + (_TINY_RIDGE_NUDGE if self.ridge.stands_for_zero else _NUDGE)
        nudged = replace(
            self,
            engine=replace(self.engine, noise=self.ridge.value * factor),
            ridge=replace(self.ridge, noise_over_ridge=self.ridge.noise_over_ridge / factor),
        )
        with one_thread():
            values, _ = self.measure(drawn)
            nudged_values, _ = nudged.measure(replace(drawn, batch=moved))
            return values, abs(values - nudged_values)

    def heavy_tail_errors(self, tally: Tally) -> np.ndarray:
        """Return what data sets with larger values than any that was drawn may add to the means."""
        return mean_beyond_largest(tally.largest, tally.count, self._ceilings())

    def _ceilings(self) -> np.ndarray:
        """Return about the most that a data set can leave in each column of the results.

        Test inputs of another distribution may lie where few data sets have an input. The part N of the error that
        comes from the noise is then large only in those few. One input makes it up to a quarter of the prior variance.
        """
        sampler = self.data_sets.sampler
        share_of_noise = min(self.ridge.noise_over_ridge, 1) / 4 if sampler.test else 0.0
        if self.keeps_points_apart:
            points = self.data_sets.draw(range(1), self.work).batch.test_inputs[0]
            priors = sampler.kernel(points, points)
        else:
            priors = np.array([sampler.tested.trace.value])
        s = self.ridge.value
        return np.array(
            [quantity.ceiling(prior, s, share_of_noise * prior) for quantity in self.quantities for prior in priors]
        )

    def _diagnose(self, batch: Batch) -> Exception:
        """Return the error for a batch that failed: the kernel's fault if its matrix shows one, and else rounding's."""
        kernel = self.data_sets.sampler.kernel
        for x in np.concatenate([batch.test_inputs, batch.inputs], axis=1)[:, :_MOST_DIAGNOSED_POINTS]:
            matrix = kernel.gram(x)
            if not np.isfinite(matrix).all():
                return InputError(f"The kernel {kernel.text} is not real and finite on some of the inputs drawn.")
            eigenvalues = np.linalg.eigvalsh(matrix)
            if eigenvalues[0] < _NEGATIVE_EIGENVALUE * eigenvalues[-1]:
                return InputError(
                    f"The kernel {kernel.text} is not positive semidefinite on its domain: its matrix on {len(x)} of "
                    f"the inputs drawn has the eigenvalue {eigenvalues[0]:.3g}."
                )
        return self._beyond_doubles()

    def _beyond_doubles(self) -> NoAnswerError:
        """Return the refusal of a result that rounding would decide."""
        if self.ridge.stands_for_zero:
            return NoAnswerError(
                f"At n = {self.data_sets.n} and without a ridge, the kernel's matrix is singular in double precision, "
                "so rounding errors would decide the result. Use a ridge, or some noise, or fewer samples."
            )
        return NoAnswerError(
            f"At n = {self.data_sets.n}, a noise variance of {self.ridge.value:g} is lost in the rounding of the "
            "kernel's matrix, so a simulation in double precision cannot be trusted. Use more noise or fewer samples."
        )


def _squared_bias(posterior: PosteriorSummary, drawn: DrawnBatch) -> np.ndarray | float:
    """Return b² at the test inputs. It is 0 without a true function, and a mean if a teacher's is integrated out."""
    if posterior.truth is None:
        return 0.0
    if drawn.teacher is None:
        return (drawn.true_at_tests - posterior.truth.mean) ** 2
    assert posterior.truth.label_weights is not None
    return np.maximum(drawn.teacher.squared_bias(posterior.truth.label_weights), 0)


def _chunks(numbers: range, size: int) -> list[range]:
    return [numbers[start : start + size] for start in range(0, len(numbers), size)]

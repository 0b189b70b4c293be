"""The value of a true learning curve at any n, from whichever source knows it best."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

import mpmath as mp
import sympy as sp
from joblib import Parallel

from theorywb.base.errors import InputError, MissingError, NoAnswerError, read_seed
from theorywb.base.estimate import ErrorKind, Estimate
from theorywb.formulas import formula
from theorywb.learning.true_curve.anchors import Anchors, spread_out
from theorywb.learning.true_curve.extrapolation import extrapolated
from theorywb.learning.true_curve.guide import Guide, Prediction, full_error
from theorywb.learning.true_curve.interpolation import interpolated
from theorywb.learning.true_curve.ranges import Anchor, Range
from theorywb.learning.true_curve.ridgeless import infinite_mean, is_learnt_exactly
from theorywb.learning.true_curve.under_test import extrapolated_under_test
from theorywb.model.aliases import NumberLike
from theorywb.model.problem import Problem
from theorywb.model.shift import ABOUT_TRAINING_INPUTS
from theorywb.model.targets import Coefficients, Labels
from theorywb.output.results import Progress
from theorywb.simulation.adaptive.simulator import LARGEST_N, Learner, Simulator
from theorywb.simulation.quantities import MSE_WITH_ANY_RIDGE, QUANTITIES
from theorywb.simulation.run import check_target, read_jobs
from theorywb.simulation.workers import worker_pool
from theorywb.theory.question import Question

Source = Literal["simulation", "interpolation", "extrapolation", "bounds", "exact", "design"]

# The quantities whose true values are given, and the proved bounds from below and from above on those that have any.
ON_THE_PRIOR = ("mse", "risk")
ON_THE_TRUTH = ("truth_mse", "truth_bias", "truth_variance")
BOUNDS = {"mse": ("mse_lower", "mse_upper"), "risk": ("risk_lower", "information")}

# The relative errors that are aimed at by default. Sorting the inputs makes the line much cheaper to simulate.
_TOLERANCE_ON_THE_LINE = 0.02
_TOLERANCE_ELSEWHERE = 0.05
_SMALLEST_TOLERANCE = 1e-4  # ten times the error of the table from which inputs are drawn
_LARGEST_EFFORT = 10**6  # a choice: more is likelier a slip than a plan

GUIDE_DIGITS = 5  # the theory needs few more digits than a summary shows

# If some n will be interpolated, this share of the budget is kept for at most so many more anchors where that goes
# worst. Both are tuned.
_SHARE_FOR_MORE_ANCHORS = 0.3
_MORE_ANCHORS = 10

_UNKNOWN_PRIOR = (
    "This quantity is an average over functions drawn from the prior, but the labels of the rows come from one fixed "
    "function."
)


@dataclass(frozen=True)
class Effort:
    """An Effort says how hard a curve is worked on, and where.

    `tolerance` is the relative error to aim at, or None for the default. The budget of work is `factor` times the
    default. The other fields are those of `simulate`.
    """

    tolerance: float | None = None
    factor: float = 1.0
    seed: int = 0
    jobs: int = 1
    scheduler: str | None = None
    progress: Progress | None = None

    @staticmethod
    def read(
        tolerance: NumberLike | None,
        effort: NumberLike,
        seed: int,
        jobs: int,
        scheduler: str | None,
        progress: Progress | None,
    ) -> Effort:
        """Return the effort that the arguments of a public call state, or raise InputError."""
        factor = float(formula.constant(effort, "The effort", positive=True))
        if factor > _LARGEST_EFFORT:
            raise InputError(
                f"The effort is a multiple of the default amount of simulation. It may be up to {_LARGEST_EFFORT}, and "
                f"not {effort}."
            )
        aim = None if tolerance is None else float(formula.constant(tolerance, "The tolerance", positive=True))
        if aim is not None and not _SMALLEST_TOLERANCE <= aim < 1:
            raise InputError(
                f"The tolerance is a relative error, such as 0.01 for 1%. It must be at least {_SMALLEST_TOLERANCE} "
                f"and below 1, and not {tolerance}."
            )
        return Effort(aim, factor, read_seed(seed), read_jobs(jobs), scheduler, progress)


@dataclass(frozen=True)
class TrueValue:
    """A TrueValue is the `range` in which a quantity lies at one n, with its `source` and the kind of its error."""

    range: Range
    source: Source
    error_kind: ErrorKind = "estimate"

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.range.value, self.range.error, self.error_kind)


def why_not_simulated(question: Question) -> str | None:
    """Say why a question has no true curve, or return None if it has one."""
    if question.subject.problem is None:
        return (
            "The true learning curve needs a kernel and its inputs. Eigenvalues alone do not determine the curve, "
            "since it depends on the eigenfunctions too."
        )
    if isinstance(question.target, Coefficients):
        return (
            "The true learning curve cannot be simulated from coefficients, because the true function must be "
            "evaluated at each input. Give the function with --truth or --teacher."
        )
    return None


def most_training_rows(question: Question) -> int:
    """Return how many labelled rows a learner can be trained on. Without test rows, one must be held out."""
    assert isinstance(question.target, Labels)
    return len(question.target.values) - (0 if question.test else 1)


class TrueCurve:
    """A TrueCurve answers a `question` at any n, once it has been told to `measure` near those n.

    Make one with `open`, and use it inside `working_precision`.
    """

    def __init__(self, question: Question, guide: Guide, effort: Effort, pool: Parallel, largest_n: int) -> None:
        assert question.subject.problem is not None and not isinstance(question.target, Coefficients)
        self.question = question
        self.problem: Problem = question.subject.problem
        self.guide = guide
        self.effort = effort
        self.tolerance = effort.tolerance or (
            _TOLERANCE_ON_THE_LINE if self.problem.inputs.is_line else _TOLERANCE_ELSEWHERE
        )
        check_target(question.target, self.problem, quantities=(), largest_n=1)
        learner_at = cache(self._learner_at)
        simulator = Simulator(
            self.problem, question.target, learner_at, largest_n, self.tolerance, effort.seed, test=question.test
        )
        self.anchors = Anchors(simulator, pool, effort.progress)

    @staticmethod
    @contextmanager
    def open(question: Question, guide: Guide, effort: Effort, largest_n: int = LARGEST_N) -> Iterator[TrueCurve]:
        """Provide the curve of a question, with its workers. No n beyond `largest_n` will be asked for."""
        with worker_pool(effort.jobs, effort.scheduler) as pool:
            yield TrueCurve(question, guide, effort, pool, min(largest_n, LARGEST_N))

    @property
    def names(self) -> tuple[str, ...]:
        """The quantities whose true values it gives. The first is the user's error."""
        return ON_THE_TRUTH + ON_THE_PRIOR if self.question.target else ON_THE_PRIOR

    @property
    def first_impossible_n(self) -> float:
        """The least n at which the user's error has no meaning. Only labelled rows have one, since they run out."""
        return most_training_rows(self.question) + 1 if isinstance(self.question.target, Labels) else mp.inf

    # What there is to measure

    def _noise_and_ridge(self, count: sp.Expr) -> tuple[float, float]:
        noise, ridge = self.question.setting.at(count)
        return float(noise), float(self.guide.curve.ridge(count).value if ridge is None else ridge)

    def why_missing(self, name: str, count: sp.Expr) -> MissingError | None:
        """Return the error that says why a quantity has no value after `count` samples, or None if it has one."""
        if name == "risk" and self.question.test:
            return MissingError(ABOUT_TRAINING_INPUTS)
        if isinstance(self.question.target, Labels):
            if name in ON_THE_PRIOR:
                return MissingError(_UNKNOWN_PRIOR)
            if count > self.first_impossible_n - 1:
                return MissingError(
                    "This quantity is measured on held-out rows, so the learner can be trained on at most "
                    f"{self.first_impossible_n - 1} of the rows."
                )
        noise, ridge = self._noise_and_ridge(count)
        if name == "risk":
            reason = QUANTITIES[name].why_not(noise, ridge)
            return MissingError(reason) if reason else None
        if noise and not ridge and name != "truth_bias":
            return infinite_mean(self.problem, self.guide.curve.source.rank, int(count))
        return None

    def _is_exactly_zero(self, name: str, count: sp.Expr) -> bool:
        """Say whether a quantity vanishes, as the variance does without noise."""
        test = self.question.test
        if name in ("mse", "truth_variance") and test and test.trace.value == 0:  # the prediction there is always 0
            return True
        noise, ridge = self._noise_and_ridge(count)
        if noise:
            return False
        if name == "mse" and not ridge:
            return is_learnt_exactly(self.problem, self.guide.curve.source.rank, int(count), test)
        return QUANTITIES[name].vanishes_without_noise

    def _learner_at(self, n: int) -> Learner:
        """Return the learner after n samples, with the quantities that a simulation is to measure there."""
        count = sp.Integer(n)
        noise, ridge = self._noise_and_ridge(count)
        quantities = []
        for name in self.names:
            if not self._is_exactly_zero(name, count) and not self.why_missing(name, count):
                quantities.append(MSE_WITH_ANY_RIDGE if name == "mse" and ridge != noise else QUANTITIES[name])
        return Learner(noise, ridge, tuple(quantities))

    def measure(self, counts: Sequence[sp.Expr], seconds: float, tolerance: float | None = None) -> None:
        """Simulate what is needed for the values at these counts, for `seconds` times the factor of the effort."""
        seconds *= self.effort.factor
        tolerance = tolerance or self.tolerance
        unsettled = [count for count in sorted(counts, reverse=True) if not self._is_settled(count, tolerance)]
        wanted = sorted({int(rounded(count)) for count in unsettled for rounded in (sp.floor, sp.ceiling)})
        if spread_out(wanted) == wanted:
            self.anchors.measure(wanted, seconds, tolerance)
            return
        self.anchors.measure(wanted, (1 - _SHARE_FOR_MORE_ANCHORS) * seconds, tolerance)
        self.anchors.measure(self._worst_interpolated(wanted, tolerance), _SHARE_FOR_MORE_ANCHORS * seconds, tolerance)

    def _is_settled(self, count: sp.Expr, tolerance: float) -> bool:
        """Say whether a simulation has nothing to add, since every quantity is missing or lies between close bounds."""
        for name in self.names:
            if not self.why_missing(name, count) and not self._is_exactly_zero(name, count):
                bracket = self._from_bounds(name, count)
                if bracket is None or bracket.range.error > tolerance * bracket.range.value:
                    return False
        return True

    def _worst_interpolated(self, wanted: Sequence[int], tolerance: float) -> list[int]:
        """Return the n that would gain most as anchors: the worst one between each two, if it misses the tolerance."""
        worst_by_gap: dict[int, tuple[mp.mpf, int]] = {}
        name = self.names[0]
        simulated = self.anchors.values.get(name, {})
        for n in wanted:
            with suppress(NoAnswerError):
                true_value = self.at(name, sp.Integer(n))
                if true_value.source == "interpolation" and true_value.range.value:
                    previous = max(anchor for anchor in simulated if anchor < n)
                    candidate = (true_value.range.error / true_value.range.value, n)
                    worst_by_gap[previous] = max(worst_by_gap.get(previous, candidate), candidate)
        worst = sorted(worst_by_gap.values(), reverse=True)[:_MORE_ANCHORS]
        return [n for error, n in worst if error > tolerance]

    # The values

    def at(self, name: str, count: sp.Expr) -> TrueValue:
        """Return a quantity after `count` samples, or raise MissingError with the reason why it has no value."""
        refusal = self.why_missing(name, count)
        if refusal:
            raise refusal
        if self._is_exactly_zero(name, count):
            return TrueValue(Range.around(0, 0), "exact", "bound")

        by_bounds = self._from_bounds(name, count)
        by_anchors = self._from_anchors(name, count)
        if by_anchors is None:
            if by_bounds is None:
                raise MissingError(
                    self.anchors.obstacle or "No simulation is possible near this n, and this quantity has no bounds."
                )
            return by_bounds
        if by_bounds is None:
            return by_anchors
        if by_anchors.range.low <= by_bounds.range.low and by_bounds.range.high <= by_anchors.range.high:
            return by_bounds
        # The range may use the bounds' own errors, but the value stays between the bounds as they are given.
        narrowed = by_anchors.range.within(by_bounds.range)
        lower, upper = (mp.mpf(self.guide.bound(bound, count).value) for bound in BOUNDS[name])
        value = min(max(narrowed.value, lower), upper)
        return TrueValue(Range(value, min(narrowed.low, value), max(narrowed.high, value)), by_anchors.source)

    def from_simulations(self, name: str, count: sp.Expr) -> TrueValue:
        """Return a quantity as `at` does, but without its bounds, which are slow to evaluate, if it can do without."""
        if self.why_missing(name, count) or self._is_exactly_zero(name, count):
            return self.at(name, count)
        return self._from_anchors(name, count) or self.at(name, count)

    def _from_bounds(self, name: str, count: sp.Expr) -> TrueValue | None:
        """Return the range between the bounds, with the prediction as its value, or None if a bound is missing."""
        if name not in BOUNDS:
            return None
        try:
            lower, upper = (self.guide.bound(bound, count) for bound in BOUNDS[name])
        except NoAnswerError:
            return None
        low = max(lower.value - full_error(lower), mp.mpf(0))
        high = upper.value + full_error(upper)
        prediction = self._prediction(name, count)
        value = min(max(prediction.value, lower.value), upper.value) if prediction else (low + high) / 2
        is_proved = lower.error_kind == upper.error_kind == "bound"
        return TrueValue(Range(mp.mpf(value), low, high), "bounds", "bound" if is_proved else "estimate")

    def _from_anchors(self, name: str, count: sp.Expr) -> TrueValue | None:
        """Return what the simulations say of a quantity, or None if there are none at or below this n."""
        simulated = self.anchors.values.get(name, {})
        if count.is_Integer and int(count) in simulated:
            estimate = simulated[int(count)]
            return TrueValue(Range.around(estimate.value, estimate.error), "simulation")
        if not simulated or count < min(simulated):
            return None
        if name == "truth_mse":  # its two parts have different laws
            bias = self.at("truth_bias", count)
            return TrueValue(bias.range + self.at("truth_variance", count).range, bias.source)

        anchors = [Anchor(n, simulated[n], self._prediction(name, sp.Integer(n))) for n in sorted(simulated)]
        n = self.guide.curve.point(count).n
        prediction = self._prediction(name, count)
        if count < max(simulated):
            return TrueValue(interpolated(anchors, n, prediction), "interpolation")
        beyond = self._beyond_anchors(name, anchors, count, prediction)
        return TrueValue(beyond, "extrapolation") if beyond else None

    def _beyond_anchors(
        self, name: str, anchors: Sequence[Anchor], count: sp.Expr, prediction: Prediction | None
    ) -> Range | None:
        """Return the extrapolated range, adjusted by what else is known of the problem, or None if there is none."""
        n = self.guide.curve.point(count).n
        if self.question.test:
            beyond = extrapolated_under_test(anchors, count, prediction, name, self.guide)
        else:
            beyond = extrapolated(anchors, n, prediction, name, self.problem.inputs.is_bounded)
        if beyond and self._may_fall_exponentially(name, n):
            base = prediction.base if prediction and prediction.is_usable and name == "mse" else 0
            beyond = replace(beyond, low=min(beyond.low, mp.mpf(base)))

        setting = self.question.setting
        if name == "mse" and setting.is_matched and not setting.noise.free_symbols:  # more samples cannot raise it
            last = anchors[-1]
            at_most_the_last = Range(last.range.value * last.n / n, mp.mpf(0), last.range.high)
            return beyond.within(at_most_the_last) if beyond else at_most_the_last
        return beyond

    def _may_fall_exponentially(self, name: str, n: mp.mpf) -> bool:
        """Say whether there are more samples than rows. The error that unseen rows cause then dies out."""
        rows = self.problem.inputs.finite_points
        return rows is not None and n > len(rows) and name in ("mse", "truth_bias")

    def _prediction(self, name: str, count: sp.Expr) -> Prediction | None:
        try:
            return self.guide.prediction(name, count)
        except NoAnswerError:
            return None

"""The mean posterior variance T(z) and the bias under the test inputs, each with its error.

The stages of a problem are computed when they are first needed, and then serve every z. Which of them gives an answer
depends on z and the digits alone. Beyond the z that they reach, T is extrapolated.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from typing import cast

import mpmath as mp
import numpy as np

from theorywb.base.errors import MissingError, NoAnswerError
from theorywb.base.estimate import Estimate, in_mpmath
from theorywb.intervals.line_function import LineFunction
from theorywb.model.kernels.markov import state_space
from theorywb.model.shift import ProblemUnderTest
from theorywb.model.targets import Coefficients, Target, Teacher
from theorywb.spectra.core.refiner import Refiner
from theorywb.spectra.core.safety import SAFETY
from theorywb.spectra.core.source import Source
from theorywb.theory.shift.extrapolation import DECADES_BACK, PowerContinuation
from theorywb.theory.shift.landmarks import LandmarkShift
from theorywb.theory.shift.line import LineShift
from theorywb.theory.shift.modes import LARGEST_Z, ShiftModel, ShiftStage
from theorywb.theory.shift.product import product_stages
from theorywb.theory.shift.quadrature import QuadratureShift
from theorywb.theory.shift.rows import MOST_ROWS, RowsShift, SamplingError
from theorywb.theory.shift.rules import KnownTarget, RivalRules

NEEDS_VALUES = (
    "Coefficients do not give the true function at other test inputs, since the sign of each eigenfunction is "
    "arbitrary. Give the true function as a formula, with --truth."
)

# A computed value with a larger relative error than this is compared with an extrapolation from a smaller z. So many
# decades of z are tried as its anchor. Both are tuned.
_DOUBTFUL = 5e-3
_ANCHORS = 6
# With a larger relative error than this, an extrapolation is also tried with D′ as its guide, which may take seconds.
_NEEDS_A_GUIDE = 0.05
# With a larger relative error than this, a candidate gives little more than an order of magnitude.
_VAGUE = 0.5
# An error within this multiple of what rounding alone leaves would not shrink at a finer stage. It is tuned.
_ROUNDING_MARGIN = 5
# At this z times the trace, a T that approaches its limit as a power of z is taken to have reached it.
_AS_GOOD_AS_INFINITE = 1e60
# The digits of D′ where it guides an extrapolation or the landmarks' model of the leftover. Neither has as many.
_GUIDING_DIGITS = 4
# Test points lie on the unit sphere if their norms differ from 1 by no more than this, which allows for rounding.
_ON_THE_SPHERE = 1e-14

# A function that computes a stage. Any but the first may return None, if its method does not suit the problem.
StageMaker = Callable[[], ShiftStage | None]


class ErrorsUnderTest:
    """ErrorsUnderTest are the errors at the test inputs of a learner who sees each input with the precision z·f.

    `source` is the spectrum of the training problem, `digits` is the accuracy to aim at, and `target` is the true
    function whose bias is wanted, if any. The methods run inside `working_precision`. They raise MissingError, with the
    reason, if they have no answer.
    """

    def __init__(self, test: ProblemUnderTest, source: Source, digits: int, target: Target | None = None) -> None:
        self._test = test.at_sample_values
        self._source = source
        self._digits = digits
        self._target = target
        self._variances: dict[tuple[mp.mpf, int], Estimate | None] = {}

    def variance(self, z: mp.mpf, derivative: int = 0) -> Estimate:
        """Return T(z), the mean of the posterior variance under the test inputs, or T′(z) if `derivative` is 1."""
        z = mp.mpf(z)
        if not self._prior_error.value:
            return self._prior_error
        if not z and not derivative:
            return self._prior_error
        if self._is_symmetric:
            return self._all_digits.logdet(z, derivative + 1) + Estimate(0, 0)  # the test points are rounded
        variance = self._variance_for_these_inputs(z, derivative)
        if self._sampling is None:
            return variance
        return self._sampling.added_to(variance, z, lambda model, at: model.variance(at, derivative))

    def _variance_for_these_inputs(self, z: mp.mpf, derivative: int) -> Estimate:
        """Return T or T′ without the error that training rows have as a sample of a population."""
        computed = self._computed_variance(z, derivative)
        if computed is not None and computed.error <= _DOUBTFUL * abs(computed.value):
            return computed
        continuations = list(self._continuations(z))
        candidates = [continuation.at(z, derivative) for continuation in continuations]
        levelling_off = [continuation.towards_a_limit(z, derivative) for continuation in continuations]
        candidates += [candidate for candidate in levelling_off if candidate is not None]
        if computed is not None:
            candidates.append(computed)
        if not candidates:
            raise MissingError(
                f"At n/noise_variance = {mp.nstr(z, 3)}, the error under the test inputs is lost in the rounding of "
                "double precision."
            )
        best = min(candidates, key=_relative_error)
        if best.error > _NEEDS_A_GUIDE * abs(best.value) and not self._prior_error_outside:
            with suppress(NoAnswerError):
                candidates += [continuation.at(z, derivative, self._guide) for continuation in continuations]
        return _most_credible(candidates)

    def prior_bias(self, z: mp.mpf) -> Estimate:
        """Return the bias on average over the prior. It is T + zT′, since the noise accounts for −zT′ of T."""
        return self.variance(z) + self.variance(z, 1) * z

    def bias(self, z: mp.mpf) -> Estimate:
        """Return ∫(θ − θ̄_z)² dg, where θ̄_z is the posterior mean if the true function θ is seen without noise."""
        if isinstance(self._target, Coefficients):
            raise MissingError(NEEDS_VALUES)
        bias = self._bias_for_these_inputs(z)
        if self._sampling_for_target is None:
            return bias
        return self._sampling_for_target.added_to(bias, z, lambda model, at: model.bias(at))

    @cached_property
    def irreducible_error(self) -> Estimate | None:
        """T(∞), the error left if the function is known on all the training support; None if it is unknown."""
        if not self._prior_error.value:
            return self._prior_error
        if not self._settles:
            return None
        is_markov = self._test.training.inputs.is_line and not self._test.kernel.structure.has_finite_rank
        if is_markov and not self._prior_error_outside:  # every test input has training inputs arbitrarily near it
            return Estimate(mp.mpf(0), mp.mpf(0))
        limit = self.variance(mp.mpf(_AS_GOOD_AS_INFINITE) / self._test.training.trace.value)
        return Estimate(max(limit.value, mp.mpf(0)), limit.error, limit.error_kind)

    @cached_property
    def _settles(self) -> bool:
        """Whether T approaches its limit as a power of z, as it does if finitely many numbers carry what is learnt.

        That is so for finitely many modes, and for a Gauss–Markov kernel beyond a bounded support. An analytic kernel
        goes on learning about distant inputs at every z.
        """
        inputs = self._test.training.inputs
        if self._test.kernel.structure.has_finite_rank:
            return True
        if inputs.is_discrete:
            return _largest_z(self._stages) == np.inf
        points = inputs.ascending_points()
        return points is not None and inputs.is_bounded and state_space(self._test.kernel, points) is not None

    @cached_property
    def _sampling(self) -> SamplingError | None:
        return SamplingError(self._test, None) if self._source.is_sample else None

    @cached_property
    def _sampling_for_target(self) -> SamplingError | None:
        return SamplingError(self._test, cast(KnownTarget, self._target)) if self._source.is_sample else None

    def _bias_for_these_inputs(self, z: mp.mpf) -> Estimate:
        """Return the bias without the error that training rows have as a sample of a population."""
        computed = self._computed(self._stages_for_target, z, lambda model: model.bias(float(z)))
        return self._bias_beyond_reach(z) if computed is None else computed

    def _bias_beyond_reach(self, z: mp.mpf) -> Estimate:
        """Return the bias at the last z that is reached, with an error that lets it change on at its last pace."""
        anchor = self._reach(self._stages_for_target) / 10**DECADES_BACK
        earlier = self._bias_for_these_inputs(anchor / 10**DECADES_BACK)
        last = self._bias_for_these_inputs(anchor)
        if last > 2 * earlier:
            raise MissingError(
                f"At n/ridge = {mp.nstr(z, 3)}, the bias under the test inputs depends on eigenvalues that are lost in "
                "the rounding of double precision."
            )
        change = SAFETY * abs(last.value - earlier.value) * mp.log10(z / anchor) / DECADES_BACK
        if last.value < earlier.value:
            change = min(change, last.value)
        return last + Estimate(0, change)

    @cached_property
    def _prior_error(self) -> Estimate:
        return in_mpmath(self._test.trace)

    @cached_property
    def _all_digits(self) -> Refiner:
        return Refiner(self._source, self._digits)

    @cached_property
    def _rough_sums(self) -> Refiner:
        return Refiner(self._source, _GUIDING_DIGITS)

    def _guide(self, z: mp.mpf, derivative: int) -> Estimate:
        """Return D′ or D″, which are T and T′ under the training inputs."""
        return self._rough_sums.logdet(z, derivative + 1)

    @cached_property
    def _is_symmetric(self) -> bool:
        """Whether v_z is the same at every training input and every test input, so that T is D′.

        That is so for test inputs on the sphere of the training inputs, if rotations leave the kernel unchanged.
        """
        points = self._test.inputs.finite_points
        if points is None or not self._test.training.inputs.is_unit_sphere:
            return False
        from theorywb.spectra.sphere.invariance import is_invariant

        is_on_sphere = (abs(np.linalg.norm(points, axis=1) - 1) <= _ON_THE_SPHERE).all()
        return bool(is_on_sphere) and is_invariant(self._test.kernel)

    # The stages

    @cached_property
    def _stages(self) -> list[StageMaker]:
        return self._new_stages(None)

    @cached_property
    def _stages_for_target(self) -> list[StageMaker]:
        assert self._target is not None and not isinstance(self._target, Coefficients)
        return self._new_stages(self._target)

    def _new_stages(self, target: KnownTarget | None) -> list[StageMaker]:
        """Return a function for each stage, which computes it once, from the best method that takes the problem."""
        inputs = self._test.training.inputs
        rows = inputs.finite_points
        stages: Sequence[StageMaker] | None = None
        if inputs.is_line:
            if target is None and self._test.kernel.expr is not None:
                return _stages_on_the_line(self._test)
            stages = LineShift(self._test, cast(LineFunction | Teacher | None, target)).stages
        elif rows is not None and len(rows) <= MOST_ROWS:
            stages = RowsShift(self._test, target).stages
        elif target is None:
            stages = product_stages(self._test)
        if stages is None:
            few_landmarks, many_landmarks = LandmarkShift(self._test, target, self._rough_sums).stages
            stages = [few_landmarks, *QuadratureShift(self._test, target).stages, many_landmarks]
        return [cache(stage) for stage in stages]

    def _reach(self, stages: list[StageMaker]) -> mp.mpf:
        """Return the largest z at which the first of some stages can be evaluated."""
        return mp.mpf(min(_largest_z(stages), LARGEST_Z))

    def _computed(
        self, stages: list[StageMaker], z: mp.mpf, quantity: Callable[[ShiftModel], Estimate]
    ) -> Estimate | None:
        """Return a quantity from the first stage that is good enough, or else the best; None if none reaches this z."""
        if z > self._reach(stages):
            return None
        estimates = []
        for stage in filter(None, map(_made, stages)):
            if z > stage.largest_z:
                break
            try:
                estimate = stage.evaluate(quantity)
            except NoAnswerError:  # the stage needs a sum over the spectrum, which has none at this z
                continue
            estimates.append(estimate)
            if estimate.error <= max(10.0**-self._digits, stage.enough) * abs(estimate.value):
                break
            if estimate.error <= _ROUNDING_MARGIN * stage.best.rounding(quantity):
                break
        return in_mpmath(min(estimates, key=lambda estimate: estimate.error)) if estimates else None

    def _computed_variance(self, z: mp.mpf, derivative: int) -> Estimate | None:
        if (z, derivative) not in self._variances:
            computed = self._computed(self._stages, z, lambda model: model.variance(float(z), derivative))
            self._variances[z, derivative] = computed
        return self._variances[z, derivative]

    # Beyond the stages

    def _continuations(self, z: mp.mpf) -> Iterator[PowerContinuation]:
        """Yield the continuations from the last few powers of 10 below z at which T can be computed."""
        if not z:
            return
        decade = int(mp.ceil(mp.log10(min(z, self._reach(self._stages))))) - 1
        lowest = int(-mp.log10(self._test.training.trace.value))
        count = 0
        while count < _ANCHORS and decade >= lowest:
            continuation = self._continuation_from(decade)
            if continuation:
                count += 1
                yield continuation
            decade -= 1

    def _continuation_from(self, decade: int) -> PowerContinuation | None:
        """Return the continuation from z = 10^decade, or None unless T is known there to within half of itself."""
        values = []
        for back in range(3):
            value = self._computed_variance(mp.mpf(10) ** (decade - back * DECADES_BACK), 0)
            if value is None or not value.error < value.value / 2:
                return None
            values.append(value)
        anchor = mp.mpf(10) ** decade
        slope = self._computed_variance(anchor, 1)
        if slope is None:
            return None
        return PowerContinuation(
            anchor, values[0], slope, (values[1], values[2]), self._prior_error_outside, self._settles
        )

    @cached_property
    def _prior_error_outside(self) -> mp.mpf:
        """The part of the error before any observation that comes from test inputs outside the training support."""
        points, weights = RivalRules(self._test, None).at(0)[0]
        is_outside = ~self._test.training.inputs.supports(points)
        return mp.mpf(float(self._test.kernel(points, points) @ (weights * is_outside)))


@lru_cache(maxsize=2)
def _stages_on_the_line(test: ProblemUnderTest) -> list[StageMaker]:
    """Return the stages of T for one input. They depend on the problem alone, so all its curves share them."""
    return [cache(stage) for stage in LineShift(test, None).stages]


def _largest_z(stages: list[StageMaker]) -> float:
    """Return the z beyond which rounding hides the eigenvalues that matter to the first of some stages."""
    first = _made(stages[0])
    assert first is not None
    return first.largest_z


def _made(maker: StageMaker) -> ShiftStage | None:
    """Return a stage. A problem that a solver refuses leaves only the quantities under the test inputs missing."""
    try:
        with np.errstate(all="ignore"):  # what is not finite is looked for, and refused
            return maker()
    except NoAnswerError as error:
        raise MissingError(str(error)) from None


def _most_credible(candidates: list[Estimate]) -> Estimate:
    """Return the candidate with the least relative error, unless all are vague.

    A value that is far too large then has a relative error of only 1. So the least absolute error chooses the value,
    and since that favours one that is too small, its error is widened to reach the lower quartile of all the
    candidates' upper ends.
    """
    best = min(candidates, key=_relative_error)
    if _relative_error(best) <= _VAGUE:
        return best
    narrowest = min(candidates, key=lambda candidate: candidate.error)
    upper_ends = sorted(abs(candidate.value) + candidate.error for candidate in candidates)
    upper_end = upper_ends[len(upper_ends) // 4]
    return Estimate(narrowest.value, max(narrowest.error, upper_end - abs(narrowest.value)))


def _relative_error(estimate: Estimate) -> mp.mpf:
    """Return the error over the value. To choose by the error alone would favour whichever value is too small."""
    return estimate.error / abs(estimate.value) if estimate.value else mp.inf

"""The number of samples at which a curve falls to a target, for any ridge, any true function and any test inputs.

No equation gives these counts, so each is found by evaluating its quantity at ever larger n, and then by bisection. The
predicted error of ridge regression need not fall all the way. For a kernel of finite rank and a small ridge it has a
peak where n is the rank, so the search looks past that peak, and takes the last crossing.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import mpmath as mp
import sympy as sp

from theorywb.base.errors import MissingError, NoAnswerError
from theorywb.base.estimate import Estimate, working_precision
from theorywb.formulas.evaluate import as_mpf
from theorywb.formulas.symbols import N
from theorywb.learning.counts import SampleCounts
from theorywb.output.curves import count_text
from theorywb.theory.curves.curve import Curve
from theorywb.theory.quantities.catalogue import QUANTITIES
from theorywb.theory.question import Question

# A count is found to one part in `_PARTS`, from quantities with one digit more than that.
_PARTS = 10**6
_DIGITS = 7

# The search upwards doubles n while it is small or the peak may still come, and then takes long steps, up to a largest
# n. These are tuned for time.
_SMALL = 64
_LONG_STEP = 16
_LARGEST = 10**40
# The peak is taken to be over at this many times the rank. Without a ridge the variance is then a third of the noise.
_PAST_THE_PEAK = 4

# A crossing counts only if, at one of these multiples of its n, the approximation is within the target together with
# its error. The search gives up at a value above the target whose relative error exceeds the second number. Both are
# choices.
_CONFIRMING_MULTIPLES = (2, 16, 256)
_WIDEST_ERROR = 0.25


def counts_by_search(question: Question, target: sp.Expr) -> SampleCounts:
    """Return the counts for a true function, a ridge, test inputs, or a noise variance that is 0 or changes with n."""
    with working_precision(None):
        curve = question.curve(_DIGITS)
        _refuse_target_below_the_limit(curve, as_mpf(target))
        has_bounds = curve.target is None and curve.setting.is_matched
        find_counts = _counts_between_bounds if has_bounds else _counts_by_prediction
        counts = find_counts(curve, as_mpf(target))
        count = sp.Integer(max(counts.estimate, 1))  # a ridge such as 1/n has no value at 0
        return replace(counts, supported_n=curve.supported_n(count))


def _refuse_target_below_the_limit(curve: Curve, target: mp.mpf) -> None:
    """Raise NoAnswerError if the error at the test inputs stays above the target, however large n is."""
    if curve.test_errors is None or curve.target is not None:
        return
    limit = None
    with suppress(MissingError):
        limit = curve.test_errors.irreducible_error
    if limit is not None and limit.value - limit.error >= target:
        raise NoAnswerError(
            "No number of samples brings the error down to the target. It never falls below about "
            f"{mp.nstr(limit.value, 3)}, because the training inputs do not determine the function at the test inputs."
        )


def _counts_by_prediction(curve: Curve, target: mp.mpf) -> SampleCounts:
    """Return the count at which the predicted error of ridge regression falls to the target for good."""
    rank = curve.source.rank or 0

    def predicted_error(n: int) -> Estimate:
        count = sp.Integer(n)
        if n == rank and not curve.ridge(count).value:  # without a ridge, the peak is infinite
            return Estimate(mp.inf, 0)
        at = curve.point(count)
        return curve.regression.mse(at.n, at.s, at.ridge.value)

    estimate = _confirmed_crossing(predicted_error, target, curve, peak=rank)
    notes = ("No bound is known for a given true function, or for a ridge that differs from the noise variance.",)
    return SampleCounts(
        None, estimate, None, notes, quantities=(_lower_bound(curve), "truth_mse_predicted", "mse_upper")
    )


def _counts_between_bounds(curve: Curve, target: mp.mpf) -> SampleCounts:
    """Return all three counts for the error averaged over the prior. Each bound is moved outwards by its own error."""

    def crossing(name: str, errors_added: int) -> tuple[int, int]:
        def value(n: int) -> mp.mpf:
            result = QUANTITIES[name].value(curve, sp.Integer(n))
            return result.value + errors_added * result.error

        return last_crossing(value, target)

    lower = _lower_bound(curve)
    quantities = lower, "mse_lc", "mse_upper"
    trace = curve.even_error(mp.mpf(0))  # the error at n = 0, where the searches do not look
    if target >= trace.value - trace.error:
        if curve.source.is_sample:  # the trace of their population may be larger
            note = "The prior variance of these rows is already within the target."
            return SampleCounts(0, 0, None, (note,), quantities=quantities)
        return SampleCounts(
            0,
            0,
            0,
            ("The prior variance is already within the target, so no samples are needed.",),
            quantities=quantities,
        )

    estimate = _confirmed_crossing(lambda n: QUANTITIES["mse_lc"].value(curve, sp.Integer(n)), target, curve)
    too_few, _ = crossing(lower, errors_added=-1)
    at_most = None
    with suppress(NoAnswerError):
        if not curve.source.is_sample:  # the bound of rows of data would not hold for their population
            _, at_most = crossing("mse_upper", errors_added=1)

    notes = []
    if at_most is None:
        notes.append("No upper bound on the error reaches the target, so at_most is not available.")
    if curve.setting.noise.has(N):
        notes.append("at_least assumes that the error decreases with n, although the noise variance changes with n.")
    return SampleCounts(too_few + 1, estimate, at_most, tuple(notes), quantities=quantities)


def _lower_bound(curve: Curve) -> str:
    """Return the name of the lower bound on the error that has a meaning for the curve's noise."""
    return "mse_lower_noise_free" if curve.setting.noise == 0 else "mse_lower"


def _confirmed_crossing(approximation: Callable[[int], Estimate], target: mp.mpf, curve: Curve, peak: int = 0) -> int:
    """Return the count at which an approximation falls to the target, unless only its numerical error makes it fall.

    At a very large n, a sum may be known only to lie between 0 and its earlier value. The middle of that range then
    falls, even if the error of the learner never does.
    """
    cause = "It never does if a part of the true function lies outside the span of the kernel's eigenfunctions."
    if curve.test:
        cause = "Outside the support of the training inputs, the error falls extremely slowly or has a positive limit."
    too_uncertain = NoAnswerError(
        "The error cannot be computed accurately enough at larger n to tell whether it ever falls to the target. "
        + cause
    )

    def is_surely_within(error: Estimate) -> bool:
        # A standard error is that of rows of data, and does not grow with n in this way.
        margin = 0 if error.error_kind == "standard_error" else error.error
        return error.value + margin <= target

    def value(n: int) -> mp.mpf:
        error = approximation(n)
        is_vague = error.error_kind != "standard_error" and error.error > _WIDEST_ERROR * error.value
        if is_vague and not is_surely_within(error):
            raise too_uncertain
        return error.value

    _, count = last_crossing(value, target, peak)
    later_errors = (approximation(multiple * max(count, peak)) for multiple in _CONFIRMING_MULTIPLES)
    if not any(map(is_surely_within, later_errors)):
        raise too_uncertain
    return count


def last_crossing(value: Callable[[int], mp.mpf], target: mp.mpf, peak: int = 0) -> tuple[int, int]:
    """Return two close counts: at the first the value is above the target, and at the second it is within it.

    The first is 0 if the value is never above the target. `peak` is a count near which it may rise again, or 0.
    """
    above, within = _bracket(value, target, peak)
    while within - above > max(1, within // _PARTS):
        middle = (above + within) // 2
        if value(middle) > target:
            above = middle
        else:
            within = middle
    return above, within


def _bracket(value: Callable[[int], mp.mpf], target: mp.mpf, peak: int) -> tuple[int, int]:
    """Try ever larger counts. Return the last one at which the value was above the target, and the next one."""
    above = 0
    within = None
    error = mp.inf
    n = 1
    while within is None or n <= _PAST_THE_PEAK * peak:
        try:
            error = value(n)
        except MissingError:
            raise  # the quantity does not apply at all, and says why
        except NoAnswerError as refusal:
            if not above or within is not None:  # no count was tried yet, or the last one was within the target
                raise
            reached = f"At n = {count_text(above)} the error is still {mp.nstr(error, 4)}."
            raise NoAnswerError(f"{reached} {refusal}") from None
        if error > target:
            above = n
            within = None
        elif within is None:
            within = n
        if n > _LARGEST and within is None:
            raise NoAnswerError(
                f"The error does not fall to the target: at n = {count_text(n)} it is still {mp.nstr(error, 4)}."
            )
        n = _next_count(n, peak)
    return above, within


def _next_count(n: int, peak: int) -> int:
    """Return the count to try after n. The search never steps over the peak."""
    if n < peak < 2 * n:
        return peak
    if n < max(_PAST_THE_PEAK * peak, _SMALL):
        return 2 * n
    return _LONG_STEP * n

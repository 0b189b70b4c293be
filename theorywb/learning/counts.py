"""The numbers of samples at which the Bayesian learner's error falls to a target, for a constant noise variance s > 0.

With D(z) = Σ log(1 + zλ_k), one equation gives two of the three counts. Let z solve D′(z) = target.

- `mse_lower` is D′(n/s), so it reaches the target at n = zs. Fewer samples cannot do.
- `mse_lc` is the ε with ε = D′(n/(s + ε)), so it reaches the target at n = z(s + target). That is the estimate,
  which `samples` improves on wherever it has a true curve.

The third count, which is sure to do, is found by a search on `mse_upper`. That bound never rises with n.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import mpmath as mp
import sympy as sp

from theorywb.base.errors import NoAnswerError
from theorywb.base.estimate import DEFAULT_DIGITS, Estimate, working_precision
from theorywb.base.roots import increasing_root
from theorywb.formulas.evaluate import as_mpf
from theorywb.model.inputs.sample import SAMPLE_BIAS
from theorywb.output.curves import count_text
from theorywb.spectra.core.safety import SAFETY
from theorywb.spectra.core.source import Source
from theorywb.theory.curves.bayes import BayesLearner
from theorywb.theory.question import Question

# The largest z or n that is tried, which leaves room below the 1e308 of doubles.
_FARTHEST = mp.mpf("1e290")
# A search upwards squares its step each time, up to this factor. It is tuned: a longer step could overshoot to a z at
# which the sums are refused.
_LONGEST_STEP = 1e4

# To be right to its last digit, a count is computed with this many digits beyond its own. The total is limited for
# time.
_GUARD_DIGITS = 6
_MOST_DIGITS = 120

# A target within this share of the prior variance of a sample is taken to equal it, since that is a sum of doubles.
_TIE = 1e-9
# Before the estimate is rounded up, z is lowered by its error, so that 100.0000001 gives 100 and not 101. A large error
# would bias the estimate, so z is lowered by at most one part in so many.
_ROUNDING_PARTS = 10**6
# A relative error of the estimate above this gets a note.
_NOTABLE_ERROR = 1e-3


@dataclass(frozen=True)
class SampleCounts:
    """SampleCounts are the three counts of `samples`, as the class `Samples` describes them, with `notes` on them.

    `supported_n` is the n up to which rows of data represent their population, or None if the inputs are not rows.
    `quantities` names the quantity behind each of the three counts.
    """

    at_least: int | None
    estimate: int
    at_most: int | None
    notes: tuple[str, ...] = ()
    supported_n: float | None = None
    quantities: tuple[str, str, str] = ("mse_lower", "mse_lc", "mse_upper")


def bayes_counts(question: Question, target: sp.Expr, needs_proof: bool = False) -> SampleCounts:
    """Return the counts for a question without a true function, in the plain setting.

    A closed form has any number of digits, so the work is repeated with more of them if a count is too long.
    """
    spectrum = question.subject.source
    noise = question.setting.noise
    supported = spectrum.supported_n(float(noise))
    digits = DEFAULT_DIGITS
    while True:
        with working_precision(digits):
            learner = question.curve(digits, needs_proof).learner(as_mpf(noise))
            counts, relative_error = _counts(learner, as_mpf(target), supported)
            rests_on_quadrature = bool(counts.at_most) and learner.rests_on_quadrature(mp.mpf(counts.at_most))
        largest = max(counts.at_least or 0, counts.estimate, counts.at_most or 0)
        needed = min(len(str(largest)) + _GUARD_DIGITS, _MOST_DIGITS)
        if needed <= digits or not spectrum.is_exact:
            break
        digits = needed

    notes = _notes_on_at_most(spectrum, counts.at_most, supported)
    if rests_on_quadrature:
        notes.append(
            "at_most is based on probabilities that were computed by numerical integration, whose errors are not "
            "proved."
        )
    if counts.at_most == 0:
        notes.append("The prior variance is already within the target, so no samples are needed.")
    if relative_error > _NOTABLE_ERROR:
        notes.append(
            "Because of the error in the computed spectrum, the number of samples from the approximation mse_lc is "
            f"uncertain by {relative_error:.1%}."
        )
    if learner.sums.tail:
        notes.append(f"The tail of the spectrum is {learner.sums.tail}.")
    return replace(counts, notes=tuple(notes), supported_n=supported)


def _notes_on_at_most(spectrum: Source, at_most: int | None, supported: float | None) -> list[str]:
    """Say why there is no count that is sure to do, or that it rests on a sup K(x, x) which was not proved."""
    if at_most is None:
        if supported in (None, mp.inf):
            return [
                "No upper bound on the error reaches the target, so at_most is not available. The command bounds "
                "shows which upper bounds apply."
            ]
        return [
            "No upper bound on the error reaches the target within the range of n in which these rows represent their "
            "population, so at_most is not available."
        ]
    largest = spectrum.largest_variance if at_most else None
    if largest is None:
        return []
    if supported is not None and not largest.is_constant:
        return ["at_most is based on the largest K(x, x) of these rows. In their population, K(x, x) may be larger."]
    if not largest.is_proved:
        return [
            "at_most is based on the largest K(x, x) that was found numerically, since no upper bound on K(x, x) "
            "could be proved."
        ]
    return []


def _counts(learner: BayesLearner, target: mp.mpf, supported: float | None) -> tuple[SampleCounts, float]:
    """Return the three counts, and the relative error that the spectrum leaves in the estimate."""
    trace = learner.trace
    if target >= trace.value - trace.error:
        # No samples seem to be needed. But the trace has an error, so some may be.
        if learner.sums.needs_proof:
            is_sure = trace < target
        else:  # for rows of data, the target must be `SAFETY` standard errors above the trace
            is_sure = supported is None or target * (1 + _TIE) >= trace.value + SAFETY * trace.error
        return SampleCounts(0, 0, 0 if is_sure else _sufficient_count(learner, target, 1, supported)), 0.0

    z = _z_of_target(learner, target, trace.value)
    samples_per_z = learner.s + target
    uncertainty = z.error * samples_per_z
    if not uncertainty <= max(z.value * samples_per_z, 1) / 2:
        raise NoAnswerError(
            "The eigenvalues that matter at so small an error are not known accurately, so the number of samples "
            "would be uncertain by more than half. Give a larger target."
        )
    at_least = max(1, int(mp.ceil((z.value - z.error) * learner.s)))
    rounding = min(z.error, z.value / _ROUNDING_PARTS)
    estimate = max(at_least, int(mp.ceil((z.value - rounding) * samples_per_z)))
    at_most = _sufficient_count(learner, target, at_least, supported)
    return SampleCounts(at_least, estimate, at_most), float(uncertainty / estimate)


def _z_of_target(learner: BayesLearner, target: mp.mpf, trace: mp.mpf) -> Estimate:
    """Return the z with D′(z) = target, for a target below the trace. It is solved for 1/D′, which rises."""

    def reciprocal_and_slope(z: mp.mpf) -> tuple[Estimate, mp.mpf]:
        mse_lower = learner.D(z, 1)
        return 1 / mse_lower, -learner.D(z, 2).value / mse_lower.value**2

    # D′ is at least trace/(1 + z·trace), so z is at least twice this. The half leaves room for the trace's error.
    low = (1 / target - 1 / trace) / 2
    high = _point_where(lambda z: learner.D(z, 1).value <= target, start=2 * low)
    if high is None:
        most = count_text(int(_FARTHEST * learner.s))
        raise NoAnswerError(f"Even {most} samples would not bring the error down to the target.")
    return increasing_root(reciprocal_and_slope, 1 / target, low, high, learner.digits, learner.sums.needs_proof)


def _sufficient_count(learner: BayesLearner, target: mp.mpf, start: int, supported: float | None) -> int | None:
    """Return the least n from `start` on at which `mse_upper`, with its error, is within the target, or None.

    For rows of data, n must be `supported`, and the bound is raised by several standard errors and by the most bias
    that the rows can have there.
    """

    def upper(n: mp.mpf) -> mp.mpf:
        bound = learner.mse_upper(mp.mpf(n))
        if supported is None:
            return bound.value + bound.error
        return (bound.value + SAFETY * bound.error) / (1 - SAMPLE_BIAS)

    def some_sufficient_count() -> mp.mpf | None:
        if supported is not None and supported < mp.inf:
            return mp.mpf(supported) if start <= supported and upper(supported) <= target else None
        # With a bounded K(x, x) the bound tends to 0. Otherwise it may not, so one look far out can save the search.
        if learner.spectrum.largest_variance is not None or upper(_FARTHEST) <= target:
            return _point_where(lambda n: upper(n) <= target, mp.mpf(start))
        return None

    try:
        sufficient = some_sufficient_count()
    except NoAnswerError:
        return None
    if sufficient is None:
        return None
    if sufficient == start or upper(start) <= target:
        return start
    return _first_within(upper, target, start, sufficient, learner.digits)


def _first_within(upper: Callable[[mp.mpf], mp.mpf], target: mp.mpf, start: int, end: mp.mpf, digits: int) -> int:
    """Return the first whole n after `start` at which a falling bound is within the target, as it is at `end`.

    A root finder comes close, and the count is then checked against the bound itself. A count with more than `digits`
    digits is within the target too, but need not be the very first.
    """

    def reciprocal(n: mp.mpf) -> tuple[Estimate, None]:
        return Estimate(1 / upper(n), 0), None

    useful_digits = min(digits, len(str(int(end))) + 1)
    root = increasing_root(reciprocal, 1 / target, mp.mpf(start), end, useful_digits).value
    count = int(mp.ceil(root))
    step = max(1, int(root / 10**digits))
    while step == 1 and count > start and upper(count - 1) <= target:
        count -= 1
    while upper(count) > target:
        count += step
        step *= 2
    return min(count, int(mp.ceil(end)))


def _point_where(holds: Callable[[mp.mpf], bool], start: mp.mpf) -> mp.mpf | None:
    """Search upwards for a point at which a condition holds that then goes on holding, or return None."""
    point = start
    factor = mp.mpf(2)
    while not holds(point):
        point *= factor
        factor = min(factor**2, _LONGEST_STEP)
        if point > _FARTHEST:
            return None
    return point

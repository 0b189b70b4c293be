"""How many samples it takes to bring the mean squared error down to a target."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Unpack

import mpmath as mp
import sympy as sp

from theorywb.base.errors import NoAnswerError
from theorywb.base.estimate import DEFAULT_DIGITS, Estimate, working_precision
from theorywb.base.isolation import isolated
from theorywb.base.roots import increasing_root
from theorywb.formulas import formula
from theorywb.formulas.evaluate import as_mpf
from theorywb.learning.crossings import counts_for
from theorywb.model.aliases import AssignmentsLike, KernelLike, NumberLike, NumbersLike, TruthLike
from theorywb.model.arguments import ProblemLike, takes_a_problem
from theorywb.model.inputs.sample import SAMPLE_BIAS
from theorywb.model.keywords import (
    CurveAndMethodKeywords,
    DensityLike,
    question_keywords,
)
from theorywb.model.reading import require_probability
from theorywb.output.curves import count_text, extrapolation_note, support_text
from theorywb.output.results import Result, Table
from theorywb.spectra.core.source import Source
from theorywb.spectra.core.tail import SAFETY
from theorywb.theory.bounds import curves_of
from theorywb.theory.curves.bayes import BayesLearner
from theorywb.theory.question import Question

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST = mp.mpf("1e290")
_MOST_DIGITS = 120
_TIE = 1e-9  # a target that is this close to the prior variance of a sample is taken to equal it


@dataclass(frozen=True, repr=False)
class Samples(Result):
    """Fewer than `at_least` samples cannot reach the target, and `at_most` do (None if no upper bound gets there).

    Both are proved, given the spectrum, and rounded outwards by its error. `estimate` is by `mse_lc`. For a
    true function it is by `truth_mse_predicted`, and the other two are None.
    For rows of data, `supported_n` is the n up to which they speak for their population. Beyond it `at_most` is None,
    and the other counts are `extrapolated`.
    """

    at_least: int | None
    estimate: int
    at_most: int | None
    notes: tuple[str, ...]
    _question: Question
    _mse: Any
    supported_n: float | None = None
    _by: tuple[str, ...] = ("mse_lower", "mse_lc", "mse_upper")

    @property
    def extrapolated(self) -> bool:
        return self._is_beyond(self.estimate)

    def _is_beyond(self, count: int | None) -> bool:
        return self.supported_n is not None and (count or 0) > self.supported_n

    def to_json(self) -> dict[str, Any]:
        counts = {"at_least": self.at_least, "estimate": self.estimate, "at_most": self.at_most}
        written = {name: None if count is None else str(count) for name, count in counts.items()}
        support = {"extrapolated": self.extrapolated, "supported_n": support_text(self.supported_n)}
        return {"method": self._question.subject.source.method, **written, **support, "notes": list(self.notes)}

    def _table(self) -> Table:
        bound = "proved given the spectrum" if self.supported_n is None else "a bound estimated from the rows"
        counts = [
            ("at_least", self.at_least, f"{bound}, by {self._by[0]}"),
            ("estimate", self.estimate, f"an approximation, by {self._by[1]}"),
            ("at_most", self.at_most, f"{bound}, by {self._by[2]}"),
        ]
        rows: list[list[Any]] = [
            [name, None if count is None else str(count), basis + " (extrapolated)" * self._is_beyond(count)]
            for name, count, basis in counts
        ]
        title = f"Samples for a mean squared error of {self._mse}: {self._question.title}"
        return Table(["count", "n", "basis"], rows, title, self.notes)

    def plot(self, *, ax: Any = None, label: str | None = None) -> Figure:
        """The three curves of the error, and where they cross the target."""
        from theorywb.output import plotting

        last = 10 * max(self.at_most or 0, self.estimate, 10)
        n = sorted({int(mp.mpf(last) ** (j / 24)) for j in range(25)})
        names = self._by[1:2] if self._question.target else self._by[::-1]
        figure = curves_of(self._question, [*map(sp.Integer, n)], list(names), 3).plot(ax=ax, label=label)
        target = as_mpf(formula.constant(self._mse, "The target"))
        counts = [count for count in (self.at_least, self.estimate, self.at_most) if count]
        x, y = plotting.log_axes(ax or figure.axes[0])
        (ax or figure.axes[0]).axhline(y.at([target])[0], color="grey", linewidth=0.8)
        (ax or figure.axes[0]).plot(x.at(counts), y.at([target] * len(counts)), "ko")
        return figure


@isolated
@takes_a_problem
def samples(
    kernel: ProblemLike | None = None,
    density: DensityLike | None = None,
    *,
    mse: NumberLike,
    noise_variance: NumberLike | None = None,
    ridge: NumberLike | None = None,
    truth: TruthLike | None = None,
    teacher: KernelLike | None = None,
    coefficients: NumbersLike | None = None,
    set: AssignmentsLike | None = None,
    **options: Unpack[CurveAndMethodKeywords],
) -> Samples:
    """The number of samples at which the Bayes mean squared error, averaged over the prior, falls to `mse`.

    The other arguments are those of `bounds`. With a true function, the error is the one predicted for it.

    >>> found = samples("min(x, y)", "uniform(0, 1)", mse=1e-3, noise_variance=0.1)
    >>> found.at_least, found.estimate
    (25000, 25250)
    """
    target = formula.constant(mse, "The target error", positive=True)
    require_probability(None, "samples", options.get("normalize", True))
    question = Question.read(kernel, density, **question_keywords(locals()))
    spectrum, noise = question.subject.source, question.setting.noise
    require_probability(spectrum.problem, "samples")
    if question.target or not question.setting.is_plain:
        return _of_any_learner(question, mse, target)

    digits, supported = DEFAULT_DIGITS, spectrum.supported_n(float(noise))
    while True:
        with working_precision(digits):
            learner = question.curve(digits).learner(as_mpf(noise))
            counts, error = _counts(learner, as_mpf(target), supported)
            is_unproved = bool(counts[2]) and learner.rests_on_quadrature(mp.mpf(counts[2]))
        needed = min(len(str(max(count or 0 for count in counts))) + 6, _MOST_DIGITS)
        if needed <= digits or not spectrum.is_exact:
            break
        digits = needed
    notes = _notes_on_at_most(spectrum, counts[2], supported)
    notes += ["at_most rests on probabilities that were found by quadrature, and not proved."] * is_unproved
    notes += ["The prior variance is already within the target."] * (counts[2] == 0)
    notes += [f"The spectrum's error leaves the estimate uncertain by {error:.1%}."] * (error > 1e-3)
    notes += [f"The tail of the spectrum is {learner.sums.tail}."] if learner.sums.tail else []
    notes += [] if supported is None else [extrapolation_note(supported, counts[1])]
    return Samples(*counts, tuple(notes), question, mse, supported)


def _of_any_learner(question: Question, mse: Any, target: sp.Expr) -> Samples:
    with working_precision(None):
        counts, by, notes = counts_for(curve := question.curve(7), as_mpf(target))
        supported = curve.supported_n(sp.Integer(estimate := counts["estimate"] or 0))
    notes += [] if supported is None else [extrapolation_note(supported, estimate)]
    return Samples(
        counts["at_least"], estimate, counts["at_most"], (*notes,), question, mse, supported, (*by.values(),)
    )


def _notes_on_at_most(spectrum: Source, at_most: int | None, supported: float | None) -> list[str]:
    if at_most is None and supported not in (None, mp.inf):
        return ["No upper bound on the error reaches the target at an n for which the rows speak."]
    if at_most is None:
        return ["No upper bound on the error reaches the target; see `bounds` for why."]
    if not (at_most and (largest := spectrum.largest_variance)):
        return []
    if supported is not None and not largest.is_constant:
        return ["at_most rests on the largest K(x, x) of these rows, and the population's may be larger."]
    unproved = "at_most rests on the largest K(x, x) that was seen, since its supremum could not be proved."
    return [] if largest.is_proved else [unproved]


def _counts(
    learner: BayesLearner, target: mp.mpf, supported: float | None
) -> tuple[tuple[int, int, int | None], float]:
    """The three counts, and the relative error of the estimate."""
    trace, s = learner.trace, learner.s
    if target >= trace.value - trace.error:
        is_sure = supported is None or target * (1 + _TIE) >= trace.value + SAFETY * trace.error
        return (0, 0, 0 if is_sure else _enough(learner, target, 1, supported)), 0.0

    def equation(z: mp.mpf) -> tuple[Estimate, mp.mpf]:
        slope = learner.D(z, 1)
        return 1 / slope, -learner.D(z, 2).value / slope.value**2

    low = (1 / target - 1 / trace.value) / 2  # D′ is at least trace/(1 + z·trace)
    high = _first_power(lambda z: learner.D(z, 1).value <= target, 2 * low)
    if high is None:
        raise NoAnswerError(f"Even {count_text(int(_MOST * s))} samples would not bring the error down that far.")
    z = increasing_root(equation, 1 / target, low, high, learner.digits)
    if not z.error * (s + target) <= max(z.value * (s + target), 1) / 2:
        raise NoAnswerError(
            "The spectrum is not resolved down to that error, so the count would be uncertain by more than half. "
            "Give a larger target."
        )
    at_least = max(1, int(mp.ceil((z.value - z.error) * s)))
    rounding = min(z.error, z.value / 10**6)  # so that a whole number is not rounded up to the next
    estimate = max(at_least, int(mp.ceil((z.value - rounding) * (s + target))))
    return (at_least, estimate, _enough(learner, target, at_least, supported)), float(z.error * (s + target) / estimate)


def _enough(learner: BayesLearner, target: mp.mpf, start: int, supported: float | None) -> int | None:
    """The least n at which `mse_upper`, with its error, is within the target.

    For rows of data, n must be `supported`, and the bound is raised by several standard errors and by the most bias
    that the rows can have there.
    """

    def upper(n: mp.mpf) -> mp.mpf:
        found = learner.mse_upper(mp.mpf(n))
        if supported is None:
            return found.value + found.error
        return (found.value + SAFETY * found.error) / (1 - SAMPLE_BIAS)

    try:
        if supported is not None and supported < mp.inf:
            reached = mp.mpf(supported) if start <= supported and upper(supported) <= target else None
        elif learner.spectrum.largest_variance is not None or upper(_MOST) <= target:
            reached = _first_power(lambda n: upper(n) <= target, mp.mpf(start))
        else:
            reached = None
    except NoAnswerError:
        return None
    if reached is None:
        return None
    if reached == start or upper(start) <= target:
        return start
    return _crossing(upper, target, start, reached, learner.digits)


def _crossing(upper: Callable[[mp.mpf], mp.mpf], target: mp.mpf, start: int, reached: mp.mpf, aim: int) -> int:
    """The first whole n after `start` at which a falling bound is within the target, as it is at `reached`."""
    digits = min(aim, len(str(int(reached))) + 1)
    root = increasing_root(lambda n: (Estimate(1 / upper(n), 0), None), 1 / target, mp.mpf(start), reached, digits)
    count, step = int(mp.ceil(root.value)), max(1, int(root.value / 10**aim))
    while step == 1 and count > start and upper(count - 1) <= target:
        count -= 1
    while upper(count) > target:
        count, step = count + step, 2 * step
    return min(count, int(mp.ceil(reached)))


def _first_power(holds: Callable[[mp.mpf], bool], start: mp.mpf) -> mp.mpf | None:
    """A point, not far beyond the first, at which a condition holds that goes on holding."""
    factor = mp.mpf(2)
    while not holds(start):
        start, factor = start * factor, min(factor**2, 1e4)
        if start > _MOST:
            return None
    return start

"""Choosing the precision in which each error of a design is computed, and what to report if none is enough."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from theorywb.base.estimate import STANDARD_ERRORS, Estimate
from theorywb.learning.designs.effort import MeasuredErrors
from theorywb.learning.designs.learner import DesignLearner
from theorywb.learning.designs.posterior import PosteriorInDoubles, PosteriorOfDesign
from theorywb.learning.designs.precise import PrecisePosterior
from theorywb.simulation.workers import one_thread

# A function that returns some named quantities of a posterior, by name and size, and perhaps by test input too.
Measure = Callable[[PosteriorOfDesign, Sequence[str]], MeasuredErrors]

LOST_IN_ROUNDING = (
    "At n = {n} the kernel's matrix is so nearly singular that rounding errors would decide the result, and a higher "
    "precision is not available for this design. Use more noise, a larger ridge, or fewer points."
)

# Higher precision is tried if rounding exceeds the first share of a value. Up to the size below it is so quick that it
# is tried from the second share. All three are choices.
_NOTICEABLE_ROUNDING = 1e-4
_NOTICEABLE_IF_SMALL = 1e-8
_SMALL_SIZE = 16
_WORST_ROUNDING = 0.5  # a choice: a value whose rounding exceeds this share of it is not reported

# What higher precision may cost for one way of measuring, at all sizes together, by the formulas for its cost. A
# quadrature or a search is reckoned at so many test inputs, plus so many for each pivot. All are choices.
_PRECISE_SECONDS = 4.0
_FEWEST_INPUTS = 100
_INPUTS_PER_PIVOT = 10

# A ridge of this share of the largest prior variance gives an upper limit where a smaller one is lost in rounding. An
# error below the second share of the scale of the problem is negligible. Both are tuned.
_TINY_RIDGE = 1e-12
_NEGLIGIBLE = 1e-9


@dataclass
class PrecisionLadder:
    """A PrecisionLadder measures in doubles, and again where rounding demands it. It keeps the last factorisation."""

    tolerance: float | None
    _in_doubles: dict[tuple[DesignLearner, tuple[int, ...]], PosteriorInDoubles | None] = field(default_factory=dict)

    def settle(
        self, learner: DesignLearner, measure: Measure, names: Sequence[str], sizes: Sequence[int], inputs: int | None
    ) -> dict[tuple[int, str], Estimate]:
        """Return the quantities by (size, name), without those that rounding hides.

        `inputs` is the number of test inputs that the measure takes, or None if it chooses that itself.
        """
        with one_thread(), np.errstate(all="ignore"):
            measured = _by_size_and_name(self._posterior_in_doubles(learner, sizes), measure, names)
            self._repeat_precisely(measured, learner, measure, names, sizes, inputs)
            scales = {name: _scale(learner, name) for name in names}
            estimates = {key: _reported(entry, scales[key[1]]) for key, entry in measured.items()}
            settled = {key: estimate for key, estimate in estimates.items() if estimate is not None}
            for name in {"mse", "mse_max"}.intersection(names):
                lost = [size for size in sizes if (size, name) not in settled]
                settled.update(self._negligible(learner, measure, name, lost))
        return settled

    def _posterior_in_doubles(self, learner: DesignLearner, sizes: Sequence[int]) -> PosteriorInDoubles | None:
        key = (learner, tuple(sizes))
        if key not in self._in_doubles:
            self._in_doubles.clear()  # first, so that two large factors are not held at once
            self._in_doubles[key] = PosteriorInDoubles.as_far_as_possible(learner, sizes)
        return self._in_doubles[key]

    def _repeat_precisely(
        self,
        measured: dict[tuple[int, str], MeasuredErrors],
        learner: DesignLearner,
        measure: Measure,
        names: Sequence[str],
        sizes: Sequence[int],
        inputs: int | None,
    ) -> None:
        """Put better entries into `measured` where rounding matters, from the smallest size until the time is spent."""
        seconds_left = _PRECISE_SECONDS
        for size in sizes:
            doubtful = [name for name in names if self._is_doubtful(measured.get((size, name)), size)]
            if not doubtful:
                continue
            posterior = PrecisePosterior.attempt(learner, size)
            if posterior is None:
                return
            count = _FEWEST_INPUTS + _INPUTS_PER_PIVOT * posterior.rank if inputs is None else inputs
            seconds_left -= posterior.seconds_to_make + count * posterior.seconds_per_input(doubtful)
            if seconds_left < 0:
                return
            for key, entry in _by_size_and_name(posterior, measure, doubtful).items():
                if key not in measured or _whole_error(entry) < _whole_error(measured[key]):
                    measured[key] = entry

    def _is_doubtful(self, entry: MeasuredErrors | None, size: int) -> bool:
        """Say whether an entry is missing, or rounding is both noticeable and the larger part of its error."""
        if entry is None:
            return True
        share = _NOTICEABLE_IF_SMALL if size <= _SMALL_SIZE else _NOTICEABLE_ROUNDING
        if self.tolerance is not None:
            share = min(share, self.tolerance)
        return not np.sum(entry.roundings) <= max(share * np.sum(entry.values), np.sum(entry.errors))

    def _negligible(
        self, learner: DesignLearner, measure: Measure, name: str, sizes: Sequence[int]
    ) -> dict[tuple[int, str], Estimate]:
        """Return 0, with an upper limit as its error, at the sizes where a tiny ridge leaves a negligible error.

        That is a limit because the Bayesian learner's error grows with the noise variance.
        """
        scale = _scale(learner, name)
        tiny = _TINY_RIDGE * scale
        if not sizes or learner.ridge != learner.noise or learner.ridge >= tiny:
            return {}
        noisier = replace(learner, noise=tiny, ridge=tiny)
        estimates = {}
        for key, entry in _by_size_and_name(self._posterior_in_doubles(noisier, sizes), measure, [name]).items():
            limit = _upper_limit(entry)
            if np.max(limit) <= _NEGLIGIBLE * scale:
                estimates[key] = Estimate(_plain(0 * limit), _plain(limit))
        return estimates


def _by_size_and_name(
    posterior: PosteriorOfDesign | None, measure: Measure, names: Sequence[str]
) -> dict[tuple[int, str], MeasuredErrors]:
    """Measure a posterior, if there is one, and return each of its finite results by itself."""
    if posterior is None:
        return {}
    values, errors, roundings, kind = measure(posterior, names)
    entries = {}
    for row, name in enumerate(names):
        for column, size in enumerate(posterior.sizes):
            entry = MeasuredErrors(values[row, column], errors[row, column], roundings[row, column], kind)
            if np.isfinite(_upper_limit(entry)).all():
                entries[size, name] = entry
    return entries


def _reported(entry: MeasuredErrors, scale: float) -> Estimate | None:
    """Return an entry as an Estimate, with 0 for a negligible value that rounding hides; None if another is hidden."""
    is_hidden = entry.roundings > _WORST_ROUNDING * entry.values
    limit = _upper_limit(entry)
    if np.any(is_hidden & (limit > _NEGLIGIBLE * max(scale, np.max(entry.values, initial=0)))):
        return None
    values = np.where(is_hidden, 0.0, entry.values)
    errors = np.where(is_hidden, limit, entry.errors + entry.roundings)
    return Estimate(_plain(values), _plain(errors), entry.kind if np.any(values) else "estimate")


def _scale(learner: DesignLearner, name: str) -> float:
    """Return about the size of a quantity before any observation, beside which an error may be negligible."""
    if name == "risk":
        return 0.0
    if name == "truth_variance":
        return learner.noise
    if name.startswith("truth_") and learner.teacher is None:
        return float((learner.values_at_points**2).max(initial=0))
    kernel = learner.teacher if name.startswith("truth_") and learner.teacher else learner.kernel
    return float(kernel(learner.points, learner.points).max(initial=0))


def _whole_error(entry: MeasuredErrors) -> float:
    return float(np.sum(entry.errors + entry.roundings))


def _upper_limit(entry: MeasuredErrors) -> np.ndarray:
    coverage = STANDARD_ERRORS if entry.kind == "standard_error" else 1
    return entry.values + coverage * entry.errors + entry.roundings


def _plain(numbers: np.ndarray) -> np.ndarray | float:
    """Return a single number as a float, and an array as it is."""
    return numbers if np.ndim(numbers) else float(numbers)

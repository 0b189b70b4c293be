"""The bounds that close: the error from above and the risk from below, by the observations near each input.

The mean of the m observations in a window round x shows that the posterior variance is at most
v̄ = min(K(x, x), ω + s/m), where ω bounds the variance of θ(x) − θ(y) in the window, and m is binomial.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import pairwise

import mpmath as mp
import numpy as np
import sympy as sp
from flint import ctx

from theorywb.base.errors import InputError, MissingError, NoAnswerError
from theorywb.base.estimate import ErrorKind, Estimate
from theorywb.formulas.enclosure import NotRealError, enclose
from theorywb.model.inputs.windows import Windows
from theorywb.model.kernels.modulus import Modulus, intervals
from theorywb.model.problem import Problem

Logdet = Callable[[mp.mpf, int], Estimate]

_SHARES = np.array([0, 0.1, 0.25, 0.5, 0.7, 0.85, 0.95])  # of the mean of m, at which Chernoff's bound is taken
_EXPONENTS = 1 - _SHARES + _SHARES * np.log(np.maximum(_SHARES, 1e-300))
_TRIED = np.array([-9, -6, -4, -3, -2, -1, 0])  # windows, from the one with the least ω + s/mean
_DEPTHS = (64, 128, 256, 512)
_THRESHOLDS_PER_OCTAVE = 8  # of the grid of t in `mse_upper`
_LEAST_THRESHOLD = 3e-10  # its lower end, in units of the noise variance
_HIGHER_MOMENTS = (sp.Integer(2), sp.Rational(5, 4), sp.Rational(21, 20))
# The c of `risk_lower`.
_SLOPES = np.concatenate([1 - 2.0 ** -np.arange(2, 15), [0.62], 0.7 ** np.arange(2, 12), 0.01 * 0.3 ** np.arange(12)])
_OCTAVES = (
    12  # that are each a stretch of `risk_lower`. Later ones are longer, since each costs a sum over the spectrum.
)
_HUGE = 1e150
_MOST_STEPS = mp.mpf(2) ** 940  # that doubles can count; the risk of later steps is left out


@dataclass(frozen=True, eq=False)
class _Classes:
    """For each class of inputs that has any, in units of the noise variance: bounds on ω, and on K(x, x).

    `chances` are the logarithms of the windows' probabilities. `rest` bounds the part of the trace that lies on the
    inputs where K(x, x) has no bound, which are left out.
    """

    masses: np.ndarray
    chances: np.ndarray
    moduli: np.ndarray
    variances: np.ndarray
    rest: float
    is_proved: bool

    def after(self, n: mp.mpf) -> _Outcomes:
        """Bound the distribution of v̄/s after n inputs, in every class and for every size of window."""
        log_n = float(mp.log(mp.floor(n))) if n >= 1 else -np.inf
        means = np.exp(np.clip(self.chances + log_n, -700, 300))[..., None]
        counts = np.maximum(np.ceil(means * _SHARES), 1)
        fewer = np.exp(-np.minimum(means * _EXPONENTS, 700))  # bounds the chance of fewer inputs than each count
        largest = np.broadcast_to(self.variances[:, None, None], means.shape)
        values = np.concatenate([largest, np.minimum(largest, self.moduli[..., None] + 1 / counts)], axis=-1)
        return _Outcomes(self, means[..., 0], values, np.diff(fewer, axis=-1, prepend=0, append=1))


@dataclass(frozen=True, eq=False)
class _Outcomes:
    """The `values` that v̄/s is taken to have, and their `chances`: by class, by size of window, and by outcome."""

    classes: _Classes
    means: np.ndarray  # of the number of inputs in each window
    values: np.ndarray
    chances: np.ndarray

    def of_the_best_windows(self) -> _Outcomes:
        """Keep a few windows in each class, which saves time. The choice may be worse at a larger n."""
        best = np.argmin(self.classes.moduli + 1 / self.means, axis=1)
        tried = np.arange(len(best))[:, None], np.clip(best[:, None] + _TRIED, 0, self.values.shape[1] - 1)
        return _Outcomes(self.classes, self.means[tried], self.values[tried], self.chances[tried])

    def expected(self, losses: np.ndarray) -> np.ndarray:
        """Bound E g(v̄/s), given g at the `values`, for a g that rises and is at most its argument.

        Several g may stand along a first axis. Each class takes the window that is best for it.
        """
        by_class = np.einsum("...cwo,cwo->...cw", losses, self.chances).min(axis=-1)
        return (np.maximum.accumulate(by_class, axis=-1) @ self.classes.masses + self.classes.rest) * (1 + 1e-9)


@dataclass(frozen=True)
class LocalBounds:
    """For a problem and a noise variance s. Its methods run inside `working_precision`."""

    problem: Problem
    s: mp.mpf
    _known: dict[int, _Classes] = field(default_factory=dict)
    _penalties: dict[int, np.ndarray] = field(default_factory=dict)

    def mse_upper(self, n: mp.mpf, D: Logdet) -> Estimate:
        """(1 + t/s) D′((n + 1)/s) + E[v̄ (v̄ − t)₊/(s + v̄)], at the best t of a grid.

        It cannot rise with n. It falls for each t, window and set of classes, and a larger n has all the choices of a
        smaller one.
        """
        slope = D((n + 1) / self.s, 1)
        depths = [depth for depth in _DEPTHS if depth <= _depth(n)]
        bounds = [self._least_over_thresholds(self._classes_at(depth).after(n), slope) for depth in depths]
        return min(bounds, key=lambda bound: bound.value)

    def _least_over_thresholds(self, outcomes: _Outcomes, slope: Estimate) -> Estimate:
        """Search the grid of t by branch and bound: the first term rises with t, and the second falls."""
        top = outcomes.classes.variances.max(initial=0)
        steps = int(_THRESHOLDS_PER_OCTAVE * np.log2(max(top / _LEAST_THRESHOLD, 1)))
        thresholds = top * 2.0 ** (np.arange(-steps, 1) / _THRESHOLDS_PER_OCTAVE)
        shares = outcomes.values / (1 + outcomes.values)

        @cache
        def added(index: int) -> mp.mpf:
            excess = shares * np.maximum(outcomes.values - thresholds[index], 0)
            return self.s * _rounded_up(float(outcomes.expected(excess)))

        def least_between(low: int, high: int) -> mp.mpf:
            return slope.value * (1 + mp.mpf(thresholds[low])) + added(high)

        stretches = [(least_between(0, steps), 0, steps)]
        while True:
            _, low, high = heapq.heappop(stretches)
            if low == high:
                return slope * (1 + mp.mpf(thresholds[low])) + Estimate(added(low), 0, self._kind(outcomes.classes))
            middle = (low + high) // 2
            for ends in ((low, middle), (middle + 1, high)):
                heapq.heappush(stretches, (least_between(*ends), *ends))

    def risk_lower(self, n: mp.mpf, D: Logdet) -> Estimate:
        """The sum over the steps j of ½[cD′(j/s)/s − E(cū − log(1 + ū))₊], with ū = v̄/s after j inputs.

        The steps are split into stretches, each with its best c. The sum of D′ is bounded by its integral.
        """
        steps, classes = mp.floor(min(n, _MOST_STEPS)), self._classes(n)
        if steps < 1:
            raise MissingError("It needs n ≥ 1.")
        edges = [0]
        octave = 0
        while 2**octave < steps:  # the edges do not depend on n, so a larger n only adds to the last stretch
            edges.append(2**octave)
            octave += 1 + octave**2 // _OCTAVES**2
        edges.append(steps)
        total = Estimate(mp.mpf(0), mp.mpf(0), self._kind(classes))
        for start, stop in pairwise(edges):
            gain = D(stop / self.s, 0) - D(start / self.s, 0) if start else D(stop / self.s, 0)
            penalty = self._penalty(start, int(stop))
            best = np.argmax(_SLOPES * float(min(gain.value, _HUGE)) - penalty)
            if (found := gain * mp.mpf(_SLOPES[best]) - _rounded_up(penalty[best])).value > 0:
                total += found / 2
        return total

    def is_proved(self, n: mp.mpf) -> bool:
        """Whether the probabilities and variances that enter at n are enclosures, with no quadrature among them."""
        return all(self._classes_at(depth).is_proved for depth in _DEPTHS if depth <= _depth(n))

    def _penalty(self, start: int, stop: int) -> np.ndarray:
        """For each c, the sum of E(cū − log(1 + ū))₊ from j = start up to stop. It falls with j."""
        total, c = np.zeros(len(_SLOPES)), _SLOPES[:, None, None, None]
        while start < stop:
            if start not in self._penalties:
                outcomes = self._classes(mp.mpf(start)).after(mp.mpf(start)).of_the_best_windows()
                self._penalties[start] = outcomes.expected(
                    np.maximum(c * outcomes.values - np.log1p(outcomes.values), 0)
                )
            following = min(stop, 2 ** (start.bit_length() + start.bit_length() // 32))
            total += self._penalties[start] * float(following - start)
            start = following
        return total

    @staticmethod
    def _kind(classes: _Classes) -> ErrorKind:
        return "bound" if classes.is_proved else "estimate"

    def _classes(self, n: mp.mpf) -> _Classes:
        return self._classes_at(_depth(n))

    def _classes_at(self, depth: int) -> _Classes:
        if depth not in self._known:
            if not self.problem.inputs.is_probability or (windows := self.problem.inputs.windows(depth)) is None:
                raise MissingError("It needs inputs with a density of mass 1.")
            self._known[depth] = self._of(windows)
        return self._known[depth]

    def _of(self, windows: Windows) -> _Classes:
        masses, modulus = -np.diff(windows.beyond, append=0), Modulus(self.problem.kernel, windows.on_sphere)
        held = np.flatnonzero(masses > 0)
        variances = np.array([self._variance(box) for box in windows.boxes[held]]) / self._noise
        bounded = held[: np.append(variances < _HUGE, False).argmin()]
        unbounded = float(masses[held[len(bounded) :]].sum())
        moduli, known = [], {}
        for box in _coarsened(windows.boxes[bounded], modulus.is_the_same_everywhere):
            if (key := box.tobytes()) not in known:
                around = (
                    np.clip(box + side[:, None] * [-1, 1], *windows.boxes[-1].T[..., None]) for side in windows.sides
                )
                known[key] = list(map(modulus.within, around, windows.sides, windows.reach))
            moduli.append(known[key])
        largest = self.problem.largest_variance
        is_proved = windows.is_proved and not unbounded and (largest is None or largest.is_proved)
        return _Classes(
            masses[bounded],
            windows.chances[bounded],
            np.reshape(moduli, (-1, len(windows.reach))).clip(max=_HUGE * self._noise) / self._noise,
            variances[: len(bounded)],
            self._trace_on(unbounded) / self._noise,
            is_proved,
        )

    @cached_property
    def _noise(self) -> float:
        if not 1e-100 < self.s / self.problem.trace.value < 1e100 or not 1e-150 < self.s < 1e150:
            raise MissingError("It needs a noise variance within a factor of 1e100 of the trace.")
        return float(self.s)

    def _variance(self, box: np.ndarray) -> float:
        """A bound on K(x, x) in the box."""
        kernel, largest = self.problem.kernel, self.problem.largest_variance
        found = np.inf if largest is None else float(largest.value)
        if not (largest and largest.is_constant) and (diagonal := self.problem.inputs.diagonal(kernel)) is not None:
            with ctx.workprec(128), suppress(NotRealError, InputError):
                ranges = {x: ends for (x, _), ends in zip(kernel.space.pairs, intervals(box), strict=True)}
                found = min(found, float(enclose(diagonal, ranges).high))
        return min(found, _HUGE**2) * (1 + 1e-12)

    def _trace_on(self, mass: float) -> float:
        """A bound on the mean of K(x, x) times the indicator of a set of that probability, by Hölder's inequality."""
        if not mass:
            return 0.0
        trace = self.problem.trace
        found = float(trace.value + 4 * trace.error)
        return found if self._moment is None else min(found, self._moment[1] * mass ** (1 - 1 / self._moment[0]))

    @cached_property
    def _moment(self) -> tuple[float, float] | None:
        """A power q above 1, and the q-th root of the mean of K(x, x)^q."""
        kernel = self.problem.kernel
        for power in _HIGHER_MOMENTS if kernel.expr is not None else ():
            with suppress(InputError, NoAnswerError):
                moment = self.problem.inputs.trace(replace(kernel, expr=kernel.expr**power))
                return float(power), float(moment.value + 4 * moment.error) ** float(1 / power)
        return None


def _depth(n: mp.mpf) -> int:
    """Say how far the classes must follow the density into its tails, as a logarithm."""
    return next((depth for depth in _DEPTHS if depth >= 2 * mp.log(n + 1) + 24), _DEPTHS[-1])


def _coarsened(boxes: np.ndarray, to_one: bool) -> np.ndarray:
    """Nested boxes, each replaced by the last that is at most four times as wide, so that few are distinct."""
    widths = np.diff(boxes, axis=-1)[..., 0]
    with np.errstate(over="ignore"):
        fits = np.asarray((widths[None] <= 4 * widths[:, None]).all(axis=-1) | to_one)
    found, j = boxes.copy(), 0
    while j < len(boxes):
        last = np.flatnonzero(fits[j])[-1]
        found[j : last + 1], j = boxes[last], last + 1
    return found


def _rounded_up(value: float) -> mp.mpf:
    """To 12 bits, so that the bound is a formula in exact numbers, whatever the last digits of doubles."""
    mantissa, exponent = np.frexp(value)
    return mp.ldexp(mp.mpf(np.ceil(mantissa * 4096)), int(exponent) - 12)

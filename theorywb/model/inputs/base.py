"""What the workbench asks of a distribution of inputs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Self

import numpy as np
import scipy  # it loads scipy.stats on first use
import sympy as sp

from theorywb.base.errors import InputError, NoAnswerError
from theorywb.base.estimate import Estimate
from theorywb.formulas.symbols import DISTANCE, DOT, X_NORM, Y_NORM, Values
from theorywb.intervals.charts import Chart
from theorywb.intervals.partition import ranges_on
from theorywb.model.inputs.features import functions_of_one_input
from theorywb.model.inputs.space_survey import Formula, SpaceSurvey
from theorywb.model.inputs.validity import check_matrix, check_no_nugget
from theorywb.model.inputs.variance import LargestVariance
from theorywb.model.inputs.windows import Windows
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.truth import Truth

_TAIL_DRAWS, _MOST_NUMBERS = 200_000, 20_000_000
_SURVEY_SAMPLE = 1024  # points, which tell the broad parts of a formula from those that may be narrow
_INFINITE_SIDE = 1e7  # times the range of a sample
_TAIL_SIZE = 150  # the largest values, from which Hill's estimate is made
_LEAST_TAIL_INDEX = 1.3  # the mean is infinite at 1, which is three standard errors of Hill's estimate away


class Inputs(ABC):
    """A distribution of points with `dim` coordinates. With one coordinate a point is a number, and not an array.

    A subclass supplies `dim`, `text` and `draw`. The other members have defaults that work from random draws, and a
    subclass replaces those that it can do exactly.
    """

    if TYPE_CHECKING:  # a subclass may make each a field or a property

        @property
        def dim(self) -> int: ...

        @property
        def text(self) -> str: ...

    @abstractmethod
    def draw(self, uniform: np.ndarray) -> np.ndarray:
        """Points, each from `width` uniform random numbers along the last axis."""

    @property
    def width(self) -> int:
        """How many random numbers a point takes."""
        return self.dim

    @property
    def parameters(self) -> frozenset[sp.Symbol]:
        return frozenset()

    def substituted(self, values: Values) -> Self:
        return self

    @property
    def is_probability(self) -> bool:
        return True

    @property
    def mass(self) -> float:
        return 1.0

    def contains(self, x: np.ndarray) -> np.ndarray:
        """Which of these points within the `ranges` belong to the support, as far as a picture needs."""
        return np.ones(len(x), dtype=bool)

    @property
    def origin(self) -> sp.Expr:
        """A number near the inputs if they lie far from 0, so that `kernel.shifted(origin)` keeps their differences."""
        return sp.S.Zero

    @property
    def ranges(self) -> list[tuple[sp.Expr, sp.Expr]] | None:
        """The least and the greatest value of each coordinate; None if the inputs are finitely many points."""
        return [(-sp.oo, sp.oo)] * self.dim

    @property
    def chart(self) -> Chart | None:
        """Coordinates in which formulas of several inputs can be surveyed; None if there are none."""
        return None

    def check_survey(self, survey: SpaceSurvey) -> None:  # noqa: B027  (most inputs can always be drawn)
        """Raises NoAnswerError if neither the survey's points nor the inputs' own can show its essential integrals."""

    def survey(self, *formulas: Formula | None) -> SpaceSurvey | None:
        """The features of the density and of these formulas; None if there is none that draws could miss."""
        given = tuple(formula for formula in formulas if formula and not formula.is_constant)
        return surveyed(self, given, None) if self.chart and given else None

    def variance_formula(self, kernel: Kernel) -> Formula | None:
        """K(x, x) with the kernel's functions of one input, for a survey; None without a formula or a chart."""
        if self.chart is None or (diagonal := self.diagonal(kernel)) is None:
            return None
        norm = sp.sqrt(self._squared_norm([x for x, _ in kernel.space.pairs]))
        others = (part.xreplace({X_NORM: norm}) for part in functions_of_one_input(kernel))
        return Formula(diagonal, 1, tuple(part for part in others if part.free_symbols))

    def announce(self) -> None:  # noqa: B027  (most have nothing to say)
        """Give a notice if the distribution is not quite what the user typed."""

    def sample(self, count: int) -> np.ndarray:
        """Random points that are the same on every call."""
        return self.draw(np.random.default_rng(0).random((count, self.width)))

    def landmarks(self) -> np.ndarray:
        """The points at which the signs of eigenfunctions are fixed."""
        return self.sample(64)

    def axis(self) -> np.ndarray | None:
        """Ascending points over which to plot a function of the input; None if there is no such axis."""
        return None

    def check(self, kernel: Kernel) -> None:
        """Raises InputError unless the kernel is a covariance on these inputs."""
        check_matrix(kernel, kernel.gram(points := self.sample(120)), points)
        check_no_nugget(kernel, points)

    def diagonal(self, kernel: Kernel) -> sp.Expr | None:
        """K(x, x) in the coordinates of x; None for a callable, or if the formula reads 0/0 there."""
        if kernel.expr is None:
            return None
        pairs, square = kernel.space.pairs, sp.Dummy(positive=True)
        same = {DISTANCE: sp.S.Zero, DOT: square, X_NORM: sp.sqrt(square), Y_NORM: sp.sqrt(square)}
        found = kernel.expr.xreplace(same | {y: x for x, y in pairs})
        if found.has(square):
            found = found.xreplace({square: self._squared_norm([x for x, _ in pairs])})
        return None if found.has(sp.nan, sp.zoo) else found

    def _squared_norm(self, coordinates: list[sp.Symbol]) -> sp.Expr:
        return sp.Add(*(x**2 for x in coordinates))

    def constant_variance(self, kernel: Kernel) -> sp.Expr | None:
        """K(x, x), if the formula shows it to be the same at every x."""
        diagonal = self.diagonal(kernel)
        return diagonal if diagonal is not None and diagonal.free_symbols.isdisjoint(kernel.space.symbols) else None

    def trace(self, kernel: Kernel) -> Estimate:
        """The mean of K(x, x), which is the sum of the eigenvalues."""
        if (variance := self.constant_variance(kernel)) is not None:
            return Estimate(value := float(variance), abs(value) * 2e-16, "bound")
        from_draws = self._trace_from_draws(kernel)
        formula = self.variance_formula(kernel)
        if formula and (survey := self.survey(formula)):
            if survey.diverges(formula):
                raise InputError(f"The kernel {kernel.text} has an infinite trace under the density {self.text}.")
            self.check_survey(survey)
            if survey.resolves(formula):
                return survey.mean(formula) * self.mass
        return from_draws

    def _trace_from_draws(self, kernel: Kernel) -> Estimate:
        """Raises InputError if K(x, x) is not finite at one of them."""
        values = variances(kernel, self.sample(4000))
        return Estimate(float(values.mean()), float(values.std() / np.sqrt(len(values))), "standard_error")

    def largest_variance(self, kernel: Kernel, values: Values) -> LargestVariance | None:
        """sup K(x, x), or a number above it; None if none is known. `values` are sample values of the parameters."""
        variance = self.constant_variance(kernel)
        return None if variance is None else LargestVariance(variance, True)

    def check_square_integrable(self, truth: Truth) -> None:
        """Refuses a function whose errors are infinite, which averages of finitely many draws would not show.

        The default is Hill's estimate of a in P(θ² > t) ~ t^−a. It passes over values that are not finite.
        """
        if truth.expr is not None and self.chart and self.ranges:
            # A bounded term does no harm, though a narrow one looks like a heavy tail.
            ranges = ranges_on(np.array(self.ranges, dtype=float).T)
            unbounded = [term for term in sp.Add.make_args(truth.expr) if ranges.of_log_size(term)[1] == np.inf]
            if not unbounded:
                return
            truth = replace(truth, expr=sp.Add(*unbounded))
        points = self.sample(min(_TAIL_DRAWS, _MOST_NUMBERS // self.width))
        sizes = np.sort(abs(truth(points)))[-_TAIL_SIZE - 1 :]
        if (
            sizes[0] > 0
            and np.isfinite(sizes).all()
            and 2 * np.log(sizes[1:] / sizes[0]).mean() > 1 / _LEAST_TAIL_INDEX
        ):
            raise NoAnswerError(
                f"The square of the {truth.what} has an integral that is infinite, or so concentrated on rare inputs "
                "that averages of draws cannot show it."
            )

    def spread(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Points that reach everywhere; and others, with their weights, to average over."""
        points = self.sample(5000)
        return points[:2000], points[2000:], np.full(3000, 1 / 3000)

    def windows(self, depth: float) -> Windows | None:
        """Windows with known probabilities, down to a density of about exp(−depth); None if there is no density."""
        return None

    def evenly(self) -> Inputs | None:
        """Inputs that are uniform on the same support; None if that is unbounded or not known."""
        return None

    def is_homogeneous_for(self, kernel: Kernel) -> bool:
        """Whether a symmetry of the kernel carries each input into every other."""
        return False

    def across(self, count: int) -> np.ndarray:
        """About so many points that fill the support evenly, its boundary included. An infinite side is very long."""
        typical, ends = self.sample(count // 8), np.array(self.ranges, dtype=float)
        lowest, highest = (np.reshape(extreme(typical, axis=0), -1) for extreme in (np.min, np.max))
        reach = _INFINITE_SIDE * (highest - lowest)
        low, high = np.where(np.isfinite(ends.T), ends.T, [lowest - reach, highest + reach])
        count -= len(typical)
        if self.dim == 1:
            return np.concatenate([self.into_support(np.linspace(low[0], high[0], count)), typical])
        unit = scipy.stats.qmc.Halton(self.dim, seed=0).random(count) - 0.5
        margins = np.where(np.arange(count) < count // 4, 0.6, 0.7 / count ** (1 / min(self.dim, 6)))
        points = (low + high) / 2 + (high - low) * unit * (1 + margins[:, None])
        return np.concatenate([np.unique(self.into_support(points), axis=0), typical])

    def into_support(self, x: np.ndarray) -> np.ndarray:
        """Each point, moved to the support if it lies outside. One that cannot be moved there is left out."""
        x = np.clip(x, *np.array(self.ranges, dtype=float).T)
        return x[self.contains(x)]

    def ascending(self) -> np.ndarray | None:
        """Ascending points that reach everywhere, if the inputs have an order; otherwise None."""
        return None


@lru_cache(maxsize=3)
def surveyed(inputs: Inputs, formulas: tuple[Formula, ...], of_density: SpaceSurvey | None) -> SpaceSurvey | None:
    """The last few surveys are kept, since the trace, the solver and a simulation ask for the same ones."""
    assert inputs.chart
    return SpaceSurvey.of_formulas(inputs.chart, formulas, inputs.sample(_SURVEY_SAMPLE), of_density)


def variances(kernel: Kernel, points: np.ndarray) -> np.ndarray:
    """K(x, x) at the points."""
    values = kernel(points, points)
    if not np.isfinite(values).all():
        raise InputError(f"The kernel {kernel.text} is not real and finite on its inputs.")
    return values

"""What the workbench asks of a distribution of inputs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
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
from theorywb.intervals.cubature import Rule
from theorywb.intervals.partition import ranges_on
from theorywb.intervals.quadrature import grid
from theorywb.model.densities.density import Density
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

    # Whether this is one input with a density on the line. The solver on the line, the closed forms and the laws of
    # one dimension need that, and find the density in `Problem.density`.
    is_line = False

    # Whether the inputs are uniform on the unit sphere. Then |x| = 1, and there is no density in the space around it.
    is_unit_sphere = False

    # Whether the density is known to be positive between any two of several inputs: along their chord, or on a sphere
    # their great circle. Under `independent_densities` it is enough that those can tell where it is not.
    has_chords = False

    # Whether `gauss_rule` is supplied, in two and three dimensions.
    has_gauss_rule = False

    # Whether `chart` is the same map as `draw`, so that it can bound where a box of random numbers puts its points.
    is_drawn_by_chart = False

    # The value of the true function at each of the `finite_points`, if it came with them.
    labels: np.ndarray | None = None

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
    def has_exactly_unit_mass(self) -> bool:
        """Whether a derivation may take the mass as 1. A mass that is found to be 1 in doubles does not count."""
        if self.independent_densities:
            return all(density.normalize or density.unit for density in self.independent_densities)
        return self.is_probability and not self.is_discrete

    @property
    def independent_densities(self) -> tuple[Density, ...]:
        """The density of each coordinate, if the coordinates are independent or there is only one; otherwise ()."""
        return ()

    @property
    def joint_formula(self) -> sp.Expr | None:
        """A formula in x1, x2… to which the density is proportional, if that is all that is known of the density."""
        return None

    @property
    def is_mixture(self) -> bool:
        """Whether the `joint_formula` is a sum of several terms, each of which gets points of its own in a rule."""
        return False

    @property
    def cluster_shares(self) -> np.ndarray | None:
        """The probability of each term of a mixture, if `draw` picks a term by its first random number."""
        return None

    @property
    def finite_points(self) -> np.ndarray | None:
        """All the possible inputs, if they are the rows of some data; otherwise None."""
        return None

    @property
    def is_discrete(self) -> bool:
        """Whether the inputs are finitely many points, which have no `ranges`."""
        return self.ranges is None

    @property
    def is_bounded(self) -> bool:
        """Whether every coordinate has finite ends."""
        return all(end.is_finite for ends in self.ranges or () for end in ends)

    @property
    def exact_rule(self) -> Rule | None:
        """The points and their weights, if the inputs are themselves a quadrature rule and no sample of others."""
        return None

    def gauss_rule(self, order: int) -> Rule:
        """Return a Gauss rule with about `order` nodes along each axis. Only inputs with `has_gauss_rule` have one."""
        raise NotImplementedError

    def random_rule(self, count: int, uniform: Callable[[int, int], np.ndarray]) -> Rule:
        """Return about `count` random points with their weights. `uniform(rows, columns)` gives the random numbers."""
        return self.draw(uniform(count, self.width)), np.full(count, self.mass / count)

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

    def points_to_plot(self) -> np.ndarray | None:
        """Return the points at which to show a function: ascending ones on a line, or a grid in a plane; or None."""
        if self.dim != 2:
            return None
        lows, highs = np.quantile(self.sample(4000), [0.002, 0.998], axis=0)
        points = grid(list(np.linspace(lows, highs, 41).T))
        return points[self.contains(points)]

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

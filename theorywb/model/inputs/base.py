"""What the workbench asks of a distribution of inputs.

`Inputs` is the base of every kind. Code elsewhere asks it for the fact that it needs, such as `is_bounded` or
`independent_densities`, and not for its class. Each default is safe for any distribution: it either works from random
draws, or says that nothing is known. So a new kind needs only `dim`, `text` and `draw`, and a solver in
`spectra.geometries.SOURCES`. Every further member that it supplies makes more answers exact or available.

A *survey* (`space_survey`) searches a formula in several inputs by interval arithmetic, for narrow features that random
points would miss. It needs a *chart* (`intervals.charts`), which is a map from a box onto the support. A *rule* is a
quadrature rule: points with weights, whose weighted sums stand for integrals under the inputs.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import scipy  # it loads scipy.stats on first use
import sympy as sp

from theorywb.base.errors import InputError
from theorywb.base.estimate import Estimate
from theorywb.formulas.symbols import DISTANCE, DOT, X_NORM, Y_NORM, Values
from theorywb.intervals.charts import Chart
from theorywb.intervals.cubature import Rule
from theorywb.intervals.partition import ranges_on
from theorywb.intervals.quadrature import grid
from theorywb.model.densities.density import Density
from theorywb.model.inputs.features import functions_of_one_input
from theorywb.model.inputs.space_survey import Formula, SpaceSurvey
from theorywb.model.inputs.validity import CHECK_POINTS, check_light_tail, check_matrix, check_no_nugget
from theorywb.model.inputs.variance import LargestVariance
from theorywb.model.inputs.windows import Windows
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.truth import Truth

# The numbers of random points for each purpose. They are tuned: more would see rarer inputs, and take longer.
_SURVEY_POINTS = 1024  # which tell the broad parts of a formula from those that may be narrow
_TRACE_POINTS = 4000  # over which K(x, x) is averaged if there is no better way
_TAIL_POINTS = 200_000  # which show the tail of a true function…
_MOST_RANDOM_NUMBERS = 20_000_000  # …unless in many dimensions they would take more memory than this
_SIGN_POINTS = 64  # at which the signs of eigenfunctions are fixed
_REACHING_POINTS = 2000  # of `probes`, which stand for all the inputs
_AVERAGING_POINTS = 3000  # of `probes`, over which an average is taken

# A picture in the plane is a grid with this many points on a side, between these quantiles of so many random points.
_PLOT_SIDE = 41
_PLOT_QUANTILES = [0.002, 0.998]
_PLOT_SAMPLE = 4000

_INFINITE_SIDE = 1e7  # times the range of a sample: how far points are spread along an axis that has no end
_ROUNDING = 2e-16  # the relative error of an exact number that is rounded to a double
_TYPED_DIGITS = 1e-6  # of the inputs' spread: how far a point in a file may miss the support through its last digit

# Points that fill a box are spread over a larger one and then moved back, so that some land on its faces and corners.
# The first quarter overshoot the box by a wide share of its side, and the others by this part of the points' spacing,
# which is reckoned in at most so many dimensions. All three are tuned.
_WIDE_MARGIN = 0.6
_NARROW_MARGIN = 0.7
_MOST_SPACING_DIM = 6

# The nearest that `draw` takes a probability to 0 and to 1, where the quantile of an unbounded density is infinite.
LEAST_PROBABILITY = 1e-17
GREATEST_PROBABILITY = 1 - 1e-16


class Probes(NamedTuple):
    """Probes are the points on which an approximation of a kernel is built and then judged.

    It is built on points that reach `everywhere`. Its mean error is taken over the `trial` points with their `weights`.
    """

    everywhere: np.ndarray
    trial: np.ndarray
    weights: np.ndarray


class Inputs(ABC):
    """Inputs are a distribution of points with `dim` coordinates. With one, a point is a number and not an array.

    A subclass supplies `dim`, `text`, which names it in titles, and `draw`. It must be hashable, as a frozen dataclass
    is, since surveys are cached by it.
    """

    if TYPE_CHECKING:  # a subclass may make each a field or a property

        @property
        def dim(self) -> int: ...

        @property
        def text(self) -> str: ...

    # Drawing points

    @abstractmethod
    def draw(self, uniform: np.ndarray) -> np.ndarray:
        """Return a point for each `width` uniform random numbers along the last axis.

        The caller supplies the random numbers, so that it can stratify them or use quasi-random ones.
        """

    @property
    def width(self) -> int:
        """The number of random numbers from which a point is made."""
        return self.dim

    def sample(self, count: int) -> np.ndarray:
        """Return random points that are the same on every call."""
        return self.draw(np.random.default_rng(0).random((count, self.width)))

    # What kind of distribution it is

    # Whether this is one input with a density on the line. The solver on the line, the closed forms and the laws of
    # one dimension need that, and find the density in `Problem.density`.
    is_line = False

    # Whether the inputs are uniform on the unit sphere. Then |x| = 1, and there is no density in the space around it.
    is_unit_sphere = False

    # Whether `spectra.laws.chords` may look for the kinks of a function along the chord between two inputs, or on a
    # sphere their great circle. A kink counts only inside the support. So either that path must stay in the support, or
    # there must be `independent_densities`, which show where it crosses a gap.
    has_chords = False

    # The value of the true function at each of the `finite_points`, if it came with them.
    labels: np.ndarray | None = None

    # The name of each coordinate, if the inputs are rows of a file or of a data frame whose columns have names.
    column_names: tuple[str, ...] = ()

    @property
    def independent_densities(self) -> tuple[Density, ...]:
        """The density of each coordinate, if the coordinates are independent or there is only one; otherwise ()."""
        return ()

    @property
    def normal_moments(self) -> tuple[sp.Matrix, sp.Matrix] | None:
        """The mean and the covariance, if the inputs are normal; otherwise None."""
        marginals = [density.normal_parameters for density in self.independent_densities]
        normals = [marginal for marginal in marginals if marginal is not None]
        if not normals or normals != marginals:
            return None
        return sp.Matrix([mean for mean, _ in normals]), sp.diag(*(sd**2 for _, sd in normals))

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
        """The probability of each term of a mixture, if `draw` picks a term by its first random number; else None."""
        return None

    @property
    def finite_points(self) -> np.ndarray | None:
        """All the possible inputs, if they are the rows of some data; otherwise None."""
        return None

    def is_homogeneous_for(self, kernel: Kernel) -> bool:
        """Say whether a symmetry of both the kernel and the distribution carries each input into every other.

        Then no place is better than another, and the rate of the information gain needs only the uniform density.
        """
        return False

    # Parameters and mass

    @property
    def parameters(self) -> frozenset[sp.Symbol]:
        """The symbols of the distribution that have no value."""
        return frozenset()

    def substituted(self, values: Values) -> Self:
        """Return the inputs with these values for their parameters."""
        return self

    @property
    def is_probability(self) -> bool:
        """Whether the mass is 1. It may not be if the user gave a weight with `normalize=False`."""
        return True

    @property
    def has_exactly_unit_mass(self) -> bool:
        """Whether a derivation may take the mass as 1. A mass that is found to be 1 in doubles does not count.

        That rules out a weight that merely integrates to 1 by quadrature. Rows of data are ruled out too.
        """
        if self.independent_densities:
            return all(density.normalize or density.unit for density in self.independent_densities)
        return self.is_probability and not self.is_discrete

    @property
    def mass(self) -> float:
        """The factor that turns a mean over draws into an integral, which is the total mass of the inputs.

        A Line leaves it at 1 even for a weight of another mass, since all its integrals come from its Density.
        """
        return 1.0

    def announce(self) -> None:  # noqa: B027  (most have nothing to say)
        """Give a notice if the distribution is not quite what the user typed."""

    # The support

    @property
    def ranges(self) -> list[tuple[sp.Expr, sp.Expr]] | None:
        """The least and the greatest value of each coordinate; None if the inputs are finitely many points."""
        return [(-sp.oo, sp.oo)] * self.dim

    @property
    def is_discrete(self) -> bool:
        """Whether the inputs are finitely many points, which have no `ranges`."""
        return self.ranges is None

    @property
    def is_bounded(self) -> bool:
        """Whether every coordinate has finite ends."""
        return all(lower.is_finite and upper.is_finite for lower, upper in self.ranges or ())

    @property
    def origin(self) -> sp.Expr:
        """A number near the inputs if they lie far from 0, so that `kernel.shifted(origin)` keeps their differences."""
        return sp.S.Zero

    def contains(self, x: np.ndarray) -> np.ndarray:
        """Say which of some points within the `ranges` belong to the support."""
        return np.ones(len(x), dtype=bool)

    def supports(self, x: np.ndarray) -> np.ndarray:
        """Say which of any points belong to the support, up to rounding. Rows of data rule no place out."""
        if self.is_discrete:
            return np.ones(len(x), dtype=bool)
        with np.errstate(all="ignore"):
            nearest = self.into_support(x)
        if len(nearest) < len(x):  # the support has gaps, out of which a point cannot be moved
            lows, highs = np.array(self.ranges, dtype=float).T
            return ((lows <= x) & (x <= highs)).all(axis=-1) & self.contains(np.clip(x, lows, highs))
        distances = np.linalg.norm((nearest - x).reshape(len(x), -1), axis=1)
        return distances <= _TYPED_DIGITS * np.ptp(self.sample(_SIGN_POINTS))

    def into_support(self, x: np.ndarray) -> np.ndarray:
        """Return each point, moved to the support if it lies outside. One that cannot be moved there is left out."""
        lows, highs = np.array(self.ranges, dtype=float).T
        x = np.clip(x, lows, highs)
        return x[self.contains(x)]

    def uniform_on_support(self) -> Inputs | None:
        """Return inputs that are uniform on the same support; None if that is unbounded or not known.

        The largest information gain depends on the support and not on the density, so its rate starts from these.
        """
        return None

    def windows(self, depth: float) -> Windows | None:
        """Return neighbourhoods with known probabilities; None if the inputs have no density.

        The observations that fall in the neighbourhood of an input bound the posterior variance there. The windows
        follow the density down to about exp(−depth) times a typical value. The `windows` module explains them.
        """
        return None

    # Points for particular purposes

    def sign_points(self) -> np.ndarray:
        """Return the points at which the signs of eigenfunctions are fixed, so that every solver gives the same."""
        return self.sample(_SIGN_POINTS)

    def points_to_plot(self) -> np.ndarray | None:
        """Return the points at which to show a function: ascending ones on a line, or a grid in a plane; or None."""
        if self.dim != 2:
            return None
        lows, highs = np.quantile(self.sample(_PLOT_SAMPLE), _PLOT_QUANTILES, axis=0)
        points = grid(list(np.linspace(lows, highs, _PLOT_SIDE).T))
        return points[self.contains(points)]

    def probes(self) -> Probes:
        """Return the points on which a simulation builds and judges a low-rank approximation of the kernel."""
        points = self.sample(_REACHING_POINTS + _AVERAGING_POINTS)
        weights = np.full(_AVERAGING_POINTS, 1 / _AVERAGING_POINTS)
        return Probes(points[:_REACHING_POINTS], points[_REACHING_POINTS:], weights)

    def ascending_points(self) -> np.ndarray | None:
        """Return ascending points that reach everywhere, if the inputs have an order; otherwise None.

        A simulation checks a kernel's state-space form on them, which is possible only on the line.
        """
        return None

    def filling_points(self, count: int) -> np.ndarray:
        """Return about so many points that fill the support evenly, whatever the density, with its boundary.

        An infinite side is made very long. An eighth of the points are random inputs, so that the bulk is not missed.
        They serve searches for a worst or a best place, as for the largest posterior variance.
        """
        typical = self.sample(count // 8)
        low, high = self._finite_box(typical)
        count -= len(typical)
        if self.dim == 1:
            return np.concatenate([self.into_support(np.linspace(low[0], high[0], count)), typical])

        centred = scipy.stats.qmc.Halton(self.dim, seed=0).random(count) - 0.5
        narrow_margin = _NARROW_MARGIN / count ** (1 / min(self.dim, _MOST_SPACING_DIM))
        margins = np.where(np.arange(count) < count // 4, _WIDE_MARGIN, narrow_margin)
        points = (low + high) / 2 + (high - low) * centred * (1 + margins[:, None])
        return np.concatenate([np.unique(self.into_support(points), axis=0), typical])

    def _finite_box(self, typical: np.ndarray) -> np.ndarray:
        """Return the two corners of the `ranges`, with each infinite end far beyond the typical points."""
        ends = np.array(self.ranges, dtype=float).T
        lowest = np.reshape(np.min(typical, axis=0), -1)
        highest = np.reshape(np.max(typical, axis=0), -1)
        reach = _INFINITE_SIDE * (highest - lowest)
        return np.where(np.isfinite(ends), ends, [lowest - reach, highest + reach])

    # Quadrature rules, each a pair of points and weights

    has_gauss_rule = False  # whether `gauss_rule` is supplied, in two and three dimensions

    def gauss_rule(self, order: int) -> Rule:
        """Return a Gauss rule with about `order` nodes along each axis. Only inputs with `has_gauss_rule` have one."""
        raise NotImplementedError

    @property
    def exact_rule(self) -> Rule | None:
        """The points and their weights, if the inputs are themselves a quadrature rule and no sample of others."""
        return None

    def rule_of_rows(self) -> Rule:
        """Return the `finite_points`, which must exist, with their weights. Those are equal unless some were given."""
        rows = self.finite_points
        assert rows is not None
        return self.exact_rule or (rows, np.full(len(rows), 1 / len(rows)))

    def random_rule(self, count: int, uniform: Callable[[int, int], np.ndarray]) -> Rule:
        """Return about `count` random points with their weights. `uniform(rows, columns)` gives the random numbers."""
        return self.draw(uniform(count, self.width)), np.full(count, self.mass / count)

    # Surveys

    # Whether `chart` is the same map as `draw`, so that it can bound where a box of random numbers puts its points.
    is_drawn_by_chart = False

    @property
    def chart(self) -> Chart | None:
        """The coordinates in which formulas of several inputs can be surveyed; None if there are none."""
        return None

    def survey(self, *formulas: Formula | None) -> SpaceSurvey | None:
        """Return the survey of the density and these formulas; None without a chart, or if draws can miss nothing."""
        varying = varying_formulas(formulas)
        if self.chart and varying:
            return cached_survey(self, varying, None)
        return None

    def check_survey(self, survey: SpaceSurvey) -> None:  # noqa: B027  (most inputs can always be drawn)
        """Raise NoAnswerError if neither the survey's points nor random ones give the mass and the formulas' means."""

    def variance_formula(self, kernel: Kernel) -> Formula | None:
        """Return K(x, x) as a Formula whose mean a survey is to find; None without a formula or a chart.

        The kernel's parts that depend on x alone, as g does in exp(−(g(x) − g(y))²), are searched too. A narrow feature
        of such a part shapes the eigenfunctions even if it cancels from K(x, x).
        """
        diagonal = None if self.chart is None else self.diagonal(kernel)
        if diagonal is None:
            return None
        norm = sp.sqrt(self._squared_norm([x for x, _ in kernel.space.pairs]))
        functions = [part.xreplace({X_NORM: norm}) for part in functions_of_one_input(kernel)]
        return Formula(diagonal, power=1, others=tuple(part for part in functions if part.free_symbols))

    # A kernel on these inputs

    def check(self, kernel: Kernel) -> None:
        """Raise InputError unless the kernel is a covariance on these inputs."""
        points = self.sample(CHECK_POINTS)
        check_matrix(kernel, kernel.gram(points), points)
        check_no_nugget(kernel, points)

    def diagonal(self, kernel: Kernel) -> sp.Expr | None:
        """Return K(x, x) in the coordinates of x; None for a Python function, or if the formula reads 0/0 there."""
        if kernel.expr is None:
            return None
        pairs = kernel.space.pairs
        # |x|² is first a positive symbol, so that SymPy cancels it against the norms, as in dot/(|x|·|y|).
        square = sp.Dummy(positive=True)
        at_equal_inputs = {DISTANCE: sp.S.Zero, DOT: square, X_NORM: sp.sqrt(square), Y_NORM: sp.sqrt(square)}
        diagonal = kernel.expr.xreplace(at_equal_inputs | {y: x for x, y in pairs})
        if diagonal.has(square):
            diagonal = diagonal.xreplace({square: self._squared_norm([x for x, _ in pairs])})
        return None if diagonal.has(sp.nan, sp.zoo) else diagonal

    def _squared_norm(self, coordinates: list[sp.Symbol]) -> sp.Expr:
        """Return |x|², which a subclass may know to be constant."""
        return sp.Add(*(x**2 for x in coordinates))

    def constant_variance(self, kernel: Kernel) -> sp.Expr | None:
        """Return K(x, x), if the formula shows it to be the same at every x; otherwise None."""
        diagonal = self.diagonal(kernel)
        if diagonal is not None and diagonal.free_symbols.isdisjoint(kernel.space.symbols):
            return diagonal
        return None

    def trace(self, kernel: Kernel) -> Estimate:
        """Return the integral of K(x, x) under the inputs, which is the sum of the eigenvalues.

        It is exact if K(x, x) is constant. Otherwise it comes from a survey, if that resolves it, or else from draws.
        A constant is not multiplied by the `mass` here: a subclass with another mass than 1 does so, with its error.
        """
        constant = self.constant_variance(kernel)
        if constant is not None:
            value = float(constant)
            return Estimate(value, abs(value) * _ROUNDING, "bound")

        from_draws = self._trace_from_draws(kernel)  # first, since it refuses a kernel that is not finite
        formula = self.variance_formula(kernel)
        survey = self.survey(formula) if formula else None
        if formula is None or survey is None:
            return from_draws
        if survey.diverges(formula):
            raise InputError(
                f"The kernel {kernel.text} has an infinite trace (the mean of K(x, x)) under the density {self.text}."
            )
        self.check_survey(survey)
        return survey.mean(formula) * self.mass if survey.resolves(formula) else from_draws

    def _trace_from_draws(self, kernel: Kernel) -> Estimate:
        """Return the mass times the mean of K(x, x) over random inputs. It raises InputError unless all are finite."""
        values = self.mass * variances(kernel, self.sample(_TRACE_POINTS))
        return Estimate(float(values.mean()), float(values.std() / np.sqrt(len(values))), "standard_error")

    def largest_variance(self, kernel: Kernel, values: Values) -> LargestVariance | None:
        """Return sup K(x, x), or a number above it; None if none is known. `values` are the problem's sample values."""
        constant = self.constant_variance(kernel)
        return None if constant is None else LargestVariance(constant, is_constant=True)

    # A true function on these inputs

    def check_square_integrable(self, truth: Truth) -> None:
        """Refuse a true function whose mean square is infinite, which an average over draws would not show.

        Its bounded terms do no harm, though a narrow one would look like a heavy tail. So only the others are tested.
        """
        if truth.expr is not None and self.chart and self.ranges:
            ranges = ranges_on(np.array(self.ranges, dtype=float).T)
            unbounded = [term for term in sp.Add.make_args(truth.expr) if ranges.enclose_log_size(term)[1] == np.inf]
            if not unbounded:
                return
            truth = replace(truth, expr=sp.Add(*unbounded))
        points = self.sample(min(_TAIL_POINTS, _MOST_RANDOM_NUMBERS // self.width))
        check_light_tail(truth(points), truth.what)


def varying_formulas(formulas: tuple[Formula | None, ...]) -> tuple[Formula, ...]:
    """Return those of the formulas that are given and are not constant, which alone need a survey."""
    return tuple(formula for formula in formulas if formula and not formula.is_constant)


@lru_cache(maxsize=3)
def cached_survey(inputs: Inputs, formulas: tuple[Formula, ...], of_density: SpaceSurvey | None) -> SpaceSurvey | None:
    """Return the survey of some formulas. The last few are kept, since the trace, a solver and a simulation all ask.

    `of_density` is the survey of a joint density, which this one continues. It is None for all other inputs.
    """
    assert inputs.chart
    return SpaceSurvey.of_formulas(inputs.chart, formulas, inputs.sample(_SURVEY_POINTS), of_density)


def variances(kernel: Kernel, points: np.ndarray) -> np.ndarray:
    """Return K(x, x) at the points. It raises InputError unless all those values are finite."""
    values = kernel(points, points)
    if not np.isfinite(values).all():
        raise InputError(f"The kernel {kernel.text} is not real and finite on its inputs.")
    return values

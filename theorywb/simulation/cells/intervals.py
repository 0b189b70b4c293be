"""Cells on the line, which are intervals between quantiles. All their edges are probabilities, from 0 to 1.

Cells are the strata from which test inputs are drawn. They start as those of `Line.strata`, which are equally probable
but for being halved where the density changes quickly. Two refinements follow, for the kernel and the true function θ.

1. Cuts are added at the *breaks* of their formulas, which are jumps and kinks, and around each narrow peak.
2. Cells are halved until the error scale varies little in each. The *error scale* is 1 + Σ g(x)/(4 E g), summed over
   g = K(x, x) and g = θ(x)². A learner's errors at x are at most in proportion to it.

Uniform random doubles cannot reach a tail whose probability is below rounding. If such a tail holds a part of E g, the
quantiles are those of the density times the error scale, under which that tail is not rare. The probability of a cell,
and the distribution within it, are then found by dividing by the error scale again.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import sympy as sp

from theorywb.formulas.symbols import X
from theorywb.intervals.cover import NODES
from theorywb.intervals.line_function import LineFunction
from theorywb.intervals.quadrature import gauss
from theorywb.intervals.survey import Survey, survey
from theorywb.model.densities.density import Density
from theorywb.model.inputs import Line
from theorywb.model.problem import Problem
from theorywb.model.truth import Truth
from theorywb.simulation.cells.base import BELOW_ONE, THINNEST, Cells, Resolution, finite_or_zero

# The next three are tuned. Finer settings make more cells, and each cell costs a test input in every data set.
_STEPS = 64  # the equal parts of a cell, on each of which the error scale is taken to be constant
_MOST_VARIATION = 3  # the factor by which the error scale may vary within a cell
_ORDINARY = 4  # up to this many times its mean, a function adds less than 1 to the error scale

_MOST_ADDED = 600  # roughly the most cells that each of the two refinements adds; tuned, to limit the time

# The density may vary across a first cell by the factor 1 + this/(the number of cells), and at most by 3. It is tuned,
# so that the cells in the tails become finer together with the others.
_DENSITY_VARIATION = 128

# The quantiles come from the weighted density if over `_NEGLIGIBLE_SHARE` of a mean lies on pieces of the line whose
# probability is below `_FAINT`. Both are tuned. The first lies far below any standard error, and the second leaves a
# margin above THINNEST.
_NEGLIGIBLE_SHARE = 1e-7
_FAINT = 1e-10

_COMMON = 0.05  # tuned: features of one width that together hold this probability are hit without any help

# The distances from a feature to the cuts on either side of it, in units of its width. Many features must share
# `_MOST_ADDED` cuts, and then only the leading entries are used, so the most needed come first.
_CUT_DISTANCES = np.array([4, 1, 16, 2, 8, 3, 6, *4.0 ** np.arange(3, 20)])

_JUST_INSIDE = 1e-4  # the share of a cell by which its ends are avoided, since a pole or infinity may lie there
_BISECTIONS = 52  # one for each bit in the fraction of a double


@dataclass(frozen=True, eq=False)
class Intervals(Cells):
    """Intervals are cells of the line. Cell i runs between the quantiles `edges[i]` and `edges[i + 1]` of `source`.

    If `source` is the density of the inputs, `distributions` is None. Otherwise its row i has the inputs' distribution
    function within cell i, at equal steps of the probability under `source`.
    """

    source: Density
    edges: np.ndarray
    distributions: np.ndarray | None = None

    def points(self, cells: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        """Draw by inverting the distribution function within each cell."""
        fraction = uniform[..., 0]
        if self.distributions is not None:
            # With cell i laid out from i to i + 1, one interpolation inverts the distributions of all the cells.
            starts = np.arange(len(self.masses))[:, None]
            under_inputs = starts + self.distributions
            under_source = starts + np.linspace(0, 1, _STEPS + 1)
            fraction = np.interp(cells + fraction, under_inputs.ravel(), under_source.ravel()) - cells
        probability = self.edges[cells] + np.diff(self.edges)[cells] * fraction
        return self.source.quantile(np.minimum(probability, BELOW_ONE))


@dataclass(frozen=True)
class _ErrorScale:
    """An _ErrorScale is the function 1 + Σ c·|g(x)|, for the `functions` g and their `factors` c = 1/(4 E g)."""

    functions: list[LineFunction]
    factors: list[float]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        total = np.ones(x.shape)
        for g, factor in zip(self.functions, self.factors, strict=True):
            total = total + factor * abs(finite_or_zero(g(x)))
        return total

    def times(self, density: Density) -> Density:
        """Return the probability density that is proportional to this function times `density`."""
        scale = LineFunction(sp.S.One)
        for g, factor in zip(self.functions, self.factors, strict=True):
            scale = scale.plus(g, factor)
        what = f"{density.shape.what}, weighted by the variance K(x, x) and by any true function,"
        return Density(density.shape.times(scale, what), density.lower, density.upper, text=density.text)


def cut_into_intervals(
    problem: Problem, truth: Truth | None, resolution: Resolution, further_cuts: np.ndarray | None = None
) -> Intervals:
    """Return cells on the line, with one test input in each. Their number is even, since a coarser rule pairs them.

    The cells also end at the points `further_cuts`, unless that would cut off less than the rarest probability.
    """
    density = problem.density
    surveys = _survey_formulas(problem, truth)
    error_scale, faint_share = _measure_error_scale(_varying_functions(problem, truth, resolution), density, surveys)
    source = error_scale.times(density) if faint_share > _NEGLIGIBLE_SHARE else density

    density_ratio = 1 + min(2, _DENSITY_VARIATION / resolution.count)
    edges = Line(source).strata(resolution.count, resolution.rarest, ratio=density_ratio)
    edges = _cut_at_features(edges, source, surveys)
    if further_cuts is not None:
        edges = _with_cuts(edges, probability_below(source, further_cuts), max(resolution.rarest, THINNEST))
    edges = _halve_uneven_cells(edges, source, error_scale, resolution.rarest)
    if len(edges) % 2 == 0:  # then the number of cells is odd
        edges = np.insert(edges, 1, edges[1] / 2)

    test_cells = np.arange(len(edges) - 1)
    if source is density:
        return Intervals(np.diff(edges), test_cells, source, edges)

    # The inputs' probability of a step is proportional to that under the source, divided by the error scale there.
    step_weights = 1 / error_scale(_middles_of_steps(edges, source))
    cumulative = np.pad(step_weights, ((0, 0), (1, 0))).cumsum(axis=1)
    masses = np.diff(edges) * cumulative[:, -1]
    return Intervals(masses / masses.sum(), test_cells, source, edges, cumulative / cumulative[:, -1:])


def _varying_functions(problem: Problem, truth: Truth | None, resolution: Resolution) -> list[LineFunction]:
    """Return those of K(x, x) and θ(x)² that matter to the quantities, and are not known to be constant."""
    functions = []
    if resolution.sums_variances:
        functions.append(problem.variance)
    if isinstance(truth, LineFunction):
        functions.append(truth.times(truth, truth.what))
    return [g for g in functions if g.expr is None or g.expr.has(X)]


def _survey_formulas(problem: Problem, truth: Truth | None) -> list[Survey]:
    """Return the breaks and peaks of the kernel along one input, of K(x, x) and of θ, as far as they have formulas.

    Of the kernel, only the parts that depend on x alone are searched, such as g(x) in g(x)g(y). An infinite domain is
    searched only as far as the density has any mass in doubles. Its `cover`, the panels that integrate it, shows that.
    """
    density = problem.density
    ends_of_panels = density.cover.mesh[density.cover.masses > 0].points(np.array([0.0, 1.0]))
    lower = density.lower if density.lower.is_finite else sp.Rational(ends_of_panels.min())
    upper = density.upper if density.upper.is_finite else sp.Rational(ends_of_panels.max())
    formulas = [problem.kernel.expr, problem.variance.expr]
    if truth:
        formulas.append(truth.expr)
    return [survey(expr, X, lower, upper) for expr in formulas if expr is not None and expr.has(X)]


def _measure_error_scale(
    functions: list[LineFunction], density: Density, surveys: list[Survey]
) -> tuple[_ErrorScale, float]:
    """Return the error scale of the functions, and the largest share of a mean that lies on inputs too rare to draw."""
    if not functions:
        return _ErrorScale([], []), 0.0
    points, weights, is_faint = _rough_quadrature(density, surveys)
    factors = []
    faint_shares = []
    for g in functions:
        terms = abs(finite_or_zero(g(points))) * weights
        mean = max(float(terms.sum()), 1e-200)  # so that it can be divided by
        factors.append(1 / (_ORDINARY * mean))
        faint_shares.append(terms[is_faint].sum() / mean)
    return _ErrorScale(functions, factors), max(faint_shares)


def _rough_quadrature(density: Density, surveys: list[Survey]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return points and weights for rough means under the density, and whether each point lies on a faint piece.

    The points are the Gauss nodes of the density's own panels. Those may step over a narrow feature of another formula,
    so each feature adds a point on either side of its centre.
    """
    cover = density.cover
    nodes, rule = gauss(NODES)
    node_weights = cover.values * cover.mesh.jacobian(nodes) * rule * density.factor.value

    places, widths = _features(surveys).T
    feature_points = np.concatenate([places - widths / 2, places + widths / 2])
    feature_weights = finite_or_zero(density(feature_points)) * np.tile(widths, 2)

    points = np.append(cover.mesh.points(nodes), feature_points)
    weights = np.append(node_weights, feature_weights)
    mass_of_piece = np.append(np.repeat(node_weights.sum(axis=1), NODES), feature_weights)
    has_weight = weights > 0
    return points[has_weight], weights[has_weight], mass_of_piece[has_weight] < _FAINT


def _breaks(surveys: list[Survey]) -> np.ndarray:
    """Return all the points at which one of the formulas may jump or have a kink."""
    return np.array([float(point) for surveyed in surveys for point in surveyed.breaks])


def _features(surveys: list[Survey]) -> np.ndarray:
    """Return a row of a place and a width for each feature: a peak, or the stretch between two neighbouring breaks.

    A width is measured from the place to either side, so that of a stretch is half its length.
    """
    breaks = np.unique(_breaks(surveys))
    peaks = sorted({(float(place), width) for surveyed in surveys for place, width in surveyed.peaks})
    stretches = np.column_stack([(breaks[1:] + breaks[:-1]) / 2, np.diff(breaks) / 2])
    return np.concatenate([np.reshape(peaks, (-1, 2)), stretches])


def _cut_at_features(edges: np.ndarray, source: Density, surveys: list[Survey]) -> np.ndarray:
    """Return the edges with cuts at the breaks and round each rare feature, except where a cell would be too thin."""
    cuts = [probability_below(source, _breaks(surveys))]
    features = _rare_features(_features(surveys), source)
    if len(features):
        cuts += _graded_cuts(features, edges, source)
    return _with_cuts(edges, np.concatenate(cuts), THINNEST)


def _with_cuts(edges: np.ndarray, cuts: np.ndarray, thinnest: float) -> np.ndarray:
    """Return the edges with those of the cuts that leave every new cell more probable than `thinnest`."""
    added = np.unique(cuts)
    added = added[np.diff(added, prepend=0) > thinnest]
    to_nearest_edge = abs(added[:, None] - edges).min(axis=1)
    return np.union1d(edges, added[to_nearest_edge > thinnest])


def _graded_cuts(features: np.ndarray, edges: np.ndarray, source: Density) -> list[np.ndarray]:
    """Return cuts to the left and to the right of each feature, at growing distances until they span its cell."""
    places, widths = features.T[:, :, None]
    cuts_on_each_side = max(1, _MOST_ADDED // (2 * len(features)))
    distances = widths * _CUT_DISTANCES[:cuts_on_each_side]
    left = probability_below(source, places - distances)
    right = probability_below(source, places + distances)

    cell_of_feature = edges[1:-1].searchsorted(probability_below(source, places))
    is_narrower_than_cell = right - left < np.diff(edges)[cell_of_feature]
    return [left[is_narrower_than_cell], right[is_narrower_than_cell]]


def _rare_features(features: np.ndarray, source: Density) -> np.ndarray:
    """Return the features without those of any width that covers much of the inputs, as the crests of a wave do."""
    places, widths = features.T
    masses = probability_below(source, places + widths) - probability_below(source, places - widths)
    mass_by_width: dict[float, float] = defaultdict(float)
    for width, mass in zip(widths, masses, strict=True):
        mass_by_width[width] += mass
    return features[np.array([mass_by_width[width] < _COMMON for width in widths], dtype=bool)]


def probability_below(density: Density, x: np.ndarray) -> np.ndarray:
    """Return the distribution function at x, by bisection on the quantile function.

    Inputs are drawn from that very function, so a cut at this probability falls on x, whatever its errors are.
    """
    probability = np.zeros(x.shape)
    if not x.size:
        return probability
    for step in 0.5 ** np.arange(1, _BISECTIONS + 1):
        probability[density.quantile(probability + step) < x] += step
    return probability


def _halve_uneven_cells(edges: np.ndarray, source: Density, error_scale: _ErrorScale, rarest: float) -> np.ndarray:
    """Return the edges with cells halved until the error scale varies little in each, or the cell hardly matters."""
    most_edges = len(edges) + _MOST_ADDED
    while error_scale.functions and len(edges) < most_edges:
        scales = error_scale(np.column_stack([_middles_of_steps(edges, source), _inner_ends(edges, source)]))
        largest = scales.max(axis=1)
        is_uneven = largest > _MOST_VARIATION * scales.min(axis=1)
        matters = np.diff(edges) > np.maximum(rarest / largest, THINNEST)
        to_halve = np.flatnonzero(is_uneven & matters)
        if not len(to_halve):
            break
        edges = np.insert(edges, to_halve + 1, (edges[to_halve] + edges[to_halve + 1]) / 2)
    return edges


def _middles_of_steps(edges: np.ndarray, source: Density) -> np.ndarray:
    """Return a row for each cell, with the middle point of each of its equally probable parts."""
    return source.quantile(edges[:-1, None] + np.diff(edges)[:, None] * (np.arange(_STEPS) + 0.5) / _STEPS)


def _inner_ends(edges: np.ndarray, source: Density) -> np.ndarray:
    """Return points just inside both ends of each cell, where a function that rises to a pole or a tail is largest."""
    probabilities = edges[:-1, None] + np.diff(edges)[:, None] * np.array([_JUST_INSIDE, 1 - _JUST_INSIDE])
    return source.quantile(np.minimum(probabilities, BELOW_ONE))

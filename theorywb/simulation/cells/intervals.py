"""Cells on the line. They shrink where the density falls, where K(x, x) or θ² rises, and round narrow features."""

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
from theorywb.simulation.cells.base import BELOW_ONE, THINNEST, Cells, Resolution, finite

_STEPS = 64  # the parts of a cell, on each of which the magnitude is taken to be constant
_RATIO = 3  # by which the magnitude may vary in a cell
_ORDINARY = 4  # times its mean, up to which a function hardly adds to the magnitude
_MOST_ADDED = 600  # cells, by cutting and again by halving
_FAINT, _NEGLIGIBLE = 1e-10, 1e-7  # a probability that is hard to draw, and the share of a mean that may lie there
_COMMON = 0.05  # the probability from which peaks of one width are together not rare
_WIDTHS = np.array([4, 1, 16, 2, 8, 3, 6, *4.0 ** np.arange(3, 20)])  # from a peak to cuts, the most needed first


@dataclass(frozen=True, eq=False)
class Intervals(Cells):
    """Cell i runs between the quantiles edges[i] and edges[i + 1] of `source`.

    If that is not the density of the inputs, `shares` has their distribution function in each cell, at equal steps.
    """

    source: Density
    edges: np.ndarray
    shares: np.ndarray | None = None

    def points(self, cells: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        part = uniform[..., 0]
        if self.shares is not None:
            starts = np.arange(len(self.masses))[:, None]
            steps = starts + np.linspace(0, 1, _STEPS + 1)
            part = np.interp(cells + part, (starts + self.shares).ravel(), steps.ravel()) - cells
        return self.source.quantile(np.minimum(self.edges[cells] + np.diff(self.edges)[cells] * part, BELOW_ONE))


@dataclass(frozen=True)
class _Magnitude:
    """1 + Σ g/(4 E g) over the functions g, K(x, x) and θ². The errors at x are at most in proportion to it."""

    functions: list[LineFunction]
    factors: list[float]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        terms = (factor * abs(finite(g(x))) for g, factor in zip(self.functions, self.factors, strict=True))
        return sum(terms, np.ones(x.shape))

    def times(self, density: Density) -> Density:
        whole = LineFunction(sp.S.One)
        for g, factor in zip(self.functions, self.factors, strict=True):
            whole = whole.plus(g, factor)
        what = f"{density.shape.what}, weighted by the variance K(x, x) and by any true function,"
        return Density(density.shape.times(whole, what), density.lower, density.upper, text=density.text)


def intervals(problem: Problem, truth: Truth | None, resolution: Resolution) -> Intervals:
    """Quantiles miss inputs that are rarer than rounding. If those matter, they are of density × magnitude instead."""
    density, surveys = problem.density, _surveys(problem, truth)
    functions = [problem.variance] if resolution.sums_variances else []
    functions += [truth.times(truth, truth.what)] if isinstance(truth, LineFunction) else []
    functions = [g for g in functions if g.expr is None or g.expr.has(X)]
    magnitude, faint_share = _measured(functions, density, surveys)
    source = magnitude.times(density) if faint_share > _NEGLIGIBLE else density

    edges = Line(source).strata(resolution.count, resolution.rarest, ratio=1 + min(2, 128 / resolution.count))
    edges = _halved(_cut(edges, source, surveys), source, magnitude, resolution.rarest)
    if len(edges) % 2 == 0:
        edges = np.insert(edges, 1, edges[1] / 2)
    owners = np.arange(len(edges) - 1)
    if source is density:
        return Intervals(np.diff(edges), owners, source, edges)
    shares = np.pad(1 / magnitude(_steps(edges, source)), ((0, 0), (1, 0))).cumsum(axis=1)
    masses = np.diff(edges) * shares[:, -1]
    return Intervals(masses / masses.sum(), owners, source, edges, shares / shares[:, -1:])


def _surveys(problem: Problem, truth: Truth | None) -> list[Survey]:
    """Of the kernel along one input, of its diagonal and of the true function, as far as they have formulas."""
    density = problem.density
    reached = density.cover.mesh[density.cover.masses > 0].points(np.array([0.0, 1.0]))
    lower = density.lower if density.lower.is_finite else sp.Rational(reached.min())
    upper = density.upper if density.upper.is_finite else sp.Rational(reached.max())
    formulas = problem.kernel.expr, problem.variance.expr, truth.expr if truth else None
    return [survey(expr, X, lower, upper) for expr in formulas if expr is not None and expr.has(X)]


def _measured(functions: list[LineFunction], density: Density, surveys: list[Survey]) -> tuple[_Magnitude, float]:
    """The magnitude, with rough means; and the largest share of a mean that lies on inputs too rare to draw."""
    if not functions:
        return _Magnitude([], []), 0.0
    found = density.cover
    nodes, rule = gauss(NODES)
    weights = found.values * found.mesh.jacobian(nodes) * rule * density.factor.value
    places, widths = _features(surveys).T
    beside = np.concatenate([places - widths / 2, places + widths / 2])
    masses = finite(density(beside)) * np.tile(widths, 2)
    x, w = np.append(found.mesh.points(nodes), beside), np.append(weights, masses)
    is_faint = np.append(np.repeat(weights.sum(axis=1), NODES), masses)[w > 0] < _FAINT
    terms = [abs(finite(g(x[w > 0]))) * w[w > 0] for g in functions]
    means = [max(float(term.sum()), 1e-200) for term in terms]
    share = max(term[is_faint].sum() / mean for term, mean in zip(terms, means, strict=True))
    return _Magnitude(functions, [1 / (_ORDINARY * mean) for mean in means]), share


def _features(surveys: list[Survey]) -> np.ndarray:
    """Rows of a place and a width: the peaks, and the stretches between neighbouring breaks."""
    breaks = np.unique([float(point) for found in surveys for point in found.breaks])
    peaks = sorted({(float(place), width) for found in surveys for place, width in found.peaks})
    stretches = np.column_stack([(breaks[1:] + breaks[:-1]) / 2, np.diff(breaks) / 2])
    return np.concatenate([np.reshape(peaks, (-1, 2)), stretches])


def _cut(edges: np.ndarray, source: Density, surveys: list[Survey]) -> np.ndarray:
    """With cuts at the breaks, and graded ones round each feature that is narrower than its cell."""
    cuts = [_distribution(source, np.array([float(point) for found in surveys for point in found.breaks]))]
    if len(features := _rare(_features(surveys), source)):
        places, widths = features.T[:, :, None]
        offsets = widths * _WIDTHS[: max(1, _MOST_ADDED // (2 * len(features)))]
        centre, left, right = (_distribution(source, places + step) for step in (0, -offsets, offsets))
        room = np.diff(edges)[edges[1:-1].searchsorted(centre)]
        cuts += [side[right - left < room] for side in (left, right)]
    added = np.unique(np.concatenate(cuts))
    added = added[np.diff(added, prepend=0) > THINNEST]
    return np.union1d(edges, added[abs(added[:, None] - edges).min(axis=1) > THINNEST])


def _rare(features: np.ndarray, source: Density) -> np.ndarray:
    """Without those of a width that covers much of the inputs, as the crests of a wave do."""
    places, widths = features.T
    masses = _distribution(source, places + widths) - _distribution(source, places - widths)
    covered: dict[float, float] = defaultdict(float)
    for width, mass in zip(widths, masses, strict=True):
        covered[width] += mass
    return features[np.array([covered[width] < _COMMON for width in widths], dtype=bool)]


def _distribution(density: Density, x: np.ndarray) -> np.ndarray:
    """The probability below x, as the inverse of the very quantiles from which inputs are drawn."""
    probability = np.zeros(x.shape)
    for step in 0.5 ** np.arange(1, 53 if x.size else 1):
        probability += step * (density.quantile(probability + step) < x)
    return probability


def _halved(edges: np.ndarray, source: Density, magnitude: _Magnitude, rarest: float) -> np.ndarray:
    """With cells halved until the magnitude varies little in each."""
    most = len(edges) + _MOST_ADDED
    while magnitude.functions and len(edges) < most:
        sizes = magnitude(np.column_stack([_steps(edges, source), source.quantile(_inner_ends(edges))]))
        top = sizes.max(axis=1)
        halved = np.flatnonzero(
            (top > _RATIO * sizes.min(axis=1)) & (np.diff(edges) > np.maximum(rarest / top, THINNEST))
        )
        if not len(halved):
            break
        edges = np.insert(edges, halved + 1, (edges[halved] + edges[halved + 1]) / 2)
    return edges


def _steps(edges: np.ndarray, source: Density) -> np.ndarray:
    """The middles of the equal parts of each cell."""
    return source.quantile(edges[:-1, None] + np.diff(edges)[:, None] * (np.arange(_STEPS) + 0.5) / _STEPS)


def _inner_ends(edges: np.ndarray) -> np.ndarray:
    """Probabilities just inside each cell, where a function that rises towards a pole or a tail is largest."""
    return np.minimum(edges[:-1, None] + np.diff(edges)[:, None] * np.array([1e-4, 1 - 1e-4]), BELOW_ONE)

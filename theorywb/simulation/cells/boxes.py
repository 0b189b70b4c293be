"""Cells of several inputs: boxes in the unit cube of the random numbers from which a point is made.

The cube is cut between the modes of each coordinate and across its tails, or between the clusters of a joint density.
Boxes are then split while the enclosure of a magnitude allows large values that the box's random points do not show.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from theorywb.base.errors import NoAnswerError
from theorywb.model.inputs import Independent, Inputs, Joint
from theorywb.model.inputs.space_survey import Formula
from theorywb.model.problem import Problem
from theorywb.model.truth import Truth
from theorywb.simulation.cells.axes import Cuts, axis_cuts, faint_mean
from theorywb.simulation.cells.base import THINNEST, Cells, Resolution, allotted
from theorywb.simulation.cells.charts import CubeMap
from theorywb.simulation.cells.magnitudes import Magnitude, magnitudes
from theorywb.simulation.cells.surveyed import box_sets, rules_of_cells

_POINTS = 64  # at which a box is sampled
_MOST_BOXES, _MOST_MODES, _MOST_SPLITS = 520, 64, 200
_MOST_WORK = 60_000  # the operations of a formula, times the boxes on which it is enclosed
_LARGE = 1 / 16  # the volume of a box from which slabs are cut
_EXTREME, _UNEVEN = 100, 8  # a box is split if a bound is so many times the overall mean, and so many times its own
_NEGLIGIBLE = 1e-3  # a share of a mean
_ROUNDING = 1e-9  # the share of the mean of θ² that a feature which no point has hit may hold
_AXES_TRIED, _CUTS_TRIED = 3, (1 / 2, 1 / 8, 7 / 8)
_CHECK_POINTS, _CHECK_NUMBERS = 20_000, 400_000
_MOST_IN_ONE_POINT = 0.05  # of a mean over the points of the check
_FEWEST_POINTS = 200  # whose usual share one point may always have
_TOO_THIN = (
    "The kernel or the true function has a feature so thin that draws cannot show it, and no cuts isolate it. "
    "A simulation would miss it; the bounds allow for it in their errors."
)


@dataclass(frozen=True, eq=False)
class Boxes(Cells):
    """Cell i runs from corners[i, 0] to corners[i, 1]."""

    chart: CubeMap
    corners: np.ndarray

    def points(self, cells: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        if len(self.corners) == 1:
            return self.chart.inputs.draw(uniform)
        low, high = self.corners[cells, 0], self.corners[cells, 1]
        return self.chart(low + (high - low) * uniform)


def boxes(problem: Problem, truth: Truth | None, resolution: Resolution) -> Cells:
    """Raises NoAnswerError if the mean of K(x, x) or of θ² still rests on a few points, or if a feature is missed."""
    inputs, found = problem.inputs, magnitudes(problem, truth, resolution.sums_variances)
    tree = _Tree(CubeMap.of(inputs), np.random.default_rng(0).random((_POINTS, inputs.width)))
    if isinstance(inputs, Independent):
        valleys, slabs = axis_cuts(inputs, [magnitude for magnitude in found if magnitude.is_whole], resolution)
        tree.cut(valleys, least_volume=0.01 / resolution.n, most=_MOST_MODES)
        tree.cut(slabs, least_volume=_LARGE, most=_MOST_BOXES - _MOST_SPLITS)
    if inputs.cluster_shares is not None:
        tree.cut(_between_clusters(inputs.cluster_shares), least_volume=0, most=_MOST_BOXES - _MOST_SPLITS)
    for magnitude in found:
        tree.refine(magnitude, _MOST_SPLITS // min(len(found), 3))
    masses = np.array([_volume(box) for box in tree.boxes])
    means = [np.array([tree.values(magnitude, box).mean() for box in tree.boxes]) for magnitude in found]
    importances = masses * (1 + sum(mean / (mean @ masses or 1) for mean in means))
    cells: Cells = Boxes(masses, allotted(importances, 4 * resolution.count), tree.chart, np.array(tree.boxes))

    wholes = [magnitude for magnitude in found if magnitude.is_whole]
    cells = _checked_by_survey(cells, problem, truth, resolution, wholes)
    for magnitude in wholes:
        if _rests_on_rare_inputs(cells, inputs, magnitude):
            what = "the variance K(x, x)" if magnitude.power == 1 else "the square of the true function"
            raise NoAnswerError(
                f"The mean of {what} rests on inputs so rare that draws cannot show it, and no few cuts along the axes "
                "isolate them. A simulation would miss them; the bounds do not depend on draws."
            )
    return cells


def _between_clusters(shares: np.ndarray) -> Cuts:
    """Cuts of the first random number, which picks the cluster. One that is too faint to draw stays with the next."""
    ends = shares.cumsum()[shares > THINNEST]
    return [(0, float(end)) for end in ends[:-1]]


def _checked_by_survey(
    cells: Cells, problem: Problem, truth: Truth | None, resolution: Resolution, wholes: list[Magnitude]
) -> Cells:
    """These cells if their test inputs show the `wholes` and every feature of the survey; otherwise the survey's."""
    inputs = problem.inputs
    target = Formula(truth.expr, 2) if truth and truth.expr is not None else None
    survey = inputs.survey(inputs.variance_formula(problem.kernel), target)
    if survey is None:
        return cells
    inputs.check_survey(survey)
    if not survey.is_resolved:
        return cells

    cubature = survey.cubature
    seen = [integrand for integrand in cubature.integrands if cubature.integral(integrand).value > 0]
    are_shown = cubature.are_shown(seen, rules_of_cells(cells, inputs, survey))
    if not are_shown or any(_rests_on_rare_inputs(cells, inputs, magnitude) for magnitude in wholes):
        cells = box_sets(inputs, cubature, resolution)
        features = [integrand for integrand in seen if integrand not in survey.essentials]
        if not cubature.are_shown(features, rules_of_cells(cells, inputs, survey)):
            raise NoAnswerError(_TOO_THIN)
    is_any_unseen = len(seen) < len(cubature.integrands)
    if target and is_any_unseen and survey.unseen(target) > _ROUNDING * survey.mean(target).value:
        raise NoAnswerError(_TOO_THIN)
    return cells


class _Tree:
    """The leaves, from left to right. Each is sampled at the same `uniform` points, scaled to it."""

    def __init__(self, chart: CubeMap, uniform: np.ndarray) -> None:
        self.chart, self.uniform = chart, uniform
        self.boxes = [np.array([[0.0], [1.0]]) * np.ones(uniform.shape[1])]

    def values(self, magnitude: Magnitude, box: np.ndarray) -> np.ndarray:
        return magnitude(self.chart(box[0] + (box[1] - box[0]) * self.uniform))

    def cut(self, cuts: Cuts, least_volume: float, most: int) -> None:
        """Cut the larger boxes at these places, until there are `most`.

        The outermost come first, so that no slab holds values of another coordinate that are rarer than its own.
        """
        for axis, edge in sorted(cuts, key=lambda cut: min(cut[1], 1 - cut[1])):
            for i, box in reversed(list(enumerate(self.boxes))):
                if len(self.boxes) < most and box[0, axis] < edge < box[1, axis] and _volume(box) > least_volume:
                    self.boxes[i : i + 1] = _halves(box, axis, edge)

    def refine(self, magnitude: Magnitude, splits: int) -> None:
        """Split the box that may add most to the variance of the magnitude's mean, again and again."""
        work = 2 * _AXES_TRIED * len(_CUTS_TRIED) * magnitude.operations
        measures = [self._measures(magnitude, box) for box in self.boxes]
        for _ in range(min(splits, _MOST_WORK // work)):
            volume, mean, top = np.transpose(measures)
            overall = volume @ mean
            unresolved = top > np.maximum(_EXTREME * overall, _UNEVEN * mean)
            unresolved &= volume * top > _NEGLIGIBLE * overall
            if not unresolved.any() or len(self.boxes) > _MOST_BOXES:
                return
            worst = int(np.argmax(unresolved * volume * np.sqrt(top) * np.sqrt(mean + overall + 1e-200)))
            self.boxes[worst : worst + 1] = parts = self._split(magnitude, self.boxes[worst])
            measures[worst : worst + 1] = [self._measures(magnitude, part) for part in parts]

    def _measures(self, magnitude: Magnitude, box: np.ndarray) -> tuple[float, float, float]:
        """The volume, the magnitude's mean and its top; which is 0 in a box that is too thin to split."""
        is_thin = (box[1] - box[0])[self.chart.axes(magnitude.axes)].max() < 10 * THINNEST
        return _volume(box), self.values(magnitude, box).mean(), 0.0 if is_thin else self._top(magnitude, box)

    def _top(self, magnitude: Magnitude, box: np.ndarray) -> float:
        """A bound from the formula; for a callable, only the largest value seen."""
        bound = magnitude.bound(self.chart.ranges(np.clip(box, THINNEST / 10, 1 - THINNEST / 10)))
        return self.values(magnitude, box).max() if bound is None else bound

    def _split(self, magnitude: Magnitude, box: np.ndarray) -> list[np.ndarray]:
        """Along one of the widest axes, where that lowers the tops most. In a tie the widest is halved."""
        widths = box[1] - box[0]
        axes = sorted(self.chart.axes(magnitude.axes), key=lambda axis: -widths[axis])[:_AXES_TRIED]
        options = [
            _halves(box, axis, box[0, axis] + share * widths[axis])
            for axis in axes
            for share in _CUTS_TRIED
            if widths[axis] > THINNEST
        ]
        costs = np.array([sum(_volume(part) * self._top(magnitude, part) for part in parts) for parts in options])
        return options[int(np.argmax(costs <= 1.001 * costs.min()))]


def _volume(box: np.ndarray) -> float:
    return float(np.prod(box[1] - box[0]))


def _halves(box: np.ndarray, axis: int, edge: float) -> list[np.ndarray]:
    left, right = box.copy(), box.copy()
    left[1, axis] = right[0, axis] = edge
    return [left, right]


def _rests_on_rare_inputs(cells: Cells, inputs: Inputs, magnitude: Magnitude) -> bool:
    """Whether much of the magnitude's mean comes from one test input, or from inputs too faint to be drawn."""
    width = inputs.width
    rounds = max(1, min(_CHECK_POINTS, _CHECK_NUMBERS // width) // len(cells.owners))
    points = cells.points(cells.owners, np.random.default_rng(1).random((rounds, len(cells.owners), width)))
    terms = (magnitude(points) + abs(magnitude.centre) ** magnitude.power) * cells.weights
    is_lumpy = terms.max() > max(_MOST_IN_ONE_POINT, _FEWEST_POINTS / terms.size) * terms.sum()
    return bool(is_lumpy or _mean_beyond_draws(inputs, magnitude) > 3 * _NEGLIGIBLE * terms.sum() / rounds)


def _mean_beyond_draws(inputs: Inputs, magnitude: Magnitude) -> float:
    """The part of a magnitude's mean that lies on modes too faint for a random number to pick."""
    if isinstance(inputs, Independent):
        return faint_mean(inputs, magnitude)
    if not isinstance(inputs, Joint) or inputs.cluster_shares is None:
        return 0.0
    clusters = zip(inputs.cluster_shares, inputs.terms, strict=True)
    return sum(share * magnitude(term.base.sample(_POINTS)).mean() for share, term in clusters if share <= THINNEST)

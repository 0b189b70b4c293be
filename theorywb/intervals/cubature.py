"""Integrals over several inputs that cannot miss a feature, and quadrature rules that put points on every feature.

Many cheap points are drawn from the cells of a `Partition`, in proportion to the bounds there. Their sums are the
integrals against which any other rule is checked. A rule for the solver, whose points are dear, is a weighted sample
of those points. Both are unbiased, and independent repetitions give their standard errors.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from theorywb.base.estimate import Estimate
from theorywb.intervals.charts import FARTHEST, Chart
from theorywb.intervals.partition import Integrand, Partition, integrand_values, systematic_sample

Rule = tuple[np.ndarray, np.ndarray]  # points and weights

REPETITIONS = 8
_FEWEST_POINTS, _MOST_POINTS = 2**13, 2**16  # in each repetition
_MOST_WORK = 2**21  # the chart's cost, times those points
_TRIAL_POINTS = 2048  # which set their number, and the fewest that a dear chart gets
_WANTED_HITS = 4000  # the size of an integral, in units of the most that one point can add to it
_FEWEST_HITS = 4  # in each repetition, for an integral to count as resolved
_DENSITY_SHARE = 0.5  # of the points, which follow the density. The other integrands share the rest.
_FAINT_SHARE = 0.05  # of the points, which follow the roots of the bounds and so reach faint cells
_UNSEEN_HITS = 3  # a region on which this many points are expected holds one with a probability of 95%
_IN_DOUBT = 1e-6  # the share of an unresolved integrand's bound from which a cell may hide it

# A rule is trusted if it passes these. They are tuned, and are strict because a rule that fails is replaced.
_STANDARD_ERRORS = 5  # by which it may differ from the integrals here
_GAUSS_SPREAD, _RANDOM_SPREAD = 0.003, 0.006  # its own relative error on any integrand
_BEYOND_GAUSS, _BEYOND_RANDOM = 1e-9, 1e-4  # the share of the integrands that lies beyond its outermost points
_ROUGH_SPREAD = 0.15  # its relative error on an integrand that it shows, where no more can be asked
_TAIL_SIZE, _HEAVIEST_TAIL = 150, 0.7  # the terms that Hill's estimate takes, and its limit. At 1 the mean is infinite.

_OUTERMOST = FARTHEST / 1e5  # an integral diverges if it has a share beyond here
_DIVERGENT_SHARE = 1e-4


@dataclass(frozen=True, eq=False)
class Draw:
    """Random points with the `cells` that they lie in. The `weights` integrate against the density.

    `totals` are the integrals of the integrands. `importances` add up to 1, and mix the points' shares of those.
    """

    cells: np.ndarray
    points: np.ndarray
    weights: np.ndarray
    totals: np.ndarray
    outermost_totals: np.ndarray
    importances: np.ndarray


class Cubature:
    """The integrals of some integrands over a chart. The first integrand is the density itself."""

    def __init__(self, chart: Chart, integrands: Sequence[Integrand], start: Cubature | None = None) -> None:
        self.chart = chart
        self.integrands = list(integrands)
        self.partition: Partition = Partition.of(chart, self.integrands, start.partition if start else None)
        self._draws: dict[int, Draw] = {}

    def integral(self, integrand: Integrand) -> Estimate:
        index = self.integrands.index(integrand)
        return Estimate(float(self._totals[index]), float(self._errors[index]), "standard_error")

    def is_resolved(self, integrand: Integrand) -> bool:
        """Whether the bounds show that the points cannot have missed much of its integral."""
        return bool(self._is_resolved[self.integrands.index(integrand)])

    def vanishes(self, integrand: Integrand) -> bool:
        """Whether its bound is 0 in doubles on every cell."""
        return bool(self._largest_terms[self.integrands.index(integrand)] == 0)

    def may_have_poles(self, integrand: Integrand) -> bool:
        """Whether its enclosure is infinite on some cell."""
        return bool(self.partition.is_guessed[:, self.integrands.index(integrand)].any())

    def diverges(self, integrand: Integrand) -> bool:
        """Whether its integral is still growing at the far ends of an infinite domain."""
        index = self.integrands.index(integrand)
        outermost = np.mean([draw.outermost_totals[index] for draw in self._repetitions])
        return bool(outermost > _DIVERGENT_SHARE * self._totals[index])

    def unseen(self, integrand: Integrand) -> float:
        """The most that the mean of an integrand may hold on features which were not resolved."""
        unresolved = np.flatnonzero(~self._is_resolved).tolist()
        if not len(unresolved):
            return 0.0
        in_doubt = np.any([self.partition.shares(index) > _IN_DOUBT for index in unresolved], axis=0)
        bounds = np.exp(self.partition.bounds[in_doubt, self.integrands.index(integrand)].clip(max=700))
        expected_points = REPETITIONS * self._size * self.chances[in_doubt]
        by_one_point = (bounds / expected_points).max(initial=0)
        return float(min(_UNSEEN_HITS * by_one_point, bounds.sum()) / self._totals[0])

    def rule(self, count: int, seed: int) -> Rule:
        """A rule of up to `count` points, whose weights add up to 1. Different seeds give independent rules."""
        draw = self._draw(seed)
        drawn = systematic_sample(draw.importances, count, np.random.default_rng([seed, count]))
        rows, copies = np.unique(drawn, return_counts=True)
        weights = copies * draw.weights[rows] / draw.importances[rows]
        return draw.points[rows], weights / weights.sum()

    def small_cells(self, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Cells of a joint density's domain, on which it is taken as constant: their corners, sides and masses.

        Each is the one that holds one of `count` random points, in a fine grid on that point's cell of the partition.
        Past three inputs they would be too wide, and are the points themselves.
        """
        draw = self.draw(count, seed=0)
        low, high = self.partition.boxes[:, draw.cells]
        if self.chart.dim > 3:
            return draw.points, np.zeros(draw.points.shape), draw.weights
        neighbours = np.bincount(draw.cells)[draw.cells, None]
        sides = (high - low) / np.ceil(2 * neighbours ** (1 / self.chart.dim))
        return low + sides * np.floor((draw.points - low) / sides), sides, draw.weights

    def confirms(self, rules: Sequence[Rule], is_random: bool) -> bool:
        """Whether other rules get every integral right, within their own errors, and reach as far as the integrands.

        Their weights integrate against the density as it is written. Random rules are repetitions. Of Gauss rules the
        first is the best, and the others show its error.
        """
        values, errors = self._by_rules(rules, is_random)
        is_precise = errors <= (_RANDOM_SPREAD if is_random else _GAUSS_SPREAD) * values
        if is_random:
            # Nothing is gained by replacing a rule that does about as well as the points here.
            is_precise |= errors < 2 * self._errors
        tolerances = _STANDARD_ERRORS * np.hypot(errors, self._errors) + 1e-9 * self._totals
        agrees = abs(values - self._totals) <= tolerances
        if not (is_precise & agrees).all():
            return False

        reached = np.concatenate([points for points, _ in rules])
        return self._share_beyond(reached) <= (_BEYOND_RANDOM if is_random else _BEYOND_GAUSS)

    def are_shown(self, integrands: Sequence[Integrand], rules: Sequence[Rule]) -> bool:
        """Whether random rules settle on each of these integrals, and on no less than was found here."""
        values, errors = self._by_rules(rules, is_random=True)
        is_settled = (errors < _ROUGH_SPREAD * values) | (self._largest_terms == 0)
        is_whole = self._totals - values <= _STANDARD_ERRORS * np.hypot(errors, self._errors)
        return all((is_settled & is_whole)[self.integrands.index(integrand)] for integrand in integrands)

    def rest_on_rare_points(self, integrands: Sequence[Integrand], rules: Sequence[Rule]) -> bool:
        """Whether the terms of random rules have so heavy a tail that their standard errors cannot be believed.

        The measure is Hill's estimate of the k in P(term > t) ~ t^(−1/k).
        """
        terms = np.hstack([self._terms(rule) for rule in rules])[[*map(self.integrands.index, integrands)]]
        largest = np.sort(terms, axis=1)[:, -_TAIL_SIZE - 1 :]
        largest = largest[largest[:, 0] > 0]
        return bool((np.log(largest[:, 1:] / largest[:, :1]).mean(axis=1) > _HEAVIEST_TAIL).any())

    def _terms(self, rule: Rule) -> np.ndarray:
        """What each point of another rule adds to each integral."""
        points, weights = rule
        values = integrand_values(self.integrands, points)
        return values / np.where(values[0] > 0, values[0], np.inf) * weights

    def _by_rules(self, rules: Sequence[Rule], is_random: bool) -> tuple[np.ndarray, np.ndarray]:
        """The integrals by other rules, and their errors."""
        results = np.array([self._terms(rule).sum(axis=1) for rule in rules])
        if is_random:
            return results.mean(axis=0), results.std(axis=0, ddof=1) / np.sqrt(len(results))
        return results[0], abs(results - results[0]).max(axis=0)

    def _share_beyond(self, reached: np.ndarray) -> float:
        """The share of the integrands that lies beyond some points, towards an infinite end of a joint density."""
        is_infinite = abs(self.chart.whole) >= FARTHEST
        low = np.where(is_infinite[0], reached.min(axis=0), -np.inf)
        high = np.where(is_infinite[1], reached.max(axis=0), np.inf)
        shares = []
        for draw in self._repetitions:
            is_beyond = ((draw.points < low) | (draw.points > high)).any(axis=1)
            shares.append(draw.importances @ is_beyond)
        return float(np.mean(shares))

    @cached_property
    def _portions(self) -> np.ndarray:
        """The share of the points that follows each integrand."""
        others = len(self.integrands) - 1
        if not others:
            return np.ones(1)
        return np.array([_DENSITY_SHARE, *[(1 - _DENSITY_SHARE) / others] * others])

    @cached_property
    def chances(self) -> np.ndarray:
        """The probability that a point is drawn from each cell."""
        chances = self._portions @ [self.partition.shares(index) for index in range(len(self.integrands))]
        if not chances.any():
            return np.full(len(chances), 1 / len(chances))
        faint = np.sqrt(chances)
        return (1 - _FAINT_SHARE) * chances / np.sum(chances) + _FAINT_SHARE * faint / faint.sum()

    @cached_property
    def _largest_terms(self) -> np.ndarray:
        """The most that one point can add to each integral, if it is the only one drawn."""
        bounds = np.logaddexp.reduce(self.partition.bounds, axis=0)
        return np.exp(bounds.clip(max=600)) / self._portions

    @cached_property
    def _size(self) -> int:
        """The points of a repetition: more where the bounds are loose."""
        totals = self.draw(_TRIAL_POINTS, seed=1000).totals
        with np.errstate(all="ignore"):
            looseness = np.nanmax(self._largest_terms / totals, initial=1)
        affordable = np.clip(_MOST_WORK // self.chart.cost, _TRIAL_POINTS, _MOST_POINTS)
        return int(min(max(_WANTED_HITS * looseness, _FEWEST_POINTS), affordable))

    @cached_property
    def _repetitions(self) -> list[Draw]:
        return [self._draw(seed) for seed in range(REPETITIONS)]

    @cached_property
    def _totals(self) -> np.ndarray:
        return np.mean([draw.totals for draw in self._repetitions], axis=0)

    @cached_property
    def _errors(self) -> np.ndarray:
        return np.std([draw.totals for draw in self._repetitions], axis=0, ddof=1) / np.sqrt(REPETITIONS)

    @cached_property
    def _is_resolved(self) -> np.ndarray:
        is_resolved = _FEWEST_HITS * self._largest_terms <= self._size * self._totals
        is_resolved[0] &= self._totals[0] > 0
        return is_resolved

    def _draw(self, seed: int) -> Draw:
        if seed not in self._draws:
            self._draws[seed] = self.draw(self._size, seed)
        return self._draws[seed]

    def draw(self, count: int, seed: int) -> Draw:
        """So many random points, from cells in proportion to the bounds there."""
        random = np.random.default_rng(seed)
        cells = systematic_sample(self.chances, count, random)
        uniform = random.random((count, self.chart.dim))
        points = self.chart(self.partition.places(cells, uniform))
        volumes = self.partition.volumes[cells] / (count * self.chances[cells])
        terms = integrand_values(self.integrands, points) * volumes

        totals = terms.sum(axis=1)
        outermost_totals = terms @ (abs(points) > _OUTERMOST).any(axis=1)
        is_seen = totals > 0
        importances = self._portions[is_seen] / self._portions[is_seen].sum() @ (terms[is_seen] / totals[is_seen, None])
        return Draw(cells, points, terms[0].copy(), totals, outermost_totals, importances)

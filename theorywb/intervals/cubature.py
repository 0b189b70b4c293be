"""Integrals over several inputs that cannot miss a feature, and quadrature rules that put points on every feature.

This is importance sampling from the cells of a `Partition`. A cell c is drawn with a probability q_c that follows the
bounds there, and a point x is drawn uniformly inside it. With n points, ∫f is estimated without bias by

    Σ f(x) · volume_c / (n q_c).

Since q_c is at least about proportional to the cell's bound on each integrand, no point can add more than a known
amount to any integral. If the integral is many times that amount, the usual danger of importance sampling, a rare point
with a huge weight, is ruled out, and the integral counts as *resolved*. Independent repetitions give standard errors.

These many cheap points give the integrals against which any other rule is checked. A rule for the solver, whose points
are dear, is a weighted sample of them. The results are statistical estimates, not proofs.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from theorywb.base.estimate import Estimate
from theorywb.intervals.charts import FARTHEST, Chart
from theorywb.intervals.partition import LARGEST_LOG, Integrand, Partition, integrand_values, stratified_sample

Rule = tuple[np.ndarray, np.ndarray]  # points and weights

# The number of points. These are tuned: more points give smaller errors, and take longer.
REPETITIONS = 8  # whose spread gives the standard errors
_FEWEST_POINTS = 2**13  # in each repetition
_MOST_POINTS = 2**16  # likewise
_MOST_WORK = 2**21  # the chart's cost, times those points
_TRIAL_POINTS = 2048  # of the draw that sets their number, and the fewest that a dear chart gets
_TRIAL_SEED = 1000  # any seed that the repetitions do not use

# An integral's *hits* are its size in units of the most that one point can add to it.
_WANTED_HITS = 4000  # in each repetition; the relative standard error is then at most about 1/√4000, or 1.6%
_FEWEST_HITS = 4  # in each repetition, for an integral to count as resolved. This is tuned.
_UNSEEN_HITS = 3  # a region on which this many points are expected holds one with a probability of 1 − e⁻³, or 95%
_IN_DOUBT = 1e-6  # the share of an unresolved integrand's bound from which a cell may hide it. This is tuned.
_LARGEST_LOG_TERM = 600  # the logarithm of a bound is capped here, which leaves room to multiply it in doubles

# Where the points go. Any positive shares give unbiased integrals, and these are tuned.
_DENSITY_SHARE = 0.5  # of the points, which follow the density. The other integrands share the rest.
_FAINT_SHARE = 0.05  # of the points, which follow the square roots of the others' probabilities, to reach faint cells

# Another rule is trusted if it passes these. They are tuned, and are strict because a rule that fails is replaced.
_STANDARD_ERRORS = 5  # by which it may differ from the integrals here
_ROUNDING = 1e-9  # a relative difference that is allowed even if both errors are 0
_GAUSS_SPREAD = 0.003  # a Gauss rule's own relative error on any integrand
_RANDOM_SPREAD = 0.006  # the same for a random rule
_AS_GOOD = 2  # a random rule whose error is within this factor of the error here would gain nothing by being replaced
_BEYOND_GAUSS = 1e-9  # the share of the integrands that may lie beyond a Gauss rule's outermost points
_BEYOND_RANDOM = 1e-4  # the same for a random rule
_ROUGH_SPREAD = 0.15  # a rule's relative error on an integrand that it shows, where no more can be asked
_TAIL_SIZE = 150  # the largest terms, from which Hill's estimate of the tail is made
_HEAVIEST_TAIL = 0.7  # the limit on that estimate. At 1/2 the variance becomes infinite, and at 1 the mean.

# An integral is taken to diverge if it has this share in the last five decades that are searched. Both are tuned.
_OUTERMOST = FARTHEST / 1e5
_DIVERGENT_SHARE = 1e-4

_MOST_INPUTS_FOR_CELLS = 3  # with more, a grid with about one cell for each point would be too coarse along each axis


@dataclass(frozen=True, eq=False)
class CubatureDraw:
    """A CubatureDraw is a set of random `points`, with the `cells` that they lie in.

    The `weights` integrate against the density. `totals` estimates the integral of each integrand, and
    `outermost_totals` the part of it that lies at the far ends of an infinite domain. A point's importance is its
    share of each integral, averaged over the integrands, so the `importances` add up to 1.
    """

    cells: np.ndarray
    points: np.ndarray
    weights: np.ndarray
    totals: np.ndarray
    outermost_totals: np.ndarray
    importances: np.ndarray


class SmallCells(NamedTuple):
    """SmallCells are boxes on which a density is taken as constant: their lower `corners`, `sides` and `masses`."""

    corners: np.ndarray
    sides: np.ndarray
    masses: np.ndarray


class Cubature:
    """A Cubature holds the integrals of some integrands over a chart. The first integrand is the density itself.

    The search for the cells begins with those of `start`, if that is given. The points are drawn on first use.
    """

    def __init__(self, chart: Chart, integrands: Sequence[Integrand], start: Cubature | None = None) -> None:
        self.chart = chart
        self.integrands = list(integrands)
        self.partition: Partition = Partition.for_integrands(chart, self.integrands, start.partition if start else None)
        self._full_draws: dict[int, CubatureDraw] = {}

    # What is known of one integrand.

    def integral(self, integrand: Integrand) -> Estimate:
        """Return the mean of the repetitions' estimates, with its standard error."""
        index = self.integrands.index(integrand)
        return Estimate(float(self._totals[index]), float(self._errors[index]), "standard_error")

    def is_resolved(self, integrand: Integrand) -> bool:
        """Return whether the bounds show that the points cannot have missed much of an integral."""
        return bool(self._are_resolved[self.integrands.index(integrand)])

    def vanishes(self, integrand: Integrand) -> bool:
        """Return whether an integrand's bound is 0 in doubles on every cell."""
        return bool(self._largest_terms[self.integrands.index(integrand)] == 0)

    def may_have_poles(self, integrand: Integrand) -> bool:
        """Return whether an integrand's enclosure is infinite on some cell, so that its bound there is a guess."""
        return bool(self.partition.is_guessed[:, self.integrands.index(integrand)].any())

    def diverges(self, integrand: Integrand) -> bool:
        """Return whether an integral is still growing at the far ends of an infinite domain."""
        index = self.integrands.index(integrand)
        outermost = np.mean([draw.outermost_totals[index] for draw in self._repetitions])
        return bool(outermost > _DIVERGENT_SHARE * self._totals[index])

    def unseen(self, integrand: Integrand) -> float:
        """Return the most that the mean of an integrand is likely to hold on features which were not resolved.

        Such features lie in the cells where an unresolved integrand has a noticeable bound. A region that no point has
        hit is unlikely to have expected more than `_UNSEEN_HITS` of them, and each stands for at most its cell's bound
        divided by the points expected in that cell. Nor can the cells hold more than their bounds.
        """
        unresolved = np.flatnonzero(~self._are_resolved).tolist()
        if not unresolved:
            return 0.0
        is_in_doubt = np.any([self.partition.shares(index) > _IN_DOUBT for index in unresolved], axis=0)
        log_bounds = self.partition.log_bounds[is_in_doubt, self.integrands.index(integrand)]
        bounds = np.exp(log_bounds.clip(max=LARGEST_LOG))
        expected_points = REPETITIONS * self._points_per_repetition * self.chances[is_in_doubt]
        most_by_one_point = (bounds / expected_points).max(initial=0)
        mass_of_density = self._totals[0]
        return float(min(_UNSEEN_HITS * most_by_one_point, bounds.sum()) / mass_of_density)

    # Points for other uses.

    def rule(self, count: int, seed: int) -> Rule:
        """Return a rule of up to `count` points, whose weights add up to 1. Different seeds give independent rules.

        The points are taken from a full draw in proportion to their importances, and each weight is divided by that
        importance to compensate. So a narrow feature gets many points with small weights.
        """
        draw = self._full_draw(seed)
        taken = stratified_sample(draw.importances, count, np.random.default_rng([seed, count]))
        rows, copies = np.unique(taken, return_counts=True)
        weights = copies * draw.weights[rows] / draw.importances[rows]
        return draw.points[rows], weights / weights.sum()

    def small_cells(self, count: int) -> SmallCells:
        """Return `count` small boxes that make up a histogram of a joint density, from which inputs can be drawn.

        Each cell of the partition gets a grid that is about twice as fine along each axis as its random points. Each
        point gives its weight to the box of that grid in which it lies. In many inputs the boxes are just the points.
        """
        draw = self.draw(count, seed=0)
        if self.chart.dim > _MOST_INPUTS_FOR_CELLS:
            return SmallCells(draw.points, np.zeros(draw.points.shape), draw.weights)
        low, high = self.partition.boxes[:, draw.cells]
        points_in_same_cell = np.bincount(draw.cells)[draw.cells, None]
        sides = (high - low) / np.ceil(2 * points_in_same_cell ** (1 / self.chart.dim))
        corners = low + sides * np.floor((draw.points - low) / sides)
        return SmallCells(corners, sides, draw.weights)

    # Checks of other rules, whose weights integrate against the density as it is written.

    def confirms(self, rules: Sequence[Rule], is_random: bool) -> bool:
        """Return whether other rules get every integral right and precisely, and reach as far as the integrands.

        Random rules are independent repetitions. Of Gauss rules the first is the best, and the others show its error.
        """
        values, errors = self._integrals_by(rules, is_random)
        is_precise = errors <= (_RANDOM_SPREAD if is_random else _GAUSS_SPREAD) * values
        if is_random:
            is_precise |= errors < _AS_GOOD * self._errors
        tolerances = _STANDARD_ERRORS * np.hypot(errors, self._errors) + _ROUNDING * self._totals
        agrees = abs(values - self._totals) <= tolerances
        if not (is_precise & agrees).all():
            return False

        reached = np.concatenate([points for points, _ in rules])
        return self._share_beyond(reached) <= (_BEYOND_RANDOM if is_random else _BEYOND_GAUSS)

    def are_shown(self, integrands: Sequence[Integrand], rules: Sequence[Rule]) -> bool:
        """Return whether random rules roughly settle on each of these integrals, and on no less than was found here.

        This is the weaker check for integrals that are not resolved. The points here may then have missed a part, so a
        rule that finds more is not at fault.
        """
        values, errors = self._integrals_by(rules, is_random=True)
        is_settled = (errors < _ROUGH_SPREAD * values) | (self._largest_terms == 0)
        misses_nothing = self._totals - values <= _STANDARD_ERRORS * np.hypot(errors, self._errors)
        is_shown = is_settled & misses_nothing
        return all(is_shown[self.integrands.index(integrand)] for integrand in integrands)

    def rest_on_rare_points(self, integrands: Sequence[Integrand], rules: Sequence[Rule]) -> bool:
        """Return whether the terms of random rules have so heavy a tail that their standard errors cannot be believed.

        The measure is Hill's estimate of the k in P(term > t) ~ t^(−1/k): the mean logarithm of the largest terms,
        each divided by the next term below them all.
        """
        indices = [self.integrands.index(integrand) for integrand in integrands]
        terms = np.hstack([self._terms_of(rule) for rule in rules])[indices]
        largest = np.sort(terms, axis=1)[:, -_TAIL_SIZE - 1 :]
        largest = largest[largest[:, 0] > 0]  # an integrand with fewer positive terms has no such estimate
        hill_estimates = np.log(largest[:, 1:] / largest[:, :1]).mean(axis=1)
        return bool((hill_estimates > _HEAVIEST_TAIL).any())

    def _terms_of(self, rule: Rule) -> np.ndarray:
        """Return what each point of another rule adds to each integral, with a row for each integrand.

        The weights already hold the density, so it is divided out of the integrands. Where it is 0, so is the term.
        """
        points, weights = rule
        values = integrand_values(self.integrands, points)
        density = values[0]
        return values / np.where(density > 0, density, np.inf) * weights

    def _integrals_by(self, rules: Sequence[Rule], is_random: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the integrals by other rules, and their errors: standard errors, or the spread of Gauss rules."""
        results = np.array([self._terms_of(rule).sum(axis=1) for rule in rules])
        if is_random:
            return results.mean(axis=0), results.std(axis=0, ddof=1) / np.sqrt(len(results))
        return results[0], abs(results - results[0]).max(axis=0)

    def _share_beyond(self, reached: np.ndarray) -> float:
        """Return the share of the integrands that lies beyond some points, towards an infinite end of the domain."""
        is_infinite = abs(self.chart.whole) >= FARTHEST
        low = np.where(is_infinite[0], reached.min(axis=0), -np.inf)
        high = np.where(is_infinite[1], reached.max(axis=0), np.inf)
        shares = []
        for draw in self._repetitions:
            is_beyond = ((draw.points < low) | (draw.points > high)).any(axis=1)
            shares.append(draw.importances @ is_beyond)
        return float(np.mean(shares))

    # The importance sampling.

    @cached_property
    def _portions(self) -> np.ndarray:
        """The share of the points that follows each integrand."""
        others = len(self.integrands) - 1
        if not others:
            return np.ones(1)
        portions = np.full(others + 1, (1 - _DENSITY_SHARE) / others)
        portions[0] = _DENSITY_SHARE
        return portions

    @cached_property
    def chances(self) -> np.ndarray:
        """The probability q_c that a point is drawn from each cell: a mixture of the integrands' shares of bounds."""
        mixture = self._portions @ [self.partition.shares(index) for index in range(len(self.integrands))]
        if not mixture.any():
            return np.full(len(mixture), 1 / len(mixture))
        flattened = np.sqrt(mixture)
        return (1 - _FAINT_SHARE) * mixture / np.sum(mixture) + _FAINT_SHARE * flattened / flattened.sum()

    @cached_property
    def _largest_terms(self) -> np.ndarray:
        """About the most that one point can add to each integral, if it is the only one drawn.

        A point adds at most its cell's bound divided by q_c, and q_c is about the integrand's portion times the cell's
        share of the total bound, or more. So the limit is the total bound divided by the portion, in every cell.
        """
        log_total_bounds = np.logaddexp.reduce(self.partition.log_bounds, axis=0)
        return np.exp(log_total_bounds.clip(max=_LARGEST_LOG_TERM)) / self._portions

    @cached_property
    def _points_per_repetition(self) -> int:
        """Enough points to give the wanted hits to the integrand with the loosest bounds, if that can be afforded."""
        trial_totals = self.draw(_TRIAL_POINTS, seed=_TRIAL_SEED).totals
        with np.errstate(all="ignore"):
            points_per_hit = np.nanmax(self._largest_terms / trial_totals, initial=1)
        wanted = max(_WANTED_HITS * points_per_hit, _FEWEST_POINTS)
        affordable = np.clip(_MOST_WORK // self.chart.cost, _TRIAL_POINTS, _MOST_POINTS)
        return int(min(wanted, affordable))

    @cached_property
    def _repetitions(self) -> list[CubatureDraw]:
        return [self._full_draw(seed) for seed in range(REPETITIONS)]

    @cached_property
    def _totals(self) -> np.ndarray:
        """The estimate of each integral: the mean over the repetitions."""
        return np.mean([draw.totals for draw in self._repetitions], axis=0)

    @cached_property
    def _errors(self) -> np.ndarray:
        """The standard error of each of those means."""
        return np.std([draw.totals for draw in self._repetitions], axis=0, ddof=1) / np.sqrt(REPETITIONS)

    @cached_property
    def _are_resolved(self) -> np.ndarray:
        """Whether each integral has enough hits. The density must also have been found to have some mass."""
        are_resolved = _FEWEST_HITS * self._largest_terms <= self._points_per_repetition * self._totals
        are_resolved[0] &= self._totals[0] > 0
        return are_resolved

    def _full_draw(self, seed: int) -> CubatureDraw:
        """Return the draw with as many points as a repetition has. It is made once for each seed."""
        if seed not in self._full_draws:
            self._full_draws[seed] = self.draw(self._points_per_repetition, seed)
        return self._full_draws[seed]

    def draw(self, count: int, seed: int) -> CubatureDraw:
        """Draw `count` random points from the cells by their `chances`, and estimate every integral from them."""
        random = np.random.default_rng(seed)
        cells = stratified_sample(self.chances, count, random)
        uniform = random.random((count, self.chart.dim))
        points = self.chart(self.partition.places(cells, uniform))
        volume_per_point = self.partition.volumes[cells] / (count * self.chances[cells])
        terms = integrand_values(self.integrands, points) * volume_per_point

        totals = terms.sum(axis=1)
        is_outermost = (abs(points) > _OUTERMOST).any(axis=1)
        outermost_totals = terms @ is_outermost

        is_seen = totals > 0
        portions = self._portions[is_seen] / self._portions[is_seen].sum()
        importances = portions @ (terms[is_seen] / totals[is_seen, None])
        weights = terms[0].copy()  # a view would keep all the terms in memory
        return CubatureDraw(cells, points, weights, totals, outermost_totals, importances)

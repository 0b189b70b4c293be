"""Bounds on the ratio g/f of the test density g to the training density f.

If g ≤ c·f, then the mean of any error under g is at most c times its mean under f. Often there is no such c, because g
has heavier tails than f or reaches beyond its support. So a `RatioTable` lists several values of c, each with a bound
on the probability of the test inputs at which g/f exceeds it.

Nothing here is read from samples. On the line, the test inputs are cut into *cells*: intervals on which interval
arithmetic bounds both g and g/f. Two normal densities need no search, since the logarithm of their ratio is a parabola.
The ratio for independent coordinates is the product of theirs.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import count

import numpy as np
import scipy  # it loads its parts on first use
import sympy as sp
from flint import arb, ctx

from theorywb.algebra.switches import CHOICES, resolved, sign_at
from theorywb.base.errors import InputError, NoAnswerError, NoClosedFormError
from theorywb.formulas.enclosure import BITS, Interval
from theorywb.formulas.evaluate import balls
from theorywb.formulas.space import Space
from theorywb.formulas.symbols import X
from theorywb.intervals.box_supremum import box_supremum
from theorywb.intervals.curves import pieces
from theorywb.intervals.survey import inner_point, supremum
from theorywb.intervals.zeros import FARTHEST
from theorywb.model.densities.density import Density
from theorywb.model.inputs import Ball, CorrelatedNormal, Inputs, Joint, Sample
from theorywb.model.inputs.windows import FARTHEST_INPUT, enclosed_on_box, log_of_bound, place_to_cut

# These are tuned. Any choice gives a true table, and a finer one gives a tighter bound, more slowly.
_BINS_PER_UNIT = 32  # of asinh(log c). The entries of a table that share a bin are merged.
_MOST_CELLS = 1500  # of one density on the line
_LEAST_LOG_MASS = -100  # a cell with a smaller probability is not halved
_NARROWEST = 1e-50  # nor is a narrower one
_NEARLY_CONSTANT = 0.1  # nor is a cell across which log g and log(g/f) each vary by less than this…
_VARIATION_PER_LOG_MASS = 0.05  # …or, for a rare cell, by less than this share of the logarithm of its probability
# The edges of the cells of a normal density, in standard deviations. The probability beyond them is below 1e-298.
_NORMAL_EDGES = np.linspace(-37, 37, 593)
# A cell that is far longer than the distance between these quantiles of g is cut on a logarithmic scale.
_QUARTILES = np.array([0.25, 0.75])

_ROUNDING = 1e-9  # the allowance for rounding in the logarithm of every ratio and probability
_LEAST_LOG = -700  # a smaller logarithm is rounded up to this, so that its exponential is still a double
_MASS_SAFETY = 4  # a mass from quadrature is moved by this many times its estimated error. It is a tuned margin.
_JOINT_MASS_ERROR = 0.01  # the relative error that is allowed for the mass of a joint formula, which comes from a table


@dataclass(frozen=True, eq=False)
class RatioTable:
    """A RatioTable is a distribution that lies above that of log(g/f) at a random test input.

    It has the probabilities `masses` at the ascending `log_ratios`, of which the last may be ∞. `is_proved` is false if
    it rests on a quadrature, or on linear algebra in doubles.
    """

    log_ratios: np.ndarray
    masses: np.ndarray
    is_proved: bool = True

    @staticmethod
    def of_parts(log_ratios: np.ndarray, masses: np.ndarray, is_proved: bool = True) -> RatioTable:
        """Return the table of parts that cover the test inputs, given upper bounds on log(g/f) and on their masses."""
        has_mass = masses > 0
        log_ratios = np.maximum(log_ratios[has_mass], _LEAST_LOG) + _ROUNDING
        bins, bin_of_part = np.unique(np.ceil(np.arcsinh(log_ratios) * _BINS_PER_UNIT), return_inverse=True)
        highest = np.full(len(bins), -np.inf)
        np.maximum.at(highest, bin_of_part, log_ratios)
        totals = np.bincount(bin_of_part, masses[has_mass]) * (1 + _ROUNDING)

        # The bounds on the masses may add up to more than 1. The surplus is taken from the lowest ratios.
        totals = np.minimum(totals, 1 + _ROUNDING - _sums_after(totals))
        return RatioTable(highest[totals > 0], totals[totals > 0], is_proved)

    @staticmethod
    def at_most(log_ratio: float, is_proved: bool = True) -> RatioTable:
        """Return the table of a ratio that has this bound everywhere."""
        return RatioTable.of_parts(np.array([log_ratio]), np.ones(1), is_proved)

    @property
    def masses_beyond(self) -> np.ndarray:
        """For each of the `log_ratios`, a bound on the probability of the test inputs at which it is exceeded."""
        return np.minimum(_sums_after(self.masses), 1)

    def times(self, other: RatioTable) -> RatioTable:
        """Return the table for the coordinates of both tables together, if those are independent."""
        log_ratios = np.add.outer(self.log_ratios, other.log_ratios)
        masses = np.maximum(np.outer(self.masses, other.masses), np.exp(_LEAST_LOG))
        return RatioTable.of_parts(log_ratios.ravel(), masses.ravel(), self.is_proved and other.is_proved)


def _sums_after(masses: np.ndarray) -> np.ndarray:
    """Return for each mass the sum of those after it."""
    return np.append(masses[:0:-1].cumsum()[::-1], 0)


def ratio_table(test: Inputs, training: Inputs) -> RatioTable | None:
    """Return bounds on the ratio of the test density to the training density, or None if none are found.

    There are none if only one of the two has a density, as for a single point among continuous training inputs.
    """
    if not training.is_probability:
        return None
    if isinstance(test, Sample) and isinstance(training, Sample):
        return _table_of_rows(test, training)
    if isinstance(test, Ball) and isinstance(training, Ball):
        return _table_of_balls(test, training)
    if test.independent_densities and training.independent_densities:
        return _table_of_product(test, training)

    test_moments = _normal_moments(test)
    training_moments = _normal_moments(training)
    if test_moments and training_moments:
        return _table_of_correlated_normals(*test_moments, *training_moments)
    return _table_of_formulas(test, training)


def _table_of_rows(test: Sample, training: Sample) -> RatioTable:
    """Return the table for rows. A test row that is not among the training rows has an infinite ratio."""
    test_shares = _shares_of_distinct_rows(test)
    training_shares = _shares_of_distinct_rows(training)
    g = np.array(list(test_shares.values()))
    f = np.array([training_shares.get(row, 0) for row in test_shares])
    with np.errstate(divide="ignore"):
        return RatioTable.of_parts(np.log(g / f), g)


def _shares_of_distinct_rows(rows: Sample) -> dict[tuple[float, ...], float]:
    shares: dict[tuple[float, ...], float] = defaultdict(float)
    for row, share in zip(rows.points.reshape(len(rows.points), -1).tolist(), rows.shares, strict=True):
        shares[tuple(row)] += share
    return shares


def _table_of_balls(test: Ball, training: Ball) -> RatioTable:
    """Return the table for two balls round the origin. Where both have mass, the ratio is that of their volumes."""
    log_ratio = test.dim * float(sp.log(training.radius / test.radius))
    share_outside = -np.expm1(min(log_ratio, 0))
    return RatioTable.of_parts(np.array([log_ratio, np.inf]), np.array([np.exp(min(log_ratio, 0)), share_outside]))


def _table_of_product(test: Inputs, training: Inputs) -> RatioTable | None:
    """Return the table for independent coordinates, or None if a density is a Python function."""
    pairs = list(zip(test.independent_densities, training.independent_densities, strict=True))
    if any(g != f and None in (g.shape.expr, f.shape.expr) for g, f in pairs):
        return None
    tables = {pair: _table_on_the_line(*pair) for pair in dict.fromkeys(pairs)}
    return reduce(RatioTable.times, (tables[pair] for pair in pairs))


# Normal densities


def _table_of_normal(mean: float, sd: float) -> RatioTable:
    """Return the table for a normal g with this mean and standard deviation, against the standard normal f.

    At x = mean + sd·t, log(g/f) is (x² − t²)/2 − log sd. On a cell this parabola is largest at an end or at its vertex.
    """
    starts = _NORMAL_EDGES[:-1]
    stops = _NORMAL_EDGES[1:]
    vertex = mean * sd / (1 - sd**2) if sd < 1 else 0.0
    t = np.stack([starts, stops, np.clip(vertex, starts, stops)])
    with np.errstate(over="ignore"):
        log_ratios = (((mean + sd * t) ** 2 - t**2) / 2).max(axis=0) - np.log(sd)

    # Each cell is mirrored into the lower tail, where the distribution function keeps its digits.
    masses = abs(scipy.special.ndtr(-abs(starts)) - scipy.special.ndtr(-abs(stops)))
    in_both_tails = 2 * scipy.special.ndtr(_NORMAL_EDGES[0])
    return RatioTable.of_parts(np.append(log_ratios, np.inf), np.append(masses, in_both_tails))


def _normal_moments(inputs: Inputs) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the mean and the covariance of normal inputs in doubles, or None for any others."""
    if inputs.normal_moments is None:
        return None
    mean, covariance = inputs.normal_moments
    return np.array(mean, dtype=float).ravel(), np.array(covariance, dtype=float)


def _table_of_correlated_normals(
    test_mean: np.ndarray, test_covariance: np.ndarray, training_mean: np.ndarray, training_covariance: np.ndarray
) -> RatioTable:
    """Return the table in the coordinates that are standard normal under f, and independent under g too."""
    variances, axes = scipy.linalg.eigh(test_covariance, training_covariance)
    means = axes.T @ (test_mean - training_mean)
    table = reduce(RatioTable.times, map(_table_of_normal, means, np.sqrt(variances)))
    return replace(table, is_proved=False)


# One input


@dataclass(frozen=True, eq=False)
class _RatioPiece:
    """A _RatioPiece has the smooth formulas for the `density` g and the `ratio` g/f between two neighbouring kinks.

    `ratio` is None outside the training support. The other two fields bound log g and log(g/f) on the whole piece.
    They help where the enclosure of a cell is loose, as it is beside a place where a formula reads 0·∞.
    """

    density: sp.Expr
    ratio: sp.Expr | None
    largest_log_density: float
    largest_log_ratio: float

    def cell(self, side: Interval) -> _RatioCell:
        """Return the cell of an interval in this piece."""
        least, most = map(log_of_bound, enclosed_on_box(self.density, [X], (side,)))
        most = min(most, self.largest_log_density)
        log_mass = most + log_of_bound((side.high - side.low).upper())
        if self.ratio is None:
            return _RatioCell(self, side, log_mass, np.inf, most - least)
        least_ratio, most_ratio = map(log_of_bound, enclosed_on_box(self.ratio, [X], (side,)))
        log_ratio = min(most_ratio, self.largest_log_ratio)
        ratio_variation = log_ratio - least_ratio if log_ratio > 0 else 0.0  # a ratio below 1 is small enough
        return _RatioCell(self, side, log_mass, log_ratio, max(most - least, ratio_variation))


@dataclass(frozen=True, eq=False)
class _RatioCell:
    """A _RatioCell is a `side` in a `piece`, with upper bounds on the logarithms of its probability and of g/f.

    `log_variation` bounds the amount by which log g or log(g/f) changes across it.
    """

    piece: _RatioPiece
    side: Interval
    log_mass: float
    log_ratio: float
    log_variation: float

    @property
    def is_final(self) -> bool:
        """Whether halving the cell would gain too little. Beside a pole of g, only the cell's width ends that."""
        if self.side.high - self.side.low < _NARROWEST:
            return True
        tolerance = max(_NEARLY_CONSTANT, -_VARIATION_PER_LOG_MASS * self.log_mass)
        return self.log_mass < _LEAST_LOG_MASS or self.log_variation < tolerance

    def halves(self, spread: float) -> list[_RatioCell]:
        cut = place_to_cut(*self.side, arb(spread)).mid()
        return [self.piece.cell(Interval(self.side.low, cut)), self.piece.cell(Interval(cut, self.side.high))]


def _table_on_the_line(g: Density, f: Density) -> RatioTable:
    """Return the table for two densities of one input, which are equal or else have formulas."""
    if g == f:
        return RatioTable.at_most(0.0)
    if g.normal_parameters and f.normal_parameters:
        mean, sd = g.normal_parameters
        training_mean, training_sd = f.normal_parameters
        return _table_of_normal(float((mean - training_mean) / training_sd), float(sd / training_sd))

    test_formula, test_error = _formula_on_the_line(g)
    training_formula, training_error = _formula_on_the_line(f)
    spread = float(np.ptp(g.quantile(_QUARTILES)))
    smooth_intervals = _smooth_intervals(g, f)
    first_cells = []
    with ctx.workprec(BITS):
        for start, stop in smooth_intervals:
            is_in_training = any(low <= inner_point(start, stop) <= high for low, high in f.support)
            piece = _piece_between(start, stop, test_formula, training_formula if is_in_training else None)
            side = Interval.between(start, stop).within(arb(-FARTHEST_INPUT), arb(FARTHEST_INPUT))
            first_cells.append(piece.cell(side))
        cells = _refined(first_cells, spread)

    # The relative errors of the normalising factors add to the logarithms.
    log_ratios = np.array([cell.log_ratio for cell in cells]) + test_error + training_error
    log_masses = np.array([cell.log_mass for cell in cells]) + test_error
    masses = np.exp(log_masses.clip(_LEAST_LOG, 0))  # no probability exceeds 1
    return RatioTable.of_parts(log_ratios, masses, is_proved=not (test_error or training_error))


def _smooth_intervals(g: Density, f: Density) -> list[tuple[sp.Expr, sp.Expr]]:
    """Return the support of g, cut at the kinks of both densities and at the ends of the support of f.

    It is also cut at ±FARTHEST, since `_log_supremum` finds a bound only between those.
    """
    ends_of_f = [end for ends in f.support for end in ends]
    cuts = set(map(sp.S, [*g.cover.kinks, *f.cover.kinks, *ends_of_f, -FARTHEST, FARTHEST]))
    return [interval for ends in g.support for interval in pieces(cuts, *ends)]


def _formula_on_the_line(density: Density) -> tuple[sp.Expr, float]:
    """Return a density as a formula in X, with the relative error of its normalising factor, which is 0 if exact."""
    with suppress(NoClosedFormError):
        return density.expr, 0.0
    factor = density.factor
    return density.shape.expr * sp.Rational(factor.value), _MASS_SAFETY * factor.error / factor.value + _ROUNDING


def _piece_between(start: sp.Expr, stop: sp.Expr, g: sp.Expr, f: sp.Expr | None) -> _RatioPiece:
    """Return the piece between two neighbouring kinks of the formulas g and f. Outside its support, f is None."""
    sign_inside = partial(sign_at, {X: balls(inner_point(start, stop))})
    density = resolved(g, sign_inside)
    if f is None:
        return _RatioPiece(density, None, _log_supremum(density, start, stop), np.inf)
    ratio = _quotient(density, resolved(f, sign_inside))
    return _RatioPiece(density, ratio, _log_supremum(density, start, stop), _log_supremum(ratio, start, stop))


def _log_supremum(formula: sp.Expr, start: sp.Expr, stop: sp.Expr) -> float:
    """Return a bound on the logarithm of a positive formula between two ends, or ∞ if none is proved."""
    if start >= -FARTHEST and stop <= FARTHEST:  # which is as far as `supremum` searches
        with suppress(InputError, NoAnswerError):
            return log_of_bound(supremum(formula, X, start, stop).bound)
    return np.inf


def _quotient(g: sp.Expr, f: sp.Expr) -> sp.Expr:
    """Return g/f with its exponentials joined, so that two tails that underflow can cancel."""
    return sp.powsimp(g / f, combine="exp")


def _refined(cells: list[_RatioCell], spread: float) -> list[_RatioCell]:
    """Return the cells after halving them, the heaviest first, until all are final or there are _MOST_CELLS."""
    final = []
    pending: list[tuple[float, int, _RatioCell]] = []  # a heap, in which the serial number breaks ties
    serial = count()
    while True:
        for cell in cells:
            if cell.is_final:
                final.append(cell)
            else:
                heapq.heappush(pending, (-cell.log_mass, next(serial), cell))
        if not pending or len(final) + len(pending) >= _MOST_CELLS:
            return final + [cell for _, _, cell in pending]
        _, _, heaviest = heapq.heappop(pending)
        cells = heaviest.halves(spread)


# Any other two densities with formulas


def _table_of_formulas(test: Inputs, training: Inputs) -> RatioTable | None:
    """Return the supremum of the ratio by branch and bound, if the test inputs lie within the training support."""
    g = _formula_in_space(test)
    f = _formula_in_space(training)
    if g is None or f is None or not _lies_within(test, training):
        return None
    test_formula, test_error = g
    training_formula, training_error = f
    if _may_vanish_on_a_region(training_formula):
        return None

    assert test.ranges is not None
    ranges = {x: ends for (x, _), ends in zip(Space(test.dim).pairs, test.ranges, strict=True)}
    ratio = _quotient(test_formula, training_formula)
    if ratio.is_number:
        largest = float(ratio)
    else:
        attained_and_bound = box_supremum(ratio, ranges)
        if attained_and_bound is None:
            return None
        _, largest = attained_and_bound
    error = test_error + training_error
    return RatioTable.at_most(np.log(largest) + error, is_proved=not error)


def _formula_in_space(inputs: Inputs) -> tuple[sp.Expr, float] | None:
    """Return a formula that is the density on its support, and the relative error of its mass. None if it has none."""
    coordinates = [x for x, _ in Space(inputs.dim).pairs]
    half_dim = sp.Rational(inputs.dim, 2)
    if isinstance(inputs, Joint):
        return inputs.joint_formula / sp.Rational(inputs.formula_mass), _JOINT_MASS_ERROR
    if isinstance(inputs, Ball):
        return sp.gamma(half_dim + 1) / (sp.pi**half_dim * inputs.radius**inputs.dim), 0.0
    if isinstance(inputs, CorrelatedNormal):
        offset = sp.Matrix(coordinates) - inputs.mean
        exponent = -offset.dot(inputs.covariance.LUsolve(offset)) / 2
        return sp.exp(sp.expand(exponent)) / ((2 * sp.pi) ** half_dim * sp.sqrt(inputs.covariance.det())), 0.0

    densities = inputs.independent_densities
    if not densities or any(density.shape.expr is None for density in densities):
        return None
    formulas, errors = zip(*map(_formula_on_the_line, densities), strict=True)
    factors = [formula.xreplace({X: x}) for formula, x in zip(formulas, coordinates, strict=True)]
    return sp.Mul(*factors), sum(errors)


def _lies_within(test: Inputs, training: Inputs) -> bool:
    """Say whether the box round the test inputs lies in that of the training inputs, or in their ball."""
    assert test.ranges is not None and training.ranges is not None
    if isinstance(training, Ball):
        return bool(sum(max(low**2, high**2) for low, high in test.ranges) <= training.radius**2)
    both = zip(test.ranges, training.ranges, strict=True)
    return all(start <= low and high <= stop for (low, high), (start, stop) in both)


def _may_vanish_on_a_region(density: sp.Expr) -> bool:
    """Say whether a formula has a step or a kink outside an exponential. Its enclosures would not show such zeros."""
    return any(factor.has(*CHOICES, sp.floor) for factor in sp.Mul.make_args(density) if not isinstance(factor, sp.exp))

"""Finding the proposals from which the points of a joint density are drawn.

A formula in x1, x2… cannot be drawn from directly. So it is written as independent densities, which can, times a ratio
that becomes the weight of each point. That is importance sampling, and the pair is a `Proposal`. The independent
densities are its *base*. A proposal is good if its ratio varies little, and there are three ways to make one.

1. A mixture is split into its terms. A term that is a product over the coordinates is its own exact proposal.
2. For any other term, the proposal is moved and scaled until it covers the mass that its own points find.
3. If the survey, which searches by interval arithmetic, cannot confirm that all the mass was found, the peaks of the
   formula are searched for. Each one that the proposals miss gets a proposal of its own.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
import sympy as sp

from theorywb.algebra.separation import separated
from theorywb.base.errors import InputError, NoAnswerError
from theorywb.formulas.evaluate import walk
from theorywb.formulas.symbols import X
from theorywb.intervals.charts import FARTHEST
from theorywb.intervals.partition import ranges_on
from theorywb.model.densities.density import Density
from theorywb.model.inputs.features import almost_everywhere, positive_terms
from theorywb.model.inputs.independent import Independent
from theorywb.model.inputs.joint import Joint
from theorywb.model.inputs.peaks import DensityPeak, peaks_of
from theorywb.model.inputs.proposal import Proposal

_MOST_TERMS = 16  # that get a proposal each. The terms share the points of a rule, so more would starve them all.

# The fit of a proposal. These are tuned: fewer rounds or points may stop short of the mass, and more take longer.
_ROUNDS = 8
_TRIAL_POINTS = 40_000
_WIDENING = 10  # of the scale, after a round that found no mass
_MOST_NARROWING = 30  # of the scale in one round, in which a single point may have had all the weight
_NEAR_A_PEAK = 4  # widths, within which its proposal is fitted, so that the fit does not stray to another peak
_LARGEST_WEIGHT = 1e300  # so that the weights of a density that overflows still have a sum
_ONE_SD = [0.16, 0.5, 0.84]  # the probabilities of a normal variable's mean, and of one sd on each side

# A normal proposal is this much wider than the density, to cover its tails. It is used if no trial point would then
# weigh more than exp(_HEAVIEST_LOG_WEIGHT) times the point with the most mass. Both are tuned.
_WIDER = 1.5
_HEAVIEST_LOG_WEIGHT = 10

# The shapes of a proposal along an unbounded axis, from a centre and a scale. The first is Student's t with five
# degrees of freedom, widened by √(9/5). The two numbers are rounded, since the ratio makes up for any choice of a base.
_HEAVY_TAILS = "(1 + ((x - ({:.6g}))/{:.2g})^2/9)^-3"
_NORMAL_TAILS = "exp(-((x - ({:.6g}))/{:.2g})^2/2)"

# A proposal has missed a peak if a point there would weigh as much as this many ordinary points. Peaks with less than
# the given share of the mass are not followed. Both are tuned.
_MISSED_WEIGHT = 1e3
_FAINTEST_PEAK = 1e-15
_SAMPLE_POINTS = 4096  # from which the mass that a proposal reaches is estimated


def joint_with_proposals(
    expr: sp.Expr, coordinates: list[sp.Symbol], ends: list[tuple[sp.Expr, sp.Expr]], text: str
) -> Joint:
    """Return the inputs whose density is proportional to a formula, between these `ends` of each coordinate.

    Points are drawn from the proposals of its terms. That of the `whole` is for callers that need a single base.
    """
    search = _ProposalSearch(coordinates, ends, text)
    whole = search.fitted_proposal(expr)
    terms = positive_terms(almost_everywhere(expr), search.corners.clip(-FARTHEST, FARTHEST))
    proposals = [whole]
    if 1 < len(terms) <= _MOST_TERMS:
        proposals = [search.exact_proposal(term) or search.fitted_proposal(term) for term in terms]
    joint = Joint(whole, tuple(proposals))
    return joint if joint.is_located else search.with_every_peak(joint)


def coordinate_factors(expr: sp.Expr, coordinates: list[sp.Symbol]) -> list[sp.Expr] | None:
    """Return a formula in X for each coordinate, such that `expr` is their product; None if it is no such product."""
    products = separated(expr, {x: i for i, x in enumerate(coordinates)}) or {}
    if len(products) != 1:
        return None
    ((functions, coefficient),) = products.items()
    factors = [sp.S.One] * len(coordinates)
    factors[0] *= coefficient
    for i, function in functions:
        factors[i] *= function.xreplace({coordinates[i]: X})
    return factors


@dataclass(frozen=True, eq=False)
class _CauchyTrial:
    """A _CauchyTrial is the points x = centre + scale·t of one round that lie in the domain, with t Cauchy.

    The `weights` are the formula over the Cauchy density, up to a constant factor.
    """

    t: np.ndarray
    x: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class _ProposalSearch:
    """A _ProposalSearch makes proposals for formulas in the `coordinates`, each of which lies between its `ends`.

    `text` names the whole density in messages.
    """

    coordinates: list[sp.Symbol]
    ends: list[tuple[sp.Expr, sp.Expr]]
    text: str

    @property
    def corners(self) -> np.ndarray:
        """The lower and the upper corner of the domain, as two rows."""
        return np.array(self.ends, dtype=float).T

    def exact_proposal(self, term: sp.Expr) -> Proposal | None:
        """Return a term as independent densities; None unless it is a product whose factors can be integrated."""
        factors = coordinate_factors(term, self.coordinates)
        if factors is None:
            return None
        sides = list(zip(factors, self.ends, strict=True))
        try:
            distinct = {side: Density.read(*side) for side in dict.fromkeys(sides)}
            mass = math.prod(distinct[side].shape_mass.value for side in sides)
        except (InputError, NoAnswerError):
            return None
        if not 0 < mass < np.inf:
            return None
        base = Independent(tuple(distinct[side] for side in sides))
        return Proposal(base, term, sp.Rational(mass), self.text)

    def fitted_proposal(self, expr: sp.Expr) -> Proposal:
        """Return a proposal for any formula, whose base is fitted to where its mass lies."""
        base = self._fitted_base(expr)
        return Proposal(base, expr, expr / self._formula_of(base), self.text)

    def _formula_of(self, base: Independent) -> sp.Expr:
        """Return the density of a base as one formula in the coordinates."""
        product = sp.S.One
        for density, x in zip(base.densities, self.coordinates, strict=True):
            assert density.shape.expr is not None
            product *= density.shape.expr.xreplace({X: x}) * sp.Rational(density.factor.value)
        return product

    # Fitting a base

    def _fitted_base(self, expr: sp.Expr, peak: DensityPeak | None = None) -> Independent:
        """Return independent densities that cover the mass of a formula, or that of one `peak` of it.

        Between finite ends the density is uniform. On any other axis it has a fitted centre, scale and kind of tails.
        """
        low, high = self.corners
        is_bounded = np.isfinite(high - low)
        shapes = ["1"] * len(self.ends)
        if not is_bounded.all():
            centre, scale, last_trial = self._centre_and_scale(expr, peak)
            tails = _HEAVY_TAILS
            if _has_normal_tails(last_trial, centre, _WIDER * scale, ~is_bounded):
                tails = _NORMAL_TAILS
                scale = _WIDER * scale
            for axis in np.flatnonzero(~is_bounded):
                shapes[axis] = tails.format(centre[axis], scale[axis])
        return Independent(tuple(Density.read(shape, ends) for shape, ends in zip(shapes, self.ends, strict=True)))

    def _centre_and_scale(self, expr: sp.Expr, peak: DensityPeak | None) -> tuple[np.ndarray, np.ndarray, _CauchyTrial]:
        """Return the median and the spread of a formula's mass along each axis, with the last trial that showed them.

        Each round draws points round the last estimate, and takes the next estimate from their weighted quantiles.
        """
        centre, scale = (peak.centre, peak.widths) if peak else self._first_guess()
        random = np.random.default_rng(0)
        for _ in range(_ROUNDS):
            t = random.standard_cauchy((_TRIAL_POINTS, len(self.coordinates)))
            trial = self._trial(expr, t, centre + scale * t, stays_near=peak is not None)
            if not trial.weights.any():
                scale = scale * _WIDENING
                continue
            left, centre, right = np.quantile(trial.x, _ONE_SD, axis=0, weights=trial.weights, method="inverted_cdf")
            scale = np.maximum((right - left) / 2, scale / _MOST_NARROWING)
        return centre, scale, trial

    def _first_guess(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the middle and the half-width of each bounded axis, and for any other the point nearest 0, and 1."""
        low, high = self.corners
        is_bounded = np.isfinite(high - low)
        middle = np.nan_to_num(low) / 2 + np.nan_to_num(high) / 2
        centre = np.where(is_bounded, middle, np.clip(0, low, high))
        scale = np.where(is_bounded, np.nan_to_num(high - low) / 2, 1.0)
        return centre, scale

    def _trial(self, expr: sp.Expr, t: np.ndarray, x: np.ndarray, stays_near: bool) -> _CauchyTrial:
        """Return the points that lie in the domain, and near the centre if `stays_near`, with their weights."""
        low, high = self.corners
        kept = ((x > low) & (x < high)).all(axis=1)
        if stays_near:
            kept &= (abs(t) < _NEAR_A_PEAK).all(axis=1)
        with np.errstate(all="ignore"):
            values = walk(expr, dict(zip(self.coordinates, x[kept].T, strict=True)), in_balls=False)
            weights = np.nan_to_num(values) * (1 + t[kept] ** 2).prod(axis=1)
        return _CauchyTrial(t[kept], x[kept], np.clip(weights, 0, _LARGEST_WEIGHT))

    # Following the peaks

    def with_every_peak(self, joint: Joint) -> Joint:
        """Return the same density, with a further proposal for each peak that those of its terms have missed."""
        terms: list[Proposal] = []
        for term in joint.terms:
            parts = [term] if term.ratio.is_number else self._split_by_peaks(term, joint.chart.whole)
            if parts is None:
                return replace(joint, has_missed_peaks=True)
            terms += parts
        return joint if len(terms) == len(joint.terms) else Joint(joint.whole, tuple(terms))

    def _split_by_peaks(self, term: Proposal, domain: np.ndarray) -> list[Proposal] | None:
        """Return proposals that add up to a term and reach all its peaks; None if one of those stays out of reach."""
        points = term.base.sample(_SAMPLE_POINTS)
        peaks = peaks_of(term.formula, domain, points)
        reached_mass = float(term.ratios(points).mean())
        log_reached = math.log(reached_mass) if reached_mass else -math.inf
        log_mass = max([log_reached, *(peak.log_mass for peak in peaks)])

        # All the parts have the same ratio, so the first can say whether they miss a peak.
        parts = [term]
        for peak in peaks:
            is_faint = peak.log_mass < log_mass + math.log(_FAINTEST_PEAK)
            if is_faint or not _misses(parts[0], peak, log_mass):
                continue
            bases = [*(part.base for part in parts), self._fitted_base(term.formula, peak)]
            parts = self._shared_out(term.formula, bases)
            if len(parts) > _MOST_TERMS or _misses(parts[0], peak, log_mass):
                return None
        return parts

    def _shared_out(self, expr: sp.Expr, bases: list[Independent]) -> list[Proposal]:
        """Return a formula f as a term for each base q_i, which is f·q_i/Σq_j. All have the same ratio, f/Σq_j.

        This is the balance heuristic of multiple importance sampling (Veach and Guibas 1995).
        """
        densities = [self._formula_of(base) for base in bases]
        ratio = expr / sp.Add(*densities)
        pairs = zip(bases, densities, strict=True)
        return [Proposal(base, ratio * density, ratio, self.text) for base, density in pairs]


def _has_normal_tails(trial: _CauchyTrial, centre: np.ndarray, sds: np.ndarray, is_unbounded: np.ndarray) -> bool:
    """Say whether a normal density along the unbounded axes would give none of the trial's points a huge weight."""
    scores = ((trial.x - centre) / sds)[:, is_unbounded]
    # A trial's weight is the formula times ∏(1 + t²). Dividing by that gives the formula, which is then divided by the
    # normal density.
    log_formula = np.log(trial.weights + 1e-300) - np.log1p(trial.t**2).sum(axis=1)
    log_weights = log_formula + (scores**2).sum(axis=1) / 2
    if not trial.weights.any():
        return False
    return bool(log_weights[trial.weights > 0].max() < log_weights[trial.weights.argmax()] + _HEAVIEST_LOG_WEIGHT)


def _misses(proposal: Proposal, peak: DensityPeak, log_mass: float) -> bool:
    """Say whether a proposal draws far too few points at a peak, for a formula whose whole mass has this logarithm."""
    _, log_weight = ranges_on(np.array([peak.centre, peak.centre])).enclose_log_size(proposal.ratio)
    return bool(log_weight > log_mass + math.log(_MISSED_WEIGHT))

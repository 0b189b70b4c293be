"""The sum Σ g(λ_k) over a whole spectrum, for any formula g that a user writes.

A `Refiner` sums only positive functions whose behaviour near λ = 0 is known. `AnySum` therefore first studies g: it
finds its breaks, its *order* (the power of λ that it follows near 0) and its *knee* (the λ below which it follows that
power). With those it decides whether the sum converges, and then takes it in up to three ways.

1. A short finite spectrum is simply added up.
2. Otherwise g is written as a difference of positive functions, and each is summed over the stages of the spectrum.
3. If that fails or leaves a wide error, the tail is bracketed by the sums D′(z), which every geometry can give.

The errors of the last two are estimates. So `proved_sum` is tried before them, if a proof is needed or is quick.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import mpmath as mp
import numpy as np
import scipy  # it loads scipy.optimize on first use
import sympy as sp
from flint import arb, ctx

from theorywb.algebra.asymptotics import LOG, leading
from theorywb.base.errors import InputError, NoAnswerError, NoProofError
from theorywb.base.estimate import Estimate
from theorywb.formulas.evaluate import as_mpf, balls
from theorywb.formulas.symbols import INDEX
from theorywb.intervals.survey import survey
from theorywb.spectra.core import refiner
from theorywb.spectra.core.formula_summand import LAMBDA_K, FormulaSummand
from theorywb.spectra.core.growth import Growth
from theorywb.spectra.core.head import as_ball, from_ball
from theorywb.spectra.core.proved_sum import LIST_LENGTHS, QUICK_LIST_LENGTHS, proved_sum
from theorywb.spectra.core.refiner import Refiner
from theorywb.spectra.core.source import Source, bits_for_sums
from theorywb.spectra.core.summation import DivergentSumError

# The values of log(λ₀/λ) at which g is sampled: densely at first, and then down to about 1e-300 λ₀.
_SAMPLE_DEPTHS = np.concatenate([np.arange(0, 120, 0.25), np.arange(120, 700, 4.0)])

# The precision of those samples. It is enough for a formula that cancels to the fourth order at the last of them.
_SAMPLE_BITS = 4500

# The slope of log |g| in log λ is capped at this, which stands for a g that is 0 or falls faster than every power.
_STEEPEST = 50

# Above the knee, that slope differs from its limit by more than this. It is tuned, and only places the knee roughly.
_BENT_SLOPE = 0.3

# A logarithmic factor in g shifts the slope at the last sample by about 1/700 for each power. So if there is one, an
# order that is within this distance of the edge of convergence decides nothing.
_EDGE_WITH_LOGARITHMS = 0.02

# Without such a factor, orders that differ by less than this are equal but for rounding.
_SAME_ORDER = 1e-8

# A finite spectrum with up to so many levels is added up term by term. It limits the time.
_MOST_LISTED = 2000

# With more eigenvalues than this above a break of g, a double cannot say between which two the break lies. The sum then
# has at least the following relative error.
_DENSE_COUNT = 1e12
_DENSE_ERROR = 1e-13

# Above this relative error, the bracket from D′ is worth its cost too. It is tuned.
_WIDE_ERROR = 1e-3

# The sizes of that bracket: the levels that are added one by one, from a closed form and from a solver; the points of
# the grid in λ; and the most values of z. They are tuned: larger ones narrow the bracket, and cost time.
_EXACT_LEVELS = 300
_SOLVED_LEVELS = 30
_GRID_POINTS = 1200
_MOST_MOMENTS = 36

# The error of that bracket as a share of its width. It exceeds a half because a grid slightly understates the range.
_SHARE_OF_WIDTH = 0.6


@dataclass(frozen=True)
class AnySum:
    """An AnySum is the sum of a user's formula over all the eigenvalues.

    Attributes
    ----------
    source
        The spectrum.
    sums
        The refiner of the calculation, which gives the digits and the values of D′.
    g
        The formula, whose only symbol is LAMBDA_K.
    growth
        A function that returns the growth of D. It may be costly, and is called only if convergence depends on it.
    """

    source: Source
    sums: Refiner
    g: sp.Expr
    growth: Callable[[], Growth]

    def total(self) -> Estimate:
        """Return the sum. It raises InputError if that diverges or is not real, and NoAnswerError if it is unknown."""
        proved = self._proved_sum()
        if proved:
            return proved
        finite_sum = self._finite_sum()
        if finite_sum:
            return finite_sum
        self._require_convergence()
        best = min(self._estimates(), key=lambda estimate: estimate.error)
        from_place_of_break = _DENSE_ERROR * abs(best.value) if self._has_break_among_dense_eigenvalues(best) else 0
        return best + Estimate(0, from_place_of_break, "estimate")

    def _proved_sum(self) -> Estimate | None:
        """Return the sum with a proved error if a proof is needed, or if it is quick and has the digits. Else None."""
        digits = self.sums.digits
        if self.sums.needs_proof:
            proved = self._finite_sum() if self.source.is_exact else None
            proved = proved or proved_sum(self.source, self.g, digits, LIST_LENGTHS)
            if proved is None:
                raise NoProofError(f"A proof needs the terms of {self._text} to vanish at 0 with a bounded slope.")
            return proved
        certifier = self.source.certifier
        if certifier is None or not certifier.is_quick or certifier.is_conditional:
            return None
        with suppress(NoProofError):
            proved = proved_sum(self.source, self.g, digits, QUICK_LIST_LENGTHS)
            if proved and proved.digits >= digits:
                return proved
        return None

    def _estimates(self) -> list[Estimate]:
        """Return the sum by stages and, if that is missing or wide, the bracket from D′. At least one must succeed."""
        estimates = []
        refusal = None
        try:
            estimates.append(self._sum_by_stages())
        except DivergentSumError:
            raise self._divergence_error("the terms decay too slowly") from None
        except NoAnswerError as error:
            refusal = error
        is_wide = all(estimate.error > _WIDE_ERROR * abs(estimate.value) for estimate in estimates)
        # The bracket needs g(λ)/λ to be bounded near 0, which takes an order of at least 1.
        if self._order > 0.999 and is_wide:
            with suppress(NoAnswerError):
                if not self.source.is_sample:
                    estimates.append(self._sum_by_moments())
        if not estimates:
            raise NoAnswerError(f"The sum {self._text} cannot be evaluated over the tail of the spectrum. {refusal}")
        return estimates

    def _has_break_among_dense_eigenvalues(self, total: Estimate) -> bool:
        """Return whether rounding the place of the first break could matter to the digits that `total` claims.

        The number of eigenvalues above λ is about z D′(z) at z = 1/λ.
        """
        if not self._breaks or not total.digits > 13:
            return False
        place = self._breaks[0]
        return bool(self.sums.logdet(1 / place, 1).value > _DENSE_COUNT * place)

    @property
    def _text(self) -> str:
        """The sum as the user would write it."""
        return f"sum({self.g.xreplace({LAMBDA_K: sp.Symbol('lambda_k')})})".replace("**", "^")

    def _divergence_error(self, reason: str) -> InputError:
        return InputError(f"The sum diverges: in {self._text}, {reason}.")

    def _sum_over_levels(self, levels: Estimate, multiplicities: list[int]) -> Estimate:
        """Return the sum of g over these eigenvalues alone, in ball arithmetic."""
        with ctx.workprec(bits_for_sums(self.sums.digits)):
            eigenvalues = np.array([*map(as_ball, levels)])
            terms = np.broadcast_to(balls(self.g, {LAMBDA_K: eigenvalues}), len(multiplicities))
            total = sum(terms * np.array(multiplicities, dtype=object), arb(0))
            if not total.is_finite():
                raise InputError(f"The terms of {self._text} are not real and finite at every eigenvalue.")
        return from_ball(total, levels.error_kind)

    def _finite_sum(self) -> Estimate | None:
        """Return the sum term by term, or None unless the spectrum is finite and short enough to list."""
        rank = self.source.rank
        if not rank or self.source.is_sample:
            return None
        levels, multiplicities = refiner.levels(self.source, min(rank, _MOST_LISTED), self.sums.digits)
        if sum(multiplicities) != rank:
            return None
        return self._sum_over_levels(levels, [*multiplicities]) + Estimate(0, 0, self.source.rank_kind)

    # What the formula looks like

    @cached_property
    def _top(self) -> mp.mpf:
        """A number just above the largest eigenvalue. Beyond it g need not be defined."""
        largest = refiner.eigenvalues(self.source, 1, digits=8)[0]
        top = mp.mpf(largest.value) * (1 + 1e-7)
        if largest.error_kind == "standard_error":  # sums use the sample's own eigenvalues, which lack that error
            return top
        return top + largest.error

    @cached_property
    def _breaks(self) -> list[mp.mpf]:
        """The λ at which g jumps or has a kink, and then points across each of its narrow peaks."""
        features = survey(self.g, LAMBDA_K, sp.S.Zero, sp.Rational(str(mp.nstr(2 * self._top, 5))))
        places = [as_mpf(place) for place in features.breaks]
        for peak in features.peaks:
            places += [as_mpf(peak.place) + widths * peak.width for widths in (-8, -4, -2, -1, 0, 1, 2, 4, 8)]
        return [place for place in places if place > 0]

    @cached_property
    def _samples(self) -> tuple[np.ndarray, np.ndarray]:
        """Values of λ from the top down, which include both sides of each break, and g at them. All are balls."""
        depths = [*_SAMPLE_DEPTHS]
        for place in self._breaks:
            if place < self._top:
                depth = float(mp.log(self._top / place))
                depths += [depth - 1e-9, depth + 1e-9]
        with ctx.workprec(_SAMPLE_BITS):
            points = np.array([(arb(self._top) * arb(-depth).exp()).mid() for depth in np.sort(depths).clip(0)])
            values = np.broadcast_to(balls(self.g, {LAMBDA_K: points}), points.shape)
        if not all(value.is_finite() for value in values):
            raise InputError(
                f"The terms of {self._text} are not real and finite for every λ between 0 and the largest eigenvalue."
            )
        return points, values

    @cached_property
    def _slopes(self) -> np.ndarray:
        """The slopes of log |g| against log λ, between neighbouring samples."""
        points, values = self._samples
        log_points = np.array([float(abs(point).log()) for point in points])
        log_values = np.array([float(abs(value).log()) for value in values])
        with np.errstate(all="ignore"):
            slopes = np.diff(log_values) / np.diff(log_points)
            return np.nan_to_num(slopes, nan=_STEEPEST).clip(-_STEEPEST, _STEEPEST)

    @property
    def _order(self) -> float:
        """The power of λ that g follows at the smallest samples, rounded so that a whole number comes out exactly."""
        return round(float(self._slopes[-1]), 9)

    @cached_property
    def _knee(self) -> mp.mpf:
        """The λ below which g is about a power of λ, and has no breaks."""
        (bent,) = np.nonzero(abs(self._slopes - self._slopes[-1]) > _BENT_SLOPE)
        points, _ = self._samples
        last_bend = from_ball(points[bent[-1] + 1]).value if len(bent) else self._top
        return min([+last_bend, *self._breaks])  # the unary plus rounds to mpmath's working precision

    # Whether the sum converges

    def _require_convergence(self) -> None:
        """Raise InputError if the sum diverges, and NoAnswerError if that cannot be decided."""
        self._check_limit_of_formula()
        if self._order >= 1 or self.source.rank:  # the trace is finite, or the sum is
            return
        if self.source.is_sample and self._order > 0:
            return
        if self._order < 1e-6:
            raise self._divergence_error("the terms do not tend to 0")
        self._check_order_against_growth()

    def _check_limit_of_formula(self) -> None:
        """Refuse a g whose leading term at λ = 0, found by algebra, is too faint to sample but too slow to sum."""
        limit = leading(self.g.xreplace({LAMBDA_K: 1 / INDEX}))
        if not limit or limit.coefficient == 0 or self.source.rank:
            return
        if limit.direction >= 0:
            raise self._divergence_error("the terms do not tend to 0")
        if limit.is_power_law:
            power = -float(limit.exponent.get(LOG, 0))
            if power < min(self._order, 1) - 0.1:  # the margin allows for logarithms in the sampled order
                raise NoAnswerError(
                    f"For eigenvalues below 1e-300, the terms of {self._text} behave like λ^{power:.6g}, so the sum "
                    "may not converge."
                )

    def _check_order_against_growth(self) -> None:
        """Refuse a g of too low an order. If D grows like z^a, then λ_k ~ k^(−1/a), so the order must exceed a."""
        growth = self.growth()
        if not growth.terms:
            raise NoAnswerError(
                f"Whether {self._text} converges depends on how fast the eigenvalues decay, and no asymptotic formula "
                "for them is known."
            )
        power, power_of_log, _ = growth.leading({})[1].size({})
        g_has_logarithms = abs(self._slopes[-1] - self._slopes[-40]) > 1e-7  # a pure power has a constant slope
        if g_has_logarithms:
            is_undecided = abs(self._order - power) < _EDGE_WITH_LOGARITHMS
        else:
            is_undecided = abs(self._order - power) < _SAME_ORDER and power_of_log < -1
        if is_undecided:
            raise NoAnswerError(
                f"{self._text} is on the edge of convergence: logarithmic factors determine whether it is finite, and "
                "they are not known accurately enough."
            )
        if self._order < power + _SAME_ORDER:
            raise self._divergence_error(
                f"the terms behave like λ^{self._order:.6g}, and λ_k decays only like k^-{1 / power:.6g}"
            )

    # The sum over the stages of the spectrum

    def _sum_by_stages(self) -> Estimate:
        """Return the sum by a Refiner, which takes only a positive summand that follows a power of λ near 0."""
        _, values = self._samples
        has_one_sign = all(value > 0 for value in values) or all(value < 0 for value in values)
        if self._order < _STEEPEST and has_one_sign:
            sign = 1 if values[0] > 0 else -1
            return self._sum_of_positive(sign * self.g, self._order) * sign
        return self._sum_as_difference()

    def _sum_as_difference(self) -> Estimate:
        """Return Σ(g + c·b) − c Σb, for a positive function b and a multiple c that makes g + c·b positive too.

        If the order of g is at least 1, b is λ/(1 + zλ) with the knee of g, whose sum is D′(z). Otherwise b is the
        power of λ that g follows.
        """
        z = sp.Rational(str(mp.nstr(1 / self._knee, 3)))
        order = min(self._order, 1)
        base = LAMBDA_K / (1 + z * LAMBDA_K) if order == 1 else LAMBDA_K ** sp.Rational(str(round(order, 3)))
        multiple = self._multiple_that_makes_positive(base, z)
        if not multiple:  # g is 0 at every sample
            return Estimate(mp.mpf(0), mp.mpf(0))
        sum_of_base = self.sums.logdet(as_mpf(z), 1) if order == 1 else self._sum_of_positive(base, round(order, 3))
        return self._sum_of_positive(self.g + multiple * base, order) - sum_of_base * as_mpf(multiple)

    def _multiple_that_makes_positive(self, base: sp.Expr, z: sp.Expr) -> sp.Expr:
        """Return a short fraction c for which g + c · base is positive at every sample, with room to spare.

        A needlessly large c would lose digits when c Σ base is taken off again. So c is twice the larger of the most
        negative g/base and its size at the knee 1/z, but at least 1e-4 of its largest size.
        """
        points, values = self._samples
        ratios = values / balls(base, {LAMBDA_K: points})
        at_knee = ratios[np.argmin(points > 1 / balls(z))]
        multiple = 2 * max(-min(ratios, key=arb.mid), abs(at_knee), key=arb.mid)
        multiple = multiple.max(abs(ratios).max() / 10**4)
        return sp.Rational(str(mp.nstr(from_ball(multiple).value, 3)))

    def _sum_of_positive(self, expr: sp.Expr, order: float) -> Estimate:
        """Return the sum of a positive formula of that order, which has the knee and the breaks of g."""
        breaks = tuple(-float(mp.log(place)) for place in self._breaks)
        summand = FormulaSummand(1 / self._knee, expr, order, self._top, breaks)
        return Refiner(self.source, self.sums.digits).total(summand)

    # The bracket from D′

    def _sum_by_moments(self) -> Estimate:
        """Return the sum over the first levels, plus a bracket for the rest that follows from D′ at many z.

        We do not know where the remaining eigenvalues lie, but we know their *moments* Σ λ/(1 + zλ). Among all ways to
        spread their trace over a grid of λ that have those moments, we find the least and the greatest Σ g(λ). From
        here on λ is in units of the `edge`, the last level that is listed, and z in units of 1/edge.
        """
        count = _EXACT_LEVELS if self.source.is_exact else _SOLVED_LEVELS
        levels, multiplicities = refiner.levels(self.source, count, digits=12)
        edge = mp.mpf(levels.value[-1] + levels.error[-1])
        largest_log_z = float(mp.log(edge / min(edge, self._knee))) + 8  # well past the knee of g
        zs = np.append(0, np.exp(np.linspace(-1, largest_log_z, min(_MOST_MOMENTS, int(1.5 * largest_log_z)))))
        moments = self._moments_beyond(levels, np.array(multiplicities), zs, edge)

        # The grid reaches past the largest z, and has one very small λ to stand for all that lie further down.
        depths = np.append(np.linspace(0, largest_log_z + 10, _GRID_POINTS), 60 + largest_log_z)
        grid = np.append(np.exp(-depths), [float(place / edge) for place in self._breaks if place < edge])
        with ctx.workprec(1000):
            points = np.array([arb(edge) * point for point in grid])
            g_over_lambda = (balls(self.g, {LAMBDA_K: points}) / points).astype(float)

        low, high = _extreme_means(g_over_lambda, grid, moments)
        solver_tolerance = 1e-6 * abs(high)
        mean = Estimate(mp.mpf(low + high) / 2, mp.mpf(_SHARE_OF_WIDTH * (high - low) + solver_tolerance))
        return self._sum_over_levels(levels, [*multiplicities]) + mean * moments.trace

    def _moments_beyond(
        self, levels: Estimate, multiplicities: np.ndarray, zs: np.ndarray, edge: mp.mpf
    ) -> _TailMoments:
        """Return the moments of the eigenvalues after these levels: D′ at each z/edge, less the levels' own part."""
        values = np.array([*map(mp.mpf, levels.value)])
        moments = []
        relative_errors = []
        for z in zs:
            moment = self.sums.logdet(z / edge, 1) - (values / (1 + z / edge * values)) @ multiplicities
            from_levels = multiplicities @ (levels.error / (1 + z / edge * values) ** 2)
            moments.append(moment.value)
            relative_errors.append((moment.error + from_levels) / moment.value)
        trace = moments[0]
        shares = np.array([moment / trace for moment in moments], dtype=float)
        if not (shares > 0).all():
            raise NoAnswerError(
                "The eigenvalues that remain after the computed ones are too small to be told apart from numerical "
                "error."
            )
        return _TailMoments(zs, trace, shares, np.array(relative_errors, dtype=float))


@dataclass(frozen=True)
class _TailMoments:
    """_TailMoments are the sums Σ λ/(1 + zλ) over a tail, at the values `zs`, of which the first is 0.

    That first moment is the `trace`. Each moment is given by its share of the trace, and by its relative error.
    """

    zs: np.ndarray
    trace: mp.mpf
    shares: np.ndarray
    relative_errors: np.ndarray


def _extreme_means(values: np.ndarray, grid: np.ndarray, moments: _TailMoments) -> tuple[float, float]:
    """Return the least and the greatest mean of the `values` on a grid of λ, by two linear programs.

    The mean is weighted by the share of the trace that lies at each λ. Those shares are the unknowns, and they must
    reproduce the moments within their errors.
    """
    # The shares span many decades. Each unknown is measured in units of the moment at z = 1/λ, which is about its size.
    units = np.interp(-np.log(grid), np.log(moments.zs[1:]), moments.shares[1:])
    relative_moments = units / (1 + np.outer(moments.zs, grid)) / moments.shares[:, None]
    room = abs(moments.relative_errors) + 1e-8
    constraints = np.vstack([relative_moments, -relative_moments])
    limits = np.append(1 + room, room - 1)

    objective = values * units
    scale = abs(objective).max() or 1.0
    least = scipy.optimize.linprog(objective / scale, constraints, limits)
    greatest = scipy.optimize.linprog(-objective / scale, constraints, limits)
    if not (least.success and greatest.success):
        raise NoAnswerError("Lower and upper bounds on the sum could not be found from the log-determinant either.")
    return least.fun * scale, -greatest.fun * scale

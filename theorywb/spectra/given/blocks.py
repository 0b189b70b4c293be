"""Two tails for a formula in k that the Euler–Maclaurin formula cannot sum, or not quickly.

An `EnclosedTail` works for any formula, even one with a factor such as 2 + sin k. It cuts the indices into blocks and
encloses the formula on each by interval arithmetic. A block of m terms between `low` and `high` then adds between
m · min g and m · max g to the sum Σ g(λ_k), where the summand g ranges over that interval.

An `AveragedTail` is much sharper, but needs a formula with a period P whose *residue classes*, the terms that share a
remainder of k divided by P, are smooth. It replaces the sum over each class by an integral.

A term's *place* counts from 0, whereas its index k may start anywhere. An *octave* is a block from one place to twice
that place. The *search limit* is the place up to which the formula is examined, and is at least 10^100.
"""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import sympy as sp
from flint import arb, ctx

from theorywb.base.estimate import Estimate
from theorywb.formulas.enclosure import BITS
from theorywb.formulas.evaluate import as_balls, walk
from theorywb.formulas.symbols import INDEX
from theorywb.spectra.core.head import NO_HEAD, DoubleHead, Head, from_ball
from theorywb.spectra.core.safety import disagreement
from theorywb.spectra.core.summand import Summand
from theorywb.spectra.core.summation import DivergentSumError
from theorywb.spectra.core.tail import Leftover, Request, Tail
from theorywb.spectra.given.terms import FormulaTerms

# So many times, the block whose sum is least certain is cut in two. This is tuned: more cuts cost more enclosures.
_BLOCK_CUTS = 300
# Terms below this, about 10^−30000, are enclosed by [0, _NEGLIGIBLE]. No blocks are made once all later terms are.
_NEGLIGIBLE = arb(2) ** -(10**5)
# Beyond the last block, the sums over octaves are taken to fall at their mean rate over so many last octaves. If one is
# more than _SLOWEST_FALL times the one before, the sum is not taken to converge. Both are tuned.
_OCTAVES_OF_TREND = 30
_SLOWEST_FALL = 0.9999

# A head in doubles stores √λ. That must lie safely above underflow, and be correct to more than a double's 53 bits. The
# relative error of λ is then that of a rounded root, squared: under 4e-16.
_SMALLEST_ROOT = 1e-300
_LEAST_ACCURATE_BITS = 54
_ROUNDING_ERROR = 4e-16

# The integrals of an AveragedTail end at this index, about 10^84. That leaves more than _OCTAVES_OF_TREND octaves, up
# to the search limit of 10^100, for the enclosure of the rest.
_END_OF_INTEGRALS = 2**280
# Their panels in log k have the length 1 at first, and then a greater one. Gauss rules of two orders are compared for
# the error. These numbers are tuned.
_SHORT_PANELS = 48
_LONG_PANEL_LENGTH = 3
_FINE_ORDER = 10
_COARSE_ORDER = 7


class _TermBlock(NamedTuple):
    """A _TermBlock says that the terms from `start` to before `stop` lie between `low` and `high`.

    `negated_width` is minus the width of the bracket on their sum, so that a heap gives the widest block first.
    """

    negated_width: arb
    start: int
    stop: int
    low: arb
    high: arb


class _Enclosure(NamedTuple):
    """An _Enclosure has an entry in each array for each block, and a bracket for the terms `beyond` the last."""

    lows: np.ndarray
    highs: np.ndarray
    lengths: np.ndarray
    beyond: Leftover


@dataclass(frozen=True, eq=False)
class EnclosedTail(Tail):
    """An EnclosedTail brackets the sum over the `terms` from the place `start` on.

    The bracket is proved up to the terms' search limit, at least k = 10^100. What lies beyond that is extrapolated, so
    the error counts as an estimate. `left_out` holds earlier terms that the head could not take, if there are any.
    """

    terms: FormulaTerms
    start: int
    left_out: Leftover | None = None

    def total(self, summand: Summand, request: Request, scale: arb) -> Estimate:
        """Return the bracket's middle and half its width. The result is NaN if a block has no finite enclosure."""
        lows, highs, lengths, beyond = self._enclosure
        if not all(high.is_finite() for high in highs):
            return from_ball(arb.nan())
        least, most = summand.between(lows, highs)
        over_blocks = (least @ lengths).union(most @ lengths)
        total = from_ball(over_blocks, "estimate") + beyond.total(summand)
        return total + self.left_out.total(summand) if self.left_out else total

    @cached_property
    def _enclosure(self) -> _Enclosure:
        """The blocks, which serve every summand. They start as octaves, and the least certain are then halved."""
        blocks, beyond = self._octaves()
        heapq.heapify(blocks)
        for _ in range(_BLOCK_CUTS):
            widest = blocks[0]
            if widest.stop - widest.start < 2:
                break
            middle = (widest.start + widest.stop) // 2
            heapq.heapreplace(blocks, self._block(widest.start, middle))
            heapq.heappush(blocks, self._block(middle, widest.stop))
        return _Enclosure(
            lows=np.array([block.low for block in blocks], dtype=object),
            highs=np.array([block.high for block in blocks], dtype=object),
            lengths=np.array([block.stop - block.start for block in blocks], dtype=object),
            beyond=beyond,
        )

    def _octaves(self) -> tuple[list[_TermBlock], Leftover]:
        """Return blocks that double in length, up to the search limit or a negligible rest, and that rest."""
        octaves: list[_TermBlock] = []
        start = self.start
        limit = self.terms.search_limit
        while start < limit:
            rest = self._block(start, limit)
            if rest.high <= _NEGLIGIBLE:
                # The caller needs at least one block. Counting a negligible rest twice only widens the bracket.
                return octaves or [rest], Leftover(arb(0), rest.high * limit, rest.high)
            octaves.append(self._block(start, 2 * start))
            start *= 2
        return octaves, _extrapolated_rest(octaves)

    def _block(self, start: int, stop: int) -> _TermBlock:
        """Enclose the terms from `start` to before `stop`. They are eigenvalues, so the lower end is at least 0."""
        low, high = self.terms.enclosure(start, stop)
        if not low > _NEGLIGIBLE:
            low = arb(0)
        if not (high.is_zero() or high > _NEGLIGIBLE):
            high = _NEGLIGIBLE
        negated_width = ((low - high) * (stop - start)).mid() if high.is_finite() else arb.neg_inf()
        return _TermBlock(negated_width, start, stop, low, high)


def _extrapolated_rest(octaves: list[_TermBlock]) -> Leftover:
    """Bracket the terms after the last octave by a geometric series, taking the octaves' sums to go on falling.

    An octave has as many terms as its `start`. Raises DivergentSumError if even the lower bounds on the sums do not
    fall.
    """
    earlier = octaves[-1 - _OCTAVES_OF_TREND]
    last = octaves[-1]
    if last.low * last.start >= earlier.low * earlier.start * _SLOWEST_FALL**_OCTAVES_OF_TREND > 0:
        raise DivergentSumError("The sum diverges.")
    ratio = (last.high * last.start / (earlier.high * earlier.start)).root(_OCTAVES_OF_TREND)
    # The series is doubled, as a margin for a fall that slows down.
    most = 2 * last.high * last.start / (1 - ratio) if ratio < _SLOWEST_FALL else arb.pos_inf()
    return Leftover(arb(0), most, last.high)


def split_into_doubles(values: np.ndarray, weights: np.ndarray | float = 1.0) -> tuple[Head, Leftover]:
    """Split balls into a head of those that doubles can hold, and a bracket for the others.

    The others are tiny, or have lost their digits to cancellation. Each value counts `weights` times in a sum.
    """
    roots = np.array(
        [float(value.sqrt()) if value.rel_accuracy_bits() > _LEAST_ACCURATE_BITS else 0.0 for value in values]
    )
    weights = np.broadcast_to(weights, roots.shape)
    is_held = (roots > _SMALLEST_ROOT) & np.isfinite(roots)

    sum_of_others = sum(abs(values[~is_held] * weights[~is_held]), arb(0))
    others = Leftover.from_sum(sum_of_others, sum_of_others.upper())
    held = np.flatnonzero(is_held)
    if len(held) == 0:
        return NO_HEAD, others
    descending = held[np.argsort(-roots[held])]
    return DoubleHead(roots[descending], np.full(len(held), _ROUNDING_ERROR), weights[descending]), others


class _WeightedValues(NamedTuple):
    """A _WeightedValues is a finite sum Σ w · g(λ) for any summand g, as `split_into_doubles` stores it."""

    head: Head
    others: Leftover

    def total(self, summand: Summand) -> Estimate:
        return self.head.total(summand, None) + self.others.total(summand)


class _AveragingRules(NamedTuple):
    """The _AveragingRules are the sums in the formula of AveragedTail, each taken over all the classes."""

    integral: _WeightedValues  # (1/P) ∫G from s on
    coarse_integral: _WeightedValues  # the same, by a rule of a lower order
    shift: _WeightedValues  # (1 − d/P) G(s)
    at_start: _WeightedValues  # G(s)
    a_period_later: _WeightedValues  # G(s + P)


@dataclass(frozen=True, eq=False)
class AveragedTail(Tail):
    """An AveragedTail sums the same terms as `enclosed`, for residue `classes` that change slowly from there on.

    Let the tail start at k = s, and let a class have the period P, its first term at s + d, and the summand
    G(k) = g(λ(k)). By the midpoint rule its sum is (1/P) ∫G dk from s + d − P/2 on. Moving the lower end to s gives

        (1/P) ∫_s^∞ G dk + (1 − d/P) G(s) − G(s)/2.

    In this form all the classes share their quadrature nodes. The error is less than |G(s + P) − G(s)|.
    """

    classes: Sequence[FormulaTerms]
    enclosed: EnclosedTail

    def total(self, summand: Summand, request: Request, scale: arb) -> Estimate:
        """Return the sum by the formula above, with the errors of the quadrature and of the midpoint rule."""
        integral, coarse_integral, shift, at_start, a_period_later = (rule.total(summand) for rule in self._rules)
        from_quadrature = disagreement(integral.value, [coarse_integral.value])
        from_midpoint_rule = abs(at_start.value - a_period_later.value)
        averaged = integral + shift - at_start / 2 + Estimate(0, from_quadrature + from_midpoint_rule)
        return averaged + self._beyond_the_integrals.total(summand, request, scale)

    @cached_property
    def _beyond_the_integrals(self) -> EnclosedTail:
        """The enclosure of the remaining terms. It also carries the early terms that the head left out."""
        return replace(self.enclosed, start=_END_OF_INTEGRALS)

    @cached_property
    def _rules(self) -> _AveragingRules:
        """The eigenvalues and weights at which the formula needs the summand. They serve every summand."""
        start = self.enclosed.terms.k(self.enclosed.start)  # the s of the formula, which is an index and not a place
        period = self.classes[0].step  # each class has the indices k = first, first + step, …

        # Classes that have the same formula are evaluated once. `shifts` holds the sum of P − d over them.
        repeats = Counter(terms.expr for terms in self.classes)
        shifts: Counter[sp.Expr] = Counter()
        for terms in self.classes:
            shifts[terms.expr] += period - (terms.first - start) % period

        def integral(order: int) -> _WeightedValues:
            nodes, weights = _gauss_rule_in_log_k(start, _END_OF_INTEGRALS, order)
            return _weighted_values(repeats, nodes, weights / period)

        one = np.ones(1)
        return _AveragingRules(
            integral=integral(_FINE_ORDER),
            coarse_integral=integral(_COARSE_ORDER),
            shift=_weighted_values(shifts, one * start, one / period),
            at_start=_weighted_values(repeats, one * start, one),
            a_period_later=_weighted_values(repeats, one * (start + period), one),
        )


def _weighted_values(counts: Counter[sp.Expr], nodes: np.ndarray, weights: np.ndarray) -> _WeightedValues:
    """Evaluate each formula in `counts` at each node k, with the formula's count times the node's weight."""
    evaluated = {INDEX: as_balls(nodes)}  # `walk` adds to this, so the formulas share the values of their common parts
    with ctx.workprec(2 * BITS), np.errstate(all="ignore"):
        values = np.concatenate([walk(expr, evaluated, in_balls=True) for expr in counts])
        return _WeightedValues(*split_into_doubles(values, np.outer(list(counts.values()), weights).ravel()))


def _gauss_rule_in_log_k(start: int, stop: int, order: int) -> tuple[np.ndarray, np.ndarray]:
    """Return nodes and weights for ∫dk from `start` to `stop`, by Gauss's rule on panels in u = log(k/start)."""
    span = np.log(float(stop) / start)
    edges = np.concatenate([np.arange(_SHORT_PANELS), np.arange(_SHORT_PANELS, span, _LONG_PANEL_LENGTH), [span]])
    half_lengths = np.diff(edges)[:, None] / 2
    nodes, weights = np.polynomial.legendre.leggauss(order)
    k = start * np.exp(edges[:-1, None] + half_lengths * (nodes + 1))
    return k.ravel(), (k * half_lengths * weights).ravel()  # dk = k du

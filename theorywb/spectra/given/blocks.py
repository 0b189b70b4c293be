"""The tail of a formula in k that oscillates: enclosed block by block, or averaged over a long period."""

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
from theorywb.spectra.given.terms import Terms

_CUTS = 300  # of the blocks whose sums are least certain
_SMALLEST_ROOT = 1e-300
_AVERAGED_TO = 2**280  # terms, which leaves enough octaves for the enclosure of the rest
_NEAR = 48  # the panels in log k have the length 1 up to this many, and then 3
_TINY = arb(2) ** -(10**5)  # terms that are all smaller than this from some point on are one block
_OCTAVES = 30  # the last blocks, whose fall is continued geometrically
_SLOWEST = 0.9999  # the ratio of one octave's sum to the last, above which it cannot be continued


class _Block(NamedTuple):
    """`doubt` is minus the width of the bracket on its sum, so that the widest comes first."""

    doubt: arb
    start: int
    stop: int
    low: arb
    high: arb


@dataclass(frozen=True, eq=False)
class EnclosedTail(Tail):
    """The terms from `start` on, and any `others`. Only what lies beyond k = 1e100 is estimated."""

    terms: Terms
    start: int
    others: Leftover | None = None

    def total(self, summand: Summand, request: Request, scale: arb) -> Estimate:
        (low, high, sizes), beyond = self._blocks
        if not all(end.is_finite() for end in high):
            return from_ball(arb.nan())
        least, most = summand.between(low, high)
        found = from_ball((least @ sizes).union(most @ sizes), "estimate") + beyond.total(summand)
        return found + self.others.total(summand) if self.others else found

    def _block(self, start: int, stop: int) -> _Block:
        low, high = self.terms.enclosure(start, stop)
        low, high = low if low > _TINY else arb(0), high if high.is_zero() or high > _TINY else _TINY
        return _Block(
            ((low - high) * (stop - start)).mid() if high.is_finite() else arb.neg_inf(), start, stop, low, high
        )

    @cached_property
    def _blocks(self) -> tuple[tuple[np.ndarray, ...], Leftover]:
        blocks, start, end = [], self.start, self.terms.end
        while start < end and not (rest := self._block(start, end)).high <= _TINY:
            blocks.append(self._block(start, start := 2 * start))
        beyond = Leftover(arb(0), rest.high * end, rest.high) if start < end else _continued(blocks)
        heapq.heapify(blocks := blocks or [rest])
        for _ in range(_CUTS):
            if (widest := blocks[0]).stop - widest.start < 2:
                break
            cut = (widest.start + widest.stop) // 2
            heapq.heapreplace(blocks, self._block(widest.start, cut))
            heapq.heappush(blocks, self._block(cut, widest.stop))
        columns = zip(*((block.low, block.high, block.stop - block.start) for block in blocks), strict=True)
        return tuple(np.array(column, dtype=object) for column in columns), beyond


def _continued(octaves: list[_Block]) -> Leftover:
    """What follows the last of these blocks, if their sums go on falling as they did."""
    earlier, last = octaves[-1 - _OCTAVES], octaves[-1]
    if last.low * last.start >= earlier.low * earlier.start * _SLOWEST**_OCTAVES > 0:
        raise DivergentSumError("The sum diverges.")
    ratio = (last.high * last.start / (earlier.high * earlier.start)).root(_OCTAVES)
    most = 2 * last.high * last.start / (1 - ratio) if ratio < _SLOWEST else arb.pos_inf()
    return Leftover(arb(0), most, last.high)


def in_doubles(values: np.ndarray, weights: np.ndarray | float = 1.0) -> tuple[Head, Leftover]:
    """The balls that doubles can hold, and the sum of the others, which are tiny or cannot be told from 0."""
    roots = np.array([float(value.sqrt()) if value.rel_accuracy_bits() > 54 else 0.0 for value in values])
    weights, is_held = np.broadcast_to(weights, roots.shape), (roots > _SMALLEST_ROOT) & np.isfinite(roots)
    held, rest = np.flatnonzero(is_held), sum(abs(values[~is_held] * weights[~is_held]), arb(0))
    held = held[np.argsort(-roots[held])]
    head = DoubleHead(roots[held], np.full(len(held), 4e-16), weights[held]) if len(held) else NO_HEAD
    return head, Leftover.from_sum(rest, rest.upper())


@dataclass(frozen=True, eq=False)
class AveragedTail(Tail):
    """The same terms as `enclosed`, for residue classes that are many and change slowly from there on.

    By the midpoint rule, the sum of a class is its integral over the period, from half a period before its first term.
    All the integrals start at one k and share their nodes, and a multiple of the term at that k makes up the
    difference. What remains is less than the change of that term over a period.
    """

    classes: Sequence[Terms]
    enclosed: EnclosedTail

    def total(self, summand: Summand, request: Request, scale: arb) -> Estimate:
        fine, coarse, shift, first, later = (
            head.total(summand, None) + rest.total(summand) for head, rest in self._rules
        )
        error = disagreement(fine.value, [coarse.value]) + abs(first.value - later.value)
        return fine + shift - first / 2 + Estimate(0, error) + self._beyond.total(summand, request, scale)

    @cached_property
    def _beyond(self) -> EnclosedTail:
        return replace(self.enclosed, start=_AVERAGED_TO)

    @cached_property
    def _rules(self) -> list[tuple[Head, Leftover]]:
        start, period = self.enclosed.terms.k(self.enclosed.start), self.classes[0].step
        repeats, shifts = Counter(terms.expr for terms in self.classes), Counter[sp.Expr]()
        for terms in self.classes:
            shifts[terms.expr] += period - (terms.first - start) % period

        def rule(k: np.ndarray, weights: np.ndarray, shares: Counter[sp.Expr]) -> tuple[Head, Leftover]:
            known = {INDEX: as_balls(k)}  # the classes share the values of their common parts
            with ctx.workprec(2 * BITS), np.errstate(all="ignore"):
                values = np.concatenate([walk(expr, known, in_balls=True) for expr in shares])
                return in_doubles(values, np.outer(list(shares.values()), weights).ravel())

        one, nodes = np.ones(1), (_log_gauss(start, _AVERAGED_TO, order) for order in (10, 7))
        return [
            *(rule(k, weights / period, repeats) for k, weights in nodes),
            rule(one * start, one / period, shifts),
            *(rule(one * k, one, repeats) for k in (start, start + period)),
        ]


def _log_gauss(start: int, stop: int, order: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights for ∫dk, by Gauss's rule on panels in log k."""
    span = np.log(float(stop) / start)
    edges = np.concatenate([np.arange(_NEAR), np.arange(_NEAR, span, 3), [span]])
    (nodes, weights), halves = np.polynomial.legendre.leggauss(order), np.diff(edges)[:, None] / 2
    k = start * np.exp(edges[:-1, None] + halves * (nodes + 1))
    return k.ravel(), (k * halves * weights).ravel()

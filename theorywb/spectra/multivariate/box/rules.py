"""Tensor Gauss rules of the density, with a rule of its own on each piece between the cuts of an axis."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import sympy as sp
from scipy.linalg import eigh_tridiagonal

from theorywb.base.errors import NoAnswerError
from theorywb.intervals.quadrature import grid
from theorywb.model.kernels.kernel import Kernel
from theorywb.spectra.multivariate.axis import HEAVY, Axis, recurrence
from theorywb.spectra.multivariate.box.cuts import Cuts

_NEGLIGIBLE = 1e-18  # the share of the trace that a piece must hold
_LEAST_SHARE = 0.35  # of an axis's nodes, for a short piece
_PEAKED = 5  # a piece is gathered only if it is longer than this many times its bulk
_NEAR_POLE, _AT_POLE = 1e-5, 1e-13  # as shares of the span
_SHRINKING = 0.97 ** np.arange(120)

Counts = list[np.ndarray]  # the nodes of each piece of each axis
Rule = tuple[np.ndarray, np.ndarray]  # points and weights


@dataclass(frozen=True, eq=False)
class Piece:
    """Points and weights that stand for the density between two cuts. `variance` is K(x, x) along that axis."""

    x: np.ndarray
    weights: np.ndarray
    variance: Callable[[np.ndarray], np.ndarray]
    is_unbounded: bool
    may_gather: bool
    has_pole: bool

    @cached_property
    def trace(self) -> float:
        return float(self.weights @ self.variance(self.x))

    @cached_property
    def bulk(self) -> tuple[float, float]:
        """The median, and the length that holds two thirds of the mass."""
        below = (self.weights.cumsum() - self.weights / 2) / self.weights.sum()
        low, middle, high = np.interp([0.16, 0.5, 0.84], below, self.x)
        return float(middle), float(high - low) or float(np.ptp(self.x)) or 1.0

    def rule(self, count: int, gathered: bool) -> tuple[np.ndarray, np.ndarray]:
        """Gauss's, in x or, if `gathered` towards the centre, in its asinh.

        Heavy tails have few moments. There the variable is atan x, and the weight is f times the variance, as it
        is beside a pole of that.
        """
        (centre, scale), length = self.bulk, np.ptp(self.x)
        if self.is_unbounded and length > HEAVY * scale:
            t, weights = _gauss(np.arctan((self.x - centre) / scale), self.weights * self.variance(self.x), count)
            return (x := centre + scale * np.tan(t)), weights / self.variance(x)
        if self.has_pole:
            t, weights = _gauss((self.x - centre) / scale, self.weights * self.variance(self.x), count)
            return (x := centre + scale * t), weights / self.variance(x)
        if gathered and self.may_gather and length > _PEAKED * scale:
            t, weights = _gauss(np.arcsinh(3 * (self.x - centre) / scale), self.weights, count)
            return centre + scale * np.sinh(t) / 3, weights
        t, weights = _gauss((self.x - centre) / scale, self.weights, count)
        return centre + scale * t, weights


def _gauss(t: np.ndarray, weights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    if len(distinct := np.unique(t)) <= count:
        return distinct, np.bincount(np.searchsorted(distinct, t), weights)
    diagonal, beside = recurrence(t, weights, count)
    nodes, vectors = eigh_tridiagonal(diagonal, beside[:-1], lapack_driver="stev")
    return nodes, weights.sum() * vectors[0] ** 2


class Rules:
    def __init__(self, kernel: Kernel, axis: Axis, cuts: Cuts) -> None:
        self._kernel, self._axis, self._is_crossed = kernel, axis, cuts.is_crossed
        self._pieces = [self._cut(k, places, self._poles(k, cuts.breaks[k])) for k, places in enumerate(cuts.places)]
        self.is_cut = any(len(pieces) > 1 for pieces in self._pieces)

    def _variance(self, k: int, along: np.ndarray) -> np.ndarray:
        """K(x, x) along axis k, averaged over three lines, and kept above its typical size."""
        points = np.tile(self._typical[:3, None], (1, len(along), 1))
        points[..., k] = along
        return np.nan_to_num(abs(self._kernel(points, points)), posinf=0).mean(axis=0) + self._typical_variance

    @cached_property
    def _typical(self) -> np.ndarray:
        return self._axis.density.quantile(np.random.default_rng(0).uniform(0.1, 0.9, (64, self._kernel.space.dim)))

    @cached_property
    def _typical_variance(self) -> float:
        return float(np.nanmean(abs(self._kernel(self._typical, self._typical)))) or 1.0

    def _poles(self, k: int, breaks: frozenset[sp.Expr]) -> frozenset[sp.Expr]:
        """The breaks towards which the variance keeps rising."""

        def beside(place: sp.Expr, share: float) -> float:
            along = float(place) + share * self._axis.span * np.array([-1, 1])
            return self._variance(k, along[self._axis.density.contains(along)]).max(initial=0)

        return frozenset(place for place in breaks if beside(place, _AT_POLE) > 2 * beside(place, _NEAR_POLE))

    def _cut(self, k: int, places: frozenset[sp.Expr], poles: frozenset[sp.Expr]) -> list[Piece]:
        x, weights = self._axis.measure_cut_at(places, poles)
        splits = np.searchsorted(x, sorted(map(float, places)))
        is_open = np.zeros(len(splits) + 1, dtype=bool)
        is_open[0] |= not self._axis.lower.is_finite
        is_open[-1] |= not self._axis.upper.is_finite
        may_gather = not self._axis.is_bounded or self._axis.has_narrow_modes
        parts = zip(np.split(x, splits), np.split(weights, splits), is_open, strict=True)
        pieces = [
            Piece(t, w, partial(self._variance, k), bool(far), may_gather, bool(poles)) for t, w, far in parts if len(t)
        ]
        return [p for p in pieces if len(pieces) == 1 or p.trace > _NEGLIGIBLE * sum(other.trace for other in pieces)]

    @cached_property
    def _shares(self) -> list[np.ndarray]:
        """The part of an uncut axis's nodes that each piece gets: more if it is long, and fewer if it is faint."""
        found = []
        for pieces in self._pieces:
            if len(pieces) == 1:
                found.append(np.ones(1))
                continue
            lengths, traces = np.array([(piece.bulk[1], piece.trace) for piece in pieces]).T
            sizes = np.maximum(lengths / lengths.sum(), traces / traces.sum())
            digits = 1 - np.log(traces / traces.sum()) / np.log(_NEGLIGIBLE)
            found.append(np.maximum(np.sqrt(sizes), _LEAST_SHARE) * digits)
        return found

    def counts(self, orders: Sequence[int], most: int) -> tuple[list[Counts], float]:
        """For each of the ascending orders; and the factor by which they shrank, for the last to have `most` nodes."""
        for factor in _SHRINKING:
            last = [np.maximum(np.rint(factor * orders[-1] * shares), len(orders)) for shares in self._shares]
            if size(last) <= most:
                break
        found = [last]
        for place, order in reversed(list(enumerate(orders[:-1], 1))):
            pairs = zip(last, found[0], strict=True)
            found.insert(0, [np.clip(np.rint(top * order / orders[-1]), place, above - 1) for top, above in pairs])
        if self._is_crossed and len(found) > 1:
            # Rules that are all even miss a step near the centre alike, and agree on exactly one half.
            found[-2] = [own + ((top - own) % 2 == 0) for own, top in zip(found[-2], last, strict=True)]
        return found, float(factor) if size(last) <= most else 0.0

    def within(self, orders: Sequence[int], most: int) -> list[Counts]:
        found, factor = self.counts(orders, most)
        if not factor:
            pieces = " × ".join(str(len(pieces)) for pieces in self._pieces)
            raise NoAnswerError(f"Steps and narrow peaks cut the inputs into {pieces} boxes, too many to resolve.")
        return found

    def axes(self, counts: Counts, gathered: bool = False) -> list[np.ndarray]:
        """For each axis, a row of nodes and a row of weights."""
        return [
            np.hstack([piece.rule(int(count), gathered) for piece, count in zip(pieces, own, strict=True)])
            for pieces, own in zip(self._pieces, counts, strict=True)
        ]

    def rule(self, counts: Counts, gathered: bool = False) -> Rule:
        nodes, weights = zip(*self.axes(counts, gathered), strict=True)
        return grid(list(nodes)), grid(list(weights)).prod(axis=1)


def size(counts: Counts) -> int:
    return int(np.prod([own.sum() for own in counts]))

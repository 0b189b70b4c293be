"""Quadrature rules in the angle, on panels that end at a profile's breaks and are graded round its narrow peaks.

A rule covers 0 to π/2. The other half is its mirror image, so the two share the values of P_k.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from flint import arb, ctx

from theorywb.base.errors import NoAnswerError
from theorywb.formulas.evaluate import balls
from theorywb.intervals.quadrature import ball_gauss
from theorywb.spectra.sphere.features import ProfileFeatures

_NARROW = 1 / 32  # a wider peak is resolved by a single panel as cheaply as by several
_GRADING = 4  # the ratio of the lengths of neighbouring panels
_MOST_PANELS = 700
_MOST_FIRST_NODES = 12_000
_HIGHEST_FREQUENCY = 8000  # no rule tries to follow a faster oscillation
_TANH_SINH_COST = 4  # its nodes for each of Gauss's


@dataclass(frozen=True)
class Panel:
    """If `is_singular`, the profile may have a branch point at an end."""

    low: arb
    high: arb
    is_singular: bool


@dataclass(frozen=True)
class Rule:
    """Panels with their numbers of nodes, for an error of 2^−bits."""

    panels: tuple[Panel, ...]
    counts: tuple[int, ...]
    bits: int

    @staticmethod
    def of(features: ProfileFeatures, smooth: bool, dim: int, degree: int, bits: int) -> Rule:
        """`smooth` says that κ is analytic in the angle up to 0 and π. The edges have flint's precision."""
        panels, frequency = _panels(features, smooth), degree + min(features.frequency / 2, _HIGHEST_FREQUENCY)
        for_weight = 0.2 * math.sqrt(bits * dim)

        def count(panel: Panel) -> float:
            if len(panels) == 1:  # half of a rule that is symmetric about π/2
                return (0.45 * frequency + 0.12 * bits + for_weight + 8) * (_TANH_SINH_COST if panel.is_singular else 1)
            share = float(panel.high - panel.low) / (math.pi / 2)
            nodes = 0.45 * frequency * share + 0.35 * bits + 2 * for_weight * math.sqrt(share) + 8
            return nodes * (_TANH_SINH_COST if panel.is_singular else 1)

        counts = [count(panel) for panel in panels]
        cut = min(1.0, _MOST_FIRST_NODES / sum(counts)) if len(panels) > 1 else 1.0
        return Rule(panels, tuple(4 * math.ceil(n * cut / 4) for n in counts), bits)

    @property
    def size(self) -> int:
        return sum(self.counts)

    def refined(self) -> Rule:
        return Rule(self.panels, tuple(4 * math.ceil(count / 3) for count in self.counts), self.bits)

    def nodes_and_weights(self) -> tuple[np.ndarray, np.ndarray]:
        if len(self.panels) == 1:
            (panel,), (count,) = self.panels, self.counts
            gaps, weights = _half_tanh_sinh(count, self.bits) if panel.is_singular else _half_gauss(count)
            return gaps * panel.high, weights * panel.high
        nodes, all_weights = [], []
        for panel, count in zip(self.panels, self.counts, strict=True):
            points, weights = _tanh_sinh(count, self.bits) if panel.is_singular else ball_gauss(count, ctx.prec)
            nodes.append(points * (panel.high - panel.low) + panel.low)
            all_weights.append(weights * (panel.high - panel.low))
        return np.concatenate(nodes), np.concatenate(all_weights)


def _panels(features: ProfileFeatures, smooth: bool) -> tuple[Panel, ...]:
    half = arb.pi() / 2

    def folded(angle: arb) -> arb:
        return (angle if angle < half else arb.pi() - angle).mid()

    marks = [(folded(one.angle()), one.is_singular) for one in features.breaks]
    centres = [(arb(0), features.finest_at_a_pole), *((folded(balls(p.place)), p.width) for p in features.peaks)]
    marks += [(edge, False) for centre, width in centres if width < _NARROW for edge in _graded(centre, width, centres)]
    edges = _distinct([(arb(0), not smooth), *(mark for mark in marks if mark[0] > 0), (half.mid(), False)], half)
    if len(edges) > _MOST_PANELS:
        raise NoAnswerError("The kernel has more kinks and narrow peaks on the sphere than can be resolved.")
    if len(edges) == 2 and features.breaks:  # at the equator, so that no rule may be symmetric about it
        edges.insert(1, (half.mid() / 2, False))
    return tuple(Panel(a, b, left or right) for (a, left), (b, right) in pairwise(edges))


def _graded(centre: arb, width: float, centres: list[tuple[arb, float]]) -> list[arb]:
    """Edges at growing distances from a peak, as far as the equator or the neighbourhood of a narrower peak."""
    distances = [width * _GRADING**j for j in range(math.ceil(-math.log(width, _GRADING)))]
    others = [other for other, its_width in centres if its_width <= width and not other.overlaps(centre)]
    edges = [(centre + side * distance, distance) for distance in distances for side in (-1, 1)]
    return [centre, *(e.mid() for e, distance in edges if not any(abs(e - other) < distance / 2 for other in others))]


def _distinct(marks: list[tuple[arb, bool]], half: arb) -> list[tuple[arb, bool]]:
    """Ascending edges up to the equator. Those that agree to within rounding count as one."""
    edges: list[tuple[arb, bool]] = []
    tolerance = arb(2) ** (40 - ctx.prec)
    for edge, is_singular in sorted((m for m in marks if m[0] < half + tolerance), key=lambda mark: mark[0]):
        if edges and edge - edges[-1][0] < edge * tolerance:
            is_singular |= edges.pop()[1]
        edges.append((edge, is_singular))
    return edges


def _half_gauss(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The first half of Gauss's rule on [0, 2]."""
    half = [arb.legendre_p_root(2 * count, j, weight=True) for j in range(count)]
    return np.array([1 - t for t, _ in half]), np.array([w for _, w in half])


def _half_tanh_sinh(count: int, bits: int) -> tuple[np.ndarray, np.ndarray]:
    """The first half of the tanh–sinh rule on [0, 2]."""
    step = arb(math.asinh((bits + 20) * math.log(2) / math.pi)) / count
    s = np.array([step * (j + 0.5) for j in range(count)])
    gaps = 2 / (1 + np.exp(np.sinh(s) * arb.pi()))
    return gaps, np.cosh(s) * gaps * (2 - gaps) * (step * arb.pi() / 2)


def _tanh_sinh(count: int, bits: int) -> tuple[np.ndarray, np.ndarray]:
    gaps, weights = _half_tanh_sinh(count // 2, bits)
    return np.concatenate([gaps, 2 - gaps]) / 2, np.tile(weights, 2) / 2

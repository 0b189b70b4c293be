"""One coordinate: the orthonormal polynomials of its density, their correlations, and its narrow modes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, pairwise

import numpy as np
import sympy as sp
from scipy.linalg import eigh_tridiagonal

from theorywb.formulas.symbols import X
from theorywb.intervals.cover import cover
from theorywb.intervals.mesh import Mesh
from theorywb.intervals.quadrature import composite, gauss, legendre_basis
from theorywb.intervals.survey import Peak, survey
from theorywb.model.densities.density import Density
from theorywb.model.kernels.stationary import is_even

_NEGLIGIBLE = 1e-17  # the mass that is cut from an infinite end
NARROW = 1 / 32  # a feature below this share of the span is not left to the nodes of one rule
HEAVY = 500  # tails are heavy if they reach this many times the length of the bulk
_MODE_REACH, _MODE_GRADING = 12, 8  # the distance of the first cuts from a mode, in widths, and the ratio of the next
_FIRST_CUT, _GRADING = 2, 4  # the same for a peak of another formula
_MOST_CORNERS = 6  # ends and kinks of the density, at whose differences the rule for x − y is cut


def recurrence(t: np.ndarray, weights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The Jacobi matrix of a discrete measure, by Lanczos's method with full reorthogonalisation."""
    vectors, diagonal, beside = np.zeros((count + 1, len(t))), np.zeros(count), np.zeros(count)
    vectors[0] = np.sqrt(weights / weights.sum())
    for k in range(count):
        step = t * vectors[k]
        diagonal[k] = step @ vectors[k]
        for _ in range(2):
            step -= (vectors[: k + 1] @ step) @ vectors[: k + 1]
        beside[k] = np.linalg.norm(step)
        vectors[k + 1] = step / beside[k]
    return diagonal, beside


@dataclass(frozen=True)
class Axis:
    """A density on the line. Towards an infinite end, polynomials are in t = asinh((x − centre)/scale)."""

    density: Density

    @cached_property
    def _support(self) -> list[sp.Expr]:
        """The ends and the kinks, less those beyond which the formula is 0 throughout, as in a mixture of uniforms."""
        density = self.density
        points = [density.lower, *sorted(density.cover.kinks, key=float), density.upper]
        held = [k for k, piece in enumerate(pairwise(points)) if not density.vanishes_on(*piece)]
        return points[held[0] : held[-1] + 2]

    @property
    def lower(self) -> sp.Expr:
        return self._support[0]

    @property
    def upper(self) -> sp.Expr:
        return self._support[-1]

    @property
    def is_bounded(self) -> bool:
        return bool(self.lower.is_finite and self.upper.is_finite)

    @property
    def is_uniform(self) -> bool:
        return self.density.shape.expr is not None and not self.density.shape.expr.has(X)

    @cached_property
    def measure(self) -> tuple[np.ndarray, np.ndarray]:
        """Ascending points and weights that stand for the density."""
        return self._measure_on(self.density.cover.mesh)

    def measure_cut_at(self, places: frozenset[sp.Expr], poles: frozenset[sp.Expr]) -> tuple[np.ndarray, np.ndarray]:
        """The same, from panels that end at the places and crowd towards the poles."""
        density = self.density
        if places <= density.cover.kinks and not poles:
            return self.measure
        return self._measure_on(
            cover(density.shape, density.lower, density.upper, places | density.cover.kinks, poles).mesh
        )

    def _measure_on(self, mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
        x, weights = mesh.points(gauss(128)[0]).ravel(), self.density.weights(mesh, 128).ravel()
        kept = np.flatnonzero(np.isfinite(x) & (weights > 1e-80 * weights.sum()))
        kept = kept[x[kept].argsort()]
        return x[kept], weights[kept]

    @cached_property
    def scale(self) -> float:
        return float(np.ptp(self.density.quantile([0.16, 0.84])))

    @cached_property
    def _peaks(self) -> list[Peak]:
        """Those of the density that have some mass."""
        peaks = self.density.shape.survey(self.lower, self.upper).peaks
        beside, least = np.array([-0.5, 0.5]), _NEGLIGIBLE * self.measure[1].sum()
        finite = (peak for peak in peaks if np.isfinite(peak.width))
        return [p for p in finite if self.density(float(p.place) + p.width * beside).max() * p.width > least]

    @cached_property
    def _corners(self) -> list[sp.Expr]:
        """The finite ends and the kinks of the density, ascending."""
        return [point for point in self._support if point.is_finite]

    @cached_property
    def _landmarks(self) -> list[sp.Expr]:
        return sorted([*self._corners, *(peak.place for peak in self._peaks)], key=float)

    @cached_property
    def span(self) -> float:
        """The length of the support; if that is infinite, the length over which its mass and its modes lie."""
        between = float(self._landmarks[-1] - self._landmarks[0]) if self._landmarks else 0.0
        return between if self.is_bounded else max(between, 2 * self.scale)

    @cached_property
    def _narrow_cuts(self) -> frozenset[sp.Expr]:
        narrow = {peak for peak in self._peaks if peak.width < NARROW * self.span}
        slabs = [pair for pair in pairwise(self._corners) if pair[1] - pair[0] < NARROW * self.span]
        return self.inside([*self.graded(narrow, _MODE_REACH, _MODE_GRADING), *(end for slab in slabs for end in slab)])

    @property
    def has_narrow_modes(self) -> bool:
        """Whether a mode is too narrow, or too far from another, for the polynomials of the whole density."""
        return bool(self._narrow_cuts)

    @cached_property
    def cuts(self) -> frozenset[sp.Expr]:
        """Round narrow modes, and at the ends of gaps."""
        gaps = [pair for pair in pairwise(self._corners) if self.density.vanishes_on(*pair)]
        return self._narrow_cuts | self.inside(end for gap in gaps for end in gap)

    def inside(self, places: Iterable[sp.Expr]) -> frozenset[sp.Expr]:
        return frozenset(p for p in places if float(self.lower) < float(p) < float(self.upper))

    def features(self, expr: sp.Expr, x: sp.Symbol) -> tuple[frozenset[sp.Expr], set[Peak]]:
        """The breaks and the narrow peaks of a formula along this axis, whose coordinate is x.

        Stretches that are left open are searched again alone.
        """
        surveyed = survey(expr, x, self.lower, self.upper)
        if not surveyed.is_complete and not self.is_bounded:
            surveyed = survey(expr, x, *map(sp.Rational, self.ends))
        return self.inside(surveyed.breaks), {peak for peak in surveyed.peaks if peak.width < NARROW * self.span}

    def cuts_at(self, breaks: Iterable[sp.Expr], peaks: Iterable[Peak]) -> frozenset[sp.Expr]:
        """Where a rule is cut for a formula with these features."""
        return self.inside([*breaks, *self.graded(peaks, _FIRST_CUT, _GRADING, centred=True)])

    def pieces(self, places: frozenset[sp.Expr]) -> list[tuple[np.ndarray, np.ndarray]]:
        """The points and weights of the `measure` between each place and the next, where it has any."""
        x, weights = self.measure_cut_at(places, frozenset())
        splits = np.searchsorted(x, sorted(map(float, places)))
        pieces = zip(np.split(x, splits), np.split(weights, splits), strict=True)
        return [piece for piece in pieces if len(piece[0])]

    def graded(self, peaks: Iterable[Peak], first: int, ratio: int, centred: bool = False) -> list[sp.Expr]:
        """Cuts `first` widths from each peak, and then at distances in that ratio; none twice where peaks overlap."""
        found: list[sp.Expr] = []
        for place, width in sorted(peaks, key=lambda peak: (peak.width, float(peak.place))):
            further = (first * ratio**k for k in range(1, 100) if 4 * first * ratio**k * width < self.span)
            for steps in (*[0] * centred, first, *further):
                for cut in {place + side * steps * sp.Rational(width) for side in (-1, 1)}:
                    if all(abs(float(cut - other)) > max(steps / 4, 1) * width for other in found):
                        found.append(cut)
        return found

    @cached_property
    def _mirror(self) -> sp.Expr | None:
        """The point about which the formula is even; it can only be midway between the outermost landmarks."""
        density, marks = self.density, self._landmarks or [sp.S.Zero]
        if density.shape.expr is None or self.lower.is_finite != self.upper.is_finite:
            return None
        middle = (marks[0] + marks[-1]) / 2
        return middle if is_even(density.shape.expr.xreplace({X: middle + X}), X) else None

    @cached_property
    def centre(self) -> float:
        if self.is_bounded:
            return float(self.lower + self.upper) / 2
        if self._mirror is not None:
            return float(self._mirror)
        x, weights = self.measure
        median = self.density.quantile(0.5)
        return float(np.average(x, weights=weights) if np.ptp(x) < HEAVY * self.scale else median)

    @cached_property
    def is_symmetric(self) -> bool:
        """From the formula; a callable is compared at its quantiles."""
        if self.density.shape.expr is not None:
            return self._mirror is not None
        x = self.density.quantile(np.linspace(0.0013, 0.9991, 301))
        return bool(np.allclose(self.density(x), self.density(2 * self.centre - x), rtol=1e-11, atol=0))

    @cached_property
    def ends(self) -> tuple[float, float]:
        x, weights = self.measure
        cut = _NEGLIGIBLE * weights.sum()
        lower = float(self.lower if self.lower.is_finite else x[weights.cumsum() > cut][0])
        upper = float(self.upper if self.upper.is_finite else x[::-1][weights[::-1].cumsum() > cut][0])
        return (lower, 2 * self.centre - lower) if self.is_symmetric and not self.is_bounded else (lower, upper)

    def _mapped(self, x: np.ndarray) -> np.ndarray:
        return (np.asarray if self.is_bounded else np.arcsinh)((x - self.centre) / self.scale)

    def _unmapped(self, t: np.ndarray) -> np.ndarray:
        return self.centre + self.scale * (t if self.is_bounded else np.sinh(t))

    def rule(self, count: int, piece: tuple[np.ndarray, np.ndarray] | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Gauss's, for the polynomials of this axis; on the whole of it, or on one of its `pieces`."""
        x, weights = piece or self.measure
        if len(np.unique(x)) <= count:
            return x, weights
        diagonal, beside = recurrence(self._mapped(x), weights, count)
        nodes, vectors = eigh_tridiagonal(diagonal, beside[:-1], lapack_driver="stev")
        return self._unmapped(nodes), weights.sum() * vectors[0] ** 2

    def polynomials(self, order: int, x: np.ndarray) -> np.ndarray:
        """Those of `correlations`, a column each."""
        if self.is_uniform:
            return legendre_basis((x - self.ends[0]) / np.ptp(self.ends), order) / np.sqrt(self.measure[1].sum())
        return self._weighted_polynomials(order, *composite(self._edges(order, 20), 20))[0](x, np.ones_like).T

    def differences(
        self, order: int, shortest: float, count: int, breaks: Iterable[float]
    ) -> tuple[np.ndarray, np.ndarray]:
        """A rule for u = |x − y| with `count` nodes a panel, graded towards the kernel's kink down to `shortest`.

        Panels also end at the kernel's `breaks`, and where the corners of the density meet.
        """
        width, panels = self.ends[1] - self.ends[0], order // 5 + 2
        steps = (1 - np.cos(np.pi * np.arange(1, panels + 1) / panels)) / 2
        if self.is_bounded:
            edges = width * steps
        else:
            edges = self.scale * np.sinh(np.arcsinh(width / self.scale) * np.linspace(0, 1, panels + 5)[1:] ** 1.5)
        corners = self._corners if len(self._corners) <= _MOST_CORNERS else []
        more = np.array([*breaks, *(float(b - a) for a, b in combinations(corners, 2))])
        edges = np.union1d(edges, more[(more > shortest) & (more < width * (1 - 1e-12))])
        if edges[1] > 8 * edges[0]:  # a break that is close to the kink must not end the grading
            edges = np.union1d(edges, edges[0] * 4.0 ** np.arange(1, np.log(edges[1] / edges[0] / 2) / np.log(4)))
        levels = max(1, int(np.ceil(np.log(edges[0] / shortest) / np.log(4))))
        # The panels next to the kink hold so little of the integral that they need fewer nodes.
        near = pairwise([0, *edges[0] * 0.25 ** np.arange(levels, -1, -1)])
        rules = [composite(np.array(ends), min(count, count // 4 + 2 * k)) for k, ends in enumerate(near)]
        nodes, weights = zip(*rules, composite(edges, count), strict=True)
        return np.concatenate(nodes), np.concatenate(weights)

    def correlations(self, order: int, u: np.ndarray, count: int) -> tuple[np.ndarray, float]:
        """C + Cᵀ at each u, with C_ij = ∫ q_i f (x + u) q_j f (x) dx, and the relative error of the rule's mass."""
        lower, upper = self.ends
        table, miss = np.empty((len(u), order, order)), 0.0
        if self.is_uniform:
            width, height = upper - lower, float(self.density(np.array([self.centre]))[0])
            nodes, weights = gauss(order)
            for part in (slice(k, k + 32) for k in range(0, len(u), 32)):
                overlap = 1 - u[part, None] / width
                second = legendre_basis(overlap * nodes, order)
                first = second[:, ::-1] * (-1.0) ** np.arange(order)  # by reflection in the middle
                table[part] = (first * (overlap * weights * height)[..., None]).transpose(0, 2, 1) @ second
        else:
            edges = self._edges(order, count)
            weighted, miss = self._weighted_polynomials(order, *composite(edges, count))
            for k, shift in enumerate(u):
                both = np.unique(np.clip(np.concatenate([edges, edges - shift]), lower, upper - shift))
                x, weights = composite(both, count)
                table[k] = (weighted(x + shift) * weights) @ weighted(x).T
        return table + table.transpose(0, 2, 1), miss

    def _edges(self, order: int, count: int) -> np.ndarray:
        """Panels that resolve the polynomials and the density, graded towards a finite end."""
        lower, upper = self.ends
        first, last = self._mapped(np.array(self.ends))
        even = self._unmapped(first + (last - first) * (1 - np.cos(np.linspace(0, np.pi, order // 3 + 6))) / 2)
        near = self.scale * 0.2 ** np.arange(2, count + 3)
        parts = [even[1:-1], np.array(self.ends), self.density.quantile(np.linspace(0.02, 0.98, 9))]
        parts += [lower + near] if self.lower.is_finite else []
        parts += [upper - near] if self.upper.is_finite else []
        parts.append(np.array([float(kink) for kink in self.density.cover.kinks]))
        return np.unique(np.clip(np.concatenate(parts), lower, upper))

    def _weighted_polynomials(
        self, order: int, nodes: np.ndarray, weights: np.ndarray
    ) -> tuple[Callable[..., np.ndarray], float]:
        def density(x: np.ndarray) -> np.ndarray:
            return np.nan_to_num(self.density(x), posinf=0)

        weights = weights * density(nodes)
        diagonal, beside = recurrence(self._mapped(nodes), weights, order)

        def weighted(x: np.ndarray, factor: Callable[[np.ndarray], np.ndarray] = density) -> np.ndarray:
            t, values = self._mapped(x), np.zeros((order + 1, len(x)))
            values[0] = factor(x) / np.sqrt(weights.sum())
            for k in range(order - 1):
                values[k + 1] = ((t - diagonal[k]) * values[k] - beside[k - 1] * values[k - 1]) / beside[k]
            return values[:order]

        return weighted, float(abs(weights.sum() / self.measure[1].sum() - 1))

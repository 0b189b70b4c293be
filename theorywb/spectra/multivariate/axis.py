"""One coordinate of several independent inputs: where its density lies, where to cut it, and its Gauss rules.

A density f is first replaced by a fine discrete measure, of many points and weights. The Gauss rules and the
orthonormal polynomials of f are those of that measure. One family of polynomials cannot resolve a feature that is much
narrower than the axis, so the axis can be cut into pieces round such features, each with a rule of its own.
`correlations.py` builds the tables of Galerkin's method on an axis.

A *corner* of the density is a finite end or a kink of it. A *feature* of a formula is a step, a kink or a narrow peak.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise

import numpy as np
import sympy as sp
from scipy.linalg import eigh_tridiagonal

from theorywb.formulas.symbols import X
from theorywb.intervals.cover import cover
from theorywb.intervals.cubature import Rule
from theorywb.intervals.mesh import Mesh
from theorywb.intervals.quadrature import gauss
from theorywb.intervals.survey import Peak, survey
from theorywb.model.densities.density import Density
from theorywb.model.kernels.stationary import is_even

# A feature below this share of the span gets cuts. It is tuned: a rule of a few dozen nodes would barely sample one.
NARROW = 1 / 32
# Tails are heavy if they reach this many times the length of the bulk. It is tuned to lie far beyond the reach of
# normal and exponential tails, and far below that of powers.
HEAVY = 500

_NEGLIGIBLE = 1e-17  # a share of the mass that doubles cannot see; so much is cut from an infinite end
_MEASURE_NODES = 128  # on each panel of the discrete measure
_FAINTEST = 1e-80  # a point of the measure with a smaller share of the mass is left out

# Cuts round a peak: the distance of the first in widths of the peak, and the ratio of each distance to the one before.
# They are tuned. A peak of the density needs fewer than one of a formula, since each piece's rule follows the density.
_DENSITY_FIRST_CUT = 12
_DENSITY_GRADING = 8
_FORMULA_FIRST_CUT = 2
_FORMULA_GRADING = 4

# For a rule with a focus, the discrete measure has further panels, which end at these multiples of the focus's width
# from its centre. Each piece of such a rule has at least the second number of nodes. Both are tuned.
_FOCUS_PANELS = (-4, -1, 1, 4)
_FEWEST_FOCUSED_NODES = 3
# The width of a focus comes from the distances between these quantiles. Under heavy tails, the variable of its rules
# levels off at the second number, so that the tails do not take most nodes. Both are tuned.
_FOCUS_QUANTILES = np.array([0.1, 0.9])
_LEVELLING_OFF = 3.0


def jacobi_matrix(t: np.ndarray, weights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the recurrence of the first `count` orthonormal polynomials of a discrete measure.

    The arrays are a and b in b_k q_(k+1) = (t − a_k) q_k − b_(k−1) q_(k−1), which are the diagonal of the Jacobi matrix
    and the entries beside it. They come from Lanczos's method, with full reorthogonalisation.
    """
    vectors = np.zeros((count + 1, len(t)))
    diagonal = np.zeros(count)
    beside = np.zeros(count)
    vectors[0] = np.sqrt(weights / weights.sum())
    for k in range(count):
        step = t * vectors[k]
        diagonal[k] = step @ vectors[k]
        for _ in range(2):  # the second pass removes what rounding left of the first
            step -= (vectors[: k + 1] @ step) @ vectors[: k + 1]
        beside[k] = np.linalg.norm(step)
        vectors[k + 1] = step / beside[k]
    return diagonal, beside


def gauss_rule_of(t: np.ndarray, weights: np.ndarray, count: int) -> Rule:
    """Return the Gauss rule of a discrete measure with more than `count` points.

    Its nodes are the eigenvalues of the Jacobi matrix, and its weights come from the eigenvectors' first entries.
    """
    diagonal, beside = jacobi_matrix(t, weights, count)
    nodes, vectors = eigh_tridiagonal(diagonal, beside[:-1], lapack_driver="stev")
    return nodes, weights.sum() * vectors[0] ** 2


@dataclass(frozen=True)
class DensityAxis:
    """A DensityAxis is a density on the line, as one coordinate of several.

    Its polynomials are in t = (x − centre)/scale. On an unbounded support they are in the asinh of that, which keeps
    their nodes from spreading far into the tails.
    """

    density: Density

    @cached_property
    def _support(self) -> list[sp.Expr]:
        """The ends and the kinks, less those beyond which the formula is 0 throughout, as in a mixture of uniforms."""
        density = self.density
        points = [density.lower, *sorted(density.cover.kinks, key=float), density.upper]
        with_mass = [k for k, piece in enumerate(pairwise(points)) if not density.vanishes_on(*piece)]
        return points[with_mass[0] : with_mass[-1] + 2]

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
    def measure(self) -> Rule:
        """Ascending points and weights that stand for the density."""
        return self._measure_on(self.density.cover.mesh)

    @property
    def mass(self) -> float:
        """The integral of the density."""
        return self.measure[1].sum()

    def measure_cut_at(self, places: frozenset[sp.Expr], poles: frozenset[sp.Expr]) -> Rule:
        """Return a discrete measure like `measure`, from panels that end at the places and crowd towards the poles."""
        density = self.density
        if places <= density.cover.kinks and not poles:
            return self.measure
        panels = cover(density.shape, density.lower, density.upper, places | density.cover.kinks, poles)
        return self._measure_on(panels.mesh)

    def _measure_on(self, mesh: Mesh) -> Rule:
        """Return the ascending nodes of a Gauss rule on each panel, with weights that include the density."""
        x = mesh.points(gauss(_MEASURE_NODES)[0]).ravel()
        weights = self.density.weights(mesh, _MEASURE_NODES).ravel()
        kept = np.flatnonzero(np.isfinite(x) & (weights > _FAINTEST * weights.sum()))
        kept = kept[x[kept].argsort()]
        return x[kept], weights[kept]

    @cached_property
    def scale(self) -> float:
        """The length of the bulk: that of the middle two thirds of the mass, or two deviations of a normal."""
        return float(np.ptp(self.density.quantile([0.16, 0.84])))

    @cached_property
    def _peaks(self) -> list[Peak]:
        """The peaks of the density that have some mass."""
        least_mass = _NEGLIGIBLE * self.mass
        peaks = []
        for peak in self.density.shape.survey(self.lower, self.upper).peaks:
            if np.isfinite(peak.width):
                height = self.density(float(peak.place) + peak.width * np.array([-0.5, 0.5])).max()
                if height * peak.width > least_mass:
                    peaks.append(peak)
        return peaks

    @cached_property
    def corners(self) -> list[sp.Expr]:
        """The finite ends and the kinks of the density, ascending."""
        return [point for point in self._support if point.is_finite]

    @cached_property
    def _corners_and_peaks(self) -> list[sp.Expr]:
        return sorted([*self.corners, *(peak.place for peak in self._peaks)], key=float)

    @cached_property
    def span(self) -> float:
        """The length of the support; if that is infinite, the length over which its mass and its peaks lie.

        The mass is taken to cover twice the `scale`, which holds 95% of a normal. Features are narrow beside this.
        """
        places = self._corners_and_peaks
        extent = float(places[-1] - places[0]) if places else 0.0
        return extent if self.is_bounded else max(extent, 2 * self.scale)

    @cached_property
    def _narrow_cuts(self) -> frozenset[sp.Expr]:
        """The cuts round narrow peaks of the density, and at pairs of its corners that are close together."""
        narrow_peaks = {peak for peak in self._peaks if peak.width < NARROW * self.span}
        slabs = [(start, stop) for start, stop in pairwise(self.corners) if stop - start < NARROW * self.span]
        round_peaks = self._graded_cuts(narrow_peaks, _DENSITY_FIRST_CUT, _DENSITY_GRADING)
        return self._inside(chain(round_peaks, *slabs))

    @property
    def has_narrow_peaks(self) -> bool:
        """Whether a peak or a slab of the density is too narrow, beside its `span`, for one family of polynomials."""
        return bool(self._narrow_cuts)

    @cached_property
    def cuts(self) -> frozenset[sp.Expr]:
        """The cuts that the density itself needs: round its narrow peaks, and at the ends of its gaps."""
        gaps = [pair for pair in pairwise(self.corners) if self.density.vanishes_on(*pair)]
        return self._narrow_cuts | self._inside(chain(*gaps))

    def _inside(self, places: Iterable[sp.Expr]) -> frozenset[sp.Expr]:
        return frozenset(place for place in places if float(self.lower) < float(place) < float(self.upper))

    def features(self, expr: sp.Expr, x: sp.Symbol) -> tuple[frozenset[sp.Expr], set[Peak]]:
        """Return the breaks and the narrow peaks of a formula along this axis, whose coordinate is x.

        If the survey of an infinite support is incomplete, only the part that holds the mass is surveyed.
        """
        surveyed = survey(expr, x, self.lower, self.upper)
        if not surveyed.is_complete and not self.is_bounded:
            surveyed = survey(expr, x, *map(sp.Rational, self.ends))
        return self._inside(surveyed.breaks), {peak for peak in surveyed.peaks if peak.width < NARROW * self.span}

    def cuts_at(self, breaks: Iterable[sp.Expr], peaks: Iterable[Peak]) -> frozenset[sp.Expr]:
        """Return where a rule is cut for a formula with these features."""
        return self._inside([*breaks, *self._graded_cuts(peaks, _FORMULA_FIRST_CUT, _FORMULA_GRADING, at_centre=True)])

    def _graded_cuts(self, peaks: Iterable[Peak], first: int, ratio: int, at_centre: bool = False) -> list[sp.Expr]:
        """Return cuts on both sides of each peak, `first` widths from it and then at distances that grow in a ratio.

        The narrowest peak is served first, and a cut that would fall close to an earlier one is left out, since the
        thin piece between them would only cost nodes. Close means within a width, or a quarter of the way to the peak.
        """
        cuts: list[sp.Expr] = []
        for place, width in sorted(peaks, key=lambda peak: (peak.width, float(peak.place))):
            for distance in self._distances_of_cuts(width, first, ratio, at_centre):
                clearance = max(distance / 4, 1) * width
                for cut in {place + side * distance * sp.Rational(width) for side in (-1, 1)}:
                    if all(abs(float(cut - other)) > clearance for other in cuts):
                        cuts.append(cut)
        return cuts

    def _distances_of_cuts(self, width: float, first: int, ratio: int, at_centre: bool) -> Iterator[int]:
        """Yield the distances from a peak at which to cut, in its widths.

        The `first` is always given. Later ones stop at a quarter of the span, where a piece is no longer narrow.
        """
        if at_centre:
            yield 0
        yield first
        for power in range(1, 100):  # the limit only keeps a peak of the width 0 from having endless cuts
            if 4 * first * ratio**power * width < self.span:
                yield first * ratio**power

    def pieces(self, places: frozenset[sp.Expr]) -> list[Rule]:
        """Return the points and weights of the measure between each place and the next, where it has any."""
        x, weights = self.measure_cut_at(places, frozenset())
        splits = np.searchsorted(x, sorted(map(float, places)))
        pieces = zip(np.split(x, splits), np.split(weights, splits), strict=True)
        return [piece for piece in pieces if len(piece[0])]

    @cached_property
    def _mirror(self) -> sp.Expr | None:
        """The point about which the density's formula is even, or None.

        It can only be midway between the outermost corners and peaks.
        """
        formula = self.density.shape.expr
        places = self._corners_and_peaks or [sp.S.Zero]
        if formula is None or self.lower.is_finite != self.upper.is_finite:
            return None
        middle = (places[0] + places[-1]) / 2
        return middle if is_even(formula.xreplace({X: middle + X}), X) else None

    @cached_property
    def centre(self) -> float:
        """The middle of the support or the point of symmetry; or else the mean, or with heavy tails the median."""
        if self.is_bounded:
            return float(self.lower + self.upper) / 2
        if self._mirror is not None:
            return float(self._mirror)
        x, weights = self.measure
        if np.ptp(x) < HEAVY * self.scale:
            return float(np.average(x, weights=weights))
        return float(self.density.quantile(0.5))

    @cached_property
    def is_symmetric(self) -> bool:
        """Whether the density is even about its centre. A Python function is compared at uneven quantiles."""
        if self.density.shape.expr is not None:
            return self._mirror is not None
        x = self.density.quantile(np.linspace(0.0013, 0.9991, 301))
        return bool(np.allclose(self.density(x), self.density(2 * self.centre - x), rtol=1e-11, atol=0))

    @cached_property
    def ends(self) -> tuple[float, float]:
        """The ends of the support, with an infinite one drawn in to where the mass beyond is negligible."""
        x, weights = self.measure
        least_mass = _NEGLIGIBLE * weights.sum()
        lower = float(self.lower if self.lower.is_finite else x[weights.cumsum() > least_mass][0])
        upper = float(self.upper if self.upper.is_finite else x[::-1][weights[::-1].cumsum() > least_mass][0])
        if self.is_symmetric and not self.is_bounded:
            return lower, 2 * self.centre - lower
        return lower, upper

    def to_variable(self, x: np.ndarray) -> np.ndarray:
        """Return the variable t of the polynomials at the points x."""
        scaled = (x - self.centre) / self.scale
        return scaled if self.is_bounded else np.arcsinh(scaled)

    def from_variable(self, t: np.ndarray) -> np.ndarray:
        """Return the points x at which the variable of the polynomials is t."""
        return self.centre + self.scale * (t if self.is_bounded else np.sinh(t))

    def rule(self, count: int, piece: Rule | None = None) -> Rule:
        """Return the Gauss rule for the polynomials of this axis, on the whole of it or on one of its `pieces`."""
        x, weights = piece or self.measure
        if len(np.unique(x)) <= count:
            return x, weights
        nodes, gauss_weights = gauss_rule_of(self.to_variable(x), weights, count)
        return self.from_variable(nodes), gauss_weights

    def focused_rules(
        self, counts: Iterable[int], places: frozenset[sp.Expr], focus: np.ndarray, least_width: float
    ) -> list[Rule]:
        """Return rules of about so many nodes, which are finest near most of the points of the `focus`.

        They are Gauss rules in t = asinh((x − centre)/width), whose spacing grows with the distance from the centre.
        The width is the spread of the focus plus the share `least_width` of that of the density. The rules are cut at
        the `places`, and at the density's own `cuts`.
        """
        start, stop = np.quantile(focus.clip(*self.ends), _FOCUS_QUANTILES)
        centre = (start + stop) / 2
        width = stop - start + least_width * np.ptp(self.density.quantile(_FOCUS_QUANTILES))

        places |= self.cuts
        near_focus = self._inside(sp.Rational(centre + step * width) for step in _FOCUS_PANELS)
        x, weights = self.measure_cut_at(places | near_focus, frozenset())
        has_mass = weights > _NEGLIGIBLE * weights.sum()
        x = x[has_mass]
        t = np.arcsinh((x - centre) / width)
        has_heavy_tails = np.ptp(x) > HEAVY * self.scale
        if has_heavy_tails:
            t = np.tanh(t / _LEVELLING_OFF)

        splits = np.searchsorted(x, sorted(map(float, places)))
        pieces = [piece for piece in np.split(np.array([t, weights[has_mass]]), splits, axis=1) if piece.size]
        rules = []
        for count in counts:
            nodes, gauss_weights = _rule_of_pieces(pieces, count)
            if has_heavy_tails:
                nodes = _LEVELLING_OFF * np.arctanh(nodes)
            rules.append((centre + width * np.sinh(nodes), gauss_weights))
        return rules


def _rule_of_pieces(pieces: list[np.ndarray], count: int) -> np.ndarray:
    """Return a Gauss rule on each piece of a discrete measure, with about `count` nodes shared out by their lengths.

    Each piece, like the result, has its points in the first row and its weights in the second.
    """
    lengths = np.array([np.ptp(points) for points, _ in pieces])
    sizes = np.maximum(np.round(count * lengths / lengths.sum()).astype(int), _FEWEST_FOCUSED_NODES)
    rules = []
    for (points, weights), size in zip(pieces, sizes, strict=True):
        rules.append(gauss_rule_of(points, weights, size) if len(np.unique(points)) > size else (points, weights))
    return np.hstack(rules)

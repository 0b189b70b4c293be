"""The mean error of a design under a density on the line, by adaptive quadrature.

The panels start as those of the density. They also end at the breaks and peaks of the kernels and of the true function,
and at *knots*, which are the places where a point of the design gives the error a kink. Each panel has a Gauss rule,
which gives its integral, and a Lobatto rule, whose difference from that gives its error. Lobatto's rule has nodes at
the ends of the panel, so it sees a dip at a point of the design however short the kernel's length is.

A smooth kernel does not need a panel between each two of thousands of points. So only some of the knots are used at
first. A panel whose error is too large is cut at all the knots inside it, or is halved if there are none.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import scipy  # it loads scipy.special on first use
import sympy as sp
from numpy.polynomial import legendre

from theorywb.formulas.evaluate import floats
from theorywb.formulas.symbols import BESSEL_FUNCTIONS, X, Y, subexpressions
from theorywb.intervals.line_function import LineFunction
from theorywb.intervals.mesh import Mesh
from theorywb.intervals.quadrature import gauss
from theorywb.intervals.survey import Peak
from theorywb.learning.designs.effort import NUMBERS_AT_A_TIME, Allowance, DesignEffort, MeasuredErrors, blocks_of
from theorywb.learning.designs.posterior import PosteriorOfDesign
from theorywb.learning.designs.rules import cut_at, cuts_inside
from theorywb.model.densities.density import Density
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.kernels.regularity import KernelSurvey
from theorywb.model.truth import Truth

# The panels are refined until the two rules differ by the first share of the integral. The error that is reported is
# the second number times that difference or that share, since rules can agree by chance across a kink. Both are tuned.
_AIM = 2e-9
_SAFETY = 4
_LEAST_AIM = 1e-14  # a margin above the rounding of the weights

# All of these are tuned for time. The allowance pays for the low order between each two of 2,000 points.
_ALLOWANCE = Allowance(inputs=24_000, least_seconds=0.4, most_seconds=2.5)
_FIRST_KNOTS = 64
_LOW_ORDER = 5
_USUAL_ORDER = 11
_GRADED_ORDER = 17
_IN_RESERVE = 4  # the usual order is used between all the knots only if it could be afforded so many times
_MOST_ROUNDS = 120

# Lobatto's end nodes lie this share of a panel's length inside it, so that they are on its own side of a jump.
_INSIDE_THE_ENDS = 1e-11
_NARROWEST = 1e-13  # relative to its place: a narrower panel is not halved, since doubles cannot tell its nodes apart
_FLANKS = np.array([-32.0, -8, -2, 0, 2, 8, 32])  # where panels end around a peak, in its widths
_GRADING = 3  # near each end, a graded rule places its nodes at this power of their distance
_SHARE_FOR_THE_ENDS = 0.05  # times the safety, it is about the distance to the first node of the graded Gauss rule


class _RulePair(NamedTuple):
    """A _RulePair has the `nodes` on [0, 1] of two rules, with a column of `weights` for Gauss's and for Lobatto's."""

    nodes: np.ndarray
    weights: np.ndarray


@cache
def _rule_pair(order: int, is_graded: bool = False) -> _RulePair:
    """Return the rules that have an odd number `order` of nodes each, of which they share the middle one.

    A graded pair crowds its nodes towards both ends, which smooths a fractional power of the distance there.
    """
    gauss_nodes, gauss_weights = gauss(order)
    polynomial = legendre.Legendre.basis(order - 1)
    roots = np.concatenate([[-1], scipy.special.roots_jacobi(order - 2, 1, 1)[0], [1]])  # of its derivative, inside
    lobatto_weights = 1 / (order * (order - 1) * polynomial(roots) ** 2)

    middle = order // 2
    nodes = np.concatenate([gauss_nodes, np.delete((1 + roots) / 2, middle)])
    weights = np.zeros((len(nodes), 2))
    weights[:order, 0] = gauss_weights
    weights[middle, 1] = lobatto_weights[middle]
    weights[order:, 1] = np.delete(lobatto_weights, middle)
    if is_graded:
        slopes = (nodes * (1 - nodes)) ** (_GRADING - 1) / scipy.special.beta(_GRADING, _GRADING)
        weights *= slopes[:, None]
        nodes = scipy.special.betainc(_GRADING, _GRADING, nodes)
        # The ends would have no weight. To see a dip there, Lobatto's rule gives them some of their neighbours'.
        for end, neighbour in ((order, order + 1), (-1, -2)):
            moved = _SHARE_FOR_THE_ENDS * weights[neighbour, 1]
            weights[end, 1] += moved
            weights[neighbour, 1] -= moved
    return _RulePair(np.clip(nodes, _INSIDE_THE_ENDS, 1 - _INSIDE_THE_ENDS), weights)


@dataclass(frozen=True)
class LineFeatures:
    """LineFeatures are what the formulas show of where the error is not smooth, measured from the origin.

    `places` are fixed. A point x of the design also gives a kink at each y = g(x) of the `curves`. `has_cusps` says
    that the kernel has a fractional power or a logarithm of |x − y|, and `has_jumps` that it has a step.
    """

    places: np.ndarray
    curves: tuple[sp.Expr, ...]
    has_cusps: bool
    has_jumps: bool

    @staticmethod
    def read(
        span: tuple[sp.Expr, sp.Expr], kernels: Sequence[Kernel], truth: Truth | None, origin: float
    ) -> LineFeatures:
        """Return the features between the ends of a `span`, for kernels and a function that are not yet shifted."""
        breaks: set[sp.Expr] = set()
        peaks: list[Peak] = []
        curves: set[sp.Expr] = set()
        formulas = [kernel for kernel in kernels if kernel.expr is not None]
        for kernel in formulas:
            survey = KernelSurvey(kernel, [span], {})
            breaks |= survey.switch_set.points
            curves |= survey.switch_set.curves
            peaks += survey.peaks
        if isinstance(truth, LineFunction):
            of_truth = truth.survey(*span)
            breaks |= of_truth.breaks
            peaks += of_truth.peaks

        shift = sp.Rational(origin)
        places = [float(place - shift) for place in breaks if place.is_finite]
        for place, width in peaks:
            places.extend(float(place - shift) + width * _FLANKS)
        shifted_curves = tuple(curve.xreplace({X: X + shift}) - shift for curve in sp.ordered(curves))
        has_cusps = any(_has_cusp(kernel.expr) for kernel in formulas)
        has_jumps = any(kernel.expr is not None and kernel.expr.has(sp.sign, sp.floor) for kernel in kernels)
        return LineFeatures(np.unique(places), shifted_curves, has_cusps, has_jumps)

    def knots(self, points: np.ndarray) -> np.ndarray:
        """Return the ascending places at which these points of a design give the error a kink."""
        knots = np.concatenate([points, *(floats(curve, {X: points}) for curve in self.curves)])
        return np.unique(knots[np.isfinite(knots)])


def _has_cusp(kernel: sp.Expr) -> bool:
    """Say whether a formula has a fractional power, a logarithm or a Bessel function of a part that is 0 at x = y."""
    arguments = []
    for part in subexpressions(kernel):
        if isinstance(part, (sp.log, *BESSEL_FUNCTIONS)):
            arguments.append(part.args[-1])
        elif part.is_Pow and not part.exp.is_Integer:
            arguments.append(part.base)
    return any(argument.xreplace({Y: X}) == 0 for argument in arguments)


@dataclass(frozen=True)
class _PanelSums:
    """_PanelSums are the integrals over the panels of a `mesh`, the differences between the rules, and the roundings.

    Each of the `blocks` has these three for some consecutive panels, by name, size and panel. With thousands of sizes
    they are too large to be joined or copied.
    """

    mesh: Mesh
    blocks: list[np.ndarray]

    @cached_property
    def totals(self) -> np.ndarray:
        """The three sums over all the panels, by name and size."""
        return np.sum([block.sum(axis=-1) for block in self.blocks], axis=0)

    def replaced(self, numbers: np.ndarray, others: _PanelSums) -> _PanelSums:
        """Return the sums without the panels of these numbers, and with the `others` last. This uses up the blocks."""
        is_kept = np.ones(len(self.mesh), dtype=bool)
        is_kept[numbers] = False
        meshes = [self.mesh[is_kept], others.mesh]
        mesh = Mesh(*(np.concatenate([getattr(part, field.name) for part in meshes]) for field in fields(Mesh)))

        blocks = []
        ends = np.cumsum([block.shape[-1] for block in self.blocks])
        for kept_in_block in np.split(is_kept, ends[:-1]):
            block = self.blocks.pop(0)
            if kept_in_block.any():
                blocks.append(block if kept_in_block.all() else block[..., kept_in_block])
        return _PanelSums(mesh, blocks + others.blocks)


@dataclass(frozen=True)
class LineAverage:
    """A LineAverage integrates the quantities with these `names` of a `posterior` against a `density`."""

    posterior: PosteriorOfDesign
    names: Sequence[str]
    density: Density
    features: LineFeatures
    effort: DesignEffort

    def measure(self) -> MeasuredErrors:
        """Return the integrals by name and size."""
        mesh = self._first_mesh()
        usual = self.effort.usual_inputs(_ALLOWANCE)
        pair = self._affordable_pair(len(mesh), usual)
        sums = self._integrate(mesh, pair)
        spent = len(mesh) * len(pair.nodes)
        for _ in range(_MOST_ROUNDS):
            allowed = self.effort.most_inputs(_ALLOWANCE) if self.effort.misses_tolerance(self._total(sums)) else usual
            refined, cost = self._refined(sums, allowed - spent)
            if not cost:
                break
            sums = refined
            spent += cost
        return self._total(sums)

    @property
    def _aim(self) -> float:
        if self.effort.tolerance is None:
            return _AIM
        return float(np.clip(self.effort.tolerance / (2 * _SAFETY), _LEAST_AIM, _AIM))

    def _total(self, sums: _PanelSums) -> MeasuredErrors:
        """Add up the panels. A difference between the rules that rounding explains is counted only as rounding."""
        at_poles, rounding_at_poles = self._at_poles
        integrals, differences, rounding_on_panels = sums.totals
        values = integrals + at_poles
        roundings = rounding_on_panels + rounding_at_poles
        factor = self.density.factor
        errors = _SAFETY * np.maximum(differences, self._aim * values)
        return MeasuredErrors(values, errors + values * factor.error / factor.value, roundings)

    # The panels

    @cached_property
    def _knots(self) -> np.ndarray:
        return self.features.knots(self.posterior.learner.points[: self.posterior.sizes[-1]])

    @cached_property
    def _origin(self) -> sp.Expr:
        return sp.Rational(self.posterior.learner.origin)

    def _first_mesh(self) -> Mesh:
        """Return the density's panels that have any mass, cut at the features and at some of the knots.

        The knots are chosen at random, so that the panels on a grid differ, and cannot all hide their errors alike.
        """
        cover = self.density.cover
        some_knots = np.random.default_rng(0).permutation(self._knots)[:_FIRST_KNOTS]
        with_mass = cover.mesh[cover.masses > 0].shifted(self._origin)
        mesh, _ = cut_at(with_mass, np.union1d(self.features.places, some_knots))
        return mesh

    def _affordable_pair(self, panels: int, inputs: int) -> _RulePair:
        """Return the best pair of rules with which so many panels take at most so many inputs, or else the cheapest."""
        for pair in (self._best_pair, _rule_pair(_USUAL_ORDER, self.features.has_cusps)):
            if panels * len(pair.nodes) <= inputs:
                return pair
        return _rule_pair(_LOW_ORDER)

    @property
    def _best_pair(self) -> _RulePair:
        return _rule_pair(_GRADED_ORDER, True) if self.features.has_cusps else _rule_pair(_USUAL_ORDER)

    def _refined(self, sums: _PanelSums, inputs: int) -> tuple[_PanelSums, int]:
        """Refine the worst panels with at most so many test inputs. Return the new sums, and the number used."""
        rough = self._rough_panels(sums)
        firsts, lasts = cuts_inside(sums.mesh[rough], self._knots)
        has_knots = lasts > firsts
        if has_knots.any():
            rough = rough[has_knots]
            pieces = (lasts - firsts + 1)[has_knots]
            # Between close knots the error is nearly a polynomial, so the low order is tried first if they are many.
            pair = self._affordable_pair(pieces.sum(), inputs if self.features.has_cusps else inputs // _IN_RESERVE)
            rough = rough[pieces.cumsum() * len(pair.nodes) <= inputs]
            mesh, _ = cut_at(sums.mesh[rough], self._knots)
        else:
            pair = self._best_pair
            rough = rough[: max(0, inputs) // (2 * len(pair.nodes))]
            mesh = sums.mesh[rough].split(np.full(len(rough), 2)) if len(rough) else sums.mesh[rough]
        if not len(rough):
            return sums, 0
        return sums.replaced(rough, self._integrate(mesh, pair)), len(mesh) * len(pair.nodes)

    def _rough_panels(self, sums: _PanelSums) -> np.ndarray:
        """Return the numbers of the panels to refine, so that every integral reaches the aim, the worst first."""
        total = self._total(sums)
        allowed = self._aim * total.values + total.roundings / _SAFETY
        is_unfinished = sums.totals[1] > allowed
        with np.errstate(all="ignore"):
            by_block = (block[1][is_unfinished] / allowed[is_unfinished][:, None] for block in sums.blocks)
            shares = np.concatenate([ratios.max(axis=0, initial=0) for ratios in by_block])
        mesh = sums.mesh
        shares[mesh.stop - mesh.start < _NARROWEST * abs(mesh.base + mesh.start)] = 0

        # The best panels are left as they are, as long as they use up only half of the allowed error.
        ascending = shares.argsort()
        return ascending[shares[ascending].cumsum() > 1 / 2][::-1]

    # The integrals

    def _integrate(self, mesh: Mesh, pair: _RulePair) -> _PanelSums:
        """Return the sums over each panel. The panels are evaluated in blocks, which limits the memory."""
        rows = len(self.names) * len(self.posterior.sizes)
        blocks = blocks_of(len(mesh), NUMBERS_AT_A_TIME // (rows * len(pair.nodes)))
        return _PanelSums(mesh, [self._sums_over(mesh[block], pair) for block in blocks])

    def _sums_over(self, mesh: Mesh, pair: _RulePair) -> np.ndarray:
        """Return the integrals, the differences and the roundings, along a first axis."""
        shape = self.density.shape.on(mesh.shifted(-self._origin), pair.nodes)
        masses = np.maximum(np.nan_to_num(shape), 0) * mesh.jacobian(pair.nodes) * self.density.factor.value
        values, roundings = self._weighted_errors(mesh.points(pair.nodes), masses)
        by_gauss, by_lobatto = np.moveaxis(np.tensordot(values, pair.weights, 1), -1, 0)
        rounding = np.tensordot(roundings, pair.weights[:, 0], 1)
        return np.array([by_gauss, np.maximum(abs(by_gauss - by_lobatto) - rounding / _SAFETY, 0), rounding])

    def _weighted_errors(self, x: np.ndarray, masses: np.ndarray) -> np.ndarray:
        """Return the errors and their roundings times the masses, by name, size and point.

        The means are known to be finite. So a value that is not comes from an overflow far out in a tail, or from a
        node that was rounded onto a pole of the true function, and it is left out.
        """
        has_mass = masses > 0
        shape = (len(self.names), len(self.posterior.sizes), *x.shape)
        values, roundings = self.posterior.errors_at(self.names, x[has_mass])
        weighted = np.zeros((2, *shape))
        if has_mass.all():  # which saves the time of scattering the values
            np.multiply(values.reshape(shape), masses, out=weighted[0])
            np.multiply(roundings.reshape(shape), masses, out=weighted[1])
        else:
            weighted[..., has_mass] = np.array([values, roundings]) * masses[has_mass]
        is_finite = np.isfinite(weighted)
        return weighted if is_finite.all() else np.where(is_finite.all(axis=0), weighted, 0.0)

    @cached_property
    def _at_poles(self) -> np.ndarray:
        """What the mass adds that lies closer to a pole of the density than any panel, and the rounding of that."""
        cover = self.density.cover
        beside_a_pole = (cover.inner > 0) & (not self.density.has_infinite_mass)
        x = cover.mesh[beside_a_pole].shifted(self._origin).points(np.array([0.5]))[:, 0]
        return self._weighted_errors(x, cover.inner[beside_a_pole] * self.density.factor.value).sum(axis=-1)

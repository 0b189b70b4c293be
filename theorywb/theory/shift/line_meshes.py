"""The panels and the quadrature rules for test inputs on the line.

Both kinds of inputs start from the panels of the solver on the line, which end at every kink and resolve every peak.
The training panels are then halved where the kernel is least resolved near the test inputs. They also shrink
geometrically towards a *focus*: a point at which the posterior covariance varies on the shortest scale. That is a
single test point, or an end of the training support beyond which there are test inputs.

All meshes and points here are in x − origin, for the origin of the training problem.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np

from theorywb.intervals.cubature import Rule
from theorywb.intervals.line_function import LineFunction
from theorywb.intervals.mesh import Mesh, MeshPanel
from theorywb.intervals.quadrature import gauss, unresolved
from theorywb.model.densities.density import Density
from theorywb.model.problem import Problem
from theorywb.model.shift import ProblemUnderTest
from theorywb.model.targets import Teacher
from theorywb.spectra.line.galerkin import ENDS
from theorywb.spectra.line.layout import LineLayout
from theorywb.spectra.multivariate.axis import gauss_rule_of

# A panel with less than this share of the trace is left out. Doubles reach z up to about 1e15 over the trace, where
# such a panel still changes no result by more than 1e-7 of itself.
_NEGLIGIBLE = 1e-22

# Towards a focus, each panel is this many times shorter than the one before. No cut is made within the second number,
# times its distance from the focus, of an edge that is there already. Both are tuned.
_GRADING = 4.0
_NEAR_AN_EDGE = 0.3
# The panels stop shrinking when their eigenvalues are below this share of the trace, where rounding hides them, or at
# a width of this share of the focus, where it would disturb their nodes.
_HIDDEN = 1e-15
_NARROWEST = 1e-11
_MOST_GRADES = 24

# The number of nodes with which a panel's resolution is judged. Each round halves the panels whose score is above the
# second number times the worst. A panel far from all test inputs still counts with the third number times its own
# mass. A function whose last coefficients are below the fourth number times its size is resolved. All are tuned.
_JUDGING_NODES = 12
_NEARLY_WORST = 1 / 8
_FAR_IMPORTANCE = 1e-3
_RESOLVED = 1e-14

# A short rule for the test inputs is cut at these of their quantiles, and at these shares of their spread on either
# side of each end of the training support, where the posterior variance has a boundary layer. That spread is the
# distance between the `_SPREAD_QUANTILES`. All are tuned.
_SHORT_RULE_QUANTILES = np.array([1e-6, 1e-3, 0.05, 0.5, 0.95, 1 - 1e-3, 1 - 1e-6])
_LAYER_SHARES = np.array([0.0, 1e-4, 1e-3, 1e-2, 1e-1])
_SPREAD_QUANTILES = np.array([0.05, 0.95])

# A cut that is nearer to an edge than this share of the panel's width is that edge but for rounding.
_SAME_PLACE = 1e-12


class LineMeshes:
    """LineMeshes make the meshes of the training inputs and the rules of the test inputs, for one problem.

    They also resolve the `target`, which is a true function, a teacher or None.
    """

    def __init__(self, test: ProblemUnderTest, target: LineFunction | Teacher | None) -> None:
        self._test = test
        self._target = target
        training = test.training
        if test.kernel != training.kernel:
            training = Problem(test.kernel, training.inputs)
        self.layout = layout_for(training, target)
        self.origin = training.origin
        self._density = training.density

    def weights(self, mesh: Mesh, nodes: int, density: Density | None = None) -> np.ndarray:
        """Return the weights of a mesh's Gauss nodes under a density, by default that of the training inputs."""
        return (density or self._density).weights(mesh.shifted(-self.origin), nodes)

    def _first_mesh(self, layout: LineLayout) -> Mesh:
        """Return the panels of a layout, without those that hold next to nothing of the trace or the target."""
        mesh = layout.mesh.shifted(self.origin)
        x = mesh.points(gauss(_JUDGING_NODES)[0])
        weights = self.weights(mesh, _JUDGING_NODES, layout.problem.density)
        sizes = [self.layout.kernel(x, x)]
        if layout.extra:
            sizes.append(layout.extra(x + float(self.origin)))
        is_kept = np.zeros(len(mesh), dtype=bool)
        for size in sizes:
            integrals = np.nan_to_num(abs(size) * weights).sum(axis=1)
            is_kept |= integrals > _NEGLIGIBLE * integrals.sum()
        return mesh[is_kept]

    # The training inputs

    @cached_property
    def first_training_mesh(self) -> Mesh:
        return self._first_mesh(self.layout)

    @cached_property
    def _support_ends(self) -> np.ndarray:
        """The finite ends of the intervals that make up the training support."""
        ends = [end - self.origin for interval in self._density.support for end in interval if end.is_finite]
        return np.array(ends, dtype=float)

    def nearest_in_support(self, x: np.ndarray) -> np.ndarray:
        """Return the point of the training support that is nearest to each of some points."""
        intervals = [(float(start - self.origin), float(stop - self.origin)) for start, stop in self._density.support]
        in_each = np.array([x.clip(start, stop) for start, stop in intervals])
        return in_each[abs(in_each - x).argmin(axis=0), np.arange(len(x))]

    def training_mesh(self, added: int) -> Mesh:
        """Return a mesh for all the test inputs together, in which at most so many panels are `added` by halving."""
        points, weights = self.test_rule(self.first_training_mesh, _JUDGING_NODES, added=0)
        nearest = self.nearest_in_support(points)
        mesh = self.graded(self.first_training_mesh, np.unique(nearest[nearest != points]))

        order = np.argsort(nearest)
        ascending = nearest[order]
        cumulative = np.append(0, weights[order].cumsum())

        def test_mass_nearby(candidate: Mesh) -> np.ndarray:
            start, stop = candidate.points(ENDS).T
            margin = (stop - start) / 2
            return (
                cumulative[ascending.searchsorted(stop + margin)] - cumulative[ascending.searchsorted(start - margin)]
            )

        return self._halved(mesh, added, self._density, test_mass_nearby)

    def evenly_refined(self, added: int) -> Mesh:
        """Return the first training mesh with up to so many panels added, whatever the test inputs are."""
        return self._halved(self.first_training_mesh, added, self._density, lambda mesh: np.ones(len(mesh)))

    def graded(self, mesh: Mesh, foci: Iterable[float]) -> Mesh:
        """Return a mesh of the training inputs with panels that shrink towards each focus from both sides."""
        for focus in foci:
            edges = mesh.points(ENDS).ravel()
            distances = self._grades(focus)
            cuts = np.concatenate([focus - distances, focus + distances])
            is_clear = abs(cuts[:, None] - edges).min(axis=1) > _NEAR_AN_EDGE * abs(cuts - focus)
            mesh = cut_at(mesh, np.append(cuts[is_clear], focus))
        return mesh

    def _grades(self, focus: float) -> np.ndarray:
        """Return the falling distances from a focus at which panels end.

        A panel's eigenvalues, but for the first, are at most its mass times the variance of an increment across it.
        """
        low, high = self._density.extent
        distances = (high - low) / _GRADING ** np.arange(1, _MOST_GRADES + 1)
        kernel = self.layout.kernel
        beside = focus + np.array([-distances, distances])
        with np.errstate(all="ignore"):
            increments = kernel(beside, beside) + kernel(focus, focus) - 2 * kernel(beside, focus)
            masses = self._density(beside + float(self.origin)) * distances
            eigenvalues = np.nan_to_num(increments * masses).max(axis=0)
        matters = np.flatnonzero(eigenvalues > _HIDDEN * self.layout.problem.trace.value)
        distances = distances[: matters.max(initial=0) + 1]
        return distances[distances > _NARROWEST * abs(focus)]

    def _halved(self, mesh: Mesh, added: int, density: Density, importance: Callable[[Mesh], np.ndarray]) -> Mesh:
        """Return the mesh with at most so many panels `added`, by halving those that miss most of a kernel's section.

        A panel's score is the squared norm of what polynomials miss of K(x, ·) for an x on it, times its importance.
        """
        s, gauss_weights = gauss(_JUDGING_NODES)
        most = len(mesh) + added
        while len(mesh) < most:
            x = mesh.points(s)
            weights = self.weights(mesh, _JUDGING_NODES, density)
            masses = weights.sum(axis=1)
            sections = np.nan_to_num(self.layout.kernel(x[:, [_JUDGING_NODES // 3]], x) * weights / gauss_weights)
            missed = unresolved(sections)
            missed[missed < _RESOLVED * abs(sections).max(axis=1)] = 0
            scores = missed**2 / np.maximum(masses, _NEGLIGIBLE * masses.sum())
            scores *= importance(mesh) + _FAR_IMPORTANCE * masses / masses.sum()
            if not scores.any():
                break
            worst = np.argsort(-scores, kind="stable")[: most - len(mesh)]
            parts = np.ones(len(mesh), dtype=int)
            parts[worst[scores[worst] >= _NEARLY_WORST * scores.max()]] = 2
            mesh = mesh.split(parts)
        return mesh

    # The test inputs

    @cached_property
    def _first_test_mesh(self) -> Mesh:
        """The panels of a test density, which also end at the boundary layers of the training support."""
        mesh = self._first_mesh(layout_for(Problem(self._test.kernel, self._test.inputs), self._target))
        low, high = self._test.density.extent
        return cut_at(mesh, self._layer_cuts(high - low))

    def _layer_cuts(self, spread: float) -> np.ndarray:
        return np.add.outer(self._support_ends, spread * np.append(_LAYER_SHARES, -_LAYER_SHARES)).ravel()

    def test_rule(self, training_mesh: Mesh, nodes: int, added: int) -> Rule:
        """Return the test rows, or a rule of the test density with so many nodes between the training panels' edges.

        Up to `added` further panels resolve the kernel where there are no training panels.
        """
        rows = self._test.inputs.exact_rule
        if rows is not None:
            return rows[0] - float(self.origin), rows[1]
        density = self._test.density
        mesh = cut_at(self._first_test_mesh, training_mesh.points(ENDS).ravel())
        mesh = self._halved(mesh, added, density, lambda candidate: np.zeros(len(candidate)))
        weights = self.weights(mesh, nodes, density).ravel()
        points = mesh.points(gauss(nodes)[0]).ravel()
        return points[weights > 0], weights[weights > 0]

    def short_test_rule(self, nodes: int) -> Rule:
        """Return a rule with few points: so many Gauss nodes of the test inputs on each of some pieces of the line."""
        points, weights = self.test_rule(self.first_training_mesh, 2 * _JUDGING_NODES, added=0)
        points, positions = np.unique(points, return_inverse=True)
        weights = np.bincount(positions, weights)
        quantiles = np.interp(_SHORT_RULE_QUANTILES, weights.cumsum(), points)
        spread = float(np.ptp(np.interp(_SPREAD_QUANTILES, weights.cumsum(), points)))
        kinks = [float(kink - self.origin) for kink in self._density.cover.kinks]
        cuts = np.unique(np.concatenate([quantiles, kinks, self._layer_cuts(spread)]))

        pieces = []
        for indices in np.split(np.arange(len(points)), points.searchsorted(cuts)):
            x = points[indices]
            if len(indices) <= nodes:
                pieces.append((x, weights[indices]))
                continue
            width = x[-1] - x[0]
            shares, piece_weights = gauss_rule_of((x - x[0]) / width, weights[indices], nodes)
            pieces.append((x[0] + width * shares, piece_weights * weights[indices].sum() / piece_weights.sum()))
        short_points, short_weights = zip(*pieces, strict=True)
        return np.concatenate(short_points), np.concatenate(short_weights)


def layout_for(problem: Problem, target: LineFunction | Teacher | None) -> LineLayout:
    """Return the layout of a problem, which also resolves the target unless that is 0 on these inputs."""
    if target is None:
        return LineLayout(problem)
    if isinstance(target, Teacher):
        return LineLayout(problem, target.problem.variance)
    square = target.times(target, target.what)
    if not problem.density.integral(square).value:
        return LineLayout(problem)
    return LineLayout(problem, square, target)


def cut_at(mesh: Mesh, points: np.ndarray) -> Mesh:
    """Return the mesh with its panels cut at those of the points that lie inside one."""
    points = np.unique(points)
    panels = []
    for anchor, base, start, stop, geometric in zip(
        mesh.anchor, mesh.base, mesh.start, mesh.stop, mesh.geometric, strict=True
    ):
        offsets = points - base
        margins = _SAME_PLACE * (abs(offsets) if geometric else stop - start)
        edges = [start, *np.unique(offsets[(offsets > start + margins) & (offsets < stop - margins)]), stop]
        panels += [MeshPanel(anchor, low, high, geometric) for low, high in zip(edges[:-1], edges[1:], strict=True)]
    return Mesh.from_panels(panels)

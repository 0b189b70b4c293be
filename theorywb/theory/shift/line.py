"""The errors under test inputs for one input with a density, by Galerkin's method.

The first stages solve once for all the test inputs, on ever finer meshes. For a kernel with a kink, the posterior
covariance at x narrows as z grows, until no such mesh resolves it. It is then still resolved by panels that shrink
towards x. So the last stage solves on a mesh of its own for each point of a short rule of the test inputs.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from theorywb.intervals.cubature import Rule
from theorywb.intervals.line_function import LineFunction
from theorywb.intervals.mesh import Mesh
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.shift import ProblemUnderTest
from theorywb.model.targets import Teacher
from theorywb.spectra.line.galerkin import assemble, sections
from theorywb.spectra.line.kinks import Kinks, find_kinks
from theorywb.theory.shift.line_meshes import LineMeshes
from theorywb.theory.shift.modes import DiscreteModes, Fit, ModeWeights, ShiftStage, function_fit, teacher_fit

# For each stage with one mesh: the panels that it adds, and the relative error that does not justify the next stage.
# All the sizes here are tuned, for accuracy against time.
_SHARED_MESHES = ((8, 1e-9), (26, 5e-7), (64, 1e-3))
# The nodes on a panel, which are fewer if the matrix would have more rows than the second number. A rival has the
# third number times as many. A test panel has some more, since the sections have a higher degree than the polynomials.
_NODES = 16
_MOST_ROWS = 2000
_RIVAL_SHARE = 0.75
_FEWEST_NODES = 4
_FURTHER_TEST_NODES = 4

# For each stage with a mesh for each test point: the panels that it adds, the nodes on a panel, and the relative error
# that does not justify the next stage. Its rival has fewer nodes on a panel, and on each piece of the short rule.
_OWN_MESHES = ((0, 9, 1e-3), (12, 14, 0.0))
_MOST_ROWS_FOR_EACH = 400  # before the mesh is graded; beyond that a panel has fewer nodes
_SHORT_RULE_NODES = 5
_RIVAL_SHORT_RULE_NODES = 3
# The relative error that both short rules may share, from a boundary layer that is thinner than their shortest piece.
_SHORT_RULE_MARGIN = 3e-5
# Up to so many test points get their own meshes at once, with the full number of nodes.
_FEW_POINTS = 3

# The part of a section that the polynomials of a panel miss lies on eigenvalues of about this share of that panel's
# smallest. It is tuned; any share gives the right correction to first order in z.
_MISSED_EIGENVALUE = 0.5


class LineShift:
    """A LineShift makes the stages of a problem on the line, for a true function or a teacher if there is one."""

    def __init__(self, test: ProblemUnderTest, target: LineFunction | Teacher | None) -> None:
        self._test = test
        self._target = target
        self._meshes = LineMeshes(test, target)

    @property
    def shared_stages(self) -> list[Callable[[], ShiftStage]]:
        """The stages that have one mesh for all the test inputs, and so are weights on one spectrum."""
        if self._count_of_points == 1 and not self._meshes.layout.is_crossed:
            return self._stages_of_few_points
        return [partial(self._on_one_mesh, added, enough) for added, enough in _SHARED_MESHES]

    @property
    def stages(self) -> list[Callable[[], ShiftStage]]:
        """A function that computes each stage, from the coarsest to the finest."""
        if self._meshes.layout.is_crossed:  # the posterior covariance then has further peaks, far from the test point
            return self.shared_stages
        if self._count_of_points <= _FEW_POINTS:
            return self._stages_of_few_points
        return [*self.shared_stages, *(partial(self._on_a_short_rule, *sizes) for sizes in _OWN_MESHES)]

    @property
    def _count_of_points(self) -> float:
        points = self._test.inputs.finite_points
        return np.inf if points is None else len(points)

    @property
    def _stages_of_few_points(self) -> list[Callable[[], ShiftStage]]:
        return [partial(self._at_few_points, added, enough) for added, enough in _SHARED_MESHES]

    def _on_one_mesh(self, added: int, enough: float) -> ShiftStage:
        mesh = self._meshes.training_mesh(added)
        best, rival = (
            self._solve(mesh, nodes, self._meshes.test_rule(mesh, nodes + _FURTHER_TEST_NODES, added))
            for nodes in _orders(mesh)
        )
        return ShiftStage(best, [rival], enough)

    def _at_few_points(self, added: int, enough: float) -> ShiftStage:
        mesh = self._meshes.training_mesh(added)
        rule = self._meshes.test_rule(mesh, _NODES, added)
        best, rival = (self._solve_each(mesh, nodes, rule) for nodes in _orders(mesh))
        return ShiftStage(best, [rival], enough)

    def _on_a_short_rule(self, added: int, nodes: int, enough: float) -> ShiftStage:
        mesh = self._meshes.evenly_refined(added)
        nodes = min(nodes, max(_MOST_ROWS_FOR_EACH // len(mesh), _FEWEST_NODES))
        best = self._solve_each(mesh, nodes, self._meshes.short_test_rule(_SHORT_RULE_NODES))
        rival_nodes = round(_RIVAL_SHARE * nodes)
        rival = self._solve_each(mesh, rival_nodes, self._meshes.short_test_rule(_RIVAL_SHORT_RULE_NODES))
        return ShiftStage(best, [rival], enough, _SHORT_RULE_MARGIN)

    def _solve_each(self, mesh: Mesh, nodes: int, rule: Rule) -> ModeWeights:
        """Return the weights of a rule, each of whose points is solved on the mesh graded towards it."""
        points, weights = rule
        parts = []
        for index, focus in enumerate(self._meshes.nearest_in_support(points)):
            graded = self._meshes.graded(mesh, [focus])
            parts.append(self._solve(graded, nodes, (points[[index]], weights[[index]])))
        return ModeWeights.joined(parts)

    def _solve(self, mesh: Mesh, nodes: int, rule: Rule) -> ModeWeights:
        """Return the weights of a rule of test points, with so many nodes on each panel of the training inputs."""
        layout = self._meshes.layout
        points, test_weights = rule
        weights = self._meshes.weights(mesh, nodes)
        roots = np.sqrt(weights).ravel()
        matrix = assemble(layout.kernel, mesh, nodes, layout.kinks, layout.doubles) * roots * roots[:, None]
        modes = DiscreteModes.of_matrix(matrix)

        at_nodes, missed = sections(layout.kernel, mesh, weights, layout.kinks, layout.doubles, points)
        on_modes = (np.sqrt(test_weights)[:, None] * at_nodes * roots) @ modes.vectors
        prior_error = float(layout.kernel(points, points) @ test_weights)
        fit = self._fit(mesh, nodes, rule, roots[:, None] * modes.vectors, on_modes)
        resolved = modes.weights((on_modes**2).sum(axis=0), prior_error, fit)
        return _with_missed_parts(resolved, matrix, nodes, test_weights @ missed)

    def _fit(self, mesh: Mesh, nodes: int, rule: Rule, projection: np.ndarray, on_modes: np.ndarray) -> Fit | None:
        """Return the target's fit. `projection` turns values at the nodes into coefficients of the modes."""
        if self._target is None:
            return None
        points, test_weights = rule
        test_roots = np.sqrt(test_weights)
        layout = self._meshes.layout
        if not isinstance(self._target, Teacher):
            origin = float(self._meshes.origin)
            at_nodes = self._target(layout.nodes(mesh.shifted(-self._meshes.origin), nodes).ravel() + origin)
            return function_fit(on_modes, at_nodes @ projection, test_roots * self._target(points + origin))

        teacher, kinks = self._teacher_and_kinks
        covariance = projection.T @ assemble(teacher, mesh, nodes, kinks, layout.doubles) @ projection
        weights = self._meshes.weights(mesh, nodes)
        at_nodes, _ = sections(teacher, mesh, weights, kinks, layout.doubles, points)
        mean_square = float(teacher(points, points) @ test_weights)
        return teacher_fit(on_modes, covariance, test_roots[:, None] * at_nodes @ projection, mean_square)

    @cached_property
    def _teacher_and_kinks(self) -> tuple[Kernel, Kinks]:
        """The teacher's kernel and its kinks, measured from the origin of the learner's problem."""
        assert isinstance(self._target, Teacher)
        origin = self._meshes.origin
        teacher = self._target.problem
        kernel = teacher.kernel_reaching(self._test.inputs).shifted(origin)
        return kernel, find_kinks(kernel, teacher.survey, origin, teacher.inputs.sign_points() - float(origin))


def _orders(mesh: Mesh) -> tuple[int, int]:
    """Return the number of nodes on each panel of a mesh, and that of its rival."""
    nodes = min(_NODES, max(_MOST_ROWS // len(mesh), _FEWEST_NODES))
    return nodes, int(_RIVAL_SHARE * nodes)


def _with_missed_parts(resolved: ModeWeights, matrix: np.ndarray, nodes: int, missed: np.ndarray) -> ModeWeights:
    """Return the weights with one further mode for each panel, which holds what its polynomials miss of the sections.

    `missed` has the mean squared norm of that part for each panel. To first order it lowers T by z times that norm.
    """
    panels = np.flatnonzero(missed > 0)
    if not len(panels):
        return resolved
    blocks = matrix.reshape(len(missed), nodes, len(missed), nodes)[panels, :, panels]
    eigenvalues = np.maximum(_MISSED_EIGENVALUE * abs(np.linalg.eigvalsh(blocks)[:, 0]), resolved.noise)
    masses = missed[panels] / eigenvalues
    # The further modes cannot hold more variance than the resolved ones have left.
    if masses.sum() > resolved.rest:
        if not resolved.rest > 0:
            return resolved
        eigenvalues = eigenvalues * masses.sum() / resolved.rest
        masses = missed[panels] / eigenvalues
    return replace(
        resolved,
        eigenvalues=np.append(resolved.eigenvalues, eigenvalues),
        masses=np.append(resolved.masses, masses),
        rest=resolved.rest - float(masses.sum()),
        guessed=np.append(0 * resolved.masses, masses),
    )

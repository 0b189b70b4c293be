"""Quadrature rules with their rivals for any inputs, and the values of a kernel or a true function at their points."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from theorywb.intervals.cubature import Rule
from theorywb.intervals.line_function import LineFunction
from theorywb.intervals.quadrature import gauss
from theorywb.model.inputs.space_survey import Formula
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.problem import Problem
from theorywb.model.shift import ProblemUnderTest
from theorywb.model.targets import Labels, Teacher
from theorywb.model.truth import Truth
from theorywb.spectra.multivariate.subspace.rules import Quadratures
from theorywb.theory.shift.line_meshes import cut_at, layout_for

# A true function that is known at the test inputs. Coefficients are not, since eigenfunctions have no fixed signs.
KnownTarget = Truth | Teacher | Labels

# For one input with a density, by effort: the most edges that are taken from the breaks, and the nodes on a panel of
# the best rule and of its rivals. Each panel is also cut into the given number of parts. They are tuned for time.
_LINE_RULES = ((60, (8, 6, 5), 2), (400, (6, 5, 4), 8), (2500, (4, 3), 32))
_FAINTEST = 1e-30  # a point of such a rule that has a smaller weight is left out

# The best random rule is the union of all the repetitions, and each rival is that of a part of them. A greater effort
# doubles the time and gains little. Both numbers are tuned.
_RANDOM_RIVALS = 3
_MOST_RANDOM_EFFORT = 1

_BATCH = 256  # rows of a kernel's matrix that are evaluated at once, which only limits the size of temporary arrays


class RivalRules:
    """RivalRules are the rules of a problem's inputs at each effort from 0 to 2: the best, followed by its rivals.

    They resolve the `target` too, if there is one. On the line their panels end at the `breaks`, if there are few.
    """

    def __init__(self, problem: Problem, target: KnownTarget | None, breaks: np.ndarray | None = None) -> None:
        self._problem = Problem(problem.kernel, problem.inputs)
        self._target = target
        self._breaks = breaks

    def at(self, effort: int) -> list[Rule]:
        """Return the rules of an effort. Rows of data are their own rule, which has no rival."""
        inputs = self._problem.inputs
        if inputs.is_discrete:
            return [inputs.rule_of_rows()]
        if inputs.is_line:
            return self._on_the_line(effort)
        if not self.quadratures.is_random:
            return self.quadratures.at(effort)
        rules = self.quadratures.at(min(effort, _MOST_RANDOM_EFFORT))
        groups = [rules[start::_RANDOM_RIVALS] for start in range(_RANDOM_RIVALS)]
        return [_mean_of(group) for group in (rules, *groups)]

    @cached_property
    def quadratures(self) -> Quadratures:
        """The source of the rules, for a density in several dimensions."""
        target = self._target
        if isinstance(target, Teacher):
            return Quadratures(self._problem, self._problem.inputs.variance_formula(target.kernel))
        if target is None or isinstance(target, Labels) or target.expr is None:
            return Quadratures(self._problem)
        return Quadratures(self._problem, Formula(target.expr, power=2))

    def _on_the_line(self, effort: int) -> list[Rule]:
        most_breaks, orders, parts = _LINE_RULES[effort]
        target = self._target if isinstance(self._target, LineFunction | Teacher) else None
        mesh = layout_for(self._problem, target).mesh
        mesh = mesh.split(np.full(len(mesh), parts))
        if self._breaks is not None:
            breaks = np.unique(self._breaks)
            mesh = cut_at(mesh, breaks[np.linspace(0, len(breaks) - 1, most_breaks).round().astype(int)])
        rules = []
        for nodes in orders:
            weights = self._problem.density.weights(mesh, nodes)
            rules.append((mesh.points(gauss(nodes)[0])[weights > _FAINTEST], weights[weights > _FAINTEST]))
        return rules


def _mean_of(rules: list[Rule]) -> Rule:
    """Return the rule whose sums are the means of those of some rules."""
    points, weights = zip(*rules, strict=True)
    return np.concatenate(points), np.concatenate(weights) / len(rules)


def gram(kernel: Kernel, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the matrix K(x_i, y_j), a few rows at a time."""
    return np.vstack([kernel.gram(x[start : start + _BATCH], y) for start in range(0, len(x), _BATCH)])


def values_of(
    target: Truth | Labels, test: ProblemUnderTest, training_points: np.ndarray, test_points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return a true function at the points of a rule of each kind of inputs. With labels, those rules are the rows."""
    if isinstance(target, Labels):
        assert test.inputs.labels is not None
        return target.values, test.inputs.labels
    return target(training_points), target(test_points)

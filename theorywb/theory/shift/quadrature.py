"""The errors under test inputs for a density in two or three dimensions, by Nyström's method.

The training density is replaced by a Gauss rule whose nodes crowd towards the test inputs, and that rule is solved as
weighted rows are. The rule observes the function only at its nodes. It therefore mistakes the variation between them
for further noise, which is known as aliasing. That noise is of the order of the rule's smallest eigenvalue near the
test inputs. While z times this eigenvalue is small, the error falls like h^(2ν + d) with the spacing h, for a kernel of
the smoothness ν in d dimensions. So a rough kernel, of which landmarks leave much unexplained, is no obstacle.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import cycle

import numpy as np
import scipy  # it loads scipy.spatial on first use

from theorywb.base.estimate import Estimate
from theorywb.intervals.cubature import Rule
from theorywb.model.inputs import Ball, Sphere
from theorywb.model.shift import ProblemUnderTest
from theorywb.theory.shift.modes import ModeWeights, ShiftModel, ShiftStage
from theorywb.theory.shift.rows import RuleSolver
from theorywb.theory.shift.rules import KnownTarget, RivalRules

# For each stage: the nodes of its best rule, the least width of its focus as a share of the spread of the training
# inputs, and the relative error that does not justify the next stage. All are tuned, for accuracy against time.
_STAGES = ((800, 0.15, 1e-4), (2000, 0.08, 2e-2))
_RIVAL_SHARES = (0.6, 0.45)  # of the nodes; they are tuned too
# The method is not used in more dimensions, or with more points in a rule of either kind. These limit the time.
_MOST_DIM = 3
_MOST_TEST_POINTS = 6000
_MOST_NODES = 3000

_FOCUS_POINTS = 1000  # so many random test inputs show where the rules should be finest
# The focus is made narrower, by at most so many halvings, until the kernel has this correlation across it. Both are
# tuned.
_MOST_HALVINGS = 8
_CORRELATED = 0.3
# The relative error that all the rules may share, as a multiple of z times the aliasing noise. It matters if the length
# scale of the kernel is below the spacing of the nodes, so that no rule learns anything. It is tuned.
_ALIASING_ERROR = 0.1


@dataclass(frozen=True, eq=False)
class _AliasedModel(ShiftModel):
    """An _AliasedModel has the `weights` of a rule, whose smallest eigenvalue near the test inputs is `aliasing`."""

    weights: ModeWeights
    aliasing: float

    @property
    def largest_z(self) -> float:
        return self.weights.largest_z

    def rounding(self, quantity: Callable[[ShiftModel], Estimate]) -> float:
        return self.weights.rounding(quantity)

    def variance(self, z: float, derivative: int) -> Estimate:
        error_for_each_z = _ALIASING_ERROR * self.aliasing * abs(self.weights.variance(z, 0).value)
        return self.weights.variance(z, derivative) + Estimate(0.0, error_for_each_z * (1 if derivative else z))

    def bias(self, z: float) -> Estimate:
        bias = self.weights.bias(z)
        return bias + Estimate(0.0, _ALIASING_ERROR * z * self.aliasing * abs(bias.value))


class QuadratureShift:
    """A QuadratureShift makes the stages of a problem whose training density has Gauss rules."""

    def __init__(self, test: ProblemUnderTest, target: KnownTarget | None) -> None:
        self._test = test
        self._target = target
        self._training_rules = RivalRules(test.training, target)
        self._test_rules = RivalRules(test, target)

    @property
    def stages(self) -> list[Callable[[], ShiftStage | None]]:
        """A function that computes each stage, or returns None if the method does not suit the problem."""
        return [partial(self._stage, *sizes) for sizes in _STAGES]

    def _stage(self, size: int, least_width: float, enough: float) -> ShiftStage | None:
        training = self._test.training.inputs
        if training.is_discrete or training.dim > _MOST_DIM or self._training_rules.quadratures.is_random:
            return None
        sizes = [size, *(round(share * size) for share in _RIVAL_SHARES)]
        focus = self._test.inputs.sample(_FOCUS_POINTS)
        rules = self._training_rules.quadratures.focused(sizes, focus, self._within_length_scale(least_width))
        test_rules = self._test_rules.at(0)
        if len(rules[0][0]) > _MOST_NODES or len(test_rules[0][0]) > _MOST_TEST_POINTS:
            return None
        if len({len(points) for points, _ in rules}) < len(rules):  # the cuts alone have used up the nodes
            return None

        # Test rows have no rival rule, and then stand in for one.
        rivals = [
            RuleSolver(self._test, self._target, rule).solve(test_rule)
            for rule, test_rule in zip(rules[1:], cycle(test_rules[1:] or test_rules))
        ]
        return ShiftStage(self._model(rules[0], test_rules[0]), rivals, enough)

    def _within_length_scale(self, share: float) -> float:
        """Halve a share of the distance between two training inputs, until the kernel is correlated across it."""
        kernel = self._test.kernel
        x, others = np.split(self._test.training.inputs.sample(_FOCUS_POINTS), 2)
        for _ in range(_MOST_HALVINGS):
            y = x + share * (others - x)
            correlations = kernel(x, y) / np.sqrt(kernel(x, x) * kernel(y, y))
            if not np.median(correlations) < _CORRELATED:
                break
            share /= 2
        return share

    def _model(self, rule: Rule, test_rule: Rule) -> _AliasedModel:
        """Return the model of a rule, with the mean aliasing noise at the nodes that are nearest to the test inputs.

        For the rule's matrix A, that noise at the node i is 1/(A⁻¹)_ii. This is the node's weight times the variance
        there that the other nodes do not explain.
        """
        solver = RuleSolver(self._test, self._target, rule)
        by_node = 1 / (solver.modes.vectors**2 @ (1 / solver.modes.eigenvalues))
        _, nearest = scipy.spatial.KDTree(rule[0]).query(test_rule[0])
        aliasing = float(by_node[nearest] @ test_rule[1])
        training = self._test.training.inputs
        if isinstance(training, Ball | Sphere):
            # Their nodes crowd on circles round the centre or a pole, and explain each other but not the space between.
            aliasing = max(aliasing, float(by_node @ rule[1]))
        return _AliasedModel(solver.solve(test_rule), aliasing)

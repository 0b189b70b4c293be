"""The mean error of a design over rows of data, which is a plain sum, and under a density in several dimensions.

Under a density it is the mean of independent random rules, whose scatter gives a standard error.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from theorywb.base.linear_algebra import EPS
from theorywb.intervals.cubature import REPETITIONS, Rule
from theorywb.learning.designs.effort import NUMBERS_AT_A_TIME, Allowance, DesignEffort, MeasuredErrors, blocks_of
from theorywb.learning.designs.posterior import PosteriorOfDesign
from theorywb.learning.designs.rules import RandomRules
from theorywb.model.inputs import Inputs

# The relative standard errors at which the rules stop growing, in two dimensions and in more. Both are choices.
_AIM_IN_THE_PLANE = 2e-5
_AIM = 3e-4

# All of these are tuned for time. One evaluation serves all the sizes of a nested design, which so gets more nodes.
_FOR_ONE_SIZE = Allowance(inputs=8192, least_seconds=0.25, most_seconds=1.5)
_FOR_SEVERAL_SIZES = Allowance(inputs=16_384, least_seconds=0.5, most_seconds=2.0)
_FEWEST_NODES = 32  # of a rule
_FIRST_NODES = 512  # at least, unless the allowance is smaller
_GROWTH = 8  # of the nodes, from one try to the next

# The scatter of eight rules is itself uncertain. With this factor, four standard errors are exceeded about once in
# 2,000 times under Student's distribution.
_FOR_FEW_REPETITIONS = 1.5
_ERROR_OF_QUANTILES = 1e-6  # relative; a margin above the error of the tables from which the nodes are drawn
_ROUNDINGS_OF_A_SUM = 16  # a margin for the weights and for a sum of many positive terms
_CHECKED_POINTS = 16  # of the design, at which a dip is looked for; tuned


def sum_over_rows(
    posterior: PosteriorOfDesign,
    names: Sequence[str],
    rule: Rule,
    labels: np.ndarray | None = None,
    used_from: np.ndarray | None = None,
) -> MeasuredErrors:
    """Return the weighted sums over some rows, by name and size. `labels` are the true values at the rows.

    `used_from` has the size from which each row belongs to the design. If it is given, only the other rows count, and
    their weights are scaled up to the same total.
    """
    rows, weights = rule
    sizes = np.array(posterior.sizes)[:, None]
    sums = np.zeros((2, len(names), len(sizes)))
    counted = np.zeros(len(sizes))
    for block in blocks_of(len(rows), NUMBERS_AT_A_TIME // sums[0].size):
        weights_by_size = weights[block] if used_from is None else np.where(sizes < used_from[block], weights[block], 0)
        x = rows[block] - posterior.learner.origin
        errors = posterior.errors_at(names, x, None if labels is None else labels[block])
        sums += (np.array(errors) * weights_by_size).sum(axis=-1)
        counted += weights_by_size.sum(axis=-1)
    values, roundings = sums * (weights.sum() / counted)
    return MeasuredErrors(values, _ROUNDINGS_OF_A_SUM * EPS * values, roundings)


def mean_of_random_rules(
    posterior: PosteriorOfDesign, names: Sequence[str], inputs: Inputs, rules: RandomRules, effort: DesignEffort
) -> MeasuredErrors:
    """Return the means under a density in several dimensions, by name and size, from ever larger rules."""
    allowance = _FOR_ONE_SIZE if len(posterior.sizes) == 1 else _FOR_SEVERAL_SIZES
    usual = _nodes_of_each_rule(effort.usual_inputs(allowance))
    most = _nodes_of_each_rule(effort.most_inputs(allowance))
    aim = _AIM_IN_THE_PLANE if inputs.dim == 2 else _AIM

    nodes = usual
    while nodes // _GROWTH >= _FIRST_NODES:
        nodes //= _GROWTH
    while True:
        measured = _repeated_rules(posterior, names, inputs, rules, nodes)
        misses_aim = (measured.errors > aim * measured.values + measured.roundings).any()
        if nodes < usual and misses_aim:
            nodes *= _GROWTH
        elif nodes < most and effort.misses_tolerance(measured):
            nodes = min(nodes * _GROWTH // 2, most)
        else:
            return measured


def _nodes_of_each_rule(inputs: int) -> int:
    """Return the power of 2 that is nearest to each rule's share of the inputs. Sobol points are most even in those."""
    return 2 ** round(np.log2(max(inputs / REPETITIONS, _FEWEST_NODES)))


def _repeated_rules(
    posterior: PosteriorOfDesign, names: Sequence[str], inputs: Inputs, rules: RandomRules, size: int
) -> MeasuredErrors:
    """Return the mean of independent rules of a size, with its standard error."""
    sums = np.zeros((REPETITIONS, 2, len(names), len(posterior.sizes)))
    least = np.full(sums.shape[2:], np.inf)
    for seed in range(REPETITIONS):
        nodes, weights = rules(size, seed)
        for block in blocks_of(len(nodes), NUMBERS_AT_A_TIME // least.size):
            errors = posterior.errors_at(names, nodes[block])
            sums[seed] += np.array(errors) @ weights[block]
            least = np.minimum(least, errors.values.min(axis=-1))
    values, roundings = sums.mean(axis=0)
    scatter = _FOR_FEW_REPETITIONS * sums[:, 0].std(axis=0, ddof=1) / np.sqrt(REPETITIONS)
    # Dips that no node has hit have about the probability of one node, or less.
    unseen = _unseen_depth(posterior, names, inputs, least) * inputs.mass / (REPETITIONS * size)
    return MeasuredErrors(values, scatter + unseen + _ERROR_OF_QUANTILES * values, roundings, "standard_error")


def _unseen_depth(posterior: PosteriorOfDesign, names: Sequence[str], inputs: Inputs, least: np.ndarray) -> np.ndarray:
    """Return how far the error at the design's own points lies below the `least` at any node.

    That is far if the kernel's length is so short that the nodes miss the dips round those points.
    """
    points = posterior.learner.points[: min(posterior.sizes[-1], _CHECKED_POINTS)]
    if not len(points):
        return np.zeros(least.shape)
    at_points = posterior.errors_at(names, points[inputs.supports(points)]).values
    return np.maximum(least - at_points.min(axis=-1, initial=np.inf), 0)

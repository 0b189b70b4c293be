"""The true curve beyond the last anchor, which is the largest number of samples at which it was simulated.

The theory gives the base of the curve, so only the excess e over it has to be continued. `guide` explains both, and the
two shapes that an excess may have: A in the bulk of the density, and B in a tail. Over the last two anchors we write

    Δ log e = β Δ log A + (1 − β) Δ log B + ρ Δ log n,

with a weight β from 0 to 1 that leaves the least for the drift ρ. That rule carries e onwards, and the drift dies away.
The uncertainty of log e grows with the distance. It adds up what could go wrong: the noise of the anchors, the miss of
the same rule one step earlier, and the disagreement with two rival rules.

The constants were tuned by continuing long simulated curves from their earlier parts, so that about 1 range in 300
missed. They are no proof, and the errors have the kind `estimate`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import log
from typing import NamedTuple

import mpmath as mp

from theorywb.learning.true_curve.guide import Prediction
from theorywb.learning.true_curve.ranges import Anchor, Range

# The anchors of the rule lie about this factor apart, or this part of the last one's logarithm if that is more.
LEAST_STEP = log(3)
PART_OF_REACH = 0.15

ANCHORS_OF_THE_RULE = 3
_WORST_ANCHOR = 0.5  # an anchor with a larger relative error is passed over, if there are others

_RESOLVED = 1.5  # an excess has a logarithm only if it is this many times its error

# In units of log n: the distance over which the drift dies away, and that from which an uncertain slope counts ever
# less.
_LIFE_OF_DRIFT = 3.0
_LIFE_OF_DOUBT = 2.5
_ALIKE = 0.01  # if the squared difference of the two shapes' changes is below this, the anchors cannot tell them apart

# The uncertainty of the slope of log e is these multiples of its noise and of the earlier miss, plus a floor.
_PER_NOISE = 0.6
_PER_MISS = 0.7
_FLOOR = 0.02
# A bias depends on the true function where inputs are scarce. In a tail that is a new stretch of it at each n.
_FLOOR_OF_A_BIAS = 0.08
_FLOOR_OF_A_BIAS_IN_A_TAIL = 0.4

# The uncertainty of log e includes these shares of the distances to the rival rules. One follows the single shape that
# the support suggests. The other is a straight line on logarithmic axes, which may stray without limit.
_PER_SINGLE_SHAPE = 0.5
_PER_STRAIGHT_LINE = 0.25
_FARTHEST_LINE = 3.0

# On a bounded support the excess tends to the theory's own as the share falls. This part of that way is left in doubt.
_PER_SETTLING = 0.25

# The theory's own excess and its whole value are in doubt by these shares, which set in over this distance in log n.
_DOUBT_OF_EXCESS = 0.02
_DOUBT_OF_VALUE = 0.002
_ONSET = 2.0


class _Step(NamedTuple):
    """A _Step is the change from one n to another in the logarithms of n, of the bulk's shape and of the tail's."""

    n: mp.mpf
    bulk: mp.mpf
    tail: mp.mpf


@dataclass(frozen=True)
class _Station:
    """A _Station is an n with its `prediction`. At an anchor it also has the simulated `excess` and its `error`."""

    n: mp.mpf
    prediction: Prediction
    excess: mp.mpf = mp.mpf(0)
    error: mp.mpf = mp.mpf(0)

    @staticmethod
    def at(anchor: Anchor, prediction: Prediction) -> _Station:
        excess = anchor.estimate.value - prediction.base
        return _Station(mp.mpf(anchor.n), prediction, excess, anchor.estimate.error + prediction.error)

    def step_to(self, later: _Station) -> _Step:
        here = self.prediction
        there = later.prediction
        return _Step(
            mp.log(later.n / self.n),
            mp.log(abs(there.bulk_excess / here.bulk_excess)),
            mp.log(there.tail_shape / here.tail_shape),
        )

    def change_to(self, later: _Station) -> mp.mpf | None:
        """Return the change in log e up to a later anchor, or None unless both clearly have an excess of one sign."""
        are_resolved = all(abs(station.excess) > _RESOLVED * station.error for station in (self, later))
        return mp.log(later.excess / self.excess) if are_resolved and self.excess * later.excess > 0 else None

    @property
    def noise(self) -> mp.mpf:
        """The error of log e."""
        return mp.log1p(self.error / abs(self.excess))


class _Rule(NamedTuple):
    """A _Rule continues log e along the bulk's shape with the weight β, along the tail's, and with a `drift` ρ."""

    bulk_weight: mp.mpf
    drift: mp.mpf

    @staticmethod
    def fitted(step: _Step, change: mp.mpf, usual_weight: int) -> _Rule:
        """Return the rule that explains a change. Its weight is the usual one if the two shapes change alike."""
        difference = step.bulk - step.tail
        weight = ((change - step.tail) * difference + _ALIKE * usual_weight) / (difference**2 + _ALIKE)
        return _Rule.with_weight(step, change, min(max(weight, 0), 1))

    @staticmethod
    def with_weight(step: _Step, change: mp.mpf, weight: mp.mpf) -> _Rule:
        return _Rule(weight, (change - _Rule(weight, mp.mpf(0)).change(step)) / step.n)

    def change(self, step: _Step) -> mp.mpf:
        """Return the change in log e over a step."""
        drifted = -self.drift * _LIFE_OF_DRIFT * mp.expm1(-step.n / _LIFE_OF_DRIFT)
        return self.bulk_weight * step.bulk + (1 - self.bulk_weight) * step.tail + drifted


def extrapolated(
    anchors: Sequence[Anchor], n: mp.mpf, prediction: Prediction | None, name: str, is_bounded: bool
) -> Range | None:
    """Return the quantity of this `name` at an n beyond the ascending anchors, or None if they are too few.

    `is_bounded` says whether the support of the inputs is.
    """
    chosen = three_last(anchors)
    if len(chosen) < ANCHORS_OF_THE_RULE:
        return None
    is_bias = name == "truth_bias"
    predictions = [each for each in (*(anchor.prediction for anchor in chosen), prediction) if each]
    if len(predictions) <= len(chosen):
        unknown = [Prediction.unknown(name, mp.mpf(count)) for count in (*(anchor.n for anchor in chosen), n)]
        return _continued(chosen, n, unknown, is_bounded, is_bias)
    if all(each.is_usable for each in predictions):
        return _continued(chosen, n, predictions, is_bounded, is_bias)

    unguided = _continued(chosen, n, [each.without_value() for each in predictions], is_bounded, is_bias)
    *at_anchors, vague = predictions
    if not all(each.is_usable for each in at_anchors) or not vague.bulk_excess:
        return unguided
    # The prediction at n could only be evaluated roughly. Its largest possible value still limits the curve.
    by_largest = _continued(chosen, n, [*at_anchors, vague.at_its_largest()], is_bounded, is_bias)
    return unguided.within(Range(vague.value, mp.mpf(0), by_largest.high))


def _continued(
    chosen: Sequence[Anchor], n: mp.mpf, predictions: Sequence[Prediction], is_bounded: bool, is_bias: bool
) -> Range:
    """Return the curve at n from three anchors, given the predictions at each of them and then at n."""
    first, second, last = (_Station.at(anchor, each) for anchor, each in zip(chosen, predictions, strict=False))
    goal = _Station(n, predictions[-1])

    if second.change_to(last) is None:
        excess, spread, error = _unresolved_excess(last, goal, is_bounded)
    else:
        floor = _FLOOR
        if is_bias:
            floor = _FLOOR_OF_A_BIAS if is_bounded else _FLOOR_OF_A_BIAS_IN_A_TAIL
        excess, spread, error = _resolved_excess(first, second, last, goal, is_bounded, floor)

    there = goal.prediction
    error += there.error
    if there.is_usable:
        error += (_DOUBT_OF_EXCESS * abs(there.bulk_excess) + _DOUBT_OF_VALUE * there.value) * onset(last.n, goal.n)
    ends = [excess * mp.exp(-spread), excess * mp.exp(spread)]
    return Range.between(there.base + excess, there.base + min(ends) - error, there.base + max(ends) + error)


def three_last(anchors: Sequence[Anchor]) -> list[Anchor]:
    """Return the last informative anchor, after two that lie about one and two steps before it. There may be fewer."""
    informative = [anchor for anchor in anchors if _is_informative(anchor)]
    if len(informative) >= ANCHORS_OF_THE_RULE:
        anchors = informative
    chosen = [anchors[-1]]
    step = max(LEAST_STEP, PART_OF_REACH * log(anchors[-1].n))
    for still_to_choose in (1, 0):
        wanted = log(chosen[0].n) - step
        earlier = [anchor for anchor in anchors[still_to_choose:] if anchor.n < chosen[0].n]
        if earlier:
            chosen.insert(0, min(earlier, key=lambda anchor: abs(log(anchor.n) - wanted)))
    return chosen


def _is_informative(anchor: Anchor) -> bool:
    """Say whether both the simulation and the prediction at an anchor are accurate enough to continue from."""
    is_accurate = anchor.estimate.error <= _WORST_ANCHOR * anchor.estimate.value
    return bool(is_accurate and anchor.prediction and anchor.prediction.is_usable)


def onset(last_n: mp.mpf, n: mp.mpf) -> mp.mpf:
    """Return a number that rises from 0 at the last anchor to 1 far beyond it."""
    return -mp.expm1(-mp.log(n / last_n) / _ONSET)


def _unresolved_excess(last: _Station, goal: _Station, is_bounded: bool) -> tuple[mp.mpf, mp.mpf, mp.mpf]:
    """Return an excess that is lost in the anchors' errors, with no spread of its logarithm, and with its error.

    It is taken to follow the bulk's shape. But it may be all that the error hides, and fall as slowly as anything does.
    """
    step = last.step_to(goal)
    slowest = step.bulk
    if last.prediction.is_usable:
        slowest = max(slowest, mp.log(goal.prediction.value / last.prediction.value))
    else:
        slowest = max(slowest, 0)
    if not is_bounded:
        slowest = max(slowest, step.tail)
    error = (last.error + abs(last.excess) * onset(last.n, goal.n)) * mp.exp(slowest)
    return last.excess * mp.exp(step.bulk), mp.mpf(0), error


def _resolved_excess(
    first: _Station, second: _Station, last: _Station, goal: _Station, is_bounded: bool, floor: float
) -> tuple[mp.mpf, mp.mpf, mp.mpf]:
    """Return the excess at the goal, the uncertainty of its logarithm, and the error from the last anchor."""
    usual_weight = 1 if is_bounded else 0
    step = second.step_to(last)
    change = second.change_to(last)
    assert change is not None
    onwards = last.step_to(goal)
    forecast = _Rule.fitted(step, change, usual_weight).change(onwards)

    earlier_change = first.change_to(second)
    if earlier_change is None:
        miss = min(abs(change - step.bulk), abs(change - step.tail))
    else:
        miss = abs(change - _Rule.fitted(first.step_to(second), earlier_change, usual_weight).change(step))
    doubt_of_slope = floor + (_PER_NOISE * mp.hypot(second.noise, last.noise) + _PER_MISS * miss) / step.n
    spread = doubt_of_slope * _LIFE_OF_DOUBT * mp.log1p(onwards.n / _LIFE_OF_DOUBT)

    by_single_shape = _Rule.with_weight(step, change, mp.mpf(usual_weight)).change(onwards)
    by_straight_line = change / step.n * onwards.n
    if not last.prediction.is_usable:  # then nothing says that the shape is better than the line
        forecast = by_straight_line
    spread += _PER_SINGLE_SHAPE * abs(forecast - by_single_shape)
    spread += _PER_STRAIGHT_LINE * min(abs(forecast - by_straight_line), _FARTHEST_LINE)

    if is_bounded and last.prediction.is_usable:
        fallen = max(1 - goal.prediction.share / last.prediction.share, 0)
        spread += _PER_SETTLING * fallen * abs(mp.log(abs(last.excess / last.prediction.bulk_excess)))
    return last.excess * mp.exp(forecast), spread, last.error * mp.exp(forecast + spread)

"""The true curve beyond the last anchor, if the test inputs have a distribution of their own.

Suppose that the anchors show a large error, because few training inputs have come near the test inputs. If the test
inputs all lie in one rare place, that place will be reached at some n, and the excess over the base then collapses. If
they spread over a whole tail, some of them are never reached, and the excess lasts. The anchors cannot tell which is
the case. So the rule of `extrapolation` is applied twice, with the tail's shape and with the local shape of `guide`,
and the range covers both results.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import mpmath as mp
import sympy as sp

from theorywb.base.errors import NoAnswerError
from theorywb.learning.true_curve.extrapolation import extrapolated, onset, three_last
from theorywb.learning.true_curve.guide import Guide, LocalShape, Prediction
from theorywb.learning.true_curve.ranges import Anchor, Range

# The prediction for a true function is poorer under test inputs, and its two parts may err in opposite ways. So its
# range is widened by the part of the local prediction that is excess. That part is taken between its values at the last
# anchor and at the goal, with this weight on the former in a geometric mean. The weight is tuned.
_WEIGHT_OF_THE_ANCHOR = 0.75


def extrapolated_under_test(
    anchors: Sequence[Anchor], count: sp.Expr, prediction: Prediction | None, name: str, guide: Guide
) -> Range | None:
    """Return the quantity of this `name` at a count beyond the ascending anchors, or None if they are too few."""
    test = guide.curve.test
    assert test is not None
    n = guide.curve.point(count).n
    by_tail = extrapolated(anchors, n, prediction, name, test.training.inputs.is_bounded)
    if by_tail is None:
        return None

    chosen = three_last(anchors)
    try:
        shapes = [guide.local_shape(sp.Integer(anchor.n)) for anchor in chosen]
        shape_at_goal = guide.local_shape(count)
    except NoAnswerError:  # then nothing says how far the excess may fall
        return replace(by_tail, low=mp.mpf(0))
    reshaped = [
        replace(anchor, prediction=_with_shape(anchor.prediction, shape))
        for anchor, shape in zip(chosen, shapes, strict=True)
    ]
    by_place = extrapolated(reshaped, n, _with_shape(prediction, shape_at_goal), name, is_bounded=False)
    assert by_place is not None

    value = by_place.value if test.inputs.is_bounded else mp.sqrt(by_place.value * by_tail.value)
    widening = mp.mpf(1)
    if name != "mse":
        part = shapes[-1].part ** _WEIGHT_OF_THE_ANCHOR * shape_at_goal.part ** (1 - _WEIGHT_OF_THE_ANCHOR)
        widening += part * onset(mp.mpf(chosen[-1].n), n)
    return Range(value, min(by_tail.low, by_place.low) / widening, max(by_tail.high, by_place.high) * widening)


def _with_shape(prediction: Prediction | None, shape: LocalShape) -> Prediction | None:
    """Return a prediction in which the local shape takes the place of the tail's."""
    return None if prediction is None else replace(prediction, tail_shape=shape.excess)

"""The true curve between two anchors, which are numbers of samples at which it was simulated.

We interpolate a logarithm against log n, by the two parabolas that pass through both anchors and one further neighbour.
How far they bend, and how much they disagree, gives the error. The logarithm is that of the value itself, or of its
ratio to the theory's prediction if that is smoother, as it is where the prediction follows a peak.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import mpmath as mp

from theorywb.learning.true_curve.guide import Prediction
from theorywb.learning.true_curve.ranges import Anchor, Range

# The error counts this share of the parabolas' distance from the straight line. With no further neighbour there is no
# parabola, and the curve is taken to bend by at most the second share of its change between the anchors. Both are
# tuned.
_SHARE_OF_BEND = 0.7
_SHARE_OF_CHANGE = 0.25


class _Point(NamedTuple):
    """A _Point is an anchor on logarithmic axes: t is log n, and y has this `error`."""

    t: mp.mpf
    y: mp.mpf
    error: mp.mpf


def interpolated(anchors: Sequence[Anchor], n: mp.mpf, prediction: Prediction | None) -> Range:
    """Return the curve at an n that lies between two of the ascending anchors, given the `prediction` there."""
    after = next(position for position, anchor in enumerate(anchors) if anchor.n > n)
    neighbours = anchors[max(after - 2, 0) : after + 2]
    ends = [anchor.range for anchor in anchors[after - 1 : after + 1]]
    if not all(end.low for end in ends):  # a value that may be 0 has no logarithm
        return Range((ends[0].value + ends[1].value) / 2, mp.mpf(0), max(end.high for end in ends))
    neighbours = [anchor for anchor in neighbours if anchor.range.low]

    candidates = [_by_logarithms(neighbours, n, [mp.mpf(1)] * len(neighbours), mp.mpf(1))]
    predictions = [anchor.prediction for anchor in neighbours] + [prediction]
    scales = [each.value for each in predictions if each and each.is_usable]
    if len(scales) == len(predictions):
        candidates.append(_by_logarithms(neighbours, n, scales[:-1], scales[-1]))
    return min(candidates, key=lambda candidate: candidate.error / candidate.value)


def _by_logarithms(anchors: Sequence[Anchor], n: mp.mpf, scales: Sequence[mp.mpf], scale_at_n: mp.mpf) -> Range:
    """Interpolate the logarithm of the ratio of each anchor to its scale."""
    points = []
    for anchor, scale in zip(anchors, scales, strict=True):
        simulated = anchor.range
        points.append(
            _Point(mp.log(anchor.n), mp.log(simulated.value / scale), mp.log(simulated.value / simulated.low))
        )
    t = mp.log(n)
    left = max(point for point in points if point.t <= t)
    right = min(point for point in points if point.t > left.t)

    fraction = (t - left.t) / (right.t - left.t)
    slope = (right.y - left.y) / (right.t - left.t)
    bends = []
    for third in points:
        if third not in (left, right):
            second_difference = ((third.y - right.y) / (third.t - right.t) - slope) / (third.t - left.t)
            bends.append(second_difference * (t - left.t) * (t - right.t))

    y = left.y + slope * (t - left.t)
    error = (1 - fraction) * left.error + fraction * right.error
    if bends:
        y += mp.fsum(bends) / len(bends)
        # With one parabola, the curve may bend the other way on the side that has no neighbour.
        disagreement = (max(bends) - min(bends)) / 2 if len(bends) > 1 else abs(bends[0])
        error += _SHARE_OF_BEND * max(map(abs, bends)) + disagreement
    else:
        error += 4 * fraction * (1 - fraction) * _SHARE_OF_CHANGE * abs(right.y - left.y)
    return Range(*(scale_at_n * mp.exp(y + shift) for shift in (0, -error, error)))

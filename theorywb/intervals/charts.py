"""Charts: maps from a box of coordinates to several inputs, so that any domain can be cut into small boxes.

`partition` bounds a formula on each part of the inputs by interval arithmetic, for which it needs the range of every
input on that part. A chart supplies those ranges. Most charts also absorb the distribution: they carry uniform points
of the unit cube to random inputs, so the probability of a part is simply the volume of its box.

A point of the box is called a *place*. An array of boxes has their lower and upper corners along its first axis, and
the coordinates along its last. The ranges are computed in doubles, and are not rounded outwards.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy  # it loads scipy.special on first use

from theorywb.intervals.ranges import linear_range

# These are tuned.
FARTHEST = 1e30  # an infinite side of a joint density's domain is searched this far
_CUT = 0.47  # where a side is cut. It is off the middle, so that a central feature lies in one cell, not in 2^d.
_LONG_SIDE = 1.5  # in asinh x; far from 0, the ends of a longer side differ by a factor of more than exp(1.5)
_RAREST = 1e-15  # the probability of a tail that is left out, since the quantiles of 0 and 1 lie absurdly far out

# Rough times for one coordinate of one point, in operations on one entry of an array. They only share out the work.
_USUAL_COST = 3
_BETA_QUANTILE_COST = 60


class Chart(ABC):
    """A Chart is a map from a box to `dim` inputs.

    Unless a subclass says otherwise, the box is the unit cube, and its uniform points are carried to random inputs.
    """

    dim: int

    @abstractmethod
    def __call__(self, places: np.ndarray) -> np.ndarray:
        """Return the inputs at these places of the box."""

    def ranges(self, boxes: np.ndarray) -> np.ndarray:
        """Return the least and the largest value of each input on each box, as an array of boxes.

        By default each input rises with its own coordinate alone, so its extremes are at the two corners.
        """
        return self(boxes)

    def axes(self, inputs: list[int]) -> list[int]:
        """Return the axes of the box on which these inputs depend. Only cuts along those can narrow their ranges."""
        return inputs

    @property
    def cost(self) -> int:
        """About the time that one point takes, in operations on one entry of an array."""
        return _USUAL_COST * self.dim

    @property
    def whole(self) -> np.ndarray:
        """The lower and the upper corner of the whole box."""
        return np.array([np.zeros(self.dim), np.ones(self.dim)])

    def cuts(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Return the places at which sides with these ends are cut in two."""
        return low + _CUT * (high - low)

    def urgency(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Return a bonus for cutting each of these sides, which counts like a fall in the logarithm of a bound."""
        return np.zeros(np.shape(low))


@dataclass(frozen=True, eq=False)
class Quantiles(Chart):
    """Quantiles is the chart of independent inputs. `draw` applies each input's quantile function to its coordinate."""

    dim: int
    draw: Callable[[np.ndarray], np.ndarray]

    def __call__(self, places: np.ndarray) -> np.ndarray:
        return self.draw(np.clip(places, _RAREST, 1 - _RAREST))


@dataclass(frozen=True, eq=False)
class NormalScores(Chart):
    """NormalScores is the chart of correlated normal inputs, mean + root·t.

    `root` is the lower triangular Cholesky factor of the covariance, and t holds the normal quantiles of the place.
    """

    dim: int
    mean: np.ndarray
    root: np.ndarray

    def __call__(self, places: np.ndarray) -> np.ndarray:
        return self.mean + _normal_quantiles(places) @ self.root.T

    def ranges(self, boxes: np.ndarray) -> np.ndarray:
        """Return the ranges of the inputs, each of which is linear in t, while t runs over a box."""
        low, high = _normal_quantiles(boxes)
        return self.mean + np.array(linear_range(self.root, (low, high)))

    def axes(self, inputs: list[int]) -> list[int]:
        """Return the columns in which these rows of the root are not all 0."""
        return np.flatnonzero(self.root[inputs].any(axis=0)).tolist()


def _normal_quantiles(probabilities: np.ndarray) -> np.ndarray:
    return scipy.special.ndtri(np.clip(probabilities, _RAREST, 1 - _RAREST))


@dataclass(frozen=True, eq=False)
class Latitudes(Chart):
    """Latitudes is the chart of uniform inputs on a sphere of this `radius`, or in the ball if `is_ball`.

    Each input in turn is a signed *share* t_j of the radius that those before it leave:

        x_j = radius · t_j · √(1 − t_1²) ⋯ √(1 − t_(j−1)²).

    On a sphere in d dimensions the shares are independent, and (1 + t_j)/2 has the beta distribution with both shapes
    (d − j)/2. The last share is ±1. Uniform points of a ball are the first d coordinates of a sphere in d + 2
    dimensions. A cap around the first axis is a box in this chart.
    """

    dim: int
    is_ball: bool = False
    radius: float = 1.0

    def __call__(self, places: np.ndarray) -> np.ndarray:
        shares = self._shares(places)
        return self.radius * shares * _radii_left(shares)

    def ranges(self, boxes: np.ndarray) -> np.ndarray:
        """Return the range of each input as that of its share times that of the radius left to it.

        That radius is least where the earlier shares are farthest from 0, and largest where they are nearest.
        """
        upper_corners = np.nextafter(boxes[1], 0)  # so that a side which ends at 1/2 has only the last share −1
        shares = self._shares(np.stack([boxes[0], upper_corners]))
        farthest_from_zero = abs(shares).max(axis=0)
        nearest_to_zero = np.clip(0, shares[0], shares[1])
        radii = _radii_left(np.stack([farthest_from_zero, nearest_to_zero]))
        products = shares[:, None] * radii  # each end of the share, with each end of the radius
        return self.radius * np.stack([products.min(axis=(0, 1)), products.max(axis=(0, 1))])

    def axes(self, inputs: list[int]) -> list[int]:
        """Return every axis up to the last of these inputs, since each input depends on all the earlier shares."""
        return list(range(max(inputs) + 1))

    @property
    def cost(self) -> int:
        return _BETA_QUANTILE_COST * self.dim

    def _shares(self, places: np.ndarray) -> np.ndarray:
        """Return the shares t_j, as the quantiles of their distributions at the coordinates of each place."""
        if self.is_ball:
            return _symmetric_beta_quantiles(np.arange(self.dim + 1, 1, -1) / 2, places)
        all_but_last = _symmetric_beta_quantiles(np.arange(self.dim - 1, 0, -1) / 2, places[..., :-1])
        last = np.where(places[..., -1:] < 0.5, -1.0, 1.0)
        return np.concatenate([all_but_last, last], axis=-1)


def _symmetric_beta_quantiles(shapes: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Return quantiles of the beta distributions with two equal shapes, stretched to [−1, 1]."""
    return 2 * scipy.special.betaincinv(shapes, shapes, probabilities) - 1


def _radii_left(shares: np.ndarray) -> np.ndarray:
    """Return the part of a unit radius that is left for each input: the product of √(1 − t²) over earlier shares."""
    earlier = shares[..., :-1]
    after_each = np.sqrt((1 - earlier) * (1 + earlier)).cumprod(axis=-1)  # in factors, to keep the digits near t = ±1
    return np.concatenate([np.ones_like(shares[..., :1]), after_each], axis=-1)


@dataclass(frozen=True, eq=False)
class Domain(Chart):
    """Domain is the chart of a joint density, whose box is the domain itself, with these `ends` for each input.

    The map is the identity, so its points have to be weighted by the density.
    """

    dim: int
    ends: Sequence[tuple[float, float]]

    def __call__(self, places: np.ndarray) -> np.ndarray:
        return places

    @property
    def whole(self) -> np.ndarray:
        return np.array(self.ends).T.clip(-FARTHEST, FARTHEST)

    def cuts(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Return the cuts, made in asinh x on a long side. That is like log x far out, so few cuts reach any scale."""
        by_magnitude = np.sinh(super().cuts(np.arcsinh(low), np.arcsinh(high)))
        is_long = np.arcsinh(high) - np.arcsinh(low) > _LONG_SIDE
        return np.where(is_long, by_magnitude, super().cuts(low, high))

    def urgency(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Return the number of halvings that each side needs until it is no longer long.

        One cut of a very long side gains little, but no bound in a heavy tail is of use until the side is short.
        """
        return np.log2(np.maximum(np.arcsinh(high) - np.arcsinh(low), _LONG_SIDE) / _LONG_SIDE)

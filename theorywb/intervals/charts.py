"""Charts of several inputs: boxes of coordinates, on each part of which the range of every input is known."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy  # it loads scipy.special on first use

from theorywb.intervals.ranges import linear_range

FARTHEST = 1e30  # an infinite side of a joint density's domain is searched this far
_CUT = 0.47  # where a side is cut. It is off the middle, so that a central feature lies in one cell, not in 2^d.
_LONG_SIDE = 1.5  # in asinh x
_RAREST = 1e-15  # the probability of a tail that is left out, since the quantiles of 0 and 1 lie absurdly far out


class Chart(ABC):
    """A map from a box to the inputs. Unless a subclass says otherwise, it carries uniform points of the unit cube to
    random inputs.

    An array of boxes has their lower and upper corners along its first axis, and the coordinates along its last.
    """

    dim: int

    @abstractmethod
    def __call__(self, places: np.ndarray) -> np.ndarray:
        """The inputs at these places of the box."""

    def ranges(self, boxes: np.ndarray) -> np.ndarray:
        """The least and the largest value of each input on each box. This default is for a rising map of each axis."""
        return self(boxes)

    def axes(self, inputs: list[int]) -> list[int]:
        """The axes of the box on which these inputs depend."""
        return inputs

    @property
    def cost(self) -> int:
        """About the time that one point takes, in operations on one entry of an array."""
        return 3 * self.dim

    @property
    def whole(self) -> np.ndarray:
        return np.array([np.zeros(self.dim), np.ones(self.dim)])

    def cuts(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Where sides with these ends are cut in two."""
        return low + _CUT * (high - low)

    def urgency(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """How much sooner than others these sides should be cut, as the logarithm of a gain in a bound."""
        return np.zeros(np.shape(low))


@dataclass(frozen=True, eq=False)
class Quantiles(Chart):
    """Independent inputs, each from its quantile function."""

    dim: int
    draw: Callable[[np.ndarray], np.ndarray]

    def __call__(self, places: np.ndarray) -> np.ndarray:
        return self.draw(np.clip(places, _RAREST, 1 - _RAREST))


@dataclass(frozen=True, eq=False)
class NormalScores(Chart):
    """Correlated normal inputs, as mean + root·t for standard normal t and a lower triangular root."""

    dim: int
    mean: np.ndarray
    root: np.ndarray

    def __call__(self, places: np.ndarray) -> np.ndarray:
        return self.mean + _scores(places) @ self.root.T

    def ranges(self, boxes: np.ndarray) -> np.ndarray:
        low, high = _scores(boxes)
        return self.mean + np.array(linear_range(self.root, (low, high)))

    def axes(self, inputs: list[int]) -> list[int]:
        return np.flatnonzero(self.root[inputs].any(axis=0)).tolist()


def _scores(probabilities: np.ndarray) -> np.ndarray:
    return scipy.special.ndtri(np.clip(probabilities, _RAREST, 1 - _RAREST))


@dataclass(frozen=True, eq=False)
class Latitudes(Chart):
    """A sphere or a ball, with each input in turn as a share of the radius that those before it leave.

    A cap is then a box. Uniform points of a ball are the first coordinates of a sphere that has two more.
    """

    dim: int
    is_ball: bool = False
    radius: float = 1.0

    def __call__(self, places: np.ndarray) -> np.ndarray:
        shares = self._shares(places)
        return self.radius * shares * _radii(shares)

    def ranges(self, boxes: np.ndarray) -> np.ndarray:
        shares = self._shares(np.stack([boxes[0], np.nextafter(boxes[1], 0)]))
        radii = _radii(np.stack([abs(shares).max(axis=0), np.clip(0, *shares)]))
        corners = shares[:, None] * radii
        return self.radius * np.stack([corners.min(axis=(0, 1)), corners.max(axis=(0, 1))])

    def axes(self, inputs: list[int]) -> list[int]:
        return list(range(max(inputs) + 1))

    @property
    def cost(self) -> int:
        return 60 * self.dim

    def _shares(self, places: np.ndarray) -> np.ndarray:
        if self.is_ball:
            return _symmetric_beta(np.arange(self.dim + 1, 1, -1) / 2, places)
        leading = _symmetric_beta(np.arange(self.dim - 1, 0, -1) / 2, places[..., :-1])
        return np.concatenate([leading, np.where(places[..., -1:] < 0.5, -1.0, 1.0)], axis=-1)


def _symmetric_beta(shapes: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Quantiles of the beta distributions with two equal shapes, on [−1, 1]."""
    return 2 * scipy.special.betaincinv(shapes, shapes, probabilities) - 1


def _radii(shares: np.ndarray) -> np.ndarray:
    left = np.sqrt((1 - shares[..., :-1]) * (1 + shares[..., :-1])).cumprod(axis=-1)
    return np.concatenate([np.ones_like(shares[..., :1]), left], axis=-1)


@dataclass(frozen=True, eq=False)
class Domain(Chart):
    """The domain of a joint density, in the inputs themselves. Its points have to be weighted by the density."""

    dim: int
    ends: Sequence[tuple[float, float]]

    def __call__(self, places: np.ndarray) -> np.ndarray:
        return places

    @property
    def whole(self) -> np.ndarray:
        return np.array(self.ends).T.clip(-FARTHEST, FARTHEST)

    def cuts(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """A side that spans many orders of magnitude is cut at their middle."""
        by_magnitude = np.sinh(super().cuts(np.arcsinh(low), np.arcsinh(high)))
        is_long = np.arcsinh(high) - np.arcsinh(low) > _LONG_SIDE
        return np.where(is_long, by_magnitude, super().cuts(low, high))

    def urgency(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """One cut of a very long side gains little, but no bound in a heavy tail is of use until it is short."""
        return np.log2(np.maximum(np.arcsinh(high) - np.arcsinh(low), _LONG_SIDE) / _LONG_SIDE)

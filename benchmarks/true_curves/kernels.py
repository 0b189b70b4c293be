"""Kernels in NumPy, each with its spelling in theorywb's formula language.

A kernel's function takes two arrays of points that broadcast against each other, with the coordinates on the last axis.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.interpolate import CubicSpline
from scipy.spatial.distance import cdist

Array = np.ndarray
Length = float | list[float]

# Matérn's function is tabulated against log t, since Bessel functions are slow. The spline is good to 1e-14.
LOG_TABLE = np.linspace(-40, 6.5, 80_001)


@dataclass(frozen=True)
class Chain:
    """A process f on the line that solves (d/dx + rate)^order f = white noise of this intensity.

    It is stationary if the rate is positive, and otherwise starts from 0 at x = 0. A bridge also ends in 0 at x = 1.
    """

    order: int
    rate: float = 0.0
    intensity: float = 1.0
    is_bridge: bool = False


@dataclass(frozen=True)
class Kernel:
    text: str
    function: Callable[[Array, Array], Array]
    chains: tuple[Chain, ...] = ()  # on the line the process is their sum, if there are any
    is_smooth: bool = False  # analytic, so that a few hundred features hold it

    def matrix(self, x: Array, y: Array) -> Array:
        return self.function(x[:, None, :], y[None, :, :])

    def diagonal(self, x: Array) -> Array:
        return self.function(x, x)

    def __add__(self, other: "Kernel") -> "Kernel":
        chains = self.chains + other.chains if self.chains and other.chains else ()
        return Kernel(
            f"{self.text} + {other.text}",
            lambda x, y: self.function(x, y) + other.function(x, y),
            chains,
            self.is_smooth and other.is_smooth,
        )

    def __mul__(self, other: "Kernel") -> "Kernel":
        return Kernel(
            f"({self.text})*({other.text})",
            lambda x, y: self.function(x, y) * other.function(x, y),
            is_smooth=self.is_smooth and other.is_smooth,
        )

    def times(self, factor: float) -> "Kernel":
        chains = tuple(Chain(c.order, c.rate, factor * c.intensity, c.is_bridge) for c in self.chains)
        return Kernel(f"{factor}*({self.text})", lambda x, y: factor * self.function(x, y), chains, self.is_smooth)


def distance(x: Array, y: Array, length: Length = 1.0) -> Array:
    x = x / np.asarray(length)
    y = y / np.asarray(length)
    if x.ndim == 3 and x.dtype == np.float64:
        return cdist(x[:, 0], y[0])
    return np.sqrt(((x - y) ** 2).sum(axis=-1))


def dot(x: Array, y: Array) -> Array:
    if x.ndim == 3:
        return x[:, 0] @ y[0].T
    return (x * y).sum(axis=-1)


def se(length: Length) -> Kernel:
    return Kernel(f"se(length={length})", lambda x, y: np.exp(-0.5 * distance(x, y, length) ** 2), is_smooth=True)


@functools.cache
def _matern_spline(nu: float) -> Array:
    t = np.exp(LOG_TABLE)
    return CubicSpline(LOG_TABLE, 2 ** (1 - nu) / special.gamma(nu) * t**nu * special.kv(nu, t)).c


def _matern_profile(nu: float, t: Array) -> Array:
    if nu == 0.5:
        return np.exp(-t)
    if nu == 3 / 2:
        return (1 + t) * np.exp(-t)
    if nu == 2 + 0.5:
        return (1 + t + t * t / 3) * np.exp(-t)
    step = (LOG_TABLE[-1] - LOG_TABLE[0]) / (len(LOG_TABLE) - 1)
    log_t = np.log(np.clip(t, np.exp(LOG_TABLE[0]), np.exp(LOG_TABLE[-2])))
    piece = ((log_t - LOG_TABLE[0]) / step).astype(int)
    offset = log_t - LOG_TABLE[piece]
    value = 0.0
    for coefficients in _matern_spline(nu):
        value = value * offset + coefficients[piece]
    return np.where(t == 0, 1.0, value)


def matern(nu: float, length: Length) -> Kernel:
    chains = ()
    if nu % 1 == 0.5 and not isinstance(length, list):
        order = math.ceil(nu)
        rate = math.sqrt(2 * nu) / length
        unit_variance = math.gamma(order) ** 2 * (2 * rate) ** (2 * order - 1) / math.gamma(2 * order - 1)
        chains = (Chain(order, rate, unit_variance),)
    return Kernel(
        f"matern({nu}, length={length})",
        lambda x, y: _matern_profile(nu, math.sqrt(2 * nu) * distance(x, y, length)),
        chains,
    )


def wiener() -> Kernel:
    return Kernel("wiener", lambda x, y: np.minimum(x, y).prod(axis=-1), (Chain(1),))


def bridge() -> Kernel:
    return Kernel("bridge", lambda x, y: (np.minimum(x, y) - x * y).prod(axis=-1), (Chain(1, is_bridge=True),))


def integrated_wiener() -> Kernel:
    def function(x: Array, y: Array) -> Array:
        lesser = np.minimum(x, y)[..., 0]
        greater = np.maximum(x, y)[..., 0]
        return lesser**2 * (3 * greater - lesser) / (2 * 3)

    return Kernel("min(x, y)^2*(3*max(x, y) - min(x, y))/6", function, (Chain(2),))


def rational_quadratic(alpha: float, length: Length) -> Kernel:
    return Kernel(
        f"rq({alpha}, length={length})",
        lambda x, y: (1 + distance(x, y, length) ** 2 / (2 * alpha)) ** -alpha,
        is_smooth=True,
    )


def periodic(period: float, length: float) -> Kernel:
    return Kernel(
        f"periodic({period}, {length})",
        lambda x, y: np.exp(-2 * (np.sin(np.pi * distance(x, y) / period) / length) ** 2),
        is_smooth=True,
    )


def powered_exponential(power: float, length: float) -> Kernel:
    return Kernel(f"exp(-(r/{length})^{power})", lambda x, y: np.exp(-(distance(x, y, length) ** power)))


def sinc(length: float) -> Kernel:
    return Kernel(f"sinc(r/{length})", lambda x, y: np.sinc(distance(x, y, length) / np.pi), is_smooth=True)


def cosine(frequency: float) -> Kernel:
    return Kernel(f"cos({frequency}*(x - y))", lambda x, y: np.cos(frequency * distance(x, y)), is_smooth=True)


def wendland(length: float) -> Kernel:
    """Return Wendland's twice differentiable kernel of compact support, a covariance in up to three dimensions."""

    def function(x: Array, y: Array) -> Array:
        t = distance(x, y, length)
        return np.maximum(1 - t, 0) ** 4 * (1 + 4 * t)

    return Kernel(f"max(1 - r/{length}, 0)^4*(1 + 4*r/{length})", function)


def polynomial(degree: int, offset: float) -> Kernel:
    return Kernel(f"polynomial({degree}, {offset})", lambda x, y: (offset + dot(x, y)) ** degree, is_smooth=True)


def exponential_of_dot(scale: float) -> Kernel:
    return Kernel(f"exp({scale}*(dot - 1))", lambda x, y: np.exp(scale * (dot(x, y) - 1)), is_smooth=True)


def fractional_brownian(hurst: float) -> Kernel:
    def function(x: Array, y: Array) -> Array:
        return ((x * x).sum(axis=-1) ** hurst + (y * y).sum(axis=-1) ** hurst - distance(x, y) ** (2 * hurst)) / 2

    return Kernel(f"fbm({hurst})", function)


def modulated(kernel: Kernel, slope: float) -> Kernel:
    """Return a kernel on the line whose amplitude varies as 1 + slope·tanh x."""
    return Kernel(
        f"(1 + {slope}*tanh(x))*(1 + {slope}*tanh(y))*({kernel.text})",
        lambda x, y: ((1 + slope * np.tanh(x)) * (1 + slope * np.tanh(y)))[..., 0] * kernel.function(x, y),
        is_smooth=kernel.is_smooth,
    )


def gibbs(length: float, growth: float) -> Kernel:
    """Return Gibbs's kernel on the line, whose squared length at x is length²·(1 + growth·x²)."""
    at_x = f"(1 + {growth}*x^2)"
    at_y = f"(1 + {growth}*y^2)"

    def function(x: Array, y: Array) -> Array:
        stretch_x = 1 + growth * x[..., 0] ** 2
        stretch_y = 1 + growth * y[..., 0] ** 2
        total = stretch_x + stretch_y
        return np.sqrt(2 * np.sqrt(stretch_x * stretch_y) / total) * np.exp(-(distance(x, y, length) ** 2) / total)

    text = f"sqrt(2*sqrt({at_x}*{at_y})/({at_x} + {at_y}))*exp(-((x - y)/{length})^2/({at_x} + {at_y}))"
    return Kernel(text, function, is_smooth=True)


def _norms_and_angle(x: Array, y: Array) -> tuple[Array, Array]:
    norm_x = np.linalg.norm(x, axis=-1, keepdims=True)
    norm_y = np.linalg.norm(y, axis=-1, keepdims=True)
    # The chord gives small angles exactly, where the arc cosine of an inner product would lose half the digits.
    chord = distance(x / norm_x, y / norm_y)
    return (norm_x * norm_y)[..., 0], 2 * np.arcsin(np.minimum(chord / 2, 1))


def _relu_correlation(angle: Array) -> Array:
    return (np.sin(angle) + (np.pi - angle) * np.cos(angle)) / np.pi


def arc_cosine(order: int) -> Kernel:
    """Return Cho and Saul's kernel of the order 0 or 1."""

    def function(x: Array, y: Array) -> Array:
        norms, angle = _norms_and_angle(x, y)
        return norms * _relu_correlation(angle) if order else 1 - angle / np.pi

    return Kernel(f"arc_cosine({order})", function)


def neural_tangent(depth: int) -> Kernel:
    def function(x: Array, y: Array) -> Array:
        norms, angle = _norms_and_angle(x, y)
        tangent = np.cos(angle)
        for _ in range(depth):
            correlation = _relu_correlation(angle)
            tangent = correlation + tangent * (1 - angle / np.pi)
            angle = np.arccos(np.minimum(correlation, 1))
        return norms * tangent / (depth + 1)

    return Kernel(f"ntk({depth})", function)

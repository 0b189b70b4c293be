"""Distributions of the inputs, each with its spelling in theorywb. Points are the rows of an array."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special, stats

Array = np.ndarray

FARTHEST = 1e-15  # the probability beyond the last test input in each tail, which doubles can still tell from 1
LOGITS = np.linspace(-36, 36, 72_001)  # log(u/(1 - u)) at the probabilities u whose quantiles are tabulated
BISECTIONS = 60
TAIL_POWERS = np.array([1.0, 1.7, 3.0])  # test inputs in several dimensions have the tail probabilities U^power
GAUSS_NODES = 4  # in each panel of a grid on the line
GRID_PANELS = 100  # of equal probability, besides those that shrink towards the ends
GRID_BULK = 1e-3  # the probability of each tail, beyond the panels of equal width
GRID_RATIO = 1.25  # between the probabilities of neighbouring panels in a tail


class Rule(NamedTuple):
    """Points with weights, whose sums stand for averages over the inputs."""

    points: Array
    weights: Array


def graded_edges(cells: int, ratio: float, finest: float, places: tuple[float, ...]) -> Array:
    """Cut (0, 1) into equal cells, and into cells that shrink by this ratio towards the ends and the given places."""
    widest = min(0.5, 1 / (cells * (ratio - 1)))
    steps = widest * ratio ** -np.arange(np.log(widest / finest) / np.log(ratio))
    # So little mass lies beyond the finest step that the cells there may shrink faster.
    beyond = np.geomspace(finest, FARTHEST, max(2, int(np.log(finest / FARTHEST) / np.log(4))))
    tail = np.concatenate([steps, beyond])
    parts = [np.arange(1, cells) / cells, tail, 1 - tail]
    for place in places:
        parts += [[place], place - steps, place + steps]
    edges = np.unique(np.concatenate(parts))
    return edges[(edges > 0) & (edges < 1)]


@dataclass(frozen=True)
class Line:
    """A density on the line. Its inputs are drawn as the quantiles of uniform probabilities u."""

    text: str
    lower_quantile: Callable[[Array], Array]  # the x with this probability below it
    upper_quantile: Callable[[Array], Array]  # the x with this probability above it
    is_bounded: bool
    domain: tuple[float, float] | None = None
    dim = 1
    geometry = "line"

    @property
    def keywords(self) -> dict[str, object]:
        return {"density": self.text} | ({"domain": self.domain} if self.domain else {})

    @functools.cached_property
    def _table(self) -> Array:
        below = self.lower_quantile(special.expit(LOGITS[LOGITS < 0]))
        above = self.upper_quantile(special.expit(-LOGITS[LOGITS >= 0]))
        return np.concatenate([below, above])

    def quantile(self, u: Array) -> Array:
        place = (special.logit(u) - LOGITS[0]) * ((len(LOGITS) - 1) / (LOGITS[-1] - LOGITS[0]))
        place = np.clip(place, 0, len(LOGITS) - 2)
        index = place.astype(int)
        left = self._table[index]
        return left + (place - index) * (self._table[index + 1] - left)

    def probability_below(self, x: float) -> float:
        return float(special.expit(np.interp(x, self._table, LOGITS)))

    def draw(self, rng: np.random.Generator, n: int) -> Array:
        return self.quantile(rng.random((n, 1)))

    def grid(self, breaks: tuple[float, ...], fineness: int = 1) -> Rule:
        """Return Gauss's rule in u on panels that shrink towards both ends, in ascending order."""
        edges = graded_edges(fineness * GRID_PANELS, GRID_RATIO ** (1 / fineness), 100 * FARTHEST, ())
        # Equal steps in x resolve a valley between two modes, which holds little probability.
        steps = np.linspace(*self.quantile(np.array([GRID_BULK, 1 - GRID_BULK])), fineness * GRID_PANELS // 2)
        edges = np.union1d(edges, [self.probability_below(x) for x in (*breaks, *steps)])
        nodes, weights = special.roots_sh_legendre(GAUSS_NODES)
        widths = np.diff(edges)[:, None]
        u = edges[:-1, None] + widths * nodes
        return Rule(self.quantile(u.reshape(-1, 1)), (widths * weights).ravel())


def _from_scipy(text: str, distribution: stats.rv_continuous, domain: tuple[float, float] | None = None) -> Line:
    is_bounded = bool(np.isfinite(distribution.support()).all())
    return Line(text, distribution.ppf, distribution.isf, is_bounded, domain)


def uniform(a: float, b: float) -> Line:
    return _from_scipy(f"uniform({a}, {b})", stats.uniform(a, b - a))


def normal(mean: float, sd: float) -> Line:
    return _from_scipy(f"normal({mean}, {sd})", stats.norm(mean, sd))


def beta(a: float, b: float) -> Line:
    return _from_scipy(f"beta({a}, {b})", stats.beta(a, b))


def laplace(scale: float) -> Line:
    return _from_scipy(f"laplace(0, {scale})", stats.laplace(0, scale))


def exponential(rate: float) -> Line:
    return _from_scipy(f"exponential({rate})", stats.expon(0, 1 / rate))


def gamma(shape: float, rate: float) -> Line:
    return _from_scipy(f"gamma({shape}, {rate})", stats.gamma(shape, scale=1 / rate))


def cauchy(scale: float) -> Line:
    return _from_scipy(f"cauchy(0, {scale})", stats.cauchy(0, scale))


def student(degrees: int) -> Line:
    return _from_scipy(f"(1 + x^2/{degrees})^(-{degrees + 1}/2)", stats.t(degrees))


def lognormal(sd_of_log: float) -> Line:
    return _from_scipy(f"lognormal(1, {sd_of_log})", stats.lognorm(sd_of_log))


def triangular(mode: float) -> Line:
    return _from_scipy(f"min(x/{mode}, (1 - x)/(1 - {mode}))", stats.triang(mode), domain=(0, 1))


def normal_mixture(share: float, mean: float, sd: float) -> Line:
    """Return the standard normal density, of which this share has moved to a second mode."""

    def quantile(u: Array, second_mean: float) -> Array:
        reach = 10 * max(1, sd) + abs(mean)
        x = np.zeros_like(u)
        for _ in range(BISECTIONS):
            reach /= 2
            below = (1 - share) * special.ndtr(x) + share * special.ndtr((x - second_mean) / sd)
            x = x + np.where(below < u, reach, -reach)
        return x

    text = f"(1 - {share})*normal(0, 1) + {share}*normal({mean}, {sd})"
    return Line(text, lambda u: quantile(u, mean), lambda u: -quantile(u, -mean), is_bounded=False)


@functools.cache
def _sobol(dim: int, count: int) -> Array:
    return stats.qmc.Sobol(dim, seed=0).random(count)


def _shifted_sobol(rng: np.random.Generator, dim: int, count: int) -> Array:
    """Return evenly spread points of the unit cube, each of which is uniformly distributed."""
    return (_sobol(dim, count) + rng.random(dim)) % 1


@dataclass(frozen=True)
class Product:
    """Independent coordinates with one density."""

    marginal: Line
    dim: int
    geometry = "product"

    @property
    def is_bounded(self) -> bool:
        return self.marginal.is_bounded

    @property
    def keywords(self) -> dict[str, object]:
        return self.marginal.keywords | {"dim": self.dim}

    def draw(self, rng: np.random.Generator, n: int) -> Array:
        return self.marginal.quantile(rng.random((n, self.dim)))

    def tests(self, rng: np.random.Generator, count: int) -> Rule:
        """Return test inputs that favour the tails and corners, with weights that undo this."""
        powers = TAIL_POWERS[:2] if self.is_bounded else TAIL_POWERS
        cube = _shifted_sobol(rng, self.dim + 1, count)
        power = powers[(cube[:, :1] * len(powers)).astype(int)]
        signed = 2 * cube[:, 1:] - 1
        tail = np.maximum((1 - np.abs(signed)) ** power, FARTHEST)
        u = np.where(signed < 0, tail / 2, 1 - tail / 2)
        proposal = np.mean(tail.prod(axis=1, keepdims=True) ** (1 / powers - 1) / powers**self.dim, axis=1)
        return Rule(self.marginal.quantile(u), 1 / (count * proposal))

    def grid(self, breaks: tuple[float, ...], fineness: int = 1) -> Rule:
        """Return a product of Gauss's rules in u, with some 4,000 points. It suits only a uniform density."""
        nodes, weights = special.roots_sh_legendre(round((fineness * 4**3 * 4**3) ** (1 / self.dim)))
        indices = np.indices([len(nodes)] * self.dim).reshape(self.dim, -1).T
        return Rule(self.marginal.quantile(nodes[indices]), weights[indices].prod(axis=1))


@dataclass(frozen=True)
class Sphere:
    """The uniform distribution on the unit sphere of R^dim."""

    dim: int
    geometry = "sphere"
    is_bounded = True

    @property
    def keywords(self) -> dict[str, object]:
        return {"density": "sphere", "dim": self.dim}

    def draw(self, rng: np.random.Generator, n: int) -> Array:
        points = rng.standard_normal((n, self.dim))
        return points / np.linalg.norm(points, axis=1, keepdims=True)

    def tests(self, rng: np.random.Generator, count: int) -> Rule:
        points = special.ndtri(_shifted_sobol(rng, self.dim, count))
        return Rule(points / np.linalg.norm(points, axis=1, keepdims=True), np.full(count, 1 / count))

    def grid(self, breaks: tuple[float, ...], fineness: int = 1) -> Rule:
        """Return Gauss's rule in the height times equal steps in the longitude, on the sphere of R³ only."""
        heights, weights = special.roots_legendre(4 * 10 * fineness)
        steps = 2 * len(heights)
        height, longitude = np.meshgrid(heights, 2 * np.pi * np.arange(steps) / steps, indexing="ij")
        radius = np.sqrt(1 - height**2)
        points = np.stack([radius * np.cos(longitude), radius * np.sin(longitude), height], axis=-1)
        return Rule(points.reshape(-1, 3), np.repeat(weights / (2 * steps), steps))


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows of data. The inputs are drawn from them with replacement, and all of them are the test inputs."""

    rows: Array
    geometry = "rows"
    is_bounded = True

    @property
    def dim(self) -> int:
        return self.rows.shape[1]

    @property
    def keywords(self) -> dict[str, object]:
        return {"data": self.rows}

    def draw(self, rng: np.random.Generator, n: int) -> Array:
        return rng.choice(self.rows, n)


Inputs = Line | Product | Sphere | Rows

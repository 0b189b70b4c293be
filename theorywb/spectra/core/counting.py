"""Fitting the number of eigenvalues N(t) above λ = exp(−t), so that it can be continued beyond those that are resolved.

The staircase N is first smoothed with a Gaussian a few steps wide. That removes, to many digits, the ripple of single,
paired or interleaved eigenvalues and leaves the smooth law, whose terms are smoothed alike before they are fitted.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy  # it loads its subpackages, which are slow to import, on first use

REACH = 7.0  # of the Gaussian, in standard deviations
_WIDTHS = (1.25, 2.6, 5.0, 9.0, 18.0)  # its standard deviation, in steps
_HELD_OUT = 0.6  # a law is judged by fitting it to the modes below this share, and predicting the rest
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(10)

CountTerms = Callable[[np.ndarray, float], list[np.ndarray]]


@dataclass(frozen=True)
class CountFamily:
    """N(t) = known(t) + Σ c_j terms(t, θ)_j. The largest terms come first; θ is fitted if it has a range."""

    name: str
    terms: CountTerms
    known: Callable[[np.ndarray], np.ndarray] = np.zeros_like
    theta: tuple[float, float] | None = None

    @property
    def derived(self) -> bool:
        """Whether the leading term comes from the kernel, and not from the fit."""
        return self.known is not np.zeros_like


@dataclass(frozen=True)
class CountLaw:
    family: CountFamily
    theta: float
    coefficients: np.ndarray

    def __call__(self, t: np.ndarray) -> np.ndarray:
        terms = self.family.terms(t, self.theta)
        return self.family.known(t) + sum(c * term for c, term in zip(self.coefficients, terms, strict=False))


@dataclass(frozen=True)
class SmoothedCounts:
    """The smoothed counts at some centres t, each with its Gaussian's width, its noise and its place k."""

    centres: np.ndarray
    widths: np.ndarray
    counts: np.ndarray
    noise: np.ndarray
    ranks: np.ndarray

    @cached_property
    def samples(self) -> np.ndarray:
        return self.centres[:, None] + self.widths[:, None] * _NODES

    def smoothed(self, values: np.ndarray) -> np.ndarray:
        return values @ _WEIGHTS / _WEIGHTS.sum()

    def fit(self, family: CountFamily, order: int, share: float = 1.0) -> CountLaw:
        """The least-squares law with that many terms, up to a share of the last place."""
        rows = self.ranks <= max(share * self.ranks[-1], self.ranks[min(order + 3, len(self.ranks) - 1)])
        target = (self.counts - self.smoothed(family.known(self.samples)))[rows] / self.noise[rows]

        def solved(theta: float) -> tuple[np.ndarray, float]:
            design = self.smoothed(np.array(family.terms(self.samples[rows], theta)[:order])).T / self.noise[rows, None]
            size = np.linalg.norm(design, axis=0)
            coefficients = np.linalg.lstsq(design / size, target, rcond=1e-14)[0] / size
            return coefficients, float(np.sum((design @ coefficients - target) ** 2))

        theta = _least(lambda theta: solved(theta)[1], *family.theta) if family.theta else 0.0
        return CountLaw(family, theta, solved(theta)[0])

    def judged(self, family: CountFamily, order: int) -> Candidate:
        early = self.fit(family, order, _HELD_OUT)
        miss = abs(self.smoothed(early(self.samples)) - self.counts).max()
        return Candidate(self, early, order, float(miss + self.noise.max()))


@dataclass(frozen=True)
class Candidate:
    """A law fitted to the early counts alone, and by how many eigenvalues it then misses the late ones."""

    staircase: SmoothedCounts
    early: CountLaw
    order: int
    miss: float

    def handicapped_miss(self, handicap: float = 1.3) -> float:
        """The miss, multiplied by the handicap for each fitted term, since more terms predict better by chance."""
        return self.miss * handicap**self.order

    def law(self, more: int = 0) -> CountLaw:
        return self.staircase.fit(self.early.family, self.order + more)


def staircases(t: np.ndarray, scatter: np.ndarray) -> Iterator[SmoothedCounts]:
    """The counts of ascending t, whose errors are about `scatter`, smoothed at each width that there is room for."""
    size = len(t)
    for steps in _WIDTHS:
        margin = int(REACH * steps) + 1
        first, last = max(size // 5, margin + 2), size - 1 - margin
        if last < 1.7 * first:
            return
        index = np.unique(np.geomspace(first, last, 40).astype(int))
        spacing = (t[index + margin] - t[index - margin]) / (2 * margin)
        widths = np.minimum(steps * spacing, (t[-1] - t[index]) / REACH)
        if not (widths > 1e-9).all():
            return
        counts = scipy.special.ndtr((t[index, None] - t) / widths[:, None]).sum(axis=1)
        noise = np.array([np.median(scatter[k - margin : k + margin]) for k in index]) / spacing / 3
        yield SmoothedCounts(t[index], widths, counts, noise + 2e-14 * size, index)


def candidates(stairs: list[SmoothedCounts], families: list[CountFamily]) -> list[Candidate]:
    """Every family at every order, best first, at the widths that suit the first family best."""
    orders = {False: range(1, 11), True: range(2, 8)}
    trials = {id(s): min(s.judged(families[0], order).miss for order in (2, 4, 6)) for s in stairs}
    suited = [s for s in stairs if trials[id(s)] <= 3 * min(trials.values())][:2]
    found = [s.judged(family, order) for s in suited for family in families for order in orders[bool(family.theta)]]
    return sorted((c for c in found if np.isfinite(c.miss)), key=Candidate.handicapped_miss)


def _least(misfit: Callable[[float], float], lower: float, upper: float) -> float:
    """The θ of the least misfit. The valley is narrow, so it is found on a grid, and then closed in on twice."""
    grid = np.linspace(lower, upper, 13)
    theta, reach = float(grid[np.argmin([misfit(theta) for theta in grid])]), grid[1] - grid[0]
    for _ in range(2):
        bounds = (max(-reach, lower - theta), min(reach, upper - theta))
        found = scipy.optimize.minimize_scalar(
            lambda step, theta=theta: misfit(theta + step),
            bounds=bounds,
            options={"xatol": reach * 1e-6, "maxiter": 25},
        )
        theta, reach = theta + found.x, reach * 1e-5
    return theta

"""Climbing to a local maximum of a log marginal likelihood, by Newton steps in a trust region.

The curvature is the average information matrix (Gilmour, Thompson and Cullis 1995), corrected by BFGS updates. It costs
little beside the gradient, and it scales the steps: a period may be known a million times better than a variance.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import numpy as np
from scipy.optimize import lsq_linear

from theorywb.inference.core.gram import Gram
from theorywb.inference.core.search_space import Region

_WIDEST_STEP = 3.0  # in the logarithm of any parameter
_LOCAL_STEP = 0.7  # a longer step says little about the curvature at its end
_SHORTENINGS = 7


class Expansion(NamedTuple):
    """A log-likelihood, its gradient by the logarithms of the parameters, and a semidefinite estimate of −Hessian."""

    height: float
    gradient: np.ndarray
    information: np.ndarray


class Evidence(Protocol):
    """A log marginal likelihood of positive parameters, of which the kernel's come first."""

    @property
    def gram(self) -> Gram: ...

    @property
    def is_iterative(self) -> bool:
        """Whether one value costs several factorisations."""

    def __call__(self, values: np.ndarray) -> float:
        """−inf where it cannot be computed."""

    def expansion(self, values: np.ndarray) -> Expansion:
        """For values at which the evidence is finite."""

    def best_scale(self, values: np.ndarray) -> float:
        """A guess at the factor by which the covariance should be multiplied; 1 if there is none."""

    def on_rows(self, rows: np.ndarray) -> Evidence: ...


@dataclass(frozen=True, eq=False)
class Modified:
    """The base of an evidence that changes the heights of another."""

    evidence: Evidence

    @property
    def gram(self) -> Gram:
        return self.evidence.gram

    @property
    def is_iterative(self) -> bool:
        return self.evidence.is_iterative

    def expansion(self, values: np.ndarray) -> Expansion:
        return self.evidence.expansion(values)

    def best_scale(self, values: np.ndarray) -> float:
        return self.evidence.best_scale(values)

    def on_rows(self, rows: np.ndarray) -> Self:
        return replace(self, evidence=self.evidence.on_rows(rows))


class Peak(NamedTuple):
    """Where a climb ended, in the coordinates of its Region."""

    height: float
    u: np.ndarray
    information: np.ndarray

    def distance_to(self, other: Peak) -> float:
        """Squared, in standard deviations of this peak."""
        return float((other.u - self.u) @ self.information @ (other.u - self.u))


def climb(
    evidence: Evidence, region: Region, origin: np.ndarray, steps: int, tolerance: float, known: Sequence[Peak] = ()
) -> Peak:
    """From the origin, until a step promises less than the tolerance, or the climb cannot surpass the known peaks."""
    u = np.minimum(origin, region.ceilings)
    low, high = np.minimum(region.limits[:, 0], u), np.maximum(region.limits[:, 1], u)
    if not np.isfinite(evidence(region.values(u))):
        return Peak(-np.inf, u, np.zeros((len(u), len(u))))
    here, radius, gain = evidence.expansion(region.values(u)), 1.0, 1.0
    heights, secants = [here.height], deque[tuple[np.ndarray, np.ndarray]](maxlen=len(u))
    while len(heights) <= steps and np.isfinite(here.gradient.sum() + here.information.sum()):
        # The damping holds a parameter back until it matters as much as the others, lest it run off onto a plateau.
        curvature = _updated(here.information + (0.1 * min(gain, 1) + 1e-12) * np.eye(len(u)), secants)
        step = _newton_step(here.gradient, curvature, np.maximum(low - u, -radius), np.minimum(high - u, radius))
        shortened = _uphill(evidence, region, u, here, step, tolerance)
        if shortened is None and not secants:
            break
        if shortened is None:
            secants.clear()
            continue
        step, radius = shortened, min(2 * radius, _WIDEST_STEP) if shortened is step else 2 * abs(shortened).max()
        u = np.clip(u + step, low, high)
        before, here = here, evidence.expansion(region.values(u))
        secants.append((step, before.gradient - here.gradient))
        if abs(step).max() > _LOCAL_STEP:
            secants.clear()
        gain = here.height - before.height
        heights.append(here.height)
        if _is_futile(Peak(here.height, u, here.information), heights, known):
            break
    return Peak(here.height, u, np.nan_to_num(here.information))


def _is_futile(here: Peak, heights: list[float], known: Sequence[Peak]) -> bool:
    """Whether a climb has come to the foot of a known peak, or gains too slowly to reach the highest."""
    if any(
        0 < peak.height - here.height < 1 and abs(peak.u - here.u).max() < 0.3 and peak.distance_to(here) < 1
        for peak in known
    ):
        return True
    reach = here.height + 10 * (here.height - heights[-4]) if len(heights) > 4 else np.inf
    return any(reach < peak.height for peak in known)


def _uphill(
    evidence: Evidence, region: Region, u: np.ndarray, here: Expansion, step: np.ndarray, tolerance: float
) -> np.ndarray | None:
    """The step, shortened until it gains a share of what the gradient promises; None once that is too little."""
    for _ in range(_SHORTENINGS):
        promised = here.gradient @ step
        if not promised > tolerance:
            return None
        if evidence(region.values(u + step)) > here.height + 0.01 * promised:
            return step
        step = step / 3
    return None


def _newton_step(gradient: np.ndarray, curvature: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The maximum of gᵀs − ½ sᵀHs for s in a box."""
    unit = curvature.diagonal() ** -0.5
    values, vectors = np.linalg.eigh(curvature * np.outer(unit, unit))
    roots = np.sqrt(np.maximum(values, 1e-13))
    target = vectors.T @ (unit * gradient) / roots
    step = unit * (vectors @ (target / roots))
    if ((step < low) | (step > high)).any():
        box = low / unit, np.maximum(high, low + 1e-15) / unit
        step = unit * lsq_linear(roots[:, None] * vectors.T, target, box, method="bvls", tol=1e-14).x
    return np.clip(step, low, high)


def _updated(curvature: np.ndarray, secants: Iterable[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """After a BFGS update for each step and its fall in the gradient, with Powell's damping to keep it positive."""
    for step, fall in secants:
        expected = curvature @ step
        modelled, found = step @ expected, step @ fall
        if not modelled > 0:
            continue
        if found < 0.2 * modelled:
            fall = expected + (fall - expected) * 0.8 * modelled / (modelled - found)
        updated = curvature - np.outer(expected, expected) / modelled + np.outer(fall, fall) / (step @ fall)
        curvature = updated if (updated.diagonal() > 0).all() else curvature
    return curvature

"""Keeping a search to the parameters at which the kernel is a covariance.

A user's formula may be finite, or positive semidefinite, for only some values of its parameters. Noise can hide that:
K + σ²I may be positive definite although K is not, and the evidence then has a maximum that means nothing. Testing K
itself costs a second factorisation at each point. So the search first runs without the test, and runs again with it
only if its best maximum fails.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize

from theorywb.base.errors import InputError
from theorywb.inference.core import search
from theorywb.inference.core.evidence import EvidenceWrapper, LogEvidence
from theorywb.inference.core.gram import Gram
from theorywb.inference.core.search_space import SearchSpace
from theorywb.inference.core.trust_region import LocalMaximum

# The numbers in this module are chosen, not derived. Larger counts make a test more searching, and slower.

_DENSE_POINTS = 200  # on the line, that show whether a kernel is semidefinite between the data
_ROWS_FOR_A_FIXED_KERNEL = 300  # on which a kernel without parameters is tested

# These govern the hunt for parameters at which a kernel has a finite value.
_STEP_LENGTHS = (1, 0.5, 2, 4, 8)  # in the logarithm of a parameter
_RANDOM_STEPS = 40  # of each length
_FEW_ROWS = 20  # on which each step is tried first

# These govern the simplex method, which follows the boundary of the valid parameters.
_MOST_ROWS_FOR_SIMPLEX = 1000  # it needs hundreds of evaluations, so it is skipped on larger data
_SIMPLEX_SIZE = 0.1  # at each restart, in the logarithms of the parameters
_LEAST_SIMPLEX_GAIN = 1e-3  # in the log evidence; a restart that gains less has failed
_MOST_FAILURES = 3  # after which the maximum is accepted


@dataclass(frozen=True, eq=False)
class SemidefiniteEvidence(EvidenceWrapper):
    """A SemidefiniteEvidence equals the wrapped evidence where the kernel is semidefinite, and is −inf elsewhere."""

    def __call__(self, values: np.ndarray) -> float:
        return self.evidence(values) if self.admits(values) else -np.inf

    def admits(self, values: np.ndarray) -> bool:
        """Return whether the kernel is positive semidefinite on the test points at these parameters."""
        return self._on_test_points.is_semidefinite(values[: len(self.gram.kernel.names)])

    @cached_property
    def _on_test_points(self) -> Gram:
        """The kernel on the data and, if those are a few points on a line, on further points between them.

        A kernel that is semidefinite on a few rows alone could still give negative variances between them.
        """
        points = self.gram.points
        if points.shape[1] > 1 or len(np.unique(points)) >= _DENSE_POINTS:
            return self.gram
        between = np.quantile(np.unique(points), np.linspace(0, 1, _DENSE_POINTS))
        return Gram(self.gram.kernel, np.union1d(points, between)[:, None])


def with_valid_centres(gram: Gram, space: SearchSpace) -> SearchSpace:
    """Return the search space, moved if the kernel has no finite value at its typical parameters.

    The typical values, or *centres*, balance the terms of each sum. So they lie on the very edge of a constraint such
    as that of sqrt(1 − 1/(4Q²)), and a valid value is usually a short step away. A kernel is refused if no step gives
    it a value, or if it is not symmetric.
    """
    count = len(gram.kernel.names)
    try:
        gram.check(space.centres[:count])
    except InputError:
        on_few_rows = gram.on_rows(search.representative_rows(gram.points, _FEW_ROWS, np.random.default_rng(0)))
        for u in _steps_from_the_centre(space, count):
            theta = space.values(u)[:count]
            if on_few_rows.is_finite(theta) and gram.is_finite(theta):
                gram.check(theta)
                return space.recentred(u)
        raise
    return space


def _steps_from_the_centre(space: SearchSpace, count: int) -> Iterator[np.ndarray]:
    """Yield steps of several lengths in the first `count` parameters: in each alone, and then in all at random."""
    if not count:
        return
    axes = np.eye(len(space.names))[:count]
    for length in _STEP_LENGTHS:
        yield from space.clipped(length * np.vstack([axes, -axes]))
    rng = np.random.default_rng(0)
    for length in _STEP_LENGTHS:
        yield from space.clipped(length * rng.uniform(-1, 1, (_RANDOM_STEPS, count)) @ axes)


def valid_maxima(
    evidence: LogEvidence, space: SearchSpace, start: Mapping[str, float], seed: int
) -> tuple[LogEvidence, list[LocalMaximum]]:
    """Search for maxima of the evidence, of which the highest has a semidefinite kernel.

    Return the evidence that was searched, which is a SemidefiniteEvidence if the kernel needed that, and its maxima
    from the highest down. There are none if the evidence could not be computed anywhere in double precision.
    """
    kernel_is_fixed = not evidence.gram.kernel.names
    if kernel_is_fixed:
        _check_fixed_kernel(evidence.gram)
    if not space.names:
        return evidence, _only_point(evidence)

    maxima = search.maximise(evidence, space, start, seed)
    restricted = SemidefiniteEvidence(evidence)
    best = maxima[0].u if maxima else np.zeros(len(space.names))
    if kernel_is_fixed or restricted.admits(space.values(best)):
        return evidence, maxima

    maxima = search.maximise(restricted, space, start, seed)
    if not maxima:
        raise not_semidefinite(evidence.gram, " for any parameters that were tried")
    return restricted, [_follow_the_boundary(restricted, space, maxima[0]), *maxima[1:]]


def _only_point(evidence: LogEvidence) -> list[LocalMaximum]:
    """Return the one "maximum" of an evidence without parameters, or none if its value cannot be computed."""
    empty = np.empty(0)
    height = evidence(empty)
    return [LocalMaximum(height, empty, empty)] if np.isfinite(height) else []


def not_semidefinite(gram: Gram, where: str = "") -> InputError:
    """Return the refusal of a kernel that is no covariance. `where` may add the parameters for which that holds."""
    return InputError(
        f"The kernel {gram.kernel.source} is not positive semidefinite on the data{where}, so it is not a covariance."
    )


def _check_fixed_kernel(gram: Gram) -> None:
    """Refuse a kernel without parameters that is not semidefinite on a subset of the rows.

    It is only a subset, since a fit with nothing to search should factorise the whole matrix just once.
    """
    rows = search.representative_rows(gram.points, _ROWS_FOR_A_FIXED_KERNEL, np.random.default_rng(0))
    if not gram.on_rows(rows).is_semidefinite(np.empty(0)):
        raise not_semidefinite(gram)


def _follow_the_boundary(evidence: SemidefiniteEvidence, space: SearchSpace, maximum: LocalMaximum) -> LocalMaximum:
    """Return the maximum after moving it along the boundary of the valid parameters, as far as the evidence rises.

    Newton steps stop where they meet the boundary. The Nelder–Mead simplex method needs no gradient, and can follow it.
    A simplex tends to collapse against a boundary, so it is restarted with random shapes until it has failed to gain
    several times.
    """
    if len(evidence.gram.points) > _MOST_ROWS_FOR_SIMPLEX:
        return maximum

    def loss(u: np.ndarray) -> float:
        return -max(evidence(space.values(space.clipped(u))), -1e300)  # the method subtracts losses, so none is inf

    rng = np.random.default_rng(0)
    count = len(maximum.u)
    failures = 0
    while failures < _MOST_FAILURES:
        vertices = maximum.u + np.vstack([np.zeros(count), _SIMPLEX_SIZE * rng.standard_normal((count, count))])
        result = minimize(loss, maximum.u, method="Nelder-Mead", options={"initial_simplex": vertices})
        height = -result.fun
        if height < maximum.height + _LEAST_SIMPLEX_GAIN:
            failures += 1
        if height > maximum.height:
            maximum = maximum._replace(height=height, u=space.clipped(result.x))
    return maximum

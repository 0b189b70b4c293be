"""Keeping a search to the parameters at which the kernel is a covariance, and saying what limits its result."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize

from theorywb.base.errors import Doubt, InputError, notify
from theorywb.formulas.syntax import MAX_LENGTH
from theorywb.inference.core import search
from theorywb.inference.core.gram import Gram
from theorywb.inference.core.search_space import Region
from theorywb.inference.core.trust_region import Evidence, Modified, Peak

_DENSE = 200  # points on the line that show whether a kernel is semidefinite between the data
_NEGATIVE_TRIALS = (0.01, 0.1, 1)  # the sizes of a negative parameter that are tried, as shares of its typical value
_CLEAR_GAIN = 2  # in the log-likelihood; about that of a likelihood-ratio test at the 5% level

# The hunt for parameters at which a kernel has a value.
_STEP_LENGTHS = (1, 0.5, 2, 4, 8)  # in the logarithm of a parameter
_RANDOM_STEPS = 40  # of each length
_FEW_ROWS = 20  # on which each step is tried first


@dataclass(frozen=True, eq=False)
class Restricted(Modified):
    """An evidence that is −inf where the kernel is not semidefinite on the data or, for few rows, between them."""

    @cached_property
    def _witness(self) -> Gram:
        points = self.gram.points
        if points.shape[1] > 1 or len(np.unique(points)) >= _DENSE:
            return self.gram
        between = np.quantile(np.unique(points), np.linspace(0, 1, _DENSE))
        return Gram(self.gram.family, np.union1d(points, between)[:, None])

    def admits(self, values: np.ndarray) -> bool:
        return self._witness.is_semidefinite(values[: len(self.gram.family.names)])

    def __call__(self, values: np.ndarray) -> float:
        return self.evidence(values) if self.admits(values) else -np.inf


def with_valid_centres(gram: Gram, region: Region) -> Region:
    """The region, moved if the kernel has no value at its typical parameters. Refuses a kernel that never has one.

    The typical values balance the terms of each sum. So they lie on the very edge of a constraint such as that of
    sqrt(1 − 1/(4Q²)), and a valid value is usually a short step away.
    """
    count = len(gram.family.names)
    try:
        gram.check(region.centres[:count])
    except InputError:
        few = gram.on_rows(search.subset(gram.points, _FEW_ROWS, np.random.default_rng(0)))
        for u in _steps_from_the_centre(region, count) if count else ():
            theta = region.values(u)[:count]
            if few.is_finite(theta) and gram.is_finite(theta):
                gram.check(theta)
                return region.recentred(u)
        raise
    return region


def _steps_from_the_centre(region: Region, count: int) -> Iterator[np.ndarray]:
    """Ever longer steps in the first `count` parameters: in each alone, and then in all at random."""
    axes = np.eye(len(region.names))[:count]
    for length in _STEP_LENGTHS:
        yield from region.clipped(length * np.vstack([axes, -axes]))
    rng = np.random.default_rng(0)
    for length in _STEP_LENGTHS:
        yield from region.clipped(length * rng.uniform(-1, 1, (_RANDOM_STEPS, count)) @ axes)


def remark_on_inputs(gram: Gram, region: Region, inputs: Sequence[str], response: str) -> None:
    for name in np.array(inputs)[np.ptp(gram.points, axis=0) == 0] if region.names else ():
        notify(f"The input {name} is constant, so the data say nothing of how the {response} depends on it.")


def valid_maxima(
    evidence: Evidence, region: Region, start: Mapping[str, float], seed: int
) -> tuple[Evidence, list[Peak]]:
    """The evidence, `Restricted` if the kernel needs that, and its maxima; none if rounding hides them all."""
    none = np.empty(0)
    if not evidence.gram.family.names:
        _check_fixed(evidence.gram)
    if not region.names:
        return evidence, [Peak(evidence(none), none, none)] if np.isfinite(evidence(none)) else []
    peaks, restricted = search.maximise(evidence, region, start, seed), Restricted(evidence)
    if not evidence.gram.family.names or restricted.admits(region.values(peaks[0].u if peaks else 0)):
        return evidence, peaks
    if not (peaks := search.maximise(restricted, region, start, seed)):
        raise indefinite(evidence.gram, " for any parameters that were tried")
    return restricted, [_along_the_boundary(restricted, region, peaks[0]), *peaks[1:]]


def remark(evidence: Evidence, region: Region, peak: Peak) -> None:
    family = evidence.gram.family
    values = region.as_written(region.values(peak.u))
    if found := search.degeneracies(evidence, region, peak):
        notify(f"The optimum is degenerate: {'; '.join(found)}.", Doubt)
        for name in _better_if_negative(evidence, region, peak):
            notify(
                f"The data favour a negative {name}, but {name} is kept positive, since it is no location. "
                f"Write (-{name}) in its place, and fit again.",
                Doubt,
            )
    if isinstance(evidence, Restricted):
        notify("The kernel is positive semidefinite for only some values of its parameters; the search kept to those.")
    if len(family.text(values[: len(family.names)])) > MAX_LENGTH:
        notify(f"The fitted kernel's text is over the {MAX_LENGTH} characters that the other commands read.")


def _better_if_negative(evidence: Evidence, region: Region, peak: Peak) -> Iterator[str]:
    """The parameters that ended near 0, and at whose negative values the kernel is a covariance that fits better."""
    names = evidence.gram.family.names
    for i, name in enumerate(names):
        if i in region.places or region.is_amplitude[i] or peak.u[i] >= region.likely[i, 0]:
            continue
        for share in _NEGATIVE_TRIALS:
            positive = region.values(peak.u)
            positive[i] = share * region.centres[i]
            negative = positive.copy()
            negative[i] = -positive[i]
            with np.errstate(all="ignore"):
                theta = negative[: len(names)]
                if not (evidence.gram.is_finite(theta) and evidence.gram.is_semidefinite(theta)):
                    break
                height = evidence(negative)
                if height > peak.height + _CLEAR_GAIN and height > evidence(positive) + _CLEAR_GAIN:
                    yield name
                    break


def indefinite(gram: Gram, where: str = "") -> InputError:
    return InputError(
        f"The kernel {gram.family.source} is not positive semidefinite on the data{where}, so it is not a covariance."
    )


def _check_fixed(gram: Gram) -> None:
    """On a few hundred rows, since a fit with nothing to search should factorise the whole matrix once."""
    rows = search.subset(gram.points, 300, np.random.default_rng(0))
    if not gram.on_rows(rows).is_semidefinite(np.empty(0)):
        raise indefinite(gram)


def _along_the_boundary(evidence: Restricted, region: Region, peak: Peak) -> Peak:
    """Newton steps stop where they meet the boundary. The simplex method needs no gradient, and follows it."""
    rng, p, failures = np.random.default_rng(0), len(peak.u), 0
    while failures < 3 and len(evidence.gram.points) <= 1000:  # a simplex collapses against a boundary, so it restarts
        found = minimize(
            lambda u: -max(evidence(region.values(region.clipped(u))), -1e300),
            peak.u,
            method="Nelder-Mead",
            options={"initial_simplex": peak.u + np.vstack([np.zeros(p), 0.1 * rng.standard_normal((p, p))])},
        )
        failures += -found.fun < peak.height + 1e-3
        if -found.fun > peak.height:
            peak = peak._replace(height=-found.fun, u=region.clipped(found.x))
    return peak

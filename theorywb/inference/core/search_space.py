"""Where a kernel's parameters may lie, from a dimensional analysis of its formula on the data.

The logarithm of the size of each part of a formula is about linear in the logarithms of the parameters. Asking that
the terms of a sum be alike, that exponents and the arguments of functions be near 1, and that the whole be the size
of the signal gives linear equations. Their solution follows the units of the data, whatever the parameters are called.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy as sp

from theorywb.inference.core.gram import Pairs
from theorywb.inference.core.location_transforms import EDGE, Place, as_written, centred
from theorywb.inference.core.parametric_kernel import Family
from theorywb.inference.core.periodogram import Period, periods

# In the logarithm of a location's stand-in: where searches start, and where they must stay.
_LIKELY_PLACES = (-EDGE - 1, EDGE + 1)  # the data, and a quarter of their range on either side
_PLACE_LIMITS = (-45, 45)  # a million times their range
_LIKELY_BEYOND_AN_EDGE = (-5, 2)
_LIMITS_BEYOND_AN_EDGE = (-30, 15)


@dataclass(frozen=True, eq=False)
class Region:
    """Typical values of positive parameters. All else is in u = log(θ / centre), which has no units."""

    names: tuple[str, ...]
    centres: np.ndarray
    likely: np.ndarray  # (p, 2): where searches start
    limits: np.ndarray  # (p, 2): where they must stay
    maxima: np.ndarray  # the values, not u, above which the kernel is no covariance or cannot be read back
    amplitude: np.ndarray  # the step in u that multiplies the covariance by e
    finer: np.ndarray  # a step towards a model that resolves more of the data and calls less of it noise
    louder: np.ndarray  # rows: steps that raise the kernel, or one of its terms, against the noise
    periods: Mapping[int, Period]  # by the index of the parameter
    places: Mapping[int, Place]  # likewise, of the locations, for which positive numbers stand in

    @property
    def ceilings(self) -> np.ndarray:
        return np.log(self.maxima / self.centres)

    @property
    def is_amplitude(self) -> np.ndarray:
        return abs(self.amplitude) > 0.01

    def values(self, u: Any) -> np.ndarray:
        return np.where(u >= self.ceilings - 1e-12, self.maxima, self.centres * np.exp(u))

    def as_written(self, values: np.ndarray) -> np.ndarray:
        """Values of the search as those of the user's formula, which has locations in place of their stand-ins."""
        return as_written(self.places, values)

    def recentred(self, u: np.ndarray) -> Region:
        """With the typical values moved to u. The likely values move along, except those of a location."""
        limits = self.limits - u[:, None]
        likely = self.likely.copy()
        for i in self.places:
            likely[i] -= u[i]
        likely = np.clip(likely, limits[:, :1], limits[:, 1:])
        return replace(self, centres=self.centres * np.exp(u), likely=likely, limits=limits)

    def clipped(self, u: np.ndarray) -> np.ndarray:
        return np.clip(u, *self.limits.T)

    def with_noise(self, name: str, centre: float, likely: tuple[float, float], limits: tuple[float, float]) -> Region:
        """With a noise variance as the last parameter; its ranges are factors of its centre."""
        return replace(
            self,
            names=(*self.names, name),
            centres=np.append(self.centres, centre),
            likely=np.vstack([self.likely, np.log(likely)]),
            limits=np.vstack([self.limits, np.log(limits)]),
            maxima=np.append(self.maxima, np.inf),
            amplitude=np.append(self.amplitude, 1),
            finer=np.append(self.finer, -2),
            louder=np.pad(self.louder, ((0, 0), (0, 1))),
        )


def region(
    family: Family, places: Mapping[int, Place], points: np.ndarray, variance: float, signal: np.ndarray
) -> Region:
    """For a process of about this variance. Periods are hinted at by the periodogram of the signal."""
    n, dim = points.shape
    on_stretched_inputs = centred(family, np.e * points)
    family = centred(family, points)
    few = points[np.unique(np.linspace(0, n - 1, 150).astype(int))]
    logs = _balanced(family, few[:, None], few[None], variance)
    amplitude = np.round(_balanced(family, few[:, None], few[None], np.e * variance) - logs, 6)
    stretched = _balanced(on_stretched_inputs, np.e * few[:, None], np.e * few[None], variance) - logs
    power = np.round(2 * stretched) / 2  # of the inputs' unit in each parameter
    close = _balanced(family, few, few + _neighbour_offsets(points), variance) - logs
    likely, limits = np.empty((2, len(logs), 2))
    for i in range(len(logs)):
        if i in places:
            likely[i] = _LIKELY_BEYOND_AN_EDGE if places[i].is_one_sided else _LIKELY_PLACES
            limits[i] = _LIMITS_BEYOND_AN_EDGE if places[i].is_one_sided else _PLACE_LIMITS
        elif abs(amplitude[i]) > 0.01:
            likely[i], limits[i] = amplitude[i] * np.array([[-4, 2], [-35, 25]])
        elif power[i]:
            shortest = min(-np.log(n) / dim - 0.5, close[i] / power[i] - 1)
            likely[i], limits[i] = power[i] * np.array([[shortest, 1.5], [min(-20, shortest - 8), 14]])
        else:
            likely[i], limits[i] = (-1.5, 1.5), (-14, 14)
    ceilings = (np.log(family.ceilings) - logs)[:, None]
    likely, limits = (np.minimum(np.sort(ends, axis=1), ceilings) for ends in (likely, limits))
    waves = periods(family, points, signal)
    finer = -0.6 * power * (abs(amplitude) <= 0.01)
    finer[list(waves)] = 0
    louder = np.diag(amplitude)[abs(amplitude) > 0.01]
    if len(louder) > 1:
        louder = np.vstack([amplitude, louder[:8]])
    return Region(family.names, np.exp(logs), likely, limits, family.ceilings, amplitude, finer, louder, waves, places)


def _balanced(family: Family, x: np.ndarray, y: np.ndarray, variance: float) -> np.ndarray:
    """The logarithms of the parameters that balance the formula at these pairs of points, by least squares."""
    if not family.symbols:
        return np.empty(0)
    pairs = Pairs(family, x, y)
    *units, one = np.eye(len(family.symbols) + 1)
    equations = []

    def near_one(log_size: np.ndarray | None) -> None:
        if log_size is not None and log_size[:-1].any():
            equations.append(log_size)

    def size(expr: sp.Expr) -> np.ndarray | None:
        """log |expr|, as coefficients of the parameters' logarithms and of 1; None for a part that vanishes."""
        if expr in family.symbols:
            return units[family.symbols.index(expr)]
        if expr.is_number or expr in pairs.features:
            values = np.abs(np.ravel(float(expr) if expr.is_number else pairs.features[expr]))
            values = values[np.isfinite(values)]
            return np.log(values.mean()) * one if values.any() else None
        sizes = [size(argument) for argument in expr.args]
        present = [part for part in sizes if part is not None]
        if expr.is_Mul:
            return np.sum(present, axis=0) if len(present) == len(sizes) else None
        if expr.is_Pow:
            near_one(sizes[1])
            sign = -1 if expr.exp.is_negative else 1
            return None if sizes[0] is None else sizes[0] * (float(expr.exp) if expr.exp.is_number else sign)
        if expr.is_Add or expr.func in (sp.Abs, sp.Min, sp.Max):
            if not present:
                return None
            typical = np.mean([part for part in present if not part[:-1].any()] or present, axis=0)
            for part in present:
                near_one(part - typical)
            return typical + np.log(len(present)) * one * bool(expr.is_Add)
        for part in present:
            near_one(part)
        return 0 * one

    # Each term is sized by itself, so that one with no amplitude does not set the amplitudes of the others.
    terms = [size(term) for term in sp.Add.make_args(family.expr)]
    shapes = np.reshape(equations, (-1, len(one)))
    levels = np.reshape([term - np.log(variance) * one for term in terms if term is not None], (-1, len(one)))
    system = np.vstack([shapes, 1e-4 * levels])  # the signal's size settles only what the shapes leave open
    return np.linalg.lstsq(system[:, :-1], -system[:, -1], rcond=1e-9)[0]


def _neighbour_offsets(points: np.ndarray) -> np.ndarray:
    """For each input, the distance along it between close neighbours; in clusters, far below its range over n."""
    distinct = [np.unique(column) for column in points.T]
    thinning = 1 - 1 / points.shape[1]  # of the values next to a row's own in one input, few are near in the others
    return np.array([np.quantile(np.diff(v), 0.25) * len(v) ** thinning if len(v) > 1 else 0 for v in distinct])

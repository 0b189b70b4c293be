"""Where a kernel's parameters may lie, from a dimensional analysis of its formula on the data.

The logarithm of the size of each part of a formula is about linear in the logarithms of the parameters. Asking that
the terms of a sum be alike, that exponents and the arguments of functions be near 1, and that the whole be the size
of the signal gives linear equations. Their solution follows the units of the data, whatever the parameters are called.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import sympy as sp

from theorywb.inference.family import Family
from theorywb.inference.gram import Pairs
from theorywb.model.symbols import DISTANCE


@dataclass(frozen=True, eq=False)
class Region:
    """Typical values of positive parameters. All else is in u = log(θ / centre), which has no units."""

    names: tuple[str, ...]
    centres: np.ndarray
    likely: np.ndarray  # (p, 2): where searches start
    limits: np.ndarray  # (p, 2): where they must stay
    amplitude: np.ndarray  # the step in u that multiplies the covariance by e
    finer: np.ndarray  # a step towards a model that resolves more of the data and calls less of it noise
    louder: np.ndarray  # rows: steps that raise the kernel, or one of its terms, against the noise
    hints: Mapping[int, np.ndarray] = field(default_factory=dict)  # values that the data suggest, by parameter

    def values(self, u: np.ndarray) -> np.ndarray:
        return self.centres * np.exp(u)

    def extended(
        self, name: str, centre: float, likely: tuple[float, float], limits: tuple[float, float], is_noise: bool
    ) -> Region:
        """With a parameter of the likelihood, such as a noise variance; its ranges are factors of its centre."""
        return replace(
            self,
            names=(*self.names, name),
            centres=np.append(self.centres, centre),
            likely=np.vstack([self.likely, np.log(likely)]),
            limits=np.vstack([self.limits, np.log(limits)]),
            amplitude=np.append(self.amplitude, float(is_noise)),
            finer=np.append(self.finer, -2.0 * is_noise),
            louder=np.pad(self.louder, ((0, 0), (0, 1))),
        )


def region(family: Family, points: np.ndarray, variance: float, signal: np.ndarray | None = None) -> Region:
    """For a process of about this variance. Periods are hinted at by the periodogram of the signal, if there is one."""
    n, dim = points.shape
    few = points[np.unique(np.linspace(0, n - 1, 150).astype(int))]
    logs = _balanced(family, few, variance)
    amplitude = np.round(_balanced(family, few, np.e * variance) - logs, 6)
    power = np.round(2 * (_balanced(family, np.e * few, variance) - logs)) / 2  # of the inputs' unit in each parameter
    likely, limits = np.empty((2, len(logs), 2))
    for i in range(len(logs)):
        if abs(amplitude[i]) > 0.01:
            likely[i], limits[i] = amplitude[i] * np.array([[-4, 2], [-35, 25]])
        elif power[i]:
            likely[i], limits[i] = power[i] * np.array([[-np.log(n) / dim - 0.5, 1.5], [-20, 14]])
        else:
            likely[i], limits[i] = (-1.5, 1.5), (-14, 14)
    ceilings = (np.log(family.ceilings) - logs)[:, None]
    likely, limits = (np.minimum(np.sort(ends, axis=1), ceilings) for ends in (likely, limits))
    hints = {} if signal is None else {i: v - logs[i] for i, v in _periods(family, points, signal).items()}
    finer = -0.6 * power * (abs(amplitude) <= 0.01)
    louder = np.diag(amplitude)[abs(amplitude) > 0.01]
    if len(louder) > 1:
        louder = np.vstack([amplitude, louder[:8]])
    return Region(family.names, np.exp(logs), likely, limits, amplitude, finer, louder, hints)


def _balanced(family: Family, points: np.ndarray, variance: float) -> np.ndarray:
    """The logarithms of the parameters that balance the formula, by least squares."""
    if not family.symbols:
        return np.empty(0)
    pairs = Pairs(family, points[:, None], points[None])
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


def _periods(family: Family, points: np.ndarray, signal: np.ndarray) -> dict[int, np.ndarray]:
    """For a parameter that alone sets the frequency of a sine or cosine, its logarithms at the periodogram's peaks."""
    found: dict[int, list[float]] = {}
    space = family.kernel.space
    for wave in sorted(family.expr.atoms(sp.sin, sp.cos), key=sp.default_sort_key):
        phase = wave.args[0]
        own = [i for i, symbol in enumerate(family.symbols) if phase.has(symbol)]
        axes = [i for i, (x, _) in enumerate(space.pairs) if phase.has(x) or phase.has(DISTANCE)]
        if len(own) != 1 or not axes or not np.ptp(points[:, axes[0]]):
            continue
        pair = Pairs(replace(family, kernel=replace(family.kernel, expr=phase)), *_unit_step(space.dim, axes[0]))
        rate, doubled = (abs(pair.values(np.full(len(family.symbols), theta)).item()) for theta in (1.0, 2.0))
        if 0 < rate < np.inf and 0 < doubled < np.inf and rate != doubled:
            peaks = _peaks(points[:, axes[0]], signal)
            frequencies = np.concatenate([peaks, peaks / 2, peaks[:1] / 4])  # sin² has twice the frequency of sin
            found.setdefault(own[0], []).extend(np.log(frequencies / rate) / np.log2(doubled / rate))
    return {i: np.array(logs) for i, logs in found.items() if logs}


def _unit_step(dim: int, axis: int) -> tuple[np.ndarray, np.ndarray]:
    return np.eye(dim)[[axis]], np.zeros((1, dim))


def _peaks(x: np.ndarray, signal: np.ndarray) -> np.ndarray:
    """The angular frequencies of the three highest peaks in the periodogram of the signal less a parabola."""
    t = (x - x.min()) / np.ptp(x)
    trend = np.vander(t, 3)
    wiggle = signal - trend @ np.linalg.lstsq(trend, signal)[0]
    grid = 2 * np.pi * np.arange(1, min(len(np.unique(t)) / 2, 500), 0.1)
    height = np.array([abs(np.exp(1j * frequency * t) @ wiggle) for frequency in grid])
    tops = 1 + np.flatnonzero((height[1:-1] > height[:-2]) & (height[1:-1] >= height[2:]))
    return grid[tops[np.argsort(-height[tops])[:3]]] / np.ptp(x)

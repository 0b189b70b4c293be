"""The breaks of a function that has no formula, from its values. One that is too narrow to show in them is missed."""

from collections.abc import Callable
from fractions import Fraction

import numpy as np
import scipy  # it loads scipy.fft, which is slow to import, on first use
import sympy as sp

_MOST_SUSPECTS = 2000
_LOBATTO = (1 - np.cos(np.linspace(0, np.pi, 17))) / 2


def edges(function: Callable[[np.ndarray], np.ndarray], lower: float, upper: float) -> list[sp.Expr]:
    """The points inside an interval where a function or one of its first two derivatives jumps or blows up.

    Overlapping intervals are halved for as long as a Chebyshev series fails on them; an edge is where that goes on
    below 1e-5 of the whole. It is given as a simple fraction, or a simple fraction of π, if one lies that close.
    """
    length = upper - lower
    step, index = length / 64, np.arange(63)
    scale = 0.0
    found: list[tuple[float, float]] = []
    while len(index) and len(index) < _MOST_SUSPECTS:
        x = lower + step * (index[:, None] + 2 * _LOBATTO)
        values = np.nan_to_num(function(x), nan=0.0, posinf=0.0, neginf=0.0)
        scale = scale or float(abs(values).max())
        noise = 8 * np.spacing(abs(x).max(axis=1)) * np.median(abs(np.diff(values)), axis=1) / step
        rough = index[abs(scipy.fft.dct(values, type=1)[:, -3:]).max(axis=1) / 16 > 1e-13 * scale + noise]
        if step < 1e-5 * length:
            middles = lower + step * (rough + 1)
            found = [(x, h) for x, h in found if not (abs(middles - x) < 2 * h).any()]
            found += [
                (float(run.mean()), step)
                for run in np.split(middles, np.flatnonzero(np.diff(rough) > 2) + 1)
                if len(run)
            ]
        if step < 200 * np.spacing(max(abs(lower), abs(upper))):
            break
        step, index = step / 2, np.unique(2 * rough[:, None] + np.arange(3))
    inside = [(x, h) for x, h in sorted(found) if lower + 4 * h < x < upper - 4 * h]
    return [_recognised(x, 2 * h, length) for x, h in inside]


def _recognised(x: float, tolerance: float, length: float) -> sp.Expr:
    for denominator in (1, 12, 100, 1000 + int(min(1e6, 100 / length))):
        for unit in (sp.S.One, sp.pi):
            fraction = Fraction(x / float(unit)).limit_denominator(denominator)
            if abs(fraction * float(unit) - x) <= tolerance:
                return sp.Rational(fraction.numerator, fraction.denominator) * unit
    return sp.Rational(x)

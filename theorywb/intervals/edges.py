"""The breaks of a function that has no formula, from its values. One that is too narrow to show in them is missed.

An *edge* is a point where a function or one of its first two derivatives jumps or blows up. The Chebyshev coefficients
of a smooth function fall quickly on a short enough interval, but on one that holds an edge they do not. So the interval
is covered by *windows*, and each window on which the last coefficients stay large, a *rough* one, is replaced by
windows of half the length. Neighbouring windows overlap by half, so that an edge cannot hide at the end of one.

Window i of a level runs from lower + i·step to lower + (i + 2)·step. This is sampling, and proves nothing.
"""

from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import scipy  # it loads scipy.fft, which is slow to import, on first use
import sympy as sp

# All these numbers are tuned.
_FIRST_STEPS = 64  # into which the interval is divided at first. More would show narrower features, at more cost.
_DEGREE = 16  # of the Chebyshev series on a window
_LAST_COEFFICIENTS = 3  # that measure its failure; by symmetry, every other one can be 0
_TOLERANCE = 1e-13  # on those, relative to the function's largest value: some hundreds of rounding errors
_NOISE_FACTOR = 8  # on the change in the values that the rounding of x causes
_EDGE_STEP = 1e-5  # of the interval. A window that is still rough at a shorter step holds an edge, not just a peak.
_SHORTEST_STEP = 200  # in spacings of doubles, below which the points of a window would not be distinct enough
_MOST_WINDOWS = 2000  # at one level. With more the function is rough nearly everywhere, and the search stops.
_STEPS_FROM_END = 4  # an edge that is closer to an end of the interval is that end

# The points of a window, as shares of its length: the extrema of a Chebyshev polynomial.
_LOBATTO = (1 - np.cos(np.linspace(0, np.pi, _DEGREE + 1))) / 2


class _Edge(NamedTuple):
    """An _Edge lies within about two steps of `place`, for the `step` of the last level at which it showed."""

    place: float
    step: float


def edges(function: Callable[[np.ndarray], np.ndarray], lower: float, upper: float) -> list[sp.Expr]:
    """Return the edges of a function inside a bounded interval, in ascending order.

    Each is given as a simple fraction, or a simple fraction of π, if one lies within its uncertainty.
    """
    length = upper - lower
    step = length / _FIRST_STEPS
    windows = np.arange(_FIRST_STEPS - 1)
    largest_value = 0.0
    candidates: list[_Edge] = []
    while 0 < len(windows) < _MOST_WINDOWS:
        x = lower + step * (windows[:, None] + 2 * _LOBATTO)
        values = np.nan_to_num(function(x), nan=0.0, posinf=0.0, neginf=0.0)
        largest_value = largest_value or float(abs(values).max())  # from the first level, so a pole cannot inflate it
        rough = windows[_are_rough(x, values, step, largest_value)]
        if step < _EDGE_STEP * length:
            candidates = _refined_edges(candidates, rough, lower, step)
        if step < _SHORTEST_STEP * np.spacing(max(abs(lower), abs(upper))):
            break
        step /= 2
        windows = np.unique(2 * rough[:, None] + np.arange(3))  # three shorter windows cover each rough one

    inside = []
    for edge in sorted(candidates):
        margin = _STEPS_FROM_END * edge.step
        if lower + margin < edge.place < upper - margin:
            inside.append(_simplest_form(edge.place, 2 * edge.step, length))
    return inside


def _are_rough(x: np.ndarray, values: np.ndarray, step: float, largest_value: float) -> np.ndarray:
    """Return for each window, a row of the arrays, whether its last Chebyshev coefficients exceed rounding.

    The rounding of x changes a value by about the slope times the spacing of doubles. The slope is taken from the
    median difference, which one jump does not affect.
    """
    noise = _NOISE_FACTOR * np.spacing(abs(x).max(axis=1)) * np.median(abs(np.diff(values)), axis=1) / step
    last_coefficients = abs(scipy.fft.dct(values, type=1)[:, -_LAST_COEFFICIENTS:]).max(axis=1) / _DEGREE
    return last_coefficients > _TOLERANCE * largest_value + noise


def _refined_edges(earlier: list[_Edge], rough: np.ndarray, lower: float, step: float) -> list[_Edge]:
    """Return an edge for each run of rough windows, and those earlier edges that no such window locates better.

    A kink sinks below the tolerance once its window is short enough, so it keeps the place at which it last showed.
    """
    middles = lower + step * (rough + 1)
    kept = [edge for edge in earlier if not (abs(middles - edge.place) < 2 * edge.step).any()]
    runs = np.split(middles, np.flatnonzero(np.diff(rough) > 2) + 1)  # windows that are further apart do not touch
    return kept + [_Edge(float(run.mean()), step) for run in runs if len(run)]


def _simplest_form(x: float, tolerance: float, length: float) -> sp.Expr:
    """Return a short fraction, or such a multiple of π, within the tolerance of x; or else x itself, exactly.

    Users put edges at round numbers, so the true edge is probably that fraction. The denominators are tuned guesses at
    what is round, and the last grows for a short interval, whose round numbers have more decimals.
    """
    for largest_denominator in (1, 12, 100, 1000 + int(min(1e6, 100 / length))):
        for unit in (sp.S.One, sp.pi):
            fraction = Fraction(x / float(unit)).limit_denominator(largest_denominator)
            if abs(fraction * float(unit) - x) <= tolerance:
                return sp.Rational(fraction.numerator, fraction.denominator) * unit
    return sp.Rational(x)

"""The steps and kinks of a function of several inputs, read along chords that cross them."""

from __future__ import annotations

import numpy as np
import sympy as sp

from theorywb.algebra.switches import switches
from theorywb.formulas.evaluate import floats
from theorywb.formulas.space import Space
from theorywb.formulas.symbols import X
from theorywb.model.inputs import Ball, CorrelatedNormal, Independent, Inputs, Sphere
from theorywb.model.inputs.features import almost_everywhere
from theorywb.spectra.laws.regions import interval
from theorywb.spectra.laws.singularities import singularities

_POINTS = 2000  # random inputs, among which the two sides of each switch are sought
_CHORDS = 3  # for each switch, since the function may be smooth across a part of its zeros
_MOST_SWITCHES = 8  # that are followed
_LEAST_DENSITY = 1e-9  # times that at a chord's ends. Below this the density is taken to vanish at a break.


def sharpest_break(function: sp.Expr, inputs: Inputs, enough: sp.Expr) -> sp.Expr | None:
    """Give the least a for which the function was found to have a term |distance|^a across a surface in the support.

    A step has a = 0, and a kink a = 1. The search ends at an a that is at most `enough`. None means that no break was
    found, and not that there is none.
    """
    if not isinstance(inputs, Independent | Ball | CorrelatedNormal | Sphere):
        return None
    function = almost_everywhere(function)
    coordinates = [x for x, _ in Space(inputs.dim).pairs]
    candidates = list(sp.ordered(switches(function, coordinates)))[:_MOST_SWITCHES]
    if not candidates:
        return None
    points = inputs.sample(_POINTS)
    powers = []
    for switch in candidates:
        values = floats(switch, dict(zip(coordinates, points.T, strict=True)))
        chords = zip(points[values < 0][:_CHORDS], points[values > 0][:_CHORDS], strict=False)
        for start, stop in chords:
            powers += _powers_along(function, inputs, start, stop)
            if powers and min(powers) <= enough:
                return min(powers)
    return min(powers, default=None)


def _powers_along(function: sp.Expr, inputs: Inputs, start: np.ndarray, stop: np.ndarray) -> list[sp.Expr]:
    """List the powers of the function's breaks between two inputs. On a sphere the chord is a great circle."""
    path = [sp.Rational(a) + sp.Rational(b - a) * X for a, b in zip(start, stop, strict=True)]
    if isinstance(inputs, Sphere):
        length = sp.sqrt(sp.expand(sp.Add(*(coordinate**2 for coordinate in path))))
        path = [coordinate / length for coordinate in path]
    coordinates = [x for x, _ in Space(inputs.dim).pairs]
    along = function.xreplace(dict(zip(coordinates, path, strict=True)))
    breaks = singularities(along, interval(sp.S.One)) or []
    return [point.power for point in breaks if _has_inputs_at(inputs, start, stop, float(point.place))]


def _has_inputs_at(inputs: Inputs, start: np.ndarray, stop: np.ndarray, share: float) -> bool:
    """Say whether the density is positive at this share of the way along a chord."""
    if not isinstance(inputs, Independent):
        return True
    for density, a, b in zip(inputs.densities, start, stop, strict=True):
        at_break, *at_ends = density(np.array([a + share * (b - a), a, b]))
        if not at_break > _LEAST_DENSITY * min(at_ends):
            return False
    return True

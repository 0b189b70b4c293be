"""The steps and corners of a function of several inputs, read along chords that cross them.

A formula can fail to be smooth only where one of its *switches* is 0: the argument of an abs, a sign or a root, or the
difference of the arguments of a min or a max. A chord from an input at which a switch is negative to one at which it is
positive must cross that surface. Along the chord the function has one variable, so `singularities` can expand it there.
The chords are random, so a break may be missed, but one that is found is real.
"""

from __future__ import annotations

import numpy as np
import sympy as sp

from theorywb.algebra.switches import switches
from theorywb.formulas.evaluate import floats
from theorywb.formulas.space import Space
from theorywb.formulas.symbols import X
from theorywb.model.inputs import Inputs
from theorywb.model.inputs.features import almost_everywhere
from theorywb.spectra.laws.regions import uniform_density
from theorywb.spectra.laws.singularities import singularities

# These limits on the search are tuned. Larger ones would miss fewer breaks, and each chord costs a symbolic expansion.
_SAMPLE_SIZE = 2000  # the random inputs among which the two sides of each switch are sought
_CHORDS_PER_SWITCH = 3  # more than one, since the function may be smooth across a part of the surface
_MOST_SWITCHES = 8  # any further switches of the formula are not followed

# A break does not count if the density there is below this share of that at the chord's ends. This is tuned, to allow
# for the rounding of the break's place where the density has a zero.
_LEAST_DENSITY = 1e-9


def sharpest_break(function: sp.Expr, inputs: Inputs, enough: sp.Expr) -> sp.Expr | None:
    """Return the least a for which the function is found to have a term |distance|^a across a surface in the support.

    A step has a = 0, and a corner a = 1. The search ends at an a that is at most `enough`. None means that no break
    was found, and not that there is none.
    """
    if not inputs.has_chords:  # a chord might leave the support unnoticed
        return None
    function = almost_everywhere(function)
    coordinates = _coordinates(inputs)
    candidates = list(sp.ordered(switches(function, coordinates)))[:_MOST_SWITCHES]
    if not candidates:
        return None

    points = inputs.sample(_SAMPLE_SIZE)
    powers = []
    for switch in candidates:
        values = floats(switch, dict(zip(coordinates, points.T, strict=True)))
        starts = points[values < 0][:_CHORDS_PER_SWITCH]
        stops = points[values > 0][:_CHORDS_PER_SWITCH]
        for start, stop in zip(starts, stops, strict=False):
            powers += _powers_along_chord(function, inputs, start, stop)
            if powers and min(powers) <= enough:
                return min(powers)
    return min(powers, default=None)


def _coordinates(inputs: Inputs) -> list[sp.Symbol]:
    return [x for x, _ in Space(inputs.dim).pairs]


def _powers_along_chord(function: sp.Expr, inputs: Inputs, start: np.ndarray, stop: np.ndarray) -> list[sp.Expr]:
    """List the powers of the function's breaks between two inputs. On a sphere the chord follows a great circle."""
    path = [sp.Rational(a) + sp.Rational(b - a) * X for a, b in zip(start, stop, strict=True)]  # for 0 ≤ X ≤ 1
    if inputs.is_unit_sphere:
        norm = sp.sqrt(sp.expand(sp.Add(*(coordinate**2 for coordinate in path))))
        path = [coordinate / norm for coordinate in path]
    along_chord = function.xreplace(dict(zip(_coordinates(inputs), path, strict=True)))
    breaks = singularities(along_chord, uniform_density(sp.S.One)) or []
    return [point.power for point in breaks if _has_inputs_at(inputs, start, stop, float(point.place))]


def _has_inputs_at(inputs: Inputs, start: np.ndarray, stop: np.ndarray, share: float) -> bool:
    """Say whether the density is positive at this share of the way along a chord. Only a product can have gaps."""
    if not inputs.independent_densities:
        return True
    for density, a, b in zip(inputs.independent_densities, start, stop, strict=True):
        at_break, *at_ends = density(np.array([a + share * (b - a), a, b]))
        if not at_break > _LEAST_DENSITY * min(at_ends):
            return False
    return True

"""The quantiles (i + ½)/m of a density on the line, to nearly the precision of doubles.

`Density.quantile` interpolates a table, which is enough for random inputs. The points of a grid are saved and compared
with those of other programs, so here the distribution function is solved for them on the density's own panels.
"""

from __future__ import annotations

from fractions import Fraction

import numpy as np
import scipy  # it loads scipy.special on first use
import sympy as sp
from numpy.polynomial import legendre

from theorywb.intervals.cover import NODES
from theorywb.intervals.quadrature import gauss, to_coefficients
from theorywb.model.densities.density import Density

_HALVINGS = 56  # of a panel, which leave less than the spacing of doubles
_DIGITS_OF_AN_END = 40  # so that an irrational end is rounded only once, with the point


def middle_quantiles(density: Density, count: int) -> np.ndarray:
    """Return the medians of `count` equally likely parts of a density. A uniform one's are correctly rounded."""
    if density.shape.expr is not None and density.shape.expr.is_number and not density.has_infinite_mass:
        lower = _as_fraction(density.lower)
        half_step = (_as_fraction(density.upper) - lower) / (2 * count)
        return np.array([float(lower + odd * half_step) for odd in range(1, 2 * count, 2)])

    probabilities = (np.arange(count) + 0.5) / count
    if density.normal_parameters:
        mean, deviation = density.normal_parameters
        return float(mean) + float(deviation) * scipy.special.ndtri(probabilities)
    return _solved_on_panels(density, probabilities)


def _as_fraction(end: sp.Expr) -> Fraction:
    rational = sp.Rational(end if end.is_Rational else end.evalf(_DIGITS_OF_AN_END))
    return Fraction(int(rational.p), int(rational.q))


def _solved_on_panels(density: Density, probabilities: np.ndarray) -> np.ndarray:
    """Return the quantiles by bisection, on the integral of the Legendre series of the panel in which each lies."""
    cover = density.cover
    mass_up_to_end = cover.masses.cumsum()
    wanted = probabilities * mass_up_to_end[-1]
    panels = mass_up_to_end.searchsorted(wanted)
    mesh = cover.mesh[panels]

    # The mass that lies closer to a pole than any panel counts as its panel's. It comes first if the pole does.
    is_after_anchor = mesh.start >= 0
    mass_before = np.append(0.0, mass_up_to_end)[panels] + np.where(is_after_anchor, cover.inner[panels], 0)

    coefficients = (cover.values[panels] * mesh.jacobian(gauss(NODES)[0])) @ to_coefficients(NODES)
    series = (coefficients * np.sqrt(2 * np.arange(NODES) + 1)).T  # in t = 2s − 1, with a column for each quantile
    integrals = legendre.legint(series, lbnd=-1, scl=0.5)
    places = np.zeros(len(panels))
    for halving in range(1, _HALVINGS + 1):
        missing_mass = wanted - mass_before - legendre.legval(places, integrals, tensor=False)
        places += np.sign(missing_mass) * 0.5**halving
    return mesh.points((1 + places[:, None]) / 2)[:, 0]

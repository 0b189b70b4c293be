"""What the bounds for analytic and for kinked kernels both need to know of a kernel's formula and of a density."""

from __future__ import annotations

import math
from itertools import pairwise

import sympy as sp
from flint import arb

from theorywb.base.errors import NoProofError
from theorywb.formulas.symbols import X, Y
from theorywb.model.densities.density import Density
from theorywb.spectra.certified.ellipses import Ends
from theorywb.spectra.certified.panels import ShapeMass
from theorywb.spectra.certified.pieces import branch_on, break_points

# Stands for x − y.
LAG = sp.Dummy("lag", real=True)

# The digits to which the integral of a density is proved, and the most nodes for that. Any would give a valid bound.
_DIGITS_OF_MASS = 8
_MOST_NODES = 2000


def in_lag(kernel: sp.Expr) -> sp.Expr:
    """Return a kernel as a formula in Y and LAG. For a stationary kernel, Y cancels."""
    return kernel.xreplace({X: Y + LAG}).replace(lambda part: part.is_Add, sp.expand_mul)


def support_of(density: Density) -> Ends:
    """Return the ends of a density's range, without the outer pieces on which its formula is proved to be 0.

    The range of a mixture of uniform densities, for example, is the whole line unless the user has given another.
    """
    ends = (density.lower, density.upper)
    shape = density.shape.expr
    if shape is None:
        return ends
    pieces = [piece for piece in pairwise(break_points([shape], ends)) if branch_on(shape, piece) != 0]
    return pieces[0][0], pieces[-1][1]


def mass_of(density: Density) -> arb:
    """Return a ball for the integral of a density, which is 1 unless the user has kept another."""
    return arb(1) if density.normalize else _mass_of_shape(density)


def factor_of(density: Density) -> arb:
    """Return a ball for the number by which a density's shape is multiplied."""
    return 1 / _mass_of_shape(density) if density.normalize else arb(1)


def _mass_of_shape(density: Density) -> arb:
    if not math.isfinite(density.shape_mass.value):
        raise NoProofError("The bound on the eigenvalues needs a weight of finite mass.")
    return ShapeMass(density).ball(_DIGITS_OF_MASS, _MOST_NODES)

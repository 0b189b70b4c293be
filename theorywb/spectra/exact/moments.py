"""Integrals of functions against a density in closed form, for the kernels of finite rank.

The support is cut into pieces at the kinks of the density and of the functions. On each piece a formula is multiplied
out into *standard terms* c·g(x)·exp(u(x)), with its sines and cosines written as exponentials. The table in
`algebra.integrals` integrates those. Their constants c also serve as coordinates, in which linear relations among the
functions can be seen. That is how the rank of a kernel is found.
"""

from collections.abc import Iterable

import sympy as sp
from flint import acb, ctx

from theorywb.algebra.exact import partial_fractions
from theorywb.algebra.integrals.definite import integrate_terms, tidied
from theorywb.algebra.integrals.terms import SmoothPieces, terms, times
from theorywb.formulas.complex_balls import complex_ball
from theorywb.formulas.symbols import Values, X
from theorywb.model.densities.density import Density

# The precision at which a ball decides that a formula is not 0. It is tuned to be generous, since moment matrices are
# ill-conditioned. If it is too low, a problem is refused; no answer can be wrong.
DECIDING_BITS = 512


class Moments:
    """A Moments integrates the given `functions`, and their sums and products, against a density.

    Attributes
    ----------
    values
        The sample values of the parameters, at which the kinks are put in order.
    conditions
        The inequalities among the parameters that this order assumes.
    mass
        The constant by which the density's formula is divided. It is 1 unless that formula must be normalised.
    """

    def __init__(self, density: Density, functions: Iterable[sp.Expr], values: Values) -> None:
        self._smooth = SmoothPieces([density.shape.expr, *functions], density.lower, density.upper, values)
        self.values = values
        self.conditions = self._smooth.conditions
        shapes = {piece: self._smooth.on(density.shape.expr, *piece) for piece in self._smooth.pieces}
        # A piece on which the density is 0 is left out, so functions that differ only there count as equal.
        self._density_terms = {piece: terms(shape) for piece, shape in shapes.items() if shape != 0}
        needs_normalising = density.normalize and not density.unit  # `unit`: its integral is known to be 1
        self.mass = self._unnormalised_integral(sp.S.One) if needs_normalising else sp.S.One

    def integral(self, function: sp.Expr) -> sp.Expr:
        """Return ∫g(x)f(x)dx for the function g and the density f."""
        return self._unnormalised_integral(function) / self.mass

    def coordinates(self, function: sp.Expr) -> dict[tuple[sp.Expr, ...], sp.Expr]:
        """Return the function's coefficient for each piece and each standard term.

        A linear relation among such coordinates is one among the functions. Rational functions are put in partial
        fractions, so that relations among those show too.
        """
        coordinates: dict[tuple[sp.Expr, ...], sp.Expr] = {}
        for piece in self._density_terms:
            formula = self._smooth.on(function, *piece)
            if formula.is_rational_function(X) and not formula.is_polynomial(X):
                formula = partial_fractions(formula, X)
            for term, coefficient in terms(formula).items():
                coordinates[(*piece, *term)] = coefficient
        return coordinates

    def at_sample_values(self, expr: sp.Expr) -> acb:
        """Return a formula in the parameters, such as a moment, as a narrow ball at their sample values."""
        with ctx.workprec(DECIDING_BITS):
            return complex_ball(expr, {name: complex_ball(value) for name, value in self.values.items()})

    def _unnormalised_integral(self, function: sp.Expr) -> sp.Expr:
        """Integrate the function times the density's formula piece by piece, without dividing by `mass`."""
        integrals = []
        for piece, density_terms in self._density_terms.items():
            integrand = times(terms(self._smooth.on(function, *piece)), density_terms)
            integrals.append(integrate_terms(integrand, *piece))
        return tidied(sp.Add(*integrals))

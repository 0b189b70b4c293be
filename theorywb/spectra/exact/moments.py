"""Integrals against a density in closed form, and their values in ball arithmetic."""

from collections.abc import Iterable

import sympy as sp
from flint import acb, ctx

from theorywb.algebra.exact import partial_fractions
from theorywb.algebra.integrals.definite import integrate_terms, tidied
from theorywb.algebra.integrals.terms import SmoothPieces, terms, times
from theorywb.formulas.symbols import Values, X
from theorywb.model.densities.density import Density
from theorywb.spectra.exact.complex_balls import complex_ball


class Moments:
    """Integrals against a density, over pieces on which neither it nor one of the `functions` switches formula.

    The kinks are ordered at the sample `values` of the parameters; `conditions` holds what that assumes.
    """

    def __init__(self, density: Density, functions: Iterable[sp.Expr], values: Values) -> None:
        partition = SmoothPieces([density.shape.expr, *functions], density.lower, density.upper, values)
        self.values, self.conditions, self._on = values, partition.conditions, partition.on
        shapes = {piece: partition.on(density.shape.expr, *piece) for piece in partition.pieces}
        self._shapes = {piece: terms(shape) for piece, shape in shapes.items() if shape != 0}
        self.mass = self._integral(sp.S.One) if density.normalize and not density.unit else sp.S.One

    def of(self, function: sp.Expr) -> sp.Expr:
        """∫ g f dx."""
        return self._integral(function) / self.mass

    def coordinates(self, function: sp.Expr) -> dict[tuple[sp.Expr, ...], sp.Expr]:
        """The coefficient of each standard term on each piece, which shows the linear relations among functions."""
        found: dict[tuple[sp.Expr, ...], sp.Expr] = {}
        for piece in self._shapes:
            part = self._on(function, *piece)
            part = partial_fractions(part, X) if part.is_rational_function(X) and not part.is_polynomial(X) else part
            found |= {(*piece, *key): coefficient for key, coefficient in terms(part).items()}
        return found

    def value(self, expr: sp.Expr) -> acb:
        """At the sample values."""
        with ctx.workprec(512):
            return complex_ball(expr, {name: complex_ball(value) for name, value in self.values.items()})

    def _integral(self, function: sp.Expr) -> sp.Expr:
        pieces = ((times(terms(self._on(function, *piece)), shape), piece) for piece, shape in self._shapes.items())
        return tidied(sp.Add(*(integrate_terms(integrand, *piece) for integrand, piece in pieces)))

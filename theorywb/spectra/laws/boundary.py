"""The boundary conditions of a kernel's eigenfunctions on an interval, and by how much a function misses them.

A Markov kernel, or a Matérn kernel with ν = m − 1/2, is the Green's function of a differential operator of the order
2m. At an end where the prior variance is not 0, its eigenfunctions satisfy Bφ = (Bφ)′ = … = 0. These are m conditions,
with B = (d/dx − slope)^m.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
import sympy as sp
from flint import ctx

from theorywb.algebra.switches import resolved, sign_at
from theorywb.base.errors import InputError, NoAnswerError
from theorywb.formulas.cases import with_steps
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import DISTANCE, X, Y
from theorywb.intervals.survey import inner_point
from theorywb.model.problem import Problem
from theorywb.spectra.laws.choose import read_stationary

_BITS = 2048  # enough to tell a faint mismatch from none
_INSIDE = sp.Rational(1, 10**100)  # the share of the interval by which a point lies just inside an end
_HIGHEST_ORDER = 4  # that of Matérn-7/2. The derivatives of a formula grow long beyond it.


@dataclass(frozen=True)
class End:
    """One end of an interval, with the operator B = (d/dx − slope)^order of the boundary conditions there."""

    place: sp.Expr
    other_end: sp.Expr
    slope: sp.Expr = sp.S.Zero
    order: int = 1

    def branch(self, formula: sp.Expr) -> sp.Expr:
        """Give the smooth formula that holds just inside this end. If it has Y, that lies further inside than X."""
        lower, upper = sorted([self.place, self.other_end])
        formula = with_steps(formula, dict.fromkeys((X, Y), (lower, upper)))
        step = (self.other_end - self.place) * _INSIDE
        with ctx.workprec(_BITS):
            point = {X: balls(self.place + step), Y: balls(self.place + 2 * step)}
            return resolved(formula, partial(sign_at, point))

    def value(self, formula: sp.Expr) -> sp.Expr:
        """Give a smooth formula with X and Y at this end. Raises NoAnswerError if it is not finite there."""
        value = formula.xreplace({X: self.place, Y: self.place})
        try:
            with ctx.workprec(_BITS):
                ball = balls(value)
        except InputError:  # it has a derivative that cannot be evaluated
            raise NoAnswerError("The formula has no derivative at an end of the support.") from None
        if not ball.is_finite():
            raise NoAnswerError("The formula is not smooth at an end of the support.")
        return sp.S.Zero if ball.contains(0) else value

    def squared_mismatch(self, derivative: int, function: sp.Expr) -> sp.Expr:
        """Give the square of this derivative of Bθ at the end, for a function θ of X."""
        return self.value(self._applied(self.branch(function), X, derivative)) ** 2

    def variance_of_mismatch(self, derivative: int, covariance: sp.Expr) -> sp.Expr:
        """Give the mean of `squared_mismatch` over the draws from a kernel that has enough derivatives."""
        in_x = self._applied(self.branch(covariance), X, derivative)
        return self.value(self._applied(in_x, Y, derivative))

    def _applied(self, formula: sp.Expr, variable: sp.Symbol, derivative: int) -> sp.Expr:
        """Apply B to a formula, and then take this derivative."""
        for _ in range(self.order):
            formula = formula.diff(variable) - self.slope * formula
        return formula.diff(variable, derivative)

    def layer_integral(self, derivative: int) -> sp.Expr:
        """Give ∫e² over the half-line, for the error e that a unit mismatch in this derivative of Bθ leaves.

        In units of the layer's width, e decays and solves (−1)^m e^(2m) + e = 0. Of its derivatives of the orders
        m to 2m − 1 at 0, one is 1 and the others are 0.
        """
        m = self.order
        if m == 1:
            return sp.S.Half
        rates = np.exp(1j * np.pi * (m + 1 + 2 * np.arange(m)) / (2 * m))
        conditions = rates ** np.arange(m, 2 * m)[:, None]
        amplitudes = np.linalg.solve(conditions, np.eye(m)[derivative])
        overlaps = -1 / (rates[:, None] + rates)
        return sp.Float((amplitudes @ overlaps @ amplitudes).real, 15)


def markov_ends(problem: Problem, pinned: list[sp.Expr]) -> list[End]:
    """List the ends that are not pinned, for a kernel u(min(x, y)) v(max(x, y)). The slope is u′/u or v′/v."""
    assert problem.kernel.expr is not None
    lower, upper = problem.density.lower, problem.density.upper
    section = problem.kernel.expr.xreplace({Y: inner_point(lower, upper)})
    ends = []
    for place, other_end in ((lower, upper), (upper, lower)):
        if place not in pinned:
            plain = End(place, other_end)
            branch = plain.branch(section)
            ends.append(End(place, other_end, plain.value(branch.diff(X) / branch)))
    return ends


def matern_ends(problem: Problem, kink_power: sp.Expr) -> list[End] | None:
    """List both ends if the kernel is a Matérn kernel with ν = m − 1/2, and otherwise give None.

    That is the only product of exp(−κr) and a polynomial of the degree m − 1 whose kink has the power 2m.
    """
    order = kink_power / 2
    form = read_stationary(problem)
    if form is None or form.trend != 0 or form.axes[0].envelope != 1:
        return None
    exponentials = [part for part in form.profile.atoms(sp.exp) if part.has(DISTANCE)]
    if not order.is_Integer or order > _HIGHEST_ORDER or len(exponentials) != 1:
        return None
    decay = -exponentials[0].exp.diff(DISTANCE)
    polynomial = sp.expand(form.profile / exponentials[0])
    if decay.has(DISTANCE) or not polynomial.is_polynomial(DISTANCE) or sp.degree(polynomial, DISTANCE) != order - 1:
        return None
    lower, upper = problem.density.lower, problem.density.upper
    return [End(lower, upper, decay, int(order)), End(upper, lower, -decay, int(order))]

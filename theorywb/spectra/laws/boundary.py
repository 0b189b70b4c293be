"""The boundary conditions of a kernel's eigenfunctions on an interval, and by how much a function misses them.

A Markov kernel, or a Matérn kernel with ν = m − 1/2, is the Green's function of a differential operator of the order
2m. At an end where the prior variance is not 0, its eigenfunctions satisfy Bφ = (Bφ)′ = … = 0. These are m conditions,
with B = (d/dx − slope)^m.

A smooth true function θ need not satisfy them. The learner's prediction does, so it is wrong in a thin *layer* at that
end, and this layer can set the rate of the whole error. The *mismatch* is the value at the end of a derivative of Bθ.

The *profile* of a stationary kernel is its formula k(r) in the distance r. Its *trend* is the sum of its terms of
finite rank. An *envelope* is the factor a in a kernel a(x) a(y) k(x − y).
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
from theorywb.spectra.laws.stationary import read_stationary
from theorywb.spectra.laws.widom_integral import FLOAT_DIGITS

_BITS = 2048  # a mismatch is seen if it is above about 10^−600 of the terms that it is the difference of
# A point lies just inside an end by this share of the interval. No break of a formula is expected nearer than that.
_JUST_INSIDE = sp.Rational(1, 10**100)
_HIGHEST_ORDER = 4  # the m of Matérn-7/2. It limits the cost, since the derivatives of a formula grow long beyond it.


@dataclass(frozen=True)
class BoundaryEnd:
    """A BoundaryEnd is one end of an interval, with the operator B = (d/dx − slope)^order of its conditions.

    It lies at `place`, and `other_end` says on which side the interval is.
    """

    place: sp.Expr
    other_end: sp.Expr
    slope: sp.Expr = sp.S.Zero
    order: int = 1

    def branch(self, formula: sp.Expr) -> sp.Expr:
        """Return the smooth formula that holds just inside this end. If it has Y, that lies further inside than X."""
        lower, upper = sorted([self.place, self.other_end])
        formula = with_steps(formula, dict.fromkeys((X, Y), (lower, upper)))
        step = (self.other_end - self.place) * _JUST_INSIDE
        with ctx.workprec(_BITS):
            point = {X: balls(self.place + step), Y: balls(self.place + 2 * step)}
            return resolved(formula, partial(sign_at, point))

    def value(self, formula: sp.Expr) -> sp.Expr:
        """Return a smooth formula with X and Y at this end, as a plain 0 if it cannot be told from 0.

        Raises NoAnswerError if it is not finite there.
        """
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
        """Return the square of this derivative of Bθ at the end, for a function θ of X."""
        return self.value(self._derivative_of_condition(self.branch(function), X, derivative)) ** 2

    def variance_of_mismatch(self, derivative: int, covariance: sp.Expr) -> sp.Expr:
        """Return the mean of `squared_mismatch` over the draws from a kernel that has enough derivatives.

        The mismatch is linear in the draw, so its variance is the same operator applied to the kernel in x and in y.
        """
        in_x = self._derivative_of_condition(self.branch(covariance), X, derivative)
        return self.value(self._derivative_of_condition(in_x, Y, derivative))

    def _derivative_of_condition(self, formula: sp.Expr, variable: sp.Symbol, derivative: int) -> sp.Expr:
        """Apply B to a formula in one variable, and then take this derivative."""
        for _ in range(self.order):
            formula = formula.diff(variable) - self.slope * formula
        return formula.diff(variable, derivative)

    def layer_integral(self, derivative: int) -> sp.Expr:
        """Return ∫e² over the half-line, for the error e that a unit mismatch in this derivative of Bθ leaves.

        In units of the layer's width, e decays and solves (−1)^m e^(2m) + e = 0. So it is Σ A_j exp(ρ_j t), over the m
        roots ρ_j that have a negative real part. Of its derivatives of the orders m to 2m − 1 at 0, one is 1 and the
        others are 0, which fixes the amplitudes A_j.
        """
        m = self.order
        if m == 1:  # e is −exp(−t)
            return sp.S.Half
        roots = np.exp(1j * np.pi * (m + 1 + 2 * np.arange(m)) / (2 * m))
        derivatives_at_zero = roots ** np.arange(m, 2 * m)[:, None]
        amplitudes = np.linalg.solve(derivatives_at_zero, np.eye(m)[derivative])
        overlaps = -1 / (roots[:, None] + roots)  # the integrals of exp((ρ_i + ρ_j) t)
        return sp.Float((amplitudes @ overlaps @ amplitudes).real, FLOAT_DIGITS)


def markov_ends(problem: Problem, pinned: list[sp.Expr]) -> list[BoundaryEnd]:
    """List the ends of a kernel u(min(x, y)) v(max(x, y)), except those that are `pinned` by a variance of 0.

    Near an end the kernel is a multiple of u(x) or of v(x), whatever y is. So the slope there is u′/u or v′/v.
    """
    assert problem.kernel.expr is not None
    lower = problem.density.lower
    upper = problem.density.upper
    at_an_inner_y = problem.kernel.expr.xreplace({Y: inner_point(lower, upper)})
    ends = []
    for place, other_end in ((lower, upper), (upper, lower)):
        if place not in pinned:
            end = BoundaryEnd(place, other_end)
            near_end = end.branch(at_an_inner_y)
            ends.append(BoundaryEnd(place, other_end, slope=end.value(near_end.diff(X) / near_end)))
    return ends


def matern_ends(problem: Problem, kink_power: sp.Expr) -> list[BoundaryEnd] | None:
    """List both ends if the kernel is a Matérn kernel with ν = m − 1/2, and otherwise return None.

    `kink_power` is the p of its spectral density, which is then 2m. The slopes at the two ends are κ and −κ.
    """
    order = kink_power / 2
    stationary = read_stationary(problem)
    if stationary is None or stationary.trend != 0 or stationary.axes[0].envelope != 1:
        return None
    if not order.is_Integer or order > _HIGHEST_ORDER:
        return None
    kappa = _matern_decay(stationary.profile, order)
    if kappa is None:
        return None
    lower = problem.density.lower
    upper = problem.density.upper
    return [BoundaryEnd(lower, upper, kappa, int(order)), BoundaryEnd(upper, lower, -kappa, int(order))]


def _matern_decay(profile: sp.Expr, order: sp.Integer) -> sp.Expr | None:
    """Return the κ of a profile exp(−κr) times a polynomial of the degree `order` − 1; None for any other profile.

    Of those products, only the Matérn kernel has a kink as mild as the power 2 · order.
    """
    exponentials = [part for part in profile.atoms(sp.exp) if part.has(DISTANCE)]
    if len(exponentials) != 1:
        return None
    kappa = -exponentials[0].exp.diff(DISTANCE)
    polynomial = sp.expand(profile / exponentials[0])
    if kappa.has(DISTANCE) or not polynomial.is_polynomial(DISTANCE) or sp.degree(polynomial, DISTANCE) != order - 1:
        return None
    return kappa

"""The law of the error under test inputs, for the squared exponential kernel under independent normal inputs.

On the line, for the kernel exp(−b r²) and the variance σ², put a = 1/4σ² and c = √(a² + 2ab). The eigenvalues fall like
exp(−δk), with δ = log((a + b + c)/b). The modes with δk < log z are learnt, each with the error 1/z. The square of the
k-th eigenfunction is that of a Hermite function over f, and its average over nearby k is √(c/k)/(πf) at every x. In d
dimensions the eigenfunctions are products, and the sum over the learnt modes is a Dirichlet integral. So

    V(z) ~ ∏√(c_i/πδ_i) · (log z)^(d/2)/Γ(d/2 + 1) · ∫(g/f) dx / z,    if that integral converges.
"""

from __future__ import annotations

from typing import NamedTuple

import sympy as sp

from theorywb.algebra.exact import factor, is_zero
from theorywb.algebra.orders import Order
from theorywb.formulas.symbols import DISTANCE
from theorywb.model.shift import ProblemUnderTest
from theorywb.spectra.core.growth import Theorem
from theorywb.theory.rates.shifted.law import UNKNOWN_FACTOR, ErrorLaw, ParameterCase
from theorywb.theory.rates.shifted.means import mean_of_power

_HERMITE = Theorem(
    "The eigenfunctions of the squared exponential kernel under a normal density are Hermite functions. The error "
    "follows from the behaviour of their mean squares under the test inputs at a high degree."
)


class _HermiteAxis(NamedTuple):
    """A _HermiteAxis has the numbers a, c and δ of the module's docstring for one input."""

    a: sp.Expr
    c: sp.Expr
    decay: sp.Expr

    @staticmethod
    def of(b: sp.Expr, variance: sp.Expr) -> _HermiteAxis:
        a = 1 / (4 * variance)
        c = sp.sqrt(factor(a**2 + 2 * a * b))
        return _HermiteAxis(a, c, sp.log(factor((a + b + c) / b)))


def hermite_law(test: ProblemUnderTest, case: ParameterCase) -> ErrorLaw | None:
    """Return the law, or None for any other problem. Raises UnknownOrderError if the integral of g/f diverges."""
    training = test.training.inputs
    of_f = training.normal_moments if training.independent_densities else None
    form = test.kernel.structure.radial_form if test.kernel.expr is not None else None
    if of_f is None or form is None or 0 in form.metric:
        return None
    _, shape = form.profile.as_independent(DISTANCE, as_Add=False)
    b = -shape.args[0] / DISTANCE**2 if isinstance(shape, sp.exp) else None
    if b is None or b.has(DISTANCE):
        return None
    mean, covariance = of_f
    axes = [_HermiteAxis.of(b * weight, covariance[i, i]) for i, weight in enumerate(form.metric)]

    of_g = test.inputs.normal_moments if training.is_line else None
    if of_g is not None and is_zero(of_g[0][0] - mean[0]) and case.sign(of_g[1][0] - covariance[0]) > 0:
        return _under_a_wider_normal(axes[0], of_g[1][0])

    reciprocal = mean_of_power(training, test.inputs, sp.S.NegativeOne, case)
    half_dim = sp.Rational(training.dim, 2)
    constant = sp.Mul(*(sp.sqrt(axis.c / (sp.pi * axis.decay)) for axis in axes)) / sp.gamma(half_dim + 1)
    order = Order(sp.S.NegativeOne, half_dim)
    return ErrorLaw(
        constant * reciprocal.formula, order, _HERMITE, reciprocal.relative_error, holds_for_true_error=False
    )


def _under_a_wider_normal(axis: _HermiteAxis, test_variance: sp.Expr) -> ErrorLaw:
    """Return the order under a wider normal density with the same mean.

    By Mehler's formula, the mean square of the k-th eigenfunction grows like ρ^k/√k, so the last learnt modes rule.
    """
    excess = axis.a - 1 / (4 * test_variance)
    rho = factor((axis.c + excess) / (axis.c - excess))
    order = Order(sp.log(rho) / axis.decay - 1, -sp.S.Half)
    return ErrorLaw(UNKNOWN_FACTOR, order, _HERMITE, holds_for_true_error=False)

"""The mean of h(x) f(x)^e over test inputs that lie within the support of the training density f, for an e < 0."""

from __future__ import annotations

import sympy as sp

from theorywb.base.errors import InputError, MissingError
from theorywb.formulas.exponents import power, substituted
from theorywb.formulas.space import Space
from theorywb.model.inputs import Inputs
from theorywb.model.kernels.kernel import Kernel
from theorywb.spectra.laws.widom_integral import FLOAT_DIGITS, IntegralValue
from theorywb.theory.rates.shifted.law import ParameterCase, UnknownOrderError
from theorywb.theory.rates.shifted.line import DIVERGES, divergence_at, mean_on
from theorywb.theory.rates.shifted.local import FEW_POINTS, exact_points, require_values, sum_over_rows
from theorywb.theory.rates.shifted.pieces import CutLine
from theorywb.theory.rates.shifted.supports import (
    coordinates_of,
    is_bounded_on,
    joint_density,
    mean_under,
)

_MARGIN = sp.Rational(1, 10**9)  # any positive number would do, and a tiny one excludes the fewest problems
_WIDEST_MEAN = 0.05  # a mean with a larger relative error may be that of a divergent integral; tuned


def mean_of_power(
    training: Inputs, test: Inputs, exponent: sp.Expr, case: ParameterCase, weight: sp.Expr = sp.S.One
) -> IntegralValue:
    """Return the mean of weight · f^exponent, exactly if possible. Raises UnknownOrderError if it is infinite."""
    xs = coordinates_of(test)
    if not weight.has(*xs):
        mean = _by_axes(training, test, exponent, case) or _between_normals(training, test, exponent, case)
        if mean is not None:
            return IntegralValue(weight * mean.formula, mean.relative_error)
    f = joint_density(training, case)
    mean = _mean_of(weight * power(f.formula, exponent), test)
    return IntegralValue(mean.formula, mean.relative_error + f.relative_error)


def converges_with_margin(training: Inputs, test: Inputs, a: sp.Expr, case: ParameterCase) -> bool:
    """Say whether a finite mean of f^(a − 1) is known to stay finite in the tails if the exponent is a little lower.

    By Markov's inequality, the test inputs at which nf is below some small power of n then have a mass of a lower order
    than n^(a − 1). All the others have many observations nearby, so the true error is asymptotic to its lower bound.
    """
    if training.normal_moments and test.normal_moments:  # the mean is finite on an open set of exponents
        return True
    if not training.independent_densities or not test.independent_densities:
        return False
    copy = case.copy()
    for pair in dict.fromkeys(zip(training.independent_densities, test.independent_densities, strict=True)):
        pieces = CutLine.of(*pair, copy).pieces
        for end in (end for piece in pieces if piece.g != 0 for end in piece.ends if end.place.is_infinite):
            f = end.leading(end.piece.f)
            g = end.leading(end.piece.g)
            if f is None or g is None or end.divergence_of(g * f ** (a - 1 - _MARGIN), copy) != -1:
                return False
    return True


def _by_axes(training: Inputs, test: Inputs, exponent: sp.Expr, case: ParameterCase) -> IntegralValue | None:
    """Return the mean of f^exponent as a product of integrals on the line; None unless both inputs are independent."""
    if not training.independent_densities or not test.independent_densities:
        return None
    pairs = list(zip(training.independent_densities, test.independent_densities, strict=True))
    product = sp.S.One
    relative_error = 0.0
    for pair in dict.fromkeys(pairs):
        line = CutLine.of(*pair, case)
        tested = [piece for piece in line.pieces if piece.g != 0]
        if any(divergence_at(end, exponent + 1, case) >= 0 for piece in tested for end in piece.ends):
            raise UnknownOrderError(DIVERGES)
        integrals = [mean_on(piece, piece.power_of(piece.f, exponent, case), case) for piece in tested]
        repeats = pairs.count(pair)
        product *= sp.Add(*(integral.formula for integral in integrals)) ** repeats
        relative_error += repeats * (max(integral.relative_error for integral in integrals) + line.relative_error)
    return IntegralValue(product, relative_error)


def _between_normals(training: Inputs, test: Inputs, exponent: sp.Expr, case: ParameterCase) -> IntegralValue | None:
    """Return the mean of f^exponent if both inputs are normal, and otherwise None.

    With b = −exponent, the covariances F and G, and the difference m of the means, it is

        det(2πF)^(b/2) det(I − bF⁻¹G)^(−1/2) exp(b mᵀ(F − bG)⁻¹m/2),    if F − bG is positive definite.
    """
    of_f = training.normal_moments
    of_g = test.normal_moments
    if of_f is None or of_g is None:
        return None
    b = -exponent
    F = of_f[1]
    m = of_g[0] - of_f[0]
    margin = F - b * of_g[1]
    if not case.is_positive_definite(margin):
        raise UnknownOrderError(DIVERGES)
    front = power((2 * sp.pi) ** len(m) * F.det(), b / 2) * sp.sqrt(F.det() / margin.det())
    return IntegralValue(front * sp.exp(b * m.dot(margin.LUsolve(m)) / 2), 0.0)


def _mean_of(function: sp.Expr, test: Inputs) -> IntegralValue:
    """Return the mean of a positive formula, which is exact for a constant or a few points, and otherwise a number."""
    xs = coordinates_of(test)
    space = Space(test.dim)
    rows = test.finite_points
    if rows is not None and len(rows) > FEW_POINTS:
        return sum_over_rows(function / len(rows), rows, space)
    if rows is not None:
        values = (substituted(function, dict(zip(xs, point, strict=True))) for point in exact_points(test))
        return IntegralValue(sp.Add(*values) / len(rows), 0.0)

    front, varying = sp.expand_power_base(function).as_independent(*xs, as_Add=False)
    if varying == 1:
        return IntegralValue(front, 0.0)
    require_values(sp.Tuple(varying, *test.parameters), space)
    try:
        mean, error = mean_under(test, varying)
    except InputError:
        raise UnknownOrderError(DIVERGES) from None
    is_finite = is_bounded_on(varying, test) or _is_resolved(varying, test)
    if not (is_finite and error < _WIDEST_MEAN * mean):
        raise MissingError(
            "The constant of the rate is a mean over the test inputs, which could not be shown to be finite. If it is "
            "infinite, the error falls more slowly than it does under the training inputs."
        )
    return IntegralValue(front * sp.Float(mean, FLOAT_DIGITS), error / mean)


def _is_resolved(function: sp.Expr, test: Inputs) -> bool:
    """Say whether interval arithmetic accounts for the whole mean of a formula under the test inputs."""
    formula = test.variance_formula(Kernel(function, space=Space(test.dim)))
    survey = test.survey(formula)
    return formula is not None and survey is not None and survey.resolves(formula)

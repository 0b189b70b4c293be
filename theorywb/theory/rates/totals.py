"""The integral to which a user's sum over the eigenvalues tends at large n.

Many sums have terms of the form A·G(wλ_k), where A and w are powers of n and the *shape* G does not depend on n. For
example, λ/(1 + nλ) has A = 1/n, w = n and G(t) = t/(1 + t). If about Cλ^−a eigenvalues lie above λ, then as w → ∞

    Σ G(wλ_k) ~ a C w^a ∫G(t) t^(−a−1) dt,

provided that G is real and locally bounded, and that the integral over t > 0 converges. This module recognises the
form, checks the first of those hypotheses, and takes the integral. `ingredient_laws` checks the second, and puts the
pieces together.
"""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

import mpmath as mp
import sympy as sp
from flint import arb, ctx

from theorywb.algebra.exact import factor, is_zero
from theorywb.algebra.integrals.definite import integrate
from theorywb.algebra.switches import switches
from theorywb.base.errors import NoAnswerError, NoClosedFormError
from theorywb.formulas.enclosure import BITS
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import Values, X, subexpressions
from theorywb.intervals.curves import pieces
from theorywb.intervals.survey import inner_point, survey
from theorywb.intervals.zeros import near, range_of, zeros
from theorywb.spectra.core.formula_summand import LAMBDA_K
from theorywb.spectra.core.head import from_ball

# A stretch of t in which the search for poles is undecided is ignored if it reaches beyond these. It is then taken to
# come from a limit at 0 or ∞, which the test of convergence examines. They are tuned.
_NEAR_ZERO = 1e-50
_NEAR_INFINITY = 1e50

# The quadrature is over log t. These are tuned.
_FARTHEST = 400  # how far it goes beyond the outermost features of the integrand
_TAIL_CUTS = (5, 40)  # the distances beyond them at which it is cut, so that the rule follows a quick decay
_FLANKS = (-8, -2, 0, 2, 8)  # the distances from a peak at which it is cut, in widths of the peak
_DIGITS = 20  # of the rule, which are a few more than the 15 that are kept
_BITS = 2000  # of the integrand, since a formula such as t − log(1 + t) loses hundreds of digits far out
_LEAST_ERROR = 1e-12  # the relative error that is added for rounding

# A closed form is used only if quadrature confirms it to this relative difference. It is tuned, to lie well above the
# usual error of the quadrature, and well below the effect of a wrong rule.
_AGREEMENT = 1e-8


class TermScaling(NamedTuple):
    """A TermScaling says that terms are n^size_power · G(n^scale_power · λ). `shape` is G, as a formula in LAMBDA_K."""

    size_power: sp.Expr
    scale_power: sp.Expr
    shape: sp.Expr


class MellinIntegral(NamedTuple):
    """A MellinIntegral is the `value` of ∫G(t) t^(−a−1) dt: an exact formula, or a float with its relative `error`."""

    value: sp.Expr
    error: float = 0.0


def scaling_of(terms: sp.Expr, n: sp.Symbol) -> TermScaling | None:
    """Write a formula in n and LAMBDA_K as n^α G(n^β λ). None means that it is not seen to have that form.

    It has that form just if multiplying n by c, and λ by c^−β, multiplies it by c^α. This is read from the structure of
    the formula, so that it holds at every n and λ. Logarithms are combined for a second try, as in log(n) + log(λ).

    >>> n = sp.Symbol("n", positive=True)
    >>> scaling_of(sp.Min(LAMBDA_K, 1 / n**2), n)[:2]
    (-2, 2)
    """
    for form in dict.fromkeys((terms, sp.logcombine(terms))):
        beta = sp.Dummy(real=True)
        must_vanish: list[sp.Expr] = []
        alpha = _degree(form, {n: sp.S.One, LAMBDA_K: -beta}, must_vanish)
        solved = {beta: _root_of_first(must_vanish, beta)}
        if all(is_zero(condition.xreplace(solved)) for condition in must_vanish):
            return TermScaling(factor(alpha.xreplace(solved)), solved[beta], shape=form.xreplace({n: sp.S.One}))
    return None


def _root_of_first(linear_formulas: list[sp.Expr], unknown: sp.Symbol) -> sp.Expr:
    """Return the root of the first formula that depends on the unknown. If none does, any value serves, and it is 0."""
    for formula in linear_formulas:
        slope = formula.diff(unknown)
        if slope != 0:
            return factor(-formula.xreplace({unknown: 0}) / slope)
    return sp.S.Zero


def _degree(expr: sp.Expr, degrees: Values, must_vanish: list[sp.Expr]) -> sp.Expr:
    """Return the power of c that multiplies a formula when each symbol is multiplied by c to its own degree.

    The formula is homogeneous in that way only if all that this appends to `must_vanish` is 0. As with physical units,
    the terms of a sum need equal degrees, and the argument of a function such as log needs the degree 0.
    """
    if not expr.args:
        return degrees.get(expr, sp.S.Zero)
    of_arguments = [_degree(argument, degrees, must_vanish) for argument in expr.args]
    if expr.is_Mul:
        return sp.Add(*of_arguments)
    if expr.is_Pow and not expr.exp.has(*degrees):
        return sp.expand_mul(of_arguments[0] * expr.exp)
    if isinstance(expr, sp.Add | sp.Min | sp.Max | sp.Abs):
        # A 0 has every degree, as in max(0, λ − 1/n).
        first, *others = (degree for degree, argument in zip(of_arguments, expr.args, strict=True) if argument != 0)
        must_vanish.extend(other - first for other in others)
        return first
    if not isinstance(expr, sp.sign):  # a sign is the same at every scale
        must_vanish.extend(of_arguments)
    return sp.S.Zero


def is_real_and_finite(shape: sp.Expr) -> bool:
    """Say whether G(t) is known to be real and bounded near every t above 0, whatever its parameters.

    If SymPy cannot tell, and there are no parameters, the points at which G may be singular are located. G is enclosed
    round each of them. Between them it is analytic, so one value in each piece shows whether it is real there.
    """
    if shape.is_real:
        return True
    if shape.free_symbols - {LAMBDA_K}:
        return False
    expr = shape.xreplace({LAMBDA_K: X})
    points = _possible_singularities(expr)
    if points is None:
        return False
    with ctx.workprec(BITS):
        enclosures = [range_of(expr, X, near(point)) for point in points]
        values = [balls(expr, {X: balls(inner_point(*piece))}) for piece in pieces(points, sp.S.Zero, sp.oo)]
        is_bounded = all(enclosure and enclosure.size.is_finite() for enclosure in enclosures)
        return is_bounded and all(value.is_finite() for value in values)


def _possible_singularities(expr: sp.Expr) -> set[sp.Expr] | None:
    """Return the x > 0 at which a formula in X may have a pole or a break. None means that they are not all known."""
    if expr.has(sp.tan, sp.cot, sp.sec, sp.csc, sp.gamma):  # their poles are not zeros of a divisor
        return None
    divisors = {part.base for part in subexpressions(expr) if part.is_Pow and not part.exp.is_nonnegative}
    searches = [zeros(part, X, sp.S.Zero, sp.oo) for part in divisors | switches(expr, [X])]
    points: set[sp.Expr] = set()
    for search in searches:
        with ctx.workprec(BITS):
            if any(stretch.low > _NEAR_ZERO and stretch.high < _NEAR_INFINITY for stretch in search.undecided):
                return None
        points.update(point for point in search.points if point > 0)
    return points


def mellin_integral(shape: sp.Expr, a: sp.Expr, sample_values: Values) -> MellinIntegral:
    """Return ∫G(t) t^(−a−1) dt over t > 0, which must converge.

    It is a closed form if one is found that agrees with quadrature at the sample values of the parameters. Otherwise it
    is the number from that quadrature, or NoAnswerError is raised if the integral depends on a parameter.
    """
    integrand = shape.xreplace({LAMBDA_K: X}) * X ** (-a - 1)
    by_quadrature = _by_quadrature(integrand.xreplace(sample_values))
    if not _has_moving_kinks(shape):
        with suppress(NoClosedFormError, TypeError):  # `complex` raises the second for a formula that is no number
            formula = integrate(integrand, sp.S.Zero, sp.oo, sample_values)
            difference = abs(complex(formula.xreplace(sample_values)) - complex(by_quadrature.value))
            if difference < _AGREEMENT * abs(by_quadrature.value):
                return MellinIntegral(formula)
    if integrand.free_symbols - {X}:
        raise NoAnswerError("The integral of the terms has no formula in the parameters.")
    return by_quadrature


def _has_moving_kinks(shape: sp.Expr) -> bool:
    """Say whether G has parameters and several kinks, whose order the parameters might change.

    The rules of integration put the kinks in the order that they have at the sample values, so their closed form would
    not hold at all values.
    """
    kinks = switches(shape.xreplace({LAMBDA_K: X}), [X])
    has_parameters = bool(shape.free_symbols - {LAMBDA_K})
    return shape.has(sp.Min, sp.Max, sp.Abs, sp.sign) and len(kinks) > 1 and has_parameters


def _by_quadrature(integrand: sp.Expr) -> MellinIntegral:
    """Integrate a formula in X over x > 0, in the variable u = log x. Raises NoAnswerError if no digit is sure.

    The range is cut at the breaks of the formula and across its narrow peaks, which the rule could otherwise miss.
    """
    features = survey(integrand, X, sp.S.Zero, sp.oo)
    places = [float(place) for place in features.breaks]
    for peak in features.peaks:
        places += [float(peak.place) + widths * peak.width for widths in _FLANKS]

    def integrand_in_log(u: mp.mpf) -> mp.mpf:
        return from_ball(balls(integrand * X, {X: arb(u).exp()})).value

    with mp.workdps(_DIGITS), ctx.workprec(_BITS):
        inner_cuts = sorted({mp.mpf(0), *(mp.log(place) for place in places if place > 0)})
        distances = (*_TAIL_CUTS, _FARTHEST)
        below = [inner_cuts[0] - distance for distance in reversed(distances)]
        above = [inner_cuts[-1] + distance for distance in distances]
        value, error = mp.quad(integrand_in_log, [*below, *inner_cuts, *above], error=True)
        # This covers what lies beyond the two ends, if the integrand falls there at least like exp(−|u|/_FARTHEST).
        error += _FARTHEST * (abs(integrand_in_log(below[0])) + abs(integrand_in_log(above[-1])))
    if not error < abs(value):
        raise NoAnswerError("The integral of the terms cannot be told from 0.")
    return MellinIntegral(sp.Float(value, 15), float(error / abs(value)) + _LEAST_ERROR)

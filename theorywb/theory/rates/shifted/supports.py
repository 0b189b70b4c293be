"""The density f of training inputs in several dimensions as one formula, and where test inputs lie in its support."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache

import numpy as np
import sympy as sp

from theorywb.algebra.integrals.definite import integrate
from theorywb.algebra.separation import separated
from theorywb.algebra.switches import CHOICES
from theorywb.base.errors import MissingError, NoClosedFormError
from theorywb.base.estimate import STANDARD_ERRORS
from theorywb.formulas.evaluate import floats
from theorywb.formulas.space import Space
from theorywb.formulas.symbols import X
from theorywb.intervals.box_supremum import box_supremum
from theorywb.intervals.line_function import LineFunction
from theorywb.intervals.quadrature import composite, grid
from theorywb.model.densities.density import Density
from theorywb.model.inputs import Ball, CorrelatedNormal, Inputs, Joint, Sphere
from theorywb.model.kernels.kernel import Kernel
from theorywb.spectra.laws.levels import unit_ball
from theorywb.spectra.laws.widom_integral import FLOAT_DIGITS, FLOAT_ROUNDING, IntegralValue
from theorywb.theory.rates.shifted.law import ParameterCase
from theorywb.theory.rates.shifted.pieces import CutLine, stretch_of, with_gammas_cancelled

_GAUSS_ORDERS = {2: 48, 3: 24}  # the nodes along an axis, by the dimension; tuned for time
_SPREAD_MARGIN = 10  # the error of a Gauss rule is so many times its distance from one of half the order; tuned
_GAUSS_ROUNDING = 1e-12  # plus this share, a margin for rounding
_TRIAL_POINTS = 4000  # of the test inputs, among which one outside the support is looked for; tuned for time


def coordinates_of(inputs: Inputs) -> list[sp.Symbol]:
    return [x for x, _ in Space(inputs.dim).pairs]


def mean_under(inputs: Inputs, function: sp.Expr) -> tuple[float, float]:
    """Return the mean of a formula in the coordinates, and its error. Raises InputError if it is infinite.

    It is the trace of the kernel that has this formula on its diagonal, which every kind of inputs can integrate.
    """
    mean = inputs.trace(Kernel(function, space=Space(inputs.dim)))
    error = mean.error * STANDARD_ERRORS if mean.error_kind == "standard_error" else mean.error
    value = float(mean.value)
    has_rule = inputs.has_gauss_rule or (inputs.independent_densities and inputs.is_bounded)
    if has_rule and inputs.dim in _GAUSS_ORDERS and not function.has(*CHOICES):
        # That mean misses no narrow peak, but has few digits. Gauss rules supply more, if they agree with it.
        order = _GAUSS_ORDERS[inputs.dim]
        coarse = _gauss_mean(inputs, function, order // 2)
        fine = _gauss_mean(inputs, function, order)
        gauss_error = _SPREAD_MARGIN * abs(fine - coarse) + _GAUSS_ROUNDING * abs(fine)
        if abs(fine - value) <= error and gauss_error < error:
            return fine, gauss_error
    return value, float(error) + FLOAT_ROUNDING * abs(value)


def _gauss_mean(inputs: Inputs, function: sp.Expr, order: int) -> float:
    """Return the mean by the inputs' own Gauss rule, or for independent inputs in a box by that of Gauss–Legendre."""
    if inputs.has_gauss_rule:
        points, weights = inputs.gauss_rule(order)
    else:
        densities = inputs.independent_densities
        rules = [composite(np.array([density.lower, density.upper], dtype=float), order) for density in densities]
        points = grid([nodes for nodes, _ in rules])
        by_axis = [plain * density(nodes) for (nodes, plain), density in zip(rules, densities, strict=True)]
        weights = grid(by_axis).prod(axis=1)
    values = floats(function, dict(zip(coordinates_of(inputs), points.T, strict=True)))
    return float((weights * values).sum() / weights.sum())


def lebesgue_measure(inputs: Joint) -> list[Density]:
    """Return the weight 1 on the range of each coordinate."""
    return [Density(LineFunction(sp.S.One), lower, upper, normalize=False) for lower, upper in inputs.ranges]


def integrator(weights: Sequence[Density], case: ParameterCase) -> Callable[[sp.Expr], sp.Expr]:
    """Return the function that integrates a formula in closed form, under a weight for each coordinate.

    It raises NoClosedFormError unless the formula is a sum of products of functions of one coordinate each.
    """
    xs = [x for x, _ in Space(len(weights)).pairs]
    along_axis = cache(lambda weight, function: _integral_on_line(weight, function, case))

    @cache
    def integral(function: sp.Expr) -> sp.Expr:
        products = separated(function, {x: axis for axis, x in enumerate(xs)})
        if products is None:
            raise NoClosedFormError("The formula is no sum of products of functions of one input each.")
        total = sp.S.Zero
        for factors, coefficient in products.items():
            by_axis = [sp.S.One] * len(xs)
            for axis, of_one_input in factors:
                by_axis[axis] *= of_one_input.xreplace({xs[axis]: X})
            total += coefficient * sp.Mul(*map(along_axis, weights, by_axis))
        return total

    return integral


def _integral_on_line(weight: Density, function: sp.Expr, case: ParameterCase) -> sp.Expr:
    """Return an integral in closed form, unless parameters could move a kink past an end, and so change that form."""
    integrand = function * weight.expr
    has_parameters = integrand.free_symbols - {X} or weight.parameters
    if has_parameters and integrand.has(*CHOICES):
        raise NoClosedFormError("The order of the kinks depends on the parameters.")
    integral = integrate(integrand, weight.lower, weight.upper, case.values)
    if integral.has(sp.I, sp.nan, sp.zoo, sp.oo):
        raise NoClosedFormError("The closed form is not real and finite.")
    return with_gammas_cancelled(integral)


def joint_density(inputs: Inputs, case: ParameterCase) -> IntegralValue:
    """Return the density as a formula in the coordinates, which holds within the `ranges` or the ball."""
    xs = coordinates_of(inputs)
    if isinstance(inputs, Ball):
        return IntegralValue(1 / (unit_ball(inputs.dim) * inputs.radius**inputs.dim), 0.0)
    if isinstance(inputs, CorrelatedNormal):
        offset = sp.Matrix(xs) - inputs.mean
        exponent = -offset.dot(inputs.covariance.inv() * offset) / 2
        return IntegralValue(sp.exp(exponent) / sp.sqrt((2 * sp.pi) ** inputs.dim * inputs.covariance.det()), 0.0)
    if isinstance(inputs, Joint):
        with suppress(NoClosedFormError):
            exact_mass = integrator(lebesgue_measure(inputs), case)(inputs.joint_formula)
            return IntegralValue(inputs.joint_formula / exact_mass, 0.0)
        mass, error = mean_under(inputs.base, inputs.ratio)
        return IntegralValue(inputs.joint_formula / sp.Float(mass, FLOAT_DIGITS), error / mass)
    if not inputs.independent_densities:
        raise MissingError(f"No rate under test inputs is known for this kernel under {inputs.text}.")
    marginals = [stretch_of(density, case) for density in inputs.independent_densities]
    factors = (stretch.formula.xreplace({X: x}) for (stretch, _), x in zip(marginals, xs, strict=True))
    return IntegralValue(sp.Mul(*factors), sum(error for _, error in marginals))


def may_have_gaps(inputs: Inputs) -> bool:
    """Say whether a density has a step or a kink in its formula, so that it may be 0 on a part of its `ranges`."""
    if inputs.joint_formula is not None:
        return bool(inputs.joint_formula.has(*CHOICES))
    return any(map(_may_have_gaps_on_line, inputs.independent_densities))


def _may_have_gaps_on_line(density: Density) -> bool:
    if density.parameters:
        return bool(density.expr.has(*CHOICES))
    return density.support != [(density.lower, density.upper)]


def is_bounded_on(function: sp.Expr, inputs: Inputs) -> bool:
    """Say whether a positive formula without parameters is proved to be bounded on the box that holds some inputs."""
    xs = coordinates_of(inputs)
    assert inputs.ranges is not None
    return not function.has(*xs) or box_supremum(function, dict(zip(xs, inputs.ranges, strict=True))) is not None


def reaches_beyond(test: Inputs, training: Inputs, case: ParameterCase) -> bool:
    """Say whether test inputs with a density have mass outside the training support, or raise MissingError."""
    if isinstance(training, Sphere):
        return not isinstance(test, Sphere)
    if training.independent_densities and test.independent_densities:
        pairs = dict.fromkeys(zip(training.independent_densities, test.independent_densities, strict=True))
        return any(piece.f == 0 and piece.g != 0 for pair in pairs for piece in CutLine.of(*pair, case).pieces)

    leaves_outline = _leaves_outline(test, training, case)
    if not may_have_gaps(test if leaves_outline else training):
        return leaves_outline
    if _has_point_outside(test, training):
        return True
    is_in_numbers = not (training.parameters or test.parameters)
    if is_in_numbers and not leaves_outline and is_bounded_on(1 / joint_density(training, case).formula, test):
        return False
    raise MissingError(
        "The rate depends on whether the test inputs stay within the support of the training inputs, which could not "
        "be decided from the formulas of their densities."
    )


def _leaves_outline(test: Inputs, training: Inputs, case: ParameterCase) -> bool:
    """Say whether the box or the ball of the test inputs reaches beyond that of the training inputs."""
    assert test.ranges is not None
    assert training.ranges is not None
    if not isinstance(training, Ball):
        ends = zip(test.ranges, training.ranges, strict=True)
        return any(case.compare(own[0], other[0]) < 0 or case.compare(own[1], other[1]) > 0 for own, other in ends)
    if isinstance(test, Ball | Sphere):
        _, radius = test.ranges[0]
        return case.compare(radius, training.radius) > 0
    if any(end.is_infinite for ends in test.ranges for end in ends):
        return True
    farthest_corner = [upper if case.sign(lower + upper) > 0 else lower for lower, upper in test.ranges]
    return case.sign(sp.Add(*(x**2 for x in farthest_corner)) - training.radius**2) > 0


def _has_point_outside(test: Inputs, training: Inputs) -> bool:
    if test.parameters or training.parameters:
        return False
    points = test.sample(_TRIAL_POINTS)
    return not np.all(training.supports(points[test.contains(points)]))

"""The density f of training inputs in several dimensions as one formula, and where test inputs lie in its support."""

from __future__ import annotations

import numpy as np
import sympy as sp

from theorywb.algebra.switches import CHOICES
from theorywb.base.errors import MissingError
from theorywb.formulas.space import Space
from theorywb.formulas.symbols import X
from theorywb.intervals.box_supremum import box_supremum
from theorywb.model.inputs import Ball, CorrelatedNormal, Independent, Inputs, Joint, Sphere
from theorywb.model.kernels.kernel import Kernel
from theorywb.spectra.laws.levels import unit_ball
from theorywb.spectra.laws.widom_integral import FLOAT_DIGITS, FLOAT_ROUNDING, IntegralValue
from theorywb.theory.rates.shifted.law import ParameterCase
from theorywb.theory.rates.shifted.pieces import stretch_of

_STANDARD_ERRORS = 4  # of a mean over random points that are reported as its error, so that it is seldom exceeded
_TRIAL_POINTS = 4000  # of the test inputs, among which one outside the support is looked for; tuned for time


def coordinates_of(inputs: Inputs) -> list[sp.Symbol]:
    return [x for x, _ in Space(inputs.dim).pairs]


def mean_under(inputs: Inputs, function: sp.Expr) -> tuple[float, float]:
    """Return the mean of a formula in the coordinates, and its error. Raises InputError if it is infinite.

    It is the trace of the kernel that has this formula on its diagonal, which every kind of inputs can integrate.
    """
    mean = inputs.trace(Kernel(function, space=Space(inputs.dim)))
    error = mean.error * _STANDARD_ERRORS if mean.error_kind == "standard_error" else mean.error
    return float(mean.value), float(error) + FLOAT_ROUNDING * abs(float(mean.value))


def normal_moments(inputs: Inputs) -> tuple[sp.Matrix, sp.Matrix] | None:
    """Return the mean and the covariance of normal inputs; None for any others."""
    if isinstance(inputs, CorrelatedNormal):
        return sp.Matrix(inputs.mean), sp.Matrix(inputs.covariance)
    marginals = [density.normal_parameters for density in inputs.independent_densities]
    normals = [marginal for marginal in marginals if marginal is not None]
    if not normals or normals != marginals:
        return None
    return sp.Matrix([mean for mean, _ in normals]), sp.diag(*(sd**2 for _, sd in normals))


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
        mass, error = mean_under(inputs.base, inputs.ratio)
        return IntegralValue(inputs.joint_formula / sp.Float(mass, FLOAT_DIGITS), error / mass)
    if not isinstance(inputs, Independent):
        raise MissingError(f"No rate under test inputs is known for this kernel under {inputs.text}.")
    marginals = [stretch_of(density, case) for density in inputs.densities]
    factors = (stretch.formula.xreplace({X: x}) for (stretch, _), x in zip(marginals, xs, strict=True))
    return IntegralValue(sp.Mul(*factors), sum(error for _, error in marginals))


def may_have_gaps(inputs: Inputs) -> bool:
    """Say whether a density has a step or a kink in its formula, so that it may be 0 on a part of its `ranges`."""
    if inputs.joint_formula is not None:
        return bool(inputs.joint_formula.has(*CHOICES))
    return any(len(density.support) > 1 for density in inputs.independent_densities if not density.parameters)


def is_bounded_on(function: sp.Expr, inputs: Inputs) -> bool:
    """Say whether a positive formula without parameters is proved to be bounded on the box that holds some inputs."""
    xs = coordinates_of(inputs)
    assert inputs.ranges is not None
    return not function.has(*xs) or box_supremum(function, dict(zip(xs, inputs.ranges, strict=True))) is not None


def reaches_beyond(test: Inputs, training: Inputs, case: ParameterCase) -> bool:
    """Say whether test inputs with a density have mass outside the training support, or raise MissingError."""
    if isinstance(training, Sphere):
        return not isinstance(test, Sphere)
    if _leaves_outline(test, training, case):
        is_certain = not may_have_gaps(test)
    elif may_have_gaps(training):
        is_certain = False
    else:
        return False
    if is_certain or _has_point_outside(test, training):
        return True
    if may_have_gaps(training) and not (training.parameters or test.parameters):
        is_positive = is_bounded_on(1 / joint_density(training, case).formula, test)
        if is_positive and not _leaves_outline(test, training, case):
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

"""The law of the error under test inputs, for a product of kernels with kinks on independent inputs.

The Brownian sheet is such a kernel. Its eigenvalues are the products of those of its factors. If the test inputs are
independent too, so are the means of its squared eigenfunctions. The Mellin transforms of the factors' errors therefore
multiply, exactly as those of their log-determinants do in `Growth.product`.
"""

from __future__ import annotations

from dataclasses import replace

import sympy as sp

from theorywb.algebra.orders import Order
from theorywb.base.errors import NoClosedFormError
from theorywb.formulas.exponents import power, substituted
from theorywb.formulas.symbols import X, Y
from theorywb.model.inputs import Inputs, Line, SinglePoint
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.problem import Problem
from theorywb.model.shift import ProblemUnderTest
from theorywb.spectra.core.growth import Growth, Theorem
from theorywb.spectra.laws.widom_integral import weight_integral
from theorywb.spectra.product.factoring import FactoredKernel, factor_by_coordinate
from theorywb.theory.rates.shifted.law import (
    EXACTLY_ZERO,
    UNKNOWN_FACTOR,
    ErrorLaw,
    ParameterCase,
    UnknownOrderError,
    summed,
)
from theorywb.theory.rates.shifted.line import KinkOnLine
from theorywb.theory.rates.shifted.local import exact_points
from theorywb.theory.rates.shifted.unlearnt import UNKNOWN_LIMIT

_PRODUCT = Theorem(
    "The kernel is a product of kernels on independent input variables, so the Mellin transform of its error is the "
    "product of those of its factors."
)

_MOST_POINTS = 500  # each of which has a derivation of its own; tuned for time


def product_law(test: ProblemUnderTest, case: ParameterCase) -> ErrorLaw | None:
    """Return the law; None unless the kernel is such a product, and the test inputs are independent or points."""
    parts = _independent_parts(test.inputs)
    factored = factor_by_coordinate(Problem(test.kernel, test.training.inputs, case.values))
    if not parts or factored is None:
        return None
    laws = []
    for axes in parts:
        law = _law_on_axes(factored, axes, case)
        if law is None:
            return None
        laws.append(law)
    return summed(laws, case).times(sp.Rational(1, len(parts)))


def _law_on_axes(factored: FactoredKernel, axes: list[Inputs], case: ParameterCase) -> ErrorLaw | None:
    """Return the law under independent test inputs; None unless each factor of the kernel has a kink."""
    pairs = [(line, axes[coordinate]) for line, coordinates in factored.lines for coordinate in coordinates]
    by_pair = {}
    for line, axis in dict.fromkeys(pairs):
        finder = KinkOnLine.read(line.kernel, line.density, axis, case)
        if finder is None:
            return None
        by_pair[line, axis] = finder.law()

    laws = [by_pair[pair] for pair in pairs]
    if any(law.constant == 0 for law in laws):
        return EXACTLY_ZERO
    if any(law.has_positive_limit for law in laws):
        law = _limit_of_product([(line.kernel, axis) for line, axis in pairs], laws, case).times(factored.scale)
    else:
        law = _rate_of_product(factored.scale, laws, case)
    return replace(law, kinks=tuple(kink for of_factor in by_pair.values() for kink in of_factor.kinks))


def _independent_parts(inputs: Inputs) -> list[list[Inputs]]:
    """Write test inputs, if possible, as an even mixture of parts, each a list of independent coordinates."""
    if inputs.independent_densities:
        return [[Line(density) for density in inputs.independent_densities]]
    if inputs.finite_points is None or len(inputs.finite_points) > _MOST_POINTS:
        return []
    return [[SinglePoint.at([coordinate], inputs.text) for coordinate in point] for point in exact_points(inputs)]


def _limit_of_product(factors: list[tuple[Kernel, Inputs]], laws: list[ErrorLaw], case: ParameterCase) -> ErrorLaw:
    """Return the limit of the error. The variance that the training inputs explain is the product of the factors'."""
    limits = [law.constant if law.has_positive_limit else sp.S.Zero for law in laws]
    if UNKNOWN_FACTOR in limits or any(law.relative_error for law in laws):
        return UNKNOWN_LIMIT
    priors = []
    for kernel, axis in factors:
        variance = kernel.expr.xreplace({Y: X})
        if isinstance(axis, SinglePoint):
            priors.append(substituted(variance, {X: axis.coordinates[0]}))
            continue
        try:
            priors.append(weight_integral(variance, axis.independent_densities[0], sp.S.One, case.values).formula)
        except NoClosedFormError:
            return UNKNOWN_LIMIT
    limit = sp.Mul(*priors) - sp.Mul(*(prior - left for prior, left in zip(priors, limits, strict=True)))
    if limit.has(sp.Float, sp.nan):
        return UNKNOWN_LIMIT
    return replace(next(law for law in laws if law.has_positive_limit), constant=limit)


def _common_exponent(laws: list[ErrorLaw], case: ParameterCase) -> sp.Expr:
    """Return the power of z with which all the factors' errors fall, or raise UnknownOrderError."""
    exponent = laws[0].order.power
    if exponent == 0 or any(case.sign(law.order.power - exponent) or not law.order.logs.is_nonnegative for law in laws):
        raise UnknownOrderError(
            "The kernel is a product of kernels whose errors under these test inputs do not fall like one power of n. "
            "Its error tends to 0, but its leading term is not known."
        )
    return exponent


def _rate_of_product(scale: sp.Expr, laws: list[ErrorLaw], case: ParameterCase) -> ErrorLaw:
    """Return the law of a product whose factors' errors fall like one power of z, with any factors of log z."""
    exponent = _common_exponent(laws, case)

    # Each error is integrated over z, which gives a growth such as D has. The product's is differentiated again.
    a = exponent + 1
    integrated = [Growth([(law.constant / a, Order(a, law.order.logs))], theorem=law.theorem) for law in laws]
    constant, order = Growth.product([(growth, 1) for growth in integrated], case.values).leading(case.values)
    constant *= a * power(scale, a)
    is_known = not constant.has(UNKNOWN_FACTOR)
    return ErrorLaw(
        constant if is_known else UNKNOWN_FACTOR,
        Order(exponent, order.logs),
        sum((law.theorem for law in laws), start=laws[0].theorem) + _PRODUCT,
        sum(law.relative_error for law in laws) if is_known else 0.0,
        all(law.holds_for_true_error for law in laws),
        tuple(dict.fromkeys(note for law in laws for note in law.notes)),
    )

"""The law of the error under test inputs, for a product of kernels with kinks on independent inputs.

The Brownian sheet is such a kernel. Its eigenvalues are the products of those of its factors. If the test inputs are
independent too, so are the means of its squared eigenfunctions. The Mellin transforms of the factors' errors therefore
multiply, exactly as those of their log-determinants do in `Growth.product`.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cache

import sympy as sp

from theorywb.algebra.orders import Order
from theorywb.base.errors import NoClosedFormError
from theorywb.formulas.exponents import power, substituted
from theorywb.formulas.symbols import X
from theorywb.model.inputs import Inputs, Line, SinglePoint
from theorywb.model.problem import Problem
from theorywb.model.shift import ProblemUnderTest
from theorywb.spectra.core.growth import Growth, Theorem
from theorywb.spectra.laws.widom_integral import weight_integral
from theorywb.spectra.product.factoring import factor_by_coordinate
from theorywb.theory.rates.shifted.law import (
    EXACTLY_ZERO,
    UNKNOWN_FACTOR,
    ErrorLaw,
    ParameterCase,
    PartLaw,
    UnknownOrderError,
    law_of_part,
    require_orders_or_limit,
    summed,
)
from theorywb.theory.rates.shifted.line import KinkOnLine
from theorywb.theory.rates.shifted.local import exact_points, prior_variance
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
    read = cache(lambda line, axis: KinkOnLine.read(line.kernel, line.density, axis, case))
    laws: list[PartLaw] = []
    for axes in parts:
        factors = [read(line, axes[coordinate]) for line, coordinates in factored.lines for coordinate in coordinates]
        if any(factor is None for factor in factors):
            return None
        laws.append(law_of_part(_law_of_factors, factored.scale, factors, case))
    return summed(laws, case).times(sp.Rational(1, len(parts)))


def _law_of_factors(scale: sp.Expr, factors: list[KinkOnLine], case: ParameterCase) -> ErrorLaw:
    """Return the law under independent test inputs. Equal factors are one object, whose law is derived once."""
    distinct = {id(factor): factor for factor in factors}
    by_identity = {key: law_of_part(factor.law) for key, factor in distinct.items()}
    parts = [by_identity[id(factor)] for factor in factors]
    laws = [part for part in parts if isinstance(part, ErrorLaw)]
    if any(law.constant == 0 for law in laws):
        return EXACTLY_ZERO

    require_orders_or_limit(parts)
    if any(law.has_positive_limit for law in laws):
        law = _limit_of_product(factors, parts, case).times(scale)
    else:
        law = _rate_of_product(scale, laws, case)
    return replace(law, kinks=tuple(factor.local.kink for factor in distinct.values()))


def _independent_parts(inputs: Inputs) -> list[list[Inputs]]:
    """Write test inputs, if possible, as an even mixture of parts, each a list of independent coordinates."""
    if inputs.independent_densities:
        return [[Line(density) for density in inputs.independent_densities]]
    if inputs.finite_points is None or len(inputs.finite_points) > _MOST_POINTS:
        return []
    return [[SinglePoint.at([coordinate], inputs.text) for coordinate in point] for point in exact_points(inputs)]


def _limit_of_product(factors: list[KinkOnLine], parts: list[PartLaw], case: ParameterCase) -> ErrorLaw:
    """Return the limit of the error. The variance that the training inputs explain is the product of the factors'."""
    stalled = [part if isinstance(part, ErrorLaw) and part.has_positive_limit else EXACTLY_ZERO for part in parts]
    limits = [law.constant for law in stalled]
    if UNKNOWN_FACTOR in limits or any(law.relative_error for law in stalled):
        return UNKNOWN_LIMIT
    try:
        priors = [_prior_error(factor, case) for factor in factors]
    except NoClosedFormError:
        return UNKNOWN_LIMIT
    limit = sp.Mul(*priors) - sp.Mul(*(prior - left for prior, left in zip(priors, limits, strict=True)))
    if limit.has(sp.Float, sp.nan):
        return UNKNOWN_LIMIT
    return replace(next(law for law in stalled if law.has_positive_limit), constant=limit)


def _prior_error(factor: KinkOnLine, case: ParameterCase) -> sp.Expr:
    """Return the mean of one factor's prior variance under its test inputs, or raise NoClosedFormError."""
    variance = prior_variance(factor.kernel)
    if isinstance(factor.test, SinglePoint):
        return substituted(variance, {X: factor.test.coordinates[0]})
    return weight_integral(variance, factor.test.independent_densities[0], sp.S.One, case.values).formula


def _slowest(laws: list[ErrorLaw], case: ParameterCase) -> list[ErrorLaw]:
    """Return the laws of the factors whose errors fall with the highest power of z, or raise UnknownOrderError."""
    exponent = laws[0].order.power
    for law in laws[1:]:
        if case.sign(law.order.power - exponent) > 0:
            exponent = law.order.power
    slowest = [law for law in laws if case.sign(law.order.power - exponent) == 0]
    if exponent == 0 or not all(law.order.logs.is_nonnegative for law in slowest):
        raise UnknownOrderError(
            "The kernel is a product of kernels, one for each input. Its error tends to 0, but the order is not known "
            "for test inputs with tails as heavy as these."
        )
    return slowest


def _rate_of_product(scale: sp.Expr, laws: list[ErrorLaw], case: ParameterCase) -> ErrorLaw:
    """Return the law of a product. A factor whose error falls faster than another's changes only the constant."""
    slowest = _slowest(laws, case)
    exponent = slowest[0].order.power

    # Each error is integrated over z, which gives a growth such as D has. The product's is differentiated again.
    a = exponent + 1
    integrated = [Growth([(law.constant / a, Order(a, law.order.logs))], theorem=law.theorem) for law in slowest]
    constant, order = Growth.product([(growth, 1) for growth in integrated], case.values).leading(case.values)
    constant *= a * power(scale, a)
    is_known = len(slowest) == len(laws) and not constant.has(UNKNOWN_FACTOR)
    return ErrorLaw(
        constant if is_known else UNKNOWN_FACTOR,
        Order(exponent, order.logs),
        sum((law.theorem for law in laws), start=laws[0].theorem) + _PRODUCT,
        sum(law.relative_error for law in laws) if is_known else 0.0,
        all(law.holds_for_true_error for law in laws),
        tuple(dict.fromkeys(note for law in laws for note in law.notes)),
    )

"""What follows for the error under test inputs g from comparing them with the training inputs f.

If g/f lies between two positive constants, the error has the order that it has under f, whatever the kernel. If a
symmetry makes the posterior variance the same everywhere, it is the error under f itself.
"""

from __future__ import annotations

from theorywb.algebra.exact import factor
from theorywb.algebra.orders import Order
from theorywb.base.errors import MissingError
from theorywb.model.inputs import Inputs, Sphere
from theorywb.model.shift import ProblemUnderTest
from theorywb.spectra.core.growth import Growth, Theorem
from theorywb.spectra.sphere.invariance import is_invariant
from theorywb.theory.rates.shifted.law import UNKNOWN_FACTOR, ErrorLaw, ParameterCase
from theorywb.theory.rates.shifted.line import period_of
from theorywb.theory.rates.shifted.pieces import CutLine

_COMPARABLE = Theorem(
    "The ratio of the test density to the training density lies between two positive constants, so the error has the "
    "same order under both.",
    is_proved=True,
)


def is_same_everywhere(test: ProblemUnderTest) -> bool:
    """Say whether a symmetry gives every test input the mean error of the training inputs, at every n.

    That is so on the sphere for a kernel that rotations leave unchanged, and for a periodic kernel under a density that
    is uniform over whole periods.
    """
    inputs = test.training.inputs
    if isinstance(inputs, Sphere):
        rows = None if test.inputs.parameters else test.inputs.finite_points
        return rows is not None and bool(inputs.supports(rows).all()) and is_invariant(test.at_sample_values.kernel)
    if not inputs.is_line or test.kernel.expr is None:
        return False
    density = test.training.density
    period = period_of(test.kernel)
    is_uniform = density.shape.expr is not None and density.shape.expr.free_symbols <= density.parameters
    return period is not None and is_uniform and bool(((density.upper - density.lower) / period).is_Integer)


def trends_of_ratio(training: Inputs, test: Inputs, case: ParameterCase) -> set[int | None]:
    """Return what g/f does anywhere: 1 if it is unbounded, −1 if it comes near 0, and None where that is not known."""
    of_f = training.independent_densities
    of_g = test.independent_densities
    if not of_f or not of_g:
        return _trends_between_normals(training, test, case)
    trends: set[int | None] = set()
    for f, g in dict.fromkeys(zip(of_f, of_g, strict=True)):
        try:
            pieces = CutLine.of(f, g, case).pieces
        except MissingError:
            return {None}
        for piece in pieces:
            if piece.f != 0 and piece.g != 0:
                trends |= {end.trend_of_ratio(case) for end in piece.ends}
            elif piece.f != piece.g:
                trends.add(1 if piece.f == 0 else -1)
    return trends - {0}


def _trends_between_normals(training: Inputs, test: Inputs, case: ParameterCase) -> set[int | None]:
    """Return {−1} if both inputs are normal and the test inputs are narrower in every direction, or else {None}."""
    of_f = training.normal_moments
    of_g = test.normal_moments
    if of_f is None or of_g is None:
        return {None}
    is_narrower = case.is_positive_definite(of_f[1] - of_g[1])
    return {-1} if is_narrower else {None}


def order_of_training_error(growth: Growth, case: ParameterCase) -> ErrorLaw:
    """Return the law of an error that has the order of D′, from the derived growth of D."""
    _, order = growth.leading(case.values)
    logs = order.logs if order.power != 0 else order.logs - 1
    return ErrorLaw(
        UNKNOWN_FACTOR,
        Order(factor(order.power - 1), logs, order.log_logs),
        growth.theorem + _COMPARABLE,
        holds_for_true_error=False,
    )

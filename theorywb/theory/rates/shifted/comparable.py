"""What follows for the error under test inputs g from comparing them with the training inputs f.

If g/f lies between two positive constants, the error has the order that it has under f, whatever the kernel. If a
symmetry makes the posterior variance the same everywhere, it is the error under f itself.

The squared exponential under a normal density has more than an order, since its eigenfunctions are Hermite functions.
"""

from __future__ import annotations

import sympy as sp

from theorywb.algebra.exact import factor, is_zero
from theorywb.algebra.orders import Order
from theorywb.base.errors import MissingError
from theorywb.formulas.symbols import DISTANCE, X
from theorywb.model.inputs import Sphere
from theorywb.model.shift import ProblemUnderTest
from theorywb.spectra.core.growth import Growth, Theorem
from theorywb.spectra.laws.widom_integral import IntegralValue
from theorywb.spectra.sphere.invariance import is_invariant
from theorywb.theory.rates.shifted.law import UNKNOWN_FACTOR, ErrorLaw, ParameterCase, UnknownOrderError
from theorywb.theory.rates.shifted.line import divergence_at, mean_on, period_of
from theorywb.theory.rates.shifted.local import FEW_POINTS, exact_points, sum_over_rows
from theorywb.theory.rates.shifted.pieces import CutLine
from theorywb.theory.rates.shifted.supports import normal_moments
from theorywb.theory.rates.shifted.tails import SLOWER_IN_THE_TAILS

_COMPARABLE = Theorem(
    "The ratio of the test density to the training density lies between two positive constants, so the error has the "
    "same order under both.",
    is_proved=True,
)
_HERMITE = Theorem(
    "The eigenfunctions of the squared exponential kernel under a normal density are Hermite functions. The error "
    "follows from the behaviour of their mean squares under the test inputs at a high degree."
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


def trends_of_ratio(test: ProblemUnderTest, case: ParameterCase) -> set[int | None]:
    """Return what g/f does anywhere: 1 if it is unbounded, −1 if it comes near 0, and None where that is not known."""
    of_f = test.training.inputs.independent_densities
    of_g = test.inputs.independent_densities
    if not of_f or not of_g:
        return _trends_between_normals(test, case)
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


def _trends_between_normals(test: ProblemUnderTest, case: ParameterCase) -> set[int | None]:
    """Return {−1} if both inputs are normal and the test inputs are narrower in every direction, and otherwise {None}."""
    of_f = normal_moments(test.training.inputs)
    of_g = normal_moments(test.inputs)
    if of_f is None or of_g is None:
        return {None}
    margin = of_f[1] - of_g[1]
    is_narrower = all(case.sign(margin[:size, :size].det()) > 0 for size in range(1, margin.rows + 1))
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


def hermite_law(test: ProblemUnderTest, case: ParameterCase) -> ErrorLaw | None:
    """Return the law for the squared exponential under a normal density on the line; None for any other problem.

    For the kernel exp(−b r²) and the variance σ², put a = 1/4σ² and c = √(a² + 2ab). The eigenvalues fall like B^k, with
    B = b/(a + b + c), so about K = log z/log(1/B) of them are learnt, each with the error 1/z. The sum of the first K
    squared Hermite functions is ~ 2√(cK)/π at every x, and the squared eigenfunctions are those over f. So

        V(z) ~ (2/π) √(c log z/log(1/B)) ∫(g/f) dx / z,    if that integral converges.
    """
    form = test.kernel.structure.radial_form if test.training.inputs.is_line and test.kernel.expr is not None else None
    normal = test.training.density.normal_parameters if form else None
    if form is None or normal is None:
        return None
    _, shape = form.profile.as_independent(DISTANCE, as_Add=False)
    b = -shape.args[0] * form.metric[0] / DISTANCE**2 if isinstance(shape, sp.exp) else None
    if b is None or b.has(DISTANCE):
        return None
    mean, sd = normal
    a = 1 / (4 * sd**2)
    c = sp.sqrt(factor(a**2 + 2 * a * b))
    decay = sp.log(factor((a + b + c) / b))

    of_test = normal_moments(test.inputs)
    if of_test is not None and case.sign(of_test[1][0] - sd**2) > 0 and is_zero(of_test[0][0] - mean):
        # By Mehler's formula, the mean square of the k-th eigenfunction grows like ρ^k/√k, and the K-th term rules.
        excess = a - 1 / (4 * of_test[1][0])
        exponent = sp.log((c + excess) / (c - excess)) / decay - 1
        return ErrorLaw(UNKNOWN_FACTOR, Order(exponent, -sp.S.Half), _HERMITE, holds_for_true_error=False)

    integral, relative_error = _mean_of_reciprocal(test, case)
    constant = 2 * sp.sqrt(c / decay) * integral / sp.pi
    return ErrorLaw(constant, Order(sp.S.NegativeOne, sp.S.Half), _HERMITE, relative_error, holds_for_true_error=False)


def _mean_of_reciprocal(test: ProblemUnderTest, case: ParameterCase) -> IntegralValue:
    """Return the mean of 1/f over the test inputs, for a normal f. Raises UnknownOrderError if it is infinite."""
    training = test.training.density
    rows = test.inputs.finite_points
    if rows is not None:
        reciprocal = sp.powsimp(1 / training.expr) / len(rows)
        if len(rows) > FEW_POINTS:
            return sum_over_rows(reciprocal, rows, test.kernel.space)
        return IntegralValue(sp.Add(*(reciprocal.xreplace({X: x}) for (x,) in exact_points(test.inputs))), 0.0)

    line = CutLine.of(training, test.density, case)
    tested = [piece for piece in line.pieces if piece.g != 0]
    if any(divergence_at(end, sp.S.Zero, case) >= 0 for piece in tested for end in piece.ends):
        raise UnknownOrderError(f"{SLOWER_IN_THE_TAILS} It tends to 0, but its order is not known.")
    integrals = [mean_on(piece, piece.power_of(piece.f, sp.S.NegativeOne, case), case) for piece in tested]
    relative_error = max(integral.relative_error for integral in integrals) + line.relative_error
    return IntegralValue(sp.Add(*(integral.formula for integral in integrals)), relative_error)

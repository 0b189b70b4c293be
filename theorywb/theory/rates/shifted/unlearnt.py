"""The positive limit of the error, if the kernel has a kink and some test inputs lie where no training inputs do.

In the limit the function is known exactly on the support of the training inputs, and the error is the variance that
remains outside it. For a Markov kernel that depends only on the function and its derivatives at the nearest ends of the
support, which gives a closed form. For any other kernel the limit is extrapolated from the error at finite z.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import mpmath as mp
import sympy as sp
from flint import arb_mat, ctx

from theorywb.algebra.orders import Order
from theorywb.algebra.switches import resolved
from theorywb.base.errors import NoAnswerError
from theorywb.base.estimate import Estimate, working_precision
from theorywb.formulas.enclosure import BITS
from theorywb.formulas.evaluate import balls
from theorywb.formulas.exponents import substituted
from theorywb.formulas.symbols import X, Y
from theorywb.model.kernels.kernel import Kernel
from theorywb.spectra.core.growth import Theorem
from theorywb.spectra.laws.widom_integral import FLOAT_DIGITS
from theorywb.theory.curves.curve import Curve
from theorywb.theory.rates.shifted.law import UNKNOWN_FACTOR, ErrorLaw, ParameterCase
from theorywb.theory.rates.shifted.pieces import CutLine, LinePiece, PieceEnd

POSITIVE_LIMIT = Theorem(
    "As $n$ grows, the posterior variance falls to the variance that is left once the function is known on the whole "
    "support of the training inputs. For a kernel with a kink at $x = y$, that is positive outside the support."
)
_MARKOV = Theorem(
    "The kernel is that of a Markov process, so only the function and its derivatives at the nearest ends of that "
    "support matter."
)

_MOST_CONDITIONS = 4  # on which a variance is conditioned in closed form; tuned, since the formula grows very fast
_STEP_TO_BRANCH = sp.Rational(1, 10**20)  # from the diagonal, relative to a piece: too small to pass another switch

# The extrapolation. All of these are tuned.
DIGITS_OF_EXTRAPOLATION = 5  # that each error at a finite z aims at
_LEARNT = 0.05  # it starts once the error under the training inputs is below this share of the prior variance
_MOST_DECADES = 12  # of z that are searched for that start
_MOST_HALVINGS = 7  # of the distance that the observations resolve
_CLOSE_ENOUGH = 1e-3  # the relative error at which it stops
_WIDEST = 0.3  # a limit with a larger relative error is not given as a number
_SAFETY = 2  # the multiple of the expected remainder that is reported as the error


def limit_law(constant: sp.Expr, relative_error: float = 0.0) -> ErrorLaw:
    """Return the law of an error that tends to a limit which the Markov property gave."""
    return ErrorLaw(constant, Order(), POSITIVE_LIMIT + _MARKOV, relative_error)


# A positive limit of which nothing more is known yet.
UNKNOWN_LIMIT = ErrorLaw(UNKNOWN_FACTOR, Order(), POSITIVE_LIMIT)


@dataclass(frozen=True)
class _Derivatives:
    """_Derivatives give the covariances among a process's derivatives, from the `branch` of its kernel for x < y."""

    branch: sp.Expr
    case: ParameterCase

    @staticmethod
    def on(kernel: Kernel, piece: LinePiece, case: ParameterCase) -> _Derivatives:
        x = piece.inner_point(case)
        beside_diagonal = {X: x, Y: x + _STEP_TO_BRANCH * (abs(x) + _STEP_TO_BRANCH)}
        branch = resolved(kernel.expr, lambda switch: case.sample_sign(switch.xreplace(beside_diagonal)))
        return _Derivatives(branch, case)

    def covariance(self, left: tuple[sp.Expr, int], right: tuple[sp.Expr, int]) -> sp.Expr:
        """Return the covariance of two derivatives, each given by its place and its order. The left one comes first."""
        x, i = left
        y, j = right
        return substituted(self.branch.diff(X, i, Y, j), {X: x, Y: y})

    def state_at(self, place: sp.Expr, p: sp.Expr) -> list[tuple[sp.Expr, int]]:
        """List the derivatives that the process has at a place, without any that the prior pins to 0."""
        entries = [(place, order) for order in range(int(p) // 2)]
        return [entry for entry in entries if self.covariance(entry, entry) != 0]

    def matrix(self, state: Sequence[tuple[sp.Expr, int]]) -> sp.Matrix:
        """Return the covariance matrix of some derivatives, which are listed from left to right."""
        size = len(state)
        return sp.Matrix(size, size, lambda i, j: self.covariance(state[min(i, j)], state[max(i, j)]))

    def with_state(self, place: sp.Expr, state: Sequence[tuple[sp.Expr, int]], count_on_left: int) -> sp.Matrix:
        """Return the covariances of the value at a place with the `state`, of which so many entries lie to its left."""
        on_left = [self.covariance(entry, (place, 0)) for entry in state[:count_on_left]]
        on_right = [self.covariance((place, 0), entry) for entry in state[count_on_left:]]
        return sp.Matrix([*on_left, *on_right])

    def is_invertible(self, matrix: sp.Matrix) -> bool:
        if matrix.has(sp.nan, sp.zoo, sp.oo):
            return False
        with ctx.workprec(BITS):
            entries = [[balls(self.case.at_sample(entry)) for entry in row] for row in matrix.tolist()]
            return bool(arb_mat(entries).det() > 0)


def has_free_derivatives(kernel: Kernel, p: sp.Expr, end: PieceEnd, line: CutLine) -> bool:
    """Say whether the function and its derivatives at an end of the line are known to be linearly independent.

    Those at the other end count too, since the prior may make them equal to these.
    """
    if not p.is_even:
        return False
    derivatives = _Derivatives.on(kernel, end.piece, line.case)
    own = [(end.place, order) for order in range(int(p) // 2)]
    far_end = line.cuts[-1] if end.side == 1 else line.cuts[0]
    others = derivatives.state_at(far_end, p) if far_end.is_finite else []
    return derivatives.is_invertible(derivatives.matrix(own + others if end.side == 1 else others + own))


def variance_in_gap(gap: LinePiece, line: CutLine, kernel: Kernel, p: sp.Expr) -> sp.Expr | None:
    """Return the variance that remains in a piece without training inputs; None unless the kernel is Markov.

    The kernel's formula must have no break between the training inputs and the piece. It counts as Markov if the
    derivatives at the nearest ends explain all its covariance with one more input on each side. Both sides of that
    identity are analytic, so one generic pair of inputs decides it.
    """
    if not p.is_even or line.period is not None:
        return None
    case = line.case
    index = line.pieces.index(gap)
    left = _first_trained(reversed(line.pieces[:index]))
    right = _first_trained(line.pieces[index:])
    derivatives = _Derivatives.on(kernel, gap, case)

    left_state = derivatives.state_at(left.stop, p) if left else []
    right_state = derivatives.state_at(right.start, p) if right else []
    state = left_state + right_state
    if not 0 < len(state) <= _MOST_CONDITIONS:
        return None
    matrix = derivatives.matrix(state)
    if not derivatives.is_invertible(matrix):
        return None
    x = sp.Dummy(real=True)
    with_x = derivatives.with_state(x, state, len(left_state))
    weights = matrix.adjugate(method="berkowitz") * with_x / matrix.det(method="berkowitz")

    in_gap = {x: gap.inner_point(case)}
    unexplained = []
    if left:
        other = left.inner_point(case)
        explained = weights.dot(derivatives.with_state(other, state, count_on_left=0))
        unexplained.append(derivatives.covariance((other, 0), (x, 0)) - explained)
    if right:
        other = right.inner_point(case)
        explained = weights.dot(derivatives.with_state(other, state, count_on_left=len(state)))
        unexplained.append(derivatives.covariance((x, 0), (other, 0)) - explained)
    if not all(_is_zero_in_balls(case.at_sample(rest.xreplace(in_gap))) for rest in unexplained):
        return None
    return (derivatives.covariance((x, 0), (x, 0)) - weights.dot(with_x)).xreplace({x: X})


def _first_trained(pieces: Iterable[LinePiece]) -> LinePiece | None:
    return next((piece for piece in pieces if piece.f != 0), None)


def _is_zero_in_balls(number: sp.Expr) -> bool:
    with ctx.workprec(BITS):
        ball = balls(number)
    return bool(ball.is_finite() and ball.contains(0))


def with_extrapolated_limit(law: ErrorLaw, curve: Curve) -> ErrorLaw:
    """Put a number in place of an unknown limit, if one can be extrapolated. The problem has no parameters."""
    assert curve.test_errors
    sharpest = min(law.kinks, key=lambda kink: float(kink.power))
    try:
        with working_precision(None):
            limit = curve.test_errors.irreducible_error
            if limit is None or limit.error > _CLOSE_ENOUGH * limit.value:
                extrapolated = _extrapolated_limit(curve, float(sharpest.power), sharpest.space.dim)
                if limit is None or (extrapolated is not None and extrapolated.error < limit.error):
                    limit = extrapolated
    except NoAnswerError:
        return law
    if limit is None or not limit.error < _WIDEST * limit.value:
        return law
    return replace(
        law,
        constant=sp.Float(limit.value, FLOAT_DIGITS),
        relative_error=float(limit.error / limit.value),
        notes=(*law.notes, "The value of the limit was extrapolated from mse_lower at finite n."),
    )


def _extrapolated_limit(curve: Curve, p: float, dim: int) -> Estimate | None:
    """Extrapolate V(z) to z = ∞ by Richardson's rule, and return the step with the least error.

    The observations resolve the distance h = z^(−1/p). To the first order they act as exact observations on a support
    that is smaller by a multiple of h, so V exceeds its limit by a multiple of h. The test inputs inside the support
    add a multiple of h^(p − d). So what the rule leaves falls at least by the factor 2^−min(1, p − d) when h is halved.

    If the training density vanishes at the edge of its support, h shrinks more slowly there, and so does the excess.
    The factor by which the steps of V are seen to fall therefore takes the place of that one, if it is larger.
    """
    assert curve.test
    assert curve.test_errors
    training = curve.test.training
    z = 1 / mp.mpf(training.trace.value)
    for _ in range(_MOST_DECADES):
        if curve.sums.logdet(z, 1).value < _LEARNT * training.trace.value:
            break
        z *= 10
    else:
        return None

    least_ratio = 2.0 ** -min(1, p - dim)
    errors: list[Estimate] = []
    best = None
    for halving in range(_MOST_HALVINGS + 1):
        try:
            errors.append(curve.test_errors.variance(z * mp.mpf(2) ** (p * halving)))
        except NoAnswerError:
            break
        if len(errors) < 3:
            continue
        step_before = errors[-3] - errors[-2]
        step = errors[-2] - errors[-1]
        is_resolved = step_before.value > _SAFETY * step_before.error
        ratio = max(least_ratio, step.value / step_before.value) if is_resolved else least_ratio
        if ratio >= 1:  # V has not begun to settle
            best = None
            continue
        earlier = errors[-2] * 2 - errors[-3]
        latest = errors[-1] * 2 - errors[-2]
        remainder = (abs(latest.value - earlier.value) + earlier.error) * ratio / (1 - ratio)
        limit = Estimate(latest.value, latest.error + _SAFETY * remainder)
        if best is not None and limit.error > best.error:
            break
        best = limit
        if best.error < _CLOSE_ENOUGH * best.value:
            break
    return best

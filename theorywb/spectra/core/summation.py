"""Summing g(k) over a long or infinite range of whole numbers on which g is smooth, to any precision.

Gregory's form of the Euler–Maclaurin formula needs no derivatives. With the forward differences Δ, it says

    Σ_{k ≥ a} g(k) = ∫_a^∞ g(k) dk + g(a)/2 − Δg(a)/12 + Δ²g(a)/24 − …,

and a finite range has the same correction at its other end. The integral is taken in log k, on panels that double in
length, so it follows even 1/(k log²k) to the end. All numbers are balls at flint's current precision, but their radii
include estimates of the quadrature's error, and so are not proofs.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np
from flint import arb, ctx, fmpq

from theorywb.base.errors import NoAnswerError
from theorywb.intervals.quadrature import ball_gauss

# The function g. It maps an array of real k to an array of terms, both as balls.
Terms = Callable[[np.ndarray], np.ndarray]

# Limits on the work of one adaptive quadrature: the panels that it tests, and how often it may halve one. When either
# is reached, the change that remains goes into the error.
_MOST_PANELS = 3000
_MOST_HALVINGS = 60

# If the ratio of one panel's integral to the last stays above this, the sum is taken to diverge. For 1/(k log^b k) the
# ratio is 2^(1 − b), so the sums that are wrongly refused have b below 1.015.
_DIVERGENT_RATIO = 0.99

# The search for a ratio below that is given up beyond this log k.
_LARGEST_LOG_K = 1e6

# Gregory's series converges slowly, so its remainder may be many times its last terms. We take it to be this factor,
# times the number of terms, times the last two. The factor is tuned, and costs only a digit of the spare ones.
_REMAINDER_FACTOR = 10


class DivergentSumError(NoAnswerError):
    """A DivergentSumError says that the terms fall too slowly for their sum to be finite."""


class RoughTermsError(ArithmeticError):
    """A RoughTermsError says that near k = `place` the terms change so fast that their sum is unlike their integral."""

    def __init__(self, place: int) -> None:
        self.place = place


def explicit_terms(digits: int) -> int:
    """Return how many terms beside an abrupt change to add one by one, for the differences beyond to converge.

    The rule is tuned. It is four times the number of differences that `smooth_sum` takes.
    """
    return 40 + 4 * digits


def smooth_sum(
    terms: Terms, first: int, last: int | None, digits: int, scale: arb, reach: int = 0, finds_rough: bool = False
) -> arb:
    """Return Σ g(k) from `first` to `last` inclusive, or to infinity if `last` is None.

    The aim is so many digits of the sum or of `scale`, whichever is larger. An infinite sum is not taken to have
    converged before k = `reach`, since its terms may rise again up to there. With `finds_rough`, terms that change
    within a few steps raise RoughTermsError; without it, the caller vouches that there are none.

    `first` must be at least 2, since panels that double in log k cannot start from log 1 = 0.
    """
    fewest_terms = explicit_terms(digits) // 2 if finds_rough else 0
    quadrature = _LogQuadrature(terms, digits, fewest_terms)
    if last is None:
        total = _integral_to_infinity(quadrature, arb(first).log(), arb(max(reach, 1)).log(), digits, scale)
    else:
        total = _integral(quadrature, arb(first).log(), arb(last).log(), scale)
    total += _end_correction(terms, first, 1, digits)
    if last is not None:
        total += _end_correction(terms, last, -1, digits)
    return total


def _end_correction(terms: Terms, end: int, inwards: int, digits: int) -> arb:
    """Return Gregory's correction at one end of a range, from differences in the direction `inwards`, which is ±1."""
    count = digits + 10  # each difference gains about a digit
    differences = terms(np.array([arb(end + inwards * j) for j in range(count)]))
    corrections = []
    for coefficient in gregory_coefficients(count):
        corrections.append(differences[0] * coefficient)
        differences = np.diff(differences)
    remainder = _REMAINDER_FACTOR * count * (abs(corrections[-1]) + abs(corrections[-2])).upper()
    return sum(corrections) + arb(0, remainder)


@cache
def gregory_coefficients(count: int) -> list[fmpq]:
    """Return Gregory's coefficients 1/2, −1/12, 1/24…, which follow the 1 in the power series of t/log(1 + t)."""
    series = [fmpq(1)]
    for n in range(1, count + 1):
        # The product with log(1 + t)/t = Σ (−t)^j/(j + 1) must have no term in t^n.
        series.append(-sum((series[n - j] * fmpq((-1) ** j, j + 1) for j in range(1, n + 1)), fmpq(0)))
    return series[1:]


def _integral(quadrature: _LogQuadrature, start: arb, stop: arb, scale: arb) -> arb:
    """Return ∫ g(k) dk from log k = `start` to log k = `stop`, on panels that double in length."""
    total = arb(0)
    a = start
    while a is not stop:  # balls cannot be compared for equality
        b = 2 * a if 2 * a < stop else stop
        total += quadrature.adaptive(a, b, abs(total) + scale)
        a = b
    return total


def _integral_to_infinity(quadrature: _LogQuadrature, start: arb, reach: arb, digits: int, scale: arb) -> arb:
    """Return ∫ g(k) dk from log k = `start` to infinity. `reach` is a value of log k too.

    Panels are added until the rest is negligible, where the rest is estimated as the geometric series that the last two
    panels begin. If the panels run out first, that series is added, with an error as large as itself.
    """
    total = arb(0)
    previous_size = None
    a = start
    for _ in range(4 * digits + 40):  # enough for the digits if each panel gives half of the one before
        b = 2 * a
        piece = quadrature.adaptive(a, b, abs(total) + scale)
        if previous_size is None and not piece.is_finite():
            raise NoAnswerError(f"The terms of the sum cannot be evaluated out to k = {float(b.exp()):.3g}.")
        total += piece
        ratio = _ratio_to_previous(piece, previous_size)
        if ratio < _DIVERGENT_RATIO:
            rest = abs(piece).upper() * ratio / (1 - ratio)
            negligible = quadrature.tolerance * (abs(total) + scale)
            if piece.is_zero() or rest < negligible:
                end_of_revival = _end_of_revival(quadrature, b, reach, negligible)
                if end_of_revival is None:
                    return total + arb(0, 2 * rest)
                total += _integral(quadrature, b, end_of_revival, abs(total) + scale)
                b = end_of_revival
                piece = arb(0)  # the next panel has nothing to be compared with
        elif a > _LARGEST_LOG_K:
            break
        a = b
        previous_size = abs(piece).upper()
    if not ratio < _DIVERGENT_RATIO:
        raise DivergentSumError("The sum diverges.")
    return total + rest + arb(0, rest)


def _ratio_to_previous(piece: arb, previous_size: arb | None) -> arb:
    """Return the size of a panel's integral over that of the one before, or 1 if there is none to compare with."""
    if piece.is_zero():
        return arb(0)
    if not previous_size:
        return arb(1)
    return (abs(piece).upper() / previous_size).mid()


def _end_of_revival(quadrature: _LogQuadrature, start: arb, reach: arb, negligible: arb) -> arb | None:
    """Look ahead from log k = `start` to `reach` for terms that rise again, and return the log k at which they end.

    Return None if there are none. Each panel gets a single rough rule, so a hundredth of `negligible` already counts.
    """
    end = None
    while start < reach:
        stop = 2 * start
        if abs(quadrature.panel(start, stop)) > negligible / 100:
            end = stop
        start = stop
    return end


class _LogQuadrature:
    """A _LogQuadrature integrates g(k) dk by adaptive Gauss rules in log k. All ends of panels are values of log k.

    If a panel that spans fewer than `fewest_terms` whole numbers still needs halving, it raises RoughTermsError.
    """

    def __init__(self, terms: Terms, digits: int, fewest_terms: int) -> None:
        self._terms = terms
        self._fewest_terms = fewest_terms
        self._panels_left = _MOST_PANELS
        # The order is tuned. It grows with the digits so that a smooth panel seldom needs halving.
        self._nodes, self._weights = ball_gauss(12 + 2 * digits // 3, ctx.prec)
        self.tolerance = arb(10) ** -(digits + 2)

    def panel(self, a: arb, b: arb) -> arb:
        """Return the integral from a to b by one Gauss rule."""
        k = np.exp(self._nodes * (b - a) + a)
        return (self._terms(k) * k) @ self._weights * (b - a)

    def adaptive(self, a: arb, b: arb, scale: arb) -> arb:
        """Return the integral from a to b, to the tolerance times itself or times `scale`, whichever is larger."""
        return self._halved(a, b, self.panel(a, b), scale, depth=0)

    def _halved(self, a: arb, b: arb, whole: arb, scale: arb, depth: int) -> arb:
        """Return the integral over the two halves of a panel, halved again if they differ from the `whole`."""
        self._panels_left -= 1
        middle = (a + b) / 2
        left = self.panel(a, middle)
        right = self.panel(middle, b)
        scale = scale.max(abs(left + right)).mid()
        change = abs(left + right - whole)
        if change.upper() <= self.tolerance * scale or self._panels_left < 0 or depth > _MOST_HALVINGS:
            return left + right + arb(0, change.upper())
        # The terms count as rough only if the change is surely too large, and not merely a wide ball.
        if b.exp() - a.exp() < self._fewest_terms and change > self.tolerance * scale:
            raise RoughTermsError(int(middle.exp().mid().floor().mid().unique_fmpz()))
        return self._halved(a, middle, left, scale, depth + 1) + self._halved(middle, b, right, scale, depth + 1)

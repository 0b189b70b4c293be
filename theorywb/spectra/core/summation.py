"""Σ g(k) over a long or infinite range on which g is smooth, to any precision, in balls at flint's current precision.

Gregory's form of the Euler–Maclaurin formula turns the sum into an integral and differences of the terms at its ends.
The integral is taken in log k, on panels that double in length, so it follows even 1/(k log²k) to the end.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np
from flint import arb, ctx, fmpq

from theorywb.base.errors import NoAnswerError
from theorywb.intervals.quadrature import ball_gauss

Terms = Callable[[np.ndarray], np.ndarray]

_MOST_PANELS = 3000
_SLOWEST = 0.99  # the ratio of one panel's integral to the last, above which the sum is taken to diverge


class DivergentSumError(NoAnswerError):
    pass


class RoughTermsError(ArithmeticError):
    """Near k = `place` the terms change within so few steps that their sum is unlike their integral."""

    def __init__(self, place: int) -> None:
        self.place = place


def explicit_terms(digits: int) -> int:
    """How many terms next to an end are best added one by one, for the differences beyond them to converge."""
    return 40 + 4 * digits


def smooth_sum(
    terms: Terms, first: int, last: int | None, digits: int, scale: arb, reach: int = 0, finds_rough: bool = False
) -> arb:
    """Σ from first to last (None for ∞), to that many digits of the sum or of `scale`. Its radius is an estimate.

    An infinite sum is not taken to have converged before k = `reach`. If it `finds_rough` terms, it raises.
    """
    count, quadrature = digits + 10, _Quadrature(terms, digits, explicit_terms(digits) // 2 * finds_rough)
    if last is None:
        total = _to_infinity(quadrature, arb(first).log(), arb(max(reach, 1)).log(), digits, scale)
    else:
        total = _integral(quadrature, arb(first).log(), arb(last).log(), scale)
    for end, step in [(first, 1)] + ([] if last is None else [(last, -1)]):
        differences, corrections = terms(np.array([arb(end + step * j) for j in range(count)])), []
        for coefficient in gregory_coefficients(count):
            corrections.append(differences[0] * coefficient)
            differences = np.diff(differences)
        total += sum(corrections) + arb(0, 10 * count * (abs(corrections[-1]) + abs(corrections[-2])).upper())
    return total


@cache
def gregory_coefficients(count: int) -> list[fmpq]:
    """The coefficients of t/log(1 + t) after the first: 1/2, −1/12, 1/24…"""
    series = [fmpq(1)]
    for n in range(1, count + 1):
        series.append(-sum((series[n - j] * fmpq((-1) ** j, j + 1) for j in range(1, n + 1)), fmpq(0)))
    return series[1:]


def _integral(quadrature: _Quadrature, start: arb, stop: arb, scale: arb) -> arb:
    """∫ terms dk between these values of log k."""
    total, a = arb(0), start
    while a is not stop:
        b = 2 * a if 2 * a < stop else stop
        total += quadrature.refined(a, b, quadrature.panel(a, b), abs(total) + scale)
        a = b
    return total


def _to_infinity(quadrature: _Quadrature, start: arb, reach: arb, digits: int, scale: arb) -> arb:
    """∫ terms dk from this value of log k. The panels' sum is continued geometrically."""
    total, before, a = arb(0), None, start
    for _ in range(4 * digits + 40):
        b = 2 * a
        piece = quadrature.refined(a, b, quadrature.panel(a, b), abs(total) + scale)
        if before is None and not piece.is_finite():
            raise NoAnswerError(f"The terms of the sum cannot be evaluated out to k = {float(b.exp()):.3g}.")
        total += piece
        ratio = arb(0) if piece.is_zero() else (abs(piece).upper() / before).mid() if before else arb(1)
        if ratio < _SLOWEST:
            rest, small = abs(piece).upper() * ratio / (1 - ratio), quadrature.tolerance * (abs(total) + scale)
            if piece.is_zero() or rest < small:
                if (revival := _revival(quadrature, b, reach, small)) is None:
                    return total + arb(0, 2 * rest)
                total += _integral(quadrature, b, b := revival, abs(total) + scale)
                piece = arb(0)
        elif a > 1e6:
            break
        a, before = b, abs(piece).upper()
    if not ratio < _SLOWEST:
        raise DivergentSumError("The sum diverges.")
    return total + rest + arb(0, rest)


def _revival(quadrature: _Quadrature, start: arb, reach: arb, small: arb) -> arb | None:
    """The end of the last panel up to `reach` whose integral is not small, if there is one."""
    found = None
    while start < reach:
        if abs(quadrature.panel(start, start := 2 * start)) > small / 100:
            found = start
    return found


class _Quadrature:
    """Adaptive Gauss quadrature in log k, with a limit on the number of panels.

    If a panel of fewer than `shortest` terms needs halving, it raises RoughTermsError.
    """

    def __init__(self, terms: Terms, digits: int, shortest: int) -> None:
        self._terms, self._panels_left, self._shortest = terms, _MOST_PANELS, shortest
        self._nodes, self._weights = ball_gauss(12 + 2 * digits // 3, ctx.prec)
        self.tolerance = arb(10) ** -(digits + 2)

    def panel(self, a: arb, b: arb) -> arb:
        k = np.exp(self._nodes * (b - a) + a)
        return (self._terms(k) * k) @ self._weights * (b - a)

    def refined(self, a: arb, b: arb, whole: arb, size: arb, depth: int = 0) -> arb:
        """Halves a panel until that changes its integral `whole` by little beside `size`."""
        self._panels_left -= 1
        middle = (a + b) / 2
        left, right = self.panel(a, middle), self.panel(middle, b)
        size, change = size.max(abs(left + right)).mid(), abs(left + right - whole).upper()
        if change <= self.tolerance * size or self._panels_left < 0 or depth > 60:
            return left + right + arb(0, change)
        if b.exp() - a.exp() < self._shortest and abs(left + right - whole) > self.tolerance * size:
            raise RoughTermsError(int(middle.exp().mid().floor().mid().unique_fmpz()))
        return self.refined(a, middle, left, size, depth + 1) + self.refined(middle, b, right, size, depth + 1)

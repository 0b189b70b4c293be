"""Positive semidefiniteness of a kernel in one coordinate that has one formula for x < y and its mirror for x > y.

Two classes are recognised, from the formula F for x < y.

Gauss–Markov kernels have F = p(x) q(y). If h = p/q is nonnegative and nondecreasing, the kernel is
q(x) q(y) min(h(x), h(y)), the covariance of Brownian motion after a change of time and scale.

Spline kernels have a polynomial kink. On [a, b], Brownian motion that is integrated m − 1 times, and is pinned to 0
with its derivatives at both ends, has the covariance

    G_m(x, y) = ∫_0^w s^(m−1) (s + y − x)^(m−1) ds / (m − 1)!²,    w = (x − a)(b − y)/(b − a).

This is Boggio's formula for the Green's function of (−d²/dx²)^m. An infinite end is not pinned, and w is then its
limit. With the period L = b − a and the Bernoulli polynomial B, the periodic Green's function is

    P_m(x, y) = (−1)^(m−1) L^(2m−1) B_2m((y − x)/L)/(2m)!,

whose Fourier coefficients are nonnegative. Multiples of the G_m, or of the P_m, are subtracted until the kink is gone.
What is left has finite rank, and is tested by its matrix.
"""

from __future__ import annotations

import math
from functools import partial

import sympy as sp

from theorywb.algebra.exact import coefficients, count_terms, factor, is_zero
from theorywb.algebra.switches import CHOICES, resolved
from theorywb.formulas.space import Space
from theorywb.formulas.symbols import X, Y, subexpressions
from theorywb.model.kernels.definite.finite_rank import has_semidefinite_matrix, products_of
from theorywb.model.kernels.definite.monotone import is_nondecreasing
from theorywb.model.kernels.definite.reasons import Reason
from theorywb.model.kernels.definite.region import Range, Region, is_at_least, sign_of, weighted_terms, with_values

# These limits are tuned, so that the tests take some hundredths of a second at most.
_MOST_PARTS = 80  # distinct parts of the formula
_MOST_TERMS = 400  # of the formula when it is multiplied out
_HIGHEST_ORDER = 4  # the m of G_m


def kink_reason(expr: sp.Expr, region: Region) -> Reason | None:
    """Return why a formula in one coordinate of the inputs is a Gauss–Markov or a spline kernel, or None."""
    symbols = expr.free_symbols
    pair = next((pair for pair in region.ranges if symbols == set(pair)), None)
    if pair is None or not expr.has(*CHOICES) or len(subexpressions(expr)) > _MOST_PARTS:
        return None
    if count_terms(expr) > _MOST_TERMS:
        return None
    ends = region.ranges[pair]
    line = Region(Space(1), [ends])
    branch = _branch_below_diagonal(with_values(expr, dict(zip(pair, (X, Y), strict=True))), line)
    if branch is None:
        return None
    if _is_markov(branch, line):
        return Reason.being("a Gauss–Markov kernel p(min(x, y))·q(max(x, y)) with a nonnegative and increasing p/q")
    if _is_spline(branch, line, ends):
        return Reason.being("a spline kernel (a Green's function plus a positive semidefinite term of finite rank)")
    return None


def _branch_below_diagonal(expr: sp.Expr, line: Region) -> sp.Expr | None:
    """Return the formula for x < y, if the kernel is proved to be symmetric and to follow that formula at x = y too."""
    sign_of_switch = partial(_sign_of_switch, line, expr.has(sp.sign))
    branch = resolved(expr, sign_of_switch)
    if count_terms(branch) > _MOST_TERMS or branch.has(sp.nan, sp.zoo):
        return None
    mirrored = resolved(line.exchanged(expr), sign_of_switch)
    jump = line.on_diagonal(expr) - line.on_diagonal(branch)
    for difference in (branch - mirrored, jump):
        if difference != 0 and (difference.has(sp.nan, sp.zoo) or not is_zero(difference)):
            return None
    return branch


def _sign_of_switch(line: Region, must_be_strict: bool, switch: sp.Expr) -> int:
    """Return the sign that a switch keeps for x < y, or 0. The function sign needs a switch that is never 0 there."""
    weights = weighted_terms(switch)
    if weights.keys() == {X, Y} and weights[X] == -weights[Y]:
        return sign_of(weights[Y]) or 0
    falling, rising = switch.as_independent(Y, as_Add=True)
    if must_be_strict or line.exchanged(rising) + falling != 0:  # the switch must be g(y) − g(x)
        return 0
    if is_nondecreasing(-falling, line):
        return 1
    return -1 if is_nondecreasing(falling, line) else 0


def _is_markov(branch: sp.Expr, line: Region) -> bool:
    """Return whether the formula for x < y is p(x) q(y), with p/q proved to be nonnegative and nondecreasing."""
    if not line.is_real(branch):
        return False
    p, q = branch.as_independent(Y, as_Add=False)
    if q.has(X):
        products = products_of(branch, line)
        if products is None:
            return False
        multiplied_out = sp.Add(*(c * g * line.exchanged(h) for (g, h), c in products.items()))
        p, q = factor(multiplied_out).as_independent(Y, as_Add=False)
    if q.has(X):
        return False
    time = p / line.exchanged(q)
    return line.is_nonnegative(time) and is_nondecreasing(time, line)


def _is_spline(branch: sp.Expr, line: Region, ends: Range) -> bool:
    """Return whether the formula for x < y is Σ c_m G_m or Σ c_m P_m with c_m ≥ 0, plus a kernel of finite rank."""
    reach = _reach(*ends)
    weights = _weights_of_kink(branch, line)
    if reach is None or not weights:
        return False
    candidates = [sp.Add(*(weight * _pinned_covariance(m, reach) for m, weight in weights.items()))]
    length = ends[1] - ends[0]
    if length.is_finite:
        candidates.append(sp.Add(*(weight * _periodic_covariance(m, length) for m, weight in weights.items())))
    return any(has_semidefinite_matrix(branch - candidate, line) for candidate in candidates)


def _weights_of_kink(branch: sp.Expr, line: Region) -> dict[int, sp.Expr] | None:
    """Return the c_m that can remove the kink, or None unless they are nonnegative constants.

    Each G_m or P_m, minus its mirror image, is (−1)^m (y − x)^(2m − 1)/(2m − 1)!.
    """
    lag = sp.Symbol("y - x", real=True)
    kink = coefficients(with_values(branch - line.exchanged(branch), {Y: X + lag}), lag)
    if kink is None or len(kink) > 2 * _HIGHEST_ORDER:
        return None
    weights = {m: (-1) ** m * math.factorial(2 * m - 1) * kink[2 * m - 1] for m in range(1, len(kink) // 2 + 1)}
    return weights if all(is_at_least(weight, 0) for weight in weights.values()) else None


def _reach(lower: sp.Expr, upper: sp.Expr) -> sp.Expr | None:
    """Return the upper limit w of the integral for G_m, or None on the whole line or on a single point."""
    if lower.is_finite and upper.is_finite:
        return (X - lower) * (upper - Y) / (upper - lower) if sign_of(upper - lower) == 1 else None
    if lower.is_finite:
        return X - lower
    return upper - Y if upper.is_finite else None


def _pinned_covariance(m: int, reach: sp.Expr) -> sp.Expr:
    """Return G_m for x < y, with the binomial in its integrand expanded and integrated term by term."""
    terms = (math.comb(m - 1, j) * (Y - X) ** (m - 1 - j) * reach ** (m + j) / (m + j) for j in range(m))
    return sp.Add(*terms) / math.factorial(m - 1) ** 2


def _periodic_covariance(m: int, period: sp.Expr) -> sp.Expr:
    """Return P_m for x < y."""
    bernoulli = sp.bernoulli(2 * m, X).xreplace({X: (Y - X) / period})
    return (-1) ** (m - 1) * period ** (2 * m - 1) * bernoulli / math.factorial(2 * m)

"""Bounds on the eigenvalues of an analytic kernel, from polynomial approximation of its features.

A positive semidefinite kernel is an inner product K(x, y) = ⟨Φ(x), Φ(y)⟩. If Ψ(x) stays in a space of R dimensions,
then by Ky Fan's principle the eigenvalues after the first R sum to at most ∫‖Φ − Ψ‖² f.

Let K(w, w̄) be analytic and at most M in the Bernstein ellipse ρ of an interval. Then Φ is analytic there, and its j-th
Chebyshev coefficient has a norm of at most 2√M ρ^−j (see `ellipses`). The first m terms of that series span m
dimensions, and for m ≥ 1 they leave

    ‖Φ − Ψ‖² ≤ 4Mρ²/(ρ − 1)² · ρ^(−2m).

For m = 0 the same holds with Ψ = 0, since ‖Φ‖² ≤ M. A larger ellipse gives a faster decay but a larger M, so several
bounds are returned.

- A kernel that is analytic only between some breaks takes m terms on each part.
- With d independent inputs, Ψ is the projection of Φ in L²(f) on the m^d products of polynomials. The projections for
  the single inputs commute, so their squared errors add up to at least that of Ψ.
- On an unbounded support, a stationary kernel has the same M on all intervals of one length. These cover a range that
  grows with m, and Ψ = 0 beyond it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise, product

import sympy as sp
from flint import arb

from theorywb.base.errors import NoProofError
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import X, Y, subexpressions
from theorywb.model.densities.density import Density
from theorywb.model.problem import Problem
from theorywb.spectra.certified.axes import kernel_along
from theorywb.spectra.certified.decay.bounds import ExponentialDecay, decimal_text, rounded_down, rounded_up
from theorywb.spectra.certified.decay.formulas import factor_of, in_lag, mass_of, support_of
from theorywb.spectra.certified.ellipses import RHOS, Ellipses
from theorywb.spectra.certified.ends import EndIntegral
from theorywb.spectra.certified.pieces import branch_on, break_points, interquartile_range, with_sinc

# The numbers in this module only decide how sharp the bounds are. Any others would give valid bounds too.

# The steps of bisection towards the largest ellipse in which the kernel can be shown to be analytic.
_STEPS_TOWARDS_SINGULARITY = 4

# Each further input on which a bound must hold multiplies the work by at least 3.
_MOST_FURTHER_INPUTS = 2

# The rate stands in exponents, with which SymPy is slow if they are long fractions.
_DIGITS_OF_RATE = 3

# On an unbounded support, lengths are measured in the inputs' interquartile range. These are the lengths of the
# intervals, the powers β and the coefficients c for which ∫exp(c|x|^β) f may be finite, and the distances from which
# the tail of that integral is bounded. The first c suits normal, Laplace and exponential densities.
_LENGTHS = (sp.Rational(1, 4), sp.S.One, sp.Integer(4))
_TAIL_POWERS = (2, 1)
_TAIL_COEFFICIENTS = (sp.Rational(3, 4), sp.Rational(1, 4), sp.Rational(1, 16))
_TAIL_STARTS = (2, 4, 8, 16)

# The functions that are analytic in the whole complex plane.
_ENTIRE = (sp.Add, sp.Mul, sp.exp, sp.sin, sp.cos, sp.sinh, sp.cosh, sp.sinc, sp.erf, sp.erfc, sp.erfi)


class BoundedAnalyticKernel:
    """A BoundedAnalyticKernel bounds the eigenvalues of a problem whose inputs are independent and bounded.

    It raises NotAnalyticError if the kernel has a kink where its two inputs meet.
    """

    def __init__(self, problem: Problem) -> None:
        space = problem.kernel.space
        self._densities = problem.inputs.independent_densities
        kernel = with_sinc(space.in_coordinates(problem.kernel.expr))
        ranges = {x: support_of(f) for (x, _), f in zip(space.pairs, self._densities, strict=True)}

        self._branches: list[sp.Expr] = []
        self._ellipses: list[list[Ellipses]] = []  # for each input, those of each part of its range
        for axis, (x, _) in enumerate(space.pairs):
            along = kernel_along(space, kernel, axis)
            further = {other: ends for other, ends in ranges.items() if other != x and along.has(other)}
            if len(further) > _MOST_FURTHER_INPUTS:
                raise NoProofError("The kernel couples too many inputs for its eigenvalues to be bounded.")
            branches = {ends: branch_on(along, ends) for ends in pairwise(break_points([along], ranges[x]))}
            self._branches += branches.values()
            self._ellipses.append([Ellipses(branch, ends, further) for ends, branch in branches.items()])

        self._parts = sp.Integer(math.prod(map(len, self._ellipses)))
        self._power = sp.Integer(space.dim)

    def bounds(self) -> list[ExponentialDecay]:
        """Return a bound for each of several ellipses, from the smallest up."""
        mass = math.prod(map(mass_of, self._densities), start=arb(1))
        bounds = []
        for rho, size_in_ellipse in _sizes_in_ellipses(self._size_in_ellipse):
            with suppress(NoProofError):  # the constant may be too large
                size = rounded_up(_truncation_constant(rho, size_in_ellipse) * mass)
                reason = self._reason(rho, size_in_ellipse, size)
                bounds.append(ExponentialDecay(size, _rate(rho), self._parts, self._power, reason))
        return bounds

    def _size_in_ellipse(self, rho: float) -> arb | None:
        """Return the sum over the inputs of the largest M on any part, or None if one of them is not found."""
        total = arb(0)
        for parts in self._ellipses:
            bounds = [ellipses.bound(rho) for ellipses in parts]
            sizes = [bound.size for bound in bounds if bound]
            if len(sizes) < len(bounds):
                return None
            total += max(sizes)
        return total

    def _reason(self, rho: float, size_in_ellipse: sp.Rational, size: sp.Rational) -> str:
        ellipse = f"the Bernstein ellipse with ρ = {rho:.15g}"
        M = f"M = {decimal_text(size_in_ellipse)}"
        if self._power > 1:
            hypothesis = f"in each input in {ellipse}, and its bounds there add up to at most {M}"
        else:
            where = "the support" if self._parts == 1 else "each part of the support"
            hypothesis = f"and at most {M} in {ellipse} round {where}"
        mass = "" if all(density.normalize for density in self._densities) else " times the total weight"
        return (
            f"The function K(w, w̄) was verified to be analytic {hypothesis}. {self._conclusion}, where "
            f"B = {decimal_text(size)} is at least 4Mρ²/(ρ − 1)²{mass}, and a = {decimal_text(_rate(rho))} is at "
            "most 2 log ρ."
        )

    @property
    def _conclusion(self) -> str:
        is_geometric = self._parts == 1 and self._power == 1
        first = "m" if is_geometric else f"Pm^d, with P = {self._parts} and d = {self._power},"
        return (
            "Cutting the Chebyshev series of the kernel's features after m terms shows that the eigenvalues after the "
            f"first {first} sum to at most B exp(−am)"
        )

    def bound_up_to_a_factor(self, rate: sp.Rational) -> ExponentialDecay | None:
        """Return a bound with any rate, but with 1 in place of its unknown B. None unless the kernel is entire.

        It can prove only an order. An entire function is bounded in every ellipse, so no number has to be computed.
        """
        if not all(map(_is_entire, self._branches)):
            return None
        reason = (
            "The kernel is an entire function, so it is bounded in the Bernstein ellipse of the support for every ρ. "
            f"{self._conclusion}, where a = 2 log ρ may be as large as we like, and B depends on a."
        )
        return ExponentialDecay(sp.S.One, rate, self._parts, self._power, reason)


def _is_entire(kernel: sp.Expr) -> bool:
    """Say whether a formula in X and Y is a composition of entire functions."""
    if not kernel.free_symbols <= {X, Y}:
        return False  # a further input might make a coefficient infinite
    for part in subexpressions(kernel):
        is_polynomial = part.is_Pow and part.exp.is_Integer and part.exp > 0
        is_exponential = part.is_Pow and part.base.is_number and part.base.is_positive
        if part.args and part.has(X, Y) and not (isinstance(part, _ENTIRE) or is_polynomial or is_exponential):
            return False
    return True


def _sizes_in_ellipses(size_in: Callable[[float], arb | None]) -> Iterator[tuple[float, sp.Rational]]:
    """Yield ever larger ρ, each with an upper bound on M. The last few approach the kernel's nearest singularity."""
    largest_good = 1.0
    with suppress(NoProofError):  # which ends the list once M is too large to be of use
        for rho in RHOS:
            size = size_in(rho)
            if size is None:
                break
            yield rho, rounded_up(size)
            largest_good = rho
        else:
            return

        least_bad = rho
        for _ in range(_STEPS_TOWARDS_SINGULARITY):
            rho = float(f"{(largest_good + least_bad) / 2:.5g}")
            size = size_in(rho)
            if size is None:
                least_bad = rho
            else:
                yield rho, rounded_up(size)
                largest_good = rho


def _truncation_constant(rho: float, size_in_ellipse: sp.Rational) -> arb:
    """Return 4Mρ²/(ρ − 1)²."""
    return 4 * balls(size_in_ellipse) * (arb(rho) / (arb(rho) - 1)) ** 2


def _rate(rho: float) -> sp.Rational:
    """Return a lower bound on 2 log ρ."""
    return rounded_down(2 * arb(rho).log(), _DIGITS_OF_RATE)


# Unbounded supports.


@dataclass(frozen=True)
class _LightTail:
    """A _LightTail says that ∫exp(c|x − x₀|^β) f(x) dx ≤ E. Its fields are x₀, β, c and E."""

    origin: sp.Expr
    power: int
    coefficient: sp.Rational
    moment: sp.Rational


def bounds_under_light_tails(problem: Problem) -> list[ExponentialDecay]:
    """Return bounds for a stationary analytic kernel of one unbounded input. It raises NoProofError if there is none.

    By Markov's inequality, the mass at distances above L = (am/c)^(1/β) from x₀ is at most E·exp(−am). That adds ME to
    B. Intervals of the length h cover the rest with at most sides·L/h + 1 ≤ P·m^(1/β) parts, each of which has m terms.
    """
    kernel = kernel_along(problem.kernel.space, with_sinc(problem.kernel.expr), 0)
    if in_lag(kernel).has(Y):
        raise NoProofError("On an unbounded support, the bound on the eigenvalues needs a stationary kernel.")
    density = problem.density
    spread = rounded_up(arb(interquartile_range(density)), digits=2)
    mass = mass_of(density)
    tail = _light_tail(density, spread)
    sides = sum(bool(end.is_infinite) for end in (density.lower, density.upper))
    power = 1 + sp.Rational(1, tail.power)

    bounds = []
    for length in (share * spread for share in _LENGTHS):
        ellipses = Ellipses(kernel, (sp.S.Zero, length))
        for rho, size_in_ellipse in _sizes_in_ellipses(lambda rho: _size_or_none(ellipses, rho)):  # noqa: B023
            rate = _rate(rho)
            with suppress(NoProofError):  # the constant may be too large
                beyond = balls(size_in_ellipse * tail.moment)
                size = rounded_up(_truncation_constant(rho, size_in_ellipse) * mass + beyond)
                parts = rounded_up(sides * balls(rate / tail.coefficient).root(tail.power) / balls(length) + 1)
                reason = (
                    "The kernel is stationary, and K(w, w̄) was verified to be analytic and at most "
                    f"M = {decimal_text(size_in_ellipse)} in the Bernstein ellipse with ρ = {rho:.15g} round any "
                    f"interval of length {decimal_text(length)}. {_tail_text(tail)} Cover the range where "
                    "c|x − x₀|^β ≤ am by such intervals, and on each cut the Chebyshev series of the kernel's features "
                    "after m terms. With Markov's inequality for the rest, the eigenvalues after the first Pm^d then "
                    f"sum to at most B exp(−am), where P = {decimal_text(parts)}, d = {power}, "
                    f"B = {decimal_text(size)} and a = {decimal_text(rate)}."
                )
                bounds.append(ExponentialDecay(size, rate, parts, power, reason))
    return bounds


def _size_or_none(ellipses: Ellipses, rho: float) -> arb | None:
    bound = ellipses.bound(rho)
    return None if bound is None else bound.size


def _tail_text(tail: _LightTail) -> str:
    return (
        f"The integral of exp(c|x − x₀|^β) under the density is at most {decimal_text(tail.moment)}, for "
        f"c = {decimal_text(tail.coefficient)}, x₀ = {float(tail.origin):.12g} and β = {tail.power}."
    )


def _light_tail(density: Density, spread: sp.Rational) -> _LightTail:
    """Return the strongest exponential moment that is found to be finite, or raise NoProofError.

    Distances are measured from the finite end of the support if there is one, and otherwise from near the median.
    """
    factor = factor_of(density)
    finite_ends = [end for end in (density.lower, density.upper) if end.is_finite]
    (median,) = density.quantile([0.5])
    origin = finite_ends[0] if finite_ends else round(median / float(spread)) * spread

    for power, share in product(_TAIL_POWERS, _TAIL_COEFFICIENTS):
        coefficient = rounded_down(balls(share / spread**power), digits=2)
        for start in (multiple * spread for multiple in _TAIL_STARTS):
            moment = mass_of(density) * balls(coefficient * start**power).exp()  # from the distances below `start`
            for direction, end in ((-1, density.lower), (1, density.upper)):
                if end.is_infinite:
                    cut = origin + direction * start
                    shape = branch_on(density.shape.expr, (cut, end) if direction > 0 else (end, cut))
                    growth = sp.exp(coefficient * (direction * (X - origin)) ** power)
                    integrand = sp.expand_mul(shape * growth, deep=False)  # each term of a mixture must outweigh it
                    moment += factor * EndIntegral.to_infinity(integrand, origin, direction, {}).from_u(start)
            if moment.is_finite():
                return _LightTail(origin, power, coefficient, rounded_up(moment))
    raise NoProofError("The bound on the eigenvalues needs a density whose tails fall at least exponentially.")

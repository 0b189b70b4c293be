"""Truncated series Σ c r^a (log r)^m of a kernel K(x + r/2, x − r/2) as r → 0+, with any real powers a.

The terms that are not even powers of r, such as the |r|³ of a Matérn kernel, set how fast the eigenvalues decay. A
formula in x − y alone is simply expanded in that variable, which is how other modules get series of one variable.

The expansion works from the inside of the formula outwards. Sums and products of series are formed term by term. For a
power or a logarithm, the leading term is taken out, as c r^a (1 + u) with u → 0, and the binomial or the logarithmic
series is applied to u. Other functions are replaced by their Taylor series. Each series carries the power of r at which
its unknown terms begin, and each operation works that power out for its result, so no term that is kept is incomplete.

The coefficients are exact formulas in x and the parameters. Which of two powers is the lower, and whether a coefficient
is zero, is decided in ball arithmetic, because SymPy is slow and unreliable at both. That is done at one *generic*
point, whose arbitrary values no formula is likely to single out. Such decisions prove nothing, so the Expander lists
them as its `assumptions`.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import count
from typing import NamedTuple

import sympy as sp
from flint import arb, ctx

from theorywb.algebra.assumptions import Assumption
from theorywb.formulas import exponents
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import ScaledBesselK, X, Y
from theorywb.formulas.tangent import DeepTangent, tangent_series

Key = tuple[sp.Expr, int]  # the powers a and m of r^a (log r)^m
SeriesTerm = tuple[Key, sp.Expr]  # those powers, with the coefficient

# The keys of the terms 1, r and log r.
_CONSTANT: Key = (sp.S.Zero, 0)
_LINEAR: Key = (sp.S.One, 0)
_LOG_R: Key = (sp.S.Zero, 1)

# These limits are tuned to bound the time that SymPy takes.
_MOST_TERMS = 20_000  # formed in one expansion, each of which costs SymPy a tenth of a millisecond or more
_LONGEST_DERIVATIVE = 500  # operations; those of tan and atan grow with every order
_HIGHEST_MULTIPLIED = 4  # whole power that is multiplied out; a higher one takes the binomial series

_SAME_POWER = 1e-9  # powers are compared as doubles, so one this close below the truncation counts as lying on it

# The series of a deep network's kernel is computed in balls. These are tuned, to outlast the rounding in its recursion.
_EXTRA_BITS_PER_LAYER = 10
_TANGENT_DIGITS = 70  # that are kept of each coefficient

_T = sp.Dummy("t", real=True)

# Functions that SymPy cannot differentiate at 0, as quotients of functions that it can.
_QUOTIENTS: dict[type, Callable[[sp.Expr], sp.Expr]] = {
    sp.sinc: lambda t: sp.sin(t) / t,
    sp.cot: lambda t: sp.cos(t) / sp.sin(t),
    sp.csc: lambda t: 1 / sp.sin(t),
    sp.coth: lambda t: sp.cosh(t) / sp.sinh(t),
}
# Functions with a square-root singularity at 1. The half-angle formulas write each as a smooth function of that root.
_NEAR_ONE: dict[type, Callable[[sp.Expr], sp.Expr]] = {
    sp.acos: lambda t: 2 * sp.asin(sp.sqrt((1 - t) / 2)),
    sp.asin: lambda t: sp.pi / 2 - 2 * sp.asin(sp.sqrt((1 - t) / 2)),
    sp.acosh: lambda t: 2 * sp.asinh(sp.sqrt((t - 1) / 2)),
}


class NoSeriesError(Exception):
    """The formula has no series of this kind, or only one with too many terms."""


class TooShortError(Exception):
    """A leading term is needed that lies beyond the order of truncation. A higher limit may succeed."""


@dataclass(frozen=True)
class TruncatedSeries:
    """A TruncatedSeries is Σ c r^a (log r)^m, plus a remainder of the order r^order, up to powers of log r.

    `terms` holds the coefficient c of each (a, m). An infinite `order` means that there is no remainder.
    """

    terms: Mapping[Key, sp.Expr]
    order: float = math.inf


class _LeadingForm(NamedTuple):
    """A _LeadingForm is a series written as coefficient · r^power · (1 + rest)."""

    power: sp.Expr
    coefficient: sp.Expr
    rest: TruncatedSeries


class Expander:
    """An Expander, when called on a formula in X and Y, returns its series in r = x − y.

    It aims at all the terms below r^limit, but a division can leave fewer, so callers read the result's `order`.
    `point` holds generic values of X and the parameters, as balls. `assumptions` collects what was decided there.
    """

    def __init__(self, point: Mapping[sp.Symbol, arb], limit: float) -> None:
        self.point = point
        self.limit = limit
        self.assumptions: set[Assumption] = set()
        self._terms_formed = 0
        self._sizes: dict[sp.Expr, float] = {}
        self._expansions: dict[sp.Expr, TruncatedSeries] = {
            X: TruncatedSeries({_CONSTANT: X, _LINEAR: sp.S.Half}),
            Y: TruncatedSeries({_CONSTANT: X, _LINEAR: -sp.S.Half}),
        }

    def size(self, power: sp.Expr) -> float:
        """Return a power of r as a double, at the generic point.

        Other values of a parameter could put the powers in another order, so a proof needs each power to be a number.
        """
        if power not in self._sizes:
            self._sizes[power] = float(power if power.is_Rational else balls(power, self.point))
            if not power.is_number:
                self.assumptions.add(Assumption(power, "number"))
        return self._sizes[power]

    def vanishes(self, coefficient: sp.Expr) -> bool:
        """Return whether a coefficient's ball at the generic point holds 0. It is then assumed to be 0 everywhere."""
        value = balls(coefficient, self.point)
        if not value.is_finite():
            raise NoSeriesError
        if not value.contains(0):
            return False
        self.assumptions.add(Assumption(coefficient, "zero"))
        return True

    def __call__(self, expr: sp.Expr) -> TruncatedSeries:
        """Return the series of a formula, or raise NoSeriesError or TooShortError. Each part is expanded once."""
        if expr not in self._expansions:
            self._expansions[expr] = self._expand(expr)
        return self._expansions[expr]

    # The walk over the formula.

    def _expand(self, expr: sp.Expr) -> TruncatedSeries:
        """Apply the outermost operation of a formula to the series of its arguments."""
        if not expr.has(X, Y):
            return _constant(expr)
        if expr.is_Add:
            return self._sum(*map(self, expr.args))
        if expr.is_Mul:
            return reduce(self._product, map(self, expr.args))
        if expr.is_Pow and expr.exp.has(X, Y):
            return self(sp.exp(expr.exp * sp.log(expr.base), evaluate=False))
        if expr.is_Pow:
            return self._power(self(expr.base), expr.exp)
        if isinstance(expr, sp.Min | sp.Max):
            side = 1 if isinstance(expr, sp.Max) else -1
            return reduce(lambda a, b: self._max_or_min(a, b, side), map(self, expr.args))
        return self._expand_function(expr)

    def _expand_function(self, expr: sp.Expr) -> TruncatedSeries:
        """Expand a function of its last argument. Earlier ones, such as a Bessel function's order, must be constant."""
        *constants, argument = expr.args
        if any(constant.has(X, Y) for constant in constants):
            raise NoSeriesError
        if isinstance(expr, sp.floor):  # it may jump at r = 0, which a Taylor series would not show
            raise NoSeriesError
        inner = self(argument)
        if isinstance(expr, DeepTangent):
            return self._deep_tangent(int(constants[0]), inner)
        if isinstance(expr, sp.Abs):
            return self._absolute(inner)
        if isinstance(expr, sp.sign):  # for a small r the leading term decides the sign
            return _constant(sp.sign(self._leading_form(inner).coefficient))
        if isinstance(expr, sp.log):
            return self._log(inner)
        if expr.func in _QUOTIENTS:
            return self(_QUOTIENTS[expr.func](argument))
        return self._expand_about_centre(expr, inner)

    def _expand_about_centre(self, expr: sp.Expr, inner: TruncatedSeries) -> TruncatedSeries:
        """Expand a function about the value at r = 0 of its argument's series `inner`: by Taylor, unless singular."""
        *constants, argument = expr.args
        terms = dict(self._from_leading_term(inner))
        centre = terms.pop(_CONSTANT, sp.S.Zero)
        rest = TruncatedSeries(terms, inner.order)
        if expr.func in _NEAR_ONE and self.vanishes(centre - 1):
            return self(_NEAR_ONE[expr.func](argument))
        if constants and centre == 0:  # of the functions with several arguments, only Bessel's have a rule at 0
            return self._bessel(expr.func, exponents.held(constants[0]), rest)
        return self._power_series(_taylor_coefficients(expr.func(*constants, _T), centre), rest)

    # The arithmetic of series.

    def _collected(self, terms: Iterator[SeriesTerm], order: float) -> TruncatedSeries:
        """Add up the terms that have the same powers, and drop those from r^order on, which may be incomplete."""
        summands = defaultdict(list)
        for (power, logs), coefficient in terms:
            self._terms_formed += 1
            if self._terms_formed > _MOST_TERMS:
                raise NoSeriesError
            if self.size(power) < order - _SAME_POWER:
                summands[power, logs].append(coefficient)
        totals = {key: sp.Add(*parts) for key, parts in summands.items()}
        return TruncatedSeries({key: total for key, total in totals.items() if total != 0}, order)

    def _lowest_power(self, series: TruncatedSeries) -> float:
        """Return the lowest power of r that a series may hold: that of its remainder, if it has no terms."""
        return min((self.size(power) for power, _ in series.terms), default=series.order)

    def _sum(self, *parts: TruncatedSeries) -> TruncatedSeries:
        """Return a sum, which is known only as far as the shortest of its parts."""
        order = min(part.order for part in parts)
        return self._collected((term for part in parts for term in part.terms.items()), order)

    def _product(self, a: TruncatedSeries, b: TruncatedSeries) -> TruncatedSeries:
        """Return a product, which is known up to each factor's remainder times the other's lowest term.

        It is also cut off at the limit, to save work, but always keeps one power beyond its own lowest.
        """
        lowest_a = self._lowest_power(a)
        lowest_b = self._lowest_power(b)
        wanted_order = max(self.limit, lowest_a + lowest_b + 1)
        order = min(a.order + lowest_b, b.order + lowest_a, wanted_order)

        def products_of_terms() -> Iterator[SeriesTerm]:
            for (power_a, logs_a), coefficient_a in a.terms.items():
                for (power_b, logs_b), coefficient_b in b.terms.items():
                    if self.size(power_a) + self.size(power_b) < order:
                        yield (power_a + power_b, logs_a + logs_b), coefficient_a * coefficient_b

        return self._collected(products_of_terms(), order)

    def _scaled(self, series: TruncatedSeries, factor: sp.Expr | int, shift: sp.Expr = sp.S.Zero) -> TruncatedSeries:
        """Return factor · r^shift · series."""
        terms = {(power + shift, logs): factor * c for (power, logs), c in series.terms.items()}
        return TruncatedSeries(terms, series.order + self.size(shift))

    def _from_leading_term(self, series: TruncatedSeries) -> list[SeriesTerm]:
        """Return the terms in descending size as r → 0, from the first whose coefficient is not zero."""

        def smallness(term: SeriesTerm) -> tuple[float, int]:
            (power, logs), _ = term
            return self.size(power), -logs

        terms = sorted(series.terms.items(), key=smallness)
        while terms and self.vanishes(terms[0][1]):
            del terms[0]
        return terms

    def _leading_form(self, series: TruncatedSeries) -> _LeadingForm:
        """Write a series as c r^a (1 + u). This divides by c, which is recorded as assumed not to be 0."""
        terms = self._from_leading_term(series)
        if not terms:
            raise TooShortError
        (power, logs), coefficient = terms[0]
        if logs:  # dividing by log r would give terms of another kind
            raise NoSeriesError
        self.assumptions.add(Assumption(coefficient, "nonzero"))
        later_terms = TruncatedSeries(dict(terms[1:]), series.order)
        return _LeadingForm(power, coefficient, self._scaled(later_terms, 1 / coefficient, -power))

    # Functions of a series.

    def _power_series(self, coefficients: Iterator[sp.Expr], u: TruncatedSeries) -> TruncatedSeries:
        """Return Σ a_k u^k, for the coefficients a_0, a_1, … and a series u that tends to 0.

        By Taylor's theorem the remainder has the order of the first power of u that is left out.
        """
        u = TruncatedSeries(dict(self._from_leading_term(u)), u.order)
        if self._lowest_power(u) <= 0:
            raise NoSeriesError if u.terms else TooShortError
        parts = []
        power_of_u = _constant(sp.S.One)
        while power_of_u.terms and self._lowest_power(power_of_u) < self.limit:
            parts.append(self._scaled(power_of_u, next(coefficients)))
            power_of_u = self._product(power_of_u, u)
        remainder = TruncatedSeries({}, self._lowest_power(power_of_u))
        return self._sum(*parts, remainder)

    def _power(self, base: TruncatedSeries, exponent: sp.Expr) -> TruncatedSeries:
        """Return a constant power p, as c^p r^(ap) (1 + u)^p with the binomial series for the last factor."""
        if exponent.is_Integer and 0 < exponent <= _HIGHEST_MULTIPLIED:
            return reduce(self._product, [base] * int(exponent))
        if not self._from_leading_term(base) and self.size(exponent) > 0:  # O(r^n)^p is O(r^(np))
            return TruncatedSeries({}, base.order * self.size(exponent))
        power, coefficient, u = self._leading_form(base)
        binomials = (sp.Mul(*((exponent - j) / (j + 1) for j in range(k))) for k in count())
        binomial_series = self._power_series(binomials, u)
        return self._scaled(binomial_series, exponents.power(coefficient, exponent), sp.expand(power * exponent))

    def _log(self, series: TruncatedSeries) -> TruncatedSeries:
        """Return log(c r^a (1 + u)) = a log r + log c + u − u²/2 + u³/3 − …"""
        power, coefficient, u = self._leading_form(series)
        coefficients = (sp.Rational(-((-1) ** k), k) if k else sp.log(coefficient) for k in count())
        return self._sum(self._power_series(coefficients, u), TruncatedSeries({_LOG_R: power}))

    def _absolute(self, series: TruncatedSeries) -> TruncatedSeries:
        """Return |c r^a (1 + u)| = |c| r^a (1 + u), which holds because r > 0 and u is small."""
        if not self._from_leading_term(series):
            return TruncatedSeries({}, series.order)
        power, coefficient, u = self._leading_form(series)
        return self._scaled(self._sum(_constant(sp.S.One), u), sp.Abs(coefficient), power)

    def _max_or_min(self, a: TruncatedSeries, b: TruncatedSeries, side: int) -> TruncatedSeries:
        """Return (a + b + side·|a − b|)/2, which is the maximum for side = 1 and the minimum for side = −1."""
        gap = self._absolute(self._sum(a, self._scaled(b, -1)))
        return self._scaled(self._sum(a, b, self._scaled(gap, side)), sp.S.Half)

    def _deep_tangent(self, layers: int, angle: TruncatedSeries) -> TruncatedSeries:
        """Return the series of a deep network's tangent kernel, for an angle that is a power series with numbers.

        Exact coefficients would grow with each layer, so these alone are computed in balls and rounded to fractions.
        """
        if not _is_numeric_power_series(angle):
            raise NoSeriesError
        length = math.ceil(min(angle.order, self.limit))
        if length < 2:  # `tangent_series` needs the slope of an angle that starts at 0
            raise TooShortError
        with ctx.workprec(ctx.prec + _EXTRA_BITS_PER_LAYER * layers):
            angle_coefficients = [balls(sp.S(angle.terms.get((sp.S(k), 0), 0))) for k in range(length)]
            coefficients = tangent_series(layers, angle_coefficients)
        if not all(coefficient.is_finite() for coefficient in coefficients):
            raise NoSeriesError
        terms = {}
        for k, coefficient in enumerate(coefficients):
            if not coefficient.contains(0):
                terms[sp.S(k), 0] = sp.Rational(coefficient.mid().str(_TANGENT_DIGITS, radius=False))
        return TruncatedSeries(terms, length)

    def _bessel(self, kind: type, nu: sp.Expr, t: TruncatedSeries) -> TruncatedSeries:
        """Return a Bessel function of the order ν, at a series t that tends to 0.

        J_ν(t) is Σ (−1)^k (t/2)^(2k + ν) / (k! Γ(ν + k + 1)) (DLMF 10.2.2), and I_ν is the same without the signs.
        """
        half_t = self._scaled(t, sp.S.Half)
        if kind in (sp.besselj, sp.besseli):
            sign = -1 if kind is sp.besselj else 1
            return self._ascending_series(half_t, nu, lambda k: sign**k / sp.gamma(nu + k + 1))
        if kind is sp.besselk:  # K_ν is even in ν
            return self._product(self._bessel(ScaledBesselK, abs(nu), t), self._power(t, -abs(nu)))
        if kind is not ScaledBesselK or self.size(nu) < 0:
            raise NoSeriesError
        return self._scaled_bessel_k(nu, half_t)

    def _scaled_bessel_k(self, nu: sp.Expr, half_t: TruncatedSeries) -> TruncatedSeries:
        """Return t^ν K_ν(t) = 2^(ν−1) (R + S), for ν ≥ 0. This is the shape of a Matérn kernel.

        The regular part is R = Σ (−1)^k Γ(ν − k) (t/2)^(2k) / k!. With A = Σ (t/2)^(2k + 2ν) / (k! Γ(ν + k + 1)), the
        singular part is S = −πA / sin πν (DLMF 10.27.4). For a whole ν, R stops before k = ν, and
        S = (−1)^ν (B − 2A log(t/2)), where B is A with the factor ψ(k + 1) + ψ(ν + k + 1) in each term (DLMF 10.31.1).
        """

        def regular_coefficient(k: int) -> sp.Expr:
            return 0 if nu.is_Integer and k >= nu else (-1) ** k * sp.gamma(nu - k)

        def digamma_coefficient(k: int) -> sp.Expr:
            return (sp.digamma(k + 1) + sp.digamma(nu + k + 1)) / sp.gamma(nu + k + 1)

        regular = self._ascending_series(half_t, sp.S.Zero, regular_coefficient)
        a = self._ascending_series(half_t, 2 * nu, lambda k: 1 / sp.gamma(nu + k + 1))
        if nu.is_Integer:
            b = self._ascending_series(half_t, 2 * nu, digamma_coefficient)
            logarithmic = self._scaled(self._product(self._log(half_t), a), -2)
            singular = self._scaled(self._sum(b, logarithmic), (-1) ** nu)
        else:
            singular = self._scaled(a, -sp.pi / sp.sin(sp.pi * nu))
        return self._scaled(self._sum(regular, singular), 2 ** (nu - 1))

    def _ascending_series(
        self, half_t: TruncatedSeries, power: sp.Expr, coefficient: Callable[[int], sp.Expr]
    ) -> TruncatedSeries:
        """Return Σ coefficient(k) (t/2)^(2k + power) / k!, the form that the series of Bessel functions share."""
        coefficients = (coefficient(k) / sp.factorial(k) for k in count())
        even_part = self._power_series(coefficients, self._product(half_t, half_t))
        return self._product(self._power(half_t, power), even_part) if power else even_part


def _constant(value: sp.Expr) -> TruncatedSeries:
    """Return the series of a value that does not depend on r. It has no remainder."""
    return TruncatedSeries({_CONSTANT: value} if value != 0 else {})


def _is_numeric_power_series(series: TruncatedSeries) -> bool:
    """Return whether all the terms are whole powers of r, without logarithms, times numbers."""
    return all(not logs and power.is_Integer and c.is_number for (power, logs), c in series.terms.items())


def _taylor_coefficients(function: sp.Expr, centre: sp.Expr) -> Iterator[sp.Expr]:
    """Yield f⁽ᵏ⁾(centre)/k! for a function of _T. Raises NoSeriesError at a singularity, or at a long derivative."""
    derivative = function
    for k in count():
        value = derivative.xreplace({_T: centre})
        if value.has(sp.nan, sp.zoo, sp.oo, -sp.oo) or sp.count_ops(derivative) > _LONGEST_DERIVATIVE:
            raise NoSeriesError
        yield value / sp.factorial(k)
        derivative = derivative.diff(_T)

"""Truncated series Σ c r^a (log r)^m of a kernel K(x + r/2, x − r/2) as r → 0+, with any real powers a.

The coefficients are exact formulas in x and the parameters. Which of two powers is the lower, and whether a coefficient
is zero, is decided in ball arithmetic at one generic point, because SymPy is slow and unreliable at both. Such
decisions prove nothing, so the Expander lists them as its `assumptions`.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import count

import sympy as sp
from flint import arb, ctx

from theorywb.algebra.assumptions import Assumption
from theorywb.formulas import exponents
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import ScaledBesselK, X, Y
from theorywb.formulas.tangent import DeepTangent, tangent_series

Key = tuple[sp.Expr, int]  # the power of r and the power of log r

_CONSTANT: Key = (sp.S.Zero, 0)
_MOST_TERMS = 20_000  # formed in one expansion, each of which costs SymPy a tenth of a millisecond or more
_LONGEST_DERIVATIVE = 500  # operations; those of tan and atan grow with every order
_T = sp.Dummy("t", real=True)
_QUOTIENTS: dict[type, Callable[[sp.Expr], sp.Expr]] = {
    sp.sinc: lambda t: sp.sin(t) / t,
    sp.cot: lambda t: sp.cos(t) / sp.sin(t),
    sp.csc: lambda t: 1 / sp.sin(t),
    sp.coth: lambda t: sp.cosh(t) / sp.sinh(t),
}
# Each function near 1, where it has a square-root singularity.
_NEAR_ONE: dict[type, Callable[[sp.Expr], sp.Expr]] = {
    sp.acos: lambda t: 2 * sp.asin(sp.sqrt((1 - t) / 2)),
    sp.asin: lambda t: sp.pi / 2 - 2 * sp.asin(sp.sqrt((1 - t) / 2)),
    sp.acosh: lambda t: 2 * sp.asinh(sp.sqrt((t - 1) / 2)),
}


class NoSeriesError(Exception):
    """The formula has no series of this kind, or only one with too many terms."""


class TooShortError(Exception):
    """A leading term is needed that lies beyond the order of truncation."""


@dataclass(frozen=True)
class Series:
    """The terms, and the power of r at which those left out begin."""

    terms: Mapping[Key, sp.Expr]
    order: float = math.inf


class Expander:
    """Expands formulas in X and Y below r^limit. `point` holds generic values of X and the parameters, as balls."""

    def __init__(self, point: Mapping[sp.Symbol, arb], limit: float) -> None:
        self.point, self.limit = point, limit
        self.assumptions: set[Assumption] = set()
        self._formed = 0
        self._sizes: dict[sp.Expr, float] = {}
        self._known: dict[sp.Expr, Series] = {
            variable: Series({_CONSTANT: X, (sp.S.One, 0): half})
            for variable, half in ((X, sp.S.Half), (Y, -sp.S.Half))
        }

    def size(self, power: sp.Expr) -> float:
        if power not in self._sizes:
            self._sizes[power] = float(power if power.is_Rational else balls(power, self.point))
            if not power.is_number:
                self.assumptions.add(Assumption(power, "number"))
        return self._sizes[power]

    def vanishes(self, coefficient: sp.Expr) -> bool:
        value = balls(coefficient, self.point)
        if not value.is_finite():
            raise NoSeriesError
        if not value.contains(0):
            return False
        self.assumptions.add(Assumption(coefficient, "zero"))
        return True

    def __call__(self, expr: sp.Expr) -> Series:
        if expr not in self._known:
            self._known[expr] = self._expand(expr)
        return self._known[expr]

    def _expand(self, expr: sp.Expr) -> Series:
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
            return reduce(lambda a, b: self._extreme(a, b, side), map(self, expr.args))
        return self._function(expr)

    def _function(self, expr: sp.Expr) -> Series:
        *orders, argument = expr.args
        if any(order.has(X, Y) for order in orders) or isinstance(expr, sp.floor):
            raise NoSeriesError
        inner = self(argument)
        if isinstance(expr, DeepTangent):
            return self._tangent(int(orders[0]), inner)
        if isinstance(expr, sp.Abs):
            return self._absolute(inner)
        if isinstance(expr, sp.sign):
            return _constant(sp.sign(self._split(inner)[1]))
        if isinstance(expr, sp.log):
            return self._log(inner)
        if expr.func in _QUOTIENTS:
            return self(_QUOTIENTS[expr.func](argument))
        centre, rest = self._centred(inner)
        if expr.func in _NEAR_ONE and self.vanishes(centre - 1):
            return self(_NEAR_ONE[expr.func](argument))
        if orders and centre == 0:
            return self._bessel(expr.func, exponents.held(orders[0]), rest)
        return self._taylor(_derivatives(expr.func(*orders, _T), centre), rest)

    def _tangent(self, layers: int, angle: Series) -> Series:
        """With coefficients that are rounded to the working precision."""
        if any(logs or not power.is_Integer or not c.is_number for (power, logs), c in angle.terms.items()):
            raise NoSeriesError
        if (count := math.ceil(min(angle.order, self.limit))) < 2:
            raise TooShortError
        with ctx.workprec(ctx.prec + 10 * layers):
            found = tangent_series(layers, [balls(sp.S(angle.terms.get((sp.S(k), 0), 0))) for k in range(count)])
        if not all(c.is_finite() for c in found):
            raise NoSeriesError
        exact = (sp.S.Zero if c.contains(0) else sp.Rational(c.mid().str(70, radius=False)) for c in found)
        return Series({(sp.S(k), 0): c for k, c in enumerate(exact) if c}, count)

    def _collected(self, terms: Iterator[tuple[Key, sp.Expr]], order: float) -> Series:
        parts = defaultdict(list)
        for key, coefficient in terms:
            self._formed += 1
            if self._formed > _MOST_TERMS:
                raise NoSeriesError
            if self.size(key[0]) < order - 1e-9:
                parts[key].append(coefficient)
        return Series({key: total for key, part in parts.items() if (total := sp.Add(*part)) != 0}, order)

    def _lowest(self, series: Series) -> float:
        return min((self.size(power) for power, _ in series.terms), default=series.order)

    def _sum(self, *parts: Series) -> Series:
        return self._collected((term for part in parts for term in part.terms.items()), min(p.order for p in parts))

    def _product(self, a: Series, b: Series) -> Series:
        low_a, low_b = self._lowest(a), self._lowest(b)
        order = min(a.order + low_b, b.order + low_a, max(self.limit, low_a + low_b + 1))
        terms = (
            ((p + q, m + n), c * d)
            for (p, m), c in a.terms.items()
            for (q, n), d in b.terms.items()
            if self.size(p) + self.size(q) < order
        )
        return self._collected(terms, order)

    def _scaled(self, series: Series, factor: sp.Expr | int, shift: sp.Expr = sp.S.Zero) -> Series:
        """factor · r^shift · series."""
        terms = {(power + shift, logs): factor * c for (power, logs), c in series.terms.items()}
        return Series(terms, series.order + self.size(shift))

    def _trimmed(self, series: Series) -> list[tuple[Key, sp.Expr]]:
        """The terms in descending size, from the first that is not zero."""
        terms = sorted(series.terms.items(), key=lambda term: (self.size(term[0][0]), -term[0][1]))
        while terms and self.vanishes(terms[0][1]):
            del terms[0]
        return terms

    def _split(self, series: Series) -> tuple[sp.Expr, sp.Expr, Series]:
        """a, c and u of c r^a (1 + u)."""
        if not (terms := self._trimmed(series)):
            raise TooShortError
        (power, logs), coefficient = terms[0]
        if logs:
            raise NoSeriesError
        self.assumptions.add(Assumption(coefficient, "nonzero"))
        return power, coefficient, self._scaled(Series(dict(terms[1:]), series.order), 1 / coefficient, -power)

    def _centred(self, series: Series) -> tuple[sp.Expr, Series]:
        """The limit at r = 0, and the rest."""
        terms = dict(self._trimmed(series))
        centre = terms.pop(_CONSTANT, sp.S.Zero)
        return centre, Series(terms, series.order)

    def _taylor(self, coefficients: Iterator[sp.Expr], u: Series) -> Series:
        """Σ a_k u^k, for a series u that tends to 0."""
        u = Series(dict(self._trimmed(u)), u.order)
        if self._lowest(u) <= 0:
            raise NoSeriesError if u.terms else TooShortError
        parts, power = [], _constant(sp.S.One)
        while power.terms and self._lowest(power) < self.limit:
            parts.append(self._scaled(power, next(coefficients)))
            power = self._product(power, u)
        return self._sum(*parts, Series({}, self._lowest(power)))

    def _power(self, base: Series, exponent: sp.Expr) -> Series:
        if exponent.is_Integer and 0 < exponent <= 4:
            return reduce(self._product, [base] * int(exponent))
        if not self._trimmed(base) and self.size(exponent) > 0:
            return Series({}, base.order * self.size(exponent))
        power, coefficient, u = self._split(base)
        binomials = (sp.Mul(*((exponent - j) / (j + 1) for j in range(k))) for k in count())
        return self._scaled(
            self._taylor(binomials, u), exponents.power(coefficient, exponent), sp.expand(power * exponent)
        )

    def _log(self, series: Series) -> Series:
        power, coefficient, u = self._split(series)
        rest = self._taylor((sp.Rational(-((-1) ** k), k) if k else sp.log(coefficient) for k in count()), u)
        return self._sum(rest, Series({(sp.S.Zero, 1): power}))

    def _absolute(self, series: Series) -> Series:
        if not self._trimmed(series):
            return Series({}, series.order)
        power, coefficient, u = self._split(series)
        return self._scaled(self._sum(_constant(sp.S.One), u), sp.Abs(coefficient), power)

    def _extreme(self, a: Series, b: Series, side: int) -> Series:
        gap = self._absolute(self._sum(a, self._scaled(b, -1)))
        return self._scaled(self._sum(a, b, self._scaled(gap, side)), sp.S.Half)

    def _bessel(self, kind: type, nu: sp.Expr, t: Series) -> Series:
        """A Bessel function of a series that tends to 0, from the ascending series of DLMF 10.2.2, 10.27.4, 10.31.1."""
        half = self._scaled(t, sp.S.Half)

        def ascending(power: sp.Expr, coefficient: Callable[[int], sp.Expr]) -> Series:
            """Σ coefficient(k) (t/2)^(2k + power) / k!"""
            even = self._taylor((coefficient(k) / sp.factorial(k) for k in count()), self._product(half, half))
            return self._product(self._power(half, power), even) if power else even

        if kind in (sp.besselj, sp.besseli):
            return ascending(nu, lambda k: (-1 if kind is sp.besselj else 1) ** k / sp.gamma(nu + k + 1))
        if kind is sp.besselk:
            return self._product(self._bessel(ScaledBesselK, abs(nu), t), self._power(t, -abs(nu)))
        if kind is not ScaledBesselK or self.size(nu) < 0:
            raise NoSeriesError
        regular = ascending(sp.S.Zero, lambda k: 0 if nu.is_Integer and k >= nu else (-1) ** k * sp.gamma(nu - k))
        singular = ascending(2 * nu, lambda k: 1 / sp.gamma(nu + k + 1))
        if nu.is_Integer:
            digammas = ascending(2 * nu, lambda k: (sp.digamma(k + 1) + sp.digamma(nu + k + 1)) / sp.gamma(nu + k + 1))
            logarithmic = self._scaled(self._product(self._log(half), singular), -2)
            singular = self._scaled(self._sum(digammas, logarithmic), (-1) ** nu)
        else:
            singular = self._scaled(singular, -sp.pi / sp.sin(sp.pi * nu))
        return self._scaled(self._sum(regular, singular), 2 ** (nu - 1))


def _constant(value: sp.Expr) -> Series:
    return Series({_CONSTANT: value} if value != 0 else {})


def _derivatives(function: sp.Expr, centre: sp.Expr) -> Iterator[sp.Expr]:
    """The Taylor coefficients of a function of _T."""
    for k in count():
        coefficient = function.xreplace({_T: centre})
        if coefficient.has(sp.nan, sp.zoo, sp.oo, -sp.oo) or sp.count_ops(function) > _LONGEST_DERIVATIVE:
            raise NoSeriesError
        yield coefficient / sp.factorial(k)
        function = function.diff(_T)

"""The eigenvalue of each degree for a function of t = x·y on the sphere, as a formula in the degree and the dimension.

The rules cover a polynomial times 1, exp(at), (u + vt)^e, arcsin t or √(1 − t²). They follow from Rodrigues' formula,
and multiplication by t from the recurrence of the Legendre polynomials.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import sympy as sp

from theorywb.algebra import exact as algebra
from theorywb.algebra.field import TooLargeError
from theorywb.base.errors import NoClosedFormError
from theorywb.formulas.symbols import DISTANCE, DOT, INDEX

Rule = Callable[[sp.Expr, int], sp.Expr]  # of the degree, and of whether it is odd
_ROOT, _ANGLE = sp.sqrt(1 - DOT**2), sp.Dummy("angle", positive=True)
_HIGHEST_DEGREE, _HIGHEST_BESIDE, _LONGEST = 12, 3, 300  # alone; beside another function; operations


def multiplicity(degree: sp.Expr, dim: sp.Expr) -> sp.Expr:
    """That of a degree above 0."""
    count = (2 * degree + dim - 2) * sp.binomial(degree + dim - 3, dim - 2) / degree
    if degree.is_Integer:
        return algebra.factor(
            (2 * degree + dim - 2) * sp.rf(dim - 1, degree - 1).expand(func=True) / sp.factorial(degree)
        )
    return algebra.factor(count.expand(func=True)) if dim.is_Integer and dim < 7 else count


def in_dot(profile: sp.Expr) -> sp.Expr:
    """With the angle between the inputs, however it is spelled, as π/2 − arcsin t."""
    plain = profile.replace(sp.Abs, lambda inner: -inner if sp.expand(inner) == DISTANCE**2 - 4 else abs(inner))
    plain = plain.xreplace({sp.asin(DISTANCE / 2): _ANGLE / 2, sp.acos(DOT): _ANGLE})
    plain = plain.xreplace({sp.cos(_ANGLE): DOT, sp.sin(_ANGLE): _ROOT, _ANGLE: sp.pi / 2 - sp.asin(DOT)})
    return plain.xreplace({DISTANCE: sp.sqrt(2 - 2 * DOT)})


@dataclass(frozen=True)
class Degrees:
    """The eigenvalues of the `low` degrees, and formulas in INDEX for the even and the odd degrees beyond them."""

    low: list[sp.Expr]
    even: sp.Expr
    odd: sp.Expr

    @staticmethod
    def of(profile: sp.Expr, dim: sp.Expr) -> Degrees:
        """Raises NoClosedFormError if no rule covers a term."""
        if sp.count_ops(profile) > _LONGEST:
            raise TooLargeError
        parts: dict[sp.Expr, sp.Expr] = {}
        for term in sp.Add.make_args(sp.expand_mul(sp.expand_power_exp(profile.replace(sp.exp, _split)))):
            factors = sp.Mul.make_args(term)
            function = sp.Mul(*(part for part in factors if not part.is_polynomial(DOT)))
            parts[function] = parts.get(function, 0) + term / function
        polynomials = {function: algebra.coefficients(part, DOT) or [] for function, part in parts.items()}
        if any(len(p) - 1 > (_HIGHEST_DEGREE if f == 1 else _HIGHEST_BESIDE) for f, p in polynomials.items()):
            raise TooLargeError
        terms = [(c, _rule(f, power, dim)) for f, p in polynomials.items() for power, c in enumerate(p) if c != 0]

        def at(degree: sp.Expr, is_odd: int) -> sp.Expr:
            values = [c * rule(degree, is_odd) for c, rule in terms]
            total = sp.Add(*values)
            return (
                algebra.factor(sp.expand_func(total))
                if len(values) > 1 or degree.is_Integer and not total.has(sp.besseli, sp.hyper)
                else total
            )

        count = max(len(p) + (f != 1) for f, p in polynomials.items())
        low, general = [at(sp.Integer(k), k % 2) for k in range(count)], [at(INDEX, is_odd) for is_odd in (0, 1)]
        while low and _is_same(low[-1], general[(len(low) - 1) % 2].xreplace({INDEX: len(low) - 1})):
            if len(low) == 1 and dim.is_Symbol and general[0].xreplace({INDEX: 0, dim: 2}).has(sp.nan, sp.zoo):
                break
            low.pop()
        return Degrees(low, *general)

    @property
    def formula(self) -> sp.Expr:
        rest = [(self.even, sp.Eq(sp.Mod(INDEX, 2), 0))] * (self.even != self.odd)
        return sp.Piecewise(*((value, sp.Eq(INDEX, k)) for k, value in enumerate(self.low)), *rest, (self.odd, True))


def _split(exponent: sp.Expr) -> sp.Expr:
    return sp.exp(sp.expand(exponent))


def _is_same(first: sp.Expr, second: sp.Expr) -> bool:
    return first == second or not second.has(sp.nan, sp.zoo) and algebra.is_zero(sp.expand_func(first - second))


def _rule(function: sp.Expr, power: int, d: sp.Expr) -> Rule:
    """For t^power times the function."""
    if function == 1:
        return partial(_monomial, power, d)
    if power:
        return partial(_times_t, _rule(function, power - 1, d), d)
    if function == sp.asin(DOT):
        return partial(_arcsine, d)
    if function == _ROOT:
        shifted = _rule(sp.asin(DOT), 1, d)
        return lambda k, is_odd: _arcsine(d + 2, k - 1, 1 - is_odd) / d - shifted(k, is_odd)
    base, exponent = function.as_base_exp()
    if base is sp.E and not (a := exponent / DOT).has(DOT):
        return lambda k, _: sp.gamma(d / 2) * (2 / a) ** (d / 2 - 1) * sp.besseli(k + d / 2 - 1, a)
    if not exponent.has(DOT) and len(linear := algebra.coefficients(base, DOT) or []) == 2:
        return partial(_binomial, linear[0], algebra.factor(-linear[1] / linear[0]), exponent, d)
    raise NoClosedFormError(f"No rule gives the eigenvalues of {function} on the sphere.")


def _monomial(n: int, d: sp.Expr, k: sp.Expr, _: int) -> sp.Expr:
    if not k.is_Integer or k > n or (n - k) % 2:
        return sp.S.Zero
    j = (n - k) // 2
    return sp.factorial(n) / (2**j * sp.factorial(j) * sp.Mul(*(d + 2 * i for i in range(k + j))))


def _times_t(rule: Rule, d: sp.Expr, k: sp.Expr, is_odd: int) -> sp.Expr:
    if k == 0:
        return rule(sp.S.One, 1)
    return ((k + d - 2) * rule(k + 1, 1 - is_odd) + k * rule(k - 1, 1 - is_odd)) / (2 * k + d - 2)


def _arcsine(d: sp.Expr, k: sp.Expr, is_odd: int) -> sp.Expr:
    """(2/π) arcsin t is the covariance of the sign of a random direction's product with x."""
    return (sp.gamma(d / 2) * sp.gamma(k / 2) / sp.gamma((k + d) / 2)) ** 2 / (2 * sp.pi) if is_odd else sp.S.Zero


def _binomial(u: sp.Expr, x: sp.Expr, e: sp.Expr, d: sp.Expr, k: sp.Expr, is_odd: int) -> sp.Expr:
    """For u^e (1 − xt)^e."""
    rising = sp.gamma(k - e) / sp.gamma(-e)
    if x in (1, -1):
        front = 2 ** (e + d - 2) * sp.gamma(d / 2) * sp.gamma(e + (d - 1) / 2) / sp.sqrt(sp.pi)
        return u**e * x**is_odd * front * rising / sp.gamma(k + e + d - 1)
    series = sp.hyper([(k - e) / 2, (k - e + 1) / 2], [k + d / 2], x**2)
    return u**e * (x / 2) ** k * rising * sp.gamma(d / 2) / sp.gamma(k + d / 2) * series

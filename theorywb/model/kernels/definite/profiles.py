"""Positive definiteness of a function k(t) of a Euclidean distance t, by Bochner's theorem.

The function is positive definite on R^n if its Fourier transform there is not negative. It is then positive definite
in every lower dimension too. The transform is known for a few functions, and is computed for sums of terms

    c t^j exp(−at − bt²) w(t),    where w(t) is 1, cos(ωt) or sin(ωt).
"""

from __future__ import annotations

import math
from typing import NamedTuple

import sympy as sp

from theorywb.algebra.exact import coefficients, count_terms
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import X
from theorywb.model.kernels.definite.reasons import Reason
from theorywb.model.kernels.definite.region import added, is_at_least, is_positive, multiple_of, sign_of, weighted_terms

# These limits are tuned, so that the tests take some hundredths of a second at most.
_MOST_TERMS = 400  # of the function when it is multiplied out
_HIGHEST_POWER = 100  # of t
_MOST_POLES = 8  # of a Laplace transform, with their multiplicities

_BY_BOCHNER = Reason.being("a function of a distance whose Fourier transform is not negative")


class _Shape(NamedTuple):
    """A _Shape is t^power · exp(−rate·t − gaussian_rate·t²) · wave, where the wave is 1, cos(ωt) or sin(ωt)."""

    power: int = 0
    rate: sp.Expr = sp.S.Zero
    gaussian_rate: sp.Expr = sp.S.Zero
    wave: sp.Expr = sp.S.One


Terms = dict[_Shape, sp.Expr]  # the coefficient of each shape


def profile_reason(profile: sp.Expr, t: sp.Symbol, dimension: int) -> Reason | None:
    """Return why a function of the distance t alone is positive definite in this dimension, or None."""
    if _has_known_transform(profile, t, dimension):
        return Reason.being("a cosine of a difference") if isinstance(profile, sp.cos) else _BY_BOCHNER
    terms = _terms_of(profile, t) if count_terms(profile) <= _MOST_TERMS else None
    if not terms:
        return None
    if all(shape.gaussian_rate == 0 and is_positive(shape.rate) for shape in terms):
        order_count = _count_of_matern_kernels(terms)
        if order_count:
            return Reason.being("a Matérn kernel" if order_count == 1 else "a mixture of Matérn kernels")
        transform = _transform_with_exponentials(terms, t, dimension)
    else:
        transform = _transform_with_gaussian(terms, dimension)
    return _BY_BOCHNER if transform is not None and _is_nonnegative_polynomial(transform) else None


def _has_known_transform(profile: sp.Expr, t: sp.Symbol, dimension: int) -> bool:
    """Return whether the function is one of four whose transforms are known to be nonnegative in this dimension.

    The functions cos t, J₀(t) and sin(t)/t are the transforms of the unit spheres in one, two and three dimensions.
    Askey's function max(0, 1 − t)^ν is positive definite on R^n for ν ≥ (n + 1)/2.
    """
    if isinstance(profile, sp.cos | sp.sinc | sp.besselj):
        if multiple_of(profile.args[-1], t) is None:
            return False
        if isinstance(profile, sp.besselj):
            return profile.args[0] == 0 and dimension <= 2
        return dimension <= (1 if isinstance(profile, sp.cos) else 3)
    base, exponent = profile.as_base_exp()
    if not isinstance(base, sp.Max) or len(base.args) != 2 or sp.S.Zero not in base.args:
        return False
    weights = weighted_terms(sp.Add(*base.args))
    is_triangle = weights.keys() == {sp.S.One, t} and is_positive(weights[sp.S.One]) and is_positive(-weights[t])
    return is_triangle and is_at_least(2 * exponent, dimension + 1)


def _terms_of(expr: sp.Expr, t: sp.Symbol) -> Terms | None:
    """Multiply a function out into shapes, or return None if it has a part of another kind."""
    if expr.is_number:
        return {_Shape(): expr}
    if expr.is_Add or expr.is_Mul:
        return _combined([_terms_of(argument, t) for argument in expr.args], is_sum=expr.is_Add)
    if expr.is_Pow and expr.exp.is_Integer and 0 < expr.exp <= _HIGHEST_POWER:
        return _combined([_terms_of(expr.base, t)] * int(expr.exp), is_sum=False)
    shape = _shape_of(expr, t)
    return None if shape is None else {shape: sp.S.One}


def _combined(parts: list[Terms | None], is_sum: bool) -> Terms | None:
    """Return the sum or the product of some parts, or None if one of them is None."""
    total, *others = parts
    for terms in others:
        if total is None or terms is None:
            return None
        total = added([*total.items(), *terms.items()]) if is_sum else _multiplied(total, terms)
    return total


def _shape_of(expr: sp.Expr, t: sp.Symbol) -> _Shape | None:
    """Return the shape of t, of a wave or of an exponential, and None for anything else."""
    if expr == t:
        return _Shape(power=1)
    if isinstance(expr, sp.cos | sp.sin) and multiple_of(expr.args[0], t) is not None:
        return _Shape(wave=expr)
    if isinstance(expr, sp.exp):
        weights = weighted_terms(-expr.args[0])
        if weights.keys() <= {t, t**2}:
            return _Shape(rate=weights.get(t, sp.S.Zero), gaussian_rate=weights.get(t**2, sp.S.Zero))
    return None


def _multiplied(first: Terms, second: Terms) -> Terms | None:
    """Return the product of two sums, or None if a term would have two waves or too high a power."""
    pairs = []
    for a, a_coefficient in first.items():
        for b, b_coefficient in second.items():
            if (a.wave != 1 and b.wave != 1) or a.power + b.power > _HIGHEST_POWER:
                return None
            shape = _Shape(a.power + b.power, a.rate + b.rate, a.gaussian_rate + b.gaussian_rate, a.wave * b.wave)
            pairs.append((shape, a_coefficient * b_coefficient))
    return added(pairs)


def _count_of_matern_kernels(terms: Terms) -> int:
    """Return the number of Matérn kernels of which the function is a mixture with positive weights, or 0 if it is none.

    The Matérn kernel of order m + 1/2 is a multiple of θ_m(u) exp(−u), where u = at and
    θ_m(u) = Σ_j (m + j)!/(j! (m − j)! 2^j) u^(m − j). It is positive definite in every dimension. Each θ_m has the
    leading term u^m, so the weights follow one by one from the highest power down.
    """
    if any(shape.wave != 1 for shape in terms):
        return 0
    count = 0
    for rate in dict.fromkeys(shape.rate for shape in terms):
        left = {shape.power: c / rate**shape.power for shape, c in terms.items() if shape.rate == rate}
        for m in range(max(left), -1, -1):
            weight = left.get(m, sp.S.Zero)
            sign = sign_of(weight)
            if sign == 0:
                continue
            if sign != 1:
                return 0
            count += 1
            for j in range(1, m + 1):
                coefficient = sp.Rational(math.comb(m + j, j) * math.perm(m, j), 2**j)
                left[m - j] = left.get(m - j, sp.S.Zero) - coefficient * weight
    return count


def _transform_with_exponentials(terms: Terms, t: sp.Symbol, dimension: int) -> list[sp.Expr] | None:
    """Return a polynomial in ω² that has the sign of the Fourier transform, by its coefficients from the constant up.

    On the line the transform is 2 Re L(iω), where L = N/D is the Laplace transform of k(t). In three dimensions it is
    −4π Im L(iω)/ω, where L is that of t·k(t). Two dimensions are covered by three. In both cases
    L(iω) = N(iω) D(−iω)/|D(iω)|², so the sign is read from the even or the odd powers of N(s) D(−s).
    """
    if dimension > 3:
        return None
    extra_power = 0 if dimension == 1 else 1
    fractions = []
    multiplicities: dict[sp.Expr, int] = {}
    for shape, coefficient in terms.items():
        order = shape.power + extra_power + 1
        top, pole = _laplace_transform(shape, order, t)
        fractions.append(coefficient * top / pole**order)
        multiplicities[pole] = max(order, multiplicities.get(pole, 0))
    if sum(multiplicities.values()) > _MOST_POLES:
        return None
    denominator = sp.Mul(*(pole**order for pole, order in multiplicities.items()))
    numerator = sp.Add(*(fraction * denominator for fraction in fractions))
    ascending = coefficients(numerator * denominator.xreplace({X: -X}), X)
    if ascending is None:
        return None
    return [(-1) ** (j + extra_power) * c for j, c in enumerate(ascending[extra_power::2])]


def _laplace_transform(shape: _Shape, order: int, t: sp.Symbol) -> tuple[sp.Expr, sp.Expr]:
    """Return N and P, in the symbol X for s, such that N/P^order is the transform of t^(order − 1) exp(−at) w(t).

    For the wave exp(iωt) the transform is (order − 1)! (s + a + iω)^order/((s + a)² + ω²)^order. Its real part belongs
    to the cosine, and its imaginary part to the sine.
    """
    shifted = X + shape.rate
    scale = sp.factorial(order - 1)
    if shape.wave == 1:
        return scale, shifted
    frequency = shape.wave.args[0].xreplace({t: sp.S.One})
    first = 0 if isinstance(shape.wave, sp.cos) else 1
    binomial_terms = (
        (-1) ** (j // 2) * math.comb(order, j) * frequency**j * shifted ** (order - j)
        for j in range(first, order + 1, 2)
    )
    return scale * sp.Add(*binomial_terms), shifted**2 + frequency**2


def _transform_with_gaussian(terms: Terms, dimension: int) -> list[sp.Expr] | None:
    """Return a polynomial in ω² that has the sign of the Fourier transform of p(t²) exp(−bt²), or None for other terms.

    On R^n the factor t^(2j) multiplies the Gaussian's transform by j! b^(−j) L_j(ω²/4b). Here L_j is the Laguerre
    polynomial with the parameter n/2 − 1, whose coefficient of u^i is (−1)^i C(j + n/2 − 1, j − i)/i!.
    """
    rate = next(iter(terms)).gaussian_rate
    degree = max(shape.power for shape in terms) // 2
    if not is_positive(rate) or degree > _MOST_POLES:
        return None
    ascending = [sp.S.Zero] * (degree + 1)
    for shape, coefficient in terms.items():
        j = shape.power // 2
        if shape != _Shape(power=2 * j, gaussian_rate=rate):
            return None
        for i in range(j + 1):
            laguerre = (-1) ** i * sp.binomial(j + sp.Rational(dimension, 2) - 1, j - i) / math.factorial(i)
            ascending[i] += coefficient * math.factorial(j) * laguerre / rate**j
    return ascending


def _is_nonnegative_polynomial(ascending: list[sp.Expr]) -> bool:
    """Return whether the polynomial with these coefficients is proved to be at least 0 on the positive numbers.

    Rounding the coefficients down to fractions can only lower it there. Sturm's theorem then counts its sign changes.
    """
    signs = [sign_of(coefficient) for coefficient in ascending]
    if None in signs:
        return False
    if -1 not in signs:
        return True
    rounded = [_rounded_down(c) if sign else sp.S.Zero for c, sign in zip(ascending, signs, strict=True)]
    _, polynomial = sp.Poly(rounded[::-1], X, domain=sp.QQ).terms_gcd()  # without a root at 0
    _, factors = polynomial.sqf_list()
    changes_sign = any(multiplicity % 2 and part.count_roots(0) for part, multiplicity in factors)
    return bool(polynomial.LC() > 0) and not changes_sign


def _rounded_down(number: sp.Expr) -> sp.Rational:
    """Return a fraction that is at most this real constant, and equals it if it is rational."""
    if number.is_Rational:
        return number
    mantissa, exponent = balls(number).lower().man_exp()
    return int(mantissa) * sp.Integer(2) ** int(exponent)

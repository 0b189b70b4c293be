"""A table of integrals. Each function gives the formula for one kind of integrand, and None for any other."""

import sympy as sp

from theorywb.algebra.exact import coefficients, factor, is_zero
from theorywb.algebra.integrals.search import HIGHEST_POWER, Integral, as_binomial
from theorywb.algebra.integrals.terms import terms
from theorywb.formulas.exponents import power, substituted
from theorywb.formulas.symbols import X

_HIGHEST_ELEMENTARY = 10  # order of an incomplete gamma function that is written with exp and erf


def of_power(term: Integral) -> sp.Expr | None:
    """xᵖ."""
    if term.others or term.exponent != 0:
        return None
    if term.p != -1:
        return term.increase(X ** (term.p + 1) / (term.p + 1), zero_at_origin=True)
    return sp.log(term.b / term.a) if term.a.is_finite and term.b.is_finite else term.increase(sp.log(abs(X)))


def of_gaussian(term: Integral) -> sp.Expr | None:
    """xʲ exp(ux + vx²), whose integrals I_j have [xʲ exp] = j I_(j−1) + u I_j + 2v I_(j+1)."""
    found = coefficients(term.exponent, X) or []
    if term.others or not term.is_whole or len(found) not in (2, 3):
        return None
    p, (_, u, v, *_) = term.p, [*found, sp.S.Zero]
    lower = [term.with_factor(X**j) for j in range(p)] + [sp.S.Zero] * 2  # from below, which keeps the recursion flat
    if v == 0:
        return sp.expand_mul((term.increase(term.function) - p * lower[p - 1]) / u)
    if p > 0:
        return sp.expand_mul((term.increase(term.function / X) - (p - 1) * lower[p - 2] - u * lower[p - 1]) / (2 * v))
    root = sp.sqrt(-v)
    low, high = (sp.sign(end) if end.is_infinite else sp.erf(root * (end + u / (2 * v))) for end in (term.a, term.b))
    return sp.sqrt(sp.pi) / (2 * root) * sp.exp(sp.expand(-(u**2) / (4 * v))) * (high - low)


def of_lorentzian_wave(term: Integral) -> sp.Expr | None:
    """exp(iωx)/(c + dx²) on the whole line, by the residue at one pole."""
    (base, q), frequency = term.other, sp.expand(term.exponent / (sp.I * X))
    c, d, m = as_binomial(base)
    if (term.p, q, m, term.a, term.b) != (0, -1, 2, -sp.oo, sp.oo) or not frequency.is_real or frequency.has(X):
        return None
    width = sp.sqrt(c / d)
    return sp.pi / (d * width) * sp.exp(-abs(frequency) * width) if width.is_positive else None


def of_quadratic(term: Integral) -> sp.Expr | None:
    """xᵖQ^q with Q = c + dx² and a whole or half q, by recurrences that lower p and move q to −1 or −1/2."""
    (base, q), p = term.other, term.p
    c, d, m = as_binomial(base)
    if m != 2 or term.exponent != 0 or not term.is_whole or not (2 * q).is_Integer or abs(q) > HIGHEST_POWER / 2:
        return None
    if not q.is_Integer and (term.a.is_infinite or term.b.is_infinite):
        return None
    if p >= 2:
        raised = term.with_terms(terms(X ** (p - 2) * base ** (q + 1)))
        return sp.expand_mul((raised - c * term.with_factor(term.factor / X**2)) / d)
    if p == 1:
        return term.increase(sp.log(abs(base / d)) if q == -1 else base ** (q + 1) / (q + 1)) / (2 * d)
    if q > 0:
        return (term.increase(X * base**q) + 2 * q * c * term.with_factor(base ** (q - 1))) / (2 * q + 1)
    if q < -1:
        return ((2 * q + 3) * term.with_factor(base ** (q + 1)) - term.increase(X * base ** (q + 1))) / (
            2 * (q + 1) * c
        )
    return _inverse_quadratic(term, c, d, q)


def _inverse_quadratic(term: Integral, c: sp.Expr, d: sp.Expr, q: sp.Expr) -> sp.Expr | None:
    """(c + dx²)^q, for q = −1 or −1/2."""
    ratio = factor(c / d)
    if not (ratio.is_positive or ratio.is_negative):
        return None
    r = sp.sqrt(abs(ratio))
    if q == -1 and ratio.is_positive:
        return (sp.atan(term.b / r) - sp.atan(term.a / r)) / (d * r)
    if q == -1:
        return term.increase(sp.log(abs((X - r) / (X + r)))) / (2 * d * r)
    if ratio.is_positive:
        return term.increase(sp.asinh(X / r)) / sp.sqrt(d)
    primitive = sp.asin(X / r) if d.is_negative else sp.log(abs(X + sp.sqrt(X**2 - r**2)))
    return term.increase(primitive) / sp.sqrt(abs(d))


def of_incomplete_gamma(term: Integral) -> sp.Expr | None:
    """xᵖ exp(rate·x^order) for x ≥ 0."""
    (rate, order), p, a, b = term.exponent.as_coeff_exponent(X), term.p, term.a, term.b
    if term.others or rate.has(X) or not a.is_nonnegative or order == 0:
        return None
    if order.is_negative:
        return term.becomes(X ** (-p - 2) * sp.exp(rate * X**-order), 1 / b, 1 / a if a != 0 else sp.oo)
    s = (p + 1) / order
    if b == sp.oo:
        return (sp.gamma(s) if a == 0 else sp.uppergamma(s, -rate * power(a, order))) / (order * power(-rate, s))
    if s == 0:
        return term.increase(sp.Ei(term.exponent)) / order
    if s.is_negative and s > -HIGHEST_POWER:  # by parts
        return (term.increase(X * term.function) - rate * order * term.with_factor(X ** (p + order))) / (p + 1)
    if (2 * s).is_Integer and s < _HIGHEST_ELEMENTARY and rate.is_negative:
        return term.increase(sp.lowergamma(s, -term.exponent)) / (order * (-rate) ** s)
    return term.increase(X ** (p + 1) / (p + 1) * sp.hyper([s], [s + 1], term.exponent), zero_at_origin=True)


def of_kummer(term: Integral) -> sp.Expr | None:
    """xᵖ(1 − x)^q exp(rate·x) from 0 to 1."""
    (base, q), (rate, order), p = term.other, term.exponent.as_coeff_exponent(X), term.p
    if (base, order, term.a, term.b) != (1 - X, 1, 0, 1):
        return None
    return _beta(p + 1, q + 1) * sp.hyper([p + 1], [p + q + 2], rate)


def of_binomial(term: Integral) -> sp.Expr | None:
    """xᵖ(c + dxᵐ)^q for x ≥ 0: a beta function out to infinity or to the root of the base, and otherwise a ₂F₁."""
    (base, q), p = term.other, term.p
    c, d, m = as_binomial(base)
    if (
        term.exponent != 0
        or c.is_nonpositive
        or not m.is_positive
        or not term.a.is_nonnegative
        or (p + 1).is_nonpositive
    ):
        return None
    s = (p + 1) / m

    def primitive(end: sp.Expr) -> sp.Expr:
        if end == sp.oo:
            return power(c / d, s) / m * _beta(s, -q - s)
        if is_zero(substituted(base, {X: end})):
            return power(end, p + 1) / m * _beta(s, q + 1)
        series = sp.hyper([s, -q], [s + 1], -d * power(end, m) / c)
        return power(end, p + 1) / (p + 1) * series if end != 0 else sp.S.Zero

    return power(c, q) * (primitive(term.b) - primitive(term.a))


def of_beta(term: Integral) -> sp.Expr | None:
    """Those integrals of a binomial that need no hypergeometric series."""
    found = of_binomial(term)
    return None if found is None or found.has(sp.hyper) else found


def of_bessel_k(term: Integral) -> sp.Expr | None:
    """xᵖK_ν(cx) and xᵖ exp(−αx − β/x), from 0 to ∞."""
    (base, q), s = term.other, term.p + 1
    if (term.a, term.b) != (0, sp.oo):
        return None
    if isinstance(base, sp.besselk) and q == 1 and term.exponent == 0 and (c := base.argument / X).is_positive:
        return (
            None if c.has(X) else power(2 / c, s) / 4 * sp.gamma((s - base.order) / 2) * sp.gamma((s + base.order) / 2)
        )
    found = coefficients(sp.expand_mul(-X * term.exponent), X) or []
    if term.others or len(found) != 3 or found[0] == 0 or found[1] != 0:
        return None
    beta, _, alpha = found
    return 2 * power(beta / alpha, s / 2) * sp.besselk(s, 2 * sp.sqrt(alpha * beta))


def _beta(s: sp.Expr, t: sp.Expr) -> sp.Expr:
    if (s + t).is_Integer and not s.is_Integer and s.is_number and s + t < HIGHEST_POWER:  # the reflection formula
        return sp.pi / sp.sin(sp.pi * s) * sp.rf(1 - s, s + t - 1) / sp.gamma(s + t)
    return sp.gamma(s) * sp.gamma(t) / sp.gamma(s + t)

"""Definite integrals in closed form, by changes of variable that lead to the table of `integral_table`.

Each integral is taken to converge. The rules assume generic parameters, and callers compare the result with quadrature.
"""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace

import sympy as sp

from theorywb.algebra.exact import coefficients, factor, partial_fractions
from theorywb.algebra.integrals import table
from theorywb.algebra.integrals.search import DEEPEST, HIGHEST_POWER, Integral, NoIntegralError, as_binomial, evaluated
from theorywb.algebra.integrals.terms import Partition, Terms, terms
from theorywb.formulas.exponents import HeldFraction, power, released, substituted, with_held_exponents
from theorywb.formulas.symbols import Values, X

_LONGEST_TIDIED = 250  # operations in a result for which a shorter form is looked for
_HIGHEST_ROOT = 4  # of x that is taken for the variable; the degree of the denominator grows by as much
_MOST_HALF_TURNS = 10  # each of which is an integral of its own
_T = sp.Dummy("t", positive=True)
_HYPERBOLIC = (sp.sinh, sp.cosh, sp.tanh, sp.coth, sp.sech, sp.csch)
_CIRCULAR = (sp.sin, sp.cos, sp.tan, sp.cot, sp.sec, sp.csc)
_SIMPLER_DERIVATIVE = (sp.log, sp.atan, sp.asin, sp.acos, sp.asinh, sp.erf, sp.erfc)


def integrate(function: sp.Expr, a: sp.Expr, b: sp.Expr, values: Values) -> sp.Expr:
    """∫ function dx from a to b, with its kinks ordered at the `values`. Raises NoClosedFormError if no rule applies.

    >>> integrate(X**4 * sp.exp(-(X**2) / 2), -sp.oo, sp.oo, {})
    3*sqrt(2)*sqrt(pi)
    """
    partition = Partition([function], a, b, values)
    return tidied(sp.Add(*(_smooth_integral(partition.on(function, *piece), *piece) for piece in partition.pieces)))


def integrate_terms(integrand: Terms, a: sp.Expr, b: sp.Expr) -> sp.Expr:
    return Integral(sp.S.One, sp.S.Zero, a, b, 0, _RULES).with_terms(integrand)


def _smooth_integral(function: sp.Expr, a: sp.Expr, b: sp.Expr) -> sp.Expr:
    """Term by term, or else by a substitution in the whole function."""
    with suppress(NoIntegralError):
        return integrate_terms(terms(function), a, b)
    whole = Integral(function.replace(sp.tan, lambda t: sp.sin(t) / sp.cos(t)), sp.S.Zero, a, b, 0, _RULES)
    return _by_chain_rule(whole) or _by_half_angle(function, a, b)


def tidied(total: sp.Expr) -> sp.Expr:
    """An integral that is known to be real, as a short formula without i."""
    if total.has(HeldFraction):  # SymPy does not add such exponents by itself
        total = released(sp.powsimp(sp.expand_mul(total), combine="exp"))
    return with_held_exponents(_shortened(_real(total)))


def _real(total: sp.Expr) -> sp.Expr:
    if total.has(sp.gamma) and not total.has(sp.hyper):
        total = total.replace(sp.gamma, _reduced_gamma)
    if not total.has(sp.I):
        return total
    if total.has(sp.hyper, sp.erf, sp.erfi, sp.uppergamma, sp.expint, sp.Ei, sp.gamma):
        return sp.re(total, evaluate=False)
    real = sp.Add(*(part.as_real_imag()[0] for part in sp.Add.make_args(total)))
    return sp.re(total, evaluate=False) if real.has(sp.atan2, sp.arg, sp.re, sp.im) else real


def _shortened(total: sp.Expr) -> sp.Expr:
    if total.is_Rational or total.has(sp.re, sp.hyper) or sp.count_ops(total) > _LONGEST_TIDIED:
        return total
    if total.is_rational_function() and total.free_symbols:
        return factor(total)
    return min(sp.factor_terms(sp.expand(total)), total, key=sp.count_ops)


def _reduced_gamma(argument: sp.Expr) -> sp.Expr:
    """Γ(s + n) in terms of Γ(s), so that quotients cancel, unless Γ(s) may be infinite."""
    n, s = argument.as_coeff_Add()
    return sp.expand_func(sp.gamma(argument)) if s.is_nonnegative and abs(n) <= HIGHEST_POWER else sp.gamma(argument)


def _rational(term: Integral) -> sp.Expr | None:
    """A rational function whose denominator has linear and quadratic factors."""
    if term.exponent != 0 or not term.factor.is_rational_function(X):
        return None
    fractions = terms(partial_fractions(term.factor, X))
    bases = [base for part, _ in fractions for base in part.as_powers_dict()]
    if (term.factor, 0) in fractions or any(len(coefficients(base, X) or []) > 3 for base in bases):
        return None
    return replace(term, depth=term.depth + 1).with_terms(fractions) if term.depth < DEEPEST else None


def _centred(term: Integral) -> sp.Expr | None:
    """Moves the origin to the centre of a polynomial: the other base, or else the exponent."""
    found = coefficients(term.other[0] if term.others else term.exponent, X) or []
    if len(found) < 3 or found[-2] == 0 or not term.is_whole:
        return None
    centre = factor(-found[-2] / found[-1] / (len(found) - 1))
    return term.becomes(term.function.xreplace({X: X + centre}), term.a - centre, term.b - centre)


def _on_positive_axis(term: Integral) -> sp.Expr | None:
    """Reflects the part of the interval that lies below 0."""
    if term.b.is_extended_nonpositive:
        return replace(term, a=-term.b, b=-term.a).with_terms(terms(term.function.xreplace({X: -X})))
    if term.a.is_extended_negative and term.b.is_extended_positive and (not term.others or term.exponent == 0):
        return evaluated(replace(term, b=sp.S.Zero)) + evaluated(replace(term, a=sp.S.Zero))
    return None


def _linear(term: Integral) -> sp.Expr | None:
    """Takes for the variable a linear function that is a base, or the argument of a logarithm."""
    for base in sp.ordered(term.others) if term.is_whole else ():
        line = base.args[0] if isinstance(base, sp.log) else base
        c, d, m = as_binomial(line)
        if m == 1:
            sign = -1 if d.could_extract_minus_sign() else 1
            ends = [end * sign if end.is_infinite else factor(c + d * end) for end in (term.a, term.b)]
            moved = term.function.xreplace({line: X, X: (X - c) / d})
            with suppress(NoIntegralError):
                return term.becomes(moved, *ends[::sign]) / (sign * d)
    return None


def _logarithmic(term: Integral) -> sp.Expr | None:
    """Substitutes x = exp(t), if all but a power of x is a function of log x."""
    rest = (term.function / X**term.p).xreplace({sp.log(X): _T})
    if not term.function.has(sp.log(X)) or rest.has(X) or not term.a.is_nonnegative:
        return None
    lower = sp.log(term.a) if term.a != 0 else -sp.oo
    return term.becomes(rest.xreplace({_T: X}) * sp.exp((term.p + 1) * X), lower, sp.log(term.b))


def _log_factor(term: Integral) -> sp.Expr | None:
    """A factor log(x)ᵐ, which is what m derivatives in the power of x bring down."""
    m = term.others.get(sp.log(X), sp.S.Zero)
    if not (m.is_Integer and 0 < m <= DEEPEST):
        return None
    extra = sp.Symbol(f"extra power {term.depth}", positive=True)
    found = term.becomes(term.function * X**extra / sp.log(X) ** m, term.a, term.b)
    return None if found.has(sp.hyper, sp.uppergamma) else found.diff(extra, m).xreplace({extra: sp.S.Zero})


def _exponential(term: Integral) -> sp.Expr | None:
    """Substitutes t = exp(rate·x), if that occurs inside a base or inside the exponent."""
    inner = sp.Tuple(term.factor, term.exponent).rewrite(list(_HYPERBOLIC), sp.exp)
    rates = {part.exp.diff(X) for part in inner.atoms(sp.exp) if part.has(X)}
    if not rates or not all(rate.is_real and not rate.has(X) for rate in rates):
        return None
    rate = min(sp.ordered(rates), key=lambda rate: abs(rate.as_coeff_Mul()[0]))
    sign = -1 if rate.could_extract_minus_sign() else 1
    function = (inner[0] * sp.exp(inner[1])).xreplace({X: sp.log(_T) / rate})
    function = function.replace(sp.exp, lambda argument: sp.exp(sp.expand_mul(argument)))
    ends = [sp.exp(end * (sign if end.is_infinite else rate)) for end in (term.a, term.b)]
    return term.becomes(_in_x(function / _T), *ends[::sign]) / (sign * rate)


def _by_parts(term: Integral) -> sp.Expr | None:
    """xᵖ times a power of a function whose derivative is simpler, such as atan."""
    base, q = term.other
    if not (isinstance(base, _SIMPLER_DERIVATIVE) and q.is_Integer and q > 0) or term.exponent != 0 or term.p == -1:
        return None
    primitive = X ** (term.p + 1) / (term.p + 1)
    edge = term.increase(primitive * base**q, zero_at_origin=True)
    return edge - term.becomes(primitive * (base**q).diff(X), term.a, term.b)


def _monomial(term: Integral) -> sp.Expr | None:
    """For xᵖ(c + dxᵐ)^q, Chebyshev's substitutions: t = xᵐ, or a root of x that makes the function rational."""
    (base, q), p = term.other, term.p
    c, d, m = as_binomial(base)
    if term.exponent != 0 or not (m.is_Rational and m > 0 and p.is_Rational and term.a.is_nonnegative):
        return None
    n = m if ((p + 1) / m).is_Integer else sp.Rational(1, math.lcm(p.q, m.q) if q.is_Integer else 1)
    if n == 1 or n.q > _HIGHEST_ROOT:
        return None
    return term.becomes(X ** ((p + 1) / n - 1) * (c + d * X ** (m / n)) ** q, power(term.a, n), power(term.b, n)) / n


def _by_chain_rule(term: Integral) -> sp.Expr | None:
    """g(u)·u′, where u is a function in the formula, such as erf x or sin x."""
    for u in sp.ordered(term.factor.atoms(sp.sin, sp.cos, *_SIMPLER_DERIVATIVE)):
        if not u.has(X) or (g := factor(term.function / u.diff(X)).xreplace({u: _T})).has(X):
            continue
        low, high = (substituted(u, {X: end}) for end in (term.a, term.b))
        sign = -1 if (high - low).is_extended_negative else 1
        with suppress(NoIntegralError):
            return sign * term.becomes(g.xreplace({_T: X}), *(low, high)[::sign])
    return None


_RULES = (
    *(table.of_power, table.of_gaussian, table.of_lorentzian_wave, table.of_quadratic, _centred, _rational),
    *(_exponential, _on_positive_axis, table.of_incomplete_gamma, table.of_kummer, table.of_bessel_k, table.of_beta),
    *(_linear, _monomial, table.of_binomial, _logarithmic, _log_factor, _by_parts, _by_chain_rule),
)


def _by_half_angle(function: sp.Expr, a: sp.Expr, b: sp.Expr) -> sp.Expr:
    """A function of the sine and cosine of one angle θ = ωx, with t = tan(θ/2) on each half turn."""
    angles = {wave.args[0] for wave in function.atoms(*_CIRCULAR) if wave.has(X)}
    if len(angles) != 1 or not (omega := (angle := angles.pop()) / X).is_positive:
        raise NoIntegralError
    first, last, total = a * omega / sp.pi, b * omega / sp.pi, sp.S.Zero
    if not (first.is_comparable and last.is_comparable and last - first <= _MOST_HALF_TURNS):
        raise NoIntegralError
    for j in range(sp.floor(first), sp.ceiling(last)):  # θ = jπ + 2 atan t
        sine, cosine = ((-1) ** j * top / (1 + _T**2) for top in (2 * _T, 1 - _T**2))
        forms = (sine, cosine, sine / cosine, cosine / sine, 1 / cosine, 1 / sine)
        in_t = function.xreplace({wave(angle): form for wave, form in zip(_CIRCULAR, forms, strict=True)})
        if in_t.has(X):
            raise NoIntegralError
        upper = sp.tan(sp.pi * (last - j) / 2) if last < j + 1 else sp.oo
        lower = sp.tan(sp.pi * max(first - j, sp.S.Zero) / 2)
        total += integrate_terms(terms(_in_x(2 * in_t / (1 + _T**2))), lower, upper) / omega
    return total


def _in_x(function: sp.Expr) -> sp.Expr:
    """A function of the positive _T as one of X, with each power of a sum split into powers of its factors."""
    return sp.expand_power_base(factor(function)).xreplace({_T: X})

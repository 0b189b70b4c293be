"""Definite integrals in closed form, by changes of variable that lead to the integrals in `table`.

`integrate` cuts the interval at the kinks, multiplies the integrand out into terms x^p · (other powers) · exp(u(x)),
and tries the rules on each term in the order of `_RULES`. The rules of this module transform a term into other
integrals, and return None if it is not of their kind. The new variable is again called x.

A *kink* here is a break at which an abs, a sign, a min or a max changes its branch. The terms are called *standard*. A
rule gets one as an `IntegralTerm`, whose `exponent` is u, and whose `factor` is the rest: x^p times the powers of the
*other bases*. It `has_whole_power` if p is 0, 1, 2, …, and its `depth` counts the transformations that led to it.

Each integral is taken to converge, and the rules assume generic parameters. Neither is checked here, so callers
compare the result with quadrature.
"""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace

import sympy as sp

from theorywb.algebra.exact import coefficients, factor, partial_fractions
from theorywb.algebra.integrals import table
from theorywb.algebra.integrals.search import (
    DEEPEST,
    HIGHEST_POWER,
    IntegralTerm,
    NoIntegralError,
    as_binomial,
    evaluated,
)
from theorywb.algebra.integrals.terms import SmoothPieces, Terms, terms
from theorywb.formulas.exponents import HeldFraction, power, released, substituted, with_held_exponents
from theorywb.formulas.symbols import Values, X

# These limits are tuned to bound the time that SymPy takes.
_LONGEST_TIDIED = 250  # operations in a result for which a shorter form is looked for
_HIGHEST_ROOT = 4  # of x that is taken for the variable; the degree of the denominator grows by as much
_MOST_HALF_TURNS = 10  # of an angle, each of which is an integral of its own

_T = sp.Dummy("t", positive=True)  # the new variable, while a substitution is being made
_HYPERBOLIC = (sp.sinh, sp.cosh, sp.tanh, sp.coth, sp.sech, sp.csch)
_CIRCULAR = (sp.sin, sp.cos, sp.tan, sp.cot, sp.sec, sp.csc)
_WITH_SIMPLER_DERIVATIVE = (sp.log, sp.atan, sp.asin, sp.acos, sp.asinh, sp.erf, sp.erfc)
_WITHOUT_SIMPLE_REAL_PART = (sp.hyper, sp.erf, sp.erfi, sp.uppergamma, sp.expint, sp.Ei, sp.gamma)


def integrate(function: sp.Expr, a: sp.Expr, b: sp.Expr, values: Values) -> sp.Expr:
    """Return ∫ function dx from a to b, with its kinks in the order that they have at these values of the parameters.

    Raises NoClosedFormError if no rule applies.

    >>> integrate(X**4 * sp.exp(-(X**2) / 2), -sp.oo, sp.oo, {})
    3*sqrt(2)*sqrt(pi)
    """
    smooth = SmoothPieces([function], a, b, values)
    integrals = [_smooth_integral(smooth.on(function, *piece), *piece) for piece in smooth.pieces]
    return tidied(sp.Add(*integrals))


def integrate_terms(integrand: Terms, a: sp.Expr, b: sp.Expr) -> sp.Expr:
    """Return the integral of a sum of standard terms without kinks. It may hold i until it has been `tidied`."""
    return IntegralTerm(sp.S.One, sp.S.Zero, a, b, depth=0, rules=_RULES).integral_of_terms(integrand)


def _smooth_integral(function: sp.Expr, a: sp.Expr, b: sp.Expr) -> sp.Expr:
    """Integrate term by term, or else by a substitution that needs the sines and cosines as they are written."""
    with suppress(NoIntegralError):
        return integrate_terms(terms(function), a, b)
    without_tangents = function.replace(sp.tan, lambda t: sp.sin(t) / sp.cos(t))
    whole = IntegralTerm(without_tangents, sp.S.Zero, a, b, depth=0, rules=_RULES)
    integral = _by_chain_rule(whole)
    return _by_half_angle(function, a, b) if integral is None else integral


# Tidying the result.


def tidied(total: sp.Expr) -> sp.Expr:
    """Return an integral that is known to be real as a short formula, in which i occurs at most inside re(…)."""
    if total.has(HeldFraction):  # SymPy does not add such exponents by itself
        total = released(sp.powsimp(sp.expand_mul(total), combine="exp"))
    if total.has(sp.gamma) and not total.has(sp.hyper):  # a hypergeometric formula is not shortened either
        total = total.replace(sp.gamma, _reduced_gamma)
    return with_held_exponents(_shortened(_real_part(total)))


def _reduced_gamma(argument: sp.Expr) -> sp.Expr:
    """Write Γ(s + n) in terms of Γ(s), so that quotients cancel; but not if s may be negative, where Γ has poles."""
    n, s = argument.as_coeff_Add()
    if s.is_nonnegative and abs(n) <= HIGHEST_POWER:
        return sp.expand_func(sp.gamma(argument))
    return sp.gamma(argument)


def _real_part(total: sp.Expr) -> sp.Expr:
    """Return the real part: written out if that is simple, and otherwise as re(…). For a real total it is the same."""
    if not total.has(sp.I):
        return total
    if total.has(*_WITHOUT_SIMPLE_REAL_PART):
        return sp.re(total, evaluate=False)
    written_out = sp.Add(*(part.as_real_imag()[0] for part in sp.Add.make_args(total)))
    return sp.re(total, evaluate=False) if written_out.has(sp.atan2, sp.arg, sp.re, sp.im) else written_out


def _shortened(total: sp.Expr) -> sp.Expr:
    """Return a rational function factored, and any other formula multiplied out if that makes it no longer."""
    if total.is_Rational or total.has(sp.re, sp.hyper) or sp.count_ops(total) > _LONGEST_TIDIED:
        return total
    if total.is_rational_function() and total.free_symbols:
        return factor(total)
    return min(sp.factor_terms(sp.expand(total)), total, key=sp.count_ops)


# The rules that transform one term.


def _by_partial_fractions(term: IntegralTerm) -> sp.Expr | None:
    """Split a rational function whose denominator has linear and quadratic factors, and integrate each fraction."""
    if term.exponent != 0 or not term.factor.is_rational_function(X):
        return None
    fractions = terms(partial_fractions(term.factor, X))
    is_already_split = (term.factor, 0) in fractions
    if is_already_split or _has_base_above_quadratic(fractions) or term.depth >= DEEPEST:
        return None
    return replace(term, depth=term.depth + 1).integral_of_terms(fractions)


def _has_base_above_quadratic(fractions: Terms) -> bool:
    """Return whether a partial fraction holds a polynomial of degree 3 or more, which the table does not cover."""
    bases = [base for fraction, _ in fractions for base in fraction.as_powers_dict()]
    return any(len(coefficients(base, X) or []) > 3 for base in bases)


def _by_centring(term: IntegralTerm) -> sp.Expr | None:
    """Move the origin to the mean of the roots of a polynomial, which for a quadratic completes the square.

    The polynomial is the other base, or the exponent if there is none. The shift removes its second highest term.
    """
    polynomial = term.only_other_power[0] if term.other_powers else term.exponent
    ascending = coefficients(polynomial, X) or []
    degree = len(ascending) - 1
    if degree < 2 or ascending[-2] == 0 or not term.has_whole_power:
        return None
    centre = factor(-ascending[-2] / ascending[-1] / degree)
    return term.transformed_integral(term.function.xreplace({X: X + centre}), term.a - centre, term.b - centre)


def _by_reflection(term: IntegralTerm) -> sp.Expr | None:
    """Substitute x → −x on the negative axis, since most of the table needs x ≥ 0. An interval across 0 is cut.

    It is not cut if the term has both another base and an exponent, to which hardly any entry of the table applies.
    """
    if term.b.is_extended_nonpositive:
        return replace(term, a=-term.b, b=-term.a).integral_of_terms(terms(term.function.xreplace({X: -X})))
    crosses_zero = term.a.is_extended_negative and term.b.is_extended_positive
    if crosses_zero and (not term.other_powers or term.exponent == 0):
        return evaluated(replace(term, b=sp.S.Zero)) + evaluated(replace(term, a=sp.S.Zero))
    return None


def _by_linear_substitution(term: IntegralTerm) -> sp.Expr | None:
    """Substitute t = c + dx, where that is a base or the argument of a logarithm. The power of x multiplies out."""
    if not term.has_whole_power:
        return None
    for base in sp.ordered(term.other_powers):
        line = base.args[0] if isinstance(base, sp.log) else base
        c, d, m = as_binomial(line)
        if m != 1:
            continue
        sign = _apparent_sign(d)
        ends = [end * sign if end.is_infinite else factor(c + d * end) for end in (term.a, term.b)]
        in_t = term.function.xreplace({line: X, X: (X - c) / d})
        with suppress(NoIntegralError):
            return term.transformed_integral(in_t, *_in_rising_order(ends, sign)) / (sign * d)
    return None


def _by_logarithmic_substitution(term: IntegralTerm) -> sp.Expr | None:
    """Substitute x = exp(t), which turns xᵖ g(log x) dx into g(t) exp((p + 1)t) dt."""
    g = (term.function / X**term.p).xreplace({sp.log(X): _T})
    if not term.function.has(sp.log(X)) or g.has(X) or not term.a.is_nonnegative:
        return None
    lower = sp.log(term.a) if term.a != 0 else -sp.oo
    return term.transformed_integral(g.xreplace({_T: X}) * sp.exp((term.p + 1) * X), lower, sp.log(term.b))


def _by_differentiating_the_power(term: IntegralTerm) -> sp.Expr | None:
    """Remove a factor (log x)ᵐ: ∫ f(x) (log x)ᵐ dx is the m-th derivative of ∫ f(x) x^ε dx at ε = 0."""
    m = term.other_powers.get(sp.log(X), sp.S.Zero)
    if not (m.is_Integer and 0 < m <= DEEPEST):
        return None
    epsilon = sp.Symbol(f"extra power {term.depth}", positive=True)
    without_logs = term.transformed_integral(term.function * X**epsilon / sp.log(X) ** m, term.a, term.b)
    if without_logs.has(sp.hyper, sp.uppergamma):  # their derivatives in a parameter have no usable formula
        return None
    return without_logs.diff(epsilon, m).xreplace({epsilon: sp.S.Zero})


def _by_exponential_substitution(term: IntegralTerm) -> sp.Expr | None:
    """Substitute t = exp(rate·x), with dx = dt/(rate·t), if that occurs inside a base or inside the exponent."""
    with_exponentials = sp.Tuple(term.factor, term.exponent).rewrite(list(_HYPERBOLIC), sp.exp)
    rate = _slowest_rate(with_exponentials)
    if rate is None:
        return None
    sign = _apparent_sign(rate)
    g, exponent = with_exponentials
    in_t = (g * sp.exp(exponent)).xreplace({X: sp.log(_T) / rate})
    in_t = in_t.replace(sp.exp, lambda argument: sp.exp(sp.expand_mul(argument)))  # so that exp(n log t) becomes tⁿ
    ends = [sp.exp(end * (sign if end.is_infinite else rate)) for end in (term.a, term.b)]
    return term.transformed_integral(_renamed_to_x(in_t / _T), *_in_rising_order(ends, sign)) / (sign * rate)


def _slowest_rate(formulas: sp.Tuple) -> sp.Expr | None:
    """Return the rate with the smallest numerical factor among the exponentials exp(rate·x + c) in some formulas.

    The others are then likely to be whole powers of that one. None unless there are some, all with real constant rates.
    """
    rates = {part.exp.diff(X) for part in formulas.atoms(sp.exp) if part.has(X)}
    if not rates or not all(rate.is_real and not rate.has(X) for rate in rates):
        return None
    return min(sp.ordered(rates), key=lambda rate: abs(rate.as_coeff_Mul()[0]))


def _by_parts(term: IntegralTerm) -> sp.Expr | None:
    """Integrate xᵖ f(x)^q by parts, for a whole q and a function f whose derivative is simpler, such as atan."""
    base, q = term.only_other_power
    is_simplified = isinstance(base, _WITH_SIMPLER_DERIVATIVE) and q.is_Integer and q > 0
    if not is_simplified or term.exponent != 0 or term.p == -1:
        return None
    primitive = X ** (term.p + 1) / (term.p + 1)
    boundary = term.between_ends(primitive * base**q, zero_at_origin=True)  # as x^(p+1) log x tends to 0 there
    return boundary - term.transformed_integral(primitive * (base**q).diff(X), term.a, term.b)


def _by_power_substitution(term: IntegralTerm) -> sp.Expr | None:
    """Substitute t = xⁿ in xᵖ(c + dxᵐ)^q, in two of Chebyshev's cases, in which the integral is elementary.

    If (p + 1)/m is whole, n = m makes the base linear. If q is whole, a root of x makes the function rational.
    """
    base, q = term.only_other_power
    p = term.p
    c, d, m = as_binomial(base)
    if term.exponent != 0 or not (m.is_Rational and m > 0 and p.is_Rational and term.a.is_nonnegative):
        return None
    if ((p + 1) / m).is_Integer:
        n = m
    elif q.is_Integer:
        n = sp.Rational(1, math.lcm(p.q, m.q))  # the attribute q of a fraction is its denominator
    else:
        return None
    if n == 1 or n.q > _HIGHEST_ROOT:
        return None
    in_t = X ** ((p + 1) / n - 1) * (c + d * X ** (m / n)) ** q
    return term.transformed_integral(in_t, power(term.a, n), power(term.b, n)) / n


def _by_chain_rule(term: IntegralTerm) -> sp.Expr | None:
    """Substitute t = u(x) in g(u)·u′, where u is a function in the formula, such as erf x or sin x.

    By the chain rule the result is ∫ g dt from u(a) to u(b), whether or not u is monotone.
    """
    for u in sp.ordered(term.factor.atoms(sp.sin, sp.cos, *_WITH_SIMPLER_DERIVATIVE)):
        if not u.has(X):
            continue
        g = factor(term.function / u.diff(X)).xreplace({u: _T})
        if g.has(X):
            continue
        ends = [substituted(u, {X: end}) for end in (term.a, term.b)]
        if ends[0] == ends[1] and ends[0].is_finite:
            return sp.S.Zero
        sign = -1 if (ends[1] - ends[0]).is_extended_negative else 1
        with suppress(NoIntegralError):
            return sign * term.transformed_integral(g.xreplace({_T: X}), *_in_rising_order(ends, sign))
    return None


# The first rule that succeeds gives the answer, so those with elementary results come before the more general ones.
_RULES = (
    table.power_rule,
    table.gaussian_rule,
    table.lorentzian_wave_rule,
    table.quadratic_rule,
    _by_centring,
    _by_partial_fractions,
    _by_exponential_substitution,
    _by_reflection,
    table.incomplete_gamma_rule,
    table.kummer_rule,
    table.bessel_moment_rule,
    table.inverse_gaussian_rule,
    table.beta_rule,
    _by_linear_substitution,
    _by_power_substitution,
    table.binomial_rule,
    _by_logarithmic_substitution,
    _by_differentiating_the_power,
    _by_parts,
    _by_chain_rule,
)


def _by_half_angle(function: sp.Expr, a: sp.Expr, b: sp.Expr) -> sp.Expr:
    """Integrate a function of the sine and the cosine of one angle θ = ωx, or raise NoIntegralError.

    The substitution t = tan(θ/2) makes both rational, but has a pole at θ = π. So each half turn, from jπ to (j + 1)π,
    is integrated by itself, with θ = jπ + 2 atan t for t from 0 to ∞.
    """
    angles = {wave.args[0] for wave in function.atoms(*_CIRCULAR) if wave.has(X)}
    if len(angles) != 1:
        raise NoIntegralError
    angle = angles.pop()
    omega = angle / X
    if not omega.is_positive:
        raise NoIntegralError
    first = a * omega / sp.pi  # the ends, in half turns
    last = b * omega / sp.pi
    if not (first.is_comparable and last.is_comparable and last - first <= _MOST_HALF_TURNS):
        raise NoIntegralError

    total = sp.S.Zero
    for j in range(sp.floor(first), sp.ceiling(last)):
        integrand = _on_half_turn(function, angle, j)
        upper = sp.tan(sp.pi * (last - j) / 2) if last < j + 1 else sp.oo
        lower = sp.tan(sp.pi * max(first - j, sp.S.Zero) / 2)
        total += integrate_terms(terms(integrand), lower, upper) / omega
    return total


def _on_half_turn(function: sp.Expr, angle: sp.Expr, j: int) -> sp.Expr:
    """Return function · dθ/dt at the angle θ = jπ + 2 atan t, with t renamed to x."""
    sign = -1 if j % 2 else 1
    sine = sign * (2 * _T) / (1 + _T**2)
    cosine = sign * (1 - _T**2) / (1 + _T**2)
    rational_forms = {
        sp.sin(angle): sine,
        sp.cos(angle): cosine,
        sp.tan(angle): sine / cosine,
        sp.cot(angle): cosine / sine,
        sp.sec(angle): 1 / cosine,
        sp.csc(angle): 1 / sine,
    }
    in_t = function.xreplace(rational_forms)
    if in_t.has(X):
        raise NoIntegralError
    return _renamed_to_x(2 * in_t / (1 + _T**2))


def _renamed_to_x(function: sp.Expr) -> sp.Expr:
    """Return a function of _T as one of X. Powers of products are split first, while SymPy knows that _T > 0."""
    return sp.expand_power_base(factor(function)).xreplace({_T: X})


def _apparent_sign(coefficient: sp.Expr) -> int:
    """Return −1 for a coefficient that is written with a minus sign, and otherwise 1.

    A parameter's true sign may be unknown. This guess says whether a substitution rises or falls.
    """
    return -1 if coefficient.could_extract_minus_sign() else 1


def _in_rising_order(ends: list[sp.Expr], sign: int) -> list[sp.Expr]:
    """Return the new ends, swapped if the substitution falls (sign = −1). The caller multiplies by the sign."""
    return ends if sign > 0 else ends[::-1]

"""A table of integrals. Each public function is a rule: it integrates one kind of term, and returns None for any other.

The integrals run from a to b, and [F] stands for F(b) − F(a). Each is taken to converge, and its parameters to be
generic, so a rule may divide by p + 1 for a symbolic power p. The recurrences come from differentiating a product and
integrating the result.

The entries are chosen to give the moments of the usual densities: normal, Cauchy, Student, gamma, beta and so on.
`definite._RULES` lists the order in which they and the changes of variable are tried.
"""

import sympy as sp

from theorywb.algebra.exact import coefficients, factor, is_zero
from theorywb.algebra.integrals.search import HIGHEST_POWER, IntegralTerm, as_binomial
from theorywb.algebra.integrals.terms import terms
from theorywb.formulas.exponents import power, substituted
from theorywb.formulas.symbols import X

# An incomplete gamma function of a lower order, whole or half, is written with exp and erf. This is tuned: that form
# gains a term with each order.
_HIGHEST_ELEMENTARY = 10


def power_rule(term: IntegralTerm) -> sp.Expr | None:
    """Integrate xᵖ, which gives [x^(p+1)/(p + 1)], or a logarithm for p = −1."""
    if term.other_powers or term.exponent != 0:
        return None
    if term.p != -1:
        return term.between_ends(X ** (term.p + 1) / (term.p + 1), zero_at_origin=True)
    if term.a.is_finite and term.b.is_finite:
        return sp.log(term.b / term.a)
    return term.between_ends(sp.log(abs(X)))


def gaussian_rule(term: IntegralTerm) -> sp.Expr | None:
    """Integrate xᵖ exp(ux + vx²) for a whole p, where v may be 0.

    With I_j for the integral with the power j, differentiating xʲ exp(ux + vx²) gives the recurrence

        [xʲ exp(ux + vx²)] = j I_(j−1) + u I_j + 2v I_(j+1).
    """
    ascending = coefficients(term.exponent, X) or []
    if term.other_powers or not term.has_whole_power or len(ascending) not in (2, 3):
        return None
    p = term.p
    u = ascending[1]
    v = ascending[2] if len(ascending) == 3 else sp.S.Zero

    # Working up from I_0 fills the cache in order, which keeps the recursion shallow.
    lower_integrals = [term.integral_with_factor(X**j) for j in range(p)]
    one_below = lower_integrals[-1] if p >= 1 else sp.S.Zero
    two_below = lower_integrals[-2] if p >= 2 else sp.S.Zero
    if v == 0:  # the recurrence at j = p
        return sp.expand_mul((term.between_ends(term.function) - p * one_below) / u)
    if p > 0:  # the recurrence at j = p − 1
        boundary = term.between_ends(term.function / X)
        return sp.expand_mul((boundary - (p - 1) * two_below - u * one_below) / (2 * v))
    return _error_function_integral(term, u, v)


def _error_function_integral(term: IntegralTerm, u: sp.Expr, v: sp.Expr) -> sp.Expr:
    """Integrate exp(ux + vx²) by completing the square: √π/(2√−v) · exp(−u²/4v) · [erf(√−v (x + u/2v))]."""
    root = sp.sqrt(-v)

    def erf_at(end: sp.Expr) -> sp.Expr:
        return sp.sign(end) if end.is_infinite else sp.erf(root * (end + u / (2 * v)))

    return sp.sqrt(sp.pi) / (2 * root) * sp.exp(sp.expand(-(u**2) / (4 * v))) * (erf_at(term.b) - erf_at(term.a))


def lorentzian_wave_rule(term: IntegralTerm) -> sp.Expr | None:
    """Integrate exp(iωx)/(c + dx²) over the whole line.

    With w = √(c/d), the residue at one of the poles ±iw gives π exp(−|ω|w)/(dw).
    """
    base, q = term.only_other_power
    frequency = sp.expand(term.exponent / (sp.I * X))
    c, d, m = as_binomial(base)
    is_lorentzian = term.p == 0 and q == -1 and m == 2
    is_whole_line = (term.a, term.b) == (-sp.oo, sp.oo)
    if not (is_lorentzian and is_whole_line) or not frequency.is_real or frequency.has(X):
        return None
    width = sp.sqrt(c / d)
    return sp.pi / (d * width) * sp.exp(-abs(frequency) * width) if width.is_positive else None


def quadratic_rule(term: IntegralTerm) -> sp.Expr | None:
    """Integrate xᵖ Q^q with Q = c + dx², for a whole p and a whole or half q.

    The identity x² = (Q − c)/d lowers p to 1 or 0. For p = 1 the integrand is the derivative of a function of Q.
    """
    base, q = term.only_other_power
    c, d, m = as_binomial(base)
    if m != 2 or term.exponent != 0 or not term.has_whole_power or not _is_reducible_power(term, q):
        return None
    if term.p >= 2:
        with_higher_q = term.integral_of_terms(terms(X ** (term.p - 2) * base ** (q + 1)))
        with_same_q = term.integral_with_factor(term.factor / X**2)
        return sp.expand_mul((with_higher_q - c * with_same_q) / d)
    if term.p == 1:
        primitive = sp.log(abs(base / d)) if q == -1 else base ** (q + 1) / (q + 1)
        return term.between_ends(primitive) / (2 * d)
    return _power_of_quadratic_integral(term, c, d)


def _is_reducible_power(term: IntegralTerm, q: sp.Expr) -> bool:
    """Return whether the recurrences for a quadratic serve for its power q.

    A half power needs finite ends, since a primitive such as x/√(1 + x²) does not vanish at infinity.
    """
    if not (2 * q).is_Integer or abs(q) > HIGHEST_POWER / 2:  # Q^q has the degree 2q in x
        return False
    return bool(q.is_Integer or not (term.a.is_infinite or term.b.is_infinite))


def _power_of_quadratic_integral(term: IntegralTerm, c: sp.Expr, d: sp.Expr) -> sp.Expr | None:
    """Integrate Q^q with Q = c + dx², by moving q towards −1 or −1/2.

    The integrals J_q satisfy [x Q^q] = (2q + 1) J_q − 2qc J_(q−1).
    """
    base, q = term.only_other_power
    if q > 0:
        boundary = term.between_ends(X * base**q)
        return (boundary + 2 * q * c * term.integral_with_factor(base ** (q - 1))) / (2 * q + 1)
    if q < -1:
        with_higher_q = term.integral_with_factor(base ** (q + 1))
        boundary = term.between_ends(X * base ** (q + 1))
        return ((2 * q + 3) * with_higher_q - boundary) / (2 * (q + 1) * c)
    return _inverse_quadratic_integral(term, c, d, q)


def _inverse_quadratic_integral(term: IntegralTerm, c: sp.Expr, d: sp.Expr, q: sp.Expr) -> sp.Expr | None:
    """Integrate (c + dx²)^q for q = −1 or −1/2.

    The quadratic is d(x² ± r²), and the sign picks the primitive. So the result is None unless that sign is certain.
    """
    ratio = factor(c / d)
    if not (ratio.is_positive or ratio.is_negative):
        return None
    r = sp.sqrt(abs(ratio))
    if q == -1 and ratio.is_positive:
        return (sp.atan(term.b / r) - sp.atan(term.a / r)) / (d * r)
    if q == -1:
        return term.between_ends(sp.log(abs((X - r) / (X + r)))) / (2 * d * r)
    if ratio.is_positive:
        return term.between_ends(sp.asinh(X / r)) / sp.sqrt(d)
    primitive = sp.asin(X / r) if d.is_negative else sp.log(abs(X + sp.sqrt(X**2 - r**2)))
    return term.between_ends(primitive) / sp.sqrt(abs(d))


def incomplete_gamma_rule(term: IntegralTerm) -> sp.Expr | None:
    """Integrate xᵖ exp(rate·xᵐ) for x ≥ 0.

    The substitution t = −rate·xᵐ gives the integrand t^(s−1) exp(−t) of the gamma function, with s = (p + 1)/m. So the
    integral from a to ∞ is Γ(s, −rate·aᵐ) / (m (−rate)^s).
    """
    rate, m = term.exponent.as_coeff_exponent(X)
    if term.other_powers or rate.has(X) or not term.a.is_nonnegative or m == 0:
        return None
    if m.is_negative:  # the substitution x → 1/x makes it positive
        upper = 1 / term.a if term.a != 0 else sp.oo
        return term.transformed_integral(X ** (-term.p - 2) * sp.exp(rate * X**-m), 1 / term.b, upper)
    if term.b != sp.oo:
        return _gamma_integral_to_finite_end(term, rate, m)
    s = (term.p + 1) / m
    gamma = sp.gamma(s) if term.a == 0 else sp.uppergamma(s, -rate * power(term.a, m))
    return gamma / (m * power(-rate, s))


def _gamma_integral_to_finite_end(term: IntegralTerm, rate: sp.Expr, m: sp.Expr) -> sp.Expr:
    """Integrate xᵖ exp(rate·xᵐ) up to a finite end, in the simplest form that s = (p + 1)/m allows.

    The general primitive is x^(p+1)/(p + 1) · ₁F₁(s; s + 1; rate·xᵐ), from integrating the exponential's series.
    """
    p = term.p
    s = (p + 1) / m
    if s == 0:
        return term.between_ends(sp.Ei(term.exponent)) / m
    if s.is_negative and s > -HIGHEST_POWER:  # integration by parts raises s by 1
        boundary = term.between_ends(X * term.function)
        return (boundary - rate * m * term.integral_with_factor(X ** (p + m))) / (p + 1)
    if (2 * s).is_Integer and s < _HIGHEST_ELEMENTARY and rate.is_negative:
        return term.between_ends(sp.lowergamma(s, -term.exponent)) / (m * (-rate) ** s)
    primitive = X ** (p + 1) / (p + 1) * sp.hyper([s], [s + 1], term.exponent)
    return term.between_ends(primitive, zero_at_origin=True)


def kummer_rule(term: IntegralTerm) -> sp.Expr | None:
    """Integrate xᵖ(1 − x)^q exp(rate·x) from 0 to 1, which gives B(p + 1, q + 1) · ₁F₁(p + 1; p + q + 2; rate)."""
    base, q = term.only_other_power
    rate, m = term.exponent.as_coeff_exponent(X)
    p = term.p
    if base != 1 - X or m != 1 or (term.a, term.b) != (0, 1):
        return None
    return _beta_function(p + 1, q + 1) * sp.hyper([p + 1], [p + q + 2], rate)


def binomial_rule(term: IntegralTerm) -> sp.Expr | None:
    """Integrate xᵖ(c + dxᵐ)^q for x ≥ 0, as a difference of two integrals from 0.

    With s = (p + 1)/m, the binomial series gives the primitive c^q x^(p+1)/(p + 1) · ₂F₁(s, −q; s + 1; −dxᵐ/c). At
    infinity, and at the zero of the base, it is a beta function.
    """
    base, q = term.only_other_power
    p = term.p
    c, d, m = as_binomial(base)
    if term.exponent != 0 or c.is_nonpositive or not m.is_positive:
        return None
    if not term.a.is_nonnegative or (p + 1).is_nonpositive:  # the integral from 0 must exist
        return None
    s = (p + 1) / m

    def integral_up_to(end: sp.Expr) -> sp.Expr:
        """Return the integral from 0 to this end, without the factor c^q."""
        if end == sp.oo:
            return power(c / d, s) / m * _beta_function(s, -q - s)
        if is_zero(substituted(base, {X: end})):
            return power(end, p + 1) / m * _beta_function(s, q + 1)
        if end == 0:
            return sp.S.Zero
        return power(end, p + 1) / (p + 1) * sp.hyper([s, -q], [s + 1], -d * power(end, m) / c)

    return power(c, q) * (integral_up_to(term.b) - integral_up_to(term.a))


def beta_rule(term: IntegralTerm) -> sp.Expr | None:
    """Apply `binomial_rule` if it needs no ₂F₁. It then gives beta functions alone.

    This rule is tried before the substitutions in `definite`, and `binomial_rule` itself after them, so that ₂F₁ is
    used only where they find no elementary form.
    """
    integral = binomial_rule(term)
    return None if integral is None or integral.has(sp.hyper) else integral


def bessel_moment_rule(term: IntegralTerm) -> sp.Expr | None:
    """Integrate x^(s−1) K_ν(cx) from 0 to ∞, which gives (2/c)^s Γ((s − ν)/2) Γ((s + ν)/2) / 4.

    Such terms come from a formula with the shape of a Matérn kernel, x^ν K_ν(cx).
    """
    base, q = term.only_other_power
    if (term.a, term.b) != (0, sp.oo) or not isinstance(base, sp.besselk) or q != 1 or term.exponent != 0:
        return None
    c = base.argument / X
    if not c.is_positive or c.has(X):
        return None
    s = term.p + 1
    return power(2 / c, s) / 4 * sp.gamma((s - base.order) / 2) * sp.gamma((s + base.order) / 2)


def inverse_gaussian_rule(term: IntegralTerm) -> sp.Expr | None:
    """Integrate x^(s−1) exp(−αx − β/x) from 0 to ∞, which gives 2 (β/α)^(s/2) K_s(2√(αβ)).

    The integrand is the generalised inverse Gaussian density, without its constant.
    """
    if (term.a, term.b) != (0, sp.oo):
        return None
    ascending = coefficients(sp.expand_mul(-X * term.exponent), X) or []  # this is β + αx² for such an exponent
    if term.other_powers or len(ascending) != 3:
        return None
    beta, middle, alpha = ascending
    if beta == 0 or middle != 0:
        return None
    s = term.p + 1
    return 2 * power(beta / alpha, s / 2) * sp.besselk(s, 2 * sp.sqrt(alpha * beta))


def _beta_function(s: sp.Expr, t: sp.Expr) -> sp.Expr:
    """Return B(s, t) = Γ(s)Γ(t)/Γ(s + t). If s + t is whole, Γ(s)Γ(1 − s) = π/sin πs gives an elementary form.

    For t = n − s, Γ(t) is Γ(1 − s) times the rising factorial (1 − s)(2 − s)⋯(n − 1 − s), which SymPy calls `rf`.
    """
    if (s + t).is_Integer and not s.is_Integer and s.is_number and s + t < HIGHEST_POWER:
        return sp.pi / sp.sin(sp.pi * s) * sp.rf(1 - s, s + t - 1) / sp.gamma(s + t)
    return sp.gamma(s) * sp.gamma(t) / sp.gamma(s + t)

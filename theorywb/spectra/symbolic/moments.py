"""Integrals against a density in closed form, and their values in ball arithmetic."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import pairwise

import sympy as sp
from flint import acb, ctx

from theorywb.errors import NoClosedFormError
from theorywb.model.breaks import CHOICES
from theorywb.model.density import Density
from theorywb.model.effort import attempt
from theorywb.model.symbols import X
from theorywb.spectra.symbolic.complex_balls import complex_ball
from theorywb.spectra.symbolic.separable import Terms, branch, switch, terms, times

_NO_FORMULA = "a moment of the density has no closed form"
_CALLS = 600_000  # for an integral that none of the formulas here covers


class Moments:
    """Integrals against a density, over pieces on which neither it nor one of the `functions` switches formula.

    The kinks are ordered at the sample `values` of the parameters; `conditions` holds what that assumes.
    """

    def __init__(self, density: Density, functions: Iterable[sp.Expr], values: Mapping[sp.Symbol, sp.Expr]) -> None:
        self.values = values
        self.conditions: list[sp.Basic] = []
        nodes = (node for node in sp.Tuple(density.shape.expr, *functions).atoms(*CHOICES) if node.has(X))
        ends = [density.lower, density.upper]
        for kink in sorted({kink for node in nodes for kink in _kinks(node)}, key=sp.default_sort_key):
            if kink not in ends and 0 < (place := sum(self._below(end, kink) for end in ends)) < len(ends):
                ends.insert(place, kink)
        shapes = {piece: self._on(density.shape.expr, *piece) for piece in pairwise(ends)}
        self._shapes = {piece: terms(shape) for piece, shape in shapes.items() if shape != 0}
        self.mass = self._integral(sp.S.One) if density.normalize and not density.unit else sp.S.One

    def of(self, function: sp.Expr) -> sp.Expr:
        """∫ g f dx."""
        return self._integral(function) / self.mass

    def coordinates(self, function: sp.Expr) -> dict[tuple[sp.Expr, ...], sp.Expr]:
        """The coefficient of each standard term on each piece, which shows the linear relations among functions."""
        found: dict[tuple[sp.Expr, ...], sp.Expr] = {}
        for piece in self._shapes:
            part = self._on(function, *piece)
            part = sp.apart(part, X) if part.is_rational_function(X) and not part.is_polynomial(X) else part
            found |= {(*piece, *key): coefficient for key, coefficient in terms(part).items()}
        return found

    def value(self, expr: sp.Expr) -> acb:
        """At the sample values."""
        with ctx.workprec(512):
            return complex_ball(expr, {name: complex_ball(value) for name, value in self.values.items()})

    def _integral(self, function: sp.Expr) -> sp.Expr:
        pieces = ((times(terms(self._on(function, *piece)), shape), piece) for piece, shape in self._shapes.items())
        return _tidy(sp.Add(*(_sum(integrand, *piece) for integrand, piece in pieces)))

    def _below(self, a: sp.Expr, b: sp.Expr) -> bool:
        below = bool((a < b).xreplace(self.values))
        if (condition := a < b if below else b <= a) is not sp.true:
            self.conditions.append(condition)
        return below

    def _on(self, function: sp.Expr, a: sp.Expr, b: sp.Expr) -> sp.Expr:
        inside = (a + b) / 2 if a != -sp.oo and b != sp.oo else a + 1 if a != -sp.oo else b - 1 if b != sp.oo else 0

        def chosen(node: sp.Expr) -> sp.Expr:
            return branch(node, sp.sign(switch(node).xreplace({X: sp.S(inside)}).xreplace(self.values)))

        return function.replace(lambda node: isinstance(node, CHOICES) and node.has(X), chosen)


def _kinks(node: sp.Expr) -> list[sp.Expr]:
    if not isinstance(node, CHOICES) or not node.has(X):
        return []
    gap = switch(node)
    if inner := next((part for part in sp.ordered(gap.atoms(*CHOICES)) if part.has(X)), None):
        return [kink for sign in (1, -1) for kink in _kinks(node.xreplace({inner: branch(inner, sp.S(sign))}))]
    if len(node.args) <= 2 and gap.is_polynomial(X) and sp.degree(gap, X) <= 2:
        roots = sp.roots(gap, X)
        if all(root.is_real is not None for root in roots):
            return [root for root in roots if root.is_real]
    raise NoClosedFormError("the kinks of the kernel or of the density have no formula")


def _sum(integrand: Terms, a: sp.Expr, b: sp.Expr) -> sp.Expr:
    return sp.Add(*(coefficient * integral(*key, a, b) for key, coefficient in integrand.items()))


def _tidy(moment: sp.Expr) -> sp.Expr:
    if moment.has(sp.gamma):
        moment = sp.expand_func(moment) if not moment.has(sp.hyper) else moment
    if moment.has(sp.I):
        if moment.has(sp.hyper, sp.erf, sp.erfi, sp.uppergamma, sp.expint, sp.gamma):
            return sp.re(moment, evaluate=False)
        real = sp.Add(*(part.as_real_imag()[0] for part in sp.Add.make_args(moment)))
        moment = sp.re(moment, evaluate=False) if real.has(sp.atan2, sp.arg, sp.re, sp.im) else real
    if moment.is_Rational or moment.has(sp.re, sp.hyper) or sp.count_ops(moment) > 250:
        return moment
    if moment.is_rational_function() and moment.free_symbols:
        return sp.factor(moment)
    return min(sp.factor_terms(sp.expand(moment)), moment, key=sp.count_ops)


@lru_cache(maxsize=1024)
def integral(factor: sp.Expr, exponent: sp.Expr, a: sp.Expr, b: sp.Expr) -> sp.Expr:
    """∫ factor·exp(exponent) dx from a to b, which is known to converge.

    >>> integral(X**4, -(X**2) / 2, -sp.oo, sp.oo)
    3*sqrt(2)*sqrt(pi)
    """
    powers = {base: power for base, power in factor.as_powers_dict().items() if base != 1}
    p = sp.S(powers.pop(X, 0))
    whole = p.is_Integer and p >= 0
    degree = sp.degree(exponent, X) if exponent.is_polynomial(X) else sp.oo
    if not powers and whole and 0 < degree <= 2:
        return _by_parts(int(p), exponent, a, b)
    if not powers and exponent == 0 and p != -1:
        return _between(X ** (p + 1) / (p + 1), a, b, p)
    base, q = next(iter(powers.items())) if len(powers) == 1 else (sp.S.One, sp.S.Zero)
    if whole and q == -1 and (found := _lorentzian(p, base, exponent, a, b)) is not None:
        return found
    if b.is_extended_nonpositive:
        return _sum(terms((factor * sp.exp(exponent)).xreplace({X: -X})), -b, -a)
    if a.is_extended_negative and b.is_extended_positive and (not powers or exponent == 0):
        return integral(factor, exponent, a, sp.S.Zero) + integral(factor, exponent, sp.S.Zero, b)
    if exponent.has(sp.log(X)) and not powers and a.is_nonnegative:  # substitute x = exp(t)
        in_t = exponent.xreplace({sp.log(X): X, X: sp.exp(X)}) + (p + 1) * X
        return integral(sp.S.One, sp.expand(in_t), sp.log(a) if a != 0 else -sp.oo, sp.log(b))
    rate, order = exponent.as_coeff_exponent(X)
    if not powers and not rate.has(X) and order.is_positive and a.is_nonnegative:
        s = (p + 1) / order  # substitute t = −rate·x^order
        if b == sp.oo:
            return (sp.gamma(s) if a == 0 else sp.uppergamma(s, -rate * a**order)) / (order * (-rate) ** s)
        if s.is_positive is not False:
            return _between(X ** (p + 1) / (p + 1) * sp.hyper([s], [s + 1], exponent), a, b, p)
    if powers.keys() == {1 - X} and degree == 1 and (a, b) == (0, 1):
        return _beta(p + 1, q + 1) * sp.hyper([p + 1], [p + q + 2], rate)
    if len(powers) == 1 and exponent == 0 and (found := _binomial(p, base, sp.S(q), a, b)) is not None:
        return found
    found = attempt(lambda: sp.integrate(factor * sp.exp(exponent), (X, a, b), conds="none"), _CALLS)
    if found is None or found.has(sp.Integral, sp.Piecewise, sp.oo, -sp.oo, sp.nan, sp.zoo):
        raise NoClosedFormError(_NO_FORMULA)
    return found


def _between(primitive: sp.Expr, a: sp.Expr, b: sp.Expr, power: sp.Expr | None = None) -> sp.Expr:
    """The increase of a primitive that vanishes at infinite ends and, if it starts with a `power` of x, at 0."""
    low, high = (
        sp.S.Zero if end.is_infinite or (power is not None and end == 0) else primitive.xreplace({X: end})
        for end in (a, b)
    )
    return high - low


def _by_parts(p: int, exponent: sp.Expr, a: sp.Expr, b: sp.Expr) -> sp.Expr:
    """With the exponent ux + vx², the integrals I_j of xʲ have [xʲ exp] = j I_(j−1) + u I_j + 2v I_(j+1)."""
    u, v = (sp.Poly(exponent, X).nth(j) for j in (1, 2))

    def lower(j: int) -> sp.Expr:
        return integral(X**j, exponent, a, b) if j >= 0 else sp.S.Zero

    if v == 0:
        return sp.expand_mul((_between(X**p * sp.exp(exponent), a, b) - p * lower(p - 1)) / u)
    if p > 0:
        edge = _between(X ** (p - 1) * sp.exp(exponent), a, b)
        return sp.expand_mul((edge - (p - 1) * lower(p - 2) - u * lower(p - 1)) / (2 * v))
    root = sp.sqrt(-v)
    low, high = (sp.sign(end) if end.is_infinite else sp.erf(root * (end + u / (2 * v))) for end in (a, b))
    return sp.sqrt(sp.pi) / (2 * root) * sp.exp(sp.expand(-(u**2) / (4 * v))) * (high - low)


def _lorentzian(p: sp.Expr, quadratic: sp.Expr, exponent: sp.Expr, a: sp.Expr, b: sp.Expr) -> sp.Expr | None:
    """∫ xᵖ exp(exponent)/quadratic: by division, or for a wave on the whole line by the residue at one pole."""
    if not quadratic.is_polynomial(X) or sp.degree(quadratic, X) != 2:
        return None
    lead, slope, constant = sp.Poly(quadratic, X).all_coeffs()
    centre = -slope / (2 * lead)
    width, frequency = sp.sqrt(sp.expand(constant / lead - centre**2)), sp.expand(exponent / (sp.I * X))
    if not width.is_positive:
        return None
    if p == 0 and (a, b) == (-sp.oo, sp.oo) and frequency.is_real and not frequency.has(X):
        return sp.pi / (lead * width) * sp.exp(sp.I * frequency * centre) * sp.exp(-abs(frequency) * width)
    if exponent != 0:
        return None
    quotient, rest = sp.div(X**p, quadratic, X)
    primitive = sp.Poly(quotient, X).integrate().as_expr() + rest.diff(X) * sp.log(quadratic / lead) / (2 * lead)
    angle = sp.atan((b - centre) / width) - sp.atan((a - centre) / width)
    return _between(primitive, a, b) + rest.xreplace({X: centre}) * angle / (lead * width)


def _beta(s: sp.Expr, t: sp.Expr) -> sp.Expr:
    return sp.gamma(s) * sp.gamma(t) / sp.gamma(s + t)


def _binomial(p: sp.Expr, base: sp.Expr, q: sp.Expr, a: sp.Expr, b: sp.Expr) -> sp.Expr | None:
    """∫ xᵖ(c + dxᵐ)^q for x ≥ 0: a beta function out to infinity or to the root of the base, and otherwise a ₂F₁."""
    c, rest = base.as_independent(X, as_Add=True)
    d, m = rest.as_coeff_exponent(X)
    if d.has(X) or not (c.is_positive and m.is_positive and a.is_nonnegative) or (p + 1).is_positive is False:
        return None
    if q.is_Integer and q < 0 and b != sp.oo and m == 1:
        return None  # elementary
    s = (p + 1) / m

    def primitive(end: sp.Expr) -> sp.Expr:
        if end == sp.oo:
            return (c / d) ** s / m * _beta(s, -q - s)
        if sp.expand(base.xreplace({X: end})) == 0:
            return end ** (p + 1) / m * _beta(s, q + 1)
        return end ** (p + 1) / (p + 1) * sp.hyper([s, -q], [s + 1], -d * end**m / c) if end != 0 else sp.S.Zero

    return c**q * (primitive(b) - primitive(a))

"""The local structure of a kernel: how it fails to be smooth on the diagonal, as a spectral density at large ω."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import sympy as sp
from flint import arb, ctx

from theorywb.algebra.exact import count_terms
from theorywb.algebra.series import Expander, NoSeriesError, Series, TooShortError
from theorywb.algebra.switches import resolved, switches
from theorywb.base.errors import InputError
from theorywb.formulas.evaluate import balls
from theorywb.formulas.exponents import held
from theorywb.formulas.symbols import X, Y
from theorywb.model.kernels.kernel import Kernel

_BITS = 512
_HIGHEST_ORDER = 128
_MOST_TIDIED = 60  # terms of a coefficient that is multiplied out in search of a shorter form
_NUDGE = sp.Rational(7919, 10007)  # a number that no formula singles out


@dataclass(frozen=True)
class Term:
    """coefficient/|ω|^power, the coefficient a formula in X."""

    power: sp.Expr
    coefficient: sp.Expr


def local_symbol(
    kernel: Kernel, at: sp.Expr, depth: int = 0, values: Mapping[sp.Symbol, sp.Expr] | None = None
) -> list[Term] | None:
    """S(x, ω) = ∫K(x + r/2, x − r/2) e^(−iωr) dr at large ω: its leading term, and those up to `depth` powers later.

    They are the transforms of the terms of K that are not smooth at r = 0: |r|^a gives −2 Γ(a+1) sin(πa/2)/|ω|^(a+1),
    and r^2m log|r| gives −(−1)^m π (2m)!/|ω|^(2m+1). The list is empty if K is smooth across the diagonal. It is None
    for a callable, for a formula that cannot be expanded, and if a term within `depth` has a factor log ω.

    The terms are those present just above x = `at`; abs and sign stay in their coefficients. Symbolic parameters stay
    symbolic; where the order of the powers depends on them, it is that at `values`, by default between 0 and 1.

    >>> local_symbol(Kernel.read("min(x^2, y^2)"), 1)
    [Term(power=2, coefficient=2*Abs(x))]
    >>> local_symbol(Kernel.read("exp(-a*r)"), 0, depth=2)
    [Term(power=2, coefficient=2*a), Term(power=4, coefficient=-2*a**3)]
    """
    if (expr := kernel.expr) is None:
        return None
    if is_smooth(kernel, at, values):
        return []
    with ctx.workprec(_BITS):
        try:
            return _terms(expr, _point(kernel, at, values), depth)
        except (NoSeriesError, InputError):
            return None


def is_smooth(kernel: Kernel, at: sp.Expr, values: Mapping[sp.Symbol, sp.Expr] | None = None) -> bool:
    """Whether the formula shows K to be analytic across the diagonal just above x = `at`.

    It is if the branch that holds for x > y has no branch point on the diagonal, and is symmetric in x and y.

    >>> is_smooth(Kernel.read("sin(r)/r"), 0), is_smooth(Kernel.read("exp(-r)"), 0)
    (True, False)
    """
    if kernel.expr is None:
        return False
    with ctx.workprec(8 * _BITS):
        point = _point(kernel, at, values)
        x = point[X]

        def near(expr: sp.Expr, distance: arb | int) -> arb:
            return balls(expr, {**point, X: x + distance, Y: x - distance})

        expr = resolved(kernel.expr, lambda switch: 1 if near(switch, abs(x) * 2.0**-200).mid() > 0 else -1)
        for part in sp.preorder_traversal(expr):
            single_valued = (part.is_Pow and part.exp.is_Integer) or (
                isinstance(part, sp.besselj | sp.besseli) and part.order.is_Integer
            )
            own = set() if single_valued else switches(part, (X, Y)).intersection(_candidates(part))
            if any(near(switch, 0).contains(0) for switch in own):
                return False
        if expr == kernel.expr:
            return True
        odd = [near(expr, distance) - near(expr, -distance) for distance in (x / 1024, arb(1) / 1000)]
        return any(part.is_finite() for part in odd) and all(part.contains(0) for part in odd)


def _candidates(part: sp.Expr) -> set[sp.Expr]:
    """What the outermost operation of a formula could switch on."""
    if part.is_Pow or part.is_Function:
        inner = part.base if part.is_Pow else part.args[-1]
        return {inner, inner - 1, inner + 1} if isinstance(part, sp.asin | sp.acos | sp.acosh) else {inner}
    return set()


def _point(kernel: Kernel, at: sp.Expr, values: Mapping[sp.Symbol, sp.Expr] | None) -> dict[sp.Symbol, arb]:
    """Balls for the parameters, and for an x so close above `at` that no switch lies between."""
    generic = {name: _NUDGE ** (i + 1) for i, name in enumerate(sorted(kernel.parameters, key=str))}
    point = {name: balls(value) for name, value in {**generic, **(values or {})}.items()}
    x = balls(sp.S.One * at, point)
    return {**point, X: (x + balls(_NUDGE) * (abs(x) * 2.0**-50 + 2.0**-90)).mid()}


def _terms(expr: sp.Expr, point: Mapping[sp.Symbol, arb], depth: int) -> list[Term] | None:
    limit = 1.5 + depth
    while limit < 2 * _HIGHEST_ORDER:
        expander = Expander(point, limit)
        try:
            series = expander(expr)
        except TooShortError:
            series = Series({}, 0)
        rough = [
            (power, logs, c)
            for (power, logs), c in sorted(series.terms.items(), key=lambda term: expander.size(term[0][0]))
            if (logs or not (power.is_Integer and power.is_even)) and not expander.vanishes(c)
        ]
        if not rough:
            if series.order > _HIGHEST_ORDER:
                return []
            limit = 2 * limit + 0.5
            continue
        last = expander.size(rough[0][0]) + depth + 1e-6
        if series.order > last:
            return [_transformed(*term) for term in rough if expander.size(term[0]) < last]
        limit += last - series.order + 0.5
    return None


def _transformed(power: sp.Expr, logs: int, coefficient: sp.Expr) -> Term:
    if logs > 1 or (logs and not power.is_even):
        raise NoSeriesError
    wave = sp.pi * sp.cos(sp.pi * power / 2) if logs else 2 * sp.sin(sp.pi * power / 2)
    exact = -sp.gamma(power + 1) * wave * coefficient
    tidy = sp.factor_terms(sp.expand_mul(exact)) if count_terms(exact) <= _MOST_TIDIED else exact
    return Term(held(power + 1), min(tidy, exact, key=sp.count_ops))

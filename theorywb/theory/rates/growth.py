"""The order of growth of a formula in n, and the growth of the quantities that follow from D."""

from __future__ import annotations

import sympy as sp

from theorywb.algebra.orders import Order
from theorywb.base.errors import InputError
from theorywb.formulas.symbols import N, Values, Z
from theorywb.spectra.core.growth import LOG, LOG_LOG, Growth, terms_by_order
from theorywb.theory.quantities.formulas import LogdetFormula


def order_of(expr: sp.Expr, values: Values) -> Order:
    """The order of a formula in N, with symbolic exponents compared at the `values`.

    >>> order_of(sp.sqrt(N + 1) * sp.log(3 * N) ** 2 - N ** sp.Rational(1, 3), {})
    Order(power=1/2, logs=2, log_logs=0)
    """
    if not expr.has(N):
        return Order()
    if expr == N:
        return Order(sp.S.One)
    if expr.is_Mul:
        return Order(*(sp.Add(*parts) for parts in zip(*(order_of(a, values) for a in expr.args), strict=True)))
    if expr.is_Pow and not expr.exp.has(N):
        return Order(*(exponent * expr.exp for exponent in order_of(expr.base, values)))
    if (found := _order_of_sum(expr, values) if expr.is_Add else _order_of_logarithm(expr, values)) is None:
        raise InputError(f"Cannot tell how {expr} grows. Write it with powers of n, log(n) and log(log(n)).")
    return found


def _order_of_sum(expr: sp.Expr, values: Values) -> Order | None:
    """None if its largest terms differ in sign, and so may cancel."""
    parts = [(order_of(part, values), part) for part in expr.args]
    top = max((order for order, _ in parts), key=lambda order: order.size(values))
    return top if len({part.could_extract_minus_sign() for order, part in parts if order == top}) == 1 else None


def _order_of_logarithm(expr: sp.Expr, values: Values) -> Order | None:
    inner = order_of(expr.args[0], values) if isinstance(expr, sp.log) else Order()
    return Order(logs=sp.S.One) if inner.power != 0 else Order(log_logs=sp.S.One) if inner.logs != 0 else None


def quantity_terms(
    formula: LogdetFormula, growth: Growth, noise_variance: sp.Expr, values: Values
) -> list[tuple[sp.Expr, Order]]:
    """The coefficients and orders of a quantity at large N, largest first, from those of D at large Z.

    The expansion may be differentiated term by term because D′ and D″ are monotone. Where it is not a polynomial in
    log z, log z is taken for log n, and only the leading term is returned.
    """
    constants: dict[sp.Symbol, sp.Expr] = {}

    def named(constant: sp.Expr, **assumptions: bool) -> sp.Expr:
        """A symbol in place of a constant, so that expanding cannot multiply that out."""
        if not constant.is_Rational:
            constants[name := sp.Dummy(**assumptions)] = constant
            return name
        return constant

    given = growth.terms
    polynomial = all(order.logs.is_Integer and order.logs >= 0 and order.log_logs == 0 for _, order in given)
    bare = sp.Add(*(named(c) * Order(*map(named, order)).at(Z) for c, order in given))
    noise = named(noise_variance, positive=True)

    def D(z: sp.Expr, derivative: int) -> sp.Expr:
        slope = z.diff(N)
        in_n = {sp.log(sp.log(Z)): LOG_LOG, sp.log(Z): LOG + (sp.log(slope) if polynomial else 0), Z: slope * N}
        return bare.diff(Z, derivative).xreplace(in_n)

    found = terms_by_order(sp.expand(formula(D, N, noise), log=False), N)
    tidy = [
        (sp.factor_terms(c).xreplace(constants), Order(*(_one_fraction(e.xreplace(constants)) for e in order)))
        for c, order in found
    ]
    terms = sorted((term for term in tidy if term[0] != 0), key=lambda term: term[1].size(values), reverse=True)
    return terms if polynomial else terms[:1]


def _one_fraction(exponent: sp.Expr) -> sp.Expr:
    return sp.factor(sp.cancel(exponent)) if exponent.free_symbols else exponent

"""Sums of terms c · n^a (log n)^b (log log n)^d: their order of growth, and the quantities that follow from D."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import sympy as sp

from theorywb.errors import InputError
from theorywb.model.symbols import N, Z
from theorywb.theory.quantities import Quantity

_LOG, _LOG_LOG = sp.symbols("log log_log", positive=True, cls=sp.Dummy)


class Order(NamedTuple):
    """n^power (log n)^logs (log log n)^log_logs."""

    power: sp.Expr = sp.S.Zero
    logs: sp.Expr = sp.S.Zero
    log_logs: sp.Expr = sp.S.Zero

    def of(self, variable: sp.Expr) -> sp.Expr:
        return variable**self.power * sp.log(variable) ** self.logs * sp.log(sp.log(variable)) ** self.log_logs

    def size(self, values: Mapping[sp.Symbol, sp.Expr]) -> tuple[float, ...]:
        """A key that sorts by growth."""
        if unknown := sp.Tuple(*self).free_symbols - set(values):
            raise InputError(
                f"Unknown name {min(map(str, unknown))} in an exponent: the problem has no such parameter."
            )
        return tuple(float(exponent.xreplace(values)) for exponent in self)


def order_of(expr: sp.Expr, values: Mapping[sp.Symbol, sp.Expr]) -> Order:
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
    if expr.is_Add:
        parts = [(order_of(part, values), part) for part in expr.args]
        top = max((order for order, _ in parts), key=lambda order: order.size(values))
        if len({part.could_extract_minus_sign() for order, part in parts if order == top}) == 1:  # or they may cancel
            return top
    elif isinstance(expr, sp.log):
        inner = order_of(expr.args[0], values)
        if inner.power != 0 or inner.logs != 0:
            return Order(logs=sp.S.One) if inner.power != 0 else Order(log_logs=sp.S.One)
    raise InputError(f"Cannot tell how {expr} grows. Write it with powers of n, log(n) and log(log(n)).")


def quantity_terms(
    quantity: Quantity, logdet: sp.Expr, noise_variance: sp.Expr, values: Mapping[sp.Symbol, sp.Expr]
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

    given = _terms(_flattened(logdet), Z)
    polynomial = all(order.logs.is_Integer and order.logs >= 0 and order.log_logs == 0 for _, order in given)
    bare = sp.Add(*(named(c) * Order(*map(named, order)).of(Z) for c, order in given))
    noise = named(noise_variance, positive=True)

    def D(z: sp.Expr, derivative: int) -> sp.Expr:
        slope = z.diff(N)
        in_n = {sp.log(sp.log(Z)): _LOG_LOG, sp.log(Z): _LOG + (sp.log(slope) if polynomial else 0), Z: slope * N}
        return bare.diff(Z, derivative).xreplace(in_n)

    found = _terms(sp.expand(quantity.formula(D, N, noise), log=False), N)
    tidy = [
        (sp.factor_terms(c).xreplace(constants), Order(*(_one_fraction(e.xreplace(constants)) for e in order)))
        for c, order in found
    ]
    terms = sorted((term for term in tidy if term[0] != 0), key=lambda term: term[1].size(values), reverse=True)
    return terms if polynomial else terms[:1]


def _one_fraction(exponent: sp.Expr) -> sp.Expr:
    return sp.factor(sp.cancel(exponent)) if exponent.free_symbols else exponent


def _flattened(logdet: sp.Expr) -> sp.Expr:
    """D multiplied out, with symbols for log z and log log z."""
    expr = logdet.xreplace({sp.log(sp.log(Z)): _LOG_LOG})
    expr = expr.replace(lambda e: isinstance(e, sp.log) and e.has(Z), lambda e: sp.expand_log(e, force=True))
    expr = expr.xreplace({sp.log(Z): _LOG})
    constants = {}

    def hidden(part: sp.Expr) -> sp.Expr:
        if part.has(Z, _LOG, _LOG_LOG):
            return part.func(*map(hidden, part.args)) if part.args else part
        if part.is_Atom:
            return part
        constants[name := sp.Dummy(positive=part.is_positive)] = part
        return name

    return sp.expand(hidden(expr), log=False).xreplace(constants)


def _terms(expr: sp.Expr, variable: sp.Symbol) -> list[tuple[sp.Expr, Order]]:
    """The terms of a sum that is multiplied out, with those of equal order added."""
    collected: dict[Order, sp.Expr] = defaultdict(lambda: sp.S.Zero)
    for term in sp.Add.make_args(expr):
        coefficient, rest = term.as_independent(variable, _LOG, _LOG_LOG, as_Add=False)
        powers = rest.as_powers_dict()
        if set(powers) - {variable, _LOG, _LOG_LOG, sp.S.One}:
            raise ValueError(f"{term} is not a product of powers of {variable} and its logarithms.")
        collected[Order(*(sp.S.One * powers[base] for base in (variable, _LOG, _LOG_LOG)))] += coefficient
    return [(coefficient, order) for order, coefficient in collected.items()]

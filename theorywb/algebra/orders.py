"""Orders of growth, t^a (log t)^b (log log t)^e as t → ∞, and their comparison.

The variable t is whatever grows: the argument z of the log-determinant D, the sample size n, or the index k of an
eigenvalue. Any power of t outgrows every power of log t, which outgrows every power of log log t. So two orders are
compared by the first exponent in which they differ.

The exponents may be formulas in a problem's parameters. `compare_orders` gives an answer that holds for all their
values, or raises UndecidedSignError. `Order.size` compares at one choice of the values.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

import sympy as sp

from theorywb.algebra.exact import factor
from theorywb.algebra.regions import assumed_region
from theorywb.algebra.series import NoSeriesError
from theorywb.base.errors import InputError
from theorywb.formulas.exponents import released
from theorywb.formulas.symbols import Values


class UndecidedSignError(NoSeriesError):
    """The sign of a formula is not known, as a rule because it depends on the parameters with these `names`."""

    def __init__(self, names: list[str]) -> None:
        super().__init__(names)
        self.names = names


class Order(NamedTuple):
    """An Order is the function t^power · (log t)^logs · (log log t)^log_logs, without a constant factor."""

    power: sp.Expr = sp.S.Zero
    logs: sp.Expr = sp.S.Zero
    log_logs: sp.Expr = sp.S.Zero

    def at(self, variable: sp.Expr) -> sp.Expr:
        """Return the function as a formula, with `variable` in place of t."""
        return variable**self.power * sp.log(variable) ** self.logs * sp.log(sp.log(variable)) ** self.log_logs

    def size(self, values: Values) -> tuple[float, ...]:
        """Return the exponents as floats, with the parameters at these values. The tuples sort by growth."""
        unknown = sp.Tuple(*self).free_symbols - set(values)
        if unknown:
            raise InputError(
                f"Unknown name {min(map(str, unknown))} in an exponent: the problem has no such parameter."
            )
        return tuple(float(exponent.xreplace(values)) for exponent in self)


def certain_sign(number: sp.Expr) -> int:
    """Return the sign, −1, 0 or 1, that a formula has for all assumed parameter values, or raise UndecidedSignError."""
    if not number.is_Rational:
        number = factor(released(number))  # SymPy sees the sign of a product more often than that of a sum
    if number != 0 and not (number.is_positive or number.is_negative):
        assumed_sign = assumed_region().sign_of(number) if assumed_region() else None
        if assumed_sign is None:
            raise UndecidedSignError(sorted(map(str, number.free_symbols)))
        return assumed_sign
    return int(sp.sign(number))


def compare_orders(first: Order, second: Order) -> int:
    """Return 1 if the first order grows faster than the second, −1 if it grows more slowly, and 0 if they are equal.

    >>> compare_orders(Order(power=sp.S.Half), Order(logs=sp.Integer(7)))
    1
    """
    for first_exponent, second_exponent in zip(first, second, strict=True):
        sign = certain_sign(first_exponent - second_exponent)
        if sign != 0:
            return sign
    return 0


def highest_order(orders: Iterable[Order]) -> Order:
    """Return the order that grows fastest. Raises UndecidedSignError if that depends on the parameters."""
    return reduce(lambda first, second: first if compare_orders(first, second) > 0 else second, orders)

"""The notation of a derivation that SymPy lacks: auxiliary symbols, subscripts, intervals and remainders.

These classes exist only to be printed. SymPy does no algebra with them, so they stay as they were written.
"""

from __future__ import annotations

from functools import cache

import sympy as sp


@cache
def auxiliary(name: str, signed: bool = False) -> sp.Dummy:
    """Return a symbol that a derivation introduces, such as a frequency ω. It is positive unless it is `signed`.

    It is a Dummy, so it differs from a user's parameter of the same name. The cache makes equal calls give one symbol.
    """
    if signed:
        return sp.Dummy(name, real=True)
    return sp.Dummy(name, positive=True)


def indexed(name: str) -> sp.FunctionClass:
    """Return a function whose first argument is written as a subscript, as in λ_k or φ_k(x).

    The printers recognise such a function by the underscore at the end of its name.
    """
    return sp.Function(name + "_")


class Between(sp.Basic):
    """Between(a, b) is the interval from a to b, which is closed at each finite end."""


class Series(sp.Expr):
    """A Series is a sum whose terms keep their order, as those of an expansion must. The last may be a remainder."""

    is_commutative = True


class BigO(sp.Function):
    """BigO(g) is a remainder O(g), of at most the order of g. Unlike SymPy's Order, it absorbs no other term."""

    is_commutative = True


class SmallO(sp.Function):
    """SmallO(g) is a remainder o(g), of a lower order than g."""

    is_commutative = True


class Theta(sp.Function):
    """Theta(g) is a quantity Θ(g), of exactly the order of g."""

    is_commutative = True


class Case(sp.Basic):
    """Case(value, *conditions) is the value of a formula where all those relations hold. With none, it is the rest."""

    @property
    def value(self) -> sp.Expr:
        return self.args[0]

    @property
    def conditions(self) -> tuple[sp.Basic, ...]:
        return self.args[1:]


class Cases(sp.Expr):
    """Cases(*cases) is a formula with a `Case` for each range of its parameters. It is a whole side of a relation."""

    is_commutative = True

"""The record of how the error under test inputs behaves, and of the case of the parameters in which it does so."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import sympy as sp

from theorywb.algebra.conditions import Condition, evident_sign
from theorywb.algebra.exact import is_zero
from theorywb.algebra.orders import Order
from theorywb.algebra.regions import ParameterRegion
from theorywb.base.errors import MissingError
from theorywb.formulas.exponents import released, substituted
from theorywb.formulas.symbols import Symbol, Values
from theorywb.spectra.core.growth import Theorem
from theorywb.spectra.laws.widom import Kink

# It stands for the constant of a law of which only the order is known.
UNKNOWN_FACTOR = Symbol("C_test", positive=True)

_DIGITS = 50  # to which a number is worked out to read its sign; ample for any cancellation in a typed formula


class UnknownOrderError(MissingError):
    """The error under the test inputs tends to 0, but at an order that is not known."""


@dataclass(frozen=True)
class ErrorLaw:
    """An ErrorLaw says that V(z), the mean of the posterior variance over the test inputs, is ~ constant · order(z).

    Attributes
    ----------
    constant
        It is 0 only if V is exactly 0, and it is UNKNOWN_FACTOR if only the order is known.
    order
        All its exponents are 0 if V tends to a positive limit.
    theorem
        The result on which the law rests.
    relative_error
        That of any floats in the constant.
    holds_for_true_error
        Whether the true error, for n random inputs, is known to have the same leading term as V(n/s).
    notes
        Sentences for the user on what was read from the problem.
    kinks
        The kernel's kink, or that of each of its factors. The law fails for parameters at which one is absent.
    """

    constant: sp.Expr
    order: Order
    theorem: Theorem
    relative_error: float = 0.0
    holds_for_true_error: bool = True
    notes: tuple[str, ...] = ()
    kinks: tuple[Kink, ...] = ()

    @property
    def has_positive_limit(self) -> bool:
        return self.constant != 0 and self.order == Order()

    def times(self, factor: sp.Expr) -> ErrorLaw:
        """Return the law of a positive multiple of V."""
        return self if self.constant == UNKNOWN_FACTOR else replace(self, constant=self.constant * factor)


EXACTLY_ZERO = ErrorLaw(
    sp.S.Zero,
    Order(),
    Theorem("Where the prior variance $K(x, x)$ is 0, the posterior variance is 0 too, for every $n$.", True),
)


@dataclass
class ParameterCase:
    """A ParameterCase decides signs at sample `values` of the parameters, and records what that takes for true.

    A law that was derived with these decisions holds wherever the `conditions` do. A condition is not recorded if it
    follows from the earlier ones within the `region`, which has the user's assumptions.
    """

    values: Values
    region: ParameterRegion
    conditions: list[Condition] = field(default_factory=list)

    def copy(self) -> ParameterCase:
        """Return the same case, in which further decisions do not narrow this one."""
        return replace(self, conditions=list(self.conditions))

    def at_sample(self, formula: sp.Expr) -> sp.Expr:
        return substituted(sp.S(formula), self.values)

    def sample_sign(self, formula: sp.Expr) -> int:
        """Return the sign of a formula at the sample values, and record nothing."""
        number = released(self.at_sample(formula))
        if number.is_Rational or number.is_infinite:
            return int(sp.sign(number))
        decimal = number.evalf(_DIGITS)
        if decimal.is_Float and decimal.is_comparable:
            return int(sp.sign(decimal))
        if decimal == 0 or is_zero(number):
            return 0
        raise MissingError("The sign of a constant on which the rate depends could not be determined.")

    def sign(self, formula: sp.Expr) -> int:
        """Return the sign of a formula in this case."""
        formula = released(sp.S(formula))
        sign = self.sample_sign(formula)
        if formula.free_symbols and evident_sign(formula) is None and not is_zero(formula):
            condition = Condition(sign * formula, ">") if sign else Condition(formula, "==")
            if not self.region.narrowed(self.conditions).implies(condition):
                self.conditions.append(condition.reduced())
        return sign

    def is_positive_definite(self, matrix: sp.Matrix) -> bool:
        """Say whether a symmetric matrix is positive definite in this case, by the signs of its leading minors."""
        return all(self.sign(matrix[:size, :size].det()) > 0 for size in range(1, matrix.rows + 1))

    def compare(self, first: sp.Expr, second: sp.Expr) -> int:
        """Return 1, 0 or −1 as the first place on the line is above, at or below the second. Either may be infinite."""
        if first == second:
            return 0
        if first.is_infinite:
            return int(sp.sign(first))
        if second.is_infinite:
            return -int(sp.sign(second))
        return self.sign(first - second)

    def compare_orders(self, first: Order, second: Order) -> int:
        """Return 1, 0 or −1 as the first order is the higher, the same or the lower one."""
        for of_first, of_second in zip(first, second, strict=True):
            sign = self.sign(of_first - of_second)
            if sign:
                return sign
        return 0


# What is known of one part of an error: its law, or only that it tends to 0.
PartLaw = ErrorLaw | UnknownOrderError
_Found = TypeVar("_Found")


def law_of_part(derivation: Callable[..., _Found], *arguments: object) -> _Found | UnknownOrderError:
    """Derive the law of a part of an error. If only that part tends to 0, the whole need not, so this is not raised."""
    try:
        return derivation(*arguments)
    except UnknownOrderError as refusal:
        return refusal


def require_orders_or_limit(parts: Sequence[PartLaw]) -> None:
    """Raise the UnknownOrderError of any part, unless another part has a positive limit, beside which it is nothing."""
    if any(isinstance(part, ErrorLaw) and part.has_positive_limit for part in parts):
        return
    for part in parts:
        if isinstance(part, UnknownOrderError):
            raise part


def summed(laws: Iterable[PartLaw], case: ParameterCase) -> ErrorLaw:
    """Return the law of a sum of errors, in which only the terms of the highest order count."""
    parts = list(laws)
    require_orders_or_limit(parts)
    terms = [law for law in parts if isinstance(law, ErrorLaw) and law.constant != 0]
    if not terms:
        return EXACTLY_ZERO
    leaders = _of_highest_order(terms, case)
    constant = sp.Add(*(law.constant for law in leaders))
    is_known = not constant.has(UNKNOWN_FACTOR)
    first = leaders[0]
    return replace(
        first,
        constant=constant if is_known else UNKNOWN_FACTOR,
        theorem=sum((law.theorem for law in leaders), start=first.theorem),
        relative_error=max(law.relative_error for law in leaders) if is_known else 0.0,
        holds_for_true_error=first.has_positive_limit or all(law.holds_for_true_error for law in terms),
        notes=tuple(dict.fromkeys(note for law in leaders for note in law.notes)),
    )


def _of_highest_order(laws: list[ErrorLaw], case: ParameterCase) -> list[ErrorLaw]:
    leaders = laws[:1]
    for law in laws[1:]:
        comparison = case.compare_orders(law.order, leaders[0].order)
        if comparison > 0:
            leaders = [law]
        elif comparison == 0:
            leaders.append(law)
    return leaders

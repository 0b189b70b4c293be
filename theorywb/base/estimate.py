"""A value with its error."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import wraps
from numbers import Number, Rational
from typing import Any, Literal

import mpmath as mp
import numpy as np

from theorywb.base.errors import Shortfall, notify, whole_number
from theorywb.base.isolation import is_inside, isolated, turn

ErrorKind = Literal["bound", "estimate", "standard_error"]

DEFAULT_DIGITS = 10
FLOAT_DIGITS = 15
MAX_DIGITS = 10_000
GUARD_DIGITS = 10
STANDARD_ERRORS = 4  # that a comparison allows
_MOST_FACTORS = 64
_LARGEST_EXACT_INTEGER = 2**53  # in doubles
_UNITS_IN_AN_ERROR = 4  # of rounding: a formula for an error has at most eight steps, of half a unit each
_EPSILON = sys.float_info.epsilon
_SMALLEST_DOUBLE = math.ulp(0.0)
_WEAKEST_LAST: tuple[ErrorKind, ...] = ("bound", "estimate", "standard_error")


@contextmanager
def _precision_of(*operands: Any) -> Iterator[None]:
    """In a user's own arithmetic, mpmath's precision is raised to that which the operands hold."""
    with turn():
        if is_inside():
            yield
            return
        held = (
            part for operand in operands if isinstance(operand, Estimate) for part in np.ravel(operand.value).tolist()
        )
        errors = (
            part
            for operand in operands
            if isinstance(operand, Estimate)
            for part in np.broadcast_to(operand.error, np.shape(operand.value)).ravel().tolist()
        )
        bits = [
            mp.mag(value) - mp.mag(error) + 20 if value and error and mp.isfinite(value + error) else value.bc
            for value, error in zip(held, errors, strict=True)
            if isinstance(value, mp.mpf)
        ]
        with mp.workprec(max([mp.mp.prec, *bits])):
            yield


def _arithmetic(operation: Callable[[Estimate, Any], Estimate]) -> Callable[[Estimate, Any], Estimate]:
    @wraps(operation)
    def call(self: Estimate, other: Any) -> Estimate:
        with turn():
            if is_inside():
                return operation(self, _as_estimate(other, self))
            with _precision_of(self, other):
                return operation(self, _as_estimate(other, self))

    return call


class _Comparisons(np.ndarray):
    """One for each entry. Together they are true if all are; for !=, if any is."""

    join: Callable[..., Any] = staticmethod(np.all)

    def __bool__(self) -> bool:
        return bool(self.join(self.view(np.ndarray)))


@dataclass(frozen=True, eq=False)
class Estimate:
    """A number, or an array of them, with an absolute error.

    `error_kind` says what the error is: a proved `bound`, an `estimate` from the disagreement of two computations, or
    the `standard_error` of a simulation. Arithmetic carries the error along, and keeps the digits. ==, <= and >= are
    true within the errors, and !=, < and > only beyond them.

    >>> Estimate(0.123456, 2e-4, "estimate")
    0.123 ± 0.00066
    """

    value: Any
    error: Any
    error_kind: ErrorKind = "estimate"

    @property
    @isolated
    def digits(self) -> float:
        """How many significant digits the error leaves, in the worst entry."""
        if np.ndim(self.value):
            if self.value.dtype == float and self.error.dtype == float and self.error.all() and len(self):
                return float(np.log10(max(1, (abs(self.value) / self.error).min())))
            return min((part.digits for part in self), default=float("inf"))
        if not self.error:
            return float("inf")
        return max(0.0, float(mp.log10(abs(mp.mpf(self.value)) / self.error)))

    @isolated
    def to_json(self) -> Any:
        """Decimal strings, with an error that includes the rounding to them; a list for an array."""
        if np.ndim(self.value):
            return [part.to_json() for part in self]
        # The value of a sample is a fact that can be compared, however little it says of its population.
        value, error = self._decimal(spare=2, least=6 if self.error_kind == "standard_error" else 2)
        return {"value": value, "error": error, "error_kind": self.error_kind}

    @isolated
    def text(self, digits: int | None = None) -> str:
        """At most `digits` digits of a scalar, beyond two only if its error supports them, and the error of those."""
        if self.error_kind == "standard_error":
            return " ± ".join(self._decimal(spare=2))
        return " ± ".join(self._decimal(spare=0, most=digits))

    def _decimal(self, spare: int, most: int | None = None, least: int = 2) -> tuple[str, str]:
        exact = mp.mpmathify(self.value)
        held = FLOAT_DIGITS + 2 + int(exact.bc * 0.302)
        supported = int(min(self.digits, held)) + spare + (spare == 0 and self._leads_low())
        shown = min(max(supported, least), most or held)  # rounding to one digit could cost more than the error itself
        with mp.workdps(held + GUARD_DIGITS):
            text = _to_text(exact, shown, max_fixed=min(shown, 16) + 1)
            rounding = (
                0 if self.error_kind == "standard_error" or not mp.isfinite(exact) else abs(_from_text(text) - exact)
            )
            error = self.error + rounding
            if not error or not mp.isfinite(error):
                return text, "inf" if error else "0"
            unit = mp.mpf(10) ** (mp.floor(mp.log10(error)) - 1)
            return text, _to_text(mp.ceil(error / unit) * unit, 2, max_fixed=3)

    def _leads_low(self) -> bool:
        """Whether one digit more than the relative error suggests is still worth at least twice the error."""
        if not self.error or not self.value:
            return False
        place = mp.floor(mp.log10(abs(mp.mpf(self.value)))) - int(self.digits)
        return bool(mp.mpf(10) ** place >= 2 * self.error)

    @isolated
    def __repr__(self) -> str:
        if np.ndim(self.value):
            return np.array2string(np.arange(len(self)), separator=", ", formatter={"int": lambda i: repr(self[i])})
        return self.text()

    def __float__(self) -> float:
        return float(self.value)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.value, dtype=dtype, copy=copy)

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        return len(self.value)

    def __getitem__(self, index: Any) -> Estimate:
        return Estimate(self.value[index], self.error[index], self.error_kind)

    def __iter__(self) -> Iterator[Estimate]:
        return (self[i] for i in range(len(self)))

    def __format__(self, specification: str) -> str:
        """With a specification, the value alone."""
        if not specification:
            return repr(self)
        if np.ndim(self.value):
            return np.array2string(
                self.value, separator=", ", formatter={"all": lambda v: f"{Estimate(v, 0):{specification}}"}
            )
        if isinstance(self.value, mp.mpf) and mp.isfinite(self.value):
            return format(
                Decimal(_to_text(self.value, FLOAT_DIGITS + 2 + int(self.value.bc * 0.302), 1)), specification
            )
        return format(float(self.value), specification)

    @_arithmetic
    def __add__(self, other: Any) -> Estimate:
        return _rounded(self.value + other.value, self.error + other.error, self, other)

    @_arithmetic
    def __mul__(self, other: Any) -> Estimate:
        value = self.value * other.value
        error = (
            _error_product(abs(self.value), other.error)
            + _error_product(abs(other.value), self.error)
            + _error_product(self.error, other.error)
            + _underflow(value, self.value, other.value)
        )
        return _rounded(value, error, self, other)

    @_arithmetic
    def __truediv__(self, other: Any) -> Estimate:
        value = self.value / other.value
        lost = _underflow(value, self.value)
        moved = self.error + _error_product(abs(value) + lost, other.error)
        room = _least_size(other)
        error: Any
        if np.ndim(moved):
            error = np.where(room > 0, moved / np.where(room > 0, room, 1), np.inf)
        else:
            error = moved / room if room > 0 else math.inf
        return _rounded(value, error + _underflow(error, moved) + lost, self, other)

    @_arithmetic
    def __pow__(self, other: Any) -> Estimate:
        if np.ndim(self.value):
            return stack([part**other for part in self])
        if not other.error and other.value == int(other.value) and abs(other.value) <= _MOST_FACTORS:
            raised = math.prod([self] * abs(int(other.value)), start=_as_estimate(1))
            return raised if other.value >= 0 else 1 / raised
        if self.value < 0:
            raise ValueError("A negative Estimate has no real power of that exponent.")
        value = self.value**other.value
        bases = [max(end, 0) for end in _ends(self)]
        powers = _ends(other)
        if not bases[0] and powers[0] < 0:
            return Estimate(value, math.inf, _weakest(self, other))
        # A power is monotone in its base and in its exponent, so it is furthest from the value at a corner.
        furthest = max(abs(base**power - value) for base in bases for power in powers)
        rounding_of_corner = abs(value) * _rounding_unit(value) + _underflow(value, bases[1])
        return _rounded(value, furthest + rounding_of_corner, self, other)

    def __abs__(self) -> Estimate:
        return stack([*map(abs, self)]) if np.ndim(self.value) else -self if self.value < 0 else self

    def _compared(self, other: Any, test: Callable[[Any, Any], Any], join: Callable[..., Any] = np.all) -> Any:
        """`test` takes the difference and what the errors allow of it."""
        if not isinstance(other, Estimate | Number | np.ndarray | list | tuple) and not getattr(
            other, "is_number", False
        ):
            return NotImplemented
        if isinstance(other, float | list | tuple):
            other = Estimate(value := np.asarray(other, dtype=float)[()], abs(value) * np.finfo(float).eps, "bound")
        difference = self - other
        room = difference.error * (STANDARD_ERRORS if difference.error_kind == "standard_error" else 1)
        if not np.ndim(found := test(difference.value, room)):
            return bool(found)
        entries = np.asarray(found, dtype=bool).view(_Comparisons)
        entries.join = join
        return entries

    def __eq__(self, other: Any) -> Any:
        return self._compared(other, lambda difference, room: abs(difference) <= room)

    def __ne__(self, other: Any) -> Any:
        return self._compared(other, lambda difference, room: abs(difference) > room, np.any)

    def __le__(self, other: Any) -> Any:
        return self._compared(other, lambda difference, room: difference <= room)

    def __ge__(self, other: Any) -> Any:
        return self._compared(other, lambda difference, room: -difference <= room)

    def __lt__(self, other: Any) -> Any:
        return self._compared(other, lambda difference, room: -difference > room)

    def __gt__(self, other: Any) -> Any:
        return self._compared(other, lambda difference, room: difference > room)

    __hash__ = object.__hash__

    def __rtruediv__(self, other: Any) -> Estimate:
        with _precision_of(self):
            return _as_estimate(other, self) / self

    def __neg__(self) -> Estimate:
        return self * -1

    def __sub__(self, other: Any) -> Estimate:
        with _precision_of(self, other):
            return self + _as_estimate(other, self) * -1

    def __rsub__(self, other: Any) -> Estimate:
        return -self + other

    __radd__ = __add__
    __rmul__ = __mul__
    __array_priority__ = 1


class EstimatedArray(np.ndarray):
    """A float array that also has an Estimate's `value`, `error` and `error_kind`. Arithmetic gives plain arrays."""

    error: np.ndarray
    error_kind: ErrorKind

    def __new__(cls, estimate: Estimate) -> EstimatedArray:
        if np.asarray(estimate.value).dtype == object:
            estimate = _in_doubles(estimate)
        array = np.asarray(estimate.value, dtype=float).view(cls)
        array.error, array.error_kind = np.asarray(estimate.error, dtype=float), estimate.error_kind
        return array

    @property
    def value(self) -> np.ndarray:
        return self.view(np.ndarray)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()]

    def __getitem__(self, index: Any) -> Any:
        return self.value[index]

    def copy(self, order: Any = "C") -> Any:
        return self.__deepcopy__({})

    __copy__ = copy

    def __deepcopy__(self, memo: Any) -> Any:
        if not hasattr(self, "error"):
            return self.value.copy()
        return EstimatedArray(Estimate(self.value.copy(), self.error.copy(), self.error_kind))

    def __reduce__(self) -> Any:
        if not hasattr(self, "error"):  # a view, such as the transpose
            return self.value.__reduce__()
        return EstimatedArray, (Estimate(self.value, self.error, self.error_kind),)


def stack(parts: Sequence[Estimate]) -> Estimate:
    """One array from scalars."""
    stacked = Estimate(np.array([p.value for p in parts]), np.array([p.error for p in parts]), _weakest(*parts))
    # A double among mpmath's numbers would be rounded more coarsely than the arithmetic of the array allows for.
    return in_mpmath(stacked) if stacked.value.dtype == object else stacked


def in_mpmath(estimate: Estimate) -> Estimate:
    """The same Estimate in mpmath's numbers. Unlike `mp.mpf`, this rounds nothing to the current precision."""
    promote = np.frompyfunc(mp.mpmathify, 1, 1)
    return Estimate(promote(estimate.value), promote(estimate.error), estimate.error_kind)


def _in_doubles(estimate: Estimate) -> Estimate:
    """The Estimate in doubles, with an error that includes the rounding of both its value and its error."""
    value = np.asarray(estimate.value, dtype=float)
    error = np.asarray(estimate.error, dtype=float)
    rounding = np.where(value == 0, 0.0, np.spacing(abs(value)) / 2)
    underflow = _underflow(value, estimate.value) + _underflow(error + rounding, estimate.error)
    return Estimate(value[()], (error * (1 + 1e-15) + rounding + underflow)[()], estimate.error_kind)


def together(parts: Mapping[str, Estimate], digits: int | None, what: str) -> dict[str, Estimate]:
    """Scalars, `delivered` with one notice for all, which names the one that has the fewest digits."""
    if not parts:
        return {}
    worst = min(parts, key=lambda name: parts[name].digits)
    whole = delivered(stack(list(parts.values())), digits, f"{worst} at {what}")
    return {name: replace(one, error_kind=parts[name].error_kind) for name, one in zip(parts, whole, strict=True)}


def delivered(found: Estimate, digits: int | None, what: str) -> Estimate:
    """The form that users get: float64 where that holds the digits, and a notice if it has fewer than the aim."""
    aim = aimed_digits(digits)
    result = found
    sizes = [abs(v) for v in np.ravel(found.value) if v]
    if aim <= FLOAT_DIGITS and all(1e-290 < size < 1e300 for size in sizes):
        result = _in_doubles(found)
    elif np.ndim(found.value):
        result = in_mpmath(found)
    if result.digits < aim and (digits or found.error_kind != "standard_error"):  # no sample aims at 10 digits
        notify(f"{what}: {int(result.digits)} of the {aim} digits aimed at were reached.", Shortfall)
    return result


def aimed_digits(digits: int | None) -> int:
    """The digits to aim at: those asked for, or the default."""
    return DEFAULT_DIGITS if digits is None else whole_number(digits, "digits", 1, MAX_DIGITS)


def working_precision(digits: int | None) -> Any:
    """A context in which mpmath carries the digits aimed at, and guard digits.

    A step of a computation may ask for more than users can, since it adds guard digits of its own.
    """
    aim = digits if isinstance(digits, int) and MAX_DIGITS < digits < 2 * MAX_DIGITS else aimed_digits(digits)
    return mp.workdps(max(aim, FLOAT_DIGITS) + GUARD_DIGITS)


def whole_text(number: int) -> str:
    """All the digits of an integer. `str` refuses more than 4,300."""
    return f"{Decimal(number):f}"


def _to_text(number: mp.mpf, digits: int, max_fixed: int) -> str:
    """It is shortened first: `mp.nstr` may write out the whole mantissa, and Python refuses more than 4,300 digits."""
    with mp.workdps(digits + 2 * FLOAT_DIGITS):
        return mp.nstr(+number, digits, min_fixed=-5, max_fixed=max_fixed).removesuffix(".0")


def _from_text(text: str) -> mp.mpf:
    """A decimal at mpmath's precision. `mp.mpf` refuses more than 4,300 digits."""
    digits, _, exponent = text.partition("e")
    numerator, denominator = Decimal(digits).as_integer_ratio()
    power = int(exponent or 0)
    return mp.mpf(numerator) * mp.mpf(10) ** max(power, 0) / (denominator * mp.mpf(10) ** max(-power, 0))


def _as_estimate(number: Any, beside: Estimate | None = None) -> Estimate:
    """`beside` a user's Estimate, a float means its decimal, and a fraction or a SymPy number is taken too."""
    if isinstance(number, Estimate):
        return number
    if beside is None:
        return Estimate(number, 0, "bound")
    if isinstance(number, int | np.integer):
        if abs(int(number)) > _LARGEST_EXACT_INTEGER and _is_double(beside.value):
            return _in_doubles(Estimate(number, 0, "bound"))
        return Estimate(number, 0, "bound")
    if is_inside() or isinstance(number, mp.mpf | np.ndarray):
        return Estimate(number, 0, "bound")
    if isinstance(number, list | tuple):
        return Estimate(np.asarray(number), 0, "bound")
    if isinstance(number, float) and Decimal(str(number)) == Decimal.from_float(number):
        return Estimate(number, 0, "bound")
    if np.asarray(beside.value).dtype != object:
        return Estimate(float(number), np.spacing(abs(float(number))), "bound")
    if isinstance(number, Rational):
        return Estimate(mp.mpf(1), 0, "bound") * int(number.numerator) / int(number.denominator)
    value = mp.mpf(number.evalf(mp.mp.dps + 5) if hasattr(number, "evalf") else str(number))
    return Estimate(value, abs(value) * mp.eps, "bound")


def _weakest(*parts: Estimate) -> ErrorKind:
    return max((p.error_kind for p in parts), key=_WEAKEST_LAST.index, default="bound")


def _is_double(number: Any) -> bool:
    """Whether it is a double or an array of them, which unlike mpmath's numbers can underflow and overflow."""
    return isinstance(number, float) or (isinstance(number, np.ndarray) and number.dtype == float)


def _rounding_unit(number: Any) -> Any:
    """At least twice the relative error of one operation in the arithmetic of this number."""
    return _EPSILON if _is_double(number) else 2 * mp.eps


def _underflow(result: Any, *factors: Any) -> Any:
    """What underflow may have taken from a result that is exactly 0 if one of its `factors` is."""
    if not _is_double(result):
        return 0
    is_lost = abs(result) < sys.float_info.min
    if isinstance(is_lost, np.ndarray) and not is_lost.any():
        return 0.0
    for factor in factors:
        is_lost = is_lost & (factor != 0)
    if isinstance(is_lost, np.ndarray):
        return np.where(is_lost, _SMALLEST_DOUBLE, 0.0)
    return _SMALLEST_DOUBLE if is_lost else 0.0


def _error_product(first: Any, second: Any) -> Any:
    """A product of sizes or errors, which does not underflow to 0. An exact 0 times an infinite error is 0."""
    product: Any
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        with np.errstate(invalid="ignore"):
            product = first * second
        if _is_double(product) and np.all(product >= sys.float_info.min):  # the usual case
            return product
        product = np.where((first == 0) | (second == 0), 0, product)
    else:
        product = first * second if first and second else 0
    return product + _underflow(product, first, second) if _is_double(product) else product


def _least_size(estimate: Estimate) -> Any:
    """|value| − error. mpmath's `abs` would round the value before the subtraction, which may cancel."""
    if _is_double(estimate.value):
        return abs(estimate.value) - estimate.error
    larger = np.maximum if np.ndim(estimate.value) else max
    return larger(estimate.value - estimate.error, -(estimate.value + estimate.error))


def _ends(estimate: Estimate) -> tuple[Any, Any]:
    """The least and the most that a scalar can be, rounded outwards."""
    if not estimate.error:
        return estimate.value, estimate.value
    reach = _rounded(estimate.value, estimate.error).error
    return estimate.value - reach, estimate.value + reach


def _rounded(value: Any, error: Any, *operands: Estimate) -> Estimate:
    """The result of an operation, with an error that includes the rounding of its value, and of the error itself."""
    # An error needs few digits, and parts of it may have been computed in doubles even if the value was not.
    widening = 1 + _UNITS_IN_AN_ERROR * max(_EPSILON, 2.0 ** (2 - mp.mp.prec))
    return Estimate(value, error * widening + abs(value) * _rounding_unit(value), _weakest(*operands))

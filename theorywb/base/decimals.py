"""Numbers as decimal text, however many digits they have.

Printing a value rounds it. `value_and_error_text` adds that rounding to the printed error, so that the truth lies in
the printed interval whenever it lies in the computed one.

Python refuses to convert between text and an integer of more than 4,300 digits, and mpmath relies on that conversion.
Users may ask for 10,000 digits, so the conversions here go through `Decimal`, which has no such limit.
"""

from decimal import Decimal

import mpmath as mp

FLOAT_DIGITS = 15  # the decimal digits that a double always holds
ROUND_TRIP_DIGITS = FLOAT_DIGITS + 2  # the digits that are needed to tell any two doubles apart
_DIGITS_PER_BIT = 0.302  # log₁₀ 2, rounded up

# The digits that a computation carries beyond those that it aims at, so that its rounding errors can accumulate without
# reaching them. The number is a convention: more cost time, and fewer leave less room for cancellation.
GUARD_DIGITS = 10

# Which numbers are written without an exponent: those from 10⁻⁴, with at most 17 digits before the point, and errors
# below 1,000. mpmath compares the decimal exponent strictly with these limits.
_LOWEST_FIXED_EXPONENT = -5
_HIGHEST_FIXED_EXPONENT = 17
_HIGHEST_FIXED_EXPONENT_OF_AN_ERROR = 3


def digits_held(number: mp.mpf) -> int:
    """Return a number of decimal digits that is ample to write all the bits of an mpmath float."""
    return ROUND_TRIP_DIGITS + int(number.bc * _DIGITS_PER_BIT)


def value_and_error_text(value: mp.mpf, error: float | mp.mpf, digits: int, covers_rounding: bool) -> tuple[str, str]:
    """Return the value rounded to so many significant digits, and its error rounded up to two.

    If `covers_rounding` is true, the error includes the distance between the value and its text.
    """
    with mp.workdps(digits_held(value) + GUARD_DIGITS):
        value_text = number_text(value, digits, max_fixed=min(digits + 1, _HIGHEST_FIXED_EXPONENT))
        rounding = 0
        if covers_rounding and mp.isfinite(value):
            rounding = abs(_from_text(value_text) - value)
        return value_text, _error_text(error + rounding)


def as_decimal(number: mp.mpf) -> Decimal:
    """Return a finite mpmath float as a Decimal with all its digits. A Decimal accepts a format such as `.30g`."""
    return Decimal(number_text(number, digits_held(number), max_fixed=1))


def whole_text(number: int) -> str:
    """Return all the digits of an integer, even if it has more than `str` allows."""
    return f"{Decimal(number):f}"


def _error_text(error: float | mp.mpf) -> str:
    """Return an error as text, rounded up to two significant digits."""
    if not error:
        return "0"
    if not mp.isfinite(error):
        return "inf"
    second_place = mp.mpf(10) ** (mp.floor(mp.log10(error)) - 1)
    rounded_up = mp.ceil(error / second_place) * second_place
    return number_text(rounded_up, 2, max_fixed=_HIGHEST_FIXED_EXPONENT_OF_AN_ERROR)


def number_text(number: mp.mpf, digits: int, max_fixed: int) -> str:
    """Return the number to so many significant digits, with an exponent if it reaches 10 to the power `max_fixed`."""
    # `mp.nstr` may write out the whole mantissa, which could pass Python's limit. The unary plus shortens the mantissa
    # to the working precision, which is far enough beyond `digits` not to disturb their rounding.
    with mp.workdps(digits + 2 * FLOAT_DIGITS):
        text = mp.nstr(+number, digits, min_fixed=_LOWEST_FIXED_EXPONENT, max_fixed=max_fixed)
        return text.removesuffix(".0")


def _from_text(text: str) -> mp.mpf:
    """Return the value of a decimal such as 1.25e-7, at mpmath's current precision."""
    mantissa, _, exponent = text.partition("e")
    numerator, denominator = Decimal(mantissa).as_integer_ratio()
    power = int(exponent or 0)
    return mp.mpf(numerator) * mp.mpf(10) ** max(power, 0) / (denominator * mp.mpf(10) ** max(-power, 0))

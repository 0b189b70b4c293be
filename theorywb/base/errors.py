"""The ways in which the workbench declines an answer, or qualifies one that it gives.

There are two kinds of refusal. An `InputError` says that the request is wrong, and a `NoAnswerError` says that it is
valid but beyond our methods. A `Notice` is a warning that accompanies an answer. All three are written for users, and
may quote their text, so control characters in a message are spelled out.
"""

import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral

from theorywb.base.text import printable

# Text of this length is out of every range that is asked for, and `int` itself refuses text that is very long.
_TOO_MANY_DIGITS = 50
_LARGEST_SEED = 2**128  # NumPy's SeedSequence has a pool of 128 bits


class InputError(ValueError):
    """An InputError says that what came in is not a valid problem. The command line exits with 2."""

    def __str__(self) -> str:
        return printable(super().__str__())


class LimitError(InputError):
    """A LimitError refuses a valid request that is past one of the stated limits, such as the size of a file."""


class NoAnswerError(ArithmeticError):
    """A NoAnswerError says that a valid problem has no answer that can be trusted. The command line exits with 1."""

    def __str__(self) -> str:
        return printable(super().__str__())


class NoClosedFormError(NoAnswerError):
    """A NoClosedFormError says that no closed form covers the problem. The numerical solver may still answer."""


class MissingError(NoAnswerError):
    """A MissingError says that one quantity lacks what it needs, such as K(x, x). The others can still be computed."""


class Notice(UserWarning):
    """A Notice tells users something that they should know about an answer that was given."""


class Shortfall(Notice):
    """A Shortfall says that an answer has fewer correct digits than were aimed at. Its error says how many it has."""


class Doubt(Notice):
    """A Doubt says that the data determine a fit less well than its numbers suggest."""


def notify(message: str, category: type[Notice] = Notice) -> None:
    """Give the user a notice. It is a Python warning, so callers can filter it and the command line can collect it."""
    warnings.warn(printable(message), category, stacklevel=2)


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the known name nearest to a misspelt one, or all of them if none is near."""
    names = sorted(known)
    nearest = get_close_matches(name, names, n=1)
    if nearest:
        return f"Did you mean {nearest[0]}?"
    return f"The choices are: {', '.join(names)}."


def whole_number(given: object, what: str, least: int, most: int) -> int:
    """Return a user's integer, or its digits as text, as an int from `least` to `most`.

    Anything else is refused, in a sentence whose subject is `what`.
    """
    number = _as_integer(given)
    if number is None or not least <= number <= most:
        raise InputError(f"{what} must be a whole number from {least} to {most:.6g}, not {given!r}.")
    return number


def _as_integer(given: object) -> int | None:
    """Return the value of an integer or of a string of digits, and None for anything else, such as True or 2.0."""
    if isinstance(given, str):
        is_digits = given.strip().isdecimal() and len(given) < _TOO_MANY_DIGITS
        return int(given) if is_digits else None
    if isinstance(given, Integral) and not isinstance(given, bool):
        return int(given)
    return None


def read_seed(given: object) -> int:
    """Return a user's seed for random numbers, once it is checked."""
    return whole_number(given, "The seed", 0, _LARGEST_SEED)

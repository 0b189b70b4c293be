"""The ways in which the workbench declines, or qualifies, an answer."""

import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral
from typing import Any

from theorywb.base.text import printable


class InputError(ValueError):
    """What came in is not a valid problem. The command line exits with 2."""

    def __str__(self) -> str:
        return printable(super().__str__())


class LimitError(InputError):
    """A valid request that is past one of the stated limits."""


class NoAnswerError(ArithmeticError):
    """The problem is valid, but no trustworthy answer can be had. The command line exits with 1."""

    def __str__(self) -> str:
        return printable(super().__str__())


class NoClosedFormError(NoAnswerError):
    """The symbolic engine does not cover this problem; the numerical solver may."""


class MissingError(NoAnswerError):
    """An ingredient of one quantity is missing; the others can still be had."""


class Notice(UserWarning):
    """Something the user should know about an answer that was given."""


class Shortfall(Notice):
    """An answer has fewer correct digits than were aimed at; its error says how many."""


class Doubt(Notice):
    """The data determine a fit less well than its numbers suggest."""


def notify(message: str, category: type[Notice] = Notice) -> None:
    warnings.warn(printable(message), category, stacklevel=2)


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest of the known names, or all of them."""
    names = sorted(known)
    nearest = get_close_matches(name, names, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"The choices are: {', '.join(names)}."


def whole_number(given: Any, what: str, least: int, most: int) -> int:
    """An integer, or its digits as text, in that range."""
    is_whole = given.strip().isdecimal() and len(given) < 50 if isinstance(given, str) else isinstance(given, Integral)
    if isinstance(given, bool) or not is_whole or not least <= int(given) <= most:
        raise InputError(f"{what} must be a whole number from {least} to {most:.6g}, not {given!r}.")
    return int(given)


def read_seed(given: Any) -> int:
    return whole_number(given, "The seed", 0, 2**128)

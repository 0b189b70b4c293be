"""The ways in which the workbench declines, or qualifies, an answer."""

import warnings
from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """What came in is not a valid problem. The command line exits with 2."""


class NoAnswerError(ArithmeticError):
    """The problem is valid, but no trustworthy answer can be had. The command line exits with 1."""


class NoClosedFormError(NoAnswerError):
    """The symbolic engine does not cover this problem; the numerical solver may."""


class Notice(UserWarning):
    """Something the user should know about an answer that was given."""


class Shortfall(Notice):
    """An answer has fewer correct digits than were aimed at; its error says how many."""


def notify(message: str, category: type[Notice] = Notice) -> None:
    warnings.warn(message, category, stacklevel=2)


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest of the known names, or all of them."""
    names = sorted(known)
    nearest = get_close_matches(name, names, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"The choices are: {', '.join(names)}."

"""The ways in which the workbench declines an answer, or qualifies one that it gives.

There are two kinds of refusal. An `InputError` says that the request is wrong, and a `NoAnswerError` says that it is
valid but beyond our methods. A `Notice` is a warning that accompanies an answer. All three are written for users, and
may quote their text, so control characters in a message are spelled out.
"""

import sys
import traceback
import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral

from theorywb.base.text import printable

# Text of this length is out of every range that is asked for, and `int` itself refuses text that is very long.
_TOO_MANY_DIGITS = 50
_LARGEST_SEED = 2**128  # NumPy's SeedSequence has a pool of 128 bits


class InputError(ValueError):
    """The error that is raised when an argument, a formula or a file is not valid.

    The message names the cause and, where possible, what to change. A request that exceeds a stated limit, such as the
    size of a file, raises this error too. Messages often name an option as it is typed on the command line, so
    `--noise-variance` stands for the keyword `noise_variance`.

    `InputError` is a subclass of `ValueError`. On the command line it gives the exit status 2.

    Examples
    --------
    >>> import theorywb as tw
    >>> try:
    ...     tw.spectrum("se(-1)", "uniform(0, 1)")
    ... except tw.InputError as error:
    ...     print(error)
    The length of se must be a positive constant, not -1.
    """

    def __str__(self) -> str:
        return printable(super().__str__())


class LimitError(InputError):
    """A LimitError refuses a valid request that is past one of the stated limits, such as the size of a file."""


class NoAnswerError(ArithmeticError):
    """The error that is raised when a problem is valid, but theorywb cannot compute a reliable answer to it.

    For example, a closed form was required and none was found, or a numerical method did not converge. The message
    gives the reason and, where possible, another way to get an answer.

    `NoAnswerError` is a subclass of `ArithmeticError`. On the command line it gives the exit status 1.

    Examples
    --------
    No closed form is found for this kernel, although the numerical solver can compute its eigenvalues.

    >>> import theorywb as tw
    >>> try:
    ...     tw.spectrum("exp(-r^1.5)", "uniform(0, 1)", method="exact")
    ... except tw.NoAnswerError:
    ...     print("no closed form")
    no closed form
    """

    def __str__(self) -> str:
        return printable(super().__str__())


class NoClosedFormError(NoAnswerError):
    """A NoClosedFormError says that no closed form covers the problem. The numerical solver may still answer."""


class NoProofError(NoAnswerError):
    """A NoProofError names what stands in the way of a proved error bound. An estimate may still be possible."""


class MissingError(NoAnswerError):
    """A MissingError says that one quantity lacks what it needs, such as K(x, x). The others can still be computed."""


class Notice(UserWarning):
    """The warning that tells you something that you should know about an answer.

    A notice does not stop the computation. It says, for example, that a density was normalised, that rows of a file
    were dropped, or that the answer has fewer accurate digits than were aimed at.

    `Notice` is a subclass of `UserWarning`, so Python's `warnings` module can record notices, hide them or turn them
    into errors. The command line prints notices on standard error, and also lists them in the output of `--json`.

    Examples
    --------
    >>> import theorywb as tw
    >>> import warnings
    >>> with warnings.catch_warnings(record=True) as notices:
    ...     warnings.simplefilter("always", tw.Notice)
    ...     spectrum = tw.spectrum("linear", "x", domain=(0, 1))
    >>> print(notices[0].message)
    The density integrates to 0.5 and was normalised. To use it as it is written, give --no-normalize.
    """


class Shortfall(Notice):
    """A Shortfall says that an answer has fewer correct digits than were aimed at. Its error says how many it has."""


class Doubt(Notice):
    """A Doubt says that the data determine a fit less well than its numbers suggest."""


def notify(message: str, category: type[Notice] = Notice) -> None:
    """Give the user a notice. It is a Python warning, so callers can filter it and the command line can collect it."""
    warnings.warn(printable(message), category, stacklevel=_frames_up_to_the_user())


def _frames_up_to_the_user() -> int:
    """Return the `stacklevel` at which `notify` finds the user's own line, which Python then prints with the notice."""
    package = __name__.partition(".")[0]
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe(1))]
    outermost_of_ours = max(level for level, module in enumerate(modules, 1) if module.partition(".")[0] == package)
    return outermost_of_ours + 1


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

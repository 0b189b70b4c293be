"""A cap on the work that SymPy may spend on one step."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

DEFAULT_CALLS = 1_500_000  # Python calls, which take a second or two


class _Exhausted(BaseException):
    """Not an Exception, which SymPy would catch in places and carry on."""


def attempt(step: Callable[[], T], calls: int = DEFAULT_CALLS) -> T | None:
    """The result of `step`, or None if it makes more than `calls` Python calls, or SymPy gives up on it.

    Counting calls, not seconds, gives the same outcome on a slow machine as on a fast one, and works in any thread.
    """
    outer = sys.gettrace()
    left = calls

    def count(frame: Any, event: str, argument: Any) -> None:
        nonlocal left
        left -= 1
        if left < 0 and not frame.f_code.co_flags & 0x20:  # an error raised in a closing generator would be lost
            raise _Exhausted

    sys.settrace(count)
    try:
        return step()
    except (_Exhausted, NotImplementedError, RecursionError):
        return None
    finally:
        sys.settrace(outer)

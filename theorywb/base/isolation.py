"""Keeping a call apart from other threads, and from the settings of its caller.

The precisions of mpmath and flint, the warning filters and matplotlib's style belong to the whole process, and the
workbench changes each of them while it works. So one lock admits one thread at a time.
"""

from __future__ import annotations

import decimal
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from types import FunctionType
from typing import Any, ParamSpec, TypeVar

import mpmath as mp
import numpy as np
from flint import ctx

from theorywb.base.files import one_run

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")
Class = TypeVar("Class", bound=type)

_DEFAULT_BITS = 53  # of both mpmath and flint
_DEFAULT_TERMS = 10  # of flint's power series
_DISPLAY = ("__repr__", "__getitem__", "_repr_html_", "_repr_markdown_", "_show")


class _Turn:
    """The lock, and whether the thread that holds it has put the default settings in place."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock, self.has_defaults = threading.RLock(), False


_turn = _Turn()
if hasattr(os, "register_at_fork"):  # the thread that held the lock does not exist in a child
    os.register_at_fork(after_in_child=_turn.reset)


def default_float_errors() -> np.errstate:
    """A context with NumPy's own treatment of overflow and its like. That is each thread's, so it needs no lock."""
    return np.errstate(all="warn", under="ignore")


@contextmanager
def _defaults() -> Iterator[None]:
    before = mp.mp.prec, ctx.prec, ctx.cap
    try:
        mp.mp.prec, ctx.prec, ctx.cap, _turn.has_defaults = _DEFAULT_BITS, _DEFAULT_BITS, _DEFAULT_TERMS, True
        with default_float_errors(), decimal.localcontext(decimal.DefaultContext):
            yield
    finally:
        (mp.mp.prec, ctx.prec, ctx.cap), _turn.has_defaults = before, False


def isolated(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """The function, run under the lock and with the libraries' default settings. The caller's are then put back.

    A call from inside another keeps the precision that the outer one has chosen. The outermost call is one
    run, in which no output may replace a file that is read.

    >>> with mp.workdps(3):
    ...     isolated(lambda: mp.mp.dps)(), mp.mp.dps
    (15, 3)
    """

    @wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Returned:
        with _turn.lock:
            if _turn.has_defaults:
                return function(*arguments, **keywords)
            with _defaults(), one_run():
                return function(*arguments, **keywords)

    return call


def turn() -> Any:
    """A context that holds the lock, and leaves the caller's settings as they are."""
    return _turn.lock


def is_inside() -> bool:
    """For the thread that holds the lock, whether it is within a public call."""
    return _turn.has_defaults


def isolated_members(cls: Class) -> Class:
    """The class, with its public methods and properties `isolated`, and those that display it."""
    for name, member in list(vars(cls).items()):
        if name.startswith("_") and name not in _DISPLAY:
            continue
        if isinstance(member, FunctionType):
            setattr(cls, name, isolated(member))
        elif isinstance(member, property) and member.fget:
            setattr(cls, name, member.getter(isolated(member.fget)))
    return cls

"""Showing that a long command is at work.

A command that can count its steps draws a `progress_bar`. For any other, a thread counts the seconds on one line of
standard error. Whatever else writes to the terminal must first `erase` that line, or `stop` the count for good.
"""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

_QUIET_SECONDS = 1.5  # the wait before the count appears, so that a quick command shows none
_REFRESH_SECONDS = 0.5  # the wait between updates, which is short enough that no second is skipped


@dataclass
class _SecondsCounter:
    """A _SecondsCounter is the state that the counting thread shares with the command.

    `shown` is the text on the terminal, or "" if there is none. Whoever changes it holds the `lock`.
    """

    stopped: threading.Event = field(default_factory=threading.Event)
    lock: threading.Lock = field(default_factory=threading.Lock)
    shown: str = ""


_counter = _SecondsCounter()


@contextmanager
def counting_seconds() -> Iterator[None]:
    """Count the seconds on standard error, if that is a terminal, until the block ends or `stop` is called."""
    _counter.stopped.clear()
    if sys.stderr.isatty():
        threading.Thread(target=_count_until_stopped, args=(time.monotonic(),), daemon=True).start()
    try:
        yield
    finally:
        stop()


def _count_until_stopped(start: float) -> None:
    """Keep rewriting one line with the seconds since `start`."""
    while not _counter.stopped.wait(_REFRESH_SECONDS if _counter.shown else _QUIET_SECONDS):
        with _counter.lock:
            if not _counter.stopped.is_set():  # it may have been stopped while this thread waited for the lock
                _counter.shown = f"Working: {time.monotonic() - start:.0f} s"
                print("\r" + _counter.shown, end="", file=sys.stderr, flush=True)


def erase() -> None:
    """Remove the count from the terminal, to make room for other output. The count comes back after a moment."""
    with _counter.lock:
        if _counter.shown:
            blanks = " " * len(_counter.shown)
            _counter.shown = ""
            print(f"\r{blanks}\r", end="", file=sys.stderr, flush=True)


def stop() -> None:
    """Remove the count from the terminal for the rest of the command."""
    _counter.stopped.set()
    erase()


@contextmanager
def progress_bar(always: bool = False) -> Iterator[Callable[[str, int, int], None]]:
    """Yield a function (what, done, total) that draws a bar on standard error, in place of the count of seconds.

    The bar is drawn only on a terminal, and vanishes at the end. With `always`, it is drawn anywhere, and stays.
    """
    from rich.console import Console
    from rich.progress import Progress

    stop()
    console = Console(stderr=True)
    with Progress(console=console, transient=not always, disable=not (always or console.is_terminal)) as bar:
        task = bar.add_task("", total=None)
        yield lambda what, done, total: bar.update(task, description=what, completed=done, total=total)

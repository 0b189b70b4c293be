"""Running a command: notices and errors go to standard error, and decide the exit status."""

from __future__ import annotations

import json
import signal
import sys
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any, NoReturn

import click

from theorywb.base.errors import InputError, NoAnswerError, Notice, Shortfall, notify, suggestion
from theorywb.base.files import declare_printing, is_standard_output, one_run
from theorywb.base.text import printable
from theorywb.cli import waiting
from theorywb.cli.streams import discard_what_cannot_be_written, printing, spell_out_what_cannot_be_encoded

if TYPE_CHECKING:
    from theorywb.output.results import Result

# In the order of the help. Each is the module of that name in this package, which defines `command`.
COMMANDS = (
    "spectrum",
    "bounds",
    "rate",
    "derive",
    "check",
    "simulate",
    "samples",
    "report",
    "fit",
    "classify",
    "predict",
    "compare",
    "verify",
    "reproduce",
)

_notices: dict[str, type[Warning]] = {}


class Commands(click.Group):
    """A group whose failures are one message, in JSON too if that was asked for, and never a traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in COMMANDS:
            raise InputError(f"Unknown command {cmd_name}. {suggestion(cmd_name, COMMANDS)}")
        return import_module(f"theorywb.cli.{cmd_name}").command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        assert command
        lenient = click.Context(command, resilient_parsing=True, ignore_unknown_options=True)
        values, _, order = command.make_parser(lenient).parse_args(list(rest))
        for option, times in Counter(order).items():
            if times > 1 and isinstance(option, click.Option) and not (option.multiple or option.is_flag):
                notify(f"{option.opts[0]} is given {times} times; the last, {values[str(option.name)]}, counts.")
        return name, command, rest

    def main(self, args: Sequence[str] | None = None, *more: Any, **options: Any) -> NoReturn:
        args = list(sys.argv[1:] if args is None else args)

        def fail(message: str, status: int) -> NoReturn:
            with suppress(OSError):
                click.echo(f"Error: {printable(message)}", err=True)
                if "--json" in args:
                    click.echo(json.dumps({"error": message}))
            discard_what_cannot_be_written()
            sys.exit(status)

        _notices.clear()
        spell_out_what_cannot_be_encoded()
        try:
            with warnings.catch_warnings(), _ending_cleanly(), waiting.counting_seconds(), one_run():
                declare_printing()
                warnings.simplefilter("always", Notice)
                warnings.showwarning = _show_notice
                status = super().main(args or ["--help"], "theorywb", standalone_mode=False)
        except click.ClickException as error:
            fail(error.format_message(), 2)
        except InputError as error:
            fail(str(error), 2)
        except NoAnswerError as error:
            fail(str(error), 1)
        except OSError as error:
            place = f": {error.filename}" if error.filename else ""
            fail(f"{error.strerror or error}{place}.", 2)
        except MemoryError:
            fail("The computation ran out of memory.", 1)
        except click.Abort:
            fail("Interrupted.", 130)
        sys.exit(status or 0)


@contextmanager
def _ending_cleanly() -> Iterator[None]:
    """Turns SIGTERM into an exit, so that workers are stopped and scratch files removed."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _show_notice(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> None:
    if str(message) not in _notices:
        _notices[str(message)] = category
        waiting.erase()
        click.echo(f"Notice: {printable(str(message))}", err=True)


def emit(
    result: Result,
    as_json: bool,
    plot: str | None = None,
    csv: str | None = None,
    style: str | None = None,
    standalone: bool = False,
) -> None:
    """Write the files that were asked for, then print the result."""
    if standalone and (as_json or style not in (None, "latex")):
        raise InputError("--standalone gives a LaTeX document, so it goes with no other format.")
    if plot:
        from theorywb.output import plotting

        plotting.save(result.plot(), plot)  # type: ignore[attr-defined]
    if csv:
        waiting.erase()
        result.to_csv(csv)
    content = result.to_json() if as_json else {}
    waiting.stop()
    with printing():
        if as_json:
            click.echo(json.dumps(content | {"notices": list(_notices)}, indent=2, allow_nan=False))
        elif standalone or style == "latex":
            click.echo(result.to_latex(standalone))
        elif style == "markdown":
            click.echo(printable(result.to_markdown()))  # type: ignore[attr-defined]
        elif not (csv and is_standard_output(csv)):
            from theorywb.base.terminal import TextConsole

            result._show(TextConsole(width=None if sys.stdout.isatty() else 200, highlight=False))


def digits_status(digits: int | None) -> int:
    """The exit status: 1 if digits were asked for and missed."""
    return int(digits is not None and Shortfall in _notices.values())


@contextmanager
def progress_bar(always: bool = False) -> Iterator[Callable[[str, int, int], None]]:
    """A function (what, done, total) that draws a bar on standard error, if that is a terminal or `always`."""
    from rich.console import Console
    from rich.progress import Progress

    waiting.stop()
    console = Console(stderr=True)
    with Progress(console=console, transient=not always, disable=not (always or console.is_terminal)) as bar:
        task = bar.add_task("", total=None)
        yield lambda what, done, total: bar.update(task, description=what, completed=done, total=total)

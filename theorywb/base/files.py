"""Opening the files that a run reads, and writing files whole or not at all, and never over one that it reads.

A run is one command, or one call of the library. Every file that it reads is opened by `reading`, and every file that
it writes goes through `replacing`, so no command needs a list of its own files.
"""

import csv
import os
import re
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from numbers import Number
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

from theorywb.base.errors import InputError
from theorywb.base.text import printable

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


@dataclass(frozen=True)
class _Place:
    """A file as the user spelled it, and its `location`: a path without links, or the descriptor of an open stream."""

    name: str
    location: str | int

    def is_same_file(self, other: "_Place") -> bool:
        """Whether writing to one would change the other. Devices and pipes keep nothing, so they never clash."""
        own_status = _status(self.location)
        other_status = _status(other.location)
        if own_status is None or other_status is None:
            return self.location == other.location
        return stat.S_ISREG(own_status.st_mode) and os.path.samestat(own_status, other_status)


@dataclass
class _RunFiles:
    """The files that a run reads, and those that it has said it will write."""

    inputs: set[_Place] = field(default_factory=set)
    outputs: list[_Place] = field(default_factory=list)


_run: ContextVar[_RunFiles | None] = ContextVar("files of the run", default=None)


@contextmanager
def one_run() -> Iterator[None]:
    """A block in which no output may replace a file that is read. Within another, it is part of the outer one."""
    token = _run.set(_files_of_run())
    try:
        yield
    finally:
        _run.reset(token)


def _files_of_run() -> _RunFiles:
    return _run.get() or _RunFiles()


def _status(location: str | Path | int) -> os.stat_result | None:
    try:
        return os.stat(location)
    except (OSError, ValueError):
        return None


def _place_of_path(path: str | Path) -> _Place:
    try:
        return _Place(str(path), os.path.realpath(path))
    except ValueError:
        raise InputError(f"{str(path)!r} is not a valid name for a file.") from None


def _place_of_stream(stream: IO[str], name: str) -> _Place:
    """The shell may have connected a standard stream to a file. In a notebook it may have no descriptor at all."""
    try:
        return _Place(name, stream.fileno())
    except (OSError, ValueError, AttributeError):
        return _Place(name, name)


def _refuse_overlap(inputs: Iterable[_Place], outputs: Sequence[_Place]) -> None:
    for read in inputs:
        for written in outputs:
            if read.is_same_file(written):
                alias = "" if read.name == written.name else f" as {read.name}"
                raise InputError(f"{written.name} is being read{alias}, and would be overwritten. Choose another name.")


def declare_input(path: str | Path) -> None:
    """Record that the run reads this file, or standard input for -. Refuses it if it is also one of the outputs."""
    place = _place_of_stream(sys.stdin, "standard input") if str(path) == "-" else _place_of_path(path)
    files = _files_of_run()
    _refuse_overlap([place], files.outputs)
    files.inputs.add(place)


def declare_output(path: str | Path) -> None:
    """Record that the run will write this file, so that whatever stands in the way is refused before the work."""
    check_writable(path)
    _add_output(_Place(str(path), "-") if is_standard_output(path) else _place_of_path(path))


def declare_printing() -> None:
    """Record that the run prints, since standard output may be one of its files, as in `fit a.csv >> a.csv`."""
    _add_output(_place_of_stream(sys.stdout, "The file that takes standard output"))


def _add_output(place: _Place) -> None:
    files = _files_of_run()
    if any(place.is_same_file(other) for other in files.outputs):
        raise InputError(f"{place.name} is named for two outputs. Choose another name.")
    files.outputs.append(place)


@contextmanager
def reading(path: str | Path) -> Iterator[IO[bytes]]:
    """The bytes of a file, or of standard input for -. No output of the run can then replace that file."""
    declare_input(path)
    try:
        if str(path) != "-":
            with open(path, "rb") as stream:
                yield stream
        elif hasattr(sys.stdin, "buffer"):
            yield sys.stdin.buffer
        else:
            raise InputError("Cannot read standard input: there is none.")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error


def names_a_file(given: Any) -> bool:
    """Whether something that may be a formula is the name of a file, or - for standard input."""
    if not isinstance(given, str):
        return isinstance(given, os.PathLike)
    has_suffix = re.search(r"\.(txt|csv|tsv|dat|xlsx|parquet|npy|gz|bz2|xz)$", given, re.IGNORECASE)
    return given == "-" or bool(has_suffix) or (os.path.exists(given) and not _NUMBER.fullmatch(given) and given != "k")


def is_standard_output(path: str | Path) -> bool:
    return str(path) in ("-", "/dev/stdout", "/dev/fd/1")


def _is_stream(path: str | Path) -> bool:
    status = _status(path)
    is_device_or_pipe = status is not None and (stat.S_ISCHR(status.st_mode) or stat.S_ISFIFO(status.st_mode))
    return is_standard_output(path) or is_device_or_pipe


def check_writable(path: str | Path) -> Path:
    """The path with its links resolved, if it can be written and is no file that the run reads."""
    place = _place_of_path(path)
    target = Path(str(place.location))
    if _is_stream(path):
        return target
    _refuse_overlap(_files_of_run().inputs, [place])
    if not os.path.isdir(target.parent):
        raise InputError(f"Cannot write {path}: there is no folder {Path(path).parent}.")
    if os.path.exists(target) and not target.is_file():
        raise InputError(f"Cannot write {path}: it is not a regular file.")
    if not all(os.access(part, os.W_OK) for part in (target.parent, target) if os.path.exists(part)):
        raise InputError(f"Cannot write {path}: permission denied.")
    return target


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """A scratch path to write to, which takes the place of `path` only if the block completes.

    A file that is replaced keeps its permissions. A pipe, a device or standard output is sent the finished content.
    """
    target = check_writable(path)
    try:
        with TemporaryDirectory(dir=None if _is_stream(path) else target.parent, prefix=".theorywb-") as folder:
            scratch = Path(folder, target.name)
            yield scratch
            if is_standard_output(path):
                print(scratch.read_text(encoding="utf-8"), end="", flush=True)
            elif _is_stream(path):
                Path(path).write_bytes(scratch.read_bytes())
            else:
                _copy_permissions(target, scratch)
                os.replace(scratch, target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def _copy_permissions(old: Path, new: Path) -> None:
    if old.exists():
        with suppress(OSError, AttributeError):  # only a member may give a file to a group, and Windows has none
            os.chown(new, -1, old.stat().st_gid)
        shutil.copymode(old, new)


def write_text(path: str | Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_csv(path: str | Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with replacing(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([_inert(cell) for cell in row] for row in [header, *rows])


def _inert(cell: object) -> object:
    """The cell with its control characters spelled out, and quoted if a spreadsheet would run it as a formula."""
    if cell is None or isinstance(cell, Number):
        return cell
    text = printable(str(cell))
    if text.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(text):
        return "'" + text
    return text

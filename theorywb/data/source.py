"""From a file or standard input to its bytes and its lines, read no further than the limits allow."""

from __future__ import annotations

import io
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from theorywb.base.errors import InputError, LimitError
from theorywb.base.files import reading
from theorywb.base.text import printable
from theorywb.data.compressed import decompressed
from theorywb.data.delimited import Line

MAX_BYTES = 400_000_000  # after decompression
_MOST_LINES = 2_000_000  # blank or not; a sheet of Excel has half as many
_LONGEST_LINE = 10_000_000  # characters, which is room for the longest list of eigenvalues in one row
_BUFFER = 65_536  # bytes, which is more than the header of an .npy file may take
_CONTENT = re.compile(r'[^\s,;|"]')
_BYTE_ORDER_MARK = "\ufeff"


def name_of(file: str | Path) -> str:
    return "standard input" if str(file) == "-" else printable(Path(file).name)


def too_many_rows(name: str, rows: str, most: int) -> LimitError:
    return LimitError(f"{name} has {rows} rows, and the limit is {most}. Use a random subset of them.")


def too_large(name: str, most_bytes: int) -> LimitError:
    return LimitError(f"{name} is larger than the limit of {most_bytes // 10**6} MB.")


@dataclass(frozen=True)
class RowLimit:
    """How far a file is read, for a command that takes `most_rows` rows after the first `skipped` lines."""

    name: str
    most_rows: int | None
    skipped: int = 0

    def check(self, line: int, rows: int, is_total: bool = False) -> None:
        """Refuse a file that has reached this line with so many rows; or, if `is_total`, that ends there."""
        # Titles and rows with gaps do not count towards the limit, but they are known only once the file is read.
        if self.most_rows and rows > 3 * self.most_rows + 100:
            raise too_many_rows(self.name, str(rows) if is_total else f"more than {rows - 1}", self.most_rows)
        if line > _MOST_LINES:
            raise LimitError(f"{self.name} has more than {_MOST_LINES:,} lines, which is the limit.")


@dataclass(frozen=True)
class Content:
    """An open file: the `stream` of its decompressed bytes, and its first ones, which tell its format.

    `on_disk` is the file itself if it is not compressed and allows random access.
    """

    name: str
    stream: IO[bytes]
    start: bytes
    on_disk: IO[bytes] | None

    def seekable(self) -> IO[bytes]:
        """The bytes, for a format whose index is at its end."""
        if self.on_disk is None:
            return io.BytesIO(self.stream.read())
        self.on_disk.seek(0)
        return self.on_disk


class _LimitedStream(io.RawIOBase):
    """A stream that refuses to give more than `most_bytes`, and whose failures are messages."""

    def __init__(self, stream: IO[bytes], name: str, most_bytes: int) -> None:
        self._stream = stream
        self._name = name
        self._most_bytes = most_bytes
        self._count = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with damage_reported(f"Cannot read {self._name}"):
            chunk = self._stream.read(len(buffer))
        self._count += len(chunk)
        if self._count > self._most_bytes:
            raise too_large(self._name, self._most_bytes)
        buffer[: len(chunk)] = chunk
        return len(chunk)


@contextmanager
def damage_reported(failure: str) -> Iterator[None]:
    """A block in which a library unpacks a file. Given damaged bytes, those raise errors of nearly every class."""
    try:
        yield
    except (InputError, MemoryError, Warning):
        raise
    except Exception as error:
        cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        raise InputError(f"{failure}: it may be damaged ({cause:.200}).") from error


@contextmanager
def opened(file: str | Path, most_bytes: int = MAX_BYTES) -> Iterator[Content]:
    """The content of a file, or of standard input for -. It is decompressed as it is read."""
    name = name_of(file)
    with reading(file) as raw:
        is_on_disk = str(file) != "-" and raw.seekable()
        if is_on_disk and os.fstat(raw.fileno()).st_size > most_bytes:
            raise too_large(name, most_bytes)
        with damage_reported(f"Cannot read {name}"):
            unpacked = decompressed(raw)
        stream = io.BufferedReader(_LimitedStream(unpacked, name, most_bytes), _BUFFER)
        yield Content(name, stream, stream.peek(), raw if is_on_disk and unpacked is raw else None)


def _decoded(content: Content, encoding: str | None, errors: str) -> io.TextIOWrapper:
    """The text, in the given encoding or else in Unicode: UTF-8, or what a byte-order mark says."""
    try:
        return io.TextIOWrapper(content.stream, encoding or json.detect_encoding(content.start), errors)
    except (LookupError, ValueError):
        raise InputError(f"Unknown encoding {encoding!r}. Give --encoding a name such as cp1252 or utf-16.") from None


def text_of(content: Content) -> str:
    """The whole text of a file that must be in Unicode."""
    return _decoded(content, None, "strict").read()


def lines_of(content: Content, encoding: str | None, limit: RowLimit) -> list[Line]:
    """The lines that have any content, each with its number.

    Without an `encoding`, bytes that are not Unicode become the replacement character. They do no harm in a title or
    in a column that is not used, and are refused elsewhere.
    """
    text = _decoded(content, encoding, "strict" if encoding else "replace")
    lines = []
    try:
        for number, whole in enumerate(iter(lambda: text.readline(_LONGEST_LINE), ""), 1):
            if "\0" in whole:
                raise InputError(
                    f"{content.name} is not a text file, nor .xlsx, .parquet or .npy. Save it as one of those, or if "
                    "it is text, give its --encoding."
                )
            if len(whole) == _LONGEST_LINE:
                raise LimitError(f"{content.name}, line {number}: the limit is {_LONGEST_LINE:,} characters in a line.")
            line = whole.removesuffix("\n").removeprefix(_BYTE_ORDER_MARK)
            closes_a_cell = line.count('"') % 2 == 1
            if number > limit.skipped and (_CONTENT.search(line) or closes_a_cell):
                lines.append((number, line))
            limit.check(number, len(lines))
    except UnicodeError:
        raise InputError(
            f"{content.name} cannot be read in the encoding {encoding}. Give another --encoding."
        ) from None
    return lines
